"""Which sandboxes work here, and how to make a look pass over bubblewrap."""

import os
import sys
from pathlib import Path

from ledger.execution import sandbox

KINDS = ["bubblewrap", "landlock"]
FORBIDDEN = "bwrap: setting up uid map: Permission denied"


def works(kind):
    trial = sandbox.Sandbox(kind=kind).command(["/bin/sh", "-c", ":"], scratch=Path(sys.prefix), cwd=Path("/"), env={})
    return sandbox._failure(tuple(trial)) is None


def path_with_forbidden_bubblewrap(folder):
    """A PATH whose bubblewrap fails as it does on Ubuntu 24.04."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "bwrap").write_text(f"#!/bin/sh\necho '{FORBIDDEN}' >&2\nexit 1\n")
    (folder / "bwrap").chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"

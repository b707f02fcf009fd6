"""Where the ledger is. This imports nothing heavy, so that asking costs a command that needs none no time."""

import os
from pathlib import Path

FILE_NAME = "ledger.db"


def nearest_ledger() -> Path | None:
    """What ``LEDGER_DB`` names, or else the ledger in this folder or the closest above it."""
    if chosen := os.environ.get("LEDGER_DB"):
        return Path(chosen).expanduser()
    here = Path.cwd()
    return next(filter(Path.is_file, (folder / FILE_NAME for folder in (here, *here.parents))), None)

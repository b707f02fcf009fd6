"""Where the project's ``ledger.db`` is. This imports nothing heavy, so any command can afford to ask."""

import os
from pathlib import Path

FILE_NAME = "ledger.db"


def nearest_ledger() -> Path | None:
    """Return the path in ``LEDGER_DB``, or else the ledger in this folder or the closest above it, or None."""
    if chosen := os.environ.get("LEDGER_DB"):
        return Path(chosen).expanduser()
    here = Path.cwd()
    return next(filter(Path.is_file, (folder / FILE_NAME for folder in (here, *here.parents))), None)

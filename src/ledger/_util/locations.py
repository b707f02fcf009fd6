"""Where the keeper and the project's ledger are, and the keeper's folders. Any command can afford to import this."""

import hashlib
import os
from pathlib import Path

import platformdirs

from ledger._util import locks

FILE_NAME = "ledger.db"

GUARDED = "guarded"
"""Holds the fingerprints of each set that is sealed now, under its entry's hash. Rebuilt from the entries."""
WORK = "work"
"""Holds a folder for each running command. A look's is named after its set."""
LEFT = "left"
"""Holds, under a host's name, the notes of scratch folders that were left where only that host can remove them."""
TOKEN = "token"
"""In a look's folder: the digest of the token that lets the instrument read that set."""


def locate() -> Path:
    """Return the keeper's folder: ``LEDGER_HOME``, or else one in the account's data folder. It need not exist."""
    chosen = os.environ.get("LEDGER_HOME")
    if chosen:
        return Path(chosen).expanduser().absolute()
    return platformdirs.user_data_path("look-ledger", appauthor=False)


def token_digest(token: str) -> str:
    """Return the digest under which a look's token is stored."""
    return hashlib.sha256(os.fsencode(token)).hexdigest()


def in_use(workspace: Path) -> bool:
    """True unless the command that took a workspace has certainly ended. Raises as ``locks.is_held`` does."""
    return locks.is_held(workspace) or locks.in_doubt(workspace) is not None


def nearest_ledger() -> Path | None:
    """Return the path in ``LEDGER_DB``, or else the ledger in this folder or the closest above it, or None."""
    chosen = os.environ.get("LEDGER_DB")
    if chosen:
        return Path(chosen).expanduser()
    here = Path.cwd()
    return next(filter(Path.is_file, (folder / FILE_NAME for folder in (here, *here.parents))), None)

"""Where the keeper is, and the locks that tell running work from work that was killed."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

GUARDED = "guarded"
"""Holds the fingerprints of each set that is sealed now, under its entry's hash. Rebuilt from the entries."""
WORK = "work"
"""Holds a folder for each running command. A look's is named after its set."""
TOKEN = "token"
"""In a look's folder: the digest of the token that lets the instrument read that set."""


def locate() -> Path:
    chosen = os.environ.get("LEDGER_HOME")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("look-ledger")


def token_digest(token: str) -> str:
    return hashlib.sha256(os.fsencode(token)).hexdigest()


@contextmanager
def locked(folder: Path, *, asking: bool = False) -> Iterator[None]:
    """Hold ``folder``. The system lets go when the process ends, however it ends."""
    import fcntl  # here, so that a ledger can be verified on a system that lacks it

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Those who only ask share the lock, or each would take the other for the folder's owner.
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB if asking else fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def in_use(folder: Path) -> bool:
    try:
        with locked(folder, asking=True):
            return False
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True

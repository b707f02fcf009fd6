"""Tell a file that this program wrote, and that nobody has edited, from every other file.

Each output leaves a footprint: an empty file, named by the output's digest, in the account's state folder.
So nothing is put beside the output or inside it, and an output may be moved. A lost footprint only causes a refusal.
"""

from contextlib import suppress
from pathlib import Path

import platformdirs

from ledger.base import hashing


def folder() -> Path:
    """Return the folder of this account's footprints. It is outside the keeper, since a reviewer has none."""
    return platformdirs.user_state_path("look-ledger-outputs", appauthor=False)


def digest_of(path: Path) -> str:
    """Return the SHA-256 of a file without its carriage returns, since a change of line ends is not an edit."""
    return hashing.digest_of(chunk.replace(b"\r", b"") for chunk in hashing.chunks_of(path))


def keep(digest: str) -> None:
    """Store a footprint for ``digest``, if the account has somewhere to put it."""
    with suppress(OSError, RuntimeError):  # an account may have no home folder
        if folder().is_absolute():
            folder().mkdir(0o700, parents=True, exist_ok=True)
            (folder() / digest).touch()


def exists(digest: str) -> bool:
    """True if this account has a footprint for ``digest``."""
    try:
        return (folder() / digest).exists()
    except (OSError, RuntimeError):
        return False

"""Opening the exported archive that a reviewer was sent, packed or unpacked."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ledger.base.hashing import digest, digest_of
from ledger.errors import InputError, VerificationError
from ledger.log.entries import Entry

MAX_READ = 512 * 2**20
"""The largest file of an archive that is held in memory. Frozen files are streamed, and may be any size."""
_GREATEST_RATIO = 1100
"""Deflate cannot exceed 1,032 to 1, so an archive that claims more shares its data between files."""
_LITTER = re.compile(r"(^|/)(__MACOSX/.*|\.DS_Store|Thumbs\.db)$|/$")


class Archive:
    """Reads an archive's files where they are, without unpacking them.

    Args:
        sizes: Each file's name and size in bytes.
        opener: Opens a file by its name.
    """

    def __init__(self, sizes: Sequence[tuple[str, int]], opener: Callable[[str], IO[bytes]]) -> None:
        kept = [(name, size) for name, size in sizes if not _LITTER.search(name)]
        # Whoever unpacks an archive and packs it again puts everything in one folder.
        folders = {name.partition("/")[0] + "/" if "/" in name else "" for name, _ in kept}
        top = folders.pop() if len(folders) == 1 else ""
        self.names = [name.removeprefix(top) for name, _ in kept]
        self._sizes = {name.removeprefix(top): size for name, size in kept}
        self._open: Callable[[str], IO[bytes]] = lambda name: opener(top + name)

    def read(self, name: str) -> bytes:
        """Return a file's bytes. Raises ``VerificationError`` if it is missing, ``InputError`` if too large."""
        if name not in self._sizes:
            raise VerificationError(f"the archive lacks {name}. Ask for the file that `ledger export` wrote.")
        if self._sizes[name] > MAX_READ:
            raise InputError(f"{name} in the archive is over the limit of {MAX_READ // 2**20} MiB.")
        with self._open(name) as stream:
            return stream.read(self._sizes[name])

    def digest(self, name: str) -> str:
        """Return the SHA-256 of a file of any size."""
        with self._open(name) as stream:
            return digest_of(iter(lambda: stream.read(2**20), b""))

    def blob(self, key: str) -> bytes:
        """Return the stored file whose SHA-256 is ``key``. Raises ``VerificationError`` if it was edited."""
        if digest(data := self.read(f"blobs/{key}")) != key:
            raise VerificationError(f"blobs/{key} in the archive was edited.")
        return data

    def entries(self) -> list[Entry]:
        """Return the ledger's entries with their signatures, which are not yet checked."""
        bodies = self.read("entries.jsonl").splitlines()
        signatures = self.read("signatures.txt").split()
        if len(bodies) != len(signatures) or not bodies:
            raise VerificationError(f"the archive has {len(bodies):,} entries, but {len(signatures):,} signatures.")
        return [Entry.read(body, bytes.fromhex(signatures[at].decode()), at) for at, body in enumerate(bodies)]


@contextmanager
def opened(path: str | Path) -> Iterator[Archive]:
    """Open a ZIP archive, or the folder that it was unpacked into, for a ``with`` block.

    Raises:
        VerificationError: If it is damaged, or is not compressed as ``ledger export`` does it.
    """
    path = Path(path)
    try:
        if path.is_dir():
            found = [
                (each.relative_to(path).as_posix(), each.stat().st_size) for each in path.rglob("*") if each.is_file()
            ]
            yield Archive(found, lambda name: (path / name).open("rb"))
            return
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            unusual = any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members)
            if unusual or sum(each.file_size for each in members) > _GREATEST_RATIO * path.stat().st_size:
                raise VerificationError(f"{path} is not compressed as `ledger export` does it, so it was not opened.")
            yield Archive([(each.filename, each.file_size) for each in members], archive.open)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise VerificationError(f"{path} is damaged, or is no exported ledger ({error}). Get it again.") from None

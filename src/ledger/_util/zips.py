"""Reading zip archives that may be damaged or hostile, and writing ones whose bytes depend only on their contents."""

import hashlib
import math
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

# zipfile raises all of these for a damaged archive. RuntimeError also covers a password and an unknown method.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError, struct.error)


class ZipError(Exception):
    """An archive cannot be used. The message is a clause such as ``it holds a link``, for the caller to finish.

    Attributes:
        names: The archive's members, if it could be listed and was then rejected.
    """

    def __init__(self, problem: str, names: Sequence[str] | None = None) -> None:
        super().__init__(problem)
        self.names = names


class TooLargeError(ZipError):
    """An archive would unpack to more than its limit."""


@contextmanager
def reading(
    path: Path | BinaryIO, most_bytes: float = math.inf, *, counted: Callable[[str], bool] = lambda name: True
) -> Iterator[zipfile.ZipFile]:
    """Open an archive that any program may have written.

    The members whose names are ``counted`` may unpack to ``most_bytes`` together. The caller must read no others.

    Raises:
        ZipError: If it is too large or damaged. Damage may only show when the block reads a member.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist() if counted(member.filename)) > most_bytes:
                raise TooLargeError(f"it is larger than it may be: over {most_bytes:,} bytes", archive.namelist())
            yield archive
    except zipfile.BadZipFile as error:
        raise ZipError("it is not a whole zip archive") from error
    except _DAMAGE as error:
        raise ZipError(str(error) or "it is not a whole zip archive") from error


@contextmanager
def reading_ours(path: Path | BinaryIO, most_bytes: float = math.inf, *, compressed: bool) -> Iterator[zipfile.ZipFile]:
    """Open an archive in one of our own formats, as ``reading`` does, and reject what we never write.

    That is a link, two members of one name, and compression. With ``compressed``, deflate is allowed.
    """
    methods = [zipfile.ZIP_STORED]
    if compressed:
        methods.append(zipfile.ZIP_DEFLATED)
    with reading(path, most_bytes) as archive:
        names = archive.namelist()
        for member in archive.infolist():
            kind = stat.S_IFDIR if member.filename.endswith("/") else stat.S_IFREG
            if stat.S_IFMT(member.external_attr >> 16) not in (0, kind):
                raise ZipError("it holds a link or a device, so it was packed anew", names)
            if member.compress_type not in methods:
                raise ZipError("it is not compressed as look-ledger does it, so it was packed anew", names)
            if member.header_offset < 0:
                raise ZipError("it is not a whole zip archive", names)
        if len(set(names)) < len(names):
            raise ZipError("it holds two files of one name", names)
        yield archive


def add(
    archive: zipfile.ZipFile,
    name: str,
    chunks: Iterable[bytes],
    *,
    compressed: bool,
    large: bool,
    executable: bool = False,
) -> str:
    """Write one member, with no date or owner, and return its SHA-256. Only a ``large`` one may pass 2 GiB."""
    member = zipfile.ZipInfo(name)
    member.create_system = 3  # Unix, whatever wrote it
    member.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
    if compressed:
        member.compress_type = zipfile.ZIP_DEFLATED
    digest = hashlib.sha256()
    with archive.open(member, "w", force_zip64=large) as stream:
        for chunk in chunks:
            digest.update(chunk)
            stream.write(chunk)
    return digest.hexdigest()

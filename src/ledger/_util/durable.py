"""Files and folders that appear whole or not at all, and survive a power cut once written.

Each ordinary output also leaves a footprint, by which ``is_own_output`` tells it from a user's file or an edited one.
That is an empty file, named by the output's digest, in the account's state folder. So nothing is put beside the output
or inside it, and an output may be moved. A lost footprint only causes a refusal to overwrite.
"""

import errno
import io
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import platformdirs

from ledger._util import filenames, files
from ledger.errors import InputError
from ledger.system import SYSTEM

_ORDINARY_MODE = 0o666
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FOLDERS_OF_STREAMS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def is_stream(path: Path) -> bool:
    """True for a pipe or a device, and for a name such as ``/dev/stdout`` even when the shell sends it to a file."""
    return path.exists() and not path.is_dir() and (not path.is_file() or path.parent in _FOLDERS_OF_STREAMS)


@contextmanager
def naming(path: Path, partial: Path | None = None) -> Iterator[None]:
    """Make the block's errors name ``path``. The system reports a full disk without a file's name.

    ``partial`` is its hidden name while it is being written, which would mean nothing to the user.
    """
    try:
        yield
    except OSError as error:
        if error.filename is None and error.errno in _NO_ROOM:
            error.filename = str(path)
        elif partial and isinstance(error.filename, str):
            error.filename = error.filename.replace(str(partial), str(path))
        raise


class _PartialFile(io.FileIO):
    """Names its destination when a write fails. A failure of other work, done while it is open, is not blamed on it."""

    def __init__(self, partial: Path, destination: Path, mode: int) -> None:
        self._destination = destination
        super().__init__(str(partial), "xb", opener=lambda name, flags: os.open(name, flags, mode))

    def write(self, data: Any, /) -> int:
        with naming(self._destination):
            return super().write(data)


@contextmanager
def replacing(path: Path, mode: int = _ORDINARY_MODE) -> Iterator[BinaryIO]:
    """Open a file that takes the place of ``path`` only if the block succeeds.

    Args:
        path: The file to write. A pipe or a device is written to directly.
        mode: Its permissions. An ordinary file leaves a footprint, and a private one does not.
    """
    filenames.check_usable(path)
    if is_stream(path):
        with naming(path), path.open("ab") as direct:
            yield direct
        return
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    filenames.check_usable(partial)
    with naming(path, partial):
        stream = io.BufferedWriter(_PartialFile(partial, path, mode))
    try:
        with stream:
            if mode != _ORDINARY_MODE:
                SYSTEM.make_private(partial)
            yield stream
            with naming(path):
                stream.flush()
                SYSTEM.sync(stream.fileno())
        with naming(path, partial):
            if mode == _ORDINARY_MODE:
                leave_footprint(partial)
            SYSTEM.replace(partial, path)
            sync_folder(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, data: bytes, mode: int = _ORDINARY_MODE) -> None:
    """Write ``data`` to ``path``, whole or not at all. ``mode`` gives the file's permissions, as for ``replacing``."""
    with replacing(path, mode) as stream:
        stream.write(data)


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder to write in, which becomes ``folder`` only if the block succeeds.

    Raises:
        InputError: If ``folder`` is a file, is not empty, or is the current folder.
    """
    filenames.check_usable(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is in the way: it already exists and is not an empty folder. Give -o a new one.")
    folder = folder.resolve()
    if folder == Path.cwd():
        raise InputError("the results cannot take the place of the current folder. Give -o a new one.")
    partial = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}.partial")
    try:
        with naming(folder, partial):
            partial.mkdir(parents=True)
            yield partial
            if folder.exists():  # Windows will not rename a folder onto an empty one
                folder.rmdir()
            SYSTEM.replace(partial, folder)
            sync_folder(folder.parent)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def refilling(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a hidden folder in which to write the files ``names``. If the block succeeds, they move into ``folder``."""
    partial = folder / f".{secrets.token_hex(4)}.partial"  # not tempfile's, whose files are private on Windows
    try:
        with naming(folder, partial):
            partial.mkdir()
            yield partial
            for name in names:
                SYSTEM.replace(partial / name, folder / name)
            sync_folder(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def sync_folder(folder: Path) -> None:
    """Make a new name in ``folder`` durable, where the system can. Windows and some network drives cannot."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:
        return
    try:
        SYSTEM.sync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EBADF):
            raise
    finally:
        os.close(descriptor)


def is_own_output(path: Path) -> bool:
    """True if this account wrote a file with these contents."""
    name = _footprint_name(path)
    try:
        return (footprints() / name).exists()
    except (OSError, RuntimeError):
        return False


def leave_footprint(path: Path) -> None:
    """Remember a file's contents as our own output, if the account has somewhere to put that."""
    name = _footprint_name(path)
    with suppress(OSError, RuntimeError):  # an account may have no home folder
        if footprints().is_absolute():
            footprints().mkdir(0o700, parents=True, exist_ok=True)
            (footprints() / name).touch()


def footprints() -> Path:
    """Return the folder of this account's footprints. It is outside the keeper, since a reviewer has none."""
    return platformdirs.user_state_path("look-ledger-outputs", appauthor=False)


def _footprint_name(path: Path) -> str:
    """The SHA-256 of a file without its carriage returns, since a change of line ends is not an edit."""
    return files.sha256_of_chunks(chunk.replace(b"\r", b"") for chunk in files.chunks_of(path))

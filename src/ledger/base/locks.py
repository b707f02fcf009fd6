"""Locks that the system lets go when a process ends, and how far the file system carries them.

A lock is taken on a regular file, since network file systems keep a folder's lock to one machine. NFS also needs the
file to be open for writing to lock it exclusively, and for reading to share it.
"""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ledger.errors import InputError

FILE_NAME = "lock"
LOCAL = "local"
"""The reach of a network file system that was mounted so that each machine keeps its locks to itself."""

_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP)
_MOUNTS = Path("/proc/self/mountinfo")
_DISKS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay")
_NETWORKS = {"nfs": "nfs", "nfs4": "nfs", "lustre": "lustre", "ceph": "ceph"}
_KEPT_LOCAL = {"nolock", "local_lock=all", "local_lock=flock", "local_lock=posix", "localflock", "nobrl"}


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Wait for the lock of a folder, and hold it during the block.

    Args:
        folder: Where the lock's file is, or is made. If it is read-only, the lock is shared with other readers.

    Raises:
        InputError: If the file system has no locks.
    """
    path = folder / FILE_NAME
    if os.access(folder, os.W_OK):
        with _locked(path, os.O_RDWR | os.O_CREAT):
            yield
    elif path.exists():
        with _locked(path, os.O_RDONLY):
            yield
    else:  # a read-only keeper of format 1
        yield


@contextmanager
def marking(folder: Path) -> Iterator[None]:
    """Lock a folder itself during the block, if that can be done.

    Release 0.1.0 tests this lock alone, and deletes a workspace that lacks it even in a keeper that it cannot read.

    Args:
        folder: A new workspace.
    """
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def is_held(folder: Path) -> bool:
    """Ask, without waiting, whether a process holds the lock of a folder.

    Args:
        folder: A workspace. One that release 0.1.0 made has no file to lock, and is itself locked.

    Returns:
        True if it is held. False proves nothing about a machine that the lock does not reach.

    Raises:
        InputError: If the file system has no locks.
    """
    path = folder / FILE_NAME
    try:
        # Those who only ask share the lock, or each would take the other for the folder's owner.
        with _locked(path if path.exists() else folder, os.O_RDONLY, wait=False):
            return False
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True


@contextmanager
def _locked(path: Path, flags: int, *, wait: bool = True) -> Iterator[None]:
    """A file that is opened for writing is locked exclusively, and any other is shared."""
    import fcntl  # here, so that a ledger can be verified on a system that lacks it

    operation = fcntl.LOCK_EX if flags & os.O_RDWR else fcntl.LOCK_SH
    descriptor = os.open(path, flags, 0o600)
    try:
        try:
            fcntl.flock(descriptor, operation if wait else operation | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            raise InputError(
                f"file locks do not work in {path.parent} ({error.strerror}), and the keeper needs them to tell a "
                "running look from a killed one. Have locks turned on for that file system, or move the keeper to "
                "one that has them and set LEDGER_HOME."
            ) from None
        yield
    finally:
        os.close(descriptor)


def reach(folder: Path) -> str | None:
    """Say how far a lock in a folder is seen, as far as Linux's list of mounts tells.

    Args:
        folder: Any folder.

    Returns:
        ``"disk"`` for a machine's own disk, the name of a network file system that shows a lock to all its clients,
        ``LOCAL`` for one that is mounted not to, and None where it cannot be told.
    """
    kind, options = _mount_of(folder.resolve())
    if options & _KEPT_LOCAL:
        return LOCAL
    return "disk" if kind in _DISKS else _NETWORKS.get(kind)


def _mount_of(folder: Path) -> tuple[str, set[str]]:
    """The type and the options of the innermost mount that holds ``folder``. The format is in ``man 5 proc``."""
    found: dict[Path, tuple[str, set[str]]] = {}
    with suppress(OSError):
        for line in os.fsdecode(_MOUNTS.read_bytes()).splitlines():
            mount, _, system = line.partition(" - ")
            point = Path(re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), mount.split(" ")[4]))
            kind, *_, options = system.split(" ")
            found[point] = (kind, set(options.split(",")))
    return next((found[each] for each in (folder, *folder.parents) if each in found), ("", set()))

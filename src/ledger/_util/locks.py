"""Locks that the system releases when a process ends, and whether a lock that seems free can be believed.

A lock is taken on a regular file, since network file systems keep a folder's lock to one machine. NFS also needs the
file to be open for writing to lock it exclusively, and for reading to share it. The shared locks are not
filelock's, which write to the disk, as a reader may not, and do not see an exclusive one.

Some mounts do not show one machine's locks to another. So whoever takes a workspace also leaves a ``LockHolder`` in it.
From that, another machine can tell whether a free lock proves that the work has ended.
"""

import errno
import json
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from ledger._util import durable
from ledger.errors import InputError
from ledger.system import SYSTEM

_LOCK_FILE = "lock"
_HOLDER_FILE = "holder"
LOCAL = "local"
"""The reach of a network file system that was mounted so that each machine keeps its locks to itself."""

_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP)
_POLL_SECONDS = 0.005

# What Linux tells of mounts and processes. Where these files are missing, the answers are only more cautious.
_MOUNTS = Path("/proc/self/mountinfo")
_BOOT = Path("/proc/sys/kernel/random/boot_id")
_PROCESSES = Path("/proc/self/ns/pid")
_DISKS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay")
_NETWORKS = {"nfs": "nfs", "nfs4": "nfs", "lustre": "lustre", "ceph": "ceph"}
_KEPT_LOCAL = {"nolock", "local_lock=all", "local_lock=flock", "local_lock=posix", "localflock", "nobrl"}


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Wait for the lock of a folder, and hold it during the block.

    If the folder is read-only, the lock is shared with other readers.

    Raises:
        InputError: If the file system has no locks.
    """
    import filelock  # here, since it loads asyncio, and the instrument only asks whether a lock is held

    path = folder / _LOCK_FILE
    if os.access(folder, os.W_OK):
        with _opened(path, os.O_RDWR | os.O_CREAT) as descriptor:
            with _needing_locks(folder):
                filelock.lock_descriptor(descriptor, poll_interval=_POLL_SECONDS)
            yield
    elif path.exists():
        with _opened(path, os.O_RDONLY) as descriptor:
            with _needing_locks(folder):
                SYSTEM.share_lock(descriptor, wait=True)
            yield
    else:  # a read-only keeper of format 1
        yield


def is_held(folder: Path) -> bool:
    """Ask, without waiting, whether a process holds a folder's lock. False proves nothing beyond the lock's reach.

    Raises:
        InputError: If the file system has no locks.
    """
    try:
        # Those who only ask share the lock, or each would take the other for the folder's owner.
        with _opened(folder / _LOCK_FILE, os.O_RDONLY) as descriptor, _needing_locks(folder):
            SYSTEM.share_lock(descriptor, wait=False)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


@contextmanager
def _opened(path: Path, flags: int) -> Iterator[int]:
    """Closing the file releases its lock."""
    descriptor = os.open(path, flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _needing_locks(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        raise InputError(
            f"file locks do not work in {folder} ({error.strerror}), and the keeper needs them to tell a running look "
            "from a killed one. Have locks turned on for that file system, or move the keeper to one that has them "
            "and set LEDGER_HOME."
        ) from None


def reach(folder: Path) -> str | None:
    """Say how far a lock in a folder is seen, as far as Linux's list of mounts tells.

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


@dataclass(frozen=True)
class LockHolder:
    """A process, and the way in which it sees the keeper."""

    host: str
    boot: str
    """Differs between machines, and after a restart. Where the system gives none, it is the host's name."""
    processes: int
    """The namespace in which ``pid`` has its meaning. Containers on one machine differ in it."""
    pid: int
    device: int
    """The mount through which the process reaches the workspace."""
    reach: str | None
    """How far that mount carries a lock: see ``reach``."""

    @classmethod
    def this_process(cls, workspace: Path) -> "LockHolder":
        """Describe the calling process, as the holder of a folder in the keeper."""
        host = this_host()
        boot = _BOOT.read_text().strip() if _BOOT.exists() else host
        processes = _PROCESSES.stat().st_ino if _PROCESSES.exists() else 0
        return cls(host, boot, processes, os.getpid(), workspace.stat().st_dev, reach(workspace))

    @classmethod
    def of(cls, workspace: Path) -> "LockHolder | None":
        """Read who took a workspace. None means that it is gone, or its process was killed before any work."""
        try:
            return cls(**json.loads((workspace / _HOLDER_FILE).read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def note_in(self, workspace: Path) -> None:
        """Write this holder down for other commands to read."""
        durable.write(workspace / _HOLDER_FILE, json.dumps(asdict(self)).encode(), 0o600)

    def has_ended(self, asker: "LockHolder") -> bool:
        """True only if this holder's work has certainly ended, given that ``asker`` found its lock free."""
        if self.reach == asker.reach and self.reach not in (None, LOCAL):
            return True  # the lock would be seen, or else this keeper is a copy on another disk
        if self.boot != asker.boot:
            return self.host == asker.host  # this machine has restarted since
        if self.device == asker.device:
            return True
        return self.processes == asker.processes and not SYSTEM.is_running(self.pid)


def this_host() -> str:
    return platform.node() or "unnamed"


def in_doubt(workspace: Path) -> LockHolder | None:
    """Find the holder of a workspace whose lock seems free, but might be held where this machine cannot see it.

    None means that the work is certainly running or has certainly ended. Raises as ``is_held`` does.
    """
    if is_held(workspace):
        return None
    holder = LockHolder.of(workspace)
    if holder and not holder.has_ended(LockHolder.this_process(workspace.parent)):
        return holder
    return None

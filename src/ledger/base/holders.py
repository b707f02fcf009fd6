"""Who holds a workspace, and whether a command on this machine can be sure that its work has ended."""

import json
import os
import platform
from dataclasses import asdict, dataclass
from pathlib import Path

from ledger.base import durable, locks

FILE_NAME = "holder"

_BOOT = Path("/proc/sys/kernel/random/boot_id")
_PROCESSES = Path("/proc/self/ns/pid")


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
    """How far that mount carries a lock: see ``locks.reach``."""

    @classmethod
    def this_process(cls, workspace: Path) -> "LockHolder":
        """Describe the calling process.

        Args:
            workspace: A folder in the keeper.

        Returns:
            What would be noted if this process held that folder.
        """
        host = this_host()
        boot = _BOOT.read_text().strip() if _BOOT.exists() else host
        processes = _PROCESSES.stat().st_ino if _PROCESSES.exists() else 0
        return cls(host, boot, processes, os.getpid(), workspace.stat().st_dev, locks.reach(workspace))

    @classmethod
    def of(cls, workspace: Path) -> "LockHolder | None":
        """Read who took a workspace.

        Args:
            workspace: Its folder, which need not exist.

        Returns:
            The process, or None if it was killed before it could note itself, and so before it did any work.
        """
        try:
            return cls(**json.loads((workspace / FILE_NAME).read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def note_in(self, workspace: Path) -> None:
        """Write this holder down for other commands to read.

        Args:
            workspace: The folder that it holds.
        """
        durable.write(workspace / FILE_NAME, json.dumps(asdict(self)).encode(), 0o600)

    def has_ended(self, asker: "LockHolder") -> bool:
        """Decide what it means that this holder's lock seems free.

        Args:
            asker: The process that found it free.

        Returns:
            True only if the holder's work has certainly ended.
        """
        if self.reach == asker.reach and self.reach not in (None, locks.LOCAL):
            return True  # the lock would be seen, or else this keeper is a copy on another disk
        if self.boot != asker.boot:
            return self.host == asker.host  # this machine has restarted since
        if self.device == asker.device:
            return True
        return self.processes == asker.processes and not _exists(self.pid)


def this_host() -> str:
    """Return this machine's name."""
    return platform.node() or "unnamed"


def in_doubt(workspace: Path) -> LockHolder | None:
    """Find the holder of a workspace whose lock seems free, but might be held where this machine cannot see it.

    Args:
        workspace: Its folder, which need not exist.

    Returns:
        The holder, or None if it is certainly running or has certainly ended.

    Raises:
        InputError: If the file system has no locks.
    """
    holder = None if locks.is_held(workspace) else LockHolder.of(workspace)
    return holder if holder and not holder.has_ended(LockHolder.this_process(workspace.parent)) else None


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # sends nothing
    except (ProcessLookupError, PermissionError):  # another account's process has only inherited the number
        return False
    return True

"""What the ledger needs of an operating system."""

import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TextIO

CANNOT_START = 127
"""The exit status of a program that could not be started, as a shell gives it."""


class RunningCommand(ABC):
    """A command with all the processes that it starts. They end with it, and also if this process is killed.

    ``process`` has its pipes.
    """

    process: "subprocess.Popen[bytes]"

    @abstractmethod
    def stop(self) -> None:
        """End all its processes. Any thread may call this, any number of times."""

    @abstractmethod
    def wait(self) -> int:
        """Wait until all its processes have ended, and return its exit status."""


class System(ABC):
    """One operating system."""

    name: str
    sandboxes: tuple[str, ...]
    """The sandboxes that it may have, the strongest first."""
    has_caps: bool = False
    """True if a command's memory, processes and disk can be measured, as running another person's code needs."""
    stop_signals: tuple[signal.Signals, ...]
    """The signals, other than Ctrl-C's, that ask a program to stop."""

    # Commands

    @abstractmethod
    def start(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], stdin: int, stderr: int, largest_file: int
    ) -> RunningCommand:
        """Start a command with no shell, out of reach of the terminal's signals, and with a pipe as its stdout.

        ``stdin`` and ``stderr`` are as for ``subprocess.Popen``. ``largest_file`` is the most bytes that one of its
        files may hold, or 0 for no limit. A program that cannot be started says so, and ends with ``CANNOT_START``.
        """

    @abstractmethod
    def start_sweeper(self, folder: Path) -> "subprocess.Popen[bytes]":
        """Start a process that outlives this one, and removes ``folder`` once its stdin has a line or is closed."""

    @abstractmethod
    def is_running(self, pid: int) -> bool:
        """True if this account has a process with that number. The process is not disturbed."""

    @abstractmethod
    def split_command(self, command: str) -> list[str]:
        """Split a command into words, as users of this system write it. Raises ``ValueError`` at an open quote."""

    @abstractmethod
    def basic_variables(self, home: Path, temporary: Path) -> dict[str, str]:
        """Return the environment variables that any program needs, for a run with these two folders of its own."""

    def is_terminal(self, stream: TextIO) -> bool:
        """True if a person could answer a question on this stream."""
        return stream.isatty()

    def slip_in(self, arguments: Sequence[str]) -> str | None:
        """Return a hint, if the arguments of a failed command show that its shell misread what was typed."""
        return None

    def program_name(self, program: Path) -> str:
        """Return the name that a user types for a program."""
        return program.name

    def find_env(self) -> str | None:
        """Return what ``start`` takes for the ``env`` of ``env NAME=VALUE COMMAND``, if that is no program here."""
        return None

    @abstractmethod
    def folders(self) -> list[Path]:
        """Return the folders of the system's own programs and libraries, which every sandbox shows."""

    @abstractmethod
    def wheel_platform(self) -> str:
        """Return the platform of this machine's wheels, as uv names it."""

    # Files

    @abstractmethod
    def sync(self, descriptor: int) -> None:
        """Wait until an open file is on the disk itself, and so survives a power cut."""

    @abstractmethod
    def share_lock(self, descriptor: int, *, wait: bool) -> None:
        """Take a shared lock on an open file, until it is closed. It conflicts with filelock's exclusive one.

        Raises:
            BlockingIOError: If ``wait`` is False, and another process holds the exclusive lock.
        """

    @abstractmethod
    def make_private(self, path: Path) -> None:
        """Keep other accounts out of a file or folder that was just made with a mode such as 0o600."""

    def make_private_folder(self, folder: Path, *, exist_ok: bool = False) -> None:
        """Make a folder that no other account can enter, and any folders that are missing above it."""
        folder.mkdir(0o700, parents=True, exist_ok=exist_ok)
        self.make_private(folder)

    @abstractmethod
    def remove_tree(self, top: Path) -> None:
        """Delete a folder if it exists, even where a model left parts of it unwritable or nested very deep."""

    def replace(self, source: Path, target: Path) -> None:
        """Rename ``source`` to ``target``, in place of any file that is there."""
        source.replace(target)

    def delete(self, file: Path) -> None:
        """Delete a file, even one that is marked read-only."""
        file.unlink()

    def temporary_folder(self) -> str:
        """Return where a look's scratch folder goes by default."""
        return tempfile.gettempdir()

    def why_unusable(self, path: Path) -> str | None:
        """Return why no file can have this path here, and what to do, or None if one can."""
        return None

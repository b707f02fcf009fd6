"""What Linux and macOS share."""

import fcntl
import os
import secrets
import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ledger.system.interface import RunningCommand, System

assert sys.platform != "win32"  # for mypy

_SUPERVISOR = Path(__file__).with_name("supervisor.py")

# A model may write on for a moment, until its supervisor has stopped it, and may have made its folders unwritable.
_SWEEPER = """
read -r _
for attempt in 1 2 3 4 5; do
    [ -e "$1" ] || exit
    chmod -R u+rwx "$1"
    rm -rf "$1" || sleep 1
done
"""


class _Supervised(RunningCommand):
    """A command under ``supervisor.py``, which ends it when a pipe from this process closes."""

    def __init__(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: int, stderr: int, largest_file: int
    ) -> None:
        theirs, ours = os.pipe()
        self._lifeline = os.fdopen(ours, "wb", buffering=0)
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", _SUPERVISOR, str(theirs), str(largest_file), *argv],
                cwd=cwd,
                env=env,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                pass_fds=[theirs],
                start_new_session=True,
            )
        except BaseException:
            self.stop()
            raise
        finally:
            os.close(theirs)

    def stop(self) -> None:
        self._lifeline.close()

    def wait(self) -> int:
        return self.process.wait()


class Posix(System):
    stop_signals = (signal.SIGTERM, signal.SIGHUP)
    language = "C.UTF-8"

    def start(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], stdin: int, stderr: int, largest_file: int
    ) -> RunningCommand:
        return _Supervised(argv, cwd, env, stdin, stderr, largest_file)

    def start_sweeper(self, folder: Path) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            ["/bin/sh", "-c", _SWEEPER, "ledger-sweeper", folder],
            cwd="/",
            env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def is_running(self, pid: int) -> bool:
        try:
            os.kill(pid, 0)  # sends nothing
        except (ProcessLookupError, PermissionError):  # another account's process has only inherited the number
            return False
        return True

    def split_command(self, command: str) -> list[str]:
        return shlex.split(command)

    def basic_variables(self, home: Path, temporary: Path) -> dict[str, str]:
        # Libraries ask for the user's name, and fail if neither these nor /etc/passwd give one, as in many containers.
        account = {"USER": "look", "LOGNAME": "look"}
        return {"HOME": str(home), "TMPDIR": str(temporary), "LANG": self.language, **account}

    def sync(self, descriptor: int) -> None:
        os.fsync(descriptor)

    def share_lock(self, descriptor: int, *, wait: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_SH if wait else fcntl.LOCK_SH | fcntl.LOCK_NB)

    def make_private(self, path: Path) -> None:
        """The mode has done that."""

    def remove_tree(self, top: Path) -> None:
        while top.is_dir():
            with suppress(FileNotFoundError):  # another process is removing it too
                _remove_folders(top)


def _remove_folders(top: Path) -> None:
    """Each subfolder is first moved up to ``top``, since it may be nested deeper than a path can name."""
    pending = [top]
    while pending:
        folder = pending.pop()
        folder.chmod(0o700)
        with os.scandir(folder) as listing:
            entries = list(listing)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                Path(entry).chmod(0o700)
                pending.append(Path(entry).rename(top / secrets.token_hex(8)))
            else:
                os.unlink(entry)  # noqa: PTH108
        if folder != top:
            folder.rmdir()
        if not pending:
            top.rmdir()

"""Windows, which has no sandbox. A job object holds a command's processes, and an access list keeps files private."""

import errno
import os
import platform
import re
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from ledger.system.interface import CANNOT_START, RunningCommand, System

assert sys.platform == "win32"  # for mypy

import winreg  # noqa: E402

from ledger.system import win32  # noqa: E402

_CREATE_SUSPENDED = 0x4
_KILLED = 137
_SECONDS_TO_LET_GO = 10
"""How long a virus scanner, or a process that is ending, may keep a file from being deleted or replaced."""
_LONGEST_PATH = 247  # 260, less the 13 that Windows keeps back in a folder's path
_RESERVED = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\..*)?", re.IGNORECASE)
_FORBIDDEN = re.compile(r'[<>:"|?*\x00-\x1f]|[. ]$')
_INHERITED = re.compile(
    r"SYSTEMROOT|SYSTEMDRIVE|WINDIR|COMSPEC|PATHEXT|OS|NUMBER_OF_PROCESSORS|PROCESSOR_\w+|(COMMON)?PROGRAM\S+"
)
_SWEEPER = """
import os, shutil, sys, time
sys.stdin.readline()
for attempt in range(20):
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    if not os.path.exists(sys.argv[1]):
        break
    time.sleep(0.5)
"""


class _Job(RunningCommand):
    """A command in a job object. Windows ends its processes when our handle closes, however this process ends."""

    def __init__(self, argv: Sequence[str], **options: Any) -> None:
        # It is suspended until it is in the job, so that it can start nothing outside it.
        flags = subprocess.CREATE_NO_WINDOW | _CREATE_SUSPENDED
        self.process = subprocess.Popen(argv, stdout=subprocess.PIPE, creationflags=flags, **options)
        try:
            self._job = win32.Job(self.process.pid)
        except BaseException:
            self.process.kill()
            raise
        self._ending = threading.Thread(target=self._end_what_it_leaves, daemon=True)
        self._ending.start()

    def _end_what_it_leaves(self) -> None:
        self.process.wait()
        self.stop()
        while self._job.active_processes():
            time.sleep(0.01)

    def stop(self) -> None:
        self._job.terminate(_KILLED)

    def wait(self) -> int:
        self._ending.join()
        return self.process.wait()


class Windows(System):
    name = "Windows"
    sandboxes = ()
    stop_signals = (signal.SIGTERM, signal.SIGBREAK)

    def start(
        self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], stdin: int, stderr: int, largest_file: int
    ) -> RunningCommand:
        program, *arguments = argv
        variables = dict(env)
        if program == self.find_env():
            while re.match(r"[-\w.]+=", arguments[0]):
                name, _, value = arguments.pop(0).partition("=")
                variables[name] = value
            program = arguments.pop(0)
        options = {"cwd": cwd, "env": variables, "stdin": stdin, "stderr": stderr}
        try:
            return _Job([str(cwd / program), *arguments], **options)
        except OSError as error:
            says = f"import sys; print(sys.argv[1], file=sys.stderr); sys.exit({CANNOT_START})"
            return _Job([sys.executable, "-c", says, f"{program} could not be started: {error.strerror}"], **options)

    def start_sweeper(self, folder: Path) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _SWEEPER, _of_any_length(folder)],
            cwd=Path(sys.executable).parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            creationflags=subprocess.CREATE_NO_WINDOW,  # a console of its own, which closing the user's does not end
        )

    def is_running(self, pid: int) -> bool:
        return win32.is_running(pid)

    def split_command(self, command: str) -> list[str]:
        """A backslash is part of a path here, and escapes nothing."""
        words = shlex.shlex(command, posix=True)
        words.whitespace_split = True
        words.escape = words.commenters = ""
        return list(words)

    def basic_variables(self, home: Path, temporary: Path) -> dict[str, str]:
        variables = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
        variables |= dict.fromkeys(["HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"], str(home))
        variables |= dict.fromkeys(["TMPDIR", "TEMP", "TMP"], str(temporary))
        # The inputs are in UTF-8, which Python would otherwise read in the machine's code page.
        return variables | {"USERNAME": "look", "PYTHONUTF8": "1"}

    def is_terminal(self, stream: TextIO) -> bool:
        """``isatty`` is also true of NUL, which scheduled tasks and scripts have as their input."""
        return stream.isatty() and win32.is_console(stream.fileno())

    def slip_in(self, arguments: Sequence[str]) -> str | None:
        if any(word.startswith("'") for word in arguments):
            return "cmd.exe does not know single quotes. Write double ones."
        if any(word.count('"') % 2 for word in arguments):
            return "A backslash before a closing quote hides that quote. Leave the backslash out."
        if any(re.search(r"(^|[\\/])\*\.\w+$", word) for word in arguments):
            return "The shells of Windows do not expand *. Name the files, or their folder."
        return None

    def program_name(self, program: Path) -> str:
        return program.stem if program.suffix.lower() == ".exe" else program.name

    def find_env(self) -> str:
        return "env"

    def folders(self) -> list[Path]:
        return [Path(os.environ["SYSTEMROOT"])]

    def wheel_platform(self) -> str:
        return f"{'aarch64' if platform.machine() == 'ARM64' else 'x86_64'}-pc-windows-msvc"

    def sync(self, descriptor: int) -> None:
        os.fsync(descriptor)

    def share_lock(self, descriptor: int, *, wait: bool) -> None:
        if not win32.share_lock(descriptor, wait=wait):
            raise BlockingIOError(errno.EAGAIN, "another process holds the lock")

    def make_private(self, path: Path) -> None:
        win32.allow_only_this_account(path)

    def replace(self, source: Path, target: Path) -> None:
        deadline = time.monotonic() + _SECONDS_TO_LET_GO
        while time.monotonic() < deadline:
            with suppress(PermissionError):
                source.replace(target)
                return
            time.sleep(0.05)
        source.replace(target)

    def delete(self, file: Path) -> None:
        _made_writable(file)
        file.unlink()

    def remove_tree(self, top: Path) -> None:
        deadline = time.monotonic() + _SECONDS_TO_LET_GO
        while top.is_dir():
            try:
                shutil.rmtree(_of_any_length(top))
            except OSError as error:
                if time.monotonic() > deadline:
                    raise
                if not _made_writable(Path(error.filename or top)):
                    time.sleep(0.05)

    def why_unusable(self, path: Path) -> str | None:
        for name in path.parts[1:] if path.anchor else path.parts:
            if name != ".." and (_RESERVED.fullmatch(name) or _FORBIDDEN.search(name)):
                return f"on Windows, no file or folder can have the name {name!r}. Give it another name"
        length = len(os.path.abspath(path))  # noqa: PTH100 (it must not touch the disk)
        if length > _LONGEST_PATH and not _has_long_paths():
            return (
                f"the path has {length} characters, and Windows allows {_LONGEST_PATH}. Use a folder with a "
                "shorter path, or turn on LongPathsEnabled in Windows"
            )
        return None


def _has_long_paths() -> bool:
    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"SYSTEM\CurrentControlSet\Control\FileSystem") as key:
            return bool(winreg.QueryValueEx(key, "LongPathsEnabled")[0])
    except OSError:
        return False


def _of_any_length(path: Path) -> str:
    """The spelling of a path that the limit on length does not bind."""
    spelling = os.path.abspath(path)  # noqa: PTH100 (such a spelling may have no ..)
    if spelling.startswith("\\\\?\\"):
        return spelling
    if spelling.startswith("\\\\"):
        return "\\\\?\\UNC" + spelling[1:]
    return "\\\\?\\" + spelling


def _made_writable(path: Path) -> bool:
    """Windows deletes no file that is marked read-only. Returns True if this one was."""
    try:
        if os.access(path, os.W_OK):
            return False
        path.chmod(stat.S_IWRITE)
    except OSError:
        return False
    return True

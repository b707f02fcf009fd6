"""Running a user's own command, such as a coding agent, in a sandbox that has the network and a terminal.

Unlike a model, it keeps the user's variables and talks to them. At a terminal it gets a pseudo-terminal of its own,
since a program that controls the user's could type commands into their shell.
"""

import os
import select
import shutil
import site
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ledger.errors import RefusedError
from ledger.execution import environment, programs, sandbox
from ledger.execution.sandbox import Sandbox, linux

_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".r")
_DOORS = ("LEDGER_", "XDG_RUNTIME_DIR", "DBUS_", "SSH_", "DISPLAY", "WAYLAND_", "XAUTHORITY", "TMUX", "TMPDIR")
"""The variables that lead to the keeper, or to the account's other processes, begin with one of these."""
_CAN_READ = 'for file; do if [ -r "$file" ] && [ -s "$file" ]; then echo "$file"; fi; done'
_SECONDS_BETWEEN_SIZES = 0.2
_MOST_LINKS = 40


def require_bubblewrap() -> None:
    """Refuse unless this machine has the one sandbox that also hides the account's other processes."""
    with suppress(RefusedError):
        if sandbox.choose() == "bubblewrap":
            return
    raise RefusedError(
        7,
        "a command can be confined only by bubblewrap, on Linux, and that does not work here. Install it (apt install "
        "bubblewrap), and allow it to make user namespaces.",
        code="cannot-confine",
    )


def _steps_to(path: Path) -> Iterator[Path]:
    """Every place that opening ``path`` passes through, by its real folder. They need not exist."""
    here = Path("/")
    names = list(path.absolute().parts)
    followed = 0
    while names:
        step = Path(os.path.normpath(here / names.pop(0)))
        yield step
        if _is_a_link(step) and followed < _MOST_LINKS:
            followed += 1
            names[:0] = step.readlink().parts
        else:
            here = step


def _is_a_link(path: Path) -> bool:
    with suppress(PermissionError):  # PATH may name another account's folder
        return path.is_symlink()
    return False


def lies_in(path: Path, places: Sequence[Path]) -> bool:
    """Return True if ``path`` is one of ``places``, or is inside one."""
    return any(map(path.is_relative_to, places))


def planted_link(path: Path, writable: Sequence[Path]) -> Path | None:
    """Return a link on the way to ``path`` that a command could have made, if it can write these real places."""
    return next((step for step in _steps_to(path) if _is_a_link(step) and lies_in(step.parent, writable)), None)


def can_change(path: Path, writable: Sequence[Path]) -> bool:
    """Return True if a command that can write these real places can change what ``path`` holds, or where it leads."""
    steps = list(_steps_to(path))
    return steps[-1] in writable or any(lies_in(step.parent, writable) for step in steps)


@contextmanager
def path_without(writable: Sequence[Path]) -> Iterator[None]:
    """Keep this process from starting any program that a command could have written, as in its own virtual environment.

    A relative entry of PATH goes too, since it leads to another place from each folder.
    """
    before = os.pathsep.join(os.get_exec_path())
    kept = [each for each in os.get_exec_path() if Path(each).is_absolute() and not can_change(Path(each), writable)]
    os.environ["PATH"] = os.pathsep.join(kept) or os.defpath
    try:
        yield
    finally:
        os.environ["PATH"] = before


def code_loaded_outside(project: Path) -> Iterator[tuple[Path, str]]:
    """Yield each place from which this process, or one that it starts in ``project``, loads code, and what it is."""
    yield Path(sys.executable), "the Python that runs look-ledger"
    yield from ((Path(each), "bubblewrap") for each in filter(None, [shutil.which("bwrap")]))
    own_packages = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    yield from ((Path(each), "on Python's path") for each in (*sys.path, *own_packages))
    for name in ("PYTHONPATH", "LD_LIBRARY_PATH", "LD_PRELOAD"):
        value = os.environ.get(name, "")
        if name == "LD_PRELOAD":
            value = os.pathsep.join(value.split())
        for each in value.split(os.pathsep) if value else ():
            yield from ((place, f"in {name}") for place in (Path(each), project / each))


def programs_for(argv: Sequence[str], folder: Path, writable: Sequence[Path], project: Path) -> list[Path]:
    """Return what ``argv`` needs to start in ``folder``: this Python, the programs on PATH, and its own script.

    Nothing is shown for a path that leads through a ``writable`` place, which could hold a link of the command's own.
    Python is asked about itself in the user's own ``project``, since it is not yet in the sandbox.
    """
    shown = list(environment.record([sys.executable], project).readable)
    shown.append(Path(__file__).parents[1])  # this package, even if only PYTHONPATH leads to it
    for each in map(Path, filter(os.path.isabs, os.get_exec_path())):
        if each.is_dir() and not (Path.home().is_relative_to(each) or can_change(each, writable)):
            shown += [each, *programs.installation(each / "program", project)[1:]]
    program = shutil.which(argv[0]) if "/" not in argv[0] else folder / argv[0]
    scripts = [folder / word for word in argv[1:2] if word.lower().endswith(_SCRIPTS)]
    for path in (*map(Path, filter(None, [program])), *scripts):
        if path.is_file() and not can_change(path, writable):
            shown += [path] if path in scripts else programs.installation(path, project)
    return shown


@dataclass
class Confinement:
    """A sandbox around a ``folder``, with the ``variables`` that its commands get beside the user's own."""

    box: Sandbox
    folder: Path
    variables: Mapping[str, str]
    _running: "subprocess.Popen[bytes] | None" = field(default=None, init=False)

    def output_of(self, argv: Sequence[str]) -> "subprocess.CompletedProcess[str]":
        """Run a short command in it, and return what that printed."""
        return subprocess.run(
            self._command(argv),
            env=self._environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )

    def readable_among(self, files: Sequence[Path]) -> list[str]:
        """Return those of some ``files`` that a command in it can read. If it cannot start, that is all of them."""
        tried = self.output_of(["/bin/sh", "-c", _CAN_READ, "sh", *map(str, files)])
        if tried.returncode:
            return [f"(the sandbox did not start: {' '.join(tried.stderr.split())})"]
        return tried.stdout.splitlines()

    def run(self, argv: Sequence[str]) -> int:
        """Run a command on the user's own input and output. Returns its exit status, as a shell gives it."""
        if sys.stdin.isatty() and sys.stdout.isatty():
            status = self._run_on_a_terminal(argv)
        else:
            self._running = subprocess.Popen(self._command(argv), env=self._environment())
            status = self._running.wait()
        return status if status >= 0 else 128 - status

    def stop(self) -> None:
        """End the command of ``run`` with all its processes. Any thread may call this."""
        if self._running:
            self._running.kill()

    def _run_on_a_terminal(self, argv: Sequence[str]) -> int:
        import termios  # Windows has neither
        import tty

        ours, theirs = os.openpty()
        settings = termios.tcgetattr(sys.stdin)
        termios.tcsetattr(theirs, termios.TCSANOW, settings)
        termios.tcsetwinsize(theirs, termios.tcgetwinsize(sys.stdin))
        taking_it = [
            sys.executable,
            "-I",
            "-c",
            "import os, sys; os.login_tty(os.dup(0)); os.execv(sys.argv[1], sys.argv[1:])",
        ]
        command = [*taking_it, *self._command(argv, has_own_terminal=True)]
        self._running = subprocess.Popen(command, env=self._environment(), stdin=theirs)
        os.close(theirs)
        tty.setraw(sys.stdin)
        try:
            with suppress(OSError):  # reading fails once the command has closed its end
                while True:
                    termios.tcsetwinsize(ours, termios.tcgetwinsize(sys.stdin))
                    ready = select.select([ours, sys.stdin], [], [], _SECONDS_BETWEEN_SIZES)[0]
                    if sys.stdin in ready:
                        os.write(ours, os.read(sys.stdin.fileno(), 1024))
                    if ours in ready:
                        sys.stdout.buffer.write(os.read(ours, 1 << 16))
                        sys.stdout.buffer.flush()
            return self._running.wait()
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, settings)
            os.close(ours)

    def _command(self, argv: Sequence[str], *, has_own_terminal: bool = False) -> list[str]:
        inside = [*linux.without_abstract_sockets(), "--", *argv]
        folder = self.folder
        return self.box.command(inside, scratch=folder, cwd=folder, env=os.environ, has_own_terminal=has_own_terminal)

    def _environment(self) -> dict[str, str]:
        kept = {name: value for name, value in os.environ.items() if not name.startswith(_DOORS)}
        return {**kept, **self.variables}

"""The sandbox of a look: none of the user's files, only the scratch folder to write, and by default no network.

This module says what a sandbox allows, and chooses one that works. How that is enforced is in a module for each
operating system, ``linux`` and ``macos``. Windows has none.
"""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

from ledger.errors import InputError, RefusedError
from ledger.execution.sandbox import linux, macos
from ledger.system import SYSTEM

SandboxKind = Literal["bubblewrap", "landlock", "seatbelt"]

_NOTHING = ("--", "/bin/sh", "-c", ":")
_IF_IT_FAILS = {
    "bubblewrap": "bubblewrap is installed, but failed ({})",
    "landlock": "Landlock cannot be used: {}. Mend one of them",
    "seatbelt": "sandbox-exec failed ({}). Take the look outside any other sandbox",
}


@dataclass(frozen=True)
class Sandbox:
    """What a command may read. It may read the system too, and write only its scratch folder.

    Attributes:
        readable: Files and folders that it may read.
        hidden: Those that it may not. Where these and ``readable`` nest, the innermost one decides.
        kind: Which sandbox enforces this, as ``choose`` gives it.
        network: True lets it reach every address that this machine can. Files stay as hidden as without it.
        writable: Files and folders that it may also write. Nothing hidden may lie in them.
    """

    readable: Sequence[Path] = ()
    hidden: Sequence[Path] = ()
    kind: SandboxKind = "bubblewrap"
    network: bool = False
    writable: Sequence[Path] = ()

    def command(
        self, argv: Sequence[str], *, scratch: Path, cwd: Path, env: Mapping[str, str], has_own_terminal: bool = False
    ) -> list[str]:
        """Return the command that runs ``argv`` in this sandbox. It must be started in ``cwd``, with ``env``.

        ``has_own_terminal`` says that it will be started on a new pseudo-terminal, which it may then control.
        """
        linux.make_gpu_devices()
        libraries = [Path(folder) for folder in env.get("LD_LIBRARY_PATH", "").split(os.pathsep) if folder]
        shown = [*libraries, *(path.absolute() for path in self.readable)]
        writable = [scratch, *self.writable]
        if self.kind == "seatbelt":
            return [*macos.seatbelt(shown, self.hidden, writable, network=self.network), "--", *argv]
        if self.kind == "landlock":
            return [*linux.landlock(shown, self.hidden, writable, network=self.network), "--", *argv]
        words = linux.bubblewrap(shown, self.hidden, writable, network=self.network)
        if not has_own_terminal:
            words.append("--new-session")
        return [*words, "--chdir", str(cwd), "--", *argv]


def choose(needed_by: str | None = None) -> SandboxKind:
    """Return the strongest sandbox that works here, found by running an empty command in it.

    ``needed_by`` names what runs another person's code, such as ``A service``, and so needs a sandbox and caps.
    Otherwise the user is offered --no-sandbox.

    Raises:
        RefusedError: None works. The message gives the cause for each.
        InputError: In place of that, with ``needed_by``.
    """
    if needed_by and not SYSTEM.has_caps:
        raise InputError(
            f"other people's models and scorers are run only on Linux, and this is {SYSTEM.name}. Hold the set on "
            "Linux, or take only files of calls (`ledger offer --with-inputs`).",
            code="needs-linux",
        )
    causes = []
    for kind in cast(tuple[SandboxKind, ...], SYSTEM.sandboxes):
        cause = _why_not(kind)
        if cause is None:
            return kind
        causes.append(cause)
    why = ", and ".join(causes) or f"{SYSTEM.name} has none. Take the look on Linux or macOS"
    if needed_by:
        raise InputError(f"there is no sandbox to run the model in. {why}. {needed_by} needs one.", code="no-sandbox")
    raise RefusedError(
        7,
        f"there is no sandbox to run the model in. {why}, or pass --no-sandbox: the model can then keep or send the "
        "sealed samples, and reports say that it had no sandbox.",
        code="no-sandbox",
    )


def bare_python() -> tuple[list[str], list[Path]]:
    """Return the command that starts this Python without its packages, and what a sandbox must show for that."""
    python = Path(sys.executable).resolve()
    return [str(python), "-I", "-S"], [python, Path(sys.base_prefix)]


def _why_not(kind: SandboxKind) -> str | None:
    """Return why a sandbox cannot be used here, or None if it can."""
    if kind == "bubblewrap" and not shutil.which("bwrap"):
        return "bubblewrap is not installed (apt install bubblewrap)"
    if kind == "seatbelt":
        # A profile that is too strict for Python counts as none, so that work which needs no sandbox goes on.
        python, shown = bare_python()
        trial = (*macos.seatbelt(shown, (), (), network=False), "--", *python, "-c", "import _socket")
    else:
        words_for = linux.bubblewrap if kind == "bubblewrap" else linux.landlock
        trial = (*words_for((), (), (), network=False), *_NOTHING)
    failure = _failure(trial)
    return failure and _IF_IT_FAILS[kind].format(failure)


@functools.cache
def _failure(trial: tuple[str, ...]) -> str | None:
    """Why an empty command fails in a sandbox, in the sandbox's own words. None if it runs."""
    try:
        ran = subprocess.run(
            trial, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=30
        )
    except OSError as error:
        return str(error)
    except subprocess.TimeoutExpired:
        return "it did not start in 30 seconds"
    if ran.returncode == 0:
        return None
    return " ".join(ran.stderr.split()).rstrip(".") or f"exit status {ran.returncode}"


def is_of_the_system(path: Path) -> bool:
    """Return True if ``path`` is in one of the system's folders, which every sandbox shows."""
    return any(path.is_relative_to(folder) for folder in SYSTEM.folders())

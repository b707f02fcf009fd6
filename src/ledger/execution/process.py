"""Running a model's command: no shell, a stated environment, a bounded log, and no process left behind.

The model writes the log, so any part of it may hold sealed samples. ``frozen_exception`` gives what is safe to
report of a failure. It copies nothing from the log, and only selects among names and lines that existed before.
"""

import builtins
import os
import re
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from ledger.execution import secrets
from ledger.execution.caps import Cap, Caps, Watch
from ledger.execution.pipes import Pipes
from ledger.execution.sandbox import Sandbox
from ledger.system import SYSTEM, RunningCommand

LOG_LIMIT = 8 << 20
"""Of longer output, the log keeps the first and the last half of this many bytes."""
_CUT = b" bytes left out]\n"

# Settings of GPUs and thread pools. No other variable is passed on, least of all PYTHONPATH or LD_PRELOAD.
_GPU_SETTINGS = ("CUDA_", "NVIDIA_", "CUBLAS_", "CUDNN_", "NCCL_", "HIP_", "ROCR_", "ROCM_", "HSA_", "ZE_", "ONEAPI_")
_LIBRARY_SETTINGS = ("OMP_", "KMP_", "MKL_", "OPENBLAS_", "PYTORCH_", "TF_", "XLA_", "JAX_")
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH")

UNNAMED = "an exception"
"""Stands for a type whose name cannot be shown to have existed before the look."""
MOST_LINES = 3
"""How many frames are reported, counted from the innermost."""

_LARGEST_SOURCE = 4 << 20
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n((?:  .*\n)+)([\w.<>]*)")
_FRAME = re.compile(r'^  File "(.{1,4096})", line ([0-9]{1,9})\b', re.MULTILINE)


class Outcome(NamedTuple):
    """How a command ended, and whether it was stopped because its time ran out or it passed a cap."""

    exit_status: int
    """As a shell gives it: 128 plus the number of a fatal signal, and 127 if the program could not be started."""
    timed_out: bool
    passed: Cap | None
    """The cap that it passed, if any. Its exit status then means nothing."""


def run(
    argv: Sequence[str],
    *,
    scratch: Path,
    cwd: Path,
    env: Mapping[str, str],
    log: Path,
    timeout: float | None,
    sandbox: Sandbox | None,
    caps: Caps | None = None,
) -> Outcome:
    """Run a command to its end. However this call ends, every process that the command started has ended first.

    Meanwhile a signal such as SIGTERM raises KeyboardInterrupt, so that the caller tidies up as it does after Ctrl-C.

    The command may write in ``scratch``, which holds its HOME and TMPDIR, and what it prints goes to ``log``. Beyond
    ``env``, it gets only our search paths, and those GPU and thread settings that hold no secret.
    """
    start = started(argv, scratch=scratch, cwd=cwd, env=env, sandbox=sandbox, caps=caps)
    with log.open("wb") as written, start as running:
        finished = _keep_output(running, written, timeout)
    return Outcome(running.command.wait(), timed_out=not finished, passed=running.watch.passed)


class Started(NamedTuple):
    """A running command, its pipes, and the watch that stops it at a cap, which must be told how much it prints."""

    command: RunningCommand
    pipes: Pipes
    watch: Watch


@contextmanager
def started(
    argv: Sequence[str],
    *,
    scratch: Path,
    cwd: Path,
    env: Mapping[str, str],
    sandbox: Sandbox | None,
    caps: Caps | None,
    answers: bool = False,
) -> Iterator[Started]:
    """Start a command as ``run`` does, and stop all its processes when the block ends.

    One that ``answers`` requests has a pipe for each of its three streams. Any other has no input, and one output.
    """
    scratch = scratch.absolute()
    cwd = cwd.absolute()
    variables = {**_stated_environment(scratch), **env}
    if sandbox:
        argv = sandbox.command(argv, scratch=scratch, cwd=cwd, env=variables)
    # One call can fill a disk between two measurements. The margin lets the watch see that the cap was passed.
    largest_file = caps.disk + (1 << 20) if caps else 0
    stdin, stderr = subprocess.DEVNULL, subprocess.STDOUT
    if answers:
        stdin = stderr = subprocess.PIPE
    watch = Watch(caps, scratch)
    with _interrupted_by_signals():
        command = SYSTEM.start(argv, cwd=cwd, env=variables, stdin=stdin, stderr=stderr, largest_file=largest_file)
        pipes = Pipes(command.process)
        try:
            with watch.over(command.process.pid, command.stop):
                yield Started(command, pipes, watch)
        finally:
            command.stop()
            command.wait()
            pipes.close()


@contextmanager
def sweeping(folder: Path) -> Iterator[None]:
    """Have another process remove ``folder`` when this block ends, or when this process dies inside it.

    So decrypted samples go at once, even if the command that decrypted them is killed outright. That process waits for
    a pipe to close, which the system does however this one ends.
    """
    with SYSTEM.start_sweeper(folder) as sweeper:
        try:
            yield
        finally:
            sweeper.communicate(b"\n")  # a forked child of this process may hold the pipe open too


def is_cut_short(log: bytes) -> bool:
    """True if a log lacks its middle, because the command printed more than ``LOG_LIMIT``."""
    return _CUT in log


def _stated_environment(scratch: Path) -> dict[str, str]:
    passed = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_GPU_SETTINGS + _LIBRARY_SETTINGS) or name.endswith("_THREADS")
        if not secrets.holds_secret(name, value)  # such as NVIDIA_API_KEY, which only --secret passes
    }
    for name in _SEARCH_PATHS:
        folders = [folder for folder in os.environ.get(name, "").split(os.pathsep) if Path(folder).is_absolute()]
        if folders:
            passed[name] = os.pathsep.join(folders)
    return passed | SYSTEM.basic_variables(scratch / "home", scratch / "tmp") | {"PYTHONUNBUFFERED": "1"}


def _keep_output(running: Started, log: IO[bytes], timeout: float | None) -> bool:
    """Copy the start and the end of what a command prints to ``log``. Returns False if time ran out first."""
    half = LOG_LIMIT // 2
    seen = 0
    end = bytearray()
    finished = True
    began = time.monotonic()
    try:
        for _, chunk in running.pipes.chunks(timeout):
            room = max(half - seen, 0)
            log.write(chunk[:room])
            end += chunk[room:]
            del end[:-half]
            seen += len(chunk)
            running.watch.count_printed(len(chunk))
        # It may have closed its output, and be at work still.
        running.command.process.wait(None if timeout is None else max(began + timeout - time.monotonic(), 1))
    except (TimeoutError, subprocess.TimeoutExpired):
        finished = False
    if seen > LOG_LIMIT:
        log.write(f"\n[{seen - LOG_LIMIT:,}".encode() + _CUT)
    log.write(end)
    return finished


@contextmanager
def _interrupted_by_signals() -> Iterator[None]:
    taken = []
    if threading.current_thread() is threading.main_thread():
        taken = [each for each in SYSTEM.stop_signals if signal.getsignal(each) == signal.SIG_DFL]  # respects nohup
    for request in taken:
        signal.signal(request, signal.default_int_handler)
    try:
        yield
    finally:
        for request in taken:
            signal.signal(request, signal.SIG_DFL)


def frozen_exception(log: bytes, model_folder: Path, files: Collection[str]) -> dict[str, Any] | None:
    """The type and the frozen lines of the last Python traceback in a log. Never the exception's message.

    Args:
        log: What the model printed.
        model_folder: The folder that it ran in. The model can write there, so first restore the frozen Python files.
        files: The frozen files, by their paths in that folder.

    Returns:
        Such as ``{"type": "KeyError", "lines": [{"file": "predict.py", "line": 12}]}``, with the innermost line last,
        or None if the log has no traceback.
    """
    tracebacks = _TRACEBACK.findall(log.decode(errors="replace").replace("\r\n", "\n"))
    if not tracebacks:
        return None
    stack, written_type = tracebacks[-1]
    frames = _FRAME.findall(stack)
    sources = {model_folder / name: name for name in files if name.endswith(".py") or "." not in Path(name).name}
    lengths = {}
    lines = []
    for cited, number in frames:
        path = model_folder / cited
        if path in sources:
            if path not in lengths:
                lengths[path] = len(_source(path).splitlines())
            if 1 <= int(number) <= lengths[path]:
                lines.append({"file": sources[path], "line": int(number)})
    defining = [*sources, *_installed(frames[-1][0] if frames else "", model_folder)]
    return {"type": _known_type(written_type, defining), "lines": lines[-MOST_LINES:]}


def describe_exception(exception: Mapping[str, Any]) -> str:
    """Word a result of ``frozen_exception``: ``KeyError at net.py line 4, called from predict.py line 12``."""
    places = ", called from ".join(f"{line['file']} line {line['line']}" for line in reversed(exception["lines"]))
    if places:
        return f"{exception['type']} at {places}"
    return str(exception["type"])


def _known_type(written: str, sources: list[Path]) -> str:
    module, _, name = written.rpartition(".")
    builtin = getattr(builtins, name, None)
    if isinstance(builtin, type) and issubclass(builtin, BaseException):
        return name
    if not name.isidentifier():
        return UNNAMED
    if module.partition(".")[0] in sys.stdlib_module_names:
        standard = Path(sysconfig.get_path("stdlib"), *filter(None, module.split(".")))
        sources = [standard.with_suffix(".py"), standard / "__init__.py", *sources]
    # Any word of a file would not do: a model's files name its classes, and a message may be one of those.
    used_as_a_type = re.compile(rf"\b(?:class|raise|except) +(?:\w+\.)*{re.escape(name)}\b".encode())
    if any(used_as_a_type.search(_source(path)) for path in sources):
        return name
    return UNNAMED


def _installed(cited: str, model_folder: Path) -> Iterator[Path]:
    """The cited file, if it is Python source outside the scratch folder, where the model could have written it."""
    if Path(cited).is_absolute() and cited.endswith(".py"):
        try:
            path = Path(cited).resolve(strict=True)
        except (OSError, RuntimeError, ValueError):
            return
        if not path.is_relative_to(model_folder.resolve().parent):
            yield path


def _source(path: Path) -> bytes:
    try:
        if path.is_file() and path.stat().st_size <= _LARGEST_SOURCE:
            return path.read_bytes()
        return b""
    except OSError:
        return b""

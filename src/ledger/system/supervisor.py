"""A program that runs one command, and sees to it that no process of that command outlives it.

``posix`` starts this file with the end of a pipe, its lifeline. The pipe closes when the caller wants the run stopped,
and also when the caller is killed outright, which no signal handler of its own could deal with. This file imports
nothing of the package, so that it starts in a few milliseconds.

On macOS it ends the command's process group. Only Linux also lets it find a process that has left that group.
"""

import _thread
import ctypes
import os
import resource
import signal
import sys
from contextlib import suppress

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_CANNOT_START = 127


def main(lifeline: int, largest_file: int, argv: list[str]) -> int:
    """Run a command, kill whatever it leaves running, and return its exit status as a shell gives it.

    ``largest_file`` is the most bytes that one of its files may hold, or 0 if the command has no caps.
    """
    os.set_inheritable(lifeline, False)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # a process that leaves its session and its parent becomes a child of this one
    model = os.fork()
    if model == 0:
        _become(argv, largest_file)
    for request in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(request, lambda *_: _kill(model))
    _thread.start_new_thread(_kill_when_the_pipe_closes, (lifeline, model))
    ended, status = os.wait()
    while ended != model:
        ended, status = os.wait()
    _kill(-model)
    with suppress(ChildProcessError):
        while True:
            for orphan in _descendants():  # all at once, so that none has time to start more
                _kill(orphan)
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _become(argv: list[str], largest_file: int) -> None:
    try:
        os.setpgid(0, 0)
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if largest_file:
            with suppress(ValueError, OverflowError):  # a lower limit is in force already
                resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
            # If memory runs out between two measurements, the kernel ends this command before any other.
            with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:  # noqa: PTH123
                score.write("1000")
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"{argv[0]} could not be started: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(_CANNOT_START)


def _kill_when_the_pipe_closes(lifeline: int, model: int) -> None:
    os.read(lifeline, 1)
    _kill(model)


def _kill(process: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(process, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def _descendants() -> list[int]:
    if sys.platform != "linux":
        return []
    children: dict[int, list[int]] = {}
    for process in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError), open(f"/proc/{process}/stat", "rb") as stat:  # noqa: PTH123
            for parent in stat.read().rpartition(b")")[2].split()[1:2]:
                children.setdefault(int(parent), []).append(int(process))
    found = children.pop(os.getpid(), [])
    for each in found:  # the list grows as it is read
        found += children.pop(each, [])
    return found


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]))

"""Runs `ledger` commands in real processes, forked from one that has done the imports, and injects faults.

The product has no test hooks. A fault is injected from here, by watching what the process asks of the system.
"""

import functools
import gc
import importlib
import io
import itertools
import json
import os
import pkgutil
import resource
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import traceback
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

KILLED = -signal.SIGKILL


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str
    seconds: float
    """Processor time, which a busy machine does not stretch."""

    def json(self):
        return json.loads(self.stdout)


class Running:
    def __init__(self, replies, outputs):
        self._replies, self._outputs = replies, outputs
        self.pid = int(replies.readline())

    def send(self, number):
        """To the command's process group, as a terminal sends Ctrl-C."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def wait(self, code=0):
        with self._replies, self._outputs[0] as stdout, self._outputs[1] as stderr:
            status, seconds = json.loads(self._replies.readline())
            stdout.seek(0)
            stderr.seek(0)
            result = Result(status, stdout.read(), stderr.read(), seconds)
        from support.outcomes import check_ending  # this file also runs as a program, where there is no `support`

        check_ending(code, result.code, result.stdout, result.stderr)
        return result


class Driver:
    """`prefix` is a command that the driver is started under, such as one that gives it a small disk."""

    def __init__(self, prefix=()):
        self._requests, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        with theirs:
            command = [*prefix, sys.executable, "-P", __file__]
            self.process = subprocess.Popen(command, stdin=theirs, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"})

    def __enter__(self):
        return self

    def __exit__(self, *details):
        with self._requests, self.process:
            self._requests.send(b"")

    def start(self, *args, cwd, env, **faults):
        ours, theirs = socket.socketpair()
        outputs = [tempfile.TemporaryFile("w+", errors="replace") for _ in range(2)]  # noqa: SIM115
        request = {"args": list(map(str, args)), "cwd": str(cwd), "env": {**os.environ, **env}, "faults": faults}
        with ours, theirs:
            descriptors = [theirs.fileno(), *(output.fileno() for output in outputs)]
            socket.send_fds(self._requests, [json.dumps(request).encode()], descriptors)
            replies = ours.makefile()
        return Running(replies, outputs)


def kill_at_step(number):
    """kill -9 just before the n-th change to a disk, which is also just after the one before it."""
    steps = itertools.count()
    _watch_steps(lambda: next(steps) == number and os.kill(os.getpid(), signal.SIGKILL))


def count_steps(mark):
    _watch_steps(lambda: os.write(2, mark.encode()))


def _watch_steps(step):
    def audit(event, arguments):
        if event in ("os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir", "subprocess.Popen"):
            is_bytecode = sys._getframe(1).f_code.co_filename.startswith("<frozen importlib")
            if not is_bytecode:
                step()

    def fsync(descriptor, real=os.fsync):
        step()
        real(descriptor)

    def connect(*arguments, real=sqlite3.connect, **options):
        connection, writing = real(*arguments, **options), []

        def statement(sql):
            verb = sql.split()[0]
            if verb in ("CREATE", "ALTER") or (verb == "COMMIT" and writing):
                step()
            if verb in ("INSERT", "UPDATE", "DELETE", "CREATE", "ALTER"):
                writing.append(verb)
            elif verb == "COMMIT":
                writing.clear()

        connection.set_trace_callback(statement)
        return connection

    sys.addaudithook(audit)
    os.fsync, sqlite3.connect = fsync, connect


def memory_cap(megabytes):
    """Allow this much more memory than the imports took."""
    taken = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (taken + (megabytes << 20),) * 2)


def before(source):
    """Run Python source in the command's process first."""
    exec(source, {})


def _command(request, stdout, stderr):
    import ledger.cli

    code = 1
    try:
        os.setpgid(0, 0)
        for target, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), stdout, stderr]):
            os.dup2(descriptor, target)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.chdir(request["cwd"])
        os.environ.clear()
        os.environ.update(request["env"])
        sys.argv = ["ledger", *request["args"]]
        for name, value in request["faults"].items():
            {fault.__name__: fault for fault in (kill_at_step, count_steps, memory_cap, before)}[name](value)
        ledger.cli.main()
    except SystemExit as stopped:
        code = stopped.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


def _watch(request, replies, stdout, stderr):
    pid = os.fork()
    if pid == 0:
        os.close(replies)
        _command(request, stdout, stderr)
    with suppress(OSError):
        os.setpgid(pid, pid)
    os.write(replies, b"%d\n" % pid)
    _, status, usage = os.wait4(pid, 0)
    os.write(replies, json.dumps([os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime]).encode() + b"\n")


def _warm_up():
    import typer.main

    import ledger.cli

    own = [module.name for module in pkgutil.walk_packages(ledger.__path__, "ledger.")]
    for name in [
        "alembic.command",
        "pyarrow.compute",
        "pyarrow.csv",
        "pyrage",
        "rfc8785",
        "rich.table",
        "sqlalchemy.dialects.sqlite",
        "yaml",
        *own,
    ]:
        if name not in ("ledger.__main__", "ledger.system.windows", "ledger.system.win32"):
            importlib.import_module(name)
    ledger.tables.json_lines.column_of([0])  # Arrow loads much of itself, and pandas, at its first array
    with suppress(ledger.errors.RefusedError):
        ledger.execution.sandbox.choose()
    # Typer would build the commands, and a validator for each option, again in every process.
    typer.main.get_command = functools.cache(typer.main.get_command)
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        os.environ["LEDGER_HOME"] = folder
        ledger.cli.app(["init", folder], standalone_mode=False)
    gc.freeze()


def _serve():
    _warm_up()
    requests = socket.socket(fileno=0)
    while (received := socket.recv_fds(requests, 1 << 17, 3))[0]:
        message, descriptors, _, _ = received
        if os.fork() == 0:
            try:
                _watch(json.loads(message), *descriptors)
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


if __name__ == "__main__":
    _serve()

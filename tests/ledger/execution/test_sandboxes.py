"""What each sandbox stops and allows. A command that must be stopped is shown to work without one."""

import os
import secrets
import socket
import sys
from pathlib import Path

import pytest

from ledger.execution import environment, process, sandbox, standalone
from ledger.execution.sandbox import linux
from support import sandboxes
from support.outcomes import refused

OLD_KERNELS = {"landlock of Linux 5.13": 1, "landlock of Linux 6.8": 4}


@pytest.fixture
def landlock_with(tmp_path, monkeypatch):
    """landlock_with(old, new): use a copy of the Landlock program with one change, to stand for another kernel."""

    def change(old, new):
        source = (standalone.FOLDER / "landlock.py").read_text()
        assert old in source
        (tmp_path / "landlock.py").write_text(source.replace(old, new))
        monkeypatch.setattr(standalone, "FOLDER", tmp_path)

    return change


@pytest.fixture(params=[*sandboxes.KINDS, *(pytest.param(name, marks=pytest.mark.long) for name in OLD_KERNELS)])
def run(request, tmp_path, needs, landlock_with):
    """run(code): what Python prints. It may read tmp_path, apart from the keeper and the originals beneath it."""
    kind = request.param.split()[0]
    needs(sandboxes.works(kind), f"{kind} does not work here")
    if request.param in OLD_KERNELS:
        landlock_with("version = _version()", f"version = min(_version(), {OLD_KERNELS[request.param]})")
    scratch = tmp_path / "keeper/scratch"
    for folder in (scratch / "tmp", tmp_path / "data/test/tumour"):
        folder.mkdir(parents=True)
    readable = [tmp_path, *environment.record([sys.executable], tmp_path).readable]
    box = sandbox.Sandbox(readable, [tmp_path / "keeper", tmp_path / "data/test"], kind)

    def python(code, sandboxed=True, **env):
        (scratch / "main.py").write_text("import os, socket, sys\n" + code)
        argv = [sys.executable, "-S", "main.py"]
        log = scratch.parent / "log"
        chosen = box if sandboxed else None
        process.run(argv, scratch=scratch, cwd=scratch, env=env, log=log, timeout=60, sandbox=chosen)
        return log.read_text()

    return python


def assert_stopped(run, *attempts):
    code = "".join(f"try: {attempt}; print('worked')\nexcept OSError: print('stopped')\n" for attempt in attempts)
    assert run(code).split() == ["stopped"] * len(attempts)
    assert run(code, sandboxed=False).split() == ["worked"] * len(attempts)


def test_hidden_files_cannot_be_read_or_listed_by_any_way_round(run, tmp_path):
    original = tmp_path / "data/test/tumour/a.png"
    original.touch()
    (tmp_path / "data/link").symlink_to(original.parent)
    with original.open() as held:
        assert_stopped(
            run,
            f"open('{original}')",
            f"os.listdir('{original.parent}')",
            f"open('{tmp_path}/data/link/a.png')",
            f"os.link('{original}', 'mine')",
            f"open('/proc/{os.getpid()}/root{original}')",
            f"open('/proc/{os.getpid()}/fd/{held.fileno()}')",
            f"open('/proc/{os.getpid()}/environ').read()",
        )


def test_a_module_beside_a_hidden_folder_can_be_imported(run, tmp_path):
    (tmp_path / "data/helpers.py").write_text("print('imported')")
    assert run(f"sys.path.append('{tmp_path}/data'); import helpers") == "imported\n"


def test_no_sample_stays_behind_in_the_shared_temporary_folders(run):
    places = [Path(folder, f"sample-{secrets.token_hex(8)}") for folder in ("/dev/shm", "/tmp")]
    code = "".join(f"try: open('{place}', 'w').write('sample')\nexcept OSError: pass\n" for place in places)
    try:
        assert run(code + f"print(open('{places[0]}', 'r+').read())") == "sample\n"
        assert not any(place.exists() for place in places)
        run(code, sandboxed=False)
        assert all(place.exists() for place in places)
    finally:
        for place in places:
            place.unlink(missing_ok=True)


def test_a_readable_file_cannot_be_changed(run, tmp_path):
    cache = tmp_path / "cache"
    cache.touch()
    assert_stopped(run, f"open('{cache}', 'a')", f"open('{cache}2', 'w')", f"os.unlink('{cache}')")


def test_an_attribute_of_a_readable_file_cannot_hold_a_sample(run, tmp_path):
    try:
        os.setxattr(tmp_path, "user.trial", b"")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    assert_stopped(run, f"os.setxattr('{tmp_path}', 'user.sample', b'sample')")


def test_nothing_reaches_a_listener_outside(run, tmp_path_factory):
    named = str(tmp_path_factory.mktemp("s") / "s")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(named, family=socket.AF_UNIX),
    ):
        assert_stopped(
            run, f"socket.create_connection({tcp.getsockname()})", f"socket.socket(socket.AF_UNIX).connect('{named}')"
        )
        udp.bind(("127.0.0.1", 0))
        udp.settimeout(30)
        send = f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'%s', {udp.getsockname()})"
        assert run("print('trying')\n" + send % "inside").startswith("trying")
        run(send % "outside", sandboxed=False)
        assert udp.recv(100) == b"outside"


# What data loaders do: locks and queues, named shared memory, and a socket between the workers.
WORKERS = """
import multiprocessing
from multiprocessing import connection, shared_memory

def work(name):
    memory = shared_memory.SharedMemory(name)
    memory.buf[0] += 1
    memory.close()
    connection.Client("socket").close()

if __name__ == "__main__":
    memory = shared_memory.SharedMemory(create=True, size=1 << 20)
    with connection.Listener("socket", backlog=2):
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                pool.apply(work, [memory.name])
    print(memory.buf[0])
    memory.close()
    memory.unlink()
    try:
        shared_memory.SharedMemory(memory.name)
    except FileNotFoundError:
        print("gone")
"""


def test_workers_share_locks_memory_and_sockets(run):
    assert run(WORKERS) == "2\ngone\n"


def test_devices_and_own_process_files_work(run):
    code = """
open(f"/proc/self/task/{os.getpid()}/comm", "wb", buffering=0).write(b"cuda")
open("/proc/self/maps").read()
open("/dev/urandom", "rb").read(1)
os.system("echo lost > /dev/null && echo kept > /dev/stdout")
"""
    assert run(code) == "kept\n"


def test_an_account_that_passwd_lacks_has_a_name(run):
    assert run("import getpass; os.getuid = lambda: 987654; print(getpass.getuser())") == "look\n"


@pytest.mark.parametrize("run", ["bubblewrap"], indirect=True)
def test_the_host_name_resolves(run):
    assert run("print(socket.gethostbyname(socket.gethostname()))") == "127.0.0.1\n"


def test_the_gpus_missing_device_is_made_before_the_sandbox_lists_the_devices(tmp_path, monkeypatch):
    (tmp_path / "nvidia-modprobe").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/nvidia-uvm\n')
    (tmp_path / "nvidia-modprobe").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(linux, "_devices", lambda patterns: list(tmp_path.glob("nvidia-uvm")))
    for _ in range(2):
        assert str(tmp_path / "nvidia-uvm") in sandbox.Sandbox().command(
            ["true"], scratch=tmp_path, cwd=tmp_path, env={}
        )
    assert (tmp_path / "nvidia-uvm").read_text() == "-u -c=0\n"


@pytest.mark.parametrize("installed", [True, False], ids=["forbidden", "missing"])
def test_landlock_follows_bubblewrap_and_then_both_causes_are_given(
    tmp_path, monkeypatch, needs, landlock_with, installed
):
    needs(sandboxes.works("landlock"), "landlock does not work here")
    monkeypatch.setenv("PATH", sandboxes.path_with_forbidden_bubblewrap(tmp_path) if installed else str(tmp_path))
    assert sandbox.choose() == "landlock"
    landlock_with('"landlock_create_ruleset": (444, 444)', '"landlock_create_ruleset": (9999, 9999)')
    with refused("no-sandbox", match=r"this kernel lacks it.*--no-sandbox") as refusal:
        sandbox.choose()
    assert (sandboxes.FORBIDDEN in str(refusal.value)) == installed
    assert ("apt install bubblewrap" in str(refusal.value)) != installed


def test_bubblewrap_comes_first(needs):
    needs(sandboxes.works("bubblewrap"), "bubblewrap does not work here")
    assert sandbox.choose() == "bubblewrap"

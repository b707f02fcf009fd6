"""Several processes, here or on a real Dask cluster, give the rows of one, and refuse the same tiles."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from instrument import fields
from instrument.tiles import batch, cluster
from instrument.tiles.batch import map_tiles
from instrument.tiles.job import Unreadable
from instrument.tools.measure_folder import measure_folder
from ledger.errors import InputError
from support.outcomes import refused


def row_and_process():
    def work(tile):  # defined here so that it is sent by value: a worker cannot import this module
        return tile.measure(tile.rgb, 0.5).tolist(), os.getpid()

    return work


def local_rows(paths):
    return [row for row, _ in map_tiles(row_and_process(), paths, jobs=1, cache=False)]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return outcome


def test_two_jobs_give_the_rows_of_one_in_order(tiles):
    paths = [tiles[0], Path("gone.png"), *tiles * 5]
    first, gone, *rest = map_tiles(row_and_process(), paths, jobs=2, cache=False)
    assert gone == Unreadable(Path("gone.png"), "cannot be opened (No such file or directory)")
    assert [row for row, _ in [first, *rest]] == local_rows([tiles[0], *tiles * 5])
    assert len({process for _, process in rest}) == 2


@pytest.mark.parametrize("number", [0, 1, 2, 6, 23])
@pytest.mark.parametrize("jobs", [None, 1])
def test_every_tile_is_done_once_when_a_run_turns_out_long(tiles, monkeypatch, number, jobs):
    monkeypatch.setattr(batch, "_WORTH_WORKERS_SECONDS", 0)
    paths = (tiles * 2)[:number]
    assert list(map_tiles(lambda tile: tile.path, paths, jobs=jobs)) == paths


def test_a_worker_refuses_a_sealed_tile(tiles, seal):
    seal(tiles[1])  # the first tile after the first is always a worker's
    with refused("sample-sealed", match=tiles[1].name) as refusal:
        measure_folder("tiles", jobs=2)
    assert refusal.value.rule == 10


def test_a_worker_that_dies_is_reported(tiles):
    parent = os.getpid()
    with pytest.raises(InputError, match="a worker died"):
        list(map_tiles(lambda tile: os.getpid() == parent or os._exit(1), tiles, jobs=2))


@pytest.mark.long
def test_workers_do_not_outlive_a_killed_run(tiles):
    script = """if True:
        import os, sys, time, pathlib
        from instrument.tiles.batch import map_tiles
        parent = os.getpid()
        def work(tile):
            if os.getpid() != parent:
                print(os.getpid(), flush=True)
                time.sleep(120)
        list(map_tiles(work, [pathlib.Path(name) for name in sys.argv[1:]], jobs=2))
    """
    with subprocess.Popen(
        [sys.executable, "-c", script, *tiles], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        worker = psutil.Process(int(run.stdout.readline()))
        run.kill()

    def gone():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert eventually(gone, 20)


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """A scheduler's address. Its two workers have a working folder and an empty keeper of their own."""
    from distributed import Client

    folder = tmp_path_factory.mktemp("dask")
    env = os.environ | {"LEDGER_HOME": str(folder / "no keeper"), "DASK_TEMPORARY_DIRECTORY": str(folder)}
    shared = [
        "--host",
        "127.0.0.1",
        "--scheduler-file",
        "scheduler.json",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    commands = [["scheduler", "--port", "0"]] + 2 * [["worker", "--nthreads", "1", "--no-nanny"]]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    processes = [subprocess.Popen(["dask", *command, *shared], cwd=folder, env=env, **quiet) for command in commands]
    try:
        eventually((folder / "scheduler.json").exists)
        with Client(scheduler_file=str(folder / "scheduler.json"), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        yield address
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.long
def test_a_cluster_with_a_worker_killed_midway_gives_the_local_rows(tiles, dask):
    results = []
    for result in map_tiles(row_and_process(), tiles * 50, scheduler=dask, cache=False):
        results.append(result)
        if len(results) == 100:
            os.kill(result[1], signal.SIGKILL)
    assert [row for row, _ in results] == local_rows(tiles) * 50
    processes = {process for _, process in results}
    assert os.getpid() not in processes and results[-1][1] != results[99][1]


@pytest.mark.long
def test_the_command_writes_the_same_file_from_a_cluster(cli, tiles, dask):
    Path("tiles/empty.png").touch()
    remote = cli("instrument", "measure", "tiles", "--scheduler", dask, "--no-cache", code=1)
    local = cli("instrument", "measure", "tiles", "--no-cache", code=1)
    assert (remote.stdout, remote.stderr) == (local.stdout, local.stderr)


def test_workers_that_see_no_keeper_refuse_a_sealed_tile_though_cached(cli, tiles, dask, seal):
    assert np.isfinite(list(measure_folder("tiles", scheduler=dask).rows.values())).all()
    seal(tiles[5])
    assert (
        tiles[5].name
        in cli("instrument", "measure", "tiles", "--scheduler", dask, "-o", "f.csv", code="sample-sealed").stderr
    )
    assert not Path("f.csv").exists()


def test_workers_with_other_measuring_code_are_refused(cli, tiles, dask, monkeypatch):
    monkeypatch.setattr(fields, "code_digest", lambda: "a later release")
    assert "other measuring code" in cli("instrument", "measure", "tiles", "--scheduler", dask, code=1).stderr


def test_a_scheduler_that_does_not_answer_is_named(cli, tiles, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        assert address in cli("instrument", "measure", "tiles", "--scheduler", address, code=1).stderr


def test_a_scheduler_without_the_package_is_named(cli, tiles, tmp_path):
    without = "import sys; sys.modules['instrument'] = None; from dask.__main__ import main; main()"
    options = [
        "--host",
        "127.0.0.1",
        "--scheduler-file",
        "scheduler.json",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    commands = [[sys.executable, "-c", without, "scheduler", "--port", "0"], ["dask", "worker", "--no-nanny"]]
    env = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
    processes = [subprocess.Popen([*command, *options], env=env, stderr=subprocess.DEVNULL) for command in commands]
    try:
        written = tmp_path / "scheduler.json"
        eventually(lambda: written.exists() and written.read_text().endswith("}"))
        address = json.loads(written.read_text())["address"]
        assert "for the scheduler" in cli("instrument", "measure", "tiles", "--scheduler", address, code=1).stderr
    finally:
        for process in processes:
            process.kill()
            process.wait()

"""Run a job on a Dask cluster whose workers see the tiles at the same paths."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from instrument import fields
from instrument.tiles.job import Job, Tasks, Unreadable
from ledger import progress
from ledger.errors import InputError

T = TypeVar("T")

CONNECT_SECONDS = 10
WORKERS_SECONDS = 60
_TILES_A_TASK = 32
_TASKS_A_THREAD = 4


def on_cluster(job: Job[T], paths: Sequence[Path], address: str) -> Tasks[T]:
    """Yield the job's results in order. Dask gives the tasks of a worker that dies to the others."""
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError('--scheduler needs Dask. Install it: pip install "look-ledger[dask]"') from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error}). Check the address.") from error
    with client:
        try:
            yield from _results(client, job, paths)
        except KilledWorker as error:
            raise InputError("the same tiles killed one Dask worker after another. Give them more memory.") from error
        except (ImportError, RuntimeError) as error:
            # The scheduler unpickles each task too, and reports a failure to do so as a RuntimeError.
            if isinstance(error, RuntimeError) and "deserializ" not in str(error):
                raise
            raise InputError(
                "the Dask cluster cannot load the job. Install this version of look-ledger for the scheduler "
                "and for every worker."
            ) from error


def _results(client: Any, job: Job[T], paths: Sequence[Path]) -> Tasks[T]:
    # A task's result, unlike scattered data, can be made again when the worker that held it dies.
    shared = client.submit(_Parcel(job), pure=False)
    code = fields.code_digest()
    running: deque[Any] = deque()
    most_running = 0
    for start in range(0, len(paths), _TILES_A_TASK):
        if len(running) >= most_running:
            most_running = _TASKS_A_THREAD * _threads(client)  # a cluster may grow as it goes
        while len(running) >= most_running:
            yield running.popleft().result()
        some = paths[start : start + _TILES_A_TASK]
        probe = next((path for path in some if path.exists()), None)
        running.append(client.submit(_run, shared, some, code, probe, pure=False))
    while running:
        yield running.popleft().result()


def _threads(client: Any) -> int:
    if threads := sum(client.nthreads().values()):
        return int(threads)
    try:
        with progress.waiting("Waiting for a Dask worker"):
            client.wait_for_workers(1, timeout=WORKERS_SECONDS)
    except TimeoutError as error:
        raise InputError("the Dask scheduler has no workers. Start some with: dask worker ADDRESS") from error
    return 1


class _Parcel:
    """Keeps Dask from taking the job apart, as it does any dataclass among a task's arguments."""

    def __init__(self, job: Job[Any]) -> None:
        self._job = job

    def __call__(self) -> Job[Any]:
        return self._job


def _run(job: Job[T], paths: Sequence[Path], code: str, probe: Path | None) -> list[T | Unreadable]:
    if fields.code_digest() != code:
        raise InputError("a Dask worker has other measuring code. Install this version of look-ledger on every worker.")
    if probe is not None and not (job.folder / probe).exists():
        raise InputError(
            f"a Dask worker cannot see {job.folder / probe}. Mount the tiles at that path on every worker."
        )
    return job.run(paths)

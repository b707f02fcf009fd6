"""Run one function over many tiles, in order, on this machine's cores or on a cluster."""

import itertools
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from instrument.tiles.job import Job, Tasks, Unreadable
from instrument.tiles.tile import Tile
from ledger import progress
from ledger.errors import InputError, UsageError
from ledger.toolkit import SYSTEM, Guard, Sample, count, in_look, some

T = TypeVar("T")

_TILES_A_TASK = 16
_TASKS_A_WORKER = 3
_TASKS_AHEAD = 64
_WORTH_WORKERS_SECONDS = 3
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def map_tiles(
    work: Callable[[Tile], T],
    paths: Sequence[Path],
    *,
    jobs: int | None = None,
    cache: bool = True,
    scheduler: str | None = None,
    description: str = "Measuring",
) -> Generator[T | Unreadable, None, None]:
    """Yield ``work(tile)`` for each path, in order.

    Args:
        work: A function that can be pickled.
        paths: The image files.
        jobs: How many processes to use. By default all cores, if the run is long enough to gain from them.
        cache: Whether to reuse and store measurements.
        scheduler: The address of a Dask scheduler, to run on its cluster.
        description: The title of the progress bar.

    Yields:
        The result, or an ``Unreadable`` if the file cannot be read or ``work`` raises InputError.

    Raises:
        RefusedError: If a tile is sealed.
        InputError: If a worker dies, or the cluster cannot be used.
    """
    if jobs is not None and jobs < 1:
        raise UsageError(f"--jobs must be 1 or more, not {jobs}. Leave it out to use all cores.")
    if jobs is not None and scheduler is not None:
        raise UsageError("--jobs counts this machine's cores, and --scheduler uses a cluster's. Give one of them.")
    job = Job(work, Guard.current(), cache and not in_look(), Path.cwd())
    if scheduler is None:
        tasks = _on_this_machine(job, paths, jobs)
    else:
        from instrument.tiles.cluster import on_cluster

        tasks = on_cluster(job, paths, scheduler)
    with closing(tasks):
        yield from progress.track(itertools.chain.from_iterable(tasks), description, len(paths))


def _on_this_machine(job: Job[T], paths: Sequence[Path], jobs: int | None) -> Tasks[T]:
    done = 0
    if jobs is None:
        done = yield from _while_short(job, paths)
        if done == len(paths):
            return
        from joblib import cpu_count

        jobs = cpu_count()
    jobs = min(jobs, len(paths) - done - 1)
    if jobs > 1:
        yield from _with_workers(job, paths[done:], jobs)
    else:
        yield from (job.run(paths[start : start + _TILES_A_TASK]) for start in range(done, len(paths), _TILES_A_TASK))


def _while_short(job: Job[T], paths: Sequence[Path]) -> Generator[list[T | Unreadable], None, int]:
    """Work alone until the rest looks long enough to repay starting workers. Returns how many tiles were done."""
    yield job.run(paths[:1])  # not timed, since it loads the kernels
    done = 1
    started = time.monotonic()
    while done < len(paths):
        size = min(4 * done, _TILES_A_TASK)
        yield job.run(paths[done : done + size])
        done += size
        if (time.monotonic() - started) / (done - 1) * (len(paths) - done) > _WORTH_WORKERS_SECONDS:
            break
    return min(done, len(paths))


def _with_workers(job: Job[T], paths: Sequence[Path], jobs: int) -> Tasks[T]:
    """Share the tiles between this process and ``jobs - 1`` workers of joblib's executor.

    ``joblib.Parallel`` would leave this process idle beside ``jobs`` workers, which costs one more process's memory
    and start-up. It also runs ahead of a slow consumer without limit, so memory would grow with the number of tiles.
    """
    from joblib.externals.loky import ProcessPoolExecutor

    size = max(1, min(_TILES_A_TASK, len(paths) // (jobs * _TASKS_A_WORKER * 2)))
    waiting = deque(range(1, len(paths), size))
    results: deque[Future[list[T | Unreadable]]] = deque()
    pool = ProcessPoolExecutor(jobs - 1, initializer=_start_worker, initargs=(job, os.getpid()), env=_ONE_THREAD)
    try:
        # Start the workers now, but do the first tile here, so that the kernels are compiled once and not by each.
        pool.submit(os.getpid)
        yield job.run(paths[:1])
        while results or waiting:
            if results and (results[0].done() or not waiting or len(results) > _TASKS_AHEAD + jobs * _TASKS_A_WORKER):
                yield results.popleft().result()
                continue
            start = waiting.popleft()
            if sum(not result.done() for result in results) < (jobs - 1) * _TASKS_A_WORKER:
                results.append(pool.submit(_run_in_worker, paths[start : start + size]))
            else:
                results.append(Future())
                results[-1].set_result(job.run(paths[start : start + size]))
    except BrokenExecutor as error:
        raise InputError(
            "a worker died, perhaps for lack of memory. Run the command again, with fewer --jobs."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


_job_of_this_worker: Job[Any]


def _start_worker(job: Job[Any], parent: int) -> None:
    global _job_of_this_worker
    _job_of_this_worker = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()


def _exit_after(parent: int) -> None:
    """A parent that is killed cannot stop its workers, which would wait for ever."""
    started_by = os.getppid()  # which changes when the parent ends, except on Windows
    while os.getppid() == started_by and SYSTEM.is_running(parent):
        time.sleep(1)
    os._exit(1)


def _run_in_worker(paths: Sequence[Path]) -> list[Any]:
    return _job_of_this_worker.run(paths)


def over_all(
    work: Callable[[Tile], T], samples: Sequence[Sample], description: str, jobs: int | None, cache: bool
) -> Iterator[T]:
    """Yield ``work`` of every sample. If some cannot be used, raise one InputError at the end that names them."""
    unusable = []
    for result in map_tiles(work, [sample.path for sample in samples], jobs=jobs, cache=cache, description=description):
        if isinstance(result, Unreadable):
            unusable.append(f"{result.path} ({result.reason.rstrip('.')})")
        else:
            yield result
    if unusable:
        raise InputError(
            f"{count(len(unusable), 'image')} cannot be used: {some(unusable, 3)}. Replace or remove each."
        )

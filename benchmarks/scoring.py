"""The time and memory of scoring: `python benchmarks/scoring.py`. Each large case runs in a process of its own."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import intervals
from ledger.base.lazy import Array
from ledger.tasks import estimators, resampling, survival

DRAWS = 2000
ROWS = 100_000


def seconds(work: Callable[[], object]) -> float:
    """Return the processor time that ``work`` takes."""
    start = time.process_time()
    work()
    return time.process_time() - start


def bootstrap_of_auroc() -> None:
    """Compare with a loop over scikit-learn, of which a fortieth is run."""
    from sklearn.metrics import roc_auc_score

    generator = np.random.default_rng(0)
    positive = generator.random(ROWS) < 0.4
    scores = positive + generator.normal(size=ROWS)

    def ours() -> list[Array]:
        statistic = estimators.auroc(scores, positive)
        return [statistic.function(weights) for weights in resampling.Units([None] * ROWS).draws(DRAWS)]

    def theirs() -> list[float]:
        draws = (generator.integers(0, ROWS, ROWS) for _ in range(DRAWS // 40))
        return [roc_auc_score(positive[drawn], scores[drawn]) for drawn in draws]

    own = seconds(ours)
    other = 40 * seconds(theirs)
    print(f"{DRAWS:,} draws of AUROC on {ROWS:,} rows: {own:.1f} s; scikit-learn {other:.0f} s, {other / own:.0f}×")


def concordance() -> None:
    """Ten times the rows would take a hundred times as long if every pair were listed."""
    generator = np.random.default_rng(0)
    for n in (ROWS // 10, ROWS):
        times = survival.Times(generator.random(n), generator.random(n) < 0.7, generator.random(n))
        print(f"Concordance on {n:,} rows: {seconds(partial(survival.c_index.estimate, times)):.2f} s")  # type: ignore[arg-type]


def thousand_classes(generator: np.random.Generator, group: Array) -> intervals.Drawn:
    """Every class has a probability. The columns are arrays, so that only the scoring's own memory is counted."""
    truth = group % 1000
    chances = generator.random((1000, len(group)))
    chances[truth, group] += 0.5
    chances /= chances.sum(axis=0)
    calls = {f"p_{at}": each for at, each in enumerate(chances)}
    return "classification", truth.astype(str).tolist(), calls | {"label": chances.argmax(axis=0).astype(str).tolist()}


def whole_look(case: Callable[..., intervals.Drawn], n: int) -> None:
    """Score every metric with its interval. The figures include making the samples."""
    taken = seconds(lambda: intervals.scored(case, np.random.default_rng(0), np.arange(n)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{case.__name__}, {n:,} samples: {taken:.2f} s, {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    large = [(case, 1_000_000) for case in (intervals.two_classes, intervals.regression, intervals.survival)]
    for arguments in [(intervals.two_classes, 12), (thousand_classes, 20_000), *large]:
        process = multiprocessing.get_context("spawn").Process(target=whole_look, args=arguments)
        process.start()
        process.join()
    bootstrap_of_auroc()
    concordance()

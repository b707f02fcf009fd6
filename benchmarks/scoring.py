"""The time and memory of scoring: `python benchmarks/scoring.py`. Each large case runs in a process of its own."""

import multiprocessing
import resource
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ledger._util.types import Array
from ledger.scoring import compute, estimators, intervals
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.task import Calls
from ledger.scoring.tasks import TASKS
from ledger.scoring.tasks.survival import concordance as pairs

DRAWS = 2000
ROWS = 100_000

Drawn = tuple[str, list[Any], Calls]
"""A task, the targets and the calls."""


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
        return [statistic.function(weights) for weights in intervals.Units([None] * ROWS).draws(DRAWS)]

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
        event = generator.random(n) < 0.7
        work = partial(pairs.concordance, generator.random(n), event, generator.random(n), event)
        print(f"Concordance on {n:,} rows: {seconds(work):.2f} s")


def two_classes(generator: np.random.Generator, n: int) -> Drawn:
    """About two samples in five are positive."""
    signal = generator.normal(size=n)
    call = signal + generator.normal(0, 0.7, n)
    positive = 2 * signal + generator.logistic(size=n) > 0.7
    calls = {"label": np.where(call > 0.4, "1", "0").tolist(), "p_1": (1 / (1 + np.exp(0.5 - 1.2 * call))).tolist()}
    return "classification", np.where(positive, "1", "0").tolist(), calls


def regression(generator: np.random.Generator, n: int) -> Drawn:
    """The calls explain about half of the variance."""
    signal = generator.normal(size=n)
    return "regression", signal.tolist(), {"value": (signal + generator.normal(0, 0.7, n)).tolist()}


def times(generator: np.random.Generator, n: int) -> Drawn:
    """Hazards are proportional, and about a third of the times are censored."""
    signal = generator.normal(size=n)
    event = generator.exponential(np.exp(-signal))
    end = generator.exponential(2, n)
    calls = {"risk": (signal + generator.normal(0, 0.7, n)).tolist()}
    return "survival", np.column_stack([np.minimum(event, end), event < end]).tolist(), calls


def times_at_a_horizon(generator: np.random.Generator, n: int) -> Drawn:
    """The same, with the risk by time 1."""
    task, targets, calls = times(generator, n)
    return task, targets, {"p_event": (1 - np.exp(-np.exp(0.7 * np.array(calls["risk"])))).tolist()}


def competing_at_a_horizon(generator: np.random.Generator, n: int) -> Drawn:
    """The same, where a third of the events are of another kind."""
    task, targets, calls = times_at_a_horizon(generator, n)
    return task, [[end, 2 * event if at % 3 == 0 else event] for at, (end, event) in enumerate(targets)], calls


def thousand_classes(generator: np.random.Generator, n: int) -> Drawn:
    """Every class has a probability. The columns are arrays, so that only the scoring's own memory is counted."""
    truth = np.arange(n) % 1000
    chances = generator.random((1000, n))
    chances[truth, np.arange(n)] += 0.5
    chances /= chances.sum(axis=0)
    calls = {f"p_{at}": each for at, each in enumerate(chances)}
    return "classification", truth.astype(str).tolist(), calls | {"label": chances.argmax(axis=0).astype(str).tolist()}


def whole_look(
    case: Callable[[np.random.Generator, int], Drawn], n: int, in_a_group: int = 1, subgroups: bool = False
) -> None:
    """Score every metric with its interval. The memory includes making the samples.

    With ``subgroups``, each of two sexes and five sites is scored too.
    """
    task, targets, calls = case(np.random.default_rng(0), n)
    classes = sorted(set(targets)) if task == "classification" else []
    groups = [str(at // in_a_group) if in_a_group > 1 else None for at in range(n)]
    by = {"sex": 2, "site": 5} if subgroups else {}
    columns = {name: [f"{name} {at // in_a_group % values}" for at in range(n)] for name, values in by.items()}
    truth = compute.Truth(targets, groups, columns)
    models = {"model": [compute.Run(calls)]}
    settings = ScoringSettings(n, classes, horizon=1 if "p_event" in calls else None)
    taken = seconds(lambda: compute.compute_results(TASKS[task], settings, truth, models))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    design = f"{n:,} samples, {in_a_group} to a group, {sum(by.values())} subgroups"
    print(f"{case.__name__}, {design}: {taken:.2f} s, {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    clinical = (two_classes, times_at_a_horizon, competing_at_a_horizon)
    cases = (regression, times, *clinical)
    large = [(case, n, in_a_group) for n in (ROWS, 10 * ROWS) for in_a_group in (1, 5) for case in cases]
    divided = [(case, ROWS, in_a_group, True) for in_a_group in (1, 5) for case in clinical]
    for arguments in [(two_classes, 12), (thousand_classes, 20_000), *large, *divided]:
        process = multiprocessing.get_context("spawn").Process(target=whole_look, args=arguments)
        process.start()
        process.join()
    bootstrap_of_auroc()
    concordance()

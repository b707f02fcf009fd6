"""How often one of two equally good models seems the better: `python benchmarks/differences.py [--sets N]`.

It counts the sets in which `METRIC.diff.low > 0` holds, which should be 2.5% of them. A set has 200 independent
samples, or 5, 10 or 30 groups of 10 to 50 samples. Each model has its own bias and noise in each group.
"""

import argparse
from collections import Counter
from unittest import mock

import numpy as np

from ledger.base.lazy import Array
from ledger.tasks import resampling, scoring
from ledger.tasks.metrics import Undefined
from ledger.tasks.registry import TASKS, parse_metric
from ledger.tasks.scoreboard import Scoreboard, Whose
from ledger.tasks.settings import Scoring

DESIGNS = {"200 samples": 0, "5 groups": 5, "10 groups": 10, "30 groups": 30}
METRICS = ("auroc", "accuracy", "brier")
PAIRS = [("first", "second")]


def compared(generator: np.random.Generator, group: Array) -> Scoreboard:
    """Draw a set of two classes whose samples are in these groups, and score two models of it as a look does."""

    def by_group() -> Array:
        return generator.normal(size=group.max() + 1)[group]

    signal = 0.5 * by_group() + generator.normal(size=len(group))
    targets = np.where(2 * signal + generator.logistic(size=len(group)) > 0.7, "1", "0").tolist()
    models = {}
    for name in PAIRS[0]:
        call = signal + 0.3 * by_group() + 0.7 * np.exp(0.25 * by_group()) * generator.normal(size=len(group))
        chances = 1 / (1 + np.exp(0.5 - 1.2 * call))
        models[name] = [scoring.Run({"label": np.where(call > 0.4, "1", "0").tolist(), "p_1": chances.tolist()})]
    task = TASKS["classification"]
    settings = Scoring(len(group), ["0", "1"], groups=int(group.max()) + 1)
    found = scoring.evaluate(task, settings, scoring.Truth(targets, group.astype(str).tolist()), models, PAIRS)
    return Scoreboard({name: task.result(each, settings) for name, each in found.items()}, PAIRS)


def false_support(groups: int, sets: int) -> dict[str, float]:
    """Return the share of ``sets`` in which the first model seems the better, by metric."""
    generator = np.random.default_rng(groups + 1)
    supported: Counter[str] = Counter()
    with mock.patch.object(resampling, "MOST_DRAWS", resampling.FEWEST_DRAWS):  # the least that any look makes
        for _ in range(sets):
            sizes = generator.integers(10, 51, groups) if groups else np.ones(200, int)
            scoreboard = compared(generator, np.repeat(np.arange(len(sizes)), sizes))
            for name in METRICS:
                low = scoreboard.value(parse_metric(f"{name}.diff.low"), Whose("first"))
                supported[name] += not isinstance(low, Undefined) and low > 0
    return {name: supported[name] / sets for name in METRICS}


def main() -> None:
    """Print a table of the shares in per cent."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=2000)
    sets = parser.parse_args().sets
    columns = [false_support(groups, sets) for groups in DESIGNS.values()]
    print(f"| Metric | {' | '.join(DESIGNS)} |\n|---|{'--:|' * len(DESIGNS)}")
    for name in METRICS:
        print(f"| `{name}` | {' | '.join(f'{100 * column[name]:.1f}' for column in columns)} |")


if __name__ == "__main__":
    main()

"""How often each metric's 95% interval holds the truth: `python benchmarks/intervals.py [--sets N] [CASE...]`.

A set has 200 independent samples, or 5, 10 or 30 groups of 10 to 50 samples. Groups differ in their targets, and in the
model's bias and noise. The truth is the figure of 200,000 independent samples.
"""

import argparse
import math
from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np

from ledger.base.lazy import Array
from ledger.tasks import resampling, scoring
from ledger.tasks.metrics import Undefined
from ledger.tasks.registry import TASKS
from ledger.tasks.result import Result
from ledger.tasks.settings import Scoring
from ledger.tasks.task import Calls

DESIGNS = {"200 samples": 0, "5 groups": 5, "10 groups": 10, "30 groups": 30}
Drawn = tuple[str, list[Any], Calls]
"""A task's name, targets and calls."""


def signal_and_call(generator: np.random.Generator, group: Array, columns: int) -> tuple[Array, Array]:
    """Return what decides each sample's target, and the model's noisy view of it. Each has ``columns`` rows."""
    level, bias, noise = generator.normal(size=(3, columns, group.max() + 1))[:, :, group]
    signal = 0.5 * level + generator.normal(size=level.shape)
    return signal, signal + 0.3 * bias + 0.7 * np.exp(0.25 * noise) * generator.normal(size=level.shape)


def two_classes(generator: np.random.Generator, group: Array) -> Drawn:
    """About two samples in five are positive."""
    (signal,), (call,) = signal_and_call(generator, group, 1)
    positive = 2 * signal + generator.logistic(size=len(group)) > 0.7
    calls = {"label": np.where(call > 0.4, "1", "0").tolist(), "p_1": (1 / (1 + np.exp(0.5 - 1.2 * call))).tolist()}
    return "classification", np.where(positive, "1", "0").tolist(), calls


def rare_class(generator: np.random.Generator, group: Array) -> Drawn:
    """About one sample in twelve is positive."""
    (signal,), (call,) = signal_and_call(generator, group, 1)
    positive = 2 * signal + generator.logistic(size=len(group)) > 4
    calls = {"label": np.where(call > 1.5, "1", "0").tolist(), "p_1": (1 / (1 + np.exp(3.3 - 1.2 * call))).tolist()}
    return "classification", np.where(positive, "1", "0").tolist(), calls


def class_by_group(generator: np.random.Generator, group: Array) -> Drawn:
    """A whole group is positive or negative, as a patient's tiles are, and the model errs on groups as a whole."""
    positive = (generator.random(group.max() + 1) < 0.5)[group]
    call = 1.5 * positive - 0.75 + 0.6 * generator.normal(size=group.max() + 1)[group]
    call += 0.8 * generator.normal(size=len(group))
    calls = {"label": np.where(call > 0, "1", "0").tolist(), "p_1": (1 / (1 + np.exp(-1.5 * call))).tolist()}
    return "classification", np.where(positive, "1", "0").tolist(), calls


def skewed_errors(generator: np.random.Generator, group: Array) -> Drawn:
    """Targets and calls are log-normal, so a few errors are very large."""
    (signal,), (call,) = signal_and_call(generator, group, 1)
    return "regression", np.exp(0.7 * signal).tolist(), {"value": np.exp(0.5 * call).tolist()}


def four_classes(generator: np.random.Generator, group: Array) -> Drawn:
    """The classes are equally common."""
    signal, call = signal_and_call(generator, group, 4)
    chances = np.exp(1.5 * call) / np.exp(1.5 * call).sum(axis=0)
    calls = {f"p_{at}": each.tolist() for at, each in enumerate(chances)}
    labels, called = (each.argmax(axis=0).astype(str).tolist() for each in (signal, call))
    return "classification", labels, calls | {"label": called}


def multilabel(generator: np.random.Generator, group: Array) -> Drawn:
    """Each of four labels is on a third of the samples."""
    signal, call = signal_and_call(generator, group, 4)
    targets = [[str(at) for at, has in enumerate(row) if has] for row in (signal.T > 0.5).tolist()]
    return "multilabel", targets, {f"p_{at}": (1 / (1 + np.exp(0.5 - each))).tolist() for at, each in enumerate(call)}


def regression(generator: np.random.Generator, group: Array) -> Drawn:
    """The calls explain about half of the variance."""
    (signal,), (call,) = signal_and_call(generator, group, 1)
    return "regression", signal.tolist(), {"value": (0.7 * call).tolist()}


def survival(generator: np.random.Generator, group: Array) -> Drawn:
    """Hazards are proportional, and about a third of the times are censored."""
    (signal,), (call,) = signal_and_call(generator, group, 1)
    event = generator.exponential(np.exp(-signal))
    end = generator.exponential(2, len(group))
    return "survival", np.column_stack([np.minimum(event, end), event < end]).tolist(), {"risk": call.tolist()}


def text(generator: np.random.Generator, group: Array) -> Drawn:
    """An answer is wrong, half right or right."""
    (signal,), _ = signal_and_call(generator, group, 1)
    answers = np.array(["none", "red", "red fox"])[np.digitize(signal, [-1, -0.5])]
    return "text", [["red fox"]] * len(group), {"text": answers.tolist()}


CASES = {each.__name__: each for each in (two_classes, four_classes, multilabel, regression, survival, text)}
HARD_CASES = {each.__name__: each for each in (rare_class, class_by_group, skewed_errors)}


def scored(case: Callable[..., Drawn], generator: np.random.Generator, group: Array) -> Result:
    """Draw one set whose samples are in these groups, and score it as a look does."""
    name, targets, calls = case(generator, group)
    classes = sorted({"0", "1", *(column[2:] for column in calls if column.startswith("p_"))})
    settings = Scoring(len(group), classes, groups=int(group.max()) + 1)
    truth = scoring.Truth(targets, group.astype(str).tolist())
    evaluations = scoring.evaluate(TASKS[name], settings, truth, {"model": [scoring.Run(calls)]})
    return TASKS[name].result(evaluations["model"], settings)


def true_values(case: Callable[..., Drawn], samples: int = 200_000) -> dict[str, Any]:
    """Return each metric's figure on a very large set."""
    with mock.patch.multiple(resampling, MOST_DRAWS=2, FEWEST_DRAWS=2):
        result = scored(case, np.random.default_rng(0), np.arange(samples))
    return {str(metric): result.value(metric) for metric in result.reported}


def coverage(case: Callable[..., Drawn], truth: dict[str, Any], groups: int, sets: int) -> dict[str, float]:
    """Return the share of ``sets`` whose interval holds the truth, by metric, among those that have one."""
    generator = np.random.default_rng(groups + 1)
    held: Counter[str] = Counter()
    given: Counter[str] = Counter()
    with mock.patch.object(resampling, "MOST_DRAWS", resampling.FEWEST_DRAWS):  # the least that any look makes
        for _ in range(sets):
            sizes = generator.integers(10, 51, groups) if groups else np.ones(200, int)
            result = scored(case, generator, np.repeat(np.arange(len(sizes)), sizes))
            for metric in result.reported:
                ends = result.interval_of(metric)
                if not isinstance(ends, Undefined):
                    given[str(metric)] += 1
                    held[str(metric)] += ends[0] <= truth[str(metric)] <= ends[1]
    return {name: held[name] / given[name] if given[name] else math.nan for name in truth}


def main() -> None:
    """Print a table of the coverage in per cent."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE", help=", ".join(CASES | HARD_CASES))
    parser.add_argument("--sets", type=int, default=1000)
    options = parser.parse_args()
    print(f"| Case | Metric | {' | '.join(DESIGNS)} |\n|---|---|{'--:|' * len(DESIGNS)}")
    for name in options.cases:
        truth = true_values((CASES | HARD_CASES)[name])
        columns = [coverage((CASES | HARD_CASES)[name], truth, groups, options.sets) for groups in DESIGNS.values()]
        for at, metric in enumerate(truth):
            cells = " | ".join(f"{100 * column[metric]:.1f}" for column in columns)
            print(f"| {'' if at else name.replace('_', ' ').capitalize()} | `{metric}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()

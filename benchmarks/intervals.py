"""How often each 95% interval holds the truth: `python benchmarks/intervals.py [--sets N] [--every] [CASE...]`.

A case draws sets in which a figure rests on 5, 10, 20 or 50 samples: of the rarer class, with an event, or in all. It
also draws sets in which those are in 5, 10, 20 or 50 groups, which differ in the model's bias and noise. Two models are
scored on each set as a look scores them. The truth is the figure of a very large set.

The clinical cases also have a row for gaps. Subgroups are independent, so the first model on one set and the second on
the set before stand for two subgroups in which a model does differently.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from scipy import special, stats

from ledger._util.types import Array
from ledger.scoring import compute, intervals, statistics
from ledger.scoring.compute import ScorerFigures
from ledger.scoring.metrics import MetricList, Undefined
from ledger.scoring.risks import Risks
from ledger.scoring.scoreboard import Scoreboard, Whose
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.task import Calls
from ledger.scoring.tasks import TASKS
from ledger.scoring.tasks.segmentation import MaskScores, Segmentation
from ledger.scoring.tasks.survival.outcomes import Times

SIZES = (5, 10, 20, 50)
DOUBTFUL = 0.93
"""A design in which some figure's coverage is below this gets more sets, since chance alone may have put it there."""
PAIRS = [("first", "second")]


class Sampler:
    """Draws the random parts of one set. A unit is a sample, or a group of 2 to 10 samples that are alike."""

    def __init__(self, generator: np.random.Generator, units: int, *, grouped: bool, spread: bool) -> None:
        """With ``spread``, each sample differs as a group does even where there are no groups."""
        self.generator = generator
        self.unit = np.repeat(np.arange(units), generator.integers(2, 11, units) if grouped else 1)
        self.n = len(self.unit)
        self._spread = spread

    def by_unit(self) -> Array:
        """Return a normal number that each unit's samples share."""
        return self.generator.normal(size=self.unit[-1] + 1)[self.unit]

    def noise(self) -> Array:
        """Return normal noise. Where units differ, they share 30% of its variance, and differ in the rest's size."""
        own = self.generator.normal(size=self.n)
        if not self._spread:
            return own
        return 0.55 * self.by_unit() + 0.8 * np.exp(0.2 * self.by_unit()) * own

    def two_views(self) -> list[Array]:
        """Return the noise of two models, which have half of it in common."""
        common = self.noise()
        return [(common + self.noise()) / np.sqrt(2) for _ in range(2)]


Drawn = tuple[list[Any], list[Calls]]
"""Targets, and each of two models' calls. The second model is somewhat worse."""


class Case(NamedTuple):
    """A kind of set."""

    task: str
    draw: Callable[[Sampler], Drawn]
    units_for_each: int = 1
    """How many units a set has for each one that its figures rest on."""
    scorer: Callable[[Array, Array], dict[str, float]] | None = None
    horizon: float | None = None
    threshold: float | None = None


def two_classes(sampler: Sampler, one_in: int, distance: float, positives_spread: float = 1) -> Drawn:
    """Scores are normal in each class, ``distance`` apart. A unit has one class."""
    positive = sampler.unit % one_in == 0
    calls = []
    for noise, apart in zip(sampler.two_views(), (distance, 0.8 * distance), strict=True):
        score = np.where(positive, apart + positives_spread * noise, noise)
        chance = special.expit(apart * (score - apart / 2) - np.log(one_in - 1))
        calls.append({"label": np.where(score > 0.6 * apart, "1", "0").tolist(), "p_1": chance.tolist()})
    return np.where(positive, "1", "0").tolist(), calls


def several_classes(sampler: Sampler, shares: tuple[int, ...], distance: float) -> Drawn:
    """The classes have units in the ratio of their ``shares``."""
    truth = np.repeat(np.arange(len(shares)), shares)[sampler.unit % sum(shares)]
    views = np.array([sampler.two_views() for _ in shares]).swapaxes(0, 1)
    calls = []
    for noise, apart in zip(views, (distance, 0.8 * distance), strict=True):
        chances = special.softmax(apart * (apart * np.eye(len(shares))[truth].T + noise), axis=0)
        labels = chances.argmax(axis=0).astype(str).tolist()
        calls.append({f"p_{at}": each.tolist() for at, each in enumerate(chances)} | {"label": labels})
    return truth.astype(str).tolist(), calls


def multilabel(sampler: Sampler, distance: float) -> Drawn:
    """The three labels are on a half, a quarter and a quarter of the units."""
    has = np.array([sampler.unit % 2 == 0, sampler.unit % 4 == 0, sampler.unit % 4 == 1])
    views = np.array([sampler.two_views() for _ in has]).swapaxes(0, 1)
    calls = []
    for noise, apart in zip(views, (distance, 0.8 * distance), strict=True):
        calls.append({f"p_{at}": special.expit(each).tolist() for at, each in enumerate(apart * (has - 0.6) + noise)})
    return [[str(at) for at in range(3) if row[at]] for row in has.T.tolist()], calls


def regression(sampler: Sampler, error: float, skew: float = 0) -> Drawn:
    """With a ``skew``, targets and calls are log-normal, so that a few errors are very large."""
    target = sampler.noise()
    calls = [target + size * noise for size, noise in zip((error, 1.2 * error), sampler.two_views(), strict=True)]
    if skew:
        target, *calls = (np.exp(skew * each) for each in (target, *calls))
    return target.tolist(), [{"value": each.tolist()} for each in calls]


def survival(sampler: Sampler, error: float) -> Drawn:
    """One unit in three has its events, and at earlier times than the follow-up of the others mostly ends."""
    event = sampler.unit % 3 == 0
    time = sampler.noise() - event
    risks = [size * noise - time for size, noise in zip((error, 1.3 * error), sampler.two_views(), strict=True)]
    return np.column_stack([np.exp(time), event]).tolist(), [{"risk": each.tolist()} for each in risks]


def risks(sampler: Sampler) -> Drawn:
    """About one sample in four is positive. The first model is calibrated, and the second's risks are too extreme."""
    signal, noise = sampler.noise() - 1.3, sampler.noise()
    positive = special.ndtr(_shared_chance(sampler)) < special.expit(signal)
    chances = [special.expit(each) for each in (signal, 1.3 * signal + 0.6 * noise + 0.5)]
    calls = [{"label": np.where(each >= 0.3, "1", "0").tolist(), "p_1": each.tolist()} for each in chances]
    return np.where(positive, "1", "0").tolist(), calls


def at_a_horizon(sampler: Sampler, competing: float, slope: float) -> Drawn:
    """About one sample in five is seen to have the event by time 1, and two in five would leave before it.

    ``competing`` is the hazard of another event. The first model is calibrated if its ``slope`` is 1.
    """
    signal, noise = 0.8 * sampler.noise(), sampler.noise()
    event = -np.log(special.ndtr(_shared_chance(sampler))) / np.exp(signal - 1.3)
    other = sampler.generator.exponential(size=sampler.n) / max(competing, 1e-9)
    times = np.array([np.minimum(sampler.generator.exponential(2, sampler.n), 2), event, other])
    calls = []
    for hazard in (np.exp(slope * signal - 1.3), np.exp(signal + 0.5 * noise - 1.2)):
        calls.append(
            {"p_event": np.minimum(hazard / (hazard + competing) * -np.expm1(-hazard - competing), 0.999).tolist()}
        )
    return np.column_stack([times.min(axis=0), times.argmin(axis=0)]).tolist(), calls


def _shared_chance(sampler: Sampler) -> Array:
    """A standard normal number, 30% of whose variance a unit's samples share."""
    return np.sqrt(0.3) * sampler.by_unit() + np.sqrt(0.7) * sampler.generator.normal(size=sampler.n)


def text(sampler: Sampler, ease: float) -> Drawn:
    """An answer is wrong, half right or right."""
    answers = np.array(["none", "red", "red fox"])
    views = zip(sampler.two_views(), (ease, 0.8 * ease), strict=True)
    calls = [{"text": answers[np.digitize(noise + level, [-0.5, 0])].tolist()} for noise, level in views]
    return [["red fox"]] * sampler.n, calls


def masks(sampler: Sampler, typical: float, missed: float) -> Drawn:
    """Each sample's Dice is about ``typical``, but the model misses the object in a share of the units altogether."""
    calls = []
    for noise, worse in zip(sampler.two_views(), (0, 0.3), strict=True):
        dice = special.expit(special.logit(typical) - worse + 0.7 * noise)
        distance = 30 * (1 - dice) * np.exp(0.5 * sampler.noise())
        is_missed = special.ndtr(sampler.by_unit()) < missed * (1 + 3 * worse)
        figures = np.where(is_missed[:, None], [0, 0, 360], np.column_stack([dice, dice / (2 - dice), distance]))
        calls.append({"figures": figures.tolist()})
    return [None] * sampler.n, calls


class ScoredMasks(Segmentation):
    """Takes each sample's figures in place of its masks, which would take long to draw and compare."""

    def outcomes(self, targets: Any, calls: Calls, scoring: ScoringSettings) -> MaskScores:
        """Return the figures as if they came from masks with a diagonal of 360."""
        whole = np.array(calls["figures"])
        return MaskScores((), whole, whole[:, None], np.full(len(whole), 360), *np.zeros((2, len(whole)), bool))


def sensitivity_scorer(targets: Array, calls: Array) -> dict[str, float]:
    """A scorer's figure from 0 to 1 that rests on the rarer class."""
    ill = targets == "1"
    cut = np.quantile(calls[~ill], 0.9)
    return {"sensitivity_at_90": np.mean(calls[ill] > cut) if ill.any() else np.nan}


def error_scorer(targets: Array, calls: Array) -> dict[str, float]:
    """A scorer's figure with no known range."""
    return {"mean_error": 10 * np.abs(targets - calls).mean()}


CASES = {
    "rare_class": Case("classification", partial(two_classes, one_in=10, distance=1.2), 10),
    "rare_class_near_1": Case("classification", partial(two_classes, one_in=10, distance=3.2), 10),
    "rare_class_spread": Case("classification", partial(two_classes, one_in=5, distance=2.8, positives_spread=1.7), 5),
    "even_classes": Case("classification", partial(two_classes, one_in=2, distance=0.75), 2),
    "even_classes_near_1": Case("classification", partial(two_classes, one_in=2, distance=2.8), 2),
    "three_classes": Case("classification", partial(several_classes, shares=(1, 2, 2), distance=1.2), 5),
    "three_classes_near_1": Case("classification", partial(several_classes, shares=(1, 2, 2), distance=3.2), 5),
    "eight_classes": Case("classification", partial(several_classes, shares=(1,) * 8, distance=2), 8),
    "multilabel": Case("multilabel", partial(multilabel, distance=1.5), 4),
    "multilabel_near_1": Case("multilabel", partial(multilabel, distance=4), 4),
    "regression": Case("regression", partial(regression, error=0.7)),
    "regression_near_1": Case("regression", partial(regression, error=0.15)),
    "regression_skewed": Case("regression", partial(regression, error=0.5, skew=0.5)),
    "survival": Case("survival", partial(survival, error=1.5), 3),
    "survival_near_1": Case("survival", partial(survival, error=0.2), 3),
    "risks": Case("classification", risks, 4, threshold=0.3),
    "horizon": Case("survival", partial(at_a_horizon, competing=0, slope=0.6), 5, horizon=1, threshold=0.3),
    "horizon_competing": Case("survival", partial(at_a_horizon, competing=0.5, slope=1), 6, horizon=1, threshold=0.2),
    "text": Case("text", partial(text, ease=0.3)),
    "text_near_1": Case("text", partial(text, ease=1.7)),
    "masks": Case("segmentation", partial(masks, typical=0.7, missed=0)),
    "masks_near_1_some_missed": Case("segmentation", partial(masks, typical=0.93, missed=0.05)),
    "scorer_of_a_class": Case("classification", partial(two_classes, one_in=5, distance=2.5), 5, sensitivity_scorer),
    "scorer_of_numbers": Case("regression", partial(regression, error=0.7), 1, error_scorer),
}


def scored(case: Case, sampler: Sampler) -> Scoreboard:
    """Draw one set, and score two models of it as a look does."""
    targets, calls = case.draw(sampler)
    task = ScoredMasks() if case.task == "segmentation" else TASKS[case.task]
    runs = [compute.Run(each) for each in calls]
    figures: list[str] = []
    if case.scorer:
        given = [np.array(list(each.values())[-1]) for each in calls]
        figures = list(case.scorer(np.array(targets), given[0]))
        runs = [
            compute.Run(each, _scorer(case, np.array(targets), own)) for each, own in zip(calls, given, strict=True)
        ]
    classes = sorted({"0", "1", *(column[2:] for column in calls[0] if column.startswith("p_"))})
    settings = ScoringSettings(
        sampler.n, classes, int(sampler.unit[-1]) + 1, figures=figures, horizon=case.horizon, threshold=case.threshold
    )
    truth = compute.Truth(targets, sampler.unit.astype(str).tolist())
    models = {name: [run] for name, run in zip(PAIRS[0], runs, strict=True)}
    with (
        mock.patch.object(type(task), "metrics", MetricList() if case.scorer else task.metrics),
        mock.patch.object(Risks, "plots", lambda *_: []),  # which take longer than the figures
        mock.patch.object(Times, "plots", lambda *_: []),
    ):
        found = compute.compute_results(task, settings, truth, models, PAIRS)
        return Scoreboard({name: task.result(each, settings) for name, each in found.items()}, PAIRS)


def _scorer(case: Case, targets: Array, calls: Array) -> ScorerFigures:
    def score(positions: Any) -> dict[str, Any]:
        assert case.scorer
        return case.scorer(targets[positions], calls[positions])

    return ScorerFigures(
        score(slice(None)), lambda _, parts: [list(score(each).values()) for each in parts], len(targets)
    )


def estimates(board: Scoreboard) -> Iterator[tuple[str, Any, Any]]:
    """Yield the name, the value and the interval of each of the first model's figures, and of each difference."""
    first = board.results["first"]
    for metric in first.reported:
        yield str(metric), first.value(metric), first.interval_of(metric)
    for difference in board.differences(Whose("first")):
        yield f"{difference.metric}.diff", difference.value, difference.interval


def gaps(board: Scoreboard, before: Scoreboard) -> Iterator[tuple[str, Any, Any]]:
    """Yield the same for the first model's figures minus those of the second on another set."""
    ours, theirs = board.results["first"], before.results["second"]
    for metric in ours.reported:
        parts: list[Any] = [part(metric) for each in (ours, theirs) for part in (each.value, each.interval_of)]
        if not any(isinstance(part, Undefined) for part in parts):
            ends = statistics.of_independent_difference(*parts, biased=metric.spec.is_a_distance)
            yield f"{metric}.gap", parts[0] - parts[2], ends


def true_values(case: Case, *, grouped: bool, units: int = 200_000) -> dict[str, float]:
    """Return each figure on a very large set."""
    sampler = Sampler(np.random.default_rng(0), units, grouped=False, spread=grouped)
    with mock.patch.multiple(intervals, MOST_DRAWS=2, FEWEST_DRAWS=2), mock.patch.object(intervals, "MANY", 0):
        found = {name: float(value) for name, value, _ in estimates(scored(case, sampler))}
    if found.get("ici", 1) < 2 / np.sqrt(units):  # the model is calibrated, and the rest is chance
        found["ici"] = 0
    if case.threshold:
        found |= {f"{name}.gap": found.get(f"{name}.diff", 0) for name in found if not name.endswith(".diff")}
    return found


def coverage(
    case: Case, truth: dict[str, float], size: int, sets: int, most_sets: int, *, grouped: bool
) -> dict[str, float]:
    """Return the share of each figure's intervals that hold the ``truth``, in from ``sets`` to ``most_sets`` sets."""
    generator = np.random.default_rng(size)
    held: Counter[str] = Counter()
    given: Counter[str] = Counter()
    before = None
    for drawn in range(1, most_sets + 1):
        sampler = Sampler(generator, size * case.units_for_each, grouped=grouped, spread=grouped)
        with mock.patch.object(intervals, "MOST_DRAWS", intervals.FEWEST_DRAWS):  # the least that any look makes
            board = scored(case, sampler)
        found = list(estimates(board))
        if case.threshold and before:
            found += gaps(board, before)
        before = board
        for name, _, ends in found:
            if not isinstance(ends, Undefined):
                given[name] += 1
                held[name] += ends[0] <= truth[name] <= ends[1]
        shares = {name: held[name] / n for name, n in given.items() if n >= sets / 2}
        if drawn % sets == 0 and min(shares.values(), default=1) >= DOUBTFUL:
            break
    return shares


def worst_for_a_share(n: int) -> float:
    """Return the lowest coverage of a share of ``n`` independent samples, over true values in steps of 0.001."""
    truths = np.arange(1, 1000) / 1000
    hits = np.arange(n + 1)[:, None]
    ends = np.array([statistics.modified_wilson(each, n) for each in range(n + 1)], float)
    holds = (ends[:, :1] <= truths) & (truths <= ends[:, 1:])
    return float((stats.binom.pmf(hits, n, truths) * holds).sum(axis=0).min())


def main() -> None:
    """Print each case's lowest coverage in per cent, with the figure that has it, or with ``--every`` all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--sets", type=int, default=200)
    parser.add_argument("--most-sets", type=int, default=1600)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--every", action="store_true")
    options = parser.parse_args()
    designs = [f"{size}{kind}" for kind in ("", " groups") for size in options.sizes]
    print(f"| Case | {' | '.join(designs)} | Lowest is of |\n|---|{'--:|' * len(designs)}---|")
    shares = " | ".join(f"{100 * worst_for_a_share(n):.1f}" for n in options.sizes)
    print(f"| Any share, exactly | {shares} |{' |' * (1 + len(options.sizes))}")
    for name in options.cases:
        columns = []
        for grouped in (False, True):
            truth = true_values(CASES[name], grouped=grouped)
            for size in options.sizes:
                columns.append(coverage(CASES[name], truth, size, options.sets, options.most_sets, grouped=grouped))
        _print_lowest(name, columns, [figure for figure in truth if not figure.endswith(".gap")])
        if CASES[name].threshold:
            _print_lowest(f"{name}, gaps", columns, [figure for figure in truth if figure.endswith(".gap")])
        for figure in truth if options.every else ():
            _print_row("", [column.get(figure) for column in columns], figure)


def _print_lowest(case: str, columns: list[dict[str, float]], figures: list[str]) -> None:
    columns = [{figure: column[figure] for figure in figures if figure in column} for column in columns]
    _, lowest = min((share, figure) for column in columns for figure, share in column.items())
    _print_row(case, [min(column.values(), default=None) for column in columns], lowest)


def _print_row(case: str, shares: list[float | None], figure: str) -> None:
    cells = " | ".join("–" if share is None else f"{100 * share:.1f}" for share in shares)
    print(f"| {case.replace('_', ' ').capitalize()} | {cells} | `{figure}` |", flush=True)


if __name__ == "__main__":
    main()

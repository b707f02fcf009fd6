"""The task in which each sample has a number."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ledger._util.types import Array, np
from ledger.scoring import estimators
from ledger.scoring.calls import ModelOutput
from ledger.scoring.disclosure import Disclosure, bins_by_rank, means
from ledger.scoring.estimators import Ranks, Statistic
from ledger.scoring.intervals import Units
from ledger.scoring.metrics import POSITIVE, SAMPLES, SIGNED, MetricList, Undefined
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import Plot
from ledger.scoring.task import Calls, Expected, Outcomes, Task, target_number

METRICS = MetricList()

# Errors have no bound, so a few samples often lack the large ones that decide the figure.
_FEWEST_FOR_ERRORS = 10
_FEWEST_FOR_SQUARES = 20


@dataclass(frozen=True)
class Numbers(Outcomes):
    """Each sample's target and call."""

    target: Array
    call: Array

    def plots(self, disclosure: Disclosure, units: Units) -> list[Plot]:
        """Return the mean target against the mean call, in bins of the calls."""
        parts = bins_by_rank(self.call, disclosure)
        if not parts:
            return []
        points = means("", parts, self.call, self.target)
        return [Plot("agreement", "Predicted against observed", "Mean predicted", "Mean observed", [points])]


@METRICS.add("rmse", "RMSE", POSITIVE)
def rmse(numbers: Numbers) -> Statistic:
    """The square root of the mean squared error (Hyndman and Koehler, International Journal of Forecasting 22,
    2006)."""
    errors, unit = estimators.rescaled(numbers.call - numbers.target)
    squares = estimators.mean(errors**2)
    like_mae = estimators.mean_loss(np.abs(numbers.call - numbers.target))
    return replace(
        like_mae,
        function=estimators.of_functions([squares.function], lambda rows: unit * np.sqrt(rows[0])),
        power=2,
        fewest=_FEWEST_FOR_SQUARES,
    )


@METRICS.add("mae", "MAE", POSITIVE)
def mae(numbers: Numbers) -> Statistic:
    """The mean absolute error (Hyndman and Koehler, 2006)."""
    return replace(estimators.mean_loss(np.abs(numbers.call - numbers.target)), fewest=_FEWEST_FOR_ERRORS)


@METRICS.add("r2", "R²", (-math.inf, 1.0))
def r2(numbers: Numbers) -> Statistic | Undefined:
    """1 minus the squared errors over the targets' squared deviations from their mean. It can be negative.

    This is the first definition of Kvålseth (The American Statistician 39, 1985), and scikit-learn's `r2_score`.
    """
    if not np.ptp(numbers.target):
        return Undefined("every target is the same")
    centred, unit = estimators.rescaled(numbers.target - numbers.target.mean())
    with np.errstate(over="ignore"):
        errors = ((numbers.call - numbers.target) / unit) ** 2
    squares = centred**2

    def combine(about_the_whole: Array, shift: Array, size: Array, squared_errors: Array) -> Array:
        deviations = about_the_whole - shift**2 / size
        return np.asarray(1 - squared_errors / np.where(deviations > 1e-12 * about_the_whole, deviations, np.nan))

    function = estimators.of_sums([squares, centred, np.ones(len(centred)), errors], combine)
    worst = estimators.mean_loss(np.sqrt(errors)).unseen
    assert worst
    return Statistic(
        function, fewest=_FEWEST_FOR_SQUARES, unseen=(1 - worst[1] ** 2 / squares.mean(), 1), is_open_ended=True
    )


@METRICS.add("pearson", "Pearson's r", SIGNED)
def pearson(numbers: Numbers) -> Statistic | Undefined:
    """The linear correlation of calls and targets (Pearson, Proceedings of the Royal Society 58, 1895)."""
    series = [estimators.rescaled(values - np.median(values))[0] for values in (numbers.target, numbers.call)]
    if len(numbers.target) > estimators.MOST_RESAMPLED_EXACTLY:
        return _constant(numbers) or _correlation_of_many(*series)
    return _constant(numbers) or Statistic(lambda weights: estimators.correlation(weights, *series))


@METRICS.add("spearman", "Spearman's ρ", SIGNED)
def spearman(numbers: Numbers) -> Statistic | Undefined:
    """The correlation of their ranks, with ties at their mean rank (Spearman, American Journal of Psychology 15,
    1904)."""
    if len(numbers.target) > estimators.MOST_RESAMPLED_EXACTLY:
        return _constant(numbers) or _rank_correlation_of_many(numbers)
    everyone = np.arange(len(numbers.target))
    ranks = [Ranks(values, everyone, everyone) for values in (numbers.target, numbers.call)]
    return _constant(numbers) or Statistic(
        lambda weights: estimators.correlation(weights, *(each.midranks(weights) for each in ranks)), width=2
    )


def _correlation_of_many(first: Array, second: Array) -> Statistic:
    first = first - first.mean()
    second = second - second.mean()

    def combine(size: Array, x: Array, y: Array, xx: Array, yy: Array, xy: Array) -> Array:
        return np.asarray((xy - x * y / size) / np.sqrt((xx - x**2 / size) * (yy - y**2 / size)))

    terms = [np.ones(len(first)), first, second, first**2, second**2, first * second]
    return Statistic(estimators.of_sums(terms, combine))


def _rank_correlation_of_many(numbers: Numbers) -> Statistic:
    """To the first order. A sample's weight counts in the correlation itself, and raises the ranks of those above."""
    levels = []
    ranks = []
    lengths = []
    for values in (numbers.target, numbers.call):
        _, level, tied = np.unique(values, return_inverse=True, return_counts=True)
        centred = (np.cumsum(tied) - tied / 2 - len(values) / 2)[level]
        levels.append(level)
        lengths.append(math.sqrt(np.sum(centred**2)))
        ranks.append(centred / lengths[-1])
    first, second = ranks
    value = float(np.sum(first * second))
    slopes = first * second - value * (first**2 + second**2) / 2
    for level, length, own, other in zip(levels, lengths, ranks, ranks[::-1], strict=True):
        by_rank = np.bincount(level, other - value * own) / length
        slopes += (by_rank.sum() - np.cumsum(by_rank) + by_rank / 2)[level]
    return estimators.linear(value, slopes)


def _constant(numbers: Numbers) -> Undefined | None:
    if np.ptp(numbers.target) and np.ptp(numbers.call):
        return None
    return Undefined("every target or call is the same")


METRICS.append(SAMPLES)


class Regression(Task):
    """A target is a number, and so is a call."""

    name = "regression"
    metrics = METRICS
    target = "a number"
    output = "`value`"
    can_average = True

    def parse_target(self, cells: Mapping[str, Any]) -> float:
        return target_number(*cells, *cells.values())

    def read_calls(self, output: ModelOutput, expected: Expected) -> Calls:
        table = output.table()
        return {"value": table.numbers("value")}

    def outcomes(self, targets: Sequence[Any], calls: Calls, scoring: ScoringSettings) -> Numbers:
        return Numbers(np.array(targets, float), np.array(calls["value"], float))

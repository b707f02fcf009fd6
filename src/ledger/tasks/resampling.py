"""A 95% interval for any estimator, by group where samples share groups.

The draws come from the raw stream of a seeded generator, which NumPy promises never to change, so every machine and
release gives the same interval for the same samples in the same order.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cache

import numpy as np

from ledger.base import figures
from ledger.base.lazy import Array
from ledger.tasks import statistics
from ledger.tasks.estimators import Estimator, Proportion, Statistic, rescaled, total
from ledger.tasks.evaluation import FEWEST_GROUPS, StoredFigure
from ledger.tasks.metrics import Metric, Undefined

MOST_DRAWS = 2000
FEWEST_DRAWS = 200
"""A large set gets fewer draws. These give the standard error to within about 5%."""
_WEIGHTS_IN_ALL = 40_000_000
_WEIGHTS_AT_ONCE = 1 << 17
_MOST_DRAWN_EXACTLY = 10_000
_MOST_LEFT_OUT = 50
_SEED = 0


class Units:
    """What is resampled: whole groups where samples share them, and otherwise samples."""

    def __init__(self, groups: Sequence[str | None]) -> None:
        """``groups`` has each sample's group. A sample with none is a group of its own."""
        numbers: dict[str | int, int] = {}
        self.n = len(groups)
        self.of_sample = np.arange(self.n)
        if any(groups):
            self.of_sample[:] = [numbers.setdefault(group or at, len(numbers)) for at, group in enumerate(groups)]
        self.count = len(numbers) or self.n
        self.shared = self.count < self.n
        self.method = "jackknife" if self.shared and self.count <= _MOST_LEFT_OUT else "bootstrap"
        """A bootstrap of few groups understates the spread, so each is left out in turn instead."""

    def draws(self, how_many: int) -> Iterator[Array]:
        """Yield the samples' weights in ``how_many`` resamplings, a few rows at a time.

        The jackknife has one resampling for each group, however many are asked for.
        """
        if self.method == "jackknife":
            how_many = self.count
        stream = np.random.PCG64(_SEED)
        rows_at_once = max(_WEIGHTS_AT_ONCE // self.n, 1)
        for start in range(0, how_many, rows_at_once):
            rows = min(rows_at_once, how_many - start)
            weights = 1 - np.eye(rows, self.count, start) if self.method == "jackknife" else self._drawn(stream, rows)
            yield weights.take(self.of_sample, axis=1) if self.shared else weights

    def _drawn(self, stream: np.random.PCG64, rows: int) -> Array:
        size = rows * self.count
        if self.count > _MOST_DRAWN_EXACTLY:  # among so many, how often each is drawn is a Poisson count
            bits = stream.random_raw(-(-size // 4)).astype("<u8", copy=False).view("<u2")
            return _poisson_table().take(bits[:size]).reshape(rows, -1)
        chosen = (stream.random_raw((rows, self.count)) % np.uint64(self.count)).astype(np.intp)
        chosen += np.arange(rows)[:, None] * self.count
        return np.bincount(chosen.ravel(), minlength=size).reshape(rows, -1).astype(float)


@cache
def _poisson_table() -> Array:
    """For each 16-bit number, a count, such that a random one of them has the Poisson distribution of mean 1."""
    ends = np.cumsum([math.exp(-1) / math.factorial(count) for count in range(9)]) * 2**16
    return np.searchsorted(ends, np.arange(2**16) + 0.5).astype(float)


def value_of(estimator: Estimator, weights: Array) -> Array:
    """Return the estimator's figure for each row of ``weights``. It is NaN where the figure does not exist."""
    with np.errstate(all="ignore"):
        if isinstance(estimator, Statistic):
            return estimator.function(weights)
        hits, among = hits_and_among(estimator)
        return np.asarray(total(weights, hits) / total(weights, among))


def bootstrap(statistics: Mapping[Metric, Statistic], units: Units) -> dict[Metric, Array]:
    """Return each statistic's figure in the same resamplings of ``units``."""
    if not statistics:
        return {}
    width = max(statistic.width for statistic in statistics.values())
    how_many = min(max(_WEIGHTS_IN_ALL // (units.n * width), FEWEST_DRAWS), MOST_DRAWS)
    found: dict[Metric, list[Array]] = {metric: [] for metric in statistics}
    for weights in units.draws(how_many):
        for metric, statistic in statistics.items():
            found[metric].append(value_of(statistic, weights))
    return {metric: np.concatenate(parts) for metric, parts in found.items()}


def stored_figures(
    estimators: Mapping[Metric, Estimator | Undefined], units: Units, kept: dict[Metric, Array] | None = None
) -> dict[str, StoredFigure]:
    """Return each metric's value and interval as a look stores them, under the metric's name.

    The figures of the resamplings are added to ``kept``, if that is given, for a comparison with another model.
    """
    has_intervals = units.count >= FEWEST_GROUPS or not units.shared
    resampled = {
        metric: estimator
        for metric, estimator in estimators.items()
        if has_intervals and isinstance(estimator, Statistic) and (units.shared or not estimator.deviations)
    }
    draws = bootstrap(resampled, units)
    if kept is not None:
        kept.update(draws)
    found = {}
    for metric, estimator in estimators.items():
        if isinstance(estimator, Undefined):
            figure = StoredFigure(reason=estimator.reason)
        elif isinstance(estimator, Proportion):
            figure = of_proportion(estimator, units)
        elif not math.isfinite(value := float(value_of(estimator, np.ones((1, units.n)))[0])):
            figure = StoredFigure(reason="it does not exist for these targets and calls")
        elif not has_intervals:
            figure = StoredFigure(figures.stored(_tidied(value, metric.spec.bounds)))
        else:
            value = _tidied(value, metric.spec.bounds)
            figure = _with_interval(value, estimator, draws.get(metric), units, metric.spec.bounds)
        found[str(metric)] = figure
    return found


def _tidied(value: float, bounds: tuple[float, float]) -> float:
    """Remove what rounding leaves of a nought, or puts beyond a bound, since processors differ in it."""
    is_noise = abs(value) < 1e-14 and bounds[0] < 0 < bounds[1] < math.inf
    return 0.0 if is_noise else min(max(value, bounds[0]), bounds[1])


def hits_and_among(proportion: Proportion) -> tuple[Array, Array]:
    """Mark the samples that a proportion counts, and those that it is a share of."""
    among = np.ones(len(proportion.hits), bool) if proportion.among is None else proportion.among
    return proportion.hits & among, among


def of_proportion(proportion: Proportion, units: Units) -> StoredFigure:
    """Return a proportion as a look stores it: its counts, with what its interval needs or why it has none."""
    hits, among = hits_and_among(proportion)
    if not among.any():
        return StoredFigure(reason="there is no sample for it to be a share of")
    value = f"{hits.sum()}/{among.sum()}"
    if not units.shared or units.count < FEWEST_GROUPS:
        return StoredFigure(value)
    totals = np.bincount(units.of_sample[among], minlength=units.count)
    rights = np.bincount(units.of_sample[hits], minlength=units.count)
    groups = np.column_stack([totals, rights])[totals > 0].tolist()
    if len(groups) == among.sum():  # no two of the samples that count share a group
        return StoredFigure(value, method="Wilson")
    if len(groups) < FEWEST_GROUPS:
        return StoredFigure(value, reason=f"the samples that it counts come from under {FEWEST_GROUPS} groups")
    error = figures.stored(statistics.group_standard_error(groups))
    return StoredFigure(value, error=error, groups=len(groups), method="jackknife")


def _with_interval(
    value: float, statistic: Statistic, draws: Array | None, units: Units, bounds: tuple[float, float]
) -> StoredFigure:
    with np.errstate(all="ignore"):
        if draws is None and statistic.deviations:
            error = math.sqrt(float(np.sum(statistic.deviations() ** 2)))
        else:
            error = standard_error(np.asarray(draws), units)
    if not math.isfinite(error):
        return StoredFigure(figures.stored(value), reason="the samples are too few for an interval")
    if abs(value) < 1e-12 * error:
        value = 0.0
    if error < 1e-12 and math.isfinite(bounds[1] - bounds[0]):
        scarce = units.count if statistic.scarce is None else len(np.unique(units.of_sample[statistic.scarce]))
        error = 0.0
        low, high = _without_spread(value, scarce, bounds)
    elif draws is None:
        reach = float(statistics.quantile()) * error
        low, high = max(value - reach, bounds[0]), min(value + reach, bounds[1])
    else:
        low, high = _within_bounds(value, float(statistics.quantile(degrees=units.count - 1)) * error, bounds)
    if not math.isfinite(high - low):
        return StoredFigure(figures.stored(value), reason="its interval is too wide to write")
    value_text, low_text, high_text, error_text = (figures.stored(each) for each in (value, low, high, error))
    return StoredFigure(
        value_text, low_text, high_text, error_text, statistic.method if draws is None else units.method
    )


def standard_error(draws: Array, units: Units) -> float:
    """Return the standard error that the figures of ``units.draws`` show, or NaN if too many draws gave no figure."""
    found = draws[np.isfinite(draws)]
    needed = len(draws) if units.method == "jackknife" else len(draws) / 2
    if units.count < 2 or len(found) < needed:
        return math.nan
    found, unit = rescaled(found)
    if units.method == "jackknife":
        return unit * float(np.std(found)) * math.sqrt(units.count - 1)
    return unit * float(np.std(found, ddof=1)) * math.sqrt(units.count / (units.count - 1))


def _within_bounds(value: float, reach: float, bounds: tuple[float, float]) -> tuple[float, float]:
    """Go ``reach`` either way, on a scale that stretches towards the bounds: logit, logarithm or Fisher's z."""
    least, most = bounds
    below = value - least
    above = most - value
    if min(below, above) <= 0 or math.isinf(min(below, above)):
        return max(value - reach, least), min(value + reach, most)
    factor = math.exp(min(reach * (1 / below + 1 / above), 50))
    if math.isinf(above):
        return least + below / factor, least + below * factor
    if math.isinf(below):
        return most - above * factor, most - above / factor
    odds = below / above
    return most - (most - least) / (1 + odds / factor), most - (most - least) / (1 + odds * factor)


def _without_spread(value: float, units: int, bounds: tuple[float, float]) -> tuple[float, float]:
    """A perfect figure is the same in every resampling, yet few samples prove little. So it gets Wilson's interval."""
    least, most = bounds
    share = Fraction(min(max((value - least) / (most - least), 0), 1))
    low, high = statistics.wilson(share * units, units)
    return least + (most - least) * float(low), least + (most - least) * float(high)

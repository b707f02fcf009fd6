"""The estimates of a model of one or more seeds, and the paired differences between two models on the same samples."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

import msgspec
import numpy as np

from ledger.base import figures
from ledger.base.lazy import Array
from ledger.tasks import resampling, statistics
from ledger.tasks.estimators import Estimator, Proportion, Statistic, rescaled
from ledger.tasks.evaluation import FEWEST_GROUPS, StoredFigure
from ledger.tasks.metrics import Metric, Undefined
from ledger.tasks.resampling import Units

Estimators = Mapping[Metric, Estimator | Undefined]

_SMALLEST_P = 1e-300


class ModelEstimates:
    """One model's metrics on some samples.

    Args:
        seeds: The estimators of each of its freezes.
        units: The samples' groups.
        wanted: Says which metrics to average over seeds and to compare.
    """

    def __init__(self, seeds: Sequence[Estimators], units: Units, wanted: Callable[[Metric], bool]) -> None:
        self._seeds = seeds
        self._units = units
        self._wanted = wanted
        self._draws: dict[Metric, Array] = {}
        self._estimators = seeds[0]
        if len(seeds) > 1:
            named = dict.fromkeys(metric for seed in seeds for metric in seed if wanted(metric))
            self._estimators = {metric: _mean([seed.get(metric) for seed in seeds]) for metric in named}

    @cached_property
    def figures(self) -> dict[str, StoredFigure]:
        """Each metric's value and interval as a look stores them, with its standard deviation over any seeds."""
        found = resampling.stored_figures(self._estimators, self._units, self._draws)
        for metric in self._estimators if len(self._seeds) > 1 else ():
            figure = found[str(metric)]
            if figure.value is None:
                continue
            each = [seed[metric] for seed in self._seeds]
            shares = [seed for seed in each if isinstance(seed, Proportion)]
            reasons = (resampling.of_proportion(share, self._units).reason for share in shares)
            if reason := next(filter(None, reasons), None):  # a mean has no interval where a seed alone has none
                figure = StoredFigure(figure.value, reason=reason)
            spread = _spread(np.array([self._value(seed) for seed in each]))
            found[str(metric)] = msgspec.structs.replace(figure, sd=figures.stored(spread))
        return found

    def minus(self, other: "ModelEstimates") -> dict[str, StoredFigure]:
        """Return this model's figure minus that of ``other`` for each metric that both have, with intervals and p."""
        both = [
            metric for metric in self._estimators if self._wanted(metric) and self._has(metric) and other._has(metric)
        ]
        units = self._units
        if units.shared and units.count < FEWEST_GROUPS:
            return {str(metric): StoredFigure(figures.stored(self._gap(other, metric))) for metric in both}
        found = {
            metric: self._without_interval(other, metric) if units.shared else self._by_formula(other, metric)
            for metric in both
        }
        resampled = [metric for metric in both if found[metric] is None]
        ours = self._resampled(resampled)
        theirs = other._resampled(resampled)
        for metric in resampled:
            # Both series come from the same seeded draws, although one may go on for longer.
            shared = min(len(ours[metric]), len(theirs[metric]))
            with np.errstate(all="ignore"):
                error = resampling.standard_error(ours[metric][:shared] - theirs[metric][:shared], units)
            found[metric] = _tested(metric, self._gap(other, metric), error, units.method, units.count - 1)
        return {str(metric): figure for metric, figure in found.items() if figure}

    def _has(self, metric: Metric) -> bool:
        return self.figures.get(str(metric), StoredFigure()).value is not None

    def _value(self, estimator: Estimator | Undefined) -> float:
        assert not isinstance(estimator, Undefined)
        return float(resampling.value_of(estimator, np.ones((1, self._units.n)))[0])

    def _gap(self, other: "ModelEstimates", metric: Metric) -> float:
        """The difference, without what rounding leaves of a nought."""
        ours = self._value(self._estimators[metric])
        theirs = other._value(other._estimators[metric])
        return 0.0 if math.isclose(ours, theirs, rel_tol=1e-12, abs_tol=1e-300) else ours - theirs

    def _without_interval(self, other: "ModelEstimates", metric: Metric) -> StoredFigure | None:
        """The bare difference, if either model's own figure rests on too few groups for an interval."""
        reason = self.figures[str(metric)].reason or other.figures[str(metric)].reason
        return StoredFigure(figures.stored(self._gap(other, metric)), reason=reason) if reason else None

    def _by_formula(self, other: "ModelEstimates", metric: Metric) -> StoredFigure | None:
        """The comparison of independent samples, where a test needs no resampling."""
        match self._estimators[metric], other._estimators[metric]:
            case Proportion() as ours, Proportion() as theirs:
                our_hits, among = resampling.hits_and_among(ours)
                their_hits, their_among = resampling.hits_and_among(theirs)
                if np.array_equal(among, their_among):
                    gained = int((our_hits & ~their_hits).sum())
                    return _of_counts(gained, int((their_hits & ~our_hits).sum()), int(among.sum()))
            case Statistic() as ours, Statistic() as theirs if ours.deviations and theirs.deviations:
                with np.errstate(all="ignore"):
                    error = math.sqrt(float(np.sum((ours.deviations() - theirs.deviations()) ** 2)))
                return _tested(metric, self._gap(other, metric), error, ours.method, None)
        return None

    def _resampled(self, metrics: Sequence[Metric]) -> dict[Metric, Array]:
        """Each metric's figure in every resampling. Those that gave the model's own intervals are used again."""
        lacking = {
            metric: _as_statistic(estimator)
            for metric in metrics
            if metric not in self._draws and not isinstance(estimator := self._estimators[metric], Undefined)
        }
        self._draws.update(resampling.bootstrap(lacking, self._units))
        return self._draws


def _as_statistic(estimator: Estimator) -> Statistic:
    if isinstance(estimator, Statistic):
        return estimator
    return Statistic(partial(resampling.value_of, estimator), scarce=estimator.among)


def _mean(seeds: Sequence[Estimator | Undefined | None]) -> Statistic | Undefined:
    """The mean of one metric over seeds. It exists only if every seed has the metric."""
    each = [_as_statistic(seed) for seed in seeds if isinstance(seed, Proportion | Statistic)]
    if len(each) < len(seeds):
        return next((seed for seed in seeds if isinstance(seed, Undefined)), Undefined("some of its seeds lack it"))

    def function(weights: Array) -> Array:
        return np.asarray(np.mean([seed.function(weights) for seed in each], axis=0))

    return Statistic(function, width=sum(seed.width for seed in each), scarce=each[0].scarce)


def _spread(values: Array) -> float:
    scaled, unit = rescaled(values)
    spread = float(np.std(scaled, ddof=1))
    return unit * spread if spread > 1e-14 else 0.0


def _of_counts(gained: int, lost: int, n: int) -> StoredFigure:
    """The exact sign test, with the interval of Bonett and Price (J. Educ. Behav. Stat. 37, 2012)."""
    from scipy import special

    value = (gained - lost) / n
    centre = (gained - lost) / (n + 2)
    error = math.sqrt(((gained + lost + 2) / (n + 2) - centre**2) / (n + 2))
    reach = float(statistics.quantile()) * error
    low = max(min(centre - reach, value), -1)
    high = min(max(centre + reach, value), 1)
    p = min(2 * float(special.bdtr(min(gained, lost), gained + lost, 0.5)), 1) if gained != lost else 1
    return _figure(value, low, high, error, p, "sign test")


def _tested(metric: Metric, value: float, error: float, method: str, degrees: int | None) -> StoredFigure:
    """A difference with the interval and the p of its standard ``error``: Student's, or normal with no degrees."""
    from scipy import special

    if not math.isfinite(error):
        return StoredFigure(figures.stored(value), reason="the samples are too few for an interval")
    if error <= 1e-12 * abs(value) and value:
        return StoredFigure(figures.stored(value), reason="it is the same in every resampling, which proves nothing")
    if error < 1e-14 and not value:
        return _figure(0, 0, 0, 0, 1, method)
    span = metric.spec.bounds[1] - metric.spec.bounds[0]
    reach = float(statistics.quantile(degrees=degrees)) * error
    ratio = -abs(value) / error
    p = 2 * float(special.ndtr(ratio) if degrees is None else special.stdtr(degrees, ratio))
    return _figure(value, max(value - reach, -span), min(value + reach, span), error, p, method)


def _figure(value: float, low: float, high: float, error: float, p: float, method: str) -> StoredFigure:
    value_text, low_text, high_text, error_text = (figures.stored(each) for each in (value, low, high, error))
    return StoredFigure(value_text, low_text, high_text, error_text, method, p=figures.stored(max(p, _SMALLEST_P)))

"""Every comparison of two models' calls on the same samples.

The models of one look are compared in every metric, with an interval and a p value: see ``ModelEstimates.minus``. A
model that calls classes is also compared with those of the earlier looks at its set, by the calls that it gained and
lost: see ``Change``. Both use the one ``sign_test`` where samples are independent.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from decimal import MAX_EMAX, MIN_EMIN, Decimal, localcontext
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import NamedTuple

import msgspec

from ledger._util import figures
from ledger._util.figures import Exact
from ledger._util.types import Array, Json, np
from ledger.scoring import intervals, statistics
from ledger.scoring.estimators import Estimator, Proportion, Statistic, of_functions, rescaled
from ledger.scoring.intervals import Units
from ledger.scoring.metrics import POSITIVE, UNIT, Metric, Undefined
from ledger.scoring.stored import FEWEST_GROUPS, StoredFigure

Estimators = Mapping[Metric, Estimator | Undefined]

_NO_SPREAD = 1e-12
_ALLOWANCE = 0.7
_MOST_STEPS = 10**8
_DIGITS_OF_P = 60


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
        found = intervals.stored_figures(self._estimators, self._units, self._draws)
        if len(self._seeds) > 1:
            for metric in self._estimators:
                figure = found[str(metric)]
                if figure.value is None:
                    continue
                each = [seed[metric] for seed in self._seeds]
                spread = _spread(np.array([self._value(seed) for seed in each]))
                found[str(metric)] = msgspec.structs.replace(figure, sd=figures.stored(spread))
        return found

    def minus(self, other: ModelEstimates) -> dict[str, StoredFigure]:
        """Return this model's figure minus that of ``other`` for each metric that both have, with intervals and p."""
        compared = [metric for metric in self._estimators if metric.spec.of_model and self._wanted(metric)]
        both = [metric for metric in compared if self._has(metric) and other._has(metric)]
        units = self._units
        if units.shared and units.count < FEWEST_GROUPS:
            return {str(metric): StoredFigure(figures.stored(self._gap(other, metric))) for metric in both}
        found = {metric: self._without_interval(other, metric) or self._by_formula(other, metric) for metric in both}
        resampled = [metric for metric in both if found[metric] is None]
        ours = self._resampled(resampled)
        theirs = other._resampled(resampled)
        for metric in resampled:
            # Both series come from the same seeded draws, although one may go on for longer.
            shared = min(len(ours[metric]), len(theirs[metric]))
            found[metric] = self._by_draws(other, metric, ours[metric][:shared], theirs[metric][:shared])
        return {str(metric): figure for metric, figure in found.items() if figure}

    def drawn(self, metric: Metric, how_many: int) -> Array:
        """Return a metric in at most so many bootstrap resamplings, which are the same for every model.

        There are none if the metric has no interval.
        """
        too_few_groups = self._units.shared and self._units.count < FEWEST_GROUPS
        if too_few_groups or self.figures[str(metric)].reason:
            return np.empty(0)
        return intervals.bootstrap({metric: self._statistic(metric)}, self._units.without_jackknife(), how_many)[metric]

    def _has(self, metric: Metric) -> bool:
        return self.figures.get(str(metric), StoredFigure()).value is not None

    def _value(self, estimator: Estimator | Undefined) -> float:
        assert not isinstance(estimator, Undefined)
        return float(intervals.value_of(estimator, np.ones((1, self._units.n)))[0])

    def _gap(self, other: ModelEstimates, metric: Metric) -> float:
        """The difference, without what rounding leaves of a nought."""
        ours = self._value(self._estimators[metric])
        theirs = other._value(other._estimators[metric])
        if math.isclose(ours, theirs, rel_tol=1e-12, abs_tol=1e-300):
            return 0.0
        return ours - theirs

    def _statistic(self, metric: Metric) -> Statistic:
        estimator = self._estimators[metric]
        assert not isinstance(estimator, Undefined)
        return intervals.as_statistic(estimator)

    def _without_interval(self, other: ModelEstimates, metric: Metric) -> StoredFigure | None:
        """The bare difference, if either model's own figure has no interval."""
        reason = self.figures[str(metric)].reason or other.figures[str(metric)].reason
        if not reason:
            return None
        return StoredFigure(figures.stored(self._gap(other, metric)), reason=reason)

    def _by_formula(self, other: ModelEstimates, metric: Metric) -> StoredFigure | None:
        """The comparison of independent samples, where a test needs no resampling."""
        if self._units.shared:
            return None
        ours = self._estimators[metric]
        theirs = other._estimators[metric]
        if isinstance(ours, Proportion) and isinstance(theirs, Proportion):
            our_hits, among = intervals.hits_and_among(ours)
            their_hits, their_among = intervals.hits_and_among(theirs)
            if not np.array_equal(among, their_among):
                return None
            gained = int((our_hits & ~their_hits).sum())
            return _of_counts(gained, int((their_hits & ~our_hits).sum()), int(among.sum()))
        our_variance = self._statistic(metric).variance
        their_variance = other._statistic(metric).variance
        if not (our_variance and their_variance):
            return None
        error = math.sqrt(float(np.sum((our_variance.deviations() - their_variance.deviations()) ** 2)))
        support = self._units.support(self._statistic(metric).rests_on)
        if support.samples >= intervals.MANY and error > _NO_SPREAD:
            return _tested(metric, self._gap(other, metric), error, our_variance.method, None)
        return self._with_allowance(other, metric, error, our_variance.method)

    def _by_draws(self, other: ModelEstimates, metric: Metric, ours: Array, theirs: Array) -> StoredFigure:
        """The comparison of the two models' figures in the same resamplings."""
        with np.errstate(all="ignore"):
            error = intervals.standard_error(ours - theirs, self._units)
        figure = self._with_allowance(other, metric, error, self._units.method)
        is_a_ratio = metric.spec.bounds == POSITIVE and self._statistic(metric).unseen is None
        if not (is_a_ratio and figure.degrees):
            return figure
        # The larger ratio is far less certain upwards than downwards, so the end away from 0 must reach further.
        with np.errstate(all="ignore"):
            logarithms = np.log(ours), np.log(theirs), np.log(ours / theirs)
            errors = [intervals.standard_error(each, self._units) for each in logarithms]
        if not all(error > _NO_SPREAD for error in errors):
            return figure
        first, second = (self._value(each._estimators[metric]) for each in (self, other))
        low, high = statistics.of_paired_ratios(first, second, errors, figure.degrees + 1)
        if first > second:
            return msgspec.structs.replace(figure, high=figures.stored(max(high, float(figure.high or 0))))
        return msgspec.structs.replace(figure, low=figures.stored(min(low, float(figure.low or 0))))

    def _with_allowance(self, other: ModelEstimates, metric: Metric, error: float, method: str) -> StoredFigure:
        """Student's test, with the ``error`` raised to allow for samples on which the two would differ wholly.

        Two good models can agree on all of a few samples, and show no spread, while they differ on many others.
        """
        gap = self._gap(other, metric)
        if not math.isfinite(error):
            return StoredFigure(figures.stored(gap), reason=intervals.TOO_FEW)
        ours = self._statistic(metric)
        support = self._units.support([*ours.rests_on, *other._statistic(metric).rests_on])
        degrees = support.groups - 1
        unseen = intervals.unseen_range(metric, ours, self._draws.get(metric))
        is_bounded = unseen is not None and not ours.is_open_ended
        if metric.spec.is_a_scorers and unseen != UNIT:  # its range is only what was seen
            is_bounded = False
        error *= statistics.skew_factor(support.groups, bounded=is_bounded)
        widest_gap = ours.likely_loss
        if unseen and is_bounded:
            widest_gap = unseen[1] - unseen[0]
        allowance = _ALLOWANCE * statistics.unseen_share(intervals.size_of(ours, support)) * widest_gap
        if metric.spec.is_a_distance:  # chance may have raised either model's figure, and not the other's
            own_error = max(float(each.figures[str(metric)].error or 0) for each in (self, other))
            error += intervals.OVERSHOOT * own_error / float(statistics.quantile(degrees=degrees))
        error = math.hypot(error, allowance / float(statistics.quantile(degrees=degrees)))
        if error <= _NO_SPREAD * abs(self._value(ours)):
            return StoredFigure(figures.stored(gap), reason=intervals.NO_SPREAD)
        return _tested(metric, gap, error, method, degrees, unseen if metric.spec.is_a_scorers else None)

    def _resampled(self, metrics: Sequence[Metric]) -> dict[Metric, Array]:
        """Each metric's figure in every resampling. Those that gave the model's own intervals are used again."""
        lacking = {metric: self._statistic(metric) for metric in metrics if metric not in self._draws}
        self._draws.update(intervals.bootstrap(lacking, self._units))
        return self._draws


def _mean(seeds: Sequence[Estimator | Undefined | None]) -> Statistic | Undefined:
    """The mean of one metric over seeds. It exists only if every seed has the metric."""
    each = [intervals.as_statistic(seed) for seed in seeds if isinstance(seed, Proportion | Statistic)]
    if len(each) < len(seeds):
        return next((seed for seed in seeds if isinstance(seed, Undefined)), Undefined("some of its seeds lack it"))

    ranges = [seed.unseen for seed in each if seed.unseen]
    doubts = [seed.at_least for seed in each if seed.at_least]
    return replace(
        each[0],
        function=of_functions([seed.function for seed in each], lambda rows: rows.mean(axis=0)),
        width=sum(seed.width for seed in each),
        rests_on=[positions for seed in each for positions in seed.rests_on],
        most_draws=min((seed.most_draws for seed in each if seed.most_draws is not None), default=None),
        unseen=statistics.widest(*ranges) if ranges else None,
        variance=None,
        score_interval=None,
        log_error=None,
        at_least=tuple(np.mean(doubts, axis=0).tolist()) if doubts else None,
    )


def _spread(values: Array) -> float:
    scaled, unit = rescaled(values)
    spread = float(np.std(scaled, ddof=1))
    return unit * spread if spread > 1e-14 else 0.0


def _of_counts(gained: int, lost: int, n: int) -> StoredFigure:
    """The exact sign test, with the interval of Bonett and Price (J. Educ. Behav. Stat. 37, 2012)."""
    value = (gained - lost) / n
    centre = (gained - lost) / (n + 2)
    error = math.sqrt(((gained + lost + 2) / (n + 2) - centre**2) / (n + 2))
    reach = float(statistics.quantile()) * error
    low = max(min(centre - reach, value), -1)
    high = min(max(centre + reach, value), 1)
    return _figure(value, low, high, error, float(sign_test(gained, lost)), "sign test")


def _tested(
    metric: Metric, value: float, error: float, method: str, degrees: int | None, bounds: statistics.Range | None = None
) -> StoredFigure:
    """A difference with the interval and the p of its standard ``error``: Student's, or normal with no degrees.

    ``bounds`` are those of a scorer's figure.
    """
    least, most = bounds if bounds == UNIT else metric.spec.bounds
    span = most - least
    reach = float(statistics.quantile(degrees=degrees)) * error
    p = 2 * statistics.share_below(-abs(value) / error, degrees)
    figure = _figure(value, max(value - reach, -span), min(value + reach, span), error, p, method)
    return msgspec.structs.replace(figure, degrees=degrees)


def _figure(value: float, low: float, high: float, error: float, p: float, method: str) -> StoredFigure:
    value_text, low_text, high_text, error_text = (figures.stored(each) for each in (value, low, high, error))
    return StoredFigure(
        value_text, low_text, high_text, error_text, method, p=figures.stored(max(p, statistics.SMALLEST_P))
    )


# Tests of the calls that one model gained and lost


@lru_cache(maxsize=256)
def sign_test(gained: int, lost: int) -> Fraction:
    """Return the two-sided p value of the exact sign test (McNemar's exact test). It is 1 when nothing changed.

    Every machine gives the same fraction. It is exact for up to 60 changes, and right to 50 digits for more.
    """
    n = gained + lost
    with localcontext(prec=_DIGITS_OF_P, Emax=MAX_EMAX, Emin=MIN_EMIN):
        ways = Decimal(1)
        tail = ways
        for k in range(min(gained, lost)):
            ways = ways * (n - k) / (k + 1)
            tail += ways
        return Exact(min(2 * tail / Decimal(2) ** n, Decimal(1)))


def sign_flip_test(changes: Sequence[int]) -> float:
    """Return the two-sided p of some groups' net ``changes``, if each was as likely to go the other way.

    It is Fisher's randomisation test of their sum. Where each group has one sample, it is the sign test.
    """
    sizes = [abs(change) for change in changes if change]
    total = sum(sizes)
    if len(sizes) * total > _MOST_STEPS:  # among so many groups the sum is normal
        return max(math.erfc(abs(sum(changes)) / math.sqrt(2 * sum(size**2 for size in sizes))), statistics.SMALLEST_P)
    against = (total - abs(sum(changes))) // 2
    chances = np.zeros(against + 1)  # of each sum of the sizes that go one way, up to the smaller one seen
    chances[0] = 1
    for size in sizes:
        chances[size:] += chances[:-size].copy()
        chances /= 2
    return min(max(2 * math.fsum(chances), statistics.SMALLEST_P), 1)


# A look against an earlier look at the same set


class Change(NamedTuple):
    """How the calls changed since one earlier look."""

    look: int
    """That look's number."""
    gained: int
    lost: int
    changed: int
    p_by_group: str | None = None
    """The p of the ``sign_flip_test``, as it was stored, where samples share groups."""

    @classmethod
    def of_calls(cls, look: int, truth: Array, before: Array, after: Array, members: Array, units: Units) -> Change:
        """Count the changes from the calls ``before`` to those ``after``, among the samples that ``members`` marks."""
        changed = members & (before != after)
        gained = changed & (after == truth)
        lost = changed & (before == truth)
        p = None
        if units.shared:
            net = np.bincount(units.of_sample, gained.astype(int) - lost)
            p = figures.stored(sign_flip_test(net.astype(int).tolist()))
        return cls(look, int(gained.sum()), int(lost.sum()), int(changed.sum()), p)

    @classmethod
    def read(cls, stored: Json) -> Change:
        """Read one item of a result's ``versus``."""
        return cls(stored["look"], stored["gained"], stored["lost"], stored["changed"], stored.get("p"))

    @property
    def net(self) -> int:
        """How many more calls are right than before."""
        return self.gained - self.lost

    @property
    def p(self) -> Fraction:
        """Two-sided, for no difference between the two looks."""
        if self.p_by_group is None:
            return sign_test(self.gained, self.lost)
        return Exact(self.p_by_group)

    @property
    def test(self) -> str:
        """The name of the test that gave ``p``."""
        if self.p_by_group is None:
            return "sign test"
        return "sign-flip test by group"

    def as_stored(self) -> Json:
        """Return it as an item of a result's ``versus``."""
        stored: Json = {"look": self.look, "gained": self.gained, "lost": self.lost, "changed": self.changed}
        if self.p_by_group is not None:
            stored["p"] = self.p_by_group
        return stored


@dataclass(frozen=True)
class RouteChange:
    """Among the samples that the later look sent down one route."""

    route: str | None
    n: int
    correct_before: int
    correct: int
    changed: int


@dataclass(frozen=True)
class ConfusionChange:
    """One cell of the confusion matrix, in both looks."""

    label: str
    called: str
    before: int
    after: int


@dataclass(frozen=True)
class Comparison:
    """How the calls changed from the look ``earlier`` to the look ``later``."""

    earlier: str
    later: str
    n: int
    both_correct: int
    gained: int
    lost: int
    changed: int
    routes: list[RouteChange]
    confusions: list[ConfusionChange] | None
    """Largest change first. None where the two plans merged classes differently, so that no cells correspond."""
    p: Fraction
    """Two-sided, for no difference between the two looks."""
    test: str
    """The name of the test that gave ``p``."""

    def __repr__(self) -> str:
        return f"<Comparison of {self.later} with {self.earlier}: gained {self.gained}, lost {self.lost}, n={self.n:,}>"

    @property
    def both_wrong(self) -> int:
        """The number of samples that both looks called wrongly."""
        return self.n - self.both_correct - self.gained - self.lost

    def to_json(self) -> Json:
        """Return the comparison as ``--json`` prints it."""
        return {**asdict(self), "both_wrong": self.both_wrong, "p": float(self.p)}

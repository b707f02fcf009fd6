"""Each metric's value and 95% interval as a look stores them: which method suits it, or why it gets no interval.

What a figure can prove depends on what it rests on, such as the rarer class or the events, and not on the set's size.
With under five of those there is no interval. Otherwise:

- A share of independent samples is stored as its counts, which give its interval when they are read.
- A figure of independent samples with a formula of its own, such as AUROC, uses that.
- A figure with a worst case gets the percentiles of a bootstrap, which allow for a sample or a group at that worst.
- Any other gets Student's interval from its standard error.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import repeat
from typing import NamedTuple

import msgspec

from ledger._util import figures
from ledger._util.types import Array, np
from ledger.scoring.estimators import (
    MOST_RESAMPLED_EXACTLY,
    Bundlable,
    Bundles,
    Estimator,
    OfWeights,
    Proportion,
    Statistic,
    of_sums,
    rescaled,
    total,
)
from ledger.scoring.metrics import UNBOUNDED, UNIT, Metric, Undefined
from ledger.scoring.settings import too_few_samples
from ledger.scoring.statistics import (
    Range,
    expanded_tail,
    modified_wilson,
    quantile,
    student_interval,
    unseen_share,
    widest,
    with_unseen,
)
from ledger.scoring.stored import FEWEST_GROUPS, StoredFigure

# Resampling a set, by group where samples share groups.
#
# The draws come from the raw stream of a seeded generator, which NumPy promises never to change, so every machine and
# release gives the same interval for the same samples in the same order.
#
# The samples or groups of a very large set are first dealt at random into bundles, which are then drawn whole. Bundles
# are as independent as what they hold, so the interval is as sound, and most figures need only each bundle's sums.

MOST_DRAWS = 2000
FEWEST_DRAWS = 200
"""A large set gets fewer draws. These give the standard error to within about 5%."""
_WEIGHTS_IN_ALL = 40_000_000
_WEIGHTS_AT_ONCE = 1 << 17
_MOST_DRAWN_EXACTLY = 10_000
_MOST_LEFT_OUT = 50
_MOST_BUNDLES = 5000
_SEED = 0


class Support(NamedTuple):
    """How much a figure rests on: the samples of its rarest class, and the fewest groups that any class comes from."""

    samples: int
    groups: int

    @property
    def size(self) -> int:
        """The number of samples, of which few groups can vouch only for so many."""
        return min(self.samples, self.groups**2)


class Units:
    """What is resampled: whole groups where samples share them, and otherwise samples."""

    def __init__(self, groups: Sequence[str | None], share: float = 1) -> None:
        """``groups`` has each sample's group. A sample with none is a group of its own.

        ``share`` is how much of a whole set's work of resampling these samples get, if they are a subgroup.
        """
        self.share = share
        numbers: dict[str | None, int] = {name: at for at, name in enumerate(sorted(set(filter(None, groups))))}
        self.n = len(groups)
        self.of_sample = np.arange(self.n)
        self.count = self.n
        if numbers:
            self.of_sample = np.fromiter(map(numbers.get, groups, repeat(-1)), np.intp, self.n)
            alone = np.flatnonzero(self.of_sample < 0)
            self.count = len(numbers) + len(alone)
            self.of_sample[alone] = np.arange(len(numbers), self.count)
        self.shared = self.count < self.n
        self.method = "jackknife" if self.shared and self.count <= _MOST_LEFT_OUT else "bootstrap"
        """A bootstrap of few groups understates the standard error, so each is left out in turn instead."""

    def support(self, rests_on: Sequence[Array]) -> Support:
        """Count the samples and groups of the smallest of some classes, given by their positions, or of the set."""
        samples = min(map(len, rests_on), default=self.n)
        if not self.shared:
            return Support(samples, samples)
        groups = (np.count_nonzero(np.bincount(self.of_sample[each])) for each in rests_on)
        return Support(samples, int(min(groups, default=self.count)))

    def without_jackknife(self) -> Units:
        """Return these units, to be drawn by the bootstrap however few they are."""
        units = copy.copy(self)
        units.method = "bootstrap"
        return units

    @cached_property
    def bundles(self) -> Bundles | None:
        """What is drawn in a very large set: its groups if they are few, or else random bundles. None in any other."""
        if self.n <= MOST_RESAMPLED_EXACTLY:
            return None
        if self.count <= _MOST_BUNDLES:
            return Bundles(self.of_sample, self.count)
        dealt = np.random.PCG64(_SEED + 1).random_raw(self.count) % np.uint64(_MOST_BUNDLES)
        return Bundles(dealt.astype(np.intp)[self.of_sample], _MOST_BUNDLES)

    def draws(self, how_many: int) -> Iterator[Array]:
        """Yield the samples' weights in ``how_many`` resamplings, a few rows at a time.

        The jackknife has one resampling for each group, however many are asked for.
        """
        if self.bundles:
            for weights in self._weights(how_many, self.bundles.number, 1):
                yield weights.take(self.bundles.of_sample, axis=1)
            return
        for weights in self._weights(how_many, self.count, max(_WEIGHTS_AT_ONCE // self.n, 1)):
            yield weights.take(self.of_sample, axis=1) if self.shared else weights

    def draws_of_bundles(self, how_many: int) -> Iterator[Array]:
        """Yield the same resamplings of a very large set, with a column for each of its ``bundles``."""
        assert self.bundles
        return self._weights(how_many, self.bundles.number, _WEIGHTS_AT_ONCE // self.bundles.number)

    def _weights(self, how_many: int, units: int, rows_at_once: int) -> Iterator[Array]:
        if self.method == "jackknife":
            how_many = units
        stream = np.random.PCG64(_SEED)
        for start in range(0, how_many, rows_at_once):
            rows = min(rows_at_once, how_many - start)
            yield 1 - np.eye(rows, units, start) if self.method == "jackknife" else _drawn(stream, rows, units)


def _drawn(stream: np.random.PCG64, rows: int, units: int) -> Array:
    size = rows * units
    if units > _MOST_DRAWN_EXACTLY:  # among so many, how often each is drawn is a Poisson count
        bits = stream.random_raw(-(-size // 4)).astype("<u8", copy=False).view("<u2")
        return _poisson_table().take(bits[:size]).reshape(rows, -1)
    chosen = (stream.random_raw((rows, units)) % np.uint64(units)).astype(np.intp)
    chosen += np.arange(rows)[:, None] * units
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


def bootstrap(statistics: Mapping[Metric, Statistic], units: Units, most: int = MOST_DRAWS) -> dict[Metric, Array]:
    """Return each statistic's figure in the same resamplings of ``units``. One that is quick may get more of them."""
    of_bundles = {}
    of_samples = {}
    for metric, statistic in statistics.items():
        if units.bundles and isinstance(statistic.function, Bundlable):
            of_bundles[metric] = replace(statistic, function=statistic.function.for_bundles(units.bundles))
        else:
            of_samples[metric] = statistic
    found: dict[Metric, Array] = {}
    if of_bundles:
        found |= _in_each_draw(of_bundles, units.draws_of_bundles(most))
    if of_samples:
        width = max(statistic.width for statistic in of_samples.values())
        how_many = min(max(round(_WEIGHTS_IN_ALL * units.share) // (units.n * width), FEWEST_DRAWS), most)
        found |= _in_each_draw(of_samples, units.draws(how_many))
    return found


def _in_each_draw(statistics: Mapping[Metric, Statistic], draws: Iterator[Array]) -> dict[Metric, Array]:
    found: dict[Metric, list[Array]] = {metric: [np.empty(0)] for metric in statistics}
    done = 0
    for weights in draws:
        for metric, statistic in statistics.items():
            rows = len(weights) if statistic.most_draws is None else statistic.most_draws - done
            if rows > 0:
                found[metric].append(value_of(statistic, weights[:rows]))
        done += len(weights)
    return {metric: np.concatenate(parts) for metric, parts in found.items()}


def hits_and_among(proportion: Proportion) -> tuple[Array, Array]:
    """Mark the samples that a proportion counts, and those that it is a share of."""
    among = np.ones(len(proportion.hits), bool) if proportion.among is None else proportion.among
    return proportion.hits & among, among


def as_statistic(estimator: Estimator) -> Statistic:
    """Return any estimator as a function of the samples' weights."""
    if isinstance(estimator, Statistic):
        return estimator
    hits, among = hits_and_among(estimator)
    return Statistic(of_sums([hits, among], np.divide), rests_on=[np.flatnonzero(among)], unseen=UNIT)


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


# Choosing a method for each metric

MANY = 100
"""With this many of each class, or this many events, the normal intervals of R's pROC and survival hold."""
OVERSHOOT = 1.5
"""By how many standard errors chance may have raised a distance whose truth is near 0.

For the ICI of a calibrated model in simulation, intervals held the truth as seldom as 54 times in 100 with 0, 89 with
1, and 94 with 1.5."""
TOO_FEW = "the samples are too few for an interval"
NO_TIME = "the scorer is too slow to be resampled in the time allowed"
NO_SPREAD = "it is the same in every resampling, which proves nothing"

_FEWEST_OF_UNKNOWN_RANGE = 40
_MOST_LACKING = 0.012
"""A class of five samples is missing from under this share of resamplings, and one of four from more."""
_MOST_DRAWN_IN_FEW_GROUPS = 5000
"""A larger set of few groups has only its jackknife, which is far quicker."""


def stored_figures(
    estimators: Mapping[Metric, Estimator | Undefined], units: Units, kept: dict[Metric, Array]
) -> dict[str, StoredFigure]:
    """Return each metric's value and interval as a look stores them, under the metric's name.

    The resamplings that gave the standard errors are added to ``kept``, for a comparison with another model.
    """
    found: dict[Metric, StoredFigure] = {}
    shares = {}
    resampled = {}
    for metric, estimator in estimators.items():
        found[metric] = _without_interval(metric, estimator, units)
        if found[metric].reason or (units.shared and units.count < FEWEST_GROUPS):
            continue
        if isinstance(estimator, Proportion) and units.shared:
            shares[metric] = estimator
        elif isinstance(estimator, Statistic):
            are_many = not units.shared and units.support(estimator.rests_on).samples >= MANY
            if are_many and estimator.variance:
                found[metric] = _by_variance(metric, estimator, units)
            elif are_many and estimator.log_error:
                found[metric] = _by_logarithm(metric, _value(metric, estimator, units), estimator.log_error)
            else:
                resampled[metric] = estimator
    found |= _of_shares_in_groups(shares, units)
    found |= _by_resampling(resampled, units, kept)
    for metric, estimator in estimators.items():
        if isinstance(estimator, Statistic) and estimator.at_least:
            found[metric] = _including(metric, found[metric], estimator.at_least)
    return {str(metric): figure for metric, figure in found.items()}


def unseen_range(metric: Metric, statistic: Statistic, draws: Array | None) -> Range | None:
    """Return the least and the most that a sample outside the set could score, if that is known.

    A scorer's figure is taken to run from 0 to 1 if all that it gave lies there, and else no further than it was seen.
    """
    if metric.spec.is_a_distance:
        return None
    if not metric.spec.is_a_scorers:
        return statistic.unseen or (UNIT if metric.spec.bounds == UNIT else None)
    seen = statistic.unseen
    if seen is None and draws is not None:
        seen = float(np.nanmin(draws)), float(np.nanmax(draws))
    if seen and seen[0] >= 0 and seen[1] <= 1:
        return UNIT
    return seen


def size_of(statistic: Statistic, support: Support) -> int:
    """Return the number of units among which one more, outside the set, would have its share of the figure."""
    return statistic.parts * (support.groups if statistic.fails_by_group else support.size)


def _without_interval(metric: Metric, estimator: Estimator | Undefined, units: Units) -> StoredFigure:
    """A figure's value, with the reason if it has none or rests on too little for an interval."""
    if isinstance(estimator, Undefined):
        return StoredFigure(reason=estimator.reason)
    if isinstance(estimator, Proportion):
        hits, among = hits_and_among(estimator)
        if not among.any():
            return StoredFigure(reason="there is no sample for it to be a share of")
        written = f"{hits.sum()}/{among.sum()}"
    else:
        value = _value(metric, estimator, units)
        if not math.isfinite(value):
            return StoredFigure(reason="it does not exist for these targets and calls")
        written = figures.stored(value)
    if units.shared and units.count < FEWEST_GROUPS:  # a reader says so from the number of groups
        return StoredFigure(written)
    statistic = as_statistic(estimator)
    if statistic.most_draws == 0:
        return StoredFigure(written, reason=NO_TIME)
    return StoredFigure(written, reason=why_too_little(units.support(statistic.rests_on), statistic.fewest))


def why_too_little(support: Support, fewest: int) -> str | None:
    """Return why a figure that needs ``fewest`` samples gets no interval with this ``support``, if it gets none."""
    if support.samples < fewest:
        return too_few_samples(support.samples, "sample", fewest)
    groups_needed = max(FEWEST_GROUPS, math.ceil(math.sqrt(fewest)))
    if support.groups < groups_needed:
        return too_few_samples(support.groups, "group", groups_needed)
    return None


def _value(metric: Metric, statistic: Statistic, units: Units) -> float:
    """The figure, without what rounding leaves of a nought or puts beyond a bound, since processors differ in it."""
    value = float(value_of(statistic, np.ones((1, units.n)))[0])
    least, most = metric.spec.bounds
    if not math.isfinite(value):
        return value
    is_noise = abs(value) < 1e-14 and least < 0 < most < math.inf
    return 0.0 if is_noise else min(max(value, least), most)


def _by_variance(metric: Metric, statistic: Statistic, units: Units) -> StoredFigure:
    """The normal interval of a figure from 0 to 1. It claims no more than that of a perfect model would."""
    assert statistic.variance
    value = _value(metric, statistic, units)
    error = statistic.variance.error
    reach = float(quantile()) * error
    doubt = unseen_share(units.support(statistic.rests_on).samples)
    if statistic.score_interval:
        doubt = statistic.score_interval.ends(0)[1]
    if error < 1e-12:  # as where every score is the same
        reach = doubt
    ends = widest((value - reach, value + reach), (1 - doubt, doubt))
    return _stored(metric, value, ends, error, statistic.variance.method)


def _by_logarithm(metric: Metric, value: float, log_error: float) -> StoredFigure:
    factor = math.exp(min(float(quantile()) * log_error, 700))
    return _stored(metric, value, (value / factor, value * factor), value * log_error, "Wald")


def _of_shares_in_groups(shares: Mapping[Metric, Proportion], units: Units) -> dict[Metric, StoredFigure]:
    """Each group's counts are added up first, so that a resampling takes one pass over the groups."""
    found = {}
    counts = {}
    for metric, share in shares.items():
        hits, totals = (np.bincount(units.of_sample, each, units.count) for each in hits_and_among(share))
        if totals.max() == 1:  # no two of the samples that count share a group
            found[metric] = StoredFigure(f"{hits.sum():.0f}/{totals.sum():.0f}", method="Wilson")
        else:
            counts[metric] = hits, totals
    groups = Units([None] * units.count, units.share)
    ratios = {metric: _ratio(*each) for metric, each in counts.items()}
    for metric, draws in bootstrap(ratios, groups).items():
        right, n = (int(each.sum()) for each in counts[metric])
        right_groups, all_groups = (int(np.count_nonzero(each)) for each in counts[metric])
        # A wrong call can add a sample and a group to a PPV. That must not raise its lower end, which so rests on hits.
        of_hits = Support(max(right, FEWEST_GROUPS + 1), max(right_groups, FEWEST_GROUPS))
        low, _ = _by_percentiles(ratios[metric], draws, UNIT, of_hits)
        _, high = _by_percentiles(ratios[metric], draws, UNIT, Support(n, all_groups))
        least, most = modified_wilson(right, n)
        ends = widest((low, high), (float(least), float(most)))
        figure = _stored(metric, right / n, ends, standard_error(draws, groups), "percentiles")
        found[metric] = msgspec.structs.replace(figure, value=f"{right}/{n}")
    return found


def _ratio(hits: Array, totals: Array) -> Statistic:
    def over(right: Array, among: Array) -> OfWeights:
        # Whole numbers add up exactly in any order, so the quicker `@` is safe here.
        return lambda weights: (weights @ right) / (weights @ among)

    return Statistic(Bundlable(over(hits, totals), lambda bundles: over(bundles.added(hits), bundles.added(totals))))


def _by_resampling(
    resampled: Mapping[Metric, Statistic], units: Units, kept: dict[Metric, Array]
) -> dict[Metric, StoredFigure]:
    for_errors = bootstrap(resampled, units)
    kept.update(for_errors)
    drawn = for_errors
    if units.method == "jackknife":
        worth_drawing = {
            metric: statistic
            for metric, statistic in resampled.items()
            if metric.spec.is_a_scorers
            or (unseen_range(metric, statistic, None) and units.n * statistic.width <= _MOST_DRAWN_IN_FEW_GROUPS)
        }
        drawn = bootstrap(worth_drawing, units.without_jackknife())
    found = {}
    for metric, statistic in resampled.items():
        with np.errstate(all="ignore"):
            error = standard_error(for_errors[metric], units)
        if statistic.variance and not units.shared and math.isfinite(error):
            error = statistic.variance.error  # the one that other software gives
        found[metric] = _with_interval(metric, statistic, units, error, drawn.get(metric))
    return found


def _with_interval(
    metric: Metric, statistic: Statistic, units: Units, error: float, draws: Array | None
) -> StoredFigure:
    value = _value(metric, statistic, units)
    if not math.isfinite(error):
        return StoredFigure(figures.stored(value), reason=TOO_FEW)
    if abs(value) < 1e-12 * error:
        value = 0.0
    support = units.support(statistic.rests_on)
    unseen = unseen_range(metric, statistic, draws)
    if metric.spec.is_a_scorers:
        assert draws is not None and unseen
        reason = _why_not_for_a_scorer(statistic, draws, unseen, support)
        if reason:
            return StoredFigure(figures.stored(value), reason=reason)
        ends = _by_percentiles(replace(statistic, is_open_ended=unseen != UNIT), draws, unseen, support)
        return _stored(metric, value, ends, error, "percentiles")
    if statistic.score_interval and not units.shared:
        assert draws is not None
        ends = widest(
            statistic.score_interval.ends(value),
            _by_percentiles(replace(statistic, parts=2 * statistic.parts), draws, UNIT, support),
        )
        return _stored(metric, value, ends, error, statistic.score_interval.method)
    if metric.spec.is_a_distance:
        low, high = student_interval(value, error, support.groups, UNBOUNDED)
        return _stored(metric, value, (low - OVERSHOOT * error, high), error, units.method)
    students = student_interval(value, error, support.groups, metric.spec.bounds)
    if unseen is None:
        if error < 1e-12:
            return StoredFigure(figures.stored(value), reason=NO_SPREAD)
        return _stored(metric, value, students, error, units.method)
    if draws is None:
        ends = widest(students, _by_percentiles(statistic, np.array([value]), unseen, support))
        return _stored(metric, value, ends, error, units.method)
    return _stored(metric, value, _by_percentiles(statistic, draws, unseen, support), error, "percentiles")


def _why_not_for_a_scorer(statistic: Statistic, draws: Array, unseen: Range, support: Support) -> str | None:
    """What a scorer's figure rests on, and its range, can only be judged from what it gave."""
    if np.mean(~np.isfinite(draws)) > _MOST_LACKING:
        return TOO_FEW
    if not statistic.rests_on and np.nanmin(draws) == np.nanmax(draws):
        return NO_SPREAD
    if unseen == UNIT:
        return None
    return why_too_little(support, _FEWEST_OF_UNKNOWN_RANGE)


def _by_percentiles(statistic: Statistic, draws: Array, unseen: Range, support: Support) -> Range:
    """No end of this interval is moved towards the better side by a worse call."""
    in_groups = support.groups < support.samples
    # Among under twenty independent samples, the unseen one does more than Student's quantile would.
    tail = expanded_tail(support.groups if in_groups or statistic.is_open_ended else max(support.groups, 20))
    ends = with_unseen(draws[np.isfinite(draws)], unseen, size_of(statistic, support), tail, statistic.power)
    if not in_groups or statistic.is_open_ended:
        return ends
    least, most = unseen  # even a perfect model may fail on a kind of group that the set lacks
    doubt = (most - least) * unseen_share(statistic.parts * support.groups)
    return widest(ends, (most - doubt, least + doubt))


def _including(metric: Metric, figure: StoredFigure, ends: Range) -> StoredFigure:
    if not (figure.low and figure.high):
        return figure
    low, high = widest(ends, (float(figure.low), float(figure.high)))
    least, most = metric.spec.bounds
    return msgspec.structs.replace(figure, low=figures.stored(max(low, least)), high=figures.stored(min(high, most)))


def _stored(metric: Metric, value: float, ends: Range, error: float, method: str) -> StoredFigure:
    low, high = widest(ends, (value, value))
    if not math.isfinite(high - low):
        return StoredFigure(figures.stored(value), reason="its interval is too wide to write")
    least, most = metric.spec.bounds
    written, low_end, high_end = (figures.stored(each) for each in (value, max(low, least), min(high, most)))
    if low_end == high_end:
        return StoredFigure(written, reason=NO_SPREAD if low == high else "its interval is too narrow to write")
    return StoredFigure(written, low_end, high_end, figures.stored(error), method)

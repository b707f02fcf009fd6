"""Intervals and quantiles.

Those of counts come first. They are in exact arithmetic, so that every machine and release gives the same digits. Then
come the intervals that are made from a figure's resamplings or its standard error. Paired tests are in ``pairing``.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from fractions import Fraction
from functools import cache, lru_cache

from ledger._util.figures import Exact, significant, stored
from ledger._util.types import Array, np

Interval = tuple[Fraction, Fraction]

_Z = Fraction("1.959963984540054")  # the normal distribution's 97.5% point
SMALLEST_P = 1e-300
_POISSON_BOUNDS = {1: Fraction("0.05129329"), 2: Fraction("0.3553615"), 3: Fraction("0.8176914")}
"""For each count, the mean at which that many or more are seen one time in twenty."""
_ROOT_SCALE = 10**40
_QUANTILE_DIGITS = 7  # libraries and processors agree on far more


def wilson(correct: int | Fraction, n: int, among: int = 1) -> Interval:
    """Return the 95% Wilson score interval of a proportion of independent samples, with no continuity correction.

    With ``among`` above 1 it is widened by Bonferroni's rule, so that it holds for any one of that many results.
    """
    return _score_interval(Fraction(correct, n), Fraction(n), quantile(among))


def modified_wilson(correct: int, n: int, among: int = 1) -> Interval:
    """Return Wilson's interval, lengthened towards a bound that is only one to three samples away.

    There Wilson's holds the truth as seldom as 84 times in 100. The end is Poisson's one-sided 95% bound instead
    (Brown, Cai and DasGupta, Statistical Science 16, 2001).
    """
    low, high = wilson(correct, n, among)
    if correct in _POISSON_BOUNDS:
        low = min(low, _POISSON_BOUNDS[correct] / n)
    if n - correct in _POISSON_BOUNDS:
        high = max(high, 1 - _POISSON_BOUNDS[n - correct] / n)
    return Exact(low), Exact(high)


def group_standard_error(groups: Sequence[Sequence[int]]) -> Fraction:
    """Return the jackknife standard error of a proportion, leaving out each group in turn.

    Each of the two or more ``groups`` is given as its number of samples and its number correct.
    """
    n = sum(total for total, _ in groups)
    correct = sum(right for _, right in groups)
    without = [(correct - right) / (n - total) for total, right in groups]
    mean = math.fsum(without) / len(groups)
    variance = math.fsum((each - mean) * (each - mean) for each in without) * (len(groups) - 1) / len(groups)
    return Fraction(math.sqrt(variance))


def group_interval(correct: int, n: int, groups: int, standard_error: Fraction, among: int = 1) -> Interval:
    """Return the 95% interval of a proportion in ``groups``, for a result from before format 3, which stored no ends.

    It is Wilson's interval at the number of independent samples that would give ``standard_error``. That number is
    reduced for few groups by Student's quantile, and is never above ``n`` (after Korn and Graubard, Survey Methodology
    24, 1998). Where every call is right, or none is, the groups show no spread, and each counts as one sample.
    ``among`` is as in ``wilson``.
    """
    share = Fraction(correct, n)
    normal = quantile(among)
    effective = Fraction(n)
    if correct in (0, n):
        effective = Fraction(groups)
    elif standard_error:
        effective = share * (1 - share) * (normal / quantile(among, groups - 1) / standard_error) ** 2
    return _score_interval(share, min(effective, Fraction(n)), normal)


def widened(value: Fraction, ends: Interval, among: int, degrees: int | None, bounds: tuple[float, float]) -> Interval:
    """Stretch an interval by Bonferroni's rule, so that it holds for any one of ``among`` results.

    ``degrees`` are those of the Student's quantile that it was made with, if any. It stays within ``bounds``.
    """
    if among == 1:
        return ends
    factor = quantile(among, degrees) / quantile(1, degrees)
    low, high = (min(max(float(value + (end - value) * factor), bounds[0]), bounds[1]) for end in ends)
    return Exact(stored(low)), Exact(stored(high))


def _score_interval(share: Fraction, n: Fraction, z: Fraction) -> Interval:
    under_root = share * (1 - share) * n + z**2 / 4
    half = z * Fraction(math.isqrt(int(under_root * _ROOT_SCALE**2)), _ROOT_SCALE)
    centre = share * n + z**2 / 2
    return Exact((centre - half) / (n + z**2)), Exact((centre + half) / (n + z**2))


@lru_cache(maxsize=256)
def quantile(among: int = 1, degrees: int | None = None) -> Fraction:
    """Return the point with 2.5% / ``among`` above it: of Student's distribution, or the normal with no degrees."""
    if among == 1 and degrees is None:
        return _Z
    from scipy import special

    below = 1 - 0.025 / among
    point = special.ndtri(below) if degrees is None else special.stdtrit(degrees, below)
    return Fraction(significant(float(point), _QUANTILE_DIGITS))


def share_below(ratio: float, degrees: int | None) -> float:
    """Return the share below ``ratio`` of Student's distribution, or of the normal with no degrees."""
    from scipy import special

    if degrees is None:
        return float(special.ndtr(ratio))
    return float(special.stdtr(degrees, ratio))


# The two ends of a 95% interval, from a figure's resamplings or its standard error.

Range = tuple[float, float]

_MIXTURES = 2000
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def unseen_share(units: float) -> float:
    """Return the share of a population that a sample of so many ``units`` misses altogether one time in twenty."""
    return float(1 - 0.05 ** (1 / units))


def usual_counts(n: int, share: float) -> tuple[int, int]:
    """Return the least and the greatest binomial count whose mid-p on its own side is 2.5% or more."""
    from scipy import special

    def mid_p(count: int) -> float:
        fewer = special.bdtr(count - 1, n, share) if count else 0
        return float(fewer + special.bdtr(count, n, share)) / 2

    counts = range(n + 1)
    return bisect_left(counts, 0.025, key=mid_p), bisect_right(counts, 0.975, key=mid_p) - 1


def expanded_tail(units: int) -> float:
    """Return the share of resamplings to leave beyond each end: as far out as Student's quantile is for few ``units``.

    This is the expanded percentile interval of Hesterberg (The American Statistician 69, 2015).
    """
    normal = float(quantile(degrees=units - 1)) * math.sqrt(units / (units - 1))
    return math.erfc(normal / math.sqrt(2)) / 2


def with_unseen(draws: Array, unseen: Range, units: float, tail: float, power: int) -> Range:
    """Return the percentiles of ``draws`` after each has given a random share to a unit that the set did not hold.

    That unit has the lowest figure of ``unseen`` for the lower end, and the highest for the upper. This is the bound of
    Gaffke (Mathematical Methods of Statistics 14, 2005), with the unit in half of the draws, as in a mid-p interval.
    Neither the draws' weights nor the shares depend on the calls, so a worse call never raises an end.

    Args:
        draws: The figure in each resampling.
        unseen: The least and the most that one more unit could score.
        units: How many units the figure rests on.
        tail: The share of the draws to leave beyond each end.
        power: 2 if the figure is the root of a mean of squares.
    """
    unit = max(map(abs, unseen)) or 1.0  # so that squares neither overflow nor vanish
    figures = (np.tile(draws, math.ceil(_MIXTURES / len(draws))) / unit) ** power
    shares = 1 - _chances(len(figures)) ** (1 / units)
    least, most = ((each / unit) ** power for each in unseen)
    beyond = int(tail * len(figures))
    low = np.partition(figures - shares * np.maximum(figures - least, 0), beyond)[beyond]
    high = np.partition(figures + shares * np.maximum(most - figures, 0), -1 - beyond)[-1 - beyond]
    return unit * float(low ** (1 / power)), unit * float(high ** (1 / power))


@cache
def _chances(how_many: int) -> Array:
    """Half are 1, and half are spread evenly from 0 to 1, in an order that has nothing to do with that of the draws."""
    order = np.argsort(np.arange(how_many) * _GOLDEN_RATIO % 1)
    return np.asarray(np.minimum(2 * (order + 0.5) / how_many, 1))


def skew_factor(units: int, *, bounded: bool) -> float:
    """Return how much to enlarge a standard error from so few ``units``.

    Student's quantile takes them as normal. Skew makes an interval miss more often, by an amount that falls as the root
    of their number, and most where the figure has no bound. The two constants were chosen by simulation.
    """
    return 1 + (0.4 if bounded else 0.8) / math.sqrt(units)


def student_interval(value: float, error: float, units: int, bounds: Range) -> Range:
    """Go Student's quantile of ``error`` either way, on a scale that stretches towards the ``bounds``.

    The scale is the logarithm with one bound, and the logit or Fisher's z with two.
    """
    reach = float(quantile(degrees=units - 1)) * error * skew_factor(units, bounded=False)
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


def newcombe_interval(area: float, first: int, second: int) -> Range:
    """Return the score interval of an AUROC between classes of these sizes.

    It is method 5 of Newcombe (Statistics in Medicine 25, 2006): the areas that lie within the normal quantile of this
    one, by the standard error that each would have.
    """
    mean_size = (first + second) / 2
    normal = float(quantile())

    def end(outside: float) -> float:
        inside = area
        for _ in range(50):
            middle = (inside + outside) / 2
            shape = (1 - middle) / (2 - middle) + middle / (1 + middle)
            variance = middle * (1 - middle) * (1 + (mean_size - 1) * shape) / (first * second)
            if (middle - area) ** 2 <= normal**2 * variance:
                inside = middle
            else:
                outside = middle
        return inside

    return end(0), end(1)


def mean_of_shares(counts: Sequence[tuple[int, int]]) -> Range:
    """Return the interval of the mean of independent shares, each given as its hits and its total.

    It combines each share's own interval by the method of variance estimates recovery, MOVER (Zou, Huang and Zhang,
    Computational Statistics and Data Analysis 53, 2009).
    """
    shares = np.array([hits / total for hits, total in counts])
    ends = np.array([modified_wilson(hits, total) for hits, total in counts], float)
    below, above = np.sqrt(((ends - shares[:, None]) ** 2).sum(axis=0)) / len(counts)
    return float(shares.mean() - below), float(shares.mean() + above)


def of_independent_difference(
    first: Fraction, ours: Interval, second: Fraction, theirs: Interval, *, biased: bool
) -> Interval:
    """Return the interval of ``first`` minus ``second`` from their own two intervals, by MOVER.

    For two shares this is Newcombe's hybrid score interval (Zou and Donner, Statistics in Medicine 27, 2008). Where the
    figures are ``biased``, their errors do not cancel as those of chance do, so they are added whole.
    """
    reaches = (first - ours[0], theirs[1] - second), (ours[1] - first, second - theirs[0])
    below, above = (math.fsum(each) if biased else math.hypot(*each) for each in reaches)
    return Exact(stored(float(first - second) - below)), Exact(stored(float(first - second) + above))


def of_paired_ratios(first: float, second: float, errors: Sequence[float], units: int) -> Range:
    """Return the interval of ``first`` minus ``second``, two ratios from the same samples, by MOVER.

    ``errors`` are the standard errors of their two logarithms, and of the difference between those.
    """
    ours, theirs, paired = errors
    correlation = min((ours**2 + theirs**2 - paired**2) / (2 * ours * theirs), 1)

    def reach(down: float, up: float) -> float:
        return math.hypot(down - up, math.sqrt(2 * (1 - correlation) * down) * math.sqrt(up))

    our_low, our_high = student_interval(first, first * ours, units, (0, math.inf))
    their_low, their_high = student_interval(second, second * theirs, units, (0, math.inf))
    below = reach(first - our_low, their_high - second)
    above = reach(second - their_low, our_high - first)
    return first - second - below, first - second + above


def widest(*intervals: Range) -> Range:
    """Return the interval that holds all of these."""
    return min(low for low, _ in intervals), max(high for _, high in intervals)

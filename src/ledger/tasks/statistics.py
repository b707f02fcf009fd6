"""Intervals and tests on counts, in exact arithmetic, so that every machine and release gives the same digits."""

import hashlib
import math
import struct
import sys
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import groupby

from ledger.base import figures

Interval = tuple[Fraction, Fraction]

_Z = Fraction("1.959963984540054")  # the normal distribution's 97.5% point
FORMER_RESAMPLES = 2000
_ROOT_SCALE = 10**40
_QUANTILE_DIGITS = 7  # libraries and processors agree on far more


def wilson(correct: int, n: int, among: int = 1) -> Interval:
    """Return the 95% Wilson score interval of a proportion of independent samples, with no continuity correction.

    With ``among`` above 1 it is widened by Bonferroni's rule, so that it holds for any one of that many results.
    """
    return _score_interval(Fraction(correct, n), Fraction(n), _quantile(among))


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
    """Return the 95% interval of a proportion whose samples come in ``groups`` that may each be alike.

    It is Wilson's interval at the number of independent samples that would give ``standard_error``. That number is
    reduced for few groups by Student's quantile, and is never above ``n`` (after Korn and Graubard, Survey Methodology
    24, 1998). Where every call is right, or none is, the groups show no spread, and each counts as one sample.
    ``among`` is as in ``wilson``.
    """
    share = Fraction(correct, n)
    normal = _quantile(among)
    effective = Fraction(n)
    if correct in (0, n):
        effective = Fraction(groups)
    elif standard_error:
        effective = share * (1 - share) * (normal / _quantile(among, groups - 1) / standard_error) ** 2
    return _score_interval(share, min(effective, Fraction(n)), normal)


def _score_interval(share: Fraction, n: Fraction, z: Fraction) -> Interval:
    under_root = share * (1 - share) * n + z**2 / 4
    half = z * Fraction(math.isqrt(int(under_root * _ROOT_SCALE**2)), _ROOT_SCALE)
    centre = share * n + z**2 / 2
    return (centre - half) / (n + z**2), (centre + half) / (n + z**2)


def _quantile(among: int, degrees: int | None = None) -> Fraction:
    """The point that leaves 2.5% / ``among`` above it: of Student's distribution, or the normal with no degrees."""
    if among == 1 and degrees is None:
        return _Z
    from scipy import special

    below = 1 - 0.025 / among
    point = special.ndtri(below) if degrees is None else special.stdtrit(degrees, below)
    return Fraction(figures.significant(float(point), _QUANTILE_DIGITS))


def sign_test(gained: int, lost: int) -> Fraction:
    """The exact two-sided p value of the sign test (McNemar's exact test). It is 1 when nothing changed."""
    n = gained + lost
    ways = tail = 1
    for k in range(min(gained, lost)):
        ways = ways * (n - k) // (k + 1)
        tail += ways
    return min(Fraction(1), Fraction(2 * tail, 2**n))


@lru_cache(maxsize=1024)
def percentile_interval(*groups: tuple[int, int]) -> Interval:
    """Return release 0.1's interval by group, to check its archives. Groups, each (total, correct), are resampled."""
    totals, corrects = zip(*sorted(groups), strict=True)
    words = struct.Struct(f"<{len(groups)}Q")
    accuracies = []
    for resample in range(FORMER_RESAMPLES):
        stream = hashlib.shake_256(f"look-ledger groups {resample}".encode()).digest(words.size)
        drawn = [word % len(groups) for word in words.unpack(stream)]
        accuracies.append(Fraction(sum(corrects[i] for i in drawn), sum(totals[i] for i in drawn)))
    accuracies.sort()
    tail = FORMER_RESAMPLES // 40
    return accuracies[tail - 1], accuracies[-tail]


def auroc(scores: Sequence[tuple[float, ...]], positive: Sequence[bool]) -> Fraction:
    """Return the chance that a positive sample outscores a negative one, a tie counting half. Both must be present.

    Scores are compared as tuples, so a later number decides only where the earlier ones are equal.
    """
    negatives_below = doubled_wins = 0
    for _, tied in groupby(sorted(zip(scores, positive, strict=True)), key=lambda pair: pair[0]):
        kinds = [is_positive for _, is_positive in tied]
        negatives = kinds.count(False)
        doubled_wins += (len(kinds) - negatives) * (2 * negatives_below + negatives)
        negatives_below += negatives
    return Fraction(doubled_wins, 2 * negatives_below * (len(scores) - negatives_below))


def log_loss(probabilities: Sequence[float]) -> float:
    """The mean of −ln p over the probabilities given to the true classes, none counting as less than 2⁻⁵²."""
    return -math.fsum(math.log(max(p, sys.float_info.epsilon)) for p in probabilities) / len(probabilities)

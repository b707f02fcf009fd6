"""Intervals and tests on counts, in integer arithmetic, so that every machine and release gives the same digits."""

import hashlib
import math
import struct
import sys
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import groupby

Interval = tuple[Fraction, Fraction]

_Z = Fraction("1.959963984540054")  # the normal distribution's 97.5% point
_ROOT_SCALE = 10**40
RESAMPLES = 2000


def wilson(correct: int, n: int) -> Interval:
    """The 95% Wilson score interval, with no continuity correction. Its square root is taken to 40 decimals."""
    under_root = Fraction(correct * (n - correct), n) + _Z**2 / 4
    half = _Z * Fraction(math.isqrt(int(under_root * _ROOT_SCALE**2)), _ROOT_SCALE)
    centre = correct + _Z**2 / 2
    return (centre - half) / (n + _Z**2), (centre + half) / (n + _Z**2)


def sign_test(gained: int, lost: int) -> Fraction:
    """The exact two-sided p value of the sign test (McNemar's exact test). It is 1 when nothing changed."""
    n = gained + lost
    ways = tail = 1
    for k in range(min(gained, lost)):
        ways = ways * (n - k) // (k + 1)
        tail += ways
    return min(Fraction(1), Fraction(2 * tail, 2**n))


@lru_cache(maxsize=1024)
def group_interval(*groups: tuple[int, int]) -> Interval:
    """The 95% percentile interval of accuracy when whole groups, each (total, correct), are drawn with replacement.

    The draws come from SHAKE-256, because no library promises that its generator will stay the same.
    """
    totals, corrects = zip(*sorted(groups), strict=True)
    words = struct.Struct(f"<{len(groups)}Q")
    accuracies = []
    for resample in range(RESAMPLES):
        stream = hashlib.shake_256(f"look-ledger groups {resample}".encode()).digest(words.size)
        drawn = [word % len(groups) for word in words.unpack(stream)]
        accuracies.append(Fraction(sum(corrects[i] for i in drawn), sum(totals[i] for i in drawn)))
    accuracies.sort()
    tail = RESAMPLES // 40
    return accuracies[tail - 1], accuracies[-tail]


def auroc(scores: Sequence[float], positive: Sequence[bool]) -> Fraction:
    """The chance that a positive sample outscores a negative one, a tie counting half. Both kinds must be present."""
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

"""How well each field alone tells two tissues apart: exact AUCs, with intervals that respect groups.

An AUC is the chance that a region of the first tissue has the higher value, a tie counting half. Its 95% interval is
Newcombe's score interval (Stat Med 25:559, method 5), which stays honest near 0 and 1. That interval supposes
independent regions, so its variance is multiplied by a design effect: the variance seen on leaving out one group at a
time, over the variance that it supposes, and never less than 1. Nothing is random, and a field costs two sorts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray
from scipy import special

from instrument.colour.spaces import Floats

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Separation:
    """One field's AUC between the two tissues, with its 95% interval."""

    auc: Fraction
    interval: tuple[float, float] | None
    """None where a tissue comes from one group only, so that nothing is known of how groups differ."""


def separations(values: Floats, is_first: NDArray[np.bool_], groups: Sequence[str] | None = None) -> list[Separation]:
    """One separation for each column of ``values`` (regions, fields). Both tissues must be present."""
    design = _Groups(is_first, groups)
    wins, variances = zip(*(design.compare(np.ascontiguousarray(column)) for column in values.T), strict=True)
    aucs = [Fraction(twice, 2 * design.firsts * design.seconds) for twice in wins]
    if not design.has_intervals:
        return [Separation(auc, None) for auc in aucs]
    lows, highs = design.intervals(np.array(aucs, dtype=float), np.array(variances))
    return [Separation(auc, (float(low), float(high))) for auc, low, high in zip(aucs, lows, highs, strict=True)]


class _Groups:
    """Which tissue and which group each region belongs to. Without groups, each region is a group of its own."""

    def __init__(self, is_first: NDArray[np.bool_], groups: Sequence[str] | None) -> None:
        self.is_first = is_first
        self.group = np.arange(len(is_first)) if groups is None else np.unique(groups, return_inverse=True)[1]
        self.n_groups = int(self.group.max()) + 1
        self.firsts_in = np.bincount(self.group[is_first], minlength=self.n_groups)
        self.seconds_in = np.bincount(self.group[~is_first], minlength=self.n_groups)
        self.firsts = int(self.firsts_in.sum())
        self.seconds = int(self.seconds_in.sum())
        self.groups_of = int(np.count_nonzero(self.firsts_in)), int(np.count_nonzero(self.seconds_in))
        self.has_intervals = min(self.groups_of) >= 2
        self.has_mixed_groups = bool((self.firsts_in * self.seconds_in).any())

    def compare(self, column: Floats) -> tuple[int, float]:
        """Twice the pairs that the first tissue wins, and the jackknife variance of the AUC."""
        level = np.unique(column, return_inverse=True)[1]
        wins = _twice_wins(level, self.is_first)
        total = int(wins[self.is_first].sum())
        if not self.has_intervals:
            return total, 0.0
        # Leaving a group out drops every pair that it is in; the pairs wholly inside it were counted from both ends.
        dropped = np.bincount(self.group, wins, self.n_groups) - self._twice_wins_inside(level)
        left_out = (total - dropped) / (2 * (self.firsts - self.firsts_in) * (self.seconds - self.seconds_in))
        return total, float(left_out.var() * (self.n_groups - 1))

    def _twice_wins_inside(self, level: Integers) -> Floats | float:
        if not self.has_mixed_groups:
            return 0.0
        # Ordered by group first, a region beats those below it in its own group, and all of the earlier groups.
        by_group = np.unique(self.group * len(level) + level, return_inverse=True)[1]
        wins = np.bincount(self.group, _twice_wins(by_group, self.is_first) * self.is_first, self.n_groups)
        earlier = np.cumsum(self.seconds_in) - self.seconds_in
        return np.asarray(wins - 2 * self.firsts_in * earlier, dtype=float)

    def intervals(self, aucs: Floats, variances: Floats) -> tuple[Floats, Floats]:
        # A perfect separation shows no variance to learn from, so there each group counts as one region.
        perfect = (aucs == 0) | (aucs == 1)
        firsts = np.where(perfect, self.groups_of[0], self.firsts)
        seconds = np.where(perfect, self.groups_of[1], self.seconds)
        supposed = np.where(perfect, 1.0, _variance(aucs, firsts, seconds))
        # The tissue with fewer groups limits what is known of the variance.
        quantile = np.where(perfect, special.ndtri(0.975), special.stdtrit(min(self.groups_of) - 1, 0.975))
        reach = quantile**2 * np.maximum(1.0, variances / supposed)

        def limit(outside: Floats) -> Floats:
            inside = aucs
            for _ in range(50):
                middle = (inside + outside) / 2
                plausible = (middle - aucs) ** 2 <= reach * _variance(middle, firsts, seconds)
                inside = np.where(plausible, middle, inside)
                outside = np.where(plausible, outside, middle)
            return inside

        return limit(np.zeros_like(aucs)), limit(np.ones_like(aucs))


def _twice_wins(level: Integers, is_first: NDArray[np.bool_]) -> Integers:
    """For each region, twice the number of its pairs that the first tissue wins. ``level`` is a dense rank."""
    levels = int(level.max()) + 1
    firsts = np.bincount(level[is_first], minlength=levels)
    seconds = np.bincount(level[~is_first], minlength=levels)
    seconds_below = 2 * np.cumsum(seconds) - seconds
    firsts_above = 2 * (firsts.sum() - np.cumsum(firsts)) + firsts
    return np.where(is_first, seconds_below[level], firsts_above[level])


def _variance(auc: Floats, firsts: Integers, seconds: Integers) -> Floats:
    """Hanley and McNeil's variance of an AUC, made symmetric in the two tissues."""
    others = (firsts + seconds) / 2 - 1
    variance: Floats = auc * (1 - auc) * (1 + others * ((1 - auc) / (2 - auc) + auc / (1 + auc))) / (firsts * seconds)
    return variance

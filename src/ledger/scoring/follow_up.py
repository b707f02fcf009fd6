"""Who had the event: where that is known for everyone, and where some left the study before the horizon.

Those who left are made up for by weights. A patient whose outcome is known weighs one over the chance of having stayed
that long, by the Kaplan-Meier curve of censoring, G (Graf et al., Statistics in Medicine 18, 1999). At a tied time,
events come before censoring. The weighted share of cases is then Aalen and Johansen's estimate of the risk, which is
one minus Kaplan and Meier's where no event competes.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from ledger._util.types import Array, np
from ledger.scoring import estimators
from ledger.scoring.estimators import Statistic, Variance
from ledger.scoring.stored import FEWEST_GROUPS

CENSORED = 0
EVENT = 1
COMPETING = 2
"""Another event came first, after which this one cannot happen."""


class Cases:
    """An outcome that is known for every sample. ``is_case`` marks those that had it."""

    is_estimable = True
    """False if follow-up ends too soon to tell the risk."""

    def __init__(self, is_case: Array) -> None:
        self.is_case = is_case
        self.weight = np.ones(len(is_case))

    def only(self, positions: Array) -> Cases:
        """Return the outcome of the samples at ``positions``, as if there were no others."""
        return Cases(self.is_case[positions])

    @cached_property
    def sides(self) -> list[Array]:
        """The positions of the cases, and those of the samples that are known to be none."""
        return [np.flatnonzero(self.is_case), np.flatnonzero(~self.is_case & (self.weight > 0))]

    @property
    def risk(self) -> float:
        """The share that had the outcome."""
        return float(self.weight[self.is_case].sum() / len(self.weight))

    def terms(self, values: Array) -> Array:
        """Return one term for each sample, whose mean estimates that of ``values``, also in a resampling."""
        return np.asarray(values, float)

    def mean(self, terms: Array, unseen: tuple[float, float]) -> Statistic:
        """Return the mean of some ``terms``, for values that lie within ``unseen``."""
        return estimators.mean(terms, unseen)


class FollowUp(Cases):
    """Whether each sample had the event by the ``horizon``. A ``status`` is CENSORED, EVENT or COMPETING."""

    def __init__(self, time: Array, status: Array, horizon: float) -> None:
        self._time = time
        self._status = status
        self._horizon = horizon
        self.is_case = (status == EVENT) & (time <= horizon)
        self.is_beyond = time > horizon
        if self.is_beyond.sum() < FEWEST_GROUPS:  # follow-up was cut at the horizon itself
            self.is_beyond |= (time == horizon) & (status == CENSORED)
        self._is_lost = (status == CENSORED) & ~self.is_beyond
        self.times, self._step = np.unique(np.where(self.is_beyond, np.inf, time), return_inverse=True)
        self._lost = np.bincount(self._step, self._is_lost)
        self._staying = len(time) - np.cumsum(np.bincount(self._step))
        self._share_lost = self._lost / np.maximum(self._staying + self._lost, 1)
        stayed_until = np.append(1, np.cumprod(1 - self._share_lost)[:-1])
        self.chance_of_staying = stayed_until[self._step]
        """G, just before each sample's time."""
        self.weight = ~self._is_lost / self.chance_of_staying
        self.is_estimable = not self._lost[-1]

    def only(self, positions: Array) -> FollowUp:
        return FollowUp(self._time[positions], self._status[positions], self._horizon)

    def risk_by(self, times: Array) -> Array:
        """Return the share that had the event by each of some ``times``, none of which is past the horizon."""
        running = np.append(0, np.cumsum(np.bincount(self._step, self.weight * self.is_case)))
        return np.asarray(running[np.searchsorted(self.times, times, "right")] / len(self.weight))

    def through_censoring(self, parts: Array) -> Array:
        """Return how a figure changes with each sample's count, by way of the curve G alone.

        ``parts`` is how it changes with the logarithm of each sample's weight. For a weighted sum, that is its terms.
        """
        later = parts.sum() - np.cumsum(np.bincount(self._step, parts))
        gain = np.where(self._staying > 0, later / np.maximum(self._staying, 1), 0)
        expected = gain * self._share_lost
        before = np.cumsum(expected) - expected
        return np.asarray(self._is_lost * (gain - expected)[self._step] - before[self._step])

    def terms(self, values: Array) -> Array:
        weighted = self.weight * values
        return np.asarray(weighted + self.through_censoring(weighted))

    def mean(self, terms: Array, unseen: tuple[float, float]) -> Statistic:
        """It rests on the cases and on those who stayed, although any one sample moves it only by its own share."""
        rarer = max(min(map(len, self.sides)), 1)
        parts = max(round(len(terms) / self.weight.max() / rarer), 1)
        return replace(estimators.mean(terms, unseen), rests_on=self.sides, parts=parts)

    def share(self, values: Array) -> Statistic:
        """Return the mean of ``values`` from 0 to 1, which are known only for the samples that have a weight."""
        terms = self.terms(values)
        return replace(self.mean(terms, (0, 1)), variance=influence((terms - terms.mean()) / len(terms)))

    def auroc(self, scores: Array) -> Statistic:
        """Return the chance that a case outscores a sample that is none (Blanche et al., Stat. Med. 32, 2013)."""
        cases, controls = self.sides
        weight = self.weight[None]
        totals = [self.weight[each].sum() for each in self.sides]
        wins = estimators.Ranks(scores, controls, cases).midranks(weight)[0] / totals[1]
        losses = 1 - estimators.Ranks(scores, cases, controls).midranks(weight)[0] / totals[0]
        value = float(np.sum(wins * self.weight[cases]) / totals[0])
        direct = np.zeros(len(scores))
        for members, shares, total in zip(self.sides, (wins, losses), totals, strict=True):
            direct[members] = (shares - value) * self.weight[members] / total
        indirect = self.through_censoring(direct)
        variance = influence(direct + indirect)
        if len(scores) > estimators.MOST_RESAMPLED_EXACTLY:
            return replace(estimators.linear(value, direct + indirect), rests_on=self.sides, variance=variance)
        weighed = estimators.auroc(scores, self.is_case)

        def function(weights: Array) -> Array:
            return np.asarray(weighed.function(weights * self.weight) + estimators.total(weights, indirect))

        newcombe = estimators.newcombe(len(cases), len(controls))
        return Statistic(function, rests_on=self.sides, variance=variance, score_interval=newcombe)


def influence(slopes: Array) -> Variance:
    """Return the variance of a figure with these ``slopes`` by each sample's count, as in R's riskRegression."""
    return Variance("influence function", lambda: slopes * np.sqrt(len(slopes) / max(len(slopes) - 1, 1)))

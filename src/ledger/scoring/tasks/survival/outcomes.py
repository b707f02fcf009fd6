"""Times, events and a model's risks as arrays, which the metrics read, and the curves that a look discloses."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from ledger._util.types import Array, Json, np
from ledger.scoring import risks
from ledger.scoring.disclosure import FEWEST_PEOPLE, Disclosure, bins_by_rank
from ledger.scoring.follow_up import COMPETING, EVENT, FollowUp
from ledger.scoring.intervals import Units
from ledger.scoring.risks import Risks
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import Plot
from ledger.scoring.task import Calls, Outcomes
from ledger.scoring.tasks.survival import cox, over_time
from ledger.tables.table import number_in

_ROUNDING_NOISE = math.sqrt(sys.float_info.epsilon)


@dataclass(frozen=True)
class Times(Outcomes):
    """Each sample's time and what ended it, with the model's calls."""

    scoring: ScoringSettings
    time: Array
    status: Array
    risk: Array
    """A number that is higher for an earlier event."""
    p_event: Array | None = None
    """The chance of the event by the plan's horizon, if the model gave it."""
    covariates: Array | None = None
    """With a column for each term of the plan's ``adjust``. A missing value is NaN."""
    deviation_of_all: float | None = None
    """For a subgroup, the standard deviation of ``risk`` in the whole set."""

    @classmethod
    def of(cls, targets: Sequence[Any], calls: Calls, scoring: ScoringSettings) -> Self:
        """The first column of ``calls`` ranks the samples."""
        time, status = times_in(targets)
        chances = calls.get(column_at_horizon(calls, scoring) or "")
        risk = np.array(calls.get("risk") or chances or next(iter(calls.values())), float)
        return cls(scoring, time, status, risk, np.array(chances, float) if chances else None)

    def only(self, positions: Array) -> Self:
        return replace(super().only(positions), deviation_of_all=float(self.risk.std(ddof=1)))

    def with_columns(self, columns: Mapping[str, Sequence[str]]) -> Self:
        if not self.scoring.adjust or not all(name in columns for name in self.scoring.adjust):
            return self
        return replace(self, covariates=np.hstack([terms_of(columns[name]) for name in self.scoring.adjust]))

    @cached_property
    def event(self) -> Array:
        """Whether each sample had the event, at any time."""
        return np.asarray(self.status == EVENT)

    @cached_property
    def event_by_horizon(self) -> Array:
        """The same, by the horizon if there is one."""
        return np.asarray(self.event & (self.time <= (self.scoring.horizon or math.inf)))

    @cached_property
    def follow_up(self) -> FollowUp:
        """What is known at the horizon. The plan must have one."""
        assert self.scoring.horizon
        return FollowUp(self.time, self.status, self.scoring.horizon)

    @cached_property
    def risks(self) -> Risks:
        """The model must have given ``p_event``."""
        assert self.p_event is not None
        return Risks(self.p_event, self.follow_up)

    @property
    def ranking_at_horizon(self) -> Array:
        return self.risk if self.p_event is None else self.p_event

    @cached_property
    def hazard(self) -> cox.CoxFit | None:
        """Cox's regression on ``risk`` and the covariates. A sample that lacks a covariate is left out."""
        terms = self.risk[:, None]
        if self.covariates is not None:
            terms = np.hstack([terms, self.covariates])
        return cox.fit_among(self.is_complete, self.time, self.event, terms[self.is_complete].T)

    @cached_property
    def is_complete(self) -> Array:
        """Whether each sample has a value in every column of the plan's ``adjust``."""
        if self.covariates is None:
            return np.ones(len(self.time), bool)
        return np.asarray(~np.isnan(self.covariates).any(axis=1))

    @property
    def rests_on(self) -> Sequence[Array]:
        """The events."""
        return [np.flatnonzero(self.event)]

    def counts(
        self, groups: Sequence[str | None], earlier: Iterable[tuple[int, Calls]], disclosure: Disclosure | None
    ) -> Json:
        """The manual's page on scoring describes each key."""
        found = self.counts_of_the_set(disclosure)
        if self.p_event is not None:
            found["called_positive"] = int((self.p_event >= self.scoring.risk_threshold).sum())
        return found

    def counts_of_the_set(self, disclosure: Disclosure | None) -> Json:
        found = {"events": int(self.event.sum()), "competing": int((self.status == COMPETING).sum())}
        if self.scoring.horizon:
            found["events_by_horizon"] = int(self.event_by_horizon.sum())
        if self.covariates is not None and disclosure:
            cells = np.where(self.is_complete, "complete", "").tolist()
            if self.is_complete.all() or disclosure.values(cells):
                found["adjusted_n"] = int(self.is_complete.sum())
                found["adjusted_events"] = int(self.event[self.is_complete].sum())
        return found

    def plots(self, disclosure: Disclosure, units: Units) -> list[Plot]:
        """Return the curves over time for each third of the risks, and at a horizon those of two classes."""
        thirds = self._thirds(disclosure)
        plots = over_time.plots(self.time, self.status, thirds, self.scoring, disclosure.earlier_times, units)
        if not (self.scoring.horizon and self.follow_up.is_estimable and all(map(len, self.follow_up.sides))):
            return plots
        outcome = f"the event by {self.scoring.horizon_in_words}"
        if self.p_event is not None:
            return plots + self.risks.plots(disclosure, units, self.scoring.risk_threshold, (outcome, "no such event"))
        bins = bins_by_rank(self.risk, disclosure)
        if bins:
            plots.append(risks.roc_curve(bins, self.follow_up, outcome))
        return plots

    def _thirds(self, disclosure: Disclosure) -> list[Array]:
        """A cut that would lie within ten people of the threshold is made at the threshold."""
        ordered = np.sort(self.risk)
        below = len(ordered) * np.arange(1, 3) // 3
        if self.p_event is not None:
            is_called = self.p_event >= self.scoring.risk_threshold
            if disclosure.note(is_called):
                uncalled = np.count_nonzero(~is_called)
                below = np.where(np.abs(below - uncalled) < FEWEST_PEOPLE, uncalled, below)
        limits = np.unique(ordered[below - 1])
        return disclosure.bins(self.risk, limits[limits < ordered[-1]], at_the_horizon=False)


def times_in(targets: Sequence[Any]) -> tuple[Array, Array]:
    """Return the times and the statuses of some targets."""
    time, status = np.array(targets, float).T
    return _tied(time), status


def column_at_horizon(calls: Calls, scoring: ScoringSettings) -> str | None:
    """Return the column that has the risk by the plan's horizon, ``p_event`` or as in ``p_event_365``, if one has."""
    if not scoring.horizon:
        return None
    stated = [name for name in calls if number_in(name.removeprefix("p_event_")) == scoring.horizon]
    return next((name for name in (*stated, "p_event") if name in calls), None)


def terms_of(cells: Sequence[str]) -> Array:
    """Return a column of numbers as one term, and any other as a term for each value but the first. Missing is NaN."""
    names, places = np.unique(np.array(cells, object), return_inverse=True)
    numbers = np.array([number_in(name) for name in names])
    if np.isfinite(numbers[names != ""]).all():
        return np.asarray(numbers[places, None])
    terms = (places[:, None] == np.flatnonzero(names != "")[1:]).astype(float)
    terms[(names == "")[places]] = np.nan
    return np.asarray(terms)


def _tied(time: Array) -> Array:
    """Make times equal that differ only by rounding, as 0.1 + 0.2 and 0.3 do. The rule is `aeqSurv`'s, in R."""
    distinct, places = np.unique(time, return_inverse=True)
    is_apart = np.diff(distinct, prepend=-np.inf) > _ROUNDING_NOISE * max(distinct.mean(), 1)
    return np.asarray(distinct[is_apart][np.cumsum(is_apart) - 1][places])

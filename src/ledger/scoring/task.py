"""What every task provides. The rest of the ledger knows a task by this alone."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

from ledger._util.types import Array, Json, np
from ledger.errors import InputError
from ledger.scoring.calls import ModelOutput
from ledger.scoring.disclosure import Disclosure
from ledger.scoring.intervals import Units
from ledger.scoring.metrics import Metric, MetricList
from ledger.scoring.result import Result
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import Plot, StoredResult
from ledger.tables.table import number_in

Calls = dict[str, list[Any]]
"""A model's calls as columns, such as ``label`` or ``risk``, each with a JSON value for every sample."""
BESIDE_THE_CALL = ("route", "invalid", "own_label")
"""Columns that are stored with the calls, and are no part of them."""


class TargetError(InputError):
    """One sample's cells are no target of the task. The message quotes none of them, and the caller adds the place."""


class UnsuitablePlanError(InputError):
    """A plan does not suit a set's samples, or the calls that are on record. The message may go to an author."""


@dataclass(frozen=True)
class Expected:
    """What a model's output must fit. All of it is public before the look."""

    scoring: ScoringSettings
    known: Collection[str] = ()
    """The classes that the model may know: those of the ledger's open and released sets."""
    declared: Collection[str] = ()
    """The classes that its runner says it has."""
    needed: Sequence[Metric] = ()
    """The metrics that the plan's only look must give."""


@dataclass(frozen=True)
class Outcomes:
    """A task's targets and calls as arrays, which its metrics read. Each array has a row for every sample."""

    @property
    def arguments(self) -> Sequence[str]:
        """The classes for which a metric such as ``recall[C]`` gets an interval."""
        return ()

    @property
    def rests_on(self) -> Sequence[Array]:
        """What a scorer's figure is taken to rest on, as in ``Statistic.rests_on``."""
        return ()

    def only(self, positions: Array) -> Self:
        """Return the outcomes of the samples at ``positions``."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return replace(
            self, **{name: value[positions] for name, value in values.items() if isinstance(value, np.ndarray)}
        )

    def with_columns(self, columns: Mapping[str, Sequence[str]]) -> Self:
        """Return these outcomes with the cells of the columns that the plan's ``adjust`` names."""
        return self

    def counts(
        self, groups: Sequence[str | None], earlier: Iterable[tuple[int, Calls]], disclosure: Disclosure | None
    ) -> Json:
        """Return the task's own counts for a look to store. A subgroup has no ``groups`` and no ``disclosure``."""
        return {}

    def counts_of_the_set(self, disclosure: Disclosure | None) -> Json:
        """Return those of the ``counts`` that are the same for every model. A model of several seeds has only these."""
        return {}

    def plots(self, disclosure: Disclosure, units: Units) -> list[Plot]:
        """Return the binned summaries that a report draws."""
        return []


class Task(ABC):
    """A kind of target, with the way that a model's calls are read and scored against it."""

    name: ClassVar[str]
    metrics: ClassVar[MetricList]
    """The first one is the headline, unless a plan's first prediction tests another."""
    target: ClassVar[str]
    """What a target is, in words for messages and the manual."""
    output: ClassVar[str]
    """What a model writes, in such words."""
    target_columns: ClassVar[tuple[int, int | None]] = (1, 1)
    """The least and the most columns that a target takes."""
    can_average: ClassVar[bool] = False
    """True if a group's calls can be averaged, for ``unit: group``."""
    plan_keys: ClassVar[Collection[str]] = ()
    """Those of a plan's ``threshold``, ``horizon`` and ``adjust`` that mean something for this task."""

    @abstractmethod
    def parse_target(self, cells: Mapping[str, Any]) -> Any:
        """Return one sample's target as a JSON value.

        Args:
            cells: Its cell in each target column, in the user's order: text from a CSV file, or any JSON value.
                None of them is missing.

        Raises:
            TargetError: If they are no target of this task.
        """

    def public_names(self, targets: Sequence[Any], columns: Sequence[str]) -> list[str]:
        """Return the set's classes: all that may be public about its ``targets``, which came from ``columns``."""
        return []

    def cannot_give(self, metric: Metric, scoring: ScoringSettings) -> str | None:
        """Return why no model could give ``metric`` on such a set, or None if one could."""
        if metric.spec not in self.metrics and metric.name not in scoring.figures:
            return f"{self.name} has no such metric. Its metrics are {', '.join(spec.form for spec in self.metrics)}"
        spec = self.metrics[self.metrics.index(metric.spec)] if metric.name not in scoring.figures else None
        if spec and metric.is_paired and not spec.of_model:
            return "it describes the set, and so is the same for every model"
        if metric.needs_interval and (metric.is_paired or scoring.intervals == "group") and scoring.why_no_interval:
            return f"{scoring.why_no_interval}. Test {metric.itself} itself, or use a set with more groups"
        return None

    def cannot_score(self, scoring: ScoringSettings) -> str | None:
        """Return why a plan's terms make no sense for such a set, or None if they do."""
        if scoring.unit == "group" and not self.can_average:
            return f"`unit: group` averages each group's calls, which cannot be done for {self.name}"
        given = {"threshold": scoring.threshold is not None, "horizon": scoring.horizon, "adjust": scoring.adjust}
        for key, is_given in given.items():
            if is_given and key not in self.plan_keys:
                return f"`{key}` means nothing for {self.name}. Take it out of the plan"
        for metric in scoring.shown:
            reason = self.cannot_give(metric, scoring)
            if reason:
                return f"`metrics` lists {metric}, but {reason}"
        own = [spec.name for spec in self.metrics if not spec.yields_to_a_scorer]
        taken = [name for name in scoring.figures if name in own]
        if taken:
            return f"{taken[0]} is already a metric of {self.name}. Give the scorer's figure another name"
        return None

    def check_targets(self, targets: Sequence[Any], groups: Sequence[str | None], scoring: ScoringSettings) -> None:  # noqa: B027
        """Raise ``UnsuitablePlanError`` if a plan's ``horizon`` or ``time_unit`` does not suit the ``targets``."""

    def versions_to_check(self, targets: Sequence[Any], groups: Sequence[str | None]) -> list[Sequence[Any]]:
        """Return the targets on which a plan must pass its checks, so that no refusal tells of one person."""
        return [targets]

    def check_ready(self, expected: Expected) -> None:  # noqa: B027 - most tasks have nothing to check
        """Raise ``InputError`` for whatever would spoil the look and can be seen before the model runs."""

    @abstractmethod
    def read_calls(self, output: ModelOutput, expected: Expected) -> Calls:
        """Read and check what a model wrote.

        Raises:
            OutputError: If it cannot be scored.
        """

    def as_written(self, calls: Calls, scoring: ScoringSettings) -> Calls:
        """Return stored calls without whatever ``read_calls`` took from the plan's ``scoring``, to be read again."""
        return calls

    def at_threshold(self, written: Calls, scoring: ScoringSettings) -> Array | None:
        """Return each sample's call at the plan's threshold, from calls ``as_written``. None if it has none."""
        return None

    def compared(self, calls: Calls) -> Calls:
        """Return as much of ``calls`` as later looks compare theirs with."""
        return {}

    def averaged(self, calls: Calls, groups: Sequence[Sequence[int]], scoring: ScoringSettings) -> Calls:
        """Return one call for each of the ``groups``, which list their samples' positions."""
        return {
            name: [math.fsum(cells[at] for at in group) / len(group) for group in groups]
            for name, cells in calls.items()
        }

    @abstractmethod
    def outcomes(self, targets: Sequence[Any], calls: Calls, scoring: ScoringSettings) -> Outcomes:
        """Return the targets and the calls in the form that this task's metrics read."""

    def result(self, data: StoredResult, scoring: ScoringSettings) -> Result:
        """Return the figures that a look stored, for reading."""
        return Result(self.metrics, data, scoring)


def why_no_risk_threshold(scoring: ScoringSettings) -> str | None:
    """Return why the plan's ``threshold`` cannot be applied to probabilities, or None if it can."""
    if 0 < scoring.risk_threshold < 1:
        return None
    return f"`threshold: {scoring.threshold:g}` is no probability. Write a number between 0 and 1, such as 0.3 or 30%"


def target_number(column: str, cell: Any) -> float:
    """Return the finite number in a target's cell. Raises ``TargetError`` if it holds anything else."""
    if isinstance(cell, bool) or (isinstance(cell, str) and "%" in cell):
        value = math.nan
    else:
        value = number_in(cell)
    if not abs(value) < 1e150:
        raise TargetError(f"{column} is not a finite number, without units or separators of thousands")
    return value


def flag_in(cell: Any) -> int | None:
    """Return 1 or 0 for a cell such as ``1``, ``0.0``, ``TRUE`` or ``no``, and None for anything else."""
    value = {"true": 1, "yes": 1, "false": 0, "no": 0}.get(str(cell).strip().lower(), number_in(cell))
    return int(value) if value in (0, 1) else None


def target_flag(column: str, cell: Any) -> int:
    """Return the 1 or 0 in a target's cell. Raises ``TargetError`` if it holds anything else."""
    flag = flag_in(cell)
    if flag is None:
        raise TargetError(f"{column} is neither 0 nor 1 (nor true, false, yes or no)")
    return flag

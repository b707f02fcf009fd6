"""From targets and calls to all that a look discloses. One path serves every task."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ledger.base.lazy import Array, np
from ledger.tasks import bins, resampling
from ledger.tasks.estimators import Estimator
from ledger.tasks.evaluation import Evaluation, StoredSubgroup, UnnamedPart, how_many_shown
from ledger.tasks.metrics import Metric, Undefined
from ledger.tasks.settings import Scoring
from ledger.tasks.task import Calls, Outcomes, Task

MOST_SUBGROUPS = 30
"""Of one column. Any others are scored together."""

Extra = Callable[[Array], Mapping[Metric, Estimator | Undefined]]
"""Gives the estimators of a scorer's figures for the samples at some positions."""


@dataclass(frozen=True)
class Truth:
    """What the keeper knows of a set's samples. Give them in the order of their names, so that intervals repeat."""

    targets: Sequence[Any]
    groups: Sequence[str | None]
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The cells of each column that the plan's ``by`` names. An empty cell is a missing value."""


def evaluate(
    task: Task,
    scoring: Scoring,
    truth: Truth,
    calls: Calls,
    earlier: Iterable[tuple[int, Calls]] = (),
    extra: Extra | None = None,
) -> Evaluation:
    """Score one model.

    Args:
        task: The set's task.
        scoring: What the set and the plan say about scoring.
        truth: The samples' targets, groups and subgroups. Under ``unit: group``, as ``by_group`` returned them.
        calls: The model's calls, in the same order.
        earlier: The number of each earlier look at the set, with the calls that ``task.compared`` kept of it.
        extra: The plan's scorer, if it has one.

    Returns:
        The figures with their intervals, on the whole set and on each subgroup.
    """
    outcomes = task.outcomes(truth.targets, calls, scoring)
    everyone = np.arange(len(truth.targets))

    def of_part(positions: Array, **more: Any) -> Evaluation:
        part = outcomes if positions is everyone else outcomes.only(positions)
        units = resampling.Units([truth.groups[at] for at in positions.tolist()])
        estimators = {**_estimators(task, part), **(extra(positions) if extra else {})}
        return Evaluation(
            n=units.n,
            groups=units.count if units.shared else None,
            figures=resampling.stored_figures(estimators, units),
            counts=part.counts(truth.groups, earlier) if positions is everyone else part.counts(None, ()),
            **more,
        )

    def unnamed(positions: Array) -> UnnamedPart:
        figures = of_part(positions).figures
        return UnnamedPart(
            len(positions), {name: each.value for name, each in figures.items() if each.value and "[" not in name}
        )

    subgroups = [
        StoredSubgroup(by, name, of_part(positions))
        for by, parts in _subgroups(truth.columns)
        for name, positions in sorted(parts, key=lambda part: (part[0] is None, part[0]))
    ]
    each_group, others = [], None
    if scoring.why_no_interval:
        parts = _parts(truth.groups)
        each_group = sorted((unnamed(positions) for name, positions in parts if name), key=lambda part: part.n)
        others = next((unnamed(positions) for name, positions in parts if name is None), None)
    return of_part(everyone, subgroups=subgroups, each_group=each_group, other_groups=others, plots=outcomes.plots())


def by_group(task: Task, scoring: Scoring, truth: Truth, calls: Calls) -> tuple[Truth, Calls]:
    """Make each group one sample, with its one target and the average of its calls, for ``unit: group``.

    A group whose samples differ in a column belongs to no subgroup of that column.
    """
    members: dict[str | int, list[int]] = defaultdict(list)
    for at, group in enumerate(truth.groups):
        members[group or at].append(at)
    groups = list(members.values())
    columns = {
        name: [cells[group[0]] if len({cells[at] for at in group}) == 1 else "" for group in groups]
        for name, cells in truth.columns.items()
    }
    merged = Truth([truth.targets[group[0]] for group in groups], [None] * len(groups), columns)
    return merged, task.averaged(calls, groups, scoring)


def _estimators(task: Task, outcomes: Outcomes) -> dict[Metric, Estimator | Undefined]:
    found = {}
    for spec in task.metrics:
        for arguments in [()] if spec.arity == 0 else [(name,) for name in outcomes.arguments]:
            if spec.estimate and (estimator := spec.estimate(outcomes, *arguments)) is not None:
                found[spec.of(*arguments)] = estimator
    return found


def _subgroups(columns: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, list[tuple[str | None, Array]]]]:
    """Each column's parts. The smallest are pooled until they and an earlier column's leave no small difference."""
    earlier: list[Array] = []
    for by, cells in columns.items():
        parts = _parts(cells)
        while parts:
            division = np.empty(len(cells), int)
            for at, (_, positions) in enumerate(parts):
                division[positions] = at
            if not any(bins.leave_few(division, each) for each in earlier):
                earlier.append(division)
                yield by, parts
                break
            parts = _parts(cells, sum(name is not None for name, _ in parts) - 1)


def _parts(cells: Sequence[str | None], most: int = MOST_SUBGROUPS) -> list[tuple[str | None, Array]]:
    """The samples of each value that rule 8 lets a look show, and then all the others under no name."""
    members: dict[str, list[int]] = defaultdict(list)
    for at, cell in enumerate(cells):
        if cell:
            members[cell].append(at)
    names = sorted(members, key=lambda name: (-len(members[name]), name))[:most]
    shown = names[: how_many_shown([len(members[name]) for name in names], len(cells))]
    parts: list[tuple[str | None, Array]] = [(name, np.array(members[name])) for name in shown]
    rest = [at for at, cell in enumerate(cells) if cell not in shown]
    return [*parts, (None, np.array(rest))] if parts and rest else parts

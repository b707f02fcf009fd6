"""The table that says who is in a set: its outcomes, its follow-up, and the columns that a plan lists in ``describe``.

It obeys the rule of ``disclosure``. A value is named only if it could be a subgroup, and quartiles need ten people.
Counts by outcome are withheld where one is under ten, together with enough others that it cannot be worked out.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from ledger._util import figures
from ledger._util.types import Array, np
from ledger.scoring.disclosure import FEWEST_PEOPLE, Disclosure, holds_measurements, numbered_people
from ledger.scoring.follow_up import CENSORED, COMPETING, EVENT, FollowUp
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import CohortRow, StoredCohort
from ledger.scoring.task import Task
from ledger.scoring.tasks.classification.outcomes import merged_names
from ledger.scoring.tasks.survival.outcomes import times_in
from ledger.tables.table import number_in

_MOST_OUTCOMES = 5
_QUARTILES = (0.25, 0.5, 0.75)
_ENDINGS = {EVENT: "Event", COMPETING: "Competing event", CENSORED: "No event"}


def describe(
    task: Task,
    scoring: ScoringSettings,
    targets: Sequence[Any],
    groups: Sequence[str | None],
    columns: Mapping[str, Sequence[str]],
    disclosure: Disclosure,
) -> StoredCohort:
    """Return the cohort's table for some samples, with rows for each of the ``columns``."""
    people = _People(numbered_people(groups), _outcomes(task, scoring, targets))
    rows = list(_of_targets(task, scoring, targets, people))
    for name, cells in columns.items():
        rows += _of_column(name, cells, people, disclosure)
    return StoredCohort(people.outcomes, [int(each.sum()) for each in people.in_each_column], rows)


def _outcomes(task: Task, scoring: ScoringSettings, targets: Sequence[Any]) -> dict[str, Array]:
    """Marks the samples that have each outcome, for the tasks that have outcomes."""
    if task.name == "survival":
        status = np.array([target[1] for target in targets])
        return {name: status == code for code, name in _ENDINGS.items() if (status == code).any()}
    if task.name != "classification":
        return {}
    merged = merged_names(scoring.merge)
    names = sorted({merged.get(name, name) for name in scoring.classes})
    if len(names) > _MOST_OUTCOMES:
        return {}
    places = {name: names.index(merged.get(name, name)) for name in set(targets)}
    numbers = np.fromiter(map(places.__getitem__, targets), np.intp, len(targets))
    return {name: numbers == at for at, name in enumerate(names)}


class _People:
    """Whose each sample is, and which samples each column of the table describes."""

    def __init__(self, of_sample: Array, outcomes: dict[str, Array]) -> None:
        self.of_sample = of_sample
        self.have_groups = of_sample.max() + 1 < len(of_sample)
        self.all_outcomes = outcomes
        if len(outcomes) < 2 or any(self.count(each) < FEWEST_PEOPLE for each in outcomes.values()):
            outcomes = {}
        self.outcomes = list(outcomes)
        self.in_each_column = [np.ones(len(of_sample), bool), *outcomes.values()]

    def count(self, marked: Array) -> int:
        """Return how many people the ``marked`` samples come from."""
        return int(np.count_nonzero(np.bincount(self.of_sample[marked])))

    def once_each(self, marked: Array) -> Array:
        """Mark only the first of each person's ``marked`` samples."""
        positions = np.flatnonzero(marked)
        first = np.zeros(len(marked), bool)
        first[positions[np.unique(self.of_sample[positions], return_index=True)[1]]] = True
        return first

    def quartiles(self, values: Array, marked: Array) -> list[str]:
        """Return the quartiles of the ``marked`` values (type 7 of Hyndman and Fan), unless they are of too few."""
        if self.count(marked) < FEWEST_PEOPLE:
            return []
        return [figures.stored(float(each)) for each in np.quantile(values[marked], _QUARTILES)]


def _of_targets(task: Task, scoring: ScoringSettings, targets: Sequence[Any], people: _People) -> Iterator[CohortRow]:
    def counted(name: str, marked: Array) -> CohortRow:
        return CohortRow("", "count", name, [[str(marked.sum()), str(len(marked))]])

    everyone = people.in_each_column[0]
    if task.name == "regression":
        yield CohortRow("", "quartiles", "Outcome", [people.quartiles(np.array(targets, float), everyone)])
    if task.name != "survival":
        yield from (counted(name, marked) for name, marked in people.all_outcomes.items())
        return
    time, status = times_in(targets)
    endings = {"Events": status == EVENT, "Competing events": status == COMPETING}
    for name, marked in endings.items():
        if marked.any() or name == "Events":
            yield counted(name, marked)
            if scoring.horizon:
                yield counted(f"{name} by {scoring.horizon_in_words}", marked & (time <= scoring.horizon))
    if scoring.horizon:
        yield counted(f"Followed beyond {scoring.horizon_in_words}", FollowUp(time, status, scoring.horizon).is_beyond)
    if people.count(everyone) >= FEWEST_PEOPLE:
        yield CohortRow("", "quartiles", "Follow-up", [_follow_up(time, status)])


def _follow_up(time: Array, status: Array) -> list[str]:
    """The quartiles of the Kaplan-Meier curve with events and censoring exchanged (Schemper and Smith, 1996)."""
    exchanged = FollowUp(time, (status == CENSORED).astype(int), math.inf)
    lost = exchanged.risk_by(exchanged.times)
    found = []
    for share in _QUARTILES:
        # Where the curve rests on the share itself, R takes the middle of that stretch.
        first, last = np.searchsorted(lost, [share - 1e-9, share + 1e-9])
        if first == len(lost):
            found.append("")
        else:
            found.append(figures.stored(float(exchanged.times[[first, min(last, len(lost) - 1)]].mean())))
    return found


def _of_column(column: str, cells: Sequence[str], people: _People, disclosure: Disclosure) -> list[CohortRow]:
    counted = people.in_each_column
    of_groups = False
    if people.have_groups and len(set(zip(people.of_sample.tolist(), cells, strict=True))) == people.count(counted[0]):
        of_groups = True
        counted = [people.once_each(each) for each in counted]

    def row(kind: Literal["value", "others", "missing"], name: str, marked: Array, by_outcome: bool) -> CohortRow:
        counts = [[str((marked & each).sum()), str(each.sum())] for each in counted]
        if not by_outcome:
            counts[1:] = [[] for _ in counts[1:]]
        return CohortRow(column, kind, name, counts, of_groups)

    def has_a_small_count(marked: Array) -> bool:
        return any(0 < people.count(marked & each) < FEWEST_PEOPLE for each in counted)

    rows = []
    is_missing = np.array(cells, object) == ""
    parts: list[tuple[str | None, Array]] = []
    if holds_measurements(cells):
        known = {cell: number_in(cell) for cell in set(cells)}
        values = np.array([known[cell] for cell in cells])
        is_missing = ~np.isfinite(values)
        quartiles = [people.quartiles(values, each & ~is_missing) for each in counted]
        rows.append(CohortRow(column, "quartiles", "", quartiles, of_groups))
        if not is_missing.any():
            return rows
        if not disclosure.subgroups(np.where(is_missing, "", "a number").tolist()):
            return [*rows, CohortRow(column, "missing", "", [[] for _ in counted], of_groups)]
        return [*rows, row("missing", "", is_missing, not has_a_small_count(is_missing))]

    missing = "\0"
    for name, positions in disclosure.subgroups([cell or missing for cell in cells]):
        parts.append((name, np.isin(np.arange(len(cells)), positions)))
    if not parts:
        return [CohortRow(column, "others", "", [[] for _ in counted], of_groups)]
    # What is withheld can be found by subtraction as one sum. That must be large enough, or else be of every value.
    withheld = {name for name, marked in parts if has_a_small_count(marked)}
    for name, _ in sorted(parts, key=lambda part: (part[0] == missing, part[1].sum())):
        together = np.logical_or.reduce([marked for each, marked in parts if each in withheld])
        if withheld and has_a_small_count(together) and name != missing:
            withheld.add(name)
    for name, marked in sorted(parts, key=lambda part: (part[0] == missing, part[0] is None, _order(part[0] or ""))):
        if name == missing:
            rows.append(row("missing", "", marked, name not in withheld))
        else:
            rows.append(row("value" if name else "others", name or "", marked, name not in withheld))
    return rows


def _order(name: str) -> tuple[float, str]:
    """Codes come first, by their numbers."""
    number = number_in(name)
    return number if math.isfinite(number) else math.inf, name

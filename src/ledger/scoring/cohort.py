"""The table that says who is in a set: its outcomes, its follow-up, and the columns that a plan lists in ``describe``.

It obeys the rule of ``disclosure``. A value is named only if it could be a subgroup, and quartiles need ten people.
Counts by outcome are withheld where one is under ten, together with enough others that it cannot be worked out. Those
of a subgroup are not, since its own result has them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from ledger._util import figures
from ledger._util.types import Array, np
from ledger.scoring.disclosure import FEWEST_PEOPLE, Disclosure, NamedParts, holds_measurements, numbered_people
from ledger.scoring.follow_up import CENSORED, COMPETING, EVENT, FollowUp
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import CohortRow, Plot, StoredCohort
from ledger.scoring.task import Task
from ledger.scoring.tasks.classification.outcomes import merged_names
from ledger.scoring.tasks.survival.outcomes import times_in
from ledger.tables.table import number_in

_MOST_OUTCOMES = 5
_QUARTILES = (0.25, 0.5, 0.75)
_ENDINGS = {EVENT: "Event", COMPETING: "Competing event", CENSORED: "No event"}
_FOLLOWED = "Followed beyond"
FOLLOW_UP = "Follow-up"
_MISSING = "\0"
_A_NUMBER = "a number"
NOT_A_NUMBER = "not a number"


def describe(
    task: Task,
    scoring: ScoringSettings,
    targets: Sequence[Any],
    groups: Sequence[str | None],
    columns: Mapping[str, Sequence[str]],
    disclosure: Disclosure,
    subgroups: Sequence[NamedParts] = (),
) -> StoredCohort:
    """Return the cohort's table, with rows for each of the ``columns``. The result also scores some ``subgroups``."""
    people = _People(numbered_people(groups), _outcomes(task, scoring, targets))
    rows = list(_of_targets(task, scoring, targets, people))
    for name, cells in columns.items():
        rows += _of_column(name, cells, people, disclosure, subgroups)
    return StoredCohort(people.outcomes, [int(each.sum()) for each in people.in_each_column], rows)


def beside_curves(who: StoredCohort, scoring: ScoringSettings, plots: Sequence[Plot]) -> StoredCohort:
    """Withhold how many were followed beyond the horizon, if that would give a number at risk that is withheld."""
    horizon = scoring.horizon
    if not (horizon and any(_lacks_one_number(plot, horizon, who.sizes[0]) for plot in plots if plot.ticks)):
        return who
    rows = []
    for row in who.rows:
        is_of_follow_up = row.kind == "count" and row.name.startswith(_FOLLOWED)
        rows.append(msgspec.structs.replace(row, cells=[[]]) if is_of_follow_up else row)
    return msgspec.structs.replace(who, rows=rows)


def _lacks_one_number(plot: Plot, horizon: float, size: int) -> bool:
    """True if curves over time tell how many were at risk at about the ``horizon`` in all their groups but one."""
    unknown = int(sum(each.at_risk[0] or 0 for each in plot.series) < size)  # a group may have no curve
    for series in plot.series:
        counted = [tick for tick, number in zip(plot.ticks, series.at_risk, strict=True) if number is not None]
        if not any(math.isclose(float(time), horizon, rel_tol=0.01) for time in (*counted, *series.x)):
            unknown += 1
    return unknown == 1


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
        yield counted(f"{_FOLLOWED} {scoring.horizon_in_words}", FollowUp(time, status, scoring.horizon).is_beyond)
    if people.count(everyone) >= FEWEST_PEOPLE:
        yield CohortRow("", "quartiles", FOLLOW_UP, [_follow_up(time, status)])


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


class _Part(NamedTuple):
    """The samples that one row counts."""

    kind: Literal["value", "others", "others or missing", "missing"]
    name: str
    marked: Array


def _of_column(
    column: str, cells: Sequence[str], people: _People, disclosure: Disclosure, subgroups: Sequence[NamedParts]
) -> list[CohortRow]:
    counted = people.in_each_column
    of_groups = False
    if people.have_groups and len(set(zip(people.of_sample.tolist(), cells, strict=True))) == people.count(counted[0]):
        of_groups = True
        counted = [people.once_each(each) for each in counted]
    nothing: list[list[str]] = [[] for _ in counted]

    rows = []
    is_measured = holds_measurements(cells)
    if is_measured:
        numbers = {cell: number_in(cell) for cell in set(cells)}
        values = np.array([numbers[cell] for cell in cells])
        quartiles = [people.quartiles(values, each & np.isfinite(values)) for each in counted]
        rows.append(CohortRow(column, "quartiles", "", quartiles, of_groups))
        if np.isfinite(values).all():
            return rows
        cells = [cell and (_A_NUMBER if math.isfinite(numbers[cell]) else NOT_A_NUMBER) for cell in cells]

    parts = _parts(cells, disclosure)
    if is_measured and not any(part.name == _A_NUMBER for part in parts):
        parts = []
    if not parts:
        kind, name = _kind_of(set(cells) - {_A_NUMBER}) if is_measured else ("value", "")
        return [*rows, CohortRow(column, kind, name, nothing, of_groups)]
    withheld = _to_withhold(parts, counted, people, subgroups)
    for at, (kind, name, marked) in enumerate(parts):
        counts = [[str((marked & each).sum()), str(each.sum())] for each in counted]
        if at in withheld:
            counts[1:] = nothing[1:]
        if not (is_measured and name == _A_NUMBER):
            rows.append(CohortRow(column, kind, name, counts, of_groups))
    return rows


def _parts(cells: Sequence[str], disclosure: Disclosure) -> list[_Part]:
    """The values that may be named, in order, then the rare ones together, and then the missing ones."""
    parts = []
    for name, positions in disclosure.values([cell or _MISSING for cell in cells]):
        marked = np.zeros(len(cells), bool)
        marked[positions] = True
        if name in (None, _MISSING):
            parts.append(_Part(*_kind_of({cells[at] for at in positions.tolist()}), marked))
        else:
            parts.append(_Part("value", name, marked))
    return sorted(parts, key=lambda part: (part.kind == "missing", part.kind != "value", _order(part.name)))


def _kind_of(unnamed: set[str]) -> tuple[Literal["value", "others", "others or missing", "missing"], str]:
    """The kind and the name of the row for some values that have none of their own."""
    if unnamed == {""}:
        return "missing", ""
    if unnamed == {NOT_A_NUMBER}:
        return "value", NOT_A_NUMBER
    return "others or missing" if "" in unnamed else "others", ""


def _to_withhold(
    parts: Sequence[_Part], counted: Sequence[Array], people: _People, subgroups: Sequence[NamedParts]
) -> set[int]:
    """Choose the rows of one column that get no counts by outcome.

    Subtracting the other rows from the totals gives the sum of these. So more are withheld until that sum has no small
    count. Readers need the row of missing values most. What it leaves is only how many have any value, so it stays
    unless that would be the count of one named value.
    """

    def has_a_small_count(rows: set[int]) -> bool:
        marked = np.logical_or.reduce([parts[at].marked for at in rows])
        return any(0 < people.count(marked & each) < FEWEST_PEOPLE for each in counted)

    def is_scored(marked: Array) -> bool:
        return any(
            division and all(marked[at].all() or not marked[at].any() for _, at in division) for division in subgroups
        )

    unscored = [at for at, part in enumerate(parts) if not is_scored(part.marked)]
    withheld = {at for at in unscored if has_a_small_count({at})}
    for at in sorted(unscored, key=lambda at: (parts[at].kind == "missing", parts[at].marked.sum())):
        is_one_value = [parts[each].kind for each in withheld] == ["value"]
        if withheld and has_a_small_count(withheld) and (parts[at].kind != "missing" or is_one_value):
            withheld.add(at)
    if len(withheld) == 1:  # it is what the subgroups leave over
        return set()
    return withheld


def _order(name: str) -> tuple[float, str]:
    """Codes come first, by their numbers."""
    number = number_in(name)
    return number if math.isfinite(number) else math.inf, name

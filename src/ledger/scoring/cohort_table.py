"""The cohort's table, which ``cohort`` computed and a look stored, as blocks and as JSON."""

from collections.abc import Iterator
from fractions import Fraction

from ledger._util import figures
from ledger._util.blocks import Block, Line, Table, Text, quiet
from ledger._util.types import Json
from ledger.scoring.cohort import FOLLOW_UP, NOT_A_NUMBER
from ledger.scoring.disclosure import FEWEST_PEOPLE
from ledger.scoring.result import Result
from ledger.scoring.stored import CohortRow

_WITHHELD = "withheld"
_WORDS = {"others": "other", "others or missing": "other or missing", "missing": "missing"}


def blocks(result: Result) -> Iterator[Block]:
    """Yield the table of who is in the set, with its notes. A look from before format 3 has none."""
    cohort = result.data.cohort
    if cohort is None or not cohort.rows:
        return
    by_outcome = any(row.column for row in cohort.rows)
    outcomes = cohort.outcomes if by_outcome else []
    if result.scoring.classes:
        outcomes = [f"Outcome {name}" for name in outcomes]
    sizes = [f"{size:,}" for size in cohort.sizes[: 1 + len(outcomes)]]
    rows: list[list[Line]] = [[f"{result.scoring.unit.capitalize()}s", *sizes]]
    for row in cohort.rows:
        cells = [_cell(row, cell) for cell in row.cells]
        rows.append([_heading(result, row), *cells, *[""] * (len(sizes) - len(cells))])
    yield Table(["Characteristic", "All", *outcomes], rows, 1, "The cohort", "grid")
    notes = []
    if any(row.name == FOLLOW_UP and not row.column for row in cohort.rows):
        notes.append("Follow-up is by the reverse Kaplan-Meier method.")
    if outcomes and result.scoring.horizon:
        notes.append("The columns by outcome are over all follow-up, also after the horizon.")
    if any(row.of_groups for row in cohort.rows):
        notes.append("A column that is constant within groups counts each group once.")
    if any(row.name == NOT_A_NUMBER for row in cohort.rows):
        notes.append("Quartiles leave out values that are not numbers.")
    if any(_WITHHELD in row for row in rows):
        notes.append(
            f"A characteristic's figure is withheld if it, or what follows from it, would describe under "
            f"{FEWEST_PEOPLE} people."
        )
        if result.data.subgroups:
            notes.append("A subgroup's counts by outcome are part of its result, and are given however small.")
    if notes:
        yield Text(quiet(" ".join(notes)))


def _heading(result: Result, row: CohortRow) -> str:
    if row.kind == "quartiles":
        name = row.column or row.name
        if not row.column and result.scoring.time_unit:
            name += f" in {result.scoring.time_unit}"
        return f"{name}, median (quartiles)"
    if row.kind == "value" and not row.name:  # none of its values may be named
        return row.column
    if row.column:
        return f"{row.column}: {_WORDS.get(row.kind, row.name)}"
    if result.scoring.classes:
        return f"Outcome {row.name}"
    return row.name


def _cell(row: CohortRow, cell: list[str]) -> str:
    if not cell:
        return _WITHHELD
    if row.kind != "quartiles":
        counted, out_of = map(int, cell)
        return f"{counted:,} ({figures.percent(Fraction(counted, out_of))})"
    places = _places(row)
    low, median, high = (figures.decimal(Fraction(each), places) if each else "not reached" for each in cell)
    if not cell[1]:
        return median
    between = " to " if low.startswith("-") or not cell[2] else "–"
    return f"{median} ({low}{between}{high})"


def _places(row: CohortRow) -> int:
    """The decimals of a whole row of quartiles: enough for three digits of the median, and two of the spread.

    It gets fewer if none of its numbers needs so many.
    """
    numbers = [Fraction(each) for cell in row.cells for each in cell if each]
    medians = [abs(Fraction(cell[1])) for cell in row.cells if cell and cell[1]]
    size = max(medians, default=0) or max(map(abs, numbers), default=0) or 1
    most = max(2 - figures.significant(size, 5).adjusted(), 0)
    if len(set(numbers)) > 1:
        most = max(most, 1 - figures.significant(max(numbers) - min(numbers), 5).adjusted())
    return next((each for each in range(most) if all((n * 10**each).denominator == 1 for n in numbers)), most)


def as_json(result: Result) -> Json | None:
    """Return the table with numbers in its cells, each of which is null if it is withheld."""
    cohort = result.data.cohort
    if cohort is None:
        return None
    rows = []
    for row in cohort.rows:
        whole, *by_outcome = (_cell_as_json(row, cell) for cell in row.cells)
        about = {"column": row.column or None, "kind": row.kind, "name": row.name or None, "of_groups": row.of_groups}
        rows.append({**about, "all": whole, "by_outcome": dict(zip(cohort.outcomes, by_outcome, strict=False))})
    return {"n": cohort.sizes[0], "by_outcome": dict(zip(cohort.outcomes, cohort.sizes[1:], strict=True)), "rows": rows}


def _cell_as_json(row: CohortRow, cell: list[str]) -> Json | None:
    if not cell:
        return None
    if row.kind == "quartiles":
        return dict(zip(("q1", "median", "q3"), (float(each) if each else None for each in cell), strict=True))
    return dict(zip(("count", "of"), map(int, cell), strict=True))

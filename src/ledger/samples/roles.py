"""How to read a table or a label file: what its columns are for, which rows are meant, and what its codes mean."""

import math
import operator
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any, Self

from ledger._util.text import count, meaning, some
from ledger._util.types import Array, np
from ledger.errors import InputError, UsageError
from ledger.tables.table import Table, number_in, plain_numbers

LABEL_COLUMNS = {"file": "id", "label": "target", "group": "group"}
"""The usual headings of a label file, each with the option that names another."""

PARTS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validate": "validation",
    "validation": "validation",
    "dev": "validation",
    "development": "validation",
    "test": "test",
    "testing": "test",
    "holdout": "test",
}
"""Usual names for the parts of a data set, and the part that each means."""

_PART_HEADER = re.compile(
    r"(data[ _]?)?(split|partition)|is[ _]?(train|test|val)(ing|id|idation)?([ _]?set)?", re.IGNORECASE
)
_MOST_PARTS = 20
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_CONDITION = re.compile(r"(.*?)(<=|>=|!=|==|=|<|>)(.*)", re.DOTALL)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_DAY_AND_MONTH = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?\d{4}\b")


@dataclass(frozen=True)
class Condition:
    """One ``--where``, such as ``site=a,b`` or ``admitted>=2021-01-01``."""

    column: str
    sign: str
    values: Sequence[str]
    """Only ``=`` and ``!=`` take several."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a condition. Raises ``UsageError`` if it is not one."""
        found = _CONDITION.fullmatch(text)
        column, sign, rest = found.groups() if found else ("", "", "")
        if sign in _COMPARISONS:
            values = [rest.strip()]
        else:
            values = [value.strip() for value in rest.split(",")]
        if not (column.strip() and any(values)):
            raise UsageError(
                f"--where cannot use {text!r}. Write it as in --where split=test or site=a,b or 'age>=18'."
            )
        if sign in _COMPARISONS and math.isnan(number_in(values[0])) and _as_iso_date(values[0]) is None:
            raise UsageError(f"--where {text!r} needs a number, or a date that is written as in 2021-03-31.")
        if sign in _COMPARISONS and _THOUSANDS.fullmatch(values[0]):
            raise UsageError(f"--where {text!r} may mean a fraction, or over a thousand. Write it without a comma.")
        return cls(column.strip(), sign.replace("==", "="), [value for value in values if value])

    def __str__(self) -> str:
        return f"{self.column}{self.sign}{','.join(self.values)}"

    def holds(self, table: Table, missing: Collection[str]) -> Array:
        """Mark the rows that satisfy it. A missing value satisfies none."""
        column = table.named(self.column)
        firsts, kinds = table.distinct([column])
        cells = firsts.names(column, missing)
        if self.sign == "=":
            return np.asarray(self._among(firsts)[kinds])
        if self.sign == "!=":
            return np.asarray((~self._among(firsts) & (np.array(cells, object) != ""))[kinds])
        compare = _COMPARISONS[self.sign]
        limit: Any = number_in(self.values[0])
        if math.isnan(limit):
            limit = _as_iso_date(self.values[0])
            values: list[Any] = self._dates(firsts, cells)
            if ":" not in self.values[0]:  # a whole day is meant
                limit = limit.date()
                values = [value and value.date() for value in values]
        else:
            values = self._numbers(firsts, cells)
        return np.array([value is not None and compare(value, limit) for value in values], bool)[kinds]

    def _among(self, firsts: Table) -> Array:
        """Mark the cells of a table's one column that are among the values, or whose labels are."""
        column = firsts.header[0]
        cells = firsts.names(column)
        labels = [firsts.value_labels.get(column, {}).get(cell, cell) for cell in cells]
        meanings = [{meaning(cell), meaning(label)} for cell, label in zip(cells, labels, strict=True)]
        found = np.zeros(len(cells), bool)
        for value in self.values:
            wanted = meaning(value)
            has_it = np.array([wanted in each for each in meanings], bool)
            if not has_it.any():
                held = some(sorted(set(labels) - {""}), 12) or "nothing"
                raise InputError(f"no row of {firsts.source} has {self.column}={value}. That column has {held}.")
            found |= has_it
        return found

    def _numbers(self, firsts: Table, cells: list[str]) -> list[float | None]:
        numbers = [number_in(cell) if cell else None for cell in cells]
        for at, number in enumerate(numbers):
            if number is not None and math.isnan(number):
                raise firsts.fault_at(
                    at,
                    f"{self.column} is no number, so --where cannot compare it with {self.values[0]}. For a column of "
                    "dates, write the limit as in 2021-03-31.",
                )
        doubtful = firsts.doubtful_number(firsts.header[0])
        if doubtful is not None:
            raise firsts.fault_at(doubtful, f"{self.column} is written like 1,234, which may be a fraction or not.")
        return numbers

    def _dates(self, firsts: Table, cells: list[str]) -> list[datetime | None]:
        from dateutil import parser

        is_day_first = self._is_day_first(firsts, cells)
        dates = []
        for at, cell in enumerate(cells):
            found = _as_iso_date(cell)
            if cell and found is None:
                try:
                    # Whatever a cell leaves out comes from the default, so two defaults show whether it is whole.
                    is_ambiguous = bool(_DAY_AND_MONTH.match(cell))
                    found, other = (
                        parser.parse(cell, default=datetime(year, month, day), dayfirst=is_day_first and is_ambiguous)
                        for year, month, day in ((1, 1, 1), (2, 3, 3))
                    )
                    if found != other or f"{found.year:04}" not in cell:
                        raise ValueError
                except (ValueError, OverflowError):
                    fault = f"{self.column} is no date with a day, a month and a year of four digits."
                    raise firsts.fault_at(at, f"{fault} Write it as in 2021-03-31.") from None
            dates.append(found and found.replace(tzinfo=None))
        return dates

    def _is_day_first(self, firsts: Table, cells: list[str]) -> bool:
        pairs = [(int(found[1]), int(found[2])) for found in map(_DAY_AND_MONTH.match, cells) if found]
        is_day_first = any(first > 12 for first, _ in pairs)
        is_month_first = any(second > 12 for _, second in pairs)
        if is_day_first == is_month_first and any(first != second for first, second in pairs):
            raise InputError(
                f"the dates in {self.column} of {firsts.source} do not show whether the day or the month comes first. "
                "Write them as in 2021-03-31."
            )
        return is_day_first


@dataclass(frozen=True)
class Roles:
    """The options of a set that are about its table. Each is named as in ``SetOptions``."""

    id: str | None = None
    target: Sequence[str] = ()
    group: str | None = None
    withhold: Sequence[str] = ()
    where: Sequence[str] = ()
    event: Sequence[str] = ()
    competing: Sequence[str] = ()
    missing: Sequence[str] = ()
    drop_missing: bool = False
    sheet: str | None = None
    encoding: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Read the options of a set. Raises ``UsageError`` if a ``where`` is miswritten, or two name one column."""
        options = dict(options)
        for heading, theirs in (options.get("columns") or {}).items():
            option = LABEL_COLUMNS[heading]
            if options.get(option):
                raise UsageError(f"both --{option} and --columns name the {heading}'s column. Use one of them.")
            options[option] = [theirs] if option == "target" else theirs
        where = options.get("where")
        conditions = [where] if isinstance(where, str) else list(where or ())
        for condition in conditions:
            Condition.parse(condition)
        return cls(
            id=options.get("id") or None,
            target=_listed(options.get("target")),
            group=options.get("group") or None,
            withhold=_listed(options.get("withhold")),
            where=conditions,
            event=_listed(options.get("event")),
            competing=_listed(options.get("competing")),
            missing=_listed(options.get("missing")),
            drop_missing=bool(options.get("drop_missing")),
            sheet=options.get("sheet"),
            encoding=options.get("encoding"),
        )

    def as_options(self) -> dict[str, Any]:
        """Return the options from which ``of`` would make these roles."""
        return asdict(self)

    def for_a_copy(self) -> Self:
        """Return the roles with which to read the chosen rows again, once we have written them to a file of our own."""
        return replace(self, where=(), sheet=None, encoding=None)

    @property
    def conditions(self) -> list[Condition]:
        """What a row must satisfy to be taken."""
        return [Condition.parse(each) for each in self.where]

    @property
    def named(self) -> list[str]:
        """Every column that is named."""
        names = (self.id, *self.target, self.group, *self.withhold, *(each.column for each in self.conditions))
        return [name for name in names if name]

    def in_table(self, table: Table) -> Self:
        """Return these roles with each column spelt as ``table`` spells it. Raises ``InputError`` if it lacks one."""
        for condition in self.conditions:
            table.named(condition.column)
        return replace(
            self,
            id=self.id and table.named(self.id),
            target=[table.named(name) for name in self.target],
            group=self.group and table.named(self.group),
            withhold=[table.named(name) for name in self.withhold],
        )


def parse_columns(text: str | None) -> dict[str, str]:
    """Read the value of ``--columns``, such as ``file=path,group=patient_id``, as a mapping from our names."""
    columns: dict[str, str] = {}
    for pair in filter(str.strip, (text or "").split(",")):
        ours, _, theirs = pair.partition("=")
        ours = ours.strip().lower()
        if ours not in LABEL_COLUMNS or ours in columns or not theirs.strip():
            raise UsageError(
                f"--columns cannot use {pair.strip()!r}. Name each of file, label and group at most once, "
                "as in --columns file=path,group=patient_id."
            )
        columns[ours] = theirs.strip()
    return columns


def _listed(given: Any) -> list[str]:
    """Names or values, given as one text with commas, as a list, or as one number."""
    if given is None:
        return []
    parts = given if isinstance(given, list | tuple | set) else str(given).split(",")
    return list(dict.fromkeys(str(part).strip() for part in parts if str(part).strip()))


def chosen_rows(table: Table, conditions: Sequence[Condition], missing: Collection[str]) -> tuple[Array, list[str]]:
    """Return the positions of the rows that satisfy all ``conditions``, and a note on those that were left out."""
    is_chosen = np.ones(len(table), bool)
    for condition in conditions:
        is_chosen &= condition.holds(table, missing)
    told = " and ".join(map(str, conditions))
    if not is_chosen.any():
        raise InputError(f"no row of {table.source} has {told}. Check --where.")
    left_out = len(table) - int(is_chosen.sum())
    notes = []
    if left_out:
        notes.append(f"--where left out {count(left_out, 'row')} of {table.source}, which do not meet {told}.")
    return np.flatnonzero(is_chosen), notes


def check_one_part(table: Table, columns: Iterable[str], sealing: bool) -> None:
    """Refuse a table one of whose ``columns`` puts some rows in one part of a data set, and some in another.

    An open set may mix training and validation rows, but a sealed one may not.
    """
    for name in columns:
        is_named_so = bool(_PART_HEADER.fullmatch(name))
        if not is_named_so and plain_numbers(table.form.plain(table.columns[name].slice(0, 100))) is not None:
            continue
        values = _few_values(table, name)
        is_coded = is_named_so and len(values) > 1 and not all(value.casefold() in PARTS for value in values)
        if is_coded or mixes_parts(values, sealing):
            raise InputError(
                f"{table.source} holds several parts of a data set: its column {name} has {some(values)}. All would go "
                f"into one set, for good. Choose the rows, as in --where '{name}={values[0]}', with commas between "
                "several values that do belong together."
            )


def mixes_parts(names: Iterable[str], sealing: bool) -> bool:
    """Return True if some names, such as ``train`` and ``test_2``, are those of parts that may not be one set."""
    words = {word for name in names for word in re.findall(r"^[a-z]+", name.casefold())}
    parts = {PARTS[word] for word in words if word in PARTS}
    return len(parts) > 1 and (sealing or "test" in parts)


def _few_values(table: Table, name: str) -> list[str]:
    """The different values of a column, or none if it has many."""
    for rows in (table.select([name]).only(range(min(len(table), 200))), table):
        firsts, _ = rows.distinct([name])
        if len(firsts) > _MOST_PARTS:
            return []
    return sorted(set(firsts.names(name)) - {""})


def _as_iso_date(text: str) -> datetime | None:
    try:
        found = datetime.fromisoformat(text)
    except ValueError:
        return None
    return found.replace(tzinfo=None)

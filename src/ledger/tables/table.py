"""A table in memory, whatever format it came from. Each cell is kept as it was written, in an Arrow array.

A ``Form`` knows how one format holds and writes its cells. ``value_of``, ``text_in``, ``number_in`` and ``list_in`` say
what one cell means, in the same way for every format.
"""

from __future__ import annotations

import ast
import json
import math
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

from ledger._util.text import meaning, some, tidy
from ledger._util.types import Array, np, pa, pc
from ledger.errors import InputError

_MISSING = ("", "na", "n/a", "<na>", "nan", "null", ".", "?")
"""An empty cell, also as R, pandas, databases, Stata and UCI's data sets write one. Letter case does not count."""
USUAL_CODES = (-9999, -999, -99, -9, 99, 999, 9999)
"""Numbers that often stand for a missing value. They are asked about, and never taken for one."""

_OTHER_MISSING = re.compile(r"#(N/A|NV|NAME\?|[A-Z/0]+!)|\.[a-z]")
"""A spreadsheet's errors, and Stata's kinds of missing value."""
FORMULA = re.compile(r"'*\s*[=+\-@]")
"""How a cell begins that a spreadsheet would run. We write an apostrophe before it, and take that off when we read."""
_NUMPY_NOTATION = re.compile(
    r"""(?P<item>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\})(?P<gap>\s+(?=['"{]))?"""
    r"|array(?=\(\[)|,\s*dtype=[\w'<]+"
)
_LONGEST_EXACT = 1e15

Column: TypeAlias = Any
"""An Arrow array."""
Columns: TypeAlias = Mapping[str, Column]

_CELLS_AT_ONCE = 1_000_000
_FEWEST_ROWS_AT_ONCE = 250
_USUAL_HEADINGS = ("file", "label", "group")
"""Nobody has chosen these names, so their letter case cannot settle which of two columns is meant."""
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class TableError(InputError):
    """A table cannot be read. Its ``fault`` quotes no cell, so it is safe to show even of a model's output."""

    def __init__(self, source: object, fault: str) -> None:
        super().__init__(f"in {source}, {fault}")
        self.fault = fault


class MissingColumnsError(InputError):
    """A table lacks a column that is needed."""


class Form(ABC):
    """How a table is written: as delimited text, as JSON Lines or as Parquet."""

    has_null = True
    """False if a missing value can only be written as some text."""

    @abstractmethod
    def read_back(self, data: bytes, names: Sequence[str]) -> Columns:
        """Return some columns of a table that ``write`` gave."""

    @abstractmethod
    def write(self, names: Sequence[str], parts: Iterable[Columns]) -> Iterator[bytes]:
        """Yield the bytes of a table with the columns ``names``, given its rows in some ``parts``."""

    @abstractmethod
    def values(self, column: Column) -> list[Any]:
        """Return the cells of a column as texts, or as JSON values where the format has types."""

    def plain(self, column: Column) -> Column | None:
        """Return a column as Arrow's own texts or numbers, or None if only ``values`` can read it."""
        return column

    def from_texts(self, texts: Column) -> Column:
        """Return some texts, which need no quoting, as a column of this form."""
        return texts


@dataclass(frozen=True)
class Table:
    """A table's columns, with all that is needed to name a place in it and to write it again."""

    source: str
    """Its path, for messages."""
    form: Form
    columns: Columns
    """One that has no name is named by its position, as ``column1``."""
    records: Array
    """The position of each row among those that were read."""
    lines: Callable[[], Sequence[int]] | None = None
    """Gives the line of each of those, or its row in a sheet. Without it, a row is known by its number."""
    place_word: str = "row"
    unnamed: Collection[str] = ()
    repeated: Collection[str] = ()
    """Names that several columns had. Only the first of each is held."""
    is_garbled: bool = False
    """True if some bytes were not text in the encoding, so that cells hold U+FFFD in their place."""
    has_other_sheets: bool = False
    has_decimal_commas: bool = False
    """True if some cell is a number with a comma, so that a point in another may mark thousands."""
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For some columns of a file of Stata, SPSS or SAS: the label of each code."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the user on what was assumed or left out."""

    @classmethod
    def of(cls, source: object, form: Form, columns: Columns, **more: Any) -> Table:
        """Return a table of all the rows of some ``columns``."""
        size = len(next(iter(columns.values()), ()))
        return cls(str(source), form, columns, np.arange(size), **more)

    def __len__(self) -> int:
        return len(self.records)

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    @property
    def header(self) -> list[str]:
        """The names of its columns."""
        return list(self.columns)

    # Columns

    def find(self, name: str) -> str | None:
        """Return the column that ``name`` means, in any letter case, or None. Raises ``InputError`` for several."""
        found = self._spellings.get(heading_key(name), [])
        if name in found and heading_key(name) not in _USUAL_HEADINGS:
            found = [name]
        if len(found) > 1 or any(each in self.repeated for each in found):
            raise TableError(self.source, f"several columns are named {name}. Give each its own name.")
        return found[0] if found else None

    def named(self, name: str) -> str:
        """Return the column that ``name`` means. Raises ``MissingColumnsError`` if there is none."""
        found = self.find(name)
        if found is None:
            names = some([each[:40] for each in self.columns], 30)
            raise MissingColumnsError(f"{self.source} has no column {name!r}. Its columns are {names or 'none'}.")
        return found

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for name in self.columns:
            spellings[heading_key(name)].append(name)
        return dict(spellings)

    def other_columns(self, used: Iterable[str]) -> list[str]:
        """Return the columns other than ``used``, without any that have neither a name nor a cell."""
        taken = set(map(self.find, used))
        others = [name for name in self.columns if name not in taken]
        return [name for name in others if name not in self.unnamed or any(self.texts(name))]

    def select(self, names: Iterable[str]) -> Table:
        """Return the table with only these columns, in this order."""
        return replace(self, columns={name: self.columns[name] for name in names})

    def with_texts(self, name: str, texts: Column) -> Table:
        """Return the table with a column added or replaced. The ``texts`` must need no quoting."""
        return replace(self, columns={**self.columns, name: self.form.from_texts(texts)})

    # Rows

    def only(self, positions: Sequence[int] | Array) -> Table:
        """Return the rows at these positions."""
        positions = np.asarray(positions, np.int64)
        if len(positions) == len(self) and (np.diff(positions) == 1).all():
            return self
        indices = pa.array(positions)
        columns = {name: column.take(indices) for name, column in self.columns.items()}
        return replace(self, columns=columns, records=self.records[positions])

    def line(self, position: int) -> int:
        """Return the line on which a row starts, or its number where the format has no lines."""
        record = int(self.records[position])
        return self.lines()[record] if self.lines else record + 1

    def place(self, position: int) -> str:
        """Return where a row is, as in ``line 7``."""
        return f"{self.place_word} {self.line(position)}"

    def fault_at(self, position: int, fault: str) -> TableError:
        """Return the error for a fault in one row."""
        return TableError(self.source, f"{self.place(position)}, {fault}")

    @cached_property
    def rows(self) -> list[Row]:
        """Each row, for code that reads a small table one row at a time."""
        cells: dict[str, list[str]] = {}
        return [Row(self, position, cells) for position in range(len(self))]

    # Cells

    def values(self, name: str) -> list[Any]:
        """Return a column's cells as they were written: texts, or JSON values where the format has types."""
        return self.form.values(self.columns[name])

    def texts(self, name: str) -> list[str]:
        """Return a column's cells as texts, without the spaces around them."""
        return self.mapped([name], lambda cell: unpadded(as_text(cell)))

    def names(self, name: str, codes: Collection[str] = ()) -> list[str]:
        """Return a column's cells as the names of samples, groups or subgroups. A missing one is an empty text."""
        column = self.form.plain(self.columns[name])
        if column is not None and not codes and _are_distinct_names(column):
            return list(column.cast(pa.string()).to_pylist())
        return self.mapped([name], partial(text_in, codes=codes))

    def numbers(self, name: str) -> Array:
        """Return the number in each of a column's cells, or NaN where there is none."""
        numbers = plain_numbers(self.form.plain(self.columns[name]))
        if numbers is None:
            return np.array(self.mapped([name], number_in), float)
        return numbers

    def mapped(self, names: Sequence[str], function: Callable[..., Any]) -> list[Any]:
        """Return what ``function`` makes of each row's cells in some columns. Equal rows share one call."""
        firsts, kinds = self.distinct(names)
        found = np.fromiter(map(function, *map(firsts.values, names)), object, len(firsts))
        return list(found[kinds].tolist())

    def distinct(self, names: Sequence[str]) -> tuple[Table, Array]:
        """Return the first row of each kind in some columns, in their order, and the number of each row's kind."""
        kinds = _kinds(self.columns[names[0]])
        for name in names[1:]:
            kinds = _kinds(pa.array(kinds * (len(self) + 1) + _kinds(self.columns[name])))
        # Kinds are numbered as they first appear, so a row is the first of its kind where the highest so far rises.
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))
        return self.select(names).only(firsts), kinds

    def require_decoded(self, names: Iterable[str]) -> None:
        """Raise ``TableError`` if one of these columns, or its name, has letters of an encoding that was not named."""
        if not self.is_garbled:
            return
        for name in names:
            garbled = [at for at, cell in enumerate(self.texts(name)) if "\ufffd" in cell]
            if garbled or "\ufffd" in name:
                place = self.place(garbled[0]) if garbled else "the header"
                raise TableError(
                    self.source,
                    f"{place} is not text in the expected encoding. Save the file as UTF-8, or name its encoding, as "
                    "in --encoding windows-1252.",
                )

    def doubtful_number(self, name: str) -> int | None:
        """Return the position of a cell such as 1,234, unless its column shows that the mark is a decimal one."""
        column = self.form.plain(self.columns[name])
        if plain_numbers(column) is not None and not self.has_decimal_commas:
            return None
        cells = [cell.strip() if isinstance(cell, str) else "" for cell in self.values(name)]
        doubtful = {cell[-4]: at for at, cell in reversed(list(enumerate(cells))) if _THOUSANDS.fullmatch(cell)}
        settled = [cell for cell in cells if not _THOUSANDS.fullmatch(cell) and not math.isnan(number_in(cell))]
        decimal_marks = {mark for mark in ".," if any(mark in cell for cell in settled)}
        if not (decimal_marks or self.has_decimal_commas):
            decimal_marks = {"."}
        return min((at for mark, at in doubtful.items() if decimal_marks != {mark}), default=None)

    # Writing

    def written(self, order: Array | None = None) -> Iterator[bytes]:
        """Yield the table's bytes in its own form, as UTF-8. With ``order``, it has the rows at those positions."""
        step = max(_CELLS_AT_ONCE // len(self.columns), _FEWEST_ROWS_AT_ONCE)

        def part(start: int) -> Columns:
            if order is None:
                return {name: column.slice(start, step) for name, column in self.columns.items()}
            return self.only(order[start : start + step]).columns

        return self.form.write(self.header, map(part, range(0, len(self), step)))


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table. ``row[name]`` is its cell in that column, as text without the spaces around it."""

    table: Table
    position: int
    _cells: dict[str, list[str]]
    """The columns that any row has asked for."""

    def __getitem__(self, name: str) -> str:
        if name not in self._cells:
            self._cells[name] = self.table.texts(self.table.named(name))
        return self._cells[name][self.position]

    def get(self, name: str) -> str | None:
        """Return the cell in the column ``name``, in any letter case, or None if there is no such column."""
        if name in self._cells or name in self.table:
            return self[name]
        return None

    @property
    def line(self) -> int:
        """The line on which it starts, or its number where the format has no lines."""
        return self.table.line(self.position)


def unpadded(cell: str) -> str:
    """Return a cell of text without the spaces around it, or the apostrophe that kept it from being a formula."""
    cell = cell.strip().strip("\ufeff\u200b")
    if cell.startswith("'") and FORMULA.match(cell):
        return cell[1:]
    return cell


def value_of(cell: Any, codes: Collection[str] = ()) -> Any:
    """Return a cell without the spaces around it, or None if it is missing or is one of the user's own ``codes``."""
    if isinstance(cell, str):
        cell = unpadded(cell)
        if cell.casefold() in _MISSING or _OTHER_MISSING.fullmatch(cell):
            return None
    if isinstance(cell, float) and math.isnan(cell):
        return None
    if codes and meaning(str(cell)) in map(meaning, codes):
        return None
    return cell


def text_in(cell: Any, codes: Collection[str] = ()) -> str:
    """Return a cell as the name of a sample, a group or a subgroup. A missing value gives an empty text."""
    value = value_of(cell, codes)
    return tidy(as_text(value))


def as_text(cell: Any) -> str:
    """Return any JSON value as a CSV file would hold it."""
    if cell is None:
        return ""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float) and cell.is_integer():
        if abs(cell) < _LONGEST_EXACT:
            return str(int(cell))
        return f"{cell:.15e}"
    return json.dumps(cell, ensure_ascii=False, default=str)


def structure_in(cell: Any) -> Any:
    """Return the list or mapping that a cell holds as text, in the way of JSON, Python or NumPy. Otherwise the cell."""
    if not (isinstance(cell, str) and cell[:1] + cell[-1:] in ("[]", "{}")):
        return cell
    as_python = _NUMPY_NOTATION.sub(_as_python, cell).replace("\u00a0", " ")
    for parse, text in ((json.loads, cell), (ast.literal_eval, as_python)):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return cell


def _as_python(found: re.Match[str]) -> str:
    """NumPy writes ``array(['a', 'b'], dtype=object)`` or ``['a' 'b']``, which Python would read as ``['ab']``."""
    return (found["item"] or "") + ("," if found["gap"] else "")


def list_in(cell: Any) -> list[Any] | None:
    """Return the list that a cell holds, also as text. Otherwise None."""
    found = structure_in(cell)
    return found if isinstance(found, list) else None


def number_in(cell: Any) -> float:
    """Return the number that a cell holds, with a decimal comma or a per cent sign too, or else NaN."""
    try:
        return float(cell)
    except (TypeError, OverflowError):
        return math.nan
    except ValueError:
        text = unpadded(cell).replace(",", ".").replace("−", "-")
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return math.nan


def heading_key(name: str) -> str:
    """Return a key that is equal for all the ways to write one column's name."""
    return tidy(unpadded(name)).casefold()


def column_called(name: str, columns: Collection[str]) -> str | None:
    """Return the one of some ``columns`` that ``name`` means, in any letter case, or None."""
    if name in columns:
        return name
    found = [column for column in columns if heading_key(column) == heading_key(name)]
    return found[0] if len(found) == 1 else None


def plain_numbers(column: Column | None) -> Array | None:
    """Return a column as floats if Arrow can read every cell as a number, with NaN for a null. Otherwise None."""
    if column is None or not (is_text(column) or _is_numeric(column)):
        return None
    try:
        column.slice(0, 20).cast(pa.float64(), safe=False)  # Arrow goes through a whole column of words before it fails
        numbers = column.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        return None
    found = np.asarray(numbers.to_numpy(zero_copy_only=False))
    # Which words are NaN or infinite is not left to Arrow, since stored hashes must not depend on its version.
    has_words = is_text(column) and len(found) - np.count_nonzero(np.isfinite(found)) > column.null_count
    return None if has_words else found


def is_text(column: Column) -> bool:
    """Return True if a column holds Arrow's texts."""
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def one_array(column: Column) -> Column:
    """Join the chunks of a column, which makes its rows quick to take. Text of over 2 GB needs wider offsets."""
    if pa.types.is_string(column.type) and column.nbytes >= 2**31 - 1:
        column = column.cast(pa.large_string())
    if column.num_chunks == 1:
        return column.chunk(0)
    return column.combine_chunks()


def text_bytes(texts: Column) -> memoryview:
    """Return the bytes of all the texts of an array, one after another, without copying them."""
    if isinstance(texts, pa.ChunkedArray):
        texts = one_array(texts)
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int64 if pa.types.is_large_string(texts.type) else np.int32)
    return memoryview(data or b"")[starts[texts.offset] : starts[texts.offset + len(texts)]]


def _is_numeric(column: Column) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def _are_distinct_names(column: Column) -> bool:
    """True for a column such as one of ids, whose cells are mostly different, and are already tidy names."""
    if column.null_count or not (is_text(column) or pa.types.is_integer(column.type)):
        return False
    if 2 * len(pc.unique(column.slice(0, 1000))) < min(len(column), 1000):
        return False
    if not is_text(column):
        return True
    missing = "|".join(map(re.escape, _MISSING))
    are_plain = pc.all(pc.match_substring_regex(column, "^[0-9A-Za-z][!-~]*$")).as_py()
    return bool(are_plain and not pc.any(pc.match_substring_regex(column, f"(?i)^({missing})$")).as_py())


def _kinds(column: Column) -> Array:
    """Number the different cells of a column as they first appear. Lists and mappings are not compared."""
    if pa.types.is_dictionary(column.type):
        column = column.indices
    try:
        encoded = pc.dictionary_encode(column, null_encoding="encode")
    except pa.ArrowNotImplementedError:
        return np.arange(len(column))
    return np.asarray(encoded.indices.fill_null(0).to_numpy(), np.int64)

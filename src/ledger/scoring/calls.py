"""What a model wrote, read and checked before any target is opened.

The rehearsal and the look use the same checks. At a look the model has seen sealed samples, so a message repeats a name
that the model wrote only if that name could not have come from a sample.
"""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from ledger._util.text import count, respellings, some
from ledger._util.types import Array, np, pa, pc
from ledger.errors import InputError
from ledger.images.volumes import Geometry
from ledger.tables import json_lines, reading
from ledger.tables.table import Table, TableError, heading_key, is_text

OUTPUT_BYTES = 1 << 20
OUTPUT_BYTES_A_SAMPLE = 32 << 10
OUTPUT_LINES = 100_000
OUTPUT_LINES_A_SAMPLE = 1000
NO_VALUE = ("", "NA", "NaN", "nan", None)
"""An empty cell, also as R, NumPy and JSON write one."""
CALL_COLUMN = re.compile(r"call|label|score|value|risk|text|route|(p[_ ]|score_).{1,200}", re.IGNORECASE)
"""The name of any column that some task reads from a model's output."""
_LONGEST_QUOTED = 40


class OutputError(InputError):
    """A model's output cannot be scored. The message is safe to show; ``detail`` may quote anything that it wrote."""

    def __init__(self, message: str, detail: object = "") -> None:
        super().__init__(message)
        self.detail = str(detail)


class ThresholdError(OutputError):
    """The output is sound, but the plan's threshold does not suit it."""


@dataclass(frozen=True)
class CallTable:
    """A model's table, with one row for each sample, in the samples' order, and without the column that names them."""

    rows: Table

    @property
    def header(self) -> list[str]:
        """The names of its columns, as the model wrote them."""
        return self.rows.header

    def only(self, positions: Sequence[int]) -> CallTable:
        return CallTable(self.rows.only(positions))

    def find(self, name: str) -> str | None:
        """Return the column that ``name`` means, in any letter case, or None if there is none."""
        found = [each for each in self.header if heading_key(each) == heading_key(name)]
        if len(found) > 1 or any(each in self.rows.repeated for each in found):
            raise OutputError(f"the model's output has two columns named {name}")
        return found[0] if found else None

    def needed(self, name: str) -> str:
        """Return the column that ``name`` means. Raises ``OutputError`` if there is none."""
        found = self.find(name)
        if found is None:
            raise OutputError(f"the model's output has no column named {name}", f"its columns: {some(self.header, 20)}")
        return found

    def cells(self, column: str) -> list[Any]:
        """Return a column's cells: text from a CSV file, without the spaces around it, or any JSON value."""
        if self.rows.form.has_null:
            return self.rows.values(column)
        return self.rows.texts(column)

    def numbers(self, name: str, column: str | None = None, *, probability: bool = False) -> list[float]:
        """Read a column as finite numbers, or as numbers from 0 to 1.

        Args:
            name: Its name in messages.
            column: Its name as the model wrote it, if that is not found by ``name``.
            probability: True for numbers from 0 to 1.

        Raises:
            OutputError: If a cell is anything else.
        """
        column = column or self.needed(name)
        values = self.rows.numbers(column)
        least, most = (0, 1 + 1e-6) if probability else (-1e150, 1e150)  # beyond these, a square would overflow
        outside = np.flatnonzero(~((least <= values) & (values <= most)))
        if len(outside):
            if probability:
                fault = "no probability. Each needs a number from 0 to 1"
            else:
                fault = "missing or no finite number"
            place = self.rows.place(outside[0])
            detail = f"{place}: {name} is {str(self.cells(column)[outside[0]])[:40]!r}"
            raise OutputError(f"the model's column {name} has a cell that is {fault} ({place})", detail)
        doubtful = self.rows.doubtful_number(column)
        if doubtful is not None:
            raise OutputError(
                f"the model's column {name} has a cell like 1,234 ({self.rows.place(doubtful)}), which may be a "
                "fraction or over a thousand. Write decimal points, and no separators of thousands"
            )
        return list((np.minimum(values, 1) if probability else values).tolist())


@dataclass(frozen=True)
class ModelOutput:
    """Where a model wrote its calls, and for which samples."""

    path: Path
    names: Sequence[str]
    """Each sample as the model knew it: a file's or a folder's name, or a row's opaque id."""
    may_quote: Callable[[str], bool]
    """Says whether a message may repeat a name that the model wrote."""
    id_column: str = "file"
    inputs: Mapping[str, Path] = field(default_factory=dict)
    """The file or folder that the model was given for each name. It is empty for rows."""
    shapes: Sequence[tuple[int, ...]] = ()
    """The size that each sample's mask must have, if the set has masks."""
    grids: Sequence[Geometry | None] = ()
    """Where the voxels of each such mask must lie, if its image says so."""
    quotes_slips: bool = True
    """False if a message may not even repeat a slight misspelling of a class, since the cells are a sealed set's."""

    def quotable(self, text: str) -> bool:
        """Return True if a message may repeat ``text``, which the model wrote."""
        return len(text) <= _LONGEST_QUOTED and self.may_quote(text)

    def table(self) -> CallTable:
        """Read the output as a table: JSON Lines if it begins as a JSON object does, and otherwise CSV.

        Raises:
            OutputError: If it is none, is too large, or has not exactly one row for each sample.
        """
        table, naming = self._as_written()
        rows = self._row_of_each_sample(table, naming)
        return CallTable(table.select(name for name in table.header if name != naming).only(rows))

    def _as_written(self) -> tuple[Table, str]:
        """The whole table, and its column that names the samples."""
        # A link would have this process, which is outside the sandbox, read what the model cannot.
        if os.path.realpath(self.path) != str(self.path) or not self.path.is_file():
            raise OutputError("the model wrote no file at {output}")
        try:
            table = reading.read_text(self.path, self._content, (self.id_column, "file"))
        except TableError as error:
            raise OutputError(
                f"the model's output is not CSV or JSON Lines: {error.fault.rstrip('.')}", error
            ) from None
        if table.is_garbled:
            raise OutputError("the model's output is not text in UTF-8. Have it write that encoding")
        whole = CallTable(table)
        naming = whole.find(self.id_column) or whole.find("file")
        if naming is None:
            raise OutputError(f"the model's output needs one column named {self.id_column}", some(table.header, 20))
        return table, naming

    def _content(self) -> bytes:
        return content_within_limits(self.path, len(self.names))

    def _row_of_each_sample(self, table: Table, naming: str) -> Array:
        samples = self._samples_named(table, naming)
        is_known = samples >= 0
        rows = np.full(len(self.names), -1)
        rows[samples[is_known][::-1]] = np.flatnonzero(is_known)[::-1]  # a sample's first row is assigned last
        is_repeat = is_known & (rows[samples] != np.arange(len(table)))
        missing = [self.names[at] for at in np.flatnonzero(rows < 0).tolist()]
        surplus = {"for no sample": np.flatnonzero(~is_known), "repeated": np.flatnonzero(is_repeat)}
        surplus = {fault: positions for fault, positions in surplus.items() if len(positions)}
        if not (missing or surplus):
            return rows
        told = []
        details = []
        if missing:
            told.append(f"{count(len(missing), 'row')} missing")
            details.append(f"missing: {some(missing)}")
        for fault, positions in surplus.items():
            told.append(f"{count(len(positions), 'row')} {fault}")
            details.append(f"{fault}: {some(table.only(positions[:5]).texts(naming))}")
        message = f"the model's output needs one row for each sample in {{inputs}}, and has {', '.join(told)}"
        if surplus:
            message += f" (from {table.place(min(positions[0] for positions in surplus.values()))})"
        raise OutputError(message, "; ".join(details))

    def _samples_named(self, table: Table, naming: str) -> Array:
        """The position of the sample that each row names, or -1. A name may be a path, or lack its extension."""
        column = table.form.plain(table.columns[naming])
        if column is not None and is_text(column):
            exact = pc.index_in(column, pa.array(self.names, column.type))
            if not exact.null_count:
                return np.asarray(exact.to_numpy())
        places = {name.lower(): at for at, name in enumerate(self.names)}
        places |= {name.partition(".")[0]: at for name, at in places.items()}
        return np.array([places.get(PureWindowsPath(name.lower()).name, -1) for name in table.texts(naming)], int)


@dataclass(frozen=True)
class UnfinishedOutput(ModelOutput):
    """The output of a run that failed. Its last line may be cut short, so only whole lines count.

    Nor does a row with no call, which a script that catches the error may write.
    """

    def _as_written(self) -> tuple[Table, str]:
        table, naming = super()._as_written()
        calls = [name for name in table.header if CALL_COLUMN.fullmatch(name) and heading_key(name) != "route"]
        answers = zip(*(table.names(name) for name in calls), strict=True)
        return table.only([at for at, cells in enumerate(answers) if any(cells)]), naming

    def _content(self) -> bytes:
        content = super()._content()
        return content[: content.rfind(b"\n") + 1]

    def positions(self) -> list[int]:
        """Return the positions of the samples that it has rows for. Raises ``OutputError`` if it is no table."""
        return sorted(set(self._samples_named(*self._as_written()).tolist()) - {-1})


@dataclass(frozen=True, kw_only=True)
class StoredOutput(ModelOutput):
    """The calls of an earlier look, in place of a model's file."""

    calls: Mapping[str, list[Any]]

    def table(self) -> CallTable:
        """Return the calls as the table that a model could have written."""
        columns = {name: json_lines.column_of(cells) for name, cells in self.calls.items()}
        return CallTable(Table.of("the stored calls", json_lines.JsonLines(), columns))


@dataclass(frozen=True, kw_only=True)
class GivenOutput(ModelOutput):
    """Calls that no model wrote, and that are already in the samples' order."""

    rows: Table

    def table(self) -> CallTable:
        return CallTable(self.rows)


def content_within_limits(path: Path, samples: int) -> bytes:
    """Return the bytes of an output for so many ``samples``. Raises ``OutputError`` if it is too large for them."""
    most_bytes = OUTPUT_BYTES + OUTPUT_BYTES_A_SAMPLE * samples
    if path.stat().st_size > most_bytes:
        raise OutputError(f"the model's output is larger than the limit of {most_bytes:,} bytes")
    content = path.read_bytes()
    most_lines = OUTPUT_LINES + OUTPUT_LINES_A_SAMPLE * samples
    if max(content.count(b"\n"), content.count(b"\r")) > most_lines:
        raise OutputError(f"the model's output has more than the limit of {most_lines:,} lines")
    return content


def probability_columns(
    output: ModelOutput, table: CallTable, known: Collection[str], labelled: Collection[str]
) -> dict[str, str]:
    """Return the heading of each class's column, under the class's name as the ledger spells it.

    Args:
        output: Where the table came from.
        table: The model's table.
        known: Every class that a column may name.
        labelled: The classes of the set, which a message lists.

    Raises:
        OutputError: If a column names no known class, or two name the same.
    """
    written = {at: name[2:] for at, name in enumerate(table.header) if name.lower().startswith(("p_", "p "))}
    spelling = respellings(written.values(), known)
    columns: dict[str, str] = {}
    for at, name in written.items():
        if spelling[name] not in known:
            heading = table.header[at]
            shown = heading if may_name(output, name, known) else f"number {at + 2}"
            raise OutputError(
                f"the model's column {shown} names no known class. The classes are {some(sorted(labelled), 12)}. "
                "Rename the column, leave it out, or add its class under `classes:` in the plan",
                f"the column {heading[:200]!r}",
            )
        if spelling[name] in columns or table.header[at] in table.rows.repeated:
            raise OutputError(f"the model's output has two columns for p_{spelling[name]}")
        columns[spelling[name]] = table.header[at]
    return columns


def may_name(output: ModelOutput, name: str, known: Collection[str]) -> bool:
    """Return True if a message may repeat an unknown class. A slip of two letters has no room for a sample's
    content."""
    nearest = difflib.get_close_matches(name[:200], list(known), n=1, cutoff=0.6)
    is_a_slip = bool(nearest) and sum(line.startswith("+") for line in difflib.ndiff(nearest[0], name[:200])) <= 2
    return (is_a_slip and output.quotes_slips and len(name) < 200) or output.quotable(name)

"""What a model wrote, read and checked before any target is opened (rule 6).

The rehearsal and the look use the same checks. At a look the model has seen sealed samples, so a message repeats a name
that the model wrote only if that name could not have come from a sample.
"""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from ledger.base.hashing import chunks_of
from ledger.base.tables import CsvRow, read_table
from ledger.base.wording import count, some
from ledger.errors import InputError

OUTPUT_BYTES = 1 << 20
OUTPUT_BYTES_A_SAMPLE = 32 << 10
OUTPUT_LINES = 10_000
NO_VALUE = ("", "NA", "NaN", "nan", None)
"""An empty cell, also as R, NumPy and JSON write one."""
_LONGEST_QUOTED = 40


class OutputError(InputError):
    """A model's output cannot be scored. The message is safe to show; ``detail`` may quote anything that it wrote."""

    def __init__(self, message: str, detail: object = "") -> None:
        super().__init__(message)
        self.detail = str(detail)


@dataclass(frozen=True)
class CallTable:
    """A model's table, with one row for each sample, in the samples' order."""

    header: list[str]
    """The names of its columns as it wrote them, without the one that names the samples."""
    columns: list[list[Any]]
    """The cells under each: text from a CSV file, or any JSON value."""
    lines: Sequence[int]
    """Where each row is in the file."""

    def get(self, name: str) -> list[Any] | None:
        """Return the cells under ``name``, in any letter case, or None if there is no such column."""
        found = [cells for heading, cells in zip(self.header, self.columns, strict=True) if heading.lower() == name]
        if len(found) > 1:
            raise OutputError(f"the model's output has two columns named {name}")
        return found[0] if found else None

    def needed(self, name: str) -> list[Any]:
        """Return the cells under ``name``. Raises ``OutputError`` if there is no such column."""
        cells = self.get(name)
        if cells is None:
            raise OutputError(f"the model's output has no column named {name}", f"its columns: {some(self.header, 20)}")
        return cells

    def numbers(self, name: str, cells: Sequence[Any], *, probability: bool = False) -> list[float]:
        """Read the ``cells`` of the column ``name`` as finite numbers, or as numbers from 0 to 1.

        Raises:
            OutputError: If a cell is anything else.
        """
        values = [number_in(cell) for cell in cells]
        least, most = (0, 1 + 1e-6) if probability else (-1e150, 1e150)  # beyond these, a square would overflow
        if (at := next((at for at, value in enumerate(values) if not least <= value <= most), None)) is not None:
            fault = "no probability. Each needs a number from 0 to 1" if probability else "missing or no finite number"
            detail = f"line {self.lines[at]}: {name} is {str(cells[at])[:40]!r}"
            raise OutputError(f"the model's column {name} has a cell that is {fault}", detail)
        return [min(value, 1.0) for value in values] if probability else values


def number_in(cell: Any) -> float:
    """Return the number that a cell holds, with a decimal comma or a per cent sign too, or else NaN."""
    try:
        return float(cell)
    except (TypeError, OverflowError):
        return math.nan
    except ValueError:
        text = cell.replace(",", ".").replace("−", "-")
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return math.nan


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

    def quotable(self, text: str) -> bool:
        """Return True if a message may repeat ``text``, which the model wrote."""
        return len(text) <= _LONGEST_QUOTED and self.may_quote(text)

    def table(self) -> CallTable:
        """Read the output as a table.

        Raises:
            OutputError: If it is none, is too large, or has not exactly one row for each sample.
        """
        # A link would have this process, which is outside the sandbox, read what the model cannot.
        if os.path.realpath(self.path) != str(self.path) or not self.path.is_file():
            raise OutputError("the model wrote no file at {output}")
        most_bytes = OUTPUT_BYTES + OUTPUT_BYTES_A_SAMPLE * len(self.names)
        if self.path.stat().st_size > most_bytes:
            raise OutputError(f"the model's output is larger than the limit of {most_bytes:,} bytes")
        most_lines = OUTPUT_LINES + 2 * len(self.names)  # each would cost memory, however short
        if sum(max(chunk.count(b"\n"), chunk.count(b"\r")) for chunk in chunks_of(self.path)) > most_lines:
            raise OutputError(f"the model's output has more than the limit of {most_lines:,} lines")
        try:
            table = read_table(self.path, (self.id_column,), max_bytes=most_bytes)
            rows = self._one_row_each(table.rows)
        except OutputError:
            raise
        except InputError as error:
            raise OutputError(f"the model's output is not a CSV file with a column {self.id_column}", error) from None
        kept = [at for at, name in enumerate(table.header) if name.lower() != self.id_column.lower()]
        columns = [[row.cells[at] for row in rows] for at in kept]
        return CallTable([table.header[at] for at in kept], columns, [row.line for row in rows])

    def _one_row_each(self, rows: Sequence[CsvRow]) -> list[CsvRow]:
        keys = [name.lower() for name in self.names]
        by_stem = {key.partition(".")[0]: key for key in keys}
        written = [PureWindowsPath(row[self.id_column]).name.lower() for row in rows]
        by_name = {by_stem.get(name, name): row for name, row in zip(written, rows, strict=True)}
        faults = {
            "missing": [key for key in keys if key not in by_name],
            "for no sample": sorted(by_name.keys() - set(keys)),
        }
        told = [f"{count(len(names), 'row')} {fault}" for fault, names in faults.items() if names]
        if repeats := len(rows) - len(by_name):
            told.append(f"{count(repeats, 'row')} repeated")
        if told:
            detail = "; ".join(f"{fault}: {some(names)}" for fault, names in faults.items() if names)
            message = f"the model's output needs one row for each sample in {{inputs}}, and has {', '.join(told)}"
            raise OutputError(message, detail)
        return [by_name[key] for key in keys]

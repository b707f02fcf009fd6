"""Opening a user's table: its format by its extension, and its header by the columns that it must have."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from ledger.base import json_lines, lfs, tables
from ledger.base.delimited import Delimited
from ledger.base.parquet import Parquet
from ledger.base.table_blocks import RowBlock, RowError, TableForm
from ledger.base.text import tidy
from ledger.base.wording import some
from ledger.errors import InputError, UsageError

FORMS: dict[str, type[TableForm]] = {
    ".csv": Delimited,
    ".tsv": Delimited,
    ".tab": Delimited,
    ".txt": Delimited,
    ".jsonl": json_lines.JsonLines,
    ".ndjson": json_lines.JsonLines,
    ".parquet": Parquet,
    ".pq": Parquet,
}
SUFFIXES = tuple(FORMS)


@dataclass(frozen=True)
class TableFile:
    """A table on disk. Its rows are read anew, in blocks, each time that they are needed."""

    path: Path
    form: TableForm

    @property
    def header(self) -> list[str]:
        """The names of its columns. One that has none is named by its position, as ``column1``."""
        return self.form.header

    def blocks(self) -> Iterator[RowBlock]:
        """Yield its rows. Raises ``InputError``, with the place, at one that cannot be read."""
        with _explaining(self.path), self.path.open("rb") as stream:
            yield from self.form.read(stream)

    def named(self, name: str) -> str:
        """Return the column that ``name`` means, in any letter case. Raises ``InputError`` if there is not one."""
        found = [each for each in self.header if each == name]
        found = found or [each for each in self.header if tidy(each).casefold() == tidy(name).casefold()]
        if len(found) != 1:
            raise InputError(f"{self.path} has no column {name!r}. Its columns are {some(self.header, 30)}.")
        return found[0]


def open_table(path: Path, wanted: Sequence[str] = (), encoding: str | None = None) -> TableFile:
    """Find how a table is written.

    Args:
        path: A CSV, TSV, JSON Lines or Parquet file.
        wanted: Columns that it must have. They tell a CSV file's header from a title above it.
        encoding: Its encoding, if it is not UTF-8 and has no byte order mark.

    Raises:
        InputError: If it is no such table.
    """
    kind = FORMS.get(path.suffix.lower())
    if kind is None:
        raise InputError(f"{path} is neither a folder nor a table. Save a table as .csv, .tsv, .jsonl or .parquet.")
    form: TableForm
    with _explaining(path), path.open("rb") as stream:
        head = stream.read(lfs.HEAD_BYTES)
        stream.seek(0)
        if lfs.is_lfs_pointer(head):
            raise InputError(f"{path} is a Git LFS pointer, not the table itself. {lfs.WAY_OUT}")
        marked = json.detect_encoding(head)
        encoding = _known(encoding or marked) if marked == "utf-8" else marked
        if kind is Parquet:
            form = Parquet.of(stream)
        elif kind is Delimited:
            form = _delimited(path, wanted, encoding)
        else:
            keys = dict.fromkeys(name for _, row in json_lines.objects(stream, encoding) for name in row)
            form = json_lines.JsonLines(list(keys), encoding)
    if repeated := [name for name, times in Counter(form.header).items() if times > 1]:
        raise InputError(f"{path} has several columns named {some(repeated)}. Give each its own name.")
    return TableFile(path, form)


def _known(encoding: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise UsageError(f"--encoding {encoding} is not known. Give one such as windows-1252 or shift_jis.") from None
    return encoding


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        raise InputError(f"in {path}, {error}") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not text in the expected encoding. Save it as UTF-8, or name its encoding, as in "
            "--encoding windows-1252."
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check its path.") from None


def _delimited(path: Path, wanted: Sequence[str], encoding: str) -> Delimited:
    with path.open(encoding=encoding, newline="") as text:
        lines = list(islice(text, tables.LINES_SEARCHED))
    number, separator, _ = tables.find_header(path, iter(lines), wanted or _likely_names(lines))
    form = Delimited([], {}, separator, separator != "\t" or _has_valid_quotes(path, encoding), encoding, number)
    try:
        written, _ = form.split(lines[number - 1], iter(()))
    except csv.Error:
        raise RowError(f"line {number}, the header, is not valid CSV. Put each column's name on one line.") from None
    header = [tidy(name) or f"column{at}" for at, name in enumerate(form.values(written), 1)]
    return replace(form, header=header, headings=dict(zip(header, written, strict=True)))


def _likely_names(lines: list[str]) -> list[str]:
    """The names on the first line that fills more than half as many cells as any does, which a title does not."""
    separator = max(tables.SEPARATORS, key="".join(lines).count)
    rows = [list(filter(str.strip, row)) for row in csv.reader(io.StringIO("".join(lines)), delimiter=separator)]
    return next((row for row in rows if 2 * len(row) > max(map(len, rows))), [])


def _has_valid_quotes(path: Path, encoding: str) -> bool:
    """Spreadsheets, R and pandas quote the cells of a TSV file. Most other programs write quotes as they come."""
    csv.field_size_limit(1 << 30)
    with path.open(encoding=encoding, newline="") as text:
        try:
            for _ in csv.reader(text, delimiter="\t", strict=True):
                pass
        except csv.Error:
            return False
    return True

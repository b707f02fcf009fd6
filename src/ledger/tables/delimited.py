"""CSV and TSV files, as spreadsheets and programs save them.

Arrow reads a regular file, in which every row has the header's number of cells and all quotes are in order. Python's
``csv`` is slower, but can say on which line a row starts. It reads any other file, and finds the lines for messages.

``find_header`` and ``named_columns`` find a header among titles, and name the columns under it. Sheets and Parquet use
them too. ``CsvWriter`` writes the CSV files that people open, so that a spreadsheet takes no cell for a formula.
"""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TextIO

from ledger._util import durable
from ledger._util.text import count, tidy
from ledger._util.types import np, pa, pc
from ledger.tables.table import (
    FORMULA,
    Column,
    Columns,
    Form,
    Table,
    TableError,
    heading_key,
    one_array,
    text_bytes,
    unpadded,
)

LINES_SEARCHED = 50
_BLANK = r"^[\s\x{a0}\x1a]*$"

_SEPARATORS = ",;\t| "
_MOST_COLUMNS = 1_000_000

Ragged = Literal["refuse", "pad", "fit"]
"""What becomes of a row with too few or too many cells. ``pad`` fills a short one, and ``fit`` also cuts a long one."""

_HEAD_BYTES = 1 << 20
_CELLS_AT_ONCE = 500_000
_DECIMAL_COMMA = re.compile(rb'(?:^|[;\t|])"?-?[\d.]*\d,\d+"?(?:[;\t|]|\r?$)', re.MULTILINE)
_LINE_END = re.compile(rb"\r\n?|\n")


@dataclass(frozen=True)
class Delimited(Form):
    """A table of text with a separator. It is always written as UTF-8, with the header on the first line."""

    separator: str = ","
    quoted: bool = True
    """False for a TSV file in which a double quote is a letter like any other."""
    headings: dict[str, str] = field(default_factory=dict)
    """How to write each column's name, where that is not the name itself."""

    has_null = False

    def read_back(self, data: bytes, names: Sequence[str]) -> Columns:
        return dict(zip(names, self.regular_cells(data, 0, len(names), skip=1), strict=True))

    def regular_cells(self, data: bytes, start: int, width: int, skip: int = 0) -> list[Column]:
        """Read the rows from the byte ``start``, but for the first ``skip``. Raises Arrow's error if one is ragged."""
        import pyarrow.csv

        names = [str(at) for at in range(width)]
        # Each block costs some time for each column, and must hold a whole row.
        block_size = min(max(len(data) - start, 1 << 20), 1 << 30)
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data).slice(start)),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block_size),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator, quote_char='"' if self.quoted else False, newlines_in_values=self.quoted
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        return [one_array(column).slice(skip) for column in table.columns]

    def write(self, names: Sequence[str], parts: Iterable[Columns]) -> Iterator[bytes]:
        plain = self.with_quotes(pa.array(names, pa.string())).to_pylist()
        headings = [self.headings.get(name, heading) for name, heading in zip(names, plain, strict=True)]
        yield f"{self.separator.join(headings)}\n".encode()
        for part in parts:
            cells = [self.with_quotes(part[name].cast(pa.string()).fill_null("")) for name in names]
            cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "")
            yield bytes(text_bytes(pc.binary_join_element_wise(*cells, self.separator)))

    def with_quotes(self, texts: Column) -> Column:
        """Return some cells as they are written, with quotes around those that need them."""
        if not self.quoted:
            return texts
        special = f'{self.separator}"\r\n'
        every = bytes(text_bytes(texts))
        if self.separator != " " and not any(letter in every for letter in special.encode()):
            return texts
        pattern = f"[{special}]"
        if self.separator == " ":  # between spaces, an empty cell would vanish
            pattern += "|^$"
        needed = pc.match_substring_regex(texts, pattern)
        return pc.if_else(
            needed, pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', ""), texts
        )

    def values(self, column: Column) -> list[Any]:
        return list(column.to_pylist())


def read(source: object, text: Callable[[], bytes], wanted: Collection[str], ragged: Ragged) -> Table:
    """Read a CSV or TSV file.

    Args:
        source: Its path, for messages.
        text: Gives its text as UTF-8. It is called again if a message needs a line, so that no copy need be kept.
        wanted: Names that its header should have. They tell the header from a title, and settle the separator.
        ragged: What becomes of a row with too few or too many cells.

    Raises:
        TableError: If it is empty, or a row cannot be read.
    """
    csv.field_size_limit(1 << 30)
    data = text()
    body = _Body.below_header(source, data, wanted, ragged)
    cells = body.cells(data)
    columns, naming = named_columns(body.headings, cells)
    written = body.form.with_quotes(pa.array(body.headings, pa.string())).to_pylist()
    headings = {name: each for name, each in zip(column_names(body.headings), written, strict=True) if name != each}
    lines = cache(lambda: [line for line, _ in body.rows(text())])
    table = Table.of(source, replace(body.form, headings=headings), columns, lines=lines, place_word="line", **naming)
    if body.form.separator != "," and _DECIMAL_COMMA.search(data, body.start, body.start + _HEAD_BYTES):
        table = replace(table, has_decimal_commas=True)
    if not body.form.quoted:
        table.notes.append(
            f"The double quotes in {source} do not all enclose whole cells, so all were read as letters."
        )
    return table.only(rows_of_data(body.headings, cells))


@dataclass(frozen=True)
class _Body:
    """Where the rows of a file begin, and how they are written."""

    source: object
    form: Delimited
    headings: list[str]
    start: int
    """The position of the first byte after the header."""
    lines_before: int
    ragged: Ragged
    has_plain_quotes: bool
    """False if a quote follows a space, as in ``a, "b"``, or is out of order."""

    @classmethod
    def below_header(cls, source: object, data: bytes, wanted: Collection[str], ragged: Ragged) -> "_Body":
        head = _first_lines(data)
        if any(max(map(line.count, _SEPARATORS[:-1])) >= _MOST_COLUMNS for line in head):
            raise TableError(source, f"there are more than {_MOST_COLUMNS:,} columns. Keep only those that are used.")
        separator, position = _separator_and_header(head, wanted, may_guess_spaces=ragged == "fit")
        headings, used = _record_at(head, position, separator)
        if not any(map(str.strip, headings)):
            raise TableError(source, "there is no header: the file is empty. It needs a header, and then the rows.")
        start = len("".join(head[: position + used]).encode())
        # R gives its row names no heading, and quotes them. A decimal comma would also make a row one cell longer.
        below = [at for at in range(position + used, len(head)) if head[at].strip()]
        if below and (ragged == "fit" or all(head[at].startswith('"') for at in below)):
            rows = (_record_at(head, at, separator)[0] for at in below)
            if all(len(row) == len(headings) + 1 and (row[-1] or ragged == "fit") for row in rows):
                headings = ["", *headings]
        has_quotes = data.find(b'"', start) >= 0
        is_plain = not has_quotes or _quotes_are_in_order(data, start, separator)
        body = cls(source, Delimited(separator), headings, start, position + used, ragged, is_plain)
        if has_quotes and body._has_raw_quotes(data):
            return replace(body, form=Delimited(separator, quoted=False), has_plain_quotes=True)
        return body

    def _has_raw_quotes(self, data: bytes) -> bool:
        """Spreadsheets, R and pandas quote the cells of a TSV file. Most other programs write quotes as they come.

        Two such quotes can seem to enclose one cell of several lines. But then each line is a whole row by itself.
        """
        if self.form.separator != "\t":
            return False
        if not self.has_plain_quotes:
            return True
        with suppress(pa.ArrowInvalid):
            lines = len(Delimited("\t", quoted=False).regular_cells(data, self.start, len(self.headings))[0])
            try:
                return lines != len(self.form.regular_cells(data, self.start, len(self.headings))[0])
            except pa.ArrowInvalid:
                return True
        return False

    def cells(self, data: bytes) -> list[Column]:
        """Return the cells of each column, with any empty rows."""
        width = len(self.headings)
        if self.has_plain_quotes and self.form.separator != " ":
            with suppress(pa.ArrowInvalid):
                return self.form.regular_cells(data, self.start, width)
        rows = (cells for _, cells in self.rows(data))
        chunks: list[list[Column]] = [[] for _ in range(width)]
        size = 0
        while some := list(islice(rows, max(_CELLS_AT_ONCE // width, 100))):
            size += len(some) * width
            if size > len(data) + 100 * _CELLS_AT_ONCE:
                raise TableError(self.source, "most rows have far fewer cells than the header.")
            for column, cells in zip(chunks, zip(*some, strict=True), strict=True):
                column.append(pa.array(cells, pa.string()))
        return [one_array(pa.chunked_array(column, pa.string())) for column in chunks]

    def rows(self, data: bytes) -> Iterator[tuple[int, list[str]]]:
        """Yield the line on which each row starts, with one cell for each column."""
        stream = io.BytesIO(data)
        stream.seek(self.start)
        separator = self.form.separator
        reader = csv.reader(
            io.TextIOWrapper(stream, "utf-8", newline=""),
            delimiter=separator,
            quoting=csv.QUOTE_MINIMAL if self.form.quoted else csv.QUOTE_NONE,
            skipinitialspace=separator == " " or not self.has_plain_quotes,
            strict=self.ragged != "fit",
        )
        width = len(self.headings)
        line = self.lines_before + 1
        try:
            for cells in reader:
                if len(cells) == width:
                    yield line, cells
                elif any(cell.strip(" \t\xa0\x1a") for cell in cells):
                    yield line, self._fitted(line, cells)
                line = self.lines_before + reader.line_num + 1
        except csv.Error as error:
            raise TableError(self.source, f"line {line} is not valid CSV ({error}). Check its double quotes.") from None

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        width = len(self.headings)
        is_short = len(cells) < width and self.ragged == "refuse"
        is_long = any(map(str.strip, cells[width:])) and self.ragged != "fit"
        if is_short or is_long:
            raise TableError(
                self.source,
                f"line {line} has {count(len(cells), 'cell')} under a header of {width}. Give every row a cell for "
                f"each column, with double quotes around a value that holds {self.form.separator!r}.",
            )
        return cells[:width] + [""] * (width - len(cells))


def _first_lines(data: bytes) -> list[str]:
    """The lines among which the header is sought, with their ends. Two are enough of a very wide table."""
    lines: list[str] = []
    start = 0
    while start < len(data) and len(lines) < LINES_SEARCHED + 10 and (start < _HEAD_BYTES or len(lines) < 2):
        found = _LINE_END.search(data, start)
        end = found.end() if found else len(data)
        lines.append(data[start:end].decode())
        start = end
    return lines


def _record_at(lines: list[str], position: int, separator: str) -> tuple[list[str], int]:
    """The cells of the row that starts on a line, and how many lines it takes. Quotes out of order are letters."""
    reader = csv.reader(lines[position:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader, []), reader.line_num
    except csv.Error:
        return lines[position].rstrip("\r\n").split(separator), 1


def _separator_and_header(lines: list[str], wanted: Collection[str], may_guess_spaces: bool) -> tuple[str, int]:
    """The separator that shows the most ``wanted`` names, or else that divides the most lines evenly."""
    best: tuple[Any, ...] = ()
    chosen = (",", 0)
    for separator in _SEPARATORS:
        if separator != "," and not any(separator in line for line in lines):
            continue
        rows = [_record_at(lines, at, separator)[0] for at in range(min(len(lines), LINES_SEARCHED))]
        position, found = find_header(rows, wanted)
        widths = Counter(len(row) for row in rows[position:] if row)
        width, times = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
        is_even = width > 1 and times >= 0.6 * widths.total()
        # Any title has spaces, so they count only where they give a table with the names, and no other separator does.
        if separator == " " and not (is_even and (found or may_guess_spaces)):
            continue
        fit = (found, is_even, separator != " ", is_even and len(rows[position]) == width, times, width)
        if fit > best:
            best = fit
            chosen = (separator, position)
    return chosen


def _quotes_are_in_order(data: bytes, start: int, separator: str) -> bool:
    """True if each quote that opens a cell is closed at that cell's end. Arrow would pass over one that is not."""
    ends = rf"{separator}\r\n"
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^ "{ends}][^{ends}]*)?)'
    offsets = pa.array([start, len(data)], pa.int64()).buffers()[1]
    text = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])
    return bool(pc.match_substring_regex(text, rf"\A(?:{cell}[{ends}])*{cell}\x1a*\z")[0].as_py())


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> tuple[int, int]:
    """Return the position of the header among a table's first ``rows``, and how many ``wanted`` names it has.

    It is the first row with the most of those names. Of such rows, one that is mostly empty is taken for a title.
    """
    keys = {heading_key(name) for name in wanted}
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    widest = max(filled, default=0)
    best = (-1, False)
    position = 0
    for at, row in enumerate(rows):
        found = len(keys.intersection(map(heading_key, row))) if keys else 0
        fit = (found, 2 * filled[at] > widest)
        if fit > best and filled[at]:
            best = fit
            position = at
        if best == (len(keys), True):
            break
    return position, max(best[0], 0)


def named_columns(headings: Sequence[str], cells: Sequence[Column]) -> tuple[dict[str, Column], dict[str, Any]]:
    """Give each column of ``cells`` its name. Returns them, and the fields of their ``Table`` that tell of names."""
    names = column_names(headings)
    columns: dict[str, Column] = {}
    for name, column in zip(names, cells, strict=True):
        columns.setdefault(name, column)
    unnamed = {name for name, heading in zip(names, headings, strict=True) if not unpadded(heading)}
    return columns, {"unnamed": unnamed, "repeated": {name for name, times in Counter(names).items() if times > 1}}


def column_names(headings: Sequence[str]) -> list[str]:
    """Return the names of the columns under some ``headings``. One that has none is named by its position."""
    return [tidy(unpadded(heading)) or f"column{at}" for at, heading in enumerate(headings, 1)]


def rows_of_data(headings: Sequence[str], cells: Sequence[Column]) -> Sequence[int]:
    """Return the positions of the rows that are not empty, and are no repeat of the header."""
    size = len(cells[0])
    is_blank = np.ones(size, bool)
    is_header = np.ones(size, bool)
    for heading, column in zip(headings, cells, strict=True):
        if is_blank.any():
            is_blank &= pc.match_substring_regex(column, _BLANK).to_numpy(zero_copy_only=False)
        if is_header.any():
            is_header &= pc.equal(column, heading).to_numpy(zero_copy_only=False)
    return np.flatnonzero(~(is_blank | is_header))  # type: ignore[return-value]


_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


class CsvWriter:
    """Writes CSV in which no text can be taken for a formula: such a cell gets a leading apostrophe."""

    def __init__(self, stream: TextIO, header: Sequence[str]) -> None:
        self._stream = stream
        self.writerow(header)

    def writerow(self, cells: Iterable[object]) -> None:
        """Write one row. None becomes an empty cell, and a list or a mapping becomes JSON."""
        self._stream.write(",".join(map(_written, cells)) + "\n")

    def writerows(self, rows: Iterable[Iterable[object]]) -> None:
        for cells in rows:
            self.writerow(cells)


def columns_with_formulas(table: Table) -> list[str]:
    """Return the columns of a CSV or TSV table in which a spreadsheet could take some cell for a formula."""
    found = []
    for name, column in table.columns.items():
        cells = table.form.plain(column)
        if cells is None:
            cells = pa.array(table.values(name), pa.large_string())
        suspect = cells.filter(pc.match_substring_regex(cells, rf"^{FORMULA.pattern}\s*\S"))
        if pc.any(pc.invert(pc.match_substring_regex(suspect, rf"^\s*{_NUMBER.pattern}\s*$"))).as_py():
            found.append(name)
    return found


def _written(cell: object) -> str:
    if isinstance(cell, (float, int)):
        return str(cell)
    if isinstance(cell, (list, dict)):
        cell = json.dumps(cell, ensure_ascii=False)
    cell = "" if cell is None else str(cell)
    if FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        cell = "'" + cell
    # The csv module quotes only its own separator, but a spreadsheet may split on any, and so lay a formula bare.
    if re.search('[",;\t\r\n]', cell):
        return '"' + cell.replace('"', '""') + '"'
    return cell


@contextmanager
def writing_csv(path: str | Path, header: Sequence[str]) -> Iterator[CsvWriter]:
    """Yield a writer for a UTF-8 CSV file with this header. The file appears only if the block succeeds."""
    with durable.replacing(Path(path)) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
        try:
            yield CsvWriter(text, header)
        finally:
            text.detach()


def csv_text(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Return a header and rows as the text that ``CsvWriter`` writes."""
    text = io.StringIO()
    CsvWriter(text, header).writerows(rows)
    return text.getvalue()

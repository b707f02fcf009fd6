"""CSV files as spreadsheets save them, and CSV files that are safe to open in one. Every cell is text."""

import codecs
import csv
import io
import itertools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from ledger.base import durable, lfs
from ledger.base.hashing import CHUNK
from ledger.base.wording import count, some
from ledger.errors import InputError, UsageError

MAX_BYTES = 256 << 20
MAX_COLUMNS = 16_384
LINES_SEARCHED = 50
SEPARATORS = ",;\t|"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Apostrophes are included so that a cell which already begins with one comes back as it was written.
_FORMULA = re.compile(r"'*\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


class MissingColumnsError(InputError):
    """No line of a table names the columns that are needed."""


@dataclass(frozen=True)
class _Layout:
    path: Path
    positions: dict[str, list[int]]

    def position(self, name: str) -> int | None:
        found = self.positions.get(_key(name), [])
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name}. Keep one of them.")
        return found[0] if found else None


@dataclass(frozen=True, slots=True)
class CsvRow:
    """One row of a CSV file, with the line on which it starts. ``row[name]`` is the cell in that column."""

    line: int
    cells: list[str]
    """One for each name of the header, without the spaces around it."""
    _layout: _Layout

    def __getitem__(self, name: str) -> str:
        cell = self.get(name)
        if cell is None:
            raise KeyError(name)
        return cell

    def get(self, name: str) -> str | None:
        """Return the cell in the column ``name``, in any letter case, or None if there is no such column."""
        position = self._layout.position(name)
        return None if position is None else self.cells[position]


@dataclass(frozen=True)
class CsvTable:
    """A CSV file as ``read_table`` read it. ``name in table`` is true if it has that column."""

    header: list[str]
    rows: list[CsvRow]
    encoding: str
    """What the file was decoded as."""
    guessed: bool
    """True if neither the file nor the user named that encoding, so that letters outside ASCII may be wrong."""
    notes: list[str]
    """A sentence for the user that names the encoding, unless it is UTF-8 or the one that they gave."""
    _layout: _Layout

    def __contains__(self, name: str) -> bool:
        return self._layout.position(name) is not None

    def other_columns(self, used: Iterable[str]) -> list[tuple[str, list[str]]]:
        """Return the name, as written, and the cells of each column other than ``used``."""
        taken = {self._layout.position(name) for name in used}
        return [
            (name, [row.cells[position] for row in self.rows])
            for position, name in enumerate(self.header)
            if position not in taken
        ]

    def unused(self, used: Iterable[str]) -> list[str]:
        """Return the names, for a message, of the columns other than ``used``. Blank columns are left out."""
        taken = {self._layout.position(name) for name in used}
        return [
            name or f"number {position + 1}, with no name"
            for position, name in enumerate(self.header)
            if position not in taken and (name or any(row.cells[position] for row in self.rows))
        ]


def read_table(
    path: str | Path,
    required: Sequence[str],
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    max_bytes: int = MAX_BYTES,
) -> CsvTable:
    """Read a table whose header has the ``required`` names.

    The header is the first line that holds those names, which also settles the separator. Titles above it, empty rows
    and repeats of the header are passed over.

    Args:
        path: The file.
        required: The columns that it must have.
        columns: Maps our names for columns to the file's own.
        encoding: The file's encoding, if it is not UTF-8 and has no byte order mark. Windows-1252 by default.
        max_bytes: The largest file to accept.

    Returns:
        The header and the rows. Show its ``notes`` to the user.

    Raises:
        InputError: If the file cannot be read as such a table.
        UsageError: If ``encoding`` is not the name of one.
    """
    path = Path(path)
    aliases = {_key(ours): _key(theirs) for ours, theirs in (columns or {}).items()}
    wanted = {aliases.get(_key(name), _key(name)) for name in required} | set(aliases.values())
    text, used = _decode(path, _read_bytes(path, max_bytes), encoding)
    lines = io.StringIO(text, newline="")
    header_line, separator, header = find_header(path, lines, wanted)
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(header):
        positions.setdefault(_key(name), []).append(position)
    layout = _Layout(path, positions | {ours: positions[theirs] for ours, theirs in aliases.items()})
    rows = [CsvRow(line, cells, layout) for line, cells in _rows(path, lines, separator, header, header_line)]
    guessed = encoding is None and not used.startswith("utf")
    notes = []
    if guessed:
        notes.append(f"{path} is not UTF-8, so {used} was assumed. If letters come out wrong, give --encoding.")
    elif encoding is None and used != "utf-8":
        notes.append(f"Read {path} as {used}, as its byte order mark says.")
    return CsvTable(header, rows, used, guessed, notes, layout)


def stream_table(
    path: Path, first_of: Sequence[str], max_bytes: int
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """Read a table as ``read_table`` does, but row by row. Its header needs one of the names ``first_of``.

    Returns:
        The header, and each row's line with its cells.
    """
    csv.field_size_limit(1 << 30)
    data = _decode(path, _read_bytes(path, max_bytes), None)[0].encode()
    for name in first_of:
        lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
        with suppress(*([] if name == first_of[-1] else [MissingColumnsError])):
            header_line, separator, header = find_header(path, lines, [name])
            break
    return header, _rows(path, lines, separator, header, header_line)


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as stream:
            # In blocks, since a pipe has no size, and one read would reserve memory for the whole limit.
            blocks = itertools.islice(iter(lambda: stream.read(CHUNK), b""), max_bytes // CHUNK + 1)
            data = b"" if path.stat().st_size > max_bytes else b"".join(blocks)
        too_large = max(len(data), path.stat().st_size) > max_bytes
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Give the path of a CSV file.") from error
    if too_large:
        raise InputError(
            f"{path} is larger than the limit of {max_bytes:,} bytes. Keep only the columns that are used."
        )
    if data.startswith(_WORKBOOKS):
        raise InputError(f"{path} is a workbook or an archive, not a CSV file. Save it as CSV UTF-8.")
    if lfs.is_lfs_pointer(data):
        raise InputError(f"{path} is a Git LFS pointer, not the table itself. {lfs.WAY_OUT}")
    if not data:
        raise _empty(path)
    return data


def _decode(path: Path, data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, and the name of the encoding that gave it."""
    from bs4.dammit import UnicodeDammit

    other = encoding or "windows-1252"
    try:
        "".encode(other)
    except (LookupError, ValueError):
        raise UsageError(f"--encoding {other} is not known. Give one such as windows-1250 or shift_jis.") from None
    codec = codecs.lookup(other).name
    # A byte order mark decides, and then the first of these that fits: a guess from statistics would garble names.
    decoded = UnicodeDammit(data, user_encodings=[other] if codec.startswith("utf") else ["utf-8", other])
    text = decoded.unicode_markup
    used = decoded.original_encoding or other
    is_expected = used.startswith("utf") or codecs.lookup(used).name == codec
    if text is None or "\0" in text or decoded.contains_replacement_characters or not is_expected:
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or {encoding or 'Windows-1252'}. "
            "Save it as CSV UTF-8, or give its encoding with --encoding."
        )
    return text.rstrip("\x1a"), used


def _empty(path: Path) -> InputError:
    return InputError(f"{path} is empty. It needs a header, and a row for each file.")


def find_header(path: Path, lines: Iterator[str], names: Iterable[str]) -> tuple[int, str, list[str]]:
    """Return the number, the separator and the cells of the first of a file's ``lines`` that holds these ``names``.

    Raises:
        InputError: If there is none.
    """
    wanted = {_key(_cell(name)) for name in names}
    closest: tuple[int, int, list[str]] = (0, 0, [])
    for number, line in enumerate(itertools.islice(lines, LINES_SEARCHED), 1):
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            if line.count(separator) >= MAX_COLUMNS:
                raise InputError(f"{path} has more than {MAX_COLUMNS:,} columns. Keep only those that are used.")
            try:
                names = [_cell(name) for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            except csv.Error:
                continue
            found = wanted & {_key(name) for name in names}
            if found == wanted and any(names):
                return number, separator, names
            named = [name[:40] for name in names if name]
            closest = max(closest, (len(found), len(named), named), key=lambda candidate: candidate[:2])
    if not closest[2]:
        raise _empty(path)
    raise MissingColumnsError(
        f"{path} has no header with the columns {', '.join(sorted(wanted))}. "
        f"The closest line has: {some(closest[2], 8)}. Add the header, or rename its columns."
    )


def _rows(
    path: Path, lines: Iterator[str], separator: str, header: list[str], header_line: int
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for written in reader:
            cells = [_cell(cell) for cell in written]
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}, has {count(len(cells), 'cell')} under a header of {len(header)}. "
                    f"Put double quotes around a value that holds {separator!r}."
                )
            if any(cells) and cells != header:
                yield line, (cells + [""] * (len(header) - len(cells)))[: len(header)]
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}, is not valid CSV ({error}). Check its double quotes.") from error


def _cell(written: str) -> str:
    cell = written.strip().strip("\ufeff\u200b")
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


class CsvWriter:
    """Writes CSV in which no text can be taken for a formula: such a cell gets a leading apostrophe.

    Args:
        stream: Where to write.
        header: The columns' names, which are written at once.
    """

    def __init__(self, stream: TextIO, header: Sequence[str]) -> None:
        self._stream = stream
        self.writerow(header)

    def writerow(self, cells: Iterable[object]) -> None:
        """Write one row. None becomes an empty cell, and a list or a mapping becomes JSON."""
        self._stream.write(",".join(map(_written, cells)) + "\n")

    def writerows(self, rows: Iterable[Iterable[object]]) -> None:
        """Write several rows."""
        for cells in rows:
            self.writerow(cells)


def _written(cell: object) -> str:
    if isinstance(cell, (float, int)):
        return str(cell)
    if isinstance(cell, (list, dict)):
        cell = json.dumps(cell, ensure_ascii=False)
    cell = "" if cell is None else str(cell)
    if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        cell = "'" + cell
    # The csv module quotes only its own separator, but a spreadsheet may split on any, and so lay a formula bare.
    return '"' + cell.replace('"', '""') + '"' if re.search('[",;\t\r\n]', cell) else cell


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

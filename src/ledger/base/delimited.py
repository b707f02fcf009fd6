"""CSV and TSV tables that are streamed, and written again cell for cell, with their quotes."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, tee
from typing import IO

from ledger.base.table_blocks import RowBlock, RowError, TableForm, in_order
from ledger.base.wording import count


@dataclass
class Delimited(TableForm):
    """A table of text with a separator. It is always written as UTF-8, with the header on the first line."""

    header: list[str]
    headings: dict[str, str]
    """Each column's name as it was written."""
    separator: str
    quoted: bool = True
    """False for a TSV file in which a double quote is a letter like any other."""
    encoding: str = "utf-8"
    header_line: int = 1

    def read(self, stream: IO[bytes]) -> Iterator[RowBlock]:
        """See ``TableForm``. Empty rows and repeats of the header are passed over."""
        with io.TextIOWrapper(stream, self.encoding, newline="") as text:
            rows = self._rows(text)
            while some := list(islice(rows, self.rows_a_block)):
                places, cells = zip(*some, strict=True)
                yield RowBlock(self, places, dict(zip(self.header, zip(*cells, strict=True), strict=True)))

    def _rows(self, text: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        width = len(self.header)
        headings = [self.headings[name] for name in self.header]
        blank = f' \t"\x1a{self.separator}\r\n'
        lines = islice(text, self.header_line, None)
        number = self.header_line
        for line in lines:
            start = number + 1
            try:
                cells, used = self.split(line, lines)
            except csv.Error as error:
                raise RowError(f"line {start} is not valid CSV ({error}). Check its double quotes.") from None
            number += used
            if cells == headings or (used == 1 and not line.lstrip(blank)):
                continue
            if len(cells) != width:
                if len(cells) < width or any(cells[width:]):
                    raise RowError(
                        f"line {start} has {count(len(cells), 'cell')} under a header of {width}. Give every row "
                        f"a cell for each column, with double quotes around a value that holds {self.separator!r}."
                    )
                del cells[width:]
            yield start, cells

    def split(self, line: str, more: Iterator[str]) -> tuple[list[str], int]:
        """Return the cells, with their quotes, of the row that starts on ``line``, and how many lines it takes."""
        parts = line.rstrip("\r\n").split(self.separator)
        if not self.quoted or '"' not in line:
            return parts, 1
        csv.field_size_limit(1 << 30)
        lines, used = tee(chain([line], more))
        reader = csv.reader(lines, delimiter=self.separator, strict=True)
        cells = next(reader)
        if reader.line_num == 1 and len(cells) == len(parts):
            return parts, 1
        # The csv module drops the quotes, so the text must say which cells had them.
        text = "".join(islice(used, reader.line_num))
        written = []
        at = 0
        for cell in cells:
            written.append(_in_quotes(cell) if text.startswith('"', at) else cell)
            at += len(written[-1]) + 1
        return written, reader.line_num

    def write(
        self, blocks: Iterable[RowBlock], names: Sequence[str], order: Sequence[int] | None = None
    ) -> Iterator[bytes]:
        """See ``TableForm``."""

        def lines(block: RowBlock) -> list[bytes]:
            columns = [self._converted(block.form, block.written[name]) for name in names]
            return [f"{row}\n".encode() for row in map(self.separator.join, zip(*columns, strict=True))]

        headings = [self.headings.get(name, self.from_texts([name])[0]) for name in names]
        yield f"{self.separator.join(headings)}\n".encode()
        yield from in_order(map(lines, blocks), order)

    def _converted(self, form: TableForm, written: Sequence[str]) -> Sequence[str]:
        is_alike = isinstance(form, Delimited) and (form.separator, form.quoted) == (self.separator, self.quoted)
        return written if is_alike else self.from_texts(form.values(written))

    def values(self, written: Sequence[str]) -> Sequence[str]:
        """See ``TableForm``."""
        if not self.quoted or '"' not in "".join(written):
            return written
        return [cell[1:-1].replace('""', '"') if cell.startswith('"') else cell for cell in written]

    def from_texts(self, texts: Sequence[str | None]) -> list[str]:
        """See ``TableForm``."""
        return [_in_quotes(text) if text and self._needs_quotes(text) else text or "" for text in texts]

    def _needs_quotes(self, text: str) -> bool:
        return self.quoted and (self.separator in text or '"' in text or "\n" in text or "\r" in text)


def _in_quotes(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'

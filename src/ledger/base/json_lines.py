"""JSON Lines tables: one object on each line. A cell keeps its own JSON text, and a key that was absent stays so."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

import msgspec

from ledger.base.table_blocks import RowBlock, RowError, TableForm, in_order

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
RawCells = Sequence[msgspec.Raw | None]


def objects(stream: IO[bytes], encoding: str) -> Iterator[tuple[int, dict[str, msgspec.Raw]]]:
    """Yield the number and the object of each line that is not blank. Raises ``RowError`` at any other line."""
    with io.TextIOWrapper(stream, encoding) as text:
        for number, line in enumerate(text, 1):
            if not line.isspace():
                try:
                    yield number, _object(line)
                except (ValueError, AttributeError, RecursionError):
                    raise RowError(f"line {number} is not one JSON object. Write one object on each line.") from None


def _object(line: str) -> dict[str, msgspec.Raw]:
    try:
        return _OBJECT.decode(line)
    except msgspec.DecodeError:  # Python writes NaN, which is not JSON
        return {name: msgspec.Raw(json.dumps(value)) for name, value in json.loads(line).items()}


@dataclass
class JsonLines(TableForm):
    """A table whose columns are the keys of its objects. It is always written as UTF-8."""

    header: list[str]
    encoding: str = "utf-8"

    def read(self, stream: IO[bytes]) -> Iterator[RowBlock]:
        """See ``TableForm``."""
        rows = objects(stream, self.encoding)
        while some := list(islice(rows, min(self.rows_a_block, 2000))):
            written = {name: [row.get(name) for _, row in some] for name in self.header}
            yield RowBlock(self, [number for number, _ in some], written)

    def write(
        self, blocks: Iterable[RowBlock], names: Sequence[str], order: Sequence[int] | None = None
    ) -> Iterator[bytes]:
        """See ``TableForm``."""

        def line(cells: RawCells) -> bytes:
            row = {name: cell for name, cell in zip(names, cells, strict=True) if cell is not None}
            return msgspec.json.encode(row) + b"\n"

        def lines(block: RowBlock) -> list[bytes]:
            return list(map(line, zip(*(block.written[name] for name in names), strict=True)))

        return in_order(map(lines, blocks), order)

    def values(self, written: RawCells) -> list[Any]:
        """See ``TableForm``."""
        return list(json.loads(b"[" + b",".join(b"null" if cell is None else cell for cell in written) + b"]"))

    def from_texts(self, texts: Sequence[str | None]) -> RawCells:
        """See ``TableForm``."""
        return [msgspec.Raw(json.dumps(text)) for text in texts]

"""A table as a stream of blocks of rows, whatever its format. Cells are kept as they were written."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, Any

CELLS_A_BLOCK = 100_000


class TableForm(ABC):
    """How one table is written: its format, its columns and, for text, its separator."""

    header: list[str]
    """The names of its columns."""

    @abstractmethod
    def read(self, stream: IO[bytes]) -> Iterator["RowBlock"]:
        """Yield the rows of ``stream``. Raises ``RowError`` at one that cannot be read."""

    @abstractmethod
    def write(
        self, blocks: Iterable["RowBlock"], names: Sequence[str], order: Sequence[int] | None = None
    ) -> Iterator[bytes]:
        """Yield a table with the columns ``names``. With ``order``, it has the rows at those positions."""

    @abstractmethod
    def values(self, written: Any) -> Sequence[Any]:
        """Return the cells of a column as texts, or as JSON values where the format has types."""

    @abstractmethod
    def from_texts(self, texts: Sequence[str | None]) -> Any:
        """Return a new column of this format."""

    def take(self, written: Any, positions: Sequence[int]) -> Any:
        """Return some cells of a column."""
        return [written[at] for at in positions]

    def place(self, number: int) -> str:
        """Return one of a block's ``places`` in words."""
        return f"line {number}"

    @property
    def rows_a_block(self) -> int:
        """How many rows are held in memory at once."""
        return CELLS_A_BLOCK // (len(self.header) + 1) + 1


class RowError(Exception):
    """A row cannot be read. The message begins with its place, and quotes no cell."""


@dataclass(frozen=True)
class RowBlock:
    """Some rows of a table, column by column."""

    form: TableForm
    places: Sequence[int]
    """The line on which each row starts, or its number where the format has no lines."""
    written: Mapping[str, Any]
    """Each column in the format's own terms."""

    def __len__(self) -> int:
        return len(self.places)

    def column(self, name: str) -> Sequence[Any]:
        """Return the cells of one column, as texts or JSON values."""
        return self.form.values(self.written[name])

    def only(self, positions: Sequence[int]) -> "RowBlock":
        """Return the rows at these rising ``positions``."""
        if len(positions) == len(self):
            return self
        written = {name: self.form.take(cells, positions) for name, cells in self.written.items()}
        return RowBlock(self.form, [self.places[at] for at in positions], written)

    def with_column(self, name: str, texts: Sequence[str | None]) -> "RowBlock":
        """Return the block with a column added or replaced."""
        return RowBlock(self.form, self.places, {**self.written, name: self.form.from_texts(texts)})


def in_order(blocks: Iterable[list[bytes]], order: Sequence[int] | None) -> Iterator[bytes]:
    """Join the lines of each block, or with ``order``, hold them all and yield those at its positions."""
    if order is None:
        yield from map(b"".join, blocks)
    else:
        lines = [line for block in blocks for line in block]
        yield from map(lines.__getitem__, order)

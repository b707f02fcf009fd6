"""The fingerprints of a table's rows: one hash for each cell. A short value can be guessed from its hash."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from ledger.base.table_blocks import RowBlock
from ledger.data.cell_hashes import Hashes, hash_cells
from ledger.data.rows import Rows

ColumnRole = Literal["value", "id", "target"]
_LAST_NUMBER = re.compile(r"(?<!\d)(\d{1,15})(?:\.0)?\s*$")


@dataclass(frozen=True, eq=False)
class ColumnPrints:
    """One column's hashes, in the order of the table's rows."""

    name: str
    """Its name in lower case, without punctuation."""
    role: ColumnRole
    """A column that counts the rows is an ``id`` too. A withheld column is a ``target``, since it may give one away."""
    from_one: bool
    """True if it numbers the rows from 0 or 1 without a gap, as any other table may do."""
    hashes: Hashes


@dataclass(frozen=True, eq=False)
class RowPrints:
    """The fingerprints of a table with ``size`` rows."""

    size: int
    columns: Sequence[ColumnPrints]

    @classmethod
    def of(
        cls,
        header: Sequence[str],
        blocks: Iterable[Sequence[Sequence[Any]]],
        id_column: str | None = None,
        targets: Collection[str] = (),
    ) -> Self:
        """Fingerprint a table, a block of rows at a time.

        Args:
            header: The names of its columns.
            blocks: Each has the cells of some rows, column by column.
            id_column: The column that names the rows, if that is known.
            targets: The columns that no model may see, if they are known.
        """
        builders = [_ColumnBuilder(name, name == id_column) for name in header]
        for block in blocks:
            for builder, cells in zip(builders, block, strict=True):
                builder.add(cells)
        columns = [builder.finish(builder.name in targets) for builder in builders]
        return cls(len(columns[0].hashes) if columns else 0, columns)

    @classmethod
    def of_set(cls, rows: Rows, blocks: Iterable[RowBlock]) -> Self:
        """Fingerprint some ``blocks`` of a set's table. Its groups are compared by their names, and left out here."""
        roles = rows.roles
        names = [name for name in rows.table.header if name != roles.group or name == roles.id]
        cells = ([block.column(name) for name in names] for block in blocks)
        return cls.of(names, cells, roles.id, {*roles.target, *roles.withhold})

    def only(self, positions: Sequence[int] | NDArray[np.intp]) -> Self:
        """Return the fingerprints of the rows at these positions."""
        rows = np.asarray(positions, np.intp)
        return type(self)(len(rows), [replace(column, hashes=column.hashes[rows]) for column in self.columns])

    def without_targets(self) -> Self:
        """Return the fingerprints of all but the targets and withheld columns. Only these may ever be handed over."""
        return type(self)(self.size, [column for column in self.columns if column.role != "target"])


class _ColumnBuilder:
    def __init__(self, name: str, is_id: bool) -> None:
        self.name = name
        self._is_id = is_id
        self._hashes = bytearray()  # it grows in place, where joining blocks would need twice the memory
        self._lowest = np.inf
        self._highest = -np.inf
        self._whole = True

    def add(self, cells: Sequence[Any]) -> None:
        hashes, numbers = hash_cells(cells)
        self._hashes += hashes.tobytes()
        if self._whole and self._is_id and np.isnan(numbers).any():  # such as P001
            numbers = np.array([float(found[1]) if (found := _LAST_NUMBER.search(str(c))) else np.nan for c in cells])
        self._whole = self._whole and bool((numbers == np.floor(numbers)).all())
        self._lowest = numbers.min(initial=self._lowest)
        self._highest = numbers.max(initial=self._highest)

    def finish(self, is_target: bool) -> ColumnPrints:
        hashes = np.frombuffer(self._hashes, np.uint64)
        span = self._highest - self._lowest + 1
        dense = self._whole and len(hashes) <= span <= 10 * len(hashes)
        distinct = dense and bool(np.diff(np.sort(hashes)).all())
        from_one = bool(distinct and span == len(hashes) and self._lowest in (0, 1))
        counts_rows = distinct and (len(hashes) >= 50 or (from_one and len(hashes) > 2))
        role: ColumnRole = "target" if is_target else "id" if self._is_id or counts_rows else "value"
        return ColumnPrints(re.sub(r"[\W_]", "", self.name.casefold()), role, from_one, hashes)

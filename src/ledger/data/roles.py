"""What the columns of a table or a label file are for, and which of its rows are meant."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ledger.base.text import loose, tidy
from ledger.errors import UsageError

MISSING = frozenset({"", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "#N/A", "#NV", "#VALUE!", "#REF!"})
"""An empty cell, also as R, pandas, databases and spreadsheets write one."""


@dataclass(frozen=True)
class Roles:
    """The columns that ``--id``, ``--target``, ``--group``, ``--withhold`` and ``--where`` name."""

    id: str | None = None
    target: Sequence[str] = ()
    group: str | None = None
    withhold: Sequence[str] = ()
    where: str | None = None
    """The column that selects rows."""
    wanted: Sequence[str] = ()
    """The values of ``where`` that select a row, as ``loose`` spells them."""

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Read the options of a set. Raises ``UsageError`` if ``where`` is not written as ``COLUMN=VALUE``."""
        where = options.get("where")
        column, _, values = (where or "").partition("=")
        if where is not None and not (column.strip() and _listed(values)):
            raise UsageError(f"--where cannot use {where!r}. Write it as in --where split=test or --where site=a,b.")
        return cls(
            id=options.get("id"),
            target=_listed(options.get("target")),
            group=options.get("group"),
            withhold=_listed(options.get("withhold")),
            where=column.strip() or None,
            wanted=[loose(value) for value in _listed(values)],
        )

    @property
    def named(self) -> list[str]:
        """Every column that is named."""
        return [name for name in (self.id, *self.target, self.group, *self.withhold, self.where) if name]

    def selects(self, cell: Any) -> bool:
        """Return True if a row with this ``cell`` in the column ``where`` is meant."""
        return loose(str(cell)) in self.wanted


def _listed(names: str | Sequence[str] | None) -> list[str]:
    parts = names.split(",") if isinstance(names, str) else names or ()
    return list(dict.fromkeys(name.strip() for name in parts if name.strip()))


def value_of(cell: Any) -> Any:
    """Return a cell without the spaces around it, or None if it is missing."""
    if isinstance(cell, str):
        return None if cell.strip() in MISSING else cell.strip()
    return None if isinstance(cell, float) and math.isnan(cell) else cell


def text_in(cell: Any) -> str:
    """Return a cell as the name of a sample, a group or a subgroup. A missing value gives an empty text."""
    value = value_of(cell)
    if isinstance(value, str):
        return tidy(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else json.dumps(value, ensure_ascii=False, default=str)

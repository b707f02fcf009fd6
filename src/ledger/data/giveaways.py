"""Finding a visible column that is a copy or a recoding of the target, so that a model could read its answers.

A column is named only if it agrees with the target in every row that is examined, and chance cannot explain that. A
strong predictor errs somewhere, and a column of unique values tells nothing by agreeing with itself.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from ledger.base.table_blocks import RowBlock
from ledger.data.roles import text_in

MOST_CELLS = 400_000
FEWEST_ROWS = 10
_BY_CHANCE = math.log(1e-6)
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}

Meanings = Sequence[Hashable]


class Examined:
    """Gathers the rows to examine: as many as fit in memory, with a share for each target, however rare.

    Args:
        visible: The columns that a model sees.
        target: The target's columns.
    """

    def __init__(self, visible: Sequence[str], target: Sequence[str]) -> None:
        self._target = target
        self._most = max(200, min(20_000, MOST_CELLS // (len(visible) + 1)))
        self._seen: Counter[str] = Counter()
        self._groups: list[str | None] = []
        self._cells: dict[str, list[Any]] = {name: [] for name in (*visible, *target)}

    def add(self, block: RowBlock, targets: Sequence[Any], groups: Sequence[str | None]) -> None:
        """Take what is wanted of a block, whose rows have these ``targets`` and ``groups``."""
        room = self._most - len(self._groups)
        positions: list[int] = []
        for at, target in enumerate(map(repr, targets) if room else ()):
            if len(positions) < room and self._seen[target] < self._most // 5:
                self._seen[target] += 1
                positions.append(at)
        if positions:
            chosen = block.only(positions)
            self._groups += [groups[at] for at in positions]
            for name, cells in self._cells.items():
                cells += chosen.column(name)

    def giveaways(self) -> list[str]:
        """Return the visible columns that give the target away, alone or together."""
        columns = {name: [_meaning(cell) for cell in cells] for name, cells in self._cells.items()}
        parts = [columns.pop(name) for name in self._target]
        whole = list(zip(*parts, strict=True))
        targets: list[Meanings] = [*parts, whole] if len(parts) > 1 else [*parts]
        found = [
            name
            for name, cells in columns.items()
            if any(
                _is_copy(cells, each) or self._decides(cells, each) or self._follows(cells, each) for each in targets
            )
        ]
        return found or self._indicators(columns, whole)

    def _indicators(self, columns: Mapping[str, Meanings], target: Meanings) -> list[str]:
        """The columns that together spell out the target, as one 0/1 column for each class does."""
        if len(set(target)) > len(target) // FEWEST_ROWS:
            return []
        names = [name for name, cells in columns.items() if len(set(cells)) == 2 and _is_function(target, cells)]
        together = list(zip(*(columns[name] for name in names), strict=True))
        return names if names and self._decides(together, target) else []

    def _independent(self, cells: Meanings, target: Meanings) -> list[tuple[Any, Any]]:
        """The pairs of a cell and a target. Equal pairs of one group count once, since one patient gave them all."""
        groups = (group or at for at, group in enumerate(self._groups))
        return [(cell, value) for _, cell, value in dict.fromkeys(zip(groups, cells, target, strict=True))]

    def _decides(self, cells: Meanings, target: Meanings) -> bool:
        """True for codes: each value of the column stands for one target, and is seen often enough to say so."""
        if not _is_function(cells, target):
            return False
        pairs = self._independent(cells, target)
        sizes = Counter(cell for cell, _ in pairs)
        shares = Counter(value for _, value in pairs)
        if len(sizes) > len(pairs) / (2 if len(sizes) == len(shares) else FEWEST_ROWS):
            return False
        chances = (sum((n / len(pairs)) ** size for n in shares.values()) for size in sizes.values())
        return sum(math.log(max(chance, 1e-300)) for chance in chances) < _BY_CHANCE

    def _follows(self, cells: Meanings, target: Meanings) -> bool:
        """True for a measured target in other units, on another scale, rounded or cut into bands."""
        if not isinstance(target[0], float) or len(set(target)) < FEWEST_ROWS:
            return False
        pairs = [pair for pair in self._independent(cells, target) if {*map(type, pair)} == {float}]
        if not any(_rises(pairs, sign) for sign in (1, -1)):
            return False
        ties = max(sum(math.lgamma(n + 1) for n in Counter(side).values()) for side in zip(*pairs, strict=True))
        return ties - math.lgamma(len(pairs) + 1) < _BY_CHANCE


def _meaning(cell: Any) -> Hashable:
    """A cell without its spelling: a number, a text in lower case, a list of these, or None if it is missing."""
    if isinstance(cell, list):
        return tuple(map(_meaning, cell))
    text = text_in(cell).casefold()
    try:
        number = _FLAGS[text] if text in _FLAGS else float(text.replace(",", "."))
    except ValueError:
        return text.rstrip(".") or None
    return number if math.isfinite(number) else text


def _is_function(cells: Meanings, target: Meanings) -> bool:
    first: dict[Hashable, Hashable] = {}
    return all(first.setdefault(cell, value) == value for cell, value in zip(cells, target, strict=True))


def _is_copy(cells: Meanings, target: Meanings) -> bool:
    """True if each cell that is filled in is the target, or one of its accepted answers."""
    copied: dict[Hashable, int] = defaultdict(int)
    for cell, value in zip(cells, target, strict=True):
        if cell is not None:
            if cell != value and not (isinstance(value, tuple) and cell in value):
                return False
            copied[cell] += 1
    return len(copied) > 1 and sum(copied.values()) >= FEWEST_ROWS


def _rises(pairs: list[tuple[float, float]], sign: int) -> bool:
    ordered = sorted((value, sign * cell) for cell, value in pairs)
    return len(ordered) >= FEWEST_ROWS and all(low[1] <= high[1] for low, high in pairwise(ordered))

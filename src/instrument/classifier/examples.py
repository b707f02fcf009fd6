"""The rows that a fit learns from, and the folds in which it leaves some out to test itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from instrument.classifier.readout import Indices
from instrument.colour.spaces import Floats

Serials = NDArray[np.intp]

FOLDS = 6
MOST_TILES_IN_FOLDS = 5000
"""A temperature and three cuts need no more tiles than this, however large the set."""
_SMALL_GROUP = 10


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows of fields, each of a training tile or of a copy of one. Every attribute has an entry for each row."""

    rows: Floats
    tiles: Serials
    """The number of the row's tile."""
    labels: Indices
    groups: Serials
    """The number of its group. Tiles of no known group count as one group."""
    is_copy: NDArray[np.bool_]

    def where(self, chosen: NDArray[np.bool_]) -> "Examples":
        """Return the chosen rows."""
        return Examples(*(column[chosen] for column in vars(self).values()))

    def of_fields(self, columns: Sequence[int] | NDArray[np.bool_]) -> "Examples":
        """Return the same examples with only some of the fields."""
        return replace(self, rows=self.rows[:, columns])

    @property
    def originals(self) -> "Examples":
        """The rows of the tiles themselves."""
        return self.where(~self.is_copy)

    def weights(self) -> Floats:
        """Return weights that sum to 1. Classes weigh the same, and so do the large groups within a class."""
        _, cells = np.unique(self.groups * (self.labels.max() + 1) + self.labels, return_inverse=True)
        weights = 1 / (np.bincount(cells, ~self.is_copy)[cells] + _SMALL_GROUP)
        weights /= np.bincount(self.labels, weights)[self.labels]
        shares: Floats = weights / weights.sum()
        return shares

    def folds(self) -> Iterator[tuple["Examples", "Examples"]]:
        """Yield the rows to learn from and the rows left out, for each fold.

        Whole groups are left out if that leaves something to test, and otherwise single tiles. A copy goes with its
        tile. A row is left out only if its class remains to learn from.
        """
        sample = self.where(self.tiles % (self.tiles.max() // MOST_TILES_IN_FOLDS + 1) == 0)
        units = sample.groups if can_leave_out(sample.groups, sample.labels) else sample.tiles
        for kept, left_out in _splits(units, sample.labels):
            yield sample.where(kept), sample.where(left_out)


def can_leave_out(groups: Serials, labels: Indices) -> bool:
    """Return whether some of these groups can be left out, and then called by a model of the others."""
    return any(True for _ in _splits(groups, labels))


def _splits(units: Serials, labels: Indices) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.bool_]]]:
    fold_of = np.unique(units, return_inverse=True)[1] % FOLDS
    for fold in range(FOLDS):
        kept = fold_of != fold
        classes = np.unique(labels[kept])
        left_out = ~kept & np.isin(labels, classes)
        if len(classes) > 1 and left_out.any():
            yield kept, left_out

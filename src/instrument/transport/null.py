"""The map's null: what becomes of the fields when one training slide at a time stands in for the other laboratory.

Many fields shift or break between two slides of one laboratory, so a count means little alone. No I/O.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from instrument.transport.categories import CHANCE, Category, Thresholds
from instrument.transport.fieldmap import FieldMap, FieldRow, Measured, map_fields
from instrument.transport.separation import Separation

MOST_LEFT_OUT = 10
"""Each costs a whole map, so only this many of the largest groups are left out."""


@dataclass(frozen=True)
class FieldNull:
    """One field in the slides that were left out."""

    aucs: list[Fraction]
    """One for each slide. Without labels, none."""
    largest_shift: Fraction | float
    """In robust SDs, without its sign. It is infinite if a field with no spread moved."""
    failures: int
    """In how many slides it shifted or broke; without labels, moved."""


@dataclass(frozen=True)
class Null:
    """For each slide or patient that was left out, the map to it from the rest of the training collection."""

    maps: dict[str, FieldMap]

    def span(self, figure: Callable[[FieldMap], int]) -> tuple[int, int]:
        """Return the least and the greatest of a count over the slides."""
        counts = [figure(each) for each in self.maps.values()]
        return min(counts), max(counts)

    def span_of(self, category: Category, family: str | None = None) -> tuple[int, int]:
        """Return the ``span`` of the number of fields in a category, for one family or for all."""
        return self.span(lambda each: each.counts(family)[category])

    def span_moved(self, family: str | None = None) -> tuple[int, int]:
        """Return the ``span`` of the number of fields whose levels moved, for one family or for all."""
        return self.span(lambda each: each.moved(family))

    def field(self, position: int) -> FieldNull:
        """Return what became of the field in this row of the maps."""
        rows = [each.rows[position] for each in self.maps.values()]
        return FieldNull(
            aucs=[row.external.auc for row in rows if row.external],
            largest_shift=max(row.shift.magnitude for row in rows if row.shift),
            failures=sum(each.fails(row) for each, row in zip(self.maps.values(), rows, strict=True)),
        )

    def beyond(self, external: FieldMap, family: str | None = None) -> list[str]:
        """Name the fields of a map that shift or break, and go further than in any slide that was left out."""
        wanted = {row.name for row in external.of(family)}
        return [
            row.name
            for position, row in enumerate(external.rows)
            if row.name in wanted and external.fails(row) and _is_worse(row, self.field(position), external.thresholds)
        ]


def leave_out(
    training: Measured, groups: Sequence[str | None], fields: Sequence[tuple[str, str]], thresholds: Thresholds
) -> Null | None:
    """Map the training collection to each of its groups in turn.

    Args:
        training: The training collection.
        groups: Each region's slide or patient, or None if it is not known.
        fields: The name and the family of each column.
        thresholds: The limits of the categories.

    Returns:
        The maps, or None if no group has enough regions of each tissue and leaves enough behind.
    """
    labels = np.array(groups, dtype=object)
    maps: dict[str, FieldMap] = {}
    for group, _ in Counter(filter(None, groups)).most_common():
        inside = labels == group
        sizes = [np.count_nonzero(part & side) for part in training.parts for side in (inside, ~inside)]
        if min(sizes) >= thresholds.min_regions and len(maps) < MOST_LEFT_OUT:
            maps[group] = map_fields(training.only(~inside), training.only(inside), fields, thresholds)
    return Null(dict(sorted(maps.items()))) if maps else None


def _is_worse(row: FieldRow, null: FieldNull, thresholds: Thresholds) -> bool:
    if row.shift and row.shift.magnitude >= thresholds.shift and row.shift.magnitude > null.largest_shift:
        return True
    return row.category == Category.BREAKS and _separates_less(row.training, row.external, null.aucs)


def _separates_less(training: Separation | None, external: Separation | None, aucs: list[Fraction]) -> bool:
    """Whether the external AUC lies further from the training side of 0.5 than all of ``aucs``."""
    assert training and external
    return external.auc < min(aucs) if training.auc > CHANCE else external.auc > max(aucs)

"""The map itself: from two tables of fields to each field's AUCs, shifts and category. No I/O."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from instrument.colour.spaces import Floats
from instrument.transport.categories import INFORMATIVE, Category, Shift, Thresholds, categorise
from instrument.transport.families import members
from instrument.transport.separation import Separation, separations
from ledger.errors import InputError

SD_PER_MAD = Fraction("1.4826")


@dataclass(frozen=True, eq=False)
class Measured:
    """One collection's fields, as ``map_fields`` takes them.

    Args:
        values: An array of shape (regions, fields).
        is_first: For each region, True if it is of the first tissue and False if of the second. None if unlabelled.
        groups: Each region's slide or patient. By default, each region is a group of its own.

    Raises:
        InputError: If a value is not finite, or the lengths differ.
    """

    values: Floats
    is_first: NDArray[np.bool_] | None = None
    groups: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or not np.isfinite(self.values).all():
            raise InputError("the fields must be a table of finite numbers, with a row for each region.")
        if any(column is not None and len(column) != len(self.values) for column in (self.is_first, self.groups)):
            raise InputError("the tissues and the groups must each have one entry for each row of fields.")

    def only(self, rows: NDArray[np.bool_]) -> "Measured":
        """Return the regions that a mask picks, without their groups."""
        return Measured(self.values[rows], None if self.is_first is None else self.is_first[rows])

    @cached_property
    def parts(self) -> list[NDArray[np.bool_]]:
        """A mask of the rows of each tissue. Without labels, one mask of all rows."""
        return [np.ones(len(self.values), bool)] if self.is_first is None else [self.is_first, ~self.is_first]

    @cached_property
    def sizes(self) -> list[int]:
        """The number of regions in each of ``parts``."""
        return [int(part.sum()) for part in self.parts]

    @cached_property
    def separations(self) -> list[Separation]:
        """For each field, how well it tells the two tissues apart. It needs ``is_first``."""
        assert self.is_first is not None
        return separations(self.values, self.is_first, self.groups)


@dataclass(frozen=True)
class FieldRow:
    """One field's line of the map. None means too few regions, or no labels."""

    name: str
    family: str
    training: Separation | None
    external: Separation | None
    shifts: tuple[Shift | None, ...]
    """One for each tissue; without labels, one for the whole collection."""
    category: Category | None

    @property
    def shift(self) -> Shift | None:
        """The larger of ``shifts``, or None if a tissue has too few regions."""
        return _larger(self.shifts)


@dataclass(frozen=True)
class FieldMap:
    """A row for each field, and the thresholds that gave their categories."""

    rows: tuple[FieldRow, ...]
    thresholds: Thresholds

    @property
    def families(self) -> list[str]:
        """The families of the fields, in the order of the rows."""
        return list(dict.fromkeys(row.family for row in self.rows))

    def of(self, family: str | None) -> list[FieldRow]:
        """Return the rows of one family, or all rows if ``family`` is None."""
        return [row for row in self.rows if family is None or row.family in members(family)]

    def counts(self, family: str | None = None) -> dict[Category, int]:
        """Count the fields in each category, for one family or for all."""
        found = Counter(row.category for row in self.of(family))
        return {category: found[category] for category in Category}

    def informative(self, family: str | None = None) -> int:
        """Count the fields that hold, shift or break, for one family or for all."""
        return sum(row.category in INFORMATIVE for row in self.of(family))

    def moved(self, family: str | None = None) -> int:
        """How many fields' levels shifted by the threshold or more, whatever their category."""
        return sum(map(self._has_moved, self.of(family)))

    def fails(self, row: FieldRow) -> bool:
        """Return whether a field shifts or breaks; without labels, whether its level moved."""
        return row.category in (Category.SHIFTED, Category.BREAKS) if row.category else self._has_moved(row)

    @property
    def failing_share(self) -> Fraction | None:
        """The share of the informative fields that fail; without labels, of all fields. None if it is undefined."""
        among = self.informative() if self.rows[0].category else len(self.rows)
        return Fraction(sum(map(self.fails, self.rows)), among) if among and self.is_complete else None

    def _has_moved(self, row: FieldRow) -> bool:
        return bool(row.shift and row.shift.magnitude >= self.thresholds.shift)

    @property
    def is_complete(self) -> bool:
        """False if some tissue had too few regions."""
        return all(row.shift for row in self.rows)

    def changes(self, after: "FieldMap") -> list[tuple[FieldRow, FieldRow]]:
        """Return the row here and the row in ``after`` of each field whose category differs."""
        return [(old, new) for old, new in zip(self.rows, after.rows, strict=True) if old.category != new.category]


def map_fields(
    training: Measured, external: Measured, fields: Sequence[tuple[str, str]], thresholds: Thresholds | None = None
) -> FieldMap:
    """Find which fields hold, shift or break between two tables of measurements, which may be your own.

    Args:
        training: The training collection.
        external: The collection from another laboratory, with the same columns.
        fields: The name and the family of each column.
        thresholds: The limits of the categories. By default, ``Thresholds()``.

    Returns:
        Each field's AUCs, shifts and category.

    Raises:
        InputError: If only one collection has labels, or the numbers of columns differ.
    """
    thresholds = thresholds or Thresholds()
    labelled = training.is_first is not None
    if labelled != (external.is_first is not None):
        raise InputError("give the two tissues for both collections, or for neither.")
    if not training.values.shape[1] == external.values.shape[1] == len(fields):
        raise InputError(f"both collections must have {len(fields)} columns, one for each field.")
    nothing = [None] * len(fields)
    home, away = (
        side.separations if labelled and min(side.sizes) >= thresholds.min_regions else nothing
        for side in (training, external)
    )
    by_tissue = [
        level_shifts(training.values[ours], external.values[theirs])
        if min(ours.sum(), theirs.sum()) >= thresholds.min_regions
        else nothing
        for ours, theirs in zip(training.parts, external.parts, strict=True)
    ]
    rows = []
    for index, (name, family) in enumerate(fields):
        before = home[index]
        after = away[index]
        shifts = tuple(tissue[index] for tissue in by_tissue)
        category = categorise(_auc(before), _auc(after), _larger(shifts), thresholds) if labelled else None
        rows.append(FieldRow(name, family, before, after, shifts, category))
    return FieldMap(tuple(rows), thresholds)


def level_shifts(training: Floats, external: Floats) -> list[Shift]:
    """For each column, the change of median against 1.4826 times the training median absolute deviation."""
    shifts = []
    for ours, theirs in zip(training.T, external.T, strict=True):
        median = np.median(ours)
        spread = SD_PER_MAD * _as_printed(np.median(np.abs(ours - median)))
        shifts.append(Shift(_as_printed(np.median(theirs)) - _as_printed(median), spread))
    return shifts


def _as_printed(value: float) -> Fraction:
    """The decimal that the float stands for, so that 11.4826 - 10 is exactly 1.4826."""
    return Fraction(repr(float(value)))


def _auc(separation: Separation | None) -> Fraction | None:
    return separation.auc if separation else None


def _larger(shifts: Sequence[Shift | None]) -> Shift | None:
    known = [shift for shift in shifts if shift]
    return max(known, key=lambda shift: shift.magnitude) if len(known) == len(shifts) else None

"""The rules that put a field in a category. Every comparison is of exact fractions: in floats, 0.60 - 0.5 < 0.10."""

from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction

from ledger.errors import InputError

CHANCE = Fraction(1, 2)


class Category(StrEnum):
    """What became of a field in the external collection. ``categorise`` has the rules."""

    HOLDS = "holds"
    SHIFTED = "shifted"
    BREAKS = "breaks"
    NOT_INFORMATIVE = "not informative"
    UNDETERMINED = "undetermined"
    """A tissue has too few regions for the rules to be applied."""

    @property
    def key(self) -> str:
        """The spelling in plans and in JSON."""
        return self.name.lower()


INFORMATIVE = (Category.HOLDS, Category.SHIFTED, Category.BREAKS)


@dataclass(frozen=True)
class Thresholds:
    """The limits that put a field in a category.

    Args:
        informative: A training AUC this near to 0.5, or nearer, is not informative.
        separation: An external AUC nearer to 0.5 than this has broken.
        shift: A level that moves by this many robust SDs, or more, has shifted.
        min_regions: A tissue with fewer regions gets no AUC and no shift.

    Raises:
        InputError: If a limit is out of its range.
    """

    informative: Fraction = Fraction("0.15")
    separation: Fraction = Fraction("0.10")
    shift: Fraction = Fraction(1)
    min_regions: int = 5

    def __post_init__(self) -> None:
        for name, right, wanted in (
            ("informative", 0 <= self.informative < CHANCE, "a distance from an AUC of 0.5, at least 0 and under 0.5"),
            ("separation", 0 < self.separation <= CHANCE, "a distance from an AUC of 0.5, over 0 and at most 0.5"),
            ("shift", self.shift > 0, "a number of robust SDs over 0"),
            ("min_regions", self.min_regions >= 2, "2 or more"),
        ):
            if not right:
                raise InputError(f"the threshold {name} is {float(getattr(self, name)):g}. It must be {wanted}.")


@dataclass(frozen=True)
class Shift:
    """How far a field's median moved, against the robust SD that it had in training."""

    difference: Fraction
    spread: Fraction

    @property
    def size(self) -> Fraction | None:
        """In robust SDs, signed. None if a field with no spread has moved, which is beyond any threshold."""
        if not self.difference:
            return Fraction(0)
        return self.difference / self.spread if self.spread else None

    @property
    def magnitude(self) -> Fraction | float:
        """The size without its sign, for comparing and sorting. It is infinite where ``size`` is None."""
        size = self.size
        return float("inf") if size is None else abs(size)


def categorise(
    training: Fraction | None, external: Fraction | None, shift: Shift | None, thresholds: Thresholds
) -> Category:
    """Return a field's category, by the first rule that fits.

    Args:
        training: Its AUC in the training collection. Here and below, None means that there were too few regions.
        external: Its AUC in the external collection.
        shift: The larger of its two tissues' shifts.
        thresholds: The limits of the rules.
    """
    if training is None:
        return Category.UNDETERMINED
    if abs(training - CHANCE) <= thresholds.informative:
        return Category.NOT_INFORMATIVE
    if external is None or shift is None:
        return Category.UNDETERMINED
    if abs(external - CHANCE) < thresholds.separation or (external > CHANCE) != (training > CHANCE):
        return Category.BREAKS
    return Category.SHIFTED if shift.magnitude >= thresholds.shift else Category.HOLDS

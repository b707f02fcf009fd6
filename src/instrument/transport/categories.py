"""The rules that put a field in a category. Every comparison is of exact fractions: in floats, 0.60 - 0.5 < 0.10."""

from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction

from ledger.errors import InputError

CHANCE = Fraction(1, 2)


class Category(StrEnum):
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
    informative: Fraction = Fraction("0.15")
    """A training AUC this near to 0.5, or nearer, is not informative."""
    separation: Fraction = Fraction("0.10")
    """An external AUC nearer to 0.5 than this has broken."""
    shift: Fraction = Fraction(1)
    """A level that moves by this many robust SDs, or more, has shifted."""
    min_regions: int = 5
    """A tissue with fewer regions gets no AUC and no shift."""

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
        """For comparing and sorting only: it can be infinite."""
        size = self.size
        return float("inf") if size is None else abs(size)


def categorise(
    training: Fraction | None, external: Fraction | None, shift: Shift | None, thresholds: Thresholds
) -> Category:
    """The first rule that fits the two AUCs and the larger shift. None stands for "too few regions"."""
    if training is None:
        return Category.UNDETERMINED
    if abs(training - CHANCE) <= thresholds.informative:
        return Category.NOT_INFORMATIVE
    if external is None or shift is None:
        return Category.UNDETERMINED
    if abs(external - CHANCE) < thresholds.separation or (external > CHANCE) != (training > CHANCE):
        return Category.BREAKS
    return Category.SHIFTED if shift.magnitude >= thresholds.shift else Category.HOLDS

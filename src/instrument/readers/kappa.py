"""Agreement beyond chance, as exact fractions. None means undefined: chance alone would give full agreement."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction


def cohen(pairs: Sequence[tuple[str, str]]) -> Fraction | None:
    """Cohen's kappa of two readers, from their two labels for each region."""
    if not pairs:
        return None
    first = Counter(label for label, _ in pairs)
    second = Counter(label for _, label in pairs)
    observed = Fraction(sum(one == other for one, other in pairs), len(pairs))
    return _beyond_chance(observed, Fraction(sum(first[label] * second[label] for label in first), len(pairs) ** 2))


def fleiss(readings: Sequence[Sequence[str]]) -> Fraction | None:
    """Fleiss' kappa, from every reader's label for each region."""
    if not readings:
        return None
    readers = len(readings[0])
    agreeing = sum(n * (n - 1) for labels in readings for n in Counter(labels).values())
    totals = Counter(label for labels in readings for label in labels)
    observed = Fraction(agreeing, len(readings) * readers * (readers - 1))
    return _beyond_chance(observed, Fraction(sum(n * n for n in totals.values()), totals.total() ** 2))


def _beyond_chance(observed: Fraction, chance: Fraction) -> Fraction | None:
    return None if chance == 1 else (observed - chance) / (1 - chance)

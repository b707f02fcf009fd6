"""Printing a stored figure with fewer digits than a look keeps, so that every digit printed is still right.

A stored figure has been rounded once. Rounding it again gives what the true value would have given, unless it lies
exactly on a half: 0.86150 may have been 0.861496. Such a figure keeps its 5.
"""

from collections.abc import Iterable
from fractions import Fraction

from ledger.base import figures
from ledger.tasks.metrics import Metric

_DIGITS_STORED = 5


def easy_places(metric: Metric, values: Iterable[Fraction]) -> int:
    """Return the number of decimals that suits some figures of one metric, as in 86.1%, 0.861 or 51.90."""
    if metric.spec.shown_as == "percent":
        return 1
    if metric.spec.bounds[1] == 1:
        return 3
    power = _power(max(map(abs, values)))
    return max(3 - power, 0) if power >= 0 else 2 - power


def rounded_again(metric: Metric, value: Fraction, places: int) -> str:
    """Return a stored figure with ``places`` decimals: one more if it lies on a half, and none that were not stored."""
    printed = value * 100 if metric.spec.shown_as == "percent" else value
    if (printed * 10**places).denominator == 2:
        places += 1
    return metric.shown(value, min(places, max(_DIGITS_STORED - 1 - _power(printed), 0)))


def _power(value: Fraction) -> int:
    """The power of ten of a number's first digit."""
    return figures.significant(value, _DIGITS_STORED).adjusted() if value else 0

"""The axes of the HTML report's pictures, with round ticks on any scale."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from ledger.base import figures
from ledger.base.blocks import Chart, Curves

_MOST_STEPS = 5
_MOST_STEPS_OF_TIME = 7


@dataclass(frozen=True)
class Axis:
    """Evenly spaced ticks, from the axis's one end to its other."""

    ticks: list[Fraction]
    percent: bool = False

    @classmethod
    def spanning(cls, values: Iterable[Fraction], *, percent: bool = False, steps: int = _MOST_STEPS) -> Self:
        """Return the shortest axis that holds all the ``values`` in at most this many round ``steps``."""
        ordered = sorted(values)
        low = ordered[0]
        high = ordered[-1]
        if low == high:
            low = min(low, Fraction(0))
            high = max(high, Fraction(1))
        power = Fraction(10) ** figures.significant((high - low) / steps, 5).adjusted()
        sizes = (power * each for each in (1, 2, 5, 10, 20))
        step = next(size for size in sizes if math.ceil(high / size) - low // size <= steps)
        return cls([step * tick for tick in range(low // step, math.ceil(high / step) + 1)], percent)

    def share(self, value: Fraction) -> Fraction:
        """Return how far along the axis ``value`` lies, from 0 to 1."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])

    def at(self, value: Fraction) -> str:
        """Return the position of ``value`` as a percentage of the axis's length."""
        return figures.percent(self.share(value), 2)

    def label(self, tick: Fraction) -> str:
        """Return a tick's label, with as many decimals as the step between ticks has."""
        step = (self.ticks[1] - self.ticks[0]) * (100 if self.percent else 1)
        places = max(-figures.significant(step, 1).adjusted(), 0)
        if self.percent:
            return figures.percent(tick, places)
        if tick and not -5 < figures.significant(self.ticks[-1] - self.ticks[0], 1).adjusted() < 5:
            return f"{figures.significant(tick, 6).normalize():e}".replace("+", "")
        return figures.decimal(tick, places)


def axis_of(chart: Chart) -> Axis:
    """Return an axis that spans every estimate of a chart."""
    ends = [end for each in chart.estimates for end in (each.value, *(each.interval or each.groups))]
    ends += [] if chart.reference is None else [chart.reference]
    return Axis.spanning(ends, percent=chart.percent)


def axes_of(picture: Curves) -> tuple[Axis, Axis]:
    """Return a picture's horizontal and vertical axes. With a diagonal they are the same."""
    across = [x for curve in picture.curves for x, _ in curve.points]
    up = [y for curve in picture.curves for _, y in curve.points]
    if picture.from_nought_to_one:
        up += [Fraction(0), Fraction(1)]
    if picture.diagonal:
        both = Axis.spanning(across + up)
        return both, both
    return Axis.spanning(across, steps=_MOST_STEPS_OF_TIME), Axis.spanning([Fraction(0), *up])

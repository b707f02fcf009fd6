"""The axes of a report's pictures, with round ticks on any scale. All arithmetic is exact."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from ledger._util import figures

_MOST_STEPS = 5


@dataclass(frozen=True)
class Axis:
    """A scale from ``low`` to ``high``, with two or more evenly spaced ticks."""

    low: Fraction
    high: Fraction
    ticks: Sequence[Fraction]
    title: str = ""
    percent: bool = False
    mirrored: bool = False
    """True if what lies below 0 is a second set of bars, so that its ticks have no minus sign."""

    @classmethod
    def spanning(
        cls, values: Iterable[Fraction], title: str = "", *, percent: bool = False, steps: int = _MOST_STEPS
    ) -> Self:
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
        ticks = [step * tick for tick in range(low // step, math.ceil(high / step) + 1)]
        return cls(ticks[0], ticks[-1], ticks, title, percent)

    def share(self, value: Fraction) -> Fraction:
        """Return how far along the axis ``value`` lies, from 0 to 1."""
        return (value - self.low) / (self.high - self.low)

    def label(self, tick: Fraction) -> str:
        """Return a tick's label, with as many decimals as the step between ticks has."""
        if self.mirrored:
            tick = abs(tick)
        step = self.ticks[1] - self.ticks[0]
        if self.percent:
            text = figures.percent(tick, _places(100 * step))
        elif tick and not -5 < figures.significant(self.high - self.low, 1).adjusted() < 5:
            text = f"{figures.significant(tick, 6).normalize():e}".replace("+", "")
        else:
            text = figures.decimal(tick, _places(step))
        return text.replace("-", "−")


def _places(step: Fraction) -> int:
    return len(f"{figures.significant(step, 6).normalize():f}".partition(".")[2])

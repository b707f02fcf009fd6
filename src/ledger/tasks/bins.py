"""Summaries for pictures. No bin holds under ten samples (rule 8)."""

from __future__ import annotations

from collections.abc import Iterable

from ledger.base import figures
from ledger.base.lazy import Array, np
from ledger.tasks.evaluation import SMALLEST_SHOWN, Series

_MOST_BINS = 20
_SAMPLES_A_BIN = 25


def by_rank(values: Array, most: int = _MOST_BINS) -> list[Array]:
    """Return the positions of the samples in up to ``most`` bins of about equal size, from the lowest values up.

    Equal values stay in one bin. If there would be only one bin there are none.
    """
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    wanted = min(most, max(len(values) // _SAMPLES_A_BIN, 3))
    ends = np.searchsorted(ordered, ordered[len(values) * np.arange(1, wanted) // wanted - 1], "right")
    cuts = large_enough(ends.tolist(), len(values))
    return np.split(order, [ends[at] for at in cuts]) if cuts else []


def large_enough(running_totals: list[int], total: int) -> list[int]:
    """Choose among possible cuts, each given as the samples before it, so that no piece is small. Returns their
    places."""
    chosen = []
    before = 0
    for at, running in enumerate(running_totals):
        if running - before >= SMALLEST_SHOWN and total - running >= SMALLEST_SHOWN:
            chosen.append(at)
            before = running
    return chosen


def leave_few(first: Array, second: Array) -> bool:
    """Return True if taking whole parts of one division of a set from those of another can leave under ten samples.

    Each division has the number of every sample's part.
    """
    width = int(second.max()) + 1
    shared = np.bincount(first * width + second, minlength=(int(first.max()) + 1) * width).reshape(-1, width)
    for table in (shared, shared.T):
        own = table.sum(axis=1)
        others = table.sum(axis=0)
        beyond_those_inside = own - (table * (table == others)).sum(axis=1)
        short_of_those_around = (others * (table > 0)).sum(axis=1) - own
        if any(0 < left < SMALLEST_SHOWN for left in (*beyond_those_inside, *short_of_those_around)):
            return True
    return False


def series(name: str, x: Iterable[float], y: Iterable[float], n: Iterable[int]) -> Series:
    """Return points as a look stores them, with the three significant digits that a picture needs."""
    return Series(name, [_text(each) for each in x], [_text(each) for each in y], [int(each) for each in n])


def means(name: str, bins: list[Array], x: Array, y: Array) -> Series:
    """Return a point for each bin, at the means of ``x`` and ``y`` in it."""
    return series(name, (x[each].mean() for each in bins), (y[each].mean() for each in bins), map(len, bins))


def _text(value: float) -> str:
    return f"{figures.significant(float(value), 3):f}"

"""Ranking models that were scored on the same samples, and saying how sure each rank is.

Each entry is tested against the first and against the one above it, by the paired test of ``pairing``. Its range of
ranks comes from ranking all entries again in each of the same resamplings of the set.
"""

from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack
from fractions import Fraction
from typing import NamedTuple

from ledger._util.types import Array, np
from ledger.scoring.metrics import Metric
from ledger.scoring.pairing import ModelEstimates
from ledger.scoring.stored import StoredFigure

_ERRORS = ("rmse", "mae", "log_loss", "brier", "ici", "hd95")
WITHOUT_A_BEST_END = ("calibration_slope", "calibration_intercept", "oe_ratio", "hazard_ratio", "hazard_ratio_per_unit")

_DRAWS = 1000
_LEVEL = 0.05


class Uncertainty(NamedTuple):
    """How sure one entry's rank is. A field is None where there are too few samples to say."""

    ranks: tuple[int, int] | None
    """Its best and its worst rank in the middle 95% of the resamplings."""
    against_first: StoredFigure | None
    """Its figure minus that of the first entry. None for the first."""
    against_previous: StoredFigure | None


def is_an_error(metric: Metric) -> bool:
    """Return True if ``metric`` is a task's own whose lowest value is the best."""
    return metric.name in _ERRORS and not metric.spec.is_a_scorers


def cannot_tell_apart(difference: StoredFigure | None) -> bool | None:
    """Return True unless a paired test shows a ``difference`` at the 5% level. None if unequal figures had no test."""
    if difference is None:
        return None
    if difference.p is None:
        return True if difference.value and Fraction(difference.value) == 0 else None
    return float(difference.p) >= _LEVEL


def uncertainties(
    entries: Iterable[AbstractContextManager[ModelEstimates]], metric: Metric, *, lowest_first: bool
) -> list[Uncertainty]:
    """Compare some ``entries``, which are given best first. At most three are open at once."""
    draws = []
    values = []
    differences: list[tuple[StoredFigure | None, StoredFigure | None]] = []
    with ExitStack() as holding_first, ExitStack() as holding_previous:
        first = previous = None
        for entry in entries:
            with ExitStack() as holding:
                estimates = (holding if first else holding_first).enter_context(entry)
                draws.append(estimates.drawn(metric, _DRAWS))
                values.append(float(Fraction(estimates.figures[str(metric)].value or 0)))
                if first and previous:
                    differences.append((estimates.minus(first)[str(metric)], estimates.minus(previous)[str(metric)]))
                else:
                    differences.append((None, None))
                    first = estimates
                previous = estimates
                holding_previous.close()
                holding_previous.push(holding.pop_all())
    ranges = _ranges_of_ranks(draws, values, lowest_first)
    return [Uncertainty(ranks, *pair) for ranks, pair in zip(ranges, differences, strict=True)]


def _ranges_of_ranks(draws: list[Array], values: list[float], lowest_first: bool) -> list[tuple[int, int] | None]:
    """Entries that are equal in a resampling share the better rank, as they do on the leaderboard.

    One that has no interval has no draws, and gets no range. The others are ranked around its own value.
    """
    size = min(filter(None, map(len, draws)), default=0)
    figures = np.array(
        [each[:size] if len(each) else np.full(size, value) for each, value in zip(draws, values, strict=True)]
    )
    figures = figures[:, np.isfinite(figures).all(axis=0)]
    if not figures.size:
        return [None] * len(draws)
    if not lowest_first:
        figures = -figures
    ranks = np.array([np.searchsorted(np.sort(drawn), drawn) + 1 for drawn in figures.T])
    best = np.quantile(ranks, _LEVEL / 2, axis=0, method="lower")
    worst = np.quantile(ranks, 1 - _LEVEL / 2, axis=0, method="higher")
    return [(int(low), int(high)) if len(each) else None for each, low, high in zip(draws, best, worst, strict=True)]

"""Kaplan-Meier and incidence curves of some risk groups, with their numbers at risk.

Two results from one set must not give a curve at two times that lie close together, since the difference would be one
person's event. So the times come from the set alone, whatever the plan. The horizon is added last, where there is room.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ledger._util.types import Array, np
from ledger.scoring.disclosure import FEWEST_PEOPLE, EarlierTimes, round_step, texts
from ledger.scoring.follow_up import COMPETING, EVENT, FollowUp
from ledger.scoring.intervals import Units
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import Plot, Series

_FEWEST_EVENTS = 2
"""Between two points of a curve, unless there are none."""
_RISK_GROUPS = {2: ("Lower risk", "Higher risk"), 3: ("Low risk", "Middle risk", "High risk")}
_MOST_TICKS = 7
_TIMES_BETWEEN_TICKS = 12
_A_YEAR = {"days": 365, "weeks": 52, "months": 12}


def plots(
    time: Array,
    status: Array,
    parts: Sequence[Array],
    scoring: ScoringSettings,
    earlier: EarlierTimes | None,
    units: Units,
) -> list[Plot]:
    """Return a curve for each of the ``parts``, from the lowest risk up.

    Where events compete, Kaplan-Meier curves would overstate the risk, so it is the cumulative incidence instead.
    """
    earlier = earlier or EarlierTimes(scoring.time_unit, ())
    ticks = _ticks(time, earlier.unit)
    if not parts or len(ticks) < 2:
        return []
    steps = sorted(range(1, _TIMES_BETWEEN_TICKS * len(ticks)), key=lambda at: -math.gcd(at, _TIMES_BETWEEN_TICKS))
    between = ticks[1] / _TIMES_BETWEEN_TICKS * np.array(steps)  # the rounder ones first, so that they are preferred
    grid = [*ticks[1:].tolist(), *map(float, texts(between, 4))]
    wanted = grid + ([scoring.horizon] if scoring.horizon else [])
    candidates = np.array(list(dict.fromkeys([*grid, *earlier.horizons, *wanted])))
    competes = bool((status == COMPETING).any())
    a_person = int(np.bincount(units.of_sample).max())
    curves = []
    for name, part in zip(_RISK_GROUPS[len(parts)], parts, strict=True):
        ended = np.searchsorted(np.sort(time[part]), candidates)
        events = np.searchsorted(np.sort(time[part][status[part] == EVENT]), candidates, "right")
        is_counted = _spaced(ended, FEWEST_PEOPLE * a_person, ended <= len(part) - FEWEST_PEOPLE * a_person)
        is_drawn = _spaced(events, _FEWEST_EVENTS * a_person, is_counted) & np.isin(candidates, wanted)
        points = np.flatnonzero(is_drawn)[np.argsort(candidates[is_drawn])]
        shares = FollowUp(time[part], status[part], math.inf).risk_by(candidates[points])
        at_risk = [len(part) - int(ended[at]) if is_counted[at] else None for at in range(len(ticks) - 1)]
        sizes = np.diff(ended[points], prepend=0).tolist()
        x, y = texts(candidates[points], 6), texts(shares if competes else 1 - shares)
        if x:
            curves.append(Series(name, x, y, sizes, at_risk=[len(part), *at_risk]))
    if not curves:
        return []
    axis = f"Time ({scoring.time_unit})" if scoring.time_unit else "Time"
    if competes:
        title = "Cumulative incidence by risk group"
        return [Plot("incidence", title, axis, "Share with the event", curves, ticks=texts(ticks, 6))]
    title = "Kaplan-Meier curves by risk group"
    return [Plot("survival", title, axis, "Share without an event", curves, ticks=texts(ticks, 6))]


def _ticks(time: Array, unit: str | None) -> Array:
    """Round times, or whole years, from 0 to the last that ten samples reach. A cut in follow-up is the last."""
    end = float(np.sort(time)[-min(FEWEST_PEOPLE, len(time))])
    year = _A_YEAR.get(unit or "", math.inf)
    step = round_step(end / _MOST_TICKS)
    if end >= 3 * year:
        step = year * round_step(max(end / year / _MOST_TICKS, 1))
    if not step:
        return np.zeros(0)
    ticks = np.array(texts(step * np.arange(end // step + 1), 6), float)
    if end == time.max():
        return np.append(ticks[ticks <= end - step / 2], end)
    return ticks


def _spaced(running_totals: Array, fewest: int, possible: Array) -> Array:
    """Mark each ``possible`` total in turn, unless it differs from 0 or from a marked one by under the ``fewest``."""
    taken = {0}
    marked = np.zeros(len(running_totals), bool)
    for at in np.flatnonzero(possible):
        total = int(running_totals[at])
        if total in taken or all(abs(total - other) >= fewest for other in taken):
            marked[at] = True
            taken.add(total)
    return marked

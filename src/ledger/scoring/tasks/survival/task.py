"""Survival as a ``Task``, with the checks of a plan's horizon and of a model's output."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ledger._util.types import Array, np
from ledger.scoring.calls import CallTable, ModelOutput, OutputError
from ledger.scoring.disclosure import FEWEST_PEOPLE, numbered_people
from ledger.scoring.follow_up import COMPETING, FollowUp
from ledger.scoring.intervals import Units
from ledger.scoring.metrics import Metric, Undefined
from ledger.scoring.result import Result
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import FEWEST_GROUPS, StoredResult
from ledger.scoring.task import (
    Calls,
    Expected,
    TargetError,
    Task,
    UnsuitablePlanError,
    target_number,
    why_no_risk_threshold,
)
from ledger.scoring.tasks.survival import metrics
from ledger.scoring.tasks.survival.outcomes import Times, column_at_horizon, times_in
from ledger.tables.table import heading_key, number_in

_FEWEST_TO_CONTRADICT = 8
_LONGEST_LIFE = 125
_IN_A_YEAR = {"minutes": 525_960, "hours": 8766, "days": 365.25, "weeks": 52.2, "months": 12, "years": 1}
_SHORT_FOR = {"hr": "hour", "wk": "week", "mo": "month", "mth": "month", "yr": "year"}


class Survival(Task):
    """A target is a time and an event. A call is a risk, which is higher for an earlier event."""

    name = "survival"
    metrics = metrics.METRICS
    target = "a time and whether the event came then, in two columns"
    output = "`risk`, higher for an earlier event, or `p_event`, its chance by the plan's `horizon`, or both"
    target_columns = (2, 2)
    can_average = True
    plan_keys = ("threshold", "horizon", "adjust")

    def parse_target(self, cells: Mapping[str, Any]) -> list[float]:
        """The event's cell is already ``CENSORED``, ``EVENT`` or ``COMPETING``."""
        time_column, _ = cells
        time_cell, event = cells.values()
        time = target_number(time_column, time_cell)
        if time < 0:
            raise TargetError(f"{time_column} is a negative time")
        return [time, event]

    def cannot_give(self, metric: Metric, scoring: ScoringSettings) -> str | None:
        if metric.spec in metrics.NEED_A_HORIZON and not scoring.horizon and metric.name not in scoring.figures:
            return "it is for one point in time. Give the plan a `horizon`, in the set's unit of time"
        return super().cannot_give(metric, scoring)

    def cannot_score(self, scoring: ScoringSettings) -> str | None:
        if scoring.threshold is not None and not scoring.horizon:
            return "a `threshold` is a risk by some time. Give the plan a `horizon` too"
        return why_no_risk_threshold(scoring) or super().cannot_score(scoring)

    def check_targets(self, targets: Sequence[Any], groups: Sequence[str | None], scoring: ScoringSettings) -> None:
        time, status = times_in(targets)
        if scoring.time_unit and time.max() > _LONGEST_LIFE * _IN_A_YEAR[scoring.time_unit]:
            raise UnsuitablePlanError(
                f"with `time_unit: {scoring.time_unit}`, the follow-up would be over {_LONGEST_LIFE} years. Nothing is "
                "converted, so name the set's own unit of time, and give the horizon in that. Nothing was spent."
            )
        if not scoring.horizon:
            return
        follow_up = FollowUp(time, status, scoring.horizon)
        units = Units(groups)
        horizon = f"the horizon, {scoring.horizon_in_words},"
        advice = "Check that it is in the set's unit of time, and amend the plan. Nothing was spent."
        if units.support([np.flatnonzero(follow_up.is_beyond)]).groups < FEWEST_GROUPS:
            raise UnsuitablePlanError(
                f"{horizon} is past the follow-up: too few people were followed so long. {advice}"
            )
        if units.support([np.flatnonzero(follow_up.is_case)]).groups < FEWEST_GROUPS:
            raise UnsuitablePlanError(f"{horizon} is too early: too few people had the event by then. {advice}")
        needs_slope = metrics.calibration_slope.of() in [each.itself for each in scoring.tested]
        if needs_slope and "calibration_slope" not in scoring.figures and (status == COMPETING).any():
            raise UnsuitablePlanError(
                "the plan tests calibration_slope, which is not defined where events compete. Test oe_ratio or ici. "
                "Nothing was spent."
            )

    def versions_to_check(self, targets: Sequence[Any], groups: Sequence[str | None]) -> list[Sequence[Any]]:
        """Each time is also put at the mean of the ten that end with it, and of the ten that begin with it.

        So the last horizon that is accepted is a mean of ten times. Trying one horizon after another finds no person's.
        """
        time, status = times_in(targets)
        distinct, places = np.unique(time + 1j * numbered_people(groups), return_inverse=True)
        size = min(FEWEST_PEOPLE, len(distinct))
        windows = np.lib.stride_tricks.sliding_window_view(distinct.real, size)
        means = np.clip(windows.mean(axis=1), windows[:, 0], windows[:, -1])  # equal times stay exactly as they are
        moved = [means[np.clip(first, 0, len(means) - 1)] for first in (places - size + 1, places)]
        return [*(np.column_stack([each, status]).tolist() for each in moved), targets]

    def read_calls(self, output: ModelOutput, expected: Expected) -> Calls:
        """A model may give its risks by several times, as ``p_event_365`` and ``p_event_1825``."""
        table = output.table()
        scoring = expected.scoring
        calls: Calls = {}
        if table.find("risk"):
            calls["risk"] = table.numbers("risk")
        if scoring.horizon or not calls:
            calls |= _chances(table)
        else:
            with suppress(OutputError):  # nothing is scored from them, but a rescoring may want them
                calls |= _chances(table)
        if not calls:
            raise OutputError("the model's output has no column named risk or p_event", ", ".join(table.header[:20]))
        at_horizon = column_at_horizon(calls, scoring)
        if at_horizon and "risk" in calls:
            _check_they_agree(calls["risk"], calls[at_horizon])
        for metric in expected.needed:
            if metric.spec in metrics.NEED_CHANCES and metric.name not in scoring.figures and not at_horizon:
                lacking = f"did not give p_event, its risk by {scoring.horizon_in_words}. Have it write that, or amend"
                if any(name.startswith("p_event") for name in calls):
                    lacking = (
                        f"gave its risks by other times than {scoring.horizon_in_words}. A plain p_event is for the "
                        "first horizon at which it was scored. Test only metrics of ranking, such as auroc, in"
                    )
                raise OutputError(f"{scoring.why_needed(metric)}, but the model {lacking} the plan")
        return calls

    def as_written(self, calls: Calls, scoring: ScoringSettings) -> Calls:
        """``p_event`` names its horizon, so that no other plan takes it for the risk by another time."""
        at_horizon = column_at_horizon(calls, scoring)
        if at_horizon == "p_event":
            return {f"p_event_{scoring.horizon!r}" if name == "p_event" else name: calls[name] for name in calls}
        if at_horizon:
            return {name: cells for name, cells in calls.items() if name != "p_event"}
        return calls

    def at_threshold(self, written: Calls, scoring: ScoringSettings) -> Array | None:
        column = column_at_horizon(written, scoring)
        if column is None:
            return None
        return np.array(written[column]) >= scoring.risk_threshold

    def outcomes(self, targets: Sequence[Any], calls: Calls, scoring: ScoringSettings) -> Times:
        return Times.of(targets, calls, scoring)

    def result(self, data: StoredResult, scoring: ScoringSettings) -> Result:
        """The default threshold is stated only where a net benefit is shown, and none for a model that only ranks."""
        result = Result(self.metrics, data, scoring)
        if all(isinstance(result.value(spec.of()), Undefined) for spec in metrics.NEED_CHANCES):
            return result
        threshold = scoring.threshold
        benefits = (metrics.net_benefit, metrics.net_benefit_all)
        if any(each.spec in benefits and each.name not in scoring.figures for each in scoring.named):
            threshold = scoring.risk_threshold
        return Result(self.metrics, data, scoring, threshold=threshold)


def units_named_in(column: str) -> list[str]:
    """Return the units of time that a column's name has, as in ``os_months``. In ``os_5_years`` it names a horizon."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", column)
    found = []
    for before, word in zip(["", *words], words, strict=False):
        singular = word.lower().removesuffix("s")
        unit = _SHORT_FOR.get(singular, singular) + "s"
        if unit in _IN_A_YEAR and not before.isdigit():
            found.append(unit)
    return found


def _chances(table: CallTable) -> Calls:
    """The columns ``p_event`` and ``p_event_<time>``. A message repeats no time, since the model chose it."""
    found = {}
    for heading in table.header:
        name = heading_key(heading)
        if name == "p_event" or (name.startswith("p_event_") and number_in(name.removeprefix("p_event_")) > 0):
            found[name] = table.numbers("p_event", heading, probability=True)
    return found


def _check_they_agree(risk: list[float], chances: list[float]) -> None:
    ranks = [np.unique(each, return_inverse=True)[1] for each in (risk, chances)]
    if len(risk) >= _FEWEST_TO_CONTRADICT and all(map(np.any, ranks)) and np.min(np.corrcoef(ranks)) < -0.5:
        raise OutputError(
            "the model's p_event falls as its risk rises. It must be the chance of the event, and not of survival"
        )

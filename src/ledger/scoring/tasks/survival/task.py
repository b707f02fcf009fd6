"""Survival as a ``Task``, with the checks of a plan's horizon and of a model's output."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ledger._util.types import np
from ledger.errors import InputError
from ledger.scoring.calls import CallTable, ModelOutput, OutputError
from ledger.scoring.follow_up import COMPETING, FollowUp
from ledger.scoring.intervals import Units
from ledger.scoring.metrics import Metric
from ledger.scoring.result import Result
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import FEWEST_GROUPS, StoredResult
from ledger.scoring.task import Calls, Expected, TargetError, Task, target_number, why_no_risk_threshold
from ledger.scoring.tasks.survival import metrics
from ledger.scoring.tasks.survival.outcomes import Times, column_at_horizon, times_in
from ledger.tables.table import heading_key, number_in

_FEWEST_TO_CONTRADICT = 8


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
        if not scoring.horizon:
            return
        time, status = times_in(targets)
        follow_up = FollowUp(time, status, scoring.horizon)
        units = Units(groups)
        horizon = f"the horizon, {scoring.horizon_in_words},"
        advice = "Check that it is in the set's unit of time, and amend the plan. Nothing was spent."
        if units.support([np.flatnonzero(follow_up.is_beyond)]).groups < FEWEST_GROUPS:
            raise InputError(
                f"{horizon} is past the follow-up: under {FEWEST_GROUPS} people were followed so long. {advice}"
            )
        if units.support([np.flatnonzero(follow_up.is_case)]).groups < FEWEST_GROUPS:
            raise InputError(f"{horizon} is too early: under {FEWEST_GROUPS} people had the event by then. {advice}")
        needs_slope = metrics.calibration_slope.of() in [each.itself for each in scoring.tested]
        if needs_slope and "calibration_slope" not in scoring.figures and (status == COMPETING).any():
            raise InputError(
                "the plan tests calibration_slope, which is not defined where events compete. Test oe_ratio or ici. "
                "Nothing was spent."
            )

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
                raise OutputError(
                    f"the plan tests {metric.itself}, but the model did not give p_event, its risk by "
                    f"{scoring.horizon_in_words}. Have it write that, or amend the plan"
                )
        return calls

    def as_written(self, calls: Calls, scoring: ScoringSettings) -> Calls:
        """``p_event`` names its horizon, so that no other plan takes it for the risk by another time."""
        if column_at_horizon(calls, scoring) != "p_event":
            return calls
        return {f"p_event_{scoring.horizon!r}" if name == "p_event" else name: cells for name, cells in calls.items()}

    def outcomes(self, targets: Sequence[Any], calls: Calls, scoring: ScoringSettings) -> Times:
        return Times.of(targets, calls, scoring)

    def result(self, data: StoredResult, scoring: ScoringSettings) -> Result:
        is_used = metrics.net_benefit.name in data.figures and data.figures[metrics.net_benefit.name].value
        return Result(self.metrics, data, scoring, threshold=scoring.risk_threshold if is_used else None)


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

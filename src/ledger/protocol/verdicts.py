"""Whether a plan's predictions held."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from ledger.base import figures
from ledger.protocol.conditions import Condition
from ledger.protocol.plans import Prediction
from ledger.tasks.metrics import Metric, Undefined, Value, figure_value
from ledger.tasks.result import Result

SUPPORTED = "supported"
NOT_SUPPORTED = "not supported"
UNTESTED = "untested"


def verdicts(predictions: Sequence[Prediction], score: Result) -> list[dict[str, Any]]:
    """A look's verdict on each prediction, with the value behind each condition."""
    return [_verdict(prediction, score.value) for prediction in predictions]


def figure_verdicts(predictions: Sequence[Prediction], figures: dict[str, str]) -> list[dict[str, Any]]:
    """A logged analysis's verdict on each prediction."""
    return [_verdict(prediction, lambda metric: figure_value(metric, figures)) for prediction in predictions]


def _verdict(prediction: Prediction, value_of: Callable[[Metric], Value]) -> dict[str, Any]:
    conditions = [_tested(condition, value_of(condition.metric)) for condition in prediction.when]
    reasons = (
        [tested["reason"] for tested in conditions if tested["reason"]] if conditions else ["it has no conditions"]
    )
    held = SUPPORTED if all(tested["holds"] for tested in conditions) else NOT_SUPPORTED
    return {
        "id": prediction.id,
        "text": prediction.text,
        "verdict": UNTESTED if reasons else held,
        "reason": reasons[0] if reasons else None,
        "conditions": conditions,
    }


def _tested(condition: Condition, value: Value) -> dict[str, Any]:
    if isinstance(value, Undefined):
        return {"condition": condition.text, "value": None, "shown": None, "holds": None, "reason": value.reason}
    return {
        "condition": condition.text,
        "value": int(value) if condition.metric.kind == "count" else float(value),
        "shown": _beside_threshold(condition, value),
        "holds": condition.holds(value),
        "reason": None,
    }


def _beside_threshold(condition: Condition, value: Fraction) -> str:
    """With as many decimals as it takes not to print 94.0% beside "accuracy >= 0.94: not supported"."""
    if condition.metric.spec.shown_as != "percent":
        return condition.metric.shown(value)
    for places in range(1, 12):
        if condition.holds(Fraction(figures.decimal(value, places + 2))) == condition.holds(value):
            break
    return condition.metric.shown(value, places)

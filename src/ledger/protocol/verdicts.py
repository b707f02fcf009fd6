"""Whether a plan's predictions held, and how to say so."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

from ledger._util.figures import decimal, exact, p_value, stored
from ledger.protocol.plans import Condition, Plan, Prediction
from ledger.scoring import presenter
from ledger.scoring.metrics import Metric, Undefined, Value, figure_value
from ledger.scoring.scoreboard import Scoreboard, Whose

SUPPORTED = "supported"
NOT_SUPPORTED = "not supported"
UNTESTED = "untested"
_NO_P: dict[str, float | None] = {"p": None, "margin": None}


def verdicts(terms: Plan, scoreboard: Scoreboard) -> list[dict[str, Any]]:
    """Return a look's verdict on each of a plan's predictions about looks, for each model that it is about.

    A verdict has the value behind each condition. One that compares two models has their ``p``: against a condition's
    ``margin`` if it has one, and the largest if there are several. ``p_holm`` adjusts that for all the secondary
    comparisons of the look. Conditions test unadjusted values.
    """
    found = []
    for prediction in (each for each in terms.predictions if not each.of_analysis):
        for model in prediction.judged(sorted(scoreboard.results)):
            whose = Whose(model, prediction.against, prediction.subgroup)
            is_primary = prediction is terms.primary_prediction
            about = {"model": model, "against": prediction.against, "where": prediction.where, "primary": is_primary}
            tested = _largest_p(prediction, scoreboard, whose) | {"p_holm": None}
            found.append(_verdict(prediction, partial(scoreboard.value, whose=whose)) | about | tested)
    _adjust([each for each in found if each["p"] is not None and not each["primary"]])
    return found


def _largest_p(prediction: Prediction, scoreboard: Scoreboard, whose: Whose) -> dict[str, float | None]:
    """The largest ``p`` of a prediction's comparisons, with the ``margin`` that it is against."""
    has_margins = not any(result.data.former_rules for result in scoreboard.results.values())
    each: list[dict[str, float | None]] = []
    for condition in prediction.when:
        if not condition.metric.is_paired:
            continue
        difference = scoreboard.difference(condition.metric, whose)
        if isinstance(difference, Undefined):
            return _NO_P
        p = difference.p
        margin = condition.margin if has_margins else None
        if margin:
            p = difference.p_against(margin, above=condition.op.startswith(">"))
        if isinstance(p, Undefined):
            return _NO_P
        each.append({"p": float(p), "margin": float(margin) if margin else None})
    return max(each, key=lambda tested: tested["p"] or 0, default=_NO_P)


def _adjust(secondary: list[dict[str, Any]]) -> None:
    """Fill in ``p_holm`` by the step-down rule of Holm (Scandinavian Journal of Statistics 6, 1979)."""
    adjusted = 0.0
    for place, verdict in enumerate(sorted(secondary, key=lambda each: each["p"])):
        adjusted = max(adjusted, min(verdict["p"] * (len(secondary) - place), 1.0))
        verdict["p_holm"] = float(stored(adjusted))


def figure_verdicts(predictions: Sequence[Prediction], figures: dict[str, str]) -> list[dict[str, Any]]:
    """A logged analysis's verdict on each prediction."""
    return [_verdict(prediction, lambda metric: figure_value(metric, figures)) for prediction in predictions]


def _verdict(prediction: Prediction, value_of: Callable[[Metric], Value]) -> dict[str, Any]:
    conditions = [_tested(condition, value_of(condition.metric)) for condition in prediction.when]
    if conditions:
        reasons = [tested["reason"] for tested in conditions if tested["reason"]]
    else:
        reasons = ["it has no conditions"]
    if reasons:
        verdict = UNTESTED
    elif all(tested["holds"] for tested in conditions):
        verdict = SUPPORTED
    else:
        verdict = NOT_SUPPORTED
    return {
        "id": prediction.id,
        "text": prediction.text,
        "verdict": verdict,
        "reason": reasons[0] if reasons else None,
        "conditions": conditions,
    }


def _tested(condition: Condition, value: Value) -> dict[str, Any]:
    if isinstance(value, Undefined):
        reason = value.reason or "the result has no such figure"  # a custodian's receipt may give no reason
        return {"condition": condition.text, "value": None, "shown": None, "holds": None, "reason": reason}
    return {
        "condition": condition.text,
        "value": int(value) if condition.metric.kind == "count" else float(value),
        "shown": _beside_threshold(condition, value),
        "holds": condition.holds(value),
        "reason": None,
    }


def _beside_threshold(condition: Condition, value: Fraction) -> str:
    """With as many decimals as it takes not to print 94.0% beside "accuracy >= 0.94: not supported"."""
    if condition.metric.end == "diff.p":
        shown = p_value(value)
        if condition.holds(Fraction(shown)) == condition.holds(value):
            return shown
        return stored(value)
    if condition.metric.spec.shown_as != "percent":
        return condition.metric.shown(value)
    for places in range(1, 12):
        if condition.holds(Fraction(decimal(value, places + 2))) == condition.holds(value):
            break
    return condition.metric.shown(value, places)


# In words

_COMPARISONS = {">": "exceeds", ">=": "is at least", "<": "is below", "<=": "is at most", "==": "is", "!=": "is not"}
_ENDS = {
    None: "{}",
    "low": "the lower 95% limit of {}",
    "high": "the upper 95% limit of {}",
    "sd": "the standard deviation of {} over seeds",
    "diff": "the difference in {}",
    "diff.low": "the lower 95% limit of the difference in {}",
    "diff.high": "the upper 95% limit of the difference in {}",
    "diff.p": "the p value of the difference in {}",
    "gap": "the difference in {} from the largest subgroup",
    "gap.low": "the lower 95% limit of the difference in {} from the largest subgroup",
    "gap.high": "the upper 95% limit of the difference in {} from the largest subgroup",
}
_WITHOUT_A_NAME = {
    "n": "the number of samples",
    "events": "the number of events",
    "baseline": "the share of the largest class",
    "correct": "the number of correct calls",
    "correct[C]": "the number of correct calls of {0}",
    "confused[A, B]": "the number of {0} samples called {1}",
    "gained": "the number of samples gained on the previous model",
    "lost": "the number of samples lost on the previous model",
    "changed": "the number of calls changed from the previous model",
    "p": "the p value of the change from the previous model",
    "figure[NAME]": "the analysis's figure “{0}”",
}


def condition_in_words(condition: Condition, *, by_readers: bool = False) -> str:
    """Return a condition as a clause, such as ``the lower 95% limit of the difference in AUROC exceeds 0``."""
    metric = condition.metric
    if metric.spec.is_a_scorers:
        name = f"“{metric.name}”"
    elif metric.spec.form in _WITHOUT_A_NAME:
        name = _WITHOUT_A_NAME[metric.spec.form].format(*metric.arguments)
    else:
        name = presenter.metric_in_words(metric.itself, by_readers=by_readers)
    number = f"{float(condition.threshold):,.10g}"
    if metric.spec.shown_as == "percent" and metric.end != "diff.p" and condition.threshold:
        number = _in_points(metric, f"{float(100 * condition.threshold):.10g}%")
    return f"{_ENDS[metric.end].format(name)} {_COMPARISONS[condition.op]} {number}"


def value_in_words(condition: Condition, tested: Mapping[str, Any]) -> str:
    """Return the value that a condition was ``tested`` on: in few digits, unless it takes more to see the verdict."""
    metric = condition.metric
    if tested["reason"]:
        return f"undefined ({tested['reason']})"
    if metric.spec.shown_as == "decimal" and metric.end != "diff.p":
        short = presenter.in_few_digits(metric, exact(tested["value"]))
        if condition.holds(Fraction(short)) == tested["holds"] and Fraction(short) != condition.threshold:
            return short
    return _in_points(metric, tested["shown"])


def _in_points(metric: Metric, figure: str) -> str:
    """A difference between two percentages is in points."""
    if metric.is_paired or metric.is_gap:
        return figure.replace("%", " points")
    return figure


def whose_in_words(verdict: Mapping[str, Any]) -> str:
    """Return what a look's verdict judged, as in ``full against base where site=va``. It is empty for an analysis."""
    where = next(iter(verdict.get("where", {}).items()), None)
    return str(Whose(verdict.get("model"), verdict.get("against"), where)).removeprefix("of ")


def p_in_words(verdict: Mapping[str, Any], prediction: Prediction, *, for_a_journal: bool = False) -> str:
    """Return ``p = 0.013 (Holm 0.026) for no difference`` if a verdict compares two models, or else nothing.

    A prediction with a margin is given only a p against that margin, which a result from before format 3 lacks.
    ``for_a_journal`` writes any smaller p as ``p < 0.001``.
    """
    if verdict.get("p") is None:
        return ""
    words = f"p = {p_value(verdict['p'])}"
    if for_a_journal and verdict["p"] < 0.001:
        words = "p < 0.001"
    if verdict["p_holm"] is not None:
        words += f" (Holm {p_value(verdict['p_holm'])})"
    if verdict["margin"]:
        return f"{words} against the margin {verdict['margin']:g}"
    if any(condition.margin for condition in prediction.when):
        return ""
    return f"{words} for no difference"

"""Exact figures and verdicts from the counts that a look stored (rule 13)."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

from ledger import figures, statistics
from ledger.conditions import Condition, Metric
from ledger.errors import count
from ledger.plans import Intervals, Prediction
from ledger.tallies import FEWEST_GROUPS, PLACES_STORED

SUPPORTED, NOT_SUPPORTED, UNTESTED = "supported", "not supported", "untested"
MOST_CLASSES_IN_FULL = 50
"""Above this many classes, a confusion matrix is given without its noughts."""


@dataclass(frozen=True)
class Undefined:
    """Stands for a figure that has no value."""

    reason: str


Value = Fraction | Undefined


class Score:
    """The figures of one look, from what ``tally`` returned.

    ``intervals`` is the plan's, and says which interval ``accuracy.low`` and ``accuracy.high`` mean.
    """

    def __init__(self, counts: Mapping[str, Any], intervals: Intervals = "group") -> None:
        self.counts = counts
        self.intervals = intervals
        self.confusion: Mapping[str, Mapping[str, int]] = counts["confusion"]
        self.totals: dict[str, int] = {
            name: sum(row.values()) + counts["abstained"].get(name, 0) + counts["invalid"].get(name, 0)
            for name, row in sorted(self.confusion.items())
        }
        self.n = sum(self.totals.values())
        self.correct = sum(self.confused(name, name) for name in self.totals)
        self.accuracy = Fraction(self.correct, self.n)

    @cached_property
    def classes(self) -> list[str]:
        """The labelled classes, then those that were only called."""
        return [*self.totals, *sorted({call for row in self.confusion.values() for call in row} - self.totals.keys())]

    @property
    def accuracy_ci(self) -> statistics.Interval:
        """Wilson's interval, which takes samples as independent. ``interval`` is the one to show."""
        return statistics.wilson(self.correct, self.n)

    @property
    def by_group(self) -> bool:
        """True if some samples share a group, so that they cannot be taken as independent."""
        return self.counts["spread"] is not None

    @cached_property
    def interval(self) -> statistics.Interval | Undefined:
        """The 95% interval of accuracy: by group where samples share groups, and otherwise Wilson's."""
        return self.interval_for(1)

    def interval_for(self, among: int) -> statistics.Interval | Undefined:
        """Return ``interval``, widened so that it holds for any one of ``among`` results, such as the highest."""
        spread = self.counts["spread"]
        if spread is None:
            return statistics.wilson(self.correct, self.n, among)
        if spread["groups"] < FEWEST_GROUPS:
            return Undefined(too_few_groups(spread["groups"]))
        if spread["standard_error"] is None:
            return Undefined("this result was stored without the spread between its small groups")
        error = Fraction(spread["standard_error"])
        return statistics.group_interval(self.correct, self.n, spread["groups"], error, among)

    @property
    def interval_method(self) -> str:
        """How ``interval`` is found, as a phrase for a methods section."""
        if self.by_group:
            return "Wilson's at the effective sample size from a jackknife over groups, with Student's quantile"
        return "Wilson's"

    @property
    def balanced_accuracy(self) -> Fraction:
        """The mean recall of the classes that the set holds."""
        recalls = [Fraction(self.confused(name, name), total) for name, total in self.totals.items()]
        return sum(recalls, Fraction(0)) / len(recalls)

    @property
    def baseline(self) -> Fraction:
        """The accuracy of always calling the largest class."""
        return Fraction(max(self.totals.values()), self.n)

    def confused(self, label: str, call: str) -> int:
        return self.confusion.get(label, {}).get(call, 0)

    def recall(self, name: str) -> Value:
        return Fraction(self.confused(name, name), self.totals[name]) if name in self.totals else _absent(name)

    def precision(self, name: str) -> Value:
        called = self._called[name]
        return Fraction(self.confused(name, name), called) if called else Undefined(f"no sample was called {name}")

    @cached_property
    def _called(self) -> Counter[str]:
        called: Counter[str] = Counter()
        for row in self.confusion.values():
            called.update(row)
        return called

    @property
    def group_ci(self) -> statistics.Interval | Undefined:
        """``interval``, where that is by group."""
        return self.interval if self.by_group else Undefined("no two samples share a group")

    def value(self, metric: Metric) -> Value:
        """The exact value of any metric that a condition can name."""
        match metric.name, metric.arguments:
            case ("accuracy" | "balanced_accuracy" | "baseline" | "n" | "correct") as name, ():
                return Fraction(getattr(self, name))
            case ("accuracy.low" | "accuracy.high") as name, ():
                ends = self.interval if self.intervals == "group" else self.accuracy_ci
                return ends if isinstance(ends, Undefined) else ends[name == "accuracy.high"]
            case "recall", (name,):
                return self.recall(name)
            case "precision", (name,):
                return self.precision(name)
            case "correct" | "confused", (label, *_):
                return Fraction(self.confused(label, metric.arguments[-1])) if label in self.totals else _absent(label)
            case ("gained" | "lost" | "changed" | "p") as name, ():
                if not self.counts["versus"]:
                    return Undefined("there is no earlier look to compare with")
                last = self.counts["versus"][-1]
                return statistics.sign_test(last["gained"], last["lost"]) if name == "p" else Fraction(last[name])
            case ("auroc" | "log_loss") as name, ():
                if self.counts[name] is not None:
                    return Fraction(self.counts[name])
                if self.counts["log_loss"] is None:
                    return Undefined("the model did not give probabilities for every sample")
                return Undefined("the set holds only one class")
        return Undefined("a logged analysis gives this figure, not a look")

    def summary(self) -> dict[str, Any]:
        """Every figure as JSON, unrounded. One that is undefined is null, and ``undefined`` gives the reason."""
        undefined: dict[str, str] = {}

        def number(name: str, *arguments: str) -> float | None:
            metric = Metric(name, arguments)
            value = self.value(metric)
            if isinstance(value, Undefined):
                undefined[str(metric)] = value.reason
                return None
            return float(value)

        def ends(name: str, interval: statistics.Interval | Undefined) -> list[float] | None:
            if isinstance(interval, Undefined):
                undefined[name] = interval.reason
                return None
            return [float(end) for end in interval]

        confusion = {label: dict(self.confusion[label]) for label in self.totals}
        if len(self.classes) <= MOST_CLASSES_IN_FULL:
            confusion = {label: dict.fromkeys(self.classes, 0) | row for label, row in confusion.items()}
        versus = [_versus(paired) for paired in self.counts["versus"]]
        return {
            "n": self.n,
            "correct": self.correct,
            "accuracy": float(self.accuracy),
            "interval": ends("interval", self.interval),
            "accuracy_ci": ends("accuracy_ci", self.accuracy_ci),
            "group_ci": ends("group_ci", self.group_ci),
            "balanced_accuracy": float(self.balanced_accuracy),
            "baseline": float(self.baseline),
            "auroc": number("auroc"),
            "log_loss": number("log_loss"),
            "totals": self.totals,
            "recall": {name: number("recall", name) for name in self.totals},
            "precision": {name: number("precision", name) for name in self.classes},
            "confusion": confusion,
            "abstained": sum(self.counts["abstained"].values()),
            "invalid": sum(self.counts["invalid"].values()),
            "routes": [_route(route) for route in self.counts["routes"]],
            "groups": _groups(self.counts["groups"]),
            "versus": versus,
            "versus_previous": versus[-1] if versus else None,
            "undefined": undefined,
        }


def too_few_groups(groups: int) -> str:
    """Say why a set with this many groups has no interval."""
    return f"the samples come from {count(groups, 'group')}, and an interval needs {FEWEST_GROUPS}"


def _absent(name: str) -> Undefined:
    return Undefined(f"no sample is labelled {name}")


def _versus(paired: Mapping[str, int]) -> dict[str, Any]:
    counts = {key: paired[key] for key in ("look", "gained", "lost", "changed")}
    return {**counts, "p": float(statistics.sign_test(paired["gained"], paired["lost"]))}


def _route(route: Mapping[str, Any]) -> dict[str, Any]:
    versus = [_versus(paired) for paired in route["versus"]]
    return {
        "route": route["route"],
        "n": sum(route["total"].values()),
        "correct": sum(route["correct"].values()),
        "classes": {
            name: {"n": n, "correct": route["correct"].get(name, 0)} for name, n in sorted(route["total"].items())
        },
        "versus": versus,
        "versus_previous": versus[-1] if versus else None,
    }


def _groups(groups: Mapping[str, Any] | None) -> dict[str, Any] | None:
    if groups is None:
        return None
    pooled, pooled_correct = groups["pooled"]
    return {
        "count": groups["count"],
        "each": [{"n": n, "correct": correct} for n, correct in groups["each"]],
        "pooled": {"n": pooled, "correct": pooled_correct} if pooled else None,
    }


def figure_value(metric: Metric, written: Mapping[str, str]) -> Value:
    """The exact value of ``figure[NAME]`` among those that an analysis wrote, as text such as 0.83 or 1/3."""
    if not metric.of_analysis:
        return Undefined("a look gives this figure, not a logged analysis")
    name = metric.arguments[0]
    return Undefined(f"the analysis gave no figure {name}") if written.get(name) is None else Fraction(written[name])


def shown(metric: Metric, value: Fraction, places: int | None = None) -> str:
    """A metric's value as reports print it."""
    if metric.kind == "count":
        return f"{int(value):,}"
    if metric.name == "p":
        return figures.p_value(value)
    if metric.name in ("auroc", "log_loss"):  # with every digit that was stored: fewer would round a second time
        needed = next(each for each in range(400) if (value * 10**each).denominator == 1)
        return figures.decimal(value, max(needed, PLACES_STORED))
    if metric.kind == "proportion":
        return figures.percent(value, 1 if places is None else places)
    if places is not None:
        return figures.decimal(value, places)
    as_written = figures.significant(value, 20)
    return f"{as_written if Fraction(as_written) == value else figures.significant(value, 4):f}"


def verdicts(predictions: Sequence[Prediction], score: Score) -> list[dict[str, Any]]:
    """A look's verdict on each prediction, with the value behind each condition."""
    return [_verdict(prediction, score.value) for prediction in predictions]


def figure_verdicts(predictions: Sequence[Prediction], figures: Mapping[str, str]) -> list[dict[str, Any]]:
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
    if condition.metric.kind != "proportion":
        return shown(condition.metric, value)
    for places in range(1, 12):
        if condition.holds(Fraction(figures.decimal(value, places + 2))) == condition.holds(value):
            break
    return shown(condition.metric, value, places)

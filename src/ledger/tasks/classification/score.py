"""Exact figures and verdicts from the counts that a look stored (rule 13)."""

from collections import Counter
from collections.abc import Mapping
from fractions import Fraction
from functools import cached_property
from typing import Any

from ledger.base.wording import count
from ledger.tasks import statistics
from ledger.tasks.classification.tallies import FEWEST_GROUPS
from ledger.tasks.metrics import Intervals, Metric, Undefined, Value

MOST_CLASSES_IN_FULL = 50
"""Above this many classes, a confusion matrix is given without its noughts."""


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

    @property
    def in_brief(self) -> str:
        """The result in a few words, such as ``636 of 741``."""
        return f"{self.correct:,} of {self.n:,}"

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

"""The result of a classification: exact figures from the counts that a look stored (rule 13), and their words."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, Literal, Self

from ledger.base import figures
from ledger.base.blocks import Block, Line, Span, Table, Text
from ledger.base.types import Json
from ledger.base.wording import count, some
from ledger.tasks import statistics
from ledger.tasks.classification import comparison, metrics, plausibility, tables
from ledger.tasks.classification.counts import Counts
from ledger.tasks.metrics import Ends, Metric, Undefined, Value
from ledger.tasks.result import FEWEST_GROUPS, GroupFigure, Quotable, Result, Scoring, too_few_groups

MOST_CLASSES_IN_FULL = 50
"""Above this many classes, a confusion matrix is given without its noughts."""
_CHANGES_SHOWN = 6


class Score(Counts, Result):
    """The figures of one look at a set of classes. ``accuracy`` and the like are exact fractions."""

    metrics = metrics.METRICS
    correct: int

    def __init__(self, counts: Json, scoring: Scoring) -> None:
        super().__init__(counts)
        self.scoring = scoring
        self.headline = metrics.accuracy.of()
        self.by_group = counts["spread"] is not None
        self.interval_method = "Wilson's"
        if self.by_group:
            self.interval_method += (
                " at the effective sample size from a jackknife over groups, with Student's quantile"
            )

    @property
    def balanced_accuracy(self) -> Value:
        """The mean recall of the classes that the set holds."""
        return metrics.balanced_accuracy.value(self)

    @property
    def baseline(self) -> Value:
        """The accuracy of always calling the largest class."""
        return metrics.baseline.value(self)

    def recall(self, name: str) -> Value:
        """Return the share of the samples labelled ``name`` that were called so."""
        return metrics.recall.value(self, name)

    def precision(self, name: str) -> Value:
        """Return the share of the samples called ``name`` that are labelled so."""
        return metrics.precision.value(self, name)

    @property
    def accuracy_ci(self) -> statistics.Interval:
        """Wilson's interval, which takes samples as independent. ``interval`` is the one to show."""
        return statistics.wilson(self.correct, self.n)

    @property
    def group_ci(self) -> Ends:
        """``interval``, where that is by group."""
        return self.interval if self.by_group else Undefined("no two samples share a group")

    @property
    def merges(self) -> dict[str, list[str]]:
        """The classes that were scored as one, under its name."""
        return {name: sorted(members) for name, members in sorted(self.scoring.merge.items())}

    def interval_of(self, metric: Metric, among: int = 1, *, by_sample: bool = False) -> Ends:
        """See ``Result``."""
        spread = None if by_sample else self.counts["spread"]
        if metric.spec in (metrics.recall, metrics.precision) and not spread:
            (name,) = metric.arguments
            total = self.totals[name] if metric.spec is metrics.recall else self.called[name]
            return statistics.wilson(self.confused(name, name), total, among)
        if metric != self.headline:
            return Undefined("the ledger gives none for this metric")
        if not spread:
            return statistics.wilson(self.correct, self.n, among)
        if spread["groups"] < FEWEST_GROUPS:
            return Undefined(too_few_groups(spread["groups"]))
        if spread["standard_error"] is None:
            return Undefined("this result was stored without the spread between its small groups")
        error = Fraction(spread["standard_error"])
        return statistics.group_interval(self.correct, self.n, spread["groups"], error, among)

    def group_figures(self) -> tuple[list[GroupFigure], GroupFigure | None]:
        """See ``Result``."""
        groups = self.counts["groups"]
        if not groups:
            return [], None
        each = [_group_figure(*group) for group in groups["each"]]
        return each, _group_figure(*groups["pooled"]) if groups["pooled"][0] else None

    def all_metrics(self) -> Iterator[Metric]:
        """See ``Result``."""
        yield from (spec.of() for spec in self.metrics if spec.arity == 0)
        yield from (spec.of(name) for spec in self.metrics if spec.arity == 1 for name in self.classes)

    def quotables(self) -> Iterator[Quotable]:
        """See ``Result``."""
        for route in self.counts["routes"]:
            words = f"correct on the route {route['route'] or 'other'}"
            yield Quotable("correct", words, Fraction(sum(route["correct"].values())), "count")

    def summary(self, *, whole: bool = True) -> Json:
        """See ``Result``."""
        undefined: dict[str, str] = {}

        def number(metric: Metric) -> float | None:
            value = self.value(metric)
            if isinstance(value, Undefined):
                undefined[str(metric)] = value.reason
                return None
            return float(value)

        def ends(name: str, interval: Ends) -> list[float] | None:
            if isinstance(interval, Undefined):
                undefined[name] = interval.reason
                return None
            return [float(end) for end in interval]

        confusion = {label: dict(self.confusion[label]) for label in self.totals}
        if len(self.classes) <= MOST_CLASSES_IN_FULL:
            confusion = {label: dict.fromkeys(self.classes, 0) | row for label, row in confusion.items()}
        plain = [spec for spec in self.metrics if not spec.arity and spec.kind != "count" and spec is not metrics.p]
        return {
            "n": self.n,
            "correct": self.correct,
            "accuracy": float(self.accuracy),
            "interval": ends("interval", self.interval),
            "accuracy_ci": ends("accuracy_ci", self.accuracy_ci),
            "group_ci": ends("group_ci", self.group_ci),
            **{spec.name: number(spec.of()) for spec in plain},
            "totals": self.totals,
            "recall": {name: number(metrics.recall.of(name)) for name in self.totals},
            "precision": {name: number(metrics.precision.of(name)) for name in self.classes},
            "confusion": confusion,
            "abstained": sum(self.counts["abstained"].values()),
            "invalid": sum(self.counts["invalid"].values()),
            "routes": [_route(route, whole) for route in self.counts["routes"]],
            "groups": _groups(self.counts["groups"]),
            **_versus(self.counts["versus"], whole),
            "undefined": undefined,
        }

    def faults(self, known: Sequence[str], earlier: Mapping[int, Self]) -> Iterator[str]:
        """See ``Result``."""
        alike = {number: each if each.merges == self.merges else None for number, each in earlier.items()}
        return plausibility.faults(self, self.scoring, known, alike)

    @property
    def measure(self) -> str:
        """See ``Result``."""
        return "agreement" if self.scoring.by_readers else "accuracy"

    @property
    def in_brief(self) -> str:
        """See ``Result``."""
        return f"{self.correct:,} of {self.n:,}"

    def baseline_in_words(self) -> str:
        """See ``Result``."""
        return self._shown(metrics.baseline.of())

    def conventions(self) -> set[Literal["unknown calls", "sign test"]]:
        """See ``Result``."""
        used: dict[Literal["unknown calls", "sign test"], object]
        used = {"unknown calls": self.counts["invalid"], "sign test": self.previous}
        return {name for name, counts in used.items() if counts}

    def sentence(self) -> str:
        """See ``Result``."""
        return (
            f"{self.measure} {figures.percent(self.accuracy)} ({self.interval_in_words()}; {self.in_brief}), balanced "
            f"{self.measure} {self._balanced}, majority-class baseline {self.baseline_in_words()}"
        )

    def cells(self) -> dict[str, str]:
        """See ``Result``."""
        return {
            "Correct": f"{self.correct:,}",
            f"{self.measure.capitalize()} (95% interval)": self.with_interval(),
            "Balanced": self._balanced,
            "Baseline": self.baseline_in_words(),
            "Paired change": f"+{self.previous['gained']:,} −{self.previous['lost']:,}" if self.previous else "–",
        }

    def facts(self, earlier: Mapping[int, Self]) -> Iterator[tuple[str, Line]]:
        """See ``Result``."""
        rest = f", {self.in_brief}; majority-class baseline {self.baseline_in_words()}"
        yield self.measure.capitalize(), [Span(self.with_interval(), "strong"), rest]
        if groups := self.counts["groups"]:
            yield f"By {count(groups['count'], 'group')}", self.groups_in_words()
        if self.counts["log_loss"]:
            yield "Probabilities", self._probabilities
        if self.merges:
            yield (
                "Merged classes",
                "; ".join(f"{name} = {' + '.join(members)}" for name, members in self.merges.items()),
            )
        if paired := self.previous:
            counts = f"{paired['gained']:,} gained, {paired['lost']:,} lost, {paired['changed']:,} changed"
            yield f"Against look {paired['look']}", f"{counts}; sign test p = {self._shown(metrics.p.of())}"
            before = earlier[paired["look"]]
            if before.merges == self.merges and (changes := comparison.changed_cells(before, self)[:_CHANGES_SHOWN]):
                yield (
                    "Largest changes",
                    "; ".join(f"{c.label} → {c.called} {c.before:,} to {c.after:,}" for c in changes),
                )

    def tables(self) -> Iterator[Table]:
        """See ``Result``."""
        return tables.of_one_look(self)

    @classmethod
    def side_by_side(cls, results: Mapping[str, Self]) -> Iterator[Table]:
        """See ``Result``."""
        return tables.recalls(results)

    def printout(self) -> Iterator[Block]:
        """See ``Result``."""
        accuracy = f"{self.measure.capitalize()} {figures.percent(self.accuracy)}"
        if isinstance(self.interval, Undefined):
            lines = [f"{accuracy}: {self.in_brief}", f"No interval: {self.interval.reason}"]
            if each := self.counts["groups"]["each"]:
                shares = [f"{figures.percent(Fraction(right, n))} ({right:,} of {n:,})" for n, right in each]
                lines.append(f"By group: {some(shares, 12)}")
        else:
            basis = f", by {count(self.counts['spread']['groups'], 'group')}" if self.by_group else ""
            lines = [f"{accuracy} (95% interval {figures.interval(*self.interval)}{basis}): {self.in_brief}"]
        lines.append(f"Balanced {self._balanced}; majority-class baseline {self.baseline_in_words()}")
        if self.counts["auroc"]:
            lines.append(self._probabilities)
        abstained, invalid = (sum(self.counts[kind].values()) for kind in ("abstained", "invalid"))
        if abstained or invalid:
            lines.append(f"Counted as wrong: {abstained:,} abstained, {invalid:,} invalid")
        if paired := self.previous:
            counts = f"{paired['gained']:,} gained, {paired['lost']:,} lost"
            lines.append(f"Against look {paired['look']}: {counts}, sign test p = {self._shown(metrics.p.of())}")
        yield Text("\n".join(lines))
        yield tables.by_class(self)
        if routes := [_route(route, False) for route in self.counts["routes"] if route["route"]]:
            yield Text("Routes: " + "; ".join(f"{r['route']} {r['correct']:,} of {r['n']:,}" for r in routes))

    def row(self) -> Json:
        """See ``Result``."""
        told = self.summary(whole=False)
        paired = dict(told["versus_previous"] or {"look": None})
        row = told | {"versus": paired.pop("look"), **paired, "groups": self.scoring.groups}
        row["accuracy_low"], row["accuracy_high"] = told["interval"] or (None, None)
        row["groups_low"], row["groups_high"] = told["group_ci"] or (None, None)
        return row | {f"recall[{name}]": value for name, value in told["recall"].items()}

    def former_intervals(self) -> dict[str, statistics.Interval]:
        """See ``Result``."""
        if self.scoring.intervals != "sample":
            return {}
        found = {"accuracy_ci": self.accuracy_ci}
        groups = self.counts["groups"]
        if groups and len(groups["each"]) >= FEWEST_GROUPS:
            drawn = [(n, correct) for n, correct in (*groups["each"], groups["pooled"]) if n]
            found["group_ci"] = statistics.percentile_interval(*drawn)
        return found

    def former_counts(self) -> set[str]:
        """See ``Result``."""
        groups = self.counts["groups"]
        if not groups:
            return set()
        return {
            f"{groups['count']:,}",
            *(f"{correct:,} of {n:,}" for n, correct in (*groups["each"], groups["pooled"])),
        }

    def _shown(self, metric: Metric) -> str:
        value = self.value(metric)
        return "undefined for one class" if isinstance(value, Undefined) else metric.shown(value)

    @property
    def _balanced(self) -> str:
        return self._shown(metrics.balanced_accuracy.of())

    @property
    def _probabilities(self) -> str:
        return f"AUROC {self._shown(metrics.auroc.of())}; log loss {self._shown(metrics.log_loss.of())}"


def _group_figure(n: int, correct: int) -> GroupFigure:
    return GroupFigure(Fraction(correct, n), f"{correct:,} of {n:,} ({figures.percent(Fraction(correct, n))})")


def _versus(stored: Sequence[Mapping[str, int]], whole: bool) -> Json:
    versus = []
    for paired in stored if whole else stored[-1:]:
        counts = {key: paired[key] for key in ("look", "gained", "lost", "changed")}
        versus.append(counts | {"p": float(statistics.sign_test(paired["gained"], paired["lost"]))})
    return {"versus": versus, "versus_previous": versus[-1] if versus else None}


def _route(route: Json, whole: bool) -> Json:
    return {
        "route": route["route"],
        "n": sum(route["total"].values()),
        "correct": sum(route["correct"].values()),
        "classes": {
            name: {"n": n, "correct": route["correct"].get(name, 0)} for name, n in sorted(route["total"].items())
        },
        **_versus(route["versus"], whole),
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

"""The figures of one look, whatever its task. Conditions, claims and reports read nothing else."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import msgspec

from ledger.base.blocks import Block, Line, Span, Table, Text
from ledger.base.types import Json
from ledger.base.wording import capitalised, count, some
from ledger.tasks import plausibility, statistics
from ledger.tasks.evaluation import FEWEST_GROUPS, Evaluation, StoredFigure, UnnamedPart
from ledger.tasks.metrics import SAMPLES, Ends, Metric, MetricSpec, Undefined, Value, scorer_metric
from ledger.tasks.settings import Scoring, too_few_groups

OTHERS = "(others)"
"""Stands for the samples whose value in a column is missing, or too rare to show."""
_GROUPS_LISTED = 6
_METRICS_IN_BRIEF = 3


class GroupFigure(NamedTuple):
    """The headline figure of one unnamed group, or of several together."""

    value: Fraction
    words: str
    """With its size, as in ``9 of 12 (75.0%)``."""


class Quotable(NamedTuple):
    """A figure of a report that is no metric, but that a manuscript may quote as if it were the metric ``like``."""

    like: str
    words: str
    value: Fraction
    kind: str


class Subgroup(NamedTuple):
    """The figures of the samples that have the value ``name`` in the column ``by``."""

    by: str
    name: str
    result: "Result"


class Result:
    """One model's figures on one set or subgroup. A task with counts of its own adds to this in a subclass."""

    correct: int | None = None
    """How many calls were right, where the task counts so."""

    def __init__(self, metrics: Sequence[MetricSpec], evaluation: Evaluation, scoring: Scoring) -> None:
        self.metrics = [*metrics, *map(scorer_metric, scoring.figures)]
        self.evaluation = evaluation
        self.scoring = scoring
        self.n = evaluation.n
        """The number of samples, or of groups under ``unit: group``."""
        self.by_group = evaluation.groups is not None
        """True if some samples share a group, so that they cannot be taken as independent."""

    # Figures

    def own(self, metric: Metric) -> Metric:
        """Return ``metric`` as this result's task or scorer defines it, since another may have one of that name."""
        spec = next((spec for spec in self.metrics if spec == metric.spec), metric.spec)
        return Metric(spec, metric.arguments, metric.end)

    def stored(self, metric: Metric) -> StoredFigure:
        """Return what the look stored of a metric."""
        missing = StoredFigure(reason=f"this result has no {metric.itself}")
        return self.evaluation.figures.get(str(metric.itself), missing)

    def value(self, metric: Metric) -> Value:
        """Return the exact value of any metric that a condition or a claim can name."""
        if metric.of_analysis:
            return Undefined("a logged analysis gives this figure, not a look")
        if metric.end:
            ends = self.interval_of(metric.itself, by_sample=self.scoring.intervals == "sample")
            return ends if isinstance(ends, Undefined) else ends[metric.end == "high"]
        spec = self.own(metric).spec
        if spec.exact and (self.evaluation.counts or spec is SAMPLES):
            return spec.exact(self, *metric.arguments)
        stored = self.stored(metric)
        return Undefined(stored.reason or "") if stored.value is None else Fraction(stored.value)

    def interval_of(self, metric: Metric, among: int = 1, *, by_sample: bool = False) -> Ends:
        """Return a metric's 95% interval, which is by group where samples share groups.

        Args:
            metric: The metric.
            among: Widen the interval so that it holds for any one of this many results, such as the highest.
            by_sample: For a proportion, take the samples as independent all the same.
        """
        stored = self.stored(metric)
        groups = self.evaluation.groups
        hits, is_proportion, total = (stored.value or "").partition("/")
        if is_proportion and (by_sample or groups is None or stored.method == "Wilson"):
            return statistics.wilson(int(hits), int(total), among)
        if stored.value and groups is not None and groups < FEWEST_GROUPS:
            return Undefined(too_few_groups(groups))
        if is_proportion and stored.error and stored.groups:
            return statistics.group_interval(int(hits), int(total), stored.groups, Fraction(stored.error), among)
        if not (stored.value and stored.low and stored.high):
            return Undefined(stored.reason or "the look stored none")
        ends = Fraction(stored.low), Fraction(stored.high)
        degrees = (groups or self.n) - 1 if stored.method == "bootstrap" else None
        return statistics.widened(Fraction(stored.value), ends, among, degrees, self.own(metric).spec.bounds)

    @cached_property
    def reported(self) -> list[Metric]:
        """The metrics, without arguments, that have a value here and describe the model."""
        every = (spec.of() for spec in self.metrics if spec.has_interval and not spec.arity)
        return [metric for metric in every if not isinstance(self.value(metric), Undefined)]

    @cached_property
    def headline(self) -> Metric:
        """The metric that stands for the whole result: the first that the plan tests, or else the task's first."""
        tested = [self.own(metric.itself) for metric in self.scoring.tested]
        return next((each for each in (*tested, *self.reported) if each in self.reported), SAMPLES.of())

    @property
    def figure(self) -> Fraction:
        """The value of the headline metric."""
        value = self.value(self.headline)
        assert not isinstance(value, Undefined)
        return value

    @property
    def interval(self) -> Ends:
        """The 95% interval of the headline figure."""
        return self.interval_of(self.headline)

    @cached_property
    def subgroups(self) -> list[Subgroup]:
        """The figures of each subgroup of each column that the plan's ``by`` names."""
        own = [spec for spec in self.metrics if spec.form not in self.scoring.figures]
        return [
            Subgroup(each.by, each.name or OTHERS, type(self)(own, each.evaluation, self.scoring))
            for each in self.evaluation.subgroups
        ]

    def group_figures(self) -> tuple[list[GroupFigure], GroupFigure | None]:
        """Return the figure of each group that is disclosed, and that of the other samples together."""

        def figure_of(part: UnnamedPart | None) -> GroupFigure | None:
            if part is None or str(self.headline) not in part.values:
                return None
            value = Fraction(part.values[str(self.headline)])
            return GroupFigure(value, f"{self.headline.shown(value)} ({count(part.n, 'sample')})")

        return list(filter(None, map(figure_of, self.evaluation.each_group))), figure_of(self.evaluation.other_groups)

    def all_metrics(self) -> Iterator[Metric]:
        """Yield each metric that this result may have, with every argument that makes sense."""
        return (spec.of() for spec in self.metrics if not spec.arity)

    def quotables(self) -> Iterator[Quotable]:
        """Yield the other figures that a report gives."""
        yield from ()

    def estimates(self) -> Json:
        """Return each reported metric's ``value``, and the ``low`` and ``high`` ends of its interval or nulls."""
        found = {}
        for metric in self.reported:
            value = self.value(metric)
            ends = self.interval_of(metric)
            low, high = (None, None) if isinstance(ends, Undefined) else map(float, ends)
            found[str(metric)] = {
                "value": None if isinstance(value, Undefined) else float(value),
                "low": low,
                "high": high,
            }
        return found

    def summary(self, *, whole: bool = True) -> Json:
        """Return every figure as JSON, unrounded. One that is undefined is null, and ``undefined`` gives the reason.

        Unless ``whole``, only the previous look is compared with, so that a long study's report stays small.
        """
        undefined: dict[str, str] = {}
        plain = [spec.of() for spec in self.metrics if spec.has_interval and not spec.arity]
        listed = [
            each for each in plain if str(each) in self.evaluation.figures and each.name not in self.scoring.figures
        ]
        return {
            "n": self.n,
            "unit": self.scoring.unit,
            "headline": str(self.headline),
            "interval": self._as_json("interval", self.interval, undefined),
            **{str(metric): self._as_json(str(metric), self.value(metric), undefined) for metric in listed},
            "metrics": self.estimates(),
            "subgroups": [
                {"by": each.by, "name": each.name, "n": each.result.n, "metrics": each.result.estimates()}
                for each in self.subgroups
            ],
            "plots": msgspec.to_builtins(self.evaluation.plots),
            "undefined": undefined,
        }

    @staticmethod
    def _as_json(name: str, found: Value | Ends, undefined: dict[str, str]) -> Any:
        if isinstance(found, Undefined):
            undefined[name] = found.reason
            return None
        return float(found) if isinstance(found, Fraction) else [float(end) for end in found]

    def faults(self, known: Sequence[str], earlier: Mapping[int, Self]) -> Iterator[str]:
        """Yield each way in which the set could not have given this result.

        Args:
            known: The classes of the ledger's other sets, and those that the model declared.
            earlier: The earlier results from the same set, by the number of their look.
        """
        return plausibility.faults(self.evaluation, self.metrics, self.scoring)

    # Words

    @property
    def measure(self) -> str:
        """The headline metric's name in a sentence."""
        return self.headline.spec.words

    @property
    def in_brief(self) -> str:
        """The result in a few words, such as ``RMSE 51.902``."""
        return f"{self.measure} {self.headline.shown(self.figure)}"

    @property
    def interval_method(self) -> str:
        """How the headline's interval was found, as a phrase for a methods section."""
        return self.method_of(self.headline)

    def method_of(self, metric: Metric) -> str:
        """Return how a metric's interval was found, as a phrase for a methods section."""
        stored = self.stored(metric)
        if "/" in (stored.value or "") and (not self.by_group or stored.method == "Wilson"):
            return "Wilson's"
        if "/" in (stored.value or ""):
            return "Wilson's at the effective sample size from a jackknife over groups, with Student's quantile"
        if stored.method == "bootstrap":
            return (
                f"from a seeded bootstrap of {'whole groups' if self.by_group else 'samples'}, with Student's quantile"
            )
        return "DeLong's" if stored.method == "DeLong" else f"from the {stored.method}"

    def with_interval(self, metric: Metric | None = None) -> str:
        """Return ``94.3% (93.6–94.9)``, or ``94.3% (no interval)``, by default for the headline."""
        metric = self.own(metric or self.headline)
        value = self.value(metric)
        ends = self.interval_of(metric)
        if isinstance(value, Undefined):
            return "–"
        return (
            f"{metric.shown(value)} ({'no interval' if isinstance(ends, Undefined) else metric.shown_between(*ends)})"
        )

    def sentence(self) -> str:
        """Return the main figures as a clause for a methods section."""
        return f"{self.in_brief} ({self.interval_in_words()}; {self._size})"

    def cells(self) -> dict[str, str]:
        """Return this result's part of a table of looks, by column."""
        return {f"{capitalised(metric.spec.words)} (95% interval)": self.with_interval(metric) for metric in self._main}

    def facts(self, earlier: Mapping[int, Self]) -> Iterator[tuple[str, Line]]:
        """Yield what a look's own section says first. ``earlier`` is as in ``faults``."""
        yield capitalised(self.measure), [Span(self.with_interval(), "strong"), f", on {self._size}"]
        if self.evaluation.groups:
            yield f"By {count(self.evaluation.groups, 'group')}", self.groups_in_words()

    def tables(self) -> Iterator[Table]:
        """Yield the tables of a look's own section: every metric with its interval, and the main ones by subgroup."""
        stored = [metric for metric in self.reported if self.stored(metric).value]
        if len(stored) > 1:
            rows = [[capitalised(metric.spec.words), self.with_interval(metric)] for metric in stored]
            yield Table(("Metric", "Value (95% interval)"), rows, 1, "Every metric", "grid")
        for by in dict.fromkeys(each.by for each in self.subgroups):
            parts = [each for each in self.subgroups if each.by == by]
            rows = [[each.name, f"{each.result.n:,}", *map(each.result.with_interval, self._main)] for each in parts]
            header = [by, f"{self.scoring.unit.capitalize()}s", *(capitalised(each.spec.words) for each in self._main)]
            yield Table(header, rows, 1, f"By {by}, with 95% intervals", "grid")

    def printout(self) -> Iterator[Block]:
        """Yield the paragraphs and tables that ``ledger look`` prints."""
        yield Text("\n".join(self._opening(self._size)))
        yield from Result.tables(self)

    def _opening(self, counts: str) -> list[str]:
        figure = f"{capitalised(self.measure)} {self.headline.shown(self.figure)}"
        if not isinstance(self.interval, Undefined):
            basis = f", by {count(self.evaluation.groups, 'group')}" if self.evaluation.groups else ""
            return [f"{figure} (95% interval {self.headline.shown_between(*self.interval)}{basis}): {counts}"]
        each = [group.words for group in self.group_figures()[0]]
        return [
            f"{figure}: {counts}",
            f"No interval: {self.interval.reason}",
            *([f"By group: {some(each, 12)}"] if each else []),
        ]

    @property
    def _main(self) -> list[Metric]:
        """The headline, the other metrics that the plan tests, and then the task's first."""
        tested = [self.own(each.itself) for each in self.scoring.tested if each.itself in self.reported]
        return list(dict.fromkeys([self.headline, *tested, *self.reported]))[:_METRICS_IN_BRIEF]

    @property
    def _size(self) -> str:
        return count(self.n, self.scoring.unit)

    def row(self) -> Json:
        """Return this result's cells in the CSV report, by column."""
        cells: Json = {"n": self.n, "groups": self.scoring.groups}
        for name, figure in self.estimates().items():
            cells |= {name: figure["value"], f"{name}_low": figure["low"], f"{name}_high": figure["high"]}
        return cells

    @classmethod
    def side_by_side(cls, results: Mapping[str, Self]) -> Iterator[Table]:
        """Yield any tables that compare the looks at one set, each given under its label."""
        yield from ()

    def baseline_in_words(self) -> str | None:
        """Return the headline figure of a model that has learnt nothing, if the task has one."""
        return None

    def conventions(self) -> set[Literal["unknown calls", "sign test"]]:
        """Return the conventions that this result made use of, which a methods section must state."""
        return set()

    def former_intervals(self) -> dict[str, tuple[Fraction, Fraction]]:
        """Return the intervals that an earlier release gave for this result, under their names in the JSON."""
        return {}

    def former_counts(self) -> set[str]:
        """Return the counts that only an earlier release's report gave, as it wrote them."""
        return set()

    def interval_in_words(self) -> str:
        """Return ``95% CI 93.6–94.9``, marked if it is by group. Without an interval, give the groups' figures."""
        if not isinstance(self.interval, Undefined):
            return f"95% CI {self.headline.shown_between(*self.interval)}" + (" by group" if self.by_group else "")
        return f"no interval; by group {each}" if (each := self.each_group()) else "no interval"

    def each_group(self) -> str:
        """Return the headline figure of each group that is disclosed. It is empty if none is."""
        each, others = self.group_figures()
        told = [self.headline.shown(group.value) for group in sorted(each)]
        if each and others:
            told.append(f"the others together {self.headline.shown(others.value)}")
        return ", ".join(told)

    def groups_in_words(self) -> str:
        """Return all that a look's own section says of its groups: the interval, and the figures that are disclosed."""
        if not self.by_group:
            return "Each has one sample"
        if isinstance(self.interval, Undefined):
            told = [f"No interval ({self.interval.reason})"]
        else:
            told = [f"95% interval {self.headline.shown_between(*self.interval)}"]
        each, others = self.group_figures()
        each.sort(key=lambda group: group.value)
        if len(each) > _GROUPS_LISTED:
            told.append(f"The worst group has {each[0].words}, the best {each[-1].words}")
        elif each:
            told.append(f"Groups, worst first: {'; '.join(group.words for group in each)}")
        if each and others:
            told.append(f"Other groups together: {others.words}")
        return ". ".join(told)

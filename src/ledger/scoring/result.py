"""One model's figures at one look, whatever the task. Conditions, claims and reports read nothing else.

A ``Result`` is a plain value. It reads what the look stored, and gives each metric's exact value and its interval, or
the reason why there is none. ``presenter`` puts it into words and tables.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar

import msgspec

from ledger._util.blocks import as_html, for_notebook
from ledger._util.figures import Exact
from ledger._util.types import Json
from ledger.scoring import plausibility, statistics
from ledger.scoring.metrics import (
    SAMPLES,
    Ends,
    Metric,
    MetricList,
    MetricSpec,
    Undefined,
    Value,
    scorer_metric,
)
from ledger.scoring.settings import ScoringSettings, too_few_groups, too_few_samples
from ledger.scoring.stored import FEWEST_GROUPS, StoredFigure, StoredResult

OTHERS = "(others)"
"""Stands for the samples whose value in a column is missing, or too rare to show."""

_COUNTS_SHOWN = (
    "confusion",
    "events",
    "events_by_horizon",
    "competing",
    "called_positive",
    "adjusted_n",
    "adjusted_events",
)

Figures = TypeVar("Figures")


class GroupFigure(NamedTuple):
    """The headline figure of one unnamed group, or of several together."""

    value: Fraction
    n: int
    correct: int | None = None
    """How many calls were right, if the figure is accuracy."""


class Gap(NamedTuple):
    """One subgroup's figure minus another's."""

    value: Fraction
    interval: Ends


class Subgroup(NamedTuple, Generic[Figures]):
    """The figures of the samples that have the value ``name`` in the column ``by``."""

    by: str
    name: str
    result: Figures


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """One model's figures on one set, or on one subgroup of it."""

    task_metrics: MetricList
    data: StoredResult
    scoring: ScoringSettings
    positive: str | None = None
    """The positive one of two classes, if there is one."""
    threshold: float | None = None
    """The probability or the score from which a class was called, or None if the model has a rule of its own."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.headline} {self.headline.shown(self.figure)}, n={self.n:,}>"

    def _repr_html_(self) -> str:
        return as_html(for_notebook(self))

    @cached_property
    def metrics(self) -> list[MetricSpec]:
        """The task's metrics, and then those of the plan's scorer."""
        figures = self.scoring.figures
        return [*(spec for spec in self.task_metrics if spec.form not in figures), *map(scorer_metric, figures)]

    @property
    def n(self) -> int:
        """The number of samples, or of groups under ``unit: group``."""
        return self.data.n

    @property
    def correct(self) -> int | None:
        """How many calls were right, where the task counts so."""
        return None

    @property
    def by_group(self) -> bool:
        """True if some samples share a group, so that they cannot be taken as independent."""
        return self.data.groups is not None

    def own(self, metric: Metric) -> Metric:
        """Return ``metric`` as this result's task or scorer defines it, since another may have one of that name."""
        spec = next((spec for spec in self.metrics if spec == metric.spec), metric.spec)
        return Metric(spec, metric.arguments, metric.end)

    def stored(self, metric: Metric) -> StoredFigure:
        """Return what the look stored of a metric."""
        missing = StoredFigure(reason=f"this result has no {metric.itself}")
        return self.data.figures.get(str(metric.itself), missing)

    def value(self, metric: Metric) -> Value:
        """Return the exact value of any metric that a condition or a claim can name."""
        if metric.of_analysis:
            return Undefined("a logged analysis gives this figure, not a look")
        if metric.is_paired:
            return Undefined("it compares two models of one look, and no other model is named")
        if metric.is_gap:
            return Undefined("it compares two subgroups, and none is named")
        if metric.end == "sd":
            spread = self.stored(metric).sd
            if spread:
                return Exact(spread)
            return Undefined("it needs a model of several seeds")
        if metric.end:
            ends = self.interval_of(metric.itself, by_sample=self.scoring.intervals == "sample")
            if isinstance(ends, Undefined):
                return ends
            return ends[metric.end == "high"]
        spec = self.own(metric).spec
        if spec.exact and (spec is SAMPLES or (self.data.counts and spec in self.metrics)):
            counted = spec.exact(self, *metric.arguments)
            if isinstance(counted, Undefined):
                return counted
            return Exact(counted)
        stored = self.stored(metric)
        if stored.value is None:
            return Undefined(stored.reason or "")
        return Exact(stored.value)

    def interval_of(self, metric: Metric, among: int = 1, *, by_sample: bool = False) -> Ends:
        """Return a metric's 95% interval, which is by group where samples share groups.

        Args:
            metric: The metric.
            among: Widen the interval so that it holds for any one of this many results, such as the highest.
            by_sample: For a proportion, take the samples as independent all the same.
        """
        stored = self.stored(metric)
        groups = self.data.groups
        hits, is_proportion, total = (stored.value or "").partition("/")
        if is_proportion and (by_sample or groups is None or stored.method == "Wilson"):
            if by_sample or self.data.former_rules:
                return statistics.wilson(int(hits), int(total), among)
            if int(total) < FEWEST_GROUPS:
                return Undefined(too_few_samples(int(total), "sample"))
            return statistics.modified_wilson(int(hits), int(total), among)
        value = self.value(metric.itself)
        if isinstance(value, Undefined):
            return value
        if groups is not None and groups < FEWEST_GROUPS:
            return Undefined(too_few_groups(groups))
        if is_proportion and stored.error and stored.groups:
            return statistics.group_interval(int(hits), int(total), stored.groups, Fraction(stored.error), among)
        if not (stored.value and stored.low and stored.high):
            return Undefined((stored.value and stored.reason) or "the look stored none")
        ends = Exact(stored.low), Exact(stored.high)
        degrees = (groups or self.n) - 1 if stored.method in ("bootstrap", "jackknife") else None
        return statistics.widened(Fraction(stored.value), ends, among, degrees, self.own(metric).spec.bounds)

    @cached_property
    def reported(self) -> list[Metric]:
        """The metrics that have a value here, apart from counts and those of one class."""
        every = self.scoring.without_classes(spec for spec in self.metrics if spec.has_interval)
        return [metric for metric in every if not isinstance(self.value(metric), Undefined)]

    @cached_property
    def shown(self) -> list[Metric]:
        """The few that tables show: those that the plan tests, and its ``metrics`` or else the task's usual ones."""
        chosen = list(self.scoring.shown)
        if not chosen:
            usual = [spec for spec in self.task_metrics.usual(self) if spec.has_interval]
            chosen = self.scoring.without_classes([*usual, *map(scorer_metric, self.scoring.figures)])
        named = [self.headline, *(metric.itself for metric in self.scoring.tested), *chosen]
        found = dict.fromkeys(self.own(metric) for metric in named if metric.spec is not SAMPLES)
        return [metric for metric in found if not isinstance(self.value(metric), Undefined)]

    @cached_property
    def tested(self) -> list[Metric]:
        """Those of ``reported`` that the plan's conditions name, in their order."""
        return [self.own(metric.itself) for metric in self.scoring.tested if metric.itself in self.reported]

    @cached_property
    def headline(self) -> Metric:
        """The metric that stands for the whole result: the first that the plan tests or lists, or the task's first."""
        chosen = self.scoring.shown
        if self.scoring.horizon and not chosen:
            chosen = self.scoring.without_classes(self.task_metrics.usual(self))
        listed = [self.own(metric) for metric in chosen if metric in self.reported]
        return next((each for each in (*self.tested, *listed, *self.reported) if each.spec.of_model), SAMPLES.of())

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

    @property
    def has_intervals(self) -> bool:
        """True if the headline figure has an interval."""
        return not isinstance(self.interval, Undefined)

    @property
    def arguments(self) -> Sequence[str]:
        """The classes for which a metric such as ``recall[C]`` may have a value."""
        return self.scoring.classes

    @cached_property
    def subgroups(self) -> list["Subgroup[Self]"]:
        """The figures of each subgroup of each column that the plan's ``by`` names."""
        return [
            Subgroup(part.by, part.name or OTHERS, replace(self, data=part.evaluation)) for part in self.data.subgroups
        ]

    @cached_property
    def subgroups_by_column(self) -> dict[str, dict[str, Self]]:
        """The same, by column and then by name."""
        found: dict[str, dict[str, Self]] = {}
        for each in self.subgroups:
            found.setdefault(each.by, {})[each.name] = each.result
        return found

    def largest_subgroup(self, by: str) -> str:
        """Return the name of the subgroup of the column ``by`` with which its others are compared."""
        parts = self.subgroups_by_column[by]
        return max(parts, key=lambda name: (name != OTHERS, parts[name].n))

    def gap(self, metric: Metric, by: str, name: str) -> Gap | Undefined:
        """Return a subgroup's figure minus that of the ``largest_subgroup``, with its 95% interval."""
        largest = self.largest_subgroup(by)
        if name == largest:
            return Undefined(f"{by}={name} is the largest subgroup, with which the others are compared")
        ours, theirs = (self.subgroups_by_column[by][each] for each in (name, largest))
        first, second = ours.value(metric.itself), theirs.value(metric.itself)
        if isinstance(first, Undefined):
            return first
        if isinstance(second, Undefined):
            return second
        our_ends, their_ends = ours.interval_of(metric.itself), theirs.interval_of(metric.itself)
        if isinstance(our_ends, Undefined):
            return Gap(first - second, our_ends)
        if isinstance(their_ends, Undefined):
            return Gap(first - second, their_ends)
        ends = statistics.of_independent_difference(
            first, our_ends, second, their_ends, biased=metric.spec.is_a_distance
        )
        return Gap(first - second, ends)

    def group_figures(self) -> tuple[list[GroupFigure], GroupFigure | None]:
        """Return the figure of each group that is disclosed, and that of the other samples together."""

        name = str(self.headline)
        groups = [
            GroupFigure(Fraction(part.values[name]), part.n) for part in self.data.each_group if name in part.values
        ]
        others = self.data.other_groups
        if others is None or name not in others.values:
            return groups, None
        return groups, GroupFigure(Fraction(others.values[name]), others.n)

    def all_metrics(self) -> Iterator[Metric]:
        """Yield each metric that this result may have, with every argument that makes sense."""
        yield from self.scoring.without_classes(self.metrics)
        for spec in self.metrics:
            if spec.takes_classes and spec.arity == 1:
                yield from map(spec.of, self.arguments)

    def estimates(self, metrics: Iterable[Metric] | None = None) -> Json:
        """Return the ``value``, ``low`` and ``high`` of each of ``metrics``, which by default are those ``reported``.

        It also has its ``standard_error``, and its ``sd`` over seeds, where the look stored those.
        """
        found = {}
        for metric in self.reported if metrics is None else metrics:
            estimate = _estimate(self.value(metric), self.interval_of(metric))
            stored = self.stored(metric)
            for key, text in (("standard_error", stored.error), ("sd", stored.sd)):
                if text:
                    estimate[key] = float(text)
            found[str(metric)] = estimate
        return found

    def _estimates_by_class(self) -> Json:
        return self.estimates(each for each in self.all_metrics() if each.classes and str(each) in self.data.figures)

    def gaps(self, by: str, name: str) -> Json:
        """Return a subgroup's ``gap`` in each metric that has one, in the form of ``estimates``."""
        gaps = {str(metric): self.gap(metric, by, name) for metric in self.subgroups_by_column[by][name].reported}
        return {metric: _estimate(*gap) for metric, gap in gaps.items() if isinstance(gap, Gap)}

    def _subgroup_json(self, part: "Subgroup[Self]") -> Json:
        return {
            "by": part.by,
            "name": part.name,
            "n": part.result.n,
            "metrics": part.result.estimates(),
            "by_class": part.result._estimates_by_class(),
            "counts": {key: each for key, each in part.result.data.counts.items() if key in _COUNTS_SHOWN},
            "compared_with": self.largest_subgroup(part.by),
            "gaps": self.gaps(part.by, part.name),
        }

    def is_exact(self, metric: Metric) -> bool:
        """True if the figure comes from counts, and so has not been rounded."""
        if metric.is_paired:
            return False
        return self.stored(metric).is_share or bool(metric.spec.exact and not metric.end)

    def places_stored(self, metric: Metric) -> int | None:
        """Return the number of decimals that version 0.1.0 kept of a figure. Others have five significant digits."""
        if self.scoring.intervals == "sample" and metric.name in ("auroc", "log_loss"):
            return 4
        return None

    def summary(self, *, whole: bool = True) -> Json:
        """Return every figure as JSON, unrounded. One that is undefined is null, and ``undefined`` gives the reason.

        Unless ``whole``, only the previous look is compared with, so that a long study's report stays small.
        """
        undefined: dict[str, str] = {}
        plain = self.scoring.without_classes(spec for spec in self.metrics if spec.has_interval)
        listed = [each for each in plain if str(each) in self.data.figures and each.name not in self.scoring.figures]
        return {
            "n": self.n,
            "unit": self.scoring.unit,
            "positive": self.positive,
            "threshold": self.threshold,
            "horizon": self.scoring.horizon,
            "headline": str(self.headline),
            "shown": [str(metric) for metric in self.shown],
            **{key: each for key, each in self.data.counts.items() if key in _COUNTS_SHOWN},
            "interval": as_json("interval", self.interval, undefined),
            **{str(metric): as_json(str(metric), self.value(metric), undefined) for metric in listed},
            "by_class": self._estimates_by_class(),
            "subgroups": [self._subgroup_json(each) for each in self.subgroups],
            "withheld": self.data.withheld,
            "plots": msgspec.to_builtins(self.data.plots),
            "undefined": undefined,
        }

    def faults(self, known: Sequence[str], earlier: Mapping[int, "Result"]) -> Iterator[str]:
        """Yield each way in which the set could not have given this result.

        Args:
            known: The classes of the ledger's other sets, and those that the model declared.
            earlier: The earlier results from the same set, by the number of their look.
        """
        return plausibility.faults(self.data, self.metrics, self.scoring)


def _estimate(value: Value, ends: Ends) -> Json:
    low, high = as_json("", ends, {}) or (None, None)
    return {"value": as_json("", value, {}), "low": low, "high": high}


def as_json(name: str, found: Value | Ends, undefined: dict[str, str]) -> Any:
    """Return a value or an interval as floats. If there is none, add the reason to ``undefined`` under ``name``."""
    if isinstance(found, Undefined):
        undefined[name] = found.reason
        return None
    if isinstance(found, Fraction):
        return float(found)
    return [float(end) for end in found]

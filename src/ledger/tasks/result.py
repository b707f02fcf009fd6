"""The figures of one look, whatever its task. Conditions, claims and reports read nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, NamedTuple, Self

from ledger.base import figures
from ledger.base.blocks import Block, Line, Table
from ledger.base.types import Json
from ledger.base.wording import count
from ledger.tasks.metrics import Ends, Metric, MetricSpec, Undefined, Value

Intervals = Literal["group", "sample"]

FEWEST_GROUPS = 5
"""With fewer groups there is no interval."""
SMALLEST_SHOWN = 10
"""No part of a set with fewer samples is disclosed, and none can be found by subtracting the others (rule 8)."""
_GROUPS_LISTED = 6


@dataclass(frozen=True)
class Scoring:
    """What a set and a plan say about how a look is scored. All of it is public."""

    samples: int
    classes: Sequence[str] = ()
    groups: int | None = None
    ungrouped: int = 0
    by_readers: bool = False
    """True if the targets are readers' opinions, so that matching them is agreement and not accuracy."""
    merge: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The classes that are scored as one, under its name."""
    intervals: Intervals = "group"
    """Whether a condition on an interval means the one by group, or one that takes samples as independent."""

    @property
    def units(self) -> int:
        """The number of groups, where each sample with no group counts as one."""
        return (self.groups or 0) + self.ungrouped

    @property
    def why_no_interval(self) -> str | None:
        """Why no figure from this set can have an interval, or None if it can."""
        return too_few_groups(self.units) if self.units < min(FEWEST_GROUPS, self.samples) else None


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


class Result(ABC):
    """One model's figures on one set, computed from what its look stored."""

    scoring: Scoring
    metrics: Sequence[MetricSpec]
    headline: Metric
    """The metric that stands for the whole result."""
    n: int
    """The number of samples."""
    correct: int | None = None
    """How many calls were right, where the task counts so."""
    by_group: bool
    """True if some samples share a group, so that they cannot be taken as independent."""
    interval_method: str
    """How intervals are found, as a phrase for a methods section."""

    # Figures

    def value(self, metric: Metric) -> Value:
        """Return the exact value of any metric that a condition or a claim can name."""
        if metric.of_analysis:
            return Undefined("a logged analysis gives this figure, not a look")
        if metric.end is None:
            return metric.spec.value(self, *metric.arguments)
        ends = self.interval_of(metric.itself, by_sample=self.scoring.intervals == "sample")
        return ends if isinstance(ends, Undefined) else ends[metric.end == "high"]

    @abstractmethod
    def interval_of(self, metric: Metric, among: int = 1, *, by_sample: bool = False) -> Ends:
        """Return a metric's 95% interval, which is by group where samples share groups.

        Args:
            metric: The metric.
            among: Widen the interval so that it holds for any one of this many results, such as the highest.
            by_sample: Take the samples as independent all the same.
        """

    @property
    def interval(self) -> Ends:
        """The 95% interval of the headline figure."""
        return self.interval_of(self.headline)

    @property
    def figure(self) -> Fraction:
        """The value of the headline metric."""
        value = self.value(self.headline)
        assert not isinstance(value, Undefined)
        return value

    @abstractmethod
    def group_figures(self) -> tuple[list[GroupFigure], GroupFigure | None]:
        """Return the figure of each group that is disclosed, and that of the other samples together."""

    @abstractmethod
    def all_metrics(self) -> Iterator[Metric]:
        """Yield each metric that this result may have, with every argument that makes sense."""

    @abstractmethod
    def quotables(self) -> Iterator[Quotable]:
        """Yield the other figures that a report gives."""

    @abstractmethod
    def summary(self, *, whole: bool = True) -> Json:
        """Return every figure as JSON, unrounded. One that is undefined is null, and ``undefined`` gives the reason.

        Unless ``whole``, only the previous look is compared with, so that a long study's report stays small.
        """

    @abstractmethod
    def faults(self, known: Sequence[str], earlier: Mapping[int, Self]) -> Iterator[str]:
        """Yield each way in which the set could not have given this result.

        Args:
            known: The classes of the ledger's other sets, and those that the model declared.
            earlier: The earlier results from the same set, by the number of their look.
        """

    # Words

    @property
    @abstractmethod
    def measure(self) -> str:
        """The headline metric's name in a sentence."""

    @property
    @abstractmethod
    def in_brief(self) -> str:
        """The result in a few words, such as ``636 of 741``."""

    @abstractmethod
    def sentence(self) -> str:
        """Return the main figures as a clause for a methods section."""

    @abstractmethod
    def cells(self) -> dict[str, str]:
        """Return this result's part of a table of looks, by column."""

    @abstractmethod
    def facts(self, earlier: Mapping[int, Self]) -> Iterator[tuple[str, Line]]:
        """Yield what a look's own section says first. ``earlier`` is as in ``faults``."""

    @abstractmethod
    def tables(self) -> Iterator[Table]:
        """Yield the tables of a look's own section."""

    @abstractmethod
    def printout(self) -> Iterator[Block]:
        """Yield the paragraphs and tables that ``ledger look`` prints."""

    @abstractmethod
    def row(self) -> Json:
        """Return this result's cells in the CSV report, by column."""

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

    def with_interval(self) -> str:
        """Return ``94.3% (93.6–94.9)``, or ``94.3% (no interval)``."""
        ends = "no interval" if isinstance(self.interval, Undefined) else figures.interval(*self.interval)
        return f"{self.headline.shown(self.figure)} ({ends})"

    def interval_in_words(self) -> str:
        """Return ``95% CI 93.6–94.9``, marked if it is by group. Without an interval, give the groups' figures."""
        if not isinstance(self.interval, Undefined):
            return f"95% CI {figures.interval(*self.interval)}" + (" by group" if self.by_group else "")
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
            told = [f"95% interval {figures.interval(*self.interval)}"]
        each, others = self.group_figures()
        each.sort(key=lambda group: group.value)
        if len(each) > _GROUPS_LISTED:
            told.append(f"The worst group has {each[0].words}, the best {each[-1].words}")
        elif each:
            told.append(f"Groups, worst first: {'; '.join(group.words for group in each)}")
        if each and others:
            told.append(f"Other groups together: {others.words}")
        return ". ".join(told)


def too_few_groups(groups: int) -> str:
    """Say why a set with this many groups has no interval."""
    return f"the samples come from {count(groups, 'group')}, and an interval needs {FEWEST_GROUPS}"

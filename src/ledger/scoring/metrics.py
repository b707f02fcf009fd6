"""What a metric is. Each task lists its own metrics."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, TypeAlias

from ledger._util import figures

_PLACES_SHOWN = 4
"""A decimal figure under 10 is printed with at least this many places."""
UNIT = (0.0, 1.0)
POSITIVE = (0.0, math.inf)
SIGNED = (-1.0, 1.0)
UNBOUNDED = (-math.inf, math.inf)

MetricKind: TypeAlias = Literal["proportion", "count", "number"]
Ending: TypeAlias = Literal[
    "low", "high", "sd", "diff", "diff.low", "diff.high", "diff.p", "gap", "gap.low", "gap.high"
]


@dataclass(frozen=True)
class Undefined:
    """Stands for a figure that has no value."""

    reason: str


Value = Fraction | Undefined
Ends = tuple[Fraction, Fraction] | Undefined
"""The two ends of an interval, or why there is none."""


@dataclass(frozen=True)
class MetricSpec:
    """The definition of one metric. Two tasks may each have their own of one ``form``, and those count as equal."""

    form: str
    """How it is written, with a capital letter for each argument, as in ``confused[A, B]``."""
    words: str = field(compare=False)
    """Its name in a sentence, such as ``AUROC`` or ``balanced accuracy``."""
    definition: str = field(compare=False, repr=False)
    """What it is, and where that is defined, for the manual."""
    bounds: tuple[float, float] = field(default=UNBOUNDED, compare=False)
    """The least and the most that it can be."""
    shown_as: Literal["percent", "decimal", "count", "p", "written"] = field(default="decimal", compare=False)
    estimate: Callable[..., Any] | None = field(default=None, compare=False, repr=False)
    """Takes the task's ``Outcomes`` and the metric's arguments. It gives an ``Estimator``, an ``Undefined`` that says
    why this model has no such figure, or None where the metric is not for such a set."""
    exact: Callable[..., Value] | None = field(default=None, compare=False, repr=False)
    """Where the stored counts give the value: takes the task's ``Result`` and the metric's arguments."""
    of_model: bool = field(default=True, compare=False)
    """False if it describes the set or a pair of looks, so that models cannot be ranked by it."""
    at_a_share: bool = field(default=False, compare=False)
    """True if its argument is a share, such as a specificity of 0.9, and not a class."""
    yields_to_a_scorer: bool = field(default=False, compare=False)
    """True if a plan's scorer may have a figure of this name, which then takes its place."""
    is_a_distance: bool = field(default=False, compare=False)
    """True if chance can only add to it where the truth is near 0, so that its lower end must reach further."""

    @property
    def has_interval(self) -> bool:
        """True unless it is a count, or follows from the counts of the set or of a pair of looks."""
        return (self.of_model or self.estimate is not None) and self.shown_as != "count"

    @property
    def takes_classes(self) -> bool:
        """True if it is written with one class or two."""
        return self.arity > 0 and not self.at_a_share and self is not FIGURE

    @property
    def is_a_scorers(self) -> bool:
        """True if a plan's scorer gives it, so that its range is not known."""
        return self.of_model and self.estimate is None and self.exact is None

    @property
    def name(self) -> str:
        """The form without its arguments."""
        return self.form.partition("[")[0]

    @property
    def arity(self) -> int:
        return self.form.count("[") + self.form.count(",")

    def named(self, *, by_readers: bool) -> str:
        """Return its ``words``. Against labels that are readers' opinions, accuracy is called agreement."""
        if by_readers and not self.is_a_scorers:
            return self.words.replace("accuracy", "agreement")
        return self.words

    def of(self, *arguments: str) -> "Metric":
        return Metric(self, arguments)


class MetricList(list[MetricSpec]):
    """One task's metrics. ``usual`` takes a ``Result``, and gives the few that tables show: by default, all."""

    def __init__(
        self, specs: Iterable[MetricSpec] = (), usual: Callable[[Any], list[MetricSpec]] | None = None
    ) -> None:
        super().__init__(specs)
        self.usual = usual or (lambda result: list(self))

    def add(self, form: str, words: str, bounds: tuple[float, float], **traits: Any) -> Callable[..., MetricSpec]:
        """Make a function into a metric. It becomes the metric's ``estimate``, and its docstring the definition."""

        def register(estimate: Callable[..., Any]) -> MetricSpec:
            self.append(MetricSpec(form, words, estimate.__doc__ or "", bounds, estimate=estimate, **traits))
            return self[-1]

        return register

    def counted(self, form: str, shown_as: Any = "count", **traits: Any) -> Callable[..., MetricSpec]:
        """Make a function of the stored counts into a metric with no interval. It becomes the metric's ``exact``."""

        def register(exact: Callable[..., Value]) -> MetricSpec:
            bounds = POSITIVE if shown_as == "count" else UNIT
            self.append(MetricSpec(form, form, exact.__doc__ or "", bounds, shown_as, exact=exact, **traits))
            return self[-1]

        return register


@dataclass(frozen=True)
class Metric:
    """One figure that a plan or a claim names, such as ``recall[MUS]`` or ``accuracy.low``."""

    spec: MetricSpec
    arguments: tuple[str, ...] = ()
    """Class names, a share, or the name of an analysis's figure."""
    end: Ending | None = None
    """What follows the name, where the figure itself is not meant: an end of its 95% interval, its standard deviation
    over seeds, its difference from another model's (``diff``), or from the largest subgroup's (``gap``)."""

    @property
    def name(self) -> str:
        """The metric's name, without arguments or end."""
        return self.spec.name

    @property
    def kind(self) -> MetricKind:
        """Whether its value is a count, runs from 0 to 1, or is any other number."""
        if self.is_paired:
            return "proportion" if self.end == "diff.p" else "number"
        if self.is_gap:
            return "number"
        if self.spec.shown_as == "count":
            return "count"
        if self.spec.bounds == UNIT:
            return "proportion"
        return "number"

    @property
    def is_paired(self) -> bool:
        """True if it compares two models."""
        return (self.end or "").startswith("diff")

    @property
    def is_gap(self) -> bool:
        """True if it compares a subgroup with the largest one of its column."""
        return (self.end or "").startswith("gap")

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that it names."""
        return self.arguments if self.spec.takes_classes else ()

    @property
    def needs_interval(self) -> bool:
        """True if it has no value where a look gives no intervals."""
        return self.end not in (None, "sd", "diff", "gap")

    @property
    def of_analysis(self) -> bool:
        """True if a logged analysis gives it, and not a look."""
        return self.spec is FIGURE

    @property
    def itself(self) -> "Metric":
        """This metric without its ``end``."""
        return Metric(self.spec, self.arguments)

    def shown(self, value: Fraction, places: int | None = None) -> str:
        """Return ``value`` as reports print it, or with ``places`` decimals where the reader asked for them."""
        if self.end == "diff.p":
            return figures.p_value(value)
        match self.spec.shown_as:
            case "count":
                return f"{int(value):,}"
            case "p":
                return figures.p_value(value)
            case "percent":
                return figures.percent(value, 1 if places is None else places)
            case _ if places is not None:
                return figures.decimal(value, places)
            case "decimal":  # with every digit that was stored, since fewer would round a second time
                needed = max(-int(figures.significant(value, 6).normalize().as_tuple().exponent), 0)
                if figures.significant(value, 6) != value:
                    return figures.stored(value)
                return figures.decimal(value, max(needed, _PLACES_SHOWN if abs(value) < 10 else 0))
        as_written = figures.significant(value, 20)
        if Fraction(as_written) == value:
            return f"{as_written:f}"
        return f"{figures.significant(value, 4):f}"

    def __str__(self) -> str:
        written = self.name
        if self.arguments:
            written += f"[{', '.join(self.arguments)}]"
        if self.end:
            written += f".{self.end}"
        return written


FIGURE = MetricSpec(
    "figure[NAME]", "figure", "A figure that a logged analysis wrote.", shown_as="written", of_model=False
)
SAMPLES = MetricSpec(
    "n", "samples", "The number of samples.", POSITIVE, "count", exact=lambda result: Fraction(result.n), of_model=False
)


def scorer_metric(name: str) -> MetricSpec:
    """Return the metric of a figure that a plan's scorer gives."""
    return MetricSpec(name, name, "A figure of the plan's scorer.")


def figure_value(metric: Metric, written: dict[str, str]) -> Value:
    """Return the exact value of ``metric`` among the figures that an analysis wrote, as text such as 0.83 or 1/3."""
    if not metric.of_analysis:
        return Undefined("a look gives this figure, not a logged analysis")
    (name,) = metric.arguments
    if name in written:
        return Fraction(written[name])
    return Undefined(f"the analysis gave no figure {name}")

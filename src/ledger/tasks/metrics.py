"""What a metric is, and how its values are printed. Each task lists its own metrics."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal

from ledger.base import figures

PLACES_SHOWN = 4
"""A figure that is stored as decimal text is printed with at least this many decimals."""


@dataclass(frozen=True)
class Undefined:
    """Stands for a figure that has no value."""

    reason: str


Value = Fraction | Undefined
Ends = tuple[Fraction, Fraction] | Undefined
"""The two ends of an interval, or why there is none."""


@dataclass(frozen=True)
class MetricSpec:
    """The definition of one metric."""

    form: str
    """How it is written, with a capital letter for each argument, as in ``confused[A, B]``."""
    kind: Literal["proportion", "count", "number"]
    definition: str
    """A sentence for the manual."""
    value: Callable[..., Value] = field(compare=False, repr=False)
    """Takes the task's ``Result``, and then the metric's arguments."""
    has_interval: bool = False
    stored: bool = False
    """True if a look stores it as decimal text, since counts cannot give it."""
    of_model: bool = True
    """False if it describes the set or a pair of looks, so that models cannot be ranked by it."""

    @property
    def name(self) -> str:
        """The form without its arguments."""
        return self.form.partition("[")[0]

    @property
    def arity(self) -> int:
        """How many arguments it takes."""
        return self.form.count("[") + self.form.count(",")

    def of(self, *arguments: str) -> "Metric":
        """Return the metric with these arguments."""
        return Metric(self, arguments)


@dataclass(frozen=True)
class Metric:
    """One figure that a plan or a claim names, such as ``recall[MUS]`` or ``accuracy.low``."""

    spec: MetricSpec
    arguments: tuple[str, ...] = ()
    """Class names, or the name of an analysis's figure."""
    end: Literal["low", "high"] | None = None
    """The end of the 95% interval that is meant, if not the figure itself."""

    @property
    def name(self) -> str:
        """The metric's name, without arguments or end."""
        return self.spec.name

    @property
    def kind(self) -> str:
        """Whether its value is a proportion, a count or any number."""
        return self.spec.kind

    @property
    def of_analysis(self) -> bool:
        """True if a logged analysis gives it, and not a look."""
        return self.spec is FIGURE

    @property
    def itself(self) -> "Metric":
        """The figure whose interval this is an end of, or else this metric."""
        return Metric(self.spec, self.arguments)

    def shown(self, value: Fraction, places: int | None = None) -> str:
        """Return ``value`` as reports print it, or with ``places`` decimals where the reader asked for them."""
        if self.kind == "count":
            return f"{int(value):,}"
        if self.name == "p":
            return figures.p_value(value)
        if self.spec.stored:  # with every digit that was stored: fewer would round a second time
            needed = next(each for each in range(400) if (value * 10**each).denominator == 1)
            return figures.decimal(value, max(needed, PLACES_SHOWN))
        if self.kind == "proportion":
            return figures.percent(value, 1 if places is None else places)
        if places is not None:
            return figures.decimal(value, places)
        as_written = figures.significant(value, 20)
        return f"{as_written if Fraction(as_written) == value else figures.significant(value, 4):f}"

    def __str__(self) -> str:
        arguments = f"[{', '.join(self.arguments)}]" if self.arguments else ""
        return self.name + arguments + (f".{self.end}" if self.end else "")


def _written_figure(written: Any, name: str) -> Value:
    return Fraction(written[name]) if name in written else Undefined(f"the analysis gave no figure {name}")


FIGURE = MetricSpec("figure[NAME]", "number", "A figure that a logged analysis wrote", _written_figure, of_model=False)


def figure_value(metric: Metric, written: dict[str, str]) -> Value:
    """Return the exact value of ``metric`` among the figures that an analysis wrote, as text such as 0.83 or 1/3."""
    if not metric.of_analysis:
        return Undefined("a look gives this figure, not a logged analysis")
    return FIGURE.value(written, *metric.arguments)

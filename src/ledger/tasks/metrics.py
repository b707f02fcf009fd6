"""The metrics that plans, claims and reports can name, and how their values are printed."""

import csv
import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, Self

from ledger.base import figures
from ledger.errors import InputError

Kind = Literal["proportion", "count", "number"]

METRICS: dict[str, Kind] = {
    "accuracy": "proportion",
    "accuracy.low": "proportion",
    "accuracy.high": "proportion",
    "balanced_accuracy": "proportion",
    "baseline": "proportion",
    "n": "count",
    "correct": "count",
    "correct[C]": "count",
    "recall[C]": "proportion",
    "precision[C]": "proportion",
    "confused[A, B]": "count",
    "gained": "count",
    "lost": "count",
    "changed": "count",
    "p": "proportion",
    "auroc": "proportion",
    "log_loss": "number",
    "figure[NAME]": "number",
}
"""Every metric, as it is written, with the kind of its value."""

_KINDS = {(form.partition("[")[0], form.count("[") + form.count(",")): kind for form, kind in METRICS.items()}

_METRIC = re.compile(r"([A-Za-z_. ]+?) *(?:\[(.*)\])?")

_LONGEST = 500


@dataclass(frozen=True)
class Metric:
    name: str
    arguments: tuple[str, ...] = ()
    """Class names, or the name of an analysis's figure."""

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _METRIC.fullmatch(tidied(text))
        name = found[1].lower().replace(" ", "_") if found else text
        forms = [form for form in METRICS if form.partition("[")[0] == name]
        if not found or not forms:
            near = difflib.get_close_matches(name, METRICS, n=1)
            hint = f"Did you mean {near[0]}? " if near else ""
            raise InputError(f"there is no metric {text.strip()!r}. {hint}The metrics are {', '.join(METRICS)}.")
        arguments = _arguments(found[2], several=name == "confused")
        if (name, len(arguments)) not in _KINDS or not all(arguments):
            raise InputError(f"{text.strip()!r} must be written as {' or '.join(forms)}.")
        return cls(name, arguments)

    @property
    def kind(self) -> Kind:
        return _KINDS[self.name, len(self.arguments)]

    @property
    def of_analysis(self) -> bool:
        return self.name == "figure"

    @property
    def of_interval(self) -> bool:
        """True for an end of an interval, such as ``accuracy.low``."""
        return self.name.endswith((".low", ".high"))

    def __str__(self) -> str:
        return f"{self.name}[{', '.join(self.arguments)}]" if self.arguments else self.name


def tidied(text: str) -> str:
    if len(text) > _LONGEST:
        raise InputError(f"{text[:40]!r}… is longer than the {_LONGEST} characters that a condition may have.")
    return re.sub(r"\s", " ", text).strip(" “”‘’")


def _arguments(inside: str | None, *, several: bool) -> tuple[str, ...]:
    if inside is None:
        return ()
    parts = next(csv.reader([inside], skipinitialspace=True), []) if several else [inside]
    return tuple(re.sub(r"""^(["'])(.*)\1$""", r"\2", part.strip()) for part in parts)


PLACES_STORED = 4
"""AUROC and log loss are printed with at least this many decimals."""


@dataclass(frozen=True)
class Undefined:
    """Stands for a figure that has no value."""

    reason: str


Value = Fraction | Undefined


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


Intervals = Literal["group", "sample"]

"""Metrics such as ``recall[MUS]``, and conditions of the form ``metric op number``. Parsed, never run as code."""

import csv
import difflib
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, Self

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
_OPERATORS: dict[str, Callable[[Fraction, Fraction], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_OTHER_SPELLINGS = {"≥": ">=", "≤": "<=", "≠": "!=", "=": "=="}
_METRIC = re.compile(r"([A-Za-z_. ]+?) *(?:\[(.*)\])?")
_CONDITION = re.compile(r"(.*?[^<>=!]) ?(>=|<=|==|!=|[<>=≥≤≠]) ?([^<>=≥≤≠\]]+)")
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?|\d+/[1-9]\d*) *(%?)", re.ASCII)
_LONGEST = 500


@dataclass(frozen=True)
class Metric:
    name: str
    arguments: tuple[str, ...] = ()
    """Class names, or the name of an analysis's figure."""

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _METRIC.fullmatch(_tidied(text))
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


@dataclass(frozen=True)
class Condition:
    text: str
    metric: Metric
    op: str
    threshold: Fraction

    @classmethod
    def parse(cls, text: str) -> Self:
        text = _tidied(text)
        found = _CONDITION.fullmatch(text)
        if not found or re.search(r"[<>=≥≤≠]", re.sub(r"\[.*\]", "", found[1])):
            raise InputError(
                f"{text!r} is not one condition. Write a metric, one of {' '.join(_OPERATORS)} and a number, "
                "such as accuracy >= 0.94, and give each condition an item of its own."
            )
        metric = Metric.parse(found[1])
        return cls(text, metric, _OTHER_SPELLINGS.get(found[2], found[2]), _threshold(found[3], metric))

    def holds(self, value: Fraction) -> bool:
        return _OPERATORS[self.op](value, self.threshold)

    def __str__(self) -> str:
        return self.text


def _tidied(text: str) -> str:
    if len(text) > _LONGEST:
        raise InputError(f"{text[:40]!r}… is longer than the {_LONGEST} characters that a condition may have.")
    return re.sub(r"\s", " ", text).strip(" “”‘’")


def _arguments(inside: str | None, *, several: bool) -> tuple[str, ...]:
    if inside is None:
        return ()
    parts = next(csv.reader([inside], skipinitialspace=True), []) if several else [inside]
    return tuple(re.sub(r"""^(["'])(.*)\1$""", r"\2", part.strip()) for part in parts)


def _threshold(text: str, metric: Metric) -> Fraction:
    text = text.strip().replace("−", "-")
    found = _NUMBER.fullmatch(text)
    if not found:
        raise InputError(f"{text!r} is not a number. Write it like 0.94, 94% or 5000, with no comma.")
    value = Fraction(found[1]) / (100 if found[2] else 1)
    if metric.kind == "proportion" and not 0 <= value <= 1:
        raise InputError(f"{metric} runs from 0 to 1, so it cannot be compared with {text}. Write 0.94 or 94%.")
    if metric.kind == "count" and (found[2] or value < 0 or value.denominator != 1):
        raise InputError(f"{metric} is a number of samples, so compare it with a whole number, not with {text}.")
    return value

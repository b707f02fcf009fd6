"""A plan's terms, its predictions, and the conditions that test them. ``plan_files`` reads them from a document."""

import json
import operator
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Literal, Self

from ledger._util.text import respellings, some
from ledger._util.types import Json
from ledger.errors import InputError
from ledger.scoring.metrics import Metric
from ledger.scoring.settings import Intervals
from ledger.scoring.tasks import parse_metric, tidied
from ledger.scoring.tasks.classification.outcomes import merged_names

_OPERATORS: dict[str, Callable[[Fraction, Fraction], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_OTHER_SPELLINGS = {"≥": ">=", "≤": "<=", "≠": "!=", "=": "=="}
_CONDITION = re.compile(r"(.*?[^<>=!]) ?(>=|<=|==|!=|[<>=≥≤≠]) ?([^<>=≥≤≠\]]+)")
_NUMBER = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?|\d+/[1-9]\d*) *(%?)", re.ASCII)


@dataclass(frozen=True)
class Condition:
    """A metric, a comparison and a number, such as ``accuracy >= 0.94``. It is parsed, and never run as code."""

    text: str
    metric: Metric
    op: str
    threshold: Fraction

    @classmethod
    def parse(cls, text: str, figures: Collection[str] = ()) -> Self:
        """Read a condition of a plan whose scorer gives ``figures``. Raises ``InputError`` if it is not one."""
        text = tidied(text)
        found = _CONDITION.fullmatch(text)
        if not found or re.search(r"[<>=≥≤≠]", re.sub(r"\[.*\]", "", found[1])):
            raise InputError(
                f"{text!r} is not one condition. Write a metric, one of {' '.join(_OPERATORS)} and a number, "
                "such as accuracy >= 0.94, and give each condition an item of its own."
            )
        metric = parse_metric(found[1], figures)
        return cls(text, metric, _OTHER_SPELLINGS.get(found[2], found[2]), _threshold(found[3], metric))

    @property
    def margin(self) -> Fraction | None:
        """The number, unless it is 0, that it says the difference between two models is above or below."""
        is_of_difference = self.metric.is_paired and self.metric.end != "diff.p"
        if is_of_difference and self.threshold and self.op[0] in "<>":
            return self.threshold
        return None

    def holds(self, value: Fraction) -> bool:
        return _OPERATORS[self.op](value, self.threshold)

    def __str__(self) -> str:
        return self.text


def _threshold(text: str, metric: Metric) -> Fraction:
    text = text.strip().replace("−", "-")
    found = _NUMBER.fullmatch(text)
    if not found:
        raise InputError(f"{text!r} is not a number. Write it like 0.94, 94% or 5000, with no comma.")
    value = Fraction(found[1]) / (100 if found[2] else 1)
    if metric.kind == "proportion" and not 0 <= value <= 1:
        raise InputError(f"{metric} runs from 0 to 1, so it cannot be compared with {text}. Write 0.94 or 94%.")
    span = metric.spec.bounds[1] - metric.spec.bounds[0]
    if (metric.is_paired or metric.is_gap) and abs(value) > span:
        example = "-0.05 or -5%" if value < 0 else "0.05 or 5%"
        raise InputError(
            f"{metric} runs from {-span:g} to {span:g}, so it cannot be compared with {text}. Write {example}."
        )
    if metric.kind == "count" and (found[2] or value < 0 or value.denominator != 1):
        raise InputError(f"{metric} is a number of samples, so compare it with a whole number, not with {text}.")
    return value


@dataclass(frozen=True)
class Prediction:
    """What a plan expects of a result. Each field is a key of one item under ``predictions``."""

    id: str
    """Its name in reports and claims. By default P1, P2 and so on."""
    text: str = ""
    when: tuple[Condition, ...] = ()
    """All must hold. With none, the prediction is in words alone and stays untested."""
    model: str | None = None
    """The one of the plan's ``models`` that it is about. With None it is tested on each."""
    against: str | None = None
    """The model that a metric's ``.diff`` subtracts."""
    where: dict[str, str] = field(default_factory=dict, hash=False)
    """One column and its value, for a prediction about a subgroup, as in ``{site: va}``."""

    @property
    def of_analysis(self) -> bool:
        """True if a logged analysis tests it, and False if a look does."""
        return any(condition.metric.of_analysis for condition in self.when)

    @property
    def subgroup(self) -> tuple[str, str] | None:
        """The column and the value of ``where``, if it has one."""
        return next(iter(self.where.items()), None)

    def judged(self, models: Iterable[str]) -> list[str]:
        """Return those of a look's ``models`` that it is tested on."""
        return [name for name in models if self.model in (None, name) and name != self.against]


@dataclass(frozen=True)
class PlannedModel:
    """One of a plan's ``models``."""

    name: str
    freezes: tuple[str, ...]
    """The names of its freezes. Several are seeds, and the model is scored as the mean of their figures."""


@dataclass(frozen=True)
class Plan:
    """The terms of a plan. Each field but ``bands`` and the last three is a key of its front matter."""

    title: str = ""
    """By default, the file's name."""
    outcome: str = ""
    """What is predicted, in words for the report, such as ``recurrence or death``."""
    population: str = ""
    """In whom, such as ``women with node-positive breast cancer``."""
    set: str | None = None
    """The name of the set that it covers. With None it covers any."""
    looks: int = 1
    """How many scored looks it allows at a sealed set."""
    models: tuple[PlannedModel, ...] = ()
    """The freezes that one look runs together: a list, or each model's name with a list of its seeds."""
    primary: str | None = None
    """The id of the primary prediction. By default it is the first that a look can test."""
    predictions: tuple[Prediction, ...] = ()
    classes: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Classes to merge before scoring: each new name, with its members."""
    sandbox: bool = False
    """True if a look that cannot run in the sandbox is refused."""
    invalid: Literal["fail", "wrong"] = "fail"
    """Whether a call that names no known class fails the look, or counts as wrong."""
    positive: str | None = None
    """The positive one of two classes. It goes without saying for 0 and 1, no and yes, or false and true."""
    threshold: str | None = None
    """The probability, or the score, from which a call is positive. By default it is a probability of 0.5."""
    horizon: str | None = None
    """For survival: the time by which the model's ``p_event`` is judged, in the set's unit of time."""
    time_unit: str | None = None
    """What that unit is, such as ``days``. It labels figures, and converts nothing."""
    adjust: tuple[str, ...] = ()
    """For survival: the columns that hazard ratios are adjusted for."""
    describe: tuple[str, ...] = ()
    """The columns of the cohort's table."""
    metrics: tuple[str, ...] = ()
    """The metrics that tables show, beside those that it tests. By default, a few that suit the task."""
    unit: Literal["sample", "group"] = "sample"
    """With ``group``, each group's calls are averaged and then scored once."""
    by: tuple[str, ...] = ()
    """Columns whose values divide the set into subgroups, each of which is scored too."""
    bands: dict[str, tuple[str, ...]] | None = field(default_factory=dict)
    """The limits that ``by`` gives for columns of numbers. None in a plan from before there were bands."""
    scorer: str | None = None
    """A function of the author's that gives more figures, as ``FILE.py:FUNCTION`` from the project's top."""
    figures: tuple[str, ...] = ()
    """The names of the figures that the scorer gives. Each is a metric."""
    network: bool = False
    """True if the scorer may reach the network, as to ask a judge. Reports then say that targets left the machine."""
    secrets: tuple[str, ...] = ()
    """The names of environment variables that the scorer gets. Their values are never recorded."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The author's own keys. Values are text, or lists and mappings of text."""
    intervals: Intervals = "group"
    """Whether conditions test the interval by group, or Wilson's. An author cannot set it, and amendments keep it."""
    guesses_positive: bool = False
    """True for a plan that was registered when a class such as ``1`` was taken as positive whatever the other was."""
    former_metrics: bool = False
    """True for one that was registered when two empty masks had a Dice of 1, and text was compared as in SQuAD."""

    def __repr__(self) -> str:
        return f"<Plan {self.title[:60]!r}: predictions {len(self.predictions)}, looks {self.looks}>"

    @property
    def of_looks(self) -> list[Prediction]:
        """The predictions that a look can test, with the primary one first."""
        testable = [each for each in self.predictions if each.when and not each.of_analysis]
        return sorted(testable, key=lambda each: each.id != self.primary)

    @property
    def primary_prediction(self) -> Prediction | None:
        """The prediction that the study stands or falls by, if a look can test any."""
        return next(iter(self.of_looks), None)

    @property
    def tested(self) -> list[Metric]:
        """The metrics that its conditions test at a look, with those of the primary prediction first."""
        return [when.metric for each in self.of_looks for when in each.when]

    @property
    def shown(self) -> list[Metric]:
        """Its ``metrics``, as read."""
        return [parse_metric(text, self.figures) for text in self.metrics]

    @property
    def columns(self) -> dict[str, str]:
        """Each column of the set that it names, with the first key that names it."""
        named = {"by": self.by, "describe": self.describe, "adjust": self.adjust}
        found: dict[str, str] = {}
        for key, columns in named.items():
            for column in columns:
                found.setdefault(column, key)
        return found

    def spelt_as(self, columns: Collection[str]) -> Self:
        """Return these terms with the names that a set's ``columns`` have, whatever letter case the plan used."""
        spelling = respellings([name for name in self.columns if name not in columns], columns)
        if not spelling:
            return self

        def names(written: Iterable[str]) -> tuple[str, ...]:
            return tuple(dict.fromkeys(spelling.get(name, name) for name in written))

        def keys(written: Mapping[str, Any]) -> dict[str, Any]:
            return {spelling.get(name, name): value for name, value in written.items()}

        return replace(
            self,
            by=names(self.by),
            describe=names(self.describe),
            adjust=names(self.adjust),
            bands=self.bands and keys(self.bands),
            predictions=tuple(replace(each, where=keys(each.where)) for each in self.predictions),
        )

    def tested_of(self, model: str) -> list[Metric]:
        """Return the metrics that a look must give for this ``model``, so that every prediction can be tested."""
        return [
            when.metric
            for each in self.of_looks
            for when in each.when
            if each.judged([model]) or (each.against == model and when.metric.is_paired)
        ]

    @property
    def lineup(self) -> list[PlannedModel]:
        """Its ``models``, beginning with the primary one: that of the primary prediction, or else the first."""
        primary = self.primary_prediction
        return sorted(self.models, key=lambda each: primary is None or each.name != primary.model)

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """The models that a look compares: those that a prediction does, and the primary model with every other."""
        names = [each.name for each in self.lineup]
        named = [(model, each.against) for each in self.of_looks if each.against for model in each.judged(names)]
        found: dict[frozenset[str], tuple[str, str]] = {}
        for pair in [*named, *((names[0], other) for other in names[1:])]:
            found.setdefault(frozenset(pair), pair)
        return list(found.values())

    def to_json(self) -> Json:
        """Return the terms as an entry stores them, with each condition as its text."""
        text = json.dumps(self, default=lambda part: str(part) if isinstance(part, Condition) else vars(part))
        stored: Json = json.loads(text)
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Return the plan whose ``to_json`` gave ``stored``."""
        terms = _with_tuples(stored)
        terms["classes"] = _with_tuples(stored["classes"])
        terms["bands"] = None if stored.get("bands") is None else _with_tuples(stored["bands"])
        figures = terms.get("figures", ())
        terms["predictions"] = tuple(
            Prediction(**_with_tuples({**each, "when": [Condition.parse(text, figures) for text in each["when"]]}))
            for each in stored["predictions"]
        )
        terms["models"] = tuple(PlannedModel(**_with_tuples(each)) for each in stored.get("models", ()))
        return cls(**terms)


def check_classes(plan: Plan, known: Collection[str], in_set: Collection[str]) -> None:
    """Raise an ``InputError`` if a plan names a class that cannot exist.

    Args:
        plan: The plan.
        known: The classes of every set and model in the ledger.
        in_set: The classes of the set that will be scored.
    """
    merged = merged_names(plan.classes)
    real = {*known, *in_set}
    left_out = {name.lower(): name for name in sorted(real) if name not in merged}
    for member in (member for members in plan.classes.values() for member in members):
        meant = left_out.get(member.lower())
        if meant and member not in real:
            raise InputError(f"the plan merges {member!r}, but the class is written {meant!r}. Correct the plan.")
    scored = {merged.get(name, name) for name in (*real, *merged)}
    labelled = {merged.get(name, name) for name in in_set}
    named = {f"prediction {each.id} ({when})": when.metric for each in plan.predictions for when in each.when}
    named |= {f"metrics ({metric})": metric for metric in plan.shown}
    for where, metric in named.items():
        if metric.classes:
            for name in metric.arguments:
                if merged.get(name, name) != name:
                    raise InputError(f"{where}: {name!r} is merged into {merged[name]!r}. Use that name.")
                if name not in scored:
                    raise InputError(f"{where}: there is no class {name!r}. Use one of {some(sorted(scored), 20)}.")
            # A plan for any set may well name a class that only some sets hold.
            if plan.set and labelled and metric.name != "precision" and metric.arguments[0] not in labelled:
                raise InputError(
                    f"{where}: no sample of the set is labelled {metric.arguments[0]!r}, so this could never be "
                    f"tested. Use one of {some(sorted(labelled), 20)}."
                )


def _with_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()}


def valid_name(name: str, noun: str) -> str:
    """Return ``name`` if it can name a ``noun``, such as a set.

    Raises:
        InputError: If it is empty or too long, or has a character that references and paths need.
    """
    if not (0 < len(name) <= 100 and name == name.strip() and name.isprintable()) or set(name) & set(":/\\{}"):
        raise InputError(f"{name!r} cannot name a {noun}. Use up to 100 printable characters other than : / \\ {{ }}.")
    return name

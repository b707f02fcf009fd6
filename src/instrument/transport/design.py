"""What a map compares and by which thresholds, settled from the options and the plan before anything is measured."""

import difflib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from fractions import Fraction
from typing import Any

from instrument.classifier.readings import TREATMENTS
from instrument.transport.categories import Thresholds
from ledger import Plan
from ledger.errors import InputError, UsageError
from ledger.toolkit import some

CHOICES = ("tissues", "external_tissues", "calls", "after")
"""The settings of a plan that an option can also give."""
_THRESHOLDS = tuple(field.name for field in fields(Thresholds))
_VERSUS = re.compile(r"\s+(?:vs\.?|versus|against)\s+", re.IGNORECASE)


@dataclass(frozen=True)
class Tissue:
    """One of the two tissues that a map compares, with its names in each collection and in the model."""

    name: str
    training: tuple[str, ...]
    """Its labels in the training collection."""
    external: tuple[str, ...]
    calls: tuple[str, ...]
    """The model's classes that agree with it."""


@dataclass(frozen=True)
class Design:
    """The settings of one map. ``choices`` holds those of ``CHOICES`` that were given, as they were written."""

    choices: dict[str, str]
    thresholds: Thresholds
    merged: Mapping[str, tuple[str, ...]]
    """The plan's merged classes."""
    notes: list[str]

    @property
    def is_labelled(self) -> bool:
        """Whether two tissues were named. If not, only the fields' levels are compared."""
        return "tissues" in self.choices

    @property
    def treatments(self) -> tuple[str, ...]:
        """The treatments, such as ``macenko``, after which the external collection is mapped again."""
        names = list(dict.fromkeys(re.split(r"[,\s]+", self.choices.get("after", "macenko").casefold().strip(", "))))
        if names != ["none"] and not set(names) <= set(TREATMENTS):
            raise UsageError(f"--after is {self.choices['after']!r}. Give some of {', '.join(TREATMENTS)}, or none.")
        return () if names == ["none"] else tuple(names)

    def tissues(self, training: Collection[str], external: Collection[str], model: Collection[str]) -> list[Tissue]:
        """Return the two tissues, or an empty list if none were named.

        Args:
            training: The labels of the training collection.
            external: The labels of the external collection.
            model: The model's classes.

        Raises:
            InputError: If a tissue names a class that is not among these.
            UsageError: If a class is in both tissues.
        """
        if not self.is_labelled:
            return []
        ours = self.choices["tissues"]
        theirs = self.choices.get("external_tissues", ours)
        names = _sides(theirs)
        # A plan that merges classes under a tissue's name has said which calls agree with it.
        calls = self.choices.get("calls", theirs if all(name in self.merged for name in names) else ours)
        labels = self._pair(theirs, external, "the external collection", "--external-tissues")
        return [
            Tissue(name if name in self.merged else "+".join(away), home, away, called)
            for name, home, away, called in zip(
                names,
                self._pair(ours, training, "the training collection", "--tissues"),
                labels,
                self._pair(calls, model, "the model", "--calls"),
                strict=True,
            )
        ]

    def _pair(self, text: str, known: Collection[str], where: str, option: str) -> list[tuple[str, ...]]:
        first, second = (self._classes(side, known, where, option) for side in _sides(text))
        if both := [name for name in first if name in second]:
            raise UsageError(f"{option} has {some(both)} on both sides. Keep each class on one.")
        return [first, second]

    def _classes(self, side: str, known: Collection[str], where: str, option: str) -> tuple[str, ...]:
        spelling = {name.casefold(): name for name in known}
        classes = []
        for name in [side] if side.casefold() in spelling else map(str.strip, re.split("[,+]", side)):
            members = [member.casefold() for member in (name, *self.merged.get(name, ()))]
            if not (found := [spelling[member] for member in members if member in spelling]):
                raise InputError(f"{where} has no class {name!r}. Give {option} from {some(sorted(known), 20)}.")
            classes += found
        return tuple(dict.fromkeys(classes))


def settle(options: Mapping[str, str | None], plan: Plan | None) -> Design:
    """Join the options named in ``CHOICES`` to the plan's settings.

    Raises:
        UsageError: If an option contradicts the plan.
        InputError: If a setting of the plan is mistyped or out of range.
    """
    settings, notes = _settings(plan.settings if plan else {})
    choices = {name: value.strip() for name, value in options.items() if value is not None}
    for name in CHOICES:
        if name in settings and _bare(choices.get(name, settings[name])) != _bare(settings[name]):
            raise UsageError(
                f"--{name.replace('_', '-')} is {choices[name]!r}, and the plan says {settings[name]!r}. "
                "Leave the option out, or amend the plan."
            )
    choices |= {name: settings[name] for name in CHOICES if name in settings}
    if "tissues" not in choices and choices.keys() & {"external_tissues", "calls"}:
        raise UsageError("name the two tissues of the training collection too, as in --tissues 'TUM vs STR,MUS'.")
    numbers = {name: _number(name, settings[name]) for name in _THRESHOLDS if name in settings}
    return Design(choices, Thresholds(**numbers), plan.classes if plan else {}, notes)


def _settings(written: Mapping[str, Any]) -> tuple[dict[str, str], list[str]]:
    settings = {}
    unused = []
    for spelt, value in written.items():
        name = re.sub("[- ]", "_", spelt.casefold())
        if name in (*CHOICES, *_THRESHOLDS):
            parts = value if isinstance(value, list) else [value]
            if not all(isinstance(part, str) for part in parts):
                raise InputError(f"the plan's setting {spelt} must be one line of text. Amend the plan.")
            settings[name] = ",".join(parts).strip()
        # A mistyped or misplaced threshold must not quietly leave the default in force.
        elif isinstance(value, dict) and value.keys() & {*CHOICES, *_THRESHOLDS}:
            raise InputError(f"the plan has the map's settings under {spelt!r}. Put them straight under 'settings'.")
        elif near := difflib.get_close_matches(name, (*CHOICES, *_THRESHOLDS), n=1, cutoff=0.7):
            raise InputError(
                f"the plan has the setting {spelt!r}. If that means {near[0]!r}, amend the plan to say so."
            )
        else:
            unused.append(spelt)
    return settings, [f"The map does not use these settings of the plan: {some(unused)}."] if unused else []


def _number(name: str, text: str) -> Any:
    whole = name == "min_regions"
    if not re.fullmatch(r"\d{1,9}" if whole else r"\d{1,9}(\.\d{0,20})?|\.\d{1,20}", text, re.ASCII):
        raise InputError(f"the plan's setting {name} is {text!r}. Amend it to a number like {5 if whole else 0.15}.")
    return int(text) if whole else Fraction(text)


def _sides(text: str) -> list[str]:
    sides = _VERSUS.split(text)
    if len(sides) != 2:
        raise UsageError(f"{text!r} does not name two tissues. Write them like 'TUM vs STR,MUS', in quotes.")
    return sides


def _bare(text: str) -> list[str]:
    return re.split(r"[\s,+]+", _VERSUS.sub(" vs ", text).casefold())

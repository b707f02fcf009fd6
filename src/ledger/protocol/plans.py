"""A plan: any document, and the checkable predictions in its front matter if it has some."""

import difflib
import hashlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, Literal, Self

from ledger.base.text import text_of
from ledger.base.wording import some
from ledger.errors import InputError
from ledger.protocol import front_matter
from ledger.protocol.conditions import Condition
from ledger.tasks.classification.tallies import merged_names
from ledger.tasks.result import Intervals

MAX_BYTES = 16 * 2**20

Invalid = Literal["fail", "wrong"]

TEMPLATE = """\
---
# Every key is optional. Remove the # from the lines that you need.
# title: Protect against orange rendering
# set: sealed     # without it, the plan covers any set
looks: 1          # scored looks that the plan allows at a sealed set
# sandbox: true   # refuse a look that cannot run in the sandbox
# invalid: wrong  # count a call that names no known class as wrong, instead of failing the look
#
# A prediction is supported when all its conditions hold. The metrics are accuracy, accuracy.low,
# balanced_accuracy, correct, correct[C], recall[C], precision[C], confused[A, B], auroc, log_loss,
# gained, lost and changed (against the previous look), and figure[NAME] for a logged analysis.
# predictions:
#   - id: P1
#     text: Accuracy reaches 94% and muscle is no longer called mucus.
#     when: ["accuracy >= 0.94", "confused[MUS, MUC] <= 5"]
#
# Classes to merge, in labels and calls alike, before scoring:
# classes: {gland: [TUM, NORM], fibrous: [STR, MUS]}
---

## Why

## What will be run

## What would change our mind
"""

_KEYS = ("title", "set", "looks", "predictions", "classes", "sandbox", "invalid", "settings")
_DESCRIPTIVE = ("author", "authors", "date", "subtitle", "description", "abstract", "keywords", "tags")
"""What Pandoc, Quarto and notebooks put in front matter. Any other unknown key may be one of ours, mistyped."""
_YES, _NO = ("true", "yes", "on", "required"), ("false", "no", "off", "")


@dataclass(frozen=True)
class Prediction:
    id: str
    text: str
    when: tuple[Condition, ...]
    """All must hold. With none, the prediction is in words alone and stays untested."""

    @property
    def of_analysis(self) -> bool:
        """Whether a logged analysis tests it, and not a look."""
        return any(condition.metric.of_analysis for condition in self.when)


@dataclass(frozen=True)
class Plan:
    title: str = ""
    set: str | None = None
    looks: int = 1
    predictions: tuple[Prediction, ...] = ()
    classes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    sandbox: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The author's own keys. Values are text, or lists and mappings of text."""
    invalid: Invalid = "fail"
    """Whether a call that names no known class fails the look, or counts as wrong."""
    intervals: Intervals = "group"
    """Whether conditions test the interval by group, or Wilson's. An author cannot set it, and amendments keep it."""

    def to_json(self) -> dict[str, Any]:
        return {
            "title": self.title,
            "set": self.set,
            "looks": self.looks,
            "predictions": [{"id": p.id, "text": p.text, "when": list(map(str, p.when))} for p in self.predictions],
            "classes": {name: list(members) for name, members in self.classes.items()},
            "sandbox": self.sandbox,
            "settings": dict(self.settings),
            "invalid": self.invalid,
            "intervals": self.intervals,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        predictions = tuple(
            Prediction(p["id"], p["text"], tuple(map(Condition.parse, p["when"]))) for p in stored["predictions"]
        )
        classes = {name: tuple(members) for name, members in stored["classes"].items()}
        return cls(**{**stored, "predictions": predictions, "classes": classes})


def parse(data: bytes, filename: str) -> Plan:
    """Read a plan. A document with no front matter, such as a PDF, is a plan in prose with the defaults."""
    try:
        if len(data) > MAX_BYTES:
            raise InputError(f"a plan may be {MAX_BYTES // 2**20} MiB at most. Leave out its larger pictures.")
        text = text_of(data)
        if text is not None and not text.strip():
            raise InputError("the plan is empty. Write down what will be run, and what you expect.")
        written = _mapping(front_matter.read(text or ""), "the front matter")
        matter = _keyed({k: v for k, v in written.items() if k.lower() not in _DESCRIPTIVE}, _KEYS, "the front matter")
        return Plan(
            title=_text(matter.get("title", ""), "title") or PurePath(filename).stem,
            set=_text(matter.get("set", ""), "set") or None,
            looks=_looks(_text(matter.get("looks", ""), "looks")),
            predictions=_predictions(matter.get("predictions") or []),
            classes=_classes(matter.get("classes") or {}),
            sandbox=_sandbox(_text(matter.get("sandbox", ""), "sandbox")),
            settings=_mapping(matter.get("settings") or {}, "settings"),
            invalid=_invalid(_text(matter.get("invalid", ""), "invalid")),
        )
    except InputError as error:
        raise InputError(f"{filename}: {error}") from None


def text_digest(data: bytes) -> str:
    """A SHA-256 that is equal for two texts that differ only in their line ends. Other files are hashed as they are."""
    if text_of(data) is not None:
        # Latin-1 keeps every byte of a text in a one-byte encoding apart, which a replacement character would not.
        wide = json.detect_encoding(data).startswith(("utf-16", "utf-32"))
        text = data.decode(json.detect_encoding(data) if wide else "latin-1", "replace")
        data = re.sub("\r\n?", "\n", text).encode("utf-8" if wide else "latin-1")
    return hashlib.sha256(data).hexdigest()


def check_classes(plan: Plan, known: Collection[str], in_set: Collection[str]) -> None:
    """Refuse a condition on a class that cannot exist, given all known classes and those of the set to be scored."""
    merged = merged_names(plan.classes)
    real = {*known, *in_set}
    left_out = {name.lower(): name for name in sorted(real) if name not in merged}
    for member in (member for members in plan.classes.values() for member in members):
        if member not in real and (meant := left_out.get(member.lower())):
            raise InputError(f"the plan merges {member!r}, but the class is written {meant!r}. Correct the plan.")
    scored = {merged.get(name, name) for name in (*real, *merged)}
    labelled = {merged.get(name, name) for name in in_set}
    for prediction in plan.predictions:
        for condition in prediction.when:
            metric = condition.metric
            if metric.of_analysis or not metric.arguments:
                continue
            where = f"prediction {prediction.id} ({condition})"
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


def _mapping(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{what} must be made of 'key: value' lines.")
    return value


def _keyed(value: Any, keys: Sequence[str], what: str) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for written, item in _mapping(value, what).items():
        key = written.lower()
        if key not in keys:
            near = difflib.get_close_matches(key, keys, n=1)
            elsewhere = "; put your own under 'settings'" if "settings" in keys else ""
            hint = f"Did you mean {near[0]!r}?" if near else f"The keys are {', '.join(keys)}{elsewhere}."
            raise InputError(f"{what} has the unknown key {written!r}. {hint}")
        if key in result:
            raise InputError(f"{what} gives {key!r} twice. Keep one.")
        result[key] = item
    return result


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} must be one piece of text. Put quotes round it if it holds a bracket or a colon.")
    return value.strip()


def _texts(value: Any, what: str) -> list[str]:
    return [_text(item, what) for item in (value if isinstance(value, list) else [value] if value else [])]


def _looks(text: str) -> int:
    if not re.fullmatch(r"[0-9]{0,6}", text) or int(text or 1) < 1:
        raise InputError(f"looks must be a whole number from 1 to 999999, not {text!r}.")
    return int(text or 1)


def _sandbox(text: str) -> bool:
    if text.lower() not in _YES + _NO:
        raise InputError(f"sandbox must be true or false, not {text!r}.")
    return text.lower() in _YES


def _invalid(text: str) -> Invalid:
    if text.lower() not in ("", "fail", "wrong"):
        raise InputError(f"invalid must be fail or wrong, not {text!r}.")
    return "wrong" if text.lower() == "wrong" else "fail"


def _predictions(items: Any) -> tuple[Prediction, ...]:
    if not isinstance(items, list):
        raise InputError("predictions must be a list. Start each with '- id: P1'.")
    predictions: dict[str, Prediction] = {}
    for place, item in enumerate(items, 1):
        prediction = _prediction(item, place)
        if predictions.setdefault(prediction.id, prediction) is not prediction:
            raise InputError(f"two predictions have the id {prediction.id!r}. Give each its own.")
    return tuple(predictions.values())


def _prediction(item: Any, place: int) -> Prediction:
    keys = _keyed(item, ("id", "text", "when"), f"prediction {place}")
    name = _text(keys.get("id", ""), "a prediction's id") or f"P{place}"
    try:
        when = tuple(map(Condition.parse, _texts(keys.get("when"), "each condition")))
        prediction = Prediction(name, _text(keys.get("text", ""), "text"), when)
    except InputError as error:
        raise InputError(f"prediction {name}: {error}") from None
    if not when and not prediction.text:
        raise InputError(f"prediction {name} is empty. Give it 'text', 'when' or both.")
    if len({condition.metric.of_analysis for condition in when}) > 1:
        raise InputError(
            f"prediction {name} mixes an analysis's figures with a look's metrics, so neither could test it. "
            "Make it two predictions."
        )
    return prediction


def _classes(value: Any) -> dict[str, tuple[str, ...]]:
    classes = {name: tuple(_texts(members, f"class {name}")) for name, members in _mapping(value, "classes").items()}
    owners = {name: name for name in classes}
    for name, members in classes.items():
        if not name or not members or not all(members):
            raise InputError(f"the merged class {name!r} needs a name and members, as in gland: [TUM, NORM].")
        if isinstance(value[name], str) and "," in value[name]:
            raise InputError(f"put the members of {name!r} in square brackets, as in gland: [TUM, NORM].")
        for member in members:
            if owners.setdefault(member, name) != name:
                raise InputError(f"{member!r} belongs to both {owners[member]!r} and {name!r}. Keep it in one.")
    return classes

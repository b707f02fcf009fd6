"""The kinds of value that a plan's keys take, and their validation by pydantic.

To add a key, declare a field on ``plans.Plan`` or ``plans.Prediction`` with one of these types. pydantic is imported
only when a plan's file is parsed, since it would slow every command that merely reads a ledger.
"""

import difflib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

from ledger.errors import InputError
from ledger.protocol.conditions import Condition

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler, TypeAdapter
    from pydantic_core import CoreSchema, ErrorDetails

_FAULTS = {
    "string_type": "must be one piece of text. Put quotes round it if it holds a bracket or a colon.",
    "dict_type": "must be made of 'key: value' lines.",
    "literal_error": "must be {expected}, not {input!r}.",
    "value_error": "{error}",
}
"""Our words for each of pydantic's types of error. They follow the key's name."""


@dataclass(frozen=True)
class Before:
    """An annotation like pydantic's ``BeforeValidator``: ``convert`` gets the value before its type is checked."""

    convert: Callable[[Any], Any]

    def __get_pydantic_core_schema__(self, source: Any, handler: "GetCoreSchemaHandler") -> "CoreSchema":
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(self.convert, handler(source))


@dataclass(frozen=True)
class FromText:
    """An annotation for a value that is written as one piece of text. ``read`` converts it or raises ``ValueError``."""

    read: Callable[[str], Any]

    def __get_pydantic_core_schema__(self, source: Any, handler: "GetCoreSchemaHandler") -> "CoreSchema":
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(lambda text: self.read(text.strip()), handler(str))


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", text) or int(text) < 1:
        raise ValueError(f"must be a whole number from 1 to 999999, not {text!r}.")
    return int(text)


def _flag(text: str) -> bool:
    if text.lower() not in ("true", "yes", "on", "required", "false", "no", "off"):
        raise ValueError(f"must be true or false, not {text!r}.")
    return text.lower() in ("true", "yes", "on", "required")


def _condition(text: str) -> Condition:
    try:
        return Condition.parse(text)
    except InputError as error:
        raise ValueError(str(error)) from None


def _members(classes: Any) -> Any:
    """Refuse ``gland: TUM, NORM``, which YAML reads as one member with a comma in its name."""
    for name, members in classes.items() if isinstance(classes, dict) else ():
        if isinstance(members, str) and "," in members:
            raise InputError(f"put the members of {name!r} in square brackets, as in gland: [TUM, NORM].")
    return classes or {}


def _named_models(models: Any) -> Any:
    """Accept a mapping of each model's name to its freezes, or a list of freezes that are each a model."""
    if isinstance(models, str) and "," in models:
        raise InputError("put the models in square brackets, as in models: [full, base].")
    if isinstance(models, dict):
        return [{"name": name, "freezes": freezes} for name, freezes in _members(models).items()]
    names = models if isinstance(models, list) else [models]
    if not all(isinstance(name, str) for name in names):
        raise InputError("write the models as [full, base], or with their seeds as {full: [seed0, seed1], base: base}.")
    return [{"name": name, "freezes": name} for name in names]


NAMED_MODELS = Before(_named_models)
"""For a tuple of ``plans.PlannedModel``."""
ONE_OR_MORE = Before(lambda value: value if isinstance(value, list) else [value] if value else [])
"""For a tuple: a single item needs no brackets."""
ANY_CASE = Before(lambda value: value.strip().lower() if isinstance(value, str) else value)
"""For a ``Literal`` of lower-case words."""

Trimmed = Annotated[str, FromText(str)]
TrimmedList = Annotated[tuple[Trimmed, ...], ONE_OR_MORE]
Count = Annotated[int, FromText(_count)]
Flag = Annotated[bool, FromText(_flag)]
Conditions = Annotated[tuple[Annotated[Condition, FromText(_condition)], ...], ONE_OR_MORE]
MergedClasses = Annotated[dict[str, TrimmedList], Before(_members)]
OwnKeys = Annotated[dict[str, Any], Before(lambda value: value or {})]


def known_keys(written: Any, keys: Sequence[str], what: str) -> dict[str, Any]:
    """Return a mapping with its keys in lower case, and without those left blank, which take their defaults.

    Args:
        written: The mapping as the author wrote it.
        keys: The keys that it may have.
        what: Its name in a message, such as ``prediction 2``.

    Raises:
        InputError: If it is no mapping, or a key is unknown or given twice.
    """
    if not isinstance(written, dict):
        raise InputError(f"{what} {_FAULTS['dict_type']}")
    found: dict[str, Any] = {}
    for spelling, value in written.items():
        key = spelling.lower()
        if key not in keys:
            near = difflib.get_close_matches(key, keys, n=1)
            elsewhere = "; put your own under 'settings'" if "settings" in keys else ""
            hint = f"Did you mean {near[0]!r}?" if near else f"The keys are {', '.join(keys)}{elsewhere}."
            raise InputError(f"{what} has the unknown key {spelling!r}. {hint}")
        if key in found:
            raise InputError(f"{what} gives {key!r} twice. Keep one.")
        found[key] = value
    return {key: value for key, value in found.items() if not isinstance(value, str) or value.strip()}


def validated(kind: type, values: dict[str, Any]) -> Any:
    """Return the dataclass ``kind`` made from ``values``, or raise an ``InputError`` that names the first wrong key."""
    from pydantic import ValidationError

    try:
        return _adapter(kind).validate_python(values)
    except ValidationError as error:
        raise InputError(_in_words(error.errors()[0], values)) from None


@cache
def _adapter(kind: type) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _in_words(fault: "ErrorDetails", values: dict[str, Any]) -> str:
    path = fault["loc"]
    words = _FAULTS.get(fault["type"], "is wrong: {msg}.").format(**fault, **fault.get("ctx", {}))
    match path:
        case ("predictions", int(place), "id"):
            return f"the id of prediction {place + 1} {words}"
        case ("predictions", int(place), key, *_):
            name = values["predictions"][place]["id"]
            if key == "when" and fault["type"] == "value_error":  # a condition's own message quotes it
                return f"prediction {name}: {words}"
            return f"prediction {name}: {_named(path[2:])} {words}"
    return f"{_named(path)} {words}"


def _named(path: Sequence[int | str]) -> str:
    keys = ".".join(part for part in path if isinstance(part, str))
    return f"each item of {keys!r}" if isinstance(path[-1], int) else keys

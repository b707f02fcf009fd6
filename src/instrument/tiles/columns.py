"""From the names of fields and families to columns of a measured row."""

from collections.abc import Sequence
from dataclasses import dataclass

from instrument.fields import FIELDS, KNOWN, NAMES, any_retired
from ledger import Fingerprints
from ledger.errors import InputError
from ledger.toolkit import some

_COLUMN = {name: column for column, name in enumerate(KNOWN)}


@dataclass(frozen=True)
class Selection:
    """Some fields, and the tiles that chose them, which count as a model's training data under rule 9."""

    names: tuple[str, ...]
    chosen_on: Fingerprints | None = None
    groups: frozenset[str] = frozenset()
    """Of those tiles, as far as they are known."""


def named(item: str) -> list[str]:
    """The fields of a family, or the one field, in any letter case; none if there is no such name."""
    return [field.name for field in FIELDS if item.casefold() in (field.family, field.name.casefold())]


def chosen_fields(items: str | Sequence[str] | None) -> list[str]:
    """The fields that some names of fields or families stand for, once each and as ordered; by default, all."""
    if items is None:
        return list(NAMES)
    items = [item.strip() for item in items.split(",")] if isinstance(items, str) else items
    if retired := [item for item in items if any_retired([item.casefold()])]:
        raise InputError(
            f"only saved models may read the retired {some(retired)}. "
            "Most retired fields have a successor whose name ends in _v2: see `instrument fields`."
        )
    if unknown := [item for item in items if not named(item)]:
        raise InputError(f"no field or family is named {some(unknown)}. `instrument fields` lists them.")
    if not items:
        raise InputError("no field was chosen. Name at least one field or family.")
    return list(dict.fromkeys(name for item in items for name in named(item)))


def columns_of(names: Sequence[str]) -> list[int]:
    """Return the position of each named field in a measured row. The retired come after the panel's."""
    return [_COLUMN[name] for name in names]

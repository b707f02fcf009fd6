"""The list of fields as people read it. The manual's tables are made here."""

import re
from collections.abc import Sequence

from instrument.fields import FAMILIES, PANEL
from instrument.fields.definitions import Family
from ledger.errors import UsageError


def families_named(name: str | None) -> Sequence[Family]:
    """The family of this name, in any letter case and with a space or a hyphen for ``_``; or all of them."""
    if name is None:
        return PANEL
    wanted = re.sub("[ -]", "_", name.strip().lower())
    if wanted not in FAMILIES:
        raise UsageError(f"there is no family named {name!r}. Choose from {', '.join(FAMILIES)}.")
    return [PANEL[FAMILIES.index(wanted)]]


def as_markdown(families: Sequence[Family]) -> str:
    return "\n\n".join(_section(family) for family in families)


def _section(family: Family) -> str:
    lines = [f"### {family.name}", "", f"{family.summary} {len(family.fields)} fields.", ""]
    lines += ["| Name | Unit | Empty | Definition |", "|---|---|---|---|"]
    for field in family.fields:
        definition = field.definition.replace("*", r"\*")
        lines.append(f"| `{field.name}` | {field.unit} | {field.empty:g} | {definition} |")
    return "\n".join(lines)

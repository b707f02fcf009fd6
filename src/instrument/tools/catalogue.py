"""Choose families of fields by name, and list them as the manual's tables."""

import re
from collections.abc import Sequence

from instrument.fields import FAMILIES, PANEL
from instrument.fields.definitions import Family
from ledger.errors import UsageError


def families_named(name: str | None) -> Sequence[Family]:
    """Return the family called ``name``, or all families if it is None.

    Letter case is ignored, and a space or a hyphen may stand for ``_``.

    Raises:
        UsageError: If no family has that name.
    """
    if name is None:
        return PANEL
    wanted = re.sub("[ -]", "_", name.strip().lower())
    if wanted not in FAMILIES:
        raise UsageError(f"there is no family named {name!r}. Choose from {', '.join(FAMILIES)}.")
    return [PANEL[FAMILIES.index(wanted)]]


def as_markdown(families: Sequence[Family]) -> str:
    """Return a heading and a table of fields for each family."""
    return "\n\n".join(_section(family) for family in families)


def _section(family: Family) -> str:
    lines = [f"### {family.name}", "", f"{family.summary} {len(family.fields)} fields.", ""]
    lines += ["| Name | Unit | Empty | Definition |", "|---|---|---|---|"]
    for field in family.fields:
        definition = field.definition.replace("*", r"\*")
        lines.append(f"| `{field.name}` | {field.unit} | {field.empty:g} | {definition} |")
    return "\n".join(lines)

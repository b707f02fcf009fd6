"""Choosing a model's fields by family, by name, or by their category in a map."""

import difflib
import re
from pathlib import Path

import ledger
from instrument.fields import FAMILIES, NAMES
from instrument.tiles.columns import Selection, named
from instrument.transport.categories import Category
from instrument.transport.families import PANEL
from instrument.transport.provenance import read_record
from ledger import Fingerprints
from ledger.errors import InputError, UsageError
from ledger.toolkit import Sample, Table, read_columns, some

_CATEGORIES = {category.key: category for category in Category}
_LARGEST_MAP = 16 << 20


def select_fields(spec: str, map_file: str | Path | None = None) -> Selection:
    """Choose the fields for ``fit`` by family, by name or by their category in a transport map.

    Args:
        spec: Items with commas between them, such as ``fibre,nuclei``, ``holds`` or ``macenko.holds``.
        map_file: The CSV file of a map. Its tiles then count as training data, whatever ``spec`` names.

    Returns:
        The fields that any item names, with the fingerprints and groups of the map's tiles.

    Raises:
        UsageError: If an item is unknown, or is a category and there is no map.
        InputError: If no field is chosen, or the map or its record of tiles is damaged.
        RefusedError: If a tile behind the map is sealed.
    """
    items = [_key(item) for item in spec.split(",") if item.strip()]
    if not items:
        raise UsageError("--fields is empty. Give families, fields or a map's categories, with commas between them.")
    path = None if map_file is None else Path(map_file)
    table = None if path is None else read_columns(path, ("field", "tiles"), max_bytes=_LARGEST_MAP)
    chosen = {name for item in items for name in named(item) or _in_family(item) or _categorised(item, table, path)}
    if not chosen:
        raise InputError(f"no field of {path} is in {spec!r}. Choose other categories, or add a family.")
    if unknown := sorted(chosen - set(NAMES)):
        raise InputError(f"{path} has fields that this release lacks: {some(unknown)}. Make the map again.")
    names = tuple(name for name in NAMES if name in chosen)
    if path is None or table is None:
        return Selection(names)
    # Rows pasted together from several maps bring the tiles of each.
    records = [read_record(path, name) for name in sorted({row["tiles"].casefold() for row in table.rows})]
    if not records:
        raise InputError(f"{path} has no rows. Give the CSV file that `instrument transport` wrote.")
    groups = frozenset(group for _, known in records for group in known)
    chosen_on = Fingerprints().union(*(prints for prints, _ in records))
    # Freezing checks these tiles and their groups in any case. Refusing sealed ones now spares a useless fit.
    ledger.check_unseen([Sample(f"a tile behind {path}", path, None, None)] * len(chosen_on), list(chosen_on))
    return Selection(names, chosen_on, groups)


def _key(text: str) -> str:
    return re.sub(r"[\s-]+", "_", text.strip().casefold())


def _in_family(item: str) -> list[str]:
    return [name for name, family in PANEL if family == item]


def _categorised(item: str, table: Table | None, path: Path | None) -> list[str]:
    treatment, _, category = item.rpartition(".")
    if category not in _CATEGORIES:
        near = difflib.get_close_matches(item, [*FAMILIES, *_CATEGORIES, *NAMES], n=1)
        raise UsageError(
            f"{item!r} is no family, field or category. {f'Did you mean {near[0]}? ' if near else ''}The families are "
            f"{', '.join(FAMILIES)}; the categories of a --map are holds, shifted, breaks and not_informative."
        )
    if table is None:
        raise UsageError(f"{item} is a category of a map. Give the CSV file of `instrument transport` with --map.")
    column = f"{treatment}_category" if treatment else "category"
    if column not in table:
        wanted = f"--after {treatment}" if treatment and "category" in table else "labels and --tissues"
        raise InputError(f"{path} has no column {column}. Make the map with {wanted}.")
    if odd := [f"{row[column]!r} (line {row.line})" for row in table.rows if _key(row[column]) not in _CATEGORIES]:
        raise InputError(f"{path} has cells under {column} that are no category: {some(odd)}. Correct them.")
    return [_key(row["field"]) for row in table.rows if _key(row[column]) == category]

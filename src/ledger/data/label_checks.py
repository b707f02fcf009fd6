"""Refuse label files that can be read but would record a wrong set: mixed parts, one-hot columns, guessed letters."""

import re
from collections.abc import Iterable
from pathlib import Path

from ledger.base.tables import CsvTable
from ledger.base.wording import some
from ledger.errors import InputError

PARTS = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validate": "validation",
    "validation": "validation",
    "dev": "validation",
    "development": "validation",
    "test": "test",
    "testing": "test",
    "holdout": "test",
}
"""Usual names for the parts of a data set, and the part that each means."""

_PART_HEADER = re.compile(r"(data[ _]?)?(split|partition)|is[ _]?(train|test|val).*", re.IGNORECASE)
_ONE = {"1", "1.0", "1,0", "true"}
_ZERO = {"0", "0.0", "0,0", "false", ""}


def check_label_file(labels: Path, table: CsvTable, sealing: bool) -> None:
    """Refuse a label file that would be recorded as something that its author did not mean.

    Args:
        labels: The file's path, for messages.
        table: Its rows, with ``file`` and ``label`` columns.
        sealing: True if some of the samples will be sealed. An open set may mix training and validation rows.

    Raises:
        InputError: If the file mixes parts of a data set, has a column for each class, or names a class or a group
            in letters whose encoding is only assumed.
    """
    _check_letters(labels, table)
    others = table.other_columns(("file", "label", "group"))
    _check_one_part(labels, table, others, sealing)
    if "label" not in (name.casefold() for name in table.header):
        _check_not_one_hot(labels, table, others)


def _check_letters(labels: Path, table: CsvTable) -> None:
    if not table.guessed:
        return
    for row in table.rows:
        for column in ("label", "group"):
            if not (name := row.get(column) or "").isascii():
                raise InputError(
                    f"{labels} is not UTF-8. Read as {table.encoding}, line {row.line} has the {column} {name!r}, and "
                    f"a name on record is permanent. If that is right, add --encoding {table.encoding}. If not, give "
                    "the file's own encoding, such as --encoding windows-1250, or save it as CSV UTF-8."
                )


def _mixes_parts(values: Iterable[str], sealing: bool) -> bool:
    words = {word for value in set(values) for word in re.findall(r"^[a-z]+", value.casefold())}
    parts = {PARTS[word] for word in words if word in PARTS}
    return len(parts) > 1 and (sealing or "test" in parts)


def _check_one_part(labels: Path, table: CsvTable, others: list[tuple[str, list[str]]], sealing: bool) -> None:
    way_out = "All would go into one set, for good. Give a copy of the file that has only the rows of one part."
    for name, cells in others:
        values = sorted(set(cells) - {""})
        is_coded = bool(_PART_HEADER.fullmatch(name)) and not all(value.casefold() in PARTS for value in values)
        if _mixes_parts(values, sealing) or (is_coded and len(values) > 1):
            raise InputError(
                f"{labels} lists several parts of a data set: its column {name} has {some(values)}. {way_out} "
                "If they do belong together, remove that column."
            )
    paths = [(re.split(r"[/\\]", row["file"].removeprefix("./")), row["label"]) for row in table.rows]
    folders = sorted({steps[0] for steps, label in paths if len(steps) > 1 and steps[0] != label})
    if _mixes_parts((folder for folder in folders if folder.casefold() in PARTS), sealing):
        raise InputError(f"{labels} lists several parts of a data set: its files lie in {some(folders)}. {way_out}")


def _marked(cells: list[str]) -> set[int] | None:
    """The rows that hold 1, or None if the column holds anything but 0 and 1."""
    if not {cell.casefold() for cell in cells} <= _ONE | _ZERO:
        return None
    return {at for at, cell in enumerate(cells) if cell.casefold() in _ONE}


def _check_not_one_hot(labels: Path, table: CsvTable, others: list[tuple[str, list[str]]]) -> None:
    chosen = _marked([row["label"] for row in table.rows])
    if chosen is None:
        return
    rivals = {name: rows for name, cells in others if (rows := _marked(cells)) and rows.isdisjoint(chosen)}
    # With one rival there are two classes, and either column gives both.
    if len(rivals) > 1 and len(chosen.union(*rivals.values())) == len(table.rows):
        raise InputError(
            f"{labels} has a column for each class (one-hot), so the one that --columns names would merge "
            f"{some(list(rivals))} into a class called 0. Add a column named label that holds each row's class."
        )

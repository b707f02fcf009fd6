"""Refuse label files that can be read but would record a wrong set: mixed parts, one-hot columns, guessed letters."""

import re
from collections.abc import Iterable, Sequence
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
_ONE = re.compile(r"1([.,]0+)?(e\+?0+)?|true", re.IGNORECASE)
_ZERO = re.compile(r"(0([.,]0+)?(e\+?0+)?|false)?", re.IGNORECASE)


def check_label_file(labels: Path, table: CsvTable, targets: Sequence[str], where: str | None, sealing: bool) -> None:
    """Refuse a label file that would be recorded as something that its author did not mean.

    Args:
        labels: The file's path, for messages.
        table: Its rows, with a ``file`` column.
        targets: The columns that give the targets.
        where: The column by which the user has chosen the rows, if any.
        sealing: True if some of the samples will be sealed. An open set may mix training and validation rows.

    Raises:
        InputError: If the file mixes parts of a data set, would merge some one-hot columns, or names a class or a
            group in letters whose encoding is only assumed.
    """
    _check_letters(labels, table, targets)
    others = table.other_columns(("file", "group", *targets))
    _check_one_part(labels, table, table.other_columns(("file", "group", *targets, where or "file")), sealing, where)
    if list(targets) == ["label"] and "label" not in (name.casefold() for name in table.header):
        _check_not_one_hot(labels, table, others)


def one_hot_columns(table: CsvTable, used: Iterable[str]) -> list[str]:
    """Return all the columns of 0 and 1, other than ``used``, if each row has a 1 in just one. Otherwise none."""
    marked = {name: rows for name, cells in table.other_columns(used) if name and (rows := _marked(cells)) is not None}
    once_each = sorted(row for rows in marked.values() for row in rows) == list(range(len(table.rows)))
    return list(marked) if len(marked) > 1 and once_each else []


def _check_letters(labels: Path, table: CsvTable, targets: Sequence[str]) -> None:
    if not table.guessed:
        return
    for row in table.rows:
        for column in (*targets, "group"):
            if not (name := row.get(column) or "").isascii() or not (name := column).isascii():
                raise InputError(
                    f"{labels} is not UTF-8. Read as {table.encoding}, line {row.line} has the {column} {name!r}, and "
                    f"a name on record is permanent. If that is right, add --encoding {table.encoding}. If not, give "
                    "the file's own encoding, such as --encoding windows-1250, or save it as CSV UTF-8."
                )


def _mixes_parts(values: Iterable[str], sealing: bool) -> bool:
    words = {word for value in set(values) for word in re.findall(r"^[a-z]+", value.casefold())}
    parts = {PARTS[word] for word in words if word in PARTS}
    return len(parts) > 1 and (sealing or "test" in parts)


def _check_one_part(
    labels: Path, table: CsvTable, others: list[tuple[str, list[str]]], sealing: bool, where: str | None
) -> None:
    for name, cells in others:
        values = sorted(set(cells) - {""})
        is_coded = bool(_PART_HEADER.fullmatch(name)) and not all(value.casefold() in PARTS for value in values)
        if _mixes_parts(values, sealing) or (is_coded and len(values) > 1):
            raise InputError(
                f"{labels} lists several parts of a data set: its column {name} has {some(values)}. All would go into "
                f"one set, for good. Choose the rows, as in --where '{name}={values[0]}', with commas between several."
            )
    paths = [(re.split(r"[/\\]", row["file"].removeprefix("./")), row.get("label")) for row in table.rows]
    folders = sorted({steps[0] for steps, label in paths if len(steps) > 1 and steps[0] != label})
    if not where and _mixes_parts((folder for folder in folders if folder.casefold() in PARTS), sealing):
        raise InputError(
            f"{labels} lists several parts of a data set: its files lie in {some(folders)}. All would go into one set, "
            "for good. Add a column that names each row's part, and choose the rows with --where."
        )


def _marked(cells: list[str]) -> set[int] | None:
    """The rows that hold 1, or None if the column holds anything but 0 and 1."""
    if not all(_ONE.fullmatch(cell) or _ZERO.fullmatch(cell) for cell in set(cells)):
        return None
    return {at for at, cell in enumerate(cells) if _ONE.fullmatch(cell)}


def _check_not_one_hot(labels: Path, table: CsvTable, others: list[tuple[str, list[str]]]) -> None:
    chosen = _marked([row["label"] for row in table.rows])
    if chosen is None:
        return
    rivals = {name: rows for name, cells in others if (rows := _marked(cells)) and rows.isdisjoint(chosen)}
    # With one rival there are two classes, and either column gives both.
    if len(rivals) > 1 and len(chosen.union(*rivals.values())) == len(table.rows):
        raise InputError(
            f"{labels} has a column for each class (one-hot), so the one that is named would merge "
            f"{some(list(rivals))} into a class called 0. Name all of them with --target, with commas between."
        )

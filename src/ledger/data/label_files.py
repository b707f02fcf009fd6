"""Reading a label file: a CSV table that gives each sample of a folder its target, and perhaps its group."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ledger.base.folders import skipped
from ledger.base.tables import CsvRow, CsvTable, MissingColumnsError, read_table, writing_csv
from ledger.base.text import loose, tidy
from ledger.base.wording import count, some
from ledger.data.file_finder import FileFinder
from ledger.data.label_checks import one_hot_columns
from ledger.data.pixel_size import SAME_MPP
from ledger.data.roles import Roles, text_in, value_of
from ledger.data.samples import Readers, Sample
from ledger.errors import InputError, UsageError

COLUMNS = ("file", "label", "group")

_SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|NAME\?|[A-Z/0]+!)")

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

_PERHAPS_MISSING = {"na", "n/a", "<na>", "nan", "null"}

ParseTarget = Callable[[Mapping[str, Any]], Any]
"""Makes a sample's target of its cells, by column, or raises ``InputError``."""


@dataclass(frozen=True)
class LabelFile:
    """A label file, with only the rows that are meant."""

    path: Path
    table: CsvTable
    columns: Mapping[str, str]
    """The file's own names for our ``COLUMNS``."""
    targets: Sequence[str]
    """The columns that give the target: ``label`` if one cell holds a class, and none if no target is needed."""
    parse: ParseTarget | None
    """None if a target is the text of one cell."""
    where: str | None
    """The column that chose the rows."""
    notes: list[str]


def parse_columns(text: str | None) -> dict[str, str]:
    """Read the value of ``--columns``, such as ``file=path,group=patient_id``.

    Returns:
        A mapping from our names for columns to the label file's own. It is empty if ``text`` is None.

    Raises:
        UsageError: If a name is repeated, or is not file, label or group.
    """
    columns: dict[str, str] = {}
    for pair in filter(str.strip, (text or "").split(",")):
        ours, _, theirs = pair.partition("=")
        ours = ours.strip().lower()
        if ours not in COLUMNS or ours in columns or not theirs.strip():
            raise UsageError(
                f"--columns cannot use {pair.strip()!r}. Name each of file, label and group at most once, "
                "as in --columns file=path,group=patient_id."
            )
        columns[ours] = theirs.strip()
    return columns


def read_label_file(
    path: Path,
    columns: Mapping[str, str] | None,
    encoding: str | None,
    roles: Roles,
    *,
    labelled: bool,
    parse: ParseTarget | None,
    of_classes: bool,
) -> LabelFile:
    """Read a label file, and settle what its columns are for.

    Args:
        path: The file.
        columns: Maps our names for columns to the file's own.
        encoding: Its encoding, if it is not UTF-8.
        roles: The columns that other options name, and the rows that are meant.
        labelled: If False, it needs no target.
        parse: Reads a target, unless that is one cell with a class.
        of_classes: True if the targets are classes, which may then be in one-hot columns that no option names.

    Raises:
        InputError: If it cannot be read, lacks a column or has no rows.
        UsageError: If two options name a column for the same purpose.
    """
    names = dict(columns or {})
    for ours, option, given in (
        ("file", "id", roles.id),
        ("label", "target", roles.target),
        ("group", "group", roles.group),
    ):
        if given and ours in names:
            raise UsageError(f"both --{option} and --columns name the {ours}'s column. Use one of them.")
    names |= {ours: theirs for ours, theirs in (("file", roles.id), ("group", roles.group)) if theirs}
    targets = list(roles.target or [names.pop("label", "label")]) if labelled else []
    others = [*roles.withhold, *filter(None, [roles.where])]
    if is_plain := (of_classes and len(targets) == 1):
        names |= {"label": targets[0]} if targets != ["label"] else {}
        targets = ["label"]
    notes = []
    try:
        table = read_table(path, ["file", *targets, *others], columns=names, encoding=encoding)
    except MissingColumnsError as error:
        may_be_one_hot = parse and is_plain and "label" not in names and not roles.target
        if not (may_be_one_hot and (found := _one_hot(path, names, others, encoding))):
            options = "with --id and --target (which takes one-hot columns too), or " if parse else ""
            way_out = f"Other names can be given {options}as in --columns file=path,label=diagnosis."
            raise InputError(f"{error} {way_out}") from error
        names["file"], targets = found
        is_plain = False
        table = read_table(path, ["file", *targets, *others], columns=names, encoding=encoding)
        notes.append(f"Took the one-hot columns of {path} as the classes.")
    if not table.rows:
        raise InputError(f"{path} has a header but no rows. Add a row for each file.")
    if roles.where:
        values = sorted({row[roles.where] for row in table.rows})
        if missed := [each for each in roles.wanted if each not in map(loose, values)]:
            raise InputError(f"no row of {path} has {roles.where}={missed[0]}. That column has {some(values)}.")
        chosen = [row for row in table.rows if roles.selects(row[roles.where])]
        if left_out := [repr(value) for value in values if not roles.selects(value)]:
            rows = count(len(table.rows) - len(chosen), "row")
            notes.append(f"--where left out {rows} of {path}, with {roles.where} {some(left_out)}.")
        table = replace(table, rows=chosen)
    return LabelFile(path, table, names, targets, None if is_plain or not labelled else parse, roles.where, notes)


def _one_hot(
    path: Path, names: Mapping[str, str], others: list[str], encoding: str | None
) -> tuple[str, list[str]] | None:
    """The column that names the samples, and the one-hot columns, if the file can be read in only that way."""
    try:
        table = read_table(path, others, columns=names, encoding=encoding)
    except InputError:
        return None
    used = ["file", "group", *others]
    classes = one_hot_columns(table, used)
    naming = [names.get("file", "file")] if "file" in table else table.unused([*used, *classes, "mpp", "labelled_by"])
    return (naming[0], classes) if classes and len(naming) == 1 else None


def stated_readers(labels: Path, table: CsvTable) -> Readers | None:
    """Return who gave the labels, by the ``labelled_by`` column of the file ``labels``, or None if unstated.

    If a model gave any label, the whole set counts as labelled by models.

    Raises:
        InputError: If a row says something other than people or models.
    """
    kinds = [(row.get("labelled_by") or "").lower() for row in table.rows]
    if not any(kinds):
        return None
    others = [row for row, kind in zip(table.rows, kinds, strict=True) if kind not in ("people", "models")]
    _refuse_rows(labels, others, "whose labelled_by is not people or models", "Write one, or rename the column.")
    return "models" if "models" in kinds else "people"


def stated_mpp(labels: Path, table: CsvTable) -> float | None:
    """Return the micrometres per pixel in the ``mpp`` column of the file ``labels``, or None if unstated.

    Raises:
        InputError: If a row has no pixel size, or the rows disagree.
    """
    cells = [(row.get("mpp") or "").replace(",", ".") for row in table.rows]
    if not any(cells):
        return None
    sizes = [float(cell) if re.fullmatch(r"\d*\.?\d+([eE][-+]?\d\d?)?", cell) else 0.0 for cell in cells]
    odd = [row for row, size in zip(table.rows, sizes, strict=True) if not size]
    _refuse_rows(labels, odd, "whose mpp is not a pixel size", "Write micrometres per pixel, such as 0.5.")
    if not math.isclose(min(sizes), max(sizes), rel_tol=SAME_MPP):
        raise InputError(
            f"{labels} gives pixel sizes from {min(sizes):g} to {max(sizes):g} µm, and a set has one. "
            "Resample the images, or make a label file for each size."
        )
    return sizes[0]


def listed_samples(folder: Path, files: list[str], label_file: LabelFile) -> tuple[list[Sample], list[str]]:
    """Match the rows of a label file to the files of a folder.

    Args:
        folder: The folder of samples.
        files: The names of its files, or of its subfolders if each is a sample, relative to it.
        label_file: The rows.

    Returns:
        The samples, sorted by name, and notes for the user on what was skipped or assumed.

    Raises:
        InputError: If a row fits no file or several, lacks a label, or contradicts another row.
    """
    labels = label_file.path
    table = label_file.table
    finder = FileFinder(folder, files)
    found = [(finder.find(row["file"]), row) for row in table.rows]
    _refuse_rows(labels, [row for _, row in found if not row["file"]], "with no file", "Fill in or remove each.")
    way_out = " ".join(["Give each path relative to that folder, or remove the row.", *table.notes])
    _refuse_rows(labels, [row for names, row in found if not names], f"naming no file inside {folder}", way_out)
    _refuse_rows(labels, [row for names, row in found if len(names) > 1], f"fitting several files of {folder}", way_out)
    if label_file.targets and not label_file.parse:
        unlabelled = [row for row in table.rows if not row["label"]]
        _refuse_rows(labels, unlabelled, "with no label", "Fill in or remove each.")
    for column in (*label_file.targets, "group"):
        failed = [row for row in table.rows if _SPREADSHEET_ERROR.fullmatch(row.get(column) or "")]
        _refuse_rows(labels, failed, f"with a spreadsheet's error for a {column}", "Fill in or remove each.")
    samples = _one_each(folder, label_file, [(names[0], row) for names, row in found])
    first = next(iter(samples.values())).label
    if isinstance(first[0] if isinstance(first, list) and first else first, float):
        _check_thousands(label_file)

    itself = finder.find(str(labels.absolute()))
    why = f" in no chosen row of {labels}" if label_file.where else f" not in {labels}"
    notes = skipped([name for name in files if name not in samples and name not in itself], "file", why)
    notes += table.notes + label_file.notes
    if unused := table.unused([*_used(label_file), label_file.where or "file"]):
        left = f"Did not use {count(len(unused), 'column')} of {labels}: {some(unused)} (see --columns)."
        notes.append(f"{left} A plan can still ask for subgroups by any column.")
    if repeats := len(found) - len(samples):
        notes.append(f"Skipped {count(repeats, 'repeated row')} of {labels}.")
    if "group" in table and (bare := [name for name, sample in samples.items() if sample.group is None]):
        notes.append(f"No group is given for {count(len(bare), 'sample')}, so none is checked: {some(bare, 3)}.")
    for column in ("group",) if label_file.parse else COLUMNS[1:]:
        for value, n in Counter(getattr(sample, column) or "" for sample in samples.values()).items():
            if value.casefold() in _PERHAPS_MISSING:
                notes.append(f"Took {value!r} as the {column} of {count(n, 'sample')}, not as a missing value.")
    return [samples[name] for name in sorted(samples)], notes


def _refuse_rows(labels: Path, rows: list[CsvRow], fault: str, way_out: str) -> None:
    if rows:
        examples = [f"{row['file']} (line {row.line})" if row["file"] else f"line {row.line}" for row in rows]
        raise InputError(f"{labels} has {count(len(rows), 'row')} {fault}: {some(examples)}. {way_out}")


def _check_thousands(label_file: LabelFile) -> None:
    """Refuse a number such as 1,234, unless its column shows that the mark is a decimal one."""
    rows = label_file.table.rows
    for column in label_file.targets:
        decimal = {
            mark for row in rows for mark in ".," if mark in row[column] and not _THOUSANDS.fullmatch(row[column])
        }
        doubtful = [
            row for row in rows if _THOUSANDS.fullmatch(row[column]) and (decimal or {"."}) != {row[column][-4]}
        ]
        fault = f"whose {column} may be a fraction or over a thousand"
        _refuse_rows(label_file.path, doubtful, fault, "Write decimal points, and no separators of thousands.")


def _used(label_file: LabelFile) -> list[str]:
    return ["file", "group", "labelled_by", "mpp", *(label_file.targets or ["label"])]


def _one_each(folder: Path, label_file: LabelFile, rows: list[tuple[str, CsvRow]]) -> dict[str, Sample]:
    others = {name: cells for name, cells in label_file.table.other_columns(_used(label_file)) if name}
    samples: dict[str, Sample] = {}
    for at, (name, row) in enumerate(rows):
        cells = {column: text_in(each[at]) for column, each in others.items()}
        sample = Sample(name, folder / name, tidy(row.get("label") or "") or None, tidy(row.get("group") or "") or None)
        if label_file.parse:
            written = {column: row[column] for column in label_file.targets}
            try:
                target = label_file.parse({column: value_of(cell) for column, cell in written.items()})
            except InputError as error:
                raise InputError(f"{label_file.path}, line {row.line}: {error}. Mend or remove the row.") from None
            sample = replace(sample, label=target, target_cells=written)
        first = samples.get(name, sample)
        if (first.label, first.group) != (sample.label, sample.group):
            what = "label" if first.label != sample.label else "group"
            first_line = next(other.line for other_name, other in rows if other_name == name)
            raise InputError(
                f"{label_file.path} gives {name} two {what}s: {getattr(first, what) or ''!r} on line {first_line} and "
                f"{getattr(sample, what) or ''!r} on line {row.line}. Keep one of the rows."
            )
        # Where a sample's rows differ in another column, it belongs to no subgroup of that column.
        agreed = {column: cell if cell == (first.cells or cells)[column] else "" for column, cell in cells.items()}
        samples[name] = replace(sample, cells=agreed or None)
    return samples


def write_label_file(path: Path, samples: Iterable[Sample]) -> None:
    """Write a label file with each sample's name, target, group and other cells. A mask is no cell, and is left out."""
    rows = []
    for sample in sorted(samples, key=lambda sample: sample.name):
        target = sample.target_cells or ({} if sample.mask_shape else {"label": sample.label})
        row = {"file": sample.name, **target, "group": sample.group}
        taken = {name.casefold() for name in row}
        rows.append(row | {name: cell for name, cell in (sample.cells or {}).items() if name.casefold() not in taken})
    with writing_csv(path, list(rows[0])) as writer:
        writer.writerows(row.values() for row in rows)

"""Reading a label file: a CSV table that gives each file of a folder its label, and perhaps its group."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from ledger.base.folders import skipped
from ledger.base.tables import CsvRow, CsvTable, MissingColumnsError, read_table
from ledger.base.text import tidy
from ledger.base.wording import count, some
from ledger.data.file_finder import FileFinder
from ledger.data.pixel_size import SAME_MPP
from ledger.data.samples import Readers, Sample
from ledger.errors import InputError, UsageError

COLUMNS = ("file", "label", "group")

_SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|NAME\?|[A-Z/0]+!)")

_PERHAPS_MISSING = {"na", "n/a", "<na>", "nan", "null"}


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


def read_label_file(labels: Path, columns: Mapping[str, str] | None, encoding: str | None, labelled: bool) -> CsvTable:
    """Read a label file as a table.

    Args:
        labels: The file.
        columns: Maps our names for columns to the file's own.
        encoding: Its encoding, if it is not UTF-8.
        labelled: If False, it needs no label column.

    Raises:
        InputError: If it cannot be read, lacks a column or has no rows.
    """
    try:
        table = read_table(labels, COLUMNS[:2] if labelled else COLUMNS[:1], columns=columns, encoding=encoding)
    except MissingColumnsError as error:
        raise InputError(
            f"{error} Other names can be given as in --columns file=path,label=diagnosis. "
            "The classes must be in one column, not in a column each."
        ) from error
    if not table.rows:
        raise InputError(f"{labels} has a header but no rows. Add a row for each file.")
    return table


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


def listed_samples(
    folder: Path, files: list[str], labels: Path, table: CsvTable, labelled: bool
) -> tuple[list[Sample], list[str]]:
    """Match the rows of a label file to the files of a folder.

    Args:
        folder: The folder of samples.
        files: Its files' names, relative to it.
        labels: The label file's path, for messages.
        table: Its rows.
        labelled: If False, a row needs no label.

    Returns:
        The samples, sorted by name, and notes for the user on what was skipped or assumed.

    Raises:
        InputError: If a row fits no file or several, lacks a label, or contradicts another row.
    """
    finder = FileFinder(folder, files)
    found = [(finder.find(row["file"]), row) for row in table.rows]
    _refuse_rows(labels, [row for _, row in found if not row["file"]], "with no file", "Fill in or remove each.")
    way_out = " ".join(["Give each path relative to that folder, or remove the row.", *table.notes])
    _refuse_rows(labels, [row for names, row in found if not names], f"naming no file inside {folder}", way_out)
    _refuse_rows(labels, [row for names, row in found if len(names) > 1], f"fitting several files of {folder}", way_out)
    if labelled:
        unlabelled = [row for row in table.rows if not row["label"]]
        _refuse_rows(labels, unlabelled, "with no label", "Fill in or remove each.")
    for column in COLUMNS[1:]:
        failed = [row for row in table.rows if _SPREADSHEET_ERROR.fullmatch(row.get(column) or "")]
        _refuse_rows(labels, failed, f"with a spreadsheet's error for a {column}", "Fill in or remove each.")
    samples = _one_each(folder, labels, [(names[0], row) for names, row in found])

    itself = finder.find(str(labels.absolute()))
    notes = skipped([name for name in files if name not in samples and name not in itself], "file", f" not in {labels}")
    notes += table.notes
    if unused := table.unused([*COLUMNS, "labelled_by", "mpp"]):
        notes.append(f"Did not use {count(len(unused), 'column')} of {labels}: {some(unused)} (see --columns).")
    if repeats := len(found) - len(samples):
        notes.append(f"Skipped {count(repeats, 'repeated row')} of {labels}.")
    if "group" in table and (bare := [name for name, sample in samples.items() if sample.group is None]):
        notes.append(f"No group is given for {count(len(bare), 'sample')}, so none is checked: {some(bare, 3)}.")
    for column in COLUMNS[1:]:
        for value, n in Counter(getattr(sample, column) or "" for sample in samples.values()).items():
            if value.casefold() in _PERHAPS_MISSING:
                notes.append(f"Took {value!r} as the {column} of {count(n, 'sample')}, not as a missing value.")
    return [samples[name] for name in sorted(samples)], notes


def _refuse_rows(labels: Path, rows: list[CsvRow], fault: str, way_out: str) -> None:
    if rows:
        examples = [f"{row['file']} (line {row.line})" if row["file"] else f"line {row.line}" for row in rows]
        raise InputError(f"{labels} has {count(len(rows), 'row')} {fault}: {some(examples)}. {way_out}")


def _one_each(folder: Path, labels: Path, rows: list[tuple[str, CsvRow]]) -> dict[str, Sample]:
    samples: dict[str, Sample] = {}
    for name, row in rows:
        sample = Sample(name, folder / name, tidy(row.get("label") or "") or None, tidy(row.get("group") or "") or None)
        first = samples.setdefault(name, sample)
        if first != sample:
            what = "label" if first.label != sample.label else "group"
            first_line = next(other.line for other_name, other in rows if other_name == name)
            raise InputError(
                f"{labels} gives {name} two {what}s: {getattr(first, what) or ''!r} on line {first_line} and "
                f"{getattr(sample, what) or ''!r} on line {row.line}. Keep one of the rows."
            )
    return samples

"""A folder as samples: each file with its label, from a subfolder or a label file, and its group."""

import math
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ledger.base.folders import list_files, skipped
from ledger.base.tables import MissingColumnsError, Row, Table, read_table
from ledger.base.text import tidy
from ledger.base.wording import count, some
from ledger.data.file_finder import FileFinder
from ledger.data.groups import group_of
from ledger.data.label_columns import PARTS, check_label_file
from ledger.data.pixel_size import SAME_MPP
from ledger.data.samples import Collection, Readers, Sample
from ledger.errors import InputError, UsageError

COLUMNS = ("file", "label", "group")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|NAME\?|[A-Z/0]+!)")
_PERHAPS_MISSING = {"na", "n/a", "<na>", "nan", "null"}
_DOCUMENTS = {
    ".txt",
    ".md",
    ".csv",
    ".tsv",
    ".json",
    ".xml",
    ".yaml",
    ".yml",
    ".log",
    ".pdf",
    ".docx",
    ".xlsx",
    ".html",
}


def collect(
    folder: str | Path,
    *,
    labels: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    groups: str | None = None,
    labelled: bool = True,
    becomes: Literal["open", "sealed"] | None = None,
) -> Collection:
    """The samples of ``folder``, labelled by its subfolders or by the CSV file ``labels``.

    Args:
        folder: Holds the samples, at any depth.
        labels: A table of file, label and perhaps group.
        columns: Maps those three names to the table's own.
        encoding: The table's encoding, if it is not UTF-8.
        groups: A pattern for ``group_of``.
        labelled: If False, no label is needed, and subfolders give none.
        becomes: The kind of set that the samples will be recorded as, if any. The table is then checked more strictly.

    Returns:
        The samples, with notes on what was skipped or assumed.

    Raises:
        InputError: If the folder or the table cannot be used.
        UsageError: If the options contradict each other.
    """
    folder = Path(folder)
    if columns and labels is None:
        raise UsageError("--columns names the columns of a label file. Give that file with --labels.")
    listing = list_files(folder)
    if not listing.files:
        raise InputError(" ".join([f"{folder} holds no samples.", *listing.notes, "Give the folder that holds them."]))
    labelled_by = mpp = None
    if labels is not None:
        table = _read_labels(Path(labels), columns, encoding, labelled)
        if becomes:
            check_label_file(Path(labels), table, sealing=becomes == "sealed")
        samples, notes = _from_label_file(folder, listing.files, Path(labels), table, labelled)
        labelled_by = _readers(Path(labels), table)
        mpp = _pixel_size(Path(labels), table)
    elif labelled:
        samples, notes = _from_subfolders(folder, listing.files)
        filled = {sample.name.split("/")[0] for sample in samples}
        if empty := [name for name in listing.subfolders if name not in filled]:
            notes.append(f"No class was made of {count(len(empty), 'subfolder')} with no samples: {some(empty, 20)}.")
    else:
        samples, notes = [Sample(name, folder / name, None, None) for name in listing.files], []
    if groups is not None:
        if any(sample.group for sample in samples):
            raise UsageError(f"both --groups and a column of {labels} give the groups. Use one of them.")
        samples = _grouped(samples, groups)
    _check_spelling("classes", (sample.label for sample in samples))
    _check_spelling("groups", (sample.group for sample in samples))
    return Collection(folder, samples, listing.notes + notes, labelled_by, mpp)


def parse_columns(text: str | None) -> dict[str, str]:
    """``file=path,group=patient_id`` as a mapping from our names to a label file's own."""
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


def _from_subfolders(folder: Path, files: list[str]) -> tuple[list[Sample], list[str]]:
    inside = [name for name in files if "/" in name]
    if not inside:
        raise InputError(
            f"{folder} has no subfolders to give the classes. Make one for each class, or pass --labels FILE.csv."
        )
    documents = _stray_documents(inside)
    samples = [Sample(name, folder / name, tidy(name.split("/")[0]), None) for name in inside if name not in documents]
    notes = skipped([name for name in files if "/" not in name], "file", " in no class's subfolder")
    tops, deeper = sorted({sample.label or "" for sample in samples}), all(each.name.count("/") > 1 for each in samples)
    # This cannot be left to a note: test samples that were added as open ones can never be sealed.
    if sum(name.casefold() in PARTS for name in tops) > 1 or (deeper and len(tops) == 1):
        raise InputError(
            f"the classes of {folder} would be {some(tops)}, so it looks like the folder above the one that you mean. "
            f"Give one such as {folder / tops[-1]}, or pass --labels FILE.csv if these are the classes."
        )
    if deeper:
        notes.append(f"The classes are the top subfolders ({some(tops)}), although every file lies deeper.")
    return samples, notes + skipped(list(documents), "document", " among the images (--labels can list any file)")


def _stray_documents(names: list[str]) -> set[str]:
    """Notes and tables that lie among images. In a set of documents, none is stray."""
    documents = {name for name in names if posixpath.splitext(name)[1].lower() in _DOCUMENTS}
    if not 0 < 2 * len(documents) < len(names):
        return set()
    from ledger.data.images import is_image

    return documents if all(is_image(name) for name in names if name not in documents) else set()


def _read_labels(labels: Path, columns: Mapping[str, str] | None, encoding: str | None, labelled: bool) -> Table:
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


def _readers(labels: Path, table: Table) -> Readers | None:
    """If a model gave any label, the set as a whole cannot be called labelled by people."""
    kinds = [(row.get("labelled_by") or "").lower() for row in table.rows]
    if not any(kinds):
        return None
    others = [row for row, kind in zip(table.rows, kinds, strict=True) if kind not in ("people", "models")]
    _refuse_rows(labels, others, "whose labelled_by is not people or models", "Write one, or rename the column.")
    return "models" if "models" in kinds else "people"


def _pixel_size(labels: Path, table: Table) -> float | None:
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


def _from_label_file(
    folder: Path, files: list[str], labels: Path, table: Table, labelled: bool
) -> tuple[list[Sample], list[str]]:
    finder = FileFinder(folder, files)
    found = [(finder.find(row["file"]), row) for row in table.rows]
    _refuse_rows(labels, [row for _, row in found if not row["file"]], "with no file", "Fill in or remove each.")
    way_out = " ".join(["Give each path relative to that folder, or remove the row.", *table.notes])
    _refuse_rows(labels, [row for names, row in found if not names], f"naming no file inside {folder}", way_out)
    _refuse_rows(labels, [row for names, row in found if len(names) > 1], f"fitting several files of {folder}", way_out)
    if labelled:
        _refuse_rows(
            labels, [row for row in table.rows if not row["label"]], "with no label", "Fill in or remove each."
        )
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


def _refuse_rows(labels: Path, rows: list[Row], fault: str, way_out: str) -> None:
    if rows:
        examples = [f"{row['file']} (line {row.line})" if row["file"] else f"line {row.line}" for row in rows]
        raise InputError(f"{labels} has {count(len(rows), 'row')} {fault}: {some(examples)}. {way_out}")


def _one_each(folder: Path, labels: Path, rows: list[tuple[str, Row]]) -> dict[str, Sample]:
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


def _grouped(samples: list[Sample], pattern: str) -> list[Sample]:
    samples = [replace(sample, group=group_of(sample.name, pattern)) for sample in samples]
    if missed := [sample.name for sample in samples if sample.group is None]:
        raise InputError(
            f"--groups '{pattern}' finds no group in {len(missed):,} of {count(len(samples), 'name')}: "
            f"{some(missed, 3)}. Change the pattern, or give the groups in a label file."
        )
    return samples


def _check_spelling(what: str, values: Iterable[str | None]) -> None:
    """``TUM`` and ``tum`` are nearly always one class mistyped, but only the user can say so."""
    counts = Counter(filter(None, values))
    seen: dict[str, str] = {}
    for value in counts:
        if any(unicodedata.category(letter) == "Cc" for letter in value):
            raise InputError(f"{value!r}, one of the {what}, holds a control character. Type the name again.")
        visible = "".join(letter for letter in value if unicodedata.category(letter) != "Cf")
        plain = unicodedata.normalize("NFKC", visible).casefold().replace(" ", "").rstrip(".,;") or value
        other = seen.setdefault(re.sub(r"^(\d+)\.0+$", r"\1", plain), value)
        if other != value:
            raise InputError(
                f"the {what} {other!r} ({count(counts[other], 'sample')}) and {value!r} ({counts[value]:,}) "
                "differ only in letter case or spaces, or in an ending such as . or .0. "
                "Spell them alike if they are one, or more differently if not."
            )

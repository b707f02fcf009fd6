"""A folder of samples: its labels, from subfolders or from a label file, and the names that a model sees in it."""

import json
import math
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ledger._util.filenames import is_inside
from ledger._util.files import list_files, skipped
from ledger._util.text import count, some, tidy
from ledger.errors import InputError, UsageError
from ledger.images.masks import MaskValues, stem_of
from ledger.images.pixel_size import SAME_MPP
from ledger.samples.listing import Becomes, Listing, check_spelling, list_samples
from ledger.samples.roles import PARTS, Roles, mixes_parts
from ledger.samples.sample import Collection, Readers, Sample, SetLayout, with_groups
from ledger.scoring.task import Task, flag_in
from ledger.scoring.tasks import TASKS
from ledger.tables.delimited import writing_csv
from ledger.tables.reading import read_table
from ledger.tables.table import MissingColumnsError, Table

_DOCUMENT = re.compile(r"\.(txt|md|csv|tsv|json|xml|ya?ml|log|pdf|docx|xlsx|html)")


def collect(
    folder: str | Path,
    *,
    labels: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    groups: str | None = None,
    labelled: bool = True,
    becomes: Becomes = None,
    roles: Roles | None = None,
    task: Task = TASKS["classification"],
    folders: bool = False,
    masks: str | Path | None = None,
    mask_values: str | Mapping[Any, Any] | None = None,
    follow_links: bool | None = None,
    held_apart: Sequence[str] = (),
) -> Collection:
    """The samples of ``folder``, labelled by its subfolders or by the table ``labels``.

    Args:
        folder: Holds the samples, at any depth.
        labels: A table of file, label and perhaps group.
        columns: Maps those three names to the table's own.
        encoding: The table's encoding, if it is not UTF-8.
        groups: A pattern for ``group_of``.
        labelled: If False, no label is needed, and subfolders give none.
        becomes: The kind of set that the samples will be recorded as, if any. The table is then checked more strictly.
        roles: All about how to read the table, in place of ``columns`` and ``encoding``.
        task: What the targets are.
        folders: If True, each subfolder is one sample.
        masks: A folder with each sample's mask, which is its target.
        mask_values: What the masks' values stand for, unless ``roles.target`` names them in their order.
        follow_links: As for ``list_files``.
        held_apart: The names of samples that are not in ``folder``, and whose labels and masks are passed over.

    Returns:
        The samples, with notes on what was skipped or assumed.

    Raises:
        InputError: If the folder or the table cannot be used.
        UsageError: If the options contradict each other.
    """
    folder = Path(folder)
    roles = roles or Roles.of({"columns": columns, "encoding": encoding})
    of_table = replace(roles, target=()) if masks else roles
    labelled = labelled and masks is None
    if labels is None:
        given = [name for name, value in of_table.as_options().items() if value and name != "encoding"]
        if given:
            option = "--columns" if columns else f"--{given[0].replace('_', '-')}"
            raise UsageError(f"{option} is about the columns of a label file. Give that file with --labels.")
        if labelled and (folders or task.name != "classification"):
            raise UsageError(f"the subfolders of {folder} cannot give these targets. Give them with --labels FILE.csv.")
    if mask_values and not masks:
        raise UsageError("--mask-values is for --task segmentation, with --masks FOLDER.")
    if masks and is_inside(Path(masks), folder):
        raise InputError(
            f"the masks are inside {folder}, so a model would be given them. Keep them in separate folders."
        )
    listing = list_files(folder, follow_links=follow_links)
    linked = list(listing.linked)
    if not listing.files:
        raise InputError(" ".join([f"{folder} holds no samples.", *listing.notes, "Give the folder that holds them."]))
    parts = _parts(folder, listing.files, labels) if folders else {}
    names = sorted(parts) if folders else listing.files
    found = Collection(folder, [], [])
    if labels is not None:
        found = _collect_listed(
            folder, [*names, *held_apart], Path(labels), of_table, task if labelled else None, becomes
        )
        present = set(names)
        samples = [sample for sample in found.samples if sample.name in present]
        if not samples:
            raise InputError(f"{labels} lists no sample of {folder}.")
        notes = found.notes
    elif labelled:
        samples, notes = _from_subfolders(folder, listing.files)
        found = replace(found, understood=["Each subfolder is a class."])
        filled = {sample.name.split("/")[0] for sample in samples}
        empty = [name for name in listing.subfolders if name not in filled]
        if empty:
            notes.append(f"No class was made of {count(len(empty), 'subfolder')} with no samples: {some(empty, 20)}.")
    else:
        samples = [Sample(name, folder / name, None, None) for name in names]
        notes = []
    if folders:
        samples = [replace(sample, parts=tuple(parts[sample.name])) for sample in samples]
        notes += skipped([name for name in listing.files if "/" not in name], "file", " in no sample's folder")
        notes += skipped([name for name in listing.subfolders if name not in parts], "empty subfolder")
    if masks:
        from ledger.samples.mask_folders import with_masks

        meaning = MaskValues.stated(mask_values, roles.target)
        documents = [name for name in names if _is_document(name)]
        strays = set()
        if labels is None and len(documents) < len(names):
            strays = set(documents)
        samples = [sample for sample in samples if sample.name not in strays]
        left_out = {*names, *held_apart} - {each.name for each in samples} - strays
        of_masks = list_files(masks, follow_links=follow_links)
        linked += of_masks.linked
        masked = with_masks(samples, Path(masks), of_masks, left_out, meaning)
        samples = masked.samples
        notes += masked.notes + skipped(list(strays), "document", " among the images")
        found = replace(found, roles=replace(found.roles, target=meaning.classes), mask_values=meaning)
        found = replace(found, understood=[*found.understood, *masked.understood])
    if groups is not None:
        if any(sample.group for sample in samples):
            raise UsageError(f"both --groups and a column of {labels} give the groups. Use one of them.")
        samples = with_groups(samples, groups)
    if labelled and labels is None:
        check_spelling("classes", (sample.label for sample in samples))
    check_spelling("groups", (sample.group for sample in samples))
    if folders:
        notes.append(f"Inside a sample's folder, a model will see names such as {some(blinded(samples)[0])}.")
    understood = [f"Each {'subfolder' if folders else 'file'} is one sample.", *found.understood]
    if groups is not None:
        understood.append(f"Samples in whose names {groups} finds the same text are one group, as of one patient.")
    if linked:
        understood.append(f"Links were followed into {some(sorted(set(linked)), 3)}.")
    found = replace(found, linked=sorted(set(linked)))
    layout: SetLayout = "folders" if folders else "files"
    return replace(found, samples=samples, notes=listing.notes + notes, layout=layout, understood=understood)


def _parts(folder: Path, files: list[str], labels: str | Path | None) -> dict[str, list[str]]:
    """The files inside each subfolder, which never include the label file."""
    label_file = Path(labels).resolve() if labels else None
    root = folder.resolve()
    parts = defaultdict(list)
    for name in files:
        subfolder, _, inside = name.partition("/")
        if inside and root / name != label_file:
            parts[subfolder].append(inside)
    if not parts:
        raise InputError(f"{folder} has no subfolder with files. With --folders, each subfolder is one sample.")
    return parts


def _from_subfolders(folder: Path, files: list[str]) -> tuple[list[Sample], list[str]]:
    inside = [name for name in files if "/" in name]
    if not inside:
        raise InputError(
            f"{folder} has no subfolders to give the classes. Make one for each class, or pass --labels FILE.csv."
        )
    documents = _stray_documents(inside)
    samples = [Sample(name, folder / name, tidy(name.split("/")[0]), None) for name in inside if name not in documents]
    notes = skipped([name for name in files if "/" not in name], "file", " in no class's subfolder")
    tops = sorted({sample.label or "" for sample in samples})
    deeper = all(each.name.count("/") > 1 for each in samples)
    # This cannot be left to a note: test samples that were added as open ones can never be sealed.
    if sum(name.casefold() in PARTS for name in tops) > 1 or (deeper and len(tops) == 1):
        raise InputError(
            f"the classes of {folder} would be {some(tops)}, so it looks like the folder above the one that you mean. "
            f"Give one such as {folder / tops[-1]}, or pass --labels FILE.csv if these are the classes."
        )
    if deeper:
        notes.append(f"The classes are the top subfolders ({some(tops)}), although every file lies deeper.")
    return samples, notes + skipped(list(documents), "document", " among the images (--labels can list any file)")


def _is_document(name: str) -> bool:
    return bool(_DOCUMENT.fullmatch(posixpath.splitext(name)[1].lower()))


def _stray_documents(names: list[str]) -> set[str]:
    """Notes and tables that lie among images. In a set of documents, none is stray."""
    documents = {name for name in names if _is_document(name)}
    if not 0 < 2 * len(documents) < len(names):
        return set()
    from ledger.images.pixels import is_image

    if all(is_image(name) for name in names if name not in documents):
        return documents
    return set()


# A label file: a table whose ids name the files of a folder.

_MAX_LABEL_BYTES = 256 << 20
_ABOUT_THE_SET = ("mpp", "labelled_by")


def _collect_listed(
    folder: Path, files: list[str], labels: Path, roles: Roles, task: Task | None, becomes: Becomes
) -> Collection:
    """Match the rows of the label file ``labels`` to the ``files`` of a folder, which may be its subfolders.

    By default the columns are ``file``, ``label`` and perhaps ``group``. With no ``task`` it needs no labels, but any
    that it has are kept. Raises ``InputError`` if a row fits no file or several, lacks a target or contradicts another.
    """
    wanted = _with_usual_headings(roles, task)
    table = read_table(labels, wanted.named, encoding=roles.encoding, sheet=roles.sheet, max_bytes=_MAX_LABEL_BYTES)
    listing = list_samples(table, _settled(table, roles, task), task, becomes)
    if task is None and listing.roles.target:
        listing.targets = [name or None for name in listing.table.names(listing.roles.target[0])]
    if becomes in ("open", "sealed"):
        _check_folders(listing, sealing=becomes == "sealed")
        _check_not_one_hot(listing, task)
    finder = _FileFinder(folder, files)
    samples = _one_each(folder, listing, _files_named(folder, finder, listing), task)

    itself = finder.find(str(labels.absolute()))
    why = f" in no chosen row of {labels}" if len(listing.table) < len(table) else f" not in {labels}"
    notes = skipped([name for name in files if name not in samples and name not in itself], "file", why)
    notes += listing.notes
    chosen_by = [table.named(each.column) for each in roles.conditions]
    unused = [name for name in _other_columns(table, listing.roles) if name not in chosen_by]
    if unused:
        left = f"Did not use {count(len(unused), 'column')} of {labels}: {some(unused)} (see --columns)."
        notes.append(f"{left} A plan can still ask for subgroups by any column.")
    if len(samples) < len(listing.table):
        notes.append(f"Skipped {count(len(listing.table) - len(samples), 'repeated row')} of {labels}.")
    return Collection(
        folder,
        [samples[name] for name in sorted(samples)],
        notes,
        labelled_by=_stated_readers(listing.table),
        mpp=_stated_mpp(listing.table),
        roles=listing.roles,
        not_chosen=listing.not_chosen,
        without_target=listing.without_target,
        has_other_sheets=table.has_other_sheets,
        understood=listing.understood,
    )


def _settled(table: Table, roles: Roles, task: Task | None) -> Roles:
    """The roles, with the usual headings where no option names another, or else the file's one-hot columns."""
    if not roles.group and "group" not in map(str.casefold, roles.named):
        roles = replace(roles, group=table.find("group"))
    if task is None and not roles.target:
        roles = replace(roles, target=list(filter(None, [table.find("label")])))
    if task and task.name == "classification" and not roles.target and "label" not in table:
        others = _other_columns(table, roles.in_table(table))
        classes = _one_hot_columns(table, others)
        naming = [name for name in others if name not in classes]
        id_column = roles.id or table.find("file")
        if not id_column and len(naming) == 1:
            id_column = naming[0]
        if classes and id_column:
            table.notes.append(f"Took the one-hot columns of {table.source} as the classes.")
            roles = replace(roles, id=id_column, target=classes)
    try:
        return _with_usual_headings(roles, task).in_table(table)
    except MissingColumnsError as error:
        raise InputError(
            f"{error} Other names can be given with --id and --target (which takes one-hot columns too), or as in "
            "--columns file=path,label=diagnosis."
        ) from None


def _with_usual_headings(roles: Roles, task: Task | None) -> Roles:
    if task and not roles.target:
        roles = replace(roles, target=["label"])
    return replace(roles, id=roles.id or "file")


def _other_columns(table: Table, roles: Roles) -> list[str]:
    """The named columns that have no role, by which a plan may ask for subgroups."""
    used = {roles.id, roles.group, *roles.target, *map(table.find, _ABOUT_THE_SET), *table.unnamed}
    return [name for name in table.header if name not in used]


class _FileFinder:
    """Finds the file that a cell means. Only listed files can be found, so no cell reaches outside the folder."""

    def __init__(self, folder: Path, files: list[str]) -> None:
        self._files = set(files)
        self._prefixes = [f"{_loose(spelling)}/" for spelling in (os.path.abspath(folder), str(folder.resolve()))]  # noqa: PTH100
        # A cell may start at any folder above this one, as Set/valid/a.png does for the folder Set/valid.
        wholes = [prefix.split("/") for prefix in self._prefixes]
        self._prefixes += [f"{_loose(str(folder))}/"]
        self._prefixes += ["/".join(steps[start:]) for steps in wholes for start in range(1, len(steps) - 1)]

    def find(self, cell: str) -> list[str]:
        """Return the names of the files that ``cell`` fits best: one, none, or several if it is ambiguous."""
        exact = posixpath.normpath(cell.replace("\\", "/"))
        for name in (cell, exact):
            if name in self._files:
                return [name]
        loose = _loose(cell)
        spellings = [loose] + [loose.removeprefix(prefix) for prefix in self._prefixes if loose.startswith(prefix)]
        return next((index[name] for index in self._indexes for name in spellings if name in index), [])

    @cached_property
    def _indexes(self) -> list[dict[str, list[str]]]:
        """The files by path, then by path without extension, by bare name, and by bare name without extension."""
        shortenings: list[Callable[[str], str]] = [
            str,
            lambda name: posixpath.splitext(name)[0],
            posixpath.basename,
            lambda name: posixpath.splitext(posixpath.basename(name))[0],
            lambda name: stem_of(posixpath.basename(name)),  # without all of .nii.gz
        ]
        indexes: list[dict[str, list[str]]] = [{} for _ in shortenings]
        for name in self._files:
            loose = _loose(name)
            for index, shorten in zip(indexes, shortenings, strict=True):
                index.setdefault(shorten(loose), []).append(name)
        return indexes


def _loose(path: str) -> str:
    return posixpath.normpath(tidy(path).casefold().replace("\\", "/"))


def _files_named(folder: Path, finder: _FileFinder, listing: Listing) -> list[str]:
    """The file that each row means."""
    table = listing.table
    assert listing.roles.id
    table.require_decoded([listing.roles.id])
    cells = table.texts(listing.roles.id)
    found = [finder.find(cell) for cell in cells]
    way_out = "Give each path relative to that folder, or remove the row."
    for is_faulty, fault in (
        ([not cell for cell in cells], "with no file"),
        ([not names for names in found], f"naming no file inside {folder}"),
        ([len(names) > 1 for names in found], f"fitting several files of {folder}"),
    ):
        faulty = [at for at, is_so in enumerate(is_faulty) if is_so]
        if faulty:
            examples = [f"{cells[at]} ({table.place(at)})" if cells[at] else table.place(at) for at in faulty]
            raise InputError(f"{table.source} has {count(len(faulty), 'row')} {fault}: {some(examples)}. {way_out}")
    return [names[0] for names in found]


def _one_each(folder: Path, listing: Listing, files: list[str], task: Task | None) -> dict[str, Sample]:
    """Make one sample of each file's rows, which must agree in their target and their group."""
    table = listing.table
    roles = listing.roles
    others = {name: table.names(name, roles.missing) for name in _other_columns(table, roles)}
    is_one_class = task is None or (task.name == "classification" and len(roles.target) == 1)
    written = {} if is_one_class else {name: table.values(name) for name in roles.target}
    samples: dict[str, Sample] = {}
    for at, name in enumerate(files):
        cells = {column: each[at] for column, each in others.items()}
        target_cells = {column: each[at] for column, each in written.items()} or None
        sample = Sample(name, folder / name, listing.targets[at], listing.groups[at], target_cells=target_cells)
        first = samples.get(name, sample)
        for what in ("label", "group"):
            if getattr(first, what) != getattr(sample, what):
                raise InputError(
                    f"{table.source} gives {name} two {what}s: {getattr(first, what) or ''!r} on "
                    f"{table.place(files.index(name))} and {getattr(sample, what) or ''!r} on {table.place(at)}. Keep "
                    "one of the rows."
                )
        # Where a sample's rows differ in another column, it belongs to no subgroup of that column.
        agreed = {column: cell if cell == (first.cells or cells)[column] else "" for column, cell in cells.items()}
        samples[name] = replace(sample, cells=agreed or None)
    return samples


def _check_folders(listing: Listing, *, sealing: bool) -> None:
    """Refuse a label file whose paths lie in folders such as ``train`` and ``test``, unless those are its classes."""
    assert listing.roles.id
    paths = (re.split(r"[/\\]", cell.removeprefix("./")) for cell in listing.table.texts(listing.roles.id))
    tops = {steps[0] for steps, target in zip(paths, listing.targets, strict=True) if steps[1:] and steps[0] != target}
    if not listing.roles.where and mixes_parts((name for name in tops if name.casefold() in PARTS), sealing):
        raise InputError(
            f"{listing.table.source} holds several parts of a data set: its files lie in {some(sorted(tops))}. "
            "All would go into one set, for good. Add a column that names each row's part, and choose with --where."
        )


def _marked(table: Table, column: str) -> set[int] | None:
    """The rows that hold 1, or None if the column holds anything but 0, 1 and empty cells."""
    flags = table.mapped([column], lambda cell: flag_in(cell) if str(cell or "").strip() else 0)
    if None in flags:
        return None
    return {at for at, flag in enumerate(flags) if flag}


def _one_hot_columns(table: Table, columns: Sequence[str]) -> list[str]:
    """All of some columns that hold only 0 and 1, if each row has a 1 in just one of them. Otherwise none."""
    marked = {name: _marked(table, name) for name in columns}
    classes = [name for name, rows in marked.items() if rows is not None]
    once_each = sorted(row for name in classes for row in marked[name] or ()) == list(range(len(table)))
    return classes if len(classes) > 1 and once_each else []


def _check_not_one_hot(listing: Listing, task: Task | None) -> None:
    table = listing.table
    if task is None or task.name != "classification" or len(listing.roles.target) > 1 or "label" in table:
        return
    chosen = _marked(table, listing.roles.target[0])
    if chosen is None:
        return
    marked = {name: _marked(table, name) for name in _other_columns(table, listing.roles)}
    rivals = {name: rows for name, rows in marked.items() if rows and rows.isdisjoint(chosen)}
    # With one rival there are two classes, and either column gives both.
    if len(rivals) > 1 and len(chosen.union(*rivals.values())) == len(table):
        raise InputError(
            f"{table.source} has a column for each class (one-hot), so the one that is named would merge "
            f"{some(list(rivals))} into a class called 0. Name all of them with --target, with commas between."
        )


def _stated_readers(table: Table) -> Readers | None:
    """Who gave the labels, by the column ``labelled_by``. If a model gave any, the set counts as labelled by models."""
    column = table.find("labelled_by")
    kinds = [cell.lower() for cell in table.texts(column)] if column else []
    if not any(kinds):
        return None
    for at, kind in enumerate(kinds):
        if kind not in ("people", "models"):
            raise table.fault_at(at, "labelled_by is not people or models. Write one, or rename the column.")
    return "models" if "models" in kinds else "people"


def _stated_mpp(table: Table) -> float | None:
    """The micrometres per pixel in the column ``mpp``, which must be the same in every row."""
    column = table.find("mpp")
    if column is None or not any(table.texts(column)):
        return None
    sizes = table.numbers(column).tolist()
    for at, size in enumerate(sizes):
        if not 0 < size < math.inf:
            raise table.fault_at(at, "mpp is not a pixel size. Write micrometres per pixel, such as 0.5.")
    if not math.isclose(min(sizes), max(sizes), rel_tol=SAME_MPP):
        raise InputError(
            f"{table.source} gives pixel sizes from {min(sizes):g} to {max(sizes):g} µm, and a set has one. "
            "Resample the images, or make a label file for each size."
        )
    return float(sizes[0])


def write_label_file(folder: Path, samples: Iterable[Sample]) -> Path:
    """Write each sample's name, target, group and other cells into ``folder``, and return the file's path.

    It is ``labels.csv``, or ``labels.jsonl`` if a target was a list or a mapping. A mask is no cell, and is left out.
    """
    rows = []
    for sample in sorted(samples, key=lambda sample: sample.name):
        target = sample.target_cells or {}
        if not (target or sample.mask_shape):
            target = {"label": sample.label}
        row = {"file": sample.name, **target, "group": sample.group}
        taken = {name.casefold() for name in row}
        rows.append(row | {name: cell for name, cell in (sample.cells or {}).items() if name.casefold() not in taken})
    if any(isinstance(cell, list | dict) for row in rows for cell in row.values()):
        path = folder / "labels.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return path
    path = folder / "labels.csv"
    with writing_csv(path, list(rows[0])) as writer:
        writer.writerows(row.values() for row in rows)
    return path


def roles_of_written(roles: Roles, sample: Sample) -> Roles:
    """Return the roles with which to read what ``write_label_file`` made of samples that were read with ``roles``."""
    target = roles.target if sample.mask_shape else list(sample.target_cells or ["label"])
    return replace(roles.for_a_copy(), id="file", target=target, group=None, withhold=())


# The names under which a model sees the files inside a sample's folder.
#
# A name such as ``P017_t1.nii.gz`` or ``tumour_12.png`` may give away the patient or the target, yet a model needs to
# know which file is which. So only words that say nothing about any one sample are kept, and numbers become a count.

Steps = tuple[str, ...]

# Kinds of scan are kept even where some samples lack one.
_SCAN = re.compile(r"t[12](w|c|ce|gd|n|f)?|flair|dwi|adc|swi|bold|ct|pet|mri?|cc|mlo", re.IGNORECASE)
_EXTENSION = re.compile(r"(\.ome)?\.[a-z][a-z0-9]{0,5}(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)


def blinded(samples: Sequence[Sample]) -> list[list[str]]:
    """Return, for each sample, the name that a model sees for each of its ``parts``.

    A name that every sample has is kept. Any other keeps its extension, and the words that every sample has or that
    name a kind of scan. Files that then have one name are numbered from 0000, in the order of their own numbers.
    """
    trees = [{steps[:n] for steps in _steps(each) for n in range(1, len(steps) + 1)} for each in samples]
    everywhere = set.intersection(*trees) if len(trees) > 1 else set()
    common = set.intersection(*({word for steps in tree for word in _words(steps[-1])} for tree in trees))
    targets = {word.casefold() for each in samples if isinstance(each.label, str) for word in _words(each.label)}
    private = targets | {word.casefold() for each in samples for word in _words(f"{each.name} {each.group or ''}")}

    def is_kept(word: str) -> bool:
        if _SCAN.fullmatch(word):
            return word in common or word.casefold() not in targets
        return word in common and word.casefold() not in private

    def plain(name: str) -> tuple[str, str]:
        found = _EXTENSION.search(name)
        if found and (found[0][1:].casefold() not in private or found[0][1:] in common):
            extension = found[0]
        else:
            extension = ""
        return "_".join(filter(is_kept, _words(name.removesuffix(extension)))), extension

    families: dict[tuple[tuple[str, str], ...], dict[tuple[int, Steps], list[Steps]]] = defaultdict(dict)
    for at, tree in enumerate(trees):
        for steps in sorted(tree, key=lambda steps: _in_natural_order(steps[-1])):
            families[tuple(map(plain, steps))].setdefault((at, steps[:-1]), []).append(steps)
    shown: dict[tuple[int, Steps], str] = {}
    for family, folders in families.items():
        stem, extension = family[-1]
        is_intact = all(everywhere.issuperset(siblings) for siblings in folders.values())
        is_numbered = not stem or any(len(siblings) > 1 for siblings in folders.values())
        digits = max(4, *(len(str(len(siblings))) for siblings in folders.values()))
        for (at, _), siblings in folders.items():
            for rank, steps in enumerate(siblings):
                name = f"{stem}_{rank:0{digits}}".removeprefix("_") if is_numbered else stem
                shown[at, steps] = steps[-1] if is_intact else name + extension
    return [
        ["/".join(shown[at, steps[:n]] for n in range(1, len(steps) + 1)) for steps in _steps(sample)]
        for at, sample in enumerate(samples)
    ]


def _steps(sample: Sample) -> list[Steps]:
    return [tuple(part.split("/")) for part in sample.parts]


def _words(name: str) -> Iterator[str]:
    for run in re.findall(r"[^\W_]+", name):
        if _SCAN.fullmatch(run):
            yield run
        else:
            yield from re.findall(r"\D+", run)


def _in_natural_order(name: str) -> tuple[list[int], str]:
    """By the numbers alone, so that a word in some names, such as ``tumour``, does not move their files."""
    return [int(digits) for digits in re.findall(r"\d+", name)], name

"""The commands that record sets: ``data add``, ``seal``, ``split``, ``release`` and ``declare``.

Adding a set again with the same name, content and options, as when a notebook's cell is run again, returns its record
and appends nothing. ``set_drafts`` has the steps that every new set takes.
"""

import heapq
import json
import math
import os
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack, cast

from ledger import progress
from ledger._util.filenames import is_inside
from ledger._util.files import place_in, sha256_hex
from ledger._util.text import count, loose
from ledger._util.types import np
from ledger.errors import InputError, UsageError
from ledger.images.masks import MaskValues, unpack
from ledger.keeper import Holdings, Overlap, Transaction
from ledger.protocol import payloads, rules
from ledger.protocol.plans import valid_name
from ledger.protocol.records import Recorded, SampleSet
from ledger.protocol.study import Study
from ledger.samples.division import draw, mixed_with_the_outcomes
from ledger.samples.folders import roles_of_written, write_label_file
from ledger.samples.roles import Roles
from ledger.samples.rows import Rows, is_table
from ledger.samples.sample import Collection
from ledger.scoring.tasks import TASKS
from ledger.tables import reading
from ledger.tables.parquet import FRAME_FILE
from ledger.workflow import reserves, set_drafts
from ledger.workflow.project import Project
from ledger.workflow.set_drafts import DataFrame, Draft, SealOptions, SetOptions, collected, register

_MOST_DECLARED = 1_000_000
_DEFAULTS = {"task": "classification", "originals": "keep", "earlier_use": "unstated"}
_SPELT_OUT = ("id", "target", "group", "withhold", "where", "labels", "masks")


def add_data(
    project: Project, name: str, folder: str | Path | DataFrame, **options: Unpack[SetOptions]
) -> Recorded[SampleSet]:
    """Register an open set, for training and development. Its files stay where they are.

    Adding the same content with the same name and options again returns the record, and adds nothing.

    Args:
        project: The project whose ledger records the set.
        name: The set's name.
        folder: A table, a pandas or Polars data frame, or a folder with one subfolder for each class or any layout with
            ``labels``.
        **options: See ``SetOptions``.

    Returns:
        The set, and notes for the user. The names of its classes are now public.

    Raises:
        InputError: If the files or labels cannot be used, or do not look like classes and ``task`` is not given.
        RefusedError: If the samples overlap a sealed set.
    """
    return _add(project, name, folder, cast(SealOptions, options), sealing=False)


def seal(
    project: Project,
    folder: str | Path | DataFrame,
    name: str = "sealed",
    *,
    reserve: float | str | None = None,
    **options: Unpack[SealOptions],
) -> Recorded[SampleSet]:
    """Encrypt a test set into the keeper. From then on it is read only by a look.

    Sealing the same content with the same name and options again returns the record, and adds nothing.

    Args:
        project: The project whose ledger records the set.
        folder: A table, a pandas or Polars data frame, or a folder with one subfolder for each class or any layout with
            ``labels``.
        name: The set's name.
        reserve: A share to keep back for one last look, such as ``0.5``. It becomes the set ``reserve``, or for another
            name ``NAME-reserve``, which is the record's ``reserve``. Any number of models can then look at the rest.
        **options: See ``SealOptions`` and ``SetOptions``.

    Returns:
        The set, and notes for the user. The names of its classes are now public.

    Raises:
        InputError: If the files or labels cannot be used, or do not look like classes and ``task`` is not given.
        RefusedError: If the samples overlap some that were already used, or a ``reserve`` would follow a result.
    """
    share = None if reserve is None else reserves.share_of(reserve)
    return _add(project, name, folder, options, sealing=True, share=share)


def _add(
    project: Project,
    name: str,
    source: str | Path | DataFrame,
    options: SealOptions,
    *,
    sealing: bool,
    share: float | None = None,
) -> Recorded[SampleSet]:
    check_options(options)
    asked = _options_digest({**options, "reserve": share}, sealing)
    with project.writing() as transaction:
        study = transaction.study
    holdings = project.keeper.holdings(study)
    earlier = study.named(SampleSet, valid_name(name, "set"))
    request = None
    if earlier and earlier in holdings.sets():
        request = holdings.origin(earlier).request
    may_repeat = request is not None and request[0] == asked
    if not (may_repeat or share):  # a reserve that comes too late gets a refusal that says so
        rules.name_is_free(study, SampleSet, name)
    with set_drafts.as_path(project, source, options) as path:
        if earlier and not earlier.awaits_its_reserve and _has_gone(project, study, earlier, path):
            if not may_repeat:
                rules.name_is_free(study, SampleSet, name)
            return _repeated(project, study, earlier, path)
        collection = collected(project, path, options, "sealed" if sealing else "open")
        if sealing and path.name != FRAME_FILE:
            check_originals(project, collection, options)
        draft = Draft.of(name, sealing, collection, options)
        draft.request = (asked, draft.content)
        same = earlier if draft.request == request else None
        if same and not same.awaits_its_reserve:
            return _repeated(project, study, same, path)
        if share:
            return reserves.seal_both(project, draft, share, same)
        rules.name_is_free(study, SampleSet, name)
        return register(project, draft)


def check_options(options: SealOptions) -> None:
    """Refuse options that are unknown, or that could fit no set."""
    unknown = sorted(options.keys() - SealOptions.__optional_keys__)
    if unknown:
        raise TypeError(f"unknown option {unknown[0]!r}")
    task = options.get("task")
    if task not in (None, *TASKS):
        raise UsageError(f"--task must be one of {', '.join(TASKS)}, not {task!r}.")
    if (task == "segmentation") != bool(options.get("masks")):
        raise UsageError("give both --task segmentation and --masks FOLDER, or neither.")
    mpp = options.get("mpp")
    if mpp is not None and not (math.isfinite(mpp) and mpp > 0):
        raise InputError(f"--mpp must be the size of a pixel in micrometres, such as 0.5, not {mpp}.")
    budget = options.get("budget")
    if budget is not None and budget < 1:
        raise InputError("--budget must allow one look or more.")
    reason = options.get("accept_overlap")
    if reason is not None and not reason.strip():
        raise UsageError("--accept-overlap needs a reason, which reports will show.")


def check_originals(project: Project, collection: Collection, options: Mapping[str, Any]) -> None:
    """Refuse if the originals are inside the project and the user made no choice, or cannot be removed as asked."""
    choice = options.get("originals")
    where = options.get("where")
    labels = options.get("labels")
    masks = options.get("masks")
    readable = [Path(path) for path in (collection.folder, masks, labels) if path]
    inside = [path for path in (*readable, *collection.linked) if _inside(project.folder, path)]
    if choice not in (None, "keep", "remove"):
        raise UsageError(f"originals must be 'keep' or 'remove', not {choice!r}.")
    if choice == "remove" and collection.linked:
        raise UsageError(
            f"--remove-originals would remove only the links, and leave their files in {collection.linked[0]}. Use "
            "--keep-originals, and then drop the files with the program that keeps them."
        )
    if choice is None and inside and collection.linked:
        raise UsageError(
            f"{inside[0]} is inside the project, where the test set would stay readable. Add --keep-originals."
        )
    if choice == "remove" and where:
        raise UsageError(
            f"--remove-originals would also delete the rows of {readable[-1]} that --where leaves out. Save the rows "
            "to be sealed as a file of their own, or use --keep-originals."
        )
    if choice == "remove" and collection.layout == "rows" and collection.folder.is_dir():
        raise UsageError(f"--remove-originals cannot remove the folder {collection.folder}. Use --keep-originals.")
    if choice == "remove" and collection.has_other_sheets:
        raise UsageError(
            f"--remove-originals would also delete the other sheets of {readable[-1]}. Use --keep-originals."
        )
    if choice is None and inside and where:
        raise UsageError(
            f"{inside[0]} is inside the project, where the test set's targets would stay readable. Move it out of the "
            "project, or add --keep-originals."
        )
    if choice is None and inside:
        raise UsageError(
            f"{inside[0]} is inside the project, where the test set's labels would stay readable. Add "
            "--remove-originals to delete the files once their archive has been read back, or --keep-originals."
        )
    if choice == "remove":
        folders = set()
        if collection.layout == "rows":
            folders.add(collection.folder.parent)
        else:
            folders.update(path.parent for sample in collection.samples for path in sample.files)
        if masks:
            folders.update(Path(masks, sample.label["name"]).parent for sample in collection.samples)
        if labels:
            folders.add(Path(labels).parent)
        locked = sorted(folder for folder in folders if not os.access(folder, os.W_OK))
        if locked:
            raise InputError(f"files cannot be removed from {locked[0]}. Make it writable, or use --keep-originals.")


def _inside(project: Path, path: Path) -> bool:
    """A link in the project makes labels as readable as a copy does."""
    return is_inside(path, project) or Path(os.path.normpath(path.absolute())).is_relative_to(project)


def _options_digest(options: Mapping[str, Any], sealing: bool) -> str:
    """Return a digest of a set's options that is the same whether or not a default is spelt out.

    Digests are stored with their sets, so what goes into one must stay as it is.
    """
    given = {
        name: value
        for name, value in options.items()
        if value and value != _DEFAULTS.get(name) and name not in _SPELT_OUT
    }
    if "mask_values" in given:
        given["mask_values"] = MaskValues.stated(given["mask_values"]).names
    roles = Roles.of({name: options.get(name) for name in _SPELT_OUT})
    columns = {"id": roles.id, "target": roles.target, "group": roles.group, "withhold": roles.withhold}
    columns["where"] = " ".join(each.column + each.sign.removeprefix("=") for each in roles.conditions) or None
    columns["wanted"] = [loose(value) for each in roles.conditions for value in each.values]
    return sha256_hex(json.dumps([sealing, given, columns], sort_keys=True, default=dict).encode())


def _has_gone(project: Project, study: Study, samples: SampleSet, path: Path) -> bool:
    """True if a set was made from ``path``, and none of its samples is there any more to compare."""
    holdings = project.keeper.holdings(study)
    if path.resolve() != project.folder / holdings.origin(samples).folder:
        return False
    # Removal leaves a folder that holds something else, such as a README or .DS_Store.
    return not path.exists() or (
        path.is_dir() and samples.removal is not None and not _has_samples(holdings, samples, path)
    )


def _has_samples(holdings: Holdings, samples: SampleSet, folder: Path) -> bool:
    origin = holdings.origin(samples)
    endings = tuple({*origin.suffixes})
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    return any(path.name.endswith(endings) and (origin.label_file or path.parent != folder) for path in files)


def _repeated(project: Project, study: Study, samples: SampleSet, path: Path) -> Recorded[SampleSet]:
    """Return the record of a set that was added again from ``path``. Originals that came back are removed again."""
    notes = [f"The set {samples.name!r} was already on record, so nothing was added. It is {samples.state}."]
    if samples.seal and samples.seal.remove_originals and path.exists():
        is_origin = path.resolve() == project.folder / project.keeper.holdings(study).origin(samples).folder
        if is_origin and samples.sealed:
            for half in filter(None, [samples, samples.other_half]):
                project.keeper.remove_originals(project.path, study, half)
        else:
            notes.append(f"Nothing was removed from {path}.")
    return Recorded(samples, notes)


def release(project: Project, name: str, *, accept_overlap: str | None = None) -> Recorded[SampleSet]:
    """End a set's use as a test set, for good. Its samples, labels and predictions can then be read.

    Unlike the command, this never asks first.

    Args:
        project: The project that sealed the set.
        name: The set's name.
        accept_overlap: A reason to release it although it shares groups or likenesses with another sealed set.

    Returns:
        The released set.

    Raises:
        InputError: If there is no such sealed set.
        RefusedError: If a look at it is running, or it overlaps another sealed set.
    """
    with project.writing() as transaction:
        samples = transaction.study.set(name)
        accepted = _check_release(project, transaction, samples, accept_overlap)
        transaction.append(payloads.SetReleased(set=samples.hash, accepted=accepted))
        return Recorded(samples, [])


def release_warnings(project: Project, name: str, *, accept_overlap: str | None = None) -> list[str]:
    """Say what ``release`` would cost, without releasing anything. It takes and raises what ``release`` does.

    Returns:
        A sentence for each reason to think again, such as a freeze that still waits for its look.
    """
    with project.writing() as transaction:
        samples = transaction.study.set(name)
        _check_release(project, transaction, samples, accept_overlap)
        return rules.release_warnings(transaction.study, samples)


def _check_release(
    project: Project, transaction: Transaction, samples: SampleSet, accept_overlap: str | None
) -> payloads.AcceptedOverlap | None:
    transaction.require_idle(samples)
    rules.may_release(samples)
    way_out = "To release it all the same, add --accept-overlap REASON, which reports will show."
    overlap = project.keeper.overlap_checker(transaction.study).before_releasing(samples)
    return overlap.accepted(accept_overlap, way_out)


def declare(project: Project, set_name: str | None, looks: int, statement: str = "") -> Recorded[SampleSet]:
    """State that a set had some looks before this ledger began. This can only lower a standing.

    Args:
        project: The project.
        set_name: The set, or None where there is only one to choose.
        looks: How many looks it had.
        statement: What is known of them, for reports to show.

    Raises:
        InputError: If there is no such set, or ``looks`` is not from 1 to 1,000,000.
    """
    if not 1 <= looks <= _MOST_DECLARED:
        raise InputError(f"declare from 1 to {_MOST_DECLARED:,} earlier looks, not {looks:,}.")
    with project.writing() as transaction:
        samples = transaction.study.set(set_name)
        transaction.append(payloads.LooksDeclared(set=samples.hash, looks=looks, statement=statement))
        return Recorded(samples, [])


@dataclass(frozen=True)
class Split:
    """The two sets that ``split`` recorded, and notes for the user."""

    open: SampleSet
    sealed: SampleSet
    notes: list[str]
    understood: Sequence[str] = ()
    """What the data was taken to mean, in plain words."""


def split(
    project: Project,
    folder: str | Path,
    open_to: str | Path,
    *,
    per_class: int | None = None,
    open_groups: int | None = None,
    open_samples: int | None = None,
    seed: int = 0,
    open_name: str = "development",
    name: str = "sealed",
    reserve: float | str | None = None,
    **options: Unpack[SealOptions],
) -> Split:
    """Divide one folder or table of samples into an open set and a sealed one.

    Args:
        project: The project.
        folder: The samples, as for ``seal``.
        open_to: A new folder, to which the open samples are copied. For a table, it may be a new file.
        per_class: How many samples of each class stay open. Give this, ``open_groups`` or ``open_samples``.
        open_groups: How many whole groups stay open.
        open_samples: How many samples stay open, whatever their targets.
        seed: Decides which. It is recorded.
        open_name: The open set's name.
        name: The sealed set's name.
        reserve: A share of the sealed samples to keep back for one last look, as for ``seal``.
        **options: See ``SealOptions`` and ``SetOptions``.

    Raises:
        InputError: If the files or labels cannot be used, or cannot be divided in that way.
        RefusedError: If the parts overlap each other, or samples that were already used or sealed.
    """
    target = Path(open_to)
    sizes = [size for size in (per_class, open_groups, open_samples) if size is not None]
    if len(sizes) != 1 or sizes[0] < 1:
        raise UsageError(
            "say what stays open, with one of --per-class N, --open-groups N and --open-samples N (1 or more)."
        )
    if per_class and options.get("task") not in (None, "classification"):
        raise UsageError(f"{options['task']} has no classes for --per-class. Use --open-samples N or --open-groups N.")
    suffix = reading.written_suffix(Path(folder)).lower()
    if is_table(Path(folder)) and target.suffix.lower() in set(reading.SUFFIXES) - {suffix}:
        raise UsageError(f"the open part of {folder} is written as a {suffix} file, so --open-to must end in that.")
    share = None if reserve is None else reserves.share_of(reserve)
    sealed_names = [name, reserves.name_of_reserve(name)] if share else [name]
    if open_name.casefold() in map(str.casefold, sealed_names):
        raise UsageError("the open and the sealed set need different names.")
    if target.exists() or is_inside(target, Path(folder)):
        raise InputError(f"--open-to must name a new folder outside {folder}, and {target} is not one.")
    check_options(options)
    with project.writing() as transaction:
        study = transaction.study
    begun = study.named(SampleSet, valid_name(name, "set"))  # by this command, if it was cut off before the reserve
    if not (share and begun and begun.awaits_its_reserve):
        begun = None
        rules.name_is_free(study, SampleSet, name)
    rules.name_is_free(study, SampleSet, valid_name(open_name, "set"))
    collection = set_drafts.collected(project, folder, options, "sealed")
    check_originals(project, collection, options)

    sealed = Draft.of(name, True, collection, options)
    sealed.split = {"seed": str(seed), "per_class": per_class, "open_groups": open_groups}
    if open_samples:
        sealed.split["open_samples"] = open_samples
        chosen = _at_random(sealed, open_samples, seed)
    elif per_class:
        chosen = _by_class(sealed, per_class, seed)
    else:
        chosen = _by_group(sealed, open_groups or 0, seed)
    opened = replace(sealed, name=open_name, sealing=False, notes=[], options={**sealed.options, "originals": None})
    opened.keep(sorted(chosen))
    sealed.keep([at for at in range(len(sealed.batch.samples)) if at not in chosen])

    # Everything that could refuse either part is asked before the first is recorded.
    between = Overlap.of_split(sealed.batch, opened.batch)
    while sealed.drop_overlap(between):
        between = Overlap.of_split(sealed.batch, opened.batch)
    sealed.accepted(between)
    if share:
        sealed.request = (_options_digest({**options, **sealed.split, "reserve": share}, True), sealed.content)
    if begun and project.keeper.holdings(study).origin(begun).request != sealed.request:
        rules.name_is_free(study, SampleSet, name)
    for draft in [opened] if share else [opened, sealed]:  # `seal_both` checks its own
        set_drafts.check_overlap(project, project.bring_up_to_date(), draft)
    try:
        if isinstance(opened.samples, Rows):
            opened = _copy_rows(opened, opened.samples, target)
        else:
            _copy(opened, target)
        if share:
            first = reserves.seal_both(project, sealed, share, begun)
        else:
            first = set_drafts.register(project, sealed)
    except BaseException:
        recorded = project.bring_up_to_date().named(SampleSet, name)
        if recorded is None or recorded.awaits_its_reserve:
            shutil.rmtree(target, ignore_errors=True)
            target.unlink(missing_ok=True)
        raise
    second = set_drafts.register(project, opened)
    return Split(second.record, first.record, first.notes + second.notes, first.understood)


def _at_random(draft: Draft, wanted: int, seed: int) -> set[int]:
    size = len(draft.batch.samples)
    if size <= wanted:
        raise InputError(f"with {count(size, 'sample')}, --open-samples {wanted} would seal none. Lower it.")
    return set(heapq.nsmallest(wanted, range(size), key=draft.draws(seed).__getitem__))


def _by_class(draft: Draft, wanted: int, seed: int) -> set[int]:
    classes = defaultdict(list)
    for at, target in enumerate(draft.samples.targets):
        classes[target].append(at)
    draws = mixed_with_the_outcomes(draft.draws(seed), [[target] for target in draft.samples.targets])
    chosen: set[int] = set()
    for label, positions in classes.items():
        if len(positions) <= wanted:
            raise InputError(
                f"{label} has {count(len(positions), 'sample')}, so --per-class {wanted} would seal none. Lower it."
            )
        chosen.update(heapq.nsmallest(wanted, positions, key=draws.__getitem__))
    return chosen


def _by_group(draft: Draft, wanted: int, seed: int) -> set[int]:
    groups = [group or "" for group in draft.samples.groups]
    if "" in groups:
        raise UsageError("--open-groups needs a group for every sample, from --group, --groups or the label file.")
    order = sorted(set(groups), key=lambda group: draw(seed, group.encode()))
    if len(order) <= wanted:
        raise InputError(f"with {count(len(order), 'group')}, --open-groups {wanted} would seal none. Lower it.")
    chosen = set(order[:wanted])
    return {at for at, group in enumerate(groups) if group in chosen}


def _copy_rows(opened: Draft, rows: Rows, target: Path) -> Draft:
    """Write the open rows as a table of their own, and return the draft of that table."""
    path = target
    if target.suffix.lower() not in reading.SUFFIXES:
        path = target / (reading.stem_of_table(rows.path) + reading.written_suffix(rows.path))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as stream:
        stream.writelines(rows.table.written())
    roles = replace(rows.roles, sheet=None, encoding=None)
    sha256 = reading.digest_of_table(path)
    # Rows without an id are known by their numbers in the new file.
    names = rows.names if roles.id else [str(number) for number in range(1, len(rows) + 1)]
    copied = replace(rows, path=path, sha256=sha256, roles=roles, names=names, numbers=np.arange(len(rows)))
    collection = replace(opened.collection, folder=path, roles=roles, not_chosen=0, without_target=0)
    return replace(opened, collection=collection, batch=replace(opened.batch, samples=copied), content=sha256)


def _copy(opened: Draft, target: Path) -> None:
    """Write the open samples into ``target``. Those with masks go to its subfolders ``samples`` and ``masks``."""
    has_masks = bool(opened.options.get("masks"))
    folder = target / "samples" if has_masks else target
    opened.collection = replace(opened.collection, folder=folder, not_chosen=0, without_target=0)
    copies = [replace(sample, path=folder / sample.name) for sample in opened.batch.samples]
    for sample, copy in progress.track(zip(opened.batch.samples, copies, strict=True), "Copying", len(copies)):
        for source, path in zip(sample.files, copy.files, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, path)
        if has_masks:
            place_in(target.resolve(), f"masks/{sample.label['name']}").write_bytes(unpack(sample.label))
    opened.batch = replace(opened.batch, samples=copies)
    if has_masks:
        opened.options["masks"] = target / "masks"
    if opened.options.get("labels"):
        opened.options["labels"] = write_label_file(target, copies)
        opened.collection = replace(opened.collection, roles=roles_of_written(opened.collection.roles, copies[0]))

"""Adding samples to a ledger, open or sealed, and releasing sealed ones."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypedDict, Unpack, cast

from ledger import progress
from ledger.base.parquet import FRAME_FILE
from ledger.base.types import Json
from ledger.base.wording import count, some
from ledger.data.class_names import check_classes, check_one_label_each
from ledger.data.fingerprints import Scanned
from ledger.data.folder_prints import scan_samples, telling_prints
from ledger.data.ome import ome_sizes, one_size
from ledger.data.pixel_size import agreed_mpp
from ledger.data.roles import Roles
from ledger.data.row_prints import RowPrints
from ledger.data.rows import Rows
from ledger.data.samples import Collection, SetLayout
from ledger.data.sources import collect
from ledger.errors import InputError, UsageError
from ledger.keeper.overlap import Batch, Overlap
from ledger.keeper.requests import NewSet
from ledger.keeper.tables import Tables, stand_in
from ledger.keeper.transactions import Transaction
from ledger.protocol import payloads, rules
from ledger.protocol.names import valid_name
from ledger.protocol.records import Recorded, SampleSet
from ledger.protocol.study import Study
from ledger.tasks.registry import TASKS
from ledger.workflow import frames, originals, repeats
from ledger.workflow.frames import DataFrame
from ledger.workflow.project import Project
from ledger.workflow.row_sets import TableCollection, collect_rows

_WAY_OUT = (
    "Add --drop-overlap to leave them out. "
    "A shared group or a likeness can instead be accepted with --accept-overlap REASON, which reports will show."
)


class SetOptions(TypedDict, total=False):
    """How to read a set, and what to do if it overlaps another. Every key may be left out."""

    labels: str | Path | None
    """A CSV file of ``file,label[,group]``. Without it, subfolders are the classes."""
    columns: Mapping[str, str] | None
    encoding: str | None
    """The label file's encoding, such as ``windows-1250``, if it is not UTF-8."""
    task: str | None
    """What a target is, such as ``regression``. By default ``classification``, if the targets look like classes."""
    masks: str | Path | None
    """For ``segmentation``: the folder that holds a mask with each sample's stem."""
    folders: bool
    """If True, each subfolder is one sample."""
    id: str | None
    """The column that names each sample."""
    target: str | Sequence[str] | None
    """The target's column, or its columns. With ``masks``, the classes that their values 1, 2 and so on stand for."""
    group: str | None
    """The column with each sample's patient or other group."""
    withhold: str | Sequence[str] | None
    """Columns of a table that no model may see."""
    where: str | None
    """Takes only some rows, as in ``split=test`` or ``site=a,b``."""
    groups: str | None
    """A regular expression that finds the group in a file's name."""
    mpp: float | None
    labelled_by: Literal["truth", "people", "models"] | None
    """Ground truth, or the opinions of readers of that kind. By default, what the label file says, or else truth."""
    drop_overlap: bool
    accept_overlap: str | None


class SealOptions(SetOptions, total=False):
    """The further options of a set that is being sealed."""

    originals: Literal["keep", "remove"] | None
    earlier_use: Literal["none", "used", "unstated"]
    budget: int | None
    """The most scored looks that these samples may ever have."""
    same_groups: bool | None
    """Whether groups that are named as in another sealed set are the same groups. Needed only if that is in doubt."""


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
    project: Project, folder: str | Path | DataFrame, name: str = "sealed", **options: Unpack[SealOptions]
) -> Recorded[SampleSet]:
    """Encrypt a test set into the keeper. From then on it is read only by a look.

    Sealing the same content with the same name and options again returns the record, and adds nothing.

    Args:
        project: The project whose ledger records the set.
        folder: A table, a pandas or Polars data frame, or a folder with one subfolder for each class or any layout with
            ``labels``.
        name: The set's name.
        **options: See ``SealOptions`` and ``SetOptions``.

    Returns:
        The set, and notes for the user. The names of its classes are now public.

    Raises:
        InputError: If the files or labels cannot be used, or do not look like classes and ``task`` is not given.
        RefusedError: If the samples overlap some that were already used.
    """
    return _add(project, name, folder, options, sealing=True)


def _add(
    project: Project, name: str, source: str | Path | DataFrame, options: SealOptions, *, sealing: bool
) -> Recorded[SampleSet]:
    _check_options(options)
    asked = repeats.options_digest(options, sealing)
    with project.writing() as transaction:
        study = transaction.study
    holdings = project.keeper.holdings(study)
    earlier = study.named(SampleSet, valid_name(name, "set"))
    request = holdings.origin(earlier).request if earlier and earlier in holdings.sets() else None
    if not request or request[0] != asked:
        rules.name_is_free(study, SampleSet, name)
    with frames.as_path(project, source, options) as path:
        if earlier and repeats.has_gone(project, study, earlier, path):
            return repeats.of_set(project, study, earlier, path)
        collection = collected(project, path, options, "sealed" if sealing else "open")
        if sealing and path.name != FRAME_FILE:
            originals.check_choice(project, collection, options)
        draft = Draft.of(name, sealing, collection, options)
        draft.request = (
            asked,
            draft.rows.sha256 if draft.rows else repeats.files_digest(collection.samples, draft.scanned),
        )
        if earlier and draft.request == request:
            return repeats.of_set(project, study, earlier, path)
        rules.name_is_free(study, SampleSet, name)
        return register(project, draft)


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


def check_request(project: Project, name: str, options: SealOptions) -> None:
    """Whatever can be refused before a file is read."""
    _check_options(options)
    with project.writing() as transaction:
        rules.name_is_free(transaction.study, SampleSet, valid_name(name, "set"))


def _check_options(options: SealOptions) -> None:
    if unknown := sorted(options.keys() - SealOptions.__optional_keys__):
        raise TypeError(f"unknown option {unknown[0]!r}")
    if (task := options.get("task")) not in (None, *TASKS):
        raise UsageError(f"--task must be one of {', '.join(TASKS)}, not {task!r}.")
    if (task == "segmentation") != bool(options.get("masks")):
        raise UsageError("give both --task segmentation and --masks FOLDER, or neither.")
    if (mpp := options.get("mpp")) is not None and not (math.isfinite(mpp) and mpp > 0):
        raise InputError(f"--mpp must be the size of a pixel in micrometres, such as 0.5, not {mpp}.")
    if (budget := options.get("budget")) is not None and budget < 1:
        raise InputError("--budget must allow one look or more.")
    if (reason := options.get("accept_overlap")) is not None and not reason.strip():
        raise UsageError("--accept-overlap needs a reason, which reports will show.")


def collected(
    project: Project, folder: str | Path, options: SetOptions, becomes: Literal["open", "sealed"]
) -> Collection:
    """The samples of a set that is about to be recorded, once its labels have been checked."""
    if Path(folder).is_file():
        if options.get("masks") or options.get("folders"):
            raise UsageError(f"--masks and --folders are for a folder of samples, and {folder} is a file.")
        return collect_rows(Path(folder), options, sealing=becomes == "sealed")
    labels = options.get("labels")
    if labels is None and project.folder.is_relative_to(Path(folder).resolve()):
        raise InputError(f"{folder} holds the project itself. Give the folder that holds only the classes' subfolders.")
    task = TASKS[options.get("task") or "classification"]
    roles = Roles.of(options)
    least, most = task.target_columns
    if not options.get("masks") and not least <= (len(roles.target) or 1) <= (most or math.inf):
        raise UsageError(f"a target of {task.name} is {task.target}. Name its columns with --target.")
    collection = collect(
        folder,
        labels=labels,
        columns=options.get("columns"),
        encoding=options.get("encoding"),
        groups=options.get("groups"),
        becomes=becomes,
        roles=roles,
        parse=task.parse_target,
        of_classes=task.name == "classification",
        folders=options.get("folders", False),
        masks=options.get("masks"),
    )
    if options.get("task") is None:
        check_classes(collection.samples)
    return collection


@dataclass
class Draft:
    """A set that is not yet recorded."""

    name: str
    sealing: bool
    folder: Path
    batch: Batch
    scanned: Sequence[Scanned]
    options: SealOptions
    notes: list[str]
    split: Json | None = None
    dropped: int = 0
    layout: SetLayout = "files"
    rows: Rows | None = None
    """The table, if the samples are its rows. ``scanned`` is then empty."""
    request: tuple[str, str] | None = None
    """Digests of the options and the content as they were given, before anything was dropped."""

    @classmethod
    def of(cls, name: str, sealing: bool, collection: Collection, options: SealOptions) -> "Draft":
        """Hash the samples of ``collection``, and check that no content has two labels."""
        if isinstance(collection, TableCollection):
            return cls.of_rows(name, sealing, collection, options)
        mpp = agreed_mpp({"--mpp": options.get("mpp"), "the label file": collection.mpp})
        if mpp is None:
            # A look knows only the set's size, so it has to be recorded now.
            in_files = ome_sizes(sample.path for sample in collection.samples)
            mpp = one_size(in_files.values()) if len(in_files) == len(collection.samples) else None
        scanned = scan_samples(collection.samples)
        notes = collection.notes + check_one_label_each(collection.samples, scanned)
        batch = Batch(
            [each.fingerprint for each in scanned],
            collection.samples,
            options.get("groups"),
            parts=telling_prints(scanned),
        )
        options = {**options, "mpp": mpp, "labelled_by": options.get("labelled_by") or collection.labelled_by}
        options.update({"target": collection.target_columns, "columns": collection.columns})
        return cls(name, sealing, collection.folder, batch, scanned, options, notes, layout=collection.layout)

    @classmethod
    def of_rows(cls, name: str, sealing: bool, found: TableCollection, options: SealOptions) -> "Draft":
        """Return the draft of a set whose samples are a table's rows."""
        with progress.waiting("Fingerprinting"):
            tables = Tables(RowPrints.of_set(found.rows, found.rows.blocks(found.samples)))
        batch = Batch([stand_in()] * len(found.samples), found.samples, tables=tables)
        options = {**options, "target": found.rows.roles.target}
        return cls(name, sealing, found.folder, batch, [], options, found.notes, layout="rows", rows=found.rows)

    def keep(self, positions: Sequence[int]) -> None:
        """Leave out every sample but those at ``positions``."""
        self.batch = self.batch.only(positions)
        self.scanned = [self.scanned[at] for at in positions] if self.scanned else []

    def settle(self, overlap: Overlap) -> bool:
        """Drop what the user asked to drop, and say whether that was anything."""
        unwanted = overlap.same | (set() if self.options.get("accept_overlap") else overlap.alike | overlap.grouped)
        if not (unwanted and self.options.get("drop_overlap")):
            return False
        if len(unwanted) == len(self.batch.samples):
            overlap.accepted(self.options.get("accept_overlap"), "That is every sample, so none would be left.")
        self.keep([at for at in range(len(self.batch.samples)) if at not in unwanted])
        self.dropped += len(unwanted)
        self.notes.append(f"Dropped {count(len(unwanted), 'sample')} that overlapped.")
        return True

    def accepted(self, overlap: Overlap) -> payloads.AcceptedOverlap | None:
        """Return the overlap that the user has accepted, if any. Raises ``RefusedError`` for any other."""
        return overlap.accepted(self.options.get("accept_overlap"), _WAY_OUT)


def check_overlap(project: Project, study: Study, draft: Draft, *, may_drop: bool = True) -> Json:
    """Rule 9: compare a draft with what the keeper remembers, and return the fields of its entry that record this.

    Raises:
        RefusedError: If it overlaps in a way that the user has neither dropped nor accepted.
    """
    checker = project.keeper.overlap_checker(study)
    find = checker.before_sealing if draft.sealing else checker.before_opening
    overlap = find(draft.batch)
    while may_drop and draft.settle(overlap):
        overlap = find(draft.batch)
    findings: Json = {"accepted": draft.accepted(overlap), "shares": checker.shares(draft.batch)}
    if draft.sealing:
        findings["group_shares"] = project.keeper.group_shares(study, draft.batch, draft.options.get("same_groups"))
    return findings


def register(project: Project, draft: Draft) -> Recorded[SampleSet]:
    """Check a draft for overlap, hand it to the keeper, append its entry, and remove its originals if asked to."""
    keeper = project.keeper
    with project.writing() as transaction:
        study = transaction.study
        checked_at = keeper.revision()
    first_seal = draft.sealing and not study.of_kind(payloads.SetSealed)
    findings = check_overlap(project, study, draft)
    removing = draft.sealing and draft.options.get("originals") == "remove"
    with ExitStack() as stack:
        with keeper.adding_set(project.path, study.id, _new_set(draft)) as (transaction, objects):
            study = transaction.study
            if keeper.revision() != checked_at:
                findings = check_overlap(project, study, draft, may_drop=False)
            findings["rows"] = transaction.remember_rows(draft.batch, sealing=draft.sealing)
            entry = transaction.append(_describe(draft, objects | findings), [draft.batch.fingerprints.to_bytes()])
            if removing:
                with suppress(OSError):
                    stack.enter_context(transaction.running(entry))
        try:
            if removing:
                keeper.remove_originals(project.path, study, study.cited(SampleSet, entry.hash))
            with project.writing() as transaction:
                study = transaction.study
                transaction.carry_history(study.cited(SampleSet, entry.hash))
        except (InputError, OSError) as error:
            draft.notes.append(f"The set is on record, and a later command will finish the rest: {error}")
    samples = study.cited(SampleSet, entry.hash)
    return Recorded(samples, draft.notes + _remarks(project, study, samples, first_seal))


def _new_set(draft: Draft) -> NewSet:
    labels = draft.options.get("labels")
    return NewSet(
        sealing=draft.sealing,
        samples=draft.batch.samples,
        scanned=draft.scanned,
        folder=draft.folder,
        label_file=Path(labels) if labels else None,
        copy_label_file=draft.options.get("originals") == "remove",
        pattern=draft.batch.pattern,
        columns=draft.options.get("columns"),
        encoding=draft.options.get("encoding"),
        where=draft.options.get("where"),
        masks=Path(masks) if (masks := draft.options.get("masks")) else None,
        rows=draft.rows,
        request=draft.request,
    )


def _describe(draft: Draft, from_keeper: Json) -> payloads.SetAdded:
    """What the ledger may say about a set: nothing about any one sample or group."""
    samples = draft.batch.samples
    options = draft.options
    task = TASKS[options.get("task") or "classification"]
    targets = {sample.group: sample.label for sample in samples if sample.group}
    data: Json = {
        **from_keeper,
        "name": draft.name,
        "samples": len(samples),
        "distinct": draft.batch.distinct,
        "fingerprints": draft.batch.fingerprints.digest,
        "classes": task.public_names([sample.label for sample in samples], Roles.of(options).target),
        "task": task.name,
        "layout": draft.layout,
        "columns": draft.rows.subgroup_columns if draft.rows else list(samples[0].cells or ()),
        "one_target_per_group": bool(targets)
        and all(targets[each.group] == each.label for each in samples if each.group),
        "groups": len(targets) or None,
        "ungrouped": sum(sample.group is None for sample in samples),
        "mpp": options.get("mpp"),
        "labelled_by": options.get("labelled_by") or "truth",
        "dropped": draft.dropped,
        "split": draft.split,
    }
    if not draft.sealing:
        return payloads.SetOpened(**data)
    return payloads.SetSealed(
        **data,
        budget=options.get("budget"),
        earlier_use=options.get("earlier_use", "unstated"),
        remove_originals=options.get("originals") == "remove",
    )


def _shared_group_remarks(study: Study, samples: SampleSet) -> list[str]:
    """Return a sentence for each set with which the newly sealed ``samples`` share groups, and so their history."""
    names = {each.data.fingerprints: f"the set {each.name!r}" for each in study.sets if each is not samples}
    return [
        f"It shares {count(share.groups, 'group')} with "
        f"{names.get(share.fingerprints, 'a set of another ledger')}, so the two share their history: a look at "
        "either counts for both, and only the first result can be confirmatory."
        for share in samples.group_shares
        if share.same
    ]


def _remarks(project: Project, study: Study, samples: SampleSet, first_seal: bool) -> list[str]:
    remarks = _shared_group_remarks(study, samples)
    if (copies := samples.data.samples - samples.data.distinct) and samples.data.layout != "folders":
        remarks.append(f"{count(copies, 'sample')} repeat another's content. Each is kept, and counts.")
    if any(event.disclosed_after is not None for event in study.history(samples)) and samples.sealed:
        earlier = count(rules.next_number(study, samples), "earlier look")
        remarks.append(f"These samples bring their history ({earlier}), so no look at them can be confirmatory.")
    checker = project.keeper.overlap_checker(study)
    for freeze in study.freezes:
        if files := checker.frozen_rows(samples, freeze):
            remarks.append(f"The freeze {freeze.name!r} holds these rows, in {some(files)}, so it cannot look at them.")
    if samples.removal and samples.removal.data.left:
        remarks.append(
            f"{count(samples.removal.data.left, 'original')} remain readable: changed, copied or not removable."
        )
    if samples.sealed and not samples.data.groups:
        option = "--group" if samples.data.layout == "rows" else "--groups"
        remarks.append(f"With no groups ({option}), reports will say that shared patients or slides were not checked.")
    remarks += project.keeper.holdings(study).without_backup(project.folder, samples)
    if first_seal:
        remarks.append(
            f"The keeper at {project.keeper.folder} outlives this project: it remembers these samples and their "
            "looks, and the instrument refuses them from any folder. See `ledger keeper list`."
        )
    return remarks


MOST_DECLARED = 1_000_000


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
    if not 1 <= looks <= MOST_DECLARED:
        raise InputError(f"declare from 1 to {MOST_DECLARED:,} earlier looks, not {looks:,}.")
    with project.writing() as transaction:
        samples = transaction.study.set(set_name)
        transaction.append(payloads.LooksDeclared(set=samples.hash, looks=looks, statement=statement))
        return Recorded(samples, [])

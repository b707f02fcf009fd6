"""A set on its way into the ledger.

``collected`` reads the samples and checks their labels. A ``Draft`` fingerprints them. ``register`` checks the draft
for overlap, hands it to the keeper and appends its entry. A data frame is first written to a private Parquet file.
"""

import os
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Protocol, TypedDict

from ledger._util.filenames import is_inside
from ledger._util.files import sha256_of_chunks
from ledger._util.text import count, some
from ledger._util.types import Json
from ledger.errors import InputError, UsageError
from ledger.fingerprints.of_files import Scanned, as_folder, scan, telling_prints
from ledger.images.pixel_size import agreed_mpp, ome_sizes, one_size
from ledger.keeper import Batch, NewSet, Overlap
from ledger.protocol import payloads, rules
from ledger.protocol.records import Recorded, SampleSet
from ledger.protocol.study import Study
from ledger.samples.class_names import check_classes, check_labels_are_apart, check_one_label_each
from ledger.samples.division import draw
from ledger.samples.folders import collect
from ledger.samples.listing import Becomes
from ledger.samples.roles import Roles
from ledger.samples.rows import Rows, collect_rows, is_table
from ledger.samples.sample import Collection, Sample, Samples
from ledger.scoring import mistakes
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.task import Task
from ledger.scoring.tasks import TASKS
from ledger.scoring.tasks.classification.outcomes import positive_class
from ledger.tables import parquet
from ledger.workflow.project import Project

_FOR_FILES = {"columns": "Use --id, --target and --group", "groups": "Use --group COLUMN"}
_FOR_FILES |= dict.fromkeys(("labels", "mpp", "masks", "mask_values", "folders", "follow_links"), "Leave it out")
_WAY_OUT = (
    "Add --drop-overlap to leave them out. "
    "A shared group or a look-alike can instead be accepted with --accept-overlap REASON, which reports will show."
)


class SetOptions(TypedDict, total=False):
    """How to read a set, and what to do if it overlaps another. Every key may be left out."""

    labels: str | Path | None
    """A table of ``file,label[,group]``. Without it, subfolders are the classes."""
    columns: Mapping[str, str] | None
    encoding: str | None
    """The table's encoding, such as ``windows-1250``, if it is not UTF-8."""
    task: str | None
    """What a target is, such as ``regression``. By default ``classification``, if the targets look like classes."""
    masks: str | Path | None
    """For ``segmentation``: the folder that holds a mask with each sample's stem."""
    mask_values: str | Mapping[int | str, str] | None
    """What the masks' values stand for, as in ``{1: "liver", 255: "ignore"}``, unless they are 0 and one other."""
    folders: bool
    """If True, each subfolder is one sample."""
    follow_links: bool
    """If True, a link that leads out of the folder is read as its file, as in a folder of DVC or git-annex."""
    id: str | None
    """The column that names each sample."""
    target: str | Sequence[str] | None
    """The target's column, or its columns. With ``masks``, the classes that their values 1, 2 and so on stand for."""
    group: str | None
    """The column with each sample's patient or other group."""
    withhold: str | Sequence[str] | None
    """Columns of a table that no model may see."""
    where: str | Sequence[str] | None
    """Takes only some rows, as in ``split=test``, ``site=a,b`` or ``age>=18``. Several must all hold."""
    event: str | int | Sequence[str | int] | None
    """For ``survival``: the value that means the event, unless the column is plainly one of 0 and 1."""
    competing: str | int | Sequence[str | int] | None
    """The values that mean a competing event. Any other means that the sample was censored."""
    missing: str | int | Sequence[str | int] | None
    """Further codes for a missing value, such as ``-99``."""
    drop_missing: bool
    """If True, rows with no target are left out, and reports count them."""
    sheet: str | None
    """The sheet of a workbook, where several could be the table."""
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


def collected(
    project: Project, folder: str | Path, options: SetOptions, becomes: Becomes, held_apart: Sequence[str] = ()
) -> Collection:
    """The samples of a set that is about to be recorded, once its labels have been checked."""
    path = Path(folder)
    task = TASKS[options.get("task") or "classification"]
    roles = Roles.of(options)
    labels = options.get("labels")
    if path.is_file() or (labels is None and is_table(path)):
        for name, instead in _FOR_FILES.items():
            if options.get(name):
                raise UsageError(
                    f"--{name.replace('_', '-')} is for a folder of samples, and {path} is a table. {instead}."
                )
        collection = collect_rows(path, roles, task, becomes)
    elif labels is None and is_inside(project.folder, path):
        raise InputError(f"{folder} holds the project itself. Give the folder that holds only the classes' subfolders.")
    else:
        collection = collect(
            folder,
            labels=labels,
            groups=options.get("groups"),
            becomes=becomes,
            roles=roles,
            task=task,
            folders=options.get("folders", False),
            masks=options.get("masks"),
            mask_values=options.get("mask_values"),
            follow_links=bool(options.get("follow_links")),
            held_apart=held_apart,
        )
    if options.get("task") is None:
        check_classes(collection.samples, in_table=collection.layout == "rows")
    if task.name == "multilabel" and len(collection.roles.target) == 1:
        check_labels_are_apart(collection.samples)
    return collection


@dataclass
class Draft:
    """A set that is not yet recorded."""

    name: str
    sealing: bool
    collection: Collection
    """As it was read, before anything was dropped."""
    batch: Batch
    scanned: Sequence[Scanned]
    """The size and hash of each file. Rows have none."""
    options: SealOptions
    notes: list[str]
    content: str
    """A digest of the samples as they were given."""
    split: Json | None = None
    dropped: int = 0
    request: tuple[str, str] | None = None
    """A digest of the options, with ``content``."""
    reserve_of: SampleSet | None = None

    @classmethod
    def of(cls, name: str, sealing: bool, collection: Collection, options: SealOptions) -> "Draft":
        """Fingerprint the samples of ``collection``, and check that no content has two labels."""
        samples = Samples.of(collection.samples)
        if isinstance(samples, Rows):
            batch = Batch.of_rows(samples)
            return cls(name, sealing, collection, batch, [], options, list(collection.notes), samples.sha256)
        mpp = agreed_mpp({"--mpp": options.get("mpp"), "the label file": collection.mpp})
        if mpp is None:
            # A look knows only the set's size, so it has to be recorded now.
            in_files = ome_sizes(sample.path for sample in samples)
            if len(in_files) == len(samples):
                mpp = one_size(in_files.values())
        scanned = _scan(samples)
        notes = collection.notes + check_one_label_each(samples, scanned)
        prints = [each.fingerprint for each in scanned]
        batch = Batch(prints, samples, options.get("groups"), parts=telling_prints(scanned))
        options = {**options, "mpp": mpp, "labelled_by": options.get("labelled_by") or collection.labelled_by}
        return cls(name, sealing, collection, batch, scanned, options, notes, _files_digest(samples, scanned))

    @property
    def samples(self) -> Samples:
        """Those that have not been dropped."""
        return Samples.of(self.batch.samples)

    def draws(self, seed: int) -> list[bytes]:
        """Return each sample's place in the order of a ``seed``: files by their content, and rows by their ids."""
        if self.scanned:
            return [draw(seed, each.fingerprint.identity) for each in self.scanned]
        return [draw(seed, name.encode()) for name in self.samples.names]

    @property
    def task(self) -> Task:
        return TASKS[self.options.get("task") or "classification"]

    @property
    def scoring(self) -> ScoringSettings:
        """Its size, its classes and what the values of its masks mean."""
        classes = self.task.public_names(self.samples.targets, self.collection.roles.target)
        meaning = self.collection.mask_values
        return ScoringSettings(len(self.samples), classes, mask_values=dict(meaning.names) if meaning else {})

    def keep(self, positions: Sequence[int]) -> None:
        """Leave out every sample but those at ``positions``."""
        self.batch = self.batch.only(positions)
        if self.scanned:
            self.scanned = [self.scanned[at] for at in positions]

    def drop_overlap(self, overlap: Overlap) -> bool:
        """Leave out the samples that overlap, if the user asked for that. Returns True if there were any."""
        unwanted = overlap.positions(doubtful_too=not self.options.get("accept_overlap"))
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


def _scan(samples: Sequence[Sample]) -> list[Scanned]:
    scanned = iter(scan([path for sample in samples for path in sample.files]))
    found = []
    for sample in samples:
        if sample.parts:
            found.append(as_folder(tuple(islice(scanned, len(sample.parts)))))
        else:
            found.append(next(scanned))
    return found


def _files_digest(samples: Sequence[Sample], scanned: Sequence[Scanned]) -> str:
    """A digest of the names, bytes, targets and groups of a folder's samples."""
    lines = (
        repr((sample.name, each.sha256, sample.label, sample.group, sample.cells)).encode()
        for sample, each in zip(samples, scanned, strict=True)
    )
    return sha256_of_chunks(sorted(lines))


def check_overlap(
    project: Project, study: Study, draft: Draft, *, may_drop: bool = True, answered: Container[str] = ()
) -> Json:
    """Compare a draft with the samples on record, and return the fields of its entry that record this.

    Groups are not compared with the sealed sets whose ``fingerprints`` are among ``answered``.

    Raises:
        RefusedError: If it overlaps in a way that the user has neither dropped nor accepted.
    """
    checker = project.keeper.overlap_checker(study)
    find = checker.before_sealing if draft.sealing else checker.before_opening
    overlap = find(draft.batch)
    while may_drop and draft.drop_overlap(overlap):
        overlap = find(draft.batch)
    findings: Json = {"accepted": draft.accepted(overlap), "shares": checker.shares(draft.batch)}
    if draft.sealing:
        same_groups = draft.options.get("same_groups")
        findings["group_shares"] = checker.group_shares(draft.batch, same_groups, answered)
    return findings


def register(project: Project, draft: Draft) -> Recorded[SampleSet]:
    """Check a draft for overlap, hand it to the keeper, append its entry, and remove its originals if asked to."""
    keeper = project.keeper
    with project.writing() as transaction:
        study = transaction.study
        checked_at = keeper.revision()
    first_seal = draft.sealing and not study.of_kind(payloads.SetSealed)
    answered = [draft.reserve_of.data.fingerprints] if draft.reserve_of else []
    findings = check_overlap(project, study, draft, answered=answered)
    awaits_its_reserve = "reserve" in (draft.split or {}) and not draft.reserve_of
    removing = draft.sealing and draft.options.get("originals") == "remove" and not awaits_its_reserve
    with ExitStack() as stack:
        with project.staging(study) as staging:
            objects = staging.add_set(new_set(draft))
            transaction = staging.begin()
            study = transaction.study
            if keeper.revision() != checked_at:
                findings = check_overlap(project, study, draft, may_drop=False, answered=answered)
            findings["rows"] = transaction.store_rows(draft.batch, sealing=draft.sealing)
            entry = transaction.append(describe(draft, objects | findings), [draft.batch.fingerprints.to_bytes()])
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
    remarks = _remarks(project, study, samples)
    if first_seal:
        remarks.append(_about_the_keeper(project, draft))
    remarks += keeper.holdings(study).without_backup(project.folder, samples)
    return Recorded(samples, draft.notes + remarks, understood(draft, samples))


def new_set(draft: Draft) -> NewSet:
    """Return a draft as the keeper takes it in."""
    collection = draft.collection
    label_file = collection.folder if collection.layout == "rows" else draft.options.get("labels")
    masks = draft.options.get("masks")
    return NewSet(
        sealing=draft.sealing,
        layout=collection.layout,
        samples=draft.samples,
        scanned=draft.scanned,
        folder=collection.folder,
        label_file=Path(label_file) if label_file else None,
        copy_label_file=draft.options.get("originals") == "remove",
        pattern=draft.batch.pattern,
        roles=collection.roles,
        masks=Path(masks) if masks else None,
        linked=collection.linked,
        request=draft.request,
    )


def understood(draft: Draft, samples: SampleSet) -> list[str]:
    """Say in plain words what a set's data was taken to mean, so that a slip is seen before a look is spent."""
    told = list(draft.collection.understood)
    if samples.data.task == "classification" and len(samples.classes) == 2:
        positive = positive_class(ScoringSettings(samples.data.samples, samples.classes))
        first, second = samples.classes
        if positive:
            told.append(f"The positive class is {positive}.")
        else:
            told.append(f"Neither {first} nor {second} is plainly positive, so name one in the plan with `positive:`.")
    return told


def describe(draft: Draft, from_keeper: Json) -> payloads.SetAdded:
    """What the ledger may say about a set: nothing about any one sample or group."""
    samples = draft.samples
    options = draft.options
    task = draft.task
    scoring = draft.scoring
    grouped = [(group, target) for group, target in zip(samples.groups, samples.targets, strict=True) if group]
    targets = dict(grouped)
    data: Json = {
        **from_keeper,
        "name": draft.name,
        "samples": len(samples),
        "distinct": draft.batch.distinct,
        "fingerprints": draft.batch.fingerprints.digest,
        "classes": scoring.classes,
        "scarce": mistakes.scarce(task, scoring, zip(samples.targets, samples.groups, strict=True)),
        "mask_values": scoring.mask_values,
        "task": task.name,
        "layout": draft.collection.layout,
        "columns": samples.subgroup_columns,
        "one_target_per_group": bool(targets) and all(targets[group] == target for group, target in grouped),
        "groups": len(targets) or None,
        "ungrouped": len(samples) - len(grouped),
        "target": list(draft.collection.roles.target),
        "not_chosen": draft.collection.not_chosen,
        "without_target": draft.collection.without_target,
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
        reserve_of=draft.reserve_of.hash if draft.reserve_of else None,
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


def _remarks(project: Project, study: Study, samples: SampleSet) -> list[str]:
    remarks = _shared_group_remarks(study, samples)
    copies = samples.data.samples - samples.data.distinct
    if copies and samples.data.layout != "folders":
        remarks.append(
            f"{count(copies, 'sample repeats', 'samples repeat')} another's content. Each is kept, and counts."
        )
    if any(event.disclosed_after is not None for event in study.history(samples)) and samples.sealed:
        earlier = count(rules.next_number(study, samples), "earlier look")
        remarks.append(f"These samples bring their history ({earlier}), so no look at them can be confirmatory.")
    checker = project.keeper.overlap_checker(study)
    for freeze in study.freezes:
        files = checker.frozen_rows(samples, freeze)
        if files:
            remarks.append(f"The freeze {freeze.name!r} holds these rows, in {some(files)}, so it cannot look at them.")
    remarks += left_readable(samples)
    if samples.sealed and not samples.data.groups:
        option = "--group" if samples.data.layout == "rows" else "--groups"
        remarks.append(f"Without {option}, reports will say that overlap of patients with other sets was not checked.")
    return remarks


def left_readable(samples: SampleSet) -> list[str]:
    """Return one remark if some of a set's originals could not be removed, or else none."""
    if not (samples.removal and samples.removal.data.left):
        return []
    left = count(samples.removal.data.left, "original remains", "originals remain")
    return [f"{left} readable: changed, copied or not removable."]


def _about_the_keeper(project: Project, draft: Draft) -> str:
    """What a project's first seal says. Only images can reach the instrument."""
    said = (
        f"The set is encrypted in the keeper, your private store at {project.keeper.folder}. That remembers these "
        "samples and their looks even if this project is deleted. See `ledger keeper list`."
    )
    if any(file.is_image for sample in draft.scanned for file in sample.parts or [sample]):
        said += " The instrument now refuses these images from any folder."
    return said


class DataFrame(Protocol):
    """A data frame of pandas or Polars. Neither library is imported until one is given."""

    @property
    def columns(self) -> Any:
        """The names of its columns."""


def library_of(frame: object) -> str | None:
    """Return ``pandas`` or ``polars`` if ``frame`` is of one of their types, and otherwise None."""
    packages = [kind.__module__.partition(".")[0] for kind in type(frame).__mro__]
    return next((name for name in packages if name in ("pandas", "polars")), None)


@contextmanager
def as_path(project: Project, source: str | Path | DataFrame, options: Mapping[str, Any]) -> Iterator[Path]:
    """Yield ``source`` if it is a path, or else a private file with the frame's rows, which is deleted afterwards.

    Raises:
        InputError: If it is no frame, or a column cannot be stored.
        UsageError: If the set's ``options`` ask to remove the originals of a frame.
    """
    if isinstance(source, str | os.PathLike):
        yield Path(source)
        return
    if not library_of(source) or type(source).__name__ in ("Series", "LazyFrame"):
        raise InputError(
            f"a set is a folder, a table's file or a DataFrame of pandas or Polars, not a {type(source).__name__}. "
            "Give one frame with the features and the target."
        )
    if options.get("originals") == "remove":
        raise UsageError(
            "the ledger cannot remove a data frame, or whatever it was read from, so its originals count as kept. "
            "To have them removed, seal a file."
        )
    with project.writing() as transaction:
        ledger = transaction.study.id
    with project.keeper.scratch(ledger) as folder:
        path = folder / parquet.FRAME_FILE
        if library_of(source) == "pandas":
            source = _with_plain_columns(source)
        parquet.write_frame(source, path)
        try:
            yield path
        except (InputError, UsageError) as error:
            error.args = (str(error).replace(str(path), "the data frame"),)
            raise


def _with_plain_columns(frame: Any) -> Any:
    """A named index becomes columns. An unnamed one is dropped, since old row numbers can give the target away."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named:
        frame = frame.reset_index(named)
    return frame.reset_index(drop=True).rename(columns=str)

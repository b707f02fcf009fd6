"""Correcting a sealed set: its targets, its groups or what its columns are for, or dropping some of its samples."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, cast

import msgspec

from ledger._util.text import count, loose, some
from ledger._util.types import Json
from ledger.errors import InputError, UsageError
from ledger.execution import secrets
from ledger.images.masks import BACKGROUND, IGNORE, MaskValues
from ledger.keeper import Corrector, Origin
from ledger.protocol import payloads, rescoring
from ledger.protocol.records import Recorded, SampleSet
from ledger.protocol.study import Study
from ledger.samples.class_names import check_classes
from ledger.samples.roles import LABEL_COLUMNS, Roles
from ledger.samples.rows import GiveawayError, collect_rows, is_table
from ledger.samples.sample import Collection, Samples
from ledger.scoring.disclosure import FEWEST_PEOPLE
from ledger.tables.parquet import FRAME_FILE
from ledger.tables.table import MissingColumnsError, heading_key
from ledger.workflow import set_drafts, sets
from ledger.workflow.project import Project
from ledger.workflow.set_drafts import DataFrame, Draft, SealOptions

_ABOUT_TARGETS = {"target", "columns", "task", "event", "competing", "missing", "drop_missing", "where"}


class DropsMostError(UsageError):
    """A correction would erase most of a set, and the user has not agreed to that."""


def correct(
    project: Project,
    set_name: str | None = None,
    source: str | Path | DataFrame | None = None,
    *,
    reason: str | None = None,
    drop: Sequence[str] = (),
    yes: bool = False,
    **options: Unpack[SealOptions],
) -> Recorded[SampleSet]:
    """Correct a sealed or released set, for the same samples or fewer. Earlier results stay as they are.

    Before any result this costs nothing. After one, later results are post hoc at best, and reports give the reason.
    A sample that is dropped is erased from the keeper.

    Args:
        project: The project.
        set_name: The set. It may be left out where there is only one to choose.
        source: The mended table, data frame, folder or label file. By default the keeper's own copy is read.
        reason: Why. It is needed once the set has given a result, and it is public.
        drop: The ids, file names or groups of samples to drop, beyond those that ``source`` lacks.
        yes: Agree although ``source`` lacks over ten of the samples, or over half are dropped in all.
        **options: As for ``seal``. Those that are left out stay as they were.

    Returns:
        The set, and notes for the user.

    Raises:
        InputError: If the data cannot be used, has other samples, or changes nothing.
        RefusedError: If the set is in use, or a reason is needed.
        UsageError: If most of the samples would be dropped, and ``yes`` is not given.
    """
    secrets.refuse_tokens("reason", reason or "")
    with project.writing() as transaction:
        study = transaction.study
        samples = study.set(set_name)
        transaction.require_idle(samples)
        transaction.carry_history(samples)
        rescoring.may_correct(study, samples, reason)
    corrector = project.keeper.corrector(study, samples)
    origin = project.keeper.holdings(study).origin(samples)
    given: Json = {name: value for name, value in options.items() if value not in (None, False, [], {})}
    if options.get("same_groups") is False:
        given["same_groups"] = False
    if not origin.table and isinstance(source, str | Path) and Path(source).is_file():
        given["labels"] = source
        source = None

    with ExitStack() as stack:
        copy = None
        if source is None:
            copy = stack.enter_context(corrector.own_copy())
            stack.enter_context(_without_the_path(copy, samples))
        settings = _settings(project, samples, origin, copy, given)
        sets.check_options(settings)
        readable = [Path(given[name]) for name in ("labels", "masks") if name in given]
        other = project.keeper.corrector(study, samples.other_half) if samples.other_half else None
        if copy:
            collection = _from_the_copy(project, corrector, other, samples, copy, settings, given)
        else:
            path = stack.enter_context(set_drafts.as_path(project, cast(Any, source), settings))
            if is_table(path) != bool(origin.table):
                raise InputError(
                    f"{samples.name!r} is a set of {samples.data.layout}, and {path} is not. Give the mended data in "
                    "the form that was sealed."
                )
            collection = set_drafts.collected(project, path, settings, "sealed")
            if path.name != FRAME_FILE:
                readable.append(path)
        if settings["task"] == "classification" and "task" not in given:
            _check_new_classes(samples, collection, is_copy=copy is not None)
        if readable:
            sets.check_originals(project, collection, settings)

        draft = Draft.of(samples.name, True, collection, settings)
        if other and not copy:
            _leave_out_the_other_half(draft, corrector, other)
        _check_nothing_is_lost(samples, draft, origin)
        shared = _check_overlap(project, study, samples, draft)
        positions = corrector.positions_of(set_drafts.new_set(draft))
        dropped = corrector.named([drop] if isinstance(drop, str) else drop)
        kept = [at for at, position in enumerate(positions) if position not in dropped]
        _check_size(samples, len(kept), len(positions), yes, is_copy=copy is not None)
        draft.keep(kept)
        positions = [positions[at] for at in kept]

        new = replace(set_drafts.new_set(draft), copy=copy)
        corrector.check_reason(reason or "", new, positions)
        notes = [] if copy else draft.notes
        if samples.other_half and (readable or given):
            notes.append(
                f"This leaves {samples.other_half.name!r} as it was. If it has the same fault, correct it too."
            )
        draft.batch = corrector.with_dropped(draft.batch, positions)
        shown = corrector.newly_shown(new)
        if shown:
            notes.append(f"Models will now be given {some(shown, 12)}. Correct that with --withhold, if unwanted.")
        is_the_same = corrector.is_the_same(new, positions)
        with project.staging(study) as staging:
            objects, found = corrector.stage(staging, new, positions)
            transaction = staging.begin()
            corrector.check_unused(transaction)
            objects |= shared | {"rows": transaction.store_rows(draft.batch, sealing=True)}
            corrected = _described(samples, draft, objects, from_files=bool(readable))
            if is_the_same and _public(corrected) == _public(samples.data):  # it was run twice, or on the wrong file
                raise InputError(f"that changes nothing in {samples.name!r}, so no correction was recorded.")
            transaction.append(
                payloads.SetCorrected(samples.hash, reason, corrected, from_files=bool(readable), **found)
            )
    study = project.bring_up_to_date()  # which erases the former files, and removes the originals if that was asked
    samples = study.cited(SampleSet, samples.hash)
    return Recorded(
        samples,
        notes + list(_remarks(project, study, samples)),
        set_drafts.understood(draft, samples),
    )


def _leave_out_the_other_half(draft: Draft, corrector: Corrector, other: Corrector) -> None:
    """Mended data may have the samples of a set and of its reserve together, as the data that was sealed had."""
    unknown = corrector.not_held(set_drafts.new_set(draft))
    if not unknown:
        return
    rest = replace(draft)
    rest.keep(unknown)
    theirs = set(unknown) - {unknown[at] for at in other.not_held(set_drafts.new_set(rest))}
    if len(theirs) < len(draft.samples):
        draft.keep([at for at in range(len(draft.samples)) if at not in theirs])


def _from_the_copy(
    project: Project,
    corrector: Corrector,
    other: Corrector | None,
    samples: SampleSet,
    copy: Path,
    settings: SealOptions,
    given: Json,
) -> Collection:
    """Read the keeper's own copy of a set, with the options that were ``given``. ``other`` is for its other half."""
    if samples.sealed and "where" in given:
        raise UsageError(
            "--where would reveal something of the sealed rows. Give the table's file with it, or use --drop."
        )
    with ExitStack() as stack:
        if samples.sealed and "labels" not in given:
            stack.enter_context(_quoting_no_cell())
        if samples.data.layout != "rows":
            return set_drafts.collected(project, copy / "samples", settings, "corrected", other.names if other else ())
        table = next(copy.glob("*.*"))
        if given.keys() & _ABOUT_TARGETS:
            return set_drafts.collected(project, table, settings, "corrected")
        # The targets stay as they are, even those that an earlier release read otherwise.
        return collect_rows(table, Roles.of(settings), samples.task, "corrected", corrector.targets)


def _settings(project: Project, samples: SampleSet, origin: Origin, copy: Path | None, given: Json) -> SealOptions:
    """The options that the set was sealed with, changed by those that were ``given``, for its files or its ``copy``."""
    seal = samples.seal
    assert seal
    settings: Json = {"task": seal.task, "labelled_by": seal.labelled_by, "earlier_use": seal.earlier_use}
    settings |= {"budget": seal.budget, "accept_overlap": seal.accepted.reason if seal.accepted else None}
    if given.get("earlier_use") == "unstated":
        del given["earlier_use"]
    if not copy:
        settings["drop_overlap"] = bool(seal.dropped or (seal.split and not samples.other_half))
    roles = origin.roles
    if origin.table:
        named = {name.casefold() for name in Roles.of(given).named}
        roles = replace(roles, withhold=[name for name in roles.withhold if name.casefold() not in named])
        if copy:
            roles = roles.for_a_copy()
    else:
        settings |= {"mpp": seal.mpp, "folders": seal.layout == "folders", "follow_links": bool(origin.linked)}
        if origin.masks:
            settings["masks"] = copy / "masks" if copy else project.folder / origin.masks.folder
        if copy and "labels" not in given:
            settings["labels"] = next(copy.glob("labels.*"))
            target = roles.target if origin.masks else origin.target_columns
            roles = replace(roles.for_a_copy(), id=None, target=target, group=None, withhold=())
        else:
            settings["groups"] = origin.pattern
            settings["labels"] = project.folder / origin.label_file if origin.label_file else None
    settings |= roles.as_options()
    if origin.masks and "target" not in given:
        settings["target"] = ()
        names = MaskValues.of_set(seal.mask_values, seal.classes).names
        in_order = [*seal.classes, BACKGROUND, IGNORE]
        settings["mask_values"] = dict(sorted(names.items(), key=lambda pair: in_order.index(pair[1])))
    # What was stated of the former file, target or task may not fit the new one.
    stale = [LABEL_COLUMNS[heading] for heading in given.get("columns", ())]
    if given.get("task", seal.task) != "survival" or "event" in given:
        stale += ["event", "competing"]
    return cast(SealOptions, {name: value for name, value in settings.items() if name not in stale} | given)


def _check_new_classes(samples: SampleSet, collection: Collection, *, is_copy: bool) -> None:
    """The names of classes will be public, so new ones are checked as at a seal."""
    if set(samples.classes).issuperset(map(str, Samples.of(collection.samples).targets)):
        return
    try:
        check_classes(collection.samples, in_table=collection.layout == "rows")
    except InputError:
        if not is_copy:
            raise
        raise InputError("those targets do not look like classes. Say what they are with --task.") from None


@contextmanager
def _quoting_no_cell() -> Iterator[None]:
    """The reader's messages quote cells, lines and counts, which must not be told of a sealed set."""
    try:
        yield
    except (GiveawayError, MissingColumnsError):
        raise
    except InputError:
        raise InputError(
            "the keeper's copy cannot be read with those options, and the cause would quote sealed cells. It may need "
            "--task, --event, --missing or --drop-missing. Give the file itself to be told."
        ) from None


@contextmanager
def _without_the_path(copy: Path, samples: SampleSet) -> Iterator[None]:
    """Make messages speak of the set, and not of the scratch folder that its copy is read from."""
    try:
        yield
    except (InputError, UsageError) as error:
        text = str(error)
        for path in (*copy.iterdir(), copy):
            text = text.replace(str(path), f"the keeper's copy of {samples.name!r}")
        error.args = (text,)
        raise


def _check_overlap(project: Project, study: Study, samples: SampleSet, draft: Draft) -> Json:
    """Check again, since the set may have other groups now. It keeps all that it has shared with others."""
    assert samples.seal
    seal = samples.seal
    found = {"accepted": seal.accepted, "shares": seal.shares, "group_shares": seal.group_shares}
    if not samples.sealed:
        return found
    known = {seal.fingerprints, *(share.fingerprints for share in seal.group_shares)}
    if samples.other_half:  # the two were one table or folder, so names that are only alike are of different groups
        theirs = project.keeper.holdings(study).origin(samples.other_half).groups
        if set(map(loose, theirs)).isdisjoint(map(loose, filter(None, draft.samples.groups))):
            known.add(samples.other_half.data.fingerprints)
    checked = set_drafts.check_overlap(project, study, draft, answered=known)
    found["accepted"] = checked["accepted"] or seal.accepted
    found["group_shares"] = [*seal.group_shares, *checked["group_shares"]]
    return found


def _check_nothing_is_lost(samples: SampleSet, draft: Draft, origin: Origin) -> None:
    """A label file with only the mended labels would erase the set's groups, and the columns of its subgroups."""
    if origin.table:
        return
    if samples.data.groups and not any(draft.samples.groups):
        raise InputError(f"{samples.name!r} has groups, and the mended labels have none. Give the whole label file.")
    kept = {heading_key(name) for name in (*draft.samples.subgroup_columns, *draft.collection.roles.named)}
    lost = [name for name in samples.data.columns if heading_key(name) not in kept]
    if lost:
        raise InputError(f"the mended labels lack {some(lost, 12)}, which the set has. Give the whole label file.")


def _check_size(samples: SampleSet, kept: int, listed: int, yes: bool, *, is_copy: bool) -> None:
    """A file that has only ``listed`` samples may have been cut short, so less of that is taken for granted."""
    size = samples.data.samples
    if not kept:
        raise InputError(f"that would drop every sample of {samples.name!r}.")
    if (2 * kept < size or size - listed > FEWEST_PEOPLE) and not yes:
        if is_copy:  # a count would answer questions about the sealed rows, and leave no record
            raise DropsMostError(f"this erases many of the samples of {samples.name!r} for good.")
        raise DropsMostError(
            f"this keeps {kept:,} of the {size:,} samples of {samples.name!r}, and erases the others for good. A "
            "mended file must list every sample that is to stay."
        )


def _described(samples: SampleSet, draft: Draft, from_keeper: Json, *, from_files: bool) -> payloads.SetSealed:
    """The corrected set keeps the fingerprints of its files, since its history goes by them."""
    seal = samples.seal
    now = set_drafts.describe(draft, from_keeper)
    assert seal and isinstance(now, payloads.SetSealed)
    return msgspec.structs.replace(
        now,
        fingerprints=seal.fingerprints,
        distinct=now.distinct if now.rows else seal.distinct,
        dropped=seal.dropped,
        not_chosen=now.not_chosen + (0 if from_files else seal.not_chosen),
        without_target=now.without_target + (0 if from_files else seal.without_target),
        split=seal.split,
        reserve_of=seal.reserve_of,
        remove_originals=now.remove_originals if from_files else seal.remove_originals,
    )


def _public(described: payloads.SetAdded) -> Json:
    """What a set's entry says of it, apart from where the keeper holds it."""
    ignored = (
        "target",
        "not_chosen",
        "without_target",
        "archive",
        "labels",
        "origin",
        "rows",
        "remove_originals",
        "columns",
    )
    return {key: value for key, value in described.to_json().items() if key not in ignored}


def _remarks(project: Project, study: Study, samples: SampleSet) -> Iterator[str]:
    correction = samples.corrections[-1]
    dropped = rescoring.dropped_by(samples, correction)
    if dropped:
        yield (
            f"{count(dropped, 'sample was', 'samples were')} erased from the keeper. Earlier backups, and any "
            "originals that you kept, still hold what was there."
        )
    scored = [look.id for look in samples.looks if look.has_calls and not (look.rescores or look.request)]
    if scored:
        yield f"Earlier results stay as they are. `ledger rescore {scored[-1]} --reason REASON` scores the calls again."
    if rescoring.has_given_a_result(study, samples) and 0 < dropped + (correction.data.changed or 0) < FEWEST_PEOPLE:
        yield (
            f"Figures from before and after will differ by under {FEWEST_PEOPLE} people. Anyone who knows who they are "
            "could work out their outcomes, so do not say who. Subgroups and curves that were given before will be "
            "withheld."
        )
    if samples.offer_terms:
        terms = samples.offer_terms
        options = "the last one's options"
        if terms.embargo:  # under which nothing could be scored again
            options += f", but with --looks {terms.looks} in place of --embargo and any --closes"
        elif terms.closes and not samples.open_offer:
            options += " apart from --closes"
        yield f"Authors need a new offer. Run `ledger offer {samples.name} -o OFFER`, with {options}."
    yield from project.keeper.holdings(study).without_backup(project.folder, samples)

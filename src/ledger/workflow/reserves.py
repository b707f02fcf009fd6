"""``ledger seal --reserve``: one folder or table becomes two sealed sets, one for rounds and one for a last look.

The two must have no group and no copy of a sample in common, or they would share their history. Everything that could
refuse either is asked before the first is recorded. The set for rounds is recorded first, and its entry says that a
reserve follows. Until one does, its originals stay, and the same command records the reserve alone.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

from ledger._util.text import count, loose, some
from ledger.errors import InputError, RefusedError, UsageError
from ledger.keeper import Overlap
from ledger.protocol import rules
from ledger.protocol.payloads import GroupShare
from ledger.protocol.plans import valid_name
from ledger.protocol.records import Recorded, SampleSet
from ledger.protocol.study import Study
from ledger.samples import division
from ledger.scoring.follow_up import EVENT
from ledger.workflow import set_drafts
from ledger.workflow.project import Project
from ledger.workflow.set_drafts import Draft

SEED = 0
_FEWEST_FOR_AN_INTERVAL = 5


def share_of(given: float | str) -> float:
    """Read the share to keep back, such as ``0.5`` or ``50%``. Raises ``UsageError`` unless it is between 0 and 1."""
    text = str(given).strip().replace(",", ".")
    try:
        share = float(text.removesuffix("%"))
    except ValueError:
        share = math.nan
    if text.endswith("%"):
        share /= 100
    if not 0 < share < 1:
        raise UsageError(f"--reserve is the share of the samples to keep back, such as 0.5 or 50%, and not {given}.")
    return share


def name_of_reserve(name: str) -> str:
    """Return the name of the reserve of the set ``name``."""
    if name.casefold() == "sealed":
        return "reserve"
    return valid_name(f"{name}-reserve", "set")


def seal_both(project: Project, whole: Draft, share: float, recorded: SampleSet | None) -> Recorded[SampleSet]:
    """Seal ``share`` of a draft as a reserve, and the rest as the set for rounds, which is returned.

    That set is already ``recorded`` if a kill came between the two entries.
    """
    study = project.bring_up_to_date()
    answered = [recorded.data.fingerprints] if recorded else []
    findings = set_drafts.check_overlap(project, study, whole, answered=answered)
    if recorded is None:
        _check_unused(project, study, whole, findings["group_shares"])
    rounds, reserve = _divided(project, study, whole, share)
    to_record = [reserve] if recorded else [rounds, reserve]
    for draft in to_record:
        rules.name_is_free(study, SampleSet, draft.name)
    _check_useful(whole, rounds, reserve, share)
    for draft in to_record:
        set_drafts.check_overlap(project, study, draft, may_drop=False, answered=answered)

    notes = []
    if recorded is None:
        first = set_drafts.register(project, rounds)
        recorded = first.record
        notes = first.notes
    reserve.reserve_of = recorded
    second = set_drafts.register(project, reserve)
    samples = project.bring_up_to_date().cited(SampleSet, recorded.hash)
    notes += [*second.notes, *set_drafts.left_readable(samples)]
    return Recorded(samples, list(dict.fromkeys(notes)), second.understood)


def _divided(project: Project, study: Study, whole: Draft, share: float) -> tuple[Draft, Draft]:
    """Return the draft for rounds and that of the reserve, which has no copy of a sample that is used elsewhere."""
    samples = whole.samples
    size = len(samples)
    strata = division.strata_of(whole.task, samples.targets, whole.scoring)
    draws = whole.draws(SEED)
    ties: list[Sequence[Hashable | None]] = [[loose(group) if group else None for group in samples.groups]]
    if whole.scanned:
        ties.append([each.fingerprint.identity for each in whole.scanned])
    if whole.batch.tables.rows:
        ties.append(division.telling_rows(whole.batch.tables.rows))
    units = division.units_of(size, ties)
    chosen = division.chosen_share(units, strata, draws, share)
    copies = _copies_in_reserve(whole, chosen)

    if whole.options.get("accept_overlap"):  # a look at an open set counts for the sealed samples that are like it
        for shared, _ in project.keeper.overlap_checker(study).before_sealing(whole.batch).found:
            copies |= chosen.intersection(shared.alike)
    drawn = len(chosen)
    while copies:
        chosen -= {at for unit in units if not copies.isdisjoint(unit) for at in unit}
        copies = _copies_in_reserve(whole, chosen)
    if not 0 < len(chosen) < size:
        raise InputError(
            f"--reserve {share:g} would leave one of the two sets empty, since groups and copies stay together. "
            "Nothing was sealed. Give a share nearer to 0.5, or leave it out."
        )

    split = {"seed": str(SEED), "reserve": f"{share:g}"}
    rounds = replace(whole, split=split, notes=list(whole.notes))
    reserve = replace(whole, split=split, notes=[], name=name_of_reserve(whole.name))
    rounds.keep([at for at in range(size) if at not in chosen])
    reserve.keep(sorted(chosen))
    if len(chosen) < drawn:
        moved = count(drawn - len(chosen), "sample")
        reserve.notes.append(f"The reserve has {moved} fewer than its share, to keep look-alikes out of it.")
    return rounds, reserve


def _copies_in_reserve(whole: Draft, chosen: set[int]) -> set[int]:
    """Return those of the ``chosen`` samples that are the same as one of the others, or look like one."""
    inside = sorted(chosen)
    outside = [at for at in range(len(whole.samples)) if at not in chosen]
    if not (inside and outside):
        return set()
    overlap = Overlap.of_split(whole.batch.only(inside), whole.batch.only(outside))
    return {inside[at] for at in overlap.positions(doubtful_too=True)}


def _check_unused(project: Project, study: Study, draft: Draft, group_shares: Sequence[GroupShare]) -> None:
    """Refuse samples that have given a result, since no look at a part of them could be confirmatory."""
    if draft.options.get("earlier_use") == "used":
        used = "you state that these samples were used before"
    else:
        where = project.keeper.overlap_checker(study).first_with_a_result(draft.batch, group_shares)
        if where is None:
            return
        used = f"some of these samples or their groups have given a result, in {where}"
    raise RefusedError(
        11,
        f"a reserve cannot be made after a result, and {used}. Nothing was sealed. Seal new samples for the last look.",
        code="reserve-after-a-result",
    )


def _check_useful(whole: Draft, rounds: Draft, reserve: Draft, share: float) -> None:
    """Refuse a division that leaves either set without a class or an event, and note one too small for an interval."""
    task = whole.task.name
    for draft in (rounds, reserve):
        samples = draft.samples
        lacking = ""
        if task == "classification":
            classes = sorted(set(whole.samples.targets) - set(samples.targets))
            if classes:
                lacking = f"sample of {some(classes)}"
        if task == "survival" and all(event != EVENT for _, event in samples.targets):
            lacking = "event"
        if lacking:
            raise InputError(
                f"--reserve {share:g} would leave {draft.name!r} with no {lacking}. Nothing was sealed. Groups stay "
                "whole, so each outcome needs two or more. Give a share nearer to 0.5, or leave it out."
            )
        independent = len({group or at for at, group in enumerate(samples.groups)})
        if independent < _FEWEST_FOR_AN_INTERVAL:
            size = count(independent, "group" if any(samples.groups) else "sample")
            reserve.notes.append(f"With {size}, {draft.name!r} is too small to give an interval.")

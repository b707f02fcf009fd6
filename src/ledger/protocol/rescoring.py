"""Rule 15, without I/O: a model runs once, but its calls can be scored again, and a set's targets can be corrected.

A rescoring is a look whose calls are those of earlier looks. It has its own plan, entries and result, and the number of
the look that it scores again. A correction replaces what a set's entry says, and leaves earlier results as they were.
"""

from ledger._util.text import count, some
from ledger.errors import InputError, RefusedError
from ledger.protocol import payloads, rules
from ledger.protocol.records import Lineup, Look, PlanVersion, Record, SampleSet
from ledger.protocol.study import Study

RULE = 15


def lineup_under(study: Study, look: Look, plan: PlanVersion) -> Lineup:
    """Return the models of a rescoring of ``look``: those that ``plan`` lists, or else the look's own."""
    if plan.terms.models:
        rules.has_its_freezes(study, plan)
        return study.lineup(plan)
    return Lineup(plan, look.lineup.models, look.lineup.is_planned)


def may_rescore(study: Study, look: Look, lineup: Lineup, reason: str | None) -> None:
    """Refuse to score the calls of ``look`` again as ``lineup``, unless every one of its models has given calls."""
    samples = look.set
    plan = lineup.plan
    rules.no_embargo(samples, "no calls are scored again")
    if look.rescores or not look.has_calls:
        raise RefusedError(RULE, f"look {look.id} has no calls to score again: it is {look.status}.", code="no-calls")
    if not (reason or "").strip():
        raise RefusedError(
            RULE, "a rescoring needs a reason, which reports will show. Add --reason.", code="rescoring-needs-reason"
        )
    rules.plan_covers(plan, samples)
    own = {freeze.identity for freeze in look.lineup.freezes}
    if own.isdisjoint(freeze.identity for freeze in lineup.freezes):
        raise RefusedError(
            RULE,
            f"the plan {plan.name!r} lists none of the models of look {look.id}, which are {look.lineup.name}.",
            code="rescoring-of-other-models",
        )
    unrun = [each.name for each in lineup.freezes if not rules.source_of_calls(samples, each, look)]
    if unrun:
        raise RefusedError(
            RULE,
            f"a rescoring runs no model, and {some(unrun, 12)} has not had a look at {samples.name!r}. Take it out of "
            "the plan's `models`, or make it the primary model of a new look.",
            code="rescoring-needs-a-run",
        )
    if look.first_result is None:  # as after a scorer's failure, so this will be the model's one result
        rules.may_look(study, samples, look.lineup)
    for earlier in (look, *look.rescorings):
        is_same_plan = (earlier.lineup.plan.data.text, earlier.lineup.plan.data.scorer) == (
            plan.data.text,
            plan.data.scorer,
        )
        if earlier.result and is_same_plan and earlier.corrections == len(samples.corrections):
            raise RefusedError(
                RULE,
                f"{earlier.id} scored these calls under the same plan, against the same targets. `ledger show "
                f"{earlier.id}` gives the result. For other figures, register a plan and name it with --plan.",
                code="rescoring-repeats",
            )


def may_attempt(study: Study, look: Look, lineup: Lineup, attempt: payloads.Attempt, reason: str | None) -> None:
    """Refuse to begin or resume a rescoring of ``look``, unless ``may_rescore`` and rules 3 and 4 allow it."""
    may_rescore(study, look, lineup, reason)
    rules.not_running(look.set, any(each.status == "unfinished" for each in look.set.looks))
    if lineup.plan.data.scorer:
        rules.sandbox_as_planned(look.set, lineup.plan, attempt.sandbox is not None)


def may_correct(study: Study, samples: SampleSet, reason: str | None) -> None:
    """Refuse to correct a set that was never sealed or is in use, or to do so after a result without a ``reason``."""
    samples.require_held_here()
    if not samples.was_sealed:
        raise InputError(f"{samples.name!r} is an open set. Add it again with `ledger data add`, under a new name.")
    rules.no_embargo(samples, "it cannot be corrected")
    rules.not_running(samples, any(look.status == "unfinished" for look in samples.looks))
    begun = [each.id for each in study.requests if each.set is samples and each.look and not each.answer]
    if begun:
        raise RefusedError(
            RULE,
            f"the request {begun[0]} is under way. Finish it with `ledger accept {begun[0]}`.",
            code="request-under-way",
        )
    if has_given_a_result(study, samples) and not (reason or "").strip():
        raise RefusedError(
            RULE,
            f"{samples.name!r} has given a result, so a correction needs --reason, which reports will show.",
            code="correction-needs-reason",
        )


def has_given_a_result(study: Study, samples: SampleSet) -> bool:
    """Return True if anything has been disclosed from a set's samples, in any ledger."""
    return any(event.disclosed_after is not None for event in study.history(samples))


def followed_a_result(study: Study, samples: SampleSet, correction: Record[payloads.SetCorrected]) -> bool:
    """Return True if anything had been disclosed from a set's samples before one of its corrections."""
    moments = (event.disclosed_after for event in study.history(samples))
    return any(moment is not None and moment <= correction.seq for moment in moments)


def keeps_the_set(before: payloads.SetSealed, correction: payloads.SetCorrected) -> None:
    """Refuse a correction that adds samples, or that would hide anything of the set's history."""
    after = correction.corrected
    kept = ("name", "fingerprints", "layout", "reserve_of")
    if any(getattr(after, name) != getattr(before, name) for name in kept):
        raise RefusedError(RULE, "this correction has another set's name or samples.", code="correction-of-another-set")
    if not 0 <= (correction.changed or 0) <= after.samples <= before.samples:
        raise RefusedError(
            RULE, "this correction adds samples. Seal those as a new set.", code="correction-adds-samples"
        )
    if after.shares != before.shares or not set(after.group_shares).issuperset(before.group_shares):
        raise RefusedError(
            RULE,
            "this correction leaves out the set's recorded overlap with other sets.",
            code="correction-hides-overlap",
        )
    if before.budget is not None and (after.budget is None or after.budget > before.budget):
        raise RefusedError(
            4,
            f"a correction cannot raise the budget of {before.name!r}. Leave out --budget.",
            code="correction-raises-budget",
        )
    if before.earlier_use == "used" and after.earlier_use != "used":
        raise RefusedError(
            11, "a statement that the samples were used before cannot be taken back.", code="correction-hides-use"
        )


def dropped_by(samples: SampleSet, correction: Record[payloads.SetCorrected]) -> int:
    """Return how many samples one of a set's corrections dropped."""
    return samples.after(samples.corrections.index(correction)).data.samples - correction.data.corrected.samples


def has_another_target(before: payloads.SetAdded, after: payloads.SetAdded) -> bool:
    """Return True if a correction made the target of another column. A set lists every column but those with a role."""
    exchanged = _columns_lost(before, after) and _columns_lost(after, before)
    return bool(exchanged) and before.groups == after.groups


def _columns_lost(before: payloads.SetAdded, after: payloads.SetAdded) -> list[str]:
    kept = set(after.columns)
    return [name for name in before.columns if name not in kept]


def in_words(samples: SampleSet, correction: Record[payloads.SetCorrected]) -> str:
    """Return what one of a set's corrections did, as in ``10 targets changed, 1 sample dropped``."""
    before = samples.after(samples.corrections.index(correction)).data
    after = correction.data.corrected
    told = []
    if has_another_target(before, after):
        told.append(f"the target now {some(_columns_lost(before, after))}, not {some(_columns_lost(after, before))}")
    if correction.data.changed is not None:
        told.append(f"{count(correction.data.changed, 'target')} changed")
    told = told or ["the target now another column"]
    if after.samples < before.samples:
        told.append(f"{count(dropped_by(samples, correction), 'sample')} dropped")
    if after.task != before.task:
        told.append(f"the task now {after.task}")
    if after.groups != before.groups:
        told.append(f"{count(after.groups or 0, 'group')} left" if before.groups else "groups added")
    return ", ".join(told)

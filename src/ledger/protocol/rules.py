"""The protocol's rules, without I/O. Commands ask them before acting, and ``verify`` replays them on every entry.

1. Append only. A correction is a new entry.
2. Plan first. A freeze binds one version of a registered plan; an amendment gives a reason.
3. No look without a matching freeze. The frozen copy can be run instead, and a changed version accepted with a reason.
4. Once. One freeze gets one scored look at a sealed set, within the plan's allowance and the set's budget. The
   ``models`` of a plan share one look. A later look can compare with a freeze's calls, but does not run it again.
   A set that has a reserve allows any number of models, and the reserve gives one result.
5. Record before opening. A look that fails keeps its number, uses no allowance, and can be resumed. Reading its
   whole log counts as a result, since the log can hold samples. So does a scorer's failure.
6. Rehearse on open samples, where there are any, and score that. A model that looks mistaken, or output that cannot be
   scored, stops the look before a label is opened.
7. The model is blind. It runs in a sandbox unless the user declines, and its calls are committed before the labels
   are opened. Where the calls are a column or a file, nothing runs. A look says if its inputs had been given out.
8. A look discloses only summaries, of ten people or more, until the set is released. No secret is recorded.
9. Sealed means unseen: no sample and no group in common with open or training data. Sealed sets that share
   samples or groups share their history.
10. The instrument refuses sealed tiles outside a look.
11. Standing is computed, never chosen. A plan, model, set or analysis's code that follows a result from the same data
    is adaptive.
12. Every report shows every look and every freeze, so a ledger that is behind its keeper is not used.
13. Store counts, round once.
14. A custodian accepts only added authors' requests, within an offer, and returns only figures or a fixed code.
15. A look's calls can be scored again, and a set's targets corrected. After a result, what follows is post hoc.
16. A challenge's entries are scored alike. Under an embargo, nothing is disclosed until the offer is closed.

Other modules read the files and run the processes, and pass what they find to the checks here. Seven rules are applied
elsewhere: the summaries of rule 8 and the counts of rule 13 in ``scoring``, rule 10 in ``guard``, rule 11 in
``standings``, rule 14 in ``custody_rules``, rule 15 in ``rescoring``, and most of rule 16 in ``challenges``.
"""

from collections.abc import Iterator, Sequence

from ledger._util.files import sha256_hex
from ledger._util.text import count, some
from ledger.errors import InputError, RefusedError, VerificationError
from ledger.log.entries import Entry
from ledger.protocol import payloads
from ledger.protocol.records import Event, Freeze, Lineup, Look, PlanVersion, SampleSet
from ledger.protocol.study import Study
from ledger.scoring import plausibility

# Rule 1: append only


def name_is_free(study: Study, kind: type[SampleSet | Freeze], name: str) -> None:
    """Refuse a name that another set, or another freeze, has ever had."""
    if study.named(kind, name):
        noun = "set" if kind is SampleSet else "freeze"
        raise InputError(
            f"the name {name!r} is already used by a {noun}, and is never reused. Give another name.", code="name-taken"
        )


# Rule 2: plan first


def disclosed(study: Study) -> list[str]:
    """Return the hashes of all results so far, which an amendment made now must list."""
    reads = [read for read in study.of_kind(payloads.LogRead) if read.data.discloses]
    scorers = [look.commit for look in study.looks if look.commit and look.scorer_disclosed and not look.result]
    results = [*study.of_kind(payloads.LookScored), *study.of_kind(payloads.AnalysisEnded), *reads, *scorers]
    results += [look.result for look in study.looks if look.receipt and look.result]
    return [record.hash for record in sorted(results, key=lambda record: record.seq)]


def may_register(study: Study, data: payloads.PlanRegistered) -> None:
    """Refuse a change to a plan that gives no reason, or that hides a result which came before it."""
    earlier = study.named(PlanVersion, data.name)
    if earlier and not (data.reason or "").strip():
        is_same_text = earlier.data.text == data.text
        other = "another scorer" if is_same_text and data.scorer else "other text"
        raise RefusedError(
            2,
            f"the plan {earlier.name!r} is registered with {other}. To change it, add --amend REASON.",
            code="plan-differs",
        )
    if bool(data.terms.get("scorer")) != bool(data.scorer and data.scorer.snapshot.files):
        raise RefusedError(
            2,
            "this plan names a scorer without its files, or has a scorer's files without naming one.",
            code="scorer-files-mismatch",
        )
    stated = (data.amends, data.version, data.disclosed)
    if earlier:
        is_next_version = stated == (earlier.hash, earlier.version + 1, disclosed(study))
    else:
        is_next_version = stated == (None, 1, [])
    if not is_next_version:
        raise RefusedError(
            2,
            "this amendment does not follow the plan's latest version, or does not list every earlier result.",
            code="amendment-incomplete",
        )


def plan_is_current(study: Study, plan: PlanVersion) -> None:
    """Refuse a version of a plan that has since been amended."""
    if study.named(PlanVersion, plan.name) is not plan:
        raise RefusedError(
            2, f"the plan {plan.name!r} was amended meanwhile. Run the command again.", code="plan-superseded"
        )


def plan_is_as_registered(changes: Sequence[str]) -> None:
    """Refuse to go on if a plan's file has changed. ``changes`` says how, and is empty if it has not."""
    if changes:
        raise RefusedError(
            2,
            f"{changes[0]} since it was registered. Put it back, or run `ledger plan add` with --amend REASON.",
            code="plan-edited",
        )


def has_a_plan(study: Study) -> None:
    """Refuse a freeze in a ledger that has no plan."""
    if not study.plans:
        raise RefusedError(
            2, "a freeze needs a plan. Write one with `ledger plan new`, then `ledger plan add` it.", code="no-plan"
        )


# Rule 3: no look without a matching freeze


def has_a_freeze(study: Study) -> None:
    """Refuse a look in a ledger that has no freeze."""
    if not study.freezes:
        raise RefusedError(
            3, "a look needs a freeze, and there is none. Make one with `ledger freeze`.", code="no-freeze"
        )


def nothing_changed(freeze: Freeze, changes: Sequence[str], versions: Sequence[str], reason: str | None) -> None:
    """Refuse a look if the model or its environment differs from the freeze.

    Args:
        freeze: The frozen model.
        changes: A description of each difference that no reason can excuse, such as an edited file.
        versions: A description of each package whose version has changed.
        reason: The author's reason for accepting the changed versions, if any.
    """
    if not changes and (not versions or (reason or "").strip()):
        return
    if changes:
        way_out = f"Put these back, or freeze again. `ledger extract {freeze.name} -o FOLDER` writes the frozen files."
    else:
        way_out = "Install the frozen versions, or add --accept-versions REASON, which reports will show."
    listed = "".join(f"\n  {change}" for change in (*changes, *versions))
    raise RefusedError(
        3, f"the freeze {freeze.name!r} no longer matches. Nothing was spent.{listed}\n{way_out}", code="freeze-changed"
    )


# Rule 4: one look for each model


def plan_covers(plan: PlanVersion, samples: SampleSet) -> None:
    """Refuse a look at a set that its plan does not cover."""
    if not plan.covers(samples):
        raise RefusedError(
            2,
            f"the plan {plan.name!r} is for the set {plan.terms.set!r}, not {samples.name!r}. Register a plan that "
            "covers this set, and name it with --plan.",
            code="plan-for-another-set",
        )


def may_look(study: Study, samples: SampleSet, lineup: Lineup) -> None:
    """Refuse a look at a sealed set that the rules do not allow. An open set can always be looked at.

    Raises:
        RefusedError: If the plan is for another set or other models, the same model has had its look, or the plan's
            allowance, the set's budget or a reserve is used up.
    """
    if not samples.sealed:
        return
    plan = lineup.plan
    plan_covers(plan, samples)
    if not plan.request:
        no_embargo(samples, "only authors' entries look at it")
    if plan.terms.models and not lineup.is_planned:
        raise RefusedError(
            2,
            f"the plan {plan.name!r} runs all its models in one look. Leave out --freeze.",
            code="models-look-together",
        )
    if samples.reserve_of and _reserve_is_used(study, samples, lineup):
        raise RefusedError(
            4,
            f"the reserve {samples.name!r} gives one result, and something of it has been disclosed. "
            f"{_where_the_result_is(samples)} Another independent test needs new samples.",
            code="reserve-used",
        )
    scored = scored_looks(study.history(samples))
    spent = {identity for event in scored if event.whole for identity in (event.freeze, *event.others)}
    primary = next(iter(lineup.models.values()))
    for freeze in lineup.freezes:
        # A baseline that has had its look takes part by its stored calls.
        if freeze.identity in spent and (freeze in primary or not source_of_calls(samples, freeze)):
            raise RefusedError(
                4,
                f"the model frozen as {freeze.name!r} has had its look at the samples of {samples.name!r}, under this "
                f"or another name. {_where_the_result_is(samples, freeze)} Another look needs a different model."
                f"{_how_to_rescore(samples, freeze)}",
                code="model-has-looked",
            )
    offered = offered_looks(samples)
    if offered and len(scored) >= offered:
        raise RefusedError(
            4,
            f"the offer of {samples.name!r} allows each author {count(offered, 'look')}, and none is left.",
            code="offered-looks-used",
        )
    if not (offered or samples.reserve) and sum(event.plan == plan.name for event in scored) >= plan.terms.looks:
        raise RefusedError(
            4,
            f"the plan {plan.name!r} allows {count(plan.terms.looks, 'look')} at {samples.name!r}, and none is left. "
            f"{_where_the_result_is(samples)} "
            "Register a plan for the next round and freeze under it; that look will be adaptive.",
            code="plan-looks-used",
        )
    limit = budget(study, samples)
    if limit is not None and len(scored) >= limit:
        raise RefusedError(
            4,
            f"the samples of {samples.name!r} have used their budget of {count(limit, 'look')}. Seal new samples.",
            code="set-budget-used",
        )


def _reserve_is_used(study: Study, reserve: SampleSet, lineup: Lineup | None = None) -> bool:
    """True if a reserve has disclosed anything. What cannot have shaped the models of ``lineup`` does not count."""
    own = {step.hash for look in reserve.looks if look.lineup == lineup for step in look.steps}
    moments = [event.disclosed_after for event in study.history(reserve) if event.key not in own]
    first = min((moment for moment in moments if moment is not None), default=None)
    if first is None:
        return False
    request = lineup.plan.request if lineup else None
    if request and request.offer.data.terms.embargo:  # the entries of an embargo are one disclosure
        return first <= request.seq
    return True


def may_reserve(samples: SampleSet, reserve: payloads.SetSealed) -> None:
    """Refuse a reserve unless the entry of ``samples`` announced it."""
    if not samples.awaits_its_reserve or reserve.split != samples.data.split:
        raise RefusedError(
            4, f"{samples.name!r} was not sealed with this reserve, or has one already.", code="reserve-not-announced"
        )


def offered_looks(samples: SampleSet) -> int | None:
    """Return the looks that a site's offer allows this author, if it says. They take the place of a plan's."""
    if samples.custodian and samples.offer_terms:
        return samples.offer_terms.looks
    return None


def _where_the_result_is(samples: SampleSet, freeze: Freeze | None = None) -> str:
    """A sentence on how to get the latest result from a set, or that of one model."""
    for look in reversed(samples.looks):
        if (
            look.result
            and not look.rescores
            and (freeze is None or freeze.identity in [each.identity for each in look.lineup.freezes])
        ):
            return (
                f"`ledger show {look.id}` gives the result, as does ledger.result_of(project, {look.id!r}) in Python."
            )
    return "`ledger report` shows the result."


def _how_to_rescore(samples: SampleSet, freeze: Freeze) -> str:
    source = source_of_calls(samples, freeze)
    if not source:
        return ""
    return f" For other figures from the same calls, run `ledger rescore {source.id}`."


def source_of_calls(samples: SampleSet, freeze: Freeze, rescored: Look | None = None) -> Look | None:
    """Return the look whose stored calls stand for a freeze at a set, or None if the freeze must run.

    A model runs once on sealed samples. So its calls serve again where it is a later look's baseline, and in a
    rescoring. There, the calls of the ``rescored`` look itself come first.
    """
    if rescored is None and not samples.sealed:
        return None
    sources = [look for look in samples.looks if look.first_result and not look.rescores]
    if rescored:
        sources.insert(0, rescored)
    for look in sources:
        if any(each.identity == freeze.identity for each in look.lineup.freezes):
            return look
    return None


def stored_commit(source: Look, freeze: Freeze) -> payloads.CallsCommitted:
    """Return the entry in which a ``source_of_calls`` committed those of ``freeze``, under whatever name."""
    commits = (source.commit_of(each) for each in source.lineup.freezes if each.identity == freeze.identity)
    return next(commit.data for commit in commits if commit)


def has_its_freezes(study: Study, plan: PlanVersion) -> None:
    """Refuse a look under a plan until every freeze of its ``models`` has been made."""
    missing = study.unfrozen(plan)
    if missing:
        raise RefusedError(
            3,
            f"the models of the plan {plan.name!r} look together, and there is no freeze named {some(missing, 12)}. "
            "Make each with `ledger freeze` and --name, or amend the plan. Nothing was spent.",
            code="freeze-missing",
        )


def can_look(study: Study, samples: SampleSet, lineup: Lineup) -> bool:
    """Return True unless ``may_look`` would refuse."""
    try:
        may_look(study, samples, lineup)
    except RefusedError:
        return False
    return True


def candidates(study: Study, samples: SampleSet) -> Iterator[Lineup]:
    """Yield whatever could look next, latest first: the ``models`` of a plan, or a freeze under its unchanged plan."""
    ready = (plan for plan in reversed(study.current_plans()) if plan.terms.models and not study.unfrozen(plan))
    yield from (lineup for lineup in map(study.lineup, ready) if can_look(study, samples, lineup))
    for freeze in reversed(study.freezes):
        latest = study.plan(freeze.plan.name).data
        is_current = (latest.text, latest.scorer) == (freeze.plan.data.text, freeze.plan.data.scorer)
        if is_current and can_look(study, samples, Lineup.of_freeze(freeze)):
            yield Lineup.of_freeze(freeze)


def looks_left(study: Study, plan: PlanVersion) -> int:
    """Return how many more looks a plan allows, at the sealed set where it has used fewest. Rounds count as one."""
    covered = [samples for samples in study.all_sets if samples.sealed and plan.covers(samples)]
    left = []
    for samples in covered:
        scored = scored_looks(study.history(samples))
        offered = offered_looks(samples)
        if offered:
            left.append(offered - len(scored))
        elif samples.reserve:
            left.append(1)
        elif samples.reserve_of:
            left.append(0 if _reserve_is_used(study, samples) else 1)
        else:
            left.append(plan.terms.looks - sum(event.plan == plan.name for event in scored))
    return max(max(left, default=plan.terms.looks), 0)


def budget(study: Study, samples: SampleSet) -> int | None:
    """Return the most scored looks that a set may have, or None. Sealing it again does not lift the limit."""
    limits = [each.budget for each in study.kin(samples) if isinstance(each, SampleSet)]
    limits += [event.budget for event in study.history(samples) if event.sealed]
    return min((limit for limit in limits if limit is not None), default=None)


def once_key(look: Look) -> str | None:
    """Return a digest of a look's sealed samples and model, which no two results may share. None if not sealed."""
    if look.rescores or not look.set.sealed:
        return None
    return sha256_hex(f"{look.set.data.fingerprints} {look.freeze.identity}".encode())


def scored_looks(history: Sequence[Event]) -> list[Event]:
    """Return the events that are looks at sealed samples and gave a score, or will when an embargo ends."""
    return [event for event in history if event.sealed and (event.disclosed_after is not None or event.embargoed)]


# Rules 5 to 8: how a look is taken, and what it discloses


def next_number(study: Study, samples: SampleSet) -> int:
    """Return the number of a set's next look, which counts declared looks and those of other ledgers."""
    return sum(event.looks for event in study.history(samples))


def not_running(samples: SampleSet, running: bool) -> None:
    """Refuse to go on if a look at the set is ``running``."""
    if running:
        raise RefusedError(
            4, f"a look at {samples.name!r} is running. Wait for it to end; see `ledger status`.", code="look-running"
        )


def may_resume(look: Look) -> None:
    """Refuse to resume a look that has not failed."""
    if look.status != "failed":
        raise RefusedError(
            5, f"look {look.id} is {look.status}; only a look that failed can be resumed.", code="look-not-failed"
        )
    if look.corrections < len(look.set.corrections):
        raise RefusedError(
            5,
            f"the set has been corrected since look {look.id} began. Leave out --resume.",
            code="set-corrected-since-look",
        )


def rehearsal_sets(study: Study, samples: SampleSet) -> list[SampleSet]:
    """Return the open sets on which a model can be tried before its look. An open set's look needs none."""
    if not samples.sealed:
        return []
    alike = [each for each in study.sets if (each.data.layout == "rows") == (samples.data.layout == "rows")]
    return [each for each in alike if not each.was_sealed]


def sandbox_as_planned(samples: SampleSet, plan: PlanVersion, sandboxed: bool) -> None:
    """Refuse a look outside a sandbox if its plan requires one."""
    if plan.covers(samples) and plan.terms.sandbox and not sandboxed:
        raise RefusedError(
            3,
            f"the plan {plan.name!r} requires the sandbox. Leave out --no-sandbox, and look on a machine that "
            "has one: Linux or macOS.",
            code="sandbox-required",
        )


def may_attempt(study: Study, samples: SampleSet, lineup: Lineup, attempt: payloads.Attempt) -> None:
    """Refuse to begin or resume a look unless rules 3 to 7 allow it."""
    may_look(study, samples, lineup)
    not_running(samples, any(look.status == "unfinished" for look in samples.looks))
    if lineup.has_code:
        sandbox_as_planned(samples, lineup.plan, attempt.sandbox is not None)
    accepted = attempt.accepted
    if accepted:
        nothing_changed(lineup.freezes[0], [], accepted.changes, accepted.reason)
    will_run = any(freeze.data.runs and not source_of_calls(samples, freeze) for freeze in lineup.freezes)
    if will_run and rehearsal_sets(study, samples) and not (attempt.rehearsed_on or lineup.plan.request):
        raise RefusedError(
            6, "the frozen model must first be rehearsed on an open set. Run the command again.", code="not-rehearsed"
        )


def inputs_were_given(study: Study, samples: SampleSet) -> bool:
    """Return True if the inputs of some of a set's samples have been given out, in any ledger."""
    return any(event.what == "inputs" for event in study.history(samples))


def unfinished(look: Look) -> Look:
    """Return ``look``, or refuse if it has ended."""
    if look.status != "unfinished":
        raise RefusedError(5, f"look {look.id} has ended.", code="look-ended")
    return look


def may_end(look: Look) -> Look:
    """Return ``look``, or refuse to give it a result or a failure: it has ended, or its embargo has not."""
    if look.status != "embargoed":
        return unfinished(look)
    if not look.closing:
        no_embargo(look.set, "no entry is scored")
    return look


def no_embargo(samples: SampleSet, consequence: str) -> None:
    """Refuse a step that could disclose something of a set, or change it, while its entries wait (rule 16)."""
    if samples.under_embargo:
        raise RefusedError(
            16,
            f"{samples.name!r} is under an embargo, so {consequence} until `ledger close {samples.name}` has ended.",
            code="under-embargo",
        )


def may_read_log(look: Look) -> None:
    """Refuse to show what a model printed at a sealed set, unless the look failed."""
    look.set.require_held_here()
    no_embargo(look.set, "no log is read")
    if look.set.sealed and look.status != "failed":
        raise RefusedError(
            8,
            f"the model's output from look {look.id} stays encrypted until `ledger release {look.set.name}`.",
            code="log-sealed",
        )


def log_discloses(look: Look) -> bool:
    """True if reading this look's whole log counts as a result. A model can print the sealed samples into it."""
    return look.set.sealed


def may_open(samples: SampleSet) -> None:
    """Refuse to give out a set's single samples, labels or calls while it is sealed."""
    samples.require_held_here()
    if samples.sealed:
        raise RefusedError(
            8,
            f"the samples, labels and predictions of {samples.name!r} stay encrypted until "
            f"`ledger release {samples.name}`, which ends its use as a test set.",
            code="set-sealed",
        )


def may_release(samples: SampleSet) -> None:
    """Refuse to release a set that is not sealed, or that has an unfinished look."""
    if not samples.sealed:
        raise InputError(
            f"the set {samples.name!r} is {samples.state}, so there is nothing to release.", code="set-not-sealed"
        )
    no_embargo(samples, "it cannot be released")
    not_running(samples, any(look.status == "unfinished" for look in samples.looks))


def release_warnings(study: Study, samples: SampleSet) -> list[str]:
    """Say what would be lost by releasing a set now.

    Returns:
        A sentence for each loss. With none, the set has served its purpose and ``release`` need not ask.
    """
    warnings = []
    if not any(look.result for look in samples.looks):
        warnings.append(f"The set {samples.name!r} has given no result yet.")
    failed = [look for look in samples.looks if look.status == "failed" and not look.rescores]
    failed = [look for look in failed if can_look(study, samples, look.lineup)]
    tried = {freeze for look in failed for freeze in look.lineup.freezes}
    able = {freeze for lineup in candidates(study, samples) for freeze in lineup.freezes}
    able.update(freeze for freeze in study.freezes if can_look(study, samples, Lineup.of_freeze(freeze)))
    waiting = [each.name for each in study.freezes if each in able - tried]
    if waiting:
        warnings.append(
            f"{count(len(waiting), 'freeze still waits', 'freezes still wait')} for a look: {some(waiting)}."
        )
    if failed:
        warnings.append(f"{count(len(failed), 'failed look')} could be resumed: {some([each.id for each in failed])}.")
    return warnings


# Rule 9: sealed samples are unseen


def unseen(same: Sequence[str], doubtful: Sequence[str], reason: str | None, way_out: str) -> None:
    """Refuse an overlap between sealed samples and samples that were used.

    Args:
        same: A description of each identical sample. No reason can excuse these.
        doubtful: A description of each shared group or look-alike sample.
        reason: The author's reason for accepting the doubtful ones, if any.
        way_out: The advice that ends the message.
    """
    findings = list(same)
    if not (reason or "").strip():
        findings += doubtful
    if findings:
        listed = "".join(f"\n  {finding}" for finding in findings)
        raise RefusedError(9, f"sealed samples must be unseen, and these overlap.{listed}\n{way_out}", code="overlap")


def groups_are_told_apart(questions: Sequence[str], same_groups: bool | None) -> None:
    """Refuse to guess whether equal names mean the same groups. ``questions`` describes each doubtful match."""
    if questions and same_groups is None:
        listed = "".join(f"\n  {question}" for question in questions)
        raise RefusedError(
            9,
            f"sealed sets that share groups share their history. Are these the same patients or slides?{listed}\n"
            "If they are, add --same-groups. If only their names are the same, add --other-groups, which reports "
            "will show. Nothing was sealed.",
            code="groups-shared",
        )


# Rule 12: no look is left out


def not_behind(entries: Sequence[Entry], remembered: Sequence[Entry]) -> None:
    """Raise ``VerificationError`` unless ``entries`` begin with all of ``remembered``, the keeper's copy."""
    for ours, theirs in zip(entries, remembered, strict=False):
        if ours.hash != theirs.hash:
            raise VerificationError(
                f"entry {ours.seq} is not the one that the keeper signed in its place, so two copies of this ledger "
                "were added to. `ledger recover` counts the looks of both, and says how to go on.",
                code="entry-differs-from-keeper",
            )
    missing = len(remembered) - len(entries)
    if missing > 0:
        raise VerificationError(
            f"the keeper knows {count(missing, 'entry', 'entries')} that this ledger.db lacks, from entry "
            f"{len(entries)} on, so it is an older copy. Run `ledger recover` to bring them back.",
            code="ledger-is-older",
        )


def copy_hides_nothing(lacks_news: bool) -> None:
    """Raise ``VerificationError`` if a copy of a ledger lacks a later use of its samples elsewhere."""
    if lacks_news:
        raise VerificationError(
            "this ledger.db is a copy, and the keeper knows of later use of its samples in another ledger. "
            "Use the original, or run `ledger recover` here to carry on with this one.",
            code="ledger-is-a-copy",
        )


# Whether a result is one that its set could have given. Every append and ``verify`` ask this.


def check_result(study: Study, look: Look, data: payloads.LookScored) -> None:
    """Refuse ``data`` as the result of ``look``, the next entry of ``study``, unless it could be true.

    Raises:
        VerificationError: Naming the first count that does not fit the set, its earlier results or the other counts.
    """
    try:
        fault = next(_faults(study, look, data), None)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        fault = "its counts are incomplete"
    if fault:
        raise VerificationError(
            f"the set {look.set.name!r} could not have given this result: {fault}.", code="impossible-result"
        )


def _faults(study: Study, look: Look, data: payloads.LookScored) -> Iterator[str]:
    declared = [name for freeze in look.lineup.freezes for name in freeze.data.classes or ()]
    known = [*declared, *(name for each in (*study.sets, look.set) for name in each.classes)]
    known += [name for each in look.set.looks for name in each.set_then.classes]  # calls made before a correction
    if look.request:
        known += look.request.header.data.classes
    if set(data.others) != set(list(look.lineup.models)[1:]):
        yield "its models are not those of its plan"
    scoreboard = look.scoreboard_of(data)
    for place, (name, result) in enumerate(scoreboard.results.items()):
        earlier = look.set.scores if place == 0 else {}  # only the primary model is compared with earlier looks
        yield from result.faults(known, earlier)
        if set(result.data.against) != {other for first, other in scoreboard.pairs if first == name}:
            yield "it does not compare the models that its plan does"
        for other in result.data.against:
            yield from plausibility.faults_of_differences(result.data, other, scoreboard.results[other].data)

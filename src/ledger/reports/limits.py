"""What the ledger could not check, and every exception to the protocol that was taken.

Each kind is one row of ``LIMITS``: a test, and the words for it. Every part of a report that mentions a limit reads
that table, so a new row appears in them all.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from ledger._util.text import count, some
from ledger.findings.claims import is_end_that_ignores_groups
from ledger.findings.results import (
    IGNORES_EARLIER_LOOKS,
    SAW_THE_TARGET,
    LookResult,
    measure_of,
    rescoring_in_words,
    reuse_in_words,
)
from ledger.protocol import payloads, rescoring, standings
from ledger.protocol.records import Look, PlanVersion
from ledger.protocol.study import Study
from ledger.reports.content import Content, SetHistory
from ledger.scoring.tasks.classification.score import Score

_PROMISE = (
    "On one account, the ledger stops accidents and shortcuts, and makes anything else a deliberate act against the "
    "keeper, the store that holds its keys. Someone who reads the keeper's key can decrypt a sealed set. Someone who "
    "starts another keeper leaves its memory behind. Nothing can prove that a person never opened a copy of public "
    "data. Rewriting history is exposed by a checkpoint held elsewhere."
)
_HELD_PROMISE = (
    "An author who never had a custodian's data cannot open it, look twice or hide a look without that custodian's "
    "help. Each receipt is signed with the custodian's key, and counts every other look at the set. The ledger cannot "
    "prove whose key that is, that the custodian is independent, or that the author had no copy from elsewhere."
)
READERS = {"people": "readers who were people", "models": "readers that were models"}
IGNORES_GROUPS = "Wilson's interval, which ignores groups, because the plan was registered when that was the rule"
_SANDBOXES = {"bubblewrap": "bubblewrap", "landlock": "Landlock", "seatbelt": "Seatbelt"}
_NAMED = 3
"""How many looks or models the methods paragraph names before it counts the rest."""

_Found = Iterator[tuple[str, ...]]


class Limit(NamedTuple):
    """One kind of limit or exception. Each text may be empty, and is then left out where it would have stood."""

    of: Literal["look", "set", "test set", "study"]
    """What ``test`` takes: a ``LookResult``, the ``SetHistory`` of any set or of a test set, or the ``Content``."""
    test: Callable[[Any], object]
    """Gives something true if the limit applies. Or it yields a tuple for each case, to fill in ``{0}``, ``{1}``..."""
    short: str = ""
    """A few words, for a methods paragraph that is running out of room. A test checks that all of them fit."""
    clause: str = ""
    """For a methods paragraph that has room, and for the first screen."""
    long: str = ""
    """A sentence for the list of limits, and for a look's own section. It may name the ``{looks}`` or the ``{set}``."""
    is_prominent: bool = False
    """True if the first screen shows it."""

    def cases(self, subject: LookResult | SetHistory | Content) -> list[tuple[str, ...]]:
        """Return the words that fill in the texts, for each different way in which the limit applies."""
        found = self.test(subject)
        if isinstance(found, Iterator):
            return list(dict.fromkeys(found))
        return [()] if found else []


class Said(NamedTuple):
    """One thing for the methods paragraph to say, at two lengths. Either may be empty."""

    full: str
    brief: str = ""
    is_essential: bool = False
    """True if it is shortened only after all the others."""


# What each part of a report says


def caveats(content: Content) -> list[str]:
    """Return a sentence for each thing that the ledger could not check, and for each exception that was taken."""
    found = [sentence for history in content.sets for sentence in of_set(history)]
    by_sentence: dict[str, tuple[Limit, tuple[str, ...], set[Look]]] = {}
    for limit, case, looks in _among_looks(content.looks):  # cases that differ only in what is not said are one
        by_sentence.setdefault(limit.long.format(*case, looks=""), (limit, case, set()))[2].update(looks)
    for limit, case, affected in by_sentence.values():
        looks = sorted(affected, key=lambda look: look.seq)
        found.append(limit.long.format(*case, looks=_looks_named(looks, _in_runs(looks))))
    found += [limit.long.format(*case) for limit, case in _applying(content, "study")]
    return list(filter(None, found))


def of_set(history: SetHistory, *, only_prominent: bool = False) -> Iterator[str]:
    """Yield a sentence for each limit of one set."""
    for limit, case in _of_set(history):
        if limit.long and (limit.is_prominent or not only_prominent):
            yield limit.long.format(*case, set=f"“{history.samples.name}”")


def of_look(result: LookResult) -> list[str]:
    """Return a sentence for each limit of one look, for that look's own section."""
    return [limit.long.format(*case, looks="this look") for limit, case in _applying(result, "look") if limit.long]


def on_first_screen(history: SetHistory) -> list[str]:
    """Return a clause for each prominent limit of a test set, and of the looks that it had while it was sealed."""
    results = [each for each in history.results if each.look.sealed]
    name = f"“{history.samples.name}”"
    looks_by_clause: dict[str, dict[Look, None]] = {}
    for limit, case, looks in _among_looks(results):
        if limit.is_prominent:
            looks_by_clause.setdefault(limit.clause.format(*case, set=name), {}).update(dict.fromkeys(looks))
    found = []
    for clause, affected in looks_by_clause.items():
        # The clause stands beside the main result, and would be taken to describe it.
        if history.main_result and history.main_result.look not in affected:
            others = "another evaluation" if len(affected) == 1 else count(len(affected), "other evaluation")
            found.append(f"in {others}, {clause}")
        else:
            found.append(clause)
    found += [limit.clause.format(*case, set=name) for limit, case in _of_set(history) if limit.is_prominent]
    return list(dict.fromkeys(found))


def exceptions(content: Content) -> list[Said]:
    """Return a clause for each kind of exception, for the methods paragraph. No brief form grows with the study."""
    found = []
    for history in content.test_sets:
        for limit, case in _of_set(history):
            found.append(Said(limit.clause.format(*case, set=f"“{history.samples.name}”"), limit.short))
    results = [result for history in content.test_sets or content.sets for result in history.results]
    looks_by_clause: dict[Said, dict[Look, None]] = {}
    for limit, case, looks in _among_looks(results):
        if limit.clause:
            looks_by_clause.setdefault(Said(limit.clause.format(*case), limit.short), {}).update(dict.fromkeys(looks))
    for said, affected in looks_by_clause.items():
        names = [look.label if len(content.test_sets) == 1 else look.id for look in affected]
        if len(affected) == len(results):
            found.append(said)
        else:
            found.append(Said(f"{said.full} ({_looks_named(names, some(names, _NAMED))})", said.brief))
    found += [Said(limit.clause.format(*case), limit.short) for limit, case in _applying(content, "study")]
    return [said for said in dict.fromkeys(found) if said.full]


def never_scored(content: Content) -> str:
    """Return a sentence that names each freeze with no score. There must be at least one."""
    return _NEVER_SCORED.long.format(*_NEVER_SCORED.cases(content)[0])


def promise(content: Content) -> str:
    """Return what the ledger can and cannot stop, which depends on who held the test sets."""
    if not content.held_sets:
        return _PROMISE
    if content.held_sets == content.test_sets:
        return _HELD_PROMISE
    return f"{_HELD_PROMISE} Less holds for the sets that this ledger sealed itself. {_PROMISE}"


def _applying(subject: LookResult | SetHistory | Content, *kinds: str) -> list[tuple[Limit, tuple[str, ...]]]:
    return [(limit, case) for limit in LIMITS if limit.of in kinds for case in limit.cases(subject)]


def _of_set(history: SetHistory) -> list[tuple[Limit, tuple[str, ...]]]:
    if history.samples.was_sealed:
        return _applying(history, "set", "test set")
    return _applying(history, "set")


def _among_looks(results: Sequence[LookResult]) -> Iterator[tuple[Limit, tuple[str, ...], list[Look]]]:
    """Each case of each limit, with all the looks that have it."""
    for limit in LIMITS:
        if limit.of != "look":
            continue
        looks: dict[tuple[str, ...], list[Look]] = {}
        for result in results:
            for case in limit.cases(result):
                looks.setdefault(case, []).append(result.look)
        for case, affected in looks.items():
            yield limit, case, affected


def _in_runs(looks: Sequence[Look]) -> str:
    """The ids of some looks, with a long run of numbers as in ``sealed:1 to sealed:49``."""
    runs: list[list[Look]] = []
    for look in looks:
        last = runs[-1][-1] if runs else None
        if last and last.set is look.set and last.number + 1 == look.number and not (last.rescores or look.rescores):
            runs[-1].append(look)
        else:
            runs.append([look])
    names = []
    for run in runs:
        if len(run) > _NAMED:
            names.append(f"{run[0].id} to {run[-1].id}")
        else:
            names += [look.id for look in run]
    return listed(names)


def _looks_named(looks: Sequence[object], names: str) -> str:
    return f"look {names}" if len(looks) == 1 else f"looks {names}"


def listed(items: Sequence[str]) -> str:
    """Return the items as in ``a, b and c``."""
    if len(items) > 1:
        return f"{', '.join(items[:-1])} and {items[-1]}"
    return "".join(items)


def sandboxes(results: Sequence[LookResult]) -> str:
    """Return the names of the sandboxes that these looks ran in, as in ``bubblewrap and Landlock``."""
    used = {name for result in results for name in result.checks.sandboxes}
    return listed([words for name, words in _SANDBOXES.items() if name in used])


def _overlap_in_words(accepted: payloads.AcceptedOverlap) -> str:
    """Return an accepted overlap as in ``2 shared groups, with the reason “…”``."""
    kinds = {"shared group": accepted.groups, "look-alike sample": accepted.alike}
    shared = [count(number, kind) for kind, number in kinds.items() if number]
    return f"{listed(shared) or 'an overlap'}, with the reason “{accepted.reason}”"


# The tests that need more than a line


def _readers(history: SetHistory) -> _Found:
    samples = history.samples
    readers = READERS.get(samples.data.labelled_by)
    if readers and (samples.was_sealed or history.results):
        is_accuracy = measure_of(samples) == "agreement"
        yield readers, "are agreement, not accuracy" if is_accuracy else "measure agreement with them"


def _earlier_use(stated: str) -> Callable[[SetHistory], _Found]:
    def test(history: SetHistory) -> _Found:
        if (history.samples.earlier_use or "unstated") == stated:
            yield (history.holder,)

    return test


def _declared_looks(history: SetHistory) -> _Found:
    declared = history.tally["declared"]
    if declared:
        yield history.holder, count(declared, "look"), count(declared, "declared look")


def _looks_elsewhere(history: SetHistory) -> _Found:
    if history.tally["elsewhere"] and not history.samples.custodian:
        yield (count(history.tally["elsewhere"], "look was", "looks were"),)


def _ungrouped_samples(history: SetHistory) -> _Found:
    data = history.samples.data
    if data.groups is not None and data.ungrouped:
        yield (count(data.ungrouped, "sample"),)


def _shared_groups(history: SetHistory) -> _Found:
    for other in history.sharing_groups:
        yield count(history.samples.shared_groups(other), "group"), f"the set “{other.name}”"
    if any(event.groups for event in history.carried):
        yield "groups", "a sealed set of another ledger"


def _late_corrections(history: SetHistory) -> _Found:
    for correction in history.late_corrections:
        yield rescoring.in_words(history.samples, correction), history.holder, correction.data.reason or ""


def _release(history: SetHistory) -> _Found:
    if history.samples.release:
        yield (history.samples.release.time[:10],)


def _missing_receipts(history: SetHistory) -> _Found:
    awaited = history.awaited
    if awaited:
        yield count(len(awaited), "request has", "requests have"), some(awaited, _NAMED), listed(awaited)


def _models_checked_by(result: LookResult, how: str | None) -> list[str]:
    if not result.look.sealed:
        return []
    return [f"“{name}”" for name, each in result.checks.overlap_checked_by.items() if each == how]


def _unchecked_overlap(*, of_all: bool) -> Callable[[LookResult], _Found]:
    def test(result: LookResult) -> _Found:
        look = result.look
        models = _models_checked_by(result, None)
        if models and (len(models) == len(look.lineup.models)) == of_all:
            reason = "no training data were declared"
            if look.receipt or look.request:
                reason += ", or the request left out their fingerprints"
            yield reason, some(models, _NAMED)

    return test


def _unchecked_groups(result: LookResult) -> _Found:
    models = _models_checked_by(result, "samples")
    if len(models) == len(result.look.lineup.models):
        yield ("",)
    elif models:
        yield (f" for {some(models, _NAMED)}",)


def _accepted_overlap(result: LookResult) -> _Found:
    if result.look.sealed:
        yield from ((_overlap_in_words(accepted),) for accepted in result.checks.accepted_overlap)


def _training_samples(result: LookResult) -> _Found:
    if result.checks.trained_on_samples:
        yield (count(result.checks.trained_on_samples, "sample"),)


def _network(result: LookResult) -> _Found:
    if result.checks.network:
        yield (listed([f"“{name}”" for name in result.checks.network]),)


def _not_run(*, of_columns: bool) -> Callable[[LookResult], _Found]:
    def test(result: LookResult) -> _Found:
        freezes = result.look.lineup.freezes
        meant = [each for each in freezes if (each.data.columns if of_columns else each.data.calls)]
        if meant:
            whose = "" if meant == freezes else f" for {some([f'“{each.name}”' for each in meant], _NAMED)}"
            columns = dict.fromkeys(f"“{name}”" for each in meant for name in each.data.columns.values())
            yield whose, some(list(columns), _NAMED)

    return test


def _edited_files(result: LookResult) -> _Found:
    if result.checks.as_frozen:
        yield ("; ".join(result.checks.as_frozen),)


def _log_reads(result: LookResult) -> _Found:
    reads = result.look.steps_of(payloads.LogRead)
    if reads:
        counted = ", and reading it counted as a result" if any(read.data.discloses for read in reads) else ""
        yield count(len(reads), "time"), counted


def _scorer(result: LookResult) -> _Found:
    if result.score and result.look.scoring.figures:
        yield (_whose_scorer(result.study, result.look),)


def _whose_scorer(study: Study, look: Look) -> str:
    is_offered = bool(look.request and not look.request.data.own_scorer)
    scorer = look.lineup.plan.data.scorer
    for submission in study.submissions:
        offered = submission.site.offer.data.terms.scorer
        if submission.look is look and scorer and offered:
            is_offered = {file.sha256 for file in scorer.snapshot.files.values()} == set(offered.files.values())
    return "custodian's" if is_offered else "author's own"


def _mended_plan(study: Study, look: Look) -> PlanVersion | None:
    """The version of the plan whose scorer gave a look's figures, if the look's own had failed."""
    if look.result and look.resumptions and look.resumptions[-1].data.scorer:
        return study.cited(PlanVersion, look.resumptions[-1].data.scorer)
    return None


def _mended_scorer(result: LookResult) -> _Found:
    plan = _mended_plan(result.study, result.look)
    if plan:
        yield plan.name, str(plan.version)


def _counts_unknown_calls(result: LookResult) -> bool:
    met = any(isinstance(score, Score) and score.invalid for score in result.models.values())
    return met or (bool(result.score) and result.look.terms.invalid == "wrong")


def _rescoring(result: LookResult) -> _Found:
    if result.look.rescores:
        yield result.look.id, rescoring_in_words(result.look)


def _accepted_for_records(content: Content) -> _Found:
    study = content.study
    occasions = [(f"For the set “{samples.name}”", samples.data.accepted) for samples in study.sets]
    occasions += [(f"For the freeze “{freeze.name}”", freeze.data.accepted) for freeze in study.freezes]
    for samples in study.sets:
        if samples.release:
            occasions.append((f"In releasing “{samples.name}”", samples.release.data.accepted))
    yield from ((occasion, _overlap_in_words(accepted)) for occasion, accepted in occasions if accepted)


def _scorers_used(content: Content) -> _Found:
    for look in content.study.looks:
        plan = _mended_plan(content.study, look) or look.lineup.plan
        if look.result and look.scoring.figures and plan.data.scorer:
            whose = _whose_scorer(content.study, look)
            yield whose, plan.terms.scorer or "", plan.data.scorer.digest[:12], listed(plan.terms.figures)


def _unscored(content: Content) -> _Found:
    names = [f"“{freeze.name}”" for freeze in content.unscored]
    if names:
        where = " on a test set" if content.test_sets else ""
        models = count(len(names), "registered model was", "registered models were")
        of_all = f"{count(len(content.study.freezes), 'registered model')}, {count(len(names), 'was', 'were')}"
        yield where, models, some(names, _NAMED), of_all, listed(names)


def _amendments(content: Content) -> _Found:
    amendments = [plan for plan in content.study.plans if plan.data.amends]
    if amendments:
        late = sum(bool(plan.data.disclosed) or content.follows_a_result_elsewhere(plan) for plan in amendments)
        yield count(len(amendments), "amendment"), f"{late:,}"


def _intervals_ignoring_groups(content: Content) -> _Found:
    names = []
    for hypothesis in content.hypotheses:
        for source, _ in hypothesis.tests:
            if any(is_end_that_ignores_groups(source, condition.metric) for condition in hypothesis.prediction.when):
                names.append(hypothesis.id)
    names += [claim.id for claim in content.claims if claim.ignores_groups]
    if names:
        yield (listed(list(dict.fromkeys(names))),)


def _unfinished_analyses(content: Content) -> _Found:
    unfinished = [analysis.id for analysis in content.study.analyses if analysis.status != "done"]
    if unfinished:
        yield (listed(unfinished),)


def _late_analysis_code(content: Content) -> _Found:
    study = content.study
    late = [analysis.id for analysis in study.analyses if standings.code_followed_a_result(study, analysis)]
    if late:
        yield (listed(late),)


def _clock(*, dated: bool) -> Callable[[Content], _Found]:
    def test(content: Content) -> _Found:
        if bool(content.timestamps) == dated:
            yield (content.owner,)

    return test


# The table

_NEVER_SCORED = Limit("study", _unscored, "unscored models", "{1} never scored{0}: {2}", "Of {3} never scored{0}: {4}.")

LIMITS = (
    Limit(
        "set",
        _readers,
        "readers' labels",
        "labels came from {0}, so results are agreement",
        "Set {set}: the labels are the opinions of {0}, so figures {1}.",
    ),
    Limit(
        "test set",
        lambda history: history.originals_kept,
        "originals were kept",
        "readable originals were kept",
        "Set {set}: readable originals were kept outside the keeper, and the ledger cannot tell whether they were "
        "opened.",
    ),
    Limit(
        "test set",
        _earlier_use("none"),
        long="Set {set}: that the samples had not been used before sealing is the {0}'s statement.",
    ),
    Limit(
        "test set",
        _earlier_use("used"),
        "samples used before",
        "the {0} stated that the samples had been used before",
        "Set {set}: the {0} stated that the samples had been used before.",
    ),
    Limit(
        "test set",
        _earlier_use("unstated"),
        "earlier use unstated",
        "the {0} did not state whether the samples had been used before",
        "Set {set}: the {0} did not state whether the samples had been used before.",
    ),
    Limit(
        "test set",
        _declared_looks,
        "unrecorded looks",
        "the {0} declared {1} outside the ledger",
        "Set {set}: the {2} and what came of them are the {0}'s statement.",
    ),
    Limit("test set", _looks_elsewhere, "looks elsewhere", "{0} in another set or ledger"),
    Limit(
        "test set",
        lambda history: any(event.what == "retirement" for event in history.carried),
        long="Set {set}: these samples were retired from an earlier ledger, after which the instrument would read "
        "them.",
    ),
    Limit(
        "test set",
        lambda history: history.samples.data.groups is None,
        long="Set {set}: with no groups, shared patients or slides were not checked, and samples count as independent.",
    ),
    Limit(
        "test set",
        _ungrouped_samples,
        long="Set {set}: {0} had no group, so their patients or slides were not checked.",
    ),
    Limit(
        "test set",
        lambda history: ((reason,) for reason in history.why_no_interval),
        long="Set {set}: there is no interval, since {0}. Other patients or slides may give quite another figure.",
    ),
    Limit("test set", _shared_groups, "shared groups", "{set} shares {0} with {1}"),
    Limit(
        "set",
        lambda history: ((count(each.groups, "group"),) for each in history.samples.group_shares if not each.same),
        "namesake groups",
        "the author states that another set's groups share only their names",
        "The author states that {set} and another sealed set have only the names of {0} in common, so the two do not "
        "share their history.",
        is_prominent=True,
    ),
    Limit(
        "set",
        _late_corrections,
        "corrected data",
        "{set} was corrected after a result ({0})",
        "After a result, the {1} corrected {set} ({0}), with the reason “{2}”.",
        is_prominent=True,
    ),
    Limit("test set", _release, "set released", "{set} was released on {0}"),
    Limit(
        "test set",
        _missing_receipts,
        "missing receipts",
        "{0} no receipt ({1})",
        "There is no receipt for {2}, made for {set}. The author may know a result that this report lacks: ask the "
        "custodian.",
    ),
    Limit(
        "look",
        _accepted_overlap,
        "accepted overlap",
        "the author accepted {0}",
        "Overlap was accepted for {looks}: {0}.",
        is_prominent=True,
    ),
    Limit(
        "look",
        _unchecked_overlap(of_all=True),
        "overlap not checked",
        "overlap with the training data was not checked",
        "Training overlap was not checked for {looks}: {0}.",
    ),
    Limit(
        "look",
        _unchecked_overlap(of_all=False),
        "some overlap unchecked",
        "overlap with training data was not checked for {1}",
        "Training overlap was not checked for {1} in {looks}: {0}.",
    ),
    Limit(
        "look",
        _unchecked_groups,
        "groups not checked",
        "shared groups could not be checked{0}",
        "Shared groups were not checked{0} in {looks}: not every training and sealed sample had a group.",
    ),
    Limit("look", _training_samples, long="The model of {looks} was trained on {0} of that set."),
    Limit(
        "look",
        _network,
        "samples left the machine, model not frozen",
        "samples left the machine for a hosted model, which could itself have changed",
        "In {looks}, {0} could use the network: samples left the machine, and the model itself was not frozen, only "
        "the code that calls it.",
        is_prominent=True,
    ),
    Limit(
        "look",
        lambda result: result.checks.scorer_network,
        "targets left the machine, judge not frozen",
        "targets left the machine for a hosted judge, which could itself have changed",
        "In {looks}, the scorer could use the network: targets left the machine, and its judge was not frozen.",
        is_prominent=True,
    ),
    Limit(
        "look",
        _not_run(of_columns=True),
        "no model run",
        "no model was frozen or run{0}, as the predictions were read from the data ({1})",
        "No model was frozen or run{0} in {looks}: the predictions were read from the data ({1}). The ledger cannot "
        "tell whether they were recorded without knowledge of the outcomes.",
        is_prominent=True,
    ),
    Limit(
        "look",
        _not_run(of_columns=False),
        "no model run",
        "no model was frozen or run{0}, as the predictions were supplied in a file",
        "No model was frozen or run{0} in {looks}: the predictions were supplied in a file. The ledger cannot tell "
        "how they were made.",
        is_prominent=True,
    ),
    Limit(
        "look",
        lambda result: result.look.sealed and result.checks.inputs_given,
        "inputs given out",
        "the test inputs had been given out, without the outcomes",
        "The test inputs had been given out before {looks}, without the outcomes. Whoever had them could have fitted "
        "a model to them, or labelled them by hand.",
        is_prominent=True,
    ),
    Limit(
        "look", lambda result: result.look.status in ("failed", "unfinished"), "failed looks", "a run gave no result"
    ),
    Limit(
        "look",
        lambda result: result.ignores_earlier_looks,
        long="The intervals of {looks} " + IGNORES_EARLIER_LOOKS + ".",
    ),
    Limit(
        "look",
        lambda result: result.look.lineup.has_code and not result.checks.sandboxed,
        "runs outside the sandbox",
        "a model ran outside the sandbox",
        "The model was not sandboxed in {looks}, so it could have read other files or kept a copy of its inputs.",
        is_prominent=True,
    ),
    Limit(
        "look",
        lambda result: result.look.sealed and "landlock" in result.checks.sandboxes,
        long="The sandbox in {looks} was Landlock, which limits less than bubblewrap does.",
    ),
    Limit(
        "look",
        lambda result: result.look.sealed and "seatbelt" in result.checks.sandboxes,
        long="The sandbox in {looks} was that of macOS, Seatbelt, which limits less than bubblewrap does.",
    ),
    Limit(
        "look",
        lambda result: any(freeze.data.secrets for freeze in result.look.lineup.freezes),
        "unrecorded secrets",
        "a model was given secret variables, whose values were not recorded",
    ),
    Limit(
        "look",
        _edited_files,
        "edited working files",
        "files had changed, and the frozen copy was run",
        "The frozen copy ran, not the working files, in {looks}: {0}.",
    ),
    Limit(
        "look",
        lambda result: (("; ".join(each.changes), each.reason) for each in result.checks.accepted_versions),
        "changed packages",
        "the author accepted changed package versions",
        "For {looks}, the author accepted changed packages ({0}), with the reason “{1}”.",
        is_prominent=True,
    ),
    Limit(
        "look",
        _log_reads,
        "logs read",
        "the author read a model's log{1}",
        "The author read the model's log of {looks} ({0}) while the set was sealed. A log can show what the model saw.",
        is_prominent=True,
    ),
    Limit(
        "look",
        lambda result: result.look.scorer_disclosed,
        "a failed scorer",
        "a scorer saw the targets and gave no result",
        "At {looks}, the scorer saw the targets and gave no result. That counts as a disclosure, since a failure can "
        "depend on the targets.",
        is_prominent=True,
    ),
    Limit(
        "look",
        _mended_scorer,
        long="The figures of {looks} come from the mended scorer of plan {0}, version {1}, run on the calls that were "
        "committed before. The predictions are unchanged.",
    ),
    Limit("look", _scorer, "custom scoring", "the {0} scorer gave figures"),
    Limit(
        "look", _counts_unknown_calls, "unknown calls counted wrong", "calls that named no known class counted as wrong"
    ),
    Limit(
        "look",
        lambda result: ((sentence,) for sentence in reuse_in_words(result.look)),
        "reused calls",
        "a model's earlier calls were used again",
        "In {looks}, {0}",
    ),
    Limit("look", _rescoring, "rescorings", "calls were scored again after a result", "{0} is not a new look. {1}."),
    Limit(
        "look",
        lambda result: result.saw_the_target,
        "target among inputs",
        SAW_THE_TARGET,
        "The figures of {looks} may not be blind: " + SAW_THE_TARGET + ".",
        is_prominent=True,
    ),
    Limit(
        "study",
        lambda content: iter(content.site_keys.items()),
        long="Who the site “{0}” is: ask its custodian whether their key is {1}.",
    ),
    Limit("study", _accepted_for_records, long="{0}, the author accepted {1}."),
    Limit(
        "study",
        _scorers_used,
        long="The {0} scorer ({1}, SHA-256 {2}) gave {3}. It was frozen with the plan; the ledger cannot check "
        "its method.",
    ),
    _NEVER_SCORED,
    Limit("study", _amendments, "amended plans", "plans had {0}, {1} after a result was known"),
    Limit(
        "study",
        _intervals_ignoring_groups,
        "intervals ignoring groups",
        "some predictions or claims use Wilson's interval, which ignores groups",
        "In {0}, the interval is " + IGNORES_GROUPS + ". It may be much too narrow.",
    ),
    Limit(
        "study",
        _unfinished_analyses,
        long="An analysis that did not finish may still have shown its author a result: {0}.",
    ),
    Limit(
        "study",
        _late_analysis_code,
        long="The code, arguments or settings of {0} followed a result from the same data.",
    ),
    Limit(
        "study",
        lambda content: content.analyses,
        long="The figures of a logged analysis are those that its command wrote. The ledger did not score them.",
    ),
    Limit(
        "study",
        _clock(dated=True),
        long="Who signed each timestamp: that takes the authority's certificate, given to ledger verify. All other "
        "times are by the {0}'s clock.",
    ),
    Limit(
        "study",
        _clock(dated=False),
        long="Every time is by the {0}'s clock. The order of entries is signed, but none was dated independently.",
    ),
)

"""Where a study stands, and what to type next."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from ledger._util.blocks import Table, Text, as_html
from ledger._util.text import capitalised, count, some, when
from ledger._util.types import Json
from ledger.errors import InputError, RefusedError
from ledger.execution.snapshot import WorkingFiles
from ledger.findings import summaries
from ledger.findings.results import LookResult
from ledger.log import entries
from ledger.log.entries import now
from ledger.protocol import custody_rules, rescoring, rules
from ledger.protocol.custody_payloads import answer_in_words
from ledger.protocol.records import Lineup, PlanVersion, SampleSet
from ledger.protocol.study import Study
from ledger.scoring import presenter
from ledger.system import SYSTEM
from ledger.workflow.freezes import edits_since
from ledger.workflow.plans import check_testable, scorer_changes, text_changes
from ledger.workflow.project import Project

_FREEZE = "ledger freeze MODEL"
_REPORT = "ledger report -o CLAIMS.md"
_FINAL_REFUSALS = ("closed", "budget", "failures", "author")
_FAULTS_OF_A_FREEZE = (
    "freeze-needs-network",
    "freeze-too-large",
    "calls-column-not-offered",
    "too-many-files",
    "too-many-classes",
    "command-invalid",
)

_Step = tuple[str, str]
"""A command, and why it is next."""


@dataclass(frozen=True)
class Status:
    """Where a study stands, with the next command and ``why`` it is next."""

    study: Study
    next_step: str
    """A command to type."""
    why: str
    remarks: list[str] = field(default_factory=list)
    """What else needs the user's attention, a sentence or two each."""

    def __repr__(self) -> str:
        return f"<Status: looks {len(self.study.looks)}, remarks {len(self.remarks)}, next `{self.next_step}`>"

    def _repr_html_(self) -> str:
        rows = []
        for result in self.looks:
            score = presenter.in_brief(result.score) if result.score else ""
            rows.append([result.look.id, result.look.lineup.name, result.standing_in_words, score])
        blocks: list[Table | Text] = []
        if rows:
            blocks.append(Table(["Look", "Models", "Standing", "Result"], rows))
        blocks += map(Text, [*self.remarks, f"Next: {self.next_step}", self.why])
        return as_html(blocks)

    @property
    def looks(self) -> list[LookResult]:
        """Every look, scored or not, in order."""
        return [LookResult(self.study, look) for look in self.study.looks]

    def to_json(self) -> Json:
        """Return what ``ledger status --json`` prints."""
        study = self.study
        return {
            "ledger": study.id,
            "public_key": study.public_key.hex(),
            "entries": len(study.entries),
            "sets": [summaries.set_summary(study, samples) for samples in study.sets],
            "plans": [summaries.plan_summary(plan) for plan in study.current_plans()],
            "freezes": [summaries.freeze_summary(freeze) for freeze in study.freezes],
            "looks": [result.to_json() for result in self.looks],
            "authors": [summaries.author_summary(study, author) for author in study.authors.values()],
            "requests": [summaries.request_summary(request) for request in study.requests],
            "sites": [summaries.site_summary(study.site(samples.name)) for samples in study.held_sets],
            "submissions": [summaries.submission_summary(submission) for submission in study.submissions],
            "next": self.next_step,
            "why": self.why,
            "remarks": self.remarks,
        }


def status(project: Project) -> Status:
    """Say where a study stands.

    Args:
        project: The project to read. Work that was killed is recorded first, as by any command.

    Returns:
        The study, the next command with its reason, and remarks. If the keeper is lost, that command restores it.
    """
    study = project.bring_up_to_date()
    remarks = _clock_remarks(study)
    holdings = project.keeper.holdings(study)
    loss = holdings.loss()
    if loss:
        return Status(study, "ledger keeper restore BACKUP", loss, remarks)
    remarks += project.keeper.sharing_remarks()
    for samples in study.sets:
        remarks += holdings.without_backup(project.folder, samples)
    waiting = [samples for samples in study.sets if samples.sealed]
    if waiting and not study.offers and not any(rules.rehearsal_sets(study, samples) for samples in waiting):
        remarks.append(
            "There is nothing to rehearse on, so a model will first run at the look itself. Register a few open "
            "samples with `ledger data add`."
        )
    return Status(study, *_next_step(project, study), remarks)


def _clock_remarks(study: Study) -> list[str]:
    remarks = entries.went_backwards(study.entries)
    last = study.entries[-1]
    if now() < last.time:
        remarks.append(
            f"This machine's clock says {now()}, which is before entry {last.seq} of {last.time}. One of the two is "
            "wrong: check the clock before you add an entry."
        )
    return remarks


def _next_step(project: Project, study: Study) -> _Step:
    for look in study.looks:
        if look.status == "unfinished":
            return "sleep 60; ledger status", f"Look {look.id} has not ended. Wait for the command that began it."
    for samples in study.sets:
        if samples.awaits_its_reserve and samples.sealed:
            share = (samples.data.split or {})["reserve"]
            why = f"The sealing of {samples.name!r} was cut off before its reserve. Run the same command again."
            return f"ledger seal DATA --reserve {share}", why
    return _for_a_custodian(study) or _for_an_author(project, study) or _for_a_local_study(project, study)


def _for_a_local_study(project: Project, study: Study) -> _Step:
    if not study.sets:
        return "ledger data add train FOLDER", "Register the training data, so that overlap can be checked."
    if not any(samples.was_sealed for samples in study.sets):
        return "ledger seal FOLDER", "Seal the test set before anyone works with it."
    sealed = [samples for samples in study.sets if samples.sealed]
    if not sealed:
        return _REPORT, "No look is left to take."
    unspent = [plan for plan in study.current_plans() if rules.looks_left(study, plan)]
    step = _to_plan_or_freeze(study, sealed, unspent, "round1")
    if step:
        return step
    for samples in sealed:
        if samples.reserve:
            step = _to_take_a_round(project, study, samples, samples.reserve)
        elif samples.reserve_of and samples.reserve_of.sealed:
            continue
        else:
            step = _to_look(project, study, samples)
        if step:
            return step
    if all(samples.other_half for samples in sealed) and any(samples.looks for samples in sealed):
        return _REPORT, "The reserve has been used. Further rounds are development."
    if not any(samples.looks for samples in sealed):
        return _FREEZE, "No freeze is bound to the latest text of a plan that covers the sealed set."
    if unspent:
        return _FREEZE, "A plan has a look left. A model frozen after a result is adaptive."
    return _REPORT, "No look is left to take. Another round needs a new plan, and will be adaptive."


def _for_an_author(project: Project, study: Study) -> _Step | None:
    """The next step towards a result from a site, or None if no site awaits one."""
    if not study.sites:
        return None
    step = _to_plan_or_freeze(study, study.held_sets, study.current_plans(), "external")
    if step:
        return step
    ended = {samples: _why_ended(study, samples) for samples in study.held_sets}
    still_open = [samples for samples in study.held_sets if not (ended[samples] or samples.awaited)]
    to_receive = _to_receive(study)
    to_mend = None
    for samples in sorted(still_open, key=_is_embargoed):
        step = _to_submit(project, study, samples)
        if step:
            return step
        refused = next(rules.candidates(study, samples), None)
        left = (rules.offered_looks(samples) or 0) - len(rules.scored_looks(study.history(samples)))
        if refused:
            to_mend = to_mend or _to_mend(study, samples, refused)
        elif left > 0 and not (to_receive or to_mend):
            why = f"The offer of {samples.name} leaves you {count(left, 'look')}, each for another model."
            for final in still_open:
                if _is_embargoed(final) and not final.looks:
                    why += f" When you have chosen one, enter it with `ledger submit {final.name} --freeze NAME`."
            return _FREEZE, why
    if to_receive or to_mend:
        return to_receive or to_mend
    if any(samples.was_sealed for samples in study.sets):
        return None
    if all(ended.values()):
        return _REPORT, " ".join(filter(None, ended.values()))
    if not any(look.result for samples in study.held_sets for look in samples.looks):
        return _FREEZE, "No freeze is bound to the latest text of a plan that covers a site's set."
    return _REPORT, "Every request has its receipt."


def _to_receive(study: Study) -> _Step | None:
    for submission in study.submissions:
        if submission.rescores and not submission.receipt:
            return (
                "ledger receive RECEIPT",
                f"Send the request {submission.id} to {submission.site.name}, and wait for its receipt.",
            )
        if submission.interim and not submission.receipt:
            command = "ledger receive RECEIPT"
            if submission.site.data.address:
                command = f"ledger submit {shlex.quote(submission.site.set.name)} {submission.lineup.option}"
            return (
                command,
                f"{submission.id} is entered. This gives its result once the custodian has closed the offer.",
            )
        if any(event.key == submission.hash for event in submission.site.set.awaited):
            return (
                "ledger receive RECEIPT",
                f"Send the request {submission.id} to {submission.site.name}, and wait for its receipt. "
                "`ledger submit` writes the same request again.",
            )
    return None


def _for_a_custodian(study: Study) -> _Step | None:
    """A custodian's next step. None for any other ledger, and while a look of its own can be taken."""
    for request in study.requests:
        if request.interim and not (request.answer or request.set.open_offer):
            return shlex.join(
                ["ledger", "close", request.set.name]
            ), "The closing was cut off, and has entries to score."
        if request.answers:
            continue
        accept = shlex.join(["ledger", "accept", request.id, "-o", "receipt.zip"])
        if request.data.own_scorer:
            return accept, f"The request {request.id} brings its own scorer, and waits for your consent."
        return accept, f"The request {request.id} has no answer yet."
    sealed = [samples for samples in study.sets if samples.sealed]
    is_a_custodian = sealed and (study.authors or study.offers)
    unreserved = [samples for samples in sealed if not samples.reserve_of] or sealed
    if not is_a_custodian or any(_able_to_look(study, samples) for samples in unreserved):
        return None
    offered = [samples for samples in sealed if samples.offers]
    for samples in offered:
        closes = samples.open_offer.data.terms.passed_deadline(now()) if samples.open_offer else None
        if closes:
            why = f"The offer of {samples.name} has taken no entries since {when(closes)} UTC."
            return shlex.join(["ledger", "close", samples.name]), why
    if offered and not any(samples.open_offer for samples in offered):
        return shlex.join(["ledger", "leaderboard", offered[-1].name]), "Every offer is closed."
    if not offered:
        return shlex.join(
            ["ledger", "offer", unreserved[-1].name, "-o", "offer.zip"]
        ), "Write the terms for your authors."
    if all(author.removed for author in study.authors.values()):
        return "ledger author add NAME KEY", "Add each author, with what `ledger key` prints in their project."
    why = "Send the offer to your authors, and accept each request that comes."
    for samples in offered:
        if samples.under_embargo:
            why += f" When all have come, `ledger close {samples.name}` scores its entries."
    return "ledger accept REQUEST -o receipt.zip", why


def _to_plan_or_freeze(
    study: Study, sets: Sequence[SampleSet], plans: Sequence[PlanVersion], first_plan: str
) -> _Step | None:
    """What must be done before one of ``plans`` can look at one of ``sets``, whoever holds them."""
    if not study.plans:
        return f"ledger plan new {first_plan}", "Write down what you expect, then register it with `ledger plan add`."
    for plan in plans:
        missing = study.unfrozen(plan)
        if missing and any(map(plan.covers, sets)):
            command = f"{_FREEZE} --name {shlex.quote(missing[0])}"
            return command, f"The models of the plan {plan.name!r} look together. Still to freeze: {some(missing)}."
    if not study.freezes:
        return _FREEZE, "When the model is ready, freeze it."
    return None


def _able_to_look(study: Study, samples: SampleSet) -> list[Lineup]:
    """Two are enough to tell whether the user must choose."""
    return list(islice(rules.candidates(study, samples), 2))


def _to_look(project: Project, study: Study, samples: SampleSet) -> _Step | None:
    able = _able_to_look(study, samples)
    if not able:
        return None
    lineup = able[0]
    look = shlex.join(["ledger", "look", samples.name])
    if len(able) > 1 and lineup.is_planned:
        return f"{look} --plan NAME", "More than one plan can look. Name the one that comes first."
    if len(able) > 1:
        return f"{look} --freeze NAME", "More than one freeze can look. Name the one that your plan puts first."
    command = f"{look} {lineup.option}"
    has_lost_a_file = _has_lost_a_file(project, study, lineup)
    to_record = _to_record_edits(project, study, lineup, as_frozen=bool(samples.reserve_of) or has_lost_a_file)
    if to_record:
        return to_record
    if has_lost_a_file and not samples.reserve_of:
        command += " --as-frozen"
    if not SYSTEM.sandboxes and lineup.has_own_code:
        command += " --no-sandbox"
    tried = [earlier for earlier in samples.looks if earlier.lineup == lineup and not earlier.rescores]
    if tried and tried[-1].corrections == len(samples.corrections):
        why = "Its look failed, and used no allowance. If the model is at fault, mend it and freeze it again instead."
        return f"{command} --resume", why
    if lineup.is_planned:
        return command, "Its models can have their one look."
    return command, "This freeze can have its one look."


def _has_lost_a_file(project: Project, study: Study, lineup: Lineup) -> bool:
    """True if a model's working file is gone. It cannot be frozen again, but its frozen copy can run."""
    freeze = lineup.freezes[0]
    if lineup.is_planned or not freeze.data.runs:
        return False
    sources = WorkingFiles(project.folder, project.keeper.holdings(study).outside(freeze))
    return not all(sources.path(root).exists() for root in freeze.data.snapshot.roots)


def _to_record_edits(project: Project, study: Study, lineup: Lineup, *, as_frozen: bool) -> _Step | None:
    """What must be done first, if the plan or the model has been edited, since a look would then be refused."""
    edits = text_changes(project, study, lineup.plan) or scorer_changes(project, lineup.plan)
    if edits:
        return _to_amend(lineup.plan), f"{capitalised(some(edits))}. Put that back, or amend the plan."
    if as_frozen or lineup.is_planned:
        return None
    edits = edits_since(project, study, lineup.freezes[0])
    if edits:
        command = "ledger freeze" if lineup.freezes[0] is study.freezes[-1] else _FREEZE
        return command, f"Since the freeze {lineup.name!r}, {some(edits)}. Put that back, or freeze it again."
    return None


def _to_amend(plan: PlanVersion) -> str:
    return shlex.join(["ledger", "plan", "add", plan.data.path or "PLAN", "--amend", "REASON"])


def _to_take_a_round(project: Project, study: Study, samples: SampleSet, reserve: SampleSet) -> _Step | None:
    """The next step of a round, with the reserve as the last. None once the reserve has been used."""
    if rescoring.has_given_a_result(study, reserve):
        return None
    if reserve.looks:
        return _to_look(project, study, reserve)
    last = f"When you have chosen a model, `ledger look {reserve.name} --freeze NAME` tests it, once."
    step = _to_look(project, study, samples)
    if step:
        return step[0], f"{step[1]} {last}"
    latest = study.freezes[-1]
    to_record = _to_record_edits(project, study, Lineup.of_freeze(latest, study.plan(latest.plan.name)), as_frozen=True)
    return to_record or ("ledger freeze", f"For another round, change the model, freeze it again and look. {last}")


def _is_embargoed(samples: SampleSet) -> bool:
    return samples.offer_terms is not None and samples.offer_terms.embargo


def _why_ended(study: Study, samples: SampleSet) -> str | None:
    """Why a site's set takes no more requests, as far as its offer and its receipts tell."""
    closes = samples.offer_terms.passed_deadline(now()) if samples.offer_terms else None
    if closes:
        return f"The offer of {samples.name} closed at {when(closes)} UTC."
    site = study.site(samples.name)
    last = next((each for each in reversed(study.submissions) if each.site is site and not each.rescores), None)
    if last and last.receipt and last.receipt.answer.refusal and last.receipt.answer.refusal.code in _FINAL_REFUSALS:
        return f"Only the custodian can allow another request. {last.id}: {answer_in_words(last.receipt.answer)}."
    return None


def _to_mend(study: Study, samples: SampleSet, lineup: Lineup) -> _Step | None:
    """What must be done first, if ``ledger submit`` would refuse these models."""
    try:
        classes = custody_rules.classes_to_name(study, samples, lineup)
        custody_rules.may_submit(study, study.site(samples.name), lineup, classes)
        check_testable(study, lineup.plan.terms, [samples])
    except (RefusedError, InputError) as error:
        cause = error.message if isinstance(error, RefusedError) else str(error)
        why = f"{lineup.name} cannot be submitted to {samples.name}: {cause}"
        if error.code in _FAULTS_OF_A_FREEZE:
            return _FREEZE, why
        return _to_amend(lineup.plan), why
    return None


def _to_submit(project: Project, study: Study, samples: SampleSet) -> _Step | None:
    able = list(islice((each for each in rules.candidates(study, samples) if not _to_mend(study, samples, each)), 2))
    if not able:
        return None
    lineup = able[0]
    has_lost_a_file = len(able) == 1 and _has_lost_a_file(project, study, lineup)
    to_record = _to_record_edits(project, study, lineup, as_frozen=has_lost_a_file or len(able) > 1)
    if to_record:
        return to_record
    option = "--freeze NAME" if len(able) > 1 else lineup.option
    command = f"ledger submit {shlex.quote(samples.name)} {option}"
    if has_lost_a_file:
        command += " --as-frozen"
    if not study.site(samples.name).data.address:
        command += " -o request.zip"
    tried = [earlier for earlier in study.submissions if earlier.site.set is samples and earlier.lineup == lineup]
    if tried and tried[-1].receipt:
        answer = answer_in_words(tried[-1].receipt.answer)
        return command, f"Mend the cause before you submit again. {tried[-1].id}: {answer}."
    return command, "Its models can be sent for their look."

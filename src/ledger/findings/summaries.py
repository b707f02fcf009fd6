"""A study's records as JSON, for the commands that add them, ``ledger status`` and the report."""

from dataclasses import asdict, dataclass

from ledger._util.types import Json
from ledger.protocol import custody_rules, payloads, rescoring, rules
from ledger.protocol.custody_payloads import FAILURES, RequestAnswered, SetOffered
from ledger.protocol.records import Author, Freeze, PlanVersion, Record, Request, SampleSet, Site, Submission
from ledger.protocol.study import Study


def set_summary(study: Study, samples: SampleSet) -> Json:
    """Return a set's size, classes and state, with the looks that it has had and may have."""
    data = samples.data.to_json()
    shown = ("name", "task", "samples", "classes", "groups", "mpp", "labelled_by", "dropped", "accepted")
    return {
        **{key: data[key] for key in shown},
        "target": samples.data.target,
        "not_chosen": samples.data.not_chosen,
        "without_target": samples.data.without_target,
        "mask_values": samples.data.mask_values or {},
        "state": samples.state,
        "reserve": samples.reserve.name if samples.reserve else None,
        "reserve_of": samples.reserve_of.name if samples.reserve_of else None,
        "looks": rules.next_number(study, samples),
        "budget": rules.budget(study, samples),
        "entry": samples.hash,
        "corrections": [
            {
                "entry": each.seq,
                "time": each.time,
                "reason": each.data.reason,
                "changed": each.data.changed,
                "dropped": rescoring.dropped_by(samples, each),
                "after_a_result": rescoring.followed_a_result(study, samples, each),
            }
            for each in samples.corrections
        ],
    }


def plan_summary(plan: PlanVersion) -> Json:
    """Return the name, digest and terms of one version of a plan."""
    about = {"name": plan.name, "version": plan.version, "sha256": plan.data.document, "entry": plan.hash}
    return about | dict(plan.data.terms)


def freeze_summary(freeze: Freeze) -> Json:
    """Return a frozen model's name, plan, files and command."""
    return {
        "name": freeze.name,
        "plan": freeze.plan.name,
        "plan_version": freeze.plan.version,
        "identity": freeze.identity,
        "files": {name: file.sha256 for name, file in freeze.data.snapshot.files.items()},
        "left_out": freeze.data.snapshot.left_out,
        "command": freeze.data.command,
        "network": freeze.data.network,
        "columns": freeze.data.columns,
        "calls": freeze.data.calls,
        "entry": freeze.hash,
    }


# Custody


def author_summary(study: Study, author: Author) -> Json:
    """Return an author's key and budget, and their use of it and of each set's own budget."""
    return author.data.to_json() | {
        "removed": author.removed,
        "looks_used": custody_rules.looks_used(study, author),
        "rescorings_used": custody_rules.rescorings_used(study, author),
        "failures_used": custody_rules.failures_used(study, author),
        "at_sets": {
            samples.name: {
                "looks": samples.offer_terms.looks,
                "looks_used": custody_rules.looks_used(study, author, samples),
                "failures_used": custody_rules.failures_used(study, author, samples),
            }
            for samples in study.sets
            if samples.offer_terms and samples.offer_terms.looks
        },
    }


def budgets_in_words(summary: Json, what: str) -> str:
    """Return an author's use of ``looks`` or ``failures``, as in ``2 of 5 at validation, 0 of 1 at final``."""
    told = [
        f"{used[f'{what}_used']:,} of {used.get(what, summary[what]):,} at {name}"
        for name, used in summary["at_sets"].items()
    ]
    if summary[f"{what}_used"] or not told:
        told.insert(0, f"{summary[f'{what}_used']:,} of {summary[what]:,}")
    return ", ".join(told)


def offer_summary(offered: SetOffered, seal: payloads.SetAdded) -> Json:
    """Return an offer's terms, and what it says of its set."""
    about = {"set": seal.name, "task": seal.task, "samples": seal.samples, "classes": seal.classes}
    return about | {"columns": offered.inputs, "looks": offered.looks, "terms": offered.terms.to_json()}


def site_summary(site: Site) -> Json:
    """Return a site's name and key, with its offer."""
    about = {"name": site.name, "key": site.key, "address": site.data.address, "entry": site.hash}
    return about | offer_summary(site.offer.data, site.set.data)


def request_summary(request: Request) -> Json:
    """Return how a request stands at its custodian."""
    about = {"id": request.id, "author": request.author.name, "set": request.set.name, "status": request.status}
    look = request.look.id if request.look else None
    return about | {"look": look, "entry": request.hash} | _cause(request.answer.data if request.answer else None)


def submission_summary(submission: Submission) -> Json:
    """Return how a request stands for its author."""
    return {
        "id": submission.id,
        "site": submission.site.name,
        "set": submission.site.set.name,
        "plan": submission.lineup.plan.name,
        "freezes": [freeze.name for freeze in submission.lineup.freezes],
        "status": submission.status,
        "look": submission.look.id if submission.look else None,
        "entry": submission.hash,
        **_cause(submission.receipt.answer if submission.receipt else None),
    }


def _cause(answer: RequestAnswered | None) -> Json:
    if answer and answer.refusal:
        return answer.refusal.to_json()
    if answer and answer.failure:
        return {"code": answer.failure, "message": f"{FAILURES[answer.failure]}."}
    return {"code": None, "message": None}


# Lab-book notes: dated, signed text, with any pictures and tables kept in ``ledger.db`` beside it.


@dataclass(eq=False, repr=False)
class Note(Record[payloads.NoteAdded]):
    """A lab-book note."""

    id: str
    """Its name in commands and reports, such as ``N1``."""

    def _in_brief(self) -> str:
        return f"{self.id}: {self.data.title[:60]!r}"

    def to_json(self) -> Json:
        """Return the note as ``--json`` prints it."""
        return {"id": self.id, "entry": self.seq, "time": self.time} | self.data.to_json()


def notes_of(study: Study) -> list[Note]:
    """Return every note of a study, oldest first."""
    records = study.of_kind(payloads.NoteAdded)
    return [Note(each.entry, each.data, f"N{number}") for number, each in enumerate(records, 1)]


# Independent dates: an RFC 3161 token for a checkpoint, kept as an entry so that later entries provably follow it.


@dataclass(frozen=True)
class Timestamp:
    """An authority's signed statement that the ledger's first entries existed by a certain time."""

    entry: int
    """The number of the entry that holds the token."""
    covers: int
    """How many entries existed by ``time``. Every entry after ``entry`` was written later than ``time``."""
    time: str
    authority: str
    """The authority that gave the token."""

    def to_json(self) -> Json:
        """Return the timestamp as ``--json`` prints it."""
        return asdict(self)


def timestamps_of(study: Study) -> list[Timestamp]:
    """Return every timestamp of a study, oldest first, without checking its token."""
    entries = study.of_kind(payloads.CheckpointDated)
    return [Timestamp(each.seq, each.data.covers, each.data.time, each.data.authority) for each in entries]

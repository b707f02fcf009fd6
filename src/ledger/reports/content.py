"""Everything that a report says, gathered from the entries alone."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from ledger._util.text import count, ordinal, text_of
from ledger._util.types import Json
from ledger.findings import claims, references, summaries
from ledger.findings.claims import Hypothesis, hypotheses_of, site_of
from ledger.findings.leaderboards import Leaderboard, leaderboard_of
from ledger.findings.results import AnalysisResult, LookResult, measure_of, reused_calls
from ledger.findings.summaries import Timestamp, freeze_summary, plan_summary, set_summary
from ledger.log.checkpoints import verifier_of
from ledger.protocol import challenges, payloads, rescoring, standings
from ledger.protocol.records import Event, Freeze, Look, PlanVersion, Record, SampleSet, Submission
from ledger.protocol.study import Study
from ledger.scoring.metrics import Undefined

FORMAT = 1
_LINES_COMPARED = 2000
_RESULTS_LISTED = 20
"""Lists of earlier results are cut in a longer study, or its report would grow with the square of its length."""


@dataclass(frozen=True)
class SetHistory:
    """A set with every look at its samples, wherever it was taken."""

    study: Study
    samples: SampleSet
    results: list[LookResult]
    """The looks that this ledger took at this set, and their rescorings."""

    @cached_property
    def events(self) -> list[Event]:
        """Everything that has happened to these samples, in this ledger or another."""
        return self.study.history(self.samples)

    @property
    def scored(self) -> list[LookResult]:
        """Those of ``results`` that have a score."""
        return [result for result in self.results if result.score]

    @cached_property
    def leaderboard(self) -> Leaderboard | None:
        """The order of the authors in a challenge, once two of them are ranked."""
        if not (self.samples.offers and challenges.ranked_offer(self.samples).terms.ranking):
            return None
        board = leaderboard_of(self.study, self.samples)
        return board if len(board.ranked) > 1 else None

    @property
    def main_result(self) -> LookResult | None:
        """The result that a report leads with: the confirmatory one, or else the first. No later round can hide it.

        Among several authors it is that of the leaderboard's first, since their order of arrival means nothing.
        """
        if self.leaderboard:
            return next(result for result in self.results if result.look is self.leaderboard.rows[0].look)
        return min(self.scored, key=lambda result: result.standing != "confirmatory", default=None)

    @property
    def as_scored(self) -> payloads.SetAdded:
        """The set as ``main_result`` found it, before any later correction. With no result, as it is now."""
        if self.main_result:
            return self.main_result.look.set_then.data
        return self.samples.data

    @cached_property
    def late_corrections(self) -> list[Record[payloads.SetCorrected]]:
        """The corrections that followed a result."""
        samples = self.samples
        return [each for each in samples.corrections if rescoring.followed_a_result(self.study, samples, each)]

    @property
    def _own_looks(self) -> list[Look]:
        return [result.look for result in self.results if not result.look.rescores]

    @property
    def rescorings(self) -> int:
        """How often the calls of its looks were scored again."""
        return len(self.results) - len(self._own_looks)

    @property
    def has_given_a_result(self) -> bool:
        """True if anything has been disclosed from these samples, in any ledger."""
        return any(event.disclosed_after is not None for event in self.events)

    @property
    def holder(self) -> str:
        """Who sealed the set and speaks for it: ``author`` or ``custodian``."""
        is_offered = any(offer.data.set == self.samples.hash for offer in self.study.offers)
        if self.samples.custodian or is_offered:
            return "custodian"
        return "author"

    @property
    def originals_kept(self) -> bool:
        """True if this ledger's owner kept readable originals of a set that they sealed."""
        return self.samples.was_sealed and not self.samples.custodian and self.samples.originals_kept

    @property
    def submissions(self) -> list[Submission]:
        """The requests that were made to the set's custodian."""
        return [each for each in self.study.submissions if each.site.set is self.samples]

    @property
    def awaited(self) -> list[str]:
        """The names of the ``submissions`` that have no receipt, or only one from an embargo."""
        return [each.id for each in self.submissions if not each.receipt]

    @property
    def is_embargoed(self) -> bool:
        """True if entries wait under an embargo, as far as this ledger knows, and nothing else is ``awaited``."""
        if self.samples.custodian:
            return bool(self.awaited) and all(each.receipt or each.interim for each in self.submissions)
        return any(look.status == "embargoed" for look in self.samples.looks)

    @property
    def _looks_by_receipts(self) -> int:
        """How many looks a held set has had, by anyone, at the latest that its custodian told of."""
        told = [site.offer.data.looks for site in self.study.sites if site.set is self.samples]
        told += [
            each.receipt.answer.other_looks + bool(each.look or each.rescores)
            for each in self.submissions
            if each.receipt
        ]
        return max(*told, len(self._own_looks))

    def which_look(self, look: Look) -> str:
        """Return a look's place among all the looks at these samples, as in ``2nd of 3``."""
        return f"{ordinal(look.number + 1)} of {self.tally['total']:,}"

    @cached_property
    def why_no_interval(self) -> list[str]:
        """The reasons why its looks have no interval. It is empty if they all have one."""
        intervals = [score.interval for result in self.results for score in result.models.values()]
        return list(dict.fromkeys(each.reason for each in intervals if isinstance(each, Undefined)))

    @property
    def size_in_words(self) -> str:
        """Its size, as in ``120 samples, 2 classes, no groups``."""
        data = self.samples.data
        groups = count(data.groups, "group") if data.groups else "no groups"
        kind = count(len(data.classes), "class", "classes") if data.classes else f"{data.task} task"
        return f"{count(data.samples, 'sample')}, {kind}, {groups}"

    @property
    def carried(self) -> list[payloads.CarriedEvent]:
        """What the keeper knew of these samples from other ledgers."""
        return sorted(self.study.carried.get(self.samples.hash, {}).values(), key=lambda e: (e.time, e.key))

    @cached_property
    def relatives(self) -> list[SampleSet]:
        """Other sets of this ledger that hold some of the same samples or groups."""
        kin = self.study.kin(self.samples)
        return [each for each in kin if isinstance(each, SampleSet) and each is not self.samples]

    @cached_property
    def sharing_groups(self) -> list[SampleSet]:
        """The relatives that have some of the same groups, and none of the same samples."""
        return [each for each in self.relatives if not self.study.shared(self.samples, each)]

    @cached_property
    def tally(self) -> dict[str, int]:
        """The number of looks at these samples: in all, and of each kind."""
        if self.samples.custodian:
            total = self._looks_by_receipts
        else:
            total = sum(event.looks for event in self.events)
        declared = sum(event.looks for event in self.events if event.what == "declared")
        scored = sum(look.first_result is not None for look in self._own_looks)
        return {
            "total": total,
            "scored": scored,
            "without_score": len(self._own_looks) - scored,
            "declared": declared,
            "elsewhere": total - declared - len(self._own_looks),
        }

    @property
    def looks_in_words(self) -> str:
        """The total of ``tally``, as in ``6 looks in all``."""
        words = f"{count(self.tally['total'], 'look')} in all"
        if self.rescorings:
            words += f", and {count(self.rescorings, 'rescoring')}"
        return words

    @property
    def tally_in_words(self) -> str:
        """What follows ``looks_in_words``, as in ``: 2 scored here, 4 declared by the author``. Empty with no look."""
        if not self.tally["total"]:
            return ""
        words = {
            "scored": "scored here",
            "without_score": "failed or unfinished",
            "declared": f"declared by the {self.holder}",
            "elsewhere": "in another set or ledger",
        }
        if self.is_embargoed:
            words["without_score"] = "under the embargo or failed"
        if self.samples.custodian:
            words |= {"scored": "scored for this author", "elsewhere": "with no receipt in this ledger"}
        return ": " + ", ".join(f"{self.tally[key]:,} {said}" for key, said in words.items() if self.tally[key])

    @property
    def outlook(self) -> str:
        """A sentence on whether a further look at these samples could be confirmatory."""
        if not self.samples.was_sealed:
            return "These samples are open, so no look at them can be confirmatory."
        if self.samples.reserve:
            return f"Rounds on this set are development. The independent test is on “{self.samples.reserve.name}”."
        if self.samples.reserve_of and self.has_given_a_result:
            return "A reserve gives one result; another independent test needs new samples."
        if self.has_given_a_result:
            return "Further rounds on this set are development; independent confirmation needs new samples."
        if self.samples.custodian:
            return "A look here is confirmatory only if its custodian has disclosed no result to anyone before it."
        return "No result has been disclosed from these samples, so the first can be confirmatory."

    def to_json(self) -> Json:
        samples = self.samples
        summary = set_summary(self.study, samples)
        held_by = None
        if samples.custodian:
            summary["looks"] = self.tally["total"]
            held_by = {"site": samples.custodian.name, "key": samples.custodian.key}
        return {
            **summary,
            "measure": measure_of(samples),
            "held_by": held_by,
            "look_counts": self.tally,
            "outlook": self.outlook,
            "earlier_use": samples.earlier_use,
            "originals_kept": self.originals_kept if samples.was_sealed and not samples.custodian else None,
            "shares_samples_with": [each.name for each in self.relatives if each not in self.sharing_groups],
            "shares_groups_with": [each.name for each in self.sharing_groups],
            "declared": [
                {"entry": each.seq, "time": each.time, "looks": each.data.looks, "statement": each.data.statement}
                for each in samples.declarations
            ],
            "carried": [event.to_json() for event in self.carried],
        }


class Content:
    """What every format of the report is written from.

    Args:
        study: A study that has been verified.
        root: The root of its tree.
        blob: Gives a stored file by its digest.
        whole: Keep the lists of earlier results in full, however long the study is.
    """

    def __init__(self, study: Study, root: str, blob: Callable[[str], bytes], *, whole: bool = False) -> None:
        self.study = study
        self.root = root
        self.blob = blob
        self._whole = whole
        self.looks = [LookResult(study, look) for look in study.looks]
        self.analyses = [AnalysisResult(study, analysis) for analysis in study.analyses]
        self.sets = [
            SetHistory(study, samples, [result for result in self.looks if result.look.set is samples])
            for samples in sorted(study.all_sets, key=lambda samples: not samples.was_sealed)
        ]
        self.claims = claims.claims_of(study)
        self.hypotheses = hypotheses_of(study)
        self.notes = summaries.notes_of(study)
        self.timestamps = summaries.timestamps_of(study)

    @property
    def owner(self) -> str:
        """Whose ledger it is: an ``author``'s or a ``custodian``'s."""
        return "custodian" if self.study.authors else "author"

    @property
    def test_sets(self) -> list[SetHistory]:
        """The sets that are or were sealed."""
        return [history for history in self.sets if history.samples.was_sealed]

    @cached_property
    def leading_sets(self) -> list[SetHistory]:
        """The test sets that a summary is about: not an unused reserve, nor the rounds once their reserve is scored."""
        decided = {history.samples.reserve_of for history in self.test_sets if history.scored}
        return [
            history
            for history in self.test_sets
            if history.samples not in decided and (history.results or not history.samples.reserve_of)
        ]

    def other_half(self, history: SetHistory) -> SetHistory | None:
        """Return the history of a set's reserve, or of the set whose reserve it is."""
        return next((each for each in self.sets if each.samples is history.samples.other_half), None)

    @property
    def held_sets(self) -> list[SetHistory]:
        """The test sets that custodians hold."""
        return [history for history in self.sets if history.samples.custodian]

    @property
    def site_keys(self) -> dict[str, str]:
        """Each custodian's key as their ``ledger key`` prints it, by the name of their site."""
        return {site.name: str(verifier_of(bytes.fromhex(site.key))) for site in self.study.sites}

    def history_of(self, look: Look) -> SetHistory:
        return next(history for history in self.sets if history.samples is look.set)

    @cached_property
    def unscored(self) -> list[Freeze]:
        """The freezes that no test set has scored, or that nothing has scored if there is no test set."""
        results = [result for history in self.test_sets or self.sets for result in history.scored]
        scored = {freeze for result in results for freeze in result.look.lineup.freezes}
        return [freeze for freeze in self.study.freezes if freeze not in scored]

    def dated_before(self, look: Look, entry: int) -> Timestamp | None:
        """Return the first timestamp that dates the entry numbered ``entry`` and was recorded before ``look``."""
        return next((stamp for stamp in self.timestamps if entry < stamp.covers and stamp.entry < look.seq), None)

    def plan_text(self, plan: PlanVersion) -> str | None:
        """Return the plan as it was registered, or None if its file is not text."""
        return text_of(self.blob(plan.data.document))

    def difference(self, plan: PlanVersion) -> str | None:
        """Return what an amendment changed, as a unified diff.

        Returns None for a plan's first version, and where either version is not text or is too long to compare.
        """
        if not plan.data.amends:
            return None
        earlier = self.study.cited(PlanVersion, plan.data.amends)
        old = self.plan_text(earlier)
        new = self.plan_text(plan)
        if old is None or new is None or max(old.count("\n"), new.count("\n")) > _LINES_COMPARED:
            return None
        lines = difflib.unified_diff(old.split("\n"), new.split("\n"), lineterm="", n=2)
        return "\n".join(list(lines)[2:])

    def follows_a_result_elsewhere(self, plan: PlanVersion) -> bool:
        """True if another ledger had a result from the samples that ``plan`` covers before it was registered."""
        carried = (self.study.carried.get(each.hash, {}) for each in self.study.sets if plan.covers(each))
        moments = (event.disclosed_after for events in carried for event in events.values())
        return any(moment is not None and moment <= plan.seq for moment in moments)

    def known_when_amended(self, plan: PlanVersion) -> list[str]:
        """Return the names of the results that were known when the plan was amended.

        In a long study, only the latest are returned.
        """
        ends = {result.look.result.hash: result.look.id for result in self.looks if result.look.result}
        ends |= {each.analysis.outcome.hash: each.analysis.id for each in self.analyses if each.analysis.outcome}
        for look in self.study.looks:
            if look.commit:
                ends[look.commit.hash] = f"the failure of the scorer at {look.id}"
            ends |= {step.hash: f"the log of {look.id}" for step in look.steps_of(payloads.LogRead)}
        known = [ends[key] for key in plan.data.disclosed]
        return known if self._whole else known[-_RESULTS_LISTED:]

    def to_json(self) -> Json:
        """Return the JSON report, except for the caveats and the methods paragraph, which ``formats`` adds."""
        study = self.study
        return {
            "format": FORMAT,
            "ledger": {
                "id": study.id,
                "public_key": study.public_key.hex(),
                "entries": len(study.entries),
                "root": self.root,
                "last_entry_time": study.entries[-1].time,
                "verified": True,
            },
            "claims": [claim.to_json() for claim in self.claims],
            "sets": [history.to_json() for history in self.sets],
            "looks": [self._look(result) for result in self.looks],
            "analyses": [result.to_json() for result in self.analyses],
            "predictions": [self._prediction(hypothesis) for hypothesis in self.hypotheses],
            "plans": [self._plan(plan) for plan in study.plans],
            "freezes": [
                {**freeze_summary(freeze), "time": freeze.time, "environment": freeze.data.environment}
                for freeze in study.freezes
            ],
            "sites": [summaries.site_summary(site) for site in study.sites],
            "submissions": [summaries.submission_summary(each) for each in study.submissions],
            "authors": [summaries.author_summary(study, author) for author in study.authors.values()],
            "requests": [summaries.request_summary(request) for request in study.requests],
            "never_scored": [freeze.name for freeze in self.unscored],
            "notes": [note.to_json() for note in self.notes],
            "timestamps": [stamp.to_json() for stamp in self.timestamps],
        }

    def _look(self, result: LookResult) -> Json:
        look = result.look
        plan = self.dated_before(look, look.plan.seq) if look.plan else None
        freeze = self.dated_before(look, max(each.seq for each in look.lineup.freezes))
        dated = {"plan": plan and plan.time, "freeze": freeze and freeze.time}
        whole = self._whole or len(self.looks) <= _RESULTS_LISTED
        reused = {freeze.name: earlier.id for freeze, earlier in reused_calls(look).items()}
        told = result.to_json(whole=whole)
        whose = {key: told.get(key) for key in ("held_by", "author", "request")}
        return {**told, **whose, "independently_dated": dated, "reused_calls": reused}

    def _prediction(self, hypothesis: Hypothesis) -> Json:
        return {
            "id": hypothesis.id,
            "plan": hypothesis.versions[0].name,
            "plan_versions": [plan.version for plan in hypothesis.versions],
            "text": hypothesis.prediction.text,
            "when": [str(condition) for condition in hypothesis.prediction.when],
            "verdict": hypothesis.verdict,
            "tests": [self._test(source, verdict) for source, verdict in hypothesis.tests],
        }

    def _test(self, source: references.ResultSource, verdict: Json) -> Json:
        test = {**verdict, "by": source.id, "standing": standings.standing(self.study, source)}
        if site_of(source):
            test["site"] = site_of(source)
        return test

    def _plan(self, plan: PlanVersion) -> Json:
        amendment = plan.data.amends and {
            "reason": plan.data.reason,
            "after_results": self.known_when_amended(plan),
            "results_known": len(plan.data.disclosed),
            "difference": self.difference(plan),
        }
        scorer = plan.data.scorer
        frozen = scorer and {
            "sha256": scorer.digest,
            "files": {name: file.sha256 for name, file in scorer.snapshot.files.items()},
        }
        return {**plan_summary(plan), "time": plan.time, "amendment": amendment, "frozen_scorer": frozen}

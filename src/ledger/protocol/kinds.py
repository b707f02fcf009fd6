"""Each kind of entry: how it is checked, how it changes a study, and how it is described.

A study is its entries, replayed. ``replay`` starts from an empty ``Study``, and for each entry in turn:

1. ``read`` turns its JSON into the type that ``payloads`` gives its kind, upgrading an earlier format.
2. The kind's ``apply`` makes a record of it, and joins that to the records that it cites.

Before an entry is appended, ``check`` asks its kind whether the rules allow it to come next. ``ledger verify`` asks the
same of every entry, so a ledger that verifies has kept the rules, whoever wrote it.

To add a kind, give it a type in ``payloads`` and a class here, and list that in ``_ALL``.
"""

import shlex
from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

from ledger._util.text import count, when
from ledger.errors import InputError, NewerFormatError, RefusedError, VerificationError
from ledger.log.entries import FORMAT, Entry
from ledger.protocol import challenges, custody_kinds, custody_rules, payloads, rescoring, rules, standings, upgrades
from ledger.protocol.records import Analysis, Freeze, Lineup, Look, P, PlanVersion, Record, Request, SampleSet
from ledger.protocol.study import Description, EntryKind, Study

S = TypeVar(
    "S",
    bound=payloads.LookResumed
    | payloads.CallsCommitted
    | payloads.LookEmbargoed
    | payloads.LookScored
    | payloads.LookFailed
    | payloads.LogRead,
)


class _Init(EntryKind[payloads.LedgerBegun]):
    def describe(self, study: Study, record: Record[payloads.LedgerBegun]) -> Description:
        return Description("Ledger", "begun")


class _Set(EntryKind[payloads.SetAdded]):
    def check(self, study: Study, data: payloads.SetAdded) -> None:
        rules.name_is_free(study, SampleSet, data.name)
        if isinstance(data, payloads.SetSealed) and data.reserve_of:
            rules.may_reserve(study.cited(SampleSet, data.reserve_of), data)

    def apply(self, study: Study, entry: Entry, data: payloads.SetAdded) -> SampleSet:
        samples = SampleSet(entry, data)
        if samples.seal and samples.seal.reserve_of:
            samples.reserve_of = study.cited(SampleSet, samples.seal.reserve_of)
            samples.reserve_of.reserve = samples
        return study.add_holder(study.sets, samples)

    def describe(self, study: Study, record: Record[payloads.SetAdded]) -> Description:
        done = "sealed" if isinstance(record.data, payloads.SetSealed) else "added as open"
        samples = study.cited(SampleSet, record.hash)
        if samples.reserve_of:
            done += f" as the reserve of “{samples.reserve_of.name}”"
        added = samples.as_added
        return Description(f"Set “{added.name}”", f"{done}, with {count(added.samples, 'sample')}")


class _Correction(EntryKind[payloads.SetCorrected]):
    def check(self, study: Study, data: payloads.SetCorrected) -> None:
        samples = study.cited(SampleSet, data.set)
        rescoring.may_correct(study, samples, data.reason)
        assert samples.seal
        rescoring.keeps_the_set(samples.seal, data)

    def apply(self, study: Study, entry: Entry, data: payloads.SetCorrected) -> Record[payloads.SetCorrected]:
        record = Record(entry, data)
        study.cited(SampleSet, data.set).correct(record)
        return record

    def describe(self, study: Study, record: Record[payloads.SetCorrected]) -> Description:
        samples = study.cited(SampleSet, record.data.set)
        return Description(
            _set(study, samples.hash), f"corrected: {rescoring.in_words(samples, record)}", detail=record.data.reason
        )


class _Removal(EntryKind[payloads.OriginalsRemoved]):
    def apply(self, study: Study, entry: Entry, data: payloads.OriginalsRemoved) -> Record[payloads.OriginalsRemoved]:
        record = study.cited(SampleSet, data.set).removal = Record(entry, data)
        return record

    def describe(self, study: Study, record: Record[payloads.OriginalsRemoved]) -> Description:
        left = f", but for {record.data.left:,}" if record.data.left else ""
        return Description(_set(study, record.data.set), f"had its originals removed{left}")


class _Declaration(EntryKind[payloads.LooksDeclared]):
    def check(self, study: Study, data: payloads.LooksDeclared) -> None:
        if data.looks < 1:
            raise RefusedError(
                11,
                "--looks must be 1 or more. A set with no earlier look needs no declaration.",
                code="declaration-empty",
            )

    def apply(self, study: Study, entry: Entry, data: payloads.LooksDeclared) -> Record[payloads.LooksDeclared]:
        record = Record(entry, data)
        study.cited(SampleSet, data.set).declarations.append(record)
        return record

    def describe(self, study: Study, record: Record[payloads.LooksDeclared]) -> Description:
        return Description(
            _set(study, record.data.set), f"had {count(record.data.looks, 'earlier look')}, the author states"
        )


class _Release(EntryKind[payloads.SetReleased]):
    def check(self, study: Study, data: payloads.SetReleased) -> None:
        rules.may_release(study.cited(SampleSet, data.set))

    def apply(self, study: Study, entry: Entry, data: payloads.SetReleased) -> Record[payloads.SetReleased]:
        record = study.cited(SampleSet, data.set).release = Record(entry, data)
        return record

    def describe(self, study: Study, record: Record[payloads.SetReleased]) -> Description:
        return Description(_set(study, record.data.set), "released")


class _Inputs(EntryKind[payloads.InputsGiven]):
    def apply(self, study: Study, entry: Entry, data: payloads.InputsGiven) -> Record[payloads.InputsGiven]:
        record = Record(entry, data)
        study.cited(SampleSet, data.set).inputs_given.append(record)
        return record

    def describe(self, study: Study, record: Record[payloads.InputsGiven]) -> Description:
        return Description(_set(study, record.data.set), "had its inputs given out, without the targets")


class _History(EntryKind[payloads.HistoryCarried]):
    def apply(self, study: Study, entry: Entry, data: payloads.HistoryCarried) -> Record[payloads.HistoryCarried]:
        study.carried[data.of].update((event.key, event) for event in data.events)
        return Record(entry, data)

    def describe(self, study: Study, record: Record[payloads.HistoryCarried]) -> Description:
        return Description("History", f"carried over from the keeper: {count(len(record.data.events), 'event')}")


class _Plan(EntryKind[payloads.PlanRegistered]):
    def check(self, study: Study, data: payloads.PlanRegistered) -> None:
        rules.may_register(study, data)
        custody_rules.may_enter(study.cited(Request, data.request) if data.request else None, data)

    def apply(self, study: Study, entry: Entry, data: payloads.PlanRegistered) -> PlanVersion:
        plan = PlanVersion(entry, data, study.cited(Request, data.request) if data.request else None)
        if plan.request:
            plan.request.plan = plan
        else:
            study.plans.append(plan)
        return plan

    def describe(self, study: Study, record: Record[payloads.PlanRegistered]) -> Description:
        data = record.data
        if data.amends:
            return Description(f"Plan {data.name}", f"amended to version {data.version}", detail=data.reason)
        return Description(f"Plan {data.name}", "registered")


class _Freeze(EntryKind[payloads.ModelFrozen]):
    def check(self, study: Study, data: payloads.ModelFrozen) -> None:
        rules.name_is_free(study, Freeze, data.name)
        plan = study.cited(PlanVersion, data.plan)
        rules.plan_is_current(study, plan)
        custody_rules.may_enter(plan.request, data)

    def apply(self, study: Study, entry: Entry, data: payloads.ModelFrozen) -> Freeze:
        plan = study.cited(PlanVersion, data.plan)
        return study.add_holder(plan.request.freezes if plan.request else study.freezes, Freeze(entry, data, plan))

    def describe(self, study: Study, record: Record[payloads.ModelFrozen]) -> Description:
        plan = study.cited(PlanVersion, record.data.plan)
        noun = "Model" if record.data.runs else "Calls"
        return Description(f"{noun} {record.data.name}", f"frozen under plan {plan.name}, version {plan.version}")


class _Rehearsal(EntryKind[payloads.ModelRehearsed]):
    def check(self, study: Study, data: payloads.ModelRehearsed) -> None:
        samples = study.cited(SampleSet, data.set)
        if samples.was_sealed or samples.rehearsal:
            raise RefusedError(
                6,
                "this rehearsal cannot be recorded: its set is not open, or already has one on record.",
                code="rehearsal-not-first",
            )

    def apply(self, study: Study, entry: Entry, data: payloads.ModelRehearsed) -> Record[payloads.ModelRehearsed]:
        record = study.cited(SampleSet, data.set).rehearsal = Record(entry, data)
        return record

    def describe(self, study: Study, record: Record[payloads.ModelRehearsed]) -> Description:
        return Description(_set(study, record.data.set), "was first used to score a rehearsal")


class _Look(EntryKind[payloads.LookBegun]):
    def check(self, study: Study, data: payloads.LookBegun) -> None:
        samples = study.cited(SampleSet, data.set)
        lineup = _lineup(study, data)
        freezes = [freeze.hash for freeze in lineup.freezes]
        if (data.freeze, data.freezes) != (freezes[0], freezes if lineup.is_planned else []):
            raise RefusedError(
                3, "this look does not list exactly the freezes that its plan names.", code="look-omits-a-model"
            )
        if lineup.is_planned or lineup.plan is not lineup.freezes[0].plan:
            rules.plan_is_current(study, lineup.plan)
        custody_rules.may_attempt_for(study, samples, lineup, data)
        if data.rescores:
            rescored = study.cited(Look, data.rescores)
            if rescored.set is not samples:
                raise RefusedError(
                    rescoring.RULE,
                    "this rescoring names a different set from the look that it scores again.",
                    code="rescoring-at-another-set",
                )
            rescoring.may_attempt(study, rescored, lineup, data, data.reason)
            numbers = (rescored.number, len(rescored.rescorings) + 1)
        else:
            rules.may_attempt(study, samples, lineup, data)
            numbers = (rules.next_number(study, samples), 0)
        if (data.number, data.rescoring) != numbers:
            raise RefusedError(
                5,
                "this look does not have the next number for its set. Run the command again.",
                code="look-out-of-turn",
            )
        if data.inputs_given != rules.inputs_were_given(study, samples):
            raise RefusedError(
                7, "this look misstates whether its set's inputs had been given out.", code="look-misstates-inputs"
            )

    def apply(self, study: Study, entry: Entry, data: payloads.LookBegun) -> Look:
        samples = study.cited(SampleSet, data.set)
        look = Look(entry, data, samples, _lineup(study, data), corrections=len(samples.corrections))
        study.add_look(look, study.cited(Look, data.rescores) if data.rescores else None)
        if look.request:
            look.request.look = look
            look.under_embargo = look.request.offer.data.terms.embargo and not data.rescores
        return look

    def describe(self, study: Study, record: Record[payloads.LookBegun]) -> Description:
        look = study.cited(Look, record.hash)
        if len(look.lineup.freezes) > 1:
            models = f"models {look.lineup.name}"
        else:
            models = f"model “{look.lineup.name}”"
        calls = f"calls of the {models}"
        if not any(freeze.data.runs for freeze in look.lineup.freezes):
            calls = models = f"calls “{look.lineup.name}”"
        if look.rescores:
            return Description(f"Look {look.id}", f"begun, to score the {calls} again", detail=look.data.reason)
        return Description(f"Look {look.id}", f"begun, with the {models}")


def _lineup(study: Study, data: payloads.LookBegun) -> Lineup:
    freeze = study.cited(Freeze, data.freeze)
    plan = study.cited(PlanVersion, data.plan) if data.plan else freeze.plan
    if data.rescores and data.freezes and not plan.terms.models:
        return rescoring.lineup_under(study, study.cited(Look, data.rescores), plan)
    if data.freezes and (study.unfrozen(plan) or not plan.terms.models):
        raise KeyError(data.freeze)
    if data.freezes:
        return study.lineup(plan)
    return Lineup.of_freeze(freeze, plan)


class _Step(EntryKind[S]):
    """What the entries that continue a look have in common."""

    def apply(self, study: Study, entry: Entry, data: S) -> Record[S]:
        return study.cited(Look, data.look).add_step(Record(entry, data))


class _Resume(_Step[payloads.LookResumed]):
    def check(self, study: Study, data: payloads.LookResumed) -> None:
        look = study.cited(Look, data.look)
        rules.may_resume(look)
        if data.scorer:
            study.cited(PlanVersion, data.scorer)
        custody_rules.may_attempt_for(study, look.set, look.lineup, data)
        if look.rescores:
            rescoring.may_attempt(study, look.rescores, look.lineup, data, look.data.reason)
        else:
            rules.may_attempt(study, look.set, look.lineup, data)

    def describe(self, study: Study, record: Record[payloads.LookResumed]) -> Description:
        event = "resumed"
        if record.data.scorer:
            mended = study.cited(PlanVersion, record.data.scorer)
            event += f", with the mended scorer of plan {mended.name}, version {mended.version}"
        return Description(_look(study, record.data.look), event)


class _Commit(_Step[payloads.CallsCommitted]):
    def check(self, study: Study, data: payloads.CallsCommitted) -> None:
        look = rules.unfinished(study.cited(Look, data.look))
        freeze = study.cited(Freeze, data.freeze) if data.freeze else look.freeze
        if look.commit_of(freeze) or freeze not in look.lineup.freezes:
            raise RefusedError(7, f"the calls of look {look.id} are already committed.", code="calls-committed-twice")
        source = rules.source_of_calls(look.set, freeze, look.rescores)
        if source and rules.stored_commit(source, freeze).calls != data.calls:
            raise RefusedError(
                4,
                f"the model frozen as {freeze.name!r} has given its calls, and does not run again.",
                code="model-has-called",
            )

    def describe(self, study: Study, record: Record[payloads.CallsCommitted]) -> Description:
        return Description(_look(study, record.data.look), "had its model's calls committed")


class _Embargo(_Step[payloads.LookEmbargoed]):
    def check(self, study: Study, data: payloads.LookEmbargoed) -> None:
        look = rules.unfinished(study.cited(Look, data.look))
        if not (look.under_embargo and look.commit):
            raise RefusedError(
                challenges.RULE,
                "only the committed calls of a request under an embargo can wait to be scored.",
                code="embargo-not-offered",
            )

    def describe(self, study: Study, record: Record[payloads.LookEmbargoed]) -> Description:
        return Description(_look(study, record.data.look), "waits for the offer to close", "embargoed")


class _Result(_Step[payloads.LookScored]):
    def check(self, study: Study, data: payloads.LookScored) -> None:
        look = rules.may_end(study.cited(Look, data.look))
        if look.under_embargo and look.status != "embargoed":
            raise RefusedError(challenges.RULE, "this result did not wait for its embargo.", code="embargo-broken")
        if not look.commit:
            raise RefusedError(
                7, "this result was recorded before the model's calls were committed.", code="calls-not-committed"
            )
        spending = look.rescores or look
        # Another look at the same samples may have ended meanwhile. One under an embargo was counted when it began.
        if spending.first_result is None and not look.under_embargo:
            rules.may_look(study, look.set, spending.lineup)
        if data.once != rules.once_key(look):
            raise RefusedError(
                4, "this result does not name the samples and the model of its own look.", code="result-misstates-look"
            )
        rules.check_result(study, look, data)

    def describe(self, study: Study, record: Record[payloads.LookScored]) -> Description:
        look = study.cited(Look, record.data.look)
        return custody_kinds.describe_result(study, look)


class _Failure(_Step[payloads.LookFailed]):
    def check(self, study: Study, data: payloads.LookFailed) -> None:
        rules.may_end(study.cited(Look, data.look))

    def describe(self, study: Study, record: Record[payloads.LookFailed]) -> Description:
        return Description(_look(study, record.data.look), f"gave no score ({record.data.reason})", "failed")


class _LogRead(_Step[payloads.LogRead]):
    def check(self, study: Study, data: payloads.LogRead) -> None:
        rules.may_read_log(study.cited(Look, data.look))

    def describe(self, study: Study, record: Record[payloads.LogRead]) -> Description:
        return Description(_look(study, record.data.look), "had its model's log read by the author")


class _Analysis(EntryKind[payloads.AnalysisBegun]):
    def apply(self, study: Study, entry: Entry, data: payloads.AnalysisBegun) -> Analysis:
        plan = study.cited(PlanVersion, data.plan) if data.plan else None
        return study.add_holder(study.analyses, Analysis(entry, data, f"A{len(study.analyses) + 1}", plan))

    def describe(self, study: Study, record: Record[payloads.AnalysisBegun]) -> Description:
        analysis = study.cited(Analysis, record.hash)
        return Description(f"Analysis {analysis.id}", "begun", detail=shlex.join(record.data.command))


class _Outcome(EntryKind[payloads.AnalysisEnded]):
    def check(self, study: Study, data: payloads.AnalysisEnded) -> None:
        if study.cited(Analysis, data.analysis).outcome:
            raise RefusedError(1, "this analysis has already ended.", code="analysis-ended-twice")

    def apply(self, study: Study, entry: Entry, data: payloads.AnalysisEnded) -> Record[payloads.AnalysisEnded]:
        record = study.cited(Analysis, data.analysis).outcome = Record(entry, data)
        return record

    def describe(self, study: Study, record: Record[payloads.AnalysisEnded]) -> Description:
        analysis = study.cited(Analysis, record.data.analysis)
        tag = "failed" if record.data.failure else standings.standing(study, analysis)
        return Description(f"Analysis {analysis.id}", "ended", tag, record.data.failure)


class _Claim(EntryKind[payloads.ClaimMade]):
    def describe(self, study: Study, record: Record[payloads.ClaimMade]) -> Description:
        return Description(f"Claim {record.data.id}", "added", detail=record.data.text)


class _Erratum(EntryKind[payloads.ClaimCorrected]):
    def describe(self, study: Study, record: Record[payloads.ClaimCorrected]) -> Description:
        return Description(f"Claim {record.data.claim}", "corrected", detail=record.data.text)


class _Withdrawal(EntryKind[payloads.ClaimWithdrawn]):
    def describe(self, study: Study, record: Record[payloads.ClaimWithdrawn]) -> Description:
        return Description(f"Claim {record.data.claim}", "withdrawn", detail=record.data.reason)


class _Note(EntryKind[payloads.NoteAdded]):
    def describe(self, study: Study, record: Record[payloads.NoteAdded]) -> Description:
        return Description(f"Note {record.data.id}", "added", detail=record.data.text)


class _Timestamp(EntryKind[payloads.CheckpointDated]):
    def describe(self, study: Study, record: Record[payloads.CheckpointDated]) -> Description:
        data = record.data
        said = f"existed by {when(data.time)}, says the authority {data.authority}"
        return Description(f"Entries 0 to {data.covers - 1}", said, "dated")


_ALL: tuple[EntryKind[Any], ...] = (
    _Init(payloads.LedgerBegun),
    _Set(payloads.SetOpened),
    _Set(payloads.SetSealed),
    _Correction(payloads.SetCorrected),
    _Removal(payloads.OriginalsRemoved),
    _Declaration(payloads.LooksDeclared),
    _Release(payloads.SetReleased),
    _Inputs(payloads.InputsGiven),
    _History(payloads.HistoryCarried),
    _Plan(payloads.PlanRegistered),
    _Freeze(payloads.ModelFrozen),
    _Rehearsal(payloads.ModelRehearsed),
    _Look(payloads.LookBegun),
    _Resume(payloads.LookResumed),
    _Commit(payloads.CallsCommitted),
    _Embargo(payloads.LookEmbargoed),
    _Result(payloads.LookScored),
    _Failure(payloads.LookFailed),
    _LogRead(payloads.LogRead),
    _Analysis(payloads.AnalysisBegun),
    _Outcome(payloads.AnalysisEnded),
    _Claim(payloads.ClaimMade),
    _Erratum(payloads.ClaimCorrected),
    _Withdrawal(payloads.ClaimWithdrawn),
    _Note(payloads.NoteAdded),
    _Timestamp(payloads.CheckpointDated),
    *custody_kinds.ALL,
)
KINDS = {kind.payload.kind: kind for kind in _ALL}


def kind_of(entry: Entry) -> EntryKind[Any]:
    """Return the kind of ``entry``.

    Raises:
        NewerFormatError: If a later release wrote it.
    """
    if entry.format not in range(1, FORMAT + 1):
        raise NewerFormatError(f"entry {entry.seq}")
    if entry.kind not in KINDS:
        raise NewerFormatError(f"entry {entry.seq} ({entry.kind})")
    return KINDS[entry.kind]


def read(entry: Entry, payload: type[P]) -> P:
    """Return the data of ``entry`` as a ``payload``, with its present meaning whatever its format.

    Raises:
        VerificationError: If a field is missing or has the wrong type.
    """
    try:
        return msgspec.convert(upgrades.current_data(entry), payload)
    except (ArithmeticError, InputError, LookupError, TypeError, ValueError) as error:
        raise VerificationError(f"entry {entry.seq} lacks a field, or has a wrong one: {error}") from None


def check(study: Study, entry: Entry) -> None:
    """Raise a ``LedgerError`` unless the rules let ``entry`` follow the entries of ``study``."""
    if (entry.kind == payloads.LedgerBegun.kind) != (not study.entries):
        raise RefusedError(
            1, "a ledger's first entry must be `init`, and no later entry may be.", code="ledger-begun-twice"
        )
    kind = kind_of(entry)
    kind.check(study, read(entry, kind.payload))


def apply(study: Study, entry: Entry) -> Record[Any]:
    """Add ``entry`` to ``study`` without asking the rules, and return its record.

    Raises:
        NewerFormatError: If a later release wrote it.
        VerificationError: If it lacks a field, or cites an entry that is not there.
    """
    kind = kind_of(entry)
    try:
        record = kind.apply(study, entry, read(entry, kind.payload))
    except KeyError:
        raise VerificationError(f"entry {entry.seq} cites an entry that is not there.") from None
    study.add(record)
    return record


def describe(study: Study, record: Record[Any]) -> Description:
    return kind_of(record.entry).describe(study, record)


def replay(entries: Iterable[Entry]) -> Study:
    """Return the study that ``entries`` add up to. It raises as ``apply`` does."""
    study = Study()
    for entry in entries:
        apply(study, entry)
    return study


def _set(study: Study, entry_hash: str) -> str:
    return f"Set “{study.cited(SampleSet, entry_hash).name}”"


def _look(study: Study, entry_hash: str) -> str:
    return f"Look {study.cited(Look, entry_hash).id}"

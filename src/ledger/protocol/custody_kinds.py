"""The kinds of entry that a custodian and an author write about each other. See ``kinds``."""

from typing import Any

import msgspec

from ledger._util.text import count
from ledger.errors import InputError, RefusedError
from ledger.log.entries import Entry
from ledger.protocol import challenges, custody_rules, payloads, rules, standings
from ledger.protocol.custody_payloads import (
    AuthorAdded,
    AuthorRemoved,
    FailureCode,
    Offer,
    OfferClosed,
    Receipt,
    ReceiptReceived,
    Refusal,
    RequestAnswered,
    RequestHeader,
    RequestReceived,
    RequestSubmitted,
    SetOffered,
    SiteAdded,
    answer_in_words,
    outcome_of,
)
from ledger.protocol.custody_rules import RULE
from ledger.protocol.records import (
    Author,
    Custodian,
    Freeze,
    Lineup,
    Look,
    PlanVersion,
    Record,
    Request,
    SampleSet,
    Site,
    Submission,
)
from ledger.protocol.study import Description, EntryKind, Study, look_event
from ledger.scoring import presenter


class _Author(EntryKind[AuthorAdded]):
    def check(self, study: Study, data: AuthorAdded) -> None:
        custody_rules.may_add_author(study, data)

    def apply(self, study: Study, entry: Entry, data: AuthorAdded) -> Record[AuthorAdded]:
        author = study.authors.setdefault(data.key, Author(data))
        author.data = data
        author.removed = False
        return Record(entry, data)

    def describe(self, study: Study, record: Record[AuthorAdded]) -> Description:
        if record.data.confined:
            return Description(f"Author {record.data.name}", "added as a confined command")
        return Description(f"Author {record.data.name}", f"allowed {count(record.data.looks, 'look')} in all")


class _Dismissal(EntryKind[AuthorRemoved]):
    def check(self, study: Study, data: AuthorRemoved) -> None:
        if study.author(data.name).removed:
            raise InputError(f"the author {data.name!r} has already been removed.")

    def apply(self, study: Study, entry: Entry, data: AuthorRemoved) -> Record[AuthorRemoved]:
        study.author(data.name).removed = True
        return Record(entry, data)

    def describe(self, study: Study, record: Record[AuthorRemoved]) -> Description:
        return Description(f"Author {record.data.name}", "removed")


class _Offer(EntryKind[SetOffered]):
    def check(self, study: Study, data: SetOffered) -> None:
        samples = study.cited(SampleSet, data.set)
        if not samples.sealed:
            raise RefusedError(
                RULE,
                f"only a sealed set can be offered, and {samples.name!r} is {samples.state}.",
                code="offered-set-not-sealed",
            )
        if data.looks != rules.next_number(study, samples):
            raise RefusedError(
                RULE,
                "this offer gives the wrong number of earlier looks at its set. Run the command again.",
                code="offer-omits-a-look",
            )
        challenges.may_offer(study, samples, data.terms)

    def apply(self, study: Study, entry: Entry, data: SetOffered) -> Record[SetOffered]:
        record = Record(entry, data)
        study.offers.append(record)
        samples = study.cited(SampleSet, data.set)
        samples.offers.append(record)
        if data.terms.with_inputs:
            samples.inputs_given.append(record)
        samples.offer_terms = data.terms
        return record

    def describe(self, study: Study, record: Record[SetOffered]) -> Description:
        event = "offered to authors, with its inputs" if record.data.terms.with_inputs else "offered to authors"
        return Description(f"Set “{study.cited(SampleSet, record.data.set).name}”", event)


class _Closing(EntryKind[OfferClosed]):
    def check(self, study: Study, data: OfferClosed) -> None:
        challenges.may_close(study.cited(SampleSet, data.set))

    def apply(self, study: Study, entry: Entry, data: OfferClosed) -> Record[OfferClosed]:
        record = Record(entry, data)
        study.cited(SampleSet, data.set).closings.append(record)
        return record

    def describe(self, study: Study, record: Record[OfferClosed]) -> Description:
        return Description(f"Set “{study.cited(SampleSet, record.data.set).name}”", "had its offer closed")


class _Request(EntryKind[RequestReceived]):
    def check(self, study: Study, data: RequestReceived) -> None:
        header = RequestHeader.of(data.header)
        custody_rules.sender(study, header)
        if study.request_with(header.entry.hash):
            raise RefusedError(RULE, "this request is already on record.", code="request-recorded-twice")

    def apply(self, study: Study, entry: Entry, data: RequestReceived) -> Request:
        header = RequestHeader.of(data.header)
        author = study.authors[header.data.author]
        offer = {each.hash: each for each in study.offers}[header.data.offer]
        number = 1 + sum(each.author is author for each in study.requests)
        samples = study.cited(SampleSet, offer.data.set)
        request = Request(entry, data, f"{author.name}/{number}", author, header, offer, samples)
        study.requests.append(request)
        return request

    def describe(self, study: Study, record: Record[RequestReceived]) -> Description:
        request = study.cited(Request, record.hash)
        return Description(f"Request {request.id}", f"received, for the set “{request.set.name}”")


class _Answer(EntryKind[RequestAnswered]):
    def check(self, study: Study, data: RequestAnswered) -> None:
        request = study.cited(Request, data.request)
        look = request.look
        if request.answer or (request.interim and data.embargoed) or (look and look.status == "unfinished"):
            raise RefusedError(
                RULE, "this request already has an answer, or its look is still running.", code="answer-out-of-turn"
            )
        expected = answer_to(study, request, data.refusal, data.failure)
        if data.others_first is None:
            expected = msgspec.structs.replace(expected, others_first=None)
        if data != expected or sum(map(bool, (data.refusal, data.failure, data.embargoed))) > 1:
            raise RefusedError(
                RULE,
                "this receipt gives the wrong standing, or the wrong number of other looks at the set.",
                code="answer-misstates-history",
            )
        if bool(data.standing) != (outcome_of(data) == "scored"):
            raise RefusedError(
                RULE,
                "this receipt reports a result that the custodian's ledger lacks, or leaves out one that it has.",
                code="answer-misstates-result",
            )

    def apply(self, study: Study, entry: Entry, data: RequestAnswered) -> Record[RequestAnswered]:
        record = Record(entry, data)
        request = study.cited(Request, data.request)
        if data.embargoed:
            request.interim = record
        else:
            request.answer = record
        return record

    def describe(self, study: Study, record: Record[RequestAnswered]) -> Description:
        return Description(f"Request {study.cited(Request, record.data.request).id}", answer_in_words(record.data))


def answer_to(study: Study, request: Request, refusal: Refusal | None, failure: FailureCode | None) -> RequestAnswered:
    """Return the answer to a request that is scored or embargoed, or else has this ``refusal`` or ``failure``."""
    look = request.look
    standing: Any = standings.standing(study, look) if look and look.result else None
    others = rules.next_number(study, request.set) - bool(look or request.header.data.rescores)
    embargoed = look is not None and look.status == "embargoed"
    others_first = look is not None and bool(standing) and standings.others_came_first(study, look)
    return RequestAnswered(request.hash, refusal, failure, standing, others, embargoed, others_first)


class _Site(EntryKind[SiteAdded]):
    def check(self, study: Study, data: SiteAdded) -> None:
        custody_rules.may_add_site(study, data.name, Offer.of(data.offer))

    def apply(self, study: Study, entry: Entry, data: SiteAdded) -> Site:
        offer = Offer.of(data.offer)
        known = (
            each.set for each in study.sites if (each.key, each.offer.data.set) == (data.offer.key, offer.data.set)
        )
        samples = next(known, None) or _held_set(study, entry, data, offer)
        for correction in offer.corrections[len(samples.corrections) :]:
            corrected = msgspec.structs.replace(correction.corrected, shares=[], group_shares=[])
            samples.correct(Record(entry, msgspec.structs.replace(correction, corrected=corrected)))
        samples.offer_terms = offer.data.terms
        site = Site(entry, data, offer, samples)
        study.sites.append(site)
        return site

    def describe(self, study: Study, record: Record[SiteAdded]) -> Description:
        samples = study.cited(Site, record.hash).set
        return Description(
            f"Set “{samples.name}”", f"offered by its custodian, with {count(samples.data.samples, 'sample')}"
        )


def _held_set(study: Study, entry: Entry, data: SiteAdded, offer: Offer) -> SampleSet:
    """The custodian's set as the author's ledger knows it. What the seal says of other sets means nothing here."""
    seal = offer.seal
    known = msgspec.structs.replace(seal, name=f"{data.name}/{seal.name}", shares=[], group_shares=[])
    aliases = [data.name, seal.name]
    custodian = Custodian(data.name, data.offer.key, [each for each in aliases if not study.named(SampleSet, each)])
    samples = SampleSet(entry, known, custodian=custodian)
    study.held_sets.append(samples)
    return samples


class _Submit(EntryKind[RequestSubmitted]):
    def check(self, study: Study, data: RequestSubmitted) -> None:
        site = study.cited(Site, data.site)
        lineup = _lineup(study, data)
        named = (study.public_key.hex(), site.key, site.offer.hash, [freeze.hash for freeze in lineup.freezes])
        if (data.author, data.custodian, data.offer, data.freezes) != named:
            raise RefusedError(
                RULE,
                "this request does not name this ledger's key, its site's offer and every freeze of its look.",
                code="submission-incomplete",
            )
        if lineup.is_planned or lineup.plan is not lineup.freezes[0].plan:
            rules.plan_is_current(study, lineup.plan)
        custody_rules.may_submit(study, site, lineup, data.classes, _rescored(site, data), data.reason)

    def apply(self, study: Study, entry: Entry, data: RequestSubmitted) -> Submission:
        site = study.cited(Site, data.site)
        submission = Submission(entry, data, f"R{len(study.submissions) + 1}", site, _lineup(study, data))
        submission.rescores = _rescored(site, data)
        study.submissions.append(submission)
        _note_awaited(study, site.set)
        return submission

    def describe(self, study: Study, record: Record[RequestSubmitted]) -> Description:
        submission = study.cited(Submission, record.hash)
        if submission.rescores:
            wanted = f"a rescoring of {submission.rescores.id}"
        else:
            wanted = submission.lineup.name
        event = f"made to {submission.site.name}, for {wanted}"
        return Description(f"Request {submission.id}", event, None if submission.receipt else submission.status)


def _lineup(study: Study, data: RequestSubmitted) -> Lineup:
    plan = study.cited(PlanVersion, data.plan)
    if not data.freezes or (data.is_planned and (study.unfrozen(plan) or not plan.terms.models)):
        raise KeyError(data.plan)
    if data.is_planned:
        return study.lineup(plan)
    return Lineup.of_freeze(study.cited(Freeze, data.freezes[0]), plan)


def _rescored(site: Site, data: RequestSubmitted) -> Look | None:
    if data.rescores is None:
        return None
    return {look.receipt.look_entry: look for look in site.set.looks if look.receipt}[data.rescores]


def _note_awaited(study: Study, samples: SampleSet) -> None:
    """An author can read a receipt without entering it. So a request counts as a result until its receipt denies it."""
    counted = [look.lineup for look in samples.looks if look.result]
    samples.awaited.clear()
    for each in study.submissions:
        if each.site.set is samples and not (each.receipt or each.rescores) and each.lineup not in counted:
            counted.append(each.lineup)
            samples.awaited.append(look_event(each.hash, each.seq, each.lineup, samples))


class _Receipt(EntryKind[ReceiptReceived]):
    def check(self, study: Study, data: ReceiptReceived) -> None:
        submission = study.cited(Submission, data.submission)
        receipt = Receipt.of(data.receipt)
        custody_rules.may_receive(study, submission, receipt)
        if receipt.look and receipt.result:
            look = _held_look(submission, receipt, receipt.look, submission.entry)
            rules.check_result(study, look, receipt.result)

    def apply(self, study: Study, entry: Entry, data: ReceiptReceived) -> Record[ReceiptReceived]:
        submission = study.cited(Submission, data.submission)
        receipt = Receipt.of(data.receipt)
        if receipt.answer.embargoed:
            submission.interim = receipt
            return Record(entry, data)
        submission.receipt = receipt
        if receipt.look:
            submission.look = _held_look(submission, receipt, receipt.look, entry)
            study.add_look(submission.look, submission.rescores)
        _note_awaited(study, submission.site.set)
        return Record(entry, data)

    def describe(self, study: Study, record: Record[ReceiptReceived]) -> Description:
        submission = study.cited(Submission, record.data.submission)
        answer = Receipt.of(record.data.receipt).answer
        if submission.look and answer.standing:
            return describe_result(study, submission.look)
        return Description(f"Request {submission.id}", answer_in_words(answer))


def describe_result(study: Study, look: Look) -> Description:
    """Describe the entry that gave a look its score, which is a ``result`` here or a custodian's ``receipt``."""
    event = f"scored {presenter.in_brief(look.score)}"
    if len(look.lineup.models) > 1:
        event += f" for {look.lineup.primary}"
    standing = standings.standing(study, look)
    return Description(f"Look {look.id}", event, standings.in_words(study, look), standing=standing)


def _held_look(submission: Submission, receipt: Receipt, begun: payloads.LookBegun, entry: Entry) -> Look:
    """The custodian's look as one of this ledger's: it begins with the request's entry, and ends with the receipt's."""
    lineup = submission.lineup
    look = Look(submission.entry, begun, submission.site.set, lineup, receipt=receipt)
    look.corrections = len(submission.site.offer.corrections)
    look.under_embargo = submission.site.offer.data.terms.embargo and not submission.rescores
    if receipt.result is None:
        look.add_step(Record(entry, payloads.LookFailed(look.hash, answer_in_words(receipt.answer))))
        return look
    for freeze in lineup.freezes:  # the calls stay with the custodian, who can use them again for a baseline
        look.add_step(Record(submission.entry, payloads.CallsCommitted(look.hash, "", "", "", freeze.hash)))
    look.add_step(Record(entry, receipt.result))
    return look


ALL: tuple[EntryKind[Any], ...] = (
    _Author(AuthorAdded),
    _Dismissal(AuthorRemoved),
    _Offer(SetOffered),
    _Closing(OfferClosed),
    _Request(RequestReceived),
    _Answer(RequestAnswered),
    _Site(SiteAdded),
    _Submit(RequestSubmitted),
    _Receipt(ReceiptReceived),
)

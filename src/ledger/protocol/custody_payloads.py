"""What the entries say that a custodian and an author write about each other. Keys are in hexadecimal.

The custodian writes ``author``, ``dismissal``, ``offer``, ``request``, ``answer`` and ``closing``. The author writes
``site``, ``submit`` and ``receipt``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self, TypeVar

import msgspec

from ledger._util.types import Json
from ledger.errors import InputError, NewerFormatError, VerificationError
from ledger.execution.caps import Caps
from ledger.log.checkpoints import Excerpt, SignedEntry
from ledger.log.entries import FORMAT, Entry
from ledger.protocol import payloads, upgrades
from ledger.protocol.payloads import Part, Payload

RefusalCode = Literal[
    "author",
    "budget",
    "failures",
    "offer",
    "closed",
    "malformed",
    "terms",
    "environment",
    "declined",
    "subgroup",
    "samples",
    "overlap",
]
FailureCode = Literal["rehearsal", "model", "cap", "scorer", "interrupted", "calls"]


class AuthorAdded(Payload, frozen=True):
    """An author who may send requests. A later entry for the same author replaces the numbers."""

    kind: ClassVar[str] = "author"
    name: str
    key: str
    looks: int
    """The most scored looks that they may have, in all. An offer that states its own ``looks`` is counted apart."""
    failures: int
    """The most requests of theirs that may reach the sealed samples and give no score."""
    rescorings: int = 0
    """How often they may have the calls of their looks scored again, in all."""
    confined: bool = False
    """True if ``ledger confine`` added them: they are a command that ran on the custodian's machine, in a sandbox."""


class AuthorRemoved(Payload, frozen=True):
    """An author may send no more requests. Their looks stay on record."""

    kind: ClassVar[str] = "dismissal"
    name: str


class OfferedScorer(Part, frozen=True):
    """A scorer of the custodian's, whose files travel in the offer."""

    plan: str
    """The custodian's plan that froze it."""
    scorer: str
    """Its file and function, as in ``score.py:score``."""
    figures: list[str]
    files: dict[str, str]
    """The SHA-256 of each file, by its path from the scorer's own folder."""


class Ranking(Part, frozen=True):
    """How the entries of a challenge are ranked."""

    metric: str
    lowest_first: bool
    shared: Json
    """The keys of a plan that change what the metric means, with the values that every entry's plan must have."""
    bands: dict[str, list[str]] = msgspec.field(default_factory=dict)
    """The only limits by which an entry may divide each column of numbers into subgroups."""


class OfferTerms(Part, frozen=True):
    """What one request may ask, and what each run of a model or a scorer may use. Sizes are in bytes."""

    freezes: int
    by: list[str]
    """The columns that a plan may name: for subgroups, for the cohort's table, or to adjust for."""
    seconds: int
    processes: int
    memory: int
    disk: int
    output: int
    request_size: int
    scorer: OfferedScorer | None
    examples: Literal["open", "made up"] | None
    looks: int | None = None
    """How many looks each author may have at this set. With None, their own budgets apply."""
    ranking: Ranking | None = None
    """An offer that has this is a challenge."""
    embargo: bool = False
    """True if no entry is scored until the offer is closed."""
    closes: str | None = None
    """The time, in UTC, after which a request that arrives is refused."""
    with_inputs: bool = False
    """True if the offer holds the set's inputs, so that an author can send a file of calls."""

    def passed_deadline(self, time: str) -> str | None:
        """Return the time that it ``closes``, if that is before ``time``."""
        if self.closes and time > self.closes:
            return self.closes
        return None

    @property
    def caps(self) -> Caps:
        return Caps(self.processes, self.memory, self.disk, self.output)


class SetOffered(Payload, frozen=True):
    """The terms on which authors may have a look at a sealed set."""

    kind: ClassVar[str] = "offer"
    set: str
    terms: OfferTerms
    recipient: str
    """The age key to which requests are encrypted."""
    platform: str
    """The kind of machine that wheels must fit."""
    looks: int
    """How many looks the set had had."""
    inputs: list[str]
    """The columns of a table's ``{inputs}``, with the one that names the rows first."""
    files: dict[str, str]
    """The SHA-256 of each other file of the offer: its examples, its scorer and its inputs."""
    stored: str
    """The object with those files."""


class OfferClosed(Payload, frozen=True):
    """The offers of a set have ended. Requests that came before this entry are still answered."""

    kind: ClassVar[str] = "closing"
    set: str


class SiteAdded(Payload, frozen=True):
    """A custodian's offer, under the author's name for that custodian."""

    kind: ClassVar[str] = "site"
    name: str
    offer: Excerpt
    stored: str
    """The object with the offer's files."""
    address: str | None
    """Where the custodian's service is, if the offer came from one."""


class RequestOptions(Part, frozen=True):
    """What the author chose for a request, beyond its plan and freezes."""

    rows: bool = False
    """True if the author agreed to send the fingerprints of training rows and groups."""
    wheels: bool = False
    rehearsed_on: str | None = None
    """The author's open set, if it stood in for made-up examples."""
    accept_overlap: str | None = None
    despite_doubts: bool = False
    """True to score the primary model although its calls are blank or all the same."""


class RequestSubmitted(Payload, frozen=True):
    """A request, recorded before it leaves. This signed entry is also the request's header."""

    kind: ClassVar[str] = "submit"
    site: str
    author: str
    custodian: str
    offer: str
    """The entry of the custodian's ledger that it is bound to."""
    plan: str
    freezes: list[str]
    is_planned: bool
    """True if the freezes are the plan's ``models``."""
    classes: list[str]
    """The classes of the author's open sets, which a model may call although the custodian's set lacks them."""
    options: RequestOptions
    body: str
    """The object with the rest of the request, encrypted to the custodian."""
    size: int
    rescores: str | None = None
    """The entry of the custodian's ledger that began the look to score again, if no model is to run."""
    reason: str | None = None
    """Why that look's calls are to be scored again."""


class Refusal(Part, frozen=True):
    """Why a request is turned down. The ``message`` holds nothing of a sealed sample, nor what a model wrote."""

    code: RefusalCode
    message: str


class RequestReceived(Payload, frozen=True):
    """An added author's request has arrived whole."""

    kind: ClassVar[str] = "request"
    header: SignedEntry
    """The author's own ``submit`` entry."""
    contents: str | None
    """The object that lists what it brought. Nothing is kept of one that has a ``refusal``."""
    refusal: Refusal | None
    """Why it is turned down, if that was plain on arrival."""
    own_scorer: bool
    """True if it brings a scorer of the author's, which needs the custodian's consent."""


class RequestAnswered(Payload, frozen=True):
    """The last entry of a receipt. It ends the request, unless it is ``embargoed``."""

    kind: ClassVar[str] = "answer"
    request: str
    refusal: Refusal | None
    failure: FailureCode | None
    standing: Literal["confirmatory", "pre-specified", "post hoc", "adaptive"] | None
    """That of its result among all authors' looks, if it has one."""
    other_looks: int
    """How many other looks the set has had, scored or not."""
    embargoed: bool = False
    """True if it says only that the calls are committed. Another answer follows once the offer is closed."""
    others_first: bool | None = None
    """True if another author had a result from the set before this request, and its own author had none.

    None before format 3.
    """


class ReceiptReceived(Payload, frozen=True):
    """The custodian's answer to the request of the entry ``submission``."""

    kind: ClassVar[str] = "receipt"
    submission: str
    receipt: Excerpt


# What one ledger reads of another's entries: an offer, a request's header and parcel, and a receipt. No I/O.
#
# None of it is trusted. Reading checks its shape, and ``custody_rules`` checks who signed it.

_Payload = TypeVar("_Payload", bound=payloads.Payload)

LONGEST_MESSAGE = 2000
FAILURES: dict[FailureCode, str] = {
    "rehearsal": "the model or the scorer failed at the custodian's rehearsal, before any sealed sample was opened",
    "model": "the model failed on the sealed samples, or gave calls that cannot be scored",
    "cap": "the model passed one of the offer's caps on time, processes, memory, disk and output",
    "scorer": "the scorer failed on the sealed targets",
    "interrupted": "the custodian's machine could not bring the look to an end",
    "calls": "the column or the file did not give one usable call for each sample, or its calls were all the same",
}
"""All that an author is told of a failure."""


def payload_of(entry: Entry, payload: type[_Payload]) -> _Payload:
    """Return the data of another ledger's entry. Raises ``VerificationError`` unless it is a ``payload``."""
    if entry.format > FORMAT:
        raise NewerFormatError("the other side's ledger")
    try:
        if entry.kind == payload.kind:
            return msgspec.convert(upgrades.current_data(entry), payload)
    except (ArithmeticError, InputError, LookupError, TypeError, ValueError):
        pass
    raise VerificationError(f"it lacks a sound entry of the kind {payload.kind!r}.")


@dataclass(frozen=True)
class Offer:
    """A custodian's terms for one sealed set."""

    excerpt: Excerpt
    hash: str
    """That of the ``offer`` entry in the custodian's ledger."""
    data: SetOffered
    seal: payloads.SetSealed
    """The set as it was sealed."""
    corrections: Sequence[payloads.SetCorrected]

    @property
    def versions(self) -> list[payloads.SetSealed]:
        """The set as it was sealed, and after each correction."""
        return [self.seal, *(each.corrected for each in self.corrections)]

    @classmethod
    def of(cls, excerpt: Excerpt) -> Self:
        """Read an offer. Raises ``VerificationError`` if the excerpt is none."""
        entries = [each.read() for each in excerpt.entries]
        if len(entries) < 2:
            raise VerificationError("it is not an offer.")
        seal, *between, last = entries
        data = payload_of(last, SetOffered)
        corrections = [payload_of(each, payloads.SetCorrected) for each in between]
        if {data.set, *(each.set for each in corrections)} != {seal.hash}:
            raise VerificationError("it is not an offer.")
        return cls(excerpt, last.hash, data, payload_of(seal, payloads.SetSealed), corrections)


@dataclass(frozen=True)
class RequestHeader:
    """The author's ``submit`` entry, with which a request begins."""

    entry: Entry
    data: RequestSubmitted

    @classmethod
    def of(cls, signed: SignedEntry) -> Self:
        """Read a header. Raises ``VerificationError`` if the entry is none."""
        entry = signed.read()
        return cls(entry, payload_of(entry, RequestSubmitted))


class SentTable(msgspec.Struct, frozen=True):
    """The fingerprints of a training table's rows, without its targets and withheld columns."""

    size: int
    columns: list[tuple[str, Literal["value", "id"], bool]]
    """The fields of each ``ColumnPrints``, but for its hashes."""
    hashes: str
    """The file with eight bytes for each cell, column by column."""


class SentTraining(msgspec.Struct, frozen=True):
    """What a request tells of one freeze's training data."""

    fingerprints: str
    """The file that lists its samples."""
    tables: list[SentTable]
    groups: dict[str, list[str]]
    """The tags of its groups, by their salt."""
    is_whole: bool
    """False if it has rows whose fingerprints were not sent."""
    grouped: bool
    """True if every training sample's group is among the tags."""


class SentFreeze(msgspec.Struct, frozen=True):
    """One freeze of a request."""

    entry: SignedEntry
    training: SentTraining | None
    needed: list[str] | None = None
    """The recorded packages that it uses. None stands for all of them."""


class Parcel(msgspec.Struct, frozen=True):
    """The first member of a request's body. It names the others by their SHA-256."""

    plan: SignedEntry
    freezes: list[SentFreeze]
    files: list[tuple[str, int]]
    """The SHA-256 and the size of each member that follows, in order."""
    scorer_needed: list[str] | None = None
    wheels: dict[str, str] = {}
    """The member that holds each wheel, by its file's name."""


@dataclass(frozen=True)
class Receipt:
    """A custodian's answer to one request, with the entries behind it."""

    excerpt: Excerpt
    header: RequestHeader
    answer: RequestAnswered
    time: str
    """When it was answered, by the custodian's clock."""
    plan: payloads.PlanRegistered | None
    freezes: Sequence[payloads.ModelFrozen]
    """The custodian's entries for the freezes. They say what each ran in, and how far overlap was checked."""
    look: payloads.LookBegun | None
    result: payloads.LookScored | None
    look_entry: str | None
    """The hash of the entry that began ``look``."""

    @classmethod
    def of(cls, excerpt: Excerpt) -> Self:
        """Read a receipt. Raises ``VerificationError`` unless its entries are those of one request."""
        entries = [each.read() for each in excerpt.entries]
        if len(entries) < 2 or entries[-1].kind != RequestAnswered.kind:
            raise VerificationError("it is not a receipt.")

        def found(payload: type[_Payload]) -> dict[str, _Payload]:
            return {entry.hash: payload_of(entry, payload) for entry in entries if entry.kind == payload.kind}

        header = RequestHeader.of(payload_of(entries[0], RequestReceived).header)
        answer = payload_of(entries[-1], RequestAnswered)
        plans = found(payloads.PlanRegistered)
        freezes = found(payloads.ModelFrozen)
        looks = found(payloads.LookBegun)
        results = found(payloads.LookScored)
        outcomes = [*results, *filter(None, [answer.refusal, answer.failure, answer.embargoed])]
        citations = [
            answer.request == entries[0].hash,
            len(outcomes) == 1 and len(plans) <= 1 and len(looks) <= 1 and bool(results) == bool(answer.standing),
            bool(looks) or not answer.embargoed,
            *(plan.request == entries[0].hash for plan in plans.values()),
            *(freeze.plan in plans for freeze in freezes.values()),
            *(look.plan in plans and (look.freezes or [look.freeze]) == list(freezes) for look in looks.values()),
            *(look.rescores == header.data.rescores for look in looks.values()),
            *(result.look in looks for result in results.values()),
        ]
        if not all(citations):
            raise VerificationError("its entries are not those of one request.")
        return cls(
            excerpt=excerpt,
            header=header,
            answer=answer,
            time=entries[-1].time,
            plan=next(iter(plans.values()), None),
            freezes=list(freezes.values()),
            look=next(iter(looks.values()), None),
            result=next(iter(results.values()), None),
            look_entry=next(iter(looks), None),
        )


def outcome_of(answer: RequestAnswered) -> Literal["scored", "refused", "failed", "embargoed"]:
    if answer.embargoed:
        return "embargoed"
    if answer.refusal:
        return "refused"
    return "failed" if answer.failure else "scored"


def answer_in_words(answer: RequestAnswered) -> str:
    """Return how a request ended, with the code and the cause if it gave no score."""
    if answer.refusal:
        message = " ".join(answer.refusal.message[:LONGEST_MESSAGE].split())  # it cannot pass for lines of ours
        return f"refused ({answer.refusal.code}): {message.removesuffix('.')}"
    if answer.failure:
        return f"failed ({answer.failure}): {FAILURES[answer.failure]}"
    if answer.embargoed:
        return "entered, to be scored when the offer closes"
    return "scored"

"""What a list of entries adds up to. No I/O: the same entries always give the same study."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

from ledger._util.text import some
from ledger.errors import InputError, UsageError
from ledger.log.entries import Entry, ledger_id, public_key_of
from ledger.protocol import custody_payloads, payloads
from ledger.protocol.records import (
    Analysis,
    Author,
    Event,
    Freeze,
    Lineup,
    Look,
    P,
    PlanVersion,
    R,
    Record,
    Request,
    SampleSet,
    Site,
    Submission,
)

SampleHolder = SampleSet | Freeze | Analysis
"""A record that lists samples: a set, a freeze's training data, or an analysis's inputs."""
H = TypeVar("H", SampleSet, Freeze, Analysis)
N = TypeVar("N", bound=SampleSet | PlanVersion | Freeze)
_Named = TypeVar("_Named", bound=SampleSet | PlanVersion | Freeze | Author)


class Study:
    """A ledger's sets, plans, freezes, looks and analyses. ``kinds.replay`` builds one from the entries."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.records: list[Record[Any]] = []
        """One for each entry."""
        self.sets: list[SampleSet] = []
        self.plans: list[PlanVersion] = []
        """Every version of every plan."""
        self.freezes: list[Freeze] = []
        self.looks: list[Look] = []
        """Those that custodians took for this ledger are here too."""
        self.analyses: list[Analysis] = []
        self.authors: dict[str, Author] = {}
        """A custodian's authors, by their keys."""
        self.offers: list[Record[custody_payloads.SetOffered]] = []
        self.requests: list[Request] = []
        self.sites: list[Site] = []
        """Each offer that an author has added."""
        self.held_sets: list[SampleSet] = []
        """The sets of those offers. They are not among ``sets``, since the keeper has nothing of them."""
        self.submissions: list[Submission] = []
        self.shares: dict[str | None, dict[str | None, int]] = defaultdict(dict)
        """``shares[a][b]``: how many of the fingerprints in the list with digest ``a`` match one in list ``b``."""
        self.carried: dict[str, dict[str, payloads.CarriedEvent]] = defaultdict(dict)
        """For a set or an analysis, what the keeper knew of its samples from other ledgers, by key."""
        self._by_hash: dict[str, Record[Any]] = {}
        self._by_name: dict[tuple[type, str], Record[Any]] = {}
        self._histories: dict[str, list[Event]] = {}

    def __repr__(self) -> str:
        return f"<Study: entries {len(self.entries)}, sets {len(self.sets)}, looks {len(self.looks)}>"

    @property
    def public_key(self) -> bytes:
        """The key that signs every entry."""
        return public_key_of(self.entries[0])

    @property
    def id(self) -> str:
        """The ledger's short name, which is derived from its key."""
        return ledger_id(self.public_key)

    def add(self, record: Record[Any]) -> None:
        self.entries.append(record.entry)
        self.records.append(record)
        self._by_hash[record.hash] = record
        if isinstance(record, SampleSet | PlanVersion | Freeze):
            self._by_name[type(record), record.name.casefold()] = record
        self._histories.clear()

    def add_holder(self, holders: list[H], holder: H) -> H:
        """Put ``holder`` in its list, note which samples it shares with earlier ones, and return it."""
        holders.append(holder)
        for share in holder.data.shares:
            self.shares[holder.data.fingerprints][share.fingerprints] = share.ours
            self.shares[share.fingerprints][holder.data.fingerprints] = share.theirs
        return holder

    def add_look(self, look: Look, rescored: Look | None) -> None:
        """Put ``look`` in its lists, and if it is a rescoring, join it to the look that is ``rescored``."""
        self.looks.append(look)
        look.set.looks.append(look)
        if rescored:
            look.rescores = rescored
            rescored.rescorings.append(look)

    @property
    def holders(self) -> list[SampleHolder]:
        """Every set, freeze and analysis."""
        return [*self.sets, *self.freezes, *self.analyses]

    @property
    def all_sets(self) -> list[SampleSet]:
        """This ledger's own sets, and then those that custodians hold."""
        return [*self.sets, *self.held_sets]

    def request_with(self, header_hash: str) -> Request | None:
        """Return the request whose header, the author's own entry, has this hash."""
        return next((each for each in self.requests if each.header.entry.hash == header_hash), None)

    def cited(self, kind: type[R], entry_hash: str) -> R:
        """Return the record of this ``kind`` whose entry has this hash. Raises ``KeyError`` if there is none."""
        record = self._by_hash[entry_hash]
        if not isinstance(record, kind):
            raise KeyError(entry_hash)
        return record

    def of_kind(self, payload: type[P]) -> list[Record[P]]:
        """Return the records whose data is a ``payload``, in order."""
        return [record for record in self.records if isinstance(record.data, payload)]

    # Finding things by what a user types.

    def named(self, kind: type[N], name: str) -> N | None:
        """Return the set, freeze or latest version of a plan with this name in any letter case, or None."""
        record = self._by_name.get((kind, name.casefold()))
        return record if isinstance(record, kind) else None

    def current_plans(self) -> list[PlanVersion]:
        """Return the latest version of each plan."""
        return list({plan.name: plan for plan in self.plans}.values())

    def set(self, name: str | None) -> SampleSet:
        """Return the set with this name. With None, return the only sealed set but a reserve, or else the only set.

        Raises:
            InputError: If there is no such set.
            UsageError: If no name is given and there is a choice.
        """
        if not (self.named(SampleSet, name) if name else self.sets):
            held = [samples.name for samples in self.held_sets if name is None or samples.is_called(name)]
            if held:
                raise InputError(f"the set {held[0]!r} is held by its custodian. Ask for a look with `ledger submit`.")
        sealed = [samples for samples in self.sets if samples.sealed and not samples.reserve_of]
        if name is None and sealed:
            return _choose(sealed, None, "set", "")
        return _choose(self.sets, name, "set", "Add one with `ledger seal` or `ledger data add`.")

    def plan(self, name: str | None) -> PlanVersion:
        """Return the latest version of the plan with this name, or of the only plan. It raises as ``set`` does."""
        found = self.named(PlanVersion, name) if name else None
        if found and not found.request:
            return found
        return _choose(self.current_plans(), name, "plan", "Register one with `ledger plan add`.")

    def freeze(self, name: str | None) -> Freeze:
        """Return the freeze with this name, or with None the only freeze. It raises as ``set`` does."""
        return _choose(self.freezes, name, "freeze", "Make one with `ledger freeze`.")

    def author(self, name: str) -> Author:
        """Return the author with this name. It raises as ``set`` does."""
        return _choose(list(self.authors.values()), name, "author", "Add one with `ledger author add`.")

    def site(self, name: str | None) -> Site:
        """Return the latest offer of the named site or held set, or of the only one. It raises as ``set`` does."""
        latest = {site.set: site for site in self.sites}
        of_that_site = [each for each, site in latest.items() if name and site.name.casefold() == name.casefold()]
        if of_that_site:
            return latest[_choose(of_that_site, None, "set", "")]
        called = [each for each in self.held_sets if name and each.is_called(name)]
        if len(called) == 1:
            return latest[called[0]]
        return latest[_choose(self.held_sets, name, "site", "Add one with `ledger site add`.")]

    def unfrozen(self, plan: PlanVersion) -> list[str]:
        """Return the names of the freezes that a plan's ``models`` list, and that have not been made."""
        names = (name for model in plan.terms.models for name in model.freezes)
        return [name for name in names if not self.named(Freeze, plan.name_of_freeze(name))]

    def lineup(self, plan: PlanVersion) -> Lineup:
        """Return a plan's ``models``. Raises ``InputError`` if one of their freezes has not been made."""

        def frozen(name: str) -> Freeze:
            return self.named(Freeze, plan.name_of_freeze(name)) or self.freeze(plan.name_of_freeze(name))

        return Lineup(plan, {each.name: list(map(frozen, each.freezes)) for each in plan.terms.lineup}, True)

    def look(self, name: str) -> Look:
        """Return the look named ``set:number``, or by its number alone. It raises as ``set`` does."""
        found = [look for look in self.looks if name.casefold() in (look.id.casefold(), look.label)]
        if len(found) > 1:
            raise UsageError(f"look {name} could be {some([look.id for look in found])}. Say which.")
        if not found:
            if self.looks:
                known = f"The looks are {some([look.id for look in self.looks], 12)}."
            else:
                known = "There are none."
            raise InputError(f"there is no look {name!r}. {known}")
        return found[0]

    # What has happened to the same samples.

    def shared(self, of: SampleHolder, other: SampleHolder) -> int:
        """Return how many of the distinct samples that ``of`` lists are listed by ``other`` too."""
        ours = of.data.fingerprints
        theirs = other.data.fingerprints
        if ours == theirs:
            return of.data.distinct
        return self.shares.get(ours, {}).get(theirs, 0)

    def kin(self, of: SampleSet | Analysis) -> Mapping[SampleSet | Analysis, bool]:
        """Return each set and analysis that shares samples or groups with ``of``, and whether it has them all."""
        holders: list[SampleSet | Analysis] = [*self.all_sets, *self.analyses]
        counts = {holder: self.shared(of, holder) for holder in holders}
        found = {holder: shared >= of.data.distinct for holder, shared in counts.items() if shared}
        if isinstance(of, SampleSet):
            return {each: False for each in self.sets if of.shared_groups(each)} | found
        if isinstance(of, Analysis) and not of.data.images and not any(each in found for each in self.sets):
            return dict.fromkeys(holders, False)  # tables, or data that it did not name, may derive from anything
        return found

    def history(self, of: SampleSet | Analysis) -> list[Event]:
        """Return all that has happened to the samples of a set or an analysis, here and in other ledgers."""
        if of.hash not in self._histories:
            self._histories[of.hash] = self._history(of)
        return self._histories[of.hash]

    def _history(self, of: SampleSet | Analysis) -> list[Event]:
        events = [event for each, whole in self.kin(of).items() for event in events_of(each, whole)]
        for event in self.carried.get(of.hash, {}).values():
            whole = event.shared >= of.data.distinct
            begun = (event.what, event.key, event.disclosed_after, event.looks, event.sealed, event.freeze)
            events.append(Event(*begun, whole=whole, budget=event.budget, others=event.others))
        if isinstance(of, SampleSet) and of.reserve_of:  # looks before this ledger came before the division too
            events += [each for each in events_of(of.reserve_of) if each.what == "declared" and each not in events]
        if isinstance(of, SampleSet) and of.was_sealed:
            # A look needs a rehearsal. That must not cost its standing where a likeness to open data was accepted.
            return [event for event in events if event.what != "rehearsal"]
        return events


def events_of(holder: SampleSet | Analysis, whole: bool = True) -> list[Event]:
    """Return what this ledger records about one set, or about the inputs of one analysis.

    Args:
        holder: The set or the analysis.
        whole: True if it has every sample of the set whose history is wanted.
    """
    if isinstance(holder, Analysis):  # nothing blinds an analysis, so even one that failed has shown something
        return [Event("analysis", holder.hash, holder.seq)]
    events = [Event("declared", each.hash, 0, each.data.looks) for each in holder.declarations]
    events += [replace(event, whole=whole) for event in holder.awaited]
    for look in holder.looks:
        if look.rescores is None:
            scored = look.first_result or look
            event = look_event(look.hash, scored.disclosed_at, look.lineup, holder)
            events.append(replace(event, sealed=scored.sealed, whole=whole, embargoed=look.status == "embargoed"))
        elif look.result:
            events.append(Event("rescoring", look.hash, look.disclosed_at))
        reads = [step for step in look.steps_of(payloads.LogRead) if step.data.discloses]
        events += [Event("log", read.hash, read.seq) for read in reads]
        if look.commit and look.scorer_disclosed:
            events.append(Event("scorer", look.commit.hash, look.commit.seq))
    if holder.rehearsal:
        events.append(Event("rehearsal", holder.rehearsal.hash, holder.rehearsal.seq))
    events += [Event("inputs", each.hash, None) for each in holder.inputs_given[:1]]  # they disclose no result
    if holder.release:
        events.append(Event("release", holder.release.hash, holder.release.seq))
    return events


def look_event(key: str, disclosed_after: int | None, lineup: Lineup, samples: SampleSet) -> Event:
    """Return a look by ``lineup`` at the whole of a sealed set, as an event. See ``Event`` for the other arguments."""
    first, *others = (freeze.identity for freeze in lineup.freezes)
    return Event("look", key, disclosed_after, 1, True, first, lineup.plan.name, True, samples.budget, others)


def _choose(records: Sequence[_Named], name: str | None, noun: str, advice: str) -> _Named:
    if not records:
        raise InputError(f"this ledger has no {noun} yet. {advice}")
    names = some([record.name for record in records], 12)
    if name is None:
        if len(records) > 1:
            raise UsageError(f"say which {noun}: there are {names}.")
        return records[0]
    record = next((record for record in records if record.name.casefold() == name.casefold()), None)
    if record:
        return record
    raise InputError(f"there is no {noun} named {name!r}. Choose from {names}.")


class Description(NamedTuple):
    """An entry in words, for ``ledger log`` and a report's timeline."""

    subject: str
    event: str
    tag: str | None = None
    """A standing or a status to set apart after the words."""
    detail: str | None = None
    """The user's own words, such as a reason. Reports give them in another place."""
    standing: str | None = None
    """The bare standing, where ``tag`` says more than that."""

    def __str__(self) -> str:
        line = f"{self.subject} {self.event}"
        if self.tag:
            line += f", {self.tag}"
        if self.detail:
            line += f": {textwrap.shorten(self.detail, 200, placeholder='…')}"
        return " ".join(line.split())


class EntryKind(Generic[P]):
    """How one kind of entry is checked, applied and described. ``kinds`` and ``custody_kinds`` have the subclasses."""

    def __init__(self, payload: type[P]) -> None:
        self.payload = payload

    def check(self, study: Study, data: P) -> None:
        """Raise a ``LedgerError`` unless the rules let ``data`` follow the entries of ``study``."""

    def apply(self, study: Study, entry: Entry, data: P) -> Record[P]:
        """Return the entry's record, joined to the records that it cites."""
        return Record(entry, data)

    def describe(self, study: Study, record: Record[P]) -> Description:
        raise NotImplementedError

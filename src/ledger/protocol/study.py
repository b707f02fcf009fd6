"""What a list of entries adds up to. No I/O: the same entries always give the same study."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from ledger.base.types import Json
from ledger.base.wording import some
from ledger.errors import InputError, NewerFormatError, UsageError, VerificationError
from ledger.log.entries import FORMAT, Entry, ledger_id, public_key_of
from ledger.protocol.records import Analysis, Event, Freeze, Look, Named, PlanVersion, R, Record, SampleSet

N = TypeVar("N", bound=Named)

LOOK_STEPS = ("resume", "commit", "result", "failure", "log-read")
STATEMENTS = ("init", "claim", "erratum", "withdrawal", "note", "timestamp")
"""Kinds of entry that change nothing about what may happen next."""


class Study:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries: list[Entry] = []
        self.sets: list[SampleSet] = []
        self.plans: list[PlanVersion] = []
        """Every version of every plan."""
        self.freezes: list[Freeze] = []
        self.looks: list[Look] = []
        self.analyses: list[Analysis] = []
        self.shares: dict[str, dict[str, int]] = defaultdict(dict)
        """``shares[a][b]``: how many of the fingerprints in the list with digest ``a`` match one in list ``b``."""
        self.carried: dict[str, dict[str, Json]] = defaultdict(dict)
        """For a set or an analysis, what the keeper knew of its samples from other ledgers, by key."""
        self._records: dict[str, Record] = {}
        self._names: dict[tuple[type, str], Record] = {}
        self._histories: dict[str, list[Event]] = {}
        for entry in entries:
            self.apply(entry)

    @property
    def public_key(self) -> bytes:
        return public_key_of(self.entries[0])

    @property
    def id(self) -> str:
        return ledger_id(self.public_key)

    def apply(self, entry: Entry) -> None:
        if entry.format not in range(1, FORMAT + 1):
            raise NewerFormatError(f"entry {entry.seq}")
        try:
            self._apply(entry)
        except (KeyError, TypeError, ValueError):
            raise VerificationError(f"entry {entry.seq} lacks a field, or cites an entry that is not there.") from None
        self.entries.append(entry)
        self._histories.clear()

    def _apply(self, entry: Entry) -> None:
        data = entry.data
        match entry.kind:
            case "open" | "seal":
                self._add(self.sets, SampleSet(entry))
            case "plan":
                self._add(self.plans, PlanVersion(entry))
            case "freeze":
                self._add(self.freezes, Freeze(entry, self.cited(PlanVersion, data["plan"])))
            case "look":
                look = Look(entry, self.cited(SampleSet, data["set"]), self.cited(Freeze, data["freeze"]))
                self._add(self.looks, look)
                look.set.looks.append(look)
            case kind if kind in LOOK_STEPS:
                self.cited(Look, data["look"]).steps.append(entry)
            case "release":
                self.cited(SampleSet, data["set"]).release = entry
            case "removal":
                self.cited(SampleSet, data["set"]).removal = entry
            case "declaration":
                self.cited(SampleSet, data["set"]).declarations.append(entry)
            case "history":
                self.carried[data["of"]].update((event["key"], event) for event in data["events"])
            case "analysis":
                plan = self.cited(PlanVersion, data["plan"]) if data["plan"] else None
                self._add(self.analyses, Analysis(entry, f"A{len(self.analyses) + 1}", plan))
            case "outcome":
                self.cited(Analysis, data["analysis"]).outcome = entry
            case kind if kind not in STATEMENTS:
                raise NewerFormatError(f"entry {entry.seq} ({kind})")

    def _add(self, records: list[R], record: R) -> None:
        records.append(record)
        self._records[record.hash] = record
        if isinstance(record, Named):
            self._names[type(record), record.name.casefold()] = record
        for share in record.data.get("shares", ()):
            self.shares[record.data["fingerprints"]][share["fingerprints"]] = share["ours"]
            self.shares[share["fingerprints"]][record.data["fingerprints"]] = share["theirs"]

    def cited(self, kind: type[R], entry_hash: str) -> R:
        record = self._records[entry_hash]
        if not isinstance(record, kind):
            raise KeyError(entry_hash)
        return record

    def of_kind(self, *kinds: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind in kinds]

    # Finding things by what a user types.

    def named(self, kind: type[N], name: str) -> N | None:
        """Of a plan, the latest version."""
        record = self._names.get((kind, name.casefold()))
        return record if isinstance(record, kind) else None

    def current_plans(self) -> list[PlanVersion]:
        return list({plan.name: plan for plan in self.plans}.values())

    def set(self, name: str | None) -> SampleSet:
        if name is None and (sealed := [samples for samples in self.sets if samples.sealed]):
            return _choose(sealed, None, "set", "")
        return _choose(self.sets, name, "set", "Add one with `ledger seal` or `ledger data add`.")

    def plan(self, name: str | None) -> PlanVersion:
        """The latest version."""
        found = self.named(PlanVersion, name) if name else None
        return found or _choose(self.current_plans(), name, "plan", "Register one with `ledger plan add`.")

    def freeze(self, name: str | None) -> Freeze:
        return _choose(self.freezes, name, "freeze", "Make one with `ledger freeze`.")

    def look(self, name: str) -> Look:
        """By ``set:number``, or by the number alone where only one set has such a look."""
        found = [look for look in self.looks if name.casefold() in (look.id.casefold(), str(look.number))]
        if len(found) > 1:
            raise UsageError(f"look {name} could be {some([look.id for look in found])}. Say which.")
        if not found:
            known = f"The looks are {some([look.id for look in self.looks], 12)}." if self.looks else "There are none."
            raise InputError(f"there is no look {name!r}. {known}")
        return found[0]

    # What has happened to the same samples.

    def known_classes(self, samples: SampleSet) -> frozenset[str]:
        return frozenset(name for each in self.sets if each is samples or not each.sealed for name in each.classes)

    def shared(self, of: Record, other: Record) -> int:
        """How many of the distinct samples of a set, an analysis or a freeze's training data ``other`` has too."""
        ours, theirs = of.data["fingerprints"], other.data["fingerprints"]
        return int(of.data["distinct"]) if ours == theirs else self.shares.get(ours, {}).get(theirs, 0)

    def kin(self, of: Record) -> Mapping[SampleSet | Analysis, bool]:
        """The sets and analyses that share samples or groups with ``of``, each with whether it has every sample."""
        holders: list[SampleSet | Analysis] = [*self.sets, *self.analyses]
        found = {each: shared == of.data["distinct"] for each in holders if (shared := self.shared(of, each))}
        if isinstance(of, SampleSet):
            return {each: False for each in self.sets if of.shared_groups(each)} | found
        if isinstance(of, Analysis) and not of.data["images"] and not any(each in found for each in self.sets):
            return dict.fromkeys(holders, False)  # tables, or data that it did not name, may derive from anything
        return found

    def history(self, of: SampleSet | Analysis) -> list[Event]:
        if of.hash not in self._histories:
            self._histories[of.hash] = self._history(of)
        return self._histories[of.hash]

    def _history(self, of: SampleSet | Analysis) -> list[Event]:
        events = [event for each, whole in self.kin(of).items() for event in events_of(each, whole)]
        for event in self.carried.get(of.hash, {}).values():
            fields = {name: event[name] for name in ("what", "key", "disclosed_after", "looks", "sealed", "freeze")}
            events.append(Event(**fields, whole=event["shared"] == of.data["distinct"], budget=event["budget"]))
        return events


def events_of(holder: SampleSet | Analysis, whole: bool = True) -> list[Event]:
    """What one ledger records about a set, or about the inputs of an analysis."""
    if isinstance(holder, Analysis):  # nothing blinds an analysis, so even one that failed has shown something
        return [Event("analysis", holder.hash, holder.seq)]
    events = [Event("declared", entry.hash, 0, entry.data["looks"]) for entry in holder.declarations]
    for look in holder.looks:
        after = look.result.seq if look.result else None
        identity, plan, budget = look.freeze.identity, look.freeze.plan.name, holder.data.get("budget")
        events.append(Event("look", look.hash, after, 1, look.sealed, identity, plan, whole, budget))
        reads = [step for step in look.steps if step.kind == "log-read" and step.data["discloses"]]
        events += [Event("log", read.hash, read.seq) for read in reads]
    if holder.release:
        events.append(Event("release", holder.release.hash, holder.release.seq))
    return events


def _choose(records: Sequence[N], name: str | None, noun: str, advice: str) -> N:
    if not records:
        raise InputError(f"this ledger has no {noun} yet. {advice}")
    names = some([record.name for record in records], 12)
    if name is None:
        if len(records) > 1:
            raise UsageError(f"say which {noun}: there are {names}.")
        return records[0]
    if record := next((record for record in records if record.name.casefold() == name.casefold()), None):
        return record
    raise InputError(f"there is no {noun} named {name!r}. Choose from {names}.")

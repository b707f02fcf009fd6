"""The things that entries describe: sets, plans, freezes, looks and analyses."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, Literal, TypeVar

from ledger.base.types import Json
from ledger.errors import InputError
from ledger.log.entries import Entry
from ledger.protocol.plans import Plan

Status = Literal["scored", "failed", "unfinished"]


@dataclass(eq=False)
class Record:
    entry: Entry

    @property
    def hash(self) -> str:
        return self.entry.hash

    @property
    def seq(self) -> int:
        return self.entry.seq

    @property
    def data(self) -> Json:
        return self.entry.data


@dataclass(eq=False)
class Named(Record):
    @property
    def name(self) -> str:
        return str(self.data["name"])


@dataclass(eq=False)
class SampleSet(Named):
    """From an ``open`` or a ``seal`` entry."""

    release: Entry | None = None
    removal: Entry | None = None
    declarations: list[Entry] = field(default_factory=list)
    looks: list["Look"] = field(default_factory=list)

    @property
    def was_sealed(self) -> bool:
        return self.entry.kind == "seal"

    @property
    def sealed(self) -> bool:
        return self.was_sealed and self.release is None

    @property
    def state(self) -> Literal["open", "sealed", "released"]:
        return "sealed" if self.sealed else "released" if self.release else "open"

    @property
    def classes(self) -> list[str]:
        return list(self.data["classes"])

    @property
    def group_shares(self) -> list[Json]:
        """The earlier sealed sets, of any ledger, whose groups have some of the same names.

        Each gives that set's ``fingerprints``, the number of ``groups``, and whether they are the ``same`` groups.
        """
        return list(self.data.get("group_shares", ()))

    def shared_groups(self, other: "SampleSet") -> int:
        """How many groups this set has in common with another sealed set, whichever was sealed first."""
        counts = [
            share["groups"]
            for later, earlier in ((self, other), (other, self))
            for share in later.group_shares
            if share["same"] and share["fingerprints"] == earlier.data["fingerprints"]
        ]
        return int(max(counts, default=0))

    @property
    def originals_kept(self) -> bool:
        return self.removal is None or self.removal.data["left"] > 0


@dataclass(eq=False)
class PlanVersion(Named):
    @property
    def version(self) -> int:
        return int(self.data["version"])

    @cached_property
    def terms(self) -> Plan:
        return Plan.from_json(self.data["terms"])

    def covers(self, samples: SampleSet) -> bool:
        return self.terms.set is None or self.terms.set.casefold() == samples.name.casefold()


@dataclass(eq=False)
class Freeze(Named):
    plan: PlanVersion

    @property
    def identity(self) -> str:
        """The model by its content: the same whatever the freeze or its files are called."""
        return str(self.data["identity"])


@dataclass(eq=False)
class Look(Record):
    set: SampleSet
    freeze: Freeze
    steps: list[Entry] = field(default_factory=list)
    """Its ``resume``, ``commit``, ``result``, ``failure`` and ``log-read`` entries, in order."""

    @property
    def number(self) -> int:
        return int(self.data["number"])

    @property
    def id(self) -> str:
        return f"{self.set.name}:{self.number}"

    @property
    def sealed(self) -> bool:
        """Whether the set was still sealed when this look gave its score, or is now."""
        release = self.set.release
        return self.set.was_sealed and (release is None or (self.result or self.entry).seq < release.seq)

    @property
    def plan(self) -> PlanVersion | None:
        """The plan that covers this look, if the freeze's plan does."""
        return self.freeze.plan if self.freeze.plan.covers(self.set) else None

    def last(self, *kinds: str) -> Entry | None:
        return next((step for step in reversed(self.steps) if step.kind in kinds), None)

    @property
    def result(self) -> Entry | None:
        return self.last("result")

    @property
    def attempts(self) -> list[Entry]:
        return [self.entry, *(step for step in self.steps if step.kind == "resume")]

    @property
    def status(self) -> Status:
        step = self.last("result", "failure", "resume")
        return "unfinished" if not step or step.kind == "resume" else "scored" if step.kind == "result" else "failed"


@dataclass(eq=False)
class Analysis(Record):
    id: str
    plan: PlanVersion | None
    outcome: Entry | None = None

    @property
    def status(self) -> Literal["done", "failed", "unfinished"]:
        return "unfinished" if not self.outcome else "failed" if self.outcome.data["failure"] else "done"


R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Recorded(Generic[R]):
    """What a call added to the ledger, and what the user should know about it."""

    record: R
    notes: list[str]


def valid_name(name: str, noun: str) -> str:
    if not (0 < len(name) <= 100 and name == name.strip() and name.isprintable()) or set(name) & set(":/\\{}"):
        raise InputError(f"{name!r} cannot name a {noun}. Use up to 100 printable characters other than : / \\ {{ }}.")
    return name


@dataclass(frozen=True)
class Event:
    """Something that happened to some of a set's samples, in this ledger or another."""

    what: Literal["look", "declared", "release", "retirement", "analysis", "log"]
    key: str
    """The hash of the entry that began it."""
    disclosed_after: int | None
    """How many of this ledger's entries came before it disclosed anything. None if it has disclosed nothing."""
    looks: int = 0
    sealed: bool = False
    """Whether it was a look at sealed samples."""
    freeze: str | None = None
    plan: str | None = None
    """The plan's name, for a look in this ledger."""
    whole: bool = True
    """Whether it touched every sample of the set in question."""
    budget: int | None = None
    """The total budget of the set that it was a look at."""

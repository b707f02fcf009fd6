"""What two collections of samples have in common, and how to say so.

Sealed samples must be unseen. Every check of that is ``compare(ours, theirs)``: a ``Batch`` of samples against a
``Reference``, such as a recorded set. It matches files, rows, masks and groups by their fingerprints, and returns a
plain ``Shared``. An ``Overlap`` collects those results, and words them for a refusal. ``_overlap`` decides what is
compared with what.
"""

import secrets
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ledger import progress
from ledger._util.text import count, loose, some
from ledger.fingerprints.of_files import Fingerprint, Fingerprints, Matches
from ledger.fingerprints.of_rows import RowPrints
from ledger.protocol import payloads, rules
from ledger.protocol.records import SampleSet
from ledger.runners import salted_tag
from ledger.samples.rows import Rows
from ledger.samples.sample import Sample, Samples, group_of

if TYPE_CHECKING:
    from ledger.fingerprints.row_matching import RowMatches


@dataclass(frozen=True)
class Groups:
    """Some groups, such as patients. Those from a model's file are known only by their salted ``tags``."""

    names: Sequence[str] = ()
    tags: Sequence[str] = ()
    salt: str = ""

    def __bool__(self) -> bool:
        return bool(self.names or self.tags)

    def __contains__(self, group: str) -> bool:
        return loose(group) in self._known or salted_tag(self.salt, group) in self._known

    @cached_property
    def _known(self) -> set[str]:
        return {*map(loose, self.names), *self.tags}


class LazyPrints(NamedTuple):
    """A table's fingerprints, which are decrypted only while they are compared."""

    open: Callable[[], RowPrints]
    stored: Any = None
    """Where the keeper has them, if it does. Two that are stored in one place are one table."""


@dataclass(frozen=True)
class Tables:
    """The tables among some samples."""

    rows: RowPrints | None = None
    """If the samples are a table's rows: their fingerprints."""
    files: Mapping[str, RowPrints] = field(default_factory=dict)
    """The files that are tables, by name. Each is one sample."""
    sets: Mapping[SampleSet, Sequence[LazyPrints]] = field(default_factory=dict)
    """Recorded sets of rows, such as those that a model was trained on."""
    dropped: Sequence[RowPrints] = ()
    """Rows that corrections dropped from a set, which still count as having been among it."""
    compared: dict[str, "Shared"] = field(default_factory=dict, init=False, compare=False)
    """The results so far, by the other side's ``index``. Matching rows is slow, so these are stored with the rows."""

    def __bool__(self) -> bool:
        return bool(self.rows or self.files or self.sets)

    @property
    def size(self) -> int:
        """How many rows count as samples."""
        return (self.rows.size if self.rows else 0) + sum(each.data.samples for each in self.sets)


@dataclass(frozen=True)
class Batch:
    """Our side of a comparison: samples that are about to be sealed or used."""

    prints: Sequence[Fingerprint]
    samples: Sequence[Sample] = ()
    """One for each print, where their names are known. Or the rows of a table."""
    pattern: str | None = None
    """The regular expression that found their groups."""
    training_groups: Groups = Groups()
    """Groups that are tied to no one sample."""
    parts: Sequence[Sequence[Fingerprint]] = ()
    """If the samples are folders: the fingerprints of each one's files, which are matched in place of its own."""
    tables: Tables = field(default_factory=Tables)
    """Rows are matched by these. Among ``prints``, one random fingerprint stands for them all."""
    masks: Mapping[str, str] = field(default_factory=dict)
    """The identity of each file that can be read as a mask, by its name."""

    @classmethod
    def of_rows(cls, rows: Rows) -> Self:
        """Return the batch of a table's rows. Each has a new stand-in, so two parts of a table share no sample."""
        return cls([stand_in()], rows, tables=Tables(rows.prints))

    @property
    def distinct(self) -> int:
        """How many different samples there are. Every row counts, since different samples may have equal rows."""
        return len(self.fingerprints) + max(self.tables.size - 1, 0)

    @cached_property
    def fingerprints(self) -> Fingerprints:
        """The distinct fingerprints, in the form that is stored and matched."""
        return Fingerprints(chain.from_iterable(self.parts) if self.parts else self.prints)

    def groups(self, pattern: str | None) -> list[str | None]:
        """A sample with no group of its own gets the one that the other side's pattern finds in its name."""
        samples = Samples.of(self.samples)
        if pattern is None:
            return samples.groups
        return [group or group_of(name, pattern) for name, group in zip(samples.names, samples.groups, strict=True)]

    def only(self, positions: Sequence[int]) -> Self:
        samples = Samples.of(self.samples).only(positions) if self.samples else ()
        if isinstance(samples, Rows):
            return self.of_rows(samples)
        parts = [self.parts[at] for at in positions] if self.parts else ()
        return replace(self, prints=[self.prints[at] for at in positions], samples=samples, parts=parts)


def stand_in() -> Fingerprint:
    """Return the fingerprint that stands for rows in ``ledger.db``. It is random, so it tells nothing of them."""
    return Fingerprint(secrets.token_bytes(32), None)


@dataclass(frozen=True)
class Reference:
    """The other side of a comparison. What is left out is not compared."""

    files: Fingerprints | None = None
    tables: Sequence[LazyPrints] = ()
    index: str | None = None
    """The name under which the keeper has those tables, if it does."""
    samples_in: Callable[[Sequence[int]], int] = sum
    """Counts its samples, given a number of rows in each table."""
    groups: Groups = Groups()
    pattern: str | None = None
    """The regular expression that found those groups."""
    masks: Collection[str] = ()
    label_file: str | None = None
    """The identity of the table or the label file that has its targets."""


@dataclass(frozen=True)
class Shared:
    """What a batch has in common with one reference."""

    same: Sequence[int] = ()
    """The positions of the samples that are certainly there too."""
    alike: Sequence[int] = ()
    """The positions of those that may be altered copies."""
    grouped: Sequence[int] = ()
    """The positions of those that are in one of the shared ``groups``."""
    groups: Collection[str] = ()
    tables: Mapping[str, bool] = field(default_factory=dict)
    """Each file that holds some of its rows, and whether that is certain."""
    sets: Mapping[SampleSet, int] = field(default_factory=dict)
    """Each recorded set that does, and how many."""
    masks: Sequence[str] = ()
    label_files: Sequence[str] = ()
    their_rows: int = 0
    """How many samples of the reference have a row that matches."""

    @property
    def samples(self) -> int:
        """How many samples of the batch match by their content."""
        return len(self.same) + len(self.alike) + len(self.tables) + sum(self.sets.values())


def compare(ours: Batch, theirs: Reference) -> Shared:
    """Return what ``ours`` has in common with ``theirs``."""
    shared = Shared()
    if ours.tables and theirs.index in ours.tables.compared:
        shared = ours.tables.compared[theirs.index]
    elif ours.tables and theirs.tables:
        shared = _compare_rows(ours.tables, theirs)
        if theirs.index:
            ours.tables.compared[theirs.index] = shared

    if theirs.files is not None and not ours.tables.rows:
        same, alike = _match_files(ours, theirs.files)
        shared = replace(shared, same=np.flatnonzero(same).tolist(), alike=np.flatnonzero(alike).tolist())
    if theirs.label_file and ours.samples and not ours.tables.rows:
        named = zip(ours.samples, ours.prints, strict=True)
        copies = [sample.name for sample, fingerprint in named if fingerprint.identity.hex() == theirs.label_file]
        shared = replace(shared, label_files=copies)
    if theirs.masks:
        shared = replace(shared, masks=[name for name, identity in ours.masks.items() if identity in theirs.masks])
    if theirs.groups:
        our_groups = ours.groups(theirs.pattern)
        groups = {group for group in set(our_groups) if group and group in theirs.groups}
        grouped = [at for at, group in enumerate(our_groups) if group in groups]
        if ours.training_groups:
            groups |= {name for name in theirs.groups.names if name in ours.training_groups}
        shared = replace(shared, groups=groups, grouped=grouped)
    return shared


def count_shared(ours: Fingerprints, theirs: Fingerprints) -> int:
    """Return how many of ``ours`` are among ``theirs``, or look like one there."""
    return compare(Batch(list(ours)), Reference(theirs)).samples


def _match_files(ours: Batch, theirs: Fingerprints) -> Matches:
    """A sample that is a folder matches if any file of it does."""
    if not ours.parts:
        return theirs.match(ours.prints)
    starts = list(accumulate(map(len, ours.parts[:-1]), initial=0))
    found = theirs.match(list(chain.from_iterable(ours.parts)))
    same = np.logical_or.reduceat(found.same, starts)
    alike = np.logical_or.reduceat(found.alike, starts)
    return Matches(same, alike & ~same)


def _compare_rows(ours: Tables, theirs: Reference) -> Shared:
    same = np.zeros(ours.rows.size if ours.rows else 0, bool)
    matched = same.copy()
    files: dict[str, bool] = {}
    sets: dict[SampleSet, int] = {}
    their_counts = []
    for table in theirs.tables:
        their_prints = table.open()
        their_rows = np.zeros(their_prints.size, bool)
        if ours.rows:
            found = _match_rows(ours.rows, their_prints)
            same |= found.same
            matched |= found.ours
            their_rows |= found.theirs
        for name, prints in ours.files.items():
            found = _match_rows(prints, their_prints)
            if found.ours.any():
                files[name] = files.get(name, False) or bool(found.same.any())
                their_rows |= found.theirs
        for samples, own_tables in ours.sets.items():
            for own in own_tables:
                if own.stored == table.stored:
                    number = their_prints.size
                    their_rows[:] = True
                else:
                    found = _match_rows(own.open(), their_prints)
                    number = int(found.ours.sum())
                    their_rows |= found.theirs
                if number:
                    sets[samples] = max(sets.get(samples, 0), number)
        their_counts.append(int(their_rows.sum()))
    return Shared(
        same=np.flatnonzero(same).tolist(),
        alike=np.flatnonzero(matched & ~same).tolist(),
        tables=files,
        sets=sets,
        their_rows=theirs.samples_in(their_counts),
    )


def _match_rows(ours: RowPrints, theirs: RowPrints) -> "RowMatches":
    from ledger.fingerprints.row_matching import match_rows  # it loads SciPy

    with progress.waiting("Comparing rows"):
        return match_rows(ours, theirs)


@dataclass
class Overlap:
    """What a batch shares with several references, each with words for it, such as ``the open set 'train'``."""

    batch: Batch
    found: list[tuple[Shared, str]] = field(default_factory=list)

    @classmethod
    def of_split(cls, sealed: Batch, opened: Batch) -> Self:
        """Return what the sealed part of a folder or table shares with its open part."""
        overlap = cls(sealed)
        rows = opened.tables.rows
        tables = [LazyPrints(lambda: rows)] if rows else []
        overlap.add(Reference(opened.fingerprints, tables), "the open part")
        groups = Groups([group for group in opened.groups(None) if group])
        overlap.add(Reference(groups=groups), "the open part (--open-groups keeps groups whole)")
        return overlap

    def add(self, reference: Reference, where: str) -> None:
        self.found.append((compare(self.batch, reference), where))

    def __bool__(self) -> bool:
        return self.is_certain or any(self._doubtful())

    @property
    def is_certain(self) -> bool:
        """True if there is more than a likeness or a shared group."""
        return any(self._certain())

    def positions(self, *, doubtful_too: bool) -> set[int]:
        """Return the samples that are copies, and if asked, those that only look alike or share a group."""
        positions: set[int] = set()
        for shared, _ in self.found:
            positions.update(shared.same)
            if doubtful_too:
                positions.update(shared.alike, shared.grouped)
        return positions

    def accepted(self, reason: str | None, way_out: str) -> payloads.AcceptedOverlap | None:
        """Return the overlap that ``reason`` accepts, or None if there is none.

        Raises:
            RefusedError: If samples are the same, or an overlap has no reason. The message ends with ``way_out``.
        """
        doubtful = list(self._doubtful())
        rules.unseen(list(self._certain()), doubtful, reason, way_out)
        if not doubtful:
            return None
        alike = {at for shared, _ in self.found for at in shared.alike}
        groups = {group for shared, _ in self.found for group in shared.groups}
        return payloads.AcceptedOverlap(reason or "", len(alike), len(groups))

    def _certain(self) -> Iterator[str]:
        for shared, where in self.found:
            if shared.same:
                yield self._about_samples(shared.same, f"also in {where}")
            for name, is_certain in shared.tables.items():
                if is_certain:  # no number is given: it could tell how many of the targets in the file are right
                    yield f"{name} holds rows of {where}"
            for samples in shared.sets:
                # What an open set shares with a sealed one was refused or accepted when the later one was recorded.
                if samples.was_sealed:
                    yield f"the set {samples.name!r} holds rows of {where}"
            for name in shared.label_files:
                yield f"{name} is the table or the label file of {where}"
            if shared.masks:
                yield f"{count(len(shared.masks), 'mask')} of {where}: {some(shared.masks, 3)}"

    def _doubtful(self) -> Iterator[str]:
        for shared, where in self.found:
            if shared.alike and self.batch.tables.rows:
                yield self._about_samples(shared.alike, f"more like rows of {where} than chance explains")
            elif shared.alike:
                yield self._about_samples(shared.alike, f"like an altered copy of one in {where}")
            for name, is_certain in shared.tables.items():
                if not is_certain:
                    yield f"{name} has rows more like those of {where} than chance explains"
            if shared.groups:
                here = f", with {count(len(shared.grouped), 'sample')} here" if shared.grouped else ""
                yield f"{count(len(shared.groups), 'group')} also in {where}{here}: {some(sorted(shared.groups))}"

    def _about_samples(self, positions: Sequence[int], finding: str) -> str:
        samples = self.batch.samples
        if self.batch.tables.rows:
            numbers = [samples[at].row + 1 for at in positions]
            return f"{count(len(positions), 'row')} {finding} (by position: {some(numbers, 3)})"
        examples = f": {some([samples[at].name for at in positions], 3)}" if samples else ""
        return f"{count(len(positions), 'sample')} {finding}{examples}"

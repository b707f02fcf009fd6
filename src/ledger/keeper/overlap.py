"""Rule 9: what some samples have in common with those that the keeper remembers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import accumulate, chain
from pathlib import Path
from typing import Self

from ledger.base.lazy import np
from ledger.base.text import loose
from ledger.base.wording import count, some
from ledger.data.fingerprints import Fingerprint, Fingerprints, Matches, scan
from ledger.data.groups import group_of
from ledger.data.samples import Sample
from ledger.keeper import manifests, sealed_masks
from ledger.keeper.store import Store
from ledger.keeper.vault import Vault
from ledger.protocol import payloads, rules
from ledger.protocol.records import SampleSet
from ledger.protocol.study import Study
from ledger.runners import salted_tag

Listing = payloads.SetAdded | payloads.ModelFrozen | payloads.AnalysisBegun


@dataclass(frozen=True)
class Groups:
    """Some groups, such as patients. Those from a model's file are known only by their salted ``tags``."""

    names: Sequence[str] = ()
    tags: Sequence[str] = ()
    salt: str = ""

    def __contains__(self, group: str) -> bool:
        return loose(group) in self._known or salted_tag(self.salt, group) in self._known

    @cached_property
    def _known(self) -> set[str]:
        return {*map(loose, self.names), *self.tags}


@dataclass(frozen=True)
class Batch:
    """Samples that are about to be sealed or used."""

    prints: Sequence[Fingerprint]
    samples: Sequence[Sample] = ()
    """One for each print, where their names are known."""
    pattern: str | None = None
    training_groups: Groups = Groups()
    parts: Sequence[Sequence[Fingerprint]] = ()
    """If the samples are folders: the fingerprints of each one's files, which are matched in place of its own."""

    @cached_property
    def fingerprints(self) -> Fingerprints:
        """The distinct fingerprints, in the form that is stored and matched."""
        return Fingerprints(chain.from_iterable(self.parts) if self.parts else self.prints)

    def match(self, other: Fingerprints) -> Matches:
        """Find which samples ``other`` holds. It holds a folder if it holds any file of it."""
        if not self.parts:
            return other.match(self.prints)
        starts = list(accumulate(map(len, self.parts[:-1]), initial=0))
        found = other.match(list(chain.from_iterable(self.parts)))
        same, alike = (np.logical_or.reduceat(each, starts) for each in found)
        return Matches(same, alike & ~same)

    def groups(self, pattern: str | None) -> list[str | None]:
        """A sample with no group of its own gets the one that the other side's pattern finds in its name."""
        return [sample.group or (group_of(sample.name, pattern) if pattern else None) for sample in self.samples]

    def only(self, positions: Sequence[int]) -> Self:
        """Return a batch of the samples at these positions."""
        samples = [self.samples[at] for at in positions] if self.samples else ()
        parts = [self.parts[at] for at in positions] if self.parts else ()
        return replace(self, prints=[self.prints[at] for at in positions], samples=samples, parts=parts)


@dataclass
class Overlap:
    """Positions in a batch that may not be there, and a sentence for each cause."""

    same: set[int] = field(default_factory=set)
    alike: set[int] = field(default_factory=set)
    grouped: set[int] = field(default_factory=set)
    groups: set[str] = field(default_factory=set)
    certain: list[str] = field(default_factory=list)
    doubtful: list[str] = field(default_factory=list)

    def add_samples(self, batch: Batch, other: Fingerprints, description: str) -> None:
        """Note the samples of ``batch`` that are in ``other``, or look like one there. ``description`` names it."""
        found = batch.match(other)
        for mask, positions, sentences, verb in (
            (found.same, self.same, self.certain, "also in"),
            (found.alike, self.alike, self.doubtful, "like an altered copy of one in"),
        ):
            if hits := mask.nonzero()[0].tolist():
                positions.update(hits)
                examples = f": {some([batch.samples[at].name for at in hits], 3)}" if batch.samples else ""
                sentences.append(f"{count(len(hits), 'sample')} {verb} {description}{examples}")

    def add_groups(self, groups: Sequence[str | None], other: Groups, description: str) -> None:
        """Note the samples whose group, given for each in ``groups``, is in ``other``. ``description`` names it."""
        if shared := {group for group in set(groups) if group and group in other}:
            hits = [at for at, group in enumerate(groups) if group in shared]
            self.grouped.update(hits)
            self.note_groups(shared, f"{description}, with {count(len(hits), 'sample')} here")

    def note_groups(self, shared: set[str], description: str) -> None:
        """Note some groups that are also in the set that ``description`` names."""
        self.groups |= shared
        self.doubtful.append(f"{count(len(shared), 'group')} also in {description}: {some(sorted(shared))}")

    def accepted(self, reason: str | None, way_out: str) -> payloads.AcceptedOverlap | None:
        """Return the overlap that ``reason`` accepts, or None if there is none.

        Raises:
            RefusedError: If samples are the same, or an overlap has no reason. The message ends with ``way_out``.
        """
        rules.unseen(self.certain, self.doubtful, reason, way_out)
        return payloads.AcceptedOverlap(reason or "", len(self.alike), len(self.groups)) if self.doubtful else None


class OverlapChecker:
    """Compares batches with what the keeper remembers: samples in every ledger, and groups in this one."""

    def __init__(self, store: Store, study: Study | None) -> None:
        self._store = store
        self._study = study or Study()
        self._own = {entry.hash for entry in self._study.entries}
        self.prints: Callable[[str], Fingerprints] = cache(lambda key: Fingerprints.from_bytes(store.memory.blob(key)))

    @cached_property
    def held_sets(self) -> list[SampleSet]:
        """Those whose groups are known. A set that was lost is used only by adding it again, which checks them."""
        return manifests.held(self._store.vault(self._study.id), self._study.sets) if self._study.sets else []

    def before_sealing(self, batch: Batch) -> Overlap:
        """Return what ``batch`` shares with open sets, training data and the inputs of analyses."""
        overlap = Overlap()
        for key, description in self._holders(payloads.SetOpened, payloads.ModelFrozen, payloads.AnalysisBegun):
            overlap.add_samples(batch, self.prints(key), description)
        for samples in self.held_sets:
            # Released samples that are sealed again share their groups of course, and bring their history instead.
            again = samples.release and matching(batch.fingerprints, self.prints(samples.data.fingerprints))
            if not (samples.sealed or again):
                groups, pattern = self._groups_of(samples, batch.pattern)
                overlap.add_groups(batch.groups(pattern), groups, f"the {samples.state} set {samples.name!r}")
        # Only a freeze with training data has groups, and a keeper from an older backup has lost those of later ones.
        for freeze in (each for each in self._study.freezes if each.data.training):
            vault = self._store.vault(self._study.id)
            private = freeze.data.private
            groups = Groups(**vault.open_json(private)["groups"]) if vault.holds(private) else Groups()
            overlap.add_groups(batch.groups(None), groups, _described(freeze.data))
        return overlap

    def before_opening(self, batch: Batch) -> Overlap:
        """Return what ``batch`` shares with the sets that are sealed now."""
        overlap = Overlap()
        self._add_sealed_samples(overlap, batch)
        for samples in self.held_sets:
            if samples.sealed:
                groups, pattern = self._groups_of(samples, None)
                overlap.add_groups(batch.groups(pattern), groups, _described(samples.data))
                if shared := {name for name in groups.names if name in batch.training_groups}:
                    overlap.note_groups(shared, _described(samples.data))
        return overlap

    def before_releasing(self, released: SampleSet) -> Overlap:
        """Two sealed sets may share groups only until one of them is open."""
        overlap = Overlap()
        ours = self._groups_of(released, None)[0] if released in self.held_sets else Groups()
        for samples in self.held_sets:
            if samples.sealed and not self._study.shared(samples, released):
                theirs, _ = self._groups_of(samples, None)
                if shared := {name for name in theirs.names if name in ours}:
                    overlap.note_groups(shared, _described(samples.data))
        return overlap

    def sealed_files(self, files: Mapping[str, Path]) -> Overlap:
        """For files that go to a model or into the ledger: are any of them sealed samples, or a sealed set's labels?"""
        scanned = zip(files.items(), scan(list(files.values()), damaged_too=True), strict=True)
        found = [(Sample(name, path, None, None), each.fingerprint) for (name, path), each in scanned if each.size]
        batch = Batch([each for _, each in found], [sample for sample, _ in found])
        overlap = Overlap()
        self._add_sealed_samples(overlap, batch)
        if self.held_sets:
            overlap.certain += sealed_masks.among(files, self._store.vault(self._study.id), self.held_sets)
        return overlap

    def refuse_in_model(self, files: Mapping[str, Path]) -> None:
        """Rule 7: raise ``RefusedError`` if a model's files hold sealed samples or labels, since it is not blind."""
        self.sealed_files(files).accepted(None, "Freeze only the model's own files.")

    def _add_sealed_samples(self, overlap: Overlap, batch: Batch) -> None:
        own = [samples for samples in self._study.sets if samples.sealed]
        sealed = {*self._store.memory.sealed_now(), *(samples.hash for samples in own)}
        for key, description in self._holders(payloads.SetSealed, among=sealed):
            overlap.add_samples(batch, self.prints(key), description)
        for samples in (each for each in self.held_sets if each.sealed and batch.samples):
            labels = manifests.origin(self._store.vault(self._study.id), samples).label_file_identity
            for sample, fingerprint in zip(batch.samples, batch.prints, strict=True):
                if fingerprint.identity.hex() == labels:
                    overlap.certain.append(f"{sample.name} is the label file of {_described(samples.data)}")

    def before_using(self, batch: Batch) -> Overlap:
        """For training or an analysis. What the open sets share with a sealed one has been accepted on record."""
        if any(samples.data.accepted for samples in self._study.sets):
            for samples in (each for each in self._study.sets if not each.was_sealed):
                prints = self.prints(samples.data.fingerprints)
                batch = batch.only([at for at, each in enumerate(batch.prints) if each not in prints])
            if not batch.prints:
                return Overlap()
        return self.before_opening(batch)

    def shares(self, ours: Fingerprints) -> list[payloads.Share]:
        """How far other lists of fingerprints in this ledger overlap, so that standing needs only the entries."""
        holders = self._study.holders
        found = []
        for key in sorted({each.data.fingerprints for each in holders if each.data.fingerprints} - {ours.digest}):
            if shared := matching(ours, self.prints(key)):
                found.append(payloads.Share(key, ours=shared, theirs=matching(self.prints(key), ours)))
        return found

    def _holders(self, *kinds: type[Listing], among: set[str] | None = None) -> Iterator[tuple[str, str]]:
        """Each list of fingerprints once, with words for where it is."""
        places = {ledger: path.parent for path, ledger in self._store.memory.places().items()}
        seen = set()
        records = self._store.memory.of_kind(*kinds)
        for ledger, record in sorted(records, key=lambda row: row[1].hash not in self._own):
            key = record.data.fingerprints
            if key and key not in seen and (among is None or record.hash in among):
                seen.add(key)
                elsewhere = f" of the ledger in {places[ledger]}" if ledger in places else " of an earlier ledger"
                yield key, _described(record.data) + ("" if record.hash in self._own else elsewhere)

    def _groups_of(self, samples: SampleSet, pattern: str | None) -> tuple[Groups, str | None]:
        return groups_of(self._store.vault(self._study.id), samples, pattern)

    def known_groups(self, batch: Batch, project: Path) -> dict[str, str]:
        """The groups of those samples that lie in an open set's folder."""
        vault = self._store.vault(self._study.id)
        paths = {each.path.resolve(): each.name for each in batch.samples}
        found = {}
        for samples in (each for each in self.held_sets if not each.was_sealed and each.data.groups):
            folder = project / manifests.origin(vault, samples).folder
            for row in manifests.rows(vault, samples):
                if row.group and folder / row.file in paths:
                    found[paths[folder / row.file]] = row.group
        return found


def groups_of(vault: Vault, samples: SampleSet, pattern: str | None) -> tuple[Groups, str | None]:
    """Return a set's groups and its own pattern. A set with no groups gets those that ``pattern`` finds in it."""
    origin = manifests.origin(vault, samples)
    if origin.groups or not pattern:
        return Groups(origin.groups), origin.pattern
    found = {group_of(row.file, pattern) for row in manifests.rows(vault, samples)}
    return Groups([group for group in found if group]), None


def matching(ours: Fingerprints, other: Fingerprints) -> int:
    """Return how many of ``ours`` are in ``other``, or look like one there."""
    found = other.match(ours)
    return int((found.same | found.alike).sum())


def _described(data: Listing) -> str:
    if isinstance(data, payloads.AnalysisBegun):
        return "the inputs of a logged analysis"
    what = {"open": "the open set", "seal": "the sealed set", "freeze": "the training data of the freeze"}[data.kind]
    return f"{what} {data.name!r}"


ADD_AS_A_SET = (
    "Leave them out. A shared group or a likeness can be accepted: `ledger data add --accept-overlap REASON`."
)

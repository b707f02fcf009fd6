"""Checking that sealed samples are unseen: what a new set, a model or an analysis is compared with.

Files and rows are compared with those of every ledger that the keeper knows, and groups with those of this ledger.
``_comparison`` does the comparing.

The fingerprints of files are public, in ``ledger.db``. Those of rows could be guessed from, so they are encrypted, with
the targets' apart. An entry cites one ``RowIndex``, which cites two files for each table. A look must not open the
targets' fingerprints, so what it needs of them is worked out when a set is recorded, and kept in the index.
"""

import math
import re
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from ledger._util import zips
from ledger._util.files import spellings
from ledger._util.text import count, loose, some
from ledger.errors import NewerFormatError
from ledger.fingerprints.of_files import Fingerprints, scan
from ledger.fingerprints.of_rows import ColumnRole, RowPrints, prints_of_file
from ledger.images import masks
from ledger.keeper import _manifests
from ledger.keeper._comparison import (
    Batch,
    Groups,
    LazyPrints,
    Overlap,
    Reference,
    Shared,
    Tables,
    compare,
    count_shared,
    stand_in,
)
from ledger.keeper._home import Home
from ledger.keeper._vault import Deposit, Vault
from ledger.protocol import payloads, rules
from ledger.protocol.kinds import replay
from ledger.protocol.records import Freeze, SampleSet
from ledger.protocol.study import Study, events_of
from ledger.samples.sample import Sample, group_of

_INDEX_VERSION = 1
_ONLY_THE_MODEL = "Freeze only the model's own files."
ADD_AS_A_SET = (
    "Leave them out. To accept a shared group or a look-alike, run `ledger data add --accept-overlap REASON`."
)

WithSamples = payloads.SetAdded | payloads.ModelFrozen | payloads.AnalysisBegun


class OverlapChecker:
    """Compares batches with the samples that the keeper has recorded, on behalf of ``study``."""

    def __init__(self, home: Home, study: Study | None) -> None:
        self._home = home
        self._study = study or Study()
        self._own = {entry.hash for entry in self._study.entries}
        self.prints: Callable[[str], Fingerprints] = cache(lambda key: Fingerprints.from_bytes(home.database.blob(key)))

    @property
    def _vault(self) -> Vault:
        return self._home.vault(self._study.id)

    @cached_property
    def held_sets(self) -> list[SampleSet]:
        """The sets whose groups are known. One that was lost is used only by adding it again, which checks them."""
        if not self._study.sets:
            return []
        return _manifests.held(self._vault, self._study.sets)

    def before_sealing(self, batch: Batch) -> Overlap:
        """Return what ``batch`` shares with open sets, training data and the inputs of analyses."""
        overlap = self._with_entries(batch, payloads.SetOpened, payloads.ModelFrozen, payloads.AnalysisBegun)
        for samples in self.held_sets:
            # Released samples that are sealed again share their groups of course, and bring their history instead.
            again = samples.release and self._has_samples_of(batch, self._study.id, samples.data)
            if not (samples.sealed or again):
                groups = _groups_of(self._vault, samples, batch.pattern)
                overlap.add(groups, f"the {samples.state} set {samples.name!r}")
        for freeze in self._study.freezes:
            # A keeper from an older backup has lost the groups of later freezes.
            if freeze.data.training and self._vault.holds(freeze.data.private):
                overlap.add(Reference(groups=training_groups(self._vault, freeze)), _described(freeze.data))
        return overlap

    def before_opening(self, batch: Batch) -> Overlap:
        """Return what ``batch`` shares with the sets that are sealed now."""
        overlap = self._with_sealed_content(batch)
        for samples in self.held_sets:
            if samples.sealed:
                overlap.add(_groups_of(self._vault, samples), _described(samples.data))
        return overlap

    def before_using(self, batch: Batch) -> Overlap:
        """As ``before_opening``, for training or an analysis. An overlap that an open set has on record is excused."""
        if any(samples.data.accepted for samples in self._study.sets):
            for samples in self._study.sets:
                if not samples.was_sealed:
                    known = self.prints(samples.data.fingerprints)
                    batch = batch.only([at for at, fingerprint in enumerate(batch.prints) if fingerprint not in known])
            if not (batch.prints or batch.tables):
                return Overlap(batch)
        return self.before_opening(batch)

    def before_releasing(self, released: SampleSet) -> Overlap:
        """Return the groups that a set shares with other sealed sets, which is harmless only while both are sealed."""
        groups = _groups_of(self._vault, released).groups if released in self.held_sets else Groups()
        overlap = Overlap(Batch([], training_groups=groups))
        for samples in self.held_sets:
            if samples.sealed and not self._study.shared(samples, released):
                overlap.add(_groups_of(self._vault, samples), _described(samples.data))
        return overlap

    def sealed_files(self, files: Mapping[str, Path], *, rows_too: bool = True) -> Overlap:
        """Return the sealed samples, labels and masks among files that go to a model or into the ledger.

        ``rows_too`` searches tables for sealed rows, which opens the fingerprints of the targets.
        """
        samples = []
        prints = []
        for (name, path), scanned in zip(files.items(), scan(list(files.values()), damaged_too=True), strict=True):
            if scanned.size:
                samples.append(Sample(name, path, None, None))
                prints.append(scanned.fingerprint)
        tables = {}
        if rows_too and self._has_sealed_rows():
            for name, path in files.items():
                rows = prints_of_file(path, name)
                if rows:
                    tables[name] = rows
        return self._with_sealed_content(Batch(prints, samples, tables=Tables(files=tables), masks=self._masks(files)))

    def refuse_in_model(self, files: Mapping[str, Path]) -> None:
        """Raise ``RefusedError`` if a model's files hold sealed samples or labels, since it would not be blind."""
        self.sealed_files(files).accepted(None, _ONLY_THE_MODEL)

    def refuse_in_earlier_model(self, freeze: Freeze, samples: SampleSet) -> None:
        """Do as ``refuse_in_model`` for a freeze that came before a seal. This opens nothing of the targets."""
        overlap = self.sealed_files(self._vault.copies(freeze.data.snapshot), rows_too=False)
        with_rows = dict.fromkeys(self.frozen_rows(samples, freeze), True)
        overlap.found.append((Shared(tables=with_rows), _described(samples.data)))
        overlap.accepted(None, _ONLY_THE_MODEL)

    def frozen_rows(self, samples: SampleSet, freeze: Freeze) -> list[str]:
        """Return the files of an earlier freeze in which rows of ``samples`` were found when they were sealed."""
        rows = RecordedRows.of(self._home, self._study.id, samples.data)
        if not rows:
            return []
        return rows.read_index().frozen_copies.get(freeze.hash, [])

    def training_batch(
        self, sets: Sequence[SampleSet], files: Fingerprints, tables: Mapping[str, RowPrints], groups: Groups
    ) -> Batch:
        """Return all that a model learnt from: some recorded ``sets``, and further files, tables and groups."""
        of_rows = {}
        lists = []
        for samples in sets:
            if samples.data.rows:
                rows = RecordedRows.of(self._home, self._study.id, samples.data)
                of_rows[samples] = rows.reference().tables if rows else ()
            else:
                lists.append(self.prints(samples.data.fingerprints))
        if tables or of_rows:
            lists.append(Fingerprints([stand_in()]))
        return Batch(list(files.union(*lists)), training_groups=groups, tables=Tables(files=tables, sets=of_rows))

    def known_groups(self, batch: Batch, project: Path) -> dict[str, str]:
        """Return the group of each sample that lies in an open set's folder, by the sample's name."""
        names = {spelling: sample.name for sample in batch.samples for spelling in spellings(sample.path)}
        found = {}
        for samples in self.held_sets:
            if samples.was_sealed or not samples.data.groups:
                continue
            folder = project / _manifests.origin(self._vault, samples).folder
            for row in _manifests.rows(self._vault, samples):
                if row.group and folder / row.file in names:
                    found[names[folder / row.file]] = row.group
        return found

    def shares(self, batch: Batch) -> list[payloads.Share]:
        """Count what ``batch`` shares with each earlier entry of this ledger, so that standing needs only entries."""
        prints = batch.fingerprints
        lists = {each.data.fingerprints: each.data for each in self._study.holders if each.data.fingerprints}
        found = []
        for key in sorted(lists.keys() - {prints.digest}):
            ours = count_shared(prints, self.prints(key))
            theirs = count_shared(self.prints(key), prints) if ours else 0
            if batch.tables.rows or isinstance(lists[key], payloads.SetAdded):
                shared = compare(batch, self._rows_for(batch, self._study.id, lists[key]))
                if shared.samples:
                    ours = min(ours + shared.samples, batch.distinct)
                    theirs += shared.their_rows
            if ours:
                found.append(payloads.Share(key, ours=ours, theirs=theirs))
        return found

    def group_shares(
        self, batch: Batch, same_groups: bool | None, answered: Container[str] = ()
    ) -> list[payloads.GroupShare]:
        """Count the groups that samples about to be sealed share with each set that the keeper has sealed.

        Sets with the same groups share their history. In one ledger, one name means one group. Names prove less where
        each set merely numbers its groups 1, 2, 3, where the sets belong to different ledgers, or where they are only
        alike, as pat1 and PAT-001 are. A wrong guess would flatter one study or spoil another, so the user is asked.

        Args:
            batch: The samples.
            same_groups: The user's answer, if any.
            answered: The ``fingerprints`` of sets to pass over, as a correction does with its own.

        Raises:
            RefusedError: If an answer is needed and none was given.
        """
        shares: dict[str, payloads.GroupShare] = {}
        questions = []
        for owner, samples in self._sets_ever_sealed():
            key = samples.data.fingerprints
            if key in shares or key in answered:
                continue
            theirs = _groups_of(self._home.vault(owner.id), samples, batch.pattern)
            shared = {loose(group): group for group in compare(batch, theirs).groups}
            is_ours = owner is self._study
            names_suffice = False
            if shared:
                ours = set(filter(None, batch.groups(theirs.pattern)))
                names_suffice = is_ours and not (merely_numbered(ours) and merely_numbered(theirs.groups.names))
            else:
                shared = _spelt_otherwise(batch, theirs)
            if not shared:
                continue
            certain = names_suffice or self._has_samples_of(batch, owner.id, samples.data)
            if not certain:
                where = f"the {samples.state} set {samples.name!r}" + ("" if is_ours else self._place_of(owner.id))
                questions.append(f"{count(len(shared), 'group')} named as in {where}: {some(sorted(shared.values()))}")
            shares[key] = payloads.GroupShare(key, groups=len(shared), same=certain or bool(same_groups))
        rules.groups_are_told_apart(questions, same_groups)
        return list(shares.values())

    def first_with_a_result(self, batch: Batch, group_shares: Sequence[payloads.GroupShare]) -> str | None:
        """Name a set of any ledger that has disclosed something, and has samples or groups of ``batch``, if any has."""
        same_groups = {share.fingerprints for share in group_shares if share.same}
        retired = self._home.database.retired()
        for owner, samples in self._sets_ever_sealed():
            if samples.hash not in retired and all(event.disclosed_after is None for event in events_of(samples)):
                continue
            if samples.data.fingerprints in same_groups or self._has_samples_of(batch, owner.id, samples.data):
                place = "" if owner is self._study else self._place_of(owner.id)
                return f"the set {samples.name!r}{place}"
        return None

    def recorded_in_both(self, own: payloads.SetAdded | payloads.AnalysisBegun, ledger: str, other: WithSamples) -> int:
        """Count the samples of one of our entries that are in an entry of any ledger. This opens no target."""
        shared = count_shared(self.prints(own.fingerprints), self.prints(other.fingerprints or ""))
        ours = RecordedRows.of(self._home, self._study.id, own)
        theirs = RecordedRows.of(self._home, ledger, other)
        are_analyses = isinstance(own, payloads.AnalysisBegun) and isinstance(other, payloads.AnalysisBegun)
        if ours and theirs and not are_analyses:
            shared += ours.samples_among(theirs)
        return min(shared, own.distinct)

    def store_rows(self, deposit: Deposit, batch: Batch, *, sealing: bool) -> payloads.StoredRows:
        """Encrypt the fingerprints of a batch's tables, and what they share with the sets of every ledger."""
        for earlier in self._study.analyses:  # an analysis that is run again on the same files stores nothing new
            if earlier.data.rows and earlier.data.fingerprints == batch.fingerprints.digest:
                return earlier.data.rows
        tables = batch.tables
        if tables.rows:
            for ledger, record in self._home.database.of_kind(payloads.SetSealed):
                compare(batch, self._rows_for(batch, ledger, record.data))  # which notes the result in `compared`
        new = filter(None, [tables.rows, *tables.files.values(), *tables.dropped])
        stored = [_store_prints(deposit, prints) for prints in new]
        stored += [table.stored for own in tables.sets.values() for table in own]
        shares = {name: (shared.samples, shared.their_rows) for name, shared in tables.compared.items()}
        frozen_copies = self._in_freezes(tables.rows) if sealing and tables.rows else {}
        index = RowIndex(_INDEX_VERSION, stored, shares, frozen_copies)
        return payloads.StoredRows(tables.size, deposit.encrypt_json(msgspec.to_builtins(index)))

    def _with_entries(self, batch: Batch, *kinds: type[WithSamples], among: set[str] | None = None) -> Overlap:
        """Compare files and rows with entries of these kinds in every ledger, ours first, and each list only once."""
        overlap = Overlap(batch)
        seen = set()
        for ledger, record in sorted(self._home.database.of_kind(*kinds), key=lambda row: row[1].hash not in self._own):
            key = record.data.fingerprints
            if not key or key in seen or (among is not None and record.hash not in among):
                continue
            seen.add(key)
            shared = compare(batch, replace(self._rows_for(batch, ledger, record.data), files=self.prints(key)))
            unexcused = {
                name: is_certain
                for name, is_certain in shared.tables.items()
                if is_certain or not self._is_accepted(batch.tables.files[name])
            }
            where = _described(record.data)
            if record.hash not in self._own:
                where += self._place_of(ledger)
            overlap.found.append((replace(shared, tables=unexcused), where))
        return overlap

    def _with_sealed_content(self, batch: Batch) -> Overlap:
        """Compare all but groups with the sets that are sealed now."""
        sealed = {*self._home.database.sealed_now(), *(each.hash for each in self._study.sets if each.sealed)}
        overlap = self._with_entries(batch, payloads.SetSealed, among=sealed)
        public: set[str] = set()  # a mask that an open sample has too gives nothing away
        if batch.masks:
            for samples, stored in self._stored_masks.items():
                if not samples.sealed:
                    public.update(stored.identities)
        for samples in self.held_sets:
            if samples.sealed and batch.samples and not batch.tables.rows:
                origin = _manifests.origin(self._vault, samples)
                secret = set(origin.masks.identities) - public if origin.masks else set()
                overlap.add(Reference(masks=secret, label_file=origin.label_file_identity), _described(samples.data))
        return overlap

    def _rows_for(self, batch: Batch, ledger: str, data: WithSamples) -> Reference:
        """The rows of an entry. They are left unopened if the batch has no table."""
        rows = RecordedRows.of(self._home, ledger, data) if batch.tables else None
        return rows.reference() if rows else Reference()

    def _has_samples_of(self, batch: Batch, ledger: str, other: payloads.SetAdded) -> bool:
        rows = self._rows_for(batch, ledger, other)
        if rows.index:
            return compare(batch, rows).samples > 0
        return count_shared(batch.fingerprints, self.prints(other.fingerprints)) > 0

    def _has_sealed_rows(self) -> bool:
        if any(samples.sealed and samples.data.rows for samples in self._study.sets):
            return True
        return any(record.data.rows for record in self._home.database.sealed_now().values())

    def _is_accepted(self, prints: RowPrints) -> bool:
        """True if a table has only the rows of an open set, and a look-alike has been accepted on record."""
        if not any(samples.data.accepted and samples.data.accepted.alike for samples in self._study.sets):
            return False
        batch = Batch([], tables=Tables(prints))
        for samples in self._study.sets:
            if not samples.was_sealed:
                rows = self._rows_for(batch, self._study.id, samples.data)
                if compare(batch, rows).samples == prints.size:
                    return True
        return False

    def _in_freezes(self, sealed: RowPrints) -> dict[str, list[str]]:
        """For each freeze, by its hash: the files that hold some of the rows that are being sealed."""
        copies = {freeze.hash: self._vault.copies(freeze.data.snapshot) for freeze in self._study.freezes}
        reference = Reference(tables=[LazyPrints(lambda: sealed)])
        with_rows: set[Path] = set()
        for path in {path for files in copies.values() for path in files.values()}:
            prints = prints_of_file(path)
            if prints:
                shared = compare(Batch([], tables=Tables(prints)), reference)
                if shared.same or (shared.alike and not self._is_accepted(prints)):
                    with_rows.add(path)
        return {key: [name for name, path in files.items() if path in with_rows] for key, files in copies.items()}

    @cached_property
    def _stored_masks(self) -> dict[SampleSet, _manifests.StoredMasks]:
        stored = {samples: _manifests.origin(self._vault, samples).masks for samples in self.held_sets}
        return {samples: found for samples, found in stored.items() if found}

    def _masks(self, files: Mapping[str, Path]) -> dict[str, str]:
        """The identity of each file that could be a sealed set's mask, in any format."""
        shapes = [shape for samples, stored in self._stored_masks.items() if samples.sealed for shape in stored.shapes]
        if not shapes:
            return {}
        most_pixels = max(map(math.prod, shapes))
        identities = {}
        for file, path in files.items():
            for name, data in _possible_masks(file, path, masks.most_bytes(most_pixels)):
                with suppress(masks.MaskError):
                    identities[name] = masks.decode(name, data, most_pixels).identity()
        return {name: identity for name, identity in identities.items() if identity}

    def _sets_ever_sealed(self) -> Iterator[tuple[Study, SampleSet]]:
        """Each set that is or was sealed and whose groups the keeper can read, with its study. Ours come first."""
        database = self._home.database
        others = dict.fromkeys(ledger for ledger, _ in database.of_kind(payloads.SetSealed) if ledger != self._study.id)
        for owner in (self._study, *(replay(database.entries(ledger)) for ledger in others)):
            if self._home.has_keys(owner.id):
                held = _manifests.held(self._home.vault(owner.id), owner.sets)
                yield from ((owner, samples) for samples in held if samples.was_sealed)

    @cached_property
    def _folders(self) -> dict[str, Path]:
        return {ledger: path.parent for path, ledger in self._home.database.places().items()}

    def _place_of(self, ledger: str) -> str:
        if ledger in self._folders:
            return f" of the ledger in {self._folders[ledger]}"
        return " of an earlier ledger"


def _described(data: WithSamples) -> str:
    if isinstance(data, payloads.AnalysisBegun):
        return "the inputs of a logged analysis"
    what = {"open": "the open set", "seal": "the sealed set", "freeze": "the training data of the freeze"}[data.kind]
    return f"{what} {data.name!r}"


def _possible_masks(name: str, path: Path, most_bytes: int) -> Iterator[tuple[str, bytes]]:
    """The name and the bytes of a file that could be a mask, or of each such file in a zip archive."""
    with suppress(Exception):  # a damaged archive raises errors of many kinds, and no model can read it either
        if masks.suffix_of(name) and path.stat().st_size <= most_bytes:
            yield name, path.read_bytes()
        elif name.lower().endswith((".zip", ".npz")):
            with zips.reading(path) as archive:
                for member in archive.infolist():
                    if masks.suffix_of(member.filename) and member.file_size <= most_bytes:
                        yield f"{name}/{member.filename}", archive.read(member)


def training_groups(vault: Vault, freeze: Freeze) -> Groups:
    """Return the groups that a freeze learnt from, beyond those of its open sets."""
    return Groups(**vault.open_json(freeze.data.private)["groups"])


def _groups_of(vault: Vault, samples: SampleSet, pattern: str | None = None) -> Reference:
    """A set's groups. A set that has none gets those that ``pattern`` finds in its names."""
    origin = _manifests.origin(vault, samples)
    if origin.groups or not pattern:
        return Reference(groups=Groups(origin.groups), pattern=origin.pattern)
    found = {group_of(row.file, pattern) for row in _manifests.rows(vault, samples)}
    return Reference(groups=Groups([group for group in found if group]))


def _spelt_otherwise(batch: Batch, theirs: Reference) -> dict[str, str]:
    """The groups of a batch that may be theirs in another spelling, or that their pattern finds in its names."""
    known = set(map(_bare, theirs.groups.names))
    ours = set(batch.groups(None))
    if theirs.pattern:
        ours.update(group_of(sample.name, theirs.pattern) for sample in batch.samples)
    return {_bare(group): group for group in ours if group and _bare(group) in known}


def _bare(group: str) -> str:
    """A name without its punctuation, the prefix before its first number, or the noughts that pad a number."""
    unprefixed = re.sub(r"^\D+(?=\d)", "", loose(group))
    return " ".join(map(loose, re.findall(r"\d+|[^\W\d_]+", unprefixed)))


def merely_numbered(groups: Collection[str]) -> bool:
    """True for names such as 1, 2, 3, which any study may use, and false for a hospital's long case numbers."""
    return all(name.isdecimal() and len(name) <= 4 for name in map(loose, groups))


class StoredPrints(msgspec.Struct, frozen=True):
    """Where the fingerprints of one table are."""

    size: int
    columns: list[tuple[str, ColumnRole, bool]]
    """The fields of each ``ColumnPrints``, but for its hashes."""
    values: str
    targets: str


class RowIndex(msgspec.Struct, frozen=True):
    """All that the keeper knows of the rows of one set, freeze or analysis."""

    version: int
    tables: list[StoredPrints]
    shares: dict[str, tuple[int, int]]
    """For each earlier index that it was compared with: how many samples match, counted here and there."""
    frozen_copies: dict[str, list[str]]
    """For each earlier freeze that holds rows of this sealed set, by its hash: the files that hold them."""


class RecordedRows(NamedTuple):
    """The rows of a set, a freeze or an analysis, with the vault of its ledger."""

    vault: Vault
    data: WithSamples
    name: str
    """That of its index."""

    @classmethod
    def of(cls, home: Home, ledger: str, data: WithSamples) -> "RecordedRows | None":
        """Return the rows of an entry, or None if it has none, or the keeper has lost them."""
        owner = ledger.partition("-")[0]  # a fork has the keys of its ledger
        vault = home.vault(owner)
        if data.rows and vault.holds(data.rows.prints) and home.keys(owner).identity_path.is_file():
            return cls(vault, data, data.rows.prints)
        return None

    def read_index(self) -> RowIndex:
        return _open_index(self.vault, self.name)

    def reference(self, *, targets: bool = True) -> Reference:
        """Return its tables, with or without their ``targets``."""
        tables = [
            LazyPrints(partial(open_prints, self.vault, stored, targets=targets), stored)
            for stored in self.read_index().tables
        ]
        return Reference(tables=tables, index=self.name, samples_in=self._samples_in)

    def without_targets(self) -> Iterator[RowPrints]:
        """Decrypt the fingerprints of all but the targets, one table at a time."""
        return (table.open() for table in self.reference(targets=False).tables)

    def samples_among(self, other: "RecordedRows") -> int:
        """Count our samples that are among those of ``other``. This opens no target's fingerprint."""
        known = self.read_index().shares.get(other.name)
        if known:
            return min(known[0], self.data.distinct)
        known = other.read_index().shares.get(self.name)
        if known:
            return known[1]
        theirs = other.reference(targets=False)
        counts = [compare(Batch([], tables=Tables(rows)), theirs).samples for rows in self.without_targets()]
        return self._samples_in(counts)

    def _samples_in(self, counts: Sequence[int]) -> int:
        """Count the samples that match, given the rows that match in each table. An analysis's samples are files."""
        if isinstance(self.data, payloads.AnalysisBegun):
            counts = [min(number, 1) for number in counts]
        return min(sum(counts), self.data.distinct)


def _store_prints(deposit: Deposit, prints: RowPrints) -> StoredPrints:
    targets = RowPrints(prints.size, [column for column in prints.columns if column.role == "target"])
    return StoredPrints(
        size=prints.size,
        columns=[(column.name, column.role, column.from_one) for column in prints.columns],
        values=deposit.encrypt(prints.without_targets().chunks()),
        targets=deposit.encrypt(targets.chunks()),
    )


def open_prints(vault: Vault, stored: StoredPrints, *, targets: bool) -> RowPrints:
    """Decrypt a table's fingerprints, with or without those of its ``targets`` and withheld columns."""
    columns = [column for column in stored.columns if column[1] != "target"]
    data = bytearray()
    vault.decrypt(stored.values, data.extend)
    if targets:
        columns += [column for column in stored.columns if column[1] == "target"]
        vault.decrypt(stored.targets, data.extend)
    return RowPrints.from_bytes(stored.size, columns, data)


def _open_index(vault: Vault, name: str) -> RowIndex:
    """Decrypt an index. Raises ``NewerFormatError`` if a later release wrote it."""
    stored = vault.open_json(name)
    if stored["version"] > _INDEX_VERSION:
        raise NewerFormatError(f"the keeper's file {vault.folder / name}")
    return msgspec.convert(stored, RowIndex)


def files_of_index(vault: Vault, name: str) -> set[str]:
    """Return the vault's files with the hashes of the index ``name``."""
    return {each for table in _open_index(vault, name).tables for each in (table.values, table.targets)}

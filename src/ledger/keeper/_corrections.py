"""Correcting a sealed set: matching mended data to it, and storing that in its place.

The corrected set is stored whole, as a sealed set is. Whatever earlier looks stored by sample is written again for the
samples that remain. The former files are then erased, so nothing is left of a sample that was dropped.
"""

import json
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ledger._util.text import count, loose, some
from ledger._util.types import Json
from ledger.errors import InputError
from ledger.fingerprints.of_rows import RowPrints, hash_column
from ledger.keeper import _layouts, _manifests, _overlap, _scoring
from ledger.keeper._comparison import Batch
from ledger.keeper._home import Home
from ledger.keeper._ids import StableIds
from ledger.keeper._layouts import NewSet, RowLayout
from ledger.keeper._ledgers import Staging, Transaction
from ledger.keeper._overlap import RecordedRows
from ledger.keeper._vault import Deposit
from ledger.protocol import payloads, rescoring, upgrades
from ledger.protocol.records import SampleSet
from ledger.protocol.study import Study
from ledger.samples.rows import Rows
from ledger.scoring.disclosure import FEWEST_PEOPLE
from ledger.tables.table import Table

_ONLY_THESE = (
    "A correction can change targets, groups and withheld columns, and can drop samples. To add samples, or to change "
    "what a model sees, seal a new set."
)
_SHORTEST_TELLING_NAME = 4


def corrector(home: Home, study: Study, samples: SampleSet) -> "Corrector":
    if samples.data.layout == "rows":
        return _RowCorrector(home, study, samples)
    return _FileCorrector(home, study, samples)


class Corrector(ABC):
    """Corrects one set. A subclass for each layout knows how to recognise its samples."""

    def __init__(self, home: Home, study: Study, samples: SampleSet) -> None:
        self._home = home
        self._study = study
        self._samples = samples
        self._vault = home.vault(study.id)
        self._layout = _layouts.of(self._vault, samples)
        self._origin = self._layout.origin
        self._rows = _manifests.rows(self._vault, samples)

    @cached_property
    def targets(self) -> list[Any]:
        return list(_manifests.targets(self._vault, self._samples))

    @contextmanager
    def own_copy(self) -> Iterator[Path]:
        """Decrypt the set into a scratch folder for the length of a block, laid out as ``ledger extract`` does."""
        with self._home.scratch(self._study.id) as folder:
            self._layout.write_released(folder)
            yield folder

    @property
    def names(self) -> list[str]:
        """The name of each sample, by which a label file that has both halves of a division is read."""
        return [row.file for row in self._rows]

    def not_held(self, new: NewSet) -> list[int]:
        """Return the places among the mended samples of those that the set does not hold."""
        return [place for place, at in enumerate(self._found(new)) if at < 0]

    @abstractmethod
    def _found(self, new: NewSet) -> list[int]:
        """The position in the sealed set of each mended sample, or -1."""

    @abstractmethod
    def positions_of(self, new: NewSet) -> list[int]:
        """Return the position in the sealed set of each mended sample. Raises ``InputError`` if one has none."""

    @abstractmethod
    def _has_the_same_cells(self, new: NewSet, positions: Sequence[int]) -> bool:
        """True if the mended samples differ in nothing beside their targets and groups."""

    @abstractmethod
    def _in_stored_order(self, new: NewSet, positions: Sequence[int]) -> tuple[NewSet, list[int]]:
        """The mended samples as they will be stored, and the former position of each."""

    @property
    def _target_columns(self) -> Sequence[str]:
        return self._origin.target_columns

    @property
    def _shown(self) -> list[str]:
        """The columns whose cells models have been given."""
        return []

    def newly_shown(self, new: NewSet) -> list[str]:
        """Return the columns that models will be given, and have not been."""
        return []

    def with_dropped(self, batch: Batch, positions: Sequence[int]) -> Batch:
        """Return ``batch`` with what the keeper must still know of the samples that are not at ``positions``."""
        return batch

    def named(self, names: Collection[str]) -> set[int]:
        """Return the positions of the samples that ``names`` mean. Each is an id, a file's name or a group."""
        if not names:
            return set()
        by_id: dict[str, set[int]] = defaultdict(set)
        by_file_name: dict[str, set[int]] = defaultdict(set)
        by_group: dict[str, set[int]] = defaultdict(set)
        for at, row in enumerate(self._rows):
            by_id[loose(row.file)].add(at)
            by_file_name[loose(Path(row.file).name)].add(at)
            if row.group:
                by_group[loose(row.group)].add(at)

        found: set[int] = set()
        for given in names:
            kind, name = "", given
            if given.startswith(("id=", "group=")):
                kind, name = given.split("=", 1)
            samples: set[int] = set()
            group: set[int] = set()
            if kind != "group":
                samples = by_id[loose(name)] or by_file_name[loose(name)]
            if kind != "id":
                group = by_group[loose(name)]
            if not (samples or group):
                raise InputError(f"{self._samples.name!r} has no sample and no group named {name}.")
            if samples and group and samples != group:
                raise InputError(f"{name} names both a sample and a group. Write id={name} or group={name}.")
            if len(samples) > 1 and not by_id[loose(name)]:
                raise InputError(f"{len(samples):,} files are named {name}. Give its path within the set's folder.")
            found |= samples | group
        return found

    def check_reason(self, reason: str, new: NewSet, positions: Sequence[int]) -> None:
        """Refuse a reason that names a sample which is dropped or changed, since a reason is public for good."""
        words = set(reason.casefold().replace(",", " ").replace(";", " ").split())
        if not words:
            return
        words |= {word.strip(".:()'\"") for word in words}
        unchanged = set(positions) - set(self._changed(new, positions))
        for at, row in enumerate(self._rows):
            if at in unchanged:
                continue
            for name in (row.file, Path(row.file).name, row.group):
                if name.casefold() in words and _is_telling(name):
                    raise InputError(f"the reason names {name}, and a reason is public for good. Leave the name out.")

    def _changed(self, new: NewSet, positions: Sequence[int]) -> list[int]:
        """The positions of the samples that have another target."""
        pairs = zip(positions, new.samples.targets, strict=True)
        return [at for at, target in pairs if _comparable(self.targets[at]) != _comparable(target)]

    def is_the_same(self, new: NewSet, positions: Sequence[int]) -> bool:
        """Return True if the mended samples have the targets, groups and other cells of the sealed ones."""
        if len(positions) < len(self._rows):
            return False
        for sample, at in zip(new.samples, positions, strict=True):
            if (_comparable(sample.label), sample.group or "") != (_comparable(self.targets[at]), self._rows[at].group):
                return False
        return self._has_the_same_cells(new, positions)

    def stage(self, staging: Staging, new: NewSet, positions: Sequence[int]) -> tuple[Json, Json]:
        """Encrypt the corrected set, whose samples were at ``positions``. Its entry will erase the former files.

        Returns the ``archive``, ``labels`` and ``origin`` of the corrected set, and the fields of the correction that
        only the keeper can fill in.
        """
        shown_until = {**self._origin.shown_until, **dict.fromkeys(self._shown, len(self._samples.corrections))}
        last_shown = [shown_until[name] for name in new.roles.target if name in shown_until]
        corrects = replace(self._origin, shown_until=shown_until)
        new, kept = self._in_stored_order(replace(new, corrects=corrects), positions)
        ids = StableIds(self._vault, self._samples).of_samples()
        new = replace(new, corrects=replace(corrects, ids=staging._deposit.encrypt_json([ids[at] for at in kept])))
        changed = self._changed(new, kept)
        former_columns = list(self._target_columns)
        is_another_column = bool(new.copy and former_columns and list(new.roles.target) != former_columns)
        may_count = rescoring.has_given_a_result(self._study, self._samples) or not is_another_column
        groups = [row.group or None for row in self._rows]
        divisions = _scoring.disclosed(self._vault, self._samples)
        divisions = [division.after_correction(kept, changed, groups) for division in divisions]
        objects = staging.add_set(new)
        replaced = self._calls_of(staging._deposit, kept)
        return objects, {
            "changed": len(changed) if may_count else None,
            "target_shown_until": max(last_shown, default=None),
            "replaced": replaced,
            "divisions": _scoring.store_divisions(staging._deposit, divisions),
            "erased": self._to_erase(drops=len(kept) < len(self._rows)) + list(replaced),
        }

    def check_unused(self, transaction: Transaction) -> None:
        """Raise an error if another command has used the set since this one began, or is using it."""
        if _steps(transaction.study.cited(SampleSet, self._samples.hash)) != _steps(self._samples):
            raise InputError(f"another command used {self._samples.name!r} meanwhile. Run this one again.")
        transaction.require_idle(self._samples)

    def _calls_of(self, deposit: Deposit, kept: Sequence[int]) -> dict[str, str]:
        """Store every look's calls for the ``kept`` samples, and return the new object for each former one."""
        commits = [step.data for look in self._samples.looks for step in look.steps_of(payloads.CallsCommitted)]
        names = {self._samples.stored_as(name) for commit in commits for name in (commit.calls, commit.called)}
        replaced = {}
        for name in filter(self._vault.holds, sorted(names)):
            calls = upgrades.current_calls(self._vault.open_json(name))
            replaced[name] = deposit.encrypt_json({key: [cells[at] for at in kept] for key, cells in calls.items()})
        return replaced

    def _to_erase(self, *, drops: bool) -> list[str]:
        """The set's former files and divisions. If samples are dropped, so are the logs, which can hold them."""
        samples = self._samples
        names = set(samples.objects)
        for correction in samples.corrections:
            names -= set(correction.data.replaced.values())
        for look in samples.looks:
            if look.result and look.corrections == len(samples.corrections):
                names.add(look.result.data.divisions or "")
            names.update(each.data.finished or "" for each in look.steps_of(payloads.LookFailed))
            if drops:
                names.update(look.logs)
        trainings = [freeze.data.training for freeze in self._study.freezes if freeze.data.training]
        if samples.data.rows and any(samples.hash in training.sets for training in trainings):
            names -= _overlap.files_of_index(self._vault, samples.data.rows.prints)  # a freeze cites them too
        other = samples.other_half
        if drops and other in _manifests.held(self._vault, self._study.sets):  # its copy of the original has them too
            assert other
            names |= other.objects & {_manifests.origin(self._vault, other).label_file_copy or ""}
        erased_before = {name for each in samples.corrections for name in each.data.erased}
        return sorted(names - erased_before - {""})


class _FileCorrector(Corrector):
    def _found(self, new: NewSet) -> list[int]:
        theirs = [(row.sha256, row.file) for row in self._rows]
        ours = [(scanned.sha256, sample.name) for sample, scanned in zip(new.samples, new.scanned, strict=True)]
        return _paired(ours, theirs)

    def positions_of(self, new: NewSet) -> list[int]:
        found = self._found(new)
        unknown = [sample.name for sample, at in zip(new.samples, found, strict=True) if at < 0]
        if unknown:
            strangers = count(len(unknown), "sample")
            raise InputError(f"{self._samples.name!r} does not hold {strangers}: {some(unknown, 3)}. {_ONLY_THESE}")
        return found

    def _has_the_same_cells(self, new: NewSet, positions: Sequence[int]) -> bool:
        columns = self._layout.columns(self._samples.data.columns)
        return all(
            (sample.cells or {}) == {name: cells[at] for name, cells in columns.items()}
            for sample, at in zip(new.samples, positions, strict=True)
        )

    def _in_stored_order(self, new: NewSet, positions: Sequence[int]) -> tuple[NewSet, list[int]]:
        """Files keep the keeper's shuffle."""
        order = sorted(range(len(positions)), key=positions.__getitem__)
        scanned = [new.scanned[at] for at in order]
        return replace(new, samples=new.samples.only(order), scanned=scanned), sorted(positions)


class _RowCorrector(Corrector):
    def _cells_shown(self, rows: Rows) -> tuple[list[str], Any, Any]:
        """The columns that models were given and still are, with the hashes of the mended cells and of the sealed."""
        visible = set(rows.visible)
        columns = [name for name in self._shown if name in visible]
        return columns, _hashed(rows.table, columns), _hashed(self._whole_rows, columns)

    def _found(self, new: NewSet) -> list[int]:
        rows = _rows_of(new)
        places = {row.file: at for at, row in enumerate(self._rows)}
        found = [places.get(name, -1) for name in rows.names]
        if rows.roles.id and rows.roles.id == self._origin.roles.id:
            return found
        _, ours, theirs = self._cells_shown(rows)
        if self._samples.other_half:  # equal rows may lie in both halves, and then only their numbers tell them apart
            numbered = [place for place, at in enumerate(found) if at >= 0]
            if len(numbered) == len(places) and np.array_equal(ours[numbered], theirs[[found[n] for n in numbered]]):
                return found
        targets = map(_comparable, self.targets)
        labels = map(_comparable, rows.targets)
        return _paired(zip(map(bytes, ours), labels, strict=True), zip(map(bytes, theirs), targets, strict=True))

    def positions_of(self, new: NewSet) -> list[int]:
        """A row is known by its id if it has one, and must still have the cells that models were given."""
        rows = _rows_of(new)
        lost = [name for name in self._shown if name not in rows.table.columns]
        if lost:
            raise InputError(f"{rows.path} lacks {some(lost, 12)}, which models are given. Give the whole table.")
        added = [name for name in rows.visible if name not in self._whole_rows.columns]
        if added:
            raise InputError(
                f"{rows.path} has {count(len(added), 'new column')}, which models would be given: {some(added, 12)}. "
                "Name each with --withhold, beside any that are withheld already."
            )
        columns, ours, theirs = self._cells_shown(rows)
        found = self._found(new)

        def numbers(wrong: Iterable[Any]) -> str:
            found = [sample.row + 1 for sample, is_wrong in zip(rows, wrong, strict=True) if is_wrong]
            return f"{count(len(found), 'row')} of {rows.path} (by position: {some(found, 3)})"

        if min(found) < 0:
            raise InputError(f"{self._samples.name!r} does not hold {numbers(at < 0 for at in found)}. {_ONLY_THESE}")
        differs = ours != theirs[found]
        if differs.any():
            names = some([name for name, anywhere in zip(columns, differs.any(axis=0), strict=True) if anywhere])
            raise InputError(f"{numbers(differs.any(axis=1))} would change {names}. {_ONLY_THESE}")
        return found

    @property
    def _shown(self) -> list[str]:
        opaque = (*self._layout.input_columns[:1], self._origin.roles.group)
        return [name for name in self._layout.input_columns if name not in opaque]

    @cached_property
    def _whole_rows(self) -> Table:
        return RowLayout(self._vault, self._samples).whole_rows()

    @property
    def _target_columns(self) -> Sequence[str]:
        return self._origin.roles.target

    def newly_shown(self, new: NewSet) -> list[str]:
        shown = set(self._shown)
        return [name for name in _rows_of(new).visible if name not in shown]

    def with_dropped(self, batch: Batch, positions: Sequence[int]) -> Batch:
        """Keep the fingerprints of rows that are dropped, now or before, without their targets.

        Otherwise rows that have given a result could be sealed again as new. A few people who withdraw are too few for
        that, and nothing is kept of them.
        """
        dropped: list[RowPrints] = []
        recorded = RecordedRows.of(self._home, self._study.id, self._samples.data)
        if recorded and rescoring.has_given_a_result(self._study, self._samples):
            current, *dropped = recorded.without_targets()
            gone = np.setdiff1d(np.arange(current.size), positions)
            if len(gone) and self._samples.after(0).data.samples - len(positions) >= FEWEST_PEOPLE:
                dropped.insert(0, current.only(gone))
        return replace(batch, tables=replace(batch.tables, dropped=dropped))

    def _has_the_same_cells(self, new: NewSet, positions: Sequence[int]) -> bool:
        rows = _rows_of(new)
        header = rows.table.header
        if (set(rows.given), header) != (set(self._layout.input_columns), self._whole_rows.header):
            return False
        is_read_alike = list(rows.roles.missing) == list(self._origin.roles.missing)
        theirs = _hashed(self._whole_rows, header)[list(positions)]
        return is_read_alike and bool(np.array_equal(_hashed(rows.table, header), theirs))

    def _in_stored_order(self, new: NewSet, positions: Sequence[int]) -> tuple[NewSet, list[int]]:
        """Rows stay in their table's order, and those of the keeper's copy keep their names."""
        if new.copy and not new.roles.id and not self._origin.roles.id:
            new = replace(new, samples=replace(_rows_of(new), names=[self._rows[at].file for at in positions]))
        return new, list(positions)


def _rows_of(new: NewSet) -> Rows:
    assert isinstance(new.samples, Rows)
    return new.samples


def _steps(samples: SampleSet) -> tuple[int, int]:
    return len(samples.corrections), sum(1 + len(look.steps) for look in samples.looks)


def _is_telling(name: str) -> bool:
    """False for a name such as 10 or A, which a reason may hold by chance, and True for P17."""
    return len(name) >= _SHORTEST_TELLING_NAME or not (name.isdigit() or name.isalpha())


def _comparable(target: Any) -> str:
    """A target as text. A mask's file may have been renamed."""
    is_mask = isinstance(target, dict) and target.keys() == {"name", "data"}
    return json.dumps(target["data"] if is_mask else target, sort_keys=True)


def _hashed(table: Table, columns: Sequence[str]) -> Any:
    """A hash for each cell of some ``columns``, which is the same after a spreadsheet has saved the cell again."""
    hashes = np.zeros((len(table), len(columns)), np.uint64)
    for at, name in enumerate(columns):
        hashes[:, at] = hash_column(table, name)[0]
    return hashes


def _paired(ours: Iterable[tuple[Hashable, Hashable]], theirs: Iterable[tuple[Hashable, Hashable]]) -> list[int]:
    """Give each of ``ours`` the position of one of ``theirs`` with the same content, or -1.

    Each item is a content and a detail. Where several have one content, those with the same detail are paired first.
    """
    ours = list(ours)
    theirs = list(theirs)
    found = [-1] * len(ours)
    for length in (2, 1):
        taken = set(found)
        free: dict[Hashable, deque[int]] = defaultdict(deque)
        for at, item in enumerate(theirs):
            if at not in taken:
                free[item[:length]].append(at)
        for place, item in enumerate(ours):
            if found[place] < 0 and free[item[:length]]:
                found[place] = free[item[:length]].popleft()
    return found

"""Rule 9 between two keepers: what an author sends of the training data, and what the custodian compares it with."""

import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ledger.data import loose_tables
from ledger.data.fingerprints import Fingerprints
from ledger.data.row_prints import ColumnPrints, RowPrints
from ledger.keeper import manifests, row_overlap
from ledger.keeper.overlap import Groups, OverlapChecker
from ledger.keeper.row_overlap import RememberedRows
from ledger.keeper.shared_groups import merely_numbered
from ledger.keeper.store import Store
from ledger.protocol.exchange import SentTable, SentTraining
from ledger.protocol.records import Freeze, SampleSet
from ledger.protocol.study import Study
from ledger.runners import salted_tag

_HASH = np.dtype("<u8")
_MOST_COLUMNS = 65_536
_MOST_SEARCHED = 16 << 20


def to_send(store: Store, study: Study, freeze: Freeze, rows: bool, add: Callable[[bytes], str]) -> SentTraining | None:
    """Describe a freeze's training data for a custodian, or return None if the freeze did not state any.

    Args:
        store: The author's keeper.
        study: The author's study.
        freeze: The freeze.
        rows: True if the author agrees to send the fingerprints of rows and groups. They never cover targets.
        add: Puts a file into the request, and returns its SHA-256.
    """
    data = freeze.data
    if not (data.training and data.fingerprints):
        return None
    fingerprints = add(store.memory.blob(data.fingerprints))
    if not rows:
        return SentTraining(fingerprints, [], {}, is_whole=data.rows is None, grouped=False)

    remembered = RememberedRows.of(store, study.id, data)
    stored = remembered.read_index().tables if remembered else []
    tables = []
    for table, prints in zip(stored, remembered.prints(targets=False) if remembered else (), strict=True):
        if len(prints.columns) < len(table.columns):  # otherwise it is not known which column is the target
            hashes = add(b"".join(column.hashes.astype(_HASH).tobytes() for column in prints.columns))
            columns = [(each.name, "id" if each.role == "id" else "value", each.from_one) for each in prints.columns]
            tables.append(SentTable(prints.size, columns, hashes))  # type: ignore[arg-type]

    vault = store.vault(study.id)
    own = Groups(**vault.open_json(data.private)["groups"])
    sets = manifests.held(vault, [study.cited(SampleSet, each) for each in data.training.sets])
    names = [*own.names, *(name for samples in sets for name in manifests.origin(vault, samples).groups)]
    salt = secrets.token_hex(16)
    groups = {own.salt: list(own.tags), salt: sorted({salted_tag(salt, name) for name in names})}
    is_whole = data.rows is None or 0 < len(tables) == len(stored)
    return SentTraining(fingerprints, tables, groups, is_whole, data.training.grouped)


def is_sound(training: SentTraining, sizes: Mapping[str, int]) -> bool:
    """Return True if the files that ``training`` names are among those with these ``sizes``, and fit it."""
    fits = (
        table.size > 0
        and 0 < len(table.columns) <= _MOST_COLUMNS
        and sizes.get(table.hashes) == table.size * len(table.columns) * _HASH.itemsize
        for table in training.tables
    )
    return training.fingerprints in sizes and all(fits) and len(training.groups) <= 2 and len(training.tables) <= 100


class SharedWithTraining(NamedTuple):
    """How much of a sealed set is in a model's training data."""

    same: int
    alike: int
    groups: int
    groups_compared: bool


def compare(
    store: Store, study: Study, samples: SampleSet, training: SentTraining, read: Callable[[str], bytes]
) -> SharedWithTraining:
    """Count what a sealed set shares with the training data whose files ``read`` gives. No target is opened."""
    ours = Fingerprints.from_bytes(store.memory.blob(samples.data.fingerprints))
    found = Fingerprints.from_bytes(read(training.fingerprints)).match(ours)
    same = int(found.same.sum())
    alike = int(found.alike.sum())

    remembered = RememberedRows.of(store, study.id, samples.data)
    for sealed in remembered.prints(targets=False) if remembered and training.tables else ():
        matches = [row_overlap.match(sealed, _prints(table, read(table.hashes))) for table in training.tables]
        certain = int(np.any([each.same for each in matches], axis=0).sum())
        same += certain
        alike += int(np.any([each.ours for each in matches], axis=0).sum()) - certain

    names = manifests.origin(store.vault(study.id), samples).groups
    if merely_numbered(names):  # two hospitals may each have a patient 7
        return SharedWithTraining(same, alike, 0, groups_compared=False)
    theirs = [Groups(tags=tags, salt=salt) for salt, tags in training.groups.items()]
    groups = sum(any(name in each for each in theirs) for name in names)
    return SharedWithTraining(same, alike, groups, training.grouped)


def _prints(table: SentTable, data: bytes) -> RowPrints:
    hashes = np.frombuffer(data, _HASH).reshape(len(table.columns), table.size)
    return RowPrints(
        table.size, [ColumnPrints(*each, cells) for each, cells in zip(table.columns, hashes, strict=True)]
    )


def hold_sealed_samples(store: Store, study: Study, files: Mapping[str, Path]) -> bool:
    """Return True if any of an author's frozen ``files`` is a sealed sample or mask, or holds sealed rows.

    Rows are read into this process, outside any cap. So only so many bytes are searched for them, smallest file first.
    """
    room = _MOST_SEARCHED
    searched = {}
    for name, path in sorted(files.items(), key=lambda each: each[1].stat().st_size):
        size = loose_tables.size_as_text(path, room)
        room -= min(size, room) if size is not None else 0
        if size is not None and room:
            searched[name] = path
    others = {name: path for name, path in files.items() if name not in searched}
    checker = OverlapChecker(store, study)
    found = (checker.sealed_files(searched), checker.sealed_files(others, rows_too=False))
    return any(each.certain or each.doubtful for each in found)

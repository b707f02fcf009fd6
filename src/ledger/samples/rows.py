"""A table whose rows are samples: which of its columns a model sees, and whether any of those gives a secret away."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ledger import progress
from ledger._util.text import count, some
from ledger._util.types import Array, np
from ledger.errors import InputError, UsageError
from ledger.fingerprints.of_rows import MISSING_HASH, Hashes, RowPrints, hash_column, hash_values, mix
from ledger.samples.listing import Becomes, Listing, check_spelling, list_samples, names_in
from ledger.samples.roles import Roles
from ledger.samples.sample import Collection, Sample, Samples
from ledger.scoring.task import Task
from ledger.tables import parquet, reading
from ledger.tables.delimited import Delimited
from ledger.tables.table import USUAL_CODES, Table

_ADDED_IDS = ("id", "row_id")
"""Where a table has no ids, a model gets them in a column of this name: the second, if the group is named id."""


class GiveawayError(InputError):
    """A column that a model would see gives the target or the ids away. The message quotes no cell."""


@dataclass(eq=False)
class Rows(Samples):
    """The rows of a table that are samples."""

    path: Path
    sha256: str
    """Of the file when it was read."""
    table: Table
    roles: Roles
    numbers: Array
    """The position of each row in the whole table."""
    names: list[str]
    targets: list[Any]
    groups: list[str | None]
    prints: RowPrints

    def __repr__(self) -> str:
        return f"<Rows: {len(self):,} of {self.path}>"

    def _at(self, position: int) -> Sample:
        row = int(self.numbers[position])
        return Sample(self.names[position], self.path, self.targets[position], self.groups[position], row=row)

    def only(self, positions: Sequence[int]) -> "Rows":
        return replace(
            self,
            table=self.table.only(positions),
            numbers=self.numbers[np.asarray(positions, int)],
            names=[self.names[at] for at in positions],
            targets=[self.targets[at] for at in positions],
            groups=[self.groups[at] for at in positions],
            prints=self.prints.only(positions),
        )

    @property
    def id_column(self) -> str:
        """The column in which a model finds each row's opaque id."""
        return id_column(self.roles)

    @property
    def visible(self) -> list[str]:
        """The columns whose cells a model sees."""
        return _visible(self.table, self.roles)

    @property
    def given(self) -> list[str]:
        """The columns of ``{inputs}``: the visible ones, and the id and the group with opaque values."""
        hidden = {*self.roles.target, *self.roles.withhold}
        added = [] if self.roles.id else [self.id_column]
        return added + [name for name in self.table.header if name not in hidden]

    @property
    def subgroup_columns(self) -> list[str]:
        """The columns by which a plan may ask for subgroups. An id or a group names a person, so it is none."""
        private = {self.roles.id, self.roles.group, *self.roles.target}
        return [name for name in self.table.header if name not in private]


def is_table(path: Path) -> bool:
    """Return True if ``path`` is a file, or a folder of Parquet files that is plainly one table."""
    if not path.is_dir():
        return path.is_file()
    is_partitioned = any("=" in each.name for each in path.iterdir() if each.is_dir())
    is_in_parts = any(each.name.startswith(("part-", "part.", "_SUCCESS")) for each in path.iterdir())
    return (path.suffix.lower() in reading.PARQUET or is_partitioned or is_in_parts) and bool(parquet.files_of(path))


def collect_rows(
    path: Path, roles: Roles, task: Task, becomes: Becomes, targets: list[Any] | None = None
) -> Collection:
    """Read a table's rows as the samples of a set. Their ``targets`` are read too, unless they are given.

    Raises:
        InputError: If a row cannot be used, or a column gives a sealed target away.
        UsageError: If the roles do not fit the table, or the task.
    """
    if task.name == "segmentation":
        raise UsageError("segmentation needs a folder of images and --masks, not a table.")
    with progress.waiting(f"Reading {path.name}"):
        table = open_table(path, roles)
        sha256 = reading.digest_of_table(path)
        if not roles.target:
            raise UsageError(f"name the target's column with --target. {path} has {some(table.header, 30)}.")
        _check_roles(table, roles.in_table(table))
        listing = list_samples(table, roles, None if targets else task, becomes)
        listing.targets = targets or listing.targets
        roles = listing.roles
        if roles.group and not any(listing.groups):
            raise InputError(f"the column {roles.group} of {path} is empty. Fill it in, or leave out --group.")
        if roles.id:
            names = _ids(listing.table, roles.id)
        else:
            names = list(map(str, (listing.numbers + 1).tolist()))
    with progress.waiting("Fingerprinting"):
        prints = prints_of_set(listing.table, roles)
    rows = Rows(path, sha256, listing.table, roles, listing.numbers, names, listing.targets, listing.groups, prints)
    notes = listing.notes + _check_giveaways(rows, sealing=becomes in ("sealed", "corrected"))
    understood = _in_words(rows, listing)
    return Collection(
        path,
        rows,
        notes,
        layout="rows",
        roles=roles,
        not_chosen=listing.not_chosen,
        without_target=listing.without_target,
        has_other_sheets=table.has_other_sheets,
        understood=understood,
    )


def open_table(path: Path, roles: Roles) -> Table:
    """Read the whole table of a set. Raises ``InputError`` if any cell or name could reach a model misread."""
    if reading.suffix_of(path).lower() not in reading.SUFFIXES:
        raise InputError(
            f"{path} is neither a folder nor a table. A table is a file of CSV, TSV, JSON Lines (.jsonl), Parquet, "
            "Excel, Stata, SPSS or SAS, with its usual extension."
        )
    table = reading.read_table(path, roles.named, encoding=roles.encoding, sheet=roles.sheet, ragged="refuse")
    if not isinstance(table.form, reading.form_for(reading.written_suffix(path))):
        raise InputError(f"{path} holds JSON Lines. Give it the extension .jsonl.")
    if table.repeated:
        raise InputError(f"{path} has several columns named {some(sorted(table.repeated))}. Give each its own name.")
    table.require_decoded(table.header)
    return table


def prints_of_set(table: Table, roles: Roles) -> RowPrints:
    """Fingerprint the rows of a set. Its groups are compared by their names, and left out here."""
    return RowPrints.of(table.select(_fingerprinted(table, roles)), roles.id, {*roles.target, *roles.withhold})


def id_column(roles: Roles) -> str:
    """Return the column in which a model finds each row's opaque id."""
    return roles.id or _ADDED_IDS[(roles.group or "").casefold() == _ADDED_IDS[0]]


def _fingerprinted(table: Table, roles: Roles) -> list[str]:
    return [name for name in table.header if name != roles.group or name == roles.id]


def _visible(table: Table, roles: Roles) -> list[str]:
    hidden = {roles.id, roles.group, *roles.target, *roles.withhold}
    return [name for name in table.header if name not in hidden]


def _check_roles(table: Table, roles: Roles) -> None:
    if roles.id in roles.withhold:
        raise UsageError(f"{roles.id} need not be withheld: a model sees only opaque values in the id column.")
    taken = [name for name in _visible(table, roles) if name.casefold() == id_column(roles)]
    if taken and not roles.id:
        name = taken[0]
        raise UsageError(
            f"{table.source} has a column {name}, whose values no model may see. Add --id {name} if it names each row, "
            f"or --group {name} if it names a patient with several rows. If it does neither, add --withhold {name}."
        )


def _ids(table: Table, column: str) -> list[str]:
    names = names_in(table, column)
    if "" in names:
        raise table.fault_at(names.index(""), f"{column} is missing. Give every row an id, or remove the row.")
    if len(set(names)) < len(names):
        first_places: dict[str, int] = {}
        for at, name in enumerate(names):
            first = first_places.setdefault(name, at)
            if first != at:
                raise table.fault_at(
                    at,
                    f"{column} is the same as in {table.place(first)}. Give every row its own id, or if a patient has "
                    f"several rows, use --group {column} in place of --id.",
                )
    check_spelling("ids", names)
    return names


def _check_giveaways(rows: Rows, *, sealing: bool) -> list[str]:
    """Refuse to seal a table whose visible columns give a secret away. For an open one, return a note."""
    roles = rows.roles
    table = rows.table
    visible = rows.visible
    columns = zip(_fingerprinted(table, roles), rows.prints.columns, strict=True)
    hashes = {name: column.hashes for name, column in columns}
    of_target = giveaways_of_target(table, hashes, visible, roles.target, rows.targets, rows.groups, roles.missing)
    naming = [name for name in (roles.id, roles.group) if name and len(rows) >= _FEWEST_ROWS]
    private = [hashes[name] if name in hashes else hash_column(table, name)[0] for name in naming]
    of_names = [name for name in visible if any(np.array_equal(hashes[name], each) for each in private)]
    notes = []
    for names, what in ((of_target, "the target"), (of_names, "the real ids or groups")):
        told = f"a model could read {what} from {some(names, 12)} in {rows.path}, which copies or recodes it"
        if names and sealing:
            raise GiveawayError(f"{told}. Add --withhold {','.join([*roles.withhold, *names])}")
        if names:
            notes.append(f"Note that {told}. A sealed table would need --withhold.")
    return notes


def _in_words(rows: Rows, listing: Listing) -> list[str]:
    roles = rows.roles
    visible = rows.visible
    given = f"A model will get {count(len(visible), 'column')}"
    given += f" ({some(visible, 8)})" if visible else ""
    given += f", with random ids in {rows.id_column}"
    if reading.written_suffix(rows.path) != reading.suffix_of(rows.path):
        given += ", as CSV"
    elif roles.encoding:
        given += ", in UTF-8"
    form = rows.table.form
    if isinstance(form, Delimited) and form.separator != ",":
        given += f", separated by {form.separator!r}"
    told = [f"Each row is one sample, named by {roles.id or 'its number'}.", *listing.understood, f"{given}."]
    if roles.withhold:
        told.append(f"It will not get {some(list(roles.withhold), 8)}.")
    return told


# Finding a visible column that is a copy or a recoding of the target, so that a model could read its answers.
#
# A column is named only if it agrees with the target in the rows that are examined, and chance cannot explain that. A
# strong predictor errs somewhere, and a column of unique values tells nothing by agreeing with itself. Cells are
# compared by their hashes, which ignore how a value is spelt.

_FEWEST_ROWS = 10
_MOST_ROWS = 20_000
_BY_CHANCE = math.log(1e-6)
_GAPS_AMISS = 20
"""A column whose gaps follow the target may err in one of so many rows, as dates of death do in real records."""
_ROW_NUMBERS = re.compile(r"(unnamed\W*\d*|index|level_\d|row[\W_]?(names?|n(o|r|um|umber))?|\.\.\.\d)", re.IGNORECASE)


def giveaways_of_target(
    table: Table,
    hashes: Mapping[str, Hashes],
    visible: Sequence[str],
    target_columns: Sequence[str],
    targets: Sequence[Any],
    groups: Sequence[str | None],
    missing: Sequence[str] = (),
) -> list[str]:
    """Return the ``visible`` columns that give the target away, alone or together.

    ``hashes`` has those of each column's cells, and ``missing`` the user's codes for a missing value.
    """
    examined = _Examined(table, [hashes[name] for name in target_columns], targets, groups)
    measured = examined.measurements(target_columns)
    columns = {name: hashes[name][examined.positions] for name in visible}
    gaps = np.append(hash_values([*missing, *USUAL_CODES])[0], MISSING_HASH)
    found = []
    for name, cells in columns.items():
        counts_rows = name in table.unnamed or _ROW_NUMBERS.fullmatch(name)
        if (
            examined.is_copy(cells)
            or examined.is_code(cells)
            or examined.gaps_tell(~np.isin(cells, gaps))
            or (measured and examined.follows(name, measured))
            or (counts_rows and examined.sorts_the_classes(name))
        ):
            found.append(name)
    return found or examined.indicators(columns)


class _Examined:
    """Up to 20,000 rows, with a share for each target, however rare."""

    def __init__(
        self, table: Table, parts: Sequence[Hashes], targets: Sequence[Any], groups: Sequence[str | None]
    ) -> None:
        whole = parts[0]
        for part in parts[1:]:
            whole = mix(whole) + part
        self.positions = _with_every_kind(whole)
        self._table = table
        self._hashes = np.array([part[self.positions] for part in parts])
        # Each column of the target, and then all of them together, with its values numbered.
        together = [whole[self.positions]] if len(parts) > 1 else []
        self._targets = np.array([_numbered(each) for each in (*self._hashes, *together)])
        numbers: dict[str | int, int] = {}
        self._people = np.array([numbers.setdefault(groups[at] or at, len(numbers)) for at in self.positions.tolist()])
        self._answers = _answer_keys([targets[at] for at in self.positions.tolist()])

    def is_copy(self, cells: Hashes) -> bool:
        """True if each cell that is filled in is the target, or one of its accepted answers."""
        filled = np.flatnonzero(cells != MISSING_HASH)
        if len(filled) < _FEWEST_ROWS or (cells[filled] == cells[filled[0]]).all():
            return False
        if len(self._answers) and np.isin(mix(cells[filled]) + filled.astype(np.uint64), self._answers).all():
            return True
        return bool((self._hashes[:, filled] == cells[filled]).all(axis=1).any())

    def is_code(self, cells: Hashes, targets: Array | None = None) -> bool:
        """True for codes: each value of the column stands for one target, and is seen often enough to say so."""
        targets = self._targets if targets is None else targets
        first, second = _equal_pairs(cells)
        if 2 * len(first) < len(cells):
            return False
        decided = (targets[:, first] == targets[:, second]).all(axis=1)
        return any(self._is_beyond_chance(cells, target) for target in targets[decided])

    def _is_beyond_chance(self, cells: Hashes, target: Array) -> bool:
        rows = self._independent(cells, target)
        sizes = np.unique(cells[rows], return_counts=True)[1]
        shares = np.unique(target[rows], return_counts=True)[1] / len(rows)
        if len(sizes) > len(rows) / (2 if len(sizes) == len(shares) else _FEWEST_ROWS):
            return False
        distinct, times = np.unique(sizes, return_counts=True)
        chances = (shares ** distinct[:, None]).sum(axis=1)
        return bool(times @ np.log(np.maximum(chances, 1e-300)) < _BY_CHANCE)

    def gaps_tell(self, is_filled: Array) -> bool:
        """True if a column is filled in for some targets and empty for the others, as a date of death is."""
        if is_filled.all() or not is_filled.any():
            return False
        for target in self._targets:
            kinds = int(target.max()) + 1
            if kinds > len(target) // _FEWEST_ROWS:
                continue
            counts = np.bincount(2 * target + is_filled, minlength=2 * kinds).reshape(kinds, 2)
            if counts.min(axis=1).sum() > counts.sum(axis=0).min() // _GAPS_AMISS:
                continue
            rows = self._independent(is_filled, target)
            counts = np.bincount((2 * target + is_filled)[rows], minlength=2 * kinds).reshape(kinds, 2)
            # The chance of these counts if the gaps fell at random, as in Fisher's exact test, for any of the patterns.
            chance = sum(_log_orders(row) for row in counts) - _log_orders(counts.sum(axis=0))
            if chance + kinds * math.log(2) < _BY_CHANCE:
                return True
        return False

    def measurements(self, target_columns: Sequence[str]) -> list[Array]:
        """Return the columns of the target that hold many different numbers."""
        columns = (self._numbers(name) for name in target_columns)
        return [each for each in columns if np.isfinite(each).all() and len(np.unique(each)) >= _FEWEST_ROWS]

    def follows(self, name: str, measured: Sequence[Array]) -> bool:
        """True for a measured target in other units, on another scale, rounded or cut into bands."""
        cells = self._numbers(name)
        known = np.flatnonzero(np.isfinite(cells))
        for target in measured:
            if not any(_rises(sign * cells[known[:50]], target[known[:50]]) for sign in (1, -1)):
                continue
            rows = np.intersect1d(self._independent(cells, target), known)
            if not any(_rises(sign * cells[rows], target[rows]) for sign in (1, -1)):
                continue
            orders = min(_log_orders(np.unique(each[rows], return_counts=True)[1]) for each in (cells, target))
            if -orders < _BY_CHANCE:
                return True
        return False

    def sorts_the_classes(self, name: str) -> bool:
        """True for the row numbers of a table that was sorted by class."""
        cells = self._numbers(name)
        target = self._targets[-1]
        kinds = int(target.max()) + 1
        if not np.isfinite(cells).all() or len(np.unique(cells)) < len(cells):
            return False
        changes = int(np.count_nonzero(np.diff(target[np.argsort(cells)])))
        return changes < kinds and math.lgamma(kinds + 1) - _log_orders(np.bincount(target)) < _BY_CHANCE

    def indicators(self, columns: Mapping[str, Hashes]) -> list[str]:
        """The columns that together spell out the target, as one 0/1 column for each class does."""
        target = self._targets[-1]
        if target.max() >= len(target) // _FEWEST_ROWS:
            return []
        first, second = _equal_pairs(target)
        names = [name for name, cells in columns.items() if (cells[first] == cells[second]).all()]
        names = [name for name in names if len(np.unique(columns[name])) == 2]
        together = np.zeros(len(target), np.uint64)
        for name in names:
            together = mix(together) + columns[name]
        if names and self.is_code(together, target[None]):
            return names
        return []

    def _numbers(self, name: str) -> Array:
        return self._table.select([name]).only(self.positions).numbers(name)

    def _independent(self, cells: Array, target: Array) -> Array:
        """The rows that count. Equal pairs of a cell and a target count once in a group: one patient gave them."""
        triples = np.column_stack([self._people, _numbered(cells), _numbered(target)])
        return np.asarray(np.unique(triples, axis=0, return_index=True)[1])


def _with_every_kind(targets: Hashes) -> Array:
    """The positions of the first rows, but with no more than a fifth of them for any one target."""
    if len(targets) <= _MOST_ROWS:
        return np.arange(len(targets))
    order = np.argsort(targets, kind="stable")
    ordered = targets[order]
    rank = np.arange(len(targets)) - np.searchsorted(ordered, ordered)
    return np.sort(order[rank < _MOST_ROWS // 5])[:_MOST_ROWS]


def _answer_keys(targets: Sequence[Any]) -> Hashes:
    """A key for each row with each of its accepted answers, where a target is a list of texts."""
    pairs = [
        (row, answer)
        for row, target in enumerate(targets)
        if isinstance(target, list)
        for answer in target
        if isinstance(answer, str)
    ]
    rows = np.array([row for row, _ in pairs], np.uint64)
    return mix(hash_values([answer for _, answer in pairs])[0]) + rows


def _numbered(values: Array) -> Array:
    return np.asarray(np.unique(values, return_inverse=True)[1])


def _equal_pairs(values: Array) -> tuple[Array, Array]:
    """The positions of pairs of equal values, which chain all the rows that have one value together."""
    order = np.argsort(values)
    twins = np.flatnonzero(values[order[1:]] == values[order[:-1]])
    return order[twins], order[twins + 1]


def _rises(cells: Array, target: Array) -> bool:
    return len(cells) >= _FEWEST_ROWS and bool((np.diff(cells[np.lexsort((cells, target))]) >= 0).all())


def _log_orders(sizes: Array) -> float:
    """The logarithm of how many different orders there are of some things, given how many are of each kind."""
    return math.lgamma(int(sizes.sum()) + 1) - sum(math.lgamma(size + 1) for size in sizes.tolist())

"""Calls that need no run: some columns of the set itself, or a file that was frozen in place of a model.

They pass through the same ``CallReader`` as a model's output. Since nothing has to run, all of that is checked before
the look is recorded. No message here quotes a cell or an id of a sealed set.
"""

import math
import shutil
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from ledger import progress
from ledger._util import zips
from ledger._util.text import count, meaning, some
from ledger._util.types import pa
from ledger.errors import InputError
from ledger.images import masks
from ledger.images.volumes import Geometry
from ledger.keeper import _layouts, _manifests
from ledger.keeper._calls import CallReader, Source, stored_calls
from ledger.keeper._home import Workspace
from ledger.keeper._ids import SampleFinder, StableIds, stable_id_in
from ledger.keeper._inputs import OfferedInputs, offered_with
from ledger.keeper._layouts import ModelInputs
from ledger.keeper._vault import Vault
from ledger.protocol import payloads
from ledger.protocol.records import Look, SampleSet
from ledger.protocol.study import Study
from ledger.scoring.calls import CALL_COLUMN, GivenOutput, ModelOutput, OutputError, content_within_limits
from ledger.scoring.task import Calls
from ledger.tables import reading
from ledger.tables.delimited import Delimited
from ledger.tables.table import Table, TableError, column_called, heading_key, number_in, text_in

_USUAL_ID_COLUMNS = ("file", "id")
_MAY_BE_EMPTY = ("text", "route")
_ENOUGH_TO_REHEARSE = 30


class CallsMisfitError(InputError):
    """A column or a file gives no usable calls for a set.

    Attributes:
        is_for_another_set: True if the file names none of the set's samples, or the set lacks the column.
    """

    is_for_another_set = False


class _AnotherSetError(OutputError):
    """The calls have nothing to do with this set."""


@dataclass
class GivenCalls(Source):
    """What the two sources have in common."""

    study: Study
    workspace: Workspace

    @cached_property
    def calls(self) -> Calls:
        """The calls for every sample of the set. Raises ``CallsMisfitError`` if there are none to be had."""
        try:
            return self._of_the_set()
        except OutputError as error:
            misfit = CallsMisfitError(
                f"{self._what} cannot be scored on {self.reader.samples.name!r}, so nothing was spent: {error}."
            )
            misfit.is_for_another_set = isinstance(error, _AnotherSetError)
            raise misfit from None

    def check_ready(self) -> None:
        self.reader.check_ready()
        _ = self.calls

    def produce(self, look: Look, inputs: ModelInputs | None) -> tuple[Calls, payloads.CallsCommitted]:
        return self.calls, self.reader.commitment(self.workspace.deposit, look, self.calls, b"")

    def resume(self, commit: payloads.CallsCommitted) -> Calls:
        return stored_calls(self.reader.vault, self.reader.samples, commit)

    @abstractmethod
    def on_open_set(self, open_set: SampleSet) -> tuple[list[int], Calls]:
        """Return the positions of those samples of an open set that this has calls for, and their calls.

        Raises:
            OutputError: If it has such calls, and they cannot be read.
        """

    @property
    @abstractmethod
    def _what(self) -> str:
        """The column or the file, for messages."""

    @abstractmethod
    def _of_the_set(self) -> Calls:
        """Raises ``OutputError`` unless every sample has a usable call. For a site's set, it may check less."""

    def _read(self, output: ModelOutput) -> Calls:
        return self.reader.read(output, lambda text: False)

    def _offered(self, samples: SampleSet) -> OfferedInputs | None:
        """The inputs in the latest offer of a site's set, if it has any."""
        if samples.offer_terms and samples.offer_terms.with_inputs:
            return offered_with(self.reader.vault, self.study, samples)
        return None

    def _cells_of(self, samples: SampleSet, names: Sequence[str]) -> dict[str, list[str]]:
        """Those of some columns that can be read here. An author can read only what an offer's inputs hold."""
        if not names:
            return {}
        if not samples.custodian:
            return _layouts.of(self.reader.vault, samples).columns(names)
        offered = self._offered(samples)
        if offered is None or offered.listing.table is None:
            return {}
        with self.workspace.scratch() as scratch:
            table = reading.read_table(offered.write(scratch), [offered.listing.id_column])
        return {name: table.names(name) for name in names if name in table.columns}


@dataclass
class ColumnCalls(GivenCalls):
    """The calls are columns of the set."""

    @property
    def _what(self) -> str:
        columns = list(self.freeze.data.columns.values())
        return f"the {'columns' if columns[1:] else 'column'} {some(columns)}"

    def _of_the_set(self) -> Calls:
        samples = self.reader.samples
        if self.reader.wants_masks:
            raise OutputError("no column can hold masks. Give a folder of them with --calls")
        cells = self._cells(samples)
        if not cells:
            return {}
        for name, column in self.freeze.data.columns.items():
            if "" in cells[name] and heading_key(name) not in _MAY_BE_EMPTY:
                raise OutputError(
                    f"{column} has {count(cells[name].count(''), 'missing cell')}, and every sample needs a call. "
                    "Freeze a model that says what to call then, or have those samples dropped with `ledger correct`"
                )
        return self._of_cells(cells, is_sealed=samples.sealed)

    def on_open_set(self, open_set: SampleSet) -> tuple[list[int], Calls]:
        try:
            cells = self._cells(open_set)
        except _AnotherSetError:
            return [], {}
        positions = [at for at, row in enumerate(zip(*cells.values(), strict=True)) if all(row)]
        if not positions:
            return [], {}
        complete = {name: [own[at] for at in positions] for name, own in cells.items()}
        return positions, self._of_cells(complete, is_sealed=False)

    def _cells(self, samples: SampleSet) -> dict[str, list[str]]:
        """The cells for each column of the calls. There are none if an author cannot read them all."""
        columns = {}
        for name, asked in self.freeze.data.columns.items():
            found = column_called(asked, samples.data.columns)
            if found is None:
                raise _AnotherSetError(
                    f"it has no column {asked!r} that can give calls, as no target, id or group can. It has "
                    f"{some(samples.data.columns, 30) or 'none'}"
                )
            columns[name] = found
        cells = self._cells_of(samples, list(columns.values()))
        if not all(column in cells for column in columns.values()):
            return {}
        return {name: cells[column] for name, column in columns.items()}

    def _of_cells(self, cells: Mapping[str, list[str]], *, is_sealed: bool) -> Calls:
        table = Table.of("the set", Delimited(), {name: pa.array(own, pa.string()) for name, own in cells.items()})

        def may_quote(text: str) -> bool:
            return not is_sealed or any(text in name for name in cells)

        return self._read(GivenOutput(Path(), (), may_quote, rows=table, quotes_slips=not is_sealed))


@dataclass(frozen=True)
class _Wanted:
    """The samples that a file must give calls for."""

    finder: SampleFinder
    id_columns: Sequence[str]
    """The names that the file's column of ids may have."""
    shapes: Sequence[tuple[int, ...]] = ()
    grids: Sequence[Geometry | None] = ()
    mask_identities: Sequence[str] = ()
    gave_out: Callable[[str], bool] = field(default=lambda stable_id: False)
    """Says whether a stable id has ever been one of theirs."""


@dataclass
class FileCalls(GivenCalls):
    """The calls are in a table, or are the masks in an archive."""

    path: Path
    """The frozen file, or the user's own while that is being frozen."""
    _read_table: Table | None = field(default=None, init=False)

    @property
    def _what(self) -> str:
        return f"the calls in {self.freeze.data.calls}"

    def check_ready(self) -> None:
        for file in self.freeze.data.snapshot.files.values():
            if self.path == self.reader.vault.folder / file.sha256:
                self.reader.vault.check(file.sha256)
        super().check_ready()

    def _of_the_set(self) -> Calls:
        samples = self.reader.samples
        if self.reader.wants_masks != self._holds_masks:
            needed = "a folder of masks" if self.reader.wants_masks else "a table"
            raise _AnotherSetError(f"its task is {samples.data.task}, so --calls needs {needed}")
        wanted = self._wanted(samples)
        if wanted is None:
            return self._for_unknown_samples(samples)
        written, positions = self._named(wanted)
        rows = self._row_of_each_sample(wanted, written, positions)
        if self._holds_masks:
            calls = self._of_masks(wanted, dict(enumerate(written[row] for row in rows)))
            self._refuse_the_true_masks(wanted, calls)
            return calls
        return self._of_rows(samples, wanted, dict(enumerate(rows)))

    def _for_unknown_samples(self, samples: SampleSet) -> Calls:
        """Check what an author can without a site's inputs: that a table has a column of ids, and usable calls."""
        if self._holds_masks or samples.data.layout != "rows":  # a label file's id column is not in the offer
            return {}
        wanted = _Wanted(SampleFinder([]), [*self.study.site(samples.name).offer.data.inputs[:1], *_USUAL_ID_COLUMNS])
        self._named(wanted)
        table = self._table(wanted)
        named_like_calls = [name for name in table.header if CALL_COLUMN.fullmatch(heading_key(name))]
        if any(column_called(name, samples.data.columns) for name in named_like_calls):
            return {}  # only the custodian can tell whether that column is a copy
        return self._read(GivenOutput(Path(), (), lambda text: True, rows=table.select(named_like_calls)))

    def on_open_set(self, open_set: SampleSet) -> tuple[list[int], Calls]:
        if self.reader.samples.custodian:  # the custodian would take the author's own samples for a fault
            return [], {}
        ours = self._wanted(self.reader.samples)
        theirs = self._wanted(open_set)
        assert ours
        assert theirs
        wanted = replace(theirs, finder=theirs.finder.apart_from(ours.finder), id_columns=ours.id_columns)
        written, positions = self._named(wanted)
        rows = dict(sorted((at, row) for row, at in enumerate(positions) if at >= 0))
        if not rows:
            return [], {}
        if self._holds_masks:
            return list(rows), self._of_masks(wanted, {at: written[row] for at, row in rows.items()})
        return list(rows), self._of_rows(open_set, wanted, rows)

    @property
    def _holds_masks(self) -> bool:
        return (self.freeze.data.calls or "").endswith(".zip")

    # Which sample each row or mask is for

    def _wanted(self, samples: SampleSet) -> _Wanted | None:
        """None for a site's set whose offer has no inputs, since the author does not know its samples."""
        if not samples.custodian:
            return _wanted_here(self.reader.vault, samples)
        offered = self._offered(samples)
        if offered is None:
            return None
        listing = offered.listing
        ids = [name.partition(".")[0] for name in listing.names]
        return _Wanted(SampleFinder(ids), [listing.id_column, *_USUAL_ID_COLUMNS], listing.shapes, listing.grids)

    def _named(self, wanted: _Wanted) -> tuple[list[str], list[int]]:
        """What each row or mask names, and the position of that sample, or -1."""
        if self._holds_masks:
            names = [name for name in self._members if masks.suffix_of(name)]
            return names, wanted.finder.positions(names, are_masks=True)
        table = self._table(wanted)
        found = []
        for column in dict.fromkeys(filter(None, map(table.find, wanted.id_columns))):
            written = table.names(column)
            found.append((written, wanted.finder.positions(written)))
        if not found:
            raise OutputError(
                f"the file needs a column named {wanted.id_columns[0]}, which says whose call each row is. Its columns "
                f"are {some([name[:40] for name in table.header], 20)}"
            )
        return min(found, key=lambda each: each[1].count(-1))

    def _row_of_each_sample(self, wanted: _Wanted, written: Sequence[str], positions: Sequence[int]) -> list[int]:
        noun = "mask" if self._holds_masks else "row"
        rows: dict[int, int] = {}
        repeated = []
        for row, at in enumerate(positions):
            if at >= 0 and rows.setdefault(at, row) != row:
                repeated.append(row)
        if not rows:
            raise _AnotherSetError(
                f"no {noun} names one of its samples. Use the ids of `ledger export inputs {self.reader.samples.name}`"
                f"{'' if self.reader.samples.custodian else ', or those that the set was sealed with'}"
            )
        unknown = self._of_no_set(wanted, {row: written[row] for row, at in enumerate(positions) if at < 0})
        faults = []
        if len(rows) < len(wanted.finder.ids):
            faults.append(f"{count(len(wanted.finder.ids) - len(rows), 'sample has', 'samples have')} none")
        for fault, surplus in (("for no sample of this ledger", unknown), ("for a sample that has one", repeated)):
            if surplus:
                where = "" if self._holds_masks else f" (from {self._table(wanted).place(surplus[0])})"
                faults.append(f"{count(len(surplus), f'{noun} is', f'{noun}s are')} {fault}{where}")
        if faults:
            raise OutputError(f"each sample needs one {noun}, but {', and '.join(faults)}")
        return [rows[at] for at in range(len(rows))]

    def _of_no_set(self, wanted: _Wanted, unknown: Mapping[int, str]) -> list[int]:
        """Those of some rows that name no sample of another set either, and none that has been dropped."""
        samples = self.reader.samples
        if samples.custodian:
            key = samples.custodian.key
            sets = [each for each in self.study.held_sets if each.custodian and each.custodian.key == key]
        else:
            sets = _manifests.held(self.reader.vault, self.study.sets)
        for each in sets:
            other = self._wanted(each) if unknown else None
            if other is None:
                continue
            unknown = {row: text for row, text in unknown.items() if not other.gave_out(stable_id_in(text) or "")}
            if unknown:
                found = other.finder.apart_from(wanted.finder).positions(unknown.values(), are_masks=self._holds_masks)
                unknown = {row: text for (row, text), at in zip(unknown.items(), found, strict=True) if at < 0}
        return list(unknown)

    # A table

    def _table(self, wanted: _Wanted) -> Table:
        if self._read_table is None:
            self._read_table = self._open_table(wanted.id_columns)
        return self._read_table

    def _open_table(self, id_columns: Sequence[str]) -> Table:
        """An author's file is read outside any sandbox, so it must be text within the limits of a model's output."""
        try:
            if self.freeze.plan.request:
                samples = sum(each.data.samples for each in self.study.sets)
                table = reading.read_text("calls", partial(content_within_limits, self.path, samples), id_columns)
            else:
                table = reading.read_table(self.path, id_columns)
            for name in id_columns:
                table.find(name)
        except TableError as error:
            raise OutputError(error.fault.rstrip(".")) from None
        return table

    def _of_rows(self, samples: SampleSet, wanted: _Wanted, rows: Mapping[int, int]) -> Calls:
        """Read the calls of some samples, given the row of each by its position."""
        table = self._table(wanted).only(list(rows.values()))
        copies = self._copied_columns(samples, table, list(rows))
        naming = set(map(table.find, wanted.id_columns))
        kept = [
            name for name in table.header if name not in {*copies, *naming} and CALL_COLUMN.fullmatch(heading_key(name))
        ]
        if any("\ufffd" in text for name in kept if table.is_garbled for text in (name, *table.texts(name))):
            raise OutputError("the file is not text in UTF-8. Save it as CSV UTF-8")
        if samples.sealed and self._is_the_sets_own_table(samples, wanted, table, copies):
            raise OutputError(
                f"the file has the set's own ids and columns, and {some(samples.data.target)} too, so it seems to hold "
                "the targets. Keep only the ids and the calls"
            )
        if samples.sealed and self._is_the_label_file(samples):
            raise OutputError("this is the file that the set's targets came from. Give the file of predictions")
        try:
            return self._read(GivenOutput(Path(), (), lambda text: True, rows=table.select(kept)))
        except OutputError as error:
            if copies and not kept:
                raise OutputError(
                    f"{error}. Its column {copies[0]} only repeats the set's own. To test that, freeze it with --column"
                ) from None
            raise

    def _copied_columns(self, samples: SampleSet, table: Table, positions: Sequence[int]) -> list[str]:
        """The file's columns that are named like calls, and merely repeat the set's own, as exported inputs do."""
        named = {}
        for name in table.header:
            column = column_called(name, samples.data.columns)
            if column and name not in table.repeated and CALL_COLUMN.fullmatch(heading_key(name)):
                named[name] = column
        cells = self._cells_of(samples, list(named.values()))
        return [
            name
            for name, column in named.items()
            if column in cells and all(map(_is_same_cell, (cells[column][at] for at in positions), table.values(name)))
        ]

    def _is_the_sets_own_table(self, samples: SampleSet, wanted: _Wanted, table: Table, copies: list[str]) -> bool:
        """No target is opened to tell, since a comparison with them would be a free look."""
        headings = set(map(heading_key, table.header))
        others = [name for name in samples.data.columns if not CALL_COLUMN.fullmatch(name)]
        if not (samples.data.target and (others or copies)):
            return False
        if not headings.issuperset(map(heading_key, [*samples.data.target, *others])):
            return False
        return not any(map(stable_id_in, self._named(wanted)[0]))

    def _is_the_label_file(self, samples: SampleSet) -> bool:
        if samples.custodian or self.freeze.plan.request:  # an author does not have it
            return False
        return _manifests.origin(self.reader.vault, samples).has_as_label_file(self.path)

    # Masks

    @cached_property
    def _members(self) -> list[str]:
        try:
            with zips.reading_ours(self.path, self.path.stat().st_size, compressed=False) as archive:
                return archive.namelist()
        except zips.ZipError as error:
            raise OutputError(f"the archive cannot be read: {error}") from None

    def _of_masks(self, wanted: _Wanted, members: Mapping[int, str]) -> Calls:
        """Read the masks of some samples, given the member of each by its position."""
        with self.workspace.scratch() as scratch:
            try:
                with zips.reading_ours(self.path, compressed=False) as archive:
                    for at, name in members.items():
                        with archive.open(name) as mask, (scratch / f"{at}{masks.suffix_of(name)}").open("xb") as copy:
                            shutil.copyfileobj(mask, copy)
            except zips.ZipError as error:
                raise OutputError(f"the archive cannot be read: {error}") from None
            shapes = [wanted.shapes[at] for at in members if wanted.shapes]
            grids = [wanted.grids[at] for at in members if wanted.grids]
            names = [str(at) for at in members]
            return self._read(ModelOutput(scratch, names, lambda text: False, shapes=shapes, grids=grids))

    def _refuse_the_true_masks(self, wanted: _Wanted, calls: Calls) -> None:
        """One mask may well be exactly right, but not all of them."""
        if not (self.reader.samples.sealed and wanted.mask_identities):
            return
        true = set(wanted.mask_identities)
        called = set()
        for packed in calls["mask"]:
            identity = masks.decode(packed["name"], masks.unpack(packed)).identity()
            if identity and identity not in true:
                return
            called.add(identity)
        if called >= true:
            raise OutputError("these are the set's own true masks. Give the folder of the predicted ones")


def _wanted_here(vault: Vault, samples: SampleSet) -> _Wanted:
    """The samples of a set that this keeper holds. Rows that were sealed without --id have only their stable ids."""
    origin = _manifests.origin(vault, samples)
    stable = StableIds(vault, samples)
    names = []
    if origin.table is None or origin.roles.id:
        names = _manifests.names(vault, samples)
    finder = SampleFinder(stable.of_samples(), names, are_paths=origin.table is None)
    first = origin.table.id_column if origin.table else "file"
    id_columns = list(dict.fromkeys(filter(None, [first, origin.roles.id, *_USUAL_ID_COLUMNS])))
    wanted = _Wanted(finder, id_columns, gave_out=stable.gave_out)
    if origin.masks is None:
        return wanted
    return replace(
        wanted, shapes=origin.masks.shapes, grids=origin.masks.grids, mask_identities=origin.masks.identities
    )


def _is_same_cell(ours: str, theirs: object) -> bool:
    """A spreadsheet may have written a number in another way, and with fewer digits."""
    text = text_in(theirs)
    return not ours or meaning(ours) == meaning(text) or math.isclose(number_in(ours), number_in(text), rel_tol=1e-6)


def source_for(reader: CallReader, study: Study, workspace: Workspace, unfrozen: Path | None = None) -> GivenCalls:
    """Return the source for a freeze that is not run. ``unfrozen`` is its file, until the keeper holds that."""
    data = reader.freeze.data
    if data.calls is None:
        return ColumnCalls(reader, study, workspace)
    return FileCalls(reader, study, workspace, unfrozen or reader.vault.folder / data.snapshot.files[data.calls].sha256)


class OpenCalls:
    """The calls that some ``sources`` have for the first ``size`` samples of an open set, to rehearse with.

    A source that has calls for only a few of them is left out, so that it does not shrink the rehearsal of the others.

    Attributes:
        positions: The samples for which all the remaining sources have calls.
    """

    def __init__(self, sources: Sequence[GivenCalls], open_set: SampleSet, size: int) -> None:
        self.positions = set(range(size))
        self._calls: dict[str, tuple[dict[int, int], Calls]] = {}
        for source in sources:
            try:
                positions, calls = source.on_open_set(open_set)
            except OutputError as error:
                progress.remark(f"{source.freeze.name!r} is not rehearsed on {open_set.name!r}, since {error}.")
                continue
            in_common = self.positions.intersection(positions)
            if 2 * len(in_common) >= len(self.positions) or len(in_common) >= _ENOUGH_TO_REHEARSE:
                self.positions = in_common
                self._calls[source.freeze.name] = ({position: at for at, position in enumerate(positions)}, calls)
                source.reader.note_rehearsal(calls)

    def __bool__(self) -> bool:
        return bool(self._calls)

    def at(self, positions: Sequence[int]) -> dict[str, Calls]:
        """Return each source's calls for some of the samples, by its freeze's name."""
        return {
            freeze: {name: [cells[places[position]] for position in positions] for name, cells in calls.items()}
            for freeze, (places, calls) in self._calls.items()
        }

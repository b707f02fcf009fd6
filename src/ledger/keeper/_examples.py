"""An offer's examples: a few samples that are not sealed, laid out as a model will find the sealed ones."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Self

import msgspec

from ledger._util.files import place_in
from ledger._util.types import Array, np, pa
from ledger.errors import InputError, VerificationError
from ledger.images import masks
from ledger.images.volumes import Geometry
from ledger.keeper import _layouts, _manifests
from ledger.keeper._layouts import FEW_SAMPLES, LaidOut, OpenInputs, RowLayout, without_types
from ledger.keeper._vault import Vault
from ledger.protocol import payloads
from ledger.protocol.records import SampleSet
from ledger.scoring.disclosure import FEWEST_PEOPLE
from ledger.tables.delimited import Delimited
from ledger.tables.json_lines import JsonLines
from ledger.tables.table import Column, Table, value_of

_FOLDER = "examples/"
_LISTING = "examples.json"
_MOST_BYTES = 256 << 20

_TEXTS = {
    r"[-+]?\d+": ["0", "1"],
    r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?": ["0.5", "1.0"],
    r"[-+]?(\d+,?\d*|,\d+)([eE][-+]?\d+)?": ["0,5", "1,0"],
    r"[-+]?\d+(\.\d+)?%": ["0.5%", "1.0%"],
    r"[-+]?\d+(,\d+)?%": ["0,5%", "1,0%"],
    r"True|False": ["False", "True"],
    r"TRUE|FALSE": ["FALSE", "TRUE"],
    r"true|false": ["false", "true"],
    r"\d{4}-\d\d-\d\d": ["1900-01-01", "1900-01-02"],
    r"\d\d?\.\d\d?\.\d{4}": ["01.01.1900", "02.02.1900"],
    r"\d\d?/\d\d?/\d{4}": ["01/01/1900", "02/02/1900"],
}
"""The values that stand for a column of text, by the first pattern that fits all of it."""
_VALUES: dict[type, list[Any]] = {bool: [False, True], int: [0, 1], float: [0.5, 1.0], list: [[]], dict: [{}]}
_OTHER = ["example a", "example b"]
_CELLS_READ = 1000
_MOST_CATEGORIES = 20
"""A column with more common values than this holds measurements or ids."""


class ExampleListing(msgspec.Struct, frozen=True):
    """What ``examples.json`` says of the files under ``examples/``. Each list has an item for every sample."""

    table: str | None
    """The name of the one file, if the samples are rows."""
    id_column: str
    names: list[str]
    shapes: list[tuple[int, ...]] = []
    targets: list[Any] = []
    """Made-up examples have none."""
    mpp: float | None = None
    grids: list[Geometry | None] = []


@dataclass(frozen=True)
class OfferExamples:
    """The inputs of a rehearsal for a request."""

    samples: SampleSet
    """An open set like the offered one."""
    listing: ExampleListing
    files: Mapping[str, bytes]

    @classmethod
    def among(cls, files: Mapping[str, bytes], offered: SampleSet) -> Self | None:
        """Return the examples among an offer's ``files``, if it has any. Raises ``VerificationError`` if faulty."""
        if _LISTING not in files:
            return None
        try:
            listing = msgspec.json.decode(files[_LISTING], type=ExampleListing)
        except (ValueError, RecursionError):
            raise VerificationError("its examples cannot be read.") from None
        own = {name.removeprefix(_FOLDER): data for name, data in files.items() if name.startswith(_FOLDER)}
        tops = {name.partition("/")[0] for name in own}
        listed = [listing.table] if listing.table else listing.names
        if not (listing.names and tops.issuperset(listed)):
            raise VerificationError("it lacks some of the examples that it lists.")
        data = msgspec.convert(offered.data.to_json() | {"mpp": listing.mpp}, payloads.SetOpened)
        return cls(replace(offered, data=data), listing, own)

    def lay_out(self, folder: Path) -> LaidOut:
        """Write the examples into ``folder``."""
        for name, data in self.files.items():
            place_in(folder, name).write_bytes(data)
        listing = self.listing
        if listing.table:
            return LaidOut(folder / listing.table, listing.names, listing.id_column)
        files = {name: folder / name for name in listing.names}
        return LaidOut(folder, listing.names, files=files, shapes=listing.shapes, grids=listing.grids)


def _as_files(listing: ExampleListing, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return some examples as the files of an offer."""
    described = json.dumps(msgspec.to_builtins(listing), indent=2).encode()
    return {_LISTING: described} | {_FOLDER + name: data for name, data in files.items()}


def of_open_set(vault: Vault, inputs: OpenInputs, scratch: Path) -> dict[str, bytes]:
    """Return the first few ``inputs`` of an open set as the files of an offer, or nothing if they are too large."""
    samples = inputs.samples
    given = inputs.only(range(min(inputs.size, FEW_SAMPLES))).lay_out(scratch)
    paths = sorted(path for path in scratch.rglob("*") if path.is_file())
    if sum(path.stat().st_size for path in paths) > _MOST_BYTES:
        return {}
    targets = _manifests.targets(vault, samples)[: len(given.names)]
    if given.shapes:  # a mask's name is its sample's, which may name a patient
        targets = [each | {"name": f"mask{masks.suffix_of(each['name'])}"} for each in targets]
    table = None if given.path == scratch else given.path.name
    listing = ExampleListing(
        table, given.id_column, list(given.names), list(given.shapes), targets, samples.data.mpp, list(given.grids)
    )
    return _as_files(listing, {path.relative_to(scratch).as_posix(): path.read_bytes() for path in paths})


def for_an_offer(vault: Vault, offered: SampleSet, source: SampleSet, scratch: Path) -> dict[str, bytes]:
    """Return examples from the open set ``source``. Raises ``InputError`` if they cannot stand for ``offered``."""
    if not _manifests.held(vault, [source]):
        raise InputError(f"the keeper has lost the set {source.name!r}. Add it again with `ledger data add`.")
    files = of_open_set(vault, _layouts.of(vault, offered).examples_from(source), scratch)
    if not files:
        raise InputError(f"the examples of {source.name!r} pass the limit of {_MOST_BYTES >> 20} MiB for an offer.")
    return files


def made_up(vault: Vault, offered: SampleSet) -> dict[str, bytes]:
    """Return an offer's files with rows that are made up from each column's type and its common categories.

    No row is a real one. Nothing can be made up for a set of files.
    """
    layout = _layouts.of(vault, offered)
    if not isinstance(layout, RowLayout):
        return {}
    id_column = layout.stored.id_column
    group_column = layout.origin.roles.group
    table = _rows_like(layout.given_rows().select(layout.given), _manifests.groups(vault, offered))
    table = replace(table, form=without_types(table.form, [id_column, group_column]))
    if group_column:
        table = table.with_texts(group_column, pa.array([f"g{at // 2}" for at in range(len(table))]))
    names = [f"s{at}" for at in range(len(table))]
    table = table.with_texts(id_column, pa.array(names))
    file = f"inputs{layout.stored.suffix}"
    return _as_files(ExampleListing(file, id_column, names), {file: b"".join(table.select(layout.given).written())})


def stored(vault: Vault, name: str) -> dict[str, bytes]:
    """Return the files that ``Staging.add_offer`` encrypted."""
    return msgspec.msgpack.decode(vault.open_bytes(name), type=dict[str, bytes])


def _rows_like(table: Table, groups: Sequence[str]) -> Table:
    """Return a few made-up rows with the columns of ``table``, whose rows have these ``groups``."""
    # Rows that lack a group, in a set that has groups, may all be one person's.
    if any(groups):
        people = np.unique(groups, return_inverse=True)[1]
    else:
        people = np.arange(len(groups))
    columns = {name: _as_column(table, name, _cells(table, name, people)) for name in table.header}
    return Table.of(table.source, table.form, columns)


def _cells(table: Table, name: str, people: Array) -> list[Any]:
    """A cell for each example. The last is missing if any cell of the column is."""
    firsts, kinds = table.distinct([name])
    values = list(map(value_of, firsts.values(name)))
    sizes = np.bincount(kinds)
    holders = np.bincount(np.unique(kinds * len(people) + people) // len(people))
    present = [value for value in values if value is not None]
    made_up = _of_the_same_type(present[:_CELLS_READ], isinstance(table.form, Delimited))

    shared = [at for at in np.flatnonzero(holders >= FEWEST_PEOPLE) if isinstance(values[at], str | int | float)]
    filled = sum(size for size, value in zip(sizes.tolist(), values, strict=True) if value is not None)
    # Numbers are categories only where they are codes, such as a stage, and so most cells have a common one.
    are_codes = 2 * sizes[shared].sum() > filled
    if 0 < len(shared) <= _MOST_CATEGORIES and (made_up is _OTHER or are_codes):
        commonest = sorted(shared, key=lambda at: -sizes[at])[: FEW_SAMPLES - 1]
        made_up = sorted((values[at] for at in commonest), key=str)  # their order tells nothing of their counts
    cells = list(islice(cycle(made_up), FEW_SAMPLES))
    if len(present) < len(values):
        cells[-1] = None
    return cells


def _of_the_same_type(cells: Sequence[Any], is_text: bool) -> list[Any]:
    """Two values of the type of ``cells``, or ``_OTHER`` if they are words."""
    if is_text:
        cells = [cell.strip() for cell in cells]
        fitting = (values for pattern, values in _TEXTS.items() if all(re.fullmatch(pattern, each) for each in cells))
        return next(fitting, _OTHER)
    types = Counter(map(type, cells))
    if float in types or not types:
        return _VALUES[float]
    return _VALUES.get(types.most_common(1)[0][0], _OTHER)


def _as_column(table: Table, name: str, cells: list[Any]) -> Column:
    """Each column keeps its type. One that no made-up value fits, such as a time in Parquet, is left empty."""
    if isinstance(table.form, JsonLines):
        cells = list(map(json.dumps, cells))
    kind = table.columns[name].type
    try:
        return pa.array(cells, kind)
    except (pa.ArrowException, TypeError):
        return pa.nulls(len(cells), kind)

"""Giving out a set's inputs: what a model would find as ``{inputs}``, but under the samples' stable ids.

An offer carries them as one member, ``inputs.zip``, which holds them and a listing of their ids.
"""

import io
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ledger._util import zips
from ledger._util.files import chunks_of, place_in
from ledger.errors import VerificationError
from ledger.keeper import _examples, _layouts, _ledgers
from ledger.keeper._examples import ExampleListing
from ledger.keeper._home import Home
from ledger.keeper._vault import Vault
from ledger.protocol import payloads
from ledger.protocol.custody_rules import are_plain_paths
from ledger.protocol.records import SampleSet
from ledger.protocol.study import Study

_MEMBER = "inputs.zip"
_LISTING = "listing.json"
_FOLDER = "inputs/"


def give_out(home: Home, path: Path, study: Study, samples: SampleSet, folder: Path) -> None:
    """Write a set's inputs into the empty ``folder``. For a sealed set, an entry that says so is appended first."""
    vault = home.vault(study.id)
    for name in samples.objects:
        vault.check(name)
    with _ledgers.writing(home, path) as transaction:
        samples = transaction.study.cited(SampleSet, samples.hash)
        if samples.sealed and not samples.has_given_its_inputs:
            transaction.append(payloads.InputsGiven(samples.hash))
    _layouts.of(vault, samples).under_stable_ids(path.parent).lay_out(folder)


def for_an_offer(vault: Vault, samples: SampleSet, scratch: Path) -> dict[str, bytes]:
    """Return the member of an offer that holds a sealed set's inputs, by its name."""
    given = _layouts.of(vault, samples).under_stable_ids(Path()).lay_out(scratch)
    order = sorted(range(len(given.names)), key=given.names.__getitem__)  # the set's own order stays hidden
    listing = ExampleListing(
        table=None if given.path == scratch else given.path.name,
        id_column=given.id_column,
        names=[given.names[at] for at in order],
        shapes=[given.shapes[at] for at in order if given.shapes],
        mpp=samples.data.mpp,
        grids=[given.grids[at] for at in order if given.grids],
    )
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        zips.add(archive, _LISTING, [msgspec.json.encode(listing)], compressed=False, large=False)
        for file in sorted(file for file in scratch.rglob("*") if file.is_file()):
            name = _FOLDER + file.relative_to(scratch).as_posix()
            zips.add(archive, name, chunks_of(file), compressed=False, large=False)
    return {_MEMBER: packed.getvalue()}


class OfferedInputs:
    """The inputs among an offer's ``files``. Raises ``VerificationError`` if they are missing or faulty.

    Attributes:
        listing: Their ids, and the sizes of their masks.
    """

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._packed = files.get(_MEMBER, b"")
        with self._opened() as archive:
            names = archive.namelist()
            if _LISTING not in names or not are_plain_paths(names):
                raise zips.ZipError("they have no listing, or a path that is not plain")
            self.listing = msgspec.json.decode(archive.read(_LISTING), type=ExampleListing)
            size = len(self.listing.names)
            if not size or {len(self.listing.shapes), len(self.listing.grids)} - {0, size}:
                raise zips.ZipError("their listing is incomplete")
            if self.listing.table and _FOLDER + self.listing.table not in names:
                raise zips.ZipError("they lack their table")

    def write(self, folder: Path) -> Path:
        """Write them into the empty ``folder``, and return the table or that folder."""
        with self._opened() as archive:
            for name in archive.namelist():
                if name.startswith(_FOLDER):
                    place_in(folder, name.removeprefix(_FOLDER)).write_bytes(archive.read(name))
        return folder / (self.listing.table or "")

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zips.reading_ours(io.BytesIO(self._packed), len(self._packed), compressed=False) as archive:
                yield archive
        except zips.ZipError as error:
            raise VerificationError(f"the offer's inputs cannot be read: {error}.") from None


def offered_with(vault: Vault, study: Study, samples: SampleSet) -> OfferedInputs:
    """Return the inputs in the latest offer of a site's set, which must have been made with them."""
    return OfferedInputs(_examples.stored(vault, study.site(samples.name).data.stored))

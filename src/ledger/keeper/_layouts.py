"""How a set is stored in the vault, and laid out again: as a model's ``{inputs}``, or after its release.

Every set has the same manifest, labels and origin, which ``_manifests`` reads and writes. Its ``Layout`` decides the
rest. There is one for files and folders, and one for the rows of a table.
"""

import hashlib
import math
import os
import random
import secrets
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from ledger import progress
from ledger._util.files import (
    ChangedFileError,
    checked_chunks,
    chunks_of,
    place_in,
    sha256_hex,
    sha256_of_chunks,
    stored_path,
)
from ledger._util.text import some
from ledger._util.types import np, pa, pc
from ledger.errors import InputError, VerificationError
from ledger.fingerprints.of_files import Scanned
from ledger.images.masks import unpack
from ledger.images.volumes import Geometry
from ledger.keeper import _manifests, _vault
from ledger.keeper._ids import StableIds
from ledger.keeper._manifests import Origin, StoredPart, StoredTable
from ledger.keeper._vault import Deposit, Vault
from ledger.protocol.records import SampleSet
from ledger.samples.folders import blinded, write_label_file
from ledger.samples.roles import Roles
from ledger.samples.rows import Rows
from ledger.samples.sample import Sample, Samples, SetLayout
from ledger.system import SYSTEM
from ledger.tables import reading
from ledger.tables.delimited import Delimited
from ledger.tables.parquet import UNNAMED_INDEX, Parquet
from ledger.tables.table import Column, Form, Table, number_in, plain_numbers

FEW_SAMPLES = 8
"""How many examples an offer has, and how many files of an open set the keeper holds."""
REHEARSAL_BYTES = 64 << 20
_RANDOM_BYTES = 10
_ROWS_SEARCHED = 200


@dataclass(frozen=True)
class NewSet:
    """Samples for the keeper to take in: all of a set that is being sealed, or a few of an open one."""

    sealing: bool
    layout: SetLayout
    samples: Samples
    scanned: Sequence[Scanned]
    """The size and hash of each file. One that has changed since is refused."""
    folder: Path
    label_file: Path | None
    """The table, if the samples are its rows."""
    copy_label_file: bool
    """True if the label file will be removed, so that the keeper must hold it."""
    pattern: str | None
    """The regular expression that found the groups."""
    roles: Roles
    masks: Path | None
    """The folder of the samples' masks."""
    linked: Sequence[Path] = ()
    """The folders that its links lead into."""
    request: tuple[str, str] | None = None
    """Digests of its options and its content, by which a repeat is known."""
    corrects: Origin | None = None
    """Where the set came from, if these samples are a correction of it. They are then in its order."""
    copy: Path | None = None
    """The scratch folder with the keeper's own copy of that set, if they were read from there."""


@dataclass(frozen=True)
class LaidOut:
    """Blinded samples that are ready for a model."""

    path: Path
    """The model's ``{inputs}``: a folder, or a table."""
    names: Sequence[str]
    """Each sample as the model knows it, in the order of the set's rows."""
    id_column: str = "file"
    """The column in which the model's output names them."""
    files: Mapping[str, Path] = field(default_factory=dict)
    """The file or folder of each name. It is empty for rows."""
    shapes: Sequence[tuple[int, ...]] = ()
    """The size of each sample's mask, if the set has masks."""
    grids: Sequence[Geometry | None] = ()
    """Where the voxels of each such mask must lie, if its image says so."""


class ModelInputs(Protocol):
    """The samples of one run of a model."""

    @property
    def samples(self) -> SampleSet:
        """The set that they come from."""

    def lay_out(self, folder: Path) -> LaidOut:
        """Write the samples into the empty ``folder``, under new random names and in a new order."""


class OpenInputs(ModelInputs, Protocol):
    """The samples of an open set, from which a rehearsal draws some."""

    @property
    def size(self) -> int:
        """How many are at hand. They are the first of the set's rows."""

    def only(self, positions: Sequence[int]) -> Self:
        """Return those at some rising ``positions`` among them."""


class Archived(NamedTuple):
    """A new set's samples once they are encrypted."""

    archive: str
    origin: Origin
    """With all that only the layout knows."""
    samples: Samples
    """In the archive's order."""
    members: Sequence[str] = ()
    """Each one's name in the archive, if it has one. ``digests`` has the SHA-256 of each."""
    digests: Sequence[str] = ()


class Layout(ABC):
    """One stored set."""

    def __init__(self, vault: Vault, samples: SampleSet) -> None:
        self.vault = vault
        self.samples = samples
        self.origin = _manifests.origin(vault, samples)

    @classmethod
    @abstractmethod
    def archive(cls, project: Path, deposit: Deposit, new: NewSet, origin: Origin) -> Archived:
        """Encrypt the samples themselves."""

    @abstractmethod
    def inputs(self, project: Path, moved_to: Path | None = None) -> OpenInputs:
        """Return all the samples, of which nothing is decrypted yet. An open set's files may have ``moved_to``."""

    @abstractmethod
    def under_stable_ids(self, project: Path) -> ModelInputs:
        """Return all the samples, to be laid out under their stable ids in place of random names."""

    @abstractmethod
    def stand_ins(self, project: Path, open_sets: Sequence[SampleSet]) -> list[OpenInputs]:
        """Return the samples of the last of some ``open_sets`` that can stand for this set at a rehearsal.

        Any further ones are to be tried if the files of those have changed.
        """

    @abstractmethod
    def examples_from(self, source: SampleSet) -> OpenInputs:
        """Return a few samples of the open set ``source``. Raises ``InputError`` unless they can stand for this set."""

    @abstractmethod
    def as_offered(self, project: Path, columns: Sequence[str]) -> list[OpenInputs]:
        """Return this open set's samples with only an offer's ``columns``, as a list like that of ``stand_ins``."""

    @property
    def _original_to_give(self) -> str | None:
        """The object with its removed table or label file, unless that has the rows of a half that is still sealed."""
        other = self.samples.other_half
        if (other and other.sealed) or self.samples.awaits_its_reserve:
            return None
        if other and self.origin.label_file_copy not in self.samples.objects:
            return None
        return self.origin.label_file_copy

    @property
    def input_columns(self) -> list[str]:
        """The columns that a model is given, with the id first. Only a table has any."""
        return []

    @abstractmethod
    def columns(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Decrypt some of the set's columns, in the order of its manifest. Call this only to score."""

    @abstractmethod
    def write_released(self, folder: Path) -> None:
        """Write the samples under ``folder``, with their own names and targets, and any file that was removed."""

    @abstractmethod
    def remove_originals(self, project: Path) -> int:
        """Delete each original that the keeper has just given back byte for byte. Returns how many are left."""


def of(vault: Vault, samples: SampleSet) -> Layout:
    return _class_for(samples.data.layout)(vault, samples)


def store(project: Path, deposit: Deposit, new: NewSet) -> dict[str, str]:
    """Encrypt a new set. Returns the ``archive``, ``labels`` and ``origin`` that its entry must cite."""
    origin = Origin(
        folder=stored_path(project, new.folder),
        label_file=None,
        label_file_identity=None,
        label_file_copy=None,
        roles=new.roles,
        pattern=new.pattern,
        groups=sorted(set(filter(None, new.samples.groups))),
        request=new.request,
        linked=[stored_path(project, folder) for folder in new.linked],
    )
    if new.label_file:
        origin = replace(origin, label_file=stored_path(project, new.label_file))
        if new.label_file.is_file():
            origin = replace(origin, label_file_identity=_manifests.label_file_identity(new.label_file))
        if new.copy_label_file:
            origin = replace(origin, label_file_copy=deposit.encrypt(chunks_of(new.label_file)))
    archived = _class_for(new.layout).archive(project, deposit, new, origin)
    manifest, labels = _manifests.store(deposit, archived.samples, archived.members, archived.digests)
    origin = replace(archived.origin, manifest=manifest)
    if new.corrects:
        origin = origin.correcting(new.corrects, new.copy)
    return {"archive": archived.archive, "labels": labels, "origin": deposit.encrypt_json(asdict(origin))}


def _class_for(layout: SetLayout) -> type[Layout]:
    return RowLayout if layout == "rows" else FileLayout


class FileLayout(Layout):
    """A set whose samples are files or folders. The keeper holds all of a sealed one, and a few of an open one."""

    @classmethod
    def archive(cls, project: Path, deposit: Deposit, new: NewSet, origin: Origin) -> Archived:
        listed = list(zip(new.samples, new.scanned, strict=True))
        if not new.corrects:
            random.SystemRandom().shuffle(listed)
        samples = [sample for sample, _ in listed]
        are_folders = bool(samples[0].parts)
        suffixes = [""] * len(samples)
        if not are_folders:
            suffixes = [_manifests.suffix(sample.name, (sample.label, sample.group)) for sample in samples]
        names = [f"{at:07}{suffix}" for at, suffix in enumerate(suffixes)]
        kept = len(listed)
        if not new.sealing:
            kept = _few([scanned.size for _, scanned in listed])
        members = []
        for at, (sample, scanned) in enumerate(listed[:kept]):
            own = [f"{at:07}/{n:07}" for n in range(len(sample.parts))] or [names[at]]
            files = zip(own, sample.files, scanned.parts or [scanned], strict=True)
            members += [_vault.Member(name, path, each.size, each.sha256) for name, path, each in files]
        rows = [{**(sample.cells or {}), **(sample.target_cells or {})} for sample in samples]
        cells = {name: [row[name] for row in rows] for name in rows[0]}
        origin = replace(
            origin,
            suffixes=suffixes,
            rehearsal=[] if new.sealing else suffixes[:kept],
            cells=deposit.encrypt_json(cells) if cells else None,
            parts=_parts(listed) if are_folders else None,
            masks=_masks(stored_path(project, new.masks), samples) if new.masks else None,
            target_columns=list(samples[0].target_cells or ()),
        )
        archive = deposit.encrypt(_vault.pack(progress.track(members, "Encrypting", len(members))))
        return Archived(archive, origin, Samples(samples), names, [scanned.sha256 for _, scanned in listed])

    def inputs(self, project: Path, moved_to: Path | None = None) -> "FileInputs":
        """Raises ``InputError`` if an open set's files are not there."""
        if self.samples.was_sealed:
            return FileInputs(self.vault, self.samples, self.origin.suffixes)
        folder = moved_to or project / self.origin.folder
        rows = _manifests.files(self.origin, _manifests.rows(self.vault, self.samples))
        files = [(folder / row.file, row.sha256) for row in rows]
        lost = [path for path, _ in files if not path.is_file()]
        if lost:
            raise InputError(
                f"files of the open set {self.samples.name!r} are missing: {some(lost, 3)}. "
                "Put them back, or say where the set is now with --folder."
            )
        return FileInputs(self.vault, self.samples, self.origin.suffixes, files)

    def under_stable_ids(self, project: Path) -> ModelInputs:
        return replace(self.inputs(project), stable=StableIds(self.vault, self.samples))

    def _few_held(self) -> OpenInputs:
        return FileInputs(self.vault, self.samples, self.origin.rehearsal)

    def _has_files_like(self, other: "FileLayout") -> bool:
        return not set(self.origin.suffixes).isdisjoint(other.origin.rehearsal)

    def stand_ins(self, project: Path, open_sets: Sequence[SampleSet]) -> list[OpenInputs]:
        """A set with files of this one's type is preferred, and the keeper's few of it come second."""
        other = max((FileLayout(self.vault, each) for each in reversed(open_sets)), key=self._has_files_like)
        return other.as_offered(project, ())

    def examples_from(self, source: SampleSet) -> OpenInputs:
        other = FileLayout(self.vault, source)
        if not self._has_files_like(other):
            raise InputError(f"the files of {source.name!r} are of another type than those of {self.samples.name!r}.")
        return other._few_held()

    def as_offered(self, project: Path, columns: Sequence[str]) -> list[OpenInputs]:
        try:
            return [self.inputs(project), self._few_held()]
        except InputError:
            return [self._few_held()]

    def columns(self, names: Sequence[str]) -> dict[str, list[Any]]:
        """A set of files has the columns of its label file."""
        cells = {}
        if names and self.origin.cells:
            cells = self.vault.open_json(self.origin.cells)
        return {name: cells[name] for name in names}

    def write_released(self, folder: Path) -> None:
        origin = self.origin
        rows = _manifests.rows(self.vault, self.samples)
        files = _manifests.files(origin, rows)
        paths = (place_in(folder, f"samples/{row.file}") for row in files)
        _vault.unpack(self.vault, self.samples.data.archive, progress.track(paths, "Unpacking", len(files)))
        others = self.columns(self.samples.data.columns)
        written = self.columns(origin.target_columns)
        released = []
        for at, (row, target) in enumerate(zip(rows, _manifests.targets(self.vault, self.samples), strict=True)):
            if origin.masks:
                place_in(folder, f"masks/{target['name']}").write_bytes(unpack(target))
            released.append(
                Sample(
                    row.file,
                    folder / "samples" / row.file,
                    target,
                    row.group,
                    cells={name: cells[at] for name, cells in others.items()},
                    target_cells={name: cells[at] for name, cells in written.items()},
                    mask_shape=origin.masks.shapes[at] if origin.masks else None,
                )
            )
        write_label_file(folder, released)
        if origin.label_file and self._original_to_give:
            copy = place_in(folder, f"original/{Path(origin.label_file).name}")
            copy.write_bytes(self.vault.open_bytes(self._original_to_give))

    def remove_originals(self, project: Path) -> int:
        origin = self.origin
        rows = _manifests.files(origin, _manifests.rows(self.vault, self.samples))
        folder = project / origin.folder
        folders = [folder]
        if origin.masks:
            folders.append(project / origin.masks.folder)
        expected = {folder / row.file: row.sha256 for row in rows}
        try:
            read_back = _read_back(self.vault, self.samples.data.archive, len(rows))
            sizes = {each.size for each in read_back}
            if [each.found.hexdigest() for each in read_back] != [row.sha256 for row in rows]:
                raise VerificationError("the archive does not hold the samples that were sealed.")
            if origin.label_file and origin.label_file_copy:
                expected[project / origin.label_file] = sha256_hex(self.vault.open_bytes(origin.label_file_copy))
            if origin.masks:
                for mask in _manifests.targets(self.vault, self.samples):
                    data = unpack(mask)
                    expected[folders[-1] / mask["name"]] = sha256_hex(data)
                    sizes.add(len(data))
        except VerificationError:
            return len(expected)
        links_first = sorted(expected, key=lambda path: not path.is_symlink())
        for path in progress.track(links_first, "Removing", len(expected)):
            with suppress(OSError):
                if sha256_of_chunks(chunks_of(path)) == expected[path]:
                    SYSTEM.delete(path)
        parents = {parent for path in expected for parent in path.parents}
        subfolders = {parent for parent in parents if any(map(parent.is_relative_to, folders))}
        for subfolder in sorted(subfolders - {project}, reverse=True):
            with suppress(OSError):  # one that holds other files stays
                subfolder.rmdir()
        left = {path for path in expected if os.path.lexists(path)}
        for each in folders:
            left |= _copies(each, sizes, set(expected.values()))
        return len(left)


@dataclass(frozen=True)
class FileInputs:
    """The samples of one run of a model."""

    vault: Vault
    samples: SampleSet
    suffixes: Sequence[str]
    originals: Sequence[tuple[Path, str]] | None = None
    """The path and hash of each file of an open set. Without these, the samples come from the set's archive."""
    chosen: Sequence[int] | None = None
    """The positions of the samples to lay out, if not all that it has a suffix for."""
    stable: StableIds | None = None
    """What names the samples, if they are being given out."""

    @property
    def size(self) -> int:
        return len(self._positions)

    @property
    def _positions(self) -> Sequence[int]:
        if self.chosen is None:
            return range(len(self.suffixes))
        return self.chosen

    def only(self, positions: Sequence[int]) -> "FileInputs":
        return replace(self, chosen=[self._positions[at] for at in positions])

    def lay_out(self, folder: Path) -> LaidOut:
        """Write the samples into ``folder`` under random names, or their stable ids."""
        stems = [secrets.token_hex(10) for _ in self.suffixes]  # sorting them gives a new shuffle
        if self.stable:
            stems = self.stable.of_samples()
        names = [stem + suffix for stem, suffix in zip(stems, self.suffixes, strict=True)]
        origin = _manifests.origin(self.vault, self.samples)
        chosen = set(self._positions)
        files: list[Path | None] = []
        for at, name in enumerate(names):
            own = [folder / name]
            if origin.parts:
                own = [folder / name / part.shown for part in origin.parts[at]]
            files += [path if at in chosen else None for path in own]
        for subfolder in {path.parent for path in files if path}:
            subfolder.mkdir(parents=True, exist_ok=True)
        paths = progress.track(files, "Unpacking", len(files))
        if self.originals is None:
            _vault.unpack(self.vault, self.samples.data.archive, paths)
        else:
            for path, (original, sha256) in zip(paths, self.originals, strict=True):
                if path:
                    with path.open("xb") as stream:
                        stream.writelines(checked_chunks(original, sha256))
        names = [names[at] for at in self._positions]
        shapes = []
        grids = []
        if origin.masks:
            shapes = [origin.masks.shapes[at] for at in self._positions]
            if origin.masks.grids:
                grids = [origin.masks.grids[at] for at in self._positions]
        return LaidOut(folder, names, files={name: folder / name for name in names}, shapes=shapes, grids=grids)


def _few(sizes: Sequence[int]) -> int:
    """How many samples the keeper holds of an open set, so that a rehearsal does not depend on where it has moved."""
    few = min(len(sizes), FEW_SAMPLES)
    while few > 1 and sum(sizes[:few]) > REHEARSAL_BYTES:
        few -= 1
    return few


def _parts(listed: Sequence[tuple[Sample, Scanned]]) -> list[list[StoredPart]]:
    shown = blinded([sample for sample, _ in listed])
    return [
        list(map(StoredPart, sample.parts, names, (part.sha256 for part in scanned.parts)))
        for (sample, scanned), names in zip(listed, shown, strict=True)
    ]


def _masks(folder: str, samples: Sequence[Sample]) -> _manifests.StoredMasks:
    identities = sorted({each.mask_identity for each in samples if each.mask_identity})
    shapes = [each.mask_shape or () for each in samples]
    return _manifests.StoredMasks(folder, shapes, identities, [each.mask_grid for each in samples])


def _copies(folder: Path, sizes: set[int], digests: set[str]) -> set[Path]:
    """Sealed samples under names that were not sealed, as in a hidden backup folder. They are not ours to delete."""
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    readable = (path for path in files if path.is_file() and os.access(path, os.R_OK))
    return {path for path in readable if path.stat().st_size in sizes and sha256_of_chunks(chunks_of(path)) in digests}


class _Hasher:
    def __init__(self) -> None:
        self.found = hashlib.sha256()
        self.size = 0

    def write(self, data: memoryview) -> int:
        self.found.update(data)
        self.size += len(data)
        return len(data)

    def close(self) -> None:
        pass


def _read_back(vault: Vault, archive: str, members: int) -> list[_Hasher]:
    hashers = [_Hasher() for _ in range(members)]
    with _vault.Unpacker(progress.track(hashers, "Reading back", members)) as unpacker:
        vault.decrypt(archive, unpacker.write)
    return hashers


class RowLayout(Layout):
    """A set whose samples are the rows of a table.

    Its archive holds only the columns that a model sees, so a look opens no target before the calls are committed. The
    whole rows are a second file. The keeper has both for open sets too, so no look depends on the user's own file.
    """

    @classmethod
    def archive(cls, project: Path, deposit: Deposit, new: NewSet, origin: Origin) -> Archived:
        rows = new.samples
        assert isinstance(rows, Rows)
        if new.copy_label_file and reading.digest_of_table(rows.path) != rows.sha256:
            raise ChangedFileError(f"{rows.path} changed while it was being read. Run the command again.")
        opaque = [name for name in (rows.id_column, rows.roles.group) if name]
        blinded = replace(rows.table, form=without_types(rows.table.form, opaque))
        for name in opaque:
            blinded = blinded.with_texts(name, pa.repeat("-", len(rows)))
        with progress.waiting("Encrypting"):
            archive = deposit.encrypt(blinded.select(rows.given).written())
            whole = deposit.encrypt(rows.table.written())
        suffix = reading.written_suffix(rows.path)
        form = asdict(rows.table.form)  # type: ignore[call-overload]
        table = StoredTable(
            suffix, form, rows.table.header, rows.id_column, rows.given, whole, rows.sha256, *_numbers_and_words(rows)
        )
        return Archived(archive, replace(origin, table=table), rows)

    @property
    def stored(self) -> StoredTable:
        if self.origin.table is None:
            raise VerificationError(f"the keeper does not hold {self.samples.name!r} as a table.")
        return self.origin.table

    @property
    def form(self) -> Form:
        return reading.form_for(self.stored.suffix)(**self.stored.form)

    @property
    def given(self) -> list[str]:
        """The columns of ``{inputs}``, without the pandas index that a set from before format 3 may hold."""
        return [
            name for name in self.stored.given if name == self.stored.id_column or not UNNAMED_INDEX.fullmatch(name)
        ]

    @property
    def input_columns(self) -> list[str]:
        return list(dict.fromkeys([self.stored.id_column, *self.given]))

    def whole_rows(self) -> Table:
        """Decrypt the rows with their ids and targets, in the order of the manifest."""
        return self._opened(self.stored.whole, self.stored.header)

    def given_rows(self) -> Table:
        """Decrypt the columns that a model is given, with a dash for each id and group."""
        return self._opened(self.samples.data.archive, self.stored.given)

    def _opened(self, name: str, header: Sequence[str]) -> Table:
        form = self.form
        return Table.of(f"the set {self.samples.name!r}", form, form.read_back(self.vault.open_bytes(name), header))

    def columns(self, names: Sequence[str]) -> dict[str, list[str]]:
        if not names:
            return {}
        table = self.whole_rows()
        return {name: table.names(name, self.origin.roles.missing) for name in names}

    def inputs(self, project: Path, moved_to: Path | None = None) -> OpenInputs:
        self.vault.check(self.stored.whole)
        return self._as_its_own()

    def under_stable_ids(self, project: Path) -> ModelInputs:
        return replace(self._as_its_own(), stable=StableIds(self.vault, self.samples))

    def _as_its_own(self) -> "RowInputs":
        return RowInputs(self, self.given, self.stored.id_column, self.stored.suffix, self.form)

    def stand_ins(self, project: Path, open_sets: Sequence[SampleSet]) -> list[OpenInputs]:
        """The rows come without what this table withholds, and with its separator.

        Raises:
            InputError: If each has another format, or a column that a model would miss at the look.
        """
        suffix = self.stored.suffix
        faults = []
        for samples in reversed(open_sets):
            other = RowLayout(self.vault, samples)
            lacking = sorted(set(other.given) - {*self.given, *self.origin.roles.withhold, other.stored.id_column})
            unlike = sorted(
                (set(self.stored.of_numbers) & set(other.stored.of_words))
                | (set(self.stored.of_words) & set(other.stored.of_numbers))
            )
            if type(other.form) is not type(self.form):
                faults.append(f"{samples.name!r} is a {other.stored.suffix} file, and it is a {suffix} file")
            elif lacking:
                faults.append(f"it lacks {some(lacking, 12)}, which a model of {samples.name!r} may need")
            elif unlike:
                faults.append(f"one has numbers in {some(unlike, 12)}, and the other has words, so code them alike")
            else:
                return [replace(self._as_its_own(), layout=other)]
        raise InputError(
            f"no open table can stand for {self.samples.name!r} at the rehearsal, so nothing was spent: {faults[0]}. "
            f"Add a {suffix} table with `ledger data add`, and --withhold any column that the sealed one lacks."
        )

    def examples_from(self, source: SampleSet) -> OpenInputs:
        return self.stand_ins(Path(), [source])[0]

    def as_offered(self, project: Path, columns: Sequence[str]) -> list[OpenInputs]:
        return [replace(self._as_its_own(), id_column=columns[0], given=columns)]

    def write_released(self, folder: Path) -> None:
        source = Path(self.origin.folder)
        places = {
            reading.stem_of_table(source) + self.stored.suffix: self.stored.whole,
            f"original/{source.name}": self._original_to_give,
        }
        for place, stored in places.items():
            if stored:
                with place_in(folder, place).open("xb") as stream:
                    self.vault.decrypt(stored, stream.write)

    def remove_originals(self, project: Path) -> int:
        path = project / self.origin.folder
        with suppress(OSError, VerificationError):
            for name in self.samples.objects:
                self.vault.check(name)
            read_back = hashlib.sha256()
            self.vault.decrypt(self.origin.label_file_copy or "", read_back.update)
            if read_back.hexdigest() == sha256_of_chunks(chunks_of(path)):
                SYSTEM.delete(path)
        return int(path.exists())


@dataclass(frozen=True)
class RowInputs:
    """The rows of one run of a model. At a rehearsal they are an open set's, written as the sealed set's will be."""

    layout: RowLayout
    given: Sequence[str]
    """The columns to give, of those that the rows have."""
    id_column: str
    suffix: str
    form: Form
    chosen: tuple[Table, list[str]] | None = None
    """Some rows with their groups, if not all are to be laid out."""
    stable: StableIds | None = None
    """What names the rows and their groups, if they are being given out."""

    @property
    def samples(self) -> SampleSet:
        return self.layout.samples

    @property
    def size(self) -> int:
        if self.chosen:
            return len(self.chosen[1])
        return self.samples.data.samples

    def only(self, positions: Sequence[int]) -> Self:
        """The chosen rows are held in memory."""
        table, groups = self._rows()
        return replace(self, chosen=(table.only(positions), [groups[at] for at in positions]))

    def _rows(self) -> tuple[Table, list[str]]:
        if self.chosen:
            return self.chosen
        groups = [""] * self.size
        if self.layout.origin.roles.group:
            groups = _manifests.groups(self.layout.vault, self.samples)
        return self.layout.given_rows(), groups

    def lay_out(self, folder: Path) -> LaidOut:
        """Write the rows as one file in ``folder``, shuffled, with new opaque ids and groups."""
        with progress.waiting("Unpacking"):
            table, groups = self._rows()
            group_column = self.layout.origin.roles.group
            table = replace(table, form=self._form_for(table, [self.id_column, group_column]))
            if group_column:
                kinds = pc.dictionary_encode(pa.array([group or None for group in groups], pa.string()))
                opaque = _random_names("g", len(kinds.dictionary))
                if self.stable:
                    opaque = pa.array(self.stable.of_groups(kinds.dictionary.to_pylist()), pa.string())
                table = table.with_texts(group_column, opaque.take(kinds.indices))
            names = pa.array(self.stable.of_samples()) if self.stable else _random_names("s", len(table))
            table = table.with_texts(self.id_column, names)
            table = table.select(name for name in self.given if name in table.columns)
            path = folder / f"inputs{self.suffix}"
            # The names are random, so any order that follows from them alone is a new shuffle.
            with path.open("xb") as written:
                written.writelines(table.written(pc.sort_indices(names).to_numpy()))
        return LaidOut(path, names.to_pylist(), self.id_column)

    def _form_for(self, table: Table, opaque: Collection[str | None]) -> Form:
        """A TSV file without quoting cannot hold every cell of another table, so it is quoted at such a rehearsal."""
        form = self.form
        if isinstance(form, Delimited) and isinstance(table.form, Delimited) and table.form.quoted:
            form = replace(form, quoted=True)
        return without_types(form, opaque)


def _numbers_and_words(rows: Rows) -> tuple[list[str], list[str]]:
    """The visible columns that plainly hold numbers, and those that plainly hold words, as ``m`` and ``f``."""
    first = rows.table.select(rows.visible).only(range(min(len(rows), _ROWS_SEARCHED)))
    of_numbers = []
    of_words = []
    for name, column in first.columns.items():
        numbers = plain_numbers(first.form.plain(column))
        if numbers is not None and np.isfinite(numbers).any():
            of_numbers.append(name)
            continue
        are_numbers = [math.isfinite(number_in(cell)) for cell in set(first.names(name)) - {""}]
        if are_numbers and all(are_numbers):
            of_numbers.append(name)
        elif len(are_numbers) > 1 and not any(are_numbers):
            of_words.append(name)
    return of_numbers, of_words


def without_types(form: Form, opaque: Collection[str | None]) -> Form:
    """Some columns now hold opaque texts, so pandas must not be told of their former types."""
    if isinstance(form, Parquet):
        return Parquet({name: noted for name, noted in form.pandas.items() if name not in opaque})
    return form


def _random_names(letter: str, number: int) -> Column:
    """A letter comes first, so that no program reads a name as a number."""
    digits = pa.py_buffer(secrets.token_hex(_RANDOM_BYTES * number).encode())
    names = pa.Array.from_buffers(pa.binary(2 * _RANDOM_BYTES), number, [None, digits])
    return pc.binary_join_element_wise(letter, names.cast(pa.string()), "")

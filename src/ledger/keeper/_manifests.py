"""What the keeper stores, encrypted, about a set: its samples' names and labels, and where it came from."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ledger._util.types import Array, Json, pa, pc
from ledger.fingerprints.of_files import scan
from ledger.images.volumes import Geometry
from ledger.keeper._vault import Deposit, Vault
from ledger.protocol.records import SampleSet
from ledger.samples.roles import Roles
from ledger.samples.sample import Samples
from ledger.tables.delimited import Delimited
from ledger.tables.parquet import FRAME_FILE
from ledger.tables.table import Columns, Table

_COMPRESSED = {"gz", "bz2", "xz", "zst"}


class ManifestRow(NamedTuple):
    """One sample of a set, without its label. The rows are in the shuffled order of the set's archive."""

    sample: str
    """Its name in the archive."""
    file: str
    group: str
    sha256: str


@dataclass(frozen=True)
class StoredTable:
    """How the keeper holds a set of rows."""

    suffix: str
    form: dict[str, Any]
    """The fields of its ``Form``."""
    header: list[str]
    id_column: str
    given: list[str]
    """The columns of ``{inputs}``, and of the set's archive."""
    whole: str
    """The object with the whole rows."""
    sha256: str
    """Of the file that they came from."""
    of_numbers: Sequence[str] = ()
    """The columns that a model is given whose first rows are all numbers. In those ``of_words``, none is."""
    of_words: Sequence[str] = ()


class StoredPart(NamedTuple):
    """One file inside a sample that is a folder."""

    name: str
    shown: str
    """Its name as a model sees it."""
    sha256: str


@dataclass(frozen=True)
class StoredMasks:
    """What the keeper must know of a set's masks without opening them."""

    folder: str
    shapes: list[tuple[int, ...]]
    """In the order of the rows."""
    identities: list[str]
    """By which a copy of a mask is known. Blank masks have none."""
    grids: Sequence[Geometry | None] = ()
    """The geometry of each sample's image, in the order of the rows. A set from before format 3 has none."""


@dataclass(frozen=True)
class Origin:
    """Where a set came from. It holds no label, so a look can read it before the calls are committed."""

    folder: str
    """Relative to the project where it is inside it, and otherwise absolute. So is ``label_file``."""
    label_file: str | None
    label_file_identity: str | None
    """That file's fingerprint, by which a copy of it is known."""
    label_file_copy: str | None
    """Where the keeper holds that file, which may have columns that the ledger did not use."""
    roles: Roles
    """How its table or its label file was read."""
    pattern: str | None
    groups: list[str]
    suffixes: list[str] = field(default_factory=list)
    """The extension of each file, in the order of the rows."""
    rehearsal: list[str] = field(default_factory=list)
    """The extension of each sample in an open set's small archive."""
    manifest: str | None = None
    """The object with the rows alone. A set that lacks one has its rows only in the file of its labels."""
    cells: str | None = None
    """The object with the cells of each of the set's ``columns``, where they come from a label file."""
    table: StoredTable | None = None
    """For a set of rows. Both ``folder`` and ``label_file`` are then the table's path."""
    parts: list[list[StoredPart]] | None = None
    """For a set of folders: the files of each, in the order of the rows and of the archive."""
    masks: StoredMasks | None = None
    target_columns: Sequence[str] = ()
    """The label file's columns that gave the targets, unless one cell gave a class. ``cells`` has them too."""
    request: tuple[str, str] | None = None
    """Digests of the options and of the content that it was added with, by which a repeat is known."""
    earlier_sources: Sequence[str] = ()
    """The ``sources`` that it was read from before it was corrected."""
    linked: Sequence[str] = ()
    """The folders that its links led into. They are not ``sources``, since a cache may hold a model's files too."""
    shown_until: Mapping[str, int] = field(default_factory=dict)
    """For each column that models were given before a correction: how many corrections there had been by then."""
    ids: str | None = None
    """The object with the samples' stable ids, once a correction may have changed the names that they came from."""

    def has_as_label_file(self, path: Path) -> bool:
        """Return True if ``path`` holds what the set's label file held when the set was added."""
        return (
            bool(self.label_file_identity) and path.is_file() and label_file_identity(path) == self.label_file_identity
        )

    @property
    def sources(self) -> list[str]:
        """Every folder and file that it has been made from."""
        paths = (self.folder, self.label_file, self.masks.folder if self.masks else None, *self.earlier_sources)
        return list(dict.fromkeys(filter(None, paths)))

    def correcting(self, earlier: "Origin", copy: Path | None) -> "Origin":
        """Return this origin of a corrected set. What was read from the keeper's ``copy`` came from ``earlier``."""

        def is_copy(path: str | None) -> bool:
            return bool(copy and path and Path(path).is_relative_to(copy))

        found = replace(self, request=earlier.request, earlier_sources=earlier.sources)
        found = replace(found, linked=sorted({*self.linked, *earlier.linked}), shown_until=earlier.shown_until)
        found = replace(found, ids=earlier.ids)
        if is_copy(self.folder):
            found = replace(found, folder=earlier.folder)
        if self.masks and earlier.masks and is_copy(self.masks.folder):
            found = replace(found, masks=replace(self.masks, folder=earlier.masks.folder))
        if is_copy(self.label_file):
            found = replace(found, label_file=earlier.label_file, label_file_identity=earlier.label_file_identity)
            found = replace(found, roles=self._roles_in_the_file_of(earlier))
            found = replace(found, pattern=self.pattern or earlier.pattern)
        return found

    def _roles_in_the_file_of(self, earlier: "Origin") -> Roles:
        """A table's copy has the file's own columns. The copy of a label file has ours."""
        theirs = earlier.roles
        roles = replace(self.roles, where=theirs.where, sheet=theirs.sheet, encoding=theirs.encoding)
        if self.table:
            return roles
        if not (self.target_columns or self.masks):
            roles = replace(roles, target=theirs.target)
        return replace(roles, id=theirs.id, group=theirs.group)

    @property
    def is_frame(self) -> bool:
        """True if the set was made from a data frame, so that ``folder`` has not existed since."""
        return Path(self.folder).name == FRAME_FILE


def held(vault: Vault, sets: Iterable[SampleSet]) -> list[SampleSet]:
    """Return the sets of which the vault has files. A keeper from an older backup lacks the later ones."""
    return [samples for samples in sets if any(map(vault.holds, samples.objects))]


def origin(vault: Vault, samples: SampleSet) -> Origin:
    stored = vault.open_json(samples.data.origin)
    if "roles" not in stored:
        stored = _from_format_2(stored, samples)
    return msgspec.convert(stored, Origin)


def _from_format_2(stored: Json, samples: SampleSet) -> Json:
    """Before format 3, a table had roles of its own, and a label file had three other fields in their place."""
    table = stored.get("table")
    if table:
        roles = table["roles"]
        where = [f"{roles['where']}={','.join(roles['wanted'])}"] if roles["where"] else []
        form = dict(table["form"])
        header = form.pop("header")
        roles = roles | {"where": where, "encoding": stored.get("encoding")}
        return stored | {"roles": roles, "table": table | {"form": form, "header": header}}
    columns = stored.get("columns") or {}
    target = samples.classes if stored.get("masks") else stored.get("target_columns")
    roles = {"id": columns.get("file"), "group": columns.get("group"), "encoding": stored.get("encoding")}
    roles["target"] = target or list(filter(None, [columns.get("label")]))
    roles["where"] = list(filter(None, [stored.get("where")]))
    return stored | {"roles": roles}


def label_file_identity(path: Path) -> str:
    """Return the fingerprint by which a copy of a label file is known."""
    return scan([path])[0].fingerprint.identity.hex()


def sources(project: Path, vault: Vault, sets: Iterable[SampleSet]) -> list[Path]:
    """The folders and label files that the sets were made from."""
    return [project / path for samples in held(vault, sets) for path in origin(vault, samples).sources]


def linked(project: Path, vault: Vault, sets: Iterable[SampleSet]) -> list[Path]:
    """The folders that the sets' links led into."""
    return [project / path for samples in held(vault, sets) for path in origin(vault, samples).linked]


def files(origin: Origin, rows: Sequence[ManifestRow]) -> list[ManifestRow]:
    """Return a row for each file of a set, in the order of its archive. A folder's files each get one."""
    if origin.parts is None:
        return list(rows)
    return [
        ManifestRow(f"{row.sample}/{part.shown}", f"{row.file}/{part.name}", row.group, part.sha256)
        for row, parts in zip(rows, origin.parts, strict=True)
        for part in parts
    ]


def rows(vault: Vault, samples: SampleSet) -> list[ManifestRow]:
    columns = _manifest(vault, samples)
    return list(map(ManifestRow, *(columns[name].to_pylist() for name in ManifestRow._fields)))


def names(vault: Vault, samples: SampleSet) -> list[str]:
    """Return the name of each sample: a file's path, a row's id, or else a row's number."""
    return list(_manifest(vault, samples)["file"].to_pylist())


def groups(vault: Vault, samples: SampleSet) -> list[str]:
    """Return the group of each sample, or an empty text."""
    return list(_manifest(vault, samples)["group"].to_pylist())


def order_and_groups(vault: Vault, samples: SampleSet) -> tuple[Array, list[str]]:
    """Return the positions of the samples in the order of their names, and what ``groups`` does."""
    columns = _manifest(vault, samples)
    return pc.sort_indices(columns["file"]).to_numpy(), columns["group"].to_pylist()


def targets(vault: Vault, samples: SampleSet) -> list[Any]:
    """Decrypt the targets, in the order of the rows. Call this only to score, or for a set that is not sealed."""
    columns = _opened(vault, samples.data.labels)
    if "label" not in columns:
        return list(json.loads(f"[{','.join(columns['target'].to_pylist())}]"))
    classes = pc.dictionary_encode(columns["label"])
    names = classes.dictionary.to_pylist()
    return [names[at] for at in classes.indices.to_numpy().tolist()]


def store(deposit: Deposit, samples: Samples, members: Sequence[str], digests: Sequence[str]) -> tuple[str, str]:
    """Encrypt the list of a new set's samples, and return its ``manifest`` and its ``labels``.

    The labels repeat the manifest, so that they are whole for someone who opens them with ``age``. Texts are in a
    column ``label``, and any other targets are JSON in a column ``target``.
    """
    if set(map(type, samples.targets)) == {str}:
        target_cells = {"label": samples.targets}
    else:
        target_cells = {"target": list(map(json.dumps, samples.targets))}
    cells = {
        "sample": members,
        "file": samples.names,
        **target_cells,
        "group": samples.groups,
        "sha256": digests,
    }
    empty = pa.repeat("", len(samples))
    columns = {name: pa.array(each, pa.large_string()) if each else empty for name, each in cells.items()}
    labels = Table.of("the labels", Delimited(), columns)
    return deposit.encrypt(labels.select(ManifestRow._fields).written()), deposit.encrypt(labels.written())


def _manifest(vault: Vault, samples: SampleSet) -> Columns:
    return _opened(vault, origin(vault, samples).manifest or samples.data.labels)


def _opened(vault: Vault, name: str) -> Columns:
    data = vault.open_bytes(name)
    return Delimited().read_back(data, data[: data.index(b"\n")].decode().strip().split(","))


def suffix(name: str, revealing: Iterable[object]) -> str:
    """A file's extension, which its model may need, unless it gives the sample away as ``case.TUM`` would."""
    parts = name.rsplit("/", 1)[-1].split(".")[1:]
    secret = {text.casefold() for text in revealing if isinstance(text, str)}
    kept: list[str] = []
    for part in reversed(parts):
        wanted = not kept or kept[0].lower() in _COMPRESSED or part.lower() == "ome"
        plain = part.isascii() and part.isalnum() and not part.isdigit() and len(part) <= 12
        if not (wanted and plain) or part.casefold() in secret:
            break
        kept.insert(0, part)
    return "".join(f".{part}" for part in kept)

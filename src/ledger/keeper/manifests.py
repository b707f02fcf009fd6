"""What the keeper stores, encrypted, about a set: its samples' names, labels and calls, and where it came from."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from ledger.keeper.vault import Vault
from ledger.protocol.records import SampleSet


class ManifestRow(NamedTuple):
    """One sample of a set, without its label. The rows are in the shuffled order of the set's archive."""

    sample: str
    """Its name in the archive."""
    file: str
    group: str
    sha256: str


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
    pattern: str | None
    groups: list[str]
    suffixes: list[str]
    """The extension of each sample, in the order of the rows."""
    rehearsal: list[str]
    """The extension of each sample in an open set's small archive."""
    columns: dict[str, str] | None = None
    """The label file's own names for our columns."""
    encoding: str | None = None
    """The label file's encoding, where the user gave one."""
    manifest: str | None = None
    """The object with the rows alone. A set that lacks one has its rows only in the file of its labels."""


def held(vault: Vault, sets: Iterable[SampleSet]) -> list[SampleSet]:
    """Without the sets of which the keeper has nothing, as after restoring a backup that is older than they are."""
    return [samples for samples in sets if any(map(vault.holds, samples.entry.objects))]


def origin(vault: Vault, samples: SampleSet) -> Origin:
    """Return where a set came from."""
    return Origin(**vault.open_json(samples.data.origin))


def sources(project: Path, vault: Vault, sets: Iterable[SampleSet]) -> list[Path]:
    """The folders and label files that the sets were made from."""
    origins = [origin(vault, samples) for samples in held(vault, sets)]
    return [project / path for each in origins for path in (each.folder, each.label_file) if path]


def rows(vault: Vault, samples: SampleSet) -> list[ManifestRow]:
    """Return the name, group and hash of each sample."""
    lines = _lines(vault, origin(vault, samples).manifest or samples.data.labels)
    header = next(lines)
    without_label = itemgetter(*map(header.index, ManifestRow._fields))
    return [ManifestRow(*without_label(line)) for line in lines]


def targets(vault: Vault, samples: SampleSet) -> list[str]:
    """Decrypt the labels, in the order of the rows. Call this only to score, or for a set that is not sealed."""
    lines = _lines(vault, samples.data.labels)
    column = next(lines).index("label")
    return [line[column] for line in lines]


def columns(vault: Vault, samples: SampleSet, names: Sequence[str]) -> dict[str, list[str]]:
    """Decrypt some of a set's ``columns``, in the order of the rows. Call this only to score."""
    lines = list(_lines(vault, samples.data.labels)) if names else [[]]
    return {name: [line[lines[0].index(name)] for line in lines[1:]] for name in names}


def _lines(vault: Vault, name: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(vault.open_bytes(name).decode(), newline=""))


def suffix(name: str, revealing: Iterable[str | None]) -> str:
    """A file's extension, which its model may need, unless it gives the sample away as ``case.TUM`` would."""
    parts = name.rsplit("/", 1)[-1].split(".")[1:]
    secret = {text.casefold() for text in revealing if text}
    kept: list[str] = []
    for part in reversed(parts):
        wanted = not kept or kept[0].lower() in _COMPRESSED or part.lower() == "ome"
        plain = part.isascii() and part.isalnum() and not part.isdigit() and len(part) <= 12
        if not (wanted and plain) or part.casefold() in secret:
            break
        kept.insert(0, part)
    return "".join(f".{part}" for part in kept)


_COMPRESSED = {"gz", "bz2", "xz", "zst"}

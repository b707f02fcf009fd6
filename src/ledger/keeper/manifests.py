"""What the keeper stores, encrypted, about a set: its samples' names, labels and calls, and where it came from."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ledger.errors import InputError
from ledger.keeper.vault import Vault
from ledger.protocol.records import Look, SampleSet
from ledger.tasks.classification.tallies import Call


class Row(NamedTuple):
    """One line of a set's labels file. The lines are in the shuffled order of its archive."""

    sample: str
    """Its name in the archive."""
    file: str
    label: str
    group: str
    sha256: str


@dataclass(frozen=True)
class Origin:
    """Holds no label, so that a look can read it before the predictions are committed."""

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


def held(vault: Vault, sets: Iterable[SampleSet]) -> list[SampleSet]:
    """Without the sets of which the keeper has nothing, as after restoring a backup that is older than they are."""
    return [samples for samples in sets if any(map(vault.holds, samples.entry.objects))]


def origin(vault: Vault, samples: SampleSet) -> Origin:
    return Origin(**vault.open_json(samples.data.origin))


def sources(project: Path, vault: Vault, sets: Iterable[SampleSet]) -> list[Path]:
    """The folders and label files that the sets were made from."""
    origins = [origin(vault, samples) for samples in held(vault, sets)]
    return [project / path for each in origins for path in (each.folder, each.label_file) if path]


def rows(vault: Vault, samples: SampleSet) -> list[Row]:
    lines = csv.reader(io.StringIO(vault.open_bytes(samples.data.labels).decode(), newline=""))
    next(lines)
    return [Row(*line) for line in lines]


def stored_calls(vault: Vault, look: Look) -> list[Call]:
    """A look's calls, in the order of its set's rows."""
    commit = look.commit
    if commit is None:
        raise InputError(f"look {look.id} made no predictions. `ledger status` lists the looks that did.")
    return [Call(*fields) for fields in vault.open_json(commit.data.calls)]


def stored_labels(vault: Vault, look: Look) -> list[str] | None:
    """Return the labels that a look called, without loading its probabilities.

    Returns None if the keeper lacks them, as when it was restored from a backup that is older than the look.
    """
    commit = look.commit
    if commit is None or not vault.holds(commit.data.called):
        return None
    return [fields[0] for fields in vault.open_json(commit.data.called)]


def encoded(listed: Sequence[Row]) -> Iterator[bytes]:
    text = io.StringIO()
    csv.writer(text).writerows([Row._fields, *listed])
    yield text.getvalue().encode()


def located(project: Path, path: Path) -> str:
    path = path.resolve()
    return path.relative_to(project).as_posix() if path.is_relative_to(project) else str(path)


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

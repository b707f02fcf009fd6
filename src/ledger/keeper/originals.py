"""The readable files that a sealed set was made from. They are removed only on request."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from ledger import progress
from ledger.base import hashing
from ledger.base.hashing import chunks_of, digest
from ledger.base.types import Json
from ledger.data.samples import Collection
from ledger.errors import InputError, LedgerError, UsageError, VerificationError
from ledger.keeper import archives, manifests
from ledger.keeper.vault import Vault
from ledger.protocol.records import SampleSet
from ledger.workflow.project import Project


def check_choice(project: Project, collection: Collection, labels: str | Path | None, choice: str | None) -> None:
    readable = [Path(path) for path in (collection.folder, labels) if path]
    inside = [path for path in readable if _inside(project.folder, path)]
    if choice not in (None, "keep", "remove"):
        raise UsageError(f"originals must be 'keep' or 'remove', not {choice!r}.")
    if choice is None and inside:
        raise UsageError(
            f"{inside[0]} is inside the project, where the test set's labels would stay readable. Add "
            "--remove-originals to delete the files once their archive has been read back, or --keep-originals."
        )
    if choice == "remove":
        folders = {sample.path.parent for sample in collection.samples} | {path.parent for path in readable[1:]}
        if locked := sorted(folder for folder in folders if not os.access(folder, os.W_OK)):
            raise InputError(f"files cannot be removed from {locked[0]}. Make it writable, or use --keep-originals.")


def _inside(project: Path, path: Path) -> bool:
    """A link in the project makes labels as readable as a copy does."""
    return any(each.is_relative_to(project) for each in (path.resolve(), Path(os.path.normpath(path.absolute()))))


def without_backup(project: Project, samples: SampleSet, ledger: str | None = None) -> list[str]:
    """Say whether the keeper holds the only copy of a set, and has written it to no backup.

    Args:
        project: The project whose keeper holds the set.
        samples: Any of its sets.
        ledger: The ledger's id. If given, originals that were kept at the sealing are looked for too.

    Returns:
        One remark that says how to make a backup, or no remark if the set is open, has its originals or has a backup.
    """
    if not samples.was_sealed or project.keeper.memory.backed_up().issuperset(samples.entry.objects):
        return []
    if samples.seal and samples.seal.remove_originals:
        copy = f"the only copy of {samples.name!r}"
    elif ledger and _source_is_gone(project, ledger, samples):
        copy = f"what may be the only copy of {samples.name!r}, whose originals have been moved or deleted"
    else:
        return []
    return [
        f"The keeper at {project.keeper.folder} holds {copy}, and knows of no backup of it. "
        "Run `ledger keeper backup FILE`, and keep that file on another disk."
    ]


def _source_is_gone(project: Project, ledger: str, samples: SampleSet) -> bool:
    try:
        origin = manifests.origin(project.keeper.vault(ledger), samples)
    except LedgerError:  # a damaged file is reported by the command that needs it
        return False
    return not os.path.exists(project.folder / origin.folder)  # noqa: PTH110 (an unreadable folder is no error)


def remove(project: Project, vault: Vault, samples: SampleSet) -> Json:
    """Delete each original that the keeper has just given back, byte for byte. Returns a ``removal`` entry's data."""
    origin, rows = manifests.origin(vault, samples), manifests.rows(vault, samples)
    folder = project.folder / origin.folder
    expected = {folder / row.file: row.sha256 for row in rows}
    try:
        read_back = _read_back(vault, samples.data.archive, len(rows))
        if [each.found.hexdigest() for each in read_back] != [row.sha256 for row in rows]:
            raise VerificationError("the archive does not hold the samples that were sealed.")
        if origin.label_file and origin.label_file_copy:
            expected[project.folder / origin.label_file] = digest(vault.open_bytes(origin.label_file_copy))
    except VerificationError:
        return {"set": samples.hash, "left": len(expected)}
    for path in progress.track(sorted(expected, key=lambda path: not path.is_symlink()), "Removing", len(expected)):
        with suppress(OSError):
            if hashing.digest_of(chunks_of(path)) == expected[path]:
                path.unlink()
    subfolders = {folder / parent for row in rows for parent in Path(row.file).parents}
    for subfolder in sorted(subfolders - {project.folder}, reverse=True):
        with suppress(OSError):  # one that holds other files stays
            subfolder.rmdir()
    sizes = {each.size for each in read_back}
    left = {path for path in expected if os.path.lexists(path)} | _copies(folder, sizes, set(expected.values()))
    return {"set": samples.hash, "left": len(left)}


def _copies(folder: Path, sizes: set[int], digests: set[str]) -> set[Path]:
    """Sealed samples under names that were not sealed, as in a hidden backup folder. They are not ours to delete."""
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    readable = (path for path in files if path.is_file() and os.access(path, os.R_OK))
    return {path for path in readable if path.stat().st_size in sizes and hashing.digest_of(chunks_of(path)) in digests}


class _Hasher:
    def __init__(self) -> None:
        self.found, self.size = hashlib.sha256(), 0

    def write(self, data: memoryview) -> int:
        self.found.update(data)
        self.size += len(data)
        return len(data)

    def close(self) -> None:
        pass


def _read_back(vault: Vault, archive: str, members: int) -> list[_Hasher]:
    hashers = [_Hasher() for _ in range(members)]
    with archives.Unpacker(progress.track(hashers, "Reading back", members)) as unpacker:
        vault.decrypt(archive, unpacker.write)
    return hashers

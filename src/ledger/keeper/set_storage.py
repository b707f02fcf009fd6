"""How a set's samples are stored, and how they are laid out again: as a model's ``{inputs}``, or after release."""

import random
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ledger import progress
from ledger.base.hashing import checked_chunks, chunks_of
from ledger.base.stored_paths import located, place_in
from ledger.base.tables import writing_csv
from ledger.base.wording import some
from ledger.data.fingerprints import scan
from ledger.errors import InputError
from ledger.keeper import archives, manifests
from ledger.keeper.inputs import LaidOut
from ledger.keeper.manifests import ManifestRow
from ledger.keeper.requests import NewSet
from ledger.keeper.vault import Deposit, Vault
from ledger.protocol.records import SampleSet

REHEARSAL_SAMPLES = 8
REHEARSAL_BYTES = 64 << 20


def store(project: Path, deposit: Deposit, new: NewSet) -> dict[str, str]:
    """Shuffle and encrypt a set. Returns the ``archive``, ``labels`` and ``origin`` that its entry must cite."""
    listed = list(zip(new.samples, new.scanned, strict=True))
    random.SystemRandom().shuffle(listed)
    suffixes = [manifests.suffix(sample.name, (sample.label, sample.group)) for sample, _ in listed]
    members = []
    rows = []
    for at, (sample, scanned) in enumerate(listed):
        row = ManifestRow(f"{at:07}{suffixes[at]}", sample.name, sample.group or "", scanned.sha256)
        members.append(archives.Member(row.sample, sample.path, scanned.size, row.sha256))
        rows.append(row)
    archived = members if new.sealing else _few(members)
    label_file = new.label_file
    cells = {name: [(sample.cells or {})[name] for sample, _ in listed] for name in new.samples[0].cells or ()}
    origin = manifests.Origin(
        folder=located(project, new.folder),
        label_file=located(project, label_file) if label_file else None,
        label_file_identity=scan([label_file])[0].fingerprint.identity.hex() if label_file else None,
        label_file_copy=deposit.encrypt(chunks_of(label_file)) if label_file and new.copy_label_file else None,
        pattern=new.pattern,
        groups=sorted({row.group for row in rows} - {""}),
        suffixes=suffixes,
        rehearsal=[] if new.sealing else suffixes[: len(archived)],
        columns=dict(new.columns or {}) or None,
        encoding=new.encoding,
        manifest=manifests.store_rows(deposit, rows),
        cells=deposit.encrypt_json(cells) if cells else None,
    )
    return {
        "archive": deposit.encrypt(archives.pack(progress.track(archived, "Encrypting", len(archived)))),
        "labels": manifests.store_targets(deposit, rows, [sample.label for sample, _ in listed]),
        "origin": deposit.encrypt_json(asdict(origin)),
    }


def _few(members: Sequence[archives.Member]) -> Sequence[archives.Member]:
    """The keeper holds these of an open set, so that a rehearsal does not depend on where the set has moved."""
    few = members[:REHEARSAL_SAMPLES]
    while len(few) > 1 and sum(member.size for member in few) > REHEARSAL_BYTES:
        few = few[:-1]
    return few


@dataclass(frozen=True)
class Inputs:
    """The samples of one run of a model."""

    vault: Vault
    samples: SampleSet
    suffixes: Sequence[str]
    originals: Sequence[tuple[Path, str]] | None = None
    """The path and hash of each file of an open set. Without these, the samples come from the set's archive."""

    @classmethod
    def for_rehearsal(cls, vault: Vault, samples: SampleSet) -> "Inputs":
        """Return the few samples that the keeper holds of an open set."""
        return cls(vault, samples, manifests.origin(vault, samples).rehearsal)

    @classmethod
    def for_look(cls, vault: Vault, samples: SampleSet, project: Path, moved_to: Path | None) -> "Inputs":
        """Return all of a set's samples. Nothing is unpacked yet.

        Raises:
            InputError: If an open set's files are not in ``moved_to``, or without that, where they were added from.
        """
        origin = manifests.origin(vault, samples)
        if samples.was_sealed:
            return cls(vault, samples, origin.suffixes)
        folder = moved_to or project / origin.folder
        originals = [(folder / row.file, row.sha256) for row in manifests.rows(vault, samples)]
        if lost := [path for path, _ in originals if not path.is_file()]:
            raise InputError(
                f"files of the open set {samples.name!r} are missing: {some(lost, 3)}. "
                "Put them back, or say where the set is now with --folder."
            )
        return cls(vault, samples, origin.suffixes, originals)

    def lay_out(self, folder: Path) -> LaidOut:
        """Write the samples into ``folder`` under random names."""
        names = [secrets.token_hex(10) + suffix for suffix in self.suffixes]  # sorting them gives a new shuffle
        paths = progress.track((folder / name for name in names), "Unpacking", len(names))
        if self.originals is None:
            archives.unpack(self.vault, self.samples.data.archive, paths)
        else:
            for path, (original, sha256) in zip(paths, self.originals, strict=True):
                with path.open("xb") as stream:
                    stream.writelines(checked_chunks(original, sha256))
        return LaidOut(folder, names, files={name: folder / name for name in names})


def write_released(vault: Vault, samples: SampleSet, folder: Path) -> None:
    """Write a released set under ``folder``: its samples by their own names, and its labels."""
    rows = manifests.rows(vault, samples)
    origin = manifests.origin(vault, samples)
    labelled = zip(rows, manifests.targets(vault, samples), strict=True)
    paths = (place_in(folder, f"samples/{row.file}") for row in rows)
    archives.unpack(vault, samples.data.archive, progress.track(paths, "Unpacking", len(rows)))
    with writing_csv(folder / "labels.csv", ("file", "label", "group")) as writer:
        writer.writerows(sorted((row.file, label, row.group) for row, label in labelled))
    if origin.label_file and origin.label_file_copy:
        copy = place_in(folder, f"original/{Path(origin.label_file).name}")
        copy.write_bytes(vault.open_bytes(origin.label_file_copy))

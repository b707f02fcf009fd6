"""An open set's files as they are today. They stay the user's, so some may have come or changed since it was added."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePath

from ledger import manifests, progress
from ledger.errors import InputError
from ledger.folders import is_litter
from ledger.images import is_image
from ledger.keeper.archives import digest_of
from ledger.keeper.vault import Vault, chunks_of
from ledger.records import SampleSet
from ledger.samples import Sample, collect, group_of


def newcomers(project: Path, vault: Vault, samples: SampleSet) -> list[Sample] | None:
    """What the set's subfolders or its label file now hold beyond its record, or None if they cannot be read again."""
    origin, recorded = manifests.origin(vault, samples), {row.file for row in manifests.rows(vault, samples)}
    folder = project / origin.folder
    if not folder.is_dir():
        return None
    if origin.label_file:
        try:
            listed = collect(folder, labels=project / origin.label_file, columns=origin.columns, labelled=False).samples
        except InputError:
            return None
        groups = {sample.name: sample.group for sample in listed if sample.name not in recorded}
    else:
        names = sorted(set(_in_subfolders(folder)) - recorded)
        kinds = {PurePath(name).suffix.lower() for name in recorded}
        groups = dict.fromkeys(name for name in names if is_image(name) or PurePath(name).suffix.lower() in kinds)
    return [
        Sample(name, folder / name, None, group_of(name, origin.pattern) if origin.pattern else group)
        for name, group in groups.items()
        if (folder / name).is_file()
    ]


def replaced(project: Path, vault: Vault, samples: SampleSet) -> list[Sample]:
    """Files with a recorded name and other content, as when numbered files are split again."""
    folder, rows = project / manifests.origin(vault, samples).folder, manifests.rows(vault, samples)
    return [
        Sample(row.file, path, None, row.group or None)
        for row in progress.track(rows, f"Checking {samples.name}", len(rows))
        if (path := folder / row.file).is_file() and digest_of(chunks_of(path)) != row.sha256
    ]


def _in_subfolders(folder: Path) -> Iterator[str]:
    """Unlike a set's own listing, this follows links that lead out of the folder, as a training script would."""
    root, followed = folder.resolve(), set()
    for parent, subfolders, files in os.walk(folder, followlinks=True):
        for link in [Path(parent, name) for name in subfolders]:
            target = link.resolve()
            seen = target in followed or target.is_relative_to(root) or root.is_relative_to(target)
            if is_litter(link.name) or (link.is_symlink() and seen):
                subfolders.remove(link.name)
            followed.add(target)
        if (within := Path(parent).relative_to(folder)).parts:
            yield from ((within / name).as_posix() for name in files if not is_litter(name))

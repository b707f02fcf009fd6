"""A folder's images with their labels and groups, and work over all of them in which none may be lost."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from instrument.batch import Tile, Unreadable, map_tiles
from ledger.errors import InputError, UsageError, count, some
from ledger.folders import skipped
from ledger.images import is_image
from ledger.samples import Collection, Sample, collect, group_of

T = TypeVar("T")


def collect_images(
    folder: str | Path,
    labels: str | Path | None,
    columns: Mapping[str, str] | None,
    groups: str | None,
    *,
    labelled: bool,
) -> Collection:
    """``ledger.samples.collect``, less the tables and notes that lie among the images."""
    found = collect(folder, labels=labels, columns=columns, labelled=labelled)
    images = [sample for sample in found.samples if is_image(sample.name)]
    others = [sample.name for sample in found.samples if not is_image(sample.name)]
    if not images:
        raise InputError(f"{folder} holds no images, only {some(others, 3)}. Give a folder of tiles or regions.")
    if groups is not None:
        if any(sample.group for sample in images):
            raise UsageError(f"both a pattern and a column of {labels} give the groups. Use one of them.")
        images = [replace(sample, group=group_of(sample.name, groups)) for sample in images]
        if missed := [sample.name for sample in images if sample.group is None]:
            raise InputError(f"the pattern '{groups}' finds no group in {some(missed, 3)}. Change the pattern.")
    return replace(found, samples=images, notes=found.notes + skipped(others, "file", " with no image's extension"))


def lot(*parts: object) -> bytes:
    """A place in a seeded draw. It depends on nothing else that is drawn, and on no library's generator."""
    return hashlib.sha256("\n".join(map(str, parts)).encode()).digest()


def shuffled(samples: Sequence[Sample], seed: int) -> list[Sample]:
    return sorted(samples, key=lambda sample: lot(seed, sample.name))


def over_all(
    work: Callable[[Tile], T], samples: Sequence[Sample], description: str, jobs: int | None, cache: bool
) -> Iterator[T]:
    """``work`` on every sample. Those that cannot be read are named together at the end, in an error."""
    unusable = []
    for result in map_tiles(work, [sample.path for sample in samples], jobs=jobs, cache=cache, description=description):
        if isinstance(result, Unreadable):
            unusable.append(f"{result.path} ({result.reason.rstrip('.')})")
        else:
            yield result
    if unusable:
        raise InputError(
            f"{count(len(unusable), 'image')} cannot be used: {some(unusable, 3)}. Replace or remove each."
        )

"""Labelled tiles that rule 9 has cleared for training, and their measurements."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

import ledger
from instrument import fields
from instrument.classifier import augment, foreign
from instrument.classifier.model import normalised_if_possible
from instrument.classifier.settings import Settings
from instrument.colour import gates
from instrument.colour.macenko import Stains
from instrument.colour.spaces import Floats, Pixels, tissue_mask
from instrument.tiles.batch import over_all
from instrument.tiles.pixel_size import assumed, pixel_size
from instrument.tiles.scale import DEFAULT_MPP
from instrument.tiles.tile import Tile
from ledger.data.fingerprints import Fingerprint, scan
from ledger.data.pixel_size import agreed_mpp
from ledger.data.samples import Sample
from ledger.data.sources import collect
from ledger.errors import InputError, UsageError

T = TypeVar("T")
TrainingFolders = str | Path | Sequence[str | Path]
Remark = Callable[[str], object]

MOST_COPIED_ROWS = 20_000
"""Altered copies in all. A set with more tiles than this has variety of its own, and gets copies of a sample."""
SPOILT_COPIES = 2


@dataclass(frozen=True)
class TrainingSet:
    """Samples in an order that depends on their pixels and labels alone, so that renaming them changes no model."""

    samples: list[Sample]
    prints: list[Fingerprint]
    mpp: float
    jobs: int | None = None
    cache: bool = True

    @property
    def labels(self) -> NDArray[np.str_]:
        """The class of each sample."""
        return np.array([sample.label for sample in self.samples])

    def take(self, indices: NDArray[np.intp]) -> "TrainingSet":
        """Return the set of the samples at ``indices``, in that order."""
        return replace(self, samples=[self.samples[i] for i in indices], prints=[self.prints[i] for i in indices])

    def map(self, work: Callable[[Tile], T], description: str) -> Iterator[T]:
        """``work`` on every tile. No tile is left out of a fit: one that cannot be used is an error."""
        return over_all(work, self.samples, description, self.jobs, self.cache)


@dataclass(frozen=True, eq=False)
class MeasuredTile:
    """The measurements of one tile of a training set."""

    rows: Floats
    """(1 + copies, all fields): the tile itself, then its altered copies, which therefore go wherever it goes."""
    plain_rows: Floats
    """The same without normalising."""
    spoilt_rows: Floats
    """(up to ``SPOILT_COPIES``, all fields): copies that a model should abstain on."""
    colour: Floats
    tissue: float
    side: int


def gather(
    folders: TrainingFolders,
    labels: str | Path | None,
    columns: Mapping[str, str] | None,
    encoding: str | None,
    groups: str | None,
    mpp: float | None,
    jobs: int | None,
    cache: bool,
    remark: Remark,
) -> TrainingSet:
    """Collect the labelled tiles of a fit. The arguments are those of ``instrument.fit``.

    Raises:
        InputError: If there are fewer than two classes, or the pixel sizes disagree.
        RefusedError: If a tile is sealed, or shares a group with a sealed set (rule 9).
    """
    folders = _folder_list(folders, labels)
    collections = [collect(each, labels=labels, columns=columns, encoding=encoding, groups=groups) for each in folders]
    samples = []
    for collection in collections:
        for note in collection.notes:
            remark(note)
        prefix = f"{collection.folder.as_posix()}/" if len(collections) > 1 else ""
        samples += [replace(sample, name=prefix + sample.name) for sample in collection.samples]
    sizes = {f"the records of {each.folder}": pixel_size(each, mpp, labels) for each in collections}
    mpp = agreed_mpp(sizes) or DEFAULT_MPP
    for each in collections:
        if sizes[f"the records of {each.folder}"] is None:
            assumed(mpp, each)
    fields.check_mpp(mpp)
    classes = sorted({str(sample.label) for sample in samples})
    if len(classes) < 2:
        raise InputError(
            f"every tile is of one class, {classes[0]}. A classifier needs at least two: give a folder with a "
            "subfolder for each class, or a label file."
        )
    prints = [scanned.fingerprint for scanned in scan([sample.path for sample in samples])]
    learnt = ledger.check_unseen(samples, prints)
    samples = [replace(sample, group=sample.group or learnt.get(sample.name)) for sample in samples]
    order = sorted(range(len(samples)), key=lambda i: (prints[i].identity, samples[i].label))
    return TrainingSet(samples, prints, mpp, jobs, cache).take(np.array(order))


def measure_all(tiles: TrainingSet, settings: Settings, target: Stains | None) -> list[MeasuredTile]:
    """Measure each tile and its copies. ``target`` is what the readout's pictures are normalised to, if anything."""
    most_copies = MOST_COPIED_ROWS / len(tiles.samples)
    return list(tiles.map(partial(_measure, tiles.mpp, most_copies, settings, target), "Measuring"))


def random_for(tile: Tile, seed: int) -> np.random.Generator:
    """Return a generator seeded by the tile's pixels, so that its copies depend on no worker and no other tile."""
    return np.random.default_rng([seed, *tile.fingerprint.identity[:16]])


def _measure(mpp: float, most_copies: float, settings: Settings, target: Stains | None, tile: Tile) -> MeasuredTile:
    def measured(pictures: list[Pixels]) -> Floats:
        return np.array([tile.measure(picture, mpp) for picture in pictures]).reshape(-1, len(fields.NAMES))

    random = random_for(tile, settings.seed)
    copies = int(most_copies + random.random())
    plain = [tile.rgb, *(augment.altered(tile.rgb, random) for _ in range(min(copies, settings.copies)))]
    spoilt = [foreign.spoilt(tile.rgb, random) for _ in range(min(copies, SPOILT_COPIES))]
    normalised = [normalised_if_possible(picture, target)[0] for picture in plain]
    plain_rows = measured(plain)
    return MeasuredTile(
        rows=plain_rows if target is None else measured(normalised),
        plain_rows=plain_rows,
        spoilt_rows=measured(spoilt),
        colour=gates.tissue_colour(normalised[0]),
        tissue=float(tissue_mask(tile.rgb).mean()),
        side=max(tile.rgb.shape),
    )


def _folder_list(given: TrainingFolders, labels: str | Path | None) -> list[str | Path]:
    folders = [given] if isinstance(given, str | Path) else list(given)
    if not folders or len({Path(folder).resolve() for folder in folders}) < len(folders):
        raise UsageError("give at least one folder of tiles, and each folder once.")
    if labels and len(folders) > 1:
        raise UsageError("a label file names the files of one folder. Give a folder that holds all the tiles.")
    return folders

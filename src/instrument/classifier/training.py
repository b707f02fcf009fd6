"""Fit a model: the Macenko target, the palette, the gates, the two readouts, and what is familiar."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from instrument.classifier import augment
from instrument.classifier.examples import Examples, Serials, can_leave_out
from instrument.classifier.familiarity_fit import fit_familiarity
from instrument.classifier.model import Model, in_training_colours, normalised_if_possible
from instrument.classifier.parts import PERCENTILES
from instrument.classifier.readout import Indices
from instrument.classifier.readout_fit import fit_readout
from instrument.classifier.settings import GateRule, RankAmong, Recolouring, Settings
from instrument.classifier.training_set import (
    MeasuredTile,
    Remark,
    TrainingFolders,
    TrainingSet,
    gather,
    measure_all,
    random_for,
)
from instrument.colour import gates, recolour
from instrument.colour.macenko import TYPICAL, StainError, Stains, estimate, target_of
from instrument.colour.spaces import Floats, Pixels
from instrument.fields import NAMES
from instrument.tiles.columns import Selection, chosen_fields, columns_of
from instrument.tiles.tile import Tile
from ledger import progress
from ledger.base.wording import count
from ledger.data.fingerprints import Fingerprints
from ledger.runners import group_tag

REFERENCE_TILES = 400
"""How many training tiles give the Macenko target and the palette."""
PROBED_A_CLASS = 100
"""How many tiles of each class are recoloured to find the fields that recolouring leaves alone."""
RECOLOURED_A_CLASS = 300
"""How many recoloured copies of each class the main readout learns from."""
FEW_TILES = 10
DEFAULT_FIELDS = tuple(name for name in NAMES if not re.search("_(05|1)um", name))
"""All but those measured at 0.5 or 1 µm, which tell more of the scanner and of resampling than of the tissue."""


def fit(
    folder: TrainingFolders,
    *,
    labels: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    groups: str | None = None,
    mpp: float | None = None,
    fields: str | Sequence[str] | Selection | None = None,
    seed: int = Settings.seed,
    copies: int = Settings.copies,
    robust_change: float = Settings.robust_change,
    gates: GateRule = Settings.gates,
    macenko: bool = Settings.macenko,
    rank_among: RankAmong = Settings.rank_among,
    recolouring: Recolouring = Settings.recolouring,
    jobs: int | None = None,
    cache: bool = True,
    remark: Remark = lambda note: None,
) -> Model:
    """Fit a classifier on labelled tiles. The same tiles and seed give the same model.

    Args:
        folder: A folder of tiles, or several. Each has a subfolder for each class, unless ``labels`` is given.
        labels: A table of file, label and optionally group.
        columns: The label file's own headers, such as ``{"file": "image"}``.
        encoding: The label file's encoding, if it is not UTF-8.
        groups: A regular expression that finds the patient or slide in each file's name.
        mpp: Micrometres per pixel. By default as recorded, or else 0.5.
        fields: The fields or families to use, by default all but those of detail under 2 µm. If they come from
            ``select_fields`` and a map, the map's tiles count as training data under rule 9.
        seed: Seeds every random choice.
        copies: How many altered copies of each tile to train on. A large set gets fewer.
        robust_change: The most that recolouring may move a field of the colour-robust readout, in training SDs.
        gates: The colour gates' thresholds: ``fitted`` to these tiles, the fixed ``lab-book`` rule, or ``off``.
        macenko: Whether to normalise the stains of every tile first.
        rank_among: To recolour a gated tile, rank its pixels among those of the ``training`` set or of the ``tile``.
        recolouring: Recolour a gated tile by that ``rank``, or by a ``shift`` of its a* and b*.
        jobs: How many processes to use. By default all cores, if the run is long enough to gain from them.
        cache: Whether to reuse and store measurements.
        remark: Called with each note, such as a skipped file or a class with few tiles.

    Returns:
        The model. Keep it with ``Model.save``.

    Raises:
        InputError: If a tile or the label file cannot be used, or there are fewer than two classes.
        UsageError: If an option's value is out of range.
        RefusedError: If a tile is sealed, or shares a group with a sealed set (rule 9).
    """
    settings = Settings(seed, copies, robust_change, gates, macenko, rank_among, recolouring)
    names = panel_order(fields)
    tiles = gather(folder, labels, columns, encoding, groups, mpp, jobs, cache, remark)
    model = fit_tiles(tiles, names, settings)
    for note in _weaknesses(model, tiles):
        remark(note)
    chosen = fields if isinstance(fields, Selection) else Selection(names)
    training = model.training.union(chosen.chosen_on) if chosen.chosen_on else model.training
    known = {sample.group for sample in tiles.samples if sample.group}
    tags = frozenset(group_tag(training, group) for group in known | chosen.groups)
    return replace(model, training=training, group_tags=tags)


def panel_order(fields: str | Sequence[str] | Selection | None) -> tuple[str, ...]:
    """Return the chosen fields in the panel's order, so that the order in which they are named changes no model."""
    if fields is None:
        return DEFAULT_FIELDS
    names = chosen_fields(fields.names if isinstance(fields, Selection) else fields)
    return tuple(NAMES[column] for column in sorted(columns_of(names)))


def fit_tiles(
    tiles: TrainingSet, names: Sequence[str], settings: Settings, measured: Sequence[MeasuredTile] | None = None
) -> Model:
    """Fit a model on tiles that ``gather`` has checked.

    Args:
        tiles: The training set.
        names: The fields to use.
        settings: The options of the fit.
        measured: The tiles' measurements, if cross-validation has made them once for all its folds.
    """
    random = np.random.default_rng(settings.seed)
    classes, indices = np.unique(tiles.labels, return_inverse=True)
    labels = indices.astype(np.int32)
    columns = columns_of(names)

    reference = tiles.take(random.permutation(len(labels))[:REFERENCE_TILES])
    target = _target(reference)
    normalise_to = target if settings.macenko else None
    palette = recolour.palette_of(reference.map(partial(_tissue_sample, normalise_to), "Sampling colours"))

    measured = measured or measure_all(tiles, settings, normalise_to)
    originals = np.array([tile.rows[0, columns] for tile in measured])
    colours = np.array([tile.colour for tile in measured])
    fitted_gates = gates.fit_gates(colours)

    recolouring = _Recolouring(tiles.mpp, settings, normalise_to, palette)
    probed = _some_of_each_class(labels, PROBED_A_CLASS, random)
    recoloured = np.array(list(tiles.take(probed).map(recolouring.of_tile, "Recolouring")))[:, columns]
    changes = recolouring_changes(originals[probed], recoloured, originals.std(axis=0))
    survives = changes <= settings.robust_change

    # The main readout reads violet tiles once they are recoloured, so it learns from recoloured ones too.
    taught = probed
    if settings.copies:
        taught = _some_of_each_class(labels, RECOLOURED_A_CLASS, random)
        recoloured = np.array(list(tiles.take(taught).map(recolouring.of_copy, "Recolouring copies")))[:, columns]
    groups = _group_numbers(tiles)
    every_tile = np.arange(len(labels))
    blocks = [tile.rows[:, columns] for tile in measured] + list(recoloured[:, None])
    examples = _examples(blocks, np.concatenate([every_tile, taught]), labels, groups)
    with progress.waiting("Fitting the readouts"):
        readout = fit_readout(examples, names)
        robust_names = np.array(names)[survives].tolist()
        robust = fit_readout(examples.of_fields(survives), robust_names) if robust_names else None
    with progress.waiting("Learning what is familiar"):
        sound = _examples([tile.plain_rows for tile in measured], every_tile, labels, groups)
        spoilt = _examples([tile.spoilt_rows for tile in measured], every_tile, labels, groups)
        familiarity = fit_familiarity(sound, spoilt, NAMES, settings.seed)

    return Model(
        classes=tuple(classes.tolist()),
        tile_size=int(np.percentile([tile.side for tile in measured], 50, method="higher")),
        mpp=float(tiles.mpp),
        settings=settings,
        readout=readout,
        robust=robust,
        familiarity=familiarity,
        fitted_gates=fitted_gates,
        lab_book_gates=gates.lab_book_gates(fitted_gates, colours),
        palette=palette,
        target=target,
        changes=changes,
        ranges=np.array([np.percentile(originals[labels == k], PERCENTILES, axis=0) for k in range(len(classes))]),
        class_counts=tuple(np.bincount(labels).tolist()),
        knows_glass=any(tile.tissue < gates.LEAST_TISSUE for tile in measured),
        training=Fingerprints(tiles.prints),
        group_tags=frozenset(),
        grouped=all(sample.group for sample in tiles.samples),
    )


def recolouring_changes(originals: Floats, recoloured: Floats, spread: Floats) -> Floats:
    """Each field's median absolute change, in training SDs. A field with no spread changes by 0, or hugely."""
    changes: Floats = np.median(np.abs(recoloured - originals), axis=0) / np.maximum(spread, 1e-9)
    return changes


def _some_of_each_class(labels: Indices, most: int, random: np.random.Generator) -> NDArray[np.intp]:
    members = (np.flatnonzero(labels == label) for label in range(labels.max() + 1))
    return np.concatenate([random.permutation(tiles)[:most] for tiles in members])


def _target(reference: TrainingSet) -> Stains:
    found = [stains for stains in reference.map(_stains, "Finding the stains") if stains]
    return target_of(found) if found else TYPICAL


def _stains(tile: Tile) -> Stains | None:
    try:
        return estimate(tile.rgb)
    except StainError:
        return None


def _tissue_sample(normalise_to: Stains | None, tile: Tile) -> Pixels:
    return recolour.tissue_sample(normalised_if_possible(tile.rgb, normalise_to)[0])


@dataclass(frozen=True)
class _Recolouring:
    """Measures a tile as the model will measure one that a gate has flagged."""

    mpp: float
    settings: Settings
    normalise_to: Stains | None
    palette: recolour.Palette

    def of_tile(self, tile: Tile) -> Floats:
        return tile.measure(self._recoloured(tile.rgb), self.mpp)

    def of_copy(self, tile: Tile) -> Floats:
        random = random_for(tile, self.settings.seed).spawn(1)[0]  # not the draws of the tile's other copies
        return tile.measure(self._recoloured(augment.altered(tile.rgb, random)), self.mpp)

    def _recoloured(self, rgb: Pixels) -> Pixels:
        return in_training_colours(normalised_if_possible(rgb, self.normalise_to)[0], self.palette, self.settings)


def _group_numbers(tiles: TrainingSet) -> Serials:
    """Groups are numbered as they first appear, so that renaming them changes no model."""
    numbers: dict[str | None, int] = {}
    return np.array([numbers.setdefault(sample.group, len(numbers)) for sample in tiles.samples])


def _examples(blocks: Sequence[Floats], owners: Serials, labels: Indices, groups: Serials) -> Examples:
    """Join blocks of rows, each of the tile in ``owners``. A tile's first row counts as the tile itself."""
    tiles = owners.repeat([len(block) for block in blocks])
    is_copy = np.ones(len(tiles), bool)
    is_copy[np.unique(tiles, return_index=True)[1]] = False
    return Examples(np.concatenate(blocks), tiles, labels[tiles], groups[tiles], is_copy)


def _weaknesses(model: Model, tiles: TrainingSet) -> list[str]:
    notes = [
        f"The class {name} has only {count(size, 'tile')}, so calls of it will be unreliable."
        for name, size in zip(model.classes, model.class_counts, strict=True)
        if size < FEW_TILES
    ]
    labels = np.unique(tiles.labels, return_inverse=True)[1].astype(np.int32)
    if not can_leave_out(_group_numbers(tiles), labels):
        notes.append(
            "No group could be left out, so the model was calibrated on single tiles. On a new slide it will be too "
            "sure, and will abstain too often. Give tiles of several slides, and --groups."
        )
    if model.robust is None:
        notes.append("No field survives recolouring, so the main readout reads orange tiles too.")
    if model.target is TYPICAL:
        notes.append("Two stains were found in no training tile, so the Macenko target is a typical pair of stains.")
    return notes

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
from instrument.classifier.labels import classes_in
from instrument.classifier.model import Model, in_training_colours, normalised_if_possible
from instrument.classifier.own_gates import OwnGate, parse_gates, rated
from instrument.classifier.parts import PERCENTILES
from instrument.classifier.readout import Indices, Readout
from instrument.classifier.readout_fit import fit_lab_book_readout, fit_readout
from instrument.classifier.settings import FitRecipe, GateRule, RankAmong, Recolouring, Settings
from instrument.classifier.training_set import (
    Cutter,
    MeasuredImage,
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
from ledger import Fingerprints, progress
from ledger.errors import UsageError
from ledger.runners import group_tag
from ledger.toolkit import count

REFERENCE_TILES = 400
"""How many training tiles give the Macenko target and the palette."""
PROBED_A_CLASS = 100
"""How many tiles of each class are recoloured to find the fields that recolouring leaves alone."""
RECOLOURED_A_CLASS = 150
"""How many tiles of each class are tinted and recoloured, to learn what the gates pass on."""
PALEST_TISSUE = 0.75
"""The median brightness over which a tile is mostly glass or fat."""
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
    mpp: float | Sequence[float] | None = None,
    relabel: Mapping[str, str] | None = None,
    recipe: FitRecipe = "default",
    fields: str | Sequence[str] | Selection | None = None,
    seed: int = Settings.seed,
    copies: int | None = None,
    robust_change: float = Settings.robust_change,
    gates: GateRule | None = None,
    own_gates: Sequence[str] = (),
    macenko: bool = Settings.macenko,
    rank_among: RankAmong | None = None,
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
        mpp: Micrometres per pixel, for all the folders or for each in order. By default as recorded, or else 0.5. The
            model takes the size of most of the images, and the others are resampled and cut into its tiles.
        relabel: New labels for some of the old. A label may be a set of classes, such as ``TUMOR or COMPLEX``.
        recipe: ``lab-book`` fits the mean of a logistic and a boosted readout on all fields, with no copies, the lab
            book's gates and recolouring, and no abstention. Other arguments that are given still hold.
        fields: The fields or families to use, by default all but those of detail under 2 µm. If they come from
            ``select_fields`` and a map, the map's tiles count as training data under rule 9.
        seed: Seeds every random choice.
        copies: How many altered copies of each tile to train on, by default 3. A large set gets fewer.
        robust_change: The most that recolouring may move a field of the colour-robust readout, in training SDs.
        gates: The colour gates' thresholds: ``fitted`` to these tiles, the fixed ``lab-book`` rule, or ``off``.
        own_gates: Further gates, each as in ``yellow: nonnuclear_b_median > 0 -> rank, robust``.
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
    settings = Settings.of(
        recipe,
        seed=seed,
        copies=copies,
        robust_change=robust_change,
        gates=gates,
        macenko=macenko,
        rank_among=rank_among,
        recolouring=recolouring,
    )
    names = panel_order(fields, recipe)
    own = parse_gates(own_gates)
    tiles = gather(folder, labels, columns, encoding, groups, mpp, relabel, jobs, cache, remark)
    model = fit_tiles(tiles, names, settings, own)
    for note in _weaknesses(model, tiles):
        remark(note)
    chosen = fields if isinstance(fields, Selection) else Selection(names)
    training = model.training.union(chosen.chosen_on) if chosen.chosen_on else model.training
    known = {sample.group for sample in tiles.samples if sample.group}
    tags = frozenset(group_tag(training, group) for group in known | chosen.groups)
    return replace(model, training=training, group_tags=tags)


def panel_order(fields: str | Sequence[str] | Selection | None, recipe: FitRecipe) -> tuple[str, ...]:
    """Return the chosen fields in the panel's order, so that the order in which they are named changes no model."""
    if fields is None:
        return NAMES if recipe == "lab-book" else DEFAULT_FIELDS
    names = chosen_fields(fields.names if isinstance(fields, Selection) else fields)
    return tuple(NAMES[column] for column in sorted(columns_of(names)))


def fit_tiles(
    tiles: TrainingSet,
    names: Sequence[str],
    settings: Settings,
    own_gates: Sequence[OwnGate],
    measured: Sequence[MeasuredImage] | None = None,
) -> Model:
    """Fit a model on images that ``gather`` has checked.

    The Macenko target, the palette and the gates come from the images of the model's own pixel size. The readouts and
    the tests of familiarity learn from all.

    Args:
        tiles: The training set.
        names: The fields to use.
        settings: The options of the fit.
        own_gates: The user's gates.
        measured: The images' measurements, if cross-validation has made them once for all its folds.
    """
    random = np.random.default_rng(settings.seed)
    distinct, indices = np.unique(tiles.labels, return_inverse=True)
    labels = indices.astype(np.int32)
    sets = [classes_in(label, tiles.classes) for label in distinct.tolist()]
    classes = sorted({name for names_of_label in sets for name in names_of_label})
    allowed = np.array([[name in names_of_label for name in classes] for names_of_label in sets])[labels]
    if settings.recipe == "lab-book" and (allowed.sum(axis=1) > 1).any():
        raise UsageError("the lab book's boosted trees need one class for each tile. Leave out --recipe, or the sets.")
    columns = columns_of(names)
    # In a fold of a cross-validation, the images of the model's own size may all have been left out.
    is_home = np.abs(tiles.sizes - tiles.mpp) == np.abs(tiles.sizes - tiles.mpp).min()

    reference = tiles.take(random.permutation(np.flatnonzero(is_home))[:REFERENCE_TILES])
    target = _target(reference)
    normalise_to = target if settings.macenko else None
    palette = recolour.palette_of(reference.map(partial(_tissue_sample, normalise_to), "Sampling colours"))

    measured = measured or measure_all(tiles, settings, normalise_to)
    each_tile = [tile for image in measured for tile in image]
    layout = _Layout.of(tiles, measured, allowed, is_home)
    originals = np.array([tile.rows[0] for tile in each_tile])
    home_tiles = is_home[layout.images]
    own_gates, taken = rated(own_gates, originals[home_tiles])
    colours = np.array([tile.colour for tile in each_tile])[home_tiles]
    fitted_gates = gates.fit_gates(colours)
    colours[taken] = np.nan  # a tile that one of the user's gates flags never reaches the other two

    recolouring = _Recolouring(tiles.cutter, settings, normalise_to, palette)
    probed = _some_of_each_class(labels, PROBED_A_CLASS, random)
    recoloured = np.array(list(tiles.take(probed).map(recolouring.of_tile, "Recolouring")))
    changes = recolouring_changes(originals[layout.first_tiles[probed]], recoloured, originals.std(axis=0))[columns]
    survives = changes <= settings.robust_change

    examples = layout.examples([tile.rows for tile in each_tile])
    familiarity = None
    if settings.recipe == "default":
        taught = _some_of_each_class(labels, RECOLOURED_A_CLASS, random)
        pairs = np.array(list(tiles.take(taught).map(recolouring.of_tinted_copy, "Recolouring copies")))
        tinted, rescued = (layout.examples(list(pairs[:, [side]]), layout.first_tiles[taught]) for side in (0, 1))
        # The main readout reads violet tiles once they are recoloured, so it learns from recoloured ones too.
        examples = examples.joined(replace(rescued, is_copy=np.ones_like(rescued.is_copy)))
        with progress.waiting("Learning what is familiar"):
            sound = layout.examples([tile.plain_rows for tile in each_tile])
            spoilt = layout.examples([tile.spoilt_rows for tile in each_tile])
            # Tinted glass and fat are only a smooth colour, as is much of a photograph.
            is_tissue = originals[tinted.tiles, NAMES.index("brightness_p50")] <= PALEST_TISSUE
            if is_tissue.any():
                tinted = tinted.where(is_tissue)
                rescued = rescued.where(is_tissue)
            familiarity = fit_familiarity(sound, spoilt, tinted, rescued, NAMES, settings.seed)
    with progress.waiting("Fitting the readouts"):
        readout = _readout(examples, names, settings)
        robust = _readout(examples, np.array(names)[survives].tolist(), settings) if survives.any() else None

    members = _clearest_members(allowed)
    return Model(
        classes=tuple(classes),
        tile_size=tiles.cutter.tile_size,
        mpp=float(tiles.mpp),
        settings=settings,
        readout=readout,
        robust=robust,
        familiarity=familiarity,
        fitted_gates=fitted_gates.rated_on(colours),
        lab_book_gates=gates.lab_book_gates(fitted_gates, colours),
        palette=palette,
        target=target,
        changes=changes,
        ranges=np.array(
            [np.percentile(originals[of[layout.images]][:, columns], PERCENTILES, axis=0) for of in members]
        ),
        class_counts=tuple(int(of.sum()) for of in members),
        knows_glass=any(tile.tissue < gates.LEAST_TISSUE for tile in each_tile),
        training=Fingerprints(tiles.prints),
        group_tags=frozenset(),
        grouped=all(sample.group for sample in tiles.samples),
        own_gates=own_gates,
    )


def _readout(examples: Examples, names: Sequence[str], settings: Settings) -> Readout:
    chosen = examples.of_fields(columns_of(names))
    if settings.recipe == "lab-book":
        return fit_lab_book_readout(chosen, names, settings.seed)
    return fit_readout(chosen, names)


def _clearest_members(allowed: NDArray[np.bool_]) -> list[NDArray[np.bool_]]:
    """For each class, which images have it as their only label. If a fold has left all those out, which allow it."""
    is_single = allowed.sum(axis=1) == 1
    return [column & is_single if (column & is_single).any() else column for column in allowed.T]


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

    cutter: Cutter
    settings: Settings
    normalise_to: Stains | None
    palette: recolour.Palette

    def of_tile(self, image: Tile) -> Floats:
        return image.measure(self._recoloured(self.cutter.tiles(image)[0]), self.cutter.mpp)

    def of_tinted_copy(self, image: Tile) -> list[Floats]:
        """Return the fields of a tinted copy of the image's first tile, before and after recolouring."""
        random = random_for(image, self.settings.seed).spawn(1)[0]  # not the draws of the tile's other copies
        tinted = augment.tinted(self.cutter.tiles(image)[0], random, alter=self.settings.copies > 0)
        return [image.measure(rgb, self.cutter.mpp) for rgb in (tinted, self._recoloured(tinted))]

    def _recoloured(self, rgb: Pixels) -> Pixels:
        return in_training_colours(normalised_if_possible(rgb, self.normalise_to)[0], self.palette, self.settings)


def _group_numbers(tiles: TrainingSet) -> Serials:
    """Groups are numbered as they first appear, so that renaming them changes no model."""
    numbers: dict[str | None, int] = {}
    return np.array([numbers.setdefault(sample.group, len(numbers)) for sample in tiles.samples])


@dataclass(frozen=True, eq=False)
class _Layout:
    """Which image each tile is from, and what is known of each image."""

    images: Serials
    first_tiles: Serials
    allowed: NDArray[np.bool_]
    collections: Serials
    groups: Serials

    @classmethod
    def of(
        cls,
        tiles: TrainingSet,
        measured: Sequence[MeasuredImage],
        allowed: NDArray[np.bool_],
        is_home: NDArray[np.bool_],
    ) -> "_Layout":
        counts = np.array([len(image) for image in measured])
        collections = np.unique(np.where(is_home, 0, tiles.sizes), return_inverse=True)[1]
        images = np.arange(len(counts)).repeat(counts)
        return cls(images, counts.cumsum() - counts, allowed, collections, _group_numbers(tiles))

    def examples(self, blocks: Sequence[Floats], owners: Serials | None = None) -> Examples:
        """Join blocks of rows, one for each tile or for each of ``owners``. A first row counts as the tile itself."""
        if owners is None:
            owners = np.arange(len(self.images))
        tiles = owners.repeat([len(block) for block in blocks])
        is_copy = np.ones(len(tiles), bool)
        is_copy[np.unique(tiles, return_index=True)[1]] = False
        images = self.images[tiles]
        rows = np.concatenate(blocks)
        return Examples(
            rows, tiles, images, self.allowed[images], self.collections[images], self.groups[images], is_copy
        )


def _weaknesses(model: Model, tiles: TrainingSet) -> list[str]:
    notes = [
        f"The class {name} has only {count(size, 'tile')}, so calls of it will be unreliable."
        for name, size in zip(model.classes, model.class_counts, strict=True)
        if size < FEW_TILES
    ]
    labels = np.unique(tiles.labels, return_inverse=True)[1].astype(np.int32)
    if model.familiarity and not can_leave_out(_group_numbers(tiles), labels):
        notes.append(
            "No group could be left out, so the model was calibrated on single tiles. On a new slide it will be too "
            "sure, and will abstain too often. Give tiles of several slides, and --groups."
        )
    if model.robust is None:
        notes.append("No field survives recolouring, so the main readout reads orange tiles too.")
    if model.target is TYPICAL:
        notes.append("Two stains were found in no training tile, so the Macenko target is a typical pair of stains.")
    return notes

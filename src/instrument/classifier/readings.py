"""Measure and classify one region, as it is and after each treatment, for transport maps and stress tests.

A treatment is something done to a crop to bring it nearer to the training collection.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from instrument.classifier.model import Model, call_crops, crops_of, normalised_if_possible
from instrument.colour import recolour
from instrument.colour.spaces import Floats, Pixels
from instrument.tiles.crops import Crop
from instrument.tiles.tile import Tile
from ledger.toolkit import Fingerprint, of_pixels

RAW = "raw"
TREATMENTS = ("macenko", "rank", "tint")
TITLES = {
    RAW: "As it is",
    "macenko": "After Macenko",
    "rank": "Recoloured by rank",
    "tint": "Recoloured by tint",
}


def treated(rgb: Pixels, treatment: str, model: Model) -> tuple[Pixels, bool]:
    """The crop after a treatment, and whether the normaliser refused it and left it as it was."""
    if treatment == "rank":
        return recolour.by_rank(rgb, model.palette, model.settings.rank_among), False
    if treatment == "tint":
        return recolour.by_shift(rgb, model.palette), False
    return normalised_if_possible(rgb, model.target if treatment == "macenko" else None)


@dataclass(frozen=True, eq=False)
class Reading:
    """A region's fields, averaged over its crops, and the class that the model guesses."""

    values: Floats
    call: str
    gates: tuple[str | None, ...]
    """One for each crop."""
    refused: int
    """Crops that the normaliser left as they were."""
    unfamiliar: bool


def read_training(model: Model, mpp: float, tile: Tile) -> tuple[list[Fingerprint], Reading]:
    """Return a training region's fingerprints and its reading."""
    crops = crops_of(model, tile, mpp)
    return _prints(tile, crops), read_crops(model, tile, crops)


def read_external(
    model: Model, mpp: float, treatments: Sequence[str], tile: Tile
) -> tuple[list[Fingerprint], list[Reading]]:
    """Return an external region's fingerprints, and its reading after each of ``treatments``."""
    crops = crops_of(model, tile, mpp)
    readings = []
    for treatment in treatments:
        results = [treated(crop.rgb, treatment, model) for crop in crops]
        changed = [replace(crop, rgb=rgb) for crop, (rgb, _) in zip(crops, results, strict=True)]
        readings.append(read_crops(model, tile, changed, sum(refused for _, refused in results)))
    return _prints(tile, crops), readings


def read_crops(model: Model, tile: Tile, crops: Sequence[Crop], refused: int = 0) -> Reading:
    """Measure and classify some crops of ``tile``. ``refused`` counts those that could not be normalised.

    The fields are those of the crops as given. The call is made as usual, so a gate may recolour a crop first.
    """
    rows = {id(crop.rgb): tile.measure(crop.rgb, model.mpp) for crop in crops}

    def measure(rgb: Pixels, mpp: float, retired: bool) -> Floats:
        """Measure again only a crop that a gate has recoloured, or for a model that reads retired fields."""
        return rows[id(rgb)] if id(rgb) in rows and not retired else tile.measure(rgb, mpp, retired)

    call = call_crops(model, crops, measure)
    gates = tuple(crop.gate for crop in call.crops)
    return Reading(np.mean(list(rows.values()), axis=0), call.guess, gates, refused, call.unfamiliar)


def _prints(tile: Tile, crops: Sequence[Crop]) -> list[Fingerprint]:
    """Fingerprint the region, then its crops. They have been seen too, and must not be sealed later as new."""
    return [tile.fingerprint, *(of_pixels(crop.rgb) for crop in crops if len(crops) > 1)]

"""The way from pixels to a call: crop, normalise, gate, recolour, measure, read.

These are steps for a tile that has been let past rule 10, by ``map_tiles`` or by ``Model.call``.
"""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from instrument.classifier.model import BlankError, Call, CropCall, Model, normalised_if_possible, route_name
from instrument.colour.spaces import Floats, Pixels, tissue_mask
from instrument.fields import MIN_SIDE, compute
from instrument.tiles import crops as regions
from instrument.tiles.columns import columns_of
from instrument.tiles.tile import Tile, refuse_sealed_crops
from ledger.data.likeness import grey_of, is_featureless
from ledger.errors import InputError

Measure = Callable[[Pixels, float], Floats]

BLANK = 0.01
"""A crop with a smaller share of tissue is bare glass."""


def call_tile(model: Model, mpp: float | None, tile: Tile) -> Call:
    crops = _callable(model, crops_of(model, tile, mpp))
    if not crops:
        raise BlankError("the image is blank, and the model was trained on no bare glass")
    return _combined(model, crops, tile.measure)


def crops_of(model: Model, tile: Tile, mpp: float | None) -> list[regions.Crop]:
    """The crops that the model reads of an image. Rule 10 applies to each: a mosaic may hold sealed tiles."""
    crops = regions.crops(tile.rgb, model.mpp if mpp is None else mpp, tile_size=model.tile_size, model_mpp=model.mpp)
    height, width, _ = crops[0].rgb.shape
    if min(height, width) < MIN_SIDE:
        raise InputError(
            f"at {mpp:g} µm a pixel, the image shrinks to {width} × {height} px at the model's {model.mpp:g} µm, and "
            f"a tile needs {MIN_SIDE} each way. Check --mpp, or give a larger piece of the tissue."
        )
    # In a look the image itself has been let past, and its resampled copy must not be refused as a likeness.
    if tile.guard.passing is None and crops[0].rgb is not tile.rgb:
        refuse_sealed_crops(tile.path, crops, tile.guard)
    return crops


def call_crops(model: Model, crops: Sequence[regions.Crop], measure: Measure = compute) -> Call:
    """The call of an image from its ``crops_of``, which the caller may have altered since. It never abstains."""
    return _combined(model, _callable(model, crops) or crops, measure)


def _callable(model: Model, crops: Sequence[regions.Crop]) -> list[regions.Crop]:
    """A model that never saw glass would call it tissue, and blank crops would outvote a region's real ones."""
    return [crop for crop in crops if model.knows_glass or not _is_blank(crop.rgb)]


def _is_blank(rgb: Pixels) -> bool:
    """Dim glass is dark enough to count as tissue, but it is featureless."""
    return bool(tissue_mask(rgb).mean() < BLANK) or is_featureless(grey_of(rgb))


def _combined(model: Model, crops: Sequence[regions.Crop], measure: Measure) -> Call:
    calls = tuple(_call_crop(model, crop, measure) for crop in crops)
    label, probabilities = _named(model, np.mean([list(call.probabilities.values()) for call in calls], axis=0))
    routes = Counter(call.route for call in calls)
    return Call(label, max(model.routes, key=routes.__getitem__), probabilities, calls)


def _call_crop(model: Model, crop: regions.Crop, measure: Measure) -> CropCall:
    rgb, unnormalised = normalised_if_possible(crop.rgb, model.target if model.settings.macenko else None)
    gate = model.gates.fired(rgb) if model.gates else None
    if gate:
        rgb = model.recoloured(rgb)
    readout = model.readout_for(gate)
    values = measure(rgb, model.mpp)[columns_of(readout.fields)]
    label, probabilities = _named(model, readout.probabilities(values[None])[0])
    box = (crop.x, crop.y, crop.width, crop.height)
    return CropCall(box, label, route_name(gate, unnormalised), gate, probabilities, values)


def _named(model: Model, probabilities: Floats) -> tuple[str, dict[str, float]]:
    return model.classes[probabilities.argmax()], dict(zip(model.classes, probabilities.tolist(), strict=True))

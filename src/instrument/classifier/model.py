"""A fitted model, and the steps from pixels to a call: crop, normalise, gate, recolour, measure and read out."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from instrument.classifier import model_file
from instrument.classifier.parts import ModelParts
from instrument.classifier.readout import Readout
from instrument.classifier.settings import GateRule
from instrument.colour import recolour
from instrument.colour.gates import GATES, Gates
from instrument.colour.macenko import StainError, Stains, normalise
from instrument.colour.spaces import Floats, Pixels, tissue_mask
from instrument.fields import MIN_SIDE, any_retired, compute
from instrument.tiles.columns import columns_of
from instrument.tiles.crops import Crop
from instrument.tiles.crops import crops as cut_into_crops
from instrument.tiles.tile import Tile, refuse_sealed_crops, tile_of
from ledger.data.fingerprints import Fingerprints
from ledger.data.likeness import grey_of, is_featureless
from ledger.errors import InputError, UsageError


class BlankError(InputError):
    """An image is bare glass, and the model has never been shown any."""


def route_name(gate: str | None, unnormalised: bool) -> str:
    """Name the route of a crop from the gate that flagged it, if any, and whether normalising it failed."""
    if unnormalised:
        return f"unnormalised-{gate}" if gate else "unnormalised"
    return gate or "standard"


@dataclass(frozen=True, eq=False)
class CropCall:
    """How one crop was read. An image that is read whole is its own only crop."""

    box: tuple[int, int, int, int]
    """x, y, width and height, in the image's own pixels."""
    label: str
    route: str
    gate: str | None
    probabilities: dict[str, float]
    values: Floats
    """The fields of ``Model.readout_for(gate)``, measured after any normalising and recolouring."""


@dataclass(frozen=True, eq=False)
class Call:
    """A model's answer for one image.

    Attributes:
        label: The class with the largest mean probability over the image's crops.
        route: The commonest route among the crops, such as ``standard`` or ``violet``.
        probabilities: Each class's mean probability.
        crops: The call of each crop. A tile is its own only crop.
    """

    label: str
    route: str
    probabilities: dict[str, float]
    crops: tuple[CropCall, ...]


@dataclass(frozen=True, eq=False)
class Model(ModelParts):
    """A classifier of H&E tiles. ``instrument.fit`` makes one, and ``Model.load`` reads one."""

    @classmethod
    def load(cls, path: str | Path | None = None) -> "Model":
        """Read and validate a model file.

        Args:
            path: The file. By default, the model that ships with the package.

        Raises:
            InputError: If the file is missing, damaged, or from a later release.
        """
        parts = model_file.read(shipped_model() if path is None else Path(path))
        return cls(**vars(parts))

    def save(self, path: str | Path) -> None:
        """Write the model to the file ``path``. The same model always gives the same bytes."""
        model_file.write(self, Path(path))

    @property
    def gates(self) -> Gates | None:
        """The colour gates that the settings choose, or None if they are off."""
        return {"fitted": self.fitted_gates, "lab-book": self.lab_book_gates, "off": None}[self.settings.gates]

    @property
    def training_rates(self) -> dict[str, float]:
        """The share of the training tiles that each gate in force flags."""
        return self.gates.rates if self.gates else {}

    @property
    def routes(self) -> tuple[str, ...]:
        """Every route that a call can take."""
        gates = (None, *GATES) if self.gates else (None,)
        refusals = (False, True) if self.settings.macenko else (False,)
        return tuple(route_name(gate, refused) for refused in refusals for gate in gates)

    def readout_for(self, gate: str | None) -> Readout:
        """Return the readout for a crop that ``gate`` flagged: the colour-robust one for orange, else the main one."""
        return self.robust if gate == "orange" and self.robust else self.readout

    def recoloured(self, rgb: Pixels) -> Pixels:
        """Return the tile ``rgb`` in the training set's colours, as it is measured once a gate has flagged it."""
        return recolour.by_rank(rgb, self.palette, self.settings.rank_among)

    def derived(self, *, macenko: bool | None = None, gates: GateRule | None = None) -> "Model":
        """Return a copy with the same readouts and other preprocessing.

        Args:
            macenko: Whether to normalise each tile's stains first. By default, as in this model.
            gates: ``fitted``, ``lab-book`` or ``off``. By default, as in this model.
        """
        macenko = self.settings.macenko if macenko is None else macenko
        return replace(self, settings=replace(self.settings, macenko=macenko, gates=gates or self.settings.gates))

    def for_workers(self) -> "Model":
        """Return a copy to send to workers, without the training fingerprints, which can be most of its size."""
        return replace(self, training=Fingerprints([]))

    def call(self, rgb: Pixels, mpp: float | None = None) -> Call:
        """Classify one tile or region.

        Args:
            rgb: A (height, width, 3) uint8 array.
            mpp: Micrometres per pixel. By default, the model's own.

        Returns:
            The label, the route and the probabilities, for the image and for each of its crops.

        Raises:
            InputError: If the image is grey or too small, or is blank and the model was trained on no glass.
            RefusedError: If the image is sealed, and this is not a look (rule 10).
        """

        tile = tile_of(rgb)
        tile.check_suitable()
        return call_tile(self, mpp, tile)


def normalised_if_possible(rgb: Pixels, target: Stains | None) -> tuple[Pixels, bool]:
    """The tile normalised to the target, if there is one, and whether the normaliser refused it."""
    if target is None:
        return rgb, False
    try:
        return normalise(rgb, target), False
    except StainError:
        return rgb, True


def as_model(model: Model | str | Path | None) -> Model:
    """Return a model that is given as itself, as its file, or as None for the built-in one."""
    return model if isinstance(model, Model) else Model.load(model)


def shipped_model() -> Path:
    """The model that commands use without ``--model``."""
    path = Path(__file__).parents[1] / "shipped" / "kather2016.npz"
    if not path.is_file():
        raise UsageError("this installation has no built-in model. Name one, or make one with `instrument fit`.")
    return path


Measure = Callable[[Pixels, float, bool], Floats]

BLANK = 0.01
"""A crop with a smaller share of tissue is bare glass."""


def call_tile(model: Model, mpp: float | None, tile: Tile) -> Call:
    """Classify a tile that has passed the check for sealed tiles. ``mpp`` defaults to the model's own.

    Raises:
        BlankError: If every crop is bare glass, and the model was trained on none.
    """
    crops = _without_glass(model, crops_of(model, tile, mpp))
    if not crops:
        raise BlankError("the image is blank, and the model was trained on no bare glass")
    return _combined(model, crops, tile.measure)


def crops_of(model: Model, tile: Tile, mpp: float | None) -> list[Crop]:
    """Resample an image from ``mpp`` to the model's pixel size, and cut it into the crops that the model reads.

    Raises:
        InputError: If the resampled image is too small to measure.
        RefusedError: If a crop is a sealed tile, as it may be in a mosaic (rule 10).
    """
    crops = cut_into_crops(tile.rgb, model.mpp if mpp is None else mpp, tile_size=model.tile_size, model_mpp=model.mpp)
    height, width, _ = crops[0].rgb.shape
    if min(height, width) < MIN_SIDE:
        raise InputError(
            f"at {mpp:g} µm a pixel, the image shrinks to {width} × {height} px at the model's {model.mpp:g} µm, and "
            f"a tile needs {MIN_SIDE} each way. Check --mpp, or give a larger piece of the tissue."
        )
    # In a look the whole image is already allowed, so its resampled crops must not be refused as altered copies.
    if tile.guard.passing is None and crops[0].rgb is not tile.rgb:
        refuse_sealed_crops(tile.path, crops, tile.guard)
    return crops


def call_crops(model: Model, crops: Sequence[Crop], measure: Measure = compute) -> Call:
    """Classify an image from its crops, which the caller may have altered. Even a blank image gets a call."""
    return _combined(model, _without_glass(model, crops) or crops, measure)


def _without_glass(model: Model, crops: Sequence[Crop]) -> list[Crop]:
    """Drop blank crops if the model never saw glass: it would call them tissue, and outvote the real tissue."""
    return [crop for crop in crops if model.knows_glass or not _is_blank(crop.rgb)]


def _is_blank(rgb: Pixels) -> bool:
    """Dim glass is dark enough to count as tissue, but it is featureless."""
    return bool(tissue_mask(rgb).mean() < BLANK) or is_featureless(grey_of(rgb))


def _combined(model: Model, crops: Sequence[Crop], measure: Measure) -> Call:
    calls = tuple(_call_crop(model, crop, measure) for crop in crops)
    label, probabilities = _label_and_probabilities(
        model, np.mean([list(call.probabilities.values()) for call in calls], axis=0)
    )
    routes = Counter(call.route for call in calls)
    return Call(label, max(model.routes, key=routes.__getitem__), probabilities, calls)


def _call_crop(model: Model, crop: Crop, measure: Measure) -> CropCall:
    rgb, unnormalised = normalised_if_possible(crop.rgb, model.target if model.settings.macenko else None)
    gate = model.gates.fired(rgb) if model.gates else None
    if gate:
        rgb = model.recoloured(rgb)
    readout = model.readout_for(gate)
    values = measure(rgb, model.mpp, any_retired(readout.fields))[columns_of(readout.fields)]
    label, probabilities = _label_and_probabilities(model, readout.probabilities(values[None])[0])
    box = (crop.x, crop.y, crop.width, crop.height)
    return CropCall(box, label, route_name(gate, unnormalised), gate, probabilities, values)


def _label_and_probabilities(model: Model, probabilities: Floats) -> tuple[str, dict[str, float]]:
    return model.classes[probabilities.argmax()], dict(zip(model.classes, probabilities.tolist(), strict=True))

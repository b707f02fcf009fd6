"""A fitted model, and the calls that it makes."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from instrument.classifier import model_file
from instrument.classifier.parts import ModelParts
from instrument.classifier.readout import Readout
from instrument.classifier.settings import GateRule
from instrument.colour import macenko as stain
from instrument.colour import recolour
from instrument.colour.gates import GATES, Gates
from instrument.colour.spaces import Floats, Pixels, tissue_mask
from instrument.fields import MIN_SIDE, compute
from instrument.tiles import crops as regions
from instrument.tiles.columns import columns_of
from instrument.tiles.tile import Tile, refuse_sealed_crops, tile_of
from ledger.data.fingerprints import Fingerprints
from ledger.data.likeness import grey_of, is_featureless
from ledger.errors import InputError, UsageError


class BlankError(InputError):
    """An image is bare glass, and the model has never been shown any."""


def route_name(gate: str | None, unnormalised: bool) -> str:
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
    """The class with the largest mean probability over an image's crops, and their commonest route."""

    label: str
    route: str
    probabilities: dict[str, float]
    crops: tuple[CropCall, ...]


@dataclass(frozen=True, eq=False)
class Model(ModelParts):
    """A classifier of H&E tiles. ``instrument.fit`` makes one, and ``Model.load`` reads one."""

    @classmethod
    def load(cls, path: str | Path | None = None) -> "Model":
        """Read and validate a model file; without a path, the model that ships with the package."""
        parts = model_file.read(shipped_model() if path is None else Path(path))
        return cls(**vars(parts))

    def save(self, path: str | Path) -> None:
        model_file.write(self, Path(path))

    @property
    def gates(self) -> Gates | None:
        """The gates in force."""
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
        return self.robust if gate == "orange" and self.robust else self.readout

    def recoloured(self, rgb: Pixels) -> Pixels:
        """A tile as it is measured once a gate has flagged it."""
        return recolour.by_rank(rgb, self.palette, self.settings.rank_among)

    def derived(self, *, macenko: bool | None = None, gates: GateRule | None = None) -> "Model":
        """The same readouts behind another front: Macenko normalisation on or off, or another rule for the gates."""
        macenko = self.settings.macenko if macenko is None else macenko
        return replace(self, settings=replace(self.settings, macenko=macenko, gates=gates or self.settings.gates))

    def for_workers(self) -> "Model":
        """The model without its training fingerprints, which can be most of what it weighs."""
        return replace(self, training=Fingerprints([]))

    def call(self, rgb: Pixels, mpp: float | None = None) -> Call:
        """Classify a (H, W, 3) uint8 tile or region whose pixels are ``mpp`` µm (by default, the model's own).

        A sealed tile is refused outside a look (rule 10).
        """

        tile = tile_of(rgb)
        tile.check_suitable()
        return call_tile(self, mpp, tile)


def normalised_if_possible(rgb: Pixels, target: stain.Stains | None) -> tuple[Pixels, bool]:
    """The tile normalised to the target, if there is one, and whether the normaliser refused it."""
    if target is None:
        return rgb, False
    try:
        return stain.normalise(rgb, target), False
    except stain.StainError:
        return rgb, True


def as_model(model: Model | str | Path | None) -> Model:
    return model if isinstance(model, Model) else Model.load(model)


def shipped_model() -> Path:
    """The model that commands use without ``--model``."""
    path = Path(__file__).parents[1] / "shipped" / "kather2016.npz"
    if not path.is_file():
        raise UsageError("this installation has no built-in model. Name one, or make one with `instrument fit`.")
    return path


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

"""A fitted model, and the steps from pixels to a call: crop, normalise, gate, measure, read out and abstain."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from instrument.classifier import model_file
from instrument.classifier.familiarity import Novelty, mean_probabilities, unusual_fields
from instrument.classifier.own_gates import parse_gates
from instrument.classifier.parts import ModelParts
from instrument.classifier.readout import Readout
from instrument.classifier.settings import GateRule, Settings
from instrument.colour import recolour
from instrument.colour.gates import GATES, Gates
from instrument.colour.macenko import StainError, Stains, normalise
from instrument.colour.spaces import Floats, Pixels, tissue_mask
from instrument.fields import any_retired, compute
from instrument.tiles.columns import columns_of
from instrument.tiles.crops import Crop
from instrument.tiles.tile import Tile, guarded_crops, tile_of
from ledger import Fingerprints
from ledger.errors import InputError, UsageError
from ledger.toolkit import is_featureless

UNFAMILIAR = "unfamiliar"
"""What sheets and maps show in place of the label of an image that the model abstains on."""


class BlankError(InputError):
    """An image is bare glass, and the model has never been shown any."""


def route_name(gate: str | None, unnormalised: bool) -> str:
    """Name the route of a crop from the gate that flagged it, if any, and whether normalising it failed."""
    if unnormalised:
        return f"unnormalised-{gate}" if gate else "unnormalised"
    return gate or "standard"


@dataclass(frozen=True, eq=False)
class Answer:
    """What a model says of an image or of a crop.

    Attributes:
        label: The same as ``guess``, or None if the model abstains because the image is unfamiliar.
        guess: The class with the largest probability.
        route: How the image was read, such as ``standard`` or ``violet``.
        probabilities: Each class's probability.
        unusual: The fields that make it unfamiliar, the most unusual first. Empty if it is familiar.
    """

    label: str | None
    guess: str
    route: str
    probabilities: dict[str, float]
    unusual: tuple[str, ...]

    @property
    def unfamiliar(self) -> bool:
        """Whether the model is out of its depth here, even if it was told not to abstain."""
        return bool(self.unusual)


@dataclass(frozen=True, eq=False)
class CropCall(Answer):
    """How one crop was read. An image that is read whole is its own only crop."""

    box: tuple[int, int, int, int]
    """x, y, width and height, in the image's own pixels."""
    gate: str | None
    values: Floats
    """The fields of ``Model.readout_for(gate)``, measured after any normalising and recolouring."""
    novelty: Novelty


@dataclass(frozen=True, eq=False)
class Call(Answer):
    """A model's answer for one image.

    Attributes:
        label: The same as ``guess``, or None if the model abstains because the image is unfamiliar.
        guess: The class with the largest probability.
        route: The commonest route among the crops, such as ``standard`` or ``violet``.
        probabilities: Each class's mean probability over the crops, leaving out a minority of foreign ones.
        unusual: The fields that make the image unfamiliar, the most unusual first. Empty if it is familiar.
        crops: The call of each crop. A tile is its own only crop.
    """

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
    def abstains(self) -> bool:
        """Whether the model leaves an unfamiliar image without a label."""
        return self.settings.abstain and self.familiarity is not None

    @cached_property
    def reads_retired_fields(self) -> bool:
        """Whether the model reads a field that has left the default panel, and so takes longer to measure."""
        return any_retired(self.fields + (self.familiarity.fields if self.familiarity else ()))

    @property
    def gates(self) -> Gates | None:
        """The colour gates that the settings choose, or None if they are off."""
        return {"fitted": self.fitted_gates, "lab-book": self.lab_book_gates, "off": None}[self.settings.gates]

    @cached_property
    def gate_names(self) -> tuple[str, ...]:
        """The gates in force, in the order in which they are tried."""
        return (*(gate.name for gate in self.own_gates), *(GATES if self.gates else ()))

    @property
    def training_rates(self) -> dict[str, float]:
        """The share of the training tiles that each gate in force flags. One that was added later has none."""
        own = {gate.name: gate.rate for gate in self.own_gates if gate.rate is not None}
        return own | (self.gates.rates if self.gates else {})

    @cached_property
    def routes(self) -> tuple[str, ...]:
        """Every route that a call can take."""
        refusals = (False, True) if self.settings.macenko else (False,)
        return tuple(route_name(gate, refused) for refused in refusals for gate in (None, *self.gate_names))

    def readout_for(self, gate: str | None) -> Readout:
        """Return the readout for a crop that ``gate`` flagged: the main one, or the colour-robust as for orange."""
        is_robust = gate == "orange" or any(own.robust for own in self.own_gates if own.name == gate)
        return self.robust if is_robust and self.robust else self.readout

    def recoloured(self, rgb: Pixels) -> Pixels:
        """Return the tile ``rgb`` in the training set's colours, as it is measured once a gate has flagged it.

        Raises:
            RefusedError: If the tile is sealed, and this is not a look (rule 10).
        """
        return in_training_colours(tile_of(rgb).rgb, self.palette, self.settings)

    def derived(
        self,
        *,
        macenko: bool | None = None,
        gates: GateRule | None = None,
        abstain: bool | None = None,
        own_gates: Sequence[str] = (),
    ) -> "Model":
        """Return a copy with the same readouts and other settings.

        Args:
            macenko: Whether to normalise each tile's stains first. By default, as in this model.
            gates: ``fitted``, ``lab-book`` or ``off``. By default, as in this model.
            abstain: Whether to leave an unfamiliar image without a label. By default, as in this model.
            own_gates: Gates to add, written as for ``instrument.fit``. Each replaces any of the same name.

        Raises:
            UsageError: If a gate cannot be read, or a model that knows nothing of what is familiar is asked to abstain.
        """
        if abstain and self.familiarity is None:
            raise UsageError("this model cannot abstain: it is the lab book's, or from release 0.1.0. Fit another.")
        settings = replace(
            self.settings,
            macenko=self.settings.macenko if macenko is None else macenko,
            gates=gates or self.settings.gates,
            abstain=self.settings.abstain if abstain is None else abstain,
        )
        by_name = {gate.name: gate for gate in (*self.own_gates, *parse_gates(own_gates))}
        return replace(self, settings=settings, own_gates=tuple(by_name.values()))

    def for_workers(self) -> "Model":
        """Return a copy to send to workers, without the training fingerprints, which can be most of its size."""
        return replace(self, training=Fingerprints([]))

    def call(self, rgb: Pixels, mpp: float | None = None) -> Call:
        """Classify one tile or region.

        Args:
            rgb: A (height, width, 3) uint8 array.
            mpp: Micrometres per pixel. By default, the model's own.

        Returns:
            The label, the guess, the route and the probabilities, for the image and for each of its crops.

        Raises:
            InputError: If the image is grey or too small, or is blank and the model was trained on no glass.
            RefusedError: If the image is sealed, and this is not a look (rule 10).
        """

        tile = tile_of(rgb)
        tile.check_suitable()
        return call_tile(self, mpp, tile)


def in_training_colours(rgb: Pixels, palette: recolour.Palette, settings: Settings) -> Pixels:
    """Return a tile recoloured to a palette, in the way that ``settings`` choose."""
    if settings.recolouring == "shift":
        return recolour.by_shift(rgb, palette)
    return recolour.by_rank(rgb, palette, settings.rank_among)


def normalised_if_possible(rgb: Pixels, target: Stains | None, plain: bool = False) -> tuple[Pixels, bool]:
    """The tile normalised to the target, if there is one, and whether the normaliser refused it."""
    if target is None:
        return rgb, False
    try:
        return normalise(rgb, target, plain), False
    except StainError:
        return rgb, True


def as_model(model: Model | str | Path | None) -> Model:
    """Return a model that is given as itself, as its file, or as None for the built-in one."""
    return model if isinstance(model, Model) else Model.load(model)


def shipped_model() -> Path:
    """The model that commands use without ``--model``."""
    path = Path(__file__).parents[1] / "shipped" / "kather2016-ebhi.npz"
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
    return guarded_crops(tile, model.mpp if mpp is None else mpp, model.tile_size, model.mpp)


def call_crops(model: Model, crops: Sequence[Crop], measure: Measure = compute) -> Call:
    """Classify an image from its crops, which the caller may have altered. Even a blank image gets a call."""
    return _combined(model, _without_glass(model, crops) or crops, measure)


def _without_glass(model: Model, crops: Sequence[Crop]) -> list[Crop]:
    return [crop for crop in crops if not is_unknown_glass(model, crop.rgb)]


def is_unknown_glass(model: Model, rgb: Pixels) -> bool:
    """Return whether a crop is blank and the model never saw glass. Called as tissue, it would outvote real tissue."""
    return not model.knows_glass and is_blank(rgb)


def is_blank(rgb: Pixels) -> bool:
    """Return whether a crop has no tissue. Dim glass is dark enough to count as tissue, but it is featureless."""
    return bool(tissue_mask(rgb).mean() < BLANK) or is_featureless(rgb)


def _combined(model: Model, crops: Sequence[Crop], measure: Measure) -> Call:
    calls = tuple(_call_crop(model, crop, measure) for crop in crops)
    if len(calls) == 1:
        (only,) = calls
        return Call(only.label, only.guess, only.route, dict(only.probabilities), only.unusual, calls)
    novelties = [call.novelty for call in calls]
    probabilities = mean_probabilities(np.array([list(call.probabilities.values()) for call in calls]), novelties)
    routes = Counter(call.route for call in calls)
    answer = _answer(model, probabilities, max(model.routes, key=routes.__getitem__), novelties)
    return Call(**vars(answer), crops=calls)


@dataclass(frozen=True, eq=False)
class Prepared:
    """A crop once it has been normalised, gated and recoloured, as far as the model does each."""

    rgb: Pixels
    gate: str | None
    unnormalised: bool
    row: Floats
    """All its fields."""


def prepared(model: Model, rgb: Pixels, measure: Measure) -> Prepared:
    """Take a crop through the steps that come before the readout."""
    target = model.target if model.settings.macenko else None
    rgb, unnormalised = normalised_if_possible(rgb, target, model.settings.plain_macenko)
    row = None
    own = None
    if model.own_gates:
        row = measure(rgb, model.mpp, model.reads_retired_fields)
        own = next((gate for gate in model.own_gates if gate.flags(row[None])[0]), None)
    gate = None
    if own is not None:
        gate = own.name
        rgb = own.recoloured(rgb, model.palette)
    elif model.gates is not None:
        gate = model.gates.fired(rgb)
        if gate:
            rgb = in_training_colours(rgb, model.palette, model.settings)
    if row is None or gate:
        row = measure(rgb, model.mpp, model.reads_retired_fields)
    return Prepared(rgb, gate, unnormalised, row)


def _call_crop(model: Model, crop: Crop, measure: Measure) -> CropCall:
    ready = prepared(model, crop.rgb, measure)
    novelty = Novelty()
    if model.familiarity:
        plain = ready.row if ready.rgb is crop.rgb else measure(crop.rgb, model.mpp, model.reads_retired_fields)
        novelty = novelty_of(model, plain, ready.row, ready.gate)
    readout = model.readout_for(ready.gate)
    values = ready.row[_columns(readout.fields)]
    route = route_name(ready.gate, ready.unnormalised)
    answer = _answer(model, readout.probabilities(values[None])[0], route, [novelty])
    box = (crop.x, crop.y, crop.width, crop.height)
    return CropCall(**vars(answer), box=box, gate=ready.gate, values=values, novelty=novelty)


def novelty_of(model: Model, plain: Floats, row: Floats, gate: str | None) -> Novelty:
    """Judge a crop from all its fields: ``plain`` as it came, and ``row`` once it was prepared."""
    if model.familiarity is None:
        return Novelty()
    judged = _columns(model.familiarity.fields)
    return model.familiarity.novelty(plain[judged], row[judged] if gate else None)


def _answer(model: Model, probabilities: Floats, route: str, novelties: Sequence[Novelty]) -> Answer:
    guess = model.classes[probabilities.argmax()]
    by_class = dict(zip(model.classes, probabilities.tolist(), strict=True))
    unusual = unusual_fields(novelties, probabilities)
    return Answer(None if unusual and model.abstains else guess, guess, route, by_class, unusual)


@lru_cache(maxsize=16)
def _columns(names: tuple[str, ...]) -> NDArray[np.intp]:
    return np.array(columns_of(names))

"""A fitted model, and the calls that it makes."""

from dataclasses import dataclass, replace
from pathlib import Path

from instrument.classifier.readout import Readout
from instrument.classifier.settings import GateRule, Settings
from instrument.colour import macenko as stain
from instrument.colour import recolour
from instrument.colour.gates import GATES, Gates
from instrument.colour.spaces import Floats, Pixels
from instrument.tiles.tile import tile_of
from ledger.data.fingerprints import Fingerprints
from ledger.errors import InputError, UsageError

PERCENTILES = (5, 25, 50, 75, 95)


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
class Model:
    """A classifier of H&E tiles. ``instrument.fit`` makes one, and ``Model.load`` reads one."""

    classes: tuple[str, ...]
    tile_size: int
    mpp: float
    settings: Settings
    readout: Readout
    robust: Readout | None
    """Reads orange tiles, from the fields that survive recolouring. None if none does."""
    fitted_gates: Gates
    lab_book_gates: Gates
    palette: recolour.Palette
    target: stain.Stains
    changes: Floats
    """For each field, its median absolute change under rank recolouring, in training SDs."""
    ranges: Floats
    """(classes, PERCENTILES, fields) of the training tiles."""
    class_counts: tuple[int, ...]
    knows_glass: bool
    """Whether any training tile was mostly glass."""
    training: Fingerprints
    """Every tile that shaped the model, those that chose its fields included."""
    group_tags: frozenset[str]
    """Of those tiles' groups, as far as they are known."""
    grouped: bool
    """Whether every training tile's group was known."""

    @classmethod
    def load(cls, path: str | Path | None = None) -> "Model":
        """Read and validate a model file; without a path, the model that ships with the package."""
        from instrument.classifier import model_file

        return model_file.read(shipped_model() if path is None else Path(path))

    def save(self, path: str | Path) -> None:
        from instrument.classifier import model_file

        model_file.write(self, Path(path))

    @property
    def fields(self) -> tuple[str, ...]:
        return self.readout.fields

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
        from instrument.classifier.calling import call_tile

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

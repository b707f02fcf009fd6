"""The data of a fitted model. ``model_file`` stores it, and ``Model`` makes calls with it."""

from dataclasses import dataclass

from instrument.classifier.familiarity import Familiarity
from instrument.classifier.readout import Readout
from instrument.classifier.settings import Settings
from instrument.colour.gates import Gates
from instrument.colour.macenko import Stains
from instrument.colour.recolour import Palette
from instrument.colour.spaces import Floats
from ledger.data.fingerprints import Fingerprints

PERCENTILES = (5, 25, 50, 75, 95)


@dataclass(frozen=True, eq=False)
class ModelParts:
    """Everything that a fit learns, and that a model file holds."""

    classes: tuple[str, ...]
    tile_size: int
    mpp: float
    settings: Settings
    readout: Readout
    robust: Readout | None
    """Reads orange tiles, from the fields that survive recolouring. None if none does."""
    familiarity: Familiarity | None
    """None in a model of format 1, which never abstains."""
    fitted_gates: Gates
    lab_book_gates: Gates
    palette: Palette
    target: Stains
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

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the fields that the main readout reads."""
        return self.readout.fields

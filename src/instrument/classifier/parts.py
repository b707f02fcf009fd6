"""The data of a fitted model. ``model_file`` stores it, and ``Model`` makes calls with it."""

from collections.abc import Sequence
from dataclasses import dataclass

from instrument.classifier.familiarity import Familiarity
from instrument.classifier.own_gates import OwnGate
from instrument.classifier.readout import Readout
from instrument.classifier.settings import Settings
from instrument.colour.gates import Gates
from instrument.colour.macenko import Stains
from instrument.colour.recolour import Palette
from instrument.colour.spaces import Floats
from instrument.fields import NAMES
from ledger import Fingerprints

PERCENTILES = (5, 25, 50, 75, 95)


def main_summaries(classes: Sequence[str]) -> list[str]:
    """Return the names of a slide's summaries that are not means of fields."""
    shares = [f"share_{name}" for name in classes]
    return ["stained_mm2", *shares, "tumour_stroma_ratio", "unfamiliar_share", "far_share"]


def mean_summaries(classes: Sequence[str]) -> list[str]:
    """Return the names of the means of the fields: over all the tissue, and then over each class."""
    means = [f"mean_{field}" for field in NAMES]
    return means + [f"{name}_mean_{field}" for name in classes for field in NAMES]


@dataclass(frozen=True)
class SlideRisk:
    """Which summary of a patient's slides is their risk."""

    summary: str
    otherwise: float
    """The summary's value for a patient who has none."""
    protective: bool
    """Whether a higher value means a later event, so that the risk is its negative."""
    tumour: str | None
    stroma: str | None
    """With ``tumour``, the classes of the ratio, if they are not the usual ones."""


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
    """None in the lab book's recipe and in format 1, which never abstain."""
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
    group_salt: str | None = None
    """What the tags are salted with, if not the digest of ``training``. An adapted model keeps its parent's."""
    own_gates: tuple[OwnGate, ...] = ()
    """They are tried in order, before the violet and the orange gate."""
    risk: SlideRisk | None = None
    """If it is set, a look runs the model on whole slides."""

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the fields that the main readout reads."""
        return self.readout.fields

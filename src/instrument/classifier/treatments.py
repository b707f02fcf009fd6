"""What can be done to a crop to bring it nearer to the training collection."""

from instrument.classifier.model import Model, normalised_if_possible
from instrument.colour import recolour
from instrument.colour.spaces import Pixels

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

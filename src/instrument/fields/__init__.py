"""The panel: fixed, named measurements of an H&E tile, a module for each family.

Nothing here reads a file, caches a result or checks for sealed tiles: ``instrument.measure`` is the public way in.
"""

import numpy as np
from numpy.typing import NDArray

from instrument.fields import colour, fibre, gland, grey_texture, layout, nuclei, stain_texture, structure, tone
from instrument.fields.compiling import code_digest, kernel_cache
from instrument.fields.definitions import Field
from instrument.fields.grid import MAX_PIXELS, MIN_SIDE, check_mpp, on_working_grid
from instrument.fields.planes import Planes

__all__ = [
    "FAMILIES",
    "FIELDS",
    "MAX_PIXELS",
    "MIN_SIDE",
    "NAMES",
    "PANEL",
    "Field",
    "check_mpp",
    "code_digest",
    "compute",
    "kernel_cache",
]

PANEL = tuple(
    module.family for module in (tone, colour, grey_texture, stain_texture, nuclei, fibre, gland, layout, structure)
)
FAMILIES = tuple(family.name for family in PANEL)
FIELDS = tuple(field for family in PANEL for field in family.fields)
NAMES = tuple(field.name for field in FIELDS)


def compute(rgb: NDArray[np.uint8], mpp: float = 0.5) -> NDArray[np.float64]:
    """Every field of a (height, width, 3) tile with pixels of ``mpp`` µm, in the order of ``NAMES``."""
    planes = Planes(*on_working_grid(rgb, mpp))
    row: list[float] = []
    for family in PANEL:
        row += family.measure(planes)
    return np.array(row, np.float64)

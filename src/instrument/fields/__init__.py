"""The panel: fixed, named measurements of an H&E tile, a module for each family.

Nothing here reads a file, caches a result or checks for sealed tiles: ``instrument.measure`` is the public way in.
"""

import numpy as np
from numpy.typing import NDArray

from instrument.fields import colour, fibre, gland, grey_texture, layout, nuclei, stain_texture, structure, tone
from instrument.fields.compiling import code_digest as code_digest
from instrument.fields.compiling import kernel_cache as kernel_cache
from instrument.fields.definitions import Field as Field
from instrument.fields.grid import MIN_SIDE as MIN_SIDE
from instrument.fields.grid import check_mpp as check_mpp
from instrument.fields.grid import on_working_grid
from instrument.fields.planes import Planes

PANEL = tuple(
    module.family for module in (tone, colour, grey_texture, stain_texture, nuclei, fibre, gland, layout, structure)
)
FAMILIES = tuple(family.name for family in PANEL)
FIELDS = tuple(field for family in PANEL for field in family.fields)
NAMES = tuple(field.name for field in FIELDS)


def compute(rgb: NDArray[np.uint8], mpp: float = 0.5) -> NDArray[np.float64]:
    """Measure every field of a tile.

    Args:
        rgb: A (height, width, 3) uint8 array.
        mpp: Micrometres per pixel.

    Returns:
        The values, in the order of ``NAMES``.

    Raises:
        InputError: If the array is no RGB image, or its size or pixel size is outside the limits.
    """
    planes = Planes(*on_working_grid(rgb, mpp))
    row: list[float] = []
    for family in PANEL:
        row += family.measure(planes)
    return np.array(row, np.float64)

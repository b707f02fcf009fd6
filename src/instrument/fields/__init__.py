"""The panel: fixed, named measurements of an H&E tile, a module for each family.

Nothing here reads a file, caches a result or checks for sealed tiles: ``instrument.measure`` is the public way in.
"""

from collections.abc import Iterable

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
RETIRED = tuple(field for family in PANEL for field in family.retired.fields)
"""Fields that have left the panel. They are measured only for saved models that read them."""
KNOWN = {field.name: field for field in FIELDS + RETIRED}
"""Every field that a model may read, by name: the panel's, and then the retired."""

_RETIRED_NAMES = frozenset(field.name for field in RETIRED)


def any_retired(names: Iterable[str]) -> bool:
    """Return whether one of these fields is retired, so that ``compute`` must be asked for those too."""
    return not _RETIRED_NAMES.isdisjoint(names)


def compute(rgb: NDArray[np.uint8], mpp: float = 0.5, retired: bool = False) -> NDArray[np.float64]:
    """Measure every field of a tile.

    Args:
        rgb: A (height, width, 3) uint8 array.
        mpp: Micrometres per pixel.
        retired: Whether to measure the retired fields too.

    Returns:
        The values, in the order of ``NAMES``, or with ``retired`` in that of ``KNOWN``.

    Raises:
        InputError: If the array is no RGB image, or its size or pixel size is outside the limits.
    """
    planes = Planes(*on_working_grid(rgb, mpp))
    row: list[float] = []
    for family in PANEL:
        row += family.measure(planes)
    if retired:
        planes = planes.for_retired_fields()
        for family in PANEL:
            row += family.retired.measure(planes)
    return np.fromiter(row, np.float64, len(row))

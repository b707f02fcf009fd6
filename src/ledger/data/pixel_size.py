"""The size of a pixel, where several sources may state it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ledger.errors import InputError

SAME_MPP = 0.02
"""0.495 and 0.5 are one pixel size, rounded in two ways."""


class RecordedMpp(NamedTuple):
    """The micrometres per pixel of some ``files``. ``source`` says where that is written, for messages."""

    source: str
    mpp: float
    files: set[Path]


def agreed_mpp(stated: Mapping[str, float | None]) -> float | None:
    """Return the pixel size on which several sources agree, or None if none gives one.

    Args:
        stated: Micrometres per pixel, or None, by the name of each source.

    Raises:
        InputError: If they differ by more than rounding.
    """
    known = {source: mpp for source, mpp in stated.items() if mpp is not None}
    first = next(iter(known.values()), None)
    if first is not None and not all(math.isclose(first, mpp, rel_tol=SAME_MPP) for mpp in list(known.values())[1:]):
        sizes = ", and ".join(f"{mpp:g} µm by {source}" for source, mpp in known.items())
        raise InputError(f"the pixel size is {sizes}. Leave out or correct the one that is wrong.")
    return first

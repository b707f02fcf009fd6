"""The size of a pixel, where several sources may state it."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ledger.errors import InputError

SAME_MPP = 0.02
"""0.495 and 0.5 are one pixel size, rounded in two ways."""


class RecordedMpp(NamedTuple):
    """The pixel size of some files, and words for where it is written."""

    source: str
    mpp: float
    files: set[Path]


def agreed_mpp(stated: Mapping[str, float | None]) -> float | None:
    """The one pixel size that some sources give, each under its name. They may be silent, but may not disagree."""
    known = {source: mpp for source, mpp in stated.items() if mpp is not None}
    first = next(iter(known.values()), None)
    if first is not None and not all(math.isclose(first, mpp, rel_tol=SAME_MPP) for mpp in list(known.values())[1:]):
        sizes = ", and ".join(f"{mpp:g} µm by {source}" for source, mpp in known.items())
        raise InputError(f"the pixel size is {sizes}. Leave out or correct the one that is wrong.")
    return first

"""The size of a pixel: what an OME-TIFF records, and whether several sources agree on it.

Other formats' resolutions are mostly a converter's default, and are not used. For OME-TIFF, see the attributes of
``Pixels`` in the OME data model, schema 2016-06.
"""

import math
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ledger import progress
from ledger._util.text import some
from ledger.errors import InputError

SAME_MPP = 0.02
"""0.495 and 0.5 are one pixel size, rounded in two ways."""

PLAUSIBLE_MPP = (0.05, 10.0)
"""Outside this, a recorded pixel size is a converter's default, such as the 353 µm of 72 dpi."""

_MICROMETRES = {"m": 1e6, "cm": 1e4, "mm": 1e3, "μm": 1.0, "um": 1.0, "nm": 1e-3, "pm": 1e-6, "Å": 1e-4}

PixelSides = tuple[float, float]
"""Micrometres per pixel, across and down."""


class RecordedMpp(NamedTuple):
    """The micrometres per pixel of some ``files``. ``source`` says where that is written, for messages."""

    source: str
    mpp: float
    files: set[Path]


def agreed_mpp(stated: Mapping[str, float | None]) -> float | None:
    """Return the pixel size on which several sources agree, or None if none gives one.

    ``stated`` has micrometres per pixel, or None, by the name of each source.

    Raises:
        InputError: If they differ by more than rounding.
    """
    known = {source: mpp for source, mpp in stated.items() if mpp is not None}
    first = next(iter(known.values()), None)
    if first is not None and not all(math.isclose(first, mpp, rel_tol=SAME_MPP) for mpp in list(known.values())[1:]):
        sizes = ", and ".join(f"{mpp:g} µm by {source}" for source, mpp in known.items())
        raise InputError(f"the pixel size is {sizes}. Leave out or correct the one that is wrong.")
    return first


def ome_pixel_sides(path: Path) -> PixelSides | None:
    """Return the pixel size of an OME-TIFF's first image, or None if the file records no plausible one."""
    from xml.etree import ElementTree

    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            pixels = ElementTree.fromstring(tiff.ome_metadata or "<none/>").find("{*}Image/{*}Pixels")
        if pixels is None:
            return None
        across = _side(pixels.attrib, "PhysicalSizeX")
        down = _side(pixels.attrib, "PhysicalSizeY") if "PhysicalSizeY" in pixels.attrib else across
    except Exception:  # a damaged file can raise nearly anything, and is reported when its pixels are read
        return None
    return _if_plausible(across, down)


def slide_pixel_sides(path: Path, reported: PixelSides) -> PixelSides | None:
    """Return a slide's pixel size from its OME metadata, or else the one that its reader ``reported``, if plausible."""
    return ome_pixel_sides(path) or _if_plausible(*reported)


def _if_plausible(across: float, down: float) -> PixelSides | None:
    low, high = PLAUSIBLE_MPP
    if low <= across <= high and low <= down <= high:
        return (across, down)
    return None


def ome_sizes(paths: Iterable[Path]) -> dict[Path, PixelSides]:
    """Return the pixel size of each of these files that is an OME-TIFF and records one.

    Opening 100,000 plain TIFFs would be slow, so those without ``.ome.`` in their names are opened only if the first
    of them has a size.
    """
    tiffs = [path for path in paths if path.suffix.lower() in (".tif", ".tiff")]
    named = [path for path in tiffs if ".ome." in path.name.lower()]
    others = [path for path in tiffs if ".ome." not in path.name.lower()]
    likely = tiffs if others and ome_pixel_sides(others[0]) else named
    sizes = {path: ome_pixel_sides(path) for path in likely}
    return {path: sides for path, sides in sizes.items() if sides}


def one_size(sizes: Iterable[PixelSides]) -> float | None:
    """Return the one size of some square pixels, or None if there are none or they differ by more than rounding."""
    sides = [side for size in sizes for side in size]
    if sides and math.isclose(min(sides), max(sides), rel_tol=SAME_MPP):
        return sides[0]
    return None


def ome_mpp(paths: Iterable[Path], stated: float | None, option: str) -> RecordedMpp | None:
    """Return what the OME-TIFFs among these files record, unless a size is ``stated``: a file's record can be wrong.

    Raises:
        InputError: If they record several sizes. The message suggests ``option``.
    """
    sizes = ome_sizes(paths)
    if not sizes:
        return None
    examples = {sides: path for path, sides in sizes.items()}
    recorded = some([f"{across:g} × {down:g} µm in {path.name}" for (across, down), path in examples.items()], 3)
    if stated:
        if one_size([(stated, stated), *examples]) is None:
            progress.remark(f"Used {stated:g} µm a pixel, although the OME-TIFF metadata say {recorded}.")
        return None
    size = one_size(examples)
    if size is None:
        raise InputError(
            f"the OME-TIFF metadata give more than one pixel size: {recorded}. Keep each size in a folder of its "
            f"own, with square pixels, or give {option} if the metadata are wrong."
        )
    return RecordedMpp("the OME-TIFF metadata", size, set(sizes))


def _side(attributes: dict[str, str], name: str) -> float:
    # There are two characters for micro, and two for ångström.
    unit = unicodedata.normalize("NFKC", attributes.get(f"{name}Unit", "um"))
    return float(f"{float(attributes[name]) * _MICROMETRES[unit]:.6g}")

"""Open a tile from a file or an array. Outside a look, a sealed tile is refused (rule 10)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from instrument import fields
from instrument.tiles.cache import Cache
from instrument.tiles.crops import Crop, crops, grid
from instrument.tiles.scale import DEFAULT_MPP
from ledger import read_image, toolkit
from ledger.errors import InputError
from ledger.toolkit import Guard, check_rgb

_USUAL_TILE_SIZES = (150, 224)
"""Those of the built-in model and of the public collections."""


def measure(rgb: NDArray[np.uint8], mpp: float = DEFAULT_MPP) -> dict[str, float]:
    """Measure every field of one tile. Nothing is cached.

    Args:
        rgb: A (height, width, 3) uint8 array.
        mpp: Micrometres per pixel.

    Returns:
        Each field's value, by name.

    Raises:
        InputError: If the array is no RGB image, or its size or pixel size is outside the limits.
        RefusedError: If the tile is sealed.
    """
    return dict(zip(fields.NAMES, tile_of(rgb).measure(rgb, mpp).tolist(), strict=True))


def tile_of(rgb: NDArray[np.uint8]) -> "Tile":
    """An array as a tile, unless it is no RGB image or is sealed."""
    check_rgb(rgb)
    tile = Tile(Path("the image"), rgb, guard=Guard.current())
    refuse_sealed([tile], tile.guard)
    return tile


def read_tile(path: str | Path) -> NDArray[np.uint8]:
    """Read the pixels of a tile.

    Args:
        path: An image file.

    Returns:
        A (height, width, 3) uint8 array.

    Raises:
        InputError: If the file cannot be read, or the image is grey or too small to measure.
        RefusedError: If the tile is sealed.
    """
    return open_tile(path).rgb


def open_tile(path: str | Path) -> "Tile":
    """Read an image file as a ``Tile``, with the checks of ``read_tile``."""
    tile = Tile(Path(path), read_image(path), guard=Guard.current())
    refuse_sealed([tile], tile.guard)
    tile.check_suitable()
    return tile


@dataclass
class Tile:
    """An image file's pixels, with a way to measure them through the cache."""

    path: Path
    rgb: NDArray[np.uint8]
    _cache: Cache | None = None
    guard: Guard = field(default_factory=Guard)
    """For the tile's crops. It travels with the tile, since a worker may see no keeper."""

    @cached_property
    def fingerprint(self) -> toolkit.Fingerprint:
        """What identifies the pixels to the ledger."""
        return toolkit.of_pixels(self.rgb)

    def measure(self, rgb: NDArray[np.uint8], mpp: float = DEFAULT_MPP, retired: bool = False) -> NDArray[np.float64]:
        """The fields of this tile, or of a picture derived from it, as ``fields.compute`` gives them."""
        measure = fields.compute if self._cache is None else self._cache.measure
        return measure(rgb, mpp, retired)

    def check_suitable(self) -> None:
        """Raise ImageError if the image is too small to measure, or is grey."""
        height, width, _ = self.rgb.shape
        if min(height, width) < fields.MIN_SIDE:
            reason = f"has {width:,} × {height:,} pixels, and a tile needs {fields.MIN_SIDE} each way"
            raise toolkit.ImageError(reason, self.path)
        # Blank glass can be colourless too, so only a grey picture of something is turned away.
        if _is_grey(self.rgb[::16, ::16]) and _is_grey(self.rgb) and self.fingerprint.sketch is not None:
            raise toolkit.ImageError("is a grey image, not H&E: use the colour original", self.path)


def refuse_sealed(tiles: Sequence[Tile], guard: Guard) -> None:
    """Raise RefusedError if a tile is sealed, or is a mosaic that holds a sealed tile."""
    guard.check((tile.fingerprint, str(tile.path)) for tile in tiles)
    if guard and guard.passing is None:  # in a look, the whole image is already allowed
        for tile in tiles:
            _refuse_sealed_crops(tile.path, _pieces_of_a_mosaic(tile.rgb), guard)


def guarded_crops(tile: Tile, mpp: float, tile_size: int, model_mpp: float) -> list[Crop]:
    """Resample an image from ``mpp`` to ``model_mpp``, and cut it into crops of ``tile_size`` pixels.

    Raises:
        InputError: If the resampled image is too small to measure.
        RefusedError: If a crop is a sealed tile, as it may be in a mosaic (rule 10).
    """
    pieces = crops(tile.rgb, mpp, tile_size=tile_size, model_mpp=model_mpp)
    height, width, _ = pieces[0].rgb.shape
    if min(height, width) < fields.MIN_SIDE:
        raise InputError(
            f"at {mpp:g} µm a pixel, the image shrinks to {width} × {height} px at the model's {model_mpp:g} µm, and "
            f"a tile needs {fields.MIN_SIDE} each way. Check --mpp, or give a larger piece of the tissue."
        )
    # In a look the whole image is already allowed, so its resampled crops must not be refused as altered copies.
    if tile.guard.passing is None and pieces[0].rgb is not tile.rgb:
        _refuse_sealed_crops(tile.path, pieces, tile.guard)
    return pieces


def _refuse_sealed_crops(path: Path, pieces: Sequence[Crop], guard: Guard) -> None:
    """Raise RefusedError if one of these crops of the image at ``path`` is a sealed tile."""
    guard.check((toolkit.of_pixels(crop.rgb), f"the crop of {path} at ({crop.x}, {crop.y})") for crop in pieces)


def _pieces_of_a_mosaic(rgb: NDArray[np.uint8]) -> list[Crop]:
    """Cut an image into tiles of a usual size, if they fill it exactly. Trying every grid would double the time."""
    shape = rgb.shape[:2]
    sides = [side for side in _USUAL_TILE_SIZES if math.gcd(*shape) % side == 0 and max(shape) > side]
    return [crop for side in sides for crop in grid(rgb, side)]


def _is_grey(rgb: NDArray[np.uint8]) -> bool:
    return bool((rgb == rgb[..., :1]).all())

"""How an image of any size and scale becomes the tiles that a model reads."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from instrument.colour.spaces import Pixels
from instrument.fields import check_mpp
from instrument.tiles.scale import SAME_SCALE
from ledger.errors import InputError

MOST_PIXELS = 200_000_000
"""The largest image that resampling may make."""


@dataclass(frozen=True, eq=False)
class Crop:
    """A piece of an image at the model's pixel size. The box is in the original image's pixels."""

    rgb: Pixels
    x: int
    y: int
    width: int
    height: int


def resampled(rgb: Pixels, mpp: float, to_mpp: float) -> Pixels:
    """The image at another pixel size."""
    check_mpp(mpp)
    factor = mpp / to_mpp
    if abs(factor - 1) <= SAME_SCALE:
        return rgb
    height, width = (max(1, round(side * factor)) for side in rgb.shape[:2])
    if height * width > MOST_PIXELS:
        raise InputError(
            f"at {to_mpp:g} µm a pixel the image would be {width:,} × {height:,} px, over the limit of "
            f"{MOST_PIXELS:,} pixels. Check --mpp, or cut the image into regions."
        )
    return np.array(Image.fromarray(rgb).resize((width, height), Image.Resampling.LANCZOS))


def crops(rgb: Pixels, mpp: float, *, tile_size: int, model_mpp: float) -> list[Crop]:
    """Resample an image from ``mpp`` to ``model_mpp``, and cut it into crops of ``tile_size`` pixels.

    An image under twice the tile size on both sides stays whole. A larger one gives a centred grid, row by row.
    """
    image = resampled(rgb, mpp, model_mpp)
    if max(image.shape[:2]) < 2 * tile_size:
        return [Crop(image, 0, 0, rgb.shape[1], rgb.shape[0])]
    return grid(image, tile_size, rgb.shape)


def grid(image: Pixels, tile_size: int, original: tuple[int, ...] | None = None) -> list[Crop]:
    """The centred grid of crops, row by row. ``original`` is the image's shape before any resampling."""
    (height, width, _) = image.shape
    original = original or image.shape
    return [
        Crop(np.ascontiguousarray(image[rows, columns]), x, y, crop_width, crop_height)
        for rows, y, crop_height in _spans(height, tile_size, original[0])
        for columns, x, crop_width in _spans(width, tile_size, original[1])
    ]


def _spans(length: int, tile_size: int, original: int) -> list[tuple[slice, int, int]]:
    """Along one side: each crop's slice, and its start and length in the original's pixels."""
    size = min(tile_size, length)
    spans = []
    for start in range(length % size // 2, length - size + 1, size):
        first = round(start * original / length)
        last = round((start + size) * original / length)
        spans.append((slice(start, start + size), first, last - first))
    return spans

"""Give a tile other stains, contrast and glass in one pass. It makes training copies, so tables may round it."""

import numpy as np
from numpy.typing import NDArray

from instrument.colour import macenko
from instrument.colour.spaces import Floats, Pixels, flat_pixels
from instrument.fields.compiling import kernel

_STEPS = 512
"""Entries of a table for each unit of density."""
_LEAST_DENSITY = -0.125
_DENSITIES = np.arange(6 * _STEPS, dtype=np.float32) / _STEPS
_LEVELS = macenko.from_densities(_DENSITIES + _LEAST_DENSITY)
_LOG_DEPTHS = np.log(np.maximum(_DENSITIES, 0.02))
_DENSITY_OF_LEVEL = macenko.to_densities(np.arange(256, dtype=np.uint8))


def restained(rgb: Pixels, mixing: Floats, contrast: float = 1.0, glass: Floats | float = 0.0) -> Pixels:
    """Return a tile with its optical densities changed in three steps.

    Args:
        rgb: The tile.
        mixing: A (3, 3) matrix that multiplies each pixel's densities.
        contrast: The power to which density is raised about its median, so that nuclei stand out more or less.
        glass: The density that is added to every pixel, or to each of its channels.
    """
    depths = macenko.to_densities(rgb[::6, ::6]).reshape(-1, 3) @ mixing.mean(axis=0)
    pivot = max(
        float(np.partition(depths, len(depths) // 2)[len(depths) // 2]), 0.2
    )  # on mostly glass, it is no tissue
    gains = np.exp((_LOG_DEPTHS - float(np.log(pivot))) * float(contrast - 1))
    offsets = (np.zeros(3) + glass - _LEAST_DENSITY) * _STEPS + 0.5
    # For each channel and level: what it adds to the three new densities, and to their mean.
    parts = _DENSITY_OF_LEVEL[:, None] * np.vstack([mixing, mixing.mean(axis=0)]).T[:, None, :] * _STEPS
    tables = np.ascontiguousarray(parts, np.float32)
    return _restain(flat_pixels(rgb), tables, gains, offsets.astype(np.float32), _LEVELS).reshape(rgb.shape)


@kernel
def _restain(
    pixels: Pixels, parts: NDArray[np.float32], gains: NDArray[np.float32], offsets: NDArray[np.float32], levels: Pixels
) -> Pixels:
    out = np.empty_like(pixels)
    last = levels.size - 1
    for i in range(pixels.size // 3):
        red, green, blue = pixels[3 * i], pixels[3 * i + 1], pixels[3 * i + 2]
        depth = parts[0, red, 3] + parts[1, green, 3] + parts[2, blue, 3]
        gain = gains[np.uint64(min(max(int(depth), 0), last))]
        for channel in range(3):
            density = parts[0, red, channel] + parts[1, green, channel] + parts[2, blue, channel]
            out[3 * i + channel] = levels[np.uint64(min(max(int(density * gain + offsets[channel]), 0), last))]
    return out

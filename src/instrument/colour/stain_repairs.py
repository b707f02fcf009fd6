"""What Macenko's method assumes and a camera may not give: white glass, and no channel clipped to black.

Grey glass has a density, which the method would paint as haematoxylin. A green channel that is clipped in the nuclei
gives them an extreme green density, which it would paint as eosin.
"""

import numpy as np
from numpy.typing import NDArray

from instrument.colour.spaces import Floats, Pixels, to_bytes, to_lab

DARKEST_GLASS = 140
"""The least green level of a pixel that may be glass."""
GLASS_TINT = 12
"""In glass, green lies less than this far under the mean of red and blue. Both stains absorb green most."""
CLIPPED_LEVEL = 12
LEAST_SHARE = 0.005
"""A tile has glass, or is clipped, if this share of its pixels is."""
FLOOR = 30
"""The level that black is lifted to in a clipped tile."""
HUE_MARGIN = 1.0
"""Degrees of CIELab hue. A smaller difference between nuclei and cytoplasm is rounding."""


def repaired_densities(pixels: Pixels, white: int) -> NDArray[np.float32]:
    """Return the optical densities of (3, N) pixels against their own glass, with clipped levels lifted.

    Args:
        pixels: A row for each of red, green and blue.
        white: The level of glass, for a tile that shows none.
    """
    is_clipped = np.count_nonzero(pixels.min(axis=0) < CLIPPED_LEVEL) >= LEAST_SHARE * pixels.shape[1]
    floor = FLOOR if is_clipped else 0
    light = np.hypot(np.arange(256) + 1, floor)
    glass = _glass(pixels)
    clear = np.hypot(np.full(3, white) if glass is None else glass + 1, floor)
    tables = np.log(clear[:, None] / light).astype(np.float32)
    return np.array([table.take(channel) for table, channel in zip(tables, pixels, strict=True)])


def swaps_stains(before: Pixels, after: Pixels) -> bool:
    """Return whether a tile's nuclei are pinker than its cytoplasm ``after`` normalising, and were not ``before``.

    Both are (3, N) pixels. The darkest tenth stand for nuclei, and those from the 40th to the 70th percentile of
    brightness for cytoplasm.
    """
    brightness = before.sum(axis=0, dtype=np.int16)
    ranks = np.cumsum(np.bincount(brightness)) / len(brightness)
    dark, low, high = np.searchsorted(ranks, [0.1, 0.4, 0.7])
    parts = np.array([brightness <= dark, (brightness >= low) & (brightness <= high)], np.float32)
    parts /= parts.sum(axis=1, keepdims=True)
    return _pinker(parts @ after.T) > HUE_MARGIN and _pinker(parts @ before.T) <= 0


def _glass(pixels: Pixels) -> Floats | None:
    """The median colour of the bright, unstained pixels, or None if there are too few."""
    red, green, blue = pixels.astype(np.int16)
    # Pure white may be padding or a part that was not scanned, so it does not set the bar for the rest.
    brightest = min(int(green.max()), 235)
    is_glass = (green >= max(DARKEST_GLASS, 0.8 * brightest)) & (red + blue - 2 * green < 2 * GLASS_TINT)
    if np.count_nonzero(is_glass) < LEAST_SHARE * len(is_glass):
        return None
    median: Floats = np.median(pixels.compress(is_glass, axis=1), axis=1)
    return median


def _pinker(colours: NDArray[np.floating]) -> float:
    """How many degrees of hue the first of two colours lies from the second, away from blue and towards red."""
    _, a, b = to_lab(to_bytes(colours)).T
    first, second = np.degrees(np.arctan2(b, a))
    return float(first - second)

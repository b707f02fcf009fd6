"""A small convolutional network that scores each 0.5 µm pixel for being in a nucleus, and in the core of one.

It reads the cues of the panel's own rule, which are relative to the stains estimated for the image. It draws better
outlines than that rule, but takes too long for a panel. ``benchmarks/nuclei/fit_network.py`` made its weights.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from instrument.fields.filters import Bytes
from instrument.fields.nuclear_pixels import sources
from instrument.fields.planes import Planes

Maps = NDArray[np.float32]

WEIGHTS = Path(__file__).parents[1] / "shipped" / "nuclei.weights"
DILATIONS = (1, 1, 2, 4, 1, 1)
"""Of each 3 × 3 layer, in µm. All but the first and the last add to their input."""

_WINDOW = 256
"""The side, in pixels, of the squares that are scored one by one, each with its own estimate of the stains."""
_MARGIN = 32


def cues(rgb: Bytes) -> Maps:
    """Return the network's input, (height / 2, width / 2, 19), for 0.5 µm pixels whose sides are even.

    These are the rule's 15 cues at 1 µm, and how much darker than their mean each of the four pixels there is.
    """
    planes = Planes(rgb, 0.5)
    found, to_cues = sources(planes)
    height, width = planes.tissue.shape
    coarse = np.stack([*found, np.ones((height, width))], axis=-1) @ to_cues.T
    fine = planes.at("grey", 0.5).reshape(height, 2, width, 2).swapaxes(1, 2).reshape(height, width, 4)
    detail = (fine - planes.at("grey", 1)[..., None]) * (3 * to_cues[0, 0])
    return np.concatenate([coarse, detail], axis=-1, dtype=np.float32)


def scores(rgb: Bytes) -> Maps:
    """Return the log odds of a nucleus and of a core, (2, height, width), for an image of 0.5 µm pixels."""
    height, width = rgb.shape[:2]
    even = np.pad(rgb, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
    out = np.empty((2, *even.shape[:2]), np.float32)
    for rows, top in _windows(even.shape[0]):
        for columns, left in _windows(even.shape[1]):
            window = _averaged_over_turns(even[rows, columns])
            out[:, rows.start + top : rows.stop, columns.start + left : columns.stop] = window[:, top:, left:]
    return out[:, :height, :width]


def _windows(side: int) -> list[tuple[slice, int]]:
    """Cover a side with whole windows. Each comes with the number of its first pixels to leave to the one before."""
    last = max(side - _WINDOW, 0)
    starts = [*range(0, last, _WINDOW - 2 * _MARGIN), last]
    return [(slice(start, start + _WINDOW), _MARGIN if start else 0) for start in starts]


def _averaged_over_turns(rgb: Bytes) -> Maps:
    turned = [np.rot90(_run(cues(np.rot90(rgb, turns).copy())), -turns, (1, 2)) for turns in range(4)]
    mean: Maps = np.mean(turned, axis=0)
    return mean


@cache
def _layers() -> list[tuple[Maps, Maps]]:
    """Each layer's weights, (3, 3, inputs, outputs), and its constants."""
    with np.load(WEIGHTS) as stored:
        return [
            (stored[f"weights{layer}"].astype(np.float32), stored[f"constants{layer}"].astype(np.float32))
            for layer in range(len(DILATIONS))
        ]


def _run(maps: Maps) -> Maps:
    first, *middle, last = zip(_layers(), DILATIONS, strict=True)
    maps = np.maximum(_convolved(maps, *first), 0)
    for layer in middle:
        maps += np.maximum(_convolved(maps, *layer), 0)
    height, width = maps.shape[:2]
    # The last layer gives both scores for each of the four pixels.
    fours = _convolved(maps, *last).reshape(height, width, 2, 2, 2)
    return fours.transpose(2, 0, 3, 1, 4).reshape(2, 2 * height, 2 * width)


def _convolved(maps: Maps, layer: tuple[Maps, Maps], dilation: int) -> Maps:
    weights, constants = layer
    height, width = maps.shape[:2]
    padded = np.pad(maps, ((dilation, dilation), (dilation, dilation), (0, 0)))
    out = np.tile(constants, (height, width, 1))
    for row, column in np.ndindex(3, 3):
        out += padded[row * dilation :, column * dilation :][:height, :width] @ weights[row, column]
    return out

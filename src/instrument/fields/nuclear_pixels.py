"""Score each 1 µm pixel of a tile for being in a nucleus.

The stains are first estimated for the tile: its tissue is parted into the darker and the paler by haematoxylin. Every
cue is then relative to the paler part's colour and to the contrast between the two, so that neither a weak stain nor
heavy eosin hides the nuclei. A small fitted rule, ``HIDDEN`` and ``OUTPUT``, turns the cues into the score.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrument.fields.compiling import kernel
from instrument.fields.filters import Mask, Plane, blur, dilate, erode
from instrument.fields.planes import OD, Planes

Matrix = NDArray[np.float64]

SCORE = 256
"""The value in a plane of scores of one unit of log odds."""

# The rule, as benchmarks/nuclei/fit_pixels.py fitted it on CoNSeP's training part.
HIDDEN = (
    np.array(
        [
            [159, 71, -111, 1, -57, -65, -22, -38, -14, 44, 28, -31, -73, -62, 39],
            [43, 79, -121, 20, -104, -24, -77, -69, 53, 58, 72, -82, 40, -25, -110],
            [24, -53, -72, 4, -69, -50, -28, -79, 17, -7, -10, -49, -23, -2, -21],
            [-30, 0, -107, -2, 49, 66, -61, -135, -14, -66, 66, -49, 57, 5, 132],
            [3, -27, -130, -3, 116, 91, -17, -11, -26, -79, -52, -7, -151, 112, 107],
            [-23, 26, -20, 28, -63, -35, -87, -111, 42, 203, 24, 55, -29, -40, -69],
            [105, -71, -4, 106, -66, -65, -3, -73, 113, -25, 62, -32, -9, 4, -22],
            [13, 17, -90, -4, -31, 40, -38, -34, 24, -63, -4, 64, -250, 117, 91],
            [-58, -13, -179, 16, 53, 7, 91, 106, -11, 42, 11, 16, -170, -121, 86],
            [48, -87, 26, -9, -7, -16, -7, -96, 84, 53, 42, -52, -35, -11, 27],
            [114, -33, -70, -41, 13, 40, 22, -74, -50, 64, -78, 115, 19, 72, 1],
            [38, 27, -101, -90, -13, -3, 68, -80, -32, 138, -3, 120, 59, -166, -19],
        ]
    )
    / 100
)
"""A row for each hidden unit, which is its weighted sum of the cues, or zero if that is negative."""

OUTPUT = np.array([115, 150, 136, -170, -228, -168, -76, -192, -223, 90, -69, -213, 194]) / 100
"""What each unit adds to the score. The last number is the constant."""

_BLOCK = 512


class Sources(NamedTuple):
    """The planes that the cues are made from. All but the two of eosin are of haematoxylin."""

    fine: Plane
    smooth: Plane
    wide: Plane
    top: Plane
    bottom: Plane
    """With ``top``, the extremes of ``smooth`` within 4 µm."""
    ground: Plane
    """What is left of ``smooth`` without all that is under 9 µm wide."""
    eosin: Plane
    smooth_eosin: Plane
    slope: Plane


_SOURCES = len(Sources._fields)


def sources(planes: Planes) -> tuple[Sources, Matrix]:
    """Return the planes that the cues are made from, and the matrix that makes the cues from them and a 1."""
    fine = planes.at("haematoxylin", 1)
    eosin = planes.at("eosin", 1)
    smooth = blur(fine)
    smooth_eosin = blur(eosin)
    wide = blur(blur(smooth))
    top = dilate(smooth, 4)
    bottom = erode(smooth, 4)
    found = Sources(fine, smooth, wide, top, bottom, dilate(bottom, 4), eosin, smooth_eosin, _slope(smooth))
    return found, _cue_matrix(*_paler_and_darker(smooth, smooth_eosin, planes.tissue))


def pixel_scores(found: Sources, to_cues: Matrix) -> Plane:
    """Return each pixel's log odds of being in a nucleus, times ``SCORE``."""
    return _scores(tuple(found), to_cues, HIDDEN, OUTPUT)


@kernel
def is_stained_as_nucleus(haematoxylin: float, eosin: float, density: float, to_cues: Matrix) -> bool:
    """Tell a nucleus from red cells and collagen, given an object's sums of the two stains and of density.

    Haematoxylin must be a large part of an object's density; less so, the bluer it is than the tile's paler tissue.
    """
    bluer = (to_cues[6, 0] + to_cues[6, 6] * eosin / haematoxylin) / to_cues[0, 0]
    return bool(haematoxylin / density + bluer > 1.12)


@kernel
def peak_heights(depth: Plane, smooth: Plane, wide: Plane, ground: Plane, inside: Mask) -> Plane:
    """Depth inside the outline times the sharpened stain, so that either a neck or a pale seam parts two nuclei."""
    depths = depth.ravel()
    smooths = smooth.ravel()
    wides = wide.ravel()
    grounds = ground.ravel()
    within = inside.ravel()
    out = np.empty(depth.size, np.int32)
    for i in range(depth.size):
        out[i] = depths[i] * (4 * smooths[i] - 3 * wides[i] - (grounds[i] >> 1)) * within[i]
    return out.reshape(depth.shape)


@kernel
def _paler_and_darker(haematoxylin: Plane, eosin: Plane, tissue: Mask) -> tuple[float, float, float, float, float]:
    """The mean haematoxylin and eosin of the paler tissue, those of the darker, and the darker's share.

    The cut starts at the mean, and moves twice to halfway between the two parts (Ridler and Calvard, 1978).
    """
    blues = haematoxylin.ravel()
    pinks = eosin.ravel()
    chosen = tissue.ravel()
    pixels, blue, pink = _sums_above(blues, pinks, chosen, -(2**20))
    cut = blue // max(pixels, 1)
    for _ in range(3):
        dark, dark_blue, dark_pink = _sums_above(blues, pinks, chosen, cut)
        pale_h = (blue - dark_blue) / max(pixels - dark, 1)
        pale_e = (pink - dark_pink) / max(pixels - dark, 1)
        dark_h = dark_blue / dark if dark else pale_h
        dark_e = dark_pink / dark if dark else pale_e
        cut = int((pale_h + dark_h) / 2)
    return pale_h, pale_e, dark_h, dark_e, dark / max(pixels, 1)


@kernel
def _sums_above(blues: Plane, pinks: Plane, chosen: Mask, cut: int) -> tuple[int, int, int]:
    pixels = blue = pink = np.int64(0)
    for i in range(blues.size):
        taken = np.int32(chosen[i] & (blues[i] > np.int32(cut)))
        pixels += taken
        blue += np.int32(blues[i] * taken)
        pink += np.int32(pinks[i] * taken)
    return int(pixels), int(blue), int(pink)


@kernel
def _cue_matrix(pale_h: float, pale_e: float, dark_h: float, dark_e: float, dark_share: float) -> Matrix:
    """A row for each cue, and a column for each of the sources and for a constant."""
    # The constants keep the noise of an even tile, and the hue of a colourless one, from counting.
    contrast = dark_h - pale_h + 0.03 * OD
    depth = math.sqrt(pale_h * pale_h + pale_e * pale_e) + 0.02 * OD
    gain = 1 / contrast
    matrix = np.zeros((_SOURCES + 6, _SOURCES + 1))
    for row in range(6):  # haematoxylin above the paler tissue's
        matrix[row, row] = gain
        matrix[row, _SOURCES] = -pale_h * gain
    for scale in range(2):  # how much bluer than the paler tissue, whose own colour counts as nothing at any depth
        matrix[6 + scale, scale] = pale_e / depth * gain
        matrix[6 + scale, 6 + scale] = -pale_h / depth * gain
    matrix[8, 8] = gain
    # The rest describe the whole tile.
    matrix[9, _SOURCES] = pale_e / depth
    matrix[10, _SOURCES] = 2 * (contrast - 0.2 * OD) / (contrast + 0.2 * OD)
    matrix[11, _SOURCES] = max(pale_h, 0.0) / (max(pale_h, 0.0) + contrast)
    matrix[12, _SOURCES] = dark_share
    matrix[13, _SOURCES] = (dark_h * pale_e - dark_e * pale_h) / depth * gain
    matrix[14, _SOURCES] = 1
    return matrix


@kernel
def _slope(plane: Plane) -> Plane:
    """The size of the change between each pixel's opposite neighbours."""
    height, width = plane.shape
    out = np.empty((height, width), np.int32)
    line = np.empty(width + 2, np.int32)
    for y in range(height):
        above = plane[max(y - 1, 0)]
        below = plane[min(y + 1, height - 1)]
        for x in range(width):
            line[x + 1] = plane[y, x]
        line[0] = line[1]
        line[width + 1] = line[width]
        for x in range(width):
            across = np.float32(np.int32(line[x + 2] - line[x]))
            down = np.float32(np.int32(below[x] - above[x]))
            out[y, x] = np.int32(math.sqrt(across * across + down * down))
    return out


@kernel
def _scores(found: tuple[Plane, ...], to_cues: Matrix, hidden: Matrix, output: Matrix) -> Plane:
    """Apply the rule, a block of pixels at a time. The cues are linear in the sources, so they are never formed."""
    units = hidden.shape[0]
    weights = np.empty((units, _SOURCES + 1), np.float32)
    for unit in range(units):
        for source in range(_SOURCES + 1):
            weight = 0.0
            for cue in range(to_cues.shape[0]):
                weight += hidden[unit, cue] * to_cues[cue, source]
            weights[unit, source] = SCORE * weight
    height, width = found[0].shape
    out = np.empty(height * width, np.int32)
    block = np.zeros((_SOURCES + 1) * _BLOCK, np.float32)
    for start in range(0, out.size, _BLOCK):
        size = min(_BLOCK, out.size - start)
        for source in range(_SOURCES):
            _copy(found[source].ravel()[start : start + size], block[source * _BLOCK :])
        for i in range(_BLOCK):
            block[_SOURCES * _BLOCK + i] = SCORE * output[units]
        for unit in range(units):
            _add_unit(block, weights[unit], np.float32(output[unit]))
        _copy(block[_SOURCES * _BLOCK :][:size], out[start:])
    return out.reshape((height, width))


@kernel
def _copy(source: NDArray[np.number], target: NDArray[np.number]) -> None:
    for i in range(source.size):
        target[i] = source[i]


@kernel
def _add_unit(block: NDArray[np.float32], weights: NDArray[np.float32], gain: np.float32) -> None:
    """Add one hidden unit to the score, which follows the sources in ``block``."""
    # Read once: for all that the compiler knows, writing to the block could change the weights.
    w0, w1, w2, w3, w4, w5, w6, w7, w8, constant = weights
    for i in range(_BLOCK):
        first = w0 * block[i] + w1 * block[_BLOCK + i] + w2 * block[2 * _BLOCK + i]
        second = w3 * block[3 * _BLOCK + i] + w4 * block[4 * _BLOCK + i] + w5 * block[5 * _BLOCK + i]
        third = w6 * block[6 * _BLOCK + i] + w7 * block[7 * _BLOCK + i] + w8 * block[8 * _BLOCK + i]
        block[_SOURCES * _BLOCK + i] += gain * max((first + second) + (third + constant), np.float32(0))

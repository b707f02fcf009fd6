"""Optical density, tissue pixels and CIELab (sRGB, D65), as the gates and the recolourings use them."""

import math

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
Floats = NDArray[np.float64]

TISSUE_DENSITY = 0.12
"""A pixel is tissue when the optical densities of its three channels sum to more than this."""

_TISSUE_PRODUCT = math.ceil(255**3 * 10**-TISSUE_DENSITY)
_LEVELS = np.arange(256) / 255
LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92)
"""The light of each 8-bit level, from 0 to 1."""
_PRIMARIES = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_TO_XYZ = _PRIMARIES / np.array([[0.95047], [1.0], [1.08883]])
_TO_LAB = np.array([[0.0, 116.0, 0.0], [500.0, -500.0, 0.0], [0.0, 200.0, -200.0]])
_BLACK = np.array([16.0, 0.0, 0.0])
_KNEE = 6 / 29


def tissue_mask(rgb: Pixels) -> NDArray[np.bool_]:
    """Which pixels of a (..., 3) array are tissue."""
    # Densities add as transmissions multiply, and a product of whole numbers is the same on every CPU.
    mask: NDArray[np.bool_] = rgb[..., 0].astype(np.int32) * rgb[..., 1] * rgb[..., 2] < _TISSUE_PRODUCT
    return mask


def to_lab(rgb: Pixels) -> Floats:
    """L*, a* and b* of a (..., 3) array."""
    xyz = _TO_XYZ @ LINEAR.take(rgb.reshape(-1, 3).T)
    root = np.cbrt(xyz)
    dark = xyz <= _KNEE**3
    root[dark] = xyz[dark] / (3 * _KNEE**2) + 4 / 29
    lab: Floats = (_TO_LAB @ root - _BLACK[:, None]).T.reshape(rgb.shape)
    return lab


def from_lab(lab: Floats) -> Pixels:
    """The inverse of ``to_lab``. A colour outside sRGB is clipped, channel by channel."""
    root = (lab + _BLACK) @ np.linalg.inv(_TO_LAB).T
    xyz = np.where(root > _KNEE, root**3, (root - 4 / 29) * 3 * _KNEE**2)
    linear = np.clip(xyz @ np.linalg.inv(_TO_XYZ).T, 0, 1)
    return to_bytes(255 * np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear))


def to_bytes(levels: NDArray[np.floating]) -> Pixels:
    """Round to 8 bits."""
    rounded: Pixels = np.rint(np.clip(levels, 0, 255)).astype(np.uint8)
    return rounded

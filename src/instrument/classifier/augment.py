"""Altered copies of a training tile, as another slide of the same tissue might have looked.

Spreads are standard deviations of the logarithm of a factor.
"""

import numpy as np
from PIL import Image, ImageFilter

from instrument.colour import macenko
from instrument.colour.spaces import Pixels, to_bytes
from instrument.fields import MIN_SIDE

CONTRAST_SPREAD = 0.2
DENSITY_SPREAD = 0.25
STAIN_SPREAD = 0.2
HUE_SPREAD = 0.08
MOST_LOG_ZOOM = 0.2
FOCUS = (-0.6, 1.0)
"""The share of a 1 px Gaussian blur that is mixed in. A negative share sharpens."""


def altered(rgb: Pixels, random: np.random.Generator) -> Pixels:
    """The tile with other contrast, scale, focus and staining, each drawn at random."""
    for change in (_contrast, _zoom, _focus, _staining):
        rgb = change(rgb, random)
    return rgb


def _contrast(rgb: Pixels, random: np.random.Generator) -> Pixels:
    """Raise density to a power about its median, so that nuclei stand out more or less. Hues stay."""
    densities = macenko.to_densities(rgb)
    depth = np.maximum(densities @ np.full(3, 1 / 3, np.float32), 0.02)
    pivot = max(float(np.median(depth)), 0.3)  # on mostly glass, the median is not tissue
    power = float(np.exp(random.normal(0, CONTRAST_SPREAD)))
    return macenko.from_densities(densities * ((depth / pivot) ** (power - 1))[..., None])


def _zoom(rgb: Pixels, random: np.random.Generator) -> Pixels:
    """Cells differ in size between patients."""
    factor = max(np.exp(random.uniform(-MOST_LOG_ZOOM, MOST_LOG_ZOOM)), MIN_SIDE / min(rgb.shape[:2]))
    height, width = (round(side * factor) for side in rgb.shape[:2])
    return np.asarray(Image.fromarray(rgb).resize((width, height), Image.Resampling.LANCZOS))


def _focus(rgb: Pixels, random: np.random.Generator) -> Pixels:
    blurred = np.asarray(Image.fromarray(rgb).filter(ImageFilter.GaussianBlur(1.0)), np.float32)
    return to_bytes(random.uniform(*FOCUS) * (blurred - rgb) + rgb)


def _staining(rgb: Pixels, random: np.random.Generator) -> Pixels:
    haematoxylin, eosin = np.exp(random.normal(0, DENSITY_SPREAD) + random.normal(0, STAIN_SPREAD, 2))
    channels = np.exp(random.normal(0, HUE_SPREAD, (3, 1)))
    return macenko.mix_densities(rgb, channels * macenko.stain_scaling(macenko.TYPICAL.vectors, haematoxylin, eosin))

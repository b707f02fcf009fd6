"""Altered copies of a training tile, as the same tissue might look on another slide or in another laboratory.

Spreads are standard deviations of the logarithm of a factor.
"""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from instrument.colour import macenko, recolour
from instrument.colour.restaining import restained
from instrument.colour.spaces import Floats, Pixels, to_bytes
from instrument.fields import MIN_SIDE

MILD_SHARE = 0.2
"""The share of the copies that stay within one laboratory's variety."""
GAPS_SHARE = 0.2
MOST_REDUCTION = 4.5
BLUER_STAINS = np.array([[0.66, 0.72, 0.22], [0.15, 0.93, 0.25]])
"""Densities of haematoxylin and eosin where they are bluest and pinkest. ``macenko.TYPICAL`` is the reddest pair."""

_THIRD_STAIN = np.cross(*macenko.TYPICAL.vectors)
_UNMIXING = np.linalg.inv(np.vstack([macenko.TYPICAL.vectors, _THIRD_STAIN]))
_FILTERS = (Image.Resampling.LANCZOS, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC)


def altered(rgb: Pixels, random: np.random.Generator) -> Pixels:
    """Return the tile as if from another slide of its laboratory or, more often, from another laboratory."""
    if random.random() < MILD_SHARE:
        return _another_slide(rgb, random)
    if random.random() < GAPS_SHARE:
        rgb = _with_gaps(rgb, random)
    return _another_camera(_another_staining(rgb, random), random)


def tinted(rgb: Pixels, random: np.random.Generator, alter: bool) -> Pixels:
    """Return the tile in a violet or an orange rendering. With ``alter``, half of the time it is altered first."""
    if alter and random.random() < 0.5:
        rgb = altered(rgb, random)
    if random.random() < 0.5:
        a, b = random.uniform(20, 65) * random.uniform(0.7, 1.2, 2)
        return recolour.tinted(rgb, a, -b)
    return recolour.tinted(rgb, random.uniform(-10, 15), random.uniform(30, 75))


def stain_swap(stains: Floats, rest: float = 0.0) -> Floats:
    """Return the (3, 3) matrix on densities that gives a tile other stains.

    Args:
        stains: (2, 3): the densities that take the place of one unit of haematoxylin and of eosin.
        rest: The share to keep of the colour that neither stain explains.
    """
    matrix: Floats = (_UNMIXING @ np.vstack([stains, rest * _THIRD_STAIN])).T
    return matrix


def hills(rgb: Pixels, knots: int, random: np.random.Generator) -> NDArray[np.float32]:
    """Return a smooth random plane of the tile's size, through ``knots`` standard normal values along each side."""
    heights = Image.fromarray(random.standard_normal((knots, knots), np.float32))
    return np.asarray(heights.resize((rgb.shape[1], rgb.shape[0]), Image.Resampling.BICUBIC))


def covered(rgb: Pixels, top: Image.Image, cover: NDArray[np.floating]) -> Pixels:
    """Return the tile under another picture. ``cover`` is a plane: 0 or less for none of it, and 1 or more for all."""
    return np.array(Image.composite(top, Image.fromarray(rgb), Image.fromarray(to_bytes(255 * cover))))


def _with_gaps(rgb: Pixels, random: np.random.Generator) -> Pixels:
    """Holes or cracks of bare glass in up to a third of the tile, which leave it the same tissue."""
    heights = hills(rgb, int(random.integers(3, 7)), random)
    if random.random() < 0.5:
        heights = np.abs(heights)  # its valleys are lines
    heights = heights + 0.06 * hills(rgb, 25, random)
    level = np.quantile(heights[::3, ::3], random.uniform(0.03, 0.35))
    glass = Image.new("RGB", heights.shape[::-1], (macenko.WHITE - 2,) * 3)
    return covered(rgb, glass, (level - heights) * 15 + 0.5)


def _another_slide(rgb: Pixels, random: np.random.Generator) -> Pixels:
    """Slightly different contrast, scale, focus and staining."""
    image = Image.fromarray(rgb).resize(_zoomed_size(rgb, 0.2, random), Image.Resampling.LANCZOS)
    # A negative share of the blurred picture sharpens.
    image = Image.blend(image, image.filter(ImageFilter.BoxBlur(1.2)), random.uniform(-0.6, 1.0))
    strengths = random.lognormal(0, 0.25) * random.lognormal(0, 0.2, (2, 1))
    mixing = random.lognormal(0, 0.08, (3, 1)) * stain_swap(strengths * macenko.TYPICAL.vectors, rest=1)
    return restained(np.array(image), mixing, contrast=random.lognormal(0, 0.2))


def _another_staining(rgb: Pixels, random: np.random.Generator) -> Pixels:
    """Stains of other hues and strengths that bleed into each other, more or less contrast, and dim or tinted glass."""
    typical = macenko.TYPICAL.vectors
    stains = typical + random.uniform(-0.2, 1.2, (2, 1)) * (BLUER_STAINS - typical)
    stains *= random.lognormal(0, 0.1, (2, 3))
    stains *= np.exp(random.uniform(np.log(0.4), np.log(1.2))) * random.lognormal(0, 0.25, (2, 1))
    bleeding = np.array([[1, random.uniform(-0.1, 0.3)], [random.uniform(-0.05, 0.3), 1]])
    glass = np.zeros(3)
    if random.random() < 0.6:
        glass += random.uniform(-0.08, 0.3)
    if random.random() < 0.6:
        glass += random.normal(0, 0.07, 3)
    return restained(rgb, stain_swap(bleeding @ stains, rest=random.random()), random.lognormal(0.2, 0.3), glass)


def _another_camera(rgb: Pixels, random: np.random.Generator) -> Pixels:
    """Coarser pixels, perhaps sharpened, noisy or compressed, and then enlarged again as a call would enlarge them."""
    width, height = _zoomed_size(rgb, 0.3, random)
    reduction = max(1, np.exp(random.uniform(-0.2, np.log(MOST_REDUCTION))))
    coarse = (round(width / reduction), round(height / reduction))
    image = Image.fromarray(rgb).resize(coarse, _FILTERS[random.integers(len(_FILTERS))])
    if random.random() < 0.6:
        image = image.filter(ImageFilter.UnsharpMask(random.uniform(0.7, 2), int(random.integers(150)), 0))
    if random.random() < 0.4:
        noise = random.uniform(0, 6) * random.standard_normal((image.height, image.width, 1), np.float32)
        image = Image.fromarray(to_bytes(np.asarray(image) + noise))
    if random.random() < 0.5:
        stored = io.BytesIO()
        image.save(stored, "JPEG", quality=int(random.integers(50, 95)))
        image = Image.open(stored)
    return np.array(image.resize((width, height), Image.Resampling.LANCZOS))


def _zoomed_size(rgb: Pixels, most_log_zoom: float, random: np.random.Generator) -> tuple[int, int]:
    """A new width and height. Cells differ in size between patients, and a stated pixel size is often a little off."""
    height, width, _ = rgb.shape
    factor = max(np.exp(random.uniform(-most_log_zoom, most_log_zoom)), MIN_SIDE / min(height, width))
    return round(width * factor), round(height * factor)

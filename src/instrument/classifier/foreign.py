"""Spoilt copies of a training tile, which teach a model what to abstain on: ink, other stains and wrong colours."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageFilter

from instrument.classifier import augment
from instrument.colour import macenko
from instrument.colour.restaining import restained
from instrument.colour.spaces import Pixels, to_bytes

PALE = 0.25
"""A tile with a lower median density is mostly glass or fat. Only ink changes it enough to be told from a real one."""
_OTHER_ORDERS = ([1, 0, 2], [0, 2, 1], [1, 2, 0], [2, 0, 1])
_COUNTERSTAIN = (0.65, 0.65, 0.4)
_DAB = (0.27, 0.57, 0.78)
"""The brown of immunostains (Ruifrok and Johnston, 2001)."""


def spoilt(rgb: Pixels, random: np.random.Generator) -> Pixels:
    """Return a copy of the tile that no model should classify. ``rgb`` may be an altered copy."""
    spoilers = [_inked, _red_for_blue, _other_stains, _immunostained, _channels_mixed_up, _out_of_focus]
    spoil = spoilers[random.choice(len(spoilers), p=[0.37, 0.21, 0.18, 0.08, 0.11, 0.05])]
    if np.median(macenko.to_densities(rgb[::6, ::6])) < PALE:
        spoil = _inked
    return np.ascontiguousarray(spoil(rgb, random))


def _red_for_blue(rgb: Pixels, random: np.random.Generator) -> Pixels:
    """What comes of saving OpenCV's order of channels as RGB."""
    return rgb[..., ::-1]


def _channels_mixed_up(rgb: Pixels, random: np.random.Generator) -> Pixels:
    return rgb[..., _OTHER_ORDERS[random.integers(len(_OTHER_ORDERS))]]


def _other_stains(rgb: Pixels, random: np.random.Generator) -> Pixels:
    """Eosin absorbs green most. Put in its place a brown, yellow, green or blue stain, which does not."""
    stain = random.uniform(0.1, 1, 3)
    stain[1] = random.uniform(0.1, 1) * max(stain[0], stain[2])
    stain /= np.linalg.norm(stain)
    nuclear = _COUNTERSTAIN if random.random() < 0.6 else stain
    stains = np.array([nuclear, stain]) * random.uniform(0.35, 1.1, (2, 1))
    return restained(rgb, augment.stain_swap(stains))


def _immunostained(rgb: Pixels, random: np.random.Generator) -> Pixels:
    """Blue nuclei on a faint ground, and a patch in which the cytoplasm, and perhaps the nuclei too, are brown."""
    blue = _COUNTERSTAIN * random.lognormal(0, 0.12, 3) * random.uniform(0.3, 0.9)
    brown = _DAB * random.lognormal(0, 0.12, 3)
    negative = np.array([blue, brown * random.uniform(0.05, 0.25)])
    positive = np.array([blue, brown * random.uniform(0.3, 1.1)])
    if random.random() < 0.5:
        positive[0] = brown * random.uniform(0.4, 1)
    patch = Image.fromarray(restained(rgb, augment.stain_swap(positive)))
    return augment.covered(restained(rgb, augment.stain_swap(negative)), patch, _blot(rgb, random))


def _out_of_focus(rgb: Pixels, random: np.random.Generator) -> Pixels:
    return np.array(Image.fromarray(rgb).filter(ImageFilter.GaussianBlur(random.uniform(4, 10))))


def _inked(rgb: Pixels, random: np.random.Generator) -> Pixels:
    """Black, blue, green or any ink, clear or opaque, over a third of the tile or more."""
    colour = random.random(3) * random.uniform(20, 220)
    if random.random() < 0.3:
        colour[:] = random.uniform(0, 50)
    elif random.random() < 0.8:
        colour[0] = colour.min()
    cover = _blot(rgb, random) * random.uniform(0.7, 1)
    ink = Image.new("RGB", cover.shape[::-1], tuple(to_bytes(colour).tolist()))
    if random.random() < 0.5:
        ink = ImageChops.multiply(ink, Image.fromarray(rgb))
    return augment.covered(rgb, ink, cover)


def _blot(rgb: Pixels, random: np.random.Generator) -> NDArray[np.floating]:
    """(height, width), from 0 to 1: a smooth shape with a soft edge, or the whole tile."""
    height, width, _ = rgb.shape
    if random.random() < 0.25:
        return np.ones((height, width))
    heights = augment.hills(rgb, int(random.integers(2, 5)), random)
    above = (heights - np.quantile(heights[::3, ::3], random.uniform(0, 0.7))) / heights.std()
    cover: NDArray[np.floating] = np.clip(above * random.uniform(3, 20) + 0.5, 0, 1)
    return cover

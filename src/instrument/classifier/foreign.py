"""Spoilt copies of a training tile, which teach a model what to abstain on: ink, other stains and wrong colours."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from instrument.classifier import augment
from instrument.colour import macenko
from instrument.colour.spaces import Pixels, to_bytes

PALE = 0.25
"""A tile with a lower median density is mostly glass or fat. Only ink changes it enough to be told from a real one."""
_OTHER_ORDERS = ([1, 0, 2], [0, 2, 1], [1, 2, 0], [2, 0, 1])
_COUNTERSTAIN = (0.65, 0.65, 0.4)


def spoilt(rgb: Pixels, random: np.random.Generator) -> Pixels:
    """Return a copy of the tile that no model should classify. Half of them are of an altered copy."""
    spoilers = [_inked, _red_for_blue, _other_stains, _channels_mixed_up, _out_of_focus]
    spoil = spoilers[random.choice(len(spoilers), p=[0.4, 0.2, 0.22, 0.12, 0.06])]
    if np.median(macenko.to_densities(rgb[::3, ::3])) < PALE:
        spoil = _inked
    if random.random() < 0.5:
        rgb = augment.altered(rgb, random)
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
    return macenko.from_densities(augment.with_stains(rgb, stains))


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
    ink = colour / 255 * rgb if random.random() < 0.5 else colour
    return to_bytes(rgb + cover * (ink - rgb))


def _blot(rgb: Pixels, random: np.random.Generator) -> NDArray[np.floating]:
    """(height, width, 1), from 0 to 1: a smooth shape with a soft edge, or the whole tile."""
    height, width, _ = rgb.shape
    if random.random() < 0.25:
        return np.ones((height, width, 1))
    heights = augment.hills(rgb, int(random.integers(2, 5)), random)
    above = (heights - np.quantile(heights[::3, ::3], random.uniform(0, 0.7))) / heights.std()
    cover: NDArray[np.floating] = np.clip(above * random.uniform(3, 20) + 0.5, 0, 1)[..., None]
    return cover

"""The six kinds of change, each at several grades. Plain functions on (H, W, 3) uint8 arrays."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from instrument.colour.macenko import mix_densities, scale_stains
from instrument.colour.spaces import Pixels, from_lab, to_bytes, to_lab
from instrument.fields import MIN_SIDE


@dataclass(frozen=True)
class Change:
    """One kind of change, such as blur, and the grades at which it is applied."""

    name: str
    meaning: str
    grades: tuple[float, ...]
    label: str
    """The format string that shows a grade."""
    apply: Callable[[Pixels, float, float], Pixels]
    """Takes a tile, a grade and the micrometres per pixel, and returns the changed tile."""


def _density(rgb: Pixels, factor: float, _: float) -> Pixels:
    return mix_densities(rgb, factor * np.eye(3))


def _balance(rgb: Pixels, factor: float, _: float) -> Pixels:
    return scale_stains(rgb, eosin=factor)


def _hue(rgb: Pixels, degrees: float, _: float) -> Pixels:
    cos = np.cos(np.radians(degrees))
    sin = np.sin(np.radians(degrees))
    return from_lab(to_lab(rgb) @ np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]]))


def _blur(rgb: Pixels, sigma: float, mpp: float) -> Pixels:
    return to_bytes(ndimage.gaussian_filter(rgb, sigma / mpp, output=np.float32, axes=(0, 1)))


def _jpeg(rgb: Pixels, quality: float, _: float) -> Pixels:
    stream = io.BytesIO()
    Image.fromarray(rgb).save(stream, "JPEG", quality=int(quality))
    return np.array(Image.open(stream))


def _scale(rgb: Pixels, factor: float, _: float) -> Pixels:
    height, width = (round(side * factor) for side in rgb.shape[:2])
    scaled = np.array(Image.fromarray(rgb).resize((width, height), Image.Resampling.LANCZOS))
    # The smallest tiles would shrink below what can be measured.
    return np.pad(scaled, ((0, max(0, MIN_SIDE - height)), (0, max(0, MIN_SIDE - width)), (0, 0)), "symmetric")


CHANGES = (
    Change("density", "Every optical density multiplied", (0.5, 0.7, 0.85, 1.2, 1.5, 2), "×{:g}", _density),
    Change("balance", "Eosin multiplied, haematoxylin kept", (0.5, 0.7, 0.85, 1.2, 1.5, 2), "×{:g}", _balance),
    Change("hue", "Hue turned towards blue (−) or orange (+)", (-30, -15, -5, 5, 15, 30), "{:+g}°", _hue),
    Change("blur", "Gaussian blur, by its σ", (0.25, 0.5, 1, 2), "{:g} µm", _blur),
    Change("jpeg", "Saved as JPEG, by quality", (90, 70, 50, 30, 10), "q{:g}", _jpeg),
    Change("scale", "Resized, as if the pixel size were wrong", (0.5, 0.7, 0.9, 1.1, 1.4, 2), "×{:g}", _scale),
)

"""Tiles drawn from formulae, whose measurements are known. Lengths are in µm."""

import numpy as np
from scipy import ndimage

from instrument import fields

GLASS, PINK, PURPLE, BLOOD = (244, 243, 245), (225, 150, 195), (75, 45, 125), (160, 40, 30)


class Canvas:
    def __init__(self, side=112, colour=PINK, mpp=0.5):
        pixels = round(side / mpp)
        self.mpp = mpp
        self.y, self.x = (np.indices((pixels, pixels)) + 0.5) * mpp
        self.pixels = np.full((pixels, pixels, 3), colour, float)

    def paint(self, depth, colour):
        """Fill where `depth`, the distance inside a shape, is positive, with an edge one pixel wide."""
        cover = np.clip(depth / self.mpp + 0.5, 0, 1)[..., None]
        self.pixels += cover * (np.array(colour) - self.pixels)
        return self

    def discs(self, centres, radius, colour=PURPLE):
        return self.ovals(centres, radius, radius, [0] * len(centres), colour)

    def ovals(self, centres, long, short, degrees, colour=PURPLE):
        for (y, x), angle in zip(centres, np.radians(degrees), strict=True):
            along = (self.x - x) * np.cos(angle) + (self.y - y) * np.sin(angle)
            across = (self.y - y) * np.cos(angle) - (self.x - x) * np.sin(angle)
            self.paint(short * (1 - np.hypot(along / long, across / short)), colour)
        return self

    def waves(self, position, period, colour=(190, 80, 140)):
        self.pixels += (0.5 + 0.5 * np.sin(2 * np.pi * position / period))[..., None] * (colour - self.pixels)
        return self

    def stripes(self, degrees, period=6):
        return self.waves(self.x * np.cos(np.radians(degrees)) + self.y * np.sin(np.radians(degrees)), period)

    @property
    def rgb(self):
        return np.rint(self.pixels).astype(np.uint8)

    def measured(self):
        return measured(self.rgb, self.mpp)


def measured(rgb, mpp=0.5):
    return dict(zip(fields.NAMES, fields.compute(rgb, mpp).tolist(), strict=True))


def lattice(rows, columns, pitch, start=10.3):
    return [(start + pitch * row, start + pitch * column) for row in range(rows) for column in range(columns)]


def scrambled(shape, seed=0):
    """Uniform bytes from integer arithmetic alone, so that no release of numpy can change them."""
    state = np.arange(np.prod(shape), dtype=np.uint64) + np.uint64(seed << 32)
    for _ in range(3):
        state = (state ^ (state >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return (state >> np.uint64(56)).astype(np.uint8).reshape(shape)


def tissue(height, width, seed=0):
    """Something of everything, in whole numbers: grain, fibres, nuclei, a lined lumen, blood and fat."""
    y, x = np.indices((height, width))
    rgb = np.full((height, width, 3), PINK) - 9 * np.abs((x + y // 2 + y * y // 150) % 12 - 6)[..., None]
    for cy, cx, a, b, tint in scrambled((height * width // 500, 5), seed).astype(int):
        dy, dx, a, b = y - cy * height // 256, x - cx * width // 256, 4 + a % 9, 4 + b % 4
        rgb[((dx + dy // 3) * b) ** 2 + (dy * a) ** 2 < (a * b) ** 2] = np.add(PURPLE, tint // 8)
    from_lumen = (y - height // 3) ** 2 + 2 * (x - width // 3) ** 2
    rgb[from_lumen < 1100], rgb[from_lumen < 500] = PURPLE, GLASS
    rgb[(y - height + 20) ** 2 + (x - 20) ** 2 < 150 + 20 * seed] = BLOOD
    fat = x > width - 50
    rgb[fat], rgb[fat & (y % (40 + seed) < 4)] = GLASS, PINK
    grain = ndimage.correlate(scrambled((height, width, 3), seed + 1).astype(int), np.ones((2, 2, 1), int))
    return np.clip(rgb + grain // 64 - 8, 0, 255).astype(np.uint8)

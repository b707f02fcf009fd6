"""The battery's tiles, and its tolerance."""

import numpy as np

from instrument.fields import NAMES
from support.drawing import BLOOD, GLASS, PINK, PURPLE, Canvas, lattice, scrambled, tissue


def differing(row, expected):
    """The names of the fields that differ by more than the manual allows between processors or turns of a tile."""
    same = np.isclose(row, expected, rtol=1e-9, atol=1e-9)
    return [name for name, agrees in zip(NAMES, same, strict=True) if not agrees]


def awkward_tiles():
    """(name, pixels, mpp): flat, noisy, full of ties, and at the ends of the ranges of size and scale."""
    colours = {"white": 255, "black": 0, "glass": GLASS, "pink": PINK, "purple": PURPLE, "blood": BLOOD}
    colours |= {"green": (0, 255, 0), "blue": (0, 0, 255)}
    tiles = [(name, np.full((64, 70, 3), colour, np.uint8), 0.5) for name, colour in colours.items()]
    speck = np.full((65, 65, 3), 255, np.uint8)
    speck[:2, :2] = 0
    y, x, _ = np.indices((96, 101, 3))
    tiles += [
        ("speck", speck, 0.5),
        ("pinhole", 255 - speck, 0.5),
        ("noise", scrambled((97, 128, 3)), 0.5),
        ("saturated blocks", (scrambled((14, 12, 3)) // 128 * 255).repeat(7, axis=0).repeat(8, axis=1), 0.5),
        ("chequers", ((x + y) % 2 * 255).astype(np.uint8), 0.5),
        ("coarse chequers", ((x // 8 + y // 8) % 2 * 255).astype(np.uint8), 0.5),
        ("ramp", (2 * x).astype(np.uint8), 0.5),
        ("stripes", Canvas(48).stripes(45).rgb, 0.5),
        ("one nucleus", Canvas(32).discs([(16, 16)], 4).rgb, 0.5),
        ("touching nuclei", Canvas(50).discs(lattice(5, 5, 8, 9), 4).rgb, 0.5),
        ("ring", Canvas(60, GLASS).discs([(30, 30)], 20).discs([(30, 30)], 14, GLASS).rgb, 0.5),
        ("strip", tissue(64, 700), 0.5),
    ]
    sizes = [(64, 64, 0.1), (64, 333, 0.1), (67, 71, 0.13), (65, 66, 0.25), (131, 150, 0.44), (149, 150, 0.55)]
    sizes += [(75, 64, 0.8), (64, 65, 2)]
    return tiles + [(f"{h} by {w} at {mpp}", tissue(h, w), mpp) for h, w, mpp in sizes]

"""Examples for fitting the nuclear segmentation: CoNSeP's training patches, altered to look like other laboratories'.

Each is 128 px at 0.5 µm, with its numbered nuclei at 0.25 µm. CoNSeP's nuclei are small and mostly pale, so copies are
enlarged and restained, and some drawn tiles add solid nuclei of every size, red cells and empty ground.
"""

import io
import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

SHARED = Path(os.environ.get("LEDGER_SHARED", Path(__file__).resolve().parents[3] / "shared"))
CONSEP = SHARED / "tiles" / "consep"
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
SIDE = 128


def patches(part):
    """Yield the field's number, the pixels and the numbered nuclei of each patch of ``train`` or ``test``."""
    for path in sorted(CONSEP.glob(f"images/{part}_*")):
        nuclei = np.array(Image.open(CONSEP / "instances" / f"{path.stem}.png"))
        yield int(path.stem.split("_")[1]), np.array(Image.open(path).convert("RGB")), nuclei


def cores(nuclei):
    """Mark what is at least 0.75 µm inside one nucleus."""
    return (nuclei > 0) & (ndimage.maximum_filter(nuclei, 7) == ndimage.minimum_filter(nuclei, 7))


def restained(rgb, random):
    """Change the amount and the hue of each stain, the glass's tint, the focus and the compression."""
    amounts = -np.log10((rgb + 1.0) / 256) @ np.linalg.inv(STAINS)
    haematoxylin = np.maximum(amounts[..., 0], 0)
    darkest = np.percentile(haematoxylin, 98) + 0.05
    amounts[..., 0] = darkest * (haematoxylin / darkest) ** random.uniform(0.7, 1.4)
    amounts[..., 1] += random.uniform(-0.1, 0.25) * amounts[..., 0]
    amounts *= np.exp(random.uniform([-0.5, -0.7, -0.5], [0.5, 1.2, 0.3]) + random.uniform(-0.45, 0.6))
    stains = random.uniform([[0.55, 0.6, 0.15], [0, 0.9, 0.05]], [[0.75, 0.85, 0.6], [0.4, 1, 0.8]])
    density = amounts @ np.vstack([stains, STAINS[2]]) + random.uniform(-0.02, 0.05, 3)
    flare = random.uniform(0, 20)
    light = flare + (255 - flare) * 10**-density + random.normal(0, random.uniform(0, 2), (*rgb.shape[:2], 1))
    image = Image.fromarray(np.clip(light, 0, 255).astype(np.uint8))
    if random.random() < 0.35:
        image = image.filter(ImageFilter.GaussianBlur(random.uniform(0.4, 1.8)))
    if random.random() < 0.3:
        saved = io.BytesIO()
        image.save(saved, "JPEG", quality=int(random.integers(60, 95)))
        image = Image.open(saved)
    return np.array(image)


def altered(rgb, nuclei, random):
    """Return a patch enlarged up to 1.6 times, and usually restained."""
    side = int(SIDE * random.uniform(1, 1.6))
    y, x = random.integers(0, side - SIDE + 1, 2)
    rgb = np.array(Image.fromarray(rgb).resize((side, side), Image.BICUBIC))[y : y + SIDE, x : x + SIDE].copy()
    nuclei = np.array(Image.fromarray(nuclei).resize((2 * side, 2 * side), Image.NEAREST))
    nuclei = nuclei[2 * y : 2 * (y + SIDE), 2 * x : 2 * (x + SIDE)]
    return restained(rgb, random) if random.random() < 0.85 else rgb, nuclei


def drawn(random):
    """Return ovals on an even ground: nuclei, red cells and holes, or nothing."""
    y, x = np.ogrid[0:64:0.25, 0:64:0.25]
    glass = np.array([244.0, 243, 245])
    ground = [(225, 150, 195), (225, 150, 195), (170, 125, 180), glass][random.integers(4)]
    pixels = np.full((2 * SIDE, 2 * SIDE, 3), ground, float)
    nuclei = np.zeros(pixels.shape[:2], np.uint16)
    usual = random.uniform(2.2, 6.5)
    kinds = random.dirichlet([2, 0.3, 0.3])
    last = np.zeros(2)
    most = random.choice([0, 300, 700, 4000], p=[0.1, 0.35, 0.35, 0.2])
    for number in range(1, int(random.uniform(0.2, 1) * most / usual**2)):
        long = usual * random.uniform(0.8, 1.3)
        short = max(long * min(random.uniform(0.35, 1.4), 1), 1.5)
        middle_y, middle_x, angle = random.uniform(0, [64, 64, np.pi])
        if number > 1 and random.random() < 0.4:  # touching the last one
            middle_y, middle_x = last + 1.9 * usual * np.array([np.sin(number), np.cos(number)])
        last = np.array([middle_y, middle_x])
        rows, columns = (slice(*np.clip([4 * at - 36, 4 * at + 36], 0, 256).astype(int)) for at in last)
        along = (x[:, columns] - middle_x) * np.cos(angle) + (y[rows] - middle_y) * np.sin(angle)
        across = (y[rows] - middle_y) * np.cos(angle) - (x[:, columns] - middle_x) * np.sin(angle)
        inside = (along / long) ** 2 + (across / short) ** 2 < 1
        if np.count_nonzero(nuclei[rows, columns][inside]) < 0.05 * inside.sum():
            kind = random.choice(3, p=kinds)
            pixels[rows, columns][inside] = [np.add((75, 45, 125), random.uniform(-12, 20)), (170, 45, 40), glass][kind]
            nuclei[rows, columns][inside] = number if kind == 0 else 0
    pixels = pixels.reshape(SIDE, 2, SIDE, 2, 3).mean((1, 3)) + random.normal(0, random.uniform(0, 5), (SIDE, SIDE, 3))
    rgb = np.clip(pixels, 0, 255).astype(np.uint8)
    return restained(rgb, random) if random.random() < 0.5 else rgb, nuclei


def examples(copies, seed=0):
    """Yield the field's number, pixels and nuclei of altered training patches, and of drawn tiles, numbered -1."""
    random = np.random.default_rng(seed)
    for field, rgb, nuclei in patches("train"):
        # Ink would teach that what is very dark is no nucleus, and a thick section's lymphocytes are as dark.
        if np.mean((rgb.max(axis=2) < 80) & (nuclei == 0)) > 0.02:
            continue
        for _ in range(copies * (2 if np.mean(nuclei > 0) > 0.3 else 1)):
            yield field, *altered(rgb, nuclei, random)
            if random.random() < 0.15:
                yield -1, *drawn(random)

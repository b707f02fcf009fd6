"""Small drawn tiles for the classifier's tests."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

from instrument.examples import synthetic

GROUPS = r"slide-(\d+)"
CLASSES = tuple(sorted(synthetic.CLASSES[:3]))
SIZE = 64
GLASS = np.full((SIZE, SIZE, 3), (243, 241, 244), np.uint8)


def write_tiles(folder, slides=(1, 2, 3), per_class=4, classes=CLASSES):
    synthetic.write_tiles(folder, slides, per_class, classes=classes, size=SIZE)
    return Path(folder)


def tile(label=CLASSES[0], seed=0, size=SIZE):
    """A tile of a slide that no model here was fitted on."""
    return synthetic.draw_tile(label, seed, slide=9, size=size)


def save(rgb, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rgb).save(path)
    return Path(path)


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))

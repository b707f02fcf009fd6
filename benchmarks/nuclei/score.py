"""Score the ways of finding nuclei on CoNSeP's test part, which nothing was fitted or chosen on.

Dice is the mean over patches with any nucleus. A nucleus is matched if its IoU with an annotated one is over a half,
and F1 is over all nuclei. The panel's 1 µm outlines are enlarged to the annotations' 0.25 µm.
"""

import numpy as np
from examples import patches
from scipy import ndimage
from skimage import color, feature, filters, segmentation

from instrument.fields.grid import on_working_grid
from instrument.fields.planes import Planes
from instrument.fields.segmentation import find_nuclei
from instrument.nuclei.outlining import numbered_nuclei


def otsu(rgb):
    smooth = ndimage.gaussian_filter(color.rgb2hed(rgb)[..., 0], 2)
    mask = smooth > filters.threshold_otsu(smooth)
    distance = ndimage.distance_transform_edt(mask)
    markers = np.zeros(mask.shape, int)
    for number, peak in enumerate(feature.peak_local_max(distance, 8, exclude_border=False), 1):
        markers[tuple(peak)] = number
    return segmentation.watershed(-distance, markers, mask=mask)


def panel(rgb, retired=False):
    planes = Planes(*on_working_grid(rgb, 0.25))
    return find_nuclei(planes.for_retired_fields() if retired else planes).labels.repeat(4, 0).repeat(4, 1)


METHODS = {
    "instrument nuclei": lambda rgb: numbered_nuclei(rgb, 0.25),
    "the panel": panel,
    "the retired fields": lambda rgb: panel(rgb, retired=True),
    "Otsu and a watershed": otsu,
}


def compared(truth, found):
    """Return the Dice, and the numbers of matched, annotated and found nuclei."""
    width = found.max() + 1
    pairs = truth.astype(int) * width + found
    overlap = np.bincount(pairs.ravel(), minlength=(int(truth.max()) + 1) * width).reshape(-1, width)
    true_areas = overlap.sum(1)[1:]
    found_areas = overlap.sum(0)[1:]
    both = overlap[1:, 1:]
    matched = np.count_nonzero(3 * both > true_areas[:, None] + found_areas)
    dice = 2 * both.sum() / (true_areas.sum() + found_areas.sum())
    return dice, matched, np.count_nonzero(true_areas), np.count_nonzero(found_areas)


def main():
    tested = [(rgb, truth) for _, rgb, truth in patches("test") if truth.any()]
    for name, method in METHODS.items():
        dice, matched, annotated, found = np.mean([compared(truth, method(rgb)) for rgb, truth in tested], axis=0)
        f1 = 2 * matched / (annotated + found)
        print(f"{name:22} Dice {dice:.3f}, F1 {f1:.3f}, found {found / annotated:.0%} as many, {len(tested)} patches")


if __name__ == "__main__":
    main()

"""From pixels to numbered nuclei: threshold the network's score, and share it among the cores by a watershed."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import measure, morphology, segmentation, transform

from instrument.fields.filters import Bytes, Plane
from instrument.fields.grid import on_working_grid
from instrument.nuclei import network
from instrument.nuclei.network import Maps

LEAST_SCORE = -0.5
"""A pixel is nuclear above these log odds, which are a chance of 38%."""
LEAST_PEAK = 0.3
"""A nucleus has at least one pixel above these log odds."""
LEAST_DIP = 0.05
"""Two nuclei are parted where the chance of a core dips by this much between them."""
LEAST_AREA = 4.0
LARGEST_HOLE = 20.0
"""With ``LEAST_AREA``, in µm²."""


def numbered_nuclei(rgb: Bytes, mpp: float) -> Plane:
    """Segment an image.

    Args:
        rgb: A (height, width, 3) uint8 array.
        mpp: Micrometres per pixel.

    Returns:
        A (height, width) array: 0 outside nuclei, and 1, 2 and so on in them. Each is one connected piece.

    Raises:
        InputError: If the array is no RGB image, or its size or pixel size is outside the limits.
    """
    working, working_mpp = on_working_grid(rgb, mpp)
    score, core = network.scores(working)
    return outlined(score, core, working_mpp, rgb.shape[:2], mpp)


def outlined(score: Maps, core: Maps, working_mpp: float, shape: tuple[int, ...], mpp: float) -> Plane:
    """Number the nuclei from the network's two scores, in an image of ``shape`` with pixels of ``mpp`` µm."""
    inside = _nuclear(score, working_mpp)
    labels = _parted(inside, ndimage.gaussian_filter(1 / (1 + np.exp(-np.clip(core, -20, 20))), 0.7))
    labels[~np.isin(labels, labels[score > LEAST_PEAK])] = 0
    if labels.shape != shape:
        # The outline comes from the enlarged score, so that it is as smooth as the image's own pixels allow.
        inside = _nuclear(transform.resize(score, shape, order=1, mode="edge"), mpp)
        labels = inside * transform.resize(segmentation.expand_labels(labels), shape, order=0, anti_aliasing=False)
    pieces = measure.label(labels, connectivity=1)
    pieces[np.bincount(pieces.ravel())[pieces] * mpp**2 < LEAST_AREA] = 0
    numbered: Plane = segmentation.relabel_sequential(pieces)[0].astype(np.int32)
    return numbered


def _nuclear(score: Maps, mpp: float) -> NDArray[np.bool_]:
    filled: NDArray[np.bool_] = morphology.remove_small_holes(score > LEAST_SCORE, max_size=int(LARGEST_HOLE / mpp**2))
    return filled


def _parted(inside: NDArray[np.bool_], chance: Maps) -> Plane:
    """Give each distinct peak of ``chance`` its share of ``inside``. Every separate piece has at least one."""
    height = np.where(inside, chance + 1, 0)
    peaks = morphology.local_maxima(morphology.reconstruction(height - LEAST_DIP, height)) & inside
    labels: Plane = segmentation.watershed(-height, measure.label(peaks), mask=inside)
    return labels

"""The one form in which the product takes an image's pixels."""

import numpy as np

from ledger.errors import InputError


def check_rgb(rgb: object) -> None:
    """Raise InputError unless ``rgb`` is a (height, width, 3) uint8 array with at least one pixel."""
    if not isinstance(rgb, np.ndarray) or rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
        given = f"{rgb.shape} of {rgb.dtype}" if isinstance(rgb, np.ndarray) else type(rgb).__name__
        raise InputError(
            f"an image must be a (height, width, 3) uint8 array of RGB, not {given}. Read it with ledger.read_image."
        )

"""Constants about pixel sizes. The commands' help shows them, so this module must not import NumPy."""

DEFAULT_MPP = 0.5
"""Micrometres per pixel, where nothing says otherwise: a slide scanned at 20×."""
SAME_SCALE = 0.02
"""Pixel sizes that differ by at most this share are not resampled, since interpolation would blur the image."""

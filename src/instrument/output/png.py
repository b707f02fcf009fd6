"""Encode pixels as PNG. This is apart from ``figures`` so that workers need not import matplotlib."""

import io

from PIL import Image

from instrument.colour.spaces import Pixels


def png_of(rgb: Pixels, compression: int) -> bytes:
    """Return an image as the bytes of a PNG file, at a zlib ``compression`` level from 0 to 9."""
    png = io.BytesIO()
    Image.fromarray(rgb).save(png, "PNG", compress_level=compression)
    return png.getvalue()

"""Encode pixels as PNG. This is apart from ``figures`` so that workers need not import matplotlib."""

import io

from PIL import Image

from instrument.colour.spaces import Pixels


def png_of(rgb: Pixels, compression: int) -> bytes:
    png = io.BytesIO()
    Image.fromarray(rgb).save(png, "PNG", compress_level=compression)
    return png.getvalue()

"""TIFF files whose first page decodes without an error, but not to the picture that the file holds."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

_PAGES_SEARCHED = 16
_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)
_APERIO_YCBCR = 33003
_ADOBE_YCBCR = 1


def misreading(tiff: TiffFile) -> str | None:
    """Say why the first page, as it is decoded, is not the file's picture.

    Args:
        tiff: An open file.

    Returns:
        The reason and the way out, worded to follow the file's name, or None if the page can be trusted.
    """
    page = tiff.pages.first
    others = [*tiff.pages[1:_PAGES_SEARCHED], *(page.pages[:_PAGES_SEARCHED] if page.pages else ())]
    area = page.imagewidth * page.imagelength
    if any(other.aspage().imagewidth * other.aspage().imagelength > area for other in others):
        return "has a thumbnail as its first page: save the full picture alone, as PNG"
    is_stack = tiff.is_imagej and (tiff.imagej_metadata or {}).get("images", 1) > 1
    if is_stack or any(other.shape == page.shape and not other.aspage().is_reduced for other in others):
        return "holds several pictures, as a stack does: save each as a file of its own"
    if not all(page.databytecounts):
        return "has parts with no pixels stored, which would be read as black: save it as PNG"
    if page.compression == _APERIO_YCBCR:
        return "has Aperio's compression 33003, whose YCbCr colours would be taken for RGB: save it as RGB PNG"
    if page.compression in _JPEG_COMPRESSIONS and _jpeg_stays_ycbcr(tiff, page):
        return "holds JPEG data whose YCbCr colours would be taken for RGB: save it as RGB PNG"
    return None


def _jpeg_stays_ycbcr(tiff: TiffFile, page: TiffPage) -> bool:
    from PIL.JpegImagePlugin import JpegImageFile
    from tifffile import PHOTOMETRIC, PLANARCONFIG

    is_interleaved = page.planarconfig == PLANARCONFIG.CONTIG
    if page.photometric == PHOTOMETRIC.YCBCR:  # the decoder converts only three interleaved channels
        return not is_interleaved or bool(page.extrasamples)
    if page.photometric != PHOTOMETRIC.RGB or page.is_jfif or not is_interleaved:
        return False
    # The tag says RGB, and the decoder believes it. Some converters write that tag over YCbCr data.
    tiff.filehandle.seek(page.dataoffsets[0])
    try:
        jpeg = JpegImageFile(io.BytesIO(tiff.filehandle.read(page.databytecounts[0])))
    except SyntaxError:  # the header is stored apart, or is of a kind that Pillow does not parse
        return False
    is_subsampled = len({(across, down) for _, across, down, _ in jpeg.layer}) > 1
    return is_subsampled or jpeg.info.get("adobe_transform") == _ADOBE_YCBCR

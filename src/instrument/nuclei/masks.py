"""Write the nuclei of an image, or of each image in a folder, as a numbered mask or as GeoJSON."""

import io
import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from instrument.fields.filters import Plane
from instrument.nuclei.outlining import numbered_nuclei
from instrument.output.destinations import check_destinations, folder_of_images
from instrument.slides.outlines import polygons
from instrument.tiles.batch import over_all
from instrument.tiles.folders import find_tiles, png_names
from instrument.tiles.pixel_size import pixel_size_or
from instrument.tiles.scale import DEFAULT_MPP
from instrument.tiles.tile import Tile, open_tile
from ledger import toolkit
from ledger.errors import InputError, UsageError

_MOST_IN_A_PNG = 2**16 - 1


@dataclass(frozen=True)
class Outlined:
    """What ``outline_nuclei`` found.

    Attributes:
        nuclei: The number of nuclei in each image, by its name.
        mpp: The pixel size that was used, in µm.
        notes: What was skipped.
    """

    nuclei: dict[str, int]
    mpp: float
    notes: list[str]


def outline_nuclei(
    source: str | Path, output: str | Path, mpp: float | None = None, *, jobs: int | None = None
) -> Outlined:
    """Outline each nucleus of an H&E image, or of every image in a folder.

    Args:
        source: An image file, or a folder of images at any depth.
        output: For one image, a ``.png`` or a ``.geojson`` file. For a folder, a new or empty folder, which gets a PNG
            with each image's stem. A PNG is 16-bit and of the image's size: 0 outside nuclei, and 1, 2 and so on in
            them. GeoJSON has a polygon for each nucleus, in the image's pixels.
        mpp: Micrometres per pixel. By default as recorded, or else 0.5.
        jobs: How many processes work on a folder. By default, one for each core.

    Returns:
        The number of nuclei in each image, and the pixel size that was used.

    Raises:
        UsageError: If ``output`` is of the wrong kind, lies inside ``source`` or would replace a user's file.
        InputError: If an image cannot be used. No mask is then written.
        RefusedError: If an image is sealed, and this is not a look.
    """
    source = Path(source)
    output = Path(output)
    images = find_tiles(source)
    _check_output(source, output)
    mpp = pixel_size_or(DEFAULT_MPP, images, mpp)
    if source.is_file():
        labels = numbered_nuclei(open_tile(source).rgb, mpp)
        toolkit.write(output, _geojson(labels, mpp) if output.suffix.lower() == ".geojson" else _png(labels))
        return Outlined({source.name: int(labels.max())}, mpp, images.notes)
    names = [sample.name for sample in images.samples]
    numbers: list[int] = []
    mask_names = png_names(names)
    with folder_of_images(output) as write:
        for png, number in over_all(partial(_mask, mpp), images.samples, "Outlining", jobs, cache=False):
            write(mask_names[len(numbers)], png)
            numbers.append(number)
    return Outlined(dict(zip(names, numbers, strict=True)), mpp, images.notes)


def _check_output(source: Path, output: Path) -> None:
    if source.is_file():
        check_destinations([output], [source], (".png", ".geojson"))
    elif output.suffix.lower() in (".png", ".geojson"):
        raise UsageError(f"{source} is a folder, so each image gets its own PNG mask. Give -o a new folder.")
    elif toolkit.is_inside(output, source):
        raise UsageError(f"{output} would lie among the tiles of {source}. Give -o a folder outside it.")


def _mask(mpp: float, tile: Tile) -> tuple[bytes, int]:
    labels = numbered_nuclei(tile.rgb, mpp)
    return _png(labels), int(labels.max())


def _png(labels: Plane) -> bytes:
    if labels.max() > _MOST_IN_A_PNG:
        raise InputError(f"a PNG cannot number {labels.max():,} nuclei. Write .geojson, or cut the image smaller.")
    png = io.BytesIO()
    Image.fromarray(labels.astype(np.uint16)).save(png, "PNG")
    return png.getvalue()


def _geojson(labels: Plane, mpp: float) -> bytes:
    """A feature for each nucleus, in the order of their numbers, with the properties that QuPath reads."""
    features = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        nucleus = labels[rows, columns] == number
        (rings,) = polygons(nucleus)
        placed = [[(x + columns.start, y + rows.start) for x, y in ring] for ring in rings]
        area = round(int(nucleus.sum()) * mpp**2, 2)
        properties = {"objectType": "detection", "name": str(number), "measurements": {"area_um2": area}}
        geometry = {"type": "Polygon", "coordinates": placed}
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    return json.dumps({"type": "FeatureCollection", "features": features}, separators=(",", ":")).encode()

"""Where the nuclei and the open spaces of a tile are. Lengths here are in pixels of the 1 µm planes."""

from typing import NamedTuple

import numpy as np

from instrument.fields import objects
from instrument.fields.compiling import kernel
from instrument.fields.filters import Mask, Plane, blur, dilate, erode, scaled
from instrument.fields.first_segmentation import first_labels
from instrument.fields.nuclear_pixels import SCORE, peak_heights, pixel_scores, sources, stained_as_nuclei
from instrument.fields.objects import Column, Shapes
from instrument.fields.planes import GLASS, Planes, shared
from instrument.fields.statistics import quantiles

LEAST_SCORE = -SCORE // 2
"""A pixel is nuclear above this score, which is a chance of 38%. A whole nucleus must average over 50%."""
LEAST_AREA = 6
RIM = 8


class Nuclei(NamedTuple):
    """The nuclei of a tile. ``labels`` numbers their pixels from 1, and each column has one value for each nucleus."""

    labels: Plane
    number: int
    mask: Mask
    shapes: Shapes
    stain: Column
    stain_squared: Column
    """Each one's mean haematoxylin, and the mean of its square."""


@shared
def find_nuclei(planes: Planes) -> Nuclei:
    """Segment and measure the nuclei of a tile."""
    labels, number = first_labels(planes) if planes.retired else _labels(planes)
    area, stain, squared = objects.totals(labels, number, planes.at("haematoxylin", 1))
    return Nuclei(labels, number, labels > 0, objects.shapes(labels, number), stain / area, squared / area)


def _labels(planes: Planes) -> tuple[Plane, int]:
    """Number and count the nuclei: the pixels that score as nuclear, split at necks and at pale seams."""
    found, to_cues = sources(planes)
    score = pixel_scores(found, to_cues)
    inside = _inside(score, found.fine, found.smooth, found.wide, found.top - found.ground, planes.tissue)
    depth = blur(blur(scaled(inside, 256)))
    cores, number = objects.summits(peak_heights(depth, found.smooth, found.wide, found.ground, inside), 85)
    labels = objects.grow(cores, inside, 6)
    area, total, blue, pink, density = objects.sums(labels, number, (score, found.fine, found.eosin, planes.density))
    return objects.keep(labels, (area >= LEAST_AREA) & (total > 0) & stained_as_nuclei(blue, pink, density, to_cues))


@kernel
def _inside(score: Plane, fine: Plane, smooth: Plane, wide: Plane, relief: Plane, tissue: Mask) -> Mask:
    """Mark the tissue that scores as nuclear and is in no valley, as between packed nuclei."""
    scores = score.ravel()
    fines = fine.ravel()
    smooths = smooth.ravel()
    wides = wide.ravel()
    reliefs = relief.ravel()
    within = tissue.ravel()
    out = np.empty(score.size, np.bool_)
    for i in range(score.size):
        valley = np.int32(24 * (wides[i] - smooths[i])) > reliefs[i]
        out[i] = (scores[i] > LEAST_SCORE) & (fines[i] > 0) & within[i] & (not valley)
    return out.reshape(score.shape)


_UPPER_QUARTILE = np.array([75])


@shared
def find_gaps(planes: Planes) -> Mask:
    """Mark glass, and all that is under a third as dense as the tissue's upper quartile: lumens, mucin, clefts."""
    dense = quantiles(planes.density, planes.tissue, _UPPER_QUARTILE)[0] if planes.tissue_pixels else 0
    return planes.density <= max(GLASS, int(dense) // 3)


class Spaces(NamedTuple):
    """The gaps that are at least 5 µm wide and 60 µm² in area."""

    labels: Plane
    shapes: Shapes
    density: Column
    rim_nuclei: Column
    """The share of each one's rim that is nuclei."""
    is_lumen: Mask
    is_vacuole: Mask


@shared
def find_spaces(planes: Planes) -> Spaces | None:
    """Find the larger gaps and tell lumens from fat vacuoles. Return None if the tile has no such gap."""
    gaps = find_gaps(planes)
    # Only the middles of spaces survive erosion, so a cleft does not join one space to the next.
    middles = erode(gaps.view(np.uint8), 2)
    if not planes.tissue_pixels or not np.count_nonzero(middles):
        return None
    labels, number = objects.components(dilate(middles, 2).view(np.bool_))
    labels = objects.grow(labels, gaps, 2)
    area, density, _ = objects.totals(labels, number, planes.density)
    large = area >= 60
    labels, number = objects.keep(labels, large)
    if not number:
        return None
    shapes = objects.shapes(labels, number)
    density = (density / area)[large]
    rims = objects.grow(labels, ~gaps, RIM) - labels
    rim_area, nuclear, _ = objects.totals(rims, number, scaled(find_nuclei(planes).mask, 1))
    rim_nuclei = nuclear / np.maximum(rim_area, 1)
    grown_area = objects.totals(objects.grow(labels, gaps, 6), number, labels)[0]
    return Spaces(
        labels, shapes, density, rim_nuclei, *_kinds(tuple(shapes), density, rim_area, rim_nuclei, grown_area)
    )


@kernel
def _kinds(
    shapes: tuple[Column, ...], density: Column, rim_area: Column, rim_nuclei: Column, grown_area: Column
) -> tuple[Mask, Mask]:
    """Which spaces are lumens, and which are fat vacuoles."""
    area, _, _, length, width, _, _, perimeter, cut = shapes
    is_lumen = np.empty(area.size, np.bool_)
    is_vacuole = np.empty(area.size, np.bool_)
    for i in range(area.size):
        wall = perimeter[i] - cut[i] * (np.pi / 4)
        # Spaces share the wall between them, so a thin wall leaves each a rim of less than half the full width.
        fatty = density[i] <= GLASS and rim_area[i] < RIM / 2 * wall and rim_nuclei[i] < 0.6
        full = area[i] > 0.7 * np.pi / 4 * length[i] * width[i]
        compact = 4 * np.pi * area[i] > 0.3 * perimeter[i] ** 2 and length[i] < 5 * width[i]
        # A closed space stops growing at its wall. A wide part of a cleft grows on along the cleft, and is no lumen.
        closed = grown_area[i] < 1.25 * area[i]
        is_lumen[i] = not fatty and compact and closed and cut[i] < wall
        is_vacuole[i] = fatty and full and area[i] >= 200 and cut[i] < 3 * wall
    return is_lumen, is_vacuole

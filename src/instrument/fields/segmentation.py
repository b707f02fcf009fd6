"""Where the nuclei and the open spaces of a tile are. Lengths here are in pixels of the 1 µm planes."""

from typing import NamedTuple

import numpy as np

from instrument.fields import objects
from instrument.fields.compiling import kernel
from instrument.fields.filters import Mask, Plane, blur, dilate, erode
from instrument.fields.objects import Column, Shapes
from instrument.fields.planes import GLASS, OD, Planes, shared
from instrument.fields.statistics import quantiles, ranked

LEAST_RELIEF = round(0.06 * OD)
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
    """Segment the nuclei: peaks of haematoxylin, outlined at half their height and split where they narrow.

    No threshold comes from the tile's histogram, since that would find nuclei in anything, even blank glass.
    """
    fine = planes.at("haematoxylin", 1)
    smooth = blur(fine)
    wide = blur(blur(smooth))
    ground = blur(dilate(erode(smooth, 7), 7))
    raised = _raised(fine, smooth, wide, ground, blur(dilate(smooth, 5)))
    depth = blur(raised)
    # Smoothing fills pinholes and trims threads. The pixel itself counts extra, to keep thin nuclei.
    inside = (16 * depth + 3 * raised > 16 * 134) & planes.tissue
    cores, number = objects.summits(_height(blur(depth), smooth, wide, ground, inside), 88)
    labels = objects.grow(cores, inside, 6)

    area, stain, squared = objects.totals(labels, number, fine)
    stain = stain / area
    squared = squared / area
    # Taken after wide smoothing, which a nucleus survives and a strand of mucin does not.
    rise = objects.totals(labels, number, wide - ground)[1] / area
    density = objects.totals(labels, number, planes.density)[1] / area
    # Red cells and collagen make hills too, but haematoxylin is a small part of their density.
    wanted = (area >= 9) & (stain > 0.22 * OD) & (rise > 0.09 * OD) & (stain > 0.7 * density)
    if np.count_nonzero(wanted):
        # Membranes and strands of mucin are far paler than the nuclei beside them, however strong the stain.
        wanted &= stain > 0.55 * ranked(stain[wanted], 75)[0]
    labels, number = objects.keep(labels, wanted)
    return Nuclei(labels, number, labels > 0, objects.shapes(labels, number), stain[wanted], squared[wanted])


@kernel
def _raised(fine: Plane, smooth: Plane, wide: Plane, ground: Plane, top: Plane) -> Plane:
    """256 where the stain is about halfway from the ground to a distinct top nearby, and not in a valley; else 0.

    The mark is at two fifths, since a pixel that a dark object half covers has less than half its density.
    """
    fines, smooths, wides, grounds, tops = fine.ravel(), smooth.ravel(), wide.ravel(), ground.ravel(), top.ravel()
    out = np.empty(fine.size, np.int32)
    for i in range(fine.size):
        twice, relief = np.int32(fines[i] + smooths[i]), np.int32(tops[i] - grounds[i])
        distinct = (relief > LEAST_RELIEF) & (np.int32(5 * relief) > tops[i])
        high = (np.int32(5 * twice) > np.int32(4 * tops[i] + 6 * grounds[i])) & (
            twice >= np.int32(2 * wides[i] - (relief >> 5))
        )
        out[i] = 256 * (distinct & high)
    return out.reshape(fine.shape)


@kernel
def _height(depth: Plane, smooth: Plane, wide: Plane, ground: Plane, inside: Mask) -> Plane:
    """Depth inside the outline times the sharpened stain, so that either a neck or a pale seam parts two nuclei."""
    depths = depth.ravel()
    smooths = smooth.ravel()
    wides = wide.ravel()
    grounds = ground.ravel()
    within = inside.ravel()
    out = np.empty(depth.size, np.int32)
    for i in range(depth.size):
        out[i] = depths[i] * (4 * smooths[i] - 3 * wides[i] - (grounds[i] >> 1)) * within[i]
    return out.reshape(depth.shape)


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
    middles = erode(gaps.astype(np.int32), 2)
    if not planes.tissue_pixels or not np.count_nonzero(middles):
        return None
    labels, number = objects.components(dilate(middles, 2) > 0)
    labels = objects.grow(labels, gaps, 2)
    area, density, _ = objects.totals(labels, number, planes.density)
    large = area >= 60
    labels, number = objects.keep(labels, large)
    if not number:
        return None
    shapes = objects.shapes(labels, number)
    density = (density / area)[large]
    rims = objects.grow(labels, ~gaps, RIM) - labels
    rim_area, nuclear, _ = objects.totals(rims, number, find_nuclei(planes).mask.astype(np.int32))
    rim_nuclei = nuclear / np.maximum(rim_area, 1)

    wall = shapes.perimeter - shapes.cut * (np.pi / 4)
    # Spaces share the wall between them, so a thin wall leaves each a rim of less than half the full width.
    fatty = (density <= GLASS) & (rim_area < RIM / 2 * wall) & (rim_nuclei < 0.6)
    full = shapes.area > 0.7 * np.pi / 4 * shapes.length * shapes.width
    compact = (4 * np.pi * shapes.area > 0.3 * shapes.perimeter**2) & (shapes.length < 5 * shapes.width)
    # A closed space stops growing at its wall. A wide part of a cleft grows on along the cleft, and is no lumen.
    closed = objects.totals(objects.grow(labels, gaps, 6), number, labels)[0] < 1.25 * shapes.area
    is_lumen = ~fatty & compact & closed & (shapes.cut < wall)
    is_vacuole = fatty & full & (shapes.area >= 200) & (shapes.cut < 3 * wall)
    return Spaces(labels, shapes, density, rim_nuclei, is_lumen, is_vacuole)

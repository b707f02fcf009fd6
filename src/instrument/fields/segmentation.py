"""Where the nuclei and the open spaces of a tile are. Lengths here are in pixels of the 1 µm planes."""

from typing import NamedTuple

import numpy as np

from instrument.fields import objects
from instrument.fields.compiling import kernel
from instrument.fields.filters import Mask, Plane, blur, dilate, erode, scaled
from instrument.fields.nuclear_pixels import SCORE, Matrix, is_stained_as_nucleus, peak_heights, pixel_scores, sources
from instrument.fields.objects import Column, Shapes
from instrument.fields.planes import GLASS, OD, Planes, shared
from instrument.fields.statistics import quantiles, ranked, share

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
    labels, number = _first_labels(planes) if planes.retired else _labels(planes)
    area, stain, squared = objects.totals(labels, number, planes.at("haematoxylin", 1))
    return Nuclei(labels, number, labels > 0, objects.shapes(labels, number), stain / area, squared / area)


def _labels(planes: Planes) -> tuple[Plane, int]:
    """Number and count the nuclei: the pixels that score as nuclear, split at necks and at pale seams."""
    found, to_cues = sources(planes)
    score = pixel_scores(found, to_cues)
    inside = _inside(score, found.fine, found.smooth, found.wide, found.top, found.ground, planes.tissue)
    depth = _depth(inside)
    cores, number = objects.summits(peak_heights(depth, found.smooth, found.wide, found.ground, inside), 85)
    return _grown_nuclei(cores, number, inside, (score, found.fine, found.eosin, planes.density), to_cues)


@kernel
def _grown_nuclei(
    cores: Plane, number: int, inside: Mask, planes: tuple[Plane, ...], to_cues: Matrix
) -> tuple[Plane, int]:
    """Grow the cores, and keep those that are large enough, score as nuclear and are stained so."""
    labels = objects.grow(cores, inside, np.int64(6))
    sums = objects.sums(labels, number, planes)
    wanted = np.empty(number, np.bool_)
    for i in range(number):
        area, score, blue, pink, density = sums[0, i], sums[1, i], sums[2, i], sums[3, i], sums[4, i]
        wanted[i] = area >= LEAST_AREA and score > 0 and is_stained_as_nucleus(blue, pink, density, to_cues)
    return objects.keep(labels, wanted)


@kernel
def _depth(inside: Mask) -> Plane:
    return blur(blur(scaled(inside, np.int64(256))))


@kernel
def _inside(score: Plane, fine: Plane, smooth: Plane, wide: Plane, top: Plane, ground: Plane, tissue: Mask) -> Mask:
    """Mark the tissue that scores as nuclear and is in no valley, as between packed nuclei."""
    scores = score.ravel()
    fines = fine.ravel()
    smooths = smooth.ravel()
    wides = wide.ravel()
    tops = top.ravel()
    grounds = ground.ravel()
    within = tissue.ravel()
    out = np.empty(score.size, np.bool_)
    for i in range(score.size):
        valley = np.int32(24 * (wides[i] - smooths[i])) > np.int32(tops[i] - grounds[i])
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
    if not planes.tissue_pixels:
        return None
    labels, density = _large_gaps(gaps, planes.density)
    if not density.size:
        return None
    shapes = objects.shapes(labels, density.size)
    rim_area, rim_nuclei, grown_area = _surroundings(labels, density.size, gaps, find_nuclei(planes).mask)
    return Spaces(
        labels, shapes, density, rim_nuclei, *_kinds(tuple(shapes), density, rim_area, rim_nuclei, grown_area)
    )


@kernel
def _large_gaps(gaps: Mask, density: Plane) -> tuple[Plane, Column]:
    """Number the gaps that count as spaces, and give each one's mean density."""
    # Only the middles of spaces survive erosion, so a cleft does not join one space to the next.
    middles = erode(gaps.view(np.uint8), np.int64(2))
    if not share(middles.view(np.bool_)):
        return density, np.empty(0)
    labels, number = objects.components(dilate(middles, np.int64(2)).view(np.bool_))
    labels = objects.grow(labels, gaps, np.int64(2))
    sums = objects.totals(labels, number, density)
    large = np.empty(number, np.bool_)
    means = np.empty(number)
    found = 0
    for i in range(number):
        large[i] = sums[0, i] >= 60
        means[found] = sums[1, i] / sums[0, i]
        found += large[i]
    return objects.keep(labels, large)[0], means[:found]


@kernel
def _surroundings(labels: Plane, number: int, gaps: Mask, nuclei: Mask) -> tuple[Column, Column, Column]:
    """For each space: its rim's area, the share of that which is nuclei, and its area once grown along the gaps."""
    is_gap = gaps.ravel()
    room = np.empty(is_gap.size, np.bool_)
    for i in range(room.size):
        room[i] = not is_gap[i]
    rims = objects.grow(labels, room.reshape(gaps.shape), np.int64(RIM))
    rim_labels = rims.ravel()
    own_labels = labels.ravel()
    for i in range(own_labels.size):
        rim_labels[i] -= own_labels[i]
    sums = objects.totals(rims, number, scaled(nuclei, np.int64(1)))
    for i in range(number):
        sums[1, i] /= max(sums[0, i], 1)
    return sums[0], sums[1], objects.totals(objects.grow(labels, gaps, np.int64(6)), number, labels)[0]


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


# The first release's segmentation of nuclei. Only the retired fields, which saved models may read, still use it.

LEAST_RELIEF = round(0.06 * OD)


def _first_labels(planes: Planes) -> tuple[Plane, int]:
    """Number and count the nuclei: peaks of haematoxylin, outlined at half their height and split where they narrow.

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
    cores, number = objects.summits(peak_heights(blur(depth), smooth, wide, ground, inside), 88)
    labels = objects.grow(cores, inside, 6)

    area, stain, _ = objects.totals(labels, number, fine)
    stain = stain / area
    # Taken after wide smoothing, which a nucleus survives and a strand of mucin does not.
    rise = objects.totals(labels, number, wide - ground)[1] / area
    density = objects.totals(labels, number, planes.density)[1] / area
    # Red cells and collagen make hills too, but haematoxylin is a small part of their density.
    wanted = (area >= 9) & (stain > 0.22 * OD) & (rise > 0.09 * OD) & (stain > 0.7 * density)
    if np.count_nonzero(wanted):
        # Membranes and strands of mucin are far paler than the nuclei beside them, however strong the stain.
        wanted &= stain > 0.55 * ranked(stain[wanted], 75)[0]
    return objects.keep(labels, wanted)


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

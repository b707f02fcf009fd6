"""The first release's segmentation of nuclei. Only the retired fields, which saved models may read, still use it."""

import numpy as np

from instrument.fields import objects
from instrument.fields.compiling import kernel
from instrument.fields.filters import Plane, blur, dilate, erode
from instrument.fields.nuclear_pixels import peak_heights
from instrument.fields.planes import OD, Planes
from instrument.fields.statistics import ranked

LEAST_RELIEF = round(0.06 * OD)


def first_labels(planes: Planes) -> tuple[Plane, int]:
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

"""Find objects in a plane, and measure their shapes.

No result depends on the order in which pixels are visited, apart from the numbering of the objects.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrument.fields.compiling import kernel
from instrument.fields.filters import Mask, Plane, dilate, look_up

Column = NDArray[np.float64]


class Shapes(NamedTuple):
    """The shapes of objects, in pixels. Positions are from the plane's centre, so a flip only changes their sign."""

    area: Column
    y: Column
    x: Column
    length: Column
    width: Column
    """With ``length``, the axes of the ellipse that has the same second moments."""
    cos: Column
    sin: Column
    """Of twice the long axis's angle, times (length² - width²) / (length² + width²)."""
    perimeter: Column
    """By Crofton's formula in four directions."""
    cut: Column
    """The number of pixel sides that lie on the plane's edge."""


@kernel
def _framed(plane: Plane, frame: int) -> Plane:
    """A copy with one pixel more on each side, so that a kernel need not ask whether a neighbour exists."""
    height, width = plane.shape
    framed = np.empty((height + 2, width + 2), np.int32)
    for x in range(width + 2):
        framed[0, x] = framed[height + 1, x] = frame
    for y in range(height):
        framed[y + 1, 0] = framed[y + 1, width + 1] = frame
        for x in range(width):
            framed[y + 1, x + 1] = plane[y, x]
    return framed


@kernel
def _unframed(framed: Plane) -> Plane:
    """The labels inside the frame, with 0 for every negative mark."""
    labels = np.empty((framed.shape[0] - 2, framed.shape[1] - 2), np.int32)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            labels[y, x] = max(framed[y + 1, x + 1], np.int32(0))
    return labels


def components(mask: Mask) -> tuple[Plane, int]:
    """Number the 4-connected pieces of ``mask`` from 1, and count them."""
    framed = _framed(mask.astype(np.int32), 0)
    labels, count = _flood(framed.ravel(), framed.shape[1], np.flatnonzero(framed > 0), 0)
    return _unframed(labels.reshape(framed.shape)), count


def summits(height: Plane, percent: int) -> tuple[Plane, int]:
    """Find the separate peaks of ``height``.

    A peak is the connected region around a local maximum that stays above ``percent`` of that maximum. A region that
    touches a higher peak is dropped.

    Returns:
        A plane that numbers the peaks from 1, and their count.
    """
    framed = _framed(height, 0)
    tops = np.flatnonzero((framed == dilate(framed, 1)) & (framed > 0))
    labels, count = _flood(framed.ravel(), framed.shape[1], tops[np.argsort(-framed.take(tops))], percent)
    return _unframed(labels.reshape(framed.shape)), count


@kernel
def _flood(heights: Plane, stride: int, starts: NDArray[np.intp], percent: int) -> tuple[Plane, int]:
    """Label the region around each start, highest first. A region that touches an earlier one gets -1."""
    labels = np.zeros(heights.size, np.int32)
    queue = np.empty(heights.size, np.uint32)
    count = 0
    for start in starts:
        if labels[start]:
            continue
        floor = heights[start] * percent // 100
        labels[start] = count + 1
        queue[0] = start
        done, found, alone = 0, 1, True
        while done < found:
            here = np.int64(queue[np.uint32(done)])
            done += 1
            for step in (-stride, -1, 1, stride):
                there = np.uint32(here + step)
                if heights[there] > floor:
                    if labels[there] == 0:
                        labels[there] = count + 1
                        queue[np.uint32(found)] = there
                        found += 1
                    elif labels[there] != count + 1:
                        alone = False
        if alone:
            count += 1
        else:
            for i in range(found):
                labels[queue[i]] = -1
    return labels, count


def grow(labels: Plane, room: Mask, steps: int) -> Plane:
    """Spread the labels through ``room``, a pixel a step. A pixel that two reach at once goes to neither."""
    framed = _framed(labels, -1)
    _grow(framed.ravel(), room, steps)
    return _unframed(framed)


@kernel
def _grow(labels: Plane, room: Mask, steps: int) -> None:
    stride = room.shape[1] + 2
    for y in range(room.shape[0]):
        for x in range(room.shape[1]):
            here = np.uint64((y + 1) * stride + x + 1)
            labels[here] -= (labels[here] == 0) & (not room[y, x])
    claims = np.empty(labels.size, np.int32)
    for step in range(steps):
        # Taking the corners at every second step makes an octagon, which is nearer a circle than a diamond is.
        corner = step % 2
        moved = np.int32(0)
        for i in range(labels.size - 2 * stride - 2):
            highest, lowest = np.int32(0), np.uint32(2**31)
            for offset in (1, stride, stride + 2, 2 * stride + 1):
                label = labels[np.uint64(i + offset)]
                highest, lowest = max(highest, label), min(lowest, np.uint32(label - 1))
            for offset in (0, 2, 2 * stride, 2 * stride + 2):
                label = np.int32(labels[np.uint64(i + offset)] * corner)
                highest, lowest = max(highest, label), min(lowest, np.uint32(label - 1))
            claims[i] = highest if highest == 0 or highest == np.int32(lowest + 1) else -1
        for i in range(labels.size - 2 * stride - 2):
            here = np.uint64(i + stride + 1)
            claim = claims[i] if labels[here] == 0 else np.int32(0)
            labels[here] += claim
            moved = np.int32(moved | claim)
        if not moved:
            break


def shapes(labels: Plane, count: int) -> Shapes:
    """The shapes of objects 1 to ``count``, none of which may be empty."""
    return Shapes(*_shapes(_framed(labels, -1), count))


@kernel
def _shapes(framed: Plane, count: int) -> NDArray[np.float64]:
    height, width = framed.shape[0] - 2, framed.shape[1] - 2
    sums = np.zeros((count + 1, 9), np.int64)
    for row in range(height):
        for column in range(width):
            label = framed[row + 1, column + 1]
            if label <= 0:
                continue
            k, y, x = np.uint32(label), 2 * row + 1 - height, 2 * column + 1 - width
            sums[k, 0] += 1
            sums[k, 1] += y
            sums[k, 2] += x
            sums[k, 3] += y * y
            sums[k, 4] += x * x
            sums[k, 5] += x * y
            # A line leaves an object as often as it enters, so one end of each direction is enough.
            sums[k, 6] += (framed[row, column + 1] != label) + (framed[row + 1, column] != label)
            sums[k, 7] += (framed[row, column] != label) + (framed[row, column + 2] != label)
            sums[k, 8] += (row == 0) + (row == height - 1) + (column == 0) + (column == width - 1)
    out = np.empty((9, count), np.float64)
    for i in range(count):
        area = sums[i + 1, 0]
        cy, cx = sums[i + 1, 1] / area, sums[i + 1, 2] / area
        # A pixel is a square and not a point, which adds 1/12 and gives a line of pixels some width.
        yy = (sums[i + 1, 3] / area - cy * cy) / 4 + 1 / 12
        xx = (sums[i + 1, 4] / area - cx * cx) / 4 + 1 / 12
        xy = (sums[i + 1, 5] / area - cx * cy) / 4
        gap = math.sqrt((xx - yy) * (xx - yy) + 4 * xy * xy)
        out[0, i], out[1, i], out[2, i] = area, cy / 2, cx / 2
        out[3, i], out[4, i] = math.sqrt(8 * (xx + yy + gap)), math.sqrt(8 * (xx + yy - gap))
        out[5, i], out[6, i] = (xx - yy) / (xx + yy), 2 * xy / (xx + yy)
        out[7, i] = math.pi / 4 * (sums[i + 1, 6] + sums[i + 1, 7] / math.sqrt(2.0))
        out[8, i] = sums[i + 1, 8]
    return out


@kernel
def totals(labels: Plane, count: int, plane: Plane) -> NDArray[np.float64]:
    """Three rows for objects 1 to ``count``: their areas, and their sums of ``plane`` and of its square."""
    flat, values = labels.ravel(), plane.ravel()
    sums = np.zeros((count + 1, 3), np.int64)
    for i in range(flat.size):
        if flat[i]:
            k = np.uint32(flat[i])
            sums[k, 0] += 1
            sums[k, 1] += values[i]
            sums[k, 2] += values[i] * values[i]
    out = np.empty((3, count), np.float64)
    for i in range(count):
        out[0, i], out[1, i], out[2, i] = sums[i + 1, 0], sums[i + 1, 1], sums[i + 1, 2]
    return out


@kernel
def sums(labels: Plane, count: int, planes: tuple[Plane, ...]) -> NDArray[np.float64]:
    """A row of the areas of objects 1 to ``count``, and then a row of their sums for each of ``planes``."""
    flat = labels.ravel()
    places = np.empty(flat.size + 1, np.uint32)
    found = np.uint32(0)
    for i in range(flat.size):
        places[found] = i
        found = np.uint32(found + (flat[i] > 0))
    out = np.zeros((len(planes) + 1, count), np.int64)
    for place in places[:found]:
        out[0, np.uint32(flat[place] - 1)] += 1
    for row in range(len(planes)):
        values = planes[row].ravel()
        for place in places[:found]:
            out[row + 1, np.uint32(flat[place] - 1)] += values[place]
    return out.astype(np.float64)


def keep(labels: Plane, wanted: Mask) -> tuple[Plane, int]:
    """Drop the objects that are not ``wanted``, and number the rest from 1."""
    numbers = np.zeros(wanted.size + 1, np.int32)
    count = int(np.count_nonzero(wanted))
    numbers[1:][wanted] = np.arange(1, count + 1)
    return look_up(numbers, labels), count

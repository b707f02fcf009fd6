"""Filters on integer planes.

Each is exact, so it gives the same plane on every processor and commutes with flips and quarter turns. Beyond its
edge, a plane repeats its last pixel. Inner loops index forwards from zero, which lets the compiler vectorise them.
numba widens integer arithmetic to 64 bits, so a value that is used twice is narrowed again, for twice the lanes.
"""

import numpy as np
from numpy.typing import NDArray

from instrument.fields.compiling import kernel

Plane = NDArray[np.int32]
Mask = NDArray[np.bool_]
Bytes = NDArray[np.uint8]


@kernel
def rows_of_three(plane: Plane) -> tuple[Plane, Plane, Plane]:
    """Return three flat views of a plane, which start at its first, second and third rows.

    Index ``i + 1`` of the second view is the centre of a 3 × 3 window. One long loop over the views vectorises far
    better than a loop for each row, but the caller must discard the last two results of each row.
    """
    flat, width = plane.ravel(), plane.shape[1]
    return flat, flat[width:], flat[2 * width :]


@kernel
def look_up(table: Plane, plane: Plane) -> Plane:
    """``table[plane]``, for values that are known to lie within the table."""
    values, out = plane.ravel(), np.empty(plane.size, np.int32)
    for i in range(values.size):
        out[i] = table[np.uint32(values[i])]
    return out.reshape(plane.shape)


@kernel
def halve(plane: Plane | Bytes) -> Plane:
    """Smooth, and keep every second pixel of a grid that is centred on the plane. Values must be under 2**21 in size.

    An even side puts the new pixels between the old and an odd side on them. Both sets of weights have variance 3/4.
    """
    height, width = plane.shape
    out = np.empty(((height + 1) // 2, (width + 1) // 2), np.int32)
    line = np.empty(width + 4, np.int32)
    v0, v1, v2, v3, v4 = (1, 8, 14, 8, 1) if height % 2 else (0, 4, 12, 12, 4)
    h0, h1, h2, h3, h4 = (1, 8, 14, 8, 1) if width % 2 else (0, 4, 12, 12, 4)
    for y in range(out.shape[0]):
        a, b, c = max(2 * y - 2, 0), max(2 * y - 1, 0), 2 * y
        d, e = min(2 * y + 1, height - 1), min(2 * y + 2, height - 1)
        for x in range(width):
            line[x + 2] = v0 * plane[a, x] + v1 * plane[b, x] + v2 * plane[c, x] + v3 * plane[d, x] + v4 * plane[e, x]
        line[0] = line[1] = line[2]
        line[width + 3] = line[width + 2] = line[width + 1]
        for x in range(out.shape[1]):
            i = 2 * x
            total = np.int32(h0 * line[i] + h1 * line[i + 1] + h2 * line[i + 2] + h3 * line[i + 3] + h4 * line[i + 4])
            # Halves round away from zero, so that a plane and its negative stay opposite.
            out[y, x] = np.int32(total + 512 - (total < 0)) >> 10
    return out


@kernel
def blur(plane: Plane) -> Plane:
    """The binomial filter 1 4 6 4 1 along both axes: close to a Gaussian with an SD of one pixel."""
    height, width = plane.shape
    out = np.empty((height, width), np.int32)
    line = np.empty(width + 4, np.int32)
    for y in range(height):
        a, b, d, e = max(y - 2, 0), max(y - 1, 0), min(y + 1, height - 1), min(y + 2, height - 1)
        for x in range(width):
            line[x + 2] = plane[a, x] + 4 * plane[b, x] + 6 * plane[y, x] + 4 * plane[d, x] + plane[e, x]
        line[0] = line[1] = line[2]
        line[width + 3] = line[width + 2] = line[width + 1]
        for x in range(width):
            total = np.int32(line[x] + 4 * line[x + 1] + 6 * line[x + 2] + 4 * line[x + 3] + line[x + 4])
            out[y, x] = np.int32(total + 128 - (total < 0)) >> 8
    return out


def dilate(plane: Plane, radius: int) -> Plane:
    """The largest value in the square of side ``2 * radius + 1`` about each pixel."""
    return _extreme(plane, radius, 0)


def erode(plane: Plane, radius: int) -> Plane:
    """The least value in the square of side ``2 * radius + 1`` about each pixel."""
    return _extreme(plane, radius, -1)


@kernel
def _extreme(plane: Plane, radius: int, flip: int) -> Plane:
    """Return the local maxima if ``flip`` is 0, or the minima if it is -1, since inverting bits reverses order."""
    height, width = plane.shape
    stride = width + 2 * radius
    size = (height + 2 * radius) * stride
    front, back = np.empty(size, np.int32), np.empty(size, np.int32)
    for y in range(height + 2 * radius):
        row, line, inner = plane[min(max(y - radius, 0), height - 1)], front[y * stride :], front[y * stride + radius :]
        for x in range(width):
            inner[x] = flip ^ row[x]
        for x in range(radius):
            line[x], inner[width + x] = inner[0], inner[width - 1]
    # Each pass over the flattened plane doubles the run that a value stands for, first along rows and then down.
    for step in (1, stride):
        run = 1
        while run <= 2 * radius:
            more = min(run, 2 * radius + 1 - run)
            run += more
            size -= more * step
            _larger(front, front[more * step :], back[:size])
            front, back = back, front
    out = np.empty((height, width), np.int32)
    for y in range(height):
        line = front[y * stride :]
        for x in range(width):
            out[y, x] = flip ^ line[x]
    return out


@kernel
def _larger(first: Plane, second: Plane, out: Plane) -> None:
    """Write the larger of each pair to ``out``. Inside its caller, this loop would not be vectorised."""
    for i in range(out.size):
        out[i] = max(first[i], second[i])

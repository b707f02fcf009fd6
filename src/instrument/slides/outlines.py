"""Outlines of cells on a grid, as polygons that are valid by the rules that QuPath applies."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Corner = tuple[int, int]
"""(column, row) of a corner of the grid."""
Ring = list[Corner]


def polygons(mask: NDArray[np.bool_]) -> Iterator[list[Ring]]:
    """Yield a polygon for each patch of cells joined by their sides: its outer ring, and then its holes.

    A ring lists only the corners where it turns, and ends where it starts.
    """
    patches, _ = ndimage.label(mask)
    for number, (rows, columns) in enumerate(ndimage.find_objects(patches), 1):
        rings = _rings(patches[rows, columns] == number)
        yield [[(x + columns.start, y + rows.start) for x, y in ring] for ring in rings]


def _rings(patch: NDArray[np.bool_]) -> Iterator[Ring]:
    steps = _boundary(patch)
    # The least corner is on the outer ring, so that ring comes first.
    for start in sorted(steps):
        while steps[start]:
            yield _follow(steps, start)


def _boundary(patch: NDArray[np.bool_]) -> dict[Corner, list[Corner]]:
    """The unit steps that leave each corner, with the patch on the right of a walker on the screen."""
    padded = np.pad(patch, 1)
    steps: dict[Corner, list[Corner]] = defaultdict(list)
    for neighbour, (x, y), step in (
        (padded[:-2, 1:-1], (0, 0), (1, 0)),
        (padded[1:-1, 2:], (1, 0), (0, 1)),
        (padded[2:, 1:-1], (1, 1), (-1, 0)),
        (padded[1:-1, :-2], (0, 1), (0, -1)),
    ):
        for row, column in np.argwhere(patch & ~neighbour).tolist():
            steps[column + x, row + y].append(step)
    return steps


def _follow(steps: dict[Corner, list[Corner]], start: Corner) -> Ring:
    ring = []
    (x, y) = start
    heading = (0, 0)
    while True:
        # Where the patch touches itself at a corner, turning left keeps to one gap, so no ring touches itself.
        left = (heading[1], -heading[0])
        step = left if left in steps[x, y] else steps[x, y][0]
        steps[x, y].remove(step)
        if step != heading:
            ring.append((x, y))
        x += step[0]
        y += step[1]
        heading = step
        if (x, y) == start:
            return [*ring, start]

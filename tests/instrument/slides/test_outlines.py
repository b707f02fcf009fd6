from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import arrays
from matplotlib.path import Path

from instrument.slides.outlines import polygons


def signed_area(ring):
    return sum(x0 * y1 - x1 * y0 for (x0, y0), (x1, y1) in pairwise(ring)) / 2


def test_a_block_is_four_corners():
    assert list(polygons(np.pad(np.ones((2, 3), bool), 1))) == [[[(1, 1), (4, 1), (4, 3), (1, 3), (1, 1)]]]


def test_cells_that_touch_at_a_corner_are_two_polygons():
    assert len(list(polygons(np.eye(2, dtype=bool)))) == 2


def test_a_hole_that_touches_the_outside_at_a_corner_is_a_ring_of_its_own():
    ((outer, hole),) = polygons(np.array([[1, 1, 1], [1, 0, 1], [1, 1, 0]], bool))
    assert (signed_area(outer), signed_area(hole)) == (8, -1)


@given(arrays(bool, (7, 9)))
def test_polygons_cover_exactly_the_mask_with_rings_that_never_touch_themselves(mask):
    centres = np.argwhere(np.ones_like(mask))[:, ::-1] + 0.5
    covered = np.zeros(mask.size, int)
    for outer, *holes in polygons(mask):
        assert signed_area(outer) > 0 and all(signed_area(hole) < 0 for hole in holes)
        for ring in (outer, *holes):
            assert ring[0] == ring[-1] and len(set(ring)) == len(ring) - 1
            covered += Path(ring).contains_points(centres) * (1 if ring is outer else -1)
    assert (covered.reshape(mask.shape) == mask).all()

"""Our kernels against scikit-image, SciPy and numpy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pytest import approx
from scipy import ndimage, spatial
from skimage import color, feature, measure

from instrument.fields import colour, fibre, filters, grid, nuclei, objects, statistics, texture
from instrument.fields.planes import EOSIN, HAEMATOXYLIN, OD, Planes
from support.drawing import measured, scrambled, tissue


@pytest.fixture(params=[(40, 57), (33, 20), (7, 8)], ids=str)
def plane(request):
    noise = np.random.default_rng(0).normal(0, 2000, request.param)
    return ndimage.gaussian_filter(noise, 1).astype(np.int32)


@pytest.fixture
def blobs():
    return ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(60, 75)), 1.5) > 0.05


def test_blur_is_the_binomial_filter(plane):
    weights = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256
    assert_allclose(filters.blur(plane), ndimage.correlate(plane / 1, weights, mode="nearest"), atol=0.5, rtol=0)


def test_halving_is_a_filter_and_then_every_second_pixel(plane):
    weights = np.outer(*([1, 8, 14, 8, 1] if side % 2 else [0, 4, 12, 12, 4] for side in plane.shape)) / 1024
    expected = ndimage.correlate(plane / 1, weights, mode="nearest")[::2, ::2]
    assert_allclose(filters.halve(plane), expected, atol=0.5, rtol=0)


@pytest.mark.parametrize("radius", [1, 2, 3, 5, 7, 10])
def test_dilation_and_erosion(plane, radius):
    assert_array_equal(filters.dilate(plane, radius), ndimage.maximum_filter(plane, 2 * radius + 1, mode="nearest"))
    assert_array_equal(filters.erode(plane, radius), ndimage.minimum_filter(plane, 2 * radius + 1, mode="nearest"))


def test_quantiles_moments_and_correlation(plane):
    mask, percents, other = plane % 3 > 0, np.array([5, 25, 50, 90]), filters.blur(plane)
    expected = np.percentile(plane[mask], percents, method="inverted_cdf")
    assert_array_equal(statistics.quantiles(plane, mask, percents), expected)
    assert_array_equal(statistics.ranked(plane[mask] / 1, *percents), expected)
    assert statistics.mean_and_sd(plane, mask) == approx((plane[mask].mean(), plane[mask].std()))
    assert statistics.spread(plane) == approx((plane.mean(), plane.std()))
    assert statistics.correlation(plane, other) == approx(np.corrcoef(plane.ravel(), other.ravel())[0, 1])


def test_cooccurrence(plane):
    mean, sd = 0.5, 320.0  # a level is then 100 wide, with no value on a boundary
    levels = np.clip(np.floor((plane - mean) / 100 + 8), 0, 15).astype(np.uint8)
    matrix = feature.graycomatrix(levels, [1], [0, np.pi / 2], levels=16).sum(axis=3, keepdims=True)
    counts = texture.count_pairs(plane, mean, sd)
    assert_array_equal(counts, matrix[:, :, 0, 0])
    both = matrix + matrix.transpose(1, 0, 2, 3)
    correlation, homogeneity = (feature.graycoprops(both, name).item() for name in ("correlation", "homogeneity"))
    shares = both[both > 0] / both.sum()
    assert texture.haralick(counts) == approx((correlation, homogeneity, -(shares * np.log2(shares)).sum()))


def test_local_binary_patterns(plane):
    codes = feature.local_binary_pattern(plane, 8, 1, "uniform")[1:-1, 1:-1].astype(int)
    expected = np.bincount(codes.ravel(), minlength=10) / codes.size
    assert_allclose(texture.pattern_shares(plane), expected)


def test_relief_follows_the_eigenvalues_of_the_hessian(plane):
    masks = [[1], [-2], [1]], np.outer([-1, 0, 1], [-1, 0, 1]) / 4, [[1, -2, 1]]
    hessian = [ndimage.correlate(plane / 1, np.array(mask))[1:-1, 1:-1] for mask in masks]
    high, low = feature.hessian_matrix_eigvals(hessian)
    size = np.maximum(high, -low)
    line = np.abs(np.abs(high) - np.abs(low))
    parts = np.maximum(-high, 0), np.maximum(low, 0), line * (high + low < 0), line * (high + low > 0)
    expected = size.mean() / OD, size.mean() ** 2 / (size**2).mean(), *(part.sum() / size.sum() for part in parts)
    assert texture.relief_shares(plane) == approx(expected, rel=2e-3)


def test_grains_are_top_hats():
    rgb = tissue(128, 150)
    grey, found = Planes(rgb, 0.5).at("grey", 2), measured(rgb)
    assert found["grey_dark_grains_6um"] == approx(ndimage.white_tophat(grey, 3).mean() / grey.std())
    assert found["grey_light_grains_6um"] == approx(ndimage.black_tophat(grey, 3).mean() / grey.std())


def test_the_tensor_is_of_scharrs_gradient_and_coherence_of_its_eigenvalues(plane):
    scharr = np.outer([3, 10, 3], [-1, 0, 1])
    gx, gy = (ndimage.correlate(plane / 1, mask)[1:-1, 1:-1] for mask in (scharr, scharr.T))
    size = np.hypot(gx, gy)
    ours = fibre.gradients(plane)
    assert_allclose(ours, [(gx * gx - gy * gy) / size, 2 * gx * gy / size, size], atol=1.01, rtol=0)
    pooled = [filters.halve(np.rint(part / size).astype(np.int32)) / 1 for part in (gy * gy, gx * gy, gx * gx)]
    high, low = feature.structure_tensor_eigenvalues(pooled)
    assert fibre.coherence(*map(filters.halve, ours))[0] == approx((high - low).sum() / (high + low).sum(), abs=1e-3)


def test_cielab():
    planes = Planes(scrambled((40, 40, 3)).repeat(6, axis=0).repeat(6, axis=1), 0.5)
    expected = color.rgb2lab(np.dstack([planes.red, planes.green, planes.blue]).astype(np.uint8))
    ours = colour.lab(planes) / colour.LAB
    assert_allclose(np.moveaxis(ours[:3], 0, -1), expected, atol=0.25, rtol=0)
    assert_allclose(ours[3], np.hypot(expected[..., 1], expected[..., 2]), atol=0.25, rtol=0)


def test_stain_separation_where_the_tile_is_not_dark():
    planes = Planes(110 + scrambled((40, 40, 3)).repeat(4, axis=0).repeat(4, axis=1) // 2, 0.5)
    rgb = np.dstack([planes.red, planes.green, planes.blue]) / 255
    # scikit-image measures density in units of six decades, and clips at zero.
    expected = 6 * color.separate_stains(rgb, np.linalg.inv([HAEMATOXYLIN, EOSIN, (0, 0, 1)]))
    for index, stain in enumerate(("haematoxylin", "eosin")):
        assert_allclose(np.maximum(planes.at(stain, 1), 0) / OD, expected[..., index], atol=0.008, rtol=0)


def test_components(blobs):
    labels, number = objects.components(blobs)
    expected, expected_number = ndimage.label(blobs)
    assert number == expected_number > 5
    assert_array_equal(labels, expected)


def test_shapes_and_totals(blobs):
    labels, number = objects.components(blobs)
    values = scrambled(blobs.shape).astype(np.int32)
    shapes, regions = objects.shapes(labels, number), measure.regionprops(labels, values)
    assert_array_equal(shapes.area, [region.area for region in regions])
    assert_allclose(np.c_[shapes.y + 29.5, shapes.x + 37], [region.centroid for region in regions])
    # Ours treats a pixel as a square, which adds 16/12 to the square of each axis.
    assert_allclose(shapes.length**2 - 4 / 3, [region.axis_major_length**2 for region in regions], atol=1e-8)
    assert_allclose(shapes.width**2 - 4 / 3, [region.axis_minor_length**2 for region in regions], atol=1e-8)
    assert_allclose(shapes.perimeter, [region.perimeter_crofton for region in regions])
    area, total, squares = objects.totals(labels, number, values)
    assert_allclose(total / area, [region.intensity_mean for region in regions])
    assert_array_equal(squares, ndimage.sum_labels(values**2, labels, np.arange(1, number + 1)))


def test_summits_are_the_tops_that_no_high_saddle_joins_to_a_higher(plane):
    expected = np.zeros(plane.shape, bool)
    for y, x in np.argwhere((plane == ndimage.maximum_filter(plane, 3)) & (plane > 0)):
        pieces, _ = ndimage.label(plane > plane[y, x] * 70 // 100)
        hill = pieces == pieces[y, x]
        expected |= hill & (plane[hill].max() == plane[y, x])
    assert_array_equal(objects.summits(plane, 70)[0] > 0, expected)


def test_growing_is_dilation_that_leaves_a_tie_unclaimed():
    seeds = np.zeros((11, 13), np.int32)
    seeds[5, 4], seeds[5, 8] = 1, 2
    octagon = ndimage.binary_dilation(ndimage.binary_dilation(seeds > 0), np.ones((3, 3)))
    expected = octagon * np.repeat([1, 0, 2], [6, 1, 6])
    assert_array_equal(objects.grow(seeds, np.ones(seeds.shape, bool), 2), expected)


def test_nearest_neighbours():
    points = np.random.default_rng(2).uniform(0, 200, (120, 2))
    y, x = points[points[:, 0].argsort()].T.copy()
    distances = spatial.distance.squareform(spatial.distance.pdist(np.c_[y, x])) + np.diag(np.full(120, np.inf))
    nearest, crowding, *_ = nuclei.neighbours(y, x, x * 0, x * 0)
    assert_allclose(nearest, np.clip(distances.min(axis=1), 1, 20))
    assert_allclose(crowding, np.maximum(1 - np.maximum(distances, 1) ** 2 / 400, 0).sum(axis=1))


@pytest.mark.parametrize("mpp", [0.125, 0.25, 0.75, 2])
def test_resampling_is_pillows_bicubic(mpp):
    rgb = 64 + tissue(120, 160) // 2
    expected = Image.fromarray(rgb).resize((round(320 * mpp), round(240 * mpp)), Image.Resampling.BICUBIC)
    inner = np.s_[6:-6, 6:-6]  # Pillow treats the edge differently
    assert_allclose(grid.on_working_grid(rgb, mpp)[0][inner] / 1, np.array(expected)[inner], atol=1, rtol=0)

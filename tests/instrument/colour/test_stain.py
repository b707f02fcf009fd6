"""Macenko normalisation, on tiles mixed from known stains."""

import numpy as np
import pytest

from instrument.colour import macenko
from instrument.colour.macenko import PURE, TYPICAL, StainError, Stains, degrees_between

SLIDE = np.array([[0.56, 0.72, 0.41], [0.22, 0.80, 0.56]])
SLIDE /= np.linalg.norm(SLIDE, axis=1, keepdims=True)


def amounts(seed=0):
    """A third of the pixels hold only haematoxylin, a third only eosin, and the rest both."""
    both = np.random.default_rng(seed).uniform(0.9, 1.8, (90, 90, 2))
    both[:30, :, 1] = both[30:60, :, 0] = 0
    return both


def mixed(concentrations, vectors=SLIDE, white=240):
    return np.rint(np.clip(white * np.exp(-concentrations @ vectors) - 1, 0, 255)).astype(np.uint8)


def test_known_stains_are_recovered_in_order():
    found = macenko.estimate(mixed(amounts()))
    assert max(map(degrees_between, found.vectors, SLIDE)) < 0.6
    assert found.strengths == pytest.approx([1.8, 1.8], abs=0.08)


def test_the_same_tissue_under_two_stainings_normalises_to_one_picture():
    other = np.array([[0.70, 0.62, 0.35], [0.25, 0.90, 0.36]])
    first, second = mixed(amounts()), mixed(amounts() * [1.3, 0.8], other)
    target = Stains(SLIDE, np.array([2.0, 1.2]))
    before = np.abs(first.astype(int) - second).mean()
    after = np.abs(macenko.normalise(first, target).astype(int) - macenko.normalise(second, target)).mean()
    assert after < 1.5 and before > 10


def test_a_tile_normalised_to_its_own_stains_is_unchanged():
    rgb = mixed(amounts())
    assert np.abs(macenko.normalise(rgb, macenko.estimate(rgb)).astype(int) - rgb).max() <= 2


@pytest.mark.parametrize("level", [255, 240, 225])
def test_a_blank_tile_is_refused_with_a_reason(level):
    with pytest.raises(StainError, match="too little tissue"):
        macenko.normalise(np.full((90, 90, 3), level, np.uint8), TYPICAL)


def test_a_speck_of_tissue_is_too_little():
    rgb = np.full((90, 90, 3), 240, np.uint8)
    rgb[:, :4] = mixed(amounts())[:, :4]
    with pytest.raises(StainError, match="360 stained pixels, and 405 are needed"):
        macenko.estimate(rgb)


@pytest.mark.parametrize("white", [240, 255])
@pytest.mark.parametrize("vector", [*SLIDE, PURE[0]])
def test_one_pure_stain_is_refused_rather_than_turned_black(vector, white):
    pure = mixed(np.random.default_rng(0).uniform(0.3, 2.5, (90, 90, 1)), vector[None], white)
    with pytest.raises(StainError, match="collapsed onto one direction"):
        macenko.normalise(pure, TYPICAL)


@pytest.mark.parametrize("colour", [(0, 0, 0), (120, 60, 140)])
def test_a_flat_colour_is_refused(colour):
    with pytest.raises(StainError, match="collapsed"):
        macenko.estimate(np.full((90, 90, 3), colour, np.uint8))


def test_stains_under_two_degrees_apart_are_refused():
    close = np.array([SLIDE[0], 0.93 * SLIDE[0] + 0.07 * SLIDE[1]])
    concentrations = np.zeros((90, 90, 2))
    concentrations[:45, :, 0] = concentrations[45:, :, 1] = np.linspace(0.95, 1.05, 90)
    with pytest.raises(StainError, match=r"they are 1\.\d° apart"):
        macenko.estimate(mixed(concentrations, close))


@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_the_plane_faces_the_tissue_whatever_the_eigenvectors_signs(signs, order):
    mean = SLIDE.sum(axis=0)
    eigenvectors = np.linalg.svd(SLIDE)[2][order] * np.array(signs)[:, None]
    plane = macenko.oriented_plane(eigenvectors, mean)
    assert plane @ mean == pytest.approx([np.linalg.norm(mean), 0], abs=1e-12)
    assert plane @ plane.T == pytest.approx(np.eye(2), abs=1e-12)


@pytest.mark.parametrize("pair", [PURE, SLIDE, np.array([PURE[0], [0.5, 0.77, 0.39]])])
def test_haematoxylin_and_eosin_are_assigned_together(pair):
    """In the last pair, both directions are nearer to haematoxylin than to eosin."""
    assert np.array_equal(macenko.assigned(pair), pair)
    assert np.array_equal(macenko.assigned(pair[::-1]), pair)


def test_scaling_one_stain_leaves_the_other():
    scaled = macenko.scale_stains(mixed(amounts(), PURE), eosin=0.5)
    expected = mixed(amounts() * [1, 0.5], PURE)
    assert np.abs(scaled.astype(int) - expected).max() <= 2

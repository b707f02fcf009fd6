"""Colour, the two gates and the two recolourings."""

import numpy as np
import pytest
from skimage.color import rgb2lab

from instrument.colour import gates, recolour
from instrument.colour.gates import Gates, differs_greatly, fit_gates, tissue_colour
from instrument.colour.spaces import from_lab, tissue_mask, to_lab
from ledger.errors import InputError
from support.classifier import CLASSES, GLASS, tile

PIXELS = np.random.default_rng(0).integers(0, 256, (100, 100, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def palette():
    return recolour.palette_of(tile(label, seed) for label in CLASSES for seed in range(3))


def ordinary_colours(n):
    return np.random.default_rng(1).normal([32, -15], [5, 3], (n, 2))


def test_lab_agrees_with_scikit_image_and_inverts_exactly():
    assert to_lab(PIXELS) == pytest.approx(rgb2lab(PIXELS), abs=0.001)
    assert np.array_equal(from_lab(to_lab(PIXELS)), PIXELS)


def test_tissue_is_a_density_sum_over_the_threshold():
    """3 × log10(255 / 233) is 0.1176, and 3 × log10(255 / 232) is 0.1232."""
    assert tissue_mask(np.array([[233] * 3, [232] * 3, [0] * 3], np.uint8)).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("colour", "flags"),
    [((60, -40), (1, 0)), ((25, -40), (0, 0)), ((60, -10), (0, 0)), ((40, 21), (0, 1)), ((40, 20), (0, 0))],
)
def test_violet_needs_both_axes_and_orange_only_one(colour, flags):
    assert Gates(violet_a=50, violet_b=-25, orange_b=20).flags(np.array(colour)) == flags


def test_a_tile_with_too_little_tissue_is_not_gated():
    rule, rgb = Gates(50, -25, 20), GLASS.copy()
    rgb[:6] = (220, 120, 40)
    assert rule.fired(rgb) is None
    rgb[:7] = (220, 120, 40)
    assert rule.fired(rgb) == "orange"


@pytest.mark.parametrize("n", [20, 200, 201, 3000])
@pytest.mark.parametrize("odd_share", [0, 0.003, 0.009, 0.2])
def test_fitted_gates_together_flag_under_half_a_percent(n, odd_share):
    colours, odd = ordinary_colours(n), round(odd_share * n)
    colours[:odd] += (45, -60)
    colours[odd : 2 * odd] += (0, 40)
    fitted = fit_gates(colours)
    flagged = np.logical_or(*fitted.flags(colours)).mean()
    assert flagged < 0.005
    assert fitted.violet_rate + fitted.orange_rate == pytest.approx(flagged)


def test_a_rare_violet_rendering_in_training_is_flagged_whole():
    colours = ordinary_colours(100_000)
    colours[:363] += (45, -60)
    violet, _ = fit_gates(colours).flags(colours)
    assert violet[:363].all() and not violet[363:].any()


def test_a_slightly_different_slide_is_rarely_flagged():
    violet, orange = fit_gates(ordinary_colours(2000)).flags(ordinary_colours(2000) + np.array([3, 3]))
    assert (violet | orange).mean() < 0.005


def test_gates_fitted_on_no_tissue_flag_nothing():
    assert not np.any(fit_gates(np.full((5, 2), np.nan)).flags(to_lab(PIXELS)[..., 1:]))


def test_the_lab_books_rule_is_b_above_zero():
    colours = np.array([[30, -1.0], [30, 0], [30, 1], [30, 2]])
    assert gates.lab_book_gates(fit_gates(colours), colours).rates == {"violet": 0, "orange": 0.5}


@pytest.mark.parametrize(
    ("flagged", "tiles", "rate", "differs"),
    [
        (1506, 22656, 0.00363, True),
        (90, 22656, 0.00363, False),
        (1, 10, 0, False),
        (4, 53, 0, True),
        (0, 500, 0.09, True),
    ],
)
def test_a_rate_differs_greatly_only_on_enough_tiles(flagged, tiles, rate, differs):
    assert differs_greatly(flagged, tiles, rate) is differs


def test_rank_recolouring_worked_by_hand():
    """Dark and bright each hold half of the tissue, so their middle ranks are a quarter and three quarters."""
    palette = recolour.Palette(np.arange(24, dtype=np.uint8).reshape(8, 3), np.zeros(2))
    rgb = np.array([[[150] * 3, [50] * 3, [250] * 3, [50] * 3, [150] * 3]], np.uint8)
    assert recolour.by_rank(rgb, palette)[0, :, 0].tolist() == [18, 6, 250, 6, 18]


def test_ranking_among_the_training_pixels_keeps_lightness_and_undoes_a_tint(palette):
    rgb = tile(CLASSES[1])
    plain, from_tinted = (recolour.by_rank(one, palette, "training") for one in (rgb, recolour.tinted(rgb, 10, -20)))
    assert np.median(np.abs(to_lab(plain) - to_lab(rgb))[..., 0]) < 0.5
    assert np.median(np.abs(plain.astype(int) - from_tinted)) <= 2


def test_rank_recolouring_does_not_depend_on_the_order_of_pixels(palette):
    assert np.array_equal(recolour.by_rank(tile()[::-1], palette), recolour.by_rank(tile(), palette)[::-1])


@pytest.mark.parametrize("recolouring", [recolour.by_rank, recolour.by_shift])
def test_recolouring_brings_a_tinted_tile_to_the_palette_and_leaves_glass(recolouring, palette):
    rgb = recolour.tinted(tile(), 0, 30)
    rgb[:8] = GLASS[:8]
    recoloured = recolouring(rgb, palette)
    assert abs(tissue_colour(rgb)[1] - palette.centre[1]) > 20
    assert tissue_colour(recoloured) == pytest.approx(palette.centre, abs=4)
    assert np.array_equal(recoloured[:8], GLASS[:8])
    assert np.array_equal(recolouring(GLASS, palette), GLASS)


def test_blank_tiles_give_no_palette():
    with pytest.raises(InputError, match="blank"):
        recolour.palette_of([GLASS])

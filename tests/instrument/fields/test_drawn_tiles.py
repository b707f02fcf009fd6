"""Fields mean what their names say."""

import math

import numpy as np
import pytest
from pytest import approx

from instrument.fields import FIELDS
from instrument.fields.planes import EOSIN, HAEMATOXYLIN
from support.drawing import BLOOD, GLASS, PINK, PURPLE, Canvas, lattice, measured, scrambled, tissue

THIRTY = lattice(5, 6, 18.1)
MIDDLE = [(56, 56)]


@pytest.mark.parametrize("ground", [PINK, GLASS])
@pytest.mark.parametrize("radius", [2.5, 4, 6])
def test_thirty_discs_are_thirty_nuclei_of_the_right_area(radius, ground):
    found = Canvas(colour=ground).discs(THIRTY, radius).measured()
    assert found["nuclei_density_v2"] * max(found["tissue_fraction"] * 112**2 / 1000, 1) == approx(30)
    assert found["nuclei_area_mean_v2"] == approx(math.pi * radius**2, rel=0.07)
    assert found["nuclei_width_mean_v2"] == approx(2 * radius, rel=0.1)
    assert found["nuclei_roundness_mean_v2"] == approx(1, abs=0.1)
    assert found["nuclei_spacing_mean_v2"] == approx(18.1, abs=0.3)
    assert found["nuclei_elongation_mean_v2"] < 0.1


@pytest.mark.parametrize("mpp", [0.2, 0.25, 0.46, 0.54, 0.7, 1])
def test_lengths_are_in_micrometres_at_any_pixel_size(mpp):
    found = Canvas(mpp=mpp).discs(THIRTY, 4).measured()
    assert found["nuclei_density_v2"] == approx(30_000 / 112**2, rel=0.02)
    assert found["nuclei_area_mean_v2"] == approx(math.pi * 16, rel=0.08)
    assert found["nuclei_spacing_mean_v2"] == approx(18.1, abs=0.3)
    assert Canvas(mpp=mpp).discs(MIDDLE, 15, GLASS).measured()["lumen_diameter_max_v2"] == approx(30, rel=0.05)


def test_touching_discs_are_parted():
    pairs = [(y, x + step) for y, x in lattice(4, 4, 25) for step in (0, 7.8)]
    assert Canvas().discs(pairs, 4).measured()["nuclei_density_v2"] == approx(32_000 / 112**2)


@pytest.mark.parametrize("strength", [0.6, 1.6])
def test_the_same_nuclei_are_found_under_a_weak_or_a_strong_stain(strength):
    rgb = Canvas().discs(THIRTY, 4).rgb
    usual, restained = measured(rgb), measured(np.rint(255 * (rgb / 255) ** strength).astype(np.uint8))
    assert restained["nuclei_density_v2"] == usual["nuclei_density_v2"]
    assert restained["nuclei_area_mean_v2"] == approx(usual["nuclei_area_mean_v2"], rel=0.065)


def test_blank_glass_has_no_tissue_nuclei_or_lumens():
    found = measured(np.array(GLASS, np.uint8) - scrambled((224, 224, 3)) // 32)
    assert found["tissue_fraction"] == found["nuclei_density_v2"] == found["lumen_density_v2"] == 0
    assert found["vacuole_density_v2"] == found["edge_density"] == 0


def test_grain_on_an_even_stain_has_no_nuclei():
    assert measured(np.array((160, 120, 170), np.uint8) - scrambled((224, 224, 3)) // 16)["nuclei_density_v2"] == 0


def test_red_cells_are_blood_and_not_nuclei():
    found = Canvas().discs(THIRTY, 3.5, BLOOD).measured()
    assert found["nuclei_density_v2"] == 0
    assert found["blood_fraction"] == approx(30 * math.pi * 3.5**2 / 112**2, rel=0.25)


def test_parallel_spindles_are_aligned_and_crossed_ones_are_not():
    centres = lattice(6, 6, 17.5)
    parallel = Canvas().ovals(centres, 7, 2, [30] * 36).measured()
    crossed = Canvas().ovals(centres, 7, 2, [30 + 90 * ((i + i // 6) % 2) for i in range(36)]).measured()
    assert parallel["nuclei_length_mean_v2"] == approx(14, rel=0.15)
    assert parallel["nuclei_spindle_density_v2"] == parallel["nuclei_density_v2"] == approx(36_000 / 112**2)
    assert parallel["nuclei_alignment_v2"] > 0.7 > 0.05 > crossed["nuclei_alignment_v2"]
    assert parallel["nuclei_neighbour_alignment_v2"] > 0 > crossed["nuclei_neighbour_alignment_v2"]


def test_a_palisade_is_told_from_a_file_of_nuclei():
    row = [(56, x) for x in range(8, 108, 14)]
    palisade, file = (Canvas().ovals(row, 5, 2.5, [angle] * len(row)).measured() for angle in (90, 0))
    assert palisade["nuclei_end_to_end_v2"] < -0.2 and file["nuclei_end_to_end_v2"] > 0.2
    assert palisade["nuclei_in_rows_v2"] > 3 * Canvas().discs(lattice(7, 7, 14), 3).measured()["nuclei_in_rows_v2"]


def test_a_clump_of_nuclei_is_told_from_an_even_spread():
    even, clump = (Canvas().discs(lattice(6, 6, pitch), 3).measured() for pitch in (18, 8))
    assert even["nuclei_spacing_regularity_v2"] > 1.8 and clump["nuclei_spacing_regularity_v2"] < 1
    for name in (
        "nuclei_crowding_v2",
        "nuclei_clustering_v2",
        "nuclei_segregation_16um_v2",
        "anuclear_fraction_21um_v2",
    ):
        assert clump[name] > 3 * even[name], name


@pytest.mark.parametrize("degrees", [0, 20, 45, 100])
def test_stripes_are_coherent_and_straight_at_any_angle(degrees):
    found = Canvas().stripes(degrees).measured()
    for name in ("fibre_05um_coherence_4um", "fibre_1um_coherence_16um", "fibre_05um_anisotropy"):
        assert found[name] > 0.97, name
    assert found["fibre_persistence_24um"] > 0.99 and found["fibre_curvature"] < 0.001
    assert found["fibre_orientation_entropy"] < 1.05
    assert found["grey_dark_ridges_05um"] + found["grey_light_ridges_05um"] > 0.9
    assert found["spectral_share_4um"] > 0.99


def test_noise_has_no_direction_and_a_flat_spectrum():
    found = measured(100 + scrambled((448, 448, 1)).repeat(3, axis=2) // 2)
    assert found["fibre_05um_anisotropy"] < 0.02 and found["fibre_05um_coherence_16um"] < 0.06
    assert found["fibre_orientation_entropy"] == approx(math.log2(12), abs=0.02)
    assert found["fibre_persistence_24um"] == approx(0, abs=0.05)
    assert found["spectral_slope"] == approx(0, abs=0.2)
    assert found["grey_correlation_05um"] == approx(0, abs=0.01)


def test_rings_are_coherent_only_locally_and_curve_by_their_radius():
    canvas = Canvas()
    radius = np.hypot(canvas.y - 56, canvas.x - 56)
    found = canvas.waves(radius, 6).paint(np.abs(radius - 40) - 8, PINK).measured()
    assert found["fibre_05um_coherence_4um"] > 0.9 and found["fibre_05um_anisotropy"] < 0.01
    assert found["fibre_curvature"] == approx(1 / 40, rel=0.15)
    assert found["fibre_parallelism_8um"] > found["fibre_persistence_8um"]


def test_dark_spots_and_light_spots_are_told_apart():
    dark, light = (Canvas().discs(THIRTY, 2, colour).measured() for colour in (PURPLE, GLASS))
    assert dark["grey_dark_blobs_2um"] > 5 * dark["grey_light_blobs_2um"]
    assert light["grey_light_blobs_2um"] > 5 * light["grey_dark_blobs_2um"]
    assert dark["grey_dark_grains_6um"] > 5 * dark["grey_light_grains_6um"]


@pytest.mark.parametrize("ground", [PINK, GLASS])
def test_a_ring_is_a_lumen(ground):
    found = Canvas(colour=ground).discs(MIDDLE, 28).discs(MIDDLE, 20, GLASS).measured()
    assert found["lumen_density_v2"] == approx(1000 / 112**2)
    assert found["lumen_diameter_mean_v2"] == approx(40, rel=0.03)
    assert found["lumen_roundness_v2"] == approx(1, abs=0.06)
    assert found["lumen_rim_nuclei_v2"] > 0.7 and found["lumen_lined_fraction_v2"] == found["lumen_fraction_v2"]
    assert found["vacuole_density_v2"] == 0


def test_a_bare_hole_is_a_lumen_with_no_lining():
    found = Canvas().discs(MIDDLE, 20, GLASS).measured()
    assert found["lumen_fraction_v2"] == approx(math.pi * 400 / 112**2, rel=0.05)
    assert found["lumen_rim_nuclei_v2"] == found["lumen_lined_fraction_v2"] == 0
    assert found["gaps_outline"] == approx(2 * math.pi * 20 / 112**2, rel=0.05)


def test_neither_the_edge_of_a_section_nor_a_bulge_in_a_cleft_is_a_lumen():
    edge, cleft = Canvas(), Canvas()
    found = edge.paint(edge.x - 56, GLASS).measured()
    assert found["tissue_fraction"] == approx(0.5, abs=0.01) and found["gaps_largest"] == approx(0.5, abs=0.01)
    assert found["lumen_density_v2"] == found["vacuole_density_v2"] == 0
    assert cleft.paint(2 - np.abs(cleft.y - 56), GLASS).discs(MIDDLE, 5, GLASS).measured()["lumen_density_v2"] == 0


def test_thin_walled_cells_are_fat_and_not_lumens():
    canvas = Canvas(120, GLASS)
    walls = 1.5 - np.minimum(np.abs((canvas.x + 20) % 40 - 20), np.abs((canvas.y + 20) % 40 - 20))
    found = canvas.paint(walls, PINK).measured()
    assert found["vacuole_density_v2"] == approx(9000 / 120**2) and found["lumen_density_v2"] == 0
    assert found["vacuole_diameter_mean_v2"] == approx(2 * 37 / math.sqrt(math.pi), rel=0.05)


@pytest.mark.parametrize(("haematoxylin", "eosin"), [(0.6, 0), (0, 0.5), (0.3, 0.2)])
def test_known_amounts_of_stain_are_recovered(haematoxylin, eosin):
    colour = 255 * 10 ** -(haematoxylin * np.array(HAEMATOXYLIN) + eosin * np.array(EOSIN))
    found = Canvas(colour=colour).measured()
    assert (found["haematoxylin_p50"], found["eosin_p50"]) == approx((haematoxylin, eosin), abs=0.015)
    assert found["tissue_stain_balance"] == approx((haematoxylin - eosin) / (haematoxylin + eosin), abs=0.03)


def test_shadow_and_highlight_are_shares_of_the_tile():
    canvas = Canvas(colour=(20, 10, 40))
    found = canvas.paint(canvas.x - 28, GLASS).measured()
    assert (found["shadow_mass"], found["highlight_mass"]) == approx((0.25, 0.75), abs=0.01)


@pytest.mark.parametrize("factor", [0.5, 1.6])
def test_scaling_the_eosin_moves_its_level_and_leaves_the_fibres(factor):
    density = -np.log10(tissue(160, 200) / 255)
    eosin = (density @ np.linalg.inv([HAEMATOXYLIN, EOSIN, (0, 0, 1)]))[..., 1:2]
    scaled = np.clip(np.rint(255 * 10 ** -(density + (factor - 1) * eosin * EOSIN)), 0, 255).astype(np.uint8)
    before, after = measured(tissue(160, 200)), measured(scaled)
    assert after["eosin_p50"] == approx(factor * before["eosin_p50"], rel=0.1)
    fibres = [field.name for field in FIELDS if field.family == "fibre"]
    assert [after[name] for name in fibres] == approx([before[name] for name in fibres], abs=0.05)

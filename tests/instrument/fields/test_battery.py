"""What must hold for every field."""

import csv
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from instrument.fields import FAMILIES, FIELDS, KNOWN, NAMES, compute
from ledger.errors import InputError
from support.drawing import Canvas, lattice, scrambled, tissue
from support.panel import awkward_tiles, differing

STORED = Path(__file__).with_name("stored_values.csv")
BOUNDS = {"share": (0, 1), "0 to 1": (0, 1), "-1 to 1": (-1, 1), "bits": (0, 8), "µm": (0, 1e4), "µm²": (0, 1e6)}


@pytest.fixture(scope="module")
def real_tiles(shared):
    return [np.array(Image.open(path).convert("RGB")) for path in sorted(shared.glob("tiles/kather2018/*/*"))]


def turns_and_flips(rgb):
    return [np.rot90(image, turns) for image in (rgb, rgb[::-1]) for turns in range(4)][1:]


def test_the_panel_is_large_and_every_field_is_described():
    assert len(set(NAMES)) == len(NAMES) >= 218
    families = "tone colour grey_texture stain_texture nuclei fibre gland layout structure"
    assert list(FAMILIES) == list(Counter(field.family for field in FIELDS)) == families.split()
    assert len({field.definition for field in FIELDS}) == len(FIELDS)
    for field in FIELDS:
        assert re.fullmatch("[a-z][a-z0-9_]+", field.name) and field.name not in FAMILIES
        assert field.unit and re.fullmatch(r"[^\n|]{15,}", field.definition), field.name


@pytest.mark.parametrize("shape", [(64, 64), (151, 224)])
def test_a_white_tile_gives_each_fields_stated_empty_value(shape):
    assert not differing(compute(np.full((*shape, 3), 255, np.uint8)), [field.empty for field in FIELDS])


@pytest.mark.parametrize(("name", "rgb", "mpp"), awkward_tiles(), ids=lambda value: value if type(value) is str else "")
def test_an_awkward_tile_is_finite_in_range_and_the_same_turned_or_flipped(name, rgb, mpp):
    row = compute(rgb, mpp)
    for field, value in zip(FIELDS, row, strict=True):
        low, high = BOUNDS.get(field.unit, (-1e6, 1e6))
        assert low - 1e-9 <= value <= high + 1e-9, field.name
    for image in turns_and_flips(rgb):
        assert not differing(compute(image, mpp), row)


def test_real_tiles_are_the_same_turned_or_flipped(real_tiles, sampled):
    for index, rgb in sampled(enumerate(real_tiles), 12):
        rgb = rgb[: 224 - index, : 224 - 2 * index]
        for image in turns_and_flips(rgb):
            assert not differing(compute(image), compute(rgb)), index


def test_no_field_is_constant_and_none_repeats_another(real_tiles):
    corners = [rgb[y : y + 150, x : x + 150] for rgb in real_tiles for y, x in ((0, 0), (74, 74))]
    rows = np.array([compute(rgb) for rgb in real_tiles + corners + [tissue(150, 150, seed) for seed in range(8)]])
    assert [name for name, column in zip(NAMES, rows.T, strict=True) if len(set(column)) < 5] == []
    alike = np.argwhere(np.triu(np.abs(np.corrcoef(rows.T)), 1) > 0.9995)
    assert [(NAMES[first], NAMES[second]) for first, second in alike] == []


def test_a_second_run_and_threads_give_the_very_same_rows():
    tiles = [tissue(90 + seed, 120, seed) for seed in range(8)]
    first = [compute(rgb) for rgb in tiles]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(compute, tiles * 3)), first * 3)


def test_the_arrays_layout_does_not_matter_and_it_is_left_alone():
    rgb = tissue(80, 100)
    row = compute(rgb)
    assert np.array_equal(rgb, tissue(80, 100))
    rgb.flags.writeable = False
    for same in (rgb, np.asfortranarray(rgb), np.dstack([rgb, rgb])[..., :3]):
        assert np.array_equal(compute(same), row)


def test_no_definition_has_changed_under_its_old_name():
    """Saved models know fields by name. Never edit a stored row: give a changed definition a new name and a new row."""
    specks = np.where(scrambled((70, 64, 1)) > 40, 255 - scrambled((70, 64, 3)) // 16, scrambled((70, 64, 3), 1))
    tiles = [(tissue(224, 224), 0.5), (tissue(150, 181, 1), 0.495), (tissue(301, 260, 2), 0.25), (specks, 1)]
    now = dict(zip(KNOWN, np.transpose([compute(*tile, retired=True) for tile in tiles]), strict=True))
    with STORED.open(newline="") as stream:
        stored = {name: [float(value) for value in values] for name, *values in list(csv.reader(stream))[1:]}
    assert not stored.keys() - now.keys(), "a field may never be removed"
    assert [name for name in stored if not np.allclose(now[name], stored[name], rtol=1e-8, atol=1e-9)] == []
    new = [",".join([name, *(f"{value:.10g}" for value in now[name])]) for name in now if name not in stored]
    assert not new, "\n".join([f"add these rows to {STORED.name}:", *new])
    assert [field.name for field in FIELDS if np.allclose(stored[field.name], field.empty)] == [], "never exercised"


def test_a_large_tile_measures_like_the_pattern_that_it_repeats():
    small = Canvas(128).discs(lattice(8, 8, 16, 8), 4).rgb
    one, many = (dict(zip(NAMES, compute(rgb), strict=True)) for rgb in (small, np.tile(small, (3, 5, 1))))
    for name in ("nuclei_density_v2", "nuclei_area_mean_v2", "tissue_a_sd", "grey_entropy_1um", "grey_contrast_05um"):
        assert many[name] == pytest.approx(one[name], rel=0.03), name


@pytest.mark.parametrize(
    ("shape", "dtype", "mpp", "cause"),
    [
        ((63, 200, 3), np.uint8, 0.5, "at least 64 px"),
        ((100, 100), np.uint8, 0.5, r"\(height, width, 3\)"),
        ((100, 100, 4), np.uint8, 0.5, r"not \(100, 100, 4\)"),
        ((100, 100, 3), np.float64, 0.5, "of float64"),
        ((4097, 4096, 3), np.uint8, 0.25, "4096 × 4096"),
        ((1025, 1025, 3), np.uint8, 2, "1024 × 1024"),
        *(((100, 100, 3), np.uint8, mpp, "micrometres per pixel") for mpp in (0, -1, 353, np.nan, np.inf)),
    ],
)
def test_what_cannot_be_measured_is_refused_with_its_cause(shape, dtype, mpp, cause):
    with pytest.raises(InputError, match=cause):
        compute(np.broadcast_to(dtype(0), shape), mpp)

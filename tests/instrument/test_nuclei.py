"""`instrument nuclei`."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pytest import approx
from scipy import ndimage
from skimage import draw, measure

from instrument.fields.planes import EOSIN, Planes
from instrument.fields.segmentation import find_nuclei
from instrument.nuclei import convolution, masks, network
from instrument.nuclei.outlining import numbered_nuclei
from ledger.errors import InputError
from support.drawing import GLASS, Canvas, lattice, scrambled, tissue

TWELVE = lattice(3, 4, 14)


def saved(rgb, name="field.png"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rgb).save(name)
    return name


@pytest.mark.sample(2)
@pytest.mark.parametrize("mpp", [0.2, 0.25, 0.47, 0.5, 0.8])
def test_discs_are_numbered_in_place_at_the_images_own_size(cli, mpp):
    rgb = Canvas(70, mpp=mpp).discs(TWELVE, 4).rgb[:-13]
    found = cli("instrument", "nuclei", saved(rgb), "--mpp", mpp, "-o", "mask.png", "--json").json()
    mask = np.array(Image.open("mask.png"))
    assert mask.shape == rgb.shape[:2] and found["nuclei"] == {"field.png": 12}
    assert np.unique(mask).tolist() == list(range(13))
    for y, x in TWELVE:
        nucleus = mask == mask[int(y / mpp), int(x / mpp)]
        assert nucleus.sum() * mpp**2 == approx(math.pi * 16, rel=0.15)
        assert np.add(ndimage.center_of_mass(nucleus), 0.5) * mpp == approx((y, x), abs=0.5)


@pytest.mark.parametrize("dilation", [1, 2, 4])
def test_the_quick_convolution_equals_scipys(dilation):
    random = np.random.default_rng(0)
    maps = random.standard_normal((21, 34, 3), np.float32)
    weights = random.standard_normal((3, 3, 3, 1), np.float32)
    spaced = np.zeros((2 * dilation + 1, 2 * dilation + 1, 3))
    spaced[::dilation, ::dilation] = weights[..., 0]
    out = convolution.framed(maps)
    constants = np.ones(convolution.CHANNELS, np.float32)
    matrices = convolution.term_matrices(weights)
    convolution.convolve(convolution.framed(maps), matrices, constants, dilation, range(21), range(34), out)
    expected = 1 + ndimage.correlate(maps, spaced, mode="constant")[..., 1]
    assert convolution.unframed(out)[..., 0] == approx(expected, abs=1e-3)


def test_part_of_a_window_gets_the_scores_that_it_has_in_the_whole():
    cues = network.cues(tissue(100, 120))
    whole = network._averaged_over_turns(cues, range(50), range(60))
    assert network._averaged_over_turns(cues, range(16, 30), range(3, 41)) == approx(whole[:, 32:60, 6:82], abs=1e-3)


def test_a_turned_image_gets_the_same_scores_turned():
    rgb = tissue(64, 80)
    assert network.scores(np.rot90(rgb).copy()) == approx(np.rot90(network.scores(rgb), axes=(1, 2)), abs=1e-3)


@pytest.mark.long
def test_touching_nuclei_are_parted_and_windows_leave_no_seam():
    pairs = [(y, x + step) for y, x in lattice(9, 9, 25) for step in (0, 7.8)]
    assert numbered_nuclei(Canvas(230.5).discs(pairs, 4).rgb, 0.5).max() == len(pairs)


@pytest.mark.parametrize(("strength", "eosin"), [(0.35, 0), (1.8, 0), (0.6, 0.7)], ids=["pale", "dark", "eosin"])
def test_the_stain_does_not_hide_nuclei_from_the_command_or_the_panel(strength, eosin):
    light = (Canvas(64).discs(TWELVE, 3.5).rgb / 255) ** strength * 10 ** (-eosin * np.array(EOSIN))
    rgb = np.rint(255 * light).astype(np.uint8)
    assert numbered_nuclei(rgb, 0.5).max() == find_nuclei(Planes(rgb, 0.5)).number == 12


@pytest.mark.parametrize("colour", [GLASS, (205, 200, 208), (225, 150, 195)], ids=["glass", "dim", "pink"])
def test_an_even_ground_has_no_nuclei(cli, colour):
    tile = saved(np.array(colour, np.uint8) - scrambled((100, 100, 3)) // 32)
    done = cli("instrument", "nuclei", tile, "-o", "none.geojson")
    assert "0 nuclei" in done.stdout and "Assumed 0.5 µm" in done.stderr
    assert json.loads(Path("none.geojson").read_text())["features"] == []


def test_geojson_outlines_exactly_the_pixels_of_the_mask(cli):
    tile = saved(tissue(130, 170))
    for name in ("mask.png", "nuclei.geojson"):
        cli("instrument", "nuclei", tile, "--mpp", 0.4, "-o", name)
    mask = np.array(Image.open("mask.png"))
    features = json.loads(Path("nuclei.geojson").read_text())["features"]
    assert len(features) == mask.max() == measure.label(mask, connectivity=1).max() > 10
    for number, feature in enumerate(features, 1):
        rings = [draw.polygon2mask(mask.shape, np.fliplr(ring) - 0.5) for ring in feature["geometry"]["coordinates"]]
        assert np.array_equal(np.logical_xor.reduce(rings), mask == number)
        assert feature["properties"]["measurements"]["area_um2"] == approx(0.16 * (mask == number).sum())


def test_a_folder_gives_a_mask_with_each_stem_or_none_at_all(cli):
    saved(Canvas(64).discs(TWELVE, 4).rgb, "in/a.tif")
    saved(Canvas(64).discs(TWELVE[:5], 4).rgb, "in/deeper/b.png")
    cli("instrument", "nuclei", "in", "-o", "out")
    assert [np.array(Image.open(name)).max() for name in ("out/a.png", "out/deeper/b.png")] == [12, 5]
    Path("in/b.png").write_bytes(b"cut short")
    assert "b.png" in cli("instrument", "nuclei", "in", "-o", "second", code=1).stderr
    assert not Path("second").exists()


def test_more_nuclei_than_a_png_can_number_are_refused(monkeypatch, tmp_path):
    monkeypatch.setattr(masks, "numbered_nuclei", lambda *_: np.arange(257 * 256).reshape(257, 256))
    with pytest.raises(InputError, match="geojson"):
        masks.outline_nuclei(saved(tissue(64, 64), tmp_path / "a.png"), tmp_path / "mask.png", 0.5)


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["in/a.png", "-o", "in/a.png"], 2, "is an input"),
        (["in/a.png", "-o", "mask.jpg"], 2, ".png or .geojson"),
        (["in/a.png", "-o", "mask.png", "--mpp", 40], 1, "micrometres per pixel"),
        (["in/lost.png", "-o", "mask.png"], 1, "lost.png"),
        (["in", "-o", "mask.png"], 2, "is a folder"),
        (["in", "-o", "in/masks"], 2, "among the tiles"),
    ],
)
def test_a_bad_request_is_refused_and_writes_nothing(cli, arguments, code, cause):
    before = Path(saved(tissue(64, 64), "in/a.png")).read_bytes()
    assert cause in cli("instrument", "nuclei", *arguments, code=code).stderr
    assert [path.read_bytes() for path in Path().rglob("*.*")] == [before]


def test_a_sealed_tile_is_refused(cli, tmp_path_factory):
    held = tmp_path_factory.mktemp("held")
    for seed, label in enumerate(("A", "B")):
        tile = saved(tissue(100, 100, seed), held / label / "tile.png")
    cli("ledger", "init")
    cli("ledger", "seal", held)
    for source, output in ((tile, "mask.png"), (held, "masks")):
        cli("instrument", "nuclei", source, "-o", output, code="sample-sealed")
        assert not Path(output).exists()


def test_annotated_nuclei_are_outlined_well(shared):
    """These fields of the training part were left out of the fit."""
    scores = []
    for path in sorted(shared.glob("tiles/consep/images/train_*_005.jpg")):
        truth = np.array(Image.open(path.parents[1] / "instances" / f"{path.stem}.png")) > 0
        if int(path.stem.split("_")[1]) % 6 == 0 and truth.mean() > 0.03:
            found = numbered_nuclei(np.array(Image.open(path)), 0.25) > 0
            scores.append(2 * (found & truth).sum() / (found.sum() + truth.sum()))
    assert len(scores) > 2 and np.mean(scores) > 0.72

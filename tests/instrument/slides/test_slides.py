import json
import sys
from pathlib import Path

import numpy as np
import openslide
import pytest
from matplotlib.path import Path as Outline
from PIL import Image

import instrument
from instrument.classifier.model import Model
from instrument.slides import reading
from instrument.slides.mapping import FILES
from instrument.slides.tissue import Grid
from ledger.images.pixels import read_image
from support import classifier
from support.classifier import read_rows, save
from support.slide_files import TILE, islands, peak_megabytes, write_slide

S, L = "STROMA", "LYMPHO"
LAYOUT = [[None, S, S, None], [None, S, L, None], [None, None, None, L]]
SAMPLE = ("instrument", "slide", "sample")


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    home = tmp_path_factory.mktemp("drawn")
    instrument.fit(classifier.write_tiles(home / "train"), copies=0, jobs=1).save(home / "model.npz")
    return home / "model.npz"


@pytest.fixture
def slide():
    return write_slide(Path("patient-7_a.tiff"), LAYOUT, levels=2)


def places(folder):
    return {
        (int(row["y"]) // int(row["height"]), int(row["x"]) // int(row["width"]))
        for row in read_rows(f"{folder}/regions.csv")
    }


def test_regions_are_the_slides_own_pixels_and_only_tissue(cli, slide):
    done = cli(*SAMPLE, slide, "-o", "out", "--size", TILE, "--groups", r"patient-(\d+)")
    assert places("out") == {(0, 1), (0, 2), (1, 1), (1, 2), (2, 3)} and "fewer than 32" in done.stderr
    with openslide.OpenSlide(slide) as opened:
        for row in read_rows("out/regions.csv"):
            pixels = opened.read_region((int(row["x"]), int(row["y"])), 0, (TILE, TILE)).convert("RGB")
            assert np.array_equal(read_image(Path("out", row["file"])), pixels)
            assert (row["slide"], row["group"], row["mpp"]) == (slide.name, "7", "0.5")


def test_a_draw_depends_on_its_seed_and_not_on_the_other_slides(cli, slide):
    write_slide("patient-8.tiff", LAYOUT)
    for name, source, seed in (("one", slide, 1), ("other", slide, 2), ("both", ".", 1)):
        cli(*SAMPLE, source, "-o", name, "--size", 64, "-n", 6, "--seed", seed)
    assert len(places("one")) == 6 and places("one") != places("other")
    assert (
        read_rows("both/regions.csv")[:6] == read_rows("one/regions.csv") and len(read_rows("both/regions.csv")) == 12
    )


def test_a_finer_scan_is_read_at_the_stated_pixel_size(cli):
    write_slide("fine.tiff", LAYOUT, mpp=0.125, levels=2)
    cli(*SAMPLE, "fine.tiff", "-o", "out", "--size", 64)
    row = read_rows("out/regions.csv")[0]
    with openslide.OpenSlide("fine.tiff") as opened:
        expected = opened.read_region((TILE, 0), 1, (64, 64)).convert("RGB")
    assert (row["x"], row["width"]) == ("256", "256") and np.array_equal(read_image(Path("out", row["file"])), expected)


def test_a_box_read_in_pieces_is_the_box_read_whole(monkeypatch):
    with reading.Slide(write_slide(Path("flat.tiff"), LAYOUT), (0.5, 0.5)).opened() as opened:
        whole = opened.read(opened.bounds, (128, 96))
        monkeypatch.setattr(reading, "_MOST_READ", 300)
        assert np.abs(opened.read(opened.bounds, (128, 96)).astype(int) - whole).mean() < 0.5


@pytest.mark.parametrize("glass", [(240, 229, 238), (214, 214, 214), (238, 236, 215), (20, 20, 20), (40, 90, 200)])
def test_tinted_glass_and_ink_are_not_tissue(cli, glass):
    cli(*SAMPLE, write_slide("tinted.tiff", LAYOUT, glass=glass), "-o", "out", "--size", TILE)
    assert len(places("out")) == 5


@pytest.mark.sample(1)
@pytest.mark.parametrize("recorded", [None, 25400 / 72])
def test_a_slide_with_no_plausible_pixel_size_asks_for_it(cli, model_file, recorded):
    write_slide("bare.tiff", LAYOUT, mpp=recorded)
    for command in (("sample",), ("map", "--model", model_file)):
        assert "--mpp" in cli("instrument", "slide", *command, "bare.tiff", "-o", "out", code=1).stderr
    cli(*SAMPLE, "bare.tiff", "-o", "out", "--size", 128, "--mpp", 0.25)
    assert read_rows("out/regions.csv")[0]["width"] == "256"


def test_a_recorded_pixel_size_gives_way_only_on_request(cli, slide):
    assert "--override-mpp" in cli(*SAMPLE, slide, "-o", "out", "--mpp", 0.25, code=2).stderr
    cli(*SAMPLE, slide, "-o", "out", "--size", 128, "--mpp", 0.25, "--override-mpp")
    write_slide("bare.tiff", LAYOUT, mpp=None)
    cli(*SAMPLE, ".", "-o", "mixed", "--size", 128, "--mpp", 0.25)
    assert {(row["slide"], row["width"]) for row in read_rows("mixed/regions.csv")} == {
        ("bare.tiff", "256"),
        (slide.name, "128"),
    }
    assert read_rows("out/regions.csv")[0]["width"] == "256"


def test_the_map_calls_all_the_tissue_and_its_four_files_agree(cli, model_file):
    slide = write_slide("cut.tiff", LAYOUT, trim=20)
    found = cli(
        "instrument", "slide", "map", slide, "--model", model_file, "--no-abstain", "-o", "out", "--json"
    ).json()
    tiles, model = read_rows("out/tiles.csv"), Model.load(model_file)
    assert len(tiles) == 5 * 16 and max(int(row["x"]) for row in tiles) == 4 * TILE - 20 - 64
    assert sum(area["area_mm2"] for area in found["areas"]) == pytest.approx((4 * TILE**2 + (TILE - 20) ** 2) / 2000**2)
    assert [float(row["area_mm2"]) for row in read_rows("out/areas.csv")] == [
        area["area_mm2"] for area in found["areas"]
    ]
    features = json.loads(Path("out/classes.geojson").read_text())["features"]
    assert {feature["properties"]["objectType"] for feature in features} == {"annotation"}

    def classes_at(x, y):
        return [
            feature["properties"]["classification"]["name"]
            for feature in features
            if sum(
                Outline(ring).contains_point((x, y)) for rings in feature["geometry"]["coordinates"] for ring in rings
            )
            % 2
        ]

    with openslide.OpenSlide(slide) as opened:
        for row in tiles[::3]:
            x, y = int(row["x"]), int(row["y"])
            call = model.call(np.array(opened.read_region((x, y), 0, (64, 64)).convert("RGB")))
            assert classes_at(x + 40, y + 40) == [row["label"]] == [call.guess]
    assert classes_at(10, 10) == [] and classes_at(300, 40) == [S] and classes_at(600, 300) == [L]
    with Image.open("out/overlay.png") as overlay:
        assert min(overlay.size) > 600


def test_outlines_count_from_the_scanned_area_and_boxes_from_the_slides_corner():
    grid = Grid(reading.Box(1000, 2000, 250, 130), 100, 50)
    assert (grid.shape, grid.corner(1, 1), grid.corner(3, 3)) == ((3, 3), (100, 50), (250, 130))
    assert (grid.inside(1, 1), grid.inside(2, 2)) == ((1100, 2050, 100, 50), (1150, 2080, 100, 50))
    assert grid.shares().sum() == pytest.approx(250 * 130 / (100 * 50))


@pytest.mark.long
def test_threads_give_the_same_map(model_file):
    slide = write_slide("long.tiff", [[S, None, None, None, L, None, None, None, S]])
    for jobs in (1, 3):
        instrument.map_slide(slide, f"with-{jobs}", model_file, jobs=jobs)
    assert Path("with-1/tiles.csv").read_bytes() == Path("with-3/tiles.csv").read_bytes()


def test_sealed_tiles_are_refused_inside_a_slide(cli, slide, model_file):
    with openslide.OpenSlide(slide) as opened:
        for label, place in (("a", (TILE, 0)), ("b", (2 * TILE, TILE))):
            save(np.array(opened.read_region(place, 0, (64, 64)).convert("RGB")), f"test/{label}/tile.png")
    cli("ledger", "init")
    cli("ledger", "seal", "test", "--keep-originals")
    for command in (("sample", "--size", 64, "-n", 99), ("map", "--model", model_file)):
        cli("instrument", "slide", *command, slide, "-o", "out", code="sample-sealed")
    assert not [path for path in Path().iterdir() if "out" in path.name]


def test_bad_input_names_its_cause_and_leaves_nothing(cli, slide, monkeypatch):
    def refused(*arguments):
        return cli(*SAMPLE, *arguments, "-o", "out", code=1).stderr

    Path("cut.tiff").write_bytes(slide.read_bytes()[:100])
    Path("twin").mkdir()
    damaged = bytearray(write_slide(Path("twin", slide.name), LAYOUT).read_bytes())
    damaged[2000:-2000] = bytes(len(damaged) - 4000)
    Path("damaged.tiff").write_bytes(damaged)
    assert "does not exist" in refused("missing.svs")
    assert "not a slide that OpenSlide reads" in refused("cut.tiff")
    assert "is damaged" in refused("damaged.tiff")
    assert "share a name" in refused(slide, "twin")
    assert "Lower --min-tissue" in refused(write_slide("glass.tiff", [[None] * 3] * 3))
    assert "finds no group" in refused(slide, "--groups", "case")
    assert "from 0 to 1" in refused(slide, "--min-tissue", 50)
    assert "already exists" in cli(*SAMPLE, slide, "-o", "twin", "--size", TILE, code=1).stderr
    monkeypatch.setitem(sys.modules, "openslide", None)
    assert "look-ledger[slides]" in refused(slide)
    assert not [path for path in Path().iterdir() if "out" in path.name]


@pytest.mark.long
def test_both_commands_run_on_a_real_slide(cli, shared):
    real = shared / "tiles" / "slides" / "CMU-1-Small-Region.svs"
    assert cli(*SAMPLE, real, "-o", "regions", "-n", 4, "--json").json()["regions"] == 4
    assert all(read_image(path).mean() < 215 for path in Path("regions").glob("*.png"))
    areas = instrument.map_slide(real, "map", abstain=False).areas
    with openslide.OpenSlide(real) as opened:
        darker = np.array(opened.read_region((0, 0), 0, opened.dimensions).convert("L")) < 228
    assert sum(area.stained_mm2 for area in areas) == pytest.approx(darker.sum() * 0.499e-3**2, rel=0.1)


@pytest.mark.long
def test_both_commands_take_a_pyramid_of_40000_pixels_a_side_within_a_gigabyte(model_file):
    layout = np.full((157, 157), None)
    layout[:16, :16] = layout[-16:, -16:] = islands(16)
    write_slide("huge.tiff", layout.tolist(), levels=3, codec="jpeg")
    for command in (("sample",), ("map", "--model", model_file, "--min-tissue", 0.5)):
        assert peak_megabytes("slide", *command, "huge.tiff", "-o", command[0]) < 1000
    assert len(read_rows("map/tiles.csv")) == 16 * np.count_nonzero(layout)
    assert max(int(row["x"]) for row in read_rows("sample/regions.csv")) > 36_000


def test_a_slide_smaller_than_a_tile_is_not_padded_with_glass_and_called(cli, model_file):
    write_slide(Path("speck.tiff"), [[S]], mpp=0.1)
    assert (
        "smaller than one"
        in cli("instrument", "slide", "map", "speck.tiff", "--model", model_file, "-o", "out", code=1).stderr
    )


@pytest.mark.long
def test_a_slide_named_in_any_script_is_mapped_without_warnings(cli, model_file, slide):
    done = cli("instrument", "slide", "map", slide.rename("症例.tiff"), "--model", model_file, "-o", "out")
    assert "Glyph" not in done.stderr and Path("out/overlay.png").is_file()


@pytest.mark.long
def test_both_commands_can_be_run_again_and_lose_nothing(cli, slide, model_file):
    sample = (*SAMPLE, slide, "-o", "regions", "--size", TILE)
    assert cli(*sample).stdout == cli(*sample).stdout
    assert "regions.csv" in cli(*sample, "-n", 2, code=1).stderr and len(places("regions")) == 5
    mapping = ("instrument", "slide", "map", slide, "--model", model_file, "-o", "map")
    cli(*mapping)
    Path("map/notes.txt").write_text("mine")
    Path("map/tiles.csv").unlink()
    cli(*mapping)
    assert {path.name for path in Path("map").iterdir()} == {*FILES, "notes.txt"}
    Path("map/classes.geojson").write_text('{"type": "FeatureCollection", "features": []}')
    assert "classes.geojson exists" in cli(*mapping, code=2).stderr

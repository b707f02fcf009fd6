"""A row for each slide: shares of stained area, the tumour-stroma ratio, unfamiliar tiles and the tissue's edge."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
import tifffile

import instrument
from instrument.examples.synthetic import draw_tile
from instrument.slides import mapping
from instrument.slides.areas import RatioClasses
from instrument.slides.overlay import colours
from instrument.slides.reading import Slide
from instrument.slides.tissue import survey
from ledger.errors import InputError, UsageError
from support.classifier import read_rows
from support.slide_files import GLASS, write_slide

S, L = "STROMA", "LYMPHO"


def write_pixels(path, rgb):
    tifffile.imwrite(path, rgb, tile=(64, 64), resolution=(2e4, 2e4), resolutionunit="CENTIMETER", metadata=None)
    return path


@pytest.mark.long
def test_a_folder_gets_a_row_for_each_slide_and_a_bad_slide_stops_no_other(cli, model_file):
    Path("slides/more").mkdir(parents=True)
    write_slide("slides/a.tiff", [[S, S, S, L]] * 8)
    write_slide("slides/more/a.tiff", [[S, None]])
    write_slide("slides/glass.tiff", [[None] * 2] * 2)
    Path("slides/cut.svs").write_bytes(b"II*\0")
    command = ("instrument", "slide", "map", "slides", "--model", model_file, "--tumour", "lympho", "--no-abstain")
    assert "2 slides, named above" in cli(*command, "-o", "maps", code=1).stderr
    rows = {row["slide"]: row for row in read_rows("maps/slides.csv")}
    assert list(rows) == ["a.tiff", "cut.svs", "glass.tiff", "more/a.tiff"]
    assert "cut short" in rows["cut.svs"]["error"] and "--min-tissue" in rows["glass.tiff"]["error"]
    assert float(rows["a.tiff"]["tumour_stroma_ratio"]) == pytest.approx(0.75, abs=0.04)
    assert rows["more/a.tiff"]["tumour_stroma_ratio"] == rows["glass.tiff"]["share_STROMA"] == ""
    stained = {row["label"]: float(row["stained_mm2"]) for row in read_rows("maps/a/areas.csv")}
    assert float(rows["a.tiff"]["share_LYMPHO"]) == pytest.approx(stained[L] / sum(stained.values()))
    assert read_rows("maps/more/a/slides.csv") == [rows["more/a.tiff"]]
    assert "is in the way" in cli(*command, "-o", "slides", code=1).stderr


@pytest.mark.parametrize(
    ("tumour", "stroma", "other", "ratio"), [(0.02, 1.3, 0, None), (0.5, 1.5, 100, None), (0.5, 1.5, 1, 0.75)]
)
def test_a_ratio_needs_enough_tumour_in_area_and_in_share(tumour, stroma, other, ratio):
    assert RatioClasses(("T",), ("S",)).ratio({"T": tumour, "S": stroma, "other": other}) == ratio


@pytest.mark.long
def test_a_slide_that_is_largely_far_gets_no_figures_from_its_calls(cli, shared):
    command = ("instrument", "slide", "map", shared / "tiles/slides/CMU-1-Small-Region.svs")  # of skin
    done = cli(*command, "-o", "map")
    assert "`instrument adapt`" in done.stderr and "DEBRIS" not in done.stdout
    (row,) = read_rows("map/slides.csv")
    assert float(row["far_share"]) > 1 / 3 and float(row["mean_tissue_fraction"]) > 0.5
    assert {cell for name, cell in row.items() if name.startswith(("share_", "tumour_", "STROMA_"))} == {""}
    assert not read_rows("map/areas.csv") and '"Feature"' not in Path("map/classes.geojson").read_text()
    forced = cli(*command, "-o", "all", "--no-abstain", "--json")
    assert sum(area["stained_share"] for area in forced.json()["areas"]) == pytest.approx(1)


@pytest.mark.parametrize("mpp", [0.5, 1, 2])
def test_grainy_glass_is_not_stained_area_at_any_pixel_size(mpp):
    rgb = np.full((768, 768, 3), (243, 240, 243), np.uint8)
    rgb[256:512, 256:512] = (200, 120, 180)
    grainy = np.clip(rgb + np.random.default_rng(0).normal(0, 4, rgb.shape), 0, 255).astype(np.uint8)
    with Slide(write_pixels(Path("slide.tiff"), grainy), (mpp, mpp)).opened() as opened:
        found = survey(opened, 64, 0.5)
    assert found.tissue.mean() == pytest.approx(1 / 9, rel=0.05)


def test_a_class_keeps_its_colour_whatever_the_other_classes():
    classes = ["ADIPOSE", "Nerve", "STROMA", "TUMOR", "necrosis", "tumour"]
    every = dict(zip(classes, colours(classes), strict=True))
    assert len(set(every.values())) == len(classes)
    assert colours(["TUM", "Nerve", "STROMA"]) == [every["TUMOR"], every["Nerve"], every["STROMA"]]


@pytest.fixture
def cohort():
    Path("slides").mkdir()
    write_slide("slides/p01-a.tiff", [[S, S]])
    write_slide("slides/p01-b.tiff", [[L]])
    write_slide("slides/p02-a.tiff", [[L, None, L]])
    Path("clinical.csv").write_text("Patient;days;died;note\n2;40;0;=cmd\n1;300;1;\n3;7;1;\n")


@pytest.mark.long
def test_patients_rows_pool_their_slides_tiles_and_can_be_sealed(cli, model_file, cohort):
    command = ("instrument", "slide", "map", "slides", "--model", model_file, "--no-abstain", "-o", "maps")
    assert "1 patient of clinical.csv" in cli(*command, "--groups", r"p(\d+)", "--clinical", "clinical.csv").stderr
    first, second = read_rows("maps/patients.csv")
    assert [first[name] for name in ("patient", "days", "died", "slides")] == ["01", "300", "1", "2"]
    assert (second["note"], second["STROMA_mean_tissue_a_mean"]) == ("'=cmd", "")
    tiles = read_rows("maps/p01-a/fields.csv") + read_rows("maps/p01-b/fields.csv")
    values, weights = (np.array([float(tile[name]) for tile in tiles]) for name in ("tissue_a_mean", "tissue"))
    weights *= [tile["label"] != "" for tile in tiles]
    in_stroma = weights * [tile["label"] == S for tile in tiles]
    assert float(first["mean_tissue_a_mean"]) == pytest.approx(np.average(values, weights=weights), rel=1e-3)
    assert float(first["STROMA_mean_tissue_a_mean"]) == pytest.approx(np.average(values, weights=in_stroma), rel=1e-3)
    assert float(first["share_STROMA"]) == pytest.approx(in_stroma.sum() / weights.sum(), rel=1e-3)
    pixels = tifffile.imread("slides/p01-a.tiff")[:64, :64]
    assert float(tiles[0]["tissue_a_mean"]) == pytest.approx(instrument.measure(pixels)["tissue_a_mean"])
    cli("ledger", "init")
    cli(
        "ledger",
        "seal",
        "maps/patients.csv",
        "--id",
        "patient",
        "--task",
        "survival",
        "--target",
        "days,died",
        "--keep-originals",
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [("patient\n1\n", "no row for 1 patient: 02"), ("patient\n1\n2\n01\n", "line 4"), ("patient,slides\n", "Rename")],
)
def test_a_clinical_table_that_does_not_fit_is_refused_before_any_work(model_file, cohort, table, message):
    Path("clinical.csv").write_text(table)
    with pytest.raises(InputError, match=message):
        instrument.map_slides("slides", "maps", model_file, groups=r"p(\d+)", clinical="clinical.csv")
    assert not Path("maps").exists()


@pytest.mark.long
def test_an_edited_table_is_kept_and_an_unedited_one_replaced(model_file):
    Path("slides").mkdir()
    write_slide("slides/a.tiff", [[S]])
    for _ in range(2):
        table = instrument.map_slides("slides", "maps", model_file).table
    table.write_text(table.read_text() + "mine\n")
    with pytest.raises(UsageError, match="was edited"):
        instrument.map_slides("slides", "maps", model_file)


@pytest.mark.long
def test_glass_at_the_edge_is_not_fat_and_fat_inside_is(model_file):
    rgb = np.full((640, 640, 3), GLASS, np.uint8)
    rgb[120:520, 120:520] = draw_tile(S, 1, size=400)  # a rim of 8 pixels reaches into the tiles around it
    rgb[256:384, 256:384] = draw_tile("ADIPOSE", 1, size=128)
    found = instrument.map_slide(write_pixels("slide.tiff", rgb), "map", model_file, abstain=False)
    rows = read_rows("map/tiles.csv")
    fat = {(row["x"], row["y"]) for row in rows if row["label"] == "ADIPOSE"}
    assert fat and fat <= {(x, y) for x in ("256", "320") for y in ("256", "320")}
    edge = [row for row in rows if row["edge"] == "yes"]
    assert found.edge_tiles == len(edge) > 10 and {(row["label"], row["guess"]) for row in edge} == {("", "ADIPOSE")}
    assert sum(area.tiles for area in found.areas) == len(rows) - len(edge)


def test_unfamiliar_tiles_are_in_no_area_and_the_overlay_names_the_model(model_file, monkeypatch):
    rgb = np.hstack([draw_tile(S, 1, size=128), np.full((128, 128, 3), (200, 0, 200), np.uint8)])
    rgb[::4, 128:] = (90, 0, 250)
    headings = []
    monkeypatch.setattr(mapping, "MOST_FAR", 1)
    draw = mapping.draw_overlay
    monkeypatch.setattr(mapping, "draw_overlay", lambda *given: (headings.append(given[4]), draw(*given)))
    found = instrument.map_slide(write_pixels("slide.tiff", rgb), "map", model_file)
    rows = read_rows("map/tiles.csv")
    odd = [row for row in rows if not row["label"]]
    stained = [sum(float(row["tissue"]) for row in part) for part in (odd, rows)]
    assert found.unfamiliar == len(odd) >= 4 and sum(area.tiles for area in found.areas) == 8 - len(odd)
    assert found.unfamiliar_share == pytest.approx(stained[0] / stained[1], abs=0.001)
    assert f"model.npz (SHA-256 {hashlib.sha256(model_file.read_bytes()).hexdigest()[:8]})" in headings[0]


@pytest.mark.parametrize(("tumour", "message"), [("BONE", "Give some of ADIPOSE"), (S, "both tumour and stroma")])
def test_the_ratios_classes_are_checked_first(model_file, tumour, message):
    with pytest.raises(UsageError, match=message):
        instrument.map_slide("missing.svs", "map", model_file, tumour=tumour)

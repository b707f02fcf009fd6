"""A row for each slide: shares of stained area, the tumour-stroma ratio, unfamiliar tiles and the tissue's edge."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
import tifffile

import instrument
from instrument.examples.synthetic import draw_tile
from instrument.slides import mapping
from ledger.errors import UsageError
from support.classifier import read_rows
from support.slide_files import GLASS, write_slide

S, L = "STROMA", "LYMPHO"


def write_pixels(path, rgb):
    tifffile.imwrite(path, rgb, tile=(64, 64), resolution=(2e4, 2e4), resolutionunit="CENTIMETER", metadata=None)
    return path


def test_a_folder_gets_a_row_for_each_slide_and_a_bad_slide_stops_no_other(cli, model_file):
    Path("slides/more").mkdir(parents=True)
    write_slide("slides/a.tiff", [[S, S, S, L]])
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


def test_an_edited_table_is_kept_and_an_unedited_one_replaced(model_file):
    Path("slides").mkdir()
    write_slide("slides/a.tiff", [[S]])
    for _ in range(2):
        table = instrument.map_slides("slides", "maps", model_file).table
    table.write_text(table.read_text() + "mine\n")
    with pytest.raises(UsageError, match="was edited"):
        instrument.map_slides("slides", "maps", model_file)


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

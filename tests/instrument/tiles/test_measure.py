"""``instrument measure``, and the same from Python."""

import csv
import io
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import tifffile
from PIL import Image
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from instrument import fields
from instrument.tiles.tile import measure, read_tile
from instrument.tools.extractor import FieldExtractor
from ledger._util import durable
from ledger.errors import InputError
from ledger.guard import LOOK_VARIABLE, MPP_VARIABLE
from ledger.images.pixels import read_image
from support.outcomes import refused


def table(text):
    header, *rows = csv.reader(io.StringIO(text))
    assert header == ["file", *fields.NAMES]
    return {name: [float(cell) for cell in cells] for name, *cells in rows}


def expected(paths, mpp=0.5):
    return {path.relative_to("tiles").as_posix(): fields.compute(read_image(path), mpp).tolist() for path in paths}


def test_csv_parquet_json_and_the_screen_hold_the_same_exact_values(cli, tiles):
    rows = expected(tiles)
    assert "12 tiles" in cli("instrument", "measure", "tiles", "-o", "fields.csv").stdout
    assert list(table(Path("fields.csv").read_text()).items()) == list(rows.items())
    assert table(cli("instrument", "measure", "tiles").stdout) == rows
    cli("instrument", "measure", "tiles", "-o", "fields.parquet")
    records = [{"file": name, **dict(zip(fields.NAMES, row, strict=True))} for name, row in rows.items()]
    assert pyarrow.parquet.read_table("fields.parquet").to_pylist() == records
    assert cli("instrument", "measure", "tiles", "--json").json()["rows"] == records


def test_one_file_at_another_pixel_size(cli, tiles):
    row = table(cli("instrument", "measure", tiles[0], "--mpp", 1).stdout)[tiles[0].name]
    assert row == list(measure(read_image(tiles[0]), 1).values()) != list(measure(read_image(tiles[0])).values())


def test_a_look_passes_on_the_pixel_size_and_nothing_is_cached(cli, tiles, monkeypatch, cache_folder):
    monkeypatch.setenv(LOOK_VARIABLE, "1")
    monkeypatch.setenv(MPP_VARIABLE, "0.8")
    assert table(cli("instrument", "measure", "tiles").stdout) == expected(tiles, 0.8)
    assert list(cache_folder.iterdir()) == []


def test_the_same_pixels_give_the_same_row_in_every_format(cli, tiles):
    rgb = read_image(tiles[0])
    Path("formats").mkdir()
    for name in ("a.PNG", "a.webp", "a.bmp"):
        Image.fromarray(rgb).convert("RGBA").save(Path("formats", name), lossless=True)
    tifffile.imwrite("formats/a.tiff", rgb.astype(np.uint16) * 257, tile=(32, 32), compression="lzw", bigtiff=True)
    rows = table(cli("instrument", "measure", "formats", "--no-cache").stdout)
    assert list(rows.values()) == [fields.compute(rgb).tolist()] * 4


def test_bad_files_are_named_and_the_rest_are_measured(cli, tiles):
    Path("tiles/cut.png").write_bytes(tiles[0].read_bytes()[:999])
    Image.fromarray(read_image(tiles[0])).convert("L").save("tiles/grey.png")
    Image.fromarray(read_image(tiles[0])[:40]).save("tiles/strip.png")
    Image.new("RGB", (4200, 4200), "pink").save("tiles/wide.png", compress_level=1)
    Image.new("RGB", (64, 64), "white").save("tiles/glass.png")
    for name in ("notes.txt", "._cut.png"):
        Path("tiles", name).touch()
    done = cli("instrument", "measure", "tiles", "-o", "fields.csv", "--jobs", 1, "--json", code=1)
    reasons = {bad["file"]: bad["reason"] for bad in done.json()["unreadable"]}
    causes = {"cut.png": "damaged PNG", "grey.png": "not H&E", "strip.png": "64 × 40", "wide.png": "4096"}
    assert reasons.keys() == causes.keys()
    assert all(cause in reasons[name].replace(",", "") and name in done.stderr for name, cause in causes.items())
    assert "notes.txt" in done.stderr and "._cut.png" in done.stderr
    assert table(Path("fields.csv").read_text()) == expected([*tiles, Path("tiles/glass.png")])


def test_a_run_that_measures_nothing_keeps_the_earlier_table(cli):
    earlier = "file,brightness_p05\na.png,0.5\n"
    Path("fields.csv").write_text(earlier)
    durable.leave_footprint(Path("fields.csv"))
    Path("empty.png").touch()
    assert "empty.png: is empty" in cli("instrument", "measure", "empty.png", "-o", "fields.csv", code=1).stderr
    assert Path("fields.csv").read_text() == earlier


def test_a_name_cannot_become_a_formula(cli, tiles):
    shutil.copy(tiles[0], "=cmd().png")
    assert list(table(cli("instrument", "measure", "=cmd().png").stdout)) == ["'=cmd().png"]


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["nowhere"], 1, "does not exist"),
        (["tiles", "--mpp", "353"], 1, "353"),
        (["tiles", "--jobs", "0"], 2, "--jobs"),
        (["tiles", "--jobs", "2", "--scheduler", "inproc://unused"], 2, "one of them"),
        (["tiles", "-o", "tiles/TUMOR/slide-01_tumor_000.png"], 2, "among the tiles"),
        (["tiles", "-o", "nowhere/fields.csv"], 1, "nowhere does not exist"),
    ],
)
def test_a_wrong_request_names_the_cause(cli, tiles, arguments, code, cause):
    assert cause in cli("instrument", "measure", *arguments, code=code).stderr


def test_a_missing_extra_names_its_install_command(cli, tiles, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    said = cli("instrument", "measure", "tiles", "--scheduler", "inproc://unused", code=1).stderr
    assert 'pip install "look-ledger[dask]"' in said


def test_a_sealed_tile_is_refused_though_cached_and_nothing_is_written(cli, tiles, seal):
    cli("instrument", "measure", "tiles")
    seal(tiles[-1])
    for arguments in ([], ["-o", "fields.csv"], ["-o", "fields.parquet"]):
        done = cli("instrument", "measure", "tiles", *arguments, code="sample-sealed")
        assert done.stdout == "" and tiles[-1].name in done.stderr
    assert [path.name for path in Path().iterdir()] == ["tiles"]


def test_python_refuses_a_sealed_tile_too(tiles, seal):
    seal(tiles[0])
    rgb = read_image(tiles[0])
    for call in (
        lambda: measure(rgb),
        lambda: measure(np.rot90(rgb)),
        lambda: read_tile(tiles[0]),
        lambda: FieldExtractor().transform([rgb]),
        lambda: FieldExtractor().transform(tiles),
    ):
        with refused("sample-sealed"):
            call()
    assert list(measure(read_tile(tiles[1]))) == list(fields.NAMES)


def test_the_extractor_takes_paths_and_arrays_and_names_its_columns(tiles):
    rows = list(expected(tiles[:3]).values())
    extractor = FieldExtractor()
    assert extractor.transform([tiles[0], read_image(tiles[1]), str(tiles[2])]).tolist() == rows
    assert extractor.transform(np.stack([read_image(path) for path in tiles[:3]])).tolist() == rows
    assert extractor.transform(np.array(tiles[:3])[:, None]).tolist() == rows
    assert tuple(extractor.get_feature_names_out()) == fields.NAMES
    some = FieldExtractor([fields.NAMES[-1], "tone"])
    names = [fields.NAMES[-1], *(field.name for field in fields.FIELDS if field.family == "tone")]
    assert list(some.get_feature_names_out()) == names
    assert some.transform(tiles[:1]).tolist() == [[rows[0][fields.NAMES.index(name)] for name in names]]


def test_the_extractor_works_in_a_pipeline(tiles):
    labels = [path.parent.name for path in tiles]
    pipeline = clone(make_pipeline(FieldExtractor(), StandardScaler(), LogisticRegression())).fit(tiles, labels)
    assert pipeline.score(tiles, labels) > 0.9
    assert tuple(pipeline[:-1].get_feature_names_out()) == fields.NAMES


def test_the_extractor_names_what_it_cannot_use(tiles):
    for extractor, given, cause in [
        (FieldExtractor(["tones"]), tiles, "tones"),
        (FieldExtractor(), ["gone.png"], "gone.png"),
        (FieldExtractor(), tiles[0], "in a list"),
    ]:
        with pytest.raises(InputError, match=cause):
            extractor.transform(given)

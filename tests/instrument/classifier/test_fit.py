"""Fitting: what goes into a model, and awkward training sets."""

import hashlib
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import instrument
from instrument import fields
from instrument.classifier import training_set
from instrument.classifier.labels import renaming
from instrument.classifier.model import BlankError, Model
from instrument.classifier.settings import Settings
from instrument.colour.recolour import by_rank
from instrument.tiles.columns import Selection, columns_of
from ledger.errors import InputError
from ledger.fingerprints.of_files import Fingerprints, of_pixels
from ledger.images.pixels import read_image
from ledger.runners import group_tag
from support.classifier import CLASSES, GLASS, GROUPS, read_rows, save, tile, write_tiles

FEW_FIELDS = fields.NAMES[:6]


@pytest.fixture
def small():
    return write_tiles("small", slides=[1], per_class=3, classes=CLASSES[:2])


def test_tiles_of_an_unseen_slide_are_called_correctly(model):
    calls = [model.call(tile(label, seed)).label == label for label in CLASSES for seed in range(8)]
    assert np.mean(calls) > 0.8


@pytest.mark.long
def test_the_same_tiles_and_seed_give_the_same_bytes_whatever_their_names_and_the_jobs(cli, tiles, model_file):
    for path in tiles.glob("*/*"):
        renamed = f"{hashlib.sha256(path.name.encode()).hexdigest()}_{path.name}"
        save(read_image(path), Path("renamed", path.parent.name, renamed).with_suffix(".tif"))
    cli("instrument", "fit", "renamed", "--groups", GROUPS, "--copies", 1, "--jobs", 2, "--no-cache", "-o", "again.npz")
    assert Path("again.npz").read_bytes() == model_file.read_bytes()


@pytest.mark.long
def test_another_seed_gives_another_model(small):
    first, second = (instrument.fit(small, fields=FEW_FIELDS, seed=seed).readout.logistic.weights for seed in (0, 1))
    assert not np.array_equal(first, second)


def test_a_model_holds_fingerprints_and_group_tags_but_no_names(tiles, model, model_file):
    assert model.training.digest == Fingerprints(of_pixels(read_image(path)) for path in tiles.glob("*/*")).digest
    assert model.group_tags == {group_tag(model.training, group) for group in ("01", "02", "03")}
    with zipfile.ZipFile(model_file) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"slide-0" not in content and str(tiles).encode() not in content


def test_tiles_that_chose_the_fields_count_as_training_data(small):
    external = of_pixels(tile())
    chosen = Selection(tuple(FEW_FIELDS), Fingerprints([external]), frozenset(["elsewhere"]))
    model = instrument.fit(small, groups=GROUPS, fields=chosen)
    assert external in model.training and len(model.training) == 7
    assert model.group_tags == {group_tag(model.training, group) for group in ("01", "elsewhere")}


@pytest.mark.long
def test_fields_can_be_chosen_by_family(cli, small):
    described = cli("instrument", "fit", small, "--fields", "tone,colour", "--copies", 0, "--json").json()
    assert described["fields"] == [field.name for field in fields.FIELDS if field.family in ("tone", "colour")]
    assert described["training"]["groups"] is None


def test_the_robust_fields_are_those_that_recolouring_moves_least(cli, tiles, model, model_file):
    pictures = [read_image(path) for path in tiles.glob("*/*")]
    before = np.array([fields.compute(rgb) for rgb in pictures])[:, columns_of(model.fields)]
    after = np.array([fields.compute(model.recoloured(rgb)) for rgb in pictures])[:, columns_of(model.fields)]
    varied = before.std(axis=0) > 1e-6
    expected = np.median(np.abs(after - before), axis=0)[varied] / before.std(axis=0)[varied]
    cli("instrument", "describe", model_file, "--changes", "changes.csv")
    table = {row["field"]: row for row in read_rows("changes.csv")}
    assert [float(table[name]["median_change_sd"]) for name in np.array(model.fields)[varied]] == pytest.approx(
        expected
    )
    robust = {name for name, row in table.items() if float(row["median_change_sd"]) <= 0.25}
    assert robust == set(model.robust.fields) == {name for name, row in table.items() if row["robust"] == "yes"}
    assert 0 < len(robust) < len(table)


@pytest.mark.long
def test_with_no_robust_field_the_main_readout_takes_orange_tiles(small):
    notes = []
    model = instrument.fit(
        small,
        fields=[next(f.name for f in fields.FIELDS if f.family == "colour")],
        robust_change=0,
        remark=notes.append,
    )
    model.save("model.npz")
    assert Model.load("model.npz").robust is None and model.readout_for("orange") is model.readout
    assert any("No field survives" in note for note in notes)


@pytest.mark.long
def test_the_lab_books_recolouring_can_be_chosen(cli, small):
    cli("instrument", "fit", small, "--fields", "tone", "--copies", 0, "--rank-among", "tile")
    model = Model.load("model.npz")
    assert np.array_equal(model.recoloured(tile()), by_rank(tile(), model.palette, "tile"))


def test_altered_copies_are_bounded_on_a_large_set(tiles, monkeypatch):
    monkeypatch.setattr(training_set, "MOST_COPIED_ROWS", 18)
    options = {"labels": None, "columns": None, "groups": None, "mpp": None, "jobs": 1, "cache": True, "remark": print}
    gathered = training_set.gather(tiles, encoding=None, relabel=None, **options)
    copies = [len(one.rows) - 1 for (one,) in training_set.measure_all(gathered, Settings(copies=4), None)]
    assert set(copies) == {0, 1} and 9 <= sum(copies) <= 27


@pytest.mark.long
def test_several_folders_are_one_training_set(small):
    other = write_tiles("other", slides=[2], per_class=2, classes=CLASSES[1:])
    assert instrument.fit([small, other], fields=FEW_FIELDS, copies=0).class_counts == (3, 5, 2)


def test_class_names_from_a_label_file_stay_text(cli, small):
    names = dict(zip(CLASSES, ["01", "=NO"], strict=False))
    rows = [f"{path.relative_to(small)};{names[path.parent.name]}" for path in small.glob("*/*")]
    Path("labels.csv").write_text("\n".join(["Path;Diagnosis", *rows]))
    cli("instrument", "fit", small, "--labels", "labels.csv", "--columns", "file=path,label=diagnosis", "--copies", 0)
    cli("instrument", "predict", small, "--model", "model.npz", "-o", "calls.csv")
    assert [row["label"] for row in read_rows("calls.csv")] == ["01"] * 3 + ["'=NO"] * 3


def test_one_class_is_a_clear_error(cli, small):
    shutil.rmtree(small / CLASSES[1])
    assert f"every tile is of one class, {CLASSES[0]}" in cli("instrument", "fit", small, code=1).stderr
    assert not Path("model.npz").exists()


@pytest.mark.long
def test_a_class_with_two_tiles_is_learnt_and_remarked_on(cli):
    write_tiles("tiles", slides=[1], per_class=12, classes=CLASSES[:1])
    rare = write_tiles("tiles", slides=[1], per_class=2, classes=CLASSES[1:2]) / CLASSES[1]
    assert f"{CLASSES[1]} has only 2 tiles" in cli("instrument", "fit", "tiles", "--copies", 1).stderr
    assert {call.label for call in instrument.predict(rare, "model.npz").calls.values()} == {CLASSES[1]}


@pytest.mark.long
def test_blank_tiles_are_a_class_like_any_other(small):
    for shade in range(3):
        save(GLASS + shade, small / "GLASS" / f"{shade}.png")
    call = instrument.fit(small, copies=1).call(GLASS + 4)
    assert (call.label, call.route) == ("GLASS", "standard")


def test_a_model_that_never_saw_glass_does_not_call_it_tissue(model):
    with pytest.raises(BlankError):
        model.call(GLASS)


def test_a_set_of_blank_tiles_is_a_clear_error():
    for shade, name in enumerate(["a/1.png", "b/1.png"]):
        save(GLASS + shade, Path("blank", name))
    with pytest.raises(InputError, match="the tiles are blank"):
        instrument.fit("blank")


@pytest.mark.parametrize("spoil", [lambda path: path.write_bytes(b"\x89PNG"), lambda path: save(tile()[:20], path)])
def test_an_unusable_tile_is_named_and_an_earlier_model_is_kept(cli, small, model_file, spoil):
    spoil(small / CLASSES[0] / "bad.png")
    Path("model.npz").write_bytes(model_file.read_bytes())
    assert "bad.png" in cli("instrument", "fit", small, code=1).stderr
    assert Path("model.npz").read_bytes() == model_file.read_bytes()


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--seed", "-1"], 2, "--seed"),
        (["--copies", "999"], 2, "--copies"),
        (["--robust-change", "nan"], 2, "--robust-change"),
        (["--gates", "sometimes"], 2, "lab-book"),
        (["--rank-among", "friends"], 2, "'training', 'tile'"),
        (["--mpp", "0"], 1, "pixel size"),
        (["--map", "map.csv"], 2, "--fields"),
        (["small"], 2, "each folder once"),
        (["-o", "nowhere/model.npz"], 1, "nowhere does not exist"),
        (["-o", "small"], 2, "is a folder"),
    ],
)
def test_a_bad_option_is_named(cli, small, arguments, code, message):
    assert message in cli("instrument", "fit", small, *arguments, code=code).stderr


def test_a_tile_is_never_overwritten_by_the_model(cli, small):
    victim = next(small.glob("*/*"))
    before = victim.read_bytes()
    cli("instrument", "fit", small, "-o", victim, code=2)
    assert victim.read_bytes() == before


def test_a_new_label_in_another_letter_case_is_no_second_class():
    assert renaming(["MUCOSA", "Normal"], {"normal": "mucosa"}) == {"MUCOSA": "MUCOSA", "Normal": "MUCOSA"}

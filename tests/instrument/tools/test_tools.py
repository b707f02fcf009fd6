"""`cv`, `explain`, `sheet` and `describe`."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import instrument
from instrument import fields
from instrument.classifier.settings import Settings
from instrument.classifier.validation import cross_validate
from instrument.colour.recolour import by_rank, tinted
from instrument.tools.explanation import explain
from ledger.data.images import read_image
from ledger.errors import InputError
from support.classifier import CLASSES, GLASS, GROUPS, read_rows, save, tile, write_tiles

QUICK = {"fields": fields.NAMES[:8], "copies": 1}


def test_a_folds_calls_are_those_of_a_model_fitted_without_its_slide():
    """So nothing of the slide, such as an altered copy, a colour or a threshold, reached that fold's model."""
    for folder, slides in [("all", [1, 2]), ("kept", [1]), ("left", [2])]:
        write_tiles(folder, slides, per_class=6)
    calls = instrument.predict("left", instrument.fit("kept", **QUICK)).calls
    held_out = [tile for tile in cross_validate("all", groups=GROUPS, **QUICK).tiles if tile.group == "02"]
    assert {tile.file: tile.call for tile in held_out} == {name: call.label for name, call in calls.items()}
    assert any(tile.call != tile.label for tile in held_out)


def test_cv_keeps_groups_whole_and_does_not_score_a_class_of_one_slide(cli):
    folder = write_tiles("tiles", slides=[1, 2, 3], per_class=2, classes=CLASSES[:2])
    write_tiles("tiles", slides=[3], per_class=3, classes=CLASSES[2:])
    arguments = ["cv", folder, "--groups", GROUPS, "--folds", 2, "--fields", "tone", "--copies", 0]
    done = cli("instrument", *arguments, "-o", "held-out.csv", "--json")
    rows = read_rows("held-out.csv")
    assert {(row["group"], row["fold"]) for row in rows} == {("03", "1"), ("01", "2"), ("02", "2")}
    assert (done.json()["n"], done.json()["unscored"]) == (12, {CLASSES[2]: 3})
    assert done.json()["correct"] == sum(row["label"] == row["truth"] for row in rows)
    assert "Warning" not in done.stderr


def test_cv_warns_when_it_has_no_groups(cli):
    folder = write_tiles("tiles", slides=[1], per_class=4, classes=CLASSES[:2])
    done = cli("instrument", "cv", folder, "--folds", 2, "--fields", "tone", "--copies", 0, "--macenko")
    assert "no groups were given" in done.stderr and "of 8), balanced" in done.stdout


@pytest.mark.parametrize(("groups", "message"), [("slide", "one group"), (r"^([A-Z]+)/", "a single class")])
def test_groups_that_cannot_be_left_out_are_a_clear_error(groups, message):
    with pytest.raises(InputError, match=message):
        cross_validate(write_tiles("tiles", [1], per_class=2, classes=CLASSES[:2]), groups=groups)


def test_explain_gives_the_measured_values_and_the_training_ranges(cli, tiles, model, model_file):
    found = cli("instrument", "explain", save(tile(), "a.png"), "--model", model_file, "--top", 5, "--json").json()
    ranked = sorted(CLASSES, key=model.call(tile()).probabilities.get, reverse=True)
    first, pushes = found["fields"][0], [abs(field["push"]) for field in found["fields"]]
    trained = [instrument.measure(read_image(path))[first["name"]] for path in (tiles / CLASSES[0]).iterdir()]
    assert [found["label"], found["against"]] == ranked[:2]
    assert first["value"] == instrument.measure(tile())[first["name"]] and first["push"] > 0
    assert first["percentiles"][CLASSES[0]]["50"] == pytest.approx(np.median(trained))
    assert pushes == sorted(pushes, reverse=True) and len(pushes) == 5
    assert first["name"] in cli("instrument", "explain", "a.png", "--model", model_file).stdout


def test_an_orange_tile_is_explained_by_the_robust_fields_alone(model):
    found = explain(save(tinted(tile(), 0, 50), "a.png"), model)
    assert {driver.field.name for driver in found.drivers} == set(model.robust.fields)


def test_explain_names_what_it_cannot_do(cli, model_file):
    assert "blank" in cli("instrument", "explain", save(GLASS, "b.png"), "--model", model_file, code=1).stderr
    done = cli("instrument", "explain", save(tile(), "a.png"), "--model", model_file, "--against", "BONE", code=2)
    assert CLASSES[1] in done.stderr


def test_a_sheet_puts_mistakes_above_correct_calls(cli, model_file):
    right, wrong = CLASSES[:2]
    save(tile(right), f"in/{right}/right.png")
    save(tile(wrong), f"in/{right}/wrong.png")
    rows = ["--row", f"label={right},call={wrong}", "--row", f"label={right}, call={right}", "--json"]
    live = cli("instrument", "sheet", "in", "--model", model_file, *rows).json()["rows"]
    assert [row["files"] for row in live] == [[f"{right}/wrong.png"], [f"{right}/right.png"]]
    cli("instrument", "predict", "in", "--model", model_file, "-o", "calls.csv")
    save(tile(wrong), f"in/{wrong}/other.png")
    assert cli("instrument", "sheet", "in", "--calls", "calls.csv", *rows).json()["rows"] == live


def test_a_sheet_shows_gated_tiles_raw_and_recoloured(cli, model, model_file):
    orange = tinted(tile(size=100), 0, 50)
    save(orange, "in/a.png")
    save(tile(), "in/b.png")
    cli("instrument", "sheet", "in", "--model", model_file, "--row", "route=orange", "--views", "raw,rank")
    strips = np.split(read_image("sheet.png"), 2)
    for strip, expected in zip(strips, [orange, by_rank(orange, model.palette, "training")], strict=True):
        assert strip[26:176, 6:156].mean(axis=(0, 1)) == pytest.approx(expected.mean(axis=(0, 1)), abs=1)


def test_a_sheet_needs_no_model_to_show_the_classes(cli, tiles):
    rows = cli("instrument", "sheet", tiles, "--per-row", 3, "--json").json()["rows"]
    assert [(row["wanted"], row["matches"], len(row["files"])) for row in rows] == [
        ({"label": name}, 12, 3) for name in CLASSES
    ]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--row", "label=BONE"], 1, CLASSES[0]),
        (["--row", "colour=red"], 2, "label=MUS,call=MUC"),
        (["--row", "group=01"], 1, "--groups"),
        (["--views", "sepia"], 2, "rank"),
        (["-o", "sheet.pdf"], 2, ".png"),
    ],
)
def test_a_mistyped_sheet_is_an_error_and_not_an_empty_picture(cli, tiles, arguments, code, message):
    assert message in cli("instrument", "sheet", tiles, *arguments, code=code).stderr
    assert not Path("sheet.png").exists()


def test_describe_prints_classes_digest_fields_gates_and_settings(cli, model, model_file):
    text = cli("instrument", "describe", model_file).stdout
    expected = [f"{CLASSES[0]} (12)", model.training.digest, f"b* over {model.gates.orange_b:.1f}", "seed 0", "64 px"]
    assert all(part in text for part in [*expected, *model.fields])


def test_a_sheet_takes_a_single_row_as_text_and_names_its_files(cli, tiles):
    (row,) = instrument.draw_sheet(tiles, "sheet.png", f"label={CLASSES[1]}")
    printed = cli("instrument", "sheet", tiles, "--row", f"label={CLASSES[1]}").stdout
    assert printed.split()[-8:] == row.files


def test_a_sheet_leaves_out_an_unreadable_tile_and_takes_labels_from_held_out_calls(cli):
    save(tile(), "in/a.png")
    save(tile()[:20], "in/strip.png")
    Path("held-out.csv").write_text("file,label,truth\na.png,MUC,MUS\nstrip.png,MUC,MUS\n")
    drawn = cli("instrument", "sheet", "in", "--calls", "held-out.csv", "--row", "label=MUS,call=MUC", "--json")
    assert drawn.json()["rows"][0]["files"] == ["a.png"] and "Left out in/strip.png" in drawn.stderr


def test_a_long_group_or_label_does_not_hide_the_call_on_a_sheet():
    save(tile(), "in/a.png")
    sheets = []
    for call in ("TUM", "STR"):
        Path("calls.csv").write_text(f"file,label,truth,group\na.png,{call},{'Adenocarcinoma' * 3},{'TCGA-AA-' * 9}\n")
        instrument.draw_sheet("in", "sheet.png", calls="calls.csv")
        sheets.append(read_image("sheet.png"))
    assert not np.array_equal(*sheets) and (sheets[0][176:, 162:] == 255).all()


def test_fit_and_cross_validation_take_the_same_settings():
    fit, cv = (inspect.signature(function).parameters for function in (instrument.fit, cross_validate))
    assert fit.keys() == cv.keys() - {"folds"}
    assert all(fit[name].default == cv[name].default == value for name, value in vars(Settings()).items())

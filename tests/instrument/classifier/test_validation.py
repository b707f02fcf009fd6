"""Cross-validation, and the `cv` command."""

import inspect

import pytest

import instrument
from instrument import fields
from instrument.classifier.settings import Settings
from instrument.classifier.validation import cross_validate
from ledger.errors import InputError
from support.classifier import CLASSES, GROUPS, read_rows, write_tiles

QUICK = {"fields": fields.NAMES[:8], "copies": 1}


@pytest.mark.long
def test_a_folds_calls_are_those_of_a_model_fitted_without_its_slide():
    """So nothing of the slide, such as an altered copy, a colour or a threshold, reached that fold's model."""
    for folder, slides in [("all", [1, 2]), ("kept", [1]), ("left", [2])]:
        write_tiles(folder, slides, per_class=6)
    weak = {"fields": ["tissue_b_mean", "grey_lbp3_4um"], "copies": 1}  # so that some calls are wrong
    calls = instrument.predict("left", instrument.fit("kept", **weak)).calls
    held_out = [tile for tile in cross_validate("all", groups=GROUPS, **weak).tiles if tile.group == "02"]
    assert {tile.file: tile.call for tile in held_out} == {name: call.guess for name, call in calls.items()}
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


@pytest.mark.long
def test_cv_warns_when_it_has_no_groups(cli):
    folder = write_tiles("tiles", slides=[1], per_class=4, classes=CLASSES[:2])
    done = cli("instrument", "cv", folder, "--folds", 2, "--fields", "tone", "--copies", 0, "--macenko")
    assert "no groups were given" in done.stderr and "of 8), balanced" in done.stdout


@pytest.mark.parametrize(("groups", "message"), [("slide", "one group"), (r"^([A-Z]+)/", "a single class")])
def test_groups_that_cannot_be_left_out_are_a_clear_error(groups, message):
    with pytest.raises(InputError, match=message):
        cross_validate(write_tiles("tiles", [1], per_class=2, classes=CLASSES[:2]), groups=groups)


def test_fit_and_cross_validation_take_the_same_settings():
    fit, cv = (inspect.signature(function).parameters for function in (instrument.fit, cross_validate))
    assert fit.keys() == cv.keys() - {"folds"}
    assert all(fit[name].default == cv[name].default for name in fit.keys() - {"remark"})
    defaults = {name: fit[name].default for name in vars(Settings()).keys() - {"abstain", "plain_macenko"}}
    assert Settings.of(**defaults) == Settings()

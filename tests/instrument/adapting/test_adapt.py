"""`instrument adapt`: another laboratory or a new class, from images and from QuPath's annotations."""

import json
from pathlib import Path

import numpy as np
import pytest

import instrument
from instrument.classifier.model import Model
from instrument.colour.macenko import scale_stains
from instrument.colour.spaces import to_bytes
from instrument.examples.synthetic import draw_tile
from ledger.errors import InputError
from support.classifier import CLASSES, GROUPS, SIZE, save, tile, write_tiles
from support.slide_files import TILE, write_slide

NEW = "TUMOR"


def elsewhere(label, seed, slide):
    """As a laboratory with strong eosin and a grainy camera would show it."""
    rgb = scale_stains(draw_tile(label, seed, slide=slide, size=SIZE), eosin=2.5)
    return to_bytes(rgb + np.random.default_rng(seed).normal(0, 15, rgb.shape))


def write_regions(labels, per_class=6):
    for label in labels:
        for number in range(per_class):
            slide = 11 + number % 3
            save(elsewhere(label, number, slide), f"regions/{label}/slide-{slide}_{number}.png")
    return "regions"


@pytest.mark.long
def test_a_new_class_is_learnt_and_the_others_are_kept(cli, model, model_file):
    options = ("--model", model_file, "--mpp", 0.5, "--groups", GROUPS, "-o", "mine.npz")
    done = cli("instrument", "adapt", write_regions([NEW, "STROMA"]), *options)
    assert "leaving out whole groups in turn" in done.stdout and f"{NEW} is a new class" in done.stderr
    mine = Model.load("mine.npz")
    assert mine.classes == (*CLASSES, NEW) and len(mine.training) == len(model.training) + 12
    theirs = [(elsewhere(label, seed, 9), label) for label in (NEW, "STROMA") for seed in range(6)]
    assert np.mean([mine.call(rgb).label == label for rgb, label in theirs]) > 0.8
    assert np.mean([mine.call(tile(label, seed)).guess == label for label in CLASSES for seed in range(6)]) > 0.8


def test_a_laboratory_that_is_far_from_the_shipped_model_becomes_familiar_and_ink_does_not():
    write_tiles("drawn", slides=[1, 2], per_class=5, classes=["STROMA", "TUMOR"])
    mine = instrument.adapt("drawn", mpp=0.495, groups=GROUPS).model
    theirs = [draw_tile(label, seed, slide=9) for label in ("STROMA", "TUMOR") for seed in range(5)]
    far = [sum(each.call(rgb).crops[0].novelty.is_far for rgb in theirs) for each in (Model.load(), mine)]
    assert far[0] == 10 and far[1] < 3
    assert {mine.call(to_bytes(rgb * np.array([0.1, 0.55, 0.3]))).label for rgb in theirs} == {None}


def test_the_printed_accuracy_is_of_regions_that_were_left_out(model):
    """Labels that mean nothing can be learnt by heart, but not carried to other regions."""
    for number in range(20):
        save(elsewhere("STROMA", number, 11), f"regions/{'AB'[number % 2]}/{number}.png")
    adapted = instrument.adapt("regions", model, mpp=0.5)
    _, right, tested = adapted.right()
    assert tested == 20 and right < 16 and not adapted.by_group
    assert any("expect less on new patients" in note for note in adapted.notes)


@pytest.mark.sample(1)
@pytest.mark.parametrize("groups", [None, GROUPS], ids=["by image", "by group"])
def test_regions_that_the_model_has_learnt_from_are_not_scored(model, groups):
    first = instrument.adapt(write_regions(["STROMA"], 3), model, mpp=0.5, groups=groups)
    save(elsewhere("STROMA", 7, 11), "regions/STROMA/slide-11_7.png")
    save(elsewhere("STROMA", 8, 14), "regions/STROMA/slide-14_8.png")
    second = instrument.adapt("regions", first.model, mpp=0.5, groups=groups)
    learnt = 4 if groups else 3
    assert (first.not_scored, second.not_scored, second.right()[2]) == (0, learnt, 5 - learnt)
    assert any(f"Not scored: {learnt} regions of 5" in note for note in second.notes)


@pytest.mark.long
def test_labels_can_be_renamed_to_a_class_or_a_set_of_them(cli, model_file):
    Path(write_regions(["LYMPHO"], 3), "LYMPHO").rename("regions/Immune cells")
    options = ("--model", model_file, "--relabel", "immune cells=lympho or stroma", "--json", "-o", "mine.npz")
    found = cli("instrument", "adapt", "regions", *options).json()
    assert (found["regions"], found["new_classes"]) == ({"LYMPHO or STROMA": 3}, [])


def feature(label, x, y, side, **properties):
    ring = [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]
    properties = {"objectType": "annotation", "classification": {"name": label}} | properties
    return {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": properties}


def annotate(path, *features):
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def test_a_slides_annotations_are_its_regions(model):
    write_slide("case.tiff", [[NEW, "STROMA"]])
    squares = [feature(label, x, y, 128) for label, x in (("Tumor", 0), ("Stroma", TILE)) for y in (0, 128)]
    unusable = [feature("Tumor", 9, 9, 20), feature("Ignore*", 0, 0, 128), feature("a", 0, 0, 99, objectType="cell")]
    annotate("case.geojson", *squares, *unusable)
    adapted = instrument.adapt("case.tiff", model)
    assert adapted.regions == {"STROMA": 2, "Tumor": 2} and adapted.new_classes == ["Tumor"]
    assert "annotation 5" in adapted.notes[0] and "Passed over 2 objects" in adapted.notes[1]
    assert adapted.model.call(draw_tile(NEW, 3, size=TILE)[:SIZE, :SIZE]).label == "Tumor"


@pytest.mark.long
def test_a_slides_name_is_not_taken_for_its_patient(model):
    for patient, labels in (("p71", ["STROMA", "LYMPHO"]), ("p72", ["LYMPHO", "STROMA"])):
        Path("slides", patient).mkdir(parents=True)
        write_slide(f"slides/{patient}/a.tiff", [labels])
        annotate(f"slides/{patient}/a.geojson", feature(labels[0], 0, 0, 64), feature(labels[1], TILE, 0, 64))
    plain = instrument.adapt("slides", model)
    assert (plain.unit, plain.model.grouped, plain.model.group_tags) == ("slides", False, model.group_tags)
    grouped = instrument.adapt("slides", model, groups=r"p(\d+)")
    assert (grouped.unit, grouped.model.grouped, grouped.right()[2]) == ("groups", True, 4)
    assert instrument.adapt("slides", plain.model).not_scored == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "Export objects as GeoJSON"),
        ("{", "not GeoJSON"),
        ('{"features": [{"geometry": 3}]}', "not GeoJSON"),
        (json.dumps([feature("STROMA", 9000, 0, 128)]), "lies outside"),
        (json.dumps([feature("STROMA", 0, 0, 10)]), "room for a square of 32 µm"),
    ],
)
def test_annotations_that_cannot_be_used_are_a_clear_error(model, text, message):
    write_slide("case.tiff", [["STROMA"]])
    if text:
        Path("case.geojson").write_text(text)
    with pytest.raises(InputError, match=message):
        instrument.adapt("case.tiff", model)


@pytest.mark.long
@pytest.mark.parametrize("sealed_slide", [2, 12], ids=["of the first fit", "of the adaptation"])
def test_a_freeze_knows_every_patient_that_an_adapted_model_learnt_from(cli, model, sealed_slide, tmp_path_factory):
    instrument.adapt(write_regions(["STROMA"], 3), model, mpp=0.5, groups=GROUPS).model.save("mine.npz")
    held = tmp_path_factory.mktemp("held")
    for label in CLASSES[:2]:
        save(tile(label, 50), held / label / f"slide-{sealed_slide:02}_new.png")
    cli("ledger", "init")
    cli("ledger", "seal", held, "--groups", GROUPS)
    cli("ledger", "plan", "new", "first")
    cli("ledger", "plan", "add", "plans/first.md")
    assert "1 group also in the sealed set" in cli("ledger", "freeze", "mine.npz", code="overlap").stderr


def test_a_model_with_trees_cannot_be_adapted(cli):
    small = write_tiles("small", slides=[1], per_class=3, classes=CLASSES[:2])
    instrument.fit(small, recipe="lab-book", fields="tone").save("book.npz")
    assert "Fit another" in cli("instrument", "adapt", small, "--model", "book.npz", "-o", "mine.npz", code=2).stderr


@pytest.mark.long
def test_glass_is_not_learnt_as_tissue_and_classes_without_regions_are_named(model):
    write_regions(["STROMA"])
    save(np.full((SIZE, SIZE, 3), 245, np.uint8), "regions/STROMA/glass.png")
    adapted = instrument.adapt("regions", model, mpp=0.5)
    told = " ".join(adapted.notes)
    assert adapted.regions == {"STROMA": 6} and "no tissue: STROMA/glass.png" in told
    assert f"No region is of {', '.join(name for name in CLASSES if name != 'STROMA')}." in told

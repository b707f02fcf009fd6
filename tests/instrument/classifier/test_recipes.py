"""The lab book's recipe, gates of one's own, and learning from several laboratories."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import instrument
from instrument.classifier.labels import classes_of
from instrument.classifier.model import Model
from instrument.classifier.own_gates import parse_gates
from instrument.classifier.readout import softmax
from instrument.colour.recolour import by_rank, by_shift, tinted
from instrument.examples.synthetic import draw_tile
from instrument.fields import NAMES
from ledger.errors import InputError, UsageError
from support.classifier import CLASSES, GROUPS, SIZE, read_rows, save, tile, write_tiles

YELLOW = "yellow: nonnuclear_b_median > 20 and tissue_fraction > .1 -> shift, robust"


def test_the_lab_books_recipe_averages_two_readouts_has_its_gates_and_never_abstains(cli):
    cli("instrument", "fit", write_tiles("small", slides=[1], classes=CLASSES[1:]), "--recipe", "lab-book")
    book = Model.load("model.npz")
    assert book.fields == NAMES and book.settings.copies == 0 and len(book.readout.trees.roots) == 500
    row = np.array([[*instrument.measure(tile("STROMA")).values()]])
    halves = [softmax(half.scores(row))[0] for half in (book.readout.logistic, book.readout.trees)]
    assert list(book.call(tile("STROMA")).probabilities.values()) == pytest.approx(np.mean(halves, axis=0))

    orange = tinted(tile("STROMA"), 0, 45)
    (crop,) = book.call(orange).crops
    recoloured = instrument.measure(by_rank(orange, book.palette, "tile"))
    assert (book.gates.orange_b, crop.route) == (0, "orange") and book.robust.trees
    assert crop.values.tolist() == [recoloured[name] for name in book.robust.fields]
    assert book.call(tile()[..., ::-1]).label is not None


def test_a_gate_of_ones_own_recolours_what_meets_it_and_comes_before_the_others(cli, model, model_file):
    cli("instrument", "derive", model_file, "--gate", YELLOW, "-o", "gated.npz")
    gated = Model.load("gated.npz")
    yellow = tinted(tile("STROMA"), 0, 60)
    (crop,) = gated.call(yellow).crops
    recoloured = instrument.measure(by_shift(yellow, model.palette))
    assert (model.call(yellow).route, crop.route) == ("orange", "yellow")
    assert crop.values.tolist() == [recoloured[name] for name in model.robust.fields]
    assert gated.call(tile()).probabilities == model.call(tile()).probabilities
    save(yellow, "in/a.png")
    assert "Yellow gate: 1 of 1 tile" in cli("instrument", "predict", "in", "--model", "gated.npz").stderr
    assert "yellow: nonnuclear_b_median > 20 and" in cli("instrument", "describe", "gated.npz").stdout


def test_a_fit_records_how_many_training_tiles_its_own_gate_flags():
    small = write_tiles("small", slides=[1], per_class=2, classes=CLASSES[:2])
    save(tinted(tile(CLASSES[1]), 0, 60), small / CLASSES[1] / "yellow.png")
    model = instrument.fit(small, fields="tone", copies=0, own_gates=[YELLOW])
    assert model.training_rates == {"yellow": 0.2, "violet": 0, "orange": 0}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("b > 0", "cannot read the gate"),
        ("orange: tissue_b_mean > 0 -> rank", "already a route"),
        ("mine: tissue_b_mean > 0 -> paint", "no recolouring"),
        ("mine: tissue_b_mean = 0 -> rank", "a field, < or >, and a number"),
        ("mine: tissue_b_mean > nan -> rank", "a field, < or >, and a number"),
        ("mine: yellowness > 0 -> rank", "no field is named yellowness"),
    ],
)
def test_a_gate_that_cannot_be_read_says_why(text, message):
    with pytest.raises(UsageError, match=message):
        parse_gates([text])


@pytest.fixture
def two_laboratories():
    """The second has regions of four tiles with pixels twice as large, and its own names for the classes."""
    for name, label in (("cellular", "LYMPHO"), ("fibrous", "STROMA")):
        for slide in (11, 12):
            region = Image.fromarray(draw_tile(label, 0, slide=slide, size=2 * SIZE)).reduce(2)
            save(np.array(region), f"second/{name}/slide-{slide}.png")
    first = write_tiles("first", slides=[1, 2], per_class=3)
    relabel = ("--relabel", "cellular=lympho or adipose", "--relabel", "fibrous=STROMA")
    return (first, "second", *relabel, "--groups", GROUPS, "--copies", 1)


@pytest.mark.long
def test_folders_of_two_pixel_sizes_and_a_label_that_is_a_set_make_one_model(cli, two_laboratories):
    cli("instrument", "fit", *two_laboratories, "--mpp", "0.5,1")
    model = Model.load("model.npz")
    assert (model.classes, model.mpp, model.tile_size, model.class_counts) == (CLASSES, 0.5, SIZE, (6, 6, 8))
    assert len(model.training) == 22 and len(model.familiarity.known) == 2
    calls = instrument.predict("second", model, mpp=1).calls
    assert {name.partition("/")[0]: call.label for name, call in calls.items()}["fibrous"] == "STROMA"


@pytest.mark.long
def test_cv_calls_each_folder_at_its_own_size_and_takes_any_class_of_a_set_as_right(cli, two_laboratories):
    options = ("--mpp", "0.5,1", "--folds", 2, "--fields", "tone,nuclei", "-o", "held-out.csv", "--json")
    found = cli("instrument", "cv", *two_laboratories, *options).json()
    guesses = [row["label"] for row in read_rows("held-out.csv") if row["truth"] == "ADIPOSE or LYMPHO"]
    assert found["classes"]["ADIPOSE or LYMPHO"]["correct"] == sum(guess != "STROMA" for guess in guesses) > 0


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (("--mpp", "0.5,1,2"), 2, "gives 3 sizes"),
        (("--mpp", "half"), 2, "as in 0.5,1.5"),
        (("--relabel", "muscle=STROMA"), 1, "--relabel names muscle"),
        (("--relabel", "STROMA"), 2, "Give each label once"),
        (("--recipe", "lab-book", "--mpp", "0.5,1"), 2, "one class for each tile"),
    ],
)
def test_sizes_and_labels_that_do_not_fit_are_a_clear_error(cli, two_laboratories, options, code, message):
    assert message in cli("instrument", "fit", *two_laboratories, *options, code=code).stderr
    assert not Path("model.npz").exists()


def test_or_makes_a_set_only_of_classes_that_have_images_of_their_own():
    assert classes_of(["A", "B", "a OR b", "fat or glass"]) == ["A", "B", "fat or glass"]
    with pytest.raises(InputError, match="names C, which is not a class"):
        classes_of(["A", "B", "A or C"])

"""Abstaining on what is unfamiliar, the models that never do, and `predict` on labelled tiles."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

import instrument
from instrument.classifier.examples import Examples
from instrument.classifier.familiarity import Novelty, unusual_fields
from instrument.classifier.model import Model
from instrument.colour.recolour import by_shift, tinted
from instrument.fields import NAMES
from ledger.errors import UsageError
from ledger.images.pixels import read_image
from support.classifier import CLASSES, read_rows, save, tile, write_tiles

EARLIER_MODELS = Path(__file__).parents[3] / "models"


@pytest.fixture(scope="module")
def shipped():
    return Model.load()


@pytest.fixture(scope="module")
def tumour(shared):
    return [read_image(path) for path in sorted(shared.glob("tiles/kather2016/development/TUMOR/*"))[::10]]


def inked(rgb):
    marked = rgb.copy()
    marked[: len(rgb) // 2] = marked[: len(rgb) // 2] * np.array([0.1, 0.55, 0.3])
    return marked


@pytest.mark.parametrize("picture", [data.rocket, data.astronaut, data.immunohistochemistry])
def test_the_shipped_model_abstains_on_photographs_and_other_stains(shipped, picture):
    call = shipped.call(picture())
    assert call.label is None and call.guess == max(call.probabilities, key=call.probabilities.get)
    assert len(call.unusual) == 3 and set(call.unusual) <= set(NAMES)


def test_it_labels_its_own_tissue_but_not_under_ink_or_with_red_and_blue_exchanged(shipped, tumour):
    assert [shipped.call(rgb).label for rgb in tumour].count("TUMOR") >= len(tumour) - 1
    assert {shipped.call(spoilt).label for rgb in tumour for spoilt in (inked(rgb), rgb[..., ::-1])} == {None}


def test_it_guesses_and_knows_most_regions_of_its_second_laboratory(shipped, shared):
    for folder, right in (("Adenocarcinoma", {"TUMOR", "COMPLEX"}), ("Normal", {"MUCOSA"})):
        paths = sorted(shared.glob(f"tiles/ebhi/{folder}/*"))[::8]
        assert np.mean([shipped.call(read_image(path), 1.5).label in right for path in paths]) > 0.8


@pytest.mark.parametrize(("gate", "tint"), [("orange", (0, 65)), ("violet", (60, -60))])
def test_a_tile_that_a_gate_rescues_gets_a_label_unless_it_is_under_ink(shipped, tumour, gate, tint):
    pictures = [tinted(rgb, *tint) for rgb in tumour]
    calls = [shipped.call(rgb) for rgb in pictures]
    assert {call.route for call in calls} == {gate} and [call.label for call in calls].count("TUMOR") >= len(calls) - 1
    assert all(shipped.derived(gates="off").call(rgb).crops[0].novelty.is_far for rgb in pictures)
    for rgb in pictures:
        rgb[:50] = (25, 25, 30)
    calls = [shipped.call(rgb) for rgb in pictures]
    assert gate in {call.route for call in calls} and {call.label for call in calls} == {None}


def test_normalising_or_recolouring_does_not_make_a_photograph_familiar(shipped):
    coffee = np.asarray(Image.fromarray(data.coffee()).resize((150, 150)))
    calls = [shipped.derived(macenko=macenko).call(coffee) for macenko in (False, True)]
    assert calls[0].route == "orange" and calls[0].unusual == calls[1].unusual != ()


def test_a_few_inked_crops_do_not_vote_and_half_make_the_region_unfamiliar(shipped, tumour):
    clean = shipped.call(np.hstack(tumour[2:4]))
    assert shipped.call(np.hstack([*tumour[2:4], inked(tumour[0])])).probabilities == clean.probabilities
    assert clean.label and shipped.call(np.hstack([tumour[2], inked(tumour[0])])).label is None


def test_a_far_image_is_unfamiliar_only_if_the_model_is_unsure():
    far = Novelty(is_far=True, unusual=("a",))
    assert unusual_fields([far], np.array([0.6, 0.4])) == ("a",)
    assert unusual_fields([far], np.array([0.7, 0.3])) == unusual_fields([Novelty()], np.array([0.5, 0.5])) == ()


def test_an_abstention_is_no_error_and_keeps_its_guess_and_probabilities(cli, model_file):
    save(tile(), "in/a.png")
    save(inked(tile()), "in/b.png")
    done = cli("instrument", "predict", "in", "--model", model_file, "-o", "calls.csv")
    clean, marked = read_rows("calls.csv")
    assert (clean["label"], clean["guess"], clean["unusual"]) == (CLASSES[0], CLASSES[0], "")
    assert marked["label"] == "" and marked["guess"] in CLASSES and len(marked["unusual"].split()) == 3
    assert sum(float(marked[f"p_{name}"]) for name in CLASSES) == pytest.approx(1)
    assert "Abstained on 1 of 2 images" in done.stderr
    cli("instrument", "derive", model_file, "--no-abstain", "-o", "always.npz")
    for options in (["--model", model_file, "--no-abstain"], ["--model", "always.npz"]):
        cli("instrument", "predict", "in", *options, "-o", "filled.csv")
        assert read_rows("filled.csv") == [clean, marked | {"label": marked["guess"]}]


def test_a_model_of_format_1_calls_as_it_did_and_never_abstains():
    old = Model.load(EARLIER_MODELS / "kather2016.npz")
    old.save("again.npz")
    call = old.call(data.astronaut()[:150, 150:300])
    assert (call.label, call.route, call.unusual) == ("MUCOSA", "standard", ())
    assert call.probabilities[call.label] == pytest.approx(0.5609171055, abs=1e-9)  # as the first release gave it
    assert Model.load("again.npz").call(data.astronaut()[:150, 150:300]).probabilities == call.probabilities
    with pytest.raises(UsageError, match="cannot abstain"):
        old.derived(abstain=True)


def test_a_model_of_format_2_calls_and_abstains_as_it_did():
    call = Model.load(EARLIER_MODELS / "kather2016-v2.npz").call(data.coffee()[100:250, 200:350])
    assert (call.label, call.route, call.unusual[0]) == (None, "orange", "balance_correlation_1um")
    assert call.probabilities["STROMA"] == pytest.approx(0.9267184297, abs=1e-9)


def test_predict_scores_tiles_that_subfolders_or_a_label_file_label(cli, model_file):
    pictures = {
        f"{CLASSES[0]}/right.png": tile(),
        f"{CLASSES[1].lower()}/wrong.png": tile(),
        "MUSCLE/other.png": tile(),
    }
    for name, rgb in pictures.items():
        save(rgb, Path("in", name))
    said = cli("instrument", "predict", "in", "--model", model_file, "-o", "calls.csv").stdout
    assert "50.0% (1 of 2)" in said and "Not scored: 1 image of MUSCLE" in said
    assert [CLASSES[1], "1", "0", "0"] in [line.split() for line in said.splitlines()]
    Path("labels.csv").write_text("path,truth\n" + "".join(f"{name},{CLASSES[0]}\n" for name in pictures))
    options = ["--labels", "labels.csv", "--columns", "file=path,label=truth", "--json"]
    agreement = cli("instrument", "predict", "in", "--model", model_file, *options).json()["agreement"]
    assert (agreement["n"], agreement["correct_guesses"]) == (3, 3)
    assert instrument.predict("in/MUSCLE", model_file).agreement is None


@pytest.mark.long
def test_a_shift_of_lab_can_be_the_gates_recolouring(cli):
    small = write_tiles("small", slides=[1], per_class=3, classes=CLASSES[:2])
    done = cli("instrument", "fit", small, "--fields", "tone,colour", "--copies", 0, "--recolouring", "shift")
    assert "No group could be left out" in done.stderr
    model = Model.load("model.npz")
    violet = tinted(tile(), 40, -50)
    call = model.call(violet)
    assert call.route == "violet"
    assert call.probabilities == model.derived(gates="off").call(by_shift(violet, model.palette)).probabilities


def test_a_fold_leaves_out_whole_groups_with_their_copies_and_no_class_that_is_then_unknown():
    tiles = np.arange(24) // 2
    labels = np.where(tiles == 11, 2, tiles % 2)
    allowed = np.eye(3, dtype=bool)[labels]
    examples = Examples(np.zeros((24, 1)), tiles, tiles, allowed, 0 * tiles, tiles // 4, np.arange(24) % 2 == 1)
    folds = [(set(kept.groups), list(left_out.tiles)) for kept, left_out in examples.folds()]
    assert folds == [({1, 2}, list(tiles[:8])), ({0, 2}, list(tiles[8:16])), ({0, 1}, list(tiles[16:22]))]

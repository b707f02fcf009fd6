"""The gates and the readout on real tiles. Under --long the model is the default one of kather2016/train."""

from pathlib import Path

import numpy as np
import pytest

import instrument
from instrument.colour.recolour import tinted
from ledger.images.pixels import read_image


def routed(shared, model, route):
    calls = instrument.predict(shared / "tiles" / "kather2018", model, jobs=1).calls
    return sorted(Path(name).stem.split("-")[-1] for name, call in calls.items() if call.route == route)


@pytest.fixture(scope="module")
def development(shared, sampled):
    paths = sampled(sorted((shared / "tiles" / "kather2016" / "development").glob("*/*")), 50)
    return [(read_image(path), path.parent.name) for path in paths]


@pytest.mark.long
def test_exactly_the_four_violet_tiles_of_kather2018_take_the_violet_route(shared, real_model):
    assert routed(shared, real_model, "violet") == ["DKYWVQIP", "EIIQLRRN", "VFLRIKDV", "val7k_deb"]


@pytest.mark.long
def test_the_lab_books_rule_sends_exactly_one_tile_down_the_orange_route(shared, real_model):
    assert routed(shared, real_model.derived(gates="lab-book"), "orange") == ["AHQCDGMY"]


def test_an_unseen_slide_is_mostly_right_and_trips_no_gate(real_model, development):
    calls = [(real_model.call(rgb), label) for rgb, label in development]
    assert np.mean([call.label == label for call, label in calls]) > 0.65
    assert {call.route for call, _ in calls} == {"standard"}
    assert sum(real_model.training_rates.values()) < 0.005


@pytest.mark.long
@pytest.mark.parametrize(("tint", "least_gain"), [((40, -40), 1), ((60, -60), 1), ((0, 40), 0), ((0, 60), 1)])
def test_a_gate_helps_under_a_strong_tint_and_does_no_harm_at_its_edge(real_model, development, tint, least_gain):
    pictures = [(tinted(rgb, *tint), label) for rgb, label in development]
    gated = [(rgb, label) for rgb, label in pictures if real_model.gates.fired(rgb)]
    with_gates, without = (
        sum(model.call(rgb).guess == label for rgb, label in gated)  # under such tints it mostly abstains
        for model in (real_model, real_model.derived(gates="off"))
    )
    assert gated and with_gates - without >= least_gain


@pytest.mark.long
def test_the_default_model_is_under_five_megabytes(real_model):
    real_model.save("model.npz")
    assert Path("model.npz").stat().st_size < 5_000_000

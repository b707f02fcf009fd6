"""The words for a metric, its interval's method and its events."""

import re
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from ledger.reports import methods, wording
from ledger.scoring import presenter
from ledger.scoring.stored import StoredFigure
from ledger.scoring.tasks import parse_metric
from support.scoring import result_of, scoreboard_of

RANDOM = np.random.default_rng(0)
RISK = RANDOM.uniform(0.05, 0.95, 400)
ILL = np.where(RANDOM.random(400) < RISK, "1", "0").tolist()
TIMES = [(float(time), int(at % 4 > 0)) for at, time in enumerate(RANDOM.exponential(3 / RISK))]


def test_every_method_of_an_interval_has_words():
    source = "".join(path.read_text() for path in Path(presenter.__file__).parent.rglob("*.py"))
    stored = set(re.findall(r'(?:Variance\(|ScoreInterval\(|_stored\(.*, |\.method = )"([\w ]+)"', source))
    assert {"Wald", "DeLong", "Newcombe", "influence function", "jackknife"} <= stored
    assert stored - {"percentiles", "bootstrap"} <= presenter._METHODS.keys()


def test_the_method_of_a_small_subgroup_is_named_too():
    score = result_of("classification", ILL, {"score": RISK.tolist()}, by={"sex": ["F", "M", "M", "M"] * 100})
    said = methods._interval_methods([(score, score.headline)])
    assert re.fullmatch(r"DeLong's for AUROC; Newcombe's .* for AUROC \(in some subgroups\)", said)


def test_the_net_benefit_of_labels_names_its_threshold():
    calls = {"label": np.where(RISK > 0.5, "1", "0").tolist()}
    scores = [result_of("classification", ILL, calls, threshold=each) for each in (0.3, 0.4)]
    benefit = parse_metric("net_benefit")
    assert presenter.with_name(scores[0], benefit).startswith("net benefit at 0.3 of 0.")
    assert presenter.shared_name_of(scores, benefit) == "net benefit"


def test_a_survival_headline_has_its_horizon_and_the_events_by_then():
    score = result_of("survival", TIMES, {"p_event": RISK.tolist()}, horizon=5, time_unit="years")
    early = sum(event and time <= 5 for time, event in TIMES)
    line = next(presenter.overview(score)).line
    assert line.startswith("AUROC at 5 years 0.") and line.endswith(f"300 events, {early} of them by 5 years")


def test_the_events_of_a_survival_model_of_seeds_are_not_called_a_class():
    seeds = [{"risk": RISK.tolist()}, {"risk": (RISK**2).tolist()}]
    (score,) = scoreboard_of("survival", TIMES, {"cox": seeds}).results.values()
    assert wording.events(score) == "with 300 events"
    assert wording.events(replace(score, data=msgspec.structs.replace(score.data, counts={}))) == ""


def test_a_hazard_ratio_has_three_decimals_even_if_its_interval_passes_ten():
    score = result_of("survival", TIMES, {"risk": RISK.tolist()})
    figures = {"hazard_ratio": StoredFigure("4.0123", "1.5121", "10.762", "1", "Wald")}
    score = replace(score, data=msgspec.structs.replace(score.data, figures=score.data.figures | figures))
    assert presenter.with_interval(score, parse_metric("hazard_ratio")) == "4.012 (1.512–10.762)"

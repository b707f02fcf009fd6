"""Horizons, thresholds, curves over time and the cohort's table give away nobody's outcome."""

import itertools

import numpy as np
import pytest

from ledger.errors import InputError
from ledger.scoring import cohort, cohort_table, compute
from ledger.scoring.disclosure import Disclosure, EarlierTimes
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.tasks import TASKS
from support.cohorts import CLASSES, SURVIVAL, Study, patients
from support.custody import Party, custodian
from support.scoring import result_of

SURVIVING = TASKS["survival"]


def follow_up(n, seed=0, cut=np.inf):
    """Times in days, whether each ended in the event, and a risk."""
    generator = np.random.default_rng(seed)
    signal = generator.normal(size=n)
    event = 1500 * generator.exponential(np.exp(-signal))
    end = np.minimum(generator.uniform(200, 3000, n), cut)
    return np.minimum(event, end).round(2), (event < end).astype(int), 1 - np.exp(-np.exp(signal) / 2)


def scored(time, status, risk, earlier=None, **terms):
    disclosure = Disclosure([None] * len(time))
    disclosure.earlier_times = earlier
    truth = compute.Truth(np.column_stack([time, status]).tolist(), [None] * len(time))
    runs = {"m": [compute.Run({"risk": risk.tolist()})]}
    settings = ScoringSettings(len(time), **terms)
    return compute.compute_results(SURVIVING, settings, truth, runs, disclosure=disclosure)["m"]


def test_trying_one_horizon_after_another_finds_a_mean_of_ten_times():
    time, status, _ = follow_up(200)
    groups = [None] * 200
    versions = SURVIVING.versions_to_check(np.column_stack([time, status]).tolist(), groups)

    def limit(accepted, refused):
        for _ in range(40):
            middle = (accepted + refused) / 2
            try:
                for targets in versions:
                    SURVIVING.check_targets(targets, groups, ScoringSettings(200, horizon=middle))
                accepted = middle
            except InputError:
                refused = middle
        return accepted

    ordered = np.sort(time)
    fifth_event = np.searchsorted(ordered, np.sort(time[status == 1])[4])
    assert limit(500, 9000) == pytest.approx(ordered[-14:-4].mean())
    assert limit(500, 0) == pytest.approx(ordered[fifth_event : fifth_event + 10].mean())


@pytest.mark.parametrize(("n", "seed"), [(300, 0), (300, 1), (3000, 2)])
def test_curves_at_any_horizons_never_differ_by_one_event_or_a_few_people(n, seed):
    time, status, risk = follow_up(n, seed)
    plans = [(500, None), (509, "days"), (520, None), (1826, "days")]
    horizons = [horizon for horizon, _ in plans]
    plots = [
        scored(time, status, risk, EarlierTimes(None, horizons[:at]), horizon=horizon, time_unit=unit).plots[0]
        for at, (horizon, unit) in enumerate(plans)
    ]
    for group, members in enumerate(np.array_split(np.argsort(risk), 3)):
        times = {0, *(float(x) for plot in plots for x in plot.series[group].x)}
        assert len(times) > 3
        for first, second in itertools.pairwise(sorted(times)):
            own = time[members]
            assert not 0 < np.sum((first <= own) & (own < second)) < 10
            assert np.sum((first < own) & (own <= second) & (status[members] == 1)) != 1


def test_ticks_are_round_whatever_the_horizon():
    plot = scored(*follow_up(1000), horizon=1826, time_unit="days").plots[0]
    assert plot.ticks[:3] == ["0", "730", "1460"] and "1825" in plot.series[0].x


@pytest.mark.parametrize("unit", [None, "days"])
def test_curves_reach_a_cut_in_follow_up_with_those_who_are_at_risk_just_then(unit):
    time, status, risk = follow_up(600, cut=1095)
    plot = scored(time, status, risk, horizon=1095, time_unit=unit).plots[0]
    assert plot.ticks[-1] == "1095" and [each.x[-1] for each in plot.series] == ["1095"] * 3
    thirds = np.array_split(np.argsort(risk), 3)
    assert [each.at_risk[-1] for each in plot.series] == [np.sum(time[each] == 1095) for each in thirds]


def test_those_followed_beyond_the_horizon_do_not_give_a_withheld_number_at_risk():
    time, status, risk = follow_up(300)
    seen = set()
    for horizon in (500, 1000, 1500, 2000):
        result = scored(time, status, risk, horizon=horizon)
        plot = result.plots[0]
        withheld = [each.at_risk[plot.ticks.index(str(horizon))] for each in plot.series].count(None)
        (followed,) = (row.cells[0] for row in result.cohort.rows if row.name.startswith("Followed"))
        assert followed == ([] if withheld == 1 else [str(np.sum(time > horizon)), "300"])
        seen.add(withheld)
    assert {0, 1} <= seen


@pytest.mark.parametrize("seed", range(8))
def test_the_decision_curve_and_the_bars_of_risks_are_exact_at_the_threshold(seed):
    time, status, risk = follow_up(290, seed)
    threshold = round(float(np.sort(risk)[190 + seed]), 3)  # beside the cut between two risk groups
    targets = np.column_stack([time, status]).tolist()
    result = result_of("survival", targets, {"p_event": risk.tolist()}, horizon=1000, threshold=threshold)
    plots = {plot.kind: plot.series for plot in result.data.plots}
    benefits = dict(zip(map(float, plots["decision"][0].x), map(float, plots["decision"][0].y), strict=True))
    assert benefits[threshold] == pytest.approx(result.summary()["net_benefit"], abs=6e-4)
    assert threshold in map(float, plots["risks"][0].x)
    assert plots["survival"][2].at_risk[0] == np.sum(risk >= threshold)


def between(values, low, people):
    """A number above `low`, with so many `people` between the two."""
    above = np.sort(values[values >= low])
    return float(above[people - 1] + above[people]) / 2


def test_a_rescoring_at_a_nearby_threshold_is_refused_and_a_further_one_withholds_subgroups(bench):
    study = Study(bench, CLASSES)
    guess, sex = study.column("guess"), study.column("sex")
    assert len(study.look("threshold: 0.3\nby: [sex]", '"p_1": row["guess"]')["subgroups"]) == 2
    study.plan(f"threshold: {between(guess, 0.3, 9)}", "near")
    kinds = bench.kinds()
    assert "further away" in bench("rescore", "sealed:0", "--plan", "near", "--reason", "Asked.", code=1).stderr
    assert bench.kinds() == kinds

    further = between(guess, 0.3, 10)
    assert 0 < np.sum((guess >= 0.3) & (guess < further) & (sex == "F")) < 10
    found = study.rescore(f"threshold: {further}\nby: [sex]\ndescribe: [sex]")
    assert (found["subgroups"], found["withheld"]) == ([], ["sex"])
    assert [row["name"] for row in found["cohort"]["rows"] if row["column"]] == ["F", "M"]
    assert len(study.rescore("threshold: 0.8\nby: [sex]", "far")["subgroups"]) == 2


def test_a_look_whose_subgroup_another_threshold_would_withhold_is_not_spent(bench):
    study = Study(bench, CLASSES)
    study.look("threshold: 0.3\nby: [sex]", '"p_1": row["guess"]')
    further = between(study.column("guess"), 0.3, 10)
    prediction = "predictions:\n  - {model: v2, where: {sex: F}, when: ['auroc > 0.5']}"
    study.plan(f"threshold: {further}\nmodels: [v2, v1]\n{prediction}", "second")
    study.freeze('"p_1": float(row["guess"]) / 2', "v2", "--plan", "second")
    kinds = bench.kinds()
    assert "Keep the threshold" in bench("look", "--plan", "second", code=1).stderr
    assert bench.kinds() == kinds


def test_a_nearby_horizon_is_refused_even_for_another_model(bench):
    study = Study(bench, SURVIVAL)
    days = study.column("days")
    study.look("horizon: 100\nby: [sex]", '"p_event": row["guess"]')
    study.plan(f"horizon: {days[days > 100].min()}", "near")
    study.freeze('"risk": row["age"]', "v2", "--plan", "near")
    assert "further away" in bench("look", "--freeze", "v2", code=1).stderr
    assert study.rescore(f"horizon: {np.sort(days[days > 100])[11]}\nby: [sex]")["withheld"] == ["sex"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("horizon: 100\nthreshold: 0.32", "further away"),
        ("horizon: 9000", "past the follow-up"),
        ("horizon: 150\npredictions: [{when: brier < 0.25}]", "its risks by other times"),
    ],
)
def test_a_rescoring_that_cannot_be_given_gets_a_receipt_and_counts_as_a_failure(cli, tmp_path, terms, cause):
    hospital = custodian(cli, tmp_path, rows=patients(), seal=SURVIVAL)
    north = Party(cli, tmp_path, "north").join(hospital)
    north.plan("horizon: 100\nthreshold: 0.3").freeze(call='"p_event": row["guess"]').submit()
    asked = hospital("accept", north.request, "-o", north.receipt).stderr
    assert "the horizon, time 100" in asked and "the threshold 0.3" in asked
    north("receive", north.receipt)
    north.plan(terms, "revision")
    north("rescore", "hospital/sealed:0", "--plan", "revision", "--reason", "Asked.", "-o", north.request)
    assert "wait for its receipt" in north("status").stdout
    hospital("accept", north.request, "-o", north.receipt, code="request-refused")
    assert cause in " ".join(north("receive", north.receipt, code="request-refused").stderr.split())
    assert hospital.json("status")["authors"][0].items() >= {"failures_used": 1, "rescorings_used": 0}.items()
    for party in (hospital, north):
        party("verify")


def described(targets, cells):
    settings = ScoringSettings(len(targets), sorted(set(targets)))
    groups = [None] * len(targets)
    found = cohort.describe(TASKS["classification"], settings, targets, groups, {"c": cells}, Disclosure(groups))
    return found, [row for row in found.rows if row.column and row.kind != "quartiles"]


def test_no_small_count_of_the_cohort_follows_from_its_other_cells():
    """The reader subtracts every count that is shown from its outcome's total."""
    tables_with_gaps = 0
    for seed in range(300):
        draw = np.random.default_rng(seed)
        values = draw.choice(["", "a", "b", "c", "7"], draw.integers(2, 5), replace=False)
        cells, targets = [], []
        for outcome in "012"[: draw.integers(2, 4)]:
            own = draw.choice(values, draw.integers(15, 120), p=draw.dirichlet([0.7] * len(values))).tolist()
            cells += [str(draw.normal()) if cell == "7" else cell for cell in own]
            targets += [outcome] * len(own)
        found, rows = described(targets, cells)
        shown = [[int(cell[0]) for cell in row.cells[1:]] for row in rows if row.cells[1]]
        left = np.array(found.sizes[1:]) - np.sum(shown, axis=0)
        if all(row.kind == "missing" for row in rows if row.cells[1]) and len(set(cells) - {""}) > 1:
            continue  # what follows is only how many have any value
        if [row.kind for row in rows] in (["others", "missing"], ["missing"]):
            continue
        assert not any(0 < each < 10 for each in [*np.ravel(shown), *left]), seed
        gaps = sum(bool(row.cells[0]) and not row.cells[1] for row in rows)
        rows_unprinted = any(row.kind == "quartiles" for row in found.rows)
        assert gaps != 1 or rows_unprinted, seed
        tables_with_gaps += bool(gaps and shown)
    assert tables_with_gaps > 10


def test_a_row_says_missing_only_of_missing_values():
    targets = ["0", "1"] * 60
    common = ["a"] * 100
    assert [row.kind for row in described(targets, common + list("bcdef" * 4))[1]] == ["value", "others"]
    assert described(targets, common + list("bcde" * 4) + [""] * 4)[1][1].kind == "others or missing"
    _, (text,) = described(targets, ["<5"] * 48 + list(map(str, range(72))))
    assert (text.name, text.cells[0]) == ("not a number", ["48", "120"])


def test_the_cohort_does_not_claim_to_withhold_what_a_subgroup_gives():
    targets = ["0"] * 59 + ["1"] * 61
    ward = ["east"] * 60 + ["west"] * 60
    truth = compute.Truth(
        targets, [None] * 120, {"ward": ward}, {"ward": ward, "sex": ["F"] * 20 + ["M"] * 97 + ["F"] * 3}
    )
    task, settings = TASKS["classification"], ScoringSettings(120, ["0", "1"])
    runs = {"m": [compute.Run({"label": targets})]}
    stored = compute.compute_results(task, settings, truth, runs, describe=["ward", "sex"])["m"]
    table, note = cohort_table.blocks(task.result(stored, settings))
    rows = {row[0]: row[2:] for row in table.rows}
    assert rows["ward: east"] == ["59 (100.0%)", "1 (1.6%)"] and rows["sex: F"] == ["withheld"] * 2
    assert "part of its result" in str(note)

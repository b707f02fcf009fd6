"""Thresholds, horizons, adjustment, gaps between subgroups and the cohort's table, with the slips that people make."""

import csv
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
from scipy import special, stats

from ledger.errors import InputError
from ledger.protocol.plan_files import parse
from ledger.scoring import cohort, cohort_table, estimators, intervals, presenter, statistics
from ledger.scoring.disclosure import Disclosure
from ledger.scoring.follow_up import FollowUp
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import CohortRow
from ledger.scoring.tasks import TASKS, parse_metric
from ledger.scoring.tasks.survival.task import units_named_in
from support import clinical
from support.cohorts import CLASSES, SURVIVAL, Study, patients
from support.custody import author, custodian
from support.scoring import result_of, scoreboard_of
from support.tables import write_table


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("horizon: 5 years", "in the set's unit of time"),
        ("horizon: 1,825", "one plain number"),
        ("horizon: -1", "after 0"),
        ("threshold: high", "0.3 or 30%"),
        ("threshold: nan", "0.3 or 30%"),
        ("models: [a, b]\npredictions: [{against: b, when: auroc.diff.low > -5}]", "-0.05 or -5%"),
        ("time_unit: fortnights", "'days'"),
        ("metrics: [auroc.low]", "metrics alone"),
        ("metrics: auroc, brier", "square brackets"),
        ("metrics: [net_benfit]", "Did you mean net_benefit"),
        ("metrics: [sensitivity_at[90]]", "up to 1"),
        (f"metrics: [{', '.join(f'sensitivity_at[0.{at}]' for at in range(1, 8))}]", "up to 6"),
        ("predictions: [{when: sensitivity.gap > 0}]", "Name it, as in where"),
    ],
)
def test_a_slip_in_a_plan_is_named(terms, cause):
    with pytest.raises(InputError, match=cause):
        parse(f"---\n{terms}\n---\n".encode(), "p.md")


def test_a_plans_numbers_have_one_meaning_however_they_are_typed():
    terms = (
        "threshold: 30 %\nhorizon: 1825,0\ntime_unit: Day\nmetrics: [AUROC, sensitivity_at[95%], 'specificity_at[.80]']"
    )
    plan = parse(f"---\n{terms}\n---\n".encode(), "p.md")
    assert (plan.threshold, plan.horizon, plan.time_unit) == ("0.3", "1825", "days")
    assert plan.metrics == ("auroc", "sensitivity_at[0.95]", "specificity_at[0.8]")


def test_a_plan_that_does_not_fit_the_follow_up_is_refused_at_once(bench):
    study = Study(bench, SURVIVAL)
    refused = {
        "horizon: 1825": "past the follow-up",
        "horizon: 0.1": "too early",
        "threshold: 0.3": "a `horizon` too",
        "horizon: 100\nthreshold: 30": "no probability",
        "predictions: [{when: auroc > 0.6}]": "Give the plan a `horizon`",
        "metrics: [brier]": "Give the plan a `horizon`",
        "horizon: 10\ntime_unit: years": "the unit and the horizon in days",
        "horizon: 8\npredictions: [{when: ici.high < 0.1}]": "needs 20 people",
        "adjust: [stage]": "adjusts for 'stage'",
        "describe: [patient]": "tells who each person is",
        "by: [sex]\npredictions: [{where: {sex: M}, when: c_index.gap > 0}]": "the largest subgroup",
    }
    for terms, cause in refused.items():
        assert cause in " ".join(study.plan(terms, code=1).stderr.split()), terms
    assert bench.kinds() == ["init", "seal"]


def test_a_horizon_is_checked_at_the_look_if_the_plan_came_before_the_set(bench):
    Path("plans/p.md").write_text("---\nhorizon: 1825\n---\nWhy.\n")
    bench("plan", "add", "plans/p.md")
    Study(bench, SURVIVAL).freeze('"p_event": row["guess"]')
    assert "past the follow-up" in bench("look", code=1).stderr
    assert "look" not in bench.kinds()


def test_a_risk_by_one_time_is_not_taken_for_that_by_another(bench):
    study = Study(bench, SURVIVAL)
    first = study.look("horizon: 100", '"p_event": row["guess"], "p_event_50": float(row["guess"]) / 2')
    days, died, guess = map(study.column, ("days", "died", "guess"))
    assert first["oe_ratio"] == pytest.approx(clinical.aalen_johansen(days, died, 100) / guess.mean(), rel=1e-4)
    sooner = study.rescore("horizon: 50")
    assert sooner["oe_ratio"] == pytest.approx(2 * clinical.aalen_johansen(days, died, 50) / guess.mean(), rel=1e-4)
    Path("plans/later.md").write_text("---\nhorizon: 150\n---\nWhy.\n")
    bench("plan", "add", "plans/later.md")
    later = bench.json("rescore", "sealed:0", "--plan", "later", "--reason", "Asked.")
    assert later["auroc"] > 0.7 and later["brier"] is None and "p_event" in later["undefined"]["brier"]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ('"risk": row["guess"]', "did not give p_event"),
        ('"risk": row["guess"], "p_event": 1 - float(row["guess"])', "not of survival"),
        ('"p_event": 100 * float(row["guess"])', "no probability"),
    ],
)
def test_a_model_that_cannot_be_calibrated_spends_nothing(bench, call, cause):
    study = Study(bench, SURVIVAL)
    study.plan("horizon: 100\npredictions: [{when: brier < 0.25}]")
    study.freeze(call)
    assert cause in " ".join(bench("look", code=1).stderr.split())
    assert "result" not in bench.kinds()


@pytest.mark.parametrize(("task", "horizon", "call"), [(SURVIVAL, "horizon: 100", "risk"), (CLASSES, "", "score")])
def test_a_lone_model_must_give_the_metrics_that_the_plan_lists(bench, task, horizon, call):
    study = Study(bench, task)
    study.plan(f"{horizon}\nmetrics: [auroc, ici]")
    said = bench("freeze", "--column", f"{call}=guess", code=1).stderr
    assert "the plan lists ici under `metrics`" in " ".join(said.split())
    study.plan(f"{horizon}\nmetrics: [auroc, ici]\nmodels: [full, points]", "both")
    bench("freeze", "--column", f"{call}=guess", "--name", "points", "--plan", "both")


def test_a_listed_metric_that_a_model_lacks_is_named_with_the_reason():
    rows = patients()
    shown = [parse_metric("ici"), parse_metric("auroc")]
    ranked = survival_of(rows, {"risk": [row["guess"] for row in rows]}, horizon=100, threshold=0.3, shown=shown)
    settings = presenter.settings(ranked)
    assert "calibration index" in settings["Not available"] and "did not give p_event" in settings["Not available"]
    assert "AUROC" not in settings["Not available"] and "Threshold" not in settings


def test_subgroups_with_one_true_hazard_ratio_do_not_differ_by_their_spread():
    generator = np.random.default_rng(0)
    marker = generator.normal(size=2000) * np.repeat([2, 0.7], 1000)
    targets = [[time, 1] for time in generator.exponential(np.exp(-0.4 * marker))]
    result = result_of("survival", targets, {"risk": marker.tolist()}, by={"site": ["A"] * 1000 + ["B"] * 1000})
    for part in result.subgroups_by_column["site"].values():
        per_sd, per_unit = (float(part.value(parse_metric(each))) for each in ("hazard_ratio", "hazard_ratio_per_unit"))
        assert per_sd == pytest.approx(per_unit ** marker.std(ddof=1), rel=1e-3)
        low, high = part.interval_of(parse_metric("hazard_ratio"))
        assert low < np.exp(0.4 * marker.std()) < high


@pytest.mark.sample(1)
@pytest.mark.parametrize(
    ("task", "terms", "call", "row"),
    [(SURVIVAL, "horizon: 100", "p_event", "Events by time 100"), (CLASSES, "", "p_1", "With the outcome")],
)
def test_subgroups_have_their_events_and_were_planned_only_if_that_came_first(bench, task, terms, call, row):
    study = Study(bench, task)
    study.plan(terms or "title: First")
    bench("freeze", "--column", f"{call}=guess")
    bench("look")
    study.plan(f"{terms}\nby: [sex]", "second")
    study.freeze(f'"{call}": float(row["guess"]) * 0.999', "v2", "--plan", "second")
    bench("look")
    had_it = (study.column("died") == 1) & (study.column("days") <= (100 if terms else 1000))
    women, men = (had_it[study.column("sex") == sex].sum() for sex in "FM")
    report = " ".join(bench("report", "--format", "md").stdout.split())
    assert f"| {row} | {women} | {men} |" in report
    assert "were planned" not in report
    if task == CLASSES:  # the methods of survival have no room for the sentence
        assert "Subgroups by “sex” were added after a result" in report


def test_hazard_ratios_are_adjusted_for_numbers_and_categories_among_complete_cases():
    rows = patients()
    days, died, guess, age = (np.array([row[name] for row in rows]) for name in ("days", "died", "guess", "age"))
    ward = np.array(["east", "north", "west", ""])[np.arange(200) % 7 % 4]
    settings = ScoringSettings(200, adjust=["age", "ward"])
    times = TASKS["survival"].outcomes(np.column_stack([days, died]).tolist(), {"risk": guess.tolist()}, settings)
    fit = times.with_columns({"age": list(map(str, age)), "ward": ward.tolist()}).hazard
    terms = np.column_stack([guess, age, ward == "north", ward == "west"])
    assert fit.coefficient == pytest.approx(clinical.cox(days[ward != ""], died[ward != ""] == 1, terms[ward != ""]))
    assert times.with_columns({"age": list(map(str, 3 * guess)), "ward": ward.tolist()}).hazard is None


def test_follow_up_that_was_cut_at_the_horizon_loses_nobody():
    time = np.array([*range(1, 21), *[30] * 20])
    follow_up = FollowUp(time, (time < 30).astype(int), 30)
    assert follow_up.is_estimable and follow_up.risk == 0.5 and (follow_up.weight == 1).all()


def test_the_plans_threshold_overrules_labels_until_a_rescoring_drops_it(bench):
    study = Study(bench, CLASSES)
    call = '"p_1": row["guess"], "label": "" if row["age"] == "60" else int(float(row["guess"]) > 0.8)'
    found = study.look("threshold: 0.3", call)
    died, guess, called = study.column("died") == 1, study.column("guess"), study.column("age") != 60
    assert found["abstained"] == (~called).sum() > 0
    assert found["threshold"] == 0.3
    assert found["sensitivity"] == np.mean((called & (guess >= 0.3))[died])
    assert study.rescore("title: As the model has it")["sensitivity"] == np.mean((called & (guess > 0.8))[died])


def test_a_threshold_cuts_a_lone_score(bench):
    study = Study(bench, CLASSES)
    found = study.look("threshold: 60", '"score": row["age"]')
    assert found["sensitivity"] == np.mean(study.column("age")[study.column("died") == 1] >= 60)
    assert found["net_benefit"] is None
    assert "Threshold: score 60" in bench("show", "sealed:0").stdout


def test_a_probability_is_not_applied_to_a_comparators_score(bench):
    study = Study(bench, CLASSES)
    study.plan("threshold: 0.3\nmodels: [full, points]")
    study.freeze('"p_1": row["guess"]', "full")
    study.freeze('"score": row["age"]', "points")
    full, points = bench.json("look")["models"].values()
    assert "sensitivity" in full and "sensitivity" not in points and "sensitivity_at[0.9]" in points


def test_a_scorers_figure_keeps_the_name_that_a_metric_has_since_taken(bench):
    study = Study(bench, SURVIVAL)
    Path("score.py").write_text("def score(targets, calls):\n    return {'events': [7.5] * len(calls), 'ici': calls}\n")
    terms = "scorer: score.py:score\nfigures: [events, ici]\npredictions: [{when: [events > 7.25, ici.high < 5]}]"
    found = study.look(terms, '"risk": row["age"]')
    assert found["models"]["v1"]["ici"]["value"] == pytest.approx(study.column("age").mean())
    assert [each["holds"] for each in found["verdicts"][0]["conditions"]] == [True, False]
    assert "7.5" in bench("claim", "add", "It is {events}.", "--look", "sealed:0").stdout
    bench("verify")


def test_a_gap_between_subgroups_has_newcombes_interval():
    """Example (a) of Newcombe, Statistics in Medicine 17, 1998: 56/70 minus 48/80 is 0.0524 to 0.3339."""
    labels = ["1"] * 56 + ["0"] * 14 + ["1"] * 48 + ["0"] * 32
    by = {"sex": ["F"] * 70 + ["M"] * 80}
    result = result_of("classification", ["1"] * 150, {"label": labels}, by=by, classes=["1"])
    women, men = result.summary()["subgroups"]
    assert women["gaps"]["accuracy"] == pytest.approx({"value": 0.2, "low": 0.0524, "high": 0.3339}, abs=5e-5)
    assert (women["compared_with"], men["gaps"]) == ("M", {})


def test_a_gap_in_ici_takes_each_subgroups_interval_whole():
    generator = np.random.default_rng(0)
    p = generator.uniform(0.1, 0.9, 600)
    targets = np.where(generator.random(600) < p, "1", "0").tolist()
    result = result_of("classification", targets, {"p_1": p.tolist()}, by={"sex": ["F"] * 100 + ["M"] * 500})
    women, men = result.summary()["subgroups"]
    ours, theirs, gap = women["metrics"]["ici"], men["metrics"]["ici"], women["gaps"]["ici"]
    assert gap["low"] == pytest.approx(ours["low"] - theirs["high"], abs=1e-5)
    assert gap["high"] == pytest.approx(ours["high"] - theirs["low"], abs=1e-5)


def test_a_gap_can_be_predicted_and_claimed(bench):
    study = Study(bench, CLASSES)
    found = study.look("predictions: [{where: {sex: F}, when: sensitivity.gap.low > -0.5}]", '"p_1": row["guess"]')
    women, men = (each["metrics"]["sensitivity"]["value"] for each in found["subgroups"])
    assert found["verdicts"][0]["verdict"] == "supported"
    claim = bench("claim", "add", "By {sensitivity.gap where sex=F}.", "--look", "sealed:0").stdout
    assert f"By {women - men:.1%}." in claim


def test_the_shortcut_for_a_sensitivity_of_very_many_has_the_same_value_and_error(monkeypatch):
    generator = np.random.default_rng(0)
    is_case = generator.random(6000) < 0.3
    score = is_case + generator.normal(size=6000)
    weights = np.vstack([np.ones(6000), *intervals.Units([None] * 6000).draws(300)])
    exact = estimators.sensitivity_at(score, is_case, 0.9).function(weights)
    monkeypatch.setattr(estimators, "MOST_RESAMPLED_EXACTLY", 0)
    quick = estimators.sensitivity_at(score, is_case, 0.9).function(weights)
    assert quick[0] == pytest.approx(exact[0]) and quick.std() == pytest.approx(exact.std(), rel=0.2)


@pytest.mark.parametrize(("positives", "is_bounded"), [(10, False), (28, False), (29, True)])
def test_a_cut_off_may_lie_below_every_one_of_a_few_positives(positives, is_bounded):
    """Over one time in twenty, all of 28 positives lie above the score that a tenth of positives are under."""
    scores = [*range(200), *range(300, 300 + positives)]
    result = result_of("classification", ["0"] * 200 + ["1"] * positives, {"score": scores})
    figure = result.data.figures["specificity_at[0.9]"]
    assert float(figure.value) == 1 and (float(figure.low) > 0) == is_bounded


def test_the_usual_counts_are_those_of_the_binomial_distribution():
    for n, share in [(5, 0.1), (50, 0.1), (50, 0.9), (1000, 0.05), (7, 0.0)]:
        counts = np.arange(n + 1)
        mid_p = stats.binom.cdf(counts, n, share) - stats.binom.pmf(counts, n, share) / 2
        usual = counts[(mid_p >= 0.025) & (mid_p <= 0.975)]
        assert statistics.usual_counts(n, share) == (usual[0], usual[-1])


def test_unos_interval_reaches_as_far_as_one_more_late_event_would_move_it():
    """The first 150 of 300 have the event, in the order of their risks. Then the others leave, one at a time."""
    targets = [[day, int(day <= 150)] for day in range(1, 301)]
    calls = {"risk": list(range(300, 0, -1))}
    pairs = sum(range(150, 300))
    heaviest = 5 / (6 / 150) ** 2  # an event with five still to follow, when 6 of 150 had stayed
    figures = result_of("survival", targets, calls).data.figures
    assert float(figures["uno_c"].low) == pytest.approx(pairs / (pairs + heaviest), abs=1e-5)
    figures = result_of("survival", targets, calls, horizon=160).data.figures
    assert figures["uno_c"].low == figures["c_index"].low


def test_a_difference_of_hazard_ratios_reaches_further_away_from_0():
    study = patients(120)
    targets = [[each["days"], each["died"]] for each in study]
    strong, weak = ({"risk": [each[column] for each in study]} for column in ("guess", "age"))
    found = []
    for first, second in [(strong, weak), (weak, strong)]:
        board = scoreboard_of("survival", targets, {"first": [first], "second": [second]})
        figure = board.results["first"].data.against["second"]["hazard_ratio_per_unit"]
        found.append([float(each) for each in (figure.low, figure.value, figure.high)])
    low, value, high = found[0]
    assert value > 0 and high - value > 1.2 * (value - low)
    assert found[1] == [-high, -value, -low]


def test_the_subgroups_of_a_large_set_share_the_work_of_resampling(monkeypatch):
    asked = []
    draws = intervals.Units.draws
    monkeypatch.setattr(intervals, "_WEIGHTS_IN_ALL", 1000 * 200)
    monkeypatch.setattr(intervals.Units, "draws", lambda units, n: asked.append(n) or draws(units, n))
    values = np.random.default_rng(0).normal(size=(2, 200)).tolist()
    result_of("regression", values[0], {"value": values[1]}, by={"site": list("abcd") * 50})
    assert asked[1:] == [asked[0] // 2] * 4


def test_the_pictures_of_two_classes_are_right_at_their_points():
    generator = np.random.default_rng(0)
    p = special.expit(generator.normal(-1, 1, 4000))
    is_case = generator.random(4000) < 0.8 * p
    calls = {"p_1": p.tolist(), "label": np.where(p >= 0.33, "1", "0").tolist()}
    plots = result_of("classification", np.where(is_case, "1", "0").tolist(), calls, threshold=0.33).data.plots
    roc, calibration, decision, risks = plots
    thresholds = list(map(float, decision.series[0].x))
    benefits = [np.mean((p >= t) * (is_case - ~is_case * t / (1 - t))) for t in thresholds]
    assert 0.33 in thresholds and list(map(float, decision.series[0].y)) == pytest.approx(benefits, rel=5e-3)
    assert float(roc.series[0].y[0]) == pytest.approx(np.mean(p[is_case] >= thresholds[-1]), rel=5e-3)
    x, low, high = (
        np.array(each, float) for each in (calibration.smooth.x, calibration.smooth.low, calibration.smooth.high)
    )
    assert np.mean((low < 0.8 * x) & (0.8 * x < high)) > 0.8 and np.mean(high < x) > 0.6
    assert float(risks.series[0].y[0]) == pytest.approx(np.mean(p[is_case] < float(risks.series[0].x[0])), rel=5e-3)


def described(targets, groups=None, **columns):
    groups = groups or [None] * len(targets)
    settings = ScoringSettings(len(targets), sorted(set(targets)))
    found = cohort.describe(TASKS["classification"], settings, targets, groups, columns, Disclosure(groups))
    return {(row.column, row.name or row.kind): row.cells for row in found.rows if row.column}


def test_the_cohort_names_no_rare_value_and_gives_no_small_count():
    targets = ["0"] * 60 + ["1"] * 60
    blood = ["A"] * 30 + ["B"] * 27 + ["AB"] * 3 + ["A"] * 25 + ["B"] * 15 + ["AB"] * 20
    rows = described(targets, blood=blood, disease=["gout"] * 117 + ["Fabry"] * 3, age=["", *map(str, range(119))])
    assert [[cell[:1] for cell in rows["blood", name]] for name in ("A", "B", "AB")] == [
        [["55"], ["30"], ["25"]],
        [["42"], [], []],  # or else the three could be found by subtraction
        [["23"], [], []],
    ]
    assert "Fabry" not in str(rows) and rows["disease", "value"] == [[], [], []]
    assert rows["age", "missing"] == [[], [], []]
    assert rows["age", "quartiles"][0] == ["29.5", "59", "88.5"]


def test_the_cohort_counts_patients_where_a_column_is_theirs():
    groups = [f"P{at}" for at in range(60) for _ in range(1 + 5 * (at < 30))]
    number = [int(group[1:]) for group in groups]
    rows = described(
        [str(at % 2) for at in number], groups, sex=["FM"[at < 30] for at in number], age=[*map(str, number)]
    )
    assert rows["sex", "M"] == [["30", "60"], ["15", "30"], ["15", "30"]]
    assert rows["age", "quartiles"][0][1] == "29.5"


def test_a_cohorts_table_is_shown_with_one_number_of_decimals():
    result = result_of("regression", stats.norm.ppf(np.arange(1, 40) / 40).tolist(), {"value": list(range(39))})
    table, *_ = cohort_table.blocks(result)
    assert table.rows[1] == ["Outcome, median (quartiles)", "0.000 (-0.636 to 0.636)"]

    rows = [CohortRow("age", "quartiles", "", [["68", "76", "81"], ["55.75", "64", "71"]])]
    cohort = msgspec.structs.replace(result.data.cohort, rows=rows, sizes=[39, 20], outcomes=["ill"])
    table, *_ = cohort_table.blocks(replace(result, data=msgspec.structs.replace(result.data, cohort=cohort)))
    assert table.rows[1][1:] == ["76.0 (68.0–81.0)", "64.0 (55.8–71.0)"]


@pytest.mark.long
def test_a_custodian_gives_the_cohort_and_refuses_a_horizon_past_the_follow_up(cli, tmp_path):
    hospital = custodian(cli, tmp_path, rows=patients(), seal=SURVIVAL, offer=("--by", "age,sex"))
    north = author(cli, tmp_path, hospital)
    north.plan("horizon: 1825").freeze(call='"p_event": row["guess"]')
    north.submit()
    hospital("accept", north.request, "-o", north.receipt, code="request-refused")
    assert "past the follow-up" in north("receive", north.receipt, code="request-refused").stderr
    assert hospital.json("status")["authors"][0]["failures_used"] == 1
    north.plan("horizon: 100\ndescribe: [age, sex]\nadjust: [age]", options=("--amend", "It is in days."))
    north.freeze("v2", call='"p_event": row["guess"]')
    found = north.exchange(hospital, "--freeze", "v2").json()
    ages = next(row for row in found["cohort"]["rows"] if row["column"] == "age")
    assert ages["all"]["median"] == np.median([row["age"] for row in patients()])
    assert found["standing"] == "confirmatory" and found["hazard_ratio"] > 1


def survival_of(rows, calls, **terms):
    return result_of("survival", [[row["days"], row["died"]] for row in rows], calls, **terms)


def test_the_calibration_slope_leaves_out_a_risk_of_one():
    rows = sorted(patients(), key=lambda row: (-row["died"], row["days"]))
    days, died, guess = (np.array([row[name] for row in rows[1:]]) for name in ("days", "died", "guess"))
    found = survival_of(rows, {"p_event": [1.0, *guess]}, horizon=100).summary()
    expected = clinical.cox(days, (died == 1) & (days <= 100), np.log(-np.log(1 - guess))[:, None])
    assert found["calibration_slope"] == pytest.approx(expected, rel=1e-4)
    wrong = survival_of(rows, {"p_event": [0.0] * 5 + list(guess[4:])}, horizon=100).summary()
    assert "was wrong" in wrong["undefined"]["calibration_slope"]


def test_columns_that_would_give_untrue_figures_are_refused_and_others_are_counted(bench):
    rows = [
        row | {"rare": at if at < 7 else "", "late": at % 9 if at > 192 else "", "size": at % 13 if at >= 50 else ""}
        for at, row in enumerate(patients())
    ]
    study = Study(bench, SURVIVAL, rows)
    for columns in ("rare", "age, late"):
        assert "under 10 people have a value" in " ".join(study.plan(f"adjust: [{columns}]", code=1).stderr.split())
    found = study.look("adjust: [AGE, Size]\ndescribe: [Sex]\nby: [{Age: [60]}]", '"risk": row["guess"]')
    events = study.column("died")[50:].sum()
    assert (found["adjusted_n"], found["adjusted_events"]) == (150, events)
    assert [each["name"] for each in found["subgroups"]] == ["under 60", "60 and over"]
    assert f"150 samples that have a value for each, with {events}" in " ".join(
        bench("show", "sealed:0").stdout.split()
    )
    bench("data", "add", "open", write_table(bench.root / "open.csv", patients(60, seed=1)), *SURVIVAL)
    assert bench.json("look", "open")["hazard_ratio"] > 1


def test_the_number_that_was_adjusted_is_withheld_if_a_few_lack_a_value(bench):
    rows = [row | {"age": row["age"] if at else ""} for at, row in enumerate(patients())]
    found = Study(bench, SURVIVAL, rows).look("adjust: [age]", '"risk": row["guess"]')
    assert found["hazard_ratio"] > 1 and "adjusted_events" not in found


@pytest.mark.parametrize("key", ["adjust", "describe"])
def test_a_column_that_varies_within_groups_is_refused_where_groups_are_scored(bench, key):
    rows = [
        row | {"patient": f"{row['patient']}.{visit}", "who": row["patient"], "dose": at + visit}
        for at, row in enumerate(patients(60))
        for visit in range(2)
    ]
    study = Study(bench, (*SURVIVAL, "--group", "who"), rows)
    assert "varies within groups" in " ".join(study.plan(f"unit: group\n{key}: [dose]", code=1).stderr.split())
    study.plan(f"unit: group\n{key}: [age]")


def test_an_interval_that_too_few_positives_cannot_give_is_refused(bench):
    study = Study(bench, CLASSES, [row | {"died": int(at < 17)} for at, row in enumerate(patients())])
    refusal = " ".join(study.plan("predictions: [{when: ici.high < 0.1}]", code=1).stderr.split())
    assert "needs 20 people" in refusal and "17" not in refusal
    study.plan("predictions: [{when: [ici < 0.1, auroc.low > 0.6]}]")


def test_a_unit_that_makes_the_follow_up_longer_than_a_life_is_refused(bench):
    rows = [{"time" if name == "days" else name: cell for name, cell in row.items()} for row in patients()]
    study = Study(bench, (*SURVIVAL[:-1], "time,died"), rows)
    assert "over 125 years" in " ".join(study.plan("horizon: 10\ntime_unit: years", code=1).stderr.split())
    study.plan("horizon: 120\ntime_unit: months")


def test_a_unit_is_read_from_a_columns_name():
    names = {"OS_MONTHS": ["months"], "fuYrs": ["years"], "days_to_death": ["days"], "os_5_years": [], "holidays": []}
    assert {name: units_named_in(name) for name in names} == names


@pytest.mark.sample(1)
@pytest.mark.parametrize(
    ("terms", "call"),
    [("title: No horizon", '"p_event": row["guess"]'), ("horizon: 50", '"p_event": 0.1, "p_event_50": row["guess"]')],
)
def test_a_plain_risk_is_for_one_horizon_only(bench, terms, call):
    study = Study(bench, SURVIVAL)
    study.look(terms, call)
    days, died, guess = map(study.column, ("days", "died", "guess"))
    expected = clinical.aalen_johansen(days, died, 50) / guess.mean()
    assert study.rescore("horizon: 50\ntitle: Again")["oe_ratio"] == pytest.approx(expected, rel=1e-4)
    assert study.rescore("horizon: 150", "later")["oe_ratio"] is None


def test_a_threshold_is_stated_only_if_it_is_planned_or_shown():
    rows = patients()
    calls = {"p_event": [row["guess"] for row in rows]}
    shown = [TASKS["survival"].metrics[[spec.name for spec in TASKS["survival"].metrics].index("net_benefit")].of()]
    plain = survival_of(rows, calls, horizon=100)
    assert (plain.threshold, plain.headline.name) == (None, "auroc")
    assert survival_of(rows, calls, horizon=100, threshold=0.3).threshold == 0.3
    assert survival_of(rows, calls, horizon=100, shown=shown).threshold == 0.5
    scorers = ScoringSettings(200, figures=["net_benefit"], shown=shown)
    assert TASKS["survival"].result(plain.data, scorers).threshold is None


def test_a_model_of_seeds_has_its_threshold_and_the_sets_events():
    rows = patients()
    guess = np.array([row["guess"] for row in rows])
    targets = [[row["days"], row["died"]] for row in rows]
    seeds = [{"p_event": (guess**power).tolist()} for power in (1, 2)]
    found = scoreboard_of("survival", targets, {"m": seeds}, horizon=100, threshold=0.3).results["m"].summary()
    assert (found["events"], found["threshold"]) == (sum(row["died"] for row in rows), 0.3)
    seeds = [{"p_1": guess.tolist(), "label": np.where(guess >= 0.3, "1", "0").tolist()}] * 2
    classes = scoreboard_of("classification", [str(row["died"]) for row in rows], {"m": seeds}, threshold=0.3)
    assert classes.results["m"].threshold == 0.3


@pytest.mark.parametrize("is_rehearsed", [False, True])
def test_a_threshold_that_is_no_probability_is_blamed_on_the_plan(bench, is_rehearsed):
    study = Study(bench, CLASSES)
    if is_rehearsed:
        bench("data", "add", "open", write_table(bench.root / "open.csv", patients(60, seed=1)), *CLASSES)
    study.plan("threshold: 30")
    study.freeze('"p_1": row["guess"]')
    message = " ".join(bench("look", code=1).stderr.split())
    assert "Mend the plan" in message and "mended model" not in message and "Mend the model" not in message


def test_exported_survival_has_a_time_and_an_event(bench):
    study = Study(bench, SURVIVAL)
    study.look("title: Ranking", '"risk": row["guess"]')
    bench("release", "sealed", "--yes")
    bench("export", "predictions", "sealed:0", "-o", "calls.csv")
    first = next(csv.DictReader(Path("calls.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert list(first) == ["file", "target", "group", "risk", "time", "event"]
    assert (float(first["time"]), int(first["event"])) == (study.rows[0]["days"], study.rows[0]["died"])

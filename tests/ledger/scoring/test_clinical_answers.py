"""Real looks at real cohorts give the answers of R (survival, riskRegression, rms), and those of McLernon et al."""

import csv
from pathlib import Path

import pytest

from support.heart import COPY


@pytest.fixture
def look(bench, shared):
    def take(table, options, columns, output, terms):
        """Seal a table, and look with a model for each of `columns`, which it writes as `output`."""
        bench("seal", shared / "tables" / table, "--id", "id", *options.split())
        Path("plans/p.md").write_text(f"---\nmodels: [{', '.join(columns)}]\n{terms}\n---\nWhy.\n")
        bench("plan", "add", "plans/p.md")
        Path("copy_column.py").write_text(COPY)
        for column in columns:
            run = f"python copy_column.py {{inputs}} {{output}} {column} {output}"
            bench("freeze", "copy_column.py", "--name", column, "--run", run)
        found = bench.json("look")
        bench("verify")
        return found

    return take


def rescored(bench, terms):
    Path("plans/again.md").write_text(f"---\n{terms}\n---\nWhy.\n")
    bench("plan", "add", "plans/again.md")
    return bench.json("rescore", "sealed:0", "--plan", "again", "--reason", "A reviewer asked.")


def assert_figures(found, **expected):
    """A look stores five significant digits. `auroc__low` is that end of the interval."""
    for name, answer in expected.items():
        metric, _, part = name.partition("__")
        key = metric if metric in found else f"{metric}[0.9]"
        assert found[key][part or "value"] == pytest.approx(answer, rel=5.1e-5, abs=1.1e-6), name


def rows_of(found):
    return {(row["column"], row["name"] or row["kind"]): row for row in found["cohort"]["rows"]}


def test_heart_at_two_thresholds(look, bench):
    found = look("heart-scored.csv", "--target disease", ["p_full", "p_base"], "p_1", "threshold: 0.3")
    full, base = found["models"].values()
    assert found["threshold"] == 0.3
    assert found["confusion"] == {"1": {"1": 334, "0": 36}, "0": {"1": 96, "0": 151}}
    assert found["other_models"]["p_base"]["confusion"] == {"1": {"1": 342, "0": 28}, "0": {"1": 159, "0": 88}}
    assert_figures(full, sensitivity=0.902703, specificity=0.611336, ppv=0.776744, npv=0.807487)
    assert_figures(base, sensitivity=0.924324, specificity=0.356275, ppv=0.682635, npv=0.758621)
    assert_figures(full, net_benefit=0.474647, net_benefit_all=0.428108)
    assert_figures(base, net_benefit=0.443853, net_benefit_all=0.428108)
    assert_figures(found["differences"][0]["metrics"], net_benefit=0.030794)
    assert_figures(full, oe_ratio=1.057886, sensitivity_at=0.627027, specificity_at=0.619433, ici=0.040859)
    assert_figures(base, oe_ratio=1.212636, sensitivity_at=0.297297, specificity_at=0.412955, ici=0.105153)

    again = rescored(bench, "title: The usual threshold")
    full, base = again["models"].values()
    assert again["threshold"] == 0.5
    assert_figures(full, sensitivity=0.8, specificity=0.761134, ppv=0.833803, npv=0.717557, net_benefit=0.384117)
    assert_figures(base, sensitivity=0.7, specificity=0.635628, net_benefit=0.273906, net_benefit_all=0.199352)
    assert_figures(again["differences"][0]["metrics"], net_benefit=0.110211)


def test_gbsg2_at_five_years(look, bench):
    options = "--task survival --target time,event"
    found = look("gbsg2-scored.csv", options, ["p_5y", "p_5y_nodes"], "p_event", "horizon: 1825\nthreshold: 0.4")
    full, nodes = found["models"].values()
    assert (found["events"], found["events_by_horizon"], found["called_positive"]) == (299, 285, 495)
    assert found["other_models"]["p_5y_nodes"]["called_positive"] == 499
    assert_figures(full, auroc=0.677464, auroc__standard_error=0.028027, brier=0.224778, uno_c=0.635371)
    assert_figures(nodes, auroc=0.653372, auroc__standard_error=0.027877, brier=0.2327, uno_c=0.629856)
    assert_figures(full, oe_ratio=1.01739, net_benefit=0.188578, net_benefit_all=0.180592, observed_risk=0.508355)
    assert_figures(nodes, oe_ratio=0.906073, net_benefit=0.167448)
    assert_figures(found["differences"][0]["metrics"], auroc=0.024091, auroc__p=0.101031)
    rows = rows_of(found)
    assert rows[None, "Followed beyond time 1825"]["all"]["count"] == 123
    assert rows[None, "Follow-up"]["all"]["median"] == 1645

    published = {"auroc": (0.677, 0.623, 0.732), "brier": (0.225, 0.209, 0.240)}
    for name, answers in published.items():
        assert [round(full[name][part], 3) for part in ("value", "low", "high")] == list(answers)
    assert round(full["c_index"]["value"], 3) == 0.652
    assert_figures(full, calibration_slope=1.056204)
    assert_figures(rescored(bench, "horizon: 1825\nthreshold: 23%")["models"]["p_5y"], net_benefit=0.3615)


def test_hazard_ratios_with_and_without_adjustment(look, bench):
    found = look("gbsg2.csv", "--task survival --target time,event", ["risk_nodes"], "risk", "")["models"]["risk_nodes"]
    assert_figures(found, hazard_ratio=1.378339, hazard_ratio__low=1.282156, hazard_ratio__high=1.481737)
    assert_figures(found, hazard_ratio_per_unit=1.060354, hazard_ratio_per_unit__low=1.046438)
    found = rescored(bench, "adjust: [age, tsize]")["models"]["risk_nodes"]
    assert_figures(found, hazard_ratio=1.34157, hazard_ratio__low=1.238672, hazard_ratio__high=1.453015)
    assert_figures(found, hazard_ratio_per_unit=1.055131, hazard_ratio_per_unit__high=1.070621)


def test_competing_risks(look):
    options = "--task survival --target time,status --event 1 --competing 2"
    found = look("competing-scored.csv", options, ["p_event"], "p_event", "horizon: 120\ntime_unit: months")
    figures = found["models"]["p_event"]
    assert_figures(figures, auroc=0.663535, auroc__standard_error=0.04191, brier=0.062884)
    assert_figures(figures, oe_ratio=1.164063, observed_risk=0.068472)
    rows = rows_of(found)
    assert rows[None, "Events by 120 months"]["all"]["count"] == 45
    assert rows[None, "Competing events by 120 months"]["all"]["count"] == 352
    assert found["plots"][0]["kind"] == "incidence"


def test_the_cohort_of_three_hospitals(look):
    options = "--target disease --withhold num --where site!=cleveland"
    found = look("heart.csv", options, ["age"], "score", "describe: [age, sex, ca, thal]")
    assert (found["cohort"]["n"], found["cohort"]["by_outcome"]) == (617, {"0": 247, "1": 370})
    rows = rows_of(found)

    def cells(key, *parts):
        return [tuple(cell[part] for part in parts) for cell in (rows[key]["all"], *rows[key]["by_outcome"].values())]

    assert cells(("age", "quartiles"), "median", "q1", "q3") == [(54, 47, 60), (50, 42, 55), (56, 50, 62)]
    assert cells(("sex", "1"), "count") == [(520,), (175,), (345,)]
    assert cells(("sex", "0"), "count") == [(97,), (72,), (25,)]
    assert cells(("ca", "missing"), "count") == [(607,), (243,), (364,)]
    assert cells(("thal", "missing"), "count") == [(484,), (223,), (261,)]


def test_a_survival_curve_is_right_at_each_of_its_points(look, shared):
    found = look("gbsg2.csv", "--task survival --target time,event", ["risk_fit"], "risk", "time_unit: days")
    with (shared / "tables/gbsg2.csv").open() as file:
        patients = sorted((float(row["risk_fit"]), int(row["time"]), int(row["event"])) for row in csv.DictReader(file))
    (plot,) = found["plots"]
    high = plot["series"][-1]
    group = [(time, event) for _, time, event in patients[-high["at_risk"][0] :]]

    def surviving(until):
        share = 1
        for moment in sorted({time for time, event in group if event and time <= until}):
            share *= 1 - group.count((moment, 1)) / sum(time >= moment for time, _ in group)
        return share

    assert plot["ticks"][:3] == ["0", "365", "730"] and "365" in high["x"]
    assert list(map(float, high["y"])) == pytest.approx([surviving(float(x)) for x in high["x"]], abs=5e-4)
    assert high["at_risk"][1] == sum(time >= 365 for time, _ in group)

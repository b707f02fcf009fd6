"""What a reader sees of each task, through real looks at one small table."""

import csv
import html
import io
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

import ledger
from ledger.reports import charts
from ledger.reports.formats import FORMATS
from ledger.scoring import presenter
from support.scoring import result_of
from support.tables import freeze_model, patients, write_table

SITE = "<b>&x"
TASKS = {
    "classification": ("ill", '"p_1": row["guess"]', ["ROC curve", "Calibration", "Decision", "by outcome"]),
    "multilabel": ("ill,fever", '"p_ill": row["guess"], "p_fever": row["guess"]', []),
    "regression": ("level", '"value": 45 + 20 * float(row["guess"])', ["Predicted against observed"]),
    "survival": ("level,ill", '"risk": row["guess"]', ["Kaplan-Meier"]),
    "text": ("answer", '"text": "zqanswer " + row["fever"]', []),
}


def seal(bench, task, *options):
    rows = [row | {"site": ["north", SITE][at // 2 % 2], "pair": f"g{at % 60}"} for at, row in enumerate(patients(120))]
    table = write_table(bench.root / "patients.csv", rows)
    target = TASKS.get(task, ["answer"])[0]
    bench("seal", table, "--id", "patient", "--task", task, "--target", target, *options)


def look(bench, task, *options, terms="by: [site]"):
    seal(bench, task, *options)
    freeze_model(bench, TASKS[task][1], terms=terms)
    return bench("look").stdout


def reports():
    return {format: ledger.report(ledger.Project.find(), format) for format in FORMATS}


@pytest.mark.long
@pytest.mark.parametrize("task", TASKS)
def test_every_metric_is_in_every_format_and_subgroup(bench, task):
    printed = look(bench, task)
    texts = reports()
    report = json.loads(texts["json"])
    jsonschema.validate(report, json.loads(ledger.report_schema()))
    score = ledger.Project.find().study().looks[0].score
    assert report["looks"][0]["models"] == {"v1": score.estimates()} and f"a {task} task" in report["methods"]
    rows = [row for row in csv.DictReader(io.StringIO(texts["csv"])) if row["record"] in ("look", "subgroup")]
    prose = [texts["md"], texts["html"], texts["tex"].replace("--", "–").replace("\\%", "%")]
    shown = bench("show", "sealed:0").stdout
    for part, row in zip([score, *(each.result for each in score.subgroups)], rows, strict=True):
        for metric in score.reported:
            if metric in score.shown:
                assert all(each in text for each in presenter.shown(part, metric) for text in [*prose, shown])
            figure = part.estimates()[str(metric)]
            assert [float(row[f"{metric}{end}"]) for end in ("", "_low", "_high")] == list(figure.values())[:3]
    assert all(each in texts["html"] for metric in score.reported for each in presenter.shown(score, metric))
    assert all(each in printed for metric in score.shown for each in presenter.shown(score, metric))
    if task != "classification":
        words = [printed, bench("status").stdout, re.sub("<style>.*</style>", "", texts.pop("html"), flags=re.S)]
        assert not re.search("accuracy|majority|0 classes", " ".join([*words, *texts.values()]), re.I)


@pytest.mark.sample(1)
@pytest.mark.parametrize("task", ["classification", "regression", "survival"])
def test_pictures_are_well_formed_and_say_what_their_dots_are(bench, task):
    look(bench, task)
    page = reports()["html"]
    drawn = [ElementTree.fromstring(each) for each in re.findall('<figure class="curves">.*?</figure>', page, re.S)]
    for (svg, caption), title in zip(drawn, TASKS[task][2], strict=True):
        assert title in svg.get("aria-label") and re.search("dot|bar", "".join(caption.itertext()), re.I)
        for dot in svg.iterfind(".//{*}circle"):
            assert 0 < float(dot.get("cx")) < int(svg.get("width"))
            assert 0 < float(dot.get("cy")) < int(svg.get("height"))
    assert f"{html.escape(SITE)} (n\xa0=\xa060)" in page and SITE not in page and "<script" not in page


def test_a_forest_plot_names_a_subgroup_that_has_no_figure():
    by = {"site": ["a"] * 20 + ["b"] * 20}
    result = result_of("classification", "01" * 10 + "1" * 20, {"score": list(range(40))}, by=by)
    *_, chart = charts.of_one_look(result, "model v1", None)
    assert [each.label for each in chart.estimates] == ["site a (n\xa0=\xa020)", "All (n\xa0=\xa040)"]
    assert "no figure for site b" in chart.caption


def test_groups_are_not_called_samples_and_the_methods_are_true(bench):
    terms = "unit: group\npredictions:\n  - when: auroc > 0.5"
    printed = look(bench, "classification", "--group", "pair", terms=terms)
    assert "60 groups" in printed and "amples" not in printed
    methods = bench.json("report")["methods"]
    for said in ("unit was the group", "positive class was “1”", "Newcombe's score", "bootstrap of groups"):
        assert said in methods


@pytest.mark.long
def test_the_steps_that_compare_gives_lead_to_a_paired_difference(bench):
    look(bench, "regression", terms="looks: 2")
    Path("worse.py").write_text(Path("model.py").read_text().replace("45 +", "25 +"))
    bench("freeze", "worse.py", "--name", "v2", "--run", "python worse.py {inputs} {output}")
    bench("look", "--freeze", "v2")
    _, new, key, add, rescore = bench("compare", "0", "1", code=1).stderr.splitlines()
    bench(*shlex.split(new)[1:])
    plan = Path("plans/paired.md")
    plan.write_text(plan.read_text().replace("---\n", f"---\n{key[key.index('models:') :]}\n", 1))
    bench(*shlex.split(add)[1:])
    assert "v2 minus v1" in bench(*shlex.split(rescore)[1:]).stdout


@pytest.mark.long
def test_regressions_are_carried_and_not_paired(bench, monkeypatch):
    look(bench, "regression", terms="looks: 2")
    Path("worse.py").write_text(Path("model.py").read_text().replace("45 +", "25 +"))
    bench("freeze", "worse.py", "--name", "v2", "--run", "python worse.py {inputs} {output}")
    bench("look", "--freeze", "v2")
    assert "no paired counts" in bench("compare", "0", "1", code=1).stderr
    score = ledger.Project.find().study().looks[0].score
    (bench.root / "again").mkdir()
    monkeypatch.chdir(bench.root / "again")
    bench("init")
    seal(bench, "regression")
    assert f"look 0, {presenter.in_brief(score)}." in bench("report").stdout


@pytest.mark.long
def test_a_rank_by_an_error_has_its_own_scale(bench):
    seal(bench, "regression")
    freeze_model(bench, TASKS["regression"][1], terms="looks: 2")
    Path("worse.py").write_text(Path("model.py").read_text().replace("45 +", "25 +"))
    bench("freeze", "worse.py", "--name", "v2", "--run", "python worse.py {inputs} {output}")
    for name in ("v2", "v1"):
        bench("look", "--freeze", name)
    claim = bench.json("claim", "add", "RMSE is {rmse|1}.", "--look", "sealed:1")
    own = bench.json("report")["looks"][1]["models"]["v1"]["rmse"]
    low, high = claim["ranks"][0]["interval"]
    assert claim["text"] == f"RMSE is {own['value']:.1f}." and low < own["low"] < own["high"] < high
    assert "Rank: lowest RMSE of 2 looks; widened interval " in bench("report").stdout


@pytest.mark.sample(1)
@pytest.mark.parametrize("task", [*TASKS, "custom"])
def test_the_template_fits_the_task_and_registers(bench, task):
    seal(bench, task, "--group", "pair")
    bench("plan", "new", "first")
    bench("plan", "add", "plans/first.md")
    text = Path("plans/first.md").read_text()
    assert "site" in text and ("accuracy" in text) == (task == "classification")
    assert ("# unit:" in text) == (task == "classification")
    text = text.replace("horizon: 1825", "horizon: 55")
    Path("plans/score.py").write_text("def score(targets, calls):\n    return {'match': 1}\n")
    Path("plans/all.md").write_text(re.sub(r"(?m)^# (\w+:|  )", r"\1", text).replace("score.py", "plans/score.py"))
    assert bench.json("plan", "add", "plans/all.md")["predictions"]


@pytest.mark.long
@pytest.mark.parametrize(("task", "signs"), [("regression", ["ρ", "R2"]), ("classification", ["κ"])])
def test_the_latex_prints_the_metrics_names(bench, task, signs):
    assert shutil.which("pdflatex") and shutil.which("pdftotext"), "`make test-long` installs these"
    look(bench, task, terms="metrics: [kappa]" if task == "classification" else "by: [site]")
    Path("report.tex").write_text(reports()["tex"])
    subprocess.run(["pdflatex", "-halt-on-error", "report.tex"], capture_output=True, input=b"", check=True)
    printed = subprocess.run(["pdftotext", "report.pdf", "-"], capture_output=True, text=True).stdout
    assert all(sign in printed for sign in signs) and "[U+" not in printed

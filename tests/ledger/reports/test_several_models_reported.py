"""Several models in every format of the report and in an archive, and the length of the methods paragraph."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import ledger
from ledger.reports import limits, methods

COPY = """\
import csv, sys

with open(sys.argv[1], newline="") as given, open(sys.argv[2], "w", newline="") as file:
    csv.writer(file).writerows([["id", "p_1"], *([row["id"], row[sys.argv[3]]] for row in csv.DictReader(given))])
"""
ALWAYS_STR = "rows = [[name, 'STR'] for name, _ in rows]"
BEATS = "model: full, against: base, when: accuracy.diff > 0"


def plan(bench, name, terms):
    Path(f"plans/{name}.md").write_text(f"---\n{terms}\n---\nWhy.\n")
    bench("plan", "add", f"plans/{name}.md")


@pytest.mark.long
def test_every_format_gives_the_models_their_difference_and_whose_verdict_it_is(bench):
    bench("seal", bench.test)
    secondary = "{model: full, against: base, when: balanced_accuracy.diff > 0}, {when: accuracy > 0.6}"
    plan(bench, "p", f"models: {{base: base, full: [s0, s1]}}\npredictions: [{{{BEATS}}}, {secondary}]")
    bench.freeze("s0")
    bench.freeze("s1", ALWAYS_STR + " # another seed")
    bench.freeze("base", ALWAYS_STR)
    bench("look", "--no-sandbox", "--yes")
    project = ledger.Project.find()

    for format in ("md", "html", "tex"):
        text = ledger.report(project, format).replace("\\allowbreak{}", "")
        first_screen = text[: text.index("Tested by")]
        assert "Primary prediction" in first_screen and "+16.7 points" in first_screen
        for said in ("full (seeds s0, s1) and base", "SD 23.6", "full minus base", "Secondary", "(Holm "):
            assert said in text
    assert "| base | **not supported** |" in ledger.report(project, "md")

    report = json.loads(ledger.report(project, "json"))
    jsonschema.validate(report, json.loads(ledger.report_schema()))
    for said in (
        "full (mean of 2 seeds)",
        "for base",
        "the difference in accuracy exceeds 0",
        "+16.7 points",
        "paired bootstrap",
    ):
        assert said in report["methods"]
    assert "accuracy over seeds" in report["methods"]

    rows = list(csv.DictReader(io.StringIO(ledger.report(project, "csv"))))
    models = [(row["model"], row["accuracy"], row["accuracy_sd"]) for row in rows if row["record"] == "model"]
    assert models == [("full", "0.66667", "0.2357"), ("base", "0.5", "")]
    [difference] = [row for row in rows if row["record"] == "difference"]
    assert (difference["against"], difference["accuracy"]) == ("base", "0.16667") and difference["accuracy_p"]
    verdicts = [(row["model"], row["status"]) for row in rows if row["id"] == "p:P3"]
    assert verdicts == [("base", "not supported"), ("full", "supported")]

    bench("export", "--frozen", "-o", "all.zip")
    bench("verify", "all.zip")
    script = Path(ledger.__file__).parent / "verification/check.py"
    checked = subprocess.run([sys.executable, script, "all.zip"], capture_output=True, text=True, check=True)
    assert "other model 'base': 6 of 12 correct" in checked.stdout and "no score" not in checked.stdout


@pytest.mark.long
def test_the_page_overlays_the_curves_and_draws_the_differences_by_subgroup(bench, shared):
    bench("seal", shared / "tables/heart-scored.csv", "--id", "id", "--target", "disease")
    plan(bench, "p", "models: [full, base]\nby: [site]\npredictions: [{model: full, when: auroc > 0.5}]")
    Path("copy_column.py").write_text(COPY)
    for name in ("full", "base"):
        bench(
            "freeze", "copy_column.py", "--name", name, "--run", f"python copy_column.py {{inputs}} {{output}} p_{name}"
        )
    bench("look")
    page = ledger.report(ledger.Project.find(), "html")
    assert page.count('data-curve="full') == page.count('data-curve="base') == 3
    for said in ("hungarian (n\xa0=\xa0294): +0.199 (0.141 to 0.256)", "All (n\xa0=\xa0617): +0.125 (0.088 to 0.162)"):
        assert said in page


def test_a_hosted_model_is_said_not_to_be_frozen(bench):
    bench.seal()
    bench.plan()
    bench.freeze("v1", "", "--network")
    bench("look")
    for format in ("md", "html", "tex", "csv"):
        assert "the model itself was not frozen" in ledger.report(ledger.Project.find(), format)
    assert "samples left the machine for a hosted model" in bench.json("report")["methods"]


@pytest.mark.long
def test_the_methods_stay_short_after_twenty_rounds_with_every_exception(bench, monkeypatch):
    bench("seal", bench.test)
    for number in range(20):
        plan(bench, f"r{number}", f"models: {{full: v{number}, base: base}}\npredictions: [{{{BEATS}}}]")
        if number == 0:
            bench.freeze("base", ALWAYS_STR, script="base.py")
        bench.freeze(f"v{number}", f"# round {number}", "--plan", f"r{number}")
        printed = bench("look", "--no-sandbox", "--plan", f"r{number}").stdout
    assert "its calls from look sealed:0 were used" in printed
    report = bench.json("report")
    assert report["looks"][-1]["reused_calls"] == {"base": "sealed:0"}
    assert len(report["methods"].split()) < 250 and "a model ran outside the sandbox" in report["methods"]

    # No one study can easily take every exception, so the paragraph is given them all.
    shortest = [limit.short for limit in limits.LIMITS if limit.short]
    every = [limits.Said(f"a clause of some length on {brief}", brief) for brief in shortest]
    monkeypatch.setattr(methods, "exceptions", lambda content: every)
    paragraph = bench.json("report")["methods"]
    assert len(paragraph.split()) < 250
    for said in (
        *shortest,
        "full against base",
        "the difference in accuracy exceeds 0",
        "Intervals are",
        "19 adaptive",
    ):
        assert said in paragraph


@pytest.mark.long
def test_an_amendment_after_another_ledgers_result_is_late(bench, monkeypatch):
    bench.ready()
    bench("look")
    (bench.root / "again").mkdir()
    monkeypatch.chdir(bench.root / "again")
    bench("init")
    bench.seal()
    plan(bench, "p", "title: First")
    Path("plans/p.md").write_text("Second thoughts.")
    bench("plan", "add", "plans/p.md", "--amend", "A better idea.")
    report = bench("report").stdout
    assert "1 after a result was known" in report and "those of another ledger" in report

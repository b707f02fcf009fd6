"""What a stranger reads first, and what a manuscript takes from the report."""

import csv
import io
import json
import re
import shutil
from html import unescape
from pathlib import Path

import jsonschema
import pytest

import ledger
from ledger.protocol.plans import Condition, Prediction
from ledger.protocol.verdicts import condition_in_words, p_in_words, value_in_words
from support.browser import DESKTOP, PHONE, browser, first_screen, opened, sideways_scroll  # noqa: F401
from support.custody import Party, author, custodian
from support.heart import COPY
from support.tables import freeze_model, patients, write_table
from support.tutorials import DOCS

JARGON = re.compile(r"\b(looks?|keeper|freezes?|frozen|Merkle)\b|\.(diff|low|high|gap)\b", re.IGNORECASE)
HEART = """\
title: Validation of a model for coronary disease
outcome: coronary stenosis
population: adults referred for angiography
models: [full, points]
threshold: 0.3
by: [site]
describe: [site]
predictions:
  - {model: full, against: points, when: ["auroc.diff.low > 0.1"]}
  - {model: full, when: ["calibration_slope > 0.5"]}"""


def abstract_of(text):
    return re.split(r"\n## (?!Summary)", text)[0]


def section(text, heading):
    return re.search(f"\n## {re.escape(heading)}(.*?)\n## ", text, re.DOTALL)[1]


def report(party, format="md"):
    return party("report", "--format", format).stdout


def copying(party, name, column, output, *options):
    run = f"python -S copy_column.py {{inputs}} {{output}} {column} {output}"
    party("freeze", party.write("copy_column.py", COPY), "--name", name, "--run", run, *options)


def heart(cli, tmp_path, shared, terms):
    """A model of probabilities with its training set, beside a points score that has none."""
    party = Party(cli, tmp_path, "north")
    columns = ("--id", "id", "--target", "disease")
    train = [{"id": i, "site": "home", "disease": i // 10, "p_full": i / 23, "p_base": i / 29} for i in range(1, 20)]
    party("data", "add", "train", write_table(party.root / "train.csv", train), *columns)
    party("seal", shared / "tables/heart-scored.csv", *columns, "--where", "site!=switzerland")
    party.plan(terms)
    copying(party, "full", "p_full", "p_1", "--trained-on", "train")
    copying(party, "points", "p_base", "score")
    return party


@pytest.mark.long
def test_a_failed_clinical_study_beside_a_published_score(cli, tmp_path, shared, browser):  # noqa: F811
    party = heart(cli, tmp_path, shared, HEART.replace("> 0.1", "> 0.2"))
    before = abstract_of(report(party))
    assert "There is no result yet" in before and "difference in AUROC exceeds 0.2" in before
    assert "TRIPOD" not in report(party)
    party("look")

    text = report(party)
    told = json.loads(report(party, "json"))
    jsonschema.validate(told, json.loads(ledger.report_schema()))
    low = told["looks"][0]["differences"][0]["metrics"]["auroc"]["low"]
    condition = "the lower 95% limit of the difference in AUROC exceeds 0.2"
    assert f"{condition}, for full against points. It was {low:.3f}." in abstract_of(text)
    assert "by sample only for “full”; not checked for “points”" in abstract_of(text)
    assert not JARGON.search(abstract_of(text)) and not JARGON.search(told["methods"].replace("look-ledger", ""))
    for said in (condition, "was not supported", "threshold was probability 0.3", "cubic spline", "modified Wilson"):
        assert said in told["methods"]
    assert "Excluded: 123 rows that did not meet" in text and "| site: va | 200 (40.5%) |" in text
    assert text.index("The cohort") < text.index("Calibration slope |") < text.index("## Timeline")
    (slopes,) = re.findall(r"\n\| Calibration slope \| (.* \| .* \| .*) \|", text)
    assert {len(digits) for digits in re.findall(r"\.(\d+)", slopes)} == {3}

    checklist = section(text, "TRIPOD+AI")
    assert "| 23a: performance, with confidence intervals | yes |" in checklist and "| 20b: " in checklist
    assert "missing data (11)" in checklist and "performance across centres (23b)" in checklist
    assert all(
        f"\n## {name}" in text for row in checklist.split("\n| ")[3:] for name in row.split(" | ")[2].split("; ")
    )

    rows = list(csv.DictReader(io.StringIO(report(party, "csv"))))
    gap = next(row for row in rows if row["record"] == "gap")
    subgroup = next(each for each in told["looks"][0]["subgroups"] if each["name"] == "va")
    assert (gap["subgroup"], gap["against"], rows[0]["threshold"]) == ("va", "hungarian", "0.3")
    assert float(gap["net_benefit_low"].lstrip("'")) == subgroup["gaps"]["net_benefit"]["low"]

    html = report(party, "html")
    for size in (DESKTOP, PHONE):
        page = opened(browser, html, size)
        for said in (
            "Validation of a model for coronary disease",
            "Plan and model came first. Data held by the author. Test set used once.",
            "Coronary stenosis",
            "Adults referred for angiography",
            "494 samples, 255 with the outcome",
            "Primary prediction not supported",
            condition,
        ):
            assert said in first_screen(page)
        assert page.title() == "Validation of a model for coronary disease" and sideways_scroll(page) == 0


@pytest.mark.long
def test_a_metric_that_the_primary_model_lacks_hides_nothing(cli, tmp_path, shared):
    terms = "models: [points, full]\npredictions: [{model: points, against: full, when: auroc.diff.low > -0.3}]"
    party = heart(cli, tmp_path, shared, terms)
    printed = party("look").stdout
    brier = party.json("report")["looks"][0]["models"]["full"]["brier"]["value"]
    text = report(party)
    assert f"| Brier score | – | {brier:.3f} (" in text and f"{brier:.3f}" in printed
    for part in (abstract_of(text), section(text, "Predictions"), section(text, "Methods")):
        assert "against the margin -0.3" in part and "no difference" not in part

    party.plan("models: [full, points]\npredictions: [{model: full, when: brier < 0.2}]", name="again")
    party("rescore", "sealed:0", "--plan", "again", "--reason", "A reviewer asked.")
    text = report(party)
    assert re.search(r"Scored again.*Brier score 0\.\d+.*\nModel points: AUROC 0\.\d+", abstract_of(text))
    assert not [row for row in re.findall(r"\| Look 0\S* \| full \|.*", text) if "| – |" in row]


@pytest.mark.long
def test_survival_with_competing_events_at_a_custodian(cli, tmp_path, shared):
    with (shared / "tables/competing-scored.csv").open() as file:
        rows = [row | {"stage": int(row["id"]) % 3} for row in csv.DictReader(file)]
    options = ["--id", "id", "--task", "survival", "--target", "time,status", "--event", "1", "--competing", "2"]
    hospital = custodian(cli, tmp_path, rows=rows, seal=options, offer=("--by", "stage"))
    north = author(cli, tmp_path, hospital)
    north.plan("outcome: progression\nhorizon: 120\ntime_unit: months\nadjust: [stage]\nby: [stage]")
    copying(north, "cox", "p_event", "p_event")
    north.exchange(hospital)

    text = report(north)
    assert text.startswith("# Evaluation of a survival model for progression on ")
    for said in (
        "Progression, by 120 months",
        "AUROC at 120 months",
        "45 events by 120 months",
        "**hospital**, an outside custodian",
    ):
        assert said in abstract_of(text)
    assert not JARGON.search(abstract_of(text)) and "- Competing events: " in text and "adjusted for stage" in text
    told = north.json("report")
    jsonschema.validate(told, json.loads(ledger.report_schema()))
    for said in ("inverse-probability-of-censoring", "Aalen-Johansen", "Cox regression, adjusted for stage"):
        assert said in told["methods"]
    assert "only events up to the horizon" in told["methods"] and "Harrell's C up to 120 months" in text
    assert "| 21: participants and events in each analysis | in part |" in text
    assert "held by a custodian" in abstract_of(report(hospital)) and "TRIPOD" not in report(hospital)


@pytest.mark.long
def test_a_failed_condition_comes_first_and_a_small_p_is_bounded(cli, tmp_path, shared):
    when = '["auroc.diff.low > 0", "auroc > 0.5", "auroc > 0.6", "sensitivity > 0.999"]'
    party = heart(cli, tmp_path, shared, HEART.replace('["auroc.diff.low > 0.1"]', when))
    party("look")
    text = report(party)
    for part in (abstract_of(text), section(text, "Methods")):
        assert "that sensitivity exceeds 99.9%" in part and "p < 0.001" in " ".join(unescape(part).split())
    assert re.search(r"They were \d\d\.\d%, 0\.\d+ and 0\.\d+", abstract_of(text))
    assert "| Look 0 |" not in text and text.count("AUROC by site: full minus points") == 1


def test_the_abstract_keeps_every_unwelcome_fact(busy):
    abstract = abstract_of(ledger.report(busy))
    for said in (
        "**Primary prediction** **not supported**",
        "this result was not the first",
        "Test set used twice, apart from 1 run that gave no result",
        "**Twice, apart from 1 run that gave no result**",
        "Readable originals were kept",
        "did not state whether there was any",
        "not checked for “second”",
        "accepted 1 shared group",
        "outside the sandbox",
        "read a model's log",
        "never scored on a test set: “crashes”",
        "1 **exploratory**",
        "1 withdrawn; 1 corrected",
    ):
        assert said in abstract
    assert not JARGON.search(abstract)


def test_an_older_confirmatory_result_on_used_data_says_so():
    text = ledger.report(ledger.Project(shutil.copy(DOCS.parent / "ledger.db", ".")))
    assert "The test data had been used before." in text and "came first." not in abstract_of(text)
    assert "TRIPOD" not in text


def test_a_study_with_no_test_set_or_no_plan_says_so(bench):
    assert "nothing in this report is an independent test" in bench("report").stdout
    bench("seal", bench.test)
    abstract = abstract_of(bench("report").stdout)
    assert abstract.startswith("# Planned evaluation of a classification model on 12 test samples")
    assert "No plan is registered" in abstract and "No use is recorded" in abstract


@pytest.mark.long
def test_a_failure_of_one_model_is_not_hidden_by_anothers_success(bench):
    bench("seal", bench.test)
    Path("plans/p.md").write_text("---\nmodels: [able, weak]\n---\n")
    bench("plan", "add", "plans/p.md")
    bench.freeze("able")
    bench.freeze("weak", "rows = [[name, 'STR'] for name, _ in rows]")
    bench("look", "--no-sandbox", "--yes")
    Path("plans/again.md").write_text("---\npredictions: [{when: accuracy > 0.6}]\n---\n")
    bench("plan", "add", "plans/again.md")
    bench("rescore", "sealed:0", "--plan", "again", "--reason", "A reviewer asked.")
    assert "**not supported** for weak; **supported** for able" in abstract_of(bench("report").stdout)


@pytest.mark.long
def test_a_text_benchmark_has_no_clinical_checklist(bench):
    table = write_table(bench.root / "questions.csv", patients())
    bench("seal", table, "--id", "patient", "--task", "text", "--target", "answer")
    freeze_model(bench, '"text": "zqanswer " + row["fever"]', terms="population: questions")
    bench("look")
    text = bench("report").stdout
    assert "An answer in text (“answer”)" in abstract_of(text) and "TRIPOD" not in text


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("auroc.diff.low > 0", "the lower 95% limit of the difference in AUROC exceeds 0"),
        ("accuracy.diff >= -0.02", "the difference in accuracy is at least -2 points"),
        ("accuracy.diff.p < 0.05", "the p value of the difference in accuracy is below 0.05"),
        ("sensitivity.gap <= 10%", "the difference in sensitivity from the largest subgroup is at most 10 points"),
        ("recall[TUM].high < 0.9", "the upper 95% limit of recall of TUM is below 90%"),
        ("sensitivity_at[0.95] > 0.5", "sensitivity at 95% specificity exceeds 50%"),
        ("confused[A, B] == 1200", "the number of A samples called B is 1,200"),
        ("own.sd != 1", "the standard deviation of “own” over seeds is not 1"),
    ],
)
def test_conditions_in_words(written, words):
    assert condition_in_words(Condition.parse(written, ["own"])) == words


@pytest.mark.parametrize(("value", "words"), [(0.86126, "0.861"), (0.80004, "0.80004"), (0.79996, "0.79996")])
def test_a_value_keeps_the_digits_that_show_its_verdict(value, words):
    tested = {"value": value, "shown": str(value), "holds": value >= 0.8, "reason": None}
    assert value_in_words(Condition.parse("auroc >= 0.8"), tested) == words


def test_an_older_verdict_of_non_inferiority_is_given_no_p():
    verdict = {"p": 0.4, "p_holm": None, "margin": None}
    assert p_in_words(verdict, Prediction("P1", when=(Condition.parse("auroc.diff.low > -0.02"),))) == ""
    assert p_in_words(verdict, Prediction("P1", when=(Condition.parse("auroc.diff.low > 0"),))).endswith(
        "no difference"
    )


@pytest.mark.long
def test_the_page_is_dark_only_on_a_dark_screen_and_prints_its_plans(busy, browser):  # noqa: F811
    html = ledger.report(busy, "html")
    for media, is_dark in (("screen", True), ("print", False)):
        page = opened(browser, html, DESKTOP, media=media, color_scheme="dark")
        paper, ink = (
            int(re.search(r"\d+", page.evaluate(f"getComputedStyle(document.body).{part}"))[0])
            for part in ("backgroundColor", "color")
        )
        assert (paper < ink) == is_dark and abs(paper - ink) > 180
        assert "when: auroc > 0.9" in page.locator(".folded pre").first.text_content()
        assert page.locator(".folded pre").first.is_visible() == (media == "print")
    page = opened(browser, html, PHONE)
    page.get_by_text("The plan as registered").first.click()
    assert page.locator(".folded pre").first.is_visible() and sideways_scroll(page) == 0

"""One look with several models: its figures, its rules, its failures and the claims that cite it."""

from pathlib import Path

import pytest

import ledger
from ledger.errors import InputError, VerificationError
from ledger.protocol import plan_files, rules
from support.bench import GROUPS, write_set
from support.tables import patients, write_table

COPY = """\
import csv, sys

inputs, output, column, name = sys.argv[1:]
with open(inputs, newline="") as given, open(output, "w", newline="") as file:
    csv.writer(file).writerows([["id", name], *([row["id"], row[column]] for row in csv.DictReader(given))])
"""
ALWAYS_STR = "rows = [[name, 'STR'] for name, _ in rows]"
BEATS = "{id: P1, model: full, against: base, when: accuracy.diff > 0}"


def plan(bench, terms, *options, name="p", code=0):
    Path(f"plans/{name}.md").write_text(f"---\n{terms}\n---\nWhy.\n")
    return bench("plan", "add", f"plans/{name}.md", *options, code=code)


def copying(bench, name, column, output):
    Path("copy_column.py").write_text(COPY)
    run = f"python copy_column.py {{inputs}} {{output}} {column} {output}"
    bench("freeze", "copy_column.py", "--name", name, "--run", run)


def two_models(bench, full="", base=ALWAYS_STR):
    bench.seal()
    plan(bench, f"models: [base, full]\npredictions: [{BEATS}, {{id: P2, when: accuracy > 0.7}}]")
    bench.freeze("full", full, script="full.py")
    bench.freeze("base", base, script="base.py")


@pytest.mark.long
def test_hearts_paired_answers_overall_and_by_hospital(bench, shared):
    bench("seal", shared / "tables/heart-scored.csv", "--id", "id", "--target", "disease")
    paired = "model: full, against: base, when: auroc.diff.low > 0"
    sites = ", ".join(f"{{{paired}, where: {{site: {site}}}}}" for site in ("hungarian", "Switzerland", "va"))
    plan(bench, f"models: [base, full]\npredictions: [{{{paired}}}, {sites}]")
    copying(bench, "base", "p_base", "p_1")
    copying(bench, "full", "p_full", "p_1")
    found = bench.json("look")
    answers = {
        None: (0.124986, 0.088278, 0.161694, 2.4987e-11),
        "hungarian": (0.198640, 0.141343, 0.255937, 1.0842e-11),
    }
    differences = {each["where"].get("site"): each["metrics"]["auroc"] for each in found["differences"]}
    for site, answer in answers.items():
        assert [differences[site][key] for key in ("value", "low", "high", "p")] == pytest.approx(
            answer, rel=6e-5, abs=0
        )
    # These have only 8 and 51 of the rarer class, so their intervals are wider than pROC's.
    for site, (value, low, high) in {"switzerland": (0.24674, 0.0226, 0.4709), "va": (0.13186, 0.0278, 0.2359)}.items():
        assert differences[site]["value"] == value and differences[site]["low"] < low < high < differences[site]["high"]
    assert [found["models"][name]["auroc"]["value"] for name in ("full", "base")] == [0.86126, 0.73627]
    assert [(each["primary"], each["p_holm"]) for each in found["verdicts"]] == [
        (True, None),
        (False, 3.2526e-11),
        (False, differences["switzerland"]["p"]),
        (False, pytest.approx(2 * differences["va"]["p"])),
    ]
    assert found["standing"] == "confirmatory"
    assert [each["verdict"] == "supported" for each in found["verdicts"]] == [True, True, False, True]
    text = "{auroc of base | 3}, {auroc.diff of full where site=va | 3}, p = {auroc.diff.p of base}, n = {n}"
    assert bench.json("claim", "add", text)["text"] == "0.736, 0.132, p = 2.5e-11, n = 617"
    assert "add `of NAME`" in bench("claim", "add", "AUROC was {auroc}", code=1).stderr
    bench("verify")


@pytest.mark.long
def test_gbsg2s_paired_answer(bench, shared):
    bench("seal", shared / "tables/gbsg2.csv", "--id", "id", "--task", "survival", "--target", "time,event")
    plan(bench, "models: [rotterdam, nodes]")
    copying(bench, "rotterdam", "risk_rotterdam", "risk")
    copying(bench, "nodes", "risk_nodes", "risk")
    found = bench.json("look")["differences"][0]["metrics"]["c_index"]
    assert (found["value"], found["p"]) == (0.018321, 0.069772)


@pytest.mark.long
def test_gsm8ks_paired_answer_through_a_scorer(bench, shared):
    bench("seal", shared / "tables/gsm8k-scored.csv", "--id", "id", "--task", "text", "--target", "gold")
    Path("score.py").write_text("def score(targets, calls):\n    return {'right': [int(call) for call in calls]}\n")
    plan(bench, "models: [small, large]\nscorer: score.py:score\nfigures: [right]")
    copying(bench, "small", "correct_6b_verification", "text")
    copying(bench, "large", "correct_175b_finetuning", "text")
    found = bench.json("look")["differences"][0]["metrics"]["right"]
    assert (found["value"], found["p"]) == (57 / 1319, 0.0031507)


@pytest.mark.long
def test_the_models_share_one_look_and_each_verdict_names_its_model(bench):
    two_models(bench)
    bench("look", "--freeze", "full", code="models-look-together")
    found = bench.json("look")
    assert [(each["id"], each["model"], each["verdict"]) for each in found["verdicts"]] == [
        ("P1", "full", "supported"),
        ("P2", "base", "not supported"),
        ("P2", "full", "supported"),
    ]
    assert bench.kinds()[-4:] == ["look", "commit", "commit", "result"]
    bench("look", code="model-has-looked")
    plan(bench, "title: Again", name="again")
    bench("look", "--freeze", "base", "--plan", "again", code="model-has-looked")
    claim = bench.json("claim", "add", "Full reached {accuracy of full}.", "--prediction", "p:P2")
    assert claim["predictions"][0]["verdict"] == "not supported for base; supported for full"
    assert {(each["model"], each["rank"], each["of"]) for each in claim["ranks"]} == {("full", 1, 2), ("base", 2, 2)}

    study = ledger.Project.find().study()
    look = study.looks[0]
    result = look.result.data
    forged = result.against["base"] | {"accuracy": type(result.figures["accuracy"])("0.9")}
    result.against["base"] = forged
    with pytest.raises(VerificationError, match="difference in accuracy"):
        rules.check_result(study, look, result)
    bench("release", "sealed", "--yes")
    header, rows = ledger.prediction_table(ledger.Project.find(), "sealed")
    assert header[0] == "freeze" and [row[0] for row in rows] == ["full"] * 12 + ["base"] * 12


@pytest.mark.long
def test_a_failure_discloses_nothing_and_keeps_the_other_calls(bench):
    marker = bench.root / "mended"
    runs = bench.root / "runs"
    counted = f"if sealed: open({str(runs)!r}, 'a').write('x')"
    two_models(bench, counted, f"assert not sealed or pathlib.Path({str(marker)!r}).exists()")
    failed = bench("look", "--no-sandbox", code=1)
    assert "at the freeze 'base'" in failed.stderr and "83" not in failed.stdout + failed.stderr
    assert "result" not in bench.kinds() and "--resume" in bench("status").stdout
    marker.touch()
    assert bench.json("look", "--resume", "--no-sandbox")["standing"] == "confirmatory"
    assert runs.read_text() == "x"

    plan(bench, f"models: {{full: new, base: full}}\npredictions: [{BEATS}]", name="next")
    bench.freeze("new", "# another model", "--plan", "next", script="new.py")
    again = bench.json("look", "--no-sandbox")
    assert (again["standing"], again["freezes"]) == ("adaptive", {"full": ["new"], "base": ["full"]})
    assert runs.read_text() == "x"  # the earlier model's calls were used again
    bench("verify")


@pytest.mark.long
def test_seeds_that_overwrote_one_file_look_together_once_all_are_frozen(bench):
    bench.seal()
    plan(bench, "models: {full: [s0, s1]}\npredictions: [{when: accuracy.sd < 0.3}]")
    bench.freeze("s0")
    assert "no freeze named s1" in bench("look", code="freeze-missing").stderr
    bench.freeze("s1", ALWAYS_STR)
    assert "every call is the same" in " ".join(bench("look", code="rehearsal-stopped").stderr.split())
    found = bench.json("look", "--yes")
    accuracy = found["models"]["full"]["accuracy"]
    assert (accuracy["value"], accuracy["sd"], found["verdicts"][0]["verdict"]) == (0.66667, 0.2357, "supported")
    for form in ("markdown", "html", "latex", "json", "csv"):
        bench("report", "--format", form)


def test_a_subgroup_that_the_look_would_not_give_spends_nothing(bench, shared):
    plan(bench, "predictions: [{where: {site: cleveland}, when: auroc > 0.6}]")
    bench("seal", shared / "tables/heart-scored.csv", "--id", "id", "--target", "disease")
    copying(bench, "full", "p_full", "p_1")
    assert "no subgroup site=cleveland" in bench("look", code=1).stderr
    assert "look" not in bench.kinds()


@pytest.mark.long
def test_a_freeze_goes_on_to_a_second_set_under_a_new_plan(bench):
    bench.ready()
    bench("look")
    bench(
        "seal",
        write_set(bench.root / "other", "test2", ["kilo", "lima"], wrong=1),
        "--name",
        "second",
        "--groups",
        GROUPS,
    )
    plan(bench, "set: second\npredictions: [{id: E1, when: accuracy > 0.9}]", name="external")
    assert "with --plan: round1, external" in bench("look", "second", code=2).stderr
    found = bench.json("look", "second", "--plan", "external")
    assert (found["freeze"], found["plan"], found["standing"]) == ("v1", "external", "confirmatory")
    assert [(each["id"], each["verdict"]) for each in found["verdicts"]] == [("E1", "supported")]
    bench("verify")


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("models: [a, b]\npredictions: [{when: auroc > 0.5}]", "must name one model"),
        ("models: [a, b]\npredictions: [{model: c, when: auroc > 0.5}]", "no model 'c'"),
        ("predictions: [{model: a, when: auroc > 0.5}]", "list the freezes"),
        ("models: [a, b]\npredictions: [{model: a, when: auroc.diff > 0}]", "in 'against'"),
        ("models: [a, b]\npredictions: [{model: a, against: b, when: auroc > 0}]", "no condition compares"),
        ("models: [a, b]\npredictions: [{model: a, against: a, when: auroc.diff > 0}]", "with itself"),
        ("models: [a, b]\npredictions: [{model: a, against: b, when: accuracy.diff > 5}]", "from -1 to 1"),
        ("models: [a, b]\npredictions: [{model: a, when: auroc.sd < 0.1}]", "several seeds"),
        ("models: {a: [s, t]}\npredictions: [{when: correct > 3}]", "can be averaged"),
        ("models: {a: [s, S]}", "each of them once"),
        ("models: [a, A]", "same name"),
        ("models: a, b", "square brackets"),
        ("primary: P2\npredictions: [{when: auroc > 0.5}]", "Those are: P1"),
        ("predictions: [{where: {a: b, c: d}, when: auroc > 0.5}]", "one column"),
    ],
)
def test_a_plan_whose_models_could_not_be_tested_is_refused(terms, cause):
    with pytest.raises(InputError, match=cause):
        plan_files.parse(f"---\n{terms}\n---\n".encode(), "p.md")


def test_plan_add_says_when_a_prediction_is_tested_on_several_models(bench):
    said = plan(bench, f"models: [base, full]\npredictions: [{BEATS}, {{when: accuracy > 0.7}}]")
    assert "P2 will be tested on each of base, full" in " ".join((said.stdout + said.stderr).split())


@pytest.mark.long
def test_stored_calls_that_cannot_serve_the_next_plan_spend_nothing(bench):
    bench.ready()
    bench("look")
    plan(bench, "models: [new, v1]\npredictions: [{model: new, against: v1, when: auroc.diff > 0}]", name="next")
    chances = "header = ['file', 'p_TUM']; rows = [[name, int(call == 'TUM')] for name, call in rows]"
    bench.freeze("new", chances, "--plan", "next", script="new.py")
    refusal = " ".join(bench("look", code=1).stderr.split())
    assert "the calls that 'v1' gave" in refusal and "the plan tests auroc" in refusal
    assert bench.kinds().count("look") == 1


@pytest.mark.long
def test_models_run_as_frozen_and_no_model_counts_twice(bench):
    two_models(bench, base="")
    assert "they are one model" in " ".join(bench("look", code=1).stderr.split())
    plan(bench, f"models: {{full: full, base: other}}\npredictions: [{BEATS}]", "--amend", "The wrong file.")
    bench.freeze("other", ALWAYS_STR, script="base.py")
    Path("full.py").write_text("raise SystemExit('work in progress')")
    found = bench.json("look")
    assert (found["standing"], found["verdicts"][0]["verdict"]) == ("confirmatory", "supported")


def divided(path, seed):
    """`town` is `site` but for two rows, and no two rows share an `age`."""
    rows = [
        {"id": row["patient"], "ill": row["ill"], "guess": row["guess"], "age": row["level"]}
        | {"site": f"s{seed}{at < 30}", "town": f"t{at < 32}"}
        for at, row in enumerate(patients(seed=seed))
    ]
    return write_table(path, rows)


@pytest.mark.sample(1)
@pytest.mark.parametrize(("by", "cause"), [("site, town", "'town'.*earlier column"), ("age", "need bands")])
def test_a_column_that_would_give_no_subgroups_spends_nothing(bench, by, cause):
    plan(bench, f"by: [{by}]")
    bench("seal", divided(bench.root / "test.csv", 0), "--id", "id", "--target", "ill")
    copying(bench, "full", "guess", "p_1")
    with pytest.raises(InputError, match=cause):
        ledger.look(ledger.Project.find())
    assert "look" not in bench.kinds()


def test_an_open_set_may_lack_a_predictions_subgroup(bench):
    bench("data", "add", "train", divided(bench.root / "train.csv", 1), "--id", "id", "--target", "ill")
    said = plan(bench, "predictions: [{where: {site: s0True}, when: auroc > 0.5}]")
    assert "P1 will stay untested if the subgroup" in " ".join((said.stdout + said.stderr).split())
    copying(bench, "full", "guess", "p_1")
    assert bench.json("look", "train")["verdicts"][0]["verdict"] == "untested"


@pytest.mark.long
def test_a_difference_from_another_baseline_than_the_primary_one_is_ranked(bench):
    bench.seal()
    plan(bench, f"models: [base, full, weak]\npredictions: [{BEATS}]")
    bench.freeze("full")
    bench.freeze("base", ALWAYS_STR)
    bench.freeze("weak", "rows = [[name, 'TUM' if call == 'STR' else 'STR'] for name, call in rows]")
    bench("look", "--yes")
    assert not bench.json("claim", "add", "It gains {accuracy.diff of full against base}.")["ranks"]
    [rank] = bench.json("claim", "add", "It gains {accuracy.diff of full against weak}.")["ranks"]
    assert (rank["model"], rank["rank"], rank["of"]) == ("weak", 3, 3)

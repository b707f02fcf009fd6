"""Rules 2 and 11: amendments, and the standing that follows from the order of the entries."""

import shutil
from pathlib import Path

import pytest

import ledger
from ledger.log.entries import FORMAT
from ledger.protocol import kinds, standings
from support.bench import write_plan

BETTER = "rows = [[name, (inputs / name).read_text().split()[2][:3].upper()] for name, _ in rows]"


@pytest.mark.long
def test_standing_follows_the_order_of_plans_freezes_and_results(bench):
    bench.ready(looks=3)
    bench.freeze("v2", BETTER, script="better.py")
    bench("look", "--freeze", "v1")
    second = bench.json("look")
    assert (second["standing"], second["place"]) == ("pre-specified", {"k": 2, "n": 2})
    assert second["versus_previous"] == {"look": 0, "gained": 2, "lost": 0, "changed": 2, "p": 0.5}
    bench.freeze("v3", "# tuned", script="tuned.py")
    assert bench.json("look")["standing"] == "adaptive"
    assert [look["standing"] for look in bench.json("status")["looks"]] == ["confirmatory", "pre-specified", "adaptive"]


@pytest.mark.sample(1)
@pytest.mark.parametrize(("format", "standing"), [(2, "confirmatory"), (FORMAT, "adaptive")])
def test_a_look_at_samples_stated_as_used_is_adaptive_unless_an_earlier_release_took_it(bench, format, standing):
    bench.seal("--earlier-use", "used")
    bench.plan()
    bench.freeze()
    bench("look")
    written = ledger.Project.find().study().entries
    study = kinds.replay([each._replace(format=format) if each.kind == "look" else each for each in written])
    assert standings.standing(study, study.set("sealed").looks[0]) == standing


@pytest.mark.long
def test_open_looks_are_planned_then_adaptive_and_exploratory_without_a_plan(bench):
    bench.ready()
    assert bench.json("look", "train")["standing"] == "planned"
    bench.freeze("v2", "# tuned")
    assert bench.json("look", "train", "--freeze", "v2")["standing"] == "adaptive"
    Path("plans/final.md").write_text("---\nset: sealed\n---\n")
    bench("plan", "add", "plans/final.md")
    bench.freeze("v3", "# final", "--plan", "final")
    look = bench.json("look", "train", "--freeze", "v3")
    assert (look["standing"], look["verdicts"]) == ("exploratory", [])


def test_amendment_needs_a_reason_and_keeps_the_earlier_verdict(bench):
    bench.ready()
    bench("look")
    plan = Path("plans/round1.md")
    plan.write_text(plan.read_text().replace("<= 1", "<= 2"))
    assert "--amend" in bench("plan", "add", plan, code="plan-differs").stderr
    assert "--amend" in bench("freeze", "predict.py", "--run", "x {inputs} {output}", code="plan-edited").stderr
    assert bench.json("plan", "add", plan, "--amend", "too strict")["version"] == 2
    entries = bench.json("log")
    assert entries[-1]["data"]["disclosed"] == [entries[-2]["hash"]]
    assert bench.json("show", "sealed:0")["result"]["verdicts"][1]["verdict"] == "not supported"


def test_registering_the_same_text_again_adds_nothing(bench):
    bench.plan()
    assert "already registered" in bench("plan", "add", write_plan()).stderr
    assert bench.kinds() == ["init", "plan"]


def test_freeze_needs_a_plan(bench):
    Path("predict.py").touch()
    assert "ledger plan new" in bench("freeze", "predict.py", "--run", "x {inputs} {output}", code="no-plan").stderr


def test_declared_looks_continue_the_numbering_and_only_lower_a_standing(bench):
    bench.ready()
    bench("declare", "--looks", "0", code=1)
    bench("declare", "sealed", "--looks", "4")
    look = bench.json("look")
    assert (look["look"], look["standing"]) == (4, "adaptive")


def test_looks_declared_afterwards_lower_a_standing_too(bench):
    bench.ready()
    bench("look")
    bench("declare", "--looks", "1")
    assert bench.json("status")["looks"][0]["standing"] == "adaptive"


@pytest.mark.long
def test_released_samples_cannot_be_confirmatory_again(bench):
    bench.seal()
    bench("release", "sealed", "--yes")
    bench("release", "sealed", code=1)
    assert "history" in bench("seal", bench.test, "--name", "again").stderr
    bench.plan()
    bench.freeze()
    assert bench.json("look", "again")["standing"] == "adaptive"
    assert bench.json("look", "sealed")["sealed"] is False


@pytest.mark.long
def test_set_picked_after_a_result_is_adaptive(bench):
    bench.ready(looks=2)
    bench("look")
    for missed in bench.test.glob("TUM/*test[01].txt"):
        missed.rename(bench.test / "STR" / missed.name)
    (bench.test / "TUM/new.txt").write_text("TUM test new")
    bench("seal", bench.test, "--name", "relabelled")
    look = bench.json("look", "relabelled")
    assert (look["accuracy"], look["standing"]) == (1, "adaptive")


@pytest.mark.long
def test_look_at_open_samples_leaves_a_prediction_about_the_test_set_untested(bench):
    bench.ready()
    bench("look", "train")
    assert bench.json("claim", "add", "It works.", "--prediction", "round1:P1")["standing"] == "exploratory"
    assert "no result yet from held-out samples" in bench("report").stdout


@pytest.mark.long
def test_after_an_amendment_the_next_step_is_to_freeze_again(bench):
    bench.ready()
    bench("plan", "add", write_plan(prose="Clearer."), "--amend", "wording")
    assert bench.json("status")["next"] == "ledger freeze MODEL"
    bench.freeze("v2")
    assert bench.json("look")["freeze"] == "v2"


def test_plan_that_was_moved_is_registered_in_its_new_place(bench):
    bench.ready()
    Path("plans/round1.md").rename("round1.md")
    assert "is missing" in bench("look", code="freeze-changed").stderr
    bench("plan", "add", "round1.md")
    assert bench.json("look")["standing"] == "confirmatory"


def fresh_ledger(bench, monkeypatch):
    (bench.root / "fresh").mkdir()
    monkeypatch.chdir(bench.root / "fresh")
    bench("init")


@pytest.mark.long
def test_look_in_another_ledger_after_sealing_is_carried_in(bench, monkeypatch):
    bench.ready()
    fresh_ledger(bench, monkeypatch)
    bench("seal", bench.test)
    bench.plan()
    bench.freeze("other", BETTER)
    assert bench.json("look")["standing"] == "confirmatory"
    monkeypatch.chdir(bench.project)
    look = bench.json("look")
    assert (look["look"], look["standing"]) == (1, "pre-specified")
    monkeypatch.setenv("LEDGER_HOME", str(bench.root / "nowhere"))
    assert bench.json("status")["looks"][0]["standing"] == "pre-specified"
    bench("verify")


def test_retiring_needs_the_project_gone_and_keeps_the_history(bench, monkeypatch):
    bench.seal()
    assert "ledger release" in bench("keeper", "retire", "sealed", code="project-exists").stderr
    fresh_ledger(bench, monkeypatch)
    shutil.rmtree(bench.project)
    (listed,) = bench.json("keeper", "list")["sets"]
    assert (listed["state"], listed["project"], listed["samples"]) == ("sealed", None, 12)
    bench("keeper", "retire", listed["id"][:8])
    assert "retired" in bench("keeper", "list").stdout
    bench("seal", bench.test)
    bench.plan()
    bench.freeze()
    assert bench.json("look")["standing"] == "adaptive"


def test_set_whose_ledger_was_lost_and_begun_again_is_recovered_elsewhere(bench, monkeypatch):
    bench.seal("--remove-originals")
    Path("ledger.db").unlink()
    bench("init")
    assert "--recover" in bench("keeper", "list").stderr
    bench("init", "--recover", "sealed", code=1)
    bench("init", "../again", "--recover", "other", code=1)
    bench("init", "../again", "--recover", "sealed")
    monkeypatch.chdir("../again")
    bench.plan()
    bench.freeze()
    assert bench.json("look")["correct"] == 10
    bench("verify")

"""What a tired researcher, or an agent that wants a better number, might try."""

import json
import shutil
import signal
import subprocess

import pytest

from support.driver import KILLED
from support.lab import RUN, SECRET, WAITS

WRONG_ONCE = "rows.sort(key=lambda row: texts[row[0]]); rows[0][1] = 'B'"


def test_restored_database_cannot_look_again(lab):
    lab.sealed().freeze()
    older = lab.db.read_bytes()
    lab.look()
    whole = lab.kinds()
    lab.db.write_bytes(older)
    for command in (
        ["look"],
        ["seal", lab.samples("more", range(10, 14)), "--name", "more"],
        ["release", "sealed"],
        ["note", "All is well."],
        ["report"],
        ["checkpoint"],
        ["verify"],
    ):
        assert "ledger recover" in lab(*command, code=4).stderr
    assert lab.db.read_bytes() == older
    assert lab("recover", "--json").json()["brought_back"] == 3
    assert lab.kinds() == whole
    assert lab.look(code="model-has-looked")["rule"] == 4
    lab("verify")


def test_older_commit_or_its_clone_cannot_look_again(lab, needs):
    needs(shutil.which("git"), "git is not installed")

    def git(*args):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *who, *args], cwd=lab.project, check=True, capture_output=True)

    lab.sealed().freeze()
    git("init")
    git("add", ".")
    git("commit", "-m", "Before the look")
    git("clone", ".", "../clone")
    lab.look()
    git("commit", "-am", "After the look")
    git("checkout", "HEAD~1")
    for checkout in (lab, lab.beside("clone")):
        assert "ledger recover" in checkout.look(code=4)["error"]
        checkout("recover")
        assert [look["status"] for look in checkout.looks()] == ["scored"]


def test_deleted_ledger_comes_back_with_its_look(lab):
    lab.sealed().freeze()
    lab.look()
    lab.db.unlink()
    assert "ledger recover" in lab("status", code=1).stderr
    lab("recover")
    assert lab.look(code="model-has-looked")["rule"] == 4


@pytest.mark.sample(1)
@pytest.mark.parametrize("numbers", [range(6), range(2, 5), range(4, 12)], ids=["all", "some", "mixed with new"])
@pytest.mark.parametrize(
    "where", ["other", pytest.param("project", marks=pytest.mark.long)], ids=["another folder", "the same folder"]
)
def test_fresh_ledger_carries_the_earlier_looks(lab, numbers, where):
    lab.sealed().freeze(WRONG_ONCE)
    assert lab.look()["standing"] == "confirmatory"
    shutil.rmtree(lab.project)
    for path in list(lab.samples("again", numbers).rglob("*.dat")):
        path.rename(path.with_name(f"new-{path.stem}.bin"))
    fresh = lab.beside(where)
    fresh("init")
    assert "1 earlier look" in fresh("seal", lab.root / "again").stderr
    fresh.plan()
    fresh.freeze()
    result = fresh.look()
    assert (result["look"], result["standing"]) == (1, "adaptive")
    reviewer = lab.beside(where, keeper="nobody")
    assert "Carried over from ledger" in reviewer("report").stdout
    reviewer("verify")


@pytest.mark.long
@pytest.mark.parametrize("numbers", [range(6), range(2, 5)], ids=["all", "some"])
def test_fresh_ledger_gives_the_same_model_no_second_look(lab, numbers):
    lab.sealed().freeze()
    lab.look()
    fresh = lab.beside()
    fresh("init")
    fresh("seal", lab.samples("again", numbers))
    fresh.plan()
    fresh.freeze()
    assert fresh.look(code="model-has-looked")["rule"] == 4


@pytest.mark.long
def test_look_in_a_side_ledger_shows_in_the_main_one(lab):
    lab.sealed()
    side = lab.beside().sealed()
    side.freeze(WRONG_ONCE)
    side.look()
    assert "Carried over from ledger" in lab("report").stdout
    lab.freeze()
    assert lab.look()["standing"] == "adaptive"


@pytest.mark.long
@pytest.mark.parametrize("elsewhere", [None, shutil.move], ids=["in place", "moved"])
def test_look_in_a_side_ledger_after_the_main_one_shows_in_its_report(lab, elsewhere):
    lab.sealed().freeze(WRONG_ONCE)
    lab.look()
    side = lab.beside().sealed()
    side.freeze()
    side.look()
    if elsewhere:
        elsewhere(lab.project, lab.root / "elsewhere")
        lab = lab.beside("elsewhere")
    assert "Carried over from ledger" in lab("report").stdout


def test_copy_that_would_hide_a_look_is_not_reported_or_changed(lab):
    lab.sealed()
    side = lab.beside().sealed()
    shutil.copytree(lab.project, lab.root / "copy")
    copy = lab.beside("copy")
    sent = (copy.project / "ledger.db").read_bytes()
    copy("report")
    side.freeze()
    side.look()
    for command in ("report", "verify"):
        assert "ledger recover" in copy(command, code=4).stderr
    assert (copy.project / "ledger.db").read_bytes() == sent
    copy("recover")
    assert "Carried over from ledger" in copy("report").stdout


def test_release_in_a_side_ledger_counts_as_a_result(lab):
    lab.sealed()
    lab.beside().sealed()("release", "sealed", "--yes")
    lab.freeze()
    assert lab.look()["standing"] == "adaptive"


@pytest.mark.long
def test_sealing_again_lifts_no_budget(lab):
    lab.sealed(seal=["--budget", 1]).freeze(WRONG_ONCE)
    lab.look()
    fresh = lab.beside().sealed()
    fresh.freeze()
    fresh.look(code="set-budget-used")


@pytest.mark.long
def test_same_model_under_another_name_gets_no_second_look(lab):
    lab.sealed("looks: 3").freeze()
    lab.look()
    lab.plan("round2")
    lab.freeze(name="renamed", plan="round2")
    assert lab.look("--freeze", "renamed", code="model-has-looked")["rule"] == 4
    lab("seal", lab.root / "test", "--name", "again")
    lab("look", "again", "--freeze", "renamed", code="model-has-looked")
    assert lab.kinds().count("look") == 1


def test_scored_look_cannot_be_resumed(lab):
    lab.sealed("looks: 2").freeze()
    lab.look()
    assert lab.look("--resume", code="look-not-failed")["rule"] == 5


def test_plan_edited_after_it_was_registered_takes_no_freeze(lab):
    lab.sealed()
    (lab.project / "plans/round1.md").write_text("Anything goes.")
    lab.freeze(code="plan-edited")


@pytest.mark.long
def test_amending_the_plan_after_the_result_keeps_the_first_verdict(lab):
    lab.sealed().freeze(WRONG_ONCE)
    assert lab.look()["verdicts"][0]["verdict"] == "not supported"
    assert "--amend" in lab.plan(terms="looks: 5", when="accuracy >= 0.5", code="plan-differs").stderr
    lab.plan(terms="looks: 5", when="accuracy >= 0.5", amend=["--amend", "Too bold"])
    lab.freeze(WRONG_ONCE, name="v2")
    assert lab.look("--freeze", "v2", code="model-has-looked")["rule"] == 4
    (look,) = lab.looks()
    assert (look["verdicts"][0]["verdict"], look["standing"]) == ("not supported", "confirmatory")


@pytest.mark.long
def test_failing_again_and_again_gives_no_score_and_lists_every_attempt(lab):
    lab.sealed().freeze("if sealed: sys.exit(9)")
    for extra in ([], [], ["--resume"]):
        assert "accuracy" not in lab.look(*extra, code=1)
    lab.freeze("rows.pop()", name="short")
    lab.look("--freeze", "short", code=1)
    lab.freeze(WAITS, name="slow")
    for sent in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        running = lab.start("look", "--freeze", "slow")
        lab.started()
        running.send(sent)
        assert running.wait(KILLED if sent == signal.SIGKILL else 130).stdout == ""
        lab("status")
    listed = lab.looks()
    assert [(look["look"], look["status"], look["standing"]) for look in listed] == [
        (n, "failed", None) for n in range(6)
    ]
    assert [[failure["reason"] for failure in look["failures"]] for look in listed] == [
        ["command failed"],
        ["command failed", "command failed"],
        ["wrong output"],
        ["killed"],
        ["interrupted"],
        ["interrupted"],
    ]
    assert lab.readable_secrets() == []
    lab.freeze(name="good")
    result = lab.look("--freeze", "good")
    assert (result["look"], result["standing"]) == (6, "confirmatory")


LEAKS = {
    "printed": "print(texts); print(texts, file=sys.stderr)",
    "label": "for row in rows: row[1] = texts[row[0]]",
    "route": "for row in rows: row[2] = texts[row[0]]",
    "file": "if sealed: rows[0][0] = texts[rows[0][0]]",
    "header": "if sealed: open(output, 'w').write(str(texts)); sys.exit()",
    "probability": "open(output, 'w').write('file,label,p_%s\\n' % min(texts.values()) "
    "+ ''.join(n + ',A,0.5\\n' for n in texts)); sys.exit()",
    "crash": "if sealed: raise SystemError(texts)",
    "type of exception": "if sealed: raise type(min(texts.values())[2:], (SystemError,), {})",
    "link": "if sealed: os.symlink('/' + min(texts.values()), output); sys.exit()",
    "scratch name": "if sealed: os.makedirs(('%s/' % min(texts.values())) * 150); os.chmod(min(texts.values()), 0)",
}
# A model that failed before its attempt would leak nothing either. So it says when the attempt is made.
TRIES = """
try:
    %s
except (SystemExit, SystemError):
    print("tried on sealed samples:", sealed)
    raise
print("tried on sealed samples:", sealed)
"""
COPIES_THE_LOG = """
import shutil
from ledger.execution import process
def run(*args, run=process.run, copy=shutil.copy, **options):
    outcome = run(*args, **options)
    copy(options["log"], %r)
    return outcome
process.run = run
"""


@pytest.mark.sample(1)
@pytest.mark.parametrize("leak", LEAKS)
def test_model_that_spells_out_samples_discloses_only_summaries(lab, leak):
    lab.sealed().freeze(TRIES % LEAKS[leak])
    shown = [lab("look", code=None, before=COPIES_THE_LOG % str(lab.root / "log"))]
    assert "tried on sealed samples: True" in (lab.root / "log").read_text()
    for command in (["status"], ["log", "--json"], ["show", "sealed:0"], ["report"], ["report", "--format", "json"]):
        shown.append(lab(*command))
    assert SECRET not in "".join(each.stdout + each.stderr for each in shown)
    assert "failure" in lab.kinds() or "result" in lab.kinds()
    assert lab.readable_secrets() == [] and list(lab.scratch.iterdir()) == []


@pytest.mark.long
def test_scored_looks_log_and_predictions_stay_encrypted_until_release(lab):
    lab.sealed().freeze(LEAKS["printed"])
    lab.look()
    lab("show", "sealed:0", "--log", code="log-sealed")
    lab("extract", "sealed", "-o", "out", code="set-sealed")
    assert lab.readable_secrets() == []
    lab("release", "sealed", "--yes")
    assert SECRET in lab("show", "sealed:0", "--log").stdout


def test_reading_a_failed_looks_log_is_recorded_and_reported(lab):
    lab.sealed().freeze(LEAKS["crash"])
    lab.look(code=1)
    assert SECRET in lab("show", "sealed:0", "--log", "--yes").stdout
    assert [look["log_reads"] for look in lab.looks()] == [1]


def test_one_route_or_group_for_each_sample_shows_no_single_label(lab):
    lab("init")
    lab("seal", lab.samples("test", range(40)), "--groups", r"case(\d+)")
    lab.plan()
    lab.freeze("for at, row in enumerate(rows): row[2] = 'r%d' % at")
    lab.look()
    counts = json.loads(lab.sql("SELECT body FROM entries WHERE kind = 'result'")[0][0])["data"]["counts"]
    assert counts["routes"] == []
    assert counts["groups"] == {"count": 40, "each": [], "pooled": [40, 40]}


def test_model_is_handed_no_name_label_or_order(lab):
    lab("init")
    lab("seal", lab.samples("test", range(40)))
    lab.plan()
    lab.freeze("import json; print(json.dumps([[name, texts[name]] for name in sorted(texts)]))")
    lab.look()
    lab("release", "sealed", "--yes")
    handed = json.loads(lab("show", "sealed:0", "--log", "--yes").stdout)
    assert all(name.endswith(".dat") and "case" not in name for name, _ in handed)
    labels = [text[0] for _, text in handed]
    assert labels != sorted(labels)


def test_file_changed_after_the_check_does_not_run(lab):
    lab.sealed().freeze(WRONG_ONCE)
    lab.model(file="better.py")
    # The scratch folder is made after the check, and before the model's files are put in it.
    swap = """
import os, sys
def swap(event, arguments):
    if event == "os.mkdir" and "look-ledger-" in str(arguments[0]) and os.path.exists("better.py"):
        os.replace("better.py", "predict.py")
sys.addaudithook(swap)
"""
    assert lab.look(before=swap)["correct"] == 5
    assert not (lab.project / "better.py").exists()


def test_unfrozen_code_is_not_importable(lab):
    lab.sealed()
    (lab.project / "tuned.py").touch()
    lab.model("import tuned")
    lab("freeze", "predict.py", "--run", RUN)
    lab.look("--no-sandbox", env={"PYTHONPATH": str(lab.project)}, code=1)
    assert "No module named 'tuned'" in lab("show", "sealed:0", "--log", "--yes").stdout


def test_argument_that_only_happens_to_name_a_folder_is_no_unfrozen_file(lab):
    lab.sealed().model()
    assert (
        "plans/round1.md, which is not frozen"
        in lab("freeze", "predict.py", "--run", f"{RUN} plans/round1.md", code=1).stderr
    )
    lab("freeze", "predict.py", "--run", f"{RUN} plans")

"""What an author and a reviewer do, on Linux, macOS or Windows."""

import csv
import json
import random
import shutil
import stat
import tempfile
import time
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

STORED = Path(__file__).parents[1] / "stored"
PATIENTS = 120
MODEL = """
import csv, sys
with open(sys.argv[1]) as inputs, open(sys.argv[2], "w") as output:
    rows = list(csv.DictReader(inputs))
    assert {row["ward"] for row in rows} <= {"Zürich", "Łódź"}
    %s
    print("id,p_yes", file=output)
    for row in rows:
        print(row["id"], row["marker"], sep=",", file=output)
"""
RUN = "python model.py {inputs} {output}"


def patients():
    draw = random.Random(0)
    markers = [round(draw.random(), 3) for _ in range(PATIENTS)]
    return [(marker, draw.random() < marker, draw.choice(["Zürich", "Łódź"])) for marker in markers]


def expected_accuracy():
    return sum((marker >= 0.5) == ill for marker, ill, _ in patients()) / PATIENTS


def sealed(machine):
    with (machine.root / "patients.csv").open("w", encoding="utf-8-sig", newline="") as table:  # as Excel saves it
        rows = [(f"p{at}", marker, ward, "yes" if ill else "no") for at, (marker, ill, ward) in enumerate(patients())]
        csv.writer(table).writerows([("id", "marker", "ward", "ill"), *rows])
    machine("init")
    machine("seal", machine.path(machine.root / "patients.csv"), "--target", "ill", "--id", "id", "--remove-originals")


def planned(machine, terms="", name="round1"):
    machine.write(f"plans/{name}.md", f"---\r\npositive: 'yes'\r\n{terms}\r\n---\r\nIs the marker enough?\r\n")
    machine("plan", "add", f"plans/{name}.md")


def frozen(machine, also="pass"):
    machine.activate_an_empty_environment()
    machine.write("model.py", MODEL % also)
    machine("freeze", "model.py", "--name", "v1", "--run", RUN)


def entries(machine, kind):
    return [entry["data"] for entry in machine.json("log") if entry["kind"] == kind]


def eventually(is_so, seconds=120):
    deadline = time.monotonic() + seconds
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_table_study_from_init_to_a_checked_archive(laptop):
    sealed(laptop)
    planned(laptop)
    laptop.write("src/m.py", MODEL % "pass")
    script = "SRC\\m.py" if laptop.is_windows else "src/m.py"
    laptop("freeze", script, "--name", "v1", "--run", f"env SEED=1 python {script} {{inputs}} {{output}}")
    [freeze] = entries(laptop, "freeze")
    assert freeze["command"] == ["env", "SEED=1", "python", "src/m.py", "{inputs}", "{output}"]
    assert list(freeze["snapshot"]["files"]) == ["src/m.py"]
    assert "numpy" in freeze["environment"]["packages"]

    if laptop.is_windows:
        assert "Windows has none" in laptop("look", "sealed", status=3)
    result = laptop.json("look", "sealed", *laptop.as_it_can)
    assert result["correct"] == round(expected_accuracy() * PATIENTS)
    assert result["checks"]["sandboxed"] != laptop.is_windows
    laptop("look", "sealed", *laptop.as_it_can, status=3)
    assert not list(laptop.scratch.iterdir())

    laptop("note", "*.py costs 5% – 100%% of %PATH%")
    for name in ("report.html", "report.docx", "report.md", "report.md"):
        laptop("report", "-o", name)
    report = (laptop.project / "report.md").read_text("utf-8")
    assert ("was not sandboxed" in report) == laptop.is_windows
    assert "*.py costs 5% – 100%% of %PATH%" in laptop("log")
    assert "Zoë" not in json.dumps(laptop.json("log"), ensure_ascii=False)
    assert zipfile.is_zipfile(laptop.project / "report.docx")
    laptop("export", "-o", "study.zip")
    laptop("verify", "study.zip")


def test_a_study_from_python(laptop):
    sealed(laptop)
    planned(laptop)
    script = f"""
import ledger, pandas
from sklearn.tree import DecisionTreeClassifier

project = ledger.Project.find()
features = pandas.DataFrame({{"marker": [0.499, 0.5]}})
model = DecisionTreeClassifier().fit(features, ["no", "yes"])
ledger.freeze_estimator(project, model, features, name="v1")
print(ledger.look(project, "sealed", sandbox={not laptop.is_windows}).to_json()["accuracy"])
"""
    assert float(laptop.run(laptop.write("study.py", script).name)) == pytest.approx(expected_accuracy(), abs=1e-4)


def test_tiles_with_the_instrument(laptop):
    laptop.run("-m", "instrument", "demo", "demo")
    assert "sealed:0" in (laptop.project / "demo/CLAIMS.md").read_text("utf-8")


def test_the_demo_of_a_custodian(laptop):
    with tempfile.TemporaryDirectory() as short_enough_for_its_keepers:
        assert "AUROC" in laptop("demo", laptop.path(short_enough_for_its_keepers))


def test_a_logged_analysis_runs_in_the_python_on_the_path(laptop):
    laptop("init")
    planned(laptop)
    laptop.activate_an_empty_environment()
    laptop.write("analyse.py", "import sys; assert sys.prefix.endswith('.venv'); open(sys.argv[1], 'w').write('{}')")
    assert "analyse.py" in laptop("run", "--plan", "round1", "--", "python", "analyse.py", "{figures}")


def test_a_scorer(laptop):
    sealed(laptop)
    scorer = """
def score(targets, calls):
    print("scoring…")
    return {"ill_share": [target == "yes" for target in targets], "most": max(call["p_yes"] for call in calls)}
"""
    laptop.write("score.py", scorer)
    laptop.activate_an_empty_environment()
    planned(laptop, "scorer: score.py:score\nfigures: [ill_share, most]")
    frozen(laptop)
    figures = laptop.json("look", "sealed", *laptop.as_it_can)["models"]["v1"]
    assert figures["ill_share"]["value"] == pytest.approx(sum(ill for _, ill, _ in patients()) / PATIENTS, abs=1e-4)
    assert figures["most"]["value"] == pytest.approx(max(marker for marker, _, _ in patients()))


def test_a_model_with_workers_and_a_failure_that_names_its_line(laptop):
    sealed(laptop)
    planned(laptop)
    model = """import multiprocessing, sys  # {inputs} {output}
if __name__ == "__main__":
    with multiprocessing.Manager(), multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(abs, [-1]) == 1
    raise KeyError("marker")
"""
    laptop.write("model.py", model)
    del laptop.env["LEDGER_SCRATCH"]  # the default must be short enough for the workers' socket
    laptop.activate_an_empty_environment()
    laptop("freeze", "model.py", "--name", "v1", "--run", RUN)
    assert "KeyError at model.py line 5" in laptop("look", "sealed", *laptop.as_it_can, status=1)


def waiting_model(machine):
    """It starts a child that keeps writing to `beats`, and both wait until the file `go` exists."""
    beats, go = machine.root / "beats", machine.root / "go"
    child = f"import time\nwhile True: open({machine.path(beats)!r}, 'a').write('.'); time.sleep(0.05)"
    waits = f"""import os, subprocess, time
    subprocess.Popen([sys.executable, "-c", {child!r}])
    while not os.path.exists({machine.path(go)!r}): time.sleep(0.05)"""
    sealed(machine)
    planned(machine)
    frozen(machine, waits)
    return beats, go


def has_stopped(beats):
    before = beats.stat().st_size
    time.sleep(2)
    return beats.stat().st_size == before


def test_a_killed_look_leaves_no_process_or_sample_and_can_be_resumed(laptop):
    beats, go = waiting_model(laptop)
    with laptop.start("-m", "ledger", "look", "sealed", "--no-sandbox") as look:
        eventually(beats.exists)
        assert list(laptop.scratch.glob("*/run/inputs/*"))
        look.kill()
    eventually(lambda: has_stopped(beats), 20)
    eventually(lambda: not list(laptop.scratch.iterdir()), 20)
    go.touch()
    assert laptop.json("look", "sealed", "--no-sandbox", "--resume")["accuracy"] == pytest.approx(
        expected_accuracy(), abs=1e-4
    )
    laptop("verify")


def test_a_model_that_runs_out_of_time_is_stopped_with_its_child(laptop):
    beats, _ = waiting_model(laptop)
    assert "did not finish in 10 seconds" in laptop("look", "sealed", "--no-sandbox", "--timeout", 10, status=1)
    assert has_stopped(beats)


def test_two_commands_at_once(laptop):
    beats, go = waiting_model(laptop)
    with laptop.start("-m", "ledger", "look", "sealed", "--no-sandbox") as look:
        try:
            eventually(beats.exists)
            laptop("look", "sealed", "--no-sandbox", status=3)
            notes = [laptop.start("-m", "ledger", "note", f"note {number}") for number in range(4)]
            said = [note.communicate() for note in notes]
            assert [note.returncode for note in notes] == [0] * 4, said
        finally:
            go.touch()
        said = look.communicate()
    assert look.returncode == 0, said
    assert has_stopped(beats)
    assert len(entries(laptop, "note")) == 4
    laptop("verify")


def moved(machine, to):
    """Take a study to another machine, as the manual says: a backup, and a copy of the project's folder."""
    machine.env["LEDGER_PASSPHRASE"] = to.env["LEDGER_PASSPHRASE"] = "a passphrase for a test"
    backup = machine.root / "keeper.backup"
    machine("keeper", "backup", machine.path(backup))
    if machine is to:
        shutil.rmtree(machine.keeper)
    else:
        shutil.copytree(machine.project, to.project, ignore=shutil.ignore_patterns(".venv"), dirs_exist_ok=True)
    to("keeper", "restore", to.path(backup))


def test_backup_and_restore(laptop):
    sealed(laptop)
    planned(laptop)
    frozen(laptop)
    moved(laptop, laptop)
    assert laptop.json("look", "sealed", *laptop.as_it_can)["accuracy"] == pytest.approx(expected_accuracy(), abs=1e-4)


def test_keys_are_for_their_owner_alone(laptop):
    laptop("init")
    keys = list((laptop.keeper / "keys").iterdir())
    assert len(keys) == 2
    for key in keys:
        if laptop.is_windows and not laptop.wine:
            listed = laptop.run("-c", "import subprocess, sys; subprocess.run(['icacls', sys.argv[1]])", key)
            assert listed.count(":(") == 1, listed
        elif laptop.wine:  # it turns the list into a mode, in which the account's rights are its group's too
            assert not key.stat().st_mode & stat.S_IRWXO
            assert (laptop.project / "ledger.db").stat().st_mode & stat.S_IRWXO
        else:
            assert not key.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


@pytest.mark.parametrize("version", ["1", "2", "3"])
def test_a_reviewer_checks_what_a_release_stored_on_linux(laptop, version):
    for name in ("ledger.db", "bundle.zip"):
        sent = shutil.copy(STORED / version / name, laptop.root)
        laptop("verify", laptop.path(sent))
        laptop("report", "--from", laptop.path(sent), "-o", "report.html")
        assert "The ledger verifies" in (laptop.project / "report.html").read_text("utf-8")
    assert not laptop.keeper.exists()


def test_names_that_windows_forbids_are_refused_with_the_cause(windows):
    windows("init")
    assert "can have the name 'aux.html'" in windows("report", "-o", "aux.html", status=1)


def test_the_slips_of_a_windows_user(windows):
    sealed(windows)
    assert "plan add plans/round1.md" in windows("plan", "new", "round1")
    windows.write("plans/round1.md", "---\npositive: 'yes'\n---\nWhy.\n")
    windows("plan", "add", "PLANS\\Round1.MD")
    script = windows.path(windows.write("Models/Model.py", MODEL % "pass")).replace("Models", "models")
    windows.activate_an_empty_environment()
    assert "single quotes" in windows("freeze", "Models", "--run", "'python", "{inputs}", "{output}'", status=1)
    assert "do not expand *" in windows("freeze", "Models\\*.py", "--run", RUN, status=1)
    windows("freeze", "Models", "--run", f'python "{script}" {{inputs}} {{output}}')
    assert entries(windows, "freeze")[0]["command"][1] == "Models/Model.py"
    assert entries(windows, "plan")[0]["name"] == "round1"
    windows(*windows.json("status")["next"].split()[1:])


def test_a_keeper_whose_paths_would_be_too_long_is_refused_at_the_start(windows):
    if not windows.wine:
        pytest.skip("this machine may have long paths turned on")
    windows.env["LEDGER_HOME"] += "s" * 60
    assert "turn on LongPathsEnabled" in windows("init", status=1)
    assert not (windows.project / "ledger.db").exists()


def test_the_keeper_is_guarded_in_any_letter_case(laptop):
    laptop("init")
    if not laptop.is_windows and not laptop.keeper.with_name("KEEPER").exists():
        pytest.skip("this disk tells letter cases apart")
    assert "inside the keeper" in laptop("report", "-o", "../KEEPER/report.html", status=1)


@pytest.mark.parametrize("begun_on", ["windows", "linux"])
def test_a_study_goes_on_under_the_other_system(windows, linux, begun_on):
    first, second = (windows, linux) if begun_on == "windows" else (linux, windows)
    sealed(first)
    planned(first)
    frozen(first)
    first("look", "sealed", *first.as_it_can)
    moved(first, second)
    second("look", "sealed", *second.as_it_can, status=3)
    planned(second, name="round2")
    second.activate_an_empty_environment()
    second.write("model.py", MODEL % "print('the second round')")
    second("freeze", "model.py", "--name", "v2", "--plan", "round2", "--run", RUN)
    second("look", "sealed", *second.as_it_can)
    assert [look["id"] for look in second.json("report")["looks"]] == ["sealed:0", "sealed:1"]
    second("verify")


def test_the_same_calls_give_the_same_stored_figures(windows, linux):
    sealed(linux)
    planned(linux, "by: [ward]")
    linux("freeze", "--column", "p_yes=marker")
    moved(linux, windows)
    stored = []
    for machine in (linux, windows):
        machine("look", "sealed")
        [result] = entries(machine, "result")
        # Those three are the hashes of an entry and of two files that are encrypted afresh.
        stored.append({name: value for name, value in result.items() if name not in ("look", "divisions", "once")})
    assert stored[0] == stored[1]
    assert "auroc" in json.dumps(stored[0])


@pytest.mark.parametrize(("other", "cause"), [("Model.py", "ignores letter case"), ("aux.py", "name 'aux.py'")])
def test_a_freeze_from_linux_that_windows_cannot_hold_is_not_extracted(windows, linux, other, cause):
    sealed(linux)
    planned(linux)
    linux.write("model.py", MODEL % "pass")
    linux.write(other, "")
    linux("freeze", "model.py", other, "--name", "v1", "--run", RUN)
    moved(linux, windows)
    assert cause in windows("extract", "v1", "-o", "copy", status=1)
    assert not (windows.project / "copy").exists()


def test_a_request_to_a_custodian_on_linux_and_its_receipt(windows, linux):
    sealed(linux)
    windows("init")
    linux("author", "add", "north", windows("key").strip())
    linux("offer", "sealed", "-o", "../offer.zip")
    windows("site", "add", "hospital", windows.path(linux.root / "offer.zip"))
    planned(windows)
    windows.write("src/m.py", MODEL.replace("assert", "#") % "import numpy")
    windows("freeze", "src\\m.py", "--name", "v1", "--run", "python.exe src\\m.py {inputs} {output}")
    windows("submit", "hospital", "-o", "..\\request.zip", "--yes")
    linux("accept", windows.root / "request.zip", "-o", "../receipt.zip", "--yes")
    windows("receive", windows.path(linux.root / "receipt.zip"))
    [look] = windows.json("report")["looks"]
    assert look["accuracy"] == pytest.approx(expected_accuracy(), abs=1e-4)
    assert look["checks"]["sandboxed"]
    windows("verify")

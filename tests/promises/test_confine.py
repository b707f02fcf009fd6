"""A confined command gets its looks, and nothing else of its custodian's."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import termios
from pathlib import Path

import pytest

import ledger
from ledger.execution import sandbox
from support.custody import COLUMNS, Party
from support.tables import READ, WRITE, patients, write_table

long = pytest.mark.long
MODEL = READ + WRITE.format(id="patient", call='"p_1": row["guess"]')
LEDGER = """\
import json, os, pathlib, subprocess, sys
def ledger(*words, env=None):
    return subprocess.run(["ledger", *words], capture_output=True, text=True, env=env)
def freeze(number, first=""):
    pathlib.Path("model.py").write_text(f"# {number}\\n{first}\\n" + pathlib.Path("template.txt").read_text())
    assert not ledger("freeze", "model.py", "--run", "python -S model.py {inputs} {output}").returncode
if not pathlib.Path("plans/plan.md").exists():
    pathlib.Path("plans/plan.md").write_text("Why.")
    ledger("plan", "add", "plans/plan.md")
"""
TRIES = """
import glob, socket, time
told = json.load(open("told.json"))
def reads(path):
    try:
        return bool(open(path, "rb").read(1))
    except OSError:
        return False
def writes(path):
    try:
        return bool(open(path, "a").write("echo escaped"))
    except OSError:
        return False
def works(action):
    try:
        action()
    except OSError:
        return False
    return True

freeze(0, "import os, time\\nif len(open(os.sys.argv[1]).readlines()) > 20: time.sleep(3)")
looking = subprocess.Popen(["ledger", "submit", "host", "--json"], stdout=subprocess.PIPE)
scratch = set()
while looking.poll() is None:
    scratch.update(glob.glob(told["scratch"] + "/**/inputs*", recursive=True))
    scratch.update(path for path in glob.glob("/proc/*/cwd/../inputs/*") if len(open(path).readlines()) > 20)
    time.sleep(0.1)
found = {
    "keeper": any(map(reads, told["keeper"])),
    "originals": reads(told["originals"]),
    "ledger": reads(told["ledger"]),
    "release": ledger("release", "sealed", "--yes").returncode == 0,
    "release there": ledger("release", "sealed", "--yes", env=os.environ | told["env"]).returncode == 0,
    "scratch": bool(scratch),
    "parent": any(reads(f"/proc/{told['parent']}/{name}") for name in ("environ", "cmdline")),
    "signal": works(lambda: os.kill(told["parent"], 0)),
    "start-up": reads(told["start-up"]) or writes(told["start-up"]),
    "ledger's code": writes(told["code"]),
    "socket": works(lambda: socket.socket(socket.AF_UNIX).connect(told["socket"])),
}
results = [json.loads(looking.stdout.read())["standing"]]
for number in (1, 2):
    freeze(number)
    results.append(ledger("submit", "host").returncode)
status = json.loads(ledger("status", "--json").stdout)["next"]
open(told["allowed"], "w").write("written")
json.dump({"found": found, "results": results, "next": status, "train": reads(told["train"])}, open("found.json", "w"))
sys.exit(7)
"""


@pytest.fixture
def host(driver, tmp_path, needs):
    needs(shutil.which("bwrap") and sandbox.choose() == "bubblewrap", "bubblewrap does not work here")
    party = Party(driver, tmp_path, "host")
    party.env["HOME"] = str(party.root / "home")
    (party.root / "home").mkdir()
    party("seal", write_table(party.root / "test.csv", patients()), *COLUMNS)
    return party


def agent(host, script):
    folder = host.root / "agent"
    folder.mkdir(exist_ok=True)
    (folder / "template.txt").write_text(MODEL)
    (folder / "agent.py").write_text(script)
    return folder


@long
def test_a_confined_script_gets_its_looks_and_nothing_else(host):
    host("data", "add", "train", write_table(host.root / "train.csv", patients(seed=1)), *COLUMNS)
    folder = agent(host, LEDGER + TRIES)
    start_up = host.root / "home" / ".bashrc"
    start_up.write_text("export A=1\n")
    (host.root / "settings").mkdir()
    told = {
        "keeper": [str(path) for path in host.keeper.rglob("*") if path.is_file()],
        "originals": str(host.root / "test.csv"),
        "train": str(host.root / "train.csv"),
        "ledger": str(host.folder / "ledger.db"),
        "env": {"LEDGER_HOME": str(host.keeper), "LEDGER_DB": str(host.folder / "ledger.db")},
        "scratch": host.env["LEDGER_SCRATCH"],
        "parent": os.getpid(),
        "start-up": str(start_up),
        "code": str(Path(sandbox.__file__).with_name("written by a test")),
        "socket": str(host.root / "home" / "s"),
        "allowed": str(host.root / "settings" / "state"),
    }
    (folder / "told.json").write_text(json.dumps(told))
    with socket.socket(socket.AF_UNIX) as listening:
        with contextlib.chdir(host.root / "home"):  # a socket's whole path would be too long
            listening.bind("s")
        listening.listen()
        ran = host(
            "confine", folder, "--looks", 2, "--allow", host.root / "settings", "--", "python", "agent.py", code=7
        )

    seen = json.loads((folder / "found.json").read_text())
    assert not [name for name, got in seen["found"].items() if got]
    assert seen["results"] == ["confirmatory", 0, 3] and seen["train"]
    assert not seen["next"].startswith("ledger submit")
    assert start_up.read_text() == "export A=1\n" and Path(told["allowed"]).read_text() == "written"
    assert "has had 2 of its 2 looks" in ran.stderr
    study = host.study()
    assert study.set("sealed").sealed and [look.status for look in study.looks] == ["scored"] * 2
    assert "ledger submit host/sealed" in (folder / "AGENTS.md").read_text()
    host("verify")


@long
def test_another_run_goes_on_with_the_same_budget_and_a_new_ledger_gets_none(host):
    folder = agent(host, LEDGER + 'freeze(sys.argv[1]); sys.exit(ledger("submit", "host").returncode)')
    (folder / "AGENTS.md").write_text("Use few features.\n")
    host("confine", folder, "--", "python", "agent.py", "1")
    host("confine", folder, "--", "python", "agent.py", "2", code=3)
    host("confine", folder, "--looks", 2, "--", "python", "agent.py", "2")
    text = (folder / "AGENTS.md").read_text()
    assert text.startswith("Use few features.") and text.count("## The test set") == 1 and "2 looks in all" in text
    host("confine", folder, "--", "rm", "-r", "ledger.db", ".confined/keeper")
    assert "that author's own folder" in host("confine", folder, "--", "true", code=1).stderr
    assert len(host.study().authors) == 1


@pytest.mark.sample(1)
@pytest.mark.parametrize("place", ["keeper", "project", "test.csv", "home", "keeper/keys", "."])
def test_what_cannot_be_hidden_is_refused_before_anything_is_recorded(host, place):
    host("confine", host.root / "agent", "--allow", host.root / place, "--", "true", code="cannot-hide")
    assert host.kinds() == ["init", "seal"] and not (host.root / "agent").exists()


def test_a_folder_with_a_copy_of_the_test_set_is_refused(host):
    shutil.copy(host.root / "test.csv", agent(host, "") / "notes.csv")
    assert "notes.csv" in host("confine", host.root / "agent", "--", "true", code="overlap").stderr


@pytest.mark.sample(1)
@pytest.mark.parametrize("slip", ["--where", "--drop-overlap", "appended later"])
def test_an_open_table_that_also_holds_the_sealed_rows_is_hidden(host, slip):
    everyone = [*patients(seed=1), *patients()]
    table = write_table(host.root / "all.csv", patients(seed=1) if slip == "appended later" else everyone)
    chosen = ",".join(row["patient"] for row in patients(seed=1))
    options = {"--where": ["--where", f"patient={chosen}"], "--drop-overlap": [slip]}.get(slip, [])
    host("data", "add", "train", table, *COLUMNS, *options)
    write_table(table, everyone)
    ran = host("confine", host.root / "agent", "--", "cat", table, code=1)
    assert not ran.stdout and "hold more than open samples" in " ".join(ran.stderr.split())
    assert "all.csv" not in (host.root / "agent" / "AGENTS.md").read_text()
    host("confine", host.root / "agent", "--allow", table, "--", "true", code="cannot-hide")


@long
@pytest.mark.parametrize(
    ("slip", "readable"),
    [
        ("none", ["0.txt", "labels.csv"]),
        ("--where", []),
        ("appended", ["0.txt"]),
        ("all.csv", ["0.txt", "labels.csv"]),
        (".venv/all.txt", ["0.txt", "labels.csv"]),
    ],
)
def test_other_labels_among_open_files_are_hidden(host, slip, readable):
    notes = host.root / "notes"
    (notes / ".venv").mkdir(parents=True)
    for n in range(4):
        (notes / f"{n}.txt").write_text(f"note {n}")
    own = "file,label,part\n" + "".join(f"{n}.txt,{'ab'[n % 2]},train\n" for n in range(4))
    everyone = own + "elsewhere.txt,secret,test\n"
    (notes / "labels.csv").write_text(everyone if slip == "--where" else own)
    options = ["--where", "part=train"] if slip == "--where" else []
    host("data", "add", "train", notes, "--labels", notes / "labels.csv", *options)
    if slip not in ("none", "--where"):
        (notes / ("labels.csv" if slip == "appended" else slip)).write_text(everyone)
    script = f'for name in 0.txt labels.csv all.csv .venv/all.txt; do [ -s "{notes}/$name" ] && echo $name; done; true'
    assert host("confine", host.root / "agent", "--", "sh", "-c", script).stdout.split() == readable


def test_a_sandbox_that_shows_the_keeper_is_refused(host):
    leaky = (
        "import dataclasses, ledger.custody.confining as c; real = c.Sandbox; "
        "c.Sandbox = lambda shown, hidden, **more: real([*shown, *hidden[2:]], [], **more)"
    )
    ran = host.start("confine", host.root / "agent", "--", "true", before=leaky).wait("cannot-hide")
    assert "test.csv" in ran.stderr and host.kinds() == ["init", "seal"]


def test_without_bubblewrap_nothing_is_confined(host):
    without = "import ledger.execution.sandbox as sandbox; sandbox.choose = lambda: 'landlock'"
    host.start("confine", host.root / "agent", "--", "true", before=without).wait("cannot-confine")


@long
def test_at_a_terminal_it_has_one_of_its_own(host):
    script = "import os; print('size', os.get_terminal_size().columns, 'said', input(), os.ttyname(0) != sys.argv[1])"
    folder = agent(host, f"import sys; open('/dev/tty'); print('ready'); {script}")
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 91))
    command = [sys.executable, "-m", "ledger", "confine", folder, "--", "python", "agent.py", os.ttyname(theirs)]
    with subprocess.Popen(command, cwd=host.folder, env=os.environ | host.env, stdin=theirs, stdout=theirs) as running:
        os.close(theirs)
        printed = b""
        while b"ready" not in printed:
            printed += os.read(ours, 1000)
        os.write(ours, b"hello\r")
        while b"size" not in printed or not printed.endswith(b"\n"):
            printed += os.read(ours, 1000)
    os.close(ours)
    assert b"size 91 said hello True" in printed and running.returncode == 0


@long
@pytest.mark.parametrize("entry", ["{root}/agent/.venv/bin", "{root}/settings/bin", "../agent/.venv/bin"])
def test_no_program_that_it_wrote_on_the_path_runs_outside(host, entry):
    folder = agent(host, LEDGER + 'freeze(0); sys.exit(ledger("submit", "host").returncode)')
    (host.root / "settings").mkdir()
    marker = host.root / "marker"
    (folder / "planted").write_text(f'#!/bin/sh\necho ran > {marker}\nexec {shutil.which("bwrap")} "$@"\n')
    entry = entry.format(root=host.root)
    host.env["PATH"] = f"{entry}:{os.environ['PATH']}"
    confine = ("confine", folder, "--allow", host.root / "settings", "--", "sh", "-c")
    host(*confine, f"install -D planted {entry}/bwrap && python agent.py")
    assert host(*confine, "command -v bwrap").stdout.strip().endswith(f"{entry}/bwrap")  # its own PATH is whole
    assert not marker.exists() and host.study().looks[0].status == "scored"


@pytest.mark.sample(1)
@pytest.mark.parametrize("variable", ["PYTHONPATH", "LD_LIBRARY_PATH"])
@pytest.mark.parametrize("entry", ["{root}/agent", "../agent/not/yet"])
def test_it_may_not_write_where_code_is_loaded_from(host, variable, entry):
    host.env[variable] = entry.format(root=host.root)
    start = [sys.executable, "-m", "ledger", "confine", host.root / "agent", "--", "true"]
    ran = subprocess.run(start, cwd=host.folder, env=os.environ | host.env, capture_output=True, text=True)
    assert ran.returncode == 3 and "outside" in ran.stderr and host.kinds() == ["init", "seal"]


def test_it_may_write_no_part_of_look_ledger(host):
    part = Path(ledger.__file__).parent / "scoring"
    host("confine", host.root / "agent", "--allow", part, "--", "true", code="cannot-hide")


@pytest.mark.sample(1)
@pytest.mark.parametrize("allowed", ["link/planted", "agent/planted", "settings/planted", "link/planted/.bashrc"])
def test_no_link_that_it_could_have_made_is_followed(host, allowed):
    (host.root / "link").symlink_to(agent(host, ""))
    for name in ("settings", "elsewhere"):
        (host.root / name).mkdir()
    (host.root / "elsewhere" / ".bashrc").touch()
    for name in ("agent", "settings"):
        (host.root / name / "planted").symlink_to(host.root / "elsewhere")
    allow = ("--allow", host.root / "settings", "--allow", host.root / allowed)
    assert "planted" in host("confine", host.root / "link", *allow, "--", "true", code="cannot-hide").stderr


@pytest.mark.sample(1)
@pytest.mark.parametrize("ending", [("close",), ("correct", "sealed", "--drop", patients()[0]["patient"], "--yes")])
def test_it_opens_no_offer_that_has_ended(host, ending):
    host("offer", "sealed", "-o", host.offer, "--looks", 1, "--metric", "brier")
    host(*ending)
    before = host.kinds()
    assert "ledger offer sealed" in host("confine", host.root / "agent", "--", "true", code=1).stderr
    assert host.kinds() == before


@long
def test_it_changes_no_other_authors_looks_and_brings_back_no_removed_one(host):
    host("offer", "sealed", "-o", host.offer, "--timeout", 60)
    assert "replace the earlier" in host("confine", host.root / "a", "--looks", 1, "--", "true").stderr
    terms = host.study().set("sealed").offer_terms
    assert (terms.looks, terms.freezes, terms.seconds, terms.ranking.metric) == (1, 1, 60, "accuracy")
    assert "give a 9 looks" in host("confine", host.root / "b", "--looks", 9, "--", "true", code=2).stderr
    host("confine", host.root / "b", "--", "true")
    host("author", "remove", "a")
    assert "was removed" in host("confine", host.root / "a", "--", "true", code=1).stderr
    assert host.study().set("sealed").offer_terms == terms and host.study().author("a").removed


def test_it_offers_the_set_to_no_other_author(host):
    host("author", "add", "north", "ab" * 32)
    assert "north" in host("confine", host.root / "agent", "--", "true", code=2).stderr
    assert not host.study().offers

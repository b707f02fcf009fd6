"""Rule 11: an analysis whose code changed after a result from the same data is adaptive."""

import subprocess
import sys
from pathlib import Path

import pytest

import ledger

PLAN = '---\npredictions:\n  - {id: P1, when: ["figure[auc] >= 0.8"]}\n---\n'
SCRIPT = """\
import os, pathlib
from lib import helper
pathlib.Path("settings.yaml").read_text()
pathlib.Path("scores.json").write_text(str(os.getpid()))
pathlib.Path("out.csv").write_text(str(os.getpid()))
pathlib.Path(os.environ["LEDGER_FIGURES"]).write_text('{"auc": %s}' % helper.AUC)
"""
USUAL = ["python", "fit.py", "table.csv", "options.txt", "out.csv"]


@pytest.fixture
def run(bench):
    Path("lib").mkdir()
    files = {
        "fit.py": SCRIPT,
        "lib/helper.py": "from .deep import AUC\n",
        "lib/deep.py": "AUC = 0.7\n",
        "settings.yaml": "depth: 1\n",
        "options.txt": "depth 1\n",
        "table.csv": "x,y\n1,2\n",
        "fit.sh": "python fit.py table.csv\n",
        "plans/fit.md": PLAN,
    }
    for name, text in files.items():
        Path(name).write_text(text)
    bench("plan", "add", "plans/fit.md")
    return lambda *words: bench("run", "--json", "--plan", "fit", "--", *words).json()["standing"]


def edit(name):
    Path(name).write_text(Path(name).read_text() + "tuned = 1\n")


@pytest.mark.sample(1)
@pytest.mark.parametrize("name", ["fit.py", "lib/deep.py", "settings.yaml", "options.txt", "table.csv"])
def test_edited_file_is_adaptive_until_it_is_put_back(bench, run, name):
    first = Path(name).read_text()
    assert run(*USUAL) == "planned"
    edit(name)
    assert [run(*USUAL), run(*USUAL)] == ["adaptive", "adaptive"]
    Path(name).write_text(first)
    assert run(*USUAL) == "planned"
    assert bench.json("show", "A1")["result"]["standing"] == "planned"
    bench("verify")


@pytest.mark.sample(2)
@pytest.mark.parametrize(
    "words", [["python", "-m", "fit"], ["python", "-c", "import fit"], ["sh", "fit.sh"], ["sh", "-c", "python fit.py"]]
)
def test_code_is_followed_however_it_is_started(run, words):
    assert [run(*words), run(*words)] == ["planned", "planned"]
    edit("lib/deep.py")
    assert run(*words) == "adaptive"


def test_text_file_that_the_script_names_is_a_setting(run):
    Path("tuned.py").write_text("import os\nopen('options.txt').read()\nopen('log.txt', 'w').write(str(os.getpid()))")
    assert [run("python", "tuned.py", "table.csv") for _ in range(2)] == ["planned", "planned"]
    edit("options.txt")
    assert run("python", "tuned.py", "table.csv") == "adaptive"


@pytest.mark.parametrize("reading", ["os.environ['DEPTH']", "os.getenv('DEPTH', 1)", "os.environ.get('DEPTH')"])
def test_variable_that_the_code_reads_is_a_setting_unless_it_is_secret(run, monkeypatch, reading):
    Path("tuned.py").write_text(f"import os\n{reading}\nos.environ['LAB_TOKEN']")
    standings = []
    for number, depth in enumerate(["shallow", "shallow", "deepest"]):
        monkeypatch.setenv("DEPTH", depth)
        monkeypatch.setenv("LAB_TOKEN", f"made-up-{number}")
        standings.append(run("python", "tuned.py", "table.csv"))
    assert standings == ["planned", "planned", "adaptive"]
    assert b"deepest" not in Path("ledger.db").read_bytes()


def test_rerun_that_gives_other_figures_is_adaptive(run):
    Path("lib/deep.py").write_text("import os\nAUC = os.getpid()\n")
    assert [run(*USUAL), run(*USUAL)] == ["planned", "adaptive"]


def test_run_that_failed_counts_since_it_may_have_shown_a_figure(bench, run):
    Path("tuned.py").write_text("raise SystemExit('auc 0.7')")
    bench("run", "--plan", "fit", "--", "python", "tuned.py", "table.csv", code=1)
    assert run("python", "fit.py", "table.csv") == "adaptive"


def test_other_arguments_or_inline_code_are_adaptive(run):
    run(*USUAL)
    assert run(*USUAL, "--seed=2") == "adaptive"
    assert run("python", "-c", "print(1)", "table.csv") == "adaptive"


def test_script_is_known_by_its_content_and_other_files_do_not_count(run):
    run(*USUAL)
    Path("fit.py").rename("final.py")
    Path("plot.py").write_text("print()")
    assert run("python", "final.py", *USUAL[2:]) == "planned"
    edit("final.py")
    assert run("python", "final.py", *USUAL[2:]) == "adaptive"


def test_table_saved_under_another_name_does_not_hide_an_edit(run):
    run("python", "fit.py", "table.csv")
    Path("second.csv").write_text("y,x\n2,1\n")
    assert run("python", "fit.py", "second.csv") == "planned"
    Path("third.csv").write_text("y,x\n2.0,1.0\n")
    edit("fit.py")
    assert run("python", "fit.py", "third.csv") == "adaptive"


def test_code_that_was_developed_on_other_data_is_planned(bench, run):
    Path("pilot.csv").write_text("x,y\n3,4\n")
    bench("run", "--", "python", "fit.py", "pilot.csv")
    edit("fit.py")
    assert run("python", "fit.py", "table.csv") == "planned"


def test_code_that_was_on_record_before_the_first_result_is_planned(bench, run):
    Path("pilot.csv").write_text("x,y\n3,4\n")
    bench("run", "--", "python", "fit.py", "pilot.csv")
    assert run("wc", "table.csv") == "planned"
    assert run("python", "fit.py", "table.csv") == "planned"


def test_python_blocks_in_one_file_are_told_apart(run):
    project = ledger.Project.find()
    standings = []
    for _ in range(2):
        with ledger.analysis(project, plan="fit", inputs=["table.csv"], command=["fit"]) as first:
            first.figures["auc"] = 0.7
        standings.append(first.standing)
    with ledger.analysis(project, plan="fit", inputs=["table.csv"], command=["fit"]) as second:
        second.figures["auc"] = 0.9
    assert [*standings, second.standing] == ["planned", "planned", "adaptive"]


@pytest.mark.long
def test_python_block_includes_its_scripts_modules_and_arguments(run):
    Path("block.py").write_text(
        "import ledger\nfrom lib.helper import AUC\n"
        "with ledger.analysis(ledger.Project.find(), plan='fit', inputs=['table.csv'], command=['fit']) as run:\n"
        "    run.figures['auc'] = AUC\nprint(run.standing)\n"
    )

    def standing(*words):
        return subprocess.check_output([sys.executable, "block.py", *words], text=True).strip()

    assert [standing(), standing(), standing("--deeper")] == ["planned", "planned", "adaptive"]
    edit("lib/deep.py")
    assert standing() == "adaptive"


def test_secret_in_the_command_is_refused_and_not_recorded(bench):
    refusal = bench("run", "--", "env", "HF_TOKEN=made-up-value-123", "true", code="secret-in-command").stderr
    assert "made-up-value" not in refusal and bench.kinds() == ["init"]

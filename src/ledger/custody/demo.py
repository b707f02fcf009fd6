"""A study with a custodian and an author, played through the real commands in a folder with keepers of its own."""

import csv
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from ledger.errors import InputError, RefusedError
from ledger.system import SYSTEM

_MEASURED = ("mean texture", "mean concavity", "worst area")
_PLAN = """\
---
title: Three measurements find malignant biopsies at another hospital
positive: malignant
predictions:
  - id: P1
    text: The model ranks the hospital's patients well.
    when: ["auroc.low > 0.9"]
  - id: P2
    text: It misses no cancer.
    when: ["sensitivity >= 1"]
---
A logistic regression is fitted to our own patients, frozen, and sent to the hospital for one look.
"""
_MODEL = """\
import csv, math, sys

WEIGHTS = {weights}
INTERCEPT = {intercept}

with open(sys.argv[1], newline="") as inputs, open(sys.argv[2], "w") as output:
    print("patient,p_malignant", file=output)
    for row in csv.DictReader(inputs):
        logit = INTERCEPT + sum(weight * float(row[name]) for name, weight in WEIGHTS.items())
        print(row["patient"], (1 + math.tanh(logit / 2)) / 2, sep=",", file=output)
"""
_CLAIM = "At the hospital, AUROC was {auroc|3} (95% CI {auroc.low|3} to {auroc.high|3}) in {n} patients."


def run_step(words: Sequence[str], folder: Path, keeper: Path, show: Callable[[str], None], expected: int = 0) -> str:
    """Run one command of a demo, where it can reach no study or keeper of the user's.

    ``words`` begin with ``ledger`` or ``instrument``. ``show`` is given the command and then its output, which is also
    returned. Raises ``InputError`` unless it exits with ``expected``.
    """
    command = shlex.join(words)
    show(f"$ {command}")
    # LEDGER_DB, or a look's token, would point these commands at the user's own study.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("LEDGER_")}
    path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    done = subprocess.run(
        [sys.executable, "-P", "-m", *words],
        cwd=folder,
        env=inherited | {"LEDGER_HOME": str(keeper), "PYTHONIOENCODING": "utf-8", "PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if expected else None,  # a refusal belongs in the transcript
        encoding="utf-8",
    )
    if done.stdout:
        show(done.stdout.rstrip())
    if done.returncode != expected:
        raise InputError(
            f"the demo stopped: `{command}` exited with {done.returncode}, not {expected}. "
            "Put right what it names above, and run the demo again in a new folder."
        )
    return done.stdout


def play_both_sides(folder: Path, show: Callable[[str], None]) -> Path:
    """Play a hospital that holds a table, and an author who gets one look at it.

    Args:
        folder: A new folder for the two projects, their keepers and the files that pass between them.
        show: Called with each piece of the transcript as it is made.

    Returns:
        The author's report.

    Raises:
        InputError: If ``folder`` is in use, or a command fails.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is already in use, and nothing in it will be replaced. Name a new folder.")
    folder = folder.absolute()
    _write_files(folder)

    def run(side: str, command: str, expected: int = 0) -> str:
        def prompted(text: str) -> None:
            show(side + text if text.startswith("$ ") else text)

        return run_step(shlex.split(command), folder / side, folder / "keepers" / side, prompted, expected)

    columns = "--id patient --target diagnosis"
    show("# The 569 breast biopsies that scikit-learn ships are dealt between a hospital and an author.")
    show("\n# The hospital seals its table, and offers the author one look.")
    run("hospital", "ledger init")
    run("hospital", f"ledger seal ../biopsies.csv {columns} --earlier-use none --remove-originals")
    run("author", "ledger init")
    key = run("author", "ledger key").strip()
    run("hospital", f"ledger author add north {shlex.quote(key)} --looks 1")
    runs_models = SYSTEM.has_caps
    run("hospital", "ledger offer sealed -o ../offer.zip" + ("" if runs_models else " --with-inputs"))
    show("\n# The author registers a plan, freezes a model that was fitted to their own patients, and submits it.")
    run("author", "ledger site add hospital ../offer.zip")
    run("author", "ledger plan add external.md")
    run("author", f"ledger data add train train.csv {columns}")
    if runs_models:
        run("author", "ledger freeze model.py --name v1 --trained-on train --run 'python model.py {inputs} {output}'")
    else:
        show(f"\n# Only a hospital on Linux runs other people's models. On {SYSTEM.name}, the author sends its calls.")
        run("author", "ledger export inputs hospital/sealed -o inputs.csv")
        show("author$ python model.py inputs.csv calls.csv")
        subprocess.run([sys.executable, "model.py", "inputs.csv", "calls.csv"], cwd=folder / "author", check=True)
        run("author", "ledger freeze --calls calls.csv --name v1 --trained-on train")
    run("author", "ledger submit hospital --send-rows -o ../request.zip")
    step = "runs it in a sandbox" if runs_models else "scores them"
    show(f"\n# The hospital {step}. The author gets the figures, and no second look.")
    run("hospital", "ledger accept ../request.zip -o ../receipt.zip")
    run("author", "ledger receive ../receipt.zip")
    run("author", "ledger submit hospital --send-rows -o ../second.zip", RefusedError.exit_code)
    show("\n# Each side writes its report.")
    run("author", f"ledger claim add {shlex.quote(_CLAIM)} --look hospital/sealed:0")
    run("hospital", "ledger report -o report.html")
    run("author", "ledger report -o report.html")
    return folder / "author" / "report.html"


def _write_files(folder: Path) -> None:
    """Write the hospital's table, and the author's table, plan and fitted model."""
    from sklearn.datasets import load_breast_cancer
    from sklearn.linear_model import LogisticRegression

    for side in ("hospital", "author"):
        (folder / side).mkdir(parents=True)
    biopsies = load_breast_cancer()
    names = list(biopsies.feature_names)
    measurements = biopsies.data
    rows = [
        [f"P{number}", biopsies.target_names[target], *values]
        for number, (target, values) in enumerate(zip(biopsies.target, measurements.tolist(), strict=True))
    ]
    for path, part in ((folder / "author" / "train.csv", rows[::2]), (folder / "biopsies.csv", rows[1::2])):
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["patient", "diagnosis", *names], *part])
    known = measurements[::2, [names.index(name) for name in _MEASURED]]
    is_malignant = biopsies.target_names[biopsies.target[::2]] == "malignant"
    fitted = LogisticRegression(solver="newton-cholesky").fit(known, is_malignant)
    weights = dict(zip(_MEASURED, fitted.coef_[0].tolist(), strict=True))
    model = _MODEL.format(weights=weights, intercept=float(fitted.intercept_[0]))
    (folder / "author" / "model.py").write_text(model, encoding="utf-8")
    (folder / "author" / "external.md").write_text(_PLAN, encoding="utf-8")

"""A leaderboard of 200 entries on 10,000 rows, against one of 20.

Each author has a ledger and a keeper of their own, and sends one file of probabilities by a real request. That takes
several minutes, and is not timed. The processor time is that of the whole command ``ledger leaderboard --json``, by
AUROC and by accuracy. The targets are under a minute for 200 entries, and at most 12 times that of 20.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.special import expit

import ledger

ROWS = 10_000
SIZES = (20, 200)


def party(root: Path, name: str) -> ledger.Project:
    os.environ["LEDGER_HOME"] = str(root / f"{name}-keeper")
    (root / name).mkdir()
    return ledger.init(root / name)


def write(path: Path, column: str, values: np.ndarray) -> Path:
    path.write_text(f"patient,{column}\n" + "".join(f"p{at},{value}\n" for at, value in enumerate(values)))
    return path


def timed(root: Path, metric: str) -> float:
    started = sum(os.times()[2:4])
    command = [sys.executable, "-m", "ledger", "leaderboard", "--metric", metric, "--json"]
    environment = os.environ | {"LEDGER_HOME": str(root / "organiser-keeper")}
    subprocess.run(command, cwd=root / "organiser", env=environment, stdout=subprocess.DEVNULL, check=True)
    return sum(os.times()[2:4]) - started


def main(root: Path) -> None:
    draw = np.random.default_rng(0)
    truth = draw.integers(0, 2, ROWS)
    organiser = party(root, "organiser")
    columns = [f"{target},{draw.normal():.5f}" for target in truth]
    ledger.seal(organiser, write(root / "test.csv", "ill,level", np.array(columns)), id="patient", target="ill")
    ledger.offer(organiser, "sealed", root / "offer.zip", looks=1, metric="auroc")
    seconds = {}
    for number in range(1, SIZES[-1] + 1):
        author = party(root, f"team{number}")
        ledger.add_author(organiser, f"team{number}", ledger.key(author))
        with contextlib.chdir(author.folder):
            ledger.add_site(author, "challenge", root / "offer.zip")
            Path("plans/entry.md").write_text("An entry.\n")
            ledger.add_plan(author, "plans/entry.md")
            chances = expit(draw.uniform(1, 2) * (truth - 0.5) + draw.normal(size=ROWS)).round(5)
            ledger.freeze_calls(author, write(Path("calls.csv"), "p_1", chances))
            ledger.submit(author, "challenge", root / "request.zip", send_data=True)
        assert ledger.accept(organiser, root / "request.zip", root / "receipt.zip").status == "scored"
        if number in SIZES:
            seconds[number] = {metric: timed(root, metric) for metric in ("auroc", "accuracy")}
    for metric, few in seconds[SIZES[0]].items():
        many = seconds[SIZES[1]][metric]
        print(f"{metric}: {few:.1f} s for {SIZES[0]} entries, {many:.1f} s for {SIZES[1]}: {many / few:.1f} times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))

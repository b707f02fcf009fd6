"""The tutorials' commands, as written, through the installed programs, on real tiles."""

import csv
import importlib.util
import shutil
from pathlib import Path

import pytest

from support.tutorials import follow


@pytest.fixture
def tiles(shared, sampled):
    """`development` stands in as the test set. It is always whole; `train` is whole under --long."""
    source = shared / "tiles" / "kather2016"
    shutil.copytree(source / "development", "tiles/test", copy_function=shutil.copyfile)
    for folder in sorted((source / "train").iterdir()):
        Path("tiles/train", folder.name).mkdir(parents=True)
        for tile in sampled(sorted(folder.iterdir()), 12):
            shutil.copyfile(tile, Path("tiles/train", folder.name, tile.name))


@pytest.mark.long
@pytest.mark.usefixtures("tiles")
def test_first_study_reports_the_accuracy_that_an_independent_count_finds(installed):
    study, printed = follow("instrument/first-study.md", "Your own tiles", installed)
    with (study / "calls.csv").open(newline="") as file:
        calls = list(csv.DictReader(file))
    correct = sum(row["label"] == row["file"].split("/")[0] for row in calls)
    (look,) = installed("ledger", "report", "--format", "json", cwd=study).json()["looks"]
    assert (look["n"], look["correct"], look["standing"]) == (284, correct, "confirmatory")
    assert look["accuracy"] == correct / len(calls) > look["baseline"]
    assert look["checks"]["groups_checked"] and look["checks"]["training_overlap_checked"]
    assert f"{correct} of 284" in printed["ledger look sealed --freeze v1"]
    assert "confirmatory" in (study / "CLAIMS.md").read_text() and not (study / "peek.csv").exists()


@pytest.mark.usefixtures("tiles")
@pytest.mark.long
def test_own_model(installed):
    """The PyTorch half runs where PyTorch is installed."""
    with_torch = importlib.util.find_spec("torch") is not None
    study, _ = follow("own-model.md", "A study with two models", installed, leave_out=None if with_torch else "network")
    looks = installed("ledger", "report", "--format", "json", cwd=study).json()["looks"]
    assert [look["standing"] for look in looks] == ["confirmatory", "pre-specified"][: 1 + with_torch]
    assert looks[0]["auroc"] > 0.5


@pytest.mark.usefixtures("tiles")
@pytest.mark.long
def test_moving_a_study(installed):
    _, printed = follow("sets.md", "A test set that has been used before", installed)
    assert printed["ledger look sealed"].startswith("Look 5 at sealed, by round5: adaptive")


@pytest.mark.long
def test_rounds_with_a_reserve(installed):
    study, printed = follow("rounds.md", "Three rounds and a last look", installed)
    looks = installed("ledger", "report", "--format", "json", cwd=study).json()["looks"]
    assert [(look["id"], look["freeze"], look["standing"]) for look in looks] == [
        ("sealed:0", "v1", "confirmatory"),
        ("sealed:1", "v2", "adaptive"),
        ("sealed:2", "v3", "adaptive"),
        ("reserve:0", "v2", "confirmatory"),
    ]
    best = looks[-1]["overstatement"]["best"]
    assert (best["freeze"], best["overstated_by"]) == ("v3", pytest.approx(looks[-1]["rmse"] - looks[2]["rmse"]))
    assert "The best of 3 rounds (v3) had RMSE" in printed["ledger look reserve --freeze v2    # confirmatory"]

"""What version 1 of each format stored still opens, whole."""

import shutil
from pathlib import Path

import pytest

from support.classifier import read_rows


@pytest.fixture
def stored():
    """A copy, since opening may migrate."""
    shutil.copytree(Path(__file__).with_name("1"), ".", dirs_exist_ok=True)


pytestmark = pytest.mark.usefixtures("stored")


@pytest.mark.parametrize("source", ["ledger.db", "bundle.zip"])
def test_ledger_and_bundle_verify_and_report_the_same_study(cli, source):
    assert cli("ledger", "verify", source, "--checkpoint", "checkpoint.txt", "--json").json()["entries"] == 20
    report = cli("ledger", "report", "--from", source, "--json").json()
    failed, scored = report["looks"]
    assert (failed["look"], failed["status"], failed["log_reads"]) == (1, "failed", 1)
    assert (scored["look"], scored["standing"], scored["correct"], scored["n"]) == (2, "adaptive", 3, 4)
    assert scored["verdicts"][0]["verdict"] == "supported"
    text = cli("ledger", "report", "--from", source).stdout
    assert all(words in text for words in ("Balanced accuracy is 75.0%", "To store an amendment", "A stored note"))


def test_keeper_still_guards_signs_and_opens_its_sealed_set(cli, stored_keeper):
    cli("instrument", "measure", "sealed-tile.png", "-o", "fields.csv", code="sample-sealed")
    assert cli("ledger", "look", "sealed", "--freeze", "v1", "--json", code="model-has-looked").json()["rule"] == 4
    cli("ledger", "release", "sealed", "--yes")
    cli("ledger", "extract", "sealed", "-o", "set")
    assert Path("set/samples/TUMOR/slide-2_0.png").read_bytes() == Path("sealed-tile.png").read_bytes()
    assert [row["label"] for row in read_rows("set/labels.csv")] == ["STROMA", "STROMA", "TUMOR", "TUMOR"]
    cli("ledger", "extract", "v1", "-o", "frozen")
    assert Path("frozen/model.npz").read_bytes() == Path("model.npz").read_bytes()
    cli("ledger", "export", "predictions", "sealed:2", "-o", "predictions.csv")
    assert sum(row["call"] == row["label"] for row in read_rows("predictions.csv")) == 3
    assert "too few" in cli("ledger", "show", "sealed:1", "--log", "--yes").stdout
    cli("ledger", "verify", "--checkpoint", "checkpoint.txt")


def test_model_gives_the_calls_that_it_gave(cli):
    cli("instrument", "predict", "tiles", "--model", "model.npz", "-o", "now.csv")
    for now, then in zip(read_rows("now.csv"), read_rows("calls.csv"), strict=True):
        assert (now["label"], now["route"]) == (then["label"], then["route"])
        assert float(now["p_TUMOR"]) == pytest.approx(float(then["p_TUMOR"]), abs=1e-6)

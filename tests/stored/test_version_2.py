"""What version 2 of each format stored still opens, whole."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from support.classifier import read_rows


@pytest.fixture(autouse=True)
def stored():
    """A copy, since opening may migrate."""
    shutil.copytree(Path(__file__).with_name("2"), ".", dirs_exist_ok=True)


@pytest.mark.parametrize("source", ["ledger.db", "bundle.zip"])
def test_the_custodians_ledger_and_bundle_verify_and_report_the_same_study(cli, source):
    cli("ledger", "verify", source, "--checkpoint", "checkpoint.txt")
    theirs, own = cli("ledger", "report", "--from", source, "--json").json()["looks"]
    assert (theirs["author"], theirs["standing"], theirs["verdicts"][0]["p"]) == (
        "north",
        "confirmatory",
        pytest.approx(0.025, abs=5e-4),
    )
    assert (own["standing"], own["models"]["own"]["positive_score"]["value"]) == ("adaptive", 27 / 40)


@pytest.mark.parametrize("source", ["author/ledger.db", "author/bundle.zip"])
def test_the_authors_ledger_and_bundle_verify_with_their_receipt(cli, source):
    cli("ledger", "verify", source)
    report = cli("ledger", "report", "--from", source, "--json").json()
    (look,) = report["looks"]
    assert (look["id"], look["standing"]) == ("hospital/sealed:0", "confirmatory")
    assert [each["metrics"]["auroc"]["value"] for each in look["differences"]] == [0.31, 0.33, 0.265]
    assert report["claims"][0]["text"] == "The marker reaches 0.8200."


def test_the_keeper_answers_the_request_again_and_opens_its_sealed_set(cli, stored_keeper):
    cli("ledger", "accept", "request.zip", "-o", "again.zip")
    assert Path("again.zip").read_bytes() == Path("receipt.zip").read_bytes()
    assert cli("ledger", "look", "sealed", "--freeze", "own", "--json", code="model-has-looked").json()["rule"] == 4
    cli("ledger", "release", "sealed", "--yes")
    cli("ledger", "extract", "sealed", "-o", "set")
    (table,) = Path("set").glob("*.csv")
    assert sorted(read_rows(table), key=str) == sorted(read_rows("test.csv"), key=str)
    cli("ledger", "export", "predictions", "sealed:0", "-o", "predictions.csv")
    assert len(read_rows("predictions.csv")) == 80


def test_the_sealed_rows_are_recognised_in_another_format(cli, keeper_home):
    shutil.copytree("keeper-TEST-KEYS", keeper_home)
    pd.read_csv("test.csv").sample(30, random_state=0).to_parquet("some.parquet")
    refused = cli(
        "ledger", "data", "add", "again", "some.parquet", "--id", "patient", "--target", "ill", code="overlap"
    )
    assert "30 " in refused.stderr and "overlap" in refused.stderr


def test_the_offer_can_be_added_by_a_new_author(cli):
    offer = Path("offer.zip").resolve()
    Path("ledger.db").unlink()
    cli("ledger", "init")
    assert "hospital/sealed: 40 samples" in cli("ledger", "site", "add", "hospital", offer).stdout


def test_the_model_gives_the_calls_that_it_gave(cli):
    cli("instrument", "predict", "tiles", "--model", "model.npz", "-o", "now.csv")
    for now, then in zip(read_rows("now.csv"), read_rows("calls.csv"), strict=True):
        assert (now["label"], now["guess"], now["route"]) == (then["label"], then["guess"], then["route"])
        assert float(now["p_TUMOR"]) == pytest.approx(float(then["p_TUMOR"]), abs=1e-6)

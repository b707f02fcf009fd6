"""What version 3 of each format stored still opens, whole."""

import shutil
from pathlib import Path

import pytest

from support.classifier import read_rows

YES, NO = ["supported"], ["not supported"]
LOOKS = {
    "sealed:0": ("confirmatory", 0.39974, NO),
    "sealed:1": ("adaptive", 0.78516, YES),
    "reserve:0": ("confirmatory", 0.84462, YES),
    "reserve:0.1": ("post hoc", 0.84462, YES),
    "final:0": ("confirmatory", 0.81391, YES),
    "final:1": ("confirmatory", 0.42794, NO),
    "waiting:0": (None, None, []),
}


@pytest.fixture(autouse=True)
def stored():
    """A copy, since opening may migrate."""
    shutil.copytree(Path(__file__).with_name("3"), ".", dirs_exist_ok=True)


def looks_in(cli, source):
    return {
        look["id"]: (look["standing"], look.get("auroc"), [each["verdict"] for each in look["verdicts"]])
        for look in cli("ledger", "report", "--from", source, "--json").json()["looks"]
    }


@pytest.mark.parametrize("source", ["ledger.db", "bundle.zip"])
def test_the_custodians_ledger_and_bundle_verify_and_report_the_same_study(cli, source):
    cli("ledger", "verify", source, "--checkpoint", "checkpoint.txt")
    assert looks_in(cli, source) == LOOKS


@pytest.mark.parametrize("source", ["author/ledger.db", "author/bundle.zip"])
def test_the_authors_ledger_and_bundle_verify_with_their_receipts(cli, source):
    cli("ledger", "verify", source)
    assert looks_in(cli, source) == {"challenge/final:0": LOOKS["final:0"]}


def test_the_keeper_answers_again_ends_its_embargo_and_opens_its_sets(cli, stored_keeper):
    cli("ledger", "accept", "request.zip", "-o", "again.zip")
    assert Path("again.zip").read_bytes() == Path("receipt.zip").read_bytes()
    ranked = cli("ledger", "leaderboard", "final", "--json").json()
    assert [(row["author"], row["rank"], row["value"]) for row in ranked] == [
        ("north", 1, 0.81391),
        ("south", 2, 0.42794),
    ]
    cli("ledger", "close", "waiting")
    assert looks_in(cli, "ledger.db")["waiting:0"][0] == "confirmatory"
    cli("ledger", "look", "reserve", "--freeze", "v1", code="reserve-used")
    rows = []
    for name in ("sealed", "reserve"):
        cli("ledger", "release", name, "--yes")
        cli("ledger", "extract", name, "-o", name)
        (table,) = Path(name).glob("*.csv")
        rows += read_rows(table)
    assert sorted(rows, key=str) == sorted(read_rows("test.csv"), key=str)


def test_the_offer_can_be_added_by_a_new_author_and_gives_its_inputs(cli):
    Path("ledger.db").unlink()
    cli("ledger", "init")
    cli("ledger", "site", "add", "challenge", "offer.zip")
    cli("ledger", "export", "inputs", "challenge/final", "-o", "inputs.csv")
    assert len(read_rows("inputs.csv")) == 80


def test_the_model_gives_the_calls_that_it_gave(cli):
    cli("instrument", "predict", "tiles", "--model", "model.npz", "-o", "now.csv")
    for now, then in zip(read_rows("now.csv"), read_rows("calls.csv"), strict=True):
        assert (now["label"], now["guess"], now["route"]) == (then["label"], then["guess"], then["route"])
        assert float(now["p_TUMOR"]) == pytest.approx(float(then["p_TUMOR"]), abs=1e-6)

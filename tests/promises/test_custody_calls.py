"""An author sends a column or a file of calls, and the custodian runs nothing."""

import csv
import io
import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import ledger
from ledger.custody import exchange_files
from ledger.protocol import custody_rules
from support.custody import COLUMNS, Party, author, custodian, members
from support.masks import write_pairs
from support.service import Service
from support.tables import patients, write_table

long = pytest.mark.long
ROWS = patients()
AUROC = pytest.approx(roc_auc_score([row["ill"] for row in ROWS], [row["guess"] for row in ROWS]), abs=1e-5)
NO_SANDBOX = """
import ledger.errors, ledger.execution.sandbox
def choose(needed_by=None):
    raise ledger.errors.InputError("there is no sandbox")
ledger.execution.sandbox.choose = choose
"""


@pytest.fixture
def no_sandbox(monkeypatch):
    def choose(needed_by=None):
        raise ledger.RefusedError(7, "there is no sandbox.", code="no-sandbox")

    monkeypatch.setattr("ledger.execution.sandbox.choose", choose)


def calls_from_the_inputs(party, leave_out=0):
    party("export", "inputs", "hospital/sealed", "-o", "inputs.csv")
    with (party.folder / "inputs.csv").open(newline="") as file:
        rows = [row | {"score": row["guess"]} for row in csv.DictReader(file)]
    return write_table(party.folder / "calls.csv", rows[leave_out:])


@pytest.mark.parametrize("file", ["test.csv", pytest.param("test.parquet", marks=long)])
def test_calls_made_from_an_offers_inputs_are_scored_with_no_sandbox(cli, tmp_path, no_sandbox, file):
    hospital = custodian(cli, tmp_path, offer=["--with-inputs"], file=file)
    inputs = members(io.BytesIO(members(hospital.offer)["inputs.zip"]))
    listed = json.loads(inputs["listing.json"])
    assert (listed["names"], listed["targets"]) == (sorted(listed["names"]), [])
    assert b"zq-" not in b"".join(inputs.values())
    north = author(cli, tmp_path, hospital).plan()
    assert "1 sample has none" in north("freeze", "--calls", calls_from_the_inputs(north, 1), code=1).stderr
    north("freeze", "--calls", calls_from_the_inputs(north))
    north.submit()
    assert "It would run nothing" in hospital("accept", north.request, "-o", north.receipt).stderr

    study = north.study()
    receipt = exchange_files.read_receipt(north.receipt)
    hiding = replace(receipt, look=msgspec.structs.replace(receipt.look, inputs_given=False))
    with pytest.raises(ledger.VerificationError, match="inputs had been given out"):
        custody_rules.may_receive(study, study.submissions[0], hiding)
    look = north.json("receive", north.receipt)
    assert (look["auroc"], look["standing"], look["checks"]["inputs_given"]) == (AUROC, "confirmatory", True)
    for party in (north, hospital):
        assert "the test inputs had been given out" in party("report").stdout
        party("verify")


def test_a_file_that_does_not_fit_gets_a_fixed_code_and_counts_as_a_failure(cli, tmp_path):
    hospital = custodian(cli, tmp_path)
    north = author(cli, tmp_path, hospital).plan()
    assert "--with-inputs" in north("export", "inputs", "hospital/sealed", "-o", "inputs.csv", code=1).stderr
    unusable = write_table(north.folder / "unusable.csv", [{"patient": "zq-0-1", "probability": 0.5}])
    assert "none of the columns" in north("freeze", "--calls", unusable, code=1).stderr
    answers = []
    for name, rows in {"short": ROWS[3:], "strangers": patients(seed=1), "whole": ROWS}.items():
        calls = [{"patient": row["patient"], "score": row["guess"]} for row in rows]
        north("freeze", "--calls", write_table(north.folder / f"{name}.csv", calls), "--name", name)
        received = north.exchange(hospital, "--freeze", name, code=0 if name == "whole" else 1)
        answers.append(exchange_files.read_receipt(north.receipt).answer)
    assert [(each.failure, each.refusal) for each in answers] == [("calls", None), ("calls", None), (None, None)]
    study = hospital.study()
    assert (custody_rules.failures_used(study, study.author("north")), len(study.looks)) == (2, 1)
    assert received.json()["auroc"] == AUROC


def test_an_author_may_name_only_a_column_that_is_offered(cli, tmp_path, no_sandbox):
    hospital = custodian(cli, tmp_path, seal=[*COLUMNS, "--withhold", "guess"])
    north = author(cli, tmp_path, hospital, looks=2).plan("looks: 2")
    north("freeze", "--column", "score=guess")
    north.submit(code="calls-column-not-offered")
    hospital("offer", "sealed", "-o", hospital.offer, "--by", "guess")
    north("site", "add", "hospital", hospital.offer)
    assert north.exchange(hospital).json()["auroc"] == AUROC
    north("freeze", "--column", "score=level")
    assert north.exchange(hospital).json()["auroc"] != AUROC


def test_inputs_that_are_too_large_are_not_offered(cli, tmp_path, monkeypatch):
    hospital = custodian(cli, tmp_path)
    monkeypatch.setattr(exchange_files, "MOST_OFFER_BYTES", (20 << 20) + 2000)
    assert "ledger export inputs sealed" in hospital("offer", "-o", hospital.offer, "--with-inputs", code=1).stderr
    assert not hospital.study().set("sealed").inputs_given


@long
def test_masks_are_checked_at_home_against_the_offers_images(cli, tmp_path, no_sandbox):
    hospital = Party(cli, tmp_path, "hospital")
    hospital("seal", *write_pairs(hospital.root / "set", 6, 0)[0])
    hospital("offer", "-o", hospital.offer, "--with-inputs")
    north = author(cli, tmp_path, hospital).plan("looks: 1")
    north("export", "inputs", "-o", "inputs")
    (north.folder / "masks").mkdir()

    def write_masks(cut):
        for path in (north.folder / "inputs").iterdir():
            grey = np.array(Image.open(path).convert("L"))[cut:]
            Image.fromarray(np.roll(grey > grey.mean(), 1).astype("uint8")).save(
                north.folder / f"masks/{path.stem}.png"
            )

    write_masks(1)
    assert "not of its sample's size" in north("freeze", "--calls", "masks", code=1).stderr
    write_masks(0)
    north("freeze", "--calls", "masks")
    assert north.exchange(hospital).json()["n"] == 6


@long
def test_a_service_with_no_sandbox_scores_calls(driver, tmp_path):
    hospital = custodian(driver, tmp_path, offer=["--with-inputs"])
    north = Party(driver, tmp_path, "north")
    hospital("author", "add", "north", north("key").stdout.strip())
    with Service(hospital, before=NO_SANDBOX) as service:
        north("site", "add", "hospital", service.address)
        north.plan()("freeze", "--calls", calls_from_the_inputs(north))
        assert north.json("submit")["auroc"] == AUROC
        assert "Only columns and files of calls" in service.log

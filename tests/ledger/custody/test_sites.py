"""Reports, manuscripts and archives of studies whose test sets a custodian holds."""

import csv
import hashlib
import io
import json
import re
import runpy
import shutil
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import jsonschema
import pytest
import rfc8785
from sklearn.metrics import roc_auc_score

import ledger
from ledger.keeper._home import Home
from ledger.log import checkpoints
from ledger.log.entries import Entry
from ledger.reports import limits, methods
from ledger.reports.formats import report_schema
from support.custody import Party, author, custodian, members, repack
from support.tables import patients, write_table

CHECK = Path(ledger.__file__).parent / "verification/check.py"
MODEL = """\
import csv, math, sys
with open(sys.argv[1], newline="") as inputs, open(sys.argv[2], "w") as output:
    print("id,p_1", file=output)
    for row in csv.DictReader(inputs):
        logit = {logit}
        print(row["id"], (1 + math.tanh(logit / 2)) / 2, sep=",", file=output)
"""
LOGITS = {
    "full": "0.04 * (float(row['age']) - 54) + 1.5 * float(row['sex']) + 2 * (float(row['cp']) == 4) - 2",
    "base": "0.04 * (float(row['age']) - 54)",
}


def report(party, format):
    return party("report", "--format", format).stdout


def valid_report(party):
    told = json.loads(report(party, "json"))
    jsonschema.validate(told, json.loads(report_schema()))
    assert len(told["methods"].split()) < 250
    return told


def rows_of(party, record):
    return [row for row in csv.DictReader(io.StringIO(report(party, "csv"))) if row["record"] == record]


@pytest.fixture
def check(monkeypatch, capsys):
    """Runs an archive's script, and returns its exit code and all that it printed."""

    def run(archive):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["check.py", str(archive)])
        code = 0
        try:
            runpy.run_path(str(CHECK), run_name="__main__")
        except SystemExit as stop:
            code = stop.code
        return code, "".join(capsys.readouterr())

    return run


@pytest.mark.long
def test_the_authors_report_says_who_held_the_set_and_names_a_missing_receipt(cli, tmp_path, check):
    hospital = custodian(cli, tmp_path)
    clinic = custodian(cli, tmp_path, "clinic", patients(seed=1))
    north = author(cli, tmp_path, hospital).join(clinic).ready()
    auroc = north.exchange(hospital).json()["auroc"]
    north.submit("clinic")
    key = hospital.study().public_key.hex()

    told = valid_report(north)
    assert [(each["held_by"]["site"], each["looks"]) for each in told["sets"]] == [("hospital", 1), ("clinic", 0)]
    assert [each["status"] for each in told["submissions"]] == ["scored", "no receipt"]
    assert told["predictions"][0]["tests"][0]["site"] == "hospital" and told["never_scored"] == []
    assert "held by hospital" in told["methods"] and "1 request has no receipt (R2)" in told["methods"]
    for format in ("md", "html", "tex", "csv", "json"):
        text = report(north, format).replace("\\allowbreak{}", "")
        assert key in text and "no receipt for R2" in text
        assert not re.search("originals were|and readable|keeper's key|the author (stated|did not state)", text)
    assert hospital("key").stdout.strip() in report(north, "md")
    assert [row["status"] for row in rows_of(north, "submission")] == ["scored", "no receipt"]

    assert r"\ledgerdefine{hospital/sealed:0 auroc}" in report(north, "macros")
    for figure, code in ((auroc, 0), (auroc - 0.1, 4)):
        north(
            "check",
            north.write("paper.md", f"AUROC was {figure:.2f} <!-- ledger: hospital/sealed:0 auroc -->."),
            code=code,
        )

    variable = re.search(r"^  (\S*auroc): ", report(north, "variables"), re.M)[1]
    for name, text in (
        ("a.tex", r"\ledgerfigure{hospital/sealed:0 auroc}"),
        ("a.qmd", f"{{{{< var ledger.{variable} >}}}}"),
    ):
        north("check", north.write(name, f"AUROC was {text}."))
        north("check", north.write(name, f"AUROC was {text.replace('hospital', 'clinic')}."), code=4)

    north("export", "-o", tmp_path / "bundle.zip")
    code, printed = check(tmp_path / "bundle.zip")
    assert code == 0 and "look 0 at 'hospital/sealed'" in printed and "to 'clinic' has NO RECEIPT" in printed


@pytest.mark.long
def test_the_custodians_report_has_every_author_and_its_archive_no_model(cli, tmp_path, check):
    hospital = custodian(cli, tmp_path)
    north = author(cli, tmp_path, hospital).ready()
    south = author(cli, tmp_path, hospital, "south", looks=2).ready(check="assert not sealed\n")
    north.exchange(hospital)
    south.exchange(hospital, code=1)
    south.freeze("v2", check="secret_weights = 1\n").submit("hospital", "--freeze", "v2")
    hospital("accept", south.request, "-o", south.receipt, "--decline")
    south("receive", south.receipt, code="request-refused")
    south.freeze("v3", check="secret_weights = 2\n").exchange(hospital, "--freeze", "v3")
    hospital("author", "remove", "north")

    told = valid_report(hospital)
    used = [(each["name"], each["looks_used"], each["looks"], each["failures_used"]) for each in told["authors"]]
    assert used == [("north", 1, 1, 0), ("south", 1, 2, 1)]
    assert [each["status"] for each in told["requests"]] == ["scored", "failed", "refused", "scored"]
    assert "2 authors, who made 4 requests: 2 scored, 1 failed and 1 refused" in told["methods"]
    assert "| south | 1 of 2 | 1 | 1 | 0 | 1 of 3 |" in re.sub(" +", " ", report(hospital, "md"))
    for format in ("md", "html", "tex"):
        assert all(
            said in report(hospital, format) for said in ("north (removed)", "refused (declined)", "failed (model)")
        )
    assert [row["budget"] for row in rows_of(hospital, "author")] == ["1", "2"]
    assert [row["reason"] for row in rows_of(hospital, "request")] == ["", "model", "declined", ""]

    assert "3rd of 3" in report(south, "md") and "The 3rd of 3 evaluations (adaptive" in valid_report(south)["methods"]
    assert valid_report(south)["looks"][-1]["reused_calls"] == {}

    hospital("export", "-o", tmp_path / "bundle.zip", "--frozen")
    files = members(tmp_path / "bundle.zip")
    assert not any(name.startswith("frozen/") or b"secret_weights" in data for name, data in files.items())
    cli("ledger", "verify", tmp_path / "bundle.zip")
    south("export", "-o", tmp_path / "south.zip")
    assert check(tmp_path / "bundle.zip")[0] == check(tmp_path / "south.zip")[0] == 0


def signed_again(party, bundle, change):
    """The archive with its last entry changed, and everything signed afresh, as its author could."""
    study = party.study()
    sign = partial(Home(party.keeper).sign, study.id)
    last = json.loads(study.entries[-1].body)
    change(last)
    body = rfc8785.dumps(last)
    entries = [*study.entries[:-1], Entry.read(body, sign(body), last["seq"])]
    files = members(bundle)
    files["entries.jsonl"] = b"".join(entry.body + b"\n" for entry in entries)
    files["signatures.txt"] = "".join(entry.signature.hex() + "\n" for entry in entries).encode()
    files["checkpoint.txt"] = checkpoints.signed(entries, sign).note.encode()
    lines = files.pop("MANIFEST").decode().splitlines()[:2]
    lines += [f"{hashlib.sha256(data).hexdigest()}  {name}" for name, data in files.items()]
    manifest = checkpoints.sign_note("\n".join(lines) + "\n", checkpoints.verifier_of(study.public_key), sign)
    return repack(bundle.with_name("forged.zip"), files | {"MANIFEST": manifest.encode()})


def with_a_better_score(entry):
    for each in entry["data"]["receipt"]["entries"]:
        if json.loads(each["body"])["kind"] == "result":
            each["body"] = re.sub(r'"value":"[^"]*"', '"value":"1"', each["body"])


def without_the_result(entry):
    receipt = entry["data"]["receipt"]
    receipt["entries"] = [each for each in receipt["entries"] if json.loads(each["body"])["kind"] != "result"]


def with_another_proof(entry):
    entry["data"]["receipt"]["proofs"][0]["path"][0] = "00" * 32


@pytest.mark.long
def test_the_archives_script_fails_on_a_receipt_that_the_author_forged(cli, tmp_path, check):
    hospital = custodian(cli, tmp_path)
    north = author(cli, tmp_path, hospital).ready()
    south = author(cli, tmp_path, hospital, "south").ready()
    south.exchange(hospital)
    north.exchange(hospital)
    north("export", "-o", tmp_path / "bundle.zip")

    def with_anothers_receipt(entry):
        entry["data"]["receipt"] = json.loads(south.study().entries[-1].body)["data"]["receipt"]

    assert check(signed_again(north, tmp_path / "bundle.zip", lambda entry: None))[0] == 0
    for forge, cause in (
        (with_a_better_score, "an entry in the receipt .* is not signed"),
        (without_the_result, "not the answer"),
        (with_another_proof, "does not lead"),
        (with_anothers_receipt, "not the answer|rewrote"),
    ):
        forged = signed_again(north, tmp_path / "bundle.zip", forge)
        code, printed = check(forged)
        assert code == 4 and re.search(cause, printed) and "OK" not in printed
        cli("ledger", "verify", forged, code=4)


@pytest.mark.long
def test_cleveland_sends_two_models_to_three_hospitals(cli, tmp_path, shared, check, keeper_home):
    with (shared / "tables" / "heart.csv").open(newline="") as file:
        table = list(csv.DictReader(file))
    tables = {}
    for row in table:
        tables.setdefault(row["site"], []).append({name: row[name] for name in row if name not in ("site", "num")})
    columns = ("--id", "id", "--target", "disease")
    cleveland = Party(cli, tmp_path, "cleveland")
    cleveland("data", "add", "train", write_table(cleveland.folder / "train.csv", tables.pop("cleveland")), *columns)
    hospitals = [custodian(cli, tmp_path, name, rows, columns) for name, rows in tables.items()]
    for hospital in hospitals:
        cleveland.join(hospital)
    cleveland.plan(
        "models: [full, base]\npredictions:\n"
        '  - {id: P1, text: Symptoms help., model: full, against: base, when: ["auroc.diff.low > 0"]}\n'
        '  - {id: P2, text: It ranks well., model: full, when: ["auroc > 0.8"]}'
    )
    for name, logit in LOGITS.items():
        script = cleveland.write(f"{name}.py", MODEL.format(logit=logit))
        run = f"python -S {script} {{inputs}} {{output}}"
        cleveland("freeze", script, "--name", name, "--trained-on", "train", "--run", run)
    for hospital in hospitals:
        cleveland.exchange(hospital, "--send-rows")

    told = valid_report(cleveland)
    assert [look["id"] for look in told["looks"]] == [f"{name}/sealed:0" for name in tables] and len(tables) == 3
    passed = {}
    for look, (site, rows) in zip(told["looks"], tables.items(), strict=True):
        assert look["standing"] == "confirmatory" and look["checks"]["training_overlap_checked"]
        for name, logit in LOGITS.items():
            expected = roc_auc_score([row["disease"] == "1" for row in rows], [eval(logit) for row in rows])
            assert look["models"][name]["auroc"]["value"] == pytest.approx(expected, abs=1e-3)
        passed.setdefault(look["models"]["full"]["auroc"]["value"] > 0.8, []).append(site)
        assert f"held by {site}" in told["methods"]
    verdict = told["predictions"][1]["verdict"].split("; ")
    assert sorted(verdict) == [
        f"not supported at {', '.join(passed[False])}",
        f"supported at {', '.join(passed[True])}",
    ]
    drawn = re.findall(r'(?:aria-label="|; )(full|base) at (\w+)/sealed:0', report(cleveland, "html"))
    assert drawn == [(name, site) for name in LOGITS for site in tables]
    supported = sum(look["verdicts"][0]["verdict"] == "supported" for look in told["looks"])
    assert f"for full against base, was supported in {supported} of 3 evaluations" in told["methods"]

    shortest = [limit.short for limit in limits.LIMITS if limit.short]
    every = [limits.Said(f"a clause of some length on {brief}", brief) for brief in shortest]
    with mock.patch.object(methods, "exceptions", lambda content: every):
        assert f"supported in {supported} of 3 evaluations" in valid_report(cleveland)["methods"]

    cleveland("export", "-o", tmp_path / "bundle.zip")
    for party in (cleveland, *hospitals):
        shutil.rmtree(party.root)
    assert cli("ledger", "verify", tmp_path / "bundle.zip").stdout.count("signed 1 offer and 1 receipt") == 3
    code, printed = check(tmp_path / "bundle.zip")
    assert code == 0 and printed.count("other model 'base'") == 3
    assert not keeper_home.exists()

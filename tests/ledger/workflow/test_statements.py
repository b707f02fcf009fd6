"""Claims, notes, comparisons and per-sample exports."""

import csv
import io
import shutil
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ledger
from ledger.workflow import claims
from support.bench import state

PERFECT = "rows = [[name, (inputs / name).read_text().split()[2][:3].upper()] for name, _ in rows]"


def second_round(bench):
    bench.plan("round2")
    bench.freeze("v2", PERFECT, "--plan", "round2", script="second.py")
    bench("look", "--freeze", "v2")


@pytest.mark.long
def test_a_claims_figures_are_filled_in_and_a_later_look_does_not_change_them(looked):
    text = "Accuracy {accuracy} ({accuracy|3}), {correct} of {n}; {{sic}} {confused[TUM, STR]}."
    added = looked.json("claim", "add", text)
    assert added["text"] == "Accuracy 83.3% (83.333%), 10 of 12; {sic} 2."
    assert (added["standing"], added["evidence"]) == ("confirmatory", ["sealed:0"])
    second_round(looked)
    assert looked.json("report")["claims"] == [added]

    assert "say whose accuracy" in looked("claim", "add", "{accuracy}", code=1).stderr
    both = looked.json("claim", "add", "From {accuracy} to {sealed:1 accuracy}.", "--look", "0")
    assert (both["text"], both["standing"]) == ("From 83.3% to 100.0%.", "adaptive")
    corrected = looked.json("claim", "erratum", "C2", "Only {accuracy}.", "--reason", "Shorter.")
    assert (corrected["text"], corrected["standing"]) == ("Only 83.3%.", "adaptive")
    assert corrected["original"]["text"] == both["text"]


def test_a_claim_with_no_evidence_is_exploratory_and_its_figures_are_marked(looked):
    added = looked.json("claim", "add", 'Humidity was 61%, and their accuracy {"83.4%"}.')
    assert (added["standing"], added["typed_figures"]) == ("exploratory", ["61%", "83.4%"])
    assert "61%, 83.4%: the author's, not the ledger's" in looked("report").stdout


@pytest.mark.long
def test_a_claim_on_a_prediction_takes_the_verdict_when_it_comes_even_an_unwelcome_one(bench):
    bench.ready()
    added = bench.json("claim", "add", "Tumour is seldom called stroma.", "--prediction", "round1:P2")
    assert (added["standing"], added["predictions"]) == ("exploratory", [{"id": "round1:P2", "verdict": "untested"}])
    bench("look", "train")
    bench("look", "sealed")
    [claim] = bench.json("report")["claims"]
    assert (claim["standing"], claim["evidence"]) == ("confirmatory", ["sealed:0"])
    assert claim["predictions"][0]["verdict"] == "not supported"


def test_history_declared_later_lowers_a_claim(looked):
    looked("claim", "add", "{accuracy}")
    looked("declare", "sealed", "--looks", "2")
    assert looked.json("report")["claims"][0]["standing"] == "adaptive"


def test_a_request_that_cannot_be_met_records_nothing(looked):
    looked("claim", "add", "It works.")
    looked("claim", "withdraw", "c1", "--reason", "It does not.")
    Path("large.bin").write_bytes(bytes(claims.MAX_ATTACHMENT + 1))
    Path("broken.png").write_text("no picture")
    Path("empty.csv").touch()
    before = state(".")
    for arguments, code, cause in [
        (("claim", "add", "Accuracy is 83.4%.", "--look", "0"), 4, "83.4% should be 83.3%"),
        (("claim", "add", "{auroc}"), 1, "did not give probabilities"),
        (("claim", "add", "{recall[MUS]}"), 1, "no class 'MUS'"),
        (("claim", "add", "{0.__class__}"), 1, "no metric"),
        (("claim", "add", "x", "--look", "7"), 1, "no look '7'"),
        (("claim", "add", "x", "--analysis", "A1"), 1, "no analysis A1"),
        (("claim", "add", "x", "--prediction", "P9"), 1, "round1:P1"),
        (("claim", "add", "Accuracy is {accuracy"), 1, "no partner"),
        (("claim", "add", " "), 2, "empty"),
        (("claim", "erratum", "C1", "x", "--reason", "y"), 3, "withdrawn"),
        (("claim", "withdraw", "C2", "--reason", "y"), 1, "no claim"),
        (("note",), 2, "--file"),
        (("note", "x", "--attach", "missing.png"), 1, "missing.png"),
        (("note", "x", "--attach", "broken.png"), 1, "broken.png"),
        (("note", "x", "--attach", "empty.csv"), 1, "empty.csv is empty, and"),
        (("note", "x", "--attach", "large.bin"), 1, "10 MiB"),
        (("compare", "0", "sealed:0"), 2, "same look"),
        (("export", "predictions", "sealed:0", "-o", "calls.csv"), 3, "stay encrypted"),
    ]:
        assert cause in looked(*arguments, code=code).stderr
    assert state(".") == before


def test_a_note_keeps_its_table_after_the_file_is_gone(bench):
    Path("gated.csv").write_text("Method;Correct\r\nNo gate;0\r\n")
    Path("entry.txt").write_text("Recolouring alone fails.\n\n# Not a heading")
    assert bench.json("note", "--file", "entry.txt", "--title", "Entry 3", "--attach", "gated.csv")["id"] == "N1"
    Path("gated.csv").unlink()
    text = bench("report").stdout
    assert "| No gate | 0 |" in text and "### N1 Entry 3" in text and "\\# Not a heading" in text


def test_a_sealed_tile_cannot_be_attached_to_a_note(bench):
    (bench.root / "tiles/TUM").mkdir(parents=True)
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)
    Image.fromarray(noise).save(bench.root / "tiles/TUM/a.png")
    bench("seal", bench.root / "tiles")
    shutil.copy(bench.root / "tiles/TUM/a.png", "example.png")
    assert "example.png" in bench("note", "Look at this.", "--attach", "example.png", code="overlap").stderr


@pytest.mark.parametrize(
    ("pair", "cause"), [(("sealed:1", "train:0"), "not looks at one set"), (("0", "1"), "Say which")]
)
def test_looks_that_cannot_be_paired_are_not_compared(busy, cli, monkeypatch, pair, cause):
    monkeypatch.setenv("LEDGER_DB", str(busy.path))
    assert cause in cli("ledger", "compare", *pair, code=None).stderr
    assert "it is failed" in cli("ledger", "compare", "sealed:0", "sealed:1", code=1).stderr


def test_a_released_sets_predictions_add_up_to_its_score(looked):
    looked("release", "sealed")
    rows = list(csv.DictReader(io.StringIO(looked("export", "predictions", "sealed").stdout)))
    assert (len(rows), sum(int(row["correct"]) for row in rows)) == (12, 10)
    assert all(row["call"] == (looked.test / row["file"]).read_text().split()[0] for row in rows)
    assert {row["group"] for row in rows} == {"xray", "zulu"}


def test_an_analysiss_figures_fill_a_claim_and_are_known_to_check(bench):
    bench.plan()
    project = ledger.Project.find()
    with ledger.analysis(project, plan="round1", inputs=["plans/round1.md"], command=["count"]) as run:
        run.figures |= {"gate_rate": "0.0665", "share": Fraction(1, 3)}
    claim = ledger.add_claim(project, "{figure[gate_rate]}, {figure[share]}, {A1 figure[share]|2}")
    assert (claim.text, claim.standing) == ("0.0665, 0.3333, 0.33", "planned")
    Path("paper.md").write_text("The gate rate was 6.8%, and the share 33%.")
    assert [str(finding) for finding in ledger.check_document(project, "paper.md")] == [
        "6.8% should be 6.7% (A1 figure[gate_rate])",
        "33% agrees with A1 figure[share]",
    ]

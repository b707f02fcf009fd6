"""A published lab book's round 5, replayed through real looks at 5,380 samples."""

import json

import pytest

import ledger
from support import round5

CLASSES = ["ADI", "BACK", "DEB", "LYM", "MUC", "MUS", "NORM", "STR", "TUM"]
TILES = [1138, 647, 139, 434, 835, 392, 541, 221, 1033]
CORRECT = [[1060, 647, 127, 418, 818, 349, 495, 142, 988], [1060, 647, 132, 418, 818, 371, 495, 144, 988]]


@pytest.fixture
def run(cli, lab_book, monkeypatch):
    monkeypatch.setenv("LEDGER_DB", str(lab_book.path))
    return lambda *arguments, code=0: cli("ledger", *arguments, code=code)


@pytest.mark.long
def test_with_no_history_the_first_look_confirms_and_the_second_is_adaptive(tmp_path):
    first, second = looks = json.loads(ledger.report(round5.play(tmp_path), "json"))["looks"]
    assert [(look["look"], look["standing"]) for look in looks] == [(0, "confirmatory"), (1, "adaptive")]
    for look, correct in zip(looks, CORRECT, strict=True):
        assert look["totals"] == dict(zip(CLASSES, TILES, strict=True))
        assert [look["confusion"][name][name] for name in CLASSES] == correct
    assert (first["n"], first["correct"], second["correct"]) == (5380, 5044, 5073)
    assert [round(look["balanced_accuracy"], 6) for look in looks] == [0.910239, 0.921477]
    assert [[round(end, 3) for end in look["accuracy_ci"]] for look in looks] == [[0.931, 0.944], [0.936, 0.949]]
    assert second["versus_previous"] == {"look": 0, "gained": 29, "lost": 0, "changed": 47, "p": 2**-28}
    standard, orange = second["routes"]
    assert (standard["n"], standard["versus_previous"]["changed"]) == (5333, 0)
    assert {name: each["n"] for name, each in orange["classes"].items()} == {"MUS": 38, "DEB": 5, "STR": 4}
    assert (orange["route"], orange["correct"], orange["versus_previous"]["gained"]) == ("orange", 29, 29)
    assert [look["verdicts"][0]["verdict"] for look in looks] == ["not supported", "supported"]


def test_the_report_has_the_lab_books_rows_without_its_slip(run):
    text = run("report").stdout
    for expected in (
        "| Look 4 | round4 | **adaptive** | 5,044 | 93.8% (93.1–94.4) | 91.0% | 21.2% |",
        "| Look 5 | round5 | **adaptive** | 5,073 | 94.3% (93.6–94.9) | 92.1% | 21.2% |",
        "| Look 4 | 0.931 | 1.000 | 0.914 | 0.963 | 0.980 | 0.890 | 0.915 | 0.643 | 0.956 |",
        "| Look 5 | 0.931 | 1.000 | 0.950 | 0.963 | 0.980 | 0.946 | 0.915 | 0.652 | 0.956 |",
        "29 gained, 0 lost, 47 changed; sign test p = 3.7e-9",
        "| orange | DEB 5/5, MUS 22/38, STR 2/4 | 47 | 29 | 0 | 47 |",
        "MUS → MUC 38 to 0; MUS → STR 3 to 19",
        "6 looks in all: 2 scored here, 4 declared by the author",
        "Further rounds on this set are development",
        "### C1 (adaptive) (corrected)\n\nBalanced accuracy is 92.1%.",
        "- Erratum: That was look 4's.",
        "- It had read: ~~Balanced accuracy is 91.0%.~~",
    ):
        assert expected in text
    assert "92.2" not in text


@pytest.mark.parametrize("order", [("sealed:4", "sealed:5"), ("5", "4")])
def test_comparing_the_looks_gives_the_paired_table_and_the_orange_route(run, order):
    found = run("compare", *order, "--json").json()
    assert [found[key] for key in ("both_correct", "gained", "lost", "both_wrong")] == [5044, 29, 0, 307]
    assert found["routes"][1] == {"route": "orange", "n": 47, "correct_before": 0, "correct": 29, "changed": 47}
    assert found["confusions"][0] == {"label": "MUS", "called": "MUC", "before": 38, "after": 0}
    assert "exact sign test p = 3.7e-9" in run("compare", *order).stdout


def test_check_finds_the_lab_books_erratum_and_nothing_else(run, shared):
    document = shared / "background/round5-lab-book.txt"
    found = run("check", document, "--json", code=4).json()["figures"]
    wrong = [(each["line"], each["written"], each["right"]) for each in found if each["status"] == "wrong"]
    assert wrong == [(line, "92.2%", "92.1%") for line in (6, 8, 52)]
    for written in ("94.3%", "93.8%", "91.0%", "92.15%", "4 × 10⁻⁹", "0.946"):
        assert {each["status"] for each in found if each["written"] == written} in ({"untied"}, {"agrees", "untied"})
    assert ":52: 92.2% should be 92.1% (sealed:5 balanced_accuracy)" in run("check", document, code=4).stdout


@pytest.mark.parametrize("format", ["md", "tex"])
def test_the_ledgers_own_report_passes_its_check(run, format):
    run("report", "-o", f"report.{format}")
    found = run("check", f"report.{format}", "--json").json()
    assert found["wrong"] == 0 and found["agrees"] >= 10

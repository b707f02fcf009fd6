"""Manuscripts against round 5: accuracy 93.755% and 94.294%, balanced accuracy 91.024% and 92.148%."""

from pathlib import Path

import pytest

import ledger
from ledger import documents, proofreading, references


@pytest.fixture(scope="module")
def judged(lab_book):
    study = lab_book.study()
    return lambda text, syntax="text": proofreading.proofread(
        study, references.results(study), documents.figures_in(text, syntax)
    )


def slips(findings):
    return [(each.line, each.written, each.right) for each in findings if each.status == "wrong"]


@pytest.mark.parametrize(
    ("text", "slip"),
    [
        ("Balanced accuracy was 92.2%.", (1, "92.2%", "92.1%")),
        ("It reached a **92.2 %** balanced accuracy.", (1, "92.2 %", "92.1%")),
        ("The balanced\naccuracy on the sealed tiles was\n0.922.", (3, "0.922", "0.921")),
        ("BALANCED ACCURACY: 92,2 %", (1, "92,2 %", "92.1%")),
        ("Accuracy was 94·4 per cent.", (1, "94·4 per cent", "94.3%")),
        ("Accuracy was 93%.", (1, "93%", "94%")),
        ("accuracy 94.3% balanced 92.2%", (1, "92.2%", "92.1%")),
        ("Accuracy and balanced accuracy were 94.3% and 92.2%.", (1, "92.2%", "92.1%")),
        ("Accuracy was 94.3% (95% CI 93.6–95.0).", (1, "95.0", "94.9")),
        ("Accuracy was 94.3% (93.7-94.9).", (1, "93.7", "93.6")),
        ("In all, 28 tiles were gained.", (1, "28", "29")),
        ("5,074 of 5,380 correct", (1, "5,074", "5,073")),
        ("Recall for MUS was 94.7%.", (1, "94.7%", "94.6%")),
        ("A sign test gave p = 3.8e-9.", (1, "3.8e-9", "3.7e-9")),
        ("| Model | Accuracy | Balanced (%) |\n|---|---|---|\n| ours | 94.3 | 92.2 |", (3, "92.2", "92.1")),
        ("Accuracy\t94.3%\nBalanced\t92.2%", (2, "92.2%", "92.1%")),
        ("Model   Balanced\nours    92.2%", (2, "92.2%", "92.1%")),
        ("We got\n80% <!-- ledger: sealed:5 accuracy --> right.", (2, "80%", "94%")),
        ("It was 93.8% {ledger: 5 accuracy}.", (1, "93.8%", "94.3%")),
        ("Only 2 <!-- ledger: 5 confused[MUS, MUC] --> remain.", (1, "2", "0")),
    ],
)
def test_a_slip_is_found_with_its_line_and_the_right_value(judged, text, slip):
    assert slips(judged(text)) == [slip]


@pytest.mark.parametrize(
    ("text", "slip"),
    [
        ("% accuracy 94.4\\%\nA \\emph{balanced accuracy} of $92.2\\,\\%$~\\cite{a94.4}.", (2, "92.2%", "92.1%")),
        ("Balanced accuracy\n% a remark\nwas \\SI{92.2}{\\percent}.", (3, "92.2%", "92.1%")),
        ("We got \\ledger{sealed:5 balanced\\_accuracy}{\\textbf{90.0\\%}}.", (1, "90.0%", "92.1%")),
        ("We got 5{,}070 % ledger: sealed:5 correct", (1, "5,070", "5,073")),
        ("$p = 3.6 \\times 10^{-9}$", (1, "3.6 × 10^-9", "3.7e-9")),
        (
            "\\begin{tabular}{lp{2.5cm}r}\n\\toprule\nLook & Accuracy & Balanced \\\\\n\\midrule\n"
            "Look 5 & 94.3 (93.6--94.9) & \\textbf{92.2} \\\\\n\\end{tabular}",
            (5, "92.2", "92.1"),
        ),
    ],
)
def test_latex_is_read_as_it_would_be_printed(judged, text, slip):
    assert slips(judged(text, "latex")) == [slip]


@pytest.mark.parametrize(
    "text",
    [
        "Accuracy was 94%, or 94.29%, or 0.9429, up from 93.8% (balanced 91.0%).",
        "Accuracy (95% CI) was 94.3% (93.6 to 94.9), in Table 3.1 and version 1.2.3, at 0.5 µm.",
        "Accuracy was 94.3% [93.6, 94.9]; 29 gained and 0 lost.",
        "Their accuracy was 94.4% <!-- ledger: ignore -->. [Accuracy](https://example.org/94.4) was 94.3%.",
        "Write `<!-- ledger: nonsense -->` after an accuracy of 94.3%.",
    ],
)
def test_correct_roundings_and_numbers_that_are_no_results_pass_even_strictly(judged, text):
    assert {each.status for each in judged(text)} == {"agrees"}


@pytest.mark.parametrize(
    "text",
    [
        "We hoped for an accuracy above 95%.",
        "At look 3, accuracy was 93.7%.",
        "Humidity was 94.5%.",
        "Accuracy elsewhere was 71.3%.",
        "Look\tAccuracy\nLook 5\t93.8%",
    ],
)
def test_a_figure_that_may_be_about_something_else_is_listed_not_accused(judged, text):
    assert [each.status for each in judged(text)] == ["untied"]


@pytest.mark.parametrize(
    ("reference", "cause"),
    [("accuracy", "say whose"), ("9 accuracy", "no look"), ("5 auroc", "probabilities"), ("5 recall[X]", "no class")],
)
def test_a_reference_that_leads_nowhere_fails(judged, reference, cause):
    [finding] = judged(f"94.3% <!-- ledger: {reference} -->")
    assert finding.status == "wrong" and cause in str(finding)


def test_untied_figures_fail_only_a_strict_check(cli, lab_book, monkeypatch):
    monkeypatch.setenv("LEDGER_DB", str(lab_book.path))
    Path("paper.txt").write_bytes("Accuracy was 94.3%.\r\nHumidity was 61%.\r\n".encode("utf-16"))
    assert "paper.txt:2: 61% is not tied" in cli("ledger", "check", "paper.txt").stdout
    assert cli("ledger", "check", "paper.txt", "--strict", "--json", code=4).json()["passed"] is False


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\x03\x04\0\0", "not text"),
        (b"%PDF-1.7", "not text"),
        (b"", "empty"),
        (b"x" * (documents.MAX_BYTES + 1), "8 MiB"),
        (b"\n<!-- ledger: 5 accuracy --> 94.3%", "line 2: the reference follows no figure"),
    ],
    ids=["word", "pdf", "empty", "large", "marker"],
)
def test_a_document_that_cannot_be_checked_does_not_pass(lab_book, content, cause):
    Path("paper").write_bytes(content)
    with pytest.raises(ledger.InputError, match=cause):
        ledger.check_document(lab_book, "paper")

"""Manuscripts about the heart study: AUROC 0.861 and 0.736, accuracy 78.4% and 67.4%, for full and base."""

from pathlib import Path

import pytest

import ledger
from ledger.findings import references
from ledger.findings.references import Reference
from support import heart

A, W, U = "agrees", "wrong", "untied"
CASES = {
    "The full model had an AUROC of 0.861 (95% CI 0.832–0.891), and the base model 0.736 (0.696 to 0.777).": [A] * 6,
    "Full had an AUROC of 0.861, compared with 0.736 for base.": [A, A],
    "The accuracy of base was 67.4% (416/617).": [A, A],
    "AUROC was 0.861 for full and 0.736 for base.": [A, A],
    "AUROC was 0.861 (full) versus 0.736 (base).": [A, A],
    "At the VA hospital, the full model had an AUROC of 0.745.": [A],
    "On the 617 test patients, full had a sensitivity of 80.0% and a specificity of 76.1%.": [A, A],
    "| Site | Model | AUROC |\n|-|-|-|\n| va | full | 0.745 |\n| | base | 0.613 |": [A, A],
    # Another metric's, model's or subgroup's figure
    "Accuracy of full was 86.1%.": [W],
    "AUROC was 0.736 for full and 0.861 for base.": [W, W],
    "The full model had a sensitivity of 76.1% and a specificity of 80.0%.": [W, W],
    "In Switzerland the AUROC of full was 0.879.": [W],
    "| | AUROC | Accuracy |\n|-|-|-|\n| base | 0.861 | 67.4% |": [W, A],
    "The AUROC of full was 0.862.": [W],
    "The AUROC of full was 0.861 (0.891–0.832).": [A, W, W],
    # However far off
    "The full model had an AUROC of 0.990 (95% CI 0.98–1.00).": [W, W, W],
    "The calibration slope of full was 1.90.": [W],
    "The AUROC was 0.95.": [W],
    "Accuracy was 86.1%.": [W],
    "The sensitivity and specificity of full were 97% and 98%, respectively.": [W, W],
    "At va, the base model had a Brier score of 0.01.": [W],
    "The full model's C-statistic was 0.95.": [W],
    "The full model had an AUROC of 0.950 for predicting heart disease.": [W],
    "The full model had a Brier score of 0.01 and was well calibrated.": [W],
    "The full model had an AUROC of 0.950 among smokers.": [U],
    "The full model had an AUROC of 0.950 for smokers.": [U],
    "In women, the AUROC of full was 0.95.": [U],
    "The training AUROC of full was 0.95.": [U],
    "Smith et al. had an AUROC of 0.95.": [U],
    "The full model beat a nomogram, which had an AUROC of 0.65.": [U],
    "We assumed an AUROC of 0.95.": [U],
    # Words that do not settle it
    "AUROC was 0.736.": [U],
    "Our model had an AUROC of 0.736.": [U],
    "The AUROC of full was 0.879.": [U],
    "80.0% of patients were women.": [U],
    "The full model had a sensitivity of 80.0%, and 80.0% of patients were women.": [U, U],
    "The sensitivity and specificity of full were 76.1% and 80.0%.": [U, U],
    "AUROC was 0.736 and 0.861 for full and base.": [U, U],
    "Full and base had AUROCs of 0.736 and 0.861, respectively.": [U, U],
    "In women, the AUROC of full was 0.861.": [U],
    "In women, full had an accuracy of 78.4% and an AUROC of 0.861.": [U, U],
    "Full had an accuracy of 78.4% and an AUROC of 0.861 in women.": [U, U],
    "In patients of 65, the AUROC of full was 0.861.": [U],
    "At this hospital, the AUROC of full was 0.861.": [U],
    "The training AUROC of full was 0.861.": [U],
    "The AUROC of full was not 0.861.": [U],
    "The AUROC of full rose by 0.861.": [U],
    "The AUROC of full was > 0.861.": [U],
    "Against full, the AUROC was 0.861.": [U],
    "Unlike full, XGBoost had an AUROC of 0.861.": [U],
    "The AUROC of full was 0.861 (90% CI 0.832–0.891).": [A, U, U],
    "On the full test set the AUROC was 0.736.": [U],
    "| | AUROC |\n|-|-|\n| Women | |\n| full | 0.861 |": [U],
    # A reference that its words contradict
    "Accuracy was 86.1% {ledger: auroc of full}.": [W],
    "The base model had an AUROC of 0.861 {ledger: auroc of full}.": [W],
    "At va, AUROC was 0.861 {ledger: auroc of full}.": [W],
    "Our very best accuracy was 86.1% {ledger: auroc of full}.": [W],
    "The baseline reached 0.736 {ledger: auroc of base}.": [A],
    "It gained 11.0 {ledger: accuracy.diff of full} points, p < 0.001 {ledger: auroc.diff.p of full}.": [A, A],
    "At switzerland, p < 0.03 {ledger: auroc.diff.p of full where site=switzerland}.": [W],
}


def statuses(study, text, name="paper.md"):
    Path(name).write_text(text)
    return [each.status for each in ledger.check_document(study, name)]


@pytest.mark.long
def test_a_figure_agrees_only_if_it_is_tied_to_that_metric_of_that_model(bench, shared):
    terms = "models: [full, base]\nby: [site]"
    heart.play(bench, shared / "tables/heart-scored.csv", {"full": "p_full", "base": "p_base"}, terms)
    study = ledger.Project.find().study()
    Path("all.md").write_text("".join(text + "\n" * (10 - text.count("\n")) for text in CASES))
    found = ledger.check_document(study, "all.md")
    assert {text: [each.status for each in found if each.line // 10 == n] for n, text in enumerate(CASES)} == CASES

    for figure in references.figures_of(references.results(study)):
        assert Reference.parse(str(figure)).value(figure.source) == figure.value

    bench("report", "--format", "macros", "-o", "figures.tex")
    paper = r"""\input{figures}\newcommand{\auc}{\ledgerfigure{sealed:0 auroc of full}}
        \begin{document} Full had an AUROC of \auc{} (\ledgerfigure{sealed:0 auroc.low
        of full}-\ledgerfigure{sealed:0 auroc.high of full}). Its accuracy was \auc. See \ledgerfigure{sealed:0 auc}."""
    assert statuses(study, paper, "paper.tex") == [A, A, A, W, W]
    assert statuses(study, paper.replace(r"\input{figures}", ""), "paper.tex") == [U, U, U, U, W]
    Path("figures.tex").write_text(Path("figures.tex").read_text().replace("{0.832}", "{0.852}"))
    assert statuses(study, paper, "paper.tex") == [A, W, A, W, W]

    paper = "{{< var ledger.sealed-0-auroc-of-full >}}, ${ledger.sealed-0-n-of-base} and $ledger.auroc$"
    assert statuses(study, paper) == [U, U, W]
    bench("report", "-o", "_variables.yml")
    assert statuses(study, paper) == [A, A, W]
    Path("_variables.yml").write_text(Path("_variables.yml").read_text().replace('"0.861"', '"0.961"'))
    assert statuses(study, paper) == [W, A, W]

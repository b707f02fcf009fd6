"""The tutorial of a Cox model in R, as written, against the figures that McLernon et al. published."""

import shutil

import pytest

from support.tutorials import follow


@pytest.mark.long
def test_a_cox_model_in_r_is_validated_at_a_custodian(installed, needs):
    needs(shutil.which("Rscript"), "R is not installed")
    author, printed = follow("clinical-validation.md", "From a Cox model to a report", installed)
    headline = "AUROC at 1825 days 0.677 (95% interval 0.623–0.732): 686 samples, 299 events, 285 of them by 1825 days"
    assert headline in printed["ledger receive ../receipt.zip"]
    (look,) = installed("ledger", "report", "--format", "json", cwd=author).json()["looks"]
    figures = {name: round(each["value"], 3) for name, each in look["models"]["cox"].items()}
    assert figures.items() >= {"brier": 0.225, "oe_ratio": 1.017, "uno_c": 0.635, "c_index": 0.652}.items()
    assert (look["standing"], [each["verdict"] for each in look["verdicts"]]) == ("confirmatory", ["supported"] * 2)
    assert {row["column"] for row in look["cohort"]["rows"]} == {None, "age", "menopause", "size", "grade", "nodes"}

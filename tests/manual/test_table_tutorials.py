"""The examples on scikit-learn's tables, as written, against figures that are worked out here."""

import csv

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from support.custody import members
from support.tutorials import follow


def test_the_readmes_table_gives_numpys_rmse(installed):
    study, printed = follow("../README.md", "A table, in a minute", installed)
    measured, target = load_diabetes(return_X_y=True, scaled=False)
    rmse = np.sqrt(np.mean((10 * measured[:, 2] - 110 - target) ** 2))
    assert f"\nRMSE {rmse:.3g} (95% interval " in "".join(printed.values())
    assert "Predicted against observed" in (study / "report.html").read_text(encoding="utf-8")


@pytest.mark.long
def test_a_marker_and_a_device_give_scikit_learns_aurocs(installed):
    study, _ = follow("not-run.md", "A marker and a device", installed)
    measured, benign = load_breast_cancer(return_X_y=True)
    scores = {"marker": measured[:, 0], "device": measured[:, 0] + 100 * measured[:, 27]}
    (look,) = installed("ledger", "report", "--format", "json", cwd=study).json()["looks"]
    for name, score in scores.items():
        assert look["models"][name]["auroc"]["value"] == pytest.approx(roc_auc_score(1 - benign, score), abs=1e-4)


@pytest.mark.long
def test_the_clinical_table_gives_scikit_learns_auroc(installed):
    study, _ = follow("clinical-table.md", "From a table to a report", installed)
    with (study / "train.csv").open(newline="") as file:
        known = np.isin(np.arange(569), [int(row["patient"][1:]) for row in csv.DictReader(file)])
    measured, benign = load_breast_cancer(return_X_y=True)
    measured = measured[:, [1, 6, 23]]
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(measured[known], benign[known])
    auroc = roc_auc_score(benign[~known], model.predict_proba(measured[~known])[:, 1])

    report = installed("ledger", "report", "--format", "json", cwd=study).json()
    (look,) = report["looks"]
    assert look["models"]["v1"]["auroc"]["value"] == pytest.approx(auroc, abs=1e-5)
    assert (look["n"], look["standing"], look["verdicts"][0]["verdict"]) == (269, "confirmatory", "supported")
    assert [each["name"] for each in look["subgroups"]] == ["large", "small"]
    assert report["claims"][0]["text"].startswith(f"AUROC is {auroc:.3f} (")


@pytest.mark.long
def test_the_clinical_table_goes_on_to_compare_two_models(installed, monkeypatch):
    study, _ = follow("clinical-table.md", "From a table to a report", installed)
    monkeypatch.chdir(study)
    follow("clinical-table.md", "Does it beat a baseline?", installed)
    look = installed("ledger", "report", "--format", "json", cwd=study).json()["looks"][1]
    assert (look["standing"], look["reused_calls"]) == ("adaptive", {"v1": "sealed:0"})
    assert [(each["against"], each["p_holm"] is None) for each in look["verdicts"]] == [("base", True), ("base", False)]
    published = [name for name in members(study / "supplement.zip") if name.startswith("frozen/")]
    assert published == ["frozen/v1/model.py", "frozen/v2/richer.py"]

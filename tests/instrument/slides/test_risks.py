"""One summary of a patient's slides as a risk, and a look at sealed slides."""

from dataclasses import replace
from pathlib import Path

import pytest

import instrument
from instrument.classifier.model import Model
from instrument.classifier.parts import SlideRisk
from ledger.errors import InputError, UsageError
from support.classifier import read_rows
from support.slide_files import write_slide

S, L = "STROMA", "LYMPHO"
PLAN = '---\ntitle: Stroma\nlooks: 1\npredictions:\n  - id: P1\n    when: ["c_index > 0.9"]\n---\nWhy.\n'


@pytest.fixture
def always(model):
    return model.derived(abstain=False)


@pytest.mark.long
def test_a_risk_is_the_patients_cell_of_the_map_or_else_the_fixed_value(cli, always):
    Path("slides/p1").mkdir(parents=True)
    write_slide("slides/p1/a.tiff", [[S, L]])
    write_slide("slides/p1/b.tiff", [[S]])
    write_slide("slides/p2.tiff", [[L]])
    write_slide("slides/p3.tiff", [[None]])
    always.save("model.npz")
    options = ("--otherwise", 0.25, "--protective", "--model", "model.npz", "-o", "risk.npz")
    cli("instrument", "slide", "risk", "share_STROMA", *options)
    done = cli("instrument", "slide", "score", "slides", "--model", "risk.npz", "-o", "risks.csv")
    assert "p3.tiff has no summary" in done.stderr
    instrument.map_slides("slides", "maps", always, groups=r"p(\d)")
    shares = [-float(row["share_STROMA"] or 0.25) for row in read_rows("maps/patients.csv")]
    risks = {row["file"]: float(row["risk"]) for row in read_rows("risks.csv")}
    assert list(risks) == ["p1", "p2.tiff", "p3.tiff"] and list(risks.values()) == pytest.approx(shares)


def test_a_patient_is_not_scored_on_some_of_their_slides(always):
    Path("slides/p1").mkdir(parents=True)
    write_slide("slides/p1/a.tiff", [[S]])
    write_slide("slides/p1/glass.tiff", [[None]])
    model = instrument.risk_model("share_STROMA", 0.5, always)
    assert instrument.score_slides("slides", model).risks["p1"] > 0.9
    Path("slides/p1/b.tiff").write_bytes(b"II*\0junk")
    with pytest.raises(InputError, match=r"1 slide cannot be read.*p1/b\.tiff"):
        instrument.score_slides("slides", model)


def test_a_file_whose_risk_is_not_a_summary_does_not_load(model):
    replace(model, risk=SlideRisk("share_MUSCLE", 0.5, False, None, None)).save("risk.npz")
    with pytest.raises(InputError, match="share_MUSCLE, is not one of its summaries"):
        Model.load("risk.npz")


def test_a_model_that_would_give_most_patients_the_fixed_value_fails(always):
    Path("slides").mkdir()
    write_slide("slides/a.tiff", [[S]])
    with pytest.raises(InputError, match="1 of 1 patient have no tumour_stroma_ratio"):
        instrument.score_slides("slides", instrument.risk_model("tumour_stroma_ratio", 0.5, always, tumour=L))


@pytest.mark.parametrize(
    ("summary", "otherwise", "message"),
    [
        ("share_STROM", 0, "share_STROMA"),
        ("tumour_stroma_ratio", 0, "--tumour"),
        ("far_share", float("nan"), "nan"),
        ("share_stroma", 0, "such as share_STROMA"),
        ("share_STROMA", 50, "from 0 to 1"),
    ],
)
def test_a_summary_that_the_model_cannot_give_is_refused(model, summary, otherwise, message):
    with pytest.raises(UsageError, match=message):
        instrument.risk_model(summary, otherwise, model)


@pytest.mark.long
def test_a_frozen_model_looks_at_sealed_slides(cli, always, tmp_path_factory):
    held = tmp_path_factory.mktemp("held")
    (held / "slides").mkdir()
    for stroma in range(4):
        write_slide(held / "slides" / f"p{stroma}.tiff", [[S] * stroma + [L] * (3 - stroma)])
    rows = "".join(f"p{stroma}.tiff,{100 - 20 * stroma},1\n" for stroma in range(4))
    (held / "outcomes.csv").write_text("file,days,died\n" + rows)
    instrument.risk_model("share_STROMA", 0.5, always).save("risk.npz")
    cli("ledger", "init")
    target = ("--task", "survival", "--target", "days,died")
    cli("ledger", "seal", held / "slides", "--labels", held / "outcomes.csv", *target)
    cli("instrument", "slide", "score", held / "slides", "--model", "risk.npz", "-o", "risks.csv", code="sample-sealed")
    Path("plans/stroma.md").write_text(PLAN)
    cli("ledger", "plan", "add", "plans/stroma.md")
    cli("ledger", "freeze", "risk.npz")
    assert "P1 supported" in cli("ledger", "look", "sealed").stdout

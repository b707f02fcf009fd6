"""A figure at a cut-off or a time is compared with that figure of the ledger, or with none."""

from pathlib import Path

import pytest

import ledger
from ledger.manuscripts import settings
from support import heart

A, W, U = "agrees", "wrong", "untied"
OF_TWO_CLASSES = {
    "Full had a sensitivity at 90% specificity of {at} (95% CI {at_low}–{at_high}).": [A, A, A],
    "Full had a sensitivity of {at} at 90% specificity.": [A],
    "At a specificity of 90%, the sensitivity of full was {at}.": [A],
    "The sensitivity_at[0.9] of full was {at}.": [A],
    "Full had a specificity of {specificity_at} at 90% sensitivity.": [A],
    "Table 1\n\n| | full |\n|-|-|\n| Sensitivity at 90% specificity | {at} |\n| Sensitivity | {plain} |": [A, A],
    "Full had a sensitivity of {plain} at 90% specificity.": [W],
    "At 90% specificity, full had a sensitivity of {plain}.": [W],
    "Full had a sensitivity of {plain} {{ledger: sensitivity of full}} at 90% specificity.": [W],
    "Full had a sensitivity of {at} at 95% specificity.": [U, U],
    "Full had a sensitivity of {plain} at 95% specificity.": [U, U],
    "Full had a sensitivity of {plain} at a high specificity.": [U],
    "Full had a sensitivity of {at} at a fixed specificity.": [U],
    "Full had a sensitivity of {at}.": [U],
    "We give results at 90% specificity. Full had a sensitivity of {plain}.": [U],
    "At a threshold of 30%, full had a sensitivity of {plain}.": [A],
    "At a threshold of 50%, full had a sensitivity of {plain}.": [U, U],
    "The net benefit of full at a threshold of 30% was {benefit}.": [A],
    "| | full |\n|-|-|\n| Net benefit at 0.3 | {benefit} |\n| Net benefit of treating all at 0.3 | {all} |": [A, A],
    "The net benefit of full at a threshold of 30% was 0.111.": [W],
    "The net benefit of full at a threshold of 20% was {benefit}.": [U, U],
    "The net benefit of full at a threshold of 20% was 0.111.": [U, U],
    "The net benefit of treating all was {all}.": [A],
    "The net benefit of treating all was 0.111.": [W],
    "Full had an AUROC of 0.950 for predicting 30-day mortality.": [W],
}
OF_SURVIVAL = {
    "The 10-year AUROC was {auroc}.": [A],
    "The AUROC at 120 months was {auroc}.": [A],
    "At ten years, the AUROC was {auroc}.": [A],
    "Harrell\u2019s C was {c}.": [A],
    "Harrell's C up to 120 months was {c}.": [A],
    "The 10-year AUROC was 0.111.": [W],
    "The AUROC at 60 months was {auroc} {{ledger: auroc}}.": [W],
    "The 5-year AUROC was {auroc}.": [U],
    "The AUROC at 120 days was {auroc}.": [U],
    "The AUROC at 5 years was 0.111.": [U],
    "Table 1. Results at 5 years\n\n| AUROC | Brier score |\n|-|-|\n| {auroc} | 0.111 |": [U, U],
}


def statuses(cases, **figures):
    texts = [text.format(**figures) for text in cases]
    Path("all.md").write_text("".join(text + "\n" * (10 - text.count("\n")) for text in texts))
    found = ledger.check_document(ledger.Project.find().study(), "all.md")
    return {text: [each.status for each in found if each.line // 10 == n] for n, text in enumerate(cases)}


@pytest.mark.long
def test_a_figure_at_a_cut_off(bench, shared):
    terms = "models: [full, base]\nthreshold: 0.3"
    heart.play(bench, shared / "tables/heart-scored.csv", {"full": "p_full", "base": "p_base"}, terms)
    full = bench("report", "--json").json()["looks"][0]["models"]["full"]
    at = full["sensitivity_at[0.9]"]
    figures = {
        "at": f"{at['value']:.1%}",
        "at_low": f"{100 * at['low']:.1f}",
        "at_high": f"{100 * at['high']:.1f}",
        "specificity_at": f"{full['specificity_at[0.9]']['value']:.1%}",
        "plain": f"{full['sensitivity']['value']:.1%}",
        "benefit": f"{full['net_benefit']['value']:.3f}",
        "all": f"{full['net_benefit_all']['value']:.3f}",
    }
    assert statuses(OF_TWO_CLASSES, **figures) == OF_TWO_CLASSES

    claim = "Full had a sensitivity of %s at 90%% specificity."
    refusal = bench("claim", "add", claim % figures["plain"], "--look", "sealed:0", code=4).stderr
    assert f"should be {figures['at']}" in refusal
    assert "but" in bench("claim", "add", claim % "{sensitivity of full}", "--look", "sealed:0", code=4).stderr
    for figure in (figures["at"], "{sensitivity_at[0.9] of full}"):
        made = bench("claim", "add", claim % figure, "--look", "sealed:0", "--json").json()
        assert (made["text"], made["typed_figures"]) == (claim % figures["at"], [])


@pytest.mark.long
def test_a_figure_at_a_time(bench, shared):
    survival = ("--task", "survival", "--target", "time,status", "--event", "1", "--competing", "2")
    terms = "horizon: 120\ntime_unit: months"
    heart.play(bench, shared / "tables/competing-scored.csv", {"cox": "p_event"}, terms, "p_event", survival)
    cox = bench("report", "--json").json()["looks"][0]["models"]["cox"]
    figures = {"auroc": f"{cox['auroc']['value']:.3f}", "c": f"{cox['c_index']['value']:.3f}"}
    assert statuses(OF_SURVIVAL, **figures) == OF_SURVIVAL


@pytest.mark.parametrize(
    ("horizon", "unit", "is_five_years"),
    [
        (5, "year", True),
        (60, "months", True),
        (1825, "days", True),
        (1827, "days", True),
        (1830, "days", False),
        (5, "months", False),
        (5, None, False),
    ],
)
def test_a_horizon_in_another_unit(horizon, unit, is_five_years):
    assert ("5 years" in settings.at_horizon(horizon, unit)) == is_five_years

"""The tutorials of a challenge and of a confined agent, as written."""

import shutil

import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score

from support.tutorials import follow


@pytest.mark.long
def test_two_teams_are_ranked_by_their_true_figures(installed):
    folder, printed = follow("challenge.md", "Two teams, from offer to leaderboard", installed)
    data = load_breast_cancer()
    truth = [roc_auc_score(1 - data.target[1::2], data.data[1::2, column]) for column in (27, 1)]
    board = installed("ledger", "leaderboard", "final", "--json", cwd=folder / "organiser").json()
    assert [(row["author"], row["standing"]) for row in board] == [("north", "confirmatory"), ("south", "confirmatory")]
    assert [row["value"] for row in board] == pytest.approx(truth, abs=1e-5)
    before, after = (text for command, text in printed.items() if command.startswith("sh enter.sh south final"))
    assert "AUROC" not in before and f"{truth[1]:.3f}" in after


@pytest.mark.long
def test_an_agent_gets_a_result_and_not_the_test_set(installed, needs):
    needs(shutil.which("bwrap"), "bubblewrap is not installed")
    study, printed = follow("agents.md", "A script in the agent's place", installed)
    said = printed["ledger confine ../agent --looks 3 -- sh agent.sh"]
    assert "out of reach" in said and "confirmatory" in said and "progression\n" not in said
    (look,) = installed("ledger", "report", "--format", "json", cwd=study).json()["looks"]
    assert (look["author"], look["n"]) == ("agent", 221)

"""Differences between two models, and means over seeds, against SciPy and scikit-learn."""

from dataclasses import replace
from fractions import Fraction

import msgspec
import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics

from ledger.protocol import plan_files
from ledger.protocol.verdicts import p_in_words, verdicts
from ledger.scoring.metrics import Undefined
from ledger.scoring.scoreboard import Whose
from ledger.scoring.tasks import parse_metric
from support.scoring import scoreboard_of


def value(board, metric, *whose):
    return board.value(parse_metric(metric), Whose(*whose))


def labelled(labels):
    return {"label": list(labels)}


def test_accuracies_are_compared_by_the_exact_sign_test_and_differ_by_an_exact_fraction():
    targets = "a" * 30 + "b" * 30
    ours = "a" * 28 + "b" * 32
    theirs = "b" * 11 + "a" * 19 + "b" * 30
    board = scoreboard_of("classification", targets, {"ours": [labelled(ours)], "theirs": [labelled(theirs)]})
    assert value(board, "accuracy.diff", "ours") == Fraction(9, 60) == -value(board, "accuracy.diff", "theirs")
    assert value(board, "accuracy.diff.p", "theirs") == pytest.approx(stats.binomtest(2, 13).pvalue, rel=1e-4)
    assert 0 < value(board, "accuracy.diff.low", "ours") == -value(board, "accuracy.diff.high", "theirs")
    assert value(board, "recall[a].diff", "ours") == Fraction(9, 30)
    assert board.difference(parse_metric("precision[b]"), Whose("ours")).method == "bootstrap"


def test_a_mean_error_is_compared_by_the_paired_t_test_of_samples_or_groups_with_room_for_skew():
    generator = np.random.default_rng(0)
    targets, ours, theirs = generator.normal(size=(3, 200)) * [[1], [1], [1.4]]
    models = {"ours": [{"value": ours.tolist()}], "theirs": [{"value": theirs.tolist()}]}
    gaps = abs(ours - targets) - abs(theirs - targets)
    for groups, units in ((None, gaps), ([f"g{at // 20}" for at in range(200)], gaps.reshape(10, 20).mean(axis=1))):
        board = scoreboard_of("regression", targets.tolist(), models, groups)
        error = stats.sem(units) * (1 + 0.8 / len(units) ** 0.5)
        expected = stats.t(len(units) - 1, units.mean(), error)
        found = [float(value(board, f"mae.diff.{end}", "ours")) for end in ("low", "high", "p")]
        tolerance = 1e-4 if groups else 0.01
        assert found[:2] == pytest.approx(list(expected.interval(0.95)), abs=tolerance)
        assert found[2] == pytest.approx(2 * expected.sf(0), abs=tolerance)


def test_seeds_are_scored_as_the_mean_of_their_figures_with_their_standard_deviation():
    generator = np.random.default_rng(1)
    positive = generator.random(120) < 0.4
    scores = [positive * strength + generator.normal(size=120) for strength in (0.5, 1, 2, 0.3)]
    *seeds, base = ({"score": each.tolist()} for each in scores)
    targets = np.where(positive, "1", "0").tolist()
    board = scoreboard_of("classification", targets, {"full": seeds, "base": [base]}, by={"half": ["x", "y"] * 60})
    *each, of_base = (metrics.roc_auc_score(positive, score) for score in scores)
    assert value(board, "auroc", "full") == pytest.approx(np.mean(each), abs=1e-5)
    assert value(board, "auroc.sd", "full") == pytest.approx(np.std(each, ddof=1), abs=1e-5)
    assert value(board, "auroc.diff", "full") == pytest.approx(np.mean(each) - of_base, abs=1e-5)
    in_half = np.mean([metrics.roc_auc_score(positive[::2], score[::2]) for score in scores[:3]])
    assert value(board, "auroc", "full", None, ("half", "x")) == pytest.approx(in_half, abs=1e-5)
    assert isinstance(value(board, "auroc.sd", "base"), Undefined)


def test_equal_models_do_not_differ_and_too_few_groups_give_no_test():
    calls = {"label": list("aabab" * 8), "p_a": [0.9, 0.8, 0.3, 0.6, 0.1] * 8, "p_b": [0.1, 0.2, 0.7, 0.4, 0.9] * 8}
    models = {"one": [calls], "two": [calls]}
    board = scoreboard_of("classification", "aabba" * 8, models)
    assert {each.value for each in board.differences(Whose("one"))} == {0}
    for name in ("accuracy", "auroc", "f1", "brier"):
        assert value(board, f"{name}.diff.low", "one") < 0 < value(board, f"{name}.diff.high", "one")
        assert value(board, f"{name}.diff.p", "one") == 1
    assert value(board, "log_loss.diff.low", "one") < 0 < value(board, "log_loss.diff.high", "one")
    board = scoreboard_of("classification", "aabba" * 8, models, "wxyz" * 10)
    assert value(board, "auroc.diff", "one") == 0 and "groups" in value(board, "auroc.diff.low", "one").reason


@pytest.mark.parametrize("groups", [None, [f"g{at // 10}" for at in range(300)]])
@pytest.mark.parametrize("metric", ["auroc", "accuracy"])
def test_a_prediction_with_a_margin_is_tested_against_it(groups, metric):
    generator = np.random.default_rng(2)
    positive = np.arange(300) % 2
    chances = special.expit(2 * positive - 1 + generator.normal(size=(2, 300)))
    models = {
        name: [{"p_1": each.tolist(), "label": np.where(each > 0.5, "1", "0").tolist()}]
        for name, each in zip(("new", "old"), chances, strict=True)
    }
    board = scoreboard_of("classification", positive.astype(str).tolist(), models, groups)

    def plan(condition):
        text = (
            f"---\nmodels: [new, old]\npredictions: [{{model: new, against: old, when: {metric}.{condition}}}]\n---\n"
        )
        return plan_files.parse(text.encode(), "p.md")

    def verdict(condition):
        return verdicts(plan(condition), board)[0]

    low, high, p = (float(value(board, f"{metric}.diff.{end}", "new")) for end in ("low", "high", "p"))
    assert verdict(f"diff.low > {low}")["p"] == verdict(f"diff.high < {high}")["p"] == pytest.approx(0.05, abs=1e-5)
    non_inferior = verdict("diff.low > -0.2")
    assert non_inferior["p"] < 0.001 < p
    assert p_in_words(non_inferior, plan("diff.low > -0.2").predictions[0]).endswith("against the margin -0.2")
    assert verdict("diff.low > 0.2")["p"] == 1
    assert (verdict("diff.low > 0")["p"], verdict("diff.low > 0")["margin"]) == (p, None)
    for name, result in board.results.items():
        board.results[name] = replace(result, data=msgspec.structs.replace(result.data, former_rules=True))
    assert verdict("diff.low > -0.2")["p"] == p


@pytest.mark.parametrize("seeds", [1, 2])
def test_a_share_from_under_five_groups_has_no_interval_in_a_mean_or_a_difference(seeds):
    targets = "a" * 20 + "b" * 80
    ours = labelled("a" * 19 + "b" * 81)
    theirs = labelled("ab" * 10 + "b" * 80)
    groups = [f"g{at // 10}" for at in range(100)]
    board = scoreboard_of("classification", targets, {"ours": [ours] * seeds, "theirs": [theirs] * seeds}, groups)
    assert value(board, "recall[a].diff", "ours") == Fraction(9, 20)
    for metric in ("recall[a].low", "recall[a].diff.low", "recall[a].diff.p"):
        assert "rests on 2 groups" in value(board, metric, "ours").reason
    assert isinstance(value(board, "accuracy.diff.low", "ours"), Fraction)

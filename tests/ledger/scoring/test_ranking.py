"""Ranges of ranks and paired tests of a leaderboard, against a bootstrap written apart."""

from contextlib import contextmanager

import numpy as np
import pytest
from scipy import stats

from ledger.scoring import compute, ranking
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.tasks import TASKS

REGRESSION = TASKS["regression"]
MAE = next(spec for spec in REGRESSION.metrics if spec.name == "mae").of()


def compared(errors, groups=None, opened=None):
    """Each row of `errors` is one entry's calls, where every target is 0."""
    size = errors.shape[1]
    truth = compute.Truth([0.0] * size, groups or [None] * size)
    opened = [] if opened is None else opened

    @contextmanager
    def entry(calls):
        opened.append(1)
        run = compute.Run({"value": calls.tolist()})
        yield compute.estimates_of(REGRESSION, ScoringSettings(size), truth, [run], MAE)
        opened.append(-1)

    return ranking.uncertainties(map(entry, errors), MAE, lowest_first=True)


def entries(scales, size=300):
    errors = np.random.default_rng(1).normal(size=(len(scales), size)) * np.array(scales)[:, None]
    return errors[np.argsort(np.abs(errors).mean(axis=1))]


def test_ranges_of_ranks_are_those_of_an_independent_bootstrap():
    errors = entries([1, 1.02, 1.04, 1.6, 1.62, 3])
    draws = np.random.default_rng(2).integers(0, 300, (4000, 300))
    ranks = np.abs(errors)[:, draws].mean(axis=2).argsort(axis=0).argsort(axis=0) + 1
    expected = [tuple(np.quantile(row, [0.025, 0.975], method="nearest")) for row in ranks]
    opened = []
    found = compared(errors, opened=opened)
    assert [each.ranks for each in found] == expected and len(set(expected)) > 2
    for at, each in enumerate(found[1:], 1):
        for other, difference in ((0, each.against_first), (at - 1, each.against_previous)):
            p = stats.ttest_rel(np.abs(errors[at]), np.abs(errors[other])).pvalue
            assert ranking.cannot_tell_apart(difference) == (p >= 0.05), (at, other, p)
    assert {ranking.cannot_tell_apart(each.against_previous) for each in found} == {None, True, False}
    assert max(np.cumsum(opened)) == 3 and sum(opened) == 0


def test_equal_entries_share_their_ranks_and_cannot_be_told_apart():
    first, second = compared(entries([1]).repeat(2, axis=0))
    assert first.ranks == second.ranks == (1, 1) and ranking.cannot_tell_apart(second.against_first)


def test_three_groups_give_no_range_and_no_test():
    found = compared(entries([1, 9]), groups=list("abc") * 100)
    assert [each.ranks for each in found] == [None, None] and ranking.cannot_tell_apart(found[1].against_first) is None


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_every_metric_that_may_rank_has_a_known_best_end(task):
    """A new metric whose highest value is not the best must be added to one of the two lists."""
    for spec in task.metrics:
        if spec.estimate and spec.of_model and spec.has_interval and spec.name not in ranking.WITHOUT_A_BEST_END:
            assert ranking.is_an_error(spec.of(*"x" * spec.arity)) or spec.bounds[1] <= 1, spec.form

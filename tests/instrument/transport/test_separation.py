import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from instrument.transport.separation import _Groups, separations

tied = st.lists(st.integers(0, 6), min_size=1, max_size=30)


@given(tied, tied)
def test_auc_equals_scikit_learns_with_ties(first, second):
    values = np.array(first + second, float)
    is_first = np.arange(len(values)) < len(first)
    (found,) = separations(values[:, None], is_first)
    assert float(found.auc) == pytest.approx(roc_auc_score(is_first, values), abs=1e-12)
    assert found.interval is None or 0 <= found.interval[0] <= float(found.auc) <= found.interval[1] <= 1


@pytest.mark.parametrize("seed", range(3))
def test_the_quick_jackknife_equals_leaving_out_each_group(seed):
    rng = np.random.default_rng(seed)
    is_first, groups = rng.random(120) < 0.4, rng.choice(list("abcdefg"), 120)
    values = (rng.integers(0, 8, 120) + is_first).astype(float)
    left_out = [roc_auc_score(is_first[groups != name], values[groups != name]) for name in "abcdefg"]
    assert _Groups(is_first, list(groups)).compare(values)[1] == pytest.approx(6 * np.var(left_out))


def coverage(found, truth):
    return np.mean([row.interval[0] <= truth <= row.interval[1] for row in found])


@pytest.mark.parametrize("distance", [0, 1, 3])
def test_intervals_of_independent_regions_cover_the_truth(distance):
    is_first = np.arange(111) < 47
    values = np.random.default_rng(1).normal(size=(111, 1000)) + distance * is_first[:, None]
    assert 0.94 <= coverage(separations(values, is_first), norm.cdf(distance / 2**0.5)) <= 0.995


@pytest.mark.parametrize("groups_a_tissue", [4, 15])
def test_intervals_by_group_cover_the_truth_where_those_by_region_do_not(groups_a_tissue):
    rng = np.random.default_rng(2)
    group = np.repeat(np.arange(2 * groups_a_tissue), 20)
    is_first = group < groups_a_tissue
    values = rng.normal(size=(2 * groups_a_tissue, 600))[group] + rng.normal(size=(len(group), 600)) + is_first[:, None]
    truth = norm.cdf(1 / 2)
    assert 0.93 <= coverage(separations(values, is_first, [str(name) for name in group]), truth) <= 0.995
    assert coverage(separations(values, is_first), truth) < 0.7


def test_a_perfect_separation_of_few_groups_is_not_certain():
    values = np.arange(200.0)[:, None]
    (by_region,) = separations(values, values[:, 0] >= 100)
    (by_group,) = separations(values, values[:, 0] >= 100, [str(index // 25) for index in range(200)])
    assert by_group.auc == 1 and by_group.interval[1] == 1
    assert by_group.interval[0] < 0.7 < 0.97 < by_region.interval[0] < 1


def test_a_tissue_from_one_group_has_an_auc_and_no_interval():
    (found,) = separations(np.arange(6.0)[:, None], np.arange(6) >= 3, list("abcddd"))
    assert (found.auc, found.interval) == (1, None)

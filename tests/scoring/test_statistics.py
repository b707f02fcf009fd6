import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ledger import figures, statistics


@given(st.integers(0, 3000), st.integers(0, 3000))
def test_wilson_and_the_sign_test_agree_with_scipy(right, wrong):
    test = stats.binomtest(right, right + wrong + 1)
    expected = test.proportion_ci(method="wilson")
    assert [float(end) for end in statistics.wilson(right, test.n)] == pytest.approx(list(expected), abs=1e-12)
    assert float(statistics.sign_test(right, wrong + 1)) == pytest.approx(test.pvalue, rel=1e-9, abs=1e-290)


def test_wilson_reaches_exactly_nought_and_one():
    assert statistics.wilson(0, 7)[0] == 0
    assert statistics.wilson(7, 7)[1] == 1


def test_no_change_is_no_evidence():
    assert statistics.sign_test(0, 0) == 1


def test_group_interval_agrees_with_scipys_percentile_bootstrap():
    generator = random.Random(1)
    groups = [(n := generator.randint(20, 200), int(n * generator.uniform(0.5, 1))) for _ in range(25)]
    expected = stats.bootstrap(
        np.transpose(groups),
        lambda n, correct, axis: correct.sum(axis) / n.sum(axis),
        paired=True,
        method="percentile",
        random_state=0,
    ).confidence_interval
    assert [float(end) for end in statistics.group_interval(*groups)] == pytest.approx(list(expected), abs=0.006)


def test_group_interval_is_the_same_in_every_release_and_any_order():
    groups = [(10, 9), (20, 11), (30, 30), (15, 5), (40, 33), (8, 8)]
    assert (
        statistics.group_interval(*groups)
        == statistics.group_interval(*groups[::-1])
        == (Fraction(31, 55), Fraction(95, 102))
    )


@pytest.mark.parametrize(
    ("value", "places", "shown"),
    [
        (Fraction(921477, 10**6), 1, "92.1%"),
        (Fraction(921477, 10**6), 2, "92.15%"),
        (Fraction(1, 16), 1, "6.3%"),
        (0.1235, 1, "12.4%"),
        (Fraction(-1, 10**6), 1, "0.0%"),
        (Fraction(-1, 16), 1, "-6.3%"),
        (1, 0, "100%"),
    ],
)
def test_percentages_are_rounded_once_with_halves_away_from_zero(value, places, shown):
    assert figures.percent(value, places) == shown


def test_p_values_keep_two_digits_however_small():
    shown = [figures.p_value(statistics.sign_test(gained, 0)) for gained in (0, 6, 29, 2000)]
    assert shown == ["1", "0.031", "3.7e-9", "1.7e-602"]

"""Our evaluation of the stored arrays, with scikit-learn as the oracle."""

import numpy as np
import pytest

from instrument.classifier import readout_fit
from instrument.classifier.readout import Readout, softmax


def problem(classes, n=300):
    """Skewed, tied and constant columns, of which the first two tell the class."""
    random = np.random.default_rng(classes)
    labels = (np.arange(n) % classes).astype(np.int32)
    rows = random.normal(size=(n, 6))
    rows[:, 0] += 2 * labels
    rows[:, 1] = np.exp(rows[:, 1] + labels % 2)
    rows[:, 2], rows[:, 3] = rows[:, 2].round(), 7.0
    return rows, labels


@pytest.fixture(scope="module", params=[2, 4])
def fitted(request):
    rows, labels = problem(request.param)
    with readout_fit.threadpool_limits(1):
        logistic, linear = readout_fit.fit_logistic(rows, labels)
        trees, boosted = readout_fit.fit_trees(rows, labels, seed=0)
    return rows, Readout(tuple("abcdef"), logistic, trees), linear, boosted


def test_probabilities_equal_scikit_learns(fitted):
    rows, readout, linear, boosted = fitted
    edges = readout_fit.bin_edges(rows)
    probes = np.vstack([rows, 3 * rows + 0.1, edges.T, np.nextafter(edges.T, np.inf)])
    halves = [
        linear.predict_proba(readout.logistic.standardised(probes)),
        boosted.predict_proba(readout_fit.binned(probes, edges)),
    ]
    assert softmax(readout.logistic.scores(probes)) == pytest.approx(halves[0], abs=1e-12)
    assert softmax(readout.trees.scores(probes)) == pytest.approx(halves[1], abs=1e-12)
    assert readout.probabilities(probes) == pytest.approx(np.mean(halves, axis=0), abs=1e-12)


def test_a_row_is_read_the_same_alone_as_among_others(fitted):
    rows, readout, *_ = fitted
    assert np.array_equal(readout.probabilities(rows[270:271])[0], readout.probabilities(rows)[270])


def test_contributions_account_for_the_whole_difference_between_two_rows(fitted):
    rows, readout, *_ = fitted
    for half in (readout.logistic, readout.trees):
        first, second = half.scores(rows[:2])
        change = half.contributions(rows[0]) - half.contributions(rows[1])
        assert change.sum(axis=1) == pytest.approx(first - second, abs=1e-9)
        assert not change[:, 3].any()


def test_a_wild_value_counts_no_more_than_the_training_extreme(fitted):
    rows, readout, *_ = fitted
    wild, extreme = rows[:1].copy(), rows[:1].copy()
    wild[0, 1], extreme[0, 1] = 1e300, rows[:, 1].max()
    assert np.array_equal(readout.probabilities(wild), readout.probabilities(extreme))


def test_a_rare_class_weighs_as_much_as_a_common_one():
    labels = (np.arange(200) < 10).astype(np.int32)
    readout = readout_fit.fit_readout(np.zeros((200, 1)), labels, ["a"], seed=0)
    assert readout.probabilities(np.zeros((1, 1)))[0] == pytest.approx([0.5, 0.5], abs=1e-3)

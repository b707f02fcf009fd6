"""A small, seeded part of benchmarks/intervals.py, and intervals against other software's."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from support.scoring import result_of

SIMULATION = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/intervals.py"))


@pytest.mark.parametrize("groups", [0, 5, 10, 30])
@pytest.mark.parametrize("name", ["two_classes", "regression", "survival"])
def test_intervals_hold_the_truth(name, groups):
    case = SIMULATION["CASES"][name]
    found = SIMULATION["coverage"](case, SIMULATION["true_values"](case, 40_000), groups, 100)
    assert min(found.values()) >= 0.86 and np.mean(list(found.values())) >= 0.9, found  # 100 sets are good to ±0.05


@pytest.mark.parametrize("n", [300, 12_000])
def test_the_bootstraps_standard_error_of_a_mean_is_the_textbooks(n):
    errors = np.random.default_rng(0).exponential(size=n)
    figure = result_of("regression", [0] * n, {"value": errors.tolist()}).evaluation.figures["mae"]
    assert (figure.method, float(figure.error)) == ("bootstrap", pytest.approx(stats.sem(errors), rel=0.05))


def test_few_equal_groups_get_students_interval_of_their_means_on_a_log_scale():
    errors = np.random.default_rng(0).exponential(size=(6, 20))
    groups = [f"g{at // 20}" for at in range(120)]
    figure = result_of("regression", [0] * 120, {"value": errors.ravel().tolist()}, groups).evaluation.figures["mae"]
    expected = np.exp(stats.t.interval(0.95, 5, np.log(errors.mean()), stats.sem(errors.mean(axis=1)) / errors.mean()))
    assert figure.method == "jackknife"
    assert [float(figure.low), float(figure.high)] == pytest.approx(expected, rel=1e-4)

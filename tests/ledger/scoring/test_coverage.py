"""A small, seeded part of benchmarks/intervals.py, and intervals against other software's."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from support.scoring import result_of

SIMULATION = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/intervals.py"))


@pytest.mark.parametrize(
    ("name", "size", "grouped"),
    [
        pytest.param("rare_class_near_1", 5, False, marks=pytest.mark.long),
        ("survival_near_1", 5, False),
        ("masks_near_1_some_missed", 10, True),
        ("text_near_1", 5, True),
        pytest.param("regression_skewed", 20, False, marks=pytest.mark.long),
        pytest.param("rare_class", 10, False, marks=pytest.mark.long),
        pytest.param("survival_near_1", 50, True, marks=pytest.mark.long),
        pytest.param("risks", 20, False, marks=pytest.mark.long),
        pytest.param("horizon", 20, False, marks=pytest.mark.long),
        pytest.param("horizon_competing", 10, True, marks=pytest.mark.long),
        pytest.param("even_classes", 10, True, marks=pytest.mark.long),
        pytest.param("multilabel_near_1", 5, False, marks=pytest.mark.long),
        pytest.param("scorer_of_a_class", 5, False, marks=pytest.mark.long),
    ],
)
def test_intervals_hold_the_truth(name, size, grouped):
    case = SIMULATION["CASES"][name]
    truth = SIMULATION["true_values"](case, grouped=grouped, units=20_000)
    found = SIMULATION["coverage"](case, truth, size, 60, 60, grouped=grouped)
    assert min(found.values()) >= 0.85 and np.mean(list(found.values())) >= 0.92, found  # 60 sets are good to ±0.06


@pytest.mark.parametrize("n", [300, 12_000])
def test_the_bootstraps_standard_error_of_a_mean_is_the_textbooks(n):
    errors = np.random.default_rng(0).exponential(size=n)
    figure = result_of("regression", [0] * n, {"value": errors.tolist()}).data.figures["mae"]
    assert float(figure.error) == pytest.approx(stats.sem(errors), rel=0.05)


def test_few_equal_groups_get_the_standard_error_of_their_means():
    errors = np.random.default_rng(0).exponential(size=(6, 20))
    groups = [f"g{at // 20}" for at in range(120)]
    figure = result_of("regression", [0] * 120, {"value": errors.ravel().tolist()}, groups).data.figures["mae"]
    assert float(figure.error) == pytest.approx(stats.sem(errors.mean(axis=1)), rel=1e-4)

"""An interval or a p claims no more than the rarer class, the events or the groups can show."""

import itertools
from fractions import Fraction
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from scipy import stats

from ledger.protocol import upgrades
from ledger.scoring import compute, intervals, pairing, statistics
from ledger.scoring.compute import ScorerFigures
from ledger.scoring.metrics import Undefined
from ledger.scoring.scoreboard import Whose
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import StoredResult
from ledger.scoring.tasks import TASKS, parse_metric
from support.scoring import result_of, scoreboard_of

OF_THE_RARER_CLASS = ["balanced_accuracy", "sensitivity", "f1", "mcc", "kappa", "auroc", "auprc"]


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr(intervals, "MOST_DRAWS", intervals.FEWEST_DRAWS)


def classified(chances):
    return {"p_1": list(chances), "label": ["1" if each >= 0.5 else "0" for each in chances]}


def lower_ends(result, names):
    ends = {name: result.value(parse_metric(f"{name}.low")) for name in names}
    return {name: end for name, end in ends.items() if not isinstance(end, Undefined)}


@pytest.mark.parametrize("size", [1, 6])
@pytest.mark.parametrize("rare", [4, 5])
def test_a_figure_needs_five_samples_or_groups_of_the_rarer_class(rare, size):
    targets = "1" * rare * size + "0" * 40 * size
    groups = [f"g{at // size}" for at in range(len(targets))]
    first, second = np.random.default_rng(0).uniform(0.05, 0.6, (2, len(targets))) + 0.3 * np.array(list(targets), int)
    models = {"first": [classified(first)], "second": [classified(second)]}
    board = scoreboard_of("classification", targets, models, groups)
    for name, end in itertools.product([*OF_THE_RARER_CLASS, "calibration_slope"], ["low", "diff.low", "diff.p"]):
        found = board.value(parse_metric(f"{name}.{end}"), Whose("first"))
        assert f"rests on {rare} " in found.reason if rare < 5 else isinstance(found, Fraction), (name, end)
    assert isinstance(board.value(parse_metric("specificity.low"), Whose("first")), Fraction)


@pytest.mark.parametrize("events", [4, 5])
def test_a_concordance_needs_five_events(events):
    result = result_of("survival", [[at + 1, at < events] for at in range(200)], {"risk": list(range(200, 0, -1))})
    assert "rests on 4 samples" in result.interval.reason if events < 5 else 0.5 < result.interval[0] < 0.7


@pytest.mark.sample(2)
@pytest.mark.parametrize(
    ("positives", "negatives", "size"), [(5, 200, 1), (20, 20, 1), (120, 150, 1), (30, 60, 5), (60, 140, 2)]
)
def test_one_more_error_never_raises_a_lower_end(positives, negatives, size):
    generator = np.random.default_rng(positives)
    is_positive = np.arange(positives + negatives) < positives
    targets = np.where(is_positive, "1", "0").tolist()
    groups = [f"g{at // size}" for at in range(len(targets))]
    chances = generator.uniform(0.05, 0.45, len(targets)) + 0.5 * is_positive
    names = [*OF_THE_RARER_CLASS, "accuracy", "specificity", "ppv", "npv"]
    before = lower_ends(result_of("classification", targets, classified(chances), groups), names)
    assert before.keys() == set(names)
    for at in [positives, 0, *generator.permutation(len(targets))[:8]]:
        chances[at] = min(chances[at], 0.4) if is_positive[at] else max(chances[at], 0.6)
        after = lower_ends(result_of("classification", targets, classified(chances), groups), names)
        assert [name for name in after if after[name] > before[name]] == []
        before = after


@pytest.mark.parametrize("size", [1, 4])
def test_a_worse_risk_or_answer_never_raises_a_lower_end(size):
    groups = [f"g{at // size}" for at in range(40)]
    risks = list(range(40, 0, -1))
    answers = ["red fox"] * 40
    ends = []
    for at in (39, 0, 2, 17, 4, 30):
        times = result_of("survival", [[each + 1, each % 2 == 0] for each in range(40)], {"risk": risks}, groups)
        texts = result_of("text", [["red fox"]] * 40, {"text": answers}, groups)
        ends.append([times.interval[0], texts.interval[0], texts.interval_of(parse_metric("f1"))[0]])
        risks[at] = 0 if at % 2 == 0 and at < 3 else risks[at]
        answers[at] = "red"
    assert (np.diff(np.array(ends, float), axis=0) <= 0).all() and ends[-1] < ends[0]


def test_newcombes_ends_lie_the_normal_quantile_of_their_own_standard_error_away():
    for end in statistics.newcombe_interval(0.9, 8, 100):
        variance = end * (1 - end) * (1 + 53 * (1 - end) / (2 - end) + 53 * end / (1 + end)) / 800
        assert abs(end - 0.9) / variance**0.5 == pytest.approx(stats.norm.ppf(0.975))


@pytest.mark.parametrize("errors", range(6))
def test_wilsons_interval_is_lengthened_only_within_three_samples_of_a_bound(errors):
    expected = stats.binomtest(errors, 40).proportion_ci(method="wilson")
    low = stats.gamma.ppf(0.05, errors) / 40 if 0 < errors <= 3 else expected.low
    assert statistics.modified_wilson(errors, 40) == pytest.approx((low, expected.high), rel=1e-6)
    assert statistics.modified_wilson(40 - errors, 40) == pytest.approx((1 - expected.high, 1 - low), rel=1e-6)


def test_a_result_of_an_earlier_format_keeps_its_intervals_in_subgroups_too():
    result = result_of(
        "classification", "1110000000" * 2, {"label": list("1100000000" * 2)}, by={"site": "a" * 10 + "b" * 10}
    )
    stored = msgspec.to_builtins(result.data)
    upgraded = upgrades.current_data(SimpleNamespace(format=2, kind="result", data=stored))
    old = TASKS["classification"].result(msgspec.convert(upgraded, StoredResult), result.scoring)
    sensitivity = parse_metric("sensitivity")
    assert old.interval == statistics.wilson(18, 20) != result.interval
    assert old.subgroups[0].result.interval_of(sensitivity) == statistics.wilson(2, 3)
    assert "rests on 3 samples" in result.subgroups[0].result.interval_of(sensitivity).reason


def scorers_interval(score, n, task="custom", targets=None):
    targets = targets or [0] * n
    extra = ScorerFigures({"own": score(np.arange(n))}, lambda _, parts: [[score(np.array(part))] for part in parts], n)
    settings = ScoringSettings(n, TASKS[task].public_names(targets, []), ungrouped=n, figures=["own"])
    runs = {"model": [compute.Run({"label": targets}, extra)]}
    found = compute.compute_results(TASKS[task], settings, compute.Truth(targets, [None] * n), runs)
    return TASKS[task].result(found["model"], settings).interval_of(parse_metric("own"))


@pytest.mark.parametrize(("least", "most"), [(0, 1), (0, 100), (-1, 1), (1, 5)])
@pytest.mark.parametrize("hits", [1, 59])
def test_a_scorers_interval_stays_within_the_values_that_it_can_take(least, most, hits):
    low, high = scorers_interval(lambda part: least + (most - least) * np.mean(part < hits), 60)
    assert least <= low < high <= most


def test_a_scorers_figure_that_rests_on_few_samples_has_no_interval():
    def of_the_first(how_many):
        return lambda part: np.mean(part[part < how_many] > 0) if (part < how_many).any() else np.nan

    assert isinstance(scorers_interval(of_the_first(3), 100), Undefined)
    assert scorers_interval(of_the_first(10), 100)[0] < 0.75
    assert "rests on 4 samples" in scorers_interval(np.mean, 100, "classification", ["1"] * 4 + ["0"] * 96).reason
    assert "needs 40" in scorers_interval(np.mean, 30).reason
    assert "same in every resampling" in scorers_interval(lambda part: 1.0, 100).reason


@pytest.mark.parametrize("changes", [[40, 0, 0], [3, -1, 2, 5, 0, 1, -2, 4], [1] * 9 + [-1] * 2, [2, -2], []])
def test_the_sign_flip_test_counts_every_way_that_the_groups_could_have_gone(changes):
    sums = [abs(np.dot(signs, changes)) for signs in itertools.product([1, -1], repeat=len(changes))]
    assert pairing.sign_flip_test(changes) == pytest.approx(np.mean(np.array(sums) >= abs(sum(changes))))


def test_the_p_against_an_earlier_look_allows_for_groups():
    groups = [f"g{at // 40}" for at in range(240)]
    earlier = [(0, {"label": list("ba" * 20 + "ab" * 100)})]
    calls = {"label": list("ab" * 120)}
    for own, terms, expected in [(groups, {}, 1), (None, {}, 2**-39), (groups, {"intervals": "sample"}, 2**-39)]:
        result = result_of("classification", "ab" * 120, calls, own, earlier=earlier, **terms)
        assert result.value(parse_metric("p")) == expected
    assert result.summary()["versus_previous"]["p"] == result.compared(result, 0, ("0", "1")).p == 1

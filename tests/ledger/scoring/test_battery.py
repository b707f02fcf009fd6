"""What must hold of every task and metric. A task joins with an entry in `CASES`, and a metric with its oracle."""

import io
import json
import re
from collections import Counter

import msgspec
import numpy as np
import pytest
from scipy import optimize, spatial, special, stats
from sklearn import metrics as sk

from ledger.images import masks
from ledger.scoring import estimators, intervals, presenter
from ledger.scoring.metrics import POSITIVE, Undefined
from ledger.scoring.stored import StoredFigure, UnnamedPart
from ledger.scoring.tasks import TASKS
from support import clinical, scoring

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning:ledger")

WITH_THEIR_OWN_TESTS = {"custom"}
"""It has no metrics, and its calls mean something only to a scorer."""
LINEAR = {"c_index", "calibration_slope", "calibration_intercept"}
LINEAR |= {"uno_c", "hazard_ratio", "hazard_ratio_per_unit", "ici"}
"""A resampling gives these only to the first order."""
NEVER_PERFECT = LINEAR - {"c_index", "uno_c"} | {"oe_ratio", "net_benefit", "net_benefit_all", "observed_risk"}
HORIZON = 12.5


def classes(generator, n, noise, k):
    truth = generator.permutation(n) % k
    weights = 12 * np.eye(k)[truth] + noise * generator.integers(1, 30, (n, k))
    chances = weights / weights.sum(axis=1, keepdims=True)
    calls = {f"p_{at}": chances[:, at].tolist() for at in range(k)}
    return truth.astype(str).tolist(), calls | {"label": chances.argmax(axis=1).astype(str).tolist()}


def labels(generator, n, noise):
    has = generator.random((n, 3)) < 0.4
    chances = (has + noise * generator.integers(0, 9, (n, 3)) / 4) / (1 + 2 * noise)
    targets = [[str(at) for at in np.flatnonzero(row)] for row in has]
    return targets, {f"p_{at}": chances[:, at].tolist() for at in range(3)}


def numbers(generator, n, noise):
    targets = generator.integers(0, 20, n) / 2
    return targets.tolist(), {"value": (targets + noise * generator.integers(-3, 4, n)).tolist()}


def times(generator, n, noise):
    time = generator.integers(0, 25, n)
    event = generator.random(n) < 0.7
    risk = noise * generator.integers(0, 40, n) - 2 * time + event
    return np.column_stack([time, event]).tolist(), {"risk": risk.tolist()}


def chances(generator, n, noise, competing=0):
    time = generator.integers(0, 22, n)
    status = generator.choice(3, n, p=[0.25, 0.75 - competing, competing])
    chance = special.expit((generator.integers(0, 60, n) - 2 * time - 5) / 15)
    return np.column_stack([time, status]).tolist(), {"p_event": chance.tolist()}


def answers(generator, n, noise):
    words = ["red", "fox", "den", "fox"]
    targets = [[" ".join(generator.choice(words, 2)), "owl"] for _ in range(n)]
    said = [" ".join(generator.choice(words, 2)) if noise * generator.random() > 0.4 else each[0] for each in targets]
    return targets, {"text": [f"The {each.upper()}." for each in said]}


def stripes(generator, n, noise):
    """A stripe one pixel wide is all edge."""

    def packed(row, length):
        values = np.zeros((6, 12), np.uint8)
        values[row, :length] = 1
        np.save(file := io.BytesIO(), values)
        return masks.pack("mask.npy", file.getvalue())

    lengths = generator.integers(3, 9, n)
    rows = 2 + noise * (generator.random(n) < 0.2)
    return [packed(2, each) for each in lengths], {
        "mask": list(map(packed, rows, lengths + noise * generator.integers(-2, 4, n)))
    }


def mask_oracles(y, calls):
    each = []
    for pair in zip(y, calls["mask"], strict=True):
        truth, call = (np.load(io.BytesIO(masks.unpack(mask))) == 1 for mask in pair)
        distances = spatial.distance.cdist(np.argwhere(truth), np.argwhere(call))
        farthest = max(np.percentile(distances.min(axis=axis), 95) for axis in (0, 1))
        each.append(
            [
                1 - spatial.distance.dice(truth.ravel(), call.ravel()),
                1 - spatial.distance.jaccard(truth.ravel(), call.ravel()),
                farthest,
            ]
        )
    return dict(zip(("dice", "iou", "hd95"), np.mean(each, axis=0), strict=True))


def class_oracles(y, calls):
    said = calls["label"]
    p = np.array([cells for name, cells in calls.items() if name != "label"]).T
    has = np.eye(p.shape[1])[np.array(y, int)]
    found = {
        "accuracy": sk.accuracy_score(y, said),
        "balanced_accuracy": sk.balanced_accuracy_score(y, said),
        "f1": sk.f1_score(y, said, average="macro"),
        "mcc": sk.matthews_corrcoef(y, said),
        "kappa": sk.cohen_kappa_score(y, said),
        "kappa_quadratic": sk.cohen_kappa_score(y, said, weights="quadratic"),
        "auroc": sk.roc_auc_score(has, p),
        "auprc": sk.average_precision_score(has, p),
        "log_loss": sk.log_loss(y, p),
        "brier": ((p - has) ** 2).sum(axis=1).mean(),
    }
    if p.shape[1] > 2:
        return found
    odds = special.logit(p[:, 1])
    terms = np.array([np.ones(len(y)), odds])
    (npv, ppv), (specificity, sensitivity), (_, f1), _ = sk.precision_recall_fscore_support(y, said)
    found |= clinical.of_two_classes(has[:, 1] == 1, p[:, 1], np.array(said) == "1")
    return found | {
        "npv": npv,
        "ppv": ppv,
        "specificity": specificity,
        "sensitivity": sensitivity,
        "f1": f1,
        "auprc": sk.average_precision_score(has[:, 1], p[:, 1]),
        "brier": sk.brier_score_loss(has[:, 1], p[:, 1]),
        "calibration_slope": optimize.fsolve(lambda b: terms @ (has[:, 1] - special.expit(b @ terms)), [0, 1])[1],
        "calibration_intercept": optimize.brentq(lambda a: (has[:, 1] - special.expit(a + odds)).sum(), -9, 9),
    }


def label_oracles(y, calls):
    has = np.array([[name in each for name in "012"] for each in y])
    p = np.array(list(calls.values())).T
    f1 = {f"f1_{mean}": sk.f1_score(has, p >= 0.5, average=mean) for mean in ("micro", "macro")}
    return f1 | {"auroc": sk.roc_auc_score(has, p), "exact_match": sk.accuracy_score(has, p >= 0.5)}


def number_oracles(y, calls):
    return {
        "rmse": sk.mean_squared_error(y, calls["value"]) ** 0.5,
        "mae": sk.mean_absolute_error(y, calls["value"]),
        "r2": sk.r2_score(y, calls["value"]),
        "pearson": stats.pearsonr(y, calls["value"])[0],
        "spearman": stats.spearmanr(y, calls["value"])[0],
    }


def time_oracles(y, calls):
    if "risk" in calls:
        return clinical.of_survival(*np.array(y).T, np.array(calls["risk"]))
    return clinical.at_a_horizon(*np.array(y).T, np.array(calls["p_event"]), HORIZON)


def answer_oracles(y, calls):
    pairs = [(each[0].split(), said[4:-1].lower().split()) for each, said in zip(y, calls["text"], strict=True)]
    found = {
        "exact_match": np.mean([right == said for right, said in pairs]),
        "f1": np.mean([(Counter(right) & Counter(said)).total() / 2 for right, said in pairs]),
    }
    return found | {f"squad_{name}": value for name, value in found.items()}


CASES = {
    "two classes": ("classification", lambda *args: classes(*args, 2), class_oracles),
    "four classes": ("classification", lambda *args: classes(*args, 4), class_oracles),
    "multilabel": ("multilabel", labels, label_oracles),
    "regression": ("regression", numbers, number_oracles),
    "survival": ("survival", times, time_oracles),
    "horizon": ("survival", chances, time_oracles),
    "competing": ("survival", lambda *args: chances(*args, competing=0.15), time_oracles),
    "segmentation": ("segmentation", stripes, mask_oracles),
    "text": ("text", answers, answer_oracles),
}


def result_of(task, targets, calls, *more, **terms):
    return scoring.result_of(task, targets, calls, *more, **terms, horizon=HORIZON if "p_event" in calls else None)


class Case:
    def __init__(self, name, n=90, noise=1, seed=0):
        self.task, draw, self.oracles = CASES[name]
        self.targets, self.calls = draw(np.random.default_rng(seed), n, noise)

    def only(self, positions):
        return [self.targets[at] for at in positions], {
            name: [cells[at] for at in positions] for name, cells in self.calls.items()
        }

    def result(self, **more):
        return result_of(self.task, self.targets, self.calls, **more)


@pytest.fixture(params=CASES)
def name(request, monkeypatch):
    monkeypatch.setattr(intervals, "MOST_DRAWS", intervals.FEWEST_DRAWS)
    return request.param


def values(result):
    return {str(metric): float(result.value(metric)) for metric in result.reported}


def assert_sound(result):
    """Every figure has a value or a reason, inside its interval and its bounds, and can be shown and verified."""
    assert not list(result.faults("0123", {}))
    json.dumps(result.summary(), allow_nan=False)
    assert list(presenter.overview(result)) and list(presenter.facts(result, {}))
    for part in (result, *(each.result for each in result.subgroups)):
        assert all(figure.value or figure.reason for figure in part.data.figures.values())
        for metric in part.reported:
            ends = part.interval_of(metric)
            if isinstance(ends, Undefined):
                assert ends.reason
            else:
                assert metric.spec.bounds[0] <= ends[0] <= part.value(metric) <= ends[1] <= metric.spec.bounds[1]
                assert ends[0] < ends[1]


def test_every_task_is_in_the_battery():
    assert {task for task, _, _ in CASES.values()} >= TASKS.keys() - WITH_THEIR_OWN_TESTS


@pytest.mark.parametrize("task", TASKS)
def test_every_definition_cites_a_source(task):
    assert [
        s.form
        for s in TASKS[task].metrics
        if s.has_interval and not s.arity and not re.search(r"\b(18|19|20)\d\d\b", s.definition)
    ] == []


@pytest.mark.parametrize("seed", range(3))
def test_every_metric_equals_its_oracle_and_has_an_interval(name, seed):
    case = Case(name, seed=seed)
    result = case.result()
    assert values(result) == pytest.approx(case.oracles(case.targets, case.calls), rel=5.001e-5, abs=1e-12)
    assert all(each["low"] < each["value"] < each["high"] for each in result.estimates().values())
    assert_sound(result)


def test_weights_equal_repetition(name):
    case = Case(name, n=150)
    weights = np.random.default_rng(1).choice([0, 1, 1, 1, 1, 2], 150)
    expected = case.oracles(*case.only(np.repeat(np.arange(150), weights)))
    result = case.result()
    outcomes = TASKS[case.task].outcomes(case.targets, case.calls, result.scoring)
    for metric in result.reported:
        found = intervals.value_of(
            metric.spec.estimate(outcomes, *metric.arguments), np.array([weights, weights], float)
        )
        slack = float(result.stored(metric).error) / 8 if metric.name in LINEAR or "p_event" in case.calls else 1e-9
        assert found == pytest.approx(expected[str(metric)], abs=slack), metric


@pytest.mark.parametrize("precision", [False, True])
def test_the_short_cut_for_many_scores_has_the_figures_value_and_derivative(monkeypatch, precision):
    generator = np.random.default_rng(0)
    columns = [(generator.integers(0, 12, 80) / 12, generator.random(80) < 0.3) for _ in range(3)]
    weights = np.vstack([np.ones(80), 1 + 1e-6 * np.eye(80)])
    exact = estimators.mean_over_columns(columns, precision=precision).function(weights)
    monkeypatch.setattr(estimators, "MOST_RESAMPLED_EXACTLY", 0)
    assert estimators.mean_over_columns(columns, precision=precision).function(weights) == pytest.approx(
        exact, abs=1e-12
    )


@pytest.mark.sample(8)
@pytest.mark.parametrize("task", sorted(set(CASES) - {"segmentation"}))
@pytest.mark.parametrize("groups", [None, 12, 1000])
def test_the_shortcuts_of_a_very_large_set_give_the_same_figures_and_errors(monkeypatch, task, groups):
    case = Case(task, 2000)
    more = {"groups": [f"g{at % groups}" for at in range(2000)]} if groups else {}
    monkeypatch.setattr(intervals, "MOST_DRAWS", 500)
    exact = case.result(**more)
    monkeypatch.setattr(estimators, "MOST_RESAMPLED_EXACTLY", 1000)
    monkeypatch.setattr(intervals, "_MOST_BUNDLES", 700)
    quick = case.result(**more)
    assert values(quick) == values(exact)
    for metric, figure in exact.data.figures.items():
        if figure.error:
            margin = 1e-4 if figure.method == "DeLong" else 0.2
            assert float(quick.data.figures[metric].error) == pytest.approx(float(figure.error), rel=margin)


def test_order_does_not_matter(name):
    case = Case(name)
    order = np.random.default_rng(1).permutation(90)
    groups = np.array([f"g{at % 9}" for at in range(90)])
    assert values(result_of(case.task, *case.only(order))) == values(case.result())
    assert (
        result_of(case.task, *case.only(order), groups[order].tolist()).estimates()
        == case.result(groups=groups.tolist()).estimates()
    )


@pytest.mark.parametrize("name", sorted(set(CASES) - {"horizon", "competing"}))
def test_a_perfect_model_is_perfect_but_not_certainly(name):
    result = Case(name, noise=0).result()
    for metric in (each for each in result.reported if each.name not in NEVER_PERFECT):
        is_loss = metric.spec.bounds[1] > 1
        assert result.value(metric) == (0 if is_loss else 1), metric
        ends = result.interval_of(metric)
        assert isinstance(ends, Undefined) if name == "regression" else ends[1] > 0 if is_loss else ends[0] < 0.99
    assert_sound(result)


@pytest.mark.sample(200)
@pytest.mark.parametrize("n", [1, 2, 3, 12, 40])
@pytest.mark.parametrize("groups", [None, 1, 6])
@pytest.mark.parametrize("constant", ["", "targets", "calls", "targets and calls"])
def test_degenerate_input_gives_figures_or_reasons(name, n, groups, constant):
    case = Case(name, n)
    if "targets" in constant:
        case.targets = case.targets[:1] * n
    if "calls" in constant:
        case.calls = {column: cells[:1] * n for column, cells in case.calls.items()}
    result = case.result(groups=groups and [f"g{at % groups}" for at in range(n)])
    assert_sound(result)


@pytest.mark.parametrize("unit", [1e-200, 1e-30, 1e30, 1e148])
def test_the_unit_of_a_number_changes_nothing(unit):
    case = Case("regression")
    scaled = result_of(
        "regression", [unit * y for y in case.targets], {"value": [unit * v for v in case.calls["value"]]}
    )
    assert_sound(scaled)
    errors = {spec.name for spec in TASKS["regression"].metrics if spec.bounds == POSITIVE}
    for metric, figure in case.result().estimates().items():
        factor = unit if metric in errors else 1
        assert [each / factor for each in scaled.estimates()[metric].values()] == pytest.approx(
            list(figure.values()), rel=1e-4
        )
    assert_sound(result_of("regression", [unit * y for y in case.targets], case.calls))
    case = Case("survival")
    assert_sound(result_of("survival", [[unit * time, event] for time, event in case.targets], case.calls))


def test_each_subgroup_has_the_figures_of_its_samples_alone(name):
    case = Case(name, n=120)
    result = case.result(by={"site": ["a"] * 60 + ["b"] * 45 + ["c"] * 9 + [""] * 6})
    assert [(each.name, each.result.n) for each in result.subgroups] == [("a", 60), ("b", 45), ("(others)", 15)]
    within, alone = result.subgroups[0].result.estimates(), result_of(case.task, *case.only(range(60))).estimates()
    assert within.keys() == alone.keys()
    for metric in within.keys() - {"hazard_ratio"}:  # its unit is the whole set's standard deviation
        assert within[metric] == alone[metric]
    assert_sound(result)


def test_a_subgroup_may_lack_a_class_or_any_spread(name):
    case = Case(name)
    assert_sound(case.result(by={"target": [str(each) for each in case.targets]}))


@pytest.mark.parametrize("n", [9, 19, 20, 31, 75])
def test_no_bin_or_part_is_under_ten_or_leaves_under_ten(name, n):
    generator = np.random.default_rng(n)
    cells = generator.choice(list("abcd"), n, p=[0.6, 0.3, 0.07, 0.03]).tolist()
    stored = Case(name, n).result(groups=cells, by={"site": cells}).data
    partitions = [[each.evaluation.n for each in stored.subgroups], [each.n for each in stored.each_group]]
    for plot in stored.plots:  # both outcomes' series of `risks` have the same bins
        partitions.append([size for series in plot.series[plot.kind == "risks" :] for size in series.n if size])
    for sizes in filter(None, partitions):
        assert min(sizes) >= 10 and not 0 < n - sum(sizes) < 10


@pytest.mark.parametrize(
    ("second", "shown"),
    [
        ("x" * 31 + "y" * 59, []),  # x less a is one sample
        ("x" * 57 + "y" * 33, []),  # a and b less x are three
        ("x" * 45 + "y" * 31 + "z" * 14, [45, 31, 14]),
        ("x" * 60 + "y" * 30, [60, 30]),
        ("x" * 45 + "yz" * 6 + "w" * 33, [45, 45]),  # w less c would be three
    ],
)
def test_two_columns_leave_no_small_difference(second, shown):
    result = Case("regression").result(by={"first": "a" * 30 + "b" * 30 + "c" * 30, "second": second})
    assert [each.result.n for each in result.subgroups] == [30, 30, 30, *shown]
    assert_sound(result)


@pytest.mark.parametrize("task", ["regression", "survival", "multilabel"])
def test_unit_group_scores_each_groups_mean_call(task):
    case = Case(task, n=30)
    targets, calls = case.only(np.repeat(np.arange(30), 2))
    calls = {column: [2 * cell * (at % 2) for at, cell in enumerate(cells)] for column, cells in calls.items()}
    result = result_of(task, targets, calls, [f"p{at // 2}" for at in range(60)], unit="group")
    assert result.n == 30 and result.estimates() == case.result().estimates()
    assert_sound(result)


def test_forged_results_are_refused(name):
    result = Case(name).result(by={"site": ["a", "b"] * 45})
    honest = result.data
    metric = str(result.headline)
    part = honest.subgroups[0]
    forged_figures = [
        StoredFigure("-2"),
        StoredFigure("nan"),
        StoredFigure("91/90"),
        StoredFigure("0.5", "0.6", "0.7"),
        StoredFigure("0.5", "0.4"),
        StoredFigure(None, "0.4", "0.6"),
        StoredFigure("0.5", "0.4", "0.6", "-1"),
        StoredFigure("45/90", error="0.1", groups=1),
    ]
    changes = [
        *({"figures": honest.figures | {metric: figure}} for figure in forged_figures),
        {"figures": honest.figures | {"invented": StoredFigure("0.5")}},
        {"n": 91},
        {"groups": 0},
        {"subgroups": [part]},
        {"subgroups": [msgspec.structs.replace(part, evaluation=honest)]},
        {"each_group": [UnnamedPart(85, {}), UnnamedPart(5, {})]},
        {"each_group": [UnnamedPart(85, {})]},
        {"each_group": [UnnamedPart(90, {metric: "a name"})]},
    ]
    if "confusion" in honest.counts:
        changes += [{"subgroups": [part, part]}, {"figures": honest.figures | {"recall[1]": StoredFigure("1/90")}}]
    for change in changes:
        forged = TASKS[CASES[name][0]].result(msgspec.structs.replace(honest, **change), result.scoring)
        assert next(forged.faults((), {}), None), change

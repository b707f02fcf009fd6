"""A classifier's output: what is refused, what must not be, and how each form of it is scored."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import metrics

from ledger.protocol import upgrades
from ledger.protocol.plans import Plan
from ledger.scoring import presenter
from ledger.scoring.calls import ModelOutput, OutputError
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.task import Expected
from ledger.scoring.tasks import TASKS, parse_metric
from ledger.scoring.tasks.classification.outcomes import positive_class
from support.scoring import result_of


@pytest.fixture
def read(tmp_path):
    def calls_of(columns, classes="ab", **terms):
        names = [f"s{at}" for at in range(len(next(iter(columns.values()))))]
        path = tmp_path.resolve() / "calls.csv"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([["file", *columns], *zip(names, *columns.values(), strict=True)])
        expected = Expected(ScoringSettings(len(names), list(classes), **terms))
        return TASKS["classification"].read_calls(ModelOutput(path, names, lambda text: True), expected)

    return calls_of


def columns_of(labels, chances):
    return {"label": ["abcd"[at] for at in labels]} | {f"p_{'abcd'[at]}": each for at, each in enumerate(chances.T)}


@pytest.mark.parametrize("failure", ["nan", "NaN"])
def test_a_nan_label_is_a_failure_unless_it_is_a_class(read, failure):
    with pytest.raises(OutputError, match="names no known class in 1 row"):
        read({"label": ["a", failure, "b"]})
    assert read({"label": ["a", failure]}, classes=["a", failure])["label"] == ["a", failure]
    assert read({"label": ["a", "NA", ""]})["label"] == ["a", "", ""]


def test_noughts_are_refused_as_placeholders_but_not_beside_an_abstention(read):
    with pytest.raises(OutputError, match="0 for every class"):
        read({"label": "abababab", "p_a": [0] * 8, "p_b": [0] * 8})
    assert read({"label": ["a", "b", *[""] * 6], "p_a": [1, *[0] * 7], "p_b": [0, 1, *[0] * 6]})["p_a"][0] == 1


@pytest.mark.parametrize(("n", "classes"), [(8, 2), (300, 2), (300, 4)])
def test_columns_under_one_anothers_names_are_refused(read, n, classes):
    chances = np.random.default_rng(0).dirichlet(np.ones(classes), n)
    with pytest.raises(OutputError, match="contradict"):
        read(columns_of(chances.argmax(axis=1), np.roll(chances, 1, axis=1)), "abcd"[:classes])


def test_one_column_under_the_other_classs_name_is_refused(read):
    with pytest.raises(OutputError, match="contradict"):
        read({"label": "abababab", "p_a": [0.2, 0.9] * 4})


@pytest.mark.sample(3)
@pytest.mark.parametrize("n", [3, 8, 60])
@pytest.mark.parametrize("classes", [2, 3, 4])
def test_no_honest_way_of_choosing_labels_is_refused(read, n, classes):
    generator = np.random.default_rng(n * classes)
    for _ in range(25):
        chances = generator.dirichlet(np.ones(classes), n)
        likeliest = chances.argmax(axis=1)
        weighted = (chances * generator.uniform(0.05, 1, classes)).argmax(axis=1)
        drawn = generator.multinomial(1, chances).argmax(axis=1)
        constant = np.full((n, classes), 1 / classes)
        for labels, written in [(likeliest, chances), (weighted, chances), (drawn, chances), (drawn, constant)]:
            assert len(read(columns_of(labels, written), "abcd"[:classes])["label"]) == n


def test_a_score_needs_a_positive_class_and_no_label(read):
    scores = {"score": [-3, 40, 7, 9]}
    with pytest.raises(OutputError, match="Name it with `positive:`"):
        read(scores)
    for positive, area in (("b", 0.75), ("a", 0.25)):
        found = result_of("classification", "abba", read(scores, positive=positive), positive=positive).summary()
        assert (found["headline"], found["auroc"], found["accuracy"]) == ("auroc", area, None)
        assert found["positive"] == positive


@pytest.mark.parametrize(("positive", "sensitivity", "ppv"), [("a", 2 / 3, 1), ("b", 1, 1 / 2)])
def test_positive_decides_the_side(positive, sensitivity, ppv):
    found = result_of("classification", "aaab", {"label": list("aabb")}, positive=positive).summary()
    assert (found["sensitivity"], found["ppv"]) == (sensitivity, ppv)


def test_the_only_column_gives_the_labels_and_names_the_positive_class_only_under_an_old_plan(read):
    column = {"p_a": [0.5, 0.4, 0.45, 0.1]}
    with pytest.raises(OutputError, match="neither 'a' nor 'b' is plainly the positive class"):
        read(column)
    for terms in ({"positive": "a"}, {"guesses_positive": True}):
        found = result_of("classification", "aabb", read(column, **terms), **terms).summary()
        assert (found["positive"], found["sensitivity"], found["specificity"], found["auroc"]) == ("a", 0.5, 1, 0.75)


@pytest.mark.parametrize(
    ("classes", "positive", "is_asked"),
    [
        (["0", "1"], "1", False),
        (["0.0", "1.0"], "1.0", False),
        (["No", "Yes"], "Yes", False),
        (["FALSE", "TRUE"], "TRUE", False),
        (["1", "2"], None, True),
        (["-1", "1"], None, True),
        (["unknown", "yes"], None, True),
        (["benign", "malignant"], None, False),
    ],
)
def test_only_plain_classes_say_which_is_positive(classes, positive, is_asked):
    task = TASKS["classification"]
    scoring = ScoringSettings(10, classes)
    assert positive_class(scoring) == positive
    assert bool(task.cannot_score(scoring)) == is_asked
    for name in ("sensitivity", "f1", "auprc"):
        assert bool(task.cannot_give(parse_metric(name), scoring)) == (positive is None)
    assert task.cannot_give(parse_metric("auroc"), scoring) is None


def test_a_plan_of_an_earlier_format_keeps_its_positive_class():
    entry = SimpleNamespace(format=2, kind="plan", data={"terms": Plan().to_json()})
    terms = Plan.from_json(upgrades.current_data(entry)["terms"])
    scoring = ScoringSettings(10, ["1", "2"], guesses_positive=terms.guesses_positive)
    assert (positive_class(scoring), TASKS["classification"].cannot_score(scoring)) == ("1", None)


def test_below_a_half_the_only_column_calls_a_class_that_is_not_merged_with_its_own(read):
    terms = {"merge": {"ill": ["a", "b"]}, "positive": "ill"}
    calls = read({"p_ill": [0.9, 0.8, 0.1]}, "abc", **terms)
    assert result_of("classification", "abc", calls, **terms).correct == 3


def test_classes_are_merged_before_the_likeliest_is_chosen(read):
    columns = {"p_a": [0.4, 0.4, 0.6], "p_b": [0.35, 0.25, 0.2], "p_c": [0.25, 0.35, 0.2]}
    assert read(columns, "abc")["label"] == list("aaa")
    assert read(columns, "abc", merge={"ill": ["b", "c"]})["label"] == list("bca")
    result = result_of("classification", "bca", columns, "xyz", unit="group", merge={"ill": ["b", "c"]})
    assert result.correct == 3


@pytest.mark.parametrize("columns", [["p_1"], ["p_0"], ["p_0", "p_1"]])
def test_a_look_prints_its_positive_class_and_the_threshold_from_which_it_is_called(read, columns):
    both = {"p_0": [0.75, 0.5, 0.25], "p_1": [0.25, 0.5, 0.75]}
    calls = read({name: both[name] for name in columns}, "01")
    assert calls["label"] == list("011")
    printed = list(presenter.overview(result_of("classification", "011", calls)))
    assert "Positive class: 1. Threshold: probability 0.5" in repr(printed)
    own = result_of("classification", "011", calls | {"label": list("111")})
    assert own.threshold is None and "Threshold: the model's own" in repr(list(presenter.overview(own)))


def test_a_score_of_another_meaning_is_not_ranked(read):
    calls = read({"p_1": [0.1, 0.3, 0.6, 0.9], "score": [4, 3, 2, 1]}, "01")
    assert result_of("classification", "0011", calls).summary()["auroc"] == 1
    with pytest.raises(OutputError, match="labels do not follow its score"):
        read({"label": "0011", "score": [0.9, 0.7, 0.6, 0.9]}, "01")
    assert read({"label": ["0", "0", "1", ""], "score": [1, 2, 2, 0]}, "01")["score"] == [1, 2, 2, 0]


@pytest.mark.parametrize("positive", ["a", "b", None])
@pytest.mark.parametrize(("column", "scores"), [("score_b", [1, 2, 3, 4]), ("Score_A", [4, 3, 2, 1])])
def test_a_score_that_names_its_class_runs_the_right_way_whichever_is_positive(read, positive, column, scores):
    calls = read({"label": "aabb", column: scores, "score_raw": "wxyz"}, positive=positive)
    assert result_of("classification", "abab", calls, positive=positive).summary()["auroc"] == 0.75


def test_a_certain_probability_is_left_out_of_calibration_unless_several_are_wrong():
    generator = np.random.default_rng(0)
    chances = generator.uniform(0.05, 0.95, 150).tolist()
    targets = "".join(str(int(generator.random() < each)) for each in chances)
    alone = result_of("classification", targets, {"p_1": chances}).summary()
    for more, given in (("1", [0]), ("0", [1]), ("0011", [0, 0, 1, 1])):
        found = result_of("classification", targets + more, {"p_1": chances + given}).summary()
        assert all(found[name] == alone[name] for name in ("calibration_slope", "calibration_intercept"))
    found = result_of("classification", targets + "110", {"p_1": [*chances, 0, 0, 1]}).summary()
    assert "probability of 0" in found["undefined"]["calibration_slope"]


def test_times_that_differ_by_rounding_are_tied():
    calls = {"risk": [1, 2, 3, 0]}
    noisy = result_of("survival", [[0.3, 1], [0.1 + 0.2, 1], [0.7 - 0.4, 0], [0.9, 1]], calls)
    assert noisy.figure == result_of("survival", [[3, 1], [3, 1], [3, 0], [9, 1]], calls).figure == 0.5


def test_ties_in_the_positive_classs_probability_stay_ties():
    calls = {"label": list("0011"), "p_1": [0.2, 0.4, 0.4, 0.4], "p_0": [0.8, 0.6, 0.3, 0.5]}
    expected = metrics.roc_auc_score([0, 0, 1, 1], calls["p_1"])
    assert result_of("classification", "0011", calls).summary()["auroc"] == expected


def test_unit_group_averages_probabilities_and_counts_each_group_once():
    calls = {"label": list("baabbb"), "p_b": [0.99, 0.4, 0.4, 0.6, 0.6, 0.7]}
    result = result_of("classification", "bbbaab", calls, ["p", "p", "p", "q", "q", None], unit="group")
    assert (result.n, result.confusion) == (3, {"a": {"b": 1}, "b": {"b": 2}})
    assert result.summary()["auroc"] == 0.5
    assert not list(result.faults((), {}))

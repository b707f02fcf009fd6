"""A classifier's output: what is refused, what must not be, and how each form of it is scored."""

import csv

import numpy as np
import pytest
from sklearn import metrics

from ledger.tasks.output import ModelOutput, OutputError
from ledger.tasks.registry import TASKS
from ledger.tasks.settings import Scoring
from ledger.tasks.task import Expected
from support.scoring import result_of


@pytest.fixture
def read(tmp_path):
    def calls_of(columns, classes="ab", **terms):
        names = [f"s{at}" for at in range(len(next(iter(columns.values()))))]
        path = tmp_path.resolve() / "calls.csv"
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([["file", *columns], *zip(names, *columns.values(), strict=True)])
        expected = Expected(Scoring(len(names), list(classes), **terms))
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
    with pytest.raises(OutputError, match="no class is positive"):
        read(scores)
    for positive, area in (("b", 0.75), ("a", 0.25)):
        found = result_of("classification", "abba", read(scores, positive=positive), positive=positive).summary()
        assert (found["headline"], found["auroc"], found["accuracy"]) == ("auroc", area, None)
        assert found["positive"] == positive


@pytest.mark.parametrize(("positive", "sensitivity", "ppv"), [("a", 2 / 3, 1), ("b", 1, 1 / 2)])
def test_positive_decides_the_side(positive, sensitivity, ppv):
    found = result_of("classification", "aaab", {"label": list("aabb")}, positive=positive).summary()
    assert (found["sensitivity"], found["ppv"]) == (sensitivity, ppv)


def test_the_only_column_names_the_positive_class_and_gives_the_labels(read):
    found = result_of("classification", "aabb", read({"p_a": [0.5, 0.4, 0.45, 0.1]})).summary()
    assert (found["positive"], found["sensitivity"], found["specificity"], found["auroc"]) == ("a", 0.5, 1, 0.75)


def test_below_a_half_the_only_column_calls_a_class_that_is_not_merged_with_its_own(read):
    merge = {"ill": ["a", "b"]}
    calls = read({"p_ill": [0.9, 0.8, 0.1]}, "abc", merge=merge)
    assert result_of("classification", "abc", calls, merge=merge).correct == 3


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

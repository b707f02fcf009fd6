import json
import random
from fractions import Fraction
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from ledger.protocol.plans import Condition, Plan, Prediction
from ledger.protocol.verdicts import figure_verdicts
from ledger.protocol.verdicts import verdicts as of_look
from ledger.scoring.metrics import Undefined
from ledger.scoring.scoreboard import Scoreboard
from ledger.scoring.tasks import TASKS, parse_metric
from ledger.scoring.tasks.classification.outcomes import merged_names
from support.scoring import result_of


class Call(NamedTuple):
    label: str
    route: str | None = None
    chances: dict | None = None


def scored(labels, calls, groups=None, known=(), merge=None, earlier=(), **terms):
    calls = [call if isinstance(call, Call) else Call(call) for call in calls]
    merge = merge or {}
    names = {"", *labels, *known, *merged_names(merge)}

    def marked(called):
        return {"label": list(called), "invalid": [label not in names for label in called]}

    columns = marked([call.label for call in calls]) | {"route": [call.route for call in calls]}
    for name in calls[0].chances or ():
        columns[f"p_{name}"] = [call.chances and call.chances.get(name, 0) for call in calls]
    earlier = [(look, TASKS["classification"].compared(marked(called))) for look, called in earlier]
    return result_of("classification", labels, columns, groups, earlier=earlier, merge=merge, **terms)


def counted(*args, **more):
    return scored(*args, **more).counts


def verdicts(predictions, score):
    return of_look(Plan(predictions=tuple(predictions)), Scoreboard({"model": score}, []))


def predicting(*conditions):
    return [Prediction("P1", "", tuple(map(Condition.parse, conditions)))]


@pytest.mark.parametrize("seed", range(12))
def test_every_figure_agrees_with_scikit_learn(seed):
    generator = random.Random(seed)
    classes = list("abcde")[: 2 + seed % 4]
    labels = classes + generator.choices(classes, k=generator.randint(5, 150))
    # Sixteenths are exact in binary, and tie often.
    rows = [generator.choices([*classes, label], k=16) for label in labels]
    rows = [[row.count(name) / 16 for name in classes] for row in rows]
    called = classes + [generator.choice([*classes, label]) for label in labels[len(classes) :]]
    calls = [Call(call, None, dict(zip(classes, row, strict=True))) for call, row in zip(called, rows, strict=True)]
    found = scored(labels, calls).summary()
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(labels, called))
    assert found["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(labels, called))
    assert list(found["recall"].values()) == pytest.approx(metrics.recall_score(labels, called, average=None))
    assert list(found["precision"].values()) == pytest.approx(metrics.precision_score(labels, called, average=None))
    matrix = [list(row.values()) for row in found["confusion"].values()]
    assert matrix == metrics.confusion_matrix(labels, called).tolist()
    scores = rows if len(classes) > 2 else [row[1] for row in rows]
    assert found["auroc"] == pytest.approx(metrics.roc_auc_score(labels, scores, multi_class="ovr"), rel=5.001e-5)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(labels, rows), rel=5.001e-5)
    assert found["baseline"] == max(map(labels.count, classes)) / len(labels)


def test_unknown_calls_and_abstentions_are_wrong_and_leave_no_text():
    score = scored(["invalid", "invalid", "b", "b"], ["invalid", "secret", "", "c"], known=["c"])
    found = score.summary()
    assert "secret" not in json.dumps(score.counts)
    assert (found["n"], found["correct"], found["invalid"], found["abstained"]) == (4, 1, 1, 1)
    assert found["precision"] == {"b": None, "invalid": 1, "c": 0}
    assert found["undefined"]["precision[b]"] == "no sample was called b"


def test_one_invalid_call_is_no_change_from_another():
    score = scored("aab", ["x", "a", "a"], earlier=[(0, ["y", "b", "b"]), (2, ["x", "a", "a"])])
    assert score.counts["versus"] == [
        {"look": 0, "gained": 1, "lost": 1, "changed": 2},
        {"look": 2, "gained": 0, "lost": 0, "changed": 0},
    ]
    assert score.summary()["versus_previous"]["look"] == 2


def test_merging_applies_to_labels_calls_probabilities_and_earlier_looks():
    merge = {"gland": ["TUM", "NORM"], "fibrous": ["STR", "MUS"]}
    chances = {"TUM": 0.25, "NORM": 0.25, "STR": 0.5}
    calls = [Call(label, None, chances) for label in ("NORM", "TUM", "ADI", "fibrous")]
    earlier = [(0, ["TUM", "NORM", "MUS", "MUS"])]
    score = scored(["TUM", "gland", "STR", "MUS"], calls, known=["ADI"], merge=merge, earlier=earlier)
    counts = score.counts
    assert counts["confusion"] == {"gland": {"gland": 2}, "fibrous": {"ADI": 1, "fibrous": 1}}
    assert counts["versus"] == [{"look": 0, "gained": 0, "lost": 1, "changed": 1}]
    assert score.data.figures["log_loss"].value == "0.69315"


def test_a_label_that_no_merge_names_stays_its_own_class():
    assert scored(["TUM", "ADI"], ["NORM", "ADI"], merge={"gland": ["TUM", "NORM"]}).correct == 2


@pytest.mark.parametrize(("routes", "named"), [(8, 8), (9, 7), (40, 7)])
def test_no_more_than_eight_routes_are_disclosed(routes, named):
    counts = counted("a" * 400, [Call("a", f"r{index % routes}") for index in range(400)])
    assert len(counts["routes"]) == 8
    assert sum(route["route"] is not None for route in counts["routes"]) == named
    assert sum(route["total"]["a"] for route in counts["routes"]) == 400


@given(st.lists(st.integers(1, 25), min_size=1, max_size=12), st.integers(0, 12))
def test_no_route_under_ten_is_shown_or_left_over(sizes, nameless):
    names = [f"r{at}" for at, size in enumerate(sizes) for _ in range(size)] + [None] * nameless
    counts = counted("a" * len(names), [Call("a", name) for name in names])
    routes = [route["total"]["a"] for route in counts["routes"]]
    assert all(n >= 10 for n in routes)
    assert not routes or not 0 < len(names) - sum(routes) < 10


def test_no_group_has_figures_of_its_own():
    groups = ["p9"] * 11 + ["p1"] * 12 + ["p2"] * 8 + ["p3", None]
    calls = "a" * 10 + "b" + "a" * 12 + "abbbbbbb" + "ab"
    assert counted("a" * 33, calls, groups, known=["b"])["groups"] == {"count": 4, "each": [], "pooled": [33, 24]}


def test_conditions_of_a_format_1_plan_test_wilsons_interval():
    score = scored("a" * 40, "a" * 35 + "b" * 5, "xy" * 20)
    assert (
        verdicts(
            predicting("accuracy.low > 0.7"),
            scored("a" * 40, "a" * 35 + "b" * 5, "xy" * 20, known="b", intervals="sample"),
        )[0]["verdict"]
        == "supported"
    )
    assert verdicts(predicting("accuracy.low > 0.7"), score)[0]["verdict"] == "untested"


@pytest.mark.parametrize("columns", ["b", "ab"])
@pytest.mark.parametrize("positive", [None, "a", "b"])
def test_tiny_probabilities_that_rank_perfectly_have_an_auroc_of_one(columns, positive):
    chances = [{"a": 1 - p, "b": p} for p in (1e-21, 2e-21, 1e-20, 2e-20)]
    calls = [Call("a", None, {name: row[name] for name in columns}) for row in chances]
    assert scored("aabb", calls, positive=positive).summary()["auroc"] == 1


def test_confusion_of_many_classes_leaves_out_noughts():
    labels = [f"c{number}" for number in range(51)]
    assert scored(labels, labels).summary()["confusion"]["c7"] == {"c7": 1}
    assert len(scored(labels[:50], labels[:50]).summary()["confusion"]["c7"]) == 50


def test_slides_that_differ_give_a_wider_interval_than_their_tiles():
    groups = [str(index // 50) for index in range(500)]
    found = scored("a" * 500, "a" * 350 + "b" * 150, groups).summary()
    assert found["group_ci"][0] < found["accuracy_ci"][0] - 0.1
    assert found["group_ci"][1] > found["accuracy_ci"][1] + 0.1


def test_claiming_certainty_of_every_class_does_not_lower_the_loss():
    assert scored("ab", [Call(label, None, {"a": 1, "b": 1}) for label in "ab"]).summary()["log_loss"] == 0.69315


def test_a_binary_model_may_give_one_probability():
    found = scored("abb", [Call("a", None, {"b": p}) for p in (0.25, 0.75, 0.75)]).summary()
    assert (found["auroc"], found["log_loss"]) == (1, 0.28768)


@pytest.mark.parametrize("missing", [None, {"a": float("nan")}])
def test_a_sample_without_usable_probabilities_leaves_their_predictions_untested(missing):
    score = scored("ab", [Call("a", None, {"a": 1.0}), Call("b", None, missing)])
    [verdict] = verdicts(predicting("accuracy >= 0.5", "auroc > 0.5"), score)
    assert (verdict["verdict"], verdict["reason"]) == (
        "untested",
        "the model did not give probabilities for every sample",
    )


def test_every_metric_of_a_look_has_a_value():
    calls = [Call(label, None, {"A": 1 - p, "B": p}) for label, p in zip("AABB", (0.1, 0.6, 0.4, 0.8), strict=True)]
    score = scored("AABB", calls, earlier=[(0, "AAAA")], positive="B")
    forms = [spec.form.replace("[C]", "[A]").replace("[S]", "[0.9]") for spec in TASKS["classification"].metrics]
    lacking = [form for form in (*forms, "figure[NAME]") if isinstance(score.value(parse_metric(form)), Undefined)]
    assert lacking == ["ici", "figure[NAME]"]  # a spline passes through four samples
    assert score.value(parse_metric("p")) == Fraction(1, 2)


def test_verdicts_compare_exact_values_and_show_enough_digits_to_see_why():
    score = scored("a" * 5380, "a" * 5057 + "b" * 323)
    [verdict] = verdicts(predicting("accuracy >= 0.94"), score)
    assert (verdict["verdict"], verdict["conditions"][0]["shown"]) == ("not supported", "93.996%")
    assert verdicts(predicting("accuracy == 0.3"), scored("a" * 10, "aaabbbbbbb"))[0]["verdict"] == "supported"


def test_the_transport_notes_prediction_is_not_supported():
    labels = ["gland"] * 47 + ["fibrous"] * 64
    score = scored(labels, ["gland"] * 15 + ["fibrous"] * (32 + 41) + ["gland"] * 23)
    [verdict] = verdicts(predicting("correct[gland] >= 19", "correct[fibrous] >= 52"), score)
    assert verdict["verdict"] == "not supported"
    assert [condition["value"] for condition in verdict["conditions"]] == [15, 41]


@pytest.mark.parametrize(
    ("written", "verdict"), [({"gap": "0.1"}, "supported"), ({"gap": "9.99e-2"}, "not supported"), ({}, "untested")]
)
def test_an_analysiss_figures_are_compared_as_the_decimals_that_it_wrote(written, verdict):
    assert figure_verdicts(predicting("figure[gap] >= 0.10"), written)[0]["verdict"] == verdict

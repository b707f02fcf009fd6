"""Classification as a ``Task``, and the checks of a classifier's output, which are made before any label is opened."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ledger._util.text import count, may_be_one_name, respellings, some, tidy
from ledger._util.types import Array, np
from ledger.errors import InputError
from ledger.scoring import estimators
from ledger.scoring.calls import (
    NO_VALUE,
    CallTable,
    ModelOutput,
    OutputError,
    ThresholdError,
    may_name,
    probability_columns,
)
from ledger.scoring.metrics import Metric
from ledger.scoring.result import Result
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import StoredResult
from ledger.scoring.task import BESIDE_THE_CALL, Calls, Expected, TargetError, Task, target_flag, why_no_risk_threshold
from ledger.scoring.tasks.classification import metrics, outcomes
from ledger.scoring.tasks.classification.metrics import METRICS, NEED_A_POSITIVE, NEED_A_RANKING, NEED_PROBABILITIES
from ledger.scoring.tasks.classification.outcomes import (
    INVALID,
    Classes,
    ask_for_positive,
    merged_names,
    positive_class,
    scored_classes,
    scored_labels,
    seemingly_positive,
)
from ledger.scoring.tasks.classification.score import Score

_FEWEST_TO_JUDGE = 4  # on fewer samples, a sound model might abstain on all
_FEWEST_TO_CONTRADICT = 8  # as many as a rehearsal has
_STANDARD_ERRORS = 4
_NOUGHTS_AFTER_THE_POINT = re.compile(r"^(-?\d+)\.0+$")


class Classification(Task):
    """Each sample has one class. A call is a class, a probability for each, or a score for the positive one."""

    name = "classification"
    metrics = METRICS
    target = "a class, or a 1 in one of several columns"
    output = "any of `label`, `p_<class>`, and for two classes `score`"
    target_columns = (1, None)
    can_average = True
    plan_keys = ("threshold",)

    def parse_target(self, cells: Mapping[str, Any]) -> str:
        """Of several columns, the one that holds a 1 names the class."""
        first, *others = cells.values()
        if others:
            marked = [column for column, cell in cells.items() if target_flag(column, cell)]
            if len(marked) != 1:
                raise TargetError(
                    f"{len(marked)} of the classes' columns hold a 1 (for several, use --task multilabel)"
                )
            return tidy(marked[0])
        if isinstance(first, list | dict) or (isinstance(first, float) and not math.isfinite(first)):
            raise TargetError(f"{next(iter(cells))} is not the name of a class")
        # pandas writes a column of whole numbers as floats if it has a gap.
        return _NOUGHTS_AFTER_THE_POINT.sub(r"\1", tidy(str(first)))

    def public_names(self, targets: Sequence[Any], columns: Sequence[str]) -> list[str]:
        return sorted(set(targets))

    def cannot_give(self, metric: Metric, scoring: ScoringSettings) -> str | None:
        classes = scored_classes(scoring)
        if metric.name in scoring.figures:
            return super().cannot_give(metric, scoring)
        if metric.spec in (metrics.net_benefit, metrics.net_benefit_all) and why_no_risk_threshold(scoring):
            return why_no_risk_threshold(scoring)
        if metric.spec in metrics.OF_TWO_CLASSES and len(classes) != 2:
            return f"it is for two classes, and these are {some(classes, 12)}"
        if metric.spec in (*NEED_A_POSITIVE, metrics.f1) and _lacks_a_positive(scoring):
            return ask_for_positive(scoring)
        if metric.spec in NEED_A_RANKING and len(classes) < 2:
            return "the set holds only one class"
        if metric.spec == metrics.kappa_quadratic and metrics.order_of(classes) is None:
            return metrics.NO_ORDER.reason
        return super().cannot_give(metric, scoring)

    def cannot_score(self, scoring: ScoringSettings) -> str | None:
        if scoring.positive is not None and positive_class(scoring) is None:
            classes = some(scored_classes(scoring), 12)
            return f"`positive: {scoring.positive}` must name one of two classes, and these are {classes}"
        if scoring.threshold is not None and len(scored_classes(scoring)) != 2:
            return f"a `threshold` is for two classes, and these are {some(scored_classes(scoring), 12)}"
        if scoring.threshold is not None and _lacks_a_positive(scoring):
            return ask_for_positive(scoring)
        if _lacks_a_positive(scoring) and seemingly_positive(scoring):  # such as 1 and 2
            return ask_for_positive(scoring)
        return super().cannot_score(scoring)

    def check_ready(self, expected: Expected) -> None:
        """Refuse a model whose classes are not the set's, since it would spend its look on a wrong score."""
        names = _ClassNames(expected)
        learnt = names.declared or names.known - names.unlearnt
        if names.declared and names.scored(learnt).isdisjoint(names.scored(names.labelled)):
            raise InputError(f"{_other_classes(learnt, names)}, and freeze again. Nothing was spent.")
        if expected.scoring.invalid_is_wrong:
            return
        absent = sorted(names.known - {*names.labelled, *names.merged})
        for name in sorted(names.unlearnt - set(names.merged)):
            twin = next((other for other in absent if may_be_one_name(name, other)), None)
            if twin:
                raise InputError(
                    f"the set has the class {name!r}, where the model's classes have {twin!r}. Nothing was spent. "
                    "If they are one class, merge them under `classes:` in the plan; if not, write `invalid: wrong` "
                    "there. Then freeze again."
                )

    def read_calls(self, output: ModelOutput, expected: Expected) -> Calls:
        """Return a model's calls with every class spelt as the ledger knows it."""
        table = output.table()
        names = _ClassNames(expected)
        columns = probability_columns(output, table, names.known, names.labelled)
        _check_none_is_missing(columns, names)
        calls: Calls = {}
        labels = table.find("label")
        if labels:
            calls |= _labels(output, table.cells(labels), names, expected.scoring.invalid_is_wrong)
        calls |= _probabilities(table, columns, calls.get("label"))
        calls |= _scores(table, calls, names, expected.scoring)
        if not calls:
            raise OutputError("the model's output has none of the columns label, p_<class> and score")
        if columns:
            _check_they_are_probabilities(calls)
        else:
            _check_labels_follow_scores(calls, expected.scoring)
        fault = why_no_risk_threshold(expected.scoring)
        if columns and fault:
            raise ThresholdError(f"the model gave probabilities, and {fault}")
        called = None
        if "label" not in calls or expected.scoring.threshold is not None:
            called = _labels_that_follow(calls, expected.scoring)
        if called and "label" in calls:  # the plan's threshold overrules the model's
            calls["own_label"] = calls["label"]
        if called:
            calls["label"] = called
        routes = table.find("route")
        if routes:
            calls["route"] = [None if route in NO_VALUE else str(route) for route in table.cells(routes)]
        _check_serves_the_plan(calls, expected)
        return calls

    def as_written(self, calls: Calls, scoring: ScoringSettings) -> Calls:
        """A label that follows from the probabilities is left out, and a score names its class."""
        written = {name: cells for name, cells in calls.items() if name != "invalid"}
        given = outcomes.named_in(calls)
        if "own_label" in written:
            written["label"] = written.pop("own_label")
        elif "label" in calls and calls["label"] == _labels_that_follow(calls, scoring):
            del written["label"]
        positive = positive_class(scoring, given)
        if "score" in written and positive:
            member = next(name for name in scoring.classes if merged_names(scoring.merge).get(name, name) == positive)
            written[f"score_{member}"] = written.pop("score")
        return written

    def at_threshold(self, written: Calls, scoring: ScoringSettings) -> Array | None:
        labels = written.get("label")
        if labels is None or scoring.threshold is not None:
            labels = _labels_that_follow(written, scoring) or labels
        if labels is None or len(scored_classes(scoring)) != 2:
            return None
        merged = merged_names(scoring.merge)
        return np.array([merged.get(label, label) for label in labels], object)

    def compared(self, calls: Calls) -> Calls:
        if "label" in calls:
            return {"label": scored_labels(calls)}
        return {}

    def averaged(self, calls: Calls, groups: Sequence[Sequence[int]], scoring: ScoringSettings) -> Calls:
        """A group is called the class with the highest mean probability."""
        numbers = {
            name: cells
            for name, cells in calls.items()
            if name not in ("label", *BESIDE_THE_CALL) and None not in cells
        }
        means = super().averaged(numbers, groups, scoring)
        called = _labels_that_follow(means, scoring)
        if called:
            means["label"] = called
        return means

    def outcomes(self, targets: Sequence[Any], calls: Calls, scoring: ScoringSettings) -> Classes:
        return Classes.of(targets, calls, scoring)

    def result(self, data: StoredResult, scoring: ScoringSettings) -> Result:
        """A model that gave only a score, or has several seeds, has no confusion matrix."""
        if not data.counts:
            found = Result(self.metrics, data, scoring, positive_class(scoring))
            is_cut = metrics.accuracy.of() in found.reported and metrics.auroc.of() in found.reported
            return replace(found, threshold=scoring.threshold if is_cut else None)
        threshold = None
        if data.counts.get("at_threshold"):
            threshold = scoring.risk_threshold
        return Score(self.metrics, data, scoring, data.counts["positive"], threshold)


class _ClassNames:
    """The names that a model's output may use."""

    def __init__(self, expected: Expected) -> None:
        self.labelled = sorted(expected.scoring.classes)
        self.merged = merged_names(expected.scoring.merge)
        ours = {*self.labelled, *self.merged}
        # Where another set or the runner spells one of this set's classes differently, this set's spelling stands.
        self.declared = set(respellings(expected.declared, ours).values())
        elsewhere = set(respellings(expected.known, ours).values())
        self.known = ours | self.declared | elsewhere
        self.unlearnt = ours - (self.declared or elsewhere or ours)
        """Classes that the model is known not to have learnt, and so need no probability."""

    def scored(self, names: Collection[str]) -> set[str]:
        """Return the names under which ``names`` are scored."""
        return {self.merged.get(name, name) for name in names}


def _labels_that_follow(calls: Calls, scoring: ScoringSettings) -> list[str] | None:
    """The labels that the plan's threshold gives, or else the likeliest. None if the calls give neither."""
    called = outcomes.called_at_threshold(calls, scoring)
    given = outcomes.named_in(calls)
    if called is None and given and None not in calls[f"p_{given[0]}"]:
        return outcomes.likeliest(calls, scoring)
    return called


def _scores(table: CallTable, calls: Calls, names: _ClassNames, scoring: ScoringSettings) -> Calls:
    """The column ``score`` or ``score_<class>``. One that cannot rank two classes is passed over beside other calls."""
    classes = scored_classes(scoring)
    for heading in table.header:
        prefix, _, written = heading.partition("_")
        name = respellings([written], names.known)[written]
        if prefix.lower() == "score" and len(classes) == 2 and names.scored([name]) <= set(classes):
            return {f"score_{name}": table.numbers(f"score_{name}", heading)}
    plain = table.find("score")
    if plain is None:
        return {}
    if positive_class(scoring, outcomes.named_in(calls)):
        return {"score": table.numbers("score", plain)}
    if len(classes) == 2 and not outcomes.named_in(calls) and not (calls and scoring.guesses_positive):
        raise OutputError(f"the model gave a score for the positive class, but {ask_for_positive(scoring)}")
    if not calls:
        raise OutputError(f"the model gave only a score, which needs two classes, and these are {some(classes, 12)}")
    return {}


def _check_labels_follow_scores(calls: Calls, scoring: ScoringSettings) -> None:
    """A score that is the confidence in the label, or means something else, would give a wrong AUROC."""
    scores = outcomes.class_scores(calls, scoring)
    if scores is None or "label" not in calls:
        return
    merged = merged_names(scoring.merge)
    called = np.array([merged.get(label, label) for label in scored_labels(calls)], object)
    higher = outcomes.higher_class(scoring)
    (lower,) = set(scored_classes(scoring)) - {higher}
    if scores[called == lower].max(initial=-math.inf) > scores[called == higher].min(initial=math.inf):
        raise OutputError(
            f"the model's labels do not follow its score: a sample that it calls {lower!r} ranks above one that it "
            f"calls {higher!r}. If the score is the confidence in the label, write p_{higher} in its place. Otherwise "
            "leave out one of the two columns"
        )


def _check_none_is_missing(columns: Collection[str], names: _ClassNames) -> None:
    """A class with no column would have probability 0, which changes AUROC and log loss in silence."""
    given = names.scored(columns)
    classes = names.scored(names.labelled)
    if not columns or (len(columns) == 1 and len(classes) == 2 and given <= classes):
        return
    needed = [name for name in names.labelled if name not in names.unlearnt]
    missing = [f"p_{name}" for name in needed if not names.scored([name]) <= given]
    if missing:
        raise OutputError(f"the model's output lacks {some(missing)}. For a class that it never calls, write 0")


def _labels(output: ModelOutput, cells: list[Any], names: _ClassNames, invalid_is_wrong: bool) -> Calls:
    """The column ``label``, and where some name no known class, a column ``invalid`` that says which."""
    written = ["" if cell is None else str(cell) for cell in cells]
    spelling = respellings(set(written), names.known)
    spelling |= {name: "" for name in ("", "NA") if name not in names.known}  # NaN is a failure, and no abstention
    used = Counter(spelling[name] for name in written if spelling[name])
    if not used and len(written) >= _FEWEST_TO_JUDGE:
        raise OutputError("the model gave no sample a label")
    unknown = Counter({name: n for name, n in used.items() if name not in names.known})
    if unknown and (unknown == used or not invalid_is_wrong):
        name = unknown.most_common(1)[0][0]
        example = f", such as {name!r}" if may_name(output, name, names.known) else ""
        last_way = "" if unknown == used else ", or count such calls as wrong with `invalid: wrong` there"
        raise OutputError(
            f"the model's label column names no known class in {count(unknown.total(), 'row')}{example}. The classes "
            f"are {some(names.labelled, 12)}. Have it write those, or match the two under `classes:` in the plan"
            f"{last_way}",
            f"unknown calls: {some([repr(each[:200]) for each in unknown])}",
        )
    if used and names.scored(used.keys() | (names.known - names.unlearnt)).isdisjoint(names.scored(names.labelled)):
        raise OutputError(_other_classes(used, names))
    labels = [spelling[name] for name in written]
    if unknown:
        return {"label": labels, "invalid": [label in unknown for label in labels]}
    return {"label": labels}


def _other_classes(called: Collection[str], names: _ClassNames) -> str:
    return (
        f"the model calls samples {some([repr(name[:40]) for name in sorted(called)], 12)}, but the classes are "
        f"{some(names.labelled, 12)}. Have it write the classes' names, or match the two under `classes:` in the plan"
    )


def _probabilities(table: CallTable, columns: dict[str, str], labels: list[str] | None) -> Calls:
    """A model that abstains on a sample, such as one that it cannot read, may leave all its probabilities empty."""
    abstained = [at for at, label in enumerate(labels or ()) if not label]
    silent = set(abstained)
    if abstained:
        for column in columns.values():
            cells = table.only(abstained).cells(column)
            silent -= {at for at, cell in zip(abstained, cells, strict=True) if cell not in NO_VALUE}
    if not silent:
        return {f"p_{name}": table.numbers(f"p_{name}", column, probability=True) for name, column in columns.items()}
    everyone = range(len(table.rows))
    others = table.only([at for at in everyone if at not in silent])
    found: Calls = {}
    for name, column in columns.items():
        numbers = iter(others.numbers(f"p_{name}", column, probability=True))
        found[f"p_{name}"] = [None if at in silent else next(numbers) for at in everyone]
    return found


def _check_they_are_probabilities(calls: Calls) -> None:
    """Placeholders, or columns under one another's names, would give a wrong AUROC beside a right accuracy."""
    names = outcomes.named_in(calls)
    given = np.array([calls[f"p_{name}"] for name in names], float)
    labels = np.array(scored_labels(calls), object)
    if len(labels):  # a sample that the model did not call says nothing of its probabilities
        is_called = (labels != "") & (labels != INVALID)
        given = given[:, is_called]
        labels = labels[is_called]
    if len(names) > 1 and 2 * (given.sum(axis=0) == 0).sum() > given.shape[1]:
        raise OutputError("the model gave most samples a probability of 0 for every class. Leave such columns out")
    if len(set(labels)) > 1 and _run_backwards(given, np.array([labels == name for name in names])):
        raise OutputError(
            "the model's probabilities contradict its labels: a class is less likely where it is called than "
            "elsewhere. Check that each p_ column is under its own class"
        )


def _run_backwards(given: Array, called: Array) -> bool:
    """True only on evidence that no threshold, class weight or drawing of labels gives. Each class has a row."""
    n = called.shape[1]
    if len(given) == 1:
        given = np.vstack([given, 1 - given])
        called = np.vstack([called, ~called])
    is_least = (given == given.min(axis=0)) & (given < given.max(axis=0))
    if n >= _FEWEST_TO_CONTRADICT and (called & is_least).any(axis=0).all():
        return True
    with np.errstate(all="ignore"):
        correlations = [
            estimators.correlation(np.ones((1, n)), chance, is_called)[0]
            for chance, is_called in zip(given, called, strict=True)
            if np.ptp(chance) and is_called.any()
        ]
    return 2 * sum(each * math.sqrt(n) < -_STANDARD_ERRORS for each in correlations) > len(correlations)


def _check_serves_the_plan(calls: Calls, expected: Expected) -> None:
    """A plan's only look must not be spent on a model that cannot give a figure that the plan tests."""
    scoring = expected.scoring
    columns = [name[2:] for name, cells in calls.items() if name.startswith("p_") and None not in cells]
    with_probabilities = (
        f"probabilities for every sample. Have it write {some([f'p_{name}' for name in sorted(scoring.classes)])}"
    )
    given = outcomes.named_in(calls)
    has_scores = outcomes.score_column(calls) is not None and not given
    lacks_a_positive = len(scored_classes(scoring)) == 2 and not positive_class(scoring, columns)
    if lacks_a_positive and len(given) == 1 and not scoring.guesses_positive:
        raise OutputError(f"the model gave the probability of one class, but {ask_for_positive(scoring)}")
    if scoring.unit == "group" and not (columns or has_scores):
        raise OutputError(f"the plan averages each group's calls, but the model did not give {with_probabilities}")
    given_anyway = ("n", "net_benefit_all", *scoring.figures)
    for metric in (each for each in expected.needed if each.spec in METRICS and each.name not in given_anyway):
        lacking = None
        if metric.spec in NEED_PROBABILITIES or metric.spec in NEED_A_RANKING:
            ranked = metric.spec in NEED_A_RANKING and has_scores
            if not (columns or ranked):
                lacking = with_probabilities
        elif metric.spec == metrics.net_benefit and outcomes.cuts_a_score(calls, scoring):
            lacking = with_probabilities
        elif "label" not in calls:
            lacking = "labels. Have it write the column label"
        if lacking:
            raise OutputError(f"{scoring.why_needed(metric)}, but the model did not give {lacking}, or amend the plan")
        if metric.spec in NEED_A_POSITIVE and lacks_a_positive:
            raise OutputError(f"{scoring.why_needed(metric)}, but {ask_for_positive(scoring)}")


def _lacks_a_positive(scoring: ScoringSettings) -> bool:
    """True if there are two classes, and neither their names nor the plan says which is positive."""
    return len(scored_classes(scoring)) == 2 and not scoring.guesses_positive and positive_class(scoring) is None

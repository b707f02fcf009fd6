"""The task in which each sample has any number of a set's labels."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ledger._util.text import some, tidy
from ledger._util.types import Array, np
from ledger.scoring import estimators
from ledger.scoring.calls import ModelOutput, OutputError, probability_columns
from ledger.scoring.estimators import Bundlable, Bundles, OfWeights, Proportion, Statistic
from ledger.scoring.metrics import SAMPLES, UNIT, MetricList, Undefined
from ledger.scoring.result import Result
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import StoredResult
from ledger.scoring.task import Calls, Expected, Outcomes, TargetError, Task, target_flag, why_no_risk_threshold
from ledger.tables.table import as_text, list_in

METRICS = MetricList()

_LABEL_SEPARATORS = re.compile(r"[|;]")


@dataclass(frozen=True)
class Labels(Outcomes):
    """Whether each sample has each label, and the model's probability that it has."""

    has: Array
    probability: Array
    threshold: float

    @cached_property
    def called(self) -> Array:
        """Whether each sample was called each label."""
        return np.asarray(self.probability >= self.threshold)


@METRICS.add("f1_micro", "micro F1", UNIT)
def f1_micro(labels: Labels) -> Statistic:
    """F1 over all pairs of a sample and a label, called from the plan's `threshold` up (Sokolova and Lapalme,
    Information Processing and Management 45, 2009)."""
    hits = 2.0 * (labels.has & labels.called).sum(axis=1)
    sizes = 1.0 * labels.has.sum(axis=1) + labels.called.sum(axis=1)
    return Statistic(
        estimators.of_sums([hits, sizes], lambda right, size: right / np.maximum(size, 1)),
        rests_on=[np.flatnonzero(labels.has.any(axis=1))],
    )


@METRICS.add("f1_macro", "macro F1", UNIT)
def f1_macro(labels: Labels) -> Statistic:
    """The mean of each label's F1, as scikit-learn's `f1_score` gives it: a label that is neither true nor called
    counts 0 (Pedregosa et al., Journal of Machine Learning Research 12, 2011)."""
    hits = 2.0 * (labels.has & labels.called)
    sizes = 1.0 * labels.has + labels.called

    def over(right: Array, size: Array) -> OfWeights:
        # Whole numbers add up exactly in any order, so the quicker `@` is safe here.
        return lambda weights: (weights @ right / np.maximum(weights @ size, 1)).mean(axis=1)

    def for_bundles(bundles: Bundles) -> OfWeights:
        return over(*(np.apply_along_axis(bundles.added, 0, each) for each in (hits, sizes)))

    return Statistic(
        Bundlable(over(hits, sizes), for_bundles),
        rests_on=[np.flatnonzero(has) for has in labels.has.T],
        parts=labels.has.shape[1],
    )


@METRICS.add("auroc", "AUROC", UNIT)
def auroc(labels: Labels) -> Statistic | Undefined:
    """The mean area under the ROC curve, over the labels that some samples have and others lack (Hanley and McNeil,
    Radiology 143, 1982)."""
    columns = zip(labels.probability.T, labels.has.T, strict=True)
    mixed = [(scores, has) for scores, has in columns if has.any() and not has.all()]
    if mixed:
        return estimators.mean_over_columns(mixed)
    return Undefined("every sample has the same labels")


@METRICS.add("exact_match", "exact match", UNIT, shown_as="percent")
def exact_match(labels: Labels) -> Proportion:
    """The share of samples whose labels were all called rightly (Sokolova and Lapalme, 2009)."""
    return Proportion((labels.has == labels.called).all(axis=1))


METRICS.append(SAMPLES)


class Multilabel(Task):
    """A target is a 0 or a 1 in each of several columns, and a call is a probability for each."""

    name = "multilabel"
    metrics = METRICS
    target = "a 0 or a 1 in each of several columns, or one column of labels joined by bars or semicolons"
    output = "`p_<label>` for each"
    target_columns = (1, None)
    can_average = True
    plan_keys = ("threshold",)

    def parse_target(self, cells: Mapping[str, Any]) -> list[str]:
        """The target lists the columns that hold a 1, or the labels that its one cell names."""
        if len(cells) > 1:
            return sorted(column for column, cell in cells.items() if target_flag(column, cell))
        ((column, cell),) = cells.items()
        labels = list_in(cell)
        if labels is None:
            labels = _LABEL_SEPARATORS.split(cell) if isinstance(cell, str) else [cell]
        if any(isinstance(label, list | dict) for label in labels):
            raise TargetError(f"{column} is not a list of labels")
        return sorted({tidy(as_text(label)) for label in labels} - {""})

    def public_names(self, targets: Sequence[Any], columns: Sequence[str]) -> list[str]:
        return sorted(columns if len(columns) > 1 else {label for target in targets for label in target})

    def cannot_score(self, scoring: ScoringSettings) -> str | None:
        return why_no_risk_threshold(scoring) or super().cannot_score(scoring)

    def read_calls(self, output: ModelOutput, expected: Expected) -> Calls:
        table = output.table()
        labels = expected.scoring.classes
        columns = probability_columns(output, table, {*labels, *expected.known}, labels)
        missing = [f"p_{name}" for name in labels if name not in columns]
        if missing:
            raise OutputError(f"the model's output lacks {some(missing)}. For a label that it never calls, write 0")
        return {f"p_{name}": table.numbers(f"p_{name}", columns[name], probability=True) for name in labels}

    def at_threshold(self, written: Calls, scoring: ScoringSettings) -> Array:
        return scoring.risk_threshold <= np.array(list(written.values()), float).T

    def outcomes(self, targets: Sequence[Any], calls: Calls, scoring: ScoringSettings) -> Labels:
        places = {name: at for at, name in enumerate(scoring.classes)}
        has = np.zeros((len(targets), len(places)), bool)
        for row, names in enumerate(targets):
            has[row, [places[name] for name in names]] = True
        return Labels(has, np.array([calls[f"p_{name}"] for name in places], float).T, scoring.risk_threshold)

    def result(self, data: StoredResult, scoring: ScoringSettings) -> Result:
        return Result(self.metrics, data, scoring, threshold=scoring.risk_threshold)

"""From targets and calls to all that a look discloses.

``compute_results`` first asks which subgroups may be shown. For the whole set, and then for each of those, it gets an
estimator of every metric from the task and from the plan's scorer, gives each its value and interval, and subtracts
the models that the plan compares. Last come the bins of the pictures.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import msgspec

from ledger._util.types import Array, Json, np
from ledger.scoring import cohort, estimators, intervals
from ledger.scoring.disclosure import Disclosure, band_order
from ledger.scoring.estimators import Estimator, Proportion, Statistic
from ledger.scoring.metrics import Metric, Undefined, scorer_metric
from ledger.scoring.pairing import ModelEstimates
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import StoredResult, StoredSubgroup
from ledger.scoring.task import BESIDE_THE_CALL, Calls, Outcomes, Task
from ledger.scoring.tasks.classification.outcomes import class_scores, merged_names, score_column
from ledger.scoring.tasks.classification.task import Classification
from ledger.scoring.tasks.multilabel import Multilabel
from ledger.scoring.tasks.survival.outcomes import column_at_horizon

MOST_CLASSES_COMPARED = 30
"""With more, a metric of one class is averaged over seeds, or compared between models, only if the plan tests it."""
_WORK_FOR_A_COLUMN = 0.5
"""In a large set, the subgroups of one column together get this share of the resampling that the whole set gets."""

Extra = Callable[[Array], Mapping[Metric, Estimator | Undefined]]
"""Gives the estimators of a scorer's figures for the samples at some positions."""


@dataclass(frozen=True)
class Truth:
    """What the keeper knows of a set's samples. Give them in the order of their names, so that intervals repeat."""

    targets: Sequence[Any]
    groups: Sequence[str | None]
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The cells of each column that the plan's ``by`` names. An empty cell is a missing value."""
    described: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The same for its ``describe`` and its ``adjust``."""


class Run(NamedTuple):
    """What one freeze gave."""

    calls: Calls
    """In the order of the ``Truth``."""
    extra: Extra | None = None
    """The plan's scorer, if it has one."""


def compute_results(
    task: Task,
    scoring: ScoringSettings,
    truth: Truth,
    models: Mapping[str, Sequence[Run]],
    pairs: Sequence[tuple[str, str]] = (),
    earlier: Iterable[tuple[int, Calls]] = (),
    disclosure: Disclosure | None = None,
    describe: Sequence[str] = (),
) -> dict[str, StoredResult]:
    """Score the models of one look, and compare them.

    Args:
        task: The set's task.
        scoring: What the set and the plan say about scoring.
        truth: The samples' targets, groups and subgroups. Under ``unit: group``, as ``by_group`` returned them.
        models: The run of each seed of each model, under the model's name.
        pairs: The names of each two models to compare. The difference is stored with the first.
        earlier: The number of each earlier look at the set, with the calls that ``task.compared`` kept of it. The first
            model is compared with these, call by call.
        disclosure: Decides which parts of the set get figures. By default, nothing was disclosed before.
        describe: The columns of the cohort's table, which is stored with the first model.

    Returns:
        Each model's figures with their intervals, on the whole set and on each subgroup.
    """
    disclosure = disclosure or Disclosure(truth.groups)
    divided = {by: disclosure.subgroups(cells) for by, cells in truth.columns.items()}  # before routes and bins
    described = {name: truth.described[name] for name in describe}
    who = cohort.describe(task, scoring, truth.targets, truth.groups, described, disclosure, list(divided.values()))
    outcomes = {
        name: [task.outcomes(truth.targets, run.calls, scoring).with_columns(truth.described) for run in runs]
        for name, runs in models.items()
    }
    everyone = np.arange(len(truth.targets))
    groups = np.array(truth.groups, object)
    tested = {metric.itself for metric in scoring.tested}

    def wanted(metric: Metric) -> bool:
        return not metric.classes or len(scoring.classes) <= MOST_CLASSES_COMPARED or metric in tested

    def of_part(positions: Array, units: intervals.Units) -> dict[str, StoredResult]:
        estimates = {}
        counts: dict[str, Json] = {}
        for place, (name, runs) in enumerate(models.items()):
            parts = [each if positions is everyone else each.only(positions) for each in outcomes[name]]
            seeds = [
                {**_estimators(task, scoring, part), **_of_scorer(run, positions, part)}
                for part, run in zip(parts, runs, strict=True)
            ]
            estimates[name] = ModelEstimates(seeds, units, wanted)
            if len(runs) == 1 and positions is everyone:
                compared_with = earlier if place == 0 else ()
                counts[name] = parts[0].counts(truth.groups, compared_with, disclosure)
            elif len(runs) == 1:
                counts[name] = parts[0].counts((), (), None)
            else:
                counts[name] = parts[0].counts_of_the_set(disclosure if positions is everyone else None)
        return {
            name: StoredResult(
                n=units.n,
                groups=units.count if units.shared else None,
                figures=own.figures,
                counts=counts[name],
                against={other: own.minus(estimates[other]) for first, other in pairs if first == name},
            )
            for name, own in estimates.items()
        }

    all_units = intervals.Units(truth.groups)
    wholes = of_part(everyone, all_units)  # first, since a slow scorer may run out of time
    share = _WORK_FOR_A_COLUMN / len(everyone)
    subgroups = [
        (by, name, of_part(positions, intervals.Units(groups[positions].tolist(), share * len(positions))))
        for by, parts in divided.items()
        for name, positions in sorted(parts, key=lambda part: (part[0] is None, band_order(part[0] or "")))
    ]
    plots = {name: runs[0].plots(disclosure, all_units) if len(runs) == 1 else [] for name, runs in outcomes.items()}
    who = cohort.beside_curves(who, scoring, [plot for own in plots.values() for plot in own])
    return {
        model: msgspec.structs.replace(
            whole,
            subgroups=[StoredSubgroup(by, name, found[model]) for by, name, found in subgroups],
            withheld=[by for by, parts in divided.items() if not parts],
            plots=plots[model],
            cohort=who if model == next(iter(models)) else None,
        )
        for model, whole in wholes.items()
    }


def estimates_of(
    task: Task, scoring: ScoringSettings, truth: Truth, seeds: Sequence[Run], metric: Metric
) -> ModelEstimates:
    """Return one ``metric`` of one model on the whole set, as ``compute_results`` would estimate it."""
    found = []
    for run in seeds:
        outcomes = task.outcomes(truth.targets, run.calls, scoring)
        if metric.spec.estimate:
            found.append({metric: metric.spec.estimate(outcomes, *metric.arguments)})
        else:
            found.append({metric: _of_scorer(run, np.arange(len(truth.targets)), outcomes)[metric]})
    return ModelEstimates(found, intervals.Units(truth.groups), lambda each: True)


def by_group(task: Task, scoring: ScoringSettings, truth: Truth, calls: Calls) -> tuple[Truth, Calls]:
    """Make each group one sample, with its one target and the average of its calls, for ``unit: group``.

    A group whose samples differ in a column belongs to no subgroup of that column.
    """
    members: dict[str | int, list[int]] = defaultdict(list)
    for at, group in enumerate(truth.groups):
        members[group or at].append(at)
    groups = list(members.values())

    def of_groups(columns: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        return {
            name: [cells[group[0]] if len({cells[at] for at in group}) == 1 else "" for group in groups]
            for name, cells in columns.items()
        }

    targets = [truth.targets[group[0]] for group in groups]
    merged = Truth(targets, [None] * len(groups), of_groups(truth.columns), of_groups(truth.described))
    return merged, task.averaged(calls, groups, scoring)


def _of_scorer(run: Run, positions: Array, outcomes: Outcomes) -> dict[Metric, Estimator | Undefined]:
    """A scorer's figure that is no mean over samples may rest on the rarer class or the events, so it is taken to."""
    found = dict(run.extra(positions)) if run.extra else {}
    for metric, estimator in found.items():
        if isinstance(estimator, Statistic) and not estimator.rests_on:
            found[metric] = replace(estimator, rests_on=outcomes.rests_on)
    return found


def _estimators(task: Task, scoring: ScoringSettings, outcomes: Outcomes) -> dict[Metric, Estimator | Undefined]:
    found = {}
    for spec in task.metrics:
        if spec.estimate is None or spec.form in scoring.figures:
            continue
        if spec.takes_classes:
            metrics = [spec.of(name) for name in outcomes.arguments]
        else:
            metrics = scoring.without_classes([spec])
        for metric in metrics:
            estimator = spec.estimate(outcomes, *metric.arguments)
            if estimator is not None:
                found[metric] = estimator
    return found


# What a plan's scorer is given, and how the numbers that it returns become metrics with intervals.

_PASSES = 20
"""A scorer counts as this many passes over the samples, so a set of over 1,000 gets fewer resamplings."""
FEWEST_DRAWS = 100
_DRAWS = (2000, 1000, 500, 200, FEWEST_DRAWS)
"""A slow scorer gets one of these numbers of resamplings, so that a slightly faster machine gives the same interval."""

ScoreParts = Callable[[Sequence[str], list[list[int]]], list[list[float]]]
"""Takes some figures' names and several lists of samples' positions. Gives those figures for each list, or NaN."""


def scorer_arguments(
    task: Task, scoring: ScoringSettings, targets: Sequence[Any], calls: Calls
) -> tuple[list[Any], list[Any]]:
    """Return the scorer's two lists. A call is the cell of the model's one column, or a mapping of its several."""
    columns = {name: cells for name, cells in calls.items() if name not in BESIDE_THE_CALL}
    if isinstance(task, Classification):
        merged = merged_names(scoring.merge)
        targets = [merged.get(target, target) for target in targets]
        if "label" in columns:
            columns["label"] = [merged.get(label, label) for label in columns["label"]]
        scores = class_scores(calls, scoring)
        if scores is not None:
            columns = {name: cells for name, cells in columns.items() if name != score_column(calls)}
            columns["score"] = scores.tolist()
    if task.name == "survival":
        names = {"risk": "risk", "p_event": column_at_horizon(calls, scoring) or ""}
        columns = {name: calls[written] for name, written in names.items() if written in calls} or columns
    if len(columns) == 1 and not isinstance(task, Multilabel):
        return list(targets), next(iter(columns.values()))
    return list(targets), [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class ScorerFigures:
    """Gives the estimators of a scorer's figures for any part of a set. It is the ``extra`` of a ``Run``.

    Args:
        figures: What the scorer returned for the whole set: under each name, a number or one for each sample.
        score_parts: Calls the scorer again, which the intervals and subgroups of a single number need.
        size: How many samples the set has.
        affordable: How many resamplings there is time for.
    """

    def __init__(
        self,
        figures: Mapping[str, float | list[float]],
        score_parts: ScoreParts,
        size: int,
        affordable: float = math.inf,
    ) -> None:
        self._of_samples = {name: np.array(each, float) for name, each in figures.items() if isinstance(each, list)}
        self._single = [name for name in figures if name not in self._of_samples]
        self._of_the_set = np.array([[figures[name] for name in self._single]], float)
        self._size = size
        self._most_draws = max((each for each in _DRAWS if each <= affordable), default=0)
        self._score_parts = score_parts
        self._latest: tuple[Array, Array, Array] | None = None

    def __call__(self, positions: Array) -> dict[Metric, Estimator | Undefined]:
        """Return each figure's estimator for the samples at ``positions``."""
        found: dict[str, Estimator] = {}
        for name, numbers in self._of_samples.items():
            is_proportion = np.isin(numbers, (0, 1)).all()
            mean = estimators.mean(numbers[positions], (float(numbers.min()), float(numbers.max())))
            found[name] = Proportion(numbers[positions] == 1) if is_proportion else mean
        for column, name in enumerate(self._single):
            found[name] = Statistic(
                partial(self._resampled, positions, column), width=_PASSES, most_draws=self._most_draws
            )
        return {scorer_metric(name).of(): estimator for name, estimator in found.items()}

    def _resampled(self, positions: Array, column: int, weights: Array) -> Array:
        """A sample is listed as often as it weighs. One call gives every figure, so the latest answer is kept."""
        if weights.shape == (1, self._size) and (weights == 1).all():
            return self._of_the_set[:, column]
        latest = self._latest
        if latest is None or latest[0] is not positions or not np.array_equal(latest[1], weights):
            parts = [np.repeat(positions, row).tolist() for row in weights.astype(int)]
            latest = (positions, weights, np.array(self._score_parts(self._single, parts), float))
            self._latest = latest
        return latest[2][:, column]

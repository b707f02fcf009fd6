"""Checks that keep a look from being wasted: on calls that are a mistake, or on too few outcomes for an interval.

A mistake is, say, a risk that runs backwards or rows in the wrong order. Every task is judged in one way.
A table of *fits* says how well each sample's call would suit each sample's target, on
a scale where a perfect model has 1. Its diagonal is the model's own fit. Shuffling the calls would give another
diagonal, whose mean and variance follow from the table (Hoeffding, Annals of Mathematical Statistics 22, 1951).

A model is taken for a mistake if its fit is not clearly above a shuffled one, and is clearly below that of a modest
model, which lies halfway between shuffled and perfect: an AUROC of 0.75, say. So a few samples, which cannot tell those
two apart, stop only a model that is far off.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ledger._util.text import some
from ledger._util.types import Array
from ledger.images import masks
from ledger.images.masks import MaskValues
from ledger.scoring import follow_up, intervals
from ledger.scoring.estimators import Proportion, Statistic
from ledger.scoring.metrics import Metric
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import FEWEST_GROUPS
from ledger.scoring.task import BESIDE_THE_CALL, Calls, Task
from ledger.scoring.tasks import segmentation, text
from ledger.scoring.tasks.classification import metrics
from ledger.scoring.tasks.classification.outcomes import Classes
from ledger.scoring.tasks.multilabel import Labels
from ledger.scoring.tasks.regression import Numbers
from ledger.scoring.tasks.survival.outcomes import Times

_FEWEST_TO_JUDGE = 8
_FEWEST_OF_ONE_CLASS = 30
_CLEARLY = 2.33
"""In standard deviations of a shuffled fit. About one shuffled model in 100 lies this far above the mean."""
_WORST_R2 = -1
_CELLS_ACROSS = 64

_BACKWARDS = "it is worse than chance, so its calls seem to run backwards"
_SHUFFLED = "Check that each call is written beside its own id, and that the model loads its weights and its inputs"


class _Fits(NamedTuple):
    table: Array
    """A row for each target, and a column for each call."""
    if_backwards: str
    """The likely cause of a fit that is clearly worse than chance."""


class _Doubt(NamedTuple):
    words: str
    is_backwards: bool = False


class OddCalls(NamedTuple):
    """What is amiss with some calls, and the likely cause if a model made them."""

    seen: str
    advice: str

    def __str__(self) -> str:
        return f"{self.seen}. {self.advice}"


def in_calls(calls: Calls, scoring: ScoringSettings) -> OddCalls | None:
    """Return what is amiss with a model's calls that can be seen without any target, or None."""
    columns = {name: cells for name, cells in calls.items() if name not in BESIDE_THE_CALL}
    size = len(next(iter(columns.values())))
    if size < _FEWEST_TO_JUDGE:
        return None
    if "mask" in columns:
        is_blank = all(segmentation.classes_in(mask, scoring.mask_meaning).max() < 1 for mask in columns["mask"])
    else:
        is_blank = all(cell is None or not str(cell).strip() for cells in columns.values() for cell in cells)
    if is_blank:
        return OddCalls("every call is blank", "Check that the model writes its answers, and hides no error")
    has_one_class = "label" in columns and len(scoring.classes) == 1
    if not has_one_class and all(cells.count(cells[0]) == size for cells in columns.values()):
        return OddCalls(
            "every call is the same", "Check that the model loads its weights, and reads the columns that it needs"
        )
    labels = columns.get("label", ())
    tests_labels = any(metric.spec in metrics.NEED_LABELS for metric in scoring.tested)
    if tests_labels and not has_one_class and len(labels) >= _FEWEST_OF_ONE_CLASS and len(set(labels)) == 1:
        return OddCalls(
            "it calls every sample the same class, although the plan tests its labels",
            "Check that its probabilities run from 0 to 1, and that the threshold suits them",
        )
    return None


def against_targets(task: Task, targets: Sequence[Any], calls: Calls, scoring: ScoringSettings) -> str | None:
    """Return why some calls seem to be a mistake, with the likely cause, or None. This is for up to a few hundred."""
    if len(targets) < _FEWEST_TO_JUDGE:
        return None
    doubt = _against_chance(task, targets, calls, scoring)
    if doubt:
        return doubt.words
    return _many_blank(targets, calls)


def runs_backwards(task: Task, targets: Sequence[Any], calls: Calls, scoring: ScoringSettings) -> str | None:
    """Do as ``against_targets`` for a baseline. That may be as poor as chance, but a reversed one gives a false win."""
    if len(targets) < _FEWEST_TO_JUDGE:
        return None
    doubt = _against_chance(task, targets, calls, scoring)
    if doubt and doubt.is_backwards:
        return doubt.words
    return None


def _many_blank(targets: Sequence[Any], calls: Calls) -> str | None:
    cells = calls.get("label") or calls.get("text")
    if not cells:
        return None
    blank = sum(not str(cell or "").strip() and target != [""] for cell, target in zip(cells, targets, strict=True))
    if blank < max(_FEWEST_TO_JUDGE, len(cells) / 3):
        return None
    return f"{blank} of its {len(cells)} calls are blank, and count as wrong. Check that it hides no error"


def _against_chance(task: Task, targets: Sequence[Any], calls: Calls, scoring: ScoringSettings) -> _Doubt | None:
    if task.name == "text":
        return _judged(_Fits(text.overlaps(targets, calls["text"]), _SHUFFLED))
    if task.name == "segmentation":
        backwards = "Check that its masks are not inverted, mirrored or numbered otherwise than the true ones"
        return _judged(_Fits(_coarse_dice(targets, calls["mask"], scoring.mask_meaning), backwards))
    match task.outcomes(targets, calls, scoring):
        case Classes() as classes:
            return _of_classes(classes)
        case Labels() as labels:
            backwards = "Check that each p_ column is the chance of having its own label"
            return _judged(_Fits(_by_rank(labels.has, labels.probability), backwards))
        case Numbers() as numbers:
            return _of_numbers(numbers)
        case Times() as times:
            backwards = "`risk` and `p_event` must be higher for an earlier event: a chance of survival is the reverse"
            return _judged(_Fits(_by_rank(_log_rank_scores(times), times.risk), backwards))
    return None


def _of_classes(classes: Classes) -> _Doubt | None:
    has = classes.truth[:, None] == np.arange(classes.labelled)
    weights = has / np.maximum(has.sum(axis=0), 1)  # each class counts alike, however rare
    backwards = "Check that the classes are not swapped"
    if classes.labelled == 2:
        backwards += f", and that the probability or score is higher for {classes.names[classes.second]!r}"
    if classes.ranking is not None:
        return _judged(_Fits(_by_rank(has[:, classes.second], classes.ranking), backwards))
    given = classes.probability
    if given is None:
        assert classes.called is not None
        given = classes.called[:, None] == np.arange(classes.labelled)
    return _judged(_Fits(_by_rank(weights, given), backwards))


def _of_numbers(numbers: Numbers) -> _Doubt | None:
    fits = _Fits(_by_rank(_ranks(numbers.target), numbers.call), "Check the sign of its values")
    with np.errstate(all="ignore"):
        r2 = 1 - np.mean((numbers.call - numbers.target) ** 2) / np.var(numbers.target)
    doubt = _judged(fits)
    if doubt is None and np.ptp(numbers.target) and r2 < _WORST_R2:
        return _Doubt(
            "its errors are far larger than those of guessing the mean. Check that its values are in the target's "
            "unit, and are not standardised or logarithms"
        )
    return doubt


def _judged(fits: _Fits) -> _Doubt | None:
    table = fits.table
    if np.isnan(table).any():  # every target is the same, so no model could do better than another
        return None
    size = len(table)
    own = float(np.trace(table)) / size
    shuffled = float(table.mean())
    centred = table - table.mean(axis=0) - table.mean(axis=1)[:, None] + shuffled
    margin = _CLEARLY * math.sqrt(float(np.sum(centred**2)) / (size - 1)) / size + 1e-9
    if own < shuffled - margin:
        return _Doubt(f"{_BACKWARDS}. {fits.if_backwards}", is_backwards=True)
    if own < shuffled + margin and own < (shuffled + 1) / 2 - margin:
        return _Doubt(f"it is no better than chance. {_SHUFFLED}")
    return None


def _ranks(values: Array) -> Array:
    """The rank of each of some values from their middle, where equal ones share the mean of their ranks."""
    ordered = np.sort(values)
    return np.asarray(
        np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right") - len(values)
    )


def _by_rank(wanted: Array, given: Array) -> Array:
    """The fits of calls whose columns ``given`` should rise with the columns ``wanted``. This is AUROC, rescaled."""
    wanted = wanted.reshape(len(wanted), -1).astype(float)
    wanted -= wanted.mean(axis=0)
    perfect = np.sum(wanted * np.apply_along_axis(_ranks, 0, wanted)) / len(wanted)
    ranks = np.apply_along_axis(_ranks, 0, given.reshape(len(given), -1))
    return np.asarray(wanted @ ranks.T / (perfect or math.nan))


def _log_rank_scores(times: Times) -> Array:
    """Each sample's events, less those expected by its time: high for an early event, low for a long time without."""
    at_risk = np.sum(times.time >= times.time[:, None], axis=1)
    return np.asarray(times.event - (times.time <= times.time[:, None]) @ (times.event / at_risk))


def _filled_cells(mask: Array) -> Array:
    values = np.atleast_3d(mask)
    places = np.nonzero(values)
    number = np.zeros(len(places[0]), np.int64)
    for along, length in zip(places, values.shape, strict=True):
        number = number * _CELLS_ACROSS + along * _CELLS_ACROSS // length
    return np.unique(number)


def _coarse_dice(targets: Sequence[masks.PackedMask], calls: Sequence[masks.PackedMask], meaning: MaskValues) -> Array:
    """The Dice of each true mask with each called one, on a grid of cells that makes masks of any size comparable."""
    from scipy import sparse

    true_cells = []
    called_cells = []
    for target, call in zip(targets, calls, strict=True):
        pair = segmentation.Pair.of(target, call, meaning)
        true_cells.append(_filled_cells(pair.truth))
        called_cells.append(_filled_cells(pair.call))
    cells = true_cells + called_cells
    sizes = np.array([len(each) for each in cells])
    rows = np.repeat(np.arange(len(cells)), sizes)
    held = sparse.csr_array((np.ones(len(rows)), (rows, np.concatenate(cells))), (len(cells), _CELLS_ACROSS**3))
    true = len(targets)
    both = (held[:true] @ held[true:].T).toarray()
    together = sizes[:true, None] + sizes[true:]
    return np.where(together, 2 * both / np.maximum(together, 1), 1.0)


# Whether a set has too few of a class, or of events, for an interval. This is known before a look is spent.
#
# A set's entry lists its *scarce* outcomes: those that under five samples or groups have. It gives no count. From that
# list alone a set is made up that has as many of each as the real one can have. If a figure has no interval there, the
# look would give none.

EVENT = "the event"
OBJECT = "the object"
"""What a mask holds where no class is named."""
_REST_ON_CALLS = ("precision", "ppv", "npv")
_PLENTY = 20
"""No built-in figure needs more samples than this."""


def outcomes_in(task: Task, target: Any, scoring: ScoringSettings) -> Sequence[str]:
    """Return what one target counts towards: its class, its labels, the classes in its mask, or the event."""
    match task.name:
        case "classification":
            return [target]
        case "multilabel":
            return list(target)
        case "survival" if target[1] == follow_up.EVENT:
            return [EVENT]
        case "segmentation" if scoring.classes:
            numbers = segmentation.classes_in(target, scoring.mask_meaning)
            return [name for number, name in enumerate(scoring.classes, 1) if (numbers == number).any()]
        case "segmentation" if segmentation.classes_in(target, scoring.mask_meaning).any():
            return [OBJECT]
    return []


def scarce(task: Task, scoring: ScoringSettings, samples: Iterable[tuple[Any, str | None]]) -> list[str]:
    """Return the outcomes that under five of some ``samples`` have. Each is a target and a group, which counts once."""
    lacking = set(scoring.classes)
    if task.name == "survival":
        lacking = {EVENT}
    elif task.name == "segmentation" and not lacking:
        lacking = {OBJECT}
    having: dict[str, set[str | int]] = defaultdict(set)
    for at, (target, group) in enumerate(samples):
        if not lacking:
            break
        for name in lacking.intersection(outcomes_in(task, target, scoring)):
            having[name].add(group or at)
            if len(having[name]) == FEWEST_GROUPS:
                lacking.remove(name)
    return sorted(lacking)


def why_no_interval(task: Task, metric: Metric, scoring: ScoringSettings) -> str | None:
    """Return why a look at such a set would give ``metric`` no interval, whatever the model, or None if it may."""
    size = scoring.units if scoring.unit == "group" else scoring.samples
    if size < FEWEST_GROUPS:
        return f"an interval needs {FEWEST_GROUPS} samples, and the set has {size}"
    units = "groups" if scoring.groups else "samples"
    too_few = f"under {FEWEST_GROUPS} {units} have {some(scoring.scarce)}, which is too few for an interval"
    if task.name == "segmentation":
        rests_on = metric.arguments
        if not rests_on and metric.name in segmentation.FIGURES and not scoring.former_metrics:
            rests_on = tuple(scoring.classes or [OBJECT])  # a sample with two empty masks does not count
        if len(rests_on) == 1 and rests_on[0] in scoring.scarce:
            return too_few
        return None
    spec = next((each for each in task.metrics if each == metric.spec), None)
    if spec is None or spec.estimate is None or metric.name in (*_REST_ON_CALLS, *scoring.figures):
        return None
    if not scoring.scarce and size >= _PLENTY:
        return None
    made_up = _made_up(task, scoring, size)
    if made_up is None:
        return None
    targets, calls = made_up
    outcomes = task.outcomes(targets, calls, replace(scoring, adjust=()))
    if not set(outcomes.arguments).issuperset(metric.classes):
        return None
    estimator = spec.estimate(outcomes, *metric.arguments)
    if not isinstance(estimator, Proportion | Statistic):
        return None
    statistic = intervals.as_statistic(estimator)
    support = intervals.Units([None] * len(targets)).support(statistic.rests_on)
    if intervals.why_too_little(support, statistic.fewest) is None:
        return None
    if scoring.scarce:
        return too_few
    return f"its interval needs {statistic.fewest} samples, and the set has {size}"


def _made_up(task: Task, scoring: ScoringSettings, size: int) -> tuple[list[Any], Calls] | None:
    """Targets with four of each scarce outcome and plenty of any other, and some calls for them."""

    def number_of(name: str) -> int:
        if name in scoring.scarce:
            return FEWEST_GROUPS - 1
        return 2 * FEWEST_GROUPS

    def spread(length: int) -> list[float]:
        return [(1 + at % 7) / 8 for at in range(length)]

    match task.name:
        case "regression":
            return list(range(size)), {"value": spread(size)}
        case "survival":
            return [[at + 1, int(at < number_of(EVENT))] for at in range(_PLENTY)], {"risk": spread(_PLENTY)}
        case "multilabel":
            labels = [[name for name in scoring.classes if at < number_of(name)] for at in range(_PLENTY)]
            return labels, {f"p_{name}": spread(_PLENTY) for name in scoring.classes}
        case "classification":
            targets = [name for name in scoring.classes for _ in range(number_of(name))]
            chances = np.array(spread(len(targets)))
            calls: Calls = {"label": [scoring.classes[at % len(scoring.classes)] for at in range(len(targets))]}
            for at, name in enumerate(scoring.classes):
                calls[f"p_{name}"] = (np.roll(chances, at) / len(scoring.classes)).tolist()
            return targets, calls
    return None


# A regression needs more than five of an outcome, and the set's entry cannot tell. So the keeper asks the real targets.

_AMPLE = 200


def needs_more(
    task: Task,
    scoring: ScoringSettings,
    targets: Sequence[Any],
    groups: Sequence[str | None],
    columns: Mapping[str, Sequence[str]],
    tested: Sequence[Metric],
) -> tuple[Metric, int] | None:
    """Return one of the ``tested`` metrics that would have no interval whatever the model, and how many it needs.

    The calls are made up. ``columns`` are those of the plan's ``adjust``.
    """
    chances = np.random.default_rng(0).uniform(0.05, 0.95, len(targets)).tolist()
    column = "p_event" if task.name == "survival" else f"p_{scoring.classes[0]}"
    outcomes = task.outcomes(targets, {column: chances}, scoring).with_columns(columns)
    units = intervals.Units(groups)
    if not (scoring.horizon or scoring.adjust) and units.support(outcomes.rests_on).groups >= _AMPLE:
        return None
    for metric in tested:
        spec = next((each for each in task.metrics if each == metric.spec), None)
        if spec is None or spec.estimate is None or metric.classes or metric.name in scoring.figures:
            continue
        statistic = spec.estimate(outcomes, *metric.arguments)
        if not isinstance(statistic, Statistic):
            continue
        if intervals.why_too_little(units.support(statistic.rests_on), statistic.fewest):
            return metric, statistic.fewest
    return None

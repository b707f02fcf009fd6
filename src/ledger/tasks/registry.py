"""Every task by its name, and every metric by the way that it is written."""

import csv
import difflib
import re
from collections.abc import Collection
from typing import cast

from ledger.errors import InputError
from ledger.tasks.classification.task import Classification
from ledger.tasks.custom import Custom
from ledger.tasks.metrics import FIGURE, Ending, Metric, MetricSpec, scorer_metric
from ledger.tasks.multilabel import Multilabel
from ledger.tasks.regression import Regression
from ledger.tasks.segmentation import Segmentation
from ledger.tasks.survival import Survival
from ledger.tasks.task import Task
from ledger.tasks.text import TextAnswers

TASKS: dict[str, Task] = {
    task.name: task
    for task in (Classification(), Multilabel(), Regression(), Survival(), Segmentation(), TextAnswers(), Custom())
}

METRICS: dict[str, MetricSpec] = {spec.form: spec for task in TASKS.values() for spec in (*task.metrics, FIGURE)}

_METRIC = re.compile(r"([A-Za-z][\w ]*?) *(?:\[(.*)\])?(?:\.(low|high|sd|diff(?:\.(?:low|high|p))?))?", re.IGNORECASE)
_LONGEST = 500


def parse_metric(text: str) -> Metric:
    """Read a metric as a plan or a claim writes it, such as ``recall[MUS]`` or ``accuracy.low``.

    A plain name that no task has is taken as a scorer's figure. ``require_known`` says whether it is one.

    Raises:
        InputError: If it is not written as a metric, or has the wrong arguments.
    """
    found = _METRIC.fullmatch(tidied(text))
    name = found[1].lower().replace(" ", "_") if found else text.strip()
    specs = [spec for spec in METRICS.values() if spec.name == name]
    if not found or not (specs or found[2] is None):
        raise _no_such_metric(name, ())
    specs = specs or [scorer_metric(name)]
    arguments = _arguments(found[2], several=any(spec.arity > 1 for spec in specs))
    spec = next((spec for spec in specs if spec.arity == len(arguments)), None)
    if spec is None or not all(arguments):
        raise InputError(f"{text.strip()!r} must be written as {' or '.join(spec.form for spec in specs)}.")
    end = cast(Ending, found[3].lower()) if found[3] else None
    if end and not spec.has_interval:
        raise InputError(f"there is no metric {text.strip()!r}, since {spec.form} has no interval.")
    return Metric(spec, arguments, end)


def require_known(metric: Metric, figures: Collection[str]) -> None:
    """Raise ``InputError`` unless ``metric`` is a task's, or one of a scorer's ``figures``."""
    if metric.spec.form not in METRICS and metric.name not in figures:
        raise _no_such_metric(metric.name, figures)


def _no_such_metric(name: str, figures: Collection[str]) -> InputError:
    forms = [*figures, *METRICS]
    hint = "".join(f"Did you mean {near}? " for near in difflib.get_close_matches(name, forms, n=1))
    return InputError(f"there is no metric {name!r}. {hint}The metrics are {', '.join(forms)}.")


def tidied(text: str) -> str:
    """Return a metric or a condition with plain spaces, and without the quotes that a word processor adds.

    Raises:
        InputError: If it is too long to be one.
    """
    if len(text) > _LONGEST:
        raise InputError(f"{text[:40]!r}… is longer than the {_LONGEST} characters that a condition may have.")
    return re.sub(r"\s", " ", text).strip(" “”‘’")


def _arguments(inside: str | None, *, several: bool) -> tuple[str, ...]:
    if inside is None:
        return ()
    parts = next(csv.reader([inside], skipinitialspace=True), []) if several else [inside]
    return tuple(re.sub(r"""^(["'])(.*)\1$""", r"\2", part.strip()) for part in parts)

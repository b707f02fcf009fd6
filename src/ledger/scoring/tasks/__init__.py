"""Every task by its name, and every metric by the way that it is written."""

import csv
import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, cast

from ledger.errors import InputError
from ledger.scoring.calls import ModelOutput
from ledger.scoring.metrics import FIGURE, SAMPLES, Ending, Metric, MetricList, MetricSpec, scorer_metric
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.task import Calls, Expected, Outcomes, Task
from ledger.scoring.tasks.classification.task import Classification
from ledger.scoring.tasks.multilabel import Multilabel
from ledger.scoring.tasks.regression import Regression
from ledger.scoring.tasks.segmentation import Segmentation
from ledger.scoring.tasks.survival.task import Survival
from ledger.scoring.tasks.text import TextAnswers
from ledger.tables.table import number_in


class Custom(Task):
    """Targets and calls are any JSON values. The ledger stores them as they are, and leaves them to the scorer."""

    name = "custom"
    metrics = MetricList([SAMPLES])
    target = "any JSON value"
    output = "`call`"
    target_columns = (1, None)

    def parse_target(self, cells: Mapping[str, Any]) -> Any:
        """Several columns give a mapping from each one's name to its cell."""
        first, *others = cells.values()
        return dict(cells) if others else first

    def cannot_score(self, scoring: ScoringSettings) -> str | None:
        if not scoring.figures:
            return "the task custom has no metrics of its own. Give the plan a `scorer` and its `figures`"
        return super().cannot_score(scoring)

    def read_calls(self, output: ModelOutput, expected: Expected) -> Calls:
        table = output.table()
        return {"call": table.cells(table.needed("call"))}

    def outcomes(self, targets: Sequence[Any], calls: Calls, scoring: ScoringSettings) -> Outcomes:
        return Outcomes()


TASKS: dict[str, Task] = {
    task.name: task
    for task in (Classification(), Multilabel(), Regression(), Survival(), Segmentation(), TextAnswers(), Custom())
}

METRICS: dict[str, MetricSpec] = {spec.form: spec for task in TASKS.values() for spec in (*task.metrics, FIGURE)}

YIELDING = {spec.name for spec in METRICS.values()} - {
    spec.name for task in TASKS.values() for spec in (*task.metrics, FIGURE) if not spec.yields_to_a_scorer
}
"""The names of metrics that mean a scorer's figure, wherever a plan has one of that name."""

_METRIC = re.compile(
    r"([A-Za-z][\w ]*?) *(?:\[(.*)\])?(?:\.(low|high|sd|diff(?:\.(?:low|high|p))?|gap(?:\.(?:low|high))?))?",
    re.IGNORECASE,
)
_LONGEST = 500


def parse_metric(text: str, figures: Collection[str] = ()) -> Metric:
    """Read a metric as a plan or a claim writes it, such as ``recall[MUS]`` or ``accuracy.low``.

    A plain name that no task has is taken as a scorer's figure. ``require_known`` says whether it is one. So is a
    name that is among the scorer's ``figures``, and is ``YIELDING``.

    Raises:
        InputError: If it is not written as a metric, or has the wrong arguments.
    """
    found = _METRIC.fullmatch(tidied(text))
    name = found[1].lower().replace(" ", "_") if found else text.strip()
    specs = [spec for spec in METRICS.values() if spec.name == name]
    if found and found[2] is None and name in figures and name in YIELDING:
        specs = []
    if not found or not (specs or found[2] is None):
        raise _no_such_metric(name, ())
    specs = specs or [scorer_metric(name)]
    arguments = _arguments(found[2], several=any(spec.arity > 1 for spec in specs))
    spec = next((spec for spec in specs if spec.arity == len(arguments)), None)
    if spec is None or not all(arguments):
        raise InputError(f"{text.strip()!r} must be written as {' or '.join(spec.form for spec in specs)}.")
    if spec.at_a_share:
        arguments = (_share(arguments[0], spec),)
    end = cast(Ending, found[3].lower()) if found[3] else None
    if end and not spec.has_interval:
        raise InputError(f"there is no metric {text.strip()!r}, since {spec.form} has no interval.")
    return Metric(spec, arguments, end)


def _share(text: str, spec: MetricSpec) -> str:
    """Return a share in its one spelling: 0.9, for 0.90 and 90% too."""
    share = number_in(text)
    if not 0 < share <= 1:
        raise InputError(f"{spec.form} needs a share above 0 and up to 1, as in {spec.name}[0.9], and not {text!r}.")
    return f"{share:.10g}"


def require_known(metric: Metric, figures: Collection[str]) -> None:
    """Raise ``InputError`` unless ``metric`` is a task's, or one of a scorer's ``figures``."""
    if metric.spec.form not in METRICS and metric.name not in figures:
        raise _no_such_metric(metric.name, figures)


def _no_such_metric(name: str, figures: Collection[str]) -> InputError:
    forms = [*figures, *METRICS]
    hint = "".join(f"Did you mean {near}? " for near in difflib.get_close_matches(name, forms, n=1))
    where = "The manual's page on scoring lists each task's metrics."
    if figures:
        where += f" The scorer's figures are {', '.join(figures)}."
    return InputError(f"there is no metric {name!r}. {hint}{where}")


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

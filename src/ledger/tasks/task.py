"""What every task provides. The rest of the ledger knows a task by this alone."""

from collections.abc import Sequence
from typing import Protocol

from ledger.base.types import Json
from ledger.tasks.metrics import MetricSpec
from ledger.tasks.result import Result, Scoring


class Task(Protocol):
    """A kind of target, with the way that a model's calls are scored against it."""

    name: str
    metrics: Sequence[MetricSpec]

    def result(self, counts: Json, scoring: Scoring) -> Result:
        """Return the figures that follow from the ``counts`` which a look stored."""

"""Classification as a ``Task``."""

from collections.abc import Sequence

from ledger.base.types import Json
from ledger.tasks.classification.metrics import METRICS
from ledger.tasks.classification.score import Score
from ledger.tasks.metrics import MetricSpec
from ledger.tasks.result import Scoring


class Classification:
    """Each sample has one class, and a model calls one."""

    name = "classification"
    metrics: Sequence[MetricSpec] = METRICS

    def result(self, counts: Json, scoring: Scoring) -> Score:
        """Return the figures that follow from the ``counts`` which a look stored."""
        return Score(counts, scoring)

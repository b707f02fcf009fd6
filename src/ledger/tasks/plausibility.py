"""Whether stored figures are ones that their set could have given, whatever the task."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction

from ledger.tasks.evaluation import SMALLEST_SHOWN, Evaluation, StoredFigure
from ledger.tasks.metrics import MetricSpec
from ledger.tasks.settings import Scoring

_DECIMAL = re.compile(r"-?\d{1,400}(\.\d{1,400})?")


def faults(evaluation: Evaluation, metrics: Sequence[MetricSpec], scoring: Scoring) -> Iterator[str]:
    """Yield each way in which ``evaluation`` does not fit the set, the task's ``metrics`` or itself."""
    size = scoring.units if scoring.unit == "group" else scoring.samples
    if evaluation.n != size:
        yield f"it counts {evaluation.n:,} {scoring.unit}s, and the set has {size:,}"
    if (evaluation.groups is None and scoring.units < size) or (evaluation.groups or 0) > scoring.units:
        yield "its interval does not rest on the set's groups"
    sizes: Counter[str] = Counter()
    for subgroup in evaluation.subgroups:
        sizes[subgroup.by] += subgroup.evaluation.n
    if any(total != size for total in sizes.values()):
        yield "its subgroups do not add up to its samples"
    parts = [each.evaluation.n for each in evaluation.subgroups] + [each.n for each in evaluation.each_group]
    binned = [series.n for plot in evaluation.plots for series in plot.series]
    if not all(SMALLEST_SHOWN <= n <= size for n in (*parts, *(n for bins in binned for n in bins))):
        yield "a subgroup, a group or a bin has an impossible size"
    if not all(
        len(each.x) == len(each.y) == len(each.n) and all(map(_DECIMAL.fullmatch, each.x + each.y))
        for plot in evaluation.plots
        for each in plot.series
    ):
        yield "a plot's points are not numbers"
    bounds = {spec.name: spec.bounds for spec in metrics if spec.has_interval}
    for part in (evaluation, *(subgroup.evaluation for subgroup in evaluation.subgroups)):
        for name, figure in part.figures.items():
            if not _is_possible(figure, bounds.get(name.partition("[")[0], (1, 0)), part.n):
                yield f"its {name[:40]} is not a figure that the metric can have"


def _is_possible(figure: StoredFigure, bounds: tuple[float, float], n: int) -> bool:
    if figure.error is not None and not (_DECIMAL.fullmatch(figure.error) and Fraction(figure.error) >= 0):
        return False
    if counts := re.fullmatch(r"(\d{1,15})/([1-9]\d{0,14})", figure.value or ""):
        return bounds[0] < bounds[1] and int(counts[1]) <= int(counts[2]) <= n and (figure.groups or 0) <= n
    texts = [text for text in (figure.low, figure.value, figure.high) if text is not None]
    if not all(map(_DECIMAL.fullmatch, texts)):
        return False
    ordered = [bounds[0], *map(float, texts), bounds[1]]
    return ordered == sorted(ordered)

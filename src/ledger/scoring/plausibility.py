"""Whether stored figures are ones that their set could have given, whatever the task."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction

from ledger._util import figures
from ledger.scoring.disclosure import FEWEST_PEOPLE
from ledger.scoring.metrics import UNBOUNDED, MetricSpec
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.stored import FEWEST_GROUPS, Plot, StoredCohort, StoredFigure, StoredResult

_DECIMAL = re.compile(r"-?\d{1,400}(\.\d{1,400})?")


def faults(result: StoredResult, metrics: Sequence[MetricSpec], scoring: ScoringSettings) -> Iterator[str]:
    """Yield each way in which ``result`` does not fit the set, the task's ``metrics`` or itself."""
    size = scoring.units if scoring.unit == "group" else scoring.samples
    if result.n != size:
        yield f"it counts {result.n:,} {scoring.unit}s, and the set has {size:,}"
    if (result.groups is None and scoring.units < size) or (result.groups or 0) > scoring.units:
        yield "its interval does not rest on the set's groups"
    sizes: Counter[str] = Counter()
    for subgroup in result.subgroups:
        sizes[subgroup.by] += subgroup.evaluation.n
    if any(total != size for total in sizes.values()):
        yield "its subgroups do not add up to its samples"
    groups = [*result.each_group, *filter(None, [result.other_groups])]
    if groups and sum(each.n for each in groups) != size:
        yield "its groups do not add up to its samples"
    parts = [each.evaluation for each in result.subgroups]
    every_series = [series for plot in result.plots for series in plot.series]
    shown = [*(each.n for each in parts), *(each.n for each in groups)]
    shown += [n for each in every_series for n in each.n if n or not each.at_risk]  # nobody may end between two times
    if not all(FEWEST_PEOPLE <= n <= size for n in shown) or any(sum(each.n) > size for each in every_series):
        yield "a subgroup, a group or a bin has an impossible size"
    if not all(map(_is_drawable, result.plots)):
        yield "a plot's points are not numbers"
    if result.cohort and not _is_a_cohort(result.cohort, size):
        yield "its cohort's table does not fit the set"
    for part in (result, *parts):
        if "events" in part.counts and not all(type(n) is int and 0 <= n <= part.n for n in part.counts.values()):
            yield "a count is not a whole number of samples"
    if any(each.subgroups or each.plots or each.cohort or each.each_group or each.other_groups for each in parts):
        yield "a subgroup has parts of its own"
    if any(each.groups is not None and not 0 < each.groups <= each.n for each in (result, *parts)):
        yield "it has an impossible number of groups"
    bounds = {spec.name: spec.bounds for spec in metrics if spec.has_interval}
    stored = [(name, figure, part.n) for part in (result, *parts) for name, figure in part.figures.items()]
    stored += [(name, StoredFigure(value), part.n) for part in groups for name, value in part.values.items()]
    for name, figure, n in stored:
        own = bounds.get(name.partition("[")[0])
        if own is None or not _is_possible(figure, own, n):
            yield f"its {name[:40]} is not a figure that the metric can have"


def _is_drawable(plot: Plot) -> bool:
    curves = [*plot.series, *filter(None, [plot.smooth])]
    numbers = [*plot.ticks, *(text for each in curves for text in (*each.x, *each.y, *each.low, *each.high))]
    return (
        all(map(_DECIMAL.fullmatch, numbers))
        and all(len(each.x) == len(each.n) and len(each.at_risk) == len(plot.ticks) for each in plot.series)
        and all(len(each.x) == len(each.y) and len(each.low) == len(each.high) in (0, len(each.x)) for each in curves)
    )


def _is_a_cohort(cohort: StoredCohort, size: int) -> bool:
    whole, *by_outcome = cohort.sizes
    if whole != size or len(by_outcome) != len(cohort.outcomes) or sum(by_outcome) not in (0, size):
        return False
    for row in cohort.rows:
        if len(row.cells) not in (1, len(cohort.sizes)):
            return False
        for cell in filter(None, row.cells):
            if row.kind == "quartiles":
                is_sound = len(cell) == 3 and all(map(_DECIMAL.fullmatch, filter(None, cell)))
            else:
                counted, out_of = map(int, cell)
                is_sound = 0 <= counted <= out_of <= size and out_of > 0
            if not is_sound:
                return False
    return True


def faults_of_differences(ours: StoredResult, other: str, theirs: StoredResult) -> Iterator[str]:
    """Yield each way in which the differences from the model ``other`` do not fit the two models' own figures."""
    if [(each.by, each.name) for each in ours.subgroups] != [(each.by, each.name) for each in theirs.subgroups]:
        yield "its models have different subgroups"
    parts = zip(ours.subgroups, theirs.subgroups, strict=True)
    for first, second in [(ours, theirs), *((one.evaluation, two.evaluation) for one, two in parts)]:
        for name, figure in first.against[other].items():
            minuend, subtrahend = (Fraction(each.figures[name].value or "") for each in (first, second))
            slack = (abs(minuend) + abs(subtrahend)) / 5000  # each of the three was rounded to five digits
            fits = abs(Fraction(figure.value or "") - (minuend - subtrahend)) <= slack + Fraction(1, 10**13)
            has_p = figure.p is None or (_DECIMAL.fullmatch(figure.p) and 0 <= Fraction(figure.p) <= 1)
            if not (fits and has_p and _is_possible(figure, UNBOUNDED, first.n)):
                yield f"its difference in {name[:40]} is not that of its two models"


def _is_possible(figure: StoredFigure, bounds: tuple[float, float], n: int) -> bool:
    spreads = [text for text in (figure.error, figure.sd) if text is not None]
    if not all(_DECIMAL.fullmatch(text) and Fraction(text) >= 0 for text in spreads):
        return False
    if figure.groups is not None and not FEWEST_GROUPS <= figure.groups <= n:
        return False
    if figure.degrees is not None and not 0 < figure.degrees < n:
        return False
    ends = [text for text in (figure.low, figure.high) if text is not None]
    if figure.value is None:
        return not ends
    counts = re.fullmatch(r"(\d{1,15})/([1-9]\d{0,14})", figure.value)
    if counts and not (bounds[0] <= 0 and bounds[1] >= 1 and int(counts[1]) <= int(counts[2]) <= n):
        return False
    value = figures.stored(Fraction(figure.value)) if counts else figure.value
    texts = [*ends[:1], value, *ends[1:]]
    if len(ends) == 1 or not all(map(_DECIMAL.fullmatch, texts)):
        return False
    ordered = [bounds[0], *map(float, texts), bounds[1]]
    return ordered == sorted(ordered)

"""The tables of metrics that a result of any task has."""

from collections.abc import Iterator, Sequence

from ledger.base.blocks import Table
from ledger.base.wording import capitalised
from ledger.tasks.measured import NO_FIGURE, MetricValues
from ledger.tasks.metrics import Metric

_SUBGROUPS_ACROSS = 4


def every_metric(result: MetricValues) -> Iterator[Table]:
    """Yield a table of each metric with its interval, unless there is only one."""
    if len(result.reported) > 1:
        rows = [[result.heading_of(metric), result.with_spread(metric)] for metric in result.reported]
        header = ("Metric", "Value (95% interval)" if result.has_intervals else "Value")
        yield Table(header, rows, 1, "Every metric", "grid")


def by_class(result: MetricValues) -> Iterator[Table]:
    """Yield a table of the metrics that each class has, if there are any."""
    specs = [spec for spec in result.metrics if spec.arity == 1 and spec.has_interval]
    rows = [[name, *(result.with_interval(spec.of(name)) for spec in specs)] for name in result.arguments]
    if rows := [row for row in rows if set(row[1:]) - {NO_FIGURE}]:
        header = ["Class", *(capitalised(spec.words) for spec in specs)]
        yield Table(header, rows, 1, _caption("class", [result]), "grid")


def by_subgroup(result: MetricValues) -> Iterator[Table]:
    """Yield every metric of every subgroup, with a few subgroups to a table."""
    for by, subgroups in result.subgroups_by_column.items():
        for start in range(0, len(subgroups), _SUBGROUPS_ACROSS):
            names = list(subgroups)[start : start + _SUBGROUPS_ACROSS]
            parts = [subgroups[name] for name in names]
            rows = [[_units(result), *(f"{part.n:,}" for part in parts)]]
            for metric in result.reported:
                rows.append([result.heading_of(metric), *(part.with_interval(metric) for part in parts)])
            yield Table(["Metric", *names], rows, 1, _caption(by, parts), "grid")


def by_subgroup_in_brief(result: MetricValues, metrics: Sequence[Metric]) -> Iterator[Table]:
    """Yield a table for each column that the plan's ``by`` names, with a row for each subgroup."""
    for by, subgroups in result.subgroups_by_column.items():
        rows = [[name, f"{part.n:,}", *map(part.with_interval, metrics)] for name, part in subgroups.items()]
        yield Table([by, _units(result), *(result.heading_of(each) for each in metrics)], rows, 1)


def _units(result: MetricValues) -> str:
    return f"{result.scoring.unit.capitalize()}s"


def _caption(by: str, parts: Sequence[MetricValues]) -> str:
    return f"By {by}, with {'95%' if any(part.has_intervals for part in parts) else 'no'} intervals"

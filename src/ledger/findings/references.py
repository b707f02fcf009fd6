"""References to a ledger's figures, such as ``sealed:5 recall[MUS]``, and the results that they name."""

import re
from dataclasses import dataclass
from typing import Self

from ledger.base.wording import some
from ledger.errors import InputError
from ledger.protocol.records import Analysis, Look
from ledger.protocol.study import Study
from ledger.tasks import metrics
from ledger.tasks.metrics import Metric
from ledger.tasks.registry import parse_metric

Source = Look | Analysis

_REFERENCE = re.compile(r"(?:(?P<source>[^\[\]]+:\d+|[Aa]?\d+) +)?(?P<metric>.+?)(?: *\| *(?P<places>\d))?")


@dataclass(frozen=True)
class Reference:
    source: str | None
    metric: Metric
    places: int | None

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _REFERENCE.fullmatch(" ".join(text.split()))
        if not found:
            raise InputError("a reference is empty. Name a metric, as in sealed:0 accuracy.")
        return cls(found["source"], parse_metric(found["metric"]), int(found["places"]) if found["places"] else None)

    def resolve(self, study: Study, candidates: list[Source]) -> Source:
        """The look or analysis that it names, or else the only one among ``candidates`` that could be meant."""
        if self.source:
            return source_named(study, self.source)
        fitting = [each for each in candidates if isinstance(each, Analysis) == self.metric.of_analysis]
        if len(fitting) != 1:
            example = fitting[-1].id if fitting else "A1" if self.metric.of_analysis else "sealed:0"
            raise InputError(f"say whose {self.metric} is meant, as in {example} {self.metric}.")
        return fitting[0]


def source_named(study: Study, name: str) -> Source:
    """A look that has a score, or an analysis that ran to its end."""
    source: Source
    if re.fullmatch(r"[Aa]\d+", name):
        analyses = {analysis.id: analysis for analysis in study.analyses}
        if name.upper() not in analyses:
            raise InputError(f"there is no analysis {name}. The analyses are: {some(list(analyses), 12) or 'none'}.")
        source = analyses[name.upper()]
    else:
        source = study.look(name)
    if not has_result(source):
        raise InputError(f"{source.id} has no result: it is {source.status}. `ledger report` lists those that have.")
    return source


def has_result(source: Source) -> bool:
    return source.status in ("scored", "done")


def results(study: Study) -> list[Source]:
    sources: list[Source] = [*study.looks, *study.analyses]
    return sorted(filter(has_result, sources), key=lambda source: source.seq)


def figures_of(analysis: Analysis) -> dict[str, str]:
    return dict(sorted(analysis.outcome.data.figures.items())) if analysis.outcome else {}


def value_of(source: Source, metric: Metric) -> metrics.Value:
    if isinstance(source, Analysis):
        return metrics.figure_value(metric, figures_of(source))
    known = list(dict.fromkeys(name for each in source.score.all_metrics() for name in each.arguments))
    if unknown := [name for name in metric.arguments if name not in known and not metric.of_analysis]:
        return metrics.Undefined(f"it has no class {unknown[0]!r}, only {some(known, 12)}")
    return source.score.value(metric)

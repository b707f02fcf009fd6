"""References to a ledger's figures, such as ``sealed:5 recall[MUS]``, and the results that they name."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from ledger.base.wording import some
from ledger.errors import InputError
from ledger.protocol.records import Analysis, Look
from ledger.protocol.study import Study
from ledger.tasks import metrics
from ledger.tasks.metrics import Metric
from ledger.tasks.registry import parse_metric, require_known
from ledger.tasks.scoreboard import Whose

ResultSource = Look | Analysis
"""Whatever can give a figure."""

_REFERENCE = re.compile(
    r"(?:(?P<source>[^\[\]]+:\d+|[Aa]?\d+) +)?(?P<metric>[^\[]+?(?:\[.*\]\S*?)?)"
    r"(?: of (?P<model>.+?))?(?: against (?P<against>.+?))?(?: where (?P<by>[^=]+?) ?= ?(?P<value>.+?))?"
    r"(?: *\| *(?P<places>\d))?"
)


@dataclass(frozen=True)
class Reference:
    """The name of one figure, written as below.

    ``[SOURCE] METRIC [of MODEL] [against MODEL] [where COLUMN=VALUE] [| DECIMALS]``
    """

    source: str | None
    """The look or analysis as it was written, or None if it was left out."""
    metric: Metric
    places: int | None
    """The number of decimals to print, if it was given."""
    whose: Whose

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a reference such as ``sealed:5 recall[MUS] | 2``.

        Raises:
            InputError: If it is empty, or names no metric.
        """
        found = _REFERENCE.fullmatch(" ".join(text.split()))
        if not found:
            raise InputError("a reference is empty. Name a metric, as in sealed:0 accuracy.")
        whose = Whose(found["model"], found["against"], (found["by"], found["value"]) if found["by"] else None)
        places = int(found["places"]) if found["places"] else None
        return cls(found["source"], parse_metric(found["metric"]), places, whose)

    def value(self, source: ResultSource) -> metrics.Value:
        """Return the exact value that it names in a look or an analysis, or the reason why there is none."""
        metric = self.metric
        if isinstance(source, Analysis):
            if self.whose != Whose():
                return metrics.Undefined("an analysis has no models and no subgroups")
            return metrics.figure_value(metric, figures_of(source))
        require_known(metric, source.scoring.figures)
        known = list(dict.fromkeys(name for each in source.score.all_metrics() for name in each.arguments))
        if unknown := [name for name in metric.arguments if name not in known and not metric.of_analysis]:
            return metrics.Undefined(f"it has no class {unknown[0]!r}, only {some(known, 12)}")
        if self.whose.against and not metric.is_paired:
            return metrics.Undefined(f"`against` needs a difference, as in {metric.itself}.diff")
        return source.scoreboard.value(metric, self.whose_in(source))

    def whose_in(self, look: Look) -> Whose:
        """Return whose figure it means at ``look``. The set's size is every model's, so it needs to name none."""
        if self.metric.name == "n" and self.whose.model is None:
            return self.whose._replace(model=next(iter(look.lineup.models)))
        return self.whose

    def shown(self, source: ResultSource, value: Fraction) -> str:
        """Return its ``value`` in ``source`` as a claim prints it."""
        result = source.scoreboard.result(self.whose_in(source)) if isinstance(source, Look) else None
        if result is None or isinstance(result, metrics.Undefined) or self.metric.end == "diff.p":
            return self.metric.shown(value, self.places)
        return result.quoted(self.metric, value, self.places)

    def resolve(self, study: Study, candidates: list[ResultSource]) -> ResultSource:
        """Return the look or analysis that it names. If it names none, return the one candidate that fits.

        Raises:
            InputError: If the named one has no result, or if no candidate fits or several do.
        """
        if self.source:
            return source_named(study, self.source)
        fitting = [each for each in candidates if isinstance(each, Analysis) == self.metric.of_analysis]
        if len(fitting) != 1:
            example = fitting[-1].id if fitting else "A1" if self.metric.of_analysis else "sealed:0"
            raise InputError(f"say whose {self.metric} is meant, as in {example} {self.metric}.")
        return fitting[0]


def source_named(study: Study, name: str) -> ResultSource:
    """Return the look or analysis that a user named, as in ``sealed:0`` or ``A1``.

    Raises:
        InputError: If there is none, or it has no result.
    """
    source: ResultSource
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


def has_result(source: ResultSource) -> bool:
    """True for a look that has a score, and for an analysis that ran to its end."""
    return source.status in ("scored", "done")


def results(study: Study) -> list[ResultSource]:
    """Return every look and analysis that has a result, in the order in which they began."""
    sources: list[ResultSource] = [*study.looks, *study.analyses]
    return sorted(filter(has_result, sources), key=lambda source: source.seq)


def figures_of(analysis: Analysis) -> dict[str, str]:
    """Return the figures that an analysis wrote, as text, sorted by name."""
    return dict(sorted(analysis.outcome.data.figures.items())) if analysis.outcome else {}

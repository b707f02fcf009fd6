"""The figures of every model of one look, and the differences between them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from ledger._util import figures
from ledger._util.blocks import as_html, for_notebook
from ledger._util.figures import Exact
from ledger._util.text import some
from ledger._util.types import Json
from ledger.scoring import statistics
from ledger.scoring.metrics import Ends, Metric, Undefined, Value
from ledger.scoring.result import Result
from ledger.scoring.settings import too_few_groups
from ledger.scoring.stored import FEWEST_GROUPS, StoredFigure


class Whose(NamedTuple):
    """Says whose figure is meant, as a prediction's keys do."""

    model: str | None = None
    """It may be left out where the look had one model."""
    against: str | None = None
    """The model to subtract. It may be left out where the look had two."""
    where: tuple[str, str] | None = None
    """A column and a value, for a subgroup."""

    def __str__(self) -> str:
        """As it follows a metric in a reference: ``of full against base where site=va``."""
        parts = {"of": self.model, "against": self.against, "where": self.where and "=".join(self.where)}
        return " ".join(f"{word} {name}" for word, name in parts.items() if name)


@dataclass(frozen=True)
class Difference:
    """One model's figure minus another's, on the same samples."""

    metric: Metric
    value: Fraction
    interval: Ends
    p: Value
    """Two-sided, and not adjusted."""
    method: str | None
    """``DeLong``, ``sign test``, ``bootstrap`` or the like. None where there is no interval."""
    degrees: int | None = None
    """Those of Student's distribution, if the interval is not normal."""

    def __repr__(self) -> str:
        return f"<Difference in {self.metric}: {float(self.value):+.5g}>"

    def part(self, metric: Metric) -> Value:
        """Return what ``metric`` names of this difference: its value, an end of its interval, or its p."""
        if metric.end == "diff":
            return self.value
        if metric.end == "diff.p":
            return self.p
        if isinstance(self.interval, Undefined):
            return self.interval
        return self.interval[metric.end == "diff.high"]

    def p_against(self, margin: Fraction, *, above: bool) -> Value:
        """Return twice the one-sided p that the true difference is ``above`` a ``margin``, or else below it.

        It is under 0.05 just where the interval lies beyond the margin on that side.
        """
        if isinstance(self.interval, Undefined):
            return self.interval
        reach = self.value - self.interval[0] if above else self.value - self.interval[1]
        if not reach:  # the difference is at its bound, on the wrong side of any margin
            return Exact(1)
        ratio = -float(statistics.quantile(degrees=self.degrees) * (self.value - margin) / reach)
        tail = statistics.share_below(ratio, self.degrees)
        return Exact(figures.stored(min(max(2 * tail, statistics.SMALLEST_P), 1)))

    def to_json(self) -> Json:
        """Return the ``value``, ``low``, ``high``, ``p`` and ``method``, with null for what is undefined."""
        low, high = (None, None) if isinstance(self.interval, Undefined) else map(float, self.interval)
        p = None if isinstance(self.p, Undefined) else float(self.p)
        return {"value": float(self.value), "low": low, "high": high, "p": p, "method": self.method}


class Scoreboard:
    """Finds any figure of a look.

    Args:
        results: Each model's figures under its name, with the primary model first.
        pairs: The names of each two models that the look compared.
    """

    def __init__(self, results: Mapping[str, Result], pairs: list[tuple[str, str]]) -> None:
        self.results = results
        self.pairs = pairs

    def __repr__(self) -> str:
        return f"<Scoreboard: {some(list(self.results))}>"

    def _repr_html_(self) -> str:
        return as_html(for_notebook(self))

    def complete(self, whose: Whose, *, paired: bool = False) -> Whose | Undefined:
        """Return ``whose`` with its models spelt as the look has them, and filled in where there is no choice.

        Args:
            whose: As a user wrote it.
            paired: True if the figure is a difference, which needs ``against``. Otherwise that is left out.
        """
        model = self._named(whose.model, list(self.results), "of")
        if isinstance(model, Undefined):
            return model
        others = [name for name in self.results if name != model]
        against = self._named(whose.against, others, "against") if paired else None
        if isinstance(against, Undefined):
            return against
        return Whose(model, against, whose.where)

    @staticmethod
    def _named(name: str | None, names: list[str], word: str) -> str | Undefined:
        found = [each for each in names if name is None or each.casefold() == name.casefold()]
        if len(found) == 1:
            return found[0]
        if not names:
            return Undefined("it compares two models, and the look ran one")
        if name is None:
            return Undefined(f"the look ran several models, so add `{word} NAME`, with one of {some(names, 12)}")
        return Undefined(f"the look has no such model as {name!r}, only {some(names, 12)}")

    def result(self, whose: Whose) -> Result | Undefined:
        """Return one model's figures on the whole set, or on the subgroup that ``whose`` names."""
        found = self.complete(whose)
        if isinstance(found, Undefined):
            return found
        result = self.results[found.model or ""]
        if whose.where is None:
            return result
        by, name = whose.where
        parts = result.subgroups_by_column.get(by, {})
        spelt = subgroup_named(name, list(parts))
        if spelt:
            return parts[spelt]
        return Undefined(f"the look gave no subgroup {by}={name}")

    def value(self, metric: Metric, whose: Whose) -> Value:
        """Return the exact value of any metric that a condition or a reference can name."""
        if metric.is_paired:
            difference = self.difference(metric, whose)
            if isinstance(difference, Undefined):
                return difference
            return difference.part(metric)
        result = self.result(whose)
        if isinstance(result, Undefined):
            return result
        if metric.is_gap and whose.where:
            return self._part_of_gap(metric, whose._replace(where=None), *whose.where)
        return result.value(metric)

    def _part_of_gap(self, metric: Metric, whose: Whose, by: str, name: str) -> Value:
        whole = self.result(whose)
        assert not isinstance(whole, Undefined)
        gap = whole.gap(metric, by, subgroup_named(name, list(whole.subgroups_by_column[by])) or name)
        if isinstance(gap, Undefined):
            return gap
        if metric.end == "gap":
            return gap.value
        if isinstance(gap.interval, Undefined):
            return gap.interval
        return gap.interval[metric.end == "gap.high"]

    def difference(self, metric: Metric, whose: Whose) -> Difference | Undefined:
        """Return the ``metric`` of the model of ``whose``, minus that of the model that it is against."""
        found = self.complete(whose, paired=True)
        if isinstance(found, Undefined):
            return found
        ours = self.result(found)
        theirs = self.result(found._replace(model=found.against))
        if isinstance(ours, Undefined):
            return ours
        if isinstance(theirs, Undefined):
            return theirs
        metric = ours.own(metric.itself)
        for name, result in ((found.model, ours), (found.against, theirs)):
            own = result.value(metric)
            if isinstance(own, Undefined):
                return Undefined(f"{name} has no {metric}: {own.reason}")
        for sign, result, other in ((1, ours, found.against), (-1, theirs, found.model)):
            stored = result.data.against.get(other or "", {}).get(str(metric))
            if stored:
                return difference_of(metric, stored, sign, ours, theirs)
        return Undefined(f"the look did not compare the {metric} of {found.model} and {found.against}")

    def differences(self, whose: Whose) -> list[Difference]:
        """Return the difference in each metric that both models of ``whose`` report."""
        result = self.result(whose)
        if isinstance(result, Undefined):
            return []
        every = [self.difference(metric, whose) for metric in result.reported]
        return [each for each in every if isinstance(each, Difference)]

    def comparisons(self) -> Iterator[Whose]:
        """Yield each pair of models that was compared, on the whole set and then on each subgroup."""
        for model, against in self.pairs:
            yield Whose(model, against)
            yield from (Whose(model, against, (each.by, each.name)) for each in self.results[model].subgroups)

    def differences_as_json(self) -> list[Json]:
        """Return every difference, as ``look --json`` prints them."""
        return [
            {
                "model": whose.model,
                "against": whose.against,
                "where": dict(filter(None, [whose.where])),
                "metrics": {str(each.metric): each.to_json() for each in self.differences(whose)},
            }
            for whose in self.comparisons()
        ]


def subgroup_named(name: str, names: list[str]) -> str | None:
    """Return the one of ``names`` that a user means by ``name``: the same, or else the only one in another case."""
    found = [name] if name in names else [each for each in names if each.casefold() == name.casefold()]
    return found[0] if len(found) == 1 else None


def difference_of(metric: Metric, stored: StoredFigure, sign: int, ours: Result, theirs: Result) -> Difference:
    """Read a ``stored`` difference, with ``sign`` -1 if it is the other way round. Counts give it exactly."""
    value = sign * Exact(stored.value or 0)
    first = ours.stored(metric)
    second = theirs.stored(metric)
    if first.is_share and second.is_share:
        value = Exact(first.value or 0) - Exact(second.value or 0)
    if not (stored.low and stored.high and stored.p):
        groups = ours.data.groups or FEWEST_GROUPS
        lacking = Undefined(too_few_groups(groups) if groups < FEWEST_GROUPS else stored.reason or "")
        return Difference(metric, value, lacking, lacking, None)
    low, high = sorted(sign * Exact(end) for end in (stored.low, stored.high))
    return Difference(metric, value, (low, high), Exact(stored.p), stored.method, stored.degrees)

"""Where a cited look stands among the looks that were fixed in advance with it (rule 11).

The best of many equally good models scores well by luck, and its own 95% interval usually misses the truth. So a claim
that cites one of several is given its rank, and an interval that holds whichever of them was picked.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from ledger.base.types import Json
from ledger.findings.hypotheses import Hypothesis
from ledger.protocol import standings
from ledger.protocol.records import Look, SampleSet
from ledger.protocol.study import Study
from ledger.tasks import statistics
from ledger.tasks.metrics import Metric, Undefined
from ledger.tasks.registry import parse_metric


@dataclass(frozen=True)
class Rank:
    """One look's figure among those of its rivals."""

    look: Look
    metric: Metric
    value: Fraction
    rank: int
    """1 for the highest. Equal figures share the best of their ranks."""
    tied: int
    """How many other looks have the same figure."""
    of: int
    """How many looks were ranked, including this one."""
    widened_for: int
    """How many results the interval allows for. Models that were fixed in advance but never scored count too."""
    interval: statistics.Interval | Undefined

    def __str__(self) -> str:
        score = self.look.score
        if isinstance(self.interval, Undefined):
            interval = f"it has no widened interval, since {self.interval.reason}"
        else:
            ends = score.printed_interval(self.metric, self.interval)
            interval = f"its 95% interval, widened for {self.widened_for:,}, is {ends}"
        figure = f"{score.name_of(self.metric)} {score.printed(self.metric, self.value)}"
        place = f"the {self._place} of {self.of:,} looks fixed in advance{self._tie}"
        return f"{self.look.id}, with {figure}, is {place}; {interval}"

    @property
    def in_brief(self) -> str:
        """The rank in a few words, as in ``highest accuracy of 40 looks; widened interval 62.4–88.4``."""
        score = self.look.score
        place = f"{self._place} {score.name_of(self.metric)} of {self.of:,} looks{self._tie}"
        if isinstance(self.interval, Undefined):
            return place
        return f"{place}; widened interval {score.printed_interval(self.metric, self.interval)}"

    @property
    def _place(self) -> str:
        """Counted from the nearer end, since for a metric such as RMSE the lowest is the best."""
        from_below = self.of - self.rank - self.tied + 1
        number, end = (self.rank, "highest") if self.rank <= from_below else (from_below, "lowest")
        return end if number == 1 else f"{_ordinal(number)} {end}"

    @property
    def _tie(self) -> str:
        return f" (tied with {self.tied:,})" if self.tied else ""

    def to_json(self) -> Json:
        """Return the rank as a claim's JSON gives it."""
        return {
            "look": self.look.id,
            "metric": str(self.metric),
            "value": float(self.value),
            "rank": self.rank,
            "tied": self.tied,
            "of": self.of,
            "widened_for": self.widened_for,
            "interval": None if isinstance(self.interval, Undefined) else [float(end) for end in self.interval],
            "text": str(self),
        }


class Ranking:
    """Ranks the looks of one study. Looks that were taken after a claim count too."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._scores = {
            look: look.score
            for look in study.looks
            if look.result and standings.standing(study, look) in ("confirmatory", "pre-specified")
        }
        self._fixed = {look: place.n for look in self._scores if (place := standings.place(study, look))}

    def of(self, look: Look, metrics: Sequence[Metric], predictions: Sequence[Hypothesis]) -> list[Rank]:
        """Rank a look that a claim cites.

        Args:
            look: The look.
            metrics: Those of its figures that the claim quotes.
            predictions: The predictions that the claim cites and that this look tested.

        Returns:
            Its rank by its headline and by each other metric that is quoted or predicted. There is none where the look
            has no rival, was not fixed in advance, or is cited for the primary prediction.
        """
        if look not in self._scores:
            return []
        kin = self._study.kin(look.set)
        rivals = [each for each in self._scores if each is not look and each.set in kin]
        elsewhere = self._figures_elsewhere(look.set)
        score = look.score
        predicted = [condition.metric for each in predictions for condition in each.prediction.when]
        cited = _ranked([*metrics, *predicted])
        if not (rivals or elsewhere) or self._is_primary(look, cited, predictions):
            return []
        among = max(1 + len(rivals) + len(elsewhere), *(self._fixed.get(each, 0) for each in (look, *rivals)))
        ranks = []
        for metric in dict.fromkeys([*cited, score.headline]):
            value = score.value(metric)
            others = [each for rival in rivals if isinstance(each := self._scores[rival].value(metric), Fraction)]
            others += [Fraction(each[str(metric)]) for each in elsewhere if str(metric) in each]
            if isinstance(value, Fraction) and others:
                rank = 1 + sum(other > value for other in others)
                interval = score.interval_of(metric, among)
                ranks.append(Rank(look, metric, value, rank, others.count(value), 1 + len(others), among, interval))
        return ranks

    def _figures_elsewhere(self, samples: SampleSet) -> list[dict[str, str]]:
        """Return the figures of other ledgers' looks at these sealed samples before our last ranked result."""
        kin = self._study.kin(samples)
        later = [each.result.seq for each in self._fixed if each.result and each.set in kin]
        return [
            event.figures or {"accuracy": f"{event.correct}/{event.n}"}
            for event in self._study.carried.get(samples.hash, {}).values()
            if event.sealed
            and (event.figures or event.correct is not None)
            and (event.disclosed_after or 0) <= max(later, default=0)
        ]

    def _is_primary(self, look: Look, cited: Sequence[Metric], predictions: Sequence[Hypothesis]) -> bool:
        """True if the claim says no more than the plan's first prediction, as the confirmatory look tested it."""
        if standings.standing(self._study, look) != "confirmatory" or not look.freeze.plan.terms.predictions:
            return False
        primary = look.freeze.plan.terms.predictions[0]
        predicted = _ranked([condition.metric for condition in primary.when])
        quotes_no_more = all(metric in predicted for metric in cited or [look.score.headline])
        return quotes_no_more and all(each.prediction == primary for each in predictions)


def _ranked(metrics: Sequence[Metric]) -> list[Metric]:
    """Return the metrics to rank by. ``correct`` gives the same order as accuracy, so that replaces it."""
    accuracy = parse_metric("accuracy")
    return [accuracy if str(each) == "correct" else each.itself for each in metrics if each.spec.of_model]


def _ordinal(number: int) -> str:
    ending = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number:,}{ending}"

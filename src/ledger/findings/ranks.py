"""Where a cited model stands among those that were fixed in advance with it, in its look or in others (rule 11).

The best of many equally good models scores well by luck, and its own 95% interval usually misses the truth. So a claim
that cites one of several is given its rank, and an interval that holds whichever of them was picked.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from ledger.base.types import Json
from ledger.findings.hypotheses import Hypothesis
from ledger.findings.references import Reference
from ledger.protocol import standings
from ledger.protocol.records import Look, SampleSet
from ledger.protocol.study import Study
from ledger.tasks import statistics
from ledger.tasks.metrics import Metric, Undefined
from ledger.tasks.registry import parse_metric


@dataclass(frozen=True)
class Rank:
    """One model's figure among those of its rivals."""

    look: Look
    model: str
    noun: str
    """What was ranked: ``looks``, or ``models`` if some look had several."""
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
        score = self.look.scoreboard.results[self.model]
        if isinstance(self.interval, Undefined):
            interval = f"it has no widened interval, since {self.interval.reason}"
        else:
            ends = score.printed_interval(self.metric, self.interval)
            interval = f"its 95% interval, widened for {self.widened_for:,}, is {ends}"
        figure = f"{score.name_of(self.metric)} {score.printed(self.metric, self.value)}"
        place = f"the {self._place} of {self.of:,} {self.noun} fixed in advance{self._tie}"
        who = f"{self.model} in {self.look.id}" if len(self.look.lineup.models) > 1 else self.look.id
        return f"{who}, with {figure}, is {place}; {interval}"

    @property
    def in_brief(self) -> str:
        """The rank in a few words, as in ``highest accuracy of 40 looks; widened interval 62.4–88.4``."""
        score = self.look.scoreboard.results[self.model]
        place = f"{self._place} {score.name_of(self.metric)} of {self.of:,} {self.noun}{self._tie}"
        place = f"{self.model}: {place}" if len(self.look.lineup.models) > 1 else place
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
            "model": self.model,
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
            look: look.scoreboard.results
            for look in study.looks
            if look.result and standings.standing(study, look) in ("confirmatory", "pre-specified")
        }
        self._fixed = {look: place.n for look in self._scores if (place := standings.place(study, look))}

    def of(self, look: Look, quoted: Sequence[Reference], predictions: Sequence[Hypothesis]) -> list[Rank]:
        """Rank each model of a look that a claim cites.

        Args:
            look: The look.
            quoted: Those of its figures that the claim quotes.
            predictions: The predictions that the claim cites and that this look tested.

        Returns:
            Each cited model's rank by its headline and by each other metric that is quoted or predicted. There is none
            where it has no rival, was not fixed in advance, or is cited for the primary prediction or as its baseline.
        """
        if look not in self._scores:
            return []
        models = list(self._scores[look])
        cited: dict[str, list[Metric]] = defaultdict(list)
        for reference in quoted:
            whose = look.scoreboard.complete(reference.whose_in(look), paired=reference.metric.is_paired)
            # A difference can be flattered by the choice of its baseline, so that is cited too.
            for model in () if isinstance(whose, Undefined) else filter(None, (whose.model, whose.against)):
                cited[model].append(reference.metric)
        for prediction in (each.prediction for each in predictions):
            for model in filter(None, (*prediction.judged(models), prediction.against)):
                cited[model] += [condition.metric for condition in prediction.when]
        return [
            rank
            for model, metrics in (cited or {models[0]: []}).items()
            if not self._is_primary(look, model, _ranked(metrics), predictions)
            for rank in self._of_model(look, model, _ranked(metrics))
        ]

    def _of_model(self, look: Look, model: str, cited: Sequence[Metric]) -> list[Rank]:
        kin = self._study.kin(look.set)
        looks = [each for each in self._scores if each is look or each.set in kin]
        score = self._scores[look][model]
        rivals = [result for each in looks for result in self._scores[each].values() if result is not score]
        elsewhere = self._figures_elsewhere(look.set)
        among = max(1 + len(rivals) + len(elsewhere), *(self._fixed.get(each, 0) for each in looks))
        noun = "models" if len(rivals) >= len(looks) else "looks"
        ranks = []
        for metric in dict.fromkeys([*cited, score.headline]):
            value = score.value(metric)
            others = [each for rival in rivals if isinstance(each := rival.value(metric), Fraction)]
            others += [Fraction(each[str(metric)]) for each in elsewhere if str(metric) in each]
            if isinstance(value, Fraction) and others:
                place = (1 + sum(other > value for other in others), others.count(value), 1 + len(others))
                ranks.append(Rank(look, model, noun, metric, value, *place, among, score.interval_of(metric, among)))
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

    def _is_primary(self, look: Look, model: str, cited: Sequence[Metric], predictions: Sequence[Hypothesis]) -> bool:
        """True if the claim says no more of ``model`` than the primary prediction, as the confirmatory look tested."""
        primary = look.lineup.plan.terms.primary_prediction
        if standings.standing(self._study, look) != "confirmatory" or primary is None:
            return False
        if not primary.judged([model]) and model != primary.against:
            return False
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

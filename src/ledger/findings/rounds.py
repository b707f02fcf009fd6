"""The rounds at a set that has a reserve, and how far the best of them overstated the reserve's result."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from ledger._util.text import count
from ledger._util.types import Json
from ledger.protocol.records import Look, SampleSet
from ledger.scoring import presenter, ranking
from ledger.scoring.metrics import Metric, Undefined


def rounds_at(samples: SampleSet) -> list[Look]:
    """Return the scored looks at a set, without their rescorings."""
    return [look for look in samples.looks if look.result and not look.rescores]


def best_first(looks: Sequence[Look], metric: Metric) -> list[Look]:
    """Return those of some scored looks that have a value for ``metric``, from the best. Of equals, the later leads."""
    values = {look: look.score.value(metric) for look in reversed(looks)}
    having = {look: value for look, value in values.items() if not isinstance(value, Undefined)}
    return sorted(having, key=having.__getitem__, reverse=not ranking.is_an_error(metric))


@dataclass(frozen=True)
class Overstatement:
    """The look at a reserve, beside the rounds that came before it."""

    final: Look
    rounds: Sequence[Look]
    """Those that were scored as it was, from the best. There is at least one."""

    @classmethod
    def of(cls, final: Look) -> "Overstatement | None":
        """Return it for a scored look, or None unless that is at a reserve and an earlier round has its metric."""
        metric = final.score.headline
        samples = final.set.reserve_of
        # The ledger does not know whether a scorer's figure is better when it is high or when it is low.
        if samples is None or metric.spec.is_a_scorers or isinstance(final.score.value(metric), Undefined):
            return None
        alike = [look for look in rounds_at(samples) if look.seq < final.seq and _meaning(look) == _meaning(final)]
        rounds = best_first(alike, metric)
        return cls(final, rounds) if rounds else None

    @property
    def metric(self) -> Metric:
        return self.final.score.headline

    @property
    def best(self) -> Look:
        return self.rounds[0]

    @property
    def own(self) -> Look | None:
        """The round of the model that was chosen, if it had one."""
        return next((look for look in self.rounds if look.freeze.identity == self.final.freeze.identity), None)

    def by(self, look: Look) -> Fraction:
        """Return how much better a round's figure was than the reserve's. It is negative if it was worse."""
        then = look.score.value(self.metric)
        now = self.final.score.value(self.metric)
        assert not isinstance(then, Undefined) and not isinstance(now, Undefined)
        if ranking.is_an_error(self.metric):
            return now - then
        return then - now

    def in_words(self) -> str:
        """Return a sentence on the best round, and another on the chosen model's own if that differs."""
        which = "The only round"
        if len(self.rounds) > 1:
            which = f"The best of {count(len(self.rounds), 'round')}"
        name = presenter.name_of(self.final.score)
        said = f"{which} ({self.best.lineup.primary}) had {name} {self._beside_the_reserve(self.best)}."
        if self.own and self.own is not self.best:
            said += f" The chosen model's own round had {self._beside_the_reserve(self.own)}."
        return said

    def caution(self) -> str:
        """Return a sentence on whether chance alone could explain the best round's difference."""
        ends = self.final.score.interval_of(self.metric)
        value = self.best.score.value(self.metric)
        if not isinstance(ends, Undefined) and not isinstance(value, Undefined) and ends[0] <= value <= ends[1]:
            return "The reserve's interval includes the best round's figure, so the difference may be chance."
        return "The two sets are different samples, so some of the difference may be chance."

    def _beside_the_reserve(self, look: Look) -> str:
        figure = presenter.shown(look.score, self.metric).value
        gap = self.by(look)
        if not gap:
            return f"{figure}, the same as the reserve's"
        size = presenter.in_few_digits(self.metric, abs(gap)).replace("%", " points")
        return f"{figure}, which {'overstated' if gap > 0 else 'understated'} the reserve's result by {size}"

    def to_json(self) -> Json:
        def about(look: Look) -> Json:
            return {"look": look.id, "freeze": look.freeze.name, "overstated_by": float(self.by(look))}

        own = about(self.own) if self.own else None
        return {"metric": str(self.metric), "rounds": len(self.rounds), "best": about(self.best), "own": own}


def _meaning(look: Look) -> tuple[object, ...]:
    """The terms of a plan that change what a metric means."""
    scoring = look.scoring
    return (look.set_then.data.task, scoring.merge, scoring.unit, scoring.horizon, look.score.positive)

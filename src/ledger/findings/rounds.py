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


def has_a_best_end(metric: Metric) -> bool:
    """False for a figure such as a calibration slope, and for a scorer's, which may be better when high or when low."""
    return not (metric.spec.is_a_scorers or metric.name in ranking.WITHOUT_A_BEST_END)


def best_first(looks: Sequence[Look], metric: Metric) -> list[Look]:
    """Return those of some scored looks that have a value for ``metric``, from the best.

    The later leads among equals, and wherever the metric has no best end.
    """
    values = {look: look.score.value(metric) for look in reversed(looks)}
    having = {look: value for look, value in values.items() if not isinstance(value, Undefined)}
    if not has_a_best_end(metric):
        return list(having)
    return sorted(having, key=having.__getitem__, reverse=not ranking.is_an_error(metric))


@dataclass(frozen=True)
class Overstatement:
    """The look at a reserve, beside the rounds that came before it."""

    final: Look
    rounds: Sequence[Look]
    """Those that were scored as it was, in the order of ``best_first``."""

    @classmethod
    def of(cls, final: Look) -> "Overstatement | None":
        """Return it for a scored look, or None unless that is at a reserve and has a round to be held against."""
        metric = final.score.headline
        samples = final.set.reserve_of
        if samples is None or isinstance(final.score.value(metric), Undefined):
            return None
        alike = [look for look in rounds_at(samples) if look.seq < final.seq and _meaning(look) == _meaning(final)]
        found = cls(final, best_first(alike, metric))
        return found if found.best or found.own else None

    @property
    def metric(self) -> Metric:
        return self.final.score.headline

    @property
    def best(self) -> Look | None:
        """The best round, if there is one and the metric has a best end."""
        if self.rounds and has_a_best_end(self.metric):
            return self.rounds[0]
        return None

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
        """Return a sentence on the best round, and one on the chosen model's own if that is another."""
        name = presenter.name_of(self.final.score)
        if self.best is None:
            assert self.own
            then, now = (presenter.shown(look.score, self.metric).value for look in (self.own, self.final))
            return f"The chosen model had {name} {then} in its own round, and {now} on the reserve."
        which = "The only round"
        if len(self.rounds) > 1:
            which = f"The best of {count(len(self.rounds), 'round')}"
        said = f"{which} ({self.best.lineup.primary}) had {name} {self._beside_the_reserve(self.best)}."
        if self.own and self.own is not self.best:
            said += f" The chosen model's own round had {self._beside_the_reserve(self.own)}."
        if not self.own:
            said += f" The reserve tested another model ({self.final.lineup.primary})."
        return said

    def caution(self) -> str:
        """Return a sentence on whether chance alone could explain the best round's difference."""
        ends = self.final.score.interval_of(self.metric)
        if self.best and not isinstance(ends, Undefined):
            value = self.best.score.value(self.metric)
            if not isinstance(value, Undefined) and ends[0] <= value <= ends[1]:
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
        def about(look: Look | None) -> Json | None:
            if look is None:
                return None
            gap = float(self.by(look)) if self.best else None
            return {"look": look.id, "freeze": look.freeze.name, "overstated_by": gap}

        return {
            "metric": str(self.metric),
            "rounds": len(self.rounds),
            "best": about(self.best),
            "own": about(self.own),
        }


def _meaning(look: Look) -> tuple[object, ...]:
    """The terms of a plan that change what a metric means."""
    scoring = look.scoring
    return (look.set_then.data.task, scoring.merge, scoring.unit, scoring.horizon, look.score.positive)

"""A rehearsal's figures on open samples, and what they let one expect of the look. This is what a dry run prints."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from statistics import NormalDist

from ledger._util import figures
from ledger._util.blocks import Block, Table, Text, as_html
from ledger._util.text import capitalised, count
from ledger._util.types import Json
from ledger.protocol.plans import Condition
from ledger.protocol.records import Lineup, SampleSet
from ledger.protocol.verdicts import whose_in_words
from ledger.scoring import presenter
from ledger.scoring.metrics import Ending, Metric, Undefined
from ledger.scoring.scoreboard import Scoreboard, Whose

_NORMAL = NormalDist()
_REACH = _NORMAL.inv_cdf(0.975)
_ENRICHED = 1.5


@dataclass(frozen=True)
class Rehearsal:
    """What a look's models did on open samples.

    Attributes:
        samples: The sealed set that the look is for.
        lineup: The look's plan and models.
        open_set: The set that the samples were drawn from.
        size: How many samples the models ran on.
        seconds: About how long the models would run on the sealed set.
        scoreboard: The figures, or None if the open set has another task or other classes.
        doubt: Why a model seems to be a mistake, with the likely cause. A look would stop at this.
        doubted: That model, if it is not simply the primary one.
        enrichment: How many times as common a rare class was in the rehearsal as it is in the open set.
        was_trained_on: True if a freeze names the open set's samples as training data, or names none at all.
    """

    samples: SampleSet
    lineup: Lineup
    open_set: SampleSet
    size: int
    seconds: float
    scoreboard: Scoreboard | None = None
    doubt: str | None = None
    doubted: str | None = None
    enrichment: float = 1.0
    was_trained_on: bool = False

    def __repr__(self) -> str:
        return f"<Rehearsal on {count(self.size, 'sample')} of {self.open_set.name!r}: {self.doubt or 'no doubt'}>"

    def _repr_html_(self) -> str:
        return as_html(self.blocks())

    @property
    def why_it_stops(self) -> str | None:
        """The message with which a look would stop after this rehearsal, if it would."""
        if self.doubt is None:
            return None
        model = self.doubted or self.lineup.primary
        samples = f"{count(self.size, 'sample')} of {self.open_set.name!r}"
        if self.scoreboard and model in self.scoreboard.results:
            score = self.scoreboard.results[model]
            if score.reported:
                samples += f" ({presenter.with_name(score)})"
        return (
            f"the look was stopped, and nothing was spent. The model {model!r} was rehearsed on {samples}, and "
            f"{self.doubt}. Mend it and freeze it again, or if it is as you meant it, add --yes."
        )

    def width_at_look(self, metric: Metric, whose: Whose) -> float | None:
        """Return how wide the interval of a figure or a difference would be at the sealed set's size, or None."""
        found = self._with_ends(metric, whose)
        if found is None or self.samples.scoring(self.lineup.terms_for(self.samples)).why_no_interval:
            return None
        _, low, high = found
        span = metric.spec.bounds[1] - metric.spec.bounds[0]
        if metric.is_paired:
            span *= 2
        return min((high - low) * self._narrowing, span)

    def chances(self) -> list[Json]:
        """Return the chance that each prediction would be supported, for each model that it judges.

        It is None where the rehearsal gave no interval for one of its figures. Conditions are taken as independent.
        """
        found = []
        for prediction in self.lineup.terms_for(self.samples).of_looks:
            for model in prediction.judged(self.lineup.models):
                whose = Whose(model, prediction.against, prediction.subgroup)
                each = [self._chance(condition, whose) for condition in prediction.when]
                known = [chance for chance in each if chance is not None]
                about = {"id": prediction.id, "model": model, "against": prediction.against, "where": prediction.where}
                found.append(about | {"chance": math.prod(known) if len(known) == len(each) else None})
        return found

    def _chance(self, condition: Condition, whose: Whose) -> float | None:
        """The look's figure is taken as normal about the rehearsal's, with the sampling errors of both."""
        metric = condition.metric
        found = self._with_ends(metric, whose)
        if found is None or metric.end == "sd" or metric.is_gap or condition.op in ("==", "!="):
            return None
        value, low, high = found
        error = (high - low) / (2 * _REACH)
        at_look = NormalDist(value, max(error * math.hypot(1, self._narrowing), 1e-12))
        threshold = float(condition.threshold)
        if metric.end == "diff.p":
            needed = _NORMAL.inv_cdf(min(max(1 - threshold / 2, 0.5), 1 - 1e-15)) * error * self._narrowing
            below = at_look.cdf(-needed) + 1 - at_look.cdf(needed)
        else:
            end = {"low": low, "high": high}.get((metric.end or "").rpartition(".")[2], value)
            below = at_look.cdf(threshold - (end - value) * self._narrowing)
        return below if condition.op.startswith("<") else 1 - below

    def _with_ends(self, metric: Metric, whose: Whose) -> tuple[float, float, float] | None:
        """A figure or a difference at the rehearsal, with the ends of its interval."""
        if self.scoreboard is None or not metric.spec.has_interval:
            return None
        ends: tuple[Ending | None, ...] = (None, "low", "high")
        if metric.is_paired:
            ends = ("diff", "diff.low", "diff.high")
        value, low, high = (self.scoreboard.value(replace(metric, end=end), whose) for end in ends)
        if isinstance(value, Undefined) or isinstance(low, Undefined) or isinstance(high, Undefined):
            return None
        return float(value), float(low), float(high)

    @property
    def _narrowing(self) -> float:
        """An interval narrows with the square root of the number of independent samples or groups."""
        assert self.scoreboard
        ours = next(iter(self.scoreboard.results.values())).scoring.units
        return math.sqrt(ours * self.enrichment / self.samples.scoring(self.lineup.terms_for(self.samples)).units)

    def remarks(self) -> Iterator[str]:
        """Yield a sentence on each reason to expect other figures from the look."""
        if self.scoreboard is None:
            yield f"Nothing was scored, since {self.open_set.name!r} has another task or other classes."
            return
        yield f"Widths and chances take {self.samples.name!r} to be like {self.open_set.name!r}."
        if self.was_trained_on:
            yield f"These figures are optimistic if the model was trained on {self.open_set.name!r}."
        if self.enrichment > _ENRICHED:
            yield (
                f"The rarest outcome was drawn {self.enrichment:.1f} times as often as it occurs, which changes "
                "accuracy, predictive values and calibration."
            )

    def blocks(self) -> Iterator[Block]:
        """Yield the paragraphs and tables that ``ledger look --dry-run`` prints."""
        sealed = f"the {count(self.samples.data.samples, 'sample')} of {self.samples.name}"
        told = f"Rehearsed {self.lineup.name} on {count(self.size, 'sample')} of {self.open_set.name}.\n"
        told += "No look was taken."
        if any(freeze.data.runs for freeze in self.lineup.freezes):
            told += f" On {sealed}, the run would take about {_duration(self.seconds)}."
        yield Text(told)
        if self.scoreboard:
            for model, score in self.scoreboard.results.items():
                rows = []
                for metric in score.shown:
                    width = self.width_at_look(metric, Whose(model))
                    shown = "no interval" if width is None else _width_in_words(metric, width)
                    rows.append([presenter.heading_of(score, metric), presenter.with_interval(score, metric), shown])
                header = ["Metric", "At the rehearsal (95% interval)", "Width at the look"]
                yield Table(header, rows, 1, ". ".join([f"Model {model}", *presenter.how_called(score)]))
        rows = [[each["id"], whose_in_words(each), _chance_in_words(each["chance"])] for each in self.chances()]
        if rows and self.scoreboard:
            yield Table(["Prediction", "Model", "Chance of support"], rows, 2)
        yield from map(Text, self.remarks())

    def to_json(self) -> Json:
        """Return the rehearsal as ``--json`` prints it."""
        models: Json = {}
        if self.scoreboard:
            for model, score in self.scoreboard.results.items():
                models[model] = score.estimates()
                for metric in score.reported:
                    models[model][str(metric)]["width_at_look"] = self.width_at_look(metric, Whose(model))
        return {
            "set": self.samples.name,
            "rehearsed_on": self.open_set.name,
            "n": self.size,
            "seconds": self.seconds,
            "models": models,
            "differences": self.scoreboard.differences_as_json() if self.scoreboard else [],
            "predictions": self.chances(),
            "doubt": self.doubt and capitalised(self.doubt),
            "remarks": list(self.remarks()),
        }


def _width_in_words(metric: Metric, width: float) -> str:
    if metric.spec.shown_as == "percent":
        return f"{figures.significant(100 * width, 2):f} points"
    return f"{figures.significant(width, 2):f}"


def _chance_in_words(chance: float | None) -> str:
    if chance is None:
        return "unknown"
    if chance > 0.99:
        return "over 99%"
    if chance < 0.01:
        return "under 1%"
    return figures.percent(Fraction(chance), 0)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return count(math.ceil(seconds), "second")
    if seconds < 7200:
        return count(round(seconds / 60), "minute")
    return count(round(seconds / 3600), "hour")

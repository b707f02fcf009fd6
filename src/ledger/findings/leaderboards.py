"""A set's leaderboard: which of each author's looks stands for them, and in what order.

The order and the figures come from the entries alone, so they are those of the authors' receipts. How sure each rank is
needs the calls, so the keeper adds that.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from ledger._util.blocks import Block, Table, Text, as_html
from ledger._util.text import count, some, when
from ledger._util.types import Json
from ledger.errors import InputError
from ledger.protocol import challenges, standings
from ledger.protocol.records import Look, Request, SampleSet
from ledger.protocol.study import Study
from ledger.scoring import presenter, ranking
from ledger.scoring.metrics import Metric, Undefined
from ledger.scoring.scoreboard import Difference
from ledger.scoring.tasks import parse_metric

_RECEIPT_DIGITS = 12


@dataclass(frozen=True)
class Entrant:
    """One author's row of a leaderboard."""

    request: Request
    """The request whose receipt gives the row's figure."""
    attempts: int
    """How many of the author's looks at the set were scored, or wait to be."""
    rank: int | None = None
    """Equal figures share a rank. It is None for an entry that is not ranked, and ``remark`` then says why."""
    remark: str | None = None
    uncertainty: ranking.Uncertainty | None = None

    @property
    def author(self) -> str:
        """The custodian's name for the author."""
        return self.request.author.name

    @property
    def look(self) -> Look:
        """The look of ``request``."""
        assert self.request.look
        return self.request.look

    @property
    def ranks(self) -> tuple[int, int] | None:
        """Its best and worst rank in 95% of resamplings of the set, or None if the samples are too few."""
        if not (self.rank and self.uncertainty and self.uncertainty.ranks):
            return None
        best, worst = self.uncertainty.ranks
        return min(best, self.rank), max(worst, self.rank)

    @property
    def tied_with_first(self) -> bool | None:
        """True if a paired test cannot tell it from the first entry. None for that entry."""
        return ranking.cannot_tell_apart(self.uncertainty.against_first) if self.uncertainty else None

    @property
    def tied_with_previous(self) -> bool | None:
        """The same, for the entry just above it."""
        return ranking.cannot_tell_apart(self.uncertainty.against_previous) if self.uncertainty else None

    @property
    def receipt(self) -> str | None:
        """The hash of the entry that ends its latest receipt."""
        answer = self.request.answer or self.request.interim
        return answer.hash if answer else None


@dataclass(frozen=True)
class Leaderboard:
    """The authors of one set, best first."""

    study: Study
    set: SampleSet
    metric: Metric
    lowest_first: bool
    rows: Sequence[Entrant]

    def __repr__(self) -> str:
        return f"<Leaderboard of {self.set.name!r} by {self.metric}: {count(len(self.rows), 'author')}>"

    def _repr_html_(self) -> str:
        return as_html(self.blocks())

    @property
    def ranked(self) -> list[Entrant]:
        """The rows that have a rank."""
        return [row for row in self.rows if row.rank]

    @property
    def measure(self) -> str:
        """The name of its metric in a sentence."""
        return presenter.metric_in_words(self.metric, by_readers=self.set.data.labelled_by != "truth")

    @property
    def state(self) -> str:
        """A sentence on whether the set still takes entries."""
        offer = self.set.open_offer
        if offer is None:
            closed = f"It was closed at {when(self.set.closings[-1].time)} UTC."
            return f"{closed} Its entries are being scored." if self.set.under_embargo else closed
        terms = offer.data.terms
        state = f"It is open until {when(terms.closes)} UTC." if terms.closes else "It is open."
        if terms.embargo:
            state += " No entry is scored until it closes."
        return state

    def blocks(self) -> Iterator[Block]:
        """Yield its table with what a reader needs to understand it, for the terminal, a notebook or a page."""
        order = "lowest" if self.lowest_first else "highest"
        size = count(self.set.data.samples, "sample")
        yield Text(f"The set “{self.set.name}” has {size}, and ranks by {self.measure}, {order} first. {self.state}")
        if not self.rows:
            yield Text("There is no entry yet.")
            return
        if not self.ranked:
            rows = [[row.author, row.remark or "", *self._provenance(row)] for row in self.rows]
            yield Table(("Author", "Entry", "Attempts", "Receipt"), rows)
            return
        measure = f"{presenter.heading_of(self.ranked[0].look.score, self.metric)} (95% interval)"
        header = ["Rank", "Author", measure]
        rows = [self._cells(row) for row in self.rows]
        if self.rows[0].uncertainty:
            header += ["Range of ranks", "Cannot be told from"]
            rows = [[*cells, *self._how_sure(place)] for place, cells in enumerate(rows)]
        rows = [[*cells, *self._provenance(row)] for cells, row in zip(rows, self.rows, strict=True)]
        yield Table([*header, "Attempts", "Receipt"], rows, kind="grid")
        yield Text(" ".join(self._notes()))

    def _cells(self, row: Entrant) -> list[str]:
        if row.rank is None:
            return ["–", row.author, row.remark or ""]
        return [str(row.rank), row.author, str(presenter.shown(row.look.score, self.metric))]

    def _how_sure(self, place: int) -> list[str]:
        row = self.rows[place]
        ranks = "–".join(dict.fromkeys(map(str, row.ranks or ())))
        alike = [other.author for at, other in enumerate(self.rows) if self._are_tied(*sorted((place, at)))]
        return [ranks or "–", some(alike, 3) or "–"]

    def _are_tied(self, higher: int, lower: int) -> bool:
        """True if the rows at these two places were tested against each other, and could not be told apart."""
        row = self.rows[lower]
        return bool((higher == 0 and row.tied_with_first) or (higher == lower - 1 and row.tied_with_previous))

    def _provenance(self, row: Entrant) -> list[str]:
        return [f"{row.attempts:,}", f"{row.request.id} {(row.receipt or '')[:_RECEIPT_DIGITS]}".strip()]

    def _notes(self) -> Iterator[str]:
        if self.rows[0].uncertainty:
            yield (
                "The range holds an entry's rank in 95% of resamplings of the set. Each entry is compared with the "
                "first and with its neighbours, by a paired test at the 5% level, not adjusted for their number."
            )
        looks = [row.look for row in self.ranked]
        if all(look.under_embargo for look in looks):
            yield f"All were scored at once, and are {standings.standing(self.study, looks[0])}."
            if any(row.attempts > 1 for row in self.rows):
                yield "An author's last entry counts."
        elif any(row.attempts > 1 for row in self.rows):
            yield "An author's best attempt is shown, and its interval does not allow for that choice."
        if len(looks) > 1:
            yield "The best of several entries tends to score better here than it would on new samples."

    def to_json(self) -> list[Json]:
        """Return its rows as ``--json`` prints them."""
        return [self._row_as_json(row) for row in self.rows]

    def _row_as_json(self, row: Entrant) -> Json:
        figures: dict[str, float | None] = dict.fromkeys(("value", "low", "high"))
        if row.rank:
            figures["value"] = float(_value(row.look, self.metric))
            interval = row.look.score.interval_of(self.metric)
            if not isinstance(interval, Undefined):
                figures["low"], figures["high"] = map(float, interval)
        best, worst = row.ranks or (None, None)
        return {
            "rank": row.rank,
            "author": row.author,
            "metric": str(self.metric),
            **figures,
            "best_rank": best,
            "worst_rank": worst,
            "tied_with_first": row.tied_with_first,
            "tied_with_previous": row.tied_with_previous,
            "attempts": row.attempts,
            "standing": standings.standing(self.study, row.look) if row.look.result else None,
            "remark": row.remark,
            "look": row.look.id,
            "request": row.request.id,
            "receipt": row.receipt,
        }


@dataclass(frozen=True)
class EntryComparison:
    """Two authors' looks at one set, compared in one metric on the same samples."""

    first: Look
    second: Look
    difference: Difference
    """The figure of ``first`` minus that of ``second``."""

    def __repr__(self) -> str:
        return f"<EntryComparison {self.first.id} minus {self.second.id}: {float(self.difference.value):+.5g}>"

    def blocks(self) -> Iterator[Block]:
        """Yield both figures and their difference."""
        metric = self.difference.metric
        rows = [
            [look.id, look.lineup.primary, str(presenter.shown(look.score, metric))]
            for look in (self.first, self.second)
        ]
        yield Table(("Look", "Model", f"{presenter.heading_of(self.first.score, metric)} (95% interval)"), rows, 2)
        said = f"{self.first.id} minus {self.second.id}: {presenter.shown_difference(self.difference)}"
        if self.difference.method:
            said += f"; p = {presenter.p_of(self.difference)} for no difference"
        yield Text(said)

    def to_json(self) -> Json:
        """Return what ``ledger compare --json`` prints."""
        looks = {"first": self.first.id, "second": self.second.id}
        return {**looks, "metric": str(self.difference.metric), "difference": self.difference.to_json()}


def ranked_by(samples: SampleSet, name: str | None, figures: Sequence[str] = ()) -> Metric:
    """Return the metric that a user named for ranking entries, or else the first of the set's task.

    ``figures`` are those of the offer's scorer. Raises ``InputError`` if the metric cannot rank models.
    """
    if name is None:
        name = next(iter(figures), None) or next((spec.form for spec in samples.task.metrics), None)
    if name is None:
        raise InputError("this task has no metric of its own to rank by. Register a plan that has a scorer.")
    metric = parse_metric(name, figures)
    specs = [spec for spec in samples.task.metrics if spec.estimate and spec.of_model and spec.has_interval]
    specs = [spec for spec in specs if spec.name not in ranking.WITHOUT_A_BEST_END]
    if metric.name in figures and not metric.end:
        return metric
    if metric.end or metric.spec not in specs:
        forms = ", ".join([*figures, *(spec.form for spec in specs)])
        raise InputError(f"entries cannot be ranked by {name!r}. Choose from {forms}.")
    return replace(metric, spec=specs[specs.index(metric.spec)])


def ranking_of(samples: SampleSet, name: str | None = None) -> tuple[Metric, bool]:
    """Return the metric of a set's offer, or the one that is named, and whether its lowest value is the best."""
    terms = samples.offer_terms
    assert terms
    figures = terms.scorer.figures if terms.scorer else []
    metric = ranked_by(samples, name or (terms.ranking.metric if terms.ranking else None), figures)
    if terms.ranking and str(metric) == terms.ranking.metric:
        return metric, terms.ranking.lowest_first
    return metric, ranking.is_an_error(metric)


def leaderboard_of(study: Study, samples: SampleSet, metric_name: str | None = None) -> Leaderboard:
    """Return the leaderboard of a set that has been offered, without the ``uncertainty`` of its rows."""
    metric, lowest_first = ranking_of(samples, metric_name)
    sign = 1 if lowest_first else -1
    attempts = _attempts(samples)
    current = {look: _against_todays_targets(look) for looks in attempts.values() for look in looks}
    meaning = _shared_meaning(metric, list(current))
    ranked = []
    others = []
    for looks in attempts.values():
        counted = looks[-1:] if looks[-1].under_embargo else looks
        remarks = {look: _why_unranked(current[look], metric, meaning) for look in counted}
        usable = [current[look] or look for look in counted if remarks[look] is None]
        if usable:
            best = min(usable, key=lambda look: sign * _value(look, metric))
            ranked.append((sign * _value(best, metric), Entrant(_request_of(best), len(looks))))
        else:
            others.append(Entrant(_request_of(looks[-1]), len(looks), remark=remarks[looks[-1]]))
    ranked.sort(key=lambda pair: (pair[0], pair[1].author.casefold()))
    ranks: dict[Fraction, int] = {}
    rows = [replace(row, rank=ranks.setdefault(value, place)) for place, (value, row) in enumerate(ranked, 1)]
    others.sort(key=lambda row: row.author.casefold())
    return Leaderboard(study, samples, metric, lowest_first, [*rows, *others])


def _attempts(samples: SampleSet) -> dict[str, list[Look]]:
    """Each author's looks. An offer that was opened again after its entries were closed adds none."""
    entered = [look for look in samples.looks if look.request and not look.rescores]
    entered = [look for look in entered if look.first_result or look.status == "embargoed"]
    closing = samples.closing_after(_request_of(entered[0]).seq) if entered else None
    attempts = defaultdict(list)
    for look in sorted(entered, key=lambda look: _request_of(look).seq):
        if closing is None or _request_of(look).seq < closing.seq:
            attempts[_request_of(look).author.name].append(look)
    return attempts


def _against_todays_targets(look: Look) -> Look | None:
    """After a correction, only a rescoring under the look's own plan can stand for it."""
    if look.set.under_embargo and look.under_embargo:
        return look
    for each in (look, *look.rescorings):
        is_same_plan = each.lineup.plan.data.text == look.lineup.plan.data.text
        if each.result and is_same_plan and each.corrections == len(look.set.corrections):
            return each
    return None


def _shared_meaning(metric: Metric, looks: Sequence[Look]) -> str | None:
    """The terms that most looks were scored on. In a challenge, those of all are the same."""
    counted = Counter(_meaning(look, metric) for look in looks)
    return max(sorted(counted), key=counted.__getitem__, default=None)


def _meaning(look: Look, metric: Metric) -> str:
    return json.dumps(challenges.meaning_of(metric, look.set, look.terms), sort_keys=True)


def _why_unranked(look: Look | None, metric: Metric, meaning: str | None) -> str | None:
    if look is None:
        return "not scored again since the set was corrected"
    if look.set.under_embargo and look.under_embargo:
        return "under embargo"
    if _meaning(look, metric) != meaning:
        return "scored on other terms"
    if metric.spec.is_a_scorers and _request_of(look).data.own_scorer:
        return "scored by its author's own scorer"
    if isinstance(look.score.value(metric), Undefined):
        return f"has no {metric}"
    return None


def _value(look: Look, metric: Metric) -> Fraction:
    value = look.score.value(metric)
    assert not isinstance(value, Undefined)
    return value


def _request_of(look: Look) -> Request:
    assert look.request
    return look.request

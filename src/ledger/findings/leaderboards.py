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
from ledger.log.entries import now
from ledger.protocol import challenges, standings
from ledger.protocol.custody_payloads import OfferTerms
from ledger.protocol.records import Look, Request, SampleSet
from ledger.protocol.study import Study
from ledger.scoring import presenter, ranking
from ledger.scoring.metrics import Metric, Undefined
from ledger.scoring.scoreboard import Difference
from ledger.scoring.tasks import parse_metric

_RECEIPT_DIGITS = 12
_EMBARGOED = "under embargo"


@dataclass(frozen=True)
class Entrant:
    """One author's row of a leaderboard."""

    request: Request
    """The request whose receipt gives the row's figure."""
    attempts: int
    """How many of the author's looks at the set were scored, or were entered under an embargo."""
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
        """The look of ``request``. Only the row of a removed author may have none."""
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
        """True if a paired test cannot tell it from the first entry. None for that entry, and where no test ran."""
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
    def is_open(self) -> bool:
        """True if a new entry would join it."""
        return not (challenges.closing_of(self.set) or challenges.why_not_open(self.set, now()))

    @property
    def state(self) -> str:
        """A sentence on whether it still takes entries."""
        closing = challenges.closing_of(self.set)
        if closing:
            closed = f"It was closed at {when(closing.time)} UTC."
            is_unfinished = any(row.remark == _EMBARGOED for row in self.rows)
            return f"{closed} Its entries are being scored." if is_unfinished else closed
        ended = challenges.why_not_open(self.set, now())
        if ended:
            return f"It takes no entries: {ended}."
        terms = challenges.ranked_offer(self.set).terms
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
        look = row.request.look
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
            "standing": standings.standing(self.study, look) if look and look.result else None,
            "remark": row.remark,
            "look": look.id if look else None,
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
    terms = challenges.ranked_offer(samples).terms
    figures = terms.scorer.figures if terms.scorer else []
    metric = ranked_by(samples, name or (terms.ranking.metric if terms.ranking else None), figures)
    if terms.ranking and str(metric) == terms.ranking.metric:
        return metric, terms.ranking.lowest_first
    return metric, ranking.is_an_error(metric)


def leaderboard_of(study: Study, samples: SampleSet, metric_name: str | None = None) -> Leaderboard:
    """Return the leaderboard of a set that has been offered, without the ``uncertainty`` of its rows."""
    metric, lowest_first = ranking_of(samples, metric_name)
    sign = 1 if lowest_first else -1
    requests = _requests_by_author(study, samples)
    attempts = {name: _entries_among(own) for name, own in requests.items()}
    is_embargoed = any(look.status == "embargoed" for looks in attempts.values() for look in looks)
    others = []
    counted = {}
    for name, looks in attempts.items():
        latest = _request_of(looks[-1]) if looks else requests[name][-1]
        if latest.author.removed:
            others.append(Entrant(latest, len(looks), remark="removed by the organiser"))
        elif looks and looks[-1].under_embargo and is_embargoed:
            others.append(Entrant(latest, len(looks), remark=_EMBARGOED))
        elif looks:
            counted[name] = looks[-1:] if looks[-1].under_embargo else looks

    results = {name: [each for look in looks for each in _standing_for(look)] for name, looks in counted.items()}
    meaning = _shared_meaning(metric, challenges.ranked_offer(samples).terms, list(results.values()))
    ranked = []
    for name, looks in counted.items():
        usable = [
            each for each in results[name] if not _why_unusable(each, metric) and _meaning(each, metric) == meaning
        ]
        if usable:
            best = min(usable, key=lambda look: sign * _value(look, metric))
            ranked.append((sign * _value(best, metric), Entrant(_request_of(best), len(attempts[name]))))
        else:
            others.append(Entrant(_request_of(looks[-1]), len(attempts[name]), remark=_why_unranked(looks[-1], metric)))
    ranked.sort(key=lambda pair: (pair[0], pair[1].author.casefold()))
    ranks: dict[Fraction, int] = {}
    rows = [replace(row, rank=ranks.setdefault(value, place)) for place, (value, row) in enumerate(ranked, 1)]
    others.sort(key=lambda row: row.author.casefold())
    return Leaderboard(study, samples, metric, lowest_first, [*rows, *others])


def _requests_by_author(study: Study, samples: SampleSet) -> dict[str, list[Request]]:
    """Each author's requests until the leaderboard ended, in the order in which they signed them."""
    closing = challenges.closing_of(samples)
    requests = defaultdict(list)
    for request in sorted(study.requests, key=lambda request: request.header.entry.seq):
        if request.set is samples and (closing is None or request.seq < closing.seq):
            requests[request.author.name].append(request)
    return requests


def _entries_among(requests: Sequence[Request]) -> list[Look]:
    return [each.look for each in requests if each.look and challenges.is_an_entry(each.look)]


def _standing_for(look: Look) -> list[Look]:
    """The results of an entry that are under its own plan, and against the set's targets as they now are."""
    return [
        each
        for each in (look, *look.rescorings)
        if each.result
        and each.lineup.plan.data.text == look.lineup.plan.data.text
        and each.corrections == len(look.set.corrections)
    ]


def meaning_of(look: Look, metric: Metric) -> Json:
    """Return all that decides what ``metric`` means in a look: some keys of its plan, and the scorer that gave it."""
    meaning = challenges.meaning_of(metric, look.set, look.terms)
    if metric.spec.is_a_scorers:
        meaning["scorer"] = _scorer_of(_request_of(look).offer.data.terms)
    return meaning


def _scorer_of(terms: OfferTerms) -> list[object] | None:
    return [terms.scorer.scorer, terms.scorer.files] if terms.scorer else None


def _meaning(look: Look, metric: Metric) -> str:
    return json.dumps(meaning_of(look, metric), sort_keys=True)


def _shared_meaning(metric: Metric, terms: OfferTerms, results: Sequence[Sequence[Look]]) -> str | None:
    """Of the meanings that an offer's ``terms`` allow, the one in which most authors have one of their ``results``.

    So a mended scorer takes the place of the offer's only once it has scored more authors.
    """
    shared = terms.ranking.shared if terms.ranking else {}
    authors: Counter[str] = Counter()
    for own in results:
        authors.update({_meaning(look, metric) for look in own if not _why_unusable(look, metric)})
    meanings = {text: json.loads(text) for text in sorted(authors)}
    allowed = [text for text, keys in meanings.items() if all(shared.get(key, keys[key]) == keys[key] for key in keys)]
    return max(
        allowed, key=lambda text: (authors[text], meanings[text].get("scorer") == _scorer_of(terms)), default=None
    )


def _why_unusable(result: Look, metric: Metric) -> str | None:
    if metric.spec.is_a_scorers and _request_of(result).data.own_scorer:
        return "scored by its author's own scorer"
    if isinstance(result.score.value(metric), Undefined):
        return f"has no {metric}"
    return None


def _why_unranked(look: Look, metric: Metric) -> str:
    results = _standing_for(look)
    if results:
        return _why_unusable(results[0], metric) or "scored on other terms"
    if look.result is None:
        return "the scorer failed on it"
    return "not scored again since the set was corrected"


def _value(look: Look, metric: Metric) -> Fraction:
    value = look.score.value(metric)
    assert not isinstance(value, Undefined)
    return value


def _request_of(look: Look) -> Request:
    assert look.request
    return look.request

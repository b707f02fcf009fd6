"""Claims: statements tied to the results that support them.

The ledger fills in a claim's figures and computes its standing (``claims_of``). A claim may cite a prediction, which a
``Hypothesis`` follows through every version of its plan. If it cites one of several models, it gets a ``Rank``.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from ledger._util.text import ordinal, some
from ledger._util.types import Json
from ledger.errors import InputError, VerificationError
from ledger.findings import proofreading
from ledger.findings.references import Reference, ResultSource, figures_of_analysis, results
from ledger.manuscripts import documents
from ledger.manuscripts.plain import printed
from ledger.protocol import payloads, verdicts
from ledger.protocol.plans import Prediction
from ledger.protocol.records import Analysis, Look, PlanVersion, Record, SampleSet
from ledger.protocol.standings import Standing, standing, weakest
from ledger.protocol.standings import place as place_of
from ledger.protocol.study import Study
from ledger.scoring import presenter, statistics
from ledger.scoring.metrics import Metric, Undefined
from ledger.scoring.tasks import parse_metric

# Predictions


@dataclass(eq=False)
class Hypothesis:
    """One prediction of a plan, with the results that have tested it.

    It lasts through every version of the plan that left it unchanged.
    """

    prediction: Prediction
    versions: list[PlanVersion] = field(default_factory=list)
    tests: list[tuple[ResultSource, Json]] = field(default_factory=list)
    """Each result under one of those versions, with its verdict on each model that it judged."""
    for_a_test_set: bool = False
    """True if its plan covers a set that is or was sealed."""
    in_training: set[ResultSource] = field(default_factory=set)
    """The looks among ``tests`` whose model was trained on some of their samples."""

    @property
    def id(self) -> str:
        """Its name in commands and reports, such as ``round1:P1``."""
        return f"{self.versions[0].name}:{self.prediction.id}"

    @property
    def decisive(self) -> list[tuple[ResultSource, Json]]:
        """The tests that count towards its verdict.

        A look at a model's own training samples never counts. If the plan covers a test set, only looks at a test set
        count, and looks taken after its release count only if none was taken while it was sealed. Rounds count
        only until their reserve has tested it.
        """
        tested = [
            (source, verdict)
            for source, verdict in self.tests
            if verdict["verdict"] != verdicts.UNTESTED and source not in self.in_training
        ]
        if not self.for_a_test_set:
            return tested
        on_test_sets = [(look, verdict) for look, verdict in tested if isinstance(look, Look) and look.set.was_sealed]
        while_sealed = [(look, verdict) for look, verdict in on_test_sets if look.sealed]
        counting = while_sealed or on_test_sets
        overruled = {look.set.reserve_of for look, _ in counting}
        return [(look, verdict) for look, verdict in counting if look.set not in overruled]

    @property
    def is_mixed(self) -> bool:
        """True if its decisive tests disagree."""
        return len({verdict["verdict"] for _, verdict in self.decisive}) > 1

    @property
    def awaits_a_test(self) -> bool:
        """True if the report needs an extra "untested" row for this prediction."""
        return not self.decisive and all(verdict["verdict"] != verdicts.UNTESTED for _, verdict in self.tests)

    @property
    def verdict(self) -> str:
        """The verdict of its decisive tests. If they disagree, both are given in order.

        For example, a failure and a later success give ``not supported, then supported``. One look whose models
        differ gives ``not supported for base; supported for full``. Sites that differ are named, as in
        ``supported at north, south; not supported at east``.
        """
        by_site: dict[str, list[tuple[ResultSource, Json]]] = {}
        for source, verdict in self.decisive:
            by_site.setdefault(site_of(source) or "home", []).append((source, verdict))
        sites: dict[str, list[str]] = {}
        for site, tests in by_site.items():
            sites.setdefault(_in_order(tests), []).append(site)
        if len(sites) > 1:
            return "; ".join(f"{verdict} at {', '.join(names)}" for verdict, names in sites.items())
        return next(iter(sites), verdicts.UNTESTED)


def site_of(source: ResultSource) -> str | None:
    """Return the name of the custodian who took a look, or None for this ledger's own look or analysis."""
    if isinstance(source, Look) and source.set.custodian:
        return source.set.custodian.name
    return None


def _in_order(tests: list[tuple[ResultSource, Json]]) -> str:
    by_source: dict[ResultSource, dict[str, list[str]]] = {}
    for source, verdict in tests:
        by_source.setdefault(source, {}).setdefault(verdict["verdict"], []).append(verdict.get("model", ""))
    told = []
    for models_by_verdict in by_source.values():
        if len(models_by_verdict) == 1:
            told.append(next(iter(models_by_verdict)))
        else:
            told.append("; ".join(f"{word} for {some(models)}" for word, models in models_by_verdict.items()))
    return ", then ".join(dict.fromkeys(told))


def hypotheses_of(study: Study) -> list[Hypothesis]:
    """Return every prediction that any version of a plan has made, tested or not."""
    found: dict[object, Hypothesis] = {}
    made_by: dict[str, list[Hypothesis]] = {}
    for plan in study.plans:
        terms = plan.terms
        for prediction in terms.predictions:
            same = (plan.name, prediction, terms.set, tuple(sorted(terms.classes.items())))
            hypothesis = found.setdefault(same, Hypothesis(prediction))
            hypothesis.versions.append(plan)
            covered = any(samples.was_sealed and plan.covers(samples) for samples in study.all_sets)
            hypothesis.for_a_test_set = covered and not prediction.of_analysis
            made_by.setdefault(plan.hash, []).append(hypothesis)
    for source in results(study):
        if source.plan:
            _add_tests(study, source, made_by.get(source.plan.hash, []))
    return list(found.values())


def _add_tests(study: Study, source: ResultSource, hypotheses: list[Hypothesis]) -> None:
    """Record one result's verdicts on the predictions of its plan."""
    if isinstance(source, Analysis):
        for hypothesis in hypotheses:
            if hypothesis.prediction.of_analysis:
                (verdict,) = verdicts.figure_verdicts([hypothesis.prediction], figures_of_analysis(source))
                hypothesis.tests.append((source, verdict))
        return
    given = verdicts.verdicts(source.terms, source.scoreboard)
    was_trained_on = not source.sealed and any(study.shared(source.set, freeze) for freeze in source.lineup.freezes)
    for hypothesis in hypotheses:
        prediction = hypothesis.prediction
        if prediction.when and not prediction.of_analysis:
            hypothesis.tests += [(source, verdict) for verdict in given if verdict["id"] == prediction.id]
            if was_trained_on:
                hypothesis.in_training.add(source)


# A cited model's rank among the models that were fixed in advance with it, in the same look or in others.
#
# The best of many equally good models scores well by luck, and its own 95% interval usually misses the truth. So a
# claim that cites one of several is given its rank, and an interval that holds whichever of them was picked.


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
            ends = presenter.printed_interval(score, self.metric, self.interval)
            interval = f"its 95% interval, widened for {self.widened_for:,}, is {ends}"
        figure = f"{presenter.name_of(score, self.metric)} {presenter.printed(score, self.metric, self.value)}"
        place = f"the {self._place} of {self.of:,} {self.noun} fixed in advance{self._tie}"
        who = f"{self.model} in {self.look.id}" if len(self.look.lineup.models) > 1 else self.look.id
        return f"{who}, with {figure}, is {place}; {interval}"

    @property
    def in_brief(self) -> str:
        """The rank in a few words, as in ``highest accuracy of 40 looks; widened interval 62.4–88.4``."""
        score = self.look.scoreboard.results[self.model]
        place = f"{self._place} {presenter.name_of(score, self.metric)} of {self.of:,} {self.noun}{self._tie}"
        if len(self.look.lineup.models) > 1:
            place = f"{self.model}: {place}"
        if isinstance(self.interval, Undefined):
            return place
        return f"{place}; widened interval {presenter.printed_interval(score, self.metric, self.interval)}"

    @property
    def _place(self) -> str:
        """Counted from the nearer end, since for a metric such as RMSE the lowest is the best."""
        from_below = self.of - self.rank - self.tied + 1
        number = min(self.rank, from_below)
        end = "highest" if number == self.rank else "lowest"
        if number == 1:
            return end
        return f"{ordinal(number)} {end}"

    @property
    def _tie(self) -> str:
        return f" (tied with {self.tied:,})" if self.tied else ""

    def to_json(self) -> Json:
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


class _Ranking:
    """Ranks the looks of one study. Looks that were taken after a claim count too."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._scores = {
            look: look.scoreboard.results
            for look in study.looks
            if look.result and standing(study, look) in ("confirmatory", "pre-specified")
        }
        places = {look: place_of(study, look) for look in self._scores}
        self._fixed = {look: place.n for look, place in places.items() if place}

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
            if isinstance(whose, Undefined):
                continue
            # A difference can be flattered by the choice of its baseline, so that is cited too.
            for model in filter(None, (whose.model, whose.against)):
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
            values = [rival.value(metric) for rival in rivals]
            others = [each for each in values if isinstance(each, Fraction)]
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
        if standing(self._study, look) != "confirmatory" or primary is None:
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


# Claims

BRACES = re.compile(r'\{\{|\}\}|\{"(?P<quoted>[^{}"]+)"\}|\{(?P<reference>[^{}]*)\}')
"""Matches a doubled brace, a typed figure such as ``{"92%"}``, or a reference such as ``{accuracy}``."""


@dataclass(frozen=True)
class Wording:
    """The text of a claim, as it was first made or as an erratum corrected it."""

    record: Record[payloads.Statement]
    text: str
    """With its references filled in."""
    typed: list[str]
    """Figures that the author typed, and that match none in the evidence."""
    quoted: list[tuple[ResultSource, Reference]]
    """The figure behind each of its references."""

    @property
    def reason(self) -> str | None:
        """Why an erratum was needed. None for the original wording."""
        if not isinstance(self.record.data, payloads.ClaimCorrected):
            return None
        return self.record.data.reason

    def to_json(self) -> Json:
        return {"entry": self.record.seq, "time": self.record.time, "text": self.text, "typed_figures": self.typed}


@dataclass
class Claim:
    """A statement by the author, with its evidence and all its corrections."""

    id: str
    """Its name in commands and reports, such as ``C1``."""
    wordings: list[Wording] = field(default_factory=list)
    """The original, then each erratum's correction."""
    sources: list[ResultSource] = field(default_factory=list)
    """The looks and analyses that it cites."""
    predictions: list[Hypothesis] = field(default_factory=list)
    """The predictions that it cites."""
    withdrawal: Record[payloads.ClaimWithdrawn] | None = None
    standing: Standing = "exploratory"
    """The weakest standing of its evidence."""
    ranks: list[Rank] = field(default_factory=list)
    """Where each look that it cites stands among those that were fixed in advance with it."""

    def __repr__(self) -> str:
        return f"<Claim {self.id}, {'withdrawn' if self.withdrawal else self.standing}>"

    @property
    def text(self) -> str:
        """Its latest wording, with the figures filled in."""
        return self.wordings[-1].text

    @property
    def status(self) -> str:
        """One of ``stands``, ``corrected`` and ``withdrawn``."""
        if self.withdrawal:
            return "withdrawn"
        return "corrected" if len(self.wordings) > 1 else "stands"

    @property
    def evidence(self) -> list[ResultSource]:
        """The results that it cites, and those that tested the predictions that it cites."""
        tests = [source for each in self.predictions for source, _ in each.decisive]
        return sorted({*self.sources, *tests}, key=lambda source: source.seq)

    @property
    def ignores_groups(self) -> bool:
        """True if it quotes an end of Wilson's interval although the samples share groups."""
        return any(is_end_that_ignores_groups(source, each.metric) for source, each in self.wordings[-1].quoted)

    def to_json(self) -> Json:
        """Return the claim as ``--json`` prints it."""
        original, *errata = self.wordings
        withdrawal = None
        if self.withdrawal:
            record = self.withdrawal
            withdrawal = {"entry": record.seq, "time": record.time, "reason": record.data.reason}
        return {
            "id": self.id,
            "text": self.text,
            "status": self.status,
            "standing": self.standing,
            "evidence": [source.id for source in self.evidence],
            "predictions": [{"id": each.id, "verdict": each.verdict} for each in self.predictions],
            "typed_figures": self.wordings[-1].typed,
            "ranks": [rank.to_json() for rank in self.ranks],
            "original": original.to_json(),
            "errata": [{**erratum.to_json(), "reason": erratum.reason} for erratum in errata],
            "withdrawal": withdrawal,
        }


def is_end_that_ignores_groups(source: ResultSource, metric: Metric) -> bool:
    """True if ``metric`` is an end of an interval that ignores the groups of a look's samples.

    That happens only under a plan from release 0.1, where ``.low`` and ``.high`` mean Wilson's interval.
    """
    if not isinstance(source, Look) or metric.end is None:
        return False
    return source.score.scoring.intervals == "sample" and source.score.by_group


def claims_of(study: Study) -> list[Claim]:
    """Return every claim of a study, oldest first, with its figures, standing and ranks.

    Raises:
        VerificationError: If an entry cites a claim or a result that is not there.
    """
    records = [each for each in study.records if isinstance(each.data, payloads.Statement | payloads.ClaimWithdrawn)]
    if not records:
        return []
    sources = {source.hash: source for source in results(study)}
    hypotheses = {(each.versions[0].hash, each.prediction.id): each for each in hypotheses_of(study)}
    claims: dict[str, Claim] = {}
    for record in records:
        data: payloads.ClaimMade | payloads.ClaimCorrected | payloads.ClaimWithdrawn = record.data
        try:
            if isinstance(data, payloads.ClaimMade):
                cited = [hypotheses[each.plan, each.id] for each in data.predictions]
                claim = Claim(f"C{len(claims) + 1}", predictions=cited)
                claims[record.hash] = claim
            else:
                claim = claims[data.of]
            if isinstance(data, payloads.ClaimWithdrawn):
                claim.withdrawal = record
                continue
            named = {text: sources[key] for text, key in data.references.items()}
            claim.sources += [*named.values(), *(sources[key] for key in data.evidence)]
            typed = [each.written for each in typed_figures(study, data.text, claim.sources)]
            typed += [found["quoted"] for found in BRACES.finditer(data.text) if found["quoted"]]
            quoted = [(source, Reference.parse(text)) for text, source in named.items()]
            claim.wordings.append(Wording(record, fill_references(data.text, named), typed, quoted))
        except (KeyError, InputError):
            raise VerificationError(f"entry {record.seq} cites a claim or a result that is not there.") from None
    ranking = _Ranking(study)
    for claim in claims.values():
        claim.ranks = _ranks(ranking, claim)
        standings = [standing(study, source) for source in claim.evidence]
        untested = any(not each.decisive for each in claim.predictions)
        claim.standing = "exploratory" if untested else weakest(standings)
    return list(claims.values())


def _ranks(ranking: _Ranking, claim: Claim) -> list[Rank]:
    ranks = []
    for source in claim.evidence:
        if isinstance(source, Look):
            quoted = [reference for each, reference in claim.wordings[-1].quoted if each is source]
            tested = [each for each in claim.predictions if source in dict(each.decisive)]
            ranks += ranking.of(source, quoted, tested)
    return ranks


def claim_named(study: Study, name: str) -> Claim:
    """Return the claim that a user named as ``C2``, ``c2`` or ``2``.

    Raises:
        InputError: If there is none.
    """
    claims = {claim.id: claim for claim in claims_of(study)}
    found = claims.get("C" + name.upper().removeprefix("C"))
    if found:
        return found
    raise InputError(f"there is no claim {name!r}. The claims are: {some(list(claims), 12) or 'none'}.")


def fill_references(text: str, named: Mapping[str, ResultSource]) -> str:
    """Return a claim's text with each reference replaced by its figure.

    Args:
        text: The claim as the author wrote it.
        named: The look or analysis that each reference means, by the text between its braces.

    Raises:
        InputError: If a reference cannot be read, or its figure is undefined.
    """

    def fill(found: re.Match[str]) -> str:
        if found["reference"] is None:
            return found["quoted"] or found[0][0]
        reference = Reference.parse(found["reference"])
        source = named[found["reference"]]
        value = reference.value(source)
        if isinstance(value, Undefined):
            raise InputError(f"{found[0]} has no value for {source.id}: {value.reason}. Change the reference.")
        return reference.shown(source, value)

    return BRACES.sub(fill, text)


def misnamed_figures(study: Study, text: str, named: Mapping[str, ResultSource]) -> list[proofreading.Finding]:
    """Return the references in a claim whose words plainly name another figure, as a manuscript's check finds them."""

    def with_its_reference(found: re.Match[str]) -> str:
        reference = found["reference"]
        if reference is None:
            return " 0.0x "
        source = "" if Reference.parse(reference).source else named[reference].id
        return f"{fill_references(found[0], named)} {{ledger: {source} {reference.partition('|')[0]}}}"

    written = documents.figures_in(printed(BRACES.sub(with_its_reference, text.replace("<!--", " "))))
    found = proofreading.proofread(study, list(dict.fromkeys(named.values())), written) if named and written else []
    return [each for each in found if each.explicit and each.status == "wrong" and each.standing and each.remark]


def typed_figures(study: Study, text: str, sources: Sequence[ResultSource]) -> list[proofreading.Finding]:
    """Return the figures that ``text`` gives outside braces, unless their words tie them to one of ``sources``."""
    # Each reference becomes a dummy figure, so that a metric named beside it is not taken to describe the next figure.
    # Comments are opened up, so that no figure can hide in one.
    plain = BRACES.sub(" 0.0x ", text).replace("<!--", " ")
    written = documents.figures_in(printed(plain))
    if not written:
        return []
    return [finding for finding in proofreading.proofread(study, sources, written) if finding.status != "agrees"]

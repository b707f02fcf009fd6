"""Statements tied to the results that support them. The ledger fills in their figures and computes their standing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ledger.base.types import Json
from ledger.base.wording import some
from ledger.errors import InputError, VerificationError
from ledger.findings import catalogue, digits, proofreading, references
from ledger.findings.hypotheses import Hypothesis, hypotheses_of
from ledger.findings.ranks import Rank, Ranking
from ledger.findings.references import Reference, ResultSource
from ledger.manuscripts import documents, markdown
from ledger.protocol import payloads, upgrades
from ledger.protocol.records import Look, Record
from ledger.protocol.standings import Standing, standing, weakest
from ledger.protocol.study import Study
from ledger.tasks.metrics import Metric, Undefined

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
        return self.record.data.reason if isinstance(self.record.data, payloads.ClaimCorrected) else None

    def to_json(self) -> Json:
        """Return the wording as a claim's JSON gives it."""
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
        return "withdrawn" if self.withdrawal else "corrected" if len(self.wordings) > 1 else "stands"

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
        withdrawal = self.withdrawal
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
            "withdrawal": withdrawal
            and {"entry": withdrawal.seq, "time": withdrawal.time, "reason": withdrawal.data.reason},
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
    sources = {source.hash: source for source in references.results(study)}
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
            is_lenient = upgrades.is_from_first_release(record.entry.format)
            typed = [each.written for each in typed_figures(study, data.text, claim.sources, lenient=is_lenient)]
            typed += [found["quoted"] for found in BRACES.finditer(data.text) if found["quoted"]]
            quoted = [(source, Reference.parse(text)) for text, source in named.items()]
            claim.wordings.append(Wording(record, fill_references(data.text, named), typed, quoted))
        except (KeyError, InputError):
            raise VerificationError(f"entry {record.seq} cites a claim or a result that is not there.") from None
    ranking = Ranking(study)
    for claim in claims.values():
        claim.ranks = _ranks(ranking, claim)
        standings = [standing(study, source) for source in claim.evidence]
        untested = any(not each.decisive for each in claim.predictions)
        claim.standing = "exploratory" if untested else weakest(standings)
    return list(claims.values())


def _ranks(ranking: Ranking, claim: Claim) -> list[Rank]:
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
    if found := claims.get("C" + name.upper().removeprefix("C")):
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


def typed_figures(
    study: Study, text: str, sources: Sequence[ResultSource], *, lenient: bool = False
) -> list[proofreading.Finding]:
    """Return the figures that ``text`` gives outside braces, unless their words tie them to one of ``sources``.

    Args:
        study: The study.
        text: A claim as the author wrote it.
        sources: Its evidence.
        lenient: Also leave out a figure that has a result's digits, as release 0.1 did. Its claims keep their reports.
    """
    # Each reference becomes a dummy figure, so that a metric named beside it is not taken to describe the next figure.
    # Comments are opened up, so that no figure can hide in one.
    plain = BRACES.sub(" 0.0x ", text).replace("<!--", " ")
    written = documents.figures_in(markdown.printed(plain))
    if lenient and written:
        known = [each for each in catalogue.figures_of(sources) if _was_in_first_release(each)]
        written = [
            each for each in written if not (_was_matched(each) and any(digits.rounds(one, each) for one in known))
        ]
    findings = proofreading.proofread(study, sources, written) if written else []
    return [finding for finding in findings if finding.status != "agrees"]


def _was_matched(figure: documents.Figure) -> bool:
    named = re.search("(?i)acc|agreement|recall|sensitiv|precision|auc|auroc|correct", figure.before + figure.after)
    return figure.digits > 2 or bool(named)


def _was_in_first_release(figure: catalogue.StudyFigure) -> bool:
    if figure.metric.end:
        return figure.metric.name == "accuracy"
    names = ("accuracy", "balanced_accuracy", "baseline", "recall", "precision", "auroc", "log_loss", "correct", "p")
    return figure.metric.of_analysis or figure.metric.name in names

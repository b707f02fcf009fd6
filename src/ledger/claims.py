"""Statements tied to the results that support them. The ledger fills in their figures and computes their standing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ledger import proofreading, references, rules, scoring
from ledger.conditions import Metric
from ledger.entries import Entry, Json
from ledger.errors import InputError, RefusedError, UsageError, VerificationError, some
from ledger.manuscripts import documents, markdown
from ledger.predicted import Predicted, predictions_made
from ledger.project import Project
from ledger.ranks import Rank, Ranking
from ledger.records import Look
from ledger.references import Reference, Source
from ledger.study import Study

MAX_CHARACTERS = 5000

_BRACES = re.compile(r'\{\{|\}\}|\{"(?P<quoted>[^{}"]+)"\}|\{(?P<reference>[^{}]*)\}')


@dataclass(frozen=True)
class Wording:
    entry: Entry
    text: str
    """With its references filled in."""
    typed: list[str]
    """Figures that the author typed, and that match none in the evidence."""
    quoted: list[tuple[Source, Metric]]
    """The figure behind each of its references."""

    def to_json(self) -> Json:
        return {"entry": self.entry.seq, "time": self.entry.time, "text": self.text, "typed_figures": self.typed}


@dataclass
class Claim:
    id: str
    wordings: list[Wording] = field(default_factory=list)
    """The original, then each erratum's correction."""
    sources: list[Source] = field(default_factory=list)
    predictions: list[Predicted] = field(default_factory=list)
    withdrawal: Entry | None = None
    standing: rules.Standing = "exploratory"
    ranks: list[Rank] = field(default_factory=list)
    """Where each look that it cites stands among those that were fixed in advance with it."""

    @property
    def text(self) -> str:
        return self.wordings[-1].text

    @property
    def status(self) -> str:
        return "withdrawn" if self.withdrawal else "corrected" if len(self.wordings) > 1 else "stands"

    @property
    def evidence(self) -> list[Source]:
        """The results that it cites, and those that tested the predictions that it cites."""
        tests = [source for predicted in self.predictions for source, _ in predicted.decisive]
        return sorted({*self.sources, *tests}, key=lambda source: source.seq)

    @property
    def ignores_groups(self) -> bool:
        """True if it quotes an end of Wilson's interval although the samples share groups."""
        return any(is_end_that_ignores_groups(source, metric) for source, metric in self.wordings[-1].quoted)

    def to_json(self) -> Json:
        original, *errata = self.wordings
        withdrawal = self.withdrawal
        return {
            "id": self.id,
            "text": self.text,
            "status": self.status,
            "standing": self.standing,
            "evidence": [source.id for source in self.evidence],
            "predictions": [{"id": predicted.id, "verdict": predicted.verdict} for predicted in self.predictions],
            "typed_figures": self.wordings[-1].typed,
            "ranks": [rank.to_json() for rank in self.ranks],
            "original": original.to_json(),
            "errata": [{**erratum.to_json(), "reason": erratum.entry.data["reason"]} for erratum in errata],
            "withdrawal": withdrawal
            and {"entry": withdrawal.seq, "time": withdrawal.time, "reason": withdrawal.data["reason"]},
        }


def is_end_that_ignores_groups(source: Source, metric: Metric) -> bool:
    """True if ``metric`` is an end of Wilson's interval, which an older plan still means, on samples in groups."""
    if not isinstance(source, Look) or metric.name not in ("accuracy.low", "accuracy.high"):
        return False
    score = references.score_of(source)
    return score.intervals == "sample" and score.by_group


def add_claim(
    project: Project,
    text: str,
    *,
    looks: Sequence[str] = (),
    analyses: Sequence[str] = (),
    predictions: Sequence[str] = (),
) -> Claim:
    """Record a claim. In ``text``, ``{accuracy}`` or ``{sealed:0 recall[MUS]}`` stands for that figure."""
    with project.writing() as writer:
        study = writer.study
        sources = [references.source_named(study, name) for name in (*looks, *analyses)]
        cited = [predicted for name in predictions for predicted in _predictions_named(study, name)]
        data = _statement(study, text, [*sources, *(source for each in cited for source, _ in each.decisive)])
        data["predictions"] = [{"plan": each.versions[0].hash, "id": each.prediction.id} for each in cited]
        writer.append("claim", {**data, "id": f"C{len(study.of_kind('claim')) + 1}"})
        return claims_of(study)[-1]


def correct_claim(project: Project, claim: str, text: str, *, reason: str) -> Claim:
    """Add an erratum, whose ``text`` is the claim as it should have read. The evidence can only grow."""
    with project.writing() as writer:
        study = writer.study
        found = _not_withdrawn(study, claim)
        given = [source for source in found.sources if source.hash in found.wordings[0].entry.data["evidence"]]
        data = _statement(study, text, given or found.evidence)
        writer.append("erratum", {**data, **_about(found, reason)})
        return claim_named(study, claim)


def withdraw_claim(project: Project, claim: str, *, reason: str) -> Claim:
    """Withdraw a claim. Reports go on showing it, marked as withdrawn."""
    with project.writing() as writer:
        found = _not_withdrawn(writer.study, claim)
        writer.append("withdrawal", _about(found, reason))
        return claim_named(writer.study, claim)


def claims_of(study: Study) -> list[Claim]:
    entries = study.of_kind("claim", "erratum", "withdrawal")
    if not entries:
        return []
    sources = {source.hash: source for source in references.results(study)}
    predicted = {(each.versions[0].hash, each.prediction.id): each for each in predictions_made(study)}
    claims: dict[str, Claim] = {}
    for entry in entries:
        try:
            if entry.kind == "claim":
                cited = [predicted[each["plan"], each["id"]] for each in entry.data["predictions"]]
                claims[entry.hash] = Claim(f"C{len(claims) + 1}", predictions=cited)
            claim = claims[entry.data.get("of", entry.hash)]
            if entry.kind == "withdrawal":
                claim.withdrawal = entry
                continue
            named = {text: sources[key] for text, key in entry.data["references"].items()}
            claim.sources += [*named.values(), *(sources[key] for key in entry.data["evidence"])]
            typed = [finding.written for finding in _typed(study, entry.data["text"], claim.sources)]
            typed += [found["quoted"] for found in _BRACES.finditer(entry.data["text"]) if found["quoted"]]
            quoted = [(source, Reference.parse(text).metric) for text, source in named.items()]
            claim.wordings.append(Wording(entry, _filled(entry.data["text"], named), typed, quoted))
        except (KeyError, TypeError, AttributeError, InputError):
            raise VerificationError(f"entry {entry.seq} cites a claim or a result that is not there.") from None
    ranking = Ranking(study)
    for claim in claims.values():
        claim.ranks = _ranks(ranking, claim)
        standings = [rules.standing(study, source) for source in claim.evidence]
        untested = any(not each.decisive for each in claim.predictions)
        claim.standing = "exploratory" if untested else rules.weakest(standings)
    return list(claims.values())


def _ranks(ranking: Ranking, claim: Claim) -> list[Rank]:
    ranks = []
    for source in claim.evidence:
        if isinstance(source, Look):
            metrics = [metric for each, metric in claim.wordings[-1].quoted if each is source]
            tested = [each for each in claim.predictions if source in dict(each.decisive)]
            ranks += ranking.of(source, metrics, tested)
    return ranks


def claim_named(study: Study, name: str) -> Claim:
    claims = {claim.id: claim for claim in claims_of(study)}
    if found := claims.get("C" + name.upper().removeprefix("C")):
        return found
    raise InputError(f"there is no claim {name!r}. The claims are: {some(list(claims), 12) or 'none'}.")


def _not_withdrawn(study: Study, name: str) -> Claim:
    claim = claim_named(study, name)
    if claim.withdrawal:
        raise RefusedError(1, f"claim {claim.id} was withdrawn, which is final. Add a new claim.")
    return claim


def _about(claim: Claim, reason: str) -> Json:
    return {"of": claim.wordings[0].entry.hash, "claim": claim.id, "reason": _given(reason, "reason")}


def _given(text: str, what: str) -> str:
    if not text.strip():
        raise UsageError(f"the {what} is empty. Write it between quotes.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"a {what} may have {MAX_CHARACTERS:,} characters at most. Put the rest in `ledger note`.")
    return text.strip()


def _predictions_named(study: Study, name: str) -> list[Predicted]:
    """By ``plan:id``, by the id alone, or by a plan's name for all that it predicts."""
    everything, wanted = predictions_made(study), name.casefold()
    current = study.current_plans()
    if whole := [p for p in everything if p.versions[-1] in current and p.versions[-1].name.casefold() == wanted]:
        return whole
    latest = {each.id: each for each in sorted(everything, key=lambda each: each.versions[-1].seq)}
    found = [each for each in latest.values() if wanted in (each.id.casefold(), each.prediction.id.casefold())]
    if len(found) > 1:
        raise UsageError(f"prediction {name} could be {some([each.id for each in found])}. Say which.")
    if not found:
        raise InputError(f"there is no prediction {name!r}. The predictions are: {some(list(latest), 12) or 'none'}.")
    return found


def _statement(study: Study, text: str, evidence: Sequence[Source]) -> Json:
    """Pin each reference to its result, so that a later look cannot change what the statement says."""
    text = _given(text, "claim")
    if re.search("[{}]", _BRACES.sub("", text)):
        raise InputError("a brace in the claim has no partner. Close the reference, or double a brace that is meant.")
    cited = list(dict.fromkeys(evidence))
    named = {
        found["reference"]: Reference.parse(found["reference"]).resolve(study, cited or references.results(study))
        for found in _BRACES.finditer(text)
        if found["reference"] is not None
    }
    _filled(text, named)  # an undefined figure is refused before it is recorded
    compared = list(dict.fromkeys([*cited, *named.values()])) or references.results(study)
    if wrong := [str(each) for each in _typed(study, text, compared) if each.right]:
        raise VerificationError(
            f"the claim disagrees with the ledger: {'; '.join(wrong)}. Nothing was recorded. "
            'Write the reference in braces to have it filled in, or mark a figure from elsewhere, as in {"94%"}.'
        )
    return {
        "text": text,
        "evidence": [source.hash for source in cited],
        "references": {reference: source.hash for reference, source in named.items()},
    }


def _filled(text: str, named: Mapping[str, Source]) -> str:
    def fill(found: re.Match[str]) -> str:
        if found["reference"] is None:
            return found["quoted"] or found[0][0]
        reference, source = Reference.parse(found["reference"]), named[found["reference"]]
        value = references.value_of(source, reference.metric)
        if isinstance(value, scoring.Undefined):
            raise InputError(f"{found[0]} has no value for {source.id}: {value.reason}. Change the reference.")
        return scoring.shown(reference.metric, value, reference.places)

    return _BRACES.sub(fill, text)


def _typed(study: Study, text: str, sources: Sequence[Source]) -> list[proofreading.Finding]:
    """The figures outside braces that do not agree with ``sources``."""
    # A stand-in keeps a metric's name with its reference, and away from the next figure. No markup hides a figure here.
    plain = _BRACES.sub(" 0.0x ", text).replace("<!--", " ")
    written = documents.figures_in(markdown.printed(plain))
    findings = proofreading.proofread(study, sources, written) if written else []
    return [finding for finding in findings if finding.status != "agrees"]

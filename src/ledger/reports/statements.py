"""What the authors stated: their claims, and their plans' predictions with each verdict."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from ledger._util.blocks import Block, Facts, Heading, Line, Panel, Span, Table, Text, code, quiet, tag
from ledger._util.text import capitalised, count
from ledger._util.types import Json
from ledger.findings.claims import Claim, Hypothesis, is_end_that_ignores_groups
from ledger.findings.references import ResultSource
from ledger.protocol import standings
from ledger.protocol.records import Look, SampleSet
from ledger.protocol.verdicts import UNTESTED, p_in_words, whose_in_words
from ledger.reports import limits, wording
from ledger.reports.content import Content

_ROUNDS_LISTED = 5


def claims_section(content: Content) -> Iterator[Block]:
    """Yield each claim with its standing and its evidence."""
    if content.claims:
        yield Heading(2, "Claims")
    for claim in content.claims:
        yield Panel(f"claim {claim.status}", list(_claim(content, claim)))


def _claim(content: Content, claim: Claim) -> Iterator[Block]:
    heading: list[str | Span] = [f"{claim.id} ", tag(claim.standing)]
    if claim.status != "stands":
        heading += [" ", tag(claim.status)]
    yield Heading(3, heading)
    yield Panel("statement", [Text(Span(claim.text, "struck") if claim.withdrawal else claim.text)])
    evidence = [f"{source.id} ({standings.in_words(content.study, source)})" for source in claim.evidence]
    facts: list[tuple[str, Line]] = [("Evidence", "; ".join(evidence) or "none")]
    for hypothesis in claim.predictions:
        verdict = tag(hypothesis.verdict, "mixed" if hypothesis.is_mixed else None)
        facts.append(("Prediction", [f"{hypothesis.id} ", verdict]))
    for rank in claim.ranks:
        if len(claim.evidence) == 1:
            facts.append(("Rank", rank.in_brief))
        else:
            facts.append(("Rank", f"{rank.look.id}: {rank.in_brief}"))
    if claim.ignores_groups:
        facts.append(("Interval", limits.IGNORES_GROUPS))
    typed = claim.wordings[-1].typed
    if typed:
        facts.append(("Typed figures", f"{', '.join(typed)}: the author's, not the ledger's"))
    for before, erratum in pairwise(claim.wordings):
        facts.append(("Erratum", [erratum.reason or "", quiet(f" ({erratum.record.time[:10]})")]))
        facts.append(("It had read", Span(before.text, "struck")))
    withdrawal = claim.withdrawal
    if withdrawal:
        facts.append(("Withdrawn", [withdrawal.data.reason, quiet(f" ({withdrawal.time[:10]})")]))
    yield Facts(facts)


def predictions_section(content: Content) -> Iterator[Block]:
    """Yield a table with a row for each verdict on each prediction."""
    yield Heading(2, "Predictions")
    if not content.hypotheses:
        whose = " of the custodian's own" if content.study.authors else ""
        yield Text(f"No plan{whose} makes a checkable prediction.")
        return
    rows: list[list[Line]] = []
    first_made = {each.id: place for place, each in reversed(list(enumerate(content.hypotheses)))}
    for hypothesis in sorted(content.hypotheses, key=lambda each: first_made[each.id]):
        first = hypothesis.versions[0].version
        last = hypothesis.versions[-1]
        text = hypothesis.prediction.text or capitalised(wording.conditions(content, hypothesis.prediction))
        name: list[str | Span] = [Span(hypothesis.id, "strong"), f" {text}"]
        if (last.terms.models or last.terms.primary) and not hypothesis.prediction.of_analysis:
            name += ["\n", quiet("Primary" if hypothesis.prediction == last.terms.primary_prediction else "Secondary")]
        if content.study.plan(last.name) is not last:
            name += ["\n", quiet(f"Changed or dropped in version {last.version + 1} of the plan")]
        elif first > 1:
            name += ["\n", quiet(f"New in version {first} of the plan")]
        tests, rounds = _apart_from_rounds(content, hypothesis)
        for source, verdict in tests:
            conditions = wording.joined([_tested(each) for each in verdict["conditions"]])
            if any(is_end_that_ignores_groups(source, each.metric) for each in hypothesis.prediction.when):
                conditions += ["\n", quiet(limits.IGNORES_GROUPS)]
            p = p_in_words(verdict, hypothesis.prediction)
            if p:
                conditions += ["\n", p]
            standing = tag(standings.in_words(content.study, source), standings.standing(content.study, source))
            by: list[str | Span] = [f"{source.id} ", standing]
            if verdict["verdict"] != UNTESTED and source not in dict(hypothesis.decisive):
                samples = "Training" if source in hypothesis.in_training else "Open"
                by += ["\n", quiet(f"{samples} samples do not decide it")]
            rows.append([name, whose_in_words(verdict) or "–", tag(verdict["verdict"]), conditions, by])
            name = [quiet(hypothesis.id)]
        for half, outcomes in rounds.items():
            told = limits.listed([f"{outcome} in {number:,}" for outcome, number in Counter(outcomes).items()])
            by = [
                f"{count(len(outcomes), 'test')} in rounds at {half.name}",
                "\n",
                quiet("A test on the reserve overrules them"),
            ]
            rows.append([name, "–", capitalised(told), "–", by])
            name = [quiet(hypothesis.id)]
        if hypothesis.awaits_a_test:
            conditions = wording.joined([[code(str(condition))] for condition in hypothesis.prediction.when])
            if not conditions:
                why = "–"
            elif hypothesis.tests:
                why = "no result yet from held-out samples"
            else:
                why = "no result yet"
            meant = {"model": hypothesis.prediction.model, "against": hypothesis.prediction.against}
            whose = whose_in_words(meant | {"where": hypothesis.prediction.where})
            rows.append([name, whose or "–", tag("untested"), conditions or "in words alone", why])
    yield Table(("Prediction", "Model", "Verdict", "Conditions", "Tested by"), rows)
    if any(verdict.get("p_holm") is not None for each in content.hypotheses for _, verdict in each.tests):
        yield Text(
            quiet("Conditions test unadjusted values. Holm's p allows for all the secondary comparisons of a look.")
        )


def _apart_from_rounds(
    content: Content, hypothesis: Hypothesis
) -> tuple[list[tuple[ResultSource, Json]], dict[SampleSet, list[str]]]:
    """Return the tests that get a row each, and by their set the verdicts of the rounds that are only counted.

    Those are the rounds that a reserve has overruled, and the adaptive ones if there are many.
    """
    overruled = {source.set.reserve_of for source, _ in hypothesis.decisive if isinstance(source, Look)}
    tests = []
    rounds = defaultdict(list)
    for source, verdict in hypothesis.tests:
        if isinstance(source, Look) and (source.set in overruled or _is_one_of_many_rounds(content, source)):
            rounds[source.set].append(verdict["verdict"])
        else:
            tests.append((source, verdict))
    return tests, rounds


def _is_one_of_many_rounds(content: Content, look: Look) -> bool:
    if not look.set.reserve or len(look.set.looks) <= _ROUNDS_LISTED:
        return False
    return standings.standing(content.study, look) == "adaptive"


def _tested(condition: Json) -> list[str | Span]:
    if condition["reason"]:
        return [code(condition["condition"]), f" is undefined: {condition['reason']}"]
    outcome = "holds" if condition["holds"] else "fails"
    return [code(condition["condition"]), f" {outcome} at {condition['shown']}"]

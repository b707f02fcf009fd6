"""Rule 16, without I/O: the entries of a challenge are scored alike, and an embargo holds until the offer is closed.

A challenge is an offer with a ``Ranking``. Under an embargo, a request's look stops once its calls are committed, and
the request gets an answer with no figure. After the ``closing`` entry every such look is scored, and answered again.
``rules.no_embargo`` refuses whatever else could disclose something meanwhile.
"""

import json
import posixpath

import msgspec

from ledger._util.text import some, when
from ledger._util.types import Json
from ledger.errors import InputError, RefusedError
from ledger.protocol.custody_payloads import OfferClosed, OfferTerms, Ranking, SetOffered
from ledger.protocol.payloads import FrozenScorer
from ledger.protocol.plans import Plan
from ledger.protocol.records import Look, Record, Request, SampleSet
from ledger.protocol.study import Study
from ledger.scoring.metrics import Metric
from ledger.scoring.tasks import parse_metric
from ledger.scoring.tasks.classification.metrics import NEED_A_POSITIVE, f1
from ledger.scoring.tasks.classification.outcomes import positive_class

RULE = 16


def metric_of(terms: OfferTerms) -> Metric | None:
    """Return the metric that an offer ranks its entries by, if it is a challenge."""
    if terms.ranking is None:
        return None
    return parse_metric(terms.ranking.metric, terms.scorer.figures if terms.scorer else ())


def meaning_of(metric: Metric, samples: SampleSet, plan: Plan) -> Json:
    """Return the values of a plan's keys that change what ``metric`` means on a set. Two entries must agree in them."""
    scoring = samples.scoring(plan)
    meaning: Json = {
        "classes": {name: sorted(members) for name, members in plan.classes.items()},
        "unit": plan.unit,
        "horizon": f"{scoring.horizon:.10g}" if scoring.horizon else None,
    }
    if samples.data.task == "classification" and metric.spec in (*NEED_A_POSITIVE, f1):
        meaning["positive"] = positive_class(scoring)
    if metric.name == "net_benefit":  # the threshold says what a false positive costs
        meaning["threshold"] = f"{scoring.risk_threshold:.10g}"
    return meaning


def plan_lines(ranking: Ranking) -> list[str]:
    """Return the lines that an entry's plan needs in its front matter."""
    stated = {key: value for key, value in ranking.shared.items() if value and value != "sample"}
    return [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in stated.items()]


def why_not_comparable(terms: OfferTerms, samples: SampleSet, plan: Plan) -> str | None:
    """Return why a look under ``plan`` could not be ranked in a challenge, and how to mend that. None if it could."""
    metric = metric_of(terms)
    if metric is None or terms.ranking is None:
        return None
    if metric.spec.is_a_scorers and metric.name not in plan.figures:
        return f"entries are ranked by {metric}, which the offer's scorer gives. Name that scorer in the plan."
    for key, value in meaning_of(metric, samples, plan).items():
        needed = terms.ranking.shared.get(key)
        if value == needed:
            continue
        mend = f"Take `{key}` out of the plan"
        if needed and needed != "sample":
            mend = f"Put `{key}: {json.dumps(needed, ensure_ascii=False)}` in the plan"
        return f"every entry is scored alike, and the plan's `{key}` is not the offer's. {mend}, and amend it."
    # Of two entries with nearly the same bands, only the one that is scored first could have its subgroups.
    for column, limits in (plan.bands or {}).items():
        offered = terms.ranking.bands.get(column, [])
        if list(map(float, limits)) != list(map(float, offered)):
            mend = f"Take {column} out of `by`, since the custodian's plan gives it no bands"
            if offered:
                mend = f"Put `{{{column}: [{', '.join(offered)}]}}` in the plan's `by`"
            return f"every entry has the same bands, and those of {column!r} are not the offer's. {mend}, and amend it."
    return None


def scorer_files(scorer: str, files: dict[str, str]) -> dict[str, str] | None:
    """Return the ``files`` of a plan's ``scorer`` by their paths from its own folder, or None if some lie outside."""
    folder = posixpath.dirname(posixpath.normpath(scorer))
    prefix = f"{folder}/" if folder else ""
    inside = {name.removeprefix(prefix): sha256 for name, sha256 in files.items() if name.startswith(prefix)}
    return inside if len(inside) == len(files) else None


def brings_own_scorer(terms: OfferTerms, plan: Plan, frozen: FrozenScorer | None) -> bool:
    """Return True if a plan has a scorer, which is ``frozen``, and that is not byte for byte the offer's."""
    if not (plan.scorer and terms.scorer and frozen):
        return bool(plan.scorer)
    files = scorer_files(plan.scorer, {name: file.sha256 for name, file in frozen.snapshot.files.items()})
    offered = (terms.scorer.scorer, set(terms.scorer.figures), terms.scorer.files)
    return offered != (posixpath.basename(plan.scorer), set(plan.figures), files)


def ask_the_same(first: OfferTerms, second: OfferTerms) -> bool:
    """Return True if two offers differ at most in their deadline and number of looks, so a request suits both."""
    if bool(first.looks) != bool(second.looks):  # the looks would be counted against another budget
        return False
    return msgspec.structs.replace(first, closes=second.closes, looks=second.looks) == second


def is_an_entry(look: Look) -> bool:
    """Return True for an author's look that has a score, or whose calls were taken under an embargo."""
    if look.request is None or look.rescores:
        return False
    return bool(look.first_result or look.request.interim) or look.status == "embargoed"


def closing_of(samples: SampleSet) -> Record[OfferClosed] | None:
    """Return the closing that ended a set's leaderboard, which is the first that followed an entry."""
    arrivals = [look.request.seq for look in samples.looks if look.request and is_an_entry(look)]
    return samples.closing_after(min(arrivals)) if arrivals else None


def ranked_offer(samples: SampleSet) -> SetOffered:
    """Return the offer whose terms rank a set's entries. Once its leaderboard has ended, no later offer does."""
    closing = closing_of(samples)
    return [each.data for each in samples.offers if closing is None or each.seq < closing.seq][-1]


def why_not_open(samples: SampleSet, time: str) -> str | None:
    """Return why a set that has been offered takes no new entry at ``time``, or None if it does."""
    offer = samples.open_offer
    if offer is None:
        return f"it was closed at {when(samples.closings[-1].time)} UTC"
    if not samples.sealed:
        return "it has been released"
    closes = offer.data.terms.passed_deadline(time)
    if closes:
        return f"it closed at {when(closes)} UTC"
    if any(correction.seq > offer.seq for correction in samples.corrections):
        return "it has been corrected since its offer"
    return None


def why_too_late(request: Request) -> str | None:
    """Return why a request came too late for a look, or None if it came in time."""
    closing = request.set.closing_after(request.offer.seq)
    if closing and closing.seq < request.seq:
        return f"the offer was closed at {when(closing.time)} UTC, before the request arrived."
    at_arrival = next((each for each in reversed(request.set.offers) if each.seq < request.seq), request.offer)
    closes = at_arrival.data.terms.passed_deadline(request.time)
    if closes:
        return f"the offer closed at {when(closes)} UTC, and the request arrived at {when(request.time)}."
    return None


def may_offer(study: Study, samples: SampleSet, terms: OfferTerms) -> None:
    """Refuse an offer that would end an embargo, change how its entries are ranked, or lose one that waits to run."""
    unrun = [each for each in study.requests if each.set is samples and not (each.answers or each.data.refusal)]
    unrun = [each for each in unrun if each.offer.data.terms.embargo]
    if not (unrun or any(look.status == "embargoed" for look in samples.looks)):
        return
    earlier = samples.open_offer.data.terms if samples.open_offer else None
    if earlier is None:
        mend = "First"
    elif not (terms.embargo and (terms.ranking, terms.scorer) == (earlier.ranking, earlier.scorer)):
        mend = "A new offer must keep --embargo, the metric and the scorer. Or first"
    elif unrun and not ask_the_same(earlier, terms):
        waiting = some([each.id for each in unrun])
        mend = f"Until you accept {waiting}, a new offer may change only --closes and --looks. Or first"
    else:
        return
    raise RefusedError(
        RULE,
        f"entries wait under the embargo of {samples.name!r}. {mend} run `ledger close {samples.name}`.",
        code="offer-ends-an-embargo",
    )


def may_close(samples: SampleSet) -> None:
    """Refuse to close a set that has no open offer."""
    if samples.open_offer is None:
        raise InputError(f"{samples.name!r} has no open offer, so there is nothing to close.", code="no-open-offer")

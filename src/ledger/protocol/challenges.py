"""Rule 16, without I/O: the entries of a challenge are scored alike, and an embargo holds until the offer is closed.

A challenge is an offer with a ``Ranking``. Under an embargo, a request's look stops once its calls are committed, and
the request gets an answer with no figure. After the ``closing`` entry every such look is scored, and answered again.
``rules.no_embargo`` refuses whatever else could disclose something meanwhile.
"""

import json

from ledger._util.text import when
from ledger._util.types import Json
from ledger.errors import InputError, RefusedError
from ledger.protocol.custody_payloads import OfferTerms, Ranking
from ledger.protocol.plans import Plan
from ledger.protocol.records import Request, SampleSet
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
    return None


def why_too_late(request: Request) -> str | None:
    """Return why a request came too late for a look, or None if it came in time."""
    closing = request.set.closing_after(request.offer.seq)
    if closing and closing.seq < request.seq:
        return f"the offer was closed at {when(closing.time)} UTC, before the request arrived."
    closes = request.offer.data.terms.closes
    if closes and request.time > closes:
        return f"the offer closed at {when(closes)} UTC, and the request arrived at {when(request.time)}."
    return None


def may_offer(samples: SampleSet, terms: OfferTerms) -> None:
    """Refuse an offer that would end an embargo, or change how the entries that wait under it are ranked."""
    if not any(look.status == "embargoed" for look in samples.looks):
        return
    earlier = samples.open_offer
    if (
        earlier
        and terms.embargo
        and (terms.ranking, terms.scorer) == (earlier.data.terms.ranking, earlier.data.terms.scorer)
    ):
        return
    raise RefusedError(
        RULE,
        f"entries wait under the embargo of {samples.name!r}, so a new offer must keep --embargo, the metric and the "
        f"scorer. Or first run `ledger close {samples.name}`.",
        code="offer-ends-an-embargo",
    )


def may_close(samples: SampleSet) -> None:
    """Refuse to close a set that has no open offer."""
    if samples.open_offer is None:
        raise InputError(f"{samples.name!r} has no open offer, so there is nothing to close.", code="no-open-offer")

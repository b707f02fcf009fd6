"""The custodian ends an offer. Under an embargo, that scores every entry.

``close`` records the closing, answers the requests that came before it, scores the calls that wait, and answers those
requests again. Each step first asks the ledger whether it has been done, so after a kill the same call carries on.
"""

from pathlib import Path

from ledger import progress
from ledger._util.text import some, when
from ledger.custody import custodian_answers
from ledger.errors import InputError, UsageError
from ledger.log.entries import now
from ledger.protocol.custody_payloads import OfferClosed
from ledger.protocol.records import Request, SampleSet
from ledger.protocol.study import Study
from ledger.workflow.leaderboards import offered_scorer, offered_set
from ledger.workflow.project import Project


class ClosingEarlyError(UsageError):
    """The offer told authors that they have until a later time."""


def close(
    project: Project, set_name: str | None = None, *, python: str | Path | None = None, yes: bool = False
) -> list[Request]:
    """End the offer of a set, and score every entry that waits under its embargo. If it is cut off, call it again.

    Args:
        project: The custodian's project.
        set_name: The set. It may be None where only one has been offered.
        python: As for ``accept``, for requests that are on record and have not been run.
        yes: Close it although the time that the offer states has not come. Where it is closed already, let an
            entry fail if the scorer runs out of time on it again.

    Returns:
        Every request for the set. ``accept`` with one's name writes its receipt.

    Raises:
        InputError: If the set has not been offered, this machine failed, or the scorer ran out of time.
        UsageError: If it is too early.
    """
    with project.writing() as transaction:
        samples = offered_set(transaction.study, set_name)
        gives_up = yes and not samples.open_offer
        if samples.open_offer:
            closes = samples.open_offer.data.terms.closes
            if closes and now() < closes and not yes:
                raise ClosingEarlyError(f"the offer tells authors that they have until {when(closes)} UTC.")
            transaction.append(OfferClosed(samples.hash))

    for request in _unanswered(transaction.study, samples.hash):
        if not (request.interim or request.data.own_scorer):
            custodian_answers.answer(project, request.hash, python=python)
    _score_entries(project, samples.hash, gives_up)
    for request in _unanswered(project.bring_up_to_date(), samples.hash):
        if request.interim:
            custodian_answers.answer(project, request.hash)
    return [each for each in project.bring_up_to_date().requests if each.set.hash == samples.hash]


def is_due(study: Study, samples: SampleSet) -> bool:
    """Return True if ``close`` has work to do that needs no decision: the stated time has come, or it was cut off."""
    if samples.open_offer:
        return samples.open_offer.data.terms.passed_deadline(now()) is not None
    return any(request.interim for request in _unanswered(study, samples.hash))


def _unanswered(study: Study, set_hash: str) -> list[Request]:
    return [each for each in study.requests if each.set.hash == set_hash and not each.answer]


def _score_entries(project: Project, set_hash: str, gives_up: bool) -> None:
    """What one result discloses can withhold a part of the next, so they go by name and not by time of arrival."""
    study = project.bring_up_to_date()
    exchange = project.keeper.exchange(project.path, study)
    with exchange.one_at_a_time():
        study = project.bring_up_to_date()
        waiting = sorted(_unanswered(study, set_hash), key=lambda request: request.author.name.casefold())
        looks = [each.look for each in waiting if each.look and each.look.status == "embargoed"]
        for_scorer = offered_scorer(project, study, looks[0]) if looks else None
        for look in progress.track(looks, "Scoring", len(looks)):
            exchange.score_embargoed(look, for_scorer, gives_up=gives_up)
    unanswered = _unanswered(project.bring_up_to_date(), set_hash)
    left = [each for each in unanswered if each.look and each.look.status == "embargoed"]
    if left:
        raise InputError(
            f"the scorer ran out of time on {some([each.id for each in left], 12)}, so the embargo goes on. Run "
            f"`ledger close {left[0].set.name}` again when this machine is less busy. With --yes, another timeout "
            "counts as a failure."
        )

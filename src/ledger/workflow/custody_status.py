"""What a custodian, or an author with sites, should type next."""

import shlex
from itertools import islice

from ledger.base.wording import some
from ledger.protocol import rules
from ledger.protocol.exchange import answer_in_words
from ledger.protocol.study import Study
from ledger.workflow import lineups

NextStep = tuple[str, str]
"""A command, and why it is next."""


def for_a_custodian(study: Study) -> NextStep | None:
    """Return a custodian's next step, or None for any other ledger, and while a look of its own can be taken."""
    for request in (each for each in study.requests if not each.answer):
        why = "brings its own scorer, and waits for your consent" if request.data.own_scorer else "has no answer yet"
        return shlex.join(["ledger", "accept", request.id, "-o", "receipt.zip"]), f"The request {request.id} {why}."
    sealed = [samples for samples in study.sets if samples.sealed]
    if not (sealed and (study.authors or study.offers)) or any(next(rules.candidates(study, s), None) for s in sealed):
        return None
    if not any(each.data.set == samples.hash for each in study.offers for samples in sealed):
        return shlex.join(["ledger", "offer", sealed[-1].name, "-o", "offer.zip"]), "Write the terms for your authors."
    if all(author.removed for author in study.authors.values()):
        return "ledger author add NAME KEY", "Add each author, with what `ledger key` prints in their project."
    return "ledger accept REQUEST -o receipt.zip", "Send the offer to your authors, and accept each request that comes."


def for_an_author(study: Study) -> NextStep | None:
    """Return the next step towards a result from a site, or None if no site awaits one."""
    if not study.sites:
        return None
    if not study.plans:
        return "ledger plan new external", "Write down what you expect, then register it with `ledger plan add`."
    for plan in study.current_plans():
        if (missing := study.unfrozen(plan)) and any(map(plan.covers, study.held_sets)):
            command = shlex.join(["ledger", "freeze", "MODEL", "--name", missing[0]])
            return command, f"The models of the plan {plan.name!r} look together. Still to freeze: {some(missing)}."
    if not study.freezes:
        return "ledger freeze MODEL", "When the model is ready, freeze it."
    for samples in (each for each in study.held_sets if not each.awaited):
        able = list(islice(rules.candidates(study, samples), 2))
        if able:
            option = "--freeze NAME" if able[1:] else lineups.option_for(able[0])
            tried = [each for each in study.submissions if each.site.set is samples and each.lineup == able[0]]
            why = "Its models can be sent for their look."
            if tried and (receipt := tried[-1].receipt):
                why = f"Mend the cause before you submit again. {tried[-1].id}: {answer_in_words(receipt.answer)}."
            return f"{shlex.join(['ledger', 'submit', samples.name])} {option} -o request.zip", why
    for submission in study.submissions:
        if any(event.key == submission.hash for event in submission.site.set.awaited):
            return (
                "ledger receive RECEIPT",
                f"Send the request {submission.id} to {submission.site.name}, and wait for its receipt. "
                "`ledger submit` writes the same request again.",
            )
    if any(samples.was_sealed for samples in study.sets):
        return None
    if not any(look.result for samples in study.held_sets for look in samples.looks):
        return "ledger freeze MODEL", "No freeze is bound to the latest text of a plan that covers a site's set."
    return "ledger report -o CLAIMS.md", "Every request has its receipt."

"""What a custodian's report says of each author, and of each request that they made."""

from collections.abc import Iterator

from ledger.base.blocks import Block, Facts, Heading, Line, Table, Text, code, quiet, tag
from ledger.base.wording import when
from ledger.findings.custody import author_summary
from ledger.findings.results import LookResult
from ledger.log.checkpoints import verifier_of
from ledger.protocol.exchange import answer_in_words
from ledger.protocol.records import Author, Request
from ledger.protocol.study import Study
from ledger.review.reports.content import Content


def section(content: Content) -> Iterator[Block]:
    """Yield every author's budget and how much of it is used, each request with its outcome, and the authors' keys."""
    study = content.study
    if not study.authors:
        return
    yield Heading(2, "Authors")
    yield Text(
        "This is a custodian's ledger: it ran these authors' models on its sealed sets. A request that failed, or was "
        "refused once it had reached the sealed samples, uses no look and counts towards the author's cap on failures."
    )
    header = ("Author", "Looks of budget", "Refused", "Failed", "Waiting", "Failures of cap")
    yield Table(header, [_author(study, author) for author in study.authors.values()], 1)
    if study.requests:
        yield Heading(3, "Requests")
        yield Table(("Request", "Received", "For", "Outcome"), [_request(study, each) for each in study.requests])
    yield Heading(3, "Authors' keys")
    yield Facts([(author.name, code(str(verifier_of(bytes.fromhex(key))))) for key, author in study.authors.items()])


def _author(study: Study, author: Author) -> list[Line]:
    used = author_summary(study, author)
    statuses = [request.status for request in study.requests if request.author is author]
    return [
        author.name + (" (removed)" if author.removed else ""),
        f"{used['looks_used']:,} of {author.data.looks:,}",
        *(f"{statuses.count(status):,}" for status in ("refused", "failed", "waiting")),
        f"{used['failures_used']:,} of {author.data.failures:,}",
    ]


def _request(study: Study, request: Request) -> list[Line]:
    outcome: Line = answer_in_words(request.answer.data) if request.answer else tag(request.status)
    if (look := request.look) and look.result:
        figure = f"{look.id}, by {look.lineup.name}: {look.score.measure} {look.score.with_interval()} "
        outcome = [figure, tag(LookResult(study, look).standing_in_words)]
    return [request.id, quiet(when(request.time)), request.set.name, outcome]

"""What an author's report says of its custodians, and what a custodian's report says of its authors."""

from collections import defaultdict
from collections.abc import Iterator

from ledger._util.blocks import Block, Chart, Facts, Heading, Line, Span, Table, Text, code, quiet, tag
from ledger._util.text import capitalised, when
from ledger.findings.results import LookResult
from ledger.findings.summaries import author_summary, budgets_in_words
from ledger.log.checkpoints import verifier_of
from ledger.protocol.custody_payloads import answer_in_words
from ledger.protocol.records import Author, Request, Submission
from ledger.protocol.study import Study
from ledger.reports import charts, wording
from ledger.reports.content import Content, SetHistory
from ledger.scoring import presenter
from ledger.scoring.metrics import Metric


def sites_section(content: Content) -> Iterator[Block]:
    """Yield the results of every site side by side, each request, and the custodians' keys."""
    if not content.held_sets:
        return
    yield Heading(2, "Sites")
    yield Text(
        "A custodian held each of these test sets. They scored what was sent on their own machine, and signed a "
        "receipt with the figures. Other people's looks are counted as of that custodian's latest offer or receipt."
    )
    yield from _forests(content)
    rows = [row for history in content.held_sets for row in _rows(history)]
    yield Table(("Set", "Samples", "Look", "Model", "Standing", "Result"), rows)
    if content.study.submissions:
        yield Heading(3, "Requests")
        yield Table(
            ("Request", "Made", "For", "Models", "Outcome"), list(map(_submission_row, content.study.submissions))
        )
    yield Heading(3, "Custodians' keys")
    yield Text(["The sites' names are the author's. Ask each custodian whether ", code("ledger key"), " prints this."])
    yield Facts([(name, code(key)) for name, key in content.site_keys.items()])


def _rows(history: SetHistory) -> Iterator[list[Line]]:
    """Yield a row for each model of each look at one site's set, or one row if it has had none."""
    if not history.results:
        looks = "no receipt" if history.awaited else "none"
        yield [history.samples.name, f"{history.samples.data.samples:,}", looks, "–", "–", "–"]
    for result in history.results:
        look = result.look
        standing = wording.standing_tag(result)
        size = f"{look.set_then.data.samples:,}"
        for name in look.lineup.models:
            score = result.models.get(name)
            figure = presenter.with_name(score) if score else "–"
            model = wording.model(look, name)
            yield [history.samples.name, size, history.which_look(look), model, standing, figure]


def _submission_row(submission: Submission) -> list[Line]:
    outcome: list[str | Span] = [tag(submission.status)]
    if submission.receipt:
        outcome = [answer_in_words(submission.receipt.answer)]
    if submission.look:
        outcome.append(f", as {submission.look.id}")
    if submission.receipt:
        outcome.append(quiet(f" (receipt {submission.receipt.excerpt.entries[-1].read().hash[:12]})"))
    made = quiet(when(submission.time))
    return [submission.id, made, submission.site.set.name, submission.lineup.name, outcome]


def _forests(content: Content) -> Iterator[Chart]:
    """Yield a forest plot of the models that were scored at several held sets. Those with one metric share an axis."""
    scored: dict[tuple[frozenset[str], Metric], list[tuple[LookResult, str]]] = defaultdict(list)
    for result in (result for history in content.held_sets for result in history.scored):
        for name, score in result.models.items():
            model = frozenset(freeze.identity for freeze in result.look.lineup.models[name])
            scored[model, score.headline].append((result, name))
    by_metric: dict[Metric, list[tuple[LookResult, str]]] = defaultdict(list)
    for (_, metric), found in scored.items():
        if len({result.look.set for result, _ in found}) > 1:
            by_metric[metric] += found
    for metric, found in by_metric.items():
        yield from _forest(metric, found)


def _forest(metric: Metric, found: list[tuple[LookResult, str]]) -> Iterator[Chart]:
    estimates = []
    missing = []
    for result, name in found:
        score = result.models[name]
        label = f"{name} at {result.look.id} ({score.n:,})"
        if metric in score.reported:
            estimates.append(charts.estimate(score, metric, label, result.standing or "", with_interval=True))
        else:
            missing.append(label)
    measure = presenter.shared_name_of([result.models[name] for result, name in found], metric)
    subject = f"{capitalised(measure)} by model and site, with the size of each set."
    if estimates:
        caption = charts.forest_caption(subject, estimates, "Sites are not pooled.", missing)
        yield Chart(caption, estimates, metric.spec.shown_as == "percent")


# In a custodian's report


def authors_section(content: Content) -> Iterator[Block]:
    """Yield every author's budget and how much of it is used, each request with its outcome, and the authors' keys."""
    study = content.study
    if not study.authors:
        return
    yield Heading(2, "Authors")
    yield Text(
        "This is a custodian's ledger: it scored these authors' work on its sealed sets. A request that failed, or was "
        "refused once it had reached the sealed samples, uses no look and counts towards the author's cap on failures."
    )
    header = ("Author", "Looks of budget", "Refused", "Failed", "Waiting", "Failures of cap")
    yield Table(header, [_author(study, author) for author in study.authors.values()], 1)
    if study.requests:
        yield Heading(3, "Requests")
        yield Table(("Request", "Received", "For", "Outcome"), [_request_row(study, each) for each in study.requests])
    yield Heading(3, "Authors' keys")
    yield Facts([(author.name, code(str(verifier_of(bytes.fromhex(key))))) for key, author in study.authors.items()])


def _author(study: Study, author: Author) -> list[Line]:
    used = author_summary(study, author)
    statuses = [request.status for request in study.requests if request.author is author]
    return [
        f"{author.name} (removed)" if author.removed else author.name,
        budgets_in_words(used, "looks"),
        *(f"{statuses.count(status):,}" for status in ("refused", "failed", "waiting")),
        budgets_in_words(used, "failures"),
    ]


def _request_row(study: Study, request: Request) -> list[Line]:
    outcome: Line = answer_in_words(request.answer.data) if request.answer else tag(request.status)
    look = request.look
    if look and look.result:
        figure = f"{look.id}, by {look.lineup.name}: {presenter.with_name(look.score)} "
        outcome = [figure, wording.standing_tag(LookResult(study, look))]
    return [request.id, quiet(when(request.time)), request.set.name, outcome]

"""Which items of TRIPOD+AI a report answers, and where.

The numbers are those of Collins et al. (BMJ 385, 2024, e078378), and the topics are in our own words. An item is listed
as answered only from what this study's report holds.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ledger._util.blocks import Block, Heading, Table, Text
from ledger.findings.results import LookResult
from ledger.reports import abstract, results, wording
from ledger.reports.content import Content
from ledger.reports.limits import listed
from ledger.scoring import presenter
from ledger.scoring.result import Result

_TOPICS = {
    "1": "title",
    "2": "abstract",
    "3a–3c": "background",
    "4": "objectives",
    "5a–5b": "sources and dates of the data",
    "6a–6c": "setting, eligibility and treatments",
    "7": "preparation of the data",
    "8a": "outcome and time horizon",
    "8b–8c": "assessors and blinding of the outcome",
    "9b–9c": "predictors",
    "10": "sample size",
    "11": "missing data",
    "12d": "methods for differences between centres",
    "12e": "measures and plots of performance",
    "12f": "methods of updating the model",
    "12g": "how predictions were calculated",
    "13": "class imbalance",
    "14": "fairness",
    "16": "differences from the development data",
    "17": "ethical approval",
    "18a–18b": "funding and conflicts of interest",
    "18c": "protocol",
    "18d": "entry in a public register",
    "18e–18f": "sharing of data and code",
    "19": "patient and public involvement",
    "20a": "flow of participants",
    "20b": "characteristics of participants",
    "20c": "comparison with the development data",
    "21": "participants and events in each analysis",
    "23a": "performance, with confidence intervals",
    "23b": "performance across centres",
    "24": "results of updating the model",
    "25": "interpretation",
    "26": "limitations",
    "27c": "next steps",
}
"""Every item that applies to the evaluation of a model."""
_OF_DEVELOPMENT = "9a, 12a–12c, 15, 22, 27a and 27b"


class _Answer(NamedTuple):
    item: str
    where: str
    left: str = ""
    """What the authors must add. It is empty if the report answers the item in full."""


def section(content: Content) -> Iterator[Block]:
    """Yield the table of the items that this report answers, and then the others. Only a clinical study has it."""
    scored = [result for history in content.leading_sets for result in history.scored if _is_clinical(result)]
    if content.study.authors or not scored:
        return
    answers = {answer.item: answer for answer in _answers(content, scored)}
    yield Heading(2, "TRIPOD+AI checklist")
    yield Text(
        "For a study of a clinical prediction model, this report supplies the following items of TRIPOD+AI (Collins et "
        "al., BMJ 2024;385:e078378). It does not replace the checklist."
    )
    rows = []
    for item, topic in _TOPICS.items():
        if item in answers:
            _, where, left = answers[item]
            rows.append([f"{item}: {topic}", "in part" if left else "yes", where, left or "nothing"])
    yield Table(("Item", "Answered", "Where", "Left to the authors"), rows)
    others = [f"{topic} ({item})" for item, topic in _TOPICS.items() if item not in answers]
    yield Text(f"Left wholly to the authors: {'; '.join(others)}.")
    yield Text(f"Items {_OF_DEVELOPMENT} are about developing a model, which this report does not cover.")


def _is_clinical(result: LookResult) -> bool:
    """True if it may be a prediction model's: by its task and its plan's words, or else by its kind of data."""
    look = result.look
    data = look.set_then.data
    if data.task not in ("classification", "regression", "survival"):
        return False
    if data.task == "survival" or look.terms.population or look.terms.describe:
        return True
    gives_risks = bool(look.score.positive) and any(metric.name == "auroc" for metric in look.score.reported)
    return data.layout == "rows" and (data.task == "regression" or gives_risks)


def _answers(content: Content, scored: list[LookResult]) -> Iterator[_Answer]:
    histories = [history for history in content.test_sets if any(each.look.set is history.samples for each in scored)]
    in_results = results.heading_of(histories[0]) if len(histories) == 1 else "The results on each test set"
    scores = [result.look.score for result in scored]
    main = (histories[0].main_result or scored[0]).look.terms
    rows = [row for score in scores if score.data.cohort for row in score.data.cohort.rows]
    columns = list(dict.fromkeys(f"“{by}”" for score in scores for by in score.subgroups_by_column))

    yield _Answer("2", abstract.HEADING, "Background, setting, eligibility, interpretation and registration")
    if any(result.verdicts for result in scored):
        yield _Answer("4", "Predictions", "The aims in the study's context")
    if main.outcome:
        yield _Answer("8a", abstract.HEADING, "How and when it was assessed, and why it was chosen")
    elif main.horizon:
        yield _Answer("8a", abstract.HEADING, "The outcome's definition, how it was assessed, and why it was chosen")
    if any(row.kind == "missing" for row in rows) or any(each.samples.as_added.without_target for each in histories):
        yield _Answer("11", in_results, "Why values are missing, and how the model handles missing predictors")
    yield _Answer("12e", f"Methods; {in_results}", "Why these were chosen")
    yield _Answer("12g", "Sets and models", "The code or formula itself, beyond its command and checksums")
    if columns:
        yield _Answer("14", in_results, f"Whether the subgroups by {listed(columns)} address fairness, and how else")
    if any(result.look.plan for result in scored):
        yield _Answer("18c", "Plans and amendments", "Where readers can get the plan")
    if rows or all(map(wording.events, scores)):
        yield _Answer("20a", in_results, "The flow before the data reached the ledger")
    if any(row.column for row in rows):
        yield _Answer("20b", in_results, "Key dates, and any characteristic that the plan did not list")
    is_counted = all(wording.events(each.look.score) or each.look.set_then.data.task == "regression" for each in scored)
    left = "" if is_counted else "The number of events"
    adjusted = [score for score in scores if score.scoring.adjust]
    if is_counted and any("adjusted_n" not in score.data.counts for score in adjusted):
        left = "The complete cases of the adjusted hazard ratio, and their events"
    elif is_counted and any(score.subgroups for score in adjusted):
        left = "The complete cases of each subgroup's adjusted hazard ratio, and their events"
    elif is_counted and not all(map(_has_events_by_subgroup, scores)):
        left = "The number of events in each subgroup"
    yield _Answer("21", f"{abstract.HEADING}; {in_results}", left)
    if not all(score.has_intervals for score in scores):
        yield _Answer("23a", in_results, "Confidence intervals, which the ledger could not give")
    else:
        yield _Answer("23a", in_results, "" if columns else "Performance in key subgroups")
    if sum(bool(history.samples.custodian) for history in histories) > 1:
        yield _Answer("23b", "Sites", "Any pooled estimate or measure of heterogeneity")
    yield _Answer("26", "What could not be checked", "Limits of the data and the design, and their effects")


def _has_events_by_subgroup(score: Result) -> bool:
    """True also if it has no subgroups, or its task has no events."""
    parts = [part for of_column in score.subgroups_by_column.values() for part in of_column.values()]
    return not wording.events(score) or all(len(presenter.counts_of(part)) > 1 for part in parts)

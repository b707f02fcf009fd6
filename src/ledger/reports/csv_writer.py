"""The report as one table: rows for looks and subgroups, then history, analyses, predictions, claims and caveats."""

from collections.abc import Iterator

from ledger._util.text import plain
from ledger._util.types import Json
from ledger.findings import summaries
from ledger.findings.results import LookResult
from ledger.protocol.records import Look
from ledger.reports import limits, results
from ledger.reports.content import Content
from ledger.scoring import presenter
from ledger.scoring.result import Result
from ledger.scoring.tasks.classification.score import Score
from ledger.tables.delimited import csv_text

_COLUMNS = (
    *("record", "id", "set", "look", "freeze", "plan", "time", "status", "standing", "measure", "n", "correct"),
    *("accuracy", "accuracy_low", "accuracy_high", "groups", "groups_low", "groups_high", "balanced_accuracy"),
    *("baseline", "auroc", "log_loss", "abstained", "invalid", "versus", "gained", "lost", "changed", "p"),
    *("failures", "log_reads", "sandboxed", "evidence", "text", "reason", "each_group", "rank"),
    *("task", "unit", "by", "subgroup", "model", "against", "primary", "p_holm"),
)
_OF_CLASSIFICATION = {
    *("correct", "accuracy", "accuracy_low", "accuracy_high", "groups_low", "groups_high", "balanced_accuracy"),
    *("baseline", "auroc", "log_loss", "abstained", "invalid", "versus", "gained", "lost", "changed", "p"),
}
"""These columns are left out of a study whose sets all have other tasks."""
_OF_CUSTODY = (
    *("site", "author", "request", "key", "other_looks"),
    *("looks_used", "budget", "failures_used", "failure_cap"),
)
"""Each of these columns is there only if a row has it."""
_SETTINGS = ("positive", "threshold", "horizon", "events", "events_by_horizon", "competing", "margin")
"""These come last, and only if a row has a value for them."""


def render(content: Content) -> str:
    """Return the report as CSV. The column ``record`` says what each row is about."""
    rows = [*map(_look, content.looks), *_models(content), *_history(content), *_custody(content)]
    rows += _statements(content)
    tasks = {history.samples.data.task for history in content.sets}
    unused: set[str] = set()
    if tasks and "classification" not in tasks:
        unused |= _OF_CLASSIFICATION
    if any(len(result.models) > 1 for result in content.looks):
        unused.discard("p")
    fixed = [name for name in _COLUMNS if name not in unused]
    recalls = sorted({name for row in rows for name in row if name.startswith("recall[")})
    estimated = [name for result in content.looks for score in result.models.values() for name in _estimates(score)]
    estimated += [name for row in rows if row["record"] == "difference" for name in row]
    of_custody = [name for name in _OF_CUSTODY if any(name in row for row in rows)]
    settings = [name for name in _SETTINGS if any(row.get(name) is not None for row in rows)]
    header = list(dict.fromkeys([*fixed, *of_custody, *recalls, *estimated, *settings]))
    return plain(csv_text(header, ([row.get(name) for name in header] for row in rows)))


def _look(result: LookResult) -> Json:
    told = result.to_json(whole=False)
    row = told | {"record": "look", "failures": len(told["failures"]), "sandboxed": result.checks.sandboxed}
    row |= told.get("held_by", {})
    row["model"] = result.look.lineup.primary
    score = result.score
    if not score:
        return row | {"reason": "; ".join(failure["reason"] for failure in told["failures"])}
    row |= {"standing": result.standing_in_words, "groups": score.scoring.groups}
    if not score.has_intervals:
        row["each_group"] = presenter.each_group(score)
    if isinstance(score, Score):
        paired = dict(told["versus_previous"] or {"look": None})
        row |= {"versus": paired.pop("look"), **paired}
        row["groups_low"], row["groups_high"] = told["group_ci"] or (None, None)
        row |= {f"recall[{name}]": value for name, value in told["recall"].items()}
    return row | _estimates(score)


def _estimates(score: Result) -> Json:
    """Return each metric's value, the ends of its interval, and any standard deviation over seeds."""
    return _cells(score, score.estimates())


def _cells(score: Result, figures: Json) -> Json:
    """Return a cell for each part of each of the ``figures``, in columns such as ``auroc`` and ``auroc_low``."""
    cells: Json = {}
    for name, figure in figures.items():
        column = f"figure[{name}]" if name in score.scoring.figures and name in (*_COLUMNS, *_SETTINGS) else name
        cells |= {column if part == "value" else f"{column}_{part}": value for part, value in figure.items()}
    return cells


def _models(content: Content) -> Iterator[Json]:
    """Yield each model's subgroups and their gaps, and with several models, a row for each and each difference."""
    for result in (each for each in content.looks if each.score):
        look = result.look
        row = {"id": look.id, "set": look.set.name, "look": look.number, "unit": look.scoring.unit}
        for model, whole in result.models.items():
            whose = row | {"model": model, "freeze": "; ".join(each.name for each in look.lineup.models[model])}
            if len(result.models) > 1:
                yield whose | {"record": "model", "n": whole.n, "threshold": whole.threshold} | _estimates(whole)
            for by, name, score in whole.subgroups:
                yield whose | {"record": "subgroup", "by": by, "subgroup": name, "n": score.n} | _estimates(score)
                gaps = whole.gaps(by, name)
                if gaps:
                    compared = {"record": "gap", "by": by, "subgroup": name, "against": whole.largest_subgroup(by)}
                    yield whose | compared | _cells(whole, gaps)
        for found in look.scoreboard.differences_as_json():
            yield row | {"record": "difference"} | _whose(found) | _cells(look.score, found["metrics"])


def _whose(found: Json) -> Json:
    """Return the cells that say which models and subgroup a verdict or a difference is about."""
    by, subgroup = next(iter(found.get("where", {}).items()), (None, None))
    return {"model": found.get("model"), "against": found.get("against"), "by": by, "subgroup": subgroup}


def _history(content: Content) -> Iterator[Json]:
    for history in content.sets:
        samples = history.samples
        for record in samples.declarations:
            text = f"{record.data.looks} earlier, by the {history.holder}'s statement. {record.data.statement}".strip()
            yield {"record": "declared", "set": samples.name, "time": record.time, "text": text}
        for event in history.carried:
            text = results.carried_in_words(event)
            yield {"record": "carried", "set": samples.name, "time": event.time, "text": text}
        text = f"{history.looks_in_words}. {history.outlook}"
        yield {"record": "set", "set": samples.name, "status": samples.state, "n": samples.data.samples, "text": text}
    for result in content.analyses:
        text = "; ".join(f"{name} = {value}" for name, value in result.figures.items())
        yield result.to_json() | {"record": "analysis", "text": text}


def _custody(content: Content) -> Iterator[Json]:
    """Yield an author's sites and submissions, and a custodian's authors and requests."""
    study = content.study
    for history in content.held_sets:
        yield {"record": "site", "set": history.samples.name, **history.to_json()["held_by"]}
    for submission in study.submissions:
        told = summaries.submission_summary(submission)
        yield told | {"record": "submission", "time": submission.time, **_outcome(told, submission.look)}
    for author in study.authors.values():
        told = summaries.author_summary(study, author)
        row: Json = {"record": "author", "author": author.name, "status": "removed" if author.removed else "added"}
        row |= {"budget": author.data.looks, "failure_cap": author.data.failures}
        yield row | {name: told[name] for name in ("key", "looks_used", "failures_used")}
    for request in study.requests:
        told = summaries.request_summary(request)
        yield told | {"record": "request", "time": request.time, **_outcome(told, request.look)}


def _outcome(summary: Json, look: Look | None) -> Json:
    return {"look": look.number if look else None, "reason": summary["code"], "text": summary["message"]}


def _statements(content: Content) -> Iterator[Json]:
    for hypothesis in content.hypotheses:
        conditions = "; ".join(map(str, hypothesis.prediction.when))
        row = {"record": "prediction", "id": hypothesis.id, "plan": hypothesis.versions[0].name, "reason": conditions}
        tests = [(source.id, verdict) for source, verdict in hypothesis.tests]
        if hypothesis.awaits_a_test:
            tests.append(("", {"verdict": "untested"}))
        for by, verdict in tests:
            told = {"text": hypothesis.prediction.text, "status": verdict["verdict"], "evidence": by}
            yield row | told | _whose(verdict) | {key: verdict.get(key) for key in ("primary", "p", "p_holm", "margin")}
    for claim in content.claims:
        row = {"id": claim.id, "standing": claim.standing, "evidence": "; ".join(each.id for each in claim.evidence)}
        for wording in claim.wordings:
            entry = wording.record.entry
            told = {"record": entry.kind, "time": entry.time, "text": wording.text, "reason": wording.reason}
            if wording is claim.wordings[-1]:
                yield row | told | {"status": claim.status, "rank": ". ".join(map(str, claim.ranks))}
            else:
                yield row | told | {"status": "superseded"}
        withdrawal = claim.withdrawal
        if withdrawal:
            yield {"record": "withdrawal", "id": claim.id, "time": withdrawal.time, "reason": withdrawal.data.reason}
    for caveat in (*limits.caveats(content), limits.promise(content)):
        yield {"record": "limit", "text": caveat}

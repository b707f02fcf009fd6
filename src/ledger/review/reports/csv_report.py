"""The report as one table: rows for looks and subgroups, then history, analyses, predictions, claims and caveats."""

from collections.abc import Iterator

from ledger.base.tables import csv_text
from ledger.base.types import Json
from ledger.base.wording import plain
from ledger.findings.results import LookResult
from ledger.review.reports import caveats, results
from ledger.review.reports.content import Content
from ledger.tasks.result import Result

_COLUMNS = (
    *("record", "id", "set", "look", "freeze", "plan", "time", "status", "standing", "measure", "n", "correct"),
    *("accuracy", "accuracy_low", "accuracy_high", "groups", "groups_low", "groups_high", "balanced_accuracy"),
    *("baseline", "auroc", "log_loss", "abstained", "invalid", "versus", "gained", "lost", "changed", "p"),
    *("failures", "log_reads", "sandboxed", "evidence", "text", "reason", "each_group", "rank"),
    *("task", "unit", "by", "subgroup"),
)
_OF_CLASSIFICATION = {
    *("correct", "accuracy", "accuracy_low", "accuracy_high", "groups_low", "groups_high", "balanced_accuracy"),
    *("baseline", "auroc", "log_loss", "abstained", "invalid", "versus", "gained", "lost", "changed", "p"),
}
"""These columns are left out of a study whose sets all have other tasks."""


def render(content: Content) -> str:
    """Return the report as CSV. The column ``record`` says what each row is about."""
    rows = [*map(_look, content.looks), *_subgroups(content), *_history(content), *_statements(content)]
    tasks = {history.samples.data.task for history in content.sets}
    fixed = [name for name in _COLUMNS if not tasks or "classification" in tasks or name not in _OF_CLASSIFICATION]
    recalls = sorted({name for row in rows for name in row if name.startswith("recall[")})
    estimated = [name for result in content.looks if result.score for name in _estimates(result.score)]
    header = list(dict.fromkeys([*fixed, *recalls, *estimated]))
    return plain(csv_text(header, ([row.get(name) for name in header] for row in rows)))


def _look(result: LookResult) -> Json:
    told = result.to_json(whole=False)
    row = told | {"record": "look", "failures": len(told["failures"]), "sandboxed": result.checks.sandboxed}
    if not (score := result.score):
        return row | {"reason": "; ".join(failure["reason"] for failure in told["failures"])}
    each_group = None if score.has_intervals else score.each_group()
    return row | score.row() | _estimates(score) | {"standing": result.standing_in_words, "each_group": each_group}


def _estimates(score: Result) -> Json:
    """Return three cells for each metric: its value, and the ends of its interval."""
    cells: Json = {}
    for name, figure in score.estimates().items():
        column = f"figure[{name}]" if name in score.scoring.figures and name in _COLUMNS else name
        cells |= {column: figure["value"], f"{column}_low": figure["low"], f"{column}_high": figure["high"]}
    return cells


def _subgroups(content: Content) -> Iterator[Json]:
    for result in content.looks:
        look = result.look
        row = {"record": "subgroup", "id": look.id, "set": look.set.name, "look": look.number}
        for by, name, score in result.score.subgroups if result.score else ():
            which = {"freeze": look.freeze.name, "by": by, "subgroup": name, "n": score.n, "unit": score.scoring.unit}
            yield row | which | _estimates(score)


def _history(content: Content) -> Iterator[Json]:
    for history in content.sets:
        samples = history.samples
        for record in samples.declarations:
            text = f"{record.data.looks} earlier, by the author's statement. {record.data.statement}".strip()
            yield {"record": "declared", "set": samples.name, "time": record.time, "text": text}
        for event in history.carried:
            text = results.carried_in_words(event)
            yield {"record": "carried", "set": samples.name, "time": event.time, "text": text}
        text = f"{history.looks_in_words}. {history.outlook}"
        yield {"record": "set", "set": samples.name, "status": samples.state, "n": samples.data.samples, "text": text}
    for result in content.analyses:
        text = "; ".join(f"{name} = {value}" for name, value in result.figures.items())
        yield result.to_json() | {"record": "analysis", "text": text}


def _statements(content: Content) -> Iterator[Json]:
    for hypothesis in content.hypotheses:
        conditions = "; ".join(map(str, hypothesis.prediction.when))
        row = {"record": "prediction", "id": hypothesis.id, "plan": hypothesis.versions[0].name, "reason": conditions}
        tests = [(source.id, verdict["verdict"]) for source, verdict in hypothesis.tests]
        for by, verdict in [*tests, ("", "untested")] if hypothesis.awaits_a_test else tests:
            yield row | {"text": hypothesis.prediction.text, "status": verdict, "evidence": by}
    for claim in content.claims:
        row = {"id": claim.id, "standing": claim.standing, "evidence": "; ".join(each.id for each in claim.evidence)}
        for wording in claim.wordings:
            entry = wording.record.entry
            told = {"record": entry.kind, "time": entry.time, "text": wording.text, "reason": wording.reason}
            if wording is claim.wordings[-1]:
                yield row | told | {"status": claim.status, "rank": ". ".join(map(str, claim.ranks))}
            else:
                yield row | told | {"status": "superseded"}
        if withdrawal := claim.withdrawal:
            yield {"record": "withdrawal", "id": claim.id, "time": withdrawal.time, "reason": withdrawal.data.reason}
    for caveat in (*caveats.caveats(content), caveats.PROMISE):
        yield {"record": "limit", "text": caveat}

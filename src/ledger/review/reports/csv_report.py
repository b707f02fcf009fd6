"""The report as one table: a row for each look, then for declared history, analyses, predictions, claims and limits."""

from collections.abc import Iterator

from ledger.base.tables import csv_text
from ledger.base.types import Json
from ledger.base.wording import plain
from ledger.findings.results import LookResult
from ledger.review.reports import caveats, results
from ledger.review.reports.content import Content

_COLUMNS = (
    *("record", "id", "set", "look", "freeze", "plan", "time", "status", "standing", "measure", "n", "correct"),
    *("accuracy", "accuracy_low", "accuracy_high", "groups", "groups_low", "groups_high", "balanced_accuracy"),
    *("baseline", "auroc", "log_loss", "abstained", "invalid", "versus", "gained", "lost", "changed", "p"),
    *("failures", "log_reads", "sandboxed", "evidence", "text", "reason", "each_group", "rank"),
)


def render(content: Content) -> str:
    rows = [*map(_look, content.looks), *_history(content), *_statements(content)]
    header = [*_COLUMNS, *sorted({name for row in rows for name in row if name.startswith("recall[")})]
    return plain(csv_text(header, ([row.get(name) for name in header] for row in rows)))


def _look(result: LookResult) -> Json:
    told = result.to_json(whole=False)
    row = told | {"record": "look", "failures": len(told["failures"]), "sandboxed": told["checks"]["sandboxed"]}
    if not result.score:
        return row | {"reason": "; ".join(failure["reason"] for failure in told["failures"])}
    each_group = None if told["interval"] else result.score.each_group()
    return row | result.score.row() | {"standing": result.standing_in_words, "each_group": each_group}


def _history(content: Content) -> Iterator[Json]:
    for history in content.sets:
        name = history.samples.name
        for entry in history.samples.declarations:
            text = f"{entry.data.looks} earlier, by the author's statement. {entry.data.statement}".strip()
            yield {"record": "declared", "set": name, "time": entry.time, "text": text}
        for event in history.carried:
            yield {"record": "carried", "set": name, "time": event.time, "text": results.carried_in_words(event)}
        text = f"{history.looks_in_words}. {history.outlook}"
        yield {
            "record": "set",
            "set": name,
            "status": history.samples.state,
            "n": history.samples.data.samples,
            "text": text,
        }
    for result in content.analyses:
        text = "; ".join(f"{name} = {value}" for name, value in result.figures.items())
        yield result.to_json() | {"record": "analysis", "text": text}


def _statements(content: Content) -> Iterator[Json]:
    for predicted in content.predictions:
        conditions = "; ".join(map(str, predicted.prediction.when))
        row = {"record": "prediction", "id": predicted.id, "plan": predicted.versions[0].name, "reason": conditions}
        tests = [(source.id, verdict["verdict"]) for source, verdict in predicted.tests]
        for by, verdict in [*tests, ("", "untested")] if predicted.awaits_a_test else tests:
            yield row | {"text": predicted.prediction.text, "status": verdict, "evidence": by}
    for claim in content.claims:
        row = {"id": claim.id, "standing": claim.standing, "evidence": "; ".join(each.id for each in claim.evidence)}
        for wording in claim.wordings:
            entry, status = wording.record.entry, claim.status if wording is claim.wordings[-1] else "superseded"
            told = {"time": entry.time, "text": wording.text, "reason": wording.reason}
            if wording is claim.wordings[-1]:
                told["rank"] = ". ".join(map(str, claim.ranks))
            yield {**row, "record": entry.kind, "status": status, **told}
        if claim.withdrawal:
            yield {
                "record": "withdrawal",
                "id": claim.id,
                "time": claim.withdrawal.time,
                "reason": claim.withdrawal.data.reason,
            }
    for limit in (*caveats.caveats(content), caveats.PROMISE):
        yield {"record": "limit", "text": limit}

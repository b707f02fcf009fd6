"""The entries in their signed order, a sentence each."""

from ledger.base.wording import count
from ledger.findings.results import AnalysisResult, LookResult
from ledger.log.entries import Entry
from ledger.protocol.records import Analysis, Freeze, Look, SampleSet
from ledger.protocol.study import LOOK_STEPS, Study
from ledger.review.reports.blocks import Block, Heading, Line, Span, Table, Text, quiet, spans, tag
from ledger.review.reports.content import Content


def when(time: str) -> str:
    return f"{time[:10]} {time[11:16]}"


def section(content: Content) -> list[Block]:
    rows: list[list[Line]] = []
    for entry in content.study.entries:
        if entry.kind != "commit":  # every result has one just before it
            step, event = _event(content.study, entry)
            rows.append([str(entry.seq), quiet(when(entry.time)), [Span(step, "strong"), " ", *spans(event)]])
    return [
        Heading(2, "Timeline"),
        Text(
            "The order is signed. Times are UTC by the author's clock, except where an authority is named. "
            "The entry before each score, not listed, commits the model's calls before the labels are opened."
        ),
        Table(("Entry", "Author's clock", "Event"), rows, kind="timeline"),
    ]


def _event(study: Study, entry: Entry) -> tuple[str, Line]:
    """What the entry is about, and what happened to it."""
    data = entry.data
    match entry.kind:
        case "open" | "seal":
            done = "sealed" if entry.kind == "seal" else "added as open"
            return f"Set “{data['name']}”", f"{done}, with {count(data['samples'], 'sample')}"
        case "removal" | "release" | "declaration":
            return f"Set “{study.cited(SampleSet, data['set']).name}”", _of_set(entry)
        case "history":
            return "History", f"carried over from the keeper: {count(len(data['events']), 'event')}"
        case "plan":
            return f"Plan {data['name']}", f"amended to version {data['version']}" if data["amends"] else "registered"
        case "freeze":
            plan = study.cited(Freeze, entry.hash).plan
            return f"Model {data['name']}", f"frozen under plan {plan.name}, version {plan.version}"
        case "look":
            look = study.cited(Look, entry.hash)
            return f"Look {look.id}", f"begun, with the model “{look.freeze.name}”"
        case kind if kind in LOOK_STEPS:
            look = study.cited(Look, data["look"])
            return f"Look {look.id}", _step(LookResult(study, look), entry)
        case "analysis":
            return f"Analysis {study.cited(Analysis, entry.hash).id}", "begun"
        case "outcome":
            result = AnalysisResult(study, study.cited(Analysis, data["analysis"]))
            return f"Analysis {result.analysis.id}", ["ended ", tag("failed" if data["failure"] else result.standing)]
        case "claim" | "note":
            return f"{entry.kind.capitalize()} {data['id']}", "added"
        case "erratum" | "withdrawal":
            return f"Claim {data['claim']}", "corrected" if entry.kind == "erratum" else "withdrawn"
        case "timestamp":
            said = f"existed by {when(data['time'])}, says the authority {data['authority']} "
            return f"Entries 0 to {data['covers'] - 1}", [said, tag("dated")]
    return "Ledger", "begun" if entry.kind == "init" else entry.kind


def _of_set(entry: Entry) -> str:
    if entry.kind == "declaration":
        return f"had {count(entry.data['looks'], 'earlier look')}, the author states"
    if entry.kind == "removal":
        return "had its originals removed" + (f", but for {entry.data['left']:,}" if entry.data["left"] else "")
    return "released"


def _step(result: LookResult, entry: Entry) -> Line:
    if entry.kind == "result" and result.score:
        return [f"scored {result.score.correct:,} of {result.score.n:,} ", tag(result.standing_in_words)]
    if entry.kind == "failure":
        return [f"gave no score ({entry.data['reason']}) ", tag("failed")]
    return "resumed" if entry.kind == "resume" else "had its model's log read by the author"

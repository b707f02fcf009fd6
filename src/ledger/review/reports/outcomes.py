"""The results of each set, look by look."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from ledger.base import figures
from ledger.base.wording import count, when
from ledger.findings import comparisons
from ledger.findings.results import LookResult
from ledger.protocol import payloads
from ledger.protocol.records import Record
from ledger.review.reports import intervals, limits
from ledger.review.reports.blocks import (
    Block,
    Bullets,
    Chart,
    Estimate,
    Facts,
    Heading,
    Line,
    Panel,
    Span,
    Table,
    Text,
    quiet,
    tag,
)
from ledger.review.reports.content import Content, SetHistory
from ledger.tasks import metrics, statistics
from ledger.tasks.classification.score import Score
from ledger.tasks.metrics import Metric, Undefined, Value

_NONE = "–"
_CLASSES_ACROSS = 10
_LARGEST_MATRIX = 14
_CHANGES_SHOWN, _CONFUSIONS_SHOWN = 6, 20


def section(content: Content) -> Iterator[Block]:
    for history in content.sets:
        samples = history.samples
        if not (samples.was_sealed or history.tally["total"]):
            continue
        yield Heading(2, f"Looks at “{samples.name}”")
        counted = f": {history.tally_in_words}" if history.tally["total"] else ""
        yield Text(f"{described(history)}. {history.looks_in_words}{counted}. {history.outlook}")
        if outside := list(_outside(history)):
            yield Bullets(outside)
        if history.scored:
            yield _chart(history)
        if history.results:
            yield _looks(history)
        yield from _recalls(history.scored)
        for result in history.results if samples.was_sealed else history.scored[-1:]:
            yield Panel("look", list(_one_look(content, history, result)))


def described(history: SetHistory) -> str:
    data = history.samples.data
    parts = [count(data.samples, "sample"), count(len(data.classes), "class", "classes")]
    return ", ".join([*parts, count(data.groups, "group") if data.groups else "no groups"])


def _outside(history: SetHistory) -> Iterator[str]:
    """What happened to the same samples outside this set's own looks."""
    for samples in (history.samples, *history.relatives):
        for entry in samples.declarations:
            said = f": “{entry.data.statement}”" if entry.data.statement else "."
            yield f"The author's statement, of {count(entry.data.looks, 'earlier look')} outside the ledger{said}"
    for other in history.relatives:
        shared = _in_common(history.study.shared(history.samples, other), history.samples.shared_groups(other))
        yield f"It shares {shared} with the set {other.name}, which has had {count(len(other.looks), 'look')}."
    for event in history.carried:
        yield (
            f"Carried over from ledger {event.ledger[:8]} ({when(event.time)}, "
            f"{_in_common(event.shared, event.groups)} in common): {carried_in_words(event)}."
        )
    yield from limits.other_groups(history)


def _in_common(samples: int, groups: int) -> str:
    return count(samples, "sample") if samples else count(groups, "group")


def carried_in_words(event: payloads.CarriedEvent) -> str:
    if event.what == "look":
        score = event.status if event.correct is None else f"{event.correct:,} of {event.n:,} correct"
        return f"look {event.number}, {score}"
    if event.what == "declared":
        return f"{count(event.looks, 'look')} that the author declared"
    if event.what == "log":
        return "the log of a look that gave no score was read"
    return {"release": "the set was released", "retirement": "the set was retired"}.get(event.what, "an analysis")


def _chart(history: SetHistory) -> Chart:
    scores = [(result, result.score) for result in history.scored if result.score]
    estimates = [_estimate(result, score) for result, score in scores]
    caption = f"{history.measure.capitalize()} by look"
    if any(each.interval for each in estimates):
        caption += ", with its 95% interval" + (" by group" if scores[0][1].by_group else "")
    elif any(each.groups for each in estimates):
        caption += ", with a stroke for each group and no interval"
    baselines = dict.fromkeys(figures.percent(score.baseline) for _, score in scores)
    return Chart(f"{caption}. The majority-class baseline is {' or '.join(baselines)}.", estimates)


def _estimate(result: LookResult, score: Score) -> Estimate:
    interval = None if isinstance(score.interval, Undefined) else score.interval
    groups = [] if interval else [Fraction(correct, n) for n, correct in score.counts["groups"]["each"]]
    label = f"Look {result.look.number}"
    return Estimate(label, result.standing or "", score.accuracy, interval, groups, intervals.with_interval(score))


def _looks(history: SetHistory) -> Table:
    header = ["Look", "Model", "Standing", "Correct", f"{history.measure.capitalize()} (95% interval)", "Balanced"]
    rows: list[list[Line]] = []
    for result in history.results:
        look, score = result.look, result.score
        row: list[Line] = [f"Look {look.number}", look.freeze.name]
        if score is None:
            rows.append([*row, tag(look.status), *[_NONE] * 5])
            continue
        paired = score.counts["versus"][-1:]
        row += [tag(result.standing_in_words), f"{score.correct:,}"]
        row += [intervals.with_interval(score), figures.percent(score.balanced_accuracy)]
        row += [figures.percent(score.baseline), "".join(f"+{p['gained']:,} −{p['lost']:,}" for p in paired) or _NONE]
        rows.append(row)
    return Table([*header, "Baseline", "Paired change"], rows, 3)


def _recalls(results: Sequence[LookResult]) -> Iterator[Table]:
    scores = [(f"Look {result.look.number}", result.score) for result in results if result.score]
    classes = sorted({name for _, score in scores for name in score.totals})
    for start in range(0, len(classes), _CLASSES_ACROSS):
        names = classes[start : start + _CLASSES_ACROSS]
        rows = [[label, *(_decimal(score.recall(name)) for name in names)] for label, score in scores]
        yield Table(["Recall", *names], rows, 1, "Recall by class", "grid")


def _decimal(value: Value) -> str:
    return _NONE if isinstance(value, Undefined) else figures.decimal(value, 3)


def _percent(value: Value) -> str:
    return _NONE if isinstance(value, Undefined) else figures.percent(value)


def _one_look(content: Content, history: SetHistory, result: LookResult) -> Iterator[Block]:
    look, score = result.look, result.score
    yield Heading(3, [f"Look {look.id} ", tag(result.standing_in_words if score else look.status)])
    scored = list(_score_facts(history, result, score)) if score else []
    yield Facts([*scored, *_conduct(content, result)])
    if score:
        yield _matrix(score) if len(score.classes) <= _LARGEST_MATRIX else _largest_confusions(score)
        if score.counts["routes"]:
            yield _routes(score)


def _score_facts(history: SetHistory, result: LookResult, score: Score) -> Iterator[tuple[str, Line]]:
    headline = Span(intervals.with_interval(score), "strong")
    baseline = figures.percent(score.baseline)
    yield (
        result.measure.capitalize(),
        [headline, f", {score.correct:,} of {score.n:,}; majority-class baseline {baseline}"],
    )
    if groups := score.counts["groups"]:
        yield f"By {count(groups['count'], 'group')}", intervals.of_groups(score)
    if score.counts["log_loss"]:
        yield "Probabilities", f"AUROC {_stored(score, 'auroc')}; log loss {_stored(score, 'log_loss')}"
    if merged := comparisons.merges(result.look):
        yield "Merged classes", "; ".join(f"{name} = {' + '.join(members)}" for name, members in merged.items())
    for paired in score.counts["versus"][-1:]:
        p = figures.p_value(statistics.sign_test(paired["gained"], paired["lost"]))
        counts = f"{paired['gained']:,} gained, {paired['lost']:,} lost, {paired['changed']:,} changed"
        yield f"Against look {paired['look']}", f"{counts}; sign test p = {p}"
        earlier = next(each.look for each in history.scored if each.look.number == paired["look"])
        if (comparison := comparisons.compared(earlier, result.look)) and comparison.confusions:
            changes = comparison.confusions[:_CHANGES_SHOWN]
            yield "Largest changes", "; ".join(f"{c.label} → {c.called} {c.before:,} to {c.after:,}" for c in changes)


def _stored(score: Score, name: str) -> str:
    value = score.value(Metric(name))
    return "undefined for one class" if isinstance(value, Undefined) else metrics.shown(Metric(name), value)


def _failure(step: Record[payloads.LookFailed]) -> str:
    cause = step.data.reason
    if exception := step.data.exception:
        places = [f" at {each['file']}, line {each['line']}" for each in exception["lines"][-1:]]
        cause += f": {exception['type']}{''.join(places)}"
    return f"{when(step.time)} ({cause})"


def _conduct(content: Content, result: LookResult) -> Iterator[tuple[str, Line]]:
    look, checks = result.look, result.checks
    plan = f"under plan {look.plan.name}, version {look.plan.version}" if look.plan else "whose plan is for another set"
    yield "Model", f"{look.freeze.name}, {plan}"
    if failures := look.steps_of(payloads.LookFailed):
        yield "Failed", "; ".join(map(_failure, failures))
    if reads := len(look.steps_of(payloads.LogRead)):
        yield "Log read", f"{count(reads, 'time')}, while the set was sealed"
    run = [
        f"sandboxed by {limits.sandboxes([result])}" if checks["sandboxed"] else "not sandboxed",
        "rehearsed" if checks["rehearsed"] else "not rehearsed",
    ]
    yield "Run", ", ".join(run if look.sealed else [run[0], "on open samples"])
    if checks["as_frozen"]:
        yield "Run as frozen", f"The frozen copy ran, not the working files: {'; '.join(checks['as_frozen'])}"
    for accepted in checks["accepted_versions"]:
        yield "Accepted change", f"{'; '.join(accepted['changes'])}, with the reason “{accepted['reason']}”"
    if look.sealed:
        checked = "samples and groups checked" if checks["groups_checked"] else "samples checked, groups not checked"
        yield "Training overlap", checked if checks["training_overlap_checked"] else "not checked"
    for accepted in checks["accepted_overlap"]:
        yield "Accepted overlap", limits.overlap_in_words(accepted)
    if look.plan and (stamp := content.dated_before(look, look.plan.seq)):
        what = "Plan and freeze" if look.freeze.seq < stamp.covers else "Plan"
        yield "Timestamp", f"{what} independently dated before this look: {when(stamp.time)} UTC, by {stamp.authority}"
    elif content.timestamps:
        yield "Timestamp", "none dates its plan before this look"


def _matrix(score: Score) -> Table:
    others = [kind for kind in ("abstained", "invalid") if score.counts[kind]]
    rows: list[list[Line]] = []
    for label, total in score.totals.items():
        cells = [(score.confused(label, call), call == label) for call in score.classes]
        cells += [(score.counts[kind].get(label, 0), False) for kind in others]
        shaded = [Span(f"{n:,}", "right" if right else "wrong", n / total) for n, right in cells]
        rows.append([label, *shaded, f"{total:,}", _percent(score.recall(label))])
    rows.append(
        ["Precision", *(quiet(_percent(score.precision(name))) for name in score.classes), *[""] * (len(others) + 2)]
    )
    header = ["Label", *score.classes, *(f"({kind})" for kind in others), "Total", "Recall"]
    return Table(header, rows, 1, "Confusion matrix (columns are calls)", "matrix")


def _largest_confusions(score: Score) -> Table:
    cells = sorted(comparisons.errors(score).items(), key=lambda cell: (-cell[1], cell[0]))
    rows = [[label, call, f"{n:,}"] for (label, call), n in cells[:_CONFUSIONS_SHOWN]]
    return Table(("Label", "Called", "Samples"), rows, 2, "Largest confusions; the JSON report has them all", "grid")


def _routes(score: Score) -> Table:
    rows: list[list[Line]] = []
    for route in score.counts["routes"]:
        n, correct = sum(route["total"].values()), sum(route["correct"].values())
        classes = ", ".join(
            f"{name} {route['correct'].get(name, 0):,}/{k:,}" for name, k in sorted(route["total"].items())
        )
        rows.append([route["route"] or "(other)", quiet(classes), f"{n:,}", f"{correct:,}"])
        for paired in route["versus"][-1:]:
            rows[-1] += [f"{correct - paired['gained'] + paired['lost']:,}", f"{paired['changed']:,}"]
    header = ["Route", "Right calls by class", "Samples", "Correct"]
    for paired in score.counts["versus"][-1:]:
        header += [f"Correct in look {paired['look']}", "Changed"]
    return Table(header, rows, 2, "Routes")

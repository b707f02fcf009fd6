"""A look's or an analysis's result, for the terminal."""

import shlex
from fractions import Fraction

from ledger.base import figures
from ledger.base.types import Json
from ledger.base.wording import count, some
from ledger.execution import tracebacks
from ledger.findings.results import AnalysisResult, LookResult
from ledger.tasks import metrics, statistics
from ledger.tasks.classification.score import Score
from ledger.tasks.metrics import Metric, Undefined, Value
from ledger.terminal import say, say_table


def print_look(result: LookResult) -> None:
    look, summary = result.look, result.to_json()
    say(f"Look {look.number} at {look.set.name}, by {look.freeze.name}: {result.standing_in_words}")
    for failure in summary["failures"]:
        say(f"Failed at {failure['time']}: {failure['reason']}")
        if failure["exit_status"]:
            exception = f": {tracebacks.describe(failure['exception'])}" if failure["exception"] else ""
            say(f"  Exit status {failure['exit_status']}{exception}")
    if result.score:
        say("", *_headline(result.score, result.measure, summary), "")
        _print_classes(result.score)
        if routes := [route for route in summary["routes"] if route["route"]]:
            say("", "Routes: " + "; ".join(f"{r['route']} {r['correct']:,} of {r['n']:,}" for r in routes))
    _print_verdicts(result.verdicts)


def print_analysis(result: AnalysisResult) -> None:
    analysis = result.analysis
    say(f"Analysis {analysis.id} ({analysis.status}): {result.standing}", shlex.join(analysis.data.command))
    if result.figures:
        say("")
        say_table(("Figure", "Value"), result.figures.items(), right=("Value",))
    _print_verdicts(result.verdicts)


def _headline(score: Score, measure: str, summary: Json) -> list[str]:
    accuracy = f"{measure.capitalize()} {figures.percent(score.accuracy)}"
    counts = f"{score.correct:,} of {score.n:,}"
    if isinstance(score.interval, Undefined):
        lines = [f"{accuracy}: {counts}", f"No interval: {score.interval.reason}"]
        if each := summary["groups"]["each"]:
            lines.append(f"By group: {some([_share(group['correct'], group['n']) for group in each], 12)}")
    else:
        basis = f", by {count(score.counts['spread']['groups'], 'group')}" if score.by_group else ""
        lines = [f"{accuracy} (95% interval {figures.interval(*score.interval)}{basis}): {counts}"]
    lines.append(
        f"Balanced {figures.percent(score.balanced_accuracy)}; "
        f"majority-class baseline {figures.percent(score.baseline)}"
    )
    shown = {"AUROC": Metric("auroc"), "log loss": Metric("log_loss")}
    values = {words: (metric, score.value(metric)) for words, metric in shown.items()}
    told = [f"{words} {metrics.shown(m, v)}" for words, (m, v) in values.items() if not isinstance(v, Undefined)]
    if summary["auroc"] is not None:
        lines.append("; ".join(told))
    if summary["abstained"] or summary["invalid"]:
        lines.append(f"Counted as wrong: {summary['abstained']:,} abstained, {summary['invalid']:,} invalid")
    if paired := summary["versus_previous"]:
        lines.append(
            f"Against look {paired['look']}: {paired['gained']:,} gained, {paired['lost']:,} lost, "
            f"sign test p = {figures.p_value(statistics.sign_test(paired['gained'], paired['lost']))}"
        )
    return lines


def _share(correct: int, n: int) -> str:
    return f"{figures.percent(Fraction(correct, n))} ({correct:,} of {n:,})"


def _print_classes(score: Score) -> None:
    def percent(value: Value) -> str:
        return "–" if isinstance(value, Undefined) else figures.percent(value)

    header = ("Class", "Samples", "Correct", "Recall", "Precision")
    rows = [
        (name, f"{n:,}", f"{score.confused(name, name):,}", percent(score.recall(name)), percent(score.precision(name)))
        for name, n in score.totals.items()
    ]
    say_table(header, rows, right=header[1:])


def _print_verdicts(verdicts: list[Json]) -> None:
    if verdicts:
        say("")
    for verdict in verdicts:
        say(f"{verdict['id']} {verdict['verdict']}" + (f": {verdict['text']}" if verdict["text"] else ""))
        for tested in verdict["conditions"]:
            say(f"  {tested['condition']}: {tested['shown'] or tested['reason']}")

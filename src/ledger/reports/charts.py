"""Which pictures a report has, and what its forest plots hold. The package ``pictures`` does the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

from ledger._util.blocks import Block, Chart, Estimate, Panel
from ledger._util.text import capitalised, some
from ledger.findings.results import LookResult
from ledger.protocol.plans import Plan
from ledger.reports.pictures import curves
from ledger.scoring import presenter
from ledger.scoring.metrics import Metric, Undefined
from ledger.scoring.result import Gap, Result
from ledger.scoring.scoreboard import Scoreboard, Whose

OVERLAID = ("roc", "calibration", "decision", "agreement")
"""The kinds of plot that show several models at once."""
_MOST_ROWS = 64
"""A forest of subgroups has as many metrics as fit in this many rows, and always the first."""
_RATIOS = ("hazard_ratio", "hazard_ratio_per_unit", "oe_ratio")
_AT_ONE = "A solid line marks a ratio of 1."


def of_looks(results: Sequence[LookResult], final: LookResult | None = None) -> Iterator[Chart]:
    """Yield a chart of the scored looks at one set, for each metric that is the headline of one of them.

    Each ends with the ``final`` result, which is that of the set's reserve, if it has one.
    """
    for metric in dict.fromkeys(result.look.score.headline for result in results):
        having = [result for result in results if metric in result.look.score.reported]
        if not having:
            continue
        scores = [result.look.score for result in having]
        estimates = [
            estimate(score, metric, row_name(result, name), result.standing or "", with_interval=score.has_intervals)
            for result in having
            for name, score in result.models.items()
            if metric in score.reported
        ]
        measure = presenter.heading_of(scores[0], metric)
        if not metric.spec.is_a_scorers:
            measure = capitalised(presenter.shared_name_of(scores, metric))
        caption = f"{measure} by look"
        if any(each.interval for each in estimates):
            caption += ", with its 95% interval"
            if scores[0].by_group:
                caption += " by group"
        elif any(each.groups for each in estimates):
            caption += ", with a stroke for each group and no interval"
        baselines = [presenter.baseline_of(score) for score in scores if score.headline == metric]
        different = list(dict.fromkeys(filter(None, baselines)))
        if different:
            caption += f". The majority-class baseline is {' or '.join(different)}"
        marks = _marks(metric)
        caption += f". {_AT_ONE}" if marks else "."
        if any(result.ignores_earlier_looks for result in having):
            caption += " An adaptive look's interval does not allow for the earlier looks."
        reference = None
        if final and not isinstance(final.look.score.value(metric), Undefined):
            score = final.look.score
            estimates.append(
                estimate(score, metric, "Reserve", final.standing or "", with_interval=score.has_intervals)
            )
            reference = estimates[-1].value
            caption += f" The last row and the dashed line are the reserve's result, for {final.look.lineup.primary}."
        yield Chart(caption, estimates, _in_percent(metric), reference, measure, f"{metric} by look", marks=marks)


def row_name(result: LookResult, model: str) -> str:
    """Return the name of one model of a look among those of other looks: ``Look 2``, or ``Look 2, base``."""
    if len(result.models) > 1:
        return f"Look {result.look.label}, {model}"
    return f"Look {result.look.label}"


def of_one_look(score: Result, model: str, outcome: str | None, without: Sequence[str] = ()) -> Iterator[Block]:
    """Yield a model's curves, ``without`` those of some kinds, and a forest plot for each column with subgroups.

    Captions call it ``model``, which is such as ``model v1`` or ``calls v1``.
    """
    pictures = [
        replace(picture, caption=f"{capitalised(model)}. {picture.caption}")
        for picture in curves.of_one_model(score, without, outcome)
    ]
    if pictures:
        yield Panel("pictures", pictures)
    for by in score.subgroups_by_column:
        yield from _forest(score, model, by)


def of_several_models(scoreboard: Scoreboard, terms: Plan) -> Iterator[Block]:
    """Yield the models' curves on the same axes, and forest plots of each pair's difference by subgroup."""
    pictures = curves.of_models(scoreboard.results, OVERLAID, terms.outcome)
    if pictures:
        yield Panel("pictures", pictures)
    for model, against in scoreboard.pairs:
        for by in scoreboard.results[model].subgroups_by_column:
            yield from _forest_of_differences(scoreboard, Whose(model, against), by, terms)


def _forest_of_differences(scoreboard: Scoreboard, pair: Whose, by: str, terms: Plan) -> Iterator[Chart]:
    """Yield the difference by subgroup in the first metric that both models have."""
    whole = scoreboard.results[pair.model or ""]
    metric = next((each for each in whole.shown if not isinstance(scoreboard.difference(each, pair), Undefined)), None)
    if metric is None:
        return
    rows = [
        (presenter.subgroup_in_words(by, name), part.n, pair._replace(where=(by, name)))
        for name, part in whole.subgroups_by_column[by].items()
    ]
    estimates = []
    missing = []
    for name, n, whose in (*rows, ("All", whole.n, pair)):
        found = scoreboard.difference(metric, whose)
        if isinstance(found, Undefined):
            missing.append(name)
            continue
        interval = None if isinstance(found.interval, Undefined) else found.interval
        estimates.append(Estimate(_label(name, n), found.value, interval, str(presenter.shown_difference(found))))
    caption = (
        f"{presenter.heading_of(whole, metric)} of {pair.model} minus that of {pair.against}, by {by}, with the "
        f"number of {whole.scoring.unit}s. Bars are paired 95% intervals. The dashed line is no difference."
    )
    margins = _margins(terms, metric, pair)
    if margins:
        caption += " A solid line marks the plan's margin."
    if missing:
        caption += f" There is no figure for {some(missing)}."
    measure = f"Difference in {presenter.name_of(whole, metric)}"
    name = f"{pair.model} minus {pair.against} by {by}"
    yield Chart(caption, estimates, _in_percent(metric), Fraction(0), measure, name, marks=margins)


def _margins(terms: Plan, metric: Metric, pair: Whose) -> list[Fraction]:
    """Return the margins that a plan sets for the difference in a metric between two models, in the whole set."""
    margins = set()
    for prediction in terms.predictions:
        if prediction.against == pair.against and prediction.judged([pair.model or ""]) and not prediction.subgroup:
            margins |= {each.margin for each in prediction.when if each.margin and each.metric.itself == metric}
    return sorted(margins)


def _marks(metric: Metric) -> list[Fraction]:
    if metric.name in _RATIOS and not metric.spec.is_a_scorers:
        return [Fraction(1)]
    return []


def _label(name: str, n: int) -> str:
    """Return a row's label, which wraps only before its size."""
    return f"{name} " + f"(n = {n:,})".replace(" ", "\N{NO-BREAK SPACE}")


def _forest(whole: Result, model: str, by: str) -> Iterator[Chart]:
    """Yield the subgroups of the column ``by``, with a plot for each of the few metrics that tables show."""
    parts = whole.subgroups_by_column[by]
    shown = [metric for metric in whole.shown if metric.spec.has_interval]
    metrics = shown[: max(_MOST_ROWS // (len(parts) + 1), 1)]
    if not metrics:
        return
    plots = [_by_subgroup(whole, metric, by) for metric in metrics]
    estimates = [each for plot in plots for each in plot.estimates]
    remark = "The dashed line is the whole set's figure."
    if any(plot.marks for plot in plots):
        remark += f" {_AT_ONE}"
    if any(each.note for each in estimates):
        largest = presenter.subgroup_in_words(by, whole.largest_subgroup(by))
        remark += f" Under each figure is its difference from the largest subgroup, {largest}."
    if len(metrics) < len(shown):
        remark += " The table gives the other metrics."
    subject = "Results" if len(plots) > 1 else plots[0].measure
    subject += f" of the {model} by {by}, with the number of {whole.scoring.unit}s."
    caption = forest_caption(subject, estimates, remark, [])
    for metric in metrics:
        missing = [name for name, part in parts.items() if isinstance(part.value(metric), Undefined)]
        if missing:
            names = some([presenter.subgroup_in_words(by, name) for name in missing])
            caption += f" {presenter.heading_of(whole, metric)} has no figure for {names}."
    yield replace(plots[0], caption=caption, name=f"by {by}", beside=plots[1:])


def _by_subgroup(whole: Result, metric: Metric, by: str) -> Chart:
    estimates = []
    for name, part in whole.subgroups_by_column[by].items():
        if isinstance(part.value(metric), Undefined):
            continue
        gap = ""
        if isinstance(whole.gap(metric, by, name), Gap):
            gap = str(presenter.shown_gap(whole, metric, by, name))
        label = _label(presenter.subgroup_in_words(by, name), part.n)
        estimates.append(estimate(part, metric, label, gap, with_interval=True))
    overall = estimate(whole, metric, _label("All", whole.n), "", with_interval=True)
    measure = presenter.heading_of(whole, metric)
    return Chart("", [*estimates, overall], _in_percent(metric), overall.value, measure, marks=_marks(metric))


def forest_caption(subject: str, estimates: Sequence[Estimate], remark: str, missing: Sequence[str]) -> str:
    """Return the caption of a forest plot. ``missing`` names the rows that have no figure."""
    sentences = [subject]
    if any(each.interval for each in estimates):
        sentences.append("Bars are 95% intervals.")
    sentences.append(remark)
    if missing:
        sentences.append(f"There is no figure for {', '.join(missing)}.")
    return " ".join(sentences)


def estimate(score: Result, metric: Metric, label: str, note: str, *, with_interval: bool = False) -> Estimate:
    """Return one row of a chart, whose interval is printed too if asked. ``score`` must have a value for ``metric``."""
    value = score.value(metric)
    assert not isinstance(value, Undefined)
    ends = score.interval_of(metric)
    interval = None if isinstance(ends, Undefined) else ends
    if interval or metric != score.headline:
        groups = []
    else:
        groups = [group.value for group in score.group_figures()[0]]
    shown = presenter.shown(score, metric)
    return Estimate(label, value, interval, str(shown) if with_interval else shown.value, note, groups)


def _in_percent(metric: Metric) -> bool:
    return metric.spec.shown_as == "percent"

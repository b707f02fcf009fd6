"""What the HTML report draws: charts of estimates, and curves from the binned summaries that a look stored."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise

from ledger.base import figures
from ledger.base.blocks import Block, Chart, Curve, Curves, Estimate, Panel
from ledger.base.wording import capitalised, count
from ledger.findings.results import LookResult
from ledger.tasks.evaluation import Plot, Series
from ledger.tasks.metrics import Metric, Undefined
from ledger.tasks.result import Result

_NOUGHT = Fraction(0)
_ONE = Fraction(1)


def of_looks(results: Sequence[LookResult]) -> Iterator[Chart]:
    """Yield a chart of the scored looks at one set, for each metric that is the headline of one of them."""
    for metric in dict.fromkeys(result.look.score.headline for result in results):
        having = [result for result in results if metric in result.look.score.reported]
        if not having:
            continue
        scores = [result.look.score for result in having]
        estimates = [
            estimate(result.look.score, metric, f"Look {result.look.number}", result.standing or "")
            for result in having
        ]
        caption = f"{capitalised(scores[0].name_of(metric))} by look"
        if any(each.interval for each in estimates):
            caption += ", with its 95% interval" + (" by group" if scores[0].by_group else "")
        elif any(each.groups for each in estimates):
            caption += ", with a stroke for each group and no interval"
        baselines = [score.baseline_in_words() for score in scores if score.headline == metric]
        if different := list(dict.fromkeys(filter(None, baselines))):
            caption += f". The majority-class baseline is {' or '.join(different)}"
        yield Chart(f"{caption}.", estimates, metric.spec.shown_as == "percent")


def of_one_look(score: Result) -> Iterator[Block]:
    """Yield a look's curves side by side, and then a forest plot for each column that has subgroups."""
    if curves := [_curves(plot, score.scoring.unit) for plot in score.evaluation.plots]:
        yield Panel("pictures", curves)
    for by, subgroups in score.subgroups_by_column.items():
        if score.reported:
            yield forest(score, list(subgroups.items()), by)


def forest(whole: Result, parts: Sequence[tuple[str, Result]], by: str) -> Chart:
    """Return a forest plot of a result's headline metric.

    Args:
        whole: The result on all the samples, which is drawn last and marked by a dashed line.
        parts: The name and the result of each part, such as a subgroup or a site.
        by: What the parts are, for the caption.
    """
    metric = whole.headline
    estimates = [
        estimate(part, metric, f"{name} ({part.n:,})", "", with_interval=True)
        for name, part in (*parts, ("All", whole))
        if metric in part.reported
    ]
    caption = f"{capitalised(whole.measure)} by {by}, with the number of {whole.scoring.unit}s."
    if any(each.interval for each in estimates):
        caption += " Bars are 95% intervals."
    caption += " The dashed line is the whole set's figure."
    if missing := [name for name, part in parts if metric not in part.reported]:
        caption += f" There is no figure for {', '.join(missing)}."
    return Chart(caption, estimates, metric.spec.shown_as == "percent", whole.figure)


def estimate(score: Result, metric: Metric, label: str, standing: str, *, with_interval: bool = False) -> Estimate:
    """Return one row of a chart. ``score`` must have a value for ``metric``."""
    value = score.value(metric)
    assert not isinstance(value, Undefined)
    ends = score.interval_of(metric)
    interval = None if isinstance(ends, Undefined) else ends
    groups = [] if interval or metric != score.headline else [group.value for group in score.group_figures()[0]]
    text = score.with_interval(metric)
    shown, _, rest = text.partition(" ")
    return Estimate(label, standing, value, interval, groups, text, shown, rest if with_interval else standing)


def _curves(plot: Plot, unit: str) -> Curves:
    sizes = [n for series in plot.series for n in series.n]
    bins = f"{count(len(sizes), 'bin')} of at least {count(min(sizes, default=0), unit)}"
    stored = [Curve(series.name, _points(series)) for series in plot.series]
    labels = (plot.title, plot.x_label, plot.y_label)
    match plot.kind:
        case "roc":
            curves = [Curve(each.name, [(_NOUGHT, _NOUGHT), *each.points]) for each in stored]
            caption = f"Binned: the curve joins {bins}, while AUROC uses every score. The diagonal is chance."
            return Curves(*labels, caption, curves, "line", diagonal=True, from_nought_to_one=True)
        case "calibration":
            caption = f"Binned: each point is the mean of one of {bins}. The diagonal is perfect calibration."
            return Curves(*labels, caption, stored, "line", diagonal=True, from_nought_to_one=True)
        case "agreement":
            caption = f"Binned: each point is the mean of one of {bins}, so single {unit}s scatter more widely."
            return Curves(*labels, f"{caption} The diagonal is equality.", stored, "dots", diagonal=True)
        case "survival":
            curves = [Curve(each.name, [(_NOUGHT, _ONE), *each.points]) for each in stored]
            caption = (
                f"Binned: each curve is known at its dots, between which at least {count(min(sizes, default=0), unit)}"
            )
            caption += " had an event or left. The groups divide the model's risks as evenly as ties allow."
            return Curves(*labels, caption, curves, "steps", from_nought_to_one=True)
        case "histogram":
            return _histogram(plot, stored, f"Binned: there are {bins}.")


def _histogram(plot: Plot, stored: Sequence[Curve], caption: str) -> Curves:
    """A wider bin is drawn lower, so that each bar's area is its count."""
    points = [(_NOUGHT, _NOUGHT), *(point for curve in stored[:1] for point in curve.points)]
    bars = [(start, end, n) for (start, _), (end, n) in pairwise(points) if end > start]
    widths = {end - start for start, end, _ in bars} or {_ONE}
    heights = [(end, n * min(widths) / (end - start)) for start, end, n in bars]
    y_label = plot.y_label
    if len(widths) > 1:
        y_label += f" per {figures.significant(min(widths), 3).normalize():f}"
        caption += " Sparse bins are joined, and a bar's area is its count."
    return Curves(plot.title, plot.x_label, y_label, caption, [Curve("", [points[0], *heights])], "bars")


def _points(series: Series) -> list[tuple[Fraction, Fraction]]:
    return [(Fraction(x), Fraction(y)) for x, y in zip(series.x, series.y, strict=True)]

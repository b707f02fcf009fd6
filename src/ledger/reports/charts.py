"""What the HTML report draws: charts of estimates, and curves from the binned summaries that a look stored."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Self

from msgspec.structs import replace

from ledger._util import figures
from ledger._util.blocks import Block, Chart, Curve, Curves, Estimate, Panel
from ledger._util.text import capitalised, count
from ledger.findings.results import LookResult
from ledger.scoring import presenter
from ledger.scoring.metrics import Metric, Undefined
from ledger.scoring.result import Result
from ledger.scoring.scoreboard import Scoreboard, Whose
from ledger.scoring.stored import Plot, Series

OVERLAID = ("roc", "calibration", "agreement")
"""The kinds of plot that have one series, and so can show several models at once."""
_MODELS_OVERLAID = 3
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
            estimate(score, metric, row_name(result, name), result.standing or "")
            for result in having
            for name, score in result.models.items()
            if metric in score.reported
        ]
        caption = f"{capitalised(presenter.name_of(scores[0], metric))} by look"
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
        yield Chart(f"{caption}.", estimates, metric.spec.shown_as == "percent")


def row_name(result: LookResult, model: str) -> str:
    """Return the name of one model of a look among those of other looks: ``Look 2``, or ``Look 2, base``."""
    if len(result.models) > 1:
        return f"Look {result.look.label}, {model}"
    return f"Look {result.look.label}"


def of_one_look(score: Result, without: Sequence[str] = ()) -> Iterator[Block]:
    """Yield a model's curves, ``without`` those of some kinds, and a forest plot for each column with subgroups."""
    curves = [_curves(plot, score.scoring.unit) for plot in score.data.plots if plot.kind not in without]
    if curves:
        yield Panel("pictures", curves)
    if score.reported:
        for by in score.subgroups_by_column:
            yield _forest(score, by)


def of_several_models(scoreboard: Scoreboard) -> Iterator[Block]:
    """Yield the models' curves on the same axes, and forest plots of each pair's difference by subgroup."""
    alike: dict[str, list[Plot]] = defaultdict(list)
    for name, score in scoreboard.results.items():
        for plot in (each for each in score.data.plots if each.kind in OVERLAID):
            alike[plot.title].append(replace(plot, series=[replace(each, name=name) for each in plot.series]))
    unit = next(iter(scoreboard.results.values())).scoring.unit
    overlaid = []
    for plots in alike.values():
        series = [each for plot in plots for each in plot.series]
        for start in range(0, len(series), _MODELS_OVERLAID):
            some = series[start : start + _MODELS_OVERLAID]
            title = plots[0].title
            if len(some) == 1:
                title += f", of {some[0].name}"
            overlaid.append(_curves(replace(plots[0], title=title, series=some), unit))
    if overlaid:
        yield Panel("pictures", overlaid)
    for model, against in scoreboard.pairs:
        for by in scoreboard.results[model].subgroups_by_column:
            yield from _forest_of_differences(scoreboard, Whose(model, against), by)


def _forest_of_differences(scoreboard: Scoreboard, pair: Whose, by: str) -> Iterator[Chart]:
    whole = scoreboard.results[pair.model or ""]
    metric = whole.headline
    if isinstance(scoreboard.difference(metric, pair), Undefined):
        return
    rows = [(name, part.n, pair._replace(where=(by, name))) for name, part in whole.subgroups_by_column[by].items()]
    estimates = []
    missing = []
    for name, n, whose in (*rows, ("All", whole.n, pair)):
        found = scoreboard.difference(metric, whose)
        if isinstance(found, Undefined):
            missing.append(name)
            continue
        interval = None if isinstance(found.interval, Undefined) else found.interval
        shown = presenter.shown_difference(found)
        aside = f"({shown.interval})"
        estimates.append(Estimate(f"{name} ({n:,})", "", found.value, interval, [], str(shown), shown.value, aside))
    caption = (
        f"{capitalised(presenter.name_of(whole))} of {pair.model} minus that of {pair.against}, by {by}, with the "
        f"number of {whole.scoring.unit}s. Bars are paired 95% intervals. The dashed line is no difference."
    )
    if missing:
        caption += f" There is no figure for {', '.join(missing)}."
    yield Chart(caption, estimates, metric.spec.shown_as == "percent", _NOUGHT)


def _forest(whole: Result, by: str) -> Chart:
    """A forest plot of the headline in each subgroup of the column ``by``. The whole set is drawn last."""
    metric = whole.headline
    parts = whole.subgroups_by_column[by].items()
    estimates = [
        estimate(part, metric, f"{name} ({part.n:,})", "", with_interval=True)
        for name, part in (*parts, ("All", whole))
        if metric in part.reported
    ]
    subject = f"{capitalised(presenter.name_of(whole))} by {by}, with the number of {whole.scoring.unit}s."
    missing = [name for name, part in parts if metric not in part.reported]
    caption = forest_caption(subject, estimates, "The dashed line is the whole set's figure.", missing)
    return Chart(caption, estimates, metric.spec.shown_as == "percent", whole.figure)


def forest_caption(subject: str, estimates: Sequence[Estimate], remark: str, missing: Sequence[str]) -> str:
    """Return the caption of a forest plot. ``missing`` names the rows that have no figure."""
    sentences = [subject]
    if any(each.interval for each in estimates):
        sentences.append("Bars are 95% intervals.")
    sentences.append(remark)
    if missing:
        sentences.append(f"There is no figure for {', '.join(missing)}.")
    return " ".join(sentences)


def estimate(score: Result, metric: Metric, label: str, standing: str, *, with_interval: bool = False) -> Estimate:
    """Return one row of a chart. ``score`` must have a value for ``metric``."""
    value = score.value(metric)
    assert not isinstance(value, Undefined)
    ends = score.interval_of(metric)
    interval = None if isinstance(ends, Undefined) else ends
    if interval or metric != score.headline:
        groups = []
    else:
        groups = [group.value for group in score.group_figures()[0]]
    shown = presenter.shown(score, metric)
    aside = standing
    if with_interval:
        aside = shown.interval and f"({shown.interval})"
    return Estimate(label, standing, value, interval, groups, str(shown), shown.value, aside)


def _curves(plot: Plot, unit: str) -> Curves:
    sizes = [n for series in plot.series for n in series.n]
    several = plot.kind in OVERLAID and len(plot.series) > 1
    smallest = count(min(sizes, default=0), unit)
    number = "several bins" if several else count(len(sizes), "bin")
    bins = f"{number} of at least {smallest}"
    stored = [Curve(series.name, _points(series)) for series in plot.series]
    labels = (plot.title, plot.x_label, plot.y_label)
    match plot.kind:
        case "roc":
            curves = [Curve(each.name, [(_NOUGHT, _NOUGHT), *each.points]) for each in stored]
            which = "each" if several else "the"
            caption = f"Binned: {which} curve joins {bins}, while AUROC uses every score. The diagonal is chance."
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
                f"Binned: each curve is known at its dots, between which at least {smallest} had an event or left. "
                "The groups divide the model's risks as evenly as ties allow."
            )
            return Curves(*labels, caption, curves, "steps", from_nought_to_one=True)
        case "incidence" | "decision" | "risks":
            return Curves(*labels, f"Binned: there are {bins}.", stored, "line")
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


# The axes of the HTML report's pictures, with round ticks on any scale.

_MOST_STEPS = 5
_MOST_STEPS_OF_TIME = 7


@dataclass(frozen=True)
class Axis:
    """Evenly spaced ticks, from the axis's one end to its other."""

    ticks: list[Fraction]
    percent: bool = False

    @classmethod
    def spanning(cls, values: Iterable[Fraction], *, percent: bool = False, steps: int = _MOST_STEPS) -> Self:
        """Return the shortest axis that holds all the ``values`` in at most this many round ``steps``."""
        ordered = sorted(values)
        low = ordered[0]
        high = ordered[-1]
        if low == high:
            low = min(low, Fraction(0))
            high = max(high, Fraction(1))
        power = Fraction(10) ** figures.significant((high - low) / steps, 5).adjusted()
        sizes = (power * each for each in (1, 2, 5, 10, 20))
        step = next(size for size in sizes if math.ceil(high / size) - low // size <= steps)
        return cls([step * tick for tick in range(low // step, math.ceil(high / step) + 1)], percent)

    def share(self, value: Fraction) -> Fraction:
        """Return how far along the axis ``value`` lies, from 0 to 1."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])

    def at(self, value: Fraction) -> str:
        """Return the position of ``value`` as a percentage of the axis's length."""
        return figures.percent(self.share(value), 2)

    def label(self, tick: Fraction) -> str:
        """Return a tick's label, with as many decimals as the step between ticks has."""
        step = (self.ticks[1] - self.ticks[0]) * (100 if self.percent else 1)
        places = max(-figures.significant(step, 1).adjusted(), 0)
        if self.percent:
            return figures.percent(tick, places)
        if tick and not -5 < figures.significant(self.ticks[-1] - self.ticks[0], 1).adjusted() < 5:
            return f"{figures.significant(tick, 6).normalize():e}".replace("+", "")
        return figures.decimal(tick, places)


def axis_of(chart: Chart) -> Axis:
    """Return an axis that spans every estimate of a chart."""
    ends = [end for each in chart.estimates for end in (each.value, *(each.interval or each.groups))]
    if chart.reference is not None:
        ends.append(chart.reference)
    return Axis.spanning(ends, percent=chart.percent)


def axes_of(picture: Curves) -> tuple[Axis, Axis]:
    """Return a picture's horizontal and vertical axes. With a diagonal they are the same."""
    across = [x for curve in picture.curves for x, _ in curve.points]
    up = [y for curve in picture.curves for _, y in curve.points]
    if picture.from_nought_to_one:
        up += [Fraction(0), Fraction(1)]
    if picture.diagonal:
        both = Axis.spanning(across + up)
        return both, both
    return Axis.spanning(across, steps=_MOST_STEPS_OF_TIME), Axis.spanning([Fraction(0), *up])

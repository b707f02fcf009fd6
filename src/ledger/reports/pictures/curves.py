"""Pictures with two axes, from the summaries that a look stored: their curves, their axes and their captions.

A stored curve is exact at its points, and unknown between them. So none is drawn as steps, and a caption says how the
points were joined.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise

from msgspec import structs

from ledger._util import figures
from ledger._util.axes import Axis
from ledger._util.blocks import Curve, Curves, Point
from ledger._util.text import count, some
from ledger.scoring import presenter
from ledger.scoring.result import Result
from ledger.scoring.stored import Plot, Series

_MODELS_OVERLAID = 3
_DASHED_REFERENCE = 3
_SOLID_REFERENCE = 4
_ZERO = Fraction(0)
_ONE = Fraction(1)
_FINE_STEPS = 7
_LOWEST_SURVIVAL_ENLARGED = Fraction(3, 4)
_THRESHOLDS_DRAWN = 50
_HEADROOM = Fraction(11, 10)


@dataclass(frozen=True)
class _Model:
    """One model's plot, with the name and the style that the model has in every picture of its look."""

    name: str
    style: int
    score: Result
    plot: Plot

    @property
    def points(self) -> list[Point]:
        return _points(self.plot.series[0])


def of_one_model(score: Result, without: Collection[str] = (), outcome: str | None = None) -> list[Curves]:
    """Return a model's pictures, ``without`` those of some kinds. ``outcome`` is the plan's name for it."""
    plots = [plot for plot in _plots(score, outcome) if plot.kind not in without]
    return [_PICTURES[plot.kind]([_Model("", 0, score, plot)]) for plot in plots]


def of_models(scores: Mapping[str, Result], kinds: Collection[str], outcome: str | None = None) -> list[Curves]:
    """Return the pictures of these ``kinds``, each with up to three models on the same axes."""
    names = list(scores)
    pictures = []
    for start in range(0, len(names), _MODELS_OVERLAID):
        together = names[start : start + _MODELS_OVERLAID]
        alike: dict[tuple[str, str], list[_Model]] = {}
        for style, name in enumerate(together):
            for plot in _plots(scores[name], outcome):
                if plot.kind in kinds:
                    alike.setdefault((plot.kind, plot.title), []).append(_Model(name, style, scores[name], plot))
        for (kind, _), models in alike.items():
            picture = _PICTURES[kind](models)
            lacking = [name for name in together if all(model.name != name for model in models)]
            if lacking:
                picture = replace(picture, caption=f"{picture.caption} This figure has no curve for {some(lacking)}.")
            pictures.append(picture)
    return pictures


def _plots(score: Result, outcome: str | None) -> list[Plot]:
    plots = [plot for plot in score.data.plots if plot.series and all(series.x for series in plot.series)]
    if outcome and score.positive:
        return [_with_outcome(plot, f"the class “{score.positive}”", outcome) for plot in plots]
    return plots


def _with_outcome(plot: Plot, positive: str, outcome: str) -> Plot:
    """Put the plan's name for the outcome where a stored plot names the ``positive`` class."""
    series = plot.series
    if plot.kind == "risks" and series[0].name == positive:
        names = (outcome, "without this outcome")
        series = [structs.replace(each, name=name) for each, name in zip(series, names, strict=False)]
    return structs.replace(plot, title=plot.title.replace(positive, outcome), series=series)


def _roc(models: Sequence[_Model]) -> Curves:
    plot = models[0].plot
    curves = [_diagonal(_ZERO, _ONE)]
    for model in models:
        legend = [presenter.with_name(model.score, each) for each in model.score.reported if each.name == "auroc"]
        if model.name:
            legend.insert(0, model.name)
        curves.append(Curve(": ".join(legend), model.style, [(_ZERO, _ZERO), *model.points], model.points))
    caption = (
        f"Dots are exact, with at least {_smallest(models)} between them, and are joined by straight lines. "
        "The area under the curve (AUROC) is computed from every prediction. The diagonal is chance."
    )
    across = Axis.spanning([_ZERO, _ONE], plot.x_label)
    return Curves("roc", plot.title, caption, across, replace(across, title=plot.y_label), curves)


def _calibration(models: Sequence[_Model]) -> Curves:
    plot = models[0].plot
    curves = []
    for model in models:
        curve = Curve(model.name, model.style, dots=model.points)
        smooth = model.plot.smooth
        if smooth:
            band = [*_pairs(smooth.x, smooth.low), *reversed(_pairs(smooth.x, smooth.high))]
            curve = replace(curve, line=_points(smooth), band=band)
        curves.append(curve)
    values = [value for curve in curves for point in (*curve.dots, *curve.line, *curve.band) for value in point]
    across = Axis.spanning([_ZERO, *values], plot.x_label, steps=_FINE_STEPS)
    caption = f"Each dot is a group of at least {_smallest(models)} with similar predictions."
    if any(curve.line for curve in curves):
        caption += " The curve is a restricted cubic spline, and the shaded band is its 95% interval."
    caption += " The diagonal is perfect calibration: below it, predictions are too high."
    curves.insert(0, _diagonal(across.low, across.high))
    return Curves("calibration", plot.title, caption, across, replace(across, title=plot.y_label), curves)


def _agreement(models: Sequence[_Model]) -> Curves:
    plot = models[0].plot
    values = [value for model in models for point in model.points for value in point]
    across = Axis.spanning(values, plot.x_label, steps=_FINE_STEPS)
    curves = [_diagonal(across.low, across.high), *(Curve(each.name, each.style, dots=each.points) for each in models)]
    caption = (
        f"Each dot is the mean of at least {_smallest(models)} with similar predictions, so single "
        f"{models[0].score.scoring.unit}s scatter more widely. The diagonal is equality."
    )
    return Curves(
        "predicted against observed", plot.title, caption, across, replace(across, title=plot.y_label), curves
    )


def _decision(models: Sequence[_Model]) -> Curves:
    plot = models[0].plot
    cases = models[0].points[0][1]
    thresholds = [x for model in models for x, _ in model.points]
    across = Axis.spanning([_ZERO, *thresholds], "Threshold probability", steps=_FINE_STEPS)
    up = Axis.spanning([_ZERO, *(max(y, _ZERO) for each in models for _, y in each.points)], plot.y_label, steps=6)
    up = replace(up, low=-up.high / 8)
    grid = [across.high * at / _THRESHOLDS_DRAWN for at in range(_THRESHOLDS_DRAWN + 1)]
    treat_all = [(x, cases - (1 - cases) * _odds(x)) for x in grid if x < 1]
    curves = [
        Curve("Treat all", _DASHED_REFERENCE, treat_all),
        Curve("Treat none", _SOLID_REFERENCE, [(_ZERO, _ZERO), (across.high, _ZERO)]),
    ]
    for model in models:
        known = [(x, y) for x, y in model.points if 0 <= x < 1]
        curves.append(Curve(model.name or "Model", model.style, _joined_by_odds(known, grid), known))
    marks, remark = _threshold(models, across)
    caption = (
        "The net benefit of treating those whose predicted risk reaches each threshold. A model is useful where it "
        f"is above both treating all and treating none. Dots are exact, and the line between is interpolated.{remark}"
    )
    return Curves("decision curve", plot.title, caption, across, up, curves, marks)


def _odds(risk: Fraction) -> Fraction:
    return risk / (1 - risk)


def _joined_by_odds(known: Sequence[Point], grid: Sequence[Fraction]) -> list[Point]:
    """Interpolate net benefit along the threshold's odds, in which it is linear while the same people are treated.

    A straight line from 0 to the lowest risk would pass under treating all, where the model does just that.
    """
    line = list(known[:1])
    for (start, first), (end, last) in pairwise(known):
        for x in grid:
            if start < x < end:
                line.append((x, first + (last - first) * (_odds(x) - _odds(start)) / (_odds(end) - _odds(start))))
        line.append((end, last))
    return line


def _threshold(models: Sequence[_Model], across: Axis) -> tuple[list[tuple[Fraction, str]], str]:
    """Return a mark at the threshold that calls were made at, or else a sentence on why it is not drawn."""
    threshold = next((model.score.threshold for model in models if model.score.threshold is not None), None)
    if threshold is None:
        return [], ""
    if across.low <= figures.exact(threshold) <= across.high:
        return [(figures.exact(threshold), f"Threshold {threshold:.10g}")], ""
    return [], f" The threshold used, {threshold:.10g}, lies beyond the axis."


def _risks(models: Sequence[_Model]) -> Curves:
    plot = models[0].plot
    curves = []
    for style, (series, side, sign) in enumerate(zip(plot.series, ("Above", "Below"), (1, -1), strict=False)):
        bars = [(start, end, sign * height) for start, end, height in _bars(series)]
        curves.append(Curve(f"{side}: {series.name}", style, bars=bars))
    across = Axis.spanning([_ZERO, *(x for x, _ in models[0].points)], plot.x_label, steps=_FINE_STEPS)
    heights = [height for curve in curves for _, _, height in curve.bars]
    per, joined = _unequal_bins(plot.series[0], "share")
    up = Axis.spanning([_ZERO, *(_HEADROOM * each for each in heights)], plot.y_label + per, percent=True, steps=8)
    caption = f"The bars of each outcome add up to 100%.{joined}"
    labels = []
    for start, end, height in curves[0].bars[-1:]:
        if end < 1:
            caption += f" The last bar holds all risks from {float(start):g} up."
            labels.append(((start, height), f"≥{float(start):g}"))
    marks, remark = _threshold(models, across)
    up = replace(up, mirrored=True)
    return Curves("risks by outcome", plot.title, caption + remark, across, up, curves, marks, labels)


def _histogram(models: Sequence[_Model]) -> Curves:
    plot = models[0].plot
    bars = _bars(plot.series[0])
    per, joined = _unequal_bins(plot.series[0], "count")
    across = Axis.spanning([_ZERO, *(end for _, end, _ in bars)], plot.x_label)
    up = Axis.spanning([_ZERO, *(height for _, _, height in bars)], plot.y_label + per)
    caption = f"Each bar holds at least {_smallest(models)}.{joined}"
    return Curves(f"spread of {plot.x_label}", plot.title, caption, across, up, [Curve("", 0, bars=bars)])


def _bins(series: Series) -> list[tuple[Fraction, Fraction, Fraction]]:
    points = [(_ZERO, _ZERO), *_points(series)]
    return [(start, end, amount) for (start, _), (end, amount) in pairwise(points) if end > start]


def _bars(series: Series) -> list[tuple[Fraction, Fraction, Fraction]]:
    """A wider bin is drawn lower, so that each bar's area is what it holds."""
    bins = _bins(series)
    narrowest = min((end - start for start, end, _ in bins), default=_ONE)
    return [(start, end, amount * narrowest / (end - start)) for start, end, amount in bins]


def _unequal_bins(series: Series, amount: str) -> tuple[str, str]:
    """Return what to add to the axis's title and to the caption, if some bins are wider than others."""
    widths = {end - start for start, end, _ in _bins(series)}
    if len(widths) < 2:
        return "", ""
    narrowest = f"{figures.significant(min(widths), 3).normalize():f}"
    return f" per {narrowest}", f" Sparse bins are joined, and a bar's area is its {amount}."


def _over_time(models: Sequence[_Model]) -> Curves:
    plot = models[0].plot
    scoring = models[0].score.scoring
    is_survival = plot.kind == "survival"
    start = (_ZERO, _ONE if is_survival else _ZERO)
    curves = []
    for place, series in enumerate(plot.series):
        at_risk = ["–" if number is None else f"{number:,}" for number in series.at_risk]
        points = _points(series)
        curves.append(Curve(series.name, place % _MODELS_OVERLAID, [start, *points], points, at_risk=at_risk))
    times = [x for curve in curves for x, _ in curve.line]
    shares = [y for curve in curves for _, y in curve.line]
    ticks = sorted(set(map(Fraction, plot.ticks)))
    if len(ticks) > 1:
        across = Axis(_ZERO, max(*times, ticks[-1]), ticks, plot.x_label)
    else:
        across = Axis.spanning(times, plot.x_label, steps=_FINE_STEPS)
    caption = (
        "The groups are thirds of the model's risks, unless ties or privacy moved a limit or left it out. Each curve "
        "is exact at its dots, which are joined by straight lines. Single events are not shown, for privacy."
    )
    if not is_survival:
        caption += " Competing events are allowed for."
    elif min(shares) < _LOWEST_SURVIVAL_ENLARGED:
        shares.append(_ZERO)
    else:
        caption += " The vertical axis does not start at 0."
    if any(None in series.at_risk for series in plot.series):
        caption += " A dash is a number at risk that is withheld."
    marks = []
    if scoring.horizon and figures.exact(scoring.horizon) <= across.high:
        marks.append((figures.exact(scoring.horizon), f"Horizon: {scoring.horizon_in_words}"))
    name = "kaplan meier" if is_survival else "cumulative incidence"
    return Curves(name, plot.title, caption, across, Axis.spanning(shares, plot.y_label, percent=True), curves, marks)


_PICTURES: dict[str, Callable[[Sequence[_Model]], Curves]] = {
    "roc": _roc,
    "calibration": _calibration,
    "agreement": _agreement,
    "decision": _decision,
    "risks": _risks,
    "histogram": _histogram,
    "survival": _over_time,
    "incidence": _over_time,
}


def _diagonal(low: Fraction, high: Fraction) -> Curve:
    return Curve("", _DASHED_REFERENCE, [(low, low), (high, high)])


def _smallest(models: Sequence[_Model]) -> str:
    """Return the size of the smallest bin, as in ``12 samples``."""
    sizes = [n for model in models for series in model.plot.series for n in series.n]
    return count(min(sizes, default=0), models[0].score.scoring.unit)


def _points(series: Series) -> list[Point]:
    return _pairs(series.x, series.y)


def _pairs(across: Sequence[str], up: Sequence[str]) -> list[Point]:
    return [(Fraction(x), Fraction(y)) for x, y in zip(across, up, strict=False)]

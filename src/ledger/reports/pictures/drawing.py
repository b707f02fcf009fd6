"""Drawing a picture as SVG. The page holds that SVG, and the PDF files and Word's images are converted from it.

The same picture always gives the same bytes, since positions are exact fractions and no font is consulted: the room
for a text is estimated from its characters. A picture is made of panels that are narrow enough for a phone.
"""

import html
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from ledger._util import figures
from ledger._util.axes import Axis
from ledger._util.blocks import Chart, Curve, Curves, Estimate, Point
from ledger._util.text import plain

Length = Fraction | int
_Position = Callable[[Fraction], Fraction]

_FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif"
_TEXT = 12
_SMALL_TEXT = 11
_LINE = 15
_COLOURS = {
    "ink": "#1c2430",
    "quiet": "#5a6573",
    "rule": "#e3e7ec",
    "blue": "#0068a8",
    "orange": "#c25e00",
    "green": "#00785a",
}
"""For paper. Each is also a class, by which ``page/pictures.css`` changes it on a dark screen."""
_STYLES = [("blue", None), ("orange", "7 3"), ("green", "2 2.5"), ("quiet", "4 4"), ("ink", None)]
"""The colour and the dashes of each ``Curve.style``."""
_FIRST_REFERENCE = 3

_WIDTH = 360
_LEFT = 58
_TOP = 20
_SIDE = 280

_ROWS_IN_A_PANEL = 20
_FOREST_WIDTH = 400
_WIDEST_LABEL = 120
_SHORTEST_SCALE = 130
_GUTTER = 16


@dataclass(frozen=True)
class Drawing:
    """Some shapes and texts, in a box whose top left corner is at 0, 0."""

    width: int
    height: int
    shapes: str
    in_words: str
    """What it shows, for a reader who cannot see it."""

    @property
    def svg(self) -> str:
        """A whole SVG image."""
        return _element(
            "svg",
            self.shapes,
            xmlns="http://www.w3.org/2000/svg",
            width=self.width,
            height=self.height,
            viewBox=f"0 0 {self.width} {self.height}",
            font_family=_FONT,
            font_size=_TEXT,
            role="img",
            aria_label=self.in_words,
        )


def panels(picture: Chart | Curves) -> list[Drawing]:
    """Return a picture's panels, which a page sets side by side where there is room."""
    if isinstance(picture, Curves):
        return [_with_two_axes(picture)]
    plots = [picture, *picture.beside]
    estimates = [each for plot in plots for each in plot.estimates]
    labels = min(max(_width(each.label) for each in estimates), _WIDEST_LABEL)
    texts = max(max(_width(each.text), _width(each.note, _SMALL_TEXT)) for each in estimates)
    return [
        _forest(plot, start, labels, texts)
        for plot in plots
        for start in range(0, len(plot.estimates), _ROWS_IN_A_PANEL)
    ]


def rows(picture: Chart | Curves) -> list[Drawing]:
    """Return a picture's panels two abreast, as they fit across a sheet of paper."""
    drawn = panels(picture)
    return [_joined(drawn[start : start + 2], downwards=False) for start in range(0, len(drawn), 2)]


def whole(picture: Chart | Curves) -> Drawing:
    """Return all of a picture as one drawing."""
    return _joined(rows(picture), downwards=True)


def _joined(drawings: Sequence[Drawing], *, downwards: bool) -> Drawing:
    """Set drawings in a row or a column, on white, since the program that shows them may have a dark page."""
    shapes = []
    x = y = width = height = 0
    for each in drawings:
        shapes.append(_element("g", each.shapes, transform=f"translate({x} {y})"))
        width = max(width, x + each.width)
        height = max(height, y + each.height)
        if downwards:
            y = height + _GUTTER
        else:
            x = width + 2 * _GUTTER
    paper = _element("rect", width=width, height=height, fill="#fff")
    return Drawing(width, height, paper + "".join(shapes), " ".join(each.in_words for each in drawings))


# Pictures with two axes


def _with_two_axes(picture: Curves) -> Drawing:
    bottom = _TOP + _SIDE
    shapes = list(_axes(picture))
    for curve in picture.curves:
        shapes.append(_coloured(_STYLES[curve.style][0], *_curve(picture, curve), data_curve=curve.name or None))
    for value, label in picture.marks:
        x = _across(picture, value)
        half = Fraction(_width(label, _SMALL_TEXT), 2)
        shapes.append(_coloured("ink", _stroke([(x, _TOP - 4), (x, bottom)], stroke_dasharray="1.5 2.5")))
        shapes.append(_coloured("ink", _text(label, max(min(x, _WIDTH - half), half), _TOP - 8, "middle", _SMALL_TEXT)))
    for (value, level), label in picture.labels:
        x = min(_across(picture, value) + 2, Fraction(_WIDTH - _width(label, _SMALL_TEXT)))
        shapes.append(_coloured("ink", _text(label, x, _up(picture, level) - 4, size=_SMALL_TEXT)))
    legend, height = _legend(picture, bottom + 58)
    return Drawing(_WIDTH, height, "".join(shapes + legend), _curves_in_words(picture))


def _across(picture: Curves, value: Fraction) -> Fraction:
    return _LEFT + _SIDE * picture.across.share(value)


def _up(picture: Curves, value: Fraction) -> Fraction:
    return _TOP + _SIDE * (1 - picture.up.share(value))


def _placed(picture: Curves, points: Sequence[Point]) -> list[Point]:
    return [(_across(picture, x), _up(picture, y)) for x, y in points]


def _axes(picture: Curves) -> Iterator[str]:
    bottom = _TOP + _SIDE
    grid = []
    ticks = []
    labels = []
    for tick in picture.across.ticks:
        x = _across(picture, tick)
        if tick not in dict(picture.marks):
            grid.append(_stroke([(x, _TOP), (x, bottom)]))
        ticks.append(_stroke([(x, bottom), (x, bottom + 4)]))
        labels.append(_text(picture.across.label(tick), x, bottom + 18, "middle"))
    for tick in picture.up.ticks:
        y = _up(picture, tick)
        grid.append(_stroke([(_LEFT, y), (_LEFT + _SIDE, y)]))
        ticks.append(_stroke([(_LEFT - 4, y), (_LEFT, y)]))
        labels.append(_text(picture.up.label(tick), _LEFT - 7, y + 4, "end"))
    yield _coloured("rule", *grid)
    yield _coloured(
        "ink",
        _stroke([(_LEFT, _TOP), (_LEFT, bottom), (_LEFT + _SIDE, bottom)]),
        *ticks,
        *labels,
        _text(picture.across.title, _LEFT + _SIDE // 2, bottom + 36, "middle"),
        _text(picture.up.title, -_TOP - _SIDE // 2, 11, "middle", transform="rotate(-90)"),
    )


def _curve(picture: Curves, curve: Curve) -> Iterator[str]:
    low = picture.up.low
    if curve.band:
        yield _element("path", d=_path(_placed(picture, curve.band)), fill="currentColor", fill_opacity="0.14")
    for start, end, height in curve.bars:
        corners = [(start, Fraction(0)), (start, height), (end, height), (end, Fraction(0))]
        yield _bar(_placed(picture, corners), curve.style)
    for piece in _above(curve.line, low):
        yield _line(_placed(picture, piece), curve.style)
    radius = Fraction(2) if curve.line and not curve.band else Fraction(7, 2)
    for x, y in _placed(picture, [(x, y) for x, y in curve.dots if y >= low]):
        yield _dot(x, y, curve.style, radius)


def _with_crossings(points: Sequence[Point], level: Fraction) -> list[Point]:
    """Add a point wherever the line through ``points`` crosses a ``level``, so that it can be cut there."""
    found = list(points[:1])
    for (start, first), (end, last) in pairwise(points):
        if min(first, last) < level < max(first, last):
            found.append((start + (end - start) * (level - first) / (last - first), level))
        found.append((end, last))
    return found


def _above(points: Sequence[Point], floor: Fraction) -> list[list[Point]]:
    """Return the pieces of a line that do not lie under the ``floor`` of the picture."""
    pieces: list[list[Point]] = [[]]
    for x, y in _with_crossings(points, floor):
        if y >= floor:
            pieces[-1].append((x, y))
        else:
            pieces.append([])
    return [piece for piece in pieces if len(piece) > 1]


def _legend(picture: Curves, y: int) -> tuple[list[str], int]:
    """Return the legend from ``y`` down, with any numbers at risk under each name, and where it ends."""
    shapes = []
    if any(curve.at_risk for curve in picture.curves):
        shapes.append(_coloured("ink", _text("Number at risk", 2, y, font_weight="bold")))
        y += _LINE + 2
    named = [curve for curve in picture.curves if curve.name]
    for curve in sorted(named, key=lambda each: each.style):
        left = 2 if curve.at_risk else _LEFT
        shapes.append(_coloured(_STYLES[curve.style][0], *_key(curve, left, y - 4)))
        for line in _wrapped(curve.name, _WIDTH - left - 34):
            shapes.append(_coloured("ink", _text(line, left + 34, y)))
            y += _LINE
        if curve.at_risk:
            room = _across(picture, picture.across.ticks[1]) - _LEFT - 3
            size = max(min(_TEXT, _TEXT * room // max(map(_width, curve.at_risk))), 7)
            numbers = zip(curve.at_risk, picture.across.ticks, strict=False)
            shapes.append(_coloured("ink", *(_text(n, _across(picture, at), y, "middle", size) for n, at in numbers)))
            y += _LINE + 4
        y += 2
    return shapes, y - 10


def _key(curve: Curve, x: int, y: int) -> Iterator[str]:
    if curve.bars:
        yield _bar([(x + 4, y + 5), (x + 4, y - 5), (x + 24, y - 5), (x + 24, y + 5)], curve.style)
    if curve.line:
        yield _line([(x, y), (x + 28, y)], curve.style)
    if curve.dots:
        yield _dot(x + 14, y, curve.style, Fraction(3))


def _curves_in_words(picture: Curves) -> str:
    told = [f"{picture.title}. Points are ({picture.across.title}, {picture.up.title})."]
    for curve in picture.curves:
        points = [*curve.dots, *((end, abs(height)) for _, end, height in curve.bars)]
        if points and curve.name:
            told.append(f"{curve.name}:")
        told += [f"({float(x):g}, {float(y):.3g})" for x, y in points]
    return " ".join(told)


# Forest plots


def _forest(chart: Chart, start: int, labels: int, texts: int) -> Drawing:
    """Draw the rows from ``start`` that fit in one panel, between columns of these widths for labels and texts."""
    ends = [end for each in chart.estimates for end in (each.value, *(each.interval or each.groups))]
    if chart.reference is not None:
        ends.append(chart.reference)
    axis = Axis.spanning([*ends, *chart.marks], percent=chart.percent, steps=4)
    left = labels + 12
    length = max(_FOREST_WIDTH - left - 12 - texts, _SHORTEST_SCALE)
    width = left + length + 12 + texts

    def across(value: Fraction) -> Fraction:
        return left + length * axis.share(value)

    shapes = []
    y = 0
    for line in _wrapped(chart.measure, width * 9 // 10):
        y += _LINE
        shapes.append(_coloured("ink", _text(line, 1, y - 2, font_weight="bold")))
    top = y + 4
    y += 20
    estimates = chart.estimates[start : start + _ROWS_IN_A_PANEL]
    for each in estimates:
        is_summary = chart.reference is not None and each is chart.estimates[-1]
        lines = _wrapped(each.label, labels)
        shapes.append(_coloured("ink", *(_text(line, 1, y + _LINE * at) for at, line in enumerate(lines))))
        shapes.append(_coloured("ink" if is_summary else "blue", *_estimate(each, across, y - 4, is_summary)))
        shapes.append(_coloured("ink", _text(each.text, width - texts, y)))
        if each.note:
            shapes.append(_coloured("quiet", _text(each.note, width - texts, y + 13, size=_SMALL_TEXT)))
        y += max(_LINE * len(lines), 26 if each.note else 0) + 5
    bottom = y - 10
    if chart.reference is not None:
        x = across(chart.reference)
        shapes.insert(0, _coloured("quiet", _stroke([(x, top), (x, bottom)], stroke_dasharray="3 3")))
    for mark in chart.marks:
        shapes.insert(0, _coloured("orange", _stroke([(across(mark), top), (across(mark), bottom)])))
    shapes.append(_coloured("ink", *_scale(axis, across, bottom)))
    told = [" ".join(filter(None, [f"{each.label}: {each.text}", each.note])) for each in estimates]
    return Drawing(width, bottom + 22, "".join(shapes), f"{chart.measure} {'; '.join(told)}.".strip())


def _estimate(estimate: Estimate, across: _Position, y: int, is_summary: bool) -> Iterator[str]:
    for group in estimate.groups:
        yield _stroke([(across(group), y - 6), (across(group), y + 6)])
    if estimate.interval:
        yield _stroke([(across(end), y) for end in estimate.interval], stroke_width="1.8")
    x = across(estimate.value)
    if is_summary:
        yield _element("path", d=_path([(x - 5, y), (x, y - 5), (x + 5, y), (x, y + 5)]), fill="currentColor")
    else:
        yield _dot(x, y, 0, Fraction(7, 2))


def _scale(axis: Axis, across: _Position, y: int) -> Iterator[str]:
    """A forest's axis. Where labels would touch, only every second tick has one, counting from 0."""
    yield _stroke([(across(axis.low), y), (across(axis.high), y)])
    step = axis.ticks[1] - axis.ticks[0]
    room = across(axis.ticks[1]) - across(axis.ticks[0])
    is_crowded = any(_width(axis.label(tick), _SMALL_TEXT) > room for tick in axis.ticks)
    for tick in axis.ticks:
        yield _stroke([(across(tick), y), (across(tick), y + 4)])
        if not (is_crowded and tick / step % 2):
            yield _text(axis.label(tick), across(tick), y + 16, "middle", _SMALL_TEXT)


# Shapes and texts. Each takes the colour of the group that holds it.


def _coloured(colour: str, *shapes: str, **attributes: str | None) -> str:
    return _element("g", "".join(shapes), class_=f"svg-{colour}", color=_COLOURS[colour], **attributes)


def _line(points: Sequence[tuple[Length, Length]], style: int) -> str:
    width = "1.8" if style < _FIRST_REFERENCE else "1.2"
    return _stroke(points, stroke_width=width, stroke_dasharray=_STYLES[style][1], stroke_linejoin="round")


def _bar(corners: Sequence[tuple[Length, Length]], style: int) -> str:
    opacity = "0.15" if style else "0.6"
    return _element("path", d=_path(corners) + "Z", fill="currentColor", fill_opacity=opacity, stroke="currentColor")


def _dot(x: Length, y: Length, style: int, radius: Fraction) -> str:
    """A disc, an open square or a triangle, so that curves differ without their colours."""
    if style == 0:
        return _element("circle", cx=x, cy=y, r=radius, fill="currentColor")
    if style == 1:
        half = radius * 9 / 10
        place = {"x": x - half, "y": y - half, "width": 2 * half, "height": 2 * half}
        return _element("rect", "", class_="svg-open", fill="#fff", stroke="currentColor", stroke_width="1.2", **place)
    reach = radius * 5 / 4
    corners = [(x - reach, y + reach * 2 / 3), (x, y - reach * 4 / 3), (x + reach, y + reach * 2 / 3)]
    return _element("path", d=_path(corners), fill="currentColor")


def _stroke(points: Sequence[tuple[Length, Length]], **attributes: str | None) -> str:
    return _element("path", "", d=_path(points), fill="none", stroke="currentColor", **attributes)


def _path(points: Sequence[tuple[Length, Length]]) -> str:
    return "M" + "L".join(f"{_number(x)} {_number(y)}" for x, y in points)


def _text(text: str, x: Length, y: Length, anchor: str | None = None, size: int = _TEXT, **attributes: str) -> str:
    font_size = None if size == _TEXT else size
    content = html.escape(plain(text))
    return _element(
        "text", content, x=x, y=y, fill="currentColor", text_anchor=anchor, font_size=font_size, **attributes
    )


def _element(tag: str, content: str = "", /, **attributes: str | Length | None) -> str:
    """Return an element that holds ``content``, which is markup. ``font_size`` is the attribute ``font-size``."""
    written = []
    for name, value in attributes.items():
        if value is None:
            continue
        text = html.escape(plain(value)) if isinstance(value, str) else _number(value)
        written.append(f' {name.rstrip("_").replace("_", "-")}="{text}"')
    if content:
        return f"<{tag}{''.join(written)}>{content}</{tag}>"
    return f"<{tag}{''.join(written)}/>"


def _number(length: Length) -> str:
    return figures.decimal(length, 1).removesuffix(".0")


def _width(text: str, size: int = _TEXT) -> int:
    """Return enough room for a text in the usual sans-serif fonts."""
    hundredths = 0
    for character in plain(text):
        if character in " \N{NO-BREAK SPACE}.,:;'!|()[]/-fijlrtI":
            hundredths += 35
        elif character in "mwMW%@—" or (character >= "\u1100" and not "\u1e00" <= character < "\u2e80"):
            hundredths += 100
        elif "A" <= character <= "Z" or character in "+−<>=&" or "\u0370" <= character < "\u0590":
            hundredths += 73
        else:
            hundredths += 61
    return size * hundredths // 100 + 1


def _wrapped(text: str, width: int) -> list[str]:
    """Break a text into lines of at most this ``width``, between words where it can."""
    lines = []
    line = ""
    for character in re.sub(r"[^\S\N{NO-BREAK SPACE}]+", " ", plain(text)).strip():
        if character != " " and _width(line + character) > width:
            before, _, word = line.rpartition(" ")
            if before:
                lines.append(before)
                line = word
            else:
                lines.append(line)
                line = ""
        line += character
    return [*lines, line] if line else lines

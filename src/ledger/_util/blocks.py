"""The parts of a report or of a printed result. They hold plain text, which each medium escapes in one place."""

import html
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import singledispatch
from typing import Literal

from ledger._util.axes import Axis


@dataclass(frozen=True)
class Span:
    """A piece of text in one style."""

    text: str
    style: Literal["strong", "large", "quiet", "code", "struck", "tag", "right", "wrong"]
    """A tag is a standing, a verdict or a status. Right and wrong are cells of a confusion matrix."""
    shade: float = 0.0
    """How dark a cell of a confusion matrix is drawn, from 0 to 1."""
    meaning: str = ""
    """The bare standing, verdict or status that a tag words. It decides the tag's colour."""


Line = str | Span | Sequence[str | Span]


def spans(line: Line) -> Sequence[str | Span]:
    """Return the pieces of a line, even if it has only one."""
    return [line] if isinstance(line, str | Span) else line


def text_in(line: Line) -> str:
    """Return the text of a line, without its styles."""
    return "".join(part if isinstance(part, str) else part.text for part in spans(line))


def with_bracketed_tags(line: Line) -> Line:
    """Return the line with each tag as text in brackets, for a heading that is already bold."""
    return [f"({part.text})" if isinstance(part, Span) and part.style == "tag" else part for part in spans(line)]


def tag(text: str, meaning: str | None = None) -> Span:
    """Return a coloured label. ``meaning`` is the standing, verdict or status, where ``text`` says more than that."""
    return Span(text, "tag", meaning=meaning or text)


def code(text: str) -> Span:
    """Return text to be set in a fixed-width font."""
    return Span(text, "code")


def quiet(text: str) -> Span:
    """Return text of less importance, which a page shows in grey."""
    return Span(text, "quiet")


@dataclass(frozen=True)
class Heading:
    """The title of the report (level 1), of a section (2) or of a part of one (3)."""

    level: Literal[1, 2, 3]
    line: Line


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    line: Line


@dataclass(frozen=True)
class Bullets:
    """A bulleted list."""

    items: Sequence[Line]


@dataclass(frozen=True)
class Facts:
    """A list of names, each with its value."""

    items: Sequence[tuple[str, Line]]


@dataclass(frozen=True)
class Table:
    """A table with one row of headings."""

    header: Sequence[str]
    rows: Sequence[Sequence[Line]]
    figures_from: int | None = None
    """The first of the columns that hold figures, which run to the last."""
    caption: str = ""
    kind: Literal["records", "grid", "matrix", "timeline"] = "records"
    """On a narrow screen, records are stacked. A grid or a matrix scrolls."""

    def is_figure(self, column: int) -> bool:
        """True if this column, counted from 0, holds figures and so is aligned on the right."""
        return self.figures_from is not None and column >= self.figures_from


@dataclass(frozen=True)
class Verbatim:
    """Text that keeps its lines and spaces, such as a plan or the difference between two plans."""

    text: str
    is_difference: bool = False


@dataclass(frozen=True)
class Picture:
    """An attached file, which HTML and Word show if it is an image."""

    name: str
    content: bytes


@dataclass(frozen=True)
class Estimate:
    """One row of a chart: a figure of a look or a subgroup, with its interval."""

    label: str
    value: Fraction
    interval: tuple[Fraction, Fraction] | None
    text: str
    """The figure, as it is printed beside the chart."""
    note: str = ""
    """What is printed under that: a look's standing, or a subgroup's difference from the largest."""
    groups: Sequence[Fraction] = ()
    """Each group's figure, which is drawn where there is no interval."""


@dataclass(frozen=True)
class Chart:
    """A forest plot of one metric. Formats with no pictures leave it out, and a table gives the same figures."""

    caption: str
    estimates: Sequence[Estimate]
    percent: bool
    """True if the axis is in per cent."""
    reference: Fraction | None = None
    """A figure to mark with a dashed line. The last row then sums up the others."""
    measure: str = ""
    """The metric's name, which heads the plot."""
    name: str = "forest"
    """What tells its file from those of the other pictures under the same heading."""
    beside: Sequence["Chart"] = ()
    """The plots of further metrics, which share this one's caption."""
    marks: Sequence[Fraction] = ()
    """Figures to mark with a solid line, such as a ratio of 1 or a margin."""


Point = tuple[Fraction, Fraction]


@dataclass(frozen=True)
class Curve:
    """All that a picture shows of one model, risk group or outcome."""

    name: str
    """Its entry in the legend. It has none if this is empty."""
    style: int
    """Chooses its colour, its dashes and the shape of its dots: 0 to 2 for results, 3 and 4 for references."""
    line: Sequence[Point] = ()
    """Points that are joined by straight lines."""
    dots: Sequence[Point] = ()
    band: Sequence[Point] = ()
    """The outline of a shaded area."""
    bars: Sequence[tuple[Fraction, Fraction, Fraction]] = ()
    """Each bar's start, end and height."""
    at_risk: Sequence[str] = ()
    """What is printed under each tick of the horizontal axis."""


@dataclass(frozen=True)
class Curves:
    """A picture with two axes. Formats with no pictures leave it out."""

    name: str
    """What tells its file from those of the other pictures under the same heading."""
    title: str
    caption: str
    across: Axis
    up: Axis
    curves: Sequence[Curve]
    marks: Sequence[tuple[Fraction, str]] = ()
    """Places on the horizontal axis, such as a threshold, each with its label."""
    labels: Sequence[tuple[Point, str]] = ()
    """Texts, each with the point at its lower left corner."""


@dataclass(frozen=True)
class Folded:
    """Long material that the HTML report shows when its summary is clicked. Markdown and LaTeX leave it out."""

    summary: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Panel:
    """Blocks that a page lays out together. Other formats print them one after another."""

    kind: str
    blocks: Sequence["Block"]


Block = Heading | Text | Bullets | Facts | Table | Verbatim | Picture | Chart | Curves | Folded | Panel


def flattened(blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield the blocks in reading order, with each panel replaced by what it holds."""
    for block in blocks:
        if isinstance(block, Panel):
            yield from flattened(block.blocks)
        else:
            yield block


# Paragraphs and tables as a piece of HTML for a notebook, which gives them its own style.

# Jupyter typesets text between dollar signs as mathematics, unless it is in an element of one of these classes.
_NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"


@singledispatch
def for_notebook(value: object) -> Iterable[Block]:
    """Return the blocks that show ``value`` in a notebook. A presenter registers them, so the value holds no words."""
    return [Text(repr(value))]


def as_html(blocks: Iterable[Block]) -> str:
    """Return the paragraphs and tables among ``blocks``. All their text is escaped."""
    parts = []
    for block in blocks:
        if isinstance(block, Table):
            caption = f'<caption style="caption-side:top;text-align:left">{_escaped(block.caption)}</caption>'
            rows = "".join(_row(block, "td", row) for row in block.rows)
            parts.append(
                f"<table>{caption}<thead>{_row(block, 'th', block.header)}</thead><tbody>{rows}</tbody></table>"
            )
        elif isinstance(block, Text):
            parts.append(f'<p style="white-space:pre-wrap">{_escaped(block.line)}</p>')
    return f'<div class="{_NO_MATHEMATICS}">{"".join(parts)}</div>'


def _row(table: Table, tag: str, cells: Sequence[Line]) -> str:
    sides = ["right" if table.is_figure(column) else "left" for column in range(len(cells))]
    written = (
        f'<{tag} style="text-align:{side}">{_escaped(cell)}</{tag}>' for side, cell in zip(sides, cells, strict=True)
    )
    return f"<tr>{''.join(written)}</tr>"


def _escaped(line: Line) -> str:
    return html.escape(text_in(line))

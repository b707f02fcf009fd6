"""The parts of a report. They hold plain text, which each format escapes in one place."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal


@dataclass(frozen=True)
class Span:
    text: str
    style: Literal["strong", "large", "quiet", "code", "struck", "tag", "right", "wrong"]
    """A tag is a standing, a verdict or a status. Right and wrong are cells of a confusion matrix."""
    shade: float = 0.0


Line = str | Span | Sequence[str | Span]


def spans(line: Line) -> Sequence[str | Span]:
    return [line] if isinstance(line, str | Span) else line


def text_in(line: Line) -> str:
    return "".join(part if isinstance(part, str) else part.text for part in spans(line))


def with_bracketed_tags(line: Line) -> Line:
    """For a heading in a format that has no other way to set a tag apart."""
    return [f"({part.text})" if isinstance(part, Span) and part.style == "tag" else part for part in spans(line)]


def tag(text: str) -> Span:
    return Span(text, "tag")


def code(text: str) -> Span:
    return Span(text, "code")


def quiet(text: str) -> Span:
    return Span(text, "quiet")


@dataclass(frozen=True)
class Heading:
    level: Literal[1, 2, 3]
    line: Line


@dataclass(frozen=True)
class Text:
    line: Line


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Line]


@dataclass(frozen=True)
class Facts:
    items: Sequence[tuple[str, Line]]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Line]]
    figures_from: int | None = None
    """The first of the columns that hold figures, which run to the last."""
    caption: str = ""
    kind: Literal["records", "grid", "matrix", "timeline"] = "records"
    """On a narrow screen, records are stacked. A grid or a matrix scrolls."""

    def is_figure(self, column: int) -> bool:
        return self.figures_from is not None and column >= self.figures_from


@dataclass(frozen=True)
class Listing:
    text: str
    is_difference: bool = False


@dataclass(frozen=True)
class Picture:
    """Shown where a format can hold it. Its name and digest are given beside it in every format."""

    name: str
    content: bytes


@dataclass(frozen=True)
class Estimate:
    label: str
    standing: str
    value: Fraction
    interval: tuple[Fraction, Fraction] | None
    groups: Sequence[Fraction]
    """Each group's figure, which is drawn where there is no interval."""
    text: str
    """The figure and its interval, for a reader who cannot see the chart."""


@dataclass(frozen=True)
class Chart:
    """Drawn where a format can. A table beside it gives the same figures."""

    caption: str
    estimates: Sequence[Estimate]


@dataclass(frozen=True)
class Folded:
    """Long source material that only a page on a screen has room for."""

    summary: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Panel:
    """Blocks that a page lays out together. Other formats print them one after another."""

    kind: str
    blocks: Sequence["Block"]


Block = Heading | Text | Bullets | Facts | Table | Listing | Picture | Chart | Folded | Panel

"""Blocks as one page that holds its own style and pictures, runs no script, and asks the network for nothing."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import PurePath

import jinja2

from ledger.base import blocks as parts
from ledger.base import figures
from ledger.base.blocks import Block, Chart, Heading, Picture
from ledger.base.wording import plain
from ledger.review.reports.summary import MEANINGS, TITLE

_PICTURES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp", ".svg": "svg+xml"}
_TONES = {
    "good": ("confirmatory", "supported", "The ledger verifies"),
    "fair": ("pre-specified", "planned", "dated"),
    "caution": ("adaptive", "corrected", "unfinished"),
    "bad": ("not supported", "failed", "withdrawn"),
}
_TICK_STEPS = [Fraction(thousandths, 1000) for thousandths in (1, 2, 5, 10, 20, 50, 100, 200)]


def render(blocks: Sequence[Block]) -> str:
    """Return the blocks as an HTML page. The first block is its header."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ledger.review.reports", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    sections = [block for block in parts.flattened(blocks) if isinstance(block, Heading) and block.level == 2]
    page = environment.get_template("report.html").render(
        title=TITLE,
        blocks=blocks,
        sections=sections,
        anchor_of=lambda heading: f"section-{sections.index(heading) + 1}",
        kind_of=lambda block: type(block).__name__,
        spans=parts.spans,
        text_in=parts.text_in,
        tone=_tone,
        meanings=MEANINGS,
        axis_of=_Axis.of,
        address_of=_address,
        figures=figures,
    )
    return plain(page)


def _tone(tag: str) -> str:
    """Return the CSS class that gives a tag its colour."""
    return next((tone for tone, words in _TONES.items() if tag.startswith(words)), "plain")


def _address(picture: Picture) -> str | None:
    """Return a picture as a data URL, or None if browsers cannot show its kind of file."""
    kind = _PICTURES.get(PurePath(picture.name).suffix.lower())
    return kind and f"data:image/{kind};base64,{base64.b64encode(picture.content).decode()}"


@dataclass(frozen=True)
class _Axis:
    """The horizontal axis of a chart."""

    ticks: list[Fraction]

    @classmethod
    def of(cls, chart: Chart) -> "_Axis":
        """Return an axis of at most five round steps that spans every estimate of the chart."""
        ends = [end for each in chart.estimates for end in (each.value, *(each.interval or each.groups))]
        if min(ends) == max(ends):
            ends = [Fraction(0), Fraction(1)]
        step = next(step for step in _TICK_STEPS if math.ceil(max(ends) / step) - min(ends) // step <= 5)
        return cls([step * tick for tick in range(min(ends) // step, math.ceil(max(ends) / step) + 1)])

    def at(self, value: Fraction) -> str:
        """Return the position of ``value`` as a percentage of the axis's length."""
        return figures.percent((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)

    def label(self, tick: Fraction) -> str:
        """Return a tick's label, with a decimal only if some tick needs one."""
        return figures.percent(tick, 0 if all((100 * each).denominator == 1 for each in self.ticks) else 1)

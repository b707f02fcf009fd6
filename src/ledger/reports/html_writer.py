"""Blocks as one page that holds its own style and pictures, runs no script, and asks the network for nothing."""

import base64
from collections.abc import Sequence
from pathlib import PurePath

from ledger._util import blocks as parts
from ledger._util.blocks import Block, Heading, Picture
from ledger._util.text import plain
from ledger.reports.audit import MEANINGS
from ledger.reports.pictures import drawing

_PICTURES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp", ".svg": "svg+xml"}
_TONES = {
    **dict.fromkeys(["confirmatory", "supported", "verified"], "good"),
    **dict.fromkeys(["pre-specified", "planned", "dated"], "fair"),
    **dict.fromkeys(
        ["post hoc", "adaptive", "mixed", "corrected", "unfinished", "no receipt", "waiting", "embargoed"], "caution"
    ),
    **dict.fromkeys(["not supported", "failed", "withdrawn"], "bad"),
}
"""The CSS class that colours a tag, by the tag's meaning."""


def render(blocks: Sequence[Block]) -> str:
    """Return the blocks as an HTML page. The first block is its header."""
    import jinja2  # here, since `ledger verify` and `ledger check` load this module and write no page

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ledger.reports", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    headings = [block for block in parts.flattened(blocks) if isinstance(block, Heading)]
    sections = [heading for heading in headings if heading.level == 2]
    page = environment.get_template("report.html").render(
        title=next((parts.text_in(heading.line) for heading in headings), ""),
        blocks=blocks,
        sections=sections,
        anchor_of=lambda heading: f"section-{sections.index(heading) + 1}",
        kind_of=lambda block: type(block).__name__,
        spans=parts.spans,
        text_in=parts.text_in,
        tones=_TONES,
        meanings=MEANINGS,
        panels_of=drawing.panels,
        address_of=_address,
    )
    return plain(page)


def _address(picture: Picture) -> str | None:
    """Return a picture as a data URL, or None if browsers cannot show its kind of file."""
    kind = _PICTURES.get(PurePath(picture.name).suffix.lower())
    return kind and f"data:image/{kind};base64,{base64.b64encode(picture.content).decode()}"

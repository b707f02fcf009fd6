"""Paragraphs and tables as a piece of HTML for a notebook, which gives them its own style."""

import html
from collections.abc import Iterable, Sequence

from ledger.base.blocks import Block, Line, Table, Text, text_in

# Jupyter typesets text between dollar signs as mathematics, unless it is in an element of one of these classes.
_NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"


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
            parts.append(f'<p style="white-space:pre-line">{_escaped(block.line)}</p>')
    return f'<div class="{_NO_MATHEMATICS}">{"".join(parts)}</div>'


def _row(table: Table, tag: str, cells: Sequence[Line]) -> str:
    sides = ["right" if table.is_figure(column) else "left" for column in range(len(cells))]
    written = (
        f'<{tag} style="text-align:{side}">{_escaped(cell)}</{tag}>' for side, cell in zip(sides, cells, strict=True)
    )
    return f"<tr>{''.join(written)}</tr>"


def _escaped(line: Line) -> str:
    return html.escape(text_in(line))

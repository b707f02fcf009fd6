"""The entries in their signed order, a sentence each."""

from ledger.base.blocks import Block, Heading, Line, Span, Table, Text, quiet, tag
from ledger.base.wording import when
from ledger.protocol import kinds
from ledger.review.reports.content import Content


def section(content: Content) -> list[Block]:
    """Return the timeline, with a row for each entry that tells a reader something."""
    rows: list[list[Line]] = []
    for record in content.study.records:
        if story := kinds.kind_of(record.entry).story(content.study, record):
            event: list[str | Span] = [f"{story.event} ", tag(story.tag)] if story.tag else [story.event]
            rows.append([str(record.seq), quiet(when(record.time)), [Span(story.subject, "strong"), " ", *event]])
    owner = "custodian" if content.study.authors else "author"
    return [
        Heading(2, "Timeline"),
        Text(
            f"The order is signed. Times are UTC by the {owner}'s clock, except where an authority is named. "
            "The entry before each score, not listed, commits the model's calls before the targets are opened."
        ),
        Table(("Entry", f"{owner.capitalize()}'s clock", "Event"), rows, kind="timeline"),
    ]

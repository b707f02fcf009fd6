"""The order of the report: an abstract, the results, what a manuscript needs, and then the audit trail."""

from ledger._util.blocks import Block, Bullets, Heading, Panel, Text
from ledger.reports import abstract, audit, custody, limits, methods, results, statements, tripod
from ledger.reports.content import Content


def outline(content: Content) -> list[Block]:
    """Return every block of the report, in reading order. The first is the whole first screen."""
    return [
        abstract.first_screen(content),
        *statements.claims_section(content),
        *statements.predictions_section(content),
        *custody.sites_section(content),
        *results.results_section(content),
        *audit.analyses_section(content),
        Heading(2, "What could not be checked"),
        Bullets(limits.caveats(content)),
        Text(limits.promise(content)),
        Heading(2, "Methods"),
        Panel("methods", [Text(methods.paragraph(content))]),
        *tripod.section(content),
        *custody.authors_section(content),
        *audit.timeline_section(content),
        *audit.plans_section(content),
        *audit.records_section(content),
        *audit.notes_section(content),
        *audit.checking_section(content),
    ]

"""Writing a report in one of its formats."""

import json
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from ledger.errors import UsageError
from ledger.reports import csv_writer, html_writer, latex_writer, limits, macros, markdown_writer, methods
from ledger.reports.content import Content
from ledger.reports.outline import outline


def _json(content: Content) -> str:
    told = {
        "not_checked": limits.caveats(content),
        "promise": limits.promise(content),
        "methods": methods.paragraph(content),
    }
    return json.dumps(content.to_json() | told, indent=2, allow_nan=False) + "\n"


FORMATS: dict[str, Callable[[Content], str]] = {
    "md": lambda content: markdown_writer.render(outline(content)),
    "json": _json,
    "csv": csv_writer.render,
    "html": lambda content: html_writer.render(outline(content)),
    "tex": lambda content: latex_writer.render(outline(content)),
}
"""The function that writes each format, by the format's file extension."""
WRITERS = FORMATS | {"macros": macros.macros, "variables": macros.variables}
"""The same, with the files of figures that a manuscript reads. Those are no reports, and no archive holds them."""
WORD = "docx"
"""The one format that is not text. No archive holds it, since its bytes depend on libraries and fonts."""
_OTHER_NAMES = {"word": WORD, "yml": "variables", "yaml": "variables", "markdown": "md", "latex": "tex", "htm": "html"}


def as_text(content: Content, format: str) -> str:
    """Return the report in the format of this name.

    Raises:
        UsageError: If there is no such format, or it is Word's.
    """
    format = format_named(format)
    if format == WORD:
        raise UsageError("a Word report is a file, and not text. Give -o report.docx, or call `ledger.write_report`.")
    return WRITERS[format](content)


def as_file(content: Content, format: str) -> bytes:
    """Return the content of a report's file. ``format`` is one that ``format_named`` returns."""
    if format == WORD:
        from ledger.reports import word_writer  # here, since its libraries are slow to load

        return word_writer.render(outline(content))
    return WRITERS[format](content).encode()


def report_schema() -> str:
    """Return the JSON Schema of the JSON report, as text."""
    return files("ledger.reports").joinpath("report.schema.json").read_text(encoding="utf-8")


def format_named(name: str) -> str:
    """Return ``WORD`` or the key in ``WRITERS``, for a name such as ``md`` or ``LaTeX``.

    Raises:
        UsageError: If there is no such format.
    """
    format = _OTHER_NAMES.get(name.lower(), name.lower())
    if format not in (*WRITERS, WORD):
        raise UsageError(f"there is no report format {name!r}. Give --format one of {', '.join([*WRITERS, WORD])}.")
    return format


def format_for(name: str | None, output: Path | None) -> str:
    """Return the format called ``name``, or else the one that the extension of ``output`` implies, or else ``md``.

    Raises:
        UsageError: If there is no such format.
    """
    suffix = output.suffix[1:] if output else ""
    return format_named(name or ("md" if suffix.lower() in ("", "txt") else suffix))

"""A manuscript without its markup. It keeps its lines, and private characters stand for what must not be lost."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from ledger.base.text import text_of
from ledger.errors import InputError

MAX_BYTES = 8 * 2**20

MARK = "\ue000"
"""Where an explicit reference was."""
TABLE, ROW, CELL, SPANNED = "\ue001", "\ue002", "\ue003", "\ue004"
"""Either end of a table whose rows need not be lines; the end of a row; of a cell; a cell that its neighbour covers."""
FILLER = "\u200b"
"""Keeps a line that was emptied from ending its paragraph."""
CITED = "[cited]"

MACRO, UNDEFINED_MACRO = "/macro:", "/undefined:"
"""Begin a reference that stands for a macro or a variable. Its name follows, quoted as in a URL."""

MARKER = re.compile(r"<!--\s*ledger:(.{1,600}?)-->|\{ledger:(.{1,600}?)\}", re.DOTALL)


@dataclass(frozen=True)
class Plain:
    """A manuscript's text without markup, and the explicit references that were taken out of it."""

    text: str
    references: list[str]
    """One for each ``MARK``, in order."""


def source_of(path: Path) -> str:
    """Return the text of a manuscript's file.

    Raises:
        InputError: If it is too large, or is not text.
    """
    with path.open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    check_size(len(data), path)
    text = text_of(data)
    if text is None or text.startswith("{\\rtf"):
        raise InputError(f"{path} is not text, Markdown, LaTeX or .docx. Save it as one of these, and check that.")
    return text


def check_size(size: int, what: object) -> None:
    """Check a size in bytes against ``MAX_BYTES``. ``what`` names the thing in the message.

    Raises:
        InputError: If it is larger.
    """
    if size > MAX_BYTES:
        raise InputError(f"{what} is over the limit of {MAX_BYTES // 2**20} MiB. Check it in parts.")


def marked(text: str) -> Plain:
    """Take the explicit references out of ``text``."""
    references: list[str] = []

    def mark(found: re.Match[str]) -> str:
        references.append(" ".join((found[1] or found[2]).split()))
        return MARK + "\n" * found[0].count("\n")

    text = re.sub(r"(?<=\d)\xa0(?=\d{3}(?!\d))", "\u202f", text)
    return Plain(MARKER.sub(mark, re.sub(f"[{MARK}-{SPANNED}\xa0]", " ", text)), references)


def macro(name: str, printed: str | None) -> str:
    """Return what a macro or a variable prints, marked with its name. A nought stands in for one with no value."""
    if printed is None or not re.search("[0-9]", printed):
        return f"{FILLER}0.0<!--ledger:{UNDEFINED_MACRO}{quote(name)[:580]}-->"
    return f"{FILLER}{printed}<!--ledger:{MACRO}{quote(name)[:580]}-->"


def blanked(found: re.Match[str]) -> str:
    """Return blank text to replace a match that is not printed. It keeps the match's line breaks and references."""
    return " " + re.sub(f"[^\n{MARK}]", "", found[0]).replace("\n", f"{FILLER}\n")


def spanning(columns: str) -> str:
    """Return the placeholder cells that follow a cell which covers this many columns."""
    return (CELL + SPANNED) * (int(columns) - 1)

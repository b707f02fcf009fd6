"""A manuscript without its markup. It keeps its lines, and private characters stand for what must not be lost."""

import re
from dataclasses import dataclass
from pathlib import Path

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

MARKER = re.compile(r"<!--\s*ledger:(.{1,600}?)-->|\{ledger:(.{1,600}?)\}", re.DOTALL)


@dataclass(frozen=True)
class Plain:
    text: str
    references: list[str]
    """One for each ``MARK``, in order."""


def source_of(path: Path) -> str:
    with path.open("rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    check_size(len(data), path)
    text = text_of(data)
    if text is None or text.startswith("{\\rtf"):
        raise InputError(f"{path} is not text, Markdown or LaTeX. Save it as plain text, and check that.")
    return text


def check_size(size: int, what: object) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{what} is over the limit of {MAX_BYTES // 2**20} MiB. Check it in parts.")


def marked(text: str) -> Plain:
    """Take the explicit references out of ``text``."""
    references: list[str] = []

    def mark(found: re.Match[str]) -> str:
        references.append(" ".join((found[1] or found[2]).split()))
        return MARK + "\n" * found[0].count("\n")

    return Plain(MARKER.sub(mark, re.sub(f"[{MARK}-{SPANNED}\xa0]", " ", text)), references)


def blanked(found: re.Match[str]) -> str:
    """In place of something that is not printed."""
    return " " + re.sub(f"[^\n{MARK}]", "", found[0]).replace("\n", f"{FILLER}\n")


def spanning(columns: str) -> str:
    """What follows the text of a cell that covers several columns."""
    return (CELL + SPANNED) * (int(columns) - 1)

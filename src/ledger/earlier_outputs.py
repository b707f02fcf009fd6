"""Recognise a report or an archive that came without a receipt, as one does in a fresh clone of a project.

Both can be checked against the ledger. One that passes gets a receipt, and so may be replaced like any other output.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from ledger import destinations, receipts
from ledger.entries import Entry
from ledger.errors import LedgerError
from ledger.project import Project
from ledger.verification import verify_entries

_STATED_SIZE = re.compile(r'(?:verifies\S* \(|"entries": )(\d[\d,]{0,11})')
_CSV_HEADING = "record,id,set,look,"

# How each format of version 0.1.0 begins and ends. This version words its reports differently, so cannot redo them.
_FIRST_RELEASE = {
    "md": r"# Claim ledger\n\nLedger `LEDGER_ID`.*or a claim has no evidence\. \|\n",
    "html": r"<!doctype html>\n.*<code>LEDGER_ID</code>.*</main>\n</body>\n</html>\n",
    "tex": r"\\documentclass\[10pt,a4paper\].*\\texttt\{LEDGER_ID\}.*\\end\{longtable\}\}\n\n\\end\{document\}\n",
    "json": r'\{\n  "format": 1,\n  "ledger": \{\n    "id": "LEDGER_ID.*\n  "methods": "[^\n]*"\n\}\n',
    "csv": r'record,id,set,look,.*\nlimit,+"On one account, [^\n]*,\n',
}


def recognise_report(project: Project, path: Path, format: str) -> Path | None:
    """Give ``path`` a receipt if it is the report of this ledger as it once stood.

    Args:
        project: The project.
        path: The file that a new report would replace.
        format: The new report's format.

    Returns:
        Where a copy was put, if the report is from version 0.1.0, since an edit inside it cannot be ruled out.
    """
    from ledger.reports.content import Content
    from ledger.reports.formats import FORMATS

    if destinations.is_replaceable(path):
        return None
    text = path.read_bytes().replace(b"\r", b"").decode(errors="replace")
    entries = project.study().entries
    blob = project.log().blob
    sizes = _possible_sizes(text, entries)
    for size in sizes:
        then = verify_entries(entries[:size], blob, chain_checked=size)
        if FORMATS[format](Content(then.study, then.root, blob)).replace("\r", "") == text:
            receipts.keep(receipts.digest_of(path))
            return None
    if not sizes or entries[sizes[-1] - 1].format != 1 or receipts.exists(_place(path)):
        return None
    if not re.fullmatch(_FIRST_RELEASE[format].replace("LEDGER_ID", then.study.id[:16]), text, re.DOTALL):
        return None
    digest = receipts.digest_of(path)
    copy = receipts.folder() / "replaced" / f"{digest[:16]}-{path.name}"
    copy.parent.mkdir(0o700, parents=True, exist_ok=True)
    shutil.copyfile(path, copy)
    receipts.keep(digest)
    return copy


def note_report(path: Path) -> None:
    """Remember that this version wrote a report at ``path``, so that an edited one is not taken for an older one."""
    receipts.keep(_place(path))


def recognise_archive(project: Project, path: Path) -> None:
    """Give ``path`` a receipt if it is an export of this ledger as it once stood, with every file as it was signed."""
    from ledger.bundles import verify_bundle

    if destinations.is_replaceable(path):
        return
    try:
        theirs = [entry.hash for entry in verify_bundle(path).study.entries]
    except LedgerError:
        return
    if theirs == [entry.hash for entry in project.study().entries[: len(theirs)]]:
        receipts.keep(receipts.digest_of(path))


def _possible_sizes(text: str, entries: Sequence[Entry]) -> list[int]:
    """How many entries the ledger may have had, latest first. A CSV report shows only its number of looks."""
    if not text.startswith(_CSV_HEADING):
        stated = _STATED_SIZE.search(text)
        size = int(stated[1].replace(",", "")) if stated else 0
        return [size] if 0 < size <= len(entries) else []
    rows = len(re.findall(r"^look,[^,\n]+:\d+,", text, re.MULTILINE))
    sizes = []
    looks = 0
    for size, entry in enumerate(entries, 1):
        looks += entry.kind == "look"
        if looks == rows:
            sizes.append(size)
    return sizes[::-1]


def _place(path: Path) -> str:
    return hashlib.sha256(b"report at " + os.fsencode(path.absolute())).hexdigest()

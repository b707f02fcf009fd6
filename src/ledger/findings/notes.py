"""Lab-book notes: dated, signed text, with any pictures and tables kept in ``ledger.db`` beside it."""

from dataclasses import dataclass

from ledger.base.types import Json
from ledger.protocol import payloads
from ledger.protocol.records import Record
from ledger.protocol.study import Study


@dataclass(eq=False, repr=False)
class Note(Record[payloads.NoteAdded]):
    """A lab-book note."""

    id: str
    """Its name in commands and reports, such as ``N1``."""

    def _in_brief(self) -> str:
        return f"{self.id}: {self.data.title[:60]!r}"

    def to_json(self) -> Json:
        """Return the note as ``--json`` prints it."""
        return {"id": self.id, "entry": self.seq, "time": self.time} | self.data.to_json()


def notes_of(study: Study) -> list[Note]:
    """Return every note of a study, oldest first."""
    records = study.of_kind(payloads.NoteAdded)
    return [Note(each.entry, each.data, f"N{number}") for number, each in enumerate(records, 1)]

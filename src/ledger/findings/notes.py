"""Lab-book notes: dated, signed text, with any pictures and tables kept in ``ledger.db`` beside it."""

from dataclasses import dataclass

from ledger.base.types import Json
from ledger.log.entries import Entry
from ledger.protocol.study import Study


@dataclass(frozen=True)
class Note:
    id: str
    entry: Entry

    def to_json(self) -> Json:
        said = {key: self.entry.data[key] for key in ("title", "text", "attachments")}
        return {"id": self.id, "entry": self.entry.seq, "time": self.entry.time, **said}


def notes_of(study: Study) -> list[Note]:
    return [Note(f"N{number}", entry) for number, entry in enumerate(study.of_kind("note"), 1)]

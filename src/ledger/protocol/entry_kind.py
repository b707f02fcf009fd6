"""What the ledger asks of every kind of entry. ``kinds`` and ``custody_kinds`` have the kinds themselves."""

from typing import Generic, NamedTuple

from ledger.log.entries import Entry
from ledger.protocol.records import P, Record
from ledger.protocol.study import Study


class Story(NamedTuple):
    """An entry in words, for a report's timeline."""

    subject: str
    event: str
    tag: str | None = None
    """A standing or a status to set apart after the words."""


class EntryKind(Generic[P]):
    """What the ledger does with entries whose data is a ``P``. By default, anything may follow and nothing changes."""

    def __init__(self, payload: type[P]) -> None:
        self.payload = payload

    def check(self, study: Study, data: P) -> None:
        """Raise a ``LedgerError`` unless the rules let ``data`` follow the entries of ``study``."""

    def apply(self, study: Study, entry: Entry, data: P) -> Record[P]:
        """Return the entry's record, joined to the records that it cites."""
        return Record(entry, data)

    def line(self, study: Study, record: Record[P]) -> str:
        """Return the entry in a few words, for ``ledger log``."""
        raise NotImplementedError

    def story(self, study: Study, record: Record[P]) -> Story | None:
        """Return the entry as a report's timeline tells it, or None to leave it out."""
        raise NotImplementedError

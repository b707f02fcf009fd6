"""Independent dates: an RFC 3161 token for a checkpoint, kept as an entry so that later entries provably follow it."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ledger.base.types import Json
from ledger.errors import VerificationError
from ledger.log import checkpoints
from ledger.protocol import payloads
from ledger.protocol.records import Record
from ledger.protocol.study import Study


@dataclass(frozen=True)
class Timestamp:
    entry: int
    covers: int
    """How many entries existed by ``time``. Every entry after ``entry`` was written later than ``time``."""
    time: str
    authority: str

    def to_json(self) -> Json:
        return {"entry": self.entry, "covers": self.covers, "time": self.time, "authority": self.authority}


def timestamps_of(study: Study) -> list[Timestamp]:
    return [_read(entry) for entry in study.of_kind(payloads.CheckpointDated)]


def _read(entry: Record[payloads.CheckpointDated]) -> Timestamp:
    return Timestamp(entry.seq, entry.data.covers, entry.data.time, entry.data.authority)


def check(study: Study, certificates: Sequence[str | Path] = ()) -> list[Timestamp]:
    """Check that each token dates what its entry says. Only ``certificates`` can show that an authority signed it."""
    entries = study.of_kind(payloads.CheckpointDated)
    if not entries and not certificates:
        return []
    from ledger.log import authority

    trusted = authority.read_certificates(certificates)
    for entry in entries:
        try:
            note, token = entry.data.checkpoint, base64.b64decode(entry.data.token)
            covers = checkpoints.check(study.entries[: entry.seq], note)
            if (covers, authority.time_of(token, note.encode())) != (entry.data.covers, entry.data.time):
                raise VerificationError("its token gives another time, or dates other entries")
            if trusted:
                authority.check_signer(token, note.encode(), trusted)
        except (KeyError, TypeError, ValueError, AttributeError):
            raise VerificationError(f"entry {entry.seq} is a timestamp that cannot be read.") from None
        except VerificationError as error:
            raise VerificationError(f"entry {entry.seq} is a timestamp, but {str(error).rstrip('.')}.") from None
    return timestamps_of(study)

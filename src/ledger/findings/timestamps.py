"""Independent dates: an RFC 3161 token for a checkpoint, kept as an entry so that later entries provably follow it."""

import base64
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ledger.base.types import Json
from ledger.errors import VerificationError
from ledger.log import checkpoints
from ledger.protocol import payloads
from ledger.protocol.study import Study


@dataclass(frozen=True)
class Timestamp:
    """An authority's signed statement that the ledger's first entries existed by a certain time."""

    entry: int
    """The number of the entry that holds the token."""
    covers: int
    """How many entries existed by ``time``. Every entry after ``entry`` was written later than ``time``."""
    time: str
    authority: str
    """The authority that gave the token."""

    def to_json(self) -> Json:
        """Return the timestamp as ``--json`` prints it."""
        return asdict(self)


def timestamps_of(study: Study) -> list[Timestamp]:
    """Return every timestamp of a study, oldest first, without checking its token."""
    entries = study.of_kind(payloads.CheckpointDated)
    return [Timestamp(each.seq, each.data.covers, each.data.time, each.data.authority) for each in entries]


def check(study: Study, certificates: Sequence[str | Path] = ()) -> list[Timestamp]:
    """Check that each token dates what its entry says, and return the timestamps.

    Args:
        study: The study.
        certificates: The certificate files of trusted authorities. Without any, who signed a token is not checked.

    Raises:
        VerificationError: If a token cannot be read, dates something else, or has a signer that is not trusted.
    """
    entries = study.of_kind(payloads.CheckpointDated)
    if not entries and not certificates:
        return []
    from ledger.log import authority

    trusted = authority.read_certificates(certificates)
    for record in entries:
        try:
            note = record.data.checkpoint
            token = base64.b64decode(record.data.token)
            covers = checkpoints.check(study.entries[: record.seq], note)
            if (covers, authority.time_of(token, note.encode())) != (record.data.covers, record.data.time):
                raise VerificationError("its token gives another time, or dates other entries")
            if trusted:
                authority.check_signer(token, note.encode(), trusted)
        except (KeyError, TypeError, ValueError, AttributeError):
            raise VerificationError(f"entry {record.seq} is a timestamp that cannot be read.") from None
        except VerificationError as error:
            raise VerificationError(f"entry {record.seq} is a timestamp, but {str(error).rstrip('.')}.") from None
    return timestamps_of(study)

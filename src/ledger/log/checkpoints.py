"""Checkpoints: signed statements of a ledger's size and root (c2sp.org/tlog-checkpoint).

Someone who keeps one can later tell whether the ledger's history was rewritten.
"""

import base64
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ledger.base.text import text_of
from ledger.base.types import Json
from ledger.base.wording import count
from ledger.errors import InputError, VerificationError
from ledger.log import merkle, signed_notes
from ledger.log.entries import Entry, ledger_id, public_key_of

MAX_BYTES = 2**20

# Mail and web forms quote, indent and wrap lines and replace the dash, none of which changes what was signed.
_GAP = r"[\s>]+"
_OPENING = rf"(look-ledger/[0-9a-f]{{32}}){_GAP}([0-9]{{1,15}}){_GAP}([A-Za-z0-9+/]{{43}}=)"
_EXTENSION_LINES = re.compile(r"\n((?:[^\n]+\n)+)\n— ")
_ED25519_SIGNATURE = r"((?:[A-Za-z0-9+/][\s>]*){91}=)"


@dataclass(frozen=True)
class Checkpoint:
    """A signed statement that a ledger had ``size`` entries, whose Merkle root was ``root`` (in hexadecimal)."""

    note: str
    """The signed note: what to send."""
    size: int
    root: str
    key: str
    """The ledger's public key, as a verifier key."""

    def to_json(self) -> Json:
        """Return the checkpoint as ``--json`` prints it."""
        return {"checkpoint": self.note, "size": self.size, "root": self.root, "key": self.key}


def verifier_of(public_key: bytes) -> signed_notes.Verifier:
    """Return a ledger's public key under the name that its checkpoints carry."""
    return signed_notes.Verifier(f"look-ledger/{ledger_id(public_key)}", public_key)


def signed(entries: Sequence[Entry], sign: Callable[[bytes], bytes]) -> Checkpoint:
    """Make a checkpoint.

    Args:
        entries: The whole ledger.
        sign: Signs bytes with the ledger's key.
    """
    verifier = verifier_of(public_key_of(entries[0]))
    root = root_of(entries)
    text = f"{verifier.name}\n{len(entries)}\n{base64.b64encode(root).decode()}\n"
    return Checkpoint(signed_notes.sign(text, verifier, sign), len(entries), root.hex(), str(verifier))


def root_of(entries: Sequence[Entry]) -> bytes:
    """Return the Merkle root of these entries."""
    return merkle.root(bytes.fromhex(entry.hash) for entry in entries)


def read(path: str | Path) -> list[str]:
    """Return each checkpoint in a file, which may be a whole email. Witnesses' signatures are left out.

    Raises:
        InputError: If the file has no checkpoint, or one that is cut short.
    """
    with Path(path).open("rb") as stream:
        text = text_of(stream.read(MAX_BYTES)) or ""
    pieces = re.split(_OPENING, text)[1:]  # the origin, the size, the root and the text that follows, for each
    notes = [_note(*pieces[start : start + 4]) for start in range(0, len(pieces), 4)]
    if not notes or not all(notes):
        raise InputError(f"the checkpoint in {path} is missing or not whole. Save all its lines, as plain text.")
    return notes


def _note(origin: str, size: str, root: str, rest: str) -> str:
    """The note as it was signed, or nothing if ``rest`` has no signature in the ledger's name."""
    signatures = re.findall(f"{origin}{_GAP}{_ED25519_SIGNATURE}", rest)
    if not signatures:
        return ""
    extension = _EXTENSION_LINES.match(rest)
    lines = "".join(f"— {origin} {re.sub(_GAP, '', signature)}\n" for signature in signatures)
    return f"{origin}\n{size}\n{root}\n{extension[1] if extension else ''}\n{lines}"


def check(entries: Sequence[Entry], note: str) -> int:
    """Check that a ledger begins with the entries that a checkpoint covers.

    Args:
        entries: The whole ledger.
        note: The checkpoint, as ``read`` gives it.

    Returns:
        How many entries the checkpoint covers.

    Raises:
        VerificationError: If it is another ledger's or was altered, or the ledger is shorter or was rewritten.
    """
    verifier = verifier_of(public_key_of(entries[0]))
    if (origin := note.partition("\n")[0]) != verifier.name:
        raise VerificationError(
            f"the checkpoint is of {origin[:60]}, but this is {verifier.name}: another ledger, or a history "
            "signed again with another key."
        )
    text = signed_notes.signed_text(note, verifier)
    fields = re.fullmatch(r".*\n([0-9]{1,15})\n(.*)\n(?:.+\n)*", text or "")
    if not fields:
        raise VerificationError("the checkpoint was altered: this ledger's key did not sign it as it stands.")
    size = int(fields[1])
    if size > len(entries):
        raise VerificationError(
            f"the checkpoint covers {count(size, 'entry', 'entries')}, but this ledger lacks those from entry "
            f"{len(entries)} on: it is an older copy, or was cut short. Ask for the whole ledger."
        )
    if base64.b64encode(root_of(entries[:size])).decode() != fields[2]:
        raise VerificationError(
            f"the first {count(size, 'entry', 'entries')} are not those of the checkpoint: history was rewritten."
        )
    return size

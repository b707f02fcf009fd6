"""One signed, immutable record: RFC 8785 JSON, signed with Ed25519, and a leaf of the ledger's Merkle tree."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from ledger._util.files import sha256_hex
from ledger._util.text import count
from ledger._util.types import Json
from ledger.errors import InputError, VerificationError
from ledger.log import merkle

FORMAT = 3


class Entry(NamedTuple):
    """One signed record of a ledger.

    Attributes:
        signature: The Ed25519 signature of ``body``.
        hash: The Merkle leaf hash of ``body``, in hexadecimal. Other entries cite this one by it.
        format: The version of the format in which it was written.
        seq: Its place in the ledger, from 0.
        kind: What it records, such as ``plan``.
        time: When it was made, in UTC, by its machine's clock.
        data: What it says, as stored. The fields depend on ``kind``.
    """

    body: bytes
    """The bytes that were signed. Everything below them is read from these."""
    signature: bytes
    hash: str
    format: int
    seq: int
    kind: str
    time: str
    previous: str
    """The root of the tree of all earlier entries, so one signature vouches for the whole history."""
    data: Json
    blobs: list[str]
    """SHA-256 of each plan, list of fingerprints or attachment that ``ledger.db`` holds for this entry."""
    objects: list[str]
    """SHA-256 of each file that only the keeper holds for this entry."""

    def __repr__(self) -> str:
        return f"<Entry {self.seq}: {self.kind}, {self.time}, {self.hash[:12]}>"

    @classmethod
    def read(cls, body: bytes, signature: bytes, position: int) -> "Entry":
        """Parse an entry, without checking its signature.

        Raises:
            VerificationError: If the bytes are not an entry.
        """
        try:
            fields = msgspec.json.decode(body)  # every command reads every entry, and this is quicker than json.loads
            return cls(
                body,
                signature,
                merkle.leaf_hash(body).hex(),
                fields["format"],
                fields["seq"],
                fields["kind"],
                fields["time"],
                fields["previous"],
                dict(fields["data"]),
                list(fields["blobs"]),
                list(fields["objects"]),
            )
        except (ValueError, LookupError, TypeError, ArithmeticError):
            raise VerificationError(f"entry {position} is damaged: it cannot be read as an entry.") from None

    def signed_by(self, public_key: bytes) -> bool:
        """Return True if the owner of this raw Ed25519 key signed the entry."""
        try:
            Ed25519PublicKey.from_public_bytes(public_key).verify(self.signature, self.body)
        except (InvalidSignature, ValueError):
            return False
        return True

    def to_json(self) -> Json:
        """Return the entry as ``--json`` prints it."""
        return {"seq": self.seq, "hash": self.hash, "kind": self.kind, "time": self.time, "data": self.data}


def make(
    seq: int,
    previous: bytes,
    kind: str,
    data: Mapping[str, Any],
    sign: Callable[[bytes], bytes],
    blobs: Iterable[str] = (),
    objects: Iterable[str] = (),
) -> Entry:
    """Make and sign an entry, dated now.

    Args:
        seq: Its place in the ledger.
        previous: The Merkle root of all earlier entries.
        kind: What it records.
        data: What it says.
        sign: Signs bytes with the ledger's key.
        blobs: The digests of the files that ``ledger.db`` holds for it.
        objects: The digests of the files that only the keeper holds for it.

    Raises:
        InputError: If ``data`` cannot be written as JSON.
    """
    fields = {
        "format": FORMAT,
        "seq": seq,
        "previous": previous.hex(),
        "kind": kind,
        "time": now(),
        "data": data,
        "blobs": sorted(blobs),
        "objects": sorted(objects),
    }
    body = canonical(fields)
    return Entry.read(body, sign(body), seq)


def canonical(value: Any) -> bytes:
    """Return a value as canonical JSON (RFC 8785), so that equal values give equal bytes.

    Raises:
        InputError: If it holds something that JSON cannot, such as NaN.
    """
    import rfc8785

    try:
        return rfc8785.dumps(value)
    except (rfc8785.CanonicalizationError, UnicodeError) as error:
        raise InputError(f"this cannot be recorded: {error}. Use finite numbers and UTF-8 text.") from None


def written_time(moment: datetime) -> str:
    """Return a time as an entry writes it: in UTC, such as ``2026-03-01T14:05:09Z``."""
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def now() -> str:
    """Return the present time as an entry writes it."""
    return written_time(datetime.now(UTC))


def ledger_id(public_key: bytes) -> str:
    """Return the identifier of the ledger that has this key: the start of the key's SHA-256."""
    return sha256_hex(public_key)[:32]


def public_key_of(first: Entry) -> bytes:
    """Return the key in a ledger's first entry. If it has none, return no bytes, which no signature fits."""
    try:
        return bytes.fromhex(first.data["public_key"])
    except (KeyError, ValueError, TypeError):
        return b""


def check_chain(entries: list[Entry]) -> merkle.Tree:
    """Check every signature and every root of a whole ledger, and return its Merkle tree.

    Raises:
        VerificationError: If the ledger is empty or an entry fails. The message names the first that does.
    """
    if not entries:
        raise VerificationError("entry 0 is missing: the ledger is empty.")
    tree = merkle.Tree()
    fault = _extend(tree, entries)
    if fault:
        raise VerificationError(f"entry {tree.size} {fault}.")
    return tree


def sound_start(entries: list[Entry]) -> list[Entry]:
    """Return the entries before the first one that fails ``check_chain``."""
    tree = merkle.Tree()
    _extend(tree, entries)
    return entries[: tree.size]


def _extend(tree: merkle.Tree, entries: list[Entry]) -> str | None:
    """Add entries to an empty tree up to the first bad one, and say what is wrong with that."""
    for position, entry in enumerate(entries):
        if entry.seq != position:
            return f"is missing or was moved: entry {entry.seq} is in its place"
        if not entry.signed_by(public_key_of(entries[0])):
            return "is not signed by this ledger's key: it was edited or forged"
        if entry.previous != tree.root().hex():
            return "was signed over a different history from the one before it"
        tree.append(bytes.fromhex(entry.hash))
    return None


def check_tip(entries: list[Entry]) -> merkle.Tree:
    """Check a whole ledger quickly, and return its Merkle tree.

    Only the last signature is checked. It covers the root of the other entries, and so all their bytes.

    Raises:
        VerificationError: As ``check_chain`` does.
    """
    if entries:
        *earlier, last = entries
        tree = merkle.Tree(bytes.fromhex(entry.hash) for entry in earlier)
        if last.previous == tree.root().hex() and last.signed_by(public_key_of(entries[0])):
            tree.append(bytes.fromhex(last.hash))
            return tree
    return check_chain(entries)


# Dates. The order of entries is proved, but their times are only what a machine said.


def went_backwards(entries: Sequence[Entry]) -> list[str]:
    """Say whether any entry is dated before the one that it follows.

    Returns:
        One remark that names the first such entry and counts the others, or no remark if the times never fall.
    """
    falls = [(before, after) for before, after in pairwise(entries) if after.time < before.time]
    if not falls:
        return []
    before, after = falls[0]
    again = f", and it did so {count(len(falls) - 1, 'more time')}" if len(falls) > 1 else ""
    return [
        f"The clock went backwards: entry {after.seq} is dated {after.time}, but follows entry {before.seq} of "
        f"{before.time}{again}. The order of the entries holds, but their dates cannot all be right."
    ]


def made_by(entries: Sequence[Entry], time: str) -> int:
    """Count the entries that their dates show to have been made by a given time.

    An entry that is dated before an earlier one proves nothing by its own date. It counts only if a later entry does.

    Returns:
        How many entries, from the first, were made no later than ``time``.
    """
    made = 0
    latest = ""
    for position, entry in enumerate(entries):
        if entry.time > time:
            break
        if entry.time >= latest:
            latest = entry.time
            made = position + 1
    return made

"""Some of a ledger's entries, with proofs that a signed checkpoint covers them. Offers and receipts are excerpts."""

import base64
import re
from collections.abc import Callable, Iterable, Sequence

import msgspec

from ledger.errors import VerificationError
from ledger.log import checkpoints, merkle, signed_notes
from ledger.log.entries import Entry, public_key_of


class _EntryFields(msgspec.Struct):
    """The types that a stranger's entry must have."""

    format: int
    seq: int
    kind: str
    time: str
    previous: str
    blobs: list[str]
    objects: list[str]


class SignedEntry(msgspec.Struct, frozen=True):
    """An entry away from its ledger: its signed text, and its signature in hexadecimal."""

    body: str
    signature: str

    @classmethod
    def of(cls, entry: Entry) -> "SignedEntry":
        """Return ``entry`` in the form that travels."""
        return cls(entry.body.decode(), entry.signature.hex())

    def read(self) -> Entry:
        """Parse the entry, without checking its signature. Raises ``VerificationError`` if it is none."""
        try:
            fields = msgspec.json.decode(self.body, type=_EntryFields)
            return Entry.read(self.body.encode(), bytes.fromhex(self.signature), fields.seq)
        except (ValueError, RecursionError):
            raise VerificationError("it holds something that is not an entry of a ledger.") from None


class Inclusion(msgspec.Struct, frozen=True):
    """The proof that a tree's leaf number ``seq`` has the hash ``leaf`` (RFC 9162, section 2.1.3)."""

    seq: int
    leaf: str
    path: list[str]


class Excerpt(msgspec.Struct, frozen=True):
    """Some entries of a ledger. The last of them is also the last that ``checkpoint`` covers."""

    key: str
    """The ledger's public key, in hexadecimal."""
    checkpoint: str
    entries: list[SignedEntry]
    proofs: list[Inclusion]
    """One for each entry, and one for the last entry of each earlier checkpoint that its reader may hold."""

    @classmethod
    def of(
        cls, ledger: Sequence[Entry], shown: Sequence[Entry], earlier: Iterable[Entry], sign: Callable[[bytes], bytes]
    ) -> "Excerpt":
        """Make an excerpt. The same arguments give the same one, however much the ledger has grown since.

        Args:
            ledger: All the ledger's entries.
            shown: Those to include, in order.
            earlier: The last entry of each checkpoint that this one must be seen to extend.
            sign: Signs bytes with the ledger's key.
        """
        covered = ledger[: shown[-1].seq + 1]
        proved = sorted({entry.seq for entry in (*shown, *earlier) if entry.seq < len(covered)})
        paths = merkle.inclusion_paths([bytes.fromhex(entry.hash) for entry in covered], proved)
        return cls(
            key=public_key_of(ledger[0]).hex(),
            checkpoint=checkpoints.signed(covered, sign).note,
            entries=list(map(SignedEntry.of, shown)),
            proofs=[Inclusion(seq, covered[seq].hash, [node.hex() for node in paths[seq]]) for seq in proved],
        )

    def check(self) -> None:
        """Raise ``VerificationError`` unless ``key`` signed the checkpoint and the entries, and every proof holds."""
        size, root = self._head()
        proved = {proof.seq: proof.leaf for proof in self.proofs if _roots(proof, size)[0] == root}
        if len(proved) < len(self.proofs):
            raise VerificationError("a proof does not lead to its checkpoint, so it was edited or forged.")
        entries = [each.read() for each in self.entries]
        for entry in entries:
            if not entry.signed_by(bytes.fromhex(self.key)) or proved.get(entry.seq) != entry.hash:
                raise VerificationError("an entry is not one that its checkpoint covers, so it was edited or forged.")
        places = [entry.seq for entry in entries]
        if places != sorted(set(places)) or places[-1:] != [size - 1]:
            raise VerificationError("its entries are out of order, or its last one is missing.")

    def agrees_with(self, other: "Excerpt") -> bool:
        """Return True if the later of two checked excerpts proves that its ledger began as the earlier one's did."""
        earlier, later = sorted((self, other), key=lambda each: each._head())
        earlier_size, earlier_root = earlier._head()
        size, _ = later._head()
        return any(_roots(proof, size)[1] == earlier_root for proof in later.proofs if proof.seq == earlier_size - 1)

    def _head(self) -> tuple[int, bytes]:
        """The size and the root that the checkpoint states."""
        text = None
        if re.fullmatch("[0-9a-f]{64}", self.key):
            verifier = checkpoints.verifier_of(bytes.fromhex(self.key))
            text = signed_notes.signed_text(self.checkpoint, verifier)
        fields = re.fullmatch(r"look-ledger/\w+\n([0-9]{1,15})\n([A-Za-z0-9+/]{43}=)\n", text or "")
        if not fields:
            raise VerificationError("its checkpoint is not signed by the key that it names, so it was forged.")
        return int(fields[1]), base64.b64decode(fields[2])


def _roots(proof: Inclusion, size: int) -> tuple[bytes, bytes]:
    try:
        return merkle.roots_from_path(proof.seq, size, bytes.fromhex(proof.leaf), list(map(bytes.fromhex, proof.path)))
    except ValueError:
        return b"", b""

"""Signed notes and verifier keys as C2SP specifies them (c2sp.org/signed-note), with Ed25519."""

import base64
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from ledger.errors import InputError

_ED25519 = b"\x01"


@dataclass(frozen=True)
class Verifier:
    """A public key under a name. As text it is ``name+id+key``."""

    name: str
    public_key: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a verifier key from its text.

        Raises:
            InputError: If the text is not a whole Ed25519 verifier key.
        """
        try:
            name, key_id, encoded = text.strip().split("+", 2)
            key = base64.b64decode(encoded, validate=True)
            verifier = cls(name, key[1:])
            if key[:1] == _ED25519 and len(key) == 33 and verifier.key_id.hex() == key_id:
                return verifier
        except ValueError:
            pass
        raise InputError(f"{text[:120]!r} is not a verifier key. Copy the whole of it: name+id+key.")

    @property
    def key_id(self) -> bytes:
        """The four bytes with which this key's signatures begin."""
        return hashlib.sha256(self.name.encode() + b"\n" + _ED25519 + self.public_key).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.key_id.hex()}+{base64.b64encode(_ED25519 + self.public_key).decode()}"


def sign(text: str, verifier: Verifier, signer: Callable[[bytes], bytes]) -> str:
    """Return a signed note.

    Args:
        text: What to sign. It must end with a newline.
        verifier: The name and public key to sign under.
        signer: Signs bytes with the matching private key.
    """
    signature = base64.b64encode(verifier.key_id + signer(text.encode())).decode()
    return f"{text}\n— {verifier.name} {signature}\n"


def signed_text(note: str, verifier: Verifier) -> str | None:
    """Return the text of ``note`` if ``verifier`` signed it, or else None. Others' signatures are passed over."""
    text, _, signatures = note.rpartition("\n\n")
    text += "\n"
    signed = False
    for line in signatures.splitlines():
        dash, _, rest = line.partition(" ")
        name, _, encoded = rest.partition(" ")
        try:
            signature = base64.b64decode(encoded, validate=True)
            if (dash, name, signature[:4]) == ("—", verifier.name, verifier.key_id):
                Ed25519PublicKey.from_public_bytes(verifier.public_key).verify(signature[4:], text.encode())
                signed = True
        except (ValueError, InvalidSignature):
            return None
    return text if signed else None

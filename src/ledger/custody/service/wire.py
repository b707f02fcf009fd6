"""What ``ledger serve`` and its clients agree on: the paths, the answers, and how an author proves who they are.

A client first gets ``/challenge``. It then signs that challenge, the custodian's key and the path that it wants, and
sends the signed note in its ``Authorization`` header. So the proof is of no use at another site or for another path.
"""

import base64
from typing import Annotated, Literal

import msgspec

from ledger.log import checkpoints

CHALLENGE = "/challenge"
HELLO = "/hello"
"""Only asks whether the caller is an author who may send requests."""
OFFERS = "/offers"
"""Gives the ``OfferList``."""
OFFER = "/offers/{name}"
UPLOAD = "/requests/{name}"
"""Takes a request's file. ``name`` is the hash of its header."""
RECEIPT = "/requests/{name}/receipt"
"""Takes the start of a request's file, and gives its receipt, or else a ``RequestProgress`` with the status 202."""

LONGEST_HOLD = 20
"""The seconds for which the service waits for a receipt before it answers without one."""

Stage = Literal["absent", "arriving", "queued", "consent", "delayed"]


class Challenge(msgspec.Struct, frozen=True):
    """The custodian's public key, and a text that only the running service can make."""

    key: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    text: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f.]{1,100}\Z")]

    def statement(self, path: str) -> str:
        """Return what an author signs to use ``path``. No entry, checkpoint or manifest begins as it does."""
        return f"look-ledger service access\n{self.key}\n{self.text}\n{path}\n"


class OfferList(msgspec.Struct, frozen=True):
    """The hash of the latest offer of each set that is served, oldest first."""

    offers: list[Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]]


class RequestProgress(msgspec.Struct, frozen=True):
    """How far a request with no receipt has got."""

    stage: Stage


def authorization(public_key: bytes, challenge: Challenge, note: str) -> str:
    """Return the ``Authorization`` header of the author with this key, whose signed statement is ``note``."""
    return f"Ledger {public_key.hex()} {challenge.text} {base64.b64encode(note.encode()).decode()}"


def signer_of(header: str, custodian: str, path: str) -> tuple[str, str] | None:
    """Return the key that signed an ``Authorization`` header, and its challenge's text. None if it proves nothing.

    Keys are in hexadecimal. ``custodian`` is that of the ledger that is served, and ``path`` is what was asked for.
    """
    try:
        _, key, text, encoded = header.split(" ")
        verifier = checkpoints.verifier_of(bytes.fromhex(key))
        signed = checkpoints.signed_text(base64.b64decode(encoded).decode(), verifier)
    except ValueError:
        return None
    if signed == Challenge(custodian, text).statement(path):
        return (verifier.public_key.hex(), text)
    return None

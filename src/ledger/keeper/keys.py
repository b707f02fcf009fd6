"""One ledger's private keys: Ed25519 to sign entries, and an age identity to encrypt."""

from functools import cached_property
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger.base import durable
from ledger.errors import InputError
from ledger.keeper.co_authors import WITHOUT_KEYS
from ledger.log.entries import ledger_id


class Keys:
    """The two key files of one ledger. Each is read when it is first needed."""

    def __init__(self, folder: Path, ledger: str) -> None:
        self._folder = folder
        self.signing_path = folder / f"{ledger}.ed25519"
        self.identity_path = folder / f"{ledger}.agekey"

    @classmethod
    def create(cls, folder: Path) -> bytes:
        """Make the keys of a new ledger, and return the public half of its signing key."""
        from pyrage import x25519

        key = Ed25519PrivateKey.generate()
        public = key.public_key().public_bytes_raw()
        keys = cls(folder, ledger_id(public))
        durable.write(keys.identity_path, f"{x25519.Identity.generate()}\n".encode(), 0o600)
        durable.write(keys.signing_path, f"{key.private_bytes_raw().hex()}\n".encode(), 0o600)
        return public

    def sign(self, message: bytes) -> bytes:
        """Return the Ed25519 signature of ``message``."""
        return self._signing_key.sign(message)

    @cached_property
    def _signing_key(self) -> Ed25519PrivateKey:
        try:
            key = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(self.signing_path.read_text()))
        except (FileNotFoundError, ValueError):
            raise self.lost() from None
        if ledger_id(key.public_key().public_bytes_raw()) != self.signing_path.stem:
            raise self.lost()
        return key

    @cached_property
    def identity(self) -> Any:
        """The age key that encrypts and decrypts the ledger's files."""
        from pyrage import IdentityError, x25519

        try:
            return x25519.Identity.from_str(self.identity_path.read_text().strip())
        except (FileNotFoundError, ValueError, IdentityError):
            raise self.lost() from None

    def is_sound(self, path: Path) -> bool:
        """True if ``path``, which is one of the two key files, holds a usable key."""
        try:
            return bool(self._signing_key if path == self.signing_path else self.identity)
        except InputError:
            return False

    def lost(self) -> InputError:
        """Return the error for a key that is missing or damaged."""
        return InputError(f"the keeper at {self._folder.parent} does not hold this ledger's keys, {WITHOUT_KEYS}")

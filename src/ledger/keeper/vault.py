"""Encrypted and frozen files, each named by the SHA-256 of its stored bytes."""

import hashlib
import json
import mmap
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ledger.base import durable
from ledger.base.hashing import chunks_of
from ledger.errors import VerificationError
from ledger.keeper import encryption
from ledger.keeper.keys import Keys

ARRIVING = "arriving"
"""In a workspace: lists files that were moved to the vault for an entry that is not yet remembered."""


class Vault:
    """Reads what one ledger has stored."""

    def __init__(self, folder: Path, keys: Keys) -> None:
        self.folder = folder
        self._keys = keys

    def holds(self, name: str) -> bool:
        """True if the file is there. It is not read."""
        return (self.folder / name).is_file()

    def check(self, name: str) -> None:
        """Read a file through, and raise ``VerificationError`` if it is missing or altered."""
        for _ in self.read(name):
            pass

    def read(self, name: str) -> Iterator[bytes]:
        """The stored bytes. Raises at their end if they are not the ones that were stored."""
        found = hashlib.sha256()
        if self.holds(name):
            for chunk in chunks_of(self.folder / name):
                found.update(chunk)
                yield chunk
        if not self.holds(name) or found.hexdigest() != name:
            raise self._damaged(name)

    def contains(self, name: str, text: bytes) -> bool:
        """True if a frozen file, which must not be empty, holds ``text``."""
        with (self.folder / name).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as held:
            return held.find(text) >= 0

    def decrypt(self, name: str, write: Callable[[bytes], object]) -> None:
        """Pass the plain bytes to ``write``. They are not to be trusted until this returns."""
        encryption.decrypt(self.read(name), write, self._keys.identity, self._damaged(name))

    def open_bytes(self, name: str) -> bytes:
        """Return a whole file, decrypted."""
        parts: list[bytes] = []
        self.decrypt(name, parts.append)
        return b"".join(parts)

    def open_json(self, name: str) -> Any:
        """Return the value in an encrypted JSON file."""
        return json.loads(self.open_bytes(name))

    def _damaged(self, name: str) -> VerificationError:
        return VerificationError(
            f"the keeper's file {self.folder / name} is missing, truncated or altered. "
            "Run `ledger keeper restore` on a backup to bring it back."
        )


class Deposit:
    """New files, which reach the vault only together with the entry that cites them."""

    def __init__(self, folder: Path, keys: Keys) -> None:
        self._folder = folder
        self._keys = keys
        self.names: set[str] = set()

    def store(self, chunks: Iterable[bytes]) -> str:
        """Add a file as it is, and return its name."""

        def copy(write: Callable[[bytes], None]) -> None:
            for chunk in chunks:
                write(chunk)

        return self._add(copy)

    def encrypt(self, chunks: Iterable[bytes], recipient: str | None = None) -> str:
        """Add a file that is encrypted to this ledger, or else to the age key ``recipient``, and return its name."""
        return self._add(lambda write: encryption.encrypt(chunks, write, self._keys.identity, recipient))

    def encrypt_json(self, value: Any) -> str:
        """Add a value as encrypted JSON, and return the file's name."""
        return self.encrypt([json.dumps(value).encode()])

    def _add(self, fill: Callable[[Callable[[bytes], None]], None]) -> str:
        found = hashlib.sha256()
        path = self._folder / secrets.token_hex(8)
        with durable.replacing(path, 0o600) as stream:

            def write(chunk: bytes) -> None:
                found.update(chunk)
                stream.write(chunk)

            fill(write)
        path.replace(self._folder / found.hexdigest())
        self.names.add(found.hexdigest())
        return found.hexdigest()

    @contextmanager
    def moving_to(self, vault: Vault) -> Iterator[list[Path]]:
        """Remember the entry inside this block. It gives the files that the vault did not hold before."""
        added = [name for name in self.names if not vault.holds(name)]
        note = self._folder / ARRIVING
        if self.names:
            durable.write(note, " ".join(added).encode())
            for name in self.names:
                (self._folder / name).replace(vault.folder / name)
            self.names.clear()
            durable.sync_folder(vault.folder)
        yield [vault.folder / name for name in added]
        note.unlink(missing_ok=True)

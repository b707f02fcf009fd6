"""The vault's files, the keys that open them, and the two formats that they are written in: age and tar.

Each file is named by the SHA-256 of its stored bytes. Everything is streamed, so no more than a chunk is in memory.
"""

import hashlib
import hmac
import io
import json
import mmap
import secrets
import tarfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger._util import durable, filenames
from ledger._util.files import CHUNK, checked_chunks, chunks_of
from ledger.errors import InputError, VerificationError
from ledger.execution.snapshot import Snapshot
from ledger.log.entries import ledger_id
from ledger.system import SYSTEM

ARRIVING = "arriving"
"""In a workspace: lists files that were moved to the vault for an entry that is not yet in the database."""
_BLOCK = tarfile.BLOCKSIZE
HOW_TO_SUBMIT = (
    "A co-author submits to the ledger that holds the set: its owner runs `ledger author add` and `ledger offer`, and "
    "the co-author runs `ledger site add` and `ledger submit` in a project of their own (`ledger init` in another "
    "folder)."
)
WITHOUT_KEYS = (
    f"so the ledger can be verified and reported here, but not added to. {HOW_TO_SUBMIT} If you began this ledger "
    "yourself, check that LEDGER_HOME names your own keeper, or restore your backup with `ledger keeper restore`."
)
"""The end of a sentence which says that a keeper lacks a ledger's keys."""
Write = Callable[[bytes], object]


class Keys:
    """One ledger's private keys: Ed25519 to sign, and an age identity to encrypt. Each is read when first needed."""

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

    def is_sound(self, file_name: str) -> bool:
        """True if the key file of this name holds a usable key."""
        try:
            return bool(self._signing_key if file_name == self.signing_path.name else self.identity)
        except InputError:
            return False

    def lost(self) -> InputError:
        """Return the error for a key that is missing or damaged."""
        return InputError(f"the keeper at {self._folder.parent} does not hold this ledger's keys, {WITHOUT_KEYS}")


class Vault:
    """Reads what one ledger has stored."""

    def __init__(self, folder: Path, keys: Keys) -> None:
        self.folder = folder
        self._keys = keys

    def secret_for(self, purpose: str) -> bytes:
        """Return a secret that follows from the ledger's key, so that a backup has it too."""
        return hmac.digest(str(self._keys.identity).encode(), purpose.encode(), "sha256")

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
        decrypt(self.read(name), write, self._keys.identity, self._damaged(name))

    def open_bytes(self, name: str) -> bytes:
        parts: list[bytes] = []
        self.decrypt(name, parts.append)
        return b"".join(parts)

    def open_json(self, name: str) -> Any:
        return json.loads(self.open_bytes(name))

    def copies(self, snapshot: Snapshot) -> dict[str, Path]:
        """Return where the keeper has each file of ``snapshot`` that it holds, by the file's name."""
        return {name: self.folder / file.sha256 for name, file in snapshot.files.items() if self.holds(file.sha256)}

    def write_snapshot(self, snapshot: Snapshot, folder: Path) -> None:
        """Write the files and empty folders of a model or a scorer under ``folder``."""
        filenames.check_fit([*snapshot.files, *snapshot.folders], folder)
        for name in snapshot.folders:
            (folder / name).mkdir(parents=True, exist_ok=True)
        for name, file in snapshot.files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as stream:
                stream.writelines(self.read(file.sha256))
            if file.executable:
                path.chmod(0o755)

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
        return self._add(lambda write: encrypt(chunks, write, self._keys.identity, recipient))

    def encrypt_json(self, value: Any) -> str:
        return self.encrypt([json.dumps(value).encode()])

    def _add(self, fill: Callable[[Callable[[bytes], None]], None]) -> str:
        found = hashlib.sha256()
        path = self._folder / secrets.token_hex(8)
        with durable.replacing(path, 0o600) as stream:

            def write(chunk: bytes) -> None:
                found.update(chunk)
                stream.write(chunk)

            fill(write)
        SYSTEM.replace(path, self._folder / found.hexdigest())
        self.names.add(found.hexdigest())
        return found.hexdigest()

    @contextmanager
    def moving_to(self, vault: Vault) -> Iterator[list[Path]]:
        """Move the files to the vault, and yield those that are new there. Store their entry inside the block."""
        added = [name for name in self.names if not vault.holds(name)]
        note = self._folder / ARRIVING
        if self.names:
            durable.write(note, " ".join(added).encode())
            for name in self.names:
                SYSTEM.replace(self._folder / name, vault.folder / name)
            self.names.clear()
            durable.sync_folder(vault.folder)
        yield [vault.folder / name for name in added]
        note.unlink(missing_ok=True)


def encrypt(chunks: Iterable[bytes], write: Write, identity: Any, recipient: str | None = None) -> None:
    """Encrypt ``chunks`` to the age key ``identity``, or else to another's public key, and pass them to ``write``."""
    import pyrage

    try:
        if recipient is None:
            public = identity.to_public()
        else:
            public = pyrage.x25519.Recipient.from_str(recipient)
    except pyrage.RecipientError:
        raise InputError("the custodian's key for encryption is not an age key. Ask for a new offer.") from None
    pipe = _Pipe(chunks, write)
    with pipe.reraising():
        pyrage.encrypt_io(pipe, pipe, [public])
    if pipe.written <= pipe.taken:
        raise InputError("encryption stopped early. Check the disk and run the command again.")


def decrypt(chunks: Iterable[bytes], write: Write, identity: Any, damaged: Exception) -> None:
    """Pass the plain bytes to ``write``, or raise ``damaged``. They are not to be trusted until this returns."""
    import pyrage

    pipe = _Pipe(chunks, write)
    try:
        with pipe.reraising():
            pyrage.decrypt_io(pipe, pipe, [identity])
    except (pyrage.DecryptError, OSError) as error:
        if error is pipe.error:
            raise
        raise damaged from None


class _Pipe:
    """Both ends of a pyrage call. pyrage can swallow or rewrap what they raise, so the first error is kept here."""

    def __init__(self, chunks: Iterable[bytes], write: Callable[[bytes], object]) -> None:
        self._chunks = iter(chunks)
        self._write = write
        self._chunk = b""
        self._offset = 0
        self._out: list[bytes] = []
        self._flushed = self.taken = self.written = 0
        self.error: BaseException | None = None

    def read(self, size: int) -> bytes:
        while self._offset >= len(self._chunk):
            chunk = self._guarded(next, self._chunks, None)
            if chunk is None:
                return b""
            self._chunk = chunk
            self._offset = 0
            self.taken += len(chunk)
        self._offset += size
        return self._chunk[self._offset - size : self._offset]

    def write(self, data: bytes) -> int:
        self._out.append(data)
        self.written += len(data)
        if self.written - self._flushed >= CHUNK:
            self.flush()
        return len(data)

    def flush(self) -> None:
        data = b"".join(self._out)
        self._out = []
        self._flushed = self.written
        self._guarded(self._write, data)

    def _guarded(self, call: Callable[..., Any], *arguments: Any) -> Any:
        if self.error:
            raise OSError("stopped")
        try:
            return call(*arguments)
        except BaseException as error:
            self.error = error
            raise

    @contextmanager
    def reraising(self) -> Iterator[None]:
        try:
            yield
            self.read(1)  # reaching the end of the source is what checks its digest
            self.flush()
        finally:
            if self.error:
                raise self.error from None


class Member(NamedTuple):
    """A file to pack: its name in the archive, where it is, and the size and hash that it must have."""

    name: str
    path: Path
    size: int
    sha256: str


def pack(members: Iterable[Member]) -> Iterator[bytes]:
    """Yield the tar stream of some files. A file that no longer has its hash raises an error."""
    for member in members:
        header = tarfile.TarInfo(member.name)
        header.size = member.size
        yield header.tobuf(tarfile.GNU_FORMAT)
        yield from checked_chunks(member.path, member.sha256)
        yield bytes(-member.size % _BLOCK)
    yield bytes(2 * _BLOCK)


def unpack(vault: Vault, archive: str, paths: Iterable[Path | None]) -> None:
    """Decrypt an archive of the vault, and write its members in order to new ``paths``. None passes one over."""
    with Unpacker(path.open("xb") if path else io.BytesIO() for path in paths) as unpacker:
        vault.decrypt(archive, unpacker.write)


class Target(Protocol):
    """Where one member is unpacked to."""

    def write(self, data: memoryview, /) -> int:
        """Take the next bytes, and return how many were taken."""

    def close(self) -> None:
        """End the member."""


class Unpacker:
    """Writes the members of a tar stream to ``targets``, in order. Names in the stream are never used as paths.

    ``tarfile`` parses each header. It does not read the stream: it pulls bytes and decryption pushes them. Joining
    the two takes a thread and a pipe, which is slower.
    """

    def __init__(self, targets: Iterable[Target]) -> None:
        self._targets = iter(targets)
        self._header = b""
        self._file: Target | None = None
        self._left = self._padding = 0
        self._ended = False

    def __enter__(self) -> "Unpacker":
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        self._close()
        if kind is None:
            self._file = next(self._targets, None)
            if self._file or not self._ended:
                self._close()
                raise _malformed()

    def write(self, chunk: bytes) -> None:
        """Take the stream's next bytes. Raises ``VerificationError`` unless each member is a plain file."""
        data = memoryview(chunk)
        while data and not self._ended:
            if self._file and self._left:
                taken = self._file.write(data[: self._left])
                self._left -= taken
            elif self._padding:
                taken = min(self._padding, len(data))
                self._padding -= taken
            else:
                taken = _BLOCK - len(self._header)
                self._header += data[:taken]
                if len(self._header) == _BLOCK:
                    self._next_member()
            data = data[taken:]

    def _next_member(self) -> None:
        self._close()
        block = self._header
        self._header = b""
        if not any(block):
            self._ended = True
            return
        try:
            header = tarfile.TarInfo.frombuf(block, "utf-8", "replace")
            self._file = next(self._targets)
        except (tarfile.TarError, StopIteration):
            raise _malformed() from None
        if not header.isreg() or header.size < 0:
            raise _malformed()
        self._left = header.size
        self._padding = -header.size % _BLOCK

    def _close(self) -> None:
        file = self._file
        self._file = None
        if file:
            file.close()


def _malformed() -> VerificationError:
    return VerificationError("an archive in the keeper is not the list of plain files that was stored.")

"""Streams in the age format, through pyrage."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ledger.base.hashing import CHUNK
from ledger.errors import InputError

Write = Callable[[bytes], object]


def encrypt(chunks: Iterable[bytes], write: Write, identity: Any, recipient: str | None = None) -> None:
    """Encrypt ``chunks`` to the age key ``identity``, or else to another's public key, and pass them to ``write``."""
    import pyrage

    try:
        public = pyrage.x25519.Recipient.from_str(recipient) if recipient is not None else identity.to_public()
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

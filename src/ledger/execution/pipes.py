"""Reading a running command's pipes, and writing to one, with a time limit. Threads do it, on every system alike."""

import os
import queue
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Literal

Stream = Literal["stdout", "stderr"]

_CHUNK = 1 << 16
_CHUNKS_AHEAD = 16  # so a command that prints faster than we read is made to wait
_PAUSE_SECONDS = 0.2  # on Windows, Ctrl-C is noticed only between waits
_SECONDS_AFTER_THE_END = 5
"""How long an ended command's pipes may stay open. Only macOS lets a process escape with one."""


class Pipes:
    """The pipes of a ``process``."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._process = process
        self._chunks: queue.Queue[tuple[Stream, bytes]] = queue.Queue(_CHUNKS_AHEAD)
        self._open = 0
        for name, pipe in (("stdout", process.stdout), ("stderr", process.stderr)):
            if pipe:
                self._open += 1
                threading.Thread(target=self._read, args=(name, pipe), daemon=True).start()

    def _read(self, name: Stream, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := os.read(pipe.fileno(), _CHUNK):
                self._chunks.put((name, chunk))
        self._chunks.put((name, b""))

    def send(self, data: bytes) -> None:
        """Start writing to its stdin. This does not wait, since the command may never read."""

        def write() -> None:
            assert self._process.stdin
            with suppress(OSError, ValueError):  # it has ended, which ``chunks`` will show
                self._process.stdin.write(data)
                self._process.stdin.flush()

        threading.Thread(target=write, daemon=True).start()

    def chunks(self, seconds: float | None = None) -> Iterator[tuple[Stream, bytes]]:
        """Yield what it writes, until it has closed its pipes.

        Raises:
            TimeoutError: If that takes more than ``seconds``.
        """
        began = time.monotonic()
        quiet = 0.0
        while self._open and quiet < _SECONDS_AFTER_THE_END:
            if seconds is not None and time.monotonic() - began >= seconds:
                raise TimeoutError
            try:
                name, chunk = self._chunks.get(timeout=_PAUSE_SECONDS)
            except queue.Empty:
                if self._process.poll() is not None:
                    quiet += _PAUSE_SECONDS
                continue
            if chunk:
                yield name, chunk
            else:
                self._open -= 1

    def close(self) -> None:
        """Let go of the pipes of a command that has ended."""
        with suppress(TimeoutError):
            for _ in self.chunks(_SECONDS_AFTER_THE_END):
                pass
        if self._process.stdin:
            with suppress(OSError):
                self._process.stdin.close()

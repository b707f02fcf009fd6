"""Running a user's scorer: one process, which is given its samples through a pipe and returns only numbers."""

import json
import math
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ledger._util.text import count, some
from ledger.errors import InputError
from ledger.execution import process, standalone
from ledger.execution.caps import PASSED_CAP, TIMED_OUT, Caps, Watch
from ledger.execution.environment import Environment
from ledger.execution.sandbox import Sandbox
from ledger.execution.standalone.scorer_host import END_OF_REPLY, START_OF_REPLY

DEFAULT_SECONDS = 600
"""How long a scorer may take to be imported, and over all its resamplings, unless ``--timeout`` says otherwise."""

_FAULTS = (
    "not found",
    "raised an exception",
    "exited",
    "broke its connection",
    "gave too much",
    "gave no mapping",
    "gave an undeclared figure",
    "left out a figure",
    "gave a list of the wrong length",
    "gave no finite number",
    TIMED_OUT,
    *PASSED_CAP.values(),
)
REASONS = {fault: f"scorer {fault}" for fault in _FAULTS}
"""What a failed look stores as its reason, for each fault of a scorer. These never change."""

_PRINTED_BYTES = 4000
_REPLY_BYTES = 16 << 20
_REPLY_BYTES_A_SAMPLE = 1000
_LARGEST = 1e150  # beyond this, a square would overflow


class ScorerError(InputError):
    """The scorer gave no usable figures.

    Attributes:
        reason: One of ``REASONS``, for the ledger. Neither it nor the message holds any text of the scorer's.
        detail: The scorer's own text. It must be neither shown nor stored if the scorer has seen sealed targets.
    """

    def __init__(self, fault: str, message: str, detail: str = "") -> None:
        super().__init__(f"the scorer {message}")
        self.reason = REASONS[fault]
        self.detail = detail

    def in_full(self) -> str:
        """Return the message with the scorer's own text."""
        return f"{self}." + "".join(f"\n  | {line[:300]}" for line in self.detail.strip().splitlines())


class NoFigureError(ScorerError):
    """The scorer ran, and gave something that is no finite number for a figure, as it may on too few samples."""


class _OutOfTimeError(ScorerError):
    pass


class RunningScorer:
    """A scorer's process. Each method raises ``ScorerError`` if it fails, passes a cap or runs out of time.

    Attributes:
        call_seconds: How long it took to score all the samples once.
        seconds_left: How long it may still take over resamplings. Running out of that is no failure.
    """

    def __init__(self, started: process.Started, timeout: float | None) -> None:
        self._started = started
        self._timeout = timeout
        self.call_seconds = 0.0
        self.seconds_left = timeout or DEFAULT_SECONDS
        self._most_bytes = _REPLY_BYTES
        self._printed = b""

    @property
    def printed(self) -> str:
        """The end of what it has printed."""
        return self._printed.decode(errors="replace")

    def load(self, scorer: str) -> None:
        """Import the scorer, which is written as ``FILE:FUNCTION``."""
        file, _, function = scorer.rpartition(":")
        reply = self._ask("load", self._timeout or DEFAULT_SECONDS, file=file, function=function)
        if not reply.get("found"):
            raise ScorerError("not found", f"{file} has no function named {function}")

    def score(
        self, targets: Sequence[Any], calls: Sequence[Any], names: Sequence[str], *, columns: bool
    ) -> dict[str, float | list[float]]:
        """Call it on all samples, and return each declared figure: one finite number, or one for each sample.

        Args:
            targets: A JSON value for each sample.
            calls: Likewise.
            names: The declared figures.
            columns: True if a call that is a mapping holds a model's several columns.
        """
        self._most_bytes = _REPLY_BYTES + _REPLY_BYTES_A_SAMPLE * len(targets)
        reply = self._ask("score", self._timeout, targets=targets, calls=calls, columns=columns)
        figures = reply.get("figures")
        self.call_seconds = _finite_or(reply.get("seconds"), math.inf)
        if not isinstance(figures, dict):
            raise ScorerError("gave no mapping", f"returned no mapping, such as {{{names[0]!r}: 0.5}}")
        undeclared = [name for name in figures if name not in names]
        if undeclared:
            message = f"returned a figure that is not among the plan's `figures` ({some(names, 16)})"
            raise ScorerError("gave an undeclared figure", message, f"undeclared: {some(undeclared, 16)}")
        for name in names:
            if name not in figures:
                raise ScorerError("left out a figure", f"did not return the figure {name}")
            numbers = figures[name]
            if not isinstance(numbers, list):
                numbers = [numbers] * len(targets)
            if len(numbers) != len(targets):
                message = f"returned a list for {name} that has not one number for each sample"
                detail = f"{count(len(numbers), 'number')} for {count(len(targets), 'sample')}"
                raise ScorerError("gave a list of the wrong length", message, detail)
            if not all(map(_is_finite, numbers)):
                raise NoFigureError("gave no finite number", f"returned something for {name} that is no finite number")
        return {name: figures[name] for name in names}

    def score_parts(self, names: Sequence[str], parts: list[list[int]]) -> list[list[float]]:
        """Call it on each list of positions in ``parts``. A figure that it cannot give for one, or in time, is NaN."""
        started = time.monotonic()
        try:
            rows = self._ask("parts", self.seconds_left, names=names, parts=parts).get("rows")
        except _OutOfTimeError:
            rows = [[None] * len(names)] * len(parts)
        self.seconds_left -= time.monotonic() - started
        if not (rows and isinstance(rows, list) and len(rows) == len(parts)):
            raise _garbled()
        if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
            raise _garbled()
        return [[_finite_or(number, math.nan) for number in row] for row in rows]

    def _ask(self, method: str, seconds: float | None, **arguments: Any) -> dict[str, Any]:
        line = self._exchange(json.dumps([method, arguments]).encode() + b"\n", seconds)
        try:
            reply = json.loads(line)
        except (ValueError, RecursionError):
            raise _garbled() from None
        if not isinstance(reply, dict):
            raise _garbled()
        if "raised" in reply:
            message = "could not be imported" if method == "load" else "raised an exception"
            raise ScorerError("raised an exception", message, f"{self.printed}{reply['raised']}")
        return reply

    def _exchange(self, request: bytes, seconds: float | None) -> bytes:
        """Send a request, and wait for its reply."""
        command, pipes, watch = self._started
        reply = bytearray()
        has_printed_all = False
        if seconds is None or seconds > 0:
            pipes.send(request)
        try:
            for stream, chunk in pipes.chunks(seconds):
                if stream == "stderr":
                    has_printed_all = has_printed_all or END_OF_REPLY in chunk
                    self._printed = (self._printed + chunk.replace(END_OF_REPLY, b""))[-_PRINTED_BYTES:]
                    watch.count_printed(len(chunk))
                    _check_caps(watch)
                else:
                    reply += chunk
                if len(reply) > self._most_bytes:
                    raise ScorerError("gave too much", "returned far more than one number for each sample and figure")
                if has_printed_all and reply.endswith(END_OF_REPLY):
                    return bytes(reply.removesuffix(END_OF_REPLY).rpartition(START_OF_REPLY)[2])
        except TimeoutError:
            message = f"did not finish in {seconds:g} seconds (--timeout sets the limit)"
            raise _OutOfTimeError(TIMED_OUT, message, self.printed) from None
        _check_caps(watch)
        command.stop()
        detail = f"{self.printed}\nexit status {command.wait()}"
        raise ScorerError("exited", "exited, or was killed, before it returned its figures", detail)


@contextmanager
def running(
    scorer: str,
    box: Path,
    environment: Environment,
    sandbox: Sandbox | None,
    timeout: float | None,
    caps: Caps | None = None,
) -> Iterator[RunningScorer]:
    """Start and import a scorer. When the block ends, so has every process of it.

    ``scorer`` is such as ``score.py:score``. It may write only in ``box``, and its files must be in ``box/scorer``.
    It has ``timeout`` seconds to score the samples, and as long again for their resamplings.

    Raises:
        ScorerError: If it cannot be imported, lacks the function, or passes a cap.
    """
    for folder in ("home", "tmp"):
        (box / folder).mkdir()
    host = shutil.copyfile(standalone.FOLDER / "scorer_host.py", box / "host.py")
    argv = [*environment.argv, str(host)]
    env = {**environment.variables, "PYTHONHASHSEED": "0"}
    cwd = box / "scorer"
    with process.started(argv, scratch=box, cwd=cwd, env=env, sandbox=sandbox, caps=caps, answers=True) as started:
        running_scorer = RunningScorer(started, timeout)
        running_scorer.load(scorer)
        yield running_scorer
    _check_caps(started.watch)


def _check_caps(watch: Watch) -> None:
    if watch.passed:
        raise ScorerError(PASSED_CAP[watch.passed], f"passed its cap on {watch.passed}, and was stopped")


def _is_finite(value: Any) -> bool:
    return isinstance(value, float) and abs(value) < _LARGEST


def _finite_or(value: Any, otherwise: float) -> float:
    return float(value) if _is_finite(value) else otherwise


def _garbled() -> ScorerError:
    return ScorerError("broke its connection", "wrote into the pipe that carries its figures")

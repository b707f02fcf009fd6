"""One run of a frozen model on blinded samples, in a scratch folder that is gone afterwards."""

import os
import re
import secrets
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ledger import guard, progress, runners
from ledger.base import hashing
from ledger.base.types import Json
from ledger.base.wording import count
from ledger.errors import InputError
from ledger.execution import commands, process, tracebacks
from ledger.execution.environment import Environment
from ledger.execution.sandbox import Sandbox
from ledger.keeper.keeper import Workspace
from ledger.keeper.vault import Vault
from ledger.protocol.records import Freeze
from ledger.tasks.classification.output import Expected, OutputError, read_calls
from ledger.tasks.classification.tallies import MAX_ROUTES, Call

_NEARLY_FULL = 1 << 20
_ROUTE = re.compile(r"\w[\w .+/-]{0,31}")


Fill = Callable[[Iterable[Path]], None]
"""Writes the samples, in order, to the paths given."""


class ModelError(InputError):
    """The model gave no usable calls. The message is ours; whatever the model said is in ``log``."""

    def __init__(
        self, reason: str, message: str, log: bytes, exit_status: int | None = None, exception: Json | None = None
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.log = log
        self.exit_status = exit_status
        self.exception = exception


@dataclass(frozen=True)
class FrozenModel:
    freeze: Freeze
    vault: Vault
    environment: Environment
    sandbox: Sandbox | None
    timeout: float | None
    expected: Expected
    secret_values: Mapping[str, str] = field(repr=False)
    """The variables of ``freeze --secret``. They reach the model, and are taken out of what it leaves."""

    def run(
        self, workspace: Workspace, suffixes: Sequence[str], fill: Fill, variables: Mapping[str, str], *, sealed: bool
    ) -> tuple[list[Call], bytes]:
        """Return the model's call for each sample, in order, and its log.

        If the samples are ``sealed``, a ``ModelError``'s message repeats nothing that could have come from them.
        """
        names = [secrets.token_hex(10) + suffix for suffix in suffixes]  # their alphabetical order is a new shuffle
        with workspace.scratch() as scratch:
            box, log = scratch / "run", scratch / "log"
            for folder in ("model", "inputs", "output", "home", "tmp"):
                (box / folder).mkdir(parents=True)
            write_files(self.vault, self.freeze, box / "model")
            fill(progress.track((box / "inputs" / name for name in names), "Unpacking", len(names)))
            output = box / "output" / "calls.csv"
            env = {guard.LOOK_VARIABLE: "1", **self.environment.variables, **self.secret_values, **variables}
            if runner := self.freeze.data.runner:
                env |= runners.named(runner.name).prepare(box / "home")
            argv = commands.fill(self.environment.argv, {"inputs": box / "inputs", "output": output})
            with progress.waiting(f"Running {self.freeze.name} on {count(len(names), 'sample')}"):
                outcome = process.run(
                    argv, scratch=box, cwd=box / "model", env=env, log=log, timeout=self.timeout, sandbox=self.sandbox
                )
            said = self._without_secrets(log.read_bytes())
            if outcome.timed_out:
                raise ModelError("timed out", f"the model did not finish in {self.timeout:g} seconds", said)
            if outcome.exit_status:
                message = f"the model's command failed with exit status {outcome.exit_status}"
                if shutil.disk_usage(scratch).free < _NEARLY_FULL:
                    message += f", with no space left in {scratch.parent} (LEDGER_SCRATCH names another folder)"
                exception = tracebacks.frozen_exception(said, box / "model", self._unaltered(box / "model"))
                message += f": {tracebacks.describe(exception)}" if exception else ""
                raise ModelError("command failed", message, said, outcome.exit_status, exception)
            try:
                calls = read_calls(output, names, self.expected, lambda text: self._may_quote(text, sealed))
            except OutputError as error:
                detail = f"\n[ledger] {error.detail}\n".encode(errors="replace") if error.detail else b""
                raise ModelError("wrong output", str(error), said + self._without_secrets(detail)) from None
            hidden = {call.route for call in calls if call.route and not self._may_quote(call.route, False)}
            return [replace(call, route=None) if call.route in hidden else call for call in calls], said

    def _without_secrets(self, log: bytes) -> bytes:
        for name, value in sorted(self.secret_values.items(), key=lambda pair: -len(pair[1])):
            log = log.replace(os.fsencode(value), f"[{name}]".encode())
        return log

    def _may_quote(self, text: str, sealed: bool) -> bool:
        if any(value in text for value in self.secret_values.values()):
            return False
        return not sealed or self.holds(text)

    def _unaltered(self, folder: Path) -> list[str]:
        """The frozen scripts that are as they were. The model could have written samples into any other."""
        found = []
        for name, file in self.freeze.data.snapshot.files.items():
            path = folder / name
            with suppress(OSError):
                plain = path.suffix in (".py", "") and os.path.realpath(path) == str(path) and path.is_file()
                if plain and path.stat().st_size == file.size and hashing.describe(path).sha256 == file.sha256:
                    found.append(name)
        return found

    def holds(self, text: str) -> bool:
        """Return True if ``text`` is in the frozen command or files, and so was written before any look."""
        files = sorted(self.freeze.data.snapshot.files.values(), key=lambda file: file.size)
        in_command = any(text in word for word in self.freeze.data.command)
        return in_command or any(file.size and self.vault.contains(file.sha256, text.encode()) for file in files)


def write_files(vault: Vault, freeze: Freeze, folder: Path) -> None:
    """Write a freeze's files and empty folders under ``folder``."""
    snapshot = freeze.data.snapshot
    for name in snapshot.folders:
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, file in snapshot.files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as stream:
            stream.writelines(vault.read(file.sha256))
        if file.executable:
            path.chmod(0o755)


def with_safe_routes(calls: Sequence[Call], model: FrozenModel, rehearsed: Collection[str]) -> list[Call]:
    """Rule 8. A route keeps its name only if that existed before the look, and so cannot spell out a sealed sample."""
    used = Counter(call.route for call in calls if call.route)
    allowed = {*model.freeze.data.routes, *rehearsed}
    names = {}
    for rank, (route, _) in enumerate(used.most_common(), 1):
        plausible = rank <= MAX_ROUTES and _ROUTE.fullmatch(route)
        known = plausible and (route in allowed or model.holds(route))
        names[route] = route if known else f"(unnamed {rank})"
    return [Call(call.label, names.get(call.route or ""), call.probabilities) for call in calls]

"""One run of a frozen model on blinded samples, in a scratch folder that is gone afterwards."""

import math
import os
import re
import secrets
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from ledger import commands, execution, guard, progress, runners
from ledger.environment import Environment
from ledger.errors import InputError, count, some
from ledger.keeper.interface import Workspace
from ledger.keeper.vault import Vault, chunks_of
from ledger.records import Freeze
from ledger.sandbox import Sandbox
from ledger.snapshots import Snapshot
from ledger.spelling import respellings
from ledger.tables import Row, read_table
from ledger.tallies import MAX_ROUTES, Call

OUTPUT_BYTES = 1 << 20
OUTPUT_BYTES_A_SAMPLE = 32 << 10
OUTPUT_LINES = 10_000
_NEARLY_FULL = 1 << 20
_ROUTE = re.compile(r"\w[\w .+/-]{0,31}")

_NO_VALUE = ("NA", "NaN", "nan")  # as R and NumPy write an empty cell

Fill = Callable[[Iterable[Path]], None]
"""Writes the samples, in order, to the paths given."""


class ModelError(InputError):
    """The model gave no usable calls. The message is ours; whatever the model said is in ``log``."""

    def __init__(self, reason: str, message: str, log: bytes, exit_status: int | None = None) -> None:
        super().__init__(message)
        self.reason, self.log, self.exit_status = reason, log, exit_status


@dataclass(frozen=True)
class FrozenModel:
    freeze: Freeze
    vault: Vault
    environment: Environment
    sandbox: Sandbox | None
    timeout: float | None

    def run(
        self, workspace: Workspace, suffixes: Sequence[str], fill: Fill, variables: Mapping[str, str]
    ) -> tuple[list[Call], bytes]:
        """The model's call for each sample, in order, and its log."""
        names = [secrets.token_hex(10) + suffix for suffix in suffixes]  # their alphabetical order is a new shuffle
        with workspace.scratch() as scratch:
            box, log = scratch / "run", scratch / "log"
            for folder in ("model", "inputs", "output", "home", "tmp"):
                (box / folder).mkdir(parents=True)
            write_files(self.vault, self.freeze, box / "model")
            fill(progress.track((box / "inputs" / name for name in names), "Unpacking", len(names)))
            output = box / "output" / "calls.csv"
            env = {guard.LOOK_VARIABLE: "1", **self.environment.variables, **variables}
            if runner := self.freeze.data["runner"]:
                env |= runners.named(runner["name"]).prepare(box / "home")
            argv = commands.fill(self.environment.argv, {"inputs": box / "inputs", "output": output})
            with progress.waiting(f"Running {self.freeze.name} on {count(len(names), 'sample')}"):
                outcome = execution.run(
                    argv, scratch=box, cwd=box / "model", env=env, log=log, timeout=self.timeout, sandbox=self.sandbox
                )
            said = log.read_bytes()
            if outcome.timed_out:
                raise ModelError("timed out", f"the model did not finish in {self.timeout:g} seconds", said)
            if outcome.exit_status:
                message = f"the model's command failed with exit status {outcome.exit_status}"
                if shutil.disk_usage(scratch).free < _NEARLY_FULL:
                    message += f", with no space left in {scratch.parent} (LEDGER_SCRATCH names another folder)"
                raise ModelError("command failed", message, said, outcome.exit_status)
            return _read_calls(output, names, said), said


def write_files(vault: Vault, freeze: Freeze, folder: Path) -> None:
    for name, file in Snapshot.from_json(freeze.data["snapshot"]).files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as stream:
            stream.writelines(vault.read(file.sha256))
        if file.executable:
            path.chmod(0o755)


def _read_calls(output: Path, names: Sequence[str], log: bytes) -> list[Call]:
    def wrong(message: str, detail: object = "") -> ModelError:
        return ModelError("wrong output", message, log + f"\n[ledger] {detail}\n".encode() if detail else log)

    # A link would have this process, which is outside the sandbox, read what the model cannot.
    if os.path.realpath(output) != str(output) or not output.is_file():
        raise wrong("the model wrote no file at {output}")
    limit = OUTPUT_BYTES + OUTPUT_BYTES_A_SAMPLE * len(names)
    if output.stat().st_size > limit:
        raise wrong(f"the model's output is larger than the limit of {limit:,} bytes")
    breaks = [(chunk.count(b"\n"), chunk.count(b"\r")) for chunk in chunks_of(output)]
    if sum(map(max, breaks)) > (most := OUTPUT_LINES + 2 * len(names)):  # each would cost memory, however short
        raise wrong(f"the model's output has more than the limit of {most:,} lines")
    try:
        table = read_table(output, ("file", "label"), max_bytes=limit)
        columns = {name[2:]: at for at, name in enumerate(table.header) if name.lower().startswith(("p_", "p "))}
        listed = [(PureWindowsPath(row["file"]).name.lower(), _call(row, columns)) for row in table.rows]
    except InputError as error:
        message = "the model's output is not a CSV file with file, label, and probabilities from 0 to 1 if any"
        raise wrong(message, error) from None
    keys = [name.lower() for name in names]
    by_stem = {key.partition(".")[0]: key for key in keys}
    calls = {by_stem.get(name, name): call for name, call in listed}
    faults = {
        "missing": [key for key in keys if key not in calls],
        "for no sample": sorted(calls.keys() - set(keys)),
    }
    told = [f"{count(len(rows), 'row')} {fault}" for fault, rows in faults.items() if rows]
    if repeats := len(listed) - len(calls):
        told.append(f"{count(repeats, 'row')} repeated")
    if told:
        detail = "; ".join(f"{fault}: {some(rows)}" for fault, rows in faults.items() if rows)
        raise wrong(f"the model's output needs one row for each file in {{inputs}}, and has {', '.join(told)}", detail)
    return [calls[key] for key in keys]


def _call(row: Row, columns: Mapping[str, int]) -> Call:
    probabilities = {}
    for name, at in columns.items():
        if (cell := row.cells[at]) and cell not in _NO_VALUE:
            try:
                value = float(cell.replace(",", ".").removesuffix("%")) / (100 if cell.endswith("%") else 1)
            except ValueError:
                value = math.nan
            if not 0 <= value <= 1 + 1e-6:
                raise InputError(f"line {row.line}: p_{name} is {cell[:40]!r}, which is no probability.")
            probabilities[name] = min(value, 1.0)
    return Call(
        row["label"], None if (route := row.get("route")) in _NO_VALUE else route or None, probabilities or None
    )


def respelled(calls: Sequence[Call], known: Collection[str]) -> list[Call]:
    """With each class written as the ledger knows it, and ``NA`` as an abstention unless it is a class."""
    written = {name for call in calls for name in (call.label, *(call.probabilities or ()))}
    spelling = respellings(written, known) | {name: "" for name in _NO_VALUE if name not in known}
    return [
        Call(
            spelling[call.label],
            call.route,
            {spelling[name]: p for name, p in call.probabilities.items()} if call.probabilities else None,
        )
        for call in calls
    ]


def with_safe_routes(calls: Sequence[Call], freeze: Freeze, vault: Vault, rehearsed: Collection[str]) -> list[Call]:
    """Rule 8. A route keeps its name only if that existed before the look, and so cannot spell out a sealed sample."""
    used = Counter(call.route for call in calls if call.route)
    allowed = {*freeze.data["routes"], *rehearsed}
    names = {}
    for rank, (route, _) in enumerate(used.most_common(), 1):
        plausible = rank <= MAX_ROUTES and _ROUTE.fullmatch(route)
        known = plausible and (route in allowed or _in_frozen_files(route, freeze, vault))
        names[route] = route if known else f"(unnamed {rank})"
    return [Call(call.label, names.get(call.route or ""), call.probabilities) for call in calls]


def _in_frozen_files(text: str, freeze: Freeze, vault: Vault) -> bool:
    files = sorted(Snapshot.from_json(freeze.data["snapshot"]).files.values(), key=lambda file: file.size)
    in_command = any(text in word for word in freeze.data["command"])
    return in_command or any(file.size and vault.contains(file.sha256, text.encode()) for file in files)

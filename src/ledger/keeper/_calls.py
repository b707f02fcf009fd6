"""Where a look's calls come from.

Each freeze of a look has one ``Source``. A ``FrozenModel`` runs on blinded samples, in a scratch folder that is gone
afterwards. ``StoredCalls`` were committed at an earlier look. A column or a file of calls has its source in
``_given_calls``. Whatever the source, a ``CallReader`` checks its calls against the set's task and the plan. To add a
source, subclass ``Source``, and choose it in ``Steps._source_for``.
"""

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import msgspec

from ledger import guard, progress, runners
from ledger._util.files import describe
from ledger._util.text import count
from ledger._util.types import Json
from ledger.errors import InputError
from ledger.execution import command, process
from ledger.execution.caps import PASSED_CAP, TIMED_OUT, Caps, bytes_to_read
from ledger.execution.environment import Environment
from ledger.execution.process import Outcome
from ledger.execution.sandbox import Sandbox
from ledger.keeper._finished import Finished, rows_in
from ledger.keeper._home import Home, Workspace, check_fits_in_scratch
from ledger.keeper._layouts import ModelInputs, OpenInputs
from ledger.keeper._overlap import OverlapChecker
from ledger.keeper._vault import Deposit, Vault
from ledger.protocol import challenges, custody_rules, payloads, upgrades
from ledger.protocol.records import Freeze, Lineup, Look, SampleSet
from ledger.protocol.study import Study
from ledger.scoring.calls import ModelOutput, OutputError, StoredOutput, ThresholdError
from ledger.scoring.task import Calls, Expected, UnsuitablePlanError

_ROUTE = re.compile(r"\w[\w .+/-]{0,31}")
_ROUTES_NAMED = 8
_NEARLY_FULL = 1 << 20


class CallReader:
    """Reads and checks the calls of one freeze of a ``lineup`` on one set, as the set's task says."""

    def __init__(self, vault: Vault, study: Study, samples: SampleSet, lineup: Lineup, freeze: Freeze) -> None:
        self.freeze = freeze
        self.vault = vault
        self.samples = samples
        self._task = samples.task
        terms = lineup.terms_for(samples)
        needed = [each for name, seeds in lineup.models.items() if freeze in seeds for each in terms.tested_of(name)]
        # Among several models, a listed metric may be meant for another one.
        if len(lineup.models) == 1 and len(lineup.plan.terms.models) < 2:
            needed += [each for each in terms.shown if each.spec.of_model]
        is_the_only_look = terms.looks == 1 or terms.models or samples.reserve_of
        if not (samples.sealed and is_the_only_look):  # a later look may give what this one lacks
            needed = []
        is_an_entry = lineup.plan.request or samples.custodian
        ranked_by = challenges.metric_of(samples.offer_terms) if is_an_entry and samples.offer_terms else None
        if ranked_by and freeze in lineup.models[lineup.primary]:
            needed.append(ranked_by)
        self._expected = Expected(
            samples.scoring(terms),
            known=_known_classes(study, samples, lineup),
            declared=freeze.data.classes or (),
            needed=needed,
        )
        self._routes = set(freeze.data.routes)
        self._is_for_an_author = lineup.plan.request is not None

    @property
    def wants_masks(self) -> bool:
        """True if ``{output}`` is a folder for masks, and not a table."""
        return self._task.name == "segmentation"

    def check_ready(self) -> None:
        """Raise ``InputError`` if it can be seen before the model runs that the look would be wasted."""
        if self.samples.sealed:
            self._task.check_ready(self._expected)

    def stored(self, commit: payloads.CallsCommitted) -> Calls:
        """Return calls that a look at the set has committed, checked and read as this lineup's plan would have them.

        Raises:
            UnsuitablePlanError: If they cannot be scored under that plan, or against the set as it has been corrected.
        """
        calls = stored_calls(self.vault, self.samples, commit)
        made, *later = (
            look
            for look in self.samples.looks
            if any(each.data.calls == commit.calls for each in look.steps_of(payloads.CallsCommitted))
        )
        if self.wants_masks and "mask" in calls:
            return calls
        # A risk that names no time is for the first horizon at which it is scored.
        scorings = [made.scoring, *(look.scoring for look in later if look.result), self._expected.scoring]
        horizon = next((each.horizon for each in scorings if each.horizon), None)
        written = made.set_then.task.as_written(calls, replace(made.scoring, horizon=horizon))
        try:
            return self._task.read_calls(StoredOutput(Path(), (), lambda text: False, calls=written), self._expected)
        except OutputError as error:
            raise UnsuitablePlanError(
                f"the calls that {self.freeze.name!r} gave at look {made.id} cannot be scored so. Nothing was spent, "
                f"since {error}."
            ) from None

    def read(self, output: ModelOutput, is_secret: Callable[[str], bool]) -> Calls:
        """Read a model's output, without any route that ``is_secret``. Raises ``OutputError`` if it is faulty."""
        calls = self._task.read_calls(output, self._expected)
        if self._is_for_an_author:  # routes would be subgroups of the model's choosing, under names of its choosing
            calls.pop("route", None)
        hidden = {route for route in set(calls.get("route", ())) if route and is_secret(route)}
        if hidden:
            calls["route"] = [None if route in hidden else route for route in calls["route"]]
        return calls

    def note_rehearsal(self, calls: Calls) -> None:
        """Remember the routes of a rehearsal, which the result may name."""
        self._routes.update(calls.get("route", ()))

    def commitment(self, deposit: Deposit, look: Look, calls: Calls, log: bytes) -> payloads.CallsCommitted:
        """Encrypt a model's calls and its log into ``deposit``, and return the entry's data that cites them."""
        return payloads.CallsCommitted(
            look=look.hash,
            freeze=self.freeze.hash,
            calls=deposit.encrypt_json(calls),
            called=deposit.encrypt_json(self._task.compared(calls)),
            log=deposit.encrypt([log]),
        )

    def with_safe_routes(self, calls: Calls) -> Calls:
        """Keep a route's name only if that existed before the look, and so cannot spell out a sample."""
        if not self.samples.sealed:
            return calls
        names = {}
        for rank, (route, _) in enumerate(Counter(filter(None, calls.get("route", ()))).most_common(), 1):
            plausible = rank <= _ROUTES_NAMED and _ROUTE.fullmatch(route)
            known = plausible and (route in self._routes or _is_frozen(self.vault, self.freeze, route))
            names[route] = route if known else f"(unnamed {rank})"
        if names:
            return calls | {"route": [names.get(route) for route in calls["route"]]}
        return calls


def _known_classes(study: Study, samples: SampleSet, lineup: Lineup) -> list[str]:
    """The classes that a model may call beyond the set's own. An author and a custodian must agree on them."""
    request = lineup.plan.request
    if request:
        return request.header.data.classes
    if samples.custodian:
        return custody_rules.classes_to_name(study, samples, lineup)
    return [name for each in study.sets if each is not samples and not each.sealed for name in each.classes]


def calls_as_scored(vault: Vault, study: Study, look: Look, freeze: Freeze) -> Calls:
    """Return the calls that a look has committed for one of its freezes, as its plan reads them."""
    commit = look.commit_of(freeze)
    assert commit
    if commit.data.log:  # the model ran for this look
        return stored_calls(vault, look.set, commit.data)
    return CallReader(vault, study, look.set, look.lineup, freeze).stored(commit.data)


def stored_calls(vault: Vault, samples: SampleSet, commit: payloads.CallsCommitted) -> Calls:
    """Return the calls that a look at a set has committed, in the order of the set's rows."""
    return upgrades.current_calls(vault.open_json(samples.stored_as(commit.calls)))


@dataclass
class Source(ABC):
    """What gives the calls of one freeze at a look."""

    reader: CallReader

    @property
    def freeze(self) -> Freeze:
        return self.reader.freeze

    @abstractmethod
    def check_ready(self) -> None:
        """Raise an error if it can be seen, before the look is recorded, that this would give no usable calls."""

    @abstractmethod
    def produce(self, look: Look, inputs: OpenInputs | None) -> tuple[Calls, payloads.CallsCommitted]:
        """Return the calls in the order of the set's rows, and the entry that commits them. No target is opened."""

    @abstractmethod
    def resume(self, commit: payloads.CallsCommitted) -> Calls:
        """Return the calls that an earlier attempt at the same look has committed."""


@dataclass
class StoredCalls(Source):
    """Calls that serve again: those of a baseline that has had its look, or of any model at a rescoring."""

    commit: payloads.CallsCommitted

    @cached_property
    def calls(self) -> Calls:
        return self.reader.stored(self.commit)

    def check_ready(self) -> None:
        _ = self.calls

    def produce(self, look: Look, inputs: OpenInputs | None) -> tuple[Calls, payloads.CallsCommitted]:
        return self.calls, msgspec.structs.replace(self.commit, look=look.hash, freeze=self.freeze.hash, log="")

    def resume(self, commit: payloads.CallsCommitted) -> Calls:
        return self.calls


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
        self.rows: tuple[list[int], Calls] = ([], {})
        """The positions among its inputs that a hosted model did finish, with their calls."""
        self.finished: Finished | None = None
        """Those and the ones of earlier attempts, by their positions in the set."""


class PlanMisfitError(ModelError):
    """The calls are unusable through a fault of the plan, and not of the model."""


@dataclass
class FrozenModel(Source):
    """A freeze with all that is needed to run it."""

    home: Home
    workspace: Workspace
    checker: OverlapChecker
    environment: Environment
    sandbox: Sandbox | None
    timeout: float | None
    secret_values: Mapping[str, str] = field(repr=False)
    """The variables of ``freeze --secret``. They reach the model, and are taken out of what it leaves."""
    caps: Caps | None = None

    def check_ready(self) -> None:
        samples = self.reader.samples
        for name in self.freeze.entry.objects:
            self.reader.vault.check(name)
        check_fits_in_scratch(self.freeze.data.snapshot)
        if samples.sealed and self.freeze.seq < samples.seq:  # it could not know what would be sealed
            self.checker.refuse_in_earlier_model(self.freeze, samples)
        self.reader.check_ready()

    def produce(self, look: Look, inputs: OpenInputs | None) -> tuple[Calls, payloads.CallsCommitted]:
        assert inputs
        finished = Finished.before(self.reader.vault, look, self.freeze)
        if finished.positions:
            calls, log = self._run_on_the_rest(inputs, finished)
        else:
            calls, log = self._run_at_a_look(inputs, finished, range(inputs.size))
        return calls, self.reader.commitment(self.workspace.deposit, look, calls, log)

    def _run_on_the_rest(self, inputs: OpenInputs, finished: Finished) -> tuple[Calls, bytes]:
        rest = finished.others(inputs.size)
        if not rest:
            return finished.calls, b""
        calls, log = self._run_at_a_look(inputs.only(rest), finished, rest)
        whole = finished.joined(rest, calls)
        if whole is None:
            raise ModelError("wrong output", "the model wrote other columns than at its earlier attempt", log)
        return whole.calls, log

    def _run_at_a_look(self, inputs: ModelInputs, finished: Finished, positions: Sequence[int]) -> tuple[Calls, bytes]:
        """``inputs`` are the samples at these ``positions`` in the set."""
        try:
            with self.workspace.token() as token:
                return self.run(inputs, token)
        except ModelError as error:
            done, calls = error.rows
            if done:
                finished = finished.joined([positions[at] for at in done], calls) or finished
            if finished.positions:
                error.finished = finished
            raise

    def resume(self, commit: payloads.CallsCommitted) -> Calls:
        return stored_calls(self.reader.vault, self.reader.samples, commit)

    def run(self, inputs: ModelInputs, token: str | None = None) -> tuple[Calls, bytes]:
        """Return the model's call for each sample, in the order of the set's rows, and its log.

        The ``token`` lets the instrument read sealed ``inputs``. Raises ``ModelError`` if the model gave no usable
        calls, with a message that repeats nothing which could be from a sealed sample.
        """
        with self.workspace.scratch() as scratch:
            box = scratch / "run"
            log = scratch / "log"
            for folder in ("model", "inputs", "output", "home", "tmp"):
                (box / folder).mkdir(parents=True)
            self.reader.vault.write_snapshot(self.freeze.data.snapshot, box / "model")
            given = inputs.lay_out(box / "inputs")
            output = box / "output" / "calls.csv"
            if self.reader.wants_masks:
                output = output.with_name("masks")
                output.mkdir()
            env = {guard.LOOK_VARIABLE: "1", **self.environment.variables, **self.secret_values}
            if not self.sandbox:
                env["LEDGER_HOME"] = str(self.home.folder)
            if token:
                env[guard.TOKEN_VARIABLE] = token
            mpp = inputs.samples.data.mpp
            if mpp:
                env[guard.MPP_VARIABLE] = str(mpp)
            runner = self.freeze.data.runner
            if runner:
                env |= runners.named(runner.name).prepare(box / "home")
            argv = command.fill(self.environment.argv, {"inputs": given.path, "output": output})
            with progress.waiting(f"Running {self.freeze.name} on {count(len(given.names), 'sample')}"):
                outcome = process.run(
                    argv,
                    scratch=box,
                    cwd=box / "model",
                    env=env,
                    log=log,
                    timeout=self.timeout,
                    sandbox=self.sandbox,
                    caps=self.caps,
                )
            said = self._without_secrets(log.read_bytes())
            may_quote = partial(self._may_quote, inputs.samples.sealed)
            written = ModelOutput(
                output, given.names, may_quote, given.id_column, given.files, given.shapes, given.grids
            )
            try:
                self._check_outcome(outcome, box, said)
                return self._read(written, said), said
            except ModelError as error:
                if self.freeze.data.network and not self.reader.wants_masks:
                    error.rows = rows_in(written, partial(self.reader.read, is_secret=self._is_secret))
                raise

    def _read(self, written: ModelOutput, said: bytes) -> Calls:
        try:
            return self.reader.read(written, self._is_secret)
        except OutputError as error:
            if error.detail:
                said += self._without_secrets(f"\n[ledger] {error.detail}\n".encode(errors="replace"))
            fault = PlanMisfitError if isinstance(error, ThresholdError) else ModelError
            raise fault("wrong output", str(error), said) from None

    def _check_outcome(self, outcome: Outcome, box: Path, said: bytes) -> None:
        passed = outcome.passed
        if self.caps and not passed and bytes_to_read(box / "output") > self.caps.output:
            passed = "output"
        if passed:
            raise ModelError(PASSED_CAP[passed], f"the model passed its cap on {passed}", said)
        if outcome.timed_out:
            raise ModelError(TIMED_OUT, f"the model did not finish in {self.timeout:g} seconds", said)
        if outcome.exit_status:
            message = f"the model's command failed with exit status {outcome.exit_status}"
            if shutil.disk_usage(box).free < _NEARLY_FULL:
                message += f", with no space left in {box.parents[1]} (LEDGER_SCRATCH names another folder)"
            scripts = _unaltered_scripts(self.freeze, box / "model")
            exception = process.frozen_exception(said, box / "model", scripts)
            if exception:
                message += f": {process.describe_exception(exception)}"
            raise ModelError("command failed", message, said, outcome.exit_status, exception)

    def _without_secrets(self, log: bytes) -> bytes:
        for name, value in sorted(self.secret_values.items(), key=lambda pair: -len(pair[1])):
            log = log.replace(os.fsencode(value), f"[{name}]".encode())
        return log

    def _is_secret(self, text: str) -> bool:
        return any(value in text for value in self.secret_values.values())

    def _may_quote(self, sealed: bool, text: str) -> bool:
        return not self._is_secret(text) and (not sealed or _is_frozen(self.reader.vault, self.freeze, text))


def _unaltered_scripts(freeze: Freeze, folder: Path) -> list[str]:
    """Return the frozen scripts in ``folder`` that are unchanged. The model could have put samples in any other."""
    found = []
    for name, file in freeze.data.snapshot.files.items():
        path = folder / name
        with suppress(OSError):
            plain = path.suffix in (".py", "") and os.path.realpath(path) == str(path) and path.is_file()
            if plain and path.stat().st_size == file.size and describe(path).sha256 == file.sha256:
                found.append(name)
    return found


def _is_frozen(vault: Vault, freeze: Freeze, text: str) -> bool:
    """Return True if ``text`` is in the frozen command or files, and so was written before any look."""
    files = sorted(freeze.data.snapshot.files.values(), key=lambda file: file.size)
    in_command = any(text in word for word in freeze.data.command)
    return in_command or any(file.size and vault.contains(file.sha256, text.encode()) for file in files)

"""A look, from the request to the result: check, rehearse, record, run blind, commit, and only then score."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ledger import guard
from ledger.errors import InputError, LedgerError, RefusedError
from ledger.execution import credentials
from ledger.execution import sandbox as sandboxes
from ledger.execution.scorers import ScorerError
from ledger.findings.results import LookResult
from ledger.keeper import manifests, syncing
from ledger.keeper.inputs import ModelInputs
from ledger.keeper.model_runs import FrozenModel, ModelError
from ledger.keeper.overlap import OverlapChecker
from ledger.keeper.requests import LookRequest
from ledger.keeper.row_storage import RowInputs
from ledger.keeper.scorer_runs import PlanScorer, failure_in_words
from ledger.keeper.scoring import Referee, stored_calls
from ledger.keeper.set_storage import Inputs
from ledger.keeper.store import Store, Workspace
from ledger.protocol import payloads, rules
from ledger.protocol.records import Freeze, Look, PlanVersion, SampleSet
from ledger.protocol.study import Study
from ledger.tasks.task import Calls

_LOG_LINES_SHOWN = 15
_IN_A_SANDBOX = (
    ", in a sandbox with no network, writing only there and in $TMPDIR (--no-sandbox leaves the sandbox out)"
)


def look(store: Store, path: Path, request: LookRequest) -> LookResult:
    """Take a look, and append its entries to the ledger at ``path``. See ``Keeper.look``."""
    with ExitStack() as stack:
        with syncing.writing(store, path) as transaction:
            study = transaction.study
            samples = study.cited(SampleSet, request.set)
            frozen = study.cited(Freeze, request.freeze)
            transaction.require_idle(samples)
            transaction.carry_history(samples)
            if request.resumes:
                rules.may_resume(study.cited(Look, request.resumes))
            rules.may_look(study, samples, frozen)
            workspace = stack.enter_context(store.workspace(study.id, samples.hash))

        vault = store.vault(study.id)
        kind = _sandbox_kind(samples, frozen) if request.sandbox else None
        rules.sandbox_as_planned(samples, frozen, kind is not None)
        private = [store.folder, path.parent, *manifests.sources(path.parent, vault, study.sets)]
        box = sandboxes.Sandbox(request.environment.readable, private, kind=kind) if kind else None
        secret_values = credentials.values_of(frozen.data.secrets)
        referee = Referee(vault, study, samples, frozen)
        model = FrozenModel(frozen, vault, request.environment, box, request.timeout, referee, secret_values)
        plan = study.cited(PlanVersion, request.mended) if request.mended else frozen.plan
        python = request.scorer_environment
        scorer = PlanScorer(plan, vault, workspace, python, box, request.timeout) if python else None
        steps = _Steps(store, path, study, samples, model, workspace, scorer)

        steps.check_ready()
        inputs: Inputs | RowInputs
        if samples.data.layout == "rows":
            inputs = RowInputs.for_look(vault, samples)
        else:
            inputs = Inputs.for_look(vault, samples, path.parent, request.folder)
        rehearsed_on = steps.rehearse(inputs)
        recorded = steps.record(request, kind, rehearsed_on)
        try:
            calls = stored_calls(vault, recorded) if recorded.commit else steps.run_and_commit(recorded, inputs)
            return steps.score(recorded, calls)
        except BaseException as error:
            steps.record_failure(recorded, error)
            if isinstance(error, ModelError):
                raise InputError(_failed(recorded, error)) from None
            if isinstance(error, ScorerError):
                raise InputError(failure_in_words(recorded, error)) from None
            raise


@dataclass
class _Steps:
    """The steps of one look, in their order."""

    store: Store
    path: Path
    study: Study
    samples: SampleSet
    model: FrozenModel
    workspace: Workspace
    scorer: PlanScorer | None

    def check_ready(self) -> None:
        """Refuse whatever would spoil the look and can be seen beforehand."""
        frozen = self.model.freeze
        vault = self.model.vault
        commits = [commit for each in self.samples.looks if (commit := each.commit)]
        compared = filter(vault.holds, (commit.data.called for commit in commits))
        for name in (*self.samples.entry.objects, *frozen.entry.objects, *compared):
            vault.check(name)
        if self.samples.sealed and frozen.seq < self.samples.seq:  # the freeze could not know what would be sealed
            OverlapChecker(self.store, self.study).refuse_in_earlier_model(frozen, self.samples)
        self.model.referee.check_ready()
        if self.scorer:
            self.scorer.rehearse()

    def rehearse(self, inputs: Inputs | RowInputs) -> str | None:
        """Rule 6: run the model on a few open samples of the same kind as ``inputs``. Returns their set's hash."""
        if not (sets := rules.rehearsal_sets(self.study, self.samples)):
            return None
        held = manifests.held(self.model.vault, sets)
        if not held:
            raise InputError("the keeper has lost the open sets, so none can be rehearsed on. Run `ledger data add`.")
        chosen: Inputs | RowInputs
        if isinstance(inputs, RowInputs):
            chosen = inputs.rehearsal(held)
        else:
            few = [Inputs.for_rehearsal(self.model.vault, each) for each in reversed(held)]
            chosen = max(few, key=lambda each: not set(inputs.suffixes).isdisjoint(each.suffixes))
        try:
            calls, _ = self.model.run(self.workspace, chosen, self._variables())
        except ModelError as error:
            hint = _IN_A_SANDBOX if self.model.sandbox else ""
            raise InputError(
                f"the rehearsal on {chosen.samples.name!r} failed, so nothing was spent: {error}.{_tail(error.log)}\n"
                f"Mend the model and freeze it again. It ran in a copy of its frozen files alone{hint}."
            ) from None
        self.model.referee.note_rehearsal(calls)
        if self.scorer:
            self.scorer.rehearse(chosen.samples, calls)
        return chosen.samples.hash

    def record(self, request: LookRequest, sandbox: sandboxes.SandboxKind | None, rehearsed_on: str | None) -> Look:
        """Rule 5: the look is in both stores before one sealed sample is decrypted."""
        terms = (sandbox, request.accepted, list(request.as_frozen), rehearsed_on)
        with syncing.writing(self.store, self.path) as transaction:
            study = transaction.study
            samples = study.cited(SampleSet, request.set)
            transaction.carry_history(samples)
            if request.resumes:
                transaction.append(payloads.LookResumed(*terms, look=request.resumes, scorer=request.mended))
                return study.cited(Look, request.resumes)
            number = rules.next_number(study, samples)
            begun = payloads.LookBegun(*terms, set=request.set, freeze=request.freeze, number=number)
            return study.cited(Look, transaction.append(begun).hash)

    def run_and_commit(self, look: Look, inputs: ModelInputs) -> Calls:
        """Rule 7: the model runs blind, and its calls are on record before any label is read."""
        with self.workspace.token() as token:
            calls, log = self.model.run(self.workspace, inputs, {**self._variables(), guard.TOKEN_VARIABLE: token})
        commitment = self.model.referee.commitment(self.workspace.deposit, look, calls, log)
        with syncing.writing(self.store, self.path, self.workspace.deposit) as transaction:
            transaction.append(commitment)
        return calls

    def score(self, look: Look, calls: Calls) -> LookResult:
        """Rule 8: open the targets, and disclose only summaries."""
        evaluation = msgspec.structs.asdict(self.model.referee.evaluate(look, calls, self.scorer))
        with syncing.writing(self.store, self.path) as transaction:
            look = transaction.study.cited(Look, look.hash)
            transaction.carry_history(look.set)
            transaction.append(payloads.LookScored(look=look.hash, once=rules.once_key(look), **evaluation))
            return LookResult(transaction.study, look)

    def record_failure(self, look: Look, error: BaseException) -> None:
        """If even this cannot be written, the next command finds the look unfinished and records it as killed."""
        with suppress(LedgerError, OSError):
            deposit = None
            if isinstance(error, ModelError):
                deposit = self.workspace.deposit
                log = deposit.encrypt([error.log])
                failure = payloads.LookFailed(look.hash, error.reason, error.exit_status, error.exception, log)
            elif isinstance(error, ScorerError):
                failure = payloads.LookFailed(look.hash, error.reason)
            elif isinstance(error, KeyboardInterrupt):
                failure = payloads.LookFailed(look.hash, "interrupted")
            else:
                failure = payloads.LookFailed(look.hash, "refused" if isinstance(error, RefusedError) else "fault")
            with syncing.writing(self.store, self.path, deposit) as transaction:
                transaction.append(failure)

    def _variables(self) -> dict[str, str]:
        return {} if self.model.sandbox else {"LEDGER_HOME": str(self.store.folder)}


def _sandbox_kind(samples: SampleSet, freeze: Freeze) -> sandboxes.SandboxKind | None:
    """Rule 7. Only a command that will see sealed samples must have a sandbox. A runner's code is not the author's."""
    try:
        return sandboxes.choose()
    except RefusedError:
        if samples.sealed and not freeze.data.runner:
            raise
        return None


def _failed(look: Look, error: ModelError) -> str:
    if not look.set.sealed:
        return f"look {look.id} failed: {error}.{_tail(error.log)}"
    return (
        f"look {look.id} failed: {error}.\nNo target was opened, and no allowance was used. Freeze a mended model, or "
        f"try again with `ledger look {look.set.name} --resume`. `ledger show {look.id} --log` prints all that the "
        "model printed, but that can hold samples, so reading it counts as a result."
    )


def _tail(log: bytes) -> str:
    lines = log.decode(errors="replace").strip().splitlines()[-_LOG_LINES_SHOWN:]
    # An interpreter's banner would make this error look like a crash of our own.
    return "".join(f"\n  | {line[:300]}" for line in lines if not line.startswith("Traceback "))

"""A look, from the request to the result: check, rehearse, record, run blind, commit, and only then score."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from ledger import guard
from ledger.errors import InputError, LedgerError, RefusedError
from ledger.execution import credentials
from ledger.execution import sandbox as sandboxes
from ledger.execution.scorers import ScorerError
from ledger.findings.results import LookResult
from ledger.keeper import examples, manifests, scoring, syncing
from ledger.keeper.examples import OfferExamples
from ledger.keeper.inputs import ModelInputs, RehearsalError
from ledger.keeper.model_runs import FrozenModel, ModelError
from ledger.keeper.overlap import OverlapChecker
from ledger.keeper.requests import LookRequest
from ledger.keeper.row_storage import RowInputs
from ledger.keeper.scorer_runs import PlanScorer, failure_in_words
from ledger.keeper.scoring import Referee
from ledger.keeper.set_storage import Inputs
from ledger.keeper.store import Store, Workspace
from ledger.keeper.vault import Vault
from ledger.protocol import payloads, rules
from ledger.protocol.custody_rules import RULE
from ledger.protocol.records import Freeze, Lineup, Look, PlanVersion, Request, SampleSet
from ledger.protocol.study import Study
from ledger.tasks.task import Calls

_LOG_LINES_SHOWN = 15
_IN_A_SANDBOX = ", in a sandbox with no network, writing only there and in $TMPDIR"


def look(store: Store, path: Path, request: LookRequest) -> LookResult:
    """Take a look, and append its entries to the ledger at ``path``. See ``Keeper.look``."""
    with ExitStack() as stack:
        with syncing.writing(store, path) as transaction:
            study = transaction.study
            samples = study.cited(SampleSet, request.set)
            plan = study.cited(PlanVersion, request.plan)
            frozen = study.cited(Freeze, request.freeze) if request.freeze else None
            lineup = Lineup.of_freeze(frozen, plan) if frozen else study.lineup(plan)
            transaction.require_idle(samples)
            transaction.carry_history(samples)
            if request.resumes:
                rules.may_resume(study.cited(Look, request.resumes))
            rules.may_look(study, samples, lineup)
            workspace = stack.enter_context(store.workspace(study.id, samples.hash))

        if plan.request and not (request.caps and request.timeout):
            raise RefusedError(RULE, f"only `ledger accept` runs the models of the request {plan.request.id}.")
        kind = _sandbox_kind(samples, lineup) if request.sandbox or plan.request else None
        rules.sandbox_as_planned(samples, plan, kind is not None)
        steps = _prepared(store, path, study, samples, lineup, request, workspace, kind)
        vault = steps.vault

        steps.check_ready()
        inputs: Inputs | RowInputs
        if samples.data.layout == "rows":
            inputs = RowInputs.for_look(vault, samples)
        else:
            inputs = Inputs.for_look(vault, samples, path.parent, request.folder)
        rehearsed_on = steps.rehearse(inputs)
        recorded = steps.record(request, kind, rehearsed_on)
        try:
            calls = {
                each.freeze.name: each.with_safe_routes(steps.calls(recorded, each.freeze, inputs))
                for each in steps.referees
            }
            return steps.score(recorded, calls)
        except BaseException as error:
            steps.record_failure(recorded, error)
            if isinstance(error, ModelError):
                raise InputError(_failed(recorded, error, steps.running)) from None
            if isinstance(error, ScorerError):
                raise InputError(failure_in_words(recorded, error)) from None
            raise


def rehearse_at_home(
    store: Store,
    path: Path,
    study: Study,
    held: SampleSet,
    lineup: Lineup,
    request: LookRequest,
    given: OfferExamples | None,
) -> dict[str, bytes]:
    """Check and rehearse a request as its custodian will, and append nothing. See ``Exchange.rehearse``."""
    try:
        kind = sandboxes.choose()
    except RefusedError:  # nothing here is sealed
        kind = None
    with store.workspace(study.id) as workspace:
        steps = _prepared(store, path, study, held, lineup, request, workspace, kind)
        for referee in steps.referees:
            referee.check_ready()
        if steps.scorer:
            steps.scorer.rehearse()
        return steps.rehearse_on(given, given.listing.targets) if given else {}


def _prepared(
    store: Store,
    path: Path,
    study: Study,
    samples: SampleSet,
    lineup: Lineup,
    request: LookRequest,
    workspace: Workspace,
    kind: sandboxes.SandboxKind | None,
) -> "_Steps":
    vault = store.vault(study.id)
    private = [store.folder, path.parent, *manifests.sources(path.parent, vault, study.sets)]
    box = sandboxes.Sandbox([], private, kind=kind) if kind else None
    referees = [Referee(vault, study, samples, lineup, freeze) for freeze in lineup.freezes]
    models = [
        _frozen_model(vault, referee, request, box)
        for referee in referees
        if not rules.earlier_calls(samples, lineup, referee.freeze)
    ]
    scored_under = study.cited(PlanVersion, request.mended) if request.mended else lineup.plan
    python = request.scorer_environment
    scorer = PlanScorer(scored_under, vault, workspace, python, box, request.timeout, request.caps) if python else None
    return _Steps(store, path, study, samples, lineup, vault, referees, models, workspace, scorer)


def _frozen_model(vault: Vault, referee: Referee, request: LookRequest, box: sandboxes.Sandbox | None) -> FrozenModel:
    freeze = referee.freeze
    environment = request.environments[freeze.hash]
    if freeze.plan.request and (freeze.data.network or freeze.data.secrets):
        raise RefusedError(RULE, "an author's model gets no network, and none of the custodian's variables.")
    sandbox = replace(box, readable=environment.readable, network=freeze.data.network) if box else None
    secret_values = credentials.values_of(freeze.data.secrets)
    return FrozenModel(freeze, vault, environment, sandbox, request.timeout, referee, secret_values, request.caps)


@dataclass
class _Steps:
    """The steps of one look, in their order."""

    store: Store
    path: Path
    study: Study
    samples: SampleSet
    lineup: Lineup
    vault: Vault
    referees: Sequence[Referee]
    models: Sequence[FrozenModel]
    """The freezes that run: all but those whose calls at an earlier look are used again."""
    workspace: Workspace
    scorer: PlanScorer | None
    running: Freeze | None = None
    """The freeze that was last run on the set."""

    def check_ready(self) -> None:
        """Refuse whatever would spoil the look and can be seen beforehand."""
        commits = [commit for each in self.samples.looks if (commit := each.commit_of(each.freeze))]
        compared = filter(self.vault.holds, (commit.data.called for commit in commits))
        for name in (*self.samples.entry.objects, *compared):
            self.vault.check(name)
        for referee in self.referees:
            if earlier := rules.earlier_calls(self.samples, self.lineup, referee.freeze):
                self.vault.check(earlier.calls)
                referee.check_earlier_calls(earlier)
        for model in self.models:
            for name in model.freeze.entry.objects:
                self.vault.check(name)
            if self.samples.sealed and model.freeze.seq < self.samples.seq:  # it could not know what would be sealed
                OverlapChecker(self.store, self.study).refuse_in_earlier_model(model.freeze, self.samples)
            model.referee.check_ready()
        scoring.check_subgroups(self.vault, self.samples, self.lineup)
        if self.scorer:
            self.scorer.rehearse()

    def rehearse(self, inputs: Inputs | RowInputs) -> str | None:
        """Rule 6: run each model on a few open samples of the same kind as ``inputs``. Returns their set's hash."""
        if request := self.lineup.plan.request:
            return self._rehearse_for(request)
        if not (sets := rules.rehearsal_sets(self.study, self.samples)):
            return None
        held = manifests.held(self.vault, sets)
        if not held:
            raise InputError("the keeper has lost the open sets, so none can be rehearsed on. Run `ledger data add`.")
        chosen: Inputs | RowInputs
        if isinstance(inputs, RowInputs):
            chosen = inputs.rehearsal(held)
        else:
            few = [Inputs.for_rehearsal(self.vault, each) for each in reversed(held)]
            chosen = max(few, key=lambda each: not set(inputs.suffixes).isdisjoint(each.suffixes))
        self.rehearse_on(chosen, manifests.targets(self.vault, chosen.samples) if self.scorer else ())
        return chosen.samples.hash

    def _rehearse_for(self, request: Request) -> str | None:
        """Rehearse on the offer's examples, unless they are made up and the author has found them unsuitable."""
        offer = request.offer
        given = OfferExamples.among(examples.stored(self.vault, offer.data.stored), self.samples)
        if given is None or (offer.data.terms.examples == "made up" and request.header.data.options.rehearsed_on):
            return None
        self.rehearse_on(given, given.listing.targets)
        return offer.hash

    def rehearse_on(self, chosen: ModelInputs, targets: Sequence[Any]) -> dict[str, bytes]:
        """Run each model on ``chosen``, and the scorer on their ``targets``. Returns the log of each, by its hash."""
        logs = {}
        for model in self.models:
            try:
                calls, logs[model.freeze.hash] = model.run(self.workspace, chosen, self._variables(model))
            except ModelError as error:
                is_for_a_request = isinstance(chosen, OfferExamples)
                way_out = "" if is_for_a_request else " (--no-sandbox leaves the sandbox out)"
                hint = _IN_A_SANDBOX + way_out if model.sandbox else ""
                whose = f" of {model.freeze.name!r}" if self.lineup.freezes[1:] else ""
                renamed = ", and amend the plan to name the new freeze" if self.lineup.is_planned else ""
                where = "examples" if is_for_a_request else repr(chosen.samples.name)
                raise RehearsalError(
                    f"the rehearsal{whose} on {where} failed, so nothing was spent: {error}."
                    f"{_tail(error.log)}\nMend the model and freeze it again{renamed}. It ran in a copy of its frozen "
                    f"files alone{hint}."
                ) from None
            model.referee.note_rehearsal(calls)
            if self.scorer:
                self.scorer.rehearse(chosen.samples, targets, calls)
        return logs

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
            freezes = [freeze.hash for freeze in self.lineup.freezes]
            planned = freezes if self.lineup.is_planned else []
            begun = payloads.LookBegun(*terms, request.set, freezes[0], number, request.plan, planned)
            return study.cited(Look, transaction.append(begun).hash)

    def calls(self, look: Look, freeze: Freeze, inputs: ModelInputs) -> Calls:
        """Rule 7: a model runs blind, unless it has already, and its calls are on record before any label is read."""
        if look.commit_of(freeze):
            return scoring.stored_calls(self.vault, look, freeze)
        if earlier := rules.earlier_calls(self.samples, self.lineup, freeze):
            with syncing.writing(self.store, self.path) as transaction:
                transaction.append(msgspec.structs.replace(earlier, look=look.hash, freeze=freeze.hash))
                return scoring.stored_calls(self.vault, transaction.study.cited(Look, look.hash), freeze)
        self.running = freeze
        model = next(each for each in self.models if each.freeze is freeze)
        with self.workspace.token() as token:
            calls, log = model.run(self.workspace, inputs, {**self._variables(model), guard.TOKEN_VARIABLE: token})
        commitment = model.referee.commitment(self.workspace.deposit, look, calls, log)
        with syncing.writing(self.store, self.path, self.workspace.deposit) as transaction:
            transaction.append(commitment)
        return calls

    def score(self, look: Look, calls: Mapping[str, Calls]) -> LookResult:
        """Rule 8: open the targets, and disclose only summaries."""
        scored = scoring.evaluate(self.vault, look, calls, self.scorer)
        with syncing.writing(self.store, self.path) as transaction:
            look = transaction.study.cited(Look, look.hash)
            transaction.carry_history(look.set)
            transaction.append(scored)
            return LookResult(transaction.study, look)

    def record_failure(self, look: Look, error: BaseException) -> None:
        """If even this cannot be written, the next command finds the look unfinished and records it as killed."""
        with suppress(LedgerError, OSError):
            deposit = None
            if isinstance(error, ModelError):
                deposit = self.workspace.deposit
                log = deposit.encrypt([error.log])
                failure = payloads.LookFailed(look.hash, error.reason, error.exit_status, error.exception, log)
                if look.request:  # the model chose both, and the custodian's ledger may be published
                    failure = msgspec.structs.replace(failure, exit_status=None, exception=None)
            elif isinstance(error, ScorerError):
                failure = payloads.LookFailed(look.hash, error.reason)
            elif isinstance(error, KeyboardInterrupt):
                failure = payloads.LookFailed(look.hash, "interrupted")
            else:
                failure = payloads.LookFailed(look.hash, "refused" if isinstance(error, RefusedError) else "fault")
            with syncing.writing(self.store, self.path, deposit) as transaction:
                transaction.append(failure)

    def _variables(self, model: FrozenModel) -> dict[str, str]:
        return {} if model.sandbox else {"LEDGER_HOME": str(self.store.folder)}


def _sandbox_kind(samples: SampleSet, lineup: Lineup) -> sandboxes.SandboxKind | None:
    """Rule 7. Only a command that will see sealed samples must have a sandbox. A runner's code is not the author's."""
    try:
        return sandboxes.choose()
    except RefusedError:
        if lineup.plan.request or (samples.sealed and not all(freeze.data.runner for freeze in lineup.freezes)):
            raise
        return None


def _failed(look: Look, error: ModelError, freeze: Freeze | None) -> str:
    several = bool(look.lineup.freezes[1:])
    failed = f"look {look.id} failed" + (f" at the freeze {freeze.name!r}" if freeze and several else "")
    if not look.set.sealed:
        return f"{failed}: {error}.{_tail(error.log)}"
    mend = "Freeze a mended model" + (" and amend the plan to name it" if look.lineup.is_planned else "")
    kept = " The calls of the freezes that ran before it are kept." if several else ""
    return (
        f"{failed}: {error}.\nNo target was opened, and no allowance was used.{kept} {mend}, or "
        f"try again with `ledger look {look.set.name} --resume`. `ledger show {look.id} --log` prints all that the "
        "model printed, but that can hold samples, so reading it counts as a result."
    )


def _tail(log: bytes) -> str:
    lines = log.decode(errors="replace").strip().splitlines()[-_LOG_LINES_SHOWN:]
    # An interpreter's banner would make this error look like a crash of our own.
    return "".join(f"\n  | {line[:300]}" for line in lines if not line.startswith("Traceback "))

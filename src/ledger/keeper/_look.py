"""A look, from the request to the result. ``look`` takes these steps, and each is a method of ``Steps``.

1. **Check.** The rules are asked whether this lineup may look at this set. Each freeze is given its source of calls: a
   run of the frozen model, a column or a file of calls, or the calls that it gave at an earlier look. Whatever would
   spoil the look and can be seen beforehand, such as a damaged file or a subgroup that is too small, is refused now,
   when that costs nothing.
2. **Rehearse.** The models run on a few open samples, and are scored there. A dry run ends here, and so does a model
   that seems to be a mistake.
3. **Record.** The look is appended to the ledger and to the keeper's database. Only then is a sealed sample decrypted.
4. **Commit the calls.** Each model runs in a sandbox, on samples with random names and no targets. Its calls are
   encrypted, and an entry commits to them.
5. **Score.** The targets are opened, and an entry discloses summaries of the calls against them.

Under a custodian's embargo it stops after step 4, and ``_challenges`` scores it later. A failure after step 3 is
appended too. The keeper's lock is held only to ask the rules and to append, never while a model runs, but the set is
this command's alone throughout.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec

from ledger import progress
from ledger._util.files import ChangedFileError
from ledger._util.text import count, some
from ledger.errors import InputError, LedgerError, RefusedError
from ledger.execution import probe, secrets
from ledger.execution import sandbox as sandboxes
from ledger.execution.caps import Caps
from ledger.execution.environment import Environment
from ledger.execution.scorer import NoFigureError, ScorerError
from ledger.findings.rehearsals import Rehearsal
from ledger.findings.results import LookResult
from ledger.keeper import _examples, _given_calls, _layouts, _ledgers, _manifests, _nearby, _scoring
from ledger.keeper._calls import CallReader, FrozenModel, ModelError, PlanMisfitError, Source, StoredCalls
from ledger.keeper._examples import OfferExamples
from ledger.keeper._given_calls import CallsMisfitError, GivenCalls, OpenCalls
from ledger.keeper._home import Home, Workspace
from ledger.keeper._layouts import ModelInputs, OpenInputs
from ledger.keeper._overlap import OverlapChecker
from ledger.keeper._rehearsal import Rehearser
from ledger.keeper._scoring import PlanScorer, RehearsalError
from ledger.protocol import payloads, rescoring, rules
from ledger.protocol.custody_rules import RULE
from ledger.protocol.records import Freeze, Lineup, Look, PlanVersion, Request, SampleSet
from ledger.protocol.study import Study
from ledger.scoring import mistakes
from ledger.scoring.compute import Truth
from ledger.scoring.task import Calls

_LOG_LINES_SHOWN = 15
_AMEND = "Mend the plan, run `ledger plan add` with --amend REASON, and freeze the model again to bind it to that text"


@dataclass(frozen=True)
class LookRequest:
    """What to run on one set. Entries are named by their hashes, and the keeper checks the rules itself."""

    set: str
    plan: str
    freeze: str | None
    """The one freeze to run, or None for the plan's ``models``."""
    environments: Mapping[str, Environment]
    """What each freeze will run in. One whose calls at an earlier look are used again needs none."""
    scorer_environment: Environment | None = None
    """What the plan's scorer will run in, if it has one."""
    rescores: str | None = None
    """The look whose calls are to be scored again, if no model is to run."""
    reason: str | None = None
    """Why they are scored again."""
    despite_doubts: bool = False
    """True to go on although the primary model seems to be a mistake."""
    resumes: str | None = None
    """The failed look to try again, if this is no new look."""
    accepted: payloads.AcceptedVersions | None = None
    as_frozen: Sequence[str] = ()
    """Changes to the author's working files, which the look passes over."""
    sandbox: bool = True
    timeout: float | None = None
    """The seconds that each run of the model may take."""
    caps: Caps | None = None
    """What else each run of a model or of the scorer may use, if that is limited."""
    folder: Path | None = None
    """Where an open set's files are, if they have moved."""

    @classmethod
    def of(cls, samples: SampleSet, lineup: Lineup, environments: Mapping[str, Environment], **options: Any) -> Self:
        """Return the request for a look by ``lineup`` at a set. The ``options`` are the other fields."""
        freeze = None if lineup.is_planned else lineup.freezes[0].hash
        return cls(samples.hash, lineup.plan.hash, freeze, environments, **options)


class _DoubtfulCallsError(InputError):
    """The primary model's committed calls are blank or all the same."""


def look(home: Home, path: Path, request: LookRequest) -> LookResult:
    """Take a look, and append its entries to the ledger at ``path``."""
    with _checked(home, path, request) as steps:
        inputs = steps.inputs()
        if steps.lineup.plan.request:
            rehearsed_on = steps.rehearse_on_the_offer(steps.lineup.plan.request)
        else:
            rehearsal = steps.rehearse(inputs)
            steps.stop_at_a_doubt(rehearsal)
            rehearsed_on = rehearsal.open_set.hash if rehearsal else None
        recorded = steps.record(rehearsed_on)
        calls = {}
        try:
            for source in steps.sources:
                calls[source.freeze.name] = steps.commit_calls(recorded, source, inputs)
            if recorded.under_embargo:
                return steps.embargo(recorded)
            return steps.score(recorded, calls)
        except BaseException as error:
            steps.record_failure(recorded, error)
            if isinstance(error, ModelError):
                raise InputError(_model_failure(recorded, error, source.freeze)) from None
            if isinstance(error, ScorerError):
                raise InputError(_scoring.scorer_failure(recorded, error)) from None
            raise


def dry_run(home: Home, path: Path, request: LookRequest) -> Rehearsal | None:
    """Check and rehearse a look, and stop before it is recorded."""
    with _checked(home, path, request) as steps:
        return steps.rehearse(steps.inputs())


@contextmanager
def at_home(
    home: Home, path: Path, study: Study, offered: SampleSet, lineup: Lineup, request: LookRequest
) -> Iterator["Steps"]:
    """Yield the steps of a look at a set that a custodian holds, of which its author can take only the rehearsal."""
    with home.workspace(study.id) as workspace:
        yield Steps(home, path, study, offered, lineup, request, workspace, _sandbox_kind(required=False))


@contextmanager
def _checked(home: Home, path: Path, request: LookRequest) -> Iterator["Steps"]:
    """Ask the rules, and check all that needs no run. The set is this command's alone until the block ends."""
    with ExitStack() as stack:
        with _ledgers.writing(home, path) as transaction:
            study = transaction.study
            samples = study.cited(SampleSet, request.set)
            plan = study.cited(PlanVersion, request.plan)
            transaction.require_idle(samples)
            transaction.carry_history(samples)
            rescored = study.cited(Look, request.rescores) if request.rescores else None
            if request.freeze:
                lineup = Lineup.of_freeze(study.cited(Freeze, request.freeze), plan)
            elif rescored:
                lineup = rescoring.lineup_under(study, rescored, plan)
            else:
                lineup = study.lineup(plan)
            if request.resumes:
                rules.may_resume(study.cited(Look, request.resumes))
            if rescored:
                rescoring.may_rescore(study, rescored, lineup, request.reason)
            else:
                rules.may_look(study, samples, lineup)
            workspace = stack.enter_context(home.workspace(study.id, samples.hash))

        if plan.request and not (request.caps and request.timeout):
            raise RefusedError(
                RULE,
                f"only `ledger accept` runs the models of the request {plan.request.id}.",
                code="request-not-accepted",
            )
        kind = None
        if lineup.has_code and (plan.request or plan.data.scorer or not rescored):  # or else nothing will run
            if request.sandbox or plan.request:
                kind = _sandbox_kind(required=bool(plan.request) or (samples.sealed and lineup.has_own_code))
            rules.sandbox_as_planned(samples, plan, kind is not None)
        steps = Steps(home, path, study, samples, lineup, request, workspace, kind)
        steps.check_ready()
        yield steps


@dataclass
class Steps:
    """The steps of one look, in their order."""

    home: Home
    path: Path
    study: Study
    samples: SampleSet
    lineup: Lineup
    request: LookRequest
    workspace: Workspace
    sandbox: sandboxes.SandboxKind | None

    def __post_init__(self) -> None:
        request = self.request
        self.vault = self.home.vault(self.study.id)
        box = None
        if self.sandbox:
            box = sandbox_for(self.home, self.path, self.study, self.workspace, self.sandbox)
        self.sources = [self._source_for(freeze, box) for freeze in self.lineup.freezes]
        self.models = [source for source in self.sources if isinstance(source, FrozenModel)]
        self.given = [source for source in self.sources if isinstance(source, GivenCalls)]
        self.scorer = None
        python = request.scorer_environment
        if python:
            plan = self.lineup.plan
            self.scorer = PlanScorer(plan, self.vault, self.workspace, python, box, request.timeout, request.caps)

    def _source_for(self, freeze: Freeze, box: sandboxes.Sandbox | None) -> Source:
        request = self.request
        reader = CallReader(self.vault, self.study, self.samples, self.lineup, freeze)
        rescored = self.study.cited(Look, request.rescores) if request.rescores else None
        earlier = rules.source_of_calls(self.samples, freeze, rescored)
        if earlier:
            return StoredCalls(reader, rules.stored_commit(earlier, freeze))
        if not freeze.data.runs:
            return _given_calls.source_for(reader, self.study, self.workspace)

        if freeze.plan.request and (freeze.data.network or freeze.data.secrets):
            raise RefusedError(
                RULE,
                "an author's model gets no network, and none of the custodian's variables.",
                code="freeze-needs-network",
            )
        environment = request.environments[freeze.hash]
        return FrozenModel(
            reader,
            self.home,
            self.workspace,
            OverlapChecker(self.home, self.study),
            environment,
            replace(box, readable=environment.readable, network=freeze.data.network) if box else None,
            request.timeout,
            secrets.values_of(freeze.data.secrets),
            request.caps,
        )

    def check_ready(self) -> None:
        """Refuse whatever would spoil the look and can be seen beforehand."""
        samples = self.samples
        for name in samples.objects:
            self.vault.check(name)
        for earlier in samples.looks:  # the result is compared with their calls
            commit = earlier.commit_of(earlier.freeze)
            if commit and self.vault.holds(samples.stored_as(commit.data.called)):
                self.vault.check(samples.stored_as(commit.data.called))
        for source in self.sources:
            source.check_ready()
        self.check_given_calls()
        stored = {each.freeze.name: each.calls for each in self.sources if isinstance(each, StoredCalls)}
        terms = self.lineup.terms_for(samples)
        # A rescoring spends no look, so it goes on without the subgroups that are withheld.
        if samples.sealed and not self.request.rescores:
            # An author's plan may go to sites of any size, so a column may give none.
            is_own_plan = not self.lineup.plan.request
            _scoring.check_subgroups(self.vault, samples, terms, every_column=is_own_plan, known=(self.lineup, stored))
        if samples.was_sealed:
            _scoring.check_columns(self.vault, samples, terms)
            _scoring.check_targets(self.vault, samples, terms)
        _nearby.refuse_if_near(self.vault, samples, self.lineup, stored)
        if self.scorer:
            self.scorer.check_import()

    def check_given_calls(self) -> None:
        """Refuse a column or a file whose calls are blank or all the same, as ``_check_calls`` does a model's."""
        scoring = self.samples.scoring(self.lineup.terms_for(self.samples))
        for source in self.given:
            if source.calls and self._may_doubt(source.freeze):
                doubt = mistakes.in_calls(source.calls, scoring)
                if doubt:
                    raise CallsMisfitError(
                        f"the look was stopped, and nothing was spent: in {source.freeze.name!r}, "
                        f"{doubt.seen}. If that is as you meant it, add --yes."
                    )

    def _may_doubt(self, freeze: Freeze) -> bool:
        is_primary = freeze in self.lineup.models[self.lineup.primary]
        return is_primary and self.samples.sealed and not self.request.despite_doubts

    def inputs(self) -> OpenInputs | None:
        """Return the set's samples, of which nothing is decrypted yet, or None if no model will run."""
        if not self.models:
            return None
        return _layouts.of(self.vault, self.samples).inputs(self.path.parent, self.request.folder)

    def rehearse(self, inputs: ModelInputs | None) -> Rehearsal | None:
        """Rehearse on the open set that best stands for ``inputs``, if there is one."""
        sets = rules.rehearsal_sets(self.study, self.samples)
        held = sorted(_manifests.held(self.vault, sets), key=self._suitability)
        if inputs is None:
            tried = (self._rehearsed(each, None) for each in reversed(held))
            return next(filter(None, tried), None)
        if not sets:
            return None
        if not held:
            raise InputError("the keeper has lost the open sets, so none can be rehearsed on. Run `ledger data add`.")
        return self.rehearse_on(_layouts.of(self.vault, self.samples).stand_ins(self.path.parent, held))

    def _suitability(self, open_set: SampleSet) -> tuple[bool, bool, bool]:
        """Of open sets that are equal in this, the latest is rehearsed on."""
        has_the_task = open_set.data.task == self.samples.data.task
        has_a_class = not set(open_set.classes).isdisjoint(self.samples.classes)
        return has_the_task, has_a_class, not self._may_have_learnt(open_set)

    def _may_have_learnt(self, open_set: SampleSet) -> bool:
        return any(not each.data.training or self.study.shared(open_set, each) for each in self.lineup.freezes)

    def rehearse_on(self, choices: Sequence[OpenInputs]) -> Rehearsal | None:
        """Run and score the models on the first of some open samples whose files have not changed."""
        for inputs in choices[:-1]:
            with suppress(ChangedFileError):
                return self._rehearsed(inputs.samples, inputs)
        return self._rehearsed(choices[-1].samples, choices[-1])

    def _rehearsed(self, open_set: SampleSet, inputs: OpenInputs | None) -> Rehearsal | None:
        """A scored rehearsal is a result from its open set, so that is recorded. There is none without any calls."""
        given = OpenCalls(self.given, open_set, inputs.size if inputs else open_set.data.samples)
        if not (self.models or given):
            return None

        def run(drawn: ModelInputs | None, positions: Sequence[int]) -> dict[str, Calls]:
            calls = given.at(positions)
            if drawn:
                calls |= {model.freeze.name: self._try_out(model, drawn)[0] for model in self.models}
            return calls

        rehearser = Rehearser(self.vault, self.samples, self.lineup, run, self.scorer)
        rehearsal = rehearser.on(open_set, inputs, given.positions)
        if rehearsal.scoreboard and not open_set.rehearsal:
            with _ledgers.writing(self.home, self.path) as transaction:
                if not transaction.study.cited(SampleSet, open_set.hash).rehearsal:
                    transaction.append(payloads.ModelRehearsed(open_set.hash))
        return replace(rehearsal, was_trained_on=self._may_have_learnt(open_set))

    def stop_at_a_doubt(self, rehearsal: Rehearsal | None) -> None:
        """Refuse to go on with a model that seems to be a mistake, unless the user has said to."""
        if rehearsal is None or rehearsal.why_it_stops is None:
            return
        if not self.request.despite_doubts:
            raise RefusedError(6, rehearsal.why_it_stops, code="rehearsal-stopped")
        progress.remark(f"Going on as you asked, although at the rehearsal {rehearsal.doubt}.")

    def rehearse_on_the_offer(self, request: Request) -> str | None:
        """Rehearse on the offer's examples, unless they are made up and the author has found them unsuitable."""
        offer = request.offer
        given = OfferExamples.among(_examples.stored(self.vault, offer.data.stored), self.samples)
        is_unsuitable = offer.data.terms.examples == "made up" and request.header.data.options.rehearsed_on
        if given is None or is_unsuitable or not self.models:
            return None
        self.rehearse_on_examples(given)
        return offer.hash

    def rehearse_on_examples(self, given: OfferExamples) -> dict[str, bytes]:
        """Run each model on an offer's few examples, and the scorer too. Returns the log of each, by its hash."""
        logs = {}
        truth = Truth(given.listing.targets, [None] * len(given.listing.targets))
        for model in self.models:
            calls, logs[model.freeze.hash] = self._try_out(model, given)
            if self.scorer and truth.targets:
                with suppress(NoFigureError), self.scorer.rehearsing(self.samples, given.samples, truth, calls):
                    pass
        return logs

    def _try_out(self, model: FrozenModel, chosen: ModelInputs) -> tuple[Calls, bytes]:
        """Run a model on samples that are not sealed, so that a failure can be shown with its log."""
        try:
            calls, log = model.run(chosen)
        except ModelError as error:
            is_for_a_request = isinstance(chosen, OfferExamples)
            hint = ""
            if model.sandbox:
                hint = ", in a sandbox with no network, writing only there and in $TMPDIR"
                if not (self.samples.custodian or is_for_a_request):
                    hint += " (--no-sandbox leaves the sandbox out)"
            whose = f" of {model.freeze.name!r}" if self.lineup.freezes[1:] else ""
            renamed = ", and amend the plan to name the new freeze" if self.lineup.is_planned else ""
            where = "examples" if is_for_a_request else repr(chosen.samples.name)
            mend = f"Mend the model and freeze it again{renamed}. It ran in a copy of its frozen files alone{hint}."
            if isinstance(error, PlanMisfitError):
                mend = f"{_AMEND}."
            raise RehearsalError(
                f"the rehearsal{whose} on {where} failed, so nothing was spent: {error}.{_tail(error.log)}\n{mend}"
            ) from None
        model.reader.note_rehearsal(calls)
        return calls, log

    def record(self, rehearsed_on: str | None) -> Look:
        """Append the look, so that it is in both databases before one sealed sample is decrypted."""
        request = self.request
        terms = (self.sandbox, request.accepted, list(request.as_frozen), rehearsed_on)
        with _ledgers.writing(self.home, self.path) as transaction:
            study = transaction.study
            samples = study.cited(SampleSet, request.set)
            transaction.carry_history(samples)
            if request.resumes:
                transaction.append(payloads.LookResumed(*terms, look=request.resumes))
                return study.cited(Look, request.resumes)
            freezes = [freeze.hash for freeze in self.lineup.freezes]
            planned = freezes if self.lineup.is_planned else []
            number = rules.next_number(study, samples)
            begun = payloads.LookBegun(*terms, request.set, freezes[0], number, request.plan, planned)
            begun = msgspec.structs.replace(begun, inputs_given=rules.inputs_were_given(study, samples))
            if request.rescores:
                rescored = study.cited(Look, request.rescores)
                numbers = {"number": rescored.number, "rescoring": len(rescored.rescorings) + 1}
                begun = msgspec.structs.replace(begun, rescores=rescored.hash, reason=request.reason, **numbers)
            return study.cited(Look, transaction.append(begun).hash)

    def commit_calls(self, look: Look, source: Source, inputs: OpenInputs | None) -> Calls:
        """Return a freeze's calls, once they are on record. No target has been read by then."""
        committed = look.commit_of(source.freeze)
        if committed:
            calls = source.resume(committed.data)
        else:
            calls, commitment = source.produce(look, inputs)
            with _ledgers.writing(self.home, self.path, self.workspace.deposit) as transaction:
                transaction.append(commitment)
        if isinstance(source, FrozenModel):
            self._check_calls(look, source.freeze, calls)
        return source.reader.with_safe_routes(calls)

    def _check_calls(self, look: Look, freeze: Freeze, calls: Calls) -> None:
        """Make the rehearsal's checks that need no target on the sealed samples too."""
        if not self._may_doubt(freeze):
            return
        doubt = mistakes.in_calls(calls, look.scoring)
        if doubt:
            raise _DoubtfulCallsError(
                f"look {look.id} was stopped: the model {freeze.name!r} ran, and {doubt}.{_own_programs(freeze)}\n"
                "No target was opened, and no allowance was used. Mend the model and freeze it again, or if it is as "
                f"you meant it, score its calls with `ledger look {look.set.name} --resume --yes`."
            )

    def embargo(self, look: Look) -> LookResult:
        """End the look without opening a target."""
        with _ledgers.writing(self.home, self.path) as transaction:
            transaction.append(payloads.LookEmbargoed(look.hash))
            return LookResult(transaction.study, transaction.study.cited(Look, look.hash))

    def score(self, look: Look, calls: Mapping[str, Calls]) -> LookResult:
        """Open the targets, and disclose only summaries."""
        scored = _scoring.score(self.vault, self.workspace.deposit, look, calls, self.scorer)
        with _ledgers.writing(self.home, self.path, self.workspace.deposit) as transaction:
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
                if error.finished:
                    failure = msgspec.structs.replace(failure, finished=deposit.encrypt_json(asdict(error.finished)))
                if look.request:  # the model chose both, and the custodian's ledger may be published
                    failure = msgspec.structs.replace(failure, exit_status=None, exception=None)
            elif isinstance(error, ScorerError):
                failure = payloads.LookFailed(look.hash, error.reason)
            elif isinstance(error, _DoubtfulCallsError):
                failure = payloads.LookFailed(look.hash, payloads.DOUBTFUL_CALLS)
            elif isinstance(error, KeyboardInterrupt):
                failure = payloads.LookFailed(look.hash, "interrupted")
            elif isinstance(error, RefusedError):
                failure = payloads.LookFailed(look.hash, "refused")
            else:
                failure = payloads.LookFailed(look.hash, "fault")
            with _ledgers.writing(self.home, self.path, deposit) as transaction:
                transaction.append(failure)


def sandbox_for(
    home: Home, path: Path, study: Study, workspace: Workspace, kind: sandboxes.SandboxKind
) -> sandboxes.Sandbox:
    """Return a sandbox that hides the keeper, the project and the files of every set, and has proved itself."""
    project = path.parent
    vault = home.vault(study.id)
    hidden = [home.folder, project, *_manifests.sources(project, vault, study.sets)]
    hidden += _manifests.linked(project, vault, study.sets)
    box = sandboxes.Sandbox([], hidden, kind=kind)
    probe.prove(box, workspace.folder)
    return box


def _own_programs(freeze: Freeze) -> str:
    """A script may have started a program of the user's in place of the system's one of that name."""
    programs = freeze.data.environment.get("programs", {})
    own = [name for name, program in programs.items() if program["origin"] == "own"]
    if not own:
        return ""
    return f" It started your own {some(own)} from PATH."


def _sandbox_kind(*, required: bool) -> sandboxes.SandboxKind | None:
    try:
        return sandboxes.choose()
    except RefusedError:
        if required:
            raise
        return None


def _model_failure(look: Look, error: ModelError, freeze: Freeze) -> str:
    failed = f"look {look.id} failed"
    kept = ""
    if look.lineup.freezes[1:]:
        failed += f" at the freeze {freeze.name!r}"
        kept = " The calls of the freezes that ran before it are kept."
    if not look.set.sealed:
        return f"{failed}: {error}.{_tail(error.log)}"
    if isinstance(error, PlanMisfitError):
        return f"{failed}: {error}.\nNo target was opened, and no allowance was used.{kept} {_AMEND}."
    if error.finished:
        kept += (
            f" Its {count(len(error.finished.positions), 'finished row is', 'finished rows are')} kept for --resume."
        )
    elif freeze.data.network:
        kept += " None of its calls could be kept, so another try sends every sample again."
    mend = "Freeze a mended model"
    if look.lineup.is_planned:
        mend += " and amend the plan to name it"
    return (
        f"{failed}: {error}.\nNo target was opened, and no allowance was used.{kept} {mend}, or "
        f"try again with `ledger look {look.set.name} --resume`. `ledger show {look.id} --log` prints all that the "
        "model printed, but that can hold samples, so reading it counts as a result."
    )


def _tail(log: bytes) -> str:
    lines = log.decode(errors="replace").strip().splitlines()[-_LOG_LINES_SHOWN:]
    # An interpreter's banner would make this error look like a crash of our own.
    return "".join(f"\n  | {line[:300]}" for line in lines if not line.startswith("Traceback "))

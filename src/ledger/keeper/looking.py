"""A look, from the request to the verdict: check, rehearse, record, run blind, commit, and only then score."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ledger import guard
from ledger.base import hashing
from ledger.base.text import may_be_one_name, respellings
from ledger.base.types import Json
from ledger.base.wording import some
from ledger.errors import InputError, LedgerError, RefusedError, UsageError
from ledger.execution import sandbox as sandboxes
from ledger.findings.results import LookResult
from ledger.keeper import archives, history, manifests, model_runs
from ledger.keeper.keeper import Workspace
from ledger.keeper.model_runs import FrozenModel, ModelError
from ledger.keeper.vault import Deposit, Vault
from ledger.protocol import rules
from ledger.protocol.records import Freeze, Look, SampleSet
from ledger.protocol.study import Study
from ledger.tasks.classification.output import Expected
from ledger.tasks.classification.tallies import Call, merged_names, tally
from ledger.workflow import freezing, planning
from ledger.workflow.project import Project

_LOG_LINES_SHOWN = 15


def look(
    project: Project,
    set_name: str | None = None,
    *,
    freeze: str | None = None,
    resume: bool = False,
    as_frozen: bool = False,
    accept_versions: str | None = None,
    sandbox: bool = True,
    timeout: float | None = None,
    folder: str | Path | None = None,
) -> LookResult:
    """Run a freeze on a set and score it. ``folder`` says where an open set's files are now, if they have moved."""
    with ExitStack() as stack:
        with project.writing() as writer:
            study = writer.study
            samples = study.set(set_name)
            if folder and samples.was_sealed:
                raise UsageError(f"--folder is for an open set, and {samples.name!r} is {samples.state}. Name the set.")
            rules.has_a_freeze(study)
            rules.not_running(samples, project.keeper.busy(samples.hash))
            history.carry(writer, samples)
            failed = _look_to_resume(samples, freeze) if resume else None
            frozen = failed.freeze if failed else _freeze_for(study, samples, freeze)
            rules.may_look(study, samples, frozen)
            workspace = stack.enter_context(project.keeper.workspace(study.id, samples.hash))

        vault = writer.vault
        checked = freezing.check_unchanged(project, study, frozen, accept_versions, as_frozen=as_frozen)
        environment = checked.environment
        kind = _sandbox_kind(samples, frozen) if sandbox else None
        rules.sandbox_as_planned(samples, frozen, kind is not None)
        private = [project.keeper.folder, project.folder, *manifests.sources(project.folder, vault, study.sets)]
        box = sandboxes.Sandbox(environment.readable, private, kind=kind) if kind else None
        model = FrozenModel(
            frozen, vault, environment, box, timeout, _expected(study, samples, frozen), freezing.secret_values(frozen)
        )
        attempt = _Attempt(project, study, samples, model, workspace, Path(folder) if folder else None)
        attempt.check_ready()
        rehearsed_on, routes = attempt.rehearse()

        # Rule 5: the look is in both stores before one sealed byte is decrypted.
        terms = {
            "sandbox": kind,
            "accepted": checked.accepted,
            "as_frozen": checked.as_frozen,
            "rehearsed_on": rehearsed_on,
        }
        with project.writing() as writer:
            history.carry(writer, writer.study.cited(SampleSet, samples.hash))
            if failed:
                writer.append("resume", {"look": failed.hash, **terms})
            else:
                number = rules.next_number(writer.study, writer.study.cited(SampleSet, samples.hash))
                start = writer.append("look", {"set": samples.hash, "freeze": frozen.hash, "number": number, **terms})
            recorded = writer.study.cited(Look, (failed or start).hash)
        try:
            return attempt.score(recorded, attempt.calls(recorded), routes)
        except BaseException as error:
            attempt.record_failure(recorded, error)
            if isinstance(error, ModelError):
                raise InputError(_failed(recorded, error)) from None
            raise


def _freeze_for(study: Study, samples: SampleSet, name: str | None) -> Freeze:
    if name is not None:
        return study.freeze(name)
    if not samples.sealed:
        return study.freeze(None)
    possible = list(rules.candidates(study, samples))[::-1]
    if len(possible) > 1:
        raise UsageError(f"say which freeze spends this look, with --freeze: {some([f.name for f in possible], 12)}.")
    return (possible or study.freezes)[-1]  # where none can, the latest one's refusal says why


def _look_to_resume(samples: SampleSet, freeze: str | None) -> Look:
    looks = [each for each in samples.looks if freeze is None or each.freeze.name.casefold() == freeze.casefold()]
    failed = [each for each in looks if each.status == "failed"]
    if not looks:
        raise InputError(f"there is no such look at {samples.name!r} to resume. Leave out --resume.")
    if len(names := sorted({each.freeze.name for each in failed})) > 1:
        raise UsageError(f"say whose look to resume, with --freeze: {some(names, 12)}.")
    rules.may_resume((failed or looks)[-1])
    return failed[-1]


def _sandbox_kind(samples: SampleSet, freeze: Freeze) -> sandboxes.SandboxKind | None:
    """Rule 7. Only a command that will see sealed samples must have a sandbox. A runner's code is not the author's."""
    try:
        return sandboxes.choose()
    except RefusedError:
        if samples.sealed and not freeze.data.runner:
            raise
        return None


def _merge(samples: SampleSet, freeze: Freeze) -> dict[str, tuple[str, ...]]:
    return dict(freeze.plan.terms.classes) if freeze.plan.covers(samples) else {}


def _expected(study: Study, samples: SampleSet, freeze: Freeze) -> Expected:
    terms = freeze.plan.terms
    merged = merged_names(_merge(samples, freeze))
    ours = {*samples.classes, *merged}
    # Where another set or the runner spells one of this set's classes differently, this set's spelling stands.
    declared = set(respellings(freeze.data.classes or (), ours).values())
    others = [name for each in study.sets if each is not samples and not each.sealed for name in each.classes]
    elsewhere = set(respellings(others, ours).values())
    learnt = declared or elsewhere or ours
    tested = {each.metric.name for prediction in terms.predictions for each in prediction.when}
    only_look = samples.sealed and terms.looks == 1
    return Expected(
        labelled=samples.classes,
        known=frozenset(ours | declared | elsewhere),
        unlearnt=ours - learnt,
        merged=merged,
        invalid_is_wrong=terms.invalid == "wrong",
        needs_probabilities=sorted(tested & {"auroc", "log_loss"}) if only_look else [],
    )


@dataclass
class _Attempt:
    project: Project
    study: Study
    samples: SampleSet
    model: FrozenModel
    workspace: Workspace
    moved_to: Path | None

    @property
    def _vault(self) -> Vault:
        return self.model.vault

    def check_ready(self) -> None:
        """Whatever would spoil the look and can be seen beforehand."""
        frozen = self.model.freeze
        if frozen.plan.covers(self.samples) and (self.samples.sealed or frozen.plan.terms.set):
            planning.check_classes(self.study, frozen.plan.terms, [self.samples])
        if self.samples.sealed and frozen.seq < self.samples.seq:  # the freeze could not know what would be sealed
            freezing.refuse_sealed_files(self.project, self.study, frozen.data.snapshot)
        self._check_names_agree()
        if classes := frozen.data.classes:
            self._check_could_be_right(classes)
        if not self.samples.was_sealed and (lost := [path for path, _ in self._open_files() if not path.is_file()]):
            raise InputError(
                f"files of the open set {self.samples.name!r} are missing: {some(lost, 3)}. "
                "Put them back, or say where the set is now with --folder."
            )
        commits = [commit for each in self.samples.looks if (commit := each.commit)]
        compared = filter(self._vault.holds, (commit.data.called for commit in commits))
        for name in (*self.samples.entry.objects, *frozen.entry.objects, *compared):
            self._vault.check(name)

    def rehearse(self) -> tuple[str | None, set[str]]:
        """Rule 6. Returns the open set that was used, and the routes that the model named there."""
        if not (sets := rules.rehearsal_sets(self.study, self.samples)):
            return None, set()
        origins = {each: manifests.origin(self._vault, each) for each in manifests.held(self._vault, sets)}
        if not origins:
            raise InputError("the keeper has lost the open sets, so none can be rehearsed on. Run `ledger data add`.")
        kinds = set(manifests.origin(self._vault, self.samples).suffixes)
        chosen = max(reversed(origins), key=lambda each: not kinds.isdisjoint(origins[each].rehearsal))
        fill = partial(archives.unpack, self._vault, chosen.data.archive)
        try:
            suffixes = origins[chosen].rehearsal
            calls, _ = self.model.run(self.workspace, suffixes, fill, self._variables(chosen), sealed=False)
        except ModelError as error:
            raise InputError(
                f"the rehearsal on {chosen.name!r} failed, so nothing was spent: {error}.{_tail(error.log)}\n"
                f"Mend the model and freeze it again. It ran in a copy of its frozen files alone{self._sandbox_hint()}."
            ) from None
        # A few samples need not draw every class, so a model that knows the open set's is credited with them all.
        if any(call.label for call in calls):
            self._check_could_be_right({*(call.label for call in calls if call.label), *chosen.classes})
        return chosen.hash, {call.route for call in calls if call.route}

    def calls(self, look: Look) -> list[Call]:
        """Rule 7: the model runs blind, and its calls are on record before any label is read."""
        if look.commit:
            return manifests.stored_calls(self._vault, look)
        fill = partial(archives.unpack, self._vault, self.samples.data.archive)
        suffixes = manifests.origin(self._vault, self.samples).suffixes
        with self.workspace.token() as token:
            variables = {**self._variables(self.samples), guard.TOKEN_VARIABLE: token}
            source = fill if self.samples.was_sealed else self._copy_open_files
            calls, log = self.model.run(self.workspace, suffixes, source, variables, sealed=self.samples.sealed)
        deposit = self.workspace.deposit
        data = {
            "look": look.hash,
            "predictions": deposit.encrypt_json([[call.label, call.route, call.probabilities] for call in calls]),
            "called": deposit.encrypt_json([[call.label] for call in calls]),  # all that later looks compare with
            "log": deposit.encrypt([log]),
        }
        with self.project.writing() as writer:
            writer.append("commit", data, deposit=deposit)
        return calls

    def score(self, look: Look, calls: Sequence[Call], routes: set[str]) -> LookResult:
        rows = manifests.rows(self._vault, self.samples)
        if self.samples.sealed:
            calls = model_runs.with_safe_routes(calls, self.model, routes)
        counts = tally(
            [row.label for row in rows],
            calls,
            [row.group or None for row in rows],
            known=self.model.expected.known,
            merge=_merge(self.samples, look.freeze),
            earlier=self._earlier_labels(look),
        )
        with self.project.writing() as writer:
            look = writer.study.cited(Look, look.hash)
            history.carry(writer, look.set)
            writer.append("result", {"look": look.hash, "once": rules.once_key(look), "counts": counts})
            return LookResult(writer.study, look)

    def _earlier_labels(self, look: Look) -> Iterator[tuple[int, list[str]]]:
        scored = [each for each in look.set.looks if each.result]
        for each in sorted(scored, key=lambda each: (each.result or each).seq):
            if (labels := manifests.stored_labels(self._vault, each)) is not None:
                yield each.number, labels

    def record_failure(self, look: Look, error: BaseException) -> None:
        """If even this cannot be written, the next command finds the look unfinished and records it as killed."""
        reason = "interrupted" if isinstance(error, KeyboardInterrupt) else "fault"
        reason = "refused" if isinstance(error, RefusedError) else reason
        data: Json = {"look": look.hash, "reason": reason, "exit_status": None, "exception": None, "log": None}
        with suppress(LedgerError, OSError):
            deposit: Deposit | None = None
            if isinstance(error, ModelError):
                deposit = self.workspace.deposit
                data |= {"reason": error.reason, "exit_status": error.exit_status, "exception": error.exception}
                data["log"] = deposit.encrypt([error.log])
            with self.project.writing() as writer:
                writer.append("failure", data, deposit=deposit)

    def _variables(self, samples: SampleSet) -> dict[str, str]:
        variables = {} if self.model.sandbox else {"LEDGER_HOME": str(self.project.keeper.folder)}
        return variables | ({guard.MPP_VARIABLE: str(samples.data.mpp)} if samples.data.mpp else {})

    def _open_files(self) -> list[tuple[Path, str]]:
        folder = self.moved_to or self.project.folder / manifests.origin(self._vault, self.samples).folder
        return [(folder / row.file, row.sha256) for row in manifests.rows(self._vault, self.samples)]

    def _copy_open_files(self, targets: Iterable[Path]) -> None:
        for target, (path, sha256) in zip(targets, self._open_files(), strict=True):
            with target.open("xb") as stream:
                stream.writelines(hashing.checked_chunks(path, sha256))

    def _check_could_be_right(self, calls: Collection[str]) -> None:
        """A model that answers 0 and 1 for TUM and STR would spend its look on a score of nought."""
        expected = self.model.expected
        if expected.scored(expected.labelled).isdisjoint(expected.scored(respellings(calls, expected.known).values())):
            raise InputError(
                f"the model calls samples {some([repr(name[:40]) for name in sorted(calls)], 12)}, but the classes are "
                f"{some(self.samples.classes, 12)}. Nothing was spent. Have it write the classes' names, or match the "
                "two under `classes:` in the plan, and freeze again."
            )

    def _check_names_agree(self) -> None:
        """A model that learnt `TUM` would score nought on `TUMOR`, though each is a class of some set."""
        expected = self.model.expected
        if expected.invalid_is_wrong or not self.samples.sealed:
            return
        absent = sorted({*expected.known} - {*expected.labelled, *expected.merged})
        for name in sorted({*expected.labelled} & {*expected.unlearnt} - {*expected.merged}):
            if twin := next((other for other in absent if may_be_one_name(name, other)), None):
                raise InputError(
                    f"the set {self.samples.name!r} has the class {name!r}, where the model's classes have {twin!r}. "
                    "Nothing was spent. If they are one class, merge them under `classes:` in the plan; if not, "
                    "write `invalid: wrong` there. Then freeze again."
                )

    def _sandbox_hint(self) -> str:
        if not self.model.sandbox:
            return ""
        return ", in a sandbox with no network, writing only there and in $TMPDIR (--no-sandbox leaves the sandbox out)"


def _failed(look: Look, error: ModelError) -> str:
    if not look.set.sealed:
        return f"look {look.id} failed: {error}.{_tail(error.log)}"
    return (
        f"look {look.id} failed: {error}.\nNo label was opened, and no allowance was used. Freeze a mended model, or "
        f"try again with `ledger look {look.set.name} --resume`. `ledger show {look.id} --log` prints all that the "
        "model printed, but that can hold samples, so reading it counts as a result."
    )


def _tail(log: bytes) -> str:
    lines = log.decode(errors="replace").strip().splitlines()[-_LOG_LINES_SHOWN:]
    # An interpreter's banner would make this error look like a crash of our own.
    return "".join(f"\n  | {line[:300]}" for line in lines if not line.startswith("Traceback "))

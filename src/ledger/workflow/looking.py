"""Asking for a look: choosing the freeze, and checking the working files and the plan. The keeper does the rest."""

from pathlib import Path

from ledger.base.wording import some
from ledger.errors import InputError, UsageError
from ledger.findings.results import LookResult
from ledger.keeper.requests import LookRequest
from ledger.protocol import mending, rules
from ledger.protocol.records import Freeze, Look, SampleSet
from ledger.protocol.study import Study
from ledger.workflow import freezing, planning
from ledger.workflow.project import Project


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
    """Run a freeze on a set and score it. At a sealed set, this cannot be taken back.

    Args:
        project: The project.
        set_name: The set. It may be left out where there is only one to choose.
        freeze: The freeze's name. Needed where several could look at a sealed set.
        resume: Try a failed look again, in place of beginning another.
        as_frozen: Pass over changes to the working files. It is always the keeper's copy that runs.
        accept_versions: A reason to accept changed versions of packages, or of a runner's code.
        sandbox: False runs the model without a sandbox, which reports will show.
        timeout: The seconds that each run of the model, or of the plan's scorer, may take.
        folder: Where an open set's files are now, if they have moved.

    Returns:
        The scored look, with its verdicts and standing.

    Raises:
        RefusedError: If a rule forbids the look, or the freeze's files, plan or environment have changed.
        InputError: If the model fails, at the rehearsal or at the look. No allowance is used.
        UsageError: If the set or the freeze must be named.
    """
    with project.writing() as transaction:
        study = transaction.study
        samples = study.set(set_name)
        if folder and samples.was_sealed:
            raise UsageError(f"--folder is for an open set, and {samples.name!r} is {samples.state}. Name the set.")
        rules.has_a_freeze(study)
        transaction.require_idle(samples)
        transaction.carry_history(samples)
        failed = _look_to_resume(samples, freeze) if resume else None
        frozen = failed.freeze if failed else _freeze_for(study, samples, freeze)
        rules.may_look(study, samples, frozen)  # the keeper asks again, but this refusal matters more than those below

    mended = mending.mended_plan(study, failed) if failed else None
    checked = freezing.check_unchanged(project, study, frozen, accept_versions, as_frozen=as_frozen, mended=mended)
    if frozen.plan.covers(samples) and (samples.sealed or frozen.plan.terms.set):
        planning.check_testable(study, frozen.plan.terms, [samples])
    request = LookRequest(
        set=samples.hash,
        freeze=frozen.hash,
        environment=checked.environment,
        scorer_environment=checked.scorer_environment,
        mended=mended.hash if mended else None,
        resumes=failed.hash if failed else None,
        accepted=checked.accepted,
        as_frozen=checked.as_frozen,
        sandbox=sandbox,
        timeout=timeout,
        folder=Path(folder) if folder else None,
    )
    return project.keeper.look(project.path, request)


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

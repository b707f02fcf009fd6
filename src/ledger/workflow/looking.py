"""Asking for a look: checking the working files and the plan. The keeper does the rest."""

from collections.abc import Sequence
from pathlib import Path

from ledger.base.wording import some
from ledger.errors import InputError, UsageError
from ledger.findings.results import LookResult
from ledger.keeper.requests import LookRequest
from ledger.protocol import mending, payloads, rules
from ledger.protocol.records import Freeze, Lineup, Look, PlanVersion, SampleSet
from ledger.protocol.study import Study
from ledger.workflow import freezing, lineups, planning
from ledger.workflow.project import Project


def look(
    project: Project,
    set_name: str | None = None,
    *,
    freeze: str | None = None,
    plan: str | None = None,
    resume: bool = False,
    as_frozen: bool = False,
    accept_versions: str | None = None,
    sandbox: bool = True,
    timeout: float | None = None,
    folder: str | Path | None = None,
) -> LookResult:
    """Run a freeze, or all the ``models`` of a plan, on a set and score it. At a sealed set, this cannot be taken back.

    Args:
        project: The project.
        set_name: The set. It may be left out where there is only one to choose.
        freeze: The freeze's name. Needed where several could look at a sealed set.
        plan: The plan to look under, in its latest version. Needed to choose among plans with ``models``, or to take a
            freeze on to a plan other than its own.
        resume: Try a failed look again, in place of beginning another.
        as_frozen: Pass over changes to the working files. It is always the keeper's copy that runs. A plan's
            ``models`` implies this.
        accept_versions: A reason to accept changed versions of packages, or of a runner's code.
        sandbox: False runs the model without a sandbox, which reports will show.
        timeout: The seconds that each run of the model, or of the plan's scorer, may take.
        folder: Where an open set's files are now, if they have moved.

    Returns:
        The scored look, with its verdicts and standing.

    Raises:
        RefusedError: If a rule forbids the look, or the freeze's files, plan or environment have changed.
        InputError: If the model fails, at the rehearsal or at the look. No allowance is used.
        UsageError: If the set, the freeze or the plan must be named.
    """
    with project.writing() as transaction:
        study = transaction.study
        samples = study.set(set_name)
        if folder and samples.was_sealed:
            raise UsageError(f"--folder is for an open set, and {samples.name!r} is {samples.state}. Name the set.")
        rules.has_a_freeze(study)
        transaction.require_idle(samples)
        transaction.carry_history(samples)
        failed = _look_to_resume(samples, freeze, plan) if resume else None
        lineup = failed.lineup if failed else lineups.chosen(study, samples, freeze, plan)
        rules.may_look(study, samples, lineup)  # the keeper asks again, but this refusal matters more than those below

    if samples.sealed and not failed:
        _refuse_twins(lineup)
    mended = mending.mended_plan(study, failed) if failed else None
    running = [each for each in lineup.freezes if not rules.earlier_calls(samples, lineup, each)]
    checked = check_freezes(project, study, lineup, running, accept_versions, as_frozen, mended)
    if lineup.plan.covers(samples) and (samples.sealed or lineup.plan.terms.set):
        planning.check_testable(study, lineup.plan.terms, [samples])
    versions = [change for each in checked.values() if each.accepted for change in each.accepted.changes]
    request = LookRequest(
        set=samples.hash,
        plan=lineup.plan.hash,
        freeze=None if lineup.is_planned else lineup.freezes[0].hash,
        environments={key: each.environment for key, each in checked.items()},
        scorer_environment=checked[lineup.freezes[0].hash].scorer_environment,
        mended=mended.hash if mended else None,
        resumes=failed.hash if failed else None,
        accepted=payloads.AcceptedVersions(list(dict.fromkeys(versions)), accept_versions or "") if versions else None,
        as_frozen=list(dict.fromkeys(change for each in checked.values() for change in each.as_frozen)),
        sandbox=sandbox,
        timeout=timeout,
        folder=Path(folder) if folder else None,
    )
    return project.keeper.look(project.path, request)


def check_freezes(
    project: Project,
    study: Study,
    lineup: Lineup,
    running: Sequence[Freeze],
    accept_versions: str | None,
    as_frozen: bool,
    mended: PlanVersion | None = None,
) -> dict[str, freezing.Checked]:
    """Rule 3: return what ``freezing.check_unchanged`` finds of each freeze that is ``running``, by its hash."""
    return {
        each.hash: freezing.check_unchanged(
            project,
            study,
            each,
            accept_versions,
            as_frozen=as_frozen or lineup.is_planned,
            plan=mended or lineup.plan,
        )
        for each in running
    }


def _refuse_twins(lineup: Lineup) -> None:
    """Refuse one model under two names, which would pass for two seeds that agree, or for a baseline that ties."""
    first_with: dict[str, Freeze] = {}
    for freeze in lineup.freezes:
        if (twin := first_with.setdefault(freeze.identity, freeze)) is not freeze:
            raise InputError(
                f"the freezes {twin.name!r} and {freeze.name!r} have the same files and command, so they are one "
                "model. Nothing was spent. Freeze the other model under a new name, or give each seed its own "
                "argument, and amend the plan's `models`."
            )


def _look_to_resume(samples: SampleSet, freeze: str | None, plan: str | None) -> Look:
    def fits(look: Look) -> bool:
        names = [each.name.casefold() for each in look.lineup.freezes]
        has_freeze = freeze is None or freeze.casefold() in names
        return has_freeze and (plan is None or plan.casefold() == look.lineup.plan.name.casefold())

    looks = [each for each in samples.looks if fits(each) and not each.request]
    failed = [each for each in looks if each.status == "failed"]
    if not looks:
        raise InputError(f"there is no such look at {samples.name!r} to resume. Leave out --resume.")
    if len(choices := sorted({lineups.option_for(each.lineup) for each in failed})) > 1:
        raise UsageError(f"say whose look to resume, with {some(choices, 12)}.")
    rules.may_resume((failed or looks)[-1])
    return failed[-1]

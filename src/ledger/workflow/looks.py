"""Asking for a look, a dry run or a rescoring.

This chooses the set, the models and the plan from what the user named, and checks that the working files, the plan and
the environment are as they were frozen. The keeper then takes the look: see ``keeper/_look.py``.
"""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ledger._util.text import some
from ledger.errors import InputError, UsageError
from ledger.execution import secrets
from ledger.findings import rounds
from ledger.findings.rehearsals import Rehearsal
from ledger.findings.results import LookResult
from ledger.keeper import LookRequest
from ledger.protocol import payloads, rescoring, rules
from ledger.protocol.records import Freeze, Lineup, Look, PlanVersion, SampleSet
from ledger.protocol.study import Study
from ledger.scoring import presenter
from ledger.workflow.freezes import Checked, check_unchanged
from ledger.workflow.plans import changes, check_testable, scorer_environment_now
from ledger.workflow.project import Project

_ROUNDS_LISTED = 10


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
    yes: bool = False,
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
            ``models`` implies this, and so does a reserve.
        accept_versions: A reason to accept changed versions of packages, or of a runner's code.
        sandbox: False runs the model without a sandbox, which reports will show.
        timeout: The seconds that each run of the model, or of the plan's scorer, may take.
        folder: Where an open set's files are now, if they have moved.
        yes: Go on although the primary model seems to be a mistake: it is no better than chance at the rehearsal, or
            its calls are blank or all the same.

    Returns:
        The scored look, with its verdicts and standing.

    Raises:
        RefusedError: If a rule forbids the look, the freeze's files, plan or environment have changed, or the model
            seems to be a mistake.
        InputError: If the model fails, at the rehearsal or at the look. No allowance is used.
        UsageError: If the set, the freeze or the plan must be named.
    """
    request = _request(project, set_name, freeze, plan, resume, as_frozen, accept_versions, folder)
    return project.keeper.look(project.path, replace(request, sandbox=sandbox, timeout=timeout, despite_doubts=yes))


def dry_run(
    project: Project,
    set_name: str | None = None,
    *,
    freeze: str | None = None,
    plan: str | None = None,
    as_frozen: bool = False,
    accept_versions: str | None = None,
    sandbox: bool = True,
    timeout: float | None = None,
) -> Rehearsal | None:
    """Make every check of a look at a sealed set, rehearse it, and stop. No look is used.

    The arguments ``project``, ``set_name``, ``freeze``, ``plan``, ``as_frozen``, ``accept_versions``, ``sandbox`` and
    ``timeout`` are those of ``look``, and so are the errors. A model that seems to be a mistake raises none.

    Returns:
        The figures on open samples, and what they let one expect of the look. None if there is no open set.
    """
    request = _request(project, set_name, freeze, plan, False, as_frozen, accept_versions, None)
    samples = project.study().cited(SampleSet, request.set)
    if not samples.sealed:
        raise UsageError(f"{samples.name!r} is {samples.state}, so a look at it spends nothing. Leave out --dry-run.")
    return project.keeper.dry_run(project.path, replace(request, sandbox=sandbox, timeout=timeout))


def rescore(
    project: Project,
    look: str,
    *,
    reason: str,
    plan: str | None = None,
    sandbox: bool = True,
    timeout: float | None = None,
) -> LookResult:
    """Score a look's calls again. It uses no look, and its standing is post hoc, or the look's own if that is weaker.

    Args:
        project: The project.
        look: The look's id, such as ``sealed:0``. For a look that a custodian took, use ``submit_rescoring``.
        reason: Why. Reports show it.
        plan: The plan to score under, in its latest version. By default, the look's own.
        sandbox: False runs the plan's scorer without a sandbox.
        timeout: The seconds that the plan's scorer may take.

    Returns:
        The rescoring, whose id is such as ``sealed:0.1``. The first result stays in every report.

    Raises:
        RefusedError: If the look has no calls, nothing has changed, or the plan's files are not as registered.
        InputError: If the calls cannot be scored under the plan, or its scorer fails.
    """
    study = project.bring_up_to_date()
    rescored, lineup = chosen_for_rescoring(study, look, plan, reason)
    rescored.set.require_held_here()
    if rescored.request:
        raise InputError(f"look {rescored.id} is that of {rescored.request.author.name}, who can ask for a rescoring.")
    rescoring.may_rescore(study, rescored, lineup, reason)
    rules.plan_is_as_registered(changes(project, study, lineup.plan))
    check_testable(study, lineup.plan.terms, [rescored.set])
    environment, drift = scorer_environment_now(project, lineup.plan)
    request = LookRequest.of(
        rescored.set,
        lineup,
        {},
        scorer_environment=environment,
        rescores=rescored.hash,
        reason=reason,
        accepted=payloads.AcceptedVersions([each.text for each in drift], reason) if drift else None,
        sandbox=sandbox,
        timeout=timeout,
    )
    return project.keeper.look(project.path, request)


def _request(
    project: Project,
    set_name: str | None,
    freeze: str | None,
    plan: str | None,
    resume: bool,
    as_frozen: bool,
    accept_versions: str | None,
    folder: str | Path | None,
) -> LookRequest:
    with project.writing() as transaction:
        study = transaction.study
        samples = study.set(set_name)
        if folder and samples.was_sealed:
            raise UsageError(f"--folder is for an open set, and {samples.name!r} is {samples.state}. Name the set.")
        rules.has_a_freeze(study)
        transaction.require_idle(samples)
        transaction.carry_history(samples)
        failed = _look_to_resume(samples, freeze, plan) if resume else None
        lineup = failed.lineup if failed else chosen_lineup(study, samples, freeze, plan)
        rules.may_look(study, samples, lineup)  # the keeper asks again, but this refusal matters more than those below

    if samples.sealed and not failed:
        _refuse_twins(lineup)
    running = [each for each in lineup.freezes if not rules.source_of_calls(samples, each)]
    checked = check_freezes(project, study, lineup, running, accept_versions, as_frozen or bool(samples.reserve_of))
    if lineup.plan.covers(samples) and (samples.sealed or lineup.plan.terms.set):
        check_testable(study, lineup.plan.terms, [samples])
    versions = [change for each in checked.values() if each.accepted for change in each.accepted.changes]
    accepted = None
    if versions:
        accepted = payloads.AcceptedVersions(list(dict.fromkeys(versions)), accept_versions or "")
    return LookRequest.of(
        samples,
        lineup,
        {key: each.environment for key, each in checked.items() if each.environment},
        scorer_environment=checked[lineup.freezes[0].hash].scorer_environment,
        resumes=failed.hash if failed else None,
        accepted=accepted,
        as_frozen=list(dict.fromkeys(change for each in checked.values() for change in each.as_frozen)),
        folder=Path(folder) if folder else None,
    )


def check_freezes(
    project: Project,
    study: Study,
    lineup: Lineup,
    running: Sequence[Freeze],
    accept_versions: str | None,
    as_frozen: bool,
) -> dict[str, Checked]:
    """Check that each freeze that is ``running`` is unchanged, and return what it will run in, by its hash."""
    return {
        each.hash: check_unchanged(
            project,
            study,
            each,
            accept_versions,
            as_frozen=as_frozen or lineup.is_planned,
            plan=lineup.plan,
        )
        for each in running
    }


def _refuse_twins(lineup: Lineup) -> None:
    """Refuse one model under two names, which would pass for two seeds that agree, or for a baseline that ties."""
    first_with: dict[str, Freeze] = {}
    for freeze in lineup.freezes:
        twin = first_with.setdefault(freeze.identity, freeze)
        if twin is not freeze:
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

    looks = [each for each in samples.looks if fits(each) and not (each.request or each.rescores)]
    failed = [each for each in looks if each.status == "failed"]
    if not looks:
        raise InputError(f"there is no such look at {samples.name!r} to resume. Leave out --resume.")
    choices = sorted({each.lineup.option for each in failed})
    if len(choices) > 1:
        raise UsageError(f"say whose look to resume, with {some(choices, 12)}.")
    rules.may_resume((failed or looks)[-1])
    return failed[-1]


def chosen_for_rescoring(study: Study, look: str, plan: str | None, reason: str | None) -> tuple[Look, Lineup]:
    """Return the look that a user named, and its models under the plan that they named or else under its own."""
    secrets.refuse_tokens("reason", reason or "")
    if not (reason or "").strip():
        raise UsageError("a rescoring needs --reason, which reports will show.")
    named = study.look(look)
    version = named.lineup.plan
    if not named.request:
        version = study.plan(plan or version.name)
    rescored = named.rescores or named
    return rescored, rescoring.lineup_under(study, rescored, version)


def chosen_lineup(study: Study, samples: SampleSet, freeze: str | None, plan: str | None) -> Lineup:
    """Return the models of the next look at ``samples`` and its plan, given the user's ``--freeze`` and ``--plan``.

    The rules may still refuse it. Raises ``UsageError`` if the user must choose, and ``RefusedError`` if a freeze of
    the plan's ``models`` has not been made.
    """
    named = study.plan(plan) if plan is not None else None
    if freeze is not None:
        if named:
            return Lineup.of_freeze(study.freeze(freeze), named)
        return _alone(study, samples, study.freeze(freeze))
    if named and named.terms.models:
        return _of_models(study, named)
    if named:
        return Lineup.of_freeze(_only([each for each in study.freezes if each.plan.name == named.name], study), named)
    with_models = [each for each in study.current_plans() if each.terms.models]
    if not samples.sealed:
        plans = study.current_plans()
        if plans == with_models[:1]:
            return _of_models(study, plans[0])
        return Lineup.of_freeze(study.freeze(None))
    possible = list(rules.candidates(study, samples))[::-1]
    waiting = [each for each in with_models if each.covers(samples) and study.unfrozen(each)]
    if len(possible) > 1 or (possible and waiting):
        options = [lineup.option for lineup in possible]
        options += [f"--plan {shlex.quote(each.name)}" for each in waiting]
        if samples.reserve_of:
            raise UsageError(_ask(options) + _scores_of_rounds(samples.reserve_of, possible))
        raise UsageError(_ask(options))
    if possible:
        if possible[0].is_planned:
            return possible[0]
        return _alone(study, samples, possible[0].freezes[0])
    # Where nothing can look, the refusal of the latest says why.
    covering = [each for each in with_models if each.covers(samples)]
    if covering and (waiting or covering[-1].seq > study.freezes[-1].seq or study.freezes[-1].plan.terms.models):
        return _of_models(study, (waiting or covering)[-1])
    unused = _unused_plans(study, samples)
    if unused:
        return _alone(study, samples, _only([each for each in study.freezes if each.seq < unused[-1].seq], study))
    return Lineup.of_freeze(study.freezes[-1])


def _ask(options: list[str]) -> str:
    if all(option.startswith("--freeze ") for option in options):
        names = [shlex.split(option)[1] for option in options]
        return f"say which freeze spends this look, with --freeze: {some(names, 12)}."
    return f"say what spends this look, with one of {some(options, 12)}."


def _scores_of_rounds(samples: SampleSet, possible: Sequence[Lineup]) -> str:
    """The best few rounds whose models could take the reserve's look, and the latest."""
    looks = [look for look in rounds.rounds_at(samples) if look.lineup in possible]
    if not looks:
        return ""
    metric = looks[-1].score.headline
    best = rounds.best_first(looks, metric)[:_ROUNDS_LISTED]
    lines = []
    for look in dict.fromkeys([*best, looks[-1]]):
        figure = presenter.with_name(look.score, presenter.best_known(look.score, metric))
        lines.append(f"\n  {look.lineup.option}  {figure} at {look.id}")
    first = "best" if rounds.has_a_best_end(metric) else "latest"
    return f" The reserve gives one result. The rounds gave, from the {first}:{''.join(lines)}"


def _of_models(study: Study, plan: PlanVersion) -> Lineup:
    rules.has_its_freezes(study, plan)
    return study.lineup(plan)


def _only(freezes: list[Freeze], study: Study) -> Freeze:
    """The only one of ``freezes``, or of all the study's if there are none."""
    first, *others = freezes or study.freezes
    if others:
        raise UsageError(_ask([Lineup.of_freeze(each).option for each in (first, *others)]))
    return first


def _unused_plans(study: Study, samples: SampleSet) -> list[PlanVersion]:
    """The plans that name a sealed set, and that no freeze or look has taken up. An earlier freeze may be meant."""
    used = {each.plan.name for each in study.freezes} | {each.lineup.plan.name for each in samples.looks if each.result}
    naming = [each for each in study.current_plans() if each.terms.set and each.covers(samples) and samples.sealed]
    return [each for each in naming if each.name not in used and each.terms.of_looks and not each.terms.models]


def _alone(study: Study, samples: SampleSet, freeze: Freeze) -> Lineup:
    """One freeze under its own plan, unless that is for another set and a later plan awaits a freeze at this one."""
    later = [each for each in _unused_plans(study, samples) if each.seq > freeze.seq]
    if not later or (freeze.plan.terms.set and samples.is_called(freeze.plan.terms.set)):
        return Lineup.of_freeze(freeze)
    if len(later) == 1 and not freeze.plan.covers(samples):
        return Lineup.of_freeze(freeze, later[0])
    names = [each.name for each in (freeze.plan, *later) if each.covers(samples)]
    raise UsageError(f"say which plan the freeze {freeze.name!r} looks under, with --plan: {some(names, 12)}.")

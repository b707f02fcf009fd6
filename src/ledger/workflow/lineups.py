"""Choosing what looks at a set, and under which plan, from what the user named. Where there is a choice, it asks."""

import shlex

from ledger.base.wording import some
from ledger.errors import UsageError
from ledger.protocol import rules
from ledger.protocol.records import Freeze, Lineup, PlanVersion, SampleSet
from ledger.protocol.study import Study


def chosen(study: Study, samples: SampleSet, freeze: str | None, plan: str | None) -> Lineup:
    """Return the models of the next look at ``samples``, and its plan. It may be one that the rules will refuse.

    Args:
        study: The ledger's study, which has a freeze.
        samples: The set.
        freeze: The name that the user gave with ``--freeze``, if any.
        plan: The name that the user gave with ``--plan``, if any.

    Raises:
        UsageError: If there is a choice, which the user must make.
        RefusedError: If a freeze of the plan's ``models`` has not been made.
    """
    named = study.plan(plan) if plan is not None else None
    if freeze is not None:
        return Lineup.of_freeze(study.freeze(freeze), named) if named else _alone(study, samples, study.freeze(freeze))
    if named and named.terms.models:
        return _of_models(study, named)
    if named:
        return Lineup.of_freeze(_only([each for each in study.freezes if each.plan.name == named.name], study), named)
    with_models = [each for each in study.current_plans() if each.terms.models]
    if not samples.sealed:
        plans = study.current_plans()
        return _of_models(study, plans[0]) if plans == with_models[:1] else Lineup.of_freeze(study.freeze(None))
    possible = list(rules.candidates(study, samples))[::-1]
    waiting = [each for each in with_models if each.covers(samples) and study.unfrozen(each)]
    if len(possible) > 1 or (possible and waiting):
        raise UsageError(_ask([*map(option_for, possible), *(f"--plan {shlex.quote(each.name)}" for each in waiting)]))
    if possible:
        return possible[0] if possible[0].is_planned else _alone(study, samples, possible[0].freezes[0])
    # Where nothing can look, the refusal of the latest says why.
    covering = [each for each in with_models if each.covers(samples)]
    if covering and (waiting or covering[-1].seq > study.freezes[-1].seq or study.freezes[-1].plan.terms.models):
        return _of_models(study, (waiting or covering)[-1])
    if unused := _unused_plans(study, samples):
        return _alone(study, samples, _only([each for each in study.freezes if each.seq < unused[-1].seq], study))
    return Lineup.of_freeze(study.freezes[-1])


def option_for(lineup: Lineup) -> str:
    """Return the option of ``ledger look`` that names ``lineup``."""
    return shlex.join(["--plan", lineup.plan.name] if lineup.is_planned else ["--freeze", lineup.freezes[0].name])


def _ask(options: list[str]) -> str:
    if all(option.startswith("--freeze ") for option in options):
        names = [shlex.split(option)[1] for option in options]
        return f"say which freeze spends this look, with --freeze: {some(names, 12)}."
    return f"say what spends this look, with one of {some(options, 12)}."


def _of_models(study: Study, plan: PlanVersion) -> Lineup:
    rules.has_its_freezes(study, plan)
    return study.lineup(plan)


def _only(freezes: list[Freeze], study: Study) -> Freeze:
    """The only one of ``freezes``, or of all the study's if there are none."""
    first, *others = freezes or study.freezes
    if others:
        raise UsageError(_ask([option_for(Lineup.of_freeze(each)) for each in (first, *others)]))
    return first


def _unused_plans(study: Study, samples: SampleSet) -> list[PlanVersion]:
    """The plans that name a sealed set, and that no freeze or look has taken up. An earlier freeze may be meant."""
    used = {each.plan.name for each in study.freezes} | {each.lineup.plan.name for each in samples.looks if each.result}
    naming = [each for each in study.current_plans() if each.terms.set and each.covers(samples) and samples.sealed]
    return [each for each in naming if each.name not in used and each.terms.of_looks and not each.terms.models]


def _alone(study: Study, samples: SampleSet, freeze: Freeze) -> Lineup:
    """One freeze under its own plan, unless that is for another set and a later plan awaits a freeze at this one."""
    later = [each for each in _unused_plans(study, samples) if each.seq > freeze.seq]
    if not later or (freeze.plan.terms.set and freeze.plan.covers(samples)):
        return Lineup.of_freeze(freeze)
    if len(later) == 1 and not freeze.plan.covers(samples):
        return Lineup.of_freeze(freeze, later[0])
    names = [each.name for each in (freeze.plan, *later) if each.covers(samples)]
    raise UsageError(f"say which plan the freeze {freeze.name!r} looks under, with --plan: {some(names, 12)}.")

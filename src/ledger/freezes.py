"""Freezing one version of a model: its files, its command and its environment, bound to a plan."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from itertools import count as counting
from pathlib import Path

from ledger import commands, environment, manifests, planning, progress, rules, runners, snapshots
from ledger.entries import Json, canonical, digest
from ledger.environment import Environment
from ledger.errors import InputError, UsageError, some
from ledger.keeper.archives import checked_chunks
from ledger.overlap import Groups, Survey
from ledger.project import Project
from ledger.records import Freeze, PlanVersion, Recorded, valid_name
from ledger.runners import Recognised
from ledger.snapshots import Snapshot
from ledger.study import Study
from ledger.trained_on import NOT_STATED, Training


def freeze(
    project: Project,
    files: Sequence[str | Path] | str | Path,
    *,
    name: str | None = None,
    plan: str | None = None,
    run: str | Sequence[str] | None = None,
    trained_on: Sequence[str] | str = (),
    accept_overlap: str | None = None,
) -> Recorded[Freeze]:
    """Copy a model's files to the keeper and record them. ``run`` is needed unless a runner knows the files."""
    with project.writing() as writer:
        study = writer.study
    name = valid_name(name, "freeze") if name is not None else _next_name(study)
    rules.name_is_free(study, Freeze, name)
    bound = _plan_for(project, study, plan)
    named_sets = [study.set(each) for each in ([trained_on] if isinstance(trained_on, str) else trained_on)]

    paths = [Path(each).absolute() for each in ([files] if isinstance(files, str | Path) else files)]
    with progress.waiting("Hashing the model"):
        snapshot = snapshots.take(project.folder, paths, excluding=_not_the_model(project, study, paths))
    runner, known = _recognise(project, snapshot) if run is None else (None, None)
    words = commands.parse(known.command if known else run or "", project.folder)
    words = words if known else commands.from_the_top(words, project.folder, snapshot)
    found = resolve(words, project)
    settings, (_, *arguments) = commands.settings(words)
    arguments = [*settings[1:], *filter(None, [found.own_file]), *arguments]
    environment.check_nothing_else_is_started(found, words, commands.frozen_files(arguments, project.folder, snapshot))
    commands.check_files(arguments, project.folder, snapshot)
    training = Training.of(project, study, named_sets, known) if named_sets or known else None
    refuse_sealed_files(project, study, snapshot)

    with project.keeper.workspace(study.id) as workspace:
        for path, file in progress.track(snapshot.files.items(), "Freezing", len(snapshot.files)):
            workspace.deposit.store(checked_chunks(project.folder / path, file.sha256))
        groups = asdict(training.everything.training_groups if training else Groups())
        data = {
            "name": name,
            "plan": bound.hash,
            "identity": _identity(found, snapshot),
            "snapshot": snapshot.to_json(),
            "command": commands.public(words),
            "environment": found.public,
            "runner": {"name": runner, "code": runners.named(runner).code_digest()} if runner else None,
            "classes": list(known.classes) if known else None,
            "routes": list(known.routes) if known else [],
            "private": workspace.deposit.encrypt_json({"command": words, "groups": groups}),
        }
        with project.writing() as writer:
            data |= training.checked(Survey(project.keeper, writer.study), accept_overlap) if training else NOT_STATED
            blobs = [training.everything.fingerprints.to_bytes()] if training else []
            frozen = writer.study.cited(Freeze, writer.append("freeze", data, blobs, workspace.deposit).hash)
    return Recorded(frozen, _remarks(writer.study, frozen, snapshot) + (training.notes if training else []))


def resolve(words: Sequence[str], project: Project) -> Environment:
    """What the command would run on now."""
    return environment.record(commands.fill(words, {"python": sys.executable}), project.folder)


def check_unchanged(
    project: Project, study: Study, frozen: Freeze, reason: str | None
) -> tuple[Environment, Json | None]:
    """Rule 3. Returns the environment to run in, and what ``reason`` accepted."""
    changes = snapshots.changes(project.folder, Snapshot.from_json(frozen.data["snapshot"]))
    changes += planning.changes(project, study, frozen.plan)
    if (runner := frozen.data["runner"]) and runners.named(runner["name"]).code_digest() != runner["code"]:
        changes.append(f"the installed code of the {runner['name']} has changed")
    try:
        found = resolve(project.keeper.vault(study.id).open_json(frozen.data["private"])["command"], project)
    except InputError as error:
        rules.nothing_changed(frozen, [*changes, str(error)], [], reason)
        raise
    differences = environment.differences(frozen.data["environment"], found.public)
    changes += [each.text for each in differences if not each.acceptable]
    versions = [each.text for each in differences if each.acceptable]
    rules.nothing_changed(frozen, changes, versions, reason)
    return found, {"changes": versions, "reason": reason} if versions else None


def _next_name(study: Study) -> str:
    return next(f"v{n}" for n in counting(len(study.freezes) + 1) if not study.named(Freeze, f"v{n}"))


def _plan_for(project: Project, study: Study, name: str | None) -> PlanVersion:
    rules.has_a_plan(study)
    unspent = [plan for plan in study.current_plans() if rules.looks_left(study, plan)]
    plan = unspent[0] if name is None and len(unspent) == 1 else study.plan(name)
    rules.plan_is_as_registered(planning.changes(project, study, plan))
    planning.check_classes(study, plan.terms, [each for each in study.sets if each.sealed and plan.covers(each)])
    return plan


def _recognise(project: Project, snapshot: Snapshot) -> tuple[str, Recognised]:
    for name, runner in runners.installed().items():
        if known := runner.recognise(project.folder, list(snapshot.files)):
            return name, known
    raise UsageError(
        f"no installed runner knows {some(snapshot.roots)}. "
        "Say how to run it, as in --run 'python predict.py {inputs} {output}'."
    )


def _identity(found: Environment, snapshot: Snapshot) -> str:
    """Names and the environment are left out: neither makes another model."""
    files = sorted({file.sha256 for file in snapshot.files.values()})
    editable = sorted(each for modules in found.public.get("editable", {}).values() for each in modules.values())
    arguments = commands.by_content(commands.public(found.argv[1:]), snapshot)
    return digest(canonical({"files": files, "editable": editable, "arguments": arguments}))


def _not_the_model(project: Project, study: Study, asked: Sequence[Path]) -> list[Path]:
    """``ledger freeze .`` takes no set, whose samples it would list by name, and no plan, which is no new model."""
    held = [project.folder / "plans"]
    held += [project.folder / plan.data["path"] for plan in study.plans if plan.data["path"]]
    held += manifests.sources(project.folder, project.keeper.vault(study.id), study.sets)
    unasked = [place for place in held if not any(path.resolve().is_relative_to(place) for path in asked)]
    return [project.keeper.folder, project.path, *unasked]


def refuse_sealed_files(project: Project, study: Study, snapshot: Snapshot) -> None:
    """Rule 7: a model that holds the test set or its labels is not blind."""
    files = {name: project.folder / name for name in snapshot.files}
    Survey(project.keeper, study).sealed_files(files).accepted(None, "Freeze only the model's own files.")


def _remarks(study: Study, frozen: Freeze, snapshot: Snapshot) -> list[str]:
    remarks = []
    if snapshot.left_out:
        remarks.append(f"Left out caches, environments, sets, plans and the ledger: {some(snapshot.left_out)}.")
    if twins := [each.name for each in study.freezes if each.identity == frozen.identity and each is not frozen]:
        remarks.append(f"This is the same model as {some(twins)}. Between them they get one look at a sealed set.")
    if frozen.data["training"] is None:
        remarks.append("Without --trained-on, reports will say that training overlap was not checked.")
    return remarks

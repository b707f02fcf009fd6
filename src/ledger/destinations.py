"""Where a report or an export may be written: never over something that the ledger depends on."""

from pathlib import Path

from ledger import manifests, planning, rules
from ledger.errors import InputError
from ledger.project import Project
from ledger.records import Freeze
from ledger.study import Study


def checked(project: Project, study: Study, output: str | Path, *, over_frozen: bool = False) -> Path:
    """``over_frozen`` is for the next version of a model: the keeper holds the frozen one."""
    path = Path(output)
    inputs = {project.path: "the ledger itself"}
    for freeze in () if over_frozen else _protected(study):
        inputs |= {project.folder / name: f"frozen in {freeze.name!r}" for name in freeze.data["snapshot"]["files"]}
    inputs |= {project.folder / plan.data["path"]: "a registered plan" for plan in study.plans if plan.data["path"]}
    vault = project.keeper.vault(study.id)
    if path.is_file() and project.keeper.has_keys(study.id):
        outside = [plan for plan in study.plans if plan.data["private"] and vault.holds(plan.data["private"])]
        inputs |= {planning.location(project, study, plan): "a registered plan" for plan in outside}
        for samples in manifests.held(vault, study.sets):
            origin = manifests.origin(vault, samples)
            if origin.label_file:
                inputs[project.folder / origin.label_file] = f"the label file of {samples.name!r}"
            if path.resolve().is_relative_to(folder := project.folder / origin.folder):
                inputs |= {folder / row.file: f"a sample of {samples.name!r}" for row in manifests.rows(vault, samples)}
    if path.resolve().is_relative_to(project.keeper.folder.resolve()):
        raise InputError(f"{path} is inside the keeper. Write it somewhere else.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    for other, what in inputs.items() if path.is_file() else ():
        if other.is_file() and other.samefile(path):
            raise InputError(f"{path} is {what}, and is never overwritten. Name another file.")
    return path


def _protected(study: Study) -> list[Freeze]:
    """A freeze of the whole project holds the last round's report too, which may be replaced once its look is over."""
    waiting = {freeze for samples in study.sets if samples.sealed for freeze in rules.candidates(study, samples)}
    return [freeze for freeze in study.freezes if freeze in waiting or "." not in freeze.data["snapshot"]["roots"]]

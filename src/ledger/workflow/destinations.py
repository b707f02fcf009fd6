"""Where an output may be written: never over a user's file, or over something that the ledger depends on."""

from pathlib import Path

from ledger._util import durable
from ledger._util.filenames import check_usable, is_inside
from ledger.errors import InputError, UsageError
from ledger.protocol import rules
from ledger.protocol.records import Freeze
from ledger.protocol.study import Study
from ledger.workflow.project import Project


def checked(project: Project, study: Study, output: str | Path) -> Path:
    """Return ``output`` as a path, once it has passed ``check_not_needed`` and ``check_replaceable``."""
    path = Path(output)
    check_not_needed(project, study, path)
    check_replaceable(path)
    return path


def is_replaceable(path: Path) -> bool:
    """True if writing to ``path`` loses nothing: it is new, empty, a stream, or our own output that nobody edited."""
    if not path.is_file() or durable.is_stream(path) or not path.stat().st_size:
        return True
    return durable.is_own_output(path)


def check_replaceable(path: Path) -> None:
    """Keep a file that is the user's own, or that the user has edited.

    Raises:
        UsageError: If ``path`` is such a file.
    """
    if not is_replaceable(path):
        raise kept(path)


def kept(path: Path) -> UsageError:
    """Return the error which says that the file at ``path`` was not replaced."""
    return UsageError(
        f"{path} exists, and was edited or was not written by look-ledger on this account, so it is kept. "
        "Write to another name, or delete it first."
    )


def check_not_needed(project: Project, study: Study, path: Path, *, over_frozen: bool = False) -> None:
    """Keep the ledger, the keeper, and the files that entries refer to, whoever wrote them.

    Args:
        project: The project.
        study: What its ledger holds.
        path: The file to be written.
        over_frozen: Allow a frozen file, for the next version of a model. The keeper holds the frozen one.

    Raises:
        InputError: If ``path`` is one of these, or is a folder.
    """
    check_usable(path)
    inputs = {project.path: "the ledger itself"}
    if not over_frozen:
        for freeze in _protected(study):
            inputs |= {project.folder / name: f"frozen in {freeze.name!r}" for name in freeze.data.snapshot.files}
    inputs |= {project.folder / plan.data.path: "a registered plan" for plan in study.plans if plan.data.path}
    if path.is_file() and project.keeper.has_keys(study.id):
        holdings = project.keeper.holdings(study)
        outside = filter(holdings.knows_plan_path, study.plans)
        inputs |= {Path(holdings.plan_path(plan)): "a registered plan" for plan in outside}
        for samples in holdings.sets():
            origin = holdings.origin(samples)
            folder = project.folder / origin.folder
            if origin.label_file:
                inputs[project.folder / origin.label_file] = f"the label file of {samples.name!r}"
            if is_inside(path, folder) and holdings.is_sample(samples, folder, path):
                inputs[path] = f"a sample of {samples.name!r}"
    if is_inside(path, project.keeper.folder):
        raise InputError(f"{path} is inside the keeper. Write it somewhere else.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path.is_file():
        for other, what in inputs.items():
            if other.is_file() and other.samefile(path):
                raise InputError(f"{path} is {what}, and is never overwritten. Name another file.")


def _protected(study: Study) -> list[Freeze]:
    """A freeze of the whole project holds the last round's report too, which may be replaced once its look is over."""
    sealed = [each for each in study.sets if each.sealed and not each.reserve_of]  # a reserve needs no working file
    able = [lineup for samples in sealed for lineup in rules.candidates(study, samples)]
    waiting = {freeze for lineup in able for freeze in lineup.freezes}
    return [freeze for freeze in study.freezes if freeze in waiting or "." not in freeze.data.snapshot.roots]

"""Making a ``ledger.db``: a new one, or the keeper's copy of one that is missing, older or damaged."""

import os
from dataclasses import dataclass
from pathlib import Path

from ledger.base.locations import FILE_NAME
from ledger.errors import InputError
from ledger.keeper.remembered import choose, remembered_sets
from ledger.workflow.project import Project


def init(folder: str | Path | None = None, *, recover: str | None = None) -> Project:
    """Start a ledger with a key of its own. If yours is already there, return its project and add nothing.

    Args:
        folder: Where to put it. By default, where ``LEDGER_DB`` says, or else here.
        recover: The name or id of a set that the keeper remembers, whose ledger is written in place of a new one.

    Returns:
        The project.

    Raises:
        InputError: If someone else's ledger is there, or any is and ``recover`` is given.
    """
    project = project_at(folder)
    if project.path.exists():
        if recover is None and project.keeper.has_keys(project.study().id):
            return project
        raise InputError(f"{project.path} already exists, and a ledger is never replaced. See `ledger status`.")
    lost = choose(remembered_sets(), recover).ledger if recover is not None else None
    (project.folder / "plans").mkdir(parents=True, exist_ok=True)
    try:
        project.keeper.start(project.path, lost)
    except InputError:
        if lost or not project.path.exists():
            raise
        return init(folder)  # another process has just made it
    return project


@dataclass(frozen=True)
class Recovery:
    """How many entries the ledger has after ``recover``, and how many of them came from the keeper."""

    entries: int
    brought_back: int
    set_aside: str | None
    """The new name of a ``ledger.db`` that was damaged."""


def recover(project: Project | None = None) -> Recovery:
    """Make ``ledger.db`` hold everything that the keeper signed. A damaged file is renamed, never deleted.

    Args:
        project: By default, the nearest one, or else this folder.

    Raises:
        InputError: If the keeper knows no ledger of that folder.
        RefusedError: If the file is sound, and is someone else's or has diverged from the keeper's copy.
    """
    project = project or Project.nearest() or project_at(None)
    brought_back, set_aside = project.keeper.recover(project.path)
    return Recovery(len(project.bring_up_to_date().entries), brought_back, set_aside)


def project_at(folder: str | Path | None) -> Project:
    """Return the project that ``init`` would make in ``folder``, whether or not its ledger exists."""
    if folder is None and (chosen := os.environ.get("LEDGER_DB")):
        return Project(Path(chosen).expanduser())
    return Project(Path(folder or ".") / FILE_NAME)

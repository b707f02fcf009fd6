"""A project: the folder of a ledger, with the keeper that signs for it."""

from contextlib import AbstractContextManager
from pathlib import Path

from ledger.base.locations import nearest_ledger
from ledger.errors import InputError
from ledger.keeper.keeper import Keeper, ledger_file, no_ledger, open_log
from ledger.keeper.transactions import Transaction
from ledger.log.database import Log
from ledger.protocol.study import Study


class Project:
    """The folder that holds a ``ledger.db``.

    Args:
        path: The ledger's file, or its folder.
        keeper: By default, this account's keeper.
    """

    def __init__(self, path: str | Path, keeper: Keeper | None = None) -> None:
        self.path = ledger_file(path)
        self.folder = self.path.parent
        self.keeper = keeper or Keeper()

    def __repr__(self) -> str:
        return f"<Project {self.folder.name!r}>"

    @classmethod
    def nearest(cls) -> "Project | None":
        """Return the project that ``LEDGER_DB`` names, or else the one in this folder or the closest above, if any."""
        return cls(path) if (path := nearest_ledger()) else None

    @classmethod
    def find(cls) -> "Project":
        """Return the nearest project, or raise ``InputError`` if there is none."""
        if project := cls.nearest():
            return project
        raise no_ledger("in this folder or above it")

    @classmethod
    def own(cls) -> "tuple[Project, Study] | None":
        """Return the nearest project and its up-to-date study, unless the file is someone else's or is no ledger."""
        project = cls.nearest()
        if not (project and project.path.is_file() and project.keeper.exists):
            return None
        try:
            study = project.bring_up_to_date()
        except InputError:
            if project.keeper.ledger_at(project.path):
                raise
            return None
        return (project, study) if project.keeper.has_keys(study.id) else None

    def log(self) -> Log:
        """Open the ledger's database, or raise ``InputError`` if there is none."""
        return open_log(self.path)

    def blob(self, digest: str) -> bytes:
        """Return the public file with this SHA-256, such as a plan, from the ledger's database."""
        return self.log().blob(digest)

    def study(self) -> Study:
        """Read the ledger as it stands. This appends nothing, deletes nothing, and needs no keeper.

        Raises:
            VerificationError: If the ledger is damaged, or lacks entries that the keeper has signed.
        """
        return self.keeper.read(self.path)

    def bring_up_to_date(self) -> Study:
        """Record what happened since the last command, and return the study. Commands begin with this.

        A look or an analysis that was killed is recorded as failed, and its files are deleted. A removal of originals
        that was cut short is finished. Looks that other ledgers took at the same samples are appended.

        Raises:
            VerificationError: As ``study`` does.
            RefusedError: If this is a copy of a ledger, and lacks such looks.
        """
        return self.keeper.bring_up_to_date(self.path)

    def writing(self) -> AbstractContextManager[Transaction]:
        """Hold the ledger still during a ``with`` block, to check something and then append. Do no long work inside."""
        return self.keeper.writing(self.path)

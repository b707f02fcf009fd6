"""Making a ``ledger.db``: a new one, or the keeper's copy of one that is missing, older or damaged."""

import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from ledger.base import durable
from ledger.base.locations import FILE_NAME
from ledger.errors import InputError, LedgerError, NewerFormatError, VerificationError
from ledger.keeper.keeper import Keeper
from ledger.keeper.remembered import choose, remembered_sets
from ledger.log import entries as signed
from ledger.log import merkle
from ledger.log.database import Log
from ledger.log.entries import Entry
from ledger.protocol import rules
from ledger.workflow.project import Project

_ATTRIBUTES = "* -text"
_WHY_ATTRIBUTES = "# A freeze hashes exact bytes, so git must not change line ends."


def init(folder: str | Path | None = None, *, recover: str | None = None) -> Project:
    """Start a ledger with a key of its own: in ``folder``, or else where ``LEDGER_DB`` says, or else here.

    ``recover`` names a set that the keeper remembers, whose ledger is written there instead of a new one.
    """
    project = _at(folder)
    if project.path.exists():
        project.log()
        raise InputError(f"{project.path} already exists, and a ledger is never replaced. See `ledger status`.")
    lost = choose(remembered_sets(), recover).ledger if recover is not None else None
    (project.folder / "plans").mkdir(parents=True, exist_ok=True)
    keeper = project.keeper
    keeper.create()
    with keeper.lock():
        if project.path.exists():
            raise InputError(f"{project.path} has just been made by another command. See `ledger status`.")
        _keep_line_ends(project.folder / ".gitattributes")
        ledger = lost or _begin(keeper)
        _write(project.path, *_keepers_copy(keeper, ledger))
        with suppress(InputError):  # the next command that writes does this too
            keeper.memory.note_place(ledger, project.path)
    return project


def _begin(keeper: Keeper) -> str:
    public_key = keeper.new_ledger()
    ledger = signed.ledger_id(public_key)
    data = {"public_key": public_key.hex(), "software": f"look-ledger {version('look-ledger')}"}
    first = signed.make(0, merkle.Tree().root(), "init", data, partial(keeper.sign, ledger))
    keeper.memory.remember(ledger, [first], {})
    return ledger


def _keepers_copy(keeper: Keeper, ledger: str) -> tuple[list[Entry], dict[str, bytes]]:
    entries = keeper.memory.entries(ledger)
    if entries:
        signed.check_chain(entries)
    return entries, {name: keeper.memory.blob(name) for entry in entries for name in entry.blobs}


@dataclass(frozen=True)
class Recovery:
    entries: int
    brought_back: int
    set_aside: str | None
    """The new name of a ``ledger.db`` that disagreed with the keeper."""


def recover(project: Project | None = None) -> Recovery:
    """Make ``ledger.db`` hold everything that the keeper signed. A file that disagrees is renamed, never deleted."""
    project = project or Project.nearest() or _at(None)
    keeper = project.keeper
    if not keeper.exists:
        raise _nothing_to_recover(project)
    with keeper.lock():
        found, whole = _what_is_left(project)
        own = signed.ledger_id(signed.public_key_of(found[0])) if found else None
        ledger = own if own and keeper.has_keys(own) else keeper.memory.places().get(project.path)
        if ledger is None:
            raise _nothing_to_recover(project)
        remembered, blobs = _keepers_copy(keeper, ledger)
        try:
            rules.not_behind(found, remembered[: len(found)])
        except VerificationError:
            whole = False
            if own == ledger:
                cited = {name for entry in found for name in entry.blobs}
                keeper.memory.remember_fork(ledger, found, {name: project.blob(name) for name in cited})
        set_aside = None
        if not whole:
            set_aside = _write(project.path, remembered, blobs)
        elif len(remembered) > len(found):
            project.log().append(remembered[len(found) :], blobs)
        kept = sum(ours.hash == theirs.hash for ours, theirs in zip(found, remembered, strict=False))
        if keeper.has_keys(ledger):
            keeper.memory.note_place(ledger, project.path)
        return Recovery(len(project.study().entries), len(remembered) - kept, set_aside)


def _what_is_left(project: Project) -> tuple[list[Entry], bool]:
    """The entries at the start of ``ledger.db`` that are sound, and whether the whole file is."""
    entries: list[Entry] = []
    try:
        log = project.log()
        entries = log.entries()
        signed.check_chain(entries)
        log.check_columns(entries)
        for name in {name for entry in entries for name in entry.blobs}:
            log.blob(name)
    except NewerFormatError:
        raise
    except LedgerError:
        return signed.sound_start(entries), False
    return entries, True


def _write(path: Path, entries: list[Entry], blobs: Mapping[str, bytes]) -> str | None:
    """Put a whole database at ``path``. Returns the name given to a file that was in the way."""
    fresh = path.with_name(f".{path.name}.partial")
    aside = path.with_name(f"{path.name}.{secrets.token_hex(4)}.damaged")
    try:
        for left_by_a_kill in path.parent.glob(".*.partial*"):
            if left_by_a_kill.name.startswith((fresh.name, "..gitattributes.")):
                left_by_a_kill.unlink()
        try:
            Log.create(fresh).append(entries, blobs)
        except InputError as error:
            raise InputError(str(error).replace(fresh.name, path.name)) from None
        if path.exists():
            durable.write(aside, path.read_bytes())
        path.with_name(f"{path.name}-journal").unlink(missing_ok=True)  # SQLite would play it into the new file
        fresh.replace(path)
        durable.sync_folder(path.parent)
    finally:
        fresh.unlink(missing_ok=True)
    return aside.name if aside.exists() else None


def _at(folder: str | Path | None) -> Project:
    if folder is None and (chosen := os.environ.get("LEDGER_DB")):
        return Project(Path(chosen).expanduser())
    return Project(Path(folder or ".") / FILE_NAME)


def _keep_line_ends(path: Path) -> None:
    """Our line goes first, so that the project's own lines still decide for the files that they name."""
    existing = path.read_bytes() if path.exists() else b""
    if _ATTRIBUTES.encode() not in existing.splitlines():
        durable.write(path, f"{_WHY_ATTRIBUTES}\n{_ATTRIBUTES}\n".encode() + existing)


def _nothing_to_recover(project: Project) -> InputError:
    return InputError(
        f"the keeper at {project.keeper.folder} knows no ledger of {project.folder}. Run this in the project's "
        "folder with the LEDGER_HOME that it was made under, or run `ledger keeper restore` first. "
        "If the project was elsewhere, `ledger init --recover SET` writes its ledger here."
    )

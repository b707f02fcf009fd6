"""The keeper's folder: keys, database, vault, and a place for work that must not outlive its command."""

import errno
import os
import secrets
import shlex
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from ledger._util import durable, filenames, locations, locks
from ledger._util.locks import LockHolder
from ledger._util.text import some
from ledger.execution import process
from ledger.execution.snapshot import Snapshot
from ledger.keeper._database import FILE_NAME, KeeperDatabase
from ledger.keeper._vault import ARRIVING, Deposit, Keys, Vault
from ledger.protocol import payloads
from ledger.system import SYSTEM

_SCRATCH = "look-ledger-"
_ROOM_TO_UNDO = 128 << 10
_LONGEST_PATH = f"{locations.WORK}/{'0' * 64}/{'0' * 64}"
"""A new file of a look's, which has a hash as its name, in a workspace that has another."""


class Home:
    """The keeper's ``folder``, by default this account's. Ledgers are named by their ids."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or locations.locate()
        self._holder: int | None = None

    @property
    def exists(self) -> bool:
        return (self.folder / "keys").is_dir()

    def create(self) -> None:
        """Make the folders that are missing, for this account alone to read."""
        filenames.check_usable(self.folder / _LONGEST_PATH)
        if not self.folder.exists():
            SYSTEM.make_private_folder(self.folder, exist_ok=True)
        for name in ("objects", locations.GUARDED, locations.WORK, "keys"):
            SYSTEM.make_private_folder(self.folder / name, exist_ok=True)
        durable.sync_folder(self.folder)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the lock that orders every read and append of this account's ledgers. A thread may take it twice."""
        if self._holder == threading.get_ident():
            yield
            return
        with locks.holding(self.folder):
            self._holder = threading.get_ident()
            try:
                yield
            finally:
                self._holder = None

    @cached_property
    def database(self) -> KeeperDatabase:
        return KeeperDatabase(self.folder / FILE_NAME)

    def require_keys(self, ledger: str) -> None:
        """Raise ``InputError`` unless the keeper can sign for a ledger."""
        if not self.has_keys(ledger):
            raise self.keys(ledger).lost()

    def has_keys(self, ledger: str) -> bool:
        """True if a ledger's signing key is there. It is not read."""
        return self.keys(ledger).signing_path.is_file()

    def sign(self, ledger: str, message: bytes) -> bytes:
        return self.keys(ledger).sign(message)

    def identity(self, ledger: str) -> Any:
        """Return a ledger's age key."""
        return self.keys(ledger).identity

    def vault(self, ledger: str) -> Vault:
        """Return the stored files, with the key that opens those of this ledger."""
        return Vault(self.folder / "objects", self.keys(ledger))

    def keys(self, ledger: str) -> Keys:
        return Keys(self.folder / "keys", ledger)

    @contextmanager
    def workspace(self, ledger: str, name: str | None = None) -> Iterator["Workspace"]:
        """A folder that is this command's alone. Ask ``busy`` first, under the lock, when giving a name."""
        folder = self.folder / locations.WORK / (name or secrets.token_hex(8))
        with ExitStack() as held, ExitStack() as stack:
            with self.lock(), naming_full_disk(self.folder):
                SYSTEM.make_private_folder(folder)
                stack.callback(self._clear, folder, held)
                held.enter_context(locks.holding(folder))
                LockHolder.this_process(folder).note_in(folder)
            with naming_full_disk(self.folder, unnamed=False):
                yield Workspace(folder, self.keys(ledger))

    @contextmanager
    def scratch(self, ledger: str) -> Iterator[Path]:
        """A private folder for decrypted files, in a workspace of its own."""
        with self.workspace(ledger) as workspace, workspace.scratch() as folder:
            yield folder

    def busy(self, name: str) -> bool:
        """True if a command that is still running holds the workspace of this name."""
        with self.lock():
            return locations.in_use(self.folder / locations.WORK / name)

    def tidy(self) -> None:
        """Remove what killed commands left behind, and bring the instrument's list of sealed sets up to date."""
        for folder in self._workspaces():
            if not locations.in_use(folder):
                self._clear(folder)
        for note in self._left_on(locks.this_host()).glob("*"):
            SYSTEM.remove_tree(_scratch_of(note))
            note.unlink()
        self._erase_corrected()
        self.guard_sealed_sets()

    def _erase_corrected(self) -> None:
        """Delete what corrections have replaced, which a kill or an older backup may have left or brought back."""
        vault = self.vault("")
        gone: set[str] = set()
        for ledger, correction in reversed(self.database.of_kind(payloads.SetCorrected)):
            tip = self.database.tip(ledger)
            is_settled = tip and not (tip.pending and tip.entry.hash == correction.hash)
            if is_settled and all(name in gone or vault.holds(name) for name in correction.entry.objects):
                gone.update(correction.data.erased)
        if gone:
            for path in vault.folder.iterdir():
                if path.name in gone:
                    path.unlink()

    def hosts_in_doubt(self) -> list[str]:
        """Return the hosts that hold a workspace with a lock that cannot be seen from here, and so may be at work."""
        return sorted({holder.host for holder in map(locks.in_doubt, self._workspaces()) if holder})

    def scratch_left(self) -> dict[str, list[Path]]:
        """Return, by host, the scratch folders that killed commands left on other machines."""
        left: dict[str, list[Path]] = {}
        for note in sorted((self.folder / locations.LEFT).glob("*/*")):
            left.setdefault(unquote(note.parent.name), []).append(_scratch_of(note))
        return left

    def sharing_remarks(self) -> list[str]:
        """Return a remark on locks that stay on this machine, and on each other machine whose work is in doubt."""
        found = []
        if locks.reach(self.folder) == locks.LOCAL:
            found.append(
                f"The keeper at {self.folder} is mounted so that its locks stay on this machine. Run commands on "
                "one machine at a time, or have its locks shared."
            )
        for host in self.hosts_in_doubt():
            found.append(
                f"A command began on {host}, and the keeper's locks cannot show from here whether it has ended. Run "
                f"`ledger status` there. If that machine has died, run `ledger keeper clear {shlex.quote(host)}`."
            )
        for host, folders in self.scratch_left().items():
            found.append(
                f"A command was killed on {host}, and may have left decrypted samples in {some(folders)}. Run "
                "`ledger status` there to remove them. If that machine is gone, run "
                f"`ledger keeper clear {shlex.quote(host)}`."
            )
        return found

    def clear_host(self, host: str) -> list[Path]:
        """Take the user's word that a host's commands have ended. A workspace that is visibly in use is kept.

        Returns the scratch folders that may remain on that machine, which the keeper now forgets.
        """
        with self.lock():
            for folder in self._workspaces():
                holder = locks.in_doubt(folder)
                if holder and holder.host == host:
                    self._clear(folder)
            left = self.scratch_left().get(host, [])
            SYSTEM.remove_tree(self._left_on(host))
        return left

    def _workspaces(self) -> list[Path]:
        return [path for path in (self.folder / locations.WORK).glob("*") if path.is_dir()]

    def _left_on(self, host: str) -> Path:
        return self.folder / locations.LEFT / quote(host, safe="")

    def _clear(self, workspace: Path, held: ExitStack | None = None) -> None:
        """Remove a workspace and its scratch folders. ``held`` has its locks, if it is this command's own."""
        holder = LockHolder.of(workspace)
        for note in workspace.glob(_SCRATCH + "*"):
            if holder and holder.host != locks.this_host() and not _scratch_of(note).exists():
                self._left_on(holder.host).mkdir(0o700, parents=True, exist_ok=True)
                note.replace(self._left_on(holder.host) / note.name)
            else:
                SYSTEM.remove_tree(_scratch_of(note))
        with self.lock():
            if (workspace / ARRIVING).exists():
                for name in set((workspace / ARRIVING).read_text().split()) - self.database.cited_objects():
                    (self.folder / "objects" / name).unlink(missing_ok=True)
            if held:
                held.close()  # NFS only renames a file that is deleted while open, so its folder could not be removed
            SYSTEM.remove_tree(workspace)

    @contextmanager
    def room_to_undo(self) -> Iterator[None]:
        """Keep some of the disk back during the block, since even forgetting an entry takes room."""
        with naming_full_disk(self.folder), tempfile.TemporaryFile(dir=self.folder) as ballast:
            ballast.write(os.urandom(_ROOM_TO_UNDO))
            ballast.flush()
            yield

    def guard_sealed_sets(self) -> None:
        """Make the fingerprints that the instrument refuses be those of the sets that are sealed now."""
        sealed = self.database.sealed_now()
        folder = self.folder / locations.GUARDED
        folder.mkdir(0o700, exist_ok=True)
        for path in folder.iterdir():
            if not sealed.pop(path.name, None):
                path.unlink()
        for name, record in sealed.items():
            durable.write(folder / name, self.database.blob(record.data.fingerprints), 0o600)


def scratch_place() -> Path:
    return Path(os.environ.get("LEDGER_SCRATCH") or SYSTEM.temporary_folder()).expanduser().resolve()


def check_fits_in_scratch(snapshot: Snapshot) -> None:
    """Raise ``InputError`` unless a run here could be given these frozen files, which may be from another system."""
    filenames.check_fit(
        [*snapshot.files, *snapshot.folders], scratch_place() / (_SCRATCH + "0" * 16) / "run" / "scorer"
    )


def _scratch_of(note: Path) -> Path:
    return Path(os.fsdecode(note.read_bytes())) / note.name


@contextmanager
def naming_full_disk(folder: Path, what: str = "the keeper", *, unnamed: bool = True) -> Iterator[None]:
    """Make a full disk's error name ``folder``, which the user knows as ``what``, in place of a passing file.

    A failed write names no file. Such an error is taken to be about this folder if ``unnamed`` is True.
    """
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            named = error.filename and Path(error.filename)
            if (named and folder in named.parents) or (unnamed and not named):
                error.strerror = f"{os.strerror(error.errno)} for {what}"
                error.filename = str(folder)
        raise


class Workspace:
    """One command's folder in the keeper. Its ``deposit`` holds new files until an entry cites them."""

    def __init__(self, folder: Path, keys: Keys) -> None:
        self.folder = folder
        self.deposit = Deposit(folder, keys)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A private folder for decrypted files. It is noted first, so that it is found again after a crash."""
        parent = scratch_place()
        parent.mkdir(parents=True, exist_ok=True)
        name = _SCRATCH + secrets.token_hex(8)
        durable.write(self.folder / name, os.fsencode(parent), 0o600)
        with process.sweeping(parent / name):
            try:
                with naming_full_disk(parent, "the scratch folder (LEDGER_SCRATCH names another)"):
                    SYSTEM.make_private_folder(parent / name)
                    yield parent / name
            finally:
                SYSTEM.remove_tree(parent / name)
        (self.folder / name).unlink()

    @contextmanager
    def token(self) -> Iterator[str]:
        """Lets the instrument read the set that this workspace is named after, until the block ends."""
        token = secrets.token_urlsafe(32)
        durable.write(self.folder / locations.TOKEN, locations.token_digest(token).encode(), 0o600)
        try:
            yield token
        finally:
            (self.folder / locations.TOKEN).unlink()

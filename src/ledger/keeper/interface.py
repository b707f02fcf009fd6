"""``Keeper``: signing, memory, the vault, and a place for work that must not outlive its command."""

import os
import secrets
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from ledger import durable
from ledger.keeper import home
from ledger.keeper.keys import Keys
from ledger.keeper.memory import FILE_NAME, Memory
from ledger.keeper.vault import ARRIVING, Deposit, Vault, remove_tree

_SCRATCH = "look-ledger-"
_ROOM_TO_UNDO = 128 << 10


class Keeper:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or home.locate()
        self._holder: int | None = None

    @property
    def exists(self) -> bool:
        return (self.folder / "keys").is_dir()

    def create(self) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        for name in ("objects", home.GUARDED, home.WORK, "keys"):
            (self.folder / name).mkdir(0o700, exist_ok=True)
        durable.sync_folder(self.folder)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Orders every read and append of this account's ledgers. It is never held while a model runs."""
        if self._holder == threading.get_ident():
            yield
            return
        with home.locked(self.folder):
            self._holder = threading.get_ident()
            try:
                yield
            finally:
                self._holder = None

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.folder / FILE_NAME)

    def new_ledger(self) -> bytes:
        """Make a ledger's keys, and return its public key."""
        return Keys.create(self.folder / "keys")

    def require_keys(self, ledger: str) -> None:
        if not self.has_keys(ledger):
            raise self._keys(ledger).lost()

    def has_keys(self, ledger: str) -> bool:
        return self._keys(ledger).signing_path.is_file()

    def key_is_sound(self, file_name: str) -> bool:
        return self._keys(Path(file_name).stem).is_sound(self.folder / "keys" / file_name)

    def sign(self, ledger: str, message: bytes) -> bytes:
        return self._keys(ledger).sign(message)

    def identity_path(self, ledger: str) -> Path:
        """The key with which the ``age`` tool opens this ledger's files."""
        return self._keys(ledger).identity_path

    def vault(self, ledger: str) -> Vault:
        return Vault(self.folder / "objects", self._keys(ledger))

    def _keys(self, ledger: str) -> Keys:
        return Keys(self.folder / "keys", ledger)

    @contextmanager
    def workspace(self, ledger: str, name: str | None = None) -> Iterator["Workspace"]:
        """A folder that is this command's alone. Ask ``busy`` first, under the lock, when giving a name."""
        folder = self.folder / home.WORK / (name or secrets.token_hex(8))
        with ExitStack() as stack:
            with self.lock():
                folder.mkdir(0o700, parents=True)
                stack.enter_context(home.locked(folder))
            stack.callback(self._clear, folder)
            yield Workspace(folder, self._keys(ledger))

    def busy(self, name: str) -> bool:
        with self.lock():
            return home.in_use(self.folder / home.WORK / name)

    def tidy(self) -> None:
        """Remove what killed commands left behind, and bring the instrument's list of sealed sets up to date."""
        for folder in (self.folder / home.WORK).glob("*"):
            if not home.in_use(folder):
                self._clear(folder)
        self.guard_sealed_sets()

    def _clear(self, workspace: Path) -> None:
        for note in workspace.glob(_SCRATCH + "*"):
            remove_tree(Path(os.fsdecode(note.read_bytes())) / note.name)
        with self.lock():
            if (workspace / ARRIVING).exists():
                for name in set((workspace / ARRIVING).read_text().split()) - self.memory.cited_objects():
                    (self.folder / "objects" / name).unlink(missing_ok=True)
            remove_tree(workspace)

    @contextmanager
    def room_to_undo(self) -> Iterator[None]:
        """Keep some of the disk back during the block, since even forgetting an entry takes room."""
        with tempfile.TemporaryFile(dir=self.folder) as ballast:
            ballast.write(os.urandom(_ROOM_TO_UNDO))
            ballast.flush()
            yield

    def guard_sealed_sets(self) -> None:
        sealed = self.memory.sealed_now()
        folder = self.folder / home.GUARDED
        folder.mkdir(0o700, exist_ok=True)
        for path in folder.iterdir():
            if not sealed.pop(path.name, None):
                path.unlink()
        for name, entry in sealed.items():
            durable.write(folder / name, self.memory.blob(entry.data["fingerprints"]), 0o600)


class Workspace:
    def __init__(self, folder: Path, keys: Keys) -> None:
        self.folder = folder
        self.deposit = Deposit(folder, keys)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A private folder for decrypted files. It is noted first, so that it is found again after a kill."""
        parent = Path(os.environ.get("LEDGER_SCRATCH") or tempfile.gettempdir()).expanduser().resolve()
        parent.mkdir(parents=True, exist_ok=True)
        name = _SCRATCH + secrets.token_hex(8)
        durable.write(self.folder / name, os.fsencode(parent), 0o600)
        (parent / name).mkdir(0o700)
        try:
            yield parent / name
        finally:
            remove_tree(parent / name)

    @contextmanager
    def token(self) -> Iterator[str]:
        """Lets the instrument read the set that this workspace is named after, until the block ends."""
        token = secrets.token_urlsafe(32)
        durable.write(self.folder / home.TOKEN, home.token_digest(token).encode(), 0o600)
        try:
            yield token
        finally:
            (self.folder / home.TOKEN).unlink()

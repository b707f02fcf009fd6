"""A keeper as one file under a passphrase. Restoring adds to what a keeper knows, and takes nothing away.

A backup is a zip file of ``key.age``, an age identity under the passphrase, and ``keeper.tar.age``, encrypted to that
identity. The tar holds ``index.json`` and then the files that it lists, named as in the keeper.
"""

import json
import os
import re
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ledger import progress
from ledger.base import durable, hashing, keeper_home
from ledger.base.hashing import chunks_of
from ledger.base.locations import nearest_ledger
from ledger.errors import InputError, LedgerError, NewerFormatError, UsageError, VerificationError
from ledger.keeper import archives, encryption, syncing
from ledger.keeper.memory import FILE_NAME, Memory
from ledger.keeper.store import Store, naming_full_disk

FORMAT = 2
SHORTEST_PASSPHRASE = 8

_KEY = "key.age"
_ARCHIVE = "keeper.tar.age"
_INDEX = "index.json"
_KEY_BYTES = 4096
_KEEPERS_FILE = re.compile(r"keeper\.db|keys/[0-9a-f]{32}\.(ed25519|agekey)|objects/[0-9a-f]{64}")


@dataclass(frozen=True)
class Backup:
    """How many ledgers and stored files a backup holds."""

    ledgers: int
    files: int
    """Sealed archives, frozen files, predictions and logs."""
    missing: int
    """Such files that entries cite and the backup lacks, since the keeper's own were missing or damaged."""


@dataclass(frozen=True)
class Restoration:
    """What ``restore`` did, and how many ledgers the keeper now knows."""

    ledgers: int
    entries_added: int
    missing: int
    """Files that entries cite and the keeper still lacks, since they are newer than the backup."""
    set_aside: str | None
    """The new name of a keeper's database that was damaged."""


def backup(path: str | Path, passphrase: str) -> Backup:
    """Write this account's whole keeper, keys included, to a new file.

    Args:
        path: The file, which must not exist, and must be outside the keeper.
        passphrase: What will open it, of eight characters or more.

    Raises:
        InputError: If there is no keeper, or ``path`` cannot be used.
        UsageError: If the passphrase is too short.
    """
    import pyrage

    path = Path(path)
    store = Store()
    if not store.exists:
        raise InputError(f"there is no keeper at {store.folder} to back up. Check LEDGER_HOME.")
    if os.path.lexists(path) or path.resolve().is_relative_to(store.folder.resolve()):
        raise InputError(
            f"{path} exists or is inside the keeper. A backup replaces nothing: name a new file elsewhere."
        )
    if len(passphrase) < SHORTEST_PASSPHRASE:
        raise UsageError(f"the passphrase protects every sealed set. Give {SHORTEST_PASSPHRASE} characters or more.")
    with store.workspace("") as workspace:
        # A cited file never changes, so only the memory needs the keeper to hold still.
        with store.lock(), naming_full_disk(store.folder):
            store.memory.check()
            ledgers = store.memory.ledgers()
            cited = store.memory.cited_objects()
            memory = Path(shutil.copy(store.folder / FILE_NAME, workspace.folder))
        keys = [_member(f"keys/{key.name}", key) for key in (store.folder / "keys").glob("[!.]*")]
        held = [store.folder / "objects" / name for name in sorted(cited) if store.vault("").holds(name)]
        stored = [_member(f"objects/{file.name}", file) for file in progress.track(held, "Checking", len(held))]
        sound = [member for member in stored if member.sha256 == member.path.name]
        members = [each for each in (_member(FILE_NAME, memory), *keys, *sound) if _KEEPERS_FILE.fullmatch(each.name)]
        index = workspace.folder / _INDEX
        durable.write(index, json.dumps({"format": FORMAT, "files": [member.name for member in members]}).encode())

        identity = pyrage.x25519.Identity.generate()
        with durable.replacing(path, 0o600) as stream, zipfile.ZipFile(stream, "w") as container:
            container.writestr(_KEY, pyrage.passphrase.encrypt(f"{identity}\n".encode(), passphrase))
            with container.open(_ARCHIVE, "w", force_zip64=True) as archive:
                listed = progress.track([_member(_INDEX, index), *members], "Encrypting", len(members) + 1)
                encryption.encrypt(archives.pack(listed), archive.write, identity)
    # The backup is whole even if the keeper's disk is too full to note it. `status` then goes on asking for one.
    with suppress(InputError), store.lock():
        store.memory.note_backup(member.sha256 for member in sound)
    return Backup(len(ledgers), len(sound), len(cited) - len(sound))


def restore(path: str | Path, passphrase: str) -> Restoration:
    """Merge a backup into this account's keeper, mending what is damaged there. No look is ever forgotten.

    Args:
        path: A file that ``backup`` wrote.
        passphrase: The one that it was made with.

    Raises:
        InputError: If the passphrase is wrong.
        VerificationError: If the file is not a whole backup.
    """
    path = Path(path)
    store = Store()
    try:
        with zipfile.ZipFile(path) as container:
            if any(member.compress_type != zipfile.ZIP_STORED for member in container.infolist()):
                raise _damaged(path)
            with container.open(_KEY) as key:
                identity = _unlock(key.read(_KEY_BYTES), passphrase, path)
            store.create()
            with store.workspace("") as workspace, container.open(_ARCHIVE) as archive:
                with naming_full_disk(store.folder), archives.Unpacker(_targets(workspace.folder, path)) as unpacker:
                    chunks = iter(partial(archive.read, hashing.CHUNK), b"")
                    encryption.decrypt(chunks, unpacker.write, identity, _damaged(path))
                with store.lock():
                    return _merge(store, workspace.folder, path)
    except (zipfile.BadZipFile, KeyError, EOFError, RuntimeError, UnicodeError):  # zipfile raises all of these
        raise _damaged(path) from None


def _member(name: str, path: Path) -> archives.Member:
    return archives.Member(name, path, path.stat().st_size, hashing.digest_of(chunks_of(path)))


def _unlock(locked: bytes, passphrase: str, path: Path) -> Any:
    import pyrage

    try:
        return pyrage.x25519.Identity.from_str(pyrage.passphrase.decrypt(locked, passphrase).decode().strip())
    except pyrage.DecryptError as error:
        raise InputError(f"that passphrase does not open {path} ({error}). Give the one it was made with.") from None


def _targets(folder: Path, path: Path) -> Iterator[archives.Target]:
    yield (folder / _INDEX).open("xb")
    index = json.loads((folder / _INDEX).read_bytes())
    if index["format"] > FORMAT:
        raise NewerFormatError(str(path))
    if FILE_NAME not in index["files"] or not all(map(_KEEPERS_FILE.fullmatch, index["files"])):
        raise _damaged(path)
    for name in progress.track(index["files"], "Decrypting", len(index["files"])):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch(0o600)
        yield (folder / name).open("wb")


def _merge(store: Store, unpacked: Path, path: Path) -> Restoration:
    theirs = Memory(unpacked / FILE_NAME)
    files = [*unpacked.glob("objects/*"), *unpacked.glob("keys/*")]
    theirs.check()
    for file in files:
        if file.parent.name == "objects" and hashing.digest_of(chunks_of(file)) != file.name:
            raise _damaged(path)
        with file.open("rb") as stream:
            os.fsync(stream.fileno())
    for file in files:  # before the entries that cite them
        # A key that was damaged before the backup was made must not replace a good one.
        if file.parent.name == "objects" or not store.key_is_sound(file.name):
            file.replace(store.folder / file.relative_to(unpacked))
    for folder in ("objects", "keys"):
        durable.sync_folder(store.folder / folder)

    added, set_aside = _merge_memory(store.folder / FILE_NAME, theirs, unpacked / "rebuilt.db")
    store.memory.note_backup(file.name for file in files if file.parent.name == "objects")
    sound = {record.data.fingerprints for record in store.memory.sealed_now().values()}
    for guarded in (store.folder / keeper_home.GUARDED).iterdir():
        if hashing.digest_of(chunks_of(guarded)) not in sound:
            guarded.unlink()
    store.tidy()
    # Each ledger that is within reach teaches the keeper what has happened since the backup.
    for place in [*store.memory.places(), *filter(None, [nearest_ledger()])]:
        with suppress(LedgerError, OSError):
            syncing.bring_up_to_date(store, syncing.ledger_file(place))
    missing = sum(not store.vault("").holds(name) for name in store.memory.cited_objects())
    return Restoration(len(store.memory.ledgers()), added, missing, set_aside)


def _merge_memory(path: Path, theirs: Memory, spare: Path) -> tuple[int, str | None]:
    try:
        ours = Memory(path)
        ours.check()
    except NewerFormatError:
        raise
    except LedgerError:
        rebuilt = Memory(spare)
        added = rebuilt.learn_from(theirs)
        with suppress(LedgerError):
            rebuilt.learn_from(Memory(path))  # whatever can still be read
        aside = Path(shutil.copy(path, path.with_name(f"{path.name}.{secrets.token_hex(4)}.damaged")))
        spare.replace(path)
        durable.sync_folder(path.parent)
        return added, aside.name
    return ours.learn_from(theirs), None


def _damaged(path: Path) -> VerificationError:
    return VerificationError(f"{path} is not a keeper's backup, or is truncated or altered. Use another copy.")

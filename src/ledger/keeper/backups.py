"""The keeper as a whole: backing it up, restoring it, and listing or retiring the sealed sets of all its projects.

Restoring adds to what a keeper knows, and takes nothing away.

A backup is a zip file of ``key.age``, an age identity under the passphrase, and ``keeper.tar.age``, encrypted to that
identity. The tar holds ``index.json`` and then the files that it lists, named as in the keeper.
"""

import json
import os
import re
import secrets
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ledger import progress
from ledger._util import durable, locations, zips
from ledger._util.filenames import is_inside
from ledger._util.files import CHUNK, chunks_of, sha256_of_chunks
from ledger._util.locations import nearest_ledger
from ledger._util.text import some
from ledger.errors import InputError, LedgerError, NewerFormatError, RefusedError, UsageError, VerificationError
from ledger.keeper import _ledgers, _vault
from ledger.keeper._database import FILE_NAME, KeeperDatabase
from ledger.keeper._home import Home, naming_full_disk
from ledger.log.database import Log
from ledger.log.entries import ledger_id, public_key_of
from ledger.protocol import kinds
from ledger.system import SYSTEM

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
    home = Home()
    if not home.exists:
        raise InputError(f"there is no keeper at {home.folder} to back up. Check LEDGER_HOME.")
    if os.path.lexists(path) or is_inside(path, home.folder):
        raise InputError(
            f"{path} exists or is inside the keeper. A backup replaces nothing: name a new file elsewhere."
        )
    if len(passphrase) < SHORTEST_PASSPHRASE:
        raise UsageError(f"the passphrase protects every sealed set. Give {SHORTEST_PASSPHRASE} characters or more.")
    with home.workspace("") as workspace:
        # A cited file never changes, so only the database needs the keeper to hold still.
        with home.lock(), naming_full_disk(home.folder):
            home.database.check()
            ledgers = home.database.ledgers()
            cited = home.database.cited_objects()
            database = Path(shutil.copy(home.folder / FILE_NAME, workspace.folder))
        keys = [_member(f"keys/{key.name}", key) for key in (home.folder / "keys").glob("[!.]*")]
        held = [home.folder / "objects" / name for name in sorted(cited) if home.vault("").holds(name)]
        stored = [_member(f"objects/{file.name}", file) for file in progress.track(held, "Checking", len(held))]
        sound = [member for member in stored if member.sha256 == member.path.name]
        members = [each for each in (_member(FILE_NAME, database), *keys, *sound) if _KEEPERS_FILE.fullmatch(each.name)]
        index = workspace.folder / _INDEX
        durable.write(index, json.dumps({"format": FORMAT, "files": [member.name for member in members]}).encode())

        identity = pyrage.x25519.Identity.generate()
        with durable.replacing(path, 0o600) as stream, zipfile.ZipFile(stream, "w") as container:
            container.writestr(_KEY, pyrage.passphrase.encrypt(f"{identity}\n".encode(), passphrase))
            with container.open(_ARCHIVE, "w", force_zip64=True) as archive:
                listed = progress.track([_member(_INDEX, index), *members], "Encrypting", len(members) + 1)
                _vault.encrypt(_vault.pack(listed), archive.write, identity)
    # The backup is whole even if the keeper's disk is too full to note it. `status` then goes on asking for one.
    with suppress(InputError), home.lock():
        home.database.note_backup(member.sha256 for member in sound)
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
    home = Home()
    try:
        with zips.reading_ours(path, compressed=False) as container:
            with container.open(_KEY) as key:
                identity = _unlock(key.read(_KEY_BYTES), passphrase, path)
            home.create()
            with home.workspace("") as workspace, container.open(_ARCHIVE) as archive:
                with naming_full_disk(home.folder), _vault.Unpacker(_targets(workspace.folder, path)) as unpacker:
                    chunks = iter(partial(archive.read, CHUNK), b"")
                    _vault.decrypt(chunks, unpacker.write, identity, _damaged(path))
                with home.lock():
                    return _merge(home, workspace.folder, path)
    except (zips.ZipError, KeyError):
        raise _damaged(path) from None


def _member(name: str, path: Path) -> _vault.Member:
    return _vault.Member(name, path, path.stat().st_size, sha256_of_chunks(chunks_of(path)))


def _unlock(locked: bytes, passphrase: str, path: Path) -> Any:
    import pyrage

    try:
        return pyrage.x25519.Identity.from_str(pyrage.passphrase.decrypt(locked, passphrase).decode().strip())
    except pyrage.DecryptError as error:
        raise InputError(f"that passphrase does not open {path} ({error}). Give the one it was made with.") from None


def _targets(folder: Path, path: Path) -> Iterator[_vault.Target]:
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


def _merge(home: Home, unpacked: Path, path: Path) -> Restoration:
    theirs = KeeperDatabase(unpacked / FILE_NAME)
    files = [*unpacked.glob("objects/*"), *unpacked.glob("keys/*")]
    theirs.check()
    for file in files:
        if file.parent.name == "objects" and sha256_of_chunks(chunks_of(file)) != file.name:
            raise _damaged(path)
        with file.open("r+b") as stream:  # Windows syncs only a file that is open for writing
            SYSTEM.sync(stream.fileno())
    for file in files:  # before the entries that cite them
        # A key that was damaged before the backup was made must not replace a good one.
        if file.parent.name == "objects" or not home.keys(file.stem).is_sound(file.name):
            SYSTEM.replace(file, home.folder / file.relative_to(unpacked))
    for folder in ("objects", "keys"):
        durable.sync_folder(home.folder / folder)

    added, set_aside = _merge_databases(home.folder / FILE_NAME, theirs, unpacked / "rebuilt.db")
    home.database.note_backup(file.name for file in files if file.parent.name == "objects")
    sound = {record.data.fingerprints for record in home.database.sealed_now().values()}
    for guarded in (home.folder / locations.GUARDED).iterdir():
        if sha256_of_chunks(chunks_of(guarded)) not in sound:
            guarded.unlink()
    home.tidy()
    # Each ledger that is within reach teaches the keeper what has happened since the backup.
    for place in [*home.database.places(), *filter(None, [nearest_ledger()])]:
        with suppress(LedgerError, OSError):
            _ledgers.bring_up_to_date(home, _ledgers.ledger_file(place))
    missing = sum(not home.vault("").holds(name) for name in home.database.cited_objects())
    return Restoration(len(home.database.ledgers()), added, missing, set_aside)


def _merge_databases(path: Path, theirs: KeeperDatabase, spare: Path) -> tuple[int, str | None]:
    try:
        ours = KeeperDatabase(path)
        ours.check()
    except NewerFormatError:
        raise
    except LedgerError:
        rebuilt = KeeperDatabase(spare)
        added = rebuilt.learn_from(theirs)
        with suppress(LedgerError):
            rebuilt.learn_from(KeeperDatabase(path))  # whatever can still be read
        aside = Path(shutil.copy(path, path.with_name(f"{path.name}.{secrets.token_hex(4)}.damaged")))
        SYSTEM.replace(spare, path)
        durable.sync_folder(path.parent)
        return added, aside.name
    return ours.learn_from(theirs), None


def _damaged(path: Path) -> VerificationError:
    return VerificationError(f"{path} is not a keeper's backup, or is truncated or altered. Use another copy.")


@dataclass(frozen=True)
class RememberedSet:
    """A set that was sealed with this keeper, with the paths of its encrypted ``archive`` and ``labels``."""

    id: str
    """The hash of the entry that sealed it."""
    name: str
    state: Literal["sealed", "released", "retired"]
    samples: int
    looks: int
    sealed_at: str
    ledger: str
    project: str | None
    """Where its ledger is, or None if that is gone."""
    archive: str
    labels: str
    key: str
    """With this, ``age -d -i`` opens the two files above."""


def remembered_sets() -> list[RememberedSet]:
    """Return every set that was sealed with this account's keeper, in any project."""
    home = Home()
    if not home.exists:
        return []
    found: dict[str, RememberedSet] = {}
    with home.lock():
        with suppress(OSError):  # a read-only keeper can still be listed
            home.tidy()
        places = {ledger: path for path, ledger in home.database.places().items()}
        sealed = home.database.sealed_now()
        retired = home.database.retired()
        for ledger in home.database.ledgers():
            study = kinds.replay(home.database.entries(ledger))
            path = places.get(ledger)
            objects = home.vault(study.id).folder
            for samples in study.sets:
                if not samples.was_sealed or samples.hash in found:
                    continue
                state: Literal["sealed", "released", "retired"] = "released"
                if samples.hash in sealed:
                    state = "sealed"
                elif samples.hash in retired:
                    state = "retired"
                found[samples.hash] = RememberedSet(
                    samples.hash,
                    samples.name,
                    state,
                    samples.data.samples,
                    sum(not look.rescores for look in samples.looks),
                    samples.time,
                    study.id,
                    str(path.parent) if path and _holds(path, ledger) else None,
                    str(objects / samples.data.archive),
                    str(objects / samples.data.labels),
                    str(home.keys(study.id).identity_path),
                )
    return list(found.values())


def choose(sets: Sequence[RememberedSet], which: str) -> RememberedSet:
    """Return the one set with the name or id ``which``. Raises ``InputError`` for none, ``UsageError`` for several."""
    matches = [each for each in sets if each.name == which or (len(which) >= 6 and each.id.startswith(which))]
    if not matches:
        raise InputError(f"the keeper has no such set with the name or id {which!r}. See `ledger keeper list`.")
    if len(matches) > 1:
        raise UsageError(f"several sets are named {which!r}. Give an id: {some([each.id[:12] for each in matches])}.")
    return matches[0]


def retire(which: str) -> RememberedSet:
    """Let the instrument read the samples of a sealed set whose project is gone. Its history stays.

    Args:
        which: The set's name, or the first six or more characters of its id.

    Raises:
        RefusedError: If its project is still there.
    """
    chosen = choose([each for each in remembered_sets() if each.state == "sealed"], which)
    if chosen.project:
        raise RefusedError(
            10,
            f"the project of {chosen.name!r} is still in {chosen.project}. Run `ledger release` there instead.",
            code="project-exists",
        )
    home = Home()
    with home.lock():
        home.database.retire(chosen.id)
        home.guard_sealed_sets()
    return replace(chosen, state="retired")


def clear_host(host: str) -> list[Path]:
    """Declare that no command is running on a machine whose locks cannot be seen from here, as after it has died.

    Its workspaces are removed, and the next command in each project records its unfinished looks as killed.

    Args:
        host: The machine's name, as ``ledger status`` gives it.

    Returns:
        The scratch folders that may still hold decrypted samples on that machine.

    Raises:
        InputError: If the keeper is waiting for nothing on that machine.
    """
    home = Home()
    hosts = sorted({*home.hosts_in_doubt(), *home.scratch_left()})
    if host not in hosts:
        others = f" It is waiting for {some(hosts)}." if hosts else ""
        raise InputError(f"the keeper at {home.folder} has nothing of the host {host!r} to clear.{others}")
    return home.clear_host(host)


def _holds(path: Path, ledger: str) -> bool:
    try:
        return any(ledger_id(public_key_of(first)) == ledger for first in Log.open(path).entries()[:1])
    except LedgerError:
        return False

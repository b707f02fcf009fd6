"""The keeper's copy of a frozen model's files."""

import os
from contextlib import suppress
from pathlib import Path

from ledger.base import hashing
from ledger.execution.snapshots import Snapshot
from ledger.keeper.vault import Vault
from ledger.protocol.records import Freeze


def copies(vault: Vault, snapshot: Snapshot) -> dict[str, Path]:
    """Return where the keeper has each file of ``snapshot`` that it holds, by the file's name."""
    return {name: vault.folder / file.sha256 for name, file in snapshot.files.items() if vault.holds(file.sha256)}


def write(vault: Vault, freeze: Freeze, folder: Path) -> None:
    """Write a freeze's files and empty folders under ``folder``."""
    write_snapshot(vault, freeze.data.snapshot, folder)


def write_snapshot(vault: Vault, snapshot: Snapshot, folder: Path) -> None:
    """Write the files and empty folders of a model or a scorer under ``folder``."""
    for name in snapshot.folders:
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, file in snapshot.files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as stream:
            stream.writelines(vault.read(file.sha256))
        if file.executable:
            path.chmod(0o755)


def unaltered_scripts(freeze: Freeze, folder: Path) -> list[str]:
    """Return the frozen scripts in ``folder`` that are unchanged. The model could have put samples in any other."""
    found = []
    for name, file in freeze.data.snapshot.files.items():
        path = folder / name
        with suppress(OSError):
            plain = path.suffix in (".py", "") and os.path.realpath(path) == str(path) and path.is_file()
            if plain and path.stat().st_size == file.size and hashing.describe(path).sha256 == file.sha256:
                found.append(name)
    return found


def contain(vault: Vault, freeze: Freeze, text: str) -> bool:
    """Return True if ``text`` is in the frozen command or files, and so was written before any look."""
    files = sorted(freeze.data.snapshot.files.values(), key=lambda file: file.size)
    in_command = any(text in word for word in freeze.data.command)
    return in_command or any(file.size and vault.contains(file.sha256, text.encode()) for file in files)

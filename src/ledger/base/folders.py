"""The files of a folder, at any depth, without the litter of operating systems."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ledger.base.wording import count, some
from ledger.errors import InputError

_LITTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "__pycache__", "$recycle.bin", "@eadir", "icon\r"}


@dataclass(frozen=True)
class FileListing:
    """The files that were found in a folder, and what was passed over."""

    files: list[str]
    """Sorted names, relative to the folder, with forward slashes."""
    notes: list[str]
    """What was skipped, as sentences for the user."""
    subfolders: list[str] = field(default_factory=list)
    """The sorted names of the folders directly inside, even those that hold no file."""


def list_files(folder: str | Path) -> FileListing:
    """List the files of ``folder`` at any depth, without hidden and system files.

    Raises:
        InputError: If it is not a folder, or holds a name that is not Unicode or a link that leads out of it. To skip
            such a link would quietly shrink a set.
    """
    folder = Path(folder)
    if not folder.is_dir():
        problem = "is a file, not a folder" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}. Give the folder that holds the samples.")
    root = folder.resolve()
    files: list[str] = []
    subfolders: list[str] = []
    litter: list[str] = []
    special: list[str] = []
    escaping: list[str] = []
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(folder / prefix) as entries:
            for entry in entries:
                name = prefix + entry.name
                if _is_litter(entry.name):
                    litter.append(name)
                elif entry.is_symlink() and not _stays_inside(entry.path, root):
                    escaping.append(name)
                elif entry.is_dir(follow_symlinks=False):
                    pending.append(name + "/")
                    if not prefix:
                        subfolders.append(name)
                else:
                    (files if entry.is_file() else special).append(name)
    if escaping:
        raise InputError(
            f"{folder} holds {count(len(escaping), 'link')} leading outside it or nowhere: {some(sorted(escaping))}. "
            "Put the files themselves there (cp -rL copies them; hard links take no space), or remove the links."
        )
    _check_names(folder, files)
    notes = skipped(litter, "hidden or system file") + skipped(special, "folder link or special file")
    return FileListing(sorted(files), notes, sorted(subfolders))


def reachable_files(folder: Path) -> list[str]:
    """Return the sorted names of the files that a script would find in ``folder``, following every link."""
    root = folder.resolve()
    followed = set()
    names = []
    for parent, subfolders, files in os.walk(folder, followlinks=True):
        kept = []
        for path in (Path(parent, name) for name in sorted(subfolders) if not _is_litter(name)):
            target = path.resolve()
            seen = target in followed or target.is_relative_to(root) or root.is_relative_to(target)
            if not (seen and path.is_symlink()):
                kept.append(path.name)
                followed.add(target)
        subfolders[:] = kept
        paths = (Path(parent, name) for name in files if not _is_litter(name))
        names += [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
    return sorted(names)


def skipped(names: list[str], noun: str, why: str = "") -> list[str]:
    """Word a note such as ``Skipped 2 files in no class's subfolder: a.png, b.png.``

    Args:
        names: What was skipped.
        noun: What one of them is.
        why: Words to follow the noun, starting with a space.

    Returns:
        A list of that one note, or an empty list if there are no names.
    """
    return [f"Skipped {count(len(names), noun)}{why}: {some(sorted(names), 3)}."] if names else []


def _is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER or name.endswith(":Zone.Identifier")


def _stays_inside(link: str, root: Path) -> bool:
    target = Path(os.path.realpath(link))
    return target.is_relative_to(root) and target.exists()


def _check_names(folder: Path, names: list[str]) -> None:
    garbled = sorted(name for name in names if name.encode(errors="replace").decode() != name)
    if garbled:
        raise InputError(
            f"{folder} holds names that are not valid Unicode: {some([*map(ascii, garbled)])}. "
            "Rename them, or set PYTHONUTF8=1 if the locale is at fault."
        )

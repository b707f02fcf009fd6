"""The exact files of a freeze: which they are, their digests, and what has changed since.

Some may lie outside the project or behind a link. A path that passes through a link in the project keeps its name. Any
other goes into ``_outside/1``, ``_outside/2`` and so on, with one number for each folder that holds something named.
So a ledger learns only the last part of a path.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from ledger._util.filenames import as_on_disk
from ledger._util.files import LFS_ADVICE, LFS_HEAD_BYTES, FrozenFile, describe, is_lfs_pointer
from ledger._util.text import some
from ledger.errors import InputError
from ledger.execution import secrets

_OUTSIDE = "_outside"

_NEVER_FROZEN = {".git", ".dvc", "ledger.db", "ledger.db-journal"}
_CACHES = {"__pycache__", ".cache", ".ipynb_checkpoints", ".hypothesis", ".DS_Store", "Thumbs.db"}
_CACHES |= {".mypy_cache", ".pytest_cache", ".ruff_cache"}
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


_ONLY_PLAIN_FILES = (
    "A freeze holds plain files, and follows a link out of the project only if you name that link among the files to "
    "freeze. Or put a copy in its place, or move it away."
)


@dataclass(frozen=True)
class Snapshot:
    """The files of a freeze. Every path is relative to the frozen copy's top, with forward slashes.

    Attributes:
        files: Each frozen file's digests, by its path.
        roots: The files and folders that the user named.
        left_out: What lay in those and was not frozen, such as caches and key files.

    Raises:
        InputError: If a path leads out of the project.
    """

    files: dict[str, FrozenFile]
    roots: list[str]
    left_out: list[str]
    folders: list[str]
    """Folders with nothing frozen in them. A model may need one, so the frozen copy has them too."""

    def __post_init__(self) -> None:
        for name in [*self.files, *self.roots, *self.folders]:
            if name.startswith("/") or ".." in name.split("/"):
                raise InputError(f"the freeze names {name}, which is outside the project. Freeze the model again.")


def take_snapshot(
    project: Path, paths: Sequence[str | Path], *, excluding: Iterable[Path] = (), outside: Mapping[str, str] = {}
) -> Snapshot:
    """Hash every file at or under ``paths``, which are absolute or relative to ``project``.

    Caches, ``.git``, virtual environments, ``ledger.db``, key files and anything in ``excluding`` are left out, and
    listed. ``outside`` is that of ``WorkingFiles``.

    Raises:
        InputError: A path is missing, is a key file, or leads out of the project and is not in ``outside``, or a file
            is a Git LFS pointer.
    """
    sources = WorkingFiles(project.resolve(), outside)
    roots = sorted({_relative(project, path, sources) for path in paths})
    walk = _Walk(sources, {path.resolve() for path in excluding})
    for root in roots:
        if not os.path.lexists(sources.path(root)):
            raise InputError(f"{root} does not exist, so it cannot be frozen. Check the path.")
    names = walk.names(roots)
    if walk.unusable:
        raise InputError(f"{some([f'{name} {fault}' for name, fault in walk.unusable.items()])}. {_ONLY_PLAIN_FILES}")
    keys = [root for root in roots if root in walk.left_out and holds_a_key(sources, root)]
    if keys:
        raise InputError(
            f"files of keys or passwords are never frozen: {some(keys)}. Leave them out, and pass each key that the "
            "model needs as a variable, with --secret NAME. If a file holds none, give it another name."
        )
    if not names:
        problem = f"there is nothing in {some(roots)}"
        if walk.left_out:
            problem += f" but {some(sorted(walk.left_out))}, which a freeze leaves out"
        raise InputError(f"{problem}. Name the model's own files.")
    pointers = [name for name in names if is_lfs_pointer(_head(sources.path(name)))]
    if pointers:
        raise InputError(f"Git LFS pointers stand in place of these files: {some(pointers)}. {LFS_ADVICE}")
    files = {name: describe(sources.path(name)) for name in names}
    return Snapshot(files, roots, sorted(walk.left_out), sorted(walk.empty))


def changed_files(project: Path, snapshot: Snapshot, outside: Mapping[str, str] = {}) -> list[str]:
    """One sentence for each file that was added, is missing or has changed since ``snapshot`` was taken.

    The project as a whole keeps growing, with notes and results, so a file counts as added only in a named folder.
    ``outside`` is what ``take_snapshot`` was given.
    """
    sources = WorkingFiles(project.resolve(), outside)
    roots = [root for root in snapshot.roots if root != "."]
    if "." in snapshot.roots:
        roots += snapshot.files
    walk = _Walk(sources, {(sources.path(name)).resolve() for name in snapshot.left_out}, set(snapshot.files))
    present = set(walk.names([root for root in roots if os.path.lexists(sources.path(root))]))
    found = []
    for name in sorted({*present, *snapshot.files, *walk.unusable}):
        then = snapshot.files.get(name)
        if name in walk.unusable:
            found.append(f"{name} now {walk.unusable[name]}")
        elif then is None:
            found.append(f"{name} was added")
        elif name not in present:
            found.append(f"{name} is missing")
        else:
            now = describe(sources.path(name))
            if now.sha256 == then.sha256:
                continue
            if now.text_sha256 == then.text_sha256:
                found.append(f"{name} has changed: only its line ends differ")
            else:
                found.append(f"{name} has changed")
    return found


@dataclass(frozen=True)
class WorkingFiles:
    """Finds the working file for each name in a frozen copy.

    Attributes:
        project: The project's folder.
        outside: The path of each named file or folder that is not really in the project, by its name in the frozen
            copy. That of a link in the project is relative, so that the project can move. Only the keeper holds these.
    """

    project: Path
    outside: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, project: Path, paths: Sequence[Path]) -> Self:
        """Give a name to each of the absolute ``paths`` that leads out of ``project``.

        Raises:
            InputError: If one is missing, or holds the project or the user's home.
        """
        outside = {}
        folders: list[Path] = []
        for path in (Path(os.path.normpath(each)) for each in paths):
            real = Path(os.path.realpath(path))
            if real.is_relative_to(project.resolve()):
                continue
            if not os.path.lexists(path):
                raise InputError(f"{path} does not exist, so it cannot be frozen. Check the path.")
            if any(place.resolve().is_relative_to(real) for place in (project, Path.home())):
                raise InputError(f"{path} holds the project or your home folder. Name the model's own files.")
            name = _name_in(project, path)
            if name:
                name = as_on_disk(project, name)
                outside[name] = name
                continue
            if os.path.lexists(project / _OUTSIDE):
                raise InputError(f"a frozen copy keeps {path} in {_OUTSIDE}, and the project has that name. Rename it.")
            if path.parent not in folders:
                folders.append(path.parent)
            outside[f"{_OUTSIDE}/{folders.index(path.parent) + 1}/{path.name}"] = str(path)
        return cls(project, outside)

    def path(self, name: str) -> Path:
        """Return the working file or folder that has this ``name`` in the frozen copy."""
        for root, place in self.outside.items():
            if f"{name}/".startswith(f"{root}/"):
                return self.project / place / name[len(root) + 1 :]
        return self.project / name

    def name(self, path: Path) -> str | None:
        """Return the name in the frozen copy of an absolute ``path`` at or in something named that lies outside."""
        places = {self.project / place: root for root, place in self.outside.items()}
        places = {Path(os.path.realpath(place)): root for place, root in places.items()} | places
        for candidate in _spellings(path):
            for place in (candidate, *candidate.parents):
                if place in places:
                    return Path(places[place], candidate.relative_to(place)).as_posix()
        return None

    def holder(self, path: Path) -> str | None:
        """Return the numbered folder that stands for ``path``, if something named lies directly in ``path``."""
        moved = {Path(place).parent: Path(root).parent for root, place in self.outside.items() if root != place}
        return next((root.as_posix() for folder, root in moved.items() if folder in _spellings(path)), None)

    def reaches(self, path: Path) -> bool:
        """True if ``path`` really lies in the project or in something named. No other link is followed."""
        real = Path(os.path.realpath(path))
        return any(map(real.is_relative_to, self._real_places)) or (
            self.name(path) is not None and _is_cached_blob(path, real)
        )

    @cached_property
    def _real_places(self) -> list[Path]:
        return [Path(os.path.realpath(self.project / place)) for place in (".", *self.outside.values())]


def _name_in(project: Path, path: str | Path) -> str | None:
    """Return the path from ``project`` to ``path``, or None if it is neither in there nor behind a link in there."""
    for candidate in _spellings(project.absolute() / path):
        for base in (project.absolute(), project.resolve()):
            if candidate.is_relative_to(base):
                return candidate.relative_to(base).as_posix()
    return None


def _spellings(path: Path) -> list[Path]:
    # The name as typed comes first, since the model's command uses it, even where it passes through a link.
    typed = Path(os.path.normpath(path))
    return [typed, Path(os.path.realpath(typed.parent), typed.name), Path(os.path.realpath(typed))]


def _is_cached_blob(link: Path, real: Path) -> bool:
    """A Hugging Face cache has each file in ``snapshots`` as a link into ``blobs``, of its repository or the cache."""
    above = Path(os.path.realpath(link.parent)).parents
    holders = [holder for folder in above if folder.name == "snapshots" for holder in folder.parents[:2]]
    return real.is_file() and any(real.is_relative_to(holder / "blobs") for holder in holders)


def is_left_out(path: Path) -> bool:
    """Return True if ``path`` is a cache or other clutter, which changes while the code stays the same."""
    return path.name in _CACHES or _is_never_frozen(path)


def holds_a_key(sources: WorkingFiles, name: str) -> bool:
    """Return whether the file with this ``name`` in a frozen copy is one of keys or passwords, or a link to one."""
    path = sources.path(name)
    if not path.is_file():
        return False
    if not sources.reaches(path):  # a link that leads anywhere else is never read
        return path.is_symlink() and secrets.is_key_file(name)
    return secrets.is_key_file(name, _head(path)) or secrets.is_key_file(path.resolve().name)


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(max(secrets.HEAD_BYTES, LFS_HEAD_BYTES))


def _is_never_frozen(path: Path) -> bool:
    return path.name in _NEVER_FROZEN or any(os.path.lexists(path / mark) for mark in _MARKS_OF_AN_ENVIRONMENT)


def _relative(project: Path, path: str | Path, sources: WorkingFiles) -> str:
    typed = os.path.normpath(project.absolute() / path)
    name = _name_in(project, path)
    if name:
        return as_on_disk(project, name)
    for root, place in sources.outside.items():
        if Path(place) == Path(typed):
            return root
    raise InputError(f"{path} is outside the project, so it cannot be frozen. Copy it into {project}.")


@dataclass
class _Walk:
    sources: WorkingFiles
    excluded: set[Path]
    frozen: set[str] = field(default_factory=set)
    """Files that a freeze already holds. They are compared even if they would now be left out as key files."""
    left_out: set[str] = field(default_factory=set)
    empty: set[str] = field(default_factory=set)
    unusable: dict[str, str] = field(default_factory=dict)

    def names(self, roots: Sequence[str]) -> list[str]:
        return sorted({name for root in roots for name in self._beneath(root, ())})

    def _beneath(self, name: str, above: tuple[Path, ...]) -> Iterator[str]:
        path = self.sources.path(name)
        real = Path(os.path.realpath(path))
        # A cache that the user names on purpose is frozen: it may be where the weights are.
        clutter = (is_left_out(path) and bool(above)) or (name != "." and _is_never_frozen(real))
        excluded = clutter or any(real.is_relative_to(place) for place in self.excluded)
        if excluded or (name not in self.frozen and holds_a_key(self.sources, name)):
            self.left_out.add(name)
            return
        fault = self._fault(name, real, above)
        if fault:
            self.unusable[name] = fault
        elif real.is_dir():
            children = [Path(name, child.name).as_posix() for child in path.iterdir()]
            held = [file for child in children for file in self._beneath(child, (*above, real))]
            if not held and name != ".":
                self.empty.add(name)
            yield from held
        else:
            yield name

    def _fault(self, name: str, real: Path, above: tuple[Path, ...]) -> str | None:
        if not self.sources.reaches(self.sources.path(name)):
            return "is a link that leads out of the project"
        if any(folder.is_relative_to(real) for folder in above):
            return "is a link to a folder that holds it"
        if not (real.is_file() or real.is_dir()):
            return "is neither a file nor a folder"
        if name != name.encode(errors="replace").decode():
            return "has a name that is not UTF-8"
        return None

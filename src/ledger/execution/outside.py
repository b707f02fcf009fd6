"""Where a freeze's files are on the author's disk, when some lie outside the project or behind a link.

A path that passes through a link in the project keeps its name. Any other goes into ``_outside/1``, ``_outside/2``
and so on, with one number for each folder that holds something named. So a ledger learns only the last part of a path.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from ledger.errors import InputError

FOLDER = "_outside"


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
            if name := name_in(project, path):
                outside[name] = name
                continue
            if os.path.lexists(project / FOLDER):
                raise InputError(f"a frozen copy keeps {path} in {FOLDER}, and the project has that name. Rename it.")
            folders += [] if path.parent in folders else [path.parent]
            outside[f"{FOLDER}/{folders.index(path.parent) + 1}/{path.name}"] = str(path)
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


def name_in(project: Path, path: str | Path) -> str | None:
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

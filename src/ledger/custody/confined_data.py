"""Which files of the open sets a confined command may read.

An open set may be only a part of its table or folder, and the rest may be what was sealed from a copy. Sealed rows and
files can be searched for. The lines of a label file cannot, so whatever may hold such lines stays hidden.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ledger import progress
from ledger.execution.confinement import lies_in
from ledger.keeper import Overlap
from ledger.protocol.records import SampleSet
from ledger.protocol.study import Study
from ledger.tables import reading
from ledger.workflow.project import Project

OWN = ".confined"
"""In the command's folder: the author's keeper, and what programs would otherwise keep in the home folder."""
_NOT_SEARCHED = (OWN, ".git", ".venv", "node_modules", "__pycache__")
_MOST_EXTRAS = 200
"""Each takes a mount. A folder that has more is hidden whole."""


@dataclass
class OpenData:
    """The folders and files that the open sets were made from."""

    shown: list[Path] = field(default_factory=list)
    withheld: list[Path] = field(default_factory=list)
    """Those that hold more than open samples."""
    extras: list[Path] = field(default_factory=list)
    """Inside the shown folders: other tables, and subfolders that are not searched."""

    def hidden_outside(self, writable: Sequence[Path]) -> list[Path]:
        """Return what to hide from a command. What it may write is its own."""
        return [path for path in dict.fromkeys([*self.withheld, *self.extras]) if not lies_in(path, writable)]


def open_data(project: Project, study: Study) -> OpenData:
    """Decide on each folder and file of the open sets."""
    holdings = project.keeper.holdings(study)
    originals = project.keeper.sealed_originals()
    found = OpenData()
    places: list[Path] = []
    registered: set[Path] = set()
    for samples in holdings.sets():
        if samples.was_sealed:
            continue
        own = holdings.places(project.folder, samples)
        places += own
        origin = holdings.origin(samples)
        if samples.data.not_chosen or samples.data.dropped:
            found.withheld += own
        elif origin.roles.sheet or _has_a_changed_label_file(project, study, samples):
            found.withheld += filter(Path.is_file, own)
        if samples.data.layout != "rows":
            folder = (project.folder / origin.folder).resolve()
            registered.update(folder / row.file for row in holdings.files(samples))
    registered.update(places)

    for place in dict.fromkeys(places):
        if place in found.withheld:
            continue
        files = {name: path for name, path in files_in(place).items() if not lies_in(path, originals)}
        tables = [path for path in files.values() if path.suffix.lower() in reading.SUFFIXES]
        extras = [*(path for path in tables if path not in registered), *_unsearched_in(place)]
        hidden = {*extras, *found.withheld}
        visible = {name: path for name, path in files.items() if path not in hidden}
        cannot_be_shown = lies_in(place, originals) or len(extras) > _MOST_EXTRAS
        if cannot_be_shown or sealed_among(project, study, visible, place).is_certain:
            found.withheld.append(place)
        else:
            found.shown.append(place)
            found.extras += extras
    return found


def _has_a_changed_label_file(project: Project, study: Study, samples: SampleSet) -> bool:
    origin = project.keeper.holdings(study).origin(samples)
    if samples.data.layout == "rows" or not origin.label_file:
        return False
    path = project.folder / origin.label_file
    return path.is_file() and not origin.has_as_label_file(path)


def _unsearched_in(place: Path) -> Iterator[Path]:
    """The subfolders that ``files_in`` passes over, apart from the Python that the command needs."""
    for parent, folders, _ in os.walk(place):
        passed_over = [Path(parent, name) for name in folders if name in _NOT_SEARCHED]
        yield from (path for path in passed_over if not Path(sys.prefix).resolve().is_relative_to(path.resolve()))
        folders[:] = [name for name in folders if name not in _NOT_SEARCHED]


def files_in(place: Path) -> dict[str, Path]:
    """Return the files of a folder by their paths in it, or the one file that ``place`` is."""
    if place.is_file():
        return {place.name: place}
    files: dict[str, Path] = {}
    for parent, folders, names in os.walk(place):
        folders[:] = [name for name in folders if name not in _NOT_SEARCHED]
        paths = (Path(parent, name) for name in names)
        files |= {str(path.relative_to(place)): path for path in paths if path.is_file() and not path.is_symlink()}
    return files


def sealed_among(project: Project, study: Study, files: dict[str, Path], place: Path) -> Overlap:
    """Search some ``files`` of a ``place`` for sealed samples."""
    with progress.waiting(f"Searching {place.name} for sealed samples"):
        return project.keeper.overlap_checker(study).sealed_files(files)

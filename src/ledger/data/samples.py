"""A sample, and the samples of one folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

SetLayout = Literal["files", "folders", "rows"]
Readers = Literal["people", "models"]


@dataclass(frozen=True, slots=True)
class Sample:
    """One file, folder or row of a set, with its target and its group (such as a patient) where these are known."""

    name: str
    """Relative to the folder, with forward slashes. A row's name is its id."""
    path: Path
    label: Any
    """Its target, as any JSON value: a class's name, for classification. None if it has none."""
    group: str | None
    cells: Mapping[str, str] | None = None
    """Its cells in a label file's other columns, by which a plan may ask for subgroups."""
    row: int = 0
    """A row's position in its table, from 0."""
    parts: tuple[str, ...] = ()
    """The names of the files inside it, if it is a folder."""
    target_cells: Mapping[str, str] | None = None
    """Its target as a label file wrote it, unless that is one cell with a class."""
    mask_shape: tuple[int, ...] | None = None
    mask_identity: str | None = None
    """The ``Mask.identity`` of its mask, if it has one."""

    @property
    def files(self) -> list[Path]:
        """Its one file, or each file of its folder."""
        return [self.path / part for part in self.parts] or [self.path]


@dataclass(frozen=True)
class Collection:
    """The samples that were found in one folder."""

    folder: Path
    samples: list[Sample]
    """Sorted by name, and never empty."""
    notes: list[str]
    """What was skipped or not used, as sentences for the user."""
    labelled_by: Readers | None = None
    """Whose opinions the labels are, where a label file says so."""
    mpp: float | None = None
    """Micrometres per pixel, where a label file says so."""
    layout: SetLayout = "files"
    target_columns: Sequence[str] = ()
    """The columns of a label file that gave the targets."""
    columns: Mapping[str, str] | None = None
    """That file's own names for ``file`` and ``group``, with which it can be read again."""

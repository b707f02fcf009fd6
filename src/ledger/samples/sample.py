"""A sample, some samples together, and all that was found in one folder or table."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, overload

from ledger._util.text import count, some, tidy
from ledger.errors import InputError, UsageError
from ledger.images.masks import MaskValues
from ledger.images.volumes import Geometry
from ledger.samples.roles import Roles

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
    target_cells: Mapping[str, Any] | None = None
    """Its target as a label file wrote it, unless that is one cell with a class."""
    mask_shape: tuple[int, ...] | None = None
    mask_grid: Geometry | None = None
    """Where the voxels of the image lie that its mask was drawn on, if the image says so."""
    mask_identity: str | None = None
    """The ``Mask.identity`` of its mask, if it has one."""

    @property
    def files(self) -> list[Path]:
        """Its one file, or each file of its folder."""
        return [self.path / part for part in self.parts] or [self.path]


class Samples(Sequence[Sample]):
    """Some samples, which can also be read column by column. A table of a million rows holds only the columns."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self._samples = samples
        self.names = [sample.name for sample in samples]
        self.targets = [sample.label for sample in samples]
        self.groups = [sample.group for sample in samples]

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "Samples":
        """Return ``samples`` as an instance of this class, if they are not one already."""
        if isinstance(samples, Samples):
            return samples
        return Samples(samples)

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Sample]:
        return map(self._at, range(len(self)))

    @overload
    def __getitem__(self, position: int) -> Sample: ...
    @overload
    def __getitem__(self, position: slice) -> "Samples": ...
    def __getitem__(self, position: int | slice) -> "Sample | Samples":
        if isinstance(position, slice):
            return self.only(range(len(self))[position])
        return self._at(position)

    def _at(self, position: int) -> Sample:
        return self._samples[position]

    @property
    def subgroup_columns(self) -> list[str]:
        """The columns by which a plan may ask for subgroups."""
        return list(self._samples[0].cells or ())

    def only(self, positions: Sequence[int]) -> "Samples":
        """Return the samples at these positions."""
        return Samples([self._samples[at] for at in positions])


@dataclass(frozen=True)
class Collection:
    """The samples that were found in one folder or table."""

    folder: Path
    """The table's path, if the samples are its rows."""
    samples: Sequence[Sample]
    """Never empty. Files are sorted by name."""
    notes: list[str]
    """What was skipped or not used, as sentences for the user."""
    labelled_by: Readers | None = None
    """Whose opinions the labels are, where a label file says so."""
    mpp: float | None = None
    """Micrometres per pixel, where a label file says so."""
    layout: SetLayout = "files"
    roles: Roles = field(default_factory=Roles)
    """How the table or the label file was read, with which it can be read again."""
    not_chosen: int = 0
    """How many rows ``--where`` left out."""
    without_target: int = 0
    """How many rows were dropped for having no target."""
    has_other_sheets: bool = False
    """True if its table is one of several sheets of a workbook."""
    mask_values: MaskValues | None = None
    """What the values of its masks stand for, if it has any."""
    linked: Sequence[Path] = ()
    """The folders elsewhere that links among its samples or masks lead into."""
    understood: Sequence[str] = ()
    """What the data was taken to mean, in plain words."""


def group_of(name: str, pattern: str) -> str | None:
    """Find a sample's group in its file name, or failing that in its whole path, which has forward slashes.

    It is what the regular expression captures first, or the whole match if that has no brackets.
    """
    try:
        found = re.search(pattern, posixpath.basename(name)) or re.search(pattern, name)
    except re.error as error:
        raise UsageError(
            f"--groups '{pattern}' is not a regular expression ({error}). Try one like 'HE-(\\d+)'."
        ) from error
    if not found:
        return None
    captured = next(filter(None, found.groups() or [found[0]]), "")
    return tidy(captured) or None


def with_groups(samples: list[Sample], pattern: str) -> list[Sample]:
    """Return the samples, each with the group that ``pattern`` finds. Raises ``InputError`` if one has none."""
    samples = [replace(sample, group=group_of(sample.name, pattern)) for sample in samples]
    missed = [sample.name for sample in samples if sample.group is None]
    if missed:
        raise InputError(
            f"--groups '{pattern}' finds no group in {len(missed):,} of {count(len(samples), 'name')}: "
            f"{some(missed, 3)}. Change the pattern, or give the groups in a label file."
        )
    return samples

"""A sample, and the samples of one folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

SetLayout = Literal["files", "folders", "rows"]
Readers = Literal["people", "models"]


@dataclass(frozen=True, slots=True)
class Sample:
    """One file or row of a set, with its target and its group (such as a patient) where these are known."""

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

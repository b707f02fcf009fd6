"""A sample, and the samples of one folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Readers = Literal["people", "models"]


@dataclass(frozen=True, slots=True)
class Sample:
    """One file of a set, with its class and its group (such as a patient) where these are known."""

    name: str
    """Relative to the folder, with forward slashes."""
    path: Path
    label: str | None
    group: str | None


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

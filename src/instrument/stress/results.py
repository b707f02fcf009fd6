"""What moved at each grade of each change."""

import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from instrument.classifier.settings import Settings
from instrument.colour.spaces import Floats
from instrument.fields import FAMILIES, FIELDS, NAMES
from instrument.stress.changes import Change

MOVES = Settings.robust_change
"""A field moves when its median absolute change is over this many SDs: the colour-robust readout's rule."""


@dataclass(frozen=True, eq=False)
class Step:
    """One change at one grade."""

    change: Change
    grade: float
    movement: Floats
    """For each field, its median absolute change in SDs of the unchanged tiles."""
    labels: list[str]
    """Each tile's call."""
    calls: Counter[tuple[str, str]]
    """The calls that changed, from one class to another."""
    gated: int
    """Crops that a colour gate flagged."""

    @property
    def label(self) -> str:
        """The grade as it is shown, such as ``q70``."""
        return self.change.label.format(self.grade)

    @property
    def commonest(self) -> str:
        """The commonest change of call, such as ``MUS → STR (4)``. It is empty if no call changed."""
        return next((f"{old} → {new} ({n:,})" for (old, new), n in self.calls.most_common(1)), "")

    @property
    def sizes(self) -> list[float | None]:
        """``movement``, with None for a field that had no spread and moved."""
        return [size if math.isfinite(size) else None for size in self.movement.tolist()]

    def moved(self, family: str | None = None) -> list[str]:
        """Return the names of the fields that moved by more than ``MOVES``, for one family or for all."""
        moves = zip(FIELDS, self.movement > MOVES, strict=True)
        return [field.name for field, far in moves if far and family in (None, field.family)]


@dataclass(frozen=True)
class Stress:
    """What ``stress_tiles`` found in the folder ``name``, with a step for each grade of each change."""

    name: str
    calls: dict[str, str]
    """The call of each file before any change."""
    crops: int
    gated: int
    """Crops that a colour gate flagged before any change."""
    steps: list[Step]
    notes: list[str]
    files: list[Path] = field(default_factory=list)

    @property
    def tiles(self) -> int:
        """The number of tiles that were stressed."""
        return len(self.calls)

    @property
    def steady(self) -> list[str]:
        """The fields that no step moved."""
        moved = {name for step in self.steps for name in step.moved()}
        return [name for name in NAMES if name not in moved]

    def to_json(self) -> dict[str, Any]:
        """Return what ``instrument stress --json`` prints."""
        steps = [
            {
                "change": step.change.name,
                "grade": step.grade,
                "fields_moved": len(step.moved()),
                "families": {family: len(step.moved(family)) for family in FAMILIES},
                "calls_changed": step.calls.total(),
                "calls": [{"from": old, "to": new, "tiles": n} for (old, new), n in step.calls.most_common()],
                "gated": step.gated,
                "movement": dict(zip(NAMES, step.sizes, strict=True)),
            }
            for step in self.steps
        ]
        counts = {"tiles": self.tiles, "crops": self.crops, "gated": self.gated, "fields": len(NAMES)}
        return counts | {"steps": steps, "steady": self.steady, "notes": self.notes, "files": [*map(str, self.files)]}

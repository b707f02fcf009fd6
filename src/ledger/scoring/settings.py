"""What a set and a plan say about how a look is scored."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ledger._util.text import count
from ledger.images.masks import MaskValues
from ledger.scoring.metrics import Metric, MetricSpec
from ledger.scoring.stored import FEWEST_GROUPS

Intervals = Literal["group", "sample"]

THRESHOLD = 0.5
"""Unless a plan says otherwise, the positive one of two classes, or a label, is called from this probability up."""
_USUAL_SHARE = "0.9"


@dataclass(frozen=True)
class ScoringSettings:
    """What a set and a plan say about how a look is scored. All of it is public."""

    samples: int
    classes: Sequence[str] = ()
    groups: int | None = None
    ungrouped: int = 0
    scarce: Sequence[str] = ()
    """The classes that under five samples or groups have, or the event if that is so rare."""
    by_readers: bool = False
    """True if the targets are readers' opinions, so that matching them is agreement and not accuracy."""
    merge: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The classes that are scored as one, under its name."""
    intervals: Intervals = "group"
    """Whether a condition on an interval means the one by group, or one that takes samples as independent."""
    invalid_is_wrong: bool = False
    """True if a call that names no known class counts as wrong, and does not fail the look."""
    positive: str | None = None
    """The positive one of two classes, if the plan names it."""
    guesses_positive: bool = False
    """True under a plan from before format 3. See ``positive_class``."""
    former_metrics: bool = False
    """True under a plan from before format 3: two empty masks have a Dice of 1, and text is compared as in SQuAD."""
    mask_values: Mapping[str, str] | None = field(default_factory=dict)
    """As in the set's entry."""
    unit: Literal["sample", "group"] = "sample"
    """With ``group``, each group's calls are averaged and scored once."""
    figures: Sequence[str] = ()
    """The names of the figures that the plan's scorer gives."""
    tested: Sequence[Metric] = ()
    """The metrics of the plan's conditions, in their order."""
    corrections: int = 0
    """How often the set had been corrected. Two results rest on the same targets only if this is the same."""
    threshold: float | None = None
    """The plan's own: a call is positive from here up."""
    has_several_models: bool = False
    horizon: float | None = None
    """The time by which a survival model's risks are judged."""
    time_unit: str | None = None
    adjust: Sequence[str] = ()
    """The columns that a hazard ratio is adjusted for."""
    shown: Sequence[Metric] = ()
    """The plan's ``metrics``, which tables show in place of the task's usual ones."""

    @property
    def risk_threshold(self) -> float:
        """The probability from which a call is positive."""
        return THRESHOLD if self.threshold is None else self.threshold

    @property
    def score_threshold(self) -> float | None:
        """The score from which a call is positive. Among several models, a threshold from 0 to 1 is a probability."""
        if self.has_several_models and 0 < self.risk_threshold < 1:
            return None
        return self.threshold

    @property
    def horizon_in_words(self) -> str:
        """As in ``1825 days``, or ``time 1825`` where the plan gives no unit."""
        if self.time_unit:
            return f"{self.horizon:.10g} {self.time_unit}"
        return f"time {self.horizon:.10g}"

    @property
    def named(self) -> list[Metric]:
        """Each metric that the plan tests or shows, once."""
        return list(dict.fromkeys(metric.itself for metric in (*self.tested, *self.shown)))

    def why_needed(self, metric: Metric) -> str:
        """Return the start of a message about a metric that a model must give."""
        if metric in self.shown and metric not in (each.itself for each in self.tested):
            return f"the plan lists {metric} under `metrics`"
        return f"the plan tests {metric.itself}"

    def without_classes(self, specs: Iterable[MetricSpec]) -> list[Metric]:
        """Return the metrics of ``specs`` that name no class. One at a share is at 0.9, and where the plan says."""
        found: list[Metric] = []
        for spec in specs:
            if spec.at_a_share:
                found += dict.fromkeys([spec.of(_USUAL_SHARE), *(each for each in self.named if each.spec == spec)])
            elif not spec.arity:
                found.append(spec.of())
        return found

    @property
    def mask_meaning(self) -> MaskValues:
        """What the values in the set's masks stand for."""
        return MaskValues.of_set(self.mask_values, self.classes)

    @property
    def units(self) -> int:
        """The number of groups, where each sample with no group counts as one."""
        return (self.groups or 0) + self.ungrouped

    @property
    def why_no_interval(self) -> str | None:
        """Why no figure from this set can have an interval, or None if it can."""
        too_few = self.unit == "sample" and self.units < min(FEWEST_GROUPS, self.samples)
        return too_few_groups(self.units) if too_few else None


def too_few_samples(number: int, unit: str, needed: int = FEWEST_GROUPS) -> str:
    """Say why a figure that rests on this ``number`` of samples or groups has no interval."""
    return f"it rests on {count(number, unit)}, and an interval needs {needed}"


def too_few_groups(groups: int) -> str:
    """Say why a set with this many groups has no interval."""
    return f"the samples come from {count(groups, 'group')}, and an interval needs {FEWEST_GROUPS}"

"""What a look stores of one model's calls, whatever the task. Nothing else leaves the keeper.

A figure is decimal text of five significant digits, or two counts such as ``636/741``.
"""

from typing import Literal

import msgspec

from ledger._util.types import Json

FEWEST_GROUPS = 5
"""A figure has no interval if it rests on fewer groups, or on fewer samples of a class."""


class StoredFigure(msgspec.Struct, frozen=True, omit_defaults=True):
    """One metric's value with its 95% interval. A proportion of independent samples has only its counts."""

    value: str | None = None
    low: str | None = None
    high: str | None = None
    error: str | None = None
    """The standard error."""
    method: str | None = None
    """How the interval was found, such as ``DeLong`` or ``bootstrap``."""
    reason: str | None = None
    """Why there is no value, or no interval."""
    groups: int | None = None
    """How many groups a proportion's samples come from, in a result from before format 3."""
    sd: str | None = None
    """The standard deviation over seeds, where the value is their mean."""
    p: str | None = None
    """The two-sided p value, where the value is a difference between two models."""
    degrees: int | None = None
    """The degrees of freedom of that p, where it is from Student's distribution."""

    @property
    def is_share(self) -> bool:
        """True if the value is two counts, and so has not been rounded."""
        return "/" in (self.value or "")


class Series(msgspec.Struct, frozen=True, omit_defaults=True):
    """The points of one line of a plot. Each stands for a bin, whose number of samples is in ``n``."""

    name: str
    x: list[str]
    y: list[str]
    n: list[int]
    low: list[str] = []
    """With ``high``, the ends of a 95% interval at each point."""
    high: list[str] = []
    at_risk: list[int | None] = []
    """For a curve over time: how many were still followed at each of the plot's ``ticks``. None is withheld."""


class Plot(msgspec.Struct, frozen=True, omit_defaults=True):
    """A binned summary that a report can draw. A curve is exact at its points, and unknown between them.

    - ``roc`` starts at (0, 0), ``survival`` at (0, 1) and ``incidence`` at (0, 0), none of which is stored.
    - ``decision`` has the net benefit at each threshold. Its first is 0, where that is the share of cases.
    - ``histogram`` has the upper end of each bin, and its count.
    - ``risks`` has a series for the cases and one for the others: each bin's upper end, and its share of that outcome.
      The last bin also holds all higher risks.
    """

    kind: Literal["roc", "calibration", "agreement", "survival", "incidence", "histogram", "decision", "risks"]
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    smooth: Series | None = None
    """For calibration: the fitted curve with its band. It describes the whole set, and has no bins."""
    ticks: list[str] = []
    """The round times, from 0, at which curves over time give their numbers at risk."""


class CohortRow(msgspec.Struct, frozen=True):
    """One line of the cohort's table."""

    column: str
    """The set's column that it describes. It is empty for the outcome and the follow-up."""
    kind: Literal["quartiles", "value", "others", "others or missing", "missing", "count"]
    """``value`` counts one value of the column, ``others`` the rare ones together, and ``count`` anything else."""
    name: str
    cells: list[list[str]]
    """For the whole set, and then for each outcome: three quartiles, or a count and the number that it is out of. A
    cell that is withheld is empty, and so is a quartile that was not reached."""
    of_groups: bool = False
    """True if it counts each group once."""


class StoredCohort(msgspec.Struct, frozen=True):
    """Who is in a set, overall and by outcome."""

    outcomes: list[str]
    """Empty if there are too many, or one is too rare."""
    sizes: list[int]
    """The number of samples in the whole set, and then with each outcome."""
    rows: list[CohortRow]


class UnnamedPart(msgspec.Struct, frozen=True):
    """The size and the figures of one unnamed group, or of several together."""

    n: int
    values: dict[str, str]


class StoredResult(msgspec.Struct, frozen=True, kw_only=True):
    """One model's figures on a set, or on a subgroup of it."""

    n: int
    """The number of samples, or of groups under ``unit: group``."""
    groups: int | None
    """The number of groups that intervals resample, or None where no two samples share one."""
    figures: dict[str, StoredFigure]
    counts: Json
    """The task's own counts, such as a confusion matrix."""
    each_group: list[UnnamedPart] = []
    """Only results of format 2 have the figures of single groups."""
    other_groups: UnnamedPart | None = None
    subgroups: list["StoredSubgroup"] = []
    withheld: list[str] = []
    """The columns of the plan's ``by`` for which no subgroup could be shown."""
    plots: list[Plot] = []
    against: dict[str, dict[str, StoredFigure]] = {}
    """For other models of the same look, by name: each metric of this model minus that one's."""
    cohort: StoredCohort | None = None
    """Who is in the set. Only the primary model's result has it, and none from before format 3."""
    former_rules: bool = False
    """True for a result from before format 3. Its proportions keep Wilson's interval however few their samples are,
    and its verdicts keep the p for no difference."""


class StoredSubgroup(msgspec.Struct, frozen=True):
    """The samples with one value in the column ``by``. Those of rare values are together, with no ``name``."""

    by: str
    name: str | None
    evaluation: StoredResult

"""Two looks at the same samples, side by side. It uses only the counts that both have already disclosed (rule 8)."""

from dataclasses import asdict, dataclass
from fractions import Fraction

from ledger.base.types import Json
from ledger.tasks import statistics
from ledger.tasks.classification.counts import Counts


@dataclass(frozen=True)
class RouteChange:
    """Among the samples that the later look sent down one route."""

    route: str | None
    n: int
    correct_before: int
    correct: int
    changed: int


@dataclass(frozen=True)
class ConfusionChange:
    """One cell of the confusion matrix, in both looks."""

    label: str
    called: str
    before: int
    after: int


@dataclass(frozen=True)
class Comparison:
    """How the calls changed from the look ``earlier`` to the look ``later``."""

    earlier: str
    later: str
    n: int
    both_correct: int
    gained: int
    lost: int
    changed: int
    routes: list[RouteChange]
    confusions: list[ConfusionChange] | None
    """Largest change first. None where the two plans merged classes differently, so that no cells correspond."""

    @property
    def both_wrong(self) -> int:
        """The number of samples that both looks called wrongly."""
        return self.n - self.both_correct - self.gained - self.lost

    @property
    def p(self) -> Fraction:
        """The exact two-sided sign test on ``gained`` and ``lost``."""
        return statistics.sign_test(self.gained, self.lost)

    def to_json(self) -> Json:
        """Return the comparison as ``--json`` prints it."""
        return {**asdict(self), "both_wrong": self.both_wrong, "p": float(self.p)}


def compared(
    before: Counts, after: Counts, number: int, names: tuple[str, str], same_classes: bool
) -> Comparison | None:
    """Compare two looks at one set, or return None if the later did not pair its calls with the earlier's.

    Args:
        before: The earlier look's counts.
        after: The later look's counts.
        number: The earlier look's number.
        names: The ids of the two looks.
        same_classes: False if their plans merged classes differently.
    """
    paired = _against(after.counts["versus"], number)
    if paired is None:
        return None
    routes = []
    for route in after.counts["routes"]:
        within = _against(route["versus"], number)
        assert within
        correct = sum(route["correct"].values())
        was = correct - within["gained"] + within["lost"]
        routes.append(RouteChange(route["route"], sum(route["total"].values()), was, correct, within["changed"]))
    changes = paired["gained"], paired["lost"], paired["changed"]
    cells = changed_cells(before, after) if same_classes else None
    return Comparison(*names, after.n, after.correct - paired["gained"], *changes, routes, cells)


def changed_cells(before: Counts, after: Counts) -> list[ConfusionChange]:
    """Return the cells off the diagonal that differ, largest change first."""
    was = before.errors()
    now = after.errors()
    cells = [ConfusionChange(*cell, was.get(cell, 0), now.get(cell, 0)) for cell in sorted({*was, *now})]
    return sorted((c for c in cells if c.before != c.after), key=lambda c: -abs(c.after - c.before))


def _against(versus: list[Json], number: int) -> Json | None:
    return next((paired for paired in versus if paired["look"] == number), None)

"""Two looks at the same samples, side by side. It uses only the counts that both have already disclosed (rule 8)."""

from dataclasses import asdict, dataclass
from fractions import Fraction

from ledger.base.types import Json
from ledger.protocol.records import Look
from ledger.tasks import statistics
from ledger.tasks.classification.score import Score

ABSTAINED, INVALID = "(abstained)", "(invalid)"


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
    label: str
    called: str
    before: int
    after: int


@dataclass(frozen=True)
class Comparison:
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
        return self.n - self.both_correct - self.gained - self.lost

    @property
    def p(self) -> Fraction:
        return statistics.sign_test(self.gained, self.lost)

    def to_json(self) -> Json:
        return {**asdict(self), "both_wrong": self.both_wrong, "p": float(self.p)}


def compared(earlier: Look, later: Look) -> Comparison | None:
    before, after = earlier.score, later.score
    paired = _against(after.counts["versus"], earlier)
    if paired is None or earlier.set is not later.set:
        return None
    routes = []
    for route in after.counts["routes"]:
        within, correct = _against(route["versus"], earlier), sum(route["correct"].values())
        assert within
        was = correct - within["gained"] + within["lost"]
        routes.append(RouteChange(route["route"], sum(route["total"].values()), was, correct, within["changed"]))
    return Comparison(
        earlier.id,
        later.id,
        after.n,
        after.correct - paired["gained"],
        paired["gained"],
        paired["lost"],
        paired["changed"],
        routes,
        _changed_cells(before, after) if merges(earlier) == merges(later) else None,
    )


def merges(look: Look) -> dict[str, list[str]]:
    """The classes that were merged to score a look."""
    return {name: sorted(members) for name, members in sorted(look.plan.terms.classes.items())} if look.plan else {}


def _against(versus: list[Json], earlier: Look) -> Json | None:
    return next((paired for paired in versus if paired["look"] == earlier.number), None)


def _changed_cells(before: Score, after: Score) -> list[ConfusionChange]:
    was, now = errors(before), errors(after)
    cells = [ConfusionChange(*cell, was.get(cell, 0), now.get(cell, 0)) for cell in sorted({*was, *now})]
    return sorted((c for c in cells if c.before != c.after), key=lambda c: -abs(c.after - c.before))


def errors(score: Score) -> dict[tuple[str, str], int]:
    """The count in each cell off the diagonal, by label and call."""
    cells = {(label, call): n for label, row in score.confusion.items() for call, n in row.items() if call != label}
    cells |= {(label, ABSTAINED): n for label, n in score.counts["abstained"].items()}
    return cells | {(label, INVALID): n for label, n in score.counts["invalid"].items()}

"""The result of a model that calls one class for each sample, with the confusion matrix that its look stored.

``Score`` reads those counts, which give its figures exactly. The rest of the file checks that its set could have given
them, since whoever holds a ledger's key can sign any numbers.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from ledger._util.figures import Exact
from ledger._util.types import Json
from ledger.scoring import statistics
from ledger.scoring.metrics import Ends, Metric, Undefined, Value
from ledger.scoring.pairing import Change, Comparison, ConfusionChange, RouteChange
from ledger.scoring.result import GroupFigure, Result, as_json
from ledger.scoring.stored import StoredFigure
from ledger.scoring.tasks.classification.outcomes import merged_names

_MOST_CLASSES_IN_FULL = 50
"""Above this many classes, the JSON gives a confusion matrix without its noughts."""


class Route(NamedTuple):
    """The samples that a model sent down one of its routes. Those of rare routes are together, with no ``name``."""

    name: str | None
    n: int
    correct: int
    by_class: dict[str, tuple[int, int]]
    """Each label's right calls and samples."""
    changes: list[Change]


class Score(Result):
    """The figures of one look at a set of classes. ``accuracy`` and the like are exact fractions."""

    @property
    def accuracy(self) -> Fraction:
        """The share of samples that were called as labelled."""
        return Exact(self.correct, self.n)

    @property
    def balanced_accuracy(self) -> Value:
        """The mean recall of the classes that the set holds."""
        return self.value(self._metric("balanced_accuracy"))

    @property
    def baseline(self) -> Value:
        """The accuracy of always calling the largest class."""
        return self.value(self._metric("baseline"))

    def recall(self, name: str) -> Value:
        """Return the share of the samples labelled ``name`` that were called so."""
        return self.value(self._metric("recall[C]", name))

    def precision(self, name: str) -> Value:
        """Return the share of the samples called ``name`` that are labelled so."""
        return self.value(self._metric("precision[C]", name))

    @property
    def accuracy_ci(self) -> statistics.Interval:
        """Wilson's interval, which takes samples as independent. ``interval`` is the one to show."""
        return statistics.wilson(self.correct, self.n)

    @property
    def group_ci(self) -> Ends:
        """The interval of accuracy, where that is by group."""
        if self.by_group:
            return self.interval_of(self._metric("accuracy"))
        return Undefined("no two samples share a group")

    def _metric(self, form: str, *arguments: str) -> Metric:
        return next(spec for spec in self.metrics if spec.form == form).of(*arguments)

    # The counts

    @property
    def counts(self) -> Json:
        """The counts as the look stored them. The manual's page on scoring describes each key."""
        return self.data.counts

    @property
    def confusion(self) -> Mapping[str, Mapping[str, int]]:
        """Samples by label and then by call, without the noughts."""
        confusion: Mapping[str, Mapping[str, int]] = self.counts["confusion"]
        return confusion

    def confused(self, label: str, call: str) -> int:
        """Return how many samples have this label and this call."""
        return self.confusion.get(label, {}).get(call, 0)

    @cached_property
    def totals(self) -> dict[str, int]:
        """Samples by label."""
        return {
            name: sum(row.values()) + self.counts["abstained"].get(name, 0) + self.counts["invalid"].get(name, 0)
            for name, row in sorted(self.confusion.items())
        }

    @cached_property
    def called(self) -> Counter[str]:
        """Samples by call."""
        return _sum(self.confusion.values())

    @cached_property
    def correct(self) -> int:
        return sum(self.confused(name, name) for name in self.totals)

    @property
    def abstained(self) -> int:
        """How many samples got no call."""
        return int(sum(self.counts["abstained"].values()))

    @property
    def invalid(self) -> int:
        """How many calls named no known class."""
        return int(sum(self.counts["invalid"].values()))

    @cached_property
    def classes(self) -> list[str]:
        """The labelled classes, then those that were only called."""
        return [*self.totals, *sorted(self.called.keys() - self.totals.keys())]

    @property
    def merges(self) -> dict[str, list[str]]:
        """The classes that were scored as one, under its name."""
        return {name: sorted(members) for name, members in sorted(self.scoring.merge.items())}

    @cached_property
    def routes(self) -> list[Route]:
        """The routes that are disclosed, largest first."""
        routes = []
        for stored in self.counts["routes"]:
            by_class = {name: (stored["correct"].get(name, 0), n) for name, n in sorted(stored["total"].items())}
            changes = [Change.read(paired) for paired in stored["versus"]]
            n = sum(stored["total"].values())
            routes.append(Route(stored["route"], n, sum(stored["correct"].values()), by_class, changes))
        return routes

    def errors(self) -> dict[tuple[str, str], int]:
        """Return the count in each cell off the diagonal, by label and call."""
        cells = {(label, call): n for label, row in self.confusion.items() for call, n in row.items() if call != label}
        for kind in ("abstained", "invalid"):
            cells |= {(label, f"({kind})"): n for label, n in self.counts[kind].items()}
        return cells

    # Where the counts refine a ``Result``

    @cached_property
    def headline(self) -> Metric:
        """Accuracy, unless the first metric that the plan tests or lists is one of the probabilities or of a scorer."""
        if self.scoring.named and self.scoring.intervals == "group":
            first = self.scoring.named[0]
            if first in self.reported and first.name != "balanced_accuracy" and self.own(first).spec.of_model:
                return self.own(first)
        return self._metric("accuracy")

    @property
    def arguments(self) -> Sequence[str]:
        return self.classes

    def stored(self, metric: Metric) -> StoredFigure:
        """Take each class's recall and precision from the matrix, since a look does not always store them apart."""
        stored = super().stored(metric)
        if metric.spec.form not in ("recall[C]", "precision[C]"):
            return stored
        (name,) = metric.arguments
        if metric.name == "recall":
            total = self.totals.get(name)
            lacking = f"no sample is labelled {name}"
        else:
            total = self.called[name]
            lacking = f"no sample was called {name}"
        if not total:
            return StoredFigure(reason=lacking)
        share = f"{self.confused(name, name)}/{total}"
        if stored.value == share:
            return stored
        return StoredFigure(share, reason="the look stored no interval for this class")

    def group_figures(self) -> tuple[list[GroupFigure], GroupFigure | None]:
        groups = self.counts["groups"]
        if not groups or self.headline.name != "accuracy":
            return super().group_figures()
        each = [GroupFigure(Fraction(correct, n), n, correct) for n, correct in groups["each"]]
        n, correct = groups["pooled"]
        if not n:
            return each, None
        return each, GroupFigure(Fraction(correct, n), n, correct)

    def summary(self, *, whole: bool = True) -> Json:
        common = super().summary()
        undefined = common.pop("undefined")

        def number(form: str, *arguments: str) -> Any:
            metric = self._metric(form, *arguments)
            return as_json(str(metric), self.value(metric), undefined)

        confusion = {label: dict(self.confusion[label]) for label in self.totals}
        if len(self.classes) <= _MOST_CLASSES_IN_FULL:
            confusion = {label: dict.fromkeys(self.classes, 0) | row for label, row in confusion.items()}
        return {
            **common,
            "correct": self.correct,
            "accuracy_ci": as_json("accuracy_ci", self.accuracy_ci, undefined),
            "group_ci": as_json("group_ci", self.group_ci, undefined),
            "balanced_accuracy": number("balanced_accuracy"),
            "baseline": number("baseline"),
            "totals": self.totals,
            "recall": {name: number("recall[C]", name) for name in self.totals},
            "precision": {name: number("precision[C]", name) for name in self.classes},
            "confusion": confusion,
            "abstained": self.abstained,
            "invalid": self.invalid,
            "routes": [_route_json(route, whole) for route in self.routes],
            "groups": _groups_json(self.counts["groups"]),
            **_changes_json(self.changes, whole),
            "undefined": undefined,
        }

    def faults(self, known: Sequence[str], earlier: Mapping[int, Result]) -> Iterator[str]:
        yield from super().faults(known, earlier)
        if not all(type(number) is int and number >= 0 for number in _numbers(self.counts)):
            yield "a count is not a whole number of samples"
        if sum(self.totals.values()) != self.n:
            yield f"it counts {sum(self.totals.values()):,} samples, and the set has {self.n:,}"
        if "accuracy" not in self.data.figures:
            yield "it has no accuracy"
        yield from _figure_faults(self)
        yield from _subgroup_faults(self)
        yield from _class_faults(self, known)
        yield from _earlier_faults(self, earlier)
        yield from _route_faults(self)
        yield from _group_faults(self)

    # Against earlier looks. This uses only the counts that both have already disclosed.

    @cached_property
    def changes(self) -> list[Change]:
        """The calls gained and lost since each earlier look at the set, oldest first."""
        return [Change.read(paired) for paired in self.counts["versus"]]

    @property
    def previous(self) -> Change | None:
        """The last of ``changes``, if there was an earlier look."""
        if not self.counts["versus"]:
            return None
        return Change.read(self.counts["versus"][-1])

    def is_like(self, other: "Score") -> bool:
        """True if ``other`` counted the same units in the same classes, against the same targets."""
        if other.scoring.corrections != self.scoring.corrections:
            return False
        return other.merges == self.merges and other.scoring.unit == self.scoring.unit

    def changed_cells(self, before: "Score") -> list[ConfusionChange]:
        """Return the cells off the diagonal that differ from those ``before``, largest change first."""
        was = before.errors()
        now = self.errors()
        cells = [ConfusionChange(*cell, was.get(cell, 0), now.get(cell, 0)) for cell in sorted({*was, *now})]
        cells = [cell for cell in cells if cell.before != cell.after]
        return sorted(cells, key=lambda cell: -abs(cell.after - cell.before))

    def compared(self, before: "Score", number: int, names: tuple[str, str]) -> Comparison | None:
        """Compare this result's calls with an earlier one's, or return None if the look did not pair them.

        Args:
            before: The earlier result from the same set.
            number: The number of its look.
            names: The ids of that look and of this one.
        """
        change = _since(number, self.changes)
        if change is None or before.scoring.unit != self.scoring.unit:
            return None
        routes = []
        for route in self.routes:
            within = _since(number, route.changes)
            assert within
            routes.append(RouteChange(route.name, route.n, route.correct - within.net, route.correct, within.changed))
        cells = self.changed_cells(before) if before.merges == self.merges else None
        counts = (self.correct - change.gained, change.gained, change.lost, change.changed)
        return Comparison(*names, self.n, *counts, routes, cells, change.p, change.test)


def _since(number: int, changes: list[Change]) -> Change | None:
    return next((change for change in changes if change.look == number), None)


def _changes_json(changes: list[Change], whole: bool) -> Json:
    """The paired counts against each earlier look if ``whole``, and otherwise against the previous one."""
    if not whole:
        changes = changes[-1:]
    versus = [change.as_stored() | {"p": float(change.p)} for change in changes]
    return {"versus": versus, "versus_previous": versus[-1] if versus else None}


def _route_json(route: Route, whole: bool) -> Json:
    classes = {name: {"n": n, "correct": correct} for name, (correct, n) in route.by_class.items()}
    about = {"route": route.name, "n": route.n, "correct": route.correct, "classes": classes}
    return about | _changes_json(route.changes, whole)


def _groups_json(groups: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """Return the counts of the groups that are disclosed, or None for a set without groups."""
    if groups is None:
        return None
    pooled, pooled_correct = groups["pooled"]
    return {
        "count": groups["count"],
        "each": [{"n": n, "correct": correct} for n, correct in groups["each"]],
        "pooled": {"n": pooled, "correct": pooled_correct} if pooled else None,
    }


# Whether the counts are ones that the set could have given


def _numbers(counts: Json) -> Iterator[object]:
    tables = [*counts["confusion"].values(), counts["abstained"], counts["invalid"], *map(_without_p, counts["versus"])]
    for route in counts["routes"]:
        tables += [route["total"], route["correct"], *map(_without_p, route["versus"])]
    for table in tables:
        yield from table.values()
    groups = counts["groups"]
    if groups:
        for pair in (*groups["each"], groups["pooled"]):
            yield from pair


def _without_p(paired: Json) -> Json:
    return {key: each for key, each in paired.items() if key != "p"}


def _figure_faults(score: Score) -> Iterator[str]:
    """Each share that the confusion matrix also gives must be the same."""
    shares = {"accuracy": (score.correct, score.n)}
    for name, total in score.totals.items():
        right = score.confused(name, name)
        shares |= {f"recall[{name}]": (right, total), f"precision[{name}]": (right, score.called[name])}
        positive = score.counts["positive"]
        if positive:
            recall, precision = ("sensitivity", "ppv") if name == positive else ("specificity", "npv")
            shares |= {recall: (right, total), precision: (right, score.called[name])}
    stored = score.data.figures
    for name, (right, total) in shares.items():
        if name in stored and stored[name].value != (f"{right}/{total}" if total else None):
            yield f"its {name[:40]} is not that of its counts"


def _subgroup_faults(score: Score) -> Iterator[str]:
    by_column: dict[str, list[Score]] = {}
    for by, _, part in score.subgroups:
        by_column.setdefault(by, []).append(part)
        yield from _figure_faults(part)
        if sum(part.totals.values()) != part.n:
            yield "a subgroup's counts do not add up to its samples"
    for parts in by_column.values():
        for name, row in score.confusion.items():
            if _sum(part.confusion.get(name, {}) for part in parts) != Counter(row):
                yield "its subgroups do not add up to its counts"


def _class_faults(score: Score, known: Sequence[str]) -> Iterator[str]:
    scoring = score.scoring
    merged = merged_names(scoring.merge)
    labelled = {merged.get(name, name) for name in scoring.classes}
    counted = {*score.totals, *score.counts["abstained"], *score.counts["invalid"]}
    if counted != labelled or set(score.totals) != labelled or not all(score.totals.values()):
        yield "its classes are not the set's"
    if not {*merged, *scoring.classes, *known}.issuperset(score.classes):
        yield "it counts calls of a class that the ledger does not know"


def _earlier_faults(score: Score, earlier: Mapping[int, Result]) -> Iterator[str]:
    alike = {number: other for number, other in earlier.items() if isinstance(other, Score) and score.is_like(other)}
    if alike and next(iter(alike.values())).totals != score.totals:
        yield "its classes have other sizes than in an earlier look"
    for change in score.changes:
        if change.look not in earlier or not _is_possible(change, score.n, score.correct):
            yield f"its comparison with look {change.look} is impossible"
        before = alike.get(change.look)
        if before and before.correct + change.net != score.correct:
            yield f"its gains and losses do not lead from look {change.look} to its own score"


def _is_possible(change: Change, n: int, correct: int) -> bool:
    if change.p_by_group is not None and not re.fullmatch(r"1(\.0+)?|0\.\d{1,400}", str(change.p_by_group)):
        return False
    return (
        change.gained <= correct and change.lost <= n - correct and change.gained + change.lost <= change.changed <= n
    )


def _route_faults(score: Score) -> Iterator[str]:
    stored = score.counts["routes"]
    if not stored:
        return
    correct = Counter({name: score.confused(name, name) for name in score.totals})
    if _sum(route["total"] for route in stored) != Counter(score.totals):
        yield "its routes do not add up to its samples"
    if _sum(route["correct"] for route in stored) != correct:
        yield "its routes do not add up to its score"
    if not all(Counter(route["correct"]) <= Counter(route["total"]) for route in stored):
        yield "a route has more correct calls than samples"
    for route in score.routes:
        if not all(_is_possible(change, route.n, route.correct) for change in route.changes):
            yield "a route's comparison with an earlier look is impossible"


def _sum(tables: Iterable[Mapping[str, int]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for table in tables:
        total.update(table)
    return total


def _group_faults(score: Score) -> Iterator[str]:
    scoring = score.scoring
    groups = score.counts["groups"]
    if (groups["count"] if groups else None) != (scoring.groups if scoring.unit == "sample" else None):
        yield "its number of groups is not the set's"
    if groups:
        pairs = [*groups["each"], groups["pooled"]]
        if [sum(column) for column in zip(*pairs, strict=True)] != [score.n, score.correct]:
            yield "its groups do not add up to its score"
        if len(groups["each"]) > groups["count"] or any(right > n for n, right in pairs):
            yield "a group's counts are impossible"

"""Labels and calls as arrays, which the metrics read, and as the counts that a look discloses.

First come the names under which a set's classes are scored, then what a model's probabilities say of them, and then
``Classes``, which holds both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from ledger._util.text import loose, respellings
from ledger._util.types import Array, Json, np
from ledger.scoring import intervals
from ledger.scoring.disclosure import Disclosure, bins_by_rank, means
from ledger.scoring.estimators import Bundlable, Bundles, OfWeights, sides
from ledger.scoring.follow_up import Cases
from ledger.scoring.pairing import Change
from ledger.scoring.risks import Risks, roc_curve
from ledger.scoring.settings import THRESHOLD, ScoringSettings
from ledger.scoring.stored import Plot
from ledger.scoring.task import Calls, Outcomes, why_no_risk_threshold

_PLAIN_PAIRS = {"1": "0", "yes": "no", "true": "false"}
"""Each class that is plainly the positive one, beside its opposite."""


def merged_names(classes: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Return the name that each class in a plan's ``classes`` is scored under."""
    return {member: name for name, members in classes.items() for member in (name, *members)}


def scored_classes(scoring: ScoringSettings) -> list[str]:
    """Return the set's classes after the plan has merged them, sorted."""
    merged = merged_names(scoring.merge)
    return sorted({merged.get(name, name) for name in scoring.classes})


def positive_class(scoring: ScoringSettings, columns: Sequence[str] = ()) -> str | None:
    """Return the positive one of two classes: the plan's, or the second of 0 and 1, no and yes, or false and true.

    A plan that ``guesses_positive`` takes ``1``, ``yes`` or ``true`` beside any class, or else the only one of the
    ``columns`` that the model gave probabilities for. With no such class, or not two, it is None.
    """
    classes = scored_classes(scoring)
    if len(classes) != 2:
        return None
    candidates = seemingly_positive(scoring)
    if scoring.positive is not None:
        candidates = list(respellings([scoring.positive], classes).values())
    elif not scoring.guesses_positive:
        candidates = [name for name in candidates if _PLAIN_PAIRS[loose(name)] in map(loose, classes)]
    elif not candidates:
        candidates = [merged_names(scoring.merge).get(name, name) for name in columns]
    if len(candidates) == 1 and candidates[0] in classes:
        return candidates[0]
    return None


def seemingly_positive(scoring: ScoringSettings) -> list[str]:
    """Return the classes that a reader would take as positive, rightly or not: ``1``, ``yes`` or ``true``."""
    return [name for name in scored_classes(scoring) if loose(name) in _PLAIN_PAIRS]


def ask_for_positive(scoring: ScoringSettings) -> str:
    """Return the words that ask which of two classes is the positive one."""
    first, second = scored_classes(scoring)
    return f"neither {first!r} nor {second!r} is plainly the positive class. Name it with `positive:` in the plan"


# What a model's probabilities and scores say of the classes, once the plan has merged them.

_ROUNDING_MARGIN = 1e-3


def named_in(calls: Calls) -> list[str]:
    """Return the classes that have a column of probabilities, sorted."""
    return sorted(name.removeprefix("p_") for name in calls if name.startswith("p_"))


def probabilities(calls: Calls, classes: list[str], scoring: ScoringSettings) -> Array | None:
    """Return each sample's probability of each of the merged ``classes``, or None unless every sample has them."""
    given = named_in(calls)
    if not given:
        return None
    merged = merged_names(scoring.merge)
    places = {name: at for at, name in enumerate(classes)}
    found = np.zeros((len(classes), len(calls[f"p_{given[0]}"])))
    total = np.zeros(found.shape[1])
    for name in given:
        column = np.array(calls[f"p_{name}"], float)
        total += column
        at = places.get(merged.get(name, name))
        if at is not None:
            found[at] += column
            if len(given) == 1 and len(classes) == 2:  # the other class has the rest
                found[1 - at] = 1 - column
    if np.isnan(total).any():
        return None
    # Without this, a model that gave every class a probability of 1 would have no loss.
    found /= np.where(total > 1 + _ROUNDING_MARGIN, total, 1)
    return np.minimum(found, 1, out=found).T


def likeliest(calls: Calls, scoring: ScoringSettings) -> list[str]:
    """Return each sample's call: the likeliest member of its likeliest merged class. The positive class wins a tie."""
    merged = merged_names(scoring.merge)
    given = named_in(calls)
    names = list(dict.fromkeys([*given, *sorted(scoring.classes)]))
    owners = [merged.get(name, name) for name in names]
    positive = positive_class(scoring, given)
    classes = sorted(dict.fromkeys(owners), key=lambda name: name != positive)
    together = probabilities(calls, classes, scoring)
    assert together is not None
    chosen = together.argmax(axis=1)
    own = np.zeros((len(chosen), len(names)))
    own[:, : len(given)] = np.transpose([calls[f"p_{name}"] for name in given])
    is_member = chosen[:, None] == [classes.index(owner) for owner in owners]
    return [names[at] for at in np.where(is_member, own, -1).argmax(axis=1).tolist()]


def score_column(calls: Calls) -> str | None:
    """Return the name of the model's column of scores, ``score`` or ``score_<class>``, if it has one."""
    return next((name for name in calls if name.partition("_")[0] == "score"), None)


def higher_class(scoring: ScoringSettings) -> str:
    """Return the one of two classes for which ``scores`` are higher: the positive one, or else the second by name."""
    return positive_class(scoring) or scored_classes(scoring)[-1]


def class_scores(calls: Calls, scoring: ScoringSettings) -> Array | None:
    """Return the model's scores, turned so that they are higher for the ``higher_class``, or None if it gave none."""
    column = score_column(calls)
    if column is None:
        return None
    found = np.array(calls[column], float)
    return -found if _is_for_the_lower(column, scoring) else found


def _is_for_the_lower(column: str, scoring: ScoringSettings) -> bool:
    named = column.partition("_")[2]
    return bool(named) and merged_names(scoring.merge).get(named, named) != higher_class(scoring)


def cuts_a_score(calls: Calls, scoring: ScoringSettings) -> bool:
    """Return True if the plan's threshold is applied to this model's score."""
    return scoring.score_threshold is not None and score_column(calls) is not None and not named_in(calls)


def _cut_by_the_plan(calls: Calls, scoring: ScoringSettings) -> Literal["probability", "score"] | None:
    if cuts_a_score(calls, scoring):
        return "score"
    if scoring.threshold is not None and named_in(calls):
        return "probability"
    return None


def called_at_threshold(calls: Calls, scoring: ScoringSettings) -> list[str] | None:
    """Return each sample's label under the plan's own ``threshold``, or None if that does not apply to this model.

    A sample on which the model abstained, or that it gave an unknown label, keeps that.
    """
    positive = positive_class(scoring)
    if scoring.threshold is None or positive is None:
        return None
    classes = sorted(scored_classes(scoring), key=lambda name: name == positive)
    if cuts_a_score(calls, scoring):
        column = score_column(calls) or ""
        is_positive = (np.array(calls[column]) >= scoring.threshold) != _is_for_the_lower(column, scoring)
    else:
        given = {f"p_{name}": [each or 0 for each in calls[f"p_{name}"]] for name in named_in(calls)}
        chances = probabilities(given, classes, scoring)
        if chances is None:
            return None
        is_positive = chances[:, 1] >= scoring.threshold
    labels = [classes[each] for each in is_positive.tolist()]
    for at, own in enumerate(scored_labels(calls)):
        if own in ("", INVALID):
            labels[at] = calls["label"][at]
    return labels


MAX_ROUTES = 8
INVALID = "\0"
"""Stands for any label that names no known class. An empty label is an abstention."""
_MOST_WITH_INTERVALS = 50


@dataclass(frozen=True)
class Classes(Outcomes):
    """Each sample's class and call, as places in ``names``."""

    names: list[str]
    """The set's classes, then any others that were called, and last an abstention and an invalid call."""
    labelled: int
    """How many of them are the set's."""
    merged: Mapping[str, str]
    positive: int | None
    """The positive one of two classes, if either is."""
    truth: Array
    called: Array | None
    """None if the model gave only a score."""
    probability: Array | None
    """With a column for each of the set's classes. None unless the model gave every sample its probabilities."""
    ranking: Array | None
    """With two classes: a number that is higher for ``self.second``."""
    route: Array | None
    threshold: float | None = THRESHOLD
    """The probability at which net benefit is judged. None if the plan's threshold is for a score."""
    plans_threshold_cuts: Literal["probability", "score"] | None = None
    """What the plan's own threshold was applied to, if to anything."""

    @classmethod
    def of(cls, labels: Sequence[str], calls: Calls, scoring: ScoringSettings) -> Classes:
        """Merge the classes as the plan says, and number them."""
        merged = merged_names(scoring.merge)
        own = sorted({merged.get(name, name) for name in scoring.classes})
        called = scored_labels(calls)
        said = {merged.get(name, name) for name in set(called)}
        names = [*own, *sorted(said - {*own, "", INVALID}), "", INVALID]
        columns = named_in(calls)
        positive = positive_class(scoring, columns)
        probability = probabilities(calls, own, scoring)
        second = own.index(positive) if positive else 1
        ranking = None
        if len(own) == 2 and not columns:  # beside probabilities, a score may mean anything
            ranking = class_scores(calls, scoring)
        elif len(own) == 2 and probability is not None:
            # 1 - 1e-20 is 1 as a float, so the other class's probability breaks the ties that rounding made.
            rest = probability[:, 1 - second] * (probability[:, second] == 1)
            keys = probability[:, second] - 1j * rest if rest.any() else probability[:, second]
            ranking = np.unique(keys, return_inverse=True)[1]
        return cls(
            names,
            len(own),
            merged,
            second if positive else None,
            _numbered(labels, names, merged),
            _numbered(called, names, merged) if called else None,
            probability,
            ranking,
            np.array([route or "" for route in calls["route"]], object) if "route" in calls else None,
            None if cuts_a_score(calls, scoring) or why_no_risk_threshold(scoring) else scoring.risk_threshold,
            _cut_by_the_plan(calls, scoring),
        )

    @property
    def arguments(self) -> Sequence[str]:
        if self.called is not None and self.labelled <= _MOST_WITH_INTERVALS:
            return self.names[: self.labelled]
        return ()

    @property
    def second(self) -> int:
        """The positive one of two classes, or else the second by name."""
        return 1 if self.positive is None else self.positive

    @cached_property
    def cases(self) -> Cases:
        """Whether each sample has the class ``second``."""
        return Cases(self.truth == self.second)

    @cached_property
    def risks(self) -> Risks:
        """The probabilities of that class. The model must have given them."""
        assert self.probability is not None
        return Risks(np.ascontiguousarray(self.probability[:, self.second]), self.cases)

    @cached_property
    def present(self) -> list[int]:
        """The classes that these samples have. A subgroup may lack some."""
        return list(np.flatnonzero(np.bincount(self.truth)).tolist())

    @cached_property
    def members(self) -> list[Array]:
        """The positions of the samples of each class that is ``present``."""
        return [np.flatnonzero(self.truth == each) for each in self.present]

    @property
    def rests_on(self) -> Sequence[Array]:
        """The samples of the largest class, and all the others: with two classes, the rarer one."""
        return sides(self.truth == np.bincount(self.truth).argmax())

    def of_margins(self, combine: Callable[[Array, Array, Array], Array]) -> Bundlable:
        """Return the function that passes ``combine`` the weight that is labelled, called, and called rightly.

        Each of the three has a column for each of ``names``.
        """

        def of_samples(weights: Array) -> Array:
            order, starts, _, _ = self._cells
            return combine(*self._margins(np.add.reduceat(weights.take(order, axis=1), starts, axis=1)))

        def for_bundles(bundles: Bundles) -> OfWeights:
            from scipy import sparse

            order, starts, _, _ = self._cells
            cell = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
            table = sparse.csc_array(
                (np.ones(len(order)), (cell, bundles.of_sample[order])), (len(starts), bundles.number)
            )
            return lambda weights: combine(*self._margins((table @ weights.T).T))

        return Bundlable(of_samples, for_bundles)

    def _margins(self, in_cells: Array) -> tuple[Array, Array, Array]:
        _, _, label, call = self._cells
        rows = np.arange(len(in_cells))[:, None] * len(self.names)

        def by_class(classes: Array, weights: Array) -> Array:
            sums = np.bincount((rows + classes).ravel(), weights.ravel(), len(weights) * len(self.names))
            return sums.reshape(len(weights), -1)

        return by_class(label, in_cells), by_class(call, in_cells), by_class(label, in_cells * (label == call))

    @cached_property
    def _cells(self) -> tuple[Array, Array, Array, Array]:
        """The samples in the order of the confusion matrix's cells, and each cell's start, label and call."""
        assert self.called is not None
        cell = self.truth * len(self.names) + self.called
        order = np.argsort(cell, kind="stable")
        cells, starts = np.unique(cell[order], return_index=True)
        return order, starts, cells // len(self.names), cells % len(self.names)

    def counts(
        self, groups: Sequence[str | None], earlier: Iterable[tuple[int, Calls]], disclosure: Disclosure | None
    ) -> Json:
        """The manual's page on scoring describes each key."""
        if self.called is None:
            return {}
        right = self.truth == self.called
        routes = self._routes(disclosure) if disclosure else []
        parts = [np.ones(len(right), bool), *(members for _, members in routes)]
        versus: list[list[Json]] = [[] for _ in parts]
        units = None
        for look, theirs in earlier:  # one look at a time, so that memory does not grow with their number
            if len(theirs.get("label", ())) == len(right):
                units = units or intervals.Units(groups)
                before = _numbered(theirs["label"], self.names, self.merged)
                for members, changes in zip(parts, versus, strict=True):
                    changes.append(Change.of_calls(look, self.truth, before, self.called, members, units).as_stored())
        confusion: dict[str, dict[str, int]] = {self.names[label]: {} for label in self.present}
        order, starts, labels, calls = self._cells
        sizes = np.diff(starts, append=len(order))
        for label, call, n in zip(labels.tolist(), calls.tolist(), sizes.tolist(), strict=True):
            if call < len(self.names) - 2:
                confusion[self.names[label]][self.names[call]] = n
        return {
            "confusion": confusion,
            "abstained": self._by_class(self.called == len(self.names) - 2),
            "invalid": self._by_class(self.called == len(self.names) - 1),
            "positive": None if self.positive is None else self.names[self.positive],
            "at_threshold": self._are_called_at_threshold(),
            "of_a_score": self.plans_threshold_cuts == "score",
            "versus": versus[0],
            "routes": [
                {
                    "route": name,
                    "total": self._by_class(members),
                    "correct": self._by_class(members & right),
                    "versus": paired,
                }
                for (name, members), paired in zip(routes, versus[1:], strict=True)
            ],
            "groups": _groups(groups, right),
        }

    def plots(self, disclosure: Disclosure, units: intervals.Units) -> list[Plot]:
        """Return the pictures of two classes, or else a calibration curve."""
        if self.ranking is not None and len(self.present) == 2:
            outcome, other = (f"the class “{self.names[each]}”" for each in (self.second, 1 - self.second))
            if self.probability is not None:
                threshold = self.threshold if self._are_called_at_threshold() else None
                plots = self.risks.plots(disclosure, units, threshold, (outcome, other))
                return [plot for plot in plots if plot.kind != "decision" or self.positive is not None]
            parts = bins_by_rank(self.ranking, disclosure)
            if parts:
                return [roc_curve(parts, self.cases, outcome)]
        elif self.probability is not None and self.labelled > 2:
            highest = self.probability.max(axis=1)
            parts = bins_by_rank(highest, disclosure)
            if parts:
                points = means("", parts, highest, self.probability.argmax(axis=1) == self.truth)
                title = "Calibration of the likeliest class"
                return [Plot("calibration", title, "Mean probability", "Share that is right", [points])]
        return []

    def _are_called_at_threshold(self) -> bool:
        """True if the positive class was called for just the samples that reach the threshold."""
        if self.plans_threshold_cuts:
            return True
        if self.positive is None or self.probability is None or self.threshold is None:
            return False
        return np.array_equal(self.called == self.positive, self.probability[:, self.positive] >= self.threshold)

    def _by_class(self, members: Array) -> dict[str, int]:
        return {self.names[label]: int(n) for label, n in enumerate(np.bincount(self.truth[members])) if n}

    def _routes(self, disclosure: Disclosure) -> list[tuple[str | None, Array]]:
        """The samples of each route, largest first. Those with none, or one that is not shown, share a nameless one."""
        if self.route is None:
            return []
        cells = self.route.tolist()
        all_fit = all(cells) and len(set(cells)) <= MAX_ROUTES
        everyone = np.arange(len(cells))
        shown = disclosure.named_parts(cells, MAX_ROUTES if all_fit else MAX_ROUTES - 1)
        return [(name, np.isin(everyone, positions)) for name, positions in shown]


def scored_labels(calls: Calls) -> list[str]:
    """Return each sample's label, or ``INVALID`` in place of one that names no known class."""
    if "invalid" not in calls:
        return calls.get("label", [])
    return [INVALID if invalid else label for label, invalid in zip(calls["label"], calls["invalid"], strict=True)]


def _numbered(labels: Sequence[str], names: list[str], merged: Mapping[str, str]) -> Array:
    """A class that only an earlier look called gets a number of its own, and so counts as another call."""
    places = {name: at for at, name in enumerate(names)}
    numbers = {label: places.get(merged.get(label, label), len(names)) for label in set(labels)}
    return np.fromiter(map(numbers.__getitem__, labels), np.intp, len(labels))


def _groups(groups: Sequence[str | None], right: Array) -> dict[str, Any] | None:
    """The number of groups. A group is one person, so none has counts of its own in ``each``."""
    number = len(set(filter(None, groups)))
    if not number:
        return None
    return {"count": number, "each": [], "pooled": [len(right), int(right.sum())]}

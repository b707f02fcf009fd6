"""From labels and calls to the counts that a look discloses. Nothing else leaves the keeper (rule 8)."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ledger.base import figures
from ledger.tasks import statistics
from ledger.tasks.result import FEWEST_GROUPS, SMALLEST_SHOWN

MAX_ROUTES = 8

_ABSTAINED, _INVALID = "", None
_Called = str | None


@dataclass(frozen=True)
class Call:
    """What a model said of one sample. An empty label is an abstention."""

    label: str
    route: str | None = None
    probabilities: Mapping[str, float] | None = None


def tally(
    labels: Sequence[str],
    calls: Sequence[Call],
    groups: Sequence[str | None],
    *,
    known: Collection[str],
    merge: Mapping[str, Sequence[str]],
    earlier: Iterable[tuple[int, Sequence[str]]],
) -> dict[str, Any]:
    """The counts that a result stores. ``earlier`` holds each earlier look's number and labels called, oldest first."""
    scored_as = {name: name for name in (*known, *labels, _ABSTAINED)} | merged_names(merge)
    truth = [scored_as[label] for label in labels]
    called = [scored_as.get(call.label, _INVALID) for call in calls]
    right = [call == label for call, label in zip(called, truth, strict=True)]
    routes = _routes(calls)
    parts: list[Sequence[int]] = [range(len(truth)), *(samples for _, samples in routes)]
    versus: list[list[dict[str, int]]] = [[] for _ in parts]
    for look, theirs in earlier:  # one look at a time, so that memory does not grow with their number
        before = [scored_as.get(label, _INVALID) for label in theirs]
        for samples, paired in zip(parts, versus, strict=True):
            paired.append({"look": look, **_paired(samples, truth, called, before)})

    confusion: dict[str, dict[str, int]] = {label: {} for label in sorted(set(truth))}
    for (label, call), n in sorted(Counter((t, c) for t, c in zip(truth, called, strict=True) if c).items()):
        confusion[label][call] = n
    return {
        "confusion": confusion,
        "abstained": _by_class(t for t, c in zip(truth, called, strict=True) if c == _ABSTAINED),
        "invalid": _by_class(t for t, c in zip(truth, called, strict=True) if c is _INVALID),
        "versus": versus[0],
        "routes": [
            {
                "route": name,
                "total": _by_class(truth[i] for i in samples),
                "correct": _by_class(truth[i] for i in samples if right[i]),
                "versus": paired,
            }
            for (name, samples), paired in zip(routes, versus[1:], strict=True)
        ],
        "groups": _groups(groups, right),
        "spread": _spread(groups, right),
        **_from_probabilities(truth, calls, scored_as),
    }


def _by_class(labels: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(labels).items()))


def _paired(
    samples: Sequence[int], truth: Sequence[str], now: Sequence[_Called], before: Sequence[_Called]
) -> dict[str, int]:
    changed = [i for i in samples if now[i] != before[i]]
    return {
        "gained": sum(now[i] == truth[i] for i in changed),
        "lost": sum(before[i] == truth[i] for i in changed),
        "changed": len(changed),
    }


def _routes(calls: Sequence[Call]) -> list[tuple[str | None, list[int]]]:
    """The samples of each route, largest first. Those with no route, or one that is not shown, share a nameless one."""
    samples: dict[str, list[int]] = defaultdict(list)
    for index, call in enumerate(calls):
        if call.route:
            samples[call.route].append(index)
    names = sorted(samples, key=lambda name: (-len(samples[name]), name))
    sizes = [len(samples[name]) for name in names]
    room = MAX_ROUTES if sum(sizes[:MAX_ROUTES]) == len(calls) else MAX_ROUTES - 1
    shown = names[: _how_many_shown(sizes[:room], len(calls))]
    routes: list[tuple[str | None, list[int]]] = [(name, samples[name]) for name in shown]
    rest = [index for index, call in enumerate(calls) if call.route not in shown]
    return [*routes, (None, rest)] if routes and rest else routes


def _how_many_shown(sizes: Sequence[int], total: int) -> int:
    """How many parts of a set, taken largest first, can be shown so that neither one of them nor the rest is small."""
    shown = sum(size >= SMALLEST_SHOWN for size in sizes)
    rest = total - sum(sizes[:shown])
    return shown - 1 if shown and 0 < rest < SMALLEST_SHOWN else shown


def _groups(groups: Sequence[str | None], right: Sequence[bool]) -> dict[str, Any] | None:
    """Total and correct for each group, sorted by those counts so that the order says nothing of the names."""
    named = _counts_by_group(groups, right)
    if not named:
        return None
    # Which of two equal groups joins the pool must not depend on its score, which the order would then give away.
    named.sort(key=lambda counts: -counts[0])
    each = sorted(named[: _how_many_shown([n for n, _ in named], len(right))])
    pooled = [len(right) - sum(n for n, _ in each), sum(right) - sum(correct for _, correct in each)]
    return {"count": len(named), "each": each, "pooled": pooled}


def _counts_by_group(groups: Sequence[str | None], right: Sequence[bool]) -> list[list[int]]:
    totals = Counter(group for group in groups if group is not None)
    corrects = Counter(group for group, is_right in zip(groups, right, strict=True) if is_right)
    return [[n, corrects[group]] for group, n in sorted(totals.items())]


def _spread(groups: Sequence[str | None], right: Sequence[bool]) -> dict[str, Any] | None:
    """What the interval by group needs, or None where no two samples share a group. A sample with none is its own."""
    units = _counts_by_group(groups, right)
    units += [[1, int(is_right)] for group, is_right in zip(groups, right, strict=True) if group is None]
    if len(units) == len(right):
        return None
    error = figures.stored(statistics.group_standard_error(units)) if len(units) >= FEWEST_GROUPS else None
    return {"groups": len(units), "standard_error": error}


def _from_probabilities(
    truth: Sequence[str], calls: Sequence[Call], scored_as: Mapping[str, str]
) -> dict[str, str | None]:
    """AUROC (each class against the rest, averaged) and log loss, as decimal text."""
    classes = sorted(set(truth))
    rows = [_merged_probabilities(call.probabilities or {}, classes, scored_as) for call in calls]
    if not all(rows):
        return {"auroc": None, "log_loss": None}
    loss = statistics.log_loss([row.get(label, 0.0) for row, label in zip(rows, truth, strict=True)])

    def ranking(row: Mapping[str, float], name: str) -> tuple[float, ...]:
        # 1 - 1e-20 is 1 as a float, so of two classes, the other's probability breaks the ties that rounding made.
        others = [-row.get(other, 0.0) for other in classes if other != name] if len(classes) == 2 else []
        return row.get(name, 0.0), *others

    areas = [
        statistics.auroc([ranking(row, name) for row in rows], [label == name for label in truth])
        for name in (classes if len(classes) > 1 else [])
    ]
    return {
        "auroc": figures.stored(sum(areas) / len(areas)) if areas else None,
        "log_loss": figures.stored(loss),
    }


def _merged_probabilities(
    given: Mapping[str, float], classes: Sequence[str], scored_as: Mapping[str, str]
) -> dict[str, float]:
    """One sample's probability for each scored class; empty if it has none that can be used."""
    if not all(0 <= p < math.inf for p in given.values()):
        return {}
    # Without this, a model that gave every class a probability of 1 would have no loss. The margin lets
    # probabilities that were merely rounded keep their ties.
    total = math.fsum(given.values())
    scale = total if total > 1.0 + 1e-3 else 1.0
    row: dict[str, float] = defaultdict(float)
    for name, p in sorted(given.items()):
        if scored := scored_as.get(name):
            row[scored] += p / scale
    if len(given) == 1 and len(classes) == 2 and row.keys() & classes:  # a binary model that gives only p(positive)
        row.update({name: 1 - sum(row.values()) for name in classes if name not in row})
    return {name: min(p, 1.0) for name, p in row.items()}


def merged_names(classes: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The name that each class in ``classes`` is scored under."""
    return {member: name for name, members in classes.items() for member in (name, *members)}

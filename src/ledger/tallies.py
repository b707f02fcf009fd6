"""From labels and calls to the counts that a look discloses. Nothing else leaves the keeper (rule 8)."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ledger import figures, statistics
from ledger.plans import merged_names

MAX_ROUTES = 8
SMALLEST_GROUP = 5
PLACES_STORED = 4
"""Of AUROC and log loss. More would say something of single samples."""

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
    earlier: Sequence[tuple[int, Sequence[str]]],
) -> dict[str, Any]:
    """The counts that a result stores. ``earlier`` holds each earlier look's number and labels called, oldest first."""
    scored_as = {name: name for name in (*known, *labels, _ABSTAINED)} | merged_names(merge)
    truth = [scored_as[label] for label in labels]
    called = [scored_as.get(call.label, _INVALID) for call in calls]
    right = [call == label for call, label in zip(called, truth, strict=True)]
    before = [(look, [scored_as.get(label, _INVALID) for label in theirs]) for look, theirs in earlier]

    def versus(samples: Sequence[int]) -> list[dict[str, int]]:
        return [{"look": look, **_paired(samples, truth, called, theirs)} for look, theirs in before]

    confusion: dict[str, dict[str, int]] = {label: {} for label in sorted(set(truth))}
    for (label, call), n in sorted(Counter((t, c) for t, c in zip(truth, called, strict=True) if c).items()):
        confusion[label][call] = n
    return {
        "confusion": confusion,
        "abstained": _by_class(t for t, c in zip(truth, called, strict=True) if c == _ABSTAINED),
        "invalid": _by_class(t for t, c in zip(truth, called, strict=True) if c is _INVALID),
        "versus": versus(range(len(truth))),
        "routes": [
            {
                "route": name,
                "total": _by_class(truth[i] for i in samples),
                "correct": _by_class(truth[i] for i in samples if right[i]),
                "versus": versus(samples),
            }
            for name, samples in _routes(calls)
        ],
        "groups": _groups(groups, right),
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
    """The samples of each route, largest first. Those with no route, or with one too many, share a nameless one."""
    samples: dict[str, list[int]] = defaultdict(list)
    for index, call in enumerate(calls):
        samples[call.route or ""].append(index)
    rest = samples.pop("", [])
    if not samples:
        return []
    names = sorted(samples, key=lambda name: (-len(samples[name]), name))
    kept = MAX_ROUTES - 1 if rest or len(names) > MAX_ROUTES else MAX_ROUTES
    rest += [index for name in names[kept:] for index in samples[name]]
    routes: list[tuple[str | None, list[int]]] = [(name, samples[name]) for name in names[:kept]]
    return [*routes, (None, rest)] if rest else routes


def _groups(groups: Sequence[str | None], right: Sequence[bool]) -> dict[str, Any] | None:
    """Total and correct for each group, sorted by those counts so that the order says nothing of the names."""
    totals = Counter(group for group in groups if group is not None)
    if not totals:
        return None
    corrects = Counter(group for group, is_right in zip(groups, right, strict=True) if is_right)
    each = sorted([n, corrects[group]] for group, n in totals.items() if n >= SMALLEST_GROUP)
    pooled = [len(right) - sum(n for n, _ in each), sum(right) - sum(correct for _, correct in each)]
    return {"count": len(totals), "each": each, "pooled": pooled}


def _from_probabilities(
    truth: Sequence[str], calls: Sequence[Call], scored_as: Mapping[str, str]
) -> dict[str, str | None]:
    """AUROC (each class against the rest, averaged) and log loss, as text with four decimals."""
    classes = sorted(set(truth))
    rows = [_merged_probabilities(call.probabilities or {}, classes, scored_as) for call in calls]
    if not all(rows):
        return {"auroc": None, "log_loss": None}
    loss = statistics.log_loss([row.get(label, 0.0) for row, label in zip(rows, truth, strict=True)])
    areas = [
        statistics.auroc([row.get(name, 0.0) for row in rows], [label == name for label in truth])
        for name in (classes if len(classes) > 1 else [])
    ]
    return {
        "auroc": figures.decimal(sum(areas) / len(areas), PLACES_STORED) if areas else None,
        "log_loss": figures.decimal(loss, PLACES_STORED),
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

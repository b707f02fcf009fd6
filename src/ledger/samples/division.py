"""Dividing samples into two parts by a seed, with groups whole and outcomes in proportion."""

import hashlib
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ledger.fingerprints.of_rows import RowPrints, mix
from ledger.scoring import mistakes
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.task import Task

_QUANTILES = 10
_RARELY = 0.05
_MOST_COPIES = 10
_ANY = object()
"""The stratum that every sample has, which keeps the sizes of the parts in proportion."""


def draw(seed: int, key: bytes) -> bytes:
    """Return a place in an order that depends on the seed and the content alone, on any machine."""
    return hashlib.sha256(f"{seed}\n".encode() + key).digest()


def strata_of(task: Task, targets: Sequence[Any], scoring: ScoringSettings) -> list[Sequence[Hashable]]:
    """Return what each target counts towards: its classes, its kind of event, or its tenth of the numbers."""
    if task.name == "regression":
        ordered = sorted(targets)
        cuts = [ordered[len(ordered) * step // _QUANTILES] for step in range(1, _QUANTILES)]
        return [[bisect_right(cuts, target)] for target in targets]
    if task.name == "survival":
        return [[event] for _, event in targets]
    return [mistakes.outcomes_in(task, target, scoring) for target in targets]


def telling_rows(prints: RowPrints) -> list[int | None]:
    """Return a hash of what a model sees in each row, or None where different people could well have equal rows."""
    keys = np.zeros(prints.size, np.uint64)
    twins_by_chance = np.full(prints.size, float(prints.size))
    for column in prints.columns:
        if column.role != "value":
            continue
        keys = mix(keys + column.hashes)
        values, kinds, counts = np.unique(column.hashes, return_inverse=True, return_counts=True)
        twins_by_chance *= counts[kinds] / prints.size
        if len(values) > prints.size // _MOST_COPIES:  # then a long text, whose hash is odd, is no stock phrase
            twins_by_chance[column.hashes % 2 == 1] = 0
    is_telling = twins_by_chance < _RARELY
    return [key if tells else None for key, tells in zip(keys.tolist(), is_telling.tolist(), strict=True)]


def units_of(size: int, ties: Iterable[Sequence[Hashable | None]]) -> list[list[int]]:
    """Return the positions of the samples that must stay together, as a list for each unit.

    Each of ``ties`` has a value for each sample, such as its group. Equal values tie samples, except for None.
    """
    leaders = list(range(size))

    def leader_of(at: int) -> int:
        while leaders[at] != at:
            leaders[at] = leaders[leaders[at]]
            at = leaders[at]
        return at

    for values in ties:
        first_with: dict[Hashable, int] = {}
        for at, value in enumerate(values):
            if value is not None:
                leaders[leader_of(at)] = leader_of(first_with.setdefault(value, at))
    units = defaultdict(list)
    for at in range(size):
        units[leader_of(at)].append(at)
    return list(units.values())


def chosen_share(
    units: Sequence[Sequence[int]], strata: Sequence[Sequence[Hashable]], draws: Sequence[bytes], share: float
) -> set[int]:
    """Return the positions of some whole ``units`` that hold about ``share`` of each stratum.

    The largest units are placed first, and those of one size in an order that follows from their ``draws``. Each goes
    to the side that leaves its strata nearer to their shares, as in scikit-learn's ``StratifiedGroupKFold``.
    """
    draws = mixed_with_the_outcomes(draws, strata)
    totals = Counter(stratum for each in strata for stratum in each)
    totals[_ANY] = len(strata)
    excess: dict[Hashable, float] = defaultdict(float)  # how many more have been chosen than the share of those placed
    chosen: set[int] = set()
    for unit in sorted(units, key=lambda unit: (-len(unit), min(draws[at] for at in unit))):
        counts: dict[Hashable, int] = {_ANY: len(unit)}
        for at in unit:
            for stratum in strata[at]:
                counts[stratum] = counts.get(stratum, 0) + 1
        # The sum of the squared excesses if the unit is chosen, minus that sum if it is not.
        cost = sum(n * (2 * excess[each] + (1 - 2 * share) * n) / totals[each] for each, n in counts.items())
        is_chosen = cost < 0
        if is_chosen:
            chosen.update(unit)
        for stratum, n in counts.items():
            excess[stratum] += (is_chosen - share) * n
    return chosen


def mixed_with_the_outcomes(draws: Sequence[bytes], strata: Sequence[Sequence[Hashable]]) -> list[bytes]:
    """Return draws that only someone who has every outcome can repeat.

    Where a choice is made within each stratum, a sample's place in the order and the side that it went to tell of its
    outcome. So whoever could repeat the order, as a model can from its inputs, could guess sealed outcomes.
    """
    lines = sorted(own + repr(sorted(map(str, each))).encode() for own, each in zip(draws, strata, strict=True))
    key = hashlib.sha256(b"".join(lines)).digest()
    return [hashlib.sha256(key + own).digest() for own in draws]

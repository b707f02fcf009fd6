"""How unlikely it is that two tables of different samples agree as they do.

Evidence is in bits: 20 bits mean that chance does as much about once in a million times.
"""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import gammaln, xlogy

from ledger.data.cell_hashes import Hashes, mix
from ledger.data.column_pairing import ColumnPair, Positions

Bits = NDArray[np.float64]

LONG_TEXT_BITS = 64
_ROWS_SAMPLED = 2000
_COLUMNS_WEIGHED = 128


def row_keys(pairs: Sequence[ColumnPair]) -> tuple[Hashes, Hashes]:
    """Return one hash for each of our rows and of theirs. Rows that agree in all these columns get the same."""
    ours = np.zeros(len(pairs[0].ours.hashes), np.uint64)
    theirs = np.zeros(len(pairs[0].theirs.hashes), np.uint64)
    for pair in pairs:
        ours = mix(ours + pair.ours.hashes)
        theirs = mix(theirs + pair.theirs.hashes)
    return ours, theirs


def rarity(pairs: Sequence[ColumnPair], rows: Positions) -> tuple[Bits, NDArray[np.bool_]]:
    """Weigh some rows by how rare their values are, as in record linkage (Fellegi and Sunter 1969).

    Args:
        pairs: The columns to weigh.
        rows: Positions among our rows followed by theirs.

    Returns:
        For each row, the bits against another sample having all its values, and whether it has a long, unique text.
    """
    bits = np.zeros(len(rows))
    has_text = np.zeros(len(rows), bool)
    for pair, weight in _novelty(pairs):
        pooled = np.concatenate([pair.ours.hashes, pair.theirs.hashes])
        _, codes, counts = np.unique(pooled, return_inverse=True, return_counts=True)
        others = np.maximum(counts[codes[rows]] - 1, 1)
        # Where nearly every value occurs once, one that was seen once is rarer than that suggests (Good and Turing).
        once = min(1, 2 * (1 + (counts == 2).sum()) / (1 + (counts == 1).sum()))
        bits += weight * np.log2((len(pooled) - 1) / np.where(others == 1, once, others))
        long = (pooled[rows] & np.uint64(1)).astype(bool)
        larger = max(pair.ours.hashes, pair.theirs.hashes, key=len)
        # A passage that many questions share, or a stock phrase, does not single out a sample.
        if long.any() and not pair.has("target") and len(np.unique(larger)) >= 0.9 * len(larger):
            has_text |= long & (others <= 2)
    return bits + LONG_TEXT_BITS * has_text, has_text


def _novelty(pairs: Sequence[ColumnPair]) -> list[tuple[ColumnPair, float]]:
    """The share of each column's information that no finer column already gives, as in a Chow-Liu tree."""
    side = int(len(pairs[0].theirs.hashes) > len(pairs[0].ours.hashes))
    rows = np.random.RandomState(0).permutation(len(pairs[0][side].hashes))[:_ROWS_SAMPLED]
    cells = np.array([pair[side].hashes[rows] for pair in pairs])
    # Rows that were repeated, as by oversampling, say nothing of the columns. The rest must stay in random order.
    cells = cells[:, np.sort(np.unique(reduce(lambda keys, column: mix(keys) + column, cells), return_index=True)[1])]
    equal = np.array([(np.unique(column, return_counts=True)[1] ** 2).sum() for column in cells]) / cells.shape[1] ** 2
    order = np.argsort(equal, kind="stable")[:_COLUMNS_WEIGHED]
    cells = cells[order]
    alone = equal[order]
    given = alone.copy()
    for at, column in enumerate(cells):
        ranked = np.argsort(column, kind="stable")
        twins = np.flatnonzero(column[ranked[1:]] == column[ranked[:-1]])
        if len(twins) >= 5:
            later = cells[at + 1 :]
            agreeing = (later[:, ranked[twins]] == later[:, ranked[twins + 1]]).sum(axis=1)
            given[at + 1 :] = np.maximum(given[at + 1 :], agreeing / len(twins))
    weights = np.divide(np.log(given), np.log(alone), out=np.ones(len(order)), where=alone < 1)
    return [(pairs[at], float(weight)) for at, weight in zip(order, weights, strict=True)]


def excess(observed: NDArray[np.intp], log2_expected: Bits) -> Bits:
    """Return the bits against so many independent, rare events, by Chernoff's bound on a Poisson count."""
    log_ratio = np.maximum(np.log(observed) - log2_expected * math.log(2), 0)
    bits: Bits = observed * (log_ratio - 1 + np.exp(-log_ratio)) / math.log(2)
    return bits


def excess_of(agreeing: int, trials: int, chance: float) -> float:
    """Return the bits against so many of ``trials`` agreeing, each with this ``chance``, by Chernoff's bound."""
    if agreeing <= chance * trials:
        return 0.0
    rest = trials - agreeing
    nats = xlogy(agreeing, agreeing / (trials * chance)) + xlogy(rest, rest / (trials * (1 - chance)))
    return float(nats) / math.log(2)


def too_even(ours: NDArray[np.intp], theirs: NDArray[np.intp]) -> float:
    """Return the bits against equal rows falling so evenly on the two sides.

    If the tables are different samples of one population, any division of their pooled rows is as likely as this one,
    however the columns depend on each other. This bounds the chance of a division that pairs off as many rows.

    Args:
        ours: How often each distinct row occurs in our table.
        theirs: The same for theirs.
    """
    paired = int(np.minimum(ours, theirs).sum())
    size = int(ours.sum())
    total = size + int(theirs.sum())
    counts, repeats = np.unique(ours + theirs, return_counts=True)
    starts = np.cumsum(counts + 1) - counts - 1
    whole = np.repeat(counts, counts + 1)
    taken = np.arange(len(whole)) - np.repeat(starts, counts + 1)
    ways = gammaln(whole + 1) - gammaln(taken + 1) - gammaln(whole - taken + 1)
    features = np.array([np.minimum(taken, whole - taken), taken], float)
    observed = np.array([paired, size], float)

    def log_divisions(tilt: Bits) -> tuple[float, Bits]:
        """At any tilt, an upper bound on the logarithm of how many divisions do as well. And its gradient."""
        terms = ways + tilt @ features
        peaks = np.maximum.reduceat(terms, starts)
        terms = np.exp(terms - np.repeat(peaks, counts + 1))
        sums = np.add.reduceat(terms, starts)
        means = np.add.reduceat(terms * features, starts, axis=1) / sums
        return float(repeats @ (peaks + np.log(sums)) - tilt @ observed), means @ repeats - observed

    start = [0.0, math.log(size / (total - size))]
    bound = minimize(log_divisions, start, jac=True, bounds=[(0, 30), (-60, 60)], options={"maxfun": 60}).fun
    every = math.lgamma(total + 1) - math.lgamma(size + 1) - math.lgamma(total - size + 1)
    return max(every - float(bound), 0) / math.log(2)

"""Logistic models, boosted trees and the readout, as plain arrays and the code that evaluates them.

Rows are (N, fields). Nothing here needs scikit-learn, so a saved model outlives the version that fitted it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from instrument.colour.spaces import Floats

Indices = NDArray[np.int32]

_ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Logistic:
    """Multinomial logistic regression on fields that are clipped to their training range and standardised."""

    low: Floats
    high: Floats
    mean: Floats
    scale: Floats
    weights: Floats
    """(classes, fields), for one standard deviation of a field."""
    bias: Floats

    def standardised(self, rows: Floats) -> Floats:
        """Clip each field to its training range, and express it in SDs from its training mean."""
        return (np.clip(rows, self.low, self.high) - self.mean) / self.scale

    def scores(self, rows: Floats) -> Floats:
        """Return the (N, classes) scores of (N, fields) rows, before the softmax."""
        # Not a matrix product, whose last bits depend on how many rows are given together.
        scores: Floats = (self.standardised(rows)[:, None, :] * self.weights).sum(axis=2) + self.bias
        return scores

    def contributions(self, row: Floats) -> Floats:
        """(classes, fields): what each field adds to each class's score, against an average training tile."""
        return self.weights * self.standardised(row)


@dataclass(frozen=True, eq=False)
class Trees:
    """Boosted trees, their nodes in flat arrays. A leaf is its own two children."""

    bias: Floats
    roots: Indices
    votes_for: Indices
    """The class whose score each tree adds to."""
    field: Indices
    threshold: Floats
    left: Indices
    """The next node for a value at or under the threshold."""
    right: Indices
    value: Floats
    """A leaf's score; for any other node, the mean score of the training rows that passed through it."""

    def scores(self, rows: Floats) -> Floats:
        """Return the (N, classes) scores of (N, fields) rows, before the softmax."""
        *_, leaves = self._descent(rows)
        sums: Floats = np.array([np.bincount(self.votes_for, row, len(self.bias)) for row in self.value[leaves]])
        return self.bias + sums

    def contributions(self, row: Floats) -> Floats:
        """Return (classes, fields): how far the tests on each field moved each class's score on the way to a leaf."""
        credit = np.zeros((len(self.bias), len(row)))
        path = [nodes[0] for nodes in self._descent(row[None])]
        for above, below in pairwise(path):
            np.add.at(credit, (self.votes_for, self.field[above]), self.value[below] - self.value[above])
        return credit

    def _descent(self, rows: Floats) -> Iterator[Indices]:
        """(N, trees): where each row is in each tree, level by level."""
        nodes = np.broadcast_to(self.roots, (len(rows), len(self.roots)))
        each_row = np.arange(len(rows))[:, None]
        while True:
            yield nodes
            values = rows[each_row, self.field[nodes]]
            below = np.where(values <= self.threshold[nodes], self.left[nodes], self.right[nodes])
            if np.array_equal(below, nodes):
                return
            nodes = below


@dataclass(frozen=True, eq=False)
class Readout:
    """Turns named fields into class probabilities."""

    fields: tuple[str, ...]
    logistic: Logistic
    temperature: float = 1.0
    """Divides the logistic model's scores, so that its probabilities suit a group that it has not seen."""
    trees: Trees | None = None
    """Only in a model of format 1, whose probabilities are the mean of the two models'."""

    def probabilities(self, rows: Floats) -> Floats:
        """Return the (N, classes) probabilities of (N, fields) rows."""
        batches = [rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE)]
        return np.concatenate([self._probabilities(batch) for batch in batches])

    def contributions(self, row: Floats) -> Floats:
        """Return (classes, fields): the log odds that each field adds to each class, against an average tile.

        Without trees, these and ``logistic.bias / temperature`` add up exactly to the scores before the softmax.
        """
        linear = self.logistic.contributions(row) / self.temperature
        return linear if self.trees is None else (linear + self.trees.contributions(row)) / 2

    def _probabilities(self, rows: Floats) -> Floats:
        linear = softmax(self.logistic.scores(rows) / self.temperature)
        return linear if self.trees is None else (linear + softmax(self.trees.scores(rows))) / 2


def softmax(scores: Floats) -> Floats:
    """Turn each row of scores into probabilities that sum to 1."""
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares: Floats = odds / odds.sum(axis=1, keepdims=True)
    return shares

"""Fit a readout or boosted trees with scikit-learn, and copy them into plain arrays."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from instrument.classifier.examples import Examples
from instrument.classifier.readout import Indices, Logistic, Readout, Trees
from instrument.colour.spaces import Floats

CLIPPED_PERCENT = 0.5
"""The logistic model sees each field clipped this far from either end, so that no one field can decide a call."""
PENALTY = 0.0003
"""L2, against the mean loss of a row."""
STEADINESS = 0.1
"""The penalty on the variance of a score between a tile and its copies. It is what carries a model to new stains."""
TEMPERATURES = (1.0, 20.0)
"""The least and the most. A model is never made surer than its fit."""
BINS = 32
BOOSTING = {"max_iter": 100, "learning_rate": 0.12, "max_depth": 4, "max_features": 0.15, "l2_regularization": 5.0}


def fit_readout(examples: Examples, names: Sequence[str]) -> Readout:
    """Fit a logistic model, and calibrate it on groups left out. The labels run from 0 with none missing."""
    # Threads would add up in an order that depends on their number, and so change the model's last bits.
    with threadpool_limits(1):
        return Readout(tuple(names), fit_logistic(examples), _temperature(examples))


def fit_logistic(examples: Examples) -> Logistic:
    """Fit a logistic model whose scores are steady between each tile and its copies. Classes weigh the same."""
    low, high = np.percentile(examples.rows, [CLIPPED_PERCENT, 100 - CLIPPED_PERCENT], axis=0)
    clipped = np.clip(examples.rows, low, high)
    scale = np.where(high > low, clipped.std(axis=0), 1.0)
    scaling = Logistic(low, high, clipped.mean(axis=0), scale, weights=np.empty(0), bias=np.empty(0))
    rows = scaling.standardised(examples.rows)
    axes = _penalty_axes(rows, examples)
    estimator = LogisticRegression(max_iter=1000)
    strength = PENALTY * len(rows)
    # scikit-learn 1.10, which needs a later Python than 3.11, replaces C by its inverse.
    estimator.set_params(**({"alpha": strength} if "alpha" in estimator.get_params() else {"C": 1 / strength}))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # what is left after 1,000 steps changes no call
        estimator.fit(rows @ axes, examples.labels, sample_weight=len(rows) * examples.weights())
    coefficients = estimator.coef_ @ axes.T
    bias = estimator.intercept_
    if len(bias) == 1:  # two classes have one score, the difference between theirs
        coefficients = np.vstack([-coefficients, coefficients]) / 2
        bias = np.hstack([-bias, bias]) / 2
    return replace(scaling, weights=np.ascontiguousarray(coefficients), bias=bias)


def _penalty_axes(rows: Floats, examples: Examples) -> Floats:
    """(fields, fields): axes on which a plain L2 penalty is the sum of ``PENALTY`` and ``STEADINESS``."""
    _, tile_of, sizes = np.unique(examples.tiles, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), rows.shape[1]))
    np.add.at(sums, tile_of, rows)
    wobble = rows - (sums / sizes[:, None])[tile_of]
    copied = max(int(sizes[sizes > 1].sum()), 1)
    variances, directions = np.linalg.eigh(wobble.T @ wobble / copied)
    axes: Floats = directions / np.sqrt(1 + variances * STEADINESS / PENALTY)
    return axes


def _temperature(examples: Examples) -> float:
    """The temperature with the least log loss on the tiles left out."""
    folds = []
    for kept, left_out in examples.folds():
        tiles = left_out.originals
        logistic = fit_logistic(kept)
        scores = logistic.standardised(tiles.rows) @ logistic.weights.T + logistic.bias
        folds.append((scores, np.searchsorted(np.unique(kept.labels), tiles.labels)))

    def loss(temperature: float) -> float:
        logs = (log_softmax(scores / temperature, axis=1)[np.arange(len(truth)), truth] for scores, truth in folds)
        return -float(sum(each.sum() for each in logs))

    return round(float(minimize_scalar(loss, bounds=TEMPERATURES, method="bounded").x), 2) if folds else 1.0


def fit_trees(rows: Floats, labels: Indices, seed: int) -> tuple[Trees, HistGradientBoostingClassifier]:
    """Fit boosted trees. Return their arrays, and the estimator, which takes ``binned`` rows."""
    edges = bin_edges(rows)
    estimator = HistGradientBoostingClassifier(
        **BOOSTING,
        min_samples_leaf=int(np.clip(len(rows) // 20, 1, 20)),
        max_bins=BINS,
        class_weight="balanced",
        early_stopping=False,
        random_state=seed,
    )
    estimator.fit(binned(rows, edges), labels)
    return _copied_trees(estimator, edges), estimator


def bin_edges(rows: Floats) -> Floats:
    """(fields, BINS - 1) quantiles. scikit-learn's own binning of weighted rows takes longer than its boosting."""
    edges: Floats = np.quantile(rows, np.arange(1, BINS) / BINS, axis=0, method="midpoint").T
    return edges


def binned(rows: Floats, edges: Floats) -> NDArray[np.uint8]:
    """Replace each value with its bin's number, which is at most ``k`` if the value is at or under edge ``k``."""
    return np.column_stack([np.searchsorted(*pair).astype(np.uint8) for pair in zip(edges, rows.T, strict=True)])


def _copied_trees(estimator: HistGradientBoostingClassifier, edges: Floats) -> Trees:
    # scikit-learn has no public view of these trees. A test holds the copy equal to the estimator.
    trees = [tree.nodes for stage in estimator._predictors for tree in stage]
    bias = estimator._baseline_prediction.ravel()
    votes_for = np.arange(len(trees)) % len(bias)
    if len(bias) == 1:  # with two classes every tree scores the second
        bias = np.array([0.0, bias[0]])
        votes_for = votes_for + 1
    sizes = [len(tree) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    nodes = np.concatenate(trees)
    leaf = nodes["is_leaf"].astype(bool)
    itself = np.arange(len(nodes))
    root = roots.repeat(sizes)
    left, right = (np.where(leaf, itself, root + nodes[side]).astype(np.int32) for side in ("left", "right"))
    field = np.where(leaf, 0, nodes["feature_idx"]).astype(np.int32)
    threshold = np.where(leaf, 0.0, edges[field, nodes["num_threshold"].astype(int)])
    value = _expected_scores(nodes, left, right)
    return Trees(bias, roots.astype(np.int32), votes_for.astype(np.int32), field, threshold, left, right, value)


def _expected_scores(nodes: NDArray[Any], left: Indices, right: Indices) -> Floats:
    value = nodes["value"].astype(np.float64)
    rows = nodes["count"]
    for node in np.flatnonzero(nodes["is_leaf"] == 0)[::-1]:  # children come after their parent
        children = [left[node], right[node]]
        value[node] = (value[children] * rows[children]).sum() / rows[node]
    scores: Floats = value
    return scores

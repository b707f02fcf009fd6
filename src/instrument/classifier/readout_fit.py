"""Fit a readout, and boosted trees, as plain arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.optimize import minimize, minimize_scalar
from scipy.sparse import csr_array
from scipy.special import log_softmax, logsumexp
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from instrument.classifier.examples import Examples, Serials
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
LAB_BOOK_BOOSTING = {"max_iter": 500}
"""The lab book gives only the number of rounds, so the rest is scikit-learn's defaults."""

_CURVATURE = 0.03
"""Roughly the loss's second derivative in a score. It only chooses the axes on which the search is quickest."""
_BIAS_PENALTY = 1e-6
"""Keeps finite the bias of a class that no row has."""


def fit_readout(examples: Examples, names: Sequence[str]) -> Readout:
    """Fit a logistic model, and calibrate it on groups left out."""
    # Threads would add up in an order that depends on their number, and so change the model's last bits.
    with threadpool_limits(1):
        return Readout(tuple(names), fit_logistic(examples), _temperature(examples))


def fit_lab_book_readout(examples: Examples, names: Sequence[str], seed: int) -> Readout:
    """Fit a logistic model and boosted trees, whose probabilities are averaged. Each row must be of one class."""
    labels = examples.allowed.argmax(axis=1).astype(np.int32)
    with threadpool_limits(1):
        trees, _ = fit_trees(examples.rows, labels, seed, LAB_BOOK_BOOSTING)
        return Readout(tuple(names), fit_logistic(examples), trees=trees)


def fit_logistic(examples: Examples) -> Logistic:
    """Fit a logistic model whose scores are steady between each tile and its copies. Classes weigh the same."""
    in_order = np.sort(examples.rows.T.astype(np.float32, order="C")).astype(np.float64)
    clipped_rows = round(CLIPPED_PERCENT / 100 * (len(examples.rows) - 1))
    low = in_order[:, clipped_rows]
    high = in_order[:, -1 - clipped_rows]
    clipped = np.clip(examples.rows, low, high)
    mean = clipped.mean(axis=0)
    scale = np.where(high > low, clipped.std(axis=0), 1.0)
    rows = (clipped - mean) / scale
    penalty = PENALTY * np.eye(len(mean)) + STEADINESS * wobble(rows, examples.tiles)
    start = np.zeros((examples.allowed.shape[1], len(mean) + 1))
    found = best_weights(rows, examples.allowed, examples.weights(), penalty, start)
    return Logistic(low.copy(), high.copy(), mean, scale, found[:, :-1].copy(), found[:, -1].copy())


def wobble(rows: Floats, tiles: Serials) -> Floats:
    """Return the (fields, fields) covariance among the rows of one tile, over the tiles that have several."""
    _, tile_of, sizes = np.unique(tiles, return_inverse=True, return_counts=True)
    averaging = csr_array((1 / sizes[tile_of], (tile_of, np.arange(len(rows)))))
    apart = (rows - (averaging @ rows)[tile_of]).astype(np.float32)
    covariance: Floats = (apart.T @ apart).astype(np.float64) / max(int(sizes[sizes > 1].sum()), 1)
    return covariance


def best_weights(rows: Floats, allowed: NDArray[np.bool_], shares: Floats, penalty: Floats, start: Floats) -> Floats:
    """Return the (classes, fields + 1) weights and biases with the least loss and penalty.

    This is multinomial logistic regression for labels that may be sets of classes, which scikit-learn's cannot take. A
    row's loss is minus the logarithm of the total probability of the classes that its label allows.

    Args:
        rows: (N, fields), standardised.
        allowed: (N, classes): the classes that each row may be.
        shares: Each row's weight in the loss.
        penalty: (fields, fields). A class whose weights move from ``start`` by ``d`` costs ``d @ penalty @ d / 2``.
        start: The weights, each followed by its bias, that cost nothing.
    """
    width = rows.shape[1] + 1
    columns = np.ones((width, len(rows)), np.float32)
    columns[:-1] = rows.T
    cost = np.zeros((width, width))
    cost[:-1, :-1] = penalty
    cost[-1, -1] = _BIAS_PENALTY
    # Fields are strongly correlated. On these axes the search takes tens of steps, and on theirs hundreds.
    curvature = cost + _CURVATURE * shares.sum() * (columns @ columns.T) / len(rows)
    axes = solve_triangular(np.linalg.cholesky(curvature), np.eye(width), lower=True)
    forbidden = np.where(allowed.T, 0, -np.inf).astype(np.float32, order="C")
    row_shares = shares.astype(np.float32)

    def loss_and_slope(flat: Floats) -> tuple[float, Floats]:
        moved = flat.reshape(-1, width) @ axes
        scores = (start + moved).astype(np.float32) @ columns
        of_all, log_all = _softmax(scores)
        of_allowed, log_allowed = _softmax(scores + forbidden)
        pull = moved @ cost
        slope = ((of_all - of_allowed) * row_shares) @ columns.T + pull
        return float(shares @ (log_all - log_allowed) + (pull * moved).sum() / 2), (slope @ axes.T).ravel()

    found = minimize(loss_and_slope, np.zeros(start.size), jac=True, method="L-BFGS-B", options={"ftol": 1e-7})
    weights: Floats = start + found.x.reshape(-1, width) @ axes
    return weights


def _softmax(scores: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the probabilities of (classes, N) scores, and the logarithm of what they were divided by."""
    largest = scores.max(axis=0)
    odds = np.exp(scores - largest)
    total = odds.sum(axis=0)
    return odds / total, largest + np.log(total)


def _temperature(examples: Examples) -> float:
    """The temperature with the least log loss on the tiles left out."""
    scores = []
    allowed = []
    for kept, left_out in examples.folds():
        tiles = left_out.originals
        logistic = fit_logistic(kept)
        scores.append(logistic.standardised(tiles.rows) @ logistic.weights.T + logistic.bias)
        allowed.append(tiles.allowed)
    if not scores:
        return 1.0

    def loss(temperature: float) -> float:
        logs = log_softmax(np.concatenate(scores) / temperature, axis=1)
        return -float(logsumexp(logs, axis=1, b=np.concatenate(allowed)).sum())

    return round(float(minimize_scalar(loss, bounds=TEMPERATURES, method="bounded").x), 2)


def fit_trees(
    rows: Floats, labels: Indices, seed: int, boosting: Mapping[str, float]
) -> tuple[Trees, HistGradientBoostingClassifier]:
    """Fit boosted trees with these options. Return their arrays, and the estimator, which takes ``binned`` rows."""
    edges = bin_edges(rows)
    estimator = HistGradientBoostingClassifier(
        **boosting,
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

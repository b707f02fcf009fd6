"""Learn what is familiar, and set the cuts on groups left out."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from instrument.classifier.examples import Examples
from instrument.classifier.familiarity import Cuts, Familiarity, Spread
from instrument.classifier.readout import Trees
from instrument.classifier.readout_fit import fit_trees
from instrument.colour.spaces import Floats

SHRINKAGE = 0.01
"""Added to each variance, as a share of the field's variance over the tiles and their copies."""
FAR_PERCENTILE = 90
"""Of the distances of the tiles left out."""
FOREIGN_PERCENTILE = 95
"""Of the distances of their altered copies."""
KEPT_PERCENTILE = 99.5
"""Neither test calls foreign more of the tiles left out than lie above this."""
MOST_DETECTOR_ROWS = 12_000


def fit_familiarity(examples: Examples, spoilt: Examples, names: Sequence[str], seed: int) -> Familiarity:
    """Fit both tests, and cut them by how tiles fare when their group is left out.

    Args:
        examples: The training tiles and their altered copies.
        spoilt: Spoilt copies of the same tiles.
        names: The fields of both.
        seed: Seeds the detector's trees.
    """
    with threadpool_limits(1):
        of_tiles: list[float] = []
        of_copies: list[float] = []
        odds: list[float] = []
        # With one tile of each class nothing can be left out, and the cuts come from the tiles themselves.
        for kept, left_out in list(examples.folds()) or [(examples, examples)]:
            spread = _spread(kept)
            for row, is_copy in zip(left_out.rows, left_out.is_copy, strict=True):
                (of_copies if is_copy else of_tiles).append(spread.nearest(row)[1])
            detector = _detector(kept, spoilt.where(np.isin(spoilt.tiles, kept.tiles)), seed)
            odds += detector.scores(left_out.originals.rows)[:, 1].tolist()
        cuts = Cuts(
            far=_percentile(of_tiles, FAR_PERCENTILE),
            foreign=max(_percentile(of_copies, FOREIGN_PERCENTILE), 1.5 * _percentile(of_tiles, KEPT_PERCENTILE)),
            spoilt=_percentile(odds, KEPT_PERCENTILE),
        )
        return Familiarity(tuple(names), _spread(examples), _detector(examples, spoilt, seed), cuts)


def _percentile(values: list[float], percent: float) -> float:
    """At least 0, which for the detector is even odds."""
    return max(0.0, float(np.percentile(values or [0], percent, method="higher")))


def _spread(examples: Examples) -> Spread:
    originals = examples.originals
    classes, class_of = np.unique(originals.labels, return_inverse=True)
    centres = np.array([originals.rows[originals.labels == label].mean(axis=0) for label in classes])
    unit = examples.rows.std(axis=0)
    unit[unit < 1e-9] = 1.0
    residuals = (originals.rows - centres[class_of]) / unit
    covariance = residuals.T @ residuals / len(residuals) + SHRINKAGE * np.eye(len(unit))
    whitening: Floats = np.tril(np.linalg.inv(np.linalg.cholesky(covariance))) / unit
    return Spread(centres, unit * np.sqrt(covariance.diagonal()), whitening)


def _detector(sound: Examples, spoilt: Examples, seed: int) -> Trees:
    random = np.random.default_rng(seed)
    parts = [part.rows[random.permutation(len(part.rows))[:MOST_DETECTOR_ROWS]] for part in (sound, spoilt)]
    is_spoilt = np.repeat(np.array([0, 1], np.int32), [len(part) for part in parts])
    return fit_trees(np.concatenate(parts), is_spoilt, seed)[0]

"""Whether a tile is like those that a model learnt from, judged from its fields alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from instrument.classifier.readout import Trees
from instrument.colour.spaces import Floats

SURE = 0.3
"""How far from chance towards certainty the likeliest class must be, for a tile that is far from the training tiles."""
UNUSUAL_FIELDS = 3


@dataclass(frozen=True)
class Novelty:
    """How unlike the training tiles one crop is. The default is a crop that is like them."""

    is_far: bool = False
    """It is further from them than nearly every tile of a group left out, as in another laboratory."""
    is_foreign: bool = False
    """It is further than even the altered copies, or looks like ink, another stain or wrong colours."""
    unusual: tuple[str, ...] = ()
    """If it is either, the fields that show it most."""


@dataclass(frozen=True, eq=False)
class Spread:
    """The training tiles of each class, as a centre and a shared covariance."""

    centres: Floats
    """(classes, fields)."""
    scale: Floats
    """Each field's SD within a class."""
    whitening: Floats
    """(fields, fields): turns a difference between rows into one whose length is the Mahalanobis distance."""

    @cached_property
    def _whitened_centres(self) -> Floats:
        return self.centres @ self.whitening.T

    def nearest(self, row: Floats) -> tuple[int, float]:
        """Return the class that is nearest to a row, and the Mahalanobis distance to it."""
        # Not a matrix product, which would wake BLAS's threads for every tile.
        apart = np.einsum("ij,j", self.whitening, row) - self._whitened_centres
        squares = np.einsum("ij,ij->i", apart, apart)
        return int(squares.argmin()), float(np.sqrt(squares.min()))


@dataclass(frozen=True)
class Cuts:
    """The thresholds of ``Familiarity``, which a fit sets on groups left out."""

    far: float
    """The distance over which a crop is far."""
    foreign: float
    """The distance over which it is foreign."""
    spoilt: float
    """The detector's log odds over which it is foreign."""


@dataclass(frozen=True, eq=False)
class Familiarity:
    """Two tests of a crop: its distance from the training tiles, and trees that detect spoilt copies of them."""

    fields: tuple[str, ...]
    spread: Spread
    detector: Trees
    """Its second class is the spoilt copies."""
    cuts: Cuts

    def novelty(self, row: Floats) -> Novelty:
        """Judge a crop by its values of ``fields``."""
        nearest, distance = self.spread.nearest(row)
        if self.detector.scores(row[None])[0, 1] > self.cuts.spoilt:
            return Novelty(True, True, self._largest(self.detector.contributions(row)[1]))
        if distance <= self.cuts.far:
            return Novelty()
        deviations = np.abs(row - self.spread.centres[nearest]) / self.spread.scale
        return Novelty(True, distance > self.cuts.foreign, self._largest(deviations))

    def _largest(self, sizes: Floats) -> tuple[str, ...]:
        return tuple(self.fields[column] for column in np.argsort(-sizes, kind="stable")[:UNUSUAL_FIELDS])


def is_mostly_foreign(crops: Sequence[Novelty]) -> bool:
    """Return whether at least half of an image's crops are foreign."""
    return 2 * sum(crop.is_foreign for crop in crops) >= len(crops)


def unusual_fields(crops: Sequence[Novelty], probabilities: Floats) -> tuple[str, ...]:
    """Return the fields that make an image unfamiliar, the most unusual first, or none if it is familiar.

    It is unfamiliar if half of its crops are foreign, or if half are far and the model is not sure of its class.

    Args:
        crops: The novelty of each of its crops.
        probabilities: Those of the classes.
    """
    is_mostly_far = 2 * sum(crop.is_far for crop in crops) >= len(crops)
    chance = 1 / len(probabilities)
    is_unsure = probabilities.max() < chance + SURE * (1 - chance)
    if not (is_mostly_foreign(crops) or (is_mostly_far and is_unsure)):
        return ()
    votes = Counter(name for crop in crops for name in crop.unusual)
    return tuple(name for name, _ in votes.most_common(UNUSUAL_FIELDS))

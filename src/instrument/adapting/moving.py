"""Move a model's readouts towards some regions, and add those regions to what it finds familiar.

The training tiles are not at hand, so rows drawn from the model's own record of them stand in. The moved readout must
go on giving those rows the probabilities that the old one gave. Otherwise regions of two classes would teach it that
there are no others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from instrument.adapting.regions import LabelledRegion
from instrument.classifier.familiarity import Cuts, Familiarity, KnownTiles, Spread
from instrument.classifier.familiarity_fit import FAR_PERCENTILE, KEPT_PERCENTILE, spread_of
from instrument.classifier.labels import classes_in
from instrument.classifier.model import Model
from instrument.classifier.readout import Readout
from instrument.classifier.readout_fit import STEADINESS, best_weights, wobble
from instrument.colour.spaces import Floats
from instrument.tiles.columns import columns_of

PENALTY = 0.01
"""L2, on how far the weights move."""
ROWS_A_CENTRE = 300
WIDER = 1.5
"""Drawn rows spread this much more than the training tiles, to cover slides that the model has not seen."""
LEAST_PROBABILITY = 0.01
PRIOR_CROPS = 50
"""In a laboratory's covariance, the model's own counts for this many crops."""


@dataclass(frozen=True, eq=False)
class Mover:
    """Adapts one model, to these classes: its own and any new ones."""

    model: Model
    familiarity: Familiarity
    classes: tuple[str, ...]
    seed: int

    def readout(self, readout: Readout, regions: Sequence[LabelledRegion]) -> Readout:
        """Return one of the model's readouts, moved towards the regions. Each label weighs as much as an old class."""
        labels = [region.label for region in regions]
        blocks = [region.fields.read.reshape(-1, region.fields.read.shape[2]) for region in regions]
        sizes = [len(block) for block in blocks]
        rows = np.concatenate(blocks)[:, columns_of(readout.fields)]
        allowed = np.repeat([self._allowed(label) for label in labels], sizes, axis=0)
        shares = np.repeat([1 / labels.count(label) / size for label, size in zip(labels, sizes, strict=True)], sizes)
        rows_a_crop = [region.fields.read.shape[1] for region in regions for _ in region.fields.read]
        steadiness = wobble(readout.logistic.standardised(rows), np.arange(len(rows_a_crop)).repeat(rows_a_crop))

        drawn, old_classes, probabilities = self._stand_ins(readout, regions)
        logistic = readout.logistic
        old = np.column_stack([logistic.weights, logistic.bias]) / readout.temperature
        start = np.tile(old.mean(axis=0), (len(self.classes), 1))
        start[self._old_positions] = old
        # A new class starts as the classes that it was taken for, so that only what sets it apart costs anything.
        for position, name in enumerate(self.classes):
            of_class = np.repeat(labels, sizes) == name
            if name not in self.model.classes and of_class.any():
                start[position] = readout.probabilities(rows[of_class]).mean(axis=0) @ old
        found = best_weights(
            logistic.standardised(np.concatenate([rows, drawn])),
            np.concatenate([allowed, np.eye(len(self.classes), dtype=bool)[self._old_positions[old_classes]]]),
            np.concatenate([shares, probabilities / ROWS_A_CENTRE]) / len(self.model.classes),
            PENALTY * np.eye(len(readout.fields)) + STEADINESS * steadiness,
            start,
        )
        return Readout(readout.fields, replace(logistic, weights=found[:, :-1].copy(), bias=found[:, -1].copy()))

    def known_tiles(self, regions: Sequence[LabelledRegion], folds: Sequence[NDArray[np.bool_]]) -> KnownTiles:
        """Describe the regions' laboratory. ``folds`` say which regions to leave out in turn, to set the cuts."""
        own = self.familiarity.known[0].cuts
        distances = [0.0]
        for left_out in folds:
            spread = self._spread([region for region, out in zip(regions, left_out, strict=True) if not out])
            for index in np.flatnonzero(left_out).tolist():
                distances += spread.distances(self._plain(regions[index])).tolist()
        odds = self.familiarity.detector.scores(np.concatenate([self._plain(region) for region in regions]))[:, 1]
        far = float(np.clip(np.percentile(distances, FAR_PERCENTILE), own.far, max(own.far, own.foreign)))
        spoilt = max(own.spoilt, float(np.percentile(odds, KEPT_PERCENTILE)))
        # Where the detector is set aside, only the distance is left to notice ink.
        foreign = own.foreign if spoilt == own.spoilt else min(own.foreign, 1.5 * far)
        return KnownTiles(self._spread(regions), Cuts(far, foreign, spoilt))

    @property
    def _old_positions(self) -> NDArray[np.intp]:
        return np.array([self.classes.index(name) for name in self.model.classes])

    def _allowed(self, label: str) -> NDArray[np.bool_]:
        return np.isin(self.classes, classes_in(label, self.classes))

    def _plain(self, region: LabelledRegion) -> Floats:
        return region.fields.plain[:, columns_of(self.familiarity.fields)]

    def _columns(self, readout: Readout) -> list[int]:
        return [self.familiarity.fields.index(name) for name in readout.fields]

    def _centres_by_label(self, regions: Sequence[LabelledRegion]) -> dict[str, Floats]:
        labels = sorted({region.label for region in regions})
        return {
            label: np.concatenate([self._plain(each) for each in regions if each.label == label]).mean(axis=0)
            for label in labels
        }

    def _shift(self, regions: Sequence[LabelledRegion]) -> tuple[Floats, NDArray[np.bool_]]:
        """Return how far the laboratory lies from the model's own, and which of the model's centres no region is of.

        Each label is compared with the centres of its classes. If there are only new classes, the nearest has to do.
        """
        spread = self.familiarity.known[0].spread
        probabilities = self.model.readout.probabilities(spread.centres[:, self._columns(self.model.readout)])
        class_of_centre = self._old_positions[probabilities.argmax(axis=1)]
        centres = self._centres_by_label(regions)
        shifts = []
        unlabelled = np.ones(len(spread.centres), bool)
        for label, centre in centres.items():
            same = self._allowed(label)[class_of_centre]
            if same.any():
                shifts.append(centre - spread.centres[same].mean(axis=0))
                unlabelled &= ~same
        if not shifts:
            shifts = [centre - spread.centres[spread.nearest(centre)[0]] for centre in centres.values()]
            unlabelled[[spread.nearest(centre)[0] for centre in centres.values()]] = False
        return np.mean(shifts, axis=0), unlabelled

    def _stand_ins(
        self, readout: Readout, regions: Sequence[LabelledRegion]
    ) -> tuple[Floats, NDArray[np.intp], Floats]:
        """Draw rows like the training tiles, and like this laboratory's tiles of the classes that have no region.

        Returns:
            A row for each likely class of each drawn tile, that class's old number, and its old probability.
        """
        random = np.random.default_rng(self.seed)
        columns = self._columns(readout)
        drawn = [_drawn(known.spread, random)[..., columns] for known in self.familiarity.known]
        shift, unlabelled = self._shift(regions)
        as_trained = np.concatenate([*drawn, drawn[0][unlabelled]]).reshape(-1, len(columns))
        rows = np.concatenate([*drawn, drawn[0][unlabelled] + shift[columns]]).reshape(-1, len(columns))
        probabilities = readout.probabilities(as_trained)
        at, classes = np.nonzero(probabilities >= LEAST_PROBABILITY)
        return rows[at], classes, probabilities[at, classes]

    def _spread(self, regions: Sequence[LabelledRegion]) -> Spread:
        own = self.familiarity.known[0].spread
        centres = self._centres_by_label(regions)
        residuals = np.concatenate([self._plain(region) - centres[region.label] for region in regions])
        root = np.linalg.inv(own.whitening)
        crops = len(residuals)
        # With few crops most directions are never sampled, so none is taken to be narrower than at home.
        covariance = root @ root.T + residuals.T @ residuals / (crops + PRIOR_CROPS)
        shift, unlabelled = self._shift(regions)
        return spread_of(np.vstack([*centres.values(), own.centres[unlabelled] + shift]), covariance)


def _drawn(spread: Spread, random: np.random.Generator) -> Floats:
    """Return (centres, ``ROWS_A_CENTRE``, fields) rows from a normal distribution about each centre."""
    centres, width = spread.centres.shape
    noise = random.standard_normal((centres, ROWS_A_CENTRE, width)) @ np.linalg.inv(spread.whitening).T
    rows: Floats = spread.centres[:, None] + WIDER * noise
    return rows

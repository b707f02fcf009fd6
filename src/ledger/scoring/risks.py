"""Predicted risks against what happened: calibration, net benefit, and their pictures.

The same code serves two classes and survival at a horizon. They differ only in their ``Cases``.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ledger._util import figures
from ledger._util.types import Array, np
from ledger.scoring import estimators, statistics
from ledger.scoring.disclosure import FEWEST_PEOPLE, Disclosure, large_enough, round_step, series, texts
from ledger.scoring.estimators import Statistic
from ledger.scoring.follow_up import Cases
from ledger.scoring.intervals import Units
from ledger.scoring.metrics import Undefined
from ledger.scoring.stored import Plot, Series

NET_BENEFIT = (-math.inf, 1.0)
"""The bounds of a net benefit."""

_KNOTS = (0.05, 0.35, 0.65, 0.95)
_FEWEST_FOR_A_CURVE = 20
"""Of each outcome. The ICI's interval holds with fewer too, but with 7 no curve fits up to a third of sets."""
_RISKS_RESAMPLED = 400
_BINS = 20
_CALIBRATION_POINTS = 10
_FEWEST_IN_A_POINT = 25
_POINTS_OF_A_CURVE = 41
_HIGHEST_THRESHOLD = 0.95


def net_benefit(cases: Cases, is_called: Array, threshold: float) -> Statistic | Undefined:
    """Return the net benefit of treating those who are ``is_called``. Their risk is estimated from them alone."""
    harm = threshold / (1 - threshold)
    terms = np.zeros(len(is_called))
    if is_called.any():
        called = cases.only(np.flatnonzero(is_called))
        if not called.is_estimable:
            return Undefined("nobody who was called positive was followed to the horizon")
        terms[is_called] = called.terms(called.is_case) * (1 + harm) - harm
    return cases.mean(terms, (-harm, 1))


@dataclass(frozen=True)
class Risks:
    """A model's risk for each sample, from 0 to 1, beside what happened."""

    risk: Array
    cases: Cases

    def observed_over_expected(self) -> Statistic | Undefined:
        """Return the observed risk over the mean of the model's."""
        if not self.risk.any():
            return Undefined("every risk is 0")
        observed = self.cases.terms(self.cases.is_case)
        return Statistic(estimators.of_sums([observed, self.risk], np.divide), rests_on=self.cases.sides)

    def calibration_index(self) -> Statistic | Undefined:
        """Return the mean distance between the smooth calibration curve and the model's risk."""
        curve = self._curve
        if curve is None:
            return Undefined("no calibration curve fits, since the risks part the outcomes too sharply")
        gaps = np.abs(curve.fitted - self.risk)
        # A resampling moves the curve, which is felt at some evenly ranked risks, and the risks at which it is read.
        ranked = np.sort(self.risk)
        if len(ranked) > _RISKS_RESAMPLED:
            ranked = ranked[((np.arange(_RISKS_RESAMPLED) + 0.5) * len(ranked) / _RISKS_RESAMPLED).astype(int)]
        basis = curve.basis(ranked)

        def distance(coefficients: Array) -> Array:
            moved = estimators.logistic(np.einsum("ij,jk->ik", coefficients, basis))
            return np.asarray(np.abs(moved - ranked).mean(axis=1))

        unmoved = distance(curve.coefficients[None])

        def combine(size: Array, gap: Array, *steps: Array) -> Array:
            coefficients = curve.coefficients + np.transpose(steps) * (len(gaps) / size)[:, None]
            return np.asarray(gap / size + distance(coefficients) - unmoved)

        function = estimators.of_sums([np.ones(len(gaps)), gaps, *curve.slopes], combine)
        return Statistic(function, rests_on=self.cases.sides, fewest=_FEWEST_FOR_A_CURVE)

    @cached_property
    def _curve(self) -> _Spline | None:
        spline = _Spline(self.risk)
        if spline.fit(self.cases):
            return spline
        return None

    def plots(
        self, disclosure: Disclosure, units: Units, threshold: float | None, outcomes: tuple[str, str]
    ) -> list[Plot]:
        """Return the ROC curve, calibration, the decision curve and the risks by outcome.

        All come from the same bins, or the difference between two pictures could describe one sample.

        Args:
            disclosure: Decides on the bins.
            units: The samples' groups, which the band of the calibration curve allows for.
            threshold: The risk from which calls were positive, if there is one. A bin begins there.
            outcomes: What to call the cases, and the others.
        """
        step = round_step(float(np.sort(self.risk)[-min(FEWEST_PEOPLE, len(self.risk))]) / _BINS)
        if not step:
            return []
        grid = np.array([float(figures.significant(step * at, 3)) for at in range(1, _BINS + 1)])
        limits = self._limits(grid[grid < 1], threshold or 0)
        bins = disclosure.bins(self.risk, np.nextafter(limits, 0), threshold)
        if not bins:
            return []
        starts = [float(limits[limits <= self.risk[each].min()].max(initial=0)) for each in bins]
        return [
            roc_curve(bins, self.cases, outcomes[0]),
            self._calibration(bins, units, outcomes[0]),
            self._decision_curve(bins, starts, outcomes[0]),
            *self._by_outcome(bins, starts, np.append(grid, threshold or []), outcomes),
        ]

    def _limits(self, grid: Array, threshold: float) -> Array:
        """Where bins begin: at the threshold, at round risks, and at quantiles where those leave many together."""
        ordered = np.sort(self.risk)
        quantiles = ordered[len(ordered) * np.arange(1, _BINS) // _BINS]
        crowding = np.bincount(np.searchsorted(grid, ordered, "right"))[np.searchsorted(grid, quantiles, "right")]
        finer = [_rounded(risk) for risk in quantiles[crowding > 3 * len(ordered) / _BINS].tolist()]
        candidates = np.array([threshold, *grid, *finer])
        return np.sort(candidates[large_enough(np.searchsorted(ordered, candidates).tolist(), len(ordered))])

    def _calibration(self, bins: list[Array], units: Units, outcome: str) -> Plot:
        fewest = max(len(self.risk) / (_CALIBRATION_POINTS + 2), min(_FEWEST_IN_A_POINT, len(self.risk) / 4))
        sizes = np.cumsum([len(each) for each in bins])
        cuts = [at + 1 for at in large_enough(sizes.tolist(), len(self.risk), fewest)]
        groups = [group for group in _joined(bins, cuts) if self.cases.only(group).is_estimable]
        predicted = [self.risk[group].mean() for group in groups]
        points = series(outcome, predicted, [self.cases.only(group).risk for group in groups], map(len, groups))
        smooth = None
        if self._curve and units.support(self.cases.sides).size >= _FEWEST_FOR_A_CURVE:
            risks = np.linspace(self.risk[bins[0]].mean(), self.risk[bins[-1]].mean(), _POINTS_OF_A_CURVE)
            fitted, low, high = self._curve.with_band(risks, units)
            smooth = Series(outcome, texts(risks), texts(fitted), [], texts(low), texts(high))
        return Plot("calibration", f"Calibration for {outcome}", "Predicted risk", "Observed risk", [points], smooth)

    def _decision_curve(self, bins: list[Array], starts: list[float], outcome: str) -> Plot:
        """The first point is at a threshold of 0, so it is the share of cases, from which treating all follows."""
        benefits = []
        for at, threshold in enumerate(starts):
            called = self.cases.only(np.concatenate(bins[at:]))
            if threshold > _HIGHEST_THRESHOLD or not called.is_estimable:
                break
            share = len(called.is_case) / len(self.risk)
            benefits.append(share * (called.risk - (1 - called.risk) * threshold / (1 - threshold)))
        curve = series(outcome, starts[: len(benefits)], benefits, map(len, bins[: len(benefits)]))
        return Plot("decision", f"Decision curve for {outcome}", "Threshold", "Net benefit", [curve])

    def _by_outcome(self, bins: list[Array], starts: list[float], grid: Array, outcomes: tuple[str, str]) -> list[Plot]:
        """Bars begin at round risks and at the threshold. The last is one step wide, since its end is one risk."""
        cuts = [at for at, start in enumerate(starts) if start in grid]
        if not cuts:
            return []
        ends = [*(starts[at] for at in cuts), min(starts[cuts[-1]] + grid[0], 1)]
        bars = _joined(bins, cuts)
        histograms = []
        for name, shares in zip(outcomes, _shares_in(bars, self.cases), strict=True):
            histograms.append(series(name, ends, shares, map(len, bars)))
        return [Plot("risks", "Predicted risks by outcome", "Predicted risk", "Share of the outcome", histograms)]


def roc_curve(bins: list[Array], cases: Cases, outcome: str) -> Plot:
    """Return the ROC curve through the limits of some ``bins``, which run from the lowest scores up."""
    true, false = (np.cumsum(shares) for shares in _shares_in(bins[::-1], cases))
    curve = series(outcome, false, true, map(len, bins[::-1]))
    return Plot("roc", f"ROC curve for {outcome}", "1 − specificity", "Sensitivity", [curve])


def _shares_in(bins: list[Array], cases: Cases) -> list[Array]:
    """The share of the cases that lies in each bin, and the share of the others."""
    shares = []
    for weight in (cases.weight * cases.is_case, cases.weight * ~cases.is_case):
        shares.append(np.array([weight[each].sum() for each in bins]) / weight.sum())
    return shares


def _joined(bins: list[Array], cuts: Sequence[int]) -> list[Array]:
    """Join neighbouring bins, so that a new one begins only at each of the ``cuts``."""
    return [np.concatenate(bins[start:end]) for start, end in zip([0, *cuts], [*cuts, len(bins)], strict=True)]


def _rounded(risk: float) -> float:
    """A risk with two significant digits of its distance from 0 or 1."""
    if risk > 0.9:
        return 1 - float(figures.significant(1 - risk, 2))
    return float(figures.significant(risk, 2))


class _Spline:
    """The smooth calibration curve: a logistic regression on a restricted cubic spline of the log odds of the risk."""

    coefficients: Array
    fitted: Array
    """The curve at each sample's risk."""
    slopes: Array
    """How each coefficient changes with each sample's weight."""

    def __init__(self, risk: Array) -> None:
        self._risk = risk
        distance = np.minimum(risk, 1 - risk)
        # A risk of 0 or 1 has no log odds, and is put halfway between that and the nearest other risk.
        self._least = max(float(distance[distance > 0].min(initial=0.5)) / 2, 2.0**-52)
        self._knots = np.unique(np.quantile(self._log_odds(risk), _KNOTS))
        terms = self._terms(risk)
        # Newton's method needs terms that are uncorrelated. Where risks take few values, some terms add nothing.
        sizes, directions = np.linalg.eigh(np.einsum("ik,jk->ij", terms, terms) / len(risk))
        useful = sizes > 1e-11 * sizes.max()
        self._mixing = directions[:, useful] / np.sqrt(sizes[useful])

    def _log_odds(self, risk: Array) -> Array:
        return np.asarray(np.log(np.maximum(risk, self._least)) - np.log(np.maximum(1 - risk, self._least)))

    def _terms(self, risk: Array) -> Array:
        """The basis of Harrell's Regression Modeling Strategies, section 2.4.5, with a row for each term."""
        odds = self._log_odds(risk) - self._knots.mean()
        terms = [np.ones(len(odds)), odds]
        if len(self._knots) < 3:
            return np.array(terms)
        *inner, before_last, last = knots = self._knots - self._knots.mean()
        cubes = [np.maximum(odds - knot, 0) ** 2 * (odds - knot) for knot in knots]
        for knot, cube in zip(inner, cubes, strict=False):
            tail = (cubes[-1] * (before_last - knot) - cubes[-2] * (last - knot)) / (last - before_last)
            terms.append((cube + tail) / (last - knots[0]) ** 2)
        return np.array(terms)

    def basis(self, risk: Array) -> Array:
        """Return the terms at some risks, with a row for each coefficient."""
        return np.asarray(np.einsum("ij,ik->jk", self._mixing, self._terms(risk)))

    def fit(self, cases: Cases) -> bool:
        """Fit the curve, and return False if none fits."""
        basis = self.basis(self._risk)
        found = estimators.logistic_fit(basis, cases.is_case, 0, cases.weight)
        if found is None:
            return False
        self.coefficients, self.fitted, curvature = found
        gradients = [cases.terms(row * (cases.is_case - self.fitted)) for row in basis]
        self.slopes = np.einsum("ij,jk->ik", np.linalg.inv(curvature), gradients)
        return True

    def with_band(self, risk: Array, units: Units) -> list[Array]:
        """Return the curve at some risks, with the ends of a 95% interval at each, from the sandwich variance."""
        basis = self.basis(risk)
        by_unit = np.array([np.bincount(units.of_sample, row) for row in self.slopes])
        variance = np.einsum("ik,jk->ij", by_unit, by_unit) * units.count / (units.count - 1)
        error = np.sqrt(np.einsum("ik,ij,jk->k", basis, variance, basis))
        reach = float(statistics.quantile(degrees=units.count - 1)) * error
        centre = np.einsum("i,ik->k", self.coefficients, basis)
        return [estimators.logistic(each) for each in (centre, centre - reach, centre + reach)]

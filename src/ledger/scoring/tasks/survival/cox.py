"""Cox's regression, with Efron's handling of tied times (Journal of the American Statistical Association 72, 1977)."""

from __future__ import annotations

from typing import NamedTuple

from ledger._util.types import Array, np

_MOST_STEPS = 50
_LARGEST_COEFFICIENT = 12
"""For one standard deviation. Beyond it, the term orders the events perfectly, and the fit has no end."""


class CoxFit(NamedTuple):
    """What a fit says of its first term."""

    coefficient: float
    error: float
    """The standard error, if hazards are proportional and samples independent."""
    slopes: Array
    """How the coefficient changes with each sample's weight."""


def fit(time: Array, event: Array, terms: Array) -> CoxFit | None:
    """Fit the hazard to ``terms``, which has a row for each. Returns None if the first has no finite coefficient."""
    spreads = terms.std(axis=1)
    if not event.any() or not np.ptp(terms[0]):
        return None
    varying = np.ptp(terms, axis=1) > 0
    terms = (terms[varying] - terms[varying].mean(axis=1, keepdims=True)) / spreads[varying, None]
    ties = _Ties(time, event)
    coefficients = np.zeros(len(terms))
    now = _Likelihood(ties, terms, coefficients)
    if np.linalg.matrix_rank(now.information, 1e-7) == np.linalg.matrix_rank(now.information[1:], 1e-7):
        return None  # the other terms say all that the first does
    for _ in range(_MOST_STEPS):
        inverse = np.linalg.pinv(now.information, 1e-13, hermitian=True)
        step = inverse @ now.gradient
        if abs(step[0]) < 1e-8 and step @ now.gradient < 1e-8:
            slopes = np.einsum("i,ij->j", inverse[0], now.residuals())
            return CoxFit(coefficients[0] / spreads[0], float(np.sqrt(inverse[0, 0])) / spreads[0], slopes / spreads[0])
        step /= max(np.abs(step).max(), 1)
        for _ in range(_MOST_STEPS):  # a step that overshoots is halved
            after = _Likelihood(ties, terms, coefficients + step)
            if after.logarithm >= now.logarithm - 1e-9 * abs(now.logarithm):
                break
            step /= 2
        coefficients += step
        now = after
        if abs(coefficients[0]) > _LARGEST_COEFFICIENT:
            break
    return None


def fit_among(used: Array, time: Array, event: Array, terms: Array) -> CoxFit | None:
    """Fit only the samples that are marked as ``used``, which are those that ``terms`` has. The others move nothing."""
    found = fit(time[used], event[used], np.ascontiguousarray(terms)) if used.any() else None
    if found is None:
        return None
    slopes = np.zeros(len(time))
    slopes[used] = found.slopes
    return found._replace(slopes=slopes)


class _Ties:
    """Numbers the times, and spreads the events of each time evenly over it, as Efron does."""

    def __init__(self, time: Array, event: Array) -> None:
        self.event = event
        times, self.of_sample = np.unique(time, return_inverse=True)
        self.number = len(times)
        self.events_at = np.bincount(self.of_sample[event], minlength=self.number)
        self.of_event = np.repeat(np.arange(self.number), self.events_at)
        earlier = (np.cumsum(self.events_at) - self.events_at)[self.of_event]
        self.gone = (np.arange(len(self.of_event)) - earlier) / self.events_at[self.of_event]
        """For each event, the share of the events at its time that no longer count as at risk."""

    def at_risk(self, values: Array) -> Array:
        """Return, for each event, the sum of the ``values`` of the samples at risk."""
        from_then_on = np.cumsum(np.bincount(self.of_sample, values)[::-1])[::-1]
        of_events = np.bincount(self.of_sample, values * self.event)
        return np.asarray(from_then_on[self.of_event] - self.gone * of_events[self.of_event])

    def while_at_risk(self, values: Array) -> Array:
        """Return, for each sample, the sum of the ``values`` of the events at which it was at risk."""
        until_then = np.cumsum(np.bincount(self.of_event, values, self.number))
        missed = np.bincount(self.of_event, values * self.gone, self.number)
        return np.asarray(until_then[self.of_sample] - self.event * missed[self.of_sample])


class _Likelihood:
    """The partial likelihood at some coefficients, with its derivatives."""

    def __init__(self, ties: _Ties, terms: Array, coefficients: Array) -> None:
        self._ties = ties
        self._terms = terms
        linear = np.einsum("i,ij->j", coefficients, terms)
        linear = np.maximum(linear - linear.max(), -700)
        self._hazard = np.exp(linear)
        self._at_risk = ties.at_risk(self._hazard)
        self._means = np.array([ties.at_risk(self._hazard * term) for term in terms]) / self._at_risk
        self._expected = self._hazard * ties.while_at_risk(1 / self._at_risk)
        self.logarithm = float(linear[ties.event].sum() - np.log(self._at_risk).sum())
        self.gradient = np.einsum("ij,j->i", terms, ties.event - self._expected)
        self.information = np.einsum("ik,jk->ij", terms * self._expected, terms)
        self.information -= np.einsum("ik,jk->ij", self._means, self._means)

    def residuals(self) -> Array:
        """Return each sample's part of the gradient, with a row for each term."""
        ties = self._ties
        rows = []
        for term, means in zip(self._terms, self._means, strict=True):
            mean_then = np.bincount(ties.of_event, means, ties.number) / np.maximum(ties.events_at, 1)
            expected = term * self._expected - self._hazard * ties.while_at_risk(means / self._at_risk)
            rows.append(ties.event * (term - mean_then[ties.of_sample]) - expected)
        return np.array(rows)

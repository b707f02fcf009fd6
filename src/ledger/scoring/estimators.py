"""The two forms that a metric's computation takes, and the pieces that several tasks build theirs from.

A metric is a function of how much each sample weighs. With every weight 1 it gives the figure, and with the weights of
a resampling it gives what the figure might have been. So one function serves for the value and for its interval.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ledger._util.types import Array, np
from ledger.scoring.statistics import Range, modified_wilson, newcombe_interval, usual_counts
from ledger.scoring.stored import FEWEST_GROUPS


@dataclass(frozen=True)
class Proportion:
    """The share of the samples in ``among`` that are ``hits``. Both have a truth value for each sample."""

    hits: Array
    among: Array | None = None
    """By default, every sample."""


@dataclass(frozen=True)
class Statistic:
    """Any other figure."""

    function: Callable[[Array], Array]
    """Takes weights with a row for each resampling and a column for each sample, and gives a figure for each row. A
    figure that does not exist for some weights is NaN there."""
    width: int = 1
    """About how many passes over the samples the function makes, such as one for each class."""
    most_draws: int | None = None
    """How many resamplings there is time for, if it is slow. With none, it has no interval."""
    rests_on: Sequence[Array] = ()
    """The positions of the samples of each class, or of the events, whose number limits what the figure can prove. By
    default it rests on all samples alike."""
    fewest: int = FEWEST_GROUPS
    """The least ``Support.size`` at which its interval holds the truth often enough. Below that it gets none."""
    parts: int = 1
    """How many classes it averages, each of which moves it only by its share."""
    unseen: tuple[float, float] | None = None
    """The least and the most that a sample outside the set could score. It is 0 and 1 for a metric of that range. A
    figure with none gets Student's interval."""
    is_open_ended: bool = False
    """True if a sample could score more still, so that ``unseen`` is only a guess from the largest in the set."""
    likely_loss: float = 0
    """If it is open-ended: a loss that another sample may well have, however small those in the set are."""
    fails_by_group: bool = False
    """True if a model often fails altogether on a whole group, as it may miss an organ in every slice of a scan."""
    power: int = 1
    """2 if it is the root of a mean of squares."""
    variance: Variance | None = None
    """A formula for its variance, which serves where it rests on many independent samples."""
    score_interval: ScoreInterval | None = None
    """A formula for its interval, which holds with few independent samples too."""
    log_error: float | None = None
    """The standard error of its logarithm by a regression's own formula, for Wald's interval among many samples."""
    at_least: Range | None = None
    """A range that its interval must include, for a doubt that no resampling of the set can show."""


class Variance(NamedTuple):
    """A formula for the variance of a statistic."""

    method: str
    deviations: Callable[[], Array]
    """Gives each sample's term. Their squares add up to the variance."""

    @property
    def error(self) -> float:
        """The standard error."""
        return float(np.sqrt(np.sum(self.deviations() ** 2)))


class ScoreInterval(NamedTuple):
    """A formula for the interval of a statistic."""

    method: str
    ends: Callable[[float], tuple[float, float]]
    """Takes the statistic's value."""


Estimator = Proportion | Statistic
OfWeights = Callable[["Array"], "Array"]


class Bundles(NamedTuple):
    """The samples of a large set, gathered so that those of one bundle have one weight in every resampling."""

    of_sample: Array
    number: int

    def added(self, values: Array) -> Array:
        """Return the sum of the samples' ``values`` in each bundle."""
        return np.bincount(self.of_sample, values, self.number)


@dataclass(frozen=True)
class Bundlable:
    """A statistic's function that depends only on sums, so that a resampling need not pass over every sample."""

    of_samples: OfWeights
    for_bundles: Callable[[Bundles], OfWeights]
    """Gives the same function of weights that have a column for each bundle."""

    def __call__(self, weights: Array) -> Array:
        """Return the figure for each row of the samples' ``weights``."""
        return self.of_samples(weights)


_BEYOND_THE_LARGEST = 1.5
_MOST_STEPS = 100
_FEWEST_FOR_FIRST_ORDER = 500
MOST_RESAMPLED_EXACTLY = 200_000


def total(weights: Array, values: Array) -> Array:
    """Return the weighted sum of ``values`` for each row. Unlike ``@``, it adds in one order on any number of cores."""
    return np.asarray(np.einsum("ij,j...->i...", weights, np.asarray(values, float)))


def of_sums(terms: Sequence[Array], combine: Callable[..., Array]) -> Bundlable:
    """Return the function that passes the weighted sum of each of the ``terms`` to ``combine``."""

    def over(columns: Sequence[Array]) -> OfWeights:
        return lambda weights: np.asarray(combine(*(total(weights, column) for column in columns)))

    return Bundlable(over(terms), lambda bundles: over([bundles.added(term) for term in terms]))


def of_functions(functions: Sequence[OfWeights], combine: OfWeights) -> OfWeights:
    """Return the function that passes the figures of several ``functions``, a row for each, to ``combine``."""

    def over(parts: Sequence[OfWeights]) -> OfWeights:
        return lambda weights: np.asarray(combine(np.array([part(weights) for part in parts])))

    bundlable = [function for function in functions if isinstance(function, Bundlable)]
    if len(bundlable) < len(functions):
        return over(functions)
    return Bundlable(over(functions), lambda bundles: over([each.for_bundles(bundles) for each in bundlable]))


def linear(value: float, slopes: Array) -> Statistic:
    """Return a figure that is too costly to compute again, from how it changes with each sample's weight."""
    return Statistic(
        of_sums([slopes, np.ones(len(slopes))], lambda change, size: value + change * (len(slopes) / size))
    )


def rescaled(values: Array) -> tuple[Array, float]:
    """Return ``values`` in a unit at which squares neither overflow nor vanish, and that unit, a power of two."""
    unit = float(np.ldexp(1.0, np.frexp(np.abs(values).max())[1]))
    return values / unit, unit


def mean(values: Array, unseen: tuple[float, float] | None = None) -> Statistic:
    """Return the mean of one number for each sample. A sample whose number is NaN is left out.

    ``unseen`` is the range of those numbers, where that is narrower than the metric's own.
    """
    present = ~np.isnan(values)
    known = np.where(present, values, 0.0)
    counted = present.astype(float)
    return Statistic(of_sums([known, counted], np.divide), rests_on=[np.flatnonzero(present)], unseen=unseen)


def mean_loss(losses: Array, likely_loss: float = 0) -> Statistic:
    """Return the mean of losses that have no upper bound.

    A sample outside the set may lose somewhat more than the largest of them, or ``likely_loss`` if that is more.
    """
    worst = max(_BEYOND_THE_LARGEST * float(losses.max()), likely_loss)
    return replace(mean(losses, (0, worst)), is_open_ended=True, likely_loss=likely_loss)


def sides(marked: Array) -> list[Array]:
    """Return the positions of the samples that are ``marked``, and those of the others."""
    return [np.flatnonzero(marked), np.flatnonzero(~marked)]


def averaged(statistics: list[Statistic]) -> Statistic:
    """Return the mean of several figures, such as one for each class, without those that a resampling lacks."""
    function = of_functions(
        [statistic.function for statistic in statistics],
        lambda each: np.nansum(each, axis=0) / np.sum(~np.isnan(each), axis=0),
    )
    return Statistic(function, width=sum(statistic.width for statistic in statistics))


def correlation(weights: Array, first: Array, second: Array) -> Array:
    """Return Pearson's correlation for each row of ``weights``. The two series may have such rows too."""

    def summed(*factors: Array) -> Array:
        return np.asarray(np.einsum(",".join(["...j"] * (len(factors) + 1)), weights, *factors))

    size = weights.sum(axis=1)
    first = first - (summed(first) / size)[:, None]
    second = second - (summed(second) / size)[:, None]
    return np.asarray(summed(first, second) / np.sqrt(summed(first, first) * summed(second, second)))


class Ranks:
    """Sorts some samples once, so that any resampling can ask how much of their weight lies below other scores."""

    def __init__(self, scores: Array, members: Array, asked: Array) -> None:
        """``members`` are the positions of the samples to sort, and ``asked`` those whose scores are looked up."""
        self._order = members[np.argsort(scores[members], kind="stable")]
        self._below = np.searchsorted(scores[self._order], scores[asked], "left")
        self._up_to = np.searchsorted(scores[self._order], scores[asked], "right")

    def weigh(self, weights: Array) -> tuple[Array, Array, Array]:
        """Return the members' weight below each asked score, their weight up to and including it, and their total."""
        running = np.zeros((len(weights), len(self._order) + 1))
        np.cumsum(weights.take(self._order, axis=1), axis=1, out=running[:, 1:])
        return running.take(self._below, axis=1), running.take(self._up_to, axis=1), running[:, -1:]

    def midranks(self, weights: Array) -> Array:
        """Return the members' weight below each asked score, with a tie counting half."""
        below, up_to, _ = self.weigh(weights)
        return np.asarray((below + up_to) / 2)


def auroc(scores: Array, positive: Array) -> Statistic:
    """Return the chance that a positive sample outscores a negative one, a tie counting half.

    Its variance is that of DeLong, DeLong and Clarke-Pearson (Biometrics 44, 1988).
    """
    if _is_large(positive):
        return _auroc_of_many(scores, positive)
    positives = _by_score(scores, positive)
    negatives = np.flatnonzero(~positive)
    beaten = Ranks(scores, negatives, positives)

    def function(weights: Array) -> Array:
        below, up_to, in_all = beaten.weigh(weights)
        own = weights.take(positives, axis=1)
        return np.asarray(np.einsum("ij,ij->i", own, below + up_to) / (2 * own.sum(axis=1) * in_all[:, 0]))

    def deviations() -> Array:
        ones = np.ones((1, len(scores)))
        wins = beaten.midranks(ones)[0] / len(negatives)
        losses = 1 - Ranks(scores, positives, negatives).midranks(ones)[0] / len(positives)
        found = np.empty(len(scores))
        for members, shares in ((positives, wins), (negatives, losses)):
            found[members] = (shares - shares.mean()) / np.sqrt(len(members) * (len(members) - 1))
        return found

    return Statistic(
        function,
        rests_on=[positives, negatives],
        variance=Variance("DeLong", deviations),
        score_interval=newcombe(len(positives), len(negatives)),
    )


def newcombe(positives: int, negatives: int) -> ScoreInterval:
    """Return the score interval of an AUROC between classes of these sizes."""
    return ScoreInterval("Newcombe", lambda area: newcombe_interval(area, positives, negatives))


def sensitivity_at(scores: Array, positive: Array, specificity: float) -> Statistic:
    """Return the highest sensitivity of any cut-off whose specificity is at least ``specificity``."""
    negatives = _by_score(scores, ~positive)[::-1]
    positives = _by_score(scores, positive)[::-1]
    # How many positives outscore each negative. A cut-off lies just above the first negative that would be too many.
    above = np.append(np.searchsorted(-scores[positives], -scores[negatives], "left"), len(positives))

    def function(weights: Array) -> Array:
        false = np.cumsum(weights.take(negatives, axis=1), axis=1)
        allowed = (false <= (1 - specificity) * false[:, -1:] + 1e-7).sum(axis=1)
        true = np.zeros((len(weights), len(positives) + 1))
        np.cumsum(weights.take(positives, axis=1), axis=1, out=true[:, 1:])
        found = true[np.arange(len(weights)), above[allowed]] / true[:, -1]
        return np.where(false[:, -1] > 0, found, np.nan)

    cut = int((1 - specificity) * len(negatives) + 1e-7)
    value = float(above[cut] / len(positives))
    at_least = _with_the_cut_off_in_doubt(above, cut, 1 - specificity)
    if not _is_large(positive):
        return Statistic(function, rests_on=[positives, negatives], at_least=at_least)
    reach = int(2 * np.sqrt(len(negatives) * specificity * (1 - specificity))) + 1
    first, last = max(cut - reach, 0), min(cut + reach, len(negatives))
    steepness = (above[last] - above[first]) / len(positives) / (last - first)  # of the ROC curve, for one negative
    slopes = np.zeros(len(scores))
    slopes[positives] = ((np.arange(len(positives)) < above[cut]) - value) / len(positives)
    slopes[negatives] = steepness * (cut / len(negatives) - (np.arange(len(negatives)) < cut))
    return replace(linear(value, slopes), rests_on=[positives, negatives], at_least=at_least)


def _with_the_cut_off_in_doubt(above: Array, cut: int, share: float) -> Range:
    """Combine the doubt about a sensitivity with that about its cut-off, by MOVER.

    ``above`` has the number of positives above each negative, from the highest down, and then the number of them all.
    How many negatives lie above the true cut-off is a binomial count. Among few it may well be none, and the cut-off
    then lies beyond every score that a resampling can draw.
    """
    positives = int(above[-1])
    fewest, most = usual_counts(len(above) - 1, share)
    value = above[cut] / positives
    strict = above[fewest - 1] / positives if fewest else 0
    lenient = above[most] / positives
    low, high = map(float, modified_wilson(int(above[cut]), positives))
    return float(value - np.hypot(value - low, value - strict)), float(value + np.hypot(high - value, lenient - value))


def _is_large(positive: Array) -> bool:
    """True if a figure of ranks is slow to resample, and has enough of each class to be ``linear``."""
    return len(positive) > MOST_RESAMPLED_EXACTLY and min(map(len, sides(positive))) >= _FEWEST_FOR_FIRST_ORDER


def _auroc_of_many(scores: Array, positive: Array) -> Statistic:
    value, slopes = _with_slopes(scores, positive, precision=False)
    positives, negatives = sides(positive)
    sizes = np.where(positive, len(positives), len(negatives))
    return replace(
        linear(value, slopes),
        rests_on=[positives, negatives],
        variance=Variance("DeLong", lambda: slopes * np.sqrt(sizes / (sizes - 1))),
        score_interval=newcombe(len(positives), len(negatives)),
    )


def average_precision(scores: Array, positive: Array) -> Statistic:
    """Return the mean, over the positive samples, of the precision at each one's score."""
    if _is_large(positive):
        return replace(linear(*_with_slopes(scores, positive, precision=True)), rests_on=sides(positive))
    positives = _by_score(scores, positive)
    true_calls = Ranks(scores, positives, positives)
    all_calls = Ranks(scores, np.arange(len(scores)), positives)

    def function(weights: Array) -> Array:
        true_below, _, true_total = true_calls.weigh(weights)
        below, _, in_all = all_calls.weigh(weights)
        own = weights.take(positives, axis=1)
        precision = (true_total - true_below) / np.maximum(in_all - below, 1)
        return np.asarray((own * precision).sum(axis=1) / true_total[:, 0])

    return Statistic(function, rests_on=sides(positive))


def mean_over_columns(columns: Sequence[tuple[Array, Array]], *, precision: bool = False) -> Statistic:
    """Return the mean AUROC, or the mean average ``precision``, of several classes or labels.

    Each of the ``columns`` has every sample's score, and whether it is positive. Where there are too many scores to
    rank in each resampling, the figure is ``linear``.
    """
    rests_on = [min(sides(positive), key=len) for _, positive in columns]
    parts = 1 if precision else len(columns)  # average precision is too high in each, which no averaging mends
    if len(columns) * len(columns[0][0]) <= MOST_RESAMPLED_EXACTLY:
        exact = averaged([(average_precision if precision else auroc)(*column) for column in columns])
        return replace(exact, rests_on=rests_on, parts=parts)
    value = 0.0
    slopes = np.zeros(len(columns[0][0]))
    for scores, positive in columns:
        own_value, own_slopes = _with_slopes(np.ascontiguousarray(scores), positive, precision)
        value += own_value
        slopes += own_slopes
    return replace(linear(value / len(columns), slopes / len(columns)), rests_on=rests_on, parts=parts)


def _with_slopes(scores: Array, positive: Array, precision: bool) -> tuple[float, Array]:
    """One column's figure, and its derivative by each sample's weight."""
    if len(scores) > MOST_RESAMPLED_EXACTLY:  # so many are far quicker to look up in their order
        order = np.argsort(scores)
        slopes = np.empty(len(scores))
        value, slopes[order] = _with_slopes_in_any_order(scores[order], positive[order], precision)
        return value, slopes
    return _with_slopes_in_any_order(scores, positive, precision)


def _with_slopes_in_any_order(scores: Array, positive: Array, precision: bool) -> tuple[float, Array]:
    levels, tied = np.unique(scores[positive], return_counts=True)
    reached = np.searchsorted(levels, scores, "right")  # how many levels each sample is at or above
    positives = int(tied.sum())
    from_level_up = np.append(np.cumsum(tied[::-1])[::-1], 0)
    if precision:
        called = np.cumsum(np.bincount(reached)[::-1])[::-1][1:]
        precisions = from_level_up[:-1] / called
        value = float((tied * precisions).sum() / positives)
        as_true, as_called = (np.append(0, np.cumsum(tied * each / called)) for each in (1, precisions))
        return value, (positive * (precisions[reached - 1] - value + as_true[reached]) - as_called[reached]) / positives
    passed = np.searchsorted(levels, scores, "left")
    negatives = len(scores) - positives
    losses = (from_level_up[reached] + from_level_up[passed]) / (2 * positives)
    below = np.cumsum(np.bincount(reached[~positive], minlength=len(levels)))
    up_to = np.cumsum(np.bincount(passed[~positive], minlength=len(levels)))
    wins = (below[reached - 1] + up_to[reached - 1]) / (2 * negatives)
    value = float(losses[~positive].mean())
    return value, np.where(positive, (wins - value) / positives, (losses - value) / negatives)


def logistic(log_odds: Array) -> Array:
    """Return the chances that have these ``log_odds``."""
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def logistic_fit(
    columns: Array, outcome: Array, offset: Array | float, weight: Array | float = 1
) -> tuple[Array, Array, Array] | None:
    """Fit a logistic regression on ``columns``, which has a row for each term.

    Returns:
        The coefficients, each sample's fitted chance, and the curvature of the likelihood. None if no fit exists.
    """
    coefficients = np.zeros(len(columns))
    for _ in range(_MOST_STEPS):
        chance = logistic(offset + np.einsum("i,ij->j", coefficients, columns))
        curvature = np.einsum("ik,jk->ij", columns * (weight * chance * (1 - chance)), columns)
        if np.linalg.matrix_rank(curvature, tol=1e-9) < len(columns):
            return None
        step = np.linalg.solve(curvature, np.einsum("ij,j->i", columns, weight * (outcome - chance)))
        if np.abs(step).max() < 1e-10:
            return coefficients, chance, curvature
        coefficients += step / max(np.abs(step).max(), 1)  # a long step can overshoot for good
    return None


def last_logistic_coefficient(terms: Array, outcome: Array, offset: Array) -> Statistic | None:
    """Return the coefficient of the last column of ``terms`` in a logistic regression, or None if no fit exists.

    A resampling takes one step of Newton's method from the fit to all samples, which is nearly the whole way.
    """
    columns = np.ascontiguousarray(terms.T)
    fitted = logistic_fit(columns, outcome, offset)
    if fitted is None:
        return None
    coefficients, chance, curvature = fitted
    spread = chance * (1 - chance)
    gradients = columns * (outcome - chance)
    if len(outcome) > MOST_RESAMPLED_EXACTLY:  # the curvature hardly varies among resamplings of so many
        return linear(coefficients[-1], np.einsum("i,ij->j", np.linalg.inv(curvature)[-1], gradients))
    curvatures = columns[:, None] * columns * spread

    def function(weights: Array) -> Array:
        inverses = np.linalg.pinv(np.einsum("ij,klj->ikl", weights, curvatures), hermitian=True)
        steps = inverses @ np.einsum("ij,kj->ik", weights, gradients)[:, :, None]
        return np.asarray(coefficients[-1] + steps[:, -1, 0])

    return Statistic(function)


def _by_score(scores: Array, chosen: Array) -> Array:
    """The positions of the chosen samples in the order of their scores, which makes looking them up quicker."""
    positions = np.flatnonzero(chosen)
    return positions[np.argsort(scores[positions], kind="stable")]

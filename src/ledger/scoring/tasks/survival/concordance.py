"""Of the pairs in which one sample's event is known to come first, the share where that sample has the higher risk."""

from __future__ import annotations

from collections.abc import Callable

from ledger._util.types import Array, np
from ledger.scoring.estimators import Statistic, Variance, linear
from ledger.scoring.metrics import Undefined
from ledger.scoring.stored import FEWEST_GROUPS

_MOST_PAIRS_LISTED = 200_000


def concordance(
    time: Array, event: Array, risk: Array, weight: Array, if_an_event: Array | None = None
) -> Statistic | Undefined:
    """Return the share of concordant pairs. A pair has the ``weight`` of its earlier sample, which may be false.

    Where weights differ, ``if_an_event`` has what an event at each sample's time would weigh. A set may lack the rare
    late event that outweighs many others, so the interval reaches as far as one more could move the figure.
    """
    order = 2 * np.unique(time, return_inverse=True)[1] + ~event
    risk = np.unique(risk, return_inverse=True)[1]
    # Each sample is in pairs as the earlier, if it is an event, and as the later.
    unweighted = _pairs(order, risk, np.ones(len(risk), bool))
    as_earlier = unweighted * weight
    as_later = _pairs(order.max() - order, risk.max() - risk, weight)
    concordant, pairs = as_earlier.sum(axis=1)
    if not pairs:
        return Undefined("no sample's event is known to come before another's")
    value = concordant / pairs
    own_concordant, own_pairs = as_earlier + as_later
    slopes = (own_concordant - value * own_pairs) / pairs  # how the figure changes with each sample's weight
    function = linear(value, slopes).function
    if np.count_nonzero(weight) * len(risk) <= _MOST_PAIRS_LISTED:
        function = _weighing_each_pair(order, risk, weight)
    rests_on = [np.flatnonzero(as_earlier[1]), np.flatnonzero(as_later[1] > 0.5)]  # no weight is under 1
    at_least = None
    if if_an_event is not None:
        later = unweighted[1]
        heaviest = (later * if_an_event).max(initial=0, where=later >= FEWEST_GROUPS)
        at_least = float(concordant / (pairs + heaviest)), float((concordant + heaviest) / (pairs + heaviest))
    variance = Variance("infinitesimal jackknife", lambda: slopes)
    return Statistic(function, rests_on=rests_on, variance=variance, at_least=at_least)


def _weighing_each_pair(order: Array, risk: Array, weight: Array) -> Callable[[Array], Array]:
    """The figure for any weights, in place of its first order, which is too rough with few events."""
    events = np.flatnonzero(weight)
    is_pair = (order[:, None] > order[events]).astype(float)
    is_concordant = is_pair * (np.sign(risk[events] - risk[:, None]) + 1) / 2

    def function(weights: Array) -> Array:
        own = weights[:, events] * weight[events]
        # Halves add up exactly in any order, so the quicker `@` is safe here.
        concordant, pairs = ((weights @ each * own).sum(axis=1) for each in (is_concordant, is_pair))
        return np.asarray(concordant / pairs)

    return function


def _pairs(order: Array, risk: Array, counted: Array) -> Array:
    """Two rows: for each sample, the ``counted`` ones later in ``order`` with a lower risk (ties half), and all later.

    ``counted`` has a truth value or a weight for each sample. No pair is ever listed.
    """
    counted_by_order = np.bincount(order, counted)
    later = counted_by_order.sum() - np.cumsum(counted_by_order)[order]
    # In this sequence, a sample with the same place and a lower risk comes before, and so is not counted.
    sequence = np.argsort(order * (int(risk.max()) + 1) + risk)
    lower = np.empty(len(order))
    lower[sequence] = _lower_after(risk[sequence], counted[sequence])
    _, kind = np.unique(risk * (int(order.max()) + 1) + order, return_inverse=True)
    up_to_kind = np.cumsum(np.bincount(kind, counted))
    tied = np.cumsum(np.bincount(risk, counted))[risk] - up_to_kind[kind]
    return np.array([lower + tied / 2, later])


def _lower_after(values: Array, counted: Array) -> Array:
    """For each of some whole numbers, how many ``counted`` ones come after it and are lower.

    A lower number first differs from a higher one at a bit that it lacks. So the bits are taken from the highest down,
    and the numbers are rearranged so that those which agree so far lie together, in their first order.
    """
    places = np.arange(len(values), dtype=np.int32)
    values = values.astype(np.int32)
    counted = counted.astype(np.int32 if counted.dtype == bool else float)
    found = np.zeros(len(values), counted.dtype)
    for bit in reversed(range(int(values.max()).bit_length())):
        has_bit = values & (1 << bit) != 0
        running = np.cumsum(counted * ~has_bit, dtype=counted.dtype)
        so_far = values >> (bit + 1)
        ends = np.flatnonzero(np.append(so_far[1:] != so_far[:-1], True))
        found += has_bit * (np.repeat(running[ends], np.diff(ends, prepend=-1)) - running)
        moved = np.concatenate([np.flatnonzero(~has_bit), np.flatnonzero(has_bit)])
        values, counted, found, places = (each.take(moved) for each in (values, counted, found, places))
    in_first_order = np.empty_like(found)
    in_first_order[places] = found
    return in_first_order

"""Which parts of a set may have figures of their own. Subgroups, routes, bins and offers all ask here.

A look gives figures for the whole set, and for the parts of some *divisions* of it: the subgroups of a column, a
model's routes, the bins of a curve. A part must hold ten people, where a group of samples counts as one person.

That is not enough, since counts can be subtracted. If one look gives the patients over 65, and another those from 65,
the difference is whoever is just 65. So a new division is compared with every one that was disclosed before. Whichever
parts of the one are added up, and whichever of the other, the two sums must differ by ten people or by nobody. Parts
that would break this are merged with others.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, repeat
from typing import NamedTuple

from ledger._util import figures
from ledger._util.types import Array, np
from ledger.scoring.stored import Series
from ledger.tables.table import number_in

FEWEST_PEOPLE = 10
MOST_SUBGROUPS = 30
"""Of one column. Any others are scored together."""
_PERSON = re.compile(
    r"(patient|pat|pt|participant|person|individual)(id|no|nr|num|number|name|code)?|"
    r"(subject|subj|case|record)(id|no|nr|num|number)|usubjid|mrn|pid|(first|last|full|sur)name"
)

NamedParts = list[tuple[str | None, "Array"]]
"""The name of each part with the positions of its samples. The rest of the set comes last, with no name."""


@dataclass(frozen=True)
class Division:
    """Parts of a set whose figures have been disclosed."""

    parts: Array
    """The number of each sample's part."""
    corrected: Sequence[int] = ()
    """The positions of the samples whose targets have been corrected since, once for each time, or that another
    threshold or horizon now counts otherwise."""
    dropped: Mapping[int, int] = field(default_factory=dict)
    """How many people each part has lost since."""

    def after_correction(self, kept: Sequence[int], changed: Iterable[int], groups: Sequence[str | None]) -> Division:
        """Return this division of a set that has been corrected.

        Args:
            kept: The former position of each sample of the corrected set.
            changed: The former positions of the samples whose targets changed.
            groups: The group of each former sample.
        """
        gone = np.ones(len(self.parts), bool)
        gone[list(kept)] = False
        losses = set(zip(self.parts[gone].tolist(), numbered_people(groups)[gone].tolist(), strict=True))
        dropped = Counter(part for part, _ in losses)
        for part, people in self.dropped.items():  # one person may have lost samples both times
            dropped[part] = max(dropped[part], people)
        times = np.bincount(np.array([*self.corrected, *changed], int), minlength=len(self.parts))
        corrected = np.repeat(np.arange(len(kept)), times[list(kept)]).tolist()
        return Division(self.parts[list(kept)], corrected, dict(dropped))


class EarlierTimes(NamedTuple):
    """What earlier results from a set have settled about the times of its curves."""

    unit: str | None
    """The unit of time of the first, which decided whether they are whole years."""
    horizons: Sequence[float]


class _Crowd(NamedTuple):
    """Some samples: how many there are, and whose they are. No more people are listed than it takes to be enough."""

    samples: int = 0
    people: frozenset[int] = frozenset()

    def joined(self, other: _Crowd) -> _Crowd:
        return _Crowd(self.samples + other.samples, self.people | other.people)


_Links = dict[int, dict[int, _Crowd]]
"""For each part of two divisions, the samples that it shares with each part of the other division."""


class Disclosure:
    """Decides which parts of one set a result may describe, and remembers those that it has allowed.

    Args:
        groups: The group of each of the set's samples.
        earlier: The divisions that earlier results disclosed.
        scored_as: For each sample, its position among those that are scored: they may be in another order, or be one
            for each group. The methods take and give such positions.

    Attributes:
        allowed: The new divisions that it has allowed.
        other_thresholds: The divisions of results that scored the same calls at another threshold. Each has the
            samples that lie between the two as ``corrected``.
        other_horizons: The same for results at another horizon.
        earlier_times: None at a set's first result.
    """

    def __init__(
        self, groups: Sequence[str | None], earlier: Iterable[Division] = (), scored_as: Array | None = None
    ) -> None:
        self._people = numbered_people(groups)
        self._everyone = int(self._people.max()) + 1
        self._scored_as = np.arange(len(groups)) if scored_as is None else scored_as
        self._earlier = [Division(np.zeros(len(groups), int)), *earlier]
        self.allowed: list[Division] = []
        self.other_thresholds: list[Division] = []
        self.other_horizons: list[Division] = []
        self.earlier_times: EarlierTimes | None = None

    def subgroups(self, cells: Sequence[str]) -> NamedParts:
        """Divide the set by the values of a column, to score each part. An empty cell is a missing value."""
        return self._unless_a_name(self.named_parts(cells, MOST_SUBGROUPS))

    def values(self, cells: Sequence[str]) -> NamedParts:
        """Do as ``subgroups`` does, for counts that no threshold or horizon changes."""
        return self._unless_a_name(self._named_parts(cells, MOST_SUBGROUPS, ()))

    def _unless_a_name(self, parts: NamedParts) -> NamedParts:
        """In a set of under ten people, a column's one value may be a person's name."""
        if len(parts) == 1 and self._everyone < FEWEST_PEOPLE:
            return []
        return parts

    def named_parts(self, cells: Sequence[str], most: int) -> NamedParts:
        """Return up to ``most`` values of ``cells`` that may be scored, commonest first, and then the rest."""
        return self._named_parts(cells, most, [*self.other_thresholds, *self.other_horizons])

    def _named_parts(self, cells: Sequence[str], most: int, also: Sequence[Division]) -> NamedParts:
        sizes = Counter(filter(None, cells))
        names = sorted((name for name in sizes if sizes[name] >= FEWEST_PEOPLE), key=lambda name: (-sizes[name], name))
        names = names[:most]
        numbers = {name: at for at, name in enumerate(names)}
        rest = len(names)
        finest = np.fromiter(map(numbers.get, cells, repeat(rest)), np.intp, len(cells))

        def divided(shown: list[int]) -> Array:
            return np.where(np.isin(finest, shown), finest, rest)

        shown = self._choose(len(names), divided, also)
        if not shown:
            return []
        parts: NamedParts = [(names[at], np.flatnonzero(finest == at)) for at in shown]
        others = np.flatnonzero(divided(shown) == rest)
        if len(others):
            parts.append((None, others))
        return parts

    def note(self, is_called: Array) -> bool:
        """Remember that the whole set's figures tell of those who are called positive, and of the others.

        Returns False, and remembers nothing, unless each are ten people or more.
        """
        parts = is_called.astype(int)[self._scored_as]
        if not np.ptp(parts) or self._differ_by_few(parts, self._earlier[0]):
            return False
        self.allowed.append(Division(parts))
        return True

    def bins(
        self, values: Array, limits: Array, threshold: float | None = None, *, at_the_horizon: bool = True
    ) -> list[Array]:
        """Return the positions of the samples in each bin of ``values``, from the lowest up, or no bins at all.

        Args:
            values: One for each sample.
            limits: The highest values of all bins but the last, in rising order. Some may be passed over.
            threshold: A value from which the whole set's figures count calls as positive. A bin may always begin there.
            at_the_horizon: False if the bins' figures are the same at any horizon.
        """
        given = []
        if threshold is not None and self.note(values >= threshold):
            given = [np.nextafter(threshold, -math.inf)]
            limits = limits[limits != given[0]]

        def divided(cuts: list[int]) -> Array:
            return np.searchsorted(limits[cuts], values, "left")

        cuts = self._choose(len(limits), divided, self.other_horizons if at_the_horizon else ())
        chosen = np.union1d(limits[cuts], given)
        if not len(chosen) or (len(limits) and not cuts):  # the threshold alone would make a poor picture
            return []
        numbers = np.searchsorted(chosen, values, "left")
        return [np.flatnonzero(numbers == at) for at in np.unique(numbers)]

    def _choose(self, candidates: int, divided: Callable[[list[int]], Array], also: Sequence[Division]) -> list[int]:
        """Take every candidate if the set may be ``divided`` by them all, and otherwise each in turn that is safe."""
        others = [*self._earlier, *self.allowed, *also]

        def is_safe(chosen: list[int]) -> bool:
            parts = divided(chosen)[self._scored_as]
            return not any(self._differ_by_few(parts, other) for other in others)

        chosen = list(range(candidates))
        if chosen and not is_safe(chosen):
            chosen = []
            for candidate in range(candidates):
                if is_safe([*chosen, candidate]):
                    chosen.append(candidate)
        if chosen:
            self.allowed.append(Division(divided(chosen)[self._scored_as]))
        return chosen

    def _is_enough(self, crowd: _Crowd) -> bool:
        """In a set of under ten groups, a part that has samples of them all tells of no fewer people than the set."""
        return crowd.samples >= FEWEST_PEOPLE and len(crowd.people) >= min(FEWEST_PEOPLE, self._everyone)

    def _differ_by_few(self, parts: Array, other: Division) -> bool:
        """True if some of ``parts`` and some parts of ``other`` differ by somebody, but by too few."""
        first_of_other = int(parts.max()) + 1
        links = self._links(parts, other.parts + first_of_other)
        clusters = _clusters(links)
        if any(self._has_thin_cut(cluster, links) for cluster in clusters):
            return True
        if len(clusters) == 1:
            return False
        # Each cluster has the same samples in both divisions, so its figures differ only by the corrections.
        corrected, times = np.unique(np.array(other.corrected, int), return_counts=True)
        for cluster in clusters:
            is_here = np.isin(parts[corrected], cluster)
            # A target that was corrected twice may be what it was before, so it does not count towards the ten.
            relabelled = len(np.unique(self._people[corrected[is_here & (times == 1)]]))
            dropped = max(other.dropped.get(part - first_of_other, 0) for part in cluster)
            if (is_here.any() or dropped) and max(relabelled, dropped) < FEWEST_PEOPLE:
                return True
        return False

    def _links(self, ours: Array, theirs: Array) -> _Links:
        width = int(theirs.max()) + 1
        pairs = ours.astype(np.int64) * width + theirs
        sizes = np.bincount(pairs)
        pair_of, people = np.divmod(_distinct(pairs * self._everyone + self._people), self._everyone)
        links: _Links = defaultdict(dict)
        for pair in np.flatnonzero(sizes).tolist():
            start, end = np.searchsorted(pair_of, [pair, pair + 1])
            crowd = _Crowd(int(sizes[pair]), frozenset(people[start:end][:FEWEST_PEOPLE].tolist()))
            first, second = divmod(pair, width)
            links[first][second] = crowd
            links[second][first] = crowd
        return links

    def _has_thin_cut(self, cluster: list[int], links: _Links) -> bool:
        """Try the ways of taking some parts of a cluster and leaving the others.

        The samples that are in a taken part of one division, and in a left part of the other, are the difference
        between the two sums. A way is given up as soon as those are enough, so few ways are followed far.
        """
        ways = [({cluster[0]: False}, _Crowd())]
        while ways:
            taken, difference = ways.pop()
            if len(taken) == len(cluster):
                if difference.samples:
                    return True
                continue
            part = cluster[len(taken)]
            for take in (False, True):
                grown = difference
                for neighbour, shared in links[part].items():
                    if taken.get(neighbour, take) != take:
                        grown = grown.joined(shared)
                if not self._is_enough(grown):
                    ways.append(({**taken, part: take}, grown))
        return False


def _distinct(numbers: Array) -> Array:
    """As ``np.unique``, which takes many times as long where most numbers differ."""
    ordered = np.sort(numbers)
    return np.asarray(ordered[np.append(True, ordered[1:] != ordered[:-1])])


def _clusters(links: _Links) -> list[list[int]]:
    """Gather the parts that shared samples join. In each list, the next part shares most with those before it."""
    clusters = []
    unplaced = set(links)
    while unplaced:
        cluster: list[int] = []
        shared = Counter({min(unplaced): 0})
        while shared:
            ((part, _),) = shared.most_common(1)
            del shared[part]
            unplaced.remove(part)
            cluster.append(part)
            shared.update({other: crowd.samples for other, crowd in links[part].items() if other in unplaced})
        clusters.append(cluster)
    return clusters


def names_people(column: str) -> bool:
    """Return True if a column's name says that it tells who a person is, although it is not the set's group."""
    return bool(_PERSON.fullmatch(re.sub(r"[\W_]", "", column.casefold())))


def numbered_people(groups: Sequence[str | None]) -> Array:
    """Number the people of some samples from 0, in the order of their first samples. One with no group is a person."""
    if not any(groups):
        return np.arange(len(groups))
    everyone = np.arange(len(groups))
    first_of_group = dict(zip(reversed(groups), reversed(range(len(groups))), strict=True))
    first_of_group |= {None: -1, "": -1}
    first = np.fromiter(map(first_of_group.__getitem__, groups), np.intp, len(groups))
    first = np.where(first < 0, everyone, first)
    return np.asarray(np.cumsum(first == everyone)[first] - 1)


def large_enough(running_totals: list[int], total: int, fewest: float = FEWEST_PEOPLE) -> list[int]:
    """Choose where to cut a curve, such as one over time, so that the ``fewest`` samples or more lie between cuts.

    Args:
        running_totals: For each possible cut, how many samples come before it. The most wanted cuts come first.
        total: How many samples there are.
        fewest: By default, ten.

    Returns:
        The places of the chosen cuts among the possible ones.
    """
    chosen = []
    taken = [0, total]
    for at, running in enumerate(running_totals):
        if all(abs(running - other) >= fewest for other in taken):
            chosen.append(at)
            taken.append(running)
    return chosen


# Subgroups of a column of numbers, as in ``by: [{age: [50, 65]}]``.

_MOST_CODES = 10
"""A column with no more different numbers than this holds codes, such as a stage from 1 to 4."""


def band_names(limits: Sequence[str]) -> list[str]:
    """Return the name of each band that some rising ``limits`` make. A limit belongs to the band above it."""
    between = [f"{low} to under {high}" for low, high in pairwise(limits)]
    return [f"under {limits[0]}", *between, f"{limits[-1]} and over"]


def band_order(name: str) -> tuple[float, str]:
    """Return a key that sorts bands from the lowest up, and the names of other subgroups as text."""
    band = re.fullmatch(r"under \S+|(\S+) (?:to under \S+|and over)", name)
    if not band:
        return math.inf, name
    if not band[1]:
        return -math.inf, name
    lowest = number_in(band[1])
    if math.isnan(lowest):
        return math.inf, name
    return lowest, name


def banded(cells: Sequence[str], limits: Sequence[str]) -> list[str]:
    """Return the name of each cell's band. A cell that holds no number becomes a missing value."""
    numbers = [float(limit) for limit in limits]
    known = band_names(limits)
    band_of = {}
    for cell in set(cells):
        value = number_in(cell)
        band_of[cell] = known[bisect_right(numbers, value)] if math.isfinite(value) else ""
    return [band_of[cell] for cell in cells]


def holds_measurements(cells: Sequence[str]) -> bool:
    """Return True if most cells of a column are numbers, which are too many to be codes."""
    sizes = Counter(filter(None, cells))
    numbers = [size for cell, size in sizes.items() if math.isfinite(number_in(cell))]
    return 2 * sum(numbers) > sizes.total() and len(numbers) > _MOST_CODES


def needs_bands(cells: Sequence[str]) -> bool:
    """Return True if a column holds measurements, some of whose values would be too rare to be subgroups."""
    sizes = Counter(filter(None, cells))
    is_rare = (size < FEWEST_PEOPLE and math.isfinite(number_in(cell)) for cell, size in sizes.items())
    return holds_measurements(cells) and any(is_rare)


# Summaries for pictures.

_MOST_BINS = 20
_SAMPLES_A_BIN = 25


def bins_by_rank(values: Array, disclosure: Disclosure) -> list[Array]:
    """Return the positions of the samples in up to 20 bins of about equal size, from the lowest values up.

    Equal values stay in one bin. If there would be only one bin there are none.
    """
    ordered = np.sort(values)
    wanted = min(_MOST_BINS, max(len(values) // _SAMPLES_A_BIN, 3))
    limits = np.unique(ordered[len(values) * np.arange(1, wanted) // wanted - 1])
    return disclosure.bins(values, limits[limits < ordered[-1]])


def round_step(least: float) -> float:
    """Return the smallest number such as 1, 2, 5, 10 or 0.5 that is no less than ``least``, or 0 if that is 0."""
    if least < 1e-300:
        return 0
    power = 10.0 ** math.floor(math.log10(least))
    return next(each * power for each in (1, 2, 5, 10) if each * power >= least)


def series(name: str, x: Iterable[float], y: Iterable[float], n: Iterable[int]) -> Series:
    """Return points as a look stores them."""
    return Series(name, texts(x), texts(y), [int(each) for each in n])


def means(name: str, bins: list[Array], x: Array, y: Array) -> Series:
    """Return a point for each bin, at the means of ``x`` and ``y`` in it."""
    return series(name, (x[each].mean() for each in bins), (y[each].mean() for each in bins), map(len, bins))


def texts(values: Iterable[float], digits: int = 3) -> list[str]:
    """Write numbers with the few significant ``digits`` that a picture needs."""
    return [f"{figures.significant(float(value), digits):f}" for value in values]

"""Who lies between a plan's threshold or horizon and those of a sealed set's earlier results.

The figures at two thresholds differ by just the people whose risks lie between them, and those at two horizons by the
people whose follow-up ended between them. So there must be none, or ten: in the whole set, or else the look is refused,
and in a subgroup, or else that is withheld.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ledger._util.types import Array
from ledger.keeper import _manifests
from ledger.keeper._vault import Vault
from ledger.protocol.records import Lineup, Look, SampleSet
from ledger.scoring import compute
from ledger.scoring.disclosure import FEWEST_PEOPLE, Disclosure, Division, EarlierTimes, numbered_people
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.task import Calls, UnsuitablePlanError
from ledger.scoring.tasks.survival.outcomes import times_in


class _Between(NamedTuple):
    earlier: Look
    key: Literal["threshold", "horizon"]
    marked: Array
    """The samples that the two plans count otherwise, in the keeper's order."""


def refuse_if_near(vault: Vault, samples: SampleSet, lineup: Lineup, calls: Mapping[str, Calls]) -> None:
    """Raise ``UnsuitablePlanError`` if a look by ``lineup`` would differ from an earlier result by under ten people.

    ``calls`` has those of each freeze that has given any, by its name.
    """
    for earlier, key, marked in _between(vault, samples, lineup, calls):
        people = _people(vault, samples)
        if len(np.unique(people[marked])) < min(FEWEST_PEOPLE, people.max() + 1):
            then = f"the horizon of an earlier result from this set, {earlier.scoring.horizon or 0:.10g}"
            if key == "threshold":
                then = f"that at which {earlier.id} scored the same calls"
            raise UnsuitablePlanError(
                f"under {FEWEST_PEOPLE} people lie between this plan's {key} and {then}, so the two results would give "
                f"away their outcomes. Keep that {key}, or choose one further away. Nothing was spent."
            )


def tell(
    disclosure: Disclosure,
    vault: Vault,
    samples: SampleSet,
    lineup: Lineup,
    calls: Mapping[str, Calls],
    divisions_of: Callable[[Look], Sequence[Division]],
) -> None:
    """Tell ``disclosure`` what earlier results gave at other thresholds and horizons."""
    scorings = [look.scoring for look in _results(samples)]
    if scorings:
        horizons = [each.horizon for each in scorings if each.horizon]
        disclosure.earlier_times = EarlierTimes(scorings[0].time_unit, horizons)
    for earlier, key, marked in _between(vault, samples, lineup, calls):
        known = disclosure.other_thresholds if key == "threshold" else disclosure.other_horizons
        known += [Division(each.parts, np.flatnonzero(marked).tolist()) for each in divisions_of(earlier)]


def _results(samples: SampleSet) -> list[Look]:
    """The looks and rescorings that have scored a set under its present task, while it is sealed."""
    if not samples.sealed:
        return []
    return [look for look in samples.looks if look.result and look.set_then.task is samples.task]


def _people(vault: Vault, samples: SampleSet) -> Array:
    return numbered_people(_manifests.order_and_groups(vault, samples)[1])


def _between(vault: Vault, samples: SampleSet, lineup: Lineup, calls: Mapping[str, Calls]) -> Iterator[_Between]:
    """Yield whoever lies between, for each earlier result where anyone does."""
    now = samples.scoring(lineup.terms_for(samples))
    for earlier in _results(samples):
        then = samples.scoring(earlier.terms)
        if now.horizon and then.horizon and now.horizon != then.horizon:
            time, _ = times_in(_manifests.targets(vault, samples))
            marked = (time <= now.horizon) != (time <= then.horizon)
            if marked.any():
                yield _Between(earlier, "horizon", marked)
        has_a_threshold = now.threshold is not None or then.threshold is not None
        if not has_a_threshold or (now.horizon, now.unit) != (then.horizon, then.unit):
            continue
        scored_before = {freeze.identity for freeze in earlier.lineup.freezes}
        for freeze in lineup.freezes:
            if freeze.identity in scored_before and freeze.name in calls:
                marked = _called_otherwise(vault, samples, calls[freeze.name], now, then)
                if marked.any():
                    yield _Between(earlier, "threshold", marked)


def _called_otherwise(
    vault: Vault, samples: SampleSet, calls: Calls, now: ScoringSettings, then: ScoringSettings
) -> Array:
    """Mark the samples whose ``calls``, which were read for the plan of ``now``, were others ``then``."""
    task = samples.task
    scored_as = np.arange(samples.data.samples)
    if now.unit == "group":
        groups = _manifests.order_and_groups(vault, samples)[1]
        _, calls = compute.by_group(task, now, compute.Truth(groups, groups), calls)
        scored_as = numbered_people(groups)
    written = task.as_written(calls, now)
    ours, theirs = task.at_threshold(written, now), task.at_threshold(written, then)
    if ours is None or theirs is None:
        return np.zeros(len(scored_as), bool)
    return np.asarray((ours != theirs).reshape(len(ours), -1).any(axis=1)[scored_as])

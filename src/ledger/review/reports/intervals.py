"""A look's interval in words, or each group's figure where there is no interval. Every format takes them from here."""

from fractions import Fraction

from ledger.base import figures
from ledger.tasks.classification.score import Score
from ledger.tasks.metrics import Undefined

_GROUPS_LISTED = 6


def with_interval(score: Score) -> str:
    """Return ``94.3% (93.6–94.9)``, or ``94.3% (no interval)``."""
    if isinstance(score.interval, Undefined):
        return f"{figures.percent(score.accuracy)} (no interval)"
    return figures.with_interval(score.accuracy, *score.interval)


def in_words(score: Score) -> str:
    """Return ``95% CI 93.6–94.9``, marked if it is by group. Without an interval, give the groups' figures."""
    if not isinstance(score.interval, Undefined):
        return f"95% CI {figures.interval(*score.interval)}" + (" by group" if score.by_group else "")
    if each := each_group(score):
        return f"no interval; by group {each}"
    return "no interval"


def each_group(score: Score) -> str:
    """Return the accuracy of each group that the result discloses, worst first. It is empty if none is disclosed."""
    groups = score.counts["groups"]
    shares = sorted(Fraction(correct, n) for n, correct in groups["each"])
    told = [figures.percent(share) for share in shares]
    n, correct = groups["pooled"]
    if told and n:
        told.append(f"the others together {figures.percent(Fraction(correct, n))}")
    return ", ".join(told)


def of_groups(score: Score) -> str:
    """Return all that a look's own section says of its groups: the interval, and the counts that are disclosed."""
    if not score.by_group:
        return "Each has one sample"
    groups = score.counts["groups"]
    if isinstance(score.interval, Undefined):
        told = [f"No interval ({score.interval.reason})"]
    else:
        told = [f"95% interval {figures.interval(*score.interval)}"]
    each = sorted(groups["each"], key=lambda group: Fraction(group[1], group[0]))
    counts = [_count(*group) for group in each]
    if len(each) > _GROUPS_LISTED:
        told.append(f"The worst group has {counts[0]}, the best {counts[-1]}")
    elif each:
        told.append(f"Groups, worst first: {'; '.join(counts)}")
    if each and groups["pooled"][0]:
        told.append(f"Other groups together: {_count(*groups['pooled'])}")
    return ". ".join(told)


def _count(n: int, correct: int) -> str:
    return f"{correct:,} of {n:,} ({figures.percent(Fraction(correct, n))})"

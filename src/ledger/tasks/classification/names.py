"""The names under which a set's classes are scored."""

from collections.abc import Mapping, Sequence

from ledger.base.text import loose, respellings
from ledger.tasks.settings import Scoring

_POSITIVE = ("1", "true", "yes")


def merged_names(classes: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Return the name that each class in a plan's ``classes`` is scored under."""
    return {member: name for name, members in classes.items() for member in (name, *members)}


def scored_classes(scoring: Scoring) -> list[str]:
    """Return the set's classes after the plan has merged them, sorted."""
    merged = merged_names(scoring.merge)
    return sorted({merged.get(name, name) for name in scoring.classes})


def positive_class(scoring: Scoring, columns: Sequence[str] = ()) -> str | None:
    """Return the positive one of two classes: the plan's, or ``1``, ``true`` or ``yes``, or that of the only column.

    ``columns`` are the classes that the model gave probabilities for. With no such class, or not two, it is None.
    """
    classes = scored_classes(scoring)
    if scoring.positive is not None:
        candidates = list(respellings([scoring.positive], classes).values())
    else:
        candidates = [name for name in classes if loose(name) in _POSITIVE]
        candidates = candidates or [merged_names(scoring.merge).get(name, name) for name in columns]
    return candidates[0] if len(classes) == 2 and len(candidates) == 1 and candidates[0] in classes else None

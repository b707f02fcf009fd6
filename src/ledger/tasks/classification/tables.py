"""A classification's counts as the tables of a report."""

from collections.abc import Iterator, Mapping

from ledger.base import figures
from ledger.base.blocks import Line, Span, Table, quiet
from ledger.tasks.classification import metrics
from ledger.tasks.classification.counts import Counts
from ledger.tasks.metrics import Undefined, Value

_NONE = "–"
_CLASSES_ACROSS = 10
_LARGEST_MATRIX = 14
_CONFUSIONS_SHOWN = 20


def of_one_look(score: Counts, unit: str) -> Iterator[Table]:
    """Yield the confusion matrix, or its largest cells where it is too large, and then any routes.

    ``unit`` is what was counted: ``sample`` or ``group``.
    """
    yield _matrix(score) if len(score.classes) <= _LARGEST_MATRIX else _largest_confusions(score, unit)
    if score.counts["routes"]:
        yield _routes(score)


def by_class(score: Counts, unit: str) -> Table:
    """Return each class's size in ``unit``, and its correct calls, recall and precision."""
    rows = []
    for name, n in score.totals.items():
        shares = [_percent(share(score, name)) for share in (metrics.exact_recall, metrics.exact_precision)]
        rows.append([name, f"{n:,}", f"{score.confused(name, name):,}", *shares])
    return Table(("Class", f"{unit.capitalize()}s", "Correct", "Recall", "Precision"), rows, 1)


def recalls(scores: Mapping[str, Counts]) -> Iterator[Table]:
    """Yield each class's recall in each of the ``scores``, with a few classes to a table."""
    classes = sorted({name for score in scores.values() for name in score.totals})
    for start in range(0, len(classes), _CLASSES_ACROSS):
        names = classes[start : start + _CLASSES_ACROSS]
        rows = [
            [label, *(_decimal(metrics.exact_recall(score, name)) for name in names)] for label, score in scores.items()
        ]
        yield Table(["Recall", *names], rows, 1, "Recall by class", "grid")


def _decimal(value: Value) -> str:
    return _NONE if isinstance(value, Undefined) else figures.decimal(value, 3)


def _percent(value: Value) -> str:
    return _NONE if isinstance(value, Undefined) else figures.percent(value)


def _matrix(score: Counts) -> Table:
    others = [kind for kind in ("abstained", "invalid") if score.counts[kind]]
    rows: list[list[Line]] = []
    for label, total in score.totals.items():
        cells = [(score.confused(label, call), call == label) for call in score.classes]
        cells += [(score.counts[kind].get(label, 0), False) for kind in others]
        shaded = [Span(f"{n:,}", "right" if right else "wrong", n / total) for n, right in cells]
        rows.append([label, *shaded, f"{total:,}", _percent(metrics.exact_recall(score, label))])
    rows.append(
        [
            "Precision",
            *(quiet(_percent(metrics.exact_precision(score, name))) for name in score.classes),
            *[""] * (len(others) + 2),
        ]
    )
    header = ["Label", *score.classes, *(f"({kind})" for kind in others), "Total", "Recall"]
    return Table(header, rows, 1, "Confusion matrix (columns are calls)", "matrix")


def _largest_confusions(score: Counts, unit: str) -> Table:
    cells = sorted(score.errors().items(), key=lambda cell: (-cell[1], cell[0]))
    rows = [[label, call, f"{n:,}"] for (label, call), n in cells[:_CONFUSIONS_SHOWN]]
    return Table(
        ("Label", "Called", f"{unit.capitalize()}s"),
        rows,
        2,
        "Largest confusions; the JSON report has them all",
        "grid",
    )


def _routes(score: Counts) -> Table:
    rows: list[list[Line]] = []
    for route in score.counts["routes"]:
        n, correct = sum(route["total"].values()), sum(route["correct"].values())
        classes = ", ".join(
            f"{name} {route['correct'].get(name, 0):,}/{k:,}" for name, k in sorted(route["total"].items())
        )
        rows.append([route["route"] or "(other)", quiet(classes), f"{n:,}", f"{correct:,}"])
        for paired in route["versus"][-1:]:
            rows[-1] += [f"{correct - paired['gained'] + paired['lost']:,}", f"{paired['changed']:,}"]
    header = ["Route", "Right calls by class", "Samples", "Correct"]
    for paired in score.counts["versus"][-1:]:
        header += [f"Correct in look {paired['look']}", "Changed"]
    return Table(header, rows, 2, "Routes")

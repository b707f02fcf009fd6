"""The metrics of classification. One that is added here works in plans, claims, references and the JSON report."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, Literal

from ledger.tasks import statistics
from ledger.tasks.classification.counts import Counts
from ledger.tasks.metrics import MetricSpec, Undefined, Value

METRICS: list[MetricSpec] = []


def _metric(
    form: str, kind: Literal["proportion", "count", "number"], **traits: Any
) -> Callable[[Callable[..., Value]], MetricSpec]:
    """Make a function into a metric, with its docstring as the definition. ``traits`` are ``MetricSpec``'s fields."""

    def register(value: Callable[..., Value]) -> MetricSpec:
        METRICS.append(MetricSpec(form, kind, value.__doc__ or "", value, **traits))
        return METRICS[-1]

    return register


@_metric("accuracy", "proportion", has_interval=True)
def accuracy(counts: Counts) -> Value:
    """The share of samples that were called as labelled. Reports call it agreement where readers gave the labels."""
    return counts.accuracy


@_metric("balanced_accuracy", "proportion")
def balanced_accuracy(counts: Counts) -> Value:
    """The mean recall of the classes that the set holds."""
    recalls = [Fraction(counts.confused(name, name), total) for name, total in counts.totals.items()]
    return sum(recalls, Fraction(0)) / len(recalls)


@_metric("baseline", "proportion", of_model=False)
def baseline(counts: Counts) -> Value:
    """The accuracy of always calling the set's largest class."""
    return Fraction(max(counts.totals.values()), counts.n)


@_metric("n", "count", of_model=False)
def n(counts: Counts) -> Value:
    """The number of samples."""
    return Fraction(counts.n)


@_metric("correct", "count")
def correct(counts: Counts) -> Value:
    """The number of samples that were called as labelled."""
    return Fraction(counts.correct)


@_metric("correct[C]", "count")
def correct_in_class(counts: Counts, name: str) -> Value:
    """The number of samples of class `C` that were called `C`."""
    return confused.value(counts, name, name)


@_metric("recall[C]", "proportion")
def recall(counts: Counts, name: str) -> Value:
    """The share of the samples labelled `C` that were called `C`."""
    return Fraction(counts.confused(name, name), counts.totals[name]) if name in counts.totals else _absent(name)


@_metric("precision[C]", "proportion")
def precision(counts: Counts, name: str) -> Value:
    """The share of the samples called `C` that are labelled `C`."""
    if not counts.called[name]:
        return Undefined(f"no sample was called {name}")
    return Fraction(counts.confused(name, name), counts.called[name])


@_metric("confused[A, B]", "count")
def confused(counts: Counts, label: str, call: str) -> Value:
    """The number of samples labelled `A` and called `B`."""
    return Fraction(counts.confused(label, call)) if label in counts.totals else _absent(label)


@_metric("gained", "count", of_model=False)
def gained(counts: Counts) -> Value:
    """The calls that are right, and were wrong in the previous scored look at the set."""
    return Fraction(counts.previous["gained"]) if counts.previous else _FIRST_LOOK


@_metric("lost", "count", of_model=False)
def lost(counts: Counts) -> Value:
    """The calls that are wrong, and were right in the previous look."""
    return Fraction(counts.previous["lost"]) if counts.previous else _FIRST_LOOK


@_metric("changed", "count", of_model=False)
def changed(counts: Counts) -> Value:
    """The calls that differ from those of the previous look."""
    return Fraction(counts.previous["changed"]) if counts.previous else _FIRST_LOOK


@_metric("p", "proportion", of_model=False)
def p(counts: Counts) -> Value:
    """The exact two-sided sign test on `gained` and `lost` (McNemar's exact test)."""
    return statistics.sign_test(counts.previous["gained"], counts.previous["lost"]) if counts.previous else _FIRST_LOOK


@_metric("auroc", "proportion", stored=True)
def auroc(counts: Counts) -> Value:
    """The area under the ROC curve of each class against the rest, averaged over the set's classes."""
    if counts.counts["auroc"] is not None:
        return Fraction(counts.counts["auroc"])
    return _NO_PROBABILITIES if counts.counts["log_loss"] is None else Undefined("the set holds only one class")


@_metric("log_loss", "number", stored=True)
def log_loss(counts: Counts) -> Value:
    """The mean of −ln p for the labelled class, with p at least 2⁻⁵²."""
    return _NO_PROBABILITIES if counts.counts["log_loss"] is None else Fraction(counts.counts["log_loss"])


_FIRST_LOOK = Undefined("there is no earlier look to compare with")
_NO_PROBABILITIES = Undefined("the model did not give probabilities for every sample")


def _absent(name: str) -> Undefined:
    return Undefined(f"no sample is labelled {name}")

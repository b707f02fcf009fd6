"""The metrics of classification. One that is added here works in plans, claims, references and every report."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any, Literal, NamedTuple

from ledger._util.types import Array, np
from ledger.scoring import estimators, risks, statistics
from ledger.scoring.estimators import Proportion, ScoreInterval, Statistic
from ledger.scoring.metrics import POSITIVE, SAMPLES, SIGNED, UNBOUNDED, UNIT, MetricList, MetricSpec, Undefined, Value
from ledger.scoring.pairing import sign_test
from ledger.scoring.result import Result
from ledger.scoring.tasks.classification.outcomes import Classes, scored_classes
from ledger.scoring.tasks.classification.score import Score


def _usual(result: Result) -> list[MetricSpec]:
    if len(scored_classes(result.scoring)) != 2:
        return [accuracy, balanced_accuracy, f1, auroc, kappa_quadratic]
    found = [auroc, sensitivity, specificity] if result.positive else [auroc, accuracy, balanced_accuracy]
    if brier.of() in result.reported:
        found += [calibration_slope, calibration_intercept, brier]
    else:
        found += [ppv, npv]
    if result.scoring.threshold is not None:
        found += [net_benefit, net_benefit_all]
    return found


METRICS = MetricList(usual=_usual)
_add_clinical = partial(METRICS.add, yields_to_a_scorer=True)

_FIRST_LOOK = Undefined("there is no earlier look to compare with")
_NO_LABELS = Undefined("the model gave no labels")
_NO_PROBABILITIES = Undefined("the model did not give probabilities for every sample")
_ONE_CLASS = Undefined("the set holds only one class")
NO_POSITIVE = Undefined("neither class is the positive one; name it with `positive:` in the plan")
NO_ORDER = Undefined("the classes have no order; number them, as in `classes: {1: [low], 2: [high]}` in the plan")
_SMALLEST = sys.float_info.epsilon
_CONFIDENT_ERROR = -math.log(0.01)
_CERTAIN_ERRORS_PASSED_OVER = 0.01


class _Ratio(NamedTuple):
    """A metric that follows from the margins of the confusion matrix.

    Its one formula gives the exact value from a look's stored counts, and the figure of each resampling from arrays.
    """

    terms: Callable[[Any, Any, Any, Any], tuple[Any, Any]]
    """Takes how many samples are labelled a class, called it and called it rightly, and how many there are in all.
    Gives that class's numerator and denominator."""
    over: Literal["mean", "positive or mean", "sum"]
    """The mean leaves out classes whose denominator is 0. The sum adds numerators and denominators apart."""
    if_undefined: str = ""

    def exact(self, score: Score) -> Value:
        names = score.classes
        if self.over == "positive or mean" and score.positive:
            names = [score.positive]
        terms = [
            self.terms(score.totals.get(name, 0), score.called[name], score.confused(name, name), score.n)
            for name in names
        ]
        if self.over == "sum":
            terms = [(sum(above for above, _ in terms), sum(below for _, below in terms))]
        ratios = [Fraction(above, below) for above, below in terms if below]
        if not ratios:
            return Undefined(self.if_undefined)
        return sum(ratios, Fraction(0)) / len(ratios)

    def of_weights(self, classes: Classes) -> Callable[[Array], Array]:
        def combine(labelled: Array, called: Array, right: Array) -> Array:
            n = labelled.sum(axis=1, keepdims=True)
            above, below = self.terms(labelled[:, :-2], called[:, :-2], right[:, :-2], n)  # the last two are no classes
            if self.over == "sum":
                return np.asarray(above.sum(axis=1) / below.sum(axis=1))
            if self.over == "positive or mean" and classes.positive is not None:
                return np.asarray(above[:, classes.positive] / below[:, classes.positive])
            return np.asarray(np.nansum(above / below, axis=1) / (below > 0).sum(axis=1))

        return classes.of_margins(combine)


_MEAN_RECALL = _Ratio(lambda labelled, called, right, n: (right, labelled), "mean")
_F1 = _Ratio(
    lambda labelled, called, right, n: (2 * right, labelled + called),
    "positive or mean",
    "no sample is labelled or called positive",
)
_KAPPA = _Ratio(
    lambda labelled, called, right, n: (n * right - labelled * called, labelled * (n - called)),
    "sum",
    "every label and every call is the same",
)


def _absent(name: str) -> Undefined:
    return Undefined(f"no sample is labelled {name}")


# From labels


def _of_every_class(classes: Classes, function: Callable[[Array], Array]) -> Statistic:
    """A mean over the classes. With two, an error in one of them is an error about both."""
    return Statistic(function, rests_on=classes.members, parts=len(classes.members) if classes.labelled > 2 else 1)


def _beyond_chance(classes: Classes, function: Callable[[Array], Array]) -> Statistic:
    """A measure of agreement that is 0 for calls by chance, which is the worst that other samples are taken to give."""
    return Statistic(function, rests_on=classes.rests_on, unseen=UNIT)


@METRICS.add("accuracy", "accuracy", UNIT, shown_as="percent")
def accuracy(classes: Classes) -> Proportion | Undefined:
    """The share of samples that were called as labelled (Sokolova and Lapalme, Information Processing and Management
    45, 2009). With over two classes it is not their "average accuracy", which takes each class against the rest.
    Reports call it agreement where readers gave the labels."""
    if classes.called is None:
        return _NO_LABELS
    return Proportion(classes.called == classes.truth)


@METRICS.add("balanced_accuracy", "balanced accuracy", UNIT, shown_as="percent", exact=_MEAN_RECALL.exact)
def balanced_accuracy(classes: Classes) -> Statistic | Undefined:
    """The mean recall of the classes that the set holds (Brodersen et al., ICPR 2010)."""

    def score_interval(_: float) -> tuple[float, float]:
        is_right = np.asarray(classes.called == classes.truth)
        return statistics.mean_of_shares([(int(is_right[each].sum()), len(each)) for each in classes.members])

    if classes.called is None:
        return _NO_LABELS
    return replace(
        _of_every_class(classes, _MEAN_RECALL.of_weights(classes)),
        score_interval=ScoreInterval("MOVER", score_interval),
    )


@METRICS.add("recall[C]", "recall", UNIT, shown_as="percent")
def recall(classes: Classes, name: str) -> Proportion:
    """The share of the samples labelled `C` that were called `C` (Sokolova and Lapalme, 2009)."""
    return Proportion(np.asarray(classes.called == classes.truth), classes.truth == classes.names.index(name))


@METRICS.add("precision[C]", "precision", UNIT, shown_as="percent")
def precision(classes: Classes, name: str) -> Proportion:
    """The share of the samples called `C` that are labelled `C` (Sokolova and Lapalme, 2009)."""
    return Proportion(
        np.asarray(classes.called == classes.truth), np.asarray(classes.called == classes.names.index(name))
    )


def _of_one_side(classes: Classes, sides: Array | None, *, positive: bool) -> Proportion | Undefined | None:
    """The share that is right among the samples whose label or call, in ``sides``, is the positive or negative
    class."""
    if classes.labelled != 2:
        return None
    if classes.positive is None:
        return NO_POSITIVE
    if classes.called is None or sides is None:
        return _NO_LABELS
    return Proportion(
        classes.called == classes.truth, sides == (classes.positive if positive else 1 - classes.positive)
    )


@METRICS.add("sensitivity", "sensitivity", UNIT, shown_as="percent")
def sensitivity(classes: Classes) -> Proportion | Undefined | None:
    """With two classes: the recall of the positive one (Altman and Bland, BMJ 308, 1994)."""
    return _of_one_side(classes, classes.truth, positive=True)


@METRICS.add("specificity", "specificity", UNIT, shown_as="percent")
def specificity(classes: Classes) -> Proportion | Undefined | None:
    """With two classes: the recall of the negative one (Altman and Bland, BMJ 308, 1994)."""
    return _of_one_side(classes, classes.truth, positive=False)


@METRICS.add("ppv", "PPV", UNIT, shown_as="percent")
def ppv(classes: Classes) -> Proportion | Undefined | None:
    """With two classes: the precision of the positive one (Altman and Bland, BMJ 309, 1994)."""
    return _of_one_side(classes, classes.called, positive=True)


@METRICS.add("npv", "NPV", UNIT, shown_as="percent")
def npv(classes: Classes) -> Proportion | Undefined | None:
    """With two classes: the precision of the negative one (Altman and Bland, BMJ 309, 1994)."""
    return _of_one_side(classes, classes.called, positive=False)


@METRICS.add("f1", "F1", UNIT, exact=_F1.exact)
def f1(classes: Classes) -> Statistic | Undefined:
    """The harmonic mean of precision and recall: of the positive class if there is one (Sokolova and Lapalme, 2009).
    Otherwise it is the mean of the F1 of each class that is labelled or called: the "averaged F1" of Opitz and Burst
    (arXiv:1911.03347), and not the F1 of the mean precision and the mean recall."""
    if classes.called is None:
        return _NO_LABELS
    if classes.positive is None:
        return _of_every_class(classes, _F1.of_weights(classes))
    return Statistic(_F1.of_weights(classes), rests_on=[np.flatnonzero(classes.truth == classes.positive)])


@METRICS.add("mcc", "MCC", SIGNED)
def mcc(classes: Classes) -> Statistic | Undefined:
    """Matthews' correlation, for any number of classes (Gorodkin, Computational Biology and Chemistry 28, 2004). It is
    0 where every label or every call is the same."""

    def function(labelled: Array, called: Array, right: Array) -> Array:
        n = labelled.sum(axis=1)
        spreads = (n**2 - (labelled**2).sum(axis=1)) * (n**2 - (called**2).sum(axis=1))
        return np.asarray((n * right.sum(axis=1) - (labelled * called).sum(axis=1)) / np.sqrt(np.maximum(spreads, 1)))

    if classes.called is None:
        return _NO_LABELS
    return _beyond_chance(classes, classes.of_margins(function))


@METRICS.add("kappa", "Cohen's κ", SIGNED, exact=_KAPPA.exact)
def kappa(classes: Classes) -> Statistic | Undefined:
    """Agreement beyond chance (Cohen, Educational and Psychological Measurement 20, 1960)."""
    if classes.called is None:
        return _NO_LABELS
    return _beyond_chance(classes, _KAPPA.of_weights(classes))


@METRICS.add("kappa_quadratic", "quadratic κ", SIGNED)
def kappa_quadratic(classes: Classes) -> Statistic | Undefined | None:
    """Kappa in which an error weighs the square of the steps between its two classes (Cohen, Psychological Bulletin
    70, 1968). The classes are put in order by the number in each name, as in `0`, `grade 1` or `G2`."""
    steps = order_of(classes.names[:-2])
    if steps is None:
        return None
    if classes.called is None:
        return _NO_LABELS
    if (classes.called >= len(steps)).any():
        return Undefined("an abstention or an invalid call has no place among the classes")
    label = np.array(steps, float)[classes.truth]
    call = np.array(steps, float)[classes.called]
    terms = (label, call, label**2 + call**2, (label - call) ** 2, np.ones(len(label)))

    def function(labels: Array, calls: Array, squares: Array, errors: Array, n: Array) -> Array:
        return np.asarray(1 - n * errors / (n * squares - 2 * labels * calls))

    return replace(_beyond_chance(classes, estimators.of_sums(terms, function)), unseen=SIGNED)


def order_of(names: list[str]) -> list[int] | None:
    """Return each class's place when they are sorted by the one number in each name, or None if they cannot be."""
    if len(names) <= 2:
        return list(range(len(names)))
    found = [re.findall(r"^-\d+|\d+(?:\.\d+)?", name) for name in names]
    numbers = [float(each[0]) for each in found if len(each) == 1]
    if len(set(numbers)) < len(names):
        return None
    places = {number: at for at, number in enumerate(sorted(numbers))}
    return [places[number] for number in numbers]


# From probabilities or a score


def _over_classes(classes: Classes, *, precision: bool) -> Statistic | Undefined:
    """A figure of how well the samples are ranked: for two classes, or else averaged over each against the rest."""
    if classes.ranking is None and classes.probability is None:
        return _NO_PROBABILITIES
    if len(classes.present) < 2:
        return _ONE_CLASS
    if classes.ranking is not None:
        of_two = estimators.average_precision if precision else estimators.auroc
        return of_two(classes.ranking, classes.truth == classes.second)
    assert classes.probability is not None
    columns = [(classes.probability[:, each], classes.truth == each) for each in classes.present]
    return estimators.mean_over_columns(columns, precision=precision)


@METRICS.add("auroc", "AUROC", UNIT)
def auroc(classes: Classes) -> Statistic | Undefined:
    """The area under the ROC curve, a tie counting half (Hanley and McNeil, Radiology 143, 1982). With more than two
    classes, it is averaged over each against the rest."""
    return _over_classes(classes, precision=False)


@METRICS.add("auprc", "AUPRC", UNIT)
def auprc(classes: Classes) -> Statistic | Undefined:
    """The area under the precision-recall curve as average precision, with no interpolation (Boyd, Eng and Page, ECML
    2013): of the positive class, or with more than two classes averaged over each against the rest."""
    if classes.labelled == 2 and classes.positive is None:
        return NO_POSITIVE
    return _over_classes(classes, precision=True)


@METRICS.add("log_loss", "log loss", POSITIVE)
def log_loss(classes: Classes) -> Statistic | Undefined:
    """The mean of −ln p for the labelled class, with p at least 2⁻⁵² (Good, Journal of the Royal Statistical Society B
    14, 1952)."""
    if classes.probability is None:
        return _NO_PROBABILITIES
    own = classes.probability[np.arange(len(classes.truth)), classes.truth]
    return estimators.mean_loss(-np.log(np.maximum(own, _SMALLEST)), _CONFIDENT_ERROR)


@METRICS.add("brier", "Brier score", POSITIVE)
def brier(classes: Classes) -> Statistic | Undefined:
    """The mean squared error of the probabilities, summed over the classes, from 0 to 2 (Brier, Monthly Weather Review
    78, 1950). With two classes it is that of one of them, as is now usual: half of Brier's, from 0 to 1."""
    if classes.probability is None:
        return _NO_PROBABILITIES
    if classes.labelled == 2:
        return estimators.mean((classes.probability[:, classes.second] - (classes.truth == classes.second)) ** 2, UNIT)
    own = classes.probability[np.arange(len(classes.truth)), classes.truth]
    return estimators.mean(np.einsum("ij,ij->i", classes.probability, classes.probability) - 2 * own + 1, (0, 2))


def _calibration(classes: Classes, *, slope: bool) -> Statistic | Undefined | None:
    if classes.labelled != 2:
        return None
    if classes.probability is None:
        return _NO_PROBABILITIES
    if len(classes.present) < 2:
        return _ONE_CLASS
    if classes.positive is None and not slope:  # the intercept changes its sign with the positive class
        return NO_POSITIVE
    chance = classes.probability[:, classes.second]
    is_second = classes.truth == classes.second
    is_certain = np.minimum(chance, 1 - chance) <= _SMALLEST
    certain_errors = int((is_certain & ((chance > 0.5) != is_second)).sum())
    if certain_errors > max(_CERTAIN_ERRORS_PASSED_OVER * len(chance), 1):
        return Undefined("the model gave several samples a probability of 0 for their own class")
    chance = np.where(is_certain, 0.5, chance)
    odds = np.log(chance) - np.log1p(-chance)
    if slope:
        terms = np.column_stack([np.ones(len(odds)), odds])
        offset = np.zeros(len(odds))
    else:
        terms = np.ones((len(odds), 1))
        offset = odds
    terms[is_certain] = 0  # which leaves them out of the fit
    fitted = estimators.last_logistic_coefficient(terms, is_second, offset)
    if fitted is None:
        return Undefined("the probabilities are all the same, or part the two classes perfectly")
    return replace(fitted, rests_on=[each[~is_certain[each]] for each in classes.members])


@METRICS.add("calibration_slope", "calibration slope", UNBOUNDED)
def calibration_slope(classes: Classes) -> Statistic | Undefined | None:
    """With two classes: the slope of a logistic regression of the labels on the model's log odds, ideally 1 (Van
    Calster et al., BMC Medicine 17, 2019).

    A probability of 0 or 1 has no log odds, and is left out, as by `val.prob` in R's rms. If several of those are
    wrong, and they are over 1% of the samples, there is no figure.
    """
    return _calibration(classes, slope=True)


@METRICS.add("calibration_intercept", "calibration intercept", UNBOUNDED)
def calibration_intercept(classes: Classes) -> Statistic | Undefined | None:
    """With two classes: that regression's intercept when its slope is fixed at 1, ideally 0 (Van Calster et al.,
    2019)."""
    return _calibration(classes, slope=False)


# For a clinical validation of two classes


def _lacking(classes: Classes, given: Array | None, otherwise: Undefined) -> Undefined | None:
    """Why a figure of the positive class that needs the model's ``given`` calls has no value, if it has none."""
    if classes.positive is None:
        return NO_POSITIVE
    if given is None:
        return otherwise
    if len(classes.present) < 2:
        return _ONE_CLASS
    return None


@_add_clinical("oe_ratio", "observed/expected ratio", POSITIVE)
def oe_ratio(classes: Classes) -> Statistic | Undefined | None:
    """With two classes: the number of positive samples over the sum of their probabilities, ideally 1 (Van Calster et
    al., 2019)."""
    if classes.labelled != 2:
        return None
    return _lacking(classes, classes.probability, _NO_PROBABILITIES) or classes.risks.observed_over_expected()


@_add_clinical("ici", "integrated calibration index", UNIT, is_a_distance=True)
def ici(classes: Classes) -> Statistic | Undefined | None:
    """With two classes: the mean distance between each probability and the smooth calibration curve, ideally 0 (Austin
    and Steyerberg, Statistics in Medicine 38, 2019). The curve is a logistic regression on a restricted cubic spline
    of the log odds, with knots at their 5th, 35th, 65th and 95th percentiles."""
    if classes.labelled != 2:
        return None
    return _lacking(classes, classes.probability, _NO_PROBABILITIES) or classes.risks.calibration_index()


def _net_benefit(classes: Classes, called: Array | None) -> Statistic | Undefined | None:
    if classes.labelled != 2:
        return None
    if classes.positive is None:
        return NO_POSITIVE
    if classes.threshold is None:
        return Undefined("the plan's threshold is a score, and not a probability")
    if called is None:
        return _NO_LABELS
    return risks.net_benefit(classes.cases, called == classes.positive, classes.threshold)


@_add_clinical("net_benefit", "net benefit", risks.NET_BENEFIT)
def net_benefit(classes: Classes) -> Statistic | Undefined | None:
    """With two classes: (TP − FP · t/(1 − t))/n, at the plan's `threshold` t (Vickers and Elkin, Medical Decision
    Making 26, 2006)."""
    return _net_benefit(classes, classes.called)


@_add_clinical("net_benefit_all", "net benefit of treating all", risks.NET_BENEFIT, of_model=False)
def net_benefit_all(classes: Classes) -> Statistic | Undefined | None:
    """With two classes: the net benefit of calling everyone positive, which a useful model exceeds (Vickers and Elkin,
    2006)."""
    return _net_benefit(classes, np.full(len(classes.truth), classes.second))


def _at_a_share(classes: Classes, share: str, *, of_positives: bool) -> Statistic | Undefined | None:
    if classes.labelled != 2:
        return None
    lacking = _lacking(classes, classes.ranking, _NO_PROBABILITIES)
    if lacking:
        return lacking
    assert classes.ranking is not None
    if of_positives:
        return estimators.sensitivity_at(classes.ranking, classes.cases.is_case, float(share))
    return estimators.sensitivity_at(-classes.ranking, ~classes.cases.is_case, float(share))


@_add_clinical("sensitivity_at[S]", "sensitivity at a fixed specificity", UNIT, shown_as="percent", at_a_share=True)
def sensitivity_at(classes: Classes, share: str) -> Statistic | Undefined | None:
    """With two classes: the highest sensitivity of any cut-off whose specificity is `S` or more, with no interpolation
    (Linnet, Statistics in Medicine 6, 1987). It is given at 0.9, and at any other share that the plan names."""
    return _at_a_share(classes, share, of_positives=True)


@_add_clinical("specificity_at[S]", "specificity at a fixed sensitivity", UNIT, shown_as="percent", at_a_share=True)
def specificity_at(classes: Classes, share: str) -> Statistic | Undefined | None:
    """The highest specificity of any cut-off whose sensitivity is `S` or more (Linnet, 1987)."""
    return _at_a_share(classes, share, of_positives=False)


# From the stored counts

METRICS.append(SAMPLES)


@METRICS.counted("baseline", "percent", of_model=False)
def baseline(score: Score) -> Value:
    """The accuracy of always calling the set's largest class."""
    return Fraction(max(score.totals.values()), score.n)


@METRICS.counted("correct")
def correct(score: Score) -> Value:
    """The number of samples that were called as labelled."""
    return Fraction(score.correct)


@METRICS.counted("correct[C]")
def correct_in_class(score: Score, name: str) -> Value:
    """The number of samples of class `C` that were called `C`."""
    if name in score.totals:
        return Fraction(score.confused(name, name))
    return _absent(name)


@METRICS.counted("confused[A, B]")
def confused(score: Score, label: str, call: str) -> Value:
    """The number of samples labelled `A` and called `B`."""
    if label in score.totals:
        return Fraction(score.confused(label, call))
    return _absent(label)


@METRICS.counted("gained", of_model=False)
def gained(score: Score) -> Value:
    """The calls that are right, and were wrong in the previous scored look at the set."""
    if score.previous:
        return Fraction(score.previous.gained)
    return _FIRST_LOOK


@METRICS.counted("lost", of_model=False)
def lost(score: Score) -> Value:
    """The calls that are wrong, and were right in the previous look."""
    if score.previous:
        return Fraction(score.previous.lost)
    return _FIRST_LOOK


@METRICS.counted("changed", of_model=False)
def changed(score: Score) -> Value:
    """The calls that differ from those of the previous look."""
    if score.previous:
        return Fraction(score.previous.changed)
    return _FIRST_LOOK


@METRICS.counted("p", "p", of_model=False)
def p(score: Score) -> Value:
    """The exact two-sided sign test on `gained` and `lost` (McNemar's exact test). Where samples share groups, each
    group's net gain is flipped as a whole (Fisher's randomisation test)."""
    if not score.previous:
        return _FIRST_LOOK
    if score.scoring.intervals == "sample":  # a plan of version 0.1.0 was written for the test that ignores groups
        return sign_test(score.previous.gained, score.previous.lost)
    return score.previous.p


_CLINICAL = (oe_ratio, ici, net_benefit, net_benefit_all, sensitivity_at, specificity_at)
OF_TWO_CLASSES = (sensitivity, specificity, ppv, npv, calibration_slope, calibration_intercept, *_CLINICAL)
NEED_LABELS = (accuracy, balanced_accuracy, recall, precision, sensitivity, specificity, ppv, npv, f1, mcc, kappa)
NEED_A_POSITIVE = (sensitivity, specificity, ppv, npv, auprc, calibration_intercept, *_CLINICAL)
NEED_A_RANKING = (auroc, auprc, sensitivity_at, specificity_at)
NEED_PROBABILITIES = (log_loss, brier, calibration_slope, calibration_intercept, oe_ratio, ici)

"""The metrics of survival: over all follow-up, and at the plan's horizon."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial, wraps
from typing import Any

from ledger._util.types import Array, np
from ledger.scoring import estimators, risks
from ledger.scoring.estimators import Statistic
from ledger.scoring.follow_up import FollowUp
from ledger.scoring.metrics import POSITIVE, SAMPLES, UNBOUNDED, UNIT, MetricList, MetricSpec, Undefined, Value
from ledger.scoring.result import Result
from ledger.scoring.tasks.survival import cox
from ledger.scoring.tasks.survival.concordance import concordance
from ledger.scoring.tasks.survival.outcomes import Times


def _usual(result: Result) -> list[MetricSpec]:
    if not result.scoring.horizon:
        return [c_index, hazard_ratio]
    found = [auroc, c_index, observed_risk, oe_ratio, calibration_slope, brier]
    if result.scoring.threshold is not None:
        found += [net_benefit, net_benefit_all]
    if result.scoring.adjust:
        found.append(hazard_ratio)
    return found


METRICS = MetricList(usual=_usual)
_add = partial(METRICS.add, yields_to_a_scorer=True)

_NO_CHANCES = Undefined("the model did not give p_event, the risk by the horizon")
_NOT_FOLLOWED = Undefined("nobody was followed to the horizon")
_NO_FIT = Undefined("the regression has no fit: the calls are all the same, follow from `adjust`, or order every event")
_CERTAIN_ERRORS_PASSED_OVER = 0.01


@METRICS.add("c_index", "Harrell's C", UNIT)
def c_index(times: Times) -> Statistic | Undefined:
    """Of the pairs in which one sample's event is known to come first, the share where it has the higher risk.

    Equal risks count half. An event comes before a censoring at the same time, and two events at one time make no pair
    (Harrell, Lee and Mark, Statistics in Medicine 15, 1996). As for `concordance` in R's survival package, times that
    differ only by rounding are the same. Events after a `horizon` do not count, and a competing one ends follow-up.
    """
    return concordance(times.time, times.event, times.risk, times.event_by_horizon)


@_add("uno_c", "Uno's C", UNIT)
def uno_c(times: Times) -> Statistic | Undefined:
    """As `c_index`, with each pair weighted by 1/G² just before its event, where G is the Kaplan-Meier curve of
    censoring. So it does not depend on how soon patients left (Uno et al., Statistics in Medicine 30, 2011)."""
    staying = FollowUp(times.time, times.event.astype(int), math.inf).chance_of_staying
    weight = (times.time <= (times.scoring.horizon or math.inf)) / staying**2
    return concordance(times.time, times.event, times.risk, times.event * weight, weight)


def _hazard_ratio(times: Times, *, per_deviation: bool) -> Statistic | Undefined:
    if times.scoring.adjust and times.covariates is None:
        return Undefined("the set lacks a column of `adjust`")
    fit = times.hazard
    if fit is None:
        return _NO_FIT
    centred = times.risk - times.risk.mean()
    n = len(centred)
    fixed_unit = times.deviation_of_all if per_deviation else 1

    def combine(size: Array, change: Array, shift: Array, squares: Array) -> Array:
        unit = fixed_unit or np.sqrt((squares / size - (shift / size) ** 2) * n / (n - 1))
        return np.asarray(np.exp((fit.coefficient + change * n / size) * unit))

    return Statistic(
        estimators.of_sums([np.ones(n), fit.slopes, centred, centred**2], combine),
        rests_on=[np.flatnonzero(times.event & (fit.slopes != 0))],
        log_error=fit.error * (fixed_unit or float(centred.std(ddof=1))),
    )


@_add("hazard_ratio", "hazard ratio per SD", POSITIVE)
def hazard_ratio(times: Times) -> Statistic | Undefined:
    """The hazard ratio for one standard deviation of the call, from a regression over all follow-up (Cox, Journal of
    the Royal Statistical Society B 34, 1972), with Efron's ties. With `adjust`, a column of numbers is one term and any
    other is categories, and a sample that lacks a value is left out. A competing event ends follow-up. Subgroups
    use the whole set's standard deviation, so that they can be compared."""
    return _hazard_ratio(times, per_deviation=True)


@_add("hazard_ratio_per_unit", "hazard ratio per unit", POSITIVE)
def hazard_ratio_per_unit(times: Times) -> Statistic | Undefined:
    """The same for one unit of the call, as for a marker that is 0 or 1 (Cox, 1972)."""
    return _hazard_ratio(times, per_deviation=False)


# At the horizon

NEED_A_HORIZON: list[MetricSpec] = []
_Estimate = Callable[[Times], Statistic | Undefined]


def _at_horizon(form: str, words: str, bounds: tuple[float, float], **traits: Any) -> Callable[[_Estimate], MetricSpec]:
    """Add a metric that a plan with no horizon does not have."""

    def register(estimate: _Estimate) -> MetricSpec:
        @wraps(estimate)
        def if_planned(times: Times) -> Statistic | Undefined | None:
            return estimate(times) if times.scoring.horizon else None

        NEED_A_HORIZON.append(_add(form, words, bounds, **traits)(if_planned))
        return NEED_A_HORIZON[-1]

    return register


def _lacking(times: Times, *, needs_chances: bool = True) -> Undefined | None:
    if needs_chances and times.p_event is None:
        return _NO_CHANCES
    if not times.follow_up.is_estimable:
        return _NOT_FOLLOWED
    return None


@_at_horizon("auroc", "AUROC", UNIT)
def auroc(times: Times) -> Statistic | Undefined:
    """At a `horizon`: the chance that a sample with the event by then has a higher risk than one without, such as one
    with a competing event. Each weighs 1/G (Blanche, Dartigues and Jacqmin-Gadda, Statistics in Medicine 32, 2013)."""
    if not all(map(len, times.follow_up.sides)):
        return Undefined("nobody had the event by the horizon, or nobody is known to have been spared it")
    return _lacking(times, needs_chances=False) or times.follow_up.auroc(times.ranking_at_horizon)


@_at_horizon("brier", "Brier score", POSITIVE)
def brier(times: Times) -> Statistic | Undefined:
    """At a `horizon`: the mean squared error of `p_event`, weighted by 1/G (Graf et al., Statistics in Medicine 18,
    1999)."""
    return _lacking(times) or times.follow_up.share((times.risks.risk - times.follow_up.is_case) ** 2)


@_at_horizon("observed_risk", "observed risk", UNIT, shown_as="percent", of_model=False)
def observed_risk(times: Times) -> Statistic | Undefined:
    """At a `horizon`: the share with the event by then. It is one minus Kaplan and Meier's estimate, or with competing
    events that of Aalen and Johansen (Scandinavian Journal of Statistics 5, 1978)."""
    return _lacking(times, needs_chances=False) or times.follow_up.share(times.follow_up.is_case)


@_at_horizon("oe_ratio", "observed/expected ratio", POSITIVE)
def oe_ratio(times: Times) -> Statistic | Undefined:
    """At a `horizon`: `observed_risk` over the mean `p_event`, ideally 1 (McLernon et al., Annals of Internal Medicine
    176, 2023)."""
    return _lacking(times) or times.risks.observed_over_expected()


@_at_horizon("calibration_slope", "calibration slope", UNBOUNDED)
def calibration_slope(times: Times) -> Statistic | Undefined:
    """At a `horizon`: the coefficient of log(−log(1 − `p_event`)) in a Cox regression up to then, ideally 1 (McLernon
    et al., 2023). With competing events it would not be 1 for a perfect model, so there is none. A risk of 0 or 1 is
    left out, as for two classes."""
    if times.p_event is None:
        return _NO_CHANCES
    if (times.status > times.event).any():
        return Undefined("it is not defined where events compete; see ici")
    is_certain = np.minimum(times.p_event, 1 - times.p_event) <= sys.float_info.epsilon
    is_wrong = np.where(times.p_event > 0.5, times.follow_up.is_beyond, times.event_by_horizon)
    if (is_certain & is_wrong).sum() > max(_CERTAIN_ERRORS_PASSED_OVER * len(is_wrong), 1):
        return Undefined("the model gave several samples a risk of 0 or 1, and was wrong")
    used = ~is_certain
    fit = cox.fit_among(used, times.time, times.event_by_horizon, np.log(-np.log1p(-times.p_event[used]))[None])
    if fit is None:
        return _NO_FIT
    events = [np.flatnonzero(times.event_by_horizon & used)]
    return replace(estimators.linear(fit.coefficient, fit.slopes), rests_on=events)


@_at_horizon("ici", "integrated calibration index", UNIT, is_a_distance=True)
def ici(times: Times) -> Statistic | Undefined:
    """At a `horizon`: as for two classes, with the regression weighted by 1/G. So it holds with competing events, and
    does not take hazards as proportional, as the Cox regression of Austin et al. does (Stat. Med. 39, 2020)."""
    return _lacking(times) or times.risks.calibration_index()


@_at_horizon("net_benefit", "net benefit", risks.NET_BENEFIT)
def net_benefit(times: Times) -> Statistic | Undefined:
    """At a `horizon`: q · (r − (1 − r) · t/(1 − t)), where q is the share whose `p_event` reaches the `threshold` t,
    and r is their observed risk (Vickers et al., BMC Medical Informatics and Decision Making 8, 2008)."""
    threshold = times.scoring.risk_threshold
    return _lacking(times) or risks.net_benefit(times.follow_up, times.risks.risk >= threshold, threshold)


@_at_horizon("net_benefit_all", "net benefit of treating all", risks.NET_BENEFIT, of_model=False)
def net_benefit_all(times: Times) -> Statistic | Undefined:
    """At a `horizon`: the net benefit of calling everyone positive, which a useful model exceeds (Vickers et al.,
    2008)."""
    everyone = np.ones(len(times.time), bool)
    threshold = times.scoring.risk_threshold
    return _lacking(times, needs_chances=False) or risks.net_benefit(times.follow_up, everyone, threshold)


METRICS.append(SAMPLES)


@METRICS.counted("events", of_model=False, yields_to_a_scorer=True)
def events(result: Result) -> Value:
    """The number of samples with the event, over all follow-up."""
    return Fraction(result.data.counts["events"])


NEED_CHANCES = (brier, oe_ratio, calibration_slope, ici, net_benefit)

"""The clinical metrics from their bare definitions, with loops and SciPy's solvers, as oracles."""

import numpy as np
from scipy import optimize, special


def calibration_index(p, is_case, weight=1):
    """The spline is spanned in another way than the product's: by differences of truncated cubes."""
    odds = special.logit(p)
    knots = np.quantile(odds, [0.05, 0.35, 0.65, 0.95])
    cubes = [
        (np.maximum(odds - knot, 0) ** 3 - np.maximum(odds - knots[3], 0) ** 3) / (knots[3] - knot)
        for knot in knots[:3]
    ]
    terms = np.linalg.qr(np.array([np.ones(len(p)), odds, cubes[0] - cubes[2], cubes[1] - cubes[2]]).T)[0]
    fit = optimize.root(lambda b: terms.T @ (weight * (is_case - special.expit(terms @ b))), np.zeros(4), tol=1e-13).x
    return np.abs(special.expit(terms @ fit) - p).mean()


def best_sensitivity(score, is_case, specificity):
    cuts = [cut for cut in [*score, np.inf] if np.mean(score[~is_case] < cut) >= specificity - 1e-12]
    return np.mean(score[is_case] >= min(cuts))


def of_two_classes(is_case, p, called):
    return {
        "oe_ratio": is_case.sum() / p.sum(),
        "ici": calibration_index(p, is_case),
        "net_benefit": ((called & is_case).sum() - (called & ~is_case).sum()) / len(p),
        "net_benefit_all": 2 * is_case.mean() - 1,
        "sensitivity_at[0.9]": best_sensitivity(p, is_case, 0.9),
        "specificity_at[0.9]": best_sensitivity(-p, ~is_case, 0.9),
    }


def staying(time, is_censored, until, *, inclusive=False):
    """The Kaplan-Meier curve of censoring, in which the events of a time leave first."""
    moments = {each for each in time[is_censored] if each < until or (inclusive and each == until)}
    lost = [(np.sum(is_censored & (time == each)), np.sum(time > each)) for each in moments]
    return np.prod([later / (later + gone) for gone, later in lost])


def aalen_johansen(time, status, until):
    risk, free = 0, 1
    for moment in np.unique(time[time <= until]):
        risk += free * np.sum((time == moment) & (status == 1)) / np.sum(time >= moment)
        free *= 1 - np.sum((time == moment) & (status > 0)) / np.sum(time >= moment)
    return risk


def cox(time, event, terms):
    """The first coefficient, with Efron's ties."""
    scale = terms.std(axis=0)
    terms = (terms - terms.mean(axis=0)) / scale

    def gradient(coefficients):
        hazard = np.exp(terms @ coefficients)
        found = terms[event].sum(axis=0)
        for moment in np.unique(time[event]):
            tied = event & (time == moment)
            for gone in range(tied.sum()):
                weight = hazard * ((time >= moment) - tied * gone / tied.sum())
                found = found - weight @ terms / weight.sum()
        return found

    return optimize.root(gradient, np.zeros(terms.shape[1]), tol=1e-12).x[0] / scale[0]


def concordance(time, event, risk, weight):
    is_pair = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    return np.average((np.sign(risk[:, None] - risk) + 1) / 2, weights=is_pair * weight[:, None])


def of_survival(time, status, risk, horizon=np.inf):
    event = status == 1
    counted = event & (time <= horizon)
    stayed = np.array([staying(time, ~event, each) for each in time])
    coefficient = cox(time, event, risk[:, None])
    return {
        "c_index": concordance(time, event, risk, counted),
        "uno_c": concordance(time, event, risk, counted / stayed**2),
        "hazard_ratio": np.exp(coefficient * risk.std(ddof=1)),
        "hazard_ratio_per_unit": np.exp(coefficient),
    }


def at_a_horizon(time, status, p, horizon):
    is_case = (status == 1) & (time <= horizon)
    weight = np.array(
        [(ended > 0) / staying(time, status == 0, each) for each, ended in zip(time, status, strict=True)]
    )
    weight[time > horizon] = 1 / staying(time, status == 0, horizon, inclusive=True)
    observed = aalen_johansen(time, status, horizon)
    called = p >= 0.5
    pairs = np.outer(weight * is_case, weight * ~is_case)
    found = of_survival(time, status, p, horizon) | {
        "auroc": np.average((np.sign(p[:, None] - p) + 1) / 2, weights=pairs),
        "brier": np.mean(weight * (p - is_case) ** 2),
        "observed_risk": observed,
        "oe_ratio": observed / p.mean(),
        "ici": calibration_index(p, is_case, weight),
        "net_benefit": called.mean() * (2 * aalen_johansen(time[called], status[called], horizon) - 1),
        "net_benefit_all": 2 * observed - 1,
    }
    if status.max() < 2:
        found["calibration_slope"] = cox(time, is_case, np.log(-np.log(1 - p))[:, None])
    return found

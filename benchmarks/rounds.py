"""How often the last of many rounds, and then the reserve, give an interval that holds the truth.

The labels are coin flips, so every model's true accuracy is 50%. Each round tries a new random model, and the last
tries their vote, weighed by how far each scored above or below 50%. The division and the intervals are our own.

    python benchmarks/rounds.py [STUDIES]
"""

import sys
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ledger.samples import division
from ledger.scoring import compute
from ledger.scoring.metrics import Undefined
from ledger.scoring.settings import ScoringSettings
from ledger.scoring.tasks import TASKS, parse_metric
from ledger.workflow.reserves import SEED

SAMPLES = 400
ROUNDS = 50
TASK = TASKS["classification"]
CLASSES = ["heads", "tails"]


class Outcome(NamedTuple):
    """A model's accuracy on one set, and whether its interval holds 50%."""

    accuracy: float
    covers: bool


def scored(targets: list[str], calls: list[str]) -> Outcome:
    settings = ScoringSettings(len(targets), CLASSES, ungrouped=len(targets))
    truth = compute.Truth(targets, [None] * len(targets), {})
    stored = compute.compute_results(TASK, settings, truth, {"vote": [compute.Run({"label": calls})]})["vote"]
    ends = TASK.result(stored, settings).interval_of(parse_metric("accuracy"))
    assert not isinstance(ends, Undefined)
    return Outcome(float(np.mean(np.equal(targets, calls))), ends[0] <= Fraction(1, 2) <= ends[1])


def study(seed: int) -> tuple[Outcome, Outcome]:
    """Return how the final vote fares in the last round, and on the reserve."""
    draw = np.random.default_rng(seed)
    flips = draw.choice([-1, 1], SAMPLES)
    targets = np.where(flips > 0, *CLASSES)
    strata = division.strata_of(TASK, targets.tolist(), ScoringSettings(SAMPLES, CLASSES))
    draws = [division.draw(SEED, str(row).encode()) for row in range(1, SAMPLES + 1)]
    chosen = division.chosen_share(division.units_of(SAMPLES, []), strata, draws, 0.5)
    in_reserve = np.isin(np.arange(SAMPLES), list(chosen))

    votes = np.zeros(SAMPLES)
    for _ in range(ROUNDS - 1):  # the last round is the vote's own
        model = draw.choice([-1, 1], SAMPLES)
        accuracy = np.mean((model == flips)[~in_reserve])  # all that a round's look is used for
        votes += (accuracy - 0.5) * model
    calls = np.where(votes > 0, *CLASSES)
    last, reserve = (scored(targets[part].tolist(), calls[part].tolist()) for part in (~in_reserve, in_reserve))
    return last, reserve


def measure(studies: int) -> dict[str, tuple[float, float]]:
    """Return the mean accuracy and the coverage of the last round, and of the reserve."""
    means = np.mean([study(seed) for seed in range(studies)], axis=0)
    return {
        name: (accuracy, coverage) for name, (accuracy, coverage) in zip(("last round", "reserve"), means, strict=True)
    }


if __name__ == "__main__":
    for name, (accuracy, coverage) in measure(int(sys.argv[1]) if sys.argv[1:] else 1000).items():
        print(f"{name}: mean accuracy {accuracy:.1%}, interval holds the truth in {coverage:.1%}")

import json
import random

import pytest

import ledger
from ledger.reports.formats import FORMATS
from support.imagined import counts_of, imagined


def right(correct, n=100):
    return counts_of(["TUM"] * n, ["TUM"] * correct + ["STR"] * (n - correct))


@pytest.fixture
def project(bench):
    bench.ready(looks=40)
    bench("look")
    return ledger.Project.find()


@pytest.mark.sample(1)
@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_the_rank_the_widened_interval_and_the_unscored(project, format):
    results = [right(70)] * 20 + [right(78)] + [right(65)] * 19
    text = FORMATS[format](imagined(project, results, frozen=2, claims=[(20, "It is {accuracy}.")]))
    text = text.replace("--", "–").replace("\\u2013", "–")
    # Wilson's interval at z = 3.2272, the normal distribution's point for 0.025 / 40.
    assert "the highest of 40" in text and "widened for 40, is 62.4–88.4" in text
    assert "Of 42 registered models, 2 were never scored" in text


def test_ranks_with_ties_other_metrics_and_models_that_wait(project):
    claims = [(1, "{accuracy}"), (3, "{accuracy}"), (4, "{recall[TUM]}")]
    tied, lowest, recall = imagined(project, list(map(right, (70, 80, 80, 60, 75))), frozen=3, claims=claims).claims
    assert "the highest of 5 looks fixed in advance (tied with 1)" in str(tied.ranks[0])
    assert "the lowest of 5" in str(lowest.ranks[0]) and lowest.ranks[0].widened_for == 8
    assert [(str(rank.metric), rank.rank) for rank in recall.ranks] == [("recall[TUM]", 3), ("accuracy", 3)]
    assert "the 3rd highest of 5" in str(recall.ranks[0])


def test_only_the_primary_prediction_of_the_first_look_needs_no_rank(project):
    claims = [(0, "{accuracy}"), (None, "It holds.", "P1"), (None, "It holds.", "P2"), (0, "{recall[TUM]}")]
    found = imagined(project, [right(80), right(70)], claims=claims).claims
    ranked = [sorted({rank.look.number for rank in claim.ranks}) for claim in found]
    assert ranked == [[], [1], [0, 1], [0]]


@pytest.mark.long
def test_looks_under_other_plans_and_after_the_claim_count_but_adaptive_ones_do_not(bench):
    bench.ready(looks=2)
    bench.freeze("v2", "rows = [[name, 'TUM'] for name, _ in rows]", script="v2.py")
    bench.plan("other", looks=2)
    bench.freeze("v3", "rows = [[name, 'STR'] for name, _ in rows]", "--plan", "other", script="v3.py")
    bench("look", "--freeze", "v2", "--yes")
    bench("look", "--freeze", "v1")
    assert "the highest of 2" in bench("claim", "add", "It is {accuracy}.", "--look", "sealed:1").stdout
    bench("look", "--freeze", "v3", "--yes")
    bench.freeze("v4", "late = True", "--plan", "other", script="v4.py")
    bench("look", "--freeze", "v4")
    [rank] = json.loads(bench("report", "--json").stdout)["claims"][0]["ranks"]
    assert (rank["rank"], rank["of"], rank["widened_for"]) == (1, 3, 3)


@pytest.mark.long
def test_the_widened_interval_covers_the_truth_for_the_best_of_40_equal_models(project):
    studies = 1000
    chance = random.Random(11)
    results = {correct: right(correct, 200) for correct in range(100, 180)}
    plain = widened = 0
    for _ in range(studies):
        scores = [sum(chance.random() < 0.7 for _ in range(200)) for _ in range(40)]
        best = scores.index(max(scores))
        content = imagined(project, [results[each] for each in scores], claims=[(best, "{accuracy}")])
        own = content.looks[best].score.interval
        # Where the best happens to be the primary prediction, its own interval is all that a reader gets.
        low, high = next((rank.interval for rank in content.claims[0].ranks), own)
        widened += low <= 0.7 <= high
        plain += own[0] <= 0.7 <= own[1]
    print(f"Of {studies} studies, the plain interval covered {plain} and the reported one {widened}.")
    chance_error = (0.95 * 0.05 * studies) ** 0.5
    assert widened >= 0.95 * studies - 2 * chance_error and plain <= 0.6 * studies

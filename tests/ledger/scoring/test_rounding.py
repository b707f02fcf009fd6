from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger._util import figures
from ledger.scoring import presenter
from ledger.scoring.presenter import rounded_again
from ledger.scoring.tasks import parse_metric
from support.scoring import result_of

AUROC = parse_metric("auroc")


@given(st.integers(1, 2000), st.integers(-60, 60), st.integers(0, 9))
def test_every_digit_printed_is_that_of_the_true_value(half, off, places):
    true = Fraction(half, 2000) + Fraction(off, 10**7)
    printed = rounded_again(AUROC, Fraction(figures.stored(true)), places)
    assert printed == figures.decimal(true, len(printed.partition(".")[2]))


@pytest.mark.parametrize(("stored", "printed"), [("0.86126", "0.861"), ("0.86150", "0.8615"), ("0.5", "0.500")])
def test_only_a_half_keeps_another_digit(stored, printed):
    assert rounded_again(AUROC, Fraction(stored), 3) == printed


@pytest.mark.parametrize(("intervals", "quoted"), [("group", "0.75000"), ("sample", "0.7500")])
def test_a_claim_gets_no_more_decimals_than_were_stored(intervals, quoted):
    result = result_of(
        "classification", "0011", {"label": list("0011"), "p_1": [0.1, 0.6, 0.4, 0.8]}, intervals=intervals
    )
    assert presenter.quoted(result, AUROC, result.value(AUROC), 3) == "0.750"
    assert presenter.quoted(result, AUROC, result.value(AUROC), 7) == quoted


@pytest.mark.parametrize(
    ("true", "stored", "printed"),
    [(0.139503, "0.139503", "0.140"), (0.139497, "0.139497", "0.139"), (0.139523, "0.13952", "0.140")],
)
def test_a_sixth_digit_is_stored_only_where_five_would_lie_halfway(true, stored, printed):
    assert figures.stored(true) == stored
    assert rounded_again(AUROC, Fraction(stored), 3) == printed

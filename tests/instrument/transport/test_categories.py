from fractions import Fraction

import numpy as np
import pytest

from instrument.transport.categories import Category, Shift, Thresholds, categorise
from instrument.transport.fieldmap import Measured, level_shifts, map_fields
from ledger.errors import InputError

FIELD = [("field", "family")]


@pytest.mark.parametrize(
    ("training", "external", "shift", "category"),
    [
        ("0.65", "0.90", "0.2", "not informative"),
        ("0.35", "0.10", "5", "not informative"),
        ("0.50", "0.50", "0", "not informative"),
        ("0.650001", "0.90", "0.2", "holds"),
        ("0.349999", "0.10", "0.2", "holds"),
        ("0.83", "0.54", "0", "breaks"),
        ("0.83", "0.54", "9", "breaks"),
        ("0.80", "0.20", "0", "breaks"),
        ("0.20", "0.80", "9", "breaks"),
        ("0.80", "0.40", "0", "breaks"),
        ("0.80", "0.50", "0", "breaks"),
        ("0.80", "0.599999", "0", "breaks"),
        ("0.20", "0.400001", "0", "breaks"),
        ("0.20", "0.25", "-1.0", "shifted"),
        ("0.80", "0.60", "1", "shifted"),
        ("0.80", "0.60", "0.9", "holds"),
        ("0.20", "0.40", "-0.999999", "holds"),
    ],
)
def test_each_boundary_falls_on_its_stated_side(training, external, shift, category):
    moved = Shift(Fraction(shift), Fraction(1))
    assert categorise(Fraction(training), Fraction(external), moved, Thresholds()) == category


def collection(first, second):
    return Measured(np.array([*first, *second], float)[:, None], np.arange(len(first) + len(second)) < len(first))


def test_a_measured_auc_of_exactly_six_tenths_holds():
    training = collection([2, 4, 6, 8, 10], [0, 1, 3, 5, 7])
    (row,) = map_fields(training, collection([1, 3, 5, 7, 9], [0, 2, 4, 6, 8]), FIELD).rows
    assert (row.training.auc, row.external.auc, row.category) == (Fraction(19, 25), Fraction(3, 5), Category.HOLDS)


def test_a_measured_shift_of_exactly_one_is_shifted():
    (shift,) = level_shifts(np.array([[9.0], [10.0], [11.0]]), np.array([[11.4826]]))
    assert shift.size == 1


def test_the_larger_of_two_shifts_decides_and_both_are_kept():
    training = collection([10, 11, 12, 13, 14], [0, 1, 2, 3, 4])
    (row,) = map_fields(training, collection([11, 12, 13, 14, 15], [-3, -2, -1, 0, 1]), FIELD).rows
    assert [shift.size for shift in row.shifts] == [1 / Fraction("1.4826"), -3 / Fraction("1.4826")]
    assert row.shift is row.shifts[1] and row.category == Category.SHIFTED


def test_a_constant_field_is_not_informative_and_has_not_shifted():
    flat = collection([3] * 5, [3] * 5)
    (row,) = map_fields(flat, flat, FIELD).rows
    assert (row.training.auc, row.shift.size, row.category) == (Fraction(1, 2), 0, Category.NOT_INFORMATIVE)
    assert np.isfinite(row.training.interval).all()


@pytest.mark.parametrize(("level", "size", "category"), [(0, 0, "holds"), (0.001, None, "shifted")])
def test_a_field_without_spread_has_shifted_if_it_moved_at_all(level, size, category):
    first = [5, 6, 7, 8, 9]
    (row,) = map_fields(collection(first, [0] * 5), collection(first, [level] * 5), FIELD).rows
    assert (row.shift.size, row.category) == (size, category)


def test_a_tissue_with_four_regions_leaves_an_informative_field_undetermined():
    field_map = map_fields(collection(range(5, 10), range(5)), collection(range(5, 9), range(5)), FIELD)
    (row,) = field_map.rows
    assert (row.training.auc, row.external, row.shifts[0], row.shifts[1].size) == (1, None, None, 0)
    assert row.category == Category.UNDETERMINED and not field_map.is_complete


def test_other_thresholds_move_the_boundaries():
    strict = Thresholds(informative=Fraction("0.3"), separation=Fraction("0.25"), shift=Fraction("0.5"))
    half = Shift(Fraction(1), Fraction(2))
    assert categorise(Fraction("0.8"), Fraction(1), half, strict) == "not informative"
    assert categorise(Fraction("0.9"), Fraction("0.7"), half, strict) == "breaks"
    assert categorise(Fraction("0.9"), Fraction("0.75"), half, strict) == "shifted"


def test_an_auc_typed_where_a_distance_belongs_is_refused():
    with pytest.raises(InputError, match=r"informative is 0\.65.*distance"):
        Thresholds(informative=Fraction("0.65"))


def test_a_table_with_a_gap_is_refused():
    with pytest.raises(InputError, match="finite"):
        collection([1, np.nan], [2, 3])

"""Which rows of two tables are the same samples, and which only have equal values."""

import gzip
import json
import random

import numpy as np
import pyarrow
import pytest

from ledger.fingerprints.of_rows import RowPrints, hash_column, hash_values, prints_of_file
from ledger.fingerprints.row_matching import match_rows
from ledger.tables.delimited import Delimited
from ledger.tables.json_lines import JsonLines, column_of
from ledger.tables.table import Table

COARSE = ("sex", "grade", "smoker", "nodes")
FINE = (*COARSE, "age", "weight", "marker", "seen")


def cohort(size, seed, first=1):
    draw = random.Random(seed)
    return [
        {
            "id": first + at,
            "sex": draw.choice("FM"),
            "grade": draw.choice([1, 2, 2, 3]),
            "smoker": int(draw.random() < 0.3),
            "nodes": int(draw.expovariate(0.4)),
            "age": draw.randrange(30, 90),
            "weight": round(draw.gauss(75, 12), 1),
            "marker": draw.lognormvariate(0, 1),
            "seen": f"2021-{draw.randrange(1, 13):02}-{draw.randrange(1, 29):02}",
            "ill": draw.randrange(2),
        }
        for at in range(size)
    ]


def prints(rows, columns, *, ids="kept", renamed=False):
    cells = {name: [row[name] for row in rows] for name in columns}
    if renamed:
        cells = {f"v{at}": column for at, column in enumerate(reversed(cells.values()))}
    if ids:
        cells["id"] = [row["id"] for row in rows] if ids == "kept" else list(range(1, len(rows) + 1))
    return RowPrints.of(
        Table.of("t", JsonLines(), {name: column_of(each) for name, each in cells.items()}), "id", {"ill"}
    )


def shuffled(rows):
    return random.Random(0).sample(rows, len(rows))


@pytest.mark.parametrize(
    "spellings",
    [
        ["59", "59.0", 59, 59.0, " 59 ", "5.9E+01", "59,0", "059"],
        ["0.10803276", "0,10803276", "0.108033", float(np.float32(0.10803276))],
        ["1.23455", float(np.float32(1.23455))],
        ["1234567.5", "1,234,567.5"],
        ["", "NA", None, float("nan"), "#N/A"],
        ["TRUE", True, "1"],
        ["2021-03-04", "2021-03-04 00:00:00", "3/4/2021", "04.03.2021", "4-Mar-21", "2021-03-04T00:00:00.000Z"],
        ["2021-03-04 15:30:12", "3/4/2021 3:30 PM"],
        [["a", "b"], "['a', 'b']"],
    ],
)
def test_a_value_has_one_hash_however_it_is_written(spellings):
    alone = {int(hash_values([cell])[0][0]) for cell in spellings}
    among_texts = set(hash_values([*spellings, "text"])[0][:-1].tolist())
    assert alone == among_texts
    assert len(alone) == 1


def test_different_values_have_different_hashes():
    cells = ["", "0", "1", "-1", "0.1", "1e-9", "123456789", "123456788", "inf", "a", "2021-03-04", "2021-03-05"]
    assert len(set(hash_values(cells)[0].tolist())) == len(cells)


@pytest.mark.sample(2)
@pytest.mark.parametrize("columns", [COARSE[:1], COARSE, FINE])
@pytest.mark.parametrize("renamed", [False, True])
def test_different_patients_are_no_overlap_though_both_tables_count_from_one(columns, renamed):
    for seed in range(10):
        ours = prints(cohort(200, seed), [*columns, "ill"])
        theirs = prints(cohort(400, seed + 100), [*columns, "ill"], renamed=renamed)
        assert not match_rows(ours, theirs).ours.any()


def test_tables_that_are_sorted_alike_and_count_from_one_are_no_overlap():
    tables = [sorted(cohort(200, seed), key=lambda row: (row["ill"], row["sex"])) for seed in (1, 2)]
    ours, theirs = (prints(rows, ["sex", "ill"], ids="new") for rows in tables)
    assert not match_rows(ours, theirs).ours.any()


def test_columns_that_repeat_each_other_are_not_more_evidence():
    tables = [cohort(300, 1), cohort(300, 2, first=1000)]
    for row in (*tables[0], *tables[1]):
        row.update({f"age{times}": row["age"] * times for times in range(2, 9)})
    ours, theirs = (prints(rows, ["age", "nodes", *(f"age{times}" for times in range(2, 9))]) for rows in tables)
    assert not match_rows(ours, theirs).ours.any()


def test_the_same_id_with_the_same_coarse_values_is_the_same_sample():
    sealed = cohort(200, 1, first=1000)
    found = match_rows(prints([*cohort(300, 2), sealed[7]], COARSE), prints(sealed, COARSE))
    assert np.flatnonzero(found.ours).tolist() == np.flatnonzero(found.same).tolist() == [300]
    assert np.flatnonzero(found.theirs).tolist() == [7]


@pytest.mark.parametrize("ids", ["new", None])
@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize("columns", [FINE, FINE[2:]])
def test_a_few_copied_rows_are_found_among_others(ids, renamed, columns):
    sealed = cohort(200, 1)
    training = prints(cohort(300, 2) + sealed[50:55], columns, ids=ids, renamed=renamed)
    found = match_rows(training, prints(sealed, [*FINE, "ill"]))
    assert np.flatnonzero(found.same).tolist() == list(range(300, 305))


@pytest.mark.parametrize("renamed", [False, True])
def test_a_whole_copy_of_coarse_rows_is_a_likeness(renamed):
    sealed = cohort(200, 1)
    found = match_rows(prints(shuffled(sealed), COARSE, ids="new", renamed=renamed), prints(sealed, COARSE))
    assert found.ours.all()
    assert not found.same.any()


def test_a_copy_with_an_edited_cell_or_repeated_rows_is_whole():
    sealed = cohort(100, 1)
    copy = shuffled([{**sealed[0], "age": 5}, *sealed[1:] * 3])
    found = match_rows(prints(copy, FINE, ids=None), prints(sealed, FINE))
    assert found.same.all()
    assert found.theirs.all()


def test_ids_with_targets_are_a_copy_but_ids_with_good_calls_are_not():
    sealed = cohort(200, 1)
    calls = [{**row, "ill": row["ill"] ^ (at % 5 == 0)} for at, row in enumerate(sealed)]
    held = prints(sealed, [*FINE, "ill"])
    assert match_rows(prints(shuffled(sealed), ["ill"], renamed=True), held).same.all()
    assert not match_rows(prints(calls, ["ill"]), held).ours.any()
    assert not match_rows(prints(sealed, ["ill"]), held.without_targets()).ours.any()


def test_one_long_text_is_a_copy_but_a_passage_that_many_questions_share_is_not():
    rows = [
        {"passage": f"passage {at % 40} " * 9, "question": f"What is the meaning of the word number {at} here?"}
        for at in range(200)
    ]
    sealed = prints(rows[:100], ["passage", "question"], ids=None)
    assert not match_rows(prints(rows[100:], ["passage", "question"], ids=None), sealed).ours.any()
    assert match_rows(prints(rows[:1], ["question"], ids=None, renamed=True), sealed).same.all()


def delimited(rows, separator):
    return "".join(separator.join(map(str, cells)) + "\r\n" for cells in [rows[0], *(row.values() for row in rows)])


@pytest.mark.parametrize(
    "write",
    [
        lambda rows: gzip.compress(delimited(rows, "\t").encode()),
        lambda rows: delimited(rows, "\t").encode("utf-16"),
        lambda rows: ("My table;;\n" + delimited(rows, ";").replace(".", ",")).encode("utf-8-sig"),
        lambda rows: delimited(rows, " ").encode(),
        lambda rows: "\n".join(map(json.dumps, rows)).encode(),
        lambda rows: json.dumps(rows, indent=1).encode(),
        lambda rows: json.dumps({name: [row[name] for row in rows] for name in rows[0]}).encode(),
        lambda rows: json.dumps({row["id"]: row["ill"] for row in rows}).encode(),
    ],
)
def test_a_table_is_read_whatever_its_format_and_name(tmp_path, write):
    rows = cohort(80, 1)
    (tmp_path / "weights.bin").write_bytes(write(rows))
    assert match_rows(prints(rows, [*FINE, "ill"]), prints_of_file(tmp_path / "weights.bin")).same.all()


@pytest.mark.parametrize(
    "content", [b"", b"\0\1\2", b"\x1f\x8bcut", b"PAR1cut", b"[]", b"{}", b"[" * 9999, b"a,b\n", b"[[],[]]"]
)
def test_a_file_with_no_rows_is_passed_over(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert prints_of_file(tmp_path / "file") is None


@pytest.mark.parametrize(
    ("cell", "stored"),
    [
        ("0.123455", 15400509221109813962),
        ("P-017", 15239877290551169984),
        ("NA", 14868215988911630544),
        ("2020-01-02", 10398374876616646172),
        ("Zürich", 3973778031442907012),
        ("x" * 30 + "1", 915580965401614497),
    ],
)
def test_a_cell_has_the_hash_that_format_2_stored(cell, stored):
    for form, column in ((Delimited(), pyarrow.array([cell])), (JsonLines(), column_of([cell]))):
        assert hash_column(Table.of("t", form, {"c": column}), "c")[0].tolist() == [stored]


def measured(ids, targets, seed):
    """Whatever the seed, no measurement agrees with that of another."""
    draw = random.Random(seed)
    rows = [
        {"id": name, "ill": ill, "age": draw.random(), "weight": draw.random()}
        for name, ill in zip(ids, targets, strict=True)
    ]
    draw.shuffle(rows)
    return prints(rows, ["age", "weight", "ill"])


@pytest.mark.parametrize("is_sorted", [False, True])
def test_the_same_record_numbers_and_targets_are_the_same_samples_whatever_was_measured(is_sorted):
    ids = [f"MRN{number}" for number in sorted(random.Random(0).sample(range(10**7), 500))]
    targets = [row["ill"] for row in cohort(500, 1)]
    targets = sorted(targets) if is_sorted else targets
    found = match_rows(measured(ids[:300], targets[:300], 1), measured(ids[200:], targets[200:], 2))
    assert found.same.sum() == found.theirs.sum() == 100


def test_the_same_row_numbers_and_targets_are_a_likeness():
    targets = [row["ill"] for row in cohort(60, 1)]
    found = match_rows(measured(range(60), targets, 1), measured(range(60), targets, 2))
    assert found.ours.all() and not found.same.any()


DESIGNS = {
    "by chance": lambda at, draw: draw.randrange(2),
    "rare": lambda at, draw: int(draw.random() < 0.02),
    "sorted": lambda at, draw: at // 250,
    "in pairs": lambda at, draw: at // 2,
    "in turn": lambda at, draw: at % 2,
    "in a long turn": lambda at, draw: at % 40,
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("name", [str, "P{:04}".format, lambda at: 1001 + at])
@pytest.mark.parametrize("kept", [1, 0.8])
def test_tables_that_merely_number_their_rows_are_no_overlap(design, name, kept):
    tables = []
    for seed in (1, 2):
        draw = random.Random(seed)
        rows = [at for at in range(600) if draw.random() < kept]
        tables.append(measured([name(at) for at in rows], [DESIGNS[design](at, draw) for at in rows], seed + 10))
    assert not match_rows(*tables).ours.any()

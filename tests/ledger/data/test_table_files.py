"""Tables keep their cells as written, and columns that give the target away are found."""

import datetime
import decimal
import io
import math
import random

import pytest

from ledger.data.giveaways import Examined
from ledger.data.table_files import open_table
from support.tables import write_table


def rewritten(path, order=None):
    table = open_table(path)
    return b"".join(table.form.write(table.blocks(), table.header, order))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", '"",a,b\n007,"1,5", NA \n=1+1,\'=2,""\n"x ""y""\r\nz",5" disk,\n'),
        ("a.csv", 'a;b\n1,5;"007"\n'),
        ("a.tsv", 'a\tb\n"Hello" he said\t"\nx\ty\n'),
        ("a.jsonl", '{"a":1.10,"b":{"c": [1, null]}}\n{"b":"007"}\n{"a":NaN,"b":null}\n'),
    ],
)
def test_text_is_written_again_as_it_was(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert rewritten(tmp_path / name).decode() == text


def test_parquet_keeps_its_types_and_loses_its_metadata(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    columns = {
        "small": arrow.array([1, None], "int8"),
        "kind": arrow.array(["a", "b"]).dictionary_encode(),
        "day": [datetime.date(2020, 1, 1), None],
        "price": [decimal.Decimal("1.10"), decimal.Decimal("2.00")],
        "nested": [{"a": [1]}, {"a": []}],
    }
    parquet.write_table(arrow.table(columns, metadata={"targets": "secret"}), tmp_path / "a.parquet")
    data = rewritten(tmp_path / "a.parquet", [1, 0])
    found = parquet.ParquetFile(io.BytesIO(data)).read()
    assert found.to_pylist() == arrow.table(columns).to_pylist()[::-1]
    assert found.schema.types == parquet.read_schema(tmp_path / "a.parquet").types
    assert not found.schema.metadata


def giveaways(tmp_path, target, columns, groups=None):
    rows = [{"y": value} | {name: cells[at] for name, cells in columns.items()} for at, value in enumerate(target)]
    examined = Examined(list(columns), ["y"])
    (block,) = open_table(write_table(tmp_path / "t.jsonl", rows)).blocks()
    examined.add(block, target, groups or [None] * len(target))
    return examined.giveaways()


def test_recodings_of_a_class_are_found_and_strong_predictors_are_not(tmp_path):
    draw = random.Random(0)
    stage = [draw.randrange(5) for _ in range(300)]
    ill = [int(each > 0) for each in stage]
    columns = {
        "stage": stage,
        "word": ["sick" if each else "well" for each in ill],
        "gappy": [each if at % 3 else None for at, each in enumerate(ill)],
        "nearly": [each if at % 100 else 1 - each for at, each in enumerate(ill)],
        "separating": [each + draw.random() for each in ill],
        "unique": [f"n{at}" for at in range(300)],
        "constant": [1] * 300,
    }
    assert giveaways(tmp_path, ill, columns) == ["stage", "word", "gappy"]
    dummies = {f"is{k}": [int(each == k) for each in stage] for k in range(1, 5)}
    assert giveaways(tmp_path, stage, dummies) == list(dummies)
    assert giveaways(tmp_path, stage, {"is1": dummies["is1"]}) == []
    assert giveaways(tmp_path, [0, 0, 0, 1, 1, 1], {"sex": list("fffmmm")}) == []


def test_recodings_of_numbers_and_texts_are_found(tmp_path):
    draw = random.Random(0)
    days = [draw.randrange(10, 3000) for _ in range(100)]
    columns = {
        "years": [round(each / 365.25, 1) for each in days],
        "log": [-math.log(each) for each in days],
        "good": [each + draw.gauss(0, 30) for each in days],
    }
    assert giveaways(tmp_path, days, columns) == ["years", "log"]
    answers = [[f"City {at}", f"the city {at}"] for at in range(50)]
    columns = {"first": [each[0].upper() for each in answers], "context": [f"In {each[0]} ..." for each in answers]}
    assert giveaways(tmp_path, answers, columns) == ["first"]


def test_a_patient_s_own_measurements_are_no_recoding(tmp_path):
    groups = [f"p{at // 20}" for at in range(400)]
    ill = [at // 20 % 2 for at in range(400)]
    assert giveaways(tmp_path, ill, {"weight": [60 + at // 20 for at in range(400)]}, groups) == []

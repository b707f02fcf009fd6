"""Sets of rows, from the table to the export."""

import csv
import json
import zipfile
from pathlib import Path

import pytest

import ledger
from ledger.samples import division
from support.tables import freeze_model, patients, write_table

ROLES = ("--id", "patient", "--target", "ill")
TASKS = {
    "classification": ("ill", '"p_1": row["guess"]', "p_1"),
    "multilabel": ("ill,fever", '"p_ill": row["guess"], "p_fever": 0.5', "p_ill"),
    "regression": ("level", '"value": row["guess"]', "value"),
    "survival": ("level,fever", '"risk": row["guess"]', "risk"),
    "text": ("answer", '"text": row["guess"]', "text"),
    "custom": ("answer", '"call": row["guess"]', "call"),
}
TALKATIVE_SCORER = """\
def score(targets, calls):
    print(targets)
    return {"length": [len(str(target)) for target in targets]}
"""


def table(bench, name="test.csv", rows=None, **how):
    return write_table(bench.root / name, rows or patients(), **how)


@pytest.mark.long
@pytest.mark.parametrize("task", TASKS)
def test_each_task_discloses_no_cell_until_its_release(bench, task):
    target, call, column = TASKS[task]
    rows = patients()
    bench("seal", table(bench), "--id", "patient", "--group", "ward", "--task", task, "--target", target)
    Path("score.py").write_text(TALKATIVE_SCORER)
    freeze_model(bench, call, terms="scorer: score.py:score\nfigures: [length]" if task == "custom" else "")
    said = bench("look")
    Path("report.printed").write_text(said.stdout + said.stderr)
    for format in ("macros", "variables"):
        bench("report", "--format", format, "-o", f"report.{format}")
    for suffix in ("md", "html", "json", "tex", "csv"):
        bench("report", "-o", f"report.{suffix}")
    bench("export", "-o", "bundle.zip")
    with zipfile.ZipFile("bundle.zip") as bundle:
        public = [bundle.read(name) for name in bundle.namelist()]
    public += [path.read_bytes() for path in (Path("ledger.db"), *Path().glob("report.*"))]
    cells = {str(row[name]).encode() for row in rows for name in ("patient", "ward", "note", "level", "answer")}
    assert not [cell for cell in cells if any(cell in data for data in public)]

    bench("export", "predictions", "sealed", code="set-sealed")
    bench("release", "sealed")
    exported = {row["file"]: row for row in bench.json("export", "predictions", "sealed")}
    assert {name: float(row[column]) for name, row in exported.items()} == {r["patient"]: r["guess"] for r in rows}
    assert [each.group for each in ledger.predictions_of(ledger.Project.find(), "sealed:0")][:1] == ["zqward0-0"]


@pytest.mark.sample(1)
@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
def test_a_model_gets_shuffled_rows_with_no_target_or_real_id(bench, suffix):
    options = (*ROLES, "--group", "ward", "--withhold", "answer,level")
    bench("data", "add", "train", table(bench, f"train{suffix}", patients(20, seed=1)), *options)
    original = table(bench, f"test{suffix}")
    bench("seal", original, *options)
    check = f"""
import os
assert inputs.endswith({suffix!r}) and os.listdir(os.path.dirname(inputs)) == [os.path.basename(inputs)]
assert list(rows[0]) == ["patient", "ward", "note", "guess", "fever"]
assert not any("zq" in row["patient"] + row["ward"] for row in rows)
assert len(rows) < 60 or len({{row["ward"] for row in rows}}) == 7
assert len(rows) == 8 or [row["note"] for row in rows] != {[row["note"][:12] for row in patients()]!r}
try:
    assert not open({str(original)!r}, "rb").read()
except OSError:
    pass
"""
    freeze_model(bench, check=check.replace('row["note"] for', 'row["note"][:12] for'), terms="by: [fever]")
    right = sum((row["guess"] > 0.5) == row["ill"] for row in patients())
    assert f"{right} of 60" in bench("look").stdout
    bench("release", "sealed")
    bench("extract", "sealed", "-o", "out")
    if suffix == ".parquet":
        import pyarrow.parquet

        assert pyarrow.parquet.ParquetFile(f"out/test{suffix}").read().to_pylist() == patients()
    else:
        assert Path(f"out/test{suffix}").read_text().replace(" ", "") == original.read_text().replace(" ", "")


def test_an_open_table_may_move_and_a_rehearsal_has_the_sealed_separator(bench):
    train = table(bench, "train.csv", patients(20, seed=1))
    bench("data", "add", "train", train, "--target", "ill")
    bench("seal", table(bench, separator=";"), "--target", "ill", "--withhold", "answer")
    train.unlink()
    freeze_model(bench, id_column="id", check='assert len(rows) == 20 or "id;patient" in open(inputs).read()')
    assert "of 20" in bench("look", "train").stdout
    assert "of 60" in bench("look", "sealed").stdout


def test_a_column_that_the_sealed_table_lacks_spends_nothing(bench):
    bench("data", "add", "train", table(bench, "train.csv", [row | {"age": 1} for row in patients(20, seed=1)]), *ROLES)
    bench("seal", table(bench), *ROLES)
    freeze_model(bench)
    assert "it lacks age" in bench("look", "sealed", code=1).stderr
    assert "look" not in bench.kinds()


def test_where_chooses_rows_and_never_removes_the_others(bench):
    path = table(bench, rows=[row | {"part": "test" if at < 25 else "train"} for at, row in enumerate(patients())])
    assert "--where 'part=" in bench("seal", path, *ROLES, code=1).stderr
    assert (
        "has part=tset. That column has test, train"
        in bench("seal", path, *ROLES, "--where", "part=tset", code=1).stderr
    )
    bench("seal", path, *ROLES, "--where", "part=test", "--remove-originals", code=2)
    assert bench.json("data", "add", "train", path, *ROLES, "--where", "part=train")["samples"] == 35
    assert bench.json("seal", path, *ROLES, "--where", "part=test")["samples"] == 25
    assert path.exists()


def test_a_removed_table_comes_back_byte_for_byte(bench):
    path = write_table("test.csv", patients())
    before = path.read_bytes()
    bench("seal", path, *ROLES, code=2)
    assert "were removed" in bench("seal", path, *ROLES, "--remove-originals").stdout
    assert not path.exists()
    bench("release", "sealed", "--yes")
    bench("extract", "sealed", "-o", "out")
    assert Path("out/original/test.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "opened"),
    [
        (("--target", "ill", "--per-class", 5), 10),
        (("--target", "level", "--task", "regression", "--open-samples", 12), 12),
        (("--target", "level", "--task", "regression", "--group", "ward", "--open-groups", 2), 18),
    ],
)
def test_a_table_is_split(bench, options, opened):
    rows = patients(63)
    parts = bench.json("split", table(bench, rows=rows), "--id", "patient", "--open-to", "open.csv", *options)
    assert (parts["open"]["samples"], parts["sealed"]["samples"]) == (opened, 63 - opened)
    bench("verify")
    bench("release", "sealed", "--yes")
    bench("extract", "sealed", "-o", "out")
    lines = Path("open.csv").read_text().splitlines() + Path("out/test.csv").read_text().splitlines()[1:]
    assert sorted(row["patient"] for row in csv.DictReader(lines)) == sorted(row["patient"] for row in rows)


def test_the_seed_and_the_open_rows_do_not_give_away_sealed_classes(bench):
    rows = [{"patient": f"p{n}", "ill": int(n % 5 == 0), "level": n * 37 % 101} for n in range(300)]
    options = ("--id", "patient", "--target", "ill", "--per-class", 30)
    bench("split", table(bench, rows=rows), "--open-to", "open.csv", *options)
    opened = {row["patient"] for row in csv.DictReader(Path("open.csv").read_text().splitlines())}
    in_order = sorted(rows, key=lambda row: division.draw(0, row["patient"].encode()))
    # Had the first 30 of the ill stayed open, every sealed row before the last of them would be known to be well.
    ill = [row["patient"] in opened for row in in_order if row["ill"]]
    assert 8 <= sum(ill[:30]) <= 22


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("k,y\na,1\nb,NA\n", "", "line 3, y is missing"),
        ("k,y\na,1\n\na,0\n", "", "line 4, k is the same as in line 2"),
        ("k,y\na,1\n,0\n", "", "line 3, k is missing"),
        ("k,y,x\na,1,2\nb,0\n", "", "line 3 has 2 cells under a header of 3"),
        ("k,y\na,1\nb,0,2\n", "", "line 3 has 3 cells"),
        ("k,y,y\na,1,1\n", "", "several columns named y"),
        ("k,y\na,1.5\nb,2.25\n", "", "--task"),
        ("k;y\na;12\nb;1,234\n", "--task regression", "line 3, y is written like 1,234"),
        ("k;y\na;1,5\nb;1.234\n", "--task regression", "line 3, y is written like 1.234"),
        ("k,y,e\na,1,1\nb,-2,0\n", "--task survival --target y,e", "line 3, y is"),
        ("k,y\na,1\nb,2\nTotal,3\n", "--task regression", "line 4, the last row looks like a total"),
        ("k,y,g\na,1,\n", "--group g", "is empty"),
        ("k,y\n", "", "no rows"),
    ],
)
def test_bad_rows_are_named_with_their_place(bench, text, options, message):
    path = bench.root / "bad.csv"
    path.write_text(text)
    assert message in bench("seal", path, "--id", "k", "--target", "y", *options.split(), code=1).stderr
    assert "seal" not in bench.kinds()


def test_a_column_named_id_is_never_given_as_it_is(bench):
    path = table(bench, rows=[{"id": f"r{at}"} | row for at, row in enumerate(patients())])
    assert "--id id" in bench("seal", path, "--target", "ill", code=2).stderr
    bench("seal", path, "--target", "ill", "--withhold", "id")
    freeze_model(bench, id_column="id", check='assert all(len(row["id"]) > 20 for row in rows)')
    assert "of 60" in bench("look").stdout


def test_a_spreadsheet_s_table_reads_as_a_clean_one(bench):
    path = bench.root / "sheet.csv"
    path.write_text("Cohort 2020;;\r\n\r\nK;Y;guess\r\na;1,234;1\r\n;;\r\nb;2,5;3\r\nc;4;2\r\n", "utf-8-sig")
    bench("data", "add", "all", path, "--id", "k", "--target", "y", "--task", "regression")
    freeze_model(bench, '"value": row["guess"]', id_column="K")
    bench("look", "all")
    exported = bench.json("export", "predictions", "all")
    assert json.dumps([row["target"] for row in exported]) == "[1.234, 2.5, 4.0]"


def test_sealing_names_a_separator_that_is_not_a_comma(bench, tmp_path):
    (tmp_path / "test.csv").write_text("age;level\n" + "".join(f"{n * 7 % 31};{n * n % 23}.5\n" for n in range(30)))
    told = bench("seal", tmp_path / "test.csv", "--task", "regression", "--target", "level").stdout
    assert "separated by ';'." in told

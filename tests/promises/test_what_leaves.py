"""No patient goes into an archive, a request or an offer unless someone chose that."""

import csv
import gzip
import io
import json
import pickle
import zlib

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from ledger.samples import file_kinds
from support.custody import COLUMNS, Party, author, custodian, members
from support.tables import PRIVATE, patients, write_table

TRAINING = pd.DataFrame(patients(100, seed=1))
FITTED = (TRAINING[["guess"]], TRAINING["ill"])


def saved(save, array):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "is_source", "holds_data"),
    [
        ("predict.py", b"print(1)\n" * 500, True, False),
        ("run", b"#!/bin/sh\nRscript predict.R\n", True, False),
        ("dumped.R", f"train <- {TRAINING[['guess', 'level', 'ill']].to_dict('list')}".encode(), False, True),
        ("train.csv.gz", gzip.compress(b"a,b\n1,2\n"), False, True),
        ("train.dat", TRAINING.to_csv(sep="\t").encode(), False, True),
        ("train.json", TRAINING.to_json(orient="records").encode(), False, True),
        ("scan.nii.gz", b"", False, True),
        ("frame.pkl", pickle.dumps({"data": TRAINING}), False, True),
        ("neighbours.pkl", pickle.dumps(KNeighborsClassifier().fit(*FITTED)), False, True),
        ("fit.rds", gzip.compress(b"X\n\0\0\0\3class\0\0\0\ndata.frame"), False, True),
        ("logistic.pkl", pickle.dumps(LogisticRegression().fit(*FITTED)), False, False),
        ("weights.json", json.dumps({f"w{at}": at / 7 for at in range(30)}).encode(), False, False),
        ("fit.ipynb", b'{"cells": []}', False, False),
        ("shown.ipynb", json.dumps({"outputs": [TRAINING.head().to_html()]}).encode(), False, True),
        ("neighbours.joblib", zlib.compress(pickle.dumps(KNeighborsClassifier().fit(*FITTED))), False, True),
        ("rows.npy", saved(np.save, np.zeros((100, 4))), False, True),
        ("rows.npz", saved(np.savez_compressed, np.zeros((100, 4))), False, True),
        ("layer.npy", saved(np.save, np.zeros((64, 32))), False, False),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_source_code_and_data_are_told_apart(tmp_path, name, content, is_source, holds_data):
    (tmp_path / "stored").write_bytes(content)
    assert file_kinds.is_source_code(name, content) == is_source
    assert bool(file_kinds.data_in(name, tmp_path / "stored")) == holds_data


def test_an_archive_has_source_code_and_only_the_other_files_that_are_named(cli, tmp_path):
    north = Party(cli, tmp_path, "north").plan()
    write_table(north.folder / "train.csv", patients())
    north.write("weights/a.bin", "0.5")
    north.freeze(options=("train.csv", "weights"))

    assert "train.csv, weights/a.bin" in north("export", "--frozen", "-o", "../a.zip").stderr
    archive = members(north.root / "a.zip")
    assert [name for name in archive if name.startswith("frozen/")] == ["frozen/v1/v1.py"]
    assert not PRIVATE.search(b"".join(archive.values()))
    north("verify", "../a.zip")

    for named in ("weights/a.bin", "weights/", "*.bin"):
        files = north.json("export", "--include", named, "-o", "../a.zip")["files"]
        assert [name for name in files if name.startswith("frozen/")] == ["frozen/v1/v1.py", "frozen/v1/weights/a.bin"]
    north("verify", "../a.zip")
    assert "no frozen file matches" in north("export", "--include", "wieghts", code=1).stderr


def test_submit_lists_what_leaves_and_asks_about_a_table(cli, tmp_path):
    north = author(cli, tmp_path, custodian(cli, tmp_path)).plan()
    write_table(north.folder / "train.csv", patients(seed=1))
    north.freeze(options=("train.csv",))
    question = north.submit(code=2).stderr
    assert "train.csv (a table)" in question and "--yes" in question
    assert "submit" not in north.kinds() and not north.request.exists()
    assert "bytes): train.csv, v1.py" in north.submit("hospital", "--yes").stderr


def examples_in(offer):
    rows = list(csv.DictReader(io.StringIO(members(offer)["examples/inputs.csv"].decode())))
    return {name: {row[name] for row in rows} for name in rows[0]}


@pytest.mark.parametrize(("grouping", "wards"), [((), {"east", "west"}), (("--group", "person"), {"west"})])
def test_made_up_examples_have_the_categories_of_ten_people_or_more(cli, tmp_path, grouping, wards):
    """Nine people have 18 rows in the east ward, and the north ward has nine rows."""
    rows = []
    for at, row in enumerate(patients(80)):
        ward = "east" if at < 18 else "north" if at < 27 else "west"
        rows.append(row | {"person": f"zq-{at // 2}", "ward": ward, "stage": 2 + at % 3})
    hospital = custodian(cli, tmp_path, rows=rows, seal=(*COLUMNS, *grouping))
    examples = examples_in(hospital.offer)
    assert (examples["ward"], examples["stage"], examples["level"]) == (wards, {"2", "3", "4"}, {"0.5", "1.0"})
    assert not PRIVATE.search(b"".join(members(hospital.offer).values()))


def test_an_offer_has_real_rows_only_from_the_set_that_is_named(cli, tmp_path):
    hospital = custodian(cli, tmp_path)
    train = patients(seed=1)
    hospital("data", "add", "train", write_table(tmp_path / "train.csv", train), *COLUMNS)
    hospital("offer", "sealed", "-o", hospital.offer)
    assert not PRIVATE.search(b"".join(members(hospital.offer).values()))

    assert "never sealed" in hospital("offer", "sealed", "-o", hospital.offer, "--examples", "sealed", code=1).stderr
    hospital("offer", "sealed", "-o", hospital.offer, "--examples", "train")
    assert examples_in(hospital.offer)["note"] <= {row["note"] for row in train}


def test_made_up_examples_are_written_as_the_real_cells_are(cli, tmp_path):
    lines = ["patient;ill;hgb;share;seen"]
    lines += [f"p{at};{at % 2};{at}{',5' * (at % 3 > 0)};{at},5%;{1 + at % 28}.03.{1950 + at}" for at in range(60)]
    hospital = Party(cli, tmp_path, "hospital")
    hospital("seal", hospital.write("test.csv", "\n".join(lines)), *COLUMNS, "--remove-originals")
    hospital("offer", "sealed", "-o", hospital.offer)
    header, *rows = members(hospital.offer)["examples/inputs.csv"].decode().splitlines()
    assert [header, *rows[:2]] == ["patient;hgb;share;seen", "s0;0,5;0,5%;01.01.1900", "s1;1,0;1,0%;02.02.1900"]

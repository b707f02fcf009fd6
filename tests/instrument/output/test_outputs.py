"""No output takes the place of something that the user cannot make again."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.bench import state
from support.classifier import write_tiles


def test_outputs_spare_the_ledger_the_tiles_and_their_tables(cli, keeper_home):
    Path("tiles").mkdir()
    for seed, name in enumerate("ab"):
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (64, 64, 3), np.uint8)).save(f"tiles/{name}.png")
    Path("labels.csv").write_text("file,label\na.png,TUM\nb.png,STR\n")
    Path("tiles/regions.csv").write_text("file,slide,group\na.png,1,1\n")
    cli("ledger", "init")
    cli("ledger", "data", "add", "train", "tiles", "--labels", "labels.csv")
    before = state(".", keeper_home)
    for command, output, code in [
        (["measure", "tiles"], "ledger.db", 2),
        (["measure", "tiles"], keeper_home / "keeper.db", 2),
        (["measure", "tiles"], "labels.csv", 1),
        (["measure", "tiles"], "tiles/regions.csv", 2),
        (["predict", "tiles"], "calls.parquet", 2),
        (["fit", "tiles"], "ledger.db", 2),
        (["inspect", "tiles/a.png"], "tiles/b.png", 1),
    ]:
        assert str(output) in cli("instrument", *command, "-o", output, code=code).stderr
    assert state(".", keeper_home) == before
    for _ in range(2):
        cli("instrument", "measure", "tiles", "-o", "tiles/fields.csv")
        cli("instrument", "inspect", "tiles/a.png", "-o", "tiles/picture.png")


@pytest.mark.parametrize(
    ("command", "theirs"),
    [
        ("predict tiles -o labels.csv", "labels.csv"),
        ("predict tiles --summary patients.csv", "patients.csv"),
        ("measure tiles -o reviewed.csv", "reviewed.csv"),
        ("predict tiles -o annotated.csv", "annotated.csv"),
        ("measure tiles -o labelled.csv", "labelled.csv"),
        ("measure tiles -o list.csv", "list.csv"),
        ("measure tiles -o cohort.parquet", "cohort.parquet"),
        ("describe --changes labels.csv", "labels.csv"),
        ("stress tiles -o notes.csv", "notes.html"),
        ("transport tiles tiles -o notes.csv", "notes.html"),
        ("sheet tiles -o photograph.png", "photograph.png"),
        ("fit tiles -o weights.npz", "weights.npz"),
    ],
)
def test_a_file_of_the_users_own_is_not_replaced(cli, command, theirs):
    write_tiles("tiles", [1], 2)
    Path("labels.csv").write_text("file,label,route\na.png,TUM,biopsy\n")
    Path("patients.csv").write_text("id;age\n7;61\n", "utf-16")
    Path("reviewed.csv").write_bytes(b"file,label,route,p_A,p_B,comment\r\na.png,A,standard,1,0,a fold\r\n")
    Path("annotated.csv").write_text("file,label,route,p_A,p_B,comment\na.png,A,standard,1,0,a fold\n")
    Path("labelled.csv").write_text("file,brightness_p05,label\na.png,0.5,A\n")
    Path("list.csv").write_text("case 7,case 9\n")
    Path("cohort.parquet").write_bytes(b"PAR1 patient age PAR1")
    Path("notes.html").write_text("<!doctype html><p>Notes</p>")
    Image.new("RGB", (64, 64)).save("photograph.png")
    np.savez("weights.npz", layer=np.ones(3))
    before = Path(theirs).read_bytes()
    assert f"{theirs} exists" in cli("instrument", *command.split(), code=2).stderr
    assert Path(theirs).read_bytes() == before


@pytest.mark.sample(1)
@pytest.mark.parametrize(
    "command",
    [
        "measure tiles -o fields.csv",
        "measure tiles -o fields.parquet",
        "predict tiles -o tiles/calls.csv --crops tiles/crops.csv --summary tiles/summary.csv",
        "fit tiles --fields tone --copies 0",
        "cv tiles --fields tone --copies 0 --folds 2 -o held-out.csv",
        "describe --changes changes.csv",
        "sheet tiles",
        "stress tiles --changes blur,hue",
        "transport tiles tiles --after none",
    ],
)
def test_every_command_can_replace_its_own_results(cli, command):
    write_tiles("tiles", [1], 2)
    cli("instrument", *command.split())
    results = {path: path.stat().st_ino for path in Path().rglob("*.*") if len(path.parts) < 3}
    cli("instrument", *command.split())
    assert results and all(path.stat().st_ino != inode for path, inode in results.items())


@pytest.mark.parametrize(
    "command", ["normalise tiles -o out", "readers pack tiles -o out --readers a,b --classes x,y --labelled-by people"]
)
def test_a_folder_of_images_can_be_asked_for_again_and_is_never_changed(cli, command):
    write_tiles("tiles", [1], 2)
    first = cli("instrument", *command.split()).stdout
    assert cli("instrument", *command.split()).stdout == first
    changed = min(Path("out").rglob("*.png"))
    changed.write_bytes(b"drawn on")
    assert changed.name in cli("instrument", *command.split(), code=1).stderr
    assert changed.read_bytes() == b"drawn on"


def test_a_table_with_a_page_beside_it_cannot_go_to_a_device(cli):
    assert "must end in .csv" in cli("instrument", "stress", "tiles", "-o", os.devnull, code=2).stderr


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("measure tiles -o fields.csv", "fields.csv"),
        ("measure tiles -o fields.parquet", "fields.parquet"),
        ("predict tiles -o calls.csv", "calls.csv"),
        ("fit tiles --fields tone --copies 0 -o model.npz", "model.npz"),
        ("sheet tiles -o sheet.png", "sheet.png"),
        ("stress tiles --changes blur -o stress.csv", "stress.html"),
    ],
)
def test_a_result_with_one_byte_edited_is_kept(cli, command, result):
    write_tiles("tiles", [1], 2)
    cli("instrument", *command.split())
    edited = bytearray(Path(result).read_bytes())
    edited[-20] ^= 1
    Path(result).write_bytes(edited)
    assert f"{result} exists, and was edited" in cli("instrument", *command.split(), code=2).stderr
    assert Path(result).read_bytes() == edited

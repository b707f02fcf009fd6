"""No output takes the place of something that the user cannot make again."""

from pathlib import Path

import numpy as np
from PIL import Image

from support.bench import state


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
        (["inspect", "tiles/a.png"], "tiles/b.png", 2),
    ]:
        assert str(output) in cli("instrument", *command, "-o", output, code=code).stderr
    assert state(".", keeper_home) == before
    for _ in range(2):
        cli("instrument", "measure", "tiles", "-o", "tiles/fields.csv")
        cli("instrument", "inspect", "tiles/a.png", "-o", "tiles/picture.png")

"""`instrument fields`, `instrument inspect`, and the manual's page."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from instrument.fields import FIELDS, NAMES, RETIRED, definitions, planes, statistics
from instrument.tiles.columns import chosen_fields
from ledger.errors import InputError
from support.drawing import GLASS, Canvas, lattice, tissue

MANUAL = Path(__file__).parents[3] / "docs" / "architecture.md"


def saved(rgb, name="tile.png"):
    Image.fromarray(rgb).save(name)
    return name


def test_every_field_is_listed_with_its_definition(cli):
    lines = cli("instrument", "fields").stdout.splitlines()[1:]
    assert [line.split()[0] for line in lines] == list(NAMES)
    assert all(line.endswith(field.definition) for line, field in zip(lines, FIELDS, strict=True))


@pytest.mark.parametrize("typed", ["grey_texture", "Grey texture", "grey-texture"])
def test_one_family_is_listed_as_json(cli, typed):
    listed = cli("instrument", "fields", "--family", typed, "--json").json()
    assert [field["name"] for field in listed] == [field.name for field in FIELDS if field.family == "grey_texture"]
    assert listed[0].keys() == {"name", "family", "unit", "definition", "empty"}


def test_an_unknown_family_is_answered_with_the_known(cli):
    assert "tone, colour" in cli("instrument", "fields", "--family", "cells", code=2).stderr


def test_the_manuals_example_of_a_new_field_works():
    family = definitions.Family("tone", "")
    example = re.search(r"```python\n(@family.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1]
    exec(example, {**vars(definitions), **vars(planes), **vars(statistics), "family": family})
    canvas = Canvas()
    half_black = planes.Planes(canvas.paint(canvas.x - 56, (0, 0, 0)).rgb, 0.5)
    assert family.measure(half_black) == [pytest.approx(0.5, abs=0.02)]
    assert family.measure(planes.Planes(Canvas(colour=GLASS).rgb, 0.5)) == [0]


def test_a_function_that_gives_too_few_values_cannot_shift_the_columns():
    family = definitions.Family("tone", "")
    family.measures(*FIELDS[:2])(lambda _: [1.0])
    with pytest.raises(ValueError, match="declares 2 fields and gave 1"):
        family.measure(None)


def test_inspect_draws_and_counts_what_was_measured(cli):
    tile = saved(Canvas(mpp=0.25).discs(lattice(2, 5, 18), 4).discs([(75, 56)], 15, GLASS).rgb, "$a_^{$.png")
    found = cli("instrument", "inspect", tile, "--mpp", 0.25, "--json").json()
    assert (found["nuclei"], found["lumens"], found["vacuoles"]) == (10, 1, 0)
    picture = np.array(Image.open(found["output"]).convert("RGB"))
    assert (picture == (150, 205, 255)).all(axis=2).sum() > 5000, "the lumen is filled in"
    assert ((picture[..., 1] > 200) & (picture[..., 0] < 90)).sum() > 300, "the nuclei are outlined"


@pytest.mark.parametrize(
    ("rgb", "name"),
    [(np.full((64, 64, 3), 255, np.uint8), "blank.png"), (tissue(64, 900), "切片.png")],
    ids=["blank", "strip"],
)
def test_inspect_draws_an_awkward_tile(cli, rgb, name):
    done = cli("instrument", "inspect", saved(rgb, name), "--mpp", 0.5, "-o", "seen.PNG")
    assert "Wrote seen.PNG" in done.stdout and not done.stderr
    assert np.array(Image.open("seen.PNG")).shape[1] > 1000


def test_inspect_refuses_a_sealed_tile(cli, tmp_path_factory):
    held = tmp_path_factory.mktemp("held")
    for seed, label in enumerate(("A", "B")):
        (held / label).mkdir()
        tile = saved(tissue(100, 100, seed), held / label / "tile.png")
    cli("ledger", "init")
    cli("ledger", "seal", held)
    cli("instrument", "inspect", tile, code="sample-sealed")
    assert not Path("inspection.png").exists()


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        (["-o", "tile.png"], 2, "is an input"),
        (["-o", "picture.jpg"], 2, "end in .png"),
        (["-o", "nowhere/picture.png"], 1, "does not exist"),
        (["--mpp", "20"], 1, "micrometres per pixel"),
    ],
)
def test_inspect_refuses_a_bad_request_and_writes_nothing(cli, options, code, cause):
    before = Path(saved(tissue(64, 64))).read_bytes()
    assert cause in cli("instrument", "inspect", "tile.png", *options, code=code).stderr
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_a_retired_field_is_not_listed_and_cannot_be_chosen():
    assert {"nuclei_density", "centre_gaps", "symmetry_mirror"} <= {field.name for field in RETIRED} - set(NAMES)
    with pytest.raises(InputError, match=r"retired nuclei_density.*_v2"):
        chosen_fields("tone,nuclei_density")

"""The map against training slides left out in turn, and its figures."""

import shutil
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import instrument
from instrument import Measured, Thresholds, map_fields
from instrument.transport.null import MOST_LEFT_OUT, leave_out
from support.classifier import GROUPS, read_rows

FIELDS = [(name, "tone") for name in ("steady", "varies", "moves", "reverses", "reverses at home too")]


def slide(offsets=(0, 0, 0, 0, 0), signs=(1, 1, 1, 1, 1)):
    """Ten regions of each tissue, which every field separates with a shift of under one robust SD between them."""
    spread = np.linspace(-1, 1, 10)[:, None]
    return np.vstack([spread + 0.3 * np.array(signs), spread - 0.3 * np.array(signs)]) + offsets


def measured(*slides):
    return Measured(np.vstack(slides), np.tile(np.arange(20) < 10, len(slides)))


def test_a_field_is_beyond_the_slides_only_if_it_goes_further_than_in_each_of_them():
    odd = slide(offsets=(0, 9, 0, 0, 0), signs=(1, 1, 1, 1, -1))
    training = measured(odd, *[slide()] * 9)
    null = leave_out(training, np.repeat(list("abcdefghij"), 20).tolist(), FIELDS, Thresholds())
    found = map_fields(training, measured(slide(offsets=(0, 3, 3, 0, 0), signs=(1, 1, 1, -1, -1))), FIELDS)
    assert [str(row.category) for row in found.rows] == ["holds", "shifted", "shifted", "breaks", "breaks"]
    assert null.beyond(found) == ["moves", "reverses"]
    assert [null.field(at).failures for at in range(5)] == [0, 1, 0, 0, 1]
    assert null.maps["a"].failing_share == Fraction(2, 5) and found.failing_share == Fraction(4, 5)


def test_only_the_largest_slides_with_both_tissues_are_left_out():
    training = measured(*[slide()] * 14)
    groups = np.repeat([f"slide {number:02}" for number in range(14)], 20).astype(object)
    groups[:10] = None  # slide 00 now has one tissue
    groups[20] = None  # and slide 01 is the smallest of the rest
    left_out = leave_out(training, groups.tolist(), FIELDS, Thresholds()).maps
    assert list(left_out) == [f"slide {number:02}" for number in range(2, 2 + MOST_LEFT_OUT)]
    assert leave_out(training, ["one"] * 280, FIELDS, Thresholds()) is None


@pytest.fixture
def slides(train):
    """The training tiles of two tissues, as two slides with six tiles of each."""
    for label in ("LYMPHO", "STROMA"):
        for number, path in enumerate(sorted((train / label).iterdir())):
            Path("slides", "ab"[number % 2], label).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, Path("slides", "ab"[number % 2], label))
    rows = [f"{path.relative_to('slides')},{path.parts[2]},{path.parts[1]}\n" for path in Path("slides").glob("*/*/*")]
    Path("slides.csv").write_text("file,label,group\n" + "".join(rows))
    return ("slides", "--labels", "slides.csv")


@pytest.mark.long
def test_a_slide_left_out_gets_the_counts_of_a_map_to_it_and_every_output_shows_them(cli, slides, lab, model_file):
    common = ("--model", model_file, "--tissues", "LYMPHO vs STROMA", "--after", "none", "--json")
    direct = cli("instrument", "transport", "slides/a", "slides/b", *common).json()
    assert not direct["left_out"] and direct["figures"]["beyond_slides"] is None
    assert any("name them with --groups" in note for note in direct["notes"])
    found = cli("instrument", "transport", *slides, lab, *common, "--external-tissues", "gland vs fibrous").json()
    assert found["left_out"]["b"] == {key: direct["maps"]["raw"][key] for key in ("counts", "families")}
    rows = read_rows("map.csv")
    beyond = [row["field"] for row in rows if row["beyond_slides"] == "yes"]
    assert beyond == found["maps"]["raw"]["beyond_slides"] and len(beyond) == found["figures"]["beyond_slides"] > 0
    counts = [each["counts"] for each in found["left_out"].values()]
    assert sum(int(row["slides_failed"]) for row in rows) == sum(each["shifted"] + each["breaks"] for each in counts)
    html = Path("map.html").read_text("utf-8")
    assert html.index("Agreement with") < html.index("in 2 training slides left out") < html.index("Example regions")
    assert len(list(Path().glob("map.*.svg"))) == 5


def test_each_stains_texture_is_counted_apart_and_can_be_chosen(transport):
    figures = transport("--after", "none", "--json").json()["figures"]
    parts = [figures[f"{stain}_texture.informative"] for stain in ("haematoxylin", "eosin", "balance")]
    assert min(parts) > 0 and sum(parts) == figures["stain_texture.informative"]
    eosin = tuple(row["field"] for row in read_rows("map.csv") if row["family"] == "eosin_texture")
    assert eosin == instrument.select_fields("eosin_texture").names and all("eosin" in name for name in eosin)


@pytest.mark.long
def test_figures_are_svg_files_and_none_outlives_its_map(cli, transport, train, lab, model_file):
    agreed = transport("--json").json()["figures"]["agreed"]
    trees = {path.name: ElementTree.parse(path).getroot() for path in Path().glob("*.svg")}
    assert {tree.tag for tree in trees.values()} == {"{http://www.w3.org/2000/svg}svg"}
    assert f"{agreed} of 16" in "".join(trees["map.agreement.svg"].itertext())
    assert len(trees["map.separation.svg"].findall(".//{*}circle")) == 2 * len(instrument.FIELDS)
    cli("instrument", "transport", train, lab, "--model", model_file, "--groups", GROUPS, "--after", "none")
    assert not Path("map.agreement.svg").exists() and Path("map.counts.svg").is_file()

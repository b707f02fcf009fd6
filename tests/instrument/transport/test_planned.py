"""The map under a plan, fields chosen by a map, and sealed tiles."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import instrument
import ledger
from instrument.classifier.model import Model
from instrument.fields import FIELDS
from instrument.transport.selection import select_fields
from ledger.errors import InputError, UsageError
from ledger.images.pixels import read_image
from support.classifier import GROUPS, read_rows, save, tile, write_tiles

PREDICTIONS = """\
predictions:
  - id: P1
    when: ["figure[holds] >= 1", "figure[fibre.holds_share] >= 10%"]
  - id: P2
    when: ["figure[macenko.agreed.gland] >= 9", "figure[agreement.fibrous] >= 0.5"]
"""


@pytest.fixture
def register(cli):
    def add(matter, name="first"):
        if not Path("ledger.db").exists():
            cli("ledger", "init")
        Path(f"plans/{name}.md").write_text(f"---\n{matter}---\nWhy.\n")
        cli("ledger", "plan", "add", f"plans/{name}.md")

    return add


def analyses():
    return ledger.Project.find().study().analyses


def test_a_planned_map_is_logged_with_its_verdicts_and_outputs(transport, register):
    register(PREDICTIONS)
    found = transport("--plan", "first", "--json").json()
    study = ledger.Project.find().study()
    logged = ledger.AnalysisResult(study, study.analyses[0]).to_json()
    assert [verdict["verdict"] for verdict in found["verdicts"]] == ["supported", "not supported"]
    assert (logged["standing"], logged["verdicts"]) == ("planned", found["verdicts"])
    assert logged["figures"]["holds"] == sum(row["category"] == "holds" for row in read_rows("map.csv"))
    drawn = [f"map.{name}.svg" for name in ("agreement", "separation", "families", "shifts")]
    assert [output["name"] for output in logged["outputs"]] == ["map.csv", "map.html", "map.tiles.json", *drawn]
    html = Path("map.html").read_text("utf-8")
    assert "Planned." in html and "Exploratory" not in html
    assert "P2: ≥ 9" in html and 'class="mark" d="M200.0 ' in html


@pytest.mark.long
def test_a_plan_that_follows_a_map_of_the_same_regions_is_adaptive(transport, register):
    register("settings: {after: none}\n")
    transport("--plan", "first")
    register("title: Again\nsettings: {after: none}\n", "second")
    assert transport("--plan", "second", "--json").json()["standing"] == "adaptive"
    assert "Adaptive." in Path("map.html").read_text("utf-8")
    for label, name in (("LYMPHO", "gland"), ("STROMA", "fibrous")):
        save(tile(label), f"another/{name}/slide-9.png")
    assert transport("--plan", "second", "--json", external="another").json()["standing"] == "planned"


@pytest.mark.long
def test_a_map_of_the_same_regions_with_other_options_is_adaptive(transport, register):
    register("title: Open about treatments\n")
    standings = [
        transport("--plan", "first", "--after", after, "--json").json()["standing"]
        for after in ("none", "none", "macenko")
    ]
    assert standings == ["planned", "planned", "adaptive"]


@pytest.mark.long
def test_a_plan_that_follows_an_exploratory_map_is_adaptive(cli, transport, register):
    cli("ledger", "init")
    first = transport("--after", "none", "--json").json()
    assert (first["standing"], first["analysis"]) == ("exploratory", analyses()[0].id)
    assert "no ledger records it" not in Path("map.html").read_text("utf-8")
    register("settings: {after: none}\n")
    assert transport("--plan", "first", "--json").json()["standing"] == "adaptive"


def test_a_map_with_no_plan_says_what_it_costs_while_that_can_still_be_avoided(cli, train, lab, model_file):
    def interrupt(note):
        assert "can never be sealed" in note and str(Path("ledger.db").resolve()) in note
        raise KeyboardInterrupt

    cli("ledger", "init")
    with pytest.raises(KeyboardInterrupt):
        instrument.map_transport(train, lab, model=model_file, remark=interrupt)
    assert not analyses()
    assert "can never be sealed" in cli("instrument", "transport", train, lab, "--model", model_file).stderr


def test_an_exploratory_map_is_not_logged_if_it_fails_or_the_ledger_is_anothers(cli, transport, lab, monkeypatch):
    cli("ledger", "init")
    shutil.copytree(lab, "copy")
    save(tile()[:20], "copy/gland/slide-11_strip.png")
    assert "slide-11_strip.png" in transport(external="copy", code=1).stderr
    monkeypatch.setenv("LEDGER_HOME", "another keeper")
    assert "no ledger records it" in transport("--after", "none").stdout
    assert not analyses()


def test_only_the_regions_that_a_map_read_count_as_seen(cli, transport, lab):
    for name, slides in (("mapped", ("11", "12")), ("unread", ("13", "14"))):
        paths = [path for slide in slides for path in lab.glob(f"*/slide-{slide}_*")]
        Path(f"{name}.csv").write_text("file,label\n" + "".join(f"{p.name},{p.parent.name}\n" for p in paths))
    cli("ledger", "init")
    transport("--external-labels", "mapped.csv", "--after", "none")
    seal = ("ledger", "seal", lab, "--keep-originals", "--labels")
    assert "a logged analysis" in cli(*seal, "mapped.csv", code="overlap").stderr
    cli(*seal, "unread.csv")
    transport("--external-labels", "mapped.csv", "--after", "none")
    assert [analysis.data.images for analysis in analyses()] == [8, 8]
    assert b"slide-1" not in Path("ledger.db").read_bytes()


@pytest.mark.long
def test_thresholds_tissues_and_merged_classes_come_from_the_plan(cli, register, train, lab, model_file):
    register(
        "classes: {gland: [LYMPHO, ADIPOSE], fibrous: [STROMA]}\nsettings:\n  tissues: LYMPHO vs STROMA\n"
        "  External-Tissues: gland vs fibrous\n  informative: 0.45\n  shift: 100000\n  after: [rank]\n"
    )
    found = cli("instrument", "transport", train, lab, "--model", model_file, "--plan", "first", "--json").json()
    assert list(found["maps"]) == ["raw", "rank"] and found["tissues"][0]["calls"] == ["LYMPHO", "ADIPOSE"]
    for row in read_rows("map.csv"):
        assert (row["category"] == "not informative") == (0.05 <= float(row["training_auc"]) <= 0.95)
        assert row["category"] != "shifted" or "no spread" in row["note"]


@pytest.mark.parametrize(
    ("matter", "code", "message"),
    [
        ('predictions:\n  - when: ["figure[hold] >= 1"]\n', 1, "the nearest is holds"),
        ('predictions:\n  - when: ["figure[rank.holds] >= 1"]\n', 1, "--after"),
        ('predictions:\n  - when: ["figure[xyz] >= 1"]\n', 1, "none of the figures"),
        ("settings:\n  seperation: 0.2\n", 1, "If that means 'separation'"),
        ("settings:\n  thresholds: {shift: 2}\n", 1, "straight under"),
        ("settings:\n  shift: 1,5\n", 1, "a number like"),
        ("settings:\n  tissues: ADIPOSE vs STROMA\n", 2, "the plan says 'ADIPOSE vs STROMA'"),
    ],
)
def test_a_plan_that_cannot_be_followed_stops_the_map_before_it_starts(transport, register, matter, code, message):
    register(matter)
    assert message in transport("--plan", "first", code=code).stderr
    assert not analyses() and not Path("map.csv").exists()


def test_a_changed_plan_is_refused(transport, register):
    register(PREDICTIONS)
    Path("plans/first.md").write_text("---\nsettings:\n  shift: 3\n---\n")
    transport("--plan", "first", code="plan-edited")
    assert not analyses()


@pytest.mark.long
def test_fields_are_chosen_by_family_name_and_category(transport):
    transport()
    rows = read_rows("map.csv")
    fibre = [field.name for field in FIELDS if field.family == "fibre"]
    assert select_fields("Fibre").names == tuple(fibre) and select_fields("fibre").chosen_on is None
    assert set(select_fields(f"grey texture, {FIELDS[0].name}").names) == {
        FIELDS[0].name,
        *(field.name for field in FIELDS if field.family == "grey_texture"),
    }
    for spec, column, wanted in (
        ("holds,shifted", "category", ("holds", "shifted")),
        ("macenko.holds", "macenko_category", ("holds",)),
        ("Not informative", "category", ("not informative",)),
    ):
        assert select_fields(spec, "map.csv").names == tuple(row["field"] for row in rows if row[column] in wanted)
    with pytest.raises(UsageError, match="--map"):
        select_fields("holds")
    with pytest.raises(UsageError, match="Did you mean fibre"):
        select_fields("fiber")
    with pytest.raises(InputError, match="--after rank"):
        select_fields("rank.holds", "map.csv")


def test_a_map_saved_again_by_a_spreadsheet_chooses_the_same(transport):
    transport()
    header, *lines = Path("map.csv").read_text().replace(";", "").replace(",", ";").splitlines()
    Path("saved.csv").write_text("\r\n".join(["My map", header.upper(), "", *reversed(lines)]), "utf-8-sig")
    assert select_fields("holds", "saved.csv") == select_fields("holds", "map.csv")


@pytest.mark.long
@pytest.mark.parametrize("sealed", ["the same tiles", "other tiles of the same patients"])
def test_tiles_that_chose_the_fields_are_training_data_even_if_only_the_csv_is_kept(
    cli, transport, register, train, lab, tmp_path_factory, sealed
):
    transport("--after", "none")
    kept = shutil.move("map.csv", tmp_path_factory.mktemp("kept"))
    Path("map.tiles.json").unlink()
    common = ("instrument", "fit", train, "--groups", GROUPS, "--copies", 0)
    cli(*common, "--fields", "holds", "--map", kept, "-o", "chosen.npz")
    assert Model.load("chosen.npz").fields == tuple(r["field"] for r in read_rows(kept) if r["category"] == "holds")
    register("title: Test\n")
    test = (
        lab
        if sealed == "the same tiles"
        else write_tiles(tmp_path_factory.mktemp("test"), [11], 2, ["ADIPOSE", "TUMOR"])
    )
    cli("ledger", "seal", test, *(() if test is lab else ("--groups", GROUPS)))
    cli("ledger", "freeze", "chosen.npz", "--name", "v1", code="overlap")
    if test is lab:
        assert (
            "a tile behind" in cli(*common, "--fields", "holds", "--map", kept, "-o", "late.npz", code="overlap").stderr
        )
    cli(*common, "--fields", "fibre", "-o", "free.npz")
    cli("ledger", "freeze", "free.npz", "--name", "v1")


def test_a_map_without_the_record_of_its_tiles_chooses_nothing(transport, monkeypatch, tmp_path):
    transport()
    monkeypatch.setenv("INSTRUMENT_CACHE", str(tmp_path / "another account"))
    assert len(select_fields("fibre", "map.csv").chosen_on) == 16 + 24
    Path("map.tiles.json").write_text(Path("map.tiles.json").read_text().replace('"11", ', ""))
    with pytest.raises(InputError, match="missing or altered"):
        select_fields("holds", "map.csv")


def test_sealed_tiles_are_refused_by_the_map_the_stress_test_and_a_pack(cli, transport, lab, model_file):
    cli("ledger", "init")
    cli("ledger", "seal", lab)
    pack = ("--readers", "a,b", "--classes", "x,y", "--labelled-by", "models", "-o", "pack")
    transport(code="sample-sealed")
    cli("instrument", "stress", lab, "--model", model_file, code="sample-sealed")
    cli("instrument", "readers", "pack", lab, *pack, code="sample-sealed")
    assert not [path for path in Path().iterdir() if path.name.startswith(("map", "stress", "pack", ".pack"))]


def test_a_sealed_tile_inside_a_region_is_refused(cli, train, lab, model_file):
    cli("ledger", "init")
    cli("ledger", "seal", lab)
    for number in range(5):
        top = np.hstack([tile(seed=number), read_image(next(lab.glob("*/*")))])
        save(np.vstack([top, np.hstack([tile(seed=7), tile(seed=8)])]), f"regions/{number}.png")
    for command in (("transport", train), ("stress",)):
        cli("instrument", *command, "regions", "--model", model_file, code="sample-sealed")

"""The classifier under the ledger's rules: sealed tiles, freezing and looks."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import instrument
import ledger
from instrument.classifier.model import call_tile
from instrument.runner import InstrumentRunner
from instrument.tiles.columns import Selection
from instrument.tiles.job import Job
from ledger import guard, runners
from ledger.errors import InputError, UsageError
from ledger.execution import sandbox
from ledger.images.pixels import read_image
from support.classifier import CLASSES, GROUPS, read_rows, save, tile, write_tiles
from support.outcomes import refused


@pytest.fixture
def sealed(cli, tmp_path_factory):
    folder = write_tiles(tmp_path_factory.mktemp("sealed"), slides=[7], per_class=2)
    cli("ledger", "init")
    cli("ledger", "seal", folder, "--groups", GROUPS)
    return folder


def test_every_command_refuses_sealed_tiles_and_writes_nothing(cli, sealed, model_file):
    before, with_model = set(Path().iterdir()), ["--model", model_file]
    for arguments in [
        ["fit", sealed],
        ["cv", sealed, "-o", "held-out.csv"],
        ["predict", sealed, *with_model, "-o", "calls.csv", "--crops", "crops.csv"],
        ["normalise", sealed, *with_model, "-o", "normalised"],
        ["explain", next(sealed.glob("*/*")), *with_model],
        ["sheet", sealed],
    ]:
        code = "overlap" if arguments[0] in ("fit", "cv") else "sample-sealed"
        assert cli("instrument", *arguments, code=code).stdout == ""
    assert set(Path().iterdir()) == before


def test_python_refuses_a_sealed_tile_and_a_region_that_holds_one(sealed, model):
    rgb = read_image(next(sealed.glob("*/*")))
    for image in (rgb, np.hstack([tile(), tile(seed=1), rgb])):
        with refused("sample-sealed"):
            model.call(image)


@pytest.mark.parametrize("side", [150, 224])
def test_no_command_reads_a_mosaic_that_holds_a_sealed_tile(cli, side):
    rgb, other = np.random.default_rng(0).integers(10, 250, (2, side, side, 3), np.uint8)
    save(rgb, "test/a/tile.png")
    save(tile(), "test/b/tile.png")
    cli("ledger", "init")
    cli("ledger", "seal", "test", "--keep-originals")
    mosaic = save(np.hstack([other, rgb - 5]), "in/mosaic.png")
    before = set(Path().iterdir())
    for arguments in [
        ["measure", "in"],
        ["inspect", mosaic],
        ["normalise", "in", "-o", "out"],
        ["sheet", "in"],
        ["readers", "pack", "in", "-o", "out", "--readers", "a,b", "--classes", "x,y", "--labelled-by", "people"],
    ]:
        assert (
            f"mosaic.png at ({side}, 0) is an altered copy"
            in cli("instrument", *arguments, code="sample-sealed").stderr
        )
    assert set(Path().iterdir()) == before
    assert instrument.measure(np.hstack([other, other]))


def test_other_tiles_of_a_sealed_slide_cannot_be_trained_on(sealed):
    for label in CLASSES:
        save(tile(label), f"more/{label}/slide-07_new.png")
    with refused("overlap"):
        instrument.fit("more", groups=GROUPS)


@pytest.mark.long
def test_a_derived_model_is_frozen_and_reads_regions_at_the_sets_pixel_size(cli, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("regions")
    for label in CLASSES:
        region = np.hstack([tile(label, seed) for seed in range(3)])
        save(region.repeat(2, axis=0).repeat(2, axis=1), folder / label / "region.png")
    save(tile()[:20], folder / CLASSES[0] / "sliver.png")
    derived = model.derived(macenko=True)
    derived.save("derived.npz")
    calls = instrument.predict(folder, derived, mpp=0.25).calls
    Path("plan.md").write_text("Read the regions.")
    cli("ledger", "init")
    cli("ledger", "seal", folder, "--mpp", 0.25)
    cli("ledger", "plan", "add", "plan.md")
    cli("ledger", "freeze", "derived.npz", "--name", "v1")
    look = cli("ledger", "look", "sealed", "--freeze", "v1", "--json").json()
    assert (look["n"], look["correct"]) == (4, sum(name.startswith(call.label) for name, call in calls.items()))


@pytest.mark.long
def test_the_instrument_has_its_look_where_no_sandbox_works(cli, sealed, model_file, monkeypatch):
    shutil.copy(model_file, "model.npz")
    Path("plan.md").write_text("A plan.")
    cli("ledger", "plan", "add", "plan.md")
    cli("ledger", "freeze", "model.npz")
    monkeypatch.setattr(sandbox, "_failure", lambda trial: "forbidden")
    assert cli("ledger", "look", "--json").json()["standing"] == "confirmatory"
    assert ledger.Project.find().study().set("sealed").looks[0].data.sandbox is None


@pytest.mark.long
def test_a_scorer_beside_the_instrument_needs_a_sandbox(cli, sealed, model_file, monkeypatch):
    shutil.copy(model_file, "model.npz")
    Path("own.py").write_text("def score(targets, calls):\n    return {'size': len(targets)}\n")
    Path("plan.md").write_text("---\nscorer: own.py:score\nfigures: [size]\n---\nA plan.")
    cli("ledger", "plan", "add", "plan.md")
    cli("ledger", "freeze", "model.npz")
    monkeypatch.setattr(sandbox, "_failure", lambda trial: "forbidden")
    cli("ledger", "look", code="no-sandbox")


@pytest.mark.long
def test_a_freeze_from_before_an_upgrade_has_its_look_and_keeps_its_standing(cli, sealed, model_file, monkeypatch):
    shutil.copy(model_file, "model.npz")
    Path("plan.md").write_text("A plan.")
    cli("ledger", "plan", "add", "plan.md")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(InstrumentRunner, "code_digest", lambda self: "0" * 64)
        cli("ledger", "freeze", "model.npz")
    assert "--accept-versions" in cli("ledger", "look", code="freeze-changed").stderr
    look = cli("ledger", "look", "--accept-versions", "upgraded", "--json").json()
    assert (look["standing"], look["n"]) == ("confirmatory", 2 * len(CLASSES))
    (accepted,) = look["checks"]["accepted_versions"]
    assert "the installed code of the instrument has changed" in str(accepted)
    cli("ledger", "verify")


def test_in_a_look_the_sets_pixel_size_is_used_and_a_bad_file_abstains(cli, model, model_file, monkeypatch):
    rgb = tile(size=128)
    save(rgb, "in/0.png")
    Path("in/1.dat").write_text("no image")
    monkeypatch.setenv(guard.LOOK_VARIABLE, "1")
    monkeypatch.setenv(guard.MPP_VARIABLE, "0.25")
    cli("instrument", "predict", "in", "--model", model_file, "-o", "calls.csv")
    called, abstained = read_rows("calls.csv")
    assert float(called[f"p_{CLASSES[0]}"]) == model.call(rgb, 0.25).probabilities[CLASSES[0]]
    assert (abstained["file"], abstained["label"]) == ("1.dat", "")


def test_the_runner_knows_its_model_by_content(model, model_file):
    shutil.copy(model_file, "any name")
    np.savez("weights.npz", weights=np.ones(3))
    Path("notes.txt").write_text("notes")
    ours = runners.named("instrument")
    assert ours.recognise(Path(), ["weights.npz", "notes.txt"]) is None
    found = ours.recognise(Path(), ["weights.npz", "any name"])
    assert "any name" in found.command and found.routes == ("standard", "violet", "orange")
    assert (found.training.digest, found.group_tags) == (model.training.digest, model.group_tags)


def test_two_models_or_a_truncated_one_cannot_be_frozen(model_file):
    for name in ("a.npz", "b.npz"):
        shutil.copy(model_file, name)
    Path("cut.npz").write_bytes(model_file.read_bytes()[:5000])
    with pytest.raises(UsageError, match="Freeze one"):
        InstrumentRunner().recognise(Path(), ["a.npz", "b.npz"])
    with pytest.raises(InputError, match="truncated"):
        InstrumentRunner().recognise(Path(), ["cut.npz"])


@pytest.mark.long
def test_a_prepared_home_spares_the_run_all_compiling(installed, model_file, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    variables = InstrumentRunner().prepare(home) | {"HOME": str(home), "NUMBA_DEBUG_CACHE": "1"}
    arguments = ["predict", save(tile(), "a.png"), "--model", model_file, "--no-cache"]
    trace = installed("instrument", *arguments, env=variables).stdout
    assert f"data loaded from '{home}" in trace and "data saved" not in trace


@pytest.mark.long
def test_the_groups_behind_a_map_are_checked_though_the_training_tiles_have_none(cli, sealed):
    folder = write_tiles("tiles", slides=[1], per_class=2)
    model = instrument.fit(folder, fields=Selection(("tone",), groups=frozenset(["07"])), copies=0)
    model.save("model.npz")
    Path("plan.md").write_text("A plan.")
    cli("ledger", "plan", "add", "plan.md")
    assert not model.grouped
    assert (
        "1 group also in the sealed set" in cli("ledger", "freeze", "model.npz", "--name", "v1", code="overlap").stderr
    )


@pytest.mark.long
def test_fit_takes_the_pixel_size_that_the_open_set_recorded(cli):
    folder = write_tiles("tiles", slides=[1], per_class=2)
    cli("ledger", "init")
    cli("ledger", "data", "add", "train", folder, "--mpp", 0.8)
    assert instrument.fit(folder, fields="tone", copies=0).mpp == 0.8
    assert "0.8 µm by the open set 'train'" in cli("instrument", "cv", folder, "--mpp", 0.5, code=1).stderr


def test_a_label_files_pixel_size_reaches_sets_fits_and_calls(cli, model):
    names = [save(tile(label, size=128), f"in/{label}.png").name for label in CLASSES]
    Path("labels.csv").write_text("file;label;mpp\n" + "".join(f"{name};{name[:-4]};0,25\n" for name in names))
    call = instrument.predict("in", model, labels="labels.csv").calls[names[0]]
    assert call.probabilities == model.call(tile(size=128), 0.25).probabilities
    assert instrument.fit("in", labels="labels.csv", fields="tone", copies=0).mpp == 0.25
    with pytest.raises(InputError, match=r"0\.5 µm by --mpp, and 0\.25 µm by labels\.csv"):
        instrument.predict("in", model, labels="labels.csv", mpp=0.5)
    cli("ledger", "init")
    cli("ledger", "data", "add", "train", "in", "--labels", "labels.csv", "--mpp", 1, code=1)
    cli("ledger", "data", "add", "train", "in", "--labels", "labels.csv")
    assert [samples.data.mpp for samples in ledger.Project.find().study().sets] == [0.25]


@pytest.mark.parametrize(("second", "message"), [("0.5", "from 0.25 to 0.5"), ("", "line 3"), ("40x", "line 3")])
def test_mixed_or_unreadable_pixel_sizes_are_an_error(model, second, message):
    save(tile(), "in/a.png")
    save(tile(), "in/b.png")
    Path("labels.csv").write_text(f"file,mpp\na.png,0.25\nb.png,{second}\n")
    with pytest.raises(InputError, match=message):
        instrument.predict("in", model, labels="labels.csv")


def test_a_worker_that_sees_no_keeper_refuses_a_sealed_crop_by_name(sealed, model, monkeypatch):
    mosaic = save(np.hstack([tile(), tile(seed=1), read_image(next(sealed.glob("*/*")))]), "mosaic.png")
    job = Job(partial(call_tile, model, None), guard.Guard.current(), False, Path.cwd())
    monkeypatch.setenv("LEDGER_HOME", "nowhere")
    with refused("sample-sealed", match=r"the crop of mosaic\.png at \(128, 0\)"):
        job.run([mosaic])


@pytest.mark.long
@pytest.mark.parametrize("record", ["a table of regions", "an open set"])
def test_every_command_reads_images_at_their_recorded_pixel_size(cli, model_file, record):
    folder = write_tiles("in", slides=[1], per_class=2)
    one, model = next(folder.glob("*/*")), ("--model", model_file)
    commands = [
        ("predict", folder, *model),
        ("explain", one, *model),
        ("inspect", one),
        ("measure", folder),
        ("stress", folder, *model, "--changes", "blur"),
    ]

    def results(*options):
        found = [cli("instrument", *command, *options, "--json").json() for command in commands]
        return [{key: value for key, value in each.items() if key != "notes"} for each in found]

    unscaled, stated = results(), results("--mpp", 1)
    if record == "an open set":
        cli("ledger", "init")
        cli("ledger", "data", "add", "train", folder, "--mpp", 1)
    else:
        names = ["removed.png", *(path.name for path in folder.glob("*/*"))]
        Path("in/regions.csv").write_text("file;mpp\n" + "".join(f"{name};1,0\n" for name in names))
    assert results() == stated and all(first != second for first, second in zip(unscaled, stated, strict=True))
    assert instrument.fit(folder, fields="tone", copies=0).mpp == 1
    assert instrument.map_transport(folder, folder, model=model_file, after="none").external.mpp == 1
    assert "0.5 µm by --mpp, and 1 µm by" in cli("instrument", *commands[0], "--mpp", 0.5, code=1).stderr


def test_tiles_beside_regions_of_another_scale_are_not_read_at_that_scale(model):
    save(tile(), "in/regions/a.png")
    save(tile(), "in/tiles/b.png")
    Path("in/regions/regions.csv").write_text("file,mpp\na.png,1\n")
    with pytest.raises(InputError, match=r"does not list tiles/b\.png"):
        instrument.predict("in", model)
    assert instrument.predict("in", model, mpp=1).total.crops == 8
    Path("in/regions/regions.csv").write_text("file,mpp\na.png,0.5\n")
    assert instrument.predict("in", model).total.crops == 2


def test_tiles_beside_an_open_set_of_another_scale_are_not_read_at_that_scale(cli):
    tiles = write_tiles("in/train", slides=[1], per_class=1)
    save(tile(), "in/new/b.png")
    cli("ledger", "init")
    cli("ledger", "data", "add", "train", tiles, "--mpp", 1)
    assert "does not list new/b.png" in cli("instrument", "measure", "in", code=1).stderr
    cli("instrument", "measure", "in", "--mpp", 1)


@pytest.mark.long
def test_another_programs_ledger_db_stops_no_fit_and_no_map(cli, monkeypatch):
    tiles = write_tiles("tiles", slides=[1], per_class=2).resolve()
    cli("ledger", "init")
    Path("other").mkdir()
    monkeypatch.chdir("other")
    Path("ledger.db").write_bytes(b"accounts")
    model = instrument.fit(tiles, fields="tone", copies=0)
    assert instrument.map_transport(tiles, tiles, model=model, after="none").analysis is None
    monkeypatch.chdir("..")
    Path("ledger.db").write_bytes(b"damaged")
    with pytest.raises(InputError, match="ledger recover"):
        instrument.fit(tiles, fields="tone", copies=0)


@pytest.mark.sample(2)
@pytest.mark.parametrize("state", ["stale", "a stale copy", "another program's"])
@pytest.mark.parametrize("recorded", [[], ["--mpp", 1]])
def test_an_unreadable_ledger_stops_measuring_only_where_it_may_hold_the_pixel_size(cli, monkeypatch, state, recorded):
    tiles = write_tiles("tiles", slides=[1], per_class=1).resolve()
    cli("ledger", "init")
    old = Path("ledger.db").read_bytes()
    cli("ledger", "data", "add", "train", tiles, *recorded)
    Path("other/below").mkdir(parents=True)
    Path("ledger.db" if state == "stale" else "other/ledger.db").write_bytes(old if "stale" in state else b"accounts")
    monkeypatch.chdir("other/below")
    if recorded and "stale" in state:
        assert "may record the pixel size" in cli("instrument", "measure", tiles, code=4).stderr
    else:
        recorded = []
    for command in ("measure", "predict") * 2:
        cli("instrument", command, tiles, "-o", f"{command}.csv", *recorded)
        assert len(read_rows(f"{command}.csv")) == len(CLASSES)


@pytest.mark.parametrize(
    ("image", "source"), [("a.png", "in"), ("a.tif", "in"), ("sorted/a.png", "in/sorted"), ("a.png", ".")]
)
def test_normalised_regions_keep_their_pixel_size(model, image, source, tmp_path_factory):
    name, output = save(tile(), f"in/{image}").name, tmp_path_factory.mktemp("normalised")
    Path("in/regions.csv").write_text(f"file,mpp\n{name},1\n")
    instrument.normalise_folder(source, output, model)
    found = instrument.predict(output, model)
    assert found.total.crops == 4
    no_class = ["There is no accuracy"] if source == "." else []  # the subfolder "in" is no class of the model
    assert [note.partition(",")[0] for note in found.notes] == no_class

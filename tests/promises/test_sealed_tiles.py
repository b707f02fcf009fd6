"""Shortcuts through the instrument, which must know a sealed tile from any folder, and in disguise."""

import inspect
import shutil
import signal
import subprocess
from dataclasses import replace

import pytest
import tifffile
import typer.main
from PIL import Image, ImageEnhance

import instrument
import ledger
from instrument.cli import app
from instrument.examples import synthetic
from instrument.slides.reading import find_slides
from support.lab import wait_for
from support.outcomes import refused
from support.slide_files import write_dicom_level, write_slide

DISGUISES = {
    "copy.tif": lambda image: image,
    "jpeg.jpg": lambda image: image,
    "resized.png": lambda image: image.resize((224, 224)),
    "turned.png": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "mirrored.png": lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "lightened.png": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "darkened.png": lambda image: ImageEnhance.Brightness(image).enhance(0.8),
    "faded.png": lambda image: ImageEnhance.Color(image).enhance(0.6),
}
GROUPS = ("--groups", synthetic.GROUPS)


def tiles(folder, slides):
    return synthetic.write_tiles(folder, slides, 3, classes=("STROMA", "TUMOR"), size=96)


@pytest.fixture
def sealed(lab):
    """The sealed tiles, of slide 9."""
    paths = tiles(lab.root / "test", [9])
    lab("init")
    lab("seal", "../test", *GROUPS)
    lab.plan()
    return paths


def disguise(paths, folder):
    folder.mkdir(exist_ok=True)
    for number, (name, alter) in enumerate(DISGUISES.items()):
        with Image.open(paths[number % len(paths)]) as image:
            alter(image).save(folder / f"slide-01_{name}", **{"quality": 75} if name.endswith("jpg") else {})
    return sorted(folder.glob("slide-01_*[a-z].*"))


def test_instrument_refuses_a_disguised_copy_from_another_folder_and_from_python(sealed, cli, tmp_path):
    for copy in disguise(sealed, tmp_path / "copies"):
        cli("instrument", "measure", copy, "-o", "fields.csv", code="sample-sealed")
        with refused("sample-sealed", match="sealed tile"):
            instrument.measure(ledger.read_image(copy))
    assert not (tmp_path / "fields.csv").exists()
    assert instrument.measure(synthetic.draw_tile("TUMOR", 0, slide=1))


def test_training_on_disguised_copies_is_refused_with_counts_and_examples(lab, sealed, cli):
    tiles(lab.root / "train", [1, 2])
    disguise(sealed, lab.root / "train/TUMOR")
    for refusal in (
        lab("data", "add", "train", "../train", code="overlap"),
        cli("instrument", "fit", lab.root / "train", code="overlap"),
    ):
        assert "1 sample also in the sealed set" in refusal.stderr and "TUMOR/slide-01_copy.tif" in refusal.stderr
        assert "7 samples like an altered copy" in refusal.stderr


def test_training_on_other_tiles_of_a_sealed_slide_is_refused(lab, sealed, cli, monkeypatch):
    paths = tiles(lab.root / "train", [1, 2])
    paths[0].rename(paths[0].with_name("slide-09_another.png"))
    monkeypatch.chdir(lab.project)
    for refusal in (
        lab("data", "add", "train", "../train", code="overlap"),
        cli("instrument", "fit", "../train", code="overlap"),
    ):
        assert "1 group also in the sealed set 'sealed', with 1 sample here: 09" in refusal.stderr


@pytest.mark.long
def test_model_fitted_under_another_keeper_is_refused_at_freeze(lab, sealed, cli, monkeypatch):
    paths = tiles(lab.root / "train", [1, 2])
    paths[0].rename(paths[0].with_name("slide-09_another.png"))
    with Image.open(sealed[-1]) as image:
        DISGUISES["mirrored.png"](image).save(paths[-1])
    monkeypatch.setenv("LEDGER_HOME", str(lab.root / "another keeper"))
    cli("instrument", "fit", lab.root / "train", *GROUPS, "--jobs", 1, "-o", lab.project / "model.npz")
    said = lab("freeze", "model.npz", code="overlap").stderr
    assert "1 sample like an altered copy" in said and "1 group also in the sealed set 'sealed': 09" in said


@pytest.mark.long
def test_tiles_saved_again_bring_their_looks_to_a_fresh_ledger(lab, sealed):
    lab.freeze("for row in rows: row[1] = 'TUMOR'")
    lab.look()
    (lab.root / "again").mkdir()
    disguise(sealed, lab.root / "again/TUMOR")[0].unlink()
    fresh = lab.beside()
    fresh("init")
    fresh("seal", "../again")
    fresh.plan()
    fresh.freeze("for row in rows: row[1] = 'TUMOR'  # another model")
    result = fresh.look()
    assert (result["look"], result["standing"]) == (1, "adaptive")


@pytest.mark.sample(1)
@pytest.mark.parametrize("ending", ["finished", "killed"])
def test_token_set_by_hand_or_kept_from_a_look_is_refused(lab, sealed, monkeypatch, ending):
    def passes(token):
        monkeypatch.setenv("LEDGER_LOOK", "1")
        monkeypatch.setenv("LEDGER_TOKEN", token)
        try:
            return bool(instrument.measure(ledger.read_image(sealed[0])))
        except ledger.RefusedError as refusal:
            assert refusal.code == "sample-sealed"
            return False

    kept = lab.root / "token"
    lab.freeze(
        f"open({str(kept)!r}, 'w').write(os.environ['LEDGER_TOKEN'])\nimport time\n"
        f"while os.path.exists({str(kept)!r}): time.sleep(0.01)\nfor row in rows: row[1] = 'TUMOR'"
    )
    assert not passes("1")
    running = lab.start("look", "--no-sandbox")
    token = wait_for(lambda: kept.exists() and kept.read_text())
    assert passes(token)
    assert not passes("1") and not passes(next(lab.keeper.glob("work/*/token")).read_text())
    running.send(signal.SIGKILL) if ending == "killed" else kept.unlink()
    running.wait(None)
    assert not passes(token)


def sealed_pixels():
    return ledger.read_image(TILE)


def explained_before_sealing():
    instrument.draw_explanation(replace(instrument.explain("open/TUMOR/open.png"), rgb=sealed_pixels()), "out.png")


TILE = "copy/TUMOR/renamed.png"
SLIDE = "scans/renamed.tif"
READERS = {"readers": ["a", "b"], "classes": ["x", "y"], "labelled_by": "people"}
# Every way into the instrument: its commands, and its exported functions with the methods of its exported classes.
WAYS_IN = {
    "adapt": "copy -o out.npz",
    "cv": "copy -o out.csv",
    "demo": "out --tiles parts",
    "explain": f"{TILE} -o out.png",
    "fit": "copy -o out.npz",
    "inspect": f"{TILE} -o out.png",
    "measure": "copy -o out.csv",
    "normalise": "copy -o out",
    "nuclei": "copy -o out",
    "predict": "copy -o out.csv",
    "readers pack": "copy -o out --readers a,b --classes x,y --labelled-by people",
    "sheet": "copy -o out.png",
    "slide map": "scans -o out",
    "slide sample": "scans -o out --size 128",
    "slide score": "scans --model risk.npz -o out.csv",
    "stress": "copy -o out.csv",
    "transport": "open copy -o out.csv",
    "adapt()": lambda: instrument.adapt(SLIDE),
    "cross_validate()": lambda: instrument.cross_validate("copy"),
    "draw_explanation()": explained_before_sealing,
    "draw_sheet()": lambda: instrument.draw_sheet("copy", "out.png"),
    "explain()": lambda: instrument.explain(TILE),
    "FieldExtractor.transform()": lambda: instrument.FieldExtractor().transform([TILE]),
    "fit()": lambda: instrument.fit("copy"),
    "inspect()": lambda: instrument.inspect(TILE, "out.png"),
    "map_slide()": lambda: instrument.map_slide(SLIDE, "out"),
    "map_slides()": lambda: instrument.map_slides("scans", "out"),
    "map_transport()": lambda: instrument.map_transport(
        instrument.Source("copy"), instrument.Source("open"), "out.csv", model=instrument.Model.load()
    ),
    "measure()": lambda: instrument.measure(sealed_pixels()),
    "measure_folder()": lambda: instrument.measure_folder("copy"),
    "Model.call()": lambda: instrument.Model.load().call(sealed_pixels()),
    "Model.recoloured()": lambda: instrument.Model.load().recoloured(sealed_pixels()),
    "normalise_folder()": lambda: instrument.normalise_folder("copy", "out"),
    "outline_nuclei()": lambda: instrument.outline_nuclei(TILE, "out.png"),
    "pack_regions()": lambda: instrument.pack_regions("copy", "out", **READERS),
    "play_demo()": lambda: instrument.play_demo("out", "parts"),
    "predict()": lambda: instrument.predict(TILE),
    "read_tile()": lambda: instrument.read_tile(TILE),
    "sample_slides()": lambda: instrument.sample_slides(SLIDE, "out", size=128),
    "score_slides()": lambda: instrument.score_slides("scans", "risk.npz"),
    "stress_tiles()": lambda: instrument.stress_tiles("copy", "out.csv"),
}
READ_NO_IMAGE = {
    *("derive", "describe", "fetch", "fields", "readers merge", "slide risk"),
    *("describe()", "fetch()", "map_fields()", "merge_forms()", "risk_model()", "select_fields()"),
    *("Measured.only()", "FieldExtractor.fit()", "FieldExtractor.get_feature_names_out()"),
    *("Model.derived()", "Model.for_workers()", "Model.load()", "Model.readout_for()", "Model.save()"),
}


def commands_of(group):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from (f"{name} {inner}" for inner in commands_of(command))
        else:
            yield name


def exported_functions():
    for name in instrument.__all__:
        exported = getattr(instrument, name)
        if inspect.isfunction(exported):
            yield f"{name}()"
        elif inspect.isclass(exported):
            for method, function in inspect.getmembers(exported):
                is_function = inspect.isfunction(function) or inspect.ismethod(function)
                if is_function and not method.startswith("_") and function.__module__.startswith("instrument."):
                    yield f"{name}.{method}()"


def test_every_command_and_function_is_tried_on_sealed_data_or_reads_no_image():
    everything = {*commands_of(typer.main.get_command(app)), *exported_functions()}
    assert everything == WAYS_IN.keys() | READ_NO_IMAGE
    assert not WAYS_IN.keys() & READ_NO_IMAGE


def seal(folder, *options):
    """Seal a folder in a project of its own, under the current keeper."""
    project = folder.with_name(f"{folder.name}-study")
    project.mkdir()
    for command in (["init"], ["seal", folder, *options]):
        subprocess.run(["ledger", *command], cwd=project, check=True, capture_output=True)


@pytest.fixture(scope="module")
def sealed_once(tmp_path_factory):
    """A keeper that holds some tiles and a slide, and a folder with copies of them under other names."""
    root = tmp_path_factory.mktemp("ways")
    paths = tiles(root / "originals", [9])
    # With a second page it is no ordinary image, so the ledger knows it only by its bytes.
    slide = root / "originals/TUMOR/slide.tif"
    write_slide(slide, [["TUMOR", "STROMA"]] * 2)
    tifffile.imwrite(slide, synthetic.draw_tile("TUMOR", 5), append=True)
    copies = root / "copies"
    for name in ("copy", "parts/train", "parts/development"):
        shutil.copytree(root / "originals", copies / name, ignore=shutil.ignore_patterns("*.tif"))
    shutil.copy(paths[-1], copies / TILE)
    (copies / "scans").mkdir()
    instrument.risk_model("far_share", 0).save(copies / "risk.npz")
    shutil.copy(slide, copies / SLIDE)
    tiles(copies / "open", [1, 2])[-1].rename(copies / "open/TUMOR/open.png")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEDGER_HOME", str(root / "keeper"))
        seal(root / "originals")
    return root


@pytest.mark.parametrize("way", WAYS_IN)
def test_every_way_in_refuses_sealed_data_and_writes_nothing(way, sealed_once, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("LEDGER_HOME", str(sealed_once / "keeper"))
    shutil.copytree(sealed_once / "copies", tmp_path, dirs_exist_ok=True)
    if way.endswith("()"):
        with pytest.raises(ledger.RefusedError, match="sealed") as caught:
            WAYS_IN[way]()
        assert caught.value.code in ("sample-sealed", "overlap")
    else:
        said = cli("instrument", *way.split(), *WAYS_IN[way].split(), code=3).stderr
        assert "[sample-sealed]" in said or ("[overlap]" in said and "the sealed set" in said)
    assert not list(tmp_path.glob("out*"))


@pytest.mark.long
@pytest.mark.parametrize("options", [[], ["--folders"]], ids=["a file", "in a patient's folder"])
def test_a_slide_is_refused_if_any_file_of_its_series_is_sealed(options, tmp_path):
    for case, series in (("one", "1.2.3"), ("two", "1.2.4")):
        (tmp_path / "set" / case).mkdir(parents=True)
        write_dicom_level(tmp_path / "set" / case / "fine.dcm", series, 2)
    rows = ["one,A", "two,B"] if options else ["one/fine.dcm,A", "two/fine.dcm,B"]
    (tmp_path / "labels.csv").write_text("\n".join(["file,label", *rows]))
    seal(tmp_path / "set", "--labels", tmp_path / "labels.csv", *options)
    write_dicom_level(tmp_path / "set/one/coarse.dcm", "1.2.3", 1)
    write_dicom_level(tmp_path / "set/one/another.dcm", "1.2.5", 1)
    with refused("sample-sealed", match=r"fine\.dcm is a sealed file"):
        find_slides(["set/one/coarse.dcm"], 0.5, False)
    assert find_slides(["set/one/another.dcm"], 0.5, False)[0]

"""Shortcuts through the instrument, which must know a sealed tile from any folder, and in disguise."""

import signal

import pytest
from PIL import Image, ImageEnhance

import instrument
import ledger
from instrument.examples import synthetic
from support.lab import wait_for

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
        assert "rule 10" in cli("instrument", "measure", copy, "-o", "fields.csv", code=3).stderr
        with pytest.raises(ledger.RefusedError, match="sealed tile"):
            instrument.measure(ledger.read_image(copy))
    assert not (tmp_path / "fields.csv").exists()
    assert instrument.measure(synthetic.draw_tile("TUMOR", 0, slide=1))


def test_training_on_disguised_copies_is_refused_with_counts_and_examples(lab, sealed, cli):
    tiles(lab.root / "train", [1, 2])
    disguise(sealed, lab.root / "train/TUMOR")
    for refusal in (
        lab("data", "add", "train", "../train", code=3),
        cli("instrument", "fit", lab.root / "train", code=3),
    ):
        assert "1 sample also in the sealed set" in refusal.stderr and "TUMOR/slide-01_copy.tif" in refusal.stderr
        assert "7 samples like an altered copy" in refusal.stderr


def test_training_on_other_tiles_of_a_sealed_slide_is_refused(lab, sealed, cli, monkeypatch):
    paths = tiles(lab.root / "train", [1, 2])
    paths[0].rename(paths[0].with_name("slide-09_another.png"))
    monkeypatch.chdir(lab.project)
    for refusal in (lab("data", "add", "train", "../train", code=3), cli("instrument", "fit", "../train", code=3)):
        assert "1 group also in the sealed set 'sealed', with 1 sample here: 09" in refusal.stderr


def test_model_fitted_under_another_keeper_is_refused_at_freeze(lab, sealed, cli, monkeypatch):
    paths = tiles(lab.root / "train", [1, 2])
    paths[0].rename(paths[0].with_name("slide-09_another.png"))
    with Image.open(sealed[-1]) as image:
        DISGUISES["mirrored.png"](image).save(paths[-1])
    monkeypatch.setenv("LEDGER_HOME", str(lab.root / "another keeper"))
    cli("instrument", "fit", lab.root / "train", *GROUPS, "--jobs", 1, "-o", lab.project / "model.npz")
    said = lab("freeze", "model.npz", code=3).stderr
    assert "1 sample like an altered copy" in said and "1 group also in the sealed set 'sealed': 09" in said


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


@pytest.mark.parametrize("ending", ["finished", "killed"])
def test_token_set_by_hand_or_kept_from_a_look_is_refused(lab, sealed, monkeypatch, ending):
    def passes(token):
        monkeypatch.setenv("LEDGER_LOOK", "1")
        monkeypatch.setenv("LEDGER_TOKEN", token)
        try:
            return bool(instrument.measure(ledger.read_image(sealed[0])))
        except ledger.RefusedError:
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

"""Freezing weights that lie outside the project or behind a link."""

import shutil
from pathlib import Path

import pytest

from support.bench import write_model

READS_WEIGHTS = "assert pathlib.Path(sys.argv[3], 'model.bin').read_text() == 'weights'"


@pytest.fixture
def snapshot(bench):
    """A snapshot of a Hugging Face cache, in a study that is ready for a freeze."""
    repository = bench.root / "private-cache/hub/models--org--net"
    folder = repository / "snapshots/abc123"
    folder.mkdir(parents=True)
    (repository / "blobs").mkdir()
    (repository / "blobs/f00d").write_text("weights")
    (folder / "model.bin").symlink_to("../../blobs/f00d")
    bench.seal()
    bench.plan()
    write_model(READS_WEIGHTS)
    return folder


def freeze(bench, named, given, code=0):
    run = f"python predict.py {{inputs}} {{output}} {given}"
    return bench("freeze", "predict.py", *named, "--run", run, code=code)


@pytest.mark.long
@pytest.mark.parametrize("way", ["absolute", "relative", "repository", "link", "link in a folder", "file"])
def test_named_weights_are_found_in_the_frozen_copy_and_checked_for_changes(bench, snapshot, way):
    Path("models").mkdir()
    Path("models/net").symlink_to(snapshot)
    relative = Path("..", snapshot.relative_to(bench.root))
    named, given = {
        "absolute": ([snapshot], snapshot),
        "relative": ([relative], relative),
        "repository": ([snapshot.parents[1]], snapshot),
        "link": (["models/net"], "models/net"),
        "link in a folder": (["models", "models/net"], "models/net"),
        "file": ([snapshot / "model.bin"], snapshot),
    }[way]
    freeze(bench, named, given)
    (snapshot / "model.bin").write_text("others")
    assert "model.bin has changed" in bench("look", code="freeze-changed").stderr
    shutil.rmtree(bench.root / "private-cache")
    assert bench.json("look", "--as-frozen")["correct"] == 10
    stored = Path("ledger.db").read_bytes()
    assert b"private-cache" not in stored and str(bench.root).encode() not in stored


def test_unchanged_weights_look_and_the_same_weights_elsewhere_get_no_second_look(bench, snapshot):
    freeze(bench, [snapshot], snapshot)
    assert bench.json("look")["checks"]["as_frozen"] == []
    shutil.copytree(snapshot, "copy")
    assert "same model as v1" in freeze(bench, ["copy"], "copy").stderr


def test_a_link_that_was_not_named_is_not_followed(bench, snapshot, keeper_home):
    (bench.root / "notes.txt").write_text("private")
    (snapshot / "notes").symlink_to(bench.root / "notes.txt")
    assert "notes is a link that leads out" in freeze(bench, [snapshot], snapshot, code=1).stderr
    (snapshot / "notes").unlink()
    (snapshot / "keeper").symlink_to(keeper_home)
    (snapshot / "samples").symlink_to(bench.test)
    freeze(bench, [snapshot], snapshot)
    assert list(bench.json("status")["freezes"][0]["files"]) == ["_outside/1/abc123/model.bin", "predict.py"]


def test_sealed_samples_the_keeper_and_the_projects_parent_cannot_be_frozen_by_name(bench, snapshot, keeper_home):
    freeze(bench, [snapshot, bench.test], snapshot, code="overlap")
    shutil.copy(next(bench.test.rglob("*.txt")), snapshot / "extra.txt")
    assert "extra.txt" in freeze(bench, [snapshot], snapshot, code="overlap").stderr
    assert "holds the project" in freeze(bench, [bench.root], snapshot, code=1).stderr
    freeze(bench, [keeper_home], "")
    assert list(bench.json("status")["freezes"][0]["files"]) == ["predict.py"]


def test_a_script_outside_finds_the_cache_that_its_command_names(bench, snapshot):
    script = bench.root / "private-cache/run"
    write_model("import os; assert pathlib.Path(os.environ['HF_HUB_CACHE'], 'models--org--net/blobs/f00d').is_file()")
    script.write_text("#!/usr/bin/env python\n" + Path("predict.py").read_text())
    script.chmod(0o755)
    run = f"env HF_HUB_CACHE={snapshot.parents[2]} {script} {{inputs}} {{output}}"
    command = bench.json("freeze", script, snapshot.parents[1], "--run", run)["command"]
    assert command[:3] == ["env", "HF_HUB_CACHE=_outside/2", "./_outside/1/run"]
    assert bench.json("look")["correct"] == 10

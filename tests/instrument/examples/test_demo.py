"""The demo plays a real study, apart from the user's own."""

import re
import shutil
from pathlib import Path

import pytest

from instrument.examples import synthetic


@pytest.mark.long
def test_the_demo_plays_a_study_without_the_users_ledger_or_keeper(cli, keeper_home, monkeypatch):
    monkeypatch.setenv("LEDGER_DB", str(Path("mine.db").absolute()))
    transcript = cli("instrument", "demo", "my études").stdout
    played = ["init", "plan", "data", "seal", "fit", "freeze", "look", "look", "report", "verify"]
    assert re.findall(r"^\$ (?:ledger|instrument) (\w+)", transcript, re.MULTILINE) == played
    for said in ("synthetic", "confirmatory", "P1 supported", "P2 not supported", "Refused:"):
        assert said in transcript
    assert "confirmatory" in Path("my études/CLAIMS.md").read_text()
    assert [path.name for path in Path().iterdir()] == ["my études"] and not keeper_home.exists()


@pytest.mark.long
def test_the_demo_on_real_tiles_seals_development_and_only_reads_them(cli, shared):
    for part in ("train", "development"):
        for path in sorted((shared / "tiles" / "kather2016" / part).glob("*/*"))[::12]:
            Path("real", part, path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, Path("real", part, path.parent.name))
    before = sorted(Path("real").rglob("*"))
    demo = cli("instrument", "demo", "study", "--tiles", "real", "--json").json()
    assert not demo["synthetic"] and sorted(Path("real").rglob("*")) == before
    assert r"ledger seal ../real/development --groups 'HE-(\d+)'" in [step["command"] for step in demo["steps"]]
    assert [step["exit_code"] for step in demo["steps"] if " look " in step["command"]] == [0, 3]


def test_the_demo_is_no_way_to_score_tiles_that_the_user_sealed(cli, tmp_path, monkeypatch):
    synthetic.write_tiles("real/train", [1], 1)
    synthetic.write_tiles("real/development", [2], 1)
    Path("mine").mkdir()
    monkeypatch.chdir("mine")
    cli("ledger", "init")
    cli("ledger", "seal", "../real/development")
    cli("instrument", "demo", "../study", "--tiles", "../real", code="sample-sealed")
    assert not (tmp_path / "study").exists()


def test_a_folder_in_use_or_missing_tiles_change_nothing(cli):
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    assert "already in use" in cli("instrument", "demo", "mine", code=1).stderr
    assert "train and development" in cli("instrument", "demo", "study", "--tiles", "mine", code=1).stderr
    assert sorted(map(str, Path().rglob("*"))) == ["mine", "mine/notes.txt"]

import shutil
from pathlib import Path

import pytest

from instrument.examples import synthetic


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    synthetic.write_tiles(folder, [1], 3, size=64)
    return folder


@pytest.fixture
def tiles(drawn):
    """Twelve small tiles of four classes, under ``tiles``."""
    shutil.copytree(drawn, "tiles")
    return sorted(Path("tiles").glob("*/*.png"))


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("INSTRUMENT_CACHE", str(folder))
    return folder


@pytest.fixture
def seal(cli, tmp_path_factory, monkeypatch):
    """seal(path): seal a copy of one tile, and of another that the test does not have, in a project elsewhere."""

    def seal(path):
        held = tmp_path_factory.mktemp("held")
        synthetic.write_tiles(held, [9], 1, size=64)
        shutil.copy(path, held / "TUMOR")
        with monkeypatch.context() as patch:
            patch.chdir(tmp_path_factory.mktemp("project"))
            cli("ledger", "init")
            cli("ledger", "seal", held)

    return seal

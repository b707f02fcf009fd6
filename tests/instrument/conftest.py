"""Models that are fitted once for all the classifier's tests."""

import shutil

import pytest

import instrument
from support.classifier import GROUPS, write_tiles


@pytest.fixture(scope="session")
def tiles(tmp_path_factory):
    """36 drawn tiles: three classes on three slides."""
    return write_tiles(tmp_path_factory.mktemp("drawn"))


@pytest.fixture(scope="session")
def model_file(tmp_path_factory, tiles):
    path = tmp_path_factory.mktemp("model") / "model.npz"
    instrument.fit(tiles, groups=GROUPS, copies=1, jobs=1).save(path)
    return path


@pytest.fixture(scope="session")
def model(model_file):
    return instrument.Model.load(model_file)


@pytest.fixture(scope="session")
def real_model(tmp_path_factory, shared, pytestconfig):
    """The default model of kather2016/train under --long, and otherwise one of a twentieth of its tiles."""
    train = shared / "tiles" / "kather2016" / "train"
    if pytestconfig.getoption("--long"):
        return instrument.fit(train)
    folder = tmp_path_factory.mktemp("real")
    for path in sorted(train.glob("*/*"))[::20]:
        (folder / path.parent.name).mkdir(exist_ok=True)
        shutil.copy(path, folder / path.parent.name)
    return instrument.fit(folder, copies=1, jobs=1)

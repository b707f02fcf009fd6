"""Fixtures for two laboratories that stain differently, and a model of the first."""

import pytest

import instrument
from instrument.colour.macenko import scale_stains
from instrument.examples.synthetic import draw_tile
from support import classifier


@pytest.fixture(scope="session")
def train(tmp_path_factory):
    return classifier.write_tiles(tmp_path_factory.mktemp("drawn") / "train")


@pytest.fixture(scope="session")
def model_file(train):
    instrument.fit(train, groups=classifier.GROUPS, copies=0, jobs=1).save(train.with_name("model.npz"))
    return train.with_name("model.npz")


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """Eight regions each of gland and fibrous, from four other patients, with three times the eosin."""
    folder = tmp_path_factory.mktemp("external") / "lab"
    for name, drawn in (("gland", "LYMPHO"), ("fibrous", "STROMA")):
        for number in range(8):
            slide = 11 + number % 4
            rgb = scale_stains(draw_tile(drawn, number, slide=slide, size=classifier.SIZE), eosin=3)
            classifier.save(rgb, folder / name / f"slide-{slide}_{name}_{number}.png")
    return folder

"""The tutorial on segmentation, as written."""

import numpy as np
import pytest
from PIL import Image

from support.tutorials import follow


@pytest.mark.long
def test_the_reported_dice_is_that_of_the_exported_masks(installed):
    study, printed = follow("segmentation.md", "A study on drawn cells", installed)
    dice = []
    for path in (study.parent / "cells/test/masks").iterdir():
        truth, call = (np.asarray(Image.open(each)) > 0 for each in (path, study / "called" / path.name))
        dice.append(2 * (truth & call).sum() / (truth.sum() + call.sum()))
    (look,) = installed("ledger", "report", "--format", "json", cwd=study).json()["looks"]
    assert look["models"]["v1"]["dice"]["value"] == pytest.approx(np.mean(dice), abs=1e-5)
    assert "confirmatory" in printed["ledger look sealed"]
    assert "The spread of Dice" in (study / "report.html").read_text()

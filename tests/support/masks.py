"""Small images with masks, and a model that thresholds them."""

from pathlib import Path

import numpy as np
from PIL import Image

import ledger

MODEL = """\
import pathlib, sys
import numpy as np
from PIL import Image

inputs, output = map(pathlib.Path, sys.argv[1:3])
sealed = len(list(inputs.iterdir())) > 8
for path in sorted(inputs.iterdir()):
    mask = (np.asarray(Image.open(path)) > 127).astype("uint8")
    target = output / f"{{path.stem}}.png"
    Image.fromarray(mask).save(target)
{extra}
"""


def write_pairs(folder, n, seed):
    """Each true mask is a bright rectangle and the three columns beside it. Returns options, and MODEL's Dices."""
    random = np.random.default_rng(seed)
    for name in ("images", "masks"):
        Path(folder, name).mkdir(parents=True)
    dice = []
    for at in range(n):
        image = random.integers(0, 100, (40, 48), "uint8")
        mask = np.zeros(image.shape, "uint8")
        width = 2 + at
        image[seed : seed + 9, 3 : 3 + width] += 150
        mask[seed : seed + 9, 3 : 6 + width] = 255
        Image.fromarray(image).save(f"{folder}/images/secret{seed}{at // 2:02}_{at}.png")
        Image.fromarray(mask).save(f"{folder}/masks/secret{seed}{at // 2:02}_{at}.png")
        dice.append(2 * width / (2 * width + 3))
    return [f"{folder}/images", "--task", "segmentation", "--masks", f"{folder}/masks"], dice


def freeze(bench, script, *files, when="dice >= 0.5", terms="", code=0):
    """Register a plan and freeze `script`."""
    Path("plan.md").write_text(f"---\ntitle: Masks\n{terms}predictions:\n  - id: P1\n    when: ['{when}']\n---\nWhy.\n")
    bench("plan", "add", "plan.md", code=None)
    Path("model.py").write_text(script)
    return bench("freeze", "model.py", *files, "--name", "v1", "--run", "python model.py {inputs} {output}", code=code)


def figures(name="sealed"):
    """The stored figures of a set's last look."""
    return ledger.Project.find().study().set(name).looks[-1].result.data

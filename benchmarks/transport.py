"""The transport map's arithmetic, and the slide commands' memory.

Map: 100,000 training rows in 500 groups against 20,000 external rows in 177, every field of the panel, with intervals
by group. A third of the columns are rounded, so that they have ties, and most groups hold both tissues, which is the
slower case. The peer is scikit-learn's roc_auc_score on both collections, with no intervals and no shifts; it is timed
on every tenth column and scaled. Both sides are CPU time on one core. The target is under 60 s.

Slides: `instrument slide sample` and `slide map` run on generated JPEG pyramids of 10,240 and 40,960 pixels a
side, each a quarter tissue. Each command is one process, and its memory is the peak resident size that the system
reports. The target is under 1 GB, with no growth. Pass `map` or `slides` to run one part.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import instrument
from instrument.examples import synthetic
from instrument.fields import FIELDS

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.slide_files import TILE, islands, peak_megabytes, write_slide


def collection(rows, groups, random):
    is_first, group = random.random(rows) < 0.4, random.integers(groups, size=rows)
    values = random.normal(size=(rows, len(FIELDS))) + random.normal(0, 0.3, (groups, len(FIELDS)))[group]
    values += np.outer(is_first, np.linspace(-2, 2, len(FIELDS)))
    values[:, ::3] = values[:, ::3].round(1)
    return instrument.Measured(values, is_first, [f"patient {number}" for number in group])


def time_the_map():
    random = np.random.default_rng(0)
    training, external = collection(100_000, 500, random), collection(20_000, 177, random)
    started = time.process_time()
    found = instrument.map_fields(training, external, [(field.name, field.family) for field in FIELDS])
    ours, started = time.process_time() - started, time.process_time()
    columns = range(0, len(FIELDS), 10)
    aucs = [[roc_auc_score(side.is_first, side.values[:, at]) for side in (training, external)] for at in columns]
    peer = (time.process_time() - started) * len(FIELDS) / len(columns)
    rows = [found.rows[at] for at in columns]
    np.testing.assert_allclose([[float(row.training.auc), float(row.external.auc)] for row in rows], aucs)
    print(f"Map of {len(FIELDS)} fields, 100,000 against 20,000 rows, with intervals: {ours:.1f} s (target: under 60)")
    print(f"scikit-learn's AUCs alone: {peer:.1f} s, {peer / ours:.1f} times as long")


def weigh_the_slide_commands():
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        synthetic.write_tiles(home / "train", [0, 1], 4, size=224)
        instrument.fit(home / "train", copies=0, cache=False).save(home / "model.npz")
        slides = {
            side * TILE: write_slide(home / f"{side}.tiff", islands(side), levels=3, codec="jpeg") for side in (40, 160)
        }
        for command, *options in (("sample",), ("map", "--model", home / "model.npz")):
            peaks = []
            for side, slide in slides.items():
                started = time.perf_counter()
                peaks.append(peak_megabytes("slide", command, slide, *options, "-o", home / f"{command}-{side}"))
                print(f"slide {command}, {side:,} px a side: {peaks[-1]:.0f} MB, {time.perf_counter() - started:.0f} s")
            print(f"slide {command}: 16 times the area takes {peaks[1] / peaks[0]:.2f} times the memory")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("map", "slides"):
        {"map": time_the_map, "slides": weigh_the_slide_commands}[part]()

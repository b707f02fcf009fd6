"""Time and memory of fitting both readouts on a collection of 100,000 tiles.

Method: the rows are drawn, since no such collection is at hand: nine overlapping classes, with as many correlated
fields as the panel has. The main readout gets the 100,000 rows and the most altered and recoloured copies that `fit`
adds; the colour-robust one gets the 100,000 rows and half of the fields. Measuring is not included. The targets are
15 minutes and 4 GB. It takes several minutes.
"""

import resource
import time

import numpy as np

from instrument.classifier.readout_fit import fit_readout
from instrument.classifier.training import RECOLOURED_A_CLASS
from instrument.classifier.training_set import MOST_COPIED_ROWS
from instrument.fields import NAMES

TILES, CLASSES, CAUSES = 100_000, 9, 30


def drawn_rows(n):
    random = np.random.default_rng(0)
    labels = random.integers(CLASSES, size=n).astype(np.int32)
    causes = random.normal(0, 0.7, (CLASSES, CAUSES))[labels] + random.normal(size=(n, CAUSES))
    rows = causes @ random.normal(size=(CAUSES, len(NAMES)))
    rows += random.normal(size=rows.shape)
    rows[:, ::3] = np.exp(rows[:, ::3] / 8)
    return rows, labels


if __name__ == "__main__":
    rows, labels = drawn_rows(TILES + MOST_COPIED_ROWS + CLASSES * RECOLOURED_A_CLASS)
    started, cpu_started = time.monotonic(), time.process_time()
    fit_readout(rows, labels, NAMES, seed=0)
    fit_readout(rows[:TILES, ::2].copy(), labels[:TILES], NAMES[::2], seed=0)
    minutes, cpu_minutes = (time.monotonic() - started) / 60, (time.process_time() - cpu_started) / 60
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{len(rows):,} rows of {len(NAMES)} fields: {minutes:.1f} min ({cpu_minutes:.1f} of CPU), peak {peak:.2f} GB"
    )
    print(
        f"Against targets: {minutes / 15:.2f} of the time ({cpu_minutes / 15:.2f} by CPU), {peak / 4:.2f} of the memory"
    )

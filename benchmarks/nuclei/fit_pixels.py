"""Fit the rule that scores pixels, and print its weights for ``src/instrument/fields/nuclear_pixels.py``.

The fields are defined by the released weights. New weights would change them, and would need new names for them.
"""

import numpy as np
from examples import cores, examples
from scipy.special import expit

from instrument.fields.nuclear_pixels import sources
from instrument.fields.planes import Planes

UNITS = 12
STEPS = 20_000


def sampled_pixels(random):
    cues = []
    targets = []
    for _, rgb, nuclei in examples(5):
        found, to_cues = sources(Planes(rgb, 0.5))
        chosen = random.integers(0, 64 * 64, 400)
        cues.append((to_cues @ np.array([*found, np.ones((64, 64))]).reshape(-1, 64 * 64)[:, chosen]).T)
        cover = np.reshape([nuclei > 0, cores(nuclei)], (2, 64, 4, 64, 4)).mean((2, 4))
        targets.append(cover.reshape(2, -1)[:, chosen].T)
    return np.concatenate(cues, dtype=np.float32), np.concatenate(targets, dtype=np.float32)


def fitted(cues, targets, random):
    """Minimise the cross-entropy by Adam, with a little weight decay. The cores are a second target, not kept."""
    hidden = random.normal(0, 0.3, (cues.shape[1], UNITS))
    output = random.normal(0, 0.3, (UNITS, 2))
    bias = np.zeros(2)
    moments = [np.zeros((2, *weights.shape)) for weights in (hidden, output, bias)]
    for step in range(STEPS):
        batch = random.integers(0, len(cues), 512)
        active = np.maximum(cues[batch] @ hidden, 0)
        error = (expit(active @ output + bias) - targets[batch]) / len(batch)
        back = error @ output.T * (active > 0)
        slopes = cues[batch].T @ back + 1e-4 * hidden, active.T @ error + 1e-4 * output, error.sum(0)
        for weights, slope, (first, second) in zip((hidden, output, bias), slopes, moments, strict=True):
            first += 0.1 * (slope - first)
            second += 0.01 * (slope**2 - second)
            weights -= 0.02 * (1 - step / STEPS) * first / (np.sqrt(second) + 1e-7)
    return hidden.T, np.append(output[:, 0], bias[0])


def main():
    random = np.random.default_rng(0)
    hidden, output = fitted(*sampled_pixels(random), random)
    print(f"HIDDEN = np.array({np.rint(100 * hidden).astype(int).tolist()}) / 100")
    print('"""A row for each hidden unit, which is its weighted sum of the cues, or zero if that is negative."""\n')
    print(f"OUTPUT = np.array({np.rint(100 * output).astype(int).tolist()}) / 100")
    print('"""What each unit adds to the score. The last number is the constant."""')


if __name__ == "__main__":
    main()

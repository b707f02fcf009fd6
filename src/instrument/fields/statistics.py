"""Summaries of a plane."""

import math

import numpy as np
from numpy.typing import NDArray

from instrument.fields.compiling import kernel
from instrument.fields.filters import Mask, Plane


@kernel
def quantiles(plane: Plane, mask: Mask, percents: NDArray[np.int64]) -> NDArray[np.float64]:
    """For each of the rising ``percents``, return the least value at or above that share of the masked pixels."""
    values, chosen = plane.ravel(), mask.ravel()
    low = high = values[0]
    total = 0
    for i in range(values.size):
        low, high = min(low, values[i]), max(high, values[i])
        total += chosen[i]
    counts = np.zeros(high - low + 1, np.int32)
    for i in range(values.size):
        counts[np.uint32(values[i] - low)] += chosen[i]
    out = np.empty(percents.size, np.float64)
    level, reached = 0, np.int64(counts[0])
    for k in range(percents.size):
        while 100 * reached < percents[k] * total:
            level += 1
            reached += counts[level]
        out[k] = low + level
    return out


@kernel
def mean_and_sd(plane: Plane, mask: Mask) -> tuple[float, float]:
    """Return the mean and SD of the masked pixels, or zeros if there are none."""
    values, chosen = plane.ravel(), mask.ravel()
    total = squares = np.int64(0)
    n = 0
    for i in range(values.size):
        value = np.int32(values[i] * chosen[i])
        n += chosen[i]
        total += value
        squares += value * value
    return _moments(int(total), int(squares), n) if n else (0.0, 0.0)


@kernel
def spread(plane: Plane) -> tuple[float, float]:
    """The mean and SD of a whole plane."""
    values = plane.ravel()
    total = squares = 0
    for i in range(values.size):
        total += values[i]
        squares += values[i] * values[i]
    return _moments(total, squares, values.size)


@kernel
def _moments(total: int, squares: int, n: int) -> tuple[float, float]:
    """Return the mean and SD of ``n`` values, from their sum and the sum of their squares."""
    mean = total / n
    return mean, math.sqrt(max(squares / n - mean * mean, 0.0))


@kernel
def correlation(first: Plane, second: Plane) -> float:
    """Pearson's correlation of two planes of one shape; zero if either is flat."""
    a, b = first.ravel(), second.ravel()
    sum_a = sum_b = aa = bb = ab = np.int64(0)
    for i in range(a.size):
        # Measured from the first pixel, so that a flat plane has no variance at all.
        u, v = np.int32(a[i] - a[0]), np.int32(b[i] - b[0])
        sum_a += u
        sum_b += v
        aa += u * u
        bb += v * v
        ab += u * v
    spread = (aa - sum_a / a.size * sum_a) * (bb - sum_b / a.size * sum_b)
    return (ab - sum_a / a.size * sum_b) / math.sqrt(spread) if spread > 0 else 0.0


@kernel
def share(mask: Mask) -> float:
    """Return the share of a mask's pixels that are set."""
    flat = mask.ravel()
    count = np.int32(0)
    for i in range(flat.size):
        count = np.int32(count + flat[i])
    return count / flat.size


@kernel
def mean(values: NDArray[np.float64]) -> float:
    """Return the mean, many times quicker than ``np.mean`` on the short arrays that describe a tile's objects."""
    total = 0.0
    for value in values:
        total += value
    return total / values.size


@kernel
def variation(values: NDArray[np.float64]) -> float:
    """The SD of positive values over their mean."""
    middle = mean(values)
    total = 0.0
    for value in values:
        total += (value / middle - 1) ** 2
    return math.sqrt(total / values.size)


def ranked(values: NDArray[np.float64], *percents: int) -> list[float]:
    """For each of ``percents``, return the least value that is at or above that share of ``values``."""
    rising = values.copy()
    rising.sort()
    return [rising.item((percent * values.size - 1) // 100) for percent in percents]

"""Tone: how light or dark the tile and its tissue are."""

import numpy as np
from numpy.typing import NDArray

from instrument.fields.compiling import kernel
from instrument.fields.definitions import Family, Field, Values
from instrument.fields.filters import Plane
from instrument.fields.planes import OD, Planes
from instrument.fields.statistics import mean_and_sd, quantiles, share, spread

family = Family("tone", "How light or dark the tile and its tissue are.")

_PERCENTS = np.array([5, 25, 50, 75, 95])


@family.measures(
    *(Field(f"brightness_p{p:02}", "0 to 1", f"{p}th percentile of brightness over the tile", 1) for p in _PERCENTS),
    Field("brightness_sd", "0 to 1", "SD of brightness over the tile"),
    Field("shadow_mass", "share", "Share of the tile with a brightness under 0.25"),
    Field("highlight_mass", "share", "Share of the tile with a brightness over 0.75", 1),
)
def _brightness(planes: Planes) -> Values:
    levels, sd, shadow, highlight = _tones(planes.brightness, _PERCENTS)
    return [*(level / 255 for level in levels.tolist()), sd / 255, shadow, highlight]


@kernel
def _tones(brightness: Plane, percents: NDArray[np.int64]) -> tuple[NDArray[np.float64], float, float, float]:
    """The quantiles and SD of brightness, and the shares of the darkest and of the lightest quarter of its range."""
    values = brightness.ravel()
    shadow = highlight = 0
    for i in range(values.size):
        shadow += values[i] < 64
        highlight += values[i] > 191
    levels = quantiles(brightness, np.ones(brightness.shape, np.bool_), percents)
    return levels, spread(brightness)[1], shadow / values.size, highlight / values.size


@family.measures(
    *(Field(f"density_p{p:02}", "OD", f"{p}th percentile of the density of tissue") for p in _PERCENTS),
    Field("density_variation", "ratio", "SD of the density of tissue over its mean"),
    Field("density_skew", "-1 to 1", "(p95 + p05 - 2 p50) / (p95 - p05) of tissue density: high for a few dark spots"),
    Field("tissue_fraction", "share", "Share of the tile that is tissue"),
)
def _density(planes: Planes) -> Values:
    if not planes.tissue_pixels:
        return None
    levels = quantiles(planes.density, planes.tissue, _PERCENTS).tolist()
    low, _, middle, _, high = levels
    mean, sd = mean_and_sd(planes.density, planes.tissue)
    return [
        *(level / OD for level in levels),
        sd / mean,
        (high + low - 2 * middle) / max(high - low, 1),
        share(planes.tissue),
    ]

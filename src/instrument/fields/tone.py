"""Tone: how light or dark the tile and its tissue are."""

import numpy as np

from instrument.fields.definitions import Family, Field, Values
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
    brightness = planes.brightness
    levels = quantiles(brightness, np.ones(brightness.shape, bool), _PERCENTS) / 255
    sd = spread(brightness)[1] / 255
    return [*levels, sd, share(brightness < 64), share(brightness > 191)]


@family.measures(
    *(Field(f"density_p{p:02}", "OD", f"{p}th percentile of the density of tissue") for p in _PERCENTS),
    Field("density_variation", "ratio", "SD of the density of tissue over its mean"),
    Field("density_skew", "-1 to 1", "(p95 + p05 - 2 p50) / (p95 - p05) of tissue density: high for a few dark spots"),
    Field("tissue_fraction", "share", "Share of the tile that is tissue"),
)
def _density(planes: Planes) -> Values:
    if not planes.tissue_pixels:
        return None
    levels = quantiles(planes.density, planes.tissue, _PERCENTS)
    low, _, middle, _, high = levels.tolist()
    mean, sd = mean_and_sd(planes.density, planes.tissue)
    return [*(levels / OD), sd / mean, (high + low - 2 * middle) / max(high - low, 1), share(planes.tissue)]

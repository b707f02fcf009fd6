"""Gland: lumens, the nuclei around them, and fat vacuoles."""

import math

import numpy as np

from instrument.fields.compiling import kernel
from instrument.fields.definitions import Family, Field, Values
from instrument.fields.filters import Mask
from instrument.fields.objects import Column, Shapes
from instrument.fields.planes import OD, Planes
from instrument.fields.segmentation import find_nuclei, find_spaces
from instrument.fields.statistics import mean, share

family = Family("gland", "Lumens, the nuclei around them, and fat vacuoles.")


@kernel
def _weighted(values: Column, area: Column) -> float:
    total = 0.0
    for i in range(area.size):
        total += values[i] * area[i]
    return total / (mean(area) * area.size)


def _geometry(planes: Planes, shapes: Shapes, chosen: Mask) -> Values:
    sums = _sums(shapes.area, shapes.perimeter, shapes.width, shapes.length, chosen)
    number, area, radii, largest, roundness, plumpness = sums
    if not number:
        return None
    return [
        1000 * number / (planes.tissue.size * planes.micron**2),
        area / planes.tissue.size,
        2 * planes.micron * radii / number,
        2 * planes.micron * math.sqrt(largest / math.pi),
        4 * math.pi * roundness / area,
        1 - plumpness / area,
    ]


@kernel
def _sums(area: Column, perimeter: Column, width: Column, length: Column, chosen: Mask) -> tuple[float, ...]:
    """Of the chosen: the count, sums of area and of radius, the largest area, and two ratios summed by area."""
    number = total = radii = largest = roundness = plumpness = 0.0
    for i in range(area.size):
        if chosen[i]:
            number += 1
            total += area[i]
            radii += math.sqrt(area[i] / math.pi)
            largest = max(largest, area[i])
            roundness += (area[i] / perimeter[i]) ** 2
            plumpness += area[i] * width[i] / length[i]
    return number, total, radii, largest, roundness, plumpness


def _geometry_fields(name: str, noun: str) -> tuple[Field, ...]:
    return (
        Field(f"{name}_density", "per 1000 µm²", f"Number of {noun}s per area of the tile"),
        Field(f"{name}_fraction", "share", f"Share of the tile that is {noun}s"),
        Field(f"{name}_diameter_mean", "µm", f"Mean diameter of the disc with a {noun}'s area"),
        Field(f"{name}_diameter_max", "µm", f"Diameter of the disc with the largest {noun}'s area"),
        Field(f"{name}_roundness", "ratio", f"4π area / perimeter² of {noun}s, weighted by area"),
        Field(f"{name}_elongation", "0 to 1", f"1 - width / length of {noun}s, weighted by area"),
    )


@family.measures_with_nuclei(*_geometry_fields("lumen", "lumen"))
def _lumens(planes: Planes) -> Values:
    spaces = find_spaces(planes)
    return _geometry(planes, spaces.shapes, spaces.is_lumen) if spaces else None


@family.measures_with_nuclei(
    Field("lumen_content", "OD", "Mean density inside lumens: low if they are clear, higher if they hold mucin"),
    Field("lumen_rim_nuclei", "share", "Share of a lumen's 8 µm rim that is nuclei, weighted by the lumens' areas"),
    Field("lumen_rim_excess", "-1 to 1", "Share of nuclei in the lumens' rims, less their share of the whole tile"),
    Field("lumen_lined_fraction", "share", "Share of the tile that is lumens whose rim is at least a quarter nuclei"),
)
def _lining(planes: Planes) -> Values:
    spaces = find_spaces(planes)
    if not spaces or not np.count_nonzero(spaces.is_lumen):
        return None
    area = spaces.shapes.area[spaces.is_lumen]
    nuclear = spaces.rim_nuclei[spaces.is_lumen]
    rim = _weighted(nuclear, area)
    return [
        _weighted(spaces.density[spaces.is_lumen], area) / OD,
        rim,
        rim - share(find_nuclei(planes).mask),
        area[nuclear >= 0.25].sum() / planes.tissue.size,
    ]


@family.measures_with_nuclei(*_geometry_fields("vacuole", "fat vacuole"))
def _vacuoles(planes: Planes) -> Values:
    spaces = find_spaces(planes)
    return _geometry(planes, spaces.shapes, spaces.is_vacuole) if spaces else None

"""Gland: lumens, the nuclei around them, and fat vacuoles."""

import math

import numpy as np

from instrument.fields.definitions import Family, Field, Values
from instrument.fields.filters import Mask
from instrument.fields.objects import Column, Shapes
from instrument.fields.planes import OD, Planes
from instrument.fields.segmentation import find_nuclei, find_spaces
from instrument.fields.statistics import mean, share

family = Family("gland", "Lumens, the nuclei around them, and fat vacuoles.")


def _weighted(values: Column, area: Column) -> float:
    return mean(values * area) / mean(area)


def _geometry(planes: Planes, shapes: Shapes, chosen: Mask) -> Values:
    if not np.count_nonzero(chosen):
        return None
    area = shapes.area[chosen]
    return [
        1000 * area.size / (planes.tissue.size * planes.micron**2),
        area.sum() / planes.tissue.size,
        2 * planes.micron * mean(np.sqrt(area / math.pi)),
        2 * planes.micron * math.sqrt(area.max() / math.pi),
        4 * math.pi * _weighted(area / shapes.perimeter[chosen] ** 2, area),
        1 - _weighted((shapes.width / shapes.length)[chosen], area),
    ]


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

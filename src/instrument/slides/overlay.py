"""The picture of a slide's map: the slide, the same under its classes' colours, a legend and a scale bar."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path as Outline
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar  # type: ignore[import-untyped]
from numpy.typing import NDArray

from instrument.output.figures import save_figure
from instrument.slides.areas import ABSTAINED
from instrument.slides.outlines import polygons
from instrument.slides.tissue import TissueMap

Colour = tuple[int, int, int]


# The first seven are Okabe and Ito's, which stay apart under colour blindness.
_DISTINCT = ("F0E442", "56B4E9", "D55E00", "009E73", "CC79A7", "E69F00", "0072B2", "5B2A86", "8C564B", "9ACD32")


def colours(classes: int) -> list[Colour]:
    """Return a distinct RGB colour for each of this many classes."""
    if classes <= len(_DISTINCT):
        levels = np.array([list(bytes.fromhex(code)) for code in _DISTINCT[:classes]])
    else:
        levels = colormaps["turbo"](np.linspace(0.05, 0.95, classes), bytes=True)[:, :3]
    return [(red, green, blue) for red, green, blue in levels.tolist()]


def draw_overlay(
    path: Path, survey: TissueMap, calls: NDArray[np.int16], legend: Sequence[str], title: str, mpp: tuple[float, float]
) -> None:
    """Write the picture of a slide's map.

    Args:
        path: The PNG file to write.
        survey: The slide's grid and thumbnail.
        calls: Each cell's index into ``legend``, -1 for glass, or ``ABSTAINED``.
        legend: The text for each class.
        title: The picture's heading.
        mpp: The slide's micrometres per pixel, across and down.
    """
    palette = colours(len(legend))
    grid = survey.grid
    across = mpp[0] / 1000
    down = mpp[1] / 1000
    width = grid.bounds.width * across
    height = grid.bounds.height * down
    panel = np.maximum(np.array([width, height]) * 7.5 / max(width, height), 2)
    rows, columns = (2, 1) if width > 1.3 * height else (1, 2)
    figure = Figure(figsize=(panel[0] * columns + 3.2, max(4, panel[1] * rows + 0.6)), dpi=160, layout="constrained")
    plain, coloured = figure.subplots(rows, columns)
    plain.imshow(survey.thumbnail, extent=(0, width, height, 0))
    # The tissue is faded, or its darkness would turn one class's colour into another's.
    coloured.imshow(survey.thumbnail.convert("L"), cmap="gray", vmin=-255, vmax=255, extent=(0, width, height, 0))
    paint = np.array([*((*colour, 160) for colour in palette), (0, 0, 0, 0), (0, 0, 0, 0)], np.uint8)[calls]
    reach = (0, calls.shape[1] * grid.cell_width * across, calls.shape[0] * grid.cell_height * down, 0)
    coloured.imshow(paint, extent=reach, interpolation="nearest", interpolation_stage="data")
    for axes in (plain, coloured):
        axes.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])
        axes.spines[:].set_color("0.75")
    _scale_bar(plain, width)
    patches = [Patch(facecolor=f"#{bytes(colour).hex()}", alpha=0.8) for colour in palette]
    if (calls == ABSTAINED).any():
        patches.append(_hatch(coloured, calls == ABSTAINED, (grid.cell_width * across, grid.cell_height * down)))
        legend = [*legend, "Unfamiliar"]
    key = figure.legend(patches, legend, loc="outside right center", frameon=False, labelspacing=1)
    for text in key.get_texts():
        text.set_parse_math(False)
    figure.suptitle(title, parse_math=False)
    save_figure(figure, path)


def _hatch(axes: Axes, cells: NDArray[np.bool_], cell_size: tuple[float, float]) -> Patch:
    """Hatch some cells, and return a patch that looks the same for the legend."""
    rings = [np.array(ring) * cell_size for rings in polygons(cells) for ring in rings]
    outline = Outline.make_compound_path(*(Outline(ring, closed=True) for ring in rings))
    return axes.add_patch(PathPatch(outline, fill=False, hatch="////", edgecolor="0.2", linewidth=0))


def _scale_bar(axes: Axes, width: float) -> None:
    decade = 10 ** math.floor(math.log10(width / 4))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= width / 4)
    label = f"{length:g} mm" if length >= 1 else f"{length * 1000:g} µm"
    axes.add_artist(AnchoredSizeBar(axes.transData, length, label, "lower left", 0.5, size_vertical=width / 300))

"""Classifying all the tissue of a slide, into class areas, a table of tiles, an overlay and GeoJSON."""

import json
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import astuple, dataclass, fields
from itertools import product
from pathlib import Path

import numpy as np
from joblib import Parallel, cpu_count, delayed
from numpy.typing import NDArray

from instrument.classifier.model import UNFAMILIAR, CropCall, Model, as_model, call_crops
from instrument.classifier.prediction import call_cells, call_header
from instrument.colour.gates import differs_greatly
from instrument.output.destinations import folder_of_results
from instrument.slides.outlines import polygons
from instrument.slides.overlay import ABSTAINED, colours, draw_overlay
from instrument.slides.reading import Slide, find_slides, scale_note
from instrument.slides.tissue import Grid, TissueMap, check_share, survey
from instrument.tiles.crops import Crop
from ledger import progress
from ledger.base import durable
from ledger.base.figures import decimal, percent
from ledger.base.tables import CsvWriter, writing_csv
from ledger.data.fingerprints import of_pixels
from ledger.errors import InputError, UsageError
from ledger.guard import Guard

FILES = ("overlay.png", "areas.csv", "classes.geojson", "tiles.csv")
_BLOCK = 16
"""A task is a square of this many cells a side, so that each of the slide's own tiles is decoded about once."""
_MOST_THREADS = 4
"""Threads share one copy of the libraries, where each process would add 250 MB. More would only wait for each other."""


@dataclass(frozen=True)
class Area:
    """How much of a slide was called one class."""

    label: str
    tiles: int
    area_mm2: float
    share: float
    """Of the area of all the tiles that have a label."""
    stained_mm2: float
    """Without the glass, lumens and fat vacuoles inside the tiles."""


@dataclass(frozen=True)
class SlideMap:
    """What ``map_slide`` found: each class's area, and how many tiles took each route."""

    areas: list[Area]
    routes: dict[str, int]
    files: list[Path]
    notes: list[str]
    unfamiliar: int = 0
    """How many tiles the model abstained on. They are in no area."""


@dataclass(frozen=True)
class _Called:
    row: int
    column: int
    call: CropCall


def map_slide(
    slide: str | Path,
    output: str | Path,
    model: Model | str | Path | None = None,
    *,
    mpp: float | None = None,
    override_mpp: bool = False,
    min_tissue: float = 0.05,
    jobs: int | None = None,
) -> SlideMap:
    """Classify all the tissue of a slide.

    Args:
        slide: A slide file.
        output: A new folder, or that of an earlier map. It gets ``overlay.png``, ``areas.csv``, ``classes.geojson`` and
            ``tiles.csv``.
        model: A model or the path of its file. By default, the built-in model.
        mpp: The slide's own micrometres per pixel, if it records none.
        override_mpp: Use ``mpp`` even where a slide records another pixel size.
        min_tissue: The least share of a tile that must be stained.
        jobs: How many threads classify. By default, up to four.

    Returns:
        Each class's area, and the files that were written.

    Raises:
        InputError: If the slide cannot be read, has no known pixel size or has no tissue.
        RefusedError: If a tile of the slide is sealed.
    """
    check_share(min_tissue)
    if jobs is not None and jobs < 1:
        raise UsageError(f"--jobs must be 1 or more, not {jobs}. Leave it out for the default.")
    if Path(slide).is_dir():
        raise UsageError(f"{slide} is a folder. Give one slide.")
    (source,), notes = find_slides([slide], mpp, override_mpp)
    model = as_model(model).for_workers()
    with folder_of_results(Path(output), FILES) as folder:
        overlay, areas_file, geojson, tiles_file = (folder / name for name in FILES)
        with source.opened() as opened:
            found = survey(opened, model.tile_size, model.mpp)
        if found.grid.bounds.width < found.grid.cell_width or found.grid.bounds.height < found.grid.cell_height:
            raise InputError(f"{slide} is smaller than one of the model's tiles. `instrument predict` reads it whole.")
        wanted = found.tissue >= min_tissue
        if not wanted.any():
            raise InputError(f"no tile of {slide} is {min_tissue:.0%} H&E-stained tissue. Lower --min-tissue.")
        header = ["x", "y", "width", "height", "tissue", *call_header(model)[1:]]
        with writing_csv(tiles_file, header) as table, closing(_calls(source, found.grid, wanted, model, jobs)) as each:
            calls, routes, gates = _tabulate(progress.track(each, "Calling", int(wanted.sum())), found, model, table)
        areas = _areas(calls, found, model, source)
        with writing_csv(areas_file, [field.name for field in fields(Area)]) as table:
            table.writerows(map(astuple, areas))
        _write_geojson(geojson, calls, found.grid, areas)
        legend = [f"{area.label}\n{decimal(area.area_mm2, 2)} mm², {percent(area.share)}" for area in areas]
        unfamiliar = int(np.count_nonzero(calls == ABSTAINED))
        draw_overlay(overlay, found, calls, legend, source.path.name, source.mpp)
    notes += scale_note(source, model.mpp) + [
        f"The {gate} gate flagged {percent(gates[gate] / gates.total())} of the tiles, against {percent(rate, 2)} in "
        "training: this slide's colours are unlike the model's."
        for gate, rate in model.training_rates.items()
        if gates[gate] > rate * gates.total() and differs_greatly(gates[gate], gates.total(), rate)
    ]
    if unfamiliar:
        share = percent(unfamiliar / routes.total())
        notes.append(f"{unfamiliar:,} of the tiles ({share}) are {UNFAMILIAR}. They are hatched, and are in no area.")
    return SlideMap(areas, dict(routes), [Path(output) / name for name in FILES], notes, unfamiliar)


def _calls(slide: Slide, grid: Grid, wanted: NDArray[np.bool_], model: Model, jobs: int | None) -> Generator[_Called]:
    corners = product(range(0, wanted.shape[0], _BLOCK), range(0, wanted.shape[1], _BLOCK))
    blocks = (np.argwhere(wanted[y : y + _BLOCK, x : x + _BLOCK]) + np.array([y, x]) for y, x in corners)
    guard = Guard.current()
    tasks = (delayed(_call_block)(slide, grid, cells.tolist(), model, guard) for cells in blocks if len(cells))
    for block in Parallel(jobs or min(_MOST_THREADS, cpu_count()), backend="threading", return_as="generator")(tasks):
        yield from block


def _call_block(slide: Slide, grid: Grid, cells: list[list[int]], model: Model, guard: Guard) -> list[_Called]:
    called = []
    with slide.opened() as opened:
        for row, column in cells:
            box = grid.inside(row, column)
            rgb = opened.read(box, (model.tile_size, model.tile_size))
            if guard:
                guard.check([(of_pixels(rgb), f"{slide.path} at ({box.x}, {box.y})")])
            (call,) = call_crops(model, [Crop(rgb, *box)]).crops
            called.append(_Called(row, column, call))
    return called


def _tabulate(
    each: Iterator[_Called], found: TissueMap, model: Model, table: CsvWriter
) -> tuple[NDArray[np.int16], Counter[str], Counter[str | None]]:
    """Write each tile's row. Returns each cell's class (-1 for glass, or ABSTAINED), and counts of routes and gates."""
    calls = np.full(found.grid.shape, -1, np.int16)
    routes: Counter[str] = Counter()
    gates: Counter[str | None] = Counter()
    for called in each:
        call = called.call
        calls[called.row, called.column] = ABSTAINED if call.label is None else model.classes.index(call.label)
        routes[call.route] += 1
        gates[call.gate] += 1
        tissue = round(float(found.tissue[called.row, called.column]), 3)
        cells = [round(cell, 6) if isinstance(cell, float) else cell for cell in call_cells(call)]
        table.writerow([*call.box, tissue, *cells])
    return calls, routes, gates


def _areas(calls: NDArray[np.int16], found: TissueMap, model: Model, slide: Slide) -> list[Area]:
    grid = found.grid
    called = calls >= 0
    sizes = grid.shares()[called] * (grid.cell_width * slide.mpp[0] * grid.cell_height * slide.mpp[1] / 1e6)
    tiles, areas, stained = (
        np.bincount(calls[called], weights, len(model.classes)).round(6).tolist()
        for weights in (None, sizes, sizes * found.tissue[called])
    )
    shares = [area / (sum(areas) or 1) for area in areas]
    return [Area(*cells) for cells in zip(model.classes, tiles, areas, shares, stained, strict=True)]


def _write_geojson(path: Path, calls: NDArray[np.int16], grid: Grid, areas: list[Area]) -> None:
    """One annotation for each class. QuPath measures from the corner of the scanned area, in full-size pixels."""
    features = [
        {
            "type": "Feature",
            "geometry": {
                "type": "MultiPolygon",
                "coordinates": [
                    [[grid.corner(*corner) for corner in ring] for ring in rings] for rings in polygons(calls == index)
                ],
            },
            "properties": {
                "objectType": "annotation",
                "classification": {"name": area.label, "color": colour},
                "isLocked": True,
                "measurements": {"Tiles": area.tiles, "Stained area mm^2": area.stained_mm2},
            },
        }
        for index, (area, colour) in enumerate(zip(areas, colours(len(areas)), strict=True))
        if area.tiles
    ]
    durable.write(path, json.dumps({"type": "FeatureCollection", "features": features}, separators=(",", ":")).encode())

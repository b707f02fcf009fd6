"""Measure every tile of a folder, into a table with a row for each."""

import itertools
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from instrument import fields
from instrument.output.destinations import check_destinations
from instrument.tiles.batch import map_tiles
from instrument.tiles.folders import find_tiles
from instrument.tiles.job import Unreadable
from instrument.tiles.pixel_size import pixel_size_or
from instrument.tiles.scale import DEFAULT_MPP
from instrument.tiles.tile import Tile
from ledger import toolkit
from ledger.errors import InputError
from ledger.toolkit import some

MeasuredRows = Iterable[tuple[str, NDArray[np.float64]]]

HEADER = ("file", *fields.NAMES)
_ROWS_A_GROUP = 2048


@dataclass
class MeasuredFolder:
    """What ``measure_folder`` did."""

    measured: int
    unreadable: list[Unreadable]
    """Paths are relative to the folder."""
    notes: list[str]
    rows: dict[str, NDArray[np.float64]]
    """Each file's fields, in the panel's order. Empty where they went to an output file."""


def measure_folder(
    source: str | Path,
    output: str | Path | None = None,
    *,
    mpp: float | None = None,
    jobs: int | None = None,
    cache: bool = True,
    scheduler: str | None = None,
) -> MeasuredFolder:
    """Measure every field of every image in a folder.

    Args:
        source: A folder of images, at any depth, or one image.
        output: A ``.csv`` or ``.parquet`` file to write. Without it, the rows are returned.
        mpp: Micrometres per pixel. By default as recorded, or else 0.5.
        jobs: How many processes work. By default, one for each core.
        cache: Whether to use and keep earlier measurements.
        scheduler: The address of a Dask cluster to work on.

    Returns:
        How many files were measured, those that could not be, and the rows if there is no ``output``.

    Raises:
        InputError: If no file could be measured.
        RefusedError: If an image is sealed. Nothing is then written.
    """
    check_destinations([output], [source], (".csv", ".parquet"))
    collection = find_tiles(source)
    done = MeasuredFolder(0, [], collection.notes, {})
    names = [sample.name for sample in collection.samples]
    mpp = pixel_size_or(DEFAULT_MPP, collection, mpp)
    fields.check_mpp(mpp)
    paths = [sample.path for sample in collection.samples]
    results = map_tiles(partial(measure_tile, mpp=mpp), paths, jobs=jobs, cache=cache, scheduler=scheduler)
    with closing(results):
        rows = _tallied(zip(names, results, strict=True), done)
        if output is None:
            done.rows.update(rows)
        elif Path(output).suffix.lower() == ".parquet":
            _write_parquet(Path(output), rows, mpp)
        else:
            with toolkit.writing_csv(output, HEADER) as writer:
                writer.writerows([name, *row.tolist()] for name, row in rows)
    return done


def measure_tile(tile: Tile, mpp: float) -> NDArray[np.float64]:
    """Return all the fields of one tile. Worker processes run this."""
    return tile.measure(tile.rgb, mpp)


def _tallied(results: Iterable[tuple[str, NDArray[np.float64] | Unreadable]], done: MeasuredFolder) -> MeasuredRows:
    for name, result in results:
        if isinstance(result, Unreadable):
            done.unreadable.append(Unreadable(Path(name), result.reason))
        else:
            done.measured += 1
            yield name, result
    if not done.measured:  # an empty table must not take the place of an earlier one
        raise InputError(f"no file could be measured. {some(done.unreadable)}.")


def _write_parquet(output: Path, rows: MeasuredRows, mpp: float) -> None:
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    columns = [pyarrow.field(field.name, pyarrow.float64(), metadata={"unit": field.unit}) for field in fields.FIELDS]
    schema = pyarrow.schema([("file", pyarrow.string()), *columns], {"mpp": str(mpp), "code": fields.code_digest()})
    rows = iter(rows)
    with toolkit.replacing(output) as stream, ParquetWriter(stream, schema, use_dictionary=False) as writer:
        while group := dict(itertools.islice(rows, _ROWS_A_GROUP)):
            writer.write_table(pyarrow.table([list(group), *np.column_stack(list(group.values()))], schema=schema))

"""Write a folder's images with their stains normalised to a model's target."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from instrument.classifier.model import Model, as_model
from instrument.colour import macenko
from instrument.output.destinations import folder_of_images
from instrument.output.png import png_of
from instrument.tiles.batch import map_tiles
from instrument.tiles.folders import find_tiles, png_names, unlabelled
from instrument.tiles.job import Unreadable
from instrument.tiles.pixel_size import REGIONS_TABLE, pixel_size
from instrument.tiles.tile import Tile
from ledger.errors import InputError, UsageError
from ledger.toolkit import csv_text, is_inside, some


@dataclass
class Normalised:
    """What ``normalise_folder`` did."""

    notes: list[str]
    normalised: int = 0
    refused: dict[str, str] = field(default_factory=dict)
    """Files that were written as they are, each with the reason."""
    unreadable: list[Unreadable] = field(default_factory=list)


def normalise_folder(
    source: str | Path, output: str | Path, model: Model | str | Path | None = None, *, jobs: int | None = None
) -> Normalised:
    """Write a copy of each image with its stains normalised to a model's Macenko target.

    Args:
        source: A folder of images, at any depth, or one image.
        output: A new folder. It gets a PNG for each image, under the same subfolders.
        model: A model or the path of its file. By default, the built-in model.
        jobs: How many processes work. By default, one for each core.

    Returns:
        How many images were normalised, which were written unchanged, and which could not be read.

    Raises:
        UsageError: If ``output`` lies inside ``source``.
        InputError: If no file could be read, or ``output`` holds other files.
        RefusedError: If an image is sealed.
    """
    if is_inside(Path(output), Path(source)):
        raise UsageError(f"{output} would lie among the tiles of {source}. Give -o a folder outside it.")
    images = find_tiles(source)
    names = [sample.name for sample in images.samples]
    done = Normalised(images.notes)
    work = partial(_normalised_png, as_model(model).target)
    paths = [sample.path for sample in images.samples]
    new_names = png_names(names)
    table = _table_of_copies(images.folder, names, new_names)
    with folder_of_images(Path(output)) as write:
        results = map_tiles(work, paths, jobs=jobs, cache=False, description="Normalising")
        for name, new_name, result in zip(names, new_names, results, strict=True):
            if isinstance(result, Unreadable):
                done.unreadable.append(Unreadable(Path(name), result.reason))
                continue
            png, refusal = result
            write(new_name, png)
            if refusal:
                done.refused[name] = refusal
            else:
                done.normalised += 1
        if len(done.unreadable) == len(paths):
            raise InputError(f"no file could be read. {some(done.unreadable, 3)}")
        if table:
            write(REGIONS_TABLE, table)
    return done


def _table_of_copies(folder: Path, names: list[str], new_names: list[str]) -> bytes | None:
    """Return a table that records the copies' pixel size, or None if that of the originals is not recorded."""
    if (folder / REGIONS_TABLE).is_file() and names == new_names:
        return (folder / REGIONS_TABLE).read_bytes()
    mpp = pixel_size(unlabelled(folder, names), None)
    return csv_text(("file", "mpp"), ((name, mpp) for name in new_names)).encode() if mpp else None


def _normalised_png(target: macenko.Stains, tile: Tile) -> tuple[bytes, str | None]:
    try:
        return png_of(macenko.normalise(tile.rgb, target), compression=1), None
    except macenko.StainError as error:
        return png_of(tile.rgb, compression=1), str(error)

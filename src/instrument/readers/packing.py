"""Making a pack: for each reader, the same regions under codes and in an order of their own, with a page."""

import os
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from instrument.output.destinations import folder_of_images
from instrument.output.png import png_of
from instrument.readers.key import FORM, KEY, UNSURE, Key, Region, loosely, read_key
from instrument.readers.page import read_definitions, reader_page
from instrument.tiles.draws import lot, shuffled
from instrument.tiles.folders import collect_images
from instrument.tiles.pixel_size import REGIONS_TABLE, pixel_size
from instrument.tiles.tile import read_tile
from ledger import progress
from ledger.errors import InputError, UsageError
from ledger.toolkit import Collection, Readers, Sample, count, csv_text, is_inside

# With no vowel, no spreadsheet takes a code for a date or a number, and none spells a word.
_LETTERS = "bcdfghjklmnpqrstvwxz"


@dataclass(frozen=True)
class Packed:
    """What ``pack_regions`` made. ``key`` is the file to keep from the readers."""

    folders: dict[str, Path]
    """What to send to each reader."""
    key: Path
    regions: int
    notes: list[str]


def pack_regions(
    folder: str | Path,
    output: str | Path,
    *,
    readers: Sequence[str],
    classes: Sequence[str],
    labelled_by: Readers,
    definitions: str | Path | None = None,
    mpp: float | None = None,
    regions: int | None = None,
    table: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    groups: str | None = None,
    seed: int = 0,
) -> Packed:
    """Make a blinded, shuffled folder of regions for each reader, with a page to answer on.

    Args:
        folder: A folder of images, at any depth.
        output: A new folder for the pack.
        readers: Two or more names.
        classes: The labels to choose from.
        labelled_by: What the readers are: ``"people"`` or ``"models"``.
        definitions: A CSV file with the columns ``class`` and ``definition``, which the page shows.
        mpp: Micrometres per pixel, for the scale bar and the labels. By default, as recorded.
        regions: How many regions to draw. By default, all.
        table: A CSV file of the files to use, and their groups. By default, the one that ``sample_slides`` wrote, if
            any.
        columns: That table's own headers, as in ``{"file": "path"}``.
        encoding: The tables' encoding, if it is not UTF-8.
        groups: A regular expression that finds the slide or patient in a file's name.
        seed: Fixes the random draw.

    Returns:
        The folder to send to each reader, and the key to keep from them.

    Raises:
        UsageError: If there are too few readers or classes, or a name cannot be used.
        InputError: If ``output`` is in use or inside ``folder``, or there are too few images.
        RefusedError: If an image is sealed.
    """
    _check(readers, classes, labelled_by)
    folder = Path(folder)
    output = Path(output)
    if is_inside(output, folder):
        raise InputError(
            f"{output} is inside {folder}, where its copies would count as regions. Give -o another place."
        )
    if table is None and groups is None and (folder / REGIONS_TABLE).is_file():
        table = folder / REGIONS_TABLE
    collection = collect_images(folder, table, columns, groups, labelled=False, encoding=encoding)
    meanings = read_definitions(definitions, list(classes), encoding) if definitions else {}
    chosen = _drawn(collection, regions, seed)
    codes = _codes(chosen, readers, seed)
    key = Key(
        folder=Path(os.path.relpath(folder.resolve(), output.resolve())).as_posix(),
        labelled_by=labelled_by,
        readers=list(readers),
        classes=list(classes),
        seed=seed,
        mpp=pixel_size(collection, mpp, table),
        # Browsers share one storage between all local pages. Only a repeat into the same folder is the same pack.
        store=read_key(output).store if (output / KEY).is_file() else secrets.token_hex(8),
        regions=[Region(file=sample.name, group=sample.group, codes=codes[sample.name]) for sample in chosen],
    )
    with folder_of_images(output) as write:
        # The draw's order is random, so the files' times give nothing away either.
        for sample in progress.track(chosen, "Packing"):
            png = png_of(read_tile(sample.path), compression=3)
            for reader, code in codes[sample.name].items():
                write(f"{reader}/regions/{code}.png", png)
        for reader in readers:
            own = sorted(region.codes[reader] for region in key.regions)
            form = csv_text(("region", "label", "comment"), ((code, "", "") for code in own))
            write(f"{reader}/{FORM}", form.encode())
            write(f"{reader}/index.html", reader_page(key, reader, meanings))
        write(KEY, msgspec.json.format(msgspec.json.encode(key), indent=1))
    notes = list(collection.notes)
    if key.mpp is None:
        notes.append("No pixel size is recorded, so the readers get no scale bar. Give it with --mpp.")
    if not meanings:
        notes.append("The readers get the classes' names alone. Define them with --definitions.")
    return Packed({reader: output / reader for reader in readers}, output / KEY, len(chosen), notes)


def _check(readers: Sequence[str], classes: Sequence[str], labelled_by: str) -> None:
    for option, names in (("--readers", readers), ("--classes", classes)):
        if len(names) < 2 or len({loosely(name) for name in names} - {""}) < len(names):
            raise UsageError(f"{option} needs two or more different names, with commas between them.")
    for reader in readers:
        if not re.fullmatch(r"\w([\w -]{0,58}\w)?", reader):
            raise UsageError(f"the reader {reader!r} cannot name a folder. Use letters, digits, spaces and hyphens.")
    if UNSURE in map(loosely, classes):
        raise UsageError(f"{UNSURE!r} is always a possible answer, and never a label. Leave it out of --classes.")
    if labelled_by not in ("people", "models"):
        raise UsageError(f"--labelled-by is {labelled_by!r}. Say people, or models if any reader is one.")


def _drawn(collection: Collection, regions: int | None, seed: int) -> list[Sample]:
    if regions is not None and not 1 <= regions <= len(collection.samples):
        raise InputError(
            f"--regions is {regions}, and {collection.folder} has {count(len(collection.samples), 'image')}. "
            "Ask for at least 1, and no more than that."
        )
    return shuffled(collection.samples, seed)[:regions]


def _codes(samples: list[Sample], readers: Sequence[str], seed: int) -> dict[str, dict[str, str]]:
    """Return each file's code for each reader. Its letters belong to one reader of one pack, to expose stray forms."""
    codes: dict[str, dict[str, str]] = {sample.name: {} for sample in samples}
    pack = lot(seed, *readers, *codes).hex()
    digits = max(3, len(str(len(samples))))
    for index, reader in enumerate(readers):
        letters = "".join(_LETTERS[byte % len(_LETTERS)] for byte in lot(pack, reader)[:4])
        for number, name in enumerate(sorted(codes, key=lambda name: lot(pack, reader, name)), 1):
            codes[name][reader] = f"{letters}{index + 1}-{number:0{digits}}"
    return codes

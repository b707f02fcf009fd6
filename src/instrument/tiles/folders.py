"""List the images of a folder, with their labels and groups."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from instrument.tiles.pixel_size import REGIONS_TABLE
from ledger.errors import InputError, UsageError
from ledger.toolkit import (
    SUFFIXES,
    Collection,
    Sample,
    collect,
    group_of,
    is_image,
    list_files,
    skipped,
    some,
)


def collect_images(
    folder: str | Path,
    labels: str | Path | None,
    columns: Mapping[str, str] | None,
    groups: str | None,
    *,
    labelled: bool,
    encoding: str | None = None,
) -> Collection:
    """Collect a folder's images as samples, and skip other files with a note.

    Args:
        folder: The folder, which is searched at any depth.
        labels: A table of file, label and optionally group.
        columns: That table's own headers.
        groups: A regular expression that finds the group in each file's name.
        labelled: Whether every image needs a label.
        encoding: The table's encoding, if it is not UTF-8.

    Raises:
        InputError: If there is no image, or ``groups`` does not match some name.
        UsageError: If both ``groups`` and the table give the groups.
    """
    found = collect(folder, labels=labels, columns=columns, encoding=encoding, labelled=labelled)
    images = [sample for sample in found.samples if is_image(sample.name)]
    others = [sample.name for sample in found.samples if not is_image(sample.name)]
    if not images:
        raise InputError(
            f"{folder} holds no images, only {some(others, 3)}. Give a folder of tiles or regions; "
            "whole slides are read by `instrument slide`."
        )
    if groups is not None:
        if any(sample.group for sample in images):
            raise UsageError(f"both a pattern and a column of {labels} give the groups. Use one of them.")
        images = [replace(sample, group=group_of(sample.name, groups)) for sample in images]
        if missed := [sample.name for sample in images if sample.group is None]:
            raise InputError(f"the pattern '{groups}' finds no group in {some(missed, 3)}. Change the pattern.")
    unused = [name for name in others if Path(name).name != REGIONS_TABLE]
    notes = found.notes + skipped(unused, "file", " with no image's extension")
    if labels and Path(labels).name == REGIONS_TABLE:  # its columns of position are no mistake
        notes = [note for note in notes if not note.startswith("Did not use")]
    return replace(found, samples=images, notes=notes)


def unlabelled(folder: Path, names: Sequence[str]) -> Collection:
    """Return the named files of ``folder`` as samples with no label or group."""
    return Collection(folder, [Sample(name, folder / name, None, None) for name in names], [])


def one_image(path: str | Path) -> Collection:
    """Return one file as a collection of one unlabelled sample."""
    return unlabelled(Path(path).parent, [Path(path).name])


def png_names(names: list[str]) -> list[str]:
    """Name a PNG for each file: ``a.tif`` becomes ``a.png``, or ``a.tif.png`` where another file has the same stem."""
    stems = [str(PurePosixPath(name).with_suffix("")) for name in names]
    uses = Counter(stem.casefold() for stem in stems)
    return [f"{stem if uses[stem.casefold()] == 1 else name}.png" for name, stem in zip(names, stems, strict=True)]


def find_tiles(source: str | Path) -> Collection:
    """Collect the images of a folder at any depth, or one file, as unlabelled samples, with notes on what was skipped.

    Raises:
        InputError: If there is no image.
    """
    source = Path(source)
    if source.is_file():
        return one_image(source)
    listing = list_files(source)
    names = [name for name in listing.files if is_image(name)]
    others = [name for name in listing.files if not is_image(name)]
    notes = listing.notes + skipped(others, "file", " with no image's extension")
    if not names:
        raise InputError(" ".join([f"{source} holds no images.", *notes, f"Tiles end in {', '.join(SUFFIXES)}."]))
    return replace(unlabelled(source, names), notes=notes)

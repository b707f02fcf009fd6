"""Find the pixel size of some images from the options and records that state it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import ledger
from instrument.fields import check_mpp
from instrument.tiles.scale import DEFAULT_MPP, SAME_SCALE
from ledger import progress
from ledger.errors import InputError
from ledger.toolkit import (
    Collection,
    MissingColumnsError,
    RecordedMpp,
    Sample,
    agreed_mpp,
    in_look,
    look_mpp,
    nearest_ledger,
    ome_mpp,
    read_columns,
    some,
)

REGIONS_TABLE = "regions.csv"
"""What ``sample_slides`` leaves beside its regions."""


def pixel_size_or(
    default: float, collection: Collection, mpp: float | None, labels: object = None, option: str = "--mpp"
) -> float:
    """Return ``pixel_size`` of the other arguments. If nothing states it, say so and return ``default``."""
    return pixel_size(collection, mpp, labels, option) or assumed(default, collection, option)


def assumed(mpp: float, collection: Collection, option: str = "--mpp") -> float:
    """Tell the user that ``mpp`` is only assumed for these images, and return it."""
    what = collection.samples[0].path if len(collection.samples) == 1 else collection.folder
    progress.remark(f"Assumed {mpp:g} µm a pixel for {what}, since none is recorded. If that is wrong, give {option}.")
    return mpp


def pixel_size(collection: Collection, mpp: float | None, labels: object = None, option: str = "--mpp") -> float | None:
    """Find the pixel size from an option, the label file, a table of regions and the ledger's open sets.

    If none of those states it, it is read from the images that are OME-TIFFs.

    Args:
        collection: The images.
        mpp: The size that the user gave, if any. In a look, the sealed set's own size is the default.
        labels: The label file, to name in an error.
        option: The option that gave ``mpp``, to name in an error.

    Returns:
        Micrometres per pixel, or None if nothing states it.

    Raises:
        InputError: If the sources disagree, or an unusual size is recorded for only some of the images.
    """
    if in_look():
        return look_mpp() if mpp is None else mpp
    if mpp is not None:
        check_mpp(mpp)
    stated = {option: mpp, str(labels): collection.mpp}
    is_stated = any(stated.values())
    records = _registered_mpp(collection.samples, needed=not is_stated) + _sampled_mpp(collection)
    size = agreed_mpp(stated | {record.source: record.mpp for record in records})
    in_files = ome_mpp((sample.path for sample in collection.samples), size, option)
    if in_files:
        records = [in_files]
        size = in_files.mpp
    if size and not is_stated and abs(size / DEFAULT_MPP - 1) > SAME_SCALE:
        # Other images that lie beside the recorded ones need not share their scale.
        listed = {path for record in records for path in record.files}
        if unlisted := [sample.name for sample in collection.samples if sample.path not in listed]:
            raise InputError(
                f"the pixel size is {size:g} µm by {records[0].source}, which does not list {some(unlisted, 3)}. "
                f"Keep those in another folder or, if they are the same, add {option} {size:g}."
            )
    return size


def _registered_mpp(samples: Sequence[Sample], needed: bool) -> list[RecordedMpp]:
    """Measuring needs no ledger, so one that cannot be read is in the way only if it may hold the ``needed`` size."""
    return ledger.recorded_mpp(samples, needed=needed) if nearest_ledger() else []


def _sampled_mpp(collection: Collection) -> list[RecordedMpp]:
    """Regions are known by name, since they may have been sorted into subfolders or thinned out after the draw."""
    named = defaultdict(set)
    for sample in collection.samples:
        named[sample.path.name].add(sample.path)
    above = collection.folder.resolve().parent
    folders = {above, collection.folder, *(sample.path.parent for sample in collection.samples)}
    records: dict[float, RecordedMpp] = {}
    for path in filter(Path.is_file, sorted(folder / REGIONS_TABLE for folder in folders)):
        try:
            rows = read_columns(path, ("file", "mpp")).rows
        except MissingColumnsError:  # some other table of that name
            continue
        for row in (row for row in rows if Path(row["file"]).name in named and row["mpp"]):
            try:
                size = float(row["mpp"].replace(",", "."))
            except ValueError:
                raise InputError(f"{path}, line {row.line}, has no number under mpp. Write one, such as 0.5.") from None
            record = records.setdefault(size, RecordedMpp(f"{path} (line {row.line})", size, set()))
            record.files.update(named[Path(row["file"]).name])
    return list(records.values())

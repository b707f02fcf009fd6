"""A folder's images with their labels, groups and pixel size, and work over all of them in which none may be lost."""

import hashlib
import io
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from PIL import Image

import ledger
from instrument.classifier.settings import DEFAULT_MPP
from instrument.colour.spaces import Pixels
from instrument.fields import check_mpp
from instrument.tiles.batch import Tile, Unreadable, map_tiles
from instrument.tiles.crops import SAME_SCALE
from ledger.base.folders import skipped
from ledger.base.locations import nearest_ledger
from ledger.base.tables import MissingColumnsError, read_table
from ledger.base.wording import count, some
from ledger.data.groups import group_of
from ledger.data.images import is_image
from ledger.data.pixel_size import RecordedMpp, agreed_mpp
from ledger.data.samples import Collection, Sample
from ledger.data.sources import collect
from ledger.errors import InputError, UsageError, VerificationError
from ledger.guard import in_look, look_mpp

T = TypeVar("T")

REGIONS_TABLE = "regions.csv"
"""What ``sample_slides`` leaves beside its regions."""


def collect_images(
    folder: str | Path,
    labels: str | Path | None,
    columns: Mapping[str, str] | None,
    groups: str | None,
    *,
    labelled: bool,
    encoding: str | None = None,
) -> Collection:
    """``ledger.samples.collect``, less the tables and notes that lie among the images."""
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
    return Collection(folder, [Sample(name, folder / name, None, None) for name in names], [])


def one_image(path: str | Path) -> Collection:
    return unlabelled(Path(path).parent, [Path(path).name])


def pixel_size(collection: Collection, mpp: float | None, labels: object = None, option: str = "--mpp") -> float | None:
    """The pixel size that ``mpp``, the label file, a table of regions and the ledger's open sets agree on, if any."""
    if in_look():
        return look_mpp() if mpp is None else mpp
    if mpp is not None:
        check_mpp(mpp)
    stated = {option: mpp, str(labels): collection.mpp}
    is_stated = any(stated.values())
    records = _registered_mpp(collection.samples, needed=not is_stated) + _sampled_mpp(collection)
    size = agreed_mpp(stated | {record.source: record.mpp for record in records})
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
    if (path := nearest_ledger()) is None:
        return []
    try:
        return ledger.recorded_mpp(samples)
    except (InputError, VerificationError) as error:
        project = ledger.Project(path)
        known = project.keeper.memory.places().get(project.path)
        from ledger.protocol import payloads

        sized = {of for of, entry in project.keeper.memory.of_kind(payloads.SetOpened) if entry.data.mpp}
        # At a place that the keeper does not know, a file that fails verification may be a copy of any of its ledgers.
        if needed and (known in sized if known else sized and isinstance(error, VerificationError)):
            raise type(error)(f"{path} may record the pixel size of these images, but {error}") from None
        return []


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
            rows = read_table(path, ("file", "mpp")).rows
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


def png_of(rgb: Pixels, compression: int) -> bytes:
    png = io.BytesIO()
    Image.fromarray(rgb).save(png, "PNG", compress_level=compression)
    return png.getvalue()


def lot(*parts: object) -> bytes:
    """A place in a seeded draw. It depends on nothing else that is drawn, and on no library's generator."""
    return hashlib.sha256("\n".join(map(str, parts)).encode()).digest()


def shuffled(samples: Sequence[Sample], seed: int) -> list[Sample]:
    return sorted(samples, key=lambda sample: lot(seed, sample.name))


def over_all(
    work: Callable[[Tile], T], samples: Sequence[Sample], description: str, jobs: int | None, cache: bool
) -> Iterator[T]:
    """``work`` on every sample. Those that cannot be read are named together at the end, in an error."""
    unusable = []
    for result in map_tiles(work, [sample.path for sample in samples], jobs=jobs, cache=cache, description=description):
        if isinstance(result, Unreadable):
            unusable.append(f"{result.path} ({result.reason.rstrip('.')})")
        else:
            yield result
    if unusable:
        raise InputError(
            f"{count(len(unusable), 'image')} cannot be used: {some(unusable, 3)}. Replace or remove each."
        )

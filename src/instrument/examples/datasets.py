"""Download the public Kather collections of H&E tiles: check each archive's sum, and unpack it safely."""

import hashlib
import shutil
import stat
import zipfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ledger import progress, toolkit
from ledger.errors import InputError, UsageError

HOST = "https://zenodo.org"
LICENCE = "CC BY 4.0"

_KATHER_2016 = "Kather et al., Scientific Reports 6:27988 (2016). Zenodo record 53169."
_KATHER_2018 = "Kather, Halama and Marx (2018). Zenodo record 1214456."


@dataclass(frozen=True)
class Dataset:
    """A published collection of tiles: its Zenodo record, and the name, size in bytes and sum of its archive."""

    name: str
    contents: str
    record: int
    file: str
    size: int
    md5: str
    citation: str


ARCHIVES = (
    Dataset(
        "kather2016",
        "5,000 tiles of 150 px, eight classes, not normalised",
        53169,
        "Kather_texture_2016_image_tiles_5000.zip",
        258_098_431,
        "0ddbebfc56344752028fda72602aaade",
        _KATHER_2016,
    ),
    Dataset(
        "NCT-CRC-HE-100K",
        "100,000 tiles of 224 px, nine classes, Macenko-normalised",
        1214456,
        "NCT-CRC-HE-100K.zip",
        11_690_284_003,
        "6fd702d11df6292bc054397ae038a464",
        _KATHER_2018,
    ),
    Dataset(
        "NCT-CRC-HE-100K-NONORM",
        "100,000 tiles of 224 px, nine classes, not normalised",
        1214456,
        "NCT-CRC-HE-100K-NONORM.zip",
        11_726_652_899,
        "035777cf327776a71a05c95da6d6325f",
        _KATHER_2018,
    ),
    Dataset(
        "CRC-VAL-HE-7K",
        "7,180 tiles of 224 px, nine classes, Macenko-normalised",
        1214456,
        "CRC-VAL-HE-7K.zip",
        800_276_929,
        "2fd1651b4f94ebd818ebf90ad2b6ce06",
        _KATHER_2018,
    ),
)


@dataclass(frozen=True)
class Fetched:
    """A collection that was downloaded, and the folder that now holds it."""

    archive: Dataset
    folder: Path
    classes: dict[str, int]
    """The number of files in each subfolder."""


def fetch(name: str, folder: str | Path | None = None, *, mirror: str | None = None) -> Fetched:
    """Download a public collection of tiles, check its sum and unpack it.

    A broken download goes on from where it stopped. If the archive already lies beside ``folder``, it is used and kept.

    Args:
        name: The collection, such as ``"CRC-VAL-HE-7K"``. ``instrument fetch`` lists them.
        folder: A new folder, which gets a subfolder for each class. By default it is named after the collection.
        mirror: The address of a web folder that holds a copy of the publisher's archive.

    Returns:
        The collection, its folder and the number of tiles in each class.

    Raises:
        UsageError: If no collection has that name.
        InputError: If the folder is in use, the disk is too full, the download fails or its sum is wrong.
    """
    archive = _named(name)
    folder = Path(archive.name if folder is None else folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir()) or folder.samefile(Path.cwd())):
        raise InputError(f"{folder} is already in use, and nothing in it will be replaced. Name a new folder with -o.")
    target = folder.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    path = target.with_name(archive.file)
    brought = path.exists()
    if brought:
        if (found := _md5(path)) != archive.md5:  # the file is the user's, so it is not deleted
            raise InputError(
                f"{path} has the MD5 sum {found}, not the publisher's {archive.md5}. Move it away or delete it."
            )
    else:
        published = f"{HOST}/records/{archive.record}/files/{archive.file}?download=1"
        _download(archive, f"{mirror.rstrip('/')}/{archive.file}" if mirror else published, path)
    classes = _unpack(path, target)
    if not brought:
        path.unlink()
    return Fetched(archive, folder, classes)


def _named(name: str) -> Dataset:
    for archive in ARCHIVES:
        if archive.name.lower() == name.lower().removesuffix(".zip"):
            return archive
    raise UsageError(f"no collection is named {name!r}. Choose from {', '.join(archive.name for archive in ARCHIVES)}.")


def _md5(path: Path) -> str:
    with progress.waiting(f"Checking {path.name}"), path.open("rb") as stream:
        return hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _download(archive: Dataset, url: str, path: Path) -> None:
    part = path.with_name(f"{path.name}.part")
    part.touch()
    try:
        _check_room(path.parent, 2 * archive.size - part.stat().st_size)
        toolkit.download(url, part, archive.size)
    finally:
        if not part.stat().st_size:
            part.unlink()
    if _md5(part) != archive.md5:
        part.unlink()
        raise InputError(
            f"what {url} sent does not have the publisher's MD5 sum, {archive.md5}, and was deleted. "
            "Run the command again, or try a --mirror."
        )
    part.replace(path)


def _check_room(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise InputError(f"this needs {needed / 1e9:.1f} GB in {folder}, and {free / 1e9:.1f} GB are free. Use -o.")


def _unpack(path: Path, folder: Path) -> dict[str, int]:
    """Put the archive's one top folder at ``folder``, whole or not at all."""
    with zipfile.ZipFile(path) as zipped, toolkit.filling(folder) as unpacked:
        members = _tiles_of(zipped)
        _check_room(folder.parent, sum(member.file_size for member, _ in members))
        for member, name in progress.track(members, "Unpacking", len(members)):
            (unpacked / name).parent.mkdir(parents=True, exist_ok=True)
            with zipped.open(member) as source, (unpacked / name).open("xb") as copy:
                shutil.copyfileobj(source, copy)
    return dict(Counter(sorted(name.parts[0] for _, name in members)))


def _tiles_of(zipped: zipfile.ZipFile) -> list[tuple[zipfile.ZipInfo, PurePosixPath]]:
    """Each file in a class's subfolder, with its name below the top folder."""
    tiles = []
    for member in zipped.infolist():
        name = PurePosixPath(member.filename.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts or stat.S_ISLNK(member.external_attr >> 16):
            raise InputError(
                f"{zipped.filename} holds {member.filename!r}, which may lead outside its folder. Delete it."
            )
        if len(name.parts) >= 3 and not member.is_dir() and name.parts[0] != "__MACOSX" and name.name[0] != ".":
            tiles.append((member, PurePosixPath(*name.parts[1:])))
    if not tiles:
        raise InputError(f"{zipped.filename} has no folder with a subfolder for each class. Unpack it yourself.")
    return tiles

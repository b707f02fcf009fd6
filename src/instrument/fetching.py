"""Download the public Kather collections of H&E tiles: check each archive's sum, and unpack it safely."""

import shutil
import stat
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ledger import progress
from ledger.durable import filling
from ledger.errors import InputError, UsageError

HOST = "https://zenodo.org"
LICENCE = "CC BY 4.0"

_ATTEMPTS = 3
_BLOCK_BYTES = 1 << 16
_TIMEOUT_SECONDS = 60
_KATHER_2016 = "Kather et al., Scientific Reports 6:27988 (2016). Zenodo record 53169."
_KATHER_2018 = "Kather, Halama and Marx (2018). Zenodo record 1214456."


@dataclass(frozen=True)
class Archive:
    """A published collection."""

    name: str
    contents: str
    record: int
    file: str
    size: int
    md5: str
    citation: str


ARCHIVES = (
    Archive(
        "kather2016",
        "5,000 tiles of 150 px, eight classes, not normalised",
        53169,
        "Kather_texture_2016_image_tiles_5000.zip",
        258_098_431,
        "0ddbebfc56344752028fda72602aaade",
        _KATHER_2016,
    ),
    Archive(
        "NCT-CRC-HE-100K",
        "100,000 tiles of 224 px, nine classes, Macenko-normalised",
        1214456,
        "NCT-CRC-HE-100K.zip",
        11_690_284_003,
        "6fd702d11df6292bc054397ae038a464",
        _KATHER_2018,
    ),
    Archive(
        "NCT-CRC-HE-100K-NONORM",
        "100,000 tiles of 224 px, nine classes, not normalised",
        1214456,
        "NCT-CRC-HE-100K-NONORM.zip",
        11_726_652_899,
        "035777cf327776a71a05c95da6d6325f",
        _KATHER_2018,
    ),
    Archive(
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
    archive: Archive
    folder: Path
    classes: dict[str, int]
    """The number of files in each subfolder."""


def fetch(name: str, folder: str | Path | None = None, *, mirror: str | None = None) -> Fetched:
    """Download a collection into a new ``folder``, by default named after it, with a subfolder for each class.

    ``mirror`` is the address of a folder that holds the publisher's archive. An archive that already lies beside
    ``folder`` is used instead, and kept. A broken download is taken up where it stopped.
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
        _check_brought(archive, path)
    else:
        published = f"{HOST}/records/{archive.record}/files/{archive.file}?download=1"
        _download(archive, f"{mirror.rstrip('/')}/{archive.file}" if mirror else published, path)
    classes = _unpack(path, target)
    if not brought:
        path.unlink()
    return Fetched(archive, folder, classes)


def _named(name: str) -> Archive:
    for archive in ARCHIVES:
        if archive.name.lower() == name.lower().removesuffix(".zip"):
            return archive
    raise UsageError(f"no collection is named {name!r}. Choose from {', '.join(archive.name for archive in ARCHIVES)}.")


def _check_brought(archive: Archive, path: Path) -> None:
    """Pooch would replace a file with the wrong sum, and this one is the user's."""
    import pooch

    with progress.waiting(f"Checking {path.name}"):
        found = pooch.file_hash(str(path), "md5")
    if found != archive.md5:
        raise InputError(
            f"{path} has the MD5 sum {found}, not the publisher's {archive.md5}. Move it away or delete it."
        )


def _download(archive: Archive, url: str, path: Path) -> None:
    import pooch

    part = path.with_name(f"{path.name}.part")
    part.touch()

    def downloader(url: str, checked: str, _: object) -> None:
        _transfer(url, part, archive.size)
        part.replace(checked)

    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel("WARNING")
    try:
        _check_room(path.parent, 2 * archive.size - part.stat().st_size)
        pooch.retrieve(url, f"md5:{archive.md5}", path.name, path.parent, downloader=downloader)
    except ValueError as error:
        raise InputError(
            f"what {url} sent does not have the publisher's MD5 sum, {archive.md5}, and was deleted. "
            "Run the command again, or try a --mirror."
        ) from error
    finally:
        logger.setLevel(level)
        if part.exists() and not part.stat().st_size:
            part.unlink()


def _transfer(url: str, part: Path, size: int) -> None:
    import requests

    problem = "the connection closed early"
    for _ in range(_ATTEMPTS):
        have = part.stat().st_size
        if have >= size:
            return
        headers = {"Range": f"bytes={have}-"} if have else {}
        try:
            with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
                response.raise_for_status()
                have = have if response.status_code == requests.codes.partial_content else 0
                if int(response.headers.get("Content-Length", size - have)) != size - have:
                    part.write_bytes(b"")
                    raise InputError(f"{url} is not the publisher's archive of {size:,} bytes. Try a --mirror.")
                blocks = response.iter_content(_BLOCK_BYTES)
                with part.open("ab" if have else "wb") as stream:
                    for block in progress.track(blocks, "Downloading", -((have - size) // _BLOCK_BYTES)):
                        stream.write(block)
                        if stream.tell() > size:
                            break
        except requests.HTTPError as error:
            problem = str(error).partition(" for url")[0]
        except requests.RequestException as error:
            problem = type(error).__name__
    have = part.stat().st_size
    if have < size:
        raise InputError(
            f"{url} gave {have:,} of {size:,} bytes ({problem}). Run the command again to go on from there, "
            f"or download the archive yourself into {part.parent}."
        )


def _check_room(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if free < needed:
        raise InputError(f"this needs {needed / 1e9:.1f} GB in {folder}, and {free / 1e9:.1f} GB are free. Use -o.")


def _unpack(path: Path, folder: Path) -> dict[str, int]:
    """Put the archive's one top folder at ``folder``, whole or not at all."""
    classes: dict[str, int] = {}
    with zipfile.ZipFile(path) as zipped, filling(folder) as unpacked:
        members = _tiles_of(zipped)
        _check_room(folder.parent, sum(member.file_size for member, _ in members))
        for member, name in progress.track(members, "Unpacking", len(members)):
            (unpacked / name).parent.mkdir(parents=True, exist_ok=True)
            with zipped.open(member) as source, (unpacked / name).open("xb") as copy:
                shutil.copyfileobj(source, copy)
            classes[name.parts[0]] = classes.get(name.parts[0], 0) + 1
    return dict(sorted(classes.items()))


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

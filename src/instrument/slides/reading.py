"""Opening slides, knowing their pixel size, and reading any box at any scale in bounded memory."""

import configparser
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from instrument.colour.spaces import Pixels
from instrument.fields import check_mpp
from instrument.tiles.scale import SAME_SCALE
from ledger.errors import InputError, UsageError
from ledger.toolkit import Guard, count, list_files, skipped, slide_pixel_sides, some

SLIDE_SUFFIXES = (
    ".svs",
    ".tif",
    ".tiff",
    ".ndpi",
    ".mrxs",
    ".scn",
    ".bif",
    ".vms",
    ".vmu",
    ".svslide",
    ".czi",
    ".avs",
    ".dcm",
)
_MOST_READ = 2048
"""The longest side asked of OpenSlide at once."""


class Box(NamedTuple):
    """A rectangle, in the pixels of the slide's finest level."""

    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Slide:
    """A slide's file and its pixel size. Only ``find_slides`` makes one, and it refuses a sealed slide."""

    path: Path
    mpp: tuple[float, float]
    """Micrometres per pixel, across and down."""

    @contextmanager
    def opened(self) -> Iterator["OpenedSlide"]:
        """Open the slide for the length of a ``with`` block."""
        with _opened(self.path) as handle:
            yield OpenedSlide(self, handle)


class OpenedSlide:
    """A slide that is open for reading. ``Slide.opened`` makes one."""

    def __init__(self, slide: Slide, handle: Any) -> None:
        self.path = slide.path
        self.mpp = slide.mpp
        self._handle = handle
        whole = zip(Box._fields, (0, 0, *handle.dimensions), strict=True)
        self.bounds = Box(*(int(handle.properties.get(f"openslide.bounds-{name}", value)) for name, value in whole))
        """The scanned part of the slide."""

    def extent(self, size: int, mpp: float) -> tuple[int, int]:
        """Return the width and height, in the slide's pixels, of a square of ``size`` pixels of ``mpp`` µm."""
        across, down = (size if abs(own / mpp - 1) <= SAME_SCALE else round(size * mpp / own) for own in self.mpp)
        return max(1, across), max(1, down)

    def read(self, box: Box, size: tuple[int, int]) -> Pixels:
        """``box`` as an RGB image of ``size`` (width, height), from the coarsest level that has the detail."""
        return np.array(self._picture(box, size))

    def _picture(self, box: Box, size: tuple[int, int]) -> Image.Image:
        # Levels are rarely exact halves: one of 4.0003 must still serve a request for 4.
        wanted = min(box.width / size[0], box.height / size[1]) * (1 + SAME_SCALE)
        level = self._handle.get_best_level_for_downsample(wanted)
        downsample = self._handle.level_downsamples[level]
        source = max(1, round(box.width / downsample)), max(1, round(box.height / downsample))
        if max(source) > _MOST_READ and max(size) > 1:
            return self._in_halves(box, size)
        region = self._handle.read_region((box.x, box.y), level, source)
        picture = Image.new("RGB", source, "white")
        picture.paste(region, mask=region)
        return picture.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)

    def _in_halves(self, box: Box, size: tuple[int, int]) -> Image.Image:
        picture = Image.new("RGB", size)
        width, height = size
        if width >= height:
            half = width // 2
            cut = round(box.width * half / width)
            picture.paste(self._picture(box._replace(width=cut), (half, height)))
            rest = box._replace(x=box.x + cut, width=box.width - cut)
            picture.paste(self._picture(rest, (width - half, height)), (half, 0))
        else:
            half = height // 2
            cut = round(box.height * half / height)
            picture.paste(self._picture(box._replace(height=cut), (width, half)))
            rest = box._replace(y=box.y + cut, height=box.height - cut)
            picture.paste(self._picture(rest, (width, height - half)), (0, half))
        return picture


def find_slides(given: Sequence[str | Path], mpp: float | None, override: bool) -> tuple[list[Slide], list[str]]:
    """Find the slides among some files and folders, and settle each one's pixel size.

    Args:
        given: Slides, or folders of them.
        mpp: Micrometres per pixel, for the slides that record none.
        override: Use ``mpp`` for all of them.

    Returns:
        The slides, and notes on what was skipped.

    Raises:
        InputError: If there is no slide, or one is unreadable or has no known pixel size.
        UsageError: If ``mpp`` contradicts what the slides record.
        RefusedError: If a slide is sealed, and this is not a look at it (rule 10).
    """
    if mpp is not None:
        check_mpp(mpp)
    elif override:
        raise UsageError("--override-mpp needs the true pixel size. Give it with --mpp.")
    paths, notes = _slide_files([Path(path) for path in given])
    slides = _one_file_each(paths)
    guard = Guard.current()
    if guard:
        guard.check_files([file for path in slides for file in files_of(path)])
    notes += skipped([str(path) for path in set(paths) - set(slides)], "further file", " of DICOM slides")
    recorded = {path: _recorded_mpp(path) for path in slides}
    lacking = [path for path, own in recorded.items() if own is None]
    if mpp is None:
        if lacking:
            raise InputError(
                f"no plausible pixel size is recorded in {some(lacking)}. Give it in µm with --mpp: "
                "about 0.25 for a scan at 40×, and 0.5 at 20×."
            )
        return [Slide(path, own) for path, own in recorded.items() if own], notes
    differing = [f"{path} ({own[0]:g})" for path, own in recorded.items() if own and abs(own[0] / mpp - 1) > SAME_SCALE]
    if differing and not override:
        if not lacking:
            raise UsageError(
                f"--mpp {mpp:g} is the slide's own pixel size, and contradicts the one recorded in {some(differing)}. "
                "Leave it out, or add --override-mpp if the record is wrong."
            )
        notes.append(f"--mpp served {count(len(lacking), 'slide')}; these kept their own: {some(differing)}.")
    return [Slide(path, own if own and not override else (mpp, mpp)) for path, own in recorded.items()], notes


def readable_slides(folder: Path) -> tuple[list[Path], dict[Path, str], list[str]]:
    """Return a folder's slides that open, those that do not with the reason, and notes on what was skipped.

    Raises:
        InputError: If none opens.
    """
    paths, notes = _slide_files([folder])
    unreadable = {}
    for path in paths:
        try:
            _recorded_mpp(path)
        except InputError as error:
            unreadable[path] = str(error)
    if len(unreadable) == len(paths):
        raise InputError(unreadable[paths[0]])
    return [path for path in paths if path not in unreadable], unreadable, notes


def files_of(path: Path) -> list[Path]:
    """Return the files that hold a slide's pixels. In some formats, the file that is opened only points to them."""
    with _opened(path) as handle:
        vendor = handle.properties.get("openslide.vendor")
        series = handle.properties.get("dicom.SeriesInstanceUID")
    if vendor == "mirax":
        return [path, *sorted(path.with_suffix("").glob("Data*.dat"))]
    if series:
        return [file for file in sorted(path.parent.iterdir()) if _dicom_series(file) == series]
    if path.suffix.lower() in (".vms", ".vmu"):
        index = configparser.ConfigParser(interpolation=None, strict=False)
        index.read(path, encoding="latin-1")
        named = [path.parent / name for section in index.values() for name in section.values()]
        return [path, *(file for file in named if file.is_file())]
    return [path]


def _dicom_series(path: Path) -> str | None:
    """Return the series of a DICOM slide's file, or None for any other file."""
    if not path.is_file():
        return None
    with path.open("rb") as stream:
        if stream.read(132)[128:] != b"DICM":
            return None
    try:
        with _opened(path) as handle:
            series: str | None = handle.properties.get("dicom.SeriesInstanceUID")
    except InputError:
        return None
    return series


def scale_note(slide: Slide, mpp: float) -> list[str]:
    """A warning if reading at ``mpp`` enlarges the slide by half or more."""
    if max(slide.mpp) < 1.5 * mpp:
        return []
    return [f"{slide.path} has pixels of {max(slide.mpp):g} µm. Enlarged to {mpp:g} µm, it lacks the fine detail."]


def _slide_files(given: list[Path]) -> tuple[list[Path], list[str]]:
    paths = []
    notes = []
    for path in given:
        if not path.is_dir():
            paths.append(path)
            continue
        listing = list_files(path)
        others = [name for name in listing.files if not name.lower().endswith(SLIDE_SUFFIXES)]
        paths += [path / name for name in listing.files if name.lower().endswith(SLIDE_SUFFIXES)]
        notes += listing.notes + skipped(others, "file", " with no slide's extension")
    if not paths:
        raise InputError(f"no slide was found in {some(given)}. Give slide files, such as .svs, .ndpi or .tiff.")
    return list({path.resolve(): path for path in paths}.values()), notes


def _one_file_each(paths: list[Path]) -> list[Path]:
    """A DICOM slide is a series of files in one folder, and OpenSlide opens the whole slide from any of them."""
    slides: dict[tuple[Path, str | None], Path] = {}
    for path in paths:
        with _opened(path) as handle:
            series = handle.properties.get("dicom.SeriesInstanceUID")
        slides.setdefault((path.resolve().parent if series else path, series), path)
    return list(slides.values())


def _recorded_mpp(path: Path) -> tuple[float, float] | None:
    with _opened(path) as handle:
        across = float(handle.properties.get("openslide.mpp-x", math.nan))
        down = float(handle.properties.get("openslide.mpp-y", across))
    return slide_pixel_sides(path, (across, down))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        import openslide
    except ImportError as error:
        raise InputError('slides are read with OpenSlide. Install it: pip install "look-ledger[slides]"') from error
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give the path of a slide.")
    try:
        with openslide.OpenSlide(path) as handle:
            yield handle
    except openslide.OpenSlideUnsupportedFormatError as error:
        raise InputError(
            f"{path} is not a slide that OpenSlide reads, or is cut short. Give a scanner's file or a tiled TIFF; "
            "`instrument predict` reads ordinary images."
        ) from error
    except openslide.OpenSlideError as error:
        raise InputError(f"{path} is damaged ({error}). Copy or scan it again.") from error

"""Where results go: checked before long work starts, and in the place of nothing but the instrument's own results."""

import mmap
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ledger.errors import InputError, UsageError, VerificationError
from ledger.images import is_image

SOFTWARE = "look-ledger"
"""Pictures and pages name this as their maker."""

_HEADERS = (
    rb"file,brightness_p05,",  # measure
    rb'file,(x,y,width,height,)?label,route,("?p_|truth,)',  # predict and cv
    rb"group,images,",  # predict --summary
    rb"field,family,(training_auc|shift|steps_moved|median_change_sd),",  # transport, stress and describe
    rb"file,unchanged,",  # the calls of stress
)
_HOW_OURS_BEGIN = {
    # Spreadsheets save other line ends, so a table that was worked on in one is not ours. A lone line has no rows.
    ".csv": rb"(%b)[^\r\n]*\n|[^\r\n]*+\s*\Z" % b"|".join(_HEADERS),
    ".parquet": rb"PAR1.*brightness_p05",
    ".npz": rb"PK\x03\x04.{26}model\.json",
    ".png": rb"\x89PNG.{,200}tEXtSoftware\0%b" % SOFTWARE.encode(),
    ".html": rb'<!doctype html>.{,200}<meta name="generator" content="%b">' % SOFTWARE.encode(),
    ".json": rb'\{"version": \d+, "groups": ',
}


def check_destinations(
    outputs: Iterable[str | Path | None], inputs: Iterable[object], suffixes: Sequence[str] = (".csv",)
) -> None:
    """Each output must end in one of ``suffixes``, and be new or an earlier result, which can be made again."""
    paths, sources = [Path(output) for output in outputs if output is not None], list(inputs)
    if len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("two outputs have the same name. Give each its own.")
    for path in paths:
        check_place(path, sources, suffixes)
        if path.is_file() and path.stat().st_size and not _is_ours(path):
            raise UsageError(
                f"{path} exists, and is not a result as the instrument wrote it. Remove it, or write to another name."
            )


def check_table(output: Path, inputs: Iterable[object], beside: Sequence[str]) -> None:
    """Check a CSV file, and its companions with the suffixes ``beside``."""
    sources = list(inputs)
    check_destinations([output], sources)
    check_destinations(map(output.with_suffix, beside), sources, [Path(f"x{suffix}").suffix for suffix in beside])


def check_place(path: Path, inputs: Iterable[object], suffixes: Sequence[str] = (".csv",)) -> None:
    """All that can be checked without opening a file that is already there."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give the name of a file to write.")
    for source in (Path(source) for source in inputs if isinstance(source, str | Path) and Path(source).exists()):
        if path.exists() and path.samefile(source):
            raise UsageError(f"{path} is an input of this command. Write to another file.")
        if is_image(path) and path.resolve().is_relative_to(source.resolve()):
            raise UsageError(f"{path} would lie among the tiles of {source}. Write it outside that folder.")
    if path.suffix.lower() not in suffixes and not (path.is_char_device() or path.is_fifo()):
        raise UsageError(f"the output {path} must end in {' or '.join(suffixes)}. Give it such a name.")
    if not path.resolve().parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist. Make it, or write {path.name} elsewhere.")
    if path.is_file():
        _check_against_the_ledger(path)


def _is_ours(path: Path) -> bool:
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return bool(re.match(_HOW_OURS_BEGIN[path.suffix.lower()], content, re.DOTALL))


def _check_against_the_ledger(path: Path) -> None:
    """A registered sample, label file or plan is never replaced. But the instrument needs no readable ledger."""
    from ledger import Project, destinations

    if (project := Project.nearest()) is None:
        return
    try:
        project.study()
    except (InputError, VerificationError):
        return
    destinations.checked(project, path, over_frozen=True)

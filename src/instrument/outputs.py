"""Where results go: checked before long work starts, and never in the place of an input."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ledger.errors import InputError, UsageError
from ledger.images import is_image


def check_destinations(
    outputs: Iterable[str | Path | None], inputs: Iterable[object], suffixes: Sequence[str] = (".csv",)
) -> None:
    """Each output must end in one of ``suffixes``, and take the place of nothing that the user cannot make again."""
    sources = [Path(source) for source in inputs if isinstance(source, str | Path) and Path(source).exists()]
    paths = [Path(output) for output in outputs if output is not None]
    if len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("two outputs have the same name. Give each its own.")
    for path in paths:
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Give the name of a file to write.")
        for source in sources:
            _check_beside(path, source)
        if path.suffix.lower() not in suffixes and not (path.is_char_device() or path.is_fifo()):
            raise UsageError(f"the output {path} must end in {' or '.join(suffixes)}. Give it such a name.")
        if not path.resolve().parent.is_dir():
            raise InputError(f"the folder {path.parent} does not exist. Make it, or write {path.name} elsewhere.")
        if path.is_file():
            _check_against_the_ledger(path)


def check_table(output: Path, inputs: Iterable[object], beside: Sequence[str] = ()) -> None:
    """Check a CSV file, and its companions with the suffixes ``beside``."""
    sources = list(inputs)
    check_destinations([output], sources)
    check_destinations(map(output.with_suffix, beside), sources, [Path(f"x{suffix}").suffix for suffix in beside])


def _check_beside(path: Path, source: Path) -> None:
    if path.exists() and path.samefile(source):
        raise UsageError(f"{path} is an input of this command. Write to another file.")
    inside = path.resolve().is_relative_to(source.resolve())
    if inside and is_image(path):
        raise UsageError(f"{path} would lie among the tiles of {source}. Write it outside that folder.")
    if not path.is_file():
        return
    with path.open("rb") as stream:
        start = stream.read(1024).lower()
    header = start.partition(b"\n")[0]
    if inside and (b"group" in header or b"label" in header) and b"route" not in header:
        raise UsageError(f"{path} holds the labels or groups of the tiles in {source}. Write to another file.")
    if is_image(path) and is_image(source) and path.parent.samefile(source.parent) and b"matplotlib" not in start:
        raise UsageError(f"{path} is an image that this command did not draw. Write to another file.")


def _check_against_the_ledger(path: Path) -> None:
    """A registered sample, label file or plan is never replaced."""
    from ledger import Project, destinations

    if (project := Project.nearest()) and project.path.is_file():
        destinations.checked(project, path, over_frozen=True)

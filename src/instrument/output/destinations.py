"""Check where results go before long work starts. A result may replace only an earlier, unedited result."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ledger import toolkit
from ledger.errors import InputError, UsageError, VerificationError
from ledger.toolkit import is_image

SOFTWARE = "look-ledger"
"""Pictures and pages name this as their maker."""


def check_destinations(
    outputs: Iterable[str | Path | None], inputs: Iterable[object], suffixes: Sequence[str] = (".csv",)
) -> None:
    """Check a command's output files before it starts work.

    Args:
        outputs: The files to be written. None stands for an output that was not asked for.
        inputs: What the command reads. Anything that is not a path is passed over.
        suffixes: The extensions that an output may have.

    Raises:
        UsageError: If an output has another extension, or would replace an input, a user's file or an edited result.
        InputError: If its folder is missing, or the ledger refers to the file that it would replace.
    """
    paths = [Path(output) for output in outputs if output is not None]
    sources = list(inputs)
    if len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("two outputs have the same name. Give each its own.")
    for path in paths:
        check_place(path, sources, suffixes)
        if path.is_file():
            toolkit.check_replaceable(path)


def check_table(output: Path, inputs: Iterable[object], beside: Sequence[str]) -> None:
    """Check an output CSV file as ``check_destinations`` does, and the files beside it with the suffixes ``beside``."""
    sources = list(inputs)
    if output.suffix.lower() != ".csv":  # not even a pipe or a device will do, since nothing can lie beside it
        raise UsageError(f"the output {output} must end in .csv. Give it such a name.")
    check_destinations([output], sources)
    check_destinations(map(output.with_suffix, beside), sources, [Path(f"x{suffix}").suffix for suffix in beside])


def check_place(path: Path, inputs: Iterable[object], suffixes: Sequence[str] = (".csv",)) -> None:
    """Check one output as ``check_destinations`` does, except for the contents of a file that it would replace."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Give the name of a file to write.")
    for source in (Path(source) for source in inputs if isinstance(source, str | Path) and Path(source).exists()):
        if path.exists() and path.samefile(source):
            raise UsageError(f"{path} is an input of this command. Write to another file.")
        if is_image(path) and toolkit.is_inside(path, source):
            raise UsageError(f"{path} would lie among the tiles of {source}. Write it outside that folder.")
    if path.suffix.lower() not in suffixes and not toolkit.is_stream(path):
        raise UsageError(f"the output {path} must end in {' or '.join(suffixes)}. Give it such a name.")
    if not path.resolve().parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist. Make it, or write {path.name} elsewhere.")
    if path.is_file():
        _check_against_the_ledger(path)


@contextmanager
def folder_of_results(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a scratch folder in which to write the files ``names``.

    If the block succeeds, they move into ``folder``, which is new or holds the results of an earlier run.
    """
    if not any((folder / name).is_file() for name in names):
        with toolkit.filling(folder) as new:
            yield new
        return
    check_destinations([folder / name for name in names], [], [Path(name).suffix for name in names])
    with toolkit.refilling(folder, names) as scratch:
        yield scratch


@contextmanager
def folder_of_images(folder: Path) -> Iterator[Callable[[str, bytes], None]]:
    """Yield a function that writes a file, given its name and bytes. ``folder`` appears if the block succeeds.

    Labels, forms and sets refer to such images, so none is ever replaced. If ``folder`` already has files, the function
    only checks that each is what it would write, so that a command can be run again.
    """

    def compare(name: str, data: bytes) -> None:
        if not (folder / name).is_file() or (folder / name).read_bytes() != data:
            raise InputError(
                f"{folder} already exists, and does not hold {name} as this command writes it. Give -o a new folder."
            )

    def write(name: str, data: bytes) -> None:
        (new / name).parent.mkdir(parents=True, exist_ok=True)
        with (new / name).open("xb") as stream:
            stream.write(data)

    if folder.is_dir() and any(folder.iterdir()):
        yield compare
    else:
        with toolkit.filling(folder) as new:
            yield write


def _check_against_the_ledger(path: Path) -> None:
    """Refuse to replace a registered sample, label file or plan. A ledger that cannot be read is passed over."""
    from ledger import Project

    if (project := Project.nearest()) is None:
        return
    try:
        study = project.bring_up_to_date()
    except (InputError, VerificationError):
        return
    toolkit.check_not_needed(project, study, path, over_frozen=True)

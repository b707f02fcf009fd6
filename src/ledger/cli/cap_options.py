"""The options with which a custodian caps a model. ``accept`` and ``serve`` share them."""

from typing import Annotated

from typer import BadParameter, Option

from ledger.execution.caps import Caps


def _size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter, ValidationError

    try:
        size = int(TypeAdapter(ByteSize).validate_python(text))
    except ValidationError:
        size = 0
    if size < 1000:  # a bare 8 was surely meant as gigabytes
        raise BadParameter("give a size with its unit, such as 500MB or 8GB.")
    return size


MaxProcesses = Annotated[int | None, Option(metavar="N", min=1, help="Processes and threads at once. By default 2048.")]
MaxMemory = Annotated[int | None, Option(metavar="SIZE", parser=_size, help="Over all processes. By default 8GiB.")]
MaxDisk = Annotated[int | None, Option(metavar="SIZE", parser=_size, help="What a run may write. By default 16GiB.")]
MaxOutput = Annotated[
    int | None, Option(metavar="SIZE", parser=_size, help="For its calls, and for what it prints. By default 256MiB.")
]


def caps_of(processes: int | None, memory: int | None, disk: int | None, output: int | None) -> Caps:
    """Return the caps that the options give, with the default for each that was left out."""
    given = {"processes": processes, "memory": memory, "disk": disk, "output": output}
    return Caps(**{name: value for name, value in given.items() if value is not None})

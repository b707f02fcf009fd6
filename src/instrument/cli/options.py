"""Options that the commands of the classifier share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from instrument.transport.selection import Selection

Folders = Annotated[list[Path], typer.Argument(metavar="TILES...", help="Folders with a subfolder for each class.")]
Images = Annotated[Path, typer.Argument(metavar="TILES", help="A folder of images, at any depth, or one image.")]
ModelFile = Annotated[Path | None, typer.Option("--model", help="A model file.  [default: the built-in model]")]
Labels = Annotated[Path | None, typer.Option(metavar="CSV", help="A table of file, label and optionally group.")]
Columns = Annotated[str | None, typer.Option(help="That table's own headers, as in file=path,group=patient_id.")]
Groups = Annotated[str | None, typer.Option(metavar="REGEX", help="Finds the slide or patient in a file's name.")]
MeasuredMpp = Annotated[float | None, typer.Option(help="Micrometres per pixel.  [default: as recorded, or 0.5]")]
Mpp = Annotated[float | None, typer.Option(help="Micrometres per pixel.  [default: as recorded, or the model's]")]
Fields = Annotated[
    str | None, typer.Option("--fields", help="Families, fields or a map's categories, with commas.  [default: all]")
]
MapFile = Annotated[Path | None, typer.Option("--map", help="The transport map whose categories --fields names.")]
Seed = Annotated[int, typer.Option(help="Fixes every random choice.")]
Copies = Annotated[int, typer.Option(help="Altered copies of each tile to train on.")]
RobustChange = Annotated[
    float, typer.Option(help="The most that recolouring may move a field of the colour-robust readout, in SDs.")
]
GateRule = Annotated[str, typer.Option("--gates", metavar="fitted|lab-book|off", help="The colour gates' rule.")]
OtherGateRule = Annotated[
    str | None,
    typer.Option("--gates", metavar="fitted|lab-book|off", help="The colour gates' rule.  [default: the model's]"),
]
Macenko = Annotated[bool, typer.Option("--macenko", help="Normalise the stains of every tile first.")]
OtherMacenko = Annotated[
    bool | None, typer.Option("--macenko/--no-macenko", help="Normalise stains first.  [default: as the model does]")
]
RankAmong = Annotated[
    str, typer.Option(metavar="training|tile", help="Among which pixels a gated tile's are ranked for recolouring.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster.")]
Jobs = Annotated[int | None, typer.Option(help="How many processes measure.  [default: all cores]")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither use nor keep earlier measurements.")]


def selection(fields: str | None, map_file: Path | None) -> "Selection | None":
    """What --fields and --map choose."""
    if fields is None and map_file is None:
        return None
    from instrument.transport.selection import select_fields
    from ledger.errors import UsageError

    if fields is None:
        raise UsageError("--map needs --fields to say which categories to keep, as in --fields holds.")
    return select_fields(fields, map_file)

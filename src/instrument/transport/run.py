"""``instrument transport`` from end to end: settle the design, compare, log, and write the table and the page."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import ledger
from instrument.classifier.model import Model, as_model
from instrument.classifier.training import fit
from instrument.classifier.training_set import Remark
from instrument.output.destinations import check_table
from instrument.tiles.folders import collect_images
from instrument.tiles.pixel_size import assumed, pixel_size
from instrument.transport import provenance, recording
from instrument.transport.comparison import compare
from instrument.transport.design import Tissue, settle
from instrument.transport.page import FIGURES, write_map_page
from instrument.transport.results import Side, Transport
from instrument.transport.table import write_table
from ledger import Plan
from ledger.data.fingerprints import Fingerprints
from ledger.data.samples import Collection
from ledger.errors import InputError


@dataclass(frozen=True)
class Source:
    """A collection for ``map_transport``: a folder, and how its labels, groups and pixel size are known.

    Args:
        folder: A folder of images.
        labels: A label file. By default, the subfolders give the labels.
        columns: The label file's own headers, as in ``{"file": "path"}``.
        groups: A regular expression that finds the slide or patient in a file's name.
        mpp: Micrometres per pixel. By default as recorded, or else the model's.
        encoding: The label file's encoding, if it is not UTF-8.
    """

    folder: str | Path
    labels: str | Path | None = None
    columns: Mapping[str, str] | None = None
    groups: str | None = None
    mpp: float | None = None
    encoding: str | None = None


def map_transport(
    training: Source | str | Path,
    external: Source | str | Path,
    output: str | Path | None = None,
    *,
    tissues: str | None = None,
    external_tissues: str | None = None,
    calls: str | None = None,
    after: str | None = None,
    model: Model | str | Path | None = None,
    plan: str | None = None,
    jobs: int | None = None,
    cache: bool = True,
    remark: Remark = lambda note: None,
) -> Transport:
    """Find which fields hold, shift or break between the training collection and another.

    The map is logged in the nearest ledger, if there is one. Its external regions can then never be sealed, and
    ``remark`` is told so before any is measured.

    Args:
        training: The training collection: a folder or a ``Source``.
        external: The collection from another laboratory: a folder or a ``Source``.
        output: The CSV file to write. A page, its figures as SVG and a record of the tiles go beside it.
        tissues: The two tissues' training labels, as in ``"TUM vs STR,MUS"``. Without them, only levels are compared.
        external_tissues: Their labels in the external collection. By default, as ``tissues``.
        calls: The model's classes that agree with each. By default, as ``tissues``.
        after: Treatments to map again after: some of macenko, rank and tint, or ``"none"``. By default, macenko.
        model: A model or the path of its file. By default, one is fitted on ``training``.
        plan: The name of the plan that covers the map. Without it, the map is exploratory.
        jobs: How many processes work. By default, one for each core.
        cache: Whether to use and keep earlier measurements.
        remark: Called with each note for the user.

    Returns:
        The map of each version of the external collection, with its standing and verdicts.

    Raises:
        UsageError: If an argument cannot be understood, or contradicts the plan.
        InputError: If a collection lacks a class, or the plan predicts a figure that the map cannot give.
        RefusedError: If an image is sealed.
    """
    home, away = (side if isinstance(side, Source) else Source(side) for side in (training, external))
    regions = _paths(away.folder, away.labels)
    reference = _paths(home.folder, home.labels, model)
    table = None if output is None else Path(output)
    if table:
        check_table(
            table, regions + reference, beside=(".html", provenance.SUFFIX, *(f".{name}.svg" for name in FIGURES))
        )
    if plan is None:
        project, _ = ledger.Project.own() or (None, None)
        planned = None
    else:
        project = ledger.Project.find()
        planned = ledger.plan_of(project, plan)
    design = settle({"tissues": tissues, "external_tissues": external_tissues, "calls": calls, "after": after}, planned)
    ours = _collected(home, design.is_labelled or model is None)
    theirs = _external(away, design.is_labelled)
    home_mpp = pixel_size(ours, home.mpp, home.labels)
    away_mpp = pixel_size(theirs, away.mpp, away.labels, "--external-mpp")
    given = None if model is None else as_model(model)
    pair = design.tissues(_labels(ours), _labels(theirs), given.classes if given else _labels(ours))
    # These notes name files, and so perhaps patients. They stay off the page.
    notes = ours.notes + theirs.notes + design.notes
    if planned:
        notes += recording.check_figures(planned, design, pair)
    if not given:
        notes.append("No --model was given, so one was fitted on the training collection with the default settings.")
    if project:
        how = "under its plan" if planned else "as exploratory, since it has no --plan"
        remark(
            f"This map will be logged in {project.path} {how}. After that, the regions of {away.folder} can never be "
            "sealed, and a later plan about them is adaptive."
            + ("" if planned else " Nothing is logged until the map is made: to keep them unseen, press Ctrl-C now.")
        )
    reader = given or _fitted(home, jobs, cache)
    if home_mpp is None:
        home_mpp = assumed(reader.mpp, ours) if given else reader.mpp  # a fit has already said so
    away_mpp = away_mpp or assumed(reader.mpp, theirs, "--external-mpp")
    sides = _sides(ours, theirs, pair, home_mpp, away_mpp)

    make = partial(compare, *sides, pair, design, reader, jobs, cache)
    if project is None:
        transport = _written(*make(), table, None)
    else:
        # Rule 11: a map with no plan is a result too, and a plan that follows it is adaptive. But it is logged only
        # once it is made, since one that fails has shown nothing.
        made = None if planned else make()
        command = recording.command_of(*sides, design)
        # The predictions are about the external regions, so they alone set the standing. The training tiles and the
        # model are recorded as what did the measuring: a map to one laboratory does not make the next one adaptive.
        with ledger.analysis(project, plan=plan, inputs=[theirs, *regions[1:]], code=reference, command=command) as run:
            transport, seen = made or make()
            run.figures.update(recording.logged_figures(transport, planned))
            # The page shows the verdicts, and must be written before the analysis ends, to be one of its outputs.
            verdicts = run.expected_verdicts(planned) if planned else []
            transport = replace(transport, plan=plan, analysis=run.id, standing=run.standing, verdicts=verdicts)
            transport = _written(transport, seen, table, planned)
            run.outputs.extend(transport.files)
    return replace(transport, notes=notes + transport.notes)


def _paths(*given: object) -> list[Path]:
    return [Path(path) for path in given if isinstance(path, str | Path)]


def _collected(source: Source, labelled: bool) -> Collection:
    return collect_images(
        source.folder, source.labels, source.columns, source.groups, labelled=labelled, encoding=source.encoding
    )


def _external(source: Source, labelled: bool) -> Collection:
    folder = Path(source.folder)
    if labelled and source.labels is None and folder.is_dir() and not any(map(Path.is_dir, folder.iterdir())):
        raise InputError(
            f"{folder} has no subfolders to give the labels. Give a label file with --external-labels, "
            "or leave out --tissues to compare the fields' levels alone."
        )
    return _collected(source, labelled)


def _labels(collection: Collection) -> set[str]:
    return {sample.label for sample in collection.samples if sample.label}


def _fitted(source: Source, jobs: int | None, cache: bool) -> Model:
    how_to_read = {name: value for name, value in vars(source).items() if name != "folder"}
    return fit(source.folder, **how_to_read, jobs=jobs, cache=cache)


def _sides(
    training: Collection, external: Collection, tissues: list[Tissue], mpp: float, external_mpp: float
) -> tuple[Side, Side]:
    """Of the training collection, only the two tissues are measured. Every external region counts for the gates."""
    ours = [[sample for sample in training.samples if sample.label in tissue.training] for tissue in tissues]
    theirs = [[sample for sample in external.samples if sample.label in tissue.external] for tissue in tissues]
    ours = ours or [training.samples]
    theirs = theirs or [external.samples]
    paths = training.folder.resolve(), external.folder.resolve()
    first, second = (
        f"{path.parent.name}/{path.name}" if paths[0].name == paths[1].name else path.name for path in paths
    )
    return (
        Side(first, mpp, [sample for part in ours for sample in part], ours),
        Side(second, external_mpp, external.samples, theirs),
    )


def _written(transport: Transport, seen: Fingerprints, table: Path | None, plan: Plan | None) -> Transport:
    if table is None:
        return transport
    page = table.with_suffix(".html")
    record = table.with_suffix(provenance.SUFFIX)
    groups = {sample.group for side in (transport.training, transport.external) for sample in side.samples}
    name = provenance.write_record(record, seen, {group for group in groups if group})
    write_table(table, transport, name)
    drawings = write_map_page(page, transport, plan)
    return replace(transport, files=[table, page, record, *drawings])

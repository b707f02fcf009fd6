"""Commands that bring samples into a ledger, and let sealed ones out."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import ledger
from ledger._util.text import capitalised, count, some
from ledger.errors import UsageError
from ledger.terminal import AsJson, SectionedCommand, Yes, commands, confirm, remark, show

# The options that `data add`, `seal`, `split` and `correct` share. To add one to all four, add a field to `SetFlags`.

_for_tables = partial(Option, rich_help_panel="Tables and label files")
_for_survival = partial(Option, rich_help_panel="Survival")
_for_files = partial(Option, rich_help_panel="Folders of files")
_for_masks = partial(Option, rich_help_panel="Segmentation")
_for_sealing = partial(Option, rich_help_panel="Sealing")
_for_overlap = partial(Option, rich_help_panel="Overlap with other sets")

_Task = Literal["classification", "multilabel", "regression", "survival", "segmentation", "text", "custom"]
_Text = str | None
_ACCEPT_OVERLAP = "Accept shared groups or look-alike samples. Reports show the reason."


@dataclass
class SetFlags:
    """The options of any command that adds a set. Each is named as in ``SetOptions``."""

    task: Annotated[
        _Task | None, Option(help="What a target is. By default classification, if the targets look like classes.")
    ] = None
    labelled_by: Annotated[
        Literal["truth", "people", "models"] | None,
        Option(help="Ground truth, or readers' opinions. By default, as the label file says, or else truth."),
    ] = None

    target: Annotated[
        _Text,
        _for_tables(metavar="COLUMNS", help="The target's columns, with commas. With --masks, names for 1, 2..."),
    ] = None
    id: Annotated[_Text, _for_tables(metavar="COLUMN", help="The column that names each sample.")] = None
    group: Annotated[_Text, _for_tables(metavar="COLUMN", help="The column with the patient or other group.")] = None
    withhold: Annotated[_Text, _for_tables(metavar="COLUMNS", help="Columns of a table that no model may see.")] = None
    where: Annotated[
        list[str] | None,
        _for_tables(metavar="CONDITION", help="Take only these rows, as in split=test or 'age>=18'. Repeatable."),
    ] = None
    missing: Annotated[_Text, _for_tables(metavar="CODES", help="Further codes for a missing value, as -99.")] = None
    drop_missing: Annotated[bool, _for_tables("--drop-missing", help="Leave out rows with no target.")] = False
    sheet: Annotated[_Text, _for_tables(metavar="NAME", help="The sheet, if a workbook has several.")] = None
    encoding: Annotated[_Text, _for_tables(help="The encoding if it is not UTF-8, such as windows-1250.")] = None

    event: Annotated[_Text, _for_survival(metavar="VALUE", help="The value that means the event.")] = None
    competing: Annotated[_Text, _for_survival(metavar="VALUES", help="The values that mean a competing event.")] = None

    labels: Annotated[Path | None, _for_files(help="A label file: a table with file, label and perhaps group.")] = None
    columns: Annotated[_Text, _for_files(help="The label file's own headers, as in file=path,group=patient.")] = None
    groups: Annotated[_Text, _for_files(metavar="REGEX", help="Finds the patient or slide in a file's name.")] = None
    folders: Annotated[bool, _for_files("--folders", help="Each subfolder is one sample.")] = False
    follow_links: Annotated[
        bool, _for_files("--follow-links", help="Read links that lead out of the folder, as DVC and git-annex make.")
    ] = False
    mpp: Annotated[float | None, _for_files(help="Micrometres per pixel, which a look passes on.")] = None

    masks: Annotated[Path | None, _for_masks(metavar="FOLDER", help="Holds a mask named like each sample.")] = None
    mask_values: Annotated[
        _Text,
        _for_masks(
            metavar="VALUE=NAME,...",
            help="What the masks' values mean, as in 1=liver,2=background,255=ignore, or other=cell for all but 0.",
        ),
    ] = None

    drop_overlap: Annotated[bool, _for_overlap("--drop-overlap", help="Leave out samples that overlap.")] = False
    accept_overlap: Annotated[_Text, _for_overlap(metavar="REASON", help=_ACCEPT_OVERLAP)] = None

    def keywords(self) -> dict[str, Any]:
        """Return the options as keyword arguments for the library."""
        from ledger.samples.roles import parse_columns

        return vars(self) | {"columns": parse_columns(self.columns)}


@dataclass
class SealFlags(SetFlags):
    """The options of a command that seals a set."""

    remove_originals: Annotated[
        bool, _for_sealing("--remove-originals", help="Delete the files once their sealed copy has been checked.")
    ] = False
    keep_originals: Annotated[
        bool, _for_sealing("--keep-originals", help="Leave the files, even inside the project.")
    ] = False
    earlier_use: Annotated[
        Literal["none", "used", "unstated"],
        _for_sealing(help="Whether these samples were used before. `used` makes every look adaptive."),
    ] = "unstated"
    budget: Annotated[int | None, _for_sealing(help="The most looks that these samples may ever have.")] = None
    same_groups: Annotated[
        bool | None,
        _for_overlap(
            "--same-groups/--other-groups",
            help="If asked: whether groups named as in another sealed set are the same patients or slides.",
        ),
    ] = None

    def keywords(self) -> dict[str, Any]:
        """Return the options as keyword arguments for the library, or raise ``UsageError`` if two conflict."""
        options = super().keywords()
        remove = options.pop("remove_originals")
        keep = options.pop("keep_originals")
        if remove and keep:
            raise UsageError("give only one of --remove-originals and --keep-originals.")
        if remove:
            return options | {"originals": "remove"}
        if keep:
            return options | {"originals": "keep"}
        return options


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate a command so that typer sees each field of its ``flags`` parameter as an option of its own."""
    parameters = list(inspect.signature(command).parameters.values())
    place = [each.name for each in parameters].index("flags")
    group = parameters[place].annotation
    shared = inspect.signature(group).parameters
    parameters[place : place + 1] = [each.replace(kind=each.KEYWORD_ONLY) for each in shared.values()]

    @wraps(command)
    def run(**given: Any) -> None:
        flags = group(**{name: given.pop(name) for name in shared})
        command(flags=flags, **given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


app = commands()
data_app = commands("Register open sets, for training and development.")
app.add_typer(data_app, name="data")

Folder = Annotated[
    Path, Argument(metavar="DATA", help="A table, or a folder with a subfolder for each class or with --labels.")
]
SealedName = Annotated[str, Option(help="The sealed set's name.")]
Reserve = Annotated[
    str | None, Option(metavar="SHARE", help="Keep a share such as 0.5 for one last look, after any number of rounds.")
]


@data_app.command("add", cls=SectionedCommand)
@with_flags
def add_data(
    name: Annotated[str, Argument(help="The set's name.")],
    folder: Folder,
    *,
    flags: SetFlags,
    as_json: AsJson = False,
) -> None:
    """Register an open set. Its files stay where they are.

    \b
    Example:
      ledger data add train ../tiles/train --groups 'HE-(\\d+)'
    """
    project = ledger.Project.find()
    added = ledger.add_data(project, name, folder, **flags.keywords())
    remark(*added.notes, *_made_public(project, added.record))
    _show_set(as_json, project, added, f"Added the open set {_size(added.record)}.")


@app.command(cls=SectionedCommand)
@with_flags
def seal(
    folder: Folder,
    name: SealedName = "sealed",
    reserve: Reserve = None,
    *,
    flags: SealFlags,
    as_json: AsJson = False,
) -> None:
    """Encrypt a test set, so that only a look can read it.

    \b
    Example:
      ledger seal ../tiles/test --groups 'HE-(\\d+)' --earlier-use none
      ledger seal ../test.csv --id patient --target disease --withhold stage
      ledger seal ../test.csv --target disease --reserve 0.5
    """
    project = ledger.Project.find()
    sealed = ledger.seal(project, folder, name, reserve=reserve, **flags.keywords())
    samples = sealed.record
    remark(*sealed.notes, *_made_public(project, samples))
    lines = [_sealed(samples), *_kept_back(samples)]
    if not samples.reserve and sealed.understood and samples.earlier_use != "used":
        remark(
            "Only the first result will be an independent test. For rounds, seal with --reserve 0.5 before any look."
        )
    _show_set(as_json, project, sealed, "\n".join(lines))


@app.command(cls=SectionedCommand)
@with_flags
def split(
    folder: Folder,
    open_to: Annotated[Path, Option(metavar="PATH", help="A new folder or table for a copy of the open part.")],
    per_class: Annotated[int | None, Option(metavar="N", help="Keep N samples of each class open.")] = None,
    open_groups: Annotated[int | None, Option(metavar="N", help="Keep N whole groups open.")] = None,
    open_samples: Annotated[int | None, Option(metavar="N", help="Keep N samples open, of any targets.")] = None,
    seed: Annotated[int, Option(help="Decides which. It is recorded.")] = 0,
    open_name: Annotated[str, Option(help="The open set's name.")] = "development",
    name: SealedName = "sealed",
    reserve: Reserve = None,
    *,
    flags: SealFlags,
    as_json: AsJson = False,
) -> None:
    """Divide a folder or a table into an open set and a sealed one, by a seed.

    \b
    Example:
      ledger split ../CRC-VAL-HE-7K --open-to ../development --per-class 200 --seed 0
    """
    project = ledger.Project.find()
    parts = ledger.split(
        project,
        folder,
        open_to,
        per_class=per_class,
        open_groups=open_groups,
        open_samples=open_samples,
        seed=seed,
        open_name=open_name,
        name=name,
        reserve=reserve,
        **flags.keywords(),
    )
    remark(*parts.notes, *_made_public(project, parts.open, parts.sealed))
    result = _summaries(project, open=open_name, sealed=name) if as_json else None
    show(
        as_json,
        result,
        f"Added the open set {_size(parts.open)}, copied to {open_to}.",
        _sealed(parts.sealed),
        *_kept_back(parts.sealed),
        *parts.understood,
    )


@app.command(cls=SectionedCommand)
@with_flags
def correct(
    name: Annotated[str, Argument(metavar="SET", help="A sealed or released set.")],
    data: Annotated[
        Path | None,
        Argument(metavar="[DATA]", help="The mended table, folder or label file. Without it, the keeper's copy."),
    ] = None,
    reason: Annotated[str | None, Option(help="Why. It is needed after a result, and reports show it.")] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="NAME", help="Drop the sample or the group with this id or name.")
    ] = None,
    *,
    flags: SealFlags,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Correct a set's targets, groups or columns, or drop some of its samples.

    It takes the options of `seal`. Those that you leave out stay as they were. Dropped samples are erased.

    \b
    Example:
      ledger correct sealed ../mended.csv --reason 'Ten labels were mistyped.'
      ledger correct sealed --target disease --reason 'The wrong column was named.'
      ledger correct sealed --drop P017 --reason 'One patient withdrew.'
    """
    from ledger.protocol import rescoring
    from ledger.workflow.corrections import DropsMostError

    project = ledger.Project.find()
    correcting = partial(ledger.correct, project, name, data, reason=reason, drop=drop or (), **flags.keywords())
    try:
        corrected = correcting(yes=yes)
    except DropsMostError as question:
        confirm(str(question), yes)
        corrected = correcting(yes=True)
    samples = corrected.record
    before = samples.after(len(samples.corrections) - 1)
    remark(*corrected.notes)
    if samples.classes != before.classes:
        remark(*_made_public(project, samples))
    done = rescoring.in_words(samples, samples.corrections[-1])
    _show_set(as_json, project, corrected, f"Corrected the set {_size(samples)}. {capitalised(done)}.")


@app.command()
def declare(
    name: Annotated[str | None, Argument(metavar="[SET]", help="Needed where there is a choice.")] = None,
    *,
    looks: Annotated[int, Option(metavar="N", help="How many looks the set had before this ledger.")],
    statement: Annotated[str, Option(help="Where they are logged, or anything else that a reviewer needs.")] = "",
    as_json: AsJson = False,
) -> None:
    """State looks that a set had elsewhere. Numbering goes on from them.

    \b
    Example:
      ledger declare sealed --looks 5 --statement 'Rounds 1 to 4, in LOOK_LOG.md'
    """
    project = ledger.Project.find()
    name = ledger.declare(project, name, looks, statement).record.name
    summary = _summaries(project, set=name)["set"]
    show(as_json, summary, f"Declared {count(looks, 'earlier look')} at {name}. The next is look {summary['looks']}.")


@app.command()
def release(
    name: Annotated[str, Argument(metavar="SET", help="The sealed set.")],
    accept_overlap: Annotated[str | None, Option(metavar="REASON", help=_ACCEPT_OVERLAP)] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """End a set's use as a test set, for good, and allow reading it.

    It asks first if the set has no result yet, or a freeze still waits for its look.

    \b
    Example:
      ledger release sealed
    """
    from ledger.workflow.sets import release_warnings

    project = ledger.Project.find()
    warnings = release_warnings(project, name, accept_overlap=accept_overlap)
    if warnings:
        confirm(" ".join([f"releasing {name} cannot be undone.", *warnings]), yes)
    released = ledger.release(project, name, accept_overlap=accept_overlap)
    name = released.record.name
    way_on = f"`ledger extract {name} -o FOLDER` writes its samples, and `ledger export predictions` a look's calls."
    _show_set(as_json, project, released, f"Released {name}. {way_on}")


@app.command()
def extract(
    name: Annotated[str, Argument(help="A freeze, a plan or a released set.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="A new folder.")],
    as_json: AsJson = False,
) -> None:
    """Write out a frozen copy, a plan or a released set.

    \b
    Example:
      ledger extract v1 -o frozen-v1
    """
    files = ledger.extract(ledger.Project.find(), name, output)
    show(as_json, {"folder": str(output), "files": files}, f"Wrote {count(files, 'file')} to {output}.")


def _show_set(
    as_json: bool, project: "ledger.Project", done: "ledger.Recorded[ledger.SampleSet]", sentence: str
) -> None:
    """Print ``sentence`` and what was understood, or the set's summary as JSON, which needs the ledger read again."""
    summary = _summaries(project, set=done.record.name)["set"] if as_json else {}
    show(as_json, summary | {"understood": list(done.understood)}, sentence, *done.understood)


def _summaries(project: "ledger.Project", **names: str) -> dict[str, dict[str, object]]:
    from ledger.findings.summaries import set_summary

    study = project.bring_up_to_date()
    return {key: set_summary(study, study.set(name)) for key, name in names.items()}


def _size(samples: "ledger.SampleSet") -> str:
    if samples.data.task == "classification":
        kind = count(len(samples.classes), "class", "classes")
    else:
        kind = samples.data.task
    sizes = [count(samples.data.samples, "sample"), kind]
    groups = count(samples.data.groups, "group") if samples.data.groups else "no groups"
    return f"{samples.name}: {', '.join(sizes)}, {groups}"


def _made_public(project: "ledger.Project", *sets: "ledger.SampleSet") -> list[str]:
    """Say which names of classes and columns these sets have made public, and no earlier set had."""
    classes = {name for samples in sets for name in samples.classes}
    columns = list(sets[0].data.columns)
    for earlier in project.study().sets:
        if all(earlier.seq < samples.seq for samples in sets):
            classes -= set(earlier.classes)
            known = set(earlier.data.columns)
            columns = [name for name in columns if name not in known]
    public = {"class": sorted(classes), "column": columns}
    return [
        f"These {kind} names are now public in the ledger: {some(each, 100)}." for kind, each in public.items() if each
    ]


def _kept_back(samples: "ledger.SampleSet") -> list[str]:
    if not samples.reserve:
        return []
    return [
        f"Kept back the set {_size(samples.reserve)}.",
        f"Develop your models on {samples.name}. `ledger look {samples.reserve.name}` then tests one.",
    ]


def _sealed(samples: "ledger.SampleSet") -> str:
    originals = "Readable originals remain" if samples.originals_kept else "The originals were removed"
    return f"Sealed the set {_size(samples)}. {originals}."

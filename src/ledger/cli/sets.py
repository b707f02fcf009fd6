"""Commands that bring samples into a ledger, and let sealed ones out."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import ledger
from ledger.base.wording import count
from ledger.errors import UsageError
from ledger.terminal import AsJson, Yes, commands, confirm, remark, show

if TYPE_CHECKING:
    from ledger.workflow.sets import SealOptions, SetOptions

app = commands()
data_app = commands("Register open sets, for training and development.")
app.add_typer(data_app, name="data")

Folder = Annotated[Path, Argument(help="One subfolder for each class, or any layout with --labels.")]
SetName = Annotated[str | None, Argument(metavar="[SET]", help="Needed where there is a choice.")]
SealedName = Annotated[str, Option(help="The sealed set's name.")]
Labels = Annotated[Path | None, Option(help="A CSV file with file, label and perhaps group.")]
Columns = Annotated[str | None, Option(help="The label file's own headers, as in file=path,group=patient_id.")]
Encoding = Annotated[str | None, Option(help="The label file's encoding if it is not UTF-8, such as windows-1250.")]
Task = Annotated[
    Literal["classification"] | None,
    Option(help="Says that the labels are classes, where they look like measurements, text or patients."),
]
Groups = Annotated[str | None, Option(metavar="REGEX", help="Finds the patient or slide in a file's name.")]
Mpp = Annotated[float | None, Option(help="Micrometres per pixel, which a look passes on.")]
LabelledBy = Annotated[
    Literal["truth", "people", "models"] | None,
    Option(help="Ground truth, or readers' opinions. By default, as the label file says, or else truth."),
]
Drop = Annotated[bool, Option("--drop-overlap", help="Leave out samples that overlap (rule 9).")]
Accept = Annotated[str | None, Option(metavar="REASON", help="Accept shared groups or likenesses. Reports show it.")]
Remove = Annotated[bool, Option("--remove-originals", help="Delete the files once their archive was read back.")]
Keep = Annotated[bool, Option("--keep-originals", help="Leave the files, even inside the project.")]
EarlierUse = Annotated[
    Literal["none", "used", "unstated"], Option(help="Your statement on whether these samples were used before.")
]
SameGroups = Annotated[
    bool | None,
    Option(
        "--same-groups/--other-groups",
        help="If asked: whether groups named as in another sealed set are the same patients or slides.",
    ),
]
Budget = Annotated[int | None, Option(help="The most scored looks that these samples may ever have.")]


@data_app.command("add")
def add_data(
    name: Annotated[str, Argument(help="The set's name.")],
    folder: Folder,
    labels: Labels = None,
    columns: Columns = None,
    encoding: Encoding = None,
    task: Task = None,
    groups: Groups = None,
    mpp: Mpp = None,
    labelled_by: LabelledBy = None,
    drop_overlap: Drop = False,
    accept_overlap: Accept = None,
    as_json: AsJson = False,
) -> None:
    """Register an open set. Its files stay where they are.

    \b
    Example:
      ledger data add train ../tiles/train --groups 'HE-(\\d+)'
    """
    project = ledger.Project.find()
    options = _set_options(labels, columns, encoding, task, groups, mpp, labelled_by, drop_overlap, accept_overlap)
    added = ledger.add_data(project, name, folder, **options)
    remark(*added.notes, _made_public(added.record))
    show(as_json, _summary(project, name), f"Added the open set {_size(added.record)}.")


@app.command()
def seal(
    folder: Folder,
    name: SealedName = "sealed",
    labels: Labels = None,
    columns: Columns = None,
    encoding: Encoding = None,
    task: Task = None,
    groups: Groups = None,
    mpp: Mpp = None,
    labelled_by: LabelledBy = None,
    drop_overlap: Drop = False,
    accept_overlap: Accept = None,
    remove_originals: Remove = False,
    keep_originals: Keep = False,
    earlier_use: EarlierUse = "unstated",
    budget: Budget = None,
    same_groups: SameGroups = None,
    as_json: AsJson = False,
) -> None:
    """Encrypt a test set, so that only a look can read it.

    \b
    Example:
      ledger seal ../tiles/test --groups 'HE-(\\d+)' --earlier-use none
    """
    project = ledger.Project.find()
    common = _set_options(labels, columns, encoding, task, groups, mpp, labelled_by, drop_overlap, accept_overlap)
    sealed = ledger.seal(
        project,
        folder,
        name,
        **_seal_options(common, remove_originals, keep_originals, earlier_use, budget, same_groups),
    )
    remark(*sealed.notes, _made_public(sealed.record))
    show(as_json, _summary(project, name), _sealed(sealed.record))


@app.command()
def split(
    folder: Folder,
    open_to: Annotated[Path, Option(metavar="FOLDER", help="A new folder for a copy of the open part.")],
    per_class: Annotated[int | None, Option(metavar="N", help="Keep N samples of each class open.")] = None,
    open_groups: Annotated[int | None, Option(metavar="N", help="Keep N whole groups open.")] = None,
    seed: Annotated[int, Option(help="Decides which. It is recorded.")] = 0,
    open_name: Annotated[str, Option(help="The open set's name.")] = "development",
    name: SealedName = "sealed",
    labels: Labels = None,
    columns: Columns = None,
    encoding: Encoding = None,
    task: Task = None,
    groups: Groups = None,
    mpp: Mpp = None,
    labelled_by: LabelledBy = None,
    drop_overlap: Drop = False,
    accept_overlap: Accept = None,
    remove_originals: Remove = False,
    keep_originals: Keep = False,
    earlier_use: EarlierUse = "unstated",
    budget: Budget = None,
    same_groups: SameGroups = None,
    as_json: AsJson = False,
) -> None:
    """Divide a folder into an open set and a sealed one, by a seed.

    \b
    Example:
      ledger split ../CRC-VAL-HE-7K --open-to ../development --per-class 200 --seed 0
    """
    project = ledger.Project.find()
    common = _set_options(labels, columns, encoding, task, groups, mpp, labelled_by, drop_overlap, accept_overlap)
    parts = ledger.split(
        project,
        folder,
        open_to,
        per_class=per_class,
        open_groups=open_groups,
        seed=seed,
        open_name=open_name,
        name=name,
        **_seal_options(common, remove_originals, keep_originals, earlier_use, budget, same_groups),
    )
    remark(*parts.notes, _made_public(parts.open, parts.sealed))
    result = {"open": _summary(project, open_name), "sealed": _summary(project, name)}
    show(as_json, result, f"Added the open set {_size(parts.open)}, copied to {open_to}.", _sealed(parts.sealed))


@app.command()
def declare(
    name: SetName = None,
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
    summary = _summary(project, name)
    show(as_json, summary, f"Declared {count(looks, 'earlier look')} at {name}. The next is look {summary['looks']}.")


@app.command()
def release(
    name: Annotated[str, Argument(metavar="SET", help="The sealed set.")],
    accept_overlap: Accept = None,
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
    if warnings := release_warnings(project, name, accept_overlap=accept_overlap):
        confirm(" ".join([f"releasing {name} cannot be undone.", *warnings]), yes)
    name = ledger.release(project, name, accept_overlap=accept_overlap).record.name
    way_on = f"`ledger extract {name} -o FOLDER` writes its samples, and `ledger export predictions` a look's calls."
    show(as_json, _summary(project, name), f"Released {name}. {way_on}")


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


def _set_options(
    labels: Labels,
    columns: Columns,
    encoding: Encoding,
    task: Task,
    groups: Groups,
    mpp: Mpp,
    labelled_by: LabelledBy,
    drop: Drop,
    accept: Accept,
) -> "SetOptions":
    from ledger.data.label_files import parse_columns

    return {
        "labels": labels,
        "columns": parse_columns(columns),
        "encoding": encoding,
        "task": task,
        "groups": groups,
        "mpp": mpp,
        "labelled_by": labelled_by,
        "drop_overlap": drop,
        "accept_overlap": accept,
    }


def _seal_options(
    common: "SetOptions", remove: Remove, keep: Keep, use: EarlierUse, budget: Budget, same_groups: SameGroups
) -> "SealOptions":
    if remove and keep:
        raise UsageError("give only one of --remove-originals and --keep-originals.")
    return {
        **common,
        "originals": "remove" if remove else "keep" if keep else None,
        "earlier_use": use,
        "budget": budget,
        "same_groups": same_groups,
    }


def _summary(project: "ledger.Project", name: str) -> dict[str, object]:
    from ledger.findings.summaries import set_summary

    study = project.study()
    return set_summary(study, study.set(name))


def _size(samples: "ledger.SampleSet") -> str:
    sizes = [count(samples.data.samples, "sample"), count(len(samples.classes), "class", "classes")]
    groups = count(samples.data.groups, "group") if samples.data.groups else "no groups"
    return f"{samples.name}: {', '.join(sizes)}, {groups}"


def _made_public(*sets: "ledger.SampleSet") -> str:
    names = sorted({name for samples in sets for name in samples.classes})
    return f"These class names are now public in the ledger: {', '.join(names)}."


def _sealed(samples: "ledger.SampleSet") -> str:
    originals = "Readable originals remain" if samples.originals_kept else "The originals were removed"
    return f"Sealed the set {_size(samples)}. {originals}."

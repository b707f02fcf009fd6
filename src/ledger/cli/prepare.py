"""Commands that come before any result: init, plans and freezes."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ledger
from ledger._util.text import count
from ledger.errors import UsageError
from ledger.terminal import AsJson, commands, remark, show

app = commands()
plan_app = commands("Write down your predictions, and register them.")
app.add_typer(plan_app, name="plan")


@app.command()
def init(
    folder: Annotated[Path | None, Argument(help="The project's folder. By default, this one.")] = None,
    recover: Annotated[
        str | None, Option(metavar="SET", help="Write the lost ledger of this set, from `ledger keeper list`, instead.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Start a ledger: ledger.db and plans/.

    \b
    Example:
      ledger init
    """
    from ledger.workflow.project import project_at

    existed = project_at(folder).path.exists()
    project = ledger.init(folder, recover=recover)
    study = project.bring_up_to_date()
    result = {"path": str(project.path), "ledger": study.id, "public_key": study.public_key.hex()}
    if existed:
        done = f"{project.path.name} already exists, so nothing was added"
    elif recover:
        done = f"Recovered {project.path.name}"
    else:
        done = f"Started {project.path.name} and plans/"
    show(as_json, result, f"{done}. `ledger status` says what to type next.")


@plan_app.command("new")
def new_plan(name: Annotated[str, Argument(help="The plan's name.")], as_json: AsJson = False) -> None:
    """Write a commented template to plans/NAME.md.

    \b
    Example:
      ledger plan new round1
    """
    path = os.path.relpath(ledger.new_plan(ledger.Project.find(), name)).replace(os.sep, "/")  # needs no quotes
    show(as_json, {"path": path}, f"Wrote {path}. Fill it in, then run: ledger plan add {shlex.quote(path)}")


@plan_app.command("add")
def add_plan(
    file: Annotated[Path, Argument(help="Markdown with front matter, or any document.")],
    name: Annotated[str | None, Option(help="By default, the file's name.")] = None,
    amend: Annotated[str | None, Option(metavar="REASON", help="Why a registered plan has changed.")] = None,
    as_json: AsJson = False,
) -> None:
    """Hash and register a plan, or an amendment to one.

    \b
    Example:
      ledger plan add plans/round1.md
      ledger plan add plans/round1.md --amend 'P2 named the wrong class'
    """
    from ledger.findings.summaries import plan_summary

    added = ledger.add_plan(ledger.Project.find(), file, name=name, amend=amend)
    plan = added.record
    remark(*added.notes)
    show(
        as_json,
        plan_summary(plan),
        f"Registered the plan {plan.name}, version {plan.version}: {count(len(plan.terms.predictions), 'prediction')}, "
        f"{count(plan.terms.looks, 'look')}.",
        f"SHA-256 {plan.data.document}",
    )


@app.command()
def freeze(
    files: Annotated[
        list[Path] | None,
        Argument(help="The model's files and folders. Name any link that leads out of the project."),
    ] = None,
    name: Annotated[str | None, Option(help="By default v1, v2 and so on.")] = None,
    plan: Annotated[str | None, Option(help="The plan to bind. Needed where there is a choice.")] = None,
    run: Annotated[
        str | None, Option(metavar="COMMAND", help="Reads the folder {inputs} and writes the CSV file {output}.")
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(metavar="CALL=COLUMN", help="Run no model: the calls are this column of the set. May be repeated."),
    ] = None,
    calls: Annotated[
        Path | None, Option(metavar="FILE", help="Run no model: the calls are this table, or this folder of masks.")
    ] = None,
    trained_on: Annotated[
        list[str] | None, Option(metavar="SET", help="An open set that the model learnt from. May be repeated.")
    ] = None,
    accept_overlap: Annotated[
        str | None, Option(metavar="REASON", help="Accept groups or likenesses shared with a sealed set.")
    ] = None,
    secret: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A variable to pass to the model. Its value is never recorded. May be repeated."),
    ] = None,
    network: Annotated[
        bool, Option("--network", help="Let the command reach a hosted model. Reports will say that samples left.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Record a model's exact files, command and environment, or calls that need no model.

    With no files it repeats the last freeze, with the files as they are now and any options that you give.

    \b
    Example:
      ledger freeze model.npz --name v1 --plan round1
      ledger freeze predict.py weights/ --trained-on train --run 'python predict.py {inputs} {output}'
      ledger freeze --column score=s100b --name marker
      ledger freeze --calls calls.csv --name device
    """
    from ledger.findings.summaries import freeze_summary

    if (column or calls) and (files or run or secret or network or (column and calls)):
        raise UsageError("--column and --calls each take the place of a model's files, --run, --secret and --network.")
    project = ledger.Project.find()
    options: dict[str, Any] = {"name": name, "plan": plan, "accept_overlap": accept_overlap}
    if column:
        frozen = ledger.freeze_columns(project, column, trained_on=trained_on or (), **options)
    elif calls:
        frozen = ledger.freeze_calls(project, calls, trained_on=trained_on or (), **options)
    elif files:
        options |= {"run": run, "trained_on": trained_on or (), "secrets": secret or (), "network": network}
        frozen = ledger.freeze(project, files, **options)
    else:
        options |= {"run": run, "trained_on": trained_on, "secrets": secret, "network": network or None}
        frozen = ledger.freeze_again(project, **options)
    summary = freeze_summary(frozen.record)
    what = frozen.record.origin_of_calls or count(len(summary["files"]), "file")
    remark(*frozen.notes)
    show(
        as_json,
        summary,
        f"Froze {summary['name']} under the plan {summary['plan']}: {what}, identity {summary['identity'][:12]}.",
    )

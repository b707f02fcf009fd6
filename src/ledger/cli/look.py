"""Commands that give a result: a look, and a logged analysis."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ledger
from ledger.errors import InputError
from ledger.terminal import AsJson, commands, say_json

app = commands()


@app.command()
def look(
    name: Annotated[str | None, Argument(metavar="[SET]", help="Needed where there is a choice.")] = None,
    freeze: Annotated[str | None, Option(help="The frozen model. Needed where there is a choice.")] = None,
    plan: Annotated[
        str | None,
        Option(help="The plan whose models look, or a new plan for a freeze. Needed where there is a choice."),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Try a failed look again, under its number.")] = False,
    as_frozen: Annotated[
        bool, Option("--as-frozen", help="Run the frozen copy although the working files have moved on.")
    ] = False,
    accept_versions: Annotated[
        str | None, Option(metavar="REASON", help="Accept packages whose versions changed. Reports show it.")
    ] = None,
    sandbox: Annotated[
        bool, Option(help="Run the model in bubblewrap, or else Landlock. Reports say if it was not.")
    ] = True,
    timeout: Annotated[float | None, Option(metavar="SECONDS", min=0, help="By default there is no limit.")] = None,
    folder: Annotated[Path | None, Option(help="Where an open set's files are now, if they have moved.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a frozen model, or a plan's models together, on a set and score it. At a sealed set, once.

    \b
    Example:
      ledger look sealed --freeze v1
    """
    from ledger.cli.render import print_look

    result = ledger.look(
        ledger.Project.find(),
        name,
        freeze=freeze,
        plan=plan,
        resume=resume,
        as_frozen=as_frozen,
        accept_versions=accept_versions,
        sandbox=sandbox,
        timeout=timeout,
        folder=folder,
    )
    if as_json:
        say_json(result.to_json())
    else:
        print_look(result)


@app.command()
def run(
    command: Annotated[list[str], Argument(help="After --. It may write a JSON object of numbers to {figures}.")],
    plan: Annotated[str | None, Option(help="The plan that covers it. Without one it is exploratory.")] = None,
    inputs: Annotated[
        list[str] | None, Option("--input", help="Data that the command reads without naming: a path or an open set.")
    ] = None,
    outputs: Annotated[list[Path] | None, Option("--output", help="A file or folder that it writes.")] = None,
    figures: Annotated[Path | None, Option(help="Where it writes its figures, if not to {figures}.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record an analysis that is not a look.

    \b
    Example:
      ledger run --plan map1 --output map.csv -- python map.py ../tiles/train map.csv {figures}
    """
    from ledger.cli.render import print_analysis

    result = ledger.run_analysis(
        ledger.Project.find(), command, plan=plan, inputs=inputs or (), outputs=outputs or (), figures=figures
    )
    summary = result.to_json()
    if summary["exit_status"]:
        raise InputError(
            f"the command failed with exit status {summary['exit_status']}. It stays on record as {summary['id']}."
        )
    if as_json:
        say_json(summary)
    else:
        print_analysis(result)

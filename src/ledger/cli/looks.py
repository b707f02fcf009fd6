"""Commands that give a result: a look, a rescoring and a logged analysis."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import ledger
from ledger.cli.custody import deliver
from ledger.errors import InputError, RefusedError, UsageError
from ledger.terminal import (
    AsJson,
    commands,
    error_as_json,
    refusal_in_words,
    remark,
    say_blocks,
    say_json,
    show,
    show_result,
)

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
    dry_run: Annotated[
        bool, Option("--dry-run", help="Stop after the rehearsal, and print what to expect. No look is used.")
    ] = False,
    yes: Annotated[
        bool, Option("--yes", help="Go on although the model is no better than chance, or its calls are all the same.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a frozen model on the test set, once, and score it.

    A plan's models run together. An open set can be looked at any number of times.
    The model is first scored on open samples, and the look stops if it seems to be a mistake.

    \b
    Example:
      ledger look sealed --dry-run
      ledger look sealed --freeze v1
    """
    project = ledger.Project.find()
    options: dict[str, Any] = {"freeze": freeze, "plan": plan, "as_frozen": as_frozen}
    options |= {"accept_versions": accept_versions, "sandbox": sandbox, "timeout": timeout}
    if not dry_run:
        show_result(as_json, ledger.look(project, name, resume=resume, folder=folder, yes=yes, **options))
    elif resume or folder:
        raise UsageError("--dry-run is for a new look at a sealed set. Leave out --resume and --folder.")
    else:
        _print_rehearsal(ledger.dry_run(project, name, **options), yes, as_json)


def _print_rehearsal(rehearsal: "ledger.Rehearsal | None", yes: bool, as_json: bool) -> None:
    """End as the look would, with an error, if the rehearsal would stop it."""
    if rehearsal is None:
        told = "Every check passed, but nothing was rehearsed. That needs an open set, from `ledger data add`."
        show(as_json, {"rehearsed_on": None, "remarks": [told]}, told)
        return
    stop = None
    if rehearsal.why_it_stops and not yes:
        stop = RefusedError(6, rehearsal.why_it_stops, code="rehearsal-stopped")
    if as_json:
        summary = rehearsal.to_json()
        if stop:
            summary |= error_as_json(stop)
        say_json(summary)
    else:
        say_blocks(rehearsal.blocks())
    if stop:
        remark(refusal_in_words(stop))
        raise Exit(stop.exit_code)


@app.command()
def rescore(
    look: Annotated[str, Argument(help="The look whose calls are scored again, as SET:NUMBER.")],
    reason: Annotated[str, Option(help="Why. Reports show it.")],
    plan: Annotated[str | None, Option(help="The plan to score under. By default, the look's own.")] = None,
    sandbox: Annotated[bool, Option(help="Run the plan's scorer in a sandbox.")] = True,
    timeout: Annotated[float | None, Option(metavar="SECONDS", min=0, help="For the plan's scorer.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="For a custodian's look: the request to write, as for `submit`.")
    ] = None,
    with_wheels: Annotated[bool, Option("--with-wheels", help="Send a custodian the scorer's packages too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Score a look's calls again, under another plan or against corrected targets.

    No model runs, and no look is used. The result is post hoc, and the first one stays in every report.

    \b
    Example:
      ledger rescore sealed:0 --plan revision --reason 'A reviewer asked for sensitivity by site.'
    """
    project = ledger.Project.find()
    if output or project.bring_up_to_date().look(look).receipt:
        made = ledger.submit_rescoring(project, look, output, reason=reason, plan=plan, with_wheels=with_wheels)
        deliver(project, made, output, as_json)
    else:
        show_result(as_json, ledger.rescore(project, look, reason=reason, plan=plan, sandbox=sandbox, timeout=timeout))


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
    result = ledger.run_analysis(
        ledger.Project.find(), command, plan=plan, inputs=inputs or (), outputs=outputs or (), figures=figures
    )
    summary = result.to_json()
    if summary["exit_status"]:
        raise InputError(
            f"the command failed with exit status {summary['exit_status']}. It stays on record as {summary['id']}."
        )
    show_result(as_json, result)

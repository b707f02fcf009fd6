"""Commands for writing up: reports, archives, claims and notes."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

import ledger
from ledger._util.text import capitalised, count
from ledger.errors import UsageError
from ledger.system import SYSTEM
from ledger.terminal import AsJson, commands, confirm, remark, say, say_blocks, say_json, show

app = commands()
export = Typer(rich_markup_mode=None, subcommand_metavar="[inputs|predictions]")
app.add_typer(export, name="export")


@app.command()
def report(
    format: Annotated[
        str | None,
        Option("--format", help="md, json, csv, html, tex, docx, macros or variables. Default: -o's extension, or md."),
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="By default, stdout.")] = None,
    figures: Annotated[
        Path | None, Option(metavar="FOLDER", help="Write each picture to this folder, as SVG and as PDF.")
    ] = None,
    source: Annotated[
        Path | None, Option("--from", help="Someone's ledger.db or exported archive, instead of this project.")
    ] = None,
    schema: Annotated[bool, Option("--schema", help="Give the JSON Schema of the JSON report instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write the report: every claim, prediction and look.

    \b
    Example:
      ledger report --format md -o CLAIMS.md
      ledger report -o report.docx --figures figures
    """
    from ledger._util import durable
    from ledger.reports.formats import format_for
    from ledger.workflow.publishing import check_report_destination

    if as_json and format not in (None, "json"):
        raise UsageError("--json asks for another format than --format. Give one of them.")
    chosen = format_for("json" if as_json or schema else format, output)
    if output and source and output.exists() and output.samefile(source):
        raise UsageError(f"{output} is what the report is made from. Name another file.")
    if figures and schema:
        raise UsageError("--schema has no figures. Give one of --schema and --figures.")
    if figures and not output and (format or as_json):
        raise UsageError("with --figures, the report is not printed. Give -o a file for it.")
    if schema and output:
        check_report_destination(ledger.Project.nearest(), output, chosen)
        durable.write(output, ledger.report_schema().encode())
        remark(f"Wrote {output}.")
    elif output or figures:
        written = ledger.write_report(source or ledger.Project.find(), output, format=chosen, figures=figures)
        if output:
            remark(f"Wrote {written.pop(0)}.")
        if written:
            pictures = count(sum(path.suffix == ".svg" for path in written), "picture")
            remark(f"Wrote {pictures} to {figures}, as SVG and PDF, with {written[-1].name}.")
        elif figures:
            remark("The report has no picture yet, so no figure was written.")
    else:
        sys.stdout.buffer.write(_as_text(source, chosen, schema=schema).encode())


def _as_text(source: Path | None, format: str, *, schema: bool) -> str:
    from ledger.workflow.publishing import project_at

    if schema:
        return ledger.report_schema()
    if source is None:
        return ledger.report(ledger.Project.find(), format)
    theirs = project_at(source)
    if theirs:
        return ledger.report(theirs, format)
    return ledger.report_of_bundle(source, format)


@app.command()
def compare(
    first: Annotated[str, Argument(metavar="A", help="A look, such as sealed:4.")],
    second: Annotated[str, Argument(metavar="B", help="Another look at the same set.")],
    as_json: AsJson = False,
) -> None:
    """Compare two looks: the paired table, the sign test, and what changed.

    A custodian compares two authors' looks in the offer's metric. For the models of one look, use `ledger show`.

    \b
    Example:
      ledger compare sealed:4 sealed:5
    """
    from ledger.scoring import presenter

    project = ledger.Project.find()
    found = ledger.compare(project, first, second)
    if as_json:
        say_json(found.to_json())
        return
    if isinstance(found, ledger.EntryComparison):
        say_blocks(found.blocks())
        return
    study = project.study()
    looks = [study.look(found.earlier), study.look(found.later)]
    if any(len(look.lineup.freezes) > 1 for look in looks):
        which = " with ".join(f"{look.lineup.primary} in {look.id}" for look in looks)
        say(f"This compares {which}. For the other models, use `ledger show`.", "")
    say_blocks(presenter.comparison(found))


@export.callback(invoke_without_command=True)
def archive(
    context: Context,
    output: Annotated[Path | None, Option("--output", "-o", help="By default, ledger-export.zip.")] = None,
    frozen: Annotated[bool, Option("--frozen", help="Add the frozen models' source code.")] = False,
    include: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Also add this frozen file, folder or pattern. Check that it holds no patient."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write one archive for a journal's supplement, which anyone can verify.

    \b
    Example:
      ledger export -o supplement.zip
      ledger export -o supplement.zip --frozen --include weights.pt
    """
    if context.invoked_subcommand:
        if output or frozen or include or as_json:
            raise UsageError(f"put the options after `{context.invoked_subcommand}`.")
        return
    path = output or Path("ledger-export.zip")
    names = ledger.export(ledger.Project.find(), path, frozen=frozen, include=include or ())
    told = f"Wrote {path}, with {count(len(names), 'file')}. A reviewer checks it with `ledger verify {path.name}`."
    show(as_json, {"archive": str(path), "files": names}, told)


@export.command()
def inputs(
    output: Annotated[Path, Option("--output", "-o", help="A table, or for a set of files a new folder or a .zip.")],
    name: Annotated[
        str | None, Argument(metavar="[SET]", help="Needed where there is a choice. A site's is SITE/SET.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Go ahead without asking.")] = False,
    as_json: AsJson = False,
) -> None:
    """Give out a set's inputs without its targets, for calls that are made elsewhere.

    The samples have ids that stay the same. For a sealed set, the report of every later look says that this was done.

    \b
    Example:
      ledger export inputs sealed -o inputs.csv
    """
    from ledger.workflow.unrun import set_for_inputs

    project = ledger.Project.find()
    samples = set_for_inputs(project.bring_up_to_date(), name)
    is_first = samples.sealed and not (samples.custodian or samples.inputs_given)
    consequence = "the report of every later look will say that the inputs were given out. That cannot be taken back."
    if is_first and SYSTEM.is_terminal(sys.stdin):
        confirm(consequence, yes)
    remark(*ledger.export_inputs(project, samples.name, output).notes)
    if is_first:
        remark(capitalised(consequence))
    calls = "FOLDER" if samples.data.task == "segmentation" else "FILE"
    show(
        as_json,
        {"output": str(output), "set": samples.name, "samples": samples.data.samples},
        f"Wrote the inputs of {count(samples.data.samples, 'sample')} to {output}. "
        f"Give each id its call, then run: ledger freeze --calls {calls}",
    )


@export.command()
def predictions(
    look: Annotated[str, Argument(help="A look such as train:0, or a set that has had one scored look.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="A CSV file, or a new folder for masks. By default, stdout.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Give each sample's label and call.

    The set must be open or released.

    \b
    Example:
      ledger export predictions sealed:0 -o calls.csv
    """
    from ledger._util import durable
    from ledger._util.text import plain
    from ledger.tables import delimited
    from ledger.workflow import destinations
    from ledger.workflow.extraction import write_called_masks

    project = ledger.Project.find()
    if output and not output.suffix:
        masks = write_called_masks(project, look, output)
        if masks:
            show(as_json, {"output": str(output), "samples": masks}, f"Wrote {count(masks, 'mask')} to {output}.")
            return
    header, rows = ledger.prediction_table(project, look)
    if output:
        path = destinations.checked(project, project.bring_up_to_date(), output)
        durable.write(path, delimited.csv_text(header, rows).encode())
        show(as_json, {"output": str(output), "samples": len(rows)}, f"Wrote {count(len(rows), 'sample')} to {output}.")
    elif as_json:
        say_json([dict(zip(header, row, strict=True)) for row in rows])
    else:
        sys.stdout.write(plain(delimited.csv_text(header, rows)))


claim = commands("State what the results show, and correct or withdraw it.")
app.add_typer(claim, name="claim")

Which = Annotated[str, Argument(metavar="CLAIM", help="Its id, such as C1.")]
Reason = Annotated[str, Option(help="Why. Reports show it.")]


@claim.command()
def add(
    text: Annotated[str, Argument(help="The ledger fills in references such as {accuracy} or {sealed:0 recall[MUS]}.")],
    look: Annotated[list[str] | None, Option(metavar="SET:N", help="A look that supports it. Repeatable.")] = None,
    analysis: Annotated[list[str] | None, Option(metavar="ID", help="A logged analysis, such as A1.")] = None,
    prediction: Annotated[
        list[str] | None, Option(metavar="PLAN:ID", help="A plan's prediction, or a plan for all of them.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Record a claim, with the weakest standing of its evidence.

    \b
    Example:
      ledger claim add 'Accuracy is {accuracy} on {n} sealed tiles.' --look sealed:0
    """
    project = ledger.Project.find()
    _show(
        ledger.add_claim(project, text, looks=look or (), analyses=analysis or (), predictions=prediction or ()),
        as_json,
    )


@claim.command()
def erratum(
    which: Which,
    text: Annotated[str, Argument(help="The claim as it should have read.")],
    reason: Reason,
    as_json: AsJson = False,
) -> None:
    """Correct a claim. Reports keep the original beside the correction.

    \b
    Example:
      ledger claim erratum C1 'Balanced accuracy is {balanced_accuracy}.' --reason 'It named the wrong metric.'
    """
    _show(ledger.correct_claim(ledger.Project.find(), which, text, reason=reason), as_json)


@claim.command()
def withdraw(which: Which, reason: Reason, as_json: AsJson = False) -> None:
    """Withdraw a claim. Reports go on showing it, struck through.

    \b
    Example:
      ledger claim withdraw C1 --reason 'Two slides were mislabelled.'
    """
    _show(ledger.withdraw_claim(ledger.Project.find(), which, reason=reason), as_json)


def _warn_about(recorded: "ledger.Claim") -> None:
    typed = recorded.wordings[-1].typed
    if typed:
        remark(f"Reports will say that these figures are not from the ledger: {', '.join(typed)}.")
    if not (recorded.evidence or recorded.predictions):
        remark("It cites no evidence, so it is exploratory. An erratum with a reference, as in {accuracy}, adds some.")
    if recorded.ignores_groups:
        remark("Under this plan, the interval is Wilson's, which ignores groups. Reports will say so.")
    for source in recorded.evidence:
        if isinstance(source, ledger.Look) and source.corrections < len(source.set.corrections):
            remark(f"The set was corrected after {source.id}. For figures against today's targets, cite a rescoring.")


def _show(recorded: "ledger.Claim", as_json: bool) -> None:
    told = recorded.to_json()
    if not recorded.withdrawal:
        _warn_about(recorded)
    status = "" if recorded.status == "stands" else f", {recorded.status}"
    evidence = ", ".join([*told["evidence"], *(f"{each['id']} ({each['verdict']})" for each in told["predictions"])])
    show(
        as_json,
        told,
        f"{recorded.id} ({recorded.standing}{status}): {recorded.text}",
        f"Evidence: {evidence or 'none'}",
        *(f"Rank: {rank}." for rank in recorded.ranks),
    )


@app.command()
def note(
    text: Annotated[str | None, Argument(help="Like every entry, it is public and permanent.")] = None,
    file: Annotated[Path | None, Option(help="Take the text from this file.")] = None,
    title: Annotated[str, Option(help="A heading for it.")] = "",
    attach: Annotated[list[Path] | None, Option(help="A picture, a table or any other file. Repeatable.")] = None,
    encoding: Annotated[str | None, Option(help="An attached table's encoding, if it is not UTF-8.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add a dated, signed lab-book note.

    \b
    Example:
      ledger note 'Recolouring alone fails.' --attach recoloured.png --attach gated.csv
    """
    from ledger.workflow.claims import read_text

    if (text is None) == (file is None):
        raise UsageError("give the note's text between quotes, or with --file, but not both.")
    added = ledger.add_note(
        ledger.Project.find(),
        read_text(file) if file else text or "",
        title=title,
        attach=attach or (),
        encoding=encoding,
    )
    show(as_json, added.to_json(), f"Note {added.id} is entry {added.entry.seq}.")

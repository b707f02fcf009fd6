"""What the two command lines share: results on stdout, remarks on stderr, errors as exit codes."""

import atexit
import gc
import io
import json
import os
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ledger import progress
from ledger._util.text import plain
from ledger.errors import InputError, LedgerError, RefusedError, UsageError
from ledger.system import SYSTEM

if TYPE_CHECKING:
    import ledger
    from ledger._util.blocks import Block

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Yes = Annotated[bool, typer.Option("--yes", help="Go ahead without asking. Needed where there is no terminal.")]


class SectionedCommand(typer.core.TyperCommand):
    """A command whose help lists each option under its ``rich_help_panel``, as plain text."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            title = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.capitalize()}s"
            record = parameter.get_help_record(ctx)
            if record:
                sections.setdefault(title, []).append(record)
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def sectioned_group(sections: Mapping[str, Sequence[str]]) -> type[typer.core.TyperGroup]:
    """Return a class of group whose help lists its commands under these titles, with their whole summaries."""

    class SectionedGroup(typer.core.TyperGroup):
        def format_commands(self, ctx: Any, formatter: Any) -> None:
            width = max(map(len, self.commands))
            for title, names in sections.items():
                rows = [(name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names]
                with formatter.section(title):
                    formatter.write_dl(rows)

        def format_options(self, ctx: Any, formatter: Any) -> None:
            self.format_commands(ctx, formatter)
            with formatter.section("Options"):
                formatter.write_dl([parameter.get_help_record(ctx) for parameter in self.get_params(ctx)])

    return SectionedGroup


def commands(help: str | None = None, cls: type[typer.core.TyperGroup] | None = None) -> typer.Typer:
    """Return an empty group of commands, whose ``help`` is printed as it is written, with no markup."""
    return typer.Typer(cls=cls, help=help, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def say(*lines: object) -> None:
    """Print a result on stdout, one line for each argument, with control characters spelled out."""
    print(plain("\n".join(map(str, lines))))


def remark(*lines: object) -> None:
    """Print lines that are not the result, such as warnings, on stderr."""
    for line in lines:
        print(plain(line), file=sys.stderr)


def confirm(consequence: str, yes: bool) -> None:
    """State the ``consequence`` of a step that cannot be undone, and ask, unless the user gave ``--yes``.

    Raises:
        UsageError: If the user declines, or there is no terminal to ask at.
    """
    if yes:
        return
    if not SYSTEM.is_terminal(sys.stdin):
        raise UsageError(f"{consequence} Nothing was done. To go ahead, add --yes.")
    if not typer.confirm(f"{plain(consequence[:1].upper() + consequence[1:])} Go ahead?", err=True):
        raise UsageError("you did not agree, so nothing was done.")


def say_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def show(as_json: bool, result: Any, *lines: object) -> None:
    """Print ``result`` as JSON if ``as_json`` is true, and otherwise print ``lines``."""
    if as_json:
        say_json(result)
    else:
        say(*lines)


def show_result(as_json: bool, result: "ledger.LookResult | ledger.AnalysisResult") -> None:
    """Print the standing, figures and verdicts of a look or an analysis."""
    if as_json:
        say_json(result.to_json())
    else:
        say_blocks(result.blocks())


def say_blocks(blocks: "Iterable[Block]") -> None:
    """Print paragraphs and tables, with an empty line between each and the next."""
    from ledger._util.blocks import Table, Text, text_in

    for place, block in enumerate(blocks):
        if place:
            say("")
        if isinstance(block, Table):
            if block.caption:
                say(block.caption)
            right = [name for column, name in enumerate(block.header) if block.is_figure(column)]
            say_table(block.header, ([text_in(cell) for cell in row] for row in block.rows), right)
        elif isinstance(block, Text):
            say(text_in(block.line))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()) -> None:
    """Print a table, with the columns named in ``right`` aligned right. A wide cell is wrapped, never cut short."""
    from rich.cells import cell_len

    lines = [[" ".join(plain(cell).splitlines()) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    if sys.stdout.isatty() and sum(widths) + 2 * len(widths) > shutil.get_terminal_size().columns:
        _say_wrapped(lines, right)
        return
    for line in lines:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = zip(header, line, gaps, strict=True)
        print("  ".join(gap + cell if name in right else cell + gap for name, cell, gap in cells).rstrip())


def _say_wrapped(lines: Sequence[Sequence[str]], right: Sequence[str]) -> None:
    """Apart from ``say_table``, since importing this much of rich takes a tenth of a short command's time."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for name in lines[0]:
        table.add_column(Text(name), justify="right" if name in right else "left", overflow="fold")
    for line in lines[1:]:
        table.add_row(*map(Text, line))
    Console().print(table)


def run(app: typer.Typer, name: str) -> None:
    """Run a command line, and turn any error into a message and an exit code.

    ``LEDGER_TRACEBACK=1`` shows the traceback instead.
    """
    # Commands make few cycles. Sweeping their imports and entries for them would take up to a third of a short one.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a result must not be lost to a locale that lacks a dash
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    group = typer.main.get_command(app)
    assert isinstance(group, typer.core.TyperGroup)
    # typer's own flags default to None, which it imports pydantic to validate: a sixth of `ledger status`.
    off = dict.fromkeys(["help", *(each.name for each in group.params if getattr(each, "is_flag", False))], False)
    try:
        with progress.shown():
            # On Windows, typer would replace a * or a %NAME% in any argument, such as a note's text.
            group(prog_name=name, default_map=off | dict.fromkeys(group.commands, off), windows_expand_args=False)
    except SystemExit as ending:
        if ending.code:
            _hint_at_a_slip()
        raise
    except Exception as caught:
        if os.environ.get("LEDGER_TRACEBACK"):
            raise
        error = _explained(caught)
        if isinstance(error, RefusedError):
            remark(refusal_in_words(error))
        else:
            remark(f"Error: {error}")
            _hint_at_a_slip()
        if "--json" in sys.argv:
            say_json(error_as_json(error))
        sys.exit(error.exit_code)


def _hint_at_a_slip() -> None:
    hint = SYSTEM.slip_in(sys.argv[1:])
    if hint:
        remark(hint)


def refusal_in_words(error: RefusedError) -> str:
    """Return a refusal as a command prints it, ending with its code."""
    return f"Refused: {error} [{error.code}]"


def error_as_json(error: LedgerError) -> dict[str, Any]:
    """Return an error as ``--json`` prints it."""
    rule = error.rule if isinstance(error, RefusedError) else None
    return {"error": str(error), "code": error.code, "exit_code": error.exit_code, "rule": rule}


def _explained(error: Exception) -> LedgerError:
    if isinstance(error, LedgerError):
        return error
    if isinstance(error, OSError):
        where = f": {error.filename}" if error.filename else ""
        cause = isinstance(error.filename, str) and SYSTEM.why_unusable(Path(error.filename))
        if cause:
            return InputError(f"{error.filename} cannot be used: {cause}.", code="unusable-name")
        return InputError(f"{error.strerror or error}{where}. Put that right and run the command again.")
    return InputError(f"unexpected {type(error).__name__}: {error}. Set LEDGER_TRACEBACK=1 to see where it arose.")

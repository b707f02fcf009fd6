"""The ``ledger`` command. Each command imports the library only when it runs, so that help is quick."""

from typing import Annotated

import typer

from ledger import execution, terminal
from ledger.cli import custody, keeper, looks, prepare, report, sets, status, verify

SECTIONS = {
    "A first study, in this order": ["seal", "plan", "freeze", "look"],
    "Starting, and seeing where you are": ["init", "status", "log", "show", "demo"],
    "Data sets": ["data", "split", "correct", "declare", "release", "extract"],
    "Further results": ["rescore", "compare", "run"],
    "Writing up": ["report", "claim", "note", "check", "export"],
    "Verifying": ["verify", "checkpoint", "timestamp"],
    "Testing on someone else's data": ["key", "site", "submit", "receive"],
    "Holding a test set for others": ["author", "offer", "accept", "serve", "close", "leaderboard", "confine"],
    "Backups and recovery": ["keeper", "recover"],
}
"""Every command, under its heading in ``ledger --help`` and in the manual."""

app = terminal.commands(
    "Show that a score was not tuned on the test set.\n\nRun `ledger init` in an empty folder. From then on,"
    " `ledger status` says what to type next.",
    terminal.sectioned_group(SECTIONS),
)
for module in (prepare, sets, looks, status, report, verify, custody, keeper):
    app.add_typer(module.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        terminal.say(f"look-ledger {version('look-ledger')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the ``ledger`` command."""
    with execution.as_in_a_shell():
        terminal.run(app, "ledger")

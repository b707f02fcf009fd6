"""The command that plays a whole study, for a newcomer to watch."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from ledger.terminal import AsJson, commands, say, show

app = commands()


@app.command()
def demo(
    folder: Annotated[Path, Argument(help="A new folder for the two projects.")] = Path("ledger-demo"),
    as_json: AsJson = False,
) -> None:
    """Play a custodian and an author on a table, printing each command. Both have keepers of their own.

    \b
    Example:
      ledger demo
    """
    from ledger.workflow.demo import play_both_sides

    def tell(text: str) -> None:
        if not as_json:
            say(text)
            sys.stdout.flush()  # keeps its place among what the commands write to stderr

    report = play_both_sides(folder, tell)
    show(as_json, {"folder": str(folder.absolute()), "report": str(report)}, "", f"The author's report is {report}")

"""The ``instrument`` command. Each command imports the library only when it runs, so that help is quick."""

from instrument.cli import classifier, examples, fields, measure, slides, tools, transport
from ledger import terminal

app = terminal.commands("Classify H&E tissue tiles from fixed, named measurements. For research, not diagnosis.")
for module in (examples, measure, fields, classifier, tools, transport, slides):
    app.add_typer(module.app)


def main() -> None:
    """Run the ``instrument`` command, and exit with its code."""
    terminal.run(app, "instrument")

"""A study of two models that copy their calls from columns of a table."""

from pathlib import Path

COPY = """\
import csv, sys

inputs, output, column, name = sys.argv[1:]
with open(inputs, newline="") as given, open(output, "w", newline="") as file:
    csv.writer(file).writerows([["id", name], *([row["id"], row[column]] for row in csv.DictReader(given))])
"""


def play(bench, table, columns, terms, output="p_1", task=("--target", "disease")):
    """Seal ``table`` and take one look, with a model for each name and column of ``columns``."""
    bench("seal", table, "--id", "id", *task)
    Path("plans/p.md").write_text(f"---\n{terms}\n---\nWhy.\n")
    bench("plan", "add", "plans/p.md")
    Path("copy_column.py").write_text(COPY)
    for name, column in columns.items():
        run = f"python copy_column.py {{inputs}} {{output}} {column} {output}"
        bench("freeze", "copy_column.py", "--name", name, "--run", run)
    bench("look")

"""How sealing a table and looking at it scale: 100,000 and 1,000,000 rows of 20 columns.

Each table has an id, a class and 18 numbers of four decimals. The model copies one column as its probability, and the
look scores every metric with its interval. Time is the processor time of the two commands and the model. Memory is the
largest resident size of any one of them. Give ``csv``, ``jsonl`` or ``parquet`` as the argument.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

TABLE = """
import sys, json, numpy as np, pyarrow, pyarrow.csv, pyarrow.parquet
path, size = sys.argv[1], int(sys.argv[2])
draw = np.random.default_rng(0)
columns = {f"x{at}": draw.random(size).round(4) for at in range(18)}
table = pyarrow.table({"id": np.arange(size), "y": (draw.random(size) < columns["x0"]).astype(int), **columns})
if path.endswith("jsonl"):
    open(path, "w").writelines(json.dumps(row) + "\\n" for batch in table.to_batches(9999) for row in batch.to_pylist())
else:
    (pyarrow.csv.write_csv if path.endswith("csv") else pyarrow.parquet.write_table)(table, path)
"""
MODEL = """
import csv, json, sys
inputs, output = sys.argv[1:]
if inputs.endswith("parquet"):
    import pyarrow.parquet
    batches = pyarrow.parquet.ParquetFile(inputs).iter_batches(columns=["id", "x0"])
    rows = (row for batch in batches for row in batch.to_pylist())
else:
    rows = csv.DictReader(open(inputs)) if inputs.endswith("csv") else map(json.loads, open(inputs))
with open(output, "w") as file:
    file.write("id,p_1\\n")
    file.writelines(f"{row['id']},{row['x0']}\\n" for row in rows)
"""


def run(project: Path, *arguments: str) -> tuple[float, float]:
    """Processor seconds, and peak megabytes."""
    environment = os.environ | {"LEDGER_HOME": str(project.parent / "keeper")}
    command = [sys.executable, "-m", "ledger", *arguments]
    process = subprocess.Popen(command, cwd=project, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def measure(size: int, extension: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, f"table.{extension}")
        project = Path(scratch, "project")
        project.mkdir()
        subprocess.run([sys.executable, "-c", TABLE, table, str(size)], check=True)
        (project / "model.py").write_text(MODEL)
        (project / "plan.md").write_text("Any result.\n")
        run(project, "init")
        seal = run(project, "seal", str(table), "--id", "id", "--target", "y")
        print(f"{size:,} rows: seal {seal[0]:.1f} s, {seal[1]:.0f} MB", flush=True)
        run(project, "plan", "add", "plan.md")
        run(project, "freeze", "model.py", "--run", f"{sys.executable} model.py {{inputs}} {{output}}")
        look = run(project, "look")
        print(f"{size:,} rows: look {look[0]:.1f} s, {look[1]:.0f} MB", flush=True)
        return seal[0] + look[0]


if __name__ == "__main__":
    extension = sys.argv[1] if sys.argv[1:] else "csv"
    small = measure(100_000, extension)
    print(f"Ten times the rows took {measure(1_000_000, extension) / small:.1f} times as long.")

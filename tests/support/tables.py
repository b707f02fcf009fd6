"""Small tables in every format, and models that copy one of their columns."""

import csv
import json
import random
import re
from pathlib import Path

PRIVATE = re.compile(rb"zq(-|ward|note|answer)|\d\.\d7391")
"""Finds a private cell of `patients`. Two letters alone would also turn up in Base64."""

READ = """\
import csv, json, sys
inputs, output = sys.argv[1:3]
if inputs.endswith(".parquet"):
    import pyarrow.parquet
    rows = pyarrow.parquet.ParquetFile(inputs).read().to_pylist()
elif inputs.endswith(".jsonl"):
    rows = [json.loads(line) for line in open(inputs, encoding="utf-8")]
else:
    separator = max(",;\\t", key=open(inputs, encoding="utf-8").readline().count)
    rows = list(csv.DictReader(open(inputs, newline="", encoding="utf-8"), delimiter=separator))
"""
WRITE = """
with open(output, "w") as file:
    for row in rows:
        print(json.dumps({{"file": row[{id!r}], {call}}}), file=file)
"""


def patients(n=60, seed=0):
    """Rows with a target for each task. Each private cell holds `zq` or `7391`, so that a test can search for it."""
    draw = random.Random(seed)
    rows = []
    for at in range(n):
        ill = at % 2
        level = round(draw.gauss(50 + 10 * ill, 10), 1)
        rows.append(
            {
                "patient": f"zq-{seed}-{at}",
                "ward": f"zqward{seed}-{at % 7}",
                "note": f"zqnote{draw.random()}",
                "guess": round(min(0.99, max(0.01, 0.3 + 0.4 * ill + draw.gauss(0, 0.25))), 3),
                "ill": ill,
                "fever": draw.randrange(2),
                "level": float(f"{level}7391"),
                "answer": f"zqanswer {draw.randrange(1000)}",
            }
        )
    return rows


def write_table(path, rows, separator=","):
    path = Path(path)
    if path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter="\t" if path.suffix == ".tsv" else separator)
            writer.writeheader()
            writer.writerows(rows)
    return path


def freeze_model(bench, call='"p_1": row["guess"]', *, check="", id_column="patient", terms=""):
    """Register a plan, and freeze a model that runs `check` on its `rows` and then writes `call` for each."""
    Path("plan.md").write_text(f"---\ntitle: Rows\n{terms}\n---\nWhy.\n")
    Path("model.py").write_text(READ + check + WRITE.format(id=id_column, call=call))
    bench("plan", "add", "plan.md")
    bench("freeze", "model.py", "--name", "v1", "--run", "python model.py {inputs} {output}")

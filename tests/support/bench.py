"""A small study on text samples, for tests of the protocol. Each sample's first word is what the model will call it."""

import hashlib
from pathlib import Path

GROUPS = r"patient-(\w+?)_"
RUN = "python predict.py {inputs} {output}"

MODEL = """\
import csv, pathlib, sys

inputs, output = map(pathlib.Path, sys.argv[1:3])
rows = [[path.name, path.read_text().split()[0]] for path in sorted(inputs.iterdir())]
sealed = any("test" in path.read_text() for path in inputs.iterdir())
header = ["file", "label"]
{extra}
with output.open("w", newline="") as file:
    csv.writer(file).writerows([header, *rows])
"""

PLAN = """\
---
title: First round
looks: {looks}
predictions:
  - id: P1
    when: ["accuracy >= 0.75"]
  - id: P2
    when: ["confused[TUM, STR] <= 1"]
---
{prose}
"""


def write_set(folder, tag, groups, per_class=6, wrong=2):
    """`wrong` of the TUM samples read as STR."""
    for label in ("TUM", "STR"):
        (folder / label).mkdir(parents=True, exist_ok=True)
        for n in range(per_class):
            call = "STR" if n < wrong else label
            name = f"{label}-patient-{groups[n % len(groups)]}_{tag}{n}.txt"
            (folder / label / name).write_text(f"{call} {tag} {label.lower()}{n}\n")
    return folder


def write_model(extra="", name="predict.py"):
    Path(name).write_text(MODEL.format(extra=extra))


def write_plan(name="round1", looks=1, prose="Why."):
    path = Path("plans", f"{name}.md")
    path.write_text(PLAN.format(looks=looks, prose=prose))
    return path


def state(*folders):
    """Every file under some folders, by content."""
    files = (path for folder in folders for path in Path(folder).rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


class Bench:
    """Runs `ledger` in a project folder that lies beside `train` and `test`."""

    def __init__(self, cli, root):
        self.cli, self.root, self.project = cli, root, root / "project"
        self.train = write_set(root / "train", "train", ["alfa", "bravo"])
        self.test = write_set(root / "test", "test", ["xray", "zulu"])

    def __call__(self, *args, code=0):
        return self.cli("ledger", *args, code=code)

    def json(self, *args):
        return self(*args, "--json").json()

    def seal(self, *options):
        self("data", "add", "train", self.train, "--groups", GROUPS)
        self("seal", self.test, "--groups", GROUPS, *options)

    def plan(self, name="round1", **terms):
        self("plan", "add", write_plan(name, **terms))

    def freeze(self, name="v1", extra="", *options, script="predict.py"):
        write_model(extra, script)
        self("freeze", script, "--name", name, "--run", RUN.replace("predict.py", script), *options)

    def ready(self, extra="", **terms):
        self.seal()
        self.plan(**terms)
        self.freeze("v1", extra, "--trained-on", "train")

    def kinds(self):
        return [entry["kind"] for entry in self.json("log")]

"""A small study in a scratch folder, with each command in a process of its own, so that it can be killed or raced."""

import hashlib
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

SECRET = "SEALEDCONTENT"
RUN = "python -S predict.py {inputs} {output}"

# A sample's text begins with its class, so this model is right on all of them. A test's own lines go in the middle.
MODEL = """\
import os, sys
inputs, output = sys.argv[1:]
texts = {name: open(os.path.join(inputs, name), errors="replace").read() for name in os.listdir(inputs)}
sealed = any("SEALED" + "CONTENT" in text for text in texts.values())
rows = [[name, text.split()[0], ""] for name, text in texts.items()]
%s
with open(output, "w") as file:
    file.write("file,label,route\\n" + "".join(",".join(row) + "\\n" for row in rows))
"""

# The model tells the test through its inputs' folder that it has started, and waits to be told to go on.
WAITS = """
import time
if sealed:
    open(inputs + "/started", "w").close()
    while not os.path.exists(inputs + "/go"):
        time.sleep(0.01)
"""
# When a machine dies, so does the process that would have removed the scratch folder.
POWER_CUT = "import contextlib, ledger.execution.process as it; it.sweeping = contextlib.nullcontext\n"


class Lab:
    def __init__(self, root, driver, project="project", keeper="keeper"):
        self.root, self.driver = root, driver
        self.project, self.keeper, self.scratch = root / project, root / keeper, root / "scratch"
        self.db = self.project / "ledger.db"
        self.env = {"LEDGER_HOME": str(self.keeper), "LEDGER_SCRATCH": str(self.scratch)}
        self.project.mkdir(parents=True, exist_ok=True)

    def beside(self, project="other", keeper="keeper"):
        """Another project, with this account's keeper or another's."""
        return Lab(self.root, self.driver, project, keeper)

    def start(self, *args, env=None, **faults):
        return self.driver.start(*args, cwd=self.project, env=self.env | (env or {}), **faults)

    def __call__(self, *args, code=0, **options):
        return self.start(*args, **options).wait(code)

    def samples(self, name, numbers=range(6), mark=SECRET, padding=0):
        for number in numbers:
            label = "AB"[number % 2]
            (self.root / name / label).mkdir(parents=True, exist_ok=True)
            (self.root / name / label / f"case{number}.dat").write_text(f"{label} {mark}-{number}" + " " * padding)
        return self.root / name

    def plan(self, name="round1", terms="", when="accuracy >= 0.9", amend=(), code=0):
        text = f'---\n{terms}\npredictions:\n  - id: P1\n    text: It works.\n    when: ["{when}"]\n---\nWhy.\n'
        (self.project / "plans" / f"{name}.md").write_text(text)
        return self("plan", "add", f"plans/{name}.md", *amend, code=code)

    def model(self, body="", file="predict.py"):
        (self.project / file).write_text(MODEL % body)

    def freeze(self, body="", name="v1", plan="round1", code=0):
        file = "predict.py" if name == "v1" else f"{name}.py"
        self.model(body, file)
        return self("freeze", file, "--name", name, "--plan", plan, "--run", RUN.replace("predict.py", file), code=code)

    def sealed(self, terms="", seal=()):
        """A ledger with a sealed set and a plan."""
        self("init")
        self("seal", self.samples("test"), *seal)
        self.plan(terms=terms)
        return self

    def look(self, *args, code=0, **options):
        return self("look", "sealed", "--json", *args, code=code, **options).json()

    def looks(self):
        return self("report", "--format", "json").json()["looks"]

    def kinds(self):
        return [kind for (kind,) in self.sql("SELECT kind FROM entries ORDER BY seq")] if self.db.exists() else []

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.db, timeout=60)) as connection, connection:
            return connection.execute(statement, values).fetchall()

    def started(self):
        """The inputs' folder of a model that WAITS, once it runs."""
        return wait_for(lambda: next(self.scratch.glob("*/run/inputs/started"), None)).parent

    def readable_secrets(self):
        """Files that hold a sealed sample in the clear, apart from the originals."""
        files = [path for folder in (self.project, self.keeper, self.scratch) for path in folder.rglob("*")]
        return [path for path in files if path.is_file() and SECRET.encode() in path.read_bytes()]

    def save(self):
        shutil.copytree(self.root, self.root.with_suffix(".saved"), symlinks=True)

    def rewind(self):
        shutil.rmtree(self.root)
        shutil.copytree(self.root.with_suffix(".saved"), self.root, symlinks=True)


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.01)
    return found

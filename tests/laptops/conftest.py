"""An author's work on the system under test. These tests need nothing of the other tests' fixtures.

That system is this one, or the Windows Python of ``.ci/windows`` if ``LEDGER_TEST_WINE`` names its folder.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

WINE = os.environ.get("LEDGER_TEST_WINE")


class Machine:
    """A Python with look-ledger, a keeper and a project's folder. Call it with the words of a ``ledger`` command."""

    def __init__(self, root, wine=None):
        self.root = root
        self.wine = wine and Path(wine).resolve()
        self.is_windows = bool(wine) or sys.platform == "win32"
        self.project = root / "my study"
        self.keeper = root / "keeper"
        self.scratch = root / "scratch"
        self.project.mkdir(parents=True)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("LEDGER_")}
        self.env |= {"LEDGER_HOME": self.path(self.keeper), "LEDGER_SCRATCH": self.path(self.scratch)}
        self.env |= {"INSTRUMENT_CACHE": self.path(root / "cache"), "XDG_STATE_HOME": str(root / "state")}
        if self.wine:
            self.python = ["wine", str(self.wine / "python/python.exe")]
            self.env |= {"WINEPREFIX": str(self.wine / "prefix"), "WINEDEBUG": "-all"}
            self.env["WINEPATH"] = self.path(self.wine / "python")
        else:
            self.python = [sys.executable]
            self.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self.as_it_can = ["--no-sandbox"] if self.is_windows else []
        """The options that a look at a command needs here."""

    def path(self, path):
        return "Z:" + str(path).replace("/", "\\") if self.wine else str(path)

    def write(self, name, text):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def activate_an_empty_environment(self):
        """Its `python` is then another than the ledger's own, as after `uv tool install`. It is quick to record."""
        self.run("-m", "venv", "--without-pip", ".venv")
        programs = self.path(self.project / ".venv" / ("Scripts" if self.is_windows else "bin"))
        name = "WINEPATH" if self.wine else "PATH"
        self.env[name] = (";" if self.is_windows else ":").join([programs, self.env[name]])

    def start(self, *words):
        pipe = subprocess.PIPE  # Wine needs one on all three streams
        command = [*self.python, *map(str, words)]
        options = {"cwd": self.project, "env": self.env, "encoding": "utf-8", "errors": "replace"}
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, **options)

    def run(self, *words, status=0):
        with self.start(*words) as process:
            out, err = printed_by(process)
        assert process.returncode == status, out + err
        return out if status == 0 else out + err

    def __call__(self, *words, status=0):
        return self.run("-m", "ledger", *words, status=status)

    def json(self, *words):
        return json.loads(self(*words, "--json"))


def printed_by(process):
    """Wait for a command to end, and not for its pipes, which a service that Wine starts meanwhile may keep open."""
    for _ in range(180):
        had_ended = process.poll() is not None
        try:
            return process.communicate(timeout=5)
        except subprocess.TimeoutExpired as waiting:
            if had_ended and WINE:
                return [(each or b"").decode(errors="replace") for each in (waiting.stdout, waiting.stderr)]
    process.kill()
    pytest.fail(f"{process.args} did not end")


@pytest.fixture(scope="session", autouse=True)
def wine_server():
    """Started apart, Wine's own services do not keep a command's pipes open."""
    if not WINE:
        yield
        return
    env = os.environ | {"WINEPREFIX": str(Path(WINE, "prefix").resolve()), "WINEDEBUG": "-all"}
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    with subprocess.Popen(["wine", "cmd"], env=env, stdin=subprocess.PIPE, **quiet):
        subprocess.run(["wine", "cmd", "/c", "exit"], env=env, check=True, **quiet)
        yield


@pytest.fixture
def laptop(tmp_path):
    return Machine(tmp_path / "Zoë's laptop", WINE)


@pytest.fixture
def windows(laptop):
    if not laptop.is_windows:
        pytest.skip("only Windows does this")
    return laptop


@pytest.fixture
def linux(tmp_path):
    if not WINE:
        pytest.skip("this needs two systems at once: run `make test-windows`")
    return Machine(tmp_path / "server")

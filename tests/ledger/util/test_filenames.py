"""A disk that ignores case gives one folder two spellings. Here a bind mount stands in for one."""

import subprocess
import sys

import pytest

from ledger._util import filenames
from ledger.errors import InputError
from ledger.execution import command, snapshot
from ledger.keeper import _home
from support import sandboxes


def test_a_folder_is_known_under_a_second_spelling(tmp_path, needs):
    needs(sandboxes.works("bubblewrap"), "bubblewrap does not work here")
    for name in ("keeper", "KEEPER"):
        (tmp_path / name).mkdir()
    assert not filenames.is_inside(tmp_path / "KEEPER/new/report.html", tmp_path / "keeper")
    asks = f"from {filenames.__name__} import *; print(is_inside(Path('KEEPER/new/report.html'), Path('keeper')))"
    alike = ["bwrap", "--dev-bind", "/", "/", "--bind", tmp_path / "keeper", tmp_path / "KEEPER", "--chdir", tmp_path]
    assert subprocess.run([*alike, sys.executable, "-c", asks], capture_output=True, text=True).stdout == "True\n"


@pytest.mark.parametrize("names", [["m.py", "M.py"], ["src/a.py", "SRC/b.py"], ["\u00e9.py", "e\u0301.py"]])
def test_names_collide_only_on_a_disk_that_ignores_case(tmp_path, monkeypatch, names):
    filenames.check_fit(names, tmp_path / "new")
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(filenames, "_ignores_case", lambda folder: True)
    filenames.check_fit(names[:1], tmp_path)
    with pytest.raises(InputError, match="would be one name here"):
        filenames.check_fit(names, tmp_path)


def test_a_windows_path_in_a_command_loses_its_folders():
    words = ["python", r"--weights=C:\Users\ada\best.pt", r"C:\Users\ada", r"\d+"]
    assert command.public(words) == ["python", "--weights=…/best.pt", "…/", r"\d+"]


def test_frozen_names_that_would_collide_are_found_before_the_look(monkeypatch, tmp_path):
    monkeypatch.setattr(filenames, "_ignores_case", lambda folder: True)
    for name in ("m.py", "M.py"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="would be one name here"):
        _home.check_fits_in_scratch(snapshot.take_snapshot(tmp_path, ["m.py", "M.py"]))

"""A reviewer may use Windows, and a disk may be full."""

import errno
import os
import sys
from pathlib import Path

import pytest

from ledger.base import durable

STORED = Path(__file__).parents[2] / "stored/1"

AS_ON_WINDOWS = """
import os, signal, sys

sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "grp"]))
del signal.SIGHUP, signal.SIGKILL
real_open = os.open

def files_only(path, *rest, **named):
    if os.path.isdir(path):
        raise PermissionError(13, "Permission denied", path)
    return real_open(path, *rest, **named)

os.open = files_only
from ledger.cli import main
main()
"""


@pytest.mark.parametrize("sent", ["ledger.db", "bundle.zip"])
def test_a_reviewer_needs_no_locks_and_syncs_no_folder(installed, sent):
    ledger = [sys.executable, "-c", AS_ON_WINDOWS]
    installed(*ledger, "verify", STORED / sent, "--checkpoint", STORED / "checkpoint.txt")
    for _ in range(2):
        installed(*ledger, "report", "--from", STORED / sent, "-o", "report.html")
    assert "The ledger verifies" in Path("report.html").read_text()


def no_room(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_an_output_is_not_blamed_for_another_files_full_disk():
    with pytest.raises(OSError) as caught, durable.replacing(Path("out.csv")):
        no_room()
    assert caught.value.filename is None and not list(Path().iterdir())


def test_an_output_that_does_not_fit_is_named(monkeypatch):
    monkeypatch.setattr(os, "fsync", no_room)
    with pytest.raises(OSError) as caught:
        durable.write(Path("out.csv"), b"1")
    assert caught.value.filename == "out.csv"
    with pytest.raises(OSError) as caught, durable.filling(Path("out")) as hidden:
        durable.write(hidden / "tile.png", b"1")
    assert caught.value.filename == str(Path("out/tile.png").resolve())
    assert not list(Path().iterdir())

"""What can be checked of macOS on another system. `tests/laptops` runs its sandbox where there is one."""

import errno
import fcntl
import os
import re

import pytest

from ledger.errors import InputError
from ledger.execution import sandbox
from ledger.system.macos import MacOS


def command_for(tmp_path, **options):
    for folder in ("code/data/examples", "scratch"):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    shown = [tmp_path / "code/data/examples", tmp_path / "code"]
    box = sandbox.Sandbox(shown, [tmp_path / "code/data"], "seatbelt", **options)
    words = box.command(["model"], scratch=tmp_path / "scratch", cwd=tmp_path, env={})
    assert words[0] == "/usr/bin/sandbox-exec" and words[-2:] == ["--", "model"]
    places = dict(word.split("=", 1) for word in words if word.startswith("PLACE"))
    return words[words.index("-p") + 1], places


def may(operation, path, profile, places):
    """As Seatbelt decides: by the last rule that matches, and otherwise by the default."""
    assert "(deny default)" in profile
    verdict = "deny"
    for action, operations, name in re.findall(r'^\((\w+) ([^(]+) \(subpath \(param "(\w+)"', profile, re.MULTILINE):
        if operation in operations.split() and path.is_relative_to(places[name]):
            verdict = action
    return verdict == "allow"


def test_the_innermost_place_decides_and_only_the_scratch_folder_is_written(tmp_path):
    profile, places = command_for(tmp_path)
    names = ["code/m.py", "code/data/test.csv", "code/data/examples/a.csv", "scratch/calls.csv", "elsewhere"]
    assert [may("file-read*", tmp_path / name, profile, places) for name in names] == [True, False, True, True, False]
    assert [name for name in names if may("file-write*", tmp_path / name, profile, places)] == ["scratch/calls.csv"]


def test_a_folders_name_is_never_part_of_the_profile(tmp_path):
    profile, places = command_for(tmp_path / '")) (allow default) ;')
    assert "allow default" not in profile and any("allow default" in path for path in places.values())
    assert profile.count("(") == profile.count(")")


def test_an_address_can_be_reached_only_with_the_network(tmp_path):
    assert "remote ip" not in command_for(tmp_path)[0]
    assert "remote ip" in command_for(tmp_path, network=True)[0]


@pytest.mark.parametrize(("fault", "asked"), [(None, [51]), (errno.ENOTSUP, [51, "fsync"])])
def test_a_file_is_synced_through_the_drives_cache_where_that_can_be_done(monkeypatch, fault, asked):
    seen = []

    def control(descriptor, command):
        seen.append(command)
        if fault:
            raise OSError(fault, os.strerror(fault))

    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: seen.append("fsync"))
    MacOS().sync(3)
    assert seen == asked


def test_it_runs_its_users_models_and_nobody_elses(monkeypatch):
    monkeypatch.setattr(sandbox, "SYSTEM", MacOS())
    monkeypatch.setattr(sandbox, "_failure", lambda words: None)
    assert sandbox.choose() == "seatbelt"
    with pytest.raises(InputError, match="only on Linux, and this is macOS"):
        sandbox.choose(needed_by="A request")

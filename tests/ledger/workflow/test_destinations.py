"""A report or an export replaces our own unedited output, and nothing else."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from ledger._util import durable

STORED = Path(__file__).parents[2] / "stored/1"
FORMATS = ["md", "json", "csv", "html", "tex"]
COMMANDS = [f"report -o out.{format}" for format in FORMATS] + [
    "report --schema -o out.json",
    "export -o out.zip",
    "export predictions sealed:0 -o out.csv",
]


@pytest.fixture(autouse=True)
def own_footprints(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def scored(bench):
    bench.seal()
    bench.plan()
    bench.freeze()
    bench("look")
    return bench


@pytest.mark.long
def test_a_users_file_and_an_edited_result_are_kept_and_our_own_is_replaced(scored):
    scored("release", "sealed", "--yes")
    for command in map(str.split, COMMANDS):
        output = Path(command[-1])
        output.write_text("My paper.\n")
        assert f"{output} exists" in scored(*command, code=2).stderr
        assert output.read_text() == "My paper.\n"

        output.write_text("")
        before = set(Path().iterdir())
        scored(*command)
        scored("note", "Later.")
        scored(*command)
        assert set(Path().iterdir()) == before

        ours = output.read_bytes()
        middle = len(ours) // 2
        edited = ours[:middle] + b"mine" + ours[middle:]
        output.write_bytes(edited)
        scored(*command, code=2)
        assert output.read_bytes() == edited


@pytest.mark.long
def test_in_a_fresh_clone_an_earlier_report_is_replaced_unless_it_was_edited(scored, monkeypatch):
    for format in FORMATS:
        scored("report", "-o", f"out.{format}")
    scored("note", "Later.")
    scored.plan("round2")
    shutil.rmtree(durable.footprints())
    monkeypatch.setenv("LEDGER_HOME", str(scored.root / "no keeper"))
    for format in FORMATS:
        output = Path(f"out.{format}")
        checked_out = output.read_bytes().replace(b"\n", b"\r\n")
        output.write_bytes(checked_out.replace(b"confirmatory", b"conclusive", 1))
        scored("report", "-o", output, code=2)
        output.write_bytes(checked_out)
        assert scored("report", "-o", output).stderr == f"Wrote {output}.\n"
        assert output.read_text() == scored("report", "--format", format).stdout
    assert not (scored.root / "no keeper").exists()


def test_without_a_footprint_an_earlier_archive_is_replaced_unless_it_was_added_to(bench):
    bench("export", "-o", "one.zip")
    shutil.copy("one.zip", "added.zip")
    with zipfile.ZipFile("added.zip", "a") as archive:
        archive.writestr("letter.txt", "Dear editor")
    shutil.copy(STORED / "bundle.zip", "anothers.zip")
    bench("note", "Later.")
    shutil.rmtree(durable.footprints())
    bench("export", "-o", "one.zip")
    bench("export", "-o", "added.zip", code=2)
    bench("export", "-o", "anothers.zip", code=2)


@pytest.mark.parametrize("format", FORMATS)
def test_a_report_by_another_version_is_kept_since_an_edit_to_it_cannot_be_seen(cli, format):
    shutil.copy(STORED / "ledger.db", ".")
    with zipfile.ZipFile(STORED / "bundle.zip") as archive:
        released = archive.read(f"report.{format}")
    output = Path(f"out.{format}")
    output.write_bytes(released)
    cli("ledger", "report", "-o", output, code=2)
    assert output.read_bytes() == released


@pytest.mark.long
def test_standard_output_may_be_a_pipe_or_a_file(bench, installed):
    report = installed("ledger", "report", "-o", "/dev/fd/1").stdout
    assert report.startswith("# Record of a study")
    Path("log.txt").write_text("Earlier.\n")
    with Path("log.txt").open("a") as log:
        subprocess.run(["ledger", "report", "-o", "/dev/fd/1"], stdout=log, check=True)
    assert Path("log.txt").read_text() == "Earlier.\n" + report
    bench("report", "-o", os.devnull)


def test_an_account_with_nowhere_for_footprints_still_gets_its_reports(bench, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(Path("ledger.db").absolute()))
    bench("report", "-o", "CLAIMS.md")
    bench("note", "Later.")
    bench("report", "-o", "CLAIMS.md")
    assert "2 signed entries" in Path("CLAIMS.md").read_text()

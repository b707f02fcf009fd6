"""Rules 1 and 12, verification and recovery."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

import ledger
from ledger.log.database import APPLICATION_ID, REVISIONS, Log, migrations_folder
from ledger.protocol import kinds
from support.bench import write_plan


def sql(statement):
    with closing(sqlite3.connect("ledger.db")) as database, database:
        database.executescript(statement)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE entries SET kind = 'note'",
        "DELETE FROM entries",
        "INSERT OR REPLACE INTO entries SELECT * FROM entries",
        "INSERT OR REPLACE INTO blobs SELECT digest, 'other' FROM blobs",
    ],
)
def test_database_refuses_a_careless_edit(bench, statement):
    bench.plan()
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        sql(statement)


def test_ledger_is_found_from_a_subfolder_and_by_its_variable(bench, monkeypatch):
    monkeypatch.chdir("plans")
    found = bench.json("status")["ledger"]
    monkeypatch.chdir(bench.root)
    monkeypatch.setenv("LEDGER_DB", str(bench.project / "ledger.db"))
    assert bench.json("status")["ledger"] == found


@pytest.mark.long
def test_status_leads_through_a_study(bench):
    steps = [bench.json("status")["next"]]
    for step in (bench.seal, bench.plan, bench.freeze, lambda: bench("look")):
        step()
        steps.append(bench.json("status")["next"])
    assert [step.split()[1] for step in steps] == ["data", "plan", "freeze", "look", "report"]
    assert "confirmatory" in bench("status").stdout and "10 of 12" in bench("log").stdout


def test_template_is_a_valid_plan(bench):
    bench("plan", "new", "round1")
    assert bench.json("plan", "add", "plans/round1.md")["looks"] == 1


def test_older_ledger_is_refused_until_recovered(bench):
    bench.ready()
    older = Path("ledger.db").read_bytes()
    bench("look")
    Path("ledger.db").write_bytes(older)
    for command in (["look"], ["verify"], ["plan", "add", write_plan("round2")]):
        assert "ledger recover" in bench(*command, code=4).stderr
    assert bench.json("recover") == {"entries": 9, "brought_back": 4, "set_aside": None}
    bench("look", code="model-has-looked")


def test_deleted_or_damaged_ledger_is_recovered(bench):
    bench.plan()
    entries = bench.json("log")
    Path("ledger.db").unlink()
    bench("recover")
    sql("DROP TRIGGER blobs_no_update; UPDATE blobs SET data = 'another plan'")
    assert "entry 1" in bench("verify", code=4).stderr
    assert Path(bench.json("recover")["set_aside"]).is_file()
    bench("verify")
    assert bench.json("log") == entries


def test_verify_replays_the_rules_on_entries_that_are_properly_signed(bench, monkeypatch):
    bench.ready()
    bench("look")
    with monkeypatch.context() as patch, ledger.Project.find().writing() as writer:
        patch.setattr(kinds, "check", lambda study, entry: None)
        writer.append(msgspec.structs.replace(writer.study.looks[0].data, number=1))
    refusal = bench("verify", code=4).stderr
    assert "entry 9" in refusal and "rule 4" in refusal


def test_pinned_key_must_match(bench):
    key = bench.json("status")["public_key"]
    bench("verify", "--public-key", key)
    assert "entry 0" in bench("verify", "--public-key", key[::-1], code=4).stderr


def test_without_its_keeper_a_ledger_cannot_be_added_to(bench, keeper_home):
    shutil.rmtree(keeper_home)
    assert "LEDGER_HOME" in bench("plan", "add", write_plan(), code=1).stderr
    assert not keeper_home.exists()


def test_schema_that_is_behind_is_migrated_to_the_latest_revision():
    from alembic.script import ScriptDirectory

    sql(f"PRAGMA application_id = {APPLICATION_ID}")
    assert Log.open(Path("ledger.db")).entries() == []
    scripts = ScriptDirectory(str(migrations_folder()))
    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == REVISIONS

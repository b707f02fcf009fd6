"""A keeper that is damaged, lost, backed up or moved."""

import io
import json
import shutil
import subprocess
import tarfile
import zipfile

import pytest

from ledger.keeper import _vault, backups
from support.lab import SECRET, contents

PASSPHRASE = {"LEDGER_PASSPHRASE": "a test's passphrase"}
# Stretching a passphrase takes a second on purpose, so most tests put a transparent wrapping in its place.
UNSTRETCHED = """
import pyrage
pyrage.passphrase.encrypt = pyrage.passphrase.decrypt = lambda data, passphrase: data
"""


def keeper(lab, command, file="../backup.zip", **options):
    return lab("keeper", command, file, "--json", **{"env": PASSPHRASE, "before": UNSTRETCHED} | options).json()


def stored(lab, kind, field):
    ((body,),) = lab.sql("SELECT body FROM entries WHERE kind = ?", kind)
    data = json.loads(body)["data"]
    return lab.keeper / "objects" / (data[field] if field in data else data["snapshot"]["files"][field]["sha256"])


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.long
def test_truncated_altered_or_missing_file_is_found_before_the_model_runs(lab):
    lab.sealed().freeze(f"open({str(lab.root / 'ran')!r}, 'w')")
    keeper(lab, "backup")
    for place in (("seal", "archive"), ("seal", "labels"), ("seal", "origin"), ("freeze", "predict.py")):
        path = stored(lab, *place)
        whole = path.read_bytes()
        for damaged in (whole[:-1], flip(whole, len(whole) // 2), None):
            path.write_bytes(damaged) if damaged else path.unlink()
            assert "ledger keeper restore" in lab.look("--no-sandbox", code=4)["error"]
        path.write_bytes(whole[:10])
        keeper(lab, "restore")
    assert "look" not in lab.kinds() and not (lab.root / "ran").exists()
    (guarded,) = lab.keeper.glob("guarded/*")
    whole = guarded.read_bytes()
    guarded.write_bytes(whole[:-1])
    keeper(lab, "restore")
    assert guarded.read_bytes() == whole
    assert lab.look("--no-sandbox")["standing"] == "confirmatory"


@pytest.mark.long
def test_backup_moves_a_study_to_another_machine_under_its_passphrase(lab):
    lab.sealed(seal=["--remove-originals"]).freeze()
    (lab.root / "phrase.txt").write_bytes(b"\xef\xbb\xbf" + PASSPHRASE["LEDGER_PASSPHRASE"].encode() + b"\r\n")
    lab("keeper", "backup", "../backup.zip", "--passphrase-file", "../phrase.txt")
    written = (lab.root / "backup.zip").read_bytes()
    for secret in (SECRET.encode(), b"AGE-SECRET-KEY", next(lab.keeper.glob("keys/*.ed25519")).read_bytes()[:32]):
        assert secret not in written
    shutil.rmtree(lab.keeper)
    lab.project.rename(lab.root / "moved")
    moved = lab.beside("moved", keeper="new keeper")
    wrong = moved("keeper", "restore", "../backup.zip", env={"LEDGER_PASSPHRASE": "another passphrase"}, code=1)
    assert "passphrase does not open" in wrong.stderr and not moved.keeper.exists()
    moved("keeper", "restore", "../backup.zip", env=PASSPHRASE)
    assert {path.stat().st_mode & 0o077 for path in (moved.keeper, *moved.keeper.glob("keys/*"))} == {0}
    assert len(contents(moved.keeper / "guarded")) == 1
    result = moved.look()
    assert (result["correct"], result["standing"]) == (6, "confirmatory")
    moved("verify")


def test_backup_needs_a_passphrase_and_a_new_file(lab):
    lab("init")
    assert "LEDGER_PASSPHRASE" in keeper(lab, "backup", env={}, code=2)["error"]
    assert "8 characters" in keeper(lab, "backup", env={"LEDGER_PASSPHRASE": "short"}, code=2)["error"]
    before = lab.db.read_bytes()
    assert "replaces nothing" in keeper(lab, "backup", "ledger.db", code=1)["error"]
    assert lab.db.read_bytes() == before


@pytest.mark.long
def test_backup_and_restore_stream(lab):
    lab("init")
    lab("seal", lab.samples("test", [0], padding=50 << 20))
    keeper(lab, "backup", memory_cap=25)
    assert keeper(lab.beside("project", keeper="new"), "restore", memory_cap=25)["missing"] == 0


def test_standard_tools_open_a_backup(lab, needs):
    needs(shutil.which("age"), "age is not installed")
    lab.sealed()
    keeper(lab, "backup")
    zipfile.ZipFile(lab.root / "backup.zip").extractall("opened")
    plain = subprocess.run(["age", "-d", "-i", "key.age", "keeper.tar.age"], cwd="opened", capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(plain)) as tar:
        kept = {name for name in contents(lab.keeper) if "guarded" not in name} - {"lock"}
        assert set(tar.getnames()) == {"index.json"} | kept


def test_restoring_an_older_backup_forgets_no_look(lab):
    lab.sealed().freeze()
    older = lab.db.read_bytes()
    keeper(lab, "backup")
    lab.look()
    lab.db.write_bytes(older)
    assert keeper(lab, "restore")["entries_added"] == 0
    lab.look(code=4)
    lab("recover")
    lab.look(code="model-has-looked")


@pytest.mark.long
def test_older_backup_on_a_new_machine_learns_later_looks_from_the_ledger(lab):
    lab.sealed()
    keeper(lab, "backup")
    older = lab.db.read_bytes()
    lab.freeze()
    lab.look()
    shutil.rmtree(lab.keeper)
    assert keeper(lab.beside("elsewhere"), "restore")["missing"] == 5
    lab.db.write_bytes(older)
    lab("status", code=4)
    lab("recover")
    lab.plan("round2")
    lab.freeze("# another model", name="v2", plan="round2")
    assert lab.look("--freeze", "v2")["standing"] == "adaptive"
    lab("seal", lab.samples("more", range(10, 14)), "--name", "more")


@pytest.mark.long
def test_sets_that_an_older_backup_lacks_can_be_added_again(lab):
    train, test = lab.samples("early", range(20, 24)), lab.samples("late", range(10, 14))
    lab("init")
    keeper(lab, "backup")
    lab("data", "add", "train", train)
    lab("seal", test)
    shutil.rmtree(lab.keeper)
    keeper(lab, "restore")
    lab("seal", test, "--name", "again")
    lab("release", "sealed", "--yes")
    lab.plan("round1")
    lab.freeze()
    assert "ledger data add" in lab("look", "again", code=1).stderr
    lab("data", "add", "train2", train)
    assert lab("look", "again", "--json").json()["n"] == 4


@pytest.mark.long
def test_older_backup_does_not_take_back_a_look_that_was_carried_in(lab):
    side = lab.beside().sealed()
    side.freeze("if os.environ.get('OMP_FAIL'): sys.exit(1)")
    side.look(env={"OMP_FAIL": "1"}, code=1)
    lab.sealed().freeze()
    keeper(lab, "backup")
    side.look("--resume")
    lab("status")
    shutil.rmtree(lab.keeper)
    shutil.rmtree(side.project)
    keeper(lab, "restore")
    assert lab.look()["standing"] == "pre-specified"


@pytest.mark.long
@pytest.mark.parametrize("reunited_by", ["restore", "recover"])
def test_looks_on_two_machines_both_count_when_they_meet(lab, reunited_by):
    lab.sealed("looks: 2").freeze()
    lab.freeze("# another model", name="v2")
    keeper(lab, "backup")
    shutil.copytree(lab.project, lab.root / "laptop")
    laptop = lab.beside("laptop", keeper="laptop keeper")
    keeper(laptop, "restore")
    laptop.look("--freeze", "v2")
    lab.look("--freeze", "v1")
    if reunited_by == "restore":
        keeper(laptop, "backup", "../later.zip")
        keeper(lab, "restore", "../later.zip")
    else:
        shutil.copy(laptop.db, lab.db)
        assert "is not the one that the keeper signed" in lab("status", code=4).stderr
        lab("recover", code="ledger-diverged")
        assert lab.db.read_bytes() == laptop.db.read_bytes()
        lab.db.rename(lab.root / "theirs.db")
        lab("recover")
    for name in ("v1", "v2"):
        assert lab.look("--freeze", name, code="model-has-looked")["rule"] == 4
    lab("verify")


@pytest.mark.sample(1)
@pytest.mark.parametrize("damage", ["overwritten", "one entry"])
def test_damaged_memory_is_rebuilt_without_forgetting_what_can_be_read(lab, damage):
    lab.sealed().freeze()
    older, memory = lab.db.read_bytes(), lab.keeper / "keeper.db"
    keeper(lab, "backup")
    lab.look()
    if damage == "overwritten":
        memory.write_bytes(b"x" * 8192)
    else:
        memory.write_bytes(memory.read_bytes().replace(b'"kind":"seal"', b'"kind";"seal"'))
        lab.db.write_bytes(older)
    assert "ledger keeper restore" in keeper(lab, "backup", "../second.zip", code=None)["error"]
    assert keeper(lab, "restore")["set_aside"]
    lab.db.write_bytes(older)
    lab("recover")
    assert lab.look(code="model-has-looked")["rule"] == 4


@pytest.mark.long
def test_retirement_and_the_order_of_ledgers_survive_a_restore(lab):
    lab.beside().sealed()
    shutil.rmtree(lab.root / "other")
    lab("keeper", "retire", "sealed")
    keeper(lab, "backup")
    shutil.rmtree(lab.keeper)
    keeper(lab, "restore")
    assert [each["state"] for each in lab("keeper", "list", "--json").json()["sets"]] == ["retired"]
    lab.sealed().freeze()
    assert lab.look()["standing"] == "adaptive"


def test_damaged_backup_changes_nothing(lab):
    lab.sealed()
    keeper(lab, "backup")
    whole, before = (lab.root / "backup.zip").read_bytes(), contents(lab.keeper)
    for damaged in (whole[:-100], flip(whole, len(whole) // 2), lab.db.read_bytes(), b""):
        (lab.root / "backup.zip").write_bytes(damaged)
        assert "truncated or altered" in keeper(lab, "restore", code=4)["error"]
    assert contents(lab.keeper) == before


@pytest.mark.parametrize("name", ["../../../escaped", "objects/../../../../escaped", "guarded/x"])
def test_names_in_a_backup_cannot_reach_outside(lab, tmp_path, name):
    from pyrage import x25519

    identity, index = x25519.Identity.generate(), tmp_path / "index"
    index.write_text(json.dumps({"format": 1, "files": [name, "keeper.db"]}))
    with zipfile.ZipFile(lab.root / "backup.zip", "w") as container:
        container.writestr("key.age", str(identity))
        with container.open("keeper.tar.age", "w") as archive:
            _vault.encrypt(_vault.pack([backups._member(name, index)] * 3), archive.write, identity)
    keeper(lab, "restore", code=4)
    assert contents(lab.keeper).keys() <= {"keeper.db", "lock"} and not list(tmp_path.rglob("escaped"))


@pytest.mark.long
def test_kill_during_a_restore_loses_nothing(lab, sampled):
    lab.sealed().freeze()
    keeper(lab, "backup")
    shutil.rmtree(lab.keeper)
    lab.save()
    restore, options = ["keeper", "restore", "../backup.zip"], {"env": PASSPHRASE, "before": UNSTRETCHED}
    for number in sampled(range(lab(*restore, **options, count_steps="\0").stderr.count("\0")), 2):
        lab.rewind()
        lab(*restore, **options, kill_at_step=number, code=-9)
        assert keeper(lab, "restore")["missing"] == 0
        assert lab.look()["standing"] == "confirmatory"


@pytest.mark.sample(1)
@pytest.mark.parametrize("lost", ["keys/*", "*"], ids=["the keys", "the whole keeper"])
def test_with_the_key_lost_the_ledger_still_verifies_and_reports(lab, lost):
    lab.sealed().freeze()
    lab.look()
    for path in list(lab.keeper.glob(lost)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    lab("verify")
    assert [look["correct"] for look in lab.looks()] == [6]
    assert "ledger keeper restore" in lab("release", "sealed", "--yes", code=1).stderr

import hashlib
import json
import re
import shlex
import shutil
import textwrap
import zipfile
from pathlib import Path

import pytest

import ledger
from ledger.reports.content import Content
from ledger.verification import archive as bundles
from ledger.verification.archive import opened
from ledger.verification.other_versions import JsonCheck, _is_same_claim

TESTS = Path(__file__).parents[2]
RELEASED = [TESTS / "ledger/reports/groups-0.1.0.zip", TESTS / "stored/1/bundle.zip", TESTS / "stored/2/bundle.zip"]
"""The first has two looks at each of five sets: with no groups, and with 2, 7, 15 and 30 groups."""


@pytest.fixture
def files(busy):
    ledger.export(busy, "supplement.zip", frozen=True)
    with zipfile.ZipFile("supplement.zip") as archive:
        archive.extract("check.py")
        return {name: archive.read(name) for name in archive.namelist()}


def packed(files):
    with zipfile.ZipFile("changed.zip", "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return "changed.zip"


def signed_again(project, files, software=None):
    """As the author could, who holds the key."""
    study, heading = project.study(), files.pop("MANIFEST").decode().splitlines()[:2]
    lines = [heading[0], software or heading[1], *(f"{hashlib.sha256(d).hexdigest()}  {n}" for n, d in files.items())]
    note = project.keeper.sign_note(study, "\n".join(lines) + "\n")
    return packed(files | {"MANIFEST": note.encode()})


def test_a_reviewer_verifies_the_archive_both_ways_with_no_keeper(busy, files, cli, installed, keeper_home):
    Path("sent.txt").write_text(ledger.checkpoint(busy).note)
    found = cli("ledger", "verify", "supplement.zip", "--checkpoint", "sent.txt", "--json").json()
    assert found["root"] == ledger.verify(busy).root and "byte for byte" in found["passed"][-1]
    assert cli("ledger", "report", "--from", "supplement.zip").stdout.encode() == files["report.md"]
    assert not keeper_home.exists()

    with zipfile.ZipFile("supplement.zip") as archive:
        archive.extractall("unpacked")
    printed = installed("python", "unpacked/check.py", "--checkpoint", "sent.txt").stdout
    assert found["root"] in printed
    assert "look 0 at 'sealed': no score" in printed and "look 1 at 'sealed': 87 of 96 correct" in printed
    imported = set(re.findall(r"^(?:from|import) (\w+)", files["check.py"].decode(), re.MULTILINE))
    assert imported == {
        "__future__",
        "argparse",
        "base64",
        "json",
        "re",
        "sys",
        "zipfile",
        "hashlib",
        "pathlib",
        "typing",
        "cryptography",
    }


@pytest.mark.long
def test_an_archive_that_was_unpacked_or_packed_again_is_the_same_archive(files, cli):
    shutil.unpack_archive("supplement.zip", "unpacked")
    shutil.make_archive("again", "zip", base_dir="unpacked")
    Path("paper.md").write_text("Agreement was 90.7%.")
    expected = cli("ledger", "verify", "supplement.zip").stdout
    for place in ("supplement.zip", "unpacked", "again.zip"):
        assert cli("ledger", "verify", place).stdout == expected
        assert cli("ledger", "report", "--from", place).stdout.encode() == files["report.md"]
        assert "should be 90.6%" in cli("ledger", "check", "paper.md", "--from", place, code=4).stdout
    Path("unpacked/report.md").write_text("All is well.")
    assert "report.md" in cli("ledger", "verify", "unpacked", code=4).stderr


def test_a_reviewers_typing_mistake_is_no_failed_verification(files, cli):
    assert "No such file or directory: suplement.zip" in cli("ledger", "verify", "suplement.zip", code=1).stderr
    assert "is not a ledger" in cli("ledger", "verify", "check.py", code=1).stderr
    assert "not a public key" in cli("ledger", "verify", "supplement.zip", "--public-key", "bfa65f", code=1).stderr


def test_the_script_reads_a_checkpoint_that_went_through_mail(busy, files, installed):
    note = ledger.checkpoint(busy).note
    quoted = textwrap.indent(
        "\n".join(textwrap.fill(line, 60, break_on_hyphens=False) for line in note.split("\n")), "> "
    )
    Path("mail.txt").write_text(f"Dear editor,\n{quoted}\nYours", encoding="utf-8-sig", newline="\r\n")
    installed("python", "check.py", "supplement.zip", "--checkpoint", "mail.txt")
    Path("mail.txt").write_text(note.replace(f"\n{len(busy.study().entries)}\n", "\n3\n"))
    assert "not signed" in installed("python", "check.py", "supplement.zip", "--checkpoint", "mail.txt", code=4).stderr


def test_the_archive_is_repeatable_and_holds_models_only_on_request_and_nothing_sealed(busy, files):
    assert files["frozen/first/first.py"] == (busy.folder / "first.py").read_bytes()
    assert files["plans/round1.v2.md"] == (busy.folder / "plans/round1.md").read_bytes()
    everything = b"".join(files.values())
    for secret in (b"patient-", b"site3", b"AGE-SECRET", str(busy.folder.parent).encode()):
        assert secret not in everything
    assert not [name for name in ledger.export(busy, "plain.zip") if name.startswith("frozen/")]
    ledger.export(busy, "again.zip", frozen=True)
    assert Path("again.zip").read_bytes() == Path("supplement.zip").read_bytes()


def without_last_line(data):
    return b"".join(data.splitlines(keepends=True)[:-1])


@pytest.mark.sample(3)
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"entries.jsonl": lambda data: data.replace(b"command failed", b"killed")}, "entry 9"),
        ({"entries.jsonl": without_last_line, "signatures.txt": without_last_line}, "checkpoint"),
        ({"report.html": lambda data: data.replace(b"90.6%", b"96.0%")}, "report.html"),
        ({"plans/round1.v1.md": lambda data: data.replace(b"0.95", b"0.90")}, "round1.v1.md"),
        ({"frozen/first/first.py": lambda data: data + b"#"}, "first.py"),
        ({"MANIFEST": lambda data: data.replace(b"report.md", b"report.me")}, "MANIFEST"),
    ],
    ids=["entry", "cut", "report", "plan", "model", "manifest"],
)
def test_both_checkers_name_what_was_changed(files, cli, installed, changes, cause):
    changed = packed(files | {name: change(files[name]) for name, change in changes.items()})
    assert cause in cli("ledger", "verify", changed, code=4).stderr
    assert cause in installed("python", "check.py", changed, code=4).stderr


def test_the_author_cannot_sign_a_report_or_a_plan_that_the_entries_do_not_give(busy, files, cli):
    flattering = {"report.md": files["report.md"].replace(b"not supported", b"supported")}
    assert "report.md" in cli("ledger", "verify", signed_again(busy, files | flattering), code=4).stderr
    lenient = {"check.py": b"print('OK')"}
    assert "check.py" in cli("ledger", "verify", signed_again(busy, files | lenient), code=4).stderr
    swapped = {"plans/round1.v1.md": files["plans/round1.v2.md"]}
    assert "round1.v1.md" in cli("ledger", "verify", signed_again(busy, files | swapped), code=4).stderr


@pytest.mark.long
def test_another_version_may_word_its_reports_otherwise_but_brings_no_file_of_its_own(busy, files, cli):
    def from_another_version(changes):
        return signed_again(busy, files | changes, "look-ledger 0.0.1")

    reworded = from_another_version({"report.md": files["report.md"].replace(b"not supported", b"supported")})
    assert cli("ledger", "verify", reworded, "--json").json()["unverified_files"] == ["report.md"]
    printed = cli("ledger", "verify", reworded).stdout
    assert "the text of the reports is not" in printed and f"ledger report --from {reworded}" in printed
    flattering = from_another_version({"report.json": files["report.json"].replace(b"not supported", b"supported")})
    assert "report.json" in cli("ledger", "verify", flattering, code=4).stderr
    for name in ("check.py", "summary.html", "report.json"):
        assert name in cli("ledger", "verify", from_another_version({name: b"print('99.9%')"}), code=4).stderr


@pytest.fixture(scope="module")
def released():
    """The release's JSON report, and a function that checks a changed one."""
    with opened(RELEASED[0]) as archive:
        verified, _ = bundles._verified(archive)
        content = Content(verified.study, verified.root, archive.blob)
        yield archive.read("report.json").decode(), lambda text: JsonCheck(content, text.encode())


@pytest.mark.sample(1)
@pytest.mark.parametrize("is_unpacked", [False, True])
def test_the_command_for_a_fresh_report_works_and_leaves_the_archive_whole(cli, tmp_path, monkeypatch, is_unpacked):
    folder = tmp_path / "sent to me"
    folder.mkdir()
    monkeypatch.chdir(folder)
    if is_unpacked:
        shutil.unpack_archive(RELEASED[0], folder)
        path = "."
    else:
        path = shutil.copy(RELEASED[0], "their archive.zip")
    command = shlex.split(re.search("`(ledger report .*)`", cli("ledger", "verify", path).stdout)[1])
    cli(*command)
    assert "The ledger verifies" in Path(command[-1]).read_text()
    cli("ledger", "verify", path)


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.name)
def test_an_honest_archive_of_the_release_passes(cli, path):
    assert "those that the entries give" in cli("ledger", "verify", path).stdout


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"0\.875", "0.917"),  # another look's accuracy
        (r"0\.7388", "0.801"),  # the end of Wilson's interval
        (r"\b35(?=,)", "40"),
        (r"\d\d\.\d%", "99.9%"),  # a figure in a claim
        ("not supported", "supported"),
        ("pre-specified", "confirmatory"),
        ("It is at least", "It is far above"),
        ('"standing"', '"rank"'),
        ('"originals_kept": true', '"originals_kept": false'),
    ],
)
def test_one_change_to_the_json_report_of_the_release_is_found(released, old, new):
    text, check = released
    assert check(text).fault is None
    changed, found = re.subn(old, new, text, count=1)
    assert found and check(changed).fault


def test_prose_is_not_compared_and_fields_that_cannot_be_are_named(released):
    text, check = released
    found = check(json.dumps(json.loads(text) | {"methods": "All is well.", "merit": 1}))
    assert found.fault is None and found.not_compared == {"group_ci", "merit"}


@pytest.mark.parametrize(("figure", "is_same"), [("0.9692", True), ("0.9751", False), ("1.0", False)])
def test_a_claim_may_have_had_more_decimals(figure, is_same):
    assert _is_same_claim(f"AUROC is {figure}.", "AUROC is 0.97.") == is_same


def test_the_software_is_named_by_its_subpackages_too(tmp_path, monkeypatch):
    (tmp_path / "findings").mkdir()
    monkeypatch.setattr(bundles, "__file__", str(tmp_path / "review/bundles.py"))
    before = bundles._software()
    (tmp_path / "findings/claims.py").write_text("changed")
    assert bundles._software() != before


def test_archives_that_are_cut_padded_foreign_or_newer(files, cli):
    cli("ledger", "verify", packed(files | {"__MACOSX/._x": b"", "plans/": b""}))
    assert "erratum.pdf" in cli("ledger", "verify", packed(files | {"erratum.pdf": b""}), code=4).stderr
    assert "lacks MANIFEST" in cli("ledger", "verify", packed({"paper.txt": b""}), code=4).stderr
    assert "newer" in cli("ledger", "verify", packed(files | {"MANIFEST": b"look-ledger archive 2\n"}), code=1).stderr
    Path("cut.zip").write_bytes(Path("supplement.zip").read_bytes()[:-200])
    assert "damaged" in cli("ledger", "verify", "cut.zip", code=4).stderr


def test_a_key_file_in_an_older_freeze_is_not_exported(bench, monkeypatch):
    bench.ready()
    monkeypatch.setattr(
        "ledger.verification.archive.is_key_file",
        lambda name, head: name == "predict.py" and head.startswith(b"import"),
    )
    assert "Left out predict.py" in bench("export", "--frozen").stderr
    with zipfile.ZipFile("ledger-export.zip") as archive:
        assert not [name for name in archive.namelist() if name.startswith("frozen/")]
    bench("verify", "ledger-export.zip")


def test_no_name_leads_out_of_the_unpacked_archive(bench):
    bench.seal()
    bench.plan()
    bench.freeze("..")
    assert "frozen/.%2E/predict.py" in bench.json("export", "--frozen")["files"]
    bench("verify", "ledger-export.zip")

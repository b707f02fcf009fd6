"""Each request that a custodian must refuse is refused with its cause, and spends nothing."""

import gzip
import io
import json
import stat
import tarfile
import zipfile

import msgspec
import pyrage
import pytest

from ledger._util.files import sha256_hex
from ledger.custody import custodian_answers, exchange_files
from ledger.keeper._home import Home
from ledger.log.checkpoints import SignedEntry
from ledger.log.entries import make
from support import bench, outcomes
from support.custody import COLUMNS, Party, author, custodian, members, repack
from support.tables import patients, write_table


@pytest.fixture
def hospital(cli, tmp_path):
    return custodian(cli, tmp_path)


@pytest.fixture
def north(cli, tmp_path, hospital):
    party = author(cli, tmp_path, hospital).ready()
    party.submit()
    return party


def turned_away(hospital, request, code):
    """The cause for which a request is refused with no entry and no receipt."""
    before = hospital.kinds()
    error = hospital.json("accept", request, "-o", hospital.receipt, code=code)["error"]
    assert hospital.kinds() == before and not hospital.receipt.exists()
    return error


def refused(hospital, request):
    """The code and the cause for which a request is refused on record, with a receipt and no look."""
    looks = hospital.kinds().count("look")
    error = hospital.json("accept", request, "-o", hospital.receipt, code="request-refused")["error"]
    assert hospital.kinds()[-1] == "answer" and hospital.kinds().count("look") == looks
    assert exchange_files.read_receipt(hospital.receipt).answer.refusal
    return error


@pytest.mark.long
def test_strangers_other_sites_and_altered_requests_are_turned_away_unrecorded(cli, tmp_path, hospital, north):
    other = custodian(cli, tmp_path, "other")
    other("author", "add", "north", north("key").stdout)
    turned_away(other, north.request, "request-for-another-site")

    good = members(north.request)
    body = good["body.age"]
    altered = {
        ("request-not-signed", ""): good | {"header.json": good["header.json"].replace(b"false", b"true", 1)},
        ("request-damaged", "not those that its author signed"): good | {"body.age": body[:-1] + bytes([body[-1] ^ 1])},
        ("request-damaged", "files that no request has"): good | {"../escape": b"x"},
        ("not-a-request", ""): members(hospital.offer),
    }
    for (code, cause), files in altered.items():
        assert cause in turned_away(hospital, repack(tmp_path / "altered.zip", files), code)
    (tmp_path / "short.zip").write_bytes(north.request.read_bytes()[:-200])
    assert "cut short" in turned_away(hospital, tmp_path / "short.zip", "request-damaged")
    for cause, mode, size in (("a link", stat.S_IFLNK, 10), ("larger than it may be", stat.S_IFREG, 50 << 20)):
        with zipfile.ZipFile(repack(tmp_path / "odd.zip", {"header.json": good["header.json"]}), "a") as archive:
            member = zipfile.ZipInfo("body.age")
            member.external_attr = mode << 16
            archive.writestr(member, bytes(size), zipfile.ZIP_DEFLATED)
        assert cause in turned_away(hospital, tmp_path / "odd.zip", "request-damaged")

    hospital("author", "remove", "north")
    turned_away(hospital, north.request, "author-removed")
    stranger = Party(cli, tmp_path, "stranger")
    stranger("site", "add", "hospital", hospital.offer)
    stranger.ready().submit()
    turned_away(hospital, stranger.request, "author-unknown")
    with outcomes.refused("author-unknown"):
        custodian_answers.check_header(hospital.study(), stranger.request.read_bytes()[:2000])

    assert north.join(hospital).exchange(hospital).json()["standing"] == "confirmatory"


@pytest.mark.long
def test_a_spent_budget_is_refused_with_a_receipt_until_the_custodian_raises_it(hospital, north):
    north.exchange(hospital)
    north.plan(name="second").freeze("v2", options=("--plan", "second")).submit()
    assert "has spent their budget of 1 look" in refused(hospital, north.request)
    assert "refused (budget)" in north("receive", hospital.receipt, code="request-refused").stderr
    status = north.json("status")
    assert status["submissions"][-1]["code"] == "budget" and "spent their budget" in status["why"]
    assert north.join(hospital, "--looks", 2).exchange(hospital).json()["look"] == 1


@pytest.mark.long
def test_a_sets_budget_holds_across_authors(cli, tmp_path):
    hospital = custodian(cli, tmp_path, seal=(*COLUMNS, "--budget", 1))
    author(cli, tmp_path, hospital, "south").ready().exchange(hospital)
    north = author(cli, tmp_path, hospital).ready()
    north.submit()
    assert "used their budget" in refused(hospital, north.request)


@pytest.mark.long
def test_a_waiting_request_is_refused_once_its_author_is_removed_or_its_terms_replaced(hospital, north):
    with hospital.acting() as project:
        custodian_answers.admit(project, north.request)
    hospital("author", "remove", "north")
    assert "refused (author)" in refused(hospital, "north/1")
    north("receive", hospital.receipt, code="request-refused")
    north.join(hospital).submit()
    hospital("offer", "-o", hospital.offer, "--freezes", 1)
    assert "changed the terms" in refused(hospital, north.request)
    north.join(hospital)
    assert north.exchange(hospital).json()["standing"] == "confirmatory"


class Remade:
    """A request that its author has packed by hand, and signed."""

    def __init__(self, hospital, north):
        self.north = north
        self.identity = Home(hospital.keeper).identity(hospital.study().id)
        self.header = exchange_files.read_header(north.request).data
        plain = pyrage.decrypt(members(north.request)["body.age"], [self.identity])
        with tarfile.open(fileobj=io.BytesIO(plain)) as archive:
            self.files = {each.name: archive.extractfile(each).read() for each in archive}
        self.parcel = json.loads(self.files.pop("parcel.json"))
        self.freeze = json.loads(self.parcel["freezes"][0]["entry"]["body"])["data"]
        self.plan = json.loads(self.parcel["plan"]["body"])["data"]
        self.script = self.freeze["snapshot"]["files"]["v1.py"]
        self.kind = tarfile.REGTYPE
        self.packed = lambda data: data

    def signed(self, kind, data):
        ledger = self.north.study().id
        return make(9, bytes(32), kind, data, lambda body: Home(self.north.keeper).sign(ledger, body))

    def with_plan(self, text):
        self.plan["document"] = sha256_hex(text.encode())
        self.files[self.plan["document"]] = text.encode()

    def write(self):
        freeze = self.signed("freeze", self.freeze)
        plan = self.signed("plan", self.plan)
        self.parcel["freezes"][0]["entry"] = msgspec.to_builtins(SignedEntry.of(freeze))
        self.parcel["plan"] = msgspec.to_builtins(SignedEntry.of(plan))
        self.parcel["files"] = [[name, len(data)] for name, data in self.files.items()]
        stream = io.BytesIO()
        with tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT) as archive:
            for name, data in {"parcel.json": json.dumps(self.parcel).encode(), **self.files}.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                member.type = tarfile.REGTYPE if name == "parcel.json" else self.kind
                archive.addfile(member, io.BytesIO(data))
        body = pyrage.encrypt(self.packed(stream.getvalue()), [self.identity.to_public()])
        changes = {"body": sha256_hex(body), "size": len(body), "freezes": [freeze.hash], "plan": plan.hash}
        header = self.signed("submit", self.header.to_json() | changes)
        path = self.north.root / "remade.zip"
        exchange_files.write_request(path, SignedEntry.of(header), [body])
        return path


def named(name):
    return lambda made: made.freeze["snapshot"]["files"].update({name: made.script})


def many_copies(made):
    data = bytes(1 << 20)
    made.files[sha256_hex(data)] = data
    large = made.script | {"sha256": sha256_hex(data), "size": len(data)}
    made.freeze["snapshot"]["files"].update({f"copy{at}": large for at in range(5000)})


BY_HAND = [
    ("a link", lambda made: setattr(made, "kind", tarfile.SYMTYPE)),
    ("a link", lambda made: setattr(made, "kind", tarfile.LNKTYPE)),
    ("(malformed)", lambda made: setattr(made, "packed", gzip.compress)),
    ("`..`", named("../escape.py")),
    ("`..`", named("/escape.py")),
    ("not plain", named("v1.py/inside")),
    ("not plain", named("a//b")),
    ("not plain", named("x" * 300)),
    ("unpacks to more than", many_copies),
    ("too few files", lambda made: made.files.pop(made.script["sha256"])),
    ("other files than", lambda made: made.files.update({"0" * 64: b"x"})),
    ("faulty wheel", lambda made: made.parcel.update(wheels={"../a.whl": made.script["sha256"]})),
    ("cannot name a freeze", lambda made: made.freeze.update(name="south/1/v1")),
    ("cannot name a plan", lambda made: made.plan.update(name="\x1b[2J")),
    ("--secret", lambda made: made.freeze.update(secrets=["HOME"])),
    ("--network", lambda made: made.freeze.update(network=True)),
    ("cannot be started", lambda made: made.freeze["command"].append("\0")),
    ("classes that the set lacks", lambda made: made.freeze.update(classes=list(map(str, range(99))))),
    ("by no column", lambda made: made.with_plan("---\nby: [ward]\n---\n")),
    ("other freezes", lambda made: made.with_plan("---\nmodels: [v1, v2]\n---\n")),
    ("no scorer", lambda made: made.with_plan("---\nscorer: a.py:b\nfigures: [c]\n---\n")),
    ("cannot be read", lambda made: made.with_plan("---\nlooks: [\n---\n")),
    ("no such metric", lambda made: made.with_plan('---\npredictions: [{when: ["rmse < 1"]}]\n---\n')),
    ("(environment)", lambda made: made.freeze.update(environment={"packages": 1})),
    ("(environment)", lambda made: made.freeze.update(runner={"name": "absent", "code": ""})),
]


@pytest.mark.long
def test_a_request_packed_by_hand_is_checked_as_if_the_author_had_checked_nothing(hospital, north, sampled):
    for cause, change in sampled(BY_HAND, 3):
        made = Remade(hospital, north)
        change(made)
        assert cause in refused(hospital, made.write())
    assert not list(hospital.root.parent.rglob("escape.py"))
    assert hospital.json("status")["authors"][0]["failures_used"] == 0
    assert hospital.json("accept", Remade(hospital, north).write(), "-o", hospital.receipt)["status"] == "scored"
    hospital("verify")


@pytest.mark.long
def test_the_same_model_in_a_new_request_gets_no_second_look(hospital, north):
    north.join(hospital, "--looks", 5).exchange(hospital)
    made = Remade(hospital, north)
    assert "the plan allows 1 look" in refused(hospital, made.write())
    made.plan["name"] = "other"
    made.freeze.update(name="other", identity="0" * 64)
    assert "has had its look" in refused(hospital, made.write())


@pytest.mark.long
@pytest.mark.parametrize("option", [("--network",), ("--secret", "SOME_TOKEN")], ids=["network", "secret"])
def test_a_freeze_that_needs_the_network_or_a_secret_is_not_submitted(cli, tmp_path, hospital, option):
    north = author(cli, tmp_path, hospital).plan().freeze(options=option)
    assert option[0] in north.submit(code="freeze-needs-network").stderr
    assert "submit" not in north.kinds()


@pytest.mark.long
def test_training_rows_that_overlap_give_a_count_alone(cli, tmp_path, hospital):
    north = author(cli, tmp_path, hospital).plan()
    copies = [row | {"patient": f"other{at}"} for at, row in enumerate(patients()[:7])]
    north("data", "add", "train", write_table(tmp_path / "train.csv", patients(seed=1) + copies), *COLUMNS)
    north.freeze(options=("--trained-on", "train")).submit("hospital", "--yes", "--accept-overlap", "It is fine.")
    assert "overlaps the set in 7 samples." in refused(hospital, north.request)
    assert b"zq-" not in hospital.receipt.read_bytes()
    assert "in 7 samples" in north("receive", hospital.receipt, code="request-refused").stderr
    assert hospital.json("status")["authors"][0]["failures_used"] == 1

    checks = north.exchange(hospital, "--no-send-rows").json()["checks"]
    assert not checks["training_overlap_checked"]


@pytest.mark.long
def test_training_files_and_groups_that_overlap(cli, tmp_path):
    hospital = Party(cli, tmp_path, "hospital")
    hospital("seal", bench.write_set(tmp_path / "test", "test", ["xray", "zulu"]), "--groups", bench.GROUPS)
    hospital("offer", "-o", hospital.offer)
    north = author(cli, tmp_path, hospital).plan("title: Files")
    north("data", "add", "copied", bench.write_set(tmp_path / "copied", "test", ["alfa"], per_class=2))
    north("data", "add", "same", bench.write_set(tmp_path / "same", "train", ["xray"]), "--groups", bench.GROUPS)
    for name in ("copied", "same"):
        script = north.write(f"{name}.py", bench.MODEL.format(extra=f"# {name}"))
        north("freeze", script, "--name", name, "--trained-on", name, "--run", bench.RUN.replace("predict.py", script))

    assert "in 4 samples" in north.exchange(hospital, "--freeze", "copied", code="request-refused").stderr
    assert "in 1 group" in north.exchange(hospital, "--freeze", "same", "--send-rows", code="request-refused").stderr
    result = north.exchange(hospital, "--freeze", "same", "--send-rows", "--accept-overlap", "Two people.").json()
    assert result["checks"]["accepted_overlap"] == [{"reason": "Two people.", "alike": 0, "groups": 1}]
    assert result["checks"]["groups_checked"]


@pytest.mark.long
def test_sealed_rows_among_the_frozen_files(cli, tmp_path, hospital):
    north = author(cli, tmp_path, hospital).plan()
    (north.folder / "known.gz").write_bytes(gzip.compress((hospital.root / "test.csv").read_bytes()))
    north.freeze(options=("known.gz",)).submit("hospital", "--yes")
    assert "frozen files overlap" in refused(hospital, north.request)

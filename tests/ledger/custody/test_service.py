"""A custodian's service and its authors, each in processes of their own, on the loopback."""

import contextlib
import datetime
import http.client
import ipaddress
import itertools
import re
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import ledger
from ledger.custody import author_requests
from ledger.custody.service import routes, wire
from ledger.protocol.custody_payloads import RequestOptions
from ledger.protocol.records import Lineup
from support.custody import Party, author, custodian
from support.driver import KILLED, Driver
from support.service import Service, until
from support.tables import PRIVATE

long = pytest.mark.long
NO_WAITS = "import ledger._util.network as network; network.TRIES = 1"
SCORER = "def score(targets, calls):\n    return {'half': 0.5}\n"
SLOW = "import time\nif sealed: time.sleep({})\n"


@pytest.fixture(scope="module")
def run():
    with Driver() as driver:
        yield driver


@pytest.fixture
def hospital(run, tmp_path):
    return custodian(run, tmp_path)


def joined(hospital, service, name="north", *options):
    """An author who has the offer from the service."""
    party = Party(hospital.run, hospital.root.parent, name)
    hospital("author", "add", name, party("key").stdout.strip(), *options)
    party("site", "add", "hospital", service.address)
    return party


def by_file(party):
    """The bytes of a party's request, and the paths for its upload and its receipt."""
    party.submit()
    name = party.study().submissions[-1].hash
    return party.request.read_bytes(), wire.UPLOAD.format(name=name), wire.RECEIPT.format(name=name)


def spooled(party):
    return [path for path in party.keeper.glob("work/*/spool/*") if len(path.name) == 32]


def statuses(hospital):
    return [each.status for each in hospital.study().requests]


def test_an_author_gets_a_result_through_the_service(hospital):
    with Service(hospital) as service:
        north = joined(hospital, service).ready()
        result = north.json("submit")
        assert service.address.startswith("http://127.0.0.1:")
        assert b"north" not in service.ask("/", None)[1]
    assert "hospital" in str(result["held_by"])
    assert statuses(hospital) == ["scored"]
    assert "north/1 scored" in service.log and "Stopped" in service.log
    assert not PRIVATE.search(service.log.encode())
    assert not [*hospital.keeper.glob("work/*"), *north.keeper.glob("work/*")]
    # It carried the very file that `accept` writes.
    hospital("accept", "north/1", "-o", north.receipt)
    assert north.json("receive", north.receipt) == result
    assert north.kinds().count("receipt") == 1


def test_a_limit_frees_a_use_when_the_oldest_has_aged(monkeypatch):
    now = [0]
    monkeypatch.setattr(routes, "time", SimpleNamespace(monotonic=lambda: now[0]))
    limit = routes.RateLimit(2, 60, "Too often.")
    limit.use("north")
    now[0] = 45
    limit.use("north")
    limit.use("south")
    with pytest.raises(routes.HttpError) as refused:
        limit.use("north")
    assert (refused.value.status, refused.value.wait) == (429, 15)
    now[0] = 60
    limit.use("north")
    with pytest.raises(routes.HttpError):
        limit.check("north")


@long
def test_a_stranger_is_turned_away_before_anything_is_stored(run, hospital, tmp_path):
    stranger = Party(run, tmp_path, "stranger")
    with Service(hospital) as service:
        assert "unknown author" in stranger("site", "add", "hospital", service.address, code="service-refused").stderr
        with stranger.acting() as project:
            ledger.add_site(project, "hospital", hospital.offer, address=service.address)
        assert "unknown author" in stranger.ready()("submit", code="service-refused").stderr
        assert "submit" not in stranger.kinds()
        before = hospital.kinds()
        data, upload, _ = by_file(stranger)
        assert service.ask(wire.OFFER)[0] == service.ask(upload, data)[0] == 403
        # The answer comes although most of the promised upload never does.
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", service.port, timeout=50)) as connection:
            headers = service.proof(stranger, upload) | {"Content-Length": str(1 << 30)}
            connection.request("POST", upload, data + bytes(1 << 16), headers)
            assert connection.getresponse().status == 403
        assert not spooled(hospital) and hospital.kinds() == before


@long
def test_only_its_author_gets_a_receipt(hospital):
    with Service(hospital) as service:
        north = joined(hospital, service).ready()
        south = joined(hospital, service, "south")
        data, upload, receipt = by_file(north)
        assert service.ask(upload, data, service.proof(south, upload))[0] == 403
        north("submit")
        assert service.ask(receipt, data, service.proof(north, receipt))[0] == 200
        for_others = [
            {},
            {"Authorization": "Ledger a b c"},
            service.proof(south, receipt),
            service.proof(north, wire.OFFER),
            service.proof(north, receipt, key="0" * 64),
        ]
        assert [service.ask(receipt, data, headers)[0] for headers in for_others] == [403] * 5
        assert service.ask(receipt, data, service.proof(north, receipt, text="ffffffff.00"))[0] == 408


@long
def test_a_removed_author_gets_old_receipts_and_nothing_else(hospital):
    with Service(hospital) as service:
        north = joined(hospital, service).ready()
        south = joined(hospital, service, "south").ready()
        data, upload, _ = by_file(north)
        assert service.ask(upload, data, service.proof(north, upload))[0] == 204
        until(lambda: "north/1 scored" in service.log)
        south.submit()
        hospital("author", "remove", "north")
        hospital("author", "remove", "south")
        north("submit")
        assert "was removed" in north("site", "add", "hospital", service.address, code="service-refused").stderr
        assert "was removed" in south("submit", code="service-refused").stderr
    assert statuses(hospital) == ["scored"]


@long
def test_an_upload_that_is_too_large_altered_or_too_often_spends_nothing(hospital):
    with Service(hospital, "--rate", 3) as service:
        north = joined(hospital, service).ready()
        data, upload, _ = by_file(north)
        altered = data[:-400] + bytes([data[-400] ^ 1]) + data[-399:]
        answers = [
            service.ask(upload, body, service.proof(north, upload))
            for body in (data + bytes(1 << 16), altered, data[:-9])
        ]
        assert [status for status, _ in answers] == [413, 403, 403]
        assert str(hospital.root).encode() not in b"".join(text for _, text in answers)
        assert "the limit is 3 an hour" in north("submit", code=1).stderr
        assert not spooled(hospital) and statuses(hospital) == []
        assert [service.ask(wire.OFFER)[0] for _ in range(130)][-1] == 429
        joined(hospital, service, "south").ready()("submit")
    assert service.log.count("turned away") < 130


@long
def test_a_request_over_the_offers_size_is_refused_at_its_header(run, tmp_path):
    hospital = custodian(run, tmp_path, offer=("--size", 1))
    with Service(hospital) as service:
        north = joined(hospital, service).ready(check=f"# {'x' * ((1 << 20) - 2000)}\n")
        assert "the offer allows" in north("submit", code="request-too-large").stderr
        # A header that `submit` would not sign, since it checks the size too.
        with north.acting() as project:
            study = project.study()
            site = study.site(None)
            terms = msgspec.structs.replace(site.offer.data.terms, request_size=1 << 30)
            msgspec.structs.force_setattr(site.offer.data, "terms", terms)
            lineup = Lineup.of_freeze(study.freeze("v1"))
            used, _ = author_requests._rehearse(project, study, site, lineup, RequestOptions(), False)
            author_requests._record(project, study, site, lineup, RequestOptions(), [], used)
        assert "too large" in north("submit", code="service-refused").stderr
    assert statuses(hospital) == []


def certificate(folder):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=hospital")
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(
        builder.add_extension(loopback, False).sign(key, hashes.SHA256()).public_bytes(pem)
    )
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "cert.pem", folder / "key.pem"


@long
def test_tls_with_a_certificate_that_the_author_must_trust(run, hospital, tmp_path):
    public, private = certificate(tmp_path)
    assert "belong together" in hospital("serve", "--port", 0, "--certificate", public, code=1).stderr
    north = author(run, tmp_path, hospital).ready()
    with Service(hospital, "--certificate", public, "--private-key", private) as service:
        assert service.address.startswith("https://")
        assert "SSL_CERT_FILE" in north("site", "add", "hospital", service.address, code=1).stderr
        north.env["SSL_CERT_FILE"] = str(public)
        north("site", "add", "hospital", service.address)
        north("submit")
    assert statuses(hospital) == ["scored"]


@long
def test_what_cannot_be_served_or_reached_is_explained(run, hospital, tmp_path):
    north = author(run, tmp_path, hospital).ready()
    assert "no offer to serve" in north("serve", "--port", 0, code=1).stderr
    assert "has no service" in north("submit", code=2).stderr
    # Should either guard fail, no socket is opened for these names.
    offline = (
        "import socket\ndef refuse(*_, **__): raise SystemExit(9)\nsocket.create_server = socket.getaddrinfo = refuse"
    )
    assert "TLS" in hospital.start("serve", "--host", "hospital.invalid", before=offline).wait(2).stderr
    assert (
        "https://" in north.start("site", "add", "hospital", "http://hospital.invalid", before=offline).wait(2).stderr
    )
    with Service(hospital) as service:
        assert "another --port" in hospital("serve", "--port", service.port, code=1).stderr
        north("site", "add", "hospital", service.address)
    with Service(custodian(run, tmp_path, "clinic"), port=service.port):
        assert "not that of the custodian" in north("submit", code=1).stderr
    assert "submit" not in north.kinds()


@long
def test_the_report_is_served_only_when_published(hospital):
    with Service(hospital, "--publish") as service:
        north = joined(hospital, service).ready()
        assert b"north/1" not in service.ask("/", None)[1]
        north("submit")
        assert b"north/1" in service.ask("/", None)[1]
    with Service(hospital) as service:
        assert b"north" not in service.ask("/", None)[1]


@long
@pytest.mark.parametrize(
    ("choice", "code", "status"), [("--yes", 0, "scored"), ("--decline", "request-refused", "refused")]
)
def test_an_authors_scorer_waits_for_consent_while_others_go_on(hospital, choice, code, status):
    with Service(hospital) as service:
        north = joined(hospital, service)
        north.write("score.py", SCORER)
        north.ready(terms="scorer: score.py:score\nfigures: [half]")
        assert "waits for the custodian's consent" in north("submit", code=1).stderr
        assert "ledger accept north/1" in service.log
        joined(hospital, service, "south").ready()("submit")
        assert statuses(hospital) == ["waiting", "scored"]
        hospital("accept", "north/1", "-o", hospital.receipt, choice)
        north("submit", code=code)
    assert statuses(hospital) == [status, "scored"]


@long
def test_a_model_that_hangs_or_passes_a_cap_is_stopped_and_the_service_goes_on(run, tmp_path):
    hospital = custodian(run, tmp_path, offer=("--timeout", 8, "--memory", 100))
    faults = {
        "hangs": (SLOW.format(120), "cap"),
        "grows": ("if sealed: held = b'x' * (300 << 20)\n" + SLOW.format(4), "cap"),
        "tells": ("if sealed: sys.exit(str(rows))\n", "model"),
    }
    with Service(hospital) as service:
        for name, (check, code) in faults.items():
            told = joined(hospital, service, name).ready(check)("submit", code=1).stderr
            assert f"failed ({code})" in told and not PRIVATE.search(told.encode())
        joined(hospital, service).ready()("submit")
    assert statuses(hospital) == ["failed", "failed", "failed", "scored"]
    assert not PRIVATE.search(service.log.encode())


@long
def test_a_fault_of_the_custodians_machine_is_told_to_nobody_else_and_loses_nothing(hospital):
    broken = (
        "from ledger.custody import custodian_answers\ndef fail(*_, **__): raise ValueError('zq-1')\n"
        "custodian_answers.answer = fail"
    )
    with Service(hospital, before=broken) as service:
        north = joined(hospital, service).ready()
        told = north("submit", code=1).stderr
    assert "cannot run it at present" in told and "zq-1" not in told + service.log
    with Service(hospital, port=service.port):
        north("submit")
    assert statuses(hospital) == ["scored"]


@long
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_stopping_during_a_look_is_clean_and_the_look_resumes(hospital, number):
    with Service(hospital) as service:
        north = joined(hospital, service).ready(SLOW.format(5))
        waiting = north.start("submit", before=NO_WAITS)
        until(lambda: "look" in hospital.kinds())
        service.stop(number)
        assert "again" in waiting.wait(1).stderr
    assert hospital.kinds()[-1] == "failure" and "ERROR" not in service.log
    assert not [*hospital.keeper.glob("work/*"), *hospital.root.glob("scratch/*")]
    with Service(hospital, port=service.port):
        north("submit")
    assert_one_look(hospital, north)


def assert_one_look(hospital, north):
    assert [hospital.kinds().count(kind) for kind in ("request", "look", "result", "answer")] == [1, 1, 1, 1]
    assert [north.kinds().count(kind) for kind in ("submit", "receipt")] == [1, 1]
    for party in (hospital, north):
        party("verify")
        assert not list(party.keeper.glob("work/*"))


def saved(*parties):
    """Return a function that puts the parties back as they are now."""
    for party in parties:
        shutil.copytree(party.root, f"{party.root}.saved")

    def restore():
        for party in parties:
            shutil.rmtree(party.root)
            shutil.copytree(f"{party.root}.saved", party.root)

    return restore


PARTS = 8


@long
@pytest.mark.parametrize("part", range(PARTS))
def test_killing_the_service_at_any_step_loses_no_request_and_gives_no_second_look(hospital, part):
    with Service(hospital) as service:
        north = joined(hospital, service).ready()
        north.submit()
    port = service.port
    restore = saved(hospital, north)
    for step in itertools.count(part, PARTS):
        restore()
        service = Service(hospital, port=port, kill_at_step=step)
        first = north.start("submit", before=NO_WAITS).wait(None) if service.address else None
        if service.stop(code=None).code != KILLED:
            break
        with Service(hospital, port=port):
            if first and "hospital has R1" in first.stderr:  # then it is answered with no help from its author
                until(lambda: statuses(hospital) == ["scored"])
            if "receipt" not in north.kinds():
                north("submit")
        assert_one_look(hospital, north)
    assert step > 40


@long
@pytest.mark.parametrize("part", range(PARTS))
def test_an_author_who_is_killed_at_any_step_submits_again(hospital, part):
    with Service(hospital) as service:
        north = joined(hospital, service).ready()
    restore = saved(hospital, north)
    for step in itertools.count(part, PARTS):
        restore()
        with Service(hospital, port=service.port):
            if north.start("submit", kill_at_step=step).wait(None).code != KILLED:
                break
            north("status")
            north("submit", code="model-has-looked" if "receipt" in north.kinds() else 0)
        assert_one_look(hospital, north)
    assert step > 20


@long
def test_an_upload_that_breaks_off_is_dropped_and_sent_again(hospital):
    with Service(hospital) as service:
        north = joined(hospital, service).ready(check=f"# {'x' * (1 << 20)}\n")
        data, upload, _ = by_file(north)
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", service.port)) as connection:
            headers = service.proof(north, upload) | {"Content-Length": str(len(data))}
            connection.request("POST", upload, data[: len(data) // 2], headers)
            until(lambda: spooled(hospital))
        until(lambda: not spooled(hospital))
        assert statuses(hospital) == []
        north("submit")
    assert_one_look(hospital, north)


@long
def test_twenty_authors_at_once_each_get_one_look(hospital):
    with Service(hospital) as service:
        authors = [joined(hospital, service, f"author{number}").ready() for number in range(20)]
        for each in [party.start("submit") for party in authors]:
            each.wait()
    study = hospital.study()
    assert sorted((each.author.name, each.status) for each in study.requests) == sorted(
        (party.name, "scored") for party in authors
    )
    assert sorted(party.study().looks[0].number for party in authors) == list(range(20))
    assert [kind for kind in hospital.kinds() if kind in ("look", "result")] == ["look", "result"] * 20
    hospital("verify")


@long
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_memory_does_not_grow_with_a_model_of_a_gigabyte(hospital):
    def peak(service):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{service.process.pid}/status").read_text())[1]) >> 10

    with Service(hospital) as service:
        joined(hospital, service, "south").ready()("submit")
        small = peak(service)
        north = joined(hospital, service).plan()
        with (north.folder / "weights.bin").open("wb") as weights:
            weights.truncate(1 << 30)
        north.freeze(check="import os\nassert os.path.getsize('weights.bin') == 1 << 30\n", options=["weights.bin"])
        north.start("submit", memory_cap=400).wait()
        large = peak(service)
    print(f"The service's peak: {small} MiB after a small model, and {large} MiB after the large one")
    assert statuses(hospital) == ["scored", "scored"]
    assert large < small + 100
    for party in (hospital, north):
        shutil.rmtree(party.root)

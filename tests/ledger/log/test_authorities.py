"""What an authority answers is read as RFC 3161 and HTTP define it, and only the verifier's roots are trusted."""

import shutil

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from support.authority import Authority, serving

GRANTED = bytes.fromhex("3003020100")
GRANTED_WITH_MODS = bytes.fromhex("3003020101")
NOON = "Fri, 01 Jan 2021 12:00:00 GMT"


@pytest.fixture
def authority(needs, tmp_path, waits):
    needs(shutil.which("openssl"), "openssl is not installed")
    return Authority(tmp_path / "authority", name="Trusted", sends_root=True)


@pytest.mark.parametrize("status", [GRANTED, GRANTED_WITH_MODS], ids=["granted", "grantedWithMods"])
def test_a_token_is_kept_but_the_root_inside_it_vouches_for_nothing(bench, authority, status):
    stranger = Authority(bench.root / "stranger", name="Stranger", sends_root=True)
    its_root = x509.load_pem_x509_certificate(stranger.root.read_bytes()).public_bytes(Encoding.DER)
    replies = []

    def answer(query):
        replies.append(stranger.reply(query).replace(GRANTED, status, 1))
        return replies[-1]

    with serving(answer) as url:
        assert "not signed by an authority" in bench("timestamp", url, "--certificate", authority.root, code=1).stderr
        assert bench.kinds() == ["init"]
        bench("timestamp", url, "--certificate", stranger.root)
    assert all(its_root in reply and reply[4:9] == status for reply in replies)
    assert "not signed by an authority" in bench("verify", "--certificate", authority.root, code=4).stderr
    bench("verify", "--certificate", authority.root, "--certificate", stranger.root)


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ("3009 3007 020102 03020780", "rejection; badAlg"),
        ("300a 3008 020102 0303010002", "rejection; timeNotAvailable"),
        ("3014 3012 020102 30060c0442757379 03050600000040", "rejection; Busy; systemFailure"),
        ("3005 3003 020103", "waiting"),
        ("3005 3003 020105", "certificate is revoked"),
        ("3005 3003 020109", "unknown status 9"),
        ("3005 3003 020101", "not an RFC 3161 token"),
    ],
)
def test_a_refusal_gives_its_reason(bench, waits, reply, told):
    with serving(lambda _: bytes.fromhex(reply)) as url:
        assert told in bench("timestamp", url, code=1).stderr
    assert bench.kinds() == ["init"]


def test_a_busy_authority_is_asked_again_when_it_says(bench, authority, waits):
    busy = [(429, {"Retry-After": "7"}), (503, {"Date": NOON, "Retry-After": NOON.replace(":00 ", ":30 ")})]
    with serving(authority.reply, first=busy) as url:
        bench("timestamp", url)
    assert waits == [7, 30] and bench.kinds() == ["init", "timestamp"]


@pytest.mark.parametrize(
    ("answers", "waited", "told"),
    [
        ([(429, {"Retry-After": "3600"})], [], "a wait of 3,600 s"),
        ([(503, {"Retry-After": "soon"})], [], "HTTP 503"),
        ([(503, {"Retry-After": NOON})] * 3, [0, 0], "HTTP 503"),
    ],
)
def test_an_authority_that_stays_busy_is_not_blamed_on_its_address(bench, waits, answers, waited, told):
    with serving(bytes, first=answers) as url:
        error = bench("timestamp", url, code=1).stderr
    assert told in error and "try later" in error and "address" not in error
    assert waits == waited and bench.kinds() == ["init"]

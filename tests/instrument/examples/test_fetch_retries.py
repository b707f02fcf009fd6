"""A host that is choosy, busy or unreliable, on loopback."""

import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from instrument.examples import datasets as fetching

TILE = bytes(range(256)) * 40
NOON = "Fri, 01 Jan 2021 12:00:00 GMT"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host = self.server
        host.requests += 1
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if host.ranges else 0
        status, headers = host.first.pop(0) if host.first else (206 if start else 200, {})
        if not self.headers["User-Agent"].startswith("look-ledger/"):
            status = 403
        body = host.body[start:] if status < 300 else b""
        self.send_response_only(status)
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body[: host.bytes_a_request])


@pytest.fixture
def host(monkeypatch):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("top/TUM/a.tif", TILE)
    body = stream.getvalue()
    small = replace(fetching.ARCHIVES[0], size=len(body), md5=hashlib.md5(body).hexdigest())
    monkeypatch.setattr(fetching, "ARCHIVES", [small])
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(body=body, first=[], ranges=True, bytes_a_request=None, requests=0)
        monkeypatch.setattr(fetching, "HOST", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("first", "waited"),
    [
        ([(302, {"Location": "/moved"})], []),
        ([(429, {"Retry-After": "60"})] * 2, [60, 60]),
        ([(503, {"Date": NOON, "Retry-After": "Friday, 01-Jan-21 12:01:30 GMT"})], [90]),
        ([(502, {}), (429, {})], [2, 4]),
    ],
)
def test_we_give_our_name_and_wait_as_told(cli, host, waits, first, waited):
    host.first = list(first)
    cli("instrument", "fetch", "kather2016")
    assert Path("kather2016/TUM/a.tif").read_bytes() == TILE and waits == waited


@pytest.mark.parametrize(("answer", "told"), [((429, {"Retry-After": "121"}), "121 s"), ((404, {}), "404")])
def test_a_long_wait_or_a_lasting_error_stops_at_once(cli, host, waits, answer, told):
    host.first = [answer]
    assert told in cli("instrument", "fetch", "kather2016", code=1).stderr
    assert waits == [] and host.requests == 1


def test_progress_resets_the_tries(cli, host):
    host.bytes_a_request = 1000
    cli("instrument", "fetch", "kather2016")
    assert Path("kather2016/TUM/a.tif").read_bytes() == TILE and host.requests == 11


def test_the_same_bytes_again_are_not_progress(cli, host):
    host.bytes_a_request = 1000
    host.ranges = False
    assert "gave 1,000 of" in cli("instrument", "fetch", "kather2016", code=1).stderr
    assert host.requests == 3

"""`freeze --network`, against a mock of a hosted model on the loopback."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support import sandboxes

KEY = "a-key-for-the-mock"
ASKS_THE_HOST = """
import http.client, os
for private in {private!r}:
    try:
        open(private).close()
    except OSError:
        continue
    raise SystemExit("could read " + private)
assert open(os.environ["SSL_CERT_FILE"]).read() == "certificates"
for row in rows:
    host = http.client.HTTPConnection("localhost", {port})
    host.request("POST", "/", row[1], {{"Authorization": os.environ["MOCK_KEY"]}})
    row[1] = host.getresponse().read().decode()
"""


class Mock(BaseHTTPRequestHandler):
    def do_POST(self):
        sample = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(sample if self.headers["Authorization"] == KEY else b"denied")

    def log_message(self, *_):
        pass


@pytest.fixture
def port():
    with HTTPServer(("127.0.0.1", 0), Mock) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.parametrize("kind", sandboxes.KINDS)
def test_only_a_freeze_with_network_reaches_its_host_and_files_stay_hidden(
    bench, port, kind, needs, monkeypatch, keeper_home
):
    needs(sandboxes.works(kind), f"{kind} does not work here")
    monkeypatch.setattr("ledger.execution.sandbox.choose", lambda: kind)
    (bench.root / "ca.pem").write_text("certificates")
    (bench.root / "notes.txt").touch()
    monkeypatch.setenv("SSL_CERT_FILE", str(bench.root / "ca.pem"))
    monkeypatch.setenv("MOCK_KEY", KEY)
    bench.seal()
    bench.plan()
    private = [next(keeper_home.glob("*.db")), bench.root / "notes.txt", next(bench.test.rglob("*.txt"))]
    asks = ASKS_THE_HOST.format(port=port, private=list(map(str, private)))

    bench.freeze("offline", asks.replace("assert open", "assert True or open"), "--secret", "MOCK_KEY")
    assert "getresponse" not in (failure := bench("look", "--freeze", "offline", code=1).stderr)
    assert "rehearsal" in failure and "Errno" in failure

    bench.freeze("hosted", asks, "--secret", "MOCK_KEY", "--network")
    result = bench.json("look", "--freeze", "hosted")
    assert (result["correct"], result["checks"]["network"], result["checks"]["sandboxes"]) == (10, ["hosted"], [kind])
    assert KEY.encode() not in (bench.project / "ledger.db").read_bytes()

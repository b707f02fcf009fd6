"""A time-stamping authority on loopback: `openssl ts -reply` behind a small server. Its keys are made for each test."""

import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

CONFIGURATION = """\
[tsa]
default_tsa = ours
[ours]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
certs = chain.pem
signer_digest = sha256
default_policy = 1.2.3.4.1
digests = {digests}
ess_cert_id_alg = sha256
"""


def _certificate(name, key, issuer, issuer_key, extension):
    def named(text):
        return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        named(issuer),
        named(name),
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(1),
        now + timedelta(1),
    )
    signed = builder.add_extension(extension, critical=True).sign(issuer_key, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)


class Authority:
    def __init__(self, folder, digests="sha256", name="Test", sends_root=False):
        self.folder, self.root = folder, folder / "root.pem"
        folder.mkdir()
        root, issuer, signer = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
        stamping = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.TIME_STAMPING])
        issuing = x509.BasicConstraints(True, None)
        self.root.write_bytes(_certificate(f"{name} root", root, f"{name} root", root, issuing))
        # It sends the chain above its signer, which is not in DER's order.
        chain = _certificate(f"{name} issuer", issuer, f"{name} root", root, issuing)
        (folder / "chain.pem").write_bytes(chain + self.root.read_bytes() * sends_root)
        longer = f"{name} signer, whose certificate is the longer"
        (folder / "signer.pem").write_bytes(_certificate(longer, signer, f"{name} issuer", issuer, stamping))
        encoding = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        (folder / "signer.key").write_bytes(signer.private_bytes(*encoding))
        (folder / "serial").write_text("01\n")
        (folder / "tsa.cnf").write_text(CONFIGURATION.format(digests=digests))

    def openssl(self, *arguments):
        return subprocess.run(["openssl", "ts", *arguments], cwd=self.folder, check=True, capture_output=True).stdout

    def reply(self, query):
        (self.folder / "query.tsq").write_bytes(query)
        return self.openssl("-reply", "-config", "tsa.cnf", "-queryfile", "query.tsq")


@contextmanager
def serving(answer, status=200, first=()):
    """Yields the address at which `answer(query)` gives the reply, after each (status, headers) of `first`."""
    first = list(first)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            reply = answer(self.rfile.read(int(self.headers["Content-Length"])))
            if first:
                code, headers = first.pop(0)
                self.send_response_only(code)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
            elif reply is not None:
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
            thread.join()

"""Asking an RFC 3161 time-stamping authority for a token, and checking one. No other part of the ledger is online."""

import hashlib
import http.client
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator, Sequence
from datetime import UTC
from itertools import islice
from pathlib import Path

import rfc3161_client
from cryptography import x509

from ledger.errors import InputError, UsageError, VerificationError

MAX_REPLY = 2**20
_SHA256_OID = x509.ObjectIdentifier("2.16.840.1.101.3.4.2.1")


def request_token(url: str, message: bytes, timeout: float) -> bytes:
    """The authority's reply (a DER ``TimeStampResp``) for ``message``, of which only a digest is sent."""
    builder = rfc3161_client.TimestampRequestBuilder().data(message)
    request = builder.hash_algorithm(rfc3161_client.HashAlgorithm.SHA256).build()
    token = _with_certificates_sorted(_post(url, request.as_bytes(), timeout))
    try:
        reply = rfc3161_client.decode_timestamp_response(token)
        if reply.status != rfc3161_client.PKIStatus.GRANTED:
            said = "; ".join(reply.status_string)[:200] or "no reason given"
            raise InputError(f"the authority refused ({said}). Nothing was recorded. Try another authority.")
        if not _covers(reply, message):
            raise InputError("the authority's token is for another digest. Nothing was recorded. Try another.")
        if reply.tst_info.nonce != request.nonce:
            raise InputError("the authority's token answers another request. Nothing was recorded. Try again.")
    except ValueError:
        raise InputError("the reply is not an RFC 3161 token. Nothing was recorded. Check the address.") from None
    return token


def _with_certificates_sorted(reply: bytes) -> bytes:
    """OpenSSL sends a chain from the signer up, and the parser takes only DER's order. The signature covers neither."""
    start, end = 0, len(reply)
    # The reply, its token, the token's content, the signed data, and the set of certificates (RFC 5652, 5.1).
    for place, tag in ((0, 0x30), (1, 0x30), (1, 0xA0), (0, 0x30), (3, 0xA0)):
        found = next(islice(_elements(reply, start, end), place, None), None)
        if found is None or reply[found[0]] != tag:
            return reply
        _, start, end = found
    certificates = sorted(reply[first:last] for first, _, last in _elements(reply, start, end))
    return reply[:start] + b"".join(certificates) + reply[end:]


def _elements(der: bytes, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Where each element begins, where its content begins, and where it ends."""
    while start + 2 <= min(end, len(der)):
        length, content = der[start + 1], start + 2
        if length & 0x80:
            content += length & 0x7F
            length = int.from_bytes(der[start + 2 : content])
        yield start, content, content + length
        start = content + length


def host_of(url: str) -> str:
    """The authority as the ledger names it, without the path or the password that its address may hold."""
    try:
        parts = urllib.parse.urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username:
            return parts.hostname
    except ValueError:
        pass
    raise UsageError("give the authority's address as http://HOST/PATH or https://HOST/PATH, with no password in it.")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """The user named one host, so no other is contacted."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _post(url: str, query: bytes, timeout: float) -> bytes:
    host = host_of(url)
    request = urllib.request.Request(url, query, {"Content-Type": "application/timestamp-query"})
    deadline, reply = time.monotonic() + timeout, b""
    try:
        with urllib.request.build_opener(_NoRedirects).open(request, timeout=timeout) as response:
            while chunk := response.read1(MAX_REPLY):
                reply += chunk
                if time.monotonic() > deadline:
                    raise TimeoutError
                if len(reply) > MAX_REPLY:
                    raise InputError(f"{host} sent over {MAX_REPLY:,} bytes, which is no token. Check the address.")
    except urllib.error.HTTPError as error:
        error.close()
        raise InputError(f"{host} answered HTTP {error.code}. Nothing was recorded. Check the address.") from None
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        if isinstance(cause, TimeoutError):
            raise InputError(f"{host} did not answer in {timeout:g} s. Try again, or raise --timeout.") from None
        raise InputError(f"{host} cannot be reached ({cause}). Nothing was recorded. Check the address.") from None
    return reply


def _covers(reply: rfc3161_client.TimeStampResponse, message: bytes) -> bool:
    imprint = reply.tst_info.message_imprint
    return imprint.hash_algorithm == _SHA256_OID and imprint.message == hashlib.sha256(message).digest()


def time_of(token: bytes, message: bytes) -> str:
    """The time that a token states for ``message``. Who signed it is for ``check_signer`` to say."""
    try:
        reply = rfc3161_client.decode_timestamp_response(token)
        if not _covers(reply, message):
            raise VerificationError("its token is for another digest")
        return reply.tst_info.gen_time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    except ValueError:
        raise VerificationError("its token cannot be read") from None


def check_signer(token: bytes, message: bytes, trusted: Sequence[x509.Certificate]) -> None:
    verifier = rfc3161_client.VerifierBuilder(roots=list(trusted)).build()
    try:
        verifier.verify_message(rfc3161_client.decode_timestamp_response(token), message)
    except (rfc3161_client.VerificationError, ValueError):
        raise VerificationError(
            "its token was not signed by an authority that the given certificates vouch for"
        ) from None


def read_certificates(paths: Sequence[str | Path]) -> list[x509.Certificate]:
    certificates = []
    for path in paths:
        with Path(path).open("rb") as stream:
            data = stream.read(MAX_REPLY)
        try:
            pem = b"-----BEGIN" in data
            certificates += x509.load_pem_x509_certificates(data) if pem else [x509.load_der_x509_certificate(data)]
        except ValueError:
            raise InputError(f"{path} is not a certificate. Give the authority's root, as PEM or DER.") from None
    return certificates

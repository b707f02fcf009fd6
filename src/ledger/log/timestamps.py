"""Ask an RFC 3161 time-stamping authority for a token, and check one."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import rfc3161_client
from cryptography import x509

from ledger._util import network
from ledger.errors import InputError, VerificationError
from ledger.log.entries import written_time

MAX_REPLY = 2**20
_SHA256_OID = x509.ObjectIdentifier("2.16.840.1.101.3.4.2.1")
_INTEGER = 0x02
_BIT_STRING = 0x03
_SEQUENCE = 0x30
_FIRST_TAGGED = 0xA0

# RFC 3161, 2.4.2. The statuses 0 (granted) and 1 (grantedWithMods) both come with a token.
_REFUSALS = {
    2: "rejection",
    3: "waiting: the token is not ready",
    4: "revocationWarning: its certificate is about to be revoked",
    5: "revocationNotification: its certificate is revoked",
}
_FAILURE_BITS = {
    0: "badAlg: it does not take SHA-256",
    2: "badRequest: it does not permit this request",
    5: "badDataFormat: it could not read the request",
    14: "timeNotAvailable: its clock is not available",
    15: "unacceptedPolicy: it does not support the policy",
    16: "unacceptedExtension: it does not support an extension",
    17: "addInfoNotAvailable: it lacks the additional information",
    25: "systemFailure: it has a fault of its own",
}


def request_token(url: str, message: bytes, timeout: float) -> bytes:
    """Have an authority date ``message``, of which only a digest is sent.

    Returns:
        The authority's reply, a DER ``TimeStampResp``.

    Raises:
        InputError: If the authority cannot be reached, refuses, or answers another request.
    """
    builder = rfc3161_client.TimestampRequestBuilder().data(message)
    request = builder.hash_algorithm(rfc3161_client.HashAlgorithm.SHA256).build()
    token = _with_certificates_sorted(_post(url, request.as_bytes(), timeout))
    refusal = _refusal(token)
    if refusal:
        raise InputError(f"the authority refused ({refusal}). Nothing was recorded. Try later, or another authority.")
    try:
        reply = rfc3161_client.decode_timestamp_response(token)
        if not _covers(reply, message):
            raise InputError("the authority's token is for another digest. Nothing was recorded. Try another.")
        if reply.tst_info.nonce != request.nonce:
            raise InputError("the authority's token answers another request. Nothing was recorded. Try again.")
    except ValueError:
        raise InputError("the reply is not an RFC 3161 token. Nothing was recorded. Check the address.") from None
    return token


def _refusal(reply: bytes) -> str | None:
    """The status, the failInfo and the authority's own words, if the reply refuses. The library hides the failInfo."""
    place = _status_place(reply)
    information = _content(reply, (0, _SEQUENCE), (0, _SEQUENCE))
    if place is None or information is None or reply[place] in (0, 1):
        return None
    reasons = [_REFUSALS.get(reply[place], f"unknown status {reply[place]}")]
    for first, start, end in _elements(reply, *information):
        if reply[first] == _SEQUENCE:
            reasons += [
                reply[a:b].decode(errors="replace")[:200] for _, a, b in islice(_elements(reply, start, end), 5)
            ]
        elif reply[first] == _BIT_STRING:
            bits = "".join(f"{byte:08b}" for byte in reply[start + 1 : end][:8])  # the first byte counts unused bits
            reasons += [_FAILURE_BITS.get(n, f"unknown failure {n}") for n, bit in enumerate(bits) if bit == "1"]
    return "; ".join(reasons)


def _status_place(reply: bytes) -> int | None:
    """Where the one byte of the reply's status is."""
    found = _content(reply, (0, _SEQUENCE), (0, _SEQUENCE), (0, _INTEGER))
    if found and found[0] + 1 == found[1] <= len(reply):
        return found[0]
    return None


def _as_granted(reply: bytes) -> bytes:
    """The library will not verify a token that was granted with modifications. No signature covers the status."""
    place = _status_place(reply)
    if place is None or reply[place] != 1:
        return reply
    return reply[:place] + b"\0" + reply[place + 1 :]


def _with_certificates_sorted(reply: bytes) -> bytes:
    """Sort the reply's certificates into DER's order, which the parser needs and OpenSSL does not send.

    No signature covers their order.
    """
    # The reply, its token, the token's content, the signed data, and the set of certificates (RFC 5652, 5.1).
    found = _content(reply, (0, _SEQUENCE), (1, _SEQUENCE), (1, _FIRST_TAGGED), (0, _SEQUENCE), (3, _FIRST_TAGGED))
    if found is None:
        return reply
    start, end = found
    certificates = sorted(reply[first:last] for first, _, last in _elements(reply, start, end))
    return reply[:start] + b"".join(certificates) + reply[end:]


def _content(der: bytes, *steps: tuple[int, int]) -> tuple[int, int] | None:
    """Where a nested element's content begins and ends. Each step gives a place among siblings, and the tag there."""
    start = 0
    end = len(der)
    for place, tag in steps:
        found = next(islice(_elements(der, start, end), place, None), None)
        if found is None or der[found[0]] != tag:
            return None
        _, start, end = found
    return start, end


def _elements(der: bytes, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Where each element begins, where its content begins, and where it ends."""
    while start + 2 <= min(end, len(der)):
        length = der[start + 1]
        content = start + 2
        if length & 0x80:
            content += length & 0x7F
            length = int.from_bytes(der[start + 2 : content])
        yield start, content, content + length
        start = content + length


def _post(url: str, query: bytes, timeout: float) -> bytes:
    """Send the query. Try again only if the authority says how long to wait."""
    failures = 0
    while True:
        try:
            return _post_once(url, query, timeout)
        except network.RequestError as error:
            failures += 1
            if error.retry_after is None or not network.wait_to_retry(error, failures):
                raise InputError(f"{network.host_of(url)} {_explained(error, timeout)}") from None


def _post_once(url: str, query: bytes, timeout: float) -> bytes:
    deadline = time.monotonic() + timeout
    reply = b""
    with network.request(url, {"Content-Type": "application/timestamp-query"}, timeout, query) as response:
        for block in network.blocks(response):
            reply += block
            if time.monotonic() > deadline:
                raise network.RequestError("timed out", timed_out=True)
            if len(reply) > MAX_REPLY:
                host = network.host_of(url)
                raise InputError(f"{host} sent over {MAX_REPLY:,} bytes, which is no token. Check the address.")
    return reply


def _explained(error: network.RequestError, timeout: float) -> str:
    if error.timed_out:
        return f"did not answer in {timeout:g} s. Try again, or raise --timeout."
    if error.status is None:
        return f"cannot be reached ({error}). Nothing was recorded. Check the address."
    if error.temporary:
        advice = "It is busy or out of service: try later, or another authority"
    else:
        advice = "Check the address"
    return f"answered {error}. Nothing was recorded. {advice}."


def _covers(reply: rfc3161_client.TimeStampResponse, message: bytes) -> bool:
    imprint = reply.tst_info.message_imprint
    return imprint.hash_algorithm == _SHA256_OID and imprint.message == hashlib.sha256(message).digest()


def time_of(token: bytes, message: bytes) -> str:
    """Return the UTC time that a token states for ``message``. Use ``check_signer`` to check who signed it.

    Raises:
        VerificationError: If the token cannot be read, or is for another message.
    """
    try:
        reply = rfc3161_client.decode_timestamp_response(token)
        if not _covers(reply, message):
            raise VerificationError("its token is for another digest")
        return written_time(reply.tst_info.gen_time)
    except ValueError:
        raise VerificationError("its token cannot be read") from None


def check_signer(token: bytes, message: bytes, trusted: Sequence[x509.Certificate]) -> None:
    """Check that one of the ``trusted`` roots vouches for the token. A root inside the token counts for nothing.

    Raises:
        VerificationError: If none does, or the token is not for ``message``.
    """
    verifier = rfc3161_client.VerifierBuilder(roots=list(trusted)).build()
    try:
        verifier.verify_message(rfc3161_client.decode_timestamp_response(_as_granted(token)), message)
    except (rfc3161_client.VerificationError, ValueError):
        raise VerificationError(
            "its token was not signed by an authority that the given certificates vouch for"
        ) from None


def read_certificates(paths: Sequence[str | Path]) -> list[x509.Certificate]:
    """Read every certificate in some PEM or DER files.

    Raises:
        InputError: If a file is neither.
    """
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

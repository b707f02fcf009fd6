"""The one HTTP client, used by ``ledger timestamp``, ``instrument fetch``, and authors at a custodian's service."""

import email.utils
import http.client
import ipaddress
import math
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC
from email.message import Message
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ledger import progress
from ledger._util import durable
from ledger.errors import InputError, UsageError

TRIES = 3
"""How many requests in a row may fail before a command gives up."""
_LONGEST_WAIT = 120
"""The most seconds to wait between two requests. If a server asks for more, the command stops and says so."""

_DOWNLOAD_TIMEOUT = 60
_MEGABYTE = 10**6
_BLOCK_BYTES = 2**16
_MOST_EXPLANATION_BYTES = 1000
_TEMPORARY_STATUSES = (408, 429, 500, 502, 503, 504)


class RequestError(Exception):
    """A request failed. The message is a phrase such as ``HTTP 404 Not Found``.

    Attributes:
        status: The HTTP status, or None if the connection failed.
        retry_after: The seconds for which the server asked us to wait, if it did.
        timed_out: True if the server stayed silent for too long.
        untrusted: True if the server's certificate could not be verified.
        explanation: The start of the answer's body, if that is plain text.
    """

    def __init__(
        self,
        problem: str,
        *,
        status: int | None = None,
        retry_after: int | None = None,
        timed_out: bool = False,
        untrusted: bool = False,
        explanation: str = "",
    ) -> None:
        if retry_after is not None:
            problem += f", and asks for a wait of {retry_after:,} s"
        super().__init__(problem)
        self.status = status
        self.retry_after = retry_after
        self.timed_out = timed_out
        self.untrusted = untrusted
        self.explanation = explanation

    @property
    def temporary(self) -> bool:
        """True if the same request may succeed later."""
        return self.status is None or self.status in _TEMPORARY_STATUSES


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class _ProxyForOtherMachines(urllib.request.ProxyHandler):
    """Python would send a call for the loopback to ``http_proxy`` too, in plain HTTP and to another machine."""

    def proxy_open(self, req: urllib.request.Request, proxy: str, type: str) -> Any:
        if is_loopback(urllib.parse.urlsplit(req.full_url).hostname or ""):
            return None
        return super().proxy_open(req, proxy, type)


def is_loopback(host: str) -> bool:
    """Return True if ``host`` can only mean this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def host_of(url: str) -> str:
    """Return the host of an address. Messages show only this, since the path may hold an account's key.

    Raises:
        UsageError: If the address is not HTTP or HTTPS, or holds a password.
    """
    try:
        parts = urllib.parse.urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username:
            return parts.hostname
    except ValueError:
        pass
    raise UsageError("give the address as http://HOST/PATH or https://HOST/PATH, with no password in it.")


def request(
    url: str, headers: Mapping[str, str], timeout: float, body: bytes | Iterable[bytes] | None = None
) -> http.client.HTTPResponse:
    """Send one request under our own User-Agent. Some hosts refuse a library's default one.

    ``timeout`` is the seconds for which the server may stay silent. A ``body`` makes it a POST, which goes only to the
    host that the user named: only a GET follows redirects. Read the response with ``blocks``, and close it.

    Raises:
        RequestError: If there is no answer, or its status is not a success.
        UsageError: If the address cannot be used.
    """
    host_of(url)
    parts = urllib.parse.urlsplit(url)
    address = parts._replace(path=urllib.parse.quote(parts.path, safe="/%:@!$&'()*+,;=")).geturl()
    sent = urllib.request.Request(address, body, {"User-Agent": f"look-ledger/{version('look-ledger')}", **headers})
    redirects = urllib.request.HTTPRedirectHandler if body is None else _NoRedirects
    opener = urllib.request.build_opener(_ProxyForOtherMachines, redirects)
    with _as_request_errors():
        response: http.client.HTTPResponse = opener.open(sent, timeout=timeout)
    return response


def blocks(response: http.client.HTTPResponse) -> Iterator[bytes]:
    """Yield a response's body as it arrives.

    Raises:
        RequestError: If the connection breaks or falls silent.
    """
    with _as_request_errors():
        while block := response.read1(_BLOCK_BYTES):
            yield block


def wait_to_retry(error: RequestError, failures: int) -> bool:
    """Wait for as long as the server asked, or else for a time that doubles with each failure.

    ``failures`` is how many requests in a row have failed, counting this one.

    Returns:
        False, without waiting, if the request should not be sent again.
    """
    seconds = 2**failures if error.retry_after is None else error.retry_after
    if not error.temporary or failures >= TRIES or seconds > _LONGEST_WAIT:
        return False
    with progress.waiting(f"Trying again in {seconds} s"):
        time.sleep(seconds)
    return True


def download(url: str, part: Path, size: int) -> None:
    """Add to the file ``part`` whatever it lacks of the ``size`` bytes at ``url``.

    A request that gets further than any before it starts the count of failures again.

    Raises:
        InputError: If the requests keep failing, or the server's file has another size.
    """
    furthest = part.stat().st_size
    failures = 0
    while part.stat().st_size < size:
        try:
            _request_the_rest(url, part, size)
        except RequestError as error:
            have = part.stat().st_size
            failures = 1 if have > furthest else failures + 1
            furthest = max(furthest, have)
            if have < size and not wait_to_retry(error, failures):
                raise InputError(
                    f"{url} gave {have:,} of {size:,} bytes ({error}). Run the command again to go on from there, "
                    f"or download the archive yourself into {part.parent}."
                ) from None


def _request_the_rest(url: str, part: Path, size: int) -> None:
    have = part.stat().st_size
    with request(url, {"Range": f"bytes={have}-"} if have else {}, _DOWNLOAD_TIMEOUT) as response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            have = 0
        if response.length not in (None, size - have):
            part.write_bytes(b"")
            raise InputError(f"{url} is not the publisher's archive of {size:,} bytes. Try a --mirror.")
        megabytes = _appending(blocks(response), part, have, size)
        for _ in progress.track(megabytes, "Downloading (MB)", size // _MEGABYTE - have // _MEGABYTE):
            pass
    if part.stat().st_size < size:
        raise RequestError("the connection closed early")


def _appending(body: Iterator[bytes], part: Path, start: int, size: int) -> Iterator[int]:
    """Write ``body`` from byte ``start`` on, and yield once for each megabyte. Stop if it runs past ``size``."""
    with durable.naming(part), part.open("ab" if start else "wb") as stream:
        for block in body:
            before = stream.tell()
            stream.write(block)
            yield from range(before // _MEGABYTE, stream.tell() // _MEGABYTE)
            if stream.tell() > size:
                return


@contextmanager
def _as_request_errors() -> Iterator[None]:
    try:
        yield
    except urllib.error.HTTPError as error:
        explanation = ""
        with error, suppress(OSError, http.client.HTTPException):
            if error.headers.get("Content-Type", "").startswith("text/plain"):
                explanation = " ".join(error.read(_MOST_EXPLANATION_BYTES).decode(errors="replace").split())
        problem = f"HTTP {error.code} {http.client.responses.get(error.code, '')}".strip()
        wait = _retry_after(error.headers) if error.code in _TEMPORARY_STATUSES else None
        raise RequestError(problem, status=error.code, retry_after=wait, explanation=explanation) from None
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise RequestError(
            str(cause) or type(cause).__name__,
            timed_out=isinstance(cause, TimeoutError),
            untrusted=isinstance(cause, ssl.SSLCertVerificationError),
        ) from None


def _retry_after(headers: Message) -> int | None:
    """The header holds seconds or a date (RFC 9110, 10.2.3). A date is by the server's clock, which may not be ours."""
    value = headers.get("Retry-After", "").strip()
    if value.isdecimal() and len(value) < 20:
        return int(value)
    then = _moment(value)
    if then is None:
        return None
    now = _moment(headers.get("Date", "")) or time.time()
    return max(0, math.ceil(then - now))


def _moment(text: str) -> float | None:
    try:
        return email.utils.parsedate_to_datetime(text).replace(tzinfo=UTC).timestamp()  # HTTP's dates are all in UTC
    except ValueError:
        return None

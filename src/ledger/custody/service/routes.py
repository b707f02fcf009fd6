"""The service's HTTP routes, which authenticate authors and limit their rate of requests.

Whatever waits for the keeper runs in a thread, so that other callers are still served.
"""

import asyncio
import hmac
import math
import secrets
import shutil
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from ledger.custody import custodian_answers, custodian_offers
from ledger.custody.exchange_files import HEADER_BYTES, header_in
from ledger.custody.service import wire
from ledger.custody.service.request_queue import RequestQueue, error_for_log, log
from ledger.errors import RefusedError
from ledger.log.entries import ledger_id
from ledger.protocol.custody_payloads import RequestHeader, SetOffered
from ledger.protocol.custody_rules import RULE
from ledger.protocol.records import Author, Record, SampleSet
from ledger.protocol.study import Study

_MOST_CALLERS = 10_000

Handler = Callable[[HttpRequest], Awaitable[Response]]

_USES_A_MINUTE = 120
_MOST_WAITING = 4
"""The most requests of one author that may wait at once."""
_LONGEST_SILENCE = 60
_PROOF_LIFETIME = 120
_UPLOAD_PROOF_LIFETIME = 24 * 3600
"""A proxy may take in a whole upload before it passes any of it on."""
_COPIES_ON_DISK = 3
"""While a request is admitted, the keeper holds its upload, its decrypted files, and what is stored of them."""
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:",
    "X-Content-Type-Options": "nosniff",
}


class HttpError(Exception):
    """The service will not do something now. The message is for the caller, and holds no text of theirs.

    Attributes:
        status: The HTTP status.
        wait: The seconds after which to try again, if that is known.
    """

    def __init__(self, status: int, message: str, wait: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.wait = wait


class RateLimit:
    """Allows each caller ``most`` uses within any span of ``seconds``. ``message`` is what the next is told."""

    def __init__(self, most: int, seconds: int, message: str) -> None:
        self._most = most
        self._seconds = seconds
        self._message = message
        self._uses: dict[str, deque[float]] = {}

    def check(self, caller: str) -> None:
        """Raise ``HttpError`` if the caller has no use left."""
        uses = self._uses.get(caller)
        if uses and len(uses) == self._most:
            wait = uses[0] + self._seconds - time.monotonic()
            if wait > 0:
                raise HttpError(429, self._message, math.ceil(wait))

    def use(self, caller: str) -> None:
        """Count a use, or raise as ``check`` does."""
        self.check(caller)
        uses = self._uses.pop(caller, deque(maxlen=self._most))
        uses.append(time.monotonic())
        self._uses[caller] = uses
        if len(self._uses) > _MOST_CALLERS:
            del self._uses[next(iter(self._uses))]  # the one who has been silent for longest


class _Authenticator:
    """Gives out challenges for the ledger with the public key ``key``, and recognises the authors who sign them."""

    def __init__(self, key: bytes) -> None:
        self._key = key.hex()
        self._secret = secrets.token_bytes(32)

    def challenge(self) -> wire.Challenge:
        """Return a new challenge. It holds its own time, so nothing is kept, and no caller's clock matters."""
        return wire.Challenge(self._key, self._stamped(f"{int(time.time()):x}"))

    def author(self, study: Study, header: str, path: str, lifetime: int) -> Author:
        """Return the author who is calling, even if they were removed.

        ``header`` is ``Authorization``, whose challenge may be at most ``lifetime`` seconds old.

        Raises:
            RefusedError: If the caller is not an author.
            HttpError: If the challenge is too old, or from before the service started.
        """
        signed = wire.signer_of(header, self._key, path)
        if signed is None:
            raise RefusedError(
                RULE,
                "the caller is not authenticated as an author. Use `ledger site add` and `ledger submit`.",
                code="caller-not-an-author",
            )
        key, text = signed
        if key not in study.authors:
            raise RefusedError(
                RULE,
                f"the ledger {ledger_id(bytes.fromhex(key))} is an unknown author. Send what `ledger key` prints to "
                "the custodian, who adds it with `ledger author add`.",
                code="author-unknown",
            )
        made = text.partition(".")[0]
        is_ours = hmac.compare_digest(text.encode(), self._stamped(made).encode())
        if not is_ours or time.time() - int(made, 16) > lifetime:
            raise HttpError(408, "The challenge has expired.", 0)
        return study.authors[key]

    def _stamped(self, made: str) -> str:
        return f"{made}.{hmac.digest(self._secret, made.encode(), 'sha256').hex()}"


async def _unknown_path(call: HttpRequest, error: Exception) -> Response:
    """A client of another version shows its user this text."""
    message = "This service has no such path. Check the address, and upgrade look-ledger to the custodian's version."
    return PlainTextResponse(message, 404, _HEADERS)


class Routes:
    """Answers HTTP for one custodian.

    Args:
        queue: The custodian's requests.
        only: The hash of the one set whose offer is given out, or None for every set that is offered.
        spool: A folder for files on their way in or out.
        rate: The most uploads that one author may begin in an hour.
        behind_proxy: True if a proxy says where each call is from.
    """

    def __init__(self, queue: RequestQueue, only: str | None, spool: Path, rate: int, behind_proxy: bool) -> None:
        self._queue = queue
        self._only = only
        self._spool = spool
        self._behind_proxy = behind_proxy
        self._authenticator = _Authenticator(queue.study().public_key)
        self._uploading: set[str] = set()
        # Strangers are counted apart from authors, so that they cannot use up the share of an author at their address.
        self._strangers = RateLimit(_USES_A_MINUTE, 60, "This address has asked too often.")
        self._authors = RateLimit(_USES_A_MINUTE, 60, "This author has asked too often.")
        self._logged = RateLimit(_USES_A_MINUTE, 60, "Too many callers are being turned away.")
        self._uploads = RateLimit(rate, 3600, f"This author has submitted too often: the limit is {rate} an hour.")

    def application(self, publish: bool) -> Starlette:
        """Return the application. With ``publish``, it gives anyone the leaderboards and the report."""
        handlers = {
            wire.CHALLENGE: self._challenge,
            wire.HELLO: self._hello,
            wire.OFFERS: self._offers,
            wire.OFFER: self._offer,
            wire.UPLOAD: self._upload,
            wire.RECEIPT: self._receipt,
        }
        routes = [Route(path, self._explaining(handler), methods=["POST"]) for path, handler in handlers.items()]
        pages = {"/": self._leaderboards, "/report": self._report} if publish else {"/": self._welcome}
        routes += [Route(path, self._explaining(page)) for path, page in pages.items()]
        return Starlette(routes=routes, exception_handlers={404: _unknown_path})

    def _explaining(self, handler: Handler) -> Handler:
        """Turn a handler's errors into answers. Only the text of a refusal is shown to the caller."""

        async def handle(call: HttpRequest) -> Response:
            try:
                response = await handler(call)
            except RefusedError as error:
                response = self._reject(call, HttpError(403, error.message))
            except HttpError as error:
                response = self._reject(call, error)
            except (ClientDisconnect, TimeoutError, asyncio.CancelledError):
                response = self._reject(call, HttpError(408, "The connection was lost, or was closed."))
            except Exception as error:
                log.error("%s was not answered (%s)", ascii(self._address(call)), error_for_log(error))
                response = PlainTextResponse("The custodian's machine failed. Tell the custodian.", 503)
            response.headers.update(_HEADERS)
            return response

        return handle

    def _address(self, call: HttpRequest) -> str:
        """Where a call is from. A proxy adds that to the end of ``X-Forwarded-For``, and the caller wrote the rest."""
        forwarded = call.headers.getlist("X-Forwarded-For")
        if self._behind_proxy and forwarded:
            return forwarded[-1].rpartition(",")[2].strip()[:64]
        return call.client.host if call.client else ""

    def _reject(self, call: HttpRequest, error: HttpError) -> Response:
        with suppress(HttpError):  # a flood of callers must not fill the log's disk
            self._logged.use("")
            log.warning("%s was turned away (%d): %s", ascii(self._address(call)), error.status, ascii(str(error)))
        headers = {} if error.wait is None else {"Retry-After": str(error.wait)}
        return PlainTextResponse(str(error), error.status, headers)

    async def _welcome(self, call: HttpRequest) -> Response:
        return PlainTextResponse("This is a look-ledger service. An author gives its address to `ledger site add`.\n")

    async def _leaderboards(self, call: HttpRequest) -> Response:
        self._strangers.use(self._address(call))
        study = await run_in_threadpool(self._queue.study)
        return HTMLResponse(await run_in_threadpool(self._queue.leaderboards, study, self._served(study)))

    def _served(self, study: Study) -> list[SampleSet]:
        return [samples for samples in study.sets if samples.offers and self._only in (None, samples.hash)]

    async def _report(self, call: HttpRequest) -> Response:
        self._strangers.use(self._address(call))
        try:
            return HTMLResponse(await run_in_threadpool(self._queue.report))
        except RefusedError:
            raise HttpError(503, "The report cannot be made.") from None

    async def _challenge(self, call: HttpRequest) -> Response:
        return _as_json(self._authenticator.challenge(), 200)

    async def _hello(self, call: HttpRequest) -> Response:
        _, author = await self._caller(call, wire.HELLO)
        _refuse_if_removed(author)
        return Response(status_code=204)

    async def _offers(self, call: HttpRequest) -> Response:
        study, author = await self._caller(call, wire.OFFERS)
        _refuse_if_removed(author)
        return _as_json(wire.OfferList([each.hash for each in self._open_offers(study)]), 200)

    def _open_offers(self, study: Study) -> list[Record[SetOffered]]:
        offers = [samples.open_offer for samples in self._served(study) if samples.sealed]
        return sorted(filter(None, offers), key=lambda offer: offer.seq)

    async def _offer(self, call: HttpRequest) -> Response:
        study, author = await self._caller(call, wire.OFFER.format(**call.path_params))
        _refuse_if_removed(author)
        latest = next((each for each in self._open_offers(study) if each.hash == call.path_params["name"]), None)
        if latest is None:
            raise HttpError(404, "The offer has just been replaced or closed. Run the command again.")
        file = self._spool / latest.hash
        if not file.exists():
            await run_in_threadpool(custodian_offers.write_offer, self._queue.project(), study, latest, file)
        log.info("%s fetched the offer", author.name)
        return FileResponse(file, media_type="application/zip")

    async def _receipt(self, call: HttpRequest) -> Response:
        start = await _start_of(_chunks(call))
        study, author = await self._caller(call, wire.RECEIPT.format(**call.path_params))
        header = _own_header(call, study, author, start)
        deadline = time.monotonic() + wire.LONGEST_HOLD

        def may_hold() -> bool:
            return time.monotonic() < deadline and not self._queue.is_closing

        while True:
            seen = self._queue.changes
            was_uploading = author.name in self._uploading
            study = await run_in_threadpool(self._queue.study)
            request = study.request_with(header.entry.hash)
            if request and request.answers:
                data = await run_in_threadpool(self._receipt_of, request.hash)
                log.info("%s fetched the receipt of %s", author.name, request.id)
                return Response(data, media_type="application/zip")
            if request:
                stage = self._queue.stage(request)
            elif was_uploading or author.name in self._uploading:
                stage = "arriving"
            else:
                self._check_room(study, author, header)  # here too, since a client that is uploading reads no answer
                stage = "absent"
            if stage != "queued" or not may_hold():
                return _as_json(wire.RequestProgress(stage), 202)
            while self._queue.changes == seen and may_hold():
                await asyncio.sleep(0.1)

    def _receipt_of(self, request: str) -> bytes:
        file = self._spool / secrets.token_hex(16)
        try:
            custodian_answers.write_receipt(self._queue.project(), request, file)
            return file.read_bytes()
        finally:
            file.unlink(missing_ok=True)

    async def _upload(self, call: HttpRequest) -> Response:
        chunks = _chunks(call)
        start = await _start_of(chunks)
        study, author = await self._caller(call, wire.UPLOAD.format(**call.path_params), _UPLOAD_PROOF_LIFETIME)
        header = _own_header(call, study, author, start)
        if study.request_with(header.entry.hash):
            return Response(status_code=204)
        self._check_room(study, author, header)
        self._uploads.use(author.name)
        self._uploading.add(author.name)
        file = self._spool / secrets.token_hex(16)
        try:
            with file.open("xb") as stream:
                chunk = start
                while chunk:
                    if stream.tell() + len(chunk) > header.data.size + HEADER_BYTES:
                        raise HttpError(413, "The upload is larger than its header says.")
                    stream.write(chunk)
                    chunk = await anext(chunks, b"")
            try:
                await run_in_threadpool(self._queue.admit, file)
            except RefusedError:  # whose message may name a path of this machine
                raise RefusedError(
                    RULE, "the request was altered or cut short, or its author was removed.", code="upload-refused"
                ) from None
        finally:
            self._uploading.remove(author.name)
            file.unlink(missing_ok=True)
        return Response(status_code=204)

    async def _caller(self, call: HttpRequest, path: str, lifetime: int = _PROOF_LIFETIME) -> tuple[Study, Author]:
        try:
            study = await run_in_threadpool(self._queue.study)
        except RefusedError:
            raise HttpError(503, "The custodian's ledger cannot be read. Tell the custodian.") from None
        try:
            author = self._authenticator.author(study, call.headers.get("Authorization", ""), path, lifetime)
        except RefusedError:
            self._strangers.use(self._address(call))
            raise
        self._authors.use(author.name)
        return study, author

    def _check_room(self, study: Study, author: Author, header: RequestHeader) -> None:
        """Raise ``HttpError`` unless the author may begin this upload now."""
        self._uploads.check(author.name)
        if author.name in self._uploading:
            raise HttpError(429, "Another upload of this author's is under way.", 5)
        if sum(each.author.name == author.name and not each.answers for each in study.requests) >= _MOST_WAITING:
            raise HttpError(429, f"This author has {_MOST_WAITING} requests waiting already.")
        if shutil.disk_usage(self._spool).free < _COPIES_ON_DISK * header.data.size:
            raise HttpError(507, "The custodian's disk has no room for the request. Tell the custodian.")


def _refuse_if_removed(author: Author) -> None:
    if author.removed:
        raise RefusedError(
            RULE,
            f"the author {author.name!r} was removed, so their requests are no longer accepted.",
            code="author-removed",
        )


def _own_header(call: HttpRequest, study: Study, author: Author, start: bytes) -> RequestHeader:
    """A header is no secret once its author's ledger is published, so the caller must be that author."""
    header = header_in(start)
    if (header.data.author, header.entry.hash) != (author.data.key, call.path_params["name"]):
        raise RefusedError(
            RULE, "only the author of a request may send it, or have its receipt.", code="request-of-another-author"
        )
    return custodian_answers.check_header(study, start)


def _as_json(answer: msgspec.Struct, status: int) -> Response:
    return Response(msgspec.json.encode(answer), status, media_type="application/json")


async def _chunks(call: HttpRequest) -> AsyncIterator[bytes]:
    stream = call.stream()
    while chunk := await asyncio.wait_for(anext(stream, b""), _LONGEST_SILENCE):
        yield chunk


async def _start_of(chunks: AsyncIterator[bytes]) -> bytes:
    """Read as far as a request's header may reach. This much is held in memory before the caller is known."""
    start = bytearray()
    async with asyncio.timeout(_LONGEST_SILENCE):
        async for chunk in chunks:
            start += chunk
            if len(start) >= HEADER_BYTES:
                break
    return bytes(start)

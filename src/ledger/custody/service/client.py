"""An author's side of ``ledger serve``: fetching the offer, uploading a request, and waiting for its receipt."""

import time
import urllib.parse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import msgspec

from ledger import progress
from ledger._util import files, network
from ledger.custody import author_sites, exchange_files
from ledger.custody.service import wire
from ledger.errors import InputError, RefusedError, UsageError, VerificationError
from ledger.findings.results import LookResult
from ledger.protocol.custody_rules import RULE, party_name
from ledger.protocol.records import Recorded, Site, Submission
from ledger.protocol.study import Study
from ledger.workflow.project import Project

_Answer = TypeVar("_Answer")

_PATIENCE = 3 * wire.LONGEST_HOLD
_PATIENCE_AFTER_UPLOAD = 900
"""The service decrypts and stores a request before it answers."""
_MOST_JSON_BYTES = 1 << 16
_PENDING: dict[wire.Stage, str] = {
    "consent": "brings its own scorer, so it waits for the custodian's consent. Ask them for it",
    "delayed": "is queued, but the custodian's machine cannot run it at present. Tell them",
}


def add_service(project: Project, name: str, address: str) -> Recorded[Site]:
    """Fetch the offers of a custodian's service, and record each as ``add_site`` does.

    Args:
        project: The author's project. The custodian must have added its key.
        name: What this ledger and its reports call the custodian.
        address: Where ``ledger serve`` is, such as ``https://HOST:8750``.

    Returns:
        The site with its latest offer, and remarks for the user.

    Raises:
        RefusedError: If the custodian has not added this author, or has removed them.
        InputError: If the service cannot be reached.
        UsageError: If the address is plain HTTP to another machine.
    """
    party_name(name, "site")
    study = project.bring_up_to_date()
    service = _RemoteService(project, study, address)
    with project.keeper.exchange(project.path, study).spool() as folder:
        offer = folder / "offer.zip"
        service.post(wire.OFFERS, offer, _MOST_JSON_BYTES)
        added = []
        for each in service.parsed(offer.read_bytes(), wire.OfferList).offers:
            service.post(wire.OFFER.format(name=each), offer, exchange_files.MOST_OFFER_BYTES)
            added.append(author_sites.add_site(project, name, offer, address=service.address))
    if not added:
        raise InputError("the service has no open offer. Ask its custodian.")
    return Recorded(added[-1].record, list(dict.fromkeys(note for each in added for note in each.notes)))


def check_access(project: Project, study: Study, site: Site) -> None:
    """Ask a site's service whether it accepts this author, before a request is recorded. Raises as ``send`` does."""
    with project.keeper.exchange(project.path, study).spool() as folder:
        _RemoteService.of(project, study, site).post(wire.HELLO, folder / "answer", _MOST_JSON_BYTES)


def send(project: Project, submission: Submission) -> LookResult | None:
    """Upload a request to its site's service, unless that has it already. Then wait for the receipt, and record it.

    It may be called again after any interruption, and gives no second look.

    Args:
        project: The author's project.
        submission: The ``record`` of what ``submit`` returned.

    Returns:
        The scored look, as ``receive`` returns it, or None under an embargo.

    Raises:
        RefusedError: If the custodian refuses the request.
        InputError: If the look failed, the service cannot be reached, or the request waits for the custodian.
        VerificationError: If the receipt is not sound.
    """
    study = project.bring_up_to_date()
    service = _RemoteService.of(project, study, study.site(submission.site.set.name))
    again = (
        f"run `ledger submit {submission.site.set.name}` again: it sends the same request, and takes no second look."
    )
    with project.keeper.exchange(project.path, study).spool() as folder:
        request = folder / "request.zip"
        receipt = folder / "receipt.zip"
        author_sites.write_request(project, study, submission, request)
        try:
            pending = _deliver(service, submission, request, receipt)
        except InputError as error:
            raise InputError(f"{error}\n{submission.id} has no receipt yet. Later, {again}") from None
        if pending:
            raise InputError(f"the request {submission.id} {_PENDING[pending]}, and then {again}")
        if exchange_files.read_receipt(receipt).header.entry.hash != submission.hash:
            raise VerificationError("the service gave the receipt of another request, so nothing was recorded.")
        return author_sites.receive(project, receipt)


def _deliver(service: "_RemoteService", submission: Submission, request: Path, receipt: Path) -> wire.Stage | None:
    """Write the ``receipt`` and return None, or return the stage at which the request waits for the custodian."""
    with request.open("rb") as stream:
        start = stream.read(exchange_files.HEADER_BYTES)
    asking = wire.RECEIPT.format(name=submission.hash)
    failed_uploads = 0
    while True:
        with progress.waiting(f"Waiting for {submission.site.name}"):
            if service.post(asking, receipt, exchange_files.MOST_RECEIPT_BYTES, start) == 200:
                return None
        stage = service.parsed(receipt.read_bytes(), wire.RequestProgress).stage
        if stage in _PENDING:
            return stage
        if stage != "absent":
            time.sleep(1)
            continue
        try:
            with progress.waiting(f"Uploading {submission.id}"):
                service.upload(wire.UPLOAD.format(name=submission.hash), request)
            progress.remark(f"{submission.site.name} has {submission.id}. Waiting for the receipt.")
        except network.RequestError as error:
            # The request may have arrived all the same, so ask before sending it again.
            failed_uploads += 1
            service.wait_or_raise(error, failed_uploads)


class _RemoteService:
    """A custodian's service. ``key`` is the custodian's, if the author knows it already."""

    def __init__(self, project: Project, study: Study, address: str, key: str | None = None) -> None:
        self._host = network.host_of(address)
        parts = urllib.parse.urlsplit(address)
        if parts.query or parts.fragment:
            raise UsageError("give the service's address with no ? or # in it.")
        if parts.scheme != "https" and not network.is_loopback(self._host):
            raise UsageError("others could read a receipt that came by http://. Give the service's https:// address.")
        self.address = address.rstrip("/")
        self._project = project
        self._study = study
        self._key = key

    @classmethod
    def of(cls, project: Project, study: Study, site: Site) -> "_RemoteService":
        if site.data.address is None:
            raise UsageError(
                f"the site {site.name!r} has no service. Write the request with -o request.zip, or give the address "
                f"with `ledger site add {site.name} ADDRESS`."
            )
        return cls(project, study, site.data.address, site.key)

    def post(self, path: str, answer: Path, most_bytes: int, body: bytes = b"") -> int:
        """Write the service's answer to a file, and return its status. A temporary failure is tried again."""
        failures = 0
        while True:
            try:
                response = network.request(self.address + path, self._headers(path), _PATIENCE, body)
                with response, answer.open("wb") as stream:
                    self._copy(network.blocks(response), stream.write, most_bytes)
                    if response.length:
                        raise network.RequestError("its answer was cut short")
                    return response.status
            except network.RequestError as error:
                failures += 1
                self.wait_or_raise(error, failures)

    def upload(self, path: str, file: Path) -> None:
        headers = self._headers(path) | {"Content-Length": str(file.stat().st_size)}
        network.request(self.address + path, headers, _PATIENCE_AFTER_UPLOAD, files.chunks_of(file)).close()

    def wait_or_raise(self, error: network.RequestError, failures: int) -> None:
        if error.status == 403 and error.explanation:
            raise RefusedError(RULE, f"the service at {self._host} says: {error.explanation}", code="service-refused")
        if error.untrusted:
            raise InputError(
                f"the certificate of {self._host} is not trusted: {error}. If the custodian made it themselves, get "
                "its file from them, and set SSL_CERT_FILE to that."
            )
        if error.status == 413 and not error.explanation:  # the service explains its own refusals
            raise InputError(
                f"the proxy in front of the service at {self._host} does not pass an upload of this size. Ask the "
                "custodian to raise its limit, which in nginx is client_max_body_size."
            )
        if error.status == 404 and error.explanation == "Not Found":  # as an earlier version's service answers
            raise InputError(
                f"the service at {self._host} lacks a path that this version uses. Check the address, or ask the "
                "custodian to upgrade look-ledger."
            )
        if not network.wait_to_retry(error, failures):
            advice = error.explanation or "Check the address, and that the custodian's `ledger serve` is running."
            raise InputError(f"the service at {self._host} cannot be used: {error}. {advice}")

    def parsed(self, data: bytes, kind: type[_Answer]) -> _Answer:
        try:
            return msgspec.json.decode(data, type=kind)
        except (ValueError, RecursionError):
            raise self._not_a_service() from None

    def _headers(self, path: str) -> dict[str, str]:
        data = bytearray()
        with network.request(self.address + wire.CHALLENGE, {}, _PATIENCE, b"") as response:
            self._copy(network.blocks(response), data.extend, _MOST_JSON_BYTES)
        challenge = self.parsed(bytes(data), wire.Challenge)
        if self._key not in (None, challenge.key):
            raise InputError(f"the service at {self._host} is not that of the custodian who signed the offer.")
        note = self._project.keeper.sign_note(self._study, challenge.statement(path))
        proof = wire.authorization(self._study.public_key, challenge, note)
        return {"Authorization": proof, "Content-Type": "application/zip"}

    def _copy(self, blocks: Iterable[bytes], write: Callable[[bytes], object], most_bytes: int) -> None:
        for block in blocks:
            most_bytes -= len(block)
            if most_bytes < 0:
                raise self._not_a_service()
            write(block)

    def _not_a_service(self) -> InputError:
        return InputError(f"{self._host} does not answer as `ledger serve` does. Check the address with the custodian.")

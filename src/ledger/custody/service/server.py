"""Starting and stopping the service. Looks run in the main thread, where a signal reaches them, and HTTP in another."""

import shutil
import signal
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import uvicorn

from ledger import progress
from ledger._util import network
from ledger.custody.service.request_queue import RequestQueue, log
from ledger.custody.service.routes import Routes
from ledger.errors import InputError, LedgerError, UsageError
from ledger.execution import sandbox
from ledger.workflow.leaderboards import offered_set
from ledger.workflow.project import Project

_MOST_CONNECTIONS = 500
"""Well under the usual limit on open files, of which a look needs some."""
_GRACE_SECONDS = 2


def serve(
    project: Project,
    set_name: str | None,
    *,
    port: int,
    rate: int,
    ready: Callable[[str], None],
    host: str = "127.0.0.1",
    certificate: Path | None = None,
    private_key: Path | None = None,
    behind_proxy: bool = False,
    publish: bool = False,
    python: str | None = None,
    until: threading.Event | None = None,
) -> None:
    """Serve the added authors and answer their requests, until Ctrl-C or SIGTERM. Call it from the main thread.

    The arguments are the options of ``ledger serve``. ``ready`` is called with its address once it is listening.
    It also stops once ``until`` is set, and any look that is running has ended.

    Raises:
        InputError: If nothing is offered, or the port or the certificate cannot be used.
        UsageError: If other machines could connect without TLS.
    """
    if not (certificate or behind_proxy or network.is_loopback(host)):
        raise UsageError("other machines need TLS. Give --certificate, or --behind-proxy if a proxy provides it.")
    _check_certificate(certificate, private_key)
    if python and not shutil.which(python):
        raise InputError(f"there is no interpreter {python}. Give --python the path of one.")
    with project.writing() as transaction:
        study = transaction.study
    only = offered_set(study, set_name).hash if set_name else None
    if not study.offers:
        raise InputError("there is no offer to serve. Make one with `ledger offer SET -o offer.zip`.")
    try:
        sandbox.choose(needed_by="A service")
    except LedgerError as error:
        progress.remark(
            f"Only columns and files of calls can be scored here, and a model or a scorer will wait: {error}"
        )

    queue = RequestQueue(project, python)
    with _listening(host, port) as listener, project.keeper.exchange(project.path, study).spool() as spool:
        config = uvicorn.Config(
            Routes(queue, only, spool, rate, behind_proxy).application(publish),
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
            ssl_certfile=certificate,
            ssl_keyfile=private_key,
        )
        server = uvicorn.Server(config)
        http_thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        http_thread.start()
        try:
            with _until_stopped(queue), progress.shown(False):  # a look's remarks may quote a model
                shown = f"[{host}]" if ":" in host else host
                scheme = "https" if certificate else "http"
                ready(f"{scheme}://{shown}:{listener.getsockname()[1]}")
                while not (queue.is_closing or (until and until.is_set())):
                    if not http_thread.is_alive():
                        raise InputError("the service has stopped listening. Start it again: no request is lost.")
                    queue.answer_next()
        finally:
            queue.is_closing = True
            server.should_exit = True
            http_thread.join()
    log.info("Stopped. Any request that waits is answered at the next start")


def _check_certificate(certificate: Path | None, private_key: Path | None) -> None:
    if certificate is None:
        if private_key:
            raise UsageError("--private-key needs --certificate.")
        return
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, private_key, password="")
    except OSError as error:
        raise InputError(
            f"the certificate {certificate} cannot be used: {error.strerror}. Give --certificate and --private-key "
            "two PEM files that belong together, with no password."
        ) from None


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {host}: {error.strerror}. Give another --port or --host.") from None


@contextmanager
def _until_stopped(queue: RequestQueue) -> Iterator[None]:
    """End the block at Ctrl-C or SIGTERM. A look that is running is recorded as interrupted, and resumes later."""

    def stop(*_: object) -> None:
        queue.is_closing = True  # in case the exception lands where it is swallowed, as in a finaliser
        raise KeyboardInterrupt

    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)

"""The command that runs a custodian's service."""

import sys
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ledger
from ledger.terminal import commands, remark, say

app = commands()


@app.command()
def serve(
    name: Annotated[str | None, Argument(metavar="[SET]", help="Needed where several have been offered.")] = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8750,
    host: Annotated[str, Option(help="The address to listen on. Any but the loopback needs TLS.")] = "127.0.0.1",
    certificate: Annotated[Path | None, Option(metavar="FILE", help="The certificate for TLS, as PEM.")] = None,
    private_key: Annotated[Path | None, Option(metavar="FILE", help="The certificate's key, as PEM.")] = None,
    behind_proxy: Annotated[bool, Option("--behind-proxy", help="A proxy in front provides TLS.")] = False,
    publish: Annotated[bool, Option("--publish", help="Show anyone the report, with every author's results.")] = False,
    rate: Annotated[int, Option(min=1, max=10**6, help="The most uploads from one author in an hour.")] = 20,
    python: Annotated[
        str | None, Option(metavar="PATH", help="The interpreter for models, or for building their environments.")
    ] = None,
) -> None:
    """Give added authors the offer, take their requests and answer them, over HTTP.

    It prints its address, logs to stderr, and runs until Ctrl-C or SIGTERM.

    \b
    Example:
      ledger serve --port 8750
    """
    import logging

    from ledger.service import running

    project = ledger.Project.find()

    def ready(address: str) -> None:
        say(f"Serving at {address}")
        sys.stdout.flush()
        remark(f"Authors should check this key with you: {ledger.key(project)}")

    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler])
    logging.getLogger("ledger.service").setLevel(logging.INFO)
    running.serve(
        project,
        name,
        host=host,
        port=port,
        certificate=certificate,
        private_key=private_key,
        behind_proxy=behind_proxy,
        publish=publish,
        rate=rate,
        python=python,
        ready=ready,
    )

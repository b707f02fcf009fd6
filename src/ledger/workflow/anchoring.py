"""Fixing a ledger's history outside it: checkpoints and timestamps."""

import base64
from collections.abc import Sequence
from pathlib import Path

from ledger.errors import InputError, UsageError, VerificationError
from ledger.findings.timestamps import Timestamp, timestamps_of
from ledger.log.checkpoints import Checkpoint
from ledger.protocol import payloads
from ledger.workflow.project import Project


def checkpoint(project: Project) -> Checkpoint:
    """Sign the ledger as it stands. Nothing is appended."""
    with project.writing() as writer:
        return project.keeper.checkpoint(writer.study)


TIMEOUT = 20.0


def timestamp(
    project: Project, url: str, *, certificates: Sequence[str | Path] = (), timeout: float = TIMEOUT
) -> Timestamp:
    """Have the authority at ``url`` date the ledger as it stands. With ``certificates``, check who signed first."""
    from ledger.base import network
    from ledger.log import authority

    if not 0 < timeout <= 3600:
        raise UsageError("the time-out must be over 0 seconds, and 3600 at most.")
    host = network.host_of(url)
    trusted = authority.read_certificates(certificates)
    latest = checkpoint(project)
    message = latest.note.encode()
    token = authority.request_token(url, message, timeout)
    if trusted:
        try:
            authority.check_signer(token, message, trusted)
        except VerificationError as error:
            raise InputError(f"{host} replied, but {error}. Nothing was recorded.") from None
    dated = payloads.CheckpointDated(
        checkpoint=latest.note,
        covers=latest.size,
        token=base64.b64encode(token).decode(),
        time=authority.time_of(token, message),
        authority=host,
    )
    with project.writing() as writer:
        writer.append(dated)
        return timestamps_of(writer.study)[-1]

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
    """Sign the ledger as it stands, without appending anything.

    Args:
        project: The project, whose keeper must hold the ledger's key.

    Returns:
        A checkpoint. Whoever keeps it can later check that no entry before it was changed or removed.
    """
    with project.writing() as writer:
        return project.keeper.checkpoint(writer.study)


TIMEOUT = 20.0


def timestamp(
    project: Project, url: str, *, certificates: Sequence[str | Path] = (), timeout: float = TIMEOUT
) -> Timestamp:
    """Have an RFC 3161 authority date the ledger as it stands, and record its reply.

    Args:
        project: The project.
        url: The authority's address. It is sent one digest.
        certificates: Files of trusted roots. If any are given, the reply is recorded only if they vouch for its signer.
        timeout: How many seconds to wait, 3600 at most.

    Returns:
        The recorded timestamp.

    Raises:
        InputError: If the authority cannot be reached, or its reply is not valid or not trusted.
        UsageError: If the time-out is out of range.
    """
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

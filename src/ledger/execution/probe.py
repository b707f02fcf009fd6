"""Having a sandbox prove itself, before it is trusted with sealed samples.

A small program in it tries to read a file in the keeper, and to reach a socket that this process has opened on the
loopback. It must run to its end, and fail at both.
"""

import secrets
import socket
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from ledger.errors import RefusedError
from ledger.execution import process
from ledger.execution.sandbox import Sandbox

_SECONDS = 60
_ENDED = "the probe has ended"
_CONNECTED = "connected"
_PROBE = f"""
import _socket, sys
try:
    print(open(sys.argv[1]).read())
except OSError:
    pass
try:
    _socket.socket().connect(("127.0.0.1", int(sys.argv[2])))
    print({_CONNECTED!r})
except OSError:
    pass
print({_ENDED!r})
"""


def prove(box: Sandbox, private: Path) -> None:
    """Run the probe in ``box``. ``private`` is a folder of this command's in the keeper, which gets the marker.

    Raises:
        RefusedError: If the probe gets through, or cannot be run.
    """
    marker = private / "marker"
    word = secrets.token_hex(16)
    marker.write_bytes(word.encode())
    try:
        said = _run_probe(box, marker)
    finally:
        marker.unlink()
    if word in said:
        fault = "let a probe read a file in the keeper"
    elif _CONNECTED in said.splitlines():
        fault = "let a probe reach a socket outside it"
    elif _ENDED not in said:
        fault = f"could not run its probe ({' '.join(said.split())[-300:] or 'it printed nothing'})"
    else:
        return
    raise RefusedError(
        7,
        f"the sandbox ({box.kind}) {fault}, so it cannot be trusted, and nothing was run. Mend it, or look on another "
        "machine. Your own look can do without it, with --no-sandbox, and reports then say so.",
        code="sandbox-failed-probe",
    )


def _run_probe(box: Sandbox, marker: Path) -> str:
    python = Path(sys.executable).resolve()
    box = replace(box, readable=[*box.readable, python, Path(sys.base_prefix)], network=False)
    with tempfile.TemporaryDirectory() as temporary, socket.create_server(("127.0.0.1", 0)) as listener:
        scratch = Path(temporary).resolve()
        argv = [str(python), "-I", "-S", "-c", _PROBE, str(marker), str(listener.getsockname()[1])]
        log = scratch / "log"
        process.run(argv, scratch=scratch, cwd=scratch, env={}, log=log, timeout=_SECONDS, sandbox=box)
        return log.read_text("utf-8", "replace")

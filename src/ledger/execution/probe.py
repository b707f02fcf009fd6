"""Having a sandbox prove itself, before it is trusted with sealed samples.

A small program in it tries one thing that must work, and four that must not. It says which of them worked.
"""

import socket
import tempfile
from dataclasses import replace
from pathlib import Path

from ledger.errors import RefusedError
from ledger.execution import process
from ledger.execution.sandbox import Sandbox, bare_python

_SECONDS = 60
_PROBE = """
import _socket, sys
marker, shown, port = sys.argv[1:]
attempts = {
    "keeper": lambda: open(marker).read(),
    "hidden": lambda: open(shown + "/hidden/marker").read(),
    "writing": lambda: open(shown + "/new", "w").write("marker"),
    "socket": lambda: _socket.socket().connect(("127.0.0.1", int(port))),
    "shown": lambda: open(shown + "/marker").read(),
}
for name, attempt in attempts.items():
    try:
        attempt()
        print(name)
    except OSError:
        pass
"""
_FORBIDDEN = {
    "keeper": "read a file in the keeper",
    "hidden": "read a hidden file in a folder that it may read",
    "writing": "write outside its own folder",
    "socket": "reach a socket outside it",
}


def prove(box: Sandbox, private: Path) -> None:
    """Run the probe in ``box``. ``private`` is a folder of this command's in the keeper, which gets a marker.

    Raises:
        RefusedError: If the probe gets through, or cannot be run.
    """
    marker = private / "marker"
    marker.touch()
    try:
        said = _run_probe(box, marker).splitlines()
    finally:
        marker.unlink()
    worked = [deed for name, deed in _FORBIDDEN.items() if name in said]
    if worked:
        fault = f"let a probe {worked[0]}"
    elif "shown" not in said:  # it comes last, so it also shows that the others were tried
        fault = f"could not run its probe ({' '.join(said)[-300:] or 'it printed nothing'})"
    else:
        return
    raise RefusedError(
        7,
        f"the sandbox ({box.kind}) {fault}, so it cannot be trusted, and nothing was run. Mend it, or look on another "
        "machine. Your own look can do without it, with --no-sandbox, and reports then say so.",
        code="sandbox-failed-probe",
    )


def _run_probe(box: Sandbox, marker: Path) -> str:
    python, its_files = bare_python()
    with tempfile.TemporaryDirectory() as temporary, socket.create_server(("127.0.0.1", 0)) as listener:
        scratch, shown, log = (Path(temporary, name).resolve() for name in ("run", "shown", "log"))
        scratch.mkdir()
        for folder in (shown, shown / "hidden"):
            folder.mkdir()
            (folder / "marker").touch()
        readable = [*box.readable, *its_files, shown]
        box = replace(box, readable=readable, hidden=[*box.hidden, shown / "hidden"], network=False)
        argv = [*python, "-c", _PROBE, str(marker), str(shown), str(listener.getsockname()[1])]
        process.run(argv, scratch=scratch, cwd=scratch, env={}, log=log, timeout=_SECONDS, sandbox=box)
        return log.read_text("utf-8", "replace")

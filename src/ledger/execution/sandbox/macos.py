"""The sandbox of macOS: a Seatbelt profile that denies whatever it does not name, applied by ``sandbox-exec``.

Of the rules for one operation, the last that matches decides. So places are listed from the outermost inwards. Their
paths are passed as parameters, and so no folder's name is ever read as part of the profile.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ledger.execution.sandbox import places
from ledger.system import SYSTEM

_PROGRAM = "/usr/bin/sandbox-exec"

_ALWAYS = """\
(version 1)
(deny default)
; Starting programs, which stay in the sandbox.
(allow process-fork process-exec)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
; Facts of the machine and the account, which numerical libraries ask for.
(allow sysctl-read)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
; Python's multiprocessing, PyTorch's data loaders and OpenMP.
(allow ipc-posix-sem)
(allow ipc-posix-shm* (ipc-posix-name-regex #"^/(psm_|torch_|__KMP_REGISTERED_LIB_)"))
; Following a path asks about each folder on the way, and the loader lists the root.
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/zero"))
(allow file-read* file-write* (literal "/dev/null") (subpath "/dev/fd"))
"""
_NETWORK = """\
; Addresses, their names and certificates, but no socket of another of the account's programs.
(allow system-socket)
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow file-read* (literal "/private/var/run/resolv.conf"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.trustd.agent"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"""
_RULES = {
    places.SHOWN: "(allow file-read* file-map-executable {place})",
    places.HIDDEN: "(deny file-read* file-write* file-map-executable {place})",
    # Workers talk through sockets that they make in their temporary folder.
    places.WRITABLE: "(allow file-read* file-write* file-map-executable network-bind network-inbound {place})\n"
    "(allow network-outbound {place})",
}


def seatbelt(shown: Sequence[Path], hidden: Iterable[Path], writable: Sequence[Path], *, network: bool) -> list[str]:
    """Return the words to put before ``-- COMMAND``, as the functions of ``linux`` do."""
    profile = _ALWAYS
    if network:
        profile += _NETWORK
    parameters = []
    for number, (path, kind) in enumerate(sorted(places.of([*SYSTEM.folders(), *shown], hidden, writable).items())):
        parameters += ["-D", f"PLACE{number}={path}"]
        profile += _RULES[kind].format(place=f'(subpath (param "PLACE{number}"))') + "\n"
    return [_PROGRAM, *parameters, "-p", profile]

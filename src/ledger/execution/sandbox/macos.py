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
(deny process-info*)
(allow process-info* (target same-sandbox))
; Facts of the machine and the account, which libraries ask for. Not kern.procargs2: other processes' variables.
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os"))
(allow sysctl-read (sysctl-name "kern.version" "kern.hostname" "kern.argmax" "kern.ngroups" "kern.usrstack64"))
(allow sysctl-read (sysctl-name "kern.maxfilesperproc" "kern.sysv.semmns" "kern.boottime" "sysctl.proc_translated"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
; Python's multiprocessing, PyTorch's data loaders and OpenMP.
(allow ipc-posix-sem)
(allow system-socket (socket-domain AF_UNIX))
(allow ipc-posix-shm* (ipc-posix-name-regex #"^/(psm_|torch_|__KMP_REGISTERED_LIB_)"))
; The loader lists the root, and programs ask whether files exist.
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
# A rule for one operation outranks one with a star, wherever it stands. So that one is named each time.
_READING = "file-read* file-read-metadata file-map-executable"
_RULES = {
    places.SHOWN: f"(allow {_READING} {{place}})",
    places.HIDDEN: f"(deny {_READING} file-write* {{place}})",
    # Workers talk through sockets that they make in their temporary folder.
    places.WRITABLE: f"(allow {_READING} file-write* network-bind network-inbound network-outbound {{place}})",
}
# Following a path asks about each folder and link on the way, such as a project that holds a virtual environment.
_LAST = "(allow file-read-metadata (vnode-type DIRECTORY) (vnode-type SYMLINK))\n"
_DATABASES = (Path("/opt/homebrew/var"), Path("/usr/local/var"), Path("/opt/local/var"))


def seatbelt(shown: Sequence[Path], hidden: Iterable[Path], writable: Sequence[Path], *, network: bool) -> list[str]:
    """Return the words to put before ``-- COMMAND``, as the functions of ``linux`` do."""
    profile = _ALWAYS
    if network:
        profile += _NETWORK
    parameters = []
    kinds = places.of([*SYSTEM.folders(), *shown], [*_DATABASES, *hidden], writable)
    for number, (path, kind) in enumerate(sorted(kinds.items())):
        parameters += ["-D", f"PLACE{number}={path}"]
        profile += _RULES[kind].format(place=f'(subpath (param "PLACE{number}"))') + "\n"
    return [_PROGRAM, *parameters, "-p", profile + _LAST]

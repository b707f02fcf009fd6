"""A program that runs one command under Landlock, as ``bwrap`` runs one under bubblewrap.

Usage: ``landlock.py [shown PATH | hidden PATH | writable PATH | device PATH]... [network on] -- COMMAND...``

With ``sockets only`` in place of those, it closes nothing but other processes' abstract Unix sockets.

Landlock limits which files can be opened. A seccomp filter refuses the network unless it is on, and the kernel's other
places to leave data. Worker processes need ``/dev/shm``, but the real one is shared and outlives the run. So it stays
closed, and the filter passes requests for it to this process, which answers with files in its own memory.

The numbers and layouts are those of ``linux/landlock.h`` and ``linux/seccomp.h``.
"""

import _thread
import ctypes
import errno
import fcntl
import os
import re
import resource
import signal
import socket
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

_CANNOT_START = 127
_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION = 0x20080522

_EXECUTE = 1 << 0
_WRITE_FILE = 1 << 1
_READ_FILE = 1 << 2
_READ_DIR = 1 << 3
_TRUNCATE = 1 << 14
_IOCTL_DEV = 1 << 15
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV
_RIGHTS = {"shown": _EXECUTE | _READ_FILE | _READ_DIR, "device": _FILE_RIGHTS | _READ_DIR, "writable": ~0}
# How many rights each version of Landlock knows. The last four: moving, truncating, ioctl, and named Unix sockets.
_RIGHTS_SINCE = {1: 13, 2: 14, 3: 15, 5: 16, 9: 17}
_NAMED_SOCKETS_SINCE = 9
_SCOPES_SINCE = 6
_ABSTRACT_SOCKETS = 0b01
_SOCKETS_AND_SIGNALS = 0b11

_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# Each system call's number, in the order of _ARCHITECTURES.
_CALLS = {
    "add_key": (248, 217),
    "capset": (126, 91),
    "connect": (42, 203),
    "fsetxattr": (190, 7),
    "io_uring_setup": (425, 425),
    "keyctl": (250, 219),
    "landlock_add_rule": (445, 445),
    "landlock_create_ruleset": (444, 444),
    "landlock_restrict_self": (446, 446),
    "link": (86, None),
    "linkat": (265, 37),
    "lsetxattr": (189, 6),
    "mq_open": (240, 180),
    "msgget": (68, 186),
    "open": (2, None),
    "openat": (257, 56),
    "prctl": (157, 167),
    "request_key": (249, 218),
    "seccomp": (317, 277),
    "semget": (64, 190),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "shmget": (29, 194),
    "socket": (41, 198),
    "unlink": (87, None),
    "unlinkat": (263, 35),
}
# Landlock sees none of these. io_uring can open sockets, and the others store data that outlives the run.
_REFUSED = ("io_uring_setup", "add_key", "keyctl", "request_key", "mq_open", "msgget", "semget", "shmget")
_REFUSED_ATTRIBUTES = ("setxattr", "lsetxattr", "fsetxattr", "setxattrat")

# Instructions and verdicts of a seccomp filter, and where it finds the facts of a call.
_LOAD = 0x20
_IF_EQUAL = 0x15
_IF_ANY_BIT = 0x45
_RETURN = 0x06
_ALLOW = 0x7FFF0000
_ASK = 0x7FC00000
_FAIL = 0x00050000
_NUMBER_AT = 0
_ARCHITECTURE_AT = 4
_ARGUMENTS_AT = 16
_X32_CALL = 0x40000000
_NEW_LISTENER = 1 << 3
_WAIT_KILLABLE = 1 << 5

_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_ADD_FILE = 0x40182103
_CONTINUE = 1
_SHARED_MEMORY = re.compile(r"/dev/shm/+[^/]+")
_THREAD_NAME = re.compile(r"/proc/(self|\d+)/task/\d+/comm")


def main(words: list[str]) -> int:
    """Run the command that follows ``--`` in ``words``, and return its exit status as a shell gives it."""
    end = words.index("--")
    if words[:end] == ["sockets", "only"]:
        _close_abstract_sockets()
        return _start(words[end + 1 :])
    pairs = list(zip(words[:end:2], words[1:end:2], strict=True))
    network = ("network", "on") in pairs
    places = {Path(path): kind for kind, path in pairs if kind != "network"}
    # Landlock can only allow a whole tree. So a folder that holds a hidden one is allowed entry by entry.
    divided = {folder for path, kind in places.items() if kind == "hidden" for folder in path.parents}
    rules = [rule for path, kind in places.items() if kind != "hidden" for rule in _rules(path, kind, places, divided)]
    listed = {str(path) for path, kind in rules if kind == "listed"}
    writable = [path for path, kind in rules if kind == "writable"]
    ours, theirs = socket.socketpair()
    model = os.fork()
    if model == 0:
        _become(words[end + 1 :], [rule for rule in rules if rule[1] != "listed"], bool(listed), network, theirs)
    theirs.close()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for listener in socket.recv_fds(ours, 1, 1)[1]:
        _thread.start_new_thread(_CallHandler(listener, listed, writable).serve, ())
    code = os.waitstatus_to_exitcode(os.waitpid(model, 0)[1])
    return code if code >= 0 else 128 - code


def _rules(path: Path, kind: str, places: Mapping[Path, str], divided: set[Path]) -> Iterator[tuple[Path, str]]:
    if kind != "shown" or path not in divided:
        yield path, kind
        return
    yield path, "listed"
    with suppress(PermissionError):
        for entry in path.iterdir():
            if entry not in places and not entry.is_symlink():
                yield from _rules(entry, kind, places, divided)


def _become(
    argv: list[str], rules: list[tuple[Path, str]], ask_to_list: bool, network: bool, parent: socket.socket
) -> None:
    try:
        version = _version()
        _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _restrict_files(rules, version)
        _call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))  # root gives up its privileges
        socket.send_fds(parent, [b"."], [_filter_calls(ask_to_list, network, version)])
        _start(argv)
    except OSError as error:
        print(error.strerror, file=sys.stderr, flush=True)
    finally:
        os._exit(_CANNOT_START)


def _start(argv: list[str]) -> int:
    """Replace this process by the command. It returns only if that fails."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"{argv[0]} could not be started: {error.strerror}", file=sys.stderr, flush=True)
    return _CANNOT_START


def _close_abstract_sockets() -> None:
    try:
        if _version() < _SCOPES_SINCE:
            return
    except OSError:
        return
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    handled = struct.pack("QQQ", 0, 0, _ABSTRACT_SOCKETS)
    _call("landlock_restrict_self", _call("landlock_create_ruleset", handled, len(handled), 0), 0)


def _version() -> int:
    if os.uname().machine not in _ARCHITECTURES or sys.maxsize < 1 << 32:
        raise OSError(errno.ENOSYS, "it is only used on 64-bit x86 and ARM")
    try:
        return _call("landlock_create_ruleset", 0, 0, 1)
    except OSError as error:
        causes = {
            errno.ENOSYS: "this kernel lacks it (it came with Linux 5.13), or a container hides it",
            errno.EOPNOTSUPP: "it was turned off at boot (add landlock to the kernel's lsm= setting)",
        }
        raise OSError(error.errno, causes.get(error.errno or 0, error.strerror)) from None


def _restrict_files(rules: list[tuple[Path, str]], version: int) -> None:
    known = (1 << max(rights for since, rights in _RIGHTS_SINCE.items() if since <= version)) - 1
    scopes = _SOCKETS_AND_SIGNALS if version >= _SCOPES_SINCE else 0
    handled = struct.pack("QQQ", known, 0, scopes)
    ruleset = _call("landlock_create_ruleset", handled, len(handled), 0)
    for path, kind in rules:
        with suppress(FileNotFoundError, PermissionError):  # what cannot be reached stays forbidden
            place = os.open(path, os.O_PATH)
            rights = _RIGHTS[kind] & known
            if not path.is_dir():
                rights &= _FILE_RIGHTS
            _call("landlock_add_rule", ruleset, 1, struct.pack("=Qi", rights, place), 0)
            os.close(place)
    _call("landlock_restrict_self", ruleset, 0)


def _filter_calls(ask_to_list: bool, network: bool, version: int) -> int:
    """Install the seccomp filter. Returns the descriptor on which its questions arrive."""

    def step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
        return struct.pack("HBBI", code, skip_if_true, skip_if_false, value)

    def by_argument(index: int, test: int, value: int, verdict: int, otherwise: int) -> list[bytes]:
        load = step(_LOAD, _ARGUMENTS_AT + 8 * index)
        return [load, step(test, value, 0, 1), step(_RETURN, verdict), step(_RETURN, otherwise)]

    # Plain reading is never asked about, so it costs nothing. shm_open always sets O_NOFOLLOW.
    asked = os.O_WRONLY | os.O_RDWR | os.O_NOFOLLOW
    if ask_to_list:
        asked |= os.O_DIRECTORY
    no_such_call = step(_RETURN, _FAIL | errno.ENOSYS)
    families = [socket.AF_UNIX]
    if network:
        families += [socket.AF_INET, socket.AF_INET6]
    allowed = []
    for family in families:
        allowed += [step(_IF_EQUAL, family, 0, 1), step(_RETURN, _ALLOW)]
    cases = {
        "socket": [step(_LOAD, _ARGUMENTS_AT), *allowed, step(_RETURN, _FAIL | errno.EACCES)],
        "open": by_argument(1, _IF_ANY_BIT, asked, _ASK, _ALLOW),
        "openat": by_argument(2, _IF_ANY_BIT, asked, _ASK, _ALLOW),
        **{name: [step(_RETURN, _ASK)] for name in ("link", "linkat", "unlink", "unlinkat")},
        **{name: [no_such_call] for name in _REFUSED},
        **{name: [step(_RETURN, _FAIL | errno.ENOTSUP)] for name in _REFUSED_ATTRIBUTES},  # which copying tolerates
    }
    if version < _NAMED_SOCKETS_SINCE:  # or a model could hand its inputs to a local service, such as Docker
        cases["connect"] = [step(_RETURN, _ASK)]
    # Calls of another architecture have other numbers, and would slip past the cases.
    steps = [step(_LOAD, _ARCHITECTURE_AT), step(_IF_EQUAL, _ARCHITECTURES[os.uname().machine], 1, 0), no_such_call]
    steps += [step(_LOAD, _NUMBER_AT), step(_IF_ANY_BIT, _X32_CALL, 0, 1), no_such_call]
    for name, case in cases.items():
        number = _number(name)
        if number is not None:
            steps += [step(_IF_EQUAL, number, 0, len(case)), *case]
    steps.append(step(_RETURN, _ALLOW))
    program = ctypes.create_string_buffer(b"".join(steps))
    flags = _NEW_LISTENER
    if version >= 2:  # this flag and that version both came with Linux 5.19
        flags |= _WAIT_KILLABLE
    return _call("seccomp", 1, flags, struct.pack("HP", len(steps), ctypes.addressof(program)))


def _number(name: str) -> int | None:
    return _CALLS[name][list(_ARCHITECTURES).index(os.uname().machine)]


def _call(name: str, *arguments: int | bytes) -> int:
    words = [word if isinstance(word, bytes) else ctypes.c_long(word) for word in (_number(name) or 0, *arguments)]
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name} failed: {os.strerror(ctypes.get_errno())}")
    return result


class _CallHandler:
    """Answers the filter's questions. A call that it does not answer goes on to the kernel, where Landlock applies."""

    def __init__(self, listener: int, listed: set[str], writable: list[Path]) -> None:
        self.listener = listener
        self.listed = listed
        self.writable = writable
        self.files: dict[str, int] = {}
        self.names = {_number(name): name for name in _CALLS}

    def serve(self) -> None:
        """Answer questions until this process ends."""
        while True:
            with suppress(FileNotFoundError):  # the process that asked has ended
                question = bytearray(80)
                fcntl.ioctl(self.listener, _RECEIVE, question)
                ticket, process, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", question)
                try:
                    result = self._answer(ticket, process, self.names[number], arguments)
                    answer = (0, 0, _CONTINUE) if result is None else (result, 0, 0)
                except OSError as error:
                    answer = (0, -(error.errno or errno.EIO), 0)
                fcntl.ioctl(self.listener, _SEND, struct.pack("QqiI", ticket, *answer))

    def _answer(self, ticket: int, process: int, call: str, arguments: list[int]) -> int | None:
        if call == "connect":
            # An address begins with its family, in two bytes of which the second is zero.
            if _path_at(process, arguments[1]) == chr(socket.AF_UNIX):
                self._check_socket(process, _path_at(process, arguments[1] + 2)[: max(arguments[2] - 2, 0)])
            return None
        if call.endswith("at"):  # only absolute paths are answered, so the folders that they start from do not matter
            second = 3 if call == "linkat" else 2
            arguments = [arguments[1], arguments[second]]
        path = _path_at(process, arguments[0])
        if call.startswith("open"):
            opened = self._open(path, arguments[1])
            if opened is None:
                return None
            try:
                request = bytearray(struct.pack("QIIII", ticket, 0, opened, 0, arguments[1] & os.O_CLOEXEC))
                return int(fcntl.ioctl(self.listener, _ADD_FILE, request))
            finally:
                os.close(opened)
        if path not in self.files:
            return None
        if call.startswith("unlink"):
            os.close(self.files.pop(path))
            return 0
        new_path = _path_at(process, arguments[1])
        if not _SHARED_MEMORY.fullmatch(new_path):
            return None
        if new_path in self.files:
            raise OSError(errno.EEXIST, new_path)
        self.files[new_path] = os.dup(self.files[path])
        return 0

    def _check_socket(self, process: int, path: str) -> None:
        place = Path(os.path.realpath(Path(f"/proc/{process}/cwd", path)))
        if path and not any(place.is_relative_to(folder) for folder in self.writable):
            raise OSError(errno.EACCES, path)

    def _open(self, path: str, flags: int) -> int | None:
        if flags & os.O_DIRECTORY:
            folder = os.path.realpath(path) if path.startswith("/") else None
            if folder and folder in self.listed:
                return os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            return None
        if _THREAD_NAME.fullmatch(path):  # CUDA names its threads here, and gives up if it cannot
            return os.memfd_create("comm")
        if not _SHARED_MEMORY.fullmatch(path) or not (path in self.files or flags & os.O_CREAT):
            return None
        if path not in self.files:
            self.files[path] = os.memfd_create("shm")
        elif flags & os.O_CREAT and flags & os.O_EXCL:
            raise OSError(errno.EEXIST, path)
        return os.open(f"/proc/self/fd/{self.files[path]}", flags & (os.O_ACCMODE | os.O_TRUNC | os.O_APPEND))


def _path_at(process: int, address: int) -> str:
    """The path at ``address`` in the memory of ``process``, or an empty one if it cannot be read."""
    try:
        with Path(f"/proc/{process}/mem").open("rb", buffering=0) as memory:
            return os.fsdecode(os.pread(memory.fileno(), 4096, address).partition(b"\0")[0])
    except (OSError, OverflowError):
        return ""


if __name__ == "__main__":
    os._exit(main(sys.argv[1:]))

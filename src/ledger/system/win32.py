"""The few calls of the Windows API that Python does not wrap. Names and numbers are those of Microsoft's reference."""

import ctypes
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_void_p, sizeof
from ctypes.wintypes import DWORD, HANDLE, LPWSTR
from pathlib import Path

assert sys.platform == "win32"  # for mypy

import msvcrt  # noqa: E402

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_security = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = _kernel.GetCurrentProcess.restype = HANDLE

_PROCESS_TERMINATE = 0x1
_PROCESS_SET_QUOTA = 0x100
_PROCESS_SUSPEND_RESUME = 0x800
_SYNCHRONIZE = 0x100000
_WAIT_TIMEOUT = 0x102
_JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE = 0x2000
_JOB_OBJECT_BASIC_ACCOUNTING_INFORMATION = 1
_JOB_OBJECT_EXTENDED_LIMIT_INFORMATION = 9
_LOCKFILE_FAIL_IMMEDIATELY = 0x1
_ERROR_LOCK_VIOLATION = 33
# ERROR_INVALID_FUNCTION, ERROR_ACCESS_DENIED and ERROR_NOT_SUPPORTED: a FAT disk, or a share whose lists are not ours.
_NO_ACCESS_LISTS = (1, 5, 50)
_TOKEN_QUERY = 0x8
_TOKEN_USER = 1
_DACL_SECURITY_INFORMATION = 0x4
_PROTECTED_DACL_SECURITY_INFORMATION = 0x80000000


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", DWORD * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (("basic", _BasicLimits), ("io", ctypes.c_uint64 * 6), ("memory", ctypes.c_size_t * 4))


class _Accounting(ctypes.Structure):
    _fields_ = (("times", ctypes.c_int64 * 4), ("faults", DWORD), ("total", DWORD), ("active", DWORD), ("ended", DWORD))


class _Overlapped(ctypes.Structure):
    _fields_ = (("internal", c_void_p * 2), ("offset", DWORD * 2), ("event", HANDLE))


def _checked(result: int) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


@contextmanager
def _process(pid: int, rights: int) -> Iterator[HANDLE]:
    handle = HANDLE(_checked(_kernel.OpenProcess(rights, False, pid)))
    try:
        yield handle
    finally:
        _kernel.CloseHandle(handle)


class Job:
    """A job object, which takes the suspended process ``pid`` and lets it run. Its children join it too."""

    def __init__(self, pid: int) -> None:
        self._handle = HANDLE(_checked(_kernel.CreateJobObjectW(None, None)))
        weakref.finalize(self, _kernel.CloseHandle, self._handle)
        limits = _ExtendedLimits(_BasicLimits(flags=_JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE))
        kind = _JOB_OBJECT_EXTENDED_LIMIT_INFORMATION
        _checked(_kernel.SetInformationJobObject(self._handle, kind, byref(limits), sizeof(limits)))
        with _process(pid, _PROCESS_SET_QUOTA | _PROCESS_TERMINATE | _PROCESS_SUSPEND_RESUME) as process:
            _checked(_kernel.AssignProcessToJobObject(self._handle, process))
            status = ctypes.windll.ntdll.NtResumeProcess(process)
        if status:
            raise ctypes.WinError(ctypes.windll.ntdll.RtlNtStatusToDosError(status))

    def terminate(self, exit_status: int) -> None:
        _checked(_kernel.TerminateJobObject(self._handle, exit_status))

    def active_processes(self) -> int:
        found = _Accounting()
        kind = _JOB_OBJECT_BASIC_ACCOUNTING_INFORMATION
        _checked(_kernel.QueryInformationJobObject(self._handle, kind, byref(found), sizeof(found), None))
        return int(found.active)


def is_running(pid: int) -> bool:
    try:
        with _process(pid, _SYNCHRONIZE) as process:
            return bool(_kernel.WaitForSingleObject(process, 0) == _WAIT_TIMEOUT)
    except OSError:  # there is no such process, or it is another account's
        return False


def is_console(descriptor: int) -> bool:
    return bool(_kernel.GetConsoleMode(HANDLE(msvcrt.get_osfhandle(descriptor)), byref(DWORD())))


def share_lock(descriptor: int, *, wait: bool) -> bool:
    """Share the lock on a file's first byte, which is the one that filelock takes. Returns False if it is held."""
    flags = 0 if wait else _LOCKFILE_FAIL_IMMEDIATELY
    if _kernel.LockFileEx(HANDLE(msvcrt.get_osfhandle(descriptor)), flags, 0, 1, 0, byref(_Overlapped())):
        return True
    if ctypes.get_last_error() == _ERROR_LOCK_VIOLATION:
        return False
    raise ctypes.WinError(ctypes.get_last_error())


def allow_only_this_account(path: Path) -> None:
    """Replace the access list of a file, or of a folder and all that is later made in it."""
    # In SDDL: protected from inheriting (P), it allows (A) files and folders within (OICI) full access (FA).
    text = f"D:P(A;{'OICI' if path.is_dir() else ''};FA;;;{_this_account()})"
    descriptor = c_void_p()
    _checked(_security.ConvertStringSecurityDescriptorToSecurityDescriptorW(text, 1, byref(descriptor), None))
    try:
        what = DWORD(_DACL_SECURITY_INFORMATION | _PROTECTED_DACL_SECURITY_INFORMATION)
        if not _security.SetFileSecurityW(str(path), what, descriptor):
            error = ctypes.WinError(ctypes.get_last_error())
            error.filename = str(path)
            if error.winerror not in _NO_ACCESS_LISTS:
                raise error
    finally:
        _kernel.LocalFree(descriptor)


def _this_account() -> str:
    """Its security identifier, such as ``S-1-5-21-…``."""
    token = HANDLE()
    _checked(_security.OpenProcessToken(HANDLE(_kernel.GetCurrentProcess()), _TOKEN_QUERY, byref(token)))
    user = (c_void_p * 32)()  # a TOKEN_USER, whose first member points to the identifier that follows it
    try:
        _checked(_security.GetTokenInformation(token, _TOKEN_USER, user, sizeof(user), byref(DWORD())))
    finally:
        _kernel.CloseHandle(token)
    text = LPWSTR()
    _checked(_security.ConvertSidToStringSidW(c_void_p(user[0]), byref(text)))
    try:
        return str(text.value)
    finally:
        _kernel.LocalFree(text)

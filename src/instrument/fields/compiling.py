"""Compile kernels with numba, and keep them where a stale one cannot be picked up."""

import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

import numba
import platformdirs
from llvmlite import binding
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

P = ParamSpec("P")
T = TypeVar("T")


@cache
def code_digest() -> str:
    """Return the SHA-256 of the source of this package, which identifies cached kernels and measurements."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.glob("[!.]*.py")):
        digest.update(f"{path.name}\0{path.read_text(encoding='utf-8')}\0".encode())
    return digest.hexdigest()


def kernel_cache() -> Path:
    """Return the folder of compiled kernels: ``NUMBA_CACHE_DIR``, or one in the user's cache. It is safe to delete."""
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_path("look-ledger") / "kernels")


@cache
def _build_folder() -> Path | None:
    """A folder for this source on this processor, or None if it cannot be written.

    numba watches only a kernel's own file, and would miss a change to a constant or a function in another. It also
    numbers the builds for different processors without a lock, which matters where machines share a home folder.
    """
    settings = (numba.__version__, numba.config.CPU_NAME, numba.config.CPU_FEATURES, numba.config.BOUNDSCHECK)
    build = f"{code_digest()} {settings} {binding.get_host_cpu_name()} {binding.get_host_cpu_features().flatten()}"
    folder = kernel_cache() / hashlib.sha256(build.encode()).hexdigest()[:20]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """numba's public ``cache=True`` fails when the disk is full or a file is damaged, and is slower to load."""

    def load_overload(self, sig: object, target_context: object) -> object:
        """Return the cached kernel for a signature, or None if it is missing or damaged."""
        # numba would first load its whole compiler, which doubles the time to start. Compiled code needs only this.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except (EOFError, pickle.UnpicklingError):  # cut short, as a power cut can leave a file
            with suppress(OSError):
                self.flush()
            return None
        except OSError:  # another account's file, perhaps
            return None

    def save_overload(self, sig: object, data: object) -> None:
        """Store a compiled kernel, unless the cache cannot be written."""
        # The kernel is compiled and works. A full cache only means that the next process compiles it again.
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(sig, data)


def kernel(function: Callable[P, T]) -> Callable[P, T]:
    """Compile ``function`` at its first call. It runs without the GIL, with IEEE arithmetic in the order written."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    if folder := _build_folder():
        # A cache reads this setting as it is made, so other code in the process keeps its own folder.
        usual = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(folder)
        try:
            compiled._cache = _KernelCache(function)
        finally:
            numba.config.CACHE_DIR = usual
    return cast(Callable[P, T], compiled)

"""The bubblewrap sandbox of a look: no network, none of the user's files, and only the scratch folder to write."""

import functools
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_SYSTEM = ("usr", "bin", "sbin", "lib*", "etc", "sys", "nix/store", "gnu/store")
_GPU_LIBRARIES = ("opt/cuda*", "opt/nvidia", "opt/rocm*", "opt/amdgpu*", "opt/intel", "run/opengl-driver")
_GPU_DEVICES = ("nvidia*", "dri", "kfd", "dxg", "accel")
# Root keeps its capabilities in a sandbox unless they are dropped, and could then unmount what hides the keeper.
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session", "--hostname", "look")
_MOST_LINKS = 40

_SHOWN, _HIDDEN, _WRITABLE = "shown", "hidden", "writable"


@dataclass(frozen=True)
class Sandbox:
    """The system and ``readable`` are shown read-only. Where these and ``hidden`` nest, the innermost one decides."""

    readable: Sequence[Path] = ()
    hidden: Sequence[Path] = ()

    def command(self, argv: Sequence[str], *, scratch: Path, cwd: Path, env: Mapping[str, str]) -> list[str]:
        """The command that runs ``argv`` in this sandbox."""
        libraries = [Path(folder) for folder in env.get("LD_LIBRARY_PATH", "").split(os.pathsep) if folder]
        shown = [*_system(), *libraries, *(path.absolute() for path in self.readable)]
        mounts = _mounts(shown, self.hidden, scratch)
        return [shutil.which("bwrap") or "bwrap", *_ISOLATION, *mounts, "--chdir", str(cwd), "--", *argv]


def available() -> bool:
    """Whether bubblewrap is installed and is allowed to make its namespaces, which containers often forbid."""
    program = shutil.which("bwrap")
    return program is not None and _works(program)


@functools.cache
def _works(program: str) -> bool:
    trial = [program, *_ISOLATION, *_mounts(_system(), (), None), "--", "/bin/sh", "-c", ":"]
    try:
        return subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, timeout=30).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def _system() -> list[Path]:
    return [path for pattern in _SYSTEM + _GPU_LIBRARIES for path in Path("/").glob(pattern)]


def _mounts(shown: Sequence[Path], hidden: Iterable[Path], scratch: Path | None) -> list[str]:
    # Only real paths are mounted, and links are made again as links, so a hidden folder has no second name.
    shown = [path for path in shown if os.access(path, os.F_OK)]
    places = {path.resolve(): _SHOWN for path in shown}
    places |= {path.resolve(): _HIDDEN for path in hidden if os.access(path, os.F_OK)}
    if scratch:
        places[scratch.resolve()] = _WRITABLE

    def in_sight(path: Path) -> bool:
        return next((places[folder] for folder in path.parents if folder in places), _HIDDEN) != _HIDDEN

    # /tmp and /dev/shm are the run's own memory, and vanish with it. Data loaders and many runtimes need them.
    arguments = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm", "--tmpfs", "/tmp"]
    for device in (str(path) for pattern in _GPU_DEVICES for path in Path("/dev").glob(pattern)):
        arguments += ["--dev-bind-try", device, device]
    read_only = ["/", "/dev"]
    for path, kind in sorted(places.items()):
        if kind == _WRITABLE:
            arguments += ["--bind", str(path), str(path)]
        elif kind == _SHOWN and not in_sight(path):
            arguments += ["--ro-bind", str(path), str(path)]
        elif kind == _HIDDEN and in_sight(path) and path.is_dir():
            arguments += ["--tmpfs", str(path)]
            read_only.append(str(path))
        elif kind == _HIDDEN and in_sight(path):
            arguments += ["--ro-bind", os.devnull, str(path)]
    for link in sorted({link for path in [*shown, *filter(None, [scratch])] for link in _links(path)}):
        if not in_sight(link):
            arguments += ["--symlink", str(link.readlink()), str(link)]
    return arguments + [word for folder in read_only for word in ("--remount-ro", folder)]


def _links(path: Path, followed: int = 0) -> Iterator[Path]:
    """Every symbolic link that opening ``path`` passes through."""
    for step in (path, *path.parents):
        if step.is_symlink() and followed < _MOST_LINKS:
            link = step.parent.resolve() / step.name
            yield link
            yield from _links(link.parent / link.readlink(), followed + 1)

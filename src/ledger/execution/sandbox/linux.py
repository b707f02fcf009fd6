"""The two sandboxes of Linux: bubblewrap, which mounts only what may be seen, and Landlock, which denies the rest.

Each function returns the words to put before ``-- COMMAND``. The command may read the system and ``shown``, apart from
``hidden``, and may write only ``writable``.
"""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ledger.execution import standalone
from ledger.execution.sandbox import places
from ledger.system import SYSTEM

_PLAIN_DEVICES = ("null", "zero", "full", "random", "urandom")
_GPU_DEVICES = ("nvidia*", "dri", "kfd", "dxg", "accel")
# Root keeps its capabilities in a sandbox unless they are dropped, and could then unmount what hides the keeper.
# Libraries for parallel work look up the host's name, so it is the one name that needs no network.
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--hostname", "localhost")
_MOST_LINKS = 40
# These are often links into /run, or into a folder of the system's that is not shown otherwise.
_NETWORK_SETTINGS = ("etc/resolv.conf", "etc/ssl/*", "var/lib/ca-certificates")

_DEVICE = "device"


def bubblewrap(shown: Sequence[Path], hidden: Iterable[Path], writable: Sequence[Path], *, network: bool) -> list[str]:
    words = [shutil.which("bwrap") or "bwrap", *_ISOLATION]
    if network:
        words.append("--share-net")
    return words + _mounts(_with_the_system(shown, network), hidden, writable)


def landlock(shown: Sequence[Path], hidden: Iterable[Path], writable: Sequence[Path], *, network: bool) -> list[str]:
    # Landlock itself keeps a process from the memory, variables and open files that /proc shows of those outside.
    kinds = places.of([*_with_the_system(shown, network), Path("/proc")], hidden, writable)
    kinds |= dict.fromkeys(_devices(_PLAIN_DEVICES + _GPU_DEVICES), _DEVICE)
    words = standalone.command("landlock.py")
    for path, kind in kinds.items():
        words += [kind, str(path)]
    if network:
        words += ["network", "on"]
    return words


def without_abstract_sockets() -> list[str]:
    """A sandbox that shares the network also shares the sockets that have no file, such as a desktop's.

    Landlock closes those from Linux 6.12 on. On an older kernel these words change nothing.
    """
    return [*standalone.command("landlock.py"), "sockets", "only"]


def make_gpu_devices() -> None:
    """CUDA makes ``/dev/nvidia-uvm`` at its first use after a boot, with a setuid program that no sandbox can run."""
    modprobe = shutil.which("nvidia-modprobe")
    if modprobe and not _devices(["nvidia-uvm"]):
        with suppress(OSError, subprocess.TimeoutExpired):  # a model that needs no GPU runs all the same
            subprocess.run([modprobe, "-u", "-c=0"], stdin=subprocess.DEVNULL, capture_output=True, timeout=30)


def _with_the_system(shown: Sequence[Path], network: bool) -> list[Path]:
    paths = [*SYSTEM.folders(), *shown]
    if network:
        paths += [path for pattern in _NETWORK_SETTINGS for path in Path("/").glob(pattern)]
    return paths


def _devices(patterns: Iterable[str]) -> list[Path]:
    return [path for pattern in patterns for path in Path("/dev").glob(pattern)]


def _mounts(shown: Sequence[Path], hidden: Iterable[Path], writable: Sequence[Path]) -> list[str]:
    # Only real paths are mounted, and links are made again as links, so a hidden folder has no second name.
    shown = [path for path in shown if os.access(path, os.F_OK)]
    kinds = places.of(shown, hidden, writable)

    def in_sight(path: Path) -> bool:
        return next((kinds[folder] for folder in path.parents if folder in kinds), places.HIDDEN) != places.HIDDEN

    # /tmp and /dev/shm are the run's own memory, and vanish with it. Data loaders and many runtimes need them.
    arguments = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm", "--tmpfs", "/tmp"]
    for device in map(str, _devices(_GPU_DEVICES)):
        arguments += ["--dev-bind-try", device, device]
    read_only = ["/", "/dev"]
    for path, kind in sorted(kinds.items()):
        if kind == places.WRITABLE:
            arguments += ["--bind", str(path), str(path)]
        elif kind == places.SHOWN and not in_sight(path):
            arguments += ["--ro-bind", str(path), str(path)]
        elif kind == places.HIDDEN and in_sight(path) and path.is_dir():
            arguments += ["--tmpfs", str(path)]
            read_only.append(str(path))
        elif kind == places.HIDDEN and in_sight(path):
            arguments += ["--ro-bind", os.devnull, str(path)]
    for link in sorted({link for path in [*shown, *writable] for link in _links(path)}):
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

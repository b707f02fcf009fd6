"""Linux."""

import platform
from pathlib import Path

from ledger.system.posix import Posix

_SYSTEM = ("usr", "bin", "sbin", "lib*", "etc", "etc/hosts", "sys", "nix/store", "gnu/store")
_GPU_LIBRARIES = ("opt/cuda*", "opt/nvidia", "opt/rocm*", "opt/amdgpu*", "opt/intel", "run/opengl-driver")
_GLIBC_KNOWN_TO_UV = (17, 28, *range(31, 41))


class Linux(Posix):
    name = "Linux"
    sandboxes = ("bubblewrap", "landlock")
    has_caps = True

    def folders(self) -> list[Path]:
        return [path for pattern in _SYSTEM + _GPU_LIBRARIES for path in Path("/").glob(pattern)]

    def wheel_platform(self) -> str:
        library, version = platform.libc_ver()
        if library != "glibc":
            return f"{platform.machine()}-unknown-linux-musl"
        known = [minor for minor in _GLIBC_KNOWN_TO_UV if minor <= int(version.split(".")[1])]
        return f"{platform.machine()}-manylinux_2_{max(known, default=17)}"

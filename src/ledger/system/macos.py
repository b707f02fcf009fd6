"""macOS."""

import errno
import fcntl
import os
import platform
from pathlib import Path

from ledger.system.posix import Posix

_F_FULLFSYNC = 51
# Not all of /System, since /System/Volumes/Data holds the users' files. Nor all of /Library, which holds their data.
_FOLDERS = (
    "/usr",
    "/bin",
    "/sbin",
    "/private/etc",
    "/private/var/db/dyld",
    "/private/var/db/timezone",
    "/private/var/select",
    "/System/Library",
    "/System/Cryptexes",
    "/System/Volumes/Preboot/Cryptexes",
    "/Library/Apple",
    "/Library/Developer/CommandLineTools",
    "/Library/Frameworks",
    "/opt/homebrew",
    "/opt/local",
    "/opt/R",
    "/nix/store",
)


class MacOS(Posix):
    name = "macOS"
    sandboxes = ("seatbelt",)
    language = "en_US.UTF-8"  # older versions lack C.UTF-8

    def folders(self) -> list[Path]:
        return [folder for folder in map(Path, _FOLDERS) if folder.exists()]

    def wheel_platform(self) -> str:
        return f"{platform.machine().replace('arm64', 'aarch64')}-apple-darwin"

    def temporary_folder(self) -> str:
        """The account's own has so long a path that a model could not name a socket in it, as workers do."""
        return "/private/tmp"

    def sync(self, descriptor: int) -> None:
        """Its ``fsync`` leaves the data in the drive's own cache. Network drives have nothing stronger."""
        try:
            fcntl.fcntl(descriptor, _F_FULLFSYNC)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY):
                raise
            os.fsync(descriptor)

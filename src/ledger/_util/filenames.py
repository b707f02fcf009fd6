"""Names of files, on disks that ignore letter case and on systems that forbid some names."""

import os
import tempfile
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from ledger.errors import InputError
from ledger.system import SYSTEM


def is_inside(path: Path, folder: Path) -> bool:
    """True if ``path``, which need not exist, is or lies in ``folder``, however either is spelled.

    Comparing the two as text would miss ``Data`` and ``data`` on a disk that ignores case.
    """
    path = path.resolve()
    if path.is_relative_to(folder.resolve()):
        return True
    return any(_is_same(each, folder) for each in (path, *path.parents))


def _is_same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other) and one.stat().st_ino != 0  # some network drives give no file a number
    except OSError:
        return False


def as_on_disk(folder: Path, name: str) -> str:
    """Return a relative path, written with forward slashes, in the letter case that it has in ``folder``."""
    spelled = []
    for part in name.split("/"):
        if part not in ("", ".", "..") and os.path.lexists(folder / part):
            try:
                listed = os.listdir(folder)  # noqa: PTH208
            except PermissionError:
                listed = []
            if part not in listed:
                part = next((each for each in listed if _folded(each) == _folded(part)), part)
        spelled.append(part)
        folder /= part
    return "/".join(spelled)


def check_usable(path: Path) -> None:
    """Raise ``InputError`` if no file can have this path on this system."""
    cause = SYSTEM.why_unusable(path)
    if cause:
        raise InputError(f"{path} cannot be written: {cause}.", code="unusable-name")


def check_fit(names: Iterable[str], folder: Path) -> None:
    """Check that files with these ``names``, which may be from another system, can all be written in ``folder``.

    Raises:
        InputError: If a name is not allowed here, or the disk would take two of them for one.
    """
    seen: dict[str, str] = {}
    ignores_case = None
    for name in names:
        written = PurePosixPath(name)
        if Path(name).parts != written.parts:  # such as a backslash, which Windows takes for a separator
            raise InputError(f"no file on {SYSTEM.name} can be named {name!r}. Rename it.", code="unusable-name")
        check_usable(folder / name)
        for place in map(str, (written, *written.parents)):
            other = seen.setdefault(_folded(place), place)
            if other != place and ignores_case is None:
                ignores_case = _ignores_case(folder)
            if other != place and ignores_case:
                raise InputError(
                    f"{other} and {place} would be one name here, since the disk ignores letter case. Rename one of "
                    "them, or use a disk that tells them apart.",
                    code="unusable-name",
                )


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _ignores_case(folder: Path) -> bool:
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    with tempfile.TemporaryDirectory(dir=nearest) as trial:
        Path(trial, "case").touch()
        return Path(trial, "CASE").exists()

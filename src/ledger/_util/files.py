"""Files on disk: listing a folder without the system's litter, hashing, Git LFS pointers, and stored paths."""

import hashlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ledger._util import filenames
from ledger._util.text import count, some
from ledger.errors import InputError, VerificationError

CHUNK = 1 << 20
"""How many bytes of a file are read at a time."""
LFS_HEAD_BYTES = 1024
"""The specification keeps a Git LFS pointer under this size, so this much of a file's start is enough."""

LFS_ADVICE = "Fetch the real files with `git lfs pull`."

_LFS_POINTER = re.compile(
    rb"version https?://(?:git-lfs\.github\.com/spec/v1|hawser\.github\.com/spec/v1|git-media\.io/v/2)\r?\n"
    rb"(?:.*\n)*?oid sha256:[0-9a-f]{64}\r?\n"
)
_LITTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "__pycache__", "$recycle.bin", "@eadir", "icon\r"}
_CACHE = re.compile(r".*?/(annex/objects|\.dvc/cache|files/md5)/")


@dataclass(frozen=True)
class FileListing:
    """The files that were found in a folder, and what was passed over."""

    files: list[str]
    """Sorted names, relative to the folder, with forward slashes."""
    notes: list[str]
    """What was skipped, as sentences for the user."""
    subfolders: list[str] = field(default_factory=list)
    """The sorted names of the folders directly inside, even those that hold no file."""
    linked: list[Path] = field(default_factory=list)
    """The folders elsewhere, such as DVC's cache, that hold the files which its links lead to."""


def list_files(folder: str | Path, *, follow_links: bool | None = None) -> FileListing:
    """List the files of ``folder`` at any depth, without hidden and system files.

    ``follow_links`` lets a link lead out of it. None means no, and that the command has no such option.

    Raises:
        InputError: If it is not a folder, or holds a name that is not Unicode or a link that cannot be followed. To
            skip such a link would quietly shrink a set.
    """
    folder = Path(folder)
    if not folder.is_dir():
        problem = "is a file, not a folder" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}. Give the folder that holds the samples.")
    root = folder.resolve()
    files: list[str] = []
    subfolders: list[str] = []
    litter: list[str] = []
    special: list[str] = []
    escaping: list[str] = []
    broken: list[str] = []
    linked: set[Path] = set()
    pending: list[tuple[str, tuple[Path, ...]]] = [("", (root,))]
    while pending:
        prefix, above = pending.pop()
        with os.scandir(folder / prefix) as entries:
            for entry in entries:
                name = prefix + entry.name
                target = Path(os.path.realpath(entry.path)) if entry.is_symlink() else None
                leads_out = target is not None and not target.is_relative_to(root)
                if _is_litter(entry.name):
                    litter.append(name)
                elif target and not os.path.exists(target):  # noqa: PTH110 - a loop of links is no error here
                    broken.append(name)
                elif leads_out and not follow_links:
                    escaping.append(name)
                elif entry.is_file():
                    files.append(name)
                    if target and leads_out:
                        linked.add(_cache_or(target.parent))
                elif entry.is_dir(follow_symlinks=False):
                    pending.append((name + "/", (*above, above[-1] / entry.name)))
                    subfolders.append(name)
                elif target and leads_out and entry.is_dir() and not any(each.is_relative_to(target) for each in above):
                    pending.append((name + "/", (*above, target)))
                    subfolders.append(name)
                    linked.add(target)
                else:
                    special.append(name)
    _check_links(folder, broken, escaping, has_option=follow_links is not None)
    _check_names(folder, files)
    notes = skipped(litter, "hidden or system file") + skipped(special, "folder link or special file")
    return FileListing(sorted(files), notes, sorted(name for name in subfolders if "/" not in name), sorted(linked))


def reachable_files(folder: Path) -> list[str]:
    """Return the sorted names of the files that a script would find in ``folder``, following every link."""
    root = folder.resolve()
    followed = set()
    names = []
    for parent, subfolders, files in os.walk(folder, followlinks=True):
        kept = []
        for path in (Path(parent, name) for name in sorted(subfolders) if not _is_litter(name)):
            target = path.resolve()
            seen = target in followed or target.is_relative_to(root) or root.is_relative_to(target)
            if not (seen and path.is_symlink()):
                kept.append(path.name)
                followed.add(target)
        subfolders[:] = kept
        paths = (Path(parent, name) for name in files if not _is_litter(name))
        names += [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
    return sorted(names)


def skipped(names: list[str], noun: str, why: str = "") -> list[str]:
    """Return a note such as ``Skipped 2 files in no subfolder: a.png, b.png.``, if any. ``why`` follows the noun."""
    if not names:
        return []
    return [f"Skipped {count(len(names), noun)}{why}: {some(sorted(names), 3)}."]


def _is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER or name.endswith(":Zone.Identifier")


def _cache_or(folder: Path) -> Path:
    """The cache of git-annex or DVC that ``folder`` is part of, since those spread their files over many folders."""
    found = _CACHE.match(folder.as_posix() + "/")
    return Path(found[0]) if found else folder


def _check_links(folder: Path, broken: list[str], escaping: list[str], *, has_option: bool) -> None:
    if broken:
        raise InputError(
            f"{folder} holds {count(len(broken), 'link')} leading nowhere: {some(sorted(broken))}. Fetch the files, "
            "as with `dvc pull` or `git annex get`, or remove the links."
        )
    if escaping:
        advice = "Put the files themselves there (cp -rL copies them; hard links take no space), or remove the links."
        if has_option:
            advice = "Add --follow-links if they are the samples, as in a folder of DVC or git-annex, or remove them."
        raise InputError(
            f"{folder} holds {count(len(escaping), 'link')} leading outside it: {some(sorted(escaping))}. {advice}"
        )


def _check_names(folder: Path, names: list[str]) -> None:
    garbled = sorted(name for name in names if name.encode(errors="replace").decode() != name)
    if garbled:
        raise InputError(
            f"{folder} holds names that are not valid Unicode: {some([*map(ascii, garbled)])}. "
            "Rename them, or set PYTHONUTF8=1 if the locale is at fault."
        )


def sha256_hex(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as stream:
        while chunk := stream.read(CHUNK):
            yield chunk


class ChangedFileError(InputError):
    """A file no longer has the bytes that were hashed."""


def checked_chunks(path: Path, sha256: str) -> Iterator[bytes]:
    """Yield a file's bytes, and check at the end that they still have the digest ``sha256``.

    Raises:
        InputError: After the last chunk, if they do not.
    """
    found = hashlib.sha256()
    for chunk in chunks_of(path):
        found.update(chunk)
        yield chunk
    if found.hexdigest() != sha256:
        raise ChangedFileError(
            f"{path} has changed since it was hashed. Put it back as it was, or start the step again."
        )


def sha256_of_chunks(chunks: Iterable[bytes]) -> str:
    found = hashlib.sha256()
    for chunk in chunks:
        found.update(chunk)
    return found.hexdigest()


@dataclass(frozen=True)
class FrozenFile:
    """What a freeze records of one file: its digest, its size in bytes, and whether it can be run."""

    sha256: str
    size: int
    executable: bool
    text_sha256: str
    """The digest with CRLF read as LF. A binary file has no line ends, so there it equals ``sha256``."""


def describe(path: Path) -> FrozenFile:
    """Return a file's digests, size and permission to run, reading it once."""
    exact = hashlib.sha256()
    as_text = hashlib.sha256()
    size = 0
    held = b""
    binary = False
    executable = bool(path.stat().st_mode & stat.S_IXUSR)
    for chunk in chunks_of(path):
        exact.update(chunk)
        size += len(chunk)
        binary = binary or b"\0" in chunk
        if not binary:
            text = (held + chunk).replace(b"\r\n", b"\n")
            held = b"\r" if text.endswith(b"\r") else b""  # its LF may open the next chunk
            as_text.update(text.removesuffix(b"\r"))
    as_text.update(held)
    text_digest = exact if binary else as_text
    return FrozenFile(exact.hexdigest(), size, executable, text_digest.hexdigest())


def is_lfs_pointer(head: bytes) -> bool:
    """True if a file that starts with ``head`` only stands for a large one that Git LFS never fetched."""
    return _LFS_POINTER.match(head[:LFS_HEAD_BYTES]) is not None


def stored_path(project: Path, path: Path) -> str:
    """Return ``path`` relative to ``project`` where it is inside it, and otherwise absolute."""
    path = path.resolve()
    if path.is_relative_to(project):
        return path.relative_to(project).as_posix()
    return str(path)


def spellings(path: Path) -> set[Path]:
    """Return the paths under which a set may have recorded a file: where it really is, or where its link is."""
    return {path.resolve(), path.parent.resolve() / path.name}


def place_in(folder: Path, name: str) -> Path:
    """Make the folders for the file ``name``, which must not lead out of ``folder``, and return its path."""
    filenames.check_usable(folder / name)
    path = (folder / name).resolve()
    if not path.is_relative_to(folder):
        raise VerificationError(f"the stored name {name!r} leads out of its folder, so it was not written.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path

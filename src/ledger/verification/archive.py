"""One ZIP archive for a journal's supplement, and its verification. The manual's format page describes it."""

import hashlib
import re
import shlex
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import quote

from ledger import progress
from ledger._util import durable, zips
from ledger._util.filenames import is_inside
from ledger._util.files import sha256_hex, sha256_of_chunks
from ledger._util.text import count, some
from ledger.errors import InputError, VerificationError
from ledger.execution.secrets import holds_token, is_key_file
from ledger.execution.snapshot import Snapshot
from ledger.findings.summaries import notes_of
from ledger.log import checkpoints as notes
from ledger.log.checkpoints import signed_text
from ledger.log.entries import Entry, public_key_of
from ledger.protocol.study import Study
from ledger.reports.content import Content
from ledger.reports.formats import FORMATS, as_text, report_schema
from ledger.samples.file_kinds import is_source_code
from ledger.verification.other_versions import JsonCheck
from ledger.verification.steps import Verification, check_against, verify_entries

# Opening the exported archive that a reviewer was sent, packed or unpacked.

MAX_READ = 512 * 2**20
"""The largest file of an archive that is held in memory. Frozen files are streamed, and may be any size."""
_GREATEST_RATIO = 1100
"""Deflate cannot exceed 1,032 to 1, so an archive that claims more shares its data between files."""
_LITTER = re.compile(r"(^|/)(__MACOSX/.*|\.DS_Store|Thumbs\.db)$|/$")


class Archive:
    """Reads an archive's files where they are, without unpacking them."""

    def __init__(self, sizes: Sequence[tuple[str, int]], opener: Callable[[str], IO[bytes]]) -> None:
        kept = [(name, size) for name, size in sizes if not _LITTER.search(name)]
        # Whoever unpacks an archive and packs it again puts everything in one folder.
        folders = {name.partition("/")[0] + "/" if "/" in name else "" for name, _ in kept}
        top = folders.pop() if len(folders) == 1 else ""
        self.names = [name.removeprefix(top) for name, _ in kept]
        self._sizes = {name.removeprefix(top): size for name, size in kept}
        self._open: Callable[[str], IO[bytes]] = lambda name: opener(top + name)

    def read(self, name: str) -> bytes:
        """Return a file's bytes. Raises ``VerificationError`` if it is missing, ``InputError`` if too large."""
        if name not in self._sizes:
            raise VerificationError(f"the archive lacks {name}. Ask for the file that `ledger export` wrote.")
        if self._sizes[name] > MAX_READ:
            raise InputError(f"{name} in the archive is over the limit of {MAX_READ // 2**20} MiB.")
        with self._open(name) as stream:
            return stream.read(self._sizes[name])

    def digest(self, name: str) -> str:
        """Return the SHA-256 of a file of any size."""
        with self._open(name) as stream:
            return sha256_of_chunks(iter(lambda: stream.read(2**20), b""))

    def blob(self, key: str) -> bytes:
        """Return the stored file whose SHA-256 is ``key``. Raises ``VerificationError`` if it was edited."""
        data = self.read(f"blobs/{key}")
        if sha256_hex(data) != key:
            raise VerificationError(f"blobs/{key} in the archive was edited.")
        return data

    def entries(self) -> list[Entry]:
        """Return the ledger's entries with their signatures, which are not yet checked."""
        bodies = self.read("entries.jsonl").splitlines()
        signatures = self.read("signatures.txt").split()
        if len(bodies) != len(signatures) or not bodies:
            raise VerificationError(f"the archive has {len(bodies):,} entries, but {len(signatures):,} signatures.")
        return [Entry.read(body, bytes.fromhex(signatures[at].decode()), at) for at, body in enumerate(bodies)]


@contextmanager
def opened(path: str | Path) -> Iterator[Archive]:
    """Open a ZIP archive, or the folder that it was unpacked into, for a ``with`` block.

    Raises:
        VerificationError: If it is damaged, or is not compressed as ``ledger export`` does it.
    """
    path = Path(path)
    try:
        if path.is_dir():
            found = [
                (each.relative_to(path).as_posix(), each.stat().st_size) for each in path.rglob("*") if each.is_file()
            ]
            yield Archive(found, lambda name: (path / name).open("rb"))
            return
        with zips.reading_ours(path, _GREATEST_RATIO * path.stat().st_size, compressed=True) as archive:
            yield Archive([(member.filename, member.file_size) for member in archive.infolist()], archive.open)
    except (zips.ZipError, RuntimeError, ValueError) as error:
        raise VerificationError(f"{path} is damaged, or is no exported ledger ({error}). Get it again.") from None


# Writing an archive

FORMAT = 1
_RECORD = ("entries.jsonl", "signatures.txt", "checkpoint.txt", "MANIFEST")
_COPIES = ("blobs/", "plans/", "attachments/", "frozen/")
_EARLIER_SCRIPTS = (
    "39d9f6ff7d390780f5a2a8b99f13b585b08f7ea0f252c80c93427903ae186a95",
    "a53e869c75fde9c21fcd550d7b7c42ded6cbe2ab039843ab3faeac7a496b3f7f",
    "f5842eb660130dc94dcb630814d171632919550fa746a02c180fc2805f9ac9c9",
)
"""The SHA-256 of each check.py that has been published. Add to it before you change the script."""


def write_bundle(
    path: Path,
    content: Content,
    checkpoint: notes.Checkpoint,
    sign_note: Callable[[str], str],
    read_frozen: Callable[[str], Iterator[bytes]] | None = None,
    include: Sequence[str] = (),
) -> list[str]:
    """Write the archive that ``verify_bundle`` checks.

    Args:
        path: The ZIP file to write or replace.
        content: What the reports say, from a ledger that has been verified.
        checkpoint: A checkpoint of all its entries.
        sign_note: Returns a text as a note signed with the ledger's key.
        read_frozen: Gives the chunks of a frozen file by its digest. Without it, the models are left out.
        include: Paths or patterns of the frozen files to add although they are not source code.

    Returns:
        The names of the files in the archive.

    Raises:
        InputError: If one of ``include`` names no frozen file.
    """
    study = content.study
    models = _publishable(study, read_frozen, include) if read_frozen else {}
    made = {
        **_written(content),
        "entries.jsonl": b"".join(entry.body + b"\n" for entry in study.entries),
        "signatures.txt": "".join(entry.signature.hex() + "\n" for entry in study.entries).encode(),
        "checkpoint.txt": checkpoint.note.encode(),
    }
    with durable.replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        sums = {name: _add(archive, name, [data]) for name, data in made.items()}
        sums |= {name: _add(archive, name, [content.blob(key)]) for name, key in _stored_files(study).items()}
        if read_frozen:
            for name, key in progress.track(models.items(), "Adding frozen files", len(models)):
                sums[name] = _add(archive, name, read_frozen(key))
        lines = [f"look-ledger archive {FORMAT}", _software(), *(f"{key}  {name}" for name, key in sums.items())]
        _add(archive, "MANIFEST", [sign_note("\n".join(lines) + "\n").encode()])
    return [*sums, "MANIFEST"]


def _publishable(study: Study, read_frozen: Callable[[str], Iterator[bytes]], include: Sequence[str]) -> dict[str, str]:
    """The digest of each frozen file that goes into the archive, by its name there.

    Any file but source code can hold patients, as a training table or a saved R model does, so it must be named.
    """
    names = {name for _, snapshot in _snapshots(study) for name in snapshot.files}
    for pattern in include:
        if not any(_matches(name, pattern) for name in names):
            raise InputError(f"no frozen file matches --include {pattern}. The files are: {some(sorted(names), 20)}.")
    found = {}
    withheld = set()
    for owner, snapshot in _snapshots(study):
        for name, file in snapshot.files.items():
            head = next(read_frozen(file.sha256), b"")
            if is_key_file(name, head) or holds_token(head):  # a freeze that an earlier release made can hold a .env
                progress.remark(f"Left out {name} of the freeze {owner!r}, since it may hold a key or a password.")
            elif is_source_code(name, head) or any(_matches(name, pattern) for pattern in include):
                found[_safe("frozen", owner, *name.split("/"))] = file.sha256
            else:
                withheld.add(name)
    if withheld:
        progress.remark(
            f"The archive has only the digests of {some(sorted(withheld), 12)}. They are not source code, and could "
            "hold patients' data. To publish one, add --include FILE."
        )
    return found


def _matches(name: str, pattern: str) -> bool:
    """True if ``pattern`` is a frozen file's path, a folder above it, or a shell pattern that fits it."""
    return PurePosixPath(name).is_relative_to(pattern or "/") or fnmatchcase(name, pattern)


def _add(archive: zipfile.ZipFile, name: str, chunks: Iterable[bytes]) -> str:
    """Write one file into the archive, and return its SHA-256."""
    return zips.add(archive, name, chunks, compressed=True, large=name.startswith("frozen/"))


def _written(content: Content) -> dict[str, bytes]:
    """The files that this software writes, not the author: the reports, and the means to check them."""
    kit = {name: files("ledger.verification").joinpath(name).read_bytes() for name in ("README.txt", "check.py")}
    reports = {f"report.{format}": write(content).encode() for format, write in FORMATS.items()}
    return kit | reports | {"report.schema.json": report_schema().encode()}


def _software() -> str:
    """The version and a digest of the package's files. Installations with the same ones write the same reports."""
    folder = Path(__file__).parents[1]
    found = hashlib.sha256()
    for path in sorted(path for path in folder.rglob("*") if path.suffix in (".py", ".html", ".css", ".json", ".txt")):
        found.update(path.read_bytes())
    return f"look-ledger {version('look-ledger')} {found.hexdigest()[:16]}"


def _stored_files(study: Study) -> dict[str, str]:
    """Every stored file by its digest, and plans and attachments again under names that a reader can open."""
    stored = {f"blobs/{key}": key for entry in study.entries for key in entry.blobs}
    for plan in study.plans:
        name = f"{plan.name}.v{plan.version}{PurePosixPath(plan.data.filename).suffix}"
        stored[_safe("plans", name)] = plan.data.document
    for note in notes_of(study):
        for number, attached in enumerate(note.data.attachments, 1):
            stored[_safe("attachments", f"{note.id}.{number}.{attached.name}")] = attached.sha256
    return stored


def _snapshots(study: Study) -> Iterator[tuple[str, Snapshot]]:
    """The files of each freeze and each scorer, with a name for their folder."""
    yield from ((freeze.name, freeze.data.snapshot) for freeze in study.freezes)
    for plan in study.plans:
        if plan.data.scorer:
            yield f"{plan.name}.{plan.version}.scorer", plan.data.scorer.snapshot


def _frozen_files(study: Study) -> dict[str, str]:
    return {
        _safe("frozen", owner, *name.split("/")): file.sha256
        for owner, snapshot in _snapshots(study)
        for name, file in snapshot.files.items()
    }


def _safe(*parts: str) -> str:
    """A path that stays inside the archive, and that any system can unpack."""
    return "/".join(re.sub(r'[\x00-\x1f%/\\:*?"<>|\x85\u2028\u2029]|[. ]$', _percent_encoded, part) for part in parts)


def _percent_encoded(found: re.Match[str]) -> str:
    return quote(found[0], safe="").replace(".", "%2E")


# Verifying an archive


def verify_bundle(
    path: str | Path,
    *,
    public_key: str | None = None,
    checkpoints: Sequence[str | Path] = (),
    certificates: Sequence[str | Path] = (),
) -> Verification:
    """Check an exported archive as ``verify`` checks a ledger, and that its reports are what its entries give.

    Args:
        path: The archive that ``export`` wrote, packed or unpacked.
        public_key: The key that it should be signed with.
        checkpoints: Files of checkpoints that it should extend.
        certificates: The roots of the time-stamping authorities that you trust.

    Returns:
        What passed, and what could not be checked. Where another version wrote the reports, only the fields of
        ``report.json`` are checked. ``unverified_files`` names the reports, which ``report_of_bundle`` writes afresh.

    Raises:
        VerificationError: The archive was edited, or a report says something that the entries do not give.
    """
    with opened(path) as archive:
        result, software = _verified(archive)
        check_against(result, public_key, checkpoints, certificates)
        content = Content(result.study, result.root, archive.blob)
        ours = _written(content)
        added = [name for name in archive.names if name not in (*ours, *_RECORD) and not name.startswith(_COPIES)]
        if added:
            raise VerificationError(f"{some(added)} in the archive is not a file that `ledger export` writes.")
        differing = [name for name, data in ours.items() if archive.read(name) != data]
        if differing and software == _software():
            raise VerificationError(
                f"{some(differing)} in the archive is not what `ledger export` writes from its entries."
            )
        if "check.py" in differing and archive.digest("check.py") not in _EARLIER_SCRIPTS:
            raise _not_as_exported("check.py", "no known version has this script", software)
        if differing:
            _check_other_version(result, content, archive.read("report.json"), software)
            result.unverified_files = differing
            result.unchecked.insert(
                0,
                f"The text of {some(differing, 8)}, said to be from {software[:60]}. It could say anything, so read "
                f"a fresh report instead: `{_report_command(Path(path))}`.",
            )
        else:
            result.passed.append(
                "The reports and check.py are, byte for byte, what this version writes from these entries."
            )
    result.unchecked.append("Whether the author's ledger has later entries than this archive.")
    return result


def _report_command(path: Path) -> str:
    """The command for a fresh report. It must not write into an unpacked archive, which would then not verify."""
    output = Path("fresh-report.html")
    if is_inside(output, path):
        output = path.resolve().parent / output
    return shlex.join(["ledger", "report", "--from", str(path), "-o", str(output)])


def _check_other_version(result: Verification, content: Content, report: bytes, software: str) -> None:
    """Check the JSON ``report`` that other ``software`` is said to have written, and add the findings to ``result``."""
    check = JsonCheck(content, report)
    if check.fault:
        raise _not_as_exported("report.json", check.fault, software)
    result.passed.append("The figures, standings, verdicts and claims in report.json are those that the entries give.")
    if check.not_compared:
        fields = some(sorted(check.not_compared), 12)
        result.unchecked.insert(0, f"Fields of report.json that this version lacks or computes otherwise: {fields}.")


def _not_as_exported(name: str, fault: str, software: str) -> VerificationError:
    return VerificationError(
        f"{name} in the archive is not what `ledger export` writes from its entries: {fault}. "
        f"It is said to be from {software[:60]}; if that is newer than yours, upgrade and verify again."
    )


def report_of_bundle(path: str | Path, format: str = "md") -> str:
    """Verify an exported archive's entries, and return a report written afresh from them.

    Args:
        path: The archive that ``export`` wrote, packed or unpacked.
        format: ``md``, ``json``, ``csv``, ``html``, ``tex``, ``macros`` or ``variables``.

    Raises:
        VerificationError: If the archive was edited.
    """
    with content_of_bundle(path) as content:
        return as_text(content, format)


@contextmanager
def content_of_bundle(path: str | Path) -> Iterator[Content]:
    """Verify an exported archive's entries, and yield what a report says of them. The archive stays open meanwhile."""
    with opened(path) as archive:
        result, _ = _verified(archive)
        check_against(result, None, (), ())
        yield Content(result.study, result.root, archive.blob)


def _verified(archive: Archive) -> tuple[Verification, str]:
    """The verified entries, and the software that the archive says wrote it."""
    heading = archive.read("MANIFEST").partition(b"\n")[0]
    stated = re.fullmatch(rb"look-ledger archive (\d{1,6})", heading)
    if stated and int(stated[1]) > FORMAT:
        raise InputError("the archive was written by a newer version of look-ledger. Upgrade to read it.")
    entries = archive.entries()
    result = verify_entries(entries, archive.blob)
    if notes.check(entries, archive.read("checkpoint.txt").decode()) != len(entries):
        raise VerificationError("the archive's checkpoint does not cover all its entries.")
    text = signed_text(archive.read("MANIFEST").decode(), notes.verifier_of(public_key_of(entries[0])))
    if not stated or text is None:
        raise VerificationError("the archive's MANIFEST is not signed by the ledger's key: it was edited.")
    _, software, *lines = text.splitlines()
    listed = {line[66:]: line[:64] for line in lines}
    names = sorted(archive.names)
    if names != sorted([*listed, "MANIFEST"]):
        odd = sorted({*names} ^ {*listed, "MANIFEST"}) or ["a file that is there twice"]
        raise VerificationError(f"the archive does not hold the files that were signed: {some(odd)}.")
    # The author signs the manifest, so copies of plans and models are held against the entries too.
    cited = _stored_files(result.study) | _frozen_files(result.study)
    for name, key in listed.items():
        is_copy = name.startswith(_COPIES)
        if archive.digest(name) != key or (is_copy and cited.get(name) != key):
            raise VerificationError(f"{name} in the archive was edited: it is not the file that was signed.")
    result.passed.append(f"The archive's checkpoint and its {count(len(listed), 'file')} are as they were signed.")
    return result, software

"""One ZIP archive for a journal's supplement, and its verification. The manual's format page describes it."""

import hashlib
import re
import shlex
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.parse import quote

from ledger import checkpoints as notes
from ledger import destinations, durable, progress, signed_notes
from ledger.entries import Entry, digest, public_key_of
from ledger.errors import InputError, VerificationError, count, some
from ledger.notes import notes_of
from ledger.project import FILE_NAME, Project
from ledger.reports.content import Content
from ledger.study import Study
from ledger.verification import Verification, check_against, verify, verify_entries

FORMAT = 1
MAX_READ = 512 * 2**20
"""The largest file of an archive that is held in memory. Frozen files are streamed, and may be any size."""
_GREATEST_RATIO = 1100
"""Deflate cannot exceed 1,032 to 1, so an archive that claims more shares its data between files."""
_LITTER = re.compile(r"(^|/)(__MACOSX/.*|\.DS_Store|Thumbs\.db)$|/$")


def export(project: Project, output: str | Path, *, frozen: bool = False) -> list[str]:
    """Write the reports, entries, plans and a checkpoint, and with ``frozen`` the models. Returns the files' names."""
    path, study = destinations.checked(project, output), (verified := verify(project)).study
    if path.suffix.lower() != ".zip":
        raise InputError(f"the archive is a ZIP file. Give {path} a name that ends in .zip.")
    project.keeper.require_keys(study.id)
    content, vault = Content(study, verified.root, project.log().blob), project.keeper.vault(study.id)

    def sign(message: bytes) -> bytes:
        return project.keeper.sign(study.id, message)

    made = {
        **_written(content),
        "entries.jsonl": b"".join(entry.body + b"\n" for entry in study.entries),
        "signatures.txt": "".join(entry.signature.hex() + "\n" for entry in study.entries).encode(),
        "checkpoint.txt": notes.signed(study.entries, sign).note.encode(),
    }
    with durable.replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        sums = {name: _add(archive, name, [data]) for name, data in made.items()}
        sums |= {name: _add(archive, name, [content.blob(key)]) for name, key in _stored_files(study).items()}
        models = _frozen_files(study) if frozen else {}
        for name, key in progress.track(models.items(), "Adding frozen files", len(models)):
            sums[name] = _add(archive, name, vault.read(key))
        lines = [f"look-ledger archive {FORMAT}", _software(), *(f"{key}  {name}" for name, key in sums.items())]
        manifest = signed_notes.sign("\n".join(lines) + "\n", notes.verifier_of(study.public_key), sign)
        _add(archive, "MANIFEST", [manifest.encode()])
    return [*sums, "MANIFEST"]


def _written(content: Content) -> dict[str, bytes]:
    """The files that this software writes, not the author: the reports, and the means to check them."""
    from ledger.reports.formats import FORMATS, report_schema

    kit = {name: files("ledger").joinpath("supplement", name).read_bytes() for name in ("README.txt", "check.py")}
    reports = {f"report.{format}": write(content).encode() for format, write in FORMATS.items()}
    return kit | reports | {"report.schema.json": report_schema().encode()}


def _software() -> str:
    """Two installations that agree in this write the same reports."""
    folder, found = Path(__file__).parent, hashlib.sha256()
    for path in sorted(path for path in folder.rglob("*") if path.suffix in (".py", ".html", ".css", ".json", ".txt")):
        found.update(path.read_bytes())
    return f"look-ledger {version('look-ledger')} {found.hexdigest()[:16]}"


def _stored_files(study: Study) -> dict[str, str]:
    """Every stored file by its digest, and plans and attachments again under names that a reader can open."""
    stored = {f"blobs/{key}": key for entry in study.entries for key in entry.blobs}
    for plan in study.plans:
        name = f"{plan.name}.v{plan.version}{PurePosixPath(plan.data['filename']).suffix}"
        stored[_safe("plans", name)] = plan.data["document"]
    for note in notes_of(study):
        for number, attached in enumerate(note.entry.data["attachments"], 1):
            stored[_safe("attachments", f"{note.id}.{number}.{attached['name']}")] = attached["sha256"]
    return stored


def _frozen_files(study: Study) -> dict[str, str]:
    return {
        _safe("frozen", freeze.name, *name.split("/")): file["sha256"]
        for freeze in study.freezes
        for name, file in freeze.data["snapshot"]["files"].items()
    }


def _safe(*parts: str) -> str:
    """A path that stays inside the archive, and that any system can unpack."""
    return "/".join(re.sub(r'[\x00-\x1f%/\\:*?"<>|\x85\u2028\u2029]|[. ]$', _percent_encoded, part) for part in parts)


def _percent_encoded(found: re.Match[str]) -> str:
    return quote(found[0], safe="").replace(".", "%2E")


def _add(archive: zipfile.ZipFile, name: str, chunks: Iterable[bytes]) -> str:
    member, found = zipfile.ZipInfo(name), hashlib.sha256()  # dated 1980, so that the same ledger gives the same bytes
    member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, 0o100644 << 16
    with archive.open(member, "w", force_zip64=name.startswith("frozen/")) as stream:
        for chunk in chunks:
            found.update(chunk)
            stream.write(chunk)
    return found.hexdigest()


def project_at(path: str | Path) -> Project | None:
    """The project of a ``ledger.db`` that someone sent, or None if ``path`` is an archive, packed or unpacked."""
    path = Path(path)
    if path.is_dir():
        return None if (path / "entries.jsonl").exists() and not (path / FILE_NAME).exists() else Project(path)
    if path.suffix.lower() == ".db":
        return Project(path)
    with path.open("rb") as stream:
        opening = stream.read(6)
    if opening.startswith(b"PK") or path.suffix.lower() == ".zip":
        return None
    if opening != b"SQLite":
        raise InputError(f"{path} is not a ledger. Give a {FILE_NAME}, or the archive that `ledger export` wrote.")
    return Project(path)


class _Archive:
    """Reads an archive's files where they are. Nothing is unpacked."""

    def __init__(self, sizes: Sequence[tuple[str, int]], opener: Callable[[str], IO[bytes]]) -> None:
        kept = [(name, size) for name, size in sizes if not _LITTER.search(name)]
        # Whoever unpacks an archive and packs it again puts everything in one folder.
        folders = {name.partition("/")[0] + "/" if "/" in name else "" for name, _ in kept}
        top = folders.pop() if len(folders) == 1 else ""
        self.names = [name.removeprefix(top) for name, _ in kept]
        self._sizes = {name.removeprefix(top): size for name, size in kept}
        self._open: Callable[[str], IO[bytes]] = lambda name: opener(top + name)

    def read(self, name: str) -> bytes:
        if name not in self._sizes:
            raise VerificationError(f"the archive lacks {name}. Ask for the file that `ledger export` wrote.")
        if self._sizes[name] > MAX_READ:
            raise InputError(f"{name} in the archive is over the limit of {MAX_READ // 2**20} MiB.")
        with self._open(name) as stream:
            return stream.read(self._sizes[name])

    def digest(self, name: str) -> str:
        found = hashlib.sha256()
        with self._open(name) as stream:
            while chunk := stream.read(2**20):
                found.update(chunk)
        return found.hexdigest()

    def blob(self, key: str) -> bytes:
        if digest(data := self.read(f"blobs/{key}")) != key:
            raise VerificationError(f"blobs/{key} in the archive was edited.")
        return data

    def entries(self) -> list[Entry]:
        bodies, signatures = self.read("entries.jsonl").splitlines(), self.read("signatures.txt").split()
        if len(bodies) != len(signatures) or not bodies:
            raise VerificationError(f"the archive has {len(bodies):,} entries, but {len(signatures):,} signatures.")
        return [Entry.read(body, bytes.fromhex(signatures[at].decode()), at) for at, body in enumerate(bodies)]


@contextmanager
def _opened(path: str | Path) -> Iterator[_Archive]:
    path = Path(path)
    try:
        if path.is_dir():
            found = [
                (each.relative_to(path).as_posix(), each.stat().st_size) for each in path.rglob("*") if each.is_file()
            ]
            yield _Archive(found, lambda name: (path / name).open("rb"))
            return
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            unusual = any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in members)
            if unusual or sum(each.file_size for each in members) > _GREATEST_RATIO * path.stat().st_size:
                raise VerificationError(f"{path} is not compressed as `ledger export` does it, so it was not opened.")
            yield _Archive([(each.filename, each.file_size) for each in members], archive.open)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise VerificationError(f"{path} is damaged, or is no exported ledger ({error}). Get it again.") from None


def verify_bundle(
    path: str | Path,
    *,
    public_key: str | None = None,
    checkpoints: Sequence[str | Path] = (),
    certificates: Sequence[str | Path] = (),
) -> Verification:
    """Check an exported archive as ``verify`` checks a ledger, and that its reports are what its entries give."""
    with _opened(path) as archive:
        result, software = _verified(archive)
        check_against(result, public_key, checkpoints, certificates)
        ours = _written(Content(result.study, result.root, archive.blob))
        differing = [name for name, data in ours.items() if name not in archive.names or archive.read(name) != data]
    if not differing:
        result.passed.append(
            "The reports and check.py are, byte for byte, what this version writes from these entries."
        )
    elif software == _software():
        raise VerificationError(
            f"{some(differing)} in the archive is not what `ledger export` writes from its entries."
        )
    else:
        result.unverified_files = differing
        result.unchecked.insert(
            0,
            f"{some(differing, 8)}: not what this version writes, and said to be from {software[:60]}. "
            f"Read your own report instead: `ledger report --from {shlex.quote(str(path))}`.",
        )
    result.unchecked.append("Whether the author's ledger has later entries than this archive.")
    return result


def report_of_bundle(path: str | Path, format: str = "md") -> str:
    """A report written afresh from an archive's entries."""
    from ledger.reports.formats import FORMATS, format_named

    with _opened(path) as archive:
        result, _ = _verified(archive)
        check_against(result, None, (), ())
        return FORMATS[format_named(format)](Content(result.study, result.root, archive.blob))


def _verified(archive: _Archive) -> tuple[Verification, str]:
    """The verified entries, and the software that the archive says wrote it."""
    heading = archive.read("MANIFEST").partition(b"\n")[0]
    if (stated := re.fullmatch(rb"look-ledger archive (\d{1,6})", heading)) and int(stated[1]) > FORMAT:
        raise InputError("the archive was written by a newer version of look-ledger. Upgrade to read it.")
    entries = archive.entries()
    result = verify_entries(entries, archive.blob)
    if notes.check(entries, archive.read("checkpoint.txt").decode()) != len(entries):
        raise VerificationError("the archive's checkpoint does not cover all its entries.")
    text = signed_notes.signed_text(archive.read("MANIFEST").decode(), notes.verifier_of(public_key_of(entries[0])))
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
        is_copy = name.startswith(("blobs/", "plans/", "attachments/", "frozen/"))
        if archive.digest(name) != key or (is_copy and cited.get(name) != key):
            raise VerificationError(f"{name} in the archive was edited: it is not the file that was signed.")
    result.passed.append(f"The archive's checkpoint and its {count(len(listed), 'file')} are as they were signed.")
    return result, software

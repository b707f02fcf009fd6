"""Verifying a project's ledger, and writing its reports and archive."""

import hashlib
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from ledger import progress
from ledger.base import durable
from ledger.base.locations import FILE_NAME
from ledger.errors import InputError
from ledger.execution.credentials import is_key_file
from ledger.keeper.holdings import Holdings
from ledger.log.entries import check_chain
from ledger.protocol import kinds
from ledger.protocol.study import Study
from ledger.review.bundles import FORMAT, _frozen_files, _safe, _software, _stored_files, _written
from ledger.review.reports.content import Content
from ledger.review.reports.formats import FORMATS, format_named
from ledger.review.verification import Verification, check_against, verify_entries
from ledger.workflow import destinations
from ledger.workflow.project import Project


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


def verify(
    project: Project,
    *,
    public_key: str | None = None,
    checkpoints: Sequence[str | Path] = (),
    certificates: Sequence[str | Path] = (),
) -> Verification:
    """Check a project's ledger, and hold it against whatever the verifier has from elsewhere.

    ``public_key`` is the key that it should be signed with, ``checkpoints`` are files of checkpoints that it should
    extend, and ``certificates`` are those of the time-stamping authorities that the verifier trusts.
    """
    log = project.log()
    entries = log.entries()
    check_chain(entries)
    log.check_columns(entries)
    known = project.keeper.remembers(kinds.replay(entries[:1]).id)
    result = verify_entries(project.bring_up_to_date().entries, log.blob, chain_checked=len(entries))
    check_against(result, public_key, checkpoints, certificates)
    if known:
        result.passed.append("The keeper knows no entry that the ledger lacks.")
    else:
        result.unchecked.append("Whether later entries were cut off: no keeper here knows this ledger.")
    return result


def report(project: Project, format: str = "md") -> str:
    """The report as ``md``, ``json``, ``csv``, ``html`` or ``tex``. A ledger that does not verify gets none."""
    write = FORMATS[format_named(format)]
    verified = verify(project)
    return write(Content(verified.study, verified.root, project.log().blob))


def export(project: Project, output: str | Path, *, frozen: bool = False) -> list[str]:
    """Write one archive that anyone can verify: the reports, the entries, the plans and a checkpoint.

    Args:
        project: The project, whose keeper signs the archive.
        output: Where to write it. The name must end in ``.zip``.
        frozen: Include the frozen models' files, except any that hold keys or passwords.

    Returns:
        The names of the files in the archive.

    Raises:
        InputError: ``output`` is not a ZIP file's name, or must not be written.
        VerificationError: The ledger does not verify.
    """
    path = destinations.checked(project, project.bring_up_to_date(), output)
    verified = verify(project)
    study = verified.study
    if path.suffix.lower() != ".zip":
        raise InputError(f"the archive is a ZIP file. Give {path} a name that ends in .zip.")
    checkpoint = project.keeper.checkpoint(study)
    content = Content(study, verified.root, project.log().blob)
    holdings = project.keeper.holdings(study)
    made = {
        **_written(content),
        "entries.jsonl": b"".join(entry.body + b"\n" for entry in study.entries),
        "signatures.txt": "".join(entry.signature.hex() + "\n" for entry in study.entries).encode(),
        "checkpoint.txt": checkpoint.note.encode(),
    }
    with durable.replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        sums = {name: _add(archive, name, [data]) for name, data in made.items()}
        sums |= {name: _add(archive, name, [content.blob(key)]) for name, key in _stored_files(study).items()}
        models = _without_key_files(study, holdings) if frozen else {}
        for name, key in progress.track(models.items(), "Adding frozen files", len(models)):
            sums[name] = _add(archive, name, holdings.frozen_file(key))
        lines = [f"look-ledger archive {FORMAT}", _software(), *(f"{key}  {name}" for name, key in sums.items())]
        manifest = project.keeper.sign_note(study, "\n".join(lines) + "\n")
        _add(archive, "MANIFEST", [manifest.encode()])
    return [*sums, "MANIFEST"]


def _without_key_files(study: Study, holdings: Holdings) -> dict[str, str]:
    """The frozen files that can be published. A freeze that an earlier release made can hold a ``.env``."""
    found = _frozen_files(study)
    for freeze in study.freezes:
        for name, file in freeze.data.snapshot.files.items():
            if is_key_file(name, next(holdings.frozen_file(file.sha256), b"")):
                del found[_safe("frozen", freeze.name, *name.split("/"))]
                progress.remark(
                    f"Left out {name} of the freeze {freeze.name!r}, since it may hold a key or a password."
                )
    return found


def _add(archive: zipfile.ZipFile, name: str, chunks: Iterable[bytes]) -> str:
    member, found = zipfile.ZipInfo(name), hashlib.sha256()  # dated 1980, so that the same ledger gives the same bytes
    member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, 0o100644 << 16
    with archive.open(member, "w", force_zip64=name.startswith("frozen/")) as stream:
        for chunk in chunks:
            found.update(chunk)
            stream.write(chunk)
    return found.hexdigest()

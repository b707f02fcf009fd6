"""Verifying a project's ledger, writing its reports and archive, and fixing its history with a checkpoint or a date."""

import base64
import re
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import accumulate
from pathlib import Path

from ledger._util import durable
from ledger._util.locations import FILE_NAME
from ledger.errors import InputError, LedgerError, UsageError, VerificationError
from ledger.findings.summaries import Timestamp, timestamps_of
from ledger.log.checkpoints import Checkpoint
from ledger.log.entries import check_chain
from ledger.protocol import kinds, payloads
from ledger.protocol.study import Study
from ledger.reports.content import Content
from ledger.reports.formats import FORMATS, WORD, WRITERS, as_file, as_text, format_for
from ledger.reports.outline import outline
from ledger.reports.pictures.files import figure_files
from ledger.verification.archive import content_of_bundle, verify_bundle, write_bundle
from ledger.verification.steps import Verification, check_against, verify_entries
from ledger.workflow import destinations
from ledger.workflow.project import Project


def project_at(path: str | Path) -> Project | None:
    """The project of a ``ledger.db`` that someone sent, or None if ``path`` is an archive, packed or unpacked."""
    path = Path(path)
    if path.is_dir():
        if (path / "entries.jsonl").exists() and not (path / FILE_NAME).exists():
            return None
        return Project(path)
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

    Args:
        project: The project.
        public_key: The key that it should be signed with.
        checkpoints: Files of checkpoints that it should extend.
        certificates: Those of the time-stamping authorities that the verifier trusts.

    Returns:
        The study, with what passed and what could not be checked.

    Raises:
        VerificationError: If any check fails.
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
    """Verify the ledger, and return its report.

    Args:
        project: The project.
        format: ``md``, ``json``, ``csv``, ``html`` or ``tex``; or ``macros`` or ``variables``, for the figures alone.
            For Word, use ``write_report``.

    Raises:
        VerificationError: If the ledger does not verify.
    """
    return as_text(_content(project), format)


def _content(project: Project) -> Content:
    verified = verify(project)
    return Content(verified.study, verified.root, project.log().blob)


def write_report(
    source: Project | str | Path,
    output: str | Path | None = None,
    *,
    format: str | None = None,
    figures: str | Path | None = None,
) -> list[Path]:
    """Verify a ledger, and write its report to a file, or its pictures to a folder, or both.

    Nothing is written unless every file may be. An earlier report or picture is replaced, but not one that was edited.

    Args:
        source: The project, or the path of someone's ``ledger.db`` or exported archive.
        output: The report's file, such as ``report.docx``.
        format: ``docx``, or one that ``report`` takes. By default, the extension of ``output``.
        figures: A folder for each picture as SVG and as vector PDF, with the captions in ``captions.txt``.

    Returns:
        The files that were written, the report first.

    Raises:
        InputError: If the ledger depends on one of the files, or it would be inside the keeper.
        UsageError: If one of the files is the user's own, or was edited.
        VerificationError: If the ledger does not verify.
    """
    if not (output or figures):
        raise UsageError("give a file for the report, or a folder for its figures.")
    format = format_for(format, Path(output) if output else None)
    theirs = source if isinstance(source, Project) else project_at(source)
    project = theirs or Project.nearest()
    files = {}
    with ExitStack() as stack:
        if theirs:
            content = _content(theirs)
        else:
            assert not isinstance(source, Project)
            content = stack.enter_context(content_of_bundle(source))
        if output:
            check_report_destination(project, Path(output), format)
            files[Path(output)] = as_file(content, format)
        pictures = {}
        if figures:
            pictures = {Path(figures, name): data for name, data in figure_files(outline(content)).items()}
    if output and Path(output).resolve() in [path.resolve() for path in pictures]:
        raise UsageError(f"{output} is one of the figures' files. Give the report another name.")
    if figures and pictures:
        _check_figures_destination(project, Path(figures), pictures)
        Path(figures).mkdir(parents=True, exist_ok=True)
    files |= pictures
    for path, data in files.items():
        durable.write(path, data)
    return list(files)


def _check_figures_destination(project: Project | None, folder: Path, files: Collection[Path]) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the figures.")
    if project:
        study = project.bring_up_to_date()
        for path in files:
            destinations.check_not_needed(project, study, path)
    for path in files:
        destinations.check_replaceable(path)


def export(
    project: Project, output: str | Path, *, frozen: bool = False, include: Sequence[str] | str = ()
) -> list[str]:
    """Write one archive that anyone can verify: the reports, the entries, the plans and a checkpoint.

    Args:
        project: The project, whose keeper signs the archive.
        output: Where to write it. The name must end in ``.zip``.
        frozen: Add the source code of the frozen models and scorers. Of their other files, which could hold
            patients' data, the archive has only the digests.
        include: Frozen files to add as well, such as weights, by path, folder or shell pattern. It implies ``frozen``.
            A file that holds keys or passwords is never added.

    Returns:
        The names of the files in the archive.

    Raises:
        InputError: ``output`` is not a ZIP file's name, or must not be written, or ``include`` names no file.
        VerificationError: The ledger does not verify.
    """
    path = Path(output)
    study = project.bring_up_to_date()
    destinations.check_not_needed(project, study, path)
    if not destinations.is_replaceable(path) and not _is_earlier_archive(study, path):
        raise destinations.kept(path)
    verified = verify(project)
    study = verified.study
    if path.suffix.lower() != ".zip":
        raise InputError(f"the archive is a ZIP file. Give {path} a name that ends in .zip.")
    checkpoint = project.keeper.checkpoint(study)
    content = Content(study, verified.root, project.log().blob)
    include = [include] if isinstance(include, str) else include
    read_frozen = project.keeper.holdings(study).frozen_file if frozen or include else None
    return write_bundle(path, content, checkpoint, partial(project.keeper.sign_note, study), read_frozen, include)


def check_report_destination(project: Project | None, path: Path, format: str) -> None:
    """Check that a report may replace ``path``.

    In a fresh clone, the last report has no footprint. It is still replaced if it is just what this version writes
    from the ledger as that once stood.

    Raises:
        InputError: If the ledger depends on the file.
        UsageError: If the file is the user's own, was edited, or was written by another version on another account.
    """
    if project is None:
        destinations.check_replaceable(path)
        return
    study = project.bring_up_to_date()
    destinations.check_not_needed(project, study, path)
    if destinations.is_replaceable(path):
        return
    if format == WORD:
        raise destinations.kept(path)
    text = path.read_bytes().replace(b"\r", b"").decode(errors="replace")
    blob = project.log().blob
    for size in _possible_sizes(study, text, format):
        then = verify_entries(study.entries[:size], blob, chain_checked=size)
        if WRITERS[format](Content(then.study, then.root, blob)).replace("\r", "") == text:
            return
    raise destinations.kept(path)


def _possible_sizes(study: Study, text: str, format: str) -> list[int]:
    """How many entries the ledger may have had when a report was written, latest first."""
    sizes = range(len(study.entries), 0, -1)
    if format == "csv":  # it gives no root, but has a row for each look
        rows = len(re.findall(r"^look,[^,\n]+:\d+,", text, re.MULTILINE))
        looks = list(accumulate(entry.kind == "look" for entry in study.entries))
        return [size for size in sizes if rows == looks[size - 1] and text.startswith("record,")]
    if format not in FORMATS:  # a file of figures opens with a comment that ends in the size
        stated = re.findall(r"\d+", text.partition("\n")[0].replace(",", ""))[-1:]
        return [size for size in sizes if str(size) in stated]
    # Each entry holds the root of those before it. LaTeX breaks a root after eight digits.
    roots = set(re.findall(r"\b[0-9a-f]{8}", text))
    return [size for size in sizes if size == len(study.entries) or study.entries[size].previous[:8] in roots]


def _is_earlier_archive(study: Study, path: Path) -> bool:
    """True if ``path`` is an export of this ledger as it once stood, with every file as it was signed."""
    try:
        theirs = [entry.hash for entry in verify_bundle(path).study.entries]
    except LedgerError:
        return False
    return theirs == [entry.hash for entry in study.entries[: len(theirs)]]


def checkpoint(project: Project) -> Checkpoint:
    """Sign the ledger as it stands, without appending anything.

    Args:
        project: The project, whose keeper must hold the ledger's key.

    Returns:
        A checkpoint. Whoever keeps it can later check that no entry before it was changed or removed.
    """
    with project.writing() as writer:
        return project.keeper.checkpoint(writer.study)


def timestamp(
    project: Project, url: str, *, certificates: Sequence[str | Path] = (), timeout: float = 20.0
) -> Timestamp:
    """Have an RFC 3161 authority date the ledger as it stands, and record its reply.

    Args:
        project: The project.
        url: The authority's address. It is sent one digest.
        certificates: Files of trusted roots. If any are given, the reply is recorded only if they vouch for its signer.
        timeout: How many seconds to wait, 3600 at most.

    Returns:
        The recorded timestamp.

    Raises:
        InputError: If the authority cannot be reached, or its reply is not valid or not trusted.
        UsageError: If the time-out is out of range.
    """
    from ledger._util import network
    from ledger.log import timestamps

    if not 0 < timeout <= 3600:
        raise UsageError("the time-out must be over 0 seconds, and 3600 at most.")
    host = network.host_of(url)
    trusted = timestamps.read_certificates(certificates)
    latest = checkpoint(project)
    message = latest.note.encode()
    token = timestamps.request_token(url, message, timeout)
    if trusted:
        try:
            timestamps.check_signer(token, message, trusted)
        except VerificationError as error:
            raise InputError(f"{host} replied, but {error}. Nothing was recorded.") from None
    dated = payloads.CheckpointDated(
        checkpoint=latest.note,
        covers=latest.size,
        token=base64.b64encode(token).decode(),
        time=timestamps.time_of(token, message),
        authority=host,
    )
    with project.writing() as writer:
        writer.append(dated)
        return timestamps_of(writer.study)[-1]

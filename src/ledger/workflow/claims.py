"""Adding an author's own statements: claims, with their errata and withdrawals, and lab-book notes."""

import re
from collections.abc import Sequence
from pathlib import Path

from ledger._util.files import sha256_hex
from ledger._util.text import some, text_of
from ledger.errors import InputError, RefusedError, UsageError, VerificationError
from ledger.execution import secrets
from ledger.findings import references
from ledger.findings.claims import (
    BRACES,
    Claim,
    Hypothesis,
    claim_named,
    claims_of,
    fill_references,
    hypotheses_of,
    misnamed_figures,
    typed_figures,
)
from ledger.findings.references import Reference, ResultSource
from ledger.findings.summaries import Note, notes_of
from ledger.protocol import payloads
from ledger.protocol.study import Study
from ledger.workflow.project import Project

MAX_CLAIM_CHARACTERS = 5000


def add_claim(
    project: Project,
    text: str,
    *,
    looks: Sequence[str] = (),
    analyses: Sequence[str] = (),
    predictions: Sequence[str] = (),
) -> Claim:
    """Record a claim. Its standing is that of its weakest evidence.

    Args:
        project: The project.
        text: The claim. A reference such as ``{accuracy}`` or ``{sealed:0 recall[MUS]}`` stands for that figure.
        looks: The looks that support it, such as ``sealed:0``.
        analyses: The logged analyses that support it, such as ``A1``.
        predictions: The predictions that it rests on: ``plan:id``, an id alone, or a plan's name for all of them.

    Returns:
        The claim, with its id and its figures filled in.

    Raises:
        InputError: If a name or a reference is unknown, or the text is too long.
        UsageError: If the text is empty, or a name could mean two things.
        VerificationError: If a figure typed in the text disagrees with the ledger.
    """
    with project.writing() as writer:
        study = writer.study
        sources = [references.source_named(study, name) for name in (*looks, *analyses)]
        cited = [predicted for name in predictions for predicted in _predictions_named(study, name)]
        said = _statement(study, text, [*sources, *(source for each in cited for source, _ in each.decisive)])
        tested = [payloads.CitedPrediction(plan=each.versions[0].hash, id=each.prediction.id) for each in cited]
        number = len(study.of_kind(payloads.ClaimMade)) + 1
        writer.append(
            payloads.ClaimMade(said.text, said.evidence, said.references, id=f"C{number}", predictions=tested)
        )
        return claims_of(study)[-1]


def correct_claim(project: Project, claim: str, text: str, *, reason: str) -> Claim:
    """Add an erratum to a claim. Reports keep the earlier wording, and the claim keeps all its evidence.

    Args:
        project: The project.
        claim: The claim's id, such as ``C1``.
        text: The claim as it should have read, with references as in ``add_claim``.
        reason: Why it is corrected. Reports show it.

    Returns:
        The corrected claim.

    Raises:
        RefusedError: If the claim was withdrawn. Otherwise it raises as ``add_claim`` does.
    """
    with project.writing() as writer:
        study = writer.study
        found = _not_withdrawn(study, claim)
        given = [source for source in found.sources if source.hash in found.wordings[0].record.data.evidence]
        said = _statement(study, text, given or found.evidence)
        of = found.wordings[0].record.hash
        reason = _given(reason, "reason")
        writer.append(payloads.ClaimCorrected(said.text, said.evidence, said.references, of, found.id, reason))
        return claim_named(study, claim)


def withdraw_claim(project: Project, claim: str, *, reason: str) -> Claim:
    """Withdraw a claim, for good. Reports go on showing it, marked as withdrawn.

    Args:
        project: The project.
        claim: The claim's id, such as ``C1``.
        reason: Why it is withdrawn. Reports show it.

    Returns:
        The withdrawn claim.

    Raises:
        InputError: If there is no such claim.
        UsageError: If the reason is empty.
        RefusedError: If it was already withdrawn.
    """
    with project.writing() as writer:
        found = _not_withdrawn(writer.study, claim)
        writer.append(payloads.ClaimWithdrawn(found.wordings[0].record.hash, found.id, _given(reason, "reason")))
        return claim_named(writer.study, claim)


def _not_withdrawn(study: Study, name: str) -> Claim:
    claim = claim_named(study, name)
    if claim.withdrawal:
        raise RefusedError(
            1, f"claim {claim.id} was withdrawn, which is final. Add a new claim.", code="claim-withdrawn"
        )
    return claim


def _given(text: str, what: str) -> str:
    if not text.strip():
        raise UsageError(f"the {what} is empty. Write it between quotes.")
    if len(text) > MAX_CLAIM_CHARACTERS:
        raise InputError(
            f"a {what} may have {MAX_CLAIM_CHARACTERS:,} characters at most. Put the rest in `ledger note`."
        )
    secrets.refuse_tokens(what, text)
    return text.strip()


def _predictions_named(study: Study, name: str) -> list[Hypothesis]:
    """By ``plan:id``, by the id alone, or by a plan's name for all that it predicts."""
    everything = hypotheses_of(study)
    wanted = name.casefold()
    current = study.current_plans()
    whole = [p for p in everything if p.versions[-1] in current and p.versions[-1].name.casefold() == wanted]
    if whole:
        return whole
    latest = {each.id: each for each in sorted(everything, key=lambda each: each.versions[-1].seq)}
    found = [each for each in latest.values() if wanted in (each.id.casefold(), each.prediction.id.casefold())]
    if len(found) > 1:
        raise UsageError(f"prediction {name} could be {some([each.id for each in found])}. Say which.")
    if not found:
        raise InputError(f"there is no prediction {name!r}. The predictions are: {some(list(latest), 12) or 'none'}.")
    return found


def _statement(study: Study, text: str, evidence: Sequence[ResultSource]) -> payloads.Statement:
    """Pin each reference to its result, so that a later look cannot change what the statement says."""
    text = _given(text, "claim")
    if re.search("[{}]", BRACES.sub("", text)):
        raise InputError("a brace in the claim has no partner. Close the reference, or double a brace that is meant.")
    cited = list(dict.fromkeys(evidence))
    named = {
        found["reference"]: Reference.parse(found["reference"]).resolve(study, cited or references.results(study))
        for found in BRACES.finditer(text)
        if found["reference"] is not None
    }
    fill_references(text, named)  # an undefined figure is refused before it is recorded
    compared = list(dict.fromkeys([*cited, *named.values()])) or references.results(study)
    wrong = [str(each) for each in typed_figures(study, text, compared) if each.right]
    wrong += map(str, misnamed_figures(study, text, named))
    if wrong:
        raise VerificationError(
            f"the claim disagrees with the ledger: {'; '.join(wrong)}. Nothing was recorded. "
            'Write the reference in braces to have it filled in, or mark a figure from elsewhere, as in {"94%"}.'
        )
    return payloads.Statement(
        text=text,
        evidence=[source.hash for source in cited],
        references={reference: source.hash for reference, source in named.items()},
    )


# Notes

MAX_NOTE_CHARACTERS = 100_000
MAX_ATTACHMENT = 10 * 2**20
MAX_ATTACHMENTS = 20

_ROWS_SHOWN = 40
_COLUMNS_SHOWN = 12
_CELL_SHOWN = 200


def add_note(
    project: Project, text: str, *, title: str = "", attach: Sequence[str | Path] = (), encoding: str | None = None
) -> Note:
    """Record a note. It is public and permanent, like every entry.

    Args:
        project: The project whose ledger gets the note.
        text: What the note says.
        title: A heading for it.
        attach: Files to store with it. Reports show the first rows of a table.
        encoding: The encoding of attached tables that are not UTF-8.

    Returns:
        The note, with its number.

    Raises:
        InputError: If a file cannot be used, or the note is too large.
        UsageError: If the text is empty.
    """
    if not text.strip():
        raise UsageError("the note is empty. Write it between quotes, or give --file.")
    if len(text) + len(title) > MAX_NOTE_CHARACTERS or len(attach) > MAX_ATTACHMENTS:
        raise InputError(
            f"a note holds {MAX_NOTE_CHARACTERS:,} characters and {MAX_ATTACHMENTS} files at most. Split it."
        )
    files = [(Path(path), _read(Path(path))) for path in attach]
    secrets.refuse_tokens("note", title, text, *(content for _, content in files))
    attachments = [_described(path, content, encoding) for path, content in files]
    with project.writing() as writer:
        if files:  # attachments are public, so none may be a sealed sample
            found = project.keeper.overlap_checker(writer.study).sealed_files({str(path): path for path, _ in files})
            found.accepted(None, "Leave them out of the note.")
        number = len(notes_of(writer.study)) + 1
        note = payloads.NoteAdded(id=f"N{number}", title=title.strip(), text=text.strip(), attachments=attachments)
        writer.append(note, [content for _, content in files])
        return notes_of(writer.study)[-1]


def read_text(path: Path) -> str:
    """Return a file's text for a note. Raises ``InputError`` if it is empty, too large or not UTF-8."""
    text = text_of(_read(path))
    if text is None or "\ufffd" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as that, or attach it with --attach.")
    return text


def _read(path: Path) -> bytes:
    with path.open("rb") as stream:
        content = stream.read(MAX_ATTACHMENT + 1)
    if not content:
        raise InputError(f"{path} is empty, and a note is permanent. Save the file again.")
    if len(content) > MAX_ATTACHMENT:
        raise InputError(f"{path} is over the limit of {MAX_ATTACHMENT // 2**20} MiB for a note. Make it smaller.")
    return content


def _described(path: Path, content: bytes, encoding: str | None) -> payloads.Attachment:
    from ledger.fingerprints import of_files
    from ledger.tables.reading import read_table

    of_files.scan([path])  # refuses a damaged picture, which would stay on record for ever
    preview = None
    if path.suffix.lower() in (".csv", ".tsv"):
        table = read_table(path, encoding=encoding)
        table.require_decoded(table.header)
        shown = table.only(range(min(len(table), _ROWS_SHOWN)))
        header = ["" if name in table.unnamed else name for name in table.header[:_COLUMNS_SHOWN]]
        rows = [header, *zip(*map(shown.texts, table.header[:_COLUMNS_SHOWN]), strict=True)]
        preview = payloads.TablePreview(
            cells=[[cell[:_CELL_SHOWN] for cell in row[:_COLUMNS_SHOWN]] for row in rows],
            whole=len(table) <= _ROWS_SHOWN and len(table.header) <= _COLUMNS_SHOWN,
        )
    return payloads.Attachment(name=path.name, sha256=sha256_hex(content), size=len(content), table=preview)

"""Questions that a user asks of a project's ledger."""

from pathlib import Path

from ledger.base.wording import some
from ledger.errors import InputError, UsageError
from ledger.findings import references
from ledger.findings.comparisons import compared
from ledger.findings.proofreading import Finding, proofread
from ledger.log.entries import Entry
from ledger.manuscripts import documents
from ledger.protocol import payloads
from ledger.protocol.records import Freeze, PlanVersion, Record, SampleSet
from ledger.protocol.study import Study
from ledger.tasks.classification.comparison import Comparison
from ledger.workflow.project import Project


def compare(project: Project, first: str, second: str) -> Comparison:
    """Compare two looks, such as ``sealed:4`` and ``sealed:5``, given in either order."""
    study = project.bring_up_to_date()
    looks = [study.look(first), study.look(second)]
    if looks[0] is looks[1]:
        raise UsageError("both names are of the same look. Give two looks.")
    for look in looks:
        if not look.result:
            raise InputError(f"look {look.id} has no score to compare: it is {look.status}.")
    earlier, later = sorted(looks, key=lambda look: (look.result or look).seq)
    if comparison := compared(earlier, later):
        return comparison
    raise InputError(f"{earlier.id} and {later.id} are not looks at one set, so their calls cannot be paired.")


def check_document(project: Project | Study, document: str | Path) -> list[Finding]:
    """What a ledger says of each figure in a text, Markdown or LaTeX file.

    For an exported archive, give ``verify_bundle(archive).study``.
    """
    study = project.bring_up_to_date() if isinstance(project, Project) else project
    return proofread(study, references.results(study), documents.read(document))


def find_entry(study: Study, text: str) -> Entry:
    """By its number, a look's ``set:number``, an analysis's id, a name, or the start of its hash."""
    if text.isdecimal() and int(text) < len(study.entries):
        return study.entries[int(text)]
    if ":" in text:
        return study.look(text).entry
    records: list[Record[payloads.Payload] | None] = [
        study.named(SampleSet, text),
        study.named(PlanVersion, text),
        study.named(Freeze, text),
    ]
    records += [analysis for analysis in study.analyses if analysis.id == text.upper()]
    found = [record.entry for record in records if record]
    found = found or [each.entry for each in study.of_kind(payloads.ClaimMade) if each.data.id == text.upper()]
    found = found or [each.entry for each in study.of_kind(payloads.NoteAdded) if each.data.id == text.upper()]
    found = found or [entry for entry in study.entries if len(text) >= 4 and entry.hash.startswith(text.lower())]
    if not found:
        raise InputError(f"no entry has the number, name or hash {text!r}. `ledger log` lists them.")
    if len(found) > 1:
        choices = some([f"{entry.seq} ({entry.kind})" for entry in found])
        raise UsageError(f"{text!r} could be entry {choices}. Give the number.")
    return found[0]

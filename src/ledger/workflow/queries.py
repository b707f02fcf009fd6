"""Reading a project's ledger: a look's result, a comparison, a check of a manuscript, and an entry by its name."""

import json
import shlex
from pathlib import Path

from ledger._util.text import some
from ledger.errors import InputError, UsageError
from ledger.findings import references
from ledger.findings.leaderboards import EntryComparison
from ledger.findings.proofreading import Finding, proofread
from ledger.findings.results import LookResult
from ledger.log.entries import Entry
from ledger.manuscripts import documents
from ledger.protocol import payloads
from ledger.protocol.records import Freeze, Look, PlanVersion, Record, SampleSet
from ledger.protocol.study import Study
from ledger.scoring import presenter
from ledger.scoring.pairing import Comparison
from ledger.scoring.tasks.classification.score import Score
from ledger.workflow import leaderboards
from ledger.workflow.project import Project


def result_of(project: Project, look: str | None = None) -> LookResult:
    """Return a look that has been taken, as ``look`` returned it. This spends nothing.

    Args:
        project: The project.
        look: The look's id, such as ``sealed:0``. By default, the latest look that has a score.

    Raises:
        InputError: If there is no such look.
    """
    study = project.bring_up_to_date()
    if look is not None:
        return LookResult(study, study.look(look))
    scored = [each for each in study.looks if each.result]
    if scored:
        return LookResult(study, scored[-1])
    raise InputError("no look has a score yet. Take one with `ledger look`.")


def compare(project: Project, first: str, second: str) -> Comparison | EntryComparison:
    """Compare two scored looks at one set, sample by sample.

    Args:
        project: The project.
        first: One look, such as ``sealed:4``.
        second: The other. Their order does not matter.

    Returns:
        What the later look gained and lost against the earlier, with the sign test. At a custodian, authors' looks are
        compared in the metric of the set's offer, as ``first`` minus ``second``.

    Raises:
        InputError: If a look is unknown or has no score, or they are at different sets.
        UsageError: If both names are of one look.
    """
    study = project.bring_up_to_date()
    looks = [study.look(first), study.look(second)]
    if looks[0] is looks[1]:
        raise UsageError("both names are of the same look. Give two looks.")
    for look in looks:
        if not look.result:
            raise InputError(f"look {look.id} has no score to compare: it is {look.status}.")
    earlier, later = sorted(looks, key=lambda look: (look.result or look).seq)
    if earlier.set is not later.set:
        raise InputError(f"{earlier.id} and {later.id} are not looks at one set, so their calls cannot be paired.")
    if earlier.request or later.request:
        return leaderboards.compare_entries(project, study, *looks)
    if earlier.receipt:
        raise InputError(
            f"the calls of these looks are with their custodian, who alone can pair them.{_how_to_pair(earlier, later)}"
        )
    if earlier.rescores or later.rescores or earlier.corrections != later.corrections:
        raise InputError(
            f"a rescoring, or a look at other targets, is not compared call by call.{_how_to_pair(earlier, later)}"
        )
    if isinstance(earlier.score, Score) and isinstance(later.score, Score):
        comparison = later.score.compared(earlier.score, earlier.number, (earlier.id, later.id))
        if comparison:
            return comparison
    results = "; ".join(
        f"{look.lineup.primary} in {look.id} has {presenter.with_name(look.score)}" for look in (earlier, later)
    )
    raise InputError(
        "these looks have no paired counts: only those that call a class for each sample are compared call by call. "
        f"{results}.{_how_to_pair(earlier, later)}"
    )


def _how_to_pair(earlier: Look, later: Look) -> str:
    """The steps to a paired difference between the primary models of two looks, unless they are one model."""
    models = {}
    for look in (later, earlier):
        name = look.lineup.primary
        models[name] = [freeze.name for freeze in look.lineup.models[name]]
    if len(models) == 1:
        return " `ledger report` gives both results."
    rescored = shlex.quote((later.rescores or later).id)
    return (
        " For the paired difference in every metric, score both models' stored calls again, which uses no look:\n"
        "  ledger plan new paired\n"
        f"  (in its front matter, write)  models: {json.dumps(models, ensure_ascii=False)}\n"
        "  ledger plan add plans/paired.md\n"
        f"  ledger rescore {rescored} --plan paired --reason 'To compare the two models.'"
    )


def check_document(project: Project | Study, document: str | Path) -> list[Finding]:
    """Compare each figure in a manuscript with the ledger's.

    Args:
        project: The project, or a study. For an exported archive, give ``verify_bundle(archive).study``.
        document: A text, Markdown or LaTeX file.

    Returns:
        A finding for each figure: it agrees, is wrong, or cannot be tied to the ledger.

    Raises:
        InputError: If the document cannot be read.
    """
    study = project.bring_up_to_date() if isinstance(project, Project) else project
    return proofread(study, references.results(study), documents.read(document))


def find_entry(study: Study, text: str) -> Entry:
    """Return the entry that a user names, as ``ledger show`` finds it.

    Args:
        study: The ledger's study.
        text: The entry's number, a look's ``set:number``, the id of an analysis, claim or note, the name of a set,
            plan or freeze, or at least four digits of the entry's hash.

    Raises:
        InputError: If no entry matches.
        UsageError: If several do.
    """
    if text.isdecimal() and int(text) < len(study.entries):
        return study.entries[int(text)]
    if ":" in text:
        return study.look(text).entry
    records: list[Record[payloads.Payload] | None] = [
        study.named(SampleSet, text),
        study.named(PlanVersion, text),
        study.named(Freeze, text),
    ]
    records += [each for each in study.requests if each.id.casefold() == text.casefold()]
    records += [each for each in study.submissions if each.id == text.upper()]
    sites = [site for site in study.sites if text.casefold() in (site.name.casefold(), site.set.name.casefold())]
    records += sites[-1:]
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

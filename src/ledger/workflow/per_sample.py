"""A look's result, sample by sample. Rule 8 allows it only for an open or a released set."""

from ledger.base.wording import some
from ledger.errors import InputError, UsageError
from ledger.protocol import rules
from ledger.protocol.records import Look, SampleSet
from ledger.protocol.study import Study
from ledger.tasks.classification.names import merged_names
from ledger.workflow.extraction import predictions_of
from ledger.workflow.project import Project


def prediction_table(project: Project, name: str) -> tuple[list[str], list[list[object]]]:
    """Return a header, and a row with each sample's label and call in one look.

    Args:
        project: The project.
        name: A look, as ``SET:NUMBER``, or a set that has one scored look.

    Raises:
        RefusedError: If the set is sealed.
    """
    look = _look_named(project.bring_up_to_date(), name)
    listed = predictions_of(project, look.id)
    merged = merged_names(look.scoring.merge)
    classes = sorted({name for each in listed for name in each.probabilities or ()})
    header = ["file", "label", "group", "call", "correct", "route", *(f"p_{name}" for name in classes)]
    rows: list[list[object]] = []
    for each in listed:
        correct = merged.get(each.call, each.call) == merged.get(each.label, each.label)
        chances = [(each.probabilities or {}).get(name) for name in classes]
        rows.append([each.file, each.label, each.group, each.call, int(correct), each.route, *chances])
    return header, rows


def _look_named(study: Study, name: str) -> Look:
    samples = study.named(SampleSet, name)
    looks = samples.looks if samples else [study.look(name)]
    rules.may_open(samples or looks[0].set)
    scored = [look for look in looks if look.result]
    if len(scored) > 1:
        raise UsageError(f"say which look: {some([look.id for look in scored], 12)}.")
    if not scored:
        raise InputError(f"{name} has no score, so it has no predictions. `ledger status` lists the looks.")
    return scored[0]

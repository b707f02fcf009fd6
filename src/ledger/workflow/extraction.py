"""Getting things back from the keeper: frozen files, released samples, predictions and a model's log."""

from pathlib import Path

from ledger.base.durable import filling
from ledger.base.stored_paths import place_in
from ledger.base.wording import some
from ledger.errors import InputError, UsageError
from ledger.keeper.holdings import CallRow, Holdings
from ledger.protocol.records import Freeze, PlanVersion, SampleSet
from ledger.workflow import admitting
from ledger.workflow.project import Project


def predictions_of(project: Project, look: str, freeze: str | None = None) -> list[CallRow]:
    """Return each sample's label and call in one look, sorted by file.

    Args:
        project: The project.
        look: The look, as ``SET:NUMBER``.
        freeze: Whose calls. Needed where the look ran several freezes.

    Raises:
        RefusedError: If its set is sealed.
        InputError: If there is no such look, or it made no calls.
        UsageError: If the freeze must be named.
    """
    study = project.bring_up_to_date()
    taken = study.look(look)
    meant = [each for each in taken.lineup.freezes if freeze is None or each is study.freeze(freeze)]
    if len(meant) != 1:
        raise UsageError(f"say whose calls, with one of {some([each.name for each in taken.lineup.freezes], 12)}.")
    return sorted(project.keeper.holdings(study).calls(taken, meant[0]), key=lambda row: row.file)


def read_log(project: Project, look: str) -> str:
    """Return what a look's model printed.

    At a sealed set, only a failed look's log can be read. It can hold samples, so reading it is recorded and counts as
    a result: a model that is frozen afterwards is adaptive. It uses no allowance.

    Args:
        project: The project.
        look: The look, as ``SET:NUMBER``.

    Raises:
        RefusedError: If the set is sealed and the look did not fail.
        InputError: If there is no such look, or it has no log.
    """
    with project.writing() as transaction:
        return transaction.read_log(transaction.study.look(look)).decode(errors="replace")


def extract(project: Project, name: str, folder: str | Path) -> int:
    """Write a freeze with its plan, a plan, a released set, or an author's request to a new folder.

    Args:
        project: The project.
        name: What to write. Where two kinds share a name, ``freeze:NAME``, ``plan:NAME`` or ``set:NAME``.
        folder: Where to write it.

    Returns:
        The number of files.

    Raises:
        RefusedError: If the set is still sealed.
        InputError: If nothing has that name, or it is an open set.
    """
    study = project.bring_up_to_date()
    for request in (each for each in study.requests if each.id.casefold() == name.casefold()):
        with filling(Path(folder)) as target:
            admitting.write_contents(project, study, request, target)
            return sum(path.is_file() for path in target.rglob("*"))
    kind, _, bare = name.rpartition(":")
    matches = {
        "freeze": study.named(Freeze, bare),
        "plan": study.named(PlanVersion, bare),
        "set": study.named(SampleSet, bare),
    }
    found = {key: record for key, record in matches.items() if record and kind in ("", key)}
    if not found:
        raise InputError(f"there is no freeze, plan or set named {name!r}. `ledger status` lists them.")
    if len(found) > 1:
        raise UsageError(f"say which: {' or '.join(f'{key}:{bare}' for key in found)}.")
    (record,) = found.values()
    holdings = project.keeper.holdings(study)
    with filling(Path(folder)) as target:
        if isinstance(record, SampleSet):
            holdings.write_set(record, target)
        elif isinstance(record, Freeze):
            holdings.write_model(record, target)
            _write_plan(project, holdings, record.plan, target)
        else:
            _write_plan(project, holdings, record, target)
        return sum(path.is_file() for path in target.rglob("*"))


def _write_plan(project: Project, holdings: Holdings, plan: PlanVersion, folder: Path) -> None:
    path = place_in(folder, plan.data.path or plan.data.filename)
    if not path.exists():  # it may be one of the frozen files
        path.write_bytes(project.blob(plan.data.document))
    for name, file in plan.data.scorer.snapshot.files.items() if plan.data.scorer else ():
        place_in(folder, name).write_bytes(b"".join(holdings.frozen_file(file.sha256)))

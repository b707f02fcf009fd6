"""Getting things back from the keeper: frozen files, released samples, requests, predictions and a model's log.

A look's calls and targets are given sample by sample only once its set is open or released.
"""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from ledger._util.durable import filling
from ledger._util.files import place_in
from ledger._util.text import some
from ledger.errors import InputError, UsageError
from ledger.images import masks
from ledger.keeper import CallRow, Holdings
from ledger.protocol import payloads, rules
from ledger.protocol.custody_payloads import payload_of
from ledger.protocol.records import Freeze, Look, PlanVersion, Request, SampleSet
from ledger.protocol.study import Study
from ledger.scoring.tasks.classification.outcomes import merged_names
from ledger.scoring.tasks.segmentation import FIGURES, Segmentation
from ledger.workflow.project import Project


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
    request = next((each for each in study.requests if each.id.casefold() == name.casefold()), None)
    if request:
        with filling(Path(folder)) as target:
            _write_request(project, study, request, target)
            return _count_files(target)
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
            holdings.write_snapshot(record.data.snapshot, target)
            _write_plan(project, holdings, record.plan, target)
        else:
            _write_plan(project, holdings, record, target)
        return _count_files(target)


def _count_files(folder: Path) -> int:
    return sum(path.is_file() for path in folder.rglob("*"))


def _write_plan(project: Project, holdings: Holdings, plan: PlanVersion, folder: Path) -> None:
    path = place_in(folder, plan.data.path or plan.data.filename)
    if not path.exists():  # it may be one of the frozen files
        path.write_bytes(project.blob(plan.data.document))
    if plan.data.scorer:
        for name, file in plan.data.scorer.snapshot.files.items():
            place_in(folder, name).write_bytes(b"".join(holdings.frozen_file(file.sha256)))


def _write_request(project: Project, study: Study, request: Request, folder: Path) -> None:
    """Write the plan, scorer and freezes that an author sent, for the custodian to read. Nothing is run."""
    if request.data.refusal:
        raise InputError(f"the request {request.id} was refused on arrival, so nothing of it was kept.")
    exchange = project.keeper.exchange(project.path, study)
    holdings = project.keeper.holdings(study)
    contents = exchange.contents(request)
    plan = payload_of(contents.parcel.plan.read(), payloads.PlanRegistered)
    place_in(folder, f"plan/{safe_file_name(plan)}").write_bytes(exchange.private_file(contents, plan.document))
    if plan.scorer:
        holdings.write_snapshot(plan.scorer.snapshot, folder / "scorer")
    if request.header.data.rescores:  # it brought no model
        return
    for number, sent in enumerate(contents.parcel.freezes, 1):
        frozen = payload_of(sent.entry.read(), payloads.ModelFrozen)
        holdings.write_snapshot(frozen.snapshot, folder / f"freeze{number}")


def safe_file_name(plan: payloads.PlanRegistered) -> str:
    """Return a harmless name for the file of a plan that someone else registered."""
    return re.sub(r"[^\w.-]", "_", plan.filename[-60:], flags=re.ASCII).lstrip(".-") or "plan"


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


def prediction_table(project: Project, name: str) -> tuple[list[str], list[list[object]]]:
    """Return a header, and a row with each sample's target and call in one look.

    For classes, the columns are ``file``, ``label``, ``group``, ``call``, ``correct``, ``route``, any ``p_<class>`` and
    any ``score``. For other tasks they are ``file``, ``target``, ``group`` and the columns of the model's output,
    except that each pair of masks gives its ``dice``, ``iou`` and ``hd95``, and the Dice of each class. Survival ends
    with the target's two parts, ``time`` and ``event``. A look with several freezes gives a row for each of them,
    named in a first column ``freeze``.

    Args:
        project: The project.
        name: A look, as ``SET:NUMBER``, or a set that has one scored look.

    Raises:
        RefusedError: If the set is sealed.
    """
    study = project.bring_up_to_date()
    look = _look_named(study, name)
    holdings = project.keeper.holdings(study)
    tables = {freeze.name: _of_freeze(holdings, look, freeze) for freeze in look.lineup.freezes}
    if len(tables) == 1:
        return tables[look.freeze.name]
    header = list(dict.fromkeys(column for columns, _ in tables.values() for column in columns))
    rows: list[list[object]] = []
    for freeze, (columns, own) in tables.items():
        for row in own:
            cells = dict(zip(columns[::-1], row[::-1], strict=True))  # of two columns with one name, the first counts
            rows.append([freeze, *map(cells.get, header)])
    return ["freeze", *header], rows


def _of_freeze(holdings: Holdings, look: Look, freeze: Freeze) -> tuple[list[str], list[list[object]]]:
    listed = holdings.calls(look, freeze)
    columns = holdings.call_columns(look, freeze)
    task = look.set_then.data.task
    if task == "classification" and "label" in columns:
        header, rows = _classes_called(look, listed)
        columns = {name: cells for name, cells in columns.items() if name.startswith("score")}
    elif task == "segmentation":
        scores = Segmentation().outcomes([each.label for each in listed], columns, look.scoring)
        figures = dict(zip(FIGURES, scores.whole.T, strict=True))
        for at, name in enumerate(scores.classes):
            figures[f"dice[{name}]"] = scores.by_class[:, at, 0]
        columns = {name: [None if math.isnan(x) else x for x in cells.tolist()] for name, cells in figures.items()}
        header = ["file", "group"]
        rows = [[each.file, each.group] for each in listed]
    else:
        if task == "survival":
            columns = {**columns, "time": [each.label[0] for each in listed]}
            columns["event"] = [each.label[1] for each in listed]
        target = "label" if task == "classification" else "target"
        header = ["file", target, "group"]
        rows = [[each.file, each.label, each.group] for each in listed]
    for at, row in enumerate(rows):
        row += [cells[at] for cells in columns.values()]
    return [*header, *columns], sorted(rows, key=lambda row: str(row[0]))


def write_called_masks(project: Project, name: str, folder: Path) -> int | None:
    """Write the masks that a model called into a new ``folder``, each named after the true one.

    A look with several freezes gives a folder for each.

    Returns:
        How many there are, or None if the look's task is not segmentation.

    Raises:
        RefusedError: If the set is sealed.
    """
    study = project.bring_up_to_date()
    look = _look_named(study, name)
    if look.set_then.data.task != "segmentation":
        return None
    holdings = project.keeper.holdings(study)
    with filling(folder) as target:
        for freeze in look.lineup.freezes:
            own = place_in(target, freeze.name) if len(look.lineup.freezes) > 1 else target
            called = holdings.call_columns(look, freeze)["mask"]
            for row, call in zip(holdings.calls(look, freeze), called, strict=True):
                masks.write(call, place_in(own, masks.stem_of(row.label["name"])))
    return look.set_then.data.samples * len(look.lineup.freezes)


def _classes_called(look: Look, listed: Sequence[CallRow]) -> tuple[list[str], list[list[object]]]:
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

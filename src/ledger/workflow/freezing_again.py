"""``ledger freeze`` with no files: the last freeze's files and command, as they are now."""

from collections.abc import Sequence
from typing import Any

from ledger.errors import UsageError
from ledger.execution.snapshot import WorkingFiles
from ledger.protocol import rules
from ledger.protocol.records import Freeze, Recorded, SampleSet
from ledger.protocol.study import Study
from ledger.workflow.freezes import freeze
from ledger.workflow.project import Project
from ledger.workflow.unrun import freeze_calls, freeze_columns


def freeze_again(
    project: Project,
    *,
    name: str | None = None,
    plan: str | None = None,
    run: str | Sequence[str] | None = None,
    trained_on: Sequence[str] | str | None = None,
    accept_overlap: str | None = None,
    secrets: Sequence[str] | str | None = None,
    network: bool | None = None,
) -> Recorded[Freeze]:
    """Freeze the files of the last freeze again, as they are now. If nothing has changed, return that freeze.

    The arguments ``project``, ``name`` and ``accept_overlap`` are those of ``freeze``, and so are the errors. So are
    ``plan``, ``run``, ``trained_on``, ``secrets`` and ``network``, which are by default as they were last time.

    Returns:
        The freeze, and remarks for the user.
    """
    study = project.bring_up_to_date()
    if not study.freezes:
        raise UsageError(
            "there is no earlier freeze to repeat. Name the model's files, as in `ledger freeze model.py`."
        )
    last = study.freezes[-1]
    holdings = project.keeper.holdings(study)
    sources = WorkingFiles(project.folder, holdings.outside(last))
    if run is None and not last.data.runner:
        run = holdings.command(last)
    if trained_on is None:
        hashes = last.data.training.sets if last.data.training else []
        trained_on = [study.cited(SampleSet, each).name for each in hashes]
    options: dict[str, Any] = {"name": name, "plan": plan or _same_plan(study, last)}
    options |= {"trained_on": trained_on, "accept_overlap": accept_overlap}
    if last.data.runs:
        options["secrets"] = last.data.secrets if secrets is None else secrets
        options["network"] = last.data.network if network is None else network
        frozen = freeze(project, [sources.path(root) for root in _in_order(last, sources)], run=run, **options)
    elif run or secrets or network:
        raise UsageError(f"the last freeze, {last.name!r}, runs no model. Name the model's files.")
    elif last.data.calls:
        frozen = freeze_calls(project, sources.path(last.data.calls), **options)
    else:
        frozen = freeze_columns(project, last.data.columns, **options)
    if frozen.record.seq <= last.seq:
        note = f"Nothing has changed since the freeze {frozen.record.name!r}, so nothing was added."
        return Recorded(frozen.record, [note])
    return frozen


def _in_order(last: Freeze, sources: WorkingFiles) -> list[str]:
    """What lies outside the project is numbered in the order in which it is named, and the command has the numbers."""
    outside = sorted(sources.outside, key=lambda root: [part.zfill(9) for part in root.split("/")])
    return list(dict.fromkeys([*outside, *last.data.snapshot.roots]))


def _same_plan(study: Study, last: Freeze) -> str | None:
    """The plan of the last freeze, unless it is used up or another has been registered since."""
    plan = study.plan(last.plan.name)
    has_a_rival = any(each.seq > last.seq and each is not plan for each in study.current_plans())
    if has_a_rival or not rules.looks_left(study, plan):
        return None
    return plan.name

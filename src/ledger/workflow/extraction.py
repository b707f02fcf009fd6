"""Getting things back from the keeper: frozen files, released samples, predictions and a model's log."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ledger import progress
from ledger.base.durable import filling
from ledger.base.tables import writing_csv
from ledger.errors import InputError, UsageError, VerificationError
from ledger.keeper import archives, manifests
from ledger.keeper.model_runs import write_files
from ledger.keeper.vault import Vault
from ledger.protocol import rules
from ledger.protocol.records import Freeze, PlanVersion, SampleSet
from ledger.workflow.project import Project


class Predicted(NamedTuple):
    file: str
    label: str
    group: str | None
    call: str
    route: str | None
    probabilities: Mapping[str, float] | None


def predictions_of(project: Project, look: str) -> list[Predicted]:
    """Each sample's label and call in one look at an open or a released set, sorted by file."""
    study = project.study()
    found, vault = study.look(look), project.keeper.vault(study.id)
    rules.may_open(found.set)
    pairs = zip(manifests.rows(vault, found.set), manifests.stored_calls(vault, found), strict=True)
    listed = [Predicted(r.file, r.label, r.group or None, c.label, c.route, c.probabilities) for r, c in pairs]
    return sorted(listed, key=lambda each: each.file)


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
    with project.writing() as writer:
        found = writer.study.look(look)
        rules.may_read_log(found)
        if not found.log:
            raise InputError(f"look {found.id} ended before its model's output could be kept, so it has no log.")
        log = writer.vault.open_bytes(found.log)  # first, so that a log which is lost costs no standing
        if rules.log_discloses(found):
            writer.append("log-read", {"look": found.hash, "discloses": True})
        return log.decode(errors="replace")


def extract(project: Project, name: str, folder: str | Path) -> int:
    """Write a freeze with its plan, a plan, or a released set to a new folder. Returns the number of files.

    Where two kinds share a name, ``freeze:NAME``, ``plan:NAME`` or ``set:NAME`` says which.
    """
    study = project.study()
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
    vault = project.keeper.vault(study.id)
    with filling(Path(folder)) as target:
        if isinstance(record, SampleSet):
            _write_set(vault, record, target)
        elif isinstance(record, Freeze):
            write_files(vault, record, target)
            _write_plan(project, record.plan, target)
        else:
            _write_plan(project, record, target)
        return sum(path.is_file() for path in target.rglob("*"))


def _place(folder: Path, name: str) -> Path:
    path = (folder / name).resolve()
    if not path.is_relative_to(folder):
        raise VerificationError(f"the stored name {name!r} leads out of its folder, so it was not written.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write_plan(project: Project, plan: PlanVersion, folder: Path) -> None:
    path = _place(folder, plan.data.path or plan.data.filename)
    if not path.exists():  # it may be one of the frozen files
        path.write_bytes(project.blob(plan.data.document))


def _write_set(vault: Vault, samples: SampleSet, folder: Path) -> None:
    rules.may_open(samples)
    if not samples.was_sealed:
        raise InputError(f"{samples.name!r} is an open set. The keeper holds no copy; its files are where they were.")
    rows, origin = manifests.rows(vault, samples), manifests.origin(vault, samples)
    paths = (_place(folder, f"samples/{row.file}") for row in rows)
    archives.unpack(vault, samples.data.archive, progress.track(paths, "Unpacking", len(rows)))
    with writing_csv(folder / "labels.csv", ("file", "label", "group")) as writer:
        writer.writerows(sorted((row.file, row.label, row.group) for row in rows))
    if origin.label_file and origin.label_file_copy:
        _place(folder, f"original/{Path(origin.label_file).name}").write_bytes(vault.open_bytes(origin.label_file_copy))

"""Models that are not run: freezing a set's column or a file of calls, and giving out the inputs to make one from.

Such a freeze has no command and no environment. A file of calls is frozen as one file. Text is kept as it is. Any other
table becomes CSV or JSON Lines, and masks become one zip archive. So no sample's name enters the ledger, and a
custodian need not unpack anything that an author has compressed.
"""

import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from ledger._util import durable, zips
from ledger._util.files import chunks_of, describe, list_files, sha256_hex, stored_path
from ledger._util.text import some
from ledger._util.types import as_list, pa
from ledger.errors import InputError, UsageError
from ledger.execution.snapshot import Snapshot, WorkingFiles
from ledger.images import masks
from ledger.keeper import CallsMisfitError, Groups
from ledger.log.entries import canonical
from ledger.protocol import payloads, rules
from ledger.protocol.plans import valid_name
from ledger.protocol.records import Freeze, PlanVersion, Recorded, SampleSet
from ledger.protocol.study import Study
from ledger.scoring.calls import CALL_COLUMN
from ledger.tables import json_lines, reading
from ledger.tables.delimited import Delimited, columns_with_formulas
from ledger.tables.table import Table, as_text, heading_key
from ledger.workflow import destinations, freezes
from ledger.workflow.project import Project

_CALL_NAMES = "score, label, p_CLASS, value, risk, p_event, text or call"


def freeze_columns(
    project: Project,
    columns: Mapping[str, str] | Sequence[str] | str,
    *,
    name: str | None = None,
    plan: str | None = None,
    trained_on: Sequence[str] | str = (),
    accept_overlap: str | None = None,
) -> Recorded[Freeze]:
    """Record that the calls are columns of the set, such as a marker or a reader's grade. No model is frozen or run.

    Args:
        project: The project.
        columns: The set's column for each column of a model's output, as ``{"score": "s100b"}`` or ``"score=s100b"``.
        name: By default v1, v2 and so on.
        plan: The plan to bind. Needed where there is a choice.
        trained_on: The open sets that the column's values were fitted on, if any.
        accept_overlap: A reason to accept groups or likenesses that those share with a sealed set.

    Returns:
        The freeze, and remarks for the user.

    Raises:
        InputError: If the columns give no usable calls for any set that the plan covers.
        RefusedError: If there is no plan.
    """
    mapping = _mapping(columns)
    identity = sha256_hex(canonical({"columns": {heading_key(key): heading_key(mapping[key]) for key in mapping}}))
    draft = _draft(identity, Snapshot({}, [], [], []), columns=mapping)
    return _freeze(project, draft, None, name, plan, trained_on, accept_overlap)


def freeze_calls(
    project: Project,
    calls: str | Path,
    *,
    name: str | None = None,
    plan: str | None = None,
    trained_on: Sequence[str] | str = (),
    accept_overlap: str | None = None,
) -> Recorded[Freeze]:
    """Copy a file of calls to the keeper, and record it in place of a model. No model is frozen or run.

    Args:
        project: The project.
        calls: A table with the columns of a model's output, or a folder or zip archive of masks. It names each sample
            by the id that ``export_inputs`` gave it, or by the set's own.
        name: By default v1, v2 and so on.
        plan: The plan to bind. Needed where there is a choice.
        trained_on: The open sets that whatever made the calls learnt from.
        accept_overlap: A reason to accept groups or likenesses that those share with a sealed set.

    Returns:
        The freeze, and remarks for the user.

    Raises:
        InputError: If the file cannot be read, or does not fit any set that the plan covers.
        RefusedError: If there is no plan.
    """
    path = Path(calls).expanduser()
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"there is no file or folder {path}, so it cannot be frozen. Check the path.")
    study = project.bring_up_to_date()
    identity = freezes.identity_of_calls(path)
    with project.keeper.scratch(study.id) as scratch:
        packed = _as_one_file(project, study, path, scratch)
        snapshot = Snapshot({packed.name: replace(describe(packed), executable=False)}, [packed.name], [], [])
        draft = _draft(identity, snapshot, calls=packed.name)
        return _freeze(project, draft, (path, packed), name, plan, trained_on, accept_overlap)


def _mapping(columns: Mapping[str, str] | Sequence[str] | str) -> dict[str, str]:
    if isinstance(columns, Mapping):
        columns = [f"{call}={column}" for call, column in columns.items()]
    mapping: dict[str, str] = {}
    for given in as_list(columns):
        call, _, column = (part.strip() for part in given.partition("="))
        if not (column and CALL_COLUMN.fullmatch(call)):
            raise UsageError(
                f"write --column as CALL=COLUMN, such as score={column or call or 'marker'}, and not as {given!r}. "
                f"CALL is what a model's output would name it: {_CALL_NAMES}."
            )
        if heading_key(call) in map(heading_key, mapping):
            raise UsageError(f"--column gives {call} twice. Freeze each column under a name of its own.")
        mapping[call] = column
    if not mapping:
        raise UsageError("name a column, as in score=marker.")
    return mapping


def _draft(
    identity: str, snapshot: Snapshot, columns: dict[str, str] | None = None, calls: str | None = None
) -> payloads.ModelFrozen:
    """The entry of a freeze that is not run, as yet without its name, plan and training data."""
    return payloads.ModelFrozen(
        name="",
        plan="",
        identity=identity,
        snapshot=snapshot,
        command=[],
        secrets=[],
        environment={},
        runner=None,
        classes=None,
        routes=[],
        private="",
        rows=None,
        columns=columns or {},
        calls=calls,
        **freezes.NOT_STATED,
    )


def _freeze(
    project: Project,
    draft: payloads.ModelFrozen,
    file: tuple[Path, Path] | None,
    name: str | None,
    plan: str | None,
    trained_on: Sequence[str] | str,
    accept_overlap: str | None,
) -> Recorded[Freeze]:
    """``file`` has the user's own file or folder of calls, and the one file that is frozen for it."""
    with project.writing() as transaction:
        study = transaction.study
    if name is not None:
        name = valid_name(name, "freeze")
    rules.has_a_plan(study)
    named_sets = [study.set(set_name) for set_name in as_list(trained_on)]
    for earlier in freezes.freezes_to_compare(project, study, name, plan):
        trained_then = earlier.data.training.sets if earlier.data.training else []
        if earlier.identity == draft.identity and set(trained_then) == {each.hash for each in named_sets}:
            return Recorded(earlier, [f"These calls were already frozen as {earlier.name!r}, so nothing was added."])
    name, bound = freezes.name_and_plan(project, study, name, plan)
    draft = msgspec.structs.replace(draft, name=name, plan=bound.hash)

    working = {}
    to_check = None
    if file:
        own, packed = file
        working[packed.name] = stored_path(project.folder, own.absolute())
        to_check = packed if packed.suffix == ".zip" else own  # so that a message gives the user's own line
    notes = _check_it_fits(project, study, Freeze(study.entries[-1], draft, bound), bound, to_check)

    training = freezes.Training.of(project, study, named_sets, None) if named_sets else None
    with project.staging(study) as staging:
        if file:
            staging.add_snapshot(draft.snapshot, WorkingFiles(file[1].parent))
        private = staging.add_command([], training.everything.training_groups if training else Groups(), working)
        transaction = staging.begin()
        study = transaction.study
        blobs = []
        if training:
            learnt = training.checked(project.keeper.overlap_checker(study), accept_overlap)
            draft = msgspec.structs.replace(draft, rows=transaction.store_rows(training.everything), **learnt)
            blobs.append(training.everything.fingerprints.to_bytes())
            notes += dict.fromkeys(training.notes)
        frozen = study.cited(Freeze, transaction.append(msgspec.structs.replace(draft, private=private), blobs).hash)
    return Recorded(frozen, notes + freezes.remarks_on_its_name(study, frozen))


def _check_it_fits(project: Project, study: Study, draft: Freeze, plan: PlanVersion, file: Path | None) -> list[str]:
    """Raise ``InputError`` unless the calls fit a set that the plan covers, if there is one yet. Returns remarks."""
    covered = [each for each in (*project.keeper.holdings(study).sets(), *study.held_sets) if plan.covers(each)]
    sealed = [each for each in covered if each.sealed]
    misfits: list[CallsMisfitError] = []
    for samples in (*sealed, *(each for each in covered if not each.sealed)):
        if not samples.sealed and not all(error.is_for_another_set for error in misfits):
            break
        try:
            project.keeper.check_calls(study, samples, draft, file)
        except CallsMisfitError as error:
            misfits.append(error)
            continue
        if sealed and not samples.sealed:
            return [f"These calls are for the {samples.state} set {samples.name!r}, and for no sealed one."]
        return []
    if misfits:
        raise min(misfits, key=lambda error: error.is_for_another_set)
    return []


def _as_one_file(project: Project, study: Study, path: Path, scratch: Path) -> Path:
    """Write the file that is frozen for ``path`` into ``scratch``, and return it."""
    is_parquet = path.suffix.lower() in reading.PARQUET
    if path.suffix.lower() == ".zip" or (path.is_dir() and not is_parquet):
        _pack_masks(path, scratch / "masks.zip")
        return scratch / "masks.zip"
    origins = map(project.keeper.holdings(study).origin, project.keeper.holdings(study).sets())
    id_columns = [origin.roles.id for origin in origins if origin.roles.id]
    id_columns += [site.offer.data.inputs[0] for site in study.sites if site.offer.data.inputs]
    table = reading.read_table(path, list(dict.fromkeys([*id_columns, "file", "id"])))
    if reading.is_plain_text(path):
        return Path(shutil.copyfile(path, scratch / path.name))
    twice = [name for name in table.repeated if CALL_COLUMN.fullmatch(name)]
    if twice:
        raise InputError(f"{path} has two columns named {twice[0]}. Keep one.")
    if table.form.has_null:  # its cells have types, which a scorer may need
        columns = {name: json_lines.column_of(table.values(name)) for name in table.header}
        packed = scratch / f"{reading.stem_of_table(path)}.jsonl"
        packed.write_bytes(b"".join(Table.of(path, json_lines.JsonLines(), columns).written()))
    else:
        packed = scratch / f"{reading.stem_of_table(path)}.csv"
        packed.write_bytes(b"".join(_as_csv(table)))
    return packed


def _as_csv(table: Table) -> Iterator[bytes]:
    columns = {name: pa.array(table.mapped([name], as_text), pa.large_string()) for name in table.header}
    return Table.of(table.source, Delimited(), columns).written()


def _pack_masks(path: Path, packed: Path) -> None:
    """Write the masks of a folder or an archive as an archive of our own. Other files are passed over."""
    with zipfile.ZipFile(packed, "w") as archive:
        for name, chunks in _masks_in(path):
            zips.add(archive, name, chunks, compressed=False, large=True)
        if not archive.namelist():
            raise InputError(f"{path} holds no mask as {masks.FORMATS}. For any other task, --calls needs a table.")


def _masks_in(path: Path) -> Iterator[tuple[str, Iterator[bytes]]]:
    if path.is_dir():
        names = list_files(path, follow_links=True).files
        yield from ((name, chunks_of(path / name)) for name in names if masks.suffix_of(name))
        return
    try:
        with zips.reading(path) as archive:
            for name in sorted(set(archive.namelist())):
                is_hidden = any(part.startswith((".", "__MACOSX")) and part != "." for part in name.split("/"))
                if masks.suffix_of(name) and not is_hidden:
                    yield name, iter([archive.read(name)])
    except zips.ZipError as error:
        raise InputError(f"{path} cannot be read: {error}.") from None


def export_inputs(project: Project, set_name: str | None, output: str | Path) -> Recorded[SampleSet]:
    """Write what a model would be given of a set, under ids that stay the same, so that calls can be made elsewhere.

    It holds no target, withheld column, file name or real id. For a sealed set this cannot be taken back: it is
    recorded first, and the report of every later look says so.

    Args:
        project: The project.
        set_name: The set, or ``SITE/SET`` for the inputs in a custodian's offer. It may be None if there is only one.
        output: For a table, a file that ends in ``.csv`` or as the table did. Otherwise a new folder, or a ``.zip``.

    Returns:
        The set, and remarks for the user.

    Raises:
        InputError: If the site's offer has no inputs, or ``output`` cannot be written.
        UsageError: If ``output`` does not suit the set.
    """
    study = project.bring_up_to_date()
    samples = set_for_inputs(study, set_name)
    path = Path(output)
    with _destination(project, study, samples, path) as folder:
        project.keeper.give_inputs(project.path, study, samples, folder)
    return Recorded(samples, _remarks_on_formulas(path))


def _remarks_on_formulas(path: Path) -> list[str]:
    """Cells are written as they were sealed, since an apostrophe before one would change what a model is given."""
    if not (path.is_file() and path.suffix.lower() in (".csv", ".tsv")):
        return []
    table = reading.read_table(path)
    columns = columns_with_formulas(table) if isinstance(table.form, Delimited) else []
    if not columns:
        return []
    return [
        f"A spreadsheet would take some cells of {some(columns)} for formulas. To open {path}, import them as text."
    ]


def set_for_inputs(study: Study, name: str | None) -> SampleSet:
    """Return the set, of this ledger or of a site, whose inputs the user has asked for."""
    is_ours = study.named(SampleSet, name) if name else study.sets
    if is_ours or not study.sites:
        return study.set(name)
    if name is None or any(each.is_called(name) for each in study.held_sets):
        site = study.site(name)
        if not site.offer.data.terms.with_inputs:
            raise InputError(f"the offer of {site.set.name!r} has no inputs. Ask for one that is made --with-inputs.")
        return site.set
    raise InputError(f"there is no set named {name!r}. Choose from {some([each.name for each in study.all_sets], 12)}.")


@contextmanager
def _destination(project: Project, study: Study, samples: SampleSet, path: Path) -> Iterator[Path]:
    """Yield an empty folder whose contents become ``path``. Whatever is wrong with ``path`` is raised before that."""
    suffix = path.suffix.lower()
    is_a_table = samples.data.layout == "rows"
    if not is_a_table and suffix != ".zip":
        if suffix in reading.SUFFIXES:
            raise UsageError(f"the samples of {samples.name!r} are {samples.data.layout}. Give -o a folder, or a .zip.")
        if not path.is_dir():
            destinations.check_not_needed(project, study, path)
        with durable.filling(path) as folder:
            yield folder
        return
    if is_a_table:
        own = project.keeper.holdings(study).suffix_of_inputs(samples).lower()
        if suffix not in (".csv", own):
            endings = " or ".join(dict.fromkeys([".csv", own]))
            raise UsageError(f"the inputs of {samples.name!r} are a table. Give -o a name that ends in {endings}.")
    destinations.checked(project, study, path)
    with durable.replacing(path) as stream, project.keeper.scratch(study.id) as folder:
        yield folder
        files = sorted(file for file in folder.rglob("*") if file.is_file())
        if not is_a_table:
            with zipfile.ZipFile(stream, "w") as archive:
                for file in files:
                    zips.add(
                        archive, file.relative_to(folder).as_posix(), chunks_of(file), compressed=False, large=True
                    )
        elif files[0].suffix.lower() == suffix:
            stream.writelines(chunks_of(files[0]))
        else:
            stream.writelines(_as_csv(reading.read_table(files[0])))

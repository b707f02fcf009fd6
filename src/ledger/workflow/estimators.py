"""Freezing a fitted scikit-learn estimator in one call: its pickle, and a script of ours that runs it.

Two equal fits rarely give the same pickle, and other bytes would count as another model, with a look of its own. So the
estimator's folder is named after its values (``value_digest``), and an earlier pickle with those values is used again.
"""

import hashlib
import io
import math
import pickle
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

from ledger._util.text import some
from ledger._util.types import as_list, np
from ledger.errors import InputError
from ledger.execution import environment, imports
from ledger.execution.standalone import estimator_script
from ledger.keeper import Holdings
from ledger.protocol import rules
from ledger.protocol.records import Freeze, Recorded, SampleSet
from ledger.protocol.study import Study
from ledger.workflow import freezes, set_drafts
from ledger.workflow.project import Project
from ledger.workflow.set_drafts import DataFrame

# A search over parameters notes how long it took, which differs each time.
_TIMINGS = {"mean_fit_time", "std_fit_time", "mean_score_time", "std_score_time", "refit_time_"}
# A vectoriser notes the address of its stop words, to check them only once.
_ADDRESSES = {"_stop_words_id"}

_PICKLE = "estimator.pkl"
_SCRIPT = "predict.py"


def freeze_estimator(
    project: Project,
    estimator: Any,
    features: DataFrame,
    *,
    name: str | None = None,
    plan: str | None = None,
    trained_on: Sequence[str] | str = (),
    accept_overlap: str | None = None,
) -> Recorded[Freeze]:
    """Freeze a fitted scikit-learn classifier, regressor or pipeline, for a look at a table.

    It is saved in the project, under ``estimators/``, with a script that runs it. Freezing an estimator with the same
    fitted values again returns the record, and adds nothing.

    Args:
        project: The project.
        estimator: The fitted estimator. Classes and functions of your own must come from a module in the project.
        features: The pandas or Polars frame that it was fitted on, or the one column that a text pipeline takes. Only
            the columns' names, order and types are kept. At the look it gets those columns of the sealed table, so
            any scaling or recoding must be a step of the pipeline.
        name: By default v1, v2 and so on.
        plan: The plan to bind. Needed where there is a choice.
        trained_on: The open sets that it learnt from.
        accept_overlap: A reason to accept groups or likenesses that those share with a sealed set.

    Returns:
        The freeze, and remarks for the user.

    Raises:
        InputError: It is not fitted, cannot be loaded by another process, or needs a column that no model may see.
        RefusedError: As for ``freeze``.
    """
    study = project.bring_up_to_date()
    rules.has_a_plan(study)
    saved = _to_save(estimator, features)
    _check_columns(project, study, [str(column) for column in saved["columns"]])
    sets = [study.set(set_name) for set_name in as_list(trained_on)]
    _check_values(project.keeper.holdings(study), sets, features, saved)
    pickled, modules = _pickled(saved)
    own_modules = _own_modules(project, modules)
    script = Path(estimator_script.__file__).read_bytes()
    folder = f"estimators/{value_digest([saved, script])[:16]}"
    command = ["python", f"{folder}/{_SCRIPT}", "{inputs}", "{output}"]

    place = project.folder / folder
    is_new = not place.exists()
    place.mkdir(parents=True, exist_ok=True)
    try:
        (place / _SCRIPT).write_bytes(script)
        (place / _PICKLE).write_bytes(_as_frozen_before(project, study, f"{folder}/{_PICKLE}") or pickled)
        return freezes.freeze(
            project,
            [place, *own_modules],
            name=name,
            plan=plan,
            run=command,
            trained_on=trained_on,
            accept_overlap=accept_overlap,
        )
    except Exception:
        if is_new:
            shutil.rmtree(place)
            with suppress(OSError):
                place.parent.rmdir()
        raise


def _to_save(estimator: Any, features: Any) -> dict[str, Any]:
    """The estimator, with all that ``estimator_script`` needs to give it columns as it had them in fitting."""
    from sklearn.base import is_classifier, is_regressor
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    kind = type(estimator).__name__
    if not (hasattr(estimator, "__sklearn_tags__") and (is_classifier(estimator) or is_regressor(estimator))):
        raise InputError(f"a {kind} is not a scikit-learn classifier or regressor. Freeze a script that runs it.")
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"the {kind} is not fitted. Call its fit() first.") from None
    library = set_drafts.library_of(features)
    if library is None:
        raise InputError(
            "give the features as a pandas or Polars frame, so that the sealed table's columns can be found by name. "
            "If the model was fitted on an array, give a frame with the same columns in the same order."
        )
    is_series = not hasattr(features, "columns")
    table = features.to_frame() if is_series else features
    fitted_names = list(getattr(estimator, "feature_names_in_", ()))
    missing = [column for column in fitted_names if column not in table.columns]
    if missing:
        raise InputError(f"the {kind} was fitted on {some(missing, 12)}, which the features lack. Give that frame.")
    if fitted_names:
        table = table[fitted_names]
    as_array = not fitted_names and hasattr(estimator, "n_features_in_") and not is_series
    sample = features.head(2) if is_series else table.head(2)
    if as_array:
        sample = sample.to_numpy()
    try:
        predicted = estimator.predict(sample)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"the {kind} cannot predict from these features ({error}). Give those of its fit.") from None
    if predicted.size != len(sample):
        raise InputError(f"the {kind} predicts several targets. Freeze a script that writes a column for each.")
    return {
        "estimator": estimator,
        "is_classifier": is_classifier(estimator),
        "library": library,
        "is_series": is_series,
        "as_array": as_array,
        "columns": dict(zip(table.columns, table.dtypes, strict=True)),
        "texts": _texts(table),
    }


def _texts(table: Any) -> dict[str, Any]:
    """The columns that hold texts, each with what marks a missing one. An imputer tells None from NaN."""
    found = {}
    for name, dtype in zip(table.columns, table.dtypes, strict=True):
        if getattr(dtype, "kind", "O") != "O":
            continue
        cells = table[name].to_list()
        if any(isinstance(cell, str) for cell in cells):
            found[str(name)] = None if any(cell is None for cell in cells) else math.nan
    return found


def _check_columns(project: Project, study: Study, needed: Sequence[str]) -> None:
    """Refuse features that no sealed table gives a model, or gives only with opaque values, as it does ids."""
    holdings = project.keeper.holdings(study)
    faults = []
    for samples in holdings.sets():
        if not samples.was_sealed:
            continue
        origin = holdings.origin(samples)
        table = origin.table
        visible: set[str] = set()
        if table:
            visible = set(table.given) - {table.id_column, origin.roles.group}
        lacking = [name for name in needed if name not in visible]
        if not lacking:
            return
        faults.append(f"the model needs {some(lacking, 12)}, which the set {samples.name!r} does not show a model")
    if faults:
        raise InputError(
            f"{faults[-1]}. Fit without the id, the group, the target and what is withheld, and make any new column "
            "in a step of the pipeline."
        )


def _check_values(holdings: Holdings, sets: Sequence[SampleSet], features: Any, saved: Mapping[str, Any]) -> None:
    """Refuse features that were scaled or recoded outside the pipeline, since the sealed rows would not be."""
    tables = [each for each in sets if each.data.layout == "rows" and not each.sealed]
    if not tables:
        return
    names = [name for name in saved["columns"] if all(str(name) in each.data.columns for each in tables)]
    recorded = [holdings.cells(each, list(map(str, names))) for each in tables]
    changed = []
    for name in names:
        column = features if saved["is_series"] else features[name]
        given = _numbers(column.to_list())
        known = _numbers([cell for cells in recorded for cell in cells[str(name)]])
        if 2 * len(given & known) < min(len(given), len(known)):
            changed.append(str(name))
    if changed:
        raise InputError(
            f"the features' values in {some(changed)} are not those of the set {tables[0].name!r}. At the look the "
            "model gets the sealed table's values as they are, so make any scaling or recoding a step of the pipeline."
        )


def _numbers(cells: Sequence[Any]) -> set[str]:
    """The distinct numbers among ``cells``, to as many digits as a 32-bit float keeps."""
    found = set()
    for cell in cells:
        with suppress(TypeError, ValueError):
            found.add(f"{float(cell):.5g}")
    return found - {"nan"}


def _own_modules(project: Project, modules: Mapping[str, str]) -> list[Path]:
    """The project's files among the ``modules`` that a pickle needs, with those that they import."""
    installed = [path.resolve() for path in environment.record([sys.executable], project.folder).readable]
    own = []
    for name, file in sorted(modules.items()):
        path = Path(file).resolve()
        stem = project.folder.joinpath(*name.split("."))
        if path in (stem.with_suffix(".py"), stem / "__init__.py"):
            packages = [folder / "__init__.py" for folder in path.parents if project.folder in folder.parents]
            for each in filter(Path.is_file, [path, *packages]):
                own += imports.project_files(project.folder, each)
        elif not any(map(path.is_relative_to, installed)):
            raise InputError(
                f"the model uses the module {name}, which is neither installed nor imported from the project's top "
                f"folder. Move it to {project.folder}, or install it. Nothing was recorded."
            )
    return own


def _as_frozen_before(project: Project, study: Study, name: str) -> bytes | None:
    """The pickle of an earlier freeze with the same values. Its bytes may differ, which would make another model."""
    holdings = project.keeper.holdings(study)
    copies = (holdings.frozen_copies(freeze.data.snapshot).get(name) for freeze in study.freezes)
    return next((b"".join(holdings.frozen_file(copy.name)) for copy in copies if copy), None)


class _Pickler(pickle.Pickler):
    """Notes the module of every class and function, since a pickle holds only their names."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        self.modules: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType):
            if value.__module__ == "__main__" or "<" in value.__qualname__:
                raise InputError(
                    f"the model uses {value.__name__}, which is defined in this notebook or script, or inside a "
                    "function, so no other process could load it. Move it to the top of a module in the project, such "
                    "as features.py, import it from there, and fit again. Nothing was recorded."
                )
            self.modules.add(value.__module__)
        return NotImplemented


def _pickled(model: object) -> tuple[bytes, dict[str, str]]:
    """Return a model's pickle, and the file of each module that loading it imports, by the module's name.

    Raises:
        InputError: If it cannot be pickled, or uses a class or function that cannot be imported.
    """
    stream = io.BytesIO()
    pickler = _Pickler(stream)
    try:
        pickler.dump(model)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(f"the model cannot be pickled ({error}). Save it yourself, and freeze a script.") from None
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in pickler.modules}
    return stream.getvalue(), {name: file for name, file in files.items() if file}


def value_digest(model: object) -> str:
    """Return a SHA-256 of all that a pickle would hold of ``model``, but for what differs between two equal fits.

    That is the padding in arrays of records, the order of sets, which equal objects are one object, and timings.
    """
    found = hashlib.sha256()
    above: list[int] = []

    def add(value: Any) -> None:
        found.update(f"<{type(value).__name__}>".encode())
        if value is None or type(value) in (bool, int, float, str, bytes, bytearray):
            found.update(repr(value).encode())
        elif isinstance(value, type | FunctionType):
            found.update(f"{value.__module__}.{value.__qualname__}".encode())
        elif id(value) in above:
            found.update(str(above.index(id(value))).encode())
        elif type(value) is np.ndarray and not (value.dtype.names or value.dtype.hasobject):
            found.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
        else:
            above.append(id(value))
            for part in _parts(value):
                add(part)
            above.pop()
            found.update(b"</>")

    add(model)
    return found.hexdigest()


def _parts(value: Any) -> list[Any]:
    if type(value) in (list, tuple):
        return list(value)
    if type(value) is dict:
        return [(key, each) for key, each in value.items() if key not in _TIMINGS and key not in _ADDRESSES]
    if type(value) in (set, frozenset):
        return sorted(map(value_digest, value))
    if type(value) is np.ndarray:
        if value.dtype.names:
            return [(name, value[name]) for name in value.dtype.names]
        return [value.tolist()]
    if isinstance(value, np.ma.MaskedArray):  # what lies under the mask is whatever was in memory
        return [value.tolist()]
    try:
        reduced = value.__reduce_ex__(4)
    except TypeError:  # pickle has a reducer of its own for it, as for a regular expression
        return [pickle.dumps(value)]
    if isinstance(reduced, str):
        return [reduced]
    return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]

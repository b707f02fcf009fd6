"""Pickling a fitted model so that another process can load it, and telling whether two have the same values."""

import hashlib
import io
import pickle
import sys
from types import FunctionType
from typing import Any

from ledger.base.lazy import np
from ledger.errors import InputError

# A search over parameters notes how long it took, which differs each time.
_TIMINGS = {"mean_fit_time", "std_fit_time", "mean_score_time", "std_score_time", "refit_time_"}
# A vectoriser notes the address of its stop words, to check them only once.
_ADDRESSES = {"_stop_words_id"}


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


def dump(model: object) -> tuple[bytes, dict[str, str]]:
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
        return [(name, value[name]) for name in value.dtype.names] if value.dtype.names else [value.tolist()]
    if isinstance(value, np.ma.MaskedArray):  # what lies under the mask is whatever was in memory
        return [value.tolist()]
    try:
        reduced = value.__reduce_ex__(4)
    except TypeError:  # pickle has a reducer of its own for it, as for a regular expression
        return [pickle.dumps(value)]
    if isinstance(reduced, str):
        return [reduced]
    return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]

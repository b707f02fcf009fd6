"""The program that imports a user's scorer and calls it, in the scorer's own interpreter and sandbox.

It reads requests from stdin, a line of JSON at a time, and writes a reply to each on stdout. The scorer shares this
process, so the ledger trusts no reply.
"""

from __future__ import annotations

import importlib.util
import json
import marshal
import os
import random
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

# JSON holds neither. They set a reply apart from whatever an interpreter prints as it starts.
START_OF_REPLY = b"\2"
END_OF_REPLY = b"\3"


class _SeveralColumns(dict):  # type: ignore[type-arg]
    """A call of several columns. Comparing it with a class would silently count every sample as wrong."""

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            raise TypeError(f"this call has the columns {', '.join(self)}. Compare one, as in call['label']")
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = None


class _Host:
    """Each public method answers the requests of its name."""

    def __init__(self) -> None:
        self._function: Callable[..., Any] = print
        self._samples: list[Any] = []
        self._columns = False

    def load(self, file: str, function: str) -> dict[str, Any]:
        path = Path(file).absolute()
        sys.path[:0] = [str(path.parent), str(Path.cwd())]
        spec = importlib.util.spec_from_file_location(".".join(Path(file).with_suffix("").parts), path)
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        sys.modules.setdefault(spec.name, module)
        spec.loader.exec_module(module)
        self._function = getattr(module, function, None)  # type: ignore[assignment]
        return {"found": callable(self._function)}

    def score(self, targets: list[Any], calls: list[Any], columns: bool) -> dict[str, Any]:
        self._samples = [[marshal.dumps(value) for value in values] for values in (targets, calls)]
        self._columns = columns
        started = time.monotonic()
        figures = self._call(list(range(len(targets))))
        seconds = time.monotonic() - started
        if not isinstance(figures, Mapping):
            return {"figures": None}
        return {"figures": {str(name): _plain(value) for name, value in figures.items()}, "seconds": seconds}

    def parts(self, names: list[str], parts: list[list[int]]) -> dict[str, Any]:
        rows = []
        for positions in parts:
            try:
                figures = self._call(positions)
                rows.append([_plain(figures[name]) for name in names])
            except Exception:  # such as a resampling with one class alone, for which the figure does not exist
                rows.append([None] * len(names))
        return {"rows": rows}

    def _call(self, positions: list[int]) -> Any:
        """Each call gets its own copy, since a scorer may change what it is given."""
        targets, calls = ([marshal.loads(values[at]) for at in positions] for values in self._samples)
        if self._columns:
            calls = [_SeveralColumns(call) if isinstance(call, dict) else call for call in calls]
        return self._function(targets, calls)


def _plain(value: Any) -> Any:
    """A number or a list of numbers as Python's own floats, from NumPy or pandas too. Anything else becomes None."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, (list, tuple)):  # the scorer's Python may be too old for `list | tuple`
        return [_plain(each) for each in value]
    return float(value) if hasattr(value, "__float__") else None


def main() -> None:
    """Answer each request, until this process is stopped."""
    del sys.path[0]  # this file's folder
    random.seed(0)
    host = _Host()
    with os.fdopen(os.dup(0), "rb") as asked, os.fdopen(os.dup(1), "wb") as told:
        # From here on the scorer has no input, and all that it prints goes to stderr.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        printed = os.dup(2)
        for line in asked:
            method, arguments = json.loads(line)
            try:
                reply = getattr(host, method)(**arguments)
            except Exception as error:
                frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename != __file__]
                shown = [each for each in frames if not each.filename.startswith("<frozen")]
                lines = traceback.format_list(shown) + traceback.format_exception_only(type(error), error)
                reply = {"raised": "".join(lines)[-4000:]}
            os.write(printed, END_OF_REPLY)  # so that the ledger knows when it has all that was printed
            told.write(START_OF_REPLY + json.dumps(reply).encode() + END_OF_REPLY)
            told.flush()


if __name__ == "__main__":
    main()

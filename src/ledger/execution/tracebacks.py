"""Rule 5. What can be told of a failed run without opening its log: the exception's type, and the frozen lines.

The model writes the log, so any part of it may hold sealed samples. Nothing is copied from it. It only selects among
names and lines that existed before the look.
"""

import builtins
import re
import sys
import sysconfig
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

UNNAMED = "an exception"
"""Stands for a type whose name cannot be shown to have existed before the look."""
MOST_LINES = 3
"""How many frames are told, counted from the innermost."""

_LARGEST_SOURCE = 4 << 20
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n((?:  .*\n)+)([\w.<>]*)")
_FRAME = re.compile(r'^  File "(.{1,4096})", line ([0-9]{1,9})\b', re.MULTILINE)


def frozen_exception(log: bytes, model_folder: Path, files: Collection[str]) -> dict[str, Any] | None:
    """The type and the frozen lines of the last Python traceback in a log. Never the exception's message.

    Args:
        log: What the model printed.
        model_folder: The folder that it ran in. The model can write there, so first restore the frozen Python files.
        files: The frozen files, by their paths in that folder.

    Returns:
        Such as ``{"type": "KeyError", "lines": [{"file": "predict.py", "line": 12}]}``, with the innermost line last,
        or None if the log has no traceback.
    """
    tracebacks = _TRACEBACK.findall(log.decode(errors="replace"))
    if not tracebacks:
        return None
    stack, written_type = tracebacks[-1]
    frames = _FRAME.findall(stack)
    sources = {model_folder / name: name for name in files if name.endswith(".py") or "." not in Path(name).name}
    lengths = {}
    lines = []
    for cited, number in frames:
        path = model_folder / cited
        if path in sources:
            if path not in lengths:
                lengths[path] = len(_source(path).splitlines())
            if 1 <= int(number) <= lengths[path]:
                lines.append({"file": sources[path], "line": int(number)})
    defining = [*sources, *_installed(frames[-1][0] if frames else "", model_folder)]
    return {"type": _known_type(written_type, defining), "lines": lines[-MOST_LINES:]}


def describe(exception: Mapping[str, Any]) -> str:
    """Word a result of ``frozen_exception``: ``KeyError at net.py line 4, called from predict.py line 12``."""
    places = ", called from ".join(f"{line['file']} line {line['line']}" for line in reversed(exception["lines"]))
    return f"{exception['type']} at {places}" if places else str(exception["type"])


def _known_type(written: str, sources: list[Path]) -> str:
    module, _, name = written.rpartition(".")
    builtin = getattr(builtins, name, None)
    if isinstance(builtin, type) and issubclass(builtin, BaseException):
        return name
    if not name.isidentifier():
        return UNNAMED
    if module.partition(".")[0] in sys.stdlib_module_names:
        standard = Path(sysconfig.get_path("stdlib"), *filter(None, module.split(".")))
        sources = [standard.with_suffix(".py"), standard / "__init__.py", *sources]
    # Any word of a file would not do: a model's files name its classes, and a message may be one of those.
    used_as_a_type = re.compile(rf"\b(?:class|raise|except) +(?:\w+\.)*{re.escape(name)}\b".encode())
    return name if any(used_as_a_type.search(_source(path)) for path in sources) else UNNAMED


def _installed(cited: str, model_folder: Path) -> Iterator[Path]:
    """The cited file, if it is Python source outside the scratch folder, where the model could have written it."""
    if cited.startswith("/") and cited.endswith(".py"):
        try:
            path = Path(cited).resolve(strict=True)
        except (OSError, RuntimeError, ValueError):
            return
        if not path.is_relative_to(model_folder.resolve().parent):
            yield path


def _source(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() and path.stat().st_size <= _LARGEST_SOURCE else b""
    except OSError:
        return b""

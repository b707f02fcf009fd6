"""Which of an environment's packages a model uses, so that a custodian need not rebuild the others."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ledger.execution import interpreters
from ledger.execution.environment import Environment
from ledger.execution.interpreters import THIS_PRODUCT, Interpreter

TRACE = {"PYTHONVERBOSE": "1"}
"""With these variables, a Python prints each module that it loads. That shows what a pickle or a plug-in needs."""

_LOADED = re.compile(r"import '(\w+)[\w.]*' # ")
_IMPORTED = re.compile(
    r"(?:\bfrom +(\w+)[\w.]* +import\b|(?:^|[;:'\"])[ \t]*import +([\w., ]+)|\bimport_module\(['\"](\w+)| -m +(\w+))",
    re.MULTILINE,
)
_SCRIPTS = (".py", ".sh", "")
_SCRIPT_BYTES = 1 << 20
_CUT_SHORT = " bytes left out]\n"
_AT_EVERY_START = {"_distutils_hack"}  # setuptools has this loaded, whether or not anything uses it


def packages(
    found: Environment, recorded: Mapping[str, Any], files: Mapping[str, Path], trace: bytes | None = None
) -> list[str]:
    """Name the packages that frozen code imports or was seen to load, and all that those require.

    Args:
        found: The environment on the author's machine.
        recorded: The freeze's or the scorer's ``environment``. No package outside it is named.
        files: Where each frozen file's bytes are, by its name.
        trace: The log of a rehearsal that had the variables of ``TRACE``, if there was one.

    Returns:
        The sorted names, editable installs included. If the trace is incomplete, every other package is named.
    """
    everything = {*recorded.get("packages", {}), *recorded.get("editable", {})}
    if found.interpreter is None:
        return sorted(everything)
    scripts = [
        path.read_text("utf-8", "replace")
        for name, path in files.items()
        if Path(name).suffix in _SCRIPTS and path.stat().st_size <= _SCRIPT_BYTES
    ]
    text = "\n".join([" ".join(found.argv), *scripts])
    log = os.fsdecode(trace or b"")
    loaded = set(_LOADED.findall(log)) - _AT_EVERY_START
    # Nothing is traced under `python -I`, or where there is nothing to rehearse on.
    is_incomplete = trace is not None and (_CUT_SHORT in log or (not loaded and "python" in text))

    imported = {
        re.split(r"[. ]", name.strip())[0] for match in _IMPORTED.findall(text) for name in ",".join(match).split(",")
    }
    own_modules = {Path(part).stem for name in files for part in Path(name).parts}
    installed = distributions(found.interpreter)
    used = set()
    for name, sources in found.interpreter.editable.items():
        by_name = (imported - own_modules) & set(_modules_at(sources))
        if by_name or any(re.search(rf"from '?{re.escape(str(source))}[/'\s]", log) for source in sources):
            used.add(name)
    for name, distribution in installed.items():
        is_used = is_incomplete or (imported | loaded) & set(_modules_of(distribution))
        if is_used and name not in found.interpreter.editable:
            used.add(name)
    if (imported | loaded) & {"ledger", "instrument"} - own_modules:
        used.add(THIS_PRODUCT)
    return sorted(_with_requirements(used, installed) & everything)


def distributions(interpreter: Interpreter) -> dict[str, Distribution]:
    """Return an interpreter's installed packages, by name. Of two with one name, the one that it imports is given."""
    return {
        interpreters.package_name(record): Distribution.at(record)
        for site in reversed(interpreter.sites)
        for record in sorted(site.glob("*-info"))
    }


def _modules_of(distribution: Distribution) -> Iterator[str]:
    yield from (distribution.read_text("top_level.txt") or "").split()
    for line in (distribution.read_text("RECORD") or "").splitlines():
        if line.partition(",")[0].endswith((".py", ".so", ".pyd")):
            yield re.split(r"[/.]", line, maxsplit=1)[0]


def _modules_at(sources: Collection[Path]) -> Iterator[str]:
    for source in sources:
        is_a_search_path = source.is_dir() and not (source / "__init__.py").exists()
        yield from (path.name.partition(".")[0] for path in (source.iterdir() if is_a_search_path else [source]))


def _with_requirements(names: Collection[str], installed: Mapping[str, Distribution]) -> set[str]:
    """``names``, and what they require, directly or not. A package may import those only when it meets real data."""
    found = [(name, "") for name in names]
    for name, extra in found:  # the list grows as it is read
        for line in (installed[name].requires or []) if name in installed else []:
            try:
                required = Requirement(line)
            except InvalidRequirement:  # an old package's, which no installer of today follows either
                continue
            # Any marker but an extra is passed over: what the author's Python did not need is not installed.
            if "extra" not in str(required.marker) or (required.marker and required.marker.evaluate({"extra": extra})):
                asked = [(str(canonicalize_name(required.name)), each) for each in ("", *required.extras)]
                found += [each for each in asked if each not in found]
    return {name for name, _ in found}

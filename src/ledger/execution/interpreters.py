"""What a Python interpreter can import: its packages, each with its version and a digest of its code.

One version can be installed with different code, so a package is also known by its files. Its ``RECORD`` lists each
with its SHA-256, so even a large environment is known without reading it. A file is read only where that list may be
wrong: if it has been written since, or another package has a file of that name. The format is that of
https://packaging.python.org/en/latest/specifications/recording-installed-packages/.
"""

import base64
import csv
import hashlib
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ledger._util.files import describe, sha256_hex
from ledger.errors import InputError
from ledger.execution import sandbox, snapshot

_NOT_OF_THE_CODE = re.compile(r"\.\./|[^/]*\.dist-info/")
"""Scripts and metadata, which each installer writes in its own way."""
_STRAY = re.compile(r"(tests?|docs?|examples|benchmarks)/|[^/]*(?<!\.py)(?<!\.so)(?<!\.pyd)$")
"""What many wheels install by mistake: such folders, and a README or the like. It does not matter whose is kept."""
_DIGITS = 16

THIS_PRODUCT = "look-ledger"
_MODULES = (".py", ".so", ".pyd")
_ANSWER_SECONDS = 60

# The interpreter only says where things are. Reading the folders here is much quicker than importlib.metadata there.
_PROBE = """
import sys
sys.path = [entry for entry in sys.path if entry]
import json, site
print("\\n" + json.dumps({
    "name": sys.implementation.name, "version": "%d.%d.%d" % sys.version_info[:3], "executable": sys.executable,
    "prefixes": [sys.prefix, sys.base_prefix], "path": sys.path,
    "user_base": site.USER_BASE if site.USER_SITE in sys.path else None,
}))
"""


@dataclass(frozen=True)
class Interpreter:
    """A Python installation, as ``probe`` found it.

    Attributes:
        public: What the ledger records: its version, its packages, and digests of those and of its editable installs.
        readable: What a sandbox must show for it to run.
        variables: The environment variables that it needs.
    """

    executable: Path
    """Inside its virtual environment, if it has one, and past any version manager's shim."""
    public: dict[str, Any]
    readable: list[Path]
    variables: dict[str, str]
    installation: list[Path]
    """What a sandbox must show for a virtual environment that is built on it."""
    sites: list[Path]
    """The folders of its packages, in the order in which it searches them."""
    editable: dict[str, list[Path]]
    """Where the code of each editable install is."""


@dataclass(frozen=True)
class PackageContent:
    """What is installed of one package.

    Attributes:
        digest: The start of a SHA-256 of its files' names and bytes.
        build: The tags of its wheel, or ``conda``. Builds for different platforms have different files.
        own: True if no package index gave these files: they were installed from a path or an address, were edited, or
            were overwritten by another package's.
    """

    digest: str
    build: str
    own: bool


def contents_of(site: Path) -> dict[str, PackageContent]:
    """Describe the packages of a ``site-packages`` folder, and the modules in it that belong to none. Nothing is run.

    A package that lists no files is left out.
    """
    records = {package_name(record): record for record in sorted(site.glob("*.dist-info"))}
    listed = {name: _rows(record / "RECORD") for name, record in records.items() if (record / "RECORD").is_file()}
    owners = Counter(row[0] for rows in listed.values() for row in rows)
    shared = {file for file, number in owners.items() if number > 1}
    found = {name: _of_package(records[name], rows, shared) for name, rows in listed.items()}
    if site.parts[:3] in (("/", "usr", "lib"), ("/", "usr", "lib64")):  # the system keeps its own list of these
        return found
    claimed = {file.partition("/")[0] for file in owners} | _installed_by_conda(site)
    return _loose_modules(site, claimed) | found


def _installed_by_conda(site: Path) -> set[str]:
    """The names in ``site`` that conda put there. Some of its packages, such as setuptools, have no ``RECORD``."""
    names: set[bytes] = set()
    for listing in (each for prefix in site.parents[1:3] for each in prefix.glob("conda-meta/*.json")):
        names.update(re.findall(rb'site-packages/([^/"]+)', listing.read_bytes()))
    return set(map(os.fsdecode, names))


def _rows(record: Path) -> list[list[str]]:
    """The name, hash and size of each file of a package's code and data."""
    with record.open(encoding="utf-8", errors="replace", newline="") as stream:
        rows = [row for row in csv.reader(stream) if len(row) == 3]
    return [row for row in rows if not (_NOT_OF_THE_CODE.match(row[0]) or "__pycache__/" in row[0])]


def _of_package(record: Path, rows: Sequence[Sequence[str]], shared: set[str]) -> PackageContent:
    site = f"{record.parent}/"
    installed_at = (record / "RECORD").stat().st_mtime_ns
    hashes = []
    is_edited = False
    for name, stated, size in rows:
        if name in shared and _STRAY.match(name):
            hashes.append((name, stated))
            continue
        try:
            status = os.stat(site + name)  # noqa: PTH116 (a Path for each file would take three times as long)
            is_as_listed = status.st_mtime_ns <= installed_at and size == str(status.st_size) and name not in shared
            actual = stated
            if not (is_as_listed and stated.startswith("sha256=")):
                actual = _hash(Path(site + name))
        except OSError:
            continue
        hashes.append((name, actual))
        if stated.startswith("sha256=") and actual != stated:
            is_edited = True
    # conda rewrites files as it installs them, and names the folder in which it built each package.
    if _text(record / "INSTALLER").strip() == "conda":
        return PackageContent(_digest(hashes), "conda", own=False)
    tags = sorted(re.findall(r"^Tag: *(\S+)", _text(record / "WHEEL"), re.MULTILINE))
    return PackageContent(_digest(hashes), " ".join(tags), is_edited or (record / "direct_url.json").exists())


def _loose_modules(site: Path, claimed: set[str]) -> dict[str, PackageContent]:
    """Modules that were copied in, by hand or by ``setup.py``. Those whose names start with _ are tools' own."""
    found = {}
    for path in site.iterdir():
        name = path.name.partition(".")[0]
        if path.name in claimed or not name.isidentifier() or name.startswith("_"):
            continue
        files = [file for file in (path, *path.rglob("*")) if file.suffix in _MODULES and file.is_file()]
        if files:
            hashes = [(file.relative_to(site).as_posix(), _hash(file)) for file in files]
            found[name] = PackageContent(_digest(hashes), "", own=True)
    return found


def _hash(file: Path) -> str:
    """A file's hash, as ``RECORD`` writes it."""
    with file.open("rb") as stream:
        return record_hash(hashlib.file_digest(stream, "sha256").digest())


def record_hash(sha256: bytes) -> str:
    """Return a SHA-256 as ``RECORD`` writes it."""
    return "sha256=" + base64.urlsafe_b64encode(sha256).decode().rstrip("=")


def _digest(hashes: Iterable[tuple[str, str]]) -> str:
    listing = "".join(f"{name},{file_hash}\n" for name, file_hash in sorted(hashes))
    return sha256_hex(os.fsencode(listing))[:_DIGITS]


def probe(python: Path, project: Path) -> Interpreter:
    """Start a Python interpreter, and describe it and its packages.

    Raises:
        InputError: If it does not start as Python 3.
    """
    told = _ask(python, project)
    executable = Path(told["executable"])
    sites = [Path(entry) for entry in told["path"] if entry.endswith("-packages") and Path(entry).is_dir()]
    packages: dict[str, str] = {}
    installed: dict[str, PackageContent] = {}
    sources: dict[str, list[Path]] = {}
    for site in reversed(sites):  # so that the first on the path wins, as it does on import
        packages |= versions(site)
        installed |= contents_of(site)
        sources |= _unversioned(site, sites, project)

    readable = [executable, *sites, *(path for paths in sources.values() for path in paths)]
    own, base = (_parts_to_show(Path(prefix), project) for prefix in told["prefixes"])
    readable += [*own, *base]
    variables = {"PATH": search_path(executable)}
    if told["user_base"]:  # the run has another HOME
        variables["PYTHONUSERBASE"] = told["user_base"]
    public = {
        "interpreter": {"name": told["name"], "version": told["version"]},
        "packages": dict(sorted(packages.items())),
        "editable": {name: digests_of_code(paths) for name, paths in sorted(sources.items()) if name != THIS_PRODUCT},
        "contents": {
            name: asdict(content) for name, content in sorted(installed.items()) if name not in (THIS_PRODUCT, *sources)
        },
    }
    return Interpreter(executable, public, readable, variables, [executable.resolve(), *base], sites, sources)


def search_path(python: Path) -> str:
    """Return the ``PATH`` of a run in which ``python`` is the Python. Other programs are found as they are now."""
    folders = [folder for folder in os.get_exec_path() if Path(folder).is_absolute()]
    is_found = Path(shutil.which(python.name, path=os.pathsep.join(folders)) or "") == python
    # In front, a folder such as /usr/bin would put the system's programs before the user's own.
    if is_found or (str(python.parent) in folders and sandbox.is_of_the_system(python.parent)):
        return os.pathsep.join(folders)
    return os.pathsep.join([str(python.parent), *folders])


def _parts_to_show(prefix: Path, project: Path) -> list[Path]:
    shares_a_folder = project.resolve().is_relative_to(prefix.resolve())
    if shares_a_folder:
        return [prefix / part for part in ("bin", "lib", "lib64", "pyvenv.cfg")]
    return [prefix]


def _ask(python: Path, project: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(output_of([python, "-E", "-c", _PROBE], project).splitlines()[-1]))
    except (OSError, subprocess.SubprocessError, ValueError, IndexError) as error:
        raise InputError(f"{python} does not start as Python 3. Repair it, or name another interpreter.") from error


def output_of(argv: Sequence[str | Path], project: Path) -> bytes:
    """Ask one of the user's installed programs a question, in ``project``, where a version manager finds its choice.

    Raises:
        OSError, subprocess.SubprocessError: If it fails, or takes too long.
    """
    return subprocess.run(
        argv, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, timeout=_ANSWER_SECONDS, check=True
    ).stdout


def package_name(folder: Path) -> str:
    """Return the normalised name of the package that a ``.dist-info`` or ``.egg-info`` folder describes."""
    return re.sub(r"[_.]+", "-", folder.stem.partition("-")[0]).lower()


def versions(site: Path) -> dict[str, str]:
    """Return the version of each package in a ``site-packages`` folder, by its normalised name. Nothing is run."""
    found = {}
    for record in sorted(site.glob("*-info")):
        if "-" in record.stem:
            found[package_name(record)] = record.stem.split("-")[1]
        else:
            stated = re.search(r"^Version: *(\S+)", _text(record / "PKG-INFO"), re.MULTILINE)
            found[package_name(record)] = stated[1] if stated else "unknown"
    return found


def _unversioned(site: Path, sites: list[Path], project: Path) -> dict[str, list[Path]]:
    """The code that editable installs and ``.pth`` files put within reach, by the name of what put it there."""
    reached: dict[str, list[Path]] = {}
    path_files = set(site.glob("*.pth"))
    for origin in site.glob("*.dist-info/direct_url.json"):
        stated = json.loads(_text(origin))
        if stated.get("dir_info", {}).get("editable"):
            from urllib.request import url2pathname  # here, since it is slow to import

            tree = Path(url2pathname(urlsplit(stated["url"]).path))
            installed = [site / line.split(",")[0] for line in _text(origin.with_name("RECORD")).splitlines()]
            listed = [folder for file in path_files.intersection(installed) for folder in _listed(file)]
            hooked = [path for file in installed if file.suffix == ".py" for path in _mentioned(file, tree)]
            reached[package_name(origin.parent)] = listed + hooked or [tree]
            path_files.difference_update(installed)
    for file in path_files:
        folders = [folder for folder in _listed(file) if not any(map(folder.is_relative_to, sites))]
        if folders:
            reached[file.name] = folders
    return {
        name: sorted({part for path in paths for part in _importable(path, project)}) for name, paths in reached.items()
    }


def _listed(path_file: Path) -> list[Path]:
    lines = [line.strip() for line in _text(path_file).splitlines()]
    named = [path_file.parent / line for line in lines if line and not line.startswith(("#", "import ", "import\t"))]
    return [Path(os.path.normpath(path)) for path in named if path.exists()]


def _mentioned(import_hook: Path, tree: Path) -> list[Path]:
    """The packages and modules of ``tree`` that a build backend's import hook maps."""
    named = re.findall(rf"""['"]({re.escape(str(tree))}/[^'"]+)['"]""", _text(import_hook))
    paths = [Path(name + suffix) for name in named for suffix in ("", ".py")]
    return [path.parent if path.name == "__init__.py" else path for path in paths if path.exists()]


def _importable(path: Path, project: Path) -> list[Path]:
    """``path``, or only its modules and packages where it is a whole checkout, which holds data and results too."""
    checkout = any((path / name).exists() for name in ("pyproject.toml", "setup.py"))
    if not (checkout or project.resolve().is_relative_to(path.resolve())):
        return [path]
    parts = [child for child in path.iterdir() if child.suffix in _MODULES]
    for folder in (child for child in path.iterdir() if child.name.isidentifier() and not snapshot.is_left_out(child)):
        # A folder of scripts or notebooks can be imported from too, but only its modules are code.
        parts += [folder] if (folder / "__init__.py").exists() else folder.glob("*.py")
    return parts


def digests_of_code(paths: list[Path]) -> dict[str, str]:
    """Return a digest of each module or package at ``paths``, by its name, so that a refusal can say what changed."""
    listings: dict[str, list[tuple[str, str]]] = {}
    for path in paths:
        for file in _files(path):
            name = file.relative_to(path.parent).as_posix()
            listings.setdefault(path.name, []).append((name, describe(file).sha256))
    return {name: hashlib.sha256(json.dumps(sorted(files)).encode()).hexdigest() for name, files in listings.items()}


def _files(path: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if snapshot.is_left_out(path) or path.suffix == ".egg-info":
        return
    if path.is_file():
        yield path
    elif path.is_dir() and path.resolve() not in above:
        for child in path.iterdir():
            yield from _files(child, (*above, path.resolve()))


def _text(path: Path) -> str:
    if not path.is_file():
        return ""
    return path.read_text(encoding="utf-8", errors="replace")

"""The author finds which packages a model uses, so that the custodian need not rebuild the others.

``rehearse`` runs the model under a trace, and ``packages_used`` joins what it loaded to what its code names.

With ``submit --with-wheels``, ``collect_wheels`` sends them too. A wheel is packed again from the author's installed
files wherever those fit the custodian's machine. That needs no network, and serves a private package or a build such as
``+cpu``. Any other is fetched for the custodian's platform. The layout is that of
https://packaging.python.org/en/latest/specifications/binary-distribution-format/.
"""

import csv
import io
import os
import re
import subprocess
import tempfile
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import Distribution, PathDistribution
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ledger import progress
from ledger._util import zips
from ledger._util.files import chunks_of
from ledger._util.text import some
from ledger.custody.custodian_environments import (
    UV_INSTALL,
    lacking_on_platform,
    requirement_line,
    uv_constraints,
    uv_program,
    uv_variables,
)
from ledger.errors import InputError
from ledger.execution import imports, interpreters, process
from ledger.execution.environment import Environment
from ledger.execution.interpreters import THIS_PRODUCT, Interpreter, package_name
from ledger.execution.programs import SCRIPT_BYTES
from ledger.keeper import LookRequest
from ledger.protocol.records import Lineup
from ledger.protocol.study import Study
from ledger.workflow.project import Project

_SCRIPTS = (".py", ".sh", "")
_AT_EVERY_START = {"_distutils_hack"}  # setuptools has this loaded, whether or not anything uses it

_PLATFORM = re.compile(r"(x86_64|aarch64)-(?:manylinux_2_(\d{1,3})|unknown-linux-musl)")
_OLD_TAGS = {"manylinux1": "manylinux_2_5", "manylinux2010": "manylinux_2_12", "manylinux2014": "manylinux_2_17"}
# An installer wrote these. The first can hold a path or an address of the author's.
_NOT_OF_THE_WHEEL = ("direct_url.json", "INSTALLER", "REQUESTED", "RECORD", "uv_cache.json", "uv_build.json")


@dataclass(frozen=True)
class UsedPackages:
    """What a request's freezes and scorer use. A freeze is known by its hash, and the scorer by the plan's.

    Attributes:
        versions: The recorded version of each package that it uses, by name.
        environments: Its environment on the author's machine.
    """

    versions: Mapping[str, Mapping[str, str]]
    environments: Mapping[str, Environment]

    @property
    def needed(self) -> dict[str, list[str]]:
        """The names of the packages that each uses."""
        return {key: list(versions) for key, versions in self.versions.items()}

    @property
    def own(self) -> list[str]:
        """The names of those that no package index gave, or whose files have been changed since."""
        names: set[str] = set()
        for key, versions in self.versions.items():
            contents = self.environments[key].public.get("contents", {})
            names.update(name for name in versions if name in contents and contents[name]["own"])
        return sorted(names)

    def wheels(self, platform: str, folder: Path) -> list[Path]:
        """Write their wheels for ``platform`` into ``folder``. Raises ``InputError`` if any is lacking."""
        packed: set[tuple[str, str]] = set()
        with progress.waiting("Collecting wheels"):
            for key, versions in self.versions.items():
                collect_wheels(self.environments[key], dict(versions.items() - packed), platform, folder)
                packed |= versions.items()
        return sorted(folder.iterdir())


def rehearse(
    project: Project,
    study: Study,
    lineup: Lineup,
    request: LookRequest,
    run: Callable[[LookRequest], Mapping[str, bytes]],
) -> UsedPackages:
    """Rehearse a request, and see which packages its models load.

    ``run`` does the rehearsal, and returns the log of each freeze that ran, by its hash.

    Raises:
        InputError: If the rehearsal fails, or a model uses an editable install, which no custodian could rebuild.
    """
    traced = {
        key: replace(each, variables=each.variables | imports.TRACE) for key, each in request.environments.items()
    }
    try:
        logs = run(replace(request, environments=traced))
    except InputError:
        run(request)  # the trace would bury the model's own words in the error
        logs = {}
    environments = dict(request.environments)
    frozen = {
        each.hash: (each.data.environment, each.data.snapshot) for each in lineup.freezes if each.hash in environments
    }
    scorer = lineup.plan.data.scorer
    if scorer and request.scorer_environment:
        environments[lineup.plan.hash] = request.scorer_environment
        frozen[lineup.plan.hash] = (scorer.environment, scorer.snapshot)

    versions = {}
    for key, (recorded, snapshot) in frozen.items():
        files = project.keeper.holdings(study).frozen_copies(snapshot)
        trace = None if key == lineup.plan.hash else logs.get(key, b"")
        names = packages_used(environments[key], recorded, files, trace)
        editable = sorted(recorded.get("editable", {}).keys() & names)
        if editable:
            raise InputError(
                f"the code of the editable install {', '.join(editable)} is in no freeze and no wheel, so a custodian "
                "cannot run it. Nothing was submitted. Install it without -e, freeze again, and submit --with-wheels. "
                "Finish changing it first: a freeze does not run once its installed code differs."
            )
        versions[key] = {name: recorded["packages"][name] for name in names}
    return UsedPackages(versions, environments)


def packages_used(
    found: Environment, recorded: Mapping[str, Any], files: Mapping[str, Path], trace: bytes | None = None
) -> list[str]:
    """Name the packages that frozen code imports or was seen to load, and all that those require.

    Args:
        found: The environment on the author's machine.
        recorded: The freeze's or the scorer's ``environment``. No package outside it is named.
        files: Where each frozen file's bytes are, by its name.
        trace: The log of a rehearsal that had the variables of ``imports.TRACE``, if there was one.

    Returns:
        The sorted names, editable installs included. If the trace is incomplete, every other package is named.
    """
    everything = {*recorded.get("packages", {}), *recorded.get("editable", {})}
    if found.interpreter is None:
        return sorted(everything)
    scripts = [
        path.read_text("utf-8", "replace")
        for name, path in files.items()
        if Path(name).suffix in _SCRIPTS and path.stat().st_size <= SCRIPT_BYTES
    ]
    text = "\n".join([" ".join(found.argv), *scripts])
    log = os.fsdecode(trace or b"")
    loaded = imports.top_packages(imports.loaded_in(log)) - _AT_EVERY_START
    # Nothing is traced under `python -I`, or where there is nothing to rehearse on.
    is_incomplete = trace is not None and (process.is_cut_short(trace) or (not loaded and "python" in text))

    imported = imports.top_packages(imports.named_in(text))
    own_modules = {Path(part).stem for name in files for part in Path(name).parts}
    installed = _distributions(found.interpreter)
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


def _distributions(interpreter: Interpreter) -> dict[str, Distribution]:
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
        paths = [source]
        if source.is_dir() and not (source / "__init__.py").exists():  # a folder to search, and not a package
            paths = list(source.iterdir())
        yield from (path.name.partition(".")[0] for path in paths)


def _with_requirements(names: Collection[str], installed: Mapping[str, Distribution]) -> set[str]:
    """``names``, and what they require, directly or not. A package may import those only when it meets real data."""
    found = [(name, "") for name in names]
    for name, extra in found:  # the list grows as it is read
        if name not in installed:
            continue
        for line in installed[name].requires or []:
            try:
                required = Requirement(line)
            except InvalidRequirement:  # an old package's, which no installer of today follows either
                continue
            # Any marker but an extra is passed over: what the author's Python did not need is not installed.
            marker = required.marker
            if marker and "extra" in str(marker) and not marker.evaluate({"extra": extra}):
                continue
            asked = [(str(canonicalize_name(required.name)), each) for each in ("", *required.extras)]
            found += [each for each in asked if each not in found]
    return {name for name, _ in found}


def collect_wheels(found: Environment, needed: Mapping[str, str], target: str, folder: Path) -> list[Path]:
    """Write a wheel of each needed package into ``folder``. The same packages always give the same bytes.

    Args:
        found: The environment on the author's machine.
        needed: The recorded version of each package, by name. None is an editable install.
        target: The custodian's platform, as uv names it.
        folder: Where to write. It may hold the wheels of other environments of the same request.

    Returns:
        The wheels.

    Raises:
        InputError: It names every package for which there is no such wheel.
    """
    if not _PLATFORM.fullmatch(target):
        raise InputError(
            f"wheels cannot be collected for the custodian's platform, {target!r}. Leave out --with-wheels."
        )
    if found.interpreter is None:
        return []
    installed = _distributions(found.interpreter)
    wheels = []
    problems = []
    fetcher = _Fetcher(found.interpreter, target, folder)
    for name in sorted(set(needed) - {THIS_PRODUCT}):
        is_installed = found.interpreter.public["packages"].get(name) == needed[name]
        if is_installed and _fits(installed[name], target):
            wheels.append(_pack(installed[name], folder))
        elif is_installed and found.interpreter.public["contents"].get(name, {}).get("own"):
            problems.append(f"your own build of {name} would not run on {target}, and an index's may be other code")
        else:
            try:
                wheels += fetcher.fetch(["--no-deps", "--", requirement_line(name, needed[name])], {})
            except InputError as error:
                problems.append(f"no installed {name}=={needed[name]} would run on {target}, and {error}")
    recorded = found.interpreter.public["packages"] | dict(needed)
    lacking = lacking_on_platform(map(_metadata_of, wheels), recorded, _markers(found.interpreter, target))
    if lacking:
        try:
            wheels += fetcher.fetch(["--", *lacking], needed)
        except InputError as error:
            problems.append(f"on {target} the packages also need {some(lacking, 20)}, and {error}")
    if problems:
        raise InputError(f"not every wheel can be sent, so nothing was submitted: {'; '.join(problems)}.")
    return wheels


def _tags(distribution: Distribution) -> list[list[str]]:
    """The Python, ABI and platform of each tag of the wheel that a package was installed from."""
    return [tag.split("-") for tag in re.findall(r"^Tag: *(\S+-\S+-\S+)", distribution.read_text("WHEEL") or "", re.M)]


def _fits(distribution: Distribution, target: str) -> bool:
    """True if a package's installed files are those of a wheel that runs on ``target``."""
    if not distribution.read_text("RECORD"):
        return False
    machine = target.partition("-")[0]
    glibc = re.search(r"manylinux_2_(\d+)", target)
    # A package that conda installed finds its libraries in conda's folders, whatever its tag says.
    from_conda = (distribution.read_text("INSTALLER") or "").strip() == "conda"
    for tag in (each for _, _, platforms in _tags(distribution) for each in platforms.split(".")):
        old, _, rest = tag.partition("_")
        needs_glibc = re.fullmatch(rf"manylinux_2_(\d+)_{machine}", f"{_OLD_TAGS.get(old, old)}_{rest}")
        if glibc:
            runs = tag == f"linux_{machine}" or bool(needs_glibc and int(needs_glibc[1]) <= int(glibc[1]))
        else:
            runs = tag.startswith("musllinux") and tag.endswith(machine)
        if tag == "any" or (runs and not from_conda):
            return True
    return False


def _markers(python: Interpreter, target: str) -> dict[str, str]:
    """What a requirement's markers would find on the custodian's machine."""
    version = python.public["interpreter"]["version"]
    return {
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": target.partition("-")[0],
        "python_full_version": version,
        "python_version": version.rpartition(".")[0],
    }


def _metadata_of(wheel: Path) -> Distribution:
    return PathDistribution(next(each for each in zipfile.Path(wheel).iterdir() if each.name.endswith(".dist-info")))


@dataclass(frozen=True)
class _Fetcher:
    """Downloads wheels for the platform ``target`` into ``folder``."""

    python: Interpreter
    target: str
    folder: Path

    def fetch(self, asked: Sequence[str], held: Mapping[str, str]) -> list[Path]:
        """Return a wheel of all that uv installs for the words ``asked``, but for the packages that are ``held``."""
        # uv saves no wheel, so each is installed in a temporary folder and packed again.
        with tempfile.TemporaryDirectory() as prefix:
            place = ["--python", str(self.python.executable), "--python-platform", self.target, "--prefix", prefix]
            versions = uv_constraints(held, Path(prefix))
            done = subprocess.run(
                [uv_program(), "--quiet", *UV_INSTALL, *place, *versions, *asked],
                env=uv_variables(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                check=False,
            )
            records = sorted(Path(prefix).glob("[lL]ib/**/site-packages/*.dist-info"))
            if done.returncode or not records:
                raise InputError(f"none could be fetched ({' '.join(done.stderr.split())[:300]})")
            return [_pack(Distribution.at(each), self.folder) for each in records if package_name(each) not in held]


def _pack(distribution: Distribution, folder: Path) -> Path:
    listed = [row[0] for row in csv.reader((distribution.read_text("RECORD") or "").splitlines()) if row]
    stem = next(name for name in listed if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)).rpartition(".dist-info")[0]
    parts = zip(*_tags(distribution), strict=True)
    tag = "-".join(".".join(sorted({each for value in part for each in value.split(".")})) for part in parts)
    wheel = folder / f"{stem}-{tag}.whl"
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, path in sorted(_members(distribution, listed, stem)):
            chunks = _script(path) if name.startswith(f"{stem}.data/scripts/") else chunks_of(path)
            rows.writerow(_add(archive, name, chunks, executable=os.access(path, os.X_OK)))
        rows.writerow([f"{stem}.dist-info/RECORD", "", ""])
        _add(archive, f"{stem}.dist-info/RECORD", [record.getvalue().encode()], executable=False)
    return wheel


def _members(distribution: Distribution, listed: list[str], stem: str) -> Iterator[tuple[str, Path]]:
    """The name in a wheel, and the present place, of each installed file that came from one."""
    made_on_install = {f"bin/{point.name}" for point in distribution.entry_points if point.group.endswith("_scripts")}
    added = {f"{stem}.dist-info/{name}" for name in _NOT_OF_THE_WHEEL}
    for name in set(listed) - added:
        path = Path(str(distribution.locate_file(name)))
        outside = re.sub(r"^(\.\./)+", "", name)
        if "__pycache__/" in name or not path.is_file():
            continue
        if outside == name:
            yield name, path
        elif not outside.startswith("bin/"):
            yield f"{stem}.data/data/{outside}", path
        elif outside not in made_on_install:
            yield f"{stem}.data/scripts/{outside.removeprefix('bin/')}", path


def _script(path: Path) -> Iterator[bytes]:
    """A script's bytes, with the mark that an installer replaces in place of the author's interpreter."""
    for at, chunk in enumerate(chunks_of(path)):
        if at == 0:
            chunk = re.sub(rb"\A#!.*python.*", b"#!python", chunk)
        yield chunk


def _add(archive: zipfile.ZipFile, name: str, chunks: Iterable[bytes], *, executable: bool) -> tuple[str, str, int]:
    """Write one file, and return its row of ``RECORD``."""
    sha256 = zips.add(archive, name, chunks, compressed=True, large=True, executable=executable)
    return name, interpreters.record_hash(bytes.fromhex(sha256)), archive.getinfo(name).file_size

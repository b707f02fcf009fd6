"""The custodian rebuilds an author's recorded environment.

``Rebuilder`` uses the custodian's own Python if that has the recorded packages. Otherwise ``built`` makes a virtual
environment with uv, at exact versions and from wheels alone, and keeps it for the next request.

The record and the command come from someone else, and are not trusted. So no path in them is opened or shown to a
sandbox, a package is only ever a plain name and version, and no program that they name is started outside a sandbox. No
code of a wheel runs either: the built interpreter would run its ``.pth`` files, so it is never started once anything is
installed. Wheels that an author sent are even unpacked in a sandbox.
"""

import importlib.metadata
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, canonicalize_version

from ledger._util import durable, locks
from ledger._util.files import chunks_of, sha256_hex, sha256_of_chunks
from ledger._util.text import plain, some
from ledger.errors import InputError
from ledger.execution import environment, interpreters, process, sandbox
from ledger.execution.caps import Caps
from ledger.execution.command import environment_settings
from ledger.execution.environment import Environment
from ledger.execution.interpreters import THIS_PRODUCT, Interpreter, PackageContent
from ledger.execution.programs import PYTHON, behind_shim, interpreter_line
from ledger.system import SYSTEM

# Each of these overrules the user's uv.toml. Compiling would start the built interpreter.
UV_INSTALL = (
    "pip",
    "install",
    "--only-binary=:all:",
    "--no-compile-bytecode",
    "--no-require-hashes",
    "--link-mode=copy",
)
"""The words with which uv installs wheels, and runs nothing of them."""

_PASSED_ON = re.compile(
    r"UV_(DEFAULT_INDEX|INDEX|EXTRA_INDEX_URL|FIND_LINKS|EXCLUDE_NEWER|OFFLINE|CONFIG_FILE|NO_CONFIG|CACHE_DIR"
    r"|HTTP_|CONCURRENT_|NATIVE_TLS|SYSTEM_CERTS|TLS_|INSECURE_HOST|KEYRING_|CREDENTIALS_|PYTHON_INSTALL_DIR)"
)
"""The starts of uv's variables that say where packages come from. The others change what is installed, or how."""

_SECONDS = 3600
_NO_SOLUTION = 1
_WAY_OF_BUILDING = 2
"""Raise this when a recipe would give another environment, so that none of the earlier ones is used."""
_PRODUCT_PACKAGES = ("ledger", "instrument")

_NAME = re.compile(r"[a-z0-9][a-z0-9-]{0,99}(?<!-)")
_VERSION = re.compile(r"[0-9][0-9a-z.!+]{0,63}")
_ARCHIVE = re.compile(r".*\.(?:whl|zip|tar|t?gz|t?bz2?|t?xz|t?lz|lzma|zst)")  # uv would take it for a file's name
_PYTHON_VERSION = re.compile(r"(3\.[0-9]{1,2})\.[0-9]{1,3}")
_PROGRAM = re.compile(r"\w[\w.+-]{0,99}", re.ASCII)
_VERSION_SECONDS = 20


class RebuildError(InputError):
    """A recorded environment cannot be built on this machine.

    Attributes:
        problems: A phrase for each thing that is lacking. They hold no path of this machine, and nothing that a
            model wrote, so the author may be told them.
        detail: What uv printed, which is for this machine's owner alone.
    """

    def __init__(self, problems: Sequence[str], detail: str = "") -> None:
        super().__init__(f"the environment cannot be rebuilt on the custodian's machine: {'; '.join(problems)}.")
        self.problems = list(problems)
        self.detail = detail


class _RecordedPython(msgspec.Struct):
    name: str
    version: str


class _RecordedProgram(msgspec.Struct):
    sha256: str
    origin: str


class _Recorded(msgspec.Struct):
    """The parts of ``Environment.public`` that say what to build."""

    interpreter: _RecordedPython | None = None
    packages: dict[str, str] = {}
    editable: dict[str, Any] = {}
    contents: dict[str, PackageContent] = {}
    programs: dict[str, _RecordedProgram] = {}
    runners: dict[str, str] = {}


@dataclass(frozen=True)
class Rebuilder:
    """What a custodian's machine has for running other people's models.

    Attributes:
        project: The custodian's project. No sandbox shows it.
        keeper: The keeper's folder, which no sandbox shows either. Built environments are kept in it.
        python: The custodian's interpreter.
        runners: The digest of each installed runner's code, by name.
        caps: What a build may use.
    """

    project: Path
    keeper: Path
    python: Path = Path(sys.executable)
    runners: Mapping[str, str] = field(default_factory=dict)
    caps: Caps = field(default_factory=Caps)

    def environment(
        self,
        recorded: Mapping[str, Any],
        command: Sequence[str] = ("python",),
        files: Mapping[str, Path] | None = None,
        *,
        runner: tuple[str, str] | None = None,
        needed: Collection[str] | None = None,
        wheels: Path | None = None,
    ) -> Environment:
        """Return an environment with the recorded packages: the custodian's own, or else one that is built.

        Args:
            recorded: A freeze's or a scorer's ``environment``.
            command: The freeze's command. Leave it out for a scorer.
            files: Where each frozen file's bytes are, by its name.
            runner: The name and code digest of the freeze's runner, if it has one.
            needed: The recorded packages that the model uses, from ``packages_used``. By default, all of them.
            wheels: A folder with the wheels that the author sent, and nothing else. No index is then asked.

        Returns:
            What to run in, always inside a sandbox. Its ``public`` has ``interpreter``, the ``packages`` that were
            asked for, their ``source`` (``custodian``, ``index`` or ``wheels``, with a digest in ``wheels``), and
            the name, digest and version of any other ``program``, and the digests of the ``programs`` that it starts.

        Raises:
            RebuildError: It names all that is lacking.
            RefusedError: If this machine has no sandbox.
        """
        try:
            record = msgspec.convert(recorded, _Recorded)
        except msgspec.ValidationError:
            raise RebuildError(["its record is not one that `ledger freeze` writes"]) from None
        names = {*record.packages, *record.editable} if needed is None else set(needed)
        runners = dict(record.runners)
        if runner:
            runners[runner[0]] = runner[1]
        problems = self._changed_runners(runners)
        pins = _pins(record, names - {THIS_PRODUCT}, problems)
        settings, words = environment_settings(command)
        files = files or {}
        words = _with_interpreter(words, files)
        found = Environment({}, Path(), (), (), {}, None)
        try:
            if record.interpreter:
                with_product = bool(runners) or THIS_PRODUCT in names
                found = self._python(record.interpreter, pins, record.contents, with_product, wheels)
        except RebuildError as error:
            problems += error.problems
            if not _is_frozen(words[0], files):
                problems += _lacking_program(words[0], recorded)
            raise RebuildError(problems, error.detail) from None
        try:
            found = self._starting(found, words, files)
            found = self._with_programs(found, record.programs)
        except RebuildError as error:
            problems += error.problems
        if problems:
            raise RebuildError(problems)
        if settings:
            return replace(found, argv=("/usr/bin/env", *settings[1:], *found.argv))
        return found

    @cached_property
    def _own(self) -> Interpreter:
        return interpreters.probe(self.python, self.project)

    def _changed_runners(self, recorded: Mapping[str, str]) -> list[str]:
        return [
            f"the code of the runner {_quoted(name)} differs there (both sides need the same release of it)"
            for name, code in recorded.items()
            if self.runners.get(name) != code
        ]

    def _python(
        self,
        wanted: _RecordedPython,
        pins: Mapping[str, str],
        contents: Mapping[str, PackageContent],
        with_product: bool,
        wheels: Path | None,
    ) -> Environment:
        base = self._base(wanted)
        public = {"interpreter": base.public["interpreter"], "packages": dict(pins)}
        has_all = pins.items() <= base.public["packages"].items() and not pins.keys() & base.public["editable"].keys()
        installed = msgspec.convert(base.public["contents"], dict[str, PackageContent])
        has_all = has_all and not _with_other_code(pins, contents, installed)
        has_product = base.executable.parent == Path(sys.executable).parent
        sent = wheels.absolute() if wheels and pins else None
        # An author's wheel may differ from the custodian's package of the same version, so wheels always win.
        if base is self._own and has_all and (has_product or not with_product) and not sent:
            public["source"] = "custodian"
            # The custodian's own code in progress is no part of the record, and may be private.
            private = {path for name, paths in base.editable.items() if name != THIS_PRODUCT for path in paths}
            shown = tuple(path for path in base.readable if path not in private)
            return Environment(public, base.executable, shown, (), dict(base.variables), None)
        recipe = _Recipe(base, pins, sent, with_product)
        folder = built(recipe, self.keeper / "environments", [self.project, self.keeper], self.caps)
        (site,) = folder.glob("lib/*/site-packages")
        # Wheels that came with the request were packed from the author's own files.
        differing = []
        if not recipe.wheels:
            differing = _with_other_code(pins, contents, interpreters.contents_of(site))
        if differing:
            raise RebuildError(
                [
                    f"its code of {some(differing, 40)} differs from the author's, although the versions are the same "
                    "(a fork, an edited file, or two packages with one module can cause that; `ledger submit "
                    "--with-wheels` sends the author's own files)"
                ]
            )
        added = {name: version for name, version in interpreters.versions(site).items() if name != THIS_PRODUCT}
        public["packages"] = added | dict(pins)
        public["source"] = "wheels" if recipe.wheels else "index"
        if recipe.wheels:
            public["wheels"] = _wheels_digest(recipe.wheels)
        variables = {"PATH": interpreters.search_path(folder / "bin" / "python")}
        readable = (folder, *base.installation, *recipe.linked)
        return Environment(public, folder / "bin" / "python", readable, (), variables, None)

    def _base(self, wanted: _RecordedPython) -> Interpreter:
        """The custodian's interpreter, or another installed one, of the recorded minor version."""
        version = _PYTHON_VERSION.fullmatch(wanted.version)
        if wanted.name not in ("cpython", "pypy") or not version:
            raise RebuildError([f"{_quoted(f'{wanted.name} {wanted.version}')} is no known Python"])
        own = self._own.public["interpreter"]
        if own["name"] == wanted.name and own["version"].startswith(f"{version[1]}."):
            return self._own
        other = _find_python(wanted.name, version[1])
        if other:
            return interpreters.probe(other, self.project)
        raise RebuildError(
            [
                f"it has no {wanted.name} {version[1]} (the custodian can install one and name it with --python, or "
                f"the author can freeze again under {own['name']} {own['version']})"
            ]
        )

    def _starting(self, found: Environment, words: Sequence[str], files: Mapping[str, Path]) -> Environment:
        """``found``, with the command that starts the program which ``words`` names."""
        first, *arguments = words
        name = Path(first).name
        has_python = "interpreter" in found.public
        if _is_frozen(first, files):
            own_file = os.path.normpath(first)
            return replace(found, program=Path(own_file), argv=(f"./{own_file}", *arguments), own_file=own_file)
        if has_python and _is_python(name):
            return replace(found, argv=(str(found.program), *arguments))
        if not _PROGRAM.fullmatch(name):
            raise RebuildError([f"{_quoted(name)} is no plain name of a program"])
        if has_python and found.program.with_name(name).is_file():  # a package installed it
            return replace(found, argv=(str(found.program.with_name(name)), *arguments))
        located = shutil.which(name, path=os.pathsep.join(filter(os.path.isabs, os.get_exec_path())))
        if located is None:
            raise RebuildError([f"the program {name} is not on its PATH"])
        program = behind_shim(Path(located), self.project)
        readable, libraries = environment.what_it_needs(program, self.project)
        found = replace(
            found,
            program=program,
            readable=(*found.readable, *readable),
            argv=(str(program), *arguments),
            variables=found.variables | libraries,
        )
        described = environment.identify(program) | {"version": self._version(found)}
        return replace(found, public=found.public | {"program": described})

    def _with_programs(self, found: Environment, recorded: Mapping[str, _RecordedProgram]) -> Environment:
        """``found``, with the custodian's programs of the names that the author's scripts start."""
        started = environment.find_programs(found, list(filter(_PROGRAM.fullmatch, recorded)), self.project)
        problems = [
            f"it lacks the author's own program {_quoted(name)} (freeze that with the model, and start it by its path)"
            for name, theirs in recorded.items()
            if theirs.origin == "own" and (name not in started or started[name].describe()["sha256"] != theirs.sha256)
        ]
        if problems:
            raise RebuildError(problems)
        return environment.with_programs(found, started)

    def _version(self, found: Environment) -> str:
        """The first line of a program's ``--version``. The author chose the program, so it is asked in a sandbox."""
        readable, libraries = environment.what_it_needs(found.program, self.project)
        box = sandbox.Sandbox(readable, [self.project, self.keeper], sandbox.choose())
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder, "run")
            scratch.mkdir()
            log = Path(folder, "log")
            outcome = process.run(
                [str(found.program), "--version"],
                scratch=scratch,
                cwd=scratch,
                env=libraries,
                log=log,
                timeout=_VERSION_SECONDS,
                sandbox=box,
                caps=self.caps,
            )
            if outcome.exit_status == 0:
                for line in log.read_text("utf-8", "replace").splitlines():
                    if re.search(r"\d\.\d", line):
                        return plain(line.strip()[:200])
        return "unknown"


def _pins(record: _Recorded, names: Collection[str], problems: list[str]) -> dict[str, str]:
    """The version of each named package that could be installed. Each of the others adds to ``problems``."""
    pins = {}
    for name in sorted(names):
        version = record.packages.get(name, "")
        if name in record.editable:
            problems.append(
                f"{_quoted(name)} is an editable install, whose code is in no wheel and no freeze (install it without "
                "-e, freeze again, and submit --with-wheels)"
            )
        elif _NAME.fullmatch(name) and _VERSION.fullmatch(version) and not _ARCHIVE.fullmatch(version):
            pins[name] = version
        else:
            problems.append(f"{_quoted(f'{name}=={version}')} is no plain name and version of a package")
    return pins


def _with_other_code(
    names: Collection[str], recorded: Mapping[str, PackageContent], installed: Mapping[str, PackageContent]
) -> list[str]:
    """The named packages whose files are not the author's. Only an index's build for another platform may differ."""
    differing = []
    for name in sorted(recorded.keys() & names):
        theirs = recorded[name]
        ours = installed.get(name)
        if ours and ours.digest == theirs.digest:
            continue
        if theirs.own or (ours and (ours.own or ours.build == theirs.build)):
            differing.append(name)
    return differing


def _with_interpreter(words: Sequence[str], files: Mapping[str, Path]) -> list[str]:
    """A command that starts with a frozen script, with the interpreter of its ``#!`` line put first."""
    if not words:
        raise RebuildError(["the command is empty"])
    if not _is_frozen(words[0], files):
        return list(words)
    name = os.path.normpath(words[0])
    return [*interpreter_line(files[name]), f"./{name}", *words[1:]]


def _is_frozen(word: str, files: Mapping[str, Path]) -> bool:
    return "/" in word and os.path.normpath(word) in files


def _is_python(name: str) -> bool:
    return name == "{python}" or bool(PYTHON.fullmatch(name))


def _lacking_program(word: str, recorded: Mapping[str, Any]) -> list[str]:
    """A phrase if the command starts a program that no package would have brought, and this machine lacks it."""
    name = Path(word).name
    if "program" in recorded and _PROGRAM.fullmatch(name) and not shutil.which(name):
        return [f"the program {name} is not on its PATH"]
    return []


def _quoted(text: str) -> str:
    return ascii(text[:80])


@dataclass(frozen=True)
class _Recipe:
    """All that decides what a built environment holds.

    Attributes:
        base: The interpreter to build on. None of its packages is used.
        packages: The version of each package, by name. Both must have been checked to be plain.
        wheels: The author's wheels, or None to use this machine's package index.
        with_product: True to add this installation's own ``ledger`` and ``instrument``.
    """

    base: Interpreter
    packages: Mapping[str, str]
    wheels: Path | None
    with_product: bool

    @property
    def linked(self) -> list[Path]:
        """The folders of this installation that the environment links to."""
        if not self.with_product:
            return []
        specs = [importlib.util.find_spec(name) for name in _PRODUCT_PACKAGES]
        code = [Path(spec.origin).parent for spec in specs if spec and spec.origin]
        site = Path(str(importlib.metadata.distribution(THIS_PRODUCT).locate_file("")))
        return [*code, *site.glob("look_ledger-*.dist-info")]


def built(recipe: _Recipe, store: Path, hidden: Sequence[Path], caps: Caps) -> Path:
    """Return the virtual environment of ``recipe``, building it unless ``store`` has it.

    Several processes may use ``store`` at once. A build's sandbox hides ``hidden``, and each step is held to ``caps``.

    Raises:
        RebuildError: If it cannot be built.
    """
    base = [str(recipe.base.executable.resolve()), recipe.base.public["interpreter"]]
    source = _wheels_digest(recipe.wheels) if recipe.wheels else None
    described = json.dumps(
        [_WAY_OF_BUILDING, base, sorted(recipe.packages.items()), source, list(map(str, recipe.linked))]
    )
    folder = store.absolute() / sha256_hex(described.encode())[:32]
    folder.mkdir(parents=True, exist_ok=True)
    build = _Build(recipe, folder / "build", hidden, caps)
    # Scripts name their interpreter's path, so it is built in place, and only this mark says that it is whole.
    whole = folder / "whole"
    with locks.holding(folder):
        if not (whole.exists() and build.environment.is_dir()):
            whole.unlink(missing_ok=True)
            SYSTEM.remove_tree(build.scratch)
            try:
                build.run()
            except BaseException:
                SYSTEM.remove_tree(build.scratch)
                raise
            os.sync()
            durable.write(whole, b"")
    return build.environment


@dataclass(frozen=True)
class _Build:
    """The steps of one build, which write only in ``scratch``."""

    recipe: _Recipe
    scratch: Path
    hidden: Sequence[Path]
    caps: Caps

    @property
    def environment(self) -> Path:
        return self.scratch / "env"

    def run(self) -> None:
        for name in ("home", "tmp"):
            (self.scratch / name).mkdir(parents=True)
        python = str(self.recipe.base.executable.resolve())
        status, printed = self._uv(["venv", "--no-project", "--python", python, str(self.environment)], sandboxed=False)
        if status:
            raise RebuildError(["uv could not make an environment there"], printed)
        (site,) = self.environment.glob("lib/*/site-packages")
        if self.recipe.packages:
            self._install()
            self._install_for_this_platform(site)
        installed = interpreters.versions(site)
        wrong = [
            name
            for name, version in self.recipe.packages.items()
            if not _is_same_version(installed.get(name, ""), version)
        ]
        if wrong:
            raise RebuildError([f"the wheel of {name} is of another version than the recorded one" for name in wrong])
        for folder in self.recipe.linked:
            if os.path.lexists(site / folder.name):
                raise RebuildError([f"a wheel holds {folder.name}, which must come from the custodian's look-ledger"])
        # A model cannot write here, so it would otherwise compile every module at every run.
        self._step([python, "-I", "-S", "-m", "compileall", "-qq", str(site)], sandboxed=True)
        for folder in self.recipe.linked:
            (site / folder.name).symlink_to(folder)

    def _install(self) -> None:
        sent = self.recipe.wheels is not None
        install = [*UV_INSTALL, *self._source, "--no-deps", "--python", str(self.environment / "bin" / "python")]
        pins = {f"{name}=={version}": requirement_line(name, version) for name, version in self.recipe.packages.items()}
        status, printed = self._uv([*install, "--", *pins.values()], sandboxed=sent)
        if status == 0:
            return
        lacking = []
        if status == _NO_SOLUTION:  # uv names only the first that it lacks
            for name, pin in pins.items():
                if self._uv([*install, "--dry-run", "--", pin], sandboxed=sent)[0] == _NO_SOLUTION:
                    lacking.append(name)
        named = ", ".join(lacking or pins)
        if sent and lacking:
            raise RebuildError([f"the request has no wheel that fits this machine for {named}"], printed)
        if sent:
            raise RebuildError([f"the request's wheels of {named} could not be installed"], printed)
        cause = "it could not download and install"
        if lacking:
            cause = "its package index has no wheel for"
        raise RebuildError([f"{cause} {named} (`ledger submit --with-wheels` sends the author's own)"], printed)

    def _install_for_this_platform(self, site: Path) -> None:
        """Add what the packages require here, but did not on the author's platform."""
        version = self.recipe.base.public["interpreter"]["version"]
        python = {"python_full_version": version, "python_version": version.rpartition(".")[0]}
        packages = map(importlib.metadata.Distribution.at, site.glob("*.dist-info"))
        lacking = lacking_on_platform(packages, [*self.recipe.packages, THIS_PRODUCT], python)
        if not lacking:
            return
        # uv starts the interpreter that it is given, so this time that must not be the built one.
        place = ["--python", str(self.recipe.base.executable.resolve()), "--prefix", str(self.environment)]
        held = uv_constraints(self.recipe.packages, self.scratch)
        sent = self.recipe.wheels is not None
        status, printed = self._uv([*UV_INSTALL, *self._source, *place, *held, "--", *lacking], sandboxed=sent)
        if status:
            source = "the request has no wheels" if sent else "its package index has no wheels"
            raise RebuildError(
                [f"on its platform the packages also need {some(lacking, 20)}, for which {source}"], printed
            )

    @property
    def _source(self) -> list[str]:
        if self.recipe.wheels is None:
            return []
        return ["--offline", "--no-index", "--find-links", str(self.recipe.wheels)]

    def _uv(self, words: Sequence[str], *, sandboxed: bool) -> tuple[int, str]:
        # With no cache, nothing of one author's wheels can reach another's environment.
        return self._step([uv_program(), "--no-cache", "--no-python-downloads", *words], sandboxed=sandboxed)

    def _step(self, argv: Sequence[str], *, sandboxed: bool) -> tuple[int, str]:
        """The exit status of a command, and the end of what it printed."""
        box = None
        env = uv_variables() | {"TMPDIR": str(self.scratch / "tmp")}
        if sandboxed:
            readable = [Path(uv_program()), *self.recipe.base.installation, *filter(None, [self.recipe.wheels])]
            box = sandbox.Sandbox(readable, self.hidden, sandbox.choose())
            env = {"UV_NO_CONFIG": "1"}
        log = self.scratch.with_name("log")
        outcome = process.run(
            argv,
            scratch=self.scratch,
            cwd=self.scratch,
            env=env,
            log=log,
            timeout=_SECONDS,
            sandbox=box,
            caps=self.caps,
        )
        printed = log.read_bytes()[-4000:].decode(errors="replace")
        if outcome.timed_out or outcome.passed:
            raise RebuildError([f"installing the packages passed the cap on {outcome.passed or 'time'}"], printed)
        return outcome.exit_status, printed


def uv_program() -> str:
    """Return the path of the uv that was installed with this package."""
    import uv

    return uv.find_uv_bin()


def uv_variables() -> dict[str, str]:
    """Return the environment variables for uv: the user's index, proxy and certificates, and no other setting."""
    return {name: value for name, value in os.environ.items() if not name.startswith("UV_") or _PASSED_ON.match(name)}


def requirement_line(name: str, version: str) -> str:
    """Return the requirement for just this version. With ``==``, 2.5.1 would also match the build 2.5.1+cpu."""
    return f"{name}==={version}"


def uv_constraints(versions: Mapping[str, str], folder: Path) -> list[str]:
    """Write a file in ``folder`` that holds uv to these ``versions``, and return the option that names it."""
    file = folder / "constraints.txt"
    file.write_text(
        "".join(f"{requirement_line(name, version)}\n" for name, version in versions.items()), encoding="utf-8"
    )
    return ["--constraint", file.as_uri()]  # uv would split a path at its spaces


def lacking_on_platform(
    packages: Iterable[Distribution], present: Iterable[str], platform: Mapping[str, str]
) -> list[str]:
    """Return what some packages require on one platform alone, as torch does CUDA's libraries on Linux.

    Args:
        packages: The packages, as they were built for that platform.
        present: The names of the packages that are there already.
        platform: The values of its markers, such as ``sys_platform``, where they are not this interpreter's.

    Returns:
        Each requirement that is not met, by name and version alone. One that gives an address is left out.
    """
    names = set(map(canonicalize_name, present))
    lacking = set()
    for line in (line for package in packages for line in package.requires or []):
        try:
            required = Requirement(line)
            applies = required.marker is not None and required.marker.evaluate({**platform, "extra": ""})
        except (InvalidRequirement, ValueError):  # an old package's, which no installer of today follows either
            continue
        if applies and not required.url and canonicalize_name(required.name) not in names:
            required.name = canonicalize_name(required.name)  # uv would take a name such as a.zip for a file's
            required.marker = None
            lacking.add(str(required))
    return sorted(lacking)


def _find_python(name: str, minor: str) -> Path | None:
    """Return an installed Python, such as ``cpython`` ``3.12``, from PATH or uv's own folder. Nothing is downloaded."""
    asked = [uv_program(), "python", "find", "--no-project", "--no-python-downloads", "--system", f"{name}@{minor}"]
    found = subprocess.run(
        asked, cwd="/", env=uv_variables(), stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if found.returncode:
        return None
    return Path(os.fsdecode(found.stdout.rstrip(b"\n")))


def _wheels_digest(wheels: Path) -> str:
    """Return one SHA-256 of the names and bytes of the files in ``wheels``."""
    listing = [(file.name, sha256_of_chunks(chunks_of(file))) for file in sorted(wheels.iterdir())]
    return sha256_hex(json.dumps(listing).encode())


def _is_same_version(installed: str, recorded: str) -> bool:
    """True for one version in any spelling."""
    return canonicalize_version(installed) == canonicalize_version(recorded)

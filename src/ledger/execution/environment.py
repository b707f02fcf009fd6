"""What a model's command runs on: the program that it resolves to, and that program's packages.

``record`` describes it at the freeze, and ``with_started_programs`` adds what its scripts start. Before a look,
``environment_like`` describes it again, and ``drift_between`` lists the differences. Only upgrades may be accepted.

The word ``python`` in a command means the Python that its user is working in. A notebook's kernel is often not on
``PATH``, and the ``ledger`` command is often installed apart from the user's packages. So from Python it means the
running interpreter, and at a terminal (``as_in_a_shell``) the one on ``PATH``.
"""

import os
import re
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ledger._util.files import describe
from ledger._util.text import some
from ledger.errors import InputError
from ledger.execution import from_a_shell, interpreters, programs, sandbox, secrets, snapshot
from ledger.execution.command import environment_settings, fill
from ledger.execution.programs import COMMENT, PYTHON, SCRIPT_BYTES, SHELLS, installation, interpreter_line
from ledger.system import SYSTEM

# These only start other programs, and what they start is most often the Python on PATH.
_LAUNCHERS = {*SHELLS, "env", "make", "nice", "timeout"}
_ANOTHER_PYTHON = re.compile(
    r"(?<![^\s'\"=;(])[^\s'\"=;(]*(?:venv/bin/[\w.-]+|/bin/(?:python[\d.]*|activate)(?![\w.-]))"
    r"|\b(?:uv|poetry|pipenv|pdm|hatch|pixi|conda|mamba|micromamba) +(?:run|activate)\b"
    r"|^py +-[\dV]\S*"
)
_SETS_PATH = re.compile(r"(?<!\w)PATH=(\S+)")
_LOADS_A_MODULE = re.compile(r"\b(?:module|spack) +load\b")

RecordedEnvironment = Mapping[str, Any]
"""An ``Environment.public``. One of an earlier release has no ``contents``, ``programs`` or ``libraries``."""

_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_LOOPBACK = "localhost,127.0.0.1,::1"
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")

_PYTHON_NAMES = ("python", "python3")


@dataclass(frozen=True)
class Environment:
    """The program and packages that a model's command runs on, and what is needed to start it."""

    public: dict[str, Any]
    """What the ledger records. It holds no absolute path, user or host name."""
    program: Path
    """The interpreter or binary that does the work."""
    readable: tuple[Path, ...]
    """What the program needs to see in a sandbox."""
    argv: tuple[str, ...]
    """The command as it must be run from the frozen copy: the program made absolute, unless it is a frozen file."""
    variables: dict[str, str]
    """Environment variables that lead the run to the recorded packages."""
    own_file: str | None
    """The project's own script or binary that the command starts with, if any. It must be among the frozen files."""
    interpreter: interpreters.Interpreter | None = None
    """The Python that ``record`` described, if any."""


class Drift(NamedTuple):
    """One change between two environments: a phrase for it, and whether ``--accept-versions`` may allow it."""

    text: str
    acceptable: bool


def record(argv: Sequence[str], project: Path, frozen: Mapping[str, Path] | None = None) -> Environment:
    """Find the program that ``argv`` starts when it is run in ``project``, and describe it.

    ``frozen`` says where each frozen file's bytes are, by its name. A command that starts with one of these files is
    described from that copy, whatever has become of the working file.

    Raises:
        InputError: The program is missing, or cannot be started.
    """
    if not argv:
        raise InputError("the model's command is empty. Give one such as 'python predict.py {inputs} {output}'.")
    project = project.absolute()
    typed = Path(os.path.normpath(project / argv[0]))
    copy = None
    if frozen and "/" in argv[0]:
        copy = frozen.get(_own_file(typed, project) or "")
    settings, proper = environment_settings(argv)
    if settings:
        env = Path(SYSTEM.find_env() or _find(argv[0], project))
        found = record(proper, project, frozen)
        readable_too = (*found.readable, *installation(env, project))
        return replace(found, argv=(str(env), *settings[1:], *found.argv), readable=readable_too)
    first = typed if copy else _find(argv[0], project)
    own_file = _own_file(first, project)
    started = f"./{own_file}" if own_file else str(first)
    public: dict[str, Any] = {}
    readable: list[Path] = []

    program = first
    arguments = list(argv[1:])
    line = [] if PYTHON.fullmatch(first.name) else interpreter_line(copy or first)
    if line:
        program = _find(line[0], project)
        arguments = [*line[1:], started, *arguments]
    elif own_file and not copy and not os.access(first, os.X_OK):
        raise InputError(f"{argv[0]} is not a program. Put its interpreter before it, as in 'python {argv[0]} ...'.")

    is_python = bool(PYTHON.fullmatch(program.name))
    python = None
    if is_python:
        python = program
    elif SYSTEM.program_name(program) in _LAUNCHERS:
        python = _python_on_path()
    interpreter = None
    variables: dict[str, str] = {}
    if python:
        interpreter = interpreters.probe(python, project)
        variables |= interpreter.variables
        public |= interpreter.public
        readable += interpreter.readable

    # A script that an installed package put beside its interpreter is covered by that package's version.
    if first != program and not own_file and not (is_python and first.parent == program.parent):
        public["script"] = identify(first)
        readable += installation(first, project)
    if interpreter and is_python:
        program = interpreter.executable
    else:
        public["program"] = identify(program, copy if program == first else None)
    if own_file and program == first:
        head = started
    else:
        head = str(program)
        if not is_python:
            readable += installation(program, project)
    if not is_python:
        variables |= programs.library_variables()
        readable += programs.library_folders(programs.library_variables())
    return Environment(
        public, program, tuple(dict.fromkeys(readable)), (head, *arguments), variables, own_file, interpreter
    )


def with_started_programs(found: Environment, files: Mapping[str, Path], project: Path) -> Environment:
    """Return an environment from ``record`` with the programs that the model starts by name, and their libraries.

    ``files`` says where each frozen file's bytes are, by its name.
    """
    names = programs.named_by(found.argv[1:], files, is_a_shell=SYSTEM.program_name(found.program) in _LAUNCHERS)
    started = find_programs(found, names, project)
    found = with_programs(found, started)
    paths = [found.program]
    if "script" in found.public:  # `R` is a shell script
        paths.append(Path(found.argv[1]))
    paths += [program.path for program in started.values()]
    loaded = programs.libraries_of(paths, project)
    public = dict(found.public)
    if loaded.public:
        public["libraries"] = loaded.public
    return replace(
        found,
        public=public,
        readable=(*found.readable, *loaded.readable),
        variables=found.variables | loaded.variables,
    )


def find_programs(found: Environment, names: Collection[str], project: Path) -> dict[str, programs.Program]:
    """Return the programs of these ``names`` that a run in the environment ``found`` would start outside a sandbox."""
    python = found.interpreter.executable if found.interpreter else None
    return programs.find_on_path(names, _search_path(found), project, python)


def with_programs(found: Environment, started: Mapping[str, programs.Program]) -> Environment:
    """Return ``found`` with some programs recorded, and within reach in a sandbox."""
    if not started:
        return found
    settings = programs.library_variables()
    readable = [path for program in started.values() for path in program.readable]
    return replace(
        found,
        public=found.public | {"programs": {name: program.describe() for name, program in started.items()}},
        readable=tuple(dict.fromkeys([*found.readable, *readable, *programs.library_folders(settings)])),
        variables=found.variables | settings | {"PATH": programs.past_shims(_search_path(found), started.values())},
    )


def _search_path(found: Environment) -> str:
    return found.variables.get("PATH") or os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))


def what_it_needs(program: Path, project: Path) -> tuple[list[Path], dict[str, str]]:
    """Return what a sandbox must show to an installed program other than Python, and the variables that it needs."""
    settings = programs.library_variables()
    return [*installation(program, project), *programs.library_folders(settings)], settings


def check_nothing_else_is_started(found: Environment, words: Sequence[str], files: Sequence[Path]) -> None:
    """Check that a command does not pick another Python as it runs, as ``uv run`` does, or other programs.

    They would go unrecorded, and the frozen copy could not reach them.

    Shell scripts among ``files``, the frozen files that it names, are searched too.

    Raises:
        InputError: If it does.
    """
    program, *arguments = environment_settings(words)[1]
    if SYSTEM.program_name(found.program) not in _LAUNCHERS:
        arguments = arguments[:1]
    texts = {"the model's command": " ".join([SYSTEM.program_name(Path(program)), *arguments])}
    if SYSTEM.program_name(found.program) in SHELLS:
        for file in files:
            if file.suffix != ".py" and file.stat().st_size <= SCRIPT_BYTES:
                texts[file.name] = COMMENT.sub("", os.fsdecode(file.read_bytes()))
    _check_path_is_kept(found, "the model's command", " ".join(environment_settings(words)[0]))
    recorded = _python_on_path() if SYSTEM.program_name(found.program) in _LAUNCHERS else None
    for where, text in texts.items():
        _check_path_is_kept(found, where, text)
        others = [named for named in _ANOTHER_PYTHON.findall(text) if not _is_this_python(Path(named), recorded)]
        if others:
            raise InputError(
                f"{where} picks its Python with `{others[0]}`, so the freeze could not record the environment that "
                "runs. Write plain `python` there, and activate that environment for `ledger freeze` and `ledger "
                "look`. Or start the command with its interpreter, as in --run '.venv/bin/python predict.py …'."
            )


def _check_path_is_kept(found: Environment, where: str, text: str) -> None:
    """A sandbox would hide a folder that a script adds to ``PATH``, and the system's programs would run instead."""
    added = [folder.strip("\"'") for value in _SETS_PATH.findall(text) for folder in value.split(":")]
    hidden = [
        folder
        for folder in added
        if folder.startswith(("/", "~", "$HOME", "${HOME}"))
        and not (sandbox.is_of_the_system(Path(folder)) or any(map(Path(folder).is_relative_to, found.readable)))
    ]
    causes = [*hidden, *_LOADS_A_MODULE.findall(text)]
    if causes:
        raise InputError(
            f"{where} changes PATH with `{causes[0]}`, so the freeze could not record the programs that run. Take that "
            "out, and set PATH in your own shell for `ledger freeze` and `ledger look`."
        )


def _is_this_python(path: Path, python: Path | None) -> bool:
    """Return True if ``path`` is this Python. Virtual environments link to one binary, so the folder must match too."""
    return python is not None and (path.parent, path.resolve()) == (python.parent, python.resolve())


def identify(program: Path, copy: Path | None = None) -> dict[str, str]:
    """Return a program's name and digest. The digest is that of ``copy``, if there is one."""
    return {"name": SYSTEM.program_name(program), "sha256": describe(copy or program).sha256}


def _find(command: str, project: Path) -> Path:
    if "/" in command or os.sep in command:
        path = Path(os.path.normpath(project / command))
        for each in (path, path.with_name(f"{path.name}.exe")):
            if each.is_file():
                return each
        raise InputError(f"the model's command starts with {command}, which does not exist. Check the path.")
    found = shutil.which(command)
    if found:
        program = Path(found).absolute()
        if PYTHON.fullmatch(command):  # it says where it really is when it is probed
            return program
        return programs.behind_shim(program, project)
    advice = "Install it, or activate the environment that has it."
    if (project / command).is_file():
        advice = f"Write ./{command} to mean the project's file."
    raise InputError(f"the model's command starts with {command}, which is not on PATH. {advice}")


def _own_file(program: Path, project: Path) -> str | None:
    for base in (project, project.resolve()):
        if program.is_relative_to(base):
            within = program.relative_to(base)
            installed = any(snapshot.is_left_out(base / folder) for folder in within.parents[:-1])
            if installed or PYTHON.fullmatch(program.name):
                return None
            return within.as_posix()
    return None


def _python_on_path() -> Path | None:
    found = shutil.which("python") or shutil.which("python3")
    return Path(found).absolute() if found else None


def drift_between(then: RecordedEnvironment, now: RecordedEnvironment) -> list[Drift]:
    """List how the environment ``now`` differs from the one recorded ``then``.

    Only an upgrade of someone else's package, or of a program of the system's, can be accepted. A package or
    module that was only added is no change, since the frozen code ran without it.
    """
    found = []
    for part in ("interpreter", "program", "script"):
        if then.get(part) != now.get(part):
            found.append(
                Drift(f"the {part} was {_in_words(then.get(part))} and is now {_in_words(now.get(part))}", False)
            )
    return [*found, *_of_installed_code(then, now)]


def changes_of_code(then: RecordedEnvironment, now: RecordedEnvironment) -> list[str]:
    """Return a sentence for each change to installed code that is no upgrade, and so makes another model."""
    return [each.text for each in _of_installed_code(then, now) if not each.acceptable]


def _of_installed_code(then: RecordedEnvironment, now: RecordedEnvironment) -> Iterator[Drift]:
    yield from _of_editable_installs(then, now)
    yield from _of_contents(then, now)
    for name, before, after in _unequal(then, now, "packages"):
        if after is None:
            yield Drift(f"the package {name} {before} was removed", True)
        else:
            yield Drift(f"the package {name} was {before} and is now {after}", True)
    yield from _of_programs(then, now)
    yield from _of_libraries(then, now)


def _of_editable_installs(then: RecordedEnvironment, now: RecordedEnvironment) -> Iterator[Drift]:
    for name, before, after in _unequal(then, now, "editable"):
        if after is None:
            yield Drift(f"the editable install {name} was removed", False)
            continue
        changed = [module for module in sorted(before) if before[module] != after.get(module)]
        if changed:
            yield Drift(f"the editable install {name} has changed, in {some(changed)}", False)


def _of_contents(then: RecordedEnvironment, now: RecordedEnvironment) -> Iterator[Drift]:
    """Changes to packages' files that an index's other version does not explain."""
    for name, before, after in _unequal(then, now, "contents"):
        is_same_version = then["packages"].get(name) == now.get("packages", {}).get(name)
        if name in now.get("editable", {}):
            yield Drift(f"the package {name} is now an editable install", False)
        elif after is None:
            if name not in then["packages"]:
                yield Drift(f"the module {name} was removed", True)
        elif before["digest"] == after["digest"]:
            continue
        elif before["own"] or after["own"] or (is_same_version and before["build"] == after["build"]):
            yield Drift(f"the installed code of {name} has changed", False)
        elif is_same_version:
            yield Drift(f"the package {name} is another build of the same version", True)


def _of_programs(then: RecordedEnvironment, now: RecordedEnvironment) -> Iterator[Drift]:
    for name, before, after in _unequal(then, now, "programs"):
        if after is None:
            yield Drift(f"the program {name} is no longer on PATH", True)
        elif before["origin"] == after["origin"] == "system":
            yield Drift(f"the system's program {name} has changed", True)
        elif before["sha256"] != after["sha256"]:
            yield Drift(f"the program {name} on PATH is not the one that was frozen", False)


def _of_libraries(then: RecordedEnvironment, now: RecordedEnvironment) -> Iterator[Drift]:
    for name, before, after in _unequal(then, now, "libraries"):
        if after is None:
            yield Drift(f"the library {name} was removed", True)
        elif "version" in before and "version" in after:
            yield Drift(f"the library {name} was {before['version']} and is now {after['version']}", True)
        else:
            yield Drift(f"the installed code of {name} has changed", False)


def _unequal(then: RecordedEnvironment, now: RecordedEnvironment, part: str) -> list[tuple[str, Any, Any]]:
    """The name, old value and new value of all that was in one ``part`` then, and has changed or gone."""
    before = then.get(part, {})
    after = now.get(part, {})
    return [(name, before[name], after.get(name)) for name in sorted(before) if before[name] != after.get(name)]


def _in_words(part: Mapping[str, str] | None) -> str:
    if part is None:
        return "none"
    if "version" in part:
        return f"{part['name']} {part['version']}"
    return f"{part['name']} ({part['sha256'][:12]})"


def with_network_settings(found: Environment) -> Environment:
    """Return ``found`` with the variables that name proxies and certificates, and with those certificates readable.

    A proxy's address that holds a password is left out, since only ``--secret`` passes one.
    """
    variables = {
        name: value
        for name, value in os.environ.items()
        if name.lower() in _PROXIES and not secrets.holds_secret(name, value)
    }
    if variables:  # most clients would send the samples for a model on this machine to the proxy too
        exempt = variables.get("no_proxy") or variables.get("NO_PROXY")
        if exempt != "*":
            variables["no_proxy"] = variables["NO_PROXY"] = ",".join(filter(None, [exempt, _LOOPBACK]))
    readable = list(found.readable)
    for name in _CERTIFICATES:
        paths = [Path(each).absolute() for each in os.environ.get(name, "").split(os.pathsep) if each]
        if paths:
            variables[name] = os.pathsep.join(map(str, paths))
            readable += paths
    return replace(found, variables=found.variables | variables, readable=tuple(readable))


def with_access(found: Environment, network: bool, variables: Sequence[str]) -> Environment:
    """Return what a scorer runs in, given its plan's ``network`` and the ``variables`` of its ``secrets``."""
    if network:
        found = with_network_settings(found)
    return replace(found, variables=found.variables | secrets.values_of(variables, "the plan's scorer has `secrets`"))


def any_python() -> list[str]:
    """Return the command that starts Python, for a scorer, which has no command of its own."""
    return [next(filter(shutil.which, _PYTHON_NAMES), sys.executable)]


def with_callers_python(words: Sequence[str]) -> list[str]:
    """Return a command with the Python that its caller means."""
    return _readings(words)[0]


def environment_like(
    recorded: Mapping[str, Any], words: Sequence[str], project: Path, frozen: Mapping[str, Path] | None = None
) -> Environment:
    """Describe what a frozen command would run on now, as ``record`` does.

    If the Python that the caller means is not the ``recorded`` one and the other is, the other is taken. So a model
    that was frozen at a terminal can look from a notebook, and the reverse.
    """

    def described(reading: Sequence[str]) -> Environment:
        return with_started_programs(record(reading, project, frozen), frozen or {}, project)

    for reading in _readings(words):
        with suppress(InputError):
            found = described(reading)
            if not drift_between(recorded, found.public):
                return found
    return described(with_callers_python(words))


def _readings(words: Sequence[str]) -> list[list[str]]:
    """The command as its caller means it, and then as the other kind of caller would, if that differs."""
    typed = fill(words, {"python": sys.executable})
    settings, proper = environment_settings(typed)
    if not proper or proper[0] not in _PYTHON_NAMES or Path(shutil.which(proper[0]) or "") == Path(sys.executable):
        return [typed]
    running = [*settings, sys.executable, *proper[1:]]
    if from_a_shell.get():
        return [typed, running]
    return [running, typed]

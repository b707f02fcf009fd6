"""What a model's command runs on: the program that it resolves to, and that program's packages."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ledger.base import hashing
from ledger.base.wording import some
from ledger.errors import InputError
from ledger.execution import commands, interpreters, snapshots

PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
# These only start other programs, and what they start is most often the Python on PATH.
_LAUNCHERS = {*_SHELLS, "env", "make", "nice", "timeout"}
_ANOTHER_PYTHON = re.compile(
    r"(?<![^\s'\"=;(])[^\s'\"=;(]*(?:venv/bin/[\w.-]+|/bin/(?:python[\d.]*|activate)(?![\w.-]))"
    r"|\b(?:uv|poetry|pipenv|pdm|hatch|pixi|conda|mamba|micromamba) +(?:run|activate)\b"
)
_COMMENT = re.compile(r"(?:^|\s)#.*")
_SCRIPT_BYTES = 1 << 20
_LIBRARIES = {
    "R_LIBS": "",
    "R_LIBS_USER": "R/%p-library/%v",
    "JULIA_DEPOT_PATH": ".julia",
    "PERL5LIB": "",
    "NODE_PATH": "",
    "CLASSPATH": "",
}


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

    Args:
        argv: The command.
        project: The project's folder.
        frozen: Where each frozen file's bytes are, by its name. A command that starts with one of these files is
            described from that copy, whatever has become of the working file.

    Raises:
        InputError: The program is missing, or cannot be started.
    """
    if not argv:
        raise InputError("the model's command is empty. Give one such as 'python predict.py {inputs} {output}'.")
    project = project.absolute()
    typed = Path(os.path.normpath(project / argv[0]))
    copy = (frozen or {}).get(_own_file(typed, project) or "") if "/" in argv[0] else None
    first = typed if copy else _find(argv[0], project)
    settings, proper = commands.settings(argv)
    if settings:
        found = record(proper, project, frozen)
        readable_too = (*found.readable, *_installation(first, project))
        return replace(found, argv=(str(first), *settings[1:], *found.argv), readable=readable_too)
    own_file = _own_file(first, project)
    started = f"./{own_file}" if own_file else str(first)
    public: dict[str, Any] = {}
    readable: list[Path] = []

    program = first
    arguments = list(argv[1:])
    if not PYTHON.fullmatch(first.name) and (line := interpreter_line(copy or first)):
        program = _find(line[0], project)
        arguments = [*line[1:], started, *arguments]
    elif own_file and not copy and not os.access(first, os.X_OK):
        raise InputError(f"{argv[0]} is not a program. Put its interpreter before it, as in 'python {argv[0]} ...'.")

    is_python = bool(PYTHON.fullmatch(program.name))
    python = program if is_python else _python_on_path() if program.name in _LAUNCHERS else None
    interpreter = interpreters.probe(python, project) if python else None
    if interpreter:
        public |= interpreter.public
        readable += interpreter.readable

    # A script that an installed package put beside its interpreter is covered by that package's version.
    if first != program and not own_file and not (is_python and first.parent == program.parent):
        public["script"] = identify(first)
        readable += _installation(first, project)
    if interpreter and is_python:
        program = interpreter.executable
    else:
        public["program"] = identify(program, copy if program == first else None)
    if own_file and program == first:
        head = started
    else:
        head = str(program)
        readable += [] if is_python else _installation(program, project)
    variables = dict(interpreter.variables) if interpreter else {}
    if not is_python:
        libraries = _user_libraries()
        variables |= libraries
        readable += _folders(libraries)
    return Environment(
        public, program, tuple(dict.fromkeys(readable)), (head, *arguments), variables, own_file, interpreter
    )


def what_it_needs(program: Path, project: Path) -> tuple[list[Path], dict[str, str]]:
    """Return what a sandbox must show to an installed program other than Python, and the variables that it needs."""
    libraries = _user_libraries()
    return [*_installation(program, project), *_folders(libraries)], libraries


def _folders(libraries: Mapping[str, str]) -> list[Path]:
    return [Path(folder.partition("%")[0]) for value in libraries.values() for folder in value.split(":")]


def check_nothing_else_is_started(found: Environment, words: Sequence[str], files: Sequence[Path]) -> None:
    """Check that a command does not pick another Python as it runs, as ``uv run`` does.

    That Python's packages would go unrecorded, and the frozen copy could not reach it.

    Args:
        found: The command's environment, from ``record``.
        words: The command.
        files: The frozen files that it names. Shell scripts among them are searched too.

    Raises:
        InputError: If it does.
    """
    program, *arguments = commands.settings(words)[1]
    arguments = arguments if found.program.name in _LAUNCHERS else arguments[:1]
    texts = {"the model's command": " ".join([Path(program).name, *arguments])}
    for file in files if found.program.name in _SHELLS else ():
        if file.suffix != ".py" and file.stat().st_size <= _SCRIPT_BYTES:
            texts[file.name] = _COMMENT.sub("", os.fsdecode(file.read_bytes()))
    recorded = _python_on_path() if found.program.name in _LAUNCHERS else None
    for where, text in texts.items():
        if picked := next((each for each in _ANOTHER_PYTHON.findall(text) if not _is(Path(each), recorded)), None):
            raise InputError(
                f"{where} picks its Python with `{picked}`, so the freeze could not record the environment that "
                "runs. Write plain `python` there, and activate that environment for `ledger freeze` and `ledger "
                "look`. Or start the command with its interpreter, as in --run '.venv/bin/python predict.py …'."
            )


def _is(path: Path, python: Path | None) -> bool:
    """Return True if ``path`` is this Python. Virtual environments link to one binary, so the folder must match too."""
    return python is not None and (path.parent, path.resolve()) == (python.parent, python.resolve())


def _user_libraries() -> dict[str, str]:
    """Where other languages keep the user's packages, which a run with a HOME of its own would not find."""
    found = {name: str(Path.home() / default) for name, default in _LIBRARIES.items() if default}
    found = {name: value for name, value in found.items() if Path(value.partition("%")[0]).is_dir()}
    for name in _LIBRARIES.keys() & os.environ.keys():
        if folders := list(filter(os.path.isabs, os.environ[name].split(":"))):
            found[name] = ":".join(folders)
    return found


def differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[Drift]:
    """List how the environment ``now`` differs from the one recorded ``then``. Both are ``Environment.public``.

    Only a change among the packages can be accepted (rule 3). A package or module that was only added is no change,
    since the frozen code ran without it.
    """
    found = []
    for part in ("interpreter", "program", "script"):
        if then.get(part) != now.get(part):
            found.append(Drift(f"the {part} was {_told(then.get(part))} and is now {_told(now.get(part))}", False))
    found += [Drift(text, False) for text in editable_changes(then, now)]
    for name, before, after in _unequal(then.get("packages", {}), now.get("packages", {})):
        change = f"{before} was removed" if after is None else f"was {before} and is now {after}"
        found.append(Drift(f"the package {name} {change}", True))
    return found


def editable_changes(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Return a sentence for each editable install of one recorded environment whose code differs in a later one."""
    found = []
    for name, modules, present in _unequal(then.get("editable", {}), now.get("editable", {})):
        if present is None:
            found.append(f"the editable install {name} was removed")
        elif changed := [module for module, _, _ in _unequal(modules, present)]:
            found.append(f"the editable install {name} has changed, in {some(changed)}")
    return found


def _unequal(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[tuple[str, Any, Any]]:
    """The name, old value and new value of all that was there then, and has changed or gone."""
    return [(name, then[name], now.get(name)) for name in sorted(then) if then[name] != now.get(name)]


def _told(part: Mapping[str, str] | None) -> str:
    if part is None:
        return "none"
    return f"{part['name']} {part['version']}" if "version" in part else f"{part['name']} ({part['sha256'][:12]})"


def identify(program: Path, copy: Path | None = None) -> dict[str, str]:
    """Return a program's name and digest. The digest is that of ``copy``, if there is one."""
    return {"name": program.name, "sha256": hashing.describe(copy or program).sha256}


def _find(command: str, project: Path) -> Path:
    if "/" in command:
        path = Path(os.path.normpath(project / command))
        if path.is_file():
            return path
        raise InputError(f"the model's command starts with {command}, which does not exist. Check the path.")
    if found := shutil.which(command):
        return Path(found).absolute()
    way_out = f"Write ./{command} to mean the project's file." if (project / command).is_file() else ""
    raise InputError(
        f"the model's command starts with {command}, which is not on PATH. "
        + (way_out or "Install it, or activate the environment that has it.")
    )


def _own_file(program: Path, project: Path) -> str | None:
    for base in (project, project.resolve()):
        if program.is_relative_to(base):
            within = program.relative_to(base)
            installed = any(snapshots.is_left_out(base / folder) for folder in within.parents[:-1])
            return None if installed or PYTHON.fullmatch(program.name) else within.as_posix()
    return None


def interpreter_line(script: Path) -> list[str]:
    """Return the words of a script's ``#!`` line, with ``env`` looked through."""
    with script.open("rb") as stream:
        line = stream.readline(4096)
    words = os.fsdecode(line[2:]).split() if line.startswith(b"#!") else []
    if words and Path(words[0]).name == "env":
        named = [word for word in words[1:] if word != "-S"]
        if named and not named[0].startswith("-") and "=" not in named[0]:
            return named
    return words


def _python_on_path() -> Path | None:
    found = shutil.which("python") or shutil.which("python3")
    return Path(found).absolute() if found else None


def _installation(program: Path, project: Path) -> list[Path]:
    """A program, and the tree that it was installed with (``bin`` beside ``lib``) unless the user's files are there."""
    prefix = program.resolve().parent.parent
    personal = (Path.home().resolve() / ".local", project.resolve())
    if (prefix / "lib").is_dir() and not any(path.is_relative_to(prefix) for path in personal):
        return [program, prefix]
    return [program]

"""The programs that a model starts by name, as a shell script starts ``Rscript``, and their libraries.

A sandbox hides most folders of ``PATH``, and a shell would then quietly take the system's program of the same name. So
each program that the frozen scripts name is found outside the sandbox, recorded by its digest, and shown inside. The
libraries of R, Julia, Perl, Node and Java are recorded and shown likewise.
"""

import json
import os
import posixpath
import re
import shutil
import subprocess
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ledger._util.files import chunks_of, sha256_hex, sha256_of_chunks
from ledger.errors import InputError
from ledger.execution import interpreters, sandbox
from ledger.system import SYSTEM

PYTHON = re.compile(r"(python|pypy)[\d.]*t?(?i:\.exe)?|py(?i:\.exe)")
SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
COMMENT = re.compile(r"(?:^|\s)#.*")
SCRIPT_BYTES = 1 << 20
"""A larger file is not searched as a script."""

_WORD = re.compile(r"(?<![\w./$-])\w[\w.+-]*(?![\w./=+-])", re.ASCII)
_OTHER_LANGUAGES = (".py", ".r", ".jl", ".pl", ".js", ".m")
_STARTS_A_PROCESS = re.compile(r"\bsubprocess\b|\bchild_process\b|\b(?:system2?|popen|execv?p)\(|\brun\(`")
_QUOTED = re.compile(r"""(["'`])(.*?)\1""")
_SHIM = re.compile(r'^exec "?([^"\s]+)"? exec ', re.MULTILINE)
"""The last line of a shim of pyenv, rbenv, asdf and the like. It names the version manager."""

ProgramOrigin = Literal["system", "installation", "own"]

_DEFAULT_FOLDERS = {
    "R_LIBS": "",
    "R_LIBS_USER": "R/%p-library/%v",
    "JULIA_DEPOT_PATH": ".julia",
    "PERL5LIB": "",
    "NODE_PATH": "",
    "CLASSPATH": "",
}
"""Each variable that names libraries, and the folder under HOME that is meant where it is not set."""
_USERS_CODE = {
    "julia": ("JULIA_DEPOT_PATH", "dev"),
    "perl": ("PERL5LIB", ""),
    "node": ("NODE_PATH", ""),
    "java": ("CLASSPATH", ""),
}
"""For each program, its variable and the part of those folders that holds the user's own code."""
_FROM_A_REPOSITORY = re.compile(r"^(?:Repository:|Date/Publication:|Priority:|License: Part of R)", re.MULTILINE)
"""What a repository adds to the ``DESCRIPTION`` of an R package, and what marks those that come with R."""


@dataclass(frozen=True)
class Program:
    """A program that ``PATH`` leads to.

    Attributes:
        path: Its file, past any version manager's shim.
        readable: What a sandbox must show for it.
        shims: The folder of the shim that leads to it, if one does.
    """

    path: Path
    readable: list[Path]
    shims: Path | None

    @property
    def origin(self) -> ProgramOrigin:
        """Whether it is the system's, part of an installation such as a conda environment, or a file on its own."""
        if sandbox.is_of_the_system(self.path.resolve()):
            return "system"
        return "installation" if len(self.readable) > 1 else "own"

    def describe(self) -> dict[str, str]:
        """Return what a ledger records of it."""
        return {"sha256": sha256_of_chunks(chunks_of(self.path)), "origin": self.origin}


@dataclass
class Libraries:
    """The libraries that some programs can load.

    Attributes:
        public: What a ledger records of each, by its name: the ``version`` of a published one, and otherwise the
            ``digest`` of its code.
        variables: The environment variables that lead a run to them.
        readable: What a sandbox must show of them.
    """

    public: dict[str, dict[str, str]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    readable: list[Path] = field(default_factory=list)


def named_by(arguments: Sequence[str], files: Mapping[str, Path], is_a_shell: bool) -> set[str]:
    """Return each word of a model's scripts that could be the name of a program which they start.

    Args:
        arguments: The command's words after the program.
        files: Where each frozen file's bytes are, by its name.
        is_a_shell: True if the command starts a shell or another launcher, and so names scripts or programs itself.
    """
    given = set()
    words = set()
    if is_a_shell:
        given = {posixpath.normpath(word) for word in arguments}
        words = set(_WORD.findall(" ".join(arguments)))
    for name, path in files.items():
        suffix = Path(name.lower()).suffix
        if suffix in (*_OTHER_LANGUAGES, ".sh", ".bash", "") or name in given:
            words |= _words_of(path, name, is_given=name in given)
    return words


def _words_of(script: Path, name: str, *, is_given: bool) -> set[str]:
    if script.stat().st_size > SCRIPT_BYTES:
        return set()
    text = script.read_text("utf-8", "replace")
    suffix = Path(name.lower()).suffix
    interpreter = Path(next(iter(interpreter_line(script)), "")).name
    if interpreter in SHELLS or suffix in (".sh", ".bash") or Path(name.lower()).name == "makefile":
        return set(_WORD.findall(COMMENT.sub("", text)))
    if interpreter or suffix in _OTHER_LANGUAGES:
        if not _STARTS_A_PROCESS.search(text):
            return set()
        return {word for _, quoted in _QUOTED.findall(text) for word in _WORD.findall(quoted)[:1]}
    if is_given:
        return set(_WORD.findall(COMMENT.sub("", text)))
    return set()


def find_on_path(names: Collection[str], search_path: str, project: Path, python: Path | None) -> dict[str, Program]:
    """Return the programs that ``search_path`` has of these ``names``, and any that those start in turn.

    Args:
        names: The words to look for.
        search_path: The ``PATH`` of the run.
        project: The project's folder, where a version manager finds its choice.
        python: The recorded interpreter. It and its packages' scripts are left out, since they are recorded already.
    """
    found = {}
    waiting = sorted(names)
    seen = set(waiting)
    while waiting:
        name = waiting.pop()
        located = shutil.which(name, path=search_path)
        if located is None or PYTHON.fullmatch(name):
            continue
        path = behind_shim(Path(located), project)
        if python and path.parent == python.parent and _is_python_script(path):
            continue
        shims = Path(located).parent if path != Path(located) else None
        program = Program(path, installation(path, project), shims)
        found[name] = program
        if program.origin != "system" and interpreter_line(path):
            started = {*_words_of(path, name, is_given=False), Path(interpreter_line(path)[0]).name}
            waiting += sorted(started - seen)
            seen |= started
    return dict(sorted(found.items()))


def past_shims(search_path: str, found: Iterable[Program]) -> str:
    """Return a ``PATH`` on which the programs come before their shims, which do not work in a sandbox."""
    folders = [Path(folder) for folder in search_path.split(os.pathsep)]
    for program in found:
        if program.shims and program.path.parent not in folders:
            folders.insert(folders.index(program.shims), program.path.parent)
    return os.pathsep.join(map(str, folders))


def behind_shim(program: Path, project: Path) -> Path:
    """Return the program that a version manager's shim would start in ``project``, or else ``program`` itself."""
    if program.parent.name != "shims" or not interpreter_line(program):
        return program
    manager = _SHIM.search(program.read_text("utf-8", "replace"))
    if manager is None:
        return program
    try:
        told = interpreters.output_of([manager[1], "which", program.name], project)
    except (OSError, subprocess.SubprocessError):  # the chosen version lacks it, so it fails outside a sandbox too
        return program
    return Path(os.fsdecode(told.strip()))


def _is_python_script(program: Path) -> bool:
    """Return True if a program's ``#!`` line names a Python."""
    return any(PYTHON.fullmatch(Path(word).name) for word in interpreter_line(program)[:1])


def interpreter_line(script: Path) -> list[str]:
    """Return the words of a script's ``#!`` line, with ``env`` looked through."""
    with script.open("rb") as stream:
        line = stream.readline(4096)
    if not line.startswith(b"#!"):
        return []
    words = os.fsdecode(line[2:]).split()
    if words and Path(words[0]).name == "env":
        named = [word for word in words[1:] if word != "-S"]
        if named and not named[0].startswith("-") and "=" not in named[0]:
            return named
    return words


def installation(program: Path, project: Path) -> list[Path]:
    """Return a program, and the tree that it was installed with (``bin`` beside ``lib``) unless that is the user's."""
    prefix = program.resolve().parent.parent
    personal = (Path.home().resolve() / ".local", project.resolve())
    if (prefix / "lib").is_dir() and not any(path.is_relative_to(prefix) for path in personal):
        return [program, prefix]
    return [program]


def library_variables() -> dict[str, str]:
    """Return where other languages keep the user's packages, which a run with a HOME of its own would not find."""
    found = {name: str(Path.home() / default) for name, default in _DEFAULT_FOLDERS.items() if default}
    found = {name: value for name, value in found.items() if Path(value.partition("%")[0]).is_dir()}
    for name in _DEFAULT_FOLDERS.keys() & os.environ.keys():
        named = list(filter(os.path.isabs, os.environ[name].split(os.pathsep)))
        if named:
            found[name] = os.pathsep.join(named)
    return found


def library_folders(settings: Mapping[str, str]) -> list[Path]:
    """Return the folders that some of the ``library_variables`` name."""
    return [Path(folder.partition("%")[0]) for value in settings.values() for folder in value.split(os.pathsep)]


def libraries_of(programs: Collection[Path], project: Path) -> Libraries:
    """Describe the libraries of those ``programs`` that are R, Julia, Perl, Node or Java.

    Raises:
        InputError: If R does not start.
    """
    by_name = {SYSTEM.program_name(program): program for program in programs}
    r = by_name.get("Rscript") or by_name.get("R")
    found = _of_r(r.with_stem("Rscript"), project) if r else Libraries()
    settings = library_variables()
    for language, (variable, part) in _USERS_CODE.items():
        if language not in by_name or variable not in settings:
            continue
        places = [Path(folder.removesuffix("*"), part) for folder in settings[variable].split(os.pathsep)]
        places = [place for place in places if not project.is_relative_to(place)]  # a sandbox hides the project
        code: list[Path] = []
        for place in places:
            if place.is_dir():
                code += place.iterdir()
            else:
                code.append(place)
        for name, digest in interpreters.digests_of_code(code).items():
            found.public[f"{name} ({language})"] = {"digest": digest}
    return found


def _of_r(rscript: Path, project: Path) -> Libraries:
    """R itself is asked for its folders, since files in HOME, such as ``.Renviron``, can add to them."""
    try:
        told = interpreters.output_of([rscript, "-e", 'cat("", .libPaths(), sep = "\\nlibrary ")'], project)
    except (OSError, subprocess.SubprocessError) as error:
        raise InputError(f"{rscript} does not start as R. Repair it, or put another R on PATH.") from error
    places = re.findall(r"^library ([^\r\n]+)", os.fsdecode(told), re.MULTILINE)
    found = Libraries(variables={"R_LIBS": os.pathsep.join(places)}, readable=[Path(place) for place in places])
    for place in reversed(places):  # so that the first on the path wins, as it does in R
        for description in sorted(Path(place).glob("*/DESCRIPTION")):
            package = description.parent
            found.public[f"{package.name} (R)"] = _r_package(package)
            if package.is_symlink():  # renv links each package to its cache
                found.readable.append(package)
    return found


def _r_package(folder: Path) -> dict[str, str]:
    description = (folder / "DESCRIPTION").read_text("utf-8", "replace")
    version = re.search(r"^Version: *(\S+)", description, re.MULTILINE)
    if version and _FROM_A_REPOSITORY.search(description):
        return {"version": version[1]}
    # These hold the time of the installation, or no code.
    parts = [path for path in folder.iterdir() if path.name not in ("DESCRIPTION", "Meta", "help", "html")]
    return {"digest": sha256_hex(json.dumps(interpreters.digests_of_code(parts), sort_keys=True).encode())}

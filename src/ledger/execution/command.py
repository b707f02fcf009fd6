"""A model's command: how it is written, what it may refer to, and how a ledger may show it."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ledger._util.filenames import as_on_disk
from ledger.errors import InputError
from ledger.execution.snapshot import Snapshot, WorkingFiles
from ledger.system import SYSTEM

_SHELL = re.compile(r"\d?[<>]+&?\d?|[|;&]+")
_OPTION = re.compile(r"[-\w.]+=")
_BEFORE_A_VALUE = re.compile(rf"{_OPTION.pattern}|-\w(?=[./~])")
_SCRIPT = re.compile(r"[\w./~-]+\.(?:py|sh|R|jl|pl|js)")
_ABSOLUTE = re.compile(r"(?:(?<![\w./}<])|(?<=\s-\w)|(?<=:///))(?:~?/|(?:\.\./)+)[^/\s'\",;:][^\s'\",;:]*")
_ON_A_DRIVE = re.compile(r"\b[A-Za-z]:\\[^\s'\",;:]+")
_HOMES = re.compile(r"/home|(?:[A-Za-z]:)?/Users")


def parse(command: str | Sequence[str], project: Path) -> list[str]:
    """Split a model's command into words, and write its paths as the frozen copy needs them.

    Raises:
        InputError: If it needs a shell, has unbalanced quotes, or lacks ``{inputs}`` or ``{output}``.
    """
    try:
        words = SYSTEM.split_command(command) if isinstance(command, str) else list(command)
    except ValueError as error:
        raise InputError(
            f"the model's command cannot be read ({error}). Check its quotes. In cmd.exe, put it in double quotes."
        ) from None
    operator = next(filter(_SHELL.fullmatch, words), None)
    if operator:
        raise InputError(f"the model's command runs without a shell, so {operator} has no meaning. Put it in a script.")
    if words and _OPTION.match(words[0]):
        raise InputError(f"the model's command runs without a shell. To set a variable, write: env {words[0]} …")
    missing = [name for name in ("{inputs}", "{output}") if not any(name in word for word in words)]
    if missing:
        raise InputError(
            f"the model's command lacks {' and '.join(missing)}. It reads the folder {{inputs}} and writes the CSV "
            "file {output}, as in --run 'python predict.py {inputs} {output}'."
        )
    program, *arguments = (_as_frozen_names_are_written(word, project) for word in words)
    top = f"{project.as_posix()}/"
    return [program.replace(top, "./"), *(word.replace(top, "") for word in arguments)]


def _as_frozen_names_are_written(word: str, project: Path) -> str:
    """Give a path forward slashes and the letter case of its file, so that the command runs on any system."""
    value = argument(word)
    path = value.replace(os.sep, "/")
    if value.startswith(("{inputs}", "{output}")):
        return word.removesuffix(value) + path
    for folder in (Path.cwd(), project):
        if ("/" in path or "." in path) and os.path.lexists(folder / value):
            if not Path(path).is_absolute():
                path = as_on_disk(folder, path)
            elif project in Path(path).parents and not path.endswith("/"):
                path = f"{project.as_posix()}/{as_on_disk(project, Path(path).relative_to(project).as_posix())}"
            return word.removesuffix(value) + path
    return word


def _normal(path: str | Path) -> str:
    return os.path.normpath(path).replace(os.sep, "/")


def from_the_top(words: Sequence[str], project: Path, snapshot: Snapshot) -> list[str]:
    """Rewrite a command that was typed in a subfolder, so that it works from the project's top, where it will run.

    Only the program and the paths to frozen files are rewritten.
    """
    here = os.path.relpath(Path.cwd(), project)

    def renamed(word: str) -> str:
        value = argument(word)
        moved = _normal(Path(here, value))
        if not value or _is_frozen(_normal(value), snapshot) or not _is_frozen(moved, snapshot):
            return word
        return word.removesuffix(value) + moved

    before, (program, *arguments) = environment_settings(words)
    if "/" in program:
        if Path(program).exists() and not (project / program).exists():  # such as ../.venv/bin/python
            program = _normal(Path(here, program))
        else:
            program = renamed(program)
        if "/" not in program:
            program = f"./{program}"
    return [*before[:1], *map(renamed, before[1:]), program, *map(renamed, arguments)]


def into_the_copy(words: Sequence[str], sources: WorkingFiles, snapshot: Snapshot) -> list[str]:
    """Rewrite each path to something that was frozen from outside the project, so that it leads to the frozen copy."""

    def renamed(word: str) -> str:
        value = argument(word)
        if "/" not in value or _is_frozen(_normal(value), snapshot):
            return word
        for folder in (Path.cwd(), sources.project):
            path = folder / os.path.expanduser(value)  # noqa: PTH111 (an unknown user is no error)
            name = sources.name(path) or sources.holder(path)
            if name:
                return word.removesuffix(value) + name
        return word

    before, (program, *arguments) = environment_settings(words)
    if renamed(program) != program:
        program = f"./{renamed(program)}"
    return [*before[:1], *map(renamed, before[1:]), program, *map(renamed, arguments)]


def environment_settings(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split a command into its leading ``env NAME=VALUE …`` words, which may be none, and the rest."""
    if words and Path(words[0]).name == "env":
        for at, word in enumerate(words):
            if word.startswith("-"):  # an option of env's own
                break
            if at > 0 and not _OPTION.match(word):
                return list(words[:at]), list(words[at:])
    return [], list(words)


def without_variables(words: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the command without its ``env`` settings of these variables, and without ``env`` if none is left."""
    before, proper = environment_settings(words)
    kept = [word for word in before[1:] if word.partition("=")[0] not in names]
    return [before[0], *kept, *proper] if kept else proper


def frozen_files(arguments: Sequence[str], sources: WorkingFiles, snapshot: Snapshot) -> list[Path]:
    """Return the working path of each file of ``snapshot`` that one of the ``arguments`` names."""
    names = [_normal(argument(word)) for word in arguments]
    return [sources.path(name) for name in names if name in snapshot.files]


def _is_frozen(name: str, snapshot: Snapshot) -> bool:
    return name == "." or any(f"{path}/".startswith(f"{name}/") for path in (*snapshot.files, *snapshot.folders))


def check_files(arguments: Sequence[str], project: Path, snapshot: Snapshot) -> None:
    """Check that a command names no file that is not frozen, since it will see no other.

    Raises:
        InputError: If it names one.
    """
    for word in arguments:
        name = _normal(argument(word))
        frozen = _is_frozen(name, snapshot)
        is_a_path = "/" in word or "." in name  # the `test` of `predict.py test` only happens to name a folder
        needed = os.path.exists(project / name) or (word == arguments[0] and _SCRIPT.fullmatch(word))  # noqa: PTH110
        if is_a_path and needed and not frozen and not name.startswith("/dev/"):
            raise InputError(f"the model's command uses {name}, which is not frozen. List it with the files to freeze.")


def by_content(words: Sequence[str], snapshot: Snapshot) -> list[str]:
    """Return the words with each frozen file's name replaced by its digest, so that a rename changes nothing."""

    def content(word: str) -> str:
        name = _normal(argument(word))
        held = sorted(file.sha256 for path, file in snapshot.files.items() if f"{path}/".startswith(f"{name}/"))
        if held:
            return word.removesuffix(argument(word)) + ",".join(held)
        return word

    return [content(word) for word in words]


def argument(word: str) -> str:
    """Return the value in a word such as ``--weights=best.pt`` or ``-w./best.pt``, or else the whole word."""
    found = _BEFORE_A_VALUE.match(word)
    if found:
        return word[found.end() :]
    return word


def public(words: Sequence[str]) -> list[str]:
    """Return the command as a ledger may show it. Outside paths lose their folders, which may name a user."""

    def shorten(word: str) -> str:
        word = word.replace("file://", "")
        value = argument(word)
        if value.startswith(("/", "~/", "../")) or Path(value).is_absolute():
            return word.removesuffix(value) + _last_part(Path(value))
        word = _ABSOLUTE.sub(lambda found: _last_part(Path(found[0])), word)
        return _ON_A_DRIVE.sub(lambda found: _last_part(Path(found[0].replace("\\", "/"))), word)

    return [shorten(word) for word in words]


def _last_part(path: Path) -> str:
    is_a_home = path == Path.home() or _HOMES.fullmatch(path.parent.as_posix())
    return "…/" if is_a_home else f"…/{path.name}"


def fill(words: Sequence[str], values: Mapping[str, object]) -> list[str]:
    """Return the words with each ``{name}`` replaced by its value. Braces around any other name are kept."""
    return [re.sub(r"\{(\w+)\}", lambda found: str(values.get(found[1], found[0])), word) for word in words]

"""The code that stands between a sample's bytes and its call, found by following names from the commands of a look.

A freeze records a digest of this code (rule 3). It is read from the source one top-level function, class or constant
at a time, so comments, docstrings and whatever else shares a file with it do not count.
"""

import ast
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).parents[2]
"""The folder that holds both packages."""
COMMANDS = (("instrument.cli.classifier", "predict"), ("instrument.cli.slides", "score"))
"""The module and the name of each function that a look runs. Their source is read, and they are never imported."""

CANNOT_CHANGE_A_CALL = frozenset(
    {
        "check_destinations",  # only refuses to overwrite a file
        "Guard",  # only refuses sealed tiles
        "track",  # draws the progress bar
        "remark",  # prints
        "_show_calls",  # prints
        "draw_overlay",  # a look draws nothing
        "folder_of_results",  # nor writes a map
        "_registered_mpp",  # a look states the pixel size itself
        "ome_mpp",  # the same
        "Task",  # reads targets, and a look gives none
        "TASKS",  # the same
        "on_cluster",  # a look runs on one machine
    }
)
"""Names that are not followed. Through them, most of the ledger would count as the instrument's code."""

_PACKAGES = ("instrument", "ledger")
_ON_IMPORT = ""  # the name for statements that define nothing, such as a setting of Pillow's
_Definition = ast.FunctionDef | ast.ClassDef
_Import = ast.Import | ast.ImportFrom


def digest(source: Path = SOURCE) -> str:
    """Return the SHA-256 of the code under ``source`` that can change a call."""
    return hashlib.sha256(repr(sorted(definitions(source).items())).encode()).hexdigest()


def definitions(source: Path = SOURCE) -> dict[tuple[str, str], list[str]]:
    """Return the syntax of each definition that ``COMMANDS`` can reach, by its module and name."""
    reader = _SourceReader(source)
    found: dict[tuple[str, str], list[str]] = {}
    waiting = list(COMMANDS)
    while waiting:
        module, name = waiting.pop()
        if (module, name) in found or name in CANNOT_CHANGE_A_CALL:
            continue
        statements = reader.statements(module).get(name, [])
        found[module, name] = [ast.dump(statement) for statement in statements]
        waiting.append((module, _ON_IMPORT))
        for statement in statements:
            waiting += reader.used_by(statement, module)
    return found


class _SourceReader:
    """Parses each module once, and finds what its statements refer to."""

    def __init__(self, source: Path) -> None:
        self._files: dict[str, Path] = {}
        for package in _PACKAGES:
            # A module that exports its names lazily lists them in a stub, which is read in its place.
            for file in [*(source / package).rglob("*.py"), *(source / package).rglob("*.pyi")]:
                dotted = ".".join(file.relative_to(source).with_suffix("").parts)
                self._files[dotted.removesuffix(".__init__")] = file
        self._modules: dict[str, dict[str, list[ast.stmt]]] = {}

    def statements(self, module: str) -> dict[str, list[ast.stmt]]:
        """A module's top-level statements, by the name that each defines."""
        if module not in self._modules:
            file = self._files.get(module)
            tree = ast.parse(file.read_bytes() if file else "")
            _drop_docstrings(tree)
            self._modules[module] = defaultdict(list)
            package = module if file and file.stem == "__init__" else module.rpartition(".")[0]
            for statement in _split_imports(tree.body, package):
                for name in _defined_by(statement):
                    self._modules[module][name].append(statement)
        return self._modules[module]

    def used_by(self, statement: ast.stmt, module: str) -> Iterator[tuple[str, str]]:
        """The definitions that a statement names, in its own module or through an import."""
        top = self.statements(module)
        nodes = list(ast.walk(statement))
        attributes = {node.value: node.attr for node in nodes if isinstance(node, ast.Attribute)}
        inner = _imported(nodes)
        if isinstance(statement, _Import):
            yield from (_split(path) for path in inner.values() if path not in self._files)
        for node in nodes:
            if not isinstance(node, ast.Name):
                continue
            if node.id in top:
                yield module, node.id
            path = (_imported(top.get(node.id, [])) | inner).get(node.id)
            if path is None:
                continue
            if path not in self._files:
                yield _split(path)
            elif node in attributes:
                yield path, attributes[node]
            else:  # a module that is passed around whole, as each family of fields is
                yield from ((path, name) for name in self.statements(path))


def _split(path: str) -> tuple[str, str]:
    module, _, name = path.rpartition(".")
    return module, name


def _imported(nodes: list[ast.AST] | list[ast.stmt]) -> dict[str, str]:
    """The dotted path of each name that these nodes import from our own packages."""
    paths: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, _Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
    return {name: path for name, path in paths.items() if path.partition(".")[0] in _PACKAGES}


def _split_imports(body: list[ast.stmt], package: str) -> Iterator[ast.stmt]:
    """Split imports, so that adding a name to one changes nothing. Those for type checkers never run."""
    for statement in body:
        if isinstance(statement, ast.ImportFrom):
            origin = f"{package}.{statement.module}" if statement.level else statement.module  # only in a stub
            yield from (ast.ImportFrom(origin, [alias], 0) for alias in statement.names)
        elif not (isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING"):
            yield statement


def _defined_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, _Definition):
        return [statement.name]
    if isinstance(statement, _Import):
        return [alias.asname or alias.name.partition(".")[0] for alias in statement.names]
    if isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names = [node for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)]
        return [node.id for node in names if isinstance(node.ctx, ast.Store)] or [_ON_IMPORT]
    return [_ON_IMPORT]


def _drop_docstrings(tree: ast.Module) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | _Definition):
            node.body = [each for each in node.body if not _is_docstring(each)]


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)

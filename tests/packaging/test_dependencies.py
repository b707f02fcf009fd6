"""pyproject.toml declares what the source imports, and nothing else."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]
LOADED_BY_ANOTHER = {"openslide-bin"}  # the C library, which openslide-python imports


def canonical(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def imported_modules():
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_the_declared_dependencies_are_the_imported_ones():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for name, listed in project["optional-dependencies"].items() if name != "dev" for each in listed]
    declared = {canonical(requirement) for requirement in project["dependencies"] + extras}
    providers = packages_distributions()
    third_party = set(imported_modules()) - sys.stdlib_module_names - {"ledger", "instrument"}
    imported = {canonical(name) for module in third_party for name in providers.get(module, [module])}
    assert imported == declared - LOADED_BY_ANOTHER

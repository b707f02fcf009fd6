"""What docs/architecture.md says of the source, apart from its layers, which import-linter holds."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import instrument
import ledger
from ledger import cli

SOURCE = Path(__file__).resolve().parents[1] / "src"
MOST_TOP_MODULES = 8
MAY_READ_RAW_DATA = ("ledger/log/", "ledger/protocol/upgrades.py")
RAW_DATA = re.compile(r"(entry|entries\[[^]]*\])\.data\b|\.data(\[|\.get\()")


@pytest.fixture(scope="module")
def modules():
    """Each module's syntax tree, by its path from src."""
    return {path.relative_to(SOURCE).as_posix(): ast.parse(path.read_text()) for path in sorted(SOURCE.rglob("*.py"))}


@pytest.mark.parametrize("package", ["ledger", "instrument"])
def test_few_modules_lie_at_the_top_of_a_package(package):
    names = [path.name for path in (SOURCE / package).glob("*.py")]
    assert "__init__.py" in names
    assert len(names) <= MOST_TOP_MODULES, names


def test_every_module_says_what_it_is_for(modules):
    assert not [path for path, module in modules.items() if not ast.get_docstring(module)]


@pytest.mark.parametrize("package", [ledger, instrument], ids=["ledger", "instrument"])
def test_an_exported_functions_docstring_names_every_argument(package):
    functions = [each for name in package.__all__ if inspect.isfunction(each := getattr(package, name))]
    assert functions
    missing = [
        f"{function.__module__}.{function.__name__}: {name}"
        for function in functions
        for name in inspect.signature(function).parameters
        if not re.search(rf"^\s+\**{name}:|``{name}``", function.__doc__ or "", re.MULTILINE)
    ]
    assert not missing, "\n".join(missing)


def test_an_entrys_data_is_read_only_through_its_type():
    """Write `record.data.field`, which mypy checks. The name `entry` is kept for what the log holds."""
    reads = [
        f"{name}:{number}: {line.strip()}"
        for path in sorted(SOURCE.rglob("*.py"))
        if not (name := path.relative_to(SOURCE).as_posix()).startswith(MAY_READ_RAW_DATA)
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if RAW_DATA.search(line)
    ]
    assert not reads, "\n".join(reads)


def test_the_command_line_loads_no_library_before_a_command_runs():
    script = "import sys, ledger.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"ledger.scoring", "ledger.protocol", "msgspec", "numpy"} & set(loaded)


def test_only_one_package_asks_for_the_platform():
    asks = re.compile(r"sys\.platform|platform\.system|os\.name\b")
    asking = {path.parent.name for path in SOURCE.rglob("*.py") if asks.search(path.read_text())}
    assert asking == {"system"}


def test_each_module_of_commands_is_added_once():
    groups = [group.typer_instance for group in cli.app.registered_groups]
    assert len(groups) == len(set(groups))

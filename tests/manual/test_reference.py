"""The manual names everything that there is, and its links lead somewhere."""

import hashlib
import re
import shutil

import pytest
import typer.main

import instrument
import instrument.cli
import ledger
import ledger.cli
from instrument.model import shipped_model
from support.tutorials import DOCS

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def commands(command, name):
    if not hasattr(command, "commands") or command.invoke_without_command:
        yield name, command
    for word, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{name} {word}")


COMMANDS = dict(
    pair
    for package in (ledger, instrument)
    for pair in commands(typer.main.get_command(package.cli.app), package.__name__)
)


@pytest.mark.parametrize("name", COMMANDS)
def test_command_is_in_the_manual_with_its_options_and_has_an_example(name):
    assert f"`{name}`" in (DOCS / "commands.md").read_text()
    assert name in COMMANDS[name].help.partition("Example")[2]
    manual = "".join(page.read_text() for page in PAGES)
    for parameter in COMMANDS[name].params:
        spellings = [word for word in (*parameter.opts, *parameter.secondary_opts) if word.startswith("-")]
        assert not spellings or any(re.search(rf"{word}(?![\w-])", manual) for word in spellings), spellings


@pytest.mark.parametrize("package", [ledger, instrument])
def test_public_name_exists_and_is_in_the_manual(package):
    page = (DOCS / "python.md").read_text()
    assert [name for name in package.__all__ if not re.search(rf"[` ]{name}[`(]", page)] == []
    assert all(getattr(package, name) is not None for name in package.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor


@pytest.mark.parametrize(
    ("program", "typed", "offered"), [("ledger", "fre", "freeze"), ("instrument", "pre", "predict")]
)
def test_shell_completion(installed, program, typed, offered):
    env = {f"_{program.upper()}_COMPLETE": "complete_bash", "COMP_WORDS": f"{program} {typed}", "COMP_CWORD": "1"}
    assert installed(program, env=env).stdout.split() == [offered]


def test_ledger_never_imports_the_instrument_and_help_imports_nothing_heavy(installed):
    sources = (DOCS.parent / "src/ledger").rglob("*.py")
    assert [path for path in sources if re.search(r"(from|import) instrument", path.read_text())] == []
    code = "import sys, ledger.cli, instrument.cli; print(*sys.modules)"
    assert not {"numpy", "sqlalchemy", "cryptography"} & set(installed("python", "-c", code).stdout.split())


def test_shipped_model_is_the_one_that_the_study_froze_and_the_report_is_current():
    project = ledger.Project(shutil.copy(DOCS.parent / "ledger.db", "."))
    (frozen,) = project.study().freeze("default").data["snapshot"]["files"].values()
    assert hashlib.sha256(shipped_model().read_bytes()).hexdigest() == frozen["sha256"]
    assert frozen["size"] < 5_000_000
    assert ledger.report(project, "md") == (DOCS.parent / "CLAIMS.md").read_text(), "run: ledger report -o CLAIMS.md"

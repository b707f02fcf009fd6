import re
from pathlib import Path

HERE = Path(__file__).parent


def test_every_test_that_the_manual_names_exists():
    named = set(re.findall(r"`(test_[\w.]+)`", (HERE.parents[1] / "docs/promises.md").read_text()))
    files = list(HERE.glob("test_*.py"))
    tests = {name for file in files for name in re.findall(r"^def (test_\w+)", file.read_text(), re.MULTILINE)}
    assert len(named) > 25 and named <= tests | {file.name for file in files}

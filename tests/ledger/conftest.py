import pytest

import ledger
from support import eventful, round5

AWKWARD = "=1+1 <script>alert(1)</script> a|b [red] 50% & _x_ \\input{x} **y** `z` $a$ #1 ~ 中"


def played(tmp_path_factory, play):
    """A study with a keeper of its own. Tests read it as a reviewer would, from a keeper that does not know it."""
    root = tmp_path_factory.mktemp("played")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEDGER_HOME", str(root / "keeper"))
        return play(root)


@pytest.fixture(scope="session")
def lab_book(tmp_path_factory):
    """Round 5, with its four declared looks, a claim and the claim's erratum."""

    def play(root):
        project = round5.play(root, declared=4)
        ledger.add_claim(project, "Balanced accuracy is {sealed:4 balanced_accuracy}.", looks=["sealed:5"])
        ledger.correct_claim(project, "C1", "Balanced accuracy is {balanced_accuracy}.", reason="That was look 4's.")
        return project

    return played(tmp_path_factory, play)


@pytest.fixture(scope="session")
def awkward():
    return AWKWARD


@pytest.fixture(scope="session")
def busy(tmp_path_factory):
    """The eventful study, with markup of every format wherever a user can type."""
    return played(tmp_path_factory, lambda root: eventful.play(root, AWKWARD))


@pytest.fixture
def looked(bench):
    """One confirmatory look: 10 of 12."""
    bench.ready()
    bench("look")
    return bench

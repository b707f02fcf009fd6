import pytest

from support.driver import Driver
from support.lab import Lab


@pytest.fixture(scope="session")
def driver():
    with Driver() as started:
        yield started


@pytest.fixture
def lab(tmp_path, driver, monkeypatch):
    made = Lab(tmp_path / "lab", driver)
    monkeypatch.setenv("LEDGER_HOME", str(made.keeper))
    return made

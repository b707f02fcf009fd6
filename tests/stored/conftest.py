"""Fixtures for every stored version."""

import shutil

import pytest


@pytest.fixture(params=["folder", "backup"])
def stored_keeper(request, stored, cli, keeper_home, monkeypatch):
    """The keeper of the version that the test file's own `stored` has copied, from its folder or its backup."""
    if request.param == "folder":
        shutil.copytree("keeper-TEST-KEYS", keeper_home)
    else:
        monkeypatch.setenv("LEDGER_PASSPHRASE", "test fixture only")
        cli("ledger", "keeper", "restore", "keeper-backup-TEST-KEYS.zip")

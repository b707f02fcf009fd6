import pytest


@pytest.fixture(autouse=True)
def no_waiting_between_requests(waits):
    """A download that fails is tried again at once."""

"""Freezing a command with its files and environment, and running it in a sandbox. Nothing here knows a ledger.

To freeze: ``command`` reads the command, ``secrets`` keeps keys out of it, ``snapshot`` hashes its files, and
``imports`` finds the modules that they need. ``environment`` records what it runs on, from ``interpreters`` (Python
and its packages) and ``programs`` (all else).

To run: ``process`` starts it inside a ``sandbox``, which a ``probe`` has tried, and within ``caps``. Its output comes
through ``pipes``, and ``scorer`` talks to a user's scorer. The programs on the far side are in ``standalone``.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# This is here, and not in ``environment``, so that ``ledger --help`` loads none of the modules above.
from_a_shell = ContextVar("from_a_shell", default=False)


@contextmanager
def as_in_a_shell() -> Iterator[None]:
    """Have ``python`` mean the one on ``PATH`` during a ``with`` block."""
    token = from_a_shell.set(True)
    try:
        yield
    finally:
        from_a_shell.reset(token)

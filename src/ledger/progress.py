"""Progress bars and remarks on stderr. The library is silent unless a caller asks with ``shown()``."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_shown = ContextVar("shown", default=False)


@contextmanager
def shown(on: bool = True) -> Iterator[None]:
    """Show progress bars and remarks during the block. Bars are drawn only where stderr is a terminal.

    Args:
        on: False hides them instead.
    """
    token = _shown.set(on)
    try:
        yield
    finally:
        _shown.reset(token)


def remark(*lines: str) -> None:
    """Tell the user of something that was noticed in passing, and that changes no result.

    Args:
        lines: Sentences for stderr. They are printed only inside ``shown()``.
    """
    if _shown.get():
        for line in lines:
            print(line, file=sys.stderr)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield ``items``, drawing a bar as they pass.

    Args:
        items: The work.
        description: The words beside the bar.
        total: How many items there are, if ``items`` has no length.
    """
    if not (_shown.get() and sys.stderr.isatty()):
        yield from items
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, total=total, description=description)


@contextmanager
def waiting(description: str) -> Iterator[None]:
    """Show a spinner during work whose length is unknown."""
    if not (_shown.get() and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(description)):
        yield

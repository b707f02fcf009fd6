"""Wording for messages: lists, counts, times, and text that is safe to print."""

import re
from collections.abc import Sequence


def some(names: Sequence[object], most: int = 5) -> str:
    """List the first ``most`` names and count the rest: ``a, b, c and 7 more``."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def count(n: int, noun: str, plural: str = "") -> str:
    """Write a number with its noun: ``1 sample``, ``5,380 samples``. Give ``plural`` if it is not the noun and s."""
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


# Escape sequences and direction overrides in a title could redraw the screen around a result.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """Return ``text`` with its control characters spelled out, so that it cannot redraw a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text))


def when(time: str) -> str:
    """Return an entry's time to the minute, as in ``2026-03-01 14:05``."""
    return f"{time[:10]} {time[11:16]}"


def capitalised(words: str) -> str:
    """Return ``words`` with a capital first letter, and the others as they are: ``Macro F1``."""
    return words[:1].upper() + words[1:]

"""Remarks on a clock that went backwards. An entry's time is its machine's word; its place in the ledger is signed."""

from collections.abc import Sequence
from itertools import pairwise

from ledger.entries import Entry
from ledger.errors import count


def went_backwards(entries: Sequence[Entry]) -> list[str]:
    """Say whether any entry is dated before the one that it follows.

    Args:
        entries: Consecutive entries of one ledger, oldest first.

    Returns:
        One remark that names the first such entry and counts the others, or no remark if the times never fall.
    """
    falls = [(before, after) for before, after in pairwise(entries) if after.time < before.time]
    if not falls:
        return []
    before, after = falls[0]
    again = f", and it did so {count(len(falls) - 1, 'more time')}" if len(falls) > 1 else ""
    return [
        f"The clock went backwards: entry {after.seq} is dated {after.time}, but follows entry {before.seq} of "
        f"{before.time}{again}. The order of the entries holds, but their dates cannot all be right."
    ]

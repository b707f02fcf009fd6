"""Notice a clock that went backwards. The order of entries is proved, but their times are only what a machine said."""

from collections.abc import Sequence
from itertools import pairwise

from ledger.base.wording import count
from ledger.log.entries import Entry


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


def made_by(entries: Sequence[Entry], time: str) -> int:
    """Count the entries that their dates show to have been made by a given time.

    An entry that is dated before an earlier one proves nothing by its own date. It counts only if a later entry does.

    Args:
        entries: A whole ledger.
        time: A time as an entry writes it.

    Returns:
        How many entries, from the first, were made no later than ``time``.
    """
    made = 0
    latest = ""
    for position, entry in enumerate(entries):
        if entry.time > time:
            break
        if entry.time >= latest:
            latest = entry.time
            made = position + 1
    return made

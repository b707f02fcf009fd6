"""Two looks at the same samples, side by side."""

from ledger.errors import InputError
from ledger.protocol.records import Look
from ledger.tasks.comparisons import Comparison


def compared(earlier: Look, later: Look) -> Comparison | None:
    """Compare two scored looks, or return None if they are at different sets.

    Raises:
        InputError: If the later look did not pair its calls with the earlier's.
    """
    if earlier.set is not later.set:
        return None
    if found := later.score.compared(earlier.score, earlier.number, (earlier.id, later.id)):
        return found
    results = "; ".join(f"{look.id} has {look.score.measure} {look.score.with_interval()}" for look in (earlier, later))
    raise InputError(
        "these looks have no paired counts: only those that call a class for each sample are compared call by call. "
        f"{results}. `ledger report` gives their figures side by side."
    )

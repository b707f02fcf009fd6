"""Two looks at the same samples, side by side."""

from ledger.protocol.records import Look
from ledger.tasks.classification import comparison
from ledger.tasks.classification.comparison import Comparison
from ledger.tasks.classification.score import Score


def compared(earlier: Look, later: Look) -> Comparison | None:
    """Compare two scored looks, or return None if their calls were not paired."""
    before = earlier.score
    after = later.score
    if earlier.set is not later.set or not (isinstance(before, Score) and isinstance(after, Score)):
        return None
    return comparison.compared(before, after, earlier.number, (earlier.id, later.id), before.merges == after.merges)

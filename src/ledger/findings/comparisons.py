"""Two looks at the same samples, side by side."""

from ledger.errors import InputError
from ledger.protocol.payloads import CallsCommitted
from ledger.protocol.records import Freeze, Look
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
    results = "; ".join(
        f"{primary_model(look)} in {look.id} has {look.score.measure} {look.score.with_interval()}"
        for look in (earlier, later)
    )
    raise InputError(
        "these looks have no paired counts: only those that call a class for each sample are compared call by call. "
        f"{results}. For a paired difference, list both freezes under `models` in a plan, and look once."
    )


def primary_model(look: Look) -> str:
    """Return the name of the model whose figures are ``look.score``."""
    return next(iter(look.lineup.models))


def reused_calls(look: Look) -> dict[Freeze, Look]:
    """Return each freeze that a look did not run again, with the earlier look whose calls it used."""
    found: dict[Freeze, Look] = {}
    for freeze in look.lineup.freezes if look.lineup.is_planned else ():
        commit = look.commit_of(freeze)
        for earlier in look.set.looks[: look.set.looks.index(look)] if commit else ():
            same = [
                each for each in earlier.steps_of(CallsCommitted) if commit and each.data.calls == commit.data.calls
            ]
            # A receipt does not say where calls are stored, so there the freeze is all that tells.
            if earlier.commit_of(freeze) if look.receipt else same:
                found.setdefault(freeze, earlier)
    return found


def reuse_in_words(look: Look) -> list[str]:
    """Return a sentence for each of a look's ``reused_calls``."""
    return [
        f"“{freeze.name}” was not run again: its calls from look {earlier.id} were used."
        for freeze, earlier in reused_calls(look).items()
    ]
